//! Removes the operations of a scalar graph that selected nodes do not depend on, through data or control.
//!
//! The slice has more executions than the graph, since a removed loop or assignment no longer ends any.

use std::collections::BTreeMap;

use cranelift_entity::SecondaryMap;
use itertools::Itertools;
use rustc_hash::FxHashSet;

use super::builder::{has_uninterpreted_operation, make_havoc};
use crate::analyze::templates::make_agreement;
use crate::ir::{Edge, Edges, Expr, Graph, LoopForest, Node, Op, Predecessors, Program, Span, VarId, find_reachable};
use crate::kernel::{Certificate, Position, Simulation};

pub struct Slice {
    pub edges: Edges,
    pub entry: Node,
    /// The node without edges at which all executions end.
    pub exit: Node,
    pub map: SliceMap,
}

/// How a slice relates to its graph.
pub struct SliceMap {
    /// The copy of each node that is kept.
    pub new_nodes: BTreeMap<Node, Node>,
    /// For each reachable node, the node of the slice that executes next.
    next_nodes: BTreeMap<Node, Node>,
    /// The kept assignments that assign any value in the slice, with their targets.
    pub havocked_nodes: BTreeMap<Node, VarId>,
    needed_values: FxHashSet<(VarId, Node)>,
}

impl SliceMap {
    /// Whether the slice computes the value that `variable` has before `node` of the graph.
    pub fn is_needed(&self, variable: VarId, node: Node) -> bool {
        self.needed_values.contains(&(variable, node))
    }

    /// `certificates` are about the slice, which is `graph` over the variables of `program`.
    pub fn into_simulation(self, program: Program, graph: Graph, certificates: Vec<Certificate>) -> Simulation {
        let make_position =
            |(old, node)| (old, Position { node, is_stuttering: !self.new_nodes.contains_key(&old), relation: vec![] });
        let mut positions: BTreeMap<_, _> = self.next_nodes.into_iter().map(make_position).collect();
        for (variable, nodes) in self.needed_values.into_iter().into_group_map().into_iter().sorted() {
            let conjunct = make_agreement(&program, variable);
            nodes
                .into_iter()
                .for_each(|node| _ = positions.entry(node).and_modify(|position| position.relation.push(conjunct)));
        }
        Simulation { program, graph, certificates, positions, ..Simulation::default() }
    }
}

struct Slicer<'a> {
    graph: &'a Graph,
    havocked_nodes: BTreeMap<Node, VarId>,
    order: LoopForest,
    predecessors: Predecessors,
    is_kept: SecondaryMap<Node, bool>,
    /// The kept nodes whose reads have not been followed yet.
    pending: Vec<Node>,
    /// Each variable, with the nodes before which it is needed.
    needed_values: FxHashSet<(VarId, Node)>,
}

/// Keeps each node of `roots`, and the values that its variables have there. Under `havocs_bit_operations`, an
/// uninterpreted bit operation on which the roots depend only through control gives any value, and needs no operands.
pub fn slice_graph(
    program: &Program,
    graph: &Graph,
    roots: &BTreeMap<Node, Vec<VarId>>,
    havocs_bit_operations: bool,
) -> Slice {
    let (order, predecessors) = (LoopForest::new(graph), graph.compute_predecessors());
    let relevant_nodes = find_reachable(roots.keys().copied(), |node| predecessors[node].clone());
    let (is_kept, pending, needed_values) = (SecondaryMap::new(), Vec::new(), FxHashSet::default());
    let mut slicer =
        Slicer { graph, havocked_nodes: BTreeMap::new(), order, predecessors, is_kept, pending, needed_values };
    for (root, variables) in roots {
        slicer.keep_node(*root);
        variables.iter().for_each(|variable| slicer.keep_value(*variable, *root));
    }
    if havocs_bit_operations {
        let is_failure = |node: &Node| matches!(graph.edges[*node][0].op, Op::Fail(_));
        slicer.keep_guards(roots.keys().copied().filter(is_failure));
        slicer.keep_definitions(|_| false);
    }
    let next_kept = loop {
        slicer.keep_definitions(|value| havocs_bit_operations && has_uninterpreted_operation(program, value));
        let next_kept = slicer.keep_branches(&relevant_nodes);
        if slicer.pending.is_empty() {
            break next_kept;
        }
    };
    let kept_nodes: Vec<_> = slicer.order.nodes.iter().copied().filter(|node| slicer.is_kept[*node]).collect();
    let new_nodes: BTreeMap<_, _> = kept_nodes.iter().copied().zip((0..).map(Node::from_u32)).collect();
    let exit = Node::from_u32(kept_nodes.len() as u32);
    let resolve = |node: Node| next_kept[node].and_then(|next| new_nodes.get(&next).copied()).unwrap_or(exit);
    let copy_edge = |edge: &Edge| Edge { target: resolve(edge.target), ..edge.clone() };
    let mut edges: Edges = kept_nodes.iter().map(|node| graph.edges[*node].iter().map(copy_edge).collect()).collect();
    edges.push(Vec::new());
    slicer.havocked_nodes.iter().for_each(|(node, target)| edges[new_nodes[node]][0].op = make_havoc(*target));
    // A separate entry node, since the invariant at the entry is not that of a loop head.
    let start = Edge { op: Op::Skip, target: resolve(graph.entry), span: Span::default() };
    let entry = edges.push(vec![start]);
    let next_nodes = slicer.order.nodes.iter().map(|node| (*node, resolve(*node))).collect();
    let Slicer { havocked_nodes, needed_values, .. } = slicer;
    Slice { edges, entry, exit, map: SliceMap { new_nodes, next_nodes, havocked_nodes, needed_values } }
}

impl Slicer<'_> {
    fn keep_node(&mut self, node: Node) {
        if !std::mem::replace(&mut self.is_kept[node], true) {
            self.pending.push(node);
        }
    }

    /// Keeps the last branch on each path to one of `roots`.
    fn keep_guards(&mut self, roots: impl Iterator<Item = Node>) {
        let is_branch = |node: &Node| self.graph.edges[*node].len() > 1;
        let iter_sources = |node: Node| self.predecessors[node].iter().copied();
        let guarded_nodes = find_reachable(roots, |node| iter_sources(node).filter(|source| !is_branch(source)));
        let guards = guarded_nodes.into_iter().flat_map(iter_sources).filter(is_branch).collect_vec();
        guards.into_iter().for_each(|guard| self.keep_node(guard));
    }

    /// Keeps each operation that defines a value which a kept node reads. An assignment reads nothing if its value
    /// satisfies `is_havocked`.
    fn keep_definitions(&mut self, is_havocked: impl Fn(&Expr) -> bool) {
        while let Some(reader) = self.pending.pop() {
            if let Op::Assign(target, value) = &self.graph.edges[reader][0].op
                && is_havocked(value)
            {
                self.havocked_nodes.insert(reader, *target);
                continue;
            }
            for variable in self.graph.edges[reader][0].op.collect_read_variables() {
                self.keep_value(variable, reader);
            }
        }
    }

    /// Keeps each operation that may define the value of `variable` before `reader`.
    fn keep_value(&mut self, variable: VarId, reader: Node) {
        let mut nodes = vec![reader];
        while let Some(node) = nodes.pop() {
            if !self.needed_values.insert((variable, node)) {
                continue;
            }
            for source in self.predecessors[node].clone() {
                if self.graph.edges[source][0].op.get_written_variables().contains(&variable) {
                    self.keep_node(source);
                } else {
                    nodes.push(source);
                }
            }
        }
    }

    /// Keeps each branch whose arms lead to different kept nodes. Returns the first kept node on the paths from each
    /// node, where the graph's exit stands for all nodes outside `relevant_nodes`.
    fn keep_branches(&mut self, relevant_nodes: &FxHashSet<Node>) -> SecondaryMap<Node, Option<Node>> {
        let mut next_kept = SecondaryMap::<Node, Option<Node>>::new();
        for node in self.graph.edges.keys() {
            let is_relevant = relevant_nodes.contains(&node);
            next_kept[node] = if is_relevant { self.is_kept[node].then_some(node) } else { Some(self.graph.exit) };
        }
        let mut has_changed = true;
        while std::mem::take(&mut has_changed) {
            for position in (0..self.order.nodes.len()).rev() {
                let node = self.order.nodes[position];
                if self.is_kept[node] || !relevant_nodes.contains(&node) {
                    continue;
                }
                let mut targets = self.graph.iter_successors(node).filter_map(|target| next_kept[target]);
                let mut next = targets.next();
                if targets.any(|other| Some(other) != next) {
                    self.keep_node(node);
                    next = Some(node);
                }
                has_changed |= std::mem::replace(&mut next_kept[node], next) != next;
            }
        }
        next_kept
    }
}
