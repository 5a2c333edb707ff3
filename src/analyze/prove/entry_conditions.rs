//! Proposes as invariants what holds exactly when a loop is entered, such as `end == size / 3 * 3`.
//!
//! A convex domain cannot represent such quotients and conditional terms. They remain true in the loop if it does not
//! change their variables, and sometimes even if it does.

use std::collections::BTreeMap;

use itertools::Itertools;
use rustc_hash::FxHashMap;

use crate::algebra::{Atom, AtomKind, Formula, Syntax, Term};
use crate::analyze::houdini::InductivenessChecker;
use crate::analyze::symbolic::{Executor, State};
use crate::ir::Node;

/// Larger formulas, such as the condition of all paths through a parser, would slow each query.
const MAX_ATOM_COUNT: usize = 24;

/// Maps atoms over a segment's initial state to terms over the variables at its end.
type Solutions = FxHashMap<Atom, Term>;

/// Returns candidate invariants. `cut_points` are those of `checker`, in weak topological order.
pub fn generate_entry_conditions(checker: &mut InductivenessChecker, cut_points: &[Node]) -> BTreeMap<Node, Formula> {
    let mut candidates = BTreeMap::<Node, Formula>::new();
    for &source in cut_points {
        let premise = candidates.get(&source).cloned().unwrap_or_else(|| Formula::from_bool(true));
        for ((target, _), arrival) in &checker.get_segment(source).exit_states {
            if checker.get_position(*target) > checker.get_position(source) {
                let stated = restate_at_target(&checker.executor, &premise, arrival, *target);
                candidates.entry(*target).and_modify(|known| *known = known.and(&stated)).or_insert(stated);
            }
        }
    }
    candidates
}

/// Returns the conjuncts of `premise` and of `arrival` that can be expressed over the variables live at `target`.
fn restate_at_target(executor: &Executor, premise: &Formula, arrival: &State, target: Node) -> Formula {
    let program = executor.context.program;
    let variables =
        program.variables.iter().filter(|(id, own)| own.length.is_none() && executor.liveness.is_live(*id, target));
    let values: Vec<_> = variables.map(|(id, _)| (program.get_term(id), executor.get_value(arrival, id))).collect();
    let mut solutions = Solutions::default();
    // A variable stands for a compound atom, such as a converted input, only if no other variable determines that atom.
    for (variable, value) in values.iter().sorted_by_cached_key(|(_, value)| value.collect_atoms().len()) {
        if let Some(atom) = value.drop_constant().as_atom().filter(|_| restate_syntax(&solutions, value).is_none()) {
            solutions.insert(atom.clone(), variable - &Term::from_constant(value.get_constant_part()));
        }
    }
    let conditions = premise.get_conjuncts().iter().chain(arrival.condition.get_conjuncts());
    let conditions = conditions.filter_map(|condition| restate_syntax(&solutions, condition));
    let computed_values = values.iter().filter(|(_, value)| value.as_constant().is_none());
    let equalities = computed_values
        .filter_map(|(variable, value)| Some(variable.make_equality(&restate_syntax(&solutions, value)?)));
    let is_usable = |formula: &Formula| !formula.is_false() && formula.collect_atoms().len() <= MAX_ATOM_COUNT;
    Formula::make_conjunction(conditions.chain(equalities).filter(is_usable))
}

/// Returns `None` if `syntax` depends on an initial or arbitrary value that `solutions` does not cover.
fn restate_syntax<S: Syntax>(solutions: &Solutions, syntax: &S) -> Option<S> {
    let mut is_covered = true;
    let restated = syntax.replace_atoms(|atom| {
        let is_unknown = matches!(atom.get_kind(), AtomKind::Symbol(_) | AtomKind::Application(..));
        is_covered &= !is_unknown || solutions.contains_key(atom);
        solutions.get(atom).cloned().or_else(|| is_unknown.then(|| atom.clone().into()))
    });
    is_covered.then_some(restated)
}
