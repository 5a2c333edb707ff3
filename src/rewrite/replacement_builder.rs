//! Builds the replacement for a source range from generated lines and copied source text, preserving the source's
//! formatting.

use std::ops::Range;

use super::document::{Edit, MappedText};
use super::proposal::get_byte_range;
use super::skip_reason::SkipReason;
use crate::c::TranslationUnit;
use crate::c::outline::{Statement, StatementKind};

const MAX_LINE_WIDTH: usize = 100;
pub const CONTINUATION_INDENT: &str = "    ";

pub struct ReplacementBuilder<'a> {
    source: &'a [u8],
    range: Range<usize>,
    output: MappedText,
    line_ending: &'static str,
    /// The indentation of the replaced text. `indent_unit` is appended once per `depth`.
    base_indent: &'a [u8],
    indent_unit: &'a [u8],
    depth: usize,
    /// Edits inside the replaced range, sorted by offset; they are applied to any text that is copied.
    inner_edits: &'a [Edit],
}

/// Returns the leading spaces and tabs of the line that contains `offset`.
fn get_indentation(source: &[u8], offset: usize) -> &[u8] {
    let line = &source[source[..offset].iter().rposition(|byte| *byte == b'\n').map_or(0, |end| end + 1)..];
    &line[..line.iter().take_while(|byte| matches!(byte, b' ' | b'\t')).count()]
}

/// Returns the offset of the space at which to break the generated `code` within `max_width` bytes: before the statement
/// of an `if`, or after the outermost operator of lowest precedence.
fn find_line_break(code: &str, max_width: usize) -> Option<usize> {
    let (mut depth, mut breaks) = (0, Vec::new());
    for (offset, character) in code.char_indices().take_while(|(offset, _)| *offset <= max_width) {
        depth += i32::from(character == '(') - i32::from(character == ')');
        let prefix = &code[..offset];
        let ends_condition = depth == 0 && prefix.starts_with("if (") && prefix.ends_with(')');
        let rank = ["<=", "&&", "||", ":", "?"].iter().position(|operator| prefix.ends_with(operator));
        if character == ' ' && (ends_condition || rank.is_some()) {
            breaks.push((-depth, rank, offset));
        }
    }
    breaks.into_iter().max().map(|(.., offset)| offset)
}

impl<'a> ReplacementBuilder<'a> {
    pub fn new(source: &'a [u8], range: Range<usize>) -> Self {
        let base_indent = get_indentation(source, range.start);
        let line_starts = range.clone().filter(|offset| source[*offset] == b'\n').take(4);
        let mut extra_indents =
            line_starts.filter_map(|end| get_indentation(source, end + 1).strip_prefix(base_indent));
        let indent_unit = extra_indents.find(|extra| !extra.is_empty()).unwrap_or(b"  ");
        let first_line = source.split_inclusive(|byte| *byte == b'\n').next().unwrap_or_default();
        let line_ending = if first_line.ends_with(b"\r\n") { "\r\n" } else { "\n" };
        Self {
            source,
            range,
            output: MappedText::default(),
            line_ending,
            base_indent,
            indent_unit,
            depth: 0,
            inner_edits: &[],
        }
    }

    pub fn with_inner_edits(self, inner_edits: &'a [Edit]) -> Self {
        Self { inner_edits, ..self }
    }

    /// Writes `comment` and a static assertion for each of `guards`, as the header of a replacement.
    pub fn write_header(&mut self, comment: &str, guards: &[String]) -> &mut Self {
        self.write_text(&format!("/* unloop: {comment} */"));
        guards.iter().fold(self, |builder, guard| builder.write_line(guard))
    }

    /// Returns the current length of the output in bytes.
    pub fn get_offset(&self) -> usize {
        self.output.text.len()
    }

    pub fn write_text(&mut self, text: &str) -> &mut Self {
        self.output.push_segment(text.as_bytes(), self.range.start, false);
        self
    }

    /// Writes `text` on a new, indented line.
    pub fn write_line(&mut self, text: &str) -> &mut Self {
        self.write_text(self.line_ending).write_indent().write_text(text)
    }

    /// Like `write_line`, but continues on further lines if `code` exceeds `MAX_LINE_WIDTH`.
    pub fn write_wrapped_line(&mut self, code: &str) -> &mut Self {
        self.write_line("").write_wrapped_text(code)
    }

    /// Writes `code`, which must start an indented line, on lines of at most `MAX_LINE_WIDTH` bytes where possible.
    pub fn write_wrapped_text(&mut self, mut code: &str) -> &mut Self {
        let first_width = MAX_LINE_WIDTH.saturating_sub(self.base_indent.len() + self.depth * self.indent_unit.len());
        let mut max_width = first_width;
        while code.len() > max_width
            && let Some(offset) = find_line_break(code, max_width)
        {
            self.write_text(&code[..offset]).write_line(CONTINUATION_INDENT);
            (code, max_width) = (&code[offset + 1..], first_width.saturating_sub(CONTINUATION_INDENT.len()));
        }
        self.write_text(code)
    }

    fn write_indent(&mut self) -> &mut Self {
        self.output.push_segment(
            &[self.base_indent, &self.indent_unit.repeat(self.depth)].concat(),
            self.range.start,
            false,
        );
        self
    }

    /// Writes `text` and a line end, without indentation.
    pub fn write_unindented_line(&mut self, text: &str) -> &mut Self {
        self.write_text(&[text, self.line_ending].concat())
    }

    /// Writes `{` and increments `depth`.
    pub fn open_block(&mut self) -> &mut Self {
        self.depth += 1;
        self.write_text("{")
    }

    pub fn close_block(&mut self) -> &mut Self {
        self.depth -= 1;
        self.write_line("}")
    }

    /// Copies `range` of the source, shifting the indentation of later lines by the same amount as that of the first.
    pub fn copy_source(&mut self, range: Range<usize>) -> &mut Self {
        self.copy_reindented(range.clone(), range.start)
    }

    /// Like `copy_source`, but reindents so that the line containing the offset `reference` aligns with the current
    /// `depth`.
    pub fn copy_reindented(&mut self, range: Range<usize>, reference: usize) -> &mut Self {
        let mut copied_end = range.start;
        for edit in self.inner_edits.iter().filter(|edit| range.contains(&edit.range.start)) {
            self.copy_lines(copied_end..edit.range.start, reference).output.append_text(&edit.replacement);
            copied_end = edit.range.end;
        }
        self.copy_lines(copied_end..range.end, reference)
    }

    fn copy_lines(&mut self, range: Range<usize>, reference: usize) -> &mut Self {
        let (old_indent, mut offset) = (get_indentation(self.source, reference), range.start);
        for line in self.source[range.clone()].split_inclusive(|byte| *byte == b'\n') {
            let is_spliced = self.source[..offset].trim_ascii_end().ends_with(b"\\");
            // Do not indent directives: in a preprocessed file, a line marker is recognized only in column 1.
            let keeps_indent = is_spliced || line.starts_with(b"#") || line.starts_with(self.line_ending.as_bytes());
            let needs_reindent = offset > range.start && !keeps_indent;
            let remainder = line
                .strip_prefix(old_indent)
                .filter(|_| needs_reindent)
                .inspect(|_| _ = self.write_indent())
                .unwrap_or(line);
            offset += line.len();
            self.output.push_segment(remainder, offset - remainder.len(), true);
        }
        self
    }

    /// Copies the statements of `body` starting on a new line, without the enclosing braces.
    pub fn copy_body(&mut self, unit: &TranslationUnit, body: &Statement) -> Result<&mut Self, SkipReason> {
        let range = get_byte_range(unit, body.span)?;
        let contents = matches!(body.kind, StatementKind::Block(_)).then(|| self.strip_braces(&range)).flatten();
        let contents = contents.unwrap_or(range);
        Ok(match self.source[contents.clone()] {
            [] | [b';'] => self,
            [b'#', ..] => {
                let lines = self.source[contents.clone()].split_inclusive(|byte| *byte == b'\n');
                let directives: usize = lines.take_while(|line| line.starts_with(b"#")).map(<[u8]>::len).sum();
                self.write_text(self.line_ending).copy_reindented(contents.clone(), contents.start + directives)
            }
            _ => self.write_line("").copy_source(contents),
        })
    }

    /// Returns the subrange of `range` between its braces, with surrounding whitespace trimmed.
    fn strip_braces(&self, range: &Range<usize>) -> Option<Range<usize>> {
        let inner = self.source[range.clone()].strip_prefix(b"{")?.strip_suffix(b"}")?;
        let start = range.end - 1 - inner.trim_ascii_start().len();
        Some(start..start + inner.trim_ascii().len())
    }

    pub fn into_edit(self) -> Edit {
        Edit { range: self.range, replacement: self.output }
    }
}
