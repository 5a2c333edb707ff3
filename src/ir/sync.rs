//! Thread operations. They occur only in a program that was lowered with thread modelling enabled.

use super::{Expr, FunctionId, VarId};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ThreadOp {
    /// Starts a thread in `function`. `arguments` match its `parameters` in number and type. `handle` receives a unique
    /// thread ID, starting at 1.
    Spawn {
        function: FunctionId,
        arguments: Vec<Expr>,
        handle: VarId,
    },
    /// Decides whether a call of `pthread_create` succeeds. A branch on `succeeds` follows, and both of its arms set
    /// the temporary `status` to the call's result. The call can fail only if the program reads that result.
    SpawnOutcome {
        succeeds: VarId,
        status: VarId,
    },
    /// The variable gets an unspecified value that is no thread's handle.
    InvalidHandle(VarId),
    /// Waits for the end of the thread with that number, if the handle is a variable and not memory. It is a
    /// [`BadAccess`](super::Failure::BadAccess) if no such thread was created, or if it has been joined before.
    Join(Option<Expr>),
    /// Blocks until the mutex, a static scalar, is 0, then sets it to 1.
    Lock(VarId),
    /// Sets the mutex to 0.
    Unlock(VarId),
    /// Starts an atomic section: no other thread is scheduled until the matching `EndAtomic`. Sections may nest.
    BeginAtomic,
    EndAtomic,
    /// Does nothing. The enclosing atomic section accesses a shared variable with a memory order that is weaker than
    /// sequential consistency, so interleavings do not cover all executions.
    WeakOrder,
    /// Terminates only the current thread. The edge's `target` is not reachable through this edge.
    Exit,
    /// Causes `Failure::ErrorCall` if another thread is also at this node and `condition` is false.
    PairAssertion {
        condition: Expr,
        /// Pairs of a temporary, which denotes the other thread's value in `condition`, and the corresponding variable.
        other_thread_variables: Vec<(VarId, VarId)>,
    },
}

impl ThreadOp {
    /// The result of a `pthread_create` that fails: `EAGAIN`, the only error for default attributes.
    pub const SPAWN_ERROR: i128 = 11;

    pub(super) fn get_expressions(&self) -> Vec<&Expr> {
        match self {
            Self::Spawn { arguments, .. } => arguments.iter().collect(),
            Self::Join(handle) => handle.iter().collect(),
            Self::PairAssertion { condition, .. } => vec![condition],
            Self::SpawnOutcome { .. }
            | Self::InvalidHandle(..)
            | Self::Lock(..)
            | Self::Unlock(..)
            | Self::BeginAtomic
            | Self::EndAtomic
            | Self::WeakOrder
            | Self::Exit => Vec::new(),
        }
    }

    pub(super) fn get_written_variables(&self) -> &[VarId] {
        match self {
            Self::Spawn { handle: target, .. }
            | Self::SpawnOutcome { succeeds: target, .. }
            | Self::InvalidHandle(target)
            | Self::Lock(target)
            | Self::Unlock(target) => std::slice::from_ref(target),
            Self::Join(..)
            | Self::BeginAtomic
            | Self::EndAtomic
            | Self::WeakOrder
            | Self::Exit
            | Self::PairAssertion { .. } => &[],
        }
    }
}
