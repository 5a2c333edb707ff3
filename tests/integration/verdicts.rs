//! Checks that verdicts on random programs agree with exhaustive execution.
//!
//! To test 2000 programs and print the totals:
//! `UNLOOP_BINARY=target/release/unloop UNLOOP_RANDOM_PROGRAMS=2000 cargo test --test verdicts -- --nocapture`

use std::time::{Duration, Instant};

use crate::common::cbmc::{Verdict, compute_quick_verdict};
use crate::common::generator::{self, Task};
use crate::common::{CommandOutput, TestDirectory, format_diff, get_seed_range, select_ilp32_options};

/// The result counts of one verification pipeline.
#[derive(Debug, Default)]
struct PipelineStats {
    proof_count: usize,
    alarm_count: usize,
    wrong_count: usize,
    error_count: usize,
}

/// Whether the check can fail (`None` if undecided), and the diagnostic to print if that verdict is incorrect.
type PipelineResult = Result<(Option<bool>, String), String>;

impl PipelineStats {
    fn record_result(&mut self, seed: u64, task: &Task, result: PipelineResult) {
        let (counter, diagnostic) = match result {
            Ok((None, _)) => return,
            Ok((Some(is_unsafe), evidence)) if is_unsafe != task.is_unsafe => (&mut self.wrong_count, Some(evidence)),
            Ok((Some(true), _)) => (&mut self.alarm_count, None),
            Ok((Some(false), _)) => (&mut self.proof_count, None),
            Err(message) => (&mut self.error_count, Some(message)),
        };
        *counter += 1;
        if let Some(diagnostic) = diagnostic {
            println!("UNLOOP_FIRST_SEED={seed}, whose check fails: {}\n{}\n{diagnostic}", task.is_unsafe, task.text);
        }
    }
}

fn run_unloop(task: &Task, subcommand: &[&str]) -> CommandOutput {
    let directory = TestDirectory::with_files(&[("in.c", task.text.as_bytes())]);
    let data_model = select_ilp32_options(&task.text, &["--data-model", "ILP32"]);
    directory.run_unloop(&[subcommand, data_model, &["--property", "unreach-call", "in.c"]].concat())
}

fn decide_with_cbmc(task: &Task, rewrite_result: &CommandOutput) -> PipelineResult {
    let output = rewrite_result.get_stdout();
    if rewrite_result.status != Some(0) || rewrite_result.stderr.contains("internal error") {
        return Err(rewrite_result.stderr.clone());
    }
    let is_unsafe = match (output != task.text).then(|| compute_quick_verdict(&output)) {
        Some(Verdict::Safe) => Some(false),
        Some(Verdict::Unsafe) => Some(true),
        Some(Verdict::UnwindLimitExceeded | Verdict::Timeout) | None => None,
    };
    Ok((is_unsafe, format_diff(&task.text, &output)))
}

fn decide_with_check(task: &Task) -> PipelineResult {
    let result = run_unloop(task, &["check"]);
    let is_unsafe = match result.status {
        _ if result.stderr.contains("internal error") => return Err(result.stderr),
        Some(0) => Some(false),
        Some(10) => Some(true),
        Some(20) => None,
        _ => return Err(result.stderr),
    };
    Ok((is_unsafe, result.get_stdout()))
}

/// Parses the number before "rewritten" in the summary line of `stderr`; 0 if there is none.
fn parse_rewritten_loop_count(stderr: &str) -> usize {
    let summary = stderr.lines().rfind(|line| line.starts_with("unloop: ")).unwrap_or_default();
    summary.split_once(" rewritten").and_then(|(head, _)| head.rsplit(' ').next()?.parse().ok()).unwrap_or(0)
}

#[test]
fn random_program_verdicts_agree_with_exhaustive_execution() {
    let (mut program_count, mut unsafe_count, mut rewritten_count) = (0, 0, 0);
    let (mut rejected_seeds, mut slowest) = (Vec::new(), (Duration::ZERO, 0));
    let (mut cbmc, mut check) = (PipelineStats::default(), PipelineStats::default());
    for seed in get_seed_range(20) {
        let task = generator::generate_task(seed);
        let start = Instant::now();
        let rewrite_result = run_unloop(&task, &["--explain"]);
        if rewrite_result.stderr.contains("the validator could not") {
            rejected_seeds.push(seed);
        }
        program_count += 1;
        unsafe_count += usize::from(task.is_unsafe);
        rewritten_count += parse_rewritten_loop_count(&rewrite_result.stderr);
        cbmc.record_result(seed, &task, decide_with_cbmc(&task, &rewrite_result));
        check.record_result(seed, &task, decide_with_check(&task));
        slowest = slowest.max((start.elapsed(), seed));
    }

    println!("{program_count} programs, {unsafe_count} of which fail; {rewritten_count} loops rewritten");
    println!("seeds with a rewrite that the validator rejected: {rejected_seeds:?}");
    println!("slowest: seed {}, {:.1?}", slowest.1, slowest.0);
    for (name, PipelineStats { proof_count, alarm_count, wrong_count, error_count }) in
        [("unloop, then CBMC", &cbmc), ("unloop check", &check)]
    {
        let decided = proof_count + alarm_count;
        println!(
            "{name}: {decided} decided ({proof_count} proofs, {alarm_count} alarms), {wrong_count} wrong, {error_count} errors"
        );
    }
    for stats in [cbmc, check] {
        assert_eq!(stats.wrong_count + stats.error_count, 0, "{stats:?}");
        assert!(
            stats.proof_count.min(stats.alarm_count) >= program_count / 10,
            "the number of decided programs is below the minimum: {stats:?}"
        );
    }
}
