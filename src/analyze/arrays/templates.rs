//! Candidates for the scalars that a loop updates depending on elements: flags, extrema, and the indices of searches.

use itertools::Itertools;

use super::Analysis;
use super::accumulators::Accumulator;
use super::inference::Candidate;
use super::invariant::{Invariant, Purpose};
use super::iteration::{Iteration, PastScalars};
use super::prover::Effort;
use super::symbols::{collect_reads, make_bound_variable};
use crate::algebra::{AtomKind, Formula, FormulaKind, Rebuilder, Syntax, Term};

pub fn list_conditions(syntax: &impl Syntax) -> Vec<Formula> {
    let get_condition = |atom: &crate::algebra::Atom| match atom.get_kind() {
        AtomKind::Conditional(condition, ..) => Some(condition.clone()),
        _ => None,
    };
    syntax.collect_atoms().iter().filter_map(get_condition).collect()
}

fn assume_condition(term: &Term, condition: &Formula) -> Term {
    Rebuilder::new(|_: &crate::algebra::Atom| None).with_true_comparison(condition).rebuild_term(term)
}

impl Analysis<'_> {
    pub fn list_template_candidates(&self, iteration: &Iteration, accumulators: &[Accumulator]) -> Vec<Candidate> {
        let mut invariants = Vec::new();
        for accumulator in accumulators {
            let (current, next) = (accumulator.current.to_term(), &accumulator.next);
            let is_initial = current.make_equality(&accumulator.initial);
            invariants.extend(
                [current.make_less_equal(&accumulator.initial), current.make_greater_equal(&accumulator.initial)]
                    .map(Invariant::from_formula),
            );
            if !collect_reads(next)
                .iter()
                .any(|read| read.index.as_ref().is_some_and(|index| index.contains_symbol(iteration.count)))
            {
                continue;
            }
            // Repeating a past iteration changes nothing, always or while the value is still the initial one.
            let from_initial =
                next.replace_atoms(|atom| (current.as_atom() == Some(atom)).then(|| accumulator.initial.clone()));
            let mut bodies = vec![
                next.make_equality(&current),
                is_initial.make_implication(&from_initial.make_equality(&accumulator.initial)),
            ];
            // Simplification has replaced the unwritten elements of a modified array by their earlier contents.
            let unsimplified = iteration.end.evaluate_read(self.program, &accumulator.current);
            if !self.list_modified_arrays(iteration).is_empty() {
                bodies.push(is_initial.make_implication(&unsimplified.make_equality(&current)));
            }
            let conditions = list_conditions(next);
            for literal in
                Formula::collect_literals(&conditions).into_iter().flat_map(|literal| [literal.not(), literal])
            {
                if let FormulaKind::AtMostZero(term) = literal.get_kind()
                    && accumulator.is_read_by(term)
                {
                    bodies.push(Formula::make_at_most_zero(&(term - 1)));
                }
            }
            let generalize = |body: &Formula| {
                let body =
                    iteration.generalize_expression(self.program, body, &make_bound_variable(0), PastScalars::Current);
                Invariant::new(Purpose::Progress, iteration.test_past_iteration(0), body)
            };
            invariants.extend(bodies.iter().map(generalize));
            for condition in conditions.iter().flat_map(|condition| [condition.clone(), condition.not()]) {
                invariants.extend(
                    self.list_witness_invariants(iteration, accumulators, accumulator, &condition).unwrap_or_default(),
                );
            }
        }
        let footprints = &self.loops[&iteration.get_position()].footprints;
        for array in self.list_modified_arrays(iteration).into_iter().filter(|array| !footprints.contains_key(array)) {
            let element = self.make_current_element(iteration, array, make_bound_variable(0));
            let (current, initial) = (element.to_term(), iteration.entry.evaluate_read(self.program, &element));
            let bodies = [current.make_less_equal(&initial), current.make_greater_equal(&initial)];
            invariants.extend(
                bodies.map(|body| {
                    Invariant::new(Purpose::History, Formula::from_bool(true), body).with_trigger(&element)
                }),
            );
        }
        invariants.into_iter().map(|invariant| (invariant, Effort::Exact)).collect()
    }

    /// If `witness` records the iteration under `condition`, states what that iteration has established.
    fn list_witness_invariants(
        &self,
        iteration: &Iteration,
        accumulators: &[Accumulator],
        witness: &Accumulator,
        condition: &Formula,
    ) -> Option<Vec<Invariant>> {
        let (offset, slope) = assume_condition(&witness.next, condition).split_affine(iteration.count)?;
        (slope.raise_to_power(2) == Term::from_constant(1)).then_some(())?;
        let recorded = (witness.current.to_term() - offset) * slope;
        let is_past =
            recorded.make_greater_equal(&Term::make_zero()).and(&recorded.make_less_than(&iteration.get_count()));
        let effects = accumulators
            .iter()
            .map(|other| other.current.to_term().make_equality(&assume_condition(&other.next, condition)));
        let facts = effects
            .chain([condition.clone()])
            .map(|fact| iteration.generalize_expression(self.program, &fact, &recorded, PastScalars::Current));
        let facts = facts.chain([is_past]).collect_vec();
        let changes = accumulators.iter().map(|other| other.current.to_term().make_equality(&other.initial).not());
        let guards = changes.chain([Formula::from_bool(true)]);
        Some(
            guards
                .cartesian_product(facts)
                .map(|(guard, body)| Invariant::new(Purpose::Progress, guard, body))
                .collect(),
        )
    }
}
