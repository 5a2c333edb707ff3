//! Forward analysis of an automaton with the fixpoint engine used for C programs.

use crate::algebra::Formula;
use crate::analyze::affine::{Automaton, AutomatonGraph, StateInvariants};
use crate::analyze::fixpoint;
use crate::analyze::fixpoint::{InitialValues, Options, extract_thresholds};

/// Computes a candidate invariant per state. The widening thresholds are the comparisons in `threshold_hints` and in
/// the negated error regions.
pub fn analyze_forward(automaton: &Automaton, options: &Options, threshold_hints: &[Formula]) -> StateInvariants {
    let safe_regions: Vec<_> = automaton.states.iter().map(|state| state.bad.not()).collect();
    let options =
        Options { thresholds: extract_thresholds(threshold_hints.iter().chain(&safe_regions)), ..options.clone() };
    let AutomatonGraph { program, graph, .. } = automaton.to_nondeterministic_graph();
    let fixpoint_result = fixpoint::analyze_graph(&program, &graph, &InitialValues::new(), &options);
    (0..automaton.states.len())
        .map(|state| fixpoint_result.get_invariant(&program, AutomatonGraph::get_state_node(state)))
        .collect()
}
