//! Prints models in the `.fsm` syntax that the parser accepts.

use crate::algebra::Formula;
use crate::algebra::notation::parenthesize_if;
use crate::analyze::affine::{Automaton, ControlState, Transition};
use crate::ir::{VarId, format_formula, format_term};

/// Formats the updates of `transition`, for example as `x' = x + 1, y' = ?`.
pub(super) fn format_action(automaton: &Automaton, transition: &Transition) -> String {
    let format_update = |(target, value): (&VarId, _)| {
        format!("{}' = {}", automaton.program.variables[*target].name, format_term(&automaton.program.variables, value))
    };
    transition.updates.iter().map(format_update).collect::<Vec<_>>().join(", ")
}

/// An unsatisfiable comparison, since Aspic has no `false` literal.
const FALSE_FORMULA: &str = "0 = 1";

/// Formats `automaton`. Every term must be a polynomial over its variables, except for an update to a fresh symbol,
/// which is printed as `?`.
pub fn format_model(automaton: &Automaton) -> String {
    let variables: Vec<_> = automaton.program.variables.values().map(|variable| &*variable.name).collect();
    let states: Vec<_> = automaton.states.iter().map(|state| &*state.name).collect();
    let mut text =
        format!("model {} {{\n  var {};\n  states {};\n", automaton.name, variables.join(", "), states.join(", "));
    for transition in &automaton.transitions {
        let Transition { name, from, to, guard, .. } = transition;
        let guard =
            if guard.is_false() { FALSE_FORMULA.into() } else { format_formula(&automaton.program.variables, guard) };
        text += &format!("\n  transition {name} := {{\n    from := {};\n    to := {};\n", states[*from], states[*to]);
        text += &format!("    guard := {guard};\n    action := {};\n  }};\n", format_action(automaton, transition));
    }
    text += &format!("}}\n\nstrategy s {{\n{}", format_region(automaton, "init", |state| &state.initial));
    if automaton.has_property {
        text += &format_region(automaton, "bad", |state| &state.bad);
    }
    text + "}\n"
}

fn format_region(automaton: &Automaton, name: &str, get_formula: fn(&ControlState) -> &Formula) -> String {
    let format_state_disjunct = |state: &ControlState| match get_formula(state) {
        formula if formula.is_true() => format!("state = {}", state.name),
        formula => {
            let text = parenthesize_if(
                formula.get_disjuncts().len() > 1,
                format_formula(&automaton.program.variables, formula),
            );
            format!("state = {} && {text}", state.name)
        }
    };
    let nonempty_states: Vec<_> = automaton.states.iter().filter(|state| !get_formula(state).is_false()).collect();
    let body = match nonempty_states[..] {
        [] => FALSE_FORMULA.into(),
        [first, _, ..] if automaton.states.iter().all(|state| get_formula(state) == get_formula(first)) => {
            format_formula(&automaton.program.variables, get_formula(first))
        }
        _ => nonempty_states.into_iter().map(format_state_disjunct).collect::<Vec<_>>().join("\n    || "),
    };
    format!("  Region {name} := {{{body}}};\n")
}
