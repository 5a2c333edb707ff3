//! The loop nesting forest of a graph, as Bourdoncle's weak topological order: each loop is a contiguous range of nodes
//! that starts at its head.
//!
//! It is built from nested strongly connected components. Dominators would miss the irreducible loops that `goto` and
//! `switch` create.

use std::ops::Range;

use cranelift_entity::SecondaryMap;
use rustc_hash::FxHashSet;

use super::{Graph, Node, compute_sccs, is_cyclic};

/// Loops nested deeper than this are not decomposed, since decomposition time is proportional to the depth.
const MAX_NESTING_DEPTH: usize = 16;

/// A strongly connected set of nodes. Edges from outside may target any of them.
#[derive(Clone, Copy, Debug)]
pub struct LoopComponent {
    /// The position one past the loop's last node.
    pub end: usize,
    /// True if the loop is at `MAX_NESTING_DEPTH`, so its inner loops are not decomposed.
    pub exceeds_nesting_limit: bool,
    /// The maximum loop nesting depth of any node in the enclosing outermost loop.
    pub nesting_depth: usize,
}

/// Orders the nodes reachable from the entry. Every edge goes forward, targets the head of an enclosing loop, or stays
/// within a loop with `exceeds_nesting_limit` set.
pub struct LoopForest {
    pub nodes: Vec<Node>,
    positions: SecondaryMap<Node, Option<usize>>,
    /// Indexed by position: the loop whose head is at that position, if any.
    loops: Vec<Option<LoopComponent>>,
    /// For each node in a loop, the head of its outermost loop.
    outermost_heads: SecondaryMap<Node, Option<Node>>,
}

impl LoopForest {
    pub fn new(graph: &Graph) -> Self {
        let mut order = Self {
            nodes: Vec::new(),
            positions: SecondaryMap::with_capacity(graph.edges.len()),
            loops: Vec::new(),
            outermost_heads: SecondaryMap::new(),
        };
        compute_sccs([graph.entry], |node| graph.iter_successors(node))
            .iter()
            .for_each(|scc| order.add_component(graph, scc, 0));
        order
    }

    fn push_node(&mut self, node: Node) {
        self.positions[node] = Some(self.nodes.len());
        self.nodes.push(node);
        self.loops.push(None);
    }

    fn add_component(&mut self, graph: &Graph, component: &[Node], depth: usize) {
        let (start, head) = (self.nodes.len(), component[0]);
        self.push_node(head);
        if !is_cyclic(component, |node| graph.iter_successors(node)) {
            return;
        }
        let exceeds_nesting_limit = depth == MAX_NESTING_DEPTH;
        if exceeds_nesting_limit {
            component[1..].iter().for_each(|node| self.push_node(*node));
        } else {
            let body: FxHashSet<Node> = component[1..].iter().copied().collect();
            let next = |node| graph.iter_successors(node).filter(|next| body.contains(next));
            compute_sccs(next(head), next).iter().for_each(|scc| self.add_component(graph, scc, depth + 1));
        }
        self.loops[start] =
            Some(LoopComponent { end: self.nodes.len(), exceeds_nesting_limit, nesting_depth: depth + 1 });
        if depth == 0 {
            component.iter().for_each(|node| self.outermost_heads[*node] = Some(head));
            let nesting_depth = self.loops[start..]
                .iter()
                .flatten()
                .fold(0, |max_depth, loop_component| loop_component.nesting_depth.max(max_depth));
            self.loops[start..]
                .iter_mut()
                .flatten()
                .for_each(|loop_component| loop_component.nesting_depth = nesting_depth);
        }
    }

    pub fn get_position(&self, node: Node) -> Option<usize> {
        self.positions[node]
    }

    pub fn get_loop_at(&self, position: usize) -> Option<LoopComponent> {
        self.loops[position]
    }

    /// The head of the outermost loop that contains `node`, if any does.
    pub fn get_outermost_head(&self, node: Node) -> Option<Node> {
        self.outermost_heads[node]
    }

    /// The head of the innermost loop that contains `node`, if any does.
    pub fn find_innermost_head(&self, node: Node) -> Option<Node> {
        let (outermost, position) = (self.get_position(self.get_outermost_head(node)?)?, self.get_position(node)?);
        let contains_node = |head: &usize| self.loops[*head].is_some_and(|component| position < component.end);
        (outermost..=position).rfind(contains_node).map(|head| self.nodes[head])
    }

    /// Whether an edge from `source` to `target` closes a loop. Every cycle has such an edge.
    pub fn is_back_edge(&self, source: Node, target: Node) -> bool {
        self.get_position(target).is_some() && self.get_position(target) <= self.get_position(source)
    }

    pub fn is_in_range(&self, node: Node, range: &Range<usize>) -> bool {
        self.get_position(node).is_some_and(|position| range.contains(&position))
    }
}
