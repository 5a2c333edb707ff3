//! Builds an automaton from a graph: cut points become states, and the paths between them become transitions.

use std::collections::BTreeMap;
use std::rc::Rc;

use super::{Automaton, ControlState, Transition};
use crate::algebra::{Formula, Term};
use crate::analyze::fixpoint::InitialValues;
use crate::analyze::houdini::SegmentSummary;
use crate::analyze::symbolic::Executor;
use crate::ir::{Node, VarId};

/// Maximum branch nesting depth to which a segment is split into separate paths.
const MAX_BRANCH_DEPTH: usize = 4;

/// State indices match the indices of `segments`. Transitions update only live scalars, and all error regions are
/// empty. The comparisons in `invariants` are conjoined with the guards.
pub fn extract_automaton(
    executor: &Executor,
    initial_values: &InitialValues,
    segments: &[(Node, Rc<SegmentSummary>)],
    invariants: &BTreeMap<Node, Formula>,
) -> Automaton {
    let program = executor.context.program;
    let mut automaton = Automaton::default();
    automaton.program.variables.clone_from(&program.variables);
    let is_live_scalar = |variable: VarId, node| {
        program.get_variable(variable).length.is_none() && executor.liveness.is_live(variable, node)
    };
    for (from, (cut_point, segment)) in segments.iter().enumerate() {
        let initial_constraints = initial_values.iter().filter(|(variable, _)| is_live_scalar(**variable, *cut_point));
        let initial_constraints = initial_constraints
            .map(|(variable, value)| program.get_term(*variable).make_equality(&Term::from_constant(*value)));
        let initial = if *cut_point == executor.graph.entry {
            Formula::make_conjunction(initial_constraints)
        } else {
            Formula::from_bool(false)
        };
        automaton.states.push(ControlState { name: "".into(), initial, bad: Formula::from_bool(false) });
        let premise = Formula::make_conjunction(
            invariants[cut_point]
                .get_conjuncts()
                .iter()
                .filter(|conjunct| conjunct.get_compared_term().is_some())
                .cloned(),
        );
        for (&(target, _), state) in &segment.exit_states {
            let Some(to) = segments.iter().position(|(cut_point, _)| *cut_point == target) else { continue };
            let (guard, mut updates) = (premise.and(&state.condition), state.values.clone());
            updates.retain(|variable, _| is_live_scalar(*variable, target));
            let merged_transition = Transition { name: "".into(), from, to, guard, updates };
            automaton.transitions.extend(merged_transition.split_into_paths(MAX_BRANCH_DEPTH));
        }
    }
    automaton
}
