//! Has CBMC decide the checks in groups, so that a timeout on one group keeps the results of the others.

use std::collections::{BTreeMap, VecDeque};
use std::time::Instant;

use itertools::Itertools;

use super::checks::{Check, Status, parse_results};
use crate::cli::cbmc::commands::{Commands, format_unwinding};
use crate::cli::diagnostics::Result;

/// The unwinding bound of a loop or a recursive function about which nothing is known.
pub const INITIAL_BOUND: u32 = 2;
/// The bounds that are tried after an unwinding assertion has failed. They cover the widths of words.
const FURTHER_BOUNDS: [u32; 4] = [5, 17, 66, 258];
/// The part of the time for one run on all checks. Separate runs are not faster in total, and only give partial results.
const FIRST_GROUP_SHARE: f32 = 0.8;
/// A group that times out is split into at most this many.
const SPLIT_COUNT: usize = 4;

pub struct Scheduler<'a> {
    pub commands: Commands<'a>,
    /// The checks to decide, followed by the failed ones that CBMC adds during symbolic execution.
    pub checks: Vec<Check>,
    /// The unwinding bound of each loop and recursive function, by its identifier.
    pub bounds: BTreeMap<String, u32>,
    pub deadline: Instant,
}

enum GroupOutcome {
    Decided,
    /// An unwinding assertion has failed, and its bound is now larger.
    BoundRaised,
    TimedOut,
}

impl Scheduler<'_> {
    /// Returns whether each check is proved.
    pub fn decide_checks(&mut self) -> Result<bool> {
        // Even without a check, one run must decide the unwinding assertions.
        let mut has_result = false;
        let mut pending = VecDeque::from([(0..self.checks.len()).collect_vec()]);
        while let Some(group) = pending.pop_front() {
            let remaining_time = self.deadline.saturating_duration_since(Instant::now());
            if remaining_time.is_zero() {
                break;
            }
            let share = match group.len() {
                ..=1 if pending.is_empty() => 1.0,
                count if count == self.checks.len() => FIRST_GROUP_SHARE,
                _ => 1.0 / (2 + pending.len().min(2)) as f32,
            };
            self.commands.deadline = Some(Instant::now() + remaining_time.mul_f32(share));
            match self.decide_group(&group)? {
                GroupOutcome::Decided => has_result = true,
                GroupOutcome::BoundRaised => pending.push_front(group),
                // After a failure no proof is possible, and the later stages need the time.
                GroupOutcome::TimedOut if self.checks.iter().any(|check| check.status == Status::Failed) => {}
                GroupOutcome::TimedOut => {
                    pending.extend(group.chunks(group.len().div_ceil(SPLIT_COUNT).max(1)).map(<[usize]>::to_vec));
                }
            }
        }
        Ok(has_result && self.checks.iter().all(|check| check.status == Status::Proved))
    }

    /// Returns the options that select the unwinding bounds and the checks with the indices `group`.
    pub fn format_selection(&self, group: &[usize]) -> Vec<String> {
        let bounds = self.bounds.iter().flat_map(|(id, bound)| ["--unwindset".to_owned(), format!("{id}:{bound}")]);
        let checks = group.iter().flat_map(|index| ["--property".to_owned(), self.checks[*index].id.clone()]);
        format_unwinding(INITIAL_BOUND).into_iter().chain(bounds).chain(checks).collect()
    }

    fn decide_group(&mut self, group: &[usize]) -> Result<GroupOutcome> {
        let output = match self.commands.run_cbmc(&self.format_selection(group), &["--unwinding-assertions"]) {
            Ok(output) => output,
            Err(_) if self.commands.has_deadline_expired() => return Ok(GroupOutcome::TimedOut),
            Err(error) => return Err(error),
        };
        if output.status.success() {
            group.iter().for_each(|index| self.checks[*index].status = Status::Proved);
            return Ok(GroupOutcome::Decided);
        }
        let text = String::from_utf8_lossy(&output.stdout);
        let mut results: BTreeMap<_, _> = parse_results(&text).map(|check| (check.id.clone(), check)).collect();
        let statuses = group.iter().map(|index| results.remove(&self.checks[*index].id).map(|check| check.status));
        let statuses = statuses.map(|status| status.unwrap_or(Status::Undecided)).collect_vec();
        let added = results.into_values().filter(|check| check.status != Status::Proved).collect_vec();
        let has_failure = statuses.contains(&Status::Failed);
        if !has_failure && added.is_empty() {
            return Err("`cbmc` reports a failure, but no failed check".into());
        }
        if !has_failure && self.raise_bounds(&added) {
            return Ok(GroupOutcome::BoundRaised);
        }
        // A proof covers only the executions within the bounds.
        for (index, status) in group.iter().zip(statuses) {
            self.checks[*index].status =
                if status == Status::Proved && !added.is_empty() { Status::Undecided } else { status };
        }
        let is_new = |check: &Check| self.checks.iter().all(|known| known.id != check.id);
        let added = added.into_iter().filter(is_new).collect_vec();
        self.checks.extend(added);
        Ok(GroupOutcome::Decided)
    }

    /// Returns false unless each of `failures` is an unwinding assertion whose bound can be raised.
    fn raise_bounds(&mut self, failures: &[Check]) -> bool {
        failures.iter().all(|check| {
            let Some(id) = check.get_unwound_id() else { return false };
            let bound = self.bounds.entry(id).or_insert(INITIAL_BOUND);
            FURTHER_BOUNDS.into_iter().find(|further| further > bound).map(|further| *bound = further).is_some()
        })
    }
}
