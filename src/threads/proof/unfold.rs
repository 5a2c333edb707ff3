//! Encodes locals with few constant values into the location of a thread, so that the counters distinguish their values
//! and array indices computed from them are constant.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashMap;

use super::steps::SwitchPoint;
use super::{Spawn, Step};
use crate::algebra::{Atom, Int, Rebuilder, Syntax, Term};
use crate::analyze::affine::Transition;
use crate::analyze::fixpoint::AbstractValue;
use crate::domain::Intervals;
use crate::ir::{Program, VarId};

const MAX_VALUE_COUNT: usize = 8;
const MAX_NEW_LOCATION_COUNT: usize = 96;
/// Maximum nesting depth of the conditionals at which a step is split into paths.
const MAX_BRANCH_DEPTH: usize = 3;

pub type FixedValues = BTreeMap<VarId, Int>;

/// The locations reachable from switch point 0, each as a switch point index and the values of its fixed locals, and
/// the steps between them.
#[derive(Default)]
pub struct Unfolding {
    pub locations: Vec<(usize, FixedValues)>,
    pub steps: Vec<Step>,
    location_indices: FxHashMap<(usize, FixedValues), usize>,
}

pub fn substitute_values<S: Syntax>(syntax: &S, fixed: &FixedValues) -> S {
    syntax.replace_atoms(|atom| lookup_fixed_value(fixed, atom))
}

fn lookup_fixed_value(fixed: &FixedValues, atom: &Atom) -> Option<Term> {
    fixed.get(&VarId::from_symbol(atom.as_symbol()?)?).cloned().map(Term::from_constant)
}

/// `constants` contains the values of the shared variables that are never modified.
pub fn unfold_locations(program: &Program, switch_points: &[SwitchPoint], constants: &FixedValues) -> Unfolding {
    let mut candidates: BTreeSet<VarId> =
        switch_points.iter().flat_map(|switch_point| switch_point.location.live.clone()).collect();
    // No step assigns the initial values of the main thread's locals, so they cannot be fixed.
    switch_points[0].location.live.iter().for_each(|variable| _ = candidates.remove(variable));
    loop {
        let mut unfolder = Unfolder {
            program,
            switch_points,
            candidates: &candidates,
            values: BTreeMap::new(),
            unfolding: Unfolding::default(),
        };
        match unfolder.explore_locations(constants) {
            Ok(()) => return unfolder.unfolding,
            Err(rejected) => candidates.retain(|variable| !rejected.contains(variable)),
        }
    }
}

struct Unfolder<'a> {
    program: &'a Program,
    switch_points: &'a [SwitchPoint],
    candidates: &'a BTreeSet<VarId>,
    values: BTreeMap<VarId, BTreeSet<Int>>,
    unfolding: Unfolding,
}

impl Unfolder<'_> {
    /// Adds all reachable locations and steps to `unfolding`. `Err` lists the variables to remove from `candidates`.
    fn explore_locations(&mut self, constants: &FixedValues) -> Result<(), Vec<VarId>> {
        self.intern_location(0, &mut BTreeMap::new(), &FixedValues::new())?;
        let mut from = 0;
        while let Some((switch_point, mut fixed)) = self.unfolding.locations.get(from).cloned() {
            fixed.extend(constants.clone());
            let mut substitution = Rebuilder::new(|atom| lookup_fixed_value(&fixed, atom));
            for Step { transition, spawn } in &self.switch_points[switch_point].steps {
                if substitution.rebuild_formula(&transition.guard).is_false() {
                    continue;
                }
                let substituted = Transition { from, ..transition.rebuild_with(&mut substitution) };
                for mut path in substituted.split_into_paths(MAX_BRANCH_DEPTH) {
                    if AbstractValue::<Intervals>::make_top(false)
                        .restrict_to_formula(self.program, &path.guard)
                        .is_empty()
                    {
                        continue;
                    }
                    path.to = self.intern_location(path.to, &mut path.updates, &fixed)?;
                    path.updates.retain(|target, value| *value != self.program.get_term(*target));
                    let mut spawn = spawn.clone();
                    if let Some(Spawn { location, values }) = &mut spawn {
                        values.values_mut().for_each(|value| *value = substitution.rebuild_term(value));
                        *location = self.intern_location(*location, values, &FixedValues::new())?;
                    }
                    self.unfolding.steps.push(Step { transition: path, spawn });
                }
            }
            from += 1;
        }
        Ok(())
    }

    /// Returns the index of the location at `switch_point` after `updates`, adding it if it is new. Removes its fixed
    /// variables from `updates`.
    fn intern_location(
        &mut self,
        switch_point: usize,
        updates: &mut BTreeMap<VarId, Term>,
        previous_values: &FixedValues,
    ) -> Result<usize, Vec<VarId>> {
        let (mut fixed, mut rejected) = (FixedValues::new(), Vec::new());
        for &variable in
            self.switch_points[switch_point].location.live.iter().filter(|variable| self.candidates.contains(variable))
        {
            let value =
                updates.remove(&variable).map_or(previous_values.get(&variable).cloned(), |value| value.as_constant());
            let seen_values = self.values.entry(variable).or_default();
            seen_values.extend(value.clone());
            match value.filter(|_| seen_values.len() <= MAX_VALUE_COUNT) {
                Some(value) => _ = fixed.insert(variable, value),
                None => rejected.push(variable),
            }
        }
        if self.unfolding.locations.len() > self.switch_points.len() + MAX_NEW_LOCATION_COUNT {
            rejected.extend(
                self.values.iter().max_by_key(|(_, seen_values)| seen_values.len()).map(|(variable, _)| *variable),
            );
        }
        if !rejected.is_empty() {
            return Err(rejected);
        }
        Ok(*self.unfolding.location_indices.entry((switch_point, fixed)).or_insert_with_key(|key| {
            self.unfolding.locations.push(key.clone());
            self.unfolding.locations.len() - 1
        }))
    }
}
