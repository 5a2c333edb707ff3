//! Quotients and remainders of terms, in a normal form that makes identities modulo 2^w syntactic equalities.

use super::{Atom, AtomKind, Int, Interval, Term, compute_abs, compute_gcd, divide_floor};

impl Term {
    /// Builds the Euclidean quotient of `self` by `divisor`, which rounds down if `divisor` is positive.
    pub fn make_quotient(&self, divisor: &Self) -> Self {
        let Some(d) = divisor.as_constant().filter(|d| !d.is_zero()) else {
            if let Some(exact_quotient) = self.try_divide_exactly(divisor) {
                return exact_quotient;
            }
            return Self::from_kind(AtomKind::Quotient(self.clone(), divisor.clone()));
        };
        if d < Int::ZERO {
            return -self.make_quotient(&-divisor);
        }
        let common_divisor = compute_gcd(&self.drop_constant().compute_content(), &d);
        let (reduced, d) = (self.map_coefficients(|c| divide_floor(c, &common_divisor)), d / &common_divisor);
        let divisible_part = reduced.filter_summands(|_, c| (c % &d).is_zero());
        let indivisible_part = &reduced - &divisible_part;
        divisible_part.map_coefficients(|c| c / &d)
            + Self::from_kind(AtomKind::Quotient(indivisible_part, Self::from_constant(d)))
    }

    /// Builds the non-negative remainder of [`Term::make_quotient`].
    pub fn make_modulo(&self, divisor: &Self) -> Self {
        let Some(m) = divisor.as_constant().filter(|m| !m.is_zero()).map(|m| compute_abs(&m)) else {
            if self.try_divide_exactly(divisor).is_some() {
                return Self::make_zero();
            }
            return Self::from_kind(AtomKind::Modulo(self.clone(), divisor.clone()));
        };
        let reduce_if_quotient_constant = |term: &Self| {
            let quotients = term.compute_bounds().divide_interval(&Interval::from_point(m.clone()));
            quotients.as_point().map(|quotients| term - Self::from_constant(quotients * &m))
        };
        reduce_if_quotient_constant(self).unwrap_or_else(|| {
            let reduced = self.reduce_modulo(&m);
            reduce_if_quotient_constant(&reduced)
                .unwrap_or_else(|| Self::from_kind(AtomKind::Modulo(reduced, Self::from_constant(m.clone()))))
        })
    }

    /// Returns a term congruent to `self` modulo `m`, with inner remainders by multiples of `m` removed and
    /// coefficients reduced to minimal absolute value.
    pub fn reduce_modulo(&self, m: &Int) -> Self {
        let dividend = |atom: &Atom| match atom.get_kind() {
            AtomKind::Modulo(inner, divisor)
                if divisor.as_constant().is_some_and(|divisor| !divisor.is_zero() && (divisor % m).is_zero()) =>
            {
                Some(inner.clone())
            }
            _ => None,
        };
        // Expansion is exponential in the nesting depth of products, so skip monomials that expand to over 4096
        // summands.
        let expanded_size = |monomial: &Vec<Atom>| {
            monomial
                .iter()
                .fold(1usize, |n, atom| n.saturating_mul(dividend(atom).map_or(1, |t| t.get_summands().len())))
        };
        let expandable = self.filter_summands(|monomial, _| expanded_size(monomial) <= 4096);
        let stripped =
            expandable.map_factors(|atom| dividend(atom).unwrap_or_else(|| atom.clone().into())) + (self - &expandable);
        let half_modulus = (m - 1) / 2;
        stripped.map_coefficients(|c| c - divide_floor(&(c + &half_modulus), m) * m)
    }

    /// Builds the value in `range` that is congruent to `self` modulo the size of `range`. Returns `self` if `range` is
    /// unbounded.
    pub fn wrap_to_range(&self, range: &Interval) -> Self {
        let Interval { low: Some(low), high: Some(high) } = range else { return self.clone() };
        (self - Self::from_constant(low.clone())).make_modulo(&Self::from_constant(high - low + 1))
            + Self::from_constant(low.clone())
    }

    /// Builds the quotient of `self` by `divisor`, rounded toward zero.
    pub fn make_truncated_quotient(&self, divisor: &Self) -> Self {
        Self::make_conditional(
            &self.make_greater_equal(&Self::make_zero()),
            &self.make_quotient(divisor),
            &-(-self).make_quotient(divisor),
        )
    }

    /// Builds the remainder of [`Term::make_truncated_quotient`].
    pub fn make_truncated_remainder(&self, divisor: &Self) -> Self {
        Self::make_conditional(
            &self.make_greater_equal(&Self::make_zero()),
            &self.make_modulo(divisor),
            &-(-self).make_modulo(divisor),
        )
    }

    /// Returns the polynomial quotient if `divisor` is a positive atom that is a factor of every summand.
    fn try_divide_exactly(&self, divisor: &Self) -> Option<Self> {
        let atom = divisor.as_atom().filter(|atom| atom.get_bounds().is_at_least(1))?;
        let divided = self.get_summands().iter().map(|(monomial, coefficient)| {
            let mut monomial = monomial.clone();
            monomial.remove(monomial.iter().position(|factor| factor == atom)?);
            Some((monomial, coefficient.clone()))
        });
        divided.collect::<Option<_>>().map(Self::from_summands)
    }
}
