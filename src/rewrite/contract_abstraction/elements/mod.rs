//! Abstracts all loops of a program whose checks depend on array elements.
//!
//! ```c
//! for (i = 0; i < n; i++)      assert(k >= i || a[k] == 0);
//!   a[i] = 0;                  i = nondet(); a[k] = nondet();
//!                              assume(k >= i || a[k] == 0);
//!                              for (; i < n; i++, assert(k >= i || a[k] == 0), assume(0)) a[i] = 0;
//! ```
//!
//! The ghost index `k` is arbitrary, so the assertions hold for all indices, and the invariant may be assumed at any index.
//! Only the elements that are read before the next loop are havocked. `validate::elements` checks that on the output.

mod accesses;
mod call_code;
mod code;
mod exclusions;
mod ghosts;
mod tables;

use std::collections::BTreeMap;

use itertools::Itertools;

use self::code::CodeWriter;
pub use self::code::ElementCode;
use self::ghosts::Ghosts;
use super::inference::collect_constant_bounds;
use super::pass::{build_step, find_private_functions};
use super::proof::{ProofError, find_counterexample, prove_safety};
use super::{Abstraction, AssertionSyntax, Decision, Plan, Planner, Purpose, find_sites};
use crate::analyze::arrays::{HeadProof, InvariantSelection, NamedProof, Vocabulary, infer_head_proofs};
use crate::analyze::contracts::build_element_model;
use crate::analyze::loop_effects::EffectAnalysis;
use crate::analyze::refute::{MemoryCounterexample, MemorySearch, MemorySearchResult, QUICK_MEMORY_SEARCH_STEPS};
use crate::analyze::regions::LoopModel;
use crate::ir::contract::ScopedProgram;
use crate::ir::machine::Code;
use crate::ir::{Context, Failure, LoopForest, Node, Span};
use crate::rewrite::report::Step;
use crate::rewrite::round::{Rewriter, TentativeEdit};
use crate::rewrite::skip_reason::SkipReason;
use crate::rewrite::validate::Obligation;
use crate::rewrite::validate::elements::{Coverage, validate_elements};
use crate::rewrite::validate::frames::find_generated_origin;

/// If no loop has more iterations than this, a verifier unwinds them faster than it checks their invariants.
const MAX_UNWOUND_BOUND: u64 = 8;
/// A verifier finds a failure within this many interpreter steps by unwinding.
const MAX_UNWOUND_STEP_COUNT: u64 = 3000;
/// It also unwinds a program without inputs that ends within this many steps.
const MAX_CONSTANT_STEP_COUNT: u64 = 100_000;
/// The steps that a search gets for each element that each loop may visit, and in all.
const STEPS_PER_ELEMENT: u64 = 60;
const MAX_SEARCH_STEP_COUNT: u64 = 100_000_000;
/// Each loop of an output has a few conditions that the search must solve.
const OUTPUT_SEARCH_STEP_COUNT: u64 = 20_000_000;
const REPLAYED_FAILURE: &str = "the input has the failure of the output, as an execution of it has shown";
const STALE_ELEMENTS: &str =
    "the checks hold for all values that the loop stores in the elements that are not havocked";

/// The input, and its scalar model.
pub struct ElementModel {
    scoped: ScopedProgram,
    model: LoopModel,
    vocabularies: BTreeMap<Node, Vocabulary>,
}

/// An abstraction that may assume a check, and is therefore applied only after the other passes have failed.
pub struct DeferredAbstraction {
    /// The text from which `input` is lowered.
    text: Vec<u8>,
    input: ElementModel,
    /// `None` if its abstraction has been rejected.
    proof: Option<NamedProof<HeadProof>>,
}

fn has_element_invariant(proof: &NamedProof<HeadProof>) -> bool {
    proof.heads.values().flat_map(|head| &head.invariants).any(|invariant| !invariant.is_scalar())
}

impl Rewriter {
    /// Abstracts the loops if the verifier can check each invariant that the checks need, or if a check fails after more
    /// iterations than it can unwind.
    pub fn abstract_array_loops(&mut self) -> Option<DeferredAbstraction> {
        let input = self.build_element_model()?;
        let mut proof = Some(self.infer_head_proofs(&input, InvariantSelection::Needed)?);
        if let Some(complete) = proof.take_if(|proof| proof.unproved_nodes.is_empty() && has_element_invariant(proof)) {
            (!self.apply_head_proofs(&input, &complete, None)).then_some(())?;
        } else if let Some(incomplete) = proof.as_ref().filter(|proof| !proof.unproved_nodes.is_empty())
            && let Some(counterexample) = self.search_input(incomplete)
        {
            (counterexample.step_count > MAX_UNWOUND_STEP_COUNT).then_some(())?;
            let proof = self.infer_head_proofs(&input, InvariantSelection::Relevant)?;
            self.apply_head_proofs(&input, &proof, Some(counterexample.failure));
            return None;
        }
        Some(DeferredAbstraction { text: self.unit.source.text.clone(), input, proof })
    }

    /// Abstracts the loops unless another pass has, and assumes the checks that no checkable invariant proves.
    pub fn apply_deferred_abstraction(&mut self, DeferredAbstraction { text, input, proof }: DeferredAbstraction) {
        let is_done = text != self.unit.source.text
            || proof
                .is_some_and(|proof| self.apply_head_proofs(&input, &proof, None) || !has_element_invariant(&proof));
        if !is_done && let Some(proof) = self.infer_head_proofs(&input, InvariantSelection::Scalars) {
            self.apply_head_proofs(&input, &proof, None);
        }
    }

    /// Whether a short search finds an early failure, or executes the whole program.
    fn is_decided_by_unwinding(&self) -> bool {
        let Ok(memory) = self.unit.lower_memory_program(self.property) else { return false };
        Code::new(&memory, self.property).is_some_and(|code| {
            match MemorySearch::new(&code, self.deadline).search_until(MAX_CONSTANT_STEP_COUNT) {
                MemorySearchResult::Found(counterexample) => counterexample.step_count <= MAX_UNWOUND_STEP_COUNT,
                MemorySearchResult::Exhausted => true,
                MemorySearchResult::Undecided => false,
            }
        })
    }

    /// Searches for a failure of the input, for long enough to traverse the arrays of constant length in `proof`.
    fn search_input(&self, proof: &NamedProof<HeadProof>) -> Option<MemoryCounterexample> {
        let find_length =
            |head: &HeadProof| head.arrays.values().flatten().filter_map(|length| u64::try_from(length).ok()).max();
        let element_count = proof.heads.values().filter_map(find_length).fold(0, u64::saturating_add);
        let step_count = element_count.checked_mul(STEPS_PER_ELEMENT).filter(|count| *count <= MAX_SEARCH_STEP_COUNT);
        find_counterexample(
            &self.unit.lower_memory_program(self.property).ok()?,
            self.property,
            step_count.unwrap_or(0).max(QUICK_MEMORY_SEARCH_STEPS),
            self.deadline,
        )
    }

    fn create_element_planner(&self) -> Option<Planner<'_>> {
        Some(Planner { havocs_elements: true, ..self.create_planner(Purpose::SameVerdict).ok()?? })
    }

    /// Returns `None` unless each loop that the entry function executes can be abstracted, and a check reads an element.
    fn build_element_model(&mut self) -> Option<ElementModel> {
        let loops = self.find_remaining_loops();
        loops.values().any(|remaining| remaining.accesses_memory).then_some(())?;
        let is_private = find_private_functions(&Context::new(&self.unit.program, self.requested_property))?;
        let planner = self.create_element_planner()?;
        let (mut scoped, property) = (planner.lower_input().ok()?, planner.get_inferred_property());
        planner.select_checks(&mut scoped.memory, &|failure, _| self.property.observes(failure));
        let (model, vocabularies) = build_element_model(&scoped, property)?;
        let is_remaining =
            |scope: usize| loops.get(&scoped.loops[scope].span.first).is_some_and(|own| is_private(own.function));
        let order = LoopForest::new(&model.source_graph);
        let loop_count = (0..order.nodes.len()).filter_map(|position| order.get_loop_at(position)).count();
        let bounds = collect_constant_bounds(&scoped, &Context::new(&scoped.memory.program, property));
        let is_short =
            |scope: usize| bounds.get(&scope).copied().flatten().is_some_and(|bound| bound <= MAX_UNWOUND_BOUND);
        let scopes = model.instances.iter().map(|instance| instance.scope).collect_vec();
        let is_applicable = scopes.len() == loop_count
            && scopes.iter().copied().all(is_remaining)
            && !scopes.iter().copied().all(is_short)
            && !self.is_decided_by_unwinding();
        is_applicable.then_some(ElementModel { scoped, model, vocabularies })
    }

    fn infer_head_proofs(&self, input: &ElementModel, selection: InvariantSelection) -> Option<NamedProof<HeadProof>> {
        let context = Context::new(&input.model.program, self.create_element_planner()?.get_inferred_property());
        let assumed_nodes = input.model.find_size_checks(self.property);
        infer_head_proofs(&context, &input.model.graph, &input.vocabularies, &assumed_nodes, selection, self.deadline)
    }

    /// Returns true if the abstraction is validated and committed. If the input has a `failure`, no check is assumed.
    fn apply_head_proofs(
        &mut self,
        input: &ElementModel,
        proof: &NamedProof<HeadProof>,
        failure: Option<Failure>,
    ) -> bool {
        let loops = self.find_remaining_loops();
        self.unit.add_layout_dependency();
        let mut result = self.build_element_edit(input, proof, failure);
        if failure.is_none() {
            result = result.and_then(|edit| self.certify_element_input().map(|()| edit));
        }
        let (tentative, steps) = match result {
            Ok(edit) => edit,
            Err(reason) => {
                loops
                    .values()
                    .for_each(|remaining| self.rewrite_log.append_abstraction_reason(&remaining.key, &reason));
                return false;
            }
        };
        steps.into_iter().for_each(|(token, step)| self.rewrite_log.record_step(&loops[&token].key, step));
        self.has_contract_abstraction = true;
        self.commit_edit(tentative);
        true
    }

    /// Has the kernel check that the input cannot fail, which also justifies each assumed check.
    fn certify_element_input(&mut self) -> Result<(), SkipReason> {
        let rejection = SkipReason::ValidationFailed(Obligation::SafeInput);
        let memory = self.unit.lower_memory_program(self.property).map_err(|_| rejection.clone())?;
        let section = prove_safety(&memory, self.property, self.deadline, |obligations| {
            self.format_kernel_section("the program cannot fail before its loops are abstracted", obligations)
        });
        self.has_kernel_rejection |= matches!(section, Err(ProofError::KernelRejection));
        self.certificate_sections.extend(section.map_err(|_| rejection)?);
        Ok(())
    }

    /// Returns an edit whose output has only the `failure` of the input, and the step of each loop by its first token.
    fn build_element_edit(
        &self,
        input: &ElementModel,
        proof: &NamedProof<HeadProof>,
        failure: Option<Failure>,
    ) -> Result<(TentativeEdit, Vec<(u32, Step)>), SkipReason> {
        let planner = self.create_element_planner().ok_or(SkipReason::NoApplicablePass)?;
        let is_shared = |node: &Node| failure.is_some_and(|failure| input.model.is_user_check(*node, failure));
        if failure.is_some() && !proof.unproved_nodes.iter().all(is_shared) {
            return Err(SkipReason::UnprovedChecks);
        }
        let mut plan = planner.plan_elements(input, proof, failure.is_none())?;
        let tentative = self.build_valid_edit(&planner, &mut plan)?;
        let mut steps = Vec::new();
        for index in input.model.instances.iter().map(|instance| instance.scope).unique() {
            let (scope, decision) = (&plan.scoped.loops[index], &plan.decisions[index]);
            let step = match decision {
                Decision::Abstract(abstraction) => build_step(scope, abstraction, Purpose::SameVerdict),
                Decision::Keep(reason) => return Err(reason.clone()),
                Decision::Unwind(_) => return Err(SkipReason::NoApplicablePass),
            };
            steps.push((scope.span.first, step));
        }
        let tentative = tentative.ok_or(SkipReason::NoApplicablePass)?;
        let output = tentative.unit.lower_loop_scopes(planner.property, false);
        let mut output = output.map_err(|(construct, _)| SkipReason::UnmodelledProgram { construct })?;
        let find_origin = |span: Span| find_generated_origin(&tentative.unit, &tentative.text, span);
        planner.select_checks(&mut output.memory, &|failure, span| {
            self.property.observes(failure) || find_origin(span).is_some()
        });
        let coverage = validate_elements(
            output,
            [self.property, planner.get_inferred_property()],
            &find_origin,
            failure,
            self.deadline,
        );
        if coverage.map_err(SkipReason::ValidationFailed)? == Coverage::Partial {
            steps.iter_mut().for_each(|(_, step)| step.trusted.push(STALE_ELEMENTS.into()));
        }
        if failure.is_some() {
            let output = tentative.unit.lower_memory_program(self.property).ok();
            let search = |output| find_counterexample(&output, self.property, OUTPUT_SEARCH_STEP_COUNT, self.deadline);
            (output.and_then(search).map(|found| found.failure) == failure)
                .then_some(())
                .ok_or(SkipReason::ValidationFailed(Obligation::SameFailures))?;
            steps.iter_mut().take(1).for_each(|(_, step)| step.trusted.push(REPLAYED_FAILURE.into()));
        }
        Ok((tentative, steps))
    }
}

impl Planner<'_> {
    fn plan_elements(
        &self,
        input: &ElementModel,
        proof: &NamedProof<HeadProof>,
        assumes_checks: bool,
    ) -> Result<Plan, SkipReason> {
        let ElementModel { scoped, model, .. } = input;
        let (context, sites) = (Context::new(&scoped.memory.program, self.property), find_sites(self.unit));
        let mut analysis = EffectAnalysis::new(&scoped.memory, self.property);
        analysis.allows_unknown_writes = true;
        let mut frames = BTreeMap::new();
        for index in model.instances.iter().map(|instance| instance.scope).unique() {
            let effects = self.analyze_effects(&sites, &mut analysis, &scoped.loops[index])?;
            frames.insert(index, self.build_frame(&context, &analysis, &scoped.loops[index], &effects, None)?);
        }
        let first_function =
            frames.keys().map(|index| scoped.memory.program.functions[scoped.loops[*index].function].span).min();
        let syntax = AssertionSyntax::select_for_function(
            self.unit,
            first_function.unwrap_or_default(),
            self.property,
            self.purpose,
        );
        let mut ghosts = Ghosts::new(self.unit);
        let tables = tables::plan_tables(input, proof, self.property.observes(Failure::BadAccess), &mut ghosts);
        let assumed_nodes = proof.unproved_nodes.iter().copied().filter(|_| assumes_checks).collect();
        let exclusions = exclusions::plan_exclusions(input, &assumed_nodes, &tables, self.path_end, &mut ghosts);
        let exclusions = exclusions.ok_or(SkipReason::UnprovedChecks)?;
        let syntax = syntax.ok_or(SkipReason::NoAssertionSyntax)?;
        let writer = CodeWriter { planner: self, input, proof, tables: &tables, exclusions: &exclusions, syntax };
        let mut codes = writer.write_loops(&frames, &mut ghosts).ok_or(SkipReason::UnprovedChecks)?;
        let decide_loop = |index: usize| match frames.remove(&index).zip(codes.remove(&index)) {
            Some((frame, code)) => Decision::Abstract(Abstraction { frame, code }.into()),
            None => Decision::Keep(SkipReason::NoApplicablePass),
        };
        let decisions = (0..scoped.loops.len()).map(decide_loop).collect();
        Ok(Plan {
            scoped: scoped.clone(),
            decisions,
            constant_bounds: BTreeMap::new(),
            unproved_count: 0,
            access_edits: tables
                .into_values()
                .flat_map(|table| table.edits)
                .sorted_by_key(|edit| edit.range.start)
                .collect(),
            ghost_names: ghosts.names,
            definitions: ghosts.definitions,
        })
    }
}
