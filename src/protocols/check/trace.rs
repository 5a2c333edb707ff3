//! A counterexample trace that was replayed on a concrete instance.

use super::instance::{Instance, State};
use crate::protocols::model::{Process, Schedule};

/// The values that a `Schedule` does not determine: the instance, the initial state and the nondeterministic
/// assignments.
pub(super) struct ScheduleValues<'a> {
    pub instance: Instance<'a>,
    pub start: State,
    /// For each step, the values of its `:= .` assignments.
    pub nondet_values: Vec<Vec<i64>>,
}

/// An execution from an initial state to the first unsafe state.
#[derive(Clone, Debug)]
pub struct Trace<'a> {
    pub instance: Instance<'a>,
    pub start: State,
    pub steps: Vec<Step>,
    /// The index in `Protocol::unsafe_regions` of the region that contains the final state.
    pub region: usize,
}

#[derive(Clone, Debug)]
pub struct Step {
    pub transition: usize,
    pub arguments: Vec<Process>,
    pub post_state: State,
}

impl<'a> Trace<'a> {
    pub(super) fn replay_schedule(
        schedule: &Schedule,
        ScheduleValues { instance, start, nondet_values }: ScheduleValues<'a>,
    ) -> Option<Self> {
        if !instance.is_initial(&start) {
            return None;
        }
        let protocol = instance.layout.protocol;
        let mut scheduled_steps = schedule.steps.iter().zip(nondet_values);
        let mut steps = Vec::<Step>::new();
        loop {
            let state = steps.last().map_or(&start, |step| &step.post_state);
            if let Some(region) = protocol.unsafe_regions.iter().position(|region| instance.is_in_region(region, state))
            {
                return Some(Self { instance, start, steps, region });
            }
            let ((transition, arguments), nondet_values) = scheduled_steps.next()?;
            let post_state =
                instance.apply_transition(state, &protocol.transitions[*transition], arguments, &nondet_values)?;
            steps.push(Step { transition: *transition, arguments: arguments.clone(), post_state });
        }
    }

    pub fn list_states(&self) -> impl Iterator<Item = &State> {
        [&self.start].into_iter().chain(self.steps.iter().map(|step| &step.post_state))
    }
}
