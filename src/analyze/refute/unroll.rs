//! Builds an acyclic graph that contains the executions with a bounded number of iterations per loop nest.

use cranelift_entity::EntityRef;
use rustc_hash::FxHashMap;

use super::CounterexampleFinder;
use crate::ir::{Edge, Expr, Graph, LoopForest, Node, Op, Program, Storage, VarId, Variable};

/// Sink node for executions that exceed the unrolling depth or reach an operation that the interpreter cannot execute.
pub const BOUND_EXCEEDED_NODE: Node = Node::FIRST;

pub struct Unrolling {
    /// The original program plus one fresh variable for each copy of an input or declaration.
    pub program: Program,
    pub graph: Graph,
    /// Maps each input node to the variable that stores its value.
    pub inputs: FxHashMap<Node, VarId>,
}

impl Unrolling {
    /// Unrolls each loop nest up to `depth` iterations. Returns `None` if the result would exceed `max_nodes` nodes.
    pub fn new(finder: &CounterexampleFinder, loops: &LoopForest, depth: usize, max_nodes: usize) -> Option<Self> {
        let graph =
            Graph { edges: vec![vec![]].into(), entry: Node::SECOND, exit: BOUND_EXCEEDED_NODE, ..Graph::default() };
        let mut unrolling = Self { program: finder.program.clone(), graph, inputs: FxHashMap::default() };
        let mut copies = vec![(finder.graph.entry, 0)];
        let mut copy_indices = FxHashMap::from_iter([(copies[0], Node::SECOND)]);
        while let Some(&(node, iteration_count)) = copies.get(unrolling.graph.edges.len() - 1) {
            let mut edges = Vec::new();
            for edge in &finder.graph.edges[node] {
                let iteration_count = match loops.get_outermost_head(node) == loops.get_outermost_head(edge.target) {
                    true => iteration_count + usize::from(loops.is_back_edge(node, edge.target)),
                    false => 0,
                };
                let target = match &edge.op {
                    Op::Opaque(opaque) if !opaque.is_total_and_safe() => BOUND_EXCEEDED_NODE,
                    op if *op == Op::Stop || iteration_count > depth => BOUND_EXCEEDED_NODE,
                    Op::Skip
                    | Op::Jump(..)
                    | Op::Branch(..)
                    | Op::Assign(..)
                    | Op::Input(..)
                    | Op::Declare(..)
                    | Op::Clear(..)
                    | Op::Load { .. }
                    | Op::Store { .. }
                    | Op::Call { .. }
                    | Op::Fail(..)
                    | Op::Stop
                    | Op::Opaque(..)
                    | Op::Thread(..)
                    | Op::Memory(..) => *copy_indices.entry((edge.target, iteration_count)).or_insert_with(|| {
                        copies.push((edge.target, iteration_count));
                        Node::new(copies.len())
                    }),
                };
                edges.push(Edge { op: unrolling.copy_operation(&edge.op), target, span: edge.span });
            }
            unrolling.graph.edges.push(edges);
            if copies.len() > max_nodes {
                return None;
            }
        }
        debug_assert_eq!(unrolling.program.verify_graph(&unrolling.graph), Ok(()));
        Some(unrolling)
    }

    /// Copies `op`, identifying each nondeterministic value by its node instead of its index in the execution, which
    /// keeps formulas small.
    fn copy_operation(&mut self, op: &Op) -> Op {
        match op {
            Op::Input(target, _) | Op::Declare(target) => {
                let template = self.program.get_variable(*target).clone();
                let fresh = self.program.add_variable(Variable { storage: Storage::Temporary, ..template });
                let value = Expr::Variable(fresh, template.ty);
                if matches!(op, Op::Input(..)) {
                    self.inputs.insert(self.graph.edges.next_key(), fresh);
                }
                Op::Assign(*target, value)
            }
            Op::Opaque(opaque) if !opaque.is_total_and_safe() => Op::Skip,
            Op::Skip
            | Op::Jump(..)
            | Op::Branch(..)
            | Op::Assign(..)
            | Op::Clear(..)
            | Op::Load { .. }
            | Op::Store { .. }
            | Op::Call { .. }
            | Op::Fail(..)
            | Op::Stop
            | Op::Opaque(..)
            | Op::Thread(..)
            | Op::Memory(..) => op.clone(),
        }
    }
}
