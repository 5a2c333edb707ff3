//! `--diff`: a byte-level unified diff. As in `patch`, only a line feed terminates a line.

use std::io;
use std::path::Path;

use anstream::{AutoStream, ColorChoice};
use anstyle::{AnsiColor, Style};
use similar::udiff::UnifiedHunkHeader;
use similar::{Algorithm, ChangeTag, capture_diff_slices, group_diff_ops};

use crate::c::{Source, quote_path};

const CONTEXT_LINES: usize = 3;

/// True if standard output is a terminal and `NO_COLOR` is unset.
pub fn is_color_enabled() -> bool {
    AutoStream::choice(&io::stdout()) != ColorChoice::Never
}

/// Returns the unified diff from `old` to `new`, which is empty if they are equal.
pub fn format_unified_diff(old: &Source, new: &[u8], use_color: bool) -> Vec<u8> {
    let [old_lines, new_lines] =
        [&old.text, new].map(|text| text.split_inclusive(|&byte| byte == b'\n').collect::<Vec<_>>());
    let hunks = group_diff_ops(capture_diff_slices(Algorithm::Patience, &old_lines, &new_lines), CONTEXT_LINES);
    let mut diff = Vec::new();
    let mut append_line = |style: Style, prefix: &str, line: &[u8]| {
        let style = if use_color { style } else { Style::new() };
        diff.extend([format!("{style}{prefix}").as_bytes(), line, format!("{style:#}\n").as_bytes()].concat());
    };
    if !hunks.is_empty() {
        let name = format_header_path(&old.path);
        append_line(Style::new().bold(), "--- ", name.as_bytes());
        append_line(Style::new().bold(), "+++ ", name.as_bytes());
    }
    for hunk in &hunks {
        append_line(AnsiColor::Cyan.on_default(), &UnifiedHunkHeader::new(hunk).to_string(), b"");
        for change in hunk.iter().flat_map(|operation| operation.iter_changes(&old_lines, &new_lines)) {
            let (style, prefix) = match change.tag() {
                ChangeTag::Equal => (Style::new(), " "),
                ChangeTag::Delete => (AnsiColor::Red.on_default(), "-"),
                ChangeTag::Insert => (AnsiColor::Green.on_default(), "+"),
            };
            let line: &[u8] = change.value();
            append_line(style, prefix, line.strip_suffix(b"\n").unwrap_or(line));
            if !line.ends_with(b"\n") {
                append_line(Style::new(), "\\ No newline at end of file", b"");
            }
        }
    }
    diff
}

/// Quotes `path` if it contains a space or needs escaping, since `patch` truncates an unquoted name at a space.
fn format_header_path(path: &Path) -> String {
    let literal = quote_path(path);
    if literal.contains([' ', '\\']) { literal } else { path.display().to_string() }
}
