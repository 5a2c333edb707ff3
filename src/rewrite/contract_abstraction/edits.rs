//! Generates the code of one abstraction, and the edit that surrounds the loop's own text with it.

use std::cell::RefCell;
use std::collections::BTreeSet;

use itertools::Itertools;

use super::assertions::{AssertionSyntax, GeneratedCheck, GeneratedCheckKind};
use super::elements::ElementCode;
use super::frame::Frame;
use super::havoc::{HavocCode, HavocWriter, Statement};
use super::invariants::{Invariant, InvariantPrinter, copy_user_invariants};
use super::names::LoopNames;
use super::offsets::{declare_shifted_pointers, declare_wrap_flag};
use super::{Planner, Purpose};
use crate::c::TranslationUnit;
use crate::c::outline::LoopForm;
use crate::ir::Span;
use crate::ir::contract::{LoopContract, Scope};
use crate::rewrite::document::Edit;
use crate::rewrite::path_end::PathEnd;
use crate::rewrite::proposal::{get_byte_range, get_clause_range};
use crate::rewrite::replacement_builder::ReplacementBuilder;
use crate::rewrite::site::{LoopSite, LoopSyntax};
use crate::rewrite::skip_reason::SkipReason;
use crate::smt::Solver;

pub const COMMENT: &str = "an arbitrary state of the loop's frame that satisfies its invariant, then one iteration";

pub struct LoopCode {
    declarations: Vec<String>,
    declares_variables: bool,
    pub invariants: Vec<Invariant>,
    pub havoc: HavocCode,
    /// The variable that disables the assertions on offsets; see [`declare_wrap_flag`].
    pub wrap_flag: Option<String>,
    pub elements: ElementCode,
}

impl LoopCode {
    pub(super) fn new(planner: &Planner, scope: &Scope, frame: &Frame, contract: Option<&LoopContract>) -> Self {
        Self::new_with_printer(planner, scope, frame, contract, |_| ()).0
    }

    /// `print` may print further expressions, if there is a `contract`.
    pub(super) fn new_with_printer<T>(
        planner: &Planner,
        scope: &Scope,
        frame: &Frame,
        contract: Option<&LoopContract>,
        print: impl FnOnce(&mut InvariantPrinter) -> T,
    ) -> (Self, Option<T>) {
        let (mut names, havoc_function) =
            (LoopNames::new(planner.unit, scope, frame, contract), planner.get_havoc_function());
        let (havoc_function, solver) = (havoc_function.as_deref(), RefCell::new(Solver::new(0, None)));
        names.avoids_wide_integers = havoc_function.is_some() || planner.purpose == Purpose::SameVerdict;
        if havoc_function.is_none() {
            declare_shifted_pointers(&mut names, &solver);
        }
        let havoc = HavocWriter { names: &mut names, havoc_function, code: HavocCode::default() }.write_havoc();
        let mut invariants = copy_user_invariants(&mut names);
        let printed = contract.map(|contract| {
            let mut printer =
                InvariantPrinter::new(&mut names, contract, havoc_function.map(|_| &havoc.pointer_indices[..]));
            invariants.extend(printer.print_invariants(&solver));
            print(&mut printer)
        });
        let must_avoid_alarms = planner.purpose == Purpose::SameVerdict && havoc_function.is_none();
        let wrap_flag = must_avoid_alarms.then(|| declare_wrap_flag(&mut names)).flatten();
        let comments = frame.describe_assumptions().map(|assumption| format!("/* unloop assumes that {assumption} */"));
        let code = Self {
            declares_variables: !names.declared_names.is_empty(),
            declarations: comments.chain(names.declarations).collect(),
            invariants,
            havoc,
            wrap_flag,
            elements: ElementCode::default(),
        };
        (code, printed)
    }
}

pub struct LoopWriter<'a> {
    pub unit: &'a TranslationUnit,
    pub site: &'a LoopSite<'a>,
    pub loop_index: usize,
    pub code: &'a LoopCode,
    /// The index of a loop and of one of its invariants, for each invariant that is omitted.
    pub dropped_invariants: &'a BTreeSet<(usize, usize)>,
    pub syntax: AssertionSyntax<'a>,
    pub path_end: PathEnd,
}

impl LoopWriter<'_> {
    fn iter_invariants(&self) -> impl Iterator<Item = (usize, &Invariant)> {
        let invariants = self.code.invariants.iter().enumerate();
        invariants.filter(|(index, _)| !self.dropped_invariants.contains(&(self.loop_index, *index)))
    }

    /// Returns each condition that holds at the loop's head, with the check that `make_kind` gives for its index.
    fn list_conditions(&self, make_kind: fn(usize) -> GeneratedCheckKind) -> Vec<(&str, GeneratedCheck)> {
        let required = self.code.havoc.required_invariants.iter().map(|text| (text, GeneratedCheckKind::Frame));
        let conditions =
            required.chain(self.iter_invariants().map(|(index, invariant)| (&invariant.text, make_kind(index))));
        conditions.map(|(text, kind)| (text.as_str(), self.make_check(kind))).unique_by(|(text, _)| *text).collect()
    }

    fn iter_element_conditions(&self) -> impl Iterator<Item = (&str, GeneratedCheck)> {
        self.code.elements.invariants.iter().map(|text| (text.as_str(), self.make_check(GeneratedCheckKind::Frame)))
    }

    fn make_check(&self, kind: GeneratedCheckKind) -> GeneratedCheck {
        GeneratedCheck { loop_index: self.loop_index, kind }
    }

    fn format_asserted_condition(&self, condition: &str, check: GeneratedCheck) -> String {
        let is_about_offsets =
            check.kind != GeneratedCheckKind::Frame && condition.contains("__CPROVER_POINTER_OFFSET");
        let flag = self.code.wrap_flag.as_ref().filter(|_| is_about_offsets);
        flag.map_or(condition.into(), |flag| format!("{flag} || {condition}"))
    }

    fn list_prefix_statements(&self) -> Vec<String> {
        let format_statement = |statement: &Statement| match statement {
            Statement::Plain(text) => text.clone(),
            Statement::FrameAssertion(condition) => {
                self.syntax.format_statement(condition, self.make_check(GeneratedCheckKind::Frame))
            }
        };
        let conditions = self.list_conditions(GeneratedCheckKind::InvariantOnEntry);
        let mut statements = [&self.code.declarations[..], &self.code.elements.preamble].concat();
        statements.extend(conditions.iter().copied().chain(self.iter_element_conditions()).map(
            |(condition, check)| self.syntax.format_statement(&self.format_asserted_condition(condition, check), check),
        ));
        statements.extend(self.code.havoc.before_assumptions.iter().map(format_statement));
        statements.extend(self.iter_invariants().filter_map(|(_, invariant)| invariant.assignment.clone()));
        statements.extend(conditions.iter().map(|(condition, _)| self.path_end.format_assumption(condition)));
        statements.extend(self.code.havoc.after_assumptions.iter().map(format_statement));
        statements.extend_from_slice(&self.code.elements.assumptions);
        statements
    }

    /// Returns the expressions that replace the back edge.
    fn list_final_expressions(&self) -> Vec<String> {
        let frame_check = self.make_check(GeneratedCheckKind::Frame);
        let mut conditions = self.list_conditions(GeneratedCheckKind::InvariantPreserved);
        conditions.extend(self.code.havoc.final_conditions.iter().map(|condition| (condition.as_str(), frame_check)));
        conditions.extend(self.iter_element_conditions());
        let assertions = conditions.into_iter().map(|(condition, check)| {
            self.syntax.format_expression(&self.format_asserted_condition(condition, check), check)
        });
        self.code
            .havoc
            .index_updates
            .iter()
            .cloned()
            .chain(assertions)
            .chain([self.path_end.format_call().into()])
            .collect()
    }

    /// Replaces the loop. `inner_edits` includes those of its inner loops, and `guards` has its static assertions.
    pub fn build_edit(&self, inner_edits: &[Edit], guards: &[String]) -> Result<Edit, SkipReason> {
        let range = get_byte_range(self.unit, self.site.region.get_span())?;
        let LoopSyntax::Statement(statement) = self.site.form else { return Err(SkipReason::GotoLoop) };
        let [init, guard, step] =
            [statement.init, statement.guard, statement.step].map(|span| get_clause_range(self.unit, span));
        let (body, guard) = (get_byte_range(self.unit, statement.body.span)?, guard?.unwrap_or_default());
        let mut builder = ReplacementBuilder::new(&self.unit.source.text, range.clone()).with_inner_edits(inner_edits);
        // The block is not indented, so that the lines of the body stay as they are.
        let needs_block = !self.site.in_block || self.site.has_init_declaration() || self.code.declares_variables;
        builder.write_text(if needs_block { "{ " } else { "" }).write_header(COMMENT, guards);
        if let Some(init) = init? {
            builder.write_line("").copy_source(init).write_text(";");
        }
        self.list_prefix_statements().iter().for_each(|statement| _ = builder.write_line(statement));
        let expressions = self.list_final_expressions();
        let write_expressions = |builder: &mut ReplacementBuilder, mut separator: &str| {
            for expression in &expressions {
                builder.write_text(std::mem::replace(&mut separator, ","));
                match expressions.len() {
                    1 => builder.write_text(&format!(" {expression}")),
                    _ => builder.write_line(&format!("     {expression}")),
                };
            }
        };
        let header_end = self.find_header_end(statement.form).unwrap_or(body.start);
        if statement.form == LoopForm::Do {
            builder.write_line("do").write_text(if header_end == body.start { " " } else { "" });
            builder.copy_reindented(header_end..guard.start, range.start);
            write_expressions(builder.write_text("(").copy_source(guard).write_text(") && ("), "");
            builder.write_text(", 1));");
        } else {
            builder.write_line("for (; ").copy_source(guard).write_text(";");
            let separator = step?.map_or("", |step| {
                builder.write_text(" ").copy_source(step);
                ","
            });
            write_expressions(&mut builder, separator);
            builder.write_text(")").copy_reindented(header_end..body.end, range.start);
        }
        if needs_block {
            builder.write_line("}");
        }
        Ok(builder.into_edit())
    }

    /// Returns the offset after the last token before the body, which may belong to a clause of the user's contract.
    fn find_header_end(&self, form: LoopForm) -> Option<usize> {
        let span = self.site.region.get_span();
        let own_end = if form == LoopForm::Do { span.first } else { self.unit.find_closing_bracket(span.first + 1) };
        let last = self.unit.list_loop_clauses(span).last().map_or(own_end, |clause| clause.span.last);
        Some(self.unit.get_byte_range(Span { last, ..span })?.end)
    }
}
