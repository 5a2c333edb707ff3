//! Finds a linear ranking function for a loop, and a constant bound on its iterations.

use itertools::Itertools;

use super::model::Instance;
use crate::algebra::{Formula, FormulaKind, Int, Syntax, Term, compute_abs, divide_floor};
use crate::analyze::fixpoint::ConvexSet;
use crate::analyze::inductive::make_substitution;
use crate::analyze::symbolic::{Executor, State};
use crate::ir::{Edge, VarId, iter_variables};
use crate::smt::Solver;

const MAX_CANDIDATE_COUNT: usize = 6;
const MAX_RANKING_CONSTANT: i32 = i32::MAX - 1024;
/// Steps up to this size are recognized when an iteration count is derived.
const MAX_STEP: i32 = 64;

/// Returns the state at the head after one iteration, in which inner loops have arbitrary results.
pub fn execute_iteration(executor: &Executor, instance: &Instance) -> Option<State> {
    let head = instance.source.head;
    let classify_edge =
        |_, edge: &Edge| (edge.target == head || !instance.nodes.contains(&edge.target)).then_some(edge.target == head);
    executor.execute_region(head, State::new(Formula::from_bool(true)), &classify_edge).exit_states.remove(&true)
}

/// Returns the terms that `formula` keeps from being negative, or from being 0.
pub fn list_bounded_terms(formula: &Formula) -> Vec<Term> {
    let list_terms = |conjunct: &Formula| match conjunct.get_kind() {
        // `i < n` gives `n - i`.
        FormulaKind::AtMostZero(term) if term.get_constant_part() == Int::ONE => vec![-term.drop_constant()],
        FormulaKind::AtMostZero(term) => vec![-term],
        FormulaKind::NonZero(term) => vec![term.clone(), -term],
        _ => Vec::new(),
    };
    let is_linear = |term: &Term| term.get_degree() == 1 && term.iter_factors().all(|atom| atom.as_symbol().is_some());
    formula.get_conjuncts().iter().flat_map(list_terms).filter(is_linear).unique().collect()
}

fn compute_decrease(rank: &Term, iteration: &State) -> Term {
    rank - rank.replace_atoms(make_substitution(&iteration.values))
}

/// Whether `rank`, which is over variables, decreases and is not negative in each iteration that starts in `premise`.
pub fn is_ranking_function(rank: &Term, premise: &Formula, iteration: &State, solver: &mut Solver) -> bool {
    let goal = compute_decrease(rank, iteration)
        .make_greater_equal(&Term::from_constant(1))
        .and(&rank.make_greater_equal(&Term::make_zero()));
    !goal.is_false() && solver.can_prove(&premise.and(&iteration.condition), &goal)
}

/// Returns at most `MAX_CANDIDATE_COUNT` of `terms` that an iteration may decrease.
pub fn select_candidates(
    terms: impl IntoIterator<Item = Term>,
    get_value: impl Fn(&Term) -> Option<Term>,
    iteration: &State,
) -> Vec<Term> {
    let may_decrease = |term: &Term| {
        get_value(term).is_some_and(|value| !compute_decrease(&value, iteration).compute_bounds().is_at_most(0))
    };
    // The distance to the end of a type's range only restates that the counter does not overflow.
    let is_meaningful = |term: &Term| compute_abs(&term.get_constant_part()) < MAX_RANKING_CONSTANT.into();
    terms.into_iter().unique().filter(is_meaningful).filter(may_decrease).take(MAX_CANDIDATE_COUNT).collect()
}

/// Returns how often the body can be entered. Under `requires_constant`, a ranking function must have a constant value
/// at entry, so that a verifier unwinds the loop exactly.
pub fn find_iteration_bound(
    entry: &ConvexSet,
    invariant: &Formula,
    iteration: &State,
    requires_constant: bool,
    solver: &mut Solver,
) -> Option<u64> {
    if solver.is_unsatisfiable(&invariant.and(&iteration.condition)) {
        return Some(1);
    }
    let is_assigned = |id: VarId| iteration.values.contains_key(&id);
    let terms = list_bounded_terms(&iteration.condition.and(invariant)).into_iter();
    let get_start = |term: &Term| {
        let bounds = entry.compute_bounds(term);
        bounds.high.clone().filter(|_| !requires_constant || bounds.as_point().is_some())
    };
    let terms = terms.filter(|term| get_start(term).is_some() && iter_variables(term).any(is_assigned));
    let mut candidates =
        select_candidates(terms.sorted_by_key(get_start), |term| Some(term.clone()), iteration).into_iter();
    let rank = candidates.find(|rank| is_ranking_function(rank, invariant, iteration, solver))?;
    let decrease = compute_decrease(&rank, iteration);
    let step = decrease.reduce_modulo(&Int::from(4 * MAX_STEP)).as_constant().filter(|step| {
        *step > Int::ONE
            && solver.can_prove(
                &invariant.and(&iteration.condition),
                &decrease.make_equality(&Term::from_constant(step.clone())),
            )
    });
    u64::try_from(divide_floor(&get_start(&rank)?, &step.unwrap_or(Int::ONE)) + 1).ok()
}
