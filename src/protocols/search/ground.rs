//! Grounds a protocol for a fixed process count, so that it executes on integer arrays.

use itertools::Itertools;

use super::cases::instantiate_quantifier;
use super::literal::{IDENTITY, Literal, NO_PROCESS, Renaming, StateVar};
use super::preimage::{Arguments, RuleInstance};
use super::system::{CompiledCondition, NewValue, System};
use crate::protocols::model::{Process, Relation, Sort};

pub type Number = i32;

/// Encodes `process` as an even number starting at 2. Odd numbers denote processes outside the instance, at any
/// position in the order.
pub fn encode_process(process: Process) -> Number {
    2 * (Number::from(process) + 1)
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct LinearExpr {
    pub terms: Box<[(usize, i64)]>,
    pub constant: i64,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum GroundCondition {
    In(usize, u64),
    Compare(LinearExpr, Relation),
    All(Box<[GroundCondition]>),
    Any(Box<[GroundCondition]>),
}

pub struct Action {
    pub transition: usize,
    pub arguments: Arguments,
    pub guard: GroundCondition,
    /// The position and guarded values of each updated state variable. An empty list denotes a nondeterministic value.
    pub updates: Vec<(usize, Vec<(GroundCondition, LinearExpr)>)>,
}

/// Maps each state variable to its position in a state array.
pub struct StateLayout {
    pub process_count: usize,
    start_offsets: Vec<usize>,
    pub state_vars: Vec<StateVar>,
}

impl LinearExpr {
    #[inline]
    pub fn evaluate_in_state(&self, state: &impl Fn(usize) -> Number) -> i64 {
        self.terms.iter().fold(self.constant, |sum, (position, factor)| {
            sum.saturating_add(factor.saturating_mul(state(*position).into()))
        })
    }
}

impl GroundCondition {
    #[inline]
    pub fn is_true_in_state(&self, state: &impl Fn(usize) -> Number) -> bool {
        let evaluate_operand = |condition: &Self| match condition {
            Self::In(position, mask) => mask >> state(*position) & 1 == 1,
            Self::Compare(linear, relation) => relation.is_satisfied_by(linear.evaluate_in_state(state)),
            _ => condition.evaluate_nested(state),
        };
        match self {
            Self::All(operands) => operands.iter().all(evaluate_operand),
            Self::Any(operands) => operands.iter().any(evaluate_operand),
            _ => evaluate_operand(self),
        }
    }

    #[inline(never)]
    fn evaluate_nested(&self, state: &impl Fn(usize) -> Number) -> bool {
        self.is_true_in_state(state)
    }

    fn from_bool(truth: bool) -> Self {
        if truth { Self::All([].into()) } else { Self::Any([].into()) }
    }

    fn combine_conditions(operands: impl Iterator<Item = Self>, is_and: bool) -> Self {
        let mut flattened = Vec::new();
        for operand in operands {
            match (operand, is_and) {
                (Self::All(inner), true) | (Self::Any(inner), false) => flattened.extend(inner),
                (Self::All(inner) | Self::Any(inner), _) if inner.is_empty() => return Self::from_bool(!is_and),
                (operand, _) => flattened.push(operand),
            }
        }
        if is_and { Self::All(flattened.into()) } else { Self::Any(flattened.into()) }
    }
}

impl StateLayout {
    pub fn new(system: &System, process_count: usize) -> Self {
        let mut layout = Self { process_count, start_offsets: Vec::new(), state_vars: Vec::new() };
        for variable in 0..system.protocol.variables.len() {
            layout.start_offsets.push(layout.state_vars.len());
            layout.state_vars.extend(system.iter_state_vars(variable, process_count));
        }
        layout
    }

    pub fn get_position(&self, state_var: StateVar) -> usize {
        let indices = state_var.indices.into_iter().filter(|index| *index != NO_PROCESS);
        self.start_offsets[usize::from(state_var.variable)]
            + indices.fold(0, |offset, index| offset * self.process_count + usize::from(index))
    }

    fn ground_sum(&self, sum: &[(StateVar, i64)], mut constant: i64, renaming: &Renaming) -> LinearExpr {
        let mut terms = Vec::new();
        for (state_var, factor) in sum.iter().map(|(state_var, factor)| (state_var.rename_processes(renaming), *factor))
        {
            match state_var.as_process() {
                Some(process) => constant += factor * i64::from(encode_process(process)),
                None => terms.push((self.get_position(state_var), factor)),
            }
        }
        LinearExpr { terms: terms.into(), constant }
    }

    pub fn ground_literal(&self, literal: &Literal, renaming: &Renaming) -> GroundCondition {
        match literal {
            Literal::In(state_var, mask) => {
                GroundCondition::In(self.get_position(state_var.rename_processes(renaming)), *mask)
            }
            Literal::Compare(comparison) => match self.ground_sum(&comparison.sum, comparison.constant, renaming) {
                linear if linear.terms.is_empty() => {
                    GroundCondition::from_bool(comparison.relation.is_satisfied_by(linear.constant))
                }
                linear => GroundCondition::Compare(linear, comparison.relation),
            },
        }
    }

    pub fn ground_condition(&self, condition: &CompiledCondition, renaming: &Renaming) -> GroundCondition {
        match condition {
            CompiledCondition::Literal(literal) => self.ground_literal(literal, renaming),
            CompiledCondition::All(operands) | CompiledCondition::Any(operands) => GroundCondition::combine_conditions(
                operands.iter().map(|operand| self.ground_condition(operand, renaming)),
                matches!(condition, CompiledCondition::All(_)),
            ),
            CompiledCondition::Forall(quantifier) | CompiledCondition::Exists(quantifier) => {
                let operands = instantiate_quantifier(quantifier, renaming, self.process_count)
                    .map(|inner| self.ground_condition(&quantifier.body, &inner));
                GroundCondition::combine_conditions(operands, matches!(condition, CompiledCondition::Forall(_)))
            }
        }
    }

    pub fn ground_actions(&self, system: &System) -> Vec<Action> {
        let mut actions = Vec::new();
        for (transition, rule) in system.rules.iter().enumerate() {
            for arguments in (0..self.process_count as Process).permutations(rule.parameter_count) {
                let rule_instance = RuleInstance::new(system, rule, &arguments);
                let updated =
                    rule.updates.iter().enumerate().filter_map(|(variable, cases)| Some((variable, cases.as_ref()?)));
                let state_vars = updated.flat_map(|(variable, cases)| {
                    system.iter_state_vars(variable, self.process_count).map(move |state_var| (state_var, cases))
                });
                let update = |(state_var, cases)| {
                    let (renaming, feasible) = rule_instance.filter_update_cases(state_var, cases);
                    let is_unchanged =
                        matches!(feasible[..], [(only, _)] if only.value.is_identity_update(state_var, &renaming));
                    let ground_cases = feasible.iter().map(|(case, _)| {
                        (self.ground_condition(&case.condition, &renaming), self.ground_value(&case.value, &renaming))
                    });
                    (!is_unchanged).then(|| (self.get_position(state_var), ground_cases.collect()))
                };
                let (guard, updates) = (
                    self.ground_condition(&rule.guard, &rule_instance.renaming),
                    state_vars.filter_map(|(state_var, cases)| update((state_var, &cases[..]))).collect(),
                );
                actions.push(Action { transition, arguments: arguments.into(), guard, updates });
            }
        }
        actions.retain(|action| action.guard != GroundCondition::from_bool(false));
        actions
    }

    fn ground_value(&self, value: &NewValue, renaming: &Renaming) -> LinearExpr {
        match value {
            NewValue::Constructor(constructor) => self.ground_sum(&[], *constructor as i64, renaming),
            NewValue::Copy(state_var) => self.ground_sum(&[(*state_var, 1)], 0, renaming),
            NewValue::Sum(sum, constant) => self.ground_sum(sum, *constant, renaming),
        }
    }

    /// Projects `state` of the `larger` instance onto the processes in `retained`, which must be sorted.
    pub fn project_state(&self, system: &System, larger: &Self, state: &[Number], retained: &[Process]) -> Vec<Number> {
        let mut original_indices = IDENTITY;
        original_indices[..retained.len()].copy_from_slice(retained);
        let value = |state_var: &StateVar| {
            let value = state[larger.get_position(state_var.rename_processes(&original_indices))];
            if system.protocol.variables[usize::from(state_var.variable)].sort != Sort::Proc {
                return value;
            }
            match retained.binary_search_by_key(&value, |process| encode_process(*process)) {
                Ok(process) => encode_process(process as Process),
                Err(next) => encode_process(next as Process) - 1,
            }
        };
        self.state_vars.iter().map(value).collect()
    }

    /// Returns all injective mappings from the first `count` processes of a cube to processes of the instance.
    pub fn enumerate_renamings(&self, system: &System, count: usize) -> Vec<Renaming> {
        if system.protocol.fixed_process_count.is_some() {
            return vec![IDENTITY];
        }
        let renaming = |images: Vec<Process>| {
            let mut renaming = IDENTITY;
            renaming[..count].copy_from_slice(&images);
            renaming
        };
        (0..self.process_count as Process).permutations(count).map(renaming).collect()
    }
}
