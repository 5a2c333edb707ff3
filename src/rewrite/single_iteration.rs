//! Emits a loop's source text in a form that executes at most one iteration.

use std::ops::Range;

use super::path_end::PathEnd;
use super::proposal::{get_byte_range, get_clause_range};
use super::replacement_builder::{CONTINUATION_INDENT, ReplacementBuilder};
use super::site::{LoopSite, LoopSyntax, find_breaks, has_continue, has_declaration};
use super::skip_reason::SkipReason;
use crate::c::TranslationUnit;
use crate::c::outline::{Loop, LoopForm};

/// The code that replaces the loop's back edge.
pub enum BackEdgeAction {
    /// No code: the back edge is never taken.
    Unneeded,
    /// Executes `checks`, then terminates the path with `end`.
    EndPath { end: PathEnd, checks: Vec<Assertion> },
}

/// One assertion, formatted both as a statement and as an expression.
#[derive(Clone)]
pub struct Assertion {
    pub statement: String,
    pub expression: String,
}

impl BackEdgeAction {
    fn get_checks(&self) -> &[Assertion] {
        let Self::EndPath { checks, .. } = self else { return &[] };
        checks
    }

    fn format_call(&self) -> Option<&'static str> {
        let Self::EndPath { end, .. } = self else { return None };
        Some(end.format_call())
    }

    /// Writes each check and the call as a statement on a new line.
    fn write_lines(&self, builder: &mut ReplacementBuilder) {
        self.get_checks().iter().for_each(|check| _ = builder.write_wrapped_line(&check.statement));
        builder.write_line(self.format_call().unwrap_or_default()).write_text(";");
    }

    /// Writes one statement, which is a block if there are checks.
    pub fn write_statement(&self, builder: &mut ReplacementBuilder) {
        if self.get_checks().is_empty() {
            builder.write_text(self.format_call().unwrap_or_default()).write_text(";");
        } else {
            self.write_lines(builder.open_block());
            builder.close_block();
        }
    }

    /// Writes a comma expression. If there are checks, each operand is on a new line; otherwise `separator` precedes it.
    fn write_expression(&self, builder: &mut ReplacementBuilder, separator: &str) {
        let Some(call) = self.format_call() else { return };
        if self.get_checks().is_empty() {
            builder.write_text(separator).write_text(call);
            return;
        }
        builder.write_text(separator.trim_end());
        for check in self.get_checks() {
            builder.write_wrapped_line(&format!("{CONTINUATION_INDENT}{},", check.expression));
        }
        builder.write_line(CONTINUATION_INDENT).write_text(call);
    }
}

pub struct SingleIterationWriter<'a> {
    pub unit: &'a TranslationUnit,
    pub site: &'a LoopSite<'a>,
    pub range: Range<usize>,
    pub guards: &'a [String],
    /// The statements to emit after the loop.
    pub trailing_statements: &'a [String],
}

impl SingleIterationWriter<'_> {
    /// Writes the loop's init clause, calls `write_prefix`, then writes one iteration unless `back_edge_action` is
    /// `None`. Returns the byte range of the emitted statements and the result of `write_prefix`.
    pub fn write_replacement<T>(
        &self,
        builder: &mut ReplacementBuilder,
        comment: &str,
        write_prefix: impl FnOnce(&mut ReplacementBuilder) -> T,
        back_edge_action: Option<&BackEdgeAction>,
    ) -> Result<(Range<usize>, T), SkipReason> {
        let needs_braces = !self.site.in_block || self.site.has_init_declaration();
        if needs_braces {
            builder.open_block().write_line("");
        }
        let (start, prefix_result);
        match &self.site.form {
            LoopSyntax::Statement(statement) => {
                start = builder.write_header(comment, self.guards).get_offset();
                if let Some(init) = statement.init {
                    builder.write_line("").copy_source(get_byte_range(self.unit, init)?).write_text(";");
                }
                prefix_result = write_prefix(builder);
                if let Some(back_edge_action) = back_edge_action {
                    self.write_iteration(builder.write_line(""), statement, back_edge_action)?;
                }
            }
            LoopSyntax::Label { body, gotos, fallthrough_target } => {
                let (head, mut back_edge_edits) = (get_byte_range(self.unit, body.span)?.start, Vec::new());
                if let Some(back_edge_action) = back_edge_action.and_then(BackEdgeAction::format_call) {
                    for goto in gotos {
                        back_edge_edits.push((get_byte_range(self.unit, goto.span)?, format!("{back_edge_action};")));
                    }
                    if let Some(labelled) = fallthrough_target {
                        let label = get_byte_range(self.unit, labelled.span)?.start;
                        back_edge_edits.push((label..label, format!("{back_edge_action}; ")));
                    }
                }
                back_edge_edits.sort_by_key(|(replaced, _)| replaced.start);
                let copy = |builder: &mut ReplacementBuilder, part: Range<usize>| {
                    let mut copied_end = part.start;
                    for (replaced, text) in
                        back_edge_edits.iter().filter(|(replaced, _)| part.contains(&replaced.start))
                    {
                        builder.copy_reindented(copied_end..replaced.start, self.range.start).write_text(text);
                        copied_end = replaced.end;
                    }
                    builder.copy_reindented(copied_end..part.end, self.range.start);
                };
                start = builder.get_offset();
                copy(builder, self.range.start..head);
                prefix_result = write_prefix(builder.open_block().write_line("").write_header(comment, self.guards));
                copy(builder.close_block().write_line(""), head..self.range.end);
            }
        }
        let region = start
            ..self
                .trailing_statements
                .iter()
                .fold(&mut *builder, |builder, statement| builder.write_wrapped_line(statement))
                .get_offset();
        if needs_braces {
            builder.close_block();
        }
        Ok((region, prefix_result))
    }

    fn write_iteration(
        &self,
        builder: &mut ReplacementBuilder,
        statement: &Loop,
        back_edge_action: &BackEdgeAction,
    ) -> Result<(), SkipReason> {
        let (guard, step, body) = (
            get_clause_range(self.unit, statement.guard)?,
            get_clause_range(self.unit, statement.step)?,
            &statement.body,
        );
        let has_no_jumps = find_breaks(body).is_empty() && !has_continue(body);
        match (statement.form, back_edge_action.format_call()) {
            (LoopForm::Do, Some(_)) if has_no_jumps => {
                builder.open_block().copy_body(self.unit, body)?.close_block();
                builder.write_line("if (").copy_source(guard.unwrap_or_default()).write_text(") ");
                back_edge_action.write_statement(builder);
            }
            (LoopForm::Do, call) => {
                builder.write_text("do ").copy_reindented(get_byte_range(self.unit, body.span)?, self.range.start);
                builder.write_text(" while ((").copy_source(guard.unwrap_or_default());
                back_edge_action.write_expression(builder, ") && (");
                builder.write_text(if call.is_some() { ", 0));" } else { "));" });
            }
            // The step clause and the check must not be in the scope of the body's declarations.
            (_, Some(_))
                if has_no_jumps
                    && (!has_declaration(body) || (step.is_none() && back_edge_action.get_checks().is_empty())) =>
            {
                if let Some(guard) = guard.filter(|guard| self.unit.source.text[guard.clone()] != *b"1") {
                    builder.write_text("if (").copy_source(guard).write_text(") ");
                }
                builder.open_block().copy_body(self.unit, body)?;
                if let Some(step) = step {
                    builder.write_line("").copy_source(step).write_text(";");
                }
                back_edge_action.write_lines(builder);
                builder.close_block();
            }
            (_, call) => {
                builder.write_text("for (; ").copy_source(guard.unwrap_or_default());
                match step {
                    Some(step) => back_edge_action.write_expression(builder.write_text("; ").copy_source(step), ", "),
                    None if call.is_some() => back_edge_action.write_expression(builder, "; "),
                    None => _ = builder.write_text("; "),
                }
                builder.write_text(") ");
                builder.copy_reindented(get_byte_range(self.unit, body.span)?, self.range.start);
            }
        }
        Ok(())
    }
}
