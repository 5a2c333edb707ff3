//! Proves failures unreachable: the fixpoint engine generates candidate invariants and z3 checks them. Checks that
//! remain unproved are retried with polynomial equalities.

mod checkable;
mod constant_control;
mod entry_conditions;
mod locations;
mod readability;

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

pub use checkable::VerifierCheckableProof;
pub use constant_control::prove_by_constant_control;
pub use locations::{get_failure_location, is_assertion_wrapper};
pub use readability::compute_conjunct_cost;

use super::affine::{Precision, analyze_with_transformers, extract_automaton, nest_self_loops};
use super::arrays::{has_branch_on_element, prove_array_checks, prove_by_closed_forms};
use super::entry_invariants::EntryInvariants;
use super::fixpoint::{self, FixpointResult, Options};
use super::houdini::{CutPointPolicy, InductivenessChecker, MAX_UNSLICED_GOAL_COUNT, SegmentSummary};
use super::model_guided::generate_candidates;
use super::polynomial;
use super::symbolic::Executor;
use super::templates::make_induction_certificate;
use crate::algebra::{Formula, Slicer};
use crate::ir::{Context, Failure, Graph, LoopForest, Node, Op};
use crate::kernel::{Certificate, Check};
use crate::smt::{Answer, Solver};

/// In a graph with more nodes, the segments between loop heads are too large for one query each.
const MAX_SMALL_GRAPH_NODES: usize = 2500;
/// Maximum number of solver queries, applied separately to invariant checking and to individual failures.
const MAX_QUERY_COUNT: usize = 300;

const MAX_TRANSFORMER_CUT_POINTS: usize = 12;
const MAX_DISJUNCTIVE_VARIABLE_COUNT: usize = 100;
const CONVEX_WORK_BUDGET: usize = 5_000_000;

const MAX_UNKNOWN_RESULTS: u32 = 4;

/// A source of further candidate invariants.
#[derive(Clone, Copy)]
enum Generator {
    EntryConditions,
    Transformers,
    Models { splits_cases: bool },
}

pub struct Proof {
    /// Inductive invariants by loop head, over variable symbols.
    pub invariants: BTreeMap<Node, Formula>,
    /// One `(node, failure, is_proved)` entry per observed failure that the edge of `node` may cause. `is_proved` means
    /// that the failure is unreachable.
    pub checks: Vec<(Node, Failure, bool)>,
    /// Together they cover each proved check. The kernel has not checked them.
    pub certificates: Vec<Certificate>,
}

impl Proof {
    /// Lists the checks of `graph`, none of them proved.
    pub fn from_checks(context: &Context, graph: &Graph, order: &LoopForest) -> Self {
        let mut checks = Vec::new();
        for &node in &order.nodes {
            let possible_failures = graph.edges[node]
                .iter()
                .take(1)
                .flat_map(|edge| edge.op.collect_possible_failures(context.program.wraps));
            let observed_failures = possible_failures.filter(|failure| context.property.observes(*failure));
            checks.extend(observed_failures.map(|failure| (node, failure, false)));
        }
        Self { invariants: BTreeMap::new(), checks, certificates: Vec::new() }
    }

    pub fn is_complete(&self) -> bool {
        self.checks.iter().all(|(_, _, is_proved)| *is_proved)
    }

    pub fn collect_unproved_checks(&self) -> BTreeSet<Check> {
        self.checks.iter().filter(|check| !check.2).map(|check| (check.0, check.1)).collect()
    }
}

/// Tries to prove each check for all executions from the entry of `graph`.
pub fn prove_checks(context: &Context, graph: &Graph, options: &Options, solver: &mut Solver) -> Proof {
    prove_with_fixpoint(None, context, graph, options, solver)
}

/// Like `prove_checks`, but reuses `cached_fixpoint`, the fixpoint result for `options`, if it is present.
fn prove_with_fixpoint(
    cached_fixpoint: Option<&dyn FixpointResult>,
    context: &Context,
    graph: &Graph,
    options: &Options,
    solver: &mut Solver,
) -> Proof {
    if cached_fixpoint.is_none() && has_branch_on_element(graph) {
        let proof = prove_by_closed_forms(context, graph, solver.get_deadline());
        if proof.is_complete() {
            return proof;
        }
    }
    // With many variables, disjunctions exhaust the work budget, so try a single convex set first.
    let modified_variables: BTreeSet<_> = graph
        .edges
        .values()
        .flatten()
        .filter(|edge| matches!(edge.op, Op::Assign(..)))
        .flat_map(|edge| edge.op.get_written_variables())
        .collect();
    if options.max_disjuncts > 1
        && !options.joins_data_as_intervals
        && modified_variables.len() > MAX_DISJUNCTIVE_VARIABLE_COUNT
        && graph.edges.len() <= 2 * MAX_SMALL_GRAPH_NODES
    {
        let convex_options =
            Options { domain: options.domain, work_budget: CONVEX_WORK_BUDGET, ..Options::make_convex() };
        let proof = prove_scalar_checks(None, context, graph, &convex_options, solver);
        if proof.is_complete() {
            return proof;
        }
    }
    let mut proof = prove_scalar_checks(cached_fixpoint, context, graph, options, solver);
    prove_array_checks(context, graph, &mut proof, solver.get_deadline());
    proof
}

/// Proves checks with array contents treated as unknown values.
fn prove_scalar_checks(
    cached_fixpoint: Option<&dyn FixpointResult>,
    context: &Context,
    graph: &Graph,
    options: &Options,
    solver: &mut Solver,
) -> Proof {
    let initial_values = EntryInvariants::new(context).get_initial_values(graph.frames[0].function);
    let mut computed_fixpoint = None;
    let fixpoint_result = cached_fixpoint.unwrap_or_else(|| {
        &**computed_fixpoint.insert(fixpoint::analyze_graph(context.program, graph, &initial_values, options))
    });
    let order = fixpoint_result.get_order();
    let policy = match order.nodes.len() {
        ..=MAX_SMALL_GRAPH_NODES if options.cuts_inner_loops_at_latches => CutPointPolicy::InnerLatches,
        ..=MAX_SMALL_GRAPH_NODES => CutPointPolicy::LoopHeads,
        _ => CutPointPolicy::SmallSegments,
    };
    let mut checker =
        InductivenessChecker::new(Executor::new(context, graph), &initial_values, order, policy, MAX_QUERY_COUNT);
    let get_candidate = |node| fixpoint_result.get_invariant(context.program, node);

    let cut_points: Vec<Node> = order.nodes.iter().copied().filter(|node| checker.is_cut_point(*node)).collect();
    let mut invariants: BTreeMap<Node, Formula> = cut_points
        .iter()
        .map(|cut_point| {
            (
                *cut_point,
                solver.with_linear_abstraction(|solver| checker.compute_invariant(*cut_point, &get_candidate, solver)),
            )
        })
        .collect();
    let segments: Vec<_> = cut_points.iter().map(|cut_point| (*cut_point, checker.get_segment(*cut_point))).collect();
    let mut unproved: BTreeSet<_> =
        segments.iter().flat_map(|(_, segment)| &segment.failure_sites).map(|site| (site.0, site.1)).collect();

    // z3 is slow on products and congruences with large moduli, so those queries are issued last.
    let mut remaining_queries = MAX_QUERY_COUNT;
    let mut discharge_checks = |unproved: &mut BTreeSet<_>,
                                invariants: &BTreeMap<Node, Formula>,
                                abstract_formula: &dyn Fn(&Formula) -> Formula,
                                solver: &mut _| {
        let find_unproved_in_segment = |(cut_point, segment): &(Node, Rc<SegmentSummary>)| {
            let failure_conditions = segment.failure_sites.iter().filter(|site| unproved.contains(&(site.0, site.1)));
            let failure_conditions =
                failure_conditions.map(|site| ((site.0, site.1), abstract_formula(&site.2))).collect();
            find_unproved_checks(failure_conditions, &invariants[cut_point], &mut remaining_queries, solver)
        };
        *unproved = segments.iter().flat_map(find_unproved_in_segment).collect();
    };
    if !unproved.is_empty() && segments.iter().any(|(_, segment)| polynomial::needs_polynomial_reasoning(segment)) {
        let (linear_invariants, abstraction) = (invariants.clone(), polynomial::LinearAbstraction::default());
        discharge_checks(
            &mut unproved,
            &linear_invariants,
            &|formula| abstraction.abstract_expression(formula),
            solver,
        );
        if !unproved.is_empty() {
            let wrapping_executor =
                Executor { continues_after_undefined_behavior: true, ..Executor::new(context, graph) };
            polynomial::prove_checks(
                InductivenessChecker::new(wrapping_executor, &initial_values, order, policy, 0),
                &mut invariants,
                &mut unproved,
                solver,
            );
        }
        solver.reset_unknown_limit(u32::from(!solver.is_exhausted()));
        discharge_checks(&mut unproved, &linear_invariants, &Formula::clone, solver);
    } else {
        discharge_checks(&mut unproved, &invariants, &Formula::clone, solver);
    }
    let mut generators = Vec::from_iter(options.uses_entry_conditions.then_some(Generator::EntryConditions));
    generators.extend(
        (options.use_transformers && segments.len() <= MAX_TRANSFORMER_CUT_POINTS).then_some(Generator::Transformers),
    );
    generators.extend(
        [false, true].map(|splits_cases| Generator::Models { splits_cases }).iter().filter(|_| options.uses_models),
    );
    for generator in generators {
        if unproved.is_empty() {
            break;
        }
        let candidates = match generator {
            Generator::EntryConditions => entry_conditions::generate_entry_conditions(&mut checker, &cut_points),
            Generator::Transformers => {
                let nested =
                    nest_self_loops(&extract_automaton(&checker.executor, &initial_values, &segments, &invariants));
                let Some(candidates) = analyze_with_transformers(&nested.automaton, Precision::LISTS) else { continue };
                cut_points.iter().copied().zip(nested.restore_invariants(&candidates)).collect()
            }
            Generator::Models { splits_cases } => {
                solver.reset_unknown_limit(MAX_UNKNOWN_RESULTS);
                let candidates = solver.with_linear_abstraction(|solver| {
                    generate_candidates(&mut checker, &invariants, splits_cases, solver)
                });
                solver.reset_unknown_limit(MAX_UNKNOWN_RESULTS);
                candidates
            }
        };
        let get_candidate = |cut_point| candidates.get(&cut_point).cloned().unwrap_or_else(|| Formula::from_bool(true));
        let (mut strengthened, mut remaining) = (invariants.clone(), unproved.clone());
        checker.assume_invariants(invariants.clone());
        solver.with_linear_abstraction(|solver| {
            for (cut_point, invariant) in &mut strengthened {
                *invariant = checker.compute_invariant(*cut_point, &get_candidate, solver);
            }
            discharge_checks(&mut remaining, &strengthened, &Formula::clone, solver);
        });
        // Invariants from models are long, and would only slow the kernel.
        if remaining != unproved || matches!(generator, Generator::Transformers) {
            (invariants, unproved) = (strengthened, remaining);
        }
    }
    let certificates = vec![make_induction_certificate(&invariants, unproved.clone())];
    invariants.retain(|cut_point, _| {
        order.get_position(*cut_point).is_some_and(|position| order.get_loop_at(position).is_some())
    });

    let mut checks = Proof::from_checks(context, graph, order).checks;
    checks.iter_mut().for_each(|(node, failure, is_proved)| *is_proved = !unproved.contains(&(*node, *failure)));
    Proof { invariants, checks, certificates }
}

/// Returns the keys of the `failure_conditions` that are not proved unsatisfiable under `invariant`.
pub fn find_unproved_checks<S>(
    mut failure_conditions: Vec<(S, Formula)>,
    invariant: &Formula,
    remaining_queries: &mut usize,
    solver: &mut Solver,
) -> Vec<S> {
    if failure_conditions.len() > MAX_UNSLICED_GOAL_COUNT {
        let slicer = Slicer::new(invariant);
        // The last conjunct is the check's own failure condition; the others form the path condition.
        let is_excluded = |check_condition: &Formula, solver: &mut Solver| {
            solver.is_unsatisfiable(&slicer.select_relevant_conjuncts(check_condition).and(check_condition))
        };
        failure_conditions.retain(|(_, condition)| {
            !condition.get_conjuncts().last().is_some_and(|check_condition| is_excluded(check_condition, solver))
        });
    }
    let mut unproved = Vec::new();
    while !failure_conditions.is_empty() && *remaining_queries > 0 {
        *remaining_queries -= 1;
        let previous_count = failure_conditions.len();
        match solver.check_satisfiability(&invariant.and(&Formula::make_disjunction(
            failure_conditions.iter().map(|failure_condition| failure_condition.1.clone()),
        ))) {
            Answer::Unsatisfiable => failure_conditions.clear(),
            Answer::Satisfiable(model) => {
                unproved.extend(failure_conditions.extract_if(.., |s| solver.is_true_in_model(&model, &s.1)))
            }
            Answer::Unknown => {}
        }
        if failure_conditions.len() == previous_count {
            failure_conditions.retain(|failure_condition| {
                previous_count == 1 || !solver.is_unsatisfiable(&invariant.and(&failure_condition.1))
            });
            break;
        }
    }
    unproved.into_iter().chain(failure_conditions).map(|failure_condition| failure_condition.0).collect()
}
