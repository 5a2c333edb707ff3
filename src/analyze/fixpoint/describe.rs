//! Converts a union of convex sets to a compact formula for reports and generated code.

use super::state::join_values;
use super::value::{AbstractValue, has_large_coefficients};
use crate::algebra::{Formula, Int, Term, compute_abs};
use crate::domain::{Constraint, Dim, Domain};
use crate::ir::{Program, VarId};

/// Returns the conjunction of the constraints common to `values` and, unless trivial, the disjunction of each value's
/// additional constraints.
pub fn convert_union_to_formula<D: Domain>(program: &Program, values: &[AbstractValue<D>]) -> Formula {
    let disjuncts = merge_disjuncts(program, values);
    let Some(hull) = join_values(disjuncts.iter().cloned()) else { return Formula::from_bool(false) };
    let mut assumed = hull.to_unconstrained();
    if disjuncts.len() == 1 {
        return assume_new_constraints(program, &mut assumed, hull.iter_constraints());
    }
    let shared = assume_new_constraints(
        program,
        &mut assumed,
        hull.iter_constraints().filter(|constraint| !has_large_coefficients(constraint)),
    );
    shared.and(&Formula::make_disjunction(
        disjuncts
            .iter()
            .map(|disjunct| assume_new_constraints(program, &mut assumed.clone(), disjunct.iter_constraints())),
    ))
}

/// Adds `constraints` to `assumed`, equalities and small coefficients first. Returns the conjunction of those not
/// already implied.
fn assume_new_constraints<D: Domain>(
    program: &Program,
    assumed: &mut AbstractValue<D>,
    constraints: impl Iterator<Item = Constraint>,
) -> Formula {
    let mut constraints = Vec::from_iter(constraints);
    constraints.sort_by_cached_key(|constraint| {
        let coefficient_sum: Int =
            constraint.get_form().get_terms().iter().map(|(_, coefficient)| compute_abs(coefficient)).sum();
        (!matches!(constraint, Constraint::Zero(_)), coefficient_sum)
    });
    constraints.retain(|constraint| {
        let is_new = !assumed.implies_constraint(program, constraint);
        if is_new {
            assumed.assume_constraint(program, constraint);
        }
        is_new
    });
    Formula::make_conjunction(constraints.iter().map(|constraint| convert_constraint_to_formula(program, constraint)))
}

/// Returns the conjunction of all constraints of `value`, including redundant ones, for callers that use each conjunct
/// separately.
pub fn convert_value_to_formula<D: Domain>(program: &Program, value: &AbstractValue<D>) -> Formula {
    Formula::make_conjunction(
        value.iter_constraints().map(|constraint| convert_constraint_to_formula(program, &constraint)),
    )
}

pub fn convert_constraint_to_formula(program: &Program, constraint: &Constraint) -> Formula {
    let form = constraint.get_form();
    let summand =
        |(dim, coefficient): &(Dim, Int)| program.get_term(VarId::from_u32(*dim)).scale_coefficients(coefficient);
    let term = form.get_terms().iter().map(summand).fold(Term::from_constant(form.constant.clone()), |a, b| a + b);
    match constraint {
        Constraint::AtMostZero(_) => Formula::make_at_most_zero(&term),
        Constraint::Zero(_) => Formula::make_equal_zero(&term),
        Constraint::Multiple(_, modulus) => {
            Formula::make_equal_zero(&term.make_modulo(&Term::from_constant(modulus.clone())))
        }
    }
}

/// Merges pairs of `values` whose join is exact, which preserves the union.
fn merge_disjuncts<D: Domain>(program: &Program, values: &[AbstractValue<D>]) -> Vec<AbstractValue<D>> {
    let mut disjuncts: Vec<AbstractValue<D>> = Vec::new();
    for mut value in values.iter().cloned() {
        while let Some((index, joined)) = disjuncts
            .iter()
            .enumerate()
            .find_map(|(index, disjunct)| Some((index, compute_exact_join(program, disjunct, &value)?)))
        {
            disjuncts.remove(index);
            value = joined;
        }
        disjuncts.push(value);
    }
    disjuncts
}

/// Returns the join of `first` and `second` if it equals their union and has no large coefficients.
fn compute_exact_join<D: Domain>(
    program: &Program,
    first: &AbstractValue<D>,
    second: &AbstractValue<D>,
) -> Option<AbstractValue<D>> {
    let (joined, second_constraints) = (first.compute_join(second), Vec::from_iter(second.iter_constraints()));
    let is_within_second = |negated_constraint: &Constraint| {
        let mut subset = joined.clone();
        subset.assume_constraint(program, negated_constraint);
        second_constraints.iter().all(|constraint| subset.implies_constraint(program, constraint))
    };
    let is_covered = |constraint: Constraint| {
        joined.implies_constraint(program, &constraint)
            || constraint.compute_negation().is_some_and(|cases| cases.iter().all(is_within_second))
    };
    (first.iter_constraints().all(is_covered)
        && !joined.iter_constraints().any(|constraint| has_large_coefficients(&constraint)))
    .then_some(joined)
}
