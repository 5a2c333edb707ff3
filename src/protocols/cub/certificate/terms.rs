//! Formats the names, sorts and conditions of a protocol as SMT-LIB.

use std::ops::Range;

use itertools::Itertools;

use crate::algebra::sexpr::{format_application, format_conjunction, format_disjunction, format_variadic};
use crate::protocols::model::{Condition, Lvalue, Process, Protocol, Quantified, Region, Sort, StateVar, Value};
use crate::protocols::smtlib::{format_comparison, format_number};

const BOOL: Sort = Sort::Enumeration(0);

#[derive(Clone, Copy)]
pub struct TermFormatter<'a> {
    pub protocol: &'a Protocol,
    /// If true, variables are read in the state selected by the SMT-LIB parameter `later`; otherwise in the pre-state.
    pub is_two_state: bool,
}

impl TermFormatter<'_> {
    pub fn format_sort(self, sort: Sort) -> String {
        match sort {
            BOOL => "Bool".into(),
            Sort::Enumeration(index) => format!("type.{}", escape_symbol(&self.protocol.enumerations[index].name)),
            Sort::Abstract(index) => format!("type.{}", escape_symbol(&self.protocol.abstract_types[index])),
            Sort::Proc => "Proc".into(),
            Sort::Int => "Int".into(),
            Sort::Real => "Real".into(),
        }
    }

    pub fn format_variable(self, variable: StateVar) -> String {
        escape_symbol(&self.protocol.variables[variable].name)
    }

    /// Returns the process indices of an item's `count` parameters.
    pub fn get_parameter_range(self, count: usize) -> Range<usize> {
        self.protocol.get_first_parameter()..self.protocol.get_first_parameter() + count
    }

    pub fn format_process(self, index: usize) -> String {
        index
            .checked_sub(self.protocol.get_first_parameter())
            .map_or(format!("fixed.{}", index + 1), |offset| format!("p{offset}"))
    }

    pub fn format_processes(self, numbers: Range<usize>) -> Vec<String> {
        numbers.map(|index| self.format_process(index)).collect()
    }

    /// Formats the constraint that the parameters are distinct running processes that satisfy `condition`.
    pub fn format_instantiation(self, parameters: usize, condition: &Condition) -> String {
        let processes = self.format_processes(self.get_parameter_range(parameters));
        let distinct = (parameters > 1).then(|| format_application("distinct", &processes));
        format_conjunction(
            processes
                .iter()
                .map(|process| format_is_running(process))
                .chain(distinct)
                .chain([self.format_condition(condition)]),
        )
    }

    pub fn format_region(self, region: &Region) -> String {
        self.format_instantiation(region.parameter_count, &region.condition)
    }

    pub fn format_condition(self, condition: &Condition) -> String {
        match condition {
            Condition::Compare(sort, left, relation, right) => {
                format_comparison(&self.format_value(*sort, left), *relation, &self.format_value(*sort, right))
            }
            Condition::All(parts) => format_conjunction(parts.iter().map(|part| self.format_condition(part))),
            Condition::Any(parts) => format_disjunction(parts.iter().map(|part| self.format_condition(part))),
            Condition::Forall(inner) => self.format_forall_except(inner, self.format_condition(&inner.body)),
            Condition::Exists(inner) => {
                format!(
                    "(not {})",
                    self.format_forall_except(inner, format!("(not {})", self.format_condition(&inner.body)))
                )
            }
        }
    }

    fn format_forall_except(self, quantified: &Quantified, body: String) -> String {
        let bound = self.format_process(quantified.process.into());
        let exceptions =
            quantified.excluded.iter().map(|other| format!("(= {bound} {})", self.format_process((*other).into())));
        let body = format_disjunction(exceptions.chain([body]));
        format_forall_running(&[bound], &body)
    }

    pub fn format_value(self, sort: Sort, value: &Value) -> String {
        match (value, sort) {
            (Value::Constructor(index), BOOL) => (*index == 1).to_string(),
            (Value::Constructor(index), Sort::Enumeration(enumeration_index)) => {
                let enumeration = &self.protocol.enumerations[enumeration_index];
                format!("{}/{}", escape_symbol(&enumeration.name), escape_symbol(&enumeration.constructors[*index]))
            }
            (Value::Constructor(_), _) => unreachable!("only enumerations have constructors"),
            (Value::Process(process), _) => self.format_process((*process).into()),
            (Value::Lvalue(lvalue), _) => self.format_lvalue(lvalue),
            (Value::Sum(summands, constant), _) => {
                let summands = summands.iter().map(|(lvalue, coefficient)| match coefficient {
                    1 => self.format_lvalue(lvalue),
                    _ => format!("(* {} {})", format_number(sort, *coefficient), self.format_lvalue(lvalue)),
                });
                let constant = (*constant != 0).then(|| match (sort, self.protocol.scale) {
                    (Sort::Real, scale @ 2..) => format!("(/ {} {scale}.0)", format_number(sort, *constant)),
                    _ => format_number(sort, *constant),
                });
                format_variadic("+", &format_number(sort, 0), summands.chain(constant))
            }
        }
    }

    fn format_lvalue(self, lvalue: &Lvalue) -> String {
        let (name, arity) = (self.format_variable(lvalue.variable), self.protocol.variables[lvalue.variable].arity);
        let indices = lvalue.indices[..arity].iter().map(|index: &Process| self.format_process((*index).into()));
        let (prefix, state) = if self.is_two_state { ("at", Some("later".into())) } else { ("now", None) };
        format_application(&format!("{prefix}.{name}"), state.into_iter().chain(indices))
    }
}

/// Escapes all characters of `name` except `[A-Za-z0-9_]`, so that it cannot terminate a symbol, string or comment, or
/// contain a generated separator.
pub fn escape_symbol(name: &str) -> String {
    let escape = |character: char| match character {
        '_' | '0'..='9' | 'A'..='Z' | 'a'..='z' => character.to_string(),
        _ => format!("%{:x}%", u32::from(character)),
    };
    name.chars().map(escape).collect()
}

pub fn format_is_running(process: &str) -> String {
    format!("(runs {process})")
}

pub fn format_binders(processes: &[String]) -> String {
    processes.iter().map(|process| format!("({process} Proc)")).join(" ")
}

/// Quantifies `body` over running `processes`. The `:pattern` restricts instantiation to the processes that occur in an
/// obligation.
pub fn format_forall_running(processes: &[String], body: &str) -> String {
    if processes.is_empty() {
        return body.into();
    }
    let running = processes.iter().map(|process| format_is_running(process)).collect_vec();
    format!(
        "(forall ({}) (! (=> {} {body}) :pattern ({})))",
        format_binders(processes),
        format_conjunction(running.clone()),
        running.join(" ")
    )
}
