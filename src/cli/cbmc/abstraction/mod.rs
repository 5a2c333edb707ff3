//! Has CBMC prove the program with each loop abstracted by its contract, and the C library replaced by contracts.
//!
//! The abstraction only adds executions, so a proof is a verdict. A counterexample is one only if the interpreter replays
//! it on the original program; otherwise the abstraction is refined.

mod checks;
mod report;
mod scheduler;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use self::checks::{Check, Loop, Status, list_checks, list_loops};
use self::report::{Report, find_invariant};
use self::scheduler::{INITIAL_BOUND, Scheduler};
use super::commands::{Commands, MIN_OBJECT_BITS, OBJECT_BITS, Solver};
use super::counterexample::{Counterexample, build_replayed_answer};
use super::exactness::require_exact_model;
use super::locations::{Locations, MAIN_FILE_NAME};
use crate::analyze::inlining_costs::InliningCosts;
use crate::c::exactness::{Abstraction, CbmcProgram, GuardMode, Impact, ORDER_DEPENDENCY};
use crate::c::link::restore_names;
use crate::c::{SourceLocation, TranslationUnit};
use crate::check::{Progress, ReplayResult, Replayer};
use crate::cli::answer::Answer;
use crate::cli::diagnostics::Result;
use crate::cli::problem::Problem;
use crate::ir::{Property, Span};
use crate::rewrite::contract_abstraction::{
    AbstractedLoop, AbstractedProgram, CallAbstraction, GeneratedCheck, GeneratedCheckKind, LoopTreatment, Refinement,
    VerificationPlan,
};

/// The inference, each search for a trace, and its replay may use the remaining time divided by these values.
const INFERENCE_TIME_DIVISOR: u32 = 2;
const TRACE_TIME_DIVISOR: u32 = 4;
const REPLAY_TIME_DIVISOR: u32 = 10;
/// A trace of an abstraction often has a size that is too large to execute.
const MAX_REPLAY_STEPS: u64 = 1_000_000;
/// After a spurious counterexample, a loop with at most this many iterations is unwound instead of abstracted.
const MAX_UNWOUND_ITERATIONS: u64 = 257;
/// The modular proof may use the remaining time of the stage divided by this value.
const MODULAR_TIME_DIVISOR: u32 = 2;
/// The number of times that the function contracts are checked, and then refined.
const MAX_ROUND_COUNT: usize = 3;

/// `progress` is the result of `check` on `input`. Without a verdict, the answer says what remains unproved.
/// Must run within `smt::run_isolated`.
pub fn decide_by_abstraction(
    problem: &Problem,
    solver: Option<Solver>,
    input: TranslationUnit,
    progress: &Progress,
    deadline: Instant,
) -> Answer {
    if input.program.has_threads {
        return Answer::with_lines(None, Vec::new());
    }
    let locations = Locations::from_path(&problem.source.path);
    // The abstraction is a linked program, whose locations follow a line directive. Those of `input` may not.
    let has_same_lines = problem.source.is_linked() || !has_line_directive(&problem.source.text);
    let proved_lines = progress.unproved_spans.as_ref().filter(|_| has_same_lines).map(|spans| {
        let format_line = |location| locations.format_source_location(&location).trim_start_matches("./").to_owned();
        let unproved = spans.iter().flat_map(|&(first, last)| input.list_statement_lines(Span { first, last }));
        &input.iter_token_locations().map(format_line).collect::<BTreeSet<_>>() - &unproved.map(format_line).collect()
    });
    let mut replayer = Replayer::new(input, problem.property);
    replayer.max_steps = MAX_REPLAY_STEPS;
    let covers_evaluation_orders = progress.covers_evaluation_orders;
    let driver =
        Driver { problem, solver, locations, replayer: &replayer, proved_lines, covers_evaluation_orders, deadline };
    driver.refine_until_decided().unwrap_or_else(|reason| {
        Answer::new(None, format!("CBMC cannot decide the program with abstracted loops, because {reason}."))
    })
}

fn select_object_bits(pointer_size: u8) -> u32 {
    if pointer_size < 8 { MIN_OBJECT_BITS } else { OBJECT_BITS }
}

fn has_line_directive(text: &[u8]) -> bool {
    let directives = text.split(|byte| *byte == b'\n').filter_map(|line| line.trim_ascii_start().strip_prefix(b"#"));
    directives
        .map(<[u8]>::trim_ascii_start)
        .any(|rest| rest.starts_with(b"line") || rest.first().is_some_and(u8::is_ascii_digit))
}

struct Driver<'a> {
    problem: &'a Problem,
    solver: Option<Solver>,
    locations: Locations<'a>,
    replayer: &'a Replayer,
    /// If set, the kernel has proved that no execution fails first on one of these lines.
    proved_lines: Option<BTreeSet<String>>,
    covers_evaluation_orders: bool,
    deadline: Instant,
}

impl Driver<'_> {
    fn divide_remaining_time(&self, divisor: u32) -> Instant {
        Instant::now() + self.deadline.saturating_duration_since(Instant::now()) / divisor
    }

    fn is_line_proved(&self, line: &str) -> bool {
        self.proved_lines.as_ref().is_some_and(|lines| lines.contains(line))
    }

    fn refine_until_decided(&self) -> Result<Answer> {
        let input = self.replayer.get_unit();
        // This fails before the inference if the input itself is outside the allowlist.
        let may_leak = self.prepare_program(input)?.may_leak;
        if may_leak && self.problem.property == Property::ValidMemsafety {
            return Err("an iteration of a loop that never exits may lose a heap object".into());
        }
        if InliningCosts::new(&input.program).favors_modular_proof()
            && let Some(answer) = self.try_modular_proof()
        {
            return Ok(answer);
        }
        let deadline = Some(self.divide_remaining_time(INFERENCE_TIME_DIVISOR));
        let Problem { source, settings, property, .. } = self.problem;
        let mut plan = VerificationPlan::new(source, settings, *property, deadline)?;
        let (mut refinement, mut first_answer) = (Refinement::default(), None);
        loop {
            let program = plan.build_program(&refinement)?;
            let mut scheduler = self.prepare_scheduler(&program)?;
            let is_proved = scheduler.decide_checks()?;
            let counterexample = if is_proved { None } else { self.find_counterexample(&mut scheduler) };
            self.replayer.deadline.set(Some(self.divide_remaining_time(REPLAY_TIME_DIVISOR)));
            let replayed = counterexample.as_ref().map(|found| found.replay_inputs(self.replayer, self.locations.path));
            if let Some(ReplayResult::Confirmed(failing)) = replayed {
                return Ok(build_replayed_answer(
                    self.problem.property,
                    &failing,
                    "of the program with abstracted loops",
                ));
            }
            let report = Report {
                locations: self.locations,
                loops: &program.loops,
                checks: &scheduler.checks,
                refinement: &refinement,
                counterexample: counterexample.as_ref(),
                uses_kernel: self.proved_lines.is_some(),
            };
            if is_proved {
                return Ok(report.build_proof_answer(&[]));
            }
            let answer = report.build_undecided_answer();
            if drop_refuted_contracts(&mut refinement, &program.loops, &scheduler.checks)
                && Instant::now() < self.deadline
            {
                continue;
            }
            // The report on the abstraction names the invariants, unlike the one after unwinding.
            let answer = first_answer.take().unwrap_or(answer);
            if counterexample.is_none() || !keep_bounded_loops(&mut refinement, &program.loops) {
                return Ok(answer);
            }
            first_answer = Some(answer);
        }
    }

    /// Has CBMC prove the program with its functions replaced by contracts, each of which the same run checks.
    /// Returns only the verdict true, since a failure may be due to a weak contract.
    fn try_modular_proof(&self) -> Option<Answer> {
        // A harness covers a call only if each access in it is valid. The default property implies the weaker ones.
        let mut problem = self.problem.clone();
        problem.property = Some(Property::All).filter(|_| !problem.property.is_about_memory())?;
        // An access on a line that the kernel has proved may be outside the buffers of a harness.
        let driver = Driver {
            problem: &problem,
            proved_lines: None,
            deadline: self.divide_remaining_time(MODULAR_TIME_DIVISOR),
            ..*self
        };
        driver.refine_function_contracts().ok()?
    }

    fn refine_function_contracts(&self) -> Result<Option<Answer>> {
        let (settings, pointer_size) = (&self.problem.settings, self.replayer.get_unit().get_target().pointer_size);
        let max_object_size = settings.compute_max_object_size(pointer_size, select_object_bits(pointer_size));
        let deadline = self.divide_remaining_time(INFERENCE_TIME_DIVISOR);
        let mut calls = CallAbstraction::new(&self.problem.source, settings, max_object_size, deadline)?;
        for _ in 0..MAX_ROUND_COUNT {
            let deadline = Some(self.divide_remaining_time(INFERENCE_TIME_DIVISOR));
            let mut plan = VerificationPlan::from_unit(calls.build_unit()?, Property::All, deadline)?;
            let mut refinement = Refinement::default();
            let checks = loop {
                let program = plan.build_program(&refinement)?;
                if program.may_access_lost_pointer() {
                    return Ok(None);
                }
                let mut scheduler = self.prepare_scheduler(&program)?;
                if scheduler.decide_checks()? {
                    let report = Report {
                        locations: self.locations,
                        loops: &program.loops,
                        checks: &scheduler.checks,
                        refinement: &refinement,
                        counterexample: None,
                        uses_kernel: false,
                    };
                    return Ok(Some(report.build_proof_answer(&calls.list_callees())));
                }
                if !drop_refuted_contracts(&mut refinement, &program.loops, &scheduler.checks) {
                    break scheduler.checks;
                }
            };
            let failed = checks.iter().filter(|check| check.status == Status::Failed);
            let failures: Vec<_> = failed.map(|check| (check.get_function(), check.description.as_str())).collect();
            if !calls.refine_contracts(&failures) {
                break;
            }
        }
        Ok(None)
    }

    /// Fails unless a proof of CBMC holds for `unit`.
    fn prepare_program(&self, unit: &TranslationUnit) -> Result<CbmcProgram> {
        let abstraction = Abstraction {
            is_line_proved: &|location: &SourceLocation| {
                self.is_line_proved(&self.locations.format_source_location(location))
            },
            is_generated_description: &|description| GeneratedCheck::from_description(description).is_some(),
        };
        let mut program = unit.prepare_for_cbmc(self.problem.property, MAIN_FILE_NAME, Some(abstraction));
        let has_order_dependency = program.approximations.iter().any(|found| found.cause == ORDER_DEPENDENCY);
        if has_order_dependency && (self.covers_evaluation_orders || self.replayer.is_order_independent()) {
            program.approximations.retain(|found| found.cause != ORDER_DEPENDENCY);
        }
        require_exact_model(&program, &self.locations, Impact::Both)?;
        require_exact_model(&program, &self.locations, Impact::Proof)?;
        Ok(program)
    }

    fn prepare_scheduler(&self, abstracted: &AbstractedProgram) -> Result<Scheduler<'_>> {
        let program = self.prepare_program(&abstracted.unit)?;
        let object_bits = select_object_bits(program.target.pointer_size);
        let text = program.text.format_program(object_bits, GuardMode::Assert);
        let mut commands =
            Commands::compile_program(self.problem, &self.locations, &text, program.target, object_bits)?;
        // Under `ValidMemsafety`, the kernel has proved that no object is lost, and a live one is no failure.
        commands.checks_cleanup &= self.problem.property != Property::ValidMemsafety;
        commands.solver = self.solver.or(Some(Solver::Cadical));
        let mut checks = list_checks(&commands, &self.locations)?;
        checks.retain(|check| {
            GeneratedCheck::from_description(&check.description).is_some()
                || !(check.is_implied_by_line() && check.line.as_ref().is_some_and(|line| self.is_line_proved(line)))
        });
        let bounds = self.compute_bounds(list_loops(&commands, &self.locations)?, &abstracted.loops);
        Ok(Scheduler { commands, checks, bounds, deadline: self.deadline })
    }

    /// Returns the unwinding bound of each of `cbmc_loops` that has one in `loops`. Unwinding assertions check it.
    fn compute_bounds(&self, cbmc_loops: Vec<Loop>, loops: &[AbstractedLoop]) -> BTreeMap<String, u32> {
        let find_bound = |Loop { id, line }| {
            let is_on_line =
                |found: &AbstractedLoop| Some(self.locations.format_source_location(&found.location)) == line;
            // CBMC locates a `do` loop at its `while`.
            let function = restore_names(id.split('.').next()?);
            let has_line = loops.iter().any(is_on_line);
            let candidates =
                loops.iter().filter(|found| if has_line { is_on_line(found) } else { found.function == function });
            let unwound = candidates.filter(|found| !matches!(found.treatment, LoopTreatment::Abstracted { .. }));
            let bound = u32::try_from(unwound.filter_map(|found| found.bound).max()?).ok()?;
            Some((id, bound.saturating_add(1).max(INITIAL_BOUND)))
        };
        cbmc_loops.into_iter().filter_map(find_bound).collect()
    }

    /// Returns a trace to a failed check of the program, if CBMC prints one in time.
    fn find_counterexample(&self, scheduler: &mut Scheduler) -> Option<Counterexample> {
        let is_candidate = |check: &Check| {
            check.status == Status::Failed
                && check.get_unwound_id().is_none()
                && GeneratedCheck::from_description(&check.description).is_none()
        };
        let index = scheduler.checks.iter().position(is_candidate)?;
        scheduler.commands.deadline = Some(self.divide_remaining_time(TRACE_TIME_DIVISOR));
        let json = scheduler.commands.find_failure(&scheduler.format_selection(&[index])).ok()??;
        Counterexample::parse_json(&json, self.problem, &self.locations, scheduler.commands.pointer_size).ok()
    }
}

/// Drops each inferred invariant whose assertion fails. If only frame assertions fail, keeps their loops.
/// Returns whether `refinement` has changed.
fn drop_refuted_contracts(refinement: &mut Refinement, loops: &[AbstractedLoop], checks: &[Check]) -> bool {
    let failed = checks.iter().filter(|check| check.status == Status::Failed);
    let failed: Vec<_> = failed.filter_map(|check| GeneratedCheck::from_description(&check.description)).collect();
    let mut has_changed = false;
    for check in
        failed.iter().filter(|check| find_invariant(loops, check).is_some_and(|invariant| !invariant.is_from_user))
    {
        if let GeneratedCheckKind::InvariantOnEntry(index) | GeneratedCheckKind::InvariantPreserved(index) = check.kind
        {
            has_changed |= refinement.dropped_invariants.insert((check.loop_index, index));
        }
    }
    // A frame assertion also fails after an invalid access, which the report should name instead.
    let has_only_frame_failures = checks.iter().filter(|check| check.status == Status::Failed).count()
        == failed.iter().filter(|check| check.kind == GeneratedCheckKind::Frame).count();
    for check in failed.iter().filter(|_| has_only_frame_failures) {
        has_changed |= refinement.kept_loops.insert(check.loop_index);
    }
    has_changed
}

/// Leaves each abstracted loop with a small bound to unwinding. Returns whether there is one.
fn keep_bounded_loops(refinement: &mut Refinement, loops: &[AbstractedLoop]) -> bool {
    let is_short = |found: &AbstractedLoop| {
        matches!(found.treatment, LoopTreatment::Abstracted { .. })
            && found.bound.is_some_and(|bound| bound <= MAX_UNWOUND_ITERATIONS)
    };
    let previous_count = refinement.kept_loops.len();
    refinement.kept_loops.extend((0..loops.len()).filter(|index| is_short(&loops[*index])));
    refinement.kept_loops.len() > previous_count
}
