//! Linear forms over indexed dimensions, and linear constraints.

use std::ops::{Add, Neg, Sub};

use crate::algebra::{Int, Interval, compute_abs, divide_floor};

pub type Dim = u32;

/// A linear combination of dimensions plus `constant`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct LinearForm {
    /// Sorted by dimension; all coefficients are nonzero.
    terms: Vec<(Dim, Int)>,
    pub constant: Int,
}

impl LinearForm {
    pub fn new(terms: impl IntoIterator<Item = (Dim, Int)>, constant: impl Into<Int>) -> Self {
        let mut terms: Vec<_> = terms.into_iter().collect();
        terms.sort_by_key(|(dim, _)| *dim);
        terms.dedup_by(|next, previous| {
            let is_same_dim = next.0 == previous.0;
            if is_same_dim {
                previous.1 += &next.1;
            }
            is_same_dim
        });
        terms.retain(|(_, coefficient)| !coefficient.is_zero());
        Self { terms, constant: constant.into() }
    }

    pub fn from_constant(value: impl Into<Int>) -> Self {
        Self { terms: Vec::new(), constant: value.into() }
    }

    pub fn from_dim(dim: Dim) -> Self {
        Self { terms: vec![(dim, Int::ONE)], constant: Int::ZERO }
    }

    /// Returns the `(dimension, coefficient)` pairs, sorted by dimension, with nonzero coefficients only.
    pub fn get_terms(&self) -> &[(Dim, Int)] {
        &self.terms
    }

    pub fn iter_dims(&self) -> impl Iterator<Item = Dim> {
        self.terms.iter().map(|(dim, _)| *dim)
    }

    pub fn get_coefficient(&self, dim: Dim) -> Int {
        self.find_coefficient(dim).cloned().unwrap_or_default()
    }

    /// Returns the coefficient of `dim`, or `None` if it is zero.
    pub fn find_coefficient(&self, dim: Dim) -> Option<&Int> {
        self.terms.binary_search_by_key(&dim, |(dim, _)| *dim).ok().map(|index| &self.terms[index].1)
    }

    pub fn as_constant(&self) -> Option<&Int> {
        self.terms.is_empty().then_some(&self.constant)
    }

    /// Applies `transform` to each coefficient and to the constant.
    pub fn map_coefficients(&self, transform: impl Fn(&Int) -> Int) -> Self {
        Self::new(self.terms.iter().map(|(dim, coefficient)| (*dim, transform(coefficient))), transform(&self.constant))
    }

    pub fn scale_coefficients(&self, factor: &Int) -> Self {
        self.map_coefficients(|value| value * factor)
    }

    pub fn add_constant(&self, addend: impl Into<Int>) -> Self {
        Self { terms: self.terms.clone(), constant: &self.constant + addend.into() }
    }

    pub fn compute_value(&self, value_of: impl Fn(Dim) -> Int) -> Int {
        self.terms.iter().fold(self.constant.clone(), |sum, (dim, coefficient)| sum + coefficient * value_of(*dim))
    }

    /// Computes the range of the form by interval arithmetic, with `range_of` giving the range of each dimension.
    pub fn compute_bounds_with(&self, range_of: impl Fn(Dim) -> Interval) -> Interval {
        let constant = Interval::from_point(self.constant.clone());
        self.terms
            .iter()
            .fold(constant, |sum, (dim, coefficient)| sum.add_interval(&range_of(*dim).scale_bounds(coefficient)))
    }
}

impl Add for &LinearForm {
    type Output = LinearForm;
    fn add(self, other: Self) -> LinearForm {
        LinearForm::new(self.terms.iter().chain(&other.terms).cloned(), &self.constant + &other.constant)
    }
}

impl Neg for &LinearForm {
    type Output = LinearForm;
    fn neg(self) -> LinearForm {
        self.scale_coefficients(&Int::NEG_ONE)
    }
}

impl Sub for &LinearForm {
    type Output = LinearForm;
    fn sub(self, other: Self) -> LinearForm {
        self + &-other
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Constraint {
    AtMostZero(LinearForm),
    Zero(LinearForm),
    /// The form is divisible by the modulus, which is positive.
    Multiple(LinearForm, Int),
}

impl Constraint {
    /// Returns the unsatisfiable constraint `1 <= 0`.
    pub fn make_unsatisfiable() -> Self {
        Self::AtMostZero(LinearForm::from_constant(1))
    }

    /// Returns the constraints that restrict `form` to `range`.
    pub fn from_range(form: &LinearForm, range: &Interval) -> Vec<Self> {
        if let Some(value) = range.as_point() {
            return vec![Self::Zero(form.add_constant(-value))];
        }
        let low = range.low.iter().map(|low| (-form).add_constant(low.clone()));
        low.chain(range.high.iter().map(|high| form.add_constant(-high))).map(Self::AtMostZero).collect()
    }

    /// Returns a constraint of the same variant with `transform` applied to its form.
    pub fn map_form(&self, transform: impl FnOnce(&LinearForm) -> LinearForm) -> Self {
        match self {
            Self::AtMostZero(form) => Self::AtMostZero(transform(form)),
            Self::Zero(form) => Self::Zero(transform(form)),
            Self::Multiple(form, modulus) => Self::Multiple(transform(form), modulus.clone()),
        }
    }

    pub fn rename_dims(&self, rename: impl Fn(Dim) -> Option<Dim>) -> Self {
        self.map_form(|form| {
            let terms = form.get_terms().iter().map(|(dim, c)| (rename(*dim).unwrap_or(*dim), c.clone()));
            LinearForm::new(terms, form.constant.clone())
        })
    }

    pub fn get_form(&self) -> &LinearForm {
        let (Self::AtMostZero(form) | Self::Zero(form) | Self::Multiple(form, _)) = self;
        form
    }

    /// Returns forms `f` such that the constraint implies `f <= 0` within a set whose ranges are given by `bounds`.
    pub fn as_inequalities(&self, bounds: impl FnOnce(&LinearForm) -> Interval) -> Vec<LinearForm> {
        match self {
            Self::AtMostZero(form) => vec![form.clone()],
            Self::Zero(form) => vec![form.clone(), -form],
            Self::Multiple(form, modulus) => {
                let Interval { low, high } = Congruence::new(modulus, &Int::ZERO).tighten_interval(&bounds(form));
                low.map(|low| (-form).add_constant(low))
                    .into_iter()
                    .chain(high.map(|high| form.add_constant(-high)))
                    .collect()
            }
        }
    }

    /// Returns constraints whose disjunction is the negation of `self`, or `None` for a modulus other than 2.
    pub fn compute_negation(&self) -> Option<Vec<Self>> {
        let is_positive = Self::AtMostZero((-self.get_form()).add_constant(1));
        match self {
            Self::AtMostZero(_) => Some(vec![is_positive]),
            Self::Zero(form) => Some(vec![Self::AtMostZero(form.add_constant(1)), is_positive]),
            Self::Multiple(form, modulus) => {
                (*modulus == Int::from(2)).then(|| vec![Self::Multiple(form.add_constant(1), modulus.clone())])
            }
        }
    }

    /// True if the constraint holds in every set whose forms have the ranges `bounds` and the classes `congruence`.
    pub fn is_implied_by(
        &self,
        bounds: impl Fn(&LinearForm) -> Interval,
        congruence: impl Fn(&LinearForm) -> Congruence,
    ) -> bool {
        match self {
            Self::AtMostZero(form) => bounds(form).is_at_most(0),
            Self::Zero(form) => bounds(form).as_point().is_some_and(Int::is_zero),
            Self::Multiple(form, modulus) => congruence(form).get_remainder(modulus) == Some(Int::ZERO),
        }
    }

    pub fn is_satisfied_by(&self, value_of: impl Fn(Dim) -> Int) -> bool {
        let value = self.get_form().compute_value(value_of);
        match self {
            Self::AtMostZero(_) => value <= Int::ZERO,
            Self::Zero(_) => value.is_zero(),
            Self::Multiple(_, modulus) => (value % modulus).is_zero(),
        }
    }
}

/// The integers `residue + k * modulus`. A `modulus` of 0 denotes a single integer; otherwise `0 <= residue < modulus`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Congruence {
    pub modulus: Int,
    pub residue: Int,
}

impl Congruence {
    pub const ANY: Self = Self { modulus: Int::ONE, residue: Int::ZERO };

    pub fn new(modulus: &Int, representative: &Int) -> Self {
        let modulus = compute_abs(modulus);
        let residue = if modulus.is_zero() {
            representative.clone()
        } else {
            representative - divide_floor(representative, &modulus) * &modulus
        };
        Self { modulus, residue }
    }

    pub fn from_constant(value: Int) -> Self {
        Self { modulus: Int::ZERO, residue: value }
    }

    pub fn is_subset_of(&self, other: &Self) -> bool {
        if other.modulus.is_zero() {
            self == other
        } else {
            self.get_remainder(&other.modulus).as_ref() == Some(&other.residue)
        }
    }

    /// Returns the tightest constraint equivalent to `form <= 0`, given that all values of `form` are in this class.
    pub fn make_at_most_zero(&self, form: &LinearForm) -> Constraint {
        let offset = if self.modulus.is_zero() { Int::ZERO } else { Self::new(&self.modulus, &-&self.residue).residue };
        Constraint::AtMostZero(form.add_constant(offset))
    }

    /// Returns the remainder modulo the positive `divisor` if it is the same for all elements of the class.
    pub fn get_remainder(&self, divisor: &Int) -> Option<Int> {
        (&self.modulus % divisor).is_zero().then(|| Self::new(divisor, &self.residue).residue)
    }

    /// Returns the smallest interval that contains all elements of this class that are in `range`.
    pub fn tighten_interval(&self, range: &Interval) -> Interval {
        if self.modulus.is_zero() {
            return range.compute_meet(&Interval::from_point(self.residue.clone()));
        }
        let residue_of = |distance: Int| Self::new(&self.modulus, &distance).residue;
        Interval {
            low: range.low.as_ref().map(|low| low + residue_of(&self.residue - low)),
            high: range.high.as_ref().map(|high| high - residue_of(high - &self.residue)),
        }
    }
}
