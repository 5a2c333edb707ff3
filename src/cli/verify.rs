//! `unloop verify`: runs `check`, CBMC on a loop abstraction, and CBMC with unwinding, until one has a verdict.

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use clap::Args;
use itertools::Itertools;

use super::answer::Answer;
use super::arguments::{ProgramArguments, parse_seconds};
use super::cbmc::Solver;
use super::diagnostics::{Result, print_diagnostic};
use super::link_arguments::{LinkArguments, allow_several_functions};
use super::problem::Problem;
use super::worker::{self, Stage, WorkerRequest};
use super::{cbmc, check, language};
use crate::c;
use crate::check::{Harness, Phase, Progress, Replayer, find_ignored_assertions};
use crate::ir::Failure;
use crate::rewrite::{self, Consumer, rewrite_for_consumer};
use crate::smt::run_isolated;

const AFTER_HELP: &str = "\
Examples:
  unloop verify --function harness -I include harness.c lib.c
  unloop verify task.yml
  unloop verify --property unreach-call --data-model ILP32 --timeout 300 in.c

Exit status: 0 for true, 10 for false, 20 for unknown; 1 for invalid input; 2 for invalid usage.";

/// The timeout of a rewrite is the remaining time divided by this value.
const TIMEOUT_DIVISOR: u32 = 3;
/// The part of the time that the first stage gets if invalid accesses are failures, and the part that it gets otherwise.
const MEMORY_PROOF_SHARE: f32 = 0.5;
const PROOF_SHARE: f32 = 0.33;
/// The parts of the remaining time that the abstraction of a program with memory, that of a scalar program, and the
/// deferred search get.
const ABSTRACTION_SHARE: f32 = 0.85;
const SCALAR_ABSTRACTION_SHARE: f32 = 0.3;
const SEARCH_SHARE: f32 = 0.7;
/// Keeps a deadline within the range of `Instant`.
const MAX_STAGE_TIMEOUT: Duration = Duration::from_secs(1 << 30);
/// Limits the size of a worker's request, which is an environment variable.
const MAX_UNPROVED_SPANS: usize = 4000;

#[derive(Debug, Args)]
#[command(after_help = AFTER_HELP, mut_arg("function", allow_several_functions))]
pub struct VerifyArguments {
    /// The C program (.c or .i), an SV-COMP task (.yml), or - for standard input
    #[arg(value_name = "FILE")]
    input: PathBuf,

    #[command(flatten)]
    pub linking: LinkArguments,

    /// Return the verdict unknown after this timeout
    #[arg(long, value_name = "SECONDS", value_parser = parse_seconds, default_value = "60")]
    timeout: Duration,

    /// CBMC's back end [default: cadical for an abstraction if CBMC has it, else CBMC's default]
    #[arg(long, value_name = "NAME")]
    solver: Option<Solver>,

    #[command(flatten, next_help_heading = "Program semantics")]
    program: ProgramArguments,
}

pub fn run_verify(arguments: &VerifyArguments) -> Result<ExitCode> {
    language::require_c_input(&arguments.input)?;
    let mut start = Instant::now();
    let problem = Problem::from_files(&arguments.input, &arguments.linking, &arguments.program)?;
    if let Some(request) = WorkerRequest::from_environment() {
        return worker::send_reply_and_exit(run_stage(&problem, arguments.solver, &request), &[]);
    }
    arguments.solver.map(Solver::require_support).transpose()?;
    if !cbmc::is_property_supported(problem.property) {
        return Answer::from_unknown_reason("`verify` does not decide termination").print_verdict();
    }
    let decide = |problem: &Problem| {
        let answer = decide_problem(problem, &|| arguments.timeout.saturating_sub(start.elapsed()));
        start = Instant::now();
        answer
    };
    problem.decide_each_entry(decide)?.print_verdict()
}

fn decide_problem(problem: &Problem, get_remaining_time: &dyn Fn() -> Duration) -> Result<Answer> {
    let mut answer = decide_entry_function(problem, get_remaining_time)?;
    if answer.property_holds == Some(true) && !problem.property.is_whole_program() && problem.settings.entry.is_none() {
        let of_harnesses =
            Answer::from_worker(&problem.source, problem.entry_index, Stage::Harnesses, get_remaining_time())?;
        answer.property_holds = of_harnesses.property_holds;
        answer.lines.extend(of_harnesses.lines);
    }
    Ok(answer)
}

fn decide_entry_function(problem: &Problem, get_remaining_time: &dyn Fn() -> Duration) -> Result<Answer> {
    if let Some(tool) = cbmc::find_missing_tool() {
        print_diagnostic(format_args!(
            "warning: `{tool}` is not on the PATH, so only `check` runs; {}",
            cbmc::INSTALL_INSTRUCTIONS
        ));
        return Answer::from_worker(&problem.source, problem.entry_index, Stage::Check, get_remaining_time());
    }
    let run_worker = |stage, share: f32| {
        Answer::from_worker(
            &problem.source,
            problem.entry_index,
            stage,
            get_remaining_time().min(MAX_STAGE_TIMEOUT).mul_f32(share),
        )
    };
    let proof_share = if problem.property.observes(Failure::BadAccess) { MEMORY_PROOF_SHARE } else { PROOF_SHARE };
    let mut check_answer = run_worker(Stage::Proof, proof_share)?;
    if check_answer.property_holds.is_some() || check_answer.usage_error.is_some() {
        return Ok(check_answer);
    }
    let (mut abstraction_answer, mut last_answer) = (None, None);
    for (stage, share) in schedule_stages(problem, check_answer.progress.take()) {
        let answer = run_worker(stage.clone(), share)?;
        match stage {
            _ if answer.property_holds.is_some() => return Ok(answer),
            Stage::Abstraction(_) => abstraction_answer = Some(answer),
            _ => last_answer = Some(answer),
        }
    }
    Ok(merge_undecided_answers(check_answer, abstraction_answer, last_answer))
}

/// Returns the stages that follow `Stage::Proof`, each with its part of the time that then remains.
fn schedule_stages(problem: &Problem, progress: Option<Progress>) -> Vec<(Stage, f32)> {
    let (is_killed, mut progress) = (progress.is_none(), progress.unwrap_or_default());
    progress.unproved_spans.take_if(|spans| spans.len() > MAX_UNPROVED_SPANS);
    let has_user_invariant = memchr::memmem::find(&problem.source.text, b"__CPROVER_loop_invariant").is_some();
    if progress.has_deferred_search {
        vec![(Stage::Abstraction(progress), ABSTRACTION_SHARE), (Stage::Search, SEARCH_SHARE), (Stage::Cbmc, 1.0)]
    } else if has_user_invariant {
        vec![(Stage::Abstraction(progress), ABSTRACTION_SHARE), (Stage::Cbmc, 1.0)]
    } else if problem.property.is_sv_comp() && !problem.property.is_about_memory() {
        // `check` has already tried the invariants, and the rewrite abstracts what it can prove.
        vec![(Stage::Cbmc, 1.0)]
    } else {
        let share = if is_killed { ABSTRACTION_SHARE } else { SCALAR_ABSTRACTION_SHARE };
        vec![(Stage::Abstraction(progress), share), (Stage::Cbmc, 1.0)]
    }
}

/// Returns the results of `check` for each line, then the report of the abstraction, and then the reason of `last_answer`.
fn merge_undecided_answers(
    mut check_answer: Answer,
    abstraction_answer: Option<Answer>,
    last_answer: Option<Answer>,
) -> Answer {
    // The last line of `check` is the reason for its unknown verdict.
    check_answer.lines.pop();
    let (report, proved_lines) =
        abstraction_answer.map(|answer| (answer.lines, answer.proved_lines)).unwrap_or_default();
    let update_status = |line: String| match line.split_once(": unknown: ") {
        Some((location, label)) if proved_lines.iter().any(|proved| proved == location.trim_start_matches("./")) => {
            format!("{location}: proved by CBMC: {label}")
        }
        _ => line,
    };
    let lines = check_answer.lines.into_iter().map(update_status).chain(report);
    Answer::with_lines(None, lines.chain(last_answer.into_iter().flat_map(|answer| answer.lines)).dedup().collect())
}

fn run_stage(problem: &Problem, solver: Option<Solver>, request: &WorkerRequest) -> Result<Answer> {
    let read_input = || c::read_translation_unit(problem.source.clone(), &problem.settings);
    let run_cbmc_stage = |decide: &dyn Fn(c::TranslationUnit) -> Answer| -> Result<Answer> {
        let input = read_input()?;
        let ignored = find_ignored_assertions(&input, problem.property);
        let mut answer = decide(input);
        if answer.property_holds.is_some() {
            answer.lines.splice(..0, ignored.iter().map(check::program::describe_ignored_assertion));
        }
        Ok(answer)
    };
    let timeout = request.get_analysis_timeout();
    match &request.stage {
        Stage::Check => run_builtin_checker(problem, Phase::All, timeout),
        Stage::Proof => run_builtin_checker(problem, Phase::Proof, timeout),
        Stage::Search => run_builtin_checker(problem, Phase::Search, timeout),
        Stage::Abstraction(progress) => {
            let deadline = compute_deadline(timeout);
            let decide = |input| cbmc::decide_by_abstraction(problem, solver, input, progress, deadline);
            Ok(run_isolated(|| run_cbmc_stage(&decide).map_err(|error| error.to_string()))?)
        }
        Stage::Cbmc => {
            run_cbmc_stage(&|input| decide_by_unwinding(problem, solver, input, request.time / TIMEOUT_DIVISOR))
        }
        Stage::Harnesses => {
            for harness in Harness::find_all(&read_input()?, problem.property) {
                if !prove_harness(problem, solver, &harness, request.time / TIMEOUT_DIVISOR)? {
                    return Ok(Answer::from_unknown_reason(&harness.describe_unproved()));
                }
            }
            Ok(Answer::with_lines(Some(true), Vec::new()))
        }
    }
}

fn compute_deadline(timeout: Duration) -> Instant {
    Instant::now() + timeout.min(MAX_STAGE_TIMEOUT)
}

fn run_builtin_checker(problem: &Problem, phase: Phase, timeout: Duration) -> Result<Answer> {
    let options = crate::check::Options {
        property: problem.property,
        timeout: Some(timeout),
        ignores_harnesses: true,
        phase,
        ..Default::default()
    };
    check::program::compute_answer(problem, &options, false)
}

fn decide_by_unwinding(
    problem: &Problem,
    solver: Option<Solver>,
    input: c::TranslationUnit,
    rewrite_timeout: Duration,
) -> Answer {
    // CBMC does not support the checks over pairs of threads, and would give wrong verdicts for them.
    if input.program.has_threads {
        return Answer::from_unknown_reason(
            "`check` has no verdict, and the CBMC stage does not support multithreaded programs",
        );
    }
    let rewrite_input = |property| {
        let options = rewrite::Options { property, timeout: Some(rewrite_timeout), ..Default::default() };
        Ok(rewrite_for_consumer(Consumer::Checker, problem.source.clone(), &problem.settings, &options, None)?
            .rewritten)
    };
    // Leave time to report the reason for an unknown verdict.
    let candidate_deadline = Instant::now().checked_add(rewrite_timeout.saturating_mul(TIMEOUT_DIVISOR - 1));
    let replayer = Replayer::new(input, problem.property);
    cbmc::decide_by_unwinding(problem, solver, &replayer, candidate_deadline, rewrite_input)
        .unwrap_or_else(|reason| Answer::from_unknown_reason(&reason.to_string()))
}

/// Whether `check`, or else CBMC, proves the program that starts in `harness`.
fn prove_harness(problem: &Problem, solver: Option<Solver>, harness: &Harness, timeout: Duration) -> Result<bool> {
    let mut problem = problem.clone();
    problem.settings = harness.select_entry(&problem.settings);
    if let Some(property_holds) = run_builtin_checker(&problem, Phase::All, timeout)?.property_holds {
        return Ok(property_holds);
    }
    let request = WorkerRequest { stage: Stage::Abstraction(Progress::default()), time: timeout, entry_index: 0 };
    if let Some(property_holds) = run_stage(&problem, solver, &request)?.property_holds {
        return Ok(property_holds);
    }
    let input = c::read_translation_unit(problem.source.clone(), &problem.settings)?;
    Ok(decide_by_unwinding(&problem, solver, input, timeout).property_holds == Some(true))
}
