//! Rejects input that is not valid C, by the compiler's syntax check.

use super::desugar::{Consumer, Edits, desugar_tokens};
use super::gcc::{Gcc, list_family_flags, run_with_input, split_error};
use super::lexer::Token;
use super::split::Tokens;
use crate::c::Error;

/// Disables the diagnostics that newer gcc versions treat as errors for legacy C that verifiers accept.
const LEGACY_C_FLAGS: [&str; 6] = [
    "-Wno-implicit-int",
    "-Wno-implicit-function-declaration",
    "-Wno-int-conversion",
    "-Wno-return-mismatch",
    "-Wno-declaration-missing-parameter-type",
    "-Wno-incompatible-pointer-types",
];

/// The preprocessor's output and its tokens.
#[derive(Clone, Copy)]
pub struct PreprocessedText<'a> {
    pub text: &'a str,
    pub tokens: &'a [Token],
    pub spellings: &'a [&'a str],
}

impl PreprocessedText<'_> {
    /// Returns `text` with `edits` applied and without macro definitions. Each token keeps its file and line.
    fn apply_edits(&self, edits: &Edits) -> String {
        let (mut edited, mut offset) = (String::new(), 0);
        for index in edits.iter_indices() {
            let bytes = self.tokens[index].get_range();
            edited.extend([&self.text[offset..bytes.start], " ", &edits.format_token(self.spellings, index), " "]);
            offset = bytes.end;
        }
        edited.push_str(&self.text[offset..]);
        let is_definition = |line: &str| line.starts_with("#define ") || line.starts_with("#undef ");
        edited.split_inclusive('\n').map(|line| if is_definition(line) { "\n" } else { line }).collect()
    }
}

impl Gcc<'_> {
    /// Runs the compiler's syntax check on the source `text` or, if that needs desugaring, on the desugared form of
    /// `preprocessed`. Returns the first error, if any.
    pub fn check_syntax(&self, text: &[u8], preprocessed: PreprocessedText) -> Result<(), Error> {
        let edits = desugar_tokens(&Tokens::new(preprocessed.spellings), Consumer::Compiler);
        let mode = [&["-fsyntax-only"][..], &LEGACY_C_FLAGS].concat();
        let output = if edits.is_empty() {
            self.run_compiler(&mode, text)?
        } else {
            // No macro may be defined, since all are already expanded.
            let (options, input) = (self.resolve_options()?, preprocessed.apply_edits(&edits));
            let output = list_family_flags(&options, text).and_then(|flags| {
                let add_arguments =
                    |command: &mut std::process::Command| _ = command.args(mode).args(flags).arg("-undef");
                run_with_input(&options.command, add_arguments, input.as_bytes())
            });
            output.map_err(|message| self.source.make_error(message))?
        };
        let is_ignored = |message: &str| {
            is_undeclared_cbmc_name(message) || (edits.changes_sizes && is_static_assertion_failure(message))
        };
        let messages = String::from_utf8_lossy(&output.stderr);
        let mut errors = messages.lines().filter_map(split_error).peekable();
        let has_only_ignored_errors = errors.peek().is_some() && errors.all(|(_, message)| is_ignored(message));
        if output.status.success() || has_only_ignored_errors {
            return Ok(());
        }
        Err(self.parse_first_error(&output, is_ignored))
    }
}

/// Whether `message` is about one of CBMC's built-in variables, which need no declaration.
fn is_undeclared_cbmc_name(message: &str) -> bool {
    (message.starts_with("'__CPROVER_") && message.contains("' undeclared"))
        || message.starts_with("use of undeclared identifier '__CPROVER_")
}

fn is_static_assertion_failure(message: &str) -> bool {
    message.starts_with("static assertion failed") || message.starts_with("static_assert failed")
}
