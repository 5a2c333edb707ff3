//! Stores the invariant of each control state; adds a candidate only if z3 proves it inductive.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use crate::algebra::{Formula, Syntax};
use crate::analyze::affine::{Automaton, AutomatonGraph};
use crate::analyze::fixpoint::{InitialValues, remove_redundant_conjuncts};
use crate::analyze::houdini::{CutPointPolicy, InductivenessChecker};
use crate::analyze::polynomial;
use crate::analyze::symbolic::Executor;
use crate::ir::{Context, Graph, LoopForest, Node};
use crate::smt::Solver;

/// The number of `unknown` solver results that aborts one round of inductiveness checks.
const MAX_UNKNOWN_RESULTS: u32 = 4;
/// The solver query limit per transition and per control state in one round.
const MAX_QUERIES_PER_TRANSITION: usize = 40;

pub struct InvariantChecker<'a> {
    automaton: &'a Automaton,
    context: &'a Context<'a>,
    graph: &'a Graph,
    order: LoopForest,
    solver: Solver,
    invariants: Vec<Formula>,
    /// The control states whose bad regions are not yet proved unreachable.
    unproved_states: Vec<usize>,
}

impl<'a> InvariantChecker<'a> {
    /// `graph` must be the executable control-flow graph of `automaton`.
    pub fn new(automaton: &'a Automaton, context: &'a Context, graph: &'a Graph, deadline: Option<Instant>) -> Self {
        let (order, states) = (LoopForest::new(graph), 0..automaton.states.len());
        let is_connected =
            |state| Formula::from_bool(order.get_position(AutomatonGraph::get_state_node(state)).is_some());
        let (invariants, unproved_states) = (states.clone().map(is_connected).collect(), states.collect());
        Self {
            automaton,
            context,
            graph,
            order,
            solver: Solver::new(MAX_UNKNOWN_RESULTS, deadline),
            invariants,
            unproved_states,
        }
    }

    pub fn get_invariants(&self) -> &[Formula] {
        &self.invariants
    }

    /// Returns the invariants, with conjuncts that the other conjuncts imply removed.
    pub fn into_invariants(mut self) -> Vec<Formula> {
        self.solver.reset_unknown_limit(MAX_UNKNOWN_RESULTS);
        let mut simplify = |invariant: &Formula| {
            let invariant = remove_redundant_conjuncts(self.context.program, invariant);
            let compound_conjuncts = invariant.get_conjuncts().iter().filter(|part| part.get_compared_term().is_none());
            compound_conjuncts.fold(invariant.clone(), |kept, part| {
                let rest = kept.remove_shared_conjuncts(part);
                if self.solver.with_linear_abstraction(|solver| solver.can_prove(&rest, part)) { rest } else { kept }
            })
        };
        self.invariants.iter().map(&mut simplify).collect()
    }

    /// Maps the graph node of each reachable control state to the state's index.
    fn get_cut_points(&self) -> BTreeMap<Node, usize> {
        let nodes = (0..self.invariants.len()).map(|state| (AutomatonGraph::get_state_node(state), state));
        nodes.filter(|(node, _)| self.order.get_position(*node).is_some()).collect()
    }

    fn build_inductiveness_checker(&self) -> InductivenessChecker<'a> {
        let query_limit = MAX_QUERIES_PER_TRANSITION * (self.automaton.transitions.len() + self.invariants.len());
        let cut_points: BTreeSet<Node> = self.get_cut_points().into_keys().collect();
        InductivenessChecker::new(
            Executor::new(self.context, self.graph),
            &InitialValues::new(),
            &self.order,
            CutPointPolicy::At(&cut_points),
            query_limit,
        )
    }

    /// Adds the conjuncts of `candidates` that are inductive relative to the current invariants.
    pub fn add_inductive_conjuncts(&mut self, candidates: &[Formula]) {
        if candidates.iter().zip(&self.invariants).all(|(new, old)| new.remove_shared_conjuncts(old).is_true()) {
            return;
        }
        let (cut_points, mut checker) = (self.get_cut_points(), self.build_inductiveness_checker());
        checker.assume_invariants(cut_points.iter().map(|(node, state)| (*node, self.invariants[*state].clone())));
        let get_candidate =
            |node| cut_points.get(&node).map_or(Formula::from_bool(true), |state| candidates[*state].clone());
        self.solver.reset_unknown_limit(MAX_UNKNOWN_RESULTS);
        for (node, state) in &cut_points {
            self.invariants[*state] = checker.compute_invariant(*node, &get_candidate, &mut self.solver);
        }
    }

    /// Strengthens the invariants with polynomial equalities if a transition or a bad region is nonlinear.
    pub fn add_polynomial_equalities(&mut self) {
        let (cut_points, mut checker) = (self.get_cut_points(), self.build_inductiveness_checker());
        let segments: Vec<_> = cut_points.keys().map(|node| checker.get_segment(*node)).collect();
        if !segments.iter().any(|segment| polynomial::needs_polynomial_reasoning(segment)) {
            return;
        }
        let mut unproved_checks =
            segments.iter().flat_map(|segment| &segment.failure_sites).map(|site| (site.0, site.1)).collect();
        let get_linear_conjuncts = |state: usize| {
            Formula::make_conjunction(
                self.invariants[state].get_conjuncts().iter().filter(|part| part.compute_max_degree() < 2).cloned(),
            )
        };
        let mut invariants: BTreeMap<_, _> =
            cut_points.iter().map(|(node, state)| (*node, get_linear_conjuncts(*state))).collect();
        invariants.insert(self.graph.entry, Formula::from_bool(true));
        polynomial::prove_checks(checker, &mut invariants, &mut unproved_checks, &mut self.solver);
        cut_points
            .iter()
            .for_each(|(node, state)| self.invariants[*state] = self.invariants[*state].and(&invariants[node]));
        if unproved_checks.is_empty() {
            self.unproved_states.clear();
        }
    }

    pub fn prove_bad_unreachable(&mut self) -> bool {
        self.solver.reset_unknown_limit(MAX_UNKNOWN_RESULTS);
        while let Some(&state) = self.unproved_states.last() {
            if !self.solver.is_unsatisfiable(&self.invariants[state].and(&self.automaton.states[state].bad)) {
                return false;
            }
            self.unproved_states.pop();
        }
        true
    }
}
