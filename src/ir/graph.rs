//! The control-flow graph that analyses operate on: a function with its calls inlined and its failures filtered by one
//! property.

use std::collections::BTreeSet;
use std::hash::Hash;

use cranelift_entity::SecondaryMap;
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use super::{Edge, Edges, Expr, FunctionId, Node, Op, Span, ThreadOp, VarId};

pub type Predecessors = SecondaryMap<Node, SmallVec<[Node; 2]>>;

/// One inlined instance of a function. The function's node `n` is the graph's node `base + n`.
#[derive(Clone, Debug)]
pub struct Frame {
    pub function: FunctionId,
    pub base: Node,
    /// The index of the calling frame and the span of the call; `None` for the root frame.
    pub caller: Option<(usize, Span)>,
}

/// A control-flow graph with no `Op::Call` and only the failures that the property checks. Each `Op::Opaque` lists all
/// its effects, including those of callees.
#[derive(Clone, Debug, Default)]
pub struct Graph {
    pub edges: Edges,
    pub entry: Node,
    pub exit: Node,
    /// Sorted by `base`. The first frame is the root function, with `base` 0.
    pub frames: Vec<Frame>,
    /// The functions whose calls were replaced by `Op::Opaque` instead of being inlined.
    pub opaque_callees: BTreeSet<FunctionId>,
    /// True if an `Op::Opaque` may execute external code, which may call back into the program.
    pub calls_external: bool,
    /// The variables that are live at `exit`.
    pub outputs: Vec<VarId>,
}

impl Graph {
    /// Returns the outgoing edges of `node`, excluding those that terminate the execution or the thread.
    pub fn get_continuing_edges(&self, node: Node) -> impl DoubleEndedIterator<Item = &Edge> {
        self.edges[node].iter().filter(|edge| edge.op != Op::Stop && edge.op.as_thread_op() != Some(&ThreadOp::Exit))
    }

    pub fn iter_successors(&self, node: Node) -> impl DoubleEndedIterator<Item = Node> {
        self.get_continuing_edges(node).map(|edge| edge.target)
    }

    /// True if the operation at `node` is opaque and not a call, i.e. it operates on memory, pointers or floating-point
    /// values.
    pub fn is_memory_access(&self, node: Node) -> bool {
        self.edges[node].iter().any(|edge| matches!(&edge.op, Op::Opaque(opaque) if !opaque.may_stop))
    }

    pub fn compute_predecessors(&self) -> Predecessors {
        let mut predecessors = Predecessors::with_capacity(self.edges.len());
        for node in self.edges.keys() {
            self.iter_successors(node).for_each(|target| predecessors[target].push(node));
        }
        predecessors
    }

    /// Reads each parameter of the root function as an input, before the entry.
    pub fn add_parameter_inputs(&mut self, program: &super::Program) {
        let function = &program.functions[self.frames[0].function];
        for &parameter in function.parameters.iter().rev() {
            let op = Op::Input(parameter, program.get_variable(parameter).name.clone());
            self.entry = self.edges.push(vec![Edge { op, target: self.entry, span: function.span }]);
        }
    }

    /// Returns the index of the frame that contains `node`. Argument-passing nodes belong to the callee's frame.
    pub fn find_frame(&self, node: Node) -> usize {
        self.frames.partition_point(|frame| frame.base <= node) - 1
    }
}

/// Returns the nodes reachable from `starts` via `get_successors`, including `starts`.
pub fn find_reachable<N: Copy + Eq + Hash, I: IntoIterator<Item = N>>(
    starts: impl IntoIterator<Item = N>,
    mut get_successors: impl FnMut(N) -> I,
) -> FxHashSet<N> {
    let mut pending: Vec<N> = starts.into_iter().collect();
    let mut visited = FxHashSet::default();
    while let Some(node) = pending.pop() {
        if visited.insert(node) {
            pending.extend(get_successors(node));
        }
    }
    visited
}

/// Returns the strongly connected components reachable from `starts` in topological order, each with its nodes in
/// discovery order.
pub fn compute_sccs<N: Copy + Eq + Hash, I: Iterator<Item = N>>(
    starts: impl IntoIterator<Item = N>,
    mut get_successors: impl FnMut(N) -> I,
) -> Vec<Vec<N>> {
    // Gabow's path-based algorithm, iterative. `None` in `stack_indices` marks a node that is already assigned to a
    // component.
    let mut stack_indices: FxHashMap<N, Option<usize>> = FxHashMap::default();
    let (mut stack, mut boundaries, mut sccs) = (Vec::new(), Vec::new(), Vec::new());
    let mut path: Vec<(N, I)> = Vec::new();
    let mut starts = starts.into_iter();
    loop {
        match path.last_mut().map_or_else(|| starts.next(), |(_, successors)| successors.next()) {
            Some(node) => match stack_indices.get(&node) {
                None => {
                    stack_indices.insert(node, Some(stack.len()));
                    boundaries.push(stack.len());
                    stack.push(node);
                    path.push((node, get_successors(node)));
                }
                Some(Some(stack_index)) => {
                    boundaries.truncate(boundaries.partition_point(|boundary| boundary <= stack_index))
                }
                Some(None) => {}
            },
            None => {
                let Some((node, _)) = path.pop() else { break };
                if let Some(boundary) = boundaries.pop_if(|boundary| stack_indices[&node] == Some(*boundary)) {
                    let component = stack.split_off(boundary);
                    stack_indices.extend(component.iter().map(|member| (*member, None)));
                    sccs.push(component);
                }
            }
        }
    }
    sccs.reverse();
    sccs
}

/// Whether the strongly connected `component` contains a cycle, which a single node does only with an edge to itself.
pub fn is_cyclic<N: Copy + Eq, I: Iterator<Item = N>>(component: &[N], get_successors: impl FnOnce(N) -> I) -> bool {
    component.len() > 1 || get_successors(component[0]).any(|target| target == component[0])
}

impl Op {
    pub fn as_thread_op(&self) -> Option<&ThreadOp> {
        if let Self::Thread(op) = self { Some(op) } else { None }
    }

    /// Returns the expressions that this operation evaluates, in evaluation order.
    pub fn get_expressions(&self) -> Vec<&Expr> {
        match self {
            Self::Branch(value, _) | Self::Assign(_, value) | Self::Load { index: value, .. } => vec![value],
            Self::Store { index, value, .. } => vec![index, value],
            Self::Call { arguments, .. } => arguments.iter().collect(),
            Self::Thread(op) => op.get_expressions(),
            Self::Memory(op) => op.get_expressions(),
            Self::Skip
            | Self::Jump(..)
            | Self::Input(..)
            | Self::Declare(..)
            | Self::Clear(..)
            | Self::Fail(..)
            | Self::Stop
            | Self::Opaque(..) => Vec::new(),
        }
    }

    /// Returns the variables that this operation reads, excluding array lengths and the reads of a callee.
    pub fn collect_read_variables(&self) -> Vec<VarId> {
        let mut reads = match self {
            Self::Load { array, .. } | Self::Store { array, .. } => vec![*array],
            Self::Opaque(opaque) => opaque.reads.clone(),
            Self::Thread(op) => match &**op {
                ThreadOp::Lock(mutex) => vec![*mutex],
                ThreadOp::PairAssertion { other_thread_variables: others, .. } => {
                    others.iter().map(|(_, variable)| *variable).collect()
                }
                ThreadOp::Spawn { .. }
                | ThreadOp::SpawnOutcome { .. }
                | ThreadOp::InvalidHandle(..)
                | ThreadOp::Join(..)
                | ThreadOp::Unlock(..)
                | ThreadOp::BeginAtomic
                | ThreadOp::EndAtomic
                | ThreadOp::WeakOrder
                | ThreadOp::Exit => Vec::new(),
            },
            Self::Skip
            | Self::Jump(..)
            | Self::Branch(..)
            | Self::Assign(..)
            | Self::Input(..)
            | Self::Declare(..)
            | Self::Clear(..)
            | Self::Call { .. }
            | Self::Fail(..)
            | Self::Stop
            | Self::Memory(..) => Vec::new(),
        };
        self.get_expressions().iter().for_each(|value| value.visit_variables(&mut |variable| reads.push(variable)));
        reads
    }

    /// Returns the variables that this operation may modify, excluding the writes of a callee.
    pub fn get_written_variables(&self) -> &[VarId] {
        match self {
            Self::Assign(target, _)
            | Self::Input(target, _)
            | Self::Declare(target)
            | Self::Clear(target)
            | Self::Load { target, .. }
            | Self::Store { array: target, .. } => std::slice::from_ref(target),
            Self::Call { result, .. } => result.as_slice(),
            Self::Opaque(opaque) => &opaque.writes,
            Self::Thread(op) => op.get_written_variables(),
            Self::Memory(op) => op.get_written_variables(),
            Self::Skip | Self::Jump(..) | Self::Branch(..) | Self::Fail(..) | Self::Stop => &[],
        }
    }
}
