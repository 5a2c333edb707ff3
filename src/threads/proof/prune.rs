//! Removes redundant parts of a proof, so that it is easier to read and cheaper for a verifier to re-check.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::rc::Rc;
use std::time::Instant;

use super::invariant::ConvexSet;
use super::{Invariant, ParameterizedSystem, Proof, certify};
use crate::analyze::fixpoint::convert_constraint_to_formula;
use crate::domain::Constraint;
use crate::ir::iter_variables;
use crate::smt::Solver;

/// Maximum number of constraints of one invariant whose removal is attempted.
const MAX_REMOVAL_ATTEMPTS: usize = 48;
/// Number of `unknown` solver results that abort one attempt.
const MAX_UNKNOWN_RESULTS: u32 = 1;

impl Proof {
    /// Removes redundant invariants and redundant constraints on sums of counters. The result is certified and proves
    /// the same checks.
    pub fn prune_invariants(&mut self, system: &ParameterizedSystem, deadline: Option<Instant>) {
        let mut solver = Solver::new(MAX_UNKNOWN_RESULTS, deadline);
        for index in (0..self.invariants.len()).rev() {
            let mut others = self.invariants.clone();
            let invariant = others.remove(index);
            let is_prior = others.iter().flat_map(|other| &other.prior).any(|prior| Rc::ptr_eq(prior, &invariant));
            if !is_prior && self.try_replace_invariants(system, others, &mut solver) {
                continue;
            }
            for sum in collect_counter_sums(system, &invariant).iter().take(MAX_REMOVAL_ATTEMPTS) {
                let weaker = remove_constraint(&self.invariants[index], sum);
                self.try_replace_invariants(system, replace_invariant(&self.invariants, index, weaker), &mut solver);
            }
        }
    }

    /// Replaces `self.invariants` with `invariants` if they are inductive and prove the same checks. Returns true on
    /// replacement.
    fn try_replace_invariants(
        &mut self,
        system: &ParameterizedSystem,
        invariants: Vec<Rc<Invariant>>,
        solver: &mut Solver,
    ) -> bool {
        solver.reset_unknown_limit(MAX_UNKNOWN_RESULTS);
        let mut changed_invariants =
            invariants.iter().filter(|candidate| !self.invariants.iter().any(|old| Rc::ptr_eq(old, candidate)));
        let checks = system.checks.iter().enumerate();
        let mut proved_checks =
            checks.filter(|(check_index, check)| !self.unproved.contains(check_index) && !check.condition.is_false());
        let is_sufficient = proved_checks.all(|(_, check)| {
            invariants.iter().rev().any(|candidate| certify::is_failure_excluded(system, candidate, check, solver))
        }) && changed_invariants
            .all(|candidate| solver.with_linear_abstraction(|solver| certify::is_inductive(system, candidate, solver)));
        if is_sufficient {
            self.invariants = invariants;
        }
        is_sufficient
    }
}

/// Returns the constraints of `invariant` over more than one counter, in descending order of their number of counters.
fn collect_counter_sums(system: &ParameterizedSystem, invariant: &Invariant) -> Vec<Constraint> {
    let counters: BTreeSet<_> = system.counters.values().collect();
    let count_counters = |constraint: &Constraint| {
        iter_variables(&convert_constraint_to_formula(&system.program, constraint))
            .filter(|variable| counters.contains(variable))
            .count()
    };
    let constraints: BTreeSet<&Constraint> = invariant.cases.values().flatten().flat_map(|case| case.iter()).collect();
    let mut sums: Vec<_> =
        constraints.into_iter().filter(|constraint| count_counters(constraint) > 1).cloned().collect();
    sums.sort_by_cached_key(|sum| Reverse(count_counters(sum)));
    sums
}

fn remove_constraint(invariant: &Invariant, dropped: &Constraint) -> Invariant {
    let weaken_case = |case: &ConvexSet| case.iter().filter(|constraint| *constraint != dropped).cloned().collect();
    let cases = invariant.cases.iter().map(|(view, cases)| (view.clone(), cases.iter().map(weaken_case).collect()));
    Invariant { rule: invariant.rule, cases: cases.collect(), prior: invariant.prior.clone() }
}

/// Returns `invariants` with `replacement` at `index`, and updates the `prior` of each invariant that depends on the
/// replaced one.
fn replace_invariant(invariants: &[Rc<Invariant>], index: usize, replacement: Invariant) -> Vec<Rc<Invariant>> {
    let mut updated = invariants.to_vec();
    updated[index] = Rc::new(replacement);
    for (dependent_index, invariant) in invariants.iter().enumerate().skip(index + 1) {
        let prior = invariant
            .prior
            .as_ref()
            .and_then(|prior| invariants.iter().position(|candidate| Rc::ptr_eq(candidate, prior)));
        if let Some(prior) = prior.filter(|prior| !Rc::ptr_eq(&invariants[*prior], &updated[*prior])) {
            let (rule, cases) = (invariant.rule, invariant.cases.clone());
            updated[dependent_index] = Rc::new(Invariant { rule, cases, prior: Some(updated[prior].clone()) });
        }
    }
    updated
}
