//! Builds the control-flow graph of one function, numbering nodes in source order.

use std::rc::Rc;

use cranelift_entity::EntityRef;
use rustc_hash::FxHashMap;

use super::memory::Lifetimes;
use super::order::Access;
use super::skipped::Local;
use crate::ir::{BinaryOp, Edge, Edges, Expr, Jump, Node, Op, Span};

pub const ENTRY: Node = Node::FIRST;
pub const EXIT: Node = Node::SECOND;

/// A jump statement whose target is not known yet.
pub struct UnresolvedJump {
    from: Node,
    jump: Jump,
    span: Span,
}

/// The labels of a `switch`: the value range and target node of each case.
#[derive(Default)]
pub struct SwitchCases {
    pub ranges: Vec<(i128, i128, Node, Span)>,
    pub default: Option<Node>,
}

pub struct Graph {
    pub edges: Edges,
    /// The node that the next operation starts from. It has no edge yet.
    pub current: Node,
    /// The accesses of the operations emitted so far, in order.
    pub accesses: Vec<Access>,
    /// The address and the size of each access to memory that has a constant size.
    pub accessed_ranges: Vec<(Expr, u64)>,
    pub labels: FxHashMap<Rc<str>, Node>,
    /// A stack with one entry for each enclosing statement that a `break` can exit; likewise `continues` and
    /// `switches`.
    pub breaks: Vec<Vec<UnresolvedJump>>,
    pub continues: Vec<Vec<UnresolvedJump>>,
    pub switches: Vec<SwitchCases>,
    gotos: Vec<UnresolvedJump>,
    /// The source and target node of each `goto`, and of each jump from a `switch` to a case label.
    pub jumps_to_labels: Vec<(Node, Node)>,
    pub open_locals: Vec<Local>,
    pub closed_locals: Vec<Local>,
    pub lifetimes: Lifetimes,
}

impl Graph {
    pub fn new() -> Self {
        Self {
            edges: vec![Vec::new(), Vec::new()].into(),
            current: ENTRY,
            accesses: Vec::new(),
            accessed_ranges: Vec::new(),
            labels: FxHashMap::default(),
            breaks: Vec::new(),
            continues: Vec::new(),
            switches: Vec::new(),
            gotos: Vec::new(),
            jumps_to_labels: Vec::new(),
            open_locals: Vec::new(),
            closed_locals: Vec::new(),
            lifetimes: Lifetimes::default(),
        }
    }

    /// Adds a node without predecessors, makes it `current` and returns it.
    pub fn start_node(&mut self) -> Node {
        self.current = self.edges.push(Vec::new());
        self.current
    }

    /// True if no node or edge was added since `start` became the current node.
    pub fn is_unchanged_since(&self, start: Node) -> bool {
        self.current == start && self.edges.next_key() == start.max(EXIT).get_next()
    }

    /// Removes the unused nodes from index `first` on, and sets `current` to `resume_node`.
    pub fn discard_nodes(&mut self, first: Node, resume_node: Node) {
        let mut edges = Vec::from(std::mem::take(&mut self.edges));
        edges.truncate(first.index());
        self.edges = edges.into();
        self.current = resume_node;
    }

    pub fn make_memory_access(&mut self, is_write: bool, address: &Expr, size: Option<u64>) -> Access {
        let range = size.map(|_| self.accessed_ranges.len() as u32);
        self.accessed_ranges.extend(size.map(|size| (address.clone(), size)));
        let mut base = address;
        while let Expr::Binary(BinaryOp::Add, _, operand, _) = base {
            base = operand;
        }
        let base = if let Expr::Variable(variable, _) = base { Some(*variable) } else { None };
        Access::Memory { is_write, base, range }
    }

    fn add_edge(&mut self, from: Node, op: Op, target: Node, span: Span) {
        for (is_write, address, size) in op.list_accessed_ranges() {
            let access = self.make_memory_access(is_write, address, size);
            self.accesses.push(access);
        }
        Access::record_accesses(&op, &mut self.accesses);
        // Most nodes have one edge, and `push` alone would allocate capacity for four.
        self.edges[from].reserve_exact(1);
        self.edges[from].push(Edge { op, target, span });
    }

    pub fn link_nodes(&mut self, sources: &[Node], target: Node, span: Span) {
        for &source in sources {
            self.add_edge(source, Op::Skip, target, span);
        }
    }

    pub fn emit_op(&mut self, op: Op, span: Span) -> Node {
        let from = self.current;
        let target = self.start_node();
        self.add_edge(from, op, target, span);
        target
    }

    /// Adds a node with an edge from each of `sources`, and makes it `current`.
    pub fn join_nodes(&mut self, sources: &[Node], span: Span) -> Node {
        let target = self.start_node();
        self.link_nodes(sources, target, span);
        target
    }

    /// Sets `current` to the only element of `sources`, or else to a new join node. `sources` must have no outgoing
    /// edges.
    pub fn resume_from_nodes(&mut self, sources: &[Node], span: Span) {
        match sources {
            [only] => self.current = *only,
            _ => _ = self.join_nodes(sources, span),
        }
    }

    /// Adds the edges from `from` to `true_node` and `false_node`; for a constant `condition`, only the taken edge.
    pub fn add_branch(&mut self, from: Node, condition: Expr, true_node: Node, false_node: Node, span: Span) {
        if let Some(value) = condition.evaluate_constant() {
            return self.link_nodes(&[from], if value == 0 { false_node } else { true_node }, span);
        }
        self.add_edge(from, Op::Branch(condition.clone(), true), true_node, span);
        self.add_edge(from, Op::Branch(condition, false), false_node, span);
    }

    /// Branches from the current node on `condition`, and returns the new true and false successor nodes.
    pub fn fork_on_condition(&mut self, condition: Expr, span: Span) -> (Node, Node) {
        let from = self.current;
        let (true_node, false_node) = (self.start_node(), self.start_node());
        self.add_branch(from, condition, true_node, false_node, span);
        (true_node, false_node)
    }

    /// Emits a branch that executes `failure_ops` if `condition` is false. Execution then continues unless they include
    /// `Stop`.
    pub fn require_condition(&mut self, condition: Expr, failure_ops: impl IntoIterator<Item = Op>, span: Span) {
        if condition.evaluate_constant().is_some_and(|value| value != 0) {
            return;
        }
        let (true_node, false_node) = self.fork_on_condition(condition, span);
        self.current = false_node;
        for op in failure_ops {
            self.emit_op(op, span);
        }
        self.join_nodes(&[true_node, self.current], span);
    }

    /// Emits `jump` from the current node. Returns false for a `break` or `continue` without an enclosing target
    /// statement.
    pub fn emit_jump(&mut self, jump: Jump, span: Span) -> bool {
        let unresolved = UnresolvedJump { from: self.current, jump, span };
        self.start_node();
        let list = match unresolved.jump {
            Jump::Break => self.breaks.last_mut(),
            Jump::Continue => self.continues.last_mut(),
            Jump::Goto(_) => Some(&mut self.gotos),
            Jump::Return => {
                self.backpatch_jumps([unresolved], EXIT);
                return true;
            }
        };
        list.map(|list| list.push(unresolved)).is_some()
    }

    pub fn backpatch_jumps(&mut self, jumps: impl IntoIterator<Item = UnresolvedJump>, target: Node) {
        for UnresolvedJump { from, jump, span } in jumps {
            self.add_edge(from, Op::Jump(jump), target, span);
        }
    }

    /// Connects each `goto` to its label. Returns false if a label is undefined.
    pub fn resolve_gotos(&mut self) -> bool {
        for unresolved in std::mem::take(&mut self.gotos) {
            let Jump::Goto(label) = &unresolved.jump else { continue };
            let Some(&target) = self.labels.get(label) else { return false };
            self.jumps_to_labels.push((unresolved.from, target));
            self.backpatch_jumps([unresolved], target);
        }
        true
    }
}
