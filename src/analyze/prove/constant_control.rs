//! Proves checks that depend only on constants, such as the indices of a transform with fixed sizes, by unwinding.
//!
//! One execution with unknown inputs finds those checks. It passes a branch on an unknown value only if one arm ends the
//! execution before the next loop head.

use std::collections::BTreeSet;

use rustc_hash::FxHashSet;

use super::Proof;
use crate::ir::{Context, Graph, Interpreter, LoopForest, Node, Op, StopReason, find_reachable};
use crate::kernel::{Argument, Certificate};

/// The kernel executes each iteration symbolically.
const MAX_ITERATION_COUNT: usize = 4096;

/// Returns a proof of the checks that the execution decides.
pub fn prove_by_constant_control(context: &Context, graph: &Graph) -> Proof {
    let order = LoopForest::new(graph);
    let mut proof = Proof::from_checks(context, graph, &order);
    if let Some((undecided_nodes, iteration_count)) = execute_with_unknowns(context, graph, &order) {
        proof.checks.iter_mut().for_each(|(node, _, is_proved)| *is_proved = !undecided_nodes.contains(node));
        let (unproved, argument) = (proof.collect_unproved_checks(), Argument::Unwinding(iteration_count));
        proof.certificates.push(Certificate { unproved, argument });
    }
    proof
}

/// Returns the nodes that may fail, and the number of iterations of all loops.
fn execute_with_unknowns(context: &Context, graph: &Graph, order: &LoopForest) -> Option<(FxHashSet<Node>, usize)> {
    let predecessors = graph.compute_predecessors();
    let heads = order.nodes.iter().copied().filter(|node| order.get_outermost_head(*node).is_some());
    let before_loops = find_reachable(heads, |node| predecessors[node].iter().copied());
    let mut interpreter = Interpreter::new(context.program, graph, graph.entry);
    let (mut undecided_nodes, mut final_nodes, mut iteration_count) = (FxHashSet::default(), BTreeSet::new(), 0);
    while iteration_count <= MAX_ITERATION_COUNT {
        let (node, edges) = (interpreter.node, &graph.edges[interpreter.node]);
        let is_choice = edges.iter().any(|edge| matches!(edge.op, Op::Input(..)));
        match if is_choice { Err(StopReason::Unknown) } else { interpreter.execute_step(&mut |_| None) } {
            Ok(_) => {}
            Err(StopReason::Terminated) => break,
            Err(StopReason::Failed(_)) => return None,
            Err(StopReason::Unknown) => {
                undecided_nodes.insert(node);
                edges[0]
                    .op
                    .get_written_variables()
                    .iter()
                    .for_each(|variable| interpreter.invalidate_variable(*variable));
                let (continuing, ending): (Vec<_>, Vec<_>) =
                    graph.iter_successors(node).partition(|target| before_loops.contains(target));
                final_nodes.extend(ending);
                match continuing[..] {
                    [] => break,
                    [target] => interpreter.node = target,
                    _ => return None,
                }
            }
        }
        iteration_count += usize::from(order.is_back_edge(node, interpreter.node));
    }
    undecided_nodes.extend(find_reachable(final_nodes, |node| graph.iter_successors(node)));
    (1..=MAX_ITERATION_COUNT).contains(&iteration_count).then_some((undecided_nodes, iteration_count))
}
