//! The dependency graph of the visited cubes: which cubes cover the pre-images of which. When a candidate is refuted,
//! only the nodes that depend on it are recomputed.

use super::cube::{Cube, CubeConstraints};
use super::instance::TraceStep;
use super::preimage::Arguments;
use crate::protocols::model::{InvariantStatus, Proof, UnreachableRegion};

/// Index of the root node, whose pre-images are the cubes of the unsafe states.
pub const ROOT: usize = 0;

#[derive(Clone, Debug)]
pub enum Origin {
    Unsafe,
    Candidate,
    /// A cube of the user invariant with this index.
    UserInvariant(usize),
    /// A pre-image: `transition` with `arguments` leads from this cube into `parent`.
    Preimage {
        parent: usize,
        transition: usize,
        arguments: Arguments,
    },
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Status {
    /// The node's pre-images have not been queued.
    Unexpanded,
    Expanded,
    /// A later cube subsumes the node's cube.
    Subsumed,
    /// The node is a refuted candidate or a pre-image of one.
    Refuted,
}

pub struct Node<'a> {
    pub cube: Cube,
    constraints: CubeConstraints<'a>,
    pub origin: Origin,
    /// The nearest ancestor, or the node itself, whose origin is not `Preimage`.
    pub source: usize,
    status: Status,
    /// Incremented whenever the node's queued pre-images and `dependencies` are invalidated.
    pub epoch: usize,
    dependencies: Vec<usize>,
    /// True if the proof of `ROOT` may depend on this node.
    is_needed: bool,
}

pub struct SearchGraph<'a> {
    pub nodes: Vec<Node<'a>>,
    /// The nodes that may cover new cubes. A node moves toward the front when it subsumes a cube.
    active: Vec<usize>,
    /// Nodes with `is_needed` set and the status `Unexpanded`.
    expansion_stack: Vec<usize>,
}

impl<'a> SearchGraph<'a> {
    pub fn new(unconstrained: CubeConstraints<'a>) -> Self {
        let mut graph = Self { nodes: Vec::new(), active: Vec::new(), expansion_stack: Vec::new() };
        graph.add_node(unconstrained.to_cube(), unconstrained, Origin::Unsafe);
        graph.active.clear();
        graph.mark_needed(ROOT);
        graph
    }

    pub fn iter_active_cubes(&self) -> impl ExactSizeIterator<Item = (usize, &Cube)> {
        self.active.iter().map(|node| (*node, &self.nodes[*node].cube))
    }

    /// Returns an active node whose cube alone subsumes `constraints`.
    pub fn find_subsuming_node(&mut self, constraints: &CubeConstraints) -> Option<usize> {
        let position = self.iter_active_cubes().position(|(_, cube)| constraints.is_subsumed_by(cube))?;
        self.active[position / 2..=position].rotate_right(1);
        Some(self.active[position / 2])
    }

    /// Adds a node for `cube` and returns its index. The node is not expanded until a needed node depends on it.
    pub fn add_node(&mut self, cube: Cube, constraints: CubeConstraints<'a>, origin: Origin) -> usize {
        let index = self.nodes.len();
        let source = if let Origin::Preimage { parent, .. } = origin { self.nodes[parent].source } else { index };
        self.nodes.push(Node {
            cube,
            constraints,
            origin,
            source,
            status: Status::Unexpanded,
            epoch: 0,
            dependencies: Vec::new(),
            is_needed: false,
        });
        self.active.push(index);
        index
    }

    /// Marks the active nodes that `new_node` subsumes as `Subsumed`.
    pub fn mark_subsumed_nodes(&mut self, new_node: usize) {
        let (nodes, cube) = (&self.nodes, &self.nodes[new_node].cube);
        let subsumed: Vec<_> = self
            .active
            .extract_if(.., |old_node| *old_node != new_node && nodes[*old_node].constraints.is_subsumed_by(cube))
            .collect();
        for old_node in &subsumed {
            self.reset_node(*old_node, Status::Subsumed);
            self.nodes[*old_node].dependencies.push(new_node);
        }
        if !subsumed.is_empty() {
            self.recompute_needed();
        }
    }

    pub fn add_dependency(&mut self, node: usize, dependency: usize) {
        if node != dependency && !self.nodes[node].dependencies.contains(&dependency) {
            self.nodes[node].dependencies.push(dependency);
            if self.nodes[node].is_needed {
                self.mark_needed(dependency);
            }
        }
    }

    fn mark_needed(&mut self, node: usize) {
        let mut pending = vec![node];
        while let Some(node) = pending.pop() {
            if !std::mem::replace(&mut self.nodes[node].is_needed, true) {
                pending.extend(&self.nodes[node].dependencies);
                self.expansion_stack.extend((self.nodes[node].status == Status::Unexpanded).then_some(node));
            }
        }
    }

    fn recompute_needed(&mut self) {
        self.nodes.iter_mut().for_each(|node| node.is_needed = false);
        self.expansion_stack.clear();
        self.mark_needed(ROOT);
    }

    pub fn pop_unexpanded_node(&mut self) -> Option<usize> {
        self.expansion_stack.pop().inspect(|node| self.nodes[*node].status = Status::Expanded)
    }

    /// True if a pre-image queued for `node` at `epoch` must still be processed. If `node` is currently not needed, it
    /// is reset and will be expanded again once it is needed.
    pub fn check_preimage_needed(&mut self, node: usize, epoch: usize) -> bool {
        if self.nodes[node].epoch == epoch && !self.nodes[node].is_needed {
            self.reset_node(node, Status::Unexpanded);
        }
        self.nodes[node].epoch == epoch
    }

    fn reset_node(&mut self, index: usize, status: Status) {
        let node = &mut self.nodes[index];
        self.active.extend((node.status == Status::Subsumed && status == Status::Unexpanded).then_some(index));
        (node.status, node.epoch) = (status, node.epoch + 1);
        node.dependencies.clear();
    }

    /// Removes `candidate` and its pre-images, and resets the nodes that depend on them to `Unexpanded`.
    pub fn refute_candidate(&mut self, candidate: usize) {
        (0..self.nodes.len())
            .filter(|node| self.nodes[*node].source == candidate)
            .collect::<Vec<_>>()
            .into_iter()
            .for_each(|node| self.reset_node(node, Status::Refuted));
        self.active.retain(|node| self.nodes[*node].source != candidate);
        for node in 0..self.nodes.len() {
            if self.nodes[node].dependencies.iter().any(|dependency| self.nodes[*dependency].source == candidate) {
                self.reset_node(node, Status::Unexpanded);
            }
        }
        self.recompute_needed();
    }

    /// Returns the candidate and user invariant nodes that are not refuted.
    pub fn get_candidates(&self) -> Vec<usize> {
        let is_candidate = |node: &Node| {
            matches!(node.origin, Origin::Candidate | Origin::UserInvariant(_)) && node.status != Status::Refuted
        };
        (0..self.nodes.len()).filter(|node| is_candidate(&self.nodes[*node])).collect()
    }

    /// Returns the transitions from `cube`, which has the given `origin`, to its source node.
    pub fn build_trace<'g>(&'g self, cube: &Cube, mut origin: &'g Origin) -> Vec<TraceStep<'g>> {
        let (mut trace, mut process_count) = (Vec::new(), cube.process_count);
        while let Origin::Preimage { parent, transition, arguments } = origin {
            let target = &self.nodes[*parent].cube;
            trace.push(TraceStep { process_count, transition: *transition, arguments, target });
            (origin, process_count) = (&self.nodes[*parent].origin, target.process_count);
        }
        trace
    }

    /// Builds the proof once the search queue is empty. `claims` indicates which user invariants are refuted.
    pub fn build_proof(&mut self, mut claims: Vec<InvariantStatus>) -> Proof {
        self.recompute_needed();
        let is_listed = |node: &usize| self.nodes[*node].is_needed && self.nodes[*node].status == Status::Expanded;
        let listed: Vec<usize> = (ROOT + 1..self.nodes.len()).filter(is_listed).collect();
        let get_dependencies = |node: usize| {
            let successor = |dependency: &usize| {
                (self.nodes[*dependency].status == Status::Subsumed).then(|| self.nodes[*dependency].dependencies[0])
            };
            let representatives = self.nodes[node]
                .dependencies
                .iter()
                .filter_map(|dependency| std::iter::successors(Some(*dependency), successor).last());
            let mut indices: Vec<_> = representatives
                .filter(|dependency| *dependency != node)
                .filter_map(|dependency| listed.binary_search(&dependency).ok())
                .collect();
            indices.sort_unstable();
            indices.dedup();
            indices
        };
        for (index, claim) in claims.iter_mut().enumerate().filter(|(_, claim)| **claim != InvariantStatus::Refuted) {
            let mut cubes = self.nodes.iter().filter(
                |node| matches!(node.origin, Origin::UserInvariant(invariant_index) if invariant_index == index),
            );
            let is_covered = |node: &Node| {
                listed.iter().any(|listed_node| node.constraints.is_subsumed_by(&self.nodes[*listed_node].cube))
            };
            *claim = if cubes.all(is_covered) { InvariantStatus::Proved } else { InvariantStatus::Unused };
        }
        let make_region = |index: &usize| {
            let Node { cube, constraints, origin, .. } = &self.nodes[*index];
            let is_candidate = matches!(origin, Origin::Candidate | Origin::UserInvariant(_));
            UnreachableRegion {
                region: cube.to_region(constraints.get_system()),
                is_candidate,
                dependencies: get_dependencies(*index),
            }
        };
        let unconstrained = &self.nodes[ROOT].constraints;
        let is_vacuous = unconstrained.get_system().find_initial_cases(unconstrained, 1).is_empty();
        Proof {
            regions: listed.iter().map(make_region).collect(),
            covering_unsafe: get_dependencies(ROOT),
            invariant_statuses: claims,
            is_vacuous,
        }
    }
}
