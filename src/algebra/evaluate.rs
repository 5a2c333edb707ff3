//! Evaluation of terms and formulas under a valuation of their symbols.

use dashu_int::ops::{DivEuclid, RemEuclid};

use super::{Atom, AtomKind, BitOp, Formula, FormulaKind, Int, Symbol, Term};

type Valuation<'a> = dyn Fn(Symbol) -> Option<Int> + 'a;

impl Term {
    /// Returns `None` if evaluation reaches a symbol missing from `valuation`, an uninterpreted function or a division
    /// by 0.
    pub fn compute_value(&self, valuation: &Valuation) -> Option<Int> {
        self.get_summands().iter().try_fold(Int::ZERO, |sum, (monomial, coefficient)| {
            let multiply_by_atom = |product: Int, atom: &Atom| Some(product * atom.compute_value(valuation)?);
            Some(sum + monomial.iter().try_fold(coefficient.clone(), multiply_by_atom)?)
        })
    }
}

impl Atom {
    fn compute_value(&self, valuation: &Valuation) -> Option<Int> {
        let evaluate_divisor = |term: &Term| term.compute_value(valuation).filter(|value| !value.is_zero());
        Some(match self.get_kind() {
            AtomKind::Symbol(symbol) => valuation(*symbol)?,
            AtomKind::Quotient(a, b) => a.compute_value(valuation)?.div_euclid(evaluate_divisor(b)?),
            AtomKind::Modulo(a, b) => a.compute_value(valuation)?.rem_euclid(evaluate_divisor(b)?).into(),
            AtomKind::Conditional(condition, a, b) => {
                if condition.compute_truth_value(valuation)? { a } else { b }.compute_value(valuation)?
            }
            AtomKind::Bitwise(BitOp::And, a, b) => a.compute_value(valuation)? & b.compute_value(valuation)?,
            AtomKind::Bitwise(BitOp::Or, a, b) => a.compute_value(valuation)? | b.compute_value(valuation)?,
            AtomKind::Bitwise(BitOp::Xor, a, b) => a.compute_value(valuation)? ^ b.compute_value(valuation)?,
            AtomKind::Application(..) => return None,
        })
    }
}

impl Formula {
    pub fn compute_truth_value(&self, valuation: &Valuation) -> Option<bool> {
        let (operands, is_and) = match self.get_kind() {
            FormulaKind::AtMostZero(term) => return Some(term.compute_value(valuation)? <= Int::ZERO),
            FormulaKind::Zero(term) => return Some(term.compute_value(valuation)?.is_zero()),
            FormulaKind::NonZero(term) => return Some(!term.compute_value(valuation)?.is_zero()),
            FormulaKind::And(operands) => (operands, true),
            FormulaKind::Or(operands) => (operands, false),
        };
        operands
            .iter()
            .map(|operand| operand.compute_truth_value(valuation))
            .find(|value| *value != Some(is_and))
            .unwrap_or(Some(is_and))
    }
}
