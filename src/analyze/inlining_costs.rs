//! Estimates how much inlining enlarges the formula of a verifier.

use std::collections::BTreeMap;

use crate::ir::{Edge, Function, FunctionId, Node, Op, Program, compute_sccs, is_cyclic};

/// A loop with its abstraction costs about as much as this many nodes.
const LOOP_COST: u64 = 1000;
/// Up to this cost of all additional copies, the inlined program is proved faster than function contracts are inferred.
const MAX_DUPLICATED_COST: u64 = 12 * LOOP_COST;

struct FunctionCost {
    own_cost: u64,
    /// Includes the callees, except recursive ones.
    inlined_cost: u64,
    call_site_count: usize,
}

/// Has an entry for each function that the entry function reaches.
pub struct InliningCosts(BTreeMap<FunctionId, FunctionCost>);

fn compute_own_cost(function: &Function) -> u64 {
    // The back edge of `do { } while (0)` is infeasible.
    let is_feasible = |edge: &&Edge| {
        !matches!(&edge.op, Op::Branch(condition, expected)
            if condition.evaluate_constant().is_some_and(|value| (value != 0) != *expected))
            && edge.op != Op::Stop
    };
    let iter_successors = |node: Node| function.edges[node].iter().filter(is_feasible).map(|edge| edge.target);
    let compute_cost =
        |nodes: &Vec<Node>| nodes.len() as u64 + LOOP_COST * u64::from(is_cyclic(nodes, iter_successors));
    compute_sccs([function.entry], iter_successors).iter().map(compute_cost).sum()
}

impl InliningCosts {
    pub fn new(program: &Program) -> Self {
        let iter_callees =
            |id: FunctionId| program.functions[id].edges.values().flatten().filter_map(|edge| edge.op.get_callee());
        let mut costs = BTreeMap::<FunctionId, FunctionCost>::new();
        for id in compute_sccs(program.entry, iter_callees).concat().into_iter().rev() {
            let own_cost = compute_own_cost(&program.functions[id]);
            let mut inlined_cost = own_cost;
            for callee in iter_callees(id) {
                let Some(cost) = costs.get_mut(&callee) else { continue };
                cost.call_site_count += 1;
                inlined_cost = inlined_cost.saturating_add(cost.inlined_cost);
            }
            costs.insert(id, FunctionCost { own_cost, inlined_cost, call_site_count: 0 });
        }
        Self(costs)
    }

    /// Whether the inlined program has so many copies of functions that a modular proof is probably faster.
    pub fn favors_modular_proof(&self) -> bool {
        let inlined_cost = self.0.values().map(|cost| cost.inlined_cost).max().unwrap_or(0);
        inlined_cost > self.0.values().map(|cost| cost.own_cost).sum::<u64>() + MAX_DUPLICATED_COST
    }

    /// Whether a contract for the function `id` saves more than it loses in precision.
    pub fn favors_contract(&self, id: FunctionId) -> bool {
        self.0.get(&id).is_some_and(|cost| cost.call_site_count > 1 && cost.inlined_cost >= LOOP_COST)
    }
}
