//! The command-line interface: argument parsing, file handling and reports.

mod annotate;
mod answer;
mod arguments;
mod batch;
mod cbmc;
mod check;
mod compiler_arguments;
mod diagnostics;
mod diff;
mod explain;
mod files;
mod language;
mod link_arguments;
mod manual;
mod problem;
mod process;
mod property;
mod record;
mod reflect;
mod restructure;
mod rewrite_arguments;
mod single;
mod stack;
mod summary;
mod task;
mod verify;
mod witness;
mod worker;
mod yaml;

use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use clap::error::ErrorKind;
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use diagnostics::{Result, UsageError, report_error};
use rewrite_arguments::RewriteArguments;
use signal_hook::consts::SIGXFSZ;
use worker::WorkerRequest;

const AFTER_HELP: &str = "\
Examples:
  unloop in.c > out.c
  unloop --explain --property unreach-call --data-model ILP32 -o out.c in.c
  unloop --diff --report loops.json in.c
  unloop --property unreach-call -o rewritten -j 8 benchmarks/
  unloop check --invariants in.c

Exit status: 0 on success, even if no loop was rewritten; 1 for invalid input or a failed task; 2 for invalid usage.";

#[derive(Debug, Parser)]
#[command(version, about, after_help = AFTER_HELP, arg_required_else_help = true)]
#[command(args_conflicts_with_subcommands = true, subcommand_negates_reqs = true, disable_help_subcommand = true)]
struct Arguments {
    #[command(subcommand)]
    command: Option<Command>,

    #[command(flatten)]
    run_rewrite: RewriteArguments,
}

#[derive(Debug, Subcommand)]
enum Command {
    /// Prove a program, a model or a protocol safe, or find a counterexample
    Check(check::CheckArguments),
    /// Run check, and then CBMC on the rewritten program, until one returns a verdict
    Verify(verify::VerifyArguments),
    /// Add loop contracts, which CBMC or Frama-C checks without trusting unloop
    Annotate(annotate::AnnotateArguments),
    /// Translate a multithreaded program into a sequential one, in which a verifier re-checks the proof
    Reflect(reflect::ReflectArguments),
    /// Split or merge a model's control states, or write it as Horn clauses or a graph
    Restructure(restructure::RestructureArguments),
    /// Print a shell completion script
    Completions { shell: clap_complete::Shell },
    /// Print the manual page
    Man,
}

/// Runs the command. The exit status is 0 for success, 1 for invalid input and 2 for a usage error; `check` also uses
/// 10 (false) and 20 (unknown).
pub fn main() -> ExitCode {
    let mut command = Arguments::command();
    let matches = command
        .try_get_matches_from_mut(compiler_arguments::normalize_spellings(std::env::args_os()))
        .unwrap_or_else(|error| error.exit());
    let mut arguments = Arguments::from_arg_matches(&matches).unwrap_or_else(|error| error.format(&mut command).exit());
    if let Some(
        Command::Check(check::CheckArguments { linking, .. })
        | Command::Verify(verify::VerifyArguments { linking, .. })
        | Command::Annotate(annotate::AnnotateArguments { linking, .. }),
    ) = &mut arguments.command
        && let Some((_, matches)) = matches.subcommand()
    {
        linking.collect_functions(matches);
    }
    // With a `SIGXFSZ` handler, a write beyond `ulimit -f` returns an error instead of killing the process, so
    // temporary files are removed.
    signal_hook::flag::register(SIGXFSZ, Arc::new(AtomicBool::new(false))).ok();
    let status = stack::run_with_large_stack(move || {
        run_command(&arguments).unwrap_or_else(|error| match error.downcast_ref() {
            Some(UsageError { kind, message }) => exit_with_usage_error(matches.subcommand_name(), *kind, message),
            None => report_error(error),
        })
    });
    status.unwrap_or_else(|error| {
        report_error(format_args!("cannot allocate the thread stacks: {error}; increase `ulimit -v`"))
    })
}

fn run_command(arguments: &Arguments) -> Result<ExitCode> {
    match &arguments.command {
        Some(Command::Verify(arguments)) => verify::run_verify(arguments),
        Some(Command::Check(arguments)) => check::run_check(arguments),
        Some(Command::Annotate(arguments)) => annotate::run_annotate(arguments),
        Some(Command::Reflect(arguments)) => reflect::run_reflect(arguments),
        Some(Command::Restructure(arguments)) => restructure::run_restructure(arguments),
        Some(Command::Completions { shell }) => manual::print_completions(Arguments::command(), *shell),
        Some(Command::Man) => manual::print_man_page(Arguments::command()),
        None => run_rewrite(&arguments.run_rewrite),
    }
}

fn run_rewrite(arguments: &RewriteArguments) -> Result<ExitCode> {
    if let Some(request) = WorkerRequest::from_environment() {
        batch::stages::run_stage(arguments, request.stage)
    } else if arguments.dump_ir && arguments.inputs.len() > 1 {
        single::dump_linked_program(arguments).map(|()| ExitCode::SUCCESS)
    } else if !batch::is_batch_requested(arguments) {
        language::require_c_input(&arguments.inputs[0])?;
        single::rewrite_single_file(arguments).map(|()| ExitCode::SUCCESS)
    } else if files::is_stream(&arguments.output) {
        let message = "tasks, sets, directories and multiple files require an output directory: -o DIR".to_owned();
        Err(UsageError { kind: ErrorKind::MissingRequiredArgument, message }.into())
    } else {
        batch::run_batch(arguments)
    }
}

/// Prints `message` in clap's usage error format and exits with status 2.
fn exit_with_usage_error(subcommand: Option<&str>, kind: ErrorKind, message: &str) -> ! {
    let mut main = Arguments::command();
    main.build();
    subcommand.and_then(|name| main.find_subcommand(name)).unwrap_or(&main).clone().error(kind, message).exit()
}
