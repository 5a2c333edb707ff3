//! The further files and entry functions of `check`, `verify` and `annotate`.

use std::path::PathBuf;

use clap::{Arg, ArgAction, ArgMatches, Args};
use itertools::Itertools;

#[derive(Debug, Default, Args)]
pub struct LinkArguments {
    /// Further C files, which are linked with the first into one program
    #[arg(value_name = "FILES")]
    pub other_files: Vec<PathBuf>,

    /// The distinct values of `--function`. `ProgramArguments` has only the first.
    #[arg(skip)]
    pub functions: Vec<String>,
}

impl LinkArguments {
    pub fn collect_functions(&mut self, matches: &ArgMatches) {
        self.functions = matches.get_many::<String>("function").into_iter().flatten().unique().cloned().collect();
    }
}

pub fn allow_several_functions(function: Arg) -> Arg {
    function.action(ArgAction::Append).help(
        "Treat the input as the whole program, with this entry function and unconstrained arguments; \
         repeat it for one verdict per function",
    )
}
