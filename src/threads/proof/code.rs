//! The control-flow graph of each thread function, and its context switch points.
//!
//! Each access that can race is a separate operation. By Lipton's reduction, a sequence of any number of locks, one
//! such access and any number of unlocks can be executed as one atomic step.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::rc::Rc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::inputs::resolve_spawn_outcomes;
use super::lockset::{LockState, LocksetAnalysis, compute_lock_states};
use crate::ir::{
    Context, Edge, Expr, FunctionId, Graph, Node, Op, Program, Property, Span, ThreadOp, VarId, Variable, compute_sccs,
    find_reachable, is_cyclic,
};

/// Maximum number of callee nodes inlined into the graph of one thread function.
const MAX_INLINED_NODE_COUNT: usize = 10_000;

#[derive(Clone, Debug)]
pub struct UnmodelledConstruct {
    /// A noun phrase that names the construct in error messages.
    pub description: String,
    pub span: Span,
}

pub struct ThreadCode {
    /// The input program, extended with temporaries.
    pub program: Program,
    /// One routine per thread function; index 0 is the main thread.
    pub routines: Vec<Routine>,
    /// The span of an atomic operation with a weak memory order that may execute while several threads exist.
    pub weak_order: Option<Span>,
}

pub struct Routine {
    pub function: FunctionId,
    /// Contains only the failures that the property observes.
    pub graph: Graph,
    /// Context switches are necessary only at these nodes, and after the thread has terminated or stopped. The set
    /// intersects every cycle, and contains the entry, each `Pair` node and the successor of each `Spawn`.
    pub switch_points: BTreeSet<Node>,
    /// The nodes that can follow an effect visible to other threads, with no switch point in between. Excludes switch
    /// points and nodes in atomic sections.
    pub committed: FxHashSet<Node>,
}

/// Lipton's mover type: the direction in which an operation commutes with operations of other threads.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Mover {
    Both,
    /// Can be reordered after an operation of another thread.
    Right,
    /// Can be reordered before an operation of another thread.
    Left,
    Neither,
}

impl ThreadCode {
    /// Accesses to variables for which `is_tracked` is false are assumed not to race, so the caller must treat their
    /// values as unknown.
    pub fn new(
        program: &Program,
        property: Property,
        entry: FunctionId,
        is_tracked: &dyn Fn(&Variable) -> bool,
    ) -> Result<Self, UnmodelledConstruct> {
        let context = Context::new(program, property);
        let is_shared = |variable| program.is_shared(variable) && is_tracked(program.get_variable(variable));
        let (mut functions, mut graphs, mut locksets) = (vec![entry], Vec::new(), LocksetAnalysis::default());
        let mut weak_order = None;
        while let Some(&function) = functions.get(graphs.len()) {
            let (mut graph, is_main) = (
                Graph { outputs: Vec::new(), ..context.build_graph(function, MAX_INLINED_NODE_COUNT) },
                graphs.is_empty(),
            );
            if let Some(opaque_callee) = graph.opaque_callees.first().map(|id| &program.functions[*id]) {
                let description =
                    format!("a call of `{}`, which is recursive or exceeds the inlining limit,", opaque_callee.name);
                return Err(UnmodelledConstruct { description, span: opaque_callee.span });
            }
            resolve_spawn_outcomes(program, &mut graph);
            // The arguments of `main` are not arbitrary, so a counterexample must not depend on them.
            if is_main && &*program.functions[function].name != "main" {
                graph.add_parameter_inputs(program);
            }
            let lock_states = compute_lock_states(&graph, is_main)?;
            for (node, edges) in graph.edges.iter() {
                let (Some(edge), Some(lock_state)) = (edges.first(), lock_states.get(&node)) else { continue };
                reject_unmodelled_op(program, &graph, edge, lock_state)?;
                locksets.record_accesses(&edge.op, lock_state, is_main, &is_shared);
                if edge.op.as_thread_op() == Some(&ThreadOp::WeakOrder) && !lock_state.is_single_threaded {
                    weak_order.get_or_insert(edge.span);
                }
                if let Some(ThreadOp::Spawn { function, .. }) = edge.op.as_thread_op()
                    && !functions[1..].contains(function)
                {
                    functions.push(*function);
                }
            }
            graphs.push((graph, lock_states));
        }
        let mut code = Self { program: program.clone(), routines: Vec::new(), weak_order };
        for (function, (graph, lock_states)) in functions.into_iter().zip(graphs) {
            let is_main = code.routines.is_empty();
            let builder =
                RoutineBuilder { program: &mut code.program, locksets: &locksets, graph, lock_states, is_main };
            code.routines.push(builder.build_routine(function)?);
        }
        Ok(code)
    }

    /// Returns the index in `routines` of the routine that a `Spawn` of `function` starts.
    pub fn get_routine_index(&self, function: FunctionId) -> usize {
        1 + self.routines[1..].iter().take_while(|routine| routine.function != function).count()
    }
}

fn reject_unmodelled_op(
    program: &Program,
    graph: &Graph,
    edge: &Edge,
    lock_state: &LockState,
) -> Result<(), UnmodelledConstruct> {
    let is_atomic = lock_state.atomic_depth > 0;
    let description = match &edge.op {
        // An opaque call may perform several writes, lock mutexes or create threads.
        Op::Opaque(opaque) if opaque.may_stop && opaque.writes.iter().any(|variable| program.is_shared(*variable)) => {
            opaque.reason.to_string()
        }
        Op::Thread(op)
            if is_atomic
                && matches!(**op, ThreadOp::Spawn { .. } | ThreadOp::PairAssertion { .. } | ThreadOp::Exit) =>
        {
            "thread creation, thread exit or `__unloop_check_pair` in an atomic section".into()
        }
        op if is_atomic
            && edge.target == graph.exit
            && op.as_thread_op() != Some(&ThreadOp::EndAtomic)
            && *op != Op::Stop =>
        {
            "a return from the thread function in an atomic section".into()
        }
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
        | Op::Memory(..) => return Ok(()),
    };
    Err(UnmodelledConstruct { description, span: edge.span })
}

struct RoutineBuilder<'a> {
    program: &'a mut Program,
    locksets: &'a LocksetAnalysis,
    graph: Graph,
    lock_states: FxHashMap<Node, LockState>,
    is_main: bool,
}

impl RoutineBuilder<'_> {
    fn build_routine(mut self, function: FunctionId) -> Result<Routine, UnmodelledConstruct> {
        self.graph.edges.keys().for_each(|node| self.separate_accesses(node));
        let (graph, mut switch_points) = (&self.graph, BTreeSet::from([self.graph.entry]));
        let nodes = graph.edges.keys().filter(|node| self.lock_states.contains_key(node));
        let movers: FxHashMap<Node, Mover> = nodes.map(|node| (node, self.classify_mover(node))).collect();
        let commits = movers.keys().filter(|node| matches!(movers[*node], Mover::Left | Mover::Neither));
        let after_commit = find_reachable(commits.clone().flat_map(|node| graph.iter_successors(*node)), |node| {
            graph.iter_successors(node).filter(|_| movers[&node] == Mover::Both).collect::<Vec<_>>()
        });
        for (&node, mover) in &movers {
            switch_points.extend(
                (after_commit.contains(&node) && matches!(mover, Mover::Right | Mover::Neither)).then_some(node),
            );
            match graph.edges[node].first().and_then(|edge| edge.op.as_thread_op()) {
                Some(ThreadOp::PairAssertion { .. }) => switch_points.extend([node]),
                Some(ThreadOp::Spawn { .. }) => switch_points.extend(graph.iter_successors(node)),
                None
                | Some(
                    ThreadOp::SpawnOutcome { .. }
                    | ThreadOp::InvalidHandle(..)
                    | ThreadOp::Join(..)
                    | ThreadOp::Lock(..)
                    | ThreadOp::Unlock(..)
                    | ThreadOp::BeginAtomic
                    | ThreadOp::EndAtomic
                    | ThreadOp::WeakOrder
                    | ThreadOp::Exit,
                ) => {}
            }
        }
        self.add_cycle_cut_points(&mut switch_points)?;
        let get_step_successors = |node| graph.iter_successors(node).filter(|next| !switch_points.contains(next));
        let visible_commits = commits.copied().filter(|node| self.has_visible_effect(*node));
        let mut committed = find_reachable(visible_commits.flat_map(get_step_successors), get_step_successors);
        committed.retain(|node| self.lock_states[node].atomic_depth == 0);
        Ok(Routine { function, graph: self.graph, switch_points, committed })
    }

    /// True if the operation at `node` is a thread operation or has a write that can race.
    fn has_visible_effect(&self, node: Node) -> bool {
        let op = &self.graph.edges[node][0].op;
        op.as_thread_op().is_some()
            || op.get_written_variables().iter().any(|variable| self.can_race(node, *variable, true))
    }

    fn can_race(&self, node: Node, variable: VarId, is_write: bool) -> bool {
        let lock_state = self.lock_states.get(&node).filter(|lock_state| lock_state.atomic_depth == 0);
        lock_state.is_some_and(|lock_state| self.locksets.can_race(variable, is_write, lock_state, self.is_main))
    }

    /// Returns the number of accesses of `op` that can race at `node`. Two reads of one variable count as two.
    fn count_racing_accesses(&self, node: Node, op: &Op) -> usize {
        let reads = match op {
            Op::Opaque(_) => Vec::new(),
            Op::Store { .. } => op.collect_read_variables().split_off(1),
            Op::Skip
            | Op::Jump(..)
            | Op::Branch(..)
            | Op::Assign(..)
            | Op::Input(..)
            | Op::Declare(..)
            | Op::Clear(..)
            | Op::Load { .. }
            | Op::Call { .. }
            | Op::Fail(..)
            | Op::Stop
            | Op::Thread(..)
            | Op::Memory(..) => op.collect_read_variables(),
        };
        let racing_reads = reads.into_iter().filter(|variable| self.can_race(node, *variable, false)).count();
        racing_reads
            + op.get_written_variables().iter().filter(|variable| self.can_race(node, **variable, true)).count()
    }

    fn classify_mover(&self, node: Node) -> Mover {
        let (Some(edge), lock_state) = (self.graph.edges[node].first(), &self.lock_states[&node]) else {
            return Mover::Both;
        };
        match edge.op.as_thread_op() {
            Some(ThreadOp::Spawn { .. }) => Mover::Left,
            _ if lock_state.is_single_threaded || lock_state.atomic_depth > 0 => Mover::Both,
            Some(ThreadOp::Lock(mutex)) if self.locksets.is_well_formed_mutex(*mutex) => Mover::Right,
            Some(ThreadOp::Unlock(mutex)) if self.locksets.is_well_formed_mutex(*mutex) => Mover::Left,
            Some(ThreadOp::Join(_)) => Mover::Right,
            Some(ThreadOp::BeginAtomic | ThreadOp::Lock(_) | ThreadOp::Unlock(_)) => Mover::Neither,
            // `Pair` has no side effect, and it starts a new step because it is a switch point.
            Some(ThreadOp::PairAssertion { .. }) => Mover::Right,
            _ if self.count_racing_accesses(node, &edge.op) > 0 => Mover::Neither,
            None
            | Some(
                ThreadOp::SpawnOutcome { .. }
                | ThreadOp::InvalidHandle(..)
                | ThreadOp::EndAtomic
                | ThreadOp::WeakOrder
                | ThreadOp::Exit,
            ) => Mover::Both,
        }
    }

    /// If the operation at `node` has several accesses that can race, hoists its racing reads into temporaries, from
    /// left to right.
    fn separate_accesses(&mut self, node: Node) {
        let Some(first_edge) = self.graph.edges[node].first().cloned() else { return };
        let is_access = matches!(first_edge.op.as_thread_op(), Some(ThreadOp::Spawn { .. } | ThreadOp::Join(_)));
        if self.count_racing_accesses(node, &first_edge.op) + usize::from(is_access) < 2 {
            return;
        }
        let (loads, next_id) = (RefCell::new(Vec::new()), self.program.variables.len());
        let copy = |variable: VarId| {
            let (ty, mut loads) = (self.program.get_variable(variable).ty, loads.borrow_mut());
            let copy = VarId::from_u32((next_id + loads.len()) as u32);
            self.can_race(node, variable, false).then(|| {
                loads.push((copy, Expr::Variable(variable, ty)));
                Expr::Variable(copy, ty)
            })
        };
        let hoist_reads = |value: &Expr| value.substitute_variables(&copy);
        let op = match &first_edge.op {
            Op::Branch(condition, expected) => Op::Branch(hoist_reads(condition), *expected),
            Op::Assign(target, value) => Op::Assign(*target, hoist_reads(value)),
            Op::Load { target, array, index } => Op::Load { target: *target, array: *array, index: hoist_reads(index) },
            Op::Store { array, index, value } => {
                Op::Store { array: *array, index: hoist_reads(index), value: hoist_reads(value) }
            }
            Op::Thread(op) => Op::Thread(Rc::new(match &**op {
                ThreadOp::Spawn { function, arguments, handle } => ThreadOp::Spawn {
                    function: *function,
                    arguments: arguments.iter().map(hoist_reads).collect(),
                    handle: *handle,
                },
                ThreadOp::Join(handle) => ThreadOp::Join(handle.as_ref().map(hoist_reads)),
                ThreadOp::SpawnOutcome { .. }
                | ThreadOp::InvalidHandle(..)
                | ThreadOp::Lock(..)
                | ThreadOp::Unlock(..)
                | ThreadOp::BeginAtomic
                | ThreadOp::EndAtomic
                | ThreadOp::WeakOrder
                | ThreadOp::Exit
                | ThreadOp::PairAssertion { .. } => return,
            })),
            Op::Skip
            | Op::Jump(..)
            | Op::Input(..)
            | Op::Declare(..)
            | Op::Clear(..)
            | Op::Call { .. }
            | Op::Fail(..)
            | Op::Stop
            | Op::Opaque(..)
            | Op::Memory(..) => return,
        };
        let mut edges = std::mem::take(&mut self.graph.edges[node]);
        if let (Op::Branch(condition, _), [_, second_edge]) = (&op, &mut edges[..]) {
            second_edge.op = Op::Branch(condition.clone(), false);
        }
        edges[0].op = op;
        let (mut last_node, lock_state) = (node, self.lock_states[&node].clone());
        for (copy, value) in loads.into_inner() {
            self.program.add_temporary(value.get_type());
            let target = self.graph.edges.push(Vec::new());
            self.graph.edges[last_node] = vec![Edge { op: Op::Assign(copy, value), target, span: first_edge.span }];
            self.lock_states.insert(target, lock_state.clone());
            last_node = target;
        }
        self.graph.edges[last_node] = edges;
    }

    /// Adds nodes to `switch_points` until every cycle contains one. Fails for a cycle inside an atomic section.
    fn add_cycle_cut_points(&self, switch_points: &mut BTreeSet<Node>) -> Result<(), UnmodelledConstruct> {
        loop {
            let next = |node| self.graph.iter_successors(node).filter(|next| !switch_points.contains(next));
            let mut cycles = compute_sccs(switch_points.iter().copied(), next);
            cycles.retain(|members| is_cyclic(members, next));
            if cycles.is_empty() {
                return Ok(());
            }
            for members in cycles {
                let span = self.graph.edges[members[0]][0].span;
                let non_atomic_node = members.into_iter().find(|node| self.lock_states[node].atomic_depth == 0);
                switch_points.insert(
                    non_atomic_node
                        .ok_or(UnmodelledConstruct { description: "a loop in an atomic section".into(), span })?,
                );
            }
        }
    }
}
