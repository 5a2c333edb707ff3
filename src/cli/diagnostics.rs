//! The error type of all commands, and messages on standard error.

use std::error::Error;
use std::fmt::{self, Display};
use std::io::{self, Write};
use std::process::ExitCode;

use clap::error::ErrorKind;

pub type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// Invalid arguments that clap cannot detect. The top level prints the command's usage and exits with status 2.
#[derive(Debug)]
pub struct UsageError {
    pub kind: ErrorKind,
    pub message: String,
}

impl Display for UsageError {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.message)
    }
}

impl Error for UsageError {}

pub fn report_error(cause: impl Display) -> ExitCode {
    print_diagnostic(format_args!("error: {cause}"));
    ExitCode::FAILURE
}

/// Writes `message` to standard error. Unlike `eprintln!`, does not panic if the stream is closed.
pub fn print_diagnostic(message: impl Display) {
    writeln!(io::stderr(), "unloop: {message}").ok();
}
