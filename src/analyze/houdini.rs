//! Checks candidate invariants with z3, independently of the analysis that produced them.
//!
//! Cut points divide the graph into small loop-free segments. A conjunct that some segment does not provably establish
//! is removed, until the remaining conjuncts are mutually inductive (Flanagan and Leino's Houdini).

use std::collections::BTreeSet;
use std::rc::Rc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::fixpoint::InitialValues;
use super::inductive::{CandidateMap, ConjunctProver, compute_goals, weaken_until_inductive};
use super::symbolic::{ExecutionResult, Executor, State};
use crate::algebra::{Atom, Formula, FormulaKind, Rebuilder, Slicer, Term};
use crate::ir::{Edge, Graph, LoopForest, Node, find_reachable};
use crate::smt::{Answer, Solver};

/// A node becomes a cut point if the number of paths, the maximum path length or the number of origin cut points,
/// measured from the preceding cut points, exceeds these limits.
const MAX_SEGMENT_PATH_COUNT: usize = 128;
const MAX_SEGMENT_PATH_LENGTH: usize = 200;
const MAX_ORIGIN_COUNT: usize = 3;
/// With more goals than this, each goal is first checked separately against the slice of the premise relevant to it.
pub const MAX_UNSLICED_GOAL_COUNT: usize = 40;

/// Statistics of the paths that reach a node from the preceding cut points.
#[derive(Clone, Default)]
struct IncomingPathStats {
    origins: BTreeSet<Node>,
    path_count: usize,
    max_length: usize,
}

/// The symbolic states in which executions from one cut point reach the next cut points, keyed by the `(target,
/// source)` of their last edge.
pub type SegmentSummary = ExecutionResult<(Node, Node)>;

/// Policy for selecting the cut points, at which segments end.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum CutPointPolicy<'a> {
    /// Uses the given nodes. A cycle that contains none of them is executed as an opaque operation.
    At(&'a BTreeSet<Node>),
    LoopHeads,
    /// Uses the heads of the outermost loops, and the sources of the back edges of inner loops. The first iteration of an
    /// inner loop is then a part of the segment that enters it.
    InnerLatches,
    /// Uses the loop heads and every node at which a segment would exceed the size limits.
    SmallSegments,
    /// Like `SmallSegments`, but no segment ends inside a loop other than at a head.
    SmallSegmentsBetweenLoops,
}

pub struct InductivenessChecker<'a> {
    pub executor: Executor<'a>,
    initial_state: State,
    /// Maps each cut point to its position in the weak topological order.
    cut_points: FxHashMap<Node, usize>,
    /// Maps each node to the cut points whose segments contain it. The only origin of a cut point is itself.
    origins: FxHashMap<Node, BTreeSet<Node>>,
    segments: FxHashMap<Node, Rc<SegmentSummary>>,
    /// Checked invariants by cut point. If a cut point has an entry, so does every cut point that reaches it.
    invariants: FxHashMap<Node, Formula>,
    /// Previously checked invariants, assumed without a new check.
    assumed_invariants: FxHashMap<Node, Formula>,
    remaining_queries: usize,
}

impl<'a> InductivenessChecker<'a> {
    /// After `max_queries` solver checks of invariants, the checker accepts only conjuncts that follow syntactically.
    pub fn new(
        executor: Executor<'a>,
        initial_values: &InitialValues,
        order: &LoopForest,
        policy: CutPointPolicy,
        max_queries: usize,
    ) -> Self {
        let selected_nodes = match policy {
            CutPointPolicy::At(nodes) => nodes.clone(),
            CutPointPolicy::InnerLatches => select_inner_latches(executor.graph, order),
            _ => select_cut_points(&executor, order, policy),
        };
        let is_cut_point = |node: &Node| *node == executor.graph.entry || selected_nodes.contains(node);
        let cut_points: FxHashMap<Node, usize> =
            order.nodes.iter().copied().zip(0..).filter(|(node, _)| is_cut_point(node)).collect();
        let mut origins: FxHashMap<Node, BTreeSet<Node>> = FxHashMap::default();
        for &cut_point in cut_points.keys() {
            for node in find_reachable([cut_point], |node| {
                executor.graph.iter_successors(node).filter(|next| !is_cut_point(next))
            }) {
                origins.entry(node).or_default().insert(cut_point);
            }
        }
        let values = initial_values.iter().map(|(variable, value)| (*variable, Term::from_constant(*value))).collect();
        let initial_values = State { values, ..State::new(Formula::from_bool(true)) };
        let (segments, invariants, assumed_invariants) = Default::default();
        Self {
            executor,
            initial_state: initial_values,
            cut_points,
            origins,
            segments,
            invariants,
            assumed_invariants,
            remaining_queries: max_queries,
        }
    }

    /// Discards the checked invariants and assumes `invariants`, which must hold at their cut points. They are
    /// conjoined with the candidates and are not checked.
    pub fn assume_invariants(&mut self, invariants: impl IntoIterator<Item = (Node, Formula)>) {
        self.invariants.clear();
        self.assumed_invariants = invariants.into_iter().collect();
    }

    fn get_assumed_invariant(&self, cut_point: Node) -> Formula {
        self.assumed_invariants.get(&cut_point).cloned().unwrap_or_else(|| Formula::from_bool(true))
    }

    /// Returns the cut points that reach `node` without an intermediate cut point.
    pub fn get_origins(&self, node: Node) -> impl Iterator<Item = Node> {
        self.origins.get(&node).into_iter().flatten().copied()
    }

    /// Returns the invariant of the cut point `node`, which is `true` until it is computed; `None` for other nodes.
    pub fn get_checked_invariant(&self, node: Node) -> Option<Formula> {
        self.is_cut_point(node).then(|| self.invariants.get(&node).cloned().unwrap_or_else(|| Formula::from_bool(true)))
    }

    /// Returns the position of `cut_point` in the weak topological order.
    pub fn get_position(&self, cut_point: Node) -> usize {
        self.cut_points[&cut_point]
    }

    /// True if a segment ends at `node`.
    pub fn is_cut_point(&self, node: Node) -> bool {
        self.cut_points.contains_key(&node)
    }

    /// Returns the conjuncts of `get_candidate(cut_point)` that are proved to hold whenever an execution reaches
    /// `cut_point`. `get_candidate` must be the same in every call.
    pub fn compute_invariant(
        &mut self,
        cut_point: Node,
        get_candidate: &dyn Fn(Node) -> Formula,
        solver: &mut Solver,
    ) -> Formula {
        let is_new = |node: &Node| !self.invariants.contains_key(node);
        let get_predecessor_cut_points =
            |node| self.executor.liveness.get_predecessors(node).iter().flat_map(|source| self.get_origins(*source));
        let unchecked = find_reachable([cut_point].into_iter().filter(is_new), |node| {
            get_predecessor_cut_points(node).filter(is_new)
        });
        let sources: Vec<Node> = unchecked.iter().flat_map(|node| get_predecessor_cut_points(*node)).collect();
        let mut candidates: CandidateMap = unchecked
            .iter()
            .map(|node| (*node, get_candidate(*node).remove_shared_conjuncts(&self.get_assumed_invariant(*node))))
            .collect();
        let entry = self.executor.graph.entry;
        let mut prover = SmtProver { checker: self, solver };
        if let Some(candidate) = candidates.get_mut(&entry) {
            let initial_state = prover.checker.initial_state.clone();
            *candidate = prover.prove_conjuncts(&Formula::from_bool(true), &initial_state, candidate);
        }
        weaken_until_inductive(&mut prover, &mut candidates, sources);
        self.invariants.extend(candidates);
        self.get_assumed_invariant(cut_point).and(&self.invariants[&cut_point])
    }

    /// Returns the conjuncts of `candidate` that are proved to hold after each `(source, target)` edge in `edges`.
    pub fn filter_valid_after_edges(
        &mut self,
        edges: &[(Node, Node)],
        mut candidate: Formula,
        get_candidate: &dyn Fn(Node) -> Formula,
        solver: &mut Solver,
    ) -> Formula {
        for &(source, target) in edges {
            for origin in self.get_origins(source).collect::<Vec<_>>() {
                let segment = if self.is_cut_point(target) {
                    self.get_segment(origin)
                } else {
                    self.execute_segment(origin, Some(target))
                };
                let Some(state) = segment.exit_states.get(&(target, source)) else { continue };
                // Skip the invariant of `origin` if the segment alone establishes `candidate`.
                if self.filter_implied_conjuncts(&Formula::from_bool(true), state, &candidate, None) != candidate {
                    let premise = self.compute_invariant(origin, get_candidate, solver);
                    candidate = self.filter_implied_conjuncts(&premise, state, &candidate, Some(solver));
                }
            }
        }
        candidate
    }

    /// Returns the cached summary of the segment that starts at `cut_point` in an arbitrary state.
    pub fn get_segment(&mut self, cut_point: Node) -> Rc<SegmentSummary> {
        let segment = self.segments.get(&cut_point).cloned().unwrap_or_else(|| self.execute_segment(cut_point, None));
        self.segments.insert(cut_point, segment.clone());
        segment
    }

    fn execute_segment(&self, cut_point: Node, extra_end: Option<Node>) -> Rc<SegmentSummary> {
        let classify_edge = |source, edge: &Edge| {
            (self.is_cut_point(edge.target) || extra_end == Some(edge.target)).then_some((edge.target, source))
        };
        Rc::new(self.executor.execute_region(cut_point, State::new(Formula::from_bool(true)), &classify_edge))
    }

    /// Returns the conjuncts of `candidate` that provably hold in `arrival`, given that `premise` holds at the start of
    /// the segment. If `solver` is `None`, only syntactic checks are used.
    fn filter_implied_conjuncts(
        &self,
        premise: &Formula,
        arrival: &State,
        candidate: &Formula,
        solver: Option<&mut Solver>,
    ) -> Formula {
        if premise.is_false() {
            return candidate.clone();
        }
        let constants: FxHashMap<Atom, Term> =
            premise.get_conjuncts().iter().filter_map(match_constant_equality).collect();
        let mut constant_folder = Rebuilder::new(|atom| constants.get(atom).cloned());
        let known_conjuncts: FxHashSet<&Formula> =
            premise.get_conjuncts().iter().chain(arrival.condition.get_conjuncts()).collect();
        let goals = compute_goals(candidate, arrival);
        let mut unproved: Vec<_> = goals
            .filter(|(_, goal)| !known_conjuncts.contains(goal) && !constant_folder.rebuild_formula(goal).is_true())
            .collect();
        if unproved.is_empty() || constant_folder.rebuild_formula(&arrival.condition).is_false() {
            return candidate.clone();
        }
        let mut dropped = FxHashSet::default();
        if let Some(solver) = solver {
            let assumptions = premise.and(&arrival.condition);
            if unproved.len() > MAX_UNSLICED_GOAL_COUNT {
                let slicer = Slicer::new(&assumptions);
                unproved.retain(|(_, goal)| !solver.can_prove(&slicer.select_relevant_conjuncts(goal), goal));
            }
            while !unproved.is_empty() {
                let previous_count = unproved.len();
                match solver.check_satisfiability(
                    &assumptions.and(&Formula::make_disjunction(unproved.iter().map(|(_, goal)| goal.not()))),
                ) {
                    Answer::Unsatisfiable => unproved.clear(),
                    Answer::Satisfiable(model) => {
                        dropped.extend(
                            unproved
                                .extract_if(.., |(_, goal)| !solver.is_true_in_model(&model, goal))
                                .map(|unproved| unproved.0),
                        );
                    }
                    Answer::Unknown => {}
                }
                if unproved.len() == previous_count {
                    break;
                }
            }
        }
        dropped.extend(unproved.into_iter().map(|(conjunct, _)| conjunct));
        Formula::make_conjunction(
            candidate.get_conjuncts().iter().filter(|conjunct| !dropped.contains(conjunct)).cloned(),
        )
    }
}

/// Proves conjuncts syntactically, and with `solver` while the query budget of `checker` lasts.
struct SmtProver<'a, 'graph> {
    checker: &'a mut InductivenessChecker<'graph>,
    solver: &'a mut Solver,
}

impl ConjunctProver for SmtProver<'_, '_> {
    const REBUILDS_PREMISE: bool = false;

    fn get_order_index(&self, cut_point: Node) -> usize {
        self.checker.get_position(cut_point)
    }

    fn build_premise(&self, source: Node, candidate: Option<&Formula>) -> Formula {
        self.checker.get_assumed_invariant(source).and(candidate.unwrap_or_else(|| &self.checker.invariants[&source]))
    }

    fn get_segment(&mut self, source: Node, premise: &Formula) -> Option<Rc<SegmentSummary>> {
        (!premise.is_false()).then(|| self.checker.get_segment(source))
    }

    fn prove_conjuncts(&mut self, premise: &Formula, end_state: &State, candidate: &Formula) -> Formula {
        let proved = self.checker.filter_implied_conjuncts(premise, end_state, candidate, None);
        if proved == *candidate || self.checker.remaining_queries == 0 {
            return proved;
        }
        self.checker.remaining_queries -= 1;
        self.checker.filter_implied_conjuncts(premise, end_state, candidate, Some(self.solver))
    }
}

fn select_inner_latches(graph: &Graph, order: &LoopForest) -> BTreeSet<Node> {
    let edges = order.nodes.iter().flat_map(|source| graph.iter_successors(*source).map(|target| (*source, target)));
    let back_edges = edges.filter(|(source, target)| order.is_back_edge(*source, *target));
    back_edges.map(|(latch, head)| if order.get_outermost_head(head) == Some(head) { head } else { latch }).collect()
}

fn select_cut_points(executor: &Executor, order: &LoopForest, policy: CutPointPolicy) -> BTreeSet<Node> {
    let (mut cut_points, mut stats_by_node) = (BTreeSet::new(), FxHashMap::<Node, IncomingPathStats>::default());
    for &node in &order.nodes {
        let (mut stats, mut is_cut_point) = (IncomingPathStats::default(), node == executor.graph.entry);
        for source in
            executor.liveness.get_predecessors(node).iter().filter(|node| order.get_position(**node).is_some())
        {
            let Some(source_stats) = stats_by_node.get(source) else {
                is_cut_point = true;
                break;
            };
            stats.origins.extend(&source_stats.origins);
            stats.path_count = stats.path_count.saturating_add(source_stats.path_count);
            stats.max_length = stats.max_length.max(source_stats.max_length + 1);
        }
        let IncomingPathStats { origins, path_count, max_length } = &stats;
        let is_large = origins.len() > MAX_ORIGIN_COUNT
            || *path_count > MAX_SEGMENT_PATH_COUNT
            || *max_length > MAX_SEGMENT_PATH_LENGTH;
        let may_split = policy == CutPointPolicy::SmallSegments
            || (policy == CutPointPolicy::SmallSegmentsBetweenLoops && order.get_outermost_head(node).is_none());
        if is_cut_point || (is_large && may_split) {
            cut_points.insert(node);
            stats = IncomingPathStats { origins: [node].into(), path_count: 1, max_length: 0 };
        }
        stats_by_node.insert(node, stats);
    }
    cut_points
}

/// Returns `(atom, constant)` if `formula` has the form `atom == constant`.
fn match_constant_equality(formula: &Formula) -> Option<(Atom, Term)> {
    let FormulaKind::Zero(term) = formula.get_kind() else { return None };
    Some((term.drop_constant().as_atom()?.clone(), Term::from_constant(-term.get_constant_part())))
}
