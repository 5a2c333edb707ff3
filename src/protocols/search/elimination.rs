//! Fourier-Motzkin elimination, for nondeterministic updates and for linear constraints that are not difference
//! constraints.

use super::literal::{Comparison, StateVar};
use crate::protocols::model::Relation;

/// A system with more comparisons is assumed to be satisfiable.
const MAX_COMPARISON_COUNT: usize = 300;

/// Returns consequences of `comparisons` that do not mention `state_var`, or `None` if a contradiction is derived.
pub fn eliminate_variable(state_var: StateVar, comparisons: Vec<Comparison>) -> Option<Vec<Comparison>> {
    let (dependent, mut result): (Vec<_>, Vec<_>) =
        comparisons.into_iter().partition(|comparison| comparison.get_coefficient(state_var) != 0);
    let mut combine = |first: &Comparison, second: &Comparison, relation| {
        let (first_coefficient, second_coefficient) =
            (first.get_coefficient(state_var), second.get_coefficient(state_var));
        let (mut total, addend) = (
            first.scale_by_factor(second_coefficient.abs()),
            second.scale_by_factor(-first_coefficient * second_coefficient.signum()),
        );
        total.sum.extend(addend.sum);
        match (Comparison { constant: total.constant + addend.constant, relation, ..total }).into_normal_form() {
            Ok(combined) if combined.is_small() && !result.contains(&combined) => result.push(combined),
            Err(false) => return None,
            _ => {}
        }
        Some(())
    };
    if let Some(equation) = dependent.iter().find(|comparison| comparison.relation == Relation::Equal) {
        dependent.iter().try_for_each(|other| combine(other, equation, other.relation))?;
        return Some(result);
    }
    let bounds = |sign: i64| {
        dependent.iter().filter(move |comparison| {
            comparison.relation != Relation::Unequal && comparison.get_coefficient(state_var) * sign > 0
        })
    };
    for upper in bounds(1) {
        bounds(-1).try_for_each(|lower| combine(upper, lower, upper.relation.min(lower.relation)))?;
    }
    Some(result)
}

/// Conservative satisfiability check: returns false only if `comparisons` are unsatisfiable, but may return true for an
/// unsatisfiable system.
pub fn is_possibly_satisfiable(mut comparisons: Vec<Comparison>) -> bool {
    while comparisons.len() <= MAX_COMPARISON_COUNT {
        let cost = |state_var: &StateVar| {
            let count = |sign: i64| {
                comparisons.iter().filter(|comparison| comparison.get_coefficient(*state_var) * sign > 0).count()
            };
            let has_equation = comparisons.iter().any(|comparison| {
                comparison.relation == Relation::Equal && comparison.get_coefficient(*state_var) != 0
            });
            if has_equation { 0 } else { 1 + count(1) * count(-1) }
        };
        let Some(state_var) =
            comparisons.iter().flat_map(|comparison| &comparison.sum).map(|(state_var, _)| *state_var).min_by_key(cost)
        else {
            break;
        };
        match eliminate_variable(state_var, comparisons) {
            Some(remaining) => comparisons = remaining,
            None => return false,
        }
    }
    true
}
