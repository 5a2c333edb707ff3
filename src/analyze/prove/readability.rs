//! Ranks the conjuncts of an invariant by readability, and proposes simple conjuncts that may replace complex ones.

use itertools::Itertools;

use crate::algebra::{Formula, Int, Syntax, Term, compute_abs};

/// The cost of `a + b + c == d`. `flag == 0 || x <= 127` and `j == 2 * i` cost less.
pub const MAX_SIMPLE_COST: usize = 12;
/// Limits the comparisons between variables, whose number is quadratic.
const MAX_COMPARED_VARIABLE_COUNT: usize = 10;

/// Estimates the effort to read `conjunct`. An inequality with a coefficient other than 1 is expensive, since it usually
/// comes from a convex hull and not from the program.
pub fn compute_conjunct_cost(conjunct: &Formula) -> usize {
    let compute_literal_cost = |literal: &Formula| {
        let Some(term) = literal.get_compared_term() else { return 0 };
        let is_inequality = *literal == Formula::make_at_most_zero(term);
        let compute_summand_cost = |(monomial, coefficient): &(Vec<_>, Int)| match (
            monomial.is_empty(),
            u32::try_from(compute_abs(coefficient)),
        ) {
            (true, Ok(1)) => 0,
            (true, _) => 1,
            (false, Ok(1)) => 3,
            (false, _) if !is_inequality => 4,
            (false, Ok(2)) => 10,
            (false, _) => 14,
        };
        let operation_count = term.iter_factors().filter(|atom| atom.as_symbol().is_none()).count();
        2 * operation_count + term.get_summands().iter().map(compute_summand_cost).sum::<usize>()
    };
    let literals = Formula::collect_literals([conjunct]);
    2 * literals.len().saturating_sub(1) + literals.iter().map(compute_literal_cost).sum::<usize>()
}

/// Returns unchecked candidates over the variables of `invariant`: the comparisons in its disjunctions, signs,
/// comparisons between two variables, and its constraints for each value of a flag.
pub fn list_simple_candidates(invariant: &Formula) -> Vec<Formula> {
    let mut candidates = Formula::collect_literals([invariant]);
    let constants = [0, 1].map(Term::from_constant);
    for conjunct in invariant.get_conjuncts() {
        let summands = conjunct.get_compared_term().into_iter().flat_map(Term::get_summands);
        let scaled_summands = summands.filter(|(_, coefficient)| !compute_abs(coefficient).is_one());
        for flag in scaled_summands.filter_map(|(monomial, _)| monomial.first()?.as_symbol()) {
            let [if_clear, if_set] = constants.each_ref().map(|value| conjunct.replace_symbol(flag, value));
            let is_clear = Formula::make_equal_zero(&flag.into());
            candidates.extend([
                is_clear.not().make_implication(&if_set),
                is_clear.make_implication(&if_clear),
                if_clear,
                if_set,
                Term::from(flag).make_less_equal(&constants[1]),
            ]);
        }
    }
    let variables = invariant.collect_symbols().into_iter().take(MAX_COMPARED_VARIABLE_COUNT).map(Term::from);
    let variables = variables.collect_vec();
    for variable in &variables {
        candidates.extend(constants.iter().map(|bound| variable.make_greater_equal(bound)));
        for other in variables.iter().filter(|other| *other != variable) {
            candidates.extend([variable.make_less_equal(other), variable.make_less_than(other)]);
        }
    }
    candidates.retain(|candidate| candidate.as_bool().is_none());
    candidates
}
