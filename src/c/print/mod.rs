//! Prints terms and formulas as equivalent C expressions without undefined behaviour, using the narrowest types.

mod code;
mod int_width;
mod polynomial;
mod ranges;
mod typed;

pub use code::{Code, Precedence, get_type_name};
pub use int_width::IntWidth;
use ranges::Ranges;
pub use typed::print_expression;

use crate::algebra::notation::{ComparisonSides, join_with_connective};
use crate::algebra::{Atom, AtomKind, BitOp, Formula, FormulaKind, Int, Symbol, Term, compute_abs};
use crate::ir::IntType;

/// Above this count, operands of `&&` and `||` do not refine the ranges of later operands, since that takes quadratic
/// time.
const MAX_REFINED_OPERANDS: usize = 24;

/// Prints C expressions. Each method returns `None` if a symbol has no name or a value requires more than 64 bits.
#[derive(Clone)]
pub struct Printer<'a> {
    get_name: &'a dyn Fn(Symbol) -> Option<Code>,
    ranges: Ranges,
    int_width: IntWidth,
    /// The macros that replace literals, with their values.
    macros: &'a [(Int, Code)],
}

impl<'a> Printer<'a> {
    pub fn new(get_name: &'a dyn Fn(Symbol) -> Option<Code>) -> Self {
        Self { get_name, ranges: Ranges::default(), int_width: IntWidth::DEFAULT, macros: &[] }
    }

    pub fn with_int_width(self, int_width: IntWidth) -> Self {
        Self { int_width, ..self }
    }

    pub fn with_macros(self, macros: &'a [(Int, Code)]) -> Self {
        Self { macros, ..self }
    }

    fn find_macro(&self, value: &Int, ty: IntType) -> Option<Code> {
        self.macros.iter().find(|(other, code)| other == value && code.ty == ty).map(|(_, code)| code.clone())
    }

    /// Prints `value` as a macro or a literal of type `int`, if that can represent it.
    fn print_int_literal(&self, value: &Int) -> Option<Code> {
        let ty = self.int_width.get_int_type();
        self.find_macro(value, ty).or_else(|| Code::from_integer(value, ty, self.int_width))
    }

    /// Returns a printer for code that executes only if `assumption` holds.
    pub fn with_assumption(&self, assumption: &Formula) -> Self {
        Self { ranges: self.ranges.with_assumption(assumption), ..*self }
    }

    pub fn print_condition(&self, formula: &Formula) -> Option<Code> {
        match formula.get_kind() {
            _ if let Some(value) = formula.as_bool() => self.print_int_literal(&Int::from(value)),
            FormulaKind::And(operands) => self.print_connective(operands, Precedence::And, Formula::clone),
            FormulaKind::Or(operands) => self.print_connective(operands, Precedence::Or, Formula::not),
            FormulaKind::AtMostZero(term) => {
                let is_macro = |value: Int| self.macros.iter().any(|(other, _)| *other == compute_abs(&value));
                let constant = term.get_constant_part();
                let strict = (constant.is_one() && term.get_summands().len() > 2)
                    || (is_macro(&constant - 1) && !is_macro(constant));
                self.print_comparison(
                    &if strict { term - 1 } else { term.clone() },
                    if strict { ["<", ">"] } else { ["<=", ">="] },
                )
            }
            FormulaKind::Zero(term) => self.print_equality(term, "=="),
            FormulaKind::NonZero(term) => self.print_equality(term, "!="),
        }
    }

    /// Joins `operands` with the short-circuit `operator`. Each operand is printed assuming `continuation_condition` of
    /// the preceding ones.
    fn print_connective(
        &self,
        operands: &[Formula],
        precedence: Precedence,
        continuation_condition: fn(&Formula) -> Formula,
    ) -> Option<Code> {
        let (mut printer, mut texts) = (self.clone(), Vec::new());
        for operand in operands {
            texts.push(printer.print_condition(operand)?.format_operand(Precedence::Comparison));
            if operands.len() <= MAX_REFINED_OPERANDS {
                printer = printer.with_assumption(&continuation_condition(operand));
            }
        }
        Some(Code {
            text: join_with_connective(precedence == Precedence::And, texts),
            precedence,
            ty: self.int_width.get_int_type(),
            int_width: self.int_width,
        })
    }

    fn print_equality(&self, term: &Term, operator: &'static str) -> Option<Code> {
        let Some(AtomKind::Modulo(dividend, modulus)) = term.as_atom().map(Atom::get_kind) else {
            return self.print_comparison(term, [operator; 2]);
        };
        if modulus.as_constant() == Some(Int::from(2)) && compute_abs(&dividend.get_constant_part()).is_one() {
            let negated = if operator == "==" { "!=" } else { "==" };
            return self.print_equality(&dividend.drop_constant().make_modulo(modulus), negated);
        }
        let (positive, negative) = dividend.split_by_sign();
        let as_unsigned = modulus
            .as_constant()
            .and_then(|modulus_value| find_unsigned_type(&modulus_value))
            .filter(|ty| ty.bits >= self.int_width.0)
            .and_then(|ty| {
                Some((
                    self.print_modular(&positive, ty)?.cast_to_type(ty),
                    self.print_modular(&negative, ty)?.cast_to_type(ty),
                ))
            });
        // C's `%` suffices here: whether a remainder is 0 does not depend on the rounding mode of the division.
        let remainder =
            || self.print_in_common_type(dividend, modulus).map(|(a, b)| a.apply_binary("%", Precedence::Product, &b));
        let zero = || self.print_int_literal(&Int::ZERO);
        let (left, right) = as_unsigned.or_else(|| Some((remainder().or_else(|| self.print_exact(term))?, zero()?)))?;
        Some(left.apply_binary(operator, Precedence::Comparison, &right))
    }

    /// Prints `term <operator> 0`. `swapped` is the operator to use if the sides are exchanged.
    fn print_comparison(&self, term: &Term, [operator, swapped]: [&str; 2]) -> Option<Code> {
        let ComparisonSides { left, right, is_reversed } = term.to_comparison_sides();
        let operator = if is_reversed { swapped } else { operator };
        let constant = Term::from_constant(term.get_constant_part());
        let constant_on_left = (&left + &constant, &right + &constant);
        let arrangements = match is_reversed {
            true => vec![(left, right)],
            false if term.get_constant_part() > Int::ZERO && right.get_degree() > 0 => {
                vec![constant_on_left, (left, right)]
            }
            false => vec![(left, right), constant_on_left],
        };
        let printed = arrangements.iter().filter_map(|(left, right)| {
            let (left, right) = self.print_in_common_type(left, right)?;
            Some((left.get_common_type(&right).bits, left.apply_binary(operator, Precedence::Comparison, &right)))
        });
        printed.min_by_key(|(bits, _)| *bits).map(|(_, code)| code)
    }

    /// Prints `left` and `right` with casts such that C's usual arithmetic conversions preserve both values.
    fn print_in_common_type(&self, left: &Term, right: &Term) -> Option<(Code, Code)> {
        let (a, b) = (self.print_exact(left)?, self.print_exact(right)?);
        let joined_range = self.ranges.compute_range(left).compute_join(&self.ranges.compute_range(right));
        let common_type = a.get_common_type(&b);
        if joined_range.is_within(&common_type.get_range()) {
            return Some((a, right.as_constant().and_then(|value| self.find_macro(&value, common_type)).unwrap_or(b)));
        }
        let ty = self.int_width.select_type(&joined_range)?;
        // Prefers `2LL * i` to `(long long)(2U * i)`.
        let widen_operand = |code: Code, term: &Term| {
            let is_compound = code.precedence != Precedence::Unary && term.as_atom().is_none() && !code.ty.signed;
            is_compound.then(|| self.print_polynomial(term, ty)).flatten().filter(|wide| wide.ty == ty).unwrap_or(code)
        };
        let (a, b) = (widen_operand(a, left), widen_operand(b, right));
        let a = if b.ty == ty && self.int_width.get_common_type(a.ty, ty) == ty { a } else { a.cast_to_type(ty) };
        Some(if self.int_width.get_common_type(ty, b.ty) == ty { (a, b) } else { (a, b.cast_to_type(ty)) })
    }

    fn print_atom(&self, atom: &Atom) -> Option<Code> {
        match atom.get_kind() {
            AtomKind::Symbol(symbol) => Some(Code { int_width: self.int_width, ..(self.get_name)(*symbol)? }),
            AtomKind::Quotient(dividend, divisor) => {
                let is_non_negative = self.ranges.compute_range(dividend).is_at_least(0);
                let adjusted_dividend =
                    if is_non_negative { dividend.clone() } else { dividend - dividend.make_modulo(divisor) };
                let (a, b) = self.print_in_common_type(&adjusted_dividend, divisor)?;
                Some(a.apply_binary("/", Precedence::Product, &b))
            }
            AtomKind::Modulo(dividend, divisor) => self.print_modulo(dividend, divisor),
            AtomKind::Conditional(condition, then, otherwise) => {
                let ty = self.int_width.select_type(&self.ranges.compute_atom_range(atom))?;
                let (a, b) = (
                    self.with_assumption(condition).print_exact(then)?,
                    self.with_assumption(&condition.not()).print_exact(otherwise)?,
                );
                let fits = self.ranges.compute_atom_range(atom).is_within(&a.get_common_type(&b).get_range());
                let (a, b) = if fits { (a, b) } else { (a.cast_to_type(ty), b.cast_to_type(ty)) };
                Some(Code::from_conditional(&self.print_condition(condition)?, &a, &b, a.get_common_type(&b)))
            }
            AtomKind::Bitwise(op, left, right) => {
                let (a, b) = self.print_in_common_type(left, right)?;
                let operator = match op {
                    BitOp::And => "&",
                    BitOp::Or => "|",
                    BitOp::Xor => "^",
                };
                Some(Code::from_bitwise(&a, operator, &b, a.get_common_type(&b)))
            }
            AtomKind::Application(..) => None,
        }
    }

    fn print_modulo(&self, dividend: &Term, divisor: &Term) -> Option<Code> {
        let modulus_value = divisor.as_constant();
        if let Some(ty) = modulus_value.as_ref().and_then(find_unsigned_type) {
            return Some(self.print_modular(dividend, ty)?.cast_to_type(ty));
        }
        let remainder = |a: Code, b: &Code| a.apply_binary("%", Precedence::Product, b);
        if self.ranges.compute_range(dividend).is_at_least(0)
            && let Some((a, b)) = self.print_in_common_type(dividend, divisor)
        {
            return Some(remainder(a, &b));
        }
        let divides_word = |ty: &IntType| {
            modulus_value
                .as_ref()
                .is_some_and(|modulus_value| ((Int::ONE << usize::from(ty.bits)) % modulus_value).is_zero())
        };
        if let Some(ty) = self.int_width.iter_arithmetic_types().filter(|ty| !ty.signed).find(divides_word) {
            return Some(remainder(self.print_modular(dividend, ty)?.cast_to_type(ty), &self.print_exact(divisor)?));
        }
        let ty = self.int_width.select_type(
            &self.ranges.compute_range(dividend).compute_join(&self.ranges.compute_range(&(divisor * 2))),
        )?;
        let b = self.print_exact(divisor)?.cast_to_type(ty);
        Some(remainder(
            remainder(self.print_exact(dividend)?.cast_to_type(ty), &b).apply_binary("+", Precedence::Sum, &b),
            &b,
        ))
    }
}

/// Returns the unsigned type with exactly `modulus_value` values, if any.
fn find_unsigned_type(modulus_value: &Int) -> Option<IntType> {
    [8, 16, 32, 64]
        .map(|bits| IntType { bits, signed: false })
        .into_iter()
        .find(|ty| (Int::ONE << usize::from(ty.bits)) == *modulus_value)
}
