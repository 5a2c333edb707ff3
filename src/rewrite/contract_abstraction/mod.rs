//! Abstracts loops over memory, one at a time, by their frames and their inferred invariants.
//!
//! ```c
//! for (init; guard; step) body      { init; assert(I); havoc(frame); assume(I);
//!                                     for (; guard; step, assert(I), assume(0)) body }
//! ```
//!
//! The output has every finite execution of the input, unless one of its assertions fails. The invariants are not
//! trusted, since they are asserted. `validate::frames` checks each frame on the reparsed output.

mod assertions;
mod calls;
mod edits;
mod elements;
mod frame;
mod havoc;
mod inference;
mod invariants;
mod names;
mod normalization;
mod offsets;
mod pass;
mod proof;
#[cfg(test)]
mod tests;
mod verification;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use itertools::Itertools;

use self::assertions::AssertionSyntax;
pub use self::assertions::{GeneratedCheck, GeneratedCheckKind};
pub use self::calls::CallAbstraction;
use self::edits::{LoopCode, LoopWriter};
use self::frame::{Frame, FrameNamer};
use self::inference::{MAX_SHORT_BOUND, collect_constant_bounds};
pub use self::invariants::Invariant;
pub use self::verification::{AbstractedLoop, AbstractedProgram, LoopTreatment, Refinement, VerificationPlan};
use super::candidates::get_movable_range;
use super::document::Edit;
use super::guards::find_missing_guards;
use super::path_end::PathEnd;
use super::site::{LoopSite, LoopSyntax};
use super::skip_reason::SkipReason;
use super::validate::frames::FrameHint;
use crate::analyze::constant_loops::MAX_ITERATION_COUNT;
use crate::analyze::loop_effects::{EffectAnalysis, LoopEffects, PointerState};
use crate::c::TranslationUnit;
use crate::ir::contract::{LoopContract, LoopOutcome, Scope, ScopedProgram};
use crate::ir::{Context, Liveness, Property};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Purpose {
    /// The default rewrite, whose caller proves that neither the input nor the output can fail.
    SameVerdict,
    OverApproximation,
    /// The input of CBMC in `verify`.
    Verification,
}

struct Planner<'a> {
    unit: &'a TranslationUnit,
    property: Property,
    purpose: Purpose,
    path_end: PathEnd,
    deadline: Option<Instant>,
    /// If true, the caller havocs the array elements, so that a frame has none.
    havocs_elements: bool,
}

struct Abstraction {
    frame: Frame,
    code: LoopCode,
}

enum Decision {
    Abstract(Box<Abstraction>),
    /// The loop is left to unwinding, since its body is entered at most this many times.
    Unwind(u64),
    Keep(SkipReason),
}

struct Plan {
    scoped: ScopedProgram,
    /// One entry for each of `scoped.loops`.
    decisions: Vec<Decision>,
    /// The bound of each loop that constant propagation gives.
    constant_bounds: BTreeMap<usize, Option<u64>>,
    /// The number of checks that the inference has not proved from the contracts.
    unproved_count: usize,
    /// The edits within the loops, sorted by offset.
    access_edits: Vec<Edit>,
    /// The lines that precede the first edited function, and the variables that they define.
    definitions: Vec<String>,
    ghost_names: Vec<String>,
}

/// Maps the first token of each loop statement to its site.
type Sites<'a> = BTreeMap<u32, LoopSite<'a>>;

fn find_sites(unit: &TranslationUnit) -> Sites<'_> {
    let sites = unit.program.functions.keys().flat_map(|function| LoopSite::find_all(unit, function));
    sites.map(|site| (site.region.get_span().first, site)).collect()
}

impl Planner<'_> {
    /// Returns the name of the function that havocs bytes, or `None` if CBMC's built-ins do that.
    fn get_havoc_function(&self) -> Option<String> {
        (self.path_end != PathEnd::CbmcAssume || self.havocs_elements)
            .then(|| names::make_fresh_name(self.unit, "", "havoc", &[]))
    }

    /// Decides the treatment of each loop of `scoped`. A loop that fails `is_candidate` is kept.
    fn build_plan(&self, scoped: ScopedProgram, is_candidate: &dyn Fn(&Scope) -> bool) -> Plan {
        self.decide_loops(scoped, is_candidate, true)
    }

    /// Like [`Self::build_plan`]. Unless `infers_contracts`, each abstraction has only a frame.
    fn decide_loops(
        &self,
        scoped: ScopedProgram,
        is_candidate: &dyn Fn(&Scope) -> bool,
        infers_contracts: bool,
    ) -> Plan {
        let (context, sites) = (Context::new(&scoped.memory.program, self.property), find_sites(self.unit));
        let constant_bounds = collect_constant_bounds(&scoped, &context);
        let mut analysis = EffectAnalysis::new(&scoped.memory, self.property);
        analysis.allows_unknown_writes = self.purpose == Purpose::SameVerdict;
        let (mut decisions, mut effects) = (Vec::new(), BTreeMap::new());
        for (index, scope) in scoped.loops.iter().enumerate() {
            let bound = constant_bounds.get(&index).copied().flatten();
            let has_user_clauses = !self.unit.list_loop_clauses(scope.span).is_empty();
            let result = match bound {
                Some(bound)
                    if !has_user_clauses && (bound <= MAX_SHORT_BOUND || self.purpose != Purpose::Verification) =>
                {
                    Err(SkipReason::NoApplicablePass)
                }
                _ if !is_candidate(scope) => Err(SkipReason::NoApplicablePass),
                _ => self.analyze_effects(&sites, &mut analysis, scope).and_then(|own| {
                    self.build_frame(&context, &analysis, scope, &own, None)?;
                    effects.insert(index, own);
                    Ok(())
                }),
            };
            let reason = result.err().unwrap_or(SkipReason::NoApplicablePass);
            decisions.push(bound.map_or(Decision::Keep(reason), Decision::Unwind));
        }
        let (outcomes, unproved_count) = match infers_contracts {
            true => self.collect_outcomes(&scoped, &context, &effects),
            false => (vec![LoopOutcome::Unreachable; scoped.loops.len()], usize::MAX),
        };
        for (index, outcome) in outcomes.into_iter().enumerate() {
            let contract = match (outcome, &decisions[index]) {
                (LoopOutcome::Contract(contract), _) => Some(contract),
                (_, Decision::Unwind(_)) => continue,
                // A larger bound is usually just the range of a counter's type.
                (LoopOutcome::Bounded(bound @ ..=MAX_ITERATION_COUNT), _)
                    if self.purpose == Purpose::Verification || !effects.contains_key(&index) =>
                {
                    decisions[index] = Decision::Unwind(bound);
                    continue;
                }
                (LoopOutcome::Bounded(_) | LoopOutcome::Unreachable | LoopOutcome::Unsupported(_), _) => None,
            };
            let Some(effects) = effects.get(&index) else { continue };
            let scope = &scoped.loops[index];
            // Without the contract's member arrays, the frame has whole objects.
            let frame = self.build_frame(&context, &analysis, scope, effects, contract.as_ref());
            decisions[index] = match frame.or_else(|_| self.build_frame(&context, &analysis, scope, effects, None)) {
                Ok(frame) => Decision::Abstract(self.build_abstraction(scope, frame, contract.as_ref()).into()),
                Err(reason) => Decision::Keep(reason),
            };
        }
        let (access_edits, definitions, ghost_names) = Default::default();
        Plan { scoped, decisions, constant_bounds, unproved_count, access_edits, definitions, ghost_names }
    }

    fn build_abstraction(&self, scope: &Scope, frame: Frame, contract: Option<&LoopContract>) -> Abstraction {
        let code = LoopCode::new(self, scope, &frame, contract);
        Abstraction { frame, code }
    }

    /// Returns one outcome for each loop, and the number of unproved checks. `effects` has the loops that have a frame.
    fn collect_outcomes(
        &self,
        scoped: &ScopedProgram,
        context: &Context,
        effects: &BTreeMap<usize, LoopEffects>,
    ) -> (Vec<LoopOutcome>, usize) {
        // `verify` passes each bound to CBMC, but on its own CBMC stops unwinding only at a constant bound.
        let required: BTreeSet<usize> =
            effects.keys().copied().filter(|_| self.purpose != Purpose::Verification).collect();
        let is_in_time = || self.deadline.is_none_or(|deadline| Instant::now() < deadline);
        let is_needed = (!effects.is_empty() && is_in_time()) || self.purpose == Purpose::Verification;
        let inferred = is_needed.then(|| self.infer_program_contracts(scoped, context, &required)).flatten();
        let unproved_count = inferred.as_ref().map_or(usize::MAX, |inferred| inferred.unproved_checks.len());
        let mut outcomes =
            inferred.map_or(vec![LoopOutcome::Unreachable; scoped.loops.len()], |inferred| inferred.outcomes);
        if self.purpose == Purpose::OverApproximation {
            let remaining = required
                .into_iter()
                .filter(|index| !matches!(outcomes[*index], LoopOutcome::Contract(_)))
                .collect_vec();
            for indices in
                remaining.chunk_by(|left, right| scoped.loops[*left].function == scoped.loops[*right].function)
            {
                let own = is_in_time().then(|| {
                    self.infer_function_contracts(scoped, context, scoped.loops[indices[0]].function, indices)
                });
                indices
                    .iter()
                    .zip(own.flatten().unwrap_or_default())
                    .for_each(|(index, outcome)| outcomes[*index] = outcome);
            }
        }
        (outcomes, unproved_count)
    }

    fn analyze_effects(
        &self,
        sites: &Sites,
        analysis: &mut EffectAnalysis,
        scope: &Scope,
    ) -> Result<LoopEffects, SkipReason> {
        let Some(LoopSyntax::Statement(statement)) = sites.get(&scope.span.first).map(|site| &site.form) else {
            return Err(SkipReason::InMacro);
        };
        if self.purpose != Purpose::Verification {
            get_movable_range(self.unit, scope.span, Some(statement.body.span))?;
        }
        analysis.analyze_loop(scope, PointerState::default()).map_err(|reason| SkipReason::NoFrame { reason })
    }

    fn build_frame(
        &self,
        context: &Context,
        analysis: &EffectAnalysis,
        scope: &Scope,
        effects: &LoopEffects,
        contract: Option<&LoopContract>,
    ) -> Result<Frame, SkipReason> {
        let graph = context.build_graph(scope.function, 0);
        let liveness = Liveness::new(context.program, &graph);
        let namer = FrameNamer {
            unit: self.unit,
            program: context.program,
            scope,
            effects,
            initial: &analysis.locate_lvalues(scope, &PointerState::default()),
            at_head: &analysis.locate_lvalues(scope, &effects.state),
            is_live: &|variable| liveness.is_live(variable, scope.node),
            inferred_frame: contract.map_or(&[], |contract| &contract.frame),
            uses_builtins: self.get_havoc_function().is_none(),
            omits_elements: self.havocs_elements,
            allows_omissions: self.purpose == Purpose::SameVerdict,
        };
        namer.build_frame().map_err(|reason| SkipReason::NoFrame { reason })
    }

    /// Returns the edits for the abstractions of `plan` that `refinement` permits, sorted by offset, and a hint for each
    /// abstracted loop. A loop that cannot be edited is kept.
    fn build_edits(&self, plan: &mut Plan, refinement: &Refinement) -> (Vec<Edit>, Vec<FrameHint>) {
        let (unit, sites) = (self.unit, find_sites(self.unit));
        let (mut edits, mut hints, mut pending_guards) = (plan.access_edits.clone(), Vec::new(), BTreeSet::new());
        let mut syntax = None;
        // An inner loop ends first, or starts last.
        let order = plan
            .scoped
            .loops
            .iter()
            .enumerate()
            .sorted_by_key(|(_, scope)| (scope.span.last, Reverse(scope.span.first)));
        for (index, scope) in order.filter(|(index, _)| !refinement.kept_loops.contains(index)) {
            let Decision::Abstract(abstraction) = &plan.decisions[index] else { continue };
            let site = &sites[&scope.span.first];
            let function_span = unit.program.functions[site.function].span;
            let guards = find_missing_guards(unit, scope.span, &(0..0), &pending_guards);
            // What is declared before one function is also declared before each later one.
            syntax = syntax
                .or_else(|| AssertionSyntax::select_for_function(unit, function_span, self.property, self.purpose));
            let edit = syntax.ok_or(SkipReason::NoAssertionSyntax).and_then(|syntax| {
                let (code, dropped_invariants) = (&abstraction.code, &refinement.dropped_invariants);
                LoopWriter { unit, site, loop_index: index, code, dropped_invariants, syntax, path_end: self.path_end }
                    .build_edit(&edits, &guards)
            });
            match edit {
                Ok(edit) => {
                    hints.push(FrameHint {
                        loop_index: index,
                        input_offset: edit.range.start,
                        compared_objects: abstraction.code.havoc.compared_objects.clone(),
                        omits_memory: !abstraction.frame.omissions.is_empty(),
                        ghost_names: self.havocs_elements.then(|| plan.ghost_names.clone()),
                    });
                    pending_guards.extend(guards);
                    edits.retain(|inner| !edit.range.contains(&inner.range.start));
                    edits.insert(edits.partition_point(|other| other.range.start < edit.range.start), edit);
                }
                Err(reason) => plan.decisions[index] = Decision::Keep(reason),
            }
        }
        (edits, hints)
    }
}

impl Plan {
    /// Keeps the loops of `rejections`. If there is none and the output `has_unknown_pointer`, keeps each loop whose frame
    /// relies on the opposite. Returns true if no decision has changed.
    fn keep_invalid_loops(
        &mut self,
        mut rejections: Vec<(usize, SkipReason)>,
        has_unknown_pointer: impl FnOnce() -> bool,
    ) -> bool {
        let find_dependency = |(index, decision): (usize, &Decision)| match decision {
            Decision::Abstract(own) if own.frame.omits_indirect_call => Some((index, SkipReason::UnknownCallee)),
            Decision::Abstract(own) if own.frame.may_lose_pointers => Some((index, SkipReason::HavocOfPointers)),
            Decision::Abstract(_) | Decision::Unwind(_) | Decision::Keep(_) => None,
        };
        let dependencies = self.decisions.iter().enumerate().filter_map(find_dependency).collect_vec();
        if rejections.is_empty() && !dependencies.is_empty() && has_unknown_pointer() {
            rejections = dependencies;
        }
        let is_valid = rejections.is_empty();
        rejections.into_iter().for_each(|(index, reason)| self.decisions[index] = Decision::Keep(reason));
        is_valid
    }
}
