//! Proves a formula from instances of the invariants of earlier loops, within a budget of queries.

use std::rc::Rc;
use std::time::Instant;

use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::Analysis;
use super::instantiation::{Instance, Instantiator};
use super::invariant::Invariant;
use crate::algebra::{Formula, Symbol, Syntax};
use crate::ir::Node;
use crate::smt::plain::{self, Answer, Importer};

const MAX_QUERY_COUNT: usize = 4000;
/// An `unknown` result costs as much as this many queries.
const UNKNOWN_RESULT_COST: usize = 100;
const SHALLOW_DEPTH: usize = 1;
const DEEP_DEPTH: usize = 3;
const THOROUGH_LIMIT_FACTOR: u32 = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effort {
    /// Products and bitwise operations are uninterpreted.
    Quick,
    /// Also tries their exact meaning.
    Exact,
    /// Also unfolds recurrences further.
    Thorough,
}

/// The instances from which a goal follows.
pub type Derivation = Vec<Instance>;

pub struct Prover {
    solver: plain::Solver,
    importer: Importer<fn(Symbol) -> Option<plain::Term>>,
    linear_formulas: FxHashMap<Formula, Formula>,
    remaining_queries: usize,
    deadline: Option<Instant>,
}

impl Prover {
    pub fn new(deadline: Option<Instant>) -> Self {
        let (solver, linear_formulas) = Default::default();
        Self {
            solver,
            importer: Importer::new(|_| None),
            linear_formulas,
            remaining_queries: MAX_QUERY_COUNT,
            deadline,
        }
    }

    pub fn is_exhausted(&self) -> bool {
        self.remaining_queries == 0 || self.deadline.is_some_and(|deadline| Instant::now() >= deadline)
    }

    fn linearize_formula(&mut self, formula: &Formula) -> Formula {
        self.linear_formulas.entry(formula.clone()).or_insert_with(|| formula.linearize_products()).clone()
    }

    /// Returns the indices of `hypotheses` that contradict `assertions`.
    fn find_core(
        &mut self,
        [assertions, hypotheses]: [&[Formula]; 2],
        is_linear: bool,
        limit_factor: u32,
    ) -> Option<Vec<usize>> {
        let [assertions, hypotheses] = [assertions, hypotheses].map(|formulas| {
            let import = |formula: &Formula| {
                let formula = if is_linear { self.linearize_formula(formula) } else { formula.clone() };
                self.importer.import_formula(&formula)
            };
            formulas.iter().map(import).collect_vec()
        });
        let (answer, core) = self.solver.check_with_hypotheses(&assertions, &hypotheses, limit_factor);
        let cost = if matches!(answer, Answer::Unknown) { UNKNOWN_RESULT_COST * limit_factor as usize } else { 1 };
        self.remaining_queries = self.remaining_queries.saturating_sub(cost);
        matches!(answer, Answer::Unsatisfiable).then_some(core)
    }
}

impl Analysis<'_> {
    fn list_invariants(&self, scope: usize) -> Vec<(usize, Rc<Invariant>)> {
        let loops = self.loops.range(..scope);
        loops
            .flat_map(|(position, state)| state.lemmas.iter().map(|lemma| (*position, lemma.invariant.clone())))
            .collect()
    }

    /// Returns the instances with which a proof that `condition` is false at `node` would start.
    pub fn list_relevant_instances(&self, node: Node, condition: &Formula) -> Derivation {
        let invariants = self.list_invariants(self.order.get_position(node).unwrap_or_default() + 1);
        Instantiator::select_instances(condition, &invariants, 0)
            .instances
            .into_iter()
            .map(|(instance, _)| instance)
            .collect()
    }

    pub fn can_prove(&mut self, scope: usize, premise: &Formula, goal: &Formula) -> bool {
        !goal.is_false() && self.derive_goal(scope, premise, goal, Effort::Quick).is_some()
    }

    /// Proves that `premise` implies `goal`, by the invariants of the loops at positions below `scope`.
    pub fn derive_goal(
        &mut self,
        scope: usize,
        premise: &Formula,
        goal: &Formula,
        effort: Effort,
    ) -> Option<Derivation> {
        let counterexample = goal.remove_shared_conjuncts(premise).not();
        let query = counterexample.and(premise);
        let assumed = counterexample.get_conjuncts();
        if query.is_false() || assumed.iter().any(|conjunct| assumed.contains(&conjunct.not())) {
            return Some(Vec::new());
        }
        let (invariants, mut previous_count) = (self.list_invariants(scope), None);
        let depths: &[usize] =
            if effort == Effort::Thorough { &[0, SHALLOW_DEPTH, DEEP_DEPTH] } else { &[SHALLOW_DEPTH] };
        let mut has_tried_products = effort == Effort::Quick;
        for &max_depth in depths {
            if self.prover.is_exhausted() {
                break;
            }
            let instances = Instantiator::select_instances(&query, &invariants, max_depth).instances;
            if previous_count.replace(instances.len()) == Some(instances.len()) {
                continue;
            }
            let mut entry_conditions = FxHashMap::default();
            let guard_instance = |(instance, formula): &(Instance, Formula)| {
                let compute_guard = || self.loops[&instance.position].entry.condition.remove_shared_conjuncts(premise);
                entry_conditions.entry(instance.position).or_insert_with(compute_guard).make_implication(formula)
            };
            let hypotheses = instances.iter().map(guard_instance).collect_vec();
            let formulas = [query.get_conjuncts(), &hypotheses];
            let limit_factor = if effort == Effort::Quick { 1 } else { THOROUGH_LIMIT_FACTOR };
            let mut core = self.prover.find_core(formulas, true, limit_factor);
            if core.is_none()
                && !std::mem::replace(&mut has_tried_products, max_depth > 0 || effort == Effort::Quick)
                && formulas.into_iter().flatten().any(|formula| self.prover.linearize_formula(formula) != *formula)
            {
                core = self.prover.find_core(formulas, false, 1);
            }
            if let Some(core) = core {
                return Some(core.into_iter().map(|index| instances[index].0.clone()).collect());
            }
        }
        None
    }
}
