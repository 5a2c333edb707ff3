//! Finds the variables that hold data, such as the bytes that a parser classifies.
//!
//! A convex hull relates them to each index with large coefficients. Those constraints are rarely needed, and their number
//! exhausts the work budget.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

use super::hints::remove_wrap_around;
use super::transfer::Transfer;
use crate::algebra::Formula;
use crate::ir::{Graph, IntType, Program, VarId, find_reachable, iter_variables};

/// Returns the variables that comparisons and assignments connect to an arbitrary value, but not to a counter, an offset
/// or a size.
pub fn find_data_variables(program: &Program, graph: &Graph) -> BTreeSet<VarId> {
    let mut neighbors = BTreeMap::<VarId, BTreeSet<VarId>>::new();
    let mut connect_variables = |variables: Vec<VarId>| {
        for (left, right) in variables.into_iter().circular_tuple_windows() {
            neighbors.entry(left).or_default().insert(right);
        }
    };
    let (mut inputs, mut counters) = (Vec::new(), Vec::new());
    for edge in graph.edges.values().filter_map(|edges| edges.first()) {
        let transfer = Transfer::new(program, &edge.op);
        for literal in Formula::collect_literals(transfer.get_branch_condition()) {
            connect_variables(iter_variables(&literal).collect());
        }
        match (transfer.get_modified_variables(), transfer.get_assigned_value()) {
            (&[target], Some(value)) => {
                connect_variables(iter_variables(value).chain([target]).collect());
                let increment = remove_wrap_around(value) - program.get_term(target);
                counters.extend((!iter_variables(&increment).contains(&target)).then_some(target));
            }
            (targets, _) => inputs.extend(targets),
        }
    }
    let offsets = neighbors.keys().copied().filter(|id| program.get_variable(*id).ty == IntType::UNBOUNDED);
    counters.extend(offsets);
    let find_connected =
        |roots: Vec<VarId>| find_reachable(roots, |id| neighbors.get(&id).into_iter().flatten().copied());
    let indices = find_connected(counters);
    find_connected(inputs).into_iter().filter(|id| !indices.contains(id)).collect()
}
