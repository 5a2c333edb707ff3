//! Rewrites that preserve every iteration and only restructure a loop so that it has a closed form.
//!
//! ```c
//! while (g) body                       while (g) { body  if (!(g)) break;  body }
//! while (g) { static int n; ... }      { static int n; while (g) { ... } }
//! ```

use crate::analyze::summary::summarize_loop;
use crate::c::outline::{LoopForm, Statement, StatementKind};
use crate::rewrite::Pass;
use crate::rewrite::cost::COST_MODEL;
use crate::rewrite::proposal::{LoopContext, Proposal, ValidationHint, get_clause_range};
use crate::rewrite::report::Step;
use crate::rewrite::site::{LoopSyntax, has_continue};
use crate::rewrite::skip_reason::SkipReason;
use crate::smt::Solver;

/// Unrolls the loop so that one iteration executes a full period of its path sequence, as for `i % 3`, a toggled flag
/// or a swap.
pub fn propose_unroll(loop_context: &LoopContext, solver: &mut Solver) -> Result<Proposal, SkipReason> {
    let LoopSyntax::Statement(statement) = loop_context.site.form else { return Err(SkipReason::NoPeriod) };
    if !loop_context.site.can_be_copied() || has_continue(&statement.body) {
        return Err(SkipReason::NoPeriod);
    }
    let symbolic_loop = &loop_context.symbolic_loop;
    let has_closed_form = |period: &usize| {
        let unrolled = symbolic_loop.with_period(*period);
        summarize_loop(&unrolled, solver).is_ok_and(|summary| {
            summary.stages.iter().any(|stage| {
                stage.residual_condition.is_true()
                    && !stage.count.get_range().is_at_most(COST_MODEL.max_iteration_count_without_unrolling)
            })
        })
    };
    let period = symbolic_loop.get_candidate_periods().into_iter().find(has_closed_form).ok_or(SkipReason::NoPeriod)?;

    let (guard, step, body) = (
        get_clause_range(loop_context.unit, statement.guard)?,
        get_clause_range(loop_context.unit, statement.step)?,
        loop_context.get_byte_range(statement.body.span)?,
    );
    let (mut builder, summary) = (loop_context.create_builder(), format!("loop unrolled by a factor of {period}"));
    let start =
        builder.open_block().write_line("").write_header(&summary, &loop_context.guards).write_line("").get_offset();
    builder.copy_reindented(loop_context.range.start..body.start, loop_context.range.start).open_block();
    for copy in 0..period {
        if let Some(step) = step.clone().filter(|_| copy > 0) {
            builder.write_line("").copy_source(step).write_text(";");
        }
        if let Some(guard) = guard.clone().filter(|_| copy > 0) {
            builder.write_line("if (!(").copy_source(guard).write_text(")) break;");
        }
        builder.write_line("").copy_source(body.clone());
    }
    builder.close_block();
    if statement.form == LoopForm::Do {
        builder.copy_source(body.end..loop_context.range.end);
    }
    let region = start..builder.get_offset();
    builder.close_block();
    let step = Step { pass: Pass::Unroll, summary, trusted: vec![], rechecked: vec![] };
    Ok(Proposal {
        edit: builder.into_edit(),
        region,
        hint: ValidationHint::Unrolled { period },
        step,
        is_single_iteration_loop: false,
    })
}

/// Moves the first static declaration of the body before the loop, so that its variables are in scope for a closed
/// form.
pub fn hoist_static_declaration(loop_context: &LoopContext) -> Option<Proposal> {
    let LoopSyntax::Statement(statement) = loop_context.site.form else { return None };
    let is_static = |item: &&Statement| matches!(item.kind, StatementKind::Declaration { is_static: true });
    let declaration =
        loop_context.unit.get_byte_range(statement.body.get_children().into_iter().find(is_static)?.span)?;
    let (mut builder, summary) = (loop_context.create_builder(), "static declaration hoisted out of the loop");
    let start = builder
        .open_block()
        .write_line("")
        .write_header(summary, &loop_context.guards)
        .write_line("")
        .copy_source(declaration.clone())
        .write_line("")
        .get_offset();
    let before = loop_context.unit.source.text[..declaration.start].trim_ascii_end();
    let is_after_brace = before.ends_with(b"{");
    builder.copy_reindented(
        loop_context.range.start..if is_after_brace { before.len() } else { declaration.start },
        loop_context.range.start,
    );
    let region =
        start..builder.copy_reindented(declaration.end..loop_context.range.end, loop_context.range.start).get_offset();
    builder.close_block();
    let step = Step { pass: Pass::Close, summary: summary.into(), trusted: vec![], rechecked: vec![] };
    Some(Proposal {
        edit: builder.into_edit(),
        region,
        hint: ValidationHint::Unrolled { period: 1 },
        step,
        is_single_iteration_loop: false,
    })
}
