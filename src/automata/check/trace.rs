//! A counterexample expressed in the control states and transitions of the model.

use crate::analyze::affine::{Automaton, AutomatonGraph};
use crate::analyze::refute::Counterexample;
use crate::ir::{Failure, Interpreter, StopReason};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Configuration {
    pub state: usize,
    /// The variable values, in the order of `Automaton::variables`.
    pub values: Vec<i128>,
}

/// An execution from an initial configuration to a bad configuration.
#[derive(Clone, Debug)]
pub struct Trace {
    pub start: Configuration,
    /// The transition index and the resulting configuration of each step.
    pub steps: Vec<(usize, Configuration)>,
}

impl Trace {
    pub(super) fn from_counterexample(
        automaton: &Automaton,
        executable: &AutomatonGraph,
        counterexample: &Counterexample,
    ) -> Option<Self> {
        let mut interpreter = Interpreter::from_initial_state(&executable.program, &executable.graph);
        let mut inputs = counterexample.inputs.iter().map(|(_, value)| *value);
        let read_configuration = |interpreter: &Interpreter, state| {
            let values = automaton.program.variables.keys().map(|variable| interpreter.get_value(variable));
            Some(Configuration { state, values: values.collect::<Option<_>>()? })
        };
        let state_nodes = AutomatonGraph::get_state_node(0)..AutomatonGraph::get_state_node(automaton.states.len());
        while !state_nodes.contains(&interpreter.node) {
            interpreter.execute_step(&mut |_| inputs.next()).ok()?;
        }
        let mut trace = Self {
            start: read_configuration(&interpreter, AutomatonGraph::get_state(interpreter.node))?,
            steps: Vec::new(),
        };
        loop {
            if let Some(&transition_index) = executable.transitions.get(&interpreter.node) {
                trace.steps.push((
                    transition_index,
                    read_configuration(&interpreter, automaton.transitions[transition_index].to)?,
                ));
            }
            if let Err(stop_reason) = interpreter.execute_step(&mut |_| inputs.next()) {
                return (stop_reason == StopReason::Failed(Failure::ErrorCall)).then_some(trace);
            }
        }
    }
}
