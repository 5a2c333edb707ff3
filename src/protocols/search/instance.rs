//! Explores the states of a protocol instance with a fixed process count, in order of decreasing novelty.

use std::collections::VecDeque;

use fastrand::Rng;

use super::cube::{Cube, CubeConstraints};
use super::ground::{Action, GroundCondition, Number, StateLayout};
use super::literal::{IDENTITY, Renaming};
use super::novelty::{NoveltyLevel, NoveltyTable};
use super::preimage::Arguments;
use super::sample::{sample_state, sample_value};
use super::store::StateStore;
use super::system::{CompiledCondition, System};
use crate::protocols::model::Schedule;

/// Maximum total number of values in the stored states of one instance.
const MAX_STORED_VALUE_COUNT: usize = 80_000_000;
/// Number of non-novel states that are always stored, enough to explore a small instance exhaustively.
const NON_NOVEL_STATE_QUOTA: usize = 1500;
/// One additional initial state is sampled per this many expansions.
const EXPANSIONS_PER_INITIAL_SAMPLE: usize = 64;
const INITIAL_SAMPLE_COUNT: usize = 12;
const MAX_INITIAL_CASE_COUNT: usize = 32;
/// Number of samples of an action's nondeterministic values: during exploration, and when targeting a given cube.
const EXPLORATION_SAMPLE_COUNT: usize = 3;
const TARGETED_SAMPLE_COUNT: usize = 40;

/// One transition of a backward search trace, in forward direction.
pub struct TraceStep<'c> {
    /// Number of processes in the cube before the transition.
    pub process_count: usize,
    pub transition: usize,
    pub arguments: &'c Arguments,
    pub target: &'c Cube,
}

/// Records how a stored state was derived.
#[derive(Clone, Copy)]
pub enum StateOrigin {
    Initial,
    Step {
        from: u32,
        action: u32,
    },
    /// Derived by removing a process from a larger instance, so the state may be unreachable.
    Projected,
}

pub struct Instance<'a> {
    system: &'a System<'a>,
    pub layout: StateLayout,
    pub store: StateStore,
    actions: Vec<Action>,
    initial: GroundCondition,
    initial_cases: Vec<CubeConstraints<'a>>,
    unsafe_condition: GroundCondition,
    /// Index of the first unsafe state found.
    pub first_unsafe_state: Option<usize>,
    origins: Vec<StateOrigin>,
    novelty: NoveltyTable,
    /// Unexpanded state indices, one queue per novelty level.
    queues: [VecDeque<usize>; 3],
    non_novel_count: usize,
    pub expansion_count: usize,
    rng: Rng,
}

impl<'a> Instance<'a> {
    pub fn new(system: &'a System, unsafe_condition: &CompiledCondition, process_count: usize) -> Self {
        let layout = StateLayout::new(system, process_count);
        // Discard cases in which an existential quantifier requires more than `process_count` processes.
        let mut initial_cases =
            system.find_initial_cases(&CubeConstraints::new(system, process_count), MAX_INITIAL_CASE_COUNT);
        initial_cases.retain(|case| case.process_count == process_count);
        let mut instance = Self {
            system,
            store: StateStore::new(layout.state_vars.len()),
            actions: layout.ground_actions(system),
            initial: layout.ground_condition(&system.initial, &IDENTITY),
            initial_cases,
            unsafe_condition: layout.ground_condition(unsafe_condition, &IDENTITY),
            first_unsafe_state: None,
            origins: Vec::new(),
            novelty: NoveltyTable::new(system, &layout),
            queues: Default::default(),
            non_novel_count: 0,
            expansion_count: 0,
            rng: Rng::with_seed(process_count as u64),
            layout,
        };
        (0..INITIAL_SAMPLE_COUNT).for_each(|_| instance.sample_initial_state());
        instance
    }

    fn sample_initial_state(&mut self) {
        if let Some(case) = self.rng.choice(&self.initial_cases).cloned() {
            self.add_initial_state(&case, &IDENTITY);
        }
    }

    /// Samples and stores an initial state that satisfies `constraints`, which must cover all processes of the
    /// instance.
    pub fn add_initial_state(&mut self, constraints: &CubeConstraints, renaming: &Renaming) -> Option<usize> {
        let state = sample_state(constraints, &self.layout, renaming, &mut self.rng)
            .filter(|state| self.initial.is_true_in_state(&|position| state[position]))?;
        self.add_state(&state, StateOrigin::Initial, true)
    }

    pub fn add_state(&mut self, state: &[Number], origin: StateOrigin, is_forced: bool) -> Option<usize> {
        self.try_store_state(state, &Vec::from_iter(0..state.len()), origin, is_forced)
    }

    pub fn is_reachable(&self, state: usize) -> bool {
        !matches!(self.origins[state], StateOrigin::Projected)
    }

    fn make_successor_origin(&self, state: usize, action: usize) -> StateOrigin {
        if self.is_reachable(state) {
            StateOrigin::Step { from: state as u32, action: action as u32 }
        } else {
            StateOrigin::Projected
        }
    }

    /// Expands at most `max_expansions` queued states.
    pub fn explore_states(&mut self, max_expansions: usize) {
        let (mut next, mut changed) = (Vec::new(), Vec::new());
        for _ in 0..max_expansions {
            self.expansion_count += 1;
            if self.expansion_count.is_multiple_of(EXPANSIONS_PER_INITIAL_SAMPLE)
                || self.queues.iter().all(VecDeque::is_empty)
            {
                self.sample_initial_state();
            }
            let can_expand = self.store.len() * self.layout.state_vars.len() < MAX_STORED_VALUE_COUNT
                && self.first_unsafe_state.is_none();
            let Some(state_index) = self.queues.iter_mut().filter(|_| can_expand).find_map(VecDeque::pop_front) else {
                return;
            };
            self.system.record_work(self.actions.len());
            let state = self.store.get_state(state_index);
            for action in 0..self.actions.len() {
                if !self.actions[action].guard.is_true_in_state(&|position| state[position]) {
                    continue;
                }
                let is_nondeterministic = self.actions[action].updates.iter().any(|(_, cases)| cases.is_empty());
                for _ in 0..if is_nondeterministic { EXPLORATION_SAMPLE_COUNT } else { 1 } {
                    if self.apply_action(action, &state, &mut next, &mut changed) && !changed.is_empty() {
                        self.try_store_state(&next, &changed, self.make_successor_origin(state_index, action), false);
                    }
                }
            }
        }
    }

    /// Writes the successor of `state` under `action` to `next`, and the modified positions to `changed`. Returns false
    /// if a value overflows `Number`.
    fn apply_action(
        &mut self,
        action: usize,
        state: &[Number],
        next: &mut Vec<Number>,
        changed: &mut Vec<usize>,
    ) -> bool {
        state.clone_into(next);
        changed.clear();
        let get_old_value = |position: usize| state[position];
        for (position, cases) in &self.actions[action].updates {
            let value = match cases.iter().find(|(guard, _)| guard.is_true_in_state(&get_old_value)) {
                Some((_, value)) => Number::try_from(value.evaluate_in_state(&get_old_value)),
                None => Ok(sample_value(self.system, &self.layout, *position, &mut self.rng)),
            };
            let Ok(value) = value else { return false };
            next[*position] = value;
            changed.extend((value != state[*position]).then_some(*position));
        }
        true
    }

    /// Stores `state` and returns its index if it is novel, unsafe, within the non-novel quota, or `is_forced` is set.
    fn try_store_state(
        &mut self,
        state: &[Number],
        changed: &[usize],
        origin: StateOrigin,
        is_forced: bool,
    ) -> Option<usize> {
        self.system.record_work(state.len());
        let is_known = self.store.contains_state(state);
        if is_known && !is_forced {
            return None;
        }
        let level = self.novelty.record_state(state, changed);
        let is_unsafe = !matches!(origin, StateOrigin::Projected)
            && self.unsafe_condition.is_true_in_state(&|position| state[position]);
        if level == NoveltyLevel::NotNovel && !is_forced && !is_unsafe {
            // Beyond `NON_NOVEL_STATE_QUOTA`, store a random quarter of the non-novel states, which acts as a random
            // walk.
            let continues_walk =
                self.queues[NoveltyLevel::NotNovel as usize].len() < NON_NOVEL_STATE_QUOTA && self.rng.u8(..4) == 0;
            (self.non_novel_count < NON_NOVEL_STATE_QUOTA || continues_walk).then(|| self.non_novel_count += 1)?;
        }
        self.system.record_work(state.len() * state.len() / 4);
        let state_index = self.store.push_state(state);
        self.origins.push(origin);
        self.first_unsafe_state = self.first_unsafe_state.or(is_unsafe.then_some(state_index));
        if !is_known {
            self.queues[if is_forced && !matches!(origin, StateOrigin::Initial) { NoveltyLevel::Pair } else { level }
                as usize]
                .push_back(state_index);
        }
        Some(state_index)
    }

    /// Executes `step` from the state `state_index` and stores the successor. Returns `None` if the action is disabled
    /// or no sample reaches `step.target`.
    pub fn execute_trace_step(&mut self, state_index: usize, step: &TraceStep, renaming: &Renaming) -> Option<usize> {
        let (state, arguments) =
            (self.store.get_state(state_index), step.arguments.iter().map(|process| renaming[usize::from(*process)]));
        let matches_step = |action: &Action| {
            action.transition == step.transition && action.arguments.iter().copied().eq(arguments.clone())
        };
        let action = self
            .actions
            .iter()
            .position(matches_step)
            .filter(|action| self.actions[*action].guard.is_true_in_state(&|position| state[position]))?;
        let target_condition = GroundCondition::All(
            step.target.literals.iter().map(|literal| self.layout.ground_literal(literal, renaming)).collect(),
        );
        let (mut next, mut changed) = (Vec::new(), Vec::new());
        (0..TARGETED_SAMPLE_COUNT).find(|_| {
            self.apply_action(action, &state, &mut next, &mut changed)
                && target_condition.is_true_in_state(&|position| next[position])
        })?;
        self.try_store_state(&next, &changed, self.make_successor_origin(state_index, action), true)
    }

    /// Returns the schedule from an initial state to the state `state_index`.
    pub fn build_schedule(&self, mut state_index: usize) -> Schedule {
        let mut steps = Vec::new();
        while let StateOrigin::Step { from: predecessor, action } = self.origins[state_index] {
            let Action { transition, arguments, .. } = &self.actions[action as usize];
            steps.push((*transition, arguments.to_vec()));
            state_index = predecessor as usize;
        }
        steps.reverse();
        Schedule { process_count: self.layout.process_count, steps }
    }
}
