//! Splits each state with several self-loops into convex partition classes, in each of which every loop guard is either
//! true or false.
//!
//! Based on Maisonneuve, "Convex invariant refinement by control node splitting".

use rustc_hash::{FxHashMap, FxHashSet};

use crate::algebra::{Formula, Syntax};
use crate::analyze::affine::{Automaton, ControlState, TransformedAutomaton, Transition};
use crate::analyze::fixpoint::{compute_convex_cases, enumerate_outcomes, remove_redundant_conjuncts};
use crate::ir::{VarId, make_unique_name};

/// If the number of new states or feasibility checks exceeds these limits, the split is retried with half as many
/// guards.
const MAX_NEW_STATE_COUNT: usize = 64;
const MAX_FEASIBILITY_CHECK_COUNT: usize = 20_000;
const MAX_GUARD_COUNT: usize = 32;

/// Splits the states of `original`. Only partition classes reachable by feasible transitions become states.
pub fn split_states(original: &Automaton) -> TransformedAutomaton {
    let limits = std::iter::successors(Some(MAX_GUARD_COUNT), |guards| Some(guards / 2).filter(|guards| *guards > 0));
    let mut attempts = limits.filter_map(|max_guards| StateSplitter::new(original, max_guards).build_split_automaton());
    attempts.next().unwrap_or_else(|| TransformedAutomaton::from_identity(original))
}

struct StateSplitter<'a> {
    original: &'a Automaton,
    /// For each state, the comparisons of each guard that partitions it.
    guards: Vec<Vec<Vec<Formula>>>,
    feasibility_cache: FxHashMap<Formula, bool>,
    /// For each new state, the original state index and the formula of its partition class.
    classes: Vec<(usize, Formula)>,
}

impl<'a> StateSplitter<'a> {
    fn new(original: &'a Automaton, max_guards: usize) -> Self {
        let get_splitting_guards = |outgoing: Vec<usize>| {
            let transitions = outgoing.into_iter().map(|index| &original.transitions[index]);
            let self_loops = transitions.filter(|transition| transition.from == transition.to);
            let cases: Vec<_> = self_loops.flat_map(|transition| transition.guard.get_disjuncts()).collect();
            let comparisons = |case: &&Formula| {
                case.get_conjuncts().iter().filter(|part| is_linear_comparison(part)).cloned().collect()
            };
            cases.iter().take(if cases.len() > 1 { max_guards } else { 0 }).map(comparisons).collect()
        };
        Self {
            original,
            guards: original.index_outgoing_transitions().into_iter().map(get_splitting_guards).collect(),
            feasibility_cache: FxHashMap::default(),
            classes: Vec::new(),
        }
    }

    fn build_split_automaton(mut self) -> Option<TransformedAutomaton> {
        let (original, outgoing) = (self.original, self.original.index_outgoing_transitions());
        for (index, state) in original.states.iter().enumerate() {
            self.find_feasible_states(index, &|class| state.initial.and(class))?;
        }
        let (mut transitions, mut from) = (Vec::new(), 0);
        while let Some((state, class)) = self.classes.get(from).cloned() {
            for transition in outgoing[state].iter().map(|index| &original.transitions[*index]) {
                // Omit conjuncts over nondeterministic update values, which a guard cannot mention. An execution that
                // enters the wrong class has no enabled transition.
                let build_guard = |next: &Formula| {
                    let entry_conditions = next
                        .get_conjuncts()
                        .iter()
                        .map(|part| transition.compute_precondition(part))
                        .filter(has_only_variable_symbols);
                    Formula::make_conjunction(
                        [class.clone(), transition.guard.clone()].into_iter().chain(entry_conditions),
                    )
                };
                for to in self.find_feasible_states(transition.to, &build_guard)? {
                    let name = format!("{}_{}", transition.name, transitions.len()).into();
                    let guard = remove_redundant_conjuncts(&self.original.program, &build_guard(&self.classes[to].1));
                    transitions.push(Transition { name, from, to, guard, updates: transition.updates.clone() });
                }
            }
            from += 1;
        }
        if self.classes.is_empty() {
            return Some(TransformedAutomaton::from_identity(original));
        }
        let automaton = Automaton { states: self.build_states(), transitions, ..original.clone() };
        let (classes, state_count) = (self.classes, original.states.len());
        Some(TransformedAutomaton::new(automaton, move |invariants| {
            let mut restored = vec![Formula::from_bool(false); state_count];
            for ((state, class), invariant) in classes.iter().zip(invariants) {
                restored[*state] = restored[*state].or(&invariant.and(class));
            }
            restored
        }))
    }

    fn build_states(&self) -> Vec<ControlState> {
        let mut used_names: FxHashSet<String> =
            self.original.states.iter().map(|state| state.name.to_string()).collect();
        let mut counts = vec![0; self.original.states.len()];
        let new_state = |(index, class): &(usize, Formula)| {
            let mut state = self.original.states[*index].clone();
            if !class.is_true() {
                counts[*index] += 1;
                let name =
                    make_unique_name(&format!("{}_{}", state.name, counts[*index]), |name| used_names.contains(name));
                state.name = name.as_str().into();
                used_names.insert(name);
            }
            let initial = state.initial.and(class);
            let can_be_initial = !compute_convex_cases(&self.original.program, &initial).is_empty();
            let initial = if can_be_initial {
                remove_redundant_conjuncts(&self.original.program, &initial)
            } else {
                Formula::from_bool(false)
            };
            ControlState { initial, ..state }
        };
        self.classes.iter().map(new_state).collect()
    }

    /// Returns the new state indices for the classes of `state` for which `condition` is feasible, or `None` if a size
    /// limit is exceeded.
    fn find_feasible_states(&mut self, state: usize, condition: &dyn Fn(&Formula) -> Formula) -> Option<Vec<usize>> {
        let mut classes = vec![Formula::from_bool(true)];
        classes.retain(|class| self.is_feasible(&condition(class)));
        for guard in self.guards[state].clone() {
            classes = classes.iter().flat_map(|class| self.split_class(class, &guard)).collect();
            classes.retain(|class| self.is_feasible(&condition(class)));
            if classes.len() > MAX_NEW_STATE_COUNT
                || self.feasibility_cache.len() > MAX_FEASIBILITY_CHECK_COUNT + self.original.transitions.len()
            {
                return None;
            }
        }
        let mut get_state_index = |class| {
            let key = (state, class);
            self.classes.iter().position(|existing| *existing == key).unwrap_or_else(|| {
                self.classes.push(key);
                self.classes.len() - 1
            })
        };
        let indices = classes.into_iter().map(&mut get_state_index).collect();
        (self.classes.len() <= self.original.states.len() + MAX_NEW_STATE_COUNT).then_some(indices)
    }

    /// Partitions `class` by the first comparison of `guard` that is false, with a separate subclass in which all are
    /// true.
    fn split_class(&mut self, class: &Formula, guard: &[Formula]) -> Vec<Formula> {
        if !self.is_feasible(&class.and(&Formula::make_conjunction(guard.iter().cloned()))) {
            return vec![class.clone()];
        }
        let (mut inside, mut outside) = (vec![class.clone()], Vec::new());
        for comparison in guard {
            for part in std::mem::take(&mut inside) {
                let mut subclasses: Vec<_> =
                    enumerate_outcomes(comparison).iter().map(|outcome| part.and(outcome)).collect();
                subclasses.retain(|subclass| self.is_feasible(subclass));
                if subclasses.len() == 1 {
                    subclasses = vec![part];
                }
                for subclass in subclasses {
                    if self.is_feasible(&subclass.and(comparison)) { &mut inside } else { &mut outside }.push(subclass);
                }
            }
            if inside.len() > MAX_NEW_STATE_COUNT {
                break;
            }
        }
        [inside, outside].concat()
    }

    fn is_feasible(&mut self, formula: &Formula) -> bool {
        *self
            .feasibility_cache
            .entry(formula.clone())
            .or_insert_with(|| !compute_convex_cases(&self.original.program, formula).is_empty())
    }
}

fn is_linear_comparison(formula: &Formula) -> bool {
    formula.get_compared_term().is_some_and(|term| term.get_degree() == 1) && has_only_variable_symbols(formula)
}

fn has_only_variable_symbols(formula: &Formula) -> bool {
    formula.collect_symbols().into_iter().all(|symbol| VarId::from_symbol(symbol).is_some())
}
