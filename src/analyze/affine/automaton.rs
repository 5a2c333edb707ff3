//! Counter automata: control states and guarded transitions over the mathematical integers.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use crate::algebra::{Formula, Syntax, Term};
use crate::analyze::inductive::make_substitution;
use crate::ir::{IntType, Program, VarId, Variable, iter_variables, make_unique_name};

/// Formulas and terms are over the symbols of its variables ([`Program::term`]). In a transition, a symbol of any
/// other role is nondeterministic in each step.
#[derive(Clone, Debug, Default)]
pub struct Automaton {
    pub name: Rc<str>,
    /// The variable table. It has no functions.
    pub program: Program,
    pub states: Vec<ControlState>,
    pub transitions: Vec<Transition>,
    /// True if the model declares a bad region, even an empty one.
    pub has_property: bool,
}

#[derive(Clone, Debug)]
pub struct ControlState {
    pub name: Rc<str>,
    /// The initial condition: the valuations with which an execution may start in this state.
    pub initial: Formula,
    pub bad: Formula,
}

#[derive(Clone, Debug)]
pub struct Transition {
    /// The transition's label; not necessarily unique.
    pub name: Rc<str>,
    pub from: usize,
    pub to: usize,
    pub guard: Formula,
    /// Simultaneous assignments, evaluated in the pre-state. Variables without an entry are unchanged.
    pub updates: BTreeMap<VarId, Term>,
}

impl Automaton {
    /// Adds an unbounded integer variable, appending underscores to `name` until it is unique.
    pub fn add_counter(&mut self, name: &str) -> VarId {
        let name =
            make_unique_name(name, |name| self.program.variables.values().any(|variable| &*variable.name == name));
        self.program.add_variable(Variable::make_scalar(name, IntType::UNBOUNDED))
    }

    /// Returns the variables that occur in any formula or update.
    pub fn collect_used_variables(&self) -> BTreeSet<VarId> {
        let regions = self.states.iter().flat_map(|state| [&state.initial, &state.bad]);
        let formulas = regions.chain(self.transitions.iter().map(|transition| &transition.guard));
        let updates = self.transitions.iter().flat_map(|transition| &transition.updates);
        let updated = updates.flat_map(|(target, value)| iter_variables(value).chain([*target]));
        formulas.flat_map(iter_variables).chain(updated).collect()
    }
}

impl Transition {
    /// Substitutes `updates` into `syntax`: the weakest precondition of a formula, or a term's post-state value in
    /// terms of the pre-state.
    pub fn compute_precondition<S: Syntax>(&self, syntax: &S) -> S {
        syntax.replace_atoms(make_substitution(&self.updates))
    }
}
