//! Executes the graph once, in the order of its loop forest. Each loop is one iteration from an arbitrary count.

use std::collections::BTreeMap;
use std::ops::Range;
use std::rc::Rc;

use itertools::Itertools;

use super::Analysis;
use super::state::{ArrayTerm, State, make_read};
use super::symbols::{Origin, Read};
use crate::algebra::{Formula, Interval, Role, Symbol, Term};
use crate::analyze::entry_invariants::EntryInvariants;
use crate::ir::{Command, ExprTranslator, Failure, GuardedCommand, HavocSource, Node, Op, UpperBounds, VarId};
use crate::kernel::{Check, MAX_INITIALIZER_LENGTH};

pub struct FailureSite {
    pub check: Check,
    pub condition: Formula,
    /// The part of `condition` that held when the last loop ended.
    pub exit_condition: Formula,
}

/// An access under `condition`, to the element that `read` was before the latest stores.
#[derive(Clone)]
pub struct Access {
    pub read: Read,
    pub condition: Formula,
    pub is_read: bool,
}

impl Access {
    pub fn list_for_index(contents: &ArrayTerm, index: &Term, condition: &Formula, is_read: bool) -> Vec<Self> {
        let make_access = |base: &Read| Self {
            read: Read { index: Some(index.clone()), ..base.clone() },
            condition: condition.clone(),
            is_read,
        };
        contents.list_bases().into_iter().map(make_access).collect()
    }
}

/// The result of executing some nodes.
#[derive(Default)]
pub struct Execution {
    /// The states that have reached a node which has not been executed since.
    pub states: BTreeMap<Node, State>,
    pub failure_sites: Vec<FailureSite>,
    /// The index of each access to an array.
    pub indices: Vec<Term>,
    accesses: Vec<Access>,
}

/// Where the execution is, and how it treats a loop.
#[derive(Clone)]
pub struct Mode {
    /// The count of the innermost enclosing loop, or 0.
    pub count: Term,
    pub infers_invariants: bool,
}

pub fn make_count_symbol(position: usize, max_count: Option<u64>) -> Symbol {
    Symbol::new(Role::Count, position as u32, &Interval { low: Some(0.into()), high: max_count.map(Into::into) })
}

impl Analysis<'_> {
    pub fn execute_program(&mut self) -> Vec<FailureSite> {
        let (root, entry_invariants) = (self.graph.frames[0].function, EntryInvariants::new(self.context));
        let mut state = State::make_unconstrained();
        for &variable in &self.context.calls.get_effects(root).reads {
            let values = entry_invariants.get_initial_elements(root, variable);
            let Some(values) = values.filter(|values| values.len() <= MAX_INITIALIZER_LENGTH) else { continue };
            if self.program.get_variable(variable).length.is_none() {
                state.scalars.insert(variable, Term::from_constant(values.first().copied().unwrap_or(0)));
                continue;
            }
            let store = |previous, (index, value): (usize, &i128)| {
                Rc::new(ArrayTerm::Store {
                    previous,
                    index: Term::from_constant(index),
                    value: Term::from_constant(*value),
                })
            };
            state.arrays.insert(variable, values.iter().enumerate().fold(Rc::new(ArrayTerm::Zeros), store));
        }
        let mut execution = Execution { states: [(self.graph.entry, state)].into(), ..Execution::default() };
        let mode = Mode { count: Term::make_zero(), infers_invariants: true };
        self.loops.clear();
        self.execute_range(0..self.order.nodes.len(), &mode, &mut execution);
        self.accesses = execution.accesses;
        execution.failure_sites
    }

    fn execute_range(
        &mut self,
        Range { start: mut position, end }: Range<usize>,
        mode: &Mode,
        execution: &mut Execution,
    ) {
        while position < end {
            let Some(component) = self.order.get_loop_at(position) else {
                self.execute_node(position, mode, execution);
                position += 1;
                continue;
            };
            if let Some(entry) = execution.states.remove(&self.order.nodes[position]) {
                let range = position..component.end;
                let body = match mode.infers_invariants {
                    true => self.analyze_loop(range, entry),
                    false => self.execute_without_invariants(range, &entry).1,
                };
                execution.failure_sites.extend(body.failure_sites);
                execution.indices.extend(body.indices);
                execution.accesses.extend(body.accesses);
                for (node, mut state) in body.states.into_iter().filter(|(node, _)| *node != self.order.nodes[position])
                {
                    if !self.leads_to_failure(node) {
                        state.exit_condition = state.condition.clone();
                    }
                    self.add_state(node, state, execution);
                }
            }
            position = component.end;
        }
    }

    /// Returns the state at the head, where each modified variable is arbitrary, and the iteration from there.
    pub fn execute_without_invariants(&mut self, range: Range<usize>, entry: &State) -> (State, Execution) {
        let count = Term::from(make_count_symbol(range.start, None));
        let start = self.make_head_state(&range, entry, &count, &BTreeMap::new());
        let execution = self.execute_iteration(range, start.clone(), &Mode { count, infers_invariants: false });
        (start, execution)
    }

    pub fn execute_iteration(&mut self, range: Range<usize>, start: State, mode: &Mode) -> Execution {
        let mut execution =
            Execution { states: [(self.order.nodes[range.start], start)].into(), ..Execution::default() };
        self.execute_node(range.start, mode, &mut execution);
        self.execute_range(range.start + 1..range.end, mode, &mut execution);
        execution
    }

    pub fn list_modified_variables(&self, range: &Range<usize>) -> Vec<VarId> {
        let edges = self.order.nodes[range.clone()].iter().flat_map(|node| &self.graph.edges[*node]);
        let forgotten = self.forgotten_arrays.get(&range.start).into_iter().flatten();
        edges.flat_map(|edge| edge.op.get_written_variables()).chain(forgotten).copied().sorted().dedup().collect()
    }

    pub fn make_head_state(
        &self,
        range: &Range<usize>,
        entry: &State,
        count: &Term,
        values: &BTreeMap<VarId, Term>,
    ) -> State {
        let mut state = entry.clone();
        for variable in self.list_modified_variables(range) {
            let read = make_read(self.program, Origin::History, range.start, variable, count.clone());
            match values.get(&variable) {
                Some(value) => {
                    state.condition = state.condition.and(&value.make_range_test(&read.range));
                    state.scalars.insert(variable, value.clone());
                }
                None => state.assign_read(self.program, read),
            }
        }
        state
    }

    fn leads_to_failure(&self, start: Node) -> bool {
        let get_only_edge = |node: Node| self.graph.edges[node].iter().exactly_one().ok();
        let edges = std::iter::successors(get_only_edge(start), |edge| get_only_edge(edge.target));
        edges.take(self.order.nodes.len()).any(|edge| matches!(edge.op, Op::Fail(_)))
    }

    fn add_state(&self, node: Node, state: State, execution: &mut Execution) {
        let merged = match execution.states.remove(&node) {
            Some(other) => other.merge_with(state, self.program, |variable| self.liveness.is_live(variable, node)),
            None => state,
        };
        execution.states.insert(node, merged);
    }

    fn execute_node(&self, position: usize, mode: &Mode, execution: &mut Execution) {
        let node = self.order.nodes[position];
        let Some(state) = execution.states.remove(&node) else { return };
        let edges = &self.graph.edges[node];
        for (edge, mut state) in edges.iter().zip(std::iter::repeat_n(state, edges.len())) {
            self.apply_operation(position, &edge.op, mode, &mut state, execution);
            if !state.condition.is_false() {
                self.add_state(edge.target, state, execution);
            }
        }
    }

    fn apply_operation(&self, position: usize, op: &Op, mode: &Mode, state: &mut State, execution: &mut Execution) {
        let program = self.program;
        let translator = ExprTranslator::new(program.wraps, |variable, _| state.get_scalar(program, variable));
        let GuardedCommand { requirements, command } = translator.translate_op(program, op, UpperBounds::AllLengths);
        let mut record_failure = |failure: Failure, state: &State, condition: Formula| {
            // Both edges of a branch evaluate the same condition.
            if self.context.property.observes(failure) && !matches!(op, Op::Branch(_, false)) {
                let (check, exit_condition) = ((self.order.nodes[position], failure), state.exit_condition.clone());
                execution.failure_sites.push(FailureSite { check, condition, exit_condition });
            }
        };
        for (failure, requirement) in requirements {
            record_failure(failure, state, state.condition.and(&requirement.not()));
            state.condition = state.condition.and(&requirement);
        }
        if let Command::ReadElement { array, index, .. } | Command::WriteElement { array, index, .. } = &command
            && !self.forgotten_arrays.is_empty()
        {
            let (contents, is_read) = (state.get_array(program, *array), matches!(op, Op::Load { .. }));
            execution.accesses.extend(Access::list_for_index(&contents, index, &state.condition, is_read));
        }
        match command {
            Command::Skip => {}
            Command::Assume(condition) => state.condition = state.condition.and(&condition),
            Command::Assign(target, value) => _ = state.scalars.insert(target, value),
            Command::ReadElement { target, array, index } => {
                state.scalars.insert(target, state.get_array(program, array).read_element(&index));
                execution.indices.push(index);
            }
            Command::WriteElement { array, index, value } => {
                let previous = state.get_array(program, array);
                if previous.read_element(&index) == value {
                    return;
                }
                state.arrays.insert(array, Rc::new(ArrayTerm::Store { previous, index: index.clone(), value }));
                execution.indices.push(index);
            }
            Command::ZeroFill(array) => _ = state.arrays.insert(array, Rc::new(ArrayTerm::Zeros)),
            Command::Havoc(targets, source) => {
                if let HavocSource::Opaque(opaque) = source {
                    opaque.failures.iter().for_each(|failure| record_failure(*failure, state, state.condition.clone()));
                }
                for &target in targets {
                    state
                        .assign_read(program, make_read(program, Origin::Choice, position, target, mode.count.clone()));
                }
            }
            Command::Fail(failure) => record_failure(failure, state, state.condition.clone()),
            Command::Stop => state.condition = Formula::from_bool(false),
        }
    }
}
