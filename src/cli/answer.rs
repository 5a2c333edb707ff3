//! The result of `check` or `verify` for any input language: its transfer from a worker process, and its output.

use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::diagnostics::{Result, print_diagnostic};
use super::files;
use super::worker::{self, Stage, WorkerOutcome, WorkerRequest};
use crate::c::link::restore_names;
use crate::check::Progress;
use crate::source::Source;

const NO_WITNESS_LOCATION_CAUSE: &str = "a required source location is ambiguous or outside the input file, \
    the failure is a leak, or the program is multithreaded";

#[derive(Debug, Deserialize, Serialize)]
pub struct Answer {
    /// Whether the property holds; `None` if the verdict is unknown.
    pub property_holds: Option<bool>,
    /// The violated part of a memory property, as SV-COMP names it.
    pub subproperty: Option<String>,
    /// The output lines printed before the verdict.
    pub lines: Vec<String>,
    pub witness: Option<String>,
    /// SMT-LIB text; set only if it was requested and the property holds.
    pub certificate: Option<String>,
    /// The error message if the options are invalid for the input. No verdict is printed in that case.
    pub usage_error: Option<String>,
    /// Set if `check` has returned before its worker was killed.
    pub progress: Option<Progress>,
    /// Each `FILE:LINE` of which CBMC has proved all checks, if the verdict is unknown.
    pub proved_lines: Vec<String>,
}

impl Answer {
    pub fn with_lines(property_holds: Option<bool>, lines: Vec<String>) -> Self {
        let (subproperty, witness, certificate, usage_error, progress, proved_lines) = Default::default();
        Self { property_holds, subproperty, lines, witness, certificate, usage_error, progress, proved_lines }
    }

    pub fn from_usage_error(message: String) -> Self {
        Self { usage_error: Some(message), ..Self::with_lines(None, Vec::new()) }
    }

    pub fn new(property_holds: Option<bool>, line: String) -> Self {
        Self::with_lines(property_holds, vec![line])
    }

    pub fn from_unknown_reason(reason: &str) -> Self {
        Self::new(None, format!("Undecided because {reason}."))
    }

    /// Returns the result of `compute_answer`. With a `timeout`, it runs in a worker process, in which this call exits
    /// instead of returning.
    pub fn compute_with_timeout(
        timeout: Option<Duration>,
        source: &Source,
        entry_index: usize,
        compute_answer: impl FnOnce(Option<Duration>) -> Result<Self>,
    ) -> Result<Self> {
        match (WorkerRequest::<Stage>::from_environment(), timeout) {
            (Some(request), _) => {
                worker::send_reply_and_exit(compute_answer(Some(request.get_analysis_timeout())), &[])
            }
            (None, Some(timeout)) => Self::from_worker(source, entry_index, Stage::Check, timeout),
            (None, None) => compute_answer(None),
        }
    }

    /// Runs `stage` on `source` in a worker process, which is killed after `timeout`.
    pub fn from_worker(source: &Source, entry_index: usize, stage: Stage, timeout: Duration) -> Result<Self> {
        let (outcome, stderr_text) =
            WorkerRequest { stage, time: timeout, entry_index }.run_worker(&source.text, &AtomicBool::new(false))?;
        io::stderr().write_all(stderr_text.as_bytes()).ok();
        match outcome {
            WorkerOutcome::Reply { value, .. } => Ok(value),
            WorkerOutcome::Error(message) => Err(message.into()),
            WorkerOutcome::Crash(reason) => Ok(Self::from_unknown_reason(&reason)),
            WorkerOutcome::Killed => Ok(Self::from_unknown_reason("the timeout expired")),
        }
    }

    /// Writes the witness and the certificate, or warns that a requested one is missing. The verdict is printed even if
    /// a write fails.
    pub fn print_verdict_with_files(
        self,
        witness_path: Option<&Path>,
        certificate_path: Option<&Path>,
    ) -> Result<ExitCode> {
        self.exit_on_usage_error();
        let no_witness_cause = self.property_holds.map_or("there is no verdict", |_| NO_WITNESS_LOCATION_CAUSE);
        let no_certificate_cause = format!("there is no proof: the verdict is {}", self.describe_verdict().0);
        let write_results = [
            write_requested_file("witness", witness_path, self.witness.as_deref(), no_witness_cause),
            write_requested_file("certificate", certificate_path, self.certificate.as_deref(), &no_certificate_cause),
        ];
        let status = self.print_verdict()?;
        write_results.into_iter().collect::<Result<()>>().map(|()| status)
    }

    pub fn exit_on_usage_error(&self) {
        if let Some(message) = &self.usage_error {
            print_diagnostic(format_args!("error: {message}"));
            std::process::exit(2);
        }
    }

    /// Prints `lines` and the verdict to standard output, and returns the verdict's exit status.
    pub fn print_verdict(self) -> Result<ExitCode> {
        let (_, status) = self.describe_verdict();
        self.print_lines("Verdict")?;
        Ok(ExitCode::from(status))
    }

    /// Prints `lines`, and then the verdict after `label`.
    pub fn print_lines(mut self, label: &str) -> Result<()> {
        self.exit_on_usage_error();
        let subproperty = self.subproperty.as_ref().map_or(String::new(), |name| format!("({name})"));
        self.lines.push(format!("{label}: {}{subproperty}\n", self.describe_verdict().0));
        Ok(files::write_output(Path::new(files::STDIO_PATH), restore_names(&self.lines.join("\n")).as_bytes())?)
    }

    /// Returns the name and the exit status of the verdict.
    fn describe_verdict(&self) -> (&'static str, u8) {
        match self.property_holds {
            Some(true) => ("true", 0),
            Some(false) => ("false", 10),
            None => ("unknown", 20),
        }
    }
}

fn write_requested_file(kind: &str, path: Option<&Path>, text: Option<&str>, missing_cause: &str) -> Result<()> {
    match (path, text) {
        (Some(path), Some(text)) => files::write_output(path, text.as_bytes())?,
        (Some(path), None) => {
            print_diagnostic(format_args!("warning: {}: no {kind} was written, since {missing_cause}", path.display()))
        }
        (None, _) => {}
    }
    Ok(())
}
