//! `unloop check`: dispatches on the input language.

mod arguments;
mod model;
pub mod program;
mod protocol;

use std::process::ExitCode;

pub use arguments::CheckArguments;
use clap::error::ErrorKind;

use super::diagnostics::{Result, UsageError};
use super::files;
use super::language::Language;

pub fn run_check(arguments: &CheckArguments) -> Result<ExitCode> {
    let language = arguments.language.unwrap_or(Language::from_path(&arguments.input));
    language.reject_inapplicable_options(arguments.list_language_specific_options())?;
    if arguments.witness.is_some()
        && (arguments.linking.functions.len() > 1 || !arguments.linking.other_files.is_empty())
    {
        let message = "--witness applies to one file and one --function".to_owned();
        return Err(UsageError { kind: ErrorKind::ArgumentConflict, message }.into());
    }
    if let (Some(witness), Some(certificate)) = (&arguments.witness, &arguments.certificate)
        && files::is_same_destination(witness, certificate)
    {
        let message = "--witness and --certificate name the same file".to_owned();
        return Err(UsageError { kind: ErrorKind::ArgumentConflict, message }.into());
    }
    match language {
        Language::C => program::run_program_check(arguments),
        Language::Fsm => model::run_model_check(arguments),
        Language::Cub => protocol::run_protocol_check(arguments),
    }
}
