//! Pre-image computation: the states from which one transition leads into a cube.

use std::ops::ControlFlow::{self, Break, Continue};

use smallvec::SmallVec;

use super::cases::{Goal, StopReason, enumerate_cases};
use super::cube::{Cube, CubeConstraints};
use super::elimination::eliminate_variable;
use super::literal::{Comparison, IDENTITY, Literal, Renaming, StateVar};
use super::system::{CompiledCondition, MAX_CUBE_PROCESS_COUNT, NewValue, Rule, System, UpdateCase};
use crate::protocols::model::Process;

pub type Arguments = SmallVec<[Process; 4]>;

/// Flag in `StateVar::variable` that marks a nondeterministic value assigned by the transition.
const NONDET_FLAG: u16 = 1 << 14;

impl<'a> System<'a> {
    /// Calls `visit` with cubes that cover the pre-image of `cube`, except for states in `cube` itself. Each keeps the
    /// processes of `cube` and may add new ones.
    pub fn enumerate_preimages(
        &'a self,
        cube: &Cube,
        visit: &mut dyn FnMut(usize, &Arguments, Cube),
    ) -> ControlFlow<StopReason> {
        for (rule_index, rule) in self.rules.iter().enumerate() {
            let is_updated = |state_var: StateVar| {
                state_var.as_process().is_none() && rule.updates[usize::from(state_var.variable)].is_some()
            };
            let (affected, unaffected): (Vec<&Literal>, Vec<&Literal>) =
                cube.literals.iter().partition(|item| item.iter_state_vars().any(is_updated));
            if affected.is_empty() {
                continue;
            }
            self.enumerate_arguments(
                rule.parameter_count,
                cube.process_count,
                &mut Arguments::new(),
                &mut |arguments, process_count| {
                    let rule_instance = RuleInstance::new(self, rule, arguments);
                    let Some(mut goals) = rule_instance.compute_precondition(&affected) else { return Continue(()) };
                    let mut constraints = CubeConstraints::new(self, process_count);
                    if !unaffected.iter().all(|literal| constraints.assume_literal(literal)) {
                        return Continue(());
                    }
                    goals.push(Goal::Test(&rule.guard, rule_instance.renaming));
                    enumerate_cases(constraints, goals, &mut |constraints| {
                        let mut state_vars =
                            constraints.comparisons.iter().flat_map(|item| &item.sum).map(|(state_var, _)| *state_var);
                        let projected =
                            state_vars.try_fold(constraints.comparisons.clone(), |comparisons, state_var| {
                                let is_nondet =
                                    state_var.as_process().is_none() && state_var.variable & NONDET_FLAG != 0;
                                if is_nondet { eliminate_variable(state_var, comparisons) } else { Some(comparisons) }
                            });
                        projected.into_iter().for_each(|comparisons| {
                            visit(rule_index, arguments, constraints.to_cube_with_comparisons(comparisons))
                        });
                        Continue(())
                    })
                },
            )?;
        }
        Continue(())
    }

    /// Calls `visit` with each tuple of `parameter_count` distinct processes, existing or new, and the resulting
    /// process count.
    fn enumerate_arguments(
        &self,
        parameter_count: usize,
        process_count: usize,
        arguments: &mut Arguments,
        visit: &mut dyn FnMut(&Arguments, usize) -> ControlFlow<StopReason>,
    ) -> ControlFlow<StopReason> {
        if arguments.len() == parameter_count {
            return if process_count > MAX_CUBE_PROCESS_COUNT {
                Break(StopReason::TooManyProcesses)
            } else {
                visit(arguments, process_count)
            };
        }
        for process in 0..process_count + usize::from(self.protocol.fixed_process_count.is_none()) {
            if !arguments.contains(&(process as Process)) {
                arguments.push(process as Process);
                self.enumerate_arguments(parameter_count, process_count.max(process + 1), arguments, visit)?;
                arguments.pop();
            }
        }
        Continue(())
    }

    /// Calls `visit` with each cube of `region`.
    pub fn enumerate_cubes(
        &'a self,
        region: &'a CompiledCondition,
        visit: &mut dyn FnMut(Cube),
    ) -> ControlFlow<StopReason> {
        enumerate_cases(
            CubeConstraints::new(self, self.protocol.get_first_parameter()),
            vec![Goal::Test(region, IDENTITY)],
            &mut |constraints| {
                visit(constraints.to_cube());
                Continue(())
            },
        )
    }

    /// Returns up to `max_count` cases of the intersection of `constraints` with the initial states, each with at least
    /// one process. An empty result proves that the intersection is empty.
    pub fn find_initial_cases(
        &'a self,
        constraints: &CubeConstraints<'a>,
        max_count: usize,
    ) -> Vec<CubeConstraints<'a>> {
        let (mut constraints, mut cases) = (constraints.clone(), Vec::new());
        constraints.process_count = constraints.process_count.max(1);
        let flow = enumerate_cases(constraints.clone(), vec![Goal::Test(&self.initial, IDENTITY)], &mut |case| {
            cases.push(case);
            if cases.len() < max_count { Continue(()) } else { Break(StopReason::Found) }
        });
        if flow.is_break() && cases.is_empty() { vec![constraints] } else { cases }
    }
}

/// A transition rule instantiated with process arguments.
pub struct RuleInstance<'a> {
    rule: &'a Rule,
    pub renaming: Renaming,
    /// The process index that denotes the first array index in an update.
    first_index: usize,
}

/// The guard goals of an update case, the value it assigns, and the renaming to apply to that value.
type GuardedValue<'a> = (Vec<Goal<'a>>, &'a NewValue, Renaming);

impl<'a> RuleInstance<'a> {
    pub fn new(system: &System, rule: &'a Rule, arguments: &[Process]) -> Self {
        let (first, mut renaming) = (system.protocol.get_first_parameter(), IDENTITY);
        renaming[first..first + arguments.len()].copy_from_slice(arguments);
        Self { rule, renaming, first_index: first + arguments.len() }
    }

    /// Returns the renaming for `state_var` and the `cases` that the process indices alone do not exclude, each with a
    /// flag that is true if its condition always holds.
    pub fn filter_update_cases(
        &self,
        state_var: StateVar,
        cases: &'a [UpdateCase],
    ) -> (Renaming, SmallVec<[(&'a UpdateCase, bool); 4]>) {
        let (mut renaming, mut feasible) = (self.renaming, SmallVec::new());
        renaming[self.first_index..self.first_index + 2].copy_from_slice(&state_var.indices);
        for case in cases {
            let truth = case.condition.evaluate_condition(&renaming, &|_| None);
            feasible.extend((truth != Some(false)).then_some((case, truth.is_some())));
            if truth == Some(true) {
                break;
            }
        }
        (renaming, feasible)
    }

    /// Returns the guarded new values of `state_var`, or `None` if the rule leaves it unchanged.
    fn get_guarded_values(&self, state_var: StateVar) -> Option<Vec<GuardedValue<'a>>> {
        let (renaming, feasible) =
            self.filter_update_cases(state_var, self.rule.updates.get(usize::from(state_var.variable))?.as_ref()?);
        if matches!(feasible[..], [(only, _)] if only.value.is_identity_update(state_var, &renaming)) {
            return None;
        }
        let make_guarded_value = |(position, (case, is_unconditional)): (usize, &(&'a UpdateCase, bool))| {
            let earlier = feasible[..position].iter().map(|(earlier, _)| &earlier.negated_condition);
            let conditions =
                earlier.chain((!is_unconditional).then_some(&case.condition)).map(|test| Goal::Test(test, renaming));
            (conditions.collect(), &case.value, renaming)
        };
        Some(feasible.iter().enumerate().map(make_guarded_value).collect())
    }

    /// Returns the goals under which `literals` hold after the transition, or `None` if they cannot hold or the
    /// transition modifies none of their state variables.
    fn compute_precondition(&self, literals: &[&Literal]) -> Option<Vec<Goal<'a>>> {
        let (mut goals, mut has_update) = (Vec::new(), false);
        for literal in literals {
            let alternatives = match literal {
                Literal::In(state_var, mask) => self.compute_mask_precondition(*state_var, *mask),
                Literal::Compare(comparison) => self.compute_comparison_precondition(comparison),
            };
            has_update |= alternatives.is_some();
            goals.push(match alternatives {
                None => Goal::Literal(Literal::clone(literal)),
                Some(alternatives) if alternatives.is_empty() => return None,
                Some(alternatives) => Goal::Any(alternatives.into()),
            });
        }
        has_update.then_some(goals)
    }

    fn compute_mask_precondition(&self, state_var: StateVar, mask: u64) -> Option<Vec<Vec<Goal<'a>>>> {
        let guarded_values = self.get_guarded_values(state_var)?;
        if guarded_values.is_empty() {
            return Some(vec![Vec::new()]);
        }
        let matching = guarded_values.into_iter().filter_map(|(mut goals, value, renaming)| {
            match value {
                NewValue::Copy(source) => {
                    goals.push(Goal::Literal(Literal::In(source.rename_processes(&renaming), mask)))
                }
                NewValue::Constructor(constructor) if mask >> constructor & 1 == 1 => {}
                _ => return None,
            }
            Some(goals)
        });
        Some(matching.collect())
    }

    fn compute_comparison_precondition(&self, comparison: &Comparison) -> Option<Vec<Vec<Goal<'a>>>> {
        let guarded_values: SmallVec<[_; 2]> =
            comparison.sum.iter().map(|(state_var, _)| self.get_guarded_values(*state_var)).collect();
        if guarded_values.iter().all(Option::is_none) {
            return None;
        }
        let mut partial = vec![(Vec::new(), Comparison { sum: SmallVec::new(), ..*comparison })];
        for (&(state_var, factor), guarded_values) in comparison.sum.iter().zip(guarded_values) {
            let Some(guarded_values) = guarded_values.as_ref().filter(|guarded_values| !guarded_values.is_empty())
            else {
                let operand = if guarded_values.is_some() {
                    StateVar { variable: state_var.variable | NONDET_FLAG, ..state_var }
                } else {
                    state_var
                };
                partial.iter_mut().for_each(|(_, comparison)| comparison.sum.push((operand, factor)));
                continue;
            };
            let extend_case = |(goals, prefix): &(Vec<Goal<'a>>, Comparison),
                               (extra_goals, value, renaming): &GuardedValue<'a>| {
                let NewValue::Sum(sum, constant) = value else { return None };
                let mut combined = Comparison { constant: prefix.constant + factor * constant, ..prefix.clone() };
                combined.sum.extend(
                    sum.iter()
                        .map(|(state_var, coefficient)| (state_var.rename_processes(renaming), coefficient * factor)),
                );
                Some(([&goals[..], extra_goals].concat(), combined))
            };
            partial = partial
                .iter()
                .flat_map(|start| guarded_values.iter().filter_map(|guarded_value| extend_case(start, guarded_value)))
                .collect();
        }
        let completed = partial.into_iter().filter_map(|(mut goals, comparison)| {
            match comparison.into_normal_form() {
                Ok(comparison) => goals.push(Goal::Literal(Literal::Compare(comparison))),
                Err(truth) => truth.then_some(())?,
            }
            Some(goals)
        });
        Some(completed.collect())
    }
}

impl NewValue {
    /// True if the new value under `renaming` is the old value of `state_var`.
    pub fn is_identity_update(&self, state_var: StateVar, renaming: &Renaming) -> bool {
        match self {
            Self::Copy(source) => source.rename_processes(renaming) == state_var,
            Self::Sum(sum, 0) => matches!(sum[..], [(source, 1)] if source.rename_processes(renaming) == state_var),
            _ => false,
        }
    }
}
