//! Closed forms of the scalars and fixed elements that a loop updates.

use itertools::Itertools;

use super::Analysis;
use super::invariant::{Invariant, Purpose};
use super::iteration::Iteration;
use super::prover::Effort;
use super::symbols::{Read, ignore_wraparound, is_rigid};
use crate::algebra::{AtomKind, Formula, Int, Symbol, Syntax, Term, compute_gcd};

const MAX_PERIOD: i32 = 16;

/// A value that starts as `initial` in `first_iteration`, and that each iteration from then on changes to `next`.
#[derive(Clone)]
pub struct Accumulator {
    pub current: Read,
    pub first_iteration: i32,
    pub initial: Term,
    pub next: Term,
    /// If `first_iteration` is 1: the same value from the first iteration on.
    pub unpeeled: Option<Box<Accumulator>>,
}

/// The value is `numerator / denominator`, an exact division, from `first_iteration` on.
pub struct ClosedForm {
    numerator: Term,
    denominator: Int,
    first_iteration: i32,
}

impl ClosedForm {
    pub fn to_term(&self) -> Term {
        self.numerator.make_quotient(&Term::from_constant(self.denominator.clone()))
    }

    /// Returns the closed form of the value at the end of `iteration`.
    pub fn advance_iteration(self, iteration: &Iteration) -> Self {
        Self { numerator: self.numerator.replace_symbol(iteration.count, &(iteration.get_count() + 1)), ..self }
    }

    pub fn is_fraction(&self) -> bool {
        self.denominator != Int::ONE
    }

    /// Unlike an equality with `to_term`, this also states that the division is exact.
    pub fn test_value(&self, value: &Term) -> Formula {
        value.scale_coefficients(&self.denominator).make_equality(&self.numerator)
    }
}

impl Accumulator {
    pub fn is_read_by(&self, term: &Term) -> bool {
        term.collect_atoms().iter().any(|atom| self.current.to_term().as_atom() == Some(atom))
    }

    /// Returns what an iteration adds if nothing wraps around, unless that depends on the value.
    pub fn find_increment(&self) -> Option<Term> {
        let increments = [self.next.clone(), ignore_wraparound(&self.next)].map(|next| next - self.current.to_term());
        increments.into_iter().find(|increment| !self.is_read_by(increment))
    }

    pub fn may_wrap(&self) -> bool {
        self.is_read_by(&(&self.next - self.current.to_term()))
    }

    fn find_closed_form(&self, iteration: &Iteration) -> Option<ClosedForm> {
        let count = iteration.count;
        if !iteration.has_varying_read(&self.next) {
            let numerator = self.next.replace_symbol(count, &(Term::from(count) - 1));
            return Some(ClosedForm { numerator, denominator: Int::ONE, first_iteration: 1 });
        }
        let increment = self.find_increment().filter(|increment| !iteration.has_varying_read(increment))?;
        is_rigid(&increment.replace_symbol(count, &Term::make_zero()), iteration.get_position()).then_some(())?;
        let (sum, denominator) =
            sum_polynomial(&increment, count).or_else(|| Some((sum_periodic(&increment, count)?, Int::ONE)))?;
        let skipped = sum.replace_symbol(count, &Term::from_constant(self.first_iteration));
        let numerator = self.initial.scale_coefficients(&denominator) + sum - skipped;
        let form = ClosedForm { numerator, denominator, first_iteration: self.first_iteration };
        if self.may_wrap() {
            return Some(ClosedForm {
                numerator: form.to_term().wrap_to_range(&self.current.range),
                denominator: Int::ONE,
                ..form
            });
        }
        Some(form)
    }
}

fn compute_lcm(a: Int, b: &Int) -> Int {
    &a * b / compute_gcd(&a, b)
}

/// Returns the numerator and the denominator of the sum. A quotient of a nonlinear polynomial is taken to be exact.
fn sum_polynomial(increment: &Term, count: Symbol) -> Option<(Term, Int)> {
    let split_fraction = |(monomial, coefficient): &(Vec<_>, Int)| {
        let summand = Term::from_summands(vec![(monomial.clone(), Int::ONE)]);
        match summand.as_atom().map(|atom| atom.get_kind()) {
            Some(AtomKind::Quotient(dividend, divisor))
                if dividend.get_degree() > 1
                    && let Some(divisor) = divisor.as_constant() =>
            {
                (dividend.scale_coefficients(coefficient), divisor)
            }
            _ => (summand.scale_coefficients(coefficient), Int::ONE),
        }
    };
    let add_fractions = |fractions: Vec<(Term, Int)>| {
        let denominator = fractions.iter().map(|fraction| &fraction.1).fold(Int::ONE, compute_lcm);
        let numerators =
            fractions.iter().map(|(numerator, divisor)| numerator.scale_coefficients(&(&denominator / divisor)));
        let numerator = numerators.fold(Term::make_zero(), |sum, summand| sum + summand);
        let common = compute_gcd(&numerator.compute_content(), &denominator);
        (numerator.map_coefficients(|coefficient| coefficient / &common), denominator / common)
    };
    let (scaled, scale) = add_fractions(increment.get_summands().iter().map(split_fraction).collect());
    let coefficients = scaled.collect_coefficients(Term::from(count).as_atom()?);
    coefficients.iter().all(|coefficient| !coefficient.contains_symbol(count)).then_some(())?;
    let summands = scaled.list_binomial_summands(count)?.into_iter();
    Some(add_fractions(
        summands.map(|summand| (summand.factor * summand.falling_factorial, summand.divisor * &scale)).collect(),
    ))
}

/// Returns the number of integers in `0..end` that are congruent to `residue` modulo `period`.
pub fn count_residues(end: &Term, period: usize, residue: usize) -> Term {
    (end + Term::from_constant(period - 1 - residue)).make_quotient(&Term::from_constant(period))
}

fn sum_periodic(increment: &Term, count: Symbol) -> Option<Term> {
    let evaluate = |value: i32| increment.replace_symbol(count, &Term::from_constant(value));
    let values = (0..2 * MAX_PERIOD).map(evaluate).collect_vec();
    let is_periodic = increment.collect_atoms().iter().any(|atom| matches!(atom.get_kind(), AtomKind::Modulo(..)));
    let period = (1..=MAX_PERIOD as usize)
        .find(|period| is_periodic && values[*period..].iter().zip(&values).all(|(a, b)| a == b))?;
    let add_phase =
        |sum: Term, (phase, value): (usize, &Term)| sum + value * count_residues(&count.into(), period, phase);
    Some(values[..period].iter().enumerate().fold(Term::make_zero(), add_phase))
}

impl Analysis<'_> {
    /// Adds the closed forms as lemmas, and returns the accumulators that have none.
    pub fn solve_accumulators(&mut self, iteration: &Iteration) -> Vec<Accumulator> {
        let (position, mut unsolved) = (iteration.get_position(), Vec::new());
        let head = self.order.nodes[position];
        let live_values =
            iteration.start.scalars.iter().filter(|(variable, _)| self.liveness.is_live(**variable, head));
        let scalars = live_values.filter_map(|(variable, value)| {
            Read::from_term(value).filter(|read| read.is_history_of(position) && read.sequence.variable == *variable)
        });
        let mut reads = scalars.collect_vec();
        for array in self.list_modified_arrays(iteration) {
            let indices =
                self.list_store_indices(iteration, array).into_iter().filter(|index| is_rigid(index, position));
            reads.extend(indices.map(|index| self.make_current_element(iteration, array, index)));
        }
        for current in reads {
            let is_defined = |(subject, _): &(Read, Term)| subject.to_term() == current.to_term();
            if self.loops[&position]
                .lemmas
                .iter()
                .any(|lemma| lemma.invariant.definition.as_ref().is_some_and(is_defined))
            {
                continue;
            }
            let next = self.simplify_at_end(iteration, &iteration.end.evaluate_read(self.program, &current));
            let accumulator = self.make_accumulator(iteration, &current, next);
            let make_candidate = |form: ClosedForm| {
                let guard = iteration.get_count().make_greater_equal(&Term::from_constant(form.first_iteration));
                let body = form.test_value(&current.to_term());
                vec![(
                    Invariant::new(Purpose::Progress, guard, body).with_definition(&current, form.to_term()),
                    Effort::Exact,
                )]
            };
            if !accumulator
                .find_closed_form(iteration)
                .is_some_and(|form| self.add_lemmas(iteration, make_candidate(form)))
            {
                unsolved.push(accumulator);
            }
        }
        unsolved
    }

    /// Returns the value of `previous`, the element that the preceding iteration has written, if this one writes `next`.
    pub fn solve_recurrence(&mut self, iteration: &Iteration, previous: &Read, next: &Term) -> Option<ClosedForm> {
        self.make_accumulator(iteration, previous, next.clone()).find_closed_form(iteration)
    }

    /// Starts at the second iteration if the first one is a special case of `next`.
    fn make_accumulator(&mut self, iteration: &Iteration, current: &Read, next: Term) -> Accumulator {
        let has_cases = next.collect_atoms().iter().any(|atom| matches!(atom.get_kind(), AtomKind::Conditional(..)));
        let later_context = iteration.end.condition.and(&iteration.test_after_first_iteration());
        let later = has_cases.then(|| self.make_body_simplifier(iteration).simplify_term(&next, &later_context));
        let (program, position) = (self.program, iteration.get_position());
        let mut evaluate_on_entry = |term: &Term, context: &Formula| {
            self.make_simplifier(position, position).simplify_term(&iteration.restate_for_entry(program, term), context)
        };
        let initial = evaluate_on_entry(&current.to_term(), &iteration.entry.condition);
        let whole = Accumulator { current: current.clone(), first_iteration: 0, initial, next, unpeeled: None };
        let Some(next) = later.filter(|later| *later != whole.next) else { return whole };
        let initial = evaluate_on_entry(&whole.next, &iteration.restate_for_entry(program, &iteration.end.condition));
        Accumulator { current: current.clone(), first_iteration: 1, initial, next, unpeeled: Some(whole.into()) }
    }
}
