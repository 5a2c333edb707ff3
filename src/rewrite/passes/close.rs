//! Replaces a loop with closed-form code that skips to the iterations that may fail or exit, followed by one original
//! iteration.
//!
//! ```c
//! while (i < n) { i++; sum += 2; }      if (i < n) { sum = sum + 2 * n - 2 * i; i = n; }
//! ```
//!
//! The body is retained, and executed at most once, if it contains a check or may fail or exit the loop. `abort()` then
//! terminates an execution that returns to the loop head, since an execution with a greater count subsumes it.
//! Without the body, assignments to dead variables are omitted, and so is an init clause that has no other effect.

use std::ops::Range;

use super::reshape::hoist_static_declaration;
use crate::algebra::{Formula, Term};
use crate::analyze::summary::{IterationExit, Summary, summarize_loop};
use crate::c::outline::StatementKind;
use crate::ir::{Edge, Op, Storage, VarId, Variable, iterate_edges};
use crate::rewrite::Pass;
use crate::rewrite::acceleration_code::{AccelerationCode, CountChoice, compute_max_count};
use crate::rewrite::cost::{COST_MODEL, has_checks};
use crate::rewrite::dead_variables::DeadVariables;
use crate::rewrite::proposal::{LoopContext, Proposal, ValidationHint};
use crate::rewrite::replacement_builder::ReplacementBuilder;
use crate::rewrite::report::Step;
use crate::rewrite::single_iteration::{BackEdgeAction, SingleIterationWriter};
use crate::rewrite::skip_reason::SkipReason;
use crate::smt::Solver;

/// Interpreter step limits for summarizing a loop by concrete execution.
const SHORT_EXECUTION_STEPS: usize = 100_000;
const LONG_EXECUTION_STEPS: usize = 20_000_000;

pub fn propose_closed_form(loop_context: &LoopContext, solver: &mut Solver) -> Result<Proposal, SkipReason> {
    let summary = compute_best_summary(loop_context, solver)?;
    let is_out_of_scope =
        |variable: &_| loop_context.get_symbol_name(loop_context.symbolic_loop.get_current_symbol(*variable)).is_none();
    if loop_context.symbolic_loop.get_modified_variables().iter().any(is_out_of_scope)
        && let Some(proposal) = hoist_static_declaration(loop_context)
    {
        return Ok(proposal);
    }
    COST_MODEL.check_closed_form(loop_context, &summary)?;
    let choices = choose_counts(loop_context, &summary, solver);
    let is_exact = choices.iter().all(|choice| *choice == CountChoice::Maximum);
    if !is_exact {
        COST_MODEL.check_nondet_counts(loop_context, choices.len())?;
    }
    if !is_exact && loop_context.path_end.is_none() {
        return Err(SkipReason::CannotEndPaths { pass: Pass::Close });
    }
    let keeps_body = !(is_exact && can_drop_body(loop_context, &summary, solver));
    let dead_variables = DeadVariables::new(loop_context.unit, loop_context.symbolic_loop.executor);
    let exit = loop_context.site.region.get_last_statement().exit;
    // A retained iteration may read each modified variable, since those are live at the head.
    let is_dead_at_exit = |variable: &VarId| !keeps_body && dead_variables.is_dead(*variable, exit);
    let omitted: Vec<_> =
        loop_context.symbolic_loop.get_modified_variables().iter().copied().filter(is_dead_at_exit).collect();
    let acceleration = AccelerationCode::new(loop_context, summary, &choices, None, &omitted)?;
    let has_residual_loop = keeps_body && loop_context.path_end.is_none();
    if has_residual_loop && acceleration.closed_form.is_empty() {
        return Err(SkipReason::AtMostOneIteration);
    }
    let comment = match (is_exact, keeps_body) {
        _ if has_residual_loop => "closed form of a loop, then the loop for its last iteration",
        (true, false) if acceleration.is_empty() => "closed form of a loop, which changes no live variable",
        (true, false) => "closed form of a loop",
        (true, true) => "closed form of a loop, then its last iteration",
        (false, _) => "closed form with a nondeterministic iteration count, then one iteration of the original body",
    };
    let mut builder = loop_context.create_builder();
    let write_acceleration = |builder: &mut ReplacementBuilder| acceleration.write_code(builder);
    let back_edge_action = loop_context
        .path_end
        .map_or(BackEdgeAction::Unneeded, |end| BackEdgeAction::EndPath { end, checks: Vec::new() });
    let writer = SingleIterationWriter {
        unit: loop_context.unit,
        site: loop_context.site,
        range: loop_context.range.clone(),
        guards: &loop_context.guards,
        trailing_statements: &[],
    };
    let (region, code) = if !keeps_body && can_drop_init(loop_context, &acceleration, dead_variables) {
        write_code_only(loop_context, &mut builder, comment, &acceleration)
    } else {
        writer.write_replacement(&mut builder, comment, write_acceleration, keeps_body.then_some(&back_edge_action))?
    };
    let step = Step {
        pass: Pass::Close,
        summary: comment.into(),
        trusted: acceleration.closed_form.clone(),
        rechecked: vec![],
    };
    Ok(Proposal {
        edit: builder.into_edit(),
        region,
        hint: ValidationHint::Closed { acceleration, code },
        step,
        is_single_iteration_loop: has_residual_loop,
    })
}

/// Writes `acceleration` as the whole replacement. Returns the byte ranges of the replacement's statements and of the code.
fn write_code_only(
    loop_context: &LoopContext,
    builder: &mut ReplacementBuilder,
    comment: &str,
    acceleration: &AccelerationCode,
) -> (Range<usize>, Range<usize>) {
    // The replacement has at least one statement, so that the validator can locate it.
    let needs_braces = !loop_context.site.in_block || acceleration.is_empty();
    if needs_braces {
        builder.open_block().write_line("");
    }
    let code = acceleration.write_code(builder.write_header(comment, &loop_context.guards));
    if needs_braces {
        builder.close_block();
    }
    (if code.is_empty() { 0..builder.get_offset() } else { code.clone() }, code)
}

/// True if the init clause cannot fail, and only assigns variables that are dead before `acceleration` if that replaces
/// the loop. Also true if there is no init clause.
fn can_drop_init(loop_context: &LoopContext, acceleration: &AccelerationCode, dead_variables: DeadVariables) -> bool {
    let (site, program) = (loop_context.site, &loop_context.unit.program);
    let statement = site.region.get_first_statement();
    let is_unneeded = |variable: VarId| {
        let Variable { name, storage, .. } = program.get_variable(variable);
        let is_overwritten =
            dead_variables.is_dead(variable, statement.entry) && acceleration.must_assign_variable(name);
        *storage == Storage::Temporary
            || (!acceleration.may_read_variable(name)
                && (is_overwritten || dead_variables.is_dead(variable, statement.exit)))
    };
    let is_removable = |edge: &Edge| {
        matches!(edge.op, Op::Skip | Op::Assign(..) | Op::Declare(_))
            && edge.op.collect_possible_failures(program.wraps).into_iter().next().is_none()
            && edge.op.get_written_variables().iter().copied().all(is_unneeded)
    };
    let declared_count = site.get_scope().iter_bindings().count() - statement.scope.iter_bindings().count();
    let mut declared = site.get_scope().iter_bindings().take(declared_count);
    declared.all(|binding| binding.variable.is_some_and(is_unneeded))
        && iterate_edges(&program.functions[site.function].edges, statement.entry..site.head).all(is_removable)
}

/// Summarizes the loop symbolically or by concrete execution. Execution yields constants, but skips checks that the
/// verifier could evaluate itself and is slow for a long loop.
fn compute_best_summary(loop_context: &LoopContext, solver: &mut Solver) -> Result<Summary, SkipReason> {
    let (symbolic_loop, has_checks) = (&loop_context.symbolic_loop, has_checks(loop_context));
    let summarize_by_execution = |max_steps, solver: &mut Solver| {
        let (summary, iterations) = Summary::from_concrete_execution(symbolic_loop, max_steps)?;
        ((!has_checks || iterations > COST_MODEL.max_unwound_iteration_count)
            && summary.is_complete(symbolic_loop, solver))
        .then_some(summary)
    };
    if !has_checks && let Some(summary) = summarize_by_execution(SHORT_EXECUTION_STEPS, solver) {
        return Ok(summary);
    }
    let solved = summarize_loop(symbolic_loop, solver);
    if solved.as_ref().is_ok_and(|summary| summary.stages.iter().all(|stage| stage.residual_condition.is_true())) {
        return Ok(solved?);
    }
    solver.reset_unknown_limit(1);
    Ok(summarize_by_execution(LONG_EXECUTION_STEPS, solver).map_or(solved, Ok)?)
}

/// Selects a `CountChoice` per stage. A count is fixed to its maximum if no earlier iteration can fail or exit, unless
/// the loop has checks that the verifier must reach.
fn choose_counts(loop_context: &LoopContext, summary: &Summary, solver: &mut Solver) -> Vec<CountChoice> {
    let premise = loop_context
        .symbolic_loop
        .entry
        .condition
        .and(&summary.build_count_constraint())
        .and(&summary.build_exit_condition(&loop_context.symbolic_loop));
    let must_reach_checks = loop_context.path_end.is_some() && has_checks(loop_context);
    let choose = |stage| match compute_max_count(stage) {
        Some(max_count)
            if !must_reach_checks && solver.can_prove(&premise, &Term::from(stage.count).make_equality(&max_count)) =>
        {
            CountChoice::Maximum
        }
        Some(_) if loop_context.is_nested => CountChoice::NondetFromMaximum,
        _ => CountChoice::Nondet,
    };
    summary.stages.iter().map(choose).collect()
}

/// True if the loop exits normally and with unchanged state after the maximum counts, and its text contains no call,
/// check, opaque operation or label.
fn can_drop_body(loop_context: &LoopContext, summary: &Summary, solver: &mut Solver) -> bool {
    let (site, symbolic_loop) = (loop_context.site, &loop_context.symbolic_loop);
    let edges = iterate_edges(&loop_context.unit.program.functions[site.function].edges, site.region.get_nodes());
    let has_no_checks = !edges.into_iter().any(|edge| matches!(edge.op, Op::Call { .. } | Op::Fail(_) | Op::Opaque(_)))
        && !site
            .region
            .collect_descendants()
            .iter()
            .any(|statement| matches!(statement.kind, StatementKind::Label { .. }));
    let values = summary.get_final_values(symbolic_loop);
    let Some(exit_state) = symbolic_loop
        .execute_iteration(&values)
        .exit_states
        .remove(&IterationExit::LoopSuccessor)
        .filter(|_| has_no_checks)
    else {
        return false;
    };
    let at_end = summary
        .stages
        .iter()
        .filter_map(|stage| Some(Term::from(stage.count).make_equality(&compute_max_count(stage)?)));
    exit_state.input_count.is_zero()
        && exit_state.values == symbolic_loop.make_state(&values).values
        && solver.can_prove(
            &Formula::make_conjunction(at_end.chain([symbolic_loop.entry.condition.clone()])),
            &exit_state.condition,
        )
}
