//! The options of the main command, which rewrites one program or a batch.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use clap::Args;

use super::arguments::{DataModelName, ProgramArguments, build_enum_parser, parse_seconds};
use crate::c::Dialect;
use crate::ir::Property;
use crate::rewrite::{CertificateRequest, Options, Pass};

#[derive(Clone, Debug, Args)]
pub struct RewriteArguments {
    /// A C program (.c or .i), or - for standard input; with -o DIR, any programs, tasks (.yml), sets and directories
    #[arg(value_name = "FILE", required = true)]
    pub inputs: Vec<PathBuf>,

    /// The output file, or the output directory of a batch; - is standard output
    #[arg(short, long, value_name = "FILE|DIR", default_value = "-")]
    pub output: PathBuf,

    /// Let a batch replace files in the output directory that its manifest does not list, or lists with other settings
    #[arg(long)]
    pub overwrite: bool,

    /// The verifier that reads the output; cbmc defines __CPROVER__ and uses CBMC's built-ins
    #[arg(long = "for", value_name = "VERIFIER", default_value = "portable",
        value_parser = build_enum_parser(&[Dialect::Portable, Dialect::Cbmc], get_dialect_name))]
    pub dialect: Dialect,

    /// Also abstract the loops whose invariants do not prove every check; a proof for the output holds for the input,
    /// but an alarm may be spurious
    #[arg(long)]
    pub over_approximate: bool,

    /// Run a batch with N parallel jobs [default: the number of CPU cores]
    #[arg(short, long, value_name = "N")]
    pub jobs: Option<NonZeroUsize>,

    /// Write the changes as a unified diff instead of the program
    #[arg(long)]
    pub diff: bool,

    /// Write a JSON report with the result for each loop and the input line of each output line
    #[arg(long, value_name = "FILE.json")]
    pub report: Option<PathBuf>,

    /// Write the proof obligations of the rewrites as SMT-LIB, for another solver to check
    #[arg(long, value_name = "FILE")]
    pub certificate: Option<PathBuf>,

    /// Add #line directives, so that a verifier's messages name the original lines
    #[arg(long)]
    pub line_directives: bool,

    /// Run only these passes, separated by commas
    #[arg(long, value_name = "LIST", value_delimiter = ',', value_parser = build_enum_parser(&Pass::ALL, Pass::name))]
    passes: Option<Vec<Pass>>,

    /// Stop rewriting after this timeout, and keep the remaining loops unchanged; in a batch, the task fails
    /// [default in a batch: 300]
    #[arg(long, value_name = "SECONDS", value_parser = parse_seconds)]
    pub timeout: Option<Duration>,

    /// Do not analyze the input and the output; each rewrite is still validated
    #[arg(long)]
    pub no_audit: bool,

    /// Print the rewrites of each loop, or the reason why it was not rewritten
    #[arg(long)]
    pub explain: bool,

    /// Print the intermediate representation of the C files, linked into one program, instead of rewriting them
    #[arg(long, conflicts_with_all = ["output", "jobs", "diff", "report", "certificate"])]
    pub dump_ir: bool,

    /// Print no summary, progress bar or table
    #[arg(short, long)]
    pub quiet: bool,

    #[command(flatten, next_help_heading = "Program semantics")]
    pub program: ProgramArguments,
}

impl RewriteArguments {
    pub fn to_options(&self, property: Property) -> Options {
        let defaults = Options::default();
        Options {
            property,
            passes: self.passes.clone().unwrap_or(defaults.passes),
            timeout: self.timeout.or(defaults.timeout),
            audit: !self.no_audit,
            over_approximates: self.over_approximate,
        }
    }

    pub fn get_certificate_request(&self) -> Option<CertificateRequest> {
        self.certificate.as_ref().map(|_| CertificateRequest::default())
    }

    /// Returns the options other than `--property` that can change a program's verdict.
    pub fn list_semantic_options(&self, data_model: DataModelName) -> Vec<String> {
        let options =
            [format!("--data-model={}", data_model.get_name()), format!("--for={}", get_dialect_name(self.dialect))];
        let over_approximation = self.over_approximate.then(|| "--over-approximate".to_owned());
        options.into_iter().chain(over_approximation).chain(self.program.format_options()).collect()
    }
}

fn get_dialect_name(dialect: Dialect) -> &'static str {
    match dialect {
        Dialect::Portable => "portable",
        Dialect::Cbmc => "cbmc",
    }
}
