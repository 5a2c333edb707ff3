//! Rewrites multiple programs and tasks, each in a separate process, into a directory tree that mirrors the input tree.

mod conflicts;
mod execution;
mod inputs;
mod item;
mod linked;
mod manifest;
mod mode;
mod paths;
mod plan;
pub mod stages;
mod table;
mod task_file;

use std::process::ExitCode;

use clap::error::ErrorKind;
use inputs::is_collection_or_task;

use super::diagnostics::{Result, UsageError};
use super::rewrite_arguments::RewriteArguments;

/// True if `arguments` select batch mode, which writes a directory tree instead of one file.
pub fn is_batch_requested(arguments: &RewriteArguments) -> bool {
    arguments.inputs.len() > 1
        || arguments.jobs.is_some()
        || is_collection_or_task(&arguments.inputs[0])
        || arguments.output.is_dir()
        || arguments.output.as_os_str().as_encoded_bytes().ends_with(b"/")
}

pub fn run_batch(arguments: &RewriteArguments) -> Result<ExitCode> {
    if linked::is_linking_requested(arguments) {
        return linked::run_linked_rewrite(arguments);
    }
    if arguments.certificate.is_some() {
        let message =
            "--certificate does not apply to a batch; rewrite one file, or link several with --function".to_owned();
        return Err(UsageError { kind: ErrorKind::ArgumentConflict, message }.into());
    }
    execution::run_separate_rewrites(arguments)
}
