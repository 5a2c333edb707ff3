//! Maps locations in the text that CBMC reads to the user's files.

use std::path::Path;

use crate::c::SourceLocation;
use crate::rewrite::Rewritten;

/// The name of the main file in CBMC's input.
pub const MAIN_FILE_NAME: &str = "unloop-output.c";

#[derive(Clone, Copy)]
pub struct Locations<'a> {
    pub path: &'a Path,
    /// The input line of each line of the main file, if that has been rewritten.
    pub line_map: Option<&'a [u32]>,
    /// The sorted numbers of the lines of the main file on which the rewrite calls an input function of its own.
    pub added_input_lines: &'a [u32],
}

/// Returns the numbers of the lines that only assign the result of a call, and that `original` does not contain.
pub fn find_added_input_lines(original: &[u8], rewritten: &Rewritten) -> Vec<u32> {
    let [original, text] = [original, &rewritten.text].map(String::from_utf8_lossy);
    let original_lines: Vec<_> = original.lines().collect();
    let is_added = |line: &str, original_number: u32| {
        let original_line = original_lines.get((original_number as usize).wrapping_sub(1));
        line.ends_with("();") && line.contains(" = ") && !original_line.is_some_and(|text| text.contains(line))
    };
    let lines = (1..).zip(text.lines().zip(&rewritten.line_map));
    lines
        .filter(|(_, (line, original_number))| is_added(line.trim(), **original_number))
        .map(|(number, _)| number)
        .collect()
}

impl<'a> Locations<'a> {
    /// The locations of the program at `path` before any rewrite.
    pub fn from_path(path: &'a Path) -> Self {
        Self { path, line_map: None, added_input_lines: &[] }
    }

    pub fn is_added_input(&self, file: &str, line: &str) -> bool {
        file == MAIN_FILE_NAME && line.parse().is_ok_and(|line| self.added_input_lines.binary_search(&line).is_ok())
    }

    /// `FILE:LINE`, or `None` for CBMC's library and for generated functions.
    pub fn format_location(&self, file: &str, line: &str) -> Option<String> {
        let line: u32 = line.parse().ok()?;
        if file != MAIN_FILE_NAME {
            return (!file.starts_with('<')).then(|| format!("{}:{line}", file.strip_prefix("./").unwrap_or(file)));
        }
        let line = self.line_map.map_or(Some(&line), |map| map.get(line.checked_sub(1)? as usize))?;
        Some(format!("{}:{line}", self.path.display()))
    }

    pub fn format_source_location(&self, location: &SourceLocation) -> String {
        let file = if location.in_main_file { MAIN_FILE_NAME } else { &location.file };
        self.format_location(file, &location.line.to_string()).unwrap_or_else(|| self.path.display().to_string())
    }

    /// A compiler's `message`, with the user's location at its start.
    pub fn relocate_message(&self, message: &str) -> String {
        let mut parts = message.splitn(3, ':');
        let (Some(file), Some(line), Some(rest)) = (parts.next(), parts.next(), parts.next()) else {
            return message.to_owned();
        };
        let rest = rest.trim_start_matches(|letter: char| letter.is_ascii_digit() || letter == ':');
        self.format_location(file, line).map_or_else(|| message.to_owned(), |location| format!("{location}:{rest}"))
    }
}
