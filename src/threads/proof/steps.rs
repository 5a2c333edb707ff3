//! Computes the guard and updates of each atomic step of a thread, from one switch point to the next.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use rustc_hash::FxHashMap;

use super::sequential::{SequentialRoutine, Sequentializer};
use super::{Check, Location, Spawn, Step, ThreadCode};
use crate::algebra::{Atom, AtomKind, Formula, Interval, Syntax, Term};
use crate::analyze::affine::Transition;
use crate::analyze::prove::get_failure_location;
use crate::analyze::symbolic::{Executor, State};
use crate::ir::{
    Context, Edge, ExprTranslator, Failure, IntType, Node, Program, Property, Span, Storage, ThreadOp, VarId,
};

const MAX_FORK_COUNT: usize = 300;

/// The switch points of all routines. Those of the main thread come first, with its entry at index 0.
pub struct ThreadSteps {
    pub program: Program,
    pub switch_points: Vec<SwitchPoint>,
}

pub struct SwitchPoint {
    pub location: Location,
    pub steps: Vec<Step>,
    /// The failures reachable before the next switch point, over the original variables. `Check::threads` is still
    /// empty.
    pub failures: Vec<Check>,
    pub pair: Option<PairCheck>,
}

pub struct PairCheck {
    pub failures: Vec<(Failure, Formula)>,
    pub other_variables: Vec<(VarId, VarId)>,
}

impl ThreadSteps {
    pub fn new(code: &ThreadCode, property: Property) -> Self {
        let mut sequential = Sequentializer::new(code.program.clone(), property, &code.routines);
        let routines: Vec<SequentialRoutine> =
            code.routines.iter().map(|routine| sequential.translate_routine(routine)).collect();
        let mut switch_indices = FxHashMap::default();
        let mut nodes = Vec::new();
        for (index, (routine, sequential)) in code.routines.iter().zip(&routines).enumerate() {
            let other_nodes = routine.switch_points.iter().copied().filter(|node| *node != routine.graph.entry);
            for node in [routine.graph.entry].into_iter().chain(other_nodes).chain([sequential.end]) {
                switch_indices.insert((index, node), nodes.len());
                nodes.push((index, node));
            }
        }
        let (program, context) = (&sequential.program, Context::new(&sequential.program, property));
        let executors: Vec<_> = routines.iter().map(|routine| Executor::new(&context, &routine.graph)).collect();
        let locals: Vec<BTreeSet<VarId>> = routines.iter().map(|routine| collect_locals(program, routine)).collect();
        let get_live_locals = |(routine, node): (usize, Node)| -> Vec<VarId> {
            locals[routine].iter().copied().filter(|local| executors[routine].liveness.is_live(*local, node)).collect()
        };
        let mut choices =
            ChoiceAllocator { program: program.clone(), allocated: FxHashMap::default(), pool: BTreeMap::new() };
        let mut switch_points = Vec::new();
        for (from, &(routine, node)) in nodes.iter().enumerate() {
            let (graph, executor) = (&routines[routine].graph, &executors[routine]);
            let (arrivals, failures) =
                execute_paths(executor, node, &|node| switch_indices.contains_key(&(routine, node)));
            choices.allocated.clear();
            let mut steps = Vec::new();
            for ((source, target), state) in &arrivals {
                let to = switch_indices[&(routine, *target)];
                let live = get_live_locals(nodes[to]);
                let is_shared_scalar =
                    |variable| program.is_shared(variable) && program.get_variable(variable).length.is_none();
                let relevant_values =
                    state.values.iter().filter(|(variable, _)| is_shared_scalar(**variable) || live.contains(variable));
                let updates =
                    relevant_values.map(|(variable, value)| (*variable, choices.replace_unknowns(value))).collect();
                let spawn = routines[routine].spawns.get(source).map(|(function, arguments)| {
                    let started_routine = code.get_routine_index(*function);
                    let bindings = program.functions[*function].parameters.iter().zip(arguments);
                    let bindings = bindings.map(|(parameter, argument)| {
                        (*parameter, choices.replace_unknowns(&executor.get_value(state, *argument)))
                    });
                    let entry = (started_routine, routines[started_routine].graph.entry);
                    let mut values: BTreeMap<_, _> =
                        bindings.chain(iter_initial_values(program, |v| !program.is_shared(v))).collect();
                    let live = get_live_locals(entry);
                    values.retain(|variable, _| live.contains(variable));
                    for uninitialized in live {
                        values.entry(uninitialized).or_insert_with(|| choices.make_initial_value(uninitialized));
                    }
                    Spawn { location: switch_indices[&entry], values }
                });
                let guard = choices.replace_unknowns(&state.condition);
                steps.push(Step { transition: Transition { name: "".into(), from, to, guard, updates }, spawn });
            }
            let build_check = |(failure_node, failure, condition): &(Node, Failure, Formula)| {
                let is_source_node = code.routines[routine].graph.edges.is_valid(*failure_node);
                let site = if is_source_node {
                    get_failure_location(program, graph, *failure_node, *failure)
                } else {
                    (graph.edges[*failure_node][0].span, *failure)
                };
                let masks_other_checks =
                    routines[routine].committed.contains(failure_node) && failure.is_undefined_behaviour();
                Check { site, threads: Vec::new(), condition: choices.replace_unknowns(condition), masks_other_checks }
            };
            let edge = graph.edges[node].first();
            let span = edge.map(|edge| edge.span).filter(|span| *span != Span::default());
            let function = &program.functions[code.routines[routine].function];
            let end = Span { first: function.span.last, ..function.span };
            switch_points.push(SwitchPoint {
                location: Location {
                    is_main: routine == 0,
                    span: span.unwrap_or(end),
                    live: get_live_locals((routine, node)),
                    fixed: BTreeMap::new(),
                },
                steps,
                failures: failures.iter().map(build_check).collect(),
                pair: edge.and_then(|edge| build_pair_check(program, property, edge.op.as_thread_op()?)),
            });
        }
        Self { program: choices.program, switch_points }
    }
}

type Arrival = ((Node, Node), State);

/// Symbolically executes each path from `start` to a switch point. Returns the last edge and final state of each path,
/// and the failures on the paths. Paths are merged only after `MAX_FORK_COUNT` forks, since unmerged paths have simpler
/// terms.
fn execute_paths(
    executor: &Executor,
    start: Node,
    is_switch: &dyn Fn(Node) -> bool,
) -> (Vec<Arrival>, Vec<(Node, Failure, Formula)>) {
    let (mut pending, mut arrivals, mut failures) =
        (VecDeque::from([(start, State::new(Formula::from_bool(true)))]), Vec::new(), Vec::new());
    let mut fork_count = 0;
    while let Some((node, state)) = pending.pop_front() {
        let is_fork = |source: Node| fork_count < MAX_FORK_COUNT && executor.graph.edges[source].len() > 1;
        let classify_edge =
            |source, edge: &Edge| (is_switch(edge.target) || is_fork(source)).then_some((source, edge.target));
        let outcome = executor.execute_region(node, state, &classify_edge);
        failures.extend(outcome.failure_sites);
        for (edge, state) in outcome.exit_states {
            match is_switch(edge.1) {
                true => arrivals.push((edge, state)),
                false => pending.push_back((edge.1, state)),
            }
        }
        fork_count += 1;
    }
    (arrivals, failures)
}

fn collect_locals(program: &Program, routine: &SequentialRoutine) -> BTreeSet<VarId> {
    let edges = || routine.graph.edges.values().flatten();
    let mut locals: BTreeSet<VarId> = edges().flat_map(|edge| program.collect_read_variables(&edge.op)).collect();
    for edge in edges() {
        if let Some(ThreadOp::PairAssertion { other_thread_variables: other_variables, .. }) = edge.op.as_thread_op() {
            other_variables.iter().for_each(|(placeholder, _)| _ = locals.remove(placeholder));
        }
    }
    locals.retain(|local| !program.is_shared(*local) && program.get_variable(*local).length.is_none());
    locals
}

/// Returns the known initial value of each static scalar for which `is_selected` is true.
pub fn iter_initial_values(
    program: &Program,
    is_selected: impl Fn(VarId) -> bool,
) -> impl Iterator<Item = (VarId, Term)> {
    program.variables.iter().filter_map(move |(id, variable)| match &variable.storage {
        Storage::Static { initial: Some(initial), .. } if variable.length.is_none() && is_selected(id) => {
            Some((id, Term::from_constant(initial.first().copied().unwrap_or(0))))
        }
        _ => None,
    })
}

fn build_pair_check(program: &Program, property: Property, op: &ThreadOp) -> Option<PairCheck> {
    let ThreadOp::PairAssertion { condition, other_thread_variables: other_variables } = op else { return None };
    let mut translator = ExprTranslator::new(program.wraps, |variable, _| program.get_term(variable));
    let assertion = translator.translate_condition(condition);
    let (mut defined, mut failures) = (Formula::from_bool(true), Vec::new());
    for (failure, requirement) in translator.requirements.into_iter().chain([(Failure::ErrorCall, assertion)]) {
        let kind = if failure.is_undefined_behaviour() { failure } else { Failure::Assertion };
        failures.extend(property.observes(failure).then(|| (kind, defined.and(&requirement.not()))));
        defined = defined.and(&requirement);
    }
    Some(PairCheck { failures, other_variables: other_variables.clone() })
}

/// Replaces inputs and unmodelled values with nondeterministic choice variables. All switch points reuse the variables
/// in `pool`.
struct ChoiceAllocator {
    program: Program,
    allocated: FxHashMap<Atom, (IntType, VarId)>,
    pool: BTreeMap<IntType, Vec<VarId>>,
}

impl ChoiceAllocator {
    fn replace_unknowns<S: Syntax>(&mut self, syntax: &S) -> S {
        syntax.replace_atoms(|atom| match atom.get_kind() {
            AtomKind::Symbol(symbol) if VarId::from_symbol(*symbol).is_some() => None,
            AtomKind::Symbol(_) | AtomKind::Application(..) => Some(self.allocate_choice(atom, atom.get_bounds())),
            _ => None,
        })
    }

    /// Returns a nondeterministic initial value for `variable` in a new thread.
    fn make_initial_value(&mut self, variable: VarId) -> Term {
        let term = self.program.get_term(variable);
        term.as_atom().map_or(term.clone(), |atom| self.allocate_choice(atom, atom.get_bounds()))
    }

    fn allocate_choice(&mut self, atom: &Atom, range: &Interval) -> Term {
        if !self.allocated.contains_key(atom) {
            let ty = IntType::from_range(range);
            let (pool, used_count) =
                (self.pool.entry(ty).or_default(), self.allocated.values().filter(|entry| entry.0 == ty).count());
            if used_count == pool.len() {
                pool.push(self.program.add_temporary(ty));
            }
            self.allocated.insert(atom.clone(), (ty, pool[used_count]));
        }
        self.program.get_term(self.allocated[atom].1)
    }
}
