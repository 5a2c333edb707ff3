//! Lowers terms to polynomials for the case selected by a model, which resolves conditionals, wrap-around and small
//! remainders.

use dashu_int::ops::BitTest;
use rustc_hash::FxHashMap;

use super::abstraction::{LinearAbstraction, as_wrapped, is_abstracted};
use super::ring::{AssumptionSet, Monomial, Polynomial, RING_BITS, Unknown};
use crate::algebra::{Atom, AtomKind, Formula, Int, Interval, Term, divide_floor};
use crate::smt::{Model, Solver};

/// A remainder or quotient with at most this many possible values is split into one case per value.
pub const MAX_CASE_VALUES: u8 = 8;

pub struct ModelCase<'a> {
    pub abstraction: &'a LinearAbstraction,
    /// If `None`, no case assumptions are made.
    model: Option<(&'a mut Solver, Model)>,
    assumptions: Vec<Formula>,
    unknowns: FxHashMap<Atom, Unknown>,
    lowered: FxHashMap<(Atom, u32), Polynomial>,
    /// The division identities of the quotients lowered so far.
    pub divisions: Vec<Polynomial>,
}

pub fn to_ring_element(value: &Int) -> u128 {
    u128::try_from(value & Int::from(u128::MAX)).unwrap_or_default()
}

impl<'a> ModelCase<'a> {
    pub fn new(abstraction: &'a LinearAbstraction, model: Option<(&'a mut Solver, Model)>) -> Self {
        let (assumptions, unknowns, lowered, divisions) = Default::default();
        Self { abstraction, model, assumptions, unknowns, lowered, divisions }
    }

    pub fn evaluate_formula(&mut self, formula: &Formula) -> Option<bool> {
        let (solver, model) = self.model.as_mut()?;
        Some(solver.is_true_in_model(model, &self.abstraction.abstract_expression(formula)))
    }

    pub fn evaluate_term(&mut self, term: &Term) -> Option<Int> {
        let (solver, model) = self.model.as_mut()?;
        solver.evaluate_term(model, &self.abstraction.abstract_expression(term))
    }

    /// Registers `formula` and returns its singleton set, or `None` if it would exceed 128 assumptions.
    pub fn register_assumption(&mut self, formula: Formula) -> Option<AssumptionSet> {
        let index = self.assumptions.iter().position(|other| *other == formula).unwrap_or_else(|| {
            self.assumptions.push(formula);
            self.assumptions.len() - 1
        });
        AssumptionSet::checked_shl(1, index as u32)
    }

    pub fn conjoin_assumptions(&self, assumption_set: AssumptionSet) -> Formula {
        let indexed = self.assumptions.iter().zip(0..AssumptionSet::BITS);
        Formula::make_conjunction(
            indexed.filter(|(_, index)| assumption_set >> index & 1 == 1).map(|(formula, _)| formula.clone()),
        )
    }

    /// Returns a polynomial that is zero if `term` is zero.
    pub fn lower_premise(&mut self, term: &Term) -> Option<Polynomial> {
        let width = term.iter_factors().filter_map(as_wrapped).map(|(_, width)| width).min();
        let is_modular = term.as_atom().is_some() || term.iter_factors().any(is_abstracted);
        self.lower_congruence(term, width.filter(|_| is_modular).unwrap_or(RING_BITS))
    }

    /// Returns a polynomial that is zero only if `term` is zero: the bounds of `term` contain no other multiple of the
    /// modulus.
    pub fn lower_goal(&mut self, term: &Term) -> Option<Polynomial> {
        self.lower_congruence(term, term.compute_bounds().compute_abs().high?.bit_len() as u32)
    }

    /// Returns a polynomial that is zero if and only if `term` is a multiple of `2^width`.
    fn lower_congruence(&mut self, term: &Term, width: u32) -> Option<Polynomial> {
        let scale = 1u128.checked_shl(RING_BITS.checked_sub(width)?)?;
        Some(self.lower_term(term, width)?.scale_coefficients(scale))
    }

    /// Returns a polynomial congruent to `term` modulo `2^width`.
    fn lower_term(&mut self, term: &Term, width: u32) -> Option<Polynomial> {
        let mut sum = Polynomial::default();
        for (monomial, coefficient) in term.get_summands() {
            let one = Polynomial::from_monomial(Monomial::ONE, 1);
            let product = monomial
                .iter()
                .try_fold(one, |product, atom| product.multiply_polynomial(&self.lower_atom(atom, width)?))?;
            sum = sum.add_scaled(to_ring_element(coefficient), &product);
        }
        Some(sum)
    }

    fn lower_atom(&mut self, atom: &Atom, width: u32) -> Option<Polynomial> {
        if let Some(cached) = self.lowered.get(&(atom.clone(), width)) {
            return Some(cached.clone());
        }
        let resolved = match atom.get_kind() {
            AtomKind::Conditional(condition, then, otherwise) => {
                self.lower_conditional(condition, then, otherwise, width)
            }
            AtomKind::Modulo(dividend, _) if as_wrapped(atom).is_some_and(|(_, atom_width)| atom_width >= width) => {
                self.lower_term(dividend, width)
            }
            AtomKind::Modulo(dividend, divisor) => self.lower_remainder(atom, dividend, divisor, width),
            _ => None,
        };
        let lowered = resolved.or_else(|| self.lower_to_unknown(atom))?;
        self.lowered.insert((atom.clone(), width), lowered.clone());
        if let AtomKind::Quotient(dividend, divisor) = atom.get_kind() {
            let identity = self.make_division_identity(&lowered, dividend, divisor);
            self.divisions.extend(identity);
        }
        Some(lowered)
    }

    fn lower_to_unknown(&mut self, atom: &Atom) -> Option<Polynomial> {
        let next_unknown = u8::try_from(self.unknowns.len() + 1).ok().and_then(Unknown::new)?;
        Some(Polynomial::from_monomial(
            Monomial::from_unknown(*self.unknowns.entry(atom.clone()).or_insert(next_unknown)),
            1,
        ))
    }

    fn lower_conditional(
        &mut self,
        condition: &Formula,
        then: &Term,
        otherwise: &Term,
        width: u32,
    ) -> Option<Polynomial> {
        let (branch_condition, branch) =
            if self.evaluate_formula(condition)? { (condition.clone(), then) } else { (condition.not(), otherwise) };
        Some(self.lower_term(branch, width)?.with_assumptions(self.register_assumption(branch_condition)?))
    }

    fn lower_remainder(&mut self, atom: &Atom, dividend: &Term, divisor: &Term, width: u32) -> Option<Polynomial> {
        let remainder = Term::from(atom.clone());
        let is_small_range = |range: &Interval| matches!(range, Interval { low: Some(low), high: Some(high) } if high - low < MAX_CASE_VALUES.into());
        let equal_term = if is_small_range(atom.get_bounds()) {
            Term::from_constant(self.evaluate_term(&remainder)?)
        } else if let Some(modulus) = divisor.as_constant().filter(|modulus| *modulus > Int::ZERO)
            && is_small_range(&dividend.compute_bounds().divide_interval(&Interval::from_point(modulus.clone())))
            && !is_abstracted(atom)
        {
            dividend - Term::from_constant(divide_floor(&self.evaluate_term(dividend)?, &modulus) * modulus)
        } else {
            let assumption_set = self.assume_nonzero(divisor)?;
            return Some(
                self.lower_term(&(dividend - divisor * dividend.make_quotient(divisor)), width)?
                    .with_assumptions(assumption_set),
            );
        };
        Some(
            self.lower_term(&equal_term, width)?
                .with_assumptions(self.register_assumption(remainder.make_equality(&equal_term))?),
        )
    }

    /// Returns `dividend - divisor * quotient - remainder` if the remainder has a small range or is zero in the model.
    fn make_division_identity(&mut self, quotient: &Polynomial, dividend: &Term, divisor: &Term) -> Option<Polynomial> {
        let remainder = dividend.make_modulo(divisor);
        let value = Term::from_constant(self.evaluate_term(&remainder)?);
        if !value.is_zero() && !remainder.compute_bounds().is_within(&Interval::new(0, MAX_CASE_VALUES - 1)) {
            return None;
        }
        let assumption_set =
            self.register_assumption(remainder.make_equality(&value))? | self.assume_nonzero(divisor)?;
        let multiple = quotient.multiply_polynomial(&self.lower_term(divisor, RING_BITS)?)?;
        Some(
            self.lower_term(&(dividend - value), RING_BITS)?
                .subtract_scaled(1, &multiple)
                .with_assumptions(assumption_set),
        )
    }

    fn assume_nonzero(&mut self, divisor: &Term) -> Option<AssumptionSet> {
        let nonzero_condition = divisor.make_nonzero_test();
        if nonzero_condition.is_true() {
            Some(0)
        } else {
            self.evaluate_formula(&nonzero_condition)?.then(|| self.register_assumption(nonzero_condition))?
        }
    }
}
