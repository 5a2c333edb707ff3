//! Formats the proof of a protocol and the progress of its search. [`super::trace_report`] formats counterexamples.

use super::check::Progress;
use super::cub;
use super::model::{InvariantStatus, Proof, Protocol};

/// Returns the regions of `proof`, a summary, and the status of each invariant that `file` declares.
/// Only the regions of candidate invariants are listed, unless `lists_every_region` is set.
pub fn format_proof(protocol: &Protocol, proof: &Proof, file: &str, lists_every_region: bool) -> Vec<String> {
    let listed_regions = proof.regions.iter().filter(|entry| entry.is_candidate || lists_every_region);
    let mut lines: Vec<_> = listed_regions.map(|entry| cub::format_region(protocol, &entry.region)).collect();
    lines.push(format_summary(protocol, proof, lines.len()));
    lines.extend(protocol.invariants.iter().zip(&proof.invariant_statuses).map(|(region, claim)| {
        let status = match claim {
            InvariantStatus::Proved => "is proved",
            InvariantStatus::Refuted => "is false; the proof does not use it",
            InvariantStatus::Unused => "is not proved; the proof does not use it",
        };
        format!("{file}:{}: this invariant {status}", region.line)
    }));
    lines
}

fn format_summary(protocol: &Protocol, proof: &Proof, listed_count: usize) -> String {
    let region_count = proof.regions.len();
    let regions = if region_count == 1 { "1 region".into() } else { format!("{region_count} regions") };
    match region_count {
        _ if protocol.unsafe_regions.is_empty() => "The protocol has no `unsafe` declaration.".into(),
        _ if proof.is_vacuous => "No state satisfies `init`, so the protocol has no execution.".into(),
        0 => "No state satisfies an `unsafe` declaration.".into(),
        _ if region_count == listed_count => {
            format!("No execution reaches the {regions} above, and all other states are safe.")
        }
        _ => format!(
            "The proof has {regions} that no execution reaches; --invariants lists {} more.",
            region_count - listed_count
        ),
    }
}

/// `progress` is `None` until the search first reports it.
pub fn format_progress(progress: Option<Progress>) -> String {
    let Progress { cube_count, queue_length, state_count, restart_count } =
        progress.unwrap_or(Progress { cube_count: 0, queue_length: 0, state_count: 0, restart_count: 0 });
    format!(
        "regions {cube_count}, queued {queue_length}, concrete states {state_count}, \
         refuted candidate invariants {restart_count}"
    )
}
