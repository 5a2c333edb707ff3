//! The reachable convex sets of a thread analysis, partitioned by view, mode values and test outcomes.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashMap;

use super::View;
use super::invariant::ConvexSet;
use crate::algebra::Int;
use crate::analyze::fixpoint::{AbstractValue, WideningSchedule};
use crate::domain::{Constraint, Domain};
use crate::ir::Program;

const WIDENING_SCHEDULE: WideningSchedule = WideningSchedule { delay: 2, threshold_widening_count: 6 };

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct PartitionKey {
    pub view: View,
    /// The value of each mode variable.
    pub mode_values: Vec<Int>,
    /// The outcome index of each test that applies in `view`.
    pub test_outcomes: Vec<usize>,
}

pub struct PartitionClass<D> {
    pub key: PartitionKey,
    pub value: AbstractValue<D>,
    pub constraints: ConvexSet,
    /// The value of `StateTable::clock` at the last change of `value`.
    pub changed_at: usize,
    /// `value` at the start of the round; `None` if the class is new or has not grown in this round.
    previous_value: Option<AbstractValue<D>>,
    growth_count: usize,
}

pub struct StateTable<D> {
    pub classes: Vec<PartitionClass<D>>,
    /// Logical clock, incremented on each change of a class.
    pub clock: usize,
    class_indices: FxHashMap<PartitionKey, usize>,
    by_view: BTreeMap<View, Vec<usize>>,
    /// The length of `classes` at the start of the round.
    old_class_count: usize,
}

impl<D: Domain> StateTable<D> {
    pub fn new() -> Self {
        Self {
            classes: Vec::new(),
            clock: 0,
            class_indices: FxHashMap::default(),
            by_view: BTreeMap::new(),
            old_class_count: 0,
        }
    }

    pub fn get_classes(&self, view: &View) -> impl Iterator<Item = &PartitionClass<D>> {
        self.by_view.get(view).into_iter().flatten().map(|index| &self.classes[*index])
    }

    pub fn contains_value(&self, key: &PartitionKey, value: &AbstractValue<D>) -> bool {
        self.class_indices.get(key).is_some_and(|index| value.is_subset_of(&self.classes[*index].value))
    }

    pub fn add_value(&mut self, key: PartitionKey, value: AbstractValue<D>) {
        if self.contains_value(&key, &value) {
            return;
        }
        self.clock += 1;
        let Some(&index) = self.class_indices.get(&key) else {
            self.class_indices.insert(key.clone(), self.classes.len());
            self.by_view.entry(key.view.clone()).or_default().push(self.classes.len());
            let constraints = value.iter_constraints().collect();
            return self.classes.push(PartitionClass {
                key,
                value,
                constraints,
                changed_at: self.clock,
                previous_value: None,
                growth_count: 0,
            });
        };
        let class = &mut self.classes[index];
        if index < self.old_class_count {
            class.previous_value.get_or_insert_with(|| class.value.clone());
        }
        class.set_value(class.value.compute_join(&value), self.clock);
    }

    /// Widens each class that has grown in this round and in more than `WIDENING_SCHEDULE.delay` rounds in total.
    /// `get_thresholds` returns the widening thresholds of a view.
    pub fn finish_round(&mut self, program: &Program, thresholds: &dyn Fn(&View) -> Vec<Constraint>) {
        self.old_class_count = self.classes.len();
        for class in &mut self.classes {
            let Some(previous_value) = class.previous_value.take() else { continue };
            class.growth_count += 1;
            let get_thresholds = || thresholds(&class.key.view);
            let widened = WIDENING_SCHEDULE.widen_value(
                program,
                &previous_value,
                &class.value,
                class.growth_count,
                get_thresholds,
            );
            let Some(widened) = widened else { continue };
            self.clock += 1;
            class.set_value(widened.drop_large_coefficients(), self.clock);
        }
    }

    pub fn collect_cases(&self) -> BTreeMap<View, Vec<ConvexSet>> {
        let collect_distinct =
            |view| self.get_classes(view).map(|class| class.constraints.clone()).collect::<BTreeSet<_>>();
        self.by_view.keys().map(|view| (view.clone(), collect_distinct(view).into_iter().collect())).collect()
    }
}

impl<D: Domain> PartitionClass<D> {
    fn set_value(&mut self, value: AbstractValue<D>, time: usize) {
        (self.constraints, self.value, self.changed_at) = (value.iter_constraints().collect(), value, time);
    }
}
