//! The abstract state at a node: a bounded union of convex sets.

use super::value::AbstractValue;
use crate::domain::Domain;

/// Invariant: no disjunct is empty.
#[derive(Clone, Debug)]
pub struct DisjunctiveState<D>(pub Vec<AbstractValue<D>>);

impl<D> Default for DisjunctiveState<D> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<D: Domain> DisjunctiveState<D> {
    /// Over-approximates `values` with at most `max_disjuncts` sets, by repeatedly joining the pair with the smallest
    /// distance.
    pub fn from_values(values: impl IntoIterator<Item = AbstractValue<D>>, max_disjuncts: usize) -> Self {
        let mut state = Self::default();
        for value in values {
            state.insert_disjunct(value);
            // Allow twice `max_disjuncts` temporarily, so that the insertion order does not determine which sets are
            // joined.
            state.merge_to_limit(2 * max_disjuncts);
        }
        state.merge_to_limit(max_disjuncts);
        state
    }

    fn insert_disjunct(&mut self, value: AbstractValue<D>) {
        if !self.0.iter().any(|disjunct| value.is_subset_of(disjunct)) {
            self.0.retain(|disjunct| !disjunct.is_subset_of(&value));
            self.0.push(value);
        }
    }

    fn merge_to_limit(&mut self, max_disjuncts: usize) {
        while self.0.len() > max_disjuncts {
            let pairs = (0..self.0.len()).flat_map(|second| (0..second).map(move |first| (first, second)));
            let Some((first, second)) = pairs.min_by_key(|(a, b)| self.0[*a].estimate_join_loss(&self.0[*b])) else {
                return;
            };
            let joined = self.0.remove(second).compute_join(&self.0.remove(first));
            self.insert_disjunct(joined);
        }
    }
}

pub fn join_values<D: Domain>(values: impl IntoIterator<Item = AbstractValue<D>>) -> Option<AbstractValue<D>> {
    values.into_iter().reduce(|a, b| a.compute_join(&b))
}
