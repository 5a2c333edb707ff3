//! The SMT-LIB certificate of a safe model. It mentions only the user's states and transitions, so it does not depend on
//! the restructuring or the analysis that found the invariants.

use super::fsm::DefinitionOffsets;
use crate::algebra::Formula;
use crate::analyze::affine::Automaton;
use crate::analyze::implications::ImplicationScript;
use crate::smt::plain;
use crate::source::Source;

/// `automaton` and `offsets` are read from `source`. `invariants` has one formula for each control state.
pub fn format_certificate(
    source: &Source,
    automaton: &Automaton,
    offsets: &DefinitionOffsets,
    invariants: &[Formula],
) -> String {
    let (file, line_ends) = (source.get_file_name(), Vec::from_iter(memchr::memchr_iter(b'\n', &source.text)));
    let locate = |offset: usize| format!("{file}:{}", line_ends.partition_point(|end| *end < offset) + 1);
    let mut script = ImplicationScript::new(&automaton.program);
    let states = || automaton.states.iter().zip(invariants);
    for (state, invariant) in states().filter(|(state, _)| !state.initial.is_false()) {
        let comment = format!("{}: the invariant at `{}` holds initially", locate(offsets.initial), state.name);
        script.add_implication(comment, &[&state.initial], invariant);
    }
    for (transition, offset) in automaton.transitions.iter().zip(&offsets.transitions) {
        let [from, to] = [transition.from, transition.to].map(|state| &automaton.states[state].name);
        script.add_implication(
            format!("{}: `{}`, from `{from}` to `{to}`, preserves the invariant", locate(*offset), transition.name),
            &[&invariants[transition.from], &transition.guard],
            &transition.compute_precondition(&invariants[transition.to]),
        );
    }
    for (state, invariant) in states().filter(|(state, _)| !state.bad.is_false()) {
        let comment = format!("{}: the invariant at `{}` excludes the bad region", locate(offsets.bad), state.name);
        script.add_implication(comment, &[invariant, &state.bad], &Formula::from_bool(false));
    }
    let title = format!("No execution of the model `{}` reaches the bad region.", automaton.name);
    plain::format_certificate(&[script.into_section(&title)])
}
