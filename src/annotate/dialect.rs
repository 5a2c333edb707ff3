//! The interface between the driver and the printer of one annotation language.

use itertools::Itertools;

use super::Options;
use super::functions::UserFunctionContract;
use crate::analyze::contracts::functions::FunctionContracts;
use crate::analyze::contracts::{InferredContracts, Verifier};
use crate::c::Settings;
use crate::c::link::{EditableProgram, Position};
use crate::ir::Span;
use crate::ir::contract::{Clause, Scope, ScopedProgram};

pub trait Dialect {
    const VERIFIER: Verifier;

    /// Returns [`crate::analyze::contracts::ContractRequest::user_clauses`].
    fn read_user_clauses(&mut self, context: &Context) -> Vec<Option<Vec<Clause>>>;

    /// Is called only under `--function-contracts`.
    fn read_function_contract(context: &Context, scope: &Scope) -> UserFunctionContract;

    fn print_annotations(self, context: &Context, inferred: &InferredContracts) -> Annotations;
}

/// All tokens and spans are those of `program.unit`.
pub struct Context<'a> {
    pub program: &'a EditableProgram,
    pub scoped: &'a ScopedProgram,
    pub settings: &'a Settings,
    pub options: &'a Options,
    /// Empty until the contracts are inferred, and without `--function-contracts`.
    pub functions: &'a FunctionContracts,
}

#[derive(Default)]
pub struct Annotations {
    /// Those at the same anchor are applied in this order.
    pub insertions: Vec<Insertion>,
    /// The directives that each edited file needs at its start.
    pub prelude: Vec<String>,
    /// The driver adds a note for each loop that is `Bounded` or `Unsupported`, and for each unproved check.
    pub notes: Vec<Note>,
    /// The indices in `scoped.loops` of the loops that have a contract in the output.
    pub contracted_loops: Vec<usize>,
    /// The shell commands that check the output; see [`format_command`].
    pub commands: Vec<String>,
}

pub struct Insertion {
    pub anchor: Anchor,
    /// Without indentation or line terminators; names may have their linked spelling. The lines are joined by spaces
    /// where a new line would change `__LINE__`, so they must not contain a `//` comment.
    pub lines: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Anchor {
    /// On lines before this token, with its indentation.
    Before(u32),
    /// On lines after `token`, indented one level more than the line of the token `parent`.
    After { token: u32, parent: u32 },
}

impl Anchor {
    pub fn to_span(self) -> Span {
        let (Self::Before(token) | Self::After { token, .. }) = self;
        Span { first: token, last: token }
    }
}

/// A line of the summary, which follows the location of `span`.
pub struct Note {
    pub span: Span,
    pub text: String,
}

impl Context<'_> {
    /// Returns the position of `anchor` in the user's text, or a clause that says why nothing can be inserted there.
    pub fn locate_anchor(&self, anchor: Anchor) -> Result<Position, &'static str> {
        let (token, position) = match anchor {
            Anchor::Before(token) => (token, self.program.find_start(token)),
            Anchor::After { token, .. } => (token, self.program.find_end(token)),
        };
        match (self.program.find_file(token), position) {
            (None, _) => Err("it is in a system header"),
            (_, None) => Err("it is inside a macro expansion, or its file is included twice"),
            (Some(1..), _) if !self.options.edits_all_files => {
                Err("it is in a header, which only --in-place and --diff edit")
            }
            (_, Some(position)) => Ok(position),
        }
    }

    /// Returns the names of the entry functions.
    pub fn list_entries(&self) -> Vec<&str> {
        if self.options.entries.is_empty() { vec!["main"] } else { self.options.entries.iter().map(|e| &**e).collect() }
    }
}

/// Joins `words` to a command line, quoted for a POSIX shell.
pub fn format_command(words: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let is_plain = |letter: char| letter.is_ascii_alphanumeric() || "+-./:=@_,%".contains(letter);
    let quote_word = |word: &str| match !word.is_empty() && word.chars().all(is_plain) {
        true => word.to_owned(),
        false => format!("'{}'", word.replace('\'', "'\\''")),
    };
    words.into_iter().map(|word| quote_word(word.as_ref())).join(" ")
}
