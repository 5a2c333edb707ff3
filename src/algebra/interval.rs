//! Integer intervals and interval arithmetic.

use super::{BitOp, Int, divide_floor};

/// A bound of `None` is infinite. An interval with `low > high` is empty.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Interval {
    pub low: Option<Int>,
    pub high: Option<Int>,
}

fn combine_bounds(a: &Option<Int>, b: &Option<Int>, combine: impl Fn(&Int, &Int) -> Int) -> Option<Int> {
    Some(combine(a.as_ref()?, b.as_ref()?))
}

impl Interval {
    pub const UNBOUNDED: Self = Self { low: None, high: None };

    pub fn new(low: impl Into<Int>, high: impl Into<Int>) -> Self {
        Self { low: Some(low.into()), high: Some(high.into()) }
    }

    pub fn from_point(value: Int) -> Self {
        Self::new(value.clone(), value)
    }

    pub fn from_lower_bound(low: impl Into<Int>) -> Self {
        Self { low: Some(low.into()), high: None }
    }

    pub fn from_upper_bound(high: impl Into<Int>) -> Self {
        Self { low: None, high: Some(high.into()) }
    }

    pub fn as_point(&self) -> Option<&Int> {
        self.low.as_ref().filter(|_| self.low == self.high)
    }

    pub fn is_empty(&self) -> bool {
        matches!((&self.low, &self.high), (Some(low), Some(high)) if low > high)
    }

    pub fn is_at_least(&self, value: impl Into<Int>) -> bool {
        self.low.as_ref().is_some_and(|low| *low >= value.into())
    }

    pub fn is_at_most(&self, value: impl Into<Int>) -> bool {
        self.high.as_ref().is_some_and(|high| *high <= value.into())
    }

    pub fn is_within(&self, outer: &Self) -> bool {
        outer.low.clone().is_none_or(|low| self.is_at_least(low))
            && outer.high.clone().is_none_or(|high| self.is_at_most(high))
    }

    pub fn compute_join(&self, other: &Self) -> Self {
        Self {
            low: combine_bounds(&self.low, &other.low, |a, b| a.min(b).clone()),
            high: combine_bounds(&self.high, &other.high, |a, b| a.max(b).clone()),
        }
    }

    pub fn compute_meet(&self, other: &Self) -> Self {
        Self {
            low: self.low.iter().chain(&other.low).max().cloned(),
            high: self.high.iter().chain(&other.high).min().cloned(),
        }
    }

    pub fn add_interval(&self, other: &Self) -> Self {
        Self {
            low: combine_bounds(&self.low, &other.low, |a, b| a + b),
            high: combine_bounds(&self.high, &other.high, |a, b| a + b),
        }
    }

    pub fn scale_bounds(&self, factor: &Int) -> Self {
        if factor.is_zero() {
            return Self::from_point(Int::ZERO);
        }
        let [low, high] = [&self.low, &self.high].map(|bound| bound.as_ref().map(|bound| bound * factor));
        if *factor > Int::ZERO { Self { low, high } } else { Self { low: high, high: low } }
    }

    pub fn multiply_interval(&self, other: &Self) -> Self {
        match (self, other) {
            (Self { low: Some(low), high: Some(high) }, multiplicand)
            | (multiplicand, Self { low: Some(low), high: Some(high) }) => {
                multiplicand.scale_bounds(low).compute_join(&multiplicand.scale_bounds(high))
            }
            _ if self.is_at_least(0) && other.is_at_least(0) => {
                Self { low: combine_bounds(&self.low, &other.low, |a, b| a * b), high: None }
            }
            _ => Self::UNBOUNDED,
        }
    }

    pub fn raise_to_power(&self, exponent: usize) -> Self {
        let base = if exponent.is_multiple_of(2) { self.compute_abs() } else { self.clone() };
        Self { low: base.low.map(|low| low.pow(exponent)), high: base.high.map(|high| high.pow(exponent)) }
    }

    /// Returns an interval that contains the absolute value of each element.
    pub fn compute_abs(&self) -> Self {
        self.compute_join(&self.scale_bounds(&Int::NEG_ONE)).compute_meet(&Self::from_lower_bound(0))
    }

    /// Returns the range of the floor quotients by `divisor`, whose lower bound must be at least 1.
    pub fn divide_interval(&self, divisor: &Self) -> Self {
        let divide_by = |d: &Int| Self {
            low: self.low.as_ref().map(|low| divide_floor(low, d)),
            high: self.high.as_ref().map(|high| divide_floor(high, d)),
        };
        let divide_by_infinity = || Self::new(if self.is_at_least(0) { 0 } else { -1 }, 0);
        divisor
            .low
            .as_ref()
            .map_or(Self::UNBOUNDED, divide_by)
            .compute_join(&divisor.high.as_ref().map_or_else(divide_by_infinity, divide_by))
    }

    /// Returns the range of `op` applied to the elements of `self` and `other`.
    pub fn compute_bitwise_bounds(&self, op: BitOp, other: &Self) -> Self {
        use dashu_int::ops::BitTest;
        let non_negative_bounds =
            |operand: &Self| operand.is_at_least(0).then(|| Self { low: Some(Int::ZERO), high: operand.high.clone() });
        if let (BitOp::And, Some(range)) = (
            op,
            non_negative_bounds(self).into_iter().chain(non_negative_bounds(other)).reduce(|a, b| a.compute_meet(&b)),
        ) {
            return range;
        }
        let Self { low: Some(low), high: Some(high) } = self.compute_join(other) else { return Self::UNBOUNDED };
        let may_be_negative = low < Int::ZERO;
        let limit = Int::ONE << (-low - Int::ONE).max(high).max(Int::ZERO).bit_len();
        Self::new(if may_be_negative { -&limit } else { Int::ZERO }, limit - 1)
    }
}
