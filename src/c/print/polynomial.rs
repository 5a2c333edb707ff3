//! Prints a polynomial in a single type: signed if no intermediate result can overflow, otherwise unsigned with
//! wrap-around.

use super::{Code, Precedence, Printer};
use crate::algebra::{Atom, AtomKind, Int, Term, compute_abs};
use crate::ir::IntType;

impl Printer<'_> {
    /// Prints an expression whose value equals `term`.
    pub fn print_exact(&self, term: &Term) -> Option<Code> {
        let range = self.ranges.compute_range(term);
        if let Some(value) = term.as_constant() {
            let ty = self.int_width.select_type(&range)?;
            return self.find_macro(&value, ty).or_else(|| Code::from_integer(&value, ty, self.int_width));
        }
        let term = &self.negate_dividends(term);
        if let Some(atom) = term.as_atom() {
            return self.print_atom(atom);
        }
        let candidate_types = || self.int_width.iter_arithmetic_types().filter(|ty| range.is_within(&ty.get_range()));
        let direct = || candidate_types().find_map(|ty| self.print_polynomial(term, ty));
        let wrapping = |ty: IntType| Some(self.print_modular(term, ty)?.cast_to_type(ty));
        match self.int_width.select_type(&range)? {
            // A result of at most 32 bits, such as a wrapped value, requires no wider intermediate operations.
            ty if ty.bits <= 32 => direct().filter(|code| code.ty.bits == ty.bits).or_else(|| wrapping(ty)),
            ty => direct().or_else(|| wrapping(ty)),
        }
    }

    /// Prints an expression whose value equals `term` after both are converted to `ty`.
    pub fn print_modular(&self, term: &Term, ty: IntType) -> Option<Code> {
        let needs_exact_value = ty == IntType::BOOL || term.as_constant().is_some();
        if let Some(code) = needs_exact_value.then(|| self.print_exact(term)).flatten() {
            return Some(code);
        }
        let term = self.negate_dividends(&fold_into_quotient(&term.reduce_modulo(&(Int::ONE << usize::from(ty.bits)))));
        if let Some((atom, shift)) = term.iter_factors().find_map(|atom| Some((atom, self.print_shift(atom, ty)?))) {
            let rest = &term - Term::from(atom.clone());
            let (operator, rest) = match rest.get_summands().first() {
                None => return Some(shift),
                Some((_, coefficient)) if *coefficient < Int::ZERO => ("-", -rest),
                Some(_) => ("+", rest),
            };
            return Some(shift.apply_binary(operator, Precedence::Sum, &self.print_modular(&rest, ty)?));
        }
        if let Some(atom) = term.as_atom() {
            return self.print_atom(atom);
        }
        let mut types = self.int_width.iter_arithmetic_types().filter(|wide| wide.signed || wide.bits >= ty.bits);
        types.find_map(|wide| self.print_polynomial(&term, wide))
    }

    /// Replaces `floor(-x / d)` by `-((x + d - 1) / d)` if that dividend is not negative, since C's division truncates.
    fn negate_dividends(&self, term: &Term) -> Term {
        let is_non_negative = |term: &Term| self.ranges.compute_range(term).is_at_least(0);
        term.map_factors(|atom| match atom.get_kind() {
            AtomKind::Quotient(dividend, divisor)
                if divisor.as_constant().is_some_and(|value| value > Int::ZERO)
                    && !is_non_negative(dividend)
                    && is_non_negative(&(divisor - dividend - 1)) =>
            {
                -(divisor - dividend - 1).make_quotient(divisor)
            }
            _ => atom.clone().into(),
        })
    }

    /// If `atom` encodes a left shift by a non-constant count, prints an expression that equals it after conversion to
    /// `ty`.
    fn print_shift(&self, atom: &Atom, ty: IntType) -> Option<Code> {
        let AtomKind::Conditional(is_zero, value, doubled) = atom.get_kind() else { return None };
        let (word, steps) = (
            IntType { signed: false, ..self.int_width.promote_type(ty) },
            is_zero.get_compared_term().filter(|_| doubled.as_atom().is_some())?,
        );
        let matches_atom = |shift_count: &Term| value.shift_left(shift_count, word.bits).as_atom() == Some(atom);
        let shift_count = (1..i32::from(word.bits)).map(|stride| steps * stride).find(matches_atom)?;
        let is_valid_count = shift_count.make_less_than(&Term::from_constant(word.bits));
        let (value, shift_count) = (
            self.print_modular(value, word)?.cast_to_type(word),
            self.with_assumption(&is_valid_count).print_exact(&shift_count)?,
        );
        let shift = Code::from_bitwise(&value, "<<", &shift_count, word);
        if is_valid_count.is_true() {
            return Some(shift);
        }
        let text =
            format!("{} ? {} : 0", self.print_condition(&is_valid_count)?.format_operand(Precedence::Or), shift.text);
        Some(Code { text, ..shift })
    }

    pub(super) fn print_polynomial(&self, term: &Term, ty: IntType) -> Option<Code> {
        if let Some((factor, rest)) = extract_common_factor(term) {
            let (left, right) = (
                self.convert_operand(self.print_atom(&factor)?, &factor.into(), ty)?,
                self.print_polynomial(&rest, ty)?,
            );
            return self.combine_operands(left, "*", &right, term, ty);
        }
        let mut sum: Option<(Code, Term)> = None;
        for (monomial, coefficient) in term.sort_summands_by_sign() {
            let (code, value) = self.print_product(monomial, &compute_abs(coefficient), ty)?;
            let is_negative = *coefficient < Int::ZERO;
            let value = if is_negative { -value } else { value };
            sum = Some(match sum {
                None if !is_negative => (code, value),
                None if ty.signed && code.ty == ty && code.precedence == Precedence::Unary => self
                    .is_representable(&value, ty)
                    .then(|| (Code { text: format!("-{}", code.text), ..code }, value))?,
                _ => {
                    let (left, partial_value) =
                        sum.or_else(|| Some((self.print_int_literal(&Int::ZERO)?, Term::make_zero())))?;
                    let total = partial_value + value;
                    (self.combine_operands(left, if is_negative { "-" } else { "+" }, &code, &total, ty)?, total)
                }
            });
        }
        sum.map(|(code, _)| code).or_else(|| self.print_int_literal(&Int::ZERO))
    }

    fn print_product(&self, monomial: &[Atom], coefficient: &Int, ty: IntType) -> Option<(Code, Term)> {
        let mut product = None;
        if monomial.is_empty() || !coefficient.is_one() {
            let literal =
                self.print_int_literal(coefficient).or_else(|| Code::from_integer(coefficient, ty, self.int_width))?;
            product = Some((literal, Term::from_constant(coefficient.clone())));
        }
        for atom in monomial {
            let factor = Term::from(atom.clone());
            let code = self.convert_operand(self.print_atom(atom)?, &factor, ty)?;
            product = Some(match product {
                None => (code, factor),
                Some((left, partial_value)) => {
                    let value = partial_value * factor;
                    (self.combine_operands(left, "*", &code, &value, ty)?, value)
                }
            });
        }
        product
    }

    /// Casts `code` if necessary, so that the usual arithmetic conversions do not change the operation's type from
    /// `ty`.
    fn convert_operand(&self, code: Code, value: &Term, ty: IntType) -> Option<Code> {
        match self.int_width.get_common_type(ty, code.ty) == ty {
            true => Some(code),
            false if !ty.signed => Some(code.cast_to_type(ty)),
            false => (code.ty.bits > ty.bits && self.is_representable(value, ty)).then(|| code.cast_to_type(ty)),
        }
    }

    fn combine_operands(&self, left: Code, operator: &str, right: &Code, result: &Term, ty: IntType) -> Option<Code> {
        let common_type = left.get_common_type(right);
        // An `int` operation that cannot overflow requires no cast, regardless of the later operations.
        let is_exact = common_type == self.int_width.get_int_type()
            && ty.bits == common_type.bits
            && self.is_representable(result, common_type);
        let left = if common_type == ty || is_exact { left } else { left.cast_to_type(ty) };
        let precedence = if operator == "*" { Precedence::Product } else { Precedence::Sum };
        (!ty.signed || self.is_representable(result, ty)).then(|| left.apply_binary(operator, precedence, right))
    }

    fn is_representable(&self, term: &Term, ty: IntType) -> bool {
        self.ranges.compute_range(term).is_within(&ty.get_range())
    }
}

/// Factors out an atom common to all summands, e.g. `n * n + n` into `n` and `n + 1`, which needs fewer multiplications
/// and matches handwritten code.
fn extract_common_factor(term: &Term) -> Option<(Atom, Term)> {
    let [(first, _), _, ..] = term.get_summands() else { return None };
    let factor = first.iter().find(|atom| term.get_summands().iter().all(|(monomial, _)| monomial.contains(atom)))?;
    let coefficients = term.collect_coefficients(factor).into_iter().skip(1).rev();
    Some((
        factor.clone(),
        coefficients.fold(Term::make_zero(), |sum, coefficient| sum * Term::from(factor.clone()) + coefficient),
    ))
}

/// Moves summands into a quotient whose dividend has the same monomials, e.g. `n + (n * n - n) / 2` becomes `(n * n +
/// n) / 2`.
fn fold_into_quotient(term: &Term) -> Term {
    let quotient = term.get_summands().iter().find_map(|(monomial, coefficient)| match &monomial[..] {
        [atom]
            if coefficient.is_one()
                && let AtomKind::Quotient(dividend, divisor) = atom.get_kind() =>
        {
            Some((atom, dividend, divisor))
        }
        _ => None,
    });
    let Some((atom, dividend, divisor)) = quotient else { return term.clone() };
    let shared_summands =
        term.filter_summands(|monomial, _| !monomial.is_empty() && !dividend.get_coefficient(monomial).is_zero());
    term - &shared_summands - Term::from(atom.clone()) + (dividend + &shared_summands * divisor).make_quotient(divisor)
}
