//! Samples states at loop heads from seeded random executions with small inputs.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;

use crate::algebra::{Formula, Role, Symbol, Syntax, Term};
use crate::analyze::symbolic::Executor;
use crate::ir::{Interpreter, Node, StopReason, VarId};

const MAX_TOTAL_STEPS: usize = 60_000;
const MAX_STEPS_PER_EXECUTION: usize = 1500;
const MAX_STATES_PER_HEAD: usize = 160;
/// The limit per loop head, which prevents one long execution from supplying all samples.
const MAX_STATES_PER_EXECUTION: usize = 6;
const INPUT_LIMITS: [i128; 6] = [2, 6, 20, 60, 200, 600];
/// The maximum number of sampled states on which a candidate is evaluated.
const MAX_TEST_STATES: usize = 24;

pub struct Samples {
    /// The scalar variables that are live at the loop head.
    pub variables: Vec<VarId>,
    /// The distinct sampled valuations of `variables`; `None` is an unknown value.
    pub states: Vec<Vec<Option<i128>>>,
}

impl Samples {
    /// Returns the variables whose value is known in every state, and each state projected onto them.
    pub fn extract_points(&self) -> (Vec<VarId>, Vec<Vec<i128>>) {
        let is_known = |column: &usize| self.states.iter().all(|state| state[*column].is_some());
        let columns: Vec<usize> = (0..self.variables.len()).filter(is_known).collect();
        let point = |state: &Vec<Option<i128>>| columns.iter().filter_map(|column| state[*column]).collect();
        (columns.iter().map(|column| self.variables[*column]).collect(), self.states.iter().map(point).collect())
    }

    /// True if `candidate` contains only `variables` and is not false in any of up to `MAX_TEST_STATES` evenly spaced
    /// states.
    pub fn is_consistent_with(&self, candidate: &Formula) -> bool {
        let column = |symbol: Symbol| {
            let is_variable = symbol.role == Role::Variable;
            self.variables.iter().position(|variable| is_variable && variable.as_u32() == symbol.index)
        };
        let mut test_states = self.states.iter().step_by(self.states.len().div_ceil(MAX_TEST_STATES).max(1));
        candidate.collect_symbols().into_iter().all(|symbol| column(symbol).is_some())
            && !test_states
                .any(|state| candidate.substitute_symbols(|s| state[column(s)?].map(Term::from_constant)).is_false())
    }
}

/// Samples states at each of `heads`. Returns `None` if an execution violates the property.
pub fn collect_samples(executor: &Executor, heads: &BTreeSet<Node>) -> Option<BTreeMap<Node, Samples>> {
    let (program, graph) = (executor.context.program, executor.graph);
    let read_variables: BTreeSet<VarId> =
        graph.edges.values().flatten().flat_map(|edge| edge.op.collect_read_variables()).collect();
    let make_empty_samples = |head: Node| {
        let is_live = |v: &VarId| program.get_variable(*v).length.is_none() && executor.liveness.is_live(*v, head);
        Samples { variables: read_variables.iter().copied().filter(is_live).collect(), states: Vec::new() }
    };
    let mut samples: BTreeMap<Node, Samples> = heads.iter().map(|head| (*head, make_empty_samples(*head))).collect();
    let (initial_interpreter, mut rng, mut step_count) =
        (Interpreter::from_initial_state(program, graph), Rng::with_seed(1), 0);
    while step_count < MAX_TOTAL_STEPS && samples.values().any(|samples| samples.states.len() < MAX_STATES_PER_HEAD) {
        let (max_limit_index, zero_weight) =
            (rng.u8(..INPUT_LIMITS.len() as u8), [0, 0, 1, 4][usize::from(rng.u8(..4))]);
        let mut input_rng = rng.fork();
        let mut input = |_| {
            let limit = INPUT_LIMITS[usize::from(input_rng.u8(max_limit_index / 2..=max_limit_index))];
            Some(if input_rng.u8(..8) < zero_weight { 0 } else { input_rng.i128(1..=limit) })
        };
        let (mut interpreter, mut counts) = (initial_interpreter.clone(), BTreeMap::<Node, (u32, usize)>::new());
        step_count += initial_interpreter.count_values() / 8;
        for _ in 0..MAX_STEPS_PER_EXECUTION {
            step_count += 1;
            if let Some(Samples { variables, states }) = samples.get_mut(&interpreter.node) {
                let (visit_count, sample_count) = counts.entry(interpreter.node).or_default();
                *visit_count += 1;
                // Sample with probability `2 / visit_count`, so that late iterations are also represented.
                if rng.u32(..*visit_count) < 2
                    && *sample_count < MAX_STATES_PER_EXECUTION
                    && states.len() < MAX_STATES_PER_HEAD
                {
                    let state = variables.iter().map(|variable| interpreter.get_value(*variable)).collect();
                    if !states.contains(&state) {
                        states.push(state);
                        *sample_count += 1;
                    }
                }
            }
            match interpreter.execute_step(&mut input) {
                Ok(_) => {}
                Err(StopReason::Failed(failure)) if executor.context.property.observes(failure) => return None,
                Err(StopReason::Unknown) if interpreter.try_skip_opaque() => {}
                Err(_) => break,
            }
        }
    }
    Some(samples)
}
