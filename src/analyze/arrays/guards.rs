//! Invariants from the condition under which an iteration reaches the back edge.

use super::Analysis;
use super::inference::Candidate;
use super::invariant::{Invariant, Purpose};
use super::iteration::Iteration;
use super::prover::Effort;
use super::symbols::make_bound_variable;
use crate::algebra::{Formula, FormulaKind, Int, Syntax, Term, compute_abs};

/// A comparison with a larger constant is usually the absence of an overflow.
const MIN_TYPE_BOUND: i64 = (1 << 31) - (1 << 16);

pub fn is_overflow_test(formula: &Formula) -> bool {
    let is_large = |literal: &Formula| {
        matches!(literal.get_kind(), FormulaKind::AtMostZero(term)
            if compute_abs(&term.get_constant_part()) >= Int::from(MIN_TYPE_BOUND)
                && term.iter_factors().all(|atom| super::symbols::as_wrapped(atom).is_none()))
    };
    formula.get_disjuncts().iter().flat_map(Formula::get_conjuncts).any(is_large) && formula.get_disjuncts().len() == 1
}

impl Analysis<'_> {
    /// Returns the candidates for the conditions on the count. Also returns each other condition, after its context.
    pub fn list_guard_candidates(&mut self, iteration: &Iteration) -> (Vec<Candidate>, Vec<[Formula; 2]>) {
        let (mut context, count) = (iteration.start.condition.clone(), iteration.get_count());
        let (mut invariants, mut others) = (Vec::new(), Vec::new());
        for conjunct in iteration.end.condition.remove_shared_conjuncts(&iteration.start.condition).get_conjuncts() {
            let premise = context.clone();
            context = context.and(conjunct);
            if is_overflow_test(conjunct)
                || !self.is_in_scope(conjunct, iteration.get_position())
                || self.can_prove(iteration.range.end, &premise, conjunct)
            {
                continue;
            }
            let guard = self.make_body_simplifier(iteration).simplify_formula(conjunct, &premise);
            if iteration.has_varying_read(&guard) {
                others.push([premise, conjunct.clone()]);
                continue;
            }
            let previous = guard.replace_symbol(iteration.count, &(&count - 1));
            invariants.push(Invariant::new(Purpose::Progress, iteration.test_after_first_iteration(), previous));
            let Some(term) = guard.get_compared_term() else { continue };
            let Some((offset, slope)) = term.split_affine(iteration.count) else { continue };
            let final_count = match guard.get_kind() {
                FormulaKind::AtMostZero(_) if slope.compute_bounds().is_at_least(1) => {
                    (-offset).make_quotient(&slope) + 1
                }
                FormulaKind::NonZero(_) if !slope.is_zero() => {
                    invariants.extend(
                        [term.clone(), -term].map(|side| Invariant::from_formula(Formula::make_at_most_zero(&side))),
                    );
                    let past = guard.replace_symbol(iteration.count, &make_bound_variable(0));
                    invariants.push(Invariant::new(Purpose::History, iteration.test_past_iteration(0), past));
                    (-offset).make_quotient(&slope)
                }
                _ => continue,
            };
            let zero = Term::make_zero();
            let clamped = Term::make_conditional(&final_count.make_greater_equal(&zero), &final_count, &zero);
            self.get_loop_mut(iteration.get_position()).final_counts.extend([final_count, clamped]);
        }
        (invariants.into_iter().map(|invariant| (invariant, Effort::Quick)).collect(), others)
    }
}
