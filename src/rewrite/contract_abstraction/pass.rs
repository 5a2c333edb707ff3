//! Applies the abstraction to the user's text: by default if it adds no alarm, and wherever possible on request.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

use super::edits::COMMENT;
use super::normalization::{Normalization, normalize_loops};
use super::proof::{ProofError, find_counterexample, prove_safety};
use super::verification::describe_frame;
use super::{Abstraction, Decision, Plan, Planner, Purpose, Refinement};
use crate::analyze::refute::QUICK_MEMORY_SEARCH_STEPS;
use crate::analyze::regions::may_access_through_unknown_pointer;
use crate::c::TranslationUnit;
use crate::ir::contract::{Scope, ScopedProgram};
use crate::ir::{Context, FunctionId, Op, Span, find_reachable, iterate_edges};
use crate::rewrite::Pass;
use crate::rewrite::declarations::edits_contain_text;
use crate::rewrite::document::Edit;
use crate::rewrite::replacement_builder::ReplacementBuilder;
use crate::rewrite::report::Step;
use crate::rewrite::rewrite_log::LoopKey;
use crate::rewrite::round::{Rewriter, TentativeEdit};
use crate::rewrite::site::{LoopSite, LoopSyntax};
use crate::rewrite::skip_reason::SkipReason;
use crate::rewrite::validate::Obligation;
use crate::rewrite::validate::frames::{FrameValidator, find_generated_origin};

/// The proof of the output is more precise about array contents than the inference, so it may prove a few more checks.
const MAX_UNPROVED_COUNT: usize = 1;

/// A loop statement that the earlier passes have left.
pub struct RemainingLoop {
    pub key: LoopKey,
    pub function: FunctionId,
    /// True if it has an operation that the scalar passes do not model exactly.
    pub accesses_memory: bool,
}

/// Maps the first token of each remaining loop to that loop.
pub type RemainingLoops = BTreeMap<u32, RemainingLoop>;

impl Planner<'_> {
    pub(super) fn lower_input(&self) -> Result<ScopedProgram, SkipReason> {
        let scoped = self.unit.lower_loop_scopes(self.property, self.purpose == Purpose::OverApproximation);
        scoped.map_err(|(construct, _)| SkipReason::UnmodelledProgram { construct })
    }
}

impl Rewriter {
    /// Abstracts the remaining loops if the kernel proves that neither the input nor the output can fail.
    pub fn abstract_memory_loops(&mut self) {
        let mut loops = self.find_remaining_loops();
        if !loops.values().any(|remaining| remaining.accesses_memory) {
            return;
        }
        let context = Context::new(&self.unit.program, self.requested_property);
        let Some(is_private) = find_private_functions(&context) else { return };
        loops.retain(|_, remaining| is_private(remaining.function));
        drop(is_private);
        if let Err(reason) = self.apply_plan(&loops, Purpose::SameVerdict) {
            loops.values().for_each(|remaining| self.rewrite_log.append_abstraction_reason(&remaining.key, &reason));
        }
    }

    /// Abstracts each remaining loop that has a frame. An alarm in the output may be spurious.
    pub fn over_approximate_loops(&mut self) {
        let offsets = self.select_loops_to_normalize().unwrap_or_default();
        if let Some(Normalization { unit, rounds, .. }) = normalize_loops(&self.unit, &|own| offsets.contains(&own)) {
            rounds.into_iter().for_each(|text| self.rewrite_log.history.record_round(text));
            self.input.get_or_insert(std::mem::replace(&mut self.unit, unit));
            self.has_contract_abstraction = true;
        }
        let loops = self.find_remaining_loops();
        if let Err(reason) = self.apply_plan(&loops, Purpose::OverApproximation) {
            loops.values().for_each(|remaining| self.rewrite_log.replace_skip_reason(&remaining.key, &reason));
        }
    }

    /// Returns the offset of each `goto` loop, and of each loop that a jump enters, that can be abstracted after its
    /// normalization. Records the results of the other ones, whose text stays.
    fn select_loops_to_normalize(&mut self) -> Option<BTreeSet<usize>> {
        let mut keys = BTreeMap::new();
        let Normalization { unit, history, loop_offsets, .. } = normalize_loops(&self.unit, &|_| true)?;
        for function in self.unit.program.functions.keys() {
            for (index, site) in LoopSite::find_all(&self.unit, function).iter().enumerate() {
                let span = site.region.get_span();
                let offset = self.unit.get_token_offset(span.first).filter(|offset| loop_offsets.contains(offset));
                keys.extend(offset.map(|own| (own, self.rewrite_log.register_loop(&self.unit, function, span, index))));
            }
        }
        keys.retain(|_, key| self.rewrite_log.is_loop_remaining(key));
        let mut trial = Self::new(unit, self.requested_property, self.consumer, self.deadline);
        let trial_loops = trial.find_remaining_loops();
        let find_offset = |scope: &Scope| {
            let offset = history.map_to_input_offset(trial.unit.get_token_offset(scope.span.first)?);
            (keys.contains_key(&offset) && trial_loops.contains_key(&scope.span.first)).then_some(offset)
        };
        let planner = trial.create_planner(Purpose::OverApproximation).ok()??;
        let mut plan = planner.decide_loops(planner.lower_input().ok()?, &|scope| find_offset(scope).is_some(), false);
        trial.build_valid_edit(&planner, &mut plan).ok()?;
        let mut offsets = BTreeSet::new();
        for (scope, decision) in plan.scoped.loops.iter().zip(&plan.decisions) {
            let Some(offset) = find_offset(scope) else { continue };
            match decision {
                Decision::Abstract(_) => _ = offsets.insert(offset),
                Decision::Unwind(bound) => self.rewrite_log.record_bound(&keys[&offset], *bound),
                Decision::Keep(reason) => self.rewrite_log.replace_skip_reason(&keys[&offset], reason),
            }
        }
        Some(offsets)
    }

    /// Returns `None` unless `int` has 32 bits, which the nondeterministic values of an abstraction assume.
    pub(super) fn create_planner(&self, purpose: Purpose) -> Result<Option<Planner<'_>>, SkipReason> {
        if self.unit.get_int_width().0 != 32 {
            return Ok(None);
        }
        let path_end = self.select_path_end().ok_or(SkipReason::CannotEndPaths { pass: Pass::Abstract })?;
        Ok(Some(Planner {
            unit: &self.unit,
            property: self.requested_property,
            purpose,
            path_end,
            deadline: self.deadline,
            havocs_elements: false,
        }))
    }

    pub(super) fn find_remaining_loops(&mut self) -> RemainingLoops {
        let (unit, mut loops) = (&self.unit, RemainingLoops::new());
        let context = Context::new(&unit.program, self.property);
        for (function, definition) in unit.program.functions.iter() {
            let sites = LoopSite::find_all(unit, function);
            let Some(graph) = sites.first().map(|_| context.build_graph(function, 0)) else { continue };
            let is_statement = |site: &LoopSite| matches!(site.form, LoopSyntax::Statement(_));
            for (index, site) in
                sites.iter().enumerate().filter(|(_, site)| is_statement(site) && site.can_repeat(&graph))
            {
                let key = self.rewrite_log.register_loop(unit, function, site.region.get_span(), index);
                let is_memory_operation = |op: &Op| matches!(op, Op::Opaque(_) | Op::Load { .. } | Op::Store { .. });
                let edges = iterate_edges(&definition.edges, site.region.get_nodes()).collect_vec();
                let callees = find_reachable(edges.iter().filter_map(|edge| edge.op.get_callee()), |caller| {
                    context.calls.iter_callees(caller)
                });
                let mut edges = callees
                    .iter()
                    .flat_map(|callee| unit.program.functions[*callee].edges.values().flatten())
                    .chain(edges);
                let accesses_memory = edges.any(|edge| is_memory_operation(&edge.op));
                if self.rewrite_log.is_loop_remaining(&key) {
                    loops.insert(site.region.get_span().first, RemainingLoop { key, function, accesses_memory });
                }
            }
        }
        loops
    }

    fn apply_plan(&mut self, loops: &RemainingLoops, purpose: Purpose) -> Result<(), SkipReason> {
        if loops.is_empty() || self.create_planner(purpose)?.is_none() {
            return Ok(());
        }
        self.unit.add_layout_dependency();
        let Some(planner) = self.create_planner(purpose)? else { return Ok(()) };
        let mut scoped = planner.lower_input()?;
        if purpose == Purpose::SameVerdict {
            planner.select_checks(&mut scoped.memory, &|failure, _| self.property.observes(failure));
            if find_counterexample(
                &scoped.memory,
                planner.get_inferred_property(),
                QUICK_MEMORY_SEARCH_STEPS,
                self.deadline,
            )
            .is_some()
            {
                return Ok(());
            }
        }
        let mut plan = planner.build_plan(scoped, &|scope| loops.contains_key(&scope.span.first));
        let has_abstraction = plan.decisions.iter().any(|decision| matches!(decision, Decision::Abstract(_)));
        if purpose == Purpose::SameVerdict && has_abstraction && plan.unproved_count > MAX_UNPROVED_COUNT {
            return Err(SkipReason::UnprovedChecks);
        }
        let tentative = self.build_valid_edit(&planner, &mut plan)?;
        let mut sections = Vec::new();
        if let Some(tentative) = tentative.as_ref().filter(|_| purpose == Purpose::SameVerdict) {
            let result = self.prove_same_verdict(&planner, tentative);
            self.has_kernel_rejection |= matches!(result, Err((ProofError::KernelRejection, _)));
            sections = result.map_err(|(_, obligation)| SkipReason::ValidationFailed(obligation))?;
        }
        self.certificate_sections.extend(sections);
        for (scope, decision) in plan.scoped.loops.iter().zip(&plan.decisions) {
            let Some(RemainingLoop { key, .. }) = loops.get(&scope.span.first) else { continue };
            match decision {
                Decision::Abstract(abstraction) => {
                    self.rewrite_log.record_step(key, build_step(scope, abstraction, purpose))
                }
                Decision::Unwind(_) if purpose == Purpose::SameVerdict => {}
                Decision::Keep(reason) if purpose == Purpose::SameVerdict => {
                    self.rewrite_log.append_abstraction_reason(key, reason)
                }
                Decision::Unwind(bound) => self.rewrite_log.record_bound(key, *bound),
                Decision::Keep(reason) => self.rewrite_log.replace_skip_reason(key, reason),
            }
        }
        self.has_contract_abstraction |= tentative.is_some();
        tentative.into_iter().for_each(|tentative| self.commit_edit(tentative));
        Ok(())
    }

    /// Applies the abstractions of `plan` whose frames are valid, and keeps the other loops. `None` if there is none.
    pub(super) fn build_valid_edit(
        &self,
        planner: &Planner,
        plan: &mut Plan,
    ) -> Result<Option<TentativeEdit>, SkipReason> {
        loop {
            let (edits, hints) = planner.build_edits(plan, &Refinement::default());
            let Some(function) = edits.first().and_then(|first| self.unit.find_function_at(first.range.start)) else {
                return Ok(None);
            };
            let (mut edits, havoc_function) = (edits.iter().collect_vec(), planner.get_havoc_function());
            let definitions =
                build_definition_edit(&self.unit, function, &edits, havoc_function.as_deref(), &plan.definitions);
            edits.splice(..0, &definitions);
            let tentative = self.apply_tentatively(function, &edits)?;
            let validator = FrameValidator::new(
                &tentative.unit,
                &tentative.text,
                planner.property,
                havoc_function.as_deref(),
                planner.purpose == Purpose::OverApproximation,
            )?;
            // The default rewrite proves that neither program can fail, so it cannot lose a failure.
            let has_unknown_pointer = || {
                planner.purpose != Purpose::SameVerdict
                    && may_access_through_unknown_pointer(validator.get_program(), planner.property)
            };
            if plan.keep_invalid_loops(validator.validate_frames(&hints), has_unknown_pointer) {
                return Ok(Some(tentative));
            }
        }
    }

    /// Proves the output, with its generated assertions, and then the input. Returns the sections of the certificate.
    fn prove_same_verdict(
        &self,
        planner: &Planner,
        tentative: &TentativeEdit,
    ) -> Result<Vec<String>, (ProofError, Obligation)> {
        let prove_program = |edit: Option<&TentativeEdit>, title: &str| {
            let unit = edit.map_or(&self.unit, |edit| &edit.unit);
            let mut memory = unit.lower_memory_program(planner.property).map_err(|_| ProofError::UnprovedCheck)?;
            let is_generated =
                |span: Span| edit.is_some_and(|edit| find_generated_origin(unit, &edit.text, span).is_some());
            planner.select_checks(&mut memory, &|failure, span| self.property.observes(failure) || is_generated(span));
            prove_safety(&memory, planner.get_inferred_property(), self.deadline, |obligations| {
                self.format_edited_kernel_section(title, obligations, edit)
            })
        };
        let of_output = prove_program(Some(tentative), "the program cannot fail after its loops are abstracted");
        let of_output = of_output.map_err(|error| (error, Obligation::NoSpuriousFailure))?;
        let of_input = prove_program(None, "the program cannot fail before its loops are abstracted");
        Ok(of_input.map_err(|error| (error, Obligation::SafeInput))?.into_iter().chain(of_output).collect())
    }
}

/// Returns a test for the functions that only the entry function executes. `None` if there is no entry function, or if
/// code in another file may observe the states that an abstraction adds.
pub(super) fn find_private_functions(context: &Context) -> Option<impl Fn(FunctionId) -> bool + use<>> {
    let (program, root) = (context.program, context.program.entry?);
    let is_whole = program.is_whole(context.property);
    let called = find_reachable([root], |caller| context.calls.iter_callees(caller));
    let callbacks = context
        .calls
        .get_externally_callable()
        .iter()
        .copied()
        .filter(|id| *id != root || program.functions[root].escapes);
    // A function that is unreachable from `root` may be a harness, even if it is `static`.
    let harnesses = program.functions.keys().filter(|id| !is_whole && !called.contains(id));
    let shared =
        find_reachable(callbacks.filter(|_| !is_whole).chain(harnesses), |caller| context.calls.iter_callees(caller));
    (is_whole || !context.calls.get_effects(root).calls_external).then_some(move |function| !shared.contains(&function))
}

/// Builds an edit that declares, before `function`, the error function and `havoc_function`, if `edits` need them, and
/// then has `definitions`.
fn build_definition_edit(
    unit: &TranslationUnit,
    function: FunctionId,
    edits: &[&Edit],
    havoc_function: Option<&str>,
    definitions: &[String],
) -> Option<Edit> {
    let span = unit.program.functions[function].span;
    let is_called = |call: &str| edits_contain_text(edits, call) || definitions.iter().any(|line| line.contains(call));
    let is_missing = |name: &&str| is_called(&format!(") {name}();")) && !unit.is_declared(name, span);
    let error_functions = unit.get_settings().get_error_functions().into_iter().filter(is_missing);
    let mut lines = error_functions
        .filter(|name| unit.is_external_function_name(name))
        .map(|name| format!("extern void {name}(void);"))
        .collect_vec();
    if let Some(name) = havoc_function.filter(|name| edits_contain_text(edits, &format!("{name}("))) {
        lines.extend([
            format!("static void {name}(void *unloop_start, unsigned long long unloop_size) {{"),
            "  while (unloop_size > 0) ((unsigned char *)unloop_start)[--unloop_size] = __VERIFIER_nondet_uint() % 256;".into(),
            "}".into(),
        ]);
    }
    lines.extend_from_slice(definitions);
    let start = lines.first().and(unit.get_byte_range(span))?.start;
    let mut builder = ReplacementBuilder::new(&unit.source.text, start..start);
    lines.iter().for_each(|line| _ = builder.write_text(line).write_line(""));
    Some(builder.into_edit())
}

pub(super) fn build_step(scope: &Scope, Abstraction { frame, code, .. }: &Abstraction, purpose: Purpose) -> Step {
    let targets =
        Some(describe_frame(scope, frame).join(", ")).filter(|targets| !targets.is_empty()).unwrap_or("empty".into());
    let caveat = if purpose == Purpose::SameVerdict { "" } else { "; an alarm may be spurious" };
    let invariants =
        code.havoc.required_invariants.iter().chain(code.invariants.iter().map(|invariant| &invariant.text));
    let large_objects = "the invariants on offsets in an object that is too large for CBMC's pointers";
    let assumptions = frame.describe_assumptions().map(|assumption| format!("; it assumes that {assumption}")).join("");
    Step {
        pass: Pass::Abstract,
        summary: format!("{COMMENT} (frame: {targets}){caveat}{assumptions}"),
        trusted: frame
            .omissions
            .iter()
            .chain(&code.elements.trusted)
            .cloned()
            .chain(code.wrap_flag.as_ref().map(|_| large_objects.into()))
            .collect(),
        rechecked: invariants.chain(&code.elements.invariants).unique().cloned().collect(),
    }
}
