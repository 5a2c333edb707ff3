//! Transformer analysis: summarizes each loop as a relation, innermost first, and then applies the relations to the
//! initial region.

use std::collections::BTreeMap;

use super::relation::{Relation, RelationSpace};
use super::{Automaton, AutomatonGraph, StateInvariants};
use crate::algebra::Formula;
use crate::domain::{Domain, get_total_cost};
use crate::ir::LoopForest;

/// Maximum arithmetic cost of one analysis.
const MAX_ARITHMETIC_COST: u64 = 6_000_000;
/// Automata that exceed these sizes are not analyzed.
const MAX_VARIABLE_COUNT: usize = 32;
const MAX_TRANSITION_COUNT: usize = 400;

#[derive(Clone, Copy, Debug)]
pub struct Precision {
    /// Maximum number of separate transformers in a list; longer lists are merged by convex hull.
    max_list_length: usize,
    /// Maximum number of rounds. Each round after the first restricts the transitions to the preconditions from the
    /// previous round.
    max_rounds: usize,
}

impl Precision {
    pub const CONVEX: Self = Self { max_list_length: 1, max_rounds: 1 };
    pub const LISTS: Self = Self { max_list_length: 6, max_rounds: 1 };
    pub const ITERATED: Self = Self { max_rounds: 3, ..Self::LISTS };
}

/// A union of non-empty relations.
type RelationList = Vec<Relation>;

/// Returns one formula per state that holds in every execution but need not be inductive. Returns `None` if `automaton`
/// is too large or the first round exceeds `MAX_ARITHMETIC_COST`.
pub fn analyze_with_transformers(automaton: &Automaton, precision: Precision) -> Option<StateInvariants> {
    if automaton.collect_used_variables().len() > MAX_VARIABLE_COUNT
        || automaton.transitions.len() > MAX_TRANSITION_COUNT
    {
        return None;
    }
    let analysis = TransformerAnalysis {
        space: RelationSpace::new(automaton),
        precision,
        cost_limit: get_total_cost() + MAX_ARITHMETIC_COST,
    };
    let (space, order) = (&analysis.space, LoopForest::new(&automaton.to_nondeterministic_graph().graph));
    // Rank 0 is a virtual entry node that precedes the initial states.
    let rank = |state: usize| order.get_position(AutomatonGraph::get_state_node(state));
    let mut edges = BTreeMap::<(usize, usize), RelationList>::new();
    for (index, state) in automaton.states.iter().enumerate() {
        edges.extend(rank(index).map(|to| ((0, to), space.make_entry_relations(&state.initial))));
    }
    for transition in &automaton.transitions {
        if let Some(endpoints) = rank(transition.from).zip(rank(transition.to)) {
            edges.entry(endpoints).or_default().extend(space.convert_transition(transition));
        }
    }
    let (mut invariants, mut hulls) = (None, BTreeMap::<usize, Relation>::new());
    for _ in 0..precision.max_rounds {
        let Some(reached) = analysis.compute_preconditions(edges.clone()) else { break };
        let images: BTreeMap<usize, RelationList> = reached
            .iter()
            .map(|(rank, list)| (*rank, list.iter().map(|relation| space.compute_image(relation)).collect()))
            .collect();
        let next_hulls: BTreeMap<_, _> = images.iter().map(|(rank, list)| (*rank, compute_hull(list))).collect();
        let build_invariant = |state: usize| match rank(state).filter(|rank| images.contains_key(rank)) {
            Some(rank) => {
                let common = space.convert_to_formula(&next_hulls[&rank]);
                common.and(&Formula::make_disjunction(
                    images[&rank]
                        .iter()
                        .map(|relation| space.convert_to_formula(relation).remove_shared_conjuncts(&common)),
                ))
            }
            None => Formula::from_bool(false),
        };
        invariants = Some((0..automaton.states.len()).map(build_invariant).collect());
        if !hulls.is_empty() && hulls.iter().all(|(rank, previous_hull)| previous_hull.is_subset_of(&next_hulls[rank]))
        {
            break;
        }
        hulls = next_hulls;
        for ((from, _), list) in edges.iter_mut().filter(|((from, _), _)| *from > 0) {
            let precondition = hulls.get(from).cloned().unwrap_or_else(Relation::make_bottom);
            *list = list
                .iter()
                .map(|relation| relation.compute_meet(&precondition))
                .filter(|relation| !relation.is_bottom())
                .collect();
        }
    }
    invariants
}

struct TransformerAnalysis {
    space: RelationSpace,
    precision: Precision,
    cost_limit: u64,
}

impl TransformerAnalysis {
    /// Eliminates the states of `edges` in reverse order, then computes in forward order the relations that reach each
    /// state. Returns `None` if `cost_limit` is reached.
    fn compute_preconditions(
        &self,
        mut edges: BTreeMap<(usize, usize), RelationList>,
    ) -> Option<BTreeMap<usize, RelationList>> {
        let mut eliminated = Vec::new();
        while let Some(state) = edges.keys().map(|(from, to)| *from.max(to)).max() {
            let cycles = edges.remove(&(state, state)).map(|cycles| self.compute_closure(cycles));
            let cycles = cycles.map_or(Some(None), |closure| closure.map(Some))?;
            let incoming: Vec<_> = edges.extract_if(.., |(_, to), _| *to == state).collect();
            let outgoing: Vec<_> = edges.extract_if(.., |(from, _), _| *from == state).collect();
            for ((_, to), outgoing_relations) in outgoing {
                let continuation = cycles.as_ref().map_or(Some(outgoing_relations.clone()), |cycles| {
                    self.compose_lists(cycles, &outgoing_relations)
                })?;
                for ((from, _), incoming_relations) in &incoming {
                    edges
                        .entry((*from, to))
                        .or_default()
                        .extend(self.compose_lists(incoming_relations, &continuation)?);
                }
            }
            eliminated.push((state, incoming, cycles));
        }
        let mut reached = BTreeMap::from([(0, vec![Relation::make_top()])]);
        for (state, incoming, cycles) in eliminated.into_iter().rev() {
            let mut list = RelationList::new();
            for ((from, _), incoming_relations) in incoming {
                list.extend(self.compose_lists(reached.get(&from).map_or(&[], Vec::as_slice), &incoming_relations)?);
            }
            list = self.reduce_list(list);
            reached.insert(state, cycles.map_or(Some(list.clone()), |cycles| self.compose_lists(&list, &cycles))?);
        }
        reached.remove(&0);
        Some(reached)
    }

    fn compose_lists(&self, first: &[Relation], second: &[Relation]) -> Option<RelationList> {
        let mut list = RelationList::new();
        for a in first {
            for b in second {
                (get_total_cost() < self.cost_limit).then(|| list.push(self.space.compose_relations(a, b)))?;
            }
        }
        Some(self.reduce_list(list))
    }

    /// Over-approximates the reflexive transitive closure of `steps`. The result distinguishes traces by their last
    /// step and by whether they contain a different step.
    fn compute_closure(&self, steps: RelationList) -> Option<RelationList> {
        let (steps, identity) = (self.reduce_list(steps), self.space.make_identity());
        let any_steps = [identity.clone(), self.space.compute_transitive_closure(&compute_hull(&steps))];
        if steps.len() < 2 {
            return Some(self.reduce_list(any_steps.into()));
        }
        let mut list = vec![identity];
        for (index, step) in steps.iter().enumerate() {
            let others = [&steps[..index], &steps[index + 1..]].concat();
            let (prefix, last_steps) =
                (compute_hull(&self.compose_lists(&any_steps, &others)?), self.space.compute_transitive_closure(step));
            list.extend([self.space.compose_relations(&prefix, &last_steps), last_steps]);
        }
        list.retain(|relation| !relation.is_bottom());
        Some(list)
    }

    /// Removes empty and subsumed relations from `list`, then joins adjacent ones until at most `max_list_length`
    /// remain.
    fn reduce_list(&self, list: RelationList) -> RelationList {
        let mut maximal = RelationList::new();
        for relation in list {
            if !relation.is_bottom() && !maximal.iter().any(|other| relation.is_subset_of(other)) {
                maximal.retain(|other| !other.is_subset_of(&relation));
                maximal.push(relation);
            }
        }
        maximal.chunks(maximal.len().div_ceil(self.precision.max_list_length).max(1)).map(compute_hull).collect()
    }
}

fn compute_hull(list: &[Relation]) -> Relation {
    list.iter().fold(Relation::make_bottom(), |hull, relation| hull.compute_join(relation))
}
