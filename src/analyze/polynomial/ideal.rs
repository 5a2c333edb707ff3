//! Ideal membership: proves that a polynomial is zero at all common roots of the generators by expressing it as a
//! combination of them.

use std::cell::Cell;
use std::collections::BTreeSet;

use rustc_hash::{FxHashMap, FxHashSet};

use super::ring::{Monomial, Polynomial, RING_BITS, Unknown};

const MAX_MATRIX_ROWS: usize = 200;
const MAX_EXPANSION_ROUNDS: usize = 3;

/// The remaining number of summands that may be processed.
pub struct WorkBudget(Cell<usize>);

impl WorkBudget {
    pub fn new(amount: usize) -> Self {
        Self(Cell::new(amount))
    }

    pub fn try_consume_work(&self, amount: usize) -> Option<()> {
        let remaining = self.0.get().checked_sub(amount);
        self.0.set(remaining.unwrap_or(0));
        remaining.map(drop)
    }
}

/// A generator `2^k * (unknown + rest)`, where `rest` does not contain `unknown`.
struct Definition {
    unknown: Unknown,
    generator: Polynomial,
}

impl Definition {
    fn from_generator(generator: &Polynomial) -> Option<Self> {
        let valuation = generator.compute_valuation();
        let occurrences =
            |monomial| generator.get_summands().iter().filter(|(m, _)| m.divide_monomial(monomial).is_some()).count();
        let (monomial, coefficient) = generator.get_summands().iter().find(|(monomial, coefficient)| {
            monomial.get_degree() == 1 && coefficient.trailing_zeros() == valuation && occurrences(*monomial) == 1
        })?;
        Some(Self {
            unknown: monomial.iter_factors().next()?,
            generator: generator.normalize_coefficient(*coefficient),
        })
    }

    /// Eliminates `unknown` from each summand of `polynomial` whose coefficient is a multiple of `2^k`.
    fn eliminate_unknown(&self, mut polynomial: Polynomial, budget: &WorkBudget) -> Option<Polynomial> {
        let valuation = self.generator.compute_valuation();
        loop {
            let divisible = polynomial.get_summands().iter().filter(|(_, c)| c.trailing_zeros() >= valuation);
            let quotients = divisible
                .filter_map(|(m, c)| Some((m.divide_monomial(Monomial::from_unknown(self.unknown))?, c >> valuation)));
            let quotient = Polynomial::new(quotients.collect(), 0);
            if quotient.is_zero() {
                return Some(polynomial);
            }
            budget.try_consume_work(
                polynomial.get_summands().len() + quotient.get_summands().len() * self.generator.get_summands().len(),
            )?;
            polynomial = polynomial.subtract_scaled(1, &quotient.multiply_polynomial(&self.generator)?);
        }
    }
}

pub struct Ideal<'a> {
    definitions: Vec<Definition>,
    /// The generators that are not definitions, with `definitions` substituted.
    other_generators: Vec<Polynomial>,
    budget: &'a WorkBudget,
}

impl<'a> Ideal<'a> {
    pub fn new(mut other_generators: Vec<Polynomial>, budget: &'a WorkBudget) -> Self {
        let mut definitions = Vec::new();
        loop {
            other_generators.retain(|generator| !generator.is_zero());
            other_generators.sort_by_cached_key(|g| {
                (g.compute_valuation(), g.get_degree(), g.assumptions.count_ones(), g.get_summands().len())
            });
            let Some(definition) = other_generators.iter().find_map(Definition::from_generator) else { break };
            other_generators = other_generators
                .into_iter()
                .filter_map(|generator| definition.eliminate_unknown(generator, budget))
                .collect();
            definitions.push(definition);
        }
        Self { definitions, other_generators, budget }
    }

    /// Proves that the generators imply `goal = 0`. The result has the assumptions and the derivation of the proof. It is
    /// zero, as `goal` plus a combination of generators, or a power of two that is itself a combination of generators.
    pub fn prove_membership(&self, goal: &Polynomial) -> Option<Polynomial> {
        let goal = self
            .definitions
            .iter()
            .try_fold(goal.clone(), |goal, definition| definition.eliminate_unknown(goal, self.budget))?;
        if goal.is_zero() {
            return Some(goal);
        }
        let still_occurs =
            |unknown| self.other_generators.iter().chain([&goal]).any(|other| other.contains_unknown(unknown));
        let partial_definitions = self.definitions.iter().filter(|definition| still_occurs(definition.unknown));
        let generators: Vec<_> =
            self.other_generators.iter().chain(partial_definitions.map(|definition| &definition.generator)).collect();
        let max_degree = generators.iter().map(|generator| generator.get_degree()).fold(goal.get_degree(), usize::max);

        // Build a Macaulay matrix from the multiples of generators that share a monomial with `goal` or an earlier row.
        let mut matrix = EchelonMatrix { pivots: FxHashMap::default(), budget: self.budget };
        let mut added_rows = FxHashSet::default();
        let mut pending_rows: Vec<_> = (0..generators.len()).map(|index| (Monomial::ONE, index)).collect();
        let mut columns: BTreeSet<Monomial> = goal.get_summands().iter().map(|summand| summand.0).collect();
        for _ in 0..MAX_EXPANSION_ROUNDS {
            for (index, generator) in generators.iter().enumerate() {
                self.budget.try_consume_work(columns.len() * generator.get_summands().len() / 4)?;
                let factors =
                    columns.iter().flat_map(|m| generator.get_summands().iter().filter_map(|s| m.divide_monomial(s.0)));
                pending_rows.extend(
                    factors.filter(|f| f.get_degree() + generator.get_degree() <= max_degree).map(|f| (f, index)),
                );
            }
            pending_rows.sort();
            columns.clear();
            for (factor, index) in
                pending_rows.drain(..).filter(|row| added_rows.len() < MAX_MATRIX_ROWS && added_rows.insert(*row))
            {
                let row = Polynomial::from_monomial(factor, 1).multiply_polynomial(generators[index])?;
                columns.extend(row.get_summands().iter().map(|summand| summand.0));
                matrix.insert_row(row)?;
            }
            if let Some(contradiction) = matrix.pivots.get(&Monomial::ONE) {
                return Some(contradiction.clone());
            }
            let remainder = matrix.reduce_row(goal.clone())?;
            if remainder.is_zero() {
                return Some(remainder);
            }
        }
        None
    }
}

/// Removes each premise in `optional` that the `proof` of `goal` does not need, last first, and returns the final
/// proof. Premises that hold only coincidentally weaken the lemma.
pub fn minimize_assumptions(
    required: &[Polynomial],
    mut optional: Vec<Polynomial>,
    goal: &Polynomial,
    mut proof: Polynomial,
    budget: &WorkBudget,
) -> Polynomial {
    for index in (0..optional.len()).rev() {
        let removed = optional.remove(index);
        if removed.assumptions & !proof.assumptions == 0 {
            match Ideal::new([required, &optional].concat(), budget).prove_membership(goal) {
                Some(smaller_proof) => proof = smaller_proof,
                None => optional.push(removed),
            }
        }
    }
    proof
}

/// Rows in Howell normal form, keyed by leading monomial. Each leading coefficient is a power of two.
struct EchelonMatrix<'a> {
    pivots: FxHashMap<Monomial, Polynomial>,
    budget: &'a WorkBudget,
}

impl EchelonMatrix<'_> {
    fn reduce_row(&self, mut row: Polynomial) -> Option<Polynomial> {
        while let Some(&(monomial, coefficient)) = row.get_summands().last()
            && let Some(pivot) = self.pivots.get(&monomial)
            && let Some(&(_, leading)) = pivot.get_summands().last()
            && leading.trailing_zeros() <= coefficient.trailing_zeros()
        {
            self.budget.try_consume_work(row.get_summands().len() + pivot.get_summands().len())?;
            row = row.subtract_scaled(coefficient >> leading.trailing_zeros(), pivot);
        }
        Some(row)
    }

    fn insert_row(&mut self, row: Polynomial) -> Option<()> {
        let mut pending = vec![row];
        while let Some(row) = pending.pop() {
            let row = self.reduce_row(row)?;
            let Some(&(monomial, coefficient)) = row.get_summands().last() else { continue };
            // Also insert the multiple that annihilates the leading summand, since it constrains the remaining
            // summands.
            pending.push(row.scale_coefficients(1u128.unbounded_shl(RING_BITS - coefficient.trailing_zeros())));
            pending.extend(self.pivots.insert(monomial, row.normalize_coefficient(coefficient)));
        }
        Some(())
    }
}
