//! Validates the rewrites that preserve every iteration: an iteration from each new loop head must be equivalent to
//! iterations of the original loop.

use super::{EditedFunction, Obligation, ProgramPair, ValidationResult, prove_obligation};
use crate::algebra::Formula;
use crate::analyze::summary::{IterationExit, substitute_current};
use crate::analyze::symbolic::State;
use crate::c::outline::{Statement, StatementKind};
use crate::ir::{Edge, Node};
use crate::rewrite::proposal::LoopContext;
use crate::rewrite::site::Region;
use crate::smt::Solver;

pub fn validate_split(
    loop_context: &LoopContext,
    edited: &EditedFunction,
    region: Region,
    loops: [&Statement; 2],
    splitter: &Formula,
    solver: &mut Solver,
) -> ValidationResult {
    let (StatementKind::Loop(first), StatementKind::Loop(second)) = (&loops[0].kind, &loops[1].kind) else {
        return Err(Obligation::PhasesAreLoops);
    };
    let symbolic_loop = &loop_context.symbolic_loop;
    let pairing = ProgramPair::new(loop_context, edited, &first.scope)?;
    pairing.validate_same_prefix(loop_context, region, first.head, solver)?;

    // The `bool` is true for the back edge of the second loop. Fallthrough into `second.head` does not end the
    // iteration.
    let classify_exit = |source: Node, edge: &Edge| match edge.target {
        target if target == first.head => Some((IterationExit::BackEdge, false)),
        target if target == second.head && source >= second.head => Some((IterationExit::BackEdge, true)),
        _ => region.classify_exit(edge).map(|exit| (exit, false)),
    };
    for (head, invariant) in [(first.head, Formula::from_bool(true)), (second.head, splitter.clone())] {
        let mut state = symbolic_loop.make_state(&symbolic_loop.get_current_values());
        state.add_assumption(&symbolic_loop.get_loop_invariant_conjuncts().and(&invariant));
        let new = pairing.new.execute_region(head, pairing.map_to_edited(&state), &classify_exit);
        pairing.validate_same_outcome(
            &symbolic_loop.executor.execute_region(symbolic_loop.head, state, symbolic_loop.classify_edge),
            &new,
            &|(exit, _)| exit.clone(),
            solver,
        )?;
        if let Some(back_edge_state) = new.exit_states.get(&(IterationExit::BackEdge, true)) {
            let splitter_after = substitute_current(
                splitter,
                &symbolic_loop.get_modified_values(&pairing.map_to_original(back_edge_state)),
            );
            prove_obligation(solver, Obligation::InductiveSplitter, |solver| {
                solver.can_prove(&back_edge_state.condition, &splitter_after)
            })?;
        }
    }
    Ok(())
}

pub fn validate_unrolled(
    loop_context: &LoopContext,
    edited: &EditedFunction,
    region: Region,
    period: usize,
    solver: &mut Solver,
) -> ValidationResult {
    let StatementKind::Loop(statement) = &region.get_first_statement().kind else {
        return Err(Obligation::LoopStatement);
    };
    let (symbolic_loop, pairing) =
        (&loop_context.symbolic_loop, ProgramPair::new(loop_context, edited, &statement.scope)?);
    pairing.validate_same_prefix(loop_context, region, statement.head, solver)?;
    let classify_exit = |_, edge: &Edge| {
        if edge.target == statement.head { Some(IterationExit::BackEdge) } else { region.classify_exit(edge) }
    };
    let unconstrained = State::new(Formula::from_bool(true));
    let new = pairing.new.execute_region(statement.head, pairing.map_to_edited(&unconstrained), &classify_exit);
    pairing.validate_same_outcome(
        &symbolic_loop.executor.execute_iterations(
            symbolic_loop.head,
            unconstrained,
            symbolic_loop.classify_edge,
            &IterationExit::BackEdge,
            period,
        ),
        &new,
        &IterationExit::clone,
        solver,
    )
}
