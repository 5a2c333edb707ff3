//! The proof rule, shared by the invariant computation and the certifier.
//!
//! An invariant ranges over the main thread and any k other threads, which may be idle. It must be preserved by their
//! steps and by those of the mirror: an additional thread that satisfies the invariant together with any k - 1 of them.
//! With counters, k is 0 and the mirror is a thread at a location whose counter is positive.

use std::collections::BTreeSet;

use itertools::Itertools;

use super::{IDLE, MAIN, ParameterizedSystem, Slot, ThreadPosition};
use crate::algebra::Term;
use crate::analyze::affine::Transition;
use crate::ir::VarId;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Rule {
    /// The invariant ranges over this number of concrete threads in addition to the main thread.
    Indexed(usize),
    Counting,
}

/// The locations of the main thread and the concrete threads. `threads` is sorted, and `threads[i]` uses slot `i + 1`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct View {
    pub main: usize,
    pub threads: Vec<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Action {
    pub actor: Slot,
    pub step: usize,
    /// The slot of the idle concrete thread that the step starts, if any.
    pub spawned_slot: Option<Slot>,
}

impl View {
    pub fn list_positions(&self) -> Vec<ThreadPosition> {
        (1..).zip(self.threads.iter().copied()).collect()
    }

    /// Returns the views of `main` and `threads`, each with the slot of each entry of `View::threads`. There are
    /// several views if threads with live locals have the same location.
    pub fn from_positions(
        system: &ParameterizedSystem,
        main: usize,
        threads: &[ThreadPosition],
    ) -> Vec<(Self, Vec<Slot>)> {
        let is_ordered = |pair: &[ThreadPosition]| {
            pair[0].1 < pair[1].1
                || pair[0].1 == pair[1].1
                    && (pair[0].0 < pair[1].0 || system.iter_live_variables(pair[0]).next().is_some())
        };
        let orders =
            threads.iter().copied().permutations(threads.len()).filter(|order| order.windows(2).all(is_ordered));
        orders.map(|order| order.into_iter().unzip()).map(|(slots, threads)| (Self { main, threads }, slots)).collect()
    }
}

impl Rule {
    pub fn get_thread_count(self) -> usize {
        if let Self::Indexed(k) = self { k } else { 0 }
    }

    pub fn get_mirror_slot(self) -> Slot {
        self.get_thread_count() + 1
    }

    pub fn get_initial_view(self) -> View {
        View { main: 0, threads: vec![IDLE; self.get_thread_count()] }
    }

    /// Returns the variables that an invariant may contain when the main thread is at `main` and the others are at
    /// `threads`.
    pub fn collect_variables(
        self,
        system: &ParameterizedSystem,
        main: usize,
        threads: impl IntoIterator<Item = ThreadPosition>,
    ) -> BTreeSet<VarId> {
        let locals = [(MAIN, main)].into_iter().chain(threads).flat_map(|thread| system.iter_live_variables(thread));
        let counters = system.counters.values().filter(|_| self == Self::Counting);
        locals.chain(system.shared.iter().chain(counters).copied()).collect()
    }

    /// Returns every action that can change the locations or variables of `view`.
    pub fn list_actions(self, system: &ParameterizedSystem, view: &View) -> Vec<Action> {
        let (positions, mut actions) = (view.list_positions(), Vec::new());
        for (step_index, step) in system.steps.iter().enumerate() {
            let from = step.transition.from;
            let mut actors: Vec<Slot> =
                positions.iter().filter(|(_, location)| *location == from).map(|(slot, _)| *slot).collect();
            actors.extend((from == view.main).then_some(MAIN));
            actors.extend((!system.locations[from].is_main).then_some(self.get_mirror_slot()));
            // Idle threads are symmetric, so only the first one is considered.
            let idle_slot =
                positions.iter().find(|(_, location)| *location == IDLE && step.spawn.is_some()).map(|(slot, _)| *slot);
            let is_visible = self == Self::Counting
                || step.transition.updates.keys().any(|target| system.program.is_shared(*target));
            for actor in actors {
                actions.extend((actor != self.get_mirror_slot() || is_visible).then_some(Action {
                    actor,
                    step: step_index,
                    spawned_slot: None,
                }));
                actions.extend(idle_slot.map(|slot| Action { actor, step: step_index, spawned_slot: Some(slot) }));
            }
        }
        actions
    }

    /// Returns the positions of the concrete threads, and of the mirror if it is `action.actor`.
    pub fn list_participants(self, system: &ParameterizedSystem, view: &View, action: Action) -> Vec<ThreadPosition> {
        let mirror =
            (action.actor == self.get_mirror_slot()).then(|| (action.actor, system.steps[action.step].transition.from));
        view.list_positions().into_iter().chain(mirror).collect()
    }

    /// Returns the views, each with its slots, at which an invariant of this rule is instantiated for `main` and
    /// `threads`.
    pub fn list_views(
        self,
        system: &ParameterizedSystem,
        main: usize,
        threads: &[ThreadPosition],
    ) -> Vec<(View, Vec<Slot>)> {
        let started_threads: Vec<ThreadPosition> =
            threads.iter().copied().filter(|(_, location)| *location != IDLE).collect();
        let groups = started_threads.iter().copied().combinations(self.get_thread_count().min(started_threads.len()));
        let padded = groups.map(|group| {
            group.into_iter().pad_using(self.get_thread_count(), |index| (IDLE - index, IDLE)).collect_vec()
        });
        padded.filter_map(|group| View::from_positions(system, main, &group).into_iter().next()).collect()
    }

    /// Returns the guard and updates of `action`, over the per-slot variables and the counters.
    pub fn build_transition(self, system: &ParameterizedSystem, action: Action) -> Transition {
        let step = &system.steps[action.step];
        let rename_update = |slot| {
            move |(target, value): (&VarId, &Term)| {
                (system.get_slot_copy(*target, slot), system.rename_to_slot(value, action.actor))
            }
        };
        let mut transition = Transition {
            guard: system.rename_to_slot(&step.transition.guard, action.actor),
            updates: step.transition.updates.iter().map(rename_update(action.actor)).collect(),
            ..step.transition.clone()
        };
        if let Some((spawn, slot)) = step.spawn.as_ref().zip(action.spawned_slot) {
            transition.updates.extend(spawn.values.iter().map(rename_update(slot)));
        }
        if self == Self::Counting {
            let changes = [(transition.from, -1), (transition.to, 1)]
                .into_iter()
                .chain(step.spawn.iter().map(|spawn| (spawn.location, 1)));
            for (counter, change) in
                changes.filter_map(|(location, change)| Some((*system.counters.get(&location)?, change)))
            {
                let count = system.program.get_term(counter);
                if change < 0 {
                    transition.guard = Term::make_zero().make_less_than(&count).and(&transition.guard);
                }
                let value = transition.updates.entry(counter).or_insert(count);
                *value = &*value + change;
            }
        }
        transition
    }

    /// Returns the successors of `view` under `action`, each with its slots.
    pub fn list_successor_views(
        self,
        system: &ParameterizedSystem,
        view: &View,
        action: Action,
    ) -> Vec<(View, Vec<Slot>)> {
        let (step, mut positions) = (&system.steps[action.step], view.list_positions());
        for (slot, location) in &mut positions {
            match &step.spawn {
                Some(spawn) if action.spawned_slot == Some(*slot) => *location = spawn.location,
                _ if action.actor == *slot => *location = step.transition.to,
                _ => {}
            }
        }
        View::from_positions(system, if action.actor == MAIN { step.transition.to } else { view.main }, &positions)
    }
}
