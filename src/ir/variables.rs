//! Variables in terms: the symbols that denote them, and assignments of terms to them.

use std::collections::BTreeMap;
use std::rc::Rc;

use super::{IntType, Program, Storage, VarId, Variable};
use crate::algebra::{Role, Syntax, Term};

impl Variable {
    /// Creates a scalar variable that no function declares.
    pub fn make_scalar(name: impl Into<Rc<str>>, ty: IntType) -> Self {
        Self { name: name.into(), ty, storage: Storage::Local, function: None, length: None }
    }

    /// Returns the initializer of a static variable, if it is known.
    pub fn get_initial_values(&self) -> Option<&[i128]> {
        if let Storage::Static { initial, .. } = &self.storage { initial.as_deref() } else { None }
    }
}

impl VarId {
    pub fn from_symbol(symbol: crate::algebra::Symbol) -> Option<Self> {
        (symbol.role == Role::Variable).then(|| Self::from_u32(symbol.index))
    }
}

pub fn iter_variables<S: Syntax>(syntax: &S) -> impl Iterator<Item = VarId> + use<S> {
    syntax.collect_symbols().into_iter().filter_map(VarId::from_symbol)
}

/// Appends underscores to `name` until `is_taken` returns false.
pub fn make_unique_name(name: &str, is_taken: impl Fn(&str) -> bool) -> String {
    let mut name = name.to_owned();
    while is_taken(&name) {
        name.push('_');
    }
    name
}

/// Converts the simultaneous `updates` to sequential assignments. If a later assignment reads a target's old value, the
/// new value is stored in a temporary that is added to `program`.
pub fn sequentialize_updates(program: &mut Program, updates: &BTreeMap<VarId, Term>) -> Vec<(VarId, Term)> {
    let changes: Vec<_> = updates.iter().filter(|(target, value)| **value != program.get_term(**target)).collect();
    let mut readers = BTreeMap::<VarId, usize>::new();
    changes
        .iter()
        .flat_map(|(_, value)| iter_variables(*value))
        .for_each(|read| *readers.entry(read).or_default() += 1);
    let (mut assignments, mut deferred) = (Vec::new(), Vec::new());
    for (&target, value) in changes {
        iter_variables(value).for_each(|read| *readers.entry(read).or_default() -= 1);
        let mut holder = target;
        if readers.get(&target).is_some_and(|count| *count > 0) {
            holder = program.add_temporary(program.get_variable(target).ty);
            deferred.push((target, program.get_term(holder)));
        }
        assignments.push((holder, value.clone()));
    }
    [assignments, deferred].concat()
}
