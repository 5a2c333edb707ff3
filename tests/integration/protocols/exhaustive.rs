//! Breadth-first search of a concrete protocol instance, with a finite sample of values for each infinite type.

use std::collections::BTreeSet;

use itertools::Itertools;
use unloop::internals::protocols::{
    Condition, Instance, Layout, Lvalue, Protocol, Relation, Sort, State, Transition, Value,
};

/// Bounds the search of an instance with an infinite or very large state space.
const MAX_STATE_COUNT: usize = 1500;
const MAX_INITIAL_CANDIDATES: usize = 5000;

/// Builds an instance with `process_count` processes. Their identifiers are even, so that other identifiers lie between
/// them. Reals have twice the protocol's resolution.
pub fn build_instance(protocol: &Protocol, process_count: usize) -> Instance<'_> {
    let identities = (0..).step_by(2).take(process_count).collect();
    Instance { layout: Layout::new(protocol, process_count), process_ids: identities, real_scale: 2 }
}

pub fn compute_reachable_states(instance: &Instance) -> Vec<State> {
    let layout = &instance.layout;
    let initial_states =
        layout.list_lvalues().map(|lvalue| list_initial_values(instance, &lvalue)).multi_cartesian_product();
    let initial_states =
        initial_states.take(MAX_INITIAL_CANDIDATES).filter(|state| instance.is_initial(state)).collect_vec();
    let mut states =
        initial_states.iter().step_by(1 + initial_states.len() * 10 / MAX_STATE_COUNT).cloned().collect_vec();
    let mut visited: BTreeSet<_> = states.iter().cloned().collect();
    let actions =
        layout.protocol.transitions.iter().flat_map(|transition| enumerate_actions(instance, transition)).collect_vec();
    let mut expanded_count = 0;
    while expanded_count < states.len() && states.len() < MAX_STATE_COUNT {
        let state = states[expanded_count].clone();
        let next = actions.iter().filter_map(|(transition, arguments, nondet_values)| {
            instance.apply_transition(&state, transition, arguments, nondet_values)
        });
        states.extend(next.filter(|state| visited.insert(state.clone())));
        expanded_count += 1;
    }
    states
}

fn enumerate_actions<'a>(instance: &Instance, transition: &'a Transition) -> Vec<(&'a Transition, Vec<u8>, Vec<i64>)> {
    let nondet_updates = transition.updates.iter().filter(|update| update.cases.is_empty());
    let nondet_values = nondet_updates
        .map(|update| list_sample_values(instance, instance.layout.protocol.variables[update.variable].sort));
    let choices = instance
        .layout
        .list_argument_tuples(transition.parameter_count)
        .cartesian_product(nondet_values.multi_cartesian_product());
    choices.map(|(arguments, nondet_values)| (transition, arguments, nondet_values)).collect()
}

fn list_sample_values(instance: &Instance, sort: Sort) -> Vec<i64> {
    let protocol = instance.layout.protocol;
    match sort {
        Sort::Enumeration(index) => (0..protocol.enumerations[index].constructors.len() as i64).collect(),
        Sort::Abstract(_) => vec![0, 1],
        Sort::Proc => [&instance.process_ids[..], &[-1, 1]].concat(),
        Sort::Int => vec![0, 1, -1, 2],
        Sort::Real => vec![0, 1, -1, protocol.scale + 1, 2 * protocol.scale],
    }
}

/// Returns a single value if a conjunct of `init` assigns it to all elements of the variable, and all sample values
/// otherwise.
fn list_initial_values(instance: &Instance, lvalue: &Lvalue) -> Vec<i64> {
    let protocol = instance.layout.protocol;
    let covers_all_elements = |element: &Lvalue| {
        let indices = &element.indices[..protocol.variables[element.variable].arity];
        indices.iter().all_unique() && indices.iter().all(|index| usize::from(*index) >= protocol.get_first_parameter())
    };
    let conjuncts = match &protocol.initial.condition {
        Condition::All(conjuncts) => conjuncts,
        condition => std::slice::from_ref(condition),
    };
    let initial_value = conjuncts.iter().find_map(|conjunct| match conjunct {
        Condition::Compare(sort, Value::Lvalue(element), Relation::Equal, value)
            if element.variable == lvalue.variable && covers_all_elements(element) =>
        {
            match value {
                Value::Constructor(position) => Some(*position as i64),
                Value::Sum(terms, number) if terms.is_empty() => {
                    Some(number * if *sort == Sort::Real { instance.real_scale } else { 1 })
                }
                _ => None,
            }
        }
        _ => None,
    });
    initial_value.map_or_else(|| list_sample_values(instance, instance.layout.get_sort(lvalue)), |value| vec![value])
}
