//! Checks a thread invariant with z3, independently of the analysis that computed it.

use rustc_hash::FxHashMap;

use super::{Action, Check, Invariant, MAIN, ParameterizedSystem, Rule, ThreadPosition, View};
use crate::algebra::{Formula, Term};
use crate::analyze::affine::Transition;
use crate::smt::Solver;

/// True if `invariant` holds initially and is preserved by every action of the main thread, the concrete threads and
/// the mirror.
pub fn is_inductive(system: &ParameterizedSystem, invariant: &Invariant, solver: &mut Solver) -> bool {
    visit_induction_obligations(system, invariant, |_, premise, goal| solver.can_prove(premise, goal))
}

/// Calls `visit` with the step, the premise and the goal of each implication that makes `invariant` inductive, until it
/// returns false. The step is `None` for the initial state.
pub fn visit_induction_obligations(
    system: &ParameterizedSystem,
    invariant: &Invariant,
    mut visit: impl FnMut(Option<(&View, Action)>, &Formula, &Formula) -> bool,
) -> bool {
    let rule = invariant.rule;
    let instantiate =
        |view: &View| invariant.instantiate_view(system, view, &Vec::from_iter(1..=rule.get_thread_count()));
    if !visit(None, &build_initial_condition(system, rule), &instantiate(&rule.get_initial_view())) {
        return false;
    }
    let (mut transitions, mut goals) = (FxHashMap::<Action, Transition>::default(), FxHashMap::default());
    invariant.iter_views().all(|view| {
        let (view_invariant, mut premises) = (instantiate(view), FxHashMap::default());
        rule.list_actions(system, view).into_iter().all(|action| {
            let participants = rule.list_participants(system, view, action);
            let premise: &Formula = premises.entry(participants).or_insert_with_key(|participants| {
                view_invariant.and(&build_premise(system, invariant, view.main, participants))
            });
            if premise.is_false() {
                return true;
            }
            let transition = transitions.entry(action).or_insert_with(|| rule.build_transition(system, action));
            let goal = |after| {
                Formula::clone(goals.entry(after).or_insert_with_key(|(view, slots): &(View, Vec<_>)| {
                    invariant.instantiate_view(system, view, slots)
                }))
            };
            let goal = transition.compute_precondition(&Formula::make_conjunction(
                rule.list_successor_views(system, view, action).into_iter().map(goal),
            ));
            visit(Some((view, action)), &premise.and(&transition.guard), &goal)
        })
    })
}

/// Returns the initial condition of `system`; under `Rule::Counting`, all counters are also 0.
pub fn build_initial_condition(system: &ParameterizedSystem, rule: Rule) -> Formula {
    let counters = system.counters.values().filter(|_| rule == Rule::Counting);
    system.initial.and(&Formula::make_conjunction(
        counters.map(|counter| system.program.get_term(*counter).make_equality(&Term::make_zero())),
    ))
}

/// True if the certified `invariant` refutes `check.condition` at every main-thread location that `check.threads`
/// allows.
pub fn is_failure_excluded(
    system: &ParameterizedSystem,
    invariant: &Invariant,
    check: &Check,
    solver: &mut Solver,
) -> bool {
    list_failure_premises(system, invariant, check)
        .all(|premise| solver.is_unsatisfiable(&premise.and(&check.condition)))
}

/// Returns what `invariant` states about `check.threads`, for each location that the main thread may have.
pub fn list_failure_premises(
    system: &ParameterizedSystem,
    invariant: &Invariant,
    check: &Check,
) -> impl Iterator<Item = Formula> {
    let (main, others): (Vec<ThreadPosition>, Vec<ThreadPosition>) =
        check.threads.iter().partition(|(slot, _)| *slot == MAIN);
    (0..system.locations.len())
        .filter(move |location| system.locations[*location].is_main && main.iter().all(|main| main.1 == *location))
        .map(move |main| build_premise(system, invariant, main, &others))
}

fn build_premise(
    system: &ParameterizedSystem,
    invariant: &Invariant,
    main: usize,
    threads: &[ThreadPosition],
) -> Formula {
    let invariants = [invariant].into_iter().chain(invariant.prior.as_deref());
    Formula::make_conjunction(invariants.map(|invariant| invariant.instantiate_for_threads(system, main, threads)))
}
