//! Makes each loop forget the contents of the arrays that it can name, so that its invariants alone describe them.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

use super::Analysis;
use super::invariant::{Invariant, Purpose};
use super::naming::Vocabulary;
use super::restatement::replace_outside_iterations;
use super::state::ArrayTerm;
use super::symbols::{Read, list_elements, make_bound_variable};
use crate::algebra::{Formula, Term};
use crate::ir::{Node, Op, VarId};

pub fn test_bounds(index: &Term, length: &Term) -> Formula {
    index.make_greater_equal(&Term::make_zero()).and(&index.make_less_than(length))
}

impl Analysis<'_> {
    /// Returns the arrays that are read, except those that only code outside of the loops writes.
    fn list_forgettable_arrays(&self) -> BTreeSet<VarId> {
        let (mut arrays, mut initialized, mut written) = (BTreeSet::new(), BTreeSet::new(), BTreeSet::new());
        for &node in &self.order.nodes {
            let Some(edge) = self.graph.edges[node].first() else { continue };
            if let Op::Load { array, .. } = edge.op {
                arrays.insert(array);
            } else if let Op::Store { array, .. } | Op::Clear(array) = edge.op {
                if self.order.get_outermost_head(node).is_some() { &mut written } else { &mut initialized }
                    .insert(array);
            }
        }
        &arrays - &(&initialized - &written)
    }

    pub fn compute_lengths(&mut self, position: usize, vocabulary: &Vocabulary) -> BTreeMap<VarId, Term> {
        let (program, start) = (self.program, self.loops[&position].start.clone());
        let mut simplifier = self.make_simplifier(position, position + 1);
        let lengths = vocabulary.arrays.iter().filter_map(|name| Some((name.array, name.length.as_ref()?)));
        lengths
            .map(|(array, length)| {
                (array, simplifier.simplify_term(&start.evaluate_term(program, length), &start.condition))
            })
            .collect()
    }

    /// Makes each loop modify the arrays that it can name, and restates its candidates for their new contents.
    pub fn forget_arrays(&mut self, vocabularies: &BTreeMap<Node, Vocabulary>) {
        let (forgettable, mut forgotten) = (self.list_forgettable_arrays(), BTreeMap::new());
        for position in self.loops.keys().copied().collect_vec() {
            let Some(vocabulary) = vocabularies.get(&self.order.nodes[position]) else { continue };
            let arrays: BTreeSet<_> = vocabulary.arrays.iter().map(|name| name.array).collect();
            let (arrays, mut candidates) =
                (&arrays & &forgettable, self.restatements.remove(&position).unwrap_or_default());
            arrays.iter().for_each(|array| self.move_to_new_contents(position, *array, &mut candidates));
            let (lengths, namer) = (self.compute_lengths(position, vocabulary), self.make_namer(position, vocabulary));
            let lengths = lengths.into_iter().filter(|(_, length)| namer.name_syntax(length).is_some()).collect();
            let candidates = candidates.into_iter().map(|own| self.restrict_to_bounds(position, own, &lengths));
            let candidates = candidates.unique_by(Invariant::to_formula).collect();
            self.restatements.insert(position, candidates);
            forgotten.insert(position, arrays);
        }
        self.forgotten_arrays = forgotten;
    }

    fn move_to_new_contents(&self, position: usize, array: VarId, candidates: &mut Vec<Invariant>) {
        let state = &self.loops[&position];
        let contents = state.entry.get_array(self.program, array);
        let (base, indices) = contents.split_stores();
        let mut indices = indices.into_iter().cloned().collect_vec();
        let is_written = self.list_modified_variables(&state.range).contains(&array);
        if let ArrayTerm::Symbol { read: base, .. } = base
            && !is_written
        {
            let is_own = |read: &Read| read.sequence == base.sequence;
            let replace = |term: &Term| {
                Some(self.make_head_element(position, array, &Read::from_term(term).filter(is_own)?.index?).to_term())
            };
            // What the code before the loop has tested or loaded.
            let has_own_read = |conjunct: &&Formula| list_elements(*conjunct).iter().any(is_own);
            candidates.extend(
                state.entry.condition.get_conjuncts().iter().filter(has_own_read).cloned().map(Invariant::from_formula),
            );
            let loaded =
                state.entry.scalars.values().unique().filter_map(|value| Some(value.make_equality(&replace(value)?)));
            let loaded = loaded.map(Invariant::from_formula).collect_vec();
            let restate = |candidate: &Invariant| {
                let reads =
                    list_elements(&candidate.to_formula()).into_iter().filter(is_own).filter_map(|read| read.index);
                let pairs = reads.cartesian_product(&indices).map(|(read, stored)| read.make_equality(stored).not());
                let guard = candidate.guard.and(&Formula::make_conjunction(pairs));
                [candidate, &Invariant::new(Purpose::History, guard, candidate.body.clone())]
                    .map(|own| own.map_formulas(|formula| replace_outside_iterations(formula, &replace)))
            };
            *candidates = candidates.iter().flat_map(restate).chain(loaded).unique_by(Invariant::to_formula).collect();
        }
        indices.extend(matches!(base, ArrayTerm::Zeros).then(|| make_bound_variable(0)));
        for index in indices {
            let element = self.make_head_element(position, array, &index);
            let guard =
                if is_written { self.test_unwritten(position, &element) } else { Some(Formula::from_bool(true)) };
            let body = element.to_term().make_equality(&contents.read_element(&index));
            candidates.extend(guard.map(|guard| Invariant::new(Purpose::History, guard, body)));
        }
    }

    /// The verifier evaluates an invariant, so its guard must exclude the elements that do not exist. A
    /// needless guard is removed.
    fn restrict_to_bounds(
        &mut self,
        position: usize,
        invariant: Invariant,
        lengths: &BTreeMap<VarId, Term>,
    ) -> Invariant {
        let (condition, mut guard) = (self.loops[&position].start.condition.clone(), invariant.guard.clone());
        if invariant.variable_count == 0
            && !guard.is_true()
            && self.can_prove(position + 1, &condition, &invariant.body)
        {
            guard = Formula::from_bool(true);
        }
        for read in list_elements(&invariant.to_formula()) {
            let Some((index, length)) = read.index.zip(lengths.get(&read.sequence.variable)) else { continue };
            let bounds = test_bounds(&index, length);
            for bound in bounds.get_conjuncts().iter().filter(|_| list_elements(&index).is_empty()) {
                if !self.can_prove(position + 1, &condition.and(&guard), bound) {
                    guard = guard.and(bound);
                }
            }
        }
        Invariant::new(invariant.purpose, guard, invariant.body)
    }
}
