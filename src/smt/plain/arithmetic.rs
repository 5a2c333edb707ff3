//! Integer terms. Sums are flattened, constants are folded, and a remainder that the bounds decide is removed.

use std::collections::BTreeMap;
use std::ops::{Add, Mul, Neg, Sub};

use dashu_int::ops::{BitTest, DivEuclid, RemEuclid};
use rustc_hash::FxHashMap;

use super::{BitOp, Int, Interval, Operator, Term};

const MAX_FOLDED_EXPONENT: usize = 127;

pub(super) fn compute_bounds(operator: &Operator, operands: &[Term]) -> Interval {
    let get_bounds = |index: usize| operands[index].get_node().bounds.clone();
    match operator {
        Operator::Sum(constant, coefficients) => {
            let summands =
                coefficients.iter().enumerate().map(|(index, factor)| get_bounds(index).scale_bounds(factor));
            summands.fold(Interval::from_point(constant.clone()), |sum, summand| sum.add_interval(&summand))
        }
        Operator::Multiply => get_bounds(0).multiply_interval(&get_bounds(1)),
        Operator::Divide if get_bounds(1).is_at_least(1) => get_bounds(0).divide_interval(&get_bounds(1)),
        Operator::Modulo if get_bounds(1).is_at_least(1) => {
            Interval { low: Some(Int::ZERO), high: get_bounds(1).high.map(|high| high - 1) }
        }
        Operator::PowerOfTwo => Interval::from_lower_bound(1),
        Operator::Bitwise(op) => get_bounds(0).compute_bitwise_bounds(*op, &get_bounds(1)),
        Operator::IfThenElse => get_bounds(1).compute_join(&get_bounds(2)),
        Operator::Apply(function) => function.bounds.clone(),
        _ => Interval::UNBOUNDED,
    }
}

impl Term {
    /// Builds `constant` plus each term of `summands` times its coefficient.
    pub fn make_sum(mut constant: Int, summands: impl IntoIterator<Item = (Self, Int)>) -> Self {
        let mut coefficients = BTreeMap::<Self, Int>::new();
        for (term, factor) in summands {
            let node = term.get_node();
            let Operator::Sum(inner_constant, inner_coefficients) = &node.operator else {
                *coefficients.entry(term).or_default() += factor;
                continue;
            };
            constant += inner_constant * &factor;
            for (operand, coefficient) in node.operands.iter().zip(inner_coefficients) {
                *coefficients.entry(*operand).or_default() += coefficient * &factor;
            }
        }
        let (operands, coefficients): (Vec<_>, Vec<_>) =
            coefficients.into_iter().filter(|(_, coefficient)| !coefficient.is_zero()).unzip();
        if constant.is_zero() && coefficients == [Int::ONE] {
            return operands[0];
        }
        Self::intern(Operator::Sum(constant, coefficients), operands)
    }

    pub fn as_constant(self) -> Option<Int> {
        let node = self.get_node();
        if let (Operator::Sum(constant, _), []) = (&node.operator, &node.operands[..]) {
            Some(constant.clone())
        } else {
            None
        }
    }

    /// Returns the Euclidean quotient by `divisor` if that is a constant and the bounds determine the quotient.
    fn find_constant_quotient(self, divisor: Self) -> Option<Int> {
        let (divisor, bounds) = (divisor.as_constant().filter(|divisor| !divisor.is_zero())?, &self.get_node().bounds);
        let quotient = bounds.low.as_ref()?.div_euclid(&divisor);
        (bounds.high.as_ref()?.div_euclid(&divisor) == quotient).then_some(quotient)
    }

    pub fn make_quotient(self, divisor: Self) -> Self {
        if divisor == Self::from(1) {
            return self;
        }
        self.find_constant_quotient(divisor)
            .map_or_else(|| Self::intern(Operator::Divide, vec![self, divisor]), Self::from)
    }

    pub fn make_modulo(self, divisor: Self) -> Self {
        let try_remove = |dividend: Self| Some(dividend - divisor * dividend.find_constant_quotient(divisor)?);
        try_remove(self).unwrap_or_else(|| {
            let modulus = divisor.as_constant().filter(|modulus| *modulus > Int::ZERO);
            let dividend = modulus.map_or(self, |modulus| self.reduce_modulo(&modulus, &mut FxHashMap::default()));
            try_remove(dividend).unwrap_or_else(|| Self::intern(Operator::Modulo, vec![dividend, divisor]))
        })
    }

    /// Returns a term congruent to `self`, without the inner remainders by multiples of `modulus`.
    fn reduce_modulo(self, modulus: &Int, results: &mut FxHashMap<Self, Self>) -> Self {
        if let Some(result) = results.get(&self) {
            return *result;
        }
        let node = self.get_node();
        let half: Int = (modulus - 1) / 2;
        let reduce_constant = |constant: &Int| (constant + &half).rem_euclid(modulus) - &half;
        let is_multiple =
            |divisor: Self| divisor.as_constant().is_some_and(|d| !d.is_zero() && (d % modulus).is_zero());
        let mut reduce = |operand: &Self| operand.reduce_modulo(modulus, results);
        let result = match (&node.operator, &node.operands[..]) {
            (Operator::Sum(constant, coefficients), operands) => Self::make_sum(
                reduce_constant(constant),
                operands.iter().map(reduce).zip(coefficients.iter().map(reduce_constant)),
            ),
            (Operator::Multiply, [a, b]) => reduce(a) * reduce(b),
            (Operator::Modulo, [dividend, divisor]) if is_multiple(*divisor) => reduce(dividend),
            _ => self,
        };
        results.insert(self, result);
        result
    }

    /// Builds the value in `range` that is congruent to `self` modulo its size, or `self` if `range` is unbounded.
    pub fn wrap_to_range(self, range: &Interval) -> Self {
        let Interval { low: Some(low), high: Some(high) } = range.clone() else { return self };
        (self - low.clone()).make_modulo((high - &low + Int::ONE).into()) + low
    }

    /// The result is unspecified, but positive, unless `self` is from 0 to `MAX_FOLDED_EXPONENT`.
    pub fn make_power_of_two(self) -> Self {
        match self.as_constant().and_then(|exponent| usize::try_from(exponent).ok()) {
            Some(exponent @ ..=MAX_FOLDED_EXPONENT) => (Int::ONE << exponent).into(),
            _ => Self::intern(Operator::PowerOfTwo, vec![self]),
        }
    }

    /// Builds a bitwise operation on two's complement integers of unbounded width.
    pub fn make_bitwise(op: BitOp, a: Self, b: Self) -> Self {
        let (value, mask) = if a.as_constant().is_some() { (b, a) } else { (a, b) };
        let Some(mask) = mask.as_constant() else { return Self::intern(Operator::Bitwise(op), vec![a, b]) };
        let bits = if mask < Int::ZERO { !&mask } else { mask.clone() };
        // Each run of set bits is the difference of two remainders.
        let boundaries = (1..=bits.bit_len()).filter(|bit| bits.bit(*bit) != bits.bit(bit - 1));
        let make_summand =
            |bit: usize| (value.make_modulo((Int::ONE << bit).into()), Int::from(if bits.bit(bit) { -1 } else { 1 }));
        let selected = Self::make_sum(Int::ZERO, boundaries.map(make_summand));
        let conjunction = if mask < Int::ZERO { value - selected } else { selected };
        match op {
            BitOp::And => conjunction,
            BitOp::Or => a + b - conjunction,
            BitOp::Xor => a + b - conjunction * 2,
        }
    }
}

macro_rules! implement_from_integer {
    ($($integer:ty),*) => {$(
        impl From<$integer> for Term {
            fn from(value: $integer) -> Self {
                Self::intern(Operator::Sum(Int::from(value), Vec::new()), Vec::new())
            }
        }
    )*};
}
implement_from_integer!(Int, i32, i128, u8, u32, u64);

impl<T: Into<Self>> Add<T> for Term {
    type Output = Self;
    fn add(self, other: T) -> Self {
        Self::make_sum(Int::ZERO, [(self, Int::ONE), (other.into(), Int::ONE)])
    }
}

impl<T: Into<Self>> Sub<T> for Term {
    type Output = Self;
    fn sub(self, other: T) -> Self {
        Self::make_sum(Int::ZERO, [(self, Int::ONE), (other.into(), Int::NEG_ONE)])
    }
}

impl<T: Into<Self>> Mul<T> for Term {
    type Output = Self;
    fn mul(self, other: T) -> Self {
        let other = other.into();
        match (self.as_constant(), other.as_constant()) {
            (Some(factor), _) => Self::make_sum(Int::ZERO, [(other, factor)]),
            (_, Some(factor)) => Self::make_sum(Int::ZERO, [(self, factor)]),
            _ => Self::intern(Operator::Multiply, vec![self.min(other), self.max(other)]),
        }
    }
}

impl Neg for Term {
    type Output = Self;
    fn neg(self) -> Self {
        self * -1
    }
}
