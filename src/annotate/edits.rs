//! Lays out insertions in the indentation and line terminators of their files. No original byte is removed.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use itertools::Itertools;

use super::dialect::{Anchor, Context, Insertion, Note};
use crate::c::Source;
use crate::c::link::{Position, restore_names};
use crate::ir::Span;
use crate::source::BYTE_ORDER_MARK;

const DEFAULT_INDENTATION: &str = "  ";
const CONTINUATION_INDENTATION: &str = "    ";
const MAX_COLUMNS: usize = 100;
const TAB_COLUMNS: usize = 8;
/// The operators after which a long line may be split, in increasing order of precedence.
const SPLIT_OPERATORS: [&[&str]; 5] = [&[","], &["||"], &["&&"], &["==", "!=", "<", "<=", ">", ">="], &["+", "-"]];

/// Returns each changed file with its new text.
pub fn apply_insertions(
    context: &Context,
    insertions: &[Insertion],
    prelude: &[String],
    notes: &mut Vec<Note>,
) -> Vec<(Source, Vec<u8>)> {
    let (program, mut files) = (context.program, Vec::new());
    let groups = group_insertions(context, insertions, notes);
    for (file, groups) in &groups.iter().chunk_by(|(position, _)| position.file) {
        let source = &program.files[file];
        let layout = Layout::new(&source.text);
        let mut edits = Vec::new();
        for (&position, Insertion { anchor, lines }) in groups {
            if program.has_line_dependency(position) {
                let text = "the clauses are on one line, since a new line would change a later `__LINE__`".into();
                notes.push(Note { span: anchor.to_span(), text });
            }
            edits.push(match *anchor {
                Anchor::Before(_) if program.has_line_dependency(position) => (position.offset, lines.join(" ") + " "),
                Anchor::Before(_) => layout.format_before(position.offset, lines),
                _ if program.has_line_dependency(position) => (position.offset, format!(" {}", lines.join(" "))),
                Anchor::After { parent, .. } => {
                    let range = program.find_enclosing_range(Span { first: parent, last: parent });
                    let parent = range.filter(|range| range.0 == file).map_or(position.offset, |range| range.1.start);
                    layout.format_after(position.offset, parent, lines)
                }
            });
        }
        let offset = layout.find_first_code_line();
        edits.extend(layout.format_prelude(offset, prelude, program.has_line_dependency(Position { file, offset })));
        edits.sort_by_key(|(offset, _)| *offset);
        let (mut text, mut copied_length) = (Vec::new(), 0);
        for (offset, inserted) in edits {
            text.extend([&source.text[copied_length..offset], inserted.as_bytes()].concat());
            copied_length = offset;
        }
        text.extend(&source.text[copied_length..]);
        files.push((source.clone(), text));
    }
    files
}

/// Joins the insertions at each anchor. Several C files may have a copy of one function of a header.
fn group_insertions(
    context: &Context,
    insertions: &[Insertion],
    notes: &mut Vec<Note>,
) -> BTreeMap<Position, Insertion> {
    let sorted = insertions.iter().filter(|insertion| !insertion.lines.is_empty());
    let sorted =
        sorted.sorted_by_key(|Insertion { anchor, .. }| (anchor.to_span(), !matches!(anchor, Anchor::Before(_))));
    let mut groups: BTreeMap<Position, Insertion> = BTreeMap::new();
    for (anchor, group) in &sorted.chunk_by(|insertion| insertion.anchor) {
        let lines = group.flat_map(|insertion| &insertion.lines).map(|line| restore_names(line)).collect_vec();
        let span = anchor.to_span();
        match context.locate_anchor(anchor) {
            Err(reason) => notes.push(Note { span, text: format!("a contract is omitted, since {reason}") }),
            Ok(position) if groups.get(&position).is_some_and(|first| first.lines != lines) => {
                let text = "the C files that include this function need different contracts; only the first is written";
                notes.push(Note { span, text: text.into() });
            }
            Ok(position) => _ = groups.entry(position).or_insert(Insertion { anchor, lines }),
        }
    }
    groups
}

/// Each `format` method returns an offset in `text` and the text to insert there.
struct Layout<'a> {
    text: &'a [u8],
    line_end: &'static str,
}

impl<'a> Layout<'a> {
    fn new(text: &'a [u8]) -> Self {
        let line_end = match &text[text.iter().position(is_line_end).unwrap_or(text.len())..] {
            [b'\r', b'\n', ..] => "\r\n",
            [b'\r', ..] => "\r",
            _ => "\n",
        };
        Self { text, line_end }
    }

    fn find_line_start(&self, offset: usize) -> usize {
        let file_start = if self.text.starts_with(BYTE_ORDER_MARK) { BYTE_ORDER_MARK.len() } else { 0 };
        self.text[..offset].iter().rposition(is_line_end).map_or(file_start, |end| end + 1)
    }

    fn get_indentation(&self, offset: usize) -> &'a str {
        get_leading_blanks(&self.text[self.find_line_start(offset)..])
    }

    /// Returns the indentation of a statement that is nested in the one at `offset`.
    fn find_inner_indentation(&self, offset: usize) -> String {
        let outer = self.get_indentation(offset);
        let is_code = |line: &&[u8]| !matches!(line.trim_ascii(), [] | [b'#' | b'*' | b'/', ..] | [.., b':']);
        let preceding_lines = self.text[..self.find_line_start(offset)].rsplit(is_line_end).filter(is_code);
        let mut levels = preceding_lines.map(|line| outer.strip_prefix(get_leading_blanks(line)));
        let level = levels.find_map(|level| level.filter(|level| !level.is_empty()));
        outer.to_owned() + level.unwrap_or(DEFAULT_INDENTATION)
    }

    fn format_before(&self, offset: usize, lines: &[String]) -> (usize, String) {
        let indentation = self.get_indentation(offset);
        let separator = self.line_end.to_owned() + indentation;
        (offset, wrap_lines(lines, indentation).join(&separator) + &separator)
    }

    fn format_after(&self, offset: usize, parent: usize, lines: &[String]) -> (usize, String) {
        // After an existing clause that starts a line, the new ones line up with it.
        let inner = match self.get_indentation(offset) {
            own if self.text[self.find_line_start(offset) + own.len()..].starts_with(b"__CPROVER_") => own.to_owned(),
            _ => self.find_inner_indentation(parent),
        };
        let inserted = wrap_lines(lines, &inner).iter().map(|line| format!("{}{inner}{line}", self.line_end)).join("");
        let rest = self.text[offset..].split(is_line_end).next().unwrap_or_default();
        let next_indentation = match rest.trim_ascii() {
            [.., b'\\'] => return (offset, inserted),
            [] | [b'/', b'/', ..] => return (offset + rest.len(), inserted),
            [b'/', b'*', body @ .., b'*', b'/'] if !body.contains(&b'/') => return (offset + rest.len(), inserted),
            [b'{', ..] => self.get_indentation(parent),
            _ => &inner,
        };
        // The blanks before the rest of the line become part of its indentation.
        match next_indentation.strip_suffix(get_leading_blanks(rest)) {
            None if rest.trim_ascii().starts_with(b"{") => (offset, inserted),
            indentation => (offset, format!("{inserted}{}{}", self.line_end, indentation.unwrap_or(next_indentation))),
        }
    }

    /// Returns the start of the first line after the comments that open the file.
    fn find_first_code_line(&self) -> usize {
        let (mut line_start, mut rest) = (self.find_line_start(0), &self.text[self.find_line_start(0)..]);
        loop {
            let length = match rest {
                [b'/', b'*', body @ ..] => memchr::memmem::find(body, b"*/").map(|length| length + 4),
                [b'/', b'/', ..] => rest.iter().position(is_line_end).filter(|&end| rest[end - 1] != b'\\'),
                [first, ..] if first.is_ascii_whitespace() => Some(1),
                _ => None,
            };
            let Some(length) = length else { return line_start };
            if is_line_end(&rest[0]) {
                line_start = self.text.len() - rest.len() + 1;
            }
            rest = &rest[length..];
        }
    }

    fn format_prelude(&self, offset: usize, lines: &[String], keeps_numbers: bool) -> Option<(usize, String)> {
        let mut text = lines.iter().map(|line| line.clone() + self.line_end).join("");
        if lines.is_empty() || memchr::memmem::find(self.text, text.as_bytes()).is_some() {
            return None;
        }
        if keeps_numbers {
            let line_count = memchr::memmem::find_iter(&self.text[..offset], self.line_end).count();
            text += &format!("#line {}", line_count + 1);
        }
        Some((offset, text + self.line_end))
    }
}

/// Splits those of `lines` that exceed `MAX_COLUMNS` after `indentation`.
fn wrap_lines(lines: &[String], indentation: &str) -> Vec<String> {
    let width = MAX_COLUMNS.saturating_sub(indentation.replace('\t', &" ".repeat(TAB_COLUMNS)).len());
    let mut wrapped = Vec::new();
    for line in lines {
        let mut rest = line.clone();
        while let Some(length) = find_split_length(&rest, width) {
            wrapped.push(rest[..length].to_owned());
            rest = CONTINUATION_INDENTATION.to_owned() + &rest[length + 1..];
        }
        wrapped.push(rest);
    }
    wrapped
}

/// Returns the length of the prefix of `line` that ends with the outermost operator within `width`, or else with the
/// first operator.
fn find_split_length(line: &str, width: usize) -> Option<usize> {
    let lengths = line.match_indices(' ').map(|(length, _)| length);
    let candidates = lengths.filter(|_| line.len() > width).filter_map(|length| {
        let prefix = &line[..length];
        let operator = if prefix.ends_with(',') { "," } else { prefix.rsplit(' ').next()? };
        let precedence = SPLIT_OPERATORS.iter().position(|operators| operators.contains(&operator))?;
        let depth = prefix.matches(['(', '[']).count() as isize - prefix.matches([')', ']']).count() as isize;
        Some((length.saturating_sub(width), depth, precedence, Reverse(length)))
    });
    candidates.min().map(|(.., Reverse(length))| length)
}

fn is_line_end(byte: &u8) -> bool {
    matches!(byte, b'\n' | b'\r')
}

fn get_leading_blanks(line: &[u8]) -> &str {
    let length = line.iter().take_while(|byte| matches!(byte, b' ' | b'\t')).count();
    str::from_utf8(&line[..length]).unwrap_or_default()
}
