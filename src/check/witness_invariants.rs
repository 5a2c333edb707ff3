//! Adapts a proof's invariants to the semantics that a witness validator checks.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use rustc_hash::FxHashSet;

use super::MAX_UNKNOWN_RESULTS;
use crate::algebra::{Formula, FormulaKind, Syntax};
use crate::analyze::entry_invariants::EntryInvariants;
use crate::analyze::fixpoint::{self, Options};
use crate::analyze::houdini::{CutPointPolicy, InductivenessChecker};
use crate::analyze::prove::{Proof, prove_checks};
use crate::analyze::symbolic::Executor;
use crate::c::TranslationUnit;
use crate::c::outline::{LoopForm, StatementKind};
use crate::ir::{Context, Failure, FunctionId, Graph, Node, Op, Program, VarId, find_reachable};
use crate::smt::Solver;

/// The maximum number of solver queries for the invariants at the conditions of `do` loops.
const MAX_QUERIES: usize = 300;

/// Returns a proof whose invariant for each loop head holds where that loop's condition is evaluated, even after a
/// signed overflow that the property ignores, and reads no uninitialized variable.
pub fn adapt_proof(
    unit: &TranslationUnit,
    context: &Context,
    graph: &Graph,
    proof: Proof,
    options: &Options,
    deadline: Option<Instant>,
) -> Proof {
    let may_overflow = |op: &Op| op.collect_possible_failures(context.program.wraps).contains(&Failure::Overflow);
    let assumes_no_overflow = !context.property.observes(Failure::Overflow)
        && !context.program.wraps
        && graph.edges.values().flatten().any(|edge| may_overflow(&edge.op));
    if !assumes_no_overflow || proof.invariants.is_empty() {
        return move_to_conditions(unit, context, graph, proof, options, deadline);
    }
    // The executions with wrapping arithmetic include those without an overflow, so these invariants hold under both
    // semantics.
    let program = Program { wraps: true, ..context.program.clone() };
    let context = Context::new(&program, context.property);
    let proof = prove_checks(&context, graph, options, &mut Solver::new(MAX_UNKNOWN_RESULTS, deadline));
    move_to_conditions(unit, &context, graph, proof, options, deadline)
}

fn move_to_conditions(
    unit: &TranslationUnit,
    context: &Context,
    graph: &Graph,
    mut proof: Proof,
    options: &Options,
    deadline: Option<Instant>,
) -> Proof {
    let mut conditions = BTreeMap::new();
    for frame in &graph.frames {
        let loops = list_do_loops(unit, frame.function).into_iter();
        conditions.extend(loops.map(|(head, condition)| (head.add_base(frame.base), condition.add_base(frame.base))));
    }
    conditions.retain(|head, _| proof.invariants.contains_key(head));
    if !conditions.is_empty() {
        let solver = &mut Solver::new(MAX_UNKNOWN_RESULTS, deadline);
        let mut certified = certify_conditions(context, graph, &proof, &conditions, options, solver);
        proof.invariants.append(&mut certified);
    }
    let mut uninitialized = BTreeMap::new();
    for (head, invariant) in &mut proof.invariants {
        let node = conditions.get(head).unwrap_or(head);
        *invariant = drop_comparisons(invariant, &mut |variable| {
            uninitialized.entry(variable).or_insert_with(|| find_uninitialized_nodes(graph, variable)).contains(node)
        });
    }
    proof
}

/// Returns the head of each `do` loop of `function`, and the node at which its condition starts.
fn list_do_loops(unit: &TranslationUnit, function: FunctionId) -> Vec<(Node, Node)> {
    let edges = &unit.program.functions[function].edges;
    let (mut loops, mut pending) = (Vec::new(), Vec::from_iter(unit.get_body(function)));
    while let Some(statement) = pending.pop() {
        pending.extend(statement.get_children());
        if let StatementKind::Loop(inner) = &statement.kind
            && inner.form == LoopForm::Do
        {
            // `continue` bypasses the body's exit, and joins it at the next node.
            loops.push((inner.head, edges[inner.body.exit].first().map_or(inner.body.exit, |edge| edge.target)));
        }
    }
    loops
}

/// Returns, for each loop head in `conditions`, an inductive invariant of the condition node that it maps to.
fn certify_conditions(
    context: &Context,
    graph: &Graph,
    proof: &Proof,
    conditions: &BTreeMap<Node, Node>,
    options: &Options,
    solver: &mut Solver,
) -> BTreeMap<Node, Formula> {
    let start = EntryInvariants::new(context).get_initial_values(graph.frames[0].function);
    let fixpoint_result = fixpoint::analyze_graph(context.program, graph, &start, options);
    let cut_points: BTreeSet<_> = proof.invariants.keys().chain(conditions.values()).copied().collect();
    let mut certifier = InductivenessChecker::new(
        Executor::new(context, graph),
        &start,
        fixpoint_result.get_order(),
        CutPointPolicy::At(&cut_points),
        MAX_QUERIES,
    );
    certifier.assume_invariants(proof.invariants.clone());
    // The head's invariant may have conjuncts that the fixpoint lacks, such as polynomial equalities.
    let at_heads: BTreeMap<_, _> = conditions.iter().map(|(head, node)| (*node, &proof.invariants[head])).collect();
    let propose = |node| {
        Formula::make_conjunction(
            [fixpoint_result.get_invariant(context.program, node)]
                .into_iter()
                .chain(at_heads.get(&node).copied().cloned()),
        )
    };
    let certify = |(head, node): (&Node, &Node)| match certifier.is_cut_point(*node) {
        true => (*head, solver.with_linear_abstraction(|solver| certifier.compute_invariant(*node, &propose, solver))),
        false => (*head, Formula::from_bool(true)),
    };
    conditions.iter().map(certify).collect()
}

/// Weakens `formula` by dropping the comparisons that read a variable for which `is_uninitialized` holds.
fn drop_comparisons(formula: &Formula, is_uninitialized: &mut impl FnMut(VarId) -> bool) -> Formula {
    let mut drop_in_operands = |operands: &[Formula]| {
        operands.iter().map(|operand| drop_comparisons(operand, is_uninitialized)).collect::<Vec<_>>()
    };
    match formula.get_kind() {
        FormulaKind::And(operands) => Formula::make_conjunction(drop_in_operands(operands)),
        FormulaKind::Or(operands) => Formula::make_disjunction(drop_in_operands(operands)),
        _ if formula.collect_symbols().iter().any(|symbol| is_uninitialized(VarId::from_u32(symbol.index))) => {
            Formula::from_bool(true)
        }
        _ => formula.clone(),
    }
}

fn find_uninitialized_nodes(graph: &Graph, variable: VarId) -> FxHashSet<Node> {
    let declared = graph.edges.values().flatten().filter(|edge| edge.op == Op::Declare(variable));
    find_reachable(declared.map(|edge| edge.target), |node| {
        graph
            .get_continuing_edges(node)
            .filter(|edge| !edge.op.get_written_variables().contains(&variable))
            .map(|edge| edge.target)
    })
}
