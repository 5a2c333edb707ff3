//! An invariant of any number of threads: for each view, a union of convex sets.

use std::collections::BTreeMap;
use std::rc::Rc;

use itertools::Itertools;

use super::{IDLE, MAIN, ParameterizedSystem, Rule, Slot, ThreadPosition, View};
use crate::algebra::{Formula, Term};
use crate::analyze::fixpoint::{convert_constraint_to_formula, remove_redundant_conjuncts};
use crate::domain::{Constraint, Dim};
use crate::ir::{Span, VarId};

pub type ConvexSet = Rc<[Constraint]>;

pub struct Invariant {
    pub rule: Rule,
    /// The disjuncts of each view. A view without an entry is unreachable.
    pub(super) cases: BTreeMap<View, Vec<ConvexSet>>,
    /// The invariant that the inductiveness proof of this one assumes.
    pub prior: Option<Rc<Invariant>>,
}

impl Invariant {
    pub fn iter_views(&self) -> impl Iterator<Item = &View> {
        self.cases.keys()
    }

    /// Returns the formula of `view`, with the variables of its i-th thread renamed to those of `slots[i]`.
    pub fn instantiate_view(&self, system: &ParameterizedSystem, view: &View, slots: &[Slot]) -> Formula {
        let cases = self.cases.get(view).into_iter().flatten().map(|case| build_case_formula(system, case, slots));
        cases.reduce(|a, b| a.or(&b)).unwrap_or_else(|| Formula::from_bool(false))
    }

    /// Returns the conjunction of all instances for the main thread at `main` and the distinct `threads`. The formula
    /// may contain counters.
    pub fn instantiate_for_threads(
        &self,
        system: &ParameterizedSystem,
        main: usize,
        threads: &[ThreadPosition],
    ) -> Formula {
        let iter_views = self.rule.list_views(system, main, threads);
        let counter_bounds = count_threads_by_location(system, threads).filter(|_| self.rule == Rule::Counting);
        let counter_bounds = counter_bounds.map(|(counter, min_count)| {
            system.program.get_term(counter).make_greater_equal(&Term::from_constant(min_count))
        });
        Formula::make_conjunction(
            iter_views.iter().map(|(view, slots)| self.instantiate_view(system, view, slots)).chain(counter_bounds),
        )
    }

    /// For output: maps the source lines of the main thread and the other threads to the formula that holds at any
    /// locations on those lines.
    pub fn group_formulas_by_lines<L: Ord>(
        &self,
        system: &ParameterizedSystem,
        get_line: impl Fn(Span) -> L,
    ) -> BTreeMap<Vec<L>, Formula> {
        let mut group_formulas_by_lines = BTreeMap::new();
        for view in self.iter_views() {
            let started_count = view.threads.iter().filter(|location| **location != IDLE).count();
            for slots in (1..=started_count).permutations(started_count) {
                let others = slots.iter().copied().zip(view.threads.iter().copied());
                let positions = [(MAIN, view.main)].into_iter().chain(others).sorted().collect_vec();
                let lines =
                    positions.iter().map(|(_, location)| get_line(system.locations[*location].span)).collect_vec();
                if lines[1..].is_sorted() {
                    let formula = build_fixed_value_formula(system, &positions)
                        .and(&self.instantiate_simplified(system, view, &slots));
                    group_formulas_by_lines
                        .entry(lines)
                        .and_modify(|disjunction: &mut Formula| *disjunction = disjunction.or(&formula))
                        .or_insert(formula);
                }
            }
        }
        group_formulas_by_lines
    }

    /// Like [`Self::instantiate_view`], but omits constraints implied by the others.
    fn instantiate_simplified(&self, system: &ParameterizedSystem, view: &View, slots: &[Slot]) -> Formula {
        let cases = self.cases[view].iter().map(|case| build_case_formula(system, case, slots));
        cases.fold(Formula::from_bool(false), |disjunction, case| {
            disjunction.or(&remove_redundant_conjuncts(&system.program, &case))
        })
    }
}

fn build_case_formula(system: &ParameterizedSystem, case: &ConvexSet, slots: &[Slot]) -> Formula {
    Formula::make_conjunction(
        rename_to_slots(system, case, slots)
            .map(|constraint| convert_constraint_to_formula(&system.program, &constraint)),
    )
}

/// Returns the condition that the locals of `threads` equal the `Location::fixed` values of their locations.
fn build_fixed_value_formula(system: &ParameterizedSystem, threads: &[ThreadPosition]) -> Formula {
    Formula::make_conjunction(threads.iter().flat_map(|&(slot, location)| {
        system.locations[location].fixed.iter().map(move |(local, value)| {
            system
                .program
                .get_term(system.get_slot_copy(*local, slot))
                .make_equality(&Term::from_constant(value.clone()))
        })
    }))
}

/// Returns the counter of each location in `threads`, with the number of `threads` at that location.
pub(super) fn count_threads_by_location(
    system: &ParameterizedSystem,
    threads: &[ThreadPosition],
) -> impl Iterator<Item = (VarId, usize)> + use<> {
    let mut counts = BTreeMap::new();
    threads
        .iter()
        .filter_map(|(_, location)| system.counters.get(location))
        .for_each(|counter| *counts.entry(*counter).or_default() += 1);
    counts.into_iter()
}

/// Returns `constraints` with the variables of the view's i-th thread renamed to those of `slots[i]`.
pub(super) fn rename_to_slots(
    system: &ParameterizedSystem,
    constraints: &[Constraint],
    slots: &[Slot],
) -> impl Iterator<Item = Constraint> {
    let rename = |dim: Dim| {
        system
            .get_original(VarId::from_u32(dim))
            .map(|(view_slot, local)| system.get_slot_copy(local, slots[view_slot - 1]).as_u32())
    };
    constraints.iter().map(move |constraint| constraint.rename_dims(rename))
}
