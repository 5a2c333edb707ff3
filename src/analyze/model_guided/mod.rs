//! Builds invariants from below, out of the solver's models (Reps, Sagiv and Yorsh's symbolic abstraction).
//!
//! Each cut point starts as unreachable. While a segment can leave the invariant of its target, the state in which it does
//! is added. Unlike the fixpoint, this is exact about wrap-around and paths, and its cost is not exponential in the number
//! of variables; but it finds only equalities, strides and the bounds of a fixed set of linear forms.

mod hull;
mod vocabulary;

use std::collections::{BTreeMap, BTreeSet};

use hull::{Hull, Point};
use vocabulary::{Comparisons, Vocabulary};

use super::fixpoint::find_data_variables;
use super::houdini::InductivenessChecker;
use super::inductive::make_substitution;
use super::symbolic::State;
use crate::algebra::{Formula, Syntax};
use crate::ir::{Node, Program};
use crate::smt::{Answer, Solver};

const QUERIES_PER_CUT_POINT: usize = 200;
const MAX_QUERY_COUNT: usize = 5000;

/// The states found at one cut point, with one hull for each of `vocabulary.cases`.
struct Abstraction {
    vocabulary: Vocabulary,
    hulls: Vec<Option<Hull>>,
    invariant: Formula,
}

impl Abstraction {
    fn new(vocabulary: Vocabulary) -> Self {
        Self { hulls: vec![None; vocabulary.cases.len()], vocabulary, invariant: Formula::from_bool(false) }
    }

    fn add_point(&mut self, program: &Program, point: &Point) {
        let Self { vocabulary, hulls, .. } = self;
        for (case, hull) in vocabulary.cases.iter().zip(&mut *hulls) {
            if hull::satisfies_formula(point, case) {
                *hull = Some(Hull::add_point(hull.take(), vocabulary, point));
            }
        }
        let describe = |hull: &Option<Hull>| {
            hull.as_ref().map_or(Formula::from_bool(false), |hull| hull.to_formula(program, vocabulary))
        };
        let unconditional = describe(&hulls[0]);
        let conditional = vocabulary.cases.iter().zip(&*hulls).skip(1).flat_map(|(case, hull)| {
            let stronger = describe(hull).remove_shared_conjuncts(&unconditional);
            stronger.get_conjuncts().iter().map(|conjunct| case.make_implication(conjunct)).collect::<Vec<_>>()
        });
        self.invariant = Formula::make_conjunction(conditional.chain([unconditional.clone()]));
    }

    /// Adds one state of `arrival` that violates the invariant. Returns whether there is one, or `None` if the solver fails.
    fn add_counterexample(
        &mut self,
        checker: &InductivenessChecker,
        premise: &Formula,
        arrival: &State,
        solver: &mut Solver,
    ) -> Option<bool> {
        let goal = self.invariant.replace_atoms(make_substitution(&arrival.values));
        let model = match solver.check_satisfiability(&premise.and(&arrival.condition).and(&goal.not())) {
            Answer::Unsatisfiable => return Some(false),
            Answer::Satisfiable(model) => model,
            Answer::Unknown => return None,
        };
        let evaluate = |id: &_| Some((*id, solver.evaluate_term(&model, &checker.executor.get_value(arrival, *id))?));
        let point = self.vocabulary.variables.iter().map(evaluate).collect::<Option<Point>>()?;
        let previous = self.invariant.clone();
        self.add_point(checker.executor.context.program, &point);
        (self.invariant != previous).then_some(true)
    }
}

/// Returns candidate invariants that strengthen `known`, which has each cut point of `checker`. They are inductive unless
/// a limit was reached. Under `splits_cases`, they also depend on whether a flag is 0 or a counter is even.
pub fn generate_candidates(
    checker: &mut InductivenessChecker,
    known: &BTreeMap<Node, Formula>,
    splits_cases: bool,
    solver: &mut Solver,
) -> BTreeMap<Node, Formula> {
    let (entry, program) = (checker.executor.graph.entry, checker.executor.context.program);
    let segments: BTreeMap<_, _> = known.keys().map(|node| (*node, checker.get_segment(*node))).collect();
    let comparisons = Comparisons::new(entry, &segments);
    let data_variables = find_data_variables(program, checker.executor.graph);
    let make_abstraction = |node: &Node| {
        let variables = program
            .variables
            .iter()
            .filter(|(id, variable)| variable.length.is_none() && checker.executor.liveness.is_live(*id, *node));
        let variables = variables.map(|(id, _)| id).collect();
        (*node, Abstraction::new(comparisons.build_vocabulary(program, variables, &data_variables, splits_cases)))
    };
    let mut abstractions: BTreeMap<_, _> = known.keys().filter(|node| **node != entry).map(make_abstraction).collect();
    let mut pending = BTreeSet::from([(0, entry)]);
    let mut remaining_queries = MAX_QUERY_COUNT.min(QUERIES_PER_CUT_POINT * known.len());
    while let Some((_, source)) = pending.pop_first() {
        for ((target, _), arrival) in &segments[&source].exit_states {
            while let Some(remaining) = remaining_queries.checked_sub(1).filter(|_| !solver.is_exhausted()) {
                remaining_queries = remaining;
                let own = abstractions.get(&source).map(|abstraction| abstraction.invariant.clone());
                let premise = Formula::make_conjunction(own.into_iter().chain([known[&source].clone()]));
                let Some(abstraction) = abstractions.get_mut(target) else { break };
                if abstraction.add_counterexample(checker, &premise, arrival, solver) != Some(true) {
                    break;
                }
                pending.insert((checker.get_position(*target), *target));
            }
        }
    }
    abstractions.into_iter().map(|(node, abstraction)| (node, abstraction.invariant)).collect()
}
