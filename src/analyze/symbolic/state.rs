//! The symbolic state at one program point.

use std::collections::BTreeMap;

use crate::algebra::{Atom, AtomKind, Formula, Interval, Role, Term};
use crate::ir::VarId;

const OPAQUE_RESULT_BASE_ID: u64 = 1000;

#[derive(Clone, Debug)]
pub struct State {
    /// The path condition under which an execution reaches this state.
    pub condition: Formula,
    pub values: BTreeMap<VarId, Term>,
    /// Number of inputs read so far, which is also the index of the next `Role::Input` symbol.
    pub input_count: Term,
    pub indeterminate_count: Term,
    /// Uninterpreted term that encodes the opaque operations executed so far and their arguments.
    pub history: Term,
    /// Number of opaque operations that may have had side effects, plus the number of failed checks.
    pub effect_count: Term,
}

impl State {
    /// Creates a state with the path condition `condition`, in which the value of each variable is its symbol.
    pub fn new(condition: Formula) -> Self {
        let zero = Term::make_zero;
        Self {
            condition,
            values: BTreeMap::new(),
            input_count: zero(),
            indeterminate_count: zero(),
            history: zero(),
            effect_count: zero(),
        }
    }

    pub fn add_assumption(&mut self, assumption: &Formula) {
        if !assumption.is_true() {
            self.condition = self.condition.and(assumption);
        }
    }

    /// Returns the result `result_id` of the last opaque operation, as an uninterpreted term bounded by `range`.
    pub(super) fn make_opaque_result(&self, result_id: u64, range: Interval) -> Term {
        Term::make_application(OPAQUE_RESULT_BASE_ID + result_id, vec![self.history.clone()], range)
    }
}

/// True if `atom` is a value that the environment chooses: an input, an indeterminate value or an opaque result.
pub fn is_nondeterministic_choice(atom: &Atom) -> bool {
    atom.as_symbol().is_some_and(|symbol| matches!(symbol.role, Role::Input | Role::Indeterminate))
        || matches!(atom.get_kind(), AtomKind::Application(function, ..) if *function >= OPAQUE_RESULT_BASE_ID)
}
