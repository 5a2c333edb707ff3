//! `unloop restructure`: merges or splits a model's control states, or exports the model in another format.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Args, ValueEnum};

use super::arguments::{RegionArguments, select_restructuring};
use super::diagnostics::Result;
use super::files;
use crate::automata::fsm;
use crate::automata::report::NO_BAD_REGION_REASON;
use crate::source::SizeLimit;

const AFTER_HELP: &str = "\
Examples:
  unloop restructure --merge --split -o restructured.fsm model.fsm
  unloop restructure --to chc model.fsm | z3 -in
  unloop restructure --split --to dot model.fsm | dot -Tsvg > model.svg

Exit status: 0 on success; 1 for invalid input; 2 for invalid usage.";

#[derive(Debug, Args)]
#[command(after_help = AFTER_HELP)]
pub struct RestructureArguments {
    /// The model (.fsm or .fst), or - for standard input
    #[arg(value_name = "FILE")]
    input: PathBuf,

    /// The output file; - is standard output
    #[arg(short, long, value_name = "FILE", default_value = "-")]
    output: PathBuf,

    /// Merge all control states into one, with a variable for each; applied before --split
    #[arg(long)]
    merge: bool,

    /// Split each control state that has several loops by their guards
    #[arg(long)]
    split: bool,

    /// The output format: a model, Horn clauses in SMT-LIB, or a graph for Graphviz
    #[arg(long, value_name = "FORMAT", default_value = "fsm")]
    to: Format,

    #[command(flatten)]
    regions: RegionArguments,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Format {
    Fsm,
    Chc,
    Dot,
}

pub fn run_restructure(arguments: &RestructureArguments) -> Result<ExitCode> {
    files::reject_input_overwrite(&arguments.input, &arguments.output)?;
    let mut automaton = fsm::read_automaton(
        &files::read_source(&arguments.input, SizeLimit::OTHER)?,
        &arguments.regions.to_region_names(),
    )?;
    if let Some(restructuring) = select_restructuring(arguments.merge, arguments.split) {
        automaton = restructuring.apply_to(&automaton).automaton;
    }
    let text = match arguments.to {
        Format::Fsm => fsm::format_model(&automaton),
        Format::Chc if !automaton.has_property => {
            let path = arguments.input.display();
            return Err(format!("{path}: --to chc requires a bad region: {NO_BAD_REGION_REASON}").into());
        }
        Format::Chc => fsm::to_chc(&automaton),
        Format::Dot => fsm::to_dot(&automaton),
    };
    files::write_output(&arguments.output, text.as_bytes())?;
    Ok(ExitCode::SUCCESS)
}
