//! Checks a protocol, prints the search progress, and reports a proof or a counterexample.

use std::process::ExitCode;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use std::{panic, thread};

use super::arguments::CheckArguments;
use crate::cli::answer::Answer;
use crate::cli::diagnostics::{Result, print_diagnostic};
use crate::cli::files;
use crate::cli::stack::STACK_BYTES;
use crate::protocols::check::{Options, Progress, Verdict, check_protocol};
use crate::protocols::model::Protocol;
use crate::protocols::report::{format_progress, format_proof};
use crate::protocols::{cub, trace_report};
use crate::source::SizeLimit;

const PROGRESS_INTERVAL: Duration = Duration::from_secs(1);

pub fn run_protocol_check(arguments: &CheckArguments) -> Result<ExitCode> {
    let source = files::read_source(&arguments.input, SizeLimit::OTHER)?;
    if let Some(path) = &arguments.certificate {
        files::reject_input_overwrite(&arguments.input, path)?;
    }
    let start_time = Instant::now();
    let deadline = arguments.timeout.and_then(|timeout| start_time.checked_add(timeout));
    let job = Job {
        protocol: cub::read_protocol(&source)?,
        file: source.get_file_name(),
        options: Options { use_approximation: !arguments.no_brab, deadline },
        lists_every_region: arguments.invariants,
        emits_certificate: arguments.certificate.is_some(),
    };
    let answer = job.run_with_progress(start_time, arguments.quiet)?;
    answer.print_verdict_with_files(None, arguments.certificate.as_deref())
}

struct Job {
    protocol: Protocol,
    file: String,
    options: Options,
    lists_every_region: bool,
    emits_certificate: bool,
}

impl Job {
    /// Runs `compute_answer` on another thread, so that a long search step delays neither the timeout nor the progress
    /// output.
    fn run_with_progress(self, start_time: Instant, is_quiet: bool) -> Result<Answer> {
        let deadline = self.options.deadline;
        let latest_progress = Arc::new(Mutex::new(None));
        let (shared_progress, (sender, receiver)) = (Arc::clone(&latest_progress), mpsc::channel());
        let worker = thread::Builder::new().stack_size(STACK_BYTES).spawn(move || {
            let mut report = |progress: &Progress| {
                _ = shared_progress.lock().map(|mut latest_progress| *latest_progress = Some(*progress))
            };
            sender.send(self.compute_answer(&mut report)).ok();
        })?;
        let get_remaining_time =
            || deadline.map_or(Duration::MAX, |deadline| deadline.saturating_duration_since(Instant::now()));
        while !get_remaining_time().is_zero() {
            match receiver.recv_timeout(get_remaining_time().min(PROGRESS_INTERVAL)) {
                Ok(answer) => return Ok(answer),
                Err(RecvTimeoutError::Disconnected) => panic::resume_unwind(
                    worker.join().expect_err("the search thread disconnects without a result only if it panics"),
                ),
                Err(RecvTimeoutError::Timeout) if is_quiet || get_remaining_time().is_zero() => {}
                Err(RecvTimeoutError::Timeout) => {
                    print_progress(start_time, latest_progress.lock().ok().and_then(|latest_progress| *latest_progress))
                }
            }
        }
        Ok(Answer::from_unknown_reason("the timeout expired"))
    }

    fn compute_answer(&self, report: &mut dyn FnMut(&Progress)) -> Answer {
        match check_protocol(&self.protocol, &self.options, report) {
            Verdict::True(proof) => Answer {
                certificate: self.emits_certificate.then(|| cub::format_certificate(&self.protocol, &proof)),
                ..Answer::with_lines(
                    Some(true),
                    format_proof(&self.protocol, &proof, &self.file, self.lists_every_region),
                )
            },
            Verdict::False(trace) => Answer::with_lines(Some(false), trace_report::format_trace(&trace, &self.file)),
            Verdict::Unknown(reason) => Answer::from_unknown_reason(&reason),
        }
    }
}

fn print_progress(start_time: Instant, progress: Option<Progress>) {
    print_diagnostic(format_args!("{} s: {}", start_time.elapsed().as_secs(), format_progress(progress)));
}
