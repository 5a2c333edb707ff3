//! `unloop annotate`: writes the annotated files, their diff or a check result, and then the summary.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use clap::Args;
use clap::error::ErrorKind;
use itertools::Itertools;

use super::arguments::{ProgramArguments, build_enum_parser, parse_seconds};
use super::diagnostics::{Result, UsageError, print_diagnostic};
use super::language::{require_c_input, require_linkable_input};
use super::link_arguments::{LinkArguments, allow_several_functions};
use super::problem::Problem;
use super::{diff, files};
use crate::annotate::{Annotated, Language, Options, annotate_program};
use crate::c::Settings;
use crate::source::{SizeLimit, Source};

const AFTER_HELP: &str = "\
Examples:
  unloop annotate --to cbmc in.c > out.c
  unloop annotate --to cbmc --in-place --function harness -I include harness.c src/buffer.c
  unloop annotate --to acsl --diff in.c

Exit status: 0 on success, even if a loop has no contract; 1 for invalid input or a failed --check; 2 for invalid usage.";

#[derive(Debug, Args)]
#[command(after_help = AFTER_HELP, mut_arg("function", allow_several_functions))]
#[command(mut_arg("function", |function| function.help(
    "Treat the input as the whole program, with this entry function; repeat it for contracts that hold for each")))]
pub struct AnnotateArguments {
    /// A C program (.c or .i), an SV-COMP task (.yml), or - for standard input
    #[arg(value_name = "FILE")]
    input: PathBuf,

    #[command(flatten)]
    pub linking: LinkArguments,

    /// The language of the contracts: CBMC's clauses, or ACSL comments for Frama-C
    #[arg(long = "to", value_name = "LANGUAGE",
        value_parser = build_enum_parser(&[Language::Cbmc, Language::Acsl], get_language_name))]
    language: Language,

    /// Write the changes to all files, headers included, as a unified diff
    #[arg(long, group = "destination")]
    diff: bool,

    /// Replace the files, headers included
    #[arg(long, group = "destination")]
    in_place: bool,

    /// Write nothing, and exit with status 1 if a file would change
    #[arg(long, group = "destination")]
    check: bool,

    /// Write CBMC's clauses through macros that expand to nothing under an ordinary compiler
    #[arg(long)]
    macros: bool,

    /// Also add requires, assigns and ensures clauses to functions
    #[arg(long)]
    function_contracts: bool,

    /// Stop the inference after this timeout, and write the contracts that it has found
    #[arg(long, value_name = "SECONDS", value_parser = parse_seconds)]
    timeout: Option<Duration>,

    /// Print no summary
    #[arg(short, long)]
    quiet: bool,

    #[command(flatten, next_help_heading = "Program semantics")]
    program: ProgramArguments,
}

impl AnnotateArguments {
    fn edits_all_files(&self) -> bool {
        self.diff || self.in_place || self.check
    }

    fn reject_conflicts(&self) -> Result<()> {
        let paths = [&self.input].into_iter().chain(&self.linking.other_files).collect_vec();
        let require_input = if paths.len() == 1 { require_c_input } else { require_linkable_input };
        paths.iter().try_for_each(|path| require_input(path))?;
        let message = if paths.len() > 1 && !self.edits_all_files() {
            "several files require --diff, --in-place or --check"
        } else if self.in_place && paths.iter().any(|path| files::is_stream(path)) {
            "--in-place does not apply to standard input"
        } else if self.macros && self.language == Language::Acsl {
            "--macros applies only to --to cbmc, since a compiler ignores ACSL comments"
        } else {
            return Ok(());
        };
        Err(UsageError { kind: ErrorKind::ArgumentConflict, message: message.into() }.into())
    }
}

pub fn run_annotate(arguments: &AnnotateArguments) -> Result<ExitCode> {
    arguments.reject_conflicts()?;
    let Problem { source, settings, property, .. } = Problem::from_arguments(&arguments.input, &arguments.program)?;
    let other_sources = arguments.linking.other_files.iter().map(|path| files::read_source(path, SizeLimit::C));
    let sources: Vec<Source> = [Ok(source.clone())].into_iter().chain(other_sources).try_collect()?;
    let options = Options {
        language: arguments.language,
        property,
        entries: match &arguments.linking.functions[..] {
            [] => settings.entry.iter().cloned().collect(),
            functions => functions.to_vec(),
        },
        uses_macros: arguments.macros,
        adds_function_contracts: arguments.function_contracts,
        edits_all_files: arguments.edits_all_files(),
        output_paths: match arguments.edits_all_files() {
            true => sources.iter().map(|source| files::to_literal_path(&source.path)).collect(),
            false => vec![find_redirection_target()],
        },
        timeout: arguments.timeout,
    };
    let annotated = annotate_program(sources, &Settings { dialect: Default::default(), ..settings }, &options)?;
    write_result(arguments, &source, &annotated.files)?;
    if !arguments.quiet {
        print_summary(&annotated);
    }
    Ok(if arguments.check && !annotated.files.is_empty() { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

fn write_result(arguments: &AnnotateArguments, input: &Source, changes: &[(Source, Vec<u8>)]) -> Result<()> {
    let stdout = Path::new(files::STDIO_PATH);
    if arguments.check {
        changes.iter().for_each(|(old, _)| print_diagnostic(format_args!("{}: lacks contracts", old.path.display())));
    } else if arguments.diff {
        let diffs = changes.iter().map(|(old, new)| diff::format_unified_diff(old, new, diff::is_color_enabled()));
        files::write_output(stdout, &diffs.concat())?;
    } else if arguments.in_place {
        changes.iter().try_for_each(|(old, _)| files::require_writable(&files::to_literal_path(&old.path)))?;
        changes.iter().try_for_each(|(old, new)| files::write_output(&files::to_literal_path(&old.path), new))?;
    } else {
        files::write_output(stdout, changes.first().map_or(&input.text, |(_, new)| new))?;
    }
    Ok(())
}

fn print_summary(Annotated { summary, commands, .. }: &Annotated) {
    summary.iter().for_each(print_diagnostic);
    if !commands.is_empty() {
        print_diagnostic("these commands check the annotated program:");
        writeln!(io::stderr(), "  {}", commands.join("\n  ")).ok();
    }
}

/// Returns the C file to which standard output is redirected, or else `out.c`.
fn find_redirection_target() -> PathBuf {
    let is_c_file = |path: &PathBuf| path.is_file() && path.extension().is_some_and(|end| end == "c" || end == "i");
    let Some(path) = Path::new("/proc/self/fd/1").read_link().ok().filter(is_c_file) else { return "out.c".into() };
    files::to_literal_path(path.strip_prefix(files::resolve_path(".".as_ref())).unwrap_or(&path))
}

fn get_language_name(language: Language) -> &'static str {
    match language {
        Language::Cbmc => "cbmc",
        Language::Acsl => "acsl",
    }
}
