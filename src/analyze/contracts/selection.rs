//! Keeps the candidates that are inductive in every instance of their loop, and then only those that the proof needs.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

use super::model::Instance;
use crate::algebra::{Formula, Syntax};
use crate::analyze::houdini::InductivenessChecker;
use crate::analyze::inductive::make_substitution;
use crate::analyze::minimization::{find_sufficient_subset, weaken_disjunction};
use crate::analyze::prove::find_unproved_checks;
use crate::ir::Node;
use crate::ir::contract::Clause;
use crate::smt::Solver;

pub struct ClauseSelector<'a> {
    pub checker: InductivenessChecker<'a>,
    pub solver: &'a mut Solver,
    /// The instances of the loops that get a contract, by head.
    pub instances: BTreeMap<Node, &'a Instance<'a>>,
    /// For each cut point, what the verifier knows there without a clause.
    pub contexts: BTreeMap<Node, Formula>,
    /// For each loop, the candidates in order of preference, and those that are selected.
    pub candidates: Vec<Vec<Clause>>,
    pub selected: Vec<Vec<Clause>>,
    /// For each cut point: the part of its context that the proof uses, and that no proved check fails in its segment.
    pub used_contexts: BTreeMap<Node, Formula>,
    pub safety_goals: BTreeMap<Node, Formula>,
}

fn instantiate_clauses(instance: &Instance, clauses: &[Clause]) -> Formula {
    Formula::make_conjunction(clauses.iter().filter_map(|clause| instance.instantiate_clause(clause)))
}

impl ClauseSelector<'_> {
    fn build_invariant(&self, cut_point: Node, contexts: &BTreeMap<Node, Formula>, clauses: &[Vec<Clause>]) -> Formula {
        let stated = self
            .instances
            .get(&cut_point)
            .map(|instance| instantiate_clauses(instance, &clauses[instance.source.scope]));
        Formula::make_conjunction(contexts.get(&cut_point).cloned().into_iter().chain(stated))
    }

    /// Reduces `contexts` and `candidates` to what is inductive.
    pub fn keep_inductive_clauses(&mut self) {
        loop {
            let cut_points = self.contexts.keys().copied().collect_vec();
            let proposed: BTreeMap<_, _> = cut_points
                .iter()
                .map(|node| (*node, self.build_invariant(*node, &self.contexts, &self.candidates)))
                .collect();
            self.checker.assume_invariants([]);
            let (mut checked, mut is_stable) = (BTreeMap::new(), true);
            for &node in &cut_points {
                checked
                    .insert(node, self.checker.compute_invariant(node, &|node| proposed[&node].clone(), self.solver));
            }
            for (node, invariant) in checked.iter().filter(|(_, invariant)| !invariant.is_false()) {
                let is_kept = |formula: &Formula| formula.remove_shared_conjuncts(invariant).is_true();
                self.contexts.insert(
                    *node,
                    Formula::make_conjunction(
                        self.contexts[node].get_conjuncts().iter().filter(|f| is_kept(f)).cloned(),
                    ),
                );
                if let Some(instance) = self.instances.get(node) {
                    self.candidates[instance.source.scope]
                        .retain(|clause| instance.instantiate_clause(clause).is_some_and(|f| is_kept(&f)));
                }
            }
            // A clause that one instance has lost was assumed in the others.
            for (node, invariant) in &checked {
                is_stable &= invariant
                    .remove_shared_conjuncts(&self.build_invariant(*node, &self.contexts, &self.candidates))
                    .is_true();
            }
            if is_stable {
                return;
            }
        }
    }

    /// Sets `safety_goals`, and returns the nodes whose failures the candidates do not exclude.
    pub fn prove_checks(&mut self) -> BTreeSet<Node> {
        let mut unproved = BTreeSet::new();
        for cut_point in self.contexts.keys().copied().collect_vec() {
            let (segment, invariant) = (
                self.checker.get_segment(cut_point),
                self.build_invariant(cut_point, &self.contexts, &self.candidates),
            );
            let conditions =
                segment.failure_sites.iter().map(|(node, _, condition)| (*node, condition.clone())).collect();
            let remaining = find_unproved_checks(conditions, &invariant, &mut { usize::MAX }, self.solver);
            let proved = segment.failure_sites.iter().filter(|site| !remaining.contains(&site.0));
            self.safety_goals.insert(cut_point, Formula::make_conjunction(proved.map(|site| site.2.not())));
            unproved.extend(remaining);
        }
        unproved
    }

    pub fn build_selected_invariant(&self, cut_point: Node) -> Formula {
        self.build_invariant(cut_point, &self.used_contexts, &self.selected)
    }

    /// Returns what the invariant of `cut_point` must imply.
    fn build_goal(&mut self, cut_point: Node) -> Formula {
        let segment = self.checker.get_segment(cut_point);
        let preserved = segment.exit_states.iter().map(|((target, _), state)| {
            state.condition.make_implication(
                &self.build_selected_invariant(*target).replace_atoms(make_substitution(&state.values)),
            )
        });
        Formula::make_conjunction(preserved.chain([self.safety_goals[&cut_point].clone()]))
    }

    /// Adds to `selected` and `used_contexts` until they are inductive and imply `safety_goals`.
    pub fn select_needed_clauses(&mut self) {
        let mut pending: BTreeSet<_> = self.contexts.keys().copied().collect();
        while let Some(cut_point) = pending.pop_last() {
            let (known, goal) = (self.build_selected_invariant(cut_point), self.build_goal(cut_point));
            if self.solver.can_prove(&known, &goal) {
                continue;
            }
            let instance = self.instances.get(&cut_point).copied();
            let context = self.contexts[&cut_point].remove_shared_conjuncts(&known);
            let clauses = instance.into_iter().flat_map(|instance| {
                let unselected = self.candidates[instance.source.scope]
                    .iter()
                    .filter(|clause| !self.selected[instance.source.scope].contains(clause));
                unselected.filter_map(|clause| Some((instance.instantiate_clause(clause)?, Some(clause.clone()))))
            });
            let options =
                context.get_conjuncts().iter().map(|conjunct| (conjunct.clone(), None)).chain(clauses).collect_vec();
            let mut changed = Vec::new();
            for (formula, clause) in find_sufficient_subset(&known, &options, &goal, self.solver) {
                match clause.zip(instance) {
                    Some((clause, instance)) => {
                        self.selected[instance.source.scope].push(clause);
                        changed.extend(self.list_heads(instance.source.scope));
                    }
                    None => {
                        self.use_context(cut_point, &formula);
                        changed.push(cut_point);
                    }
                }
            }
            let sources = changed.iter().flat_map(|node| self.checker.executor.liveness.get_predecessors(*node));
            pending.extend(sources.flat_map(|source| self.checker.get_origins(*source)));
        }
    }

    pub fn list_heads(&self, scope: usize) -> Vec<Node> {
        self.instances.iter().filter(|(_, instance)| instance.source.scope == scope).map(|(head, _)| *head).collect()
    }

    /// Replaces the selected clauses of `scope` by the weaker `clauses`, if the proof allows that.
    fn try_weaken(&mut self, scope: usize, clauses: Vec<Clause>) -> bool {
        let previous = std::mem::replace(&mut self.selected[scope], clauses);
        let is_sufficient = self.list_heads(scope).into_iter().all(|head| {
            let goal = self.build_goal(head);
            self.solver.can_prove(&self.build_selected_invariant(head), &goal)
        });
        if !is_sufficient {
            self.selected[scope] = previous;
        }
        is_sufficient
    }

    pub fn use_context(&mut self, cut_point: Node, formula: &Formula) {
        let used = self.used_contexts.entry(cut_point).or_insert_with(|| Formula::from_bool(true));
        *used = used.and(formula);
    }

    /// Applies `strengthen` to the selection, and reverts that if proving it would need further clauses.
    pub fn try_strengthen(&mut self, strengthen: impl FnOnce(&mut Self)) {
        let previous = (self.selected.clone(), self.used_contexts.clone());
        strengthen(self);
        let intended = self.selected.clone();
        self.select_needed_clauses();
        if self.selected != intended {
            (self.selected, self.used_contexts) = previous;
        }
    }

    /// Removes clauses of `scope` after the first `fixed_count`, and parts of disjunctions, that have become redundant.
    pub fn remove_redundant_clauses(&mut self, scope: usize, fixed_count: usize) {
        for index in (fixed_count..self.selected[scope].len()).rev() {
            let mut clauses = self.selected[scope].clone();
            clauses.remove(index);
            self.try_weaken(scope, clauses);
        }
        for index in fixed_count..self.selected[scope].len() {
            let Clause::Arithmetic(formula) = &self.selected[scope][index] else { continue };
            weaken_disjunction(&formula.clone(), |weaker| {
                let mut clauses = self.selected[scope].clone();
                clauses[index] = Clause::Arithmetic(weaker.clone());
                self.try_weaken(scope, clauses)
            });
        }
    }
}
