//! Removes the parts of a premise that a proof does not need.

use crate::algebra::Formula;
use crate::smt::Solver;

/// The number of attempts to remove a comparison from a disjunction.
const MAX_WEAKENING_COUNT: usize = 60;

/// Returns a minimal subset of `options` that, with `known`, implies `goal`, and prefers earlier options (Junker's
/// QuickXplain). All of `options` must suffice, and `known` alone must not.
pub fn find_sufficient_subset<T: Clone>(
    known: &Formula,
    options: &[(Formula, T)],
    goal: &Formula,
    solver: &mut Solver,
) -> Vec<(Formula, T)> {
    if options.len() <= 1 {
        return options.to_vec();
    }
    let mut find_with = |assumed: &[(Formula, T)], options| {
        let known = known.and(&Formula::make_conjunction(assumed.iter().map(|(formula, _)| formula.clone())));
        if !assumed.is_empty() && solver.can_prove(&known, goal) {
            Vec::new()
        } else {
            find_sufficient_subset(&known, options, goal, solver)
        }
    };
    let (preferred, others) = options.split_at(options.len() / 2);
    let from_others = find_with(preferred, others);
    [find_with(&from_others, preferred), from_others].concat()
}

/// Removes conjuncts from the disjuncts of `formula` while `is_sufficient` accepts the result.
pub fn weaken_disjunction(formula: &Formula, mut is_sufficient: impl FnMut(&Formula) -> bool) -> Formula {
    let mut cases: Vec<_> = formula.get_disjuncts().iter().map(|case| case.get_conjuncts().to_vec()).collect();
    let indices = cases.iter().enumerate().filter(|_| cases.len() > 1);
    let indices = indices.flat_map(|(case, literals)| (0..literals.len()).rev().map(move |literal| (case, literal)));
    let mut weakest = formula.clone();
    for (case, literal) in indices.take(MAX_WEAKENING_COUNT).collect::<Vec<_>>() {
        let mut weaker = cases.clone();
        weaker[case].remove(literal);
        let is_subsumed = |own: &Vec<Formula>| {
            weaker.iter().any(|other| other.len() < own.len() && other.iter().all(|literal| own.contains(literal)))
        };
        let disjuncts = weaker.iter().filter(|case| !is_subsumed(case)).cloned().map(Formula::make_conjunction);
        let candidate = Formula::make_disjunction(disjuncts);
        if !weaker[case].is_empty() && is_sufficient(&candidate) {
            (cases, weakest) = (weaker, candidate);
        }
    }
    weakest
}
