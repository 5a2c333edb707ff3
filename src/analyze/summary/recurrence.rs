//! Solves the recurrences of a path's updates as polynomials or powers of two in the iteration count.

use super::limits::decompose_linear;
use super::{Values, has_current_symbol, substitute_current};
use crate::algebra::{
    AtomKind, Formula, Int, Interval, Role, Symbol, Syntax, Term, compute_modular_inverse, divide_floor,
};
use crate::ir::VarId;

/// A smaller modulus is treated as explicit program arithmetic, not as integer wraparound.
pub const MIN_WRAPAROUND_MODULUS: u32 = 256;

pub struct Solution {
    /// The value of each variable after `count` iterations, for `count >= 1`.
    pub closed_forms: Values,
    /// No-wraparound conditions that must hold in every iteration for `closed_forms` to be valid.
    pub side_conditions: Vec<Formula>,
}

/// Solves `updates` from `start_values` in dependency order. `get_range` returns the range of a variable's type.
pub fn solve_recurrences(
    updates: &Values,
    start_values: &Values,
    count: Symbol,
    get_range: &dyn Fn(VarId) -> Interval,
) -> Option<Solution> {
    let mut solution = Solution { closed_forms: Values::new(), side_conditions: Vec::new() };
    while solution.closed_forms.len() < updates.len() {
        let is_solved = |variable: &VarId| solution.closed_forms.contains_key(variable);
        let (variable, update) = updates.iter().find(|(variable, update)| {
            !is_solved(variable)
                && get_read_variables(update).iter().all(|(read, _)| read == *variable || is_solved(read))
        })?;
        let closed_form = match get_read_variables(update).into_iter().find(|(read, _)| read == variable) {
            Some((_, own_symbol)) => {
                solve_accumulation(update, own_symbol, &get_range(*variable), start_values, count, &mut solution)?
            }
            None => solve_assignment(update, start_values, count, &solution.closed_forms)?,
        };
        solution.closed_forms.insert(*variable, closed_form);
    }
    Some(solution)
}

fn get_read_variables(update: &Term) -> Vec<(VarId, Symbol)> {
    update
        .collect_symbols()
        .into_iter()
        .filter(|s| s.role == Role::Current)
        .map(|s| (VarId::from_u32(s.index), s))
        .collect()
}

/// Solves an `update` that reads only other variables: the result is the value computed in iteration `count - 1`.
fn solve_assignment(update: &Term, start_values: &Values, count: Symbol, closed_forms: &Values) -> Option<Term> {
    let in_iteration = substitute_current(update, closed_forms);
    let first_value = substitute_current(update, start_values);
    if in_iteration.replace_symbol(count, &Term::make_zero()) != first_value {
        return None;
    }
    // The result is used only for `count >= 1`, so `count - 1` stays in range.
    Some(in_iteration.replace_symbol(count, &(Term::from(count) - 1)))
}

/// Solves `x += increment` as a polynomial in `count`, using the finite differences of the first increments.
fn solve_accumulation(
    update: &Term,
    own_symbol: Symbol,
    range: &Interval,
    start_values: &Values,
    count: Symbol,
    solution: &mut Solution,
) -> Option<Term> {
    let range_size = range.high.as_ref()? - range.low.as_ref()? + 1;
    let difference = update - Term::from(own_symbol);
    let wraps = difference.contains_symbol(own_symbol);
    let reduce = |term: Term| if wraps { term.reduce_modulo(&range_size) } else { term };
    let increment = reduce(difference);
    if increment.contains_symbol(own_symbol) {
        let geometric = solve_geometric(
            &reduce(update.clone()),
            own_symbol,
            &range_size,
            &start_values[&VarId::from_u32(own_symbol.index)],
            count,
        );
        return geometric
            .filter(|_| update.iter_factors().any(|atom| matches!(atom.get_kind(), AtomKind::Modulo(..))))
            .map(|value| value.wrap_to_range(range));
    }
    let iteration_increment = remove_wraparound(
        &reduce(substitute_current(&increment, &solution.closed_forms)),
        count,
        &mut solution.side_conditions,
    );
    // Correct for the first increment, which may differ from the closed form of the later ones.
    let mut sum = &start_values[&VarId::from_u32(own_symbol.index)]
        + reduce(
            substitute_current(&increment, start_values)
                - iteration_increment.replace_symbol(count, &Term::make_zero()),
        );
    for summand in iteration_increment.list_binomial_summands(count)? {
        sum = sum + summand.factor * summand.falling_factorial.make_quotient(&Term::from_constant(summand.divisor));
    }
    Some(if wraps { sum.wrap_to_range(range) } else { sum })
}

/// Solves `x = 2^s * x + d`, whose distance from its fixed point grows geometrically. The result is valid modulo
/// `range_size`.
fn solve_geometric(
    update: &Term,
    own_symbol: Symbol,
    range_size: &Int,
    start_value: &Term,
    count: Symbol,
) -> Option<Term> {
    let (offset, factor) = decompose_linear(update, own_symbol).filter(|(offset, _)| !has_current_symbol(offset))?;
    let factor = u64::try_from(factor.as_constant()?).ok().filter(|factor| factor.is_power_of_two())?;
    let fixed_point = offset
        .scale_coefficients(&-compute_modular_inverse(&Int::from(factor - 1), range_size)?)
        .reduce_modulo(range_size);
    let (shift_count, width) = (
        Term::from(count).scale_coefficients(&factor.ilog2().into()),
        if *range_size > Int::ONE << 32 { 64 } else { 32 },
    );
    Some((start_value - &fixed_point).shift_left(&shift_count, width) + fixed_point)
}

/// Replaces each wraparound remainder that depends on `count` with its value before the first wraparound, and appends
/// the no-wraparound conditions to `side_conditions`.
pub fn remove_wraparound<S: Syntax>(syntax: &S, count: Symbol, side_conditions: &mut Vec<Formula>) -> S {
    syntax.replace_atoms(|atom| {
        let AtomKind::Modulo(dividend, modulus) = atom.get_kind() else { return None };
        let range_size = modulus
            .as_constant()
            .filter(|range_size| *range_size >= Int::from(MIN_WRAPAROUND_MODULUS) && dividend.contains_symbol(count))?;
        let dividend = remove_wraparound(dividend, count, side_conditions);
        let first_value = dividend.replace_symbol(count, &Term::make_zero());
        let wrap_count = first_value
            .as_constant()
            .map_or_else(|| first_value.make_quotient(modulus), |n| Term::from_constant(divide_floor(&n, &range_size)));
        let value = dividend - wrap_count * modulus;
        side_conditions
            .extend(value.make_range_test(&Interval::new(0, range_size - 1)).get_conjuncts().iter().cloned());
        Some(value)
    })
}
