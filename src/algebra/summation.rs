//! Terms as functions of an iteration count: their slope, and their sum by Newton's forward differences.

use super::{Int, Symbol, Syntax, Term, compute_gcd};

pub const MAX_POLYNOMIAL_DEGREE: usize = 6;

/// The value `factor * falling_factorial / divisor`, where the division is exact.
pub struct BinomialSummand {
    pub factor: Term,
    pub falling_factorial: Term,
    pub divisor: Int,
}

impl Term {
    /// Returns `(offset, slope)` if `self` is `offset + slope * symbol`, and neither of them contains `symbol`.
    pub fn split_affine(&self, symbol: Symbol) -> Option<(Self, Self)> {
        let mut coefficients = self.collect_coefficients(Self::from(symbol).as_atom()?).into_iter();
        let [offset, slope] = [(); 2].map(|()| coefficients.next().unwrap_or_else(Self::make_zero));
        let is_affine = coefficients.len() == 0 && !offset.contains_symbol(symbol) && !slope.contains_symbol(symbol);
        is_affine.then_some((offset, slope))
    }

    /// Returns summands that add up to the sum of `self` over the values `0..count` of `count`. `self` is evaluated only
    /// at the first `MAX_POLYNOMIAL_DEGREE + 1` values, so the result is a guess unless it is a polynomial.
    pub fn list_binomial_summands(&self, count: Symbol) -> Option<Vec<BinomialSummand>> {
        let evaluate = |value: usize| self.replace_symbol(count, &Self::from_constant(value));
        let mut differences: Vec<Self> = (0..=MAX_POLYNOMIAL_DEGREE).map(evaluate).collect();
        let (mut summands, mut falling_factorial, mut factorial) = (Vec::new(), Self::from_constant(1), Int::ONE);
        for order in 0..MAX_POLYNOMIAL_DEGREE {
            if differences.iter().all(Self::is_zero) {
                break;
            }
            falling_factorial = falling_factorial * (Self::from(count) - Self::from_constant(order));
            factorial *= order + 1;
            let content = compute_gcd(&differences[0].compute_content(), &factorial);
            summands.push(BinomialSummand {
                factor: differences[0].map_coefficients(|coefficient| coefficient / &content),
                falling_factorial: falling_factorial.clone(),
                divisor: &factorial / &content,
            });
            differences = differences.windows(2).map(|pair| &pair[1] - &pair[0]).collect();
        }
        differences.iter().all(Self::is_zero).then_some(summands)
    }
}
