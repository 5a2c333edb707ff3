//! The interface through which an execution gets its inputs and reports its progress.

use super::InstructionId;
use crate::ir::{IntType, ObjectId, VarId};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum InputKind {
    /// An `Op::Input`.
    Call,
    /// A parameter of the entry function.
    Parameter,
    /// The first read of an indeterminate variable.
    Variable,
    /// The first read of `size` indeterminate bytes, which originate from `offset` in `object`.
    Memory {
        object: ObjectId,
        offset: u64,
        size: u8,
    },
    Volatile,
}

#[derive(Clone, Copy, Debug)]
pub struct InputRequest {
    pub kind: InputKind,
    /// The answer is converted to this type. It is `BOOL` for a pointer: 0 is null, and 1 is an invalid pointer.
    pub ty: IntType,
    pub is_pointer: bool,
    /// The variable that receives the input; `None` if the input is only a part of its value.
    pub target: Option<VarId>,
    pub instruction: InstructionId,
}

/// In each method, `calls` are the active call instructions, outermost first.
pub trait Environment {
    /// `None` ends the execution.
    fn choose_input(&mut self, request: InputRequest, calls: &[InstructionId]) -> Option<i128>;

    fn record_allocation(&mut self, _object: ObjectId, _instruction: InstructionId, _calls: &[InstructionId]) {}

    fn record_branch(&mut self, _instruction: InstructionId, _is_taken: bool) {}
}

/// Replays a list of inputs, in the order in which the execution requests them.
pub struct InputList<'a>(pub &'a [i128]);

impl Environment for InputList<'_> {
    fn choose_input(&mut self, _: InputRequest, _: &[InstructionId]) -> Option<i128> {
        self.0.split_off_first().copied()
    }
}
