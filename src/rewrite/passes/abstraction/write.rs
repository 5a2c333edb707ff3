//! Generates the edits that replace each loop with its invariant.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

use super::failure_paths::FailurePathCondition;
use super::heads::{HeadKind, LoopHead};
use super::invariant_check::InvariantCheck;
use crate::algebra::Formula;
use crate::c::TranslationUnit;
use crate::c::print::Code;
use crate::ir::{IntType, Node, Property, VarId};
use crate::rewrite::Pass;
use crate::rewrite::candidates::get_editable_range;
use crate::rewrite::document::Edit;
use crate::rewrite::guards::find_missing_guards;
use crate::rewrite::nondet::format_nondet_value;
use crate::rewrite::path_end::PathEnd;
use crate::rewrite::replacement_builder::ReplacementBuilder;
use crate::rewrite::report::Step;
use crate::rewrite::single_iteration::{Assertion, BackEdgeAction, SingleIterationWriter};
use crate::rewrite::site::resolve_variable_name;
use crate::rewrite::skip_reason::SkipReason;
use crate::rewrite::validate::coverage::{LoopHint, StatementRole, TrustedFacts};

const COMMENT: &str =
    "a nondeterministic state that satisfies the loop invariant, then one iteration of the original body";

type HeadDescription = (Step, LoopHint);

/// Returns the edits, sorted by offset, and a `Step` and a `LoopHint` for each of `heads`. The hints have
/// no back edges yet. The user specified `requested_property`, and `property` is the one to preserve.
pub fn build_abstraction_edits(
    unit: &TranslationUnit,
    heads: &[LoopHead],
    invariants: &BTreeMap<Node, Formula>,
    path_conditions: &BTreeMap<Node, Vec<FailurePathCondition>>,
    [requested_property, property]: [Property; 2],
    path_end: PathEnd,
) -> Result<(Vec<Edit>, Vec<HeadDescription>), SkipReason> {
    let (mut edits, mut steps, mut pending_guards) = (Vec::<Edit>::new(), vec![None; heads.len()], BTreeSet::new());
    // Process labels first: their edits may be nested in a loop statement but never enclose one.
    let (labels, statements): (Vec<_>, Vec<_>) =
        heads.iter().enumerate().partition(|(_, head)| matches!(head.kind, HeadKind::Label { .. }));
    for (index, head) in labels.into_iter().chain(statements) {
        let path_conditions = [head.instances.clone(), head.get_exit_nodes()]
            .map(|nodes| nodes.iter().filter_map(|node| path_conditions.get(node)).flatten().collect());
        let check =
            InvariantCheck::select_for_function(unit, unit.program.functions[head.function].span, requested_property);
        let mut replacement = HeadReplacement::new(
            unit,
            head,
            compute_head_invariant(head, invariants),
            path_conditions,
            check,
            path_end,
        )
        .ok_or(SkipReason::VariableOutOfScope)?;
        replacement.hint.trusted.invariant = check.is_none_or(|check| !property.observes(check.get_failure()));
        let guards = find_missing_guards(unit, head.span, &(0..0), &pending_guards);
        pending_guards.extend(guards.clone());
        let write_head = |builder: &mut ReplacementBuilder| {
            replacement.statements.iter().for_each(|statement| _ = builder.write_wrapped_line(statement))
        };
        match &head.kind {
            HeadKind::Statement(site) => {
                let range = get_editable_range(unit, site)?;
                let inner_edits: Vec<Edit> = edits.extract_if(.., |edit| range.contains(&edit.range.start)).collect();
                let mut builder =
                    ReplacementBuilder::new(&unit.source.text, range.clone()).with_inner_edits(&inner_edits);
                SingleIterationWriter {
                    unit,
                    site,
                    range,
                    guards: &guards,
                    trailing_statements: &replacement.trailing_statements,
                }
                .write_replacement(
                    &mut builder,
                    COMMENT,
                    write_head,
                    Some(&replacement.back_edge_action),
                )?;
                edits.push(builder.into_edit());
            }
            HeadKind::Label { body, gotos } => {
                let start = unit.get_byte_range(body.span).ok_or(SkipReason::InMacro)?.start;
                let mut builder = ReplacementBuilder::new(&unit.source.text, start..start);
                write_head(builder.open_block().write_line("").write_header(COMMENT, &guards));
                builder.close_block().write_line("");
                edits.push(builder.into_edit());
                for goto in gotos {
                    let mut builder = ReplacementBuilder::new(
                        &unit.source.text,
                        unit.get_byte_range(goto.span).ok_or(SkipReason::InMacro)?,
                    );
                    replacement.back_edge_action.write_statement(&mut builder);
                    edits.push(builder.into_edit());
                }
            }
        }
        edits.sort_by_key(|edit| (edit.range.start, edit.range.end));
        steps[index] = Some((replacement.step, replacement.hint));
    }
    Ok((edits, steps.into_iter().flatten().collect()))
}

/// Returns the disjunction of `invariants` over all instances of `head`.
fn compute_head_invariant(head: &LoopHead, invariants: &BTreeMap<Node, Formula>) -> Formula {
    let disjunction = head.instances.iter().map(|instance| invariants[instance].clone()).reduce(|a, b| a.or(&b));
    Formula::make_conjunction(disjunction)
}

/// The generated code and the report step for one loop head.
struct HeadReplacement {
    statements: Vec<String>,
    back_edge_action: BackEdgeAction,
    /// The statements to emit after the loop.
    trailing_statements: Vec<String>,
    step: Step,
    hint: LoopHint,
}

fn format_havoc_value(unit: &TranslationUnit, ty: IntType) -> String {
    format_nondet_value(ty, unit.get_settings().optional_checks.conversion)
}

impl HeadReplacement {
    fn new(
        unit: &TranslationUnit,
        head: &LoopHead,
        invariant: Formula,
        [at_head, at_exit]: [Vec<&FailurePathCondition>; 2],
        check: Option<InvariantCheck>,
        path_end: PathEnd,
    ) -> Option<Self> {
        let mut step =
            Step { pass: Pass::Abstract, summary: COMMENT.into(), trusted: Vec::new(), rechecked: Vec::new() };
        let conjuncts = head.format_conjuncts(unit, &invariant)?;
        let format_assertion = |(conjunct, check): (&String, InvariantCheck)| Assertion {
            statement: check.format_statement(conjunct),
            expression: check.format_expression(conjunct),
        };
        let checks: Vec<_> = conjuncts.iter().cartesian_product(check).map(format_assertion).collect();
        let mut statements: Vec<_> =
            checks.iter().map(|check| (StatementRole::Assertion, check.statement.clone())).collect();
        let back_edge_action = BackEdgeAction::EndPath { end: path_end, checks };
        if check.is_some() { &mut step.rechecked } else { &mut step.trusted }.extend(conjuncts.clone());
        let mut trusted =
            TrustedFacts { memory: head.writes_memory, side_entry: head.has_side_entry, ..TrustedFacts::default() };

        let get_name = |variable| resolve_variable_name(unit, head.scope, head.span, variable);
        for &variable in &head.modified_variables {
            let declared = unit.program.get_variable(variable);
            if declared.length.is_some() {
                trusted.arrays.insert(variable);
                step.trusted
                    .push(format!("the checks hold for all values that the loop stores in `{}`", declared.name));
            } else {
                let havoc = format!("{} = {};", get_name(variable)?.text, format_havoc_value(unit, declared.ty));
                statements.push((StatementRole::Havoc, havoc));
            }
        }
        statements.extend(conjuncts.iter().map(|text| (StatementRole::Assumption, path_end.format_assumption(text))));
        statements.extend(emit_path_assumptions(path_end, &at_head, &get_name, &mut step)?);
        let trailing_statements = emit_path_assumptions(path_end, &at_exit, &get_name, &mut step)?;
        step.trusted.extend(
            head.writes_memory.then(|| "the checks hold for all values that the loop's calls write to memory".into()),
        );
        step.trusted.extend(
            head.has_side_entry
                .then(|| "executions that jump into the loop body add no states at the loop head".into()),
        );
        let (head_roles, statements) = statements.into_iter().unzip();
        let (exit_roles, trailing_statements) = trailing_statements.into_iter().unzip();
        let (heads, exits) = (head.instances.clone(), head.get_exit_nodes());
        let hint = LoopHint { heads, exits, head_roles, exit_roles, trusted, ..LoopHint::default() };
        Some(Self { statements, back_edge_action, trailing_statements, step, hint })
    }
}

/// Returns statements that terminate each execution that satisfies one of `path_conditions`.
fn emit_path_assumptions(
    path_end: PathEnd,
    path_conditions: &[&FailurePathCondition],
    get_name: &dyn Fn(VarId) -> Option<Code>,
    step: &mut Step,
) -> Option<Vec<(StatementRole, String)>> {
    let conditions = path_conditions.iter().map(|own| own.format_condition(get_name)).collect::<Option<Vec<_>>>()?;
    let conditions = conditions.into_iter().unique().collect_vec();
    step.trusted.extend(conditions.iter().map(|condition| format!("!({condition})")));
    Some(conditions.iter().map(|condition| (StatementRole::Exclusion, path_end.format_exclusion(condition))).collect())
}
