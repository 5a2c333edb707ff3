//! `--explain`: prints the rewrite steps or the skip reason of each loop below a source excerpt.

use std::io::Write;
use std::ops::Range;

use codespan_reporting::diagnostic::{Diagnostic, Label};
use codespan_reporting::files::{Files, SimpleFile};
use codespan_reporting::term::termcolor::Ansi;
use codespan_reporting::term::{self, Config};

use super::diagnostics::Result;
use super::summary::get_past_participle;
use crate::c::Source;
use crate::rewrite::{LoopReport, Step};

type InputFile = SimpleFile<String, String>;

pub fn print_explanations(source: &Source, loops: &[LoopReport]) -> Result<()> {
    let input = InputFile::new(source.path.display().to_string(), String::from_utf8_lossy(&source.text).into_owned());
    let mut colored_output = Ansi::new(Vec::new());
    for report in loops {
        term::emit_to_write_style(&mut colored_output, &Config::default(), &input, &build_diagnostic(report, &input))?;
    }
    // anstream strips ANSI escapes unless standard error is a terminal and `NO_COLOR` is unset.
    Ok(anstream::stderr().write_all(colored_output.get_ref())?)
}

fn build_diagnostic(report: &LoopReport, input: &InputFile) -> Diagnostic<()> {
    let mut diagnostic = if report.steps.is_empty() {
        Diagnostic::warning().with_message(format!("loop in `{}` not rewritten", report.function))
    } else {
        Diagnostic::note().with_message(format!("loop in `{}` rewritten", report.function))
    };
    match find_first_line_range(report, input) {
        Some(range) => diagnostic.labels.push(Label::primary((), range)),
        None => diagnostic.notes.push(format!("at {}:{}", report.file, report.line)),
    }
    diagnostic.notes.extend(report.steps.iter().map(format_step));
    let prefix = if report.steps.is_empty() { "reason" } else { "a loop remains" };
    diagnostic.with_notes_iter(report.left_because.iter().map(|reason| format!("{prefix}: {reason}")))
}

fn format_step(step: &Step) -> String {
    let mut lines = vec![format!("{}: {}", get_past_participle(step.pass), step.summary)];
    lines.extend(
        step.trusted.iter().map(|condition| format!("  validated by unloop, trusted by the verifier: {condition}")),
    );
    lines.extend(step.rechecked.iter().map(|condition| format!("  checked again by the verifier: {condition}")));
    lines.join("\n")
}

/// Returns the byte range of the loop's first line in `input`. Uses `report.line`, because lossy decoding of non-UTF-8
/// input shifts byte offsets.
fn find_first_line_range(report: &LoopReport, input: &InputFile) -> Option<Range<usize>> {
    if report.range.is_none() && report.file != *input.name() {
        return None;
    }
    let range = input.line_range((), (report.line as usize).checked_sub(1)?).ok()?;
    let line = &input.source()[range.clone()];
    let start = range.end - line.trim_start().len();
    Some(start..start + line.trim().len())
}
