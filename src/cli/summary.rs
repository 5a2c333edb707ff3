//! Formats the summary line printed after a rewrite.

use crate::rewrite::{LoopReport, Pass, Tally};

/// For example `3 loops: 2 rewritten (1 split, 2 closed), 1 not rewritten; --explain prints the reasons`.
pub fn format_loop_summary(loops: &[LoopReport], has_explain_flag: bool) -> String {
    let unchanged_count = loops.iter().filter(|report| report.steps.is_empty()).count();
    let mut parts = Vec::new();
    if unchanged_count < loops.len() {
        parts.push(format!("{} rewritten ({})", loops.len() - unchanged_count, format_counts_by_pass(loops)));
    }
    if unchanged_count > 0 {
        parts.push(format!(
            "{unchanged_count} not rewritten{}",
            if has_explain_flag { "" } else { "; --explain prints the reasons" }
        ));
    }
    match loops.len() {
        0 => "no loops".to_owned(),
        1 => format!("1 loop: {}", parts.join(", ")),
        count => format!("{count} loops: {}", parts.join(", ")),
    }
}

/// Formats `tallies`, for example `; checks proved: 0 of 1 before, 1 of 1 after`.
pub fn format_proof_counts(tallies: Option<[Tally; 2]>) -> String {
    let Some([before, after]) = tallies else { return String::new() };
    format!(
        "; checks proved: {} of {} before, {} of {} after",
        before.proved, before.checks, after.proved, after.checks
    )
}

pub fn get_past_participle(pass: Pass) -> &'static str {
    match pass {
        Pass::Split => "split",
        Pass::Close => "closed",
        Pass::Unroll => "unrolled",
        Pass::Abstract => "abstracted",
        Pass::Accelerate => "accelerated",
    }
}

fn format_counts_by_pass(loops: &[LoopReport]) -> String {
    let counts = Pass::ALL.iter().filter_map(|&pass| {
        let count = loops.iter().filter(|report| report.steps.iter().any(|step| step.pass == pass)).count();
        (count > 0).then(|| format!("{count} {}", get_past_participle(pass)))
    });
    counts.collect::<Vec<_>>().join(", ")
}
