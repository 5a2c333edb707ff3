//! Inserts the compile-time guards for the settings that a rewrite depends on.

use std::collections::BTreeSet;
use std::ops::Range;

use super::declarations::edits_contain_text;
use super::document::Edit;
use super::replacement_builder::ReplacementBuilder;
use crate::c::TranslationUnit;
use crate::ir::Span;
use crate::source::BYTE_ORDER_MARK;

fn contains_text(source: &[u8], text: &str) -> bool {
    memchr::memmem::find(source, text.as_bytes()).is_some()
}

/// The static assertions that a rewrite at `location` needs, except those outside `replaced` or in `pending_guards`.
pub fn find_missing_guards(
    unit: &TranslationUnit,
    location: Span,
    replaced: &Range<usize>,
    pending_guards: &BTreeSet<String>,
) -> Vec<String> {
    let retained_text = [&unit.source.text[..replaced.start], &unit.source.text[replaced.end..]];
    let assertions = unit.list_value_guards(location).into_iter().flat_map(|guard| guard.lines);
    assertions
        .filter(|line| !pending_guards.contains(line) && !retained_text.iter().any(|part| contains_text(part, line)))
        .collect()
}

/// Builds an edit that asserts, at the end of the file, the values of macros defined after `edits`. These values can
/// affect a loop through calls.
pub fn build_trailing_guards(unit: &TranslationUnit, edits: &[&Edit]) -> Option<Edit> {
    let mut guards = find_missing_guards(unit, unit.get_end_span(), &(0..0), &BTreeSet::new());
    guards.retain(|guard| !edits_contain_text(edits, guard));
    guards.first()?;
    let end = unit.source.text.len();
    let mut builder = ReplacementBuilder::new(&unit.source.text, end..end);
    builder
        .write_line("")
        .write_header("the loops above were rewritten for these macro values", &guards)
        .write_line("");
    Some(builder.into_edit())
}

/// Pins the target's types and the command line's macros at the start of the file, before it can redefine them.
pub fn build_leading_guards(unit: &TranslationUnit) -> Option<Edit> {
    let text = &unit.source.text;
    let mut guards = unit.list_file_guards();
    guards.retain(|guard| !contains_text(text, &format!("\"{}\"", guard.message)));
    guards.first()?;
    let mut builder = create_leading_builder(text);
    for line in guards.iter().flat_map(|guard| &guard.lines) {
        builder.write_unindented_line(line);
    }
    if unit.has_any_position_macro() {
        builder.write_unindented_line("#line 1");
    }
    Some(builder.into_edit())
}

/// Builds the edit that starts `text`, a rewrite of `unit`, with the comment for `--over-approximate`.
pub fn build_over_approximation_notice(unit: &TranslationUnit, text: &[u8]) -> Edit {
    let notice = "/* unloop --over-approximate: a proof for this program holds for the original, but an alarm may be spurious. */";
    let mut builder = create_leading_builder(text);
    // A new line would change `__LINE__`.
    if unit.has_any_position_macro() {
        builder.write_text(notice)
    } else {
        builder.write_unindented_line(notice)
    };
    builder.into_edit()
}

fn create_leading_builder(text: &[u8]) -> ReplacementBuilder<'_> {
    let start = if text.starts_with(BYTE_ORDER_MARK) { BYTE_ORDER_MARK.len() } else { 0 };
    ReplacementBuilder::new(text, start..start)
}
