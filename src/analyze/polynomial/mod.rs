//! Proves checks using polynomial equalities modulo the word size, which remain valid under wrap-around.
//!
//! Candidate invariants are derived from the program text and from sampled states. The mutually inductive ones are
//! kept.

mod abstraction;
mod candidates;
mod case;
mod cofactors;
mod entail;
mod ideal;
mod relations;
mod ring;
mod samples;
mod tactic;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

pub use abstraction::LinearAbstraction;
use candidates::{CandidateGenerator, CandidateLevel};
use ideal::WorkBudget;
pub use tactic::{PolynomialTactic, is_nonlinear};

use super::houdini::{InductivenessChecker, SegmentSummary};
use super::inductive::{ConjunctProver, compute_goals, weaken_until_inductive};
use super::symbolic::State;
use crate::algebra::{Formula, Syntax};
use crate::ir::{Failure, Node};
use crate::smt::Solver;

const WORK_BUDGET: usize = 1_500_000;
const MAX_UNKNOWN_RESULTS: u32 = 3;
const MAX_CUT_POINT_COUNT: usize = 16;

/// True if `segment` contains a nonlinear term, or its failure condition has a congruence too large for the solver.
pub fn needs_polynomial_reasoning(segment: &SegmentSummary) -> bool {
    let failure_condition = segment.get_failure_condition();
    let mut values = segment.exit_states.values().flat_map(|state| state.values.values());
    failure_condition.collect_atoms().iter().any(abstraction::is_abstracted)
        || failure_condition.compute_max_degree() > 1
        || values.any(|v| v.compute_max_degree() > 1)
}

/// Strengthens `invariants`, which has a formula for each cut point of `checker`, and removes from `unproved` the
/// failures that are then proved unreachable.
pub fn prove_checks(
    mut checker: InductivenessChecker,
    invariants: &mut BTreeMap<Node, Formula>,
    unproved: &mut BTreeSet<(Node, Failure)>,
    solver: &mut Solver,
) {
    if invariants.len() > MAX_CUT_POINT_COUNT {
        return;
    }
    let segments = invariants.keys().map(|cut_point| (*cut_point, checker.get_segment(*cut_point))).collect();
    let executor = &checker.executor;
    let heads = invariants.keys().copied().filter(|cut_point| *cut_point != executor.graph.entry).collect();
    let Some(samples) = samples::collect_samples(executor, &heads) else { return };
    let candidates = CandidateGenerator::new(executor, &segments);
    solver.reset_unknown_limit(MAX_UNKNOWN_RESULTS);
    let mut prover = Prover { segments: &segments, invariants, solver, budget: WorkBudget::new(WORK_BUDGET) };
    let mut previous_formulas = BTreeMap::new();
    for level in [CandidateLevel::Syntactic, CandidateLevel::Exact, CandidateLevel::Inferred] {
        let candidates_at_head = |(head, samples): (&Node, _)| {
            (*head, candidates.generate_candidates(samples, &prover.invariants[head], level))
        };
        let candidate_formulas: BTreeMap<Node, Formula> = samples.iter().map(candidates_at_head).collect();
        let is_new = |(head, candidate): (&Node, &Formula)| {
            previous_formulas.get(head).is_none_or(|old| !candidate.remove_shared_conjuncts(old).is_true())
        };
        if (candidate_formulas.iter().any(is_new) && prover.add_inductive_candidates(candidate_formulas.clone()))
            || level == CandidateLevel::Syntactic
        {
            unproved.retain(|site| !prover.can_refute_failure(*site));
        }
        if unproved.is_empty() || prover.solver.is_exhausted() {
            break;
        }
        previous_formulas = candidate_formulas;
    }
}

struct Prover<'a> {
    segments: &'a BTreeMap<Node, Rc<SegmentSummary>>,
    invariants: &'a mut BTreeMap<Node, Formula>,
    solver: &'a mut Solver,
    budget: WorkBudget,
}

impl Prover<'_> {
    /// Removes conjuncts from `candidate_formulas` until the remainder is inductive, and conjoins it to `invariants`.
    /// Returns true if any conjunct remains.
    fn add_inductive_candidates(&mut self, mut candidate_formulas: BTreeMap<Node, Formula>) -> bool {
        let segments = self.segments;
        weaken_until_inductive(self, &mut candidate_formulas, segments.keys().copied());
        for (head, candidate) in &candidate_formulas {
            self.invariants.insert(*head, self.invariants[head].and(candidate));
        }
        candidate_formulas.values().any(|candidate| !candidate.is_true())
    }

    fn can_refute_failure(&mut self, site: (Node, Failure)) -> bool {
        self.segments.iter().all(|(cut_point, segment)| {
            let mut paths = segment.failure_sites.iter().filter(|path| (path.0, path.1) == site);
            paths.all(|path| {
                entail::is_unsatisfiable(&self.invariants[cut_point].and(&path.2), self.solver, &self.budget)
            })
        })
    }
}

impl ConjunctProver for Prover<'_> {
    const REBUILDS_PREMISE: bool = true;

    fn get_order_index(&self, cut_point: Node) -> usize {
        cut_point.as_u32() as usize
    }

    fn build_premise(&self, source: Node, candidate: Option<&Formula>) -> Formula {
        Formula::make_conjunction([&self.invariants[&source]].into_iter().chain(candidate).cloned())
    }

    fn get_segment(&mut self, source: Node, _premise: &Formula) -> Option<Rc<SegmentSummary>> {
        Some(self.segments[&source].clone())
    }

    fn prove_conjuncts(&mut self, premise: &Formula, end_state: &State, candidate: &Formula) -> Formula {
        let premise = premise.and(&end_state.condition);
        let proved = compute_goals(candidate, end_state).filter(|(_, goal)| {
            let goal = goal.remove_shared_conjuncts(&premise);
            goal.is_true() || entail::is_unsatisfiable(&premise.and(&goal.not()), self.solver, &self.budget)
        });
        Formula::make_conjunction(proved.map(|(conjunct, _)| conjunct.clone()))
    }
}
