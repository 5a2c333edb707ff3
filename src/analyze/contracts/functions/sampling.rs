//! Reduces a program to one call of each function, so that candidates for preconditions are filtered in linear time.

use std::collections::BTreeSet;

use crate::ir::contract::ScopedProgram;
use crate::ir::{Expr, FunctionId, IntType, Op};

/// Replaces each call of one of `functions` but its first by a call without progress: it assigns nothing, and returns its
/// first pointer argument, an unsigned 0 or any other number. `order` has callees before their callers.
pub fn omit_repeated_calls(
    source: &ScopedProgram,
    order: &[FunctionId],
    functions: &BTreeSet<FunctionId>,
) -> ScopedProgram {
    let (mut memory, mut called) = (source.memory.clone(), BTreeSet::new());
    for caller in order.iter().rev() {
        for edge in memory.program.functions[*caller].edges.values_mut().flatten() {
            let Op::Call { function, arguments, result } = &edge.op else { continue };
            if !functions.contains(function) || called.insert(*function) {
                continue;
            }
            let pointer = arguments.iter().find(|argument| argument.get_type() == IntType::POINTER);
            edge.op = match result.map(|id| (id, source.memory.program.get_variable(id).ty)) {
                None => Op::Skip,
                Some((id, IntType::POINTER)) => Op::Assign(id, pointer.cloned().unwrap_or(Expr::NULL)),
                Some((id, ty)) if !ty.signed && ty != IntType::BOOL => Op::Assign(id, Expr::Constant(0, ty)),
                Some((id, _)) => Op::Declare(id),
            };
        }
    }
    ScopedProgram { memory, loops: source.loops.clone(), functions: Vec::new() }
}
