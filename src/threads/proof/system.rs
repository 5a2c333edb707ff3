//! A multithreaded program as a transition system: locations and atomic steps over shared and thread-local variables.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::sequential::is_tracked;
use super::steps::{SwitchPoint, ThreadSteps, iter_initial_values};
use super::unfold::{FixedValues, Unfolding, substitute_values, unfold_locations};
use super::{ThreadCode, UnmodelledConstruct};
use crate::algebra::{Formula, Syntax, Term};
use crate::analyze::affine::Transition;
use crate::ir::{Failure, FunctionId, IntType, Program, Property, Span, VarId, Variable};

/// Maximum number of concrete threads in an invariant, excluding the main thread.
pub const MAX_THREAD_COUNT: usize = 3;

/// The index of a copy of the local variables. [`MAIN`] uses the originals; the concrete threads follow, then the
/// mirror.
pub type Slot = usize;
pub const MAIN: Slot = 0;

/// The location of a thread that has not been started; the number of such threads is unbounded. The main thread starts
/// at location 0.
pub const IDLE: usize = usize::MAX;

/// A thread's slot and location.
pub type ThreadPosition = (Slot, usize);

pub struct ParameterizedSystem {
    /// Declares every variable in the formulas. A temporary that is neither shared nor live is a nondeterministic
    /// choice of a step.
    pub program: Program,
    pub shared: Vec<VarId>,
    /// The initial condition, over the shared variables and the locals of the main thread.
    pub initial: Formula,
    pub locations: Vec<Location>,
    /// The atomic steps, over the original variables instead of the per-slot copies.
    pub steps: Vec<Step>,
    pub checks: Vec<Check>,
    /// Maps each location of a non-main thread to the variable that counts the threads at that location.
    pub counters: BTreeMap<usize, VarId>,
    /// [`ThreadCode::weak_order`]. If it is `Some`, `steps` covers only the sequentially consistent executions.
    pub weak_order: Option<Span>,
    copies: FxHashMap<(Slot, VarId), VarId>,
    originals: FxHashMap<VarId, (Slot, VarId)>,
}

#[derive(Clone, Debug)]
pub struct Location {
    pub is_main: bool,
    pub span: Span,
    /// The live locals, excluding those in `fixed`.
    pub live: Vec<VarId>,
    pub fixed: FixedValues,
}

#[derive(Clone, Debug)]
pub struct Step {
    /// `from` and `to` are location indices.
    pub transition: Transition,
    pub spawn: Option<Spawn>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Spawn {
    pub location: usize,
    /// The initial values of the new thread's live locals, as terms over the state before the step.
    pub values: BTreeMap<VarId, Term>,
}

/// A failure that occurs if threads are at the positions in `threads` and `condition`, over their slots, holds.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Check {
    pub site: (Span, Failure),
    pub threads: Vec<ThreadPosition>,
    pub condition: Formula,
    /// True if the failure aborts a step after an effect visible to other threads. The steps omit the executions that
    /// observe this effect, so no other check is proved unless this one is.
    pub masks_other_checks: bool,
}

impl ParameterizedSystem {
    /// `program` must be lowered with threads modelled, and is assumed to be the whole program.
    pub fn new(program: &Program, property: Property, entry: FunctionId) -> Result<Self, UnmodelledConstruct> {
        let code = ThreadCode::new(program, property, entry, &is_tracked)?;
        let ThreadSteps { program, switch_points } = ThreadSteps::new(&code, property);
        let transitions =
            || switch_points.iter().flat_map(|switch_point| &switch_point.steps).map(|step| &step.transition);
        let modified: BTreeSet<VarId> =
            transitions().flat_map(|transition| transition.updates.keys().copied()).collect();
        let constants =
            iter_initial_values(&program, |variable| program.is_shared(variable) && !modified.contains(&variable));
        let constants: FixedValues = constants.map(|(variable, value)| (variable, value.get_constant_part())).collect();
        let unfolding = unfold_locations(&program, &switch_points, &constants);
        let location = |(switch_point, fixed): &(usize, FixedValues)| {
            let base_location: &Location = &switch_points[*switch_point].location;
            let live = base_location.live.iter().copied().filter(|variable| !fixed.contains_key(variable)).collect();
            Location { live, fixed: fixed.clone(), ..*base_location }
        };
        let mut system = Self {
            program,
            shared: Vec::new(),
            initial: Formula::from_bool(true),
            locations: unfolding.locations.iter().map(location).collect(),
            steps: unfolding.steps.clone(),
            checks: Vec::new(),
            counters: BTreeMap::new(),
            weak_order: code.weak_order,
            copies: FxHashMap::default(),
            originals: FxHashMap::default(),
        };
        system.add_copies_and_counters();
        system.add_checks(&switch_points, &unfolding, &constants);
        system.simplify_system();
        Ok(system)
    }

    fn add_copies_and_counters(&mut self) {
        let thread_locations = self.locations.iter().enumerate().filter(|(_, location)| !location.is_main);
        for (location_index, _) in thread_locations.clone() {
            let counter = Variable::make_scalar(format!("#at_{location_index}"), IntType::UNBOUNDED);
            self.counters.insert(location_index, self.program.add_variable(counter));
        }
        let live: BTreeSet<_> = thread_locations.clone().flat_map(|(_, location)| location.live.clone()).collect();
        // The copies of fixed locals are used only as names in printed invariants.
        let fixed: BTreeSet<_> = thread_locations.flat_map(|(_, location)| location.fixed.keys().copied()).collect();
        for local in live.into_iter().chain(fixed) {
            for slot in 1..=MAX_THREAD_COUNT + 1 {
                let Variable { name, ty, .. } = self.program.get_variable(local);
                let copy = self.program.add_variable(Variable::make_scalar(format!("{name}[{slot}]"), *ty));
                self.copies.insert((slot, local), copy);
                self.originals.insert(copy, (slot, local));
            }
        }
    }

    fn add_checks(&mut self, switch_points: &[SwitchPoint], unfolding: &Unfolding, constants: &FixedValues) {
        let iter_locations = || {
            unfolding
                .locations
                .iter()
                .enumerate()
                .map(|(location_index, (switch_point, _))| (location_index, &switch_points[*switch_point]))
        };
        let mut checks = Vec::new();
        for (location, switch_point) in iter_locations() {
            let slot = usize::from(!switch_point.location.is_main);
            let substitute_constants = |formula: &Formula| {
                substitute_values(&substitute_values(formula, constants), &self.locations[location].fixed)
            };
            for check in &switch_point.failures {
                let condition = self.rename_to_slot(&substitute_constants(&check.condition), slot);
                checks.push(Check { threads: vec![(slot, location)], condition, ..*check });
            }
            let Some(pair) = &switch_point.pair else { continue };
            // Inlining duplicates a statement for each call of its function, so match all locations with the same span.
            for (other_location, other_point) in
                iter_locations().filter(|(_, other_point)| other_point.location.span == switch_point.location.span)
            {
                let Some(other_pair) = other_point
                    .pair
                    .as_ref()
                    .filter(|_| !(switch_point.location.is_main && other_point.location.is_main))
                else {
                    continue;
                };
                let other_slot = if other_point.location.is_main { MAIN } else { slot + 1 };
                let value = |symbol| {
                    let position = pair
                        .other_variables
                        .iter()
                        .position(|(placeholder, _)| VarId::from_symbol(symbol) == Some(*placeholder))?;
                    let value = substitute_values(
                        &self.program.get_term(other_pair.other_variables.get(position)?.1),
                        &self.locations[other_location].fixed,
                    );
                    Some(self.rename_to_slot(&value, other_slot))
                };
                for (failure, condition) in &pair.failures {
                    let (threads, condition) = (
                        vec![(slot, location), (other_slot, other_location)],
                        self.rename_to_slot(&substitute_constants(condition), slot).substitute_symbols(value),
                    );
                    checks.push(Check {
                        site: (switch_point.location.span, *failure),
                        threads,
                        condition,
                        masks_other_checks: false,
                    });
                }
            }
        }
        // A check with a false `condition` is retained only if it is the first of its site, so that the site is
        // reported.
        let mut listed_sites = BTreeSet::new();
        checks.retain(|check| listed_sites.insert(check.site) | !check.condition.is_false());
        self.checks = checks.into_iter().unique().collect();
    }

    /// Returns the copy of the local `variable` in `slot`, or `variable` itself if it has no copy.
    pub fn get_slot_copy(&self, variable: VarId, slot: Slot) -> VarId {
        self.copies.get(&(slot, variable)).copied().unwrap_or(variable)
    }

    /// Returns the slot and original local of `copy`; `None` for any other variable, including the locals of the main
    /// thread.
    pub fn get_original(&self, copy: VarId) -> Option<(Slot, VarId)> {
        self.originals.get(&copy).copied()
    }

    pub fn rename_to_slot<S: Syntax>(&self, syntax: &S, slot: Slot) -> S {
        syntax.substitute_symbols(|symbol| {
            Some(self.program.get_term(*self.copies.get(&(slot, VarId::from_symbol(symbol)?))?))
        })
    }

    /// Returns the copies in `slot` of the locals that are live at `location`.
    pub fn iter_live_variables(&self, (slot, location): ThreadPosition) -> impl Iterator<Item = VarId> {
        let live = self.locations.get(location).map_or(&[][..], |location| &location.live);
        live.iter().map(move |local| self.get_slot_copy(*local, slot))
    }
}
