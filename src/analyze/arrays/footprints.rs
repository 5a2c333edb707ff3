//! The elements that a loop writes, and the invariant that it keeps all others.

use itertools::Itertools;

use super::inference::Candidate;
use super::invariant::{Invariant, Purpose, list_bound_variables, solve_index};
use super::iteration::Iteration;
use super::prover::Effort;
use super::state::{ArrayTerm, make_read};
use super::symbols::{Origin, Read, collect_reads, ignore_wraparound, make_bound_variable, substitute_bound_variables};
use super::{Analysis, Strategy};
use crate::algebra::{Formula, Syntax, Term};
use crate::ir::VarId;

/// The values of `index` for which the bound variables satisfy `guard`.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Footprint {
    variable_count: usize,
    guard: Formula,
    index: Term,
    /// If true, the last variable is the iteration that writes the element.
    has_iteration: bool,
}

impl Footprint {
    /// States that `index` is written, in an iteration after `after` if that is given.
    pub fn test_contains(&self, index: &Term, after: Option<&Term>) -> Option<Formula> {
        let values = solve_index(&self.index, index, &(0..self.variable_count).collect_vec())?;
        let is_later =
            after.zip(values.last().filter(|_| self.has_iteration)).map(|(after, own)| after.make_less_than(own));
        let is_element = substitute_bound_variables(&self.index, &values).make_equality(index);
        Some(Formula::make_conjunction(
            [substitute_bound_variables(&self.guard, &values), is_element].into_iter().chain(is_later),
        ))
    }
}

impl Analysis<'_> {
    /// Returns the arrays that the loop modifies and that are read later.
    pub fn list_modified_arrays(&self, iteration: &Iteration) -> Vec<VarId> {
        let head = self.order.nodes[iteration.get_position()];
        let is_array = |variable: &VarId| {
            self.program.get_variable(*variable).length.is_some() && self.liveness.is_live(*variable, head)
        };
        self.list_modified_variables(&iteration.range).into_iter().filter(is_array).collect()
    }

    pub fn make_current_element(&self, iteration: &Iteration, array: VarId, index: Term) -> Read {
        Read {
            index: Some(index),
            ..make_read(self.program, Origin::History, iteration.get_position(), array, iteration.get_count())
        }
    }

    /// Returns the indices of the stores to `array` that are outside the inner loops.
    pub fn list_store_indices(&mut self, iteration: &Iteration, array: VarId) -> Vec<Term> {
        let [start, end] = [&iteration.start, &iteration.end].map(|state| state.get_array(self.program, array));
        let get_index = |update: &ArrayTerm| {
            if let ArrayTerm::Store { index, .. } = update { Some(ignore_wraparound(index)) } else { None }
        };
        let indices = end.list_updates(&start).into_iter().rev().filter_map(get_index).unique().collect_vec();
        indices.iter().map(|index| self.simplify_at_end(iteration, index)).unique().collect()
    }

    pub fn list_frame_candidates(&mut self, iteration: &Iteration) -> Vec<Candidate> {
        let mut candidates = Vec::new();
        for array in self.list_modified_arrays(iteration) {
            if self.loops[&iteration.get_position()].footprints.contains_key(&array) {
                continue;
            }
            let Some(footprints) = self.compute_footprints(iteration, array) else { continue };
            let index = make_bound_variable(0);
            let tests: Option<Vec<_>> =
                footprints.iter().map(|footprint| footprint.test_contains(&index, None)).collect();
            if let Some(tests) = tests {
                let value = iteration.entry.get_array(self.program, array).read_element(&index);
                let (guard, element) =
                    (Formula::make_disjunction(tests).not(), self.make_current_element(iteration, array, index));
                candidates.push((Invariant::from_definition(Purpose::Frame, guard, &element, value), Effort::Exact));
            }
            self.get_loop_mut(iteration.get_position()).footprints.insert(array, footprints);
        }
        candidates
    }

    fn compute_footprints(&mut self, iteration: &Iteration, array: VarId) -> Option<Vec<Footprint>> {
        let make_store =
            |index| Footprint { variable_count: 0, guard: Formula::from_bool(true), index, has_iteration: false };
        let mut writes = self.list_store_indices(iteration, array).into_iter().map(make_store).collect_vec();
        let [start, end] = [&iteration.start, &iteration.end].map(|state| state.get_array(self.program, array));
        for update in end.list_updates(&start) {
            let inner = match update {
                ArrayTerm::Store { .. } | ArrayTerm::Conditional(..) => continue,
                ArrayTerm::Symbol { read, previous: Some(_) } => self.loops.get(&read.sequence.position)?,
                ArrayTerm::Zeros | ArrayTerm::Symbol { .. } => return None,
            };
            let context = iteration.end.condition.and(&inner.entry.condition);
            for footprint in inner.footprints.get(&array)?.clone() {
                let mut simplifier = self.make_body_simplifier(iteration);
                let guard = simplifier.simplify_formula(&footprint.guard, &context);
                writes.push(Footprint {
                    guard,
                    index: simplifier.simplify_term(&footprint.index, &context),
                    ..footprint
                });
            }
        }
        writes.into_iter().unique().map(|write| self.generalize_write(iteration, write)).collect()
    }

    /// Extends the elements that this iteration writes to those that the past iterations have written.
    fn generalize_write(&self, iteration: &Iteration, write: Footprint) -> Option<Footprint> {
        let past = make_bound_variable(write.variable_count);
        let variable_count = write.variable_count + 1;
        if iteration.has_varying_read(&write.index) {
            // A cursor that advances in some iterations has written the elements between its first value and this one.
            let is_cursor = matches!(&collect_reads(&write.index)[..], [.., read] if read.index.is_none() && read.is_history_of(iteration.get_position()));
            (self.strategy != Strategy::ClosedForms && write.variable_count == 0 && is_cursor).then_some(())?;
            let first = iteration.restate_for_entry(self.program, &write.index);
            let guard = first.make_less_equal(&past).and(&past.make_less_than(&write.index));
            return Some(Footprint { variable_count, guard, index: past, has_iteration: false });
        }
        let is_usable = |conjunct: &&Formula| {
            !iteration.has_varying_read(*conjunct) && self.is_in_scope(*conjunct, iteration.get_position())
        };
        let guard = Formula::make_conjunction(write.guard.get_conjuncts().iter().filter(is_usable).cloned());
        let index = write.index.replace_symbol(iteration.count, &past);
        if list_bound_variables(&index).len() < variable_count {
            let conjuncts = guard.get_conjuncts().iter().filter(|conjunct| !conjunct.contains_symbol(iteration.count));
            let guard = Formula::make_conjunction(conjuncts.cloned().chain([iteration.test_after_first_iteration()]));
            return Some(Footprint { guard, has_iteration: false, ..write });
        }
        let guard =
            guard.replace_symbol(iteration.count, &past).and(&iteration.test_past_iteration(write.variable_count));
        Some(Footprint { variable_count, guard, index, has_iteration: true })
    }
}
