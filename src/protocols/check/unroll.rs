//! Queries the solver for values with which a schedule reaches an unsafe state. The model is untrusted; the caller
//! replays it.
//!
//! Terms are SMT-LIB strings. Every sort except `real` is encoded as `Int`.

use std::time::Instant;

use itertools::Itertools;
use num_integer::Integer;

use super::instance::{Binding, Instance, Layout};
use super::trace::ScheduleValues;
use crate::algebra::sexpr::{format_application, format_cases, format_conjunction, format_disjunction};
use crate::protocols::model::{Condition, Process, Protocol, Relation, Schedule, Sort, Transition, Value};
use crate::protocols::smtlib::{format_comparison, format_number};
use crate::smt::script::{Unknown, solve_assertions};

pub fn solve_schedule<'a>(
    protocol: &'a Protocol,
    schedule: &Schedule,
    deadline: Option<Instant>,
) -> Option<ScheduleValues<'a>> {
    let layout = Layout::new(protocol, protocol.fixed_process_count.unwrap_or(schedule.process_count.max(1)));
    let mut encoder =
        ScheduleEncoder { layout: &layout, unknowns: Vec::new(), assertions: Vec::new(), state: Vec::new() };
    let process_ids = encoder.add_processes();
    let start = encoder.encode_initial_state();
    let steps =
        schedule.steps.iter().map(|(index, arguments)| encoder.encode_step(&protocol.transitions[*index], arguments));
    let nondet_values: Vec<_> = steps.collect();
    encoder.assert_unsafe_state();
    let (values, real_scale) =
        scale_to_integers(&encoder.unknowns, &solve_assertions(&encoder.unknowns, &encoder.assertions, deadline)?)?;
    let read = |unknowns: &Vec<usize>| unknowns.iter().map(|unknown| values[*unknown]).collect();
    let instance = Instance { layout, process_ids: read(&process_ids), real_scale };
    Some(ScheduleValues { instance, start: read(&start), nondet_values: nondet_values.iter().map(read).collect() })
}

/// Multiplies the reals in `fractions` by their least common denominator. Returns all values and that denominator, or
/// `None` on overflow.
fn scale_to_integers(unknowns: &[Unknown], fractions: &[(i64, i64)]) -> Option<(Vec<i64>, i64)> {
    let common_denominator = fractions.iter().try_fold(1_i64, |common_denominator, (_, denominator)| {
        common_denominator.checked_mul(denominator / common_denominator.gcd(denominator))
    })?;
    let values = unknowns.iter().zip(fractions).map(|(unknown, (numerator, denominator))| match unknown.is_real {
        true => numerator.checked_mul(common_denominator / denominator),
        false => Some(*numerator),
    });
    Some((values.collect::<Option<_>>()?, common_denominator))
}

struct ScheduleEncoder<'a> {
    layout: &'a Layout<'a>,
    /// The solver variables, starting with the process IDs.
    unknowns: Vec<Unknown>,
    assertions: Vec<String>,
    /// The current value of each lvalue, as a variable name or a numeral.
    state: Vec<String>,
}

impl ScheduleEncoder<'_> {
    fn add_processes(&mut self) -> Vec<usize> {
        let process_ids: Vec<_> = (0..self.layout.process_count).map(|_| self.add_unknown(Sort::Int)).collect();
        if process_ids.len() > 1 {
            self.assertions.push(format_application("distinct", process_ids.iter().copied().map(format_variable)));
        }
        process_ids
    }

    fn encode_initial_state(&mut self) -> Vec<usize> {
        let layout = self.layout;
        let start: Vec<_> = layout.list_lvalues().map(|lvalue| self.add_unknown(layout.get_sort(&lvalue))).collect();
        self.state = start.iter().copied().map(format_variable).collect();
        for binding in layout.list_initial_bindings() {
            self.assertions.push(self.encode_condition(&layout.protocol.initial.condition, binding));
        }
        start
    }

    /// Encodes `transition` and returns the indices of the solver variables for its `:= .` assignments.
    fn encode_step(&mut self, transition: &Transition, arguments: &[Process]) -> Vec<usize> {
        let layout = self.layout;
        self.assertions.push(self.encode_condition(&transition.guard, layout.build_binding(arguments, None)));
        let (mut next, mut nondet_values) = (self.state.clone(), Vec::new());
        for update in &transition.updates {
            for element in layout.list_elements(update.variable) {
                let sort = layout.get_sort(&element);
                next[layout.get_index(&element)] =
                    match self.encode_cases(sort, &update.cases, layout.build_binding(arguments, Some(element))) {
                        Some(term) if !term.starts_with('(') => term,
                        term => {
                            let unknown = self.add_unknown(sort);
                            nondet_values.extend(term.is_none().then_some(unknown));
                            self.assertions.extend(term.map(|term| format!("(= {} {term})", format_variable(unknown))));
                            format_variable(unknown)
                        }
                    };
            }
        }
        self.state = next;
        nondet_values
    }

    fn assert_unsafe_state(&mut self) {
        let disjuncts = self.layout.protocol.unsafe_regions.iter().flat_map(|region| {
            self.layout.list_region_bindings(region).map(|binding| self.encode_condition(&region.condition, binding))
        });
        self.assertions.push(format_connective(false, disjuncts));
    }

    fn add_unknown(&mut self, sort: Sort) -> usize {
        let (protocol, unknown) = (self.layout.protocol, self.unknowns.len());
        let count = match sort {
            Sort::Enumeration(index) => Some(protocol.enumerations[index].constructors.len()),
            Sort::Proc | Sort::Abstract(_) | Sort::Int | Sort::Real => None,
        };
        self.assertions.extend(count.map(|count| format!("(<= 0 {} {})", format_variable(unknown), count - 1)));
        self.unknowns.push(Unknown { name: format_variable(unknown), is_real: sort == Sort::Real });
        unknown
    }

    /// Encodes `cases` as nested `ite` terms. Returns `None` if `cases` is empty.
    fn encode_cases(&self, sort: Sort, cases: &[(Condition, Value)], binding: Binding) -> Option<String> {
        let mut ite_prefixes = Vec::new();
        for (condition, value) in cases {
            let (condition, value) =
                (self.encode_condition(condition, binding), self.encode_value(sort, value, binding));
            match condition.as_str() {
                "false" => {}
                "true" => return Some(format_cases(ite_prefixes, &value)),
                _ => ite_prefixes.push((condition, value)),
            }
        }
        None
    }

    fn encode_condition(&self, condition: &Condition, binding: Binding) -> String {
        match condition {
            Condition::Compare(sort, left, relation, right) => {
                let is_constant = matches!((left, right), (Value::Process(_), Value::Process(_)));
                let [left, right] = [left, right].map(|side| self.encode_value(*sort, side, binding));
                match relation {
                    Relation::Equal if is_constant => (left == right).to_string(),
                    Relation::Unequal if is_constant => (left != right).to_string(),
                    _ => format_comparison(&left, *relation, &right),
                }
            }
            Condition::All(parts) | Condition::Any(parts) => format_connective(
                matches!(condition, Condition::All(_)),
                parts.iter().map(|part| self.encode_condition(part, binding)),
            ),
            Condition::Forall(inner) | Condition::Exists(inner) => {
                let bodies = self
                    .layout
                    .list_body_bindings(inner, binding)
                    .map(|extended| self.encode_condition(&inner.body, extended));
                format_connective(matches!(condition, Condition::Forall(_)), bodies)
            }
        }
    }

    fn encode_value(&self, sort: Sort, value: &Value, binding: Binding) -> String {
        let resolve_process = |process| binding[usize::from(process)];
        let read = |lvalue| &self.state[self.layout.get_mapped_index(lvalue, resolve_process)];
        match value {
            Value::Constructor(position) => position.to_string(),
            Value::Process(process) => format_variable(resolve_process(*process).into()),
            Value::Lvalue(lvalue) => read(lvalue).clone(),
            Value::Sum(terms, number) if terms.is_empty() => format_number(sort, *number),
            Value::Sum(terms, number) => {
                let products = terms
                    .iter()
                    .map(|(lvalue, coefficient)| format!("(* {} {})", format_number(sort, *coefficient), read(lvalue)));
                format!("(+ {} {})", products.format(" "), format_number(sort, *number))
            }
        }
    }
}

fn format_variable(unknown: usize) -> String {
    format!("v{unknown}")
}

/// Returns the simplified conjunction of `parts` if `is_conjunction`, otherwise their disjunction.
fn format_connective(is_conjunction: bool, parts: impl Iterator<Item = String>) -> String {
    let (identity, absorbing) = (is_conjunction.to_string(), (!is_conjunction).to_string());
    let parts: Vec<_> = parts.filter(|part| *part != identity).collect();
    match is_conjunction {
        _ if parts.contains(&absorbing) => absorbing,
        true => format_conjunction(parts),
        false => format_disjunction(parts),
    }
}
