//! Analyzes the input and the output programs, to measure the effect of the rewrite and to detect contradictory
//! verdicts.

use std::collections::BTreeMap;

use super::candidates::MAX_UNKNOWN_RESULTS;
use super::report::Tally;
use crate::analyze::fixpoint;
use crate::analyze::prove::{Proof, get_failure_location, prove_checks};
use crate::analyze::refute::{CounterexampleFinder, SearchResult};
use crate::c::TranslationUnit;
use crate::ir::{Context, Graph, Property};
use crate::smt::Solver;

/// Above this node count, the analysis would take longer than the rewrite.
const MAX_GRAPH_NODES: usize = 2500;
const MAX_SEARCH_STEPS: usize = 50_000;

/// Returns the check counts of `units`, the input and the output. `None` if a program exceeds `MAX_GRAPH_NODES`, has
/// threads or has no entry function.
pub fn compute_tallies(
    units: [&TranslationUnit; 2],
    input_tally: Option<Tally>,
    property: Property,
    solver: &mut Solver,
) -> Option<[Tally; 2]> {
    let before = input_tally.or_else(|| compute_tally(units[0], property, solver))?;
    Some([before, compute_tally(units[1], property, solver)?])
}

/// True if all checks of one of `units` are proved while the other has a counterexample.
pub fn has_contradiction(units: [&TranslationUnit; 2], tallies: &[Tally; 2], property: Property) -> bool {
    let is_proved = tallies.map(|tally| tally.proved == tally.checks);
    is_proved[0] != is_proved[1] && has_counterexample(units[usize::from(is_proved[0])], property)
}

/// True if a search of `MAX_SEARCH_STEPS` interpreter steps finds an execution of `unit` that violates `property`.
pub fn has_counterexample(unit: &TranslationUnit, property: Property) -> bool {
    let refuter = unit
        .program
        .entry
        .map(|entry| CounterexampleFinder::new(&unit.program, property, entry, MAX_GRAPH_NODES, None));
    refuter.is_some_and(|refuter| matches!(refuter.search_by_execution(MAX_SEARCH_STEPS), SearchResult::Found(_)))
}

fn compute_tally(unit: &TranslationUnit, property: Property, solver: &mut Solver) -> Option<Tally> {
    let program = &unit.program;
    let entry = program.entry.filter(|_| !program.has_threads)?;
    let context = Context::new(program, property);
    let graph =
        Some(context.build_graph(entry, MAX_GRAPH_NODES)).filter(|graph| graph.edges.len() <= MAX_GRAPH_NODES)?;
    solver.reset_unknown_limit(MAX_UNKNOWN_RESULTS - 1);
    Some(count_proved_checks(unit, &graph, &prove_checks(&context, &graph, &fixpoint::Options::default(), solver)))
}

pub fn count_proved_checks(unit: &TranslationUnit, graph: &Graph, proof: &Proof) -> Tally {
    let mut by_line = BTreeMap::new();
    for &(node, failure, is_proved) in &proof.checks {
        let (span, failure) = get_failure_location(&unit.program, graph, node, failure);
        let location = unit.get_location(span);
        *by_line.entry((location.file, location.line, failure)).or_insert(true) &= is_proved;
    }
    Tally { proved: by_line.values().filter(|is_proved| **is_proved).count(), checks: by_line.len() }
}
