//! `unloop reflect`: translates a multithreaded program into a sequential over-approximation.

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use clap::Args;

use super::arguments::{ProgramArguments, parse_seconds};
use super::diagnostics::{Result, print_diagnostic};
use super::problem::Problem;
use super::{files, language};
use crate::threads::reflect::{Options, reflect};

const AFTER_HELP: &str = "\
Examples:
  unloop reflect in.c > out.c && cbmc out.c
  unloop reflect --timeout 10 -o out.c task.yml

Exit status: 0 on success, even if a check is not proved; 1 for invalid or unsupported input; 2 for invalid usage.";

#[derive(Debug, Args)]
#[command(after_help = AFTER_HELP)]
pub struct ReflectArguments {
    /// A C program (.c or .i), a task (.yml), or - for standard input
    #[arg(value_name = "FILE")]
    input: PathBuf,

    /// The output file for the sequential program; - is standard output
    #[arg(short, long, value_name = "FILE", default_value = "-")]
    output: PathBuf,

    /// Stop the search for invariants after this timeout, and write those found so far
    #[arg(long, value_name = "SECONDS", value_parser = parse_seconds)]
    timeout: Option<Duration>,

    #[command(flatten, next_help_heading = "Program semantics")]
    program: ProgramArguments,
}

pub fn run_reflect(arguments: &ReflectArguments) -> Result<ExitCode> {
    language::require_c_input(&arguments.input)?;
    let problem = Problem::from_arguments(&arguments.input, &arguments.program)?;
    problem.reject_input_overwrite(&arguments.output)?;
    let Problem { source, settings, property, .. } = problem;
    let reflected = reflect(source, &settings, &Options { property, timeout: arguments.timeout })?;
    files::write_output(&arguments.output, reflected.text.as_bytes())?;
    print_diagnostic(format_args!("the output over-approximates; {}", reflected.alarm));
    Ok(ExitCode::SUCCESS)
}
