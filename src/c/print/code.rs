//! The text of a C expression, with its precedence and type.

use super::IntWidth;
use crate::algebra::Int;
use crate::algebra::notation::parenthesize_if;
use crate::ir::IntType;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Precedence {
    Conditional,
    Or,
    And,
    Comparison,
    Sum,
    Product,
    Unary,
}

#[derive(Clone, Debug)]
pub struct Code {
    pub text: String,
    pub precedence: Precedence,
    pub ty: IntType,
    /// A `Printer` sets its own width in the names that it prints.
    pub(super) int_width: IntWidth,
}

/// Returns the name of `ty` on a target with 32-bit `int`.
pub fn get_type_name(ty: IntType) -> &'static str {
    IntWidth::DEFAULT.get_type_name(ty)
}

impl Code {
    pub fn from_name(name: &str, ty: IntType) -> Self {
        Self { text: name.into(), precedence: Precedence::Unary, ty, int_width: IntWidth::DEFAULT }
    }

    pub fn with_int_width(self, int_width: IntWidth) -> Self {
        Self { int_width, ..self }
    }

    /// Creates a literal of type `ty`, which must be at least as wide as `int`. `None` if `ty` cannot represent
    /// `value`.
    pub(super) fn from_integer(value: &Int, ty: IntType, int_width: IntWidth) -> Option<Self> {
        let value = i128::try_from(value).ok().filter(|value| ty.contains_value(*value))?;
        let suffix = int_width.get_literal_suffix(ty);
        // `ty.get_min()` has no literal: its absolute value would have a wider type.
        let text = if ty.signed && value == ty.get_min() {
            format!("({}{suffix} - 1)", value + 1)
        } else {
            format!("{value}{suffix}")
        };
        Some(Self { text, precedence: Precedence::Unary, ty, int_width })
    }

    /// Builds `condition ? then : otherwise` with the result type `ty`.
    pub(super) fn from_conditional(condition: &Self, then: &Self, otherwise: &Self, ty: IntType) -> Self {
        let int_width = then.int_width;
        let [condition, then, otherwise] = [condition, then, otherwise].map(|code| code.format_operand(Precedence::Or));
        Self { text: format!("{condition} ? {then} : {otherwise}"), precedence: Precedence::Conditional, ty, int_width }
    }

    /// Builds a bitwise operation or a shift with the result type `ty`. Compound operands are always parenthesized.
    pub(super) fn from_bitwise(left: &Self, operator: &str, right: &Self, ty: IntType) -> Self {
        let int_width = left.int_width;
        let [left, right] = [left, right].map(|code| code.format_operand(Precedence::Unary));
        Self { text: format!("{left} {operator} {right}"), precedence: Precedence::Conditional, ty, int_width }
    }

    /// Returns `text`, parenthesized if `precedence` is lower than `min_precedence`.
    pub fn format_operand(&self, min_precedence: Precedence) -> String {
        parenthesize_if(self.precedence < min_precedence, self.text.clone())
    }

    pub fn cast_to_type(self, ty: IntType) -> Self {
        if self.ty == ty {
            return self;
        }
        let int_width = self.int_width;
        let literal = self
            .text
            .parse()
            .ok()
            .filter(|_| ty.bits >= int_width.0)
            .and_then(|value| Self::from_integer(&value, ty, int_width));
        let text = format!("({}){}", int_width.get_type_name(ty), self.format_operand(Precedence::Unary));
        literal.unwrap_or(Self { text, precedence: Precedence::Unary, ty, int_width })
    }

    /// Returns the type of `self` and `other` after the usual arithmetic conversions.
    pub(super) fn get_common_type(&self, other: &Self) -> IntType {
        self.int_width.get_common_type(self.ty, other.ty)
    }

    /// Builds `self operator right` for a left-associative arithmetic operator or a comparison.
    pub fn apply_binary(&self, operator: &str, precedence: Precedence, right: &Self) -> Self {
        let (left_precedence, right_precedence, ty) = match precedence {
            Precedence::Product => (precedence, Precedence::Unary, self.get_common_type(right)),
            Precedence::Sum => (precedence, Precedence::Product, self.get_common_type(right)),
            _ => (Precedence::Sum, Precedence::Sum, self.int_width.get_int_type()),
        };
        Self {
            text: format!(
                "{} {operator} {}",
                self.format_operand(left_precedence),
                right.format_operand(right_precedence)
            ),
            precedence,
            ty,
            int_width: self.int_width,
        }
    }
}
