//! Executes one generated statement of the output, from an arbitrary state of the input's variables.

use super::simulation::{Simulation, StatementNodes, get_silent_edge};
use crate::algebra::{Formula, Role, Symbol, Syntax, Term};
use crate::analyze::symbolic::{Executor, State};
use crate::ir::{Edge, IntType, Node, Op, Storage, VarId, compute_sccs, is_cyclic};
use crate::rewrite::validate::{Obligation, ValidationResult, prove_obligation, require_obligation};
use crate::smt::Solver;

pub struct GeneratedCode<'a> {
    new: &'a Executor<'a>,
    simulation: &'a Simulation,
    /// Maps each variable of the output to the symbol of its counterpart.
    start: State,
}

/// The conditions under which a statement without side effects does not fail.
pub struct FilterConditions {
    pub continues: Formula,
    pub stops: Formula,
}

impl<'a> GeneratedCode<'a> {
    pub fn new(old: &Executor, new: &'a Executor<'a>, simulation: &'a Simulation) -> Self {
        let unconstrained = State::new(Formula::from_bool(true));
        let values = simulation.iter_variable_pairs().map(|(a, b)| (b, old.get_value(&unconstrained, a))).collect();
        Self { new, simulation, start: State { values, ..unconstrained } }
    }

    /// Executes an assertion or an assumption from `start` to `end`. If `end` is `None`, every path must terminate.
    pub fn execute_filter(&self, start: Node, end: Option<Node>) -> ValidationResult<FilterConditions> {
        let operations = self.list_operations(start, end)?;
        let is_pure = |op: &&Op| !matches!(op, Op::Input(..) | Op::Declare(_)) && self.get_target(op).is_none();
        require_obligation(operations.iter().all(is_pure), Obligation::GeneratedStatements)?;
        let (final_state, stops) = self.execute_until(start, &|edge| Some(edge.target) == end);
        let continues = final_state.map_or(Formula::from_bool(false), |state| state.condition);
        Ok(FilterConditions { continues, stops })
    }

    /// Checks that `statement` can assign every value to one scalar, and returns the input's variable.
    pub fn validate_havoc(&self, statement: StatementNodes, solver: &mut Solver) -> ValidationResult<Option<VarId>> {
        let target = self.find_havoc_target(statement)?;
        let state = self.execute_until(statement.0, &|edge| edge.target == statement.1).0;
        let state = state.ok_or(Obligation::CompleteHavoc)?;
        let value = self.new.get_value(&state, target);
        self.prove_every_value(target, solver, |expected| state.condition.and(&value.make_equality(expected)))?;
        Ok(self.simulation.map_to_input(target))
    }

    /// Proves that for each value of the type of `target`, some inputs satisfy `build_goal(value)`.
    fn prove_every_value(
        &self,
        target: VarId,
        solver: &mut Solver,
        build_goal: impl Fn(&Term) -> Formula,
    ) -> ValidationResult {
        let ty = self.new.context.program.get_variable(target).ty;
        let expected = Term::from(Symbol::new(Role::Auxiliary, 0, &ty.get_range()));
        let goal = build_goal(&expected);
        // The witnesses for the forms of `format_nondet_value`: the value, its offset in the type, and its two halves.
        let offset = &expected - &Term::from_constant(ty.get_min());
        let high_half = expected.make_quotient(&Term::from_constant(IntType::UNSIGNED.get_max() + 1));
        let witnesses = [(&expected, &expected), (&offset, &offset), (&high_half, &expected)];
        prove_obligation(solver, Obligation::CompleteHavoc, |solver| {
            witnesses.into_iter().any(|(signed_witness, unsigned_witness)| {
                let get_witness = |symbol: Symbol| {
                    let witness = if symbol.low < Some(0) { signed_witness } else { unsigned_witness };
                    (symbol.role == Role::Input).then(|| witness.wrap_to_range(&symbol.get_range()))
                };
                solver.can_prove(&Formula::from_bool(true), &goal.substitute_symbols(get_witness))
            })
        })
    }

    /// Returns the variable that `statement` writes. It must have one such operation and terminate no path.
    fn find_havoc_target(&self, (start, end): StatementNodes) -> ValidationResult<VarId> {
        let operations = self.list_operations(start, Some(end))?;
        let targets: Vec<VarId> = operations.iter().filter_map(|op| self.get_target(op)).collect();
        let &[target] = &targets[..] else { return Err(Obligation::GeneratedStatements) };
        let is_expected = self.new.context.program.get_variable(target).length.is_none()
            && !operations.iter().any(|op| matches!(op, Op::Stop | Op::Declare(_) | Op::Clear(_)));
        is_expected.then_some(target).ok_or(Obligation::GeneratedStatements)
    }

    /// Returns the variable that `op` writes, unless it is a temporary of the generated code.
    fn get_target(&self, op: &Op) -> Option<VarId> {
        op.get_written_variables().iter().copied().find(|variable| {
            self.new.context.program.get_variable(*variable).storage != Storage::Temporary
                || self.simulation.map_to_input(*variable).is_some()
        })
    }

    /// Returns the operations on the paths from `start` to `end`, a failure or `Op::Stop`. There must be no other path,
    /// and no operation that is not modelled.
    fn list_operations(&self, start: Node, end: Option<Node>) -> ValidationResult<Vec<&'a Op>> {
        let graph = self.new.graph;
        let get_edges = |node: Node| match get_silent_edge(graph, node) {
            _ if Some(node) == end => &[],
            Some(edge) => std::slice::from_ref(edge),
            None => &graph.edges[node][..],
        };
        let get_successors = |node: Node| {
            get_edges(node).iter().filter(|edge| !matches!(edge.op, Op::Fail(_) | Op::Stop)).map(|edge| edge.target)
        };
        let mut operations = Vec::new();
        for scc in compute_sccs([start], get_successors) {
            let edges = get_edges(scc[0]);
            let is_modelled =
                |edge: &Edge| !matches!(edge.op, Op::Opaque(_) | Op::Call { .. } | Op::Thread(_) | Op::Memory(_));
            let is_valid = !is_cyclic(&scc, get_successors)
                && (!edges.is_empty() || Some(scc[0]) == end)
                && edges.iter().all(is_modelled);
            require_obligation(is_valid, Obligation::GeneratedStatements)?;
            operations.extend(edges.iter().map(|edge| &edge.op));
        }
        Ok(operations)
    }

    /// Returns the state after the edges that satisfy `is_end`, and the condition under which a path terminates before
    /// them without a failure.
    fn execute_until(&self, start: Node, is_end: &dyn Fn(&Edge) -> bool) -> (Option<State>, Formula) {
        let classify_edge = |source, edge: &Edge| {
            let is_infeasible = get_silent_edge(self.new.graph, source).is_some_and(|only| !std::ptr::eq(only, edge));
            if is_infeasible || matches!(edge.op, Op::Fail(_)) { Some(false) } else { is_end(edge).then_some(true) }
        };
        let mut result = self.new.execute_region(start, self.start.clone(), &classify_edge);
        (result.exit_states.remove(&true), result.stop_condition)
    }
}
