//! Executes an inner cycle as one opaque operation, identified by its complete structure.

use rustc_hash::{FxHashMap, FxHashSet};

use super::signature::{OperationSignature, VariableNumbering};
use super::{ExecutionResult, Executor, State};
use crate::algebra::{Interval, Term};
use crate::ir::{Edge, Node, Opaque, VarId, intern_fingerprint};

const EXIT_SELECTOR_ID: u64 = 101;

impl<'a> Executor<'a> {
    /// Applies the cycle `members` to `state` as an opaque operation. Returns each exit edge with its source node and
    /// the state before the edge.
    pub(super) fn execute_opaque_cycle<K>(
        &self,
        entry: Node,
        members: &[Node],
        mut state: State,
        classify_edge: &dyn Fn(Node, &Edge) -> Option<K>,
        outcome: &mut ExecutionResult<K>,
    ) -> Vec<(Node, &'a Edge, State)> {
        let members: FxHashSet<Node> = members.iter().copied().collect();
        let program = self.context.program;
        let (mut order, mut indices) = (vec![entry], FxHashMap::from_iter([(entry, 0)]));
        // Each edge, with the indices of its source and target in `order`. An exit has no target.
        let mut structure: Vec<(usize, OperationSignature, Option<usize>)> = Vec::new();
        let (mut variables, mut exits) = (VariableNumbering::default(), Vec::new());
        let (mut writes, mut failures) = (Vec::new(), std::collections::BTreeSet::new());
        let mut next_index = 0;
        while let Some(&node) = order.get(next_index) {
            for edge in &self.graph.edges[node] {
                writes.extend(edge.op.get_written_variables());
                failures.extend(edge.op.collect_possible_failures(program.wraps));
                let is_internal = members.contains(&edge.target) && classify_edge(node, edge).is_none();
                let target_index = is_internal.then(|| {
                    *indices.entry(edge.target).or_insert_with(|| {
                        order.push(edge.target);
                        order.len() - 1
                    })
                });
                exits.extend((!is_internal).then_some((node, edge)));
                structure.push((next_index, OperationSignature::new(program, &edge.op, &mut variables), target_index));
            }
            next_index += 1;
        }
        let writes: FxHashSet<VarId> = writes.into_iter().collect();
        let variables = variables.get_variables();
        let (argument_indices, reads): (Vec<usize>, Vec<VarId>) = variables
            .iter()
            .copied()
            .enumerate()
            .filter(|(_, variable)| self.liveness.is_live(*variable, entry))
            .unzip();
        let opaque = Opaque {
            reason: "an inner loop".into(),
            fingerprint: intern_fingerprint((structure, argument_indices, program.wraps)),
            reads,
            writes: variables.iter().copied().filter(|variable| writes.contains(variable)).collect(),
            has_effects: true,
            failures: failures.into_iter().filter(|failure| self.context.property.observes(*failure)).collect(),
            may_stop: true,
            calls_back: false,
        };
        self.apply_opaque_operation(entry, &opaque, &mut state, outcome);
        let exit_selector = state.make_opaque_result(EXIT_SELECTOR_ID, Interval::UNBOUNDED);
        let make_exit_state = |(index, (node, edge))| {
            let mut state = state.clone();
            state.add_assumption(&exit_selector.make_equality(&Term::from_constant(index)));
            (node, edge, state)
        };
        exits.into_iter().enumerate().map(make_exit_state).collect()
    }
}
