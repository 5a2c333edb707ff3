//! Finds the loops that a bounded model checker unwinds completely, because constant propagation decides when they end.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::ir::contract::ScopedProgram;
use crate::ir::{
    Context, Edge, Expr, FunctionId, Graph, LoopForest, MemoryOp, MemoryProgram, Node, Op, Pointer, VarId,
};

pub const MAX_ITERATION_COUNT: u64 = 1025;
const MAX_INLINED_NODES: usize = 10_000;
/// After this many operations, each further loop counts as not constant.
const MAX_OPERATION_COUNT: usize = 100_000;

type Constants = BTreeMap<VarId, i128>;

struct Propagation<'a> {
    memory: &'a MemoryProgram,
    graph: Graph,
    order: LoopForest,
    /// The constants on the edges into the nodes that have not been executed yet.
    pending: BTreeMap<Node, Constants>,
    /// For each head that was reached, the largest number of completed iterations; `None` if it is not constant.
    iteration_counts: BTreeMap<Node, Option<u64>>,
    /// The target of each branch edge that propagated constants have excluded.
    excluded_targets: Vec<Node>,
    operation_count: usize,
}

/// Returns an entry for the index of each loop that `root` reaches: a bound on how often its body is entered, if constant
/// propagation gives one. It is a heuristic, and no verdict may depend on it.
pub fn find_constant_bounds(
    scoped: &ScopedProgram,
    context: &Context,
    root: FunctionId,
) -> BTreeMap<usize, Option<u64>> {
    let mut graph = context.build_graph(root, MAX_INLINED_NODES);
    // CBMC continues after an invalid access, so an index check ends no loop.
    for node in graph.edges.keys() {
        if let [Edge { op: Op::Fail(failure), target, .. }] = graph.edges[node][..]
            && failure.is_undefined_behaviour()
        {
            graph.edges[target].iter_mut().filter(|edge| edge.op == Op::Stop).for_each(|edge| edge.op = Op::Skip);
        }
    }
    let statics = context.calls.get_effects(root).reads.iter().filter(|_| context.program.entry == Some(root));
    let get_initial_value =
        |id: &VarId| Some((*id, context.program.get_variable(*id).get_initial_values()?.first().copied().unwrap_or(0)));
    let mut propagation = Propagation {
        memory: &scoped.memory,
        order: LoopForest::new(&graph),
        pending: BTreeMap::from([(graph.entry, statics.filter_map(get_initial_value).collect())]),
        graph,
        iteration_counts: BTreeMap::new(),
        excluded_targets: Vec::new(),
        operation_count: 0,
    };
    propagation.execute_range(0..propagation.order.nodes.len());
    let mut bounds = BTreeMap::new();
    for (index, scope) in scoped.loops.iter().enumerate() {
        let frames = propagation.graph.frames.iter().filter(|frame| frame.function == scope.function);
        let counts = frames.filter_map(|frame| propagation.iteration_counts.get(&scope.node.add_base(frame.base)));
        let count = counts.copied().reduce(|left, right| Some(left?.max(right?)));
        bounds.extend(count.map(|count| (index, count.map(|count| count + 1))));
    }
    bounds
}

impl Propagation<'_> {
    fn execute_range(&mut self, positions: Range<usize>) {
        let mut position = positions.start;
        while position < positions.end {
            match self.order.get_loop_at(position) {
                Some(component) => {
                    self.unwind_loop(position..component.end);
                    position = component.end;
                }
                None => {
                    self.execute_node(self.order.nodes[position]);
                    position += 1;
                }
            }
        }
    }

    fn execute_iteration(&mut self, positions: &Range<usize>) {
        self.execute_node(self.order.nodes[positions.start]);
        self.execute_range(positions.start + 1..positions.end);
    }

    fn unwind_loop(&mut self, positions: Range<usize>) {
        let head = self.order.nodes[positions.start];
        let is_entered = self.pending.contains_key(&head);
        let mut count = 0;
        while self.iteration_counts.get(&head) != Some(&None) {
            let first_exclusion = self.excluded_targets.len();
            self.execute_iteration(&positions);
            if !self.pending.contains_key(&head) {
                let maximum = self.iteration_counts.get(&head).copied().flatten().unwrap_or(0).max(count);
                self.iteration_counts.extend(is_entered.then_some((head, Some(maximum))));
                return;
            }
            count += 1;
            let mut excluded = self.excluded_targets.drain(first_exclusion..);
            let has_decided_exit = excluded.any(|target| !self.order.is_in_range(target, &positions));
            if !has_decided_exit || count >= MAX_ITERATION_COUNT || self.operation_count > MAX_OPERATION_COUNT {
                self.iteration_counts.insert(head, None);
            }
        }
        if let Some(constants) = self.pending.get_mut(&head) {
            let edges = self.order.nodes[positions.clone()].iter().flat_map(|node| &self.graph.edges[*node]);
            edges.flat_map(|edge| edge.op.get_written_variables()).for_each(|variable| _ = constants.remove(variable));
        }
        self.execute_iteration(&positions);
        self.pending.remove(&head);
    }

    fn execute_node(&mut self, node: Node) {
        let Some(constants) = self.pending.remove(&node) else { return };
        self.operation_count += 1;
        let edges: Vec<_> = self.graph.get_continuing_edges(node).collect();
        for (edge, mut constants) in edges.iter().zip(itertools::repeat_n(constants, edges.len())) {
            if let Op::Branch(condition, expected) = &edge.op
                && evaluate_expression(condition, &constants).is_some_and(|value| (value != 0) != *expected)
            {
                self.excluded_targets.extend(condition.evaluate_constant().is_none().then_some(edge.target));
                continue;
            }
            let value = self.compute_result(node, &edge.op, &constants);
            for variable in edge.op.get_written_variables() {
                constants.remove(variable);
                constants.extend(value.map(|value| (*variable, value)));
            }
            if let Some(previous) = self.pending.get_mut(&edge.target) {
                previous.retain(|variable, value| constants.get(variable) == Some(value));
            } else {
                self.pending.insert(edge.target, constants);
            }
        }
    }

    /// Returns the value that `op`, which is at `node`, assigns.
    fn compute_result(&self, node: Node, op: &Op, constants: &Constants) -> Option<i128> {
        let evaluate_pointer = |expr| evaluate_expression(expr, constants).map(Pointer::from_value);
        if let Op::Assign(_, value) = op {
            return evaluate_expression(value, constants);
        }
        let Op::Memory(op) = op else { return None };
        match &**op {
            MemoryOp::Allocate { .. } => {
                Some(Pointer { object: self.memory.get_site_object(node), offset: 0 }.to_value())
            }
            MemoryOp::Difference { left, right, .. } => {
                Some(evaluate_pointer(left)?.offset - evaluate_pointer(right)?.offset)
            }
            MemoryOp::TestSameObject { left, right, .. } => {
                Some((evaluate_pointer(left)?.object == evaluate_pointer(right)?.object).into())
            }
            _ => None,
        }
    }
}

fn evaluate_expression(expr: &Expr, constants: &Constants) -> Option<i128> {
    let mut is_constant = true;
    expr.visit_variables(&mut |variable| is_constant &= constants.contains_key(&variable));
    is_constant.then(|| expr.compute_value(true, &|variable| constants[&variable]).ok())?
}
