//! Removes the variables, guard conjuncts and steps of a `ParameterizedSystem` that no proof needs. Every failure
//! remains reachable.

use std::collections::BTreeSet;

use super::steps::iter_initial_values;
use super::{ParameterizedSystem, Step};
use crate::algebra::{Formula, Syntax};
use crate::analyze::affine::Transition;
use crate::ir::{VarId, find_reachable, iter_variables};

impl ParameterizedSystem {
    pub(super) fn simplify_system(&mut self) {
        self.simplify_steps();
        self.remove_irrelevant_variables();
        self.remove_invisible_final_steps();
    }

    /// Removes guard conjuncts that constrain unused choice variables, and merges steps with the same source, target,
    /// updates and spawn.
    fn simplify_steps(&mut self) {
        let mut merged_steps: Vec<Step> = Vec::new();
        for mut step in std::mem::take(&mut self.steps) {
            let Transition { from, to, guard, updates, .. } = &mut step.transition;
            let values = updates.values().chain(step.spawn.iter().flat_map(|spawn| spawn.values.values()));
            let used: BTreeSet<VarId> =
                values.flat_map(iter_variables).chain(self.locations[*from].live.clone()).collect();
            let is_relevant = |variable| used.contains(&variable) || self.program.is_shared(variable);
            let is_kept =
                |conjunct: &&Formula| match conjunct.collect_atoms().iter().all(|atom| atom.as_symbol().is_some()) {
                    true => iter_variables(*conjunct).any(is_relevant),
                    false => iter_variables(*conjunct).all(is_relevant),
                };
            *guard = Formula::make_conjunction(guard.get_conjuncts().iter().filter(is_kept).cloned());
            let mut siblings = merged_steps.iter_mut().rev().take_while(|other| other.transition.from == *from);
            match siblings.find(|other| {
                (other.transition.to, &other.transition.updates, &other.spawn) == (*to, updates, &step.spawn)
            }) {
                Some(duplicate) => duplicate.transition.guard = duplicate.transition.guard.or(guard),
                None => merged_steps.push(step),
            }
        }
        self.steps = merged_steps;
    }

    /// Removes the shared variables on which no guard, check or local depends, and computes `shared` and `initial`.
    fn remove_irrelevant_variables(&mut self) {
        let guards = self.steps.iter().map(|step| &step.transition.guard);
        let mut relevant_variables: BTreeSet<VarId> =
            guards.chain(self.checks.iter().map(|check| &check.condition)).flat_map(iter_variables).collect();
        let spawned = self.steps.iter().flat_map(|step| &step.spawn).flat_map(|spawn| spawn.values.values());
        relevant_variables.extend(spawned.flat_map(iter_variables));
        loop {
            let updates = self.steps.iter().flat_map(|step| &step.transition.updates);
            let needed =
                updates.filter(|(target, _)| relevant_variables.contains(target) || !self.program.is_shared(**target));
            let new_variables: Vec<_> = needed
                .flat_map(|(_, value)| iter_variables(value))
                .filter(|v| !relevant_variables.contains(v))
                .collect();
            if new_variables.is_empty() {
                break;
            }
            relevant_variables.extend(new_variables);
        }
        self.shared = relevant_variables.iter().copied().filter(|variable| self.program.is_shared(*variable)).collect();
        for step in &mut self.steps {
            step.transition
                .updates
                .retain(|target, _| relevant_variables.contains(target) || !self.program.is_shared(*target));
        }
        let initial_assignments =
            iter_initial_values(&self.program, |v| self.shared.contains(&v) || self.locations[0].live.contains(&v));
        self.initial = Formula::make_conjunction(
            initial_assignments.map(|(variable, value)| self.program.get_term(variable).make_equality(&value)),
        );
    }

    /// Removes final steps that have no effect visible to another thread. The thread remains at its previous location,
    /// which preserves precision.
    fn remove_invisible_final_steps(&mut self) {
        let get_successors = |location| {
            self.steps.iter().filter(move |step| step.transition.from == location).map(|step| step.transition.to)
        };
        let spawns = self.steps.iter().filter_map(|step| Some([step.transition.to, step.spawn.as_ref()?.location]));
        let concurrent_locations = find_reachable(spawns.flatten(), get_successors);
        let checked = self.checks.iter().flat_map(|check| &check.threads).map(|(_, location)| *location);
        let active_locations: BTreeSet<usize> =
            self.steps.iter().map(|step| step.transition.from).chain(checked).collect();
        self.steps.retain(|Step { transition, spawn }| {
            let is_visible = concurrent_locations.contains(&transition.from) && !transition.updates.is_empty();
            active_locations.contains(&transition.to) || spawn.is_some() || is_visible
        });
    }
}
