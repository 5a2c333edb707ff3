//! The part of a proof that an external verifier can check: invariants valid under machine arithmetic, minimized to the
//! required conjuncts.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

use super::readability::{MAX_SIMPLE_COST, compute_conjunct_cost, list_simple_candidates};
use super::{Proof, prove_with_fixpoint};
use crate::algebra::{Formula, FormulaKind, Int, Syntax, Term, compute_abs};
use crate::analyze::entry_invariants::EntryInvariants;
use crate::analyze::fixpoint::{self, FixpointResult, Options};
use crate::analyze::houdini::{CutPointPolicy, InductivenessChecker};
use crate::analyze::inductive::make_substitution;
use crate::analyze::minimization::{find_sufficient_subset, weaken_disjunction};
use crate::analyze::symbolic::{Executor, State};
use crate::ir::{Context, Edge, Expr, Graph, LoopForest, Node, VarId};
use crate::smt::Solver;

const MAX_QUERY_COUNT: usize = 300;
const MAX_UNDEFINED_CONDITION_COUNT: usize = 24;
/// Larger coefficients usually come from the convex hull of unrelated bounds.
const MAX_COEFFICIENT_MAGNITUDE: u32 = 1024;
const MAX_BIT_OPERATION_COUNT: usize = 100;

type InvariantMap = BTreeMap<Node, Formula>;
/// A predicate on a conjunct of the invariant of a cut point.
type ConjunctFilter<'a> = &'a dyn Fn(Node, &Formula) -> bool;

/// A proof under a verifier's semantics: signed overflow that the property does not observe wraps, and other unobserved
/// undefined behaviour yields unknown values. Its solver must run under `with_linear_abstraction`, which approximates
/// the reasoning of a SAT solver.
pub struct VerifierCheckableProof<'a> {
    checker: InductivenessChecker<'a>,
    /// The complete checked invariant of each cut point.
    invariants: BTreeMap<Node, Formula>,
    /// For each cut point, the negation of the failure conditions proved unreachable in its segment.
    goals: BTreeMap<Node, Formula>,
    /// The nodes whose failures `invariants` do not exclude.
    pub unproved_nodes: BTreeSet<Node>,
    /// The fixpoint result for the default options, or `None` if that analysis was not run.
    fixpoint_result: Option<Box<dyn FixpointResult>>,
}

impl<'a> VerifierCheckableProof<'a> {
    /// Computes invariants at `cut_points` from the conjuncts that `is_usable` accepts. Convex invariants with small
    /// coefficients are preferred, since they are the most readable and the fastest to verify.
    pub fn find_simplest_invariants(
        context: &'a Context<'a>,
        graph: &'a Graph,
        cut_points: &BTreeSet<Node>,
        is_usable: ConjunctFilter,
        solver: &mut Solver,
    ) -> Self {
        let initial_values = EntryInvariants::new(context).get_initial_values(graph.frames[0].function);
        let analyze = |options| fixpoint::analyze_graph(context.program, graph, &initial_values, &options);
        let build_proof = |fixpoint_result: &dyn FixpointResult, solver: &mut Solver| {
            let get_usable_conjuncts = |node| {
                let invariant = drop_large_coefficients(&fixpoint_result.get_invariant(context.program, node));
                Formula::make_conjunction(
                    invariant.get_conjuncts().iter().filter(|conjunct| is_usable(node, conjunct)).cloned(),
                )
            };
            Self::new(context, graph, cut_points, &get_usable_conjuncts, solver)
        };
        let convex_proof = build_proof(&*analyze(Options::make_convex()), solver);
        if convex_proof.unproved_nodes.is_empty() || is_bitwise_heavy(graph) {
            return convex_proof;
        }
        let fixpoint_result = analyze(Options::default());
        let best_proof = Some(build_proof(&*fixpoint_result, solver))
            .filter(|disjunctive_proof| disjunctive_proof.unproved_nodes.len() < convex_proof.unproved_nodes.len())
            .unwrap_or(convex_proof);
        Self { fixpoint_result: Some(fixpoint_result), ..best_proof }
    }

    /// Runs the full prover, including techniques that a verifier cannot check. Returns `None` if `fixpoint_result` is
    /// absent: the convex invariants sufficed, the program is mostly bitwise, or no invariants were requested.
    pub fn compute_full_proof(&self, solver: &mut Solver) -> Option<Proof> {
        let Executor { context, graph, .. } = self.checker.executor;
        Some(prove_with_fixpoint(Some(self.fixpoint_result.as_deref()?), context, graph, &Options::default(), solver))
    }

    pub fn prove_without_invariants(context: &'a Context<'a>, graph: &'a Graph, solver: &mut Solver) -> Self {
        Self::new(context, graph, &BTreeSet::new(), &|_| Formula::from_bool(true), solver)
    }

    fn new(
        context: &'a Context<'a>,
        graph: &'a Graph,
        cut_points: &BTreeSet<Node>,
        get_cut_point_candidate: &dyn Fn(Node) -> Formula,
        solver: &mut Solver,
    ) -> Self {
        let initial_values = EntryInvariants::new(context).get_initial_values(graph.frames[0].function);
        let get_candidate = |node| {
            if node == graph.entry {
                let value = |variable: &VarId| {
                    Term::from(variable.to_symbol(&context.program.get_variable(*variable).ty.get_range()))
                };
                return Formula::make_conjunction(
                    initial_values
                        .iter()
                        .map(|(variable, initial)| value(variable).make_equality(&Term::from_constant(*initial))),
                );
            }
            get_cut_point_candidate(node)
        };
        let executor = Executor { continues_after_undefined_behavior: true, ..Executor::new(context, graph) };
        let order = LoopForest::new(graph);
        let checker = InductivenessChecker::new(
            executor,
            &initial_values,
            &order,
            CutPointPolicy::At(cut_points),
            MAX_QUERY_COUNT,
        );
        let mut proof = Self {
            checker,
            invariants: BTreeMap::new(),
            goals: BTreeMap::new(),
            unproved_nodes: BTreeSet::new(),
            fixpoint_result: None,
        };
        for &cut_point in order.nodes.iter().filter(|node| **node == graph.entry || cut_points.contains(node)) {
            let invariant = proof.checker.compute_invariant(cut_point, &get_candidate, solver);
            let segment = proof.checker.get_segment(cut_point);
            // A SAT solver cannot use a comparison of products, so the invariant must suffice without nonlinear
            // conjuncts.
            let is_supported = |conjunct: &&Formula| {
                cut_points.is_empty() || cut_point == graph.entry || conjunct.compute_max_degree() <= 1
            };
            let drop_nonlinear = |condition: &Formula| {
                Formula::make_conjunction(condition.get_conjuncts().iter().filter(is_supported).cloned())
            };
            let sites: Vec<_> =
                segment.failure_sites.iter().map(|(node, _, condition)| (*node, drop_nonlinear(condition))).collect();
            let all_proved = solver
                .is_unsatisfiable(&invariant.and(&Formula::make_disjunction(sites.iter().map(|site| site.1.clone()))));
            let (proved_sites, unproved_sites): (Vec<_>, Vec<_>) =
                sites.iter().partition(|site| all_proved || solver.is_unsatisfiable(&invariant.and(&site.1)));
            proof.unproved_nodes.extend(unproved_sites.iter().map(|site| site.0));
            proof.goals.insert(cut_point, Formula::make_conjunction(proved_sites.iter().map(|site| site.1.not())));
            proof.invariants.insert(cut_point, invariant);
        }
        proof
    }

    /// Adds to `goals` the absence of unobserved undefined behaviour that `invariants` exclude, so that the minimized
    /// invariants still exclude, for example, out-of-bounds array indices.
    fn add_definedness_goals(&mut self, solver: &mut Solver) {
        let strict_executor = Executor::new(self.checker.executor.context, self.checker.executor.graph);
        let classify_edge = |_, edge: &Edge| self.checker.is_cut_point(edge.target).then_some(());
        for (cut_point, goal) in
            self.goals.iter_mut().filter(|(cut_point, _)| **cut_point != strict_executor.graph.entry)
        {
            let undefined = strict_executor
                .execute_region(*cut_point, State::new(Formula::from_bool(true)), &classify_edge)
                .undefined_condition;
            let linear = undefined
                .get_disjuncts()
                .iter()
                .filter(|condition| condition.compute_max_degree() <= 1)
                .take(MAX_UNDEFINED_CONDITION_COUNT);
            let excluded =
                linear.filter(|condition| solver.is_unsatisfiable(&self.invariants[cut_point].and(condition)));
            *goal = goal.and(&Formula::make_conjunction(excluded.map(Formula::not)));
        }
    }

    /// Returns, for each cut point, an irredundant conjunction that is mutually inductive and excludes the same failures.
    /// It prefers simple conjuncts that `is_usable` accepts. One that `is_printed` rejects has no cost.
    pub fn minimize_invariants(
        mut self,
        is_usable: ConjunctFilter,
        is_printed: ConjunctFilter,
        solver: &mut Solver,
    ) -> InvariantMap {
        self.add_definedness_goals(solver);
        let get_cost =
            |node, conjunct: &Formula| usize::from(is_printed(node, conjunct)) * compute_conjunct_cost(conjunct);
        let list_costs = |invariants: &InvariantMap| {
            let conjuncts = invariants.iter().map(|(node, invariant)| (*node, invariant.get_conjuncts()));
            conjuncts.flat_map(|(node, conjuncts)| conjuncts.iter().map(move |f| get_cost(node, f))).collect_vec()
        };
        let available = self.invariants.clone();
        let minimized = self.select_conjuncts(&available, &get_cost, solver);
        if list_costs(&minimized).iter().all(|cost| *cost <= MAX_SIMPLE_COST) {
            return minimized;
        }
        // A simple conjunct that is selected first may need a complex one to be inductive, so the first attempt has no
        // complex ones.
        let simplified = [MAX_SIMPLE_COST, 2 * MAX_SIMPLE_COST, usize::MAX].into_iter().find_map(|max_cost| {
            let get_candidate = |node: Node| {
                let additions = list_simple_candidates(&minimized[&node]).into_iter().filter(|f| is_usable(node, f));
                let conjuncts = available[&node].get_conjuncts().iter().cloned().chain(additions);
                Formula::make_conjunction(conjuncts.filter(|conjunct| get_cost(node, conjunct) <= max_cost))
            };
            let invariants = self.find_sufficient_invariants(&get_candidate, solver)?;
            Some(self.select_conjuncts(&invariants, &get_cost, solver))
        });
        let alternatives = [minimized].into_iter().chain(simplified);
        alternatives.min_by_key(|invariants| list_costs(invariants).iter().sum::<usize>()).unwrap_or(available)
    }

    /// Returns the inductive conjuncts of `get_candidate`, if they imply `goals`.
    fn find_sufficient_invariants(
        &self,
        get_candidate: &dyn Fn(Node) -> Formula,
        solver: &mut Solver,
    ) -> Option<InvariantMap> {
        let Executor { context, graph, .. } = self.checker.executor;
        let cut_points = self.invariants.keys().copied().filter(|node| *node != graph.entry).collect();
        let invariants = Self::new(context, graph, &cut_points, get_candidate, solver).invariants;
        self.goals.iter().all(|(node, goal)| solver.can_prove(&invariants[node], goal)).then_some(invariants)
    }

    /// Returns what the invariant of `cut_point` must imply: its entry in `goals`, and `invariants` after its segment.
    fn build_goal(&mut self, cut_point: Node, invariants: &InvariantMap) -> Formula {
        let segment = self.checker.get_segment(cut_point);
        let preservation_goals = segment.exit_states.iter().map(|((target, _), state)| {
            state.condition.make_implication(&invariants[target].replace_atoms(make_substitution(&state.values)))
        });
        Formula::make_conjunction(preservation_goals.chain([self.goals[&cut_point].clone()]))
    }

    /// Selects conjuncts of `available`, which must be inductive and imply `goals`, until the selection is so too.
    fn select_conjuncts(
        &mut self,
        available: &InvariantMap,
        get_cost: &dyn Fn(Node, &Formula) -> usize,
        solver: &mut Solver,
    ) -> InvariantMap {
        let mut required: InvariantMap = available.keys().map(|node| (*node, Formula::from_bool(true))).collect();
        let mut pending: BTreeSet<Node> = required.keys().copied().collect();
        while let Some(cut_point) = pending.pop_last() {
            let (known, goal) = (&required[&cut_point], self.build_goal(cut_point, &required));
            let unselected = available[&cut_point].remove_shared_conjuncts(known);
            if unselected.is_true() || solver.can_prove(known, &goal) {
                continue;
            }
            let options = unselected.get_conjuncts().iter().map(|conjunct| (conjunct.clone(), ()));
            let options = options.sorted_by_cached_key(|(conjunct, ())| get_cost(cut_point, conjunct)).collect_vec();
            let selected = find_sufficient_subset(known, &options, &goal, solver).into_iter().map(|option| option.0);
            required.insert(cut_point, known.and(&Formula::make_conjunction(selected)));
            let sources = self.checker.executor.liveness.get_predecessors(cut_point);
            pending.extend(sources.iter().flat_map(|source| self.checker.get_origins(*source)));
        }
        for cut_point in available.keys().rev() {
            self.weaken_invariant(*cut_point, &mut required, get_cost, solver);
        }
        required
    }

    /// Removes the conjuncts of `cut_point`, and the parts of its disjunctions, that later selections made redundant.
    fn weaken_invariant(
        &mut self,
        cut_point: Node,
        invariants: &mut InvariantMap,
        get_cost: &dyn Fn(Node, &Formula) -> usize,
        solver: &mut Solver,
    ) {
        let conjuncts = invariants[&cut_point].get_conjuncts().iter().cloned();
        let conjuncts = conjuncts.filter(|conjunct| get_cost(cut_point, conjunct) > 0);
        for conjunct in conjuncts.sorted_by_cached_key(|conjunct| get_cost(cut_point, conjunct)).rev() {
            let others = invariants[&cut_point].remove_shared_conjuncts(&conjunct);
            let mut is_sufficient = |replacement: &Formula| {
                invariants.insert(cut_point, others.and(replacement));
                solver.can_prove(&invariants[&cut_point], &self.build_goal(cut_point, invariants))
            };
            if !is_sufficient(&Formula::from_bool(true)) {
                let weakest = weaken_disjunction(&conjunct, is_sufficient);
                invariants.insert(cut_point, others.and(&weakest));
            }
        }
    }
}

/// True if `graph` has more than `MAX_BIT_OPERATION_COUNT` bitwise operations, for which disjunctive analysis is costly
/// and imprecise.
fn is_bitwise_heavy(graph: &Graph) -> bool {
    let expressions = graph.edges.values().filter_map(|edges| edges.first()).flat_map(|edge| edge.op.get_expressions());
    expressions.map(Expr::count_bitwise_operations).sum::<usize>() > MAX_BIT_OPERATION_COUNT
}

/// Weakens `formula` by removing the inequalities with a coefficient above `MAX_COEFFICIENT_MAGNITUDE`.
fn drop_large_coefficients(formula: &Formula) -> Formula {
    let is_large = |term: &Term| {
        term.drop_constant().get_summands().iter().any(|(_, c)| compute_abs(c) > Int::from(MAX_COEFFICIENT_MAGNITUDE))
    };
    match formula.get_kind() {
        FormulaKind::And(operands) => Formula::make_conjunction(operands.iter().map(drop_large_coefficients)),
        FormulaKind::Or(operands) => Formula::make_disjunction(operands.iter().map(drop_large_coefficients)),
        FormulaKind::AtMostZero(term) if is_large(term) => Formula::from_bool(true),
        _ => formula.clone(),
    }
}
