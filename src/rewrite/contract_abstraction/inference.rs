//! Decides which loops are left to unwinding, and obtains a contract for each of the others.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

use super::invariants::parse_user_invariants;
use super::{Planner, Purpose};
use crate::analyze::constant_loops::find_constant_bounds;
use crate::analyze::contracts::{ContractRequest, InferredContracts, Verifier, infer_contracts};
use crate::ir::contract::{LoopOutcome, ScopedProgram};
use crate::ir::{Context, Function, FunctionId, MemoryProgram, Node, Op, Program, Storage, find_reachable};

/// Unwinding a loop with a constant number of iterations up to this one is cheaper than its abstraction.
pub const MAX_SHORT_BOUND: u64 = 65;
/// The rewrite infers no contracts for a function that has more nodes than this, together with its callees.
const MAX_PROGRAM_NODES: usize = 6000;
/// The same limit for a function whose callers are not analyzed. A file may have hundreds of those.
const MAX_FUNCTION_NODES: usize = 1000;

/// Returns the entry for each loop that [`find_constant_bounds`] gives from the entry function, or else from its own.
pub fn collect_constant_bounds(scoped: &ScopedProgram, context: &Context) -> BTreeMap<usize, Option<u64>> {
    let entry = context.program.entry.filter(|entry| count_nodes(context, *entry) <= MAX_PROGRAM_NODES);
    let mut bounds = entry.map(|entry| find_constant_bounds(scoped, context, entry)).unwrap_or_default();
    let other_loops = (0..scoped.loops.len()).filter(|index| !bounds.contains_key(index)).collect_vec();
    for (function, indices) in &other_loops.into_iter().chunk_by(|index| scoped.loops[*index].function) {
        let own_bounds = find_constant_bounds(scoped, context, function);
        bounds.extend(indices.filter_map(|index| Some((index, *own_bounds.get(&index)?))));
    }
    bounds
}

fn count_nodes(context: &Context, root: FunctionId) -> usize {
    let functions = find_reachable([root], |function| context.calls.iter_callees(function));
    functions.iter().map(|function| context.program.functions[*function].edges.len()).sum()
}

impl Planner<'_> {
    /// Infers the contracts from the entry function. The loops of `required` get one even if they are bounded.
    pub(super) fn infer_program_contracts(
        &self,
        scoped: &ScopedProgram,
        context: &Context,
        required: &BTreeSet<usize>,
    ) -> Option<InferredContracts> {
        let entry = context.program.entry.filter(|_| !scoped.loops.is_empty())?;
        let is_within_limit = self.purpose == Purpose::Verification || count_nodes(context, entry) <= MAX_PROGRAM_NODES;
        is_within_limit.then(|| self.run_inference(scoped, |index| required.contains(&index)))
    }

    fn run_inference(&self, scoped: &ScopedProgram, is_required: impl Fn(usize) -> bool) -> InferredContracts {
        let get_clauses =
            |(index, scope)| parse_user_invariants(self.unit, scope).or(is_required(index).then(Vec::new));
        let user_clauses = &scoped.loops.iter().enumerate().map(get_clauses).collect_vec();
        let (property, deadline) = (self.get_inferred_property(), self.deadline);
        infer_contracts(&ContractRequest {
            program: scoped,
            property,
            verifier: if self.get_havoc_function().is_some() { Verifier::Portable } else { Verifier::Cbmc },
            user_clauses,
            // `verify` unwinds a loop only after its abstraction has failed.
            allows_long_unwinding: self.purpose != Purpose::Verification,
            infers_elements: false,
            deadline,
        })
    }

    /// Returns outcomes for the loops `indices` of `function` that hold for any arguments and any values of variables.
    pub(super) fn infer_function_contracts(
        &self,
        scoped: &ScopedProgram,
        context: &Context,
        function: FunctionId,
        indices: &[usize],
    ) -> Option<Vec<LoopOutcome>> {
        (count_nodes(context, function) <= MAX_FUNCTION_NODES).then_some(())?;
        let callees = find_reachable([function], |caller| context.calls.iter_callees(caller));
        let slice_function = |(id, original): (FunctionId, &Function)| {
            let (name, span, parameters) = (original.name.clone(), original.span, original.parameters.clone());
            let (edges, entry, exit) = match callees.contains(&id) {
                true => (original.edges.clone(), original.entry, original.exit),
                false => ([Vec::new()].into_iter().collect(), Node::FIRST, Node::FIRST),
            };
            Function {
                name,
                span,
                parameters,
                edges,
                entry,
                exit,
                exported: false,
                escapes: false,
                unsupported_reason: None,
                ..*original
            }
        };
        let (whole, original) = (&scoped.memory, &scoped.memory.program);
        let program = Program {
            variables: original.variables.clone(),
            functions: original.functions.iter().map(slice_function).collect(),
            entry: Some(function),
            has_explicit_entry: true,
            wraps: original.wraps,
            ..Program::default()
        };
        let (objects, library_functions) = (whole.objects.clone(), whole.library_functions.clone());
        let mut memory =
            MemoryProgram { program, objects, library_functions, order_dependencies: Vec::new(), ..*whole };
        let edges = callees.iter().flat_map(|id| scoped.memory.program.functions[*id].edges.values().flatten());
        for variable in edges.map(|edge| &edge.op).flat_map(Op::collect_read_variables) {
            if let Storage::Static { initial, .. } = &mut memory.program.variables[variable].storage {
                *initial = None;
            }
        }
        memory.objects.values_mut().filter(|object| !object.is_read_only).for_each(|object| object.contents = None);
        let selected =
            (0..scoped.loops.len()).filter(|index| callees.contains(&scoped.loops[*index].function)).collect_vec();
        let loops = selected.iter().map(|index| scoped.loops[*index].clone()).collect();
        let sliced = ScopedProgram { memory, loops, functions: Vec::new() };
        let outcomes = self.run_inference(&sliced, |position| indices.contains(&selected[position])).outcomes;
        Some(
            selected
                .iter()
                .zip(outcomes)
                .filter(|(index, _)| indices.contains(index))
                .map(|(_, outcome)| outcome)
                .collect(),
        )
    }
}
