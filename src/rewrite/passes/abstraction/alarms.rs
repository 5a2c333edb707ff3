//! Suppresses alarms of CBMC's default checks in states that are reachable only in the abstraction.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::rc::Rc;

use crate::algebra::{Formula, Term};
use crate::analyze::entry_invariants::EntryInvariants;
use crate::analyze::symbolic::{Executor, State};
use crate::c::TranslationUnit;
use crate::ir::{BinaryOp, Context, Expr, Failure, Graph, IntType, Node, Op, Program, Property, find_reachable};
use crate::rewrite::document::Edit;
use crate::rewrite::replacement_builder::ReplacementBuilder;
use crate::rewrite::skip_reason::SkipReason;
use crate::smt::Solver;

/// Maps each function name to the kinds of undefined behaviour that CBMC must not check in that function.
pub type DisabledChecks = BTreeMap<Rc<str>, BTreeSet<Failure>>;

/// Returns `program` with `++` and `--` of a `short` or `signed char` evaluated in that type, for which CBMC reports an
/// overflow that the C standard does not define as one.
pub fn narrow_increments(program: &Program) -> Program {
    let mut program = program.clone();
    for edge in program.functions.values_mut().flat_map(|function| function.edges.values_mut().flatten()) {
        if let Op::Assign(_, value) | Op::Store { value, .. } = &mut edge.op
            && let Expr::Convert(ty, sum) = value
            && ty.signed
            && let Expr::Binary(op @ (BinaryOp::Add | BinaryOp::Subtract), IntType::INT, left, right) = &**sum
            && let (Expr::Convert(_, operand), Expr::Constant(1, _)) = (&**left, &**right)
            && operand.get_type() == *ty
        {
            *value = Expr::Binary(*op, *ty, operand.clone(), Rc::new(Expr::Constant(1, *ty)));
        }
    }
    program
}

/// Returns the checks for undefined behaviour that may fail after one of the `replacements` in the loop-free `unit` has
/// havocked a variable. The property assumes that the input has no such behaviour, so each alarm would be spurious.
pub fn find_spurious_alarms(
    unit: &TranslationUnit,
    replacements: &[Range<usize>],
    max_node_count: usize,
    solver: &mut Solver,
) -> Result<DisabledChecks, SkipReason> {
    let program = Program { has_explicit_entry: true, ..narrow_increments(&unit.program) };
    let context = Context::new(&program, Property::All);
    let Some(entry) = program.entry else { return Ok(DisabledChecks::new()) };
    let graph = context.build_graph(entry, max_node_count);
    let havocked = find_nodes_after_havoc(unit, &graph, replacements);

    let mut start = State::new(Formula::from_bool(true));
    let initial_values = EntryInvariants::new(&context).get_initial_values(entry);
    start.values.extend(initial_values.iter().map(|(variable, value)| (*variable, Term::from_constant(*value))));
    let outcome = Executor::new(&context, &graph).execute_region(graph.entry, start, &|_, _| None::<()>);
    let sites =
        outcome.failure_sites.iter().filter(|(node, kind, _)| havocked.contains(node) && kind.is_undefined_behaviour());
    if solver.with_linear_abstraction(|solver| {
        solver.is_unsatisfiable(&Formula::make_disjunction(sites.map(|site| site.2.clone())))
    }) {
        return Ok(DisabledChecks::new());
    }

    // After one overflow any later check may fail, so disable the checks at all nodes in `havocked`.
    let mut disabled = DisabledChecks::new();
    for node in havocked {
        let Some(edge) = graph.edges[node].first() else { continue };
        let mut kinds = edge.op.collect_possible_failures(program.wraps);
        kinds.retain(|kind| kind.is_undefined_behaviour());
        if kinds.is_empty() {
            continue;
        }
        let line = unit.get_location(edge.span).line;
        if let Op::Opaque(opaque) = &edge.op {
            return Err(SkipReason::SpuriousAlarm { operation: opaque.reason.clone(), line });
        }
        let contains_edge = |span: crate::ir::Span| (span.first..=span.last).contains(&edge.span.first);
        let function = program.functions.values().find(|function| contains_edge(function.span));
        let function = function
            .filter(|function| unit.get_byte_range(function.span).is_some())
            .ok_or_else(|| SkipReason::SpuriousAlarm { operation: "arithmetic in a header or macro".into(), line })?;
        disabled.entry(function.name.clone()).or_default().extend(kinds);
    }
    if unit.has_position_macro(0..unit.source.text.len()) {
        return Err(SkipReason::PragmaChangesLine);
    }
    Ok(disabled)
}

/// Returns the nodes reachable from an `Op::Input` in one of `replacements`, excluding paths through a failed
/// assertion, which are proved infeasible.
fn find_nodes_after_havoc(unit: &TranslationUnit, graph: &Graph, replacements: &[Range<usize>]) -> BTreeSet<Node> {
    let is_havoc = |node: &Node| {
        graph.edges[*node].iter().filter(|edge| matches!(edge.op, Op::Input(..))).any(|edge| {
            unit.get_byte_range(edge.span)
                .is_some_and(|bytes| replacements.iter().any(|range| range.contains(&bytes.start)))
        })
    };
    let get_successors =
        |node| graph.get_continuing_edges(node).filter(|edge| !matches!(edge.op, Op::Fail(_))).map(|edge| edge.target);
    find_reachable(graph.edges.keys().filter(is_havoc), get_successors).into_iter().collect()
}

/// Builds the edits, sorted by offset, that enclose each function of `disabled` in CBMC's pragmas.
pub fn build_pragma_edits(unit: &TranslationUnit, disabled: &DisabledChecks) -> Vec<Edit> {
    let text = &unit.source.text;
    let mut edits = Vec::new();
    for function in unit.program.functions.values() {
        let (Some(kinds), Some(range)) = (disabled.get(&function.name), unit.get_byte_range(function.span)) else {
            continue;
        };
        let mut before = ReplacementBuilder::new(text, range.start..range.start);
        before
            .write_text("/* unloop: the property assumes no undefined behaviour; an abstracted state may have some */");
        before.write_line("#pragma CPROVER check push");
        for name in kinds.iter().flat_map(|kind| get_cbmc_check_names(*kind)) {
            before.write_line(&format!("#pragma CPROVER check disable \"{name}\""));
        }
        before.write_line("");
        let mut after = ReplacementBuilder::new(text, range.end..range.end);
        after.write_line("#pragma CPROVER check pop");
        if !matches!(text.get(range.end), Some(b'\n' | b'\r')) {
            after.write_line("");
        }
        edits.extend([before.into_edit(), after.into_edit()]);
    }
    edits.sort_by_key(|edit| edit.range.start);
    edits
}

fn get_cbmc_check_names(failure: Failure) -> &'static [&'static str] {
    match failure {
        Failure::Overflow => &["signed-overflow"],
        Failure::DivisionByZero => &["div-by-zero"],
        Failure::BadShift => &["undefined-shift"],
        Failure::BadAccess => &["bounds", "pointer"],
        _ => &[],
    }
}
