//! Makes the result of `pthread_create` an input.

use rustc_hash::FxHashSet;

use crate::ir::{Edge, Expr, Graph, Node, Op, Program, ThreadOp, VarId};

/// The name of the input that is 1 if a thread is created, and 0 if its creation fails.
pub const SPAWN_INPUT: &str = "pthread_create";

/// Replaces each `SpawnOutcome`: by an input if its status is read, and otherwise by an edge to the successful arm.
pub fn resolve_spawn_outcomes(program: &Program, graph: &mut Graph) {
    for node in graph.edges.keys() {
        let Some(edge) = graph.edges[node].first() else { continue };
        let Some(&ThreadOp::SpawnOutcome { succeeds, status }) = edge.op.as_thread_op() else { continue };
        graph.edges[node][0] = match is_status_read(program, graph, node, status) {
            true => Edge { op: Op::Input(succeeds, SPAWN_INPUT.into()), ..*edge },
            false => Edge { op: Op::Skip, target: graph.edges[edge.target][0].target, ..*edge },
        };
    }
}

/// Whether a path from `start` uses the value of `status`. A copy to a local variable counts only if it is used.
fn is_status_read(program: &Program, graph: &Graph, start: Node, status: VarId) -> bool {
    let (mut pending, mut visited) = (vec![(start, status)], FxHashSet::default());
    while let Some((node, variable)) = pending.pop() {
        if !visited.insert((node, variable)) {
            continue;
        }
        for Edge { op, target, .. } in graph.get_continuing_edges(node) {
            match op {
                Op::Assign(copy, Expr::Variable(source, _)) if *source == variable && !program.is_shared(*copy) => {
                    pending.push((*target, *copy));
                }
                _ if op.collect_read_variables().contains(&variable) => return true,
                Op::Skip
                | Op::Jump(..)
                | Op::Branch(..)
                | Op::Assign(..)
                | Op::Input(..)
                | Op::Declare(..)
                | Op::Clear(..)
                | Op::Load { .. }
                | Op::Store { .. }
                | Op::Call { .. }
                | Op::Fail(..)
                | Op::Stop
                | Op::Opaque(..)
                | Op::Thread(..)
                | Op::Memory(..) => {}
            }
            if variable == status || !op.get_written_variables().contains(&variable) {
                pending.push((*target, variable));
            }
        }
    }
    false
}
