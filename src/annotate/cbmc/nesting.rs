//! What each loop executes: its callees, and the loops inside it and inside them.

use std::collections::BTreeSet;

use crate::ir::contract::{Scope, ScopedProgram};
use crate::ir::{Function, FunctionId, Op, Span, find_reachable};

pub struct LoopBody {
    /// The direct and indirect callees, with the library models.
    pub callees: BTreeSet<FunctionId>,
    /// Indices in [`ScopedProgram::loops`].
    pub inner_loops: Vec<usize>,
    /// Whether the loop's own text has an effect that is not modelled, such as a call without a body.
    pub has_opaque_effect: bool,
}

impl LoopBody {
    pub fn new(scoped: &ScopedProgram, scope: &Scope) -> Self {
        let edges = scoped.memory.program.functions[scope.function].edges.values().flatten();
        let operations = edges.filter(|edge| contains_span(scope.span, edge.span)).map(|edge| &edge.op);
        let callees = find_callees(scoped, operations.clone().filter_map(Op::get_callee));
        let is_inner = |other: &Scope| {
            (other.span != scope.span && contains_span(scope.span, other.span)) || callees.contains(&other.function)
        };
        let inner_loops = (0..scoped.loops.len()).filter(|&index| is_inner(&scoped.loops[index])).collect();
        Self { has_opaque_effect: operations.into_iter().any(is_opaque_effect), callees, inner_loops }
    }
}

/// Returns `roots` and all that they call.
pub fn find_callees(scoped: &ScopedProgram, roots: impl IntoIterator<Item = FunctionId>) -> BTreeSet<FunctionId> {
    let iter_callees = |id| iter_operations(&scoped.memory.program.functions[id]).filter_map(Op::get_callee);
    find_reachable(roots, iter_callees).into_iter().collect()
}

pub fn iter_operations(function: &Function) -> impl Iterator<Item = &Op> {
    function.edges.values().flatten().map(|edge| &edge.op)
}

pub fn is_opaque_effect(op: &Op) -> bool {
    matches!(op, Op::Opaque(opaque) if opaque.has_effects)
}

fn contains_span(outer: Span, inner: Span) -> bool {
    outer.first <= inner.first && inner.last <= outer.last
}
