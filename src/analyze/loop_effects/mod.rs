//! Determines what the iterations of a loop may write, relative to the state in which the loop is entered.
//!
//! The analysis needs no caller, so its result holds in every call of the function. It assumes only that the loop writes
//! no pointer in memory under two different [`Base`]s; whoever uses the result must check that. Loop abstractions trust
//! it, so it shares no code with the points-to analysis from which contracts are inferred.

mod operations;
mod pointers;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::rc::Rc;

use rustc_hash::{FxHashMap, FxHashSet};

pub use self::pointers::{ANY_RANGE, Address, Base, Offsets, PointerState, Targets};
use crate::ir::contract::{Location, LvalueKind, Scope};
use crate::ir::{
    Failure, Function, FunctionId, Graph, Jump, MemoryOp, MemoryProgram, Node, Op, PointerQuery, Predecessors,
    Property, Span, VarId, find_reachable,
};

/// The number of operations that the analysis of one loop may execute.
const MAX_OPERATION_COUNT: usize = 60_000;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Write {
    pub base: Base,
    /// In bytes from `base`; [`ANY_RANGE`] unless it is constant.
    pub range: Range<i128>,
    pub contents: Contents,
    pub span: Span,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Contents {
    /// A value of a pointer type.
    Pointer,
    /// Bytes that may have been copied from a pointer.
    CopiedBytes,
    Data,
}

/// What the paths to a loop head do. Paths that leave the loop or end the execution are not included.
#[derive(Debug, Default)]
pub struct LoopEffects {
    /// The written variables, except the automatic ones of callees.
    pub variables: BTreeSet<VarId>,
    /// The writes to objects that existed before.
    pub writes: Vec<Write>,
    /// A clause that describes an operation which may write any memory.
    pub unknown_write: Option<String>,
    /// True if the effects omit a call through a pointer whose target is no function of the program with a matching type.
    /// Whoever uses them must check that no execution has such a call.
    pub omits_indirect_call: bool,
    /// A phrase for each call or assembly statement whose effects are taken from its prototype or its operands.
    pub external_calls: BTreeSet<Rc<str>>,
    /// The states at the head.
    pub state: PointerState,
}

/// Where an lvalue of a scope is in some state.
#[derive(Clone, Debug)]
pub struct LvalueAddress {
    /// `None` for a variable, and unless the address is unique.
    pub address: Option<Address>,
    /// `None` unless the lvalue is a pointer.
    pub value: Option<Targets>,
}

pub struct EffectAnalysis<'a> {
    memory: &'a MemoryProgram,
    property: Property,
    /// If false, an unknown write is an error.
    pub allows_unknown_writes: bool,
    /// A function whose call writes exactly the bytes that its two arguments, an address and a size, describe.
    pub havoc_function: Option<FunctionId>,
    /// True if an object that is never freed is a failure.
    checks_leaks: bool,
    /// True if a failure or a query of the program depends on whether an object is freed.
    observes_frees: bool,
    /// True if the program converts both a pointer to an integer and an integer to a pointer.
    converts_addresses: bool,
    graphs: FxHashMap<FunctionId, Rc<FunctionGraph>>,
    /// The function of the loop, and the active calls.
    call_stack: Vec<FunctionId>,
    operation_count: usize,
    effects: LoopEffects,
}

struct FunctionGraph {
    graph: Graph,
    predecessors: Predecessors,
    /// The nodes from which the function can return.
    returning_nodes: FxHashSet<Node>,
}

impl FunctionGraph {
    fn new(function: &Function) -> Self {
        let graph =
            Graph { edges: function.edges.clone(), entry: function.entry, exit: function.exit, ..Graph::default() };
        let predecessors = graph.compute_predecessors();
        let returning_nodes = find_reachable([graph.exit], |node| predecessors[node].iter().copied());
        Self { graph, predecessors, returning_nodes }
    }

    /// Returns the nodes from which one of `ends` is reachable without passing `start`, and `start` itself.
    fn find_nodes_between(&self, start: Node, ends: impl IntoIterator<Item = Node>) -> FxHashSet<Node> {
        find_reachable(ends, |node| self.predecessors[node].iter().copied().filter(move |_| node != start))
    }
}

impl<'a> EffectAnalysis<'a> {
    pub fn new(memory: &'a MemoryProgram, property: Property) -> Self {
        let checks_leaks = memory.checks_leaks || property.is_about_memory();
        let user_functions = memory.program.functions.iter().filter(|(id, _)| !memory.library_functions.contains(id));
        let edges = user_functions.flat_map(|(_, function)| function.edges.values().flatten());
        let operations: Vec<&MemoryOp> =
            edges.filter_map(|edge| if let Op::Memory(op) = &edge.op { Some(&**op) } else { None }).collect();
        let tests_liveness = operations.iter().any(|op| matches!(op, MemoryOp::TestAccess { .. }));
        let converts_addresses = operations.iter().any(|op| matches!(op, MemoryOp::FromAddress { .. }))
            && operations.iter().any(|op| matches!(op, MemoryOp::Query { query: PointerQuery::Address, .. }));
        Self {
            memory,
            property,
            checks_leaks,
            observes_frees: checks_leaks || property.observes(Failure::InvalidFree) || tests_liveness,
            converts_addresses,
            allows_unknown_writes: false,
            havoc_function: None,
            graphs: FxHashMap::default(),
            call_stack: Vec::new(),
            operation_count: 0,
            effects: LoopEffects::default(),
        }
    }

    /// Returns the effects of any number of iterations from `state`. The error is a reason, as a clause.
    pub fn analyze_loop(&mut self, scope: &Scope, state: PointerState) -> Result<LoopEffects, String> {
        let (function, head) = (self.get_graph(scope.function), scope.node);
        let FunctionGraph { graph, predecessors, .. } = &*function;
        let reachable = find_reachable([graph.entry], |node| graph.iter_successors(node));
        // Nodes are numbered in the order of the text, so the only earlier predecessor is the entry.
        let (entries, sources): (Vec<Node>, Vec<Node>) = predecessors[head].iter().partition(|source| **source < head);
        let mut nodes = function.find_nodes_between(head, sources);
        nodes.retain(|node| reachable.contains(node));
        let is_outside_goto = |node: &Node| {
            let is_outside = |span: Span| span.first < scope.span.first || scope.span.last < span.last;
            graph.edges[*node].iter().any(|edge| matches!(edge.op, Op::Jump(Jump::Goto(_))) && is_outside(edge.span))
        };
        if entries.len() > 1 || nodes.contains(&graph.entry) || nodes.iter().any(is_outside_goto) {
            return Err("a jump enters it".into());
        }
        nodes.insert(head);
        self.collect_effects(scope, &nodes, head, state)
    }

    /// Returns the effects of the acyclic code from the node `start` to the head of the loop of `scope`.
    pub fn analyze_prefix(&mut self, scope: &Scope, start: Node) -> Result<LoopEffects, String> {
        let function = self.get_graph(scope.function);
        let entries = function.predecessors[scope.node].iter().copied().filter(|source| *source < scope.node);
        let nodes =
            if start == scope.node { FxHashSet::default() } else { function.find_nodes_between(start, entries) };
        self.collect_effects(scope, &nodes, start, PointerState::default())
    }

    /// Returns one entry for each lvalue of `scope`.
    pub fn locate_lvalues(&self, scope: &Scope, state: &PointerState) -> Vec<LvalueAddress> {
        let mut located: Vec<LvalueAddress> = Vec::new();
        for lvalue in &scope.lvalues {
            let (start, offset) = match &lvalue.location {
                Location::Variable(_) => (None, 0),
                Location::Object(address, offset) => (Some(self.evaluate_pointer(state, address)), *offset),
                Location::Pointee(pointer, offset) => (located[*pointer].value.clone(), *offset),
            };
            let address = start.and_then(|start| start.add_offsets(Offsets::from_constant(offset.into())).as_address());
            let value = matches!(lvalue.kind, LvalueKind::Pointer { .. }).then(|| match (&lvalue.location, &address) {
                (Location::Variable(variable), _) => state.read_variable(*variable),
                (_, Some(address)) => state.read_cell(address, self.get_pointer_size()),
                (_, None) => Targets::from_base(Base::Unknown),
            });
            located.push(LvalueAddress { address, value });
        }
        located
    }

    pub fn get_pointer_size(&self) -> i128 {
        self.memory.pointer_bytes.into()
    }

    fn get_graph(&mut self, function: FunctionId) -> Rc<FunctionGraph> {
        let build_graph = || Rc::new(FunctionGraph::new(&self.memory.program.functions[function]));
        self.graphs.entry(function).or_insert_with(build_graph).clone()
    }

    fn collect_effects(
        &mut self,
        scope: &Scope,
        nodes: &FxHashSet<Node>,
        start: Node,
        state: PointerState,
    ) -> Result<LoopEffects, String> {
        (self.call_stack, self.operation_count, self.effects) = (vec![scope.function], 0, LoopEffects::default());
        let function = self.get_graph(scope.function);
        let state = self.execute_nodes(&function, nodes, [start, scope.node], state)?;
        Ok(LoopEffects { state: state.ok_or("its head is unreachable")?, ..std::mem::take(&mut self.effects) })
    }

    /// Executes the paths within `nodes` from `start`, and returns the join of the states at `end`.
    fn execute_nodes(
        &mut self,
        function: &FunctionGraph,
        nodes: &FxHashSet<Node>,
        [start, end]: [Node; 2],
        state: PointerState,
    ) -> Result<Option<PointerState>, String> {
        let mut joined_states = BTreeMap::from([(start, state.clone())]);
        let mut pending = BTreeMap::from([(start, state)]);
        while let Some((node, state)) = pending.pop_first() {
            let is_selected = |target: Node| nodes.contains(&node) && (target == end || nodes.contains(&target));
            let edges: Vec<_> =
                function.graph.get_continuing_edges(node).filter(|edge| is_selected(edge.target)).collect();
            for (edge, state) in edges.iter().zip(itertools::repeat_n(state, edges.len())) {
                self.operation_count += 1;
                if self.operation_count > MAX_OPERATION_COUNT {
                    return Err(format!("the analysis of its frame exceeds {MAX_OPERATION_COUNT} steps"));
                }
                let Some(state) = self.execute_edge(edge, state)? else { continue };
                if edge.target != end && function.predecessors[edge.target].len() == 1 {
                    pending.insert(edge.target, state);
                } else if let Some(joined) = joined_states.get_mut(&edge.target) {
                    if joined.join_with(&state, self.get_pointer_size()) {
                        pending.insert(edge.target, joined.clone());
                    }
                } else {
                    joined_states.insert(edge.target, state.clone());
                    pending.insert(edge.target, state);
                }
            }
        }
        Ok(joined_states.remove(&end))
    }
}
