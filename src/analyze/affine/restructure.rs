//! Trace-preserving transformations of automata, with a mapping of invariants back to the original automaton.

use std::collections::BTreeMap;

use super::{Automaton, ControlState, StateInvariants, Transition};
use crate::algebra::{Formula, Syntax, Term};
use crate::ir::VarId;

type RestoreFn = Box<dyn Fn(&[Formula]) -> StateInvariants>;

pub struct TransformedAutomaton {
    pub automaton: Automaton,
    restore: RestoreFn,
}

impl TransformedAutomaton {
    pub fn new(automaton: Automaton, restore: impl Fn(&[Formula]) -> StateInvariants + 'static) -> Self {
        Self { automaton, restore: Box::new(restore) }
    }

    pub fn from_identity(automaton: &Automaton) -> Self {
        Self::new(automaton.clone(), <[Formula]>::to_vec)
    }

    pub fn chain_transform(self, transform: impl FnOnce(&Automaton) -> Self) -> Self {
        let Self { automaton, restore } = transform(&self.automaton);
        Self::new(automaton, move |invariants| self.restore_invariants(&restore(invariants)))
    }

    /// Maps `invariants` of the transformed automaton to invariants of the original. The mapping preserves
    /// inductiveness.
    pub fn restore_invariants(&self, invariants: &[Formula]) -> StateInvariants {
        (self.restore)(invariants)
    }
}

/// Merges all control states into one, with a one-hot flag variable for each original state.
pub fn merge_states(original: &Automaton) -> TransformedAutomaton {
    if original.states.len() < 2 {
        return TransformedAutomaton::from_identity(original);
    }
    let mut merged = original.clone();
    let flags: Vec<VarId> =
        original.states.iter().map(|state| merged.add_counter(&format!("at_{}", state.name))).collect();
    let terms: Vec<Term> = flags.iter().map(|flag| merged.program.get_term(*flag)).collect();
    let is_at = |state: usize| terms[state].make_equality(&Term::from_constant(1));
    for transition in &mut merged.transitions {
        transition.guard = is_at(transition.from).and(&transition.guard);
        if transition.from != transition.to {
            transition.updates.insert(flags[transition.from], Term::make_zero());
            transition.updates.insert(flags[transition.to], Term::from_constant(1));
        }
        (transition.from, transition.to) = (0, 0);
    }
    let states = || original.states.iter().enumerate();
    let initial_cases = states().filter(|(_, state)| !state.initial.is_false()).map(|(current_state, state)| {
        let values = terms
            .iter()
            .enumerate()
            .map(|(flag, term)| term.make_equality(&Term::from_constant(flag == current_state)));
        Formula::make_conjunction(values).and(&state.initial)
    });
    let bad = match original.states.iter().all(|state| state.bad == original.states[0].bad) {
        true => original.states[0].bad.clone(),
        false => Formula::make_disjunction(states().map(|(current_state, state)| is_at(current_state).and(&state.bad))),
    };
    merged.states =
        vec![ControlState { name: "merged".into(), initial: Formula::make_disjunction(initial_cases), bad }];
    TransformedAutomaton::new(merged, move |invariants| {
        let project_to_state = |current_state: &VarId| {
            let flag = |symbol| VarId::from_symbol(symbol).filter(|variable| *variable >= flags[0]);
            invariants[0].substitute_symbols(|symbol| Some(Term::from_constant(flag(symbol)? == *current_state)))
        };
        flags.iter().map(project_to_state).collect()
    })
}

/// Moves self-loops that only add constants to a separate inner state, so that they reach their fixpoint before
/// widening applies to the other transitions.
pub fn nest_self_loops(original: &Automaton) -> TransformedAutomaton {
    let is_translation_loop = |transition: &Transition| {
        let adds_constant =
            |(target, value): (&VarId, &Term)| (value - original.program.get_term(*target)).as_constant().is_some();
        transition.from == transition.to && transition.updates.iter().all(adds_constant)
    };
    let mut nested = original.clone();
    let mut inner_states: Vec<usize> = (0..original.states.len()).collect();
    for (outer, outgoing) in original.index_outgoing_transitions().into_iter().enumerate() {
        if !outgoing.iter().any(|index| is_translation_loop(&original.transitions[*index])) {
            continue;
        }
        inner_states[outer] = nested.states.len();
        nested.states.push(ControlState { initial: Formula::from_bool(false), ..original.states[outer].clone() });
        for index in outgoing {
            let transition = &mut nested.transitions[index];
            if is_translation_loop(transition) {
                transition.to = inner_states[outer];
            }
            transition.from = inner_states[outer];
        }
        let (guard, updates) = (Formula::from_bool(true), BTreeMap::new());
        nested.transitions.push(Transition { name: "".into(), from: outer, to: inner_states[outer], guard, updates });
    }
    TransformedAutomaton::new(nested, move |invariants| {
        inner_states.iter().map(|state| invariants[*state].clone()).collect()
    })
}
