//! Bounds an accumulator by the sum of the bounds of its increments.

use itertools::Itertools;

use super::Analysis;
use super::accumulators::{Accumulator, count_residues};
use super::inference::Candidate;
use super::invariant::{Invariant, Purpose};
use super::iteration::Iteration;
use super::prover::Effort;
use super::templates::list_conditions;
use crate::algebra::{AtomKind, Formula, FormulaKind, Int, Syntax, Term};

/// No larger bound of an increment is searched for.
const MAX_INCREMENT_BITS: usize = 40;
const MAX_PERIOD: usize = 8;

/// Returns the first small modulus in `term`, or 1.
pub fn find_period(term: &Term) -> usize {
    let get_modulus = |atom: &crate::algebra::Atom| match atom.get_kind() {
        AtomKind::Modulo(_, modulus) => {
            usize::try_from(modulus.as_constant()?).ok().filter(|period| *period <= MAX_PERIOD)
        }
        _ => None,
    };
    term.collect_atoms().iter().find_map(get_modulus).unwrap_or(1)
}

pub fn test_residue(count: &Term, period: usize, residue: usize) -> Formula {
    count.make_modulo(&Term::from_constant(period)).make_equality(&Term::from_constant(residue))
}

/// Returns the first iteration in which a comparison of the count in `term` has changed its value, or 0.
fn find_phase_start(term: &Term, iteration: &Iteration) -> Term {
    let solve = |literal: &Formula| {
        let FormulaKind::AtMostZero(compared) = literal.get_kind() else { return None };
        let (offset, slope) = compared.split_affine(iteration.count)?;
        let start = match i32::try_from(slope.as_constant()?).ok()? {
            1 => -offset + 1,
            -1 => offset,
            _ => return None,
        };
        start.as_constant().is_some_and(|start| start > Int::ZERO).then_some(start)
    };
    Formula::collect_literals(&list_conditions(term)).iter().find_map(solve).unwrap_or_else(Term::make_zero)
}

impl Analysis<'_> {
    pub fn list_growth_bounds(&mut self, iteration: &Iteration, accumulator: &Accumulator) -> Vec<Candidate> {
        let increment =
            accumulator.find_increment().unwrap_or_else(|| &accumulator.next - accumulator.current.to_term());
        let (count, first) = (iteration.get_count(), Term::from_constant(accumulator.first_iteration));
        let (period, phase_start) = (find_period(&increment), find_phase_start(&increment, iteration));
        // Each phase is a range of iterations, whose end is unbounded if it is `None`.
        let phases = match phase_start.is_zero() {
            true => vec![(first.clone(), None)],
            false => vec![(first.clone(), Some(phase_start.clone())), (phase_start, None)],
        };
        let mut bound_growth = |sign: i32| {
            let mut sum = Term::make_zero();
            for ((start, end), residue) in phases.iter().cartesian_product(0..period) {
                let (has_started, is_running) =
                    (count.make_greater_equal(start), end.iter().map(|end| count.make_less_than(end)));
                let case = Formula::make_conjunction(
                    is_running.chain([has_started.clone(), test_residue(&count, period, residue)]),
                );
                let bound = self.find_upper_bound(iteration, accumulator, &(&increment * sign), &case)?;
                let last = end.as_ref().map_or(count.clone(), |end| count.make_minimum(end));
                let elapsed = count_residues(&last, period, residue) - count_residues(start, period, residue);
                let elapsed = if *start == first {
                    elapsed
                } else {
                    Term::make_conditional(&has_started, &elapsed, &Term::make_zero())
                };
                sum = sum + elapsed.scale_coefficients(&bound);
            }
            let body = ((accumulator.current.to_term() - &accumulator.initial) * sign).make_less_equal(&sum);
            Some((Invariant::new(Purpose::Progress, count.make_greater_equal(&first), body), Effort::Quick))
        };
        [1, -1].into_iter().filter_map(&mut bound_growth).collect()
    }

    /// Returns the least provable bound of `term` in the iterations of `case` that is not negative.
    fn find_upper_bound(
        &mut self,
        iteration: &Iteration,
        accumulator: &Accumulator,
        term: &Term,
        case: &Formula,
    ) -> Option<Int> {
        let context = iteration.end.condition.and(case);
        let mut is_bound = |bound: &Int| {
            let goal = term.make_less_equal(&Term::from_constant(bound.clone()));
            self.can_prove(iteration.range.end, &context, &goal)
        };
        if is_bound(&Int::ZERO) {
            return Some(Int::ZERO);
        }
        // The range of the type bounds any difference of two values, so such a bound is redundant.
        let is_difference = accumulator.is_read_by(term);
        let type_bound = term.compute_bounds().high.filter(|_| !is_difference);
        let limit =
            if is_difference { accumulator.current.range.high.clone()? / 2 } else { Int::ONE << MAX_INCREMENT_BITS };
        let limit = type_bound.clone().map_or(limit.clone(), |bound| (bound - Int::ONE).min(limit));
        if !is_bound(&limit) {
            return type_bound;
        }
        let (mut low, mut high) = (Int::ZERO, Int::ONE);
        while high < limit && !is_bound(&high) {
            (low, high) = (high.clone(), high * 4);
        }
        high = high.min(limit);
        while &high - &low > Int::ONE {
            let middle = (&low + &high) / 2;
            *(if is_bound(&middle) { &mut high } else { &mut low }) = middle.clone();
        }
        Some(high)
    }
}
