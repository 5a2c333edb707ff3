//! Splits a transition with conditional updates into one transition per path.

use super::Transition;
use crate::algebra::{Atom, AtomKind, Formula, Rebuilder, Syntax, Term};

impl Transition {
    /// Returns one transition per truth assignment of the comparisons in the updates, innermost first, splitting on at
    /// most `max_depth` comparisons per path.
    pub fn split_into_paths(self, max_depth: usize) -> Vec<Self> {
        let mut atoms = self.updates.values().filter(|_| max_depth > 0).flat_map(Syntax::collect_atoms);
        let comparison = atoms.find_map(|atom| match atom.get_kind() {
            AtomKind::Conditional(condition, ..) => Formula::collect_literals([condition]).pop(),
            _ => None,
        });
        let Some(comparison) = comparison else { return vec![self] };
        let branches = [comparison.not(), comparison].map(|assumption| {
            let branch = self.rebuild_with(&mut Rebuilder::new(|_| None).with_true_comparison(&assumption));
            Self { guard: assumption.and(&branch.guard), ..branch }
        });
        branches
            .into_iter()
            .filter(|branch| !branch.guard.is_false())
            .flat_map(|branch| branch.split_into_paths(max_depth - 1))
            .collect()
    }

    pub fn rebuild_with(&self, rebuilder: &mut Rebuilder<impl FnMut(&Atom) -> Option<Term>>) -> Self {
        let updates = self.updates.iter().map(|(target, value)| (*target, rebuilder.rebuild_term(value))).collect();
        Self { name: self.name.clone(), guard: rebuilder.rebuild_formula(&self.guard), updates, ..*self }
    }
}
