//! Computes the number of iterations for which a condition remains true.

use super::recurrence::remove_wraparound;
use crate::algebra::{
    AtomKind, Formula, FormulaKind, Int, Symbol, Syntax, Term, compute_abs, compute_gcd, compute_modular_inverse,
};

/// If `condition` holds, the iteration count is at most `max_count`.
#[derive(Clone, Debug, PartialEq)]
pub struct CountLimit {
    pub condition: Formula,
    pub max_count: Term,
}

impl CountLimit {
    pub fn new_unconditional(max_count: Term) -> Self {
        Self { condition: Formula::from_bool(true), max_count }
    }

    pub fn build_constraint(&self, count: &Term) -> Formula {
        self.condition.make_implication(&count.make_less_equal(&self.max_count))
    }
}

/// Constraints on the iteration count under which a condition that holds in iteration 0 holds in all iterations below
/// that count.
#[derive(Default)]
pub struct IterationBounds {
    pub limits: Vec<CountLimit>,
    /// Conditions on the iteration index that could not be converted to `limits`.
    pub unsolved: Vec<Formula>,
}

impl IterationBounds {
    pub fn add_condition(&mut self, condition: &Formula, iteration: Symbol) {
        if !condition.contains_symbol(iteration) {
            return;
        }
        match condition.get_kind() {
            FormulaKind::And(operands) => operands.iter().for_each(|operand| self.add_condition(operand, iteration)),
            FormulaKind::Or(operands) => {
                let (varying, invariant_part): (Vec<_>, Vec<_>) =
                    operands.iter().cloned().partition(|operand| operand.contains_symbol(iteration));
                let [varying] = &varying[..] else { return self.unsolved.push(condition.clone()) };
                let (invariant_part, mut inner_bounds) = (Formula::make_disjunction(invariant_part), Self::default());
                inner_bounds.add_condition(varying, iteration);
                let guard_limit =
                    |limit: CountLimit| CountLimit { condition: invariant_part.not().and(&limit.condition), ..limit };
                self.limits.extend(inner_bounds.limits.into_iter().map(guard_limit));
                self.unsolved.extend(
                    inner_bounds
                        .unsolved
                        .into_iter()
                        .map(|residual| Formula::make_disjunction([invariant_part.clone(), residual])),
                );
            }
            FormulaKind::NonZero(term) if let Some(limit) = solve_congruence_limit(term, iteration) => {
                self.limits.push(limit)
            }
            _ => {
                let mut side_conditions = Vec::new();
                let unwrapped = remove_wraparound(condition, iteration, &mut side_conditions);
                match side_conditions.is_empty() {
                    true => self.add_comparison(&unwrapped, iteration),
                    false => [unwrapped]
                        .iter()
                        .chain(&side_conditions)
                        .for_each(|operand| self.add_condition(operand, iteration)),
                }
            }
        }
    }

    fn add_comparison(&mut self, condition: &Formula, iteration: Symbol) {
        let linear = condition.get_compared_term().and_then(|term| decompose_linear(term, iteration));
        let Some((offset, Some(slope))) = linear.map(|(offset, slope)| (offset, slope.as_constant())) else {
            return self.unsolved.push(condition.clone());
        };
        let distance = if slope > Int::ZERO { -offset } else { offset };
        let stride = Term::from_constant(compute_abs(&slope));
        self.limits.extend(match condition.get_kind() {
            FormulaKind::AtMostZero(_) => {
                (slope > Int::ZERO).then(|| CountLimit::new_unconditional(distance.make_quotient(&stride) + 1))
            }
            FormulaKind::NonZero(_) => Some(CountLimit {
                condition: distance
                    .make_greater_equal(&Term::make_zero())
                    .and(&Formula::make_equal_zero(&distance.make_modulo(&stride))),
                max_count: distance.make_quotient(&stride),
            }),
            _ => Some(CountLimit::new_unconditional(Term::from_constant(1))),
        });
    }
}

/// Returns `(offset, slope)` if `term` equals `offset + slope * iteration`.
pub fn decompose_linear(term: &Term, iteration: Symbol) -> Option<(Term, Term)> {
    term.split_affine(iteration).filter(|(_, slope)| !slope.is_zero())
}

/// Returns, as a limit, the first iteration in which `(offset + slope * iteration) mod modulus` is 0.
fn solve_congruence_limit(term: &Term, iteration: Symbol) -> Option<CountLimit> {
    let AtomKind::Modulo(dividend, modulus) = term.as_atom()?.get_kind() else { return None };
    let (offset, slope) = decompose_linear(dividend, iteration)?;
    let (slope, modulus) = (slope.as_constant()?, modulus.as_constant()?);
    let common_divisor = compute_gcd(&slope, &modulus);
    let period = modulus / &common_divisor;
    let inverse = compute_modular_inverse(&(slope / &common_divisor), &period)?;
    let common_divisor = Term::from_constant(common_divisor);
    Some(CountLimit {
        condition: Formula::make_equal_zero(&offset.make_modulo(&common_divisor)),
        max_count: offset
            .make_quotient(&common_divisor)
            .scale_coefficients(&-inverse)
            .make_modulo(&Term::from_constant(period)),
    })
}
