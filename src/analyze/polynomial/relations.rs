//! Computes polynomials that vanish on a set of points, using the Buchberger-Möller algorithm modulo a prime.

use num_integer::Integer;

const PRIME: u64 = (1 << 61) - 1;
/// A relation with a larger numerator or denominator is rejected as coincidental.
const MAX_COEFFICIENT: i128 = 1 << 24;
const MAX_MONOMIAL_COUNT: usize = 100;
const MAX_DEGREE: usize = 6;
/// The minimum excess of points over monomials, which guards against overfitting.
const MIN_EXTRA_POINTS: usize = 4;
/// A nonlinear relation with more summands is rejected as coincidental.
const MAX_SUMMAND_COUNT: usize = 10;

/// A polynomial as a list of summands, each with the sorted coordinate indices of its factors and a coefficient.
pub type Relation = Vec<(Vec<usize>, i128)>;

fn multiply_mod_prime(a: u64, b: u64) -> u64 {
    let product = u128::from(a) * u128::from(b);
    ((product as u64 & PRIME) + (product >> 61) as u64) % PRIME
}

fn reduce_mod_prime(value: i128) -> u64 {
    value.rem_euclid(PRIME.into()) as u64
}

/// Rational reconstruction: returns `(numerator, denominator)` congruent to `value` modulo `PRIME`, both at most
/// `MAX_COEFFICIENT` in absolute value.
fn reconstruct_fraction(value: u64) -> Option<(i128, i128)> {
    let (mut previous, mut current) = ((i128::from(PRIME), 0), (i128::from(value), 1i128));
    while current.0 > MAX_COEFFICIENT {
        let quotient = previous.0 / current.0;
        (previous, current) = (current, (previous.0 - quotient * current.0, previous.1 - quotient * current.1));
    }
    (current.1.abs() <= MAX_COEFFICIENT).then_some(current)
}

fn reconstruct_relation(monomials: &[Vec<usize>], coefficients: &[u64]) -> Option<Relation> {
    let nonzero_summands = monomials.iter().zip(coefficients).filter(|(_, coefficient)| **coefficient != 0);
    let fractions: Vec<_> =
        nonzero_summands.map(|(monomial, c)| Some((monomial, reconstruct_fraction(*c)?))).collect::<Option<_>>()?;
    let common_denominator = fractions.iter().try_fold(1, |common_denominator: i128, (_, (_, denominator))| {
        Some(common_denominator.lcm(denominator)).filter(|common_denominator| *common_denominator <= MAX_COEFFICIENT)
    })?;
    (fractions.len() <= MAX_SUMMAND_COUNT || monomials.last()?.len() == 1)
        .then(|| fractions.iter().map(|(m, (a, b))| (m.to_vec(), a * common_denominator / b)).collect())
}

/// Returns relations that vanish on `points`, by ascending degree. No leading monomial is a multiple of an earlier one.
pub fn infer_relations(points: &[Vec<i128>]) -> Vec<Relation> {
    let dimension = points.first().map_or(0, Vec::len);
    // Each row stores a polynomial's value at each point, followed by its coefficient for each independent monomial.
    let mut rows: Vec<(usize, Vec<u64>)> = Vec::new();
    let (mut independent, mut relations, mut current_monomials) =
        (Vec::<Vec<usize>>::new(), Vec::new(), vec![Vec::new()]);
    for _ in 0..=MAX_DEGREE {
        let lower_degree_count = independent.len();
        for monomial in current_monomials {
            if rows.len() >= MAX_MONOMIAL_COUNT.min(points.len().saturating_sub(MIN_EXTRA_POINTS)) {
                return relations;
            }
            let evaluate_monomial = |point: &Vec<i128>| {
                monomial.iter().fold(1, |product, i: &usize| multiply_mod_prime(product, reduce_mod_prime(point[*i])))
            };
            let mut row: Vec<u64> =
                points.iter().map(evaluate_monomial).chain(rows.iter().map(|_| 0)).chain([1]).collect();
            for (pivot, other) in &rows {
                let factor = PRIME - row[*pivot];
                row.iter_mut().zip(other).for_each(|(a, b)| *a = (*a + multiply_mod_prime(factor, *b)) % PRIME);
            }
            independent.push(monomial);
            if let Some(pivot) = row[..points.len()].iter().position(|value| *value != 0) {
                let inverse = reduce_mod_prime(i128::from(row[pivot]).extended_gcd(&PRIME.into()).x);
                rows.push((pivot, row.iter().map(|value| multiply_mod_prime(*value, inverse)).collect()));
            } else {
                relations.extend(reconstruct_relation(&independent, &row[points.len()..]));
                independent.pop();
            }
        }
        let new_monomials = &independent[lower_degree_count..];
        let next_degree_monomials = new_monomials
            .iter()
            .flat_map(|m| (m.last().copied().unwrap_or(0)..dimension).map(|i| [&m[..], &[i]].concat()));
        current_monomials = next_degree_monomials
            .filter(|m| (0..m.len()).all(|i| new_monomials.contains(&[&m[..i], &m[i + 1..]].concat())))
            .collect();
    }
    relations
}
