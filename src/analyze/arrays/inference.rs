//! Infers the invariants of one loop: guesses its counters, and keeps the candidates that are inductive.

use std::collections::BTreeMap;
use std::ops::Range;
use std::rc::Rc;

use itertools::Itertools;
use rustc_hash::FxHashSet;

use super::accumulators::Accumulator;
use super::execution::{Execution, Mode, make_count_symbol};
use super::folds::Fold;
use super::footprints::Footprint;
use super::invariant::Invariant;
use super::iteration::{Iteration, record_visit};
use super::prover::{Derivation, Effort};
use super::state::State;
use super::symbols::{Read, Unknown, ignore_wraparound, replace_unknowns};
use super::{Analysis, Strategy};
use crate::algebra::{Formula, Int, Symbol, Term, compute_abs};
use crate::ir::VarId;

/// A closed form may depend on one of an earlier round.
const MAX_ROUND_COUNT: usize = 4;

pub type Candidate = (Invariant, Effort);

pub struct Lemma {
    pub invariant: Rc<Invariant>,
    effort: Effort,
    pub entry: Derivation,
    /// `None` while the invariant is only assumed.
    pub step: Option<Derivation>,
    /// If true, the step is checked only after all other candidates.
    is_postponed: bool,
}

pub struct LoopState {
    pub range: Range<usize>,
    pub count: Symbol,
    pub max_count: Option<u64>,
    pub entry: State,
    /// The state at the head.
    pub start: State,
    /// The state after the back edge.
    pub end: Option<State>,
    /// The value of each counter at the head, and the proof that an iteration preserves them.
    pub counters: BTreeMap<VarId, Term>,
    pub counter_derivation: Derivation,
    pub lemmas: Vec<Lemma>,
    tried_formulas: FxHashSet<Formula>,
    /// Guesses of the count at the exit.
    pub final_counts: Vec<Term>,
    /// The elements that the past iterations may have written, for each array of which that is known.
    pub footprints: BTreeMap<VarId, Vec<Footprint>>,
    pub folds: Vec<Fold>,
}

/// What an iteration without invariants suggests.
struct Survey {
    strides: BTreeMap<VarId, Int>,
    /// Over the histories of the counters.
    indices: Vec<Term>,
}

impl Analysis<'_> {
    /// Returns the iteration from an arbitrary count, for which `self.loops` then has invariants.
    pub fn analyze_loop(&mut self, range: Range<usize>, entry: State) -> Execution {
        let (position, head) = (range.start, self.order.nodes[range.start]);
        let Survey { mut strides, indices } = self.survey_loop(&range, &entry);
        let has_inner_loop = (position + 1..range.end).any(|inner| self.order.get_loop_at(inner).is_some());
        let mut rejected = FxHashSet::default();
        loop {
            let (count, start) = self.begin_loop(&range, &entry, &strides);
            let frontiers = self.list_frontiers(position, &indices);
            let mut hypotheses = self.list_hypotheses(position, &start, &frontiers);
            let mut assumed = Vec::new();
            if has_inner_loop {
                // The invariants of the inner loops may need them.
                hypotheses.retain(|(invariant, _)| !rejected.contains(&invariant.to_formula()));
                self.assume_candidates(position, std::mem::take(&mut hypotheses), true);
                assumed = self.loops[&position].lemmas.iter().map(|lemma| lemma.invariant.to_formula()).collect();
            }
            let mode = Mode { count: count.into(), infers_invariants: true };
            let execution = self.execute_iteration(range.clone(), start.clone(), &mode);
            let Some(end) = execution.states.get(&head).cloned() else {
                self.get_loop_mut(position).lemmas.iter_mut().for_each(|lemma| lemma.step = Some(Vec::new()));
                return execution;
            };
            self.get_loop_mut(position).end = Some(end.clone());
            let iteration = Iteration { range: range.clone(), count, entry: entry.clone(), start, end };
            let accumulators =
                if self.strategy == Strategy::Restatements { Vec::new() } else { self.infer_closed_forms(&iteration) };
            self.infer_lemmas(&iteration, hypotheses, &accumulators);
            let lemmas = &self.loops[&position].lemmas;
            assumed.retain(|formula| lemmas.iter().all(|lemma| lemma.invariant.to_formula() != *formula));
            if self.prove_counters(&iteration, &mut strides) && assumed.is_empty() {
                return execution;
            }
            rejected.extend(assumed);
        }
    }

    pub fn get_loop_mut(&mut self, position: usize) -> &mut LoopState {
        self.loops.get_mut(&position).expect("the loop has been entered")
    }

    fn survey_loop(&mut self, range: &Range<usize>, entry: &State) -> Survey {
        let (start, execution) = self.execute_without_invariants(range.clone(), entry);
        let head = self.order.nodes[range.start];
        let find_stride = |variable: VarId| {
            let (before, after) = (start.scalars.get(&variable)?, execution.states.get(&head)?.scalars.get(&variable)?);
            self.liveness.is_live(variable, head).then_some(())?;
            Some((variable, (ignore_wraparound(after) - before).as_constant()?))
        };
        let strides = self.list_modified_variables(range).into_iter().filter_map(find_stride).collect();
        Survey { strides, indices: execution.indices }
    }

    /// Registers the loop without invariants, and returns its count and the state at its head.
    fn begin_loop(&mut self, range: &Range<usize>, entry: &State, strides: &BTreeMap<VarId, Int>) -> (Symbol, State) {
        let compute_max_count = |(variable, stride): (&VarId, &Int)| {
            let values = self.program.get_variable(*variable).ty.get_range();
            (!stride.is_zero()).then_some(())?;
            u64::try_from((values.high? - values.low?) / compute_abs(stride)).ok().filter(|count| *count > 0)
        };
        let max_count = strides.iter().filter_map(compute_max_count).min();
        let count = make_count_symbol(range.start, max_count);
        let make_counter = |(variable, stride): (&VarId, &Int)| {
            (*variable, entry.get_scalar(self.program, *variable) + Term::from(count).scale_coefficients(stride))
        };
        let counters = strides.iter().map(make_counter).collect();
        let start = self.make_head_state(range, entry, &count.into(), &counters);
        let (counter_derivation, lemmas, tried_formulas, final_counts, footprints, folds) = Default::default();
        let state = LoopState {
            range: range.clone(),
            count,
            max_count,
            entry: entry.clone(),
            start: start.clone(),
            end: None,
            counters,
            counter_derivation,
            lemmas,
            tried_formulas,
            final_counts,
            footprints,
            folds,
        };
        self.loops.retain(|position, _| !range.contains(position));
        self.loops.insert(range.start, state);
        (count, start)
    }

    /// Returns the values of the counters, after the `indices` that are affine in the count.
    fn list_frontiers(&self, position: usize, indices: &[Term]) -> Vec<Term> {
        let state = &self.loops[&position];
        let get_counter =
            |read: &Read| state.counters.get(&read.sequence.variable).filter(|_| read.is_history_of(position)).cloned();
        let substitute_counters = |index: &Term| {
            replace_unknowns(&ignore_wraparound(index), &|unknown| match unknown {
                Unknown::Read(read) => get_counter(read),
                Unknown::Symbol(_) => None,
            })
        };
        let is_affine = |term: &Term| {
            term.split_affine(state.count).is_some_and(|(offset, slope)| {
                super::symbols::is_rigid(&offset, position) && slope.as_constant().is_some_and(|slope| !slope.is_zero())
            })
        };
        indices
            .iter()
            .map(substitute_counters)
            .chain(state.counters.values().cloned())
            .filter(is_affine)
            .unique()
            .collect()
    }

    /// Returns the accumulators that have no closed form.
    fn infer_closed_forms(&mut self, iteration: &Iteration) -> Vec<Accumulator> {
        let position = iteration.get_position();
        let (counting, others) = self.list_guard_candidates(iteration);
        self.add_lemmas(iteration, counting);
        let mut accumulators = Vec::new();
        for _ in 0..MAX_ROUND_COUNT {
            let frames = self.list_frame_candidates(iteration);
            self.add_lemmas(iteration, frames);
            let lemma_count = self.loops[&position].lemmas.len();
            accumulators = self.solve_accumulators(iteration);
            let is_complete = self.infer_element_values(iteration, &others);
            if is_complete && accumulators.is_empty() || self.loops[&position].lemmas.len() == lemma_count {
                break;
            }
        }
        accumulators
    }

    fn infer_lemmas(&mut self, iteration: &Iteration, mut hypotheses: Vec<Candidate>, accumulators: &[Accumulator]) {
        let position = iteration.get_position();
        match self.strategy {
            Strategy::Restatements => {}
            Strategy::ClosedForms => self.record_accumulators(iteration, accumulators),
            Strategy::Folds => self.infer_folds(iteration, accumulators),
            Strategy::Templates => hypotheses.extend(self.list_template_candidates(iteration, accumulators)),
        }
        self.get_loop_mut(position).lemmas.iter_mut().for_each(|lemma| lemma.is_postponed = false);
        self.add_lemmas(iteration, hypotheses);
        if self.strategy == Strategy::Templates {
            let bounds = accumulators.iter().flat_map(|sum| self.list_growth_bounds(iteration, sum)).collect();
            self.add_lemmas(iteration, bounds);
        }
    }

    /// Adds the largest subset of `candidates` that is inductive together with the lemmas. Returns whether that is all.
    pub fn add_lemmas(&mut self, iteration: &Iteration, candidates: Vec<Candidate>) -> bool {
        let position = iteration.get_position();
        let formulas = candidates.iter().map(|(invariant, _)| invariant.to_formula()).collect_vec();
        self.assume_candidates(position, candidates, false);
        let is_unchecked = |lemma: &Lemma| lemma.step.is_none() && !lemma.is_postponed;
        while let Some(index) = self.loops[&position].lemmas.iter().position(is_unchecked) {
            let Lemma { invariant, effort, .. } = &self.loops[&position].lemmas[index];
            let goal = record_visit(
                &invariant.to_formula(),
                self.program,
                position,
                &(iteration.get_count() + 1),
                &iteration.end,
            );
            let step = self.derive_goal(iteration.range.end, &iteration.end.condition, &goal, *effort);
            let lemmas = &mut self.get_loop_mut(position).lemmas;
            if step.is_some() {
                lemmas[index].step = step;
                continue;
            }
            let removed = lemmas.remove(index).invariant;
            let uses_removed =
                |step: &mut Derivation| step.iter().any(|instance| Rc::ptr_eq(&instance.invariant, &removed));
            lemmas.iter_mut().for_each(|lemma| _ = lemma.step.take_if(uses_removed));
        }
        let lemmas = &self.loops[&position].lemmas;
        formulas
            .iter()
            .all(|formula| formula.is_true() || lemmas.iter().any(|lemma| lemma.invariant.to_formula() == *formula))
    }

    /// Adds each new candidate that holds on entry, without checking that it is preserved.
    fn assume_candidates(&mut self, position: usize, candidates: Vec<Candidate>, is_postponed: bool) {
        let entry = self.loops[&position].entry.clone();
        for (invariant, effort) in candidates {
            let formula = invariant.to_formula();
            if formula.as_bool().is_some()
                || !self.is_in_scope(&formula, position)
                || !self.get_loop_mut(position).tried_formulas.insert(formula.clone())
            {
                continue;
            }
            let goal = record_visit(&formula, self.program, position, &Term::make_zero(), &entry);
            if let Some(entry) = self.derive_goal(position, &entry.condition, &goal, effort) {
                let lemma = Lemma { invariant: Rc::new(invariant), effort, entry, step: None, is_postponed };
                self.get_loop_mut(position).lemmas.push(lemma);
            }
        }
    }

    /// Removes the strides that an iteration may not keep, and returns whether there is none.
    fn prove_counters(&mut self, iteration: &Iteration, strides: &mut BTreeMap<VarId, Int>) -> bool {
        let (position, stride_count) = (iteration.get_position(), strides.len());
        strides.retain(|variable, stride| {
            let [before, after] =
                [&iteration.start, &iteration.end].map(|state| state.get_scalar(self.program, *variable));
            let goal = after.make_equality(&(before + Term::from_constant(stride.clone())));
            let derivation = self.derive_goal(iteration.range.end, &iteration.end.condition, &goal, Effort::Quick);
            derivation.map(|derivation| self.get_loop_mut(position).counter_derivation.extend(derivation)).is_some()
        });
        strides.len() == stride_count
    }
}
