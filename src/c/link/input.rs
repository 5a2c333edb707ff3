//! One preprocessed and validated input file of the linker.

use std::path::Path;

use crate::c::parse::gcc::Gcc;
use crate::c::parse::lexer::Token;
use crate::c::parse::preprocessed::Line;
use crate::c::parse::reader::PreprocessedSource;
use crate::c::target::Target;
use crate::c::{Error, Settings, Source};

#[derive(Clone)]
pub struct InputFile {
    /// The preprocessor's output.
    text: String,
    tokens: Vec<Token>,
    pub token_lines: Vec<Line>,
    /// The name of each file in `token_lines`, and whether it is a system header.
    pub files: Vec<(String, bool)>,
    /// The index of the token after each `#pragma`, and the text after `pragma`.
    pub pragmas: Vec<(u32, String)>,
    /// Whether `inline` has the semantics of GNU C89.
    pub has_gnu_inline: bool,
    pub target: Target,
}

/// The file and line of a token.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Location<'a> {
    pub file: &'a str,
    pub line: u32,
    pub is_system: bool,
}

impl InputFile {
    pub fn from_source(source: &Source, settings: &Settings) -> Result<Self, Error> {
        let gcc = Gcc { source, settings };
        let preprocessed = PreprocessedSource::new(&gcc)?;
        preprocessed.check_syntax(&gcc)?;
        Ok(Self::from_preprocessed(&preprocessed))
    }

    pub fn from_preprocessed(PreprocessedSource { syntax, lines, macros, .. }: &PreprocessedSource) -> Self {
        Self {
            text: syntax.text.clone(),
            tokens: syntax.tokens.clone(),
            token_lines: lines.token_lines.clone(),
            files: lines.files.iter().map(|file| (file.name.to_string(), file.is_system)).collect(),
            target: syntax.target,
            pragmas: syntax.pragmas.clone(),
            has_gnu_inline: macros.contains_macro(b"__GNUC_GNU_INLINE__"),
        }
    }

    pub fn get_name(&self) -> &str {
        &self.files[0].0
    }

    pub fn iter_user_headers(&self) -> impl Iterator<Item = &Path> {
        self.files[1..].iter().filter(|(_, is_system)| !is_system).map(|(name, _)| name.as_ref())
    }

    /// Returns the `#pragma pack` that determines the layout of a struct that ends before the token at `index`.
    pub fn find_pack_pragma(&self, index: usize) -> Option<&str> {
        let (mut current, mut stack) = (None, Vec::new());
        let pragmas = self.pragmas.iter().take_while(|(next, _)| (*next as usize) < index);
        for operands in pragmas.filter_map(|(_, text)| text.strip_prefix("pack")) {
            let operands: Vec<&str> = operands.split(['(', ')', ',', ' ']).filter(|word| !word.is_empty()).collect();
            match operands.first().copied() {
                Some("push") => stack.push(current),
                Some("pop") => current = stack.pop().flatten(),
                _ => current = None,
            }
            current = operands.into_iter().find(|word| word.parse::<u8>().is_ok()).or(current);
        }
        current
    }

    pub fn list_spellings(&self) -> Vec<&str> {
        self.tokens.iter().map(|token| token.get_spelling(&self.text)).collect()
    }

    /// Whether white space precedes the token at `index` in the preprocessor's output.
    pub fn has_space_before(&self, index: usize) -> bool {
        index == 0 || self.tokens[index - 1].end != self.tokens[index].start
    }

    /// Iterates over the `#define` lines of the compiler's predefined macros, which describe the target.
    pub fn iter_predefined_macros(&self) -> impl Iterator<Item = &str> {
        let lines = self.text.lines().take_while(|line| !(line.starts_with("# ") && line.contains("\"<command")));
        lines.filter(|line| line.starts_with("#define __"))
    }

    pub fn get_location(&self, index: usize) -> Location<'_> {
        let line = self.token_lines.get(index).copied().unwrap_or_default();
        let (file, is_system) = &self.files[line.file as usize];
        Location { file, line: line.number, is_system: *is_system }
    }

    /// Formats the location of the token at `index` as `FILE:LINE`, with the C file if the token is in a header.
    pub fn format_location(&self, index: usize) -> String {
        let Location { file, line, .. } = self.get_location(index);
        format!("{file}:{line}{}", self.format_includer(file))
    }

    pub fn make_error(&self, index: usize, message: String) -> Error {
        let Location { file, line, .. } = self.get_location(index);
        Error { file: file.to_owned(), line: Some(line), column: None, message: message + &self.format_includer(file) }
    }

    fn format_includer(&self, file: &str) -> String {
        let main_file = self.get_name();
        if file == main_file { String::new() } else { format!(" (included from {main_file})") }
    }
}
