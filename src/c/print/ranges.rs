//! Computes the range of a term under the comparisons that hold at its position in the generated code.

use crate::algebra::{Atom, AtomKind, Formula, FormulaKind, Int, Interval, Term};

/// The assumed constraints, each of the form `term <= 0`.
#[derive(Clone, Default)]
pub struct Ranges(Vec<Term>);

impl Ranges {
    pub fn with_assumption(&self, assumption: &Formula) -> Self {
        let mut constraints = self.0.clone();
        for conjunct in assumption.get_conjuncts() {
            match conjunct.get_kind() {
                FormulaKind::AtMostZero(term) => constraints.push(term.clone()),
                FormulaKind::Zero(term) => constraints.extend([term.clone(), -term]),
                FormulaKind::NonZero(term) if term.compute_bounds().is_at_least(0) => constraints.push(-term + 1),
                _ => {}
            }
        }
        Self(constraints)
    }

    pub fn compute_range(&self, term: &Term) -> Interval {
        self.refine_range(term, term.compute_bounds_with(&mut |atom| self.compute_atom_range(atom)))
    }

    pub fn compute_atom_range(&self, atom: &Atom) -> Interval {
        let range = match atom.get_kind() {
            AtomKind::Conditional(condition, then, otherwise) => self
                .with_assumption(condition)
                .compute_range(then)
                .compute_join(&self.with_assumption(&condition.not()).compute_range(otherwise)),
            kind => kind.compute_bounds(&mut |operand| self.compute_range(operand)),
        };
        self.refine_range(&atom.clone().into(), range)
    }

    /// Tightens `range`: subtracts from `term` a multiple of each constraint that cancels a summand, and takes one
    /// bound from the remainder.
    fn refine_range(&self, term: &Term, mut range: Interval) -> Interval {
        for constraint in &self.0 {
            let shared = constraint.get_summands().iter().filter(|(monomial, _)| !monomial.is_empty());
            let mut factors = shared.map(|(monomial, coefficient)| term.get_coefficient(monomial) / coefficient);
            if let Some(factor) = factors.find(|factor| !factor.is_zero()) {
                let rest = (term - constraint.scale_coefficients(&factor)).compute_bounds();
                range = range.compute_meet(&if factor > Int::ZERO {
                    Interval { low: None, ..rest }
                } else {
                    Interval { high: None, ..rest }
                });
            }
        }
        range
    }
}
