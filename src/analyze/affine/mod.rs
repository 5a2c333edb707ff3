//! Generates candidate invariants for counter automata, from model files or from the loops of a C program. Callers must
//! check the candidates.
//!
//! Based on Maisonneuve, "ALICe: a benchmark to improve affine loop invariant computation".

pub mod automaton;
pub mod automaton_graph;
mod extract;
pub mod paths;
mod relation;
mod restructure;
mod transformers;

pub use automaton::{Automaton, ControlState, Transition};
pub use automaton_graph::AutomatonGraph;
pub use extract::extract_automaton;
pub use restructure::{TransformedAutomaton, merge_states, nest_self_loops};
pub use transformers::{Precision, analyze_with_transformers};

use crate::algebra::Formula;

/// One formula per control state, indexed by state.
pub type StateInvariants = Vec<Formula>;
