//! The text of a linked program: preprocessed C whose line markers name the user's files.

use std::fmt::Write;

use super::input::Location;
use crate::c::Source;

/// Starts a linked program. The flag `1` of the line marker makes every later marker name an included file.
const HEADER: &str = "/* \0unloop: linked program */\n# 0 \"<built-in>\" 1\n";

impl Source {
    /// Whether this is the output of the linker, possibly with rewritten loops.
    pub(crate) fn is_linked(&self) -> bool {
        self.text.starts_with(HEADER.as_bytes())
    }
}

pub struct LinkedText<'a> {
    text: String,
    /// The location of the last line of `text`; `None` after a directive.
    location: Option<Location<'a>>,
}

impl<'a> LinkedText<'a> {
    pub fn new<'b>(predefined_macros: impl Iterator<Item = &'b str>) -> Self {
        Self { text: HEADER.to_owned() + &itertools::join(predefined_macros, "\n"), location: None }
    }

    /// Appends `token` and returns its byte offset.
    pub fn push_token(&mut self, token: &str, location: Location<'a>, needs_space: bool) -> u32 {
        match self.location.replace(location) {
            Some(last) if last == location => self.text.extend(needs_space.then_some(' ')),
            Some(last) if Location { line: last.line.wrapping_add(1), ..last } == location => self.text.push('\n'),
            _ => {
                let name = location.file.replace('\\', "\\\\").replace('"', "\\\"").replace(['\n', '\r'], " ");
                _ = writeln!(
                    self.text,
                    "\n# {} \"{name}\"{}",
                    location.line,
                    if location.is_system { " 3" } else { "" }
                );
            }
        }
        self.text.push_str(token);
        (self.text.len() - token.len()) as u32
    }

    pub fn push_pragma(&mut self, pragma: &str) {
        _ = write!(self.text, "\n#pragma {pragma}");
        self.location = None;
    }

    pub fn into_string(self) -> String {
        self.text + "\n"
    }
}

/// The line number of a line marker, and the text after it.
type Marker<'a> = (u32, &'a [u8]);

fn parse_marker(line: &[u8]) -> Option<Marker<'_>> {
    let operands = line.trim_ascii().strip_prefix(b"# ")?;
    let (number, rest) = operands.split_at(operands.iter().position(|byte| *byte == b' ')?);
    Some((str::from_utf8(number).ok()?.parse().ok()?, rest))
}

/// Inserts line markers into `edited`, so that each line has the location of its origin in the linked program
/// `original`. `line_map` maps each line of `edited` to a line of `original`; the result has the updated map.
pub fn update_line_markers(original: &[u8], edited: &[u8], line_map: &[u32]) -> (Vec<u8>, Vec<u32>) {
    let advance = |marker: Option<Marker<'_>>| marker.map(|(number, _)| number.wrapping_add(1));
    let (mut locations, mut next) = (vec![None], None);
    for line in original.split_inclusive(|byte| *byte == b'\n') {
        locations.push(parse_marker(line).or(next));
        next = parse_marker(line).or(advance(next).zip(next.map(|(_, rest)| rest)));
    }
    let (mut text, mut map, mut next) = (Vec::new(), Vec::new(), None);
    for (line, &origin) in edited.split_inclusive(|byte| *byte == b'\n').zip(line_map) {
        let expected = locations[origin as usize];
        if let Some((number, rest)) = expected.filter(|_| parse_marker(line).is_none() && next != expected) {
            text.extend([format!("# {number}").as_bytes(), rest, b"\n"].concat());
            map.push(origin);
        }
        text.extend(line);
        map.push(origin);
        next = parse_marker(line).or(advance(expected).zip(expected.map(|(_, rest)| rest)));
    }
    (text, map)
}
