//! Schedules work among searches with different generalization levels and the finite instances that guide them.
//!
//! Aggressive generalization yields the smallest proofs, but may generate false candidates indefinitely, and even a
//! true candidate may have no proof by cubes.

use std::ops::ControlFlow::{Break, Continue};
use std::time::Instant;

use super::backward::BackwardSearch;
use super::candidates::GeneralizationLevel;
use super::oracle::ReachabilityOracle;
use super::system::{CompiledCondition, System};
use crate::protocols::model::{Proof, Protocol, Schedule};

/// For each search: its generalization level, its initial work count, and the weight applied to its work.
const SEARCH_CONFIGURATIONS: [(GeneralizationLevel, usize, usize); 3] = [
    (GeneralizationLevel::Aggressive, 0, 1),
    (GeneralizationLevel::Conservative, 10_000_000, 1),
    (GeneralizationLevel::Disabled, 200_000, 10),
];
/// A search's work is multiplied by `1 + (restart_count / RESTARTS_PER_PENALTY_STEP)^2`, which lowers its priority.
const RESTARTS_PER_PENALTY_STEP: usize = 500;
/// The instances are deepened only while the searches' work is at least this multiple of the instances' work.
const SEARCH_TO_INSTANCE_WORK_RATIO: usize = 3;

#[derive(Clone, Debug)]
pub struct Options {
    /// If true, candidate invariants are generated from finite instances.
    pub use_approximation: bool,
    pub deadline: Option<Instant>,
}

#[derive(Clone, Copy, Debug)]
pub struct Progress {
    pub cube_count: usize,
    pub queue_length: usize,
    /// Number of states stored in the finite instances.
    pub state_count: usize,
    /// Number of refuted candidates.
    pub restart_count: usize,
}

pub trait Observer {
    /// Returns true if an execution with `schedule` leads from an initial state to an unsafe state.
    fn replay_schedule(&mut self, schedule: &Schedule) -> bool;

    /// Receives the current `progress` before each search step.
    fn report_progress(&mut self, progress: &Progress);
}

#[derive(Clone, Debug)]
pub enum Outcome {
    Safe(Proof),
    /// The last schedule passed to `replay_schedule` is a counterexample.
    Unsafe,
    /// The search was inconclusive; the string is the reason, phrased as a clause.
    Unknown(String),
}

pub fn run_portfolio(protocol: &Protocol, options: &Options, observer: &mut dyn Observer) -> Outcome {
    let system = System::new(protocol);
    let unsafe_condition =
        CompiledCondition::Any(protocol.unsafe_regions.iter().map(|region| system.compile_region(region)).collect());
    let user_invariants: Vec<CompiledCondition> =
        protocol.invariants.iter().map(|region| system.compile_region(region)).collect();
    let mut oracle = ReachabilityOracle::new(&system, &unsafe_condition, options.use_approximation);
    let selected = SEARCH_CONFIGURATIONS
        .into_iter()
        .filter(|(level, ..)| options.use_approximation || *level == GeneralizationLevel::Disabled);
    let mut searches: Vec<_> = selected
        .map(|(level, weighted_work, weight)| {
            (BackwardSearch::new(&system, &unsafe_condition, &user_invariants, level), weighted_work, weight)
        })
        .collect();
    let (mut instance_work, mut next_deepening_work) = (0, 0);
    loop {
        observer.report_progress(&searches[0].0.get_progress(&oracle));
        if options.deadline.is_some_and(|deadline| Instant::now() >= deadline) {
            return Outcome::Unknown("the timeout expired".into());
        }
        if system.work_count.get() - instance_work >= next_deepening_work {
            let start_work = system.work_count.get();
            oracle.deepen_instances();
            instance_work += system.work_count.get() - start_work;
            next_deepening_work =
                (instance_work * SEARCH_TO_INSTANCE_WORK_RATIO).max((system.work_count.get() - instance_work) / 4 * 5);
        }
        while let Some(schedule) = oracle.take_counterexample() {
            if observer.replay_schedule(&schedule) {
                return Outcome::Unsafe;
            }
        }
        let search_index = (0..searches.len()).min_by_key(|search_index| searches[*search_index].1).unwrap_or(0);
        let ((search, weighted_work, weight), start_work) = (&mut searches[search_index], system.work_count.get());
        match search.process_next_cube(&mut oracle, observer) {
            Continue(()) => {
                let penalty = 1 + (search.get_progress(&oracle).restart_count / RESTARTS_PER_PENALTY_STEP).pow(2);
                *weighted_work += *weight * penalty * (system.work_count.get() - start_work);
            }
            // Remove an inconclusive search, unless it found a spurious trace: then all searches have used their budget
            // for finding a real counterexample.
            Break(Outcome::Unknown(_)) if !search.has_spurious_trace() && searches.len() > 1 => {
                _ = searches.remove(search_index)
            }
            Break(outcome) => return outcome,
        }
    }
}
