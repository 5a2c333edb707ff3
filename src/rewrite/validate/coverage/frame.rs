//! Checks that the havoc at a loop head includes all state that an iteration may change.

use std::collections::BTreeSet;

use super::TrustedFacts;
use super::simulation::Simulation;
use crate::analyze::symbolic::Executor;
use crate::ir::{Node, Op, VarId, find_reachable};
use crate::rewrite::validate::{Obligation, ValidationResult, require_obligation};

/// Requires that each variable that is written between `head` and one of its back edges is in `havocked` or is dead.
/// The graph includes the callees, and an opaque call lists all the variables that it writes.
pub fn validate_frame(
    old: &Executor,
    new: &Executor,
    simulation: &Simulation,
    head: Node,
    havocked: &BTreeSet<VarId>,
    trusted: &TrustedFacts,
) -> ValidationResult {
    let (graph, program) = (old.graph, old.context.program);
    let sources = || simulation.back_edges.get(&head).into_iter().flatten().map(|(source, _)| *source);
    let before_head = find_reachable([graph.entry], |node| graph.iter_successors(node).filter(move |_| node != head));
    let has_side_entry = sources().any(|source| source != head && before_head.contains(&source));
    require_obligation(!has_side_entry || trusted.side_entry, Obligation::NoSideEntry)?;
    let Some(block) = simulation.blocks.get(&head) else { return Ok(()) };

    let after_head = find_reachable([head], |node| graph.iter_successors(node));
    let iteration = find_reachable(sources(), |node| {
        let predecessors = old.liveness.get_predecessors(node).iter().copied();
        predecessors.filter({
            let after_head = &after_head;
            move |source| node != head && after_head.contains(source)
        })
    });
    // Generated code may read a variable that the input does not.
    let is_live = |variable: VarId| {
        old.liveness.is_live(variable, head)
            || simulation.map_to_output(variable).is_some_and(|variable| new.liveness.is_live(variable, block.start))
    };
    let is_covered = |variable: &VarId| {
        let is_trusted = program.get_variable(*variable).length.is_some() && trusted.arrays.contains(variable);
        havocked.contains(variable) || is_trusted || !is_live(*variable)
    };
    for edge in iteration.iter().flat_map(|node| &graph.edges[*node]) {
        let writes_memory = matches!(&edge.op, Op::Opaque(opaque) if opaque.has_effects);
        require_obligation(
            edge.op.get_written_variables().iter().all(is_covered) && (!writes_memory || trusted.memory),
            Obligation::CompleteFrame,
        )?;
    }
    Ok(())
}
