//! Describes what CBMC has proved about an abstraction, and what the user can do about the rest.

use itertools::Itertools;

use super::checks::{Check, Status};
use crate::c::SourceLocation;
use crate::c::link::restore_names;
use crate::cli::answer::Answer;
use crate::cli::cbmc::counterexample::Counterexample;
use crate::cli::cbmc::locations::Locations;
use crate::rewrite::contract_abstraction::{
    AbstractedLoop, GeneratedCheck, GeneratedCheckKind, Invariant, LoopTreatment, Refinement,
};

const MAX_LISTED_CHECKS: usize = 10;
const MAX_LISTED_LOOPS: usize = 10;
const ADVICE: &str = "To strengthen an invariant, write `__CPROVER_loop_invariant(CONDITION)` between the loop's header and \
    its body, and run `verify` again.";

pub struct Report<'a> {
    pub locations: Locations<'a>,
    pub loops: &'a [AbstractedLoop],
    pub checks: &'a [Check],
    pub refinement: &'a Refinement,
    /// A trace to one of the failed checks, which the interpreter has not confirmed.
    pub counterexample: Option<&'a Counterexample>,
    /// Whether `checks` omits those that the kernel has proved.
    pub uses_kernel: bool,
}

/// Returns the first `max_count` of `lines`, and a line with the number of the others.
fn truncate_lines(mut lines: Vec<String>, max_count: usize) -> Vec<String> {
    if lines.len() > max_count {
        let omitted_count = lines.split_off(max_count).len();
        lines.push(format!("  and {omitted_count} more"));
    }
    lines
}

/// Returns the invariant that `check` asserts.
pub fn find_invariant<'a>(loops: &'a [AbstractedLoop], check: &GeneratedCheck) -> Option<&'a Invariant> {
    match (&loops.get(check.loop_index)?.treatment, check.kind) {
        (
            LoopTreatment::Abstracted { invariants, .. },
            GeneratedCheckKind::InvariantOnEntry(index) | GeneratedCheckKind::InvariantPreserved(index),
        ) => invariants.get(index),
        _ => None,
    }
}

impl Report<'_> {
    /// `callees` has the location and the name of each function whose calls are replaced by its contract.
    pub fn build_proof_answer(&self, callees: &[(SourceLocation, String)]) -> Answer {
        let mut lines = self.describe_loops(|found| matches!(found.treatment, LoopTreatment::Abstracted { .. }));
        let subject = if self.uses_kernel { "the checks that `check` has left open" } else { "the program" };
        let method = match (lines.is_empty(), callees.is_empty()) {
            (true, true) => "",
            (false, true) => ", with these loops abstracted",
            (_, false) => " and these contracts",
        };
        lines.extend(callees.iter().map(|(location, name)| {
            format!(
                "{}: each call of `{name}` is replaced by its contract",
                self.locations.format_source_location(location)
            )
        }));
        lines.push(format!("CBMC proves {subject}{method}."));
        Answer::with_lines(Some(true), lines)
    }

    pub fn build_undecided_answer(&self) -> Answer {
        let unproved = self.checks.iter().filter(|check| check.status != Status::Proved);
        let unproved = unproved.sorted_by_key(|check| check.status != Status::Failed).collect_vec();
        let (proved_count, total_count) = (self.checks.len() - unproved.len(), self.checks.len());
        let mut lines =
            vec![format!("With abstracted loops, CBMC proves {proved_count} of its {total_count} checks. Unproved:")];
        // CBMC leaves each check after an invalid access undecided.
        let has_failure = unproved.iter().any(|check| check.status == Status::Failed);
        let unproved =
            unproved.into_iter().filter(|check| !has_failure || check.status == Status::Failed || check.line.is_some());
        let descriptions = unproved.map(|check| self.describe_check(check)).unique_by(|(line, _)| line.clone());
        lines.extend(truncate_lines(
            descriptions.map(|(line, text)| format!("  {line}: {text}")).collect(),
            MAX_LISTED_CHECKS,
        ));
        let loop_lines = self.describe_loops(|found| {
            matches!(found.treatment, LoopTreatment::Abstracted { .. } | LoopTreatment::Unchanged(_))
        });
        lines.extend(truncate_lines(loop_lines, MAX_LISTED_LOOPS));
        if self.loops.iter().any(|found| matches!(found.treatment, LoopTreatment::Abstracted { .. })) {
            lines.push(ADVICE.to_owned());
        }
        Answer { proved_lines: self.list_proved_lines(), ..Answer::with_lines(None, lines) }
    }

    /// Returns no line unless the guards, the invariants and the unwinding bounds hold, which each proof assumes.
    fn list_proved_lines(&self) -> Vec<String> {
        let is_premise =
            |check: &Check| check.line.is_none() || GeneratedCheck::from_description(&check.description).is_some();
        if self.checks.iter().any(|check| check.status != Status::Proved && is_premise(check)) {
            return Vec::new();
        }
        let checks_by_line = self.checks.iter().filter_map(|check| Some((check.line.clone()?, check))).into_group_map();
        let proved =
            checks_by_line.into_iter().filter(|(_, checks)| checks.iter().all(|check| check.status == Status::Proved));
        proved.map(|(line, _)| line).sorted().collect()
    }

    /// Returns the location of `check`, and what it states and why it is unproved.
    fn describe_check(&self, check: &Check) -> (String, String) {
        let traced = self.counterexample.filter(|found| found.description == check.description);
        let line = check.line.clone().or_else(|| traced?.call_stack.first().cloned());
        if let Some(id) = check.get_unwound_id() {
            return (
                format!("`{id}`"),
                "this loop or recursion has no contract, and exceeds its unwinding bound".into(),
            );
        }
        let statement = match GeneratedCheck::from_description(&check.description) {
            Some(generated) => {
                let clause = find_invariant(self.loops, &generated)
                    .map_or(String::new(), |clause| format!(" `{}`", clause.text));
                match generated.kind {
                    GeneratedCheckKind::InvariantOnEntry(_) => format!("the invariant{clause} on entry to the loop"),
                    GeneratedCheckKind::InvariantPreserved(_) => format!("the invariant{clause} after an iteration"),
                    GeneratedCheckKind::Frame => "the frame of the loop".to_owned(),
                }
            }
            // The operand would show the guards around it.
            None if check.description.contains("__unloop_") => {
                check.description.split(" in ").next().unwrap_or_default().to_owned()
            }
            None => restore_names(&check.description),
        };
        let cause = match check.status {
            Status::Failed => "fails in the abstraction",
            Status::Proved | Status::Undecided => "undecided",
        };
        let owner = if check.is_guard() { "a guard of CBMC's model" } else { "a library function" };
        (line.unwrap_or(format!("{owner} ({})", check.get_function())), format!("{cause}: {statement}"))
    }

    /// Describes the selected loops, starting with those in a function that has an unproved check.
    fn describe_loops(&self, is_selected: impl Fn(&AbstractedLoop) -> bool) -> Vec<String> {
        let has_unproved_check = |found: &AbstractedLoop| {
            self.checks
                .iter()
                .any(|check| check.status != Status::Proved && restore_names(check.get_function()) == found.function)
        };
        let describe_loop = |(loop_index, found): (usize, &AbstractedLoop)| {
            let treatment = match &found.treatment {
                LoopTreatment::Abstracted { invariants, frame } => {
                    let is_used = |index: &usize| !self.refinement.dropped_invariants.contains(&(loop_index, *index));
                    let mut clauses =
                        (0..invariants.len()).filter(is_used).map(|index| format!("`{}`", invariants[index].text));
                    let assigned = if frame.is_empty() { "nothing".to_owned() } else { frame.join(", ") };
                    match clauses.join(", ") {
                        list if list.is_empty() => format!("has no invariant, and assigns {assigned}"),
                        list => format!("has the invariant {list}, and assigns {assigned}"),
                    }
                }
                LoopTreatment::Unchanged(reason) => format!("is not abstracted: {reason}"),
                LoopTreatment::Bounded => "is unwound".to_owned(),
            };
            format!(
                "{}: the loop in `{}` {treatment}",
                self.locations.format_source_location(&found.location),
                found.function
            )
        };
        let selected = self.loops.iter().enumerate().filter(|(_, found)| is_selected(found));
        selected.sorted_by_key(|(_, found)| !has_unproved_check(found)).map(describe_loop).collect()
    }
}
