//! The options of `unloop check`, and the languages to which they apply.

use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, ValueEnum, value_parser};

use crate::analyze::fixpoint::{self, DomainKind};
use crate::automata::check::Method;
use crate::cli::arguments::{ProgramArguments, RegionArguments, build_enum_parser, parse_seconds};
use crate::cli::language::Language;
use crate::cli::link_arguments::{LinkArguments, allow_several_functions};
use crate::threads::proof as threads;
use crate::threads::proof::{MAX_THREAD_COUNT, Scheme};

const AFTER_HELP: &str = "\
Examples:
  unloop check --property unreach-call --invariants in.c
  unloop check --function harness -I include harness.c src/buffer.c
  unloop check task.yml
  unloop check model.fsm
  unloop check --certificate proof.smt2 in.c && cvc5 --incremental proof.smt2
  unloop check protocol.cub

Exit status: 0 for true, 10 for false, 20 for unknown; 1 for invalid input; 2 for invalid usage.";

const THREADS: &str = "Threads";
const MODELS: &str = "Models";
const PROTOCOLS: &str = "Protocols";

#[derive(Debug, Args)]
#[command(after_help = AFTER_HELP, mut_arg("function", allow_several_functions))]
pub struct CheckArguments {
    /// A C program (.c or .i), an SV-COMP task (.yml), a model (.fsm or .fst), a protocol (.cub), or - for standard input
    #[arg(value_name = "FILE")]
    pub input: PathBuf,

    #[command(flatten)]
    pub linking: LinkArguments,

    /// The input language [default: detected from the file extension, or else c]
    #[arg(long, value_name = "NAME")]
    pub language: Option<Language>,

    /// Print the invariants of loops or threads, or every region of a protocol's proof; a model's are always printed
    #[arg(long)]
    pub invariants: bool,

    /// Write a witness for a C program's verdict, in SV-COMP's format 2.0
    #[arg(long, value_name = "FILE.yml")]
    pub witness: Option<PathBuf>,

    /// Write the proof as SMT-LIB obligations, to each of which a solver must answer unsat
    #[arg(long, value_name = "FILE")]
    pub certificate: Option<PathBuf>,

    /// The abstract domain for invariant inference
    #[arg(long, value_name = "NAME", value_parser = build_enum_parser(&DomainKind::ALL, DomainKind::get_name))]
    domain: Option<DomainKind>,

    /// Prove with one convex set for each program point: no disjunctions, loop summaries or unrolling
    #[arg(long)]
    pub plain: bool,

    /// Return the verdict unknown after this timeout
    #[arg(long, value_name = "SECONDS", value_parser = parse_seconds)]
    pub timeout: Option<Duration>,

    #[command(flatten, next_help_heading = "Program semantics")]
    pub program: ProgramArguments,

    /// Use only this proof scheme, without thread counters [default: eager, with thread counters]
    #[arg(long, value_name = "NAME", value_parser = build_enum_parser(&Scheme::ALL, Scheme::get_name), help_heading = THREADS)]
    scheme: Option<Scheme>,

    /// The number of threads that an invariant relates, excluding the main thread: 1 to 3 [default: 1, then 2]
    #[arg(long, value_name = "K", value_parser = value_parser!(u8).range(1..=MAX_THREAD_COUNT as i64), help_heading = THREADS)]
    threads: Option<u8>,

    #[command(flatten, next_help_heading = MODELS)]
    pub regions: RegionArguments,

    /// Use only this analysis [default: all, in order of increasing cost]
    #[arg(long, value_name = "NAME", value_parser = build_enum_parser(&Method::ALL, Method::get_name), help_heading = MODELS)]
    pub method: Option<Method>,

    /// Apply these comma-separated steps to the model before the proof; merge is applied first
    #[arg(long, value_name = "LIST", value_delimiter = ',', help_heading = MODELS)]
    pub restructure: Vec<RestructuringStep>,

    /// Use only backward reachability, without candidate invariants from finite instances
    #[arg(long, help_heading = PROTOCOLS)]
    pub no_brab: bool,

    /// Do not print the progress of the search
    #[arg(short, long, help_heading = PROTOCOLS)]
    pub quiet: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum RestructuringStep {
    Merge,
    Split,
}

impl CheckArguments {
    /// Returns `None` if neither `--plain` nor `--domain` is given.
    pub fn get_fixpoint_options(&self) -> Option<fixpoint::Options> {
        let defaults = if self.plain { fixpoint::Options::make_convex() } else { fixpoint::Options::default() };
        (self.plain || self.domain.is_some())
            .then(|| fixpoint::Options { domain: self.domain.unwrap_or(defaults.domain), ..defaults })
    }

    pub fn get_thread_options(&self) -> threads::Options {
        threads::Options { scheme: self.scheme, domain: self.domain, threads: self.threads.map(usize::from) }
    }

    /// Returns `(name, applicable languages, is_given)` for each language-specific option.
    pub fn list_language_specific_options(&self) -> impl Iterator<Item = (&'static str, &'static [Language], bool)> {
        const C: &[Language] = &[Language::C];
        const FSM: &[Language] = &[Language::Fsm];
        const CUB: &[Language] = &[Language::Cub];
        const C_AND_FSM: &[Language] = &[Language::C, Language::Fsm];
        let program_options = self.program.list_options().map(|(option, is_given)| (option, C, is_given));
        program_options.into_iter().chain([
            ("a second file", C, !self.linking.other_files.is_empty()),
            ("--witness", C, self.witness.is_some()),
            ("--scheme", C, self.scheme.is_some()),
            ("--threads", C, self.threads.is_some()),
            ("--init", FSM, self.regions.init.is_some()),
            ("--bad", FSM, self.regions.bad.is_some()),
            ("--method", FSM, self.method.is_some()),
            ("--restructure", FSM, !self.restructure.is_empty()),
            ("--domain", C_AND_FSM, self.domain.is_some()),
            ("--plain", C_AND_FSM, self.plain),
            ("--no-brab", CUB, self.no_brab),
            ("--quiet", CUB, self.quiet),
        ])
    }
}
