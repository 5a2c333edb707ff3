//! Adds exact accelerated transitions to a loop that has no closed form, so that few unwindings reach deep states.
//!
//! ```c
//! while (g) body      for (;;) { k = nondet(); if (!possible(k)) abort(); x = x + 2 * k; if (!(g)) break; body }
//! ```
//!
//! A flag, which encodes the state of a trace automaton, terminates an execution whose original iteration is subsumed
//! by a greater count. Consecutive unwindings then take different paths, so a small bound covers all executions unless
//! the paths alternate indefinitely.
//!
//! After Madhukar et al., "Accelerating invariant generation", and Kroening, Lewis and Weissenbacher, "Proving safety
//! with trace automata and bounded model checking".

use crate::analyze::summary::build_partial_summary;
use crate::c::outline::LoopForm;
use crate::rewrite::Pass;
use crate::rewrite::acceleration_code::{AccelerationCode, CountChoice};
use crate::rewrite::cost::COST_MODEL;
use crate::rewrite::proposal::{LoopContext, Proposal, ValidationHint, get_clause_range};
use crate::rewrite::report::Step;
use crate::rewrite::site::LoopSyntax;
use crate::rewrite::skip_reason::SkipReason;
use crate::smt::Solver;

const COMMENT: &str = "a closed form with nondeterministic counts precedes each iteration";

pub fn propose_acceleration(loop_context: &LoopContext, solver: &mut Solver) -> Result<Proposal, SkipReason> {
    let LoopSyntax::Statement(statement) = loop_context.site.form else { return Err(SkipReason::GotoLoop) };
    let path_end = loop_context.path_end.ok_or(SkipReason::CannotEndPaths { pass: Pass::Accelerate })?;
    let min_iteration_count = COST_MODEL.min_accelerated_iteration_count;
    let summary = build_partial_summary(&loop_context.symbolic_loop, min_iteration_count, solver);
    if summary.stages.is_empty() {
        return Err(SkipReason::NoLongPath { min_iteration_count });
    }
    let choices = vec![CountChoice::Nondet; summary.stages.len()];
    let (flag, covered) = (
        loop_context.make_fresh_name("covered"),
        summary.compute_coverage_condition(&loop_context.symbolic_loop, solver),
    );
    let prunes_redundant_paths = !covered.is_false() && statement.form != LoopForm::Do;
    let flagged_acceleration = prunes_redundant_paths
        .then(|| AccelerationCode::new(loop_context, summary.clone(), &choices, Some((&flag, &covered)), &[]).ok())
        .flatten();
    let prunes_redundant_paths = flagged_acceleration.is_some();
    let mut acceleration =
        flagged_acceleration.map_or_else(|| AccelerationCode::new(loop_context, summary, &choices, None, &[]), Ok)?;
    // Unless the input is a whole program, a caller may pass constants for which the loop guard is false. The
    // verifier's constant propagation detects that only if the nondeterministic counts are not assigned.
    let context = loop_context.symbolic_loop.executor.context;
    if !context.program.is_whole(context.property) {
        acceleration.add_guard(loop_context, &acceleration.summary.compute_shared_guard(&loop_context.symbolic_loop));
    }
    let (init, guard, step) = (
        get_clause_range(loop_context.unit, statement.init)?,
        get_clause_range(loop_context.unit, statement.guard)?,
        get_clause_range(loop_context.unit, statement.step)?,
    );

    let mut builder = loop_context.create_builder();
    if prunes_redundant_paths || !loop_context.site.in_block {
        builder.open_block().write_line("");
    }
    builder.write_header(COMMENT, &loop_context.guards);
    if prunes_redundant_paths {
        builder.write_line(&format!("int {flag} = 0;"));
    }
    let path_end_text = if prunes_redundant_paths {
        format!("{}{flag} ? {} : (void)0", if step.is_some() { ", " } else { "" }, path_end.format_call())
    } else {
        String::new()
    };
    let start = builder.write_line("").get_offset();
    match statement.form {
        LoopForm::Do => builder.write_text("do "),
        _ => builder
            .write_text("for (")
            .copy_source(init.unwrap_or_default())
            .write_text(";; ")
            .copy_source(step.unwrap_or_default())
            .write_text(&path_end_text)
            .write_text(") "),
    };
    let code = acceleration.write_code(builder.open_block());
    if let Some(guard) = guard.clone().filter(|_| statement.form != LoopForm::Do) {
        builder.write_line("if (!(").copy_source(guard).write_text(")) break;");
    }
    builder.copy_body(loop_context.unit, &statement.body)?;
    builder.close_block();
    if statement.form == LoopForm::Do {
        builder.write_text(" while (").copy_source(guard.unwrap_or_default()).write_text(");");
    }
    let region = start..builder.get_offset();
    if prunes_redundant_paths || !loop_context.site.in_block {
        builder.close_block();
    }
    let step = Step {
        pass: Pass::Accelerate,
        summary: COMMENT.into(),
        trusted: acceleration.closed_form.clone(),
        rechecked: vec![],
    };
    Ok(Proposal {
        edit: builder.into_edit(),
        hint: ValidationHint::Accelerated { acceleration, code },
        region,
        step,
        is_single_iteration_loop: false,
    })
}
