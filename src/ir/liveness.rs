//! Live-variable analysis.

use std::cell::{OnceCell, RefCell};

use rustc_hash::{FxHashMap, FxHashSet};

use super::{Graph, Node, Op, Predecessors, Program, VarId};

/// Computes and caches each variable's live range on its first query, in time proportional to the size of that range.
pub struct Liveness<'a> {
    program: &'a Program,
    graph: &'a Graph,
    predecessors: Predecessors,
    uses: OnceCell<FxHashMap<VarId, Vec<Node>>>,
    live: RefCell<FxHashMap<VarId, FxHashSet<Node>>>,
}

impl<'a> Liveness<'a> {
    pub fn new(program: &'a Program, graph: &'a Graph) -> Self {
        Self {
            program,
            graph,
            predecessors: graph.compute_predecessors(),
            uses: OnceCell::new(),
            live: RefCell::default(),
        }
    }

    pub fn get_predecessors(&self, node: Node) -> &[Node] {
        &self.predecessors[node]
    }

    pub fn is_live(&self, variable: VarId, node: Node) -> bool {
        self.with_live_range(variable, |nodes| nodes.contains(&node))
    }

    /// Calls `visit` for each node at which `variable` is live, in an unspecified order.
    pub fn visit_live_nodes(&self, variable: VarId, visit: impl FnMut(Node)) {
        self.with_live_range(variable, |nodes| nodes.iter().copied().for_each(visit));
    }

    fn with_live_range<T>(&self, variable: VarId, read: impl FnOnce(&FxHashSet<Node>) -> T) -> T {
        let uses = self.uses.get_or_init(|| self.find_uses()).get(&variable).map_or(&[][..], Vec::as_slice);
        read(self.live.borrow_mut().entry(variable).or_insert_with(|| self.compute_live_range(variable, uses)))
    }

    fn find_uses(&self) -> FxHashMap<VarId, Vec<Node>> {
        let mut uses: FxHashMap<VarId, Vec<Node>> = FxHashMap::default();
        for (node, edges) in self.graph.edges.iter() {
            for variable in edges.iter().take(1).flat_map(|edge| self.program.collect_read_variables(&edge.op)) {
                uses.entry(variable).or_default().push(node);
            }
        }
        self.graph.outputs.iter().for_each(|output| uses.entry(*output).or_default().push(self.graph.exit));
        uses
    }

    fn compute_live_range(&self, variable: VarId, uses: &[Node]) -> FxHashSet<Node> {
        // A call may write hundreds of variables. It also reads them, so its node is already in `live` and the linear
        // search of its writes is skipped.
        let (mut live, mut pending) = (FxHashSet::from_iter(uses.iter().copied()), uses.to_vec());
        while let Some(node) = pending.pop() {
            for &source in &self.predecessors[node] {
                if !live.contains(&source)
                    && !self.graph.edges[source][0].op.get_written_variables().contains(&variable)
                {
                    live.insert(source);
                    pending.push(source);
                }
            }
        }
        live
    }
}

impl Program {
    /// Returns the variables that `op` reads, including those that store the lengths of the arrays that it accesses.
    pub fn collect_read_variables(&self, op: &Op) -> Vec<VarId> {
        let mut reads = op.collect_read_variables();
        if let Op::Load { array, .. } | Op::Store { array, .. } = op {
            self.get_variable(*array).length.iter().for_each(|length| length.visit_variables(&mut |v| reads.push(v)));
        }
        reads
    }
}
