//! Checks the safety of a protocol. The search returns a proof or candidate schedules; `False` requires a successful
//! concrete replay.

mod instance;
mod trace;
mod unroll;

use std::time::Instant;

pub use instance::{Instance, Layout, State};
pub use trace::{Step, Trace};

use super::model::{Proof, Protocol, Schedule};
use super::search::{Observer, Outcome, run_portfolio};
pub use super::search::{Options, Progress};

#[derive(Clone, Debug)]
pub enum Verdict<'a> {
    True(Proof),
    False(Trace<'a>),
    /// Contains the reason, phrased as a subordinate clause.
    Unknown(String),
}

/// Checks `protocol`, calling `report_progress` periodically during the search.
pub fn check_protocol<'a>(
    protocol: &'a Protocol,
    options: &Options,
    report_progress: &mut dyn FnMut(&Progress),
) -> Verdict<'a> {
    let mut replayer = Replayer { protocol, deadline: options.deadline, report_progress, trace: None };
    match (run_portfolio(protocol, options, &mut replayer), replayer.trace) {
        (_, Some(trace)) => Verdict::False(trace),
        (Outcome::Safe(proof), None) => Verdict::True(proof),
        (Outcome::Unknown(reason), None) => Verdict::Unknown(reason),
        (Outcome::Unsafe, None) => unreachable!("a confirmed schedule leaves a trace"),
    }
}

struct Replayer<'a, 'r> {
    protocol: &'a Protocol,
    deadline: Option<Instant>,
    report_progress: &'r mut dyn FnMut(&Progress),
    trace: Option<Trace<'a>>,
}

impl Observer for Replayer<'_, '_> {
    fn replay_schedule(&mut self, schedule: &Schedule) -> bool {
        self.trace = unroll::solve_schedule(self.protocol, schedule, self.deadline)
            .and_then(|choices| Trace::replay_schedule(schedule, choices));
        self.trace.is_some()
    }

    fn report_progress(&mut self, progress: &Progress) {
        (self.report_progress)(progress);
    }
}
