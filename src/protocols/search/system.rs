//! A protocol whose conditions are compiled to literals.

use super::literal::{Comparison, LinearSum, Literal, NO_PROCESS, NumericDomain, StateVar};
use crate::protocols::model as protocol;
use crate::protocols::model::{Condition, Lvalue, Process, Protocol, Region, Relation, Sort, Value};

/// Maximum number of processes in a cube.
pub const MAX_CUBE_PROCESS_COUNT: usize = protocol::MAX_PROCESS_COUNT;

/// A condition over literals. Process indices are those of the protocol, so two indices may denote the same process.
#[derive(Clone, Debug)]
pub enum CompiledCondition {
    Literal(Literal),
    All(Vec<CompiledCondition>),
    Any(Vec<CompiledCondition>),
    Forall(Box<Quantifier>),
    Exists(Box<Quantifier>),
}

#[derive(Clone, Debug)]
pub struct Quantifier {
    pub process: Process,
    pub excluded: Vec<Process>,
    pub body: CompiledCondition,
}

#[derive(Clone, Debug)]
pub enum NewValue {
    Constructor(usize),
    /// The value of another enumeration state variable.
    Copy(StateVar),
    Sum(LinearSum, i64),
}

pub struct UpdateCase {
    pub condition: CompiledCondition,
    pub negated_condition: CompiledCondition,
    pub value: NewValue,
}

pub struct Rule {
    pub parameter_count: usize,
    pub guard: CompiledCondition,
    /// The update cases by variable index: `None` if the variable is unchanged, and an empty list for a
    /// nondeterministic value.
    pub updates: Vec<Option<Vec<UpdateCase>>>,
}

pub struct System<'a> {
    pub protocol: &'a Protocol,
    pub initial: CompiledCondition,
    pub rules: Vec<Rule>,
    /// For each variable, its start offset in a cube's `masks` and the strides of its two process indices.
    layout: Vec<[usize; 3]>,
    /// The mask of all constructors for each enumeration state variable that a cube can contain.
    pub full_masks: Vec<u64>,
    /// Number of literals evaluated, used as a deterministic measure of elapsed time.
    pub work_count: std::cell::Cell<usize>,
}

impl<'a> System<'a> {
    pub fn new(protocol: &'a Protocol) -> Self {
        let mut system = Self {
            protocol,
            initial: CompiledCondition::All(Vec::new()),
            rules: Vec::new(),
            layout: Vec::new(),
            full_masks: Vec::new(),
            work_count: 0.into(),
        };
        let width = protocol.fixed_process_count.unwrap_or(MAX_CUBE_PROCESS_COUNT);
        for (index, variable) in protocol.variables.iter().enumerate() {
            let strides = [[0, 0], [1, 0], [width, 1]][variable.arity];
            system.layout.push([system.full_masks.len(), strides[0], strides[1]]);
            let full_mask = system.get_full_mask(index);
            system.full_masks.extend(full_mask.into_iter().cycle().take(width.pow(variable.arity as u32)));
        }
        system.initial = system
            .get_parameter_range(&protocol.initial)
            .rev()
            .fold(system.compile_condition(&protocol.initial.condition), |body, process| {
                CompiledCondition::Forall(Box::new(Quantifier { process, excluded: Vec::new(), body }))
            });
        system.rules = protocol.transitions.iter().map(|transition| system.compile_rule(transition)).collect();
        system
    }

    #[inline]
    pub fn record_work(&self, work_count: usize) {
        self.work_count.set(self.work_count.get() + work_count);
    }

    /// Returns the mask of all constructors of `variable`, or `None` if its sort is not an enumeration.
    pub fn get_full_mask(&self, variable: usize) -> Option<u64> {
        let Sort::Enumeration(enumeration) = self.protocol.variables[variable].sort else { return None };
        Some(u64::MAX >> (64 - self.protocol.enumerations[enumeration].constructors.len()))
    }

    #[inline]
    pub fn get_mask_index(&self, state_var: StateVar) -> usize {
        let [start, first, second] = self.layout[usize::from(state_var.variable)];
        start + first * usize::from(state_var.indices[0]) + second * usize::from(state_var.indices[1])
    }

    /// Yields the state variables of `variable` for `process_count` processes.
    pub fn iter_state_vars(&self, variable: usize, process_count: usize) -> impl Iterator<Item = StateVar> + use<> {
        let arity = self.protocol.variables[variable].arity;
        let indices = move |position: usize| {
            if position < arity { 0..process_count as Process } else { NO_PROCESS..NO_PROCESS + 1 }
        };
        indices(0).flat_map(move |first| {
            indices(1).map(move |second| StateVar { variable: variable as u16, indices: [first, second] })
        })
    }

    fn get_parameter_range(&self, region: &Region) -> std::ops::Range<Process> {
        let first = self.protocol.get_first_parameter() as Process;
        first..first + region.parameter_count as Process
    }

    pub fn compile_region(&self, region: &Region) -> CompiledCondition {
        let parameters = self.get_parameter_range(region);
        parameters.clone().rev().fold(self.compile_condition(&region.condition), |body, process| {
            CompiledCondition::Exists(Box::new(Quantifier {
                process,
                excluded: (parameters.start..process).collect(),
                body,
            }))
        })
    }

    fn compile_rule(&self, transition: &protocol::Transition) -> Rule {
        let mut updates: Vec<_> = self.protocol.variables.iter().map(|_| None).collect();
        for update in &transition.updates {
            let is_finite = self.get_full_mask(update.variable).is_some();
            let case = |(condition, value): &(Condition, Value)| UpdateCase {
                condition: self.compile_condition(condition),
                negated_condition: self.compile_condition(&condition.to_negation()),
                value: match value {
                    Value::Constructor(constructor) => NewValue::Constructor(*constructor),
                    Value::Lvalue(access) if is_finite => NewValue::Copy(self.compile_state_var(access)),
                    _ => {
                        let (sum, constant) = self.compile_sum(value);
                        NewValue::Sum(sum, constant)
                    }
                },
            };
            updates[update.variable] = Some(update.cases.iter().map(case).collect());
        }
        Rule { parameter_count: transition.parameter_count, guard: self.compile_condition(&transition.guard), updates }
    }

    fn compile_condition(&self, condition: &Condition) -> CompiledCondition {
        let compile_operands =
            |operands: &[Condition]| operands.iter().map(|operand| self.compile_condition(operand)).collect();
        let compile_quantifier = |inner: &protocol::Quantified| {
            Box::new(Quantifier {
                process: inner.process,
                excluded: inner.excluded.clone(),
                body: self.compile_condition(&inner.body),
            })
        };
        match condition {
            Condition::Compare(Sort::Enumeration(_), left, relation, right) => {
                self.compile_enum_comparison(left, *relation == Relation::Equal, right)
            }
            Condition::Compare(sort, left, relation, right) => {
                let ((mut sum, left_constant), (subtracted, right_constant)) =
                    (self.compile_sum(left), self.compile_sum(right));
                sum.extend(subtracted.into_iter().map(|(state_var, coefficient)| (state_var, -coefficient)));
                let comparison = Comparison {
                    sum,
                    constant: left_constant - right_constant,
                    relation: *relation,
                    domain: get_numeric_domain(*sort),
                };
                CompiledCondition::Literal(Literal::Compare(comparison))
            }
            Condition::All(operands) => CompiledCondition::All(compile_operands(operands)),
            Condition::Any(operands) => build_merged_disjunction(compile_operands(operands)),
            Condition::Forall(inner) => CompiledCondition::Forall(compile_quantifier(inner)),
            Condition::Exists(inner) => CompiledCondition::Exists(compile_quantifier(inner)),
        }
    }

    /// Compiles a comparison of enumeration values. Two state variables are compared by a case split over the
    /// constructors.
    fn compile_enum_comparison(&self, left: &Value, is_equal: bool, right: &Value) -> CompiledCondition {
        let make_literal = |access, constructor: usize, is_equal: bool| {
            CompiledCondition::Literal(Literal::In(
                self.compile_state_var(access),
                if is_equal { 1 << constructor } else { !(1 << constructor) },
            ))
        };
        match (left, right) {
            (Value::Lvalue(access), Value::Constructor(value)) | (Value::Constructor(value), Value::Lvalue(access)) => {
                make_literal(access, *value, is_equal)
            }
            (Value::Lvalue(left_access), Value::Lvalue(right_access)) => {
                let values = 0..self.get_full_mask(left_access.variable).unwrap_or(0).count_ones() as usize;
                CompiledCondition::Any(
                    values
                        .map(|value| {
                            CompiledCondition::All(vec![
                                make_literal(left_access, value, true),
                                make_literal(right_access, value, is_equal),
                            ])
                        })
                        .collect(),
                )
            }
            _ if (left == right) == is_equal => CompiledCondition::All(Vec::new()),
            _ => CompiledCondition::Any(Vec::new()),
        }
    }

    fn compile_state_var(&self, access: &Lvalue) -> StateVar {
        let arity = self.protocol.variables[access.variable].arity;
        StateVar {
            variable: access.variable as u16,
            indices: [0, 1].map(|position| if position < arity { access.indices[position] } else { NO_PROCESS }),
        }
    }

    fn compile_sum(&self, value: &Value) -> (LinearSum, i64) {
        match value {
            Value::Constructor(constructor) => (LinearSum::new(), *constructor as i64),
            Value::Process(process) => (LinearSum::from_slice(&[(StateVar::from_process(*process), 1)]), 0),
            Value::Lvalue(access) => (LinearSum::from_slice(&[(self.compile_state_var(access), 1)]), 0),
            Value::Sum(accesses, constant) => {
                (accesses.iter().map(|(access, factor)| (self.compile_state_var(access), *factor)).collect(), *constant)
            }
        }
    }

    /// Converts `literal` back to a protocol `Condition`.
    pub fn decompile_literal(&self, literal: &Literal) -> Condition {
        let to_access = |state_var: StateVar| Lvalue {
            variable: usize::from(state_var.variable),
            indices: state_var.indices.map(|position| if position == NO_PROCESS { 0 } else { position }),
        };
        let get_sort = |state_var: StateVar| {
            state_var
                .as_process()
                .map_or_else(|| self.protocol.variables[usize::from(state_var.variable)].sort, |_| Sort::Proc)
        };
        match literal {
            Literal::In(state_var, mask) => {
                let (full_mask, compare) = (self.full_masks[self.get_mask_index(*state_var)], |relation| {
                    move |value: usize| {
                        Condition::Compare(
                            get_sort(*state_var),
                            Value::Lvalue(to_access(*state_var)),
                            relation,
                            Value::Constructor(value),
                        )
                    }
                });
                let iter_constructors = |mask: u64| (0..64).filter(move |value| (mask & full_mask) >> value & 1 == 1);
                match iter_constructors(*mask).next().filter(|_| iter_constructors(*mask).count() == 1) {
                    Some(constructor) => compare(Relation::Equal)(constructor),
                    None => Condition::All(iter_constructors(!mask).map(compare(Relation::Unequal)).collect()),
                }
            }
            Literal::Compare(Comparison { sum, constant, relation, .. }) => {
                let build_operand = |sign: i64, constant: i64| {
                    let terms: Vec<_> =
                        sum.iter().filter(|(_, c)| c * sign > 0).map(|(state_var, c)| (*state_var, c * sign)).collect();
                    match terms[..] {
                        [(state_var, 1)] if constant == 0 => {
                            state_var.as_process().map_or(Value::Lvalue(to_access(state_var)), Value::Process)
                        }
                        _ => Value::Sum(
                            terms.into_iter().map(|(state_var, c)| (to_access(state_var), c)).collect(),
                            constant,
                        ),
                    }
                };
                let is_constant_on_left = sum.iter().all(|(_, coefficient)| *coefficient < 0);
                let [left, right] = if is_constant_on_left {
                    [build_operand(1, *constant), build_operand(-1, 0)]
                } else {
                    [build_operand(1, 0), build_operand(-1, -constant)]
                };
                Condition::Compare(get_sort(sum[0].0), left, *relation, right)
            }
        }
    }
}

fn get_numeric_domain(sort: Sort) -> NumericDomain {
    match sort {
        Sort::Int => NumericDomain::Integers,
        Sort::Real => NumericDomain::Reals,
        _ => NumericDomain::Identifiers,
    }
}

/// Returns the disjunction of `operands`, with the `In` literals on the same state variable merged into one.
fn build_merged_disjunction(operands: Vec<CompiledCondition>) -> CompiledCondition {
    let mut joined: Vec<CompiledCondition> = Vec::new();
    for operand in operands {
        let matching_masks = joined.iter_mut().find_map(|existing| match (existing, &operand) {
            (
                CompiledCondition::Literal(Literal::In(state_var, mask)),
                CompiledCondition::Literal(Literal::In(other, other_mask)),
            ) if state_var == other => Some((mask, *other_mask)),
            _ => None,
        });
        match matching_masks {
            Some((mask, other_mask)) => *mask |= other_mask,
            None => joined.push(operand),
        }
    }
    if joined.len() == 1 { joined.remove(0) } else { CompiledCondition::Any(joined) }
}
