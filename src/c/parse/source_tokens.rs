//! The tokens and directives of a source file before preprocessing.

use std::ffi::OsStr;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use super::lexer;
use super::lexer::{Directive, Kind, LexerOutput, Token};
use crate::source::Source;

impl Source {
    /// The name in each `#include "NAME"`, whether or not a conditional skips it.
    pub fn list_quoted_includes(&self) -> Vec<PathBuf> {
        let source_tokens = SourceTokens::new(&self.blank_byte_order_mark());
        let name = |directive: &Directive| {
            let [keyword, name] = directive.tokens.first_chunk()?.map(|token| source_tokens.get_spelling(token));
            let name = name.strip_prefix(b"\"")?.strip_suffix(b"\"")?;
            (keyword == b"include").then(|| OsStr::from_bytes(name).into())
        };
        source_tokens.lexed.directives.iter().filter_map(name).collect()
    }
}

/// An unpreprocessed file. Token offsets index `spliced_text`; method parameters and results use physical byte offsets.
#[derive(Debug)]
pub struct SourceTokens {
    /// The text with its line splices removed.
    spliced_text: Vec<u8>,
    /// For each line splice, its offset in `spliced_text` and the cumulative number of bytes removed.
    splices: Vec<(usize, usize)>,
    line_starts: Vec<usize>,
    pub lexed: LexerOutput,
}

impl SourceTokens {
    pub fn new(text: &[u8]) -> Self {
        let mut spliced_text = Vec::with_capacity(text.len());
        let (mut splices, mut line_starts) = (Vec::new(), vec![0]);
        let mut start = 0;
        while let Some(length) = text[start..].iter().position(|byte| matches!(byte, b'\n' | b'\r')) {
            let end = start + length;
            let next = end + if text[end..].starts_with(b"\r\n") { 2 } else { 1 };
            if let Some(line_prefix) = text[start..end].trim_ascii_end().strip_suffix(b"\\") {
                spliced_text.extend_from_slice(line_prefix);
                splices.push((spliced_text.len(), next - spliced_text.len()));
            } else {
                spliced_text.extend_from_slice(&text[start..next]);
            }
            line_starts.push(next);
            start = next;
        }
        spliced_text.extend_from_slice(&text[start..]);
        Self { lexed: lexer::lex_source(&spliced_text), spliced_text, splices, line_starts }
    }

    pub fn get_spelling(&self, token: Token) -> &[u8] {
        token.get_bytes(&self.spliced_text)
    }

    /// Converts the non-empty `range` of `spliced_text` to a physical byte range.
    pub fn to_physical_range(&self, range: Range<usize>) -> Range<usize> {
        let to_physical_offset = |offset: usize| {
            let before = &self.splices[..self.splices.partition_point(|&(splice_offset, _)| splice_offset <= offset)];
            offset + before.last().map_or(0, |&(_, removed)| removed)
        };
        to_physical_offset(range.start)..to_physical_offset(range.end - 1) + 1
    }

    pub fn get_line_number(&self, offset: usize) -> u32 {
        self.line_starts.partition_point(|&start| start <= offset) as u32
    }

    /// The tokens outside directives that start in `range`.
    pub fn get_tokens_in(&self, range: Range<usize>) -> &[Token] {
        let tokens = &self.lexed.tokens;
        let before = |offset| tokens.partition_point(|token| self.to_physical_range(token.get_range()).start < offset);
        tokens.get(before(range.start)..before(range.end)).unwrap_or_default()
    }

    /// Whether `range` overlaps a directive other than `#line` or a line marker.
    pub fn has_directive(&self, range: Range<usize>) -> bool {
        let (directives, bytes) =
            (&self.lexed.directives, |directive: &Directive| self.to_physical_range(directive.bytes.clone()));
        let remaining_directives =
            &directives[directives.partition_point(|directive| bytes(directive).end <= range.start)..];
        remaining_directives
            .iter()
            .take_while(|directive| bytes(directive).start < range.end)
            .any(|directive| !self.is_line_directive(directive))
    }

    /// Iterates over the identifiers and keywords outside directives and in the conditions of `#if*` and `#elif*`
    /// directives.
    pub fn iter_evaluated_words(&self) -> impl Iterator<Item = &[u8]> {
        self.filter_words(self.lexed.tokens.iter()).chain(self.iter_condition_words())
    }

    /// Iterates over the identifiers and keywords in the conditions of `#if*` and `#elif*` directives.
    pub fn iter_condition_words(&self) -> impl Iterator<Item = &[u8]> {
        let conditions = self.lexed.directives.iter().filter_map(|directive| {
            let (&name, condition) = directive.tokens.split_first()?;
            (self.get_spelling(name).starts_with(b"if") || self.get_spelling(name).starts_with(b"elif"))
                .then_some(condition)
        });
        self.filter_words(conditions.flatten())
    }

    fn filter_words<'a>(&'a self, tokens: impl Iterator<Item = &'a Token>) -> impl Iterator<Item = &'a [u8]> {
        tokens.filter(|token| token.kind == Kind::Word).map(|&token| self.get_spelling(token))
    }

    /// Iterates over the physical byte range of each `#line` directive and line marker.
    pub fn iter_line_directive_ranges(&self) -> impl Iterator<Item = Range<usize>> {
        let directives = self.lexed.directives.iter().filter(|directive| self.is_line_directive(directive));
        directives.map(|directive| self.to_physical_range(directive.bytes.clone()))
    }

    pub fn is_line_directive(&self, directive: &Directive) -> bool {
        directive.tokens.first().is_some_and(|&name| name.kind == Kind::Number || self.get_spelling(name) == b"line")
    }
}
