//! Checks that the generated code terminates no path in a state that the input reaches.

use std::cell::LazyCell;

use super::generated::GeneratedCode;
use super::simulation::{Block, Simulation};
use super::{AbstractionHint, LoopHint, StatementRole};
use crate::algebra::{Atom, Formula, Interval, Syntax, Term};
use crate::analyze::symbolic::{Executor, State, is_nondeterministic_choice};
use crate::ir::{Edge, Node, Op};
use crate::rewrite::validate::{Obligation, ValidationResult, prove_obligation};
use crate::smt::Solver;

/// The number of different input sequences with which the states of one exclusion may fail.
const MAX_WITNESS_COUNT: usize = 4;

pub struct AssumptionChecker<'a> {
    pub old: &'a Executor<'a>,
    pub code: &'a GeneratedCode<'a>,
    pub simulation: &'a Simulation,
    pub hint: &'a AbstractionHint,
}

impl AssumptionChecker<'_> {
    /// Checks that what is assumed at `head` is asserted on entry and on each back edge. If the report lists the
    /// invariant as trusted, it may follow from the input's invariant instead.
    pub fn validate_head(&self, head: Node, loop_hint: &LoopHint, solver: &mut Solver) -> ValidationResult {
        let proved = self.hint.invariants.get(&head).filter(|_| loop_hint.trusted.invariant);
        let proved = proved.cloned().unwrap_or_else(|| Formula::from_bool(true));
        let block = self.simulation.blocks.get(&head);
        let (mut asserted, mut assumed) = (proved.clone(), Formula::from_bool(true));
        for &(role, (start, end)) in block.iter().flat_map(|block| &block.statements) {
            match role {
                StatementRole::Assertion => {
                    let conditions = self.code.execute_filter(start, Some(end))?;
                    prove_obligation(solver, Obligation::InvariantOnEntry, |solver| {
                        solver.is_unsatisfiable(&asserted.and(&conditions.stops))
                    })?;
                    asserted = asserted.and(&conditions.continues);
                }
                StatementRole::Assumption => {
                    assumed = assumed.and(&self.code.execute_filter(start, Some(end))?.stops.not());
                }
                StatementRole::Havoc | StatementRole::Exclusion => {}
            }
        }
        prove_obligation(solver, Obligation::InvariantOnEntry, |solver| solver.can_prove(&asserted, &assumed))?;
        for (_, start) in self.simulation.back_edges.get(&head).into_iter().flatten() {
            let premise = proved.and(&self.code.execute_filter(*start, None)?.stops);
            prove_obligation(solver, Obligation::InvariantOnBackEdge, |solver| solver.can_prove(&premise, &assumed))?;
        }
        block.map_or(Ok(()), |block| self.validate_exclusions(head, block, solver))
    }

    /// Checks that the input can fail from each state that `block` excludes at `node`. The input's proof then shows that
    /// it reaches no such state.
    pub fn validate_exclusions(&self, node: Node, block: &Block, solver: &mut Solver) -> ValidationResult {
        // The terms of single paths have the same products as the exclusions, unlike the terms of merged paths.
        let fails_on_paths = LazyCell::new(|| {
            let paths = self.hint.failure_paths.get(&node).into_iter().flatten();
            Formula::make_disjunction(paths.map(|untaken_edges| self.compute_failure_condition(node, untaken_edges)))
        });
        let fails_on_any_path = LazyCell::new(|| self.compute_failure_condition(node, &[]));
        for (_, (start, end)) in block.statements.iter().filter(|(role, _)| *role == StatementRole::Exclusion) {
            let excluded = self.code.execute_filter(*start, Some(*end))?.stops;
            prove_obligation(solver, Obligation::ExcludedStatesFail, |solver| {
                can_always_fail(&excluded, &fails_on_paths, solver)
                    || can_always_fail(&excluded, &fails_on_any_path, solver)
            })?;
        }
        Ok(())
    }

    /// Returns the condition under which the input fails between `start` and the next loop head, without `untaken_edges`.
    fn compute_failure_condition(&self, start: Node, untaken_edges: &[(Node, Node)]) -> Formula {
        let is_end = |source, edge: &Edge| {
            matches!(edge.op, Op::Fail(_))
                || untaken_edges.contains(&(source, edge.target))
                || self.hint.loops.iter().any(|loop_hint| loop_hint.heads.contains(&edge.target))
        };
        let classify_edge = |source, edge: &Edge| is_end(source, edge).then_some((source, edge.target));
        self.old.execute_region(start, State::new(Formula::from_bool(true)), &classify_edge).get_failure_condition()
    }
}

/// True if in each state that satisfies `excluded`, some nondeterministic choices satisfy `fails`.
fn can_always_fail(excluded: &Formula, fails: &Formula, solver: &mut Solver) -> bool {
    if !fails.collect_atoms().iter().any(is_nondeterministic_choice) {
        return solver.can_prove(excluded, fails);
    }
    let mut remaining = excluded.clone();
    for _ in 0..MAX_WITNESS_COUNT {
        // This query only selects a witness, so it is no proof obligation.
        let Some(model) = solver.record_queries(|solver| solver.find_model(&remaining.and(fails))).0 else { break };
        let get_witness = |atom: &Atom| {
            let value =
                is_nondeterministic_choice(atom).then(|| solver.evaluate_term(&model, &atom.clone().into()))??;
            Interval::from_point(value.clone()).is_within(atom.get_bounds()).then(|| Term::from_constant(value))
        };
        remaining = remaining.and(&fails.replace_atoms(get_witness).not());
        if solver.is_unsatisfiable(&remaining) {
            return true;
        }
    }
    solver.is_unsatisfiable(&remaining)
}
