//! The range of a linear form over a polyhedron, with rational bounds.

use crate::algebra::{Int, Interval, divide_floor};

#[derive(Clone, Debug)]
pub struct Fraction {
    pub numerator: Int,
    /// Always greater than 0.
    pub denominator: Int,
}

impl Fraction {
    fn is_less_than(&self, other: &Self) -> bool {
        if self.denominator == other.denominator {
            return self.numerator < other.numerator;
        }
        &self.numerator * &other.denominator < &other.numerator * &self.denominator
    }

    fn add_fraction(self, other: Self) -> Self {
        if self.denominator == other.denominator {
            return Self { numerator: self.numerator + other.numerator, denominator: self.denominator };
        }
        let numerator = self.numerator * &other.denominator + other.numerator * &self.denominator;
        Self { numerator, denominator: self.denominator * other.denominator }
    }

    pub fn round_down(self) -> Int {
        if self.denominator.is_one() { self.numerator } else { divide_floor(&self.numerator, &self.denominator) }
    }

    pub fn round_up(self) -> Int {
        -Self { numerator: -self.numerator, ..self }.round_down()
    }
}

/// A bound of `None` is infinite.
#[derive(Clone, Debug, Default)]
pub struct RationalRange {
    pub low: Option<Fraction>,
    pub high: Option<Fraction>,
}

impl RationalRange {
    pub fn from_point(value: Int) -> Self {
        let value = Fraction { numerator: value, denominator: Int::ONE };
        Self { low: Some(value.clone()), high: Some(value) }
    }

    /// Returns the range from the minimum to the maximum of `values`; unbounded if there are none.
    pub fn from_values(values: impl Iterator<Item = Fraction>) -> Self {
        let mut range = Self::default();
        for value in values {
            if range.low.as_ref().is_none_or(|low| value.is_less_than(low)) {
                range.low = Some(value.clone());
            }
            if range.high.as_ref().is_none_or(|high| high.is_less_than(&value)) {
                range.high = Some(value);
            }
        }
        range
    }

    pub fn add_range(self, other: Self) -> Self {
        let add_bounds = |a: Option<Fraction>, b: Option<Fraction>| Some(a?.add_fraction(b?));
        Self { low: add_bounds(self.low, other.low), high: add_bounds(self.high, other.high) }
    }

    /// True if every value is 0 (if `is_equality`) or at most 0 (otherwise).
    pub fn is_always_satisfied(&self, is_equality: bool) -> bool {
        self.high.as_ref().is_some_and(|high| high.numerator <= Int::ZERO)
            && (!is_equality || self.low.as_ref().is_some_and(|low| low.numerator.is_zero()))
    }

    /// True if no value is 0 (if `is_equality`) or at most 0 (otherwise).
    pub fn is_never_satisfied(&self, is_equality: bool) -> bool {
        self.low.as_ref().is_some_and(|low| low.numerator > Int::ZERO)
            || is_equality && self.high.as_ref().is_some_and(|high| high.numerator < Int::ZERO)
    }

    pub fn into_integer_interval(self) -> Interval {
        Interval { low: self.low.map(Fraction::round_up), high: self.high.map(Fraction::round_down) }
    }
}
