//! Formats the invariants and the counterexample of a counter automaton.

use itertools::Itertools;

use super::check::{Configuration, ModelCheckResult, Trace};
use crate::analyze::affine::Automaton;
use crate::ir::format_formula;

/// Why an automaton has no property.
pub const NO_BAD_REGION_REASON: &str = "no region is named `bad`, and --bad is not set";

/// Returns one line for each control state.
pub fn format_invariants(automaton: &Automaton, findings: &ModelCheckResult) -> Vec<String> {
    let lines = automaton.states.iter().zip(&findings.invariants).map(|(state, invariant)| {
        format!("invariant at {}: {}", state.name, format_formula(&automaton.program.variables, invariant))
    });
    lines.collect()
}

/// Returns a heading and one line for each step. Consecutive steps of the same transition share a line.
pub fn format_trace(automaton: &Automaton, Trace { start, steps }: &Trace) -> Vec<String> {
    let heading = match steps.len() {
        0 => "An initial configuration is in the bad region:".to_owned(),
        1 => "A counterexample reaches the bad region in 1 step:".to_owned(),
        step_count => format!("A counterexample reaches the bad region in {step_count} steps:"),
    };
    let mut lines = vec![heading, format!("  initially: {}", format_configuration(automaton, start))];
    lines.extend(steps.chunk_by(|left, right| left.0 == right.0).map(|group| {
        let (transition, configuration) = &group[group.len() - 1];
        let name = &automaton.transitions[*transition].name;
        let repeat_suffix = if group.len() > 1 { format!(" ({} times)", group.len()) } else { String::new() };
        format!("  after {name}{repeat_suffix}: {}", format_configuration(automaton, configuration))
    }));
    lines
}

fn format_configuration(automaton: &Automaton, Configuration { state, values }: &Configuration) -> String {
    let assignments = automaton
        .program
        .variables
        .values()
        .zip(values)
        .map(|(variable, value)| format!("{} = {value}", variable.name));
    [format!("state = {}", automaton.states[*state].name)].into_iter().chain(assignments).join(", ")
}
