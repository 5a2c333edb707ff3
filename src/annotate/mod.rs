//! `unloop annotate`: infers contracts, and inserts them into the user's text in the language of a verifier.

mod acsl;
mod cbmc;
mod dialect;
mod edits;
mod functions;
mod summary;

use std::path::PathBuf;
use std::time::{Duration, Instant};

use self::dialect::{Annotations, Context, Dialect, Note};
use crate::analyze::contracts::{ContractRequest, infer_contracts};
use crate::c::link::EditableProgram;
use crate::c::{self, Error, Settings, Source};
use crate::ir::Property;
use crate::smt::run_isolated;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Language {
    Cbmc,
    Acsl,
}

#[derive(Clone, Debug)]
pub struct Options {
    pub language: Language,
    pub property: Property,
    /// The entry functions. If there is none, it is `main`.
    pub entries: Vec<String>,
    /// Whether clauses are written through macros that expand to nothing under an ordinary compiler.
    pub uses_macros: bool,
    pub adds_function_contracts: bool,
    /// False if only the first C file is written.
    pub edits_all_files: bool,
    /// The path of each annotated C file, for the commands that check the result.
    pub output_paths: Vec<PathBuf>,
    pub timeout: Option<Duration>,
}

pub struct Annotated {
    /// Each file that changes, with its new text.
    pub files: Vec<(Source, Vec<u8>)>,
    /// The notes on loops and checks, and the totals.
    pub summary: Vec<String>,
    /// The shell commands that check the annotated program.
    pub commands: Vec<String>,
}

/// Links `sources`, which must not be empty, and annotates them and their headers.
pub fn annotate_program(sources: Vec<Source>, settings: &Settings, options: &Options) -> Result<Annotated, Error> {
    let deadline = options.timeout.map(|timeout| Instant::now() + timeout);
    run_isolated(|| match options.language {
        Language::Cbmc => {
            let settings = Settings { dialect: c::Dialect::Cbmc, ..settings.clone() };
            run_dialect(cbmc::Cbmc::default(), sources, &settings, options, deadline)
        }
        Language::Acsl => run_dialect(acsl::Acsl, sources, settings, options, deadline),
    })
}

fn run_dialect<D: Dialect>(
    mut dialect: D,
    sources: Vec<Source>,
    settings: &Settings,
    options: &Options,
    deadline: Option<Instant>,
) -> Result<Annotated, Error> {
    let program = &EditableProgram::new(sources, settings, &options.entries)?;
    let uses_declared_contracts = options.adds_function_contracts && options.language == Language::Cbmc;
    let scoped = match program.unit.lower_scoped_program(options.property, uses_declared_contracts) {
        Ok(scoped) => scoped,
        Err((reason, span)) => {
            let text = format!("no contracts were inferred, since {reason} is not modelled");
            let summary = summary::format_notes(program, vec![Note { span, text }]);
            return Ok(Annotated { files: Vec::new(), summary, commands: Vec::new() });
        }
    };
    if scoped.memory.program.entry.is_none() {
        let name = options.entries.first().map_or("main", String::as_str);
        let message =
            format!("the entry function `{name}` is not defined; add its file, or select one with --function");
        return Err(program.files[0].make_error(message));
    }
    let context = Context { program, scoped: &scoped, settings, options, functions: &Default::default() };
    let user_clauses = dialect.read_user_clauses(&context);
    let request = ContractRequest {
        program: &scoped,
        property: options.property,
        verifier: D::VERIFIER,
        user_clauses: &user_clauses,
        infers_elements: !options.adds_function_contracts,
        allows_long_unwinding: options.language == Language::Cbmc,
        deadline,
    };
    let mut function_notes = Vec::new();
    let (inferred, functions) = match options.adds_function_contracts {
        true => functions::infer_with_functions(&context, &request, D::read_function_contract, &mut function_notes),
        false => (infer_contracts(&request), Default::default()),
    };
    let context = Context { functions: &functions, ..context };
    let Annotations { insertions, prelude, mut notes, contracted_loops, commands } =
        dialect.print_annotations(&context, &inferred);
    notes.extend(function_notes);
    let files = edits::apply_insertions(&context, &insertions, &prelude, &mut notes);
    Ok(Annotated { files, summary: summary::format_summary(&context, &inferred, &contracted_loops, notes), commands })
}
