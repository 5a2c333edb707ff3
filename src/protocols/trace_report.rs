//! Formats a protocol counterexample: the initial state and the variables that each step changes.

use std::collections::BTreeSet;

use itertools::Itertools;
use num_integer::Integer;
use rustc_hash::FxHashMap;

use super::check::{Instance, State, Step, Trace};
use super::model::{Lvalue, Process, Sort};

pub fn format_trace(trace: &Trace, file: &str) -> Vec<String> {
    let formatter = TraceFormatter::from_trace(trace);
    let protocol = trace.instance.layout.protocol;
    let line = protocol.unsafe_regions[trace.region].line;
    let heading = match trace.steps.len() {
        0 => format!("An initial state satisfies the `unsafe` declaration at {file}:{line}."),
        1 => format!("A counterexample reaches {file}:{line} in 1 step."),
        count => format!("A counterexample reaches {file}:{line} in {count} steps."),
    };
    let mut lines = vec![
        format!("{heading} {}", formatter.format_processes()),
        format!("  initially: {}", formatter.format_changes(None, &trace.start)),
    ];
    for (before, Step { transition, arguments, post_state: reached }) in trace.list_states().zip(&trace.steps) {
        let (transition, changes) =
            (&protocol.transitions[*transition], formatter.format_changes(Some(before), reached));
        lines.push(format!(
            "  after {}({}), line {}: {changes}",
            transition.name,
            formatter.format_process_list(arguments),
            transition.line
        ));
    }
    lines
}

struct TraceFormatter<'a> {
    instance: &'a Instance<'a>,
    /// The values of each sort that occur in the trace. Processes and abstract values are numbered in this order:
    /// ascending, except that fixed processes come first to keep their numbers from the model.
    values: FxHashMap<Sort, Vec<i64>>,
}

impl<'a> TraceFormatter<'a> {
    fn from_trace(trace: &'a Trace) -> Self {
        let Instance { layout, process_ids: identities, .. } = &trace.instance;
        let mut values = FxHashMap::<Sort, BTreeSet<i64>>::default();
        values.entry(Sort::Proc).or_default().extend(identities);
        for (lvalue, value) in trace.list_states().flat_map(|state| layout.list_lvalues().zip(state)) {
            values.entry(layout.get_sort(&lvalue)).or_default().insert(*value);
        }
        let fixed = &identities[..layout.protocol.get_first_parameter()];
        let values = values.into_iter().map(|(sort, values)| {
            let first = if sort == Sort::Proc { fixed } else { &[] };
            (sort, first.iter().copied().chain(values).unique().collect())
        });
        let values = values.collect();
        Self { instance: &trace.instance, values }
    }

    fn format_processes(&self) -> String {
        let all = self.values[&Sort::Proc].iter().copied();
        let (running, inactive): (Vec<_>, Vec<_>) = all.partition(|value| self.instance.process_ids.contains(value));
        let [running, inactive] = [running, inactive]
            .map(|values| values.into_iter().map(|value| self.format_value(Sort::Proc, value)).join(", "));
        let inactive = if inactive.is_empty() { inactive } else { format!("; not running: {inactive}") };
        let order = match &self.values[&Sort::Proc] {
            values if values.is_sorted() => String::new(),
            values => {
                let mut ascending = values.iter().sorted().map(|value| self.format_value(Sort::Proc, *value));
                format!("; order: {}", ascending.join(" < "))
            }
        };
        format!("Processes: {running}{inactive}{order}.")
    }

    fn get_rank(&self, sort: Sort, value: i64) -> usize {
        1 + self.values[&sort].iter().take_while(|other| **other != value).count()
    }

    fn format_changes(&self, before: Option<&State>, after: &State) -> String {
        let Instance { layout, process_ids: identities, .. } = self.instance;
        let lvalues = layout.list_lvalues().enumerate();
        let changed = lvalues.filter(|(index, _)| before.is_none_or(|before| before[*index] != after[*index]));
        let get_rank = |index: Process| self.get_rank(Sort::Proc, identities[usize::from(index)]);
        let sorted_changes = changed.sorted_by_key(|(_, lvalue)| (lvalue.variable, lvalue.indices.map(get_rank)));
        let text = sorted_changes
            .map(|(index, lvalue)| {
                format!(
                    "{} = {}",
                    self.format_lvalue(&lvalue),
                    self.format_value(layout.get_sort(&lvalue), after[index])
                )
            })
            .join(", ");
        if text.is_empty() { "no change".into() } else { text }
    }

    fn format_lvalue(&self, lvalue: &Lvalue) -> String {
        let variable = &self.instance.layout.protocol.variables[lvalue.variable];
        match &lvalue.indices[..variable.arity] {
            [] => variable.name.clone(),
            indices => format!("{}[{}]", variable.name, self.format_process_list(indices)),
        }
    }

    fn format_process_list(&self, processes: &[Process]) -> String {
        processes
            .iter()
            .map(|process| self.format_value(Sort::Proc, self.instance.process_ids[usize::from(*process)]))
            .join(", ")
    }

    fn format_value(&self, sort: Sort, value: i64) -> String {
        let protocol = self.instance.layout.protocol;
        let rank = || self.get_rank(sort, value);
        match sort {
            Sort::Enumeration(index) => protocol.enumerations[index].constructors[value as usize].clone(),
            Sort::Abstract(index) => format!("{}#{}", protocol.abstract_types[index], rank()),
            Sort::Proc => format!("#{}", rank()),
            Sort::Int => value.to_string(),
            Sort::Real => {
                format_fraction(value.into(), i128::from(protocol.scale) * i128::from(self.instance.real_scale))
            }
        }
    }
}

fn format_fraction(numerator: i128, denominator: i128) -> String {
    let gcd = numerator.gcd(&denominator);
    if gcd == denominator {
        format!("{}.0", numerator / denominator)
    } else {
        format!("{}/{}", numerator / gcd, denominator / gcd)
    }
}
