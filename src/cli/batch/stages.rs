//! The stages of a batch job that run in a worker process: listing the headers, and rewriting.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::paths;
use super::plan::Job;
use crate::c;
use crate::cli::arguments::DataModelName;
use crate::cli::diagnostics::Result;
use crate::cli::record::ProgramRecord;
use crate::cli::rewrite_arguments::RewriteArguments;
use crate::cli::single;
use crate::cli::worker::{self, WorkerOutcome, WorkerRequest};
use crate::rewrite::CertifiedRewrite;

#[derive(Deserialize, Serialize)]
pub enum BatchStage {
    ListHeaders(JobArguments),
    Rewrite(JobArguments),
}

/// The arguments in which a job differs from its batch.
#[derive(Deserialize, Serialize)]
pub struct JobArguments {
    /// Unlike a `PathBuf`, an `OsString` can be serialized if it is not UTF-8.
    program: OsString,
    property: Option<String>,
    data_model: DataModelName,
}

pub struct RewrittenProgram {
    pub record: ProgramRecord,
    pub text: Vec<u8>,
    pub stderr_text: String,
}

impl JobArguments {
    fn from_job(job: &Job) -> Self {
        let item = &job.items[0];
        Self {
            program: paths::to_display_path(&item.program).into(),
            property: item.mode.property.as_ref().map(|path| path.display().to_string()),
            data_model: item.mode.data_model,
        }
    }

    /// The parent process enforces the timeout and prints the summary, so the result disables both.
    fn merge_with(self, batch_arguments: &RewriteArguments) -> RewriteArguments {
        let mut arguments = batch_arguments.clone();
        arguments.inputs = vec![self.program.into()];
        arguments.program.property = self.property;
        arguments.program.data_model = Some(self.data_model);
        arguments.timeout = None;
        arguments.quiet = true;
        arguments.no_audit = true;
        arguments
    }
}

/// Returns the headers that the program of `job` includes, or none if the preprocessor fails.
pub fn list_headers(job: &Job, timeout: Duration, interrupted: &AtomicBool) -> Result<Vec<PathBuf>> {
    let request =
        WorkerRequest { stage: BatchStage::ListHeaders(JobArguments::from_job(job)), time: timeout, entry_index: 0 };
    Ok(match request.run_worker::<Vec<OsString>>(&[], interrupted)?.0 {
        WorkerOutcome::Reply { value, .. } => value.into_iter().map(PathBuf::from).collect(),
        _ => Vec::new(),
    })
}

pub fn rewrite_program(job: &Job, timeout: Duration, interrupted: &AtomicBool) -> Result<RewrittenProgram> {
    let request =
        WorkerRequest { stage: BatchStage::Rewrite(JobArguments::from_job(job)), time: timeout, entry_index: 0 };
    let (outcome, stderr_text) = request.run_worker(&[], interrupted)?;
    match outcome {
        WorkerOutcome::Reply { value, payload } => Ok(RewrittenProgram { record: value, text: payload, stderr_text }),
        WorkerOutcome::Error(message) => Err(message.into()),
        WorkerOutcome::Crash(reason) => Err(format!("{reason}\n{stderr_text}").trim().into()),
        WorkerOutcome::Killed => {
            Err(format!("the timeout of {} s expired; increase --timeout", timeout.as_secs_f32()).into())
        }
    }
}

/// The entry point of a worker process whose parent is a batch with `batch_arguments`.
pub fn run_stage(batch_arguments: &RewriteArguments, stage: BatchStage) -> Result<ExitCode> {
    match stage {
        BatchStage::ListHeaders(job) => {
            worker::send_reply_and_exit(find_headers(&job.merge_with(batch_arguments)), &[])
        }
        BatchStage::Rewrite(job) => match rewrite_input(&job.merge_with(batch_arguments)) {
            Ok((record, text)) => worker::send_reply_and_exit(Ok(record), &text),
            Err(error) => worker::send_reply_and_exit(Result::<ProgramRecord>::Err(error), &[]),
        },
    }
}

fn find_headers(arguments: &RewriteArguments) -> Result<Vec<OsString>> {
    let (source, settings, _) = single::read_input(arguments)?;
    Ok(c::list_included_files(&source, &settings)?.into_iter().map(OsString::from).collect())
}

fn rewrite_input(arguments: &RewriteArguments) -> Result<(ProgramRecord, Vec<u8>)> {
    let (source, settings, property) = single::read_input(arguments)?;
    let (CertifiedRewrite { rewritten, .. }, record) = single::rewrite_source(arguments, &source, &settings, property)?;
    single::print_diagnostics(arguments, &source, &rewritten);
    Ok((record, rewritten.text))
}
