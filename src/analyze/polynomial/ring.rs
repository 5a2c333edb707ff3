//! Polynomials over the integers modulo 2^128. `P = 0` modulo 2^w is encoded as `2^(128-w) * P = 0`, so congruences of
//! all widths share one ring.

use std::rc::Rc;

use super::cofactors::Derivation;

pub const RING_BITS: u32 = u128::BITS;

pub type Unknown = std::num::NonZeroU8;
/// A bit set of up to 128 assumptions.
pub type AssumptionSet = u128;

/// Stores the sorted factors one per byte, so a monomial of higher degree compares greater.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Monomial(u128);

impl Monomial {
    pub const ONE: Self = Self(0);

    pub fn from_unknown(unknown: Unknown) -> Self {
        Self(unknown.get().into())
    }

    pub fn get_degree(self) -> usize {
        (RING_BITS - self.0.leading_zeros()).div_ceil(8) as usize
    }

    pub fn iter_factors(self) -> impl Iterator<Item = Unknown> {
        self.0.to_le_bytes().into_iter().map_while(Unknown::new)
    }

    /// Returns `None` if the degree of the product exceeds 16.
    pub fn multiply_monomial(self, other: Self) -> Option<Self> {
        let mut bytes = (self.0 | other.0.unbounded_shl(8 * self.get_degree() as u32)).to_le_bytes();
        bytes.get_mut(..self.get_degree() + other.get_degree())?.sort_unstable();
        Some(Self(u128::from_le_bytes(bytes)))
    }

    pub fn divide_monomial(self, divisor: Self) -> Option<Self> {
        divisor.iter_factors().try_fold(self, |quotient, factor| {
            let bit_offset = 8 * quotient.iter_factors().position(|other| other == factor)? as u32;
            Some(Self(quotient.0 & ((1 << bit_offset) - 1) | (quotient.0 >> bit_offset >> 8) << bit_offset))
        })
    }
}

#[derive(Clone, Debug, Default)]
pub struct Polynomial {
    /// Sorted by monomial; all coefficients are nonzero.
    summands: Vec<(Monomial, u128)>,
    /// The assumptions used to derive this polynomial.
    pub assumptions: AssumptionSet,
    /// The combination of generators that has been added to this polynomial, if the generators record it.
    pub derivation: Option<Rc<Derivation>>,
}

impl Polynomial {
    pub fn new(mut summands: Vec<(Monomial, u128)>, assumptions: AssumptionSet) -> Self {
        summands.sort_by_key(|summand| summand.0);
        summands.dedup_by(|next, previous| {
            let is_same = next.0 == previous.0;
            if is_same {
                previous.1 = previous.1.wrapping_add(next.1);
            }
            is_same
        });
        summands.retain(|summand| summand.1 != 0);
        Self { summands, assumptions, derivation: None }
    }

    pub fn from_monomial(monomial: Monomial, coefficient: u128) -> Self {
        Self::new(vec![(monomial, coefficient)], 0)
    }

    pub fn get_summands(&self) -> &[(Monomial, u128)] {
        &self.summands
    }

    pub fn is_zero(&self) -> bool {
        self.summands.is_empty()
    }

    pub fn get_degree(&self) -> usize {
        self.summands.last().map_or(0, |summand| summand.0.get_degree())
    }

    pub fn contains_unknown(&self, unknown: Unknown) -> bool {
        self.summands.iter().any(|summand| summand.0.iter_factors().any(|factor| factor == unknown))
    }

    /// Returns the 2-adic valuation: the largest `k` such that `2^k` divides every coefficient.
    pub fn compute_valuation(&self) -> u32 {
        self.summands.iter().fold(0, |combined_bits, summand| combined_bits | summand.1).trailing_zeros()
    }

    pub fn with_assumptions(mut self, assumptions: AssumptionSet) -> Self {
        self.assumptions |= assumptions;
        self
    }

    pub fn scale_coefficients(&self, factor: u128) -> Self {
        Self::default().add_scaled(factor, self)
    }

    /// Returns `self + factor * other`.
    pub fn add_scaled(&self, factor: u128, other: &Self) -> Self {
        let scaled = other.summands.iter().map(|(monomial, c)| (*monomial, c.wrapping_mul(factor)));
        let sum =
            Self::new(self.summands.iter().copied().chain(scaled).collect(), self.assumptions | other.assumptions);
        let Some(added) = other.derivation.clone() else { return Self { derivation: self.derivation.clone(), ..sum } };
        let parts = self.derivation.clone().map(|own| (1, own)).into_iter().chain([(factor, added)]);
        let parts = parts.map(|(factor, part)| (Self::from_monomial(Monomial::ONE, factor), part));
        Self { derivation: Some(Rc::new(Derivation::Combination(parts.collect()))), ..sum }
    }

    pub fn subtract_scaled(&self, factor: u128, other: &Self) -> Self {
        self.add_scaled(factor.wrapping_neg(), other)
    }

    /// Returns `None` if the product exceeds `MAX_PRODUCT_SUMMANDS` summands or degree 16. `self` must have no derivation.
    pub fn multiply_polynomial(&self, other: &Self) -> Option<Self> {
        const MAX_PRODUCT_SUMMANDS: usize = 4096;
        let summand_count = Some(self.summands.len() * other.summands.len())
            .filter(|summand_count| *summand_count <= MAX_PRODUCT_SUMMANDS)?;
        let mut summands = Vec::with_capacity(summand_count);
        for (left, a) in &self.summands {
            for (right, b) in &other.summands {
                summands.push((left.multiply_monomial(*right)?, a.wrapping_mul(*b)));
            }
        }
        let derivation =
            other.derivation.clone().map(|part| Rc::new(Derivation::Combination(vec![(self.clone(), part)])));
        Some(Self { derivation, ..Self::new(summands, self.assumptions | other.assumptions) })
    }

    /// Multiplies `self` by the inverse of the odd part of `coefficient`, which maps `coefficient` to a power of two.
    pub fn normalize_coefficient(&self, coefficient: u128) -> Self {
        let odd_part = coefficient >> coefficient.trailing_zeros();
        // Newton's iteration for the inverse: `odd_part` is correct to 3 bits, and each step doubles that number.
        self.scale_coefficients(
            (0..6).fold(odd_part, |x, _| x.wrapping_mul(2u128.wrapping_sub(odd_part.wrapping_mul(x)))),
        )
    }
}
