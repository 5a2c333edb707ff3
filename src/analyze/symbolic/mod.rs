//! Symbolic execution of a graph region, with state merging at join nodes.
//!
//! Unmodelled operations, including inner cycles, become uninterpreted functions of the execution history. The results
//! are therefore sound for the concrete program, and two copies of the same code yield identical terms.

mod cycle;
mod signature;
mod state;
#[cfg(test)]
mod tests;

use std::cell::RefCell;
use std::collections::BTreeMap;

use itertools::{EitherOrBoth, Itertools};
use rustc_hash::FxHashMap;
pub use signature::{OperationSignature, VariableNumbering};
pub use state::{State, is_nondeterministic_choice};

use crate::algebra::{Formula, Interval, Role, Symbol, Term};
use crate::ir::{
    Command, Context, Edge, ExprTranslator, Failure, Graph, GuardedCommand, HavocSource, Liveness, Node, Op, Opaque,
    UpperBounds, VarId, compute_sccs, find_reachable, is_cyclic,
};

const LOAD_FUNCTION_ID: u64 = 11;
const STORE_FUNCTION_ID: u64 = 12;
const HISTORY_FUNCTION_ID: u64 = 13;
const CLEARED_ARRAY_FUNCTION_ID: u64 = 14;

/// The result of symbolic execution from one start state. Every formula includes the path condition of the start state.
pub struct ExecutionResult<K> {
    pub exit_states: BTreeMap<K, State>,
    /// The condition for each failure kind that the property observes.
    pub failures: BTreeMap<Failure, Formula>,
    /// The entries of `failures`, split by the node whose edge causes the failure.
    pub failure_sites: Vec<(Node, Failure, Formula)>,
    /// The condition under which an execution ends at `Op::Stop`.
    pub stop_condition: Formula,
    /// The condition for undefined behaviour that the property does not observe.
    pub undefined_condition: Formula,
}

impl<K: Ord> ExecutionResult<K> {
    fn new_empty() -> Self {
        let (stop_condition, undefined_condition) = (Formula::from_bool(false), Formula::from_bool(false));
        Self {
            exit_states: BTreeMap::new(),
            failures: BTreeMap::new(),
            failure_sites: vec![],
            stop_condition,
            undefined_condition,
        }
    }

    /// Returns the result of an empty region: `state` is the only exit state, with the key `end`.
    pub fn from_initial_state(end: K, state: State) -> Self {
        Self { exit_states: [(end, state)].into(), ..Self::new_empty() }
    }
}

impl<K> ExecutionResult<K> {
    pub fn get_failure_condition(&self) -> Formula {
        Formula::make_disjunction(self.failures.values().cloned())
    }

    fn record_failure(&mut self, node: Node, failure: Failure, condition: Formula) {
        if !condition.is_false() {
            let combined = self.failures.entry(failure).or_insert_with(|| Formula::from_bool(false));
            *combined = Formula::make_disjunction([combined.clone(), condition.clone()]);
            self.failure_sites.push((node, failure, condition));
        }
    }
}

pub struct Executor<'a> {
    pub context: &'a Context<'a>,
    pub graph: &'a Graph,
    pub liveness: Liveness<'a>,
    /// Offset added to the indices of variable symbols, so that the symbols of two programs are disjoint.
    pub symbol_offset: u32,
    /// If true, execution continues after undefined behaviour that the property does not observe, as in a verifier that
    /// does not check for it.
    pub continues_after_undefined_behavior: bool,
    /// Cache of the variable symbols created so far.
    pub(super) symbols: RefCell<FxHashMap<VarId, Term>>,
}

impl<'a> Executor<'a> {
    pub fn new(context: &'a Context<'a>, graph: &'a Graph) -> Self {
        let liveness = Liveness::new(context.program, graph);
        Self {
            context,
            graph,
            liveness,
            symbol_offset: 0,
            continues_after_undefined_behavior: false,
            symbols: RefCell::default(),
        }
    }

    /// Returns the value range of `variable`. An array is represented by one unbounded integer for all its elements.
    pub fn get_range(&self, variable: VarId) -> Interval {
        let variable = self.context.program.get_variable(variable);
        if variable.length.is_some() { Interval::UNBOUNDED } else { variable.ty.get_range() }
    }

    /// Returns the value of `variable` in `state`, or its symbol (`VarId::symbol`) if `state` has no entry for it.
    pub fn get_value(&self, state: &State, variable: VarId) -> Term {
        state.values.get(&variable).cloned().unwrap_or_else(|| self.get_symbol(variable))
    }

    fn get_symbol(&self, variable: VarId) -> Term {
        let offset_id = VarId::from_u32(variable.as_u32() + self.symbol_offset);
        self.symbols
            .borrow_mut()
            .entry(offset_id)
            .or_insert_with(|| offset_id.to_symbol(&self.get_range(variable)).into())
            .clone()
    }

    /// Executes from `start` until `classify_edge(source, edge)` returns a key. The operation of that last edge is
    /// still applied.
    pub fn execute_region<K: Ord>(
        &self,
        start: Node,
        state: State,
        classify_edge: &dyn Fn(Node, &Edge) -> Option<K>,
    ) -> ExecutionResult<K> {
        self.execute_selected_edges(start, state, classify_edge, &|_, _| true)
    }

    /// Returns the condition under which an execution from `start` exits by an edge for which `classify_edge` returns
    /// `Some(true)`. Only nodes on a path to such an edge are executed.
    pub fn compute_reach_condition(
        &self,
        start: Node,
        state: State,
        classify_edge: &dyn Fn(Node, &Edge) -> Option<bool>,
    ) -> Formula {
        let targets = |node, end| {
            self.graph
                .get_continuing_edges(node)
                .filter(move |edge| classify_edge(node, edge) == end)
                .map(|edge| edge.target)
        };
        let region = find_reachable([start], |node| targets(node, None));
        let final_nodes = region.iter().copied().filter(|node| targets(*node, Some(true)).next().is_some());
        let backward_slice = find_reachable(final_nodes, |node| {
            self.liveness
                .get_predecessors(node)
                .iter()
                .copied()
                .filter(|source| region.contains(source))
                .filter(move |source| targets(*source, None).contains(&node))
        });
        let is_edge_selected =
            |source, edge: &Edge| classify_edge(source, edge).unwrap_or_else(|| backward_slice.contains(&edge.target));
        let exit_state =
            self.execute_selected_edges(start, state, classify_edge, &is_edge_selected).exit_states.remove(&true);
        exit_state.map_or(Formula::from_bool(false), |state| state.condition)
    }

    fn execute_selected_edges<K: Ord>(
        &self,
        start: Node,
        state: State,
        classify_edge: &dyn Fn(Node, &Edge) -> Option<K>,
        is_edge_selected: &dyn Fn(Node, &Edge) -> bool,
    ) -> ExecutionResult<K> {
        let mut result = ExecutionResult::new_empty();
        let get_inner_successors = |node| {
            self.graph
                .get_continuing_edges(node)
                .filter(move |edge| classify_edge(node, edge).is_none())
                .map(|edge| edge.target)
        };
        let mut pending_states: FxHashMap<Node, State> = [(start, state)].into_iter().collect();
        for scc in compute_sccs([start], get_inner_successors) {
            let is_cycle = is_cyclic(&scc, get_inner_successors);
            for &node in &scc {
                let Some(state) = pending_states.remove(&node) else { continue };
                let outgoing = match is_cycle {
                    true => self.execute_opaque_cycle(node, &scc, state, classify_edge, &mut result),
                    false => {
                        let edges = &self.graph.edges[node];
                        edges
                            .iter()
                            .zip(std::iter::repeat_n(state, edges.len()))
                            .map(|(edge, state)| (node, edge, state))
                            .collect()
                    }
                };
                for (source, edge, mut state) in
                    outgoing.into_iter().filter(|(source, edge, _)| is_edge_selected(*source, edge))
                {
                    self.apply_operation(source, &edge.op, &mut state, &mut result);
                    if state.condition.is_false() {
                        continue;
                    }
                    if let Some(end) = classify_edge(source, edge) {
                        let merged = self.merge_states(result.exit_states.remove(&end), state, Some(edge.target));
                        result.exit_states.insert(end, merged);
                    } else {
                        let merged = self.merge_states(pending_states.remove(&edge.target), state, Some(edge.target));
                        pending_states.insert(edge.target, merged);
                    }
                }
            }
        }
        result
    }

    /// Like `execute_region`, but restarts at `start` from the exit state with the key `back_edge_key`, for at most
    /// `iteration_count` iterations.
    pub fn execute_iterations<K: Ord>(
        &self,
        start: Node,
        state: State,
        classify_edge: &dyn Fn(Node, &Edge) -> Option<K>,
        back_edge_key: &K,
        iteration_count: usize,
    ) -> ExecutionResult<K> {
        let mut result = self.execute_region(start, state, classify_edge);
        for _ in 1..iteration_count {
            let Some(state) = result.exit_states.remove(back_edge_key) else { break };
            let next = self.execute_region(start, state, classify_edge);
            next.failure_sites
                .into_iter()
                .for_each(|(node, failure, condition)| result.record_failure(node, failure, condition));
            result.stop_condition = Formula::make_disjunction([result.stop_condition, next.stop_condition]);
            result.undefined_condition =
                Formula::make_disjunction([result.undefined_condition, next.undefined_condition]);
            for (end, state) in next.exit_states {
                let merged = self.merge_states(result.exit_states.remove(&end), state, None);
                result.exit_states.insert(end, merged);
            }
        }
        result
    }

    /// Merges `first` and `second`. Their path conditions are mutually exclusive, because every nondeterministic choice
    /// is a symbol.
    fn merge_states(&self, first: Option<State>, second: State, merge_node: Option<Node>) -> State {
        let Some(first) = first else { return second };
        let selector = first.condition.remove_shared_conjuncts(&second.condition);
        let other = second.condition.remove_shared_conjuncts(&first.condition);
        let branch_condition =
            selector.get_conjuncts().iter().find(|conjunct| other.get_conjuncts().contains(&conjunct.not()));
        let selector = branch_condition.unwrap_or(&selector);
        let select_term = |a: &Term, b: &Term| Term::make_conditional(selector, a, b);
        let is_temporary =
            |variable| self.context.program.get_variable(variable).storage == crate::ir::Storage::Temporary;
        let is_retained = |variable| {
            !is_temporary(variable) || merge_node.is_none_or(|merge_node| self.liveness.is_live(variable, merge_node))
        };
        let values = first.values.into_iter().merge_join_by(second.values, |a, b| a.0.cmp(&b.0)).filter_map(|sides| {
            let (variable, a, b) = match sides {
                EitherOrBoth::Both(a, b) if a == b => return Some(a),
                EitherOrBoth::Both((variable, a), (_, b)) => (variable, a, b),
                EitherOrBoth::Left((variable, a)) => (variable, a, self.get_symbol(variable)),
                EitherOrBoth::Right((variable, b)) => (variable, self.get_symbol(variable), b),
            };
            is_retained(variable).then(|| (variable, select_term(&a, &b)))
        });
        State {
            values: values.collect(),
            condition: first.condition.or(&second.condition),
            input_count: select_term(&first.input_count, &second.input_count),
            indeterminate_count: select_term(&first.indeterminate_count, &second.indeterminate_count),
            history: select_term(&first.history, &second.history),
            effect_count: select_term(&first.effect_count, &second.effect_count),
        }
    }

    fn apply_operation<K>(&self, node: Node, op: &Op, state: &mut State, result: &mut ExecutionResult<K>) {
        // Calls are inlined and `threads` models thread operations, including the failures of their operands.
        if matches!(op.to_command(), Command::Havoc(_, HavocSource::CallOrThreadOp)) {
            return;
        }
        let is_ignored = |failure| self.continues_after_undefined_behavior && !self.context.property.observes(failure);
        let translator =
            ExprTranslator::new(self.context.program.wraps || is_ignored(Failure::Overflow), |variable, _| {
                self.get_value(state, variable)
            });
        let GuardedCommand { requirements, command } =
            translator.translate_op(self.context.program, op, UpperBounds::AllLengths);
        for (failure, requirement) in requirements.into_iter().filter(|(failure, _)| !is_ignored(*failure)) {
            // Both edges of a branch evaluate the same condition, so record its failures on the true edge only.
            if !matches!(op, Op::Branch(_, false)) {
                let failure_condition = state.condition.and(&requirement.not());
                match self.context.property.observes(failure) {
                    true => result.record_failure(node, failure, failure_condition),
                    false => {
                        result.undefined_condition =
                            Formula::make_disjunction([result.undefined_condition.clone(), failure_condition])
                    }
                }
            }
            state.add_assumption(&requirement);
        }
        match command {
            Command::Skip | Command::Havoc(_, HavocSource::CallOrThreadOp) => {}
            Command::Assume(condition) => state.add_assumption(&condition),
            Command::Assign(target, value) => _ = state.values.insert(target, value),
            Command::ReadElement { target, array, index } => {
                let element = Term::make_application(
                    LOAD_FUNCTION_ID,
                    vec![self.get_value(state, array), index],
                    self.get_range(target),
                );
                state.values.insert(target, element);
            }
            Command::WriteElement { array, index, value } => {
                let contents = Term::make_application(
                    STORE_FUNCTION_ID,
                    vec![self.get_value(state, array), index, value],
                    Interval::UNBOUNDED,
                );
                state.values.insert(array, contents);
            }
            Command::ZeroFill(array) => {
                _ = state
                    .values
                    .insert(array, Term::make_application(CLEARED_ARRAY_FUNCTION_ID, vec![], Interval::UNBOUNDED))
            }
            Command::Havoc(targets, HavocSource::Input) => {
                for &target in targets {
                    let value = allocate_next_symbol(Role::Input, &mut state.input_count, &self.get_range(target));
                    state.values.insert(target, value);
                }
            }
            Command::Havoc(targets, HavocSource::Indeterminate) => {
                for &target in targets {
                    let value = allocate_next_symbol(
                        Role::Indeterminate,
                        &mut state.indeterminate_count,
                        &self.get_range(target),
                    );
                    state.values.insert(target, value);
                }
            }
            Command::Havoc(_, HavocSource::Opaque(opaque)) => self.apply_opaque_operation(node, opaque, state, result),
            Command::Fail(failure) => {
                result.record_failure(node, failure, state.condition.clone());
                // Count the failure as a side effect: an external error function may or may not return, so no closed
                // form may skip the call.
                state.effect_count = &state.effect_count + 1;
            }
            Command::Stop => {
                result.stop_condition =
                    Formula::make_disjunction([result.stop_condition.clone(), state.condition.clone()]);
                state.condition = Formula::from_bool(false);
            }
        }
    }

    fn apply_opaque_operation<K>(
        &self,
        node: Node,
        opaque: &Opaque,
        state: &mut State,
        result: &mut ExecutionResult<K>,
    ) {
        let mut arguments = vec![Term::from_constant(opaque.fingerprint), state.history.clone()];
        arguments.extend(opaque.reads.iter().map(|variable| self.get_value(state, *variable)));
        state.history = Term::make_application(HISTORY_FUNCTION_ID, arguments, Interval::UNBOUNDED);
        if opaque.has_effects || self.context.program.has_threads {
            state.effect_count = &state.effect_count + 1;
        }
        for failure in &opaque.failures {
            result.record_failure(
                node,
                *failure,
                state
                    .condition
                    .and(&state.make_opaque_result(*failure as u64, Interval::UNBOUNDED).make_nonzero_test()),
            );
        }
        if opaque.may_stop || !opaque.failures.is_empty() {
            state.add_assumption(&state.make_opaque_result(100, Interval::UNBOUNDED).make_nonzero_test());
        }
        for (result_id, variable) in (200..).zip(&opaque.writes) {
            state.values.insert(*variable, state.make_opaque_result(result_id, self.get_range(*variable)));
        }
    }
}

/// Returns the symbol with index `count` and increments `count`. Indexing by execution order lets two programs share
/// input symbols.
fn allocate_next_symbol(role: Role, count: &mut Term, range: &Interval) -> Term {
    let bounds = count.compute_bounds();
    let [low, high] = [bounds.low, bounds.high].map(|end| end.and_then(|end| u32::try_from(end).ok()).unwrap_or(0));
    let symbol = |index| Term::from(Symbol::new(role, index, range));
    let value = (low..high).fold(symbol(high), |rest, index| {
        Term::make_conditional(&count.make_equality(&Term::from_constant(index)), &symbol(index), &rest)
    });
    *count = &*count + 1;
    value
}
