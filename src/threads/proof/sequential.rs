//! Translates the graph of a thread into sequential operations, and replaces small arrays with one scalar per element.

use std::collections::BTreeMap;

use rustc_hash::FxHashSet;

use super::Routine;
use super::handles::HandleTracker;
use super::undefined::build_unobserved_failure_condition;
use crate::algebra::{Formula, Term};
use crate::ir::{
    Command, Edge, Expr, Failure, FunctionId, Graph, IntType, Node, Op, Program, Property, Span, Storage, ThreadOp,
    VarId, Variable,
};

/// The elements of a longer array are not tracked; a load from it returns an unknown value.
const MAX_TRACKED_ARRAY_LENGTH: i128 = 32;

pub fn is_tracked(variable: &Variable) -> bool {
    variable.length.as_ref().is_none_or(|length| {
        length.evaluate_constant().is_some_and(|element_count| element_count <= MAX_TRACKED_ARRAY_LENGTH)
    })
}

pub struct Sequentializer {
    pub program: Program,
    property: Property,
    elements: BTreeMap<VarId, Vec<VarId>>,
    /// Counts the terminated, unjoined threads; `None` if the program has no join. A join that `handles` proves valid
    /// blocks until the count is positive.
    unjoined_counter: Option<VarId>,
    handles: HandleTracker,
}

pub struct SequentialRoutine {
    /// Preserves the node indices of the routine. `Pair` operations remain, as no-ops.
    pub graph: Graph,
    /// The sink node of a thread that has terminated or stopped.
    pub end: Node,
    /// Maps the node before the switch point that follows a `Spawn` to the thread function and the variables that store
    /// its arguments.
    pub spawns: BTreeMap<Node, (FunctionId, Vec<VarId>)>,
    /// [`Routine::committed`], plus the nodes added for the operations at those nodes.
    pub committed: FxHashSet<Node>,
}

impl Sequentializer {
    pub fn new(mut program: Program, property: Property, routines: &[Routine]) -> Self {
        let mut ops = routines.iter().flat_map(|routine| routine.graph.edges.values().flatten());
        let has_join = ops.any(|edge| matches!(edge.op.as_thread_op(), Some(ThreadOp::Join(_))));
        let storage = Storage::Static { initial: Some(vec![0]), exported: false };
        let counter = Variable { storage, ..Variable::make_scalar("#unjoined", IntType::UNBOUNDED) };
        let (unjoined_counter, handles) =
            (has_join.then(|| program.add_variable(counter)), HandleTracker::new(&mut program, routines));
        Self { program, property, elements: BTreeMap::new(), unjoined_counter, handles }
    }

    pub fn translate_routine(&mut self, routine: &Routine) -> SequentialRoutine {
        let mut graph = routine.graph.clone();
        let (end, mut spawns, mut committed) = (add_node(&mut graph), BTreeMap::new(), routine.committed.clone());
        let exit_op = self.unjoined_counter.map_or(Op::Skip, |unjoined_counter| {
            self.build_assignment(unjoined_counter, self.program.get_term(unjoined_counter) + 1)
        });
        graph.edges[graph.exit] = vec![Edge { op: exit_op, target: end, span: Span::default() }];
        for (node, edges) in routine.graph.edges.iter() {
            let Some(&Edge { ref op, target, span }) = edges.first() else { continue };
            let (first_added, is_committed) = (graph.edges.next_key(), routine.committed.contains(&node));
            let mut source = node;
            if is_committed {
                // The thread stops before undefined behaviour, and the earlier effects of its step remain visible to
                // other threads.
                let is_undefined = build_unobserved_failure_condition(&self.program, self.property, op);
                source =
                    self.insert_branch(&mut graph, source, &is_undefined, Edge { op: Op::Skip, target: end, span });
            }
            if matches!(op.as_thread_op(), Some(ThreadOp::Join(_))) && self.property.observes(Failure::BadAccess) {
                let is_invalid = self.handles.get_join_validity(&self.program, op).not();
                let failure = Edge { op: Op::Fail(Failure::BadAccess), target, span };
                source = self.insert_branch(&mut graph, source, &is_invalid, failure);
            }
            let ghost_updates = self.handles.build_ghost_updates(&mut self.program, op);
            match op.as_thread_op() {
                _ if edges.len() > 1 => {}
                _ if *op == Op::Stop && is_committed => set_path(&mut graph, source, vec![Op::Skip], end, span),
                Some(ThreadOp::Exit) => set_path(&mut graph, source, vec![Op::Skip], routine.graph.exit, span),
                Some(ThreadOp::Spawn { function, arguments, handle }) => {
                    let argument_copies: Vec<_> =
                        arguments.iter().map(|value| self.program.add_temporary(value.get_type())).collect();
                    let argument_ops =
                        argument_copies.iter().zip(arguments).map(|(copy, value)| Op::Assign(*copy, value.clone()));
                    let ops = argument_ops.chain(ghost_updates).chain([build_havoc_op(*handle), Op::Skip]).collect();
                    set_path(&mut graph, source, ops, target, span);
                    spawns.extend(graph.edges.last().map(|(last, _)| (last, (*function, argument_copies))));
                }
                // A join reads the ownership of its handle before it releases it.
                Some(ThreadOp::Join(_)) => {
                    set_path(&mut graph, source, [self.translate_op(op), ghost_updates].concat(), target, span);
                }
                None
                | Some(
                    ThreadOp::SpawnOutcome { .. }
                    | ThreadOp::InvalidHandle(..)
                    | ThreadOp::Lock(..)
                    | ThreadOp::Unlock(..)
                    | ThreadOp::BeginAtomic
                    | ThreadOp::EndAtomic
                    | ThreadOp::WeakOrder
                    | ThreadOp::PairAssertion { .. },
                ) => set_path(&mut graph, source, [ghost_updates, self.translate_op(op)].concat(), target, span),
            }
            committed.extend(Node::iterate_range(first_added..graph.edges.next_key()).filter(|_| is_committed));
        }
        debug_assert_eq!(self.program.verify_graph(&graph), Ok(()));
        SequentialRoutine { graph, end, spawns, committed }
    }

    /// Makes `node` take `edge` if `condition` holds. Returns the node that has the former edges of `node`.
    fn insert_branch(&self, graph: &mut Graph, node: Node, condition: &Formula, edge: Edge) -> Node {
        if condition.is_false() {
            return node;
        }
        let (taken, not_taken, span) = (add_node(graph), add_node(graph), edge.span);
        graph.edges[taken] = vec![edge];
        let branch = |expected, target| Edge { op: Op::Branch(self.to_expression(condition), expected), target, span };
        let branches = vec![branch(true, taken), branch(false, not_taken)];
        graph.edges[not_taken] = std::mem::replace(&mut graph.edges[node], branches);
        not_taken
    }

    fn translate_op(&mut self, op: &Op) -> Vec<Op> {
        match op {
            Op::Thread(thread_op) => match &**thread_op {
                ThreadOp::Lock(mutex) => {
                    vec![
                        self.build_wait_op(&Formula::make_equal_zero(&self.program.get_term(*mutex))),
                        self.build_assignment(*mutex, Term::from_constant(1)),
                    ]
                }
                ThreadOp::Unlock(mutex) => vec![self.build_assignment(*mutex, Term::make_zero())],
                ThreadOp::Join(_) if let Some(unjoined_counter) = self.unjoined_counter => {
                    let is_valid = self.handles.get_join_validity(&self.program, op);
                    let count = self.program.get_term(unjoined_counter);
                    vec![
                        self.build_wait_op(&is_valid.make_implication(&Term::make_zero().make_less_than(&count))),
                        self.build_assignment(
                            unjoined_counter,
                            Term::make_conditional(&is_valid, &(&count - 1), &count),
                        ),
                    ]
                }
                ThreadOp::InvalidHandle(handle) => vec![build_havoc_op(*handle)],
                ThreadOp::PairAssertion { .. } => vec![op.clone()],
                ThreadOp::Spawn { .. }
                | ThreadOp::SpawnOutcome { .. }
                | ThreadOp::Join(..)
                | ThreadOp::BeginAtomic
                | ThreadOp::EndAtomic
                | ThreadOp::WeakOrder
                | ThreadOp::Exit => vec![Op::Skip],
            },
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
            | Op::Memory(..) => self.scalarize_arrays(op),
        }
    }

    /// Returns `op` with the operations that apply its effect to the scalars that represent array elements.
    fn scalarize_arrays(&mut self, op: &Op) -> Vec<Op> {
        let is_small_array = |array: &VarId| {
            let variable = self.program.get_variable(*array);
            variable.length.is_some() && is_tracked(variable)
        };
        match op.to_command() {
            // The original array operation is retained for its failure conditions.
            Command::ReadElement { target, array, index } if is_small_array(&array) => {
                let index_copy = self.program.add_temporary(index.get_type());
                let elements = self.get_element_variables(array).into_iter().enumerate().rev();
                let value = elements.fold(None, |else_value: Option<Term>, (element_index, element)| {
                    let element_value = self.program.get_term(element);
                    Some(else_value.map_or(element_value.clone(), |else_value| {
                        Term::make_conditional(
                            &self.build_index_equality(index_copy, element_index),
                            &element_value,
                            &else_value,
                        )
                    }))
                });
                vec![
                    Op::Assign(index_copy, index.clone()),
                    op.clone(),
                    self.build_assignment(target, value.unwrap_or_else(Term::make_zero)),
                ]
            }
            Command::ReadElement { target, .. } => vec![op.clone(), build_havoc_op(target)],
            Command::WriteElement { array, index, value } if is_small_array(&array) => {
                let [index_copy, new] = [index, value].map(|operand| self.program.add_temporary(operand.get_type()));
                let mut ops = vec![op.clone(), Op::Assign(index_copy, index.clone()), Op::Assign(new, value.clone())];
                for (element_index, element) in self.get_element_variables(array).into_iter().enumerate() {
                    let [new, old_value] = [new, element].map(|variable| self.program.get_term(variable));
                    ops.push(self.build_assignment(
                        element,
                        Term::make_conditional(&self.build_index_equality(index_copy, element_index), &new, &old_value),
                    ));
                }
                ops
            }
            Command::ZeroFill(array) if is_small_array(&array) => {
                let assignments = self
                    .get_element_variables(array)
                    .into_iter()
                    .map(|element| self.build_assignment(element, Term::make_zero()));
                [op.clone()].into_iter().chain(assignments).collect()
            }
            Command::Havoc(targets, _) => {
                let arrays: Vec<VarId> = targets.iter().copied().filter(is_small_array).collect();
                let elements = arrays.into_iter().flat_map(|array| self.get_element_variables(array));
                [op.clone()].into_iter().chain(elements.map(build_havoc_op)).collect()
            }
            _ => vec![op.clone()],
        }
    }

    fn get_element_variables(&mut self, array: VarId) -> Vec<VarId> {
        let array_variable = self.program.get_variable(array).clone();
        let count = array_variable.length.as_ref().and_then(Expr::evaluate_constant).unwrap_or(0) as usize;
        let add_element = |element_index: usize| {
            let mut element = Variable {
                name: format!("{}[{element_index}]", array_variable.name).into(),
                length: None,
                ..array_variable.clone()
            };
            if let Storage::Static { initial: Some(initial), .. } = &mut element.storage {
                *initial = Vec::from_iter(initial.get(element_index).copied());
            }
            let element = self.program.add_variable(element);
            if self.program.thread_locals.contains(&array) {
                self.program.thread_locals.insert(element);
            }
            element
        };
        self.elements.entry(array).or_insert_with(|| (0..count).map(add_element).collect()).clone()
    }

    fn build_index_equality(&self, index: VarId, element_index: usize) -> Formula {
        self.program.get_term(index).make_equality(&Term::from_constant(element_index))
    }

    fn build_assignment(&self, target: VarId, value: Term) -> Op {
        Op::Assign(target, Expr::from_term(value, self.program.get_variable(target).ty, &self.program.variables))
    }

    /// Returns a branch with no false edge, which blocks the thread until `condition` holds.
    fn build_wait_op(&self, condition: &Formula) -> Op {
        Op::Branch(self.to_expression(condition), true)
    }

    fn to_expression(&self, condition: &Formula) -> Expr {
        Expr::from_term(Term::make_indicator(condition), IntType::INT, &self.program.variables)
    }
}

fn add_node(graph: &mut Graph) -> Node {
    graph.edges.push(Vec::new())
}

/// Replaces the edges of `source` by a path to `target` through new nodes, with one edge for each of `ops`.
fn set_path(graph: &mut Graph, mut source: Node, ops: Vec<Op>, target: Node, span: Span) {
    let op_count = ops.len();
    for (index, op) in ops.into_iter().enumerate() {
        let next = if index + 1 == op_count { target } else { add_node(graph) };
        graph.edges[source] = vec![Edge { op, target: next, span }];
        source = next;
    }
}

fn build_havoc_op(target: VarId) -> Op {
    Op::Input(target, "?".into())
}
