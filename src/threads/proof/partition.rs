//! Partitions a set of states by the values of mode variables and by the outcomes of tests.
//!
//! A mode is a shared variable or a counter with at most `MAX_MODE_VALUE_COUNT` values.

use std::collections::{BTreeMap, BTreeSet};

use super::table::{PartitionKey, StateTable};
use super::{ParameterizedSystem, Rule, View};
use crate::algebra::{Formula, Int};
use crate::analyze::fixpoint::{AbstractValue, enumerate_outcomes};
use crate::domain::{Constraint, Domain, LinearForm};
use crate::ir::{Program, VarId, iter_variables};

/// A shared variable with more values is not a mode; neither is a counter that exceeds 1.
const MAX_MODE_VALUE_COUNT: usize = 5;
/// Limits on the number of classes per view and in total. If either is exceeded, all modes are dropped.
const MAX_CLASSES_PER_VIEW: usize = 160;
const MAX_CLASS_COUNT: usize = 4000;
const MAX_TEST_COUNT: usize = 3;

/// Lists the modes to drop. The list is empty if the class limit is exceeded without any modes.
pub struct PartitionLimitExceeded(pub Vec<VarId>);

type Part<D> = (PartitionKey, AbstractValue<D>);

pub struct Partition<'a> {
    system: &'a ParameterizedSystem,
    rule: Rule,
    /// Maps each mode to its values seen so far.
    modes: BTreeMap<VarId, BTreeSet<Int>>,
    tests: &'a [Formula],
}

impl<'a> Partition<'a> {
    pub fn new(system: &'a ParameterizedSystem, rule: Rule, modes: &BTreeSet<VarId>, tests: &'a [Formula]) -> Self {
        let applicable_modes = modes.iter().filter(|mode| rule == Rule::Counting || system.shared.contains(mode));
        Self { system, rule, modes: applicable_modes.map(|mode| (*mode, BTreeSet::new())).collect(), tests }
    }

    /// Splits `value` by modes and tests, and joins each part into its class in `table`.
    pub fn insert_value<D: Domain>(
        &mut self,
        program: &Program,
        table: &mut StateTable<D>,
        view: &View,
        value: AbstractValue<D>,
    ) -> Result<(), PartitionLimitExceeded> {
        let (mut parts, rejected_modes) = self.split_by_modes(program, view, value);
        if table.classes.len() > MAX_CLASS_COUNT
            || table.get_classes(view).count().max(parts.len()) > MAX_CLASSES_PER_VIEW
        {
            return Err(PartitionLimitExceeded(self.modes.keys().copied().collect()));
        }
        if !rejected_modes.is_empty() {
            return Err(PartitionLimitExceeded(rejected_modes));
        }
        let variables = self.rule.collect_variables(self.system, view.main, view.list_positions());
        let is_applicable = |test: &&Formula| iter_variables(*test).all(|variable| variables.contains(&variable));
        for test in self.tests.iter().filter(is_applicable).take(MAX_TEST_COUNT) {
            parts = split_by_test(program, parts, test);
        }
        parts.into_iter().for_each(|(key, part)| table.add_value(key, part));
        Ok(())
    }

    /// Returns the parts of `value`, and the modes that have too many values.
    fn split_by_modes<D: Domain>(
        &mut self,
        program: &Program,
        view: &View,
        value: AbstractValue<D>,
    ) -> (Vec<Part<D>>, Vec<VarId>) {
        let mut parts =
            vec![(PartitionKey { view: view.clone(), mode_values: Vec::new(), test_outcomes: Vec::new() }, value)];
        let mut rejected_modes = Vec::new();
        for (mode, seen_values) in &mut self.modes {
            let is_counter = !program.is_shared(*mode);
            for (key, part) in std::mem::take(&mut parts) {
                let range = part.compute_bounds(program, &LinearForm::from_dim(mode.as_u32()));
                let is_small_range =
                    |(low, high): &(Int, Int)| high - low <= Int::ONE && !(is_counter && *high > Int::ONE);
                let values =
                    range.low.zip(range.high).filter(is_small_range).map(|(low, high)| BTreeSet::from([low, high]));
                seen_values.extend(values.iter().flatten().cloned());
                let Some(values) = values.filter(|_| seen_values.len() <= MAX_MODE_VALUE_COUNT) else {
                    rejected_modes.push(*mode);
                    parts.push((key, part));
                    continue;
                };
                for mode_value in values {
                    let (mut key, mut part) = (key.clone(), part.clone());
                    part.assume_constraint(
                        program,
                        &Constraint::Zero(LinearForm::from_dim(mode.as_u32()).add_constant(-&mode_value)),
                    );
                    key.mode_values.push(mode_value);
                    parts.extend((!part.is_bottom()).then_some((key, part)));
                }
            }
            if parts.len() > MAX_CLASS_COUNT {
                break;
            }
        }
        (parts, rejected_modes)
    }
}

fn split_by_test<D: Domain>(program: &Program, parts: Vec<Part<D>>, test: &Formula) -> Vec<Part<D>> {
    let (test_outcomes, mut refined_parts) = (enumerate_outcomes(test), Vec::new());
    for (key, part) in parts {
        for (outcome_index, outcome) in test_outcomes.iter().enumerate() {
            let key =
                PartitionKey { test_outcomes: [&key.test_outcomes[..], &[outcome_index]].concat(), ..key.clone() };
            refined_parts.extend(
                part.clone()
                    .restrict_to_formula(program, outcome)
                    .into_iter()
                    .map(|refined_part| (key.clone(), refined_part)),
            );
        }
    }
    refined_parts
}
