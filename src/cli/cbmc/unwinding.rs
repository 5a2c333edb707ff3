//! Verifies the rewritten program with CBMC, at increasing unwinding bounds.

use std::time::Instant;

use super::commands::{Commands, MIN_OBJECT_BITS, OBJECT_BITS, Solver, format_unwinding};
use super::counterexample::{Counterexample, build_replayed_answer};
use super::exactness::{describe_approximation, require_exact_model};
use super::locations::{Locations, MAIN_FILE_NAME, find_added_input_lines};
use crate::c::SourceLocation;
use crate::c::exactness::{CbmcProgram, GuardMode, Impact};
use crate::check::{FailingRun, ReplayResult, Replayer};
use crate::cli::answer::Answer;
use crate::cli::check::program::get_subproperty;
use crate::cli::diagnostics::Result;
use crate::cli::problem::Problem;
use crate::ir::Property;
use crate::rewrite::Rewritten;

/// The unwinding bounds that CBMC's SV-COMP wrapper script uses.
const UNWINDING_BOUNDS: [u32; 11] = [2, 6, 12, 17, 21, 40, 200, 400, 1025, 2049, 1 << 28];
/// The number of leading [`UNWINDING_BOUNDS`] to try for each fixed array length.
const FIXED_LENGTH_BOUND_COUNT: usize = 3;
/// The number of leading [`UNWINDING_BOUNDS`] to try on a program that CBMC does not model exactly.
const CANDIDATE_BOUND_COUNT: usize = 7;
const INEXACT_MODEL: &str = "CBMC does not model the program exactly";

/// Verifies the program that `rewrite_input` returns for a property. The error message gives the reason for an unknown
/// verdict. Where CBMC only proposes candidates for `replayer`, it runs until `candidate_deadline`.
pub fn decide_by_unwinding(
    problem: &Problem,
    solver: Option<Solver>,
    replayer: &Replayer,
    candidate_deadline: Option<Instant>,
    rewrite_input: impl FnOnce(Property) -> Result<Rewritten>,
) -> Result<Answer> {
    let (input, path) = (replayer.get_unit(), &*problem.source.path);
    let original = input.prepare_for_cbmc(problem.property, MAIN_FILE_NAME, None);
    let original_exactness = require_exact_model(&original, &Locations::from_path(path), Impact::Both);
    let decide_rewritten = || {
        // A rewrite for `ValidMemsafety` may add path ends, at which CBMC does not check for leaks.
        let rewritten = rewrite_input(if original.may_leak { Property::ValidMemcleanup } else { problem.property })?;
        let added_input_lines = &find_added_input_lines(&problem.source.text, &rewritten);
        let locations = Locations { path, line_map: Some(&rewritten.line_map), added_input_lines };
        let program = input.read_edited_text(rewritten.text)?.prepare_for_cbmc(problem.property, MAIN_FILE_NAME, None);
        let exactness = require_exact_model(&program, &locations, Impact::Both);
        let is_exact = exactness.is_ok() && original_exactness.is_ok();
        let original_inputs = &original.input_calls;
        let driver =
            Driver { problem, solver, program, original_inputs, locations, replayer, is_exact, candidate_deadline };
        driver.decide_property().map_err(|reason| exactness.err().unwrap_or(reason))
    };
    let may_decide = original_exactness.is_ok() || replayer.prepare_code().is_ok();
    let answer = if may_decide { decide_rewritten() } else { Err(INEXACT_MODEL.into()) };
    answer.map_err(|reason| original_exactness.err().unwrap_or(reason))
}

enum Outcome {
    /// No failure is reachable, and this unwinding bound is sufficient.
    Proof(u32),
    /// The interpreter has replayed a counterexample that CBMC found with this unwinding bound.
    Replayed(u32, Box<FailingRun>),
    /// The answer for a counterexample that the interpreter has not confirmed, or the reason why there is none.
    Failure(Result<Answer>),
    /// A runtime guard can be violated; the text is a clause that names it.
    GuardViolation(String),
    /// No failure is reachable within the largest unwinding bound, which is not sufficient.
    BoundExceeded,
}

struct Driver<'a> {
    problem: &'a Problem,
    solver: Option<Solver>,
    program: CbmcProgram,
    /// The calls of input functions before the rewrite added its own.
    original_inputs: &'a [(SourceLocation, String)],
    locations: Locations<'a>,
    replayer: &'a Replayer,
    /// Whether no approximation has `Impact::Both`. Otherwise only a replayed counterexample gives a verdict.
    is_exact: bool,
    candidate_deadline: Option<Instant>,
}

impl Driver<'_> {
    fn decide_property(&self) -> Result<Answer> {
        let outcome = self.run_unwinding(OBJECT_BITS, GuardMode::Assert)?;
        if let Err(reason) = require_exact_model(&self.program, &self.locations, Impact::ArrayAlarm)
            && !matches!(outcome, Outcome::Proof(_) | Outcome::Replayed(..))
        {
            for length in 1..=2 {
                if let outcome @ (Outcome::Replayed(..) | Outcome::Failure(_)) =
                    self.run_unwinding(OBJECT_BITS, GuardMode::FixLengths(length))?
                {
                    return self.build_answer(outcome);
                }
            }
            return Err(reason);
        }
        let Outcome::GuardViolation(reason) = outcome else { return self.build_answer(outcome) };
        if self.program.target.pointer_size < 8
            && let Ok(outcome @ (Outcome::Proof(_) | Outcome::Replayed(..) | Outcome::Failure(_))) =
                self.run_unwinding(MIN_OBJECT_BITS, GuardMode::Assert)
        {
            return self.build_answer(outcome);
        }
        match self.run_unwinding(OBJECT_BITS, GuardMode::Assume)? {
            outcome @ (Outcome::Replayed(..) | Outcome::Failure(_)) => self.build_answer(outcome),
            _ => Err(reason.into()),
        }
    }

    fn run_unwinding(&self, object_bits: u32, mode: GuardMode) -> Result<Outcome> {
        let text = self.program.text.format_program(object_bits, mode);
        let mut commands =
            Commands::compile_program(self.problem, &self.locations, &text, self.program.target, object_bits)?;
        commands.solver = self.solver;
        commands.deadline = self.candidate_deadline.filter(|_| !self.is_exact);
        let bound_count = match mode {
            GuardMode::FixLengths(_) => FIXED_LENGTH_BOUND_COUNT,
            _ if self.is_exact => UNWINDING_BOUNDS.len(),
            _ => CANDIDATE_BOUND_COUNT,
        };
        // The outcome of a leak that the interpreter has not confirmed. It excludes a proof, but not another failure.
        let mut leak_outcome = None;
        for &bound in &UNWINDING_BOUNDS[..bound_count] {
            loop {
                let counterexample = match self.find_counterexample(&commands, bound) {
                    Ok(Some(counterexample)) => counterexample,
                    Ok(None) => break,
                    Err(error) => return leak_outcome.ok_or(error),
                };
                let outcome = self.classify_counterexample(&mut commands, bound, mode, &counterexample);
                let may_be_reachable = counterexample.is_leak() && self.problem.property == Property::ValidMemsafety;
                if !(may_be_reachable && commands.checks_cleanup && matches!(outcome, Outcome::Failure(_))) {
                    return Ok(outcome);
                }
                (commands.checks_cleanup, commands.deadline) = (false, self.candidate_deadline);
                leak_outcome = Some(outcome);
            }
            match commands.prove_bound(bound) {
                Ok(false) => {}
                Ok(true) => return Ok(leak_outcome.unwrap_or(Outcome::Proof(bound))),
                Err(error) => return leak_outcome.ok_or(error),
            }
        }
        Ok(leak_outcome.unwrap_or(Outcome::BoundExceeded))
    }

    fn find_counterexample(&self, commands: &Commands, bound: u32) -> Result<Option<Counterexample>> {
        let pointer_size = self.program.target.pointer_size;
        let parse_json = |json: Vec<u8>| Counterexample::parse_json(&json, self.problem, &self.locations, pointer_size);
        commands.find_failure(&format_unwinding(bound))?.map(parse_json).transpose()
    }

    fn classify_counterexample(
        &self,
        commands: &mut Commands,
        bound: u32,
        mode: GuardMode,
        counterexample: &Counterexample,
    ) -> Outcome {
        let obstacle = match counterexample.replay_inputs(self.replayer, self.locations.path) {
            ReplayResult::Confirmed(failing) => return Outcome::Replayed(bound, failing),
            ReplayResult::Refuted => None,
            ReplayResult::Inconclusive(reason) => Some(reason),
        };
        let Counterexample { description, call_stack, .. } = counterexample;
        if counterexample.is_guard_violation() {
            return Outcome::GuardViolation(describe_approximation(description, &call_stack.join(", called from ")));
        }
        let answer = self.accept_counterexample(bound, counterexample, obstacle.as_deref());
        let may_be_false_alarm = !matches!(mode, GuardMode::FixLengths(_))
            && require_exact_model(&self.program, &self.locations, Impact::ArrayAlarm).is_err();
        if (answer.is_err() || may_be_false_alarm) && obstacle.is_some() && self.replayer.prepare_code().is_ok() {
            // A sliced trace omits the indeterminate values of local arrays and structs.
            let deadline = std::mem::replace(&mut commands.deadline, self.candidate_deadline);
            commands.slices_formula = false;
            let unsliced = self.find_counterexample(commands, bound).ok().flatten();
            (commands.slices_formula, commands.deadline) = (true, deadline);
            if let Some(ReplayResult::Confirmed(failing)) =
                unsliced.map(|found| found.replay_inputs(self.replayer, self.locations.path))
            {
                return Outcome::Replayed(bound, failing);
            }
        }
        Outcome::Failure(answer)
    }

    fn build_answer(&self, outcome: Outcome) -> Result<Answer> {
        match outcome {
            Outcome::Replayed(bound, failing) => {
                Ok(build_replayed_answer(self.problem.property, &failing, &format!("with unwinding bound {bound}")))
            }
            _ if !self.is_exact => Err(INEXACT_MODEL.into()),
            Outcome::Failure(answer) => answer,
            Outcome::GuardViolation(reason) => Err(reason.into()),
            Outcome::BoundExceeded => {
                let max_bound = UNWINDING_BOUNDS[UNWINDING_BOUNDS.len() - 1];
                Err(format!("the program exceeds CBMC's maximum unwinding bound of {max_bound}").into())
            }
            Outcome::Proof(bound) => {
                require_exact_model(&self.program, &self.locations, Impact::Proof)?;
                Ok(Answer::new(Some(true), format!("CBMC proves the rewritten program with unwinding bound {bound}.")))
            }
        }
    }

    /// Applies the conditions for a counterexample that the interpreter has not confirmed. `obstacle` is the reason why
    /// it could not follow the trace; `None` if it followed the trace to an end without a violation.
    fn accept_counterexample(
        &self,
        bound: u32,
        counterexample: &Counterexample,
        obstacle: Option<&str>,
    ) -> Result<Answer> {
        if !self.is_exact {
            return Err(INEXACT_MODEL.into());
        }
        require_exact_model(&self.program, &self.locations, Impact::Counterexample)?;
        let Counterexample { description, call_stack, .. } = counterexample;
        let locations = match call_stack.is_empty() {
            true => "the end of the program".to_owned(),
            false => call_stack.join(", called from "),
        };
        let spurious_alarm = self.program.approximations.iter().find(|approximation| {
            approximation.impact == Impact::ArithmeticAlarm
                && counterexample.is_arithmetic_failure()
                && call_stack.first() == Some(&self.locations.format_source_location(&approximation.location))
        });
        if let Some(approximation) = spurious_alarm {
            return Err(describe_approximation(&approximation.cause, &locations).into());
        }
        let property = self.problem.property;
        if counterexample.is_leak() && property == Property::ValidMemsafety {
            let cause = obstacle.unwrap_or("the interpreter finds no lost object in that execution");
            return Err(format!("a heap object is live at {locations}, but may still be reachable; {cause}").into());
        }
        if !counterexample.is_property_violation(self.problem) {
            return Err(format!("CBMC reports a failure outside the property at {locations}: {description}").into());
        }
        let obstacle = obstacle.ok_or_else(|| {
            format!(
                "CBMC reports a failure at {locations} ({description}), but the interpreter has replayed its inputs \
                 without a violation"
            )
        })?;
        let mut lines = vec![
            format!(
                "CBMC finds a counterexample, with unwinding bound {bound}, that fails at {locations}: {description}."
            ),
            format!("It was not replayed, since {obstacle}."),
        ];
        let original = Locations::from_path(self.locations.path);
        let calls = self
            .original_inputs
            .iter()
            .map(|(location, name)| (original.format_source_location(location), name.as_str()));
        lines.extend(counterexample.format_inputs(&calls.collect::<Vec<_>>()));
        let subproperty = counterexample.get_memory_failure().and_then(|failure| get_subproperty(property, failure));
        Ok(Answer { subproperty: subproperty.map(Into::into), ..Answer::with_lines(Some(false), lines) })
    }
}
