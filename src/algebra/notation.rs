//! The layout rules that formula printers share. Each printer supplies its own atoms, numerals and relations.

use itertools::Itertools;

use super::{Int, Monomial, Term};

/// The operands of `term <relation> 0` after the negative summands and the constant move to the other side.
pub struct ComparisonSides {
    /// Has only positive coefficients, and no constant.
    pub left: Term,
    pub right: Term,
    /// True if `left - right` is `-term`, so that an inequality must be reversed.
    pub is_reversed: bool,
}

impl Term {
    /// Returns `(positive, negative)`, both with positive coefficients, such that `self` is `positive - negative`.
    pub fn split_by_sign(&self) -> (Self, Self) {
        let positive = self.filter_summands(|_, coefficient| *coefficient > Int::ZERO);
        let negative = &positive - self;
        (positive, negative)
    }

    /// Arranges a comparison of `self` with 0: `x - y + 2 <= 0` as `x <= y - 2`, and `2 - y <= 0` as `y >= 2`.
    pub fn to_comparison_sides(&self) -> ComparisonSides {
        let (positive, negative) = self.drop_constant().split_by_sign();
        let constant = Self::from_constant(self.get_constant_part());
        match positive.is_zero() {
            true => ComparisonSides { left: negative, right: constant, is_reversed: true },
            false => ComparisonSides { left: positive, right: negative - constant, is_reversed: false },
        }
    }

    /// Returns the summands in print order: positive coefficients first, and the constant last among those of its sign.
    pub fn sort_summands_by_sign(&self) -> impl Iterator<Item = &(Monomial, Int)> {
        self.get_summands()
            .iter()
            .sorted_by_key(|(monomial, coefficient)| (*coefficient < Int::ZERO, monomial.is_empty()))
    }
}

/// Returns the operands of `coefficient * factors`, at least one. A `coefficient` of 1 is omitted if there is a factor.
pub fn collect_product_operands<T>(
    coefficient: &Int,
    make_numeral: impl FnOnce(&Int) -> T,
    factors: impl IntoIterator<Item = T>,
) -> Vec<T> {
    let mut operands: Vec<_> = factors.into_iter().collect();
    if !coefficient.is_one() || operands.is_empty() {
        operands.insert(0, make_numeral(coefficient));
    }
    operands
}

/// Formats `(is_negative, magnitude)` pairs as `-a + b - c`, and an empty sum as `0`.
pub fn format_signed_sum(summands: impl IntoIterator<Item = (bool, String)>) -> String {
    let mut text = String::new();
    for (is_negative, magnitude) in summands {
        text += match (is_negative, text.is_empty()) {
            (false, true) => "",
            (true, true) => "-",
            (false, false) => " + ",
            (true, false) => " - ",
        };
        text += &magnitude;
    }
    if text.is_empty() { "0".into() } else { text }
}

/// Joins `operands` with `&&` if `is_conjunction`, else with `||`. With no operand, returns `true` or `false`.
pub fn join_with_connective(is_conjunction: bool, operands: impl IntoIterator<Item = String>) -> String {
    let text = operands.into_iter().join(if is_conjunction { " && " } else { " || " });
    if text.is_empty() { is_conjunction.to_string() } else { text }
}

pub fn parenthesize_if(needs_parentheses: bool, text: String) -> String {
    if needs_parentheses { format!("({text})") } else { text }
}
