//! Exports an automaton as constrained Horn clauses or as a Graphviz graph.

use std::collections::BTreeSet;

use super::print::format_action;
use crate::algebra::sexpr::{format_application, format_conjunction};
use crate::algebra::{Formula, SmtLibFormatter, Symbol, Syntax, Term};
use crate::analyze::affine::Automaton;
use crate::ir::{VarId, format_formula};

/// Returns SMT-LIB Horn clauses with one predicate per control state. They are satisfiable if and only if `automaton`
/// is safe.
pub fn to_chc(automaton: &Automaton) -> String {
    // The `v.` and `at.` prefixes prevent collisions between variable names, state names and SMT-LIB reserved words.
    let format_symbol = |symbol: Symbol| match VarId::from_symbol(symbol) {
        Some(variable) => format!("v.{}", automaton.program.variables[variable].name),
        None => format!("{:?}.{}", symbol.role, symbol.index).to_lowercase(),
    };
    let writer = SmtLibFormatter(&format_symbol);
    let pre_state: Vec<_> = (0..automaton.program.variables.len() as u32)
        .map(|index| automaton.program.get_term(VarId::from_u32(index)))
        .collect();
    let format_predicate = |state: usize, values: &[Term]| {
        format_application(
            &format!("at.{}", automaton.states[state].name),
            values.iter().map(|value| writer.format_term(value)),
        )
    };
    let format_clause = |from: Option<usize>, condition: &Formula, to: Option<(usize, &[Term])>| {
        let values = pre_state.iter().chain(to.into_iter().flat_map(|(_, values)| values));
        let symbols: BTreeSet<_> = values.flat_map(Term::collect_symbols).chain(condition.collect_symbols()).collect();
        let conditions = condition.get_conjuncts().iter().map(|conjunct| writer.format_formula(conjunct));
        let body =
            format_conjunction(from.map(|state| format_predicate(state, &pre_state)).into_iter().chain(conditions));
        let head = to.map_or("false".into(), |(state, values)| format_predicate(state, values));
        let binders: Vec<_> = symbols.into_iter().map(|symbol| format!("({} Int)", format_symbol(symbol))).collect();
        match binders.is_empty() {
            true => format!("(assert (=> {body} {head}))\n"),
            false => format!("(assert (forall ({})\n  (=> {body}\n      {head})))\n", binders.join(" ")),
        }
    };

    let mut text = String::from("(set-logic HORN)\n");
    for state in &automaton.states {
        text += &format!("(declare-fun at.{} ({}) Bool)\n", state.name, vec!["Int"; pre_state.len()].join(" "));
    }
    for (index, state) in automaton.states.iter().enumerate().filter(|(_, state)| !state.initial.is_false()) {
        text += &format!("; initial\n{}", format_clause(None, &state.initial, Some((index, &pre_state))));
    }
    for transition in &automaton.transitions {
        let new: Vec<_> = pre_state.iter().map(|value| transition.compute_precondition(value)).collect();
        let step = format_clause(Some(transition.from), &transition.guard, Some((transition.to, &new)));
        text += &format!("; transition {}\n{step}", transition.name);
    }
    for (index, state) in automaton.states.iter().enumerate().filter(|(_, state)| !state.bad.is_false()) {
        text += &format!("; bad\n{}", format_clause(Some(index), &state.bad, None));
    }
    text + "(check-sat)\n"
}

/// Returns `automaton` in Graphviz DOT syntax. States whose `bad` formula is not false are red.
pub fn to_dot(automaton: &Automaton) -> String {
    let mut text = format!("digraph {:?} {{\n  node [shape=box, style=rounded];\n", automaton.name);
    for (index, state) in automaton.states.iter().enumerate() {
        if state.bad.is_false() {
            text += &format!("  s{index} [label={:?}];\n", state.name);
        } else {
            let label = format!("{}\nbad: {}", state.name, format_formula(&automaton.program.variables, &state.bad));
            text += &format!("  s{index} [label={label:?}, color=red];\n");
        }
        if !state.initial.is_false() {
            let label = format_formula(&automaton.program.variables, &state.initial);
            text += &format!("  start{index} [shape=point];\n  start{index} -> s{index} [label={label:?}];\n");
        }
    }
    for transition in &automaton.transitions {
        let guard = format_formula(&automaton.program.variables, &transition.guard);
        let label = format!("{}: {guard}\n{}", transition.name, format_action(automaton, transition));
        text += &format!("  s{} -> s{} [label={:?}];\n", transition.from, transition.to, label.trim_end());
    }
    text + "}\n"
}
