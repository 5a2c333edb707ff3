//! Proves checks that depend on the contents of arrays, by quantified loop invariants.
//!
//! The program is executed once, and each loop is one iteration from an arbitrary count. An invariant may mention all that
//! was known before its loop, so a closed form such as `forall u < count: a[2 * u] = old_a[2 * u] + u` needs no
//! precondition. Queries have no quantifiers: they assume the instances that match their reads.

mod accumulators;
mod certificate;
mod elements;
mod execution;
mod folds;
mod footprints;
mod forgetting;
mod growth;
mod guards;
mod heads;
mod hypotheses;
mod inference;
mod instantiation;
mod invariant;
mod iteration;
mod naming;
mod prover;
mod restatement;
mod simplification;
mod state;
mod symbols;
mod templates;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use execution::Access;
pub use heads::{ElementAccess, HeadProof, InvariantSelection, infer_head_proofs};
use inference::LoopState;
use invariant::Invariant;
pub use naming::{ArrayName, ScalarName, Vocabulary};
use prover::{Derivation, Effort, Prover};
pub use restatement::{NamedProof, infer_named_invariants};

use super::prove::Proof;
use crate::algebra::Formula;
use crate::ir::{Context, Graph, Liveness, LoopForest, Node, Op, Program, VarId, find_reachable};
use crate::kernel::{Argument, Certificate, Check};

const MAX_GRAPH_NODE_COUNT: usize = 3000;
/// Each level of a nest multiplies the number of times that its innermost loop is analyzed.
const MAX_NESTING_DEPTH: usize = 4;

/// Each strategy but the last finds the closed forms, and adds its own candidates.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Strategy {
    ClosedForms,
    Folds,
    Templates,
    Restatements,
}

struct Analysis<'a> {
    context: &'a Context<'a>,
    program: &'a Program,
    graph: &'a Graph,
    order: LoopForest,
    liveness: Liveness<'a>,
    scalar_invariants: &'a BTreeMap<Node, Formula>,
    strategy: Strategy,
    prover: Prover,
    /// By the position of the head.
    loops: BTreeMap<usize, LoopState>,
    /// The conditions that the closed forms could not exclude, most important first.
    violations: Vec<Formula>,
    /// The number of accumulators without a closed form.
    accumulator_count: usize,
    /// The only candidates of `Strategy::Restatements`, by the position of their loop.
    restatements: BTreeMap<usize, Vec<Invariant>>,
    /// The arrays that each loop is taken to modify, by its position; see [`forgetting`].
    forgotten_arrays: BTreeMap<usize, BTreeSet<VarId>>,
    /// The accesses of the latest execution, if arrays are forgotten.
    accesses: Vec<Access>,
    /// The condition of each failure that the latest execution has not excluded.
    failure_conditions: Vec<(Node, Formula)>,
}

/// Marks the checks of `proof` that quantified invariants prove, and adds their certificates.
pub fn prove_array_checks(context: &Context, graph: &Graph, proof: &mut Proof, deadline: Option<Instant>) {
    apply_strategies(context, graph, &[Strategy::ClosedForms, Strategy::Folds, Strategy::Templates], proof, deadline);
}

/// Proves what it can without the invariants of the scalar analysis.
pub fn prove_by_closed_forms(context: &Context, graph: &Graph, deadline: Option<Instant>) -> Proof {
    let mut proof = Proof::from_checks(context, graph, &LoopForest::new(graph));
    apply_strategies(context, graph, &[Strategy::ClosedForms, Strategy::Folds], &mut proof, deadline);
    proof
}

fn apply_strategies(
    context: &Context,
    graph: &Graph,
    strategies: &[Strategy],
    proof: &mut Proof,
    deadline: Option<Instant>,
) {
    let scalar_invariants = &proof.invariants.clone();
    let Some(order) = (!proof.is_complete()).then(|| LoopForest::new(graph)).filter(|order| is_supported(graph, order))
    else {
        return;
    };
    let mut analysis = Analysis::new(context, graph, order, scalar_invariants, deadline);
    for &strategy in strategies {
        if proof.is_complete() || analysis.prover.is_exhausted() {
            break;
        }
        if strategy != Strategy::Folds || analysis.accumulator_count > 1 {
            analysis.strategy = strategy;
            analysis.extend_proof(proof);
        }
    }
}

/// Returns the checks of the acyclic `graph` that may fail, among those whose node satisfies `is_selected`.
pub fn find_unproved_checks(
    context: &Context,
    graph: &Graph,
    is_selected: &dyn Fn(Node) -> bool,
    deadline: Option<Instant>,
) -> BTreeSet<Check> {
    let (order, scalar_invariants) = (LoopForest::new(graph), BTreeMap::new());
    let mut checks = Proof::from_checks(context, graph, &order).collect_unproved_checks();
    checks.retain(|(node, _)| is_selected(*node));
    let analysis = Analysis::new(context, graph, order, &scalar_invariants, deadline);
    Analysis { strategy: Strategy::Restatements, ..analysis }.prove_open_checks(&checks).1
}

/// Whether a branch of `graph` depends on the value of an element, so that a proof without elements is unlikely.
pub fn has_branch_on_element(graph: &Graph) -> bool {
    let (mut loaded, mut flows, mut tested) = (Vec::new(), BTreeMap::<VarId, Vec<VarId>>::new(), Vec::new());
    for op in graph.edges.values().flatten().map(|edge| &edge.op) {
        let (reads, writes) = (op.collect_read_variables(), op.get_written_variables());
        loaded.extend(writes.iter().filter(|_| matches!(op, Op::Load { .. })));
        reads.iter().for_each(|source| flows.entry(*source).or_default().extend(writes));
        tested.extend(reads.into_iter().filter(|_| matches!(op, Op::Branch(..))));
    }
    let dependents = find_reachable(loaded, |source: VarId| flows.get(&source).into_iter().flatten().copied());
    tested.iter().any(|variable| dependents.contains(variable))
}

/// Whether the graph reads an array, is small, and enters each loop only at its head.
fn is_supported(graph: &Graph, order: &LoopForest) -> bool {
    let predecessors = graph.compute_predecessors();
    let is_reducible = |position: usize| {
        let Some(component) = order.get_loop_at(position) else { return true };
        let is_inside =
            |source: &Node| order.get_position(*source).is_none_or(|at| (position..component.end).contains(&at));
        component.nesting_depth <= MAX_NESTING_DEPTH
            && order.nodes[position + 1..component.end].iter().all(|node| predecessors[*node].iter().all(is_inside))
    };
    order.nodes.len() <= MAX_GRAPH_NODE_COUNT
        && order.nodes.iter().flat_map(|node| &graph.edges[*node]).any(|edge| matches!(edge.op, Op::Load { .. }))
        && (0..order.nodes.len()).all(is_reducible)
}

impl<'a> Analysis<'a> {
    fn new(
        context: &'a Context<'a>,
        graph: &'a Graph,
        order: LoopForest,
        scalar_invariants: &'a BTreeMap<Node, Formula>,
        deadline: Option<Instant>,
    ) -> Self {
        Self {
            context,
            program: context.program,
            graph,
            order,
            liveness: Liveness::new(context.program, graph),
            scalar_invariants,
            strategy: Strategy::ClosedForms,
            prover: Prover::new(deadline),
            loops: BTreeMap::new(),
            violations: Vec::new(),
            accumulator_count: 0,
            restatements: BTreeMap::new(),
            forgotten_arrays: BTreeMap::new(),
            accesses: Vec::new(),
            failure_conditions: Vec::new(),
        }
    }

    /// Infers the invariants of the current strategy. Returns the proofs of `open_checks`, and the checks without one.
    fn prove_open_checks(&mut self, open_checks: &BTreeSet<Check>) -> (Vec<(Node, Derivation)>, BTreeSet<Check>) {
        let (mut failed_checks, mut derivations) = (BTreeSet::<Check>::new(), Vec::new());
        self.failure_conditions.clear();
        for site in self.execute_program().iter().filter(|site| open_checks.contains(&site.check)) {
            let position = self.order.get_position(site.check.0).unwrap_or_default();
            match self.derive_goal(position + 1, &site.condition, &Formula::from_bool(false), Effort::Thorough) {
                Some(derivation) => derivations.push((site.check.0, derivation)),
                None => {
                    failed_checks.insert(site.check);
                    self.failure_conditions.push((site.check.0, site.condition.clone()));
                    if self.strategy == Strategy::ClosedForms || !self.forgotten_arrays.is_empty() {
                        self.record_violation(site, position);
                    }
                }
            }
        }
        (derivations, failed_checks)
    }

    fn extend_proof(&mut self, proof: &mut Proof) {
        let open_checks = proof.collect_unproved_checks();
        let (derivations, failed_checks) = self.prove_open_checks(&open_checks);
        if failed_checks == open_checks {
            return;
        }
        let mut unproved = BTreeSet::new();
        for (node, failure, is_proved) in &mut proof.checks {
            let is_new = !*is_proved && !failed_checks.contains(&(*node, *failure));
            unproved.extend((!is_new).then_some((*node, *failure)));
            *is_proved |= is_new;
        }
        proof
            .certificates
            .push(Certificate { unproved, argument: Argument::Annotation(self.build_annotation(&derivations)) });
    }
}
