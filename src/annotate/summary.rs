//! The summary: why a loop has no contract, which checks remain open, and the totals.

use itertools::Itertools;

use super::dialect::{Context, Note};
use crate::analyze::contracts::InferredContracts;
use crate::c::link::{EditableProgram, restore_names};
use crate::ir::contract::{LoopOutcome, Scope};

/// Further unproved checks are only counted.
const MAX_LISTED_CHECKS: usize = 5;

pub fn format_summary(
    context: &Context,
    inferred: &InferredContracts,
    contracted_loops: &[usize],
    mut notes: Vec<Note>,
) -> Vec<String> {
    let mut states = Vec::new();
    for (index, (scope, outcome)) in context.scoped.loops.iter().zip(&inferred.outcomes).enumerate() {
        let (rank, state, text) = match outcome {
            _ if is_single_pass(context.program, scope) => continue,
            _ if contracted_loops.contains(&index) => (0, "with a contract", None),
            LoopOutcome::Bounded(count) => {
                (1, "bounded", Some(format!("no contract is needed: an unwinding bound of {} suffices", count + 1)))
            }
            LoopOutcome::Unreachable => (2, "unreachable", Some("no contract is needed: it is unreachable".into())),
            LoopOutcome::Unsupported(reason) => (3, "without one", Some(format!("no contract, since {reason}"))),
            LoopOutcome::Contract(_) => (3, "without one", None),
        };
        states.push((rank, state));
        notes.extend(text.map(|text| Note { span: scope.span, text }));
    }
    let get_line = |span| Some(context.program.unit.get_location(span)).map(|location| (location.file, location.line));
    let checks = inferred.unproved_checks.iter().map(|(span, _)| *span).unique_by(|span| get_line(*span)).collect_vec();
    for &span in checks.iter().take(MAX_LISTED_CHECKS) {
        notes.push(Note { span, text: "unloop did not prove a check here; the verifier may still prove it".into() });
    }
    let unit = &context.program.unit;
    let harnesses = unit.find_harnesses().into_iter().filter(|_| !unit.program.is_whole(context.options.property));
    for function in harnesses.map(|id| &unit.program.functions[id]) {
        let text = format!("nothing calls `{0}`, so no command checks it; pass `--function {0}`", function.name);
        notes.push(Note { span: function.span, text });
    }
    let mut lines = format_notes(context.program, notes);
    if checks.len() > MAX_LISTED_CHECKS {
        lines.push(format!("unloop did not prove the checks on {} further lines", checks.len() - MAX_LISTED_CHECKS));
    }
    let counts = states.iter().sorted().dedup_with_count().map(|(count, (_, state))| format!("{count} {state}"));
    if context.options.adds_function_contracts {
        let count = context.functions.contracts.len();
        lines.push(format!("{count} function{} with a contract", if count == 1 { "" } else { "s" }));
    }
    lines.push(match states.len() {
        0 => "no loops".into(),
        1 => format!("1 loop: {}", counts.format(", ")),
        count => format!("{count} loops: {}", counts.format(", ")),
    });
    lines
}

/// Formats `notes` in source order, each with its location.
pub fn format_notes(program: &EditableProgram, notes: Vec<Note>) -> Vec<String> {
    let format_note = |Note { span, text }| {
        let location = program.unit.get_location(span);
        let path = program.find_file(span.first).map(|file| program.files[file].get_file_name());
        format!("{}:{}: {}", path.as_deref().unwrap_or(&location.file), location.line, restore_names(&text))
    };
    notes.into_iter().sorted_by_key(|note| note.span.first).map(format_note).unique().collect()
}

/// Whether the loop is `do { } while (0)`.
pub fn is_single_pass(program: &EditableProgram, scope: &Scope) -> bool {
    let last_tokens = (scope.span.last.saturating_sub(4)..scope.span.last).map(|token| program.get_spelling(token));
    program.get_spelling(scope.span.first) == "do" && last_tokens.eq(["while", "(", "0", ")"])
}
