//! Replaces every remaining loop by its invariant, in a program whose checks are all proved.
//!
//! ```c
//! while (g) body        if (!(I)) reach_error();
//!                       x = nondet();
//!                       if (!(I)) abort();
//!                       if (g) { body; if (!(I)) reach_error(); abort(); }
//! ```
//!
//! This over-approximates the executions, so it is applied only if neither the input nor the output can fail. The
//! verifier rechecks the induction for linear invariants. A check that needs other invariants, such as a polynomial
//! identity, is assumed at the preceding loop head or exit, with the expression structure that it has
//! in the program.

mod alarms;
pub mod failure_paths;
mod heads;
mod input_proof;
mod invariant_check;
#[cfg(test)]
mod tests;
mod write;

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

pub use alarms::{DisabledChecks, build_pragma_edits};
use alarms::{find_spurious_alarms, narrow_increments};
use failure_paths::FailurePathCondition;
use heads::LoopHead;
pub use invariant_check::InvariantCheck;

use crate::algebra::{Formula, Syntax};
use crate::analyze::prove::{Proof, VerifierCheckableProof};
use crate::c::TranslationUnit;
use crate::ir::{
    Context, Failure, FunctionId, Graph, LoopForest, Node, Op, Program, Property, Span, Storage, find_reachable,
};
use crate::rewrite::candidates::MAX_UNKNOWN_RESULTS;
use crate::rewrite::cost::COST_MODEL;
use crate::rewrite::document::Edit;
use crate::rewrite::path_end::PathEnd;
use crate::rewrite::report::Step;
use crate::rewrite::round::Rewriter;
use crate::rewrite::skip_reason::SkipReason;
use crate::rewrite::validate::Obligation;
use crate::rewrite::validate::coverage::{AbstractionHint, find_generated_statements, validate_coverage};
use crate::rewrite::{Consumer, Pass, audit};

const MAX_GRAPH_NODES: usize = 20_000;
/// Multiplies the solver's resource limit: the output is a single loop-free segment, so its queries are larger than
/// usual.
const VALIDATION_LIMIT_FACTOR: u32 = 6;

/// The result of inference, from which the edits are generated.
struct AbstractionPlan<'a> {
    unit: &'a TranslationUnit,
    /// The requested property and the preserved one.
    properties: [Property; 2],
    path_end: PathEnd,
    heads: Vec<LoopHead<'a>>,
    invariants: BTreeMap<Node, Formula>,
    path_conditions: BTreeMap<Node, Vec<FailurePathCondition>>,
    /// Present if `invariants` do not prove every check.
    full_proof: Option<Rc<Proof>>,
}

/// An abstraction of all loops that is not yet validated.
#[derive(Clone)]
struct AbstractionProposal {
    edits: Vec<Edit>,
    /// The function, span and report step of each of `hint.loops`.
    loops: Vec<(FunctionId, Span, Step)>,
    hint: AbstractionHint,
    full_proof: Option<Rc<Proof>>,
}

impl AbstractionPlan<'_> {
    fn build_proposal(&self, graph: &Graph) -> Result<AbstractionProposal, SkipReason> {
        let (edits, replacements) = write::build_abstraction_edits(
            self.unit,
            &self.heads,
            &self.invariants,
            &self.path_conditions,
            self.properties,
            self.path_end,
        )?;
        let list_paths = |paths: &[FailurePathCondition]| paths.iter().map(|path| path.untaken_edges.clone()).collect();
        let failure_paths = self.path_conditions.iter().map(|(node, paths)| (*node, list_paths(paths))).collect();
        let mut hint = AbstractionHint { loops: Vec::new(), invariants: self.invariants.clone(), failure_paths };
        let (predecessors, mut loops) = (graph.compute_predecessors(), Vec::new());
        for (head, (step, mut loop_hint)) in self.heads.iter().zip(replacements) {
            loop_hint.back_edge_sources = head.find_back_edge_sources(graph, &predecessors);
            hint.loops.push(loop_hint);
            loops.push((head.function, head.span, step));
        }
        Ok(AbstractionProposal { edits, loops, hint, full_proof: self.full_proof.clone() })
    }
}

impl Rewriter {
    pub fn abstract_loops(&mut self) {
        // The nondeterministic values and the printed assertions of an abstraction assume 32-bit `int`.
        if self.unit.get_int_width().0 != 32 {
            return;
        }
        // A loop that is not replaced keeps the skip reason of a higher-priority pass.
        let Ok(Some(proposal)) = self.propose_abstraction(|plan, graph| plan.build_proposal(graph)) else { return };
        if let Err(reason @ SkipReason::ValidationFailed(_)) = self.apply_abstraction(&proposal) {
            for (function, span, _) in proposal.loops {
                let key = self.rewrite_log.register_loop(&self.unit, function, span, 0);
                self.rewrite_log.record_skip_reason(&key, reason.clone());
            }
        }
    }

    /// Returns `program` with the additional overflows that CBMC reports, if the property checks overflows.
    fn add_cbmc_overflows<'p>(&self, program: &'p Program) -> Cow<'p, Program> {
        match self.property.observes(Failure::Overflow) {
            true => Cow::Owned(narrow_increments(program)),
            false => Cow::Borrowed(program),
        }
    }

    /// Proves the input, and passes the plan and the input's graph to `generate`. `None` if no loop can be replaced.
    fn propose_abstraction<T>(
        &mut self,
        generate: impl FnOnce(AbstractionPlan, &Graph) -> Result<T, SkipReason>,
    ) -> Result<Option<T>, SkipReason> {
        let unit = &self.unit;
        let path_end = self.select_path_end().ok_or(SkipReason::CannotEndPaths { pass: Pass::Abstract })?;
        let program = self.add_cbmc_overflows(&unit.program);
        let context = Context::new(&program, self.property);
        let graph = build_whole_program_graph(&context).ok_or(SkipReason::UnprovedChecks)?;
        let heads = heads::find_loop_heads(unit, &graph)?;
        if heads.is_empty() || !is_encapsulated(&context, &graph, &heads) {
            return Ok(None);
        }
        if audit::has_counterexample(unit, self.property) {
            return Err(SkipReason::UnprovedChecks);
        }
        let cut_points: BTreeSet<Node> = heads.iter().flat_map(|head| head.instances.clone()).collect();
        let find_head = |node: Node| heads.iter().find(|head| head.instances.contains(&node));
        let is_usable = |node: Node, conjunct: &Formula| {
            let is_within_limit = conjunct.get_compared_term().is_none()
                || conjunct.collect_symbols().len() <= COST_MODEL.max_constraint_variable_count;
            is_within_limit && find_head(node).is_some_and(|head| head.format_condition(unit, conjunct).is_some())
        };
        self.solver.reset_unknown_limit(MAX_UNKNOWN_RESULTS);
        let checkable_proof = self.solver.with_linear_abstraction(|solver| {
            VerifierCheckableProof::find_simplest_invariants(&context, &graph, &cut_points, &is_usable, solver)
        });
        // A verifier introduces new SSA variables at join points, so a check after a loop is assumed at the loop's
        // exit.
        let assumption_points =
            cut_points.iter().copied().chain(heads.iter().flat_map(LoopHead::get_exit_nodes)).collect();
        let path_conditions = failure_paths::collect_path_conditions(
            &unit.program,
            &graph,
            &assumption_points,
            &checkable_proof.unproved_nodes,
        )
        .ok_or(SkipReason::UnprovedChecks)?;
        self.solver.reset_unknown_limit(MAX_UNKNOWN_RESULTS);
        let mut full_proof = None;
        if !checkable_proof.unproved_nodes.is_empty() {
            let proof = checkable_proof.compute_full_proof(&mut self.solver).ok_or(SkipReason::UnprovedChecks)?;
            if self.input.is_none() {
                self.input_tally = Some(audit::count_proved_checks(unit, &graph, &proof));
            }
            if !proof.is_complete() {
                return Err(SkipReason::UnprovedChecks);
            }
            full_proof = Some(Rc::new(proof));
        }
        self.solver.reset_unknown_limit(MAX_UNKNOWN_RESULTS);
        let is_printed = |node, conjunct: &Formula| find_head(node).is_some_and(|head| head.can_invalidate(conjunct));
        let invariants = self
            .solver
            .with_linear_abstraction(|solver| checkable_proof.minimize_invariants(&is_usable, &is_printed, solver));
        let properties = [self.requested_property, self.property];
        generate(AbstractionPlan { unit, properties, path_end, heads, invariants, path_conditions, full_proof }, &graph)
            .map(Some)
    }

    /// Commits `proposal` if its output covers the input, and neither can fail.
    fn apply_abstraction(&mut self, proposal: &AbstractionProposal) -> Result<(), SkipReason> {
        let AbstractionProposal { edits, loops, hint, full_proof } = proposal;
        let program = self.add_cbmc_overflows(&self.unit.program);
        let context = Context::new(&program, self.property);
        let graph = build_whole_program_graph(&context).ok_or(SkipReason::UnprovedChecks)?;
        let first =
            loops.iter().map(|(function, ..)| *function).min_by_key(|function| program.functions[*function].span);
        let tentative = self.apply_tentatively(first.unwrap_or_default(), &edits.iter().collect::<Vec<_>>())?;
        let edited_program = self.add_cbmc_overflows(&tentative.unit.program);
        let edited = Context::new(&edited_program, self.property);
        let edited_graph = build_whole_program_graph(&edited).ok_or(SkipReason::UnprovedChecks)?;
        self.solver.reset_unknown_limit(MAX_UNKNOWN_RESULTS);
        if !self.solver.with_scaled_limits(VALIDATION_LIMIT_FACTOR, |solver| {
            solver.with_linear_abstraction(|solver| {
                VerifierCheckableProof::prove_without_invariants(&edited, &edited_graph, solver)
                    .unproved_nodes
                    .is_empty()
            })
        }) {
            return Err(SkipReason::ValidationFailed(Obligation::NoSpuriousFailure));
        }
        let generated_statements =
            find_generated_statements(&tentative.unit, &edited_graph, &|range| tentative.text.is_generated(range));
        self.solver.reset_unknown_limit(MAX_UNKNOWN_RESULTS);
        let queries = self.solver.with_linear_abstraction(|solver| {
            validate_coverage([(&context, &graph), (&edited, &edited_graph)], &generated_statements, hint, solver)
        });
        let queries = queries.map_err(SkipReason::ValidationFailed)?;
        let proof_section = self.certify_input(&context, &graph, hint, full_proof.as_deref());
        self.has_kernel_rejection |= proof_section.is_err();
        let proof_section = proof_section.map_err(|_| SkipReason::ValidationFailed(Obligation::SafeInput))?;
        if self.consumer == Consumer::User && self.property != Property::All {
            let replacements =
                tentative.offsets.iter().zip(edits).map(|(start, edit)| *start..start + edit.replacement.text.len());
            self.solver.reset_unknown_limit(1);
            self.disabled_checks = find_spurious_alarms(
                &tentative.unit,
                &replacements.collect::<Vec<_>>(),
                MAX_GRAPH_NODES,
                &mut self.solver,
            )?;
        }
        self.certificate_sections.extend(proof_section);
        for ((function, span, step), queries) in loops.iter().zip(queries) {
            let key = self.rewrite_log.register_loop(&self.unit, *function, *span, 0);
            self.add_validation_section(&key, Pass::Abstract, &queries);
            self.rewrite_log.record_step(&key, step.clone());
        }
        self.commit_edit(tentative);
        Ok(())
    }
}

/// Builds the graph that contains every execution of the program. `None` if the property is unsupported, the program
/// has threads, an escaping function may fail, or the graph exceeds `MAX_GRAPH_NODES`.
fn build_whole_program_graph(context: &Context) -> Option<Graph> {
    let (program, property) = (context.program, context.property);
    let is_supported =
        matches!(property, Property::All | Property::Assertions | Property::UnreachCall | Property::NoOverflow)
            && !program.has_threads;
    let graph = context.build_graph(program.entry.filter(|_| is_supported)?, MAX_GRAPH_NODES);
    (context.find_failing_escaping_function().is_none() && graph.edges.len() <= MAX_GRAPH_NODES).then_some(graph)
}

/// True if the loops in `heads` execute only within `graph`, and no other translation unit can observe their results.
fn is_encapsulated(context: &Context, graph: &Graph, heads: &[LoopHead]) -> bool {
    let (root, program) = (graph.frames[0].function, context.program);
    let callers = context
        .calls
        .get_externally_callable()
        .iter()
        .filter(|function| **function != root || program.functions[root].escapes);
    // A function that is unreachable from `root` may be a harness, even if it is `static`.
    let called = find_reachable([root], |caller| context.calls.iter_callees(caller));
    let harnesses = program.functions.keys().filter(|id| !program.is_whole(context.property) && !called.contains(id));
    let other_entries = callers.chain(&graph.opaque_callees).copied().chain(harnesses);
    let externally_reachable = find_reachable(other_entries, |caller| context.calls.iter_callees(caller));
    let after_loops =
        find_reachable(heads.iter().flat_map(|head| head.instances.clone()), |node| graph.iter_successors(node));
    let has_visible_effect = |op: &Op| {
        let is_static = |variable: &_| matches!(program.get_variable(*variable).storage, Storage::Static { .. });
        op.get_written_variables().iter().any(is_static) || matches!(op, Op::Opaque(opaque) if opaque.has_effects)
    };
    let order = LoopForest::new(graph);
    // Exclude the successors of failure nodes, which the proof shows to be unreachable.
    let is_failure = |node: &Node| graph.edges[*node].iter().any(|edge| matches!(edge.op, Op::Fail(_)));
    let executable_nodes =
        find_reachable([graph.entry], |node| graph.iter_successors(node).filter(move |_| !is_failure(&node)));
    heads.iter().all(|head| !externally_reachable.contains(&head.function))
        && (program.is_whole(context.property)
            || !order
                .nodes
                .iter()
                .filter(|node| after_loops.contains(node) && executable_nodes.contains(node))
                .flat_map(|node| &graph.edges[*node])
                .any(|edge| has_visible_effect(&edge.op)))
}
