//! Traverses a file's loops, innermost first, and collects a rewrite proposal for each from the passes.

use std::collections::BTreeSet;
use std::hash::BuildHasher;
use std::ops::Range;

use rustc_hash::{FxBuildHasher, FxHashSet};

use super::Pass;
use super::cost::COST_MODEL;
use super::guards::find_missing_guards;
use super::passes::{accelerate, close, reshape, split};
use super::path_end::PathEnd;
use super::proposal::{LoopContext, Proposal};
use super::rewrite_log::{LoopKey, RewriteLog};
use super::site::LoopSite;
use super::skip_reason::{InputLocation, SkipReason};
use crate::algebra::Formula;
use crate::analyze::entry_invariants::{EntryInvariant, EntryInvariants};
use crate::analyze::summary::Loop;
use crate::analyze::symbolic::Executor;
use crate::c::TranslationUnit;
use crate::ir::{Context, Edge, FunctionId, Graph, Node, Op, Span, compute_sccs};
use crate::smt::Solver;

/// The number of callee nodes that may be inlined per node of the calling function.
const INLINED_NODES_PER_NODE: usize = 16;
const MAX_ITERATION_NODES: usize = 4000;
/// The number of `unknown` solver results after which a pass abandons a loop.
pub const MAX_UNKNOWN_RESULTS: u32 = 3;

/// A proposal, with the identifiers that locate its loop during validation.
pub struct Candidate {
    pub function: FunctionId,
    /// An index into the result of `LoopSite::find_all`.
    pub site: usize,
    pub key: LoopKey,
    pub fingerprint: u64,
    pub entry_invariant: EntryInvariant,
    pub proposal: Proposal,
}

pub fn build_function_graph(context: &Context, function: FunctionId) -> Graph {
    let node_count = context.program.functions[function].edges.len();
    context
        .build_graph(function, if context.is_large_program { 200 } else { 2000 + INLINED_NODES_PER_NODE * node_count })
}

struct CandidateCollector<'a, 'context> {
    unit: &'a TranslationUnit,
    entry_analysis: &'a EntryInvariants<'context>,
    path_end: Option<PathEnd>,
    passes: &'a [Pass],
    defers_costly_closed_forms: bool,
    rewrite_log: &'a mut RewriteLog,
    solver: &'a mut Solver,
    /// The static assertions that this round's candidates add.
    pending_guards: BTreeSet<String>,
    candidates: Vec<Candidate>,
    /// The head, key and span of each visited loop of the current function.
    visited_loops: Vec<(Node, LoopKey, Span)>,
}

/// Returns candidates whose edits can be applied together, sorted by offset.
pub fn collect_candidates(
    unit: &TranslationUnit,
    entry_analysis: &EntryInvariants,
    path_end: Option<PathEnd>,
    passes: &[Pass],
    defers_costly_closed_forms: bool,
    rewrite_log: &mut RewriteLog,
    solver: &mut Solver,
) -> Vec<Candidate> {
    let (context, pending_guards, candidates) = (entry_analysis.context, BTreeSet::new(), Vec::new());
    let mut collector = CandidateCollector {
        unit,
        entry_analysis,
        path_end,
        passes,
        defers_costly_closed_forms,
        rewrite_log,
        solver,
        pending_guards,
        candidates,
        visited_loops: Vec::new(),
    };
    let mut changed = FxHashSet::default();
    let callers_first = compute_sccs(unit.program.functions.keys(), |function| context.calls.iter_callees(function));
    for function in callers_first.into_iter().rev().flatten() {
        collector.record_unsupported_loops(function);
        let sites = LoopSite::find_all(unit, function);
        if !sites.is_empty()
            && collector.collect_in_function(
                &sites,
                &Executor::new(context, &build_function_graph(context, function)),
                &changed,
            )
        {
            changed.insert(function);
        }
    }
    collector.candidates.sort_by_key(|candidate| candidate.proposal.edit.range.start);
    collector.candidates
}

impl CandidateCollector<'_, '_> {
    fn record_unsupported_loops(&mut self, function: FunctionId) {
        let definition = &self.unit.program.functions[function];
        let Some(reason) = &definition.unsupported_reason else { return };
        for (index, keyword) in self.unit.find_loop_keywords(definition.span).enumerate() {
            let key = self.rewrite_log.register_loop(self.unit, function, keyword, index);
            self.rewrite_log.record_skip_reason(&key, SkipReason::UnmodelledFunction { construct: reason.clone() });
        }
    }

    /// Collects candidates for the loops in `sites`. Returns true if it added any.
    fn collect_in_function(
        &mut self,
        sites: &[LoopSite],
        executor: &Executor,
        changed: &FxHashSet<FunctionId>,
    ) -> bool {
        let (unit, graph) = (self.unit, executor.graph);
        let loops: Vec<_> = sites.iter().enumerate().filter(|(_, site)| site.can_repeat(graph)).collect();
        let mut last_edited_token = None;
        self.visited_loops.clear();
        for (position, &(index, site)) in loops.iter().enumerate() {
            let (span, key, iteration) = (
                site.region.get_span(),
                self.rewrite_log.register_loop(unit, site.function, site.region.get_span(), index),
                site.collect_iteration_nodes(graph),
            );
            self.visited_loops.push((site.head, key.clone(), span));
            let frames = iteration.iter().map(|node| graph.find_frame(*node)).filter(|frame| *frame > 0);
            let callees: BTreeSet<_> = frames.map(|frame| graph.frames[frame].function).collect();
            // Defer the loop to the next round if a nested loop or a callee is rewritten in this round.
            if last_edited_token.is_some_and(|last| last >= span.first) || callees.iter().any(|f| changed.contains(f)) {
                continue;
            }
            let result = get_editable_range(unit, site).and_then(|range| {
                require_condition(!site.has_side_entry(executor), SkipReason::SideEntry)?;
                require_condition(
                    iteration.len() <= MAX_ITERATION_NODES,
                    SkipReason::BodyTooLarge { node_count: iteration.len(), max_node_count: MAX_ITERATION_NODES },
                )?;
                let sizes: Vec<_> = callees.iter().map(|callee| unit.program.functions[*callee].edges.len()).collect();
                let fingerprint = FxBuildHasher.hash_one((&key, &unit.source.text[range.clone()], sizes));
                let is_nested =
                    loops[position + 1..].iter().any(|(_, outer)| outer.region.get_span().first < span.first);
                let classify_exit = |_, edge: &Edge| site.classify_iteration_end(edge);
                let symbolic_loop = Loop::new(executor, site.head, &classify_exit, &Formula::from_bool(true));
                let loop_context = LoopContext {
                    unit,
                    site,
                    symbolic_loop,
                    range,
                    path_end: self.path_end,
                    is_nested,
                    defers_costly_closed_forms: self.defers_costly_closed_forms,
                    guards: Vec::new(),
                };
                let (entry_invariant, proposal) =
                    self.find_first_proposal(loop_context, &iteration, &key, fingerprint)?;
                Ok(Candidate {
                    function: site.function,
                    site: index,
                    key: key.clone(),
                    fingerprint,
                    entry_invariant,
                    proposal,
                })
            });
            match result {
                Ok(candidate) => {
                    self.candidates.push(candidate);
                    last_edited_token = Some(span.last);
                }
                Err(reason) => self.rewrite_log.record_skip_reason(&key, reason),
            }
        }
        last_edited_token.is_some()
    }

    /// Returns the proposal of the first pass that succeeds, with the entry invariant that it assumes. If all passes
    /// fail, returns the first pass's rejection reason.
    fn find_first_proposal(
        &mut self,
        mut loop_context: LoopContext,
        iteration: &FxHashSet<Node>,
        key: &LoopKey,
        fingerprint: u64,
    ) -> Result<(EntryInvariant, Proposal), SkipReason> {
        let mut first_reason = None;
        for &pass in self.passes {
            let result = self
                .rewrite_log
                .check_pass_allowed(key, fingerprint, pass)
                .and_then(|()| self.try_pass(pass, &mut loop_context, iteration));
            let Err(reason) = result else { return result };
            self.rewrite_log.record_rejection(fingerprint, pass, reason.clone());
            first_reason.get_or_insert(reason);
        }
        Err(first_reason.unwrap_or(SkipReason::NoApplicablePass))
    }

    fn try_pass(
        &mut self,
        pass: Pass,
        loop_context: &mut LoopContext,
        iteration: &FxHashSet<Node>,
    ) -> Result<(EntryInvariant, Proposal), SkipReason> {
        let Loop { executor, head, .. } = loop_context.symbolic_loop;
        let is_close_enabled = self.passes.contains(&Pass::Close);
        let ensure_cheap = || COST_MODEL.check_pass(pass, is_close_enabled, loop_context);
        // Check the syntactic preconditions first: computing the entry invariant is the most expensive step on a large
        // program.
        let is_applicable = if pass == Pass::Split {
            ensure_cheap()?;
            (!executor.context.is_large_program || loop_context.symbolic_loop.has_modelled_path())
                && split::has_candidate(loop_context)
        } else {
            loop_context.symbolic_loop.has_modelled_path()
        };
        if !is_applicable {
            return Err(match pass {
                Pass::Split => SkipReason::NoSplitter,
                _ => self
                    .describe_unsupported_operation(executor.graph, iteration)
                    .unwrap_or_else(|| SkipReason::NestedLoop { location: self.locate_nested_loop(head, iteration) }),
            });
        }
        ensure_cheap()?;
        let is_nonlinear = loop_context.symbolic_loop.has_nonlinear_arithmetic();
        // An accelerated transition may start at any iteration, so its invariant must also hold on the back edges.
        let is_inside = |node| pass != Pass::Accelerate && iteration.contains(&node);
        self.solver.reset_unknown_limit(MAX_UNKNOWN_RESULTS);
        let entry_invariant =
            self.entry_analysis.compute_entry_invariant(loop_context.site.function, head, &is_inside, self.solver);
        loop_context.symbolic_loop = loop_context.symbolic_loop.with_entry_invariant(&entry_invariant.formula);
        require_condition(!loop_context.symbolic_loop.entry.condition.is_false(), SkipReason::Unreachable)?;
        loop_context.guards = find_missing_guards(
            self.unit,
            loop_context.site.region.get_span(),
            &loop_context.range,
            &self.pending_guards,
        );
        self.solver.reset_unknown_limit(MAX_UNKNOWN_RESULTS);
        let propose = |solver: &mut Solver| match pass {
            Pass::Close => close::propose_closed_form(loop_context, solver),
            Pass::Split => split::propose_split(loop_context, solver),
            Pass::Unroll => reshape::propose_unroll(loop_context, solver),
            Pass::Accelerate => accelerate::propose_acceleration(loop_context, solver),
            Pass::Abstract => Err(SkipReason::NoApplicablePass),
        };
        let proposal = if is_nonlinear { self.solver.with_linear_abstraction(propose) } else { propose(self.solver) }?;
        self.pending_guards.extend(loop_context.guards.drain(..));
        Ok((entry_invariant, proposal))
    }

    fn describe_unsupported_operation(&self, graph: &Graph, iteration: &FxHashSet<Node>) -> Option<SkipReason> {
        let is_unmodelled = |node: &&Node| {
            graph.edges[**node].first().is_some_and(|edge| matches!(edge.op, Op::Opaque(_) | Op::Store { .. }))
        };
        let edge = &graph.edges[*iteration.iter().filter(is_unmodelled).min()?][0];
        let location = self.rewrite_log.locate_in_input(self.unit, edge.span);
        Some(match &edge.op {
            Op::Opaque(opaque) => SkipReason::UnmodelledOperation { operation: opaque.reason.clone(), location },
            Op::Skip
            | Op::Jump(..)
            | Op::Branch(..)
            | Op::Assign(..)
            | Op::Input(..)
            | Op::Declare(..)
            | Op::Clear(..)
            | Op::Load { .. }
            | Op::Store { .. }
            | Op::Call { .. }
            | Op::Fail(..)
            | Op::Stop
            | Op::Thread(..)
            | Op::Memory(..) => SkipReason::ArrayWrite { location },
        })
    }

    /// The location of the last loop of the current function that is nested in the loop at `head`.
    fn locate_nested_loop(&self, head: Node, iteration: &FxHashSet<Node>) -> InputLocation {
        let nested_loop = self.visited_loops.iter().rfind(|(node, ..)| *node != head && iteration.contains(node));
        nested_loop.map_or(InputLocation(None), |(_, key, span)| self.rewrite_log.locate_loop(self.unit, key, *span))
    }
}

fn require_condition(condition: bool, reason: SkipReason) -> Result<(), SkipReason> {
    condition.then_some(()).ok_or(reason)
}

/// Returns the byte range of the loop at `site`, or the reason why its text cannot be edited.
pub fn get_editable_range(unit: &TranslationUnit, site: &LoopSite) -> Result<Range<usize>, SkipReason> {
    let span = site.region.get_span();
    let range = get_movable_range(unit, span, None)?;
    require_condition(!unit.has_local_label(span), SkipReason::LocalLabel)?;
    let has_compound_literal = site.region.statements.iter().any(|statement| statement.has_compound_literal());
    require_condition(!has_compound_literal, SkipReason::CompoundLiteral)?;
    Ok(range)
}

/// Returns the byte range of the loop `span`, if its parts may move to other lines. `intact_part` is copied as a whole.
pub fn get_movable_range(
    unit: &TranslationUnit,
    span: Span,
    intact_part: Option<Span>,
) -> Result<Range<usize>, SkipReason> {
    let range = unit.get_byte_range(span).ok_or_else(|| match unit.get_location(span) {
        location if location.in_main_file => SkipReason::InMacro,
        location => SkipReason::InIncludedFile { file: location.file },
    })?;
    unit.require_exact_guards().map_err(|message| SkipReason::UnguardableMacro { message })?;
    let intact = intact_part.and_then(|part| unit.get_byte_range(part)).unwrap_or(range.end..range.end);
    let has_directive = unit.has_directive(range.start..intact.start)
        || (intact.end < range.end && unit.has_directive(intact.end..range.end));
    require_condition(!has_directive, SkipReason::PreprocessingDirective)?;
    require_condition(!unit.has_loop_pragma(span), SkipReason::LoopPragma)?;
    require_condition(!unit.has_contract_clause(span), SkipReason::LoopContract)?;
    require_condition(!unit.has_position_macro(range.clone()), SkipReason::PositionMacro)?;
    Ok(range)
}
