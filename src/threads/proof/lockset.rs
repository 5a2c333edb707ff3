//! Lockset analysis: determines which accesses to shared variables can race, given the mutexes held.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashMap;

use super::UnmodelledConstruct;
use crate::ir::{Graph, Node, Op, ThreadOp, VarId, find_reachable};

/// The synchronization state that holds on every path to a node.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct LockState {
    pub atomic_depth: usize,
    held_mutexes: BTreeSet<VarId>,
    /// True in the main thread before it has created any other thread.
    pub is_single_threaded: bool,
}

/// Returns the lock state of each node that is reachable from `graph.entry`.
pub fn compute_lock_states(graph: &Graph, is_main: bool) -> Result<FxHashMap<Node, LockState>, UnmodelledConstruct> {
    let spawns =
        graph.edges.values().flatten().filter(|edge| matches!(edge.op.as_thread_op(), Some(ThreadOp::Spawn { .. })));
    let concurrent_nodes = find_reachable(spawns.map(|edge| edge.target), |node| graph.iter_successors(node));
    let mut lock_states = FxHashMap::default();
    let mut pending = vec![(graph.entry, LockState::default())];
    while let Some((node, mut incoming)) = pending.pop() {
        incoming.is_single_threaded = is_main && !concurrent_nodes.contains(&node);
        let span = graph.edges[node].first().map(|edge| edge.span).unwrap_or_default();
        if let Some(previous @ LockState { atomic_depth, held_mutexes, .. }) = lock_states.get(&node) {
            // Different atomic depths are allowed at a node with an `Op::Stop` edge.
            if *atomic_depth != incoming.atomic_depth && !graph.edges[node].iter().any(|edge| edge.op == Op::Stop) {
                return Err(UnmodelledConstruct {
                    description: "code that is inside an atomic section on only some paths".into(),
                    span,
                });
            }
            incoming.atomic_depth = incoming.atomic_depth.min(*atomic_depth);
            incoming.held_mutexes.retain(|mutex| held_mutexes.contains(mutex));
            if *previous == incoming {
                continue;
            }
        }
        for edge in graph.get_continuing_edges(node) {
            let mut next = incoming.clone();
            match edge.op.as_thread_op() {
                Some(ThreadOp::Lock(mutex)) => _ = next.held_mutexes.insert(*mutex),
                Some(ThreadOp::Unlock(mutex)) => _ = next.held_mutexes.remove(mutex),
                Some(ThreadOp::BeginAtomic) => next.atomic_depth += 1,
                Some(ThreadOp::EndAtomic) if next.atomic_depth == 0 => {
                    return Err(UnmodelledConstruct {
                        description: "the end of an atomic section without a matching begin".into(),
                        span,
                    });
                }
                Some(ThreadOp::EndAtomic) => next.atomic_depth -= 1,
                None
                | Some(
                    ThreadOp::Spawn { .. }
                    | ThreadOp::SpawnOutcome { .. }
                    | ThreadOp::InvalidHandle(..)
                    | ThreadOp::Join(..)
                    | ThreadOp::WeakOrder
                    | ThreadOp::Exit
                    | ThreadOp::PairAssertion { .. },
                ) => {}
            }
            pending.push((edge.target, next));
        }
        lock_states.insert(node, incoming);
    }
    Ok(lock_states)
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Access {
    is_write: bool,
    is_main: bool,
    held_mutexes: BTreeSet<VarId>,
}

/// The accesses to shared variables that can execute while several threads exist.
#[derive(Default)]
pub struct LocksetAnalysis {
    accesses: BTreeMap<VarId, BTreeSet<Access>>,
    /// Variables accessed by any operation other than a lock, or an unlock by the holder. Such a mutex does not
    /// guarantee mutual exclusion.
    misused_mutexes: BTreeSet<VarId>,
}

impl LocksetAnalysis {
    pub fn record_accesses(
        &mut self,
        op: &Op,
        lock_state: &LockState,
        is_main: bool,
        is_shared: &dyn Fn(VarId) -> bool,
    ) {
        let is_valid_mutex_op = match op.as_thread_op() {
            Some(ThreadOp::Lock(_)) => true,
            Some(ThreadOp::Unlock(mutex)) => lock_state.held_mutexes.contains(mutex),
            None
            | Some(
                ThreadOp::Spawn { .. }
                | ThreadOp::SpawnOutcome { .. }
                | ThreadOp::InvalidHandle(..)
                | ThreadOp::Join(..)
                | ThreadOp::BeginAtomic
                | ThreadOp::EndAtomic
                | ThreadOp::WeakOrder
                | ThreadOp::Exit
                | ThreadOp::PairAssertion { .. },
            ) => false,
        };
        let reads = op.collect_read_variables().into_iter().map(|variable| (variable, false));
        let all_accesses = reads.chain(op.get_written_variables().iter().map(|variable| (*variable, true)));
        for (variable, is_write) in
            all_accesses.filter(|(variable, _)| is_shared(*variable) && !lock_state.is_single_threaded)
        {
            self.accesses.entry(variable).or_default().insert(Access {
                is_write,
                is_main,
                held_mutexes: lock_state.held_mutexes.clone(),
            });
            self.misused_mutexes.extend((!is_valid_mutex_op).then_some(variable));
        }
    }

    pub fn is_well_formed_mutex(&self, mutex: VarId) -> bool {
        !self.misused_mutexes.contains(&mutex)
    }

    /// True if another thread may access `variable` concurrently, and at least one of the two accesses is a write.
    pub fn can_race(&self, variable: VarId, is_write: bool, lock_state: &LockState, is_main: bool) -> bool {
        let conflicts_with = |other: &Access| {
            let is_excluded = other
                .held_mutexes
                .intersection(&lock_state.held_mutexes)
                .any(|mutex| self.is_well_formed_mutex(*mutex));
            (is_write || other.is_write) && !(is_main && other.is_main) && !is_excluded
        };
        !lock_state.is_single_threaded
            && self.accesses.get(&variable).is_some_and(|accesses| accesses.iter().any(conflicts_with))
    }
}
