//! Selects the instances of invariants that a query needs, by matching their triggers with its reads.

use std::collections::VecDeque;
use std::rc::Rc;

use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};

use super::invariant::Invariant;
use super::symbols::{Read, substitute_bound_variables};
use crate::algebra::{Atom, Formula, Int, Syntax, Term};

const MAX_INSTANCE_COUNT: usize = 250;
/// Instances for the first few iterations do not count toward the depth.
const MAX_FREE_ITERATION: u8 = 3;

#[derive(Clone)]
pub struct Instance {
    /// The position of the invariant's loop.
    pub position: usize,
    pub invariant: Rc<Invariant>,
    pub values: Vec<Term>,
}

/// Where a read comes from.
#[derive(Clone, Copy)]
struct Provenance {
    /// The loop of the instance that contains it.
    position: usize,
    /// The number of instances on the way from the query that did not lead to an earlier loop.
    depth: usize,
}

pub struct Instantiator<'a> {
    invariants: &'a [(usize, Rc<Invariant>)],
    max_depth: usize,
    pending: VecDeque<(Read, Provenance)>,
    known_atoms: FxHashSet<Atom>,
    known_instances: FxHashSet<(usize, Vec<Term>)>,
    /// By invariant and bound variable: the values from triggers that determine only this variable.
    partial_matches: FxHashMap<(usize, usize), Vec<Term>>,
    pub instances: Vec<(Instance, Formula)>,
}

impl<'a> Instantiator<'a> {
    pub fn select_instances(query: &Formula, invariants: &'a [(usize, Rc<Invariant>)], max_depth: usize) -> Self {
        let (pending, known_atoms, known_instances, partial_matches, instances) = Default::default();
        let mut this =
            Self { invariants, max_depth, pending, known_atoms, known_instances, partial_matches, instances };
        let root = Provenance { position: usize::MAX, depth: 0 };
        this.add_reads(query, root);
        this.match_pending_reads();
        // The reads of these are less relevant than those of the query.
        let secondary = Provenance { depth: max_depth.saturating_sub(1), ..root };
        for (index, (_, invariant)) in invariants.iter().enumerate() {
            if invariant.variable_count == 0 && invariant.definition.is_none() {
                this.add_instance(index, Vec::new(), secondary);
            }
            invariant
                .list_special_values()
                .into_iter()
                .for_each(|value| this.add_instance(index, vec![value], secondary));
        }
        this.match_pending_reads();
        this
    }

    fn add_reads(&mut self, formula: &Formula, provenance: Provenance) {
        for atom in formula.collect_atoms() {
            if let Some(read) = Read::from_atom(&atom)
                && self.known_atoms.insert(atom)
            {
                self.pending.push_back((read, provenance));
            }
        }
    }

    fn match_pending_reads(&mut self) {
        while let Some((read, provenance)) = self.pending.pop_front() {
            for (index, (_, invariant)) in self.invariants.iter().enumerate() {
                let is_defined = |(subject, _): &(Read, Term)| subject.sequence == read.sequence;
                if invariant.variable_count == 0 && invariant.definition.as_ref().is_some_and(is_defined) {
                    self.add_instance(index, Vec::new(), Provenance { position: usize::MAX, ..provenance });
                }
                for pattern in &invariant.triggers {
                    let Some(values) = pattern.match_read(&read) else { continue };
                    match pattern.variables[..] {
                        _ if values.len() == invariant.variable_count => self.add_instance(index, values, provenance),
                        [variable] => self.add_partial_match(index, variable, &values[0], provenance),
                        _ => {}
                    }
                }
            }
        }
    }

    fn add_partial_match(&mut self, index: usize, variable: usize, value: &Term, provenance: Provenance) {
        let known_values = self.partial_matches.entry((index, variable)).or_default();
        // The instances are a product, so they must not feed themselves.
        if provenance.position == self.invariants[index].0 || known_values.contains(value) {
            return;
        }
        known_values.push(value.clone());
        let list_values = |other| match other == variable {
            true => vec![value.clone()],
            false => self.partial_matches.get(&(index, other)).cloned().unwrap_or_default(),
        };
        let tuples = (0..self.invariants[index].1.variable_count).map(list_values).multi_cartesian_product();
        tuples.collect_vec().into_iter().for_each(|values| self.add_instance(index, values, provenance));
    }

    fn add_instance(&mut self, index: usize, values: Vec<Term>, provenance: Provenance) {
        let (position, invariant) = self.invariants[index].clone();
        let is_early =
            |value: &Term| value.as_constant().is_some_and(|n| n >= Int::ZERO && n <= MAX_FREE_ITERATION.into());
        let is_free = position < provenance.position || values.iter().all(is_early);
        let depth = provenance.depth + usize::from(!is_free);
        if depth > self.max_depth
            || self.instances.len() >= MAX_INSTANCE_COUNT
            || !self.known_instances.insert((index, values.clone()))
        {
            return;
        }
        let formula = substitute_bound_variables(&invariant.to_formula(), &values);
        if !formula.is_true() {
            self.add_reads(&formula, Provenance { position, depth });
            self.instances.push((Instance { position, invariant, values }, formula));
        }
    }
}
