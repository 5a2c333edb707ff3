//! Inserts `#line` directives into edited text, so that compiler diagnostics refer to the original line numbers.

use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use super::parse::lexer::{Directive, Kind};
use super::parse::source_tokens::SourceTokens;
use super::{Error, Settings, Source, read_translation_unit};
use crate::source::BYTE_ORDER_MARK;

/// Returns `edited` with `#line` directives, and the updated line map. `line_map` maps each line of `edited` to a line
/// of `original`.
pub fn insert_line_directives(
    original: &Source,
    settings: &Settings,
    edited: &[u8],
    line_map: &[u32],
) -> Result<(Vec<u8>, Vec<u32>), Error> {
    let edited = Source { path: original.path.clone(), text: edited.to_vec() };
    let numbering = LineNumbering::from_source(original);
    let insertion_lines = find_insertion_lines(&edited.blank_byte_order_mark(), line_map);
    // In a preprocessed file, gcc accepts only the line marker form `# N "file"`.
    let keyword = if original.path.extension().is_some_and(|extension| extension == "i") { "#" } else { "#line" };
    let body = edited.text.strip_prefix(BYTE_ORDER_MARK).unwrap_or(&edited.text);
    let mut lines = body.split_inclusive(|&byte| byte == b'\n').peekable();
    let line_end = if lines.peek().is_some_and(|line| line.ends_with(b"\r\n")) { "\r\n" } else { "\n" };

    let (mut text, mut map) = (edited.text[..edited.text.len() - body.len()].to_vec(), Vec::new());
    for (index, (line, &origin)) in lines.zip(line_map).enumerate() {
        if let Some((name, number)) =
            numbering.get_logical_location(origin).filter(|_| insertion_lines.binary_search(&index).is_ok())
        {
            text.extend([format!("{keyword} {number} ").as_bytes(), name, line_end.as_bytes()].concat());
            map.push(origin);
        }
        text.extend(line);
        map.push(origin);
    }

    let unnumbered_unit = read_translation_unit(edited, settings)?;
    if !unnumbered_unit.has_same_tokens_outside(&[], &unnumbered_unit.read_edited_text(text.clone())?, &[]) {
        return Err(original.make_error(
            "`--line-directives` would change the program's tokens; use `line_map` from `--report`".into(),
        ));
    }
    Ok((text, map))
}

/// Formats `path` as a C string literal.
pub fn quote_path(path: &Path) -> String {
    let escaped = path.as_os_str().as_bytes().iter().map(|&byte| match byte {
        b'"' | b'\\' => format!("\\{}", byte as char),
        // Two question marks could start a trigraph.
        b' '..=b'~' if byte != b'?' => (byte as char).to_string(),
        _ => format!("\\{byte:03o}"),
    });
    format!("\"{}\"", escaped.collect::<String>())
}

/// Returns the 0-based indices of the lines of `text` before which a `#line` directive is both required and valid.
fn find_insertion_lines(text: &[u8], line_map: &[u32]) -> Vec<usize> {
    let (source_tokens, lines) = (SourceTokens::new(text), LineStarts::from_text(text));
    let get_line_offset = |line: usize| i64::from(line_map[line]) - line as i64;
    let mut insertion_lines = Vec::new();
    // The compiler's line number minus the line index, or `None` if unknown.
    let mut line_offset = line_map.first().map(|&first| i64::from(first));
    insertion_lines.extend(line_offset.map(|_| 0));
    let (mut parenthesis_depth, mut conditional_depth, mut may_be_skipped) = (0_u32, 0_u32, false);
    let (mut previous, mut previous_end): (&[u8], usize) = (b";", 0);

    for (range, item) in list_items(&source_tokens) {
        let (line, start) = lines.find_line(range.start);
        let opens_arguments = matches!(item, Item::Token(b"(")) && !matches!(previous, b";" | b"{" | b"}");
        if line_offset != Some(get_line_offset(line))
            && parenthesis_depth == 0
            && !opens_arguments
            && text.get(previous_end..start).is_some_and(has_line_break)
        {
            insertion_lines.push(line);
            line_offset = Some(get_line_offset(line));
            may_be_skipped |= conditional_depth > 0;
        }
        previous_end = range.end;
        match item {
            Item::Token(spelling) => {
                previous = spelling;
                parenthesis_depth =
                    (parenthesis_depth + u32::from(spelling == b"(")).saturating_sub((spelling == b")").into());
            }
            Item::Directive(directive) => match classify_directive(&source_tokens, directive) {
                DirectiveKind::If => conditional_depth += 1,
                kind @ (DirectiveKind::Else | DirectiveKind::Endif) => {
                    conditional_depth = conditional_depth.saturating_sub((kind == DirectiveKind::Endif).into());
                    line_offset = line_offset.filter(|_| !may_be_skipped);
                    may_be_skipped &= conditional_depth > 0;
                }
                DirectiveKind::LineControl => line_offset = Some(get_line_offset(line)),
                DirectiveKind::Other => {}
            },
        }
    }
    insertion_lines
}

/// True if `gap`, which consists of whitespace and comments, has a line break that is neither in a comment nor spliced.
fn has_line_break(gap: &[u8]) -> bool {
    SourceTokens::new(&[b"x ", gap, b"x"].concat()).lexed.tokens.get(1).is_some_and(|token| token.starts_line)
}

enum Item<'a> {
    Token(&'a [u8]),
    Directive(&'a Directive),
}

/// Returns the tokens and directives of `source_tokens` in order, with their physical byte ranges.
fn list_items(source_tokens: &SourceTokens) -> Vec<(Range<usize>, Item<'_>)> {
    let tokens = source_tokens
        .lexed
        .tokens
        .iter()
        .map(|&token| (token.get_range(), Item::Token(source_tokens.get_spelling(token))));
    let directives =
        source_tokens.lexed.directives.iter().map(|directive| (directive.bytes.clone(), Item::Directive(directive)));
    let mut items: Vec<_> =
        tokens.chain(directives).map(|(range, item)| (source_tokens.to_physical_range(range), item)).collect();
    items.sort_by_key(|(range, _)| range.start);
    items
}

#[derive(PartialEq)]
enum DirectiveKind {
    If,
    Else,
    Endif,
    LineControl,
    Other,
}

fn classify_directive(source_tokens: &SourceTokens, directive: &Directive) -> DirectiveKind {
    match directive.tokens.first().map(|&name| source_tokens.get_spelling(name)).unwrap_or_default() {
        b"if" | b"ifdef" | b"ifndef" => DirectiveKind::If,
        b"else" | b"elif" | b"elifdef" | b"elifndef" => DirectiveKind::Else,
        b"endif" => DirectiveKind::Endif,
        _ if source_tokens.is_line_directive(directive) => DirectiveKind::LineControl,
        _ => DirectiveKind::Other,
    }
}

/// The byte offset of the start of each line. As in a line map, only a line feed terminates a line.
struct LineStarts(Vec<usize>);

impl LineStarts {
    fn from_text(text: &[u8]) -> Self {
        Self([0].into_iter().chain(memchr::memchr_iter(b'\n', text).map(|end| end + 1)).collect())
    }

    /// Returns the index and start offset of the line that contains `offset`.
    fn find_line(&self, offset: usize) -> (usize, usize) {
        let index = self.0.partition_point(|&start| start <= offset) - 1;
        (index, self.0[index])
    }
}

/// Maps physical lines to the file names and line numbers that the file's own `#line` directives assign.
struct LineNumbering(Vec<NumberingSegment>);

/// Consecutively numbered lines from `first_line`. `name` and `number` are `None` if they depend on a macro or a
/// conditional.
struct NumberingSegment {
    first_line: u32,
    name: Option<Vec<u8>>,
    number: Option<u32>,
}

impl LineNumbering {
    fn from_source(source: &Source) -> Self {
        let text = source.blank_byte_order_mark();
        let (source_tokens, lines) = (SourceTokens::new(&text), LineStarts::from_text(&text));
        let mut name = Some(quote_path(&source.path).into_bytes());
        let mut segments = vec![NumberingSegment { first_line: 0, name: name.clone(), number: Some(0) }];
        let mut conditional_depth = 0_u32;
        for directive in &source_tokens.lexed.directives {
            match classify_directive(&source_tokens, directive) {
                DirectiveKind::If => conditional_depth += 1,
                DirectiveKind::Endif => conditional_depth = conditional_depth.saturating_sub(1),
                DirectiveKind::LineControl => {
                    let operands = &directive.tokens[usize::from(directive.tokens[0].kind == Kind::Word)..];
                    let digits =
                        operands.first().and_then(|&token| str::from_utf8(source_tokens.get_spelling(token)).ok());
                    let number = digits.and_then(|digits| digits.parse().ok()).filter(|_| conditional_depth == 0);
                    name = number.and(match operands.get(1) {
                        Some(&token) => {
                            (token.kind == Kind::Quoted).then(|| source_tokens.get_spelling(token).to_vec())
                        }
                        None => name,
                    });
                    let (index, _) = lines.find_line(source_tokens.to_physical_range(directive.bytes.clone()).end);
                    segments.push(NumberingSegment { first_line: index as u32 + 2, name: name.clone(), number });
                }
                DirectiveKind::Else | DirectiveKind::Other => {}
            }
        }
        Self(segments)
    }

    /// Returns the quoted file name and logical line number of the physical line `line`.
    fn get_logical_location(&self, line: u32) -> Option<(&[u8], u32)> {
        let segment = &self.0[self.0.partition_point(|segment| segment.first_line <= line) - 1];
        Some((segment.name.as_deref()?, segment.number?.checked_add(line - segment.first_line)?))
    }
}
