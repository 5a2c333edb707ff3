//! Validates the rewrites that insert acceleration code before an iteration.

use super::{
    CodeLocation, EditedFunction, Obligation, ProgramPair, ValidationResult, prove_obligation, require_obligation,
};
use crate::algebra::Formula;
use crate::analyze::summary::{IterationExit, build_values_equality};
use crate::analyze::symbolic::{ExecutionResult, State};
use crate::c::outline::StatementKind;
use crate::ir::{Edge, Node, Op};
use crate::rewrite::acceleration_code::{AccelerationCode, substitute_terms};
use crate::rewrite::proposal::LoopContext;
use crate::rewrite::site::Region;
use crate::smt::Solver;

/// The corresponding states of the original and the edited program after the acceleration code.
struct AcceleratedStates {
    old: State,
    new: State,
}

/// Checks that `acceleration` yields only reachable states, that it can yield every state whose iteration ends the
/// loop, and that at most one iteration follows.
pub fn validate_closed_form(
    loop_context: &LoopContext,
    edited: &EditedFunction,
    region: Region,
    code: CodeLocation,
    acceleration: &AccelerationCode,
    solver: &mut Solver,
) -> ValidationResult {
    let (symbolic_loop, summary) = (&loop_context.symbolic_loop, &acceleration.summary);
    // The replacement may omit the declarations of the init clause. No execution returns to the head with their values.
    let outer_scope = &loop_context.site.region.get_first_statement().scope;
    let pairing = ProgramPair::new(loop_context, edited, code.scope)
        .or_else(|error| ProgramPair::from_scopes(loop_context, edited, outer_scope, code.scope).map_err(|_| error))?;
    pairing.validate_same_prefix(loop_context, region, code.entry, solver)?;
    prove_obligation(solver, Obligation::CompleteSummary, |solver| summary.is_complete(symbolic_loop, solver))?;
    let accelerated = validate_accelerated_state(loop_context, &pairing, code, acceleration, solver)?;

    validate_completeness(
        loop_context,
        &pairing,
        acceleration,
        &accelerated,
        &summary.build_exit_condition(symbolic_loop),
        solver,
    )?;

    let mut old =
        symbolic_loop.executor.execute_region(symbolic_loop.head, accelerated.old, symbolic_loop.classify_edge);
    let kept_head =
        if let StatementKind::Loop(kept) = &region.get_last_statement().kind { Some(kept.head) } else { None };
    let is_back_edge = |source, target| target == code.entry || (Some(target) == kept_head && source > target);
    let mut new = execute_remainder(&pairing, region, code.exit, &is_back_edge, accelerated.new.clone());
    let mut back_edge_state =
        [&mut old, &mut new].map(|outcome| outcome.exit_states.remove(&IterationExit::BackEdge)).into_iter();
    if loop_context.path_end.is_some() {
        require_obligation(back_edge_state.nth(1).flatten().is_none(), Obligation::SingleIteration)?;
    } else {
        let is_nondeterministic = |edge: &Edge| match edge.op {
            Op::Declare(variable) => symbolic_loop.executor.liveness.is_live(variable, edge.target),
            Op::Skip
            | Op::Jump(..)
            | Op::Branch(..)
            | Op::Assign(..)
            | Op::Input(..)
            | Op::Clear(..)
            | Op::Load { .. }
            | Op::Store { .. }
            | Op::Call { .. }
            | Op::Fail(..)
            | Op::Stop
            | Op::Opaque(..)
            | Op::Thread(..)
            | Op::Memory(..) => matches!(edge.op, Op::Input(..)),
        };
        let reads_input = |node: &Node| symbolic_loop.executor.graph.edges[*node].iter().any(is_nondeterministic);
        prove_obligation(solver, Obligation::NoPrunedExecution, |solver| {
            !loop_context.site.collect_iteration_nodes(symbolic_loop.executor.graph).iter().any(reads_input)
                && solver.can_prove(&symbolic_loop.entry.condition, &accelerated.new.condition)
                && back_edge_state.flatten().all(|state| solver.is_unsatisfiable(&state.condition))
        })?;
    }
    pairing.validate_same_outcome(&old, &new, &IterationExit::clone, solver)
}

/// Checks that `acceleration` yields only reachable states and can yield every state of its summary. An unchanged
/// iteration must follow, and may terminate the path only in a state that the summary also describes.
pub fn validate_acceleration(
    loop_context: &LoopContext,
    edited: &EditedFunction,
    region: Region,
    code: CodeLocation,
    acceleration: &AccelerationCode,
    solver: &mut Solver,
) -> ValidationResult {
    let StatementKind::Loop(statement) = &region.get_first_statement().kind else {
        return Err(Obligation::LoopStatement);
    };
    let (symbolic_loop, start) = (&loop_context.symbolic_loop, code.entry);
    let pairing = ProgramPair::new(loop_context, edited, code.scope)?;
    pairing.validate_same_prefix(loop_context, region, start, solver)?;
    let accelerated = validate_accelerated_state(loop_context, &pairing, code, acceleration, solver)?;

    validate_completeness(loop_context, &pairing, acceleration, &accelerated, &Formula::from_bool(true), solver)?;
    require_obligation(statement.head <= start, Obligation::AccelerationInLoop)?;

    let mut old =
        symbolic_loop.executor.execute_region(symbolic_loop.head, accelerated.old, symbolic_loop.classify_edge);
    let new = execute_remainder(&pairing, region, code.exit, &|_, target| target == start, accelerated.new);
    if let Some(back_edge_state) = old.exit_states.get_mut(&IterationExit::BackEdge) {
        let continues = new
            .exit_states
            .get(&IterationExit::BackEdge)
            .map_or(Formula::from_bool(false), |state| state.condition.clone());
        let covered = substitute_terms(
            &acceleration.summary.build_successor_coverage(symbolic_loop, back_edge_state),
            &acceleration.counts,
        );
        prove_obligation(solver, Obligation::PrunedExecutionsCovered, |solver| {
            solver.can_prove(&back_edge_state.condition, &Formula::make_disjunction([continues.clone(), covered]))
        })?;
        back_edge_state.add_assumption(&continues);
    }
    pairing.validate_same_outcome(&old, &new, &IterationExit::clone, solver)
}

/// Returns the states after `code`, having proved that the original loop reaches them. A variable that is dead in the
/// edited program, or is not declared there, has the value that the summary gives it.
fn validate_accelerated_state(
    loop_context: &LoopContext,
    pairing: &ProgramPair,
    code: CodeLocation,
    acceleration: &AccelerationCode,
    solver: &mut Solver,
) -> ValidationResult<AcceleratedStates> {
    let (symbolic_loop, summary) = (&loop_context.symbolic_loop, &acceleration.summary);
    prove_obligation(solver, Obligation::SoundSummary, |solver| summary.is_sound(symbolic_loop, solver))?;
    let mut new = execute_without_failure(pairing, code, pairing.map_to_edited(&symbolic_loop.entry), solver)?;
    let mut expected = symbolic_loop.make_state(&summary.get_final_values(symbolic_loop));
    expected.values.values_mut().for_each(|value| *value = substitute_terms(value, &acceleration.counts));
    pairing.copy_dead_values(&expected, &mut new, code.exit);
    let mut old = pairing.map_to_original(&new);
    for (variable, value) in expected.values {
        old.values.entry(variable).or_insert(value);
    }
    let accelerated = AcceleratedStates { old, new };
    let described = summary.build_count_constraint().and(&build_summary_equality(
        loop_context,
        pairing,
        acceleration,
        &accelerated,
    ));
    let counts_in_range = Formula::make_conjunction(
        acceleration.counts.iter().map(|(count, value)| value.make_range_test(&count.get_range())),
    );
    prove_obligation(solver, Obligation::CodeMatchesSummary, |solver| {
        solver.can_prove(&accelerated.new.condition, &counts_in_range)
            && solver.can_prove(
                &accelerated.new.condition.and(&counts_in_range),
                &substitute_terms(&described, &acceleration.counts),
            )
    })?;
    Ok(accelerated)
}

/// Builds the formula that `accelerated` has the summary's value for each variable that is live at the original head.
fn build_summary_equality(
    loop_context: &LoopContext,
    pairing: &ProgramPair,
    acceleration: &AccelerationCode,
    accelerated: &AcceleratedStates,
) -> Formula {
    let symbolic_loop = &loop_context.symbolic_loop;
    let final_state = symbolic_loop.make_state(&acceleration.summary.get_final_values(symbolic_loop));
    let is_live = |variable| symbolic_loop.executor.liveness.is_live(variable, symbolic_loop.head);
    // The second conjunct covers the modified variables that have no counterpart.
    let [expected, actual] = [&final_state, &accelerated.old].map(|state| symbolic_loop.get_modified_values(state));
    pairing
        .build_state_equality(&final_state, &accelerated.new, &is_live)
        .and(&build_values_equality(&expected, &actual))
}

/// Executes `code` from `state` and returns the final state. Returns an error if `code` may fail, have undefined
/// behaviour or jump out of its region.
fn execute_without_failure(
    pairing: &ProgramPair,
    code: CodeLocation,
    state: State,
    solver: &mut Solver,
) -> ValidationResult<State> {
    let Some(region) = code.region else { return Ok(state) };
    let mut outcome = pairing.new.execute_region(code.entry, state, &|_, edge| region.classify_exit(edge));
    prove_obligation(solver, Obligation::NoFailure, |solver| {
        solver.is_unsatisfiable(&outcome.get_failure_condition())
            && solver.is_unsatisfiable(&outcome.undefined_condition)
    })?;
    outcome
        .exit_states
        .remove(&IterationExit::LoopSuccessor)
        .filter(|_| outcome.exit_states.is_empty())
        .ok_or(Obligation::NormalCompletion)
}

/// Executes the edited program from the node `from` until it exits `region` or takes an edge that satisfies
/// `is_back_edge`.
fn execute_remainder(
    pairing: &ProgramPair,
    region: Region,
    from: Node,
    is_back_edge: &dyn Fn(Node, Node) -> bool,
    state: State,
) -> ExecutionResult<IterationExit> {
    let classify_exit = |source, edge: &Edge| {
        if is_back_edge(source, edge.target) { Some(IterationExit::BackEdge) } else { region.classify_exit(edge) }
    };
    if from == region.get_last_statement().exit {
        ExecutionResult::from_initial_state(IterationExit::LoopSuccessor, state)
    } else {
        pairing.new.execute_region(from, state, &classify_exit)
    }
}

/// Checks that `acceleration` can yield every state of its summary that satisfies `relevant`.
fn validate_completeness(
    loop_context: &LoopContext,
    pairing: &ProgramPair,
    acceleration: &AccelerationCode,
    accelerated: &AcceleratedStates,
    relevant: &Formula,
    solver: &mut Solver,
) -> ValidationResult {
    let (symbolic_loop, summary) = (&loop_context.symbolic_loop, &acceleration.summary);
    let required = Formula::make_conjunction([
        symbolic_loop.entry.condition.clone(),
        summary.build_count_constraint(),
        relevant.clone(),
    ]);
    let reaches_state =
        accelerated.new.condition.and(&build_summary_equality(loop_context, pairing, acceleration, accelerated));
    let inputs_in_range = Formula::make_conjunction(
        acceleration.inputs.iter().map(|(input, value)| value.make_range_test(&input.get_range())),
    );
    prove_obligation(solver, Obligation::CodeCoversSummary, |solver| {
        solver.can_prove(&required, &inputs_in_range.and(&substitute_terms(&reaches_state, &acceleration.inputs)))
    })
}
