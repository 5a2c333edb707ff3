//! Fixpoint iteration: each loop is widened and narrowed to completion before its successors are analyzed.

use std::collections::BTreeMap;
use std::ops::Range;
use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::data_variables::find_data_variables;
use super::hints::LoopHints;
use super::linearize::Linearizer;
use super::state::{DisjunctiveState, join_values};
use super::transfer::Transfer;
use super::value::AbstractValue;
use super::{DomainKind, InitialValues, Invariants, Options, WideningSchedule};
use crate::algebra::Formula;
use crate::domain::{Domain, LinearForm, get_total_cost};
use crate::ir::{Graph, Liveness, LoopForest, Node, Op, Program, VarId};

/// Thresholds are ignored after this many widenings of one set.
const MAX_THRESHOLD_WIDENINGS: usize = 8;
/// A loop that has not stabilized after this many iterations is havocked.
const MAX_LOOP_ITERATIONS: usize = 64;
/// In loop nests deeper than this, the widening delay is 0 and loops are not partitioned by phase predicates.
const MAX_PRECISE_NESTING_DEPTH: usize = 3;
/// Work added to the budget per node of an outermost loop, so that one expensive loop does not starve later loops.
const WORK_PER_NODE: usize = 24;

/// The arithmetic cost allowed per unit of `Options::work_budget`; the total is capped at `MAX_ARITHMETIC_COST`.
const COST_PER_WORK_UNIT: u64 = 600;
const MAX_ARITHMETIC_COST: u64 = 40_000_000;

/// The abstract states at a node and after each of its outgoing edges.
#[derive(Clone)]
struct NodeStates<D> {
    at_node: DisjunctiveState<D>,
    after_edges: [DisjunctiveState<D>; 2],
}

/// The convex sets at a loop head, keyed by phase index.
type Partition<D> = BTreeMap<usize, AbstractValue<D>>;

struct FixpointEngine<'a, D> {
    program: &'a Program,
    graph: &'a Graph,
    options: &'a Options,
    order: LoopForest,
    liveness: Liveness<'a>,
    /// Indexed by position in `order`.
    node_states: Vec<NodeStates<D>>,
    transfers: FxHashMap<(Node, usize), Rc<Transfer>>,
    hints: FxHashMap<usize, Rc<LoopHints>>,
    initial: AbstractValue<D>,
    remaining_work: usize,
    /// The value of `domain::get_total_cost` above which `remaining_work` is set to 0.
    cost_limit: u64,
    max_disjuncts: usize,
}

pub(super) fn compute_fixpoint<D: Domain>(
    program: &Program,
    graph: &Graph,
    initial_values: &InitialValues,
    options: &Options,
) -> Invariants<D> {
    let (order, liveness) = (LoopForest::new(graph), Liveness::new(program, graph));
    let is_relational = options.domain != DomainKind::Intervals;
    let mut initial = AbstractValue::make_top(is_relational);
    if options.joins_data_as_intervals {
        initial.exclude_from_joins(find_data_variables(program, graph));
    }
    let mut read_variables: Vec<VarId> =
        graph.edges.values().flatten().flat_map(|edge| edge.op.collect_read_variables()).collect();
    read_variables.sort_unstable();
    read_variables.dedup();
    read_variables.retain(|variable| {
        (is_relational || initial_values.contains_key(variable)) && liveness.is_live(*variable, graph.entry)
    });
    initial.havoc_variables(program, &read_variables);
    for (variable, value) in read_variables.iter().filter_map(|variable| initial_values.get_key_value(variable)) {
        initial.assign_dim(program, variable.as_u32(), &LinearForm::from_constant(*value));
    }
    let node_states = vec![NodeStates::make_empty(); order.nodes.len()];
    let (transfers, hints, remaining_work) = (FxHashMap::default(), FxHashMap::default(), options.work_budget);
    let mut engine = FixpointEngine {
        program,
        graph,
        options,
        order,
        liveness,
        node_states,
        transfers,
        hints,
        initial,
        remaining_work,
        cost_limit: get_total_cost() + MAX_ARITHMETIC_COST.min(COST_PER_WORK_UNIT * options.work_budget as u64),
        max_disjuncts: options.max_disjuncts,
    };
    engine.analyze_range(0..engine.node_states.len(), true);
    Invariants {
        states: engine.node_states.into_iter().map(|node_state| node_state.at_node).collect(),
        order: engine.order,
    }
}

impl<D> NodeStates<D> {
    fn make_empty() -> Self {
        Self { at_node: DisjunctiveState::default(), after_edges: Default::default() }
    }
}

impl<D: Domain> FixpointEngine<'_, D> {
    fn analyze_range(&mut self, positions: Range<usize>, is_outermost: bool) {
        let mut position = positions.start;
        while position < positions.end {
            let Some(loop_component) = self.order.get_loop_at(position) else {
                let state = self.join_predecessors(self.order.nodes[position], |_| true);
                self.propagate_state(position, state);
                position += 1;
                continue;
            };
            let loop_range = position..loop_component.end;
            self.remaining_work += if is_outermost { WORK_PER_NODE * loop_range.len() } else { 0 };
            if loop_component.exceeds_nesting_limit || !self.stabilize_loop(&loop_range, loop_component.nesting_depth) {
                self.havoc_loop(&loop_range, loop_component.exceeds_nesting_limit);
            }
            position = loop_component.end;
        }
    }

    /// Subtracts `work` from `remaining_work`. Once that is 0, sets `max_disjuncts` to 1.
    fn consume_work(&mut self, work: usize) {
        self.remaining_work =
            if get_total_cost() > self.cost_limit { 0 } else { self.remaining_work.saturating_sub(work) };
        if self.remaining_work == 0 {
            self.max_disjuncts = 1;
        }
    }

    /// Joins the states on the edges into `node` whose source satisfies `is_included`, and the initial state if `node`
    /// is the entry.
    fn join_predecessors(&self, node: Node, is_included: impl Fn(Node) -> bool) -> DisjunctiveState<D> {
        let mut sources = self.liveness.get_predecessors(node).to_vec();
        sources.dedup();
        let mut incoming = Vec::new();
        for source in sources.into_iter().filter(|source| is_included(*source)) {
            let Some(position) = self.order.get_position(source) else { continue };
            let edge_states = self.graph.edges[source].iter().zip(&self.node_states[position].after_edges);
            incoming.extend(edge_states.filter(|(edge, _)| edge.target == node).map(|(_, state)| state));
        }
        let is_start = node == self.graph.entry;
        if let ([single_state], false, 1) = (&incoming[..], is_start, self.liveness.get_predecessors(node).len()) {
            return (*single_state).clone();
        }
        let values = incoming.into_iter().flat_map(|state| &state.0).chain(is_start.then_some(&self.initial));
        let pruned = values.cloned().map(|mut value| {
            value.forget_dims(&|dim| !self.liveness.is_live(VarId::from_u32(dim), node));
            value
        });
        DisjunctiveState::from_values(pruned, self.max_disjuncts)
    }

    fn get_transfer(&mut self, node: Node, index: usize) -> Rc<Transfer> {
        let translate = || Rc::new(Transfer::new(self.program, &self.graph.edges[node][index].op));
        self.transfers.entry((node, index)).or_insert_with(translate).clone()
    }

    /// Stores `state` for the node at `position` and computes the state after each of its outgoing edges.
    fn propagate_state(&mut self, position: usize, state: DisjunctiveState<D>) {
        let (node, mut node_state) = (self.order.nodes[position], NodeStates::make_empty());
        for (index, edge) in self.graph.edges[node].iter().enumerate().filter(|_| !state.0.is_empty()) {
            let transfer = self.get_transfer(node, index);
            if transfer.is_identity() {
                node_state.after_edges[index] = state.clone();
                continue;
            }
            self.consume_work(state.0.iter().map(AbstractValue::estimate_cost).sum());
            // Forget each variable at its last use. Variables that become dead without a use are forgotten at the next
            // join.
            let mut dead_variables =
                if matches!(edge.op, Op::Opaque(_)) { Vec::new() } else { edge.op.collect_read_variables() };
            dead_variables.extend(edge.op.get_written_variables().first());
            dead_variables.retain(|variable| !self.liveness.is_live(*variable, edge.target));
            let results =
                state.0.iter().flat_map(|value| transfer.apply_to_value(self.program, value)).map(|mut value| {
                    if !dead_variables.is_empty() {
                        value.forget_dims(&|dim| dead_variables.contains(&VarId::from_u32(dim)));
                    }
                    value
                });
            node_state.after_edges[index] = DisjunctiveState::from_values(results, 2 * self.max_disjuncts);
        }
        self.node_states[position] = NodeStates { at_node: state, ..node_state };
    }

    fn get_loop_hints(&mut self, loop_range: &Range<usize>) -> Rc<LoopHints> {
        if let Some(existing) = self.hints.get(&loop_range.start) {
            return existing.clone();
        }
        let mut operations = Vec::new();
        for position in loop_range.clone() {
            let node = self.order.nodes[position];
            let stays_in_loop = self.graph.iter_successors(node).all(|next| self.order.is_in_range(next, loop_range));
            operations.push((self.get_transfer(node, 0), stays_in_loop));
        }
        let operations: Vec<_> =
            operations.iter().map(|(operation, stays_in_loop)| (&**operation, *stays_in_loop)).collect();
        let is_live = |variable| self.liveness.is_live(variable, self.order.nodes[loop_range.start]);
        let hints = Rc::new(LoopHints::new(self.program, &operations, &is_live));
        self.hints.insert(loop_range.start, hints.clone());
        hints
    }

    /// Computes inductive states for the loop `loop_range`. Returns false if the work budget or `MAX_LOOP_ITERATIONS`
    /// is exhausted first.
    fn stabilize_loop(&mut self, loop_range: &Range<usize>, nesting_depth: usize) -> bool {
        let hints = self.get_loop_hints(loop_range);
        self.node_states[loop_range.clone()].fill(NodeStates::make_empty());
        let first_iteration = self.join_predecessors(self.order.nodes[loop_range.start], |_| true);
        // Iteration counts multiply across nested loops, so deep nests use cheaper settings.
        let is_deep = nesting_depth > MAX_PRECISE_NESTING_DEPTH;
        let (delay, predicate_count) =
            if is_deep { (0, 0) } else { (self.options.widening_delay, self.options.max_phase_predicates) };
        let schedule = WideningSchedule { delay, threshold_widening_count: MAX_THRESHOLD_WIDENINGS };
        let entry = join_values(first_iteration.0.iter().cloned());
        let mut thresholds = hints.select_thresholds(entry.iter().flat_map(AbstractValue::iter_constraints), is_deep);
        thresholds.extend_from_slice(&self.options.thresholds);
        let phases = hints.compute_phases(self.program, &first_iteration.0, predicate_count);
        let first_iteration = match (self.options.peel_first_iteration, is_deep) {
            (false, _) => DisjunctiveState::default(),
            (true, true) => DisjunctiveState(Vec::from_iter(entry)),
            (true, false) => first_iteration,
        };
        let mut partition = self.partition_head_state(loop_range, &phases);
        let mut update_counts = BTreeMap::new();
        for _ in 0..MAX_LOOP_ITERATIONS {
            if self.remaining_work == 0 {
                return false;
            }
            let next = self.iterate_loop_body(loop_range, &phases, &first_iteration, &partition);
            if is_partition_subset(&next, &partition) {
                self.narrow_loop(loop_range, &phases, &first_iteration, partition, next);
                return true;
            }
            for (key, new) in next {
                let updated = match partition.get(&key) {
                    None => new,
                    Some(old) if new.is_subset_of(old) => continue,
                    Some(old) => {
                        let update_count = update_counts.entry(key).or_insert(0_usize);
                        *update_count += 1;
                        let joined = old.compute_join(&new);
                        schedule
                            .widen_value(self.program, old, &joined, *update_count, || &thresholds)
                            .unwrap_or(joined)
                    }
                };
                partition.insert(key, updated.drop_large_coefficients());
            }
        }
        false
    }

    /// Runs narrowing iterations from `partition`, whose successor is the subset `next`, while the states remain
    /// inductive.
    fn narrow_loop(
        &mut self,
        loop_range: &Range<usize>,
        phases: &[Formula],
        first_iteration: &DisjunctiveState<D>,
        mut partition: Partition<D>,
        mut next: Partition<D>,
    ) {
        for _ in 0..self.options.max_narrowing_iterations {
            next = next.into_iter().map(|(key, value)| (key, value.drop_large_coefficients())).collect();
            if self.remaining_work == 0 || is_partition_subset(&partition, &next) {
                return;
            }
            let inductive_states = self.node_states[loop_range.clone()].to_vec();
            partition = next;
            next = self.iterate_loop_body(loop_range, phases, first_iteration, &partition);
            if !is_partition_subset(&next, &partition) {
                self.node_states[loop_range.clone()].clone_from_slice(&inductive_states);
                return;
            }
        }
    }

    /// Analyzes the loop body once, starting from `first_iteration` and `partition` at the head.
    fn iterate_loop_body(
        &mut self,
        loop_range: &Range<usize>,
        phases: &[Formula],
        first_iteration: &DisjunctiveState<D>,
        partition: &Partition<D>,
    ) -> Partition<D> {
        self.consume_work(1);
        let at_head = first_iteration.0.iter().chain(partition.values()).cloned();
        self.propagate_state(loop_range.start, DisjunctiveState::from_values(at_head, usize::MAX / 2));
        self.analyze_range(loop_range.start + 1..loop_range.end, false);
        self.partition_head_state(loop_range, phases)
    }

    /// Partitions the state entering the loop head by `phases`, excluding a peeled first iteration.
    fn partition_head_state(&self, loop_range: &Range<usize>, phases: &[Formula]) -> Partition<D> {
        let head = self.order.nodes[loop_range.start];
        let state = self.join_predecessors(head, |source| {
            !self.options.peel_first_iteration || self.order.is_in_range(source, loop_range)
        });
        let mut partition = Partition::<D>::new();
        for (phase_index, phase) in phases.iter().enumerate() {
            for part in
                state.0.iter().flat_map(|value| Linearizer::new(self.program).apply_assumption(value.clone(), phase))
            {
                partition
                    .entry(phase_index)
                    .and_modify(|existing| *existing = existing.compute_join(&part))
                    .or_insert(part);
            }
        }
        partition
    }

    /// Over-approximates the loop `loop_range` in one pass by havocking all variables that it modifies.
    fn havoc_loop(&mut self, loop_range: &Range<usize>, exceeds_nesting_limit: bool) {
        let hints = self.get_loop_hints(loop_range);
        self.node_states[loop_range.clone()].fill(NodeStates::make_empty());
        let entry_values =
            self.order.nodes[loop_range.clone()].iter().flat_map(|node| self.join_predecessors(*node, |_| true).0);
        let Some(mut value) = join_values(entry_values) else { return };
        value.havoc_variables(self.program, &hints.modified_variables);
        let havoc_range =
            if exceeds_nesting_limit { loop_range.clone() } else { loop_range.start..loop_range.start + 1 };
        havoc_range.clone().for_each(|position| self.propagate_state(position, DisjunctiveState(vec![value.clone()])));
        self.analyze_range(havoc_range.end..loop_range.end, false);
    }
}

fn is_partition_subset<D: Domain>(smaller: &Partition<D>, larger: &Partition<D>) -> bool {
    smaller.iter().all(|(key, small)| larger.get(key).is_some_and(|large| small.is_subset_of(large)))
}
