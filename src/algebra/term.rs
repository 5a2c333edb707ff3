//! Polynomials with integer coefficients over atoms.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::ops::{Add, Mul, Neg, Sub};
use std::rc::Rc;

use super::notation::collect_product_operands;
use super::{Atom, AtomKind, BitOp, Formula, Int, Interval, Symbol, compute_gcd};

/// A product of atoms, sorted, with one entry per occurrence. The empty monomial is 1.
pub type Monomial = Vec<Atom>;

/// A polynomial. Summands are sorted by monomial and have nonzero coefficients, so equal polynomials compare equal.
#[derive(Clone, Eq)]
pub struct Term(Rc<[(Monomial, Int)]>);

impl PartialEq for Term {
    fn eq(&self, other: &Self) -> bool {
        Rc::ptr_eq(&self.0, &other.0) || self.0 == other.0
    }
}

impl Hash for Term {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.hash(state);
    }
}

impl Term {
    pub fn from_constant(value: impl Into<Int>) -> Self {
        Self::from_summands(vec![(Monomial::new(), value.into())])
    }

    pub fn make_zero() -> Self {
        Self(Rc::new([]))
    }

    pub fn from_summands(mut summands: Vec<(Monomial, Int)>) -> Self {
        summands.sort_by(|a, b| a.0.cmp(&b.0));
        summands.dedup_by(|next, previous| {
            let is_same_monomial = next.0 == previous.0;
            if is_same_monomial {
                previous.1 += &next.1;
            }
            is_same_monomial
        });
        summands.retain(|(_, coefficient)| !coefficient.is_zero());
        Self(summands.into())
    }

    pub(super) fn from_kind(kind: AtomKind) -> Self {
        Self::from(Atom::new(kind))
    }

    pub fn make_application(function: u64, arguments: Vec<Self>, range: Interval) -> Self {
        Self::from_kind(AtomKind::Application(function, arguments, range))
    }

    /// Builds `condition ? then : otherwise`, with the summands common to both branches moved outside the conditional.
    pub fn make_conditional(condition: &Formula, then: &Self, otherwise: &Self) -> Self {
        match condition.as_bool() {
            Some(condition_value) => if condition_value { then } else { otherwise }.clone(),
            None if then == otherwise => then.clone(),
            None => {
                let common =
                    then.filter_summands(|monomial, coefficient| otherwise.get_coefficient(monomial) == *coefficient);
                Self::from_kind(AtomKind::Conditional(condition.clone(), then - &common, otherwise - &common)) + common
            }
        }
    }

    /// Builds the term that is 1 if `condition` holds and 0 otherwise.
    pub fn make_indicator(condition: &Formula) -> Self {
        Self::make_conditional(condition, &Self::from_constant(1), &Self::make_zero())
    }

    pub fn make_minimum(&self, other: &Self) -> Self {
        Self::make_conditional(&self.make_less_equal(other), self, other)
    }

    pub fn make_bitwise(op: BitOp, a: &Self, b: &Self) -> Self {
        use dashu_int::ops::BitTest;
        let (value, mask) = if a.as_constant().is_some() { (b, a) } else { (a, b) };
        let Some(mask) = mask.as_constant() else {
            return Self::from_kind(AtomKind::Bitwise(op, a.clone(), b.clone()));
        };
        // `value & mask` is a sum over the contiguous ranges of set bits in `mask`; `|` and `^` are derived from it.
        let non_negative_mask = if mask < Int::ZERO { !&mask } else { mask.clone() };
        let low_bits = |count: usize| value.make_modulo(&Self::from_constant(Int::ONE << count));
        let mut selected_bits = Self::make_zero();
        for bit in (0..non_negative_mask.bit_len()).filter(|bit| non_negative_mask.bit(*bit)) {
            selected_bits = selected_bits + low_bits(bit + 1) - low_bits(bit);
        }
        let masked = if mask < Int::ZERO { value - &selected_bits } else { selected_bits };
        match op {
            BitOp::And => masked,
            BitOp::Or => a + b - masked,
            BitOp::Xor => a + b - &masked - masked,
        }
    }

    /// Builds `self * 2^count` for `count` in `0..width`. A larger `count` gives 0, which is correct modulo `2^width`.
    pub fn shift_left(&self, count: &Self, width: u8) -> Self {
        let shift_by = |shift_count: u8| self.scale_coefficients(&(Int::ONE << usize::from(shift_count)));
        (0..width).rev().fold(Self::make_zero(), |else_term, shift_count| {
            Self::make_conditional(
                &count.make_less_equal(&Self::from_constant(shift_count)),
                &shift_by(shift_count),
                &else_term,
            )
        })
    }

    pub fn get_summands(&self) -> &[(Monomial, Int)] {
        &self.0
    }

    /// Iterates over the top-level atoms of all monomials, including duplicates.
    pub fn iter_factors(&self) -> impl Iterator<Item = &Atom> {
        self.0.iter().flat_map(|(monomial, _)| monomial)
    }

    pub fn filter_summands(&self, mut predicate: impl FnMut(&Monomial, &Int) -> bool) -> Self {
        Self(self.0.iter().filter(|(monomial, coefficient)| predicate(monomial, coefficient)).cloned().collect())
    }

    pub fn map_coefficients(&self, transform: impl Fn(&Int) -> Int) -> Self {
        Self::from_summands(self.0.iter().map(|(monomial, c)| (monomial.clone(), transform(c))).collect())
    }

    pub fn get_coefficient(&self, monomial: &[Atom]) -> Int {
        self.0.binary_search_by(|(other, _)| other[..].cmp(monomial)).map_or(Int::ZERO, |index| self.0[index].1.clone())
    }

    pub fn get_constant_part(&self) -> Int {
        self.get_coefficient(&[])
    }

    pub fn drop_constant(&self) -> Self {
        match self.0.first() {
            Some((monomial, _)) if monomial.is_empty() => Self(self.0[1..].into()),
            _ => self.clone(),
        }
    }

    pub fn is_zero(&self) -> bool {
        self.0.is_empty()
    }

    pub fn as_constant(&self) -> Option<Int> {
        (self.get_degree() == 0).then(|| self.get_constant_part())
    }

    pub fn as_atom(&self) -> Option<&Atom> {
        match &*self.0 {
            [(monomial, coefficient)] if monomial.len() == 1 && coefficient.is_one() => monomial.first(),
            _ => None,
        }
    }

    pub fn get_degree(&self) -> usize {
        self.0.iter().map(|(monomial, _)| monomial.len()).max().unwrap_or(0)
    }

    /// Returns the greatest common divisor of the coefficients.
    pub fn compute_content(&self) -> Int {
        self.0.iter().fold(Int::ZERO, |divisor, (_, coefficient)| compute_gcd(&divisor, coefficient))
    }

    pub fn scale_coefficients(&self, factor: &Int) -> Self {
        self.map_coefficients(|coefficient| coefficient * factor)
    }

    pub fn raise_to_power(&self, exponent: usize) -> Self {
        (0..exponent).fold(Self::from_constant(1), |product, _| product * self)
    }

    /// Treats `self` as a polynomial in `atom` and returns its coefficients, indexed by exponent. Never empty.
    pub fn collect_coefficients(&self, atom: &Atom) -> Vec<Self> {
        let mut by_power = vec![Vec::new()];
        for (monomial, coefficient) in self.get_summands() {
            let other_factors: Monomial = monomial.iter().filter(|factor| *factor != atom).cloned().collect();
            let power = monomial.len() - other_factors.len();
            by_power.resize(by_power.len().max(power + 1), Vec::new());
            by_power[power].push((other_factors, coefficient.clone()));
        }
        by_power.into_iter().map(Self::from_summands).collect()
    }

    /// Returns the polynomial with each top-level atom replaced by `replace(atom)`.
    pub fn map_factors(&self, mut replace: impl FnMut(&Atom) -> Self) -> Self {
        let mut summands = Vec::new();
        for (monomial, coefficient) in self.get_summands() {
            let product =
                monomial.iter().map(&mut replace).reduce(|a, b| a * b).unwrap_or_else(|| Self::from_constant(1));
            summands.extend(product.0.iter().map(|(monomial, c)| (monomial.clone(), c * coefficient)));
        }
        Self::from_summands(summands)
    }

    pub fn compute_bounds(&self) -> Interval {
        self.compute_bounds_with(&mut |atom| atom.get_bounds().clone())
    }

    /// Computes the range of the polynomial by interval arithmetic, with `atom_bounds` giving the range of each factor.
    pub fn compute_bounds_with(&self, atom_bounds: &mut impl FnMut(&Atom) -> Interval) -> Interval {
        self.0.iter().fold(Interval::from_point(Int::ZERO), |sum, (monomial, coefficient)| {
            let powers = monomial
                .chunk_by(|a, b| a == b)
                .map(|equal_factors| atom_bounds(&equal_factors[0]).raise_to_power(equal_factors.len()));
            sum.add_interval(
                &powers.fold(Interval::from_point(coefficient.clone()), |product, power| {
                    product.multiply_interval(&power)
                }),
            )
        })
    }

    fn add_term(&self, other: &Self) -> Self {
        if other.is_zero() {
            return self.clone();
        }
        Self::from_summands(self.0.iter().chain(other.0.iter()).cloned().collect())
    }

    fn subtract_term(&self, other: &Self) -> Self {
        self.add_term(&-other)
    }

    fn multiply_term(&self, other: &Self) -> Self {
        let mut summands = Vec::with_capacity(self.0.len() * other.0.len());
        for (left, a) in self.get_summands() {
            for (right, b) in other.get_summands() {
                let mut monomial = [&left[..], &right[..]].concat();
                monomial.sort();
                summands.push((monomial, a * b));
            }
        }
        Self::from_summands(summands)
    }
}

impl From<Atom> for Term {
    fn from(atom: Atom) -> Self {
        match atom.get_bounds().as_point() {
            Some(value) => Self::from_constant(value.clone()),
            None => Self(Rc::new([(vec![atom], Int::ONE)])),
        }
    }
}

impl From<Symbol> for Term {
    fn from(symbol: Symbol) -> Self {
        Self::from_kind(AtomKind::Symbol(symbol))
    }
}

macro_rules! operator {
    ($name:ident, $method:ident, $by:ident) => {
        operator!($name, $method, $by, Term);
        operator!($name, $method, $by, &Term);
    };
    ($name:ident, $method:ident, $by:ident, $left:ty) => {
        impl $name<Term> for $left {
            type Output = Term;
            fn $method(self, other: Term) -> Term {
                self.$by(&other)
            }
        }
        impl $name<&Term> for $left {
            type Output = Term;
            fn $method(self, other: &Term) -> Term {
                self.$by(other)
            }
        }
        impl $name<i32> for $left {
            type Output = Term;
            fn $method(self, other: i32) -> Term {
                self.$by(&Term::from_constant(other))
            }
        }
    };
}

operator!(Add, add, add_term);
operator!(Sub, sub, subtract_term);
operator!(Mul, mul, multiply_term);

impl Neg for &Term {
    type Output = Term;
    fn neg(self) -> Term {
        Term(self.0.iter().map(|(monomial, coefficient)| (monomial.clone(), -coefficient)).collect())
    }
}

impl Neg for Term {
    type Output = Term;
    fn neg(self) -> Term {
        -&self
    }
}

impl fmt::Debug for Term {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let format_summand = |(monomial, coefficient): &(Monomial, Int)| {
            collect_product_operands(coefficient, Int::to_string, monomial.iter().map(|atom| format!("{atom:?}")))
                .join("*")
        };
        if self.is_zero() {
            f.write_str("0")
        } else {
            f.write_str(&self.0.iter().map(format_summand).collect::<Vec<_>>().join(" + "))
        }
    }
}
