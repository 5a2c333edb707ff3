//! Validates that a loop abstraction covers every execution of the input.
//!
//! `simulation` shows that the two programs execute the same operations, except for generated code at the loop heads,
//! back edges and exits. By induction over an execution of the input, the output then reaches each of its states: where
//! the input takes a back edge, the output's last entry to that loop havocs to the same state. This requires that
//! - the havoc includes the loop's frame (`frame`), and can yield every value (`generated`);
//! - no generated statement terminates a path in a state that the input reaches (`assumptions`).
//!
//! The caller proves that neither program can fail, and that `AbstractionHint::invariants` hold in the input.

mod assumptions;
mod frame;
mod generated;
mod simulation;

use std::collections::{BTreeMap, BTreeSet};

use assumptions::AssumptionChecker;
use generated::GeneratedCode;
pub use simulation::find_generated_statements;
use simulation::{Block, Simulation};

use super::{Obligation, ValidationResult, require_obligation};
use crate::algebra::Formula;
use crate::analyze::symbolic::Executor;
use crate::ir::{Context, Graph, Node, VarId};
use crate::smt::{RecordedQuery, Solver};

/// The correctness argument of an abstraction. It selects the proof obligations. Nodes are those of the input's graph.
#[derive(Clone, Default)]
pub struct AbstractionHint {
    pub loops: Vec<LoopHint>,
    /// The invariant of each loop head in the input's proof.
    pub invariants: BTreeMap<Node, Formula>,
    /// For a loop head or exit, the paths to the failures that its exclusions anticipate. A path is given by the branch
    /// edges that it does not take.
    pub failure_paths: BTreeMap<Node, Vec<Vec<(Node, Node)>>>,
}

#[derive(Clone, Default)]
pub struct LoopHint {
    /// The head, and the exit of a loop statement, in each inlined instance of the function.
    pub heads: Vec<Node>,
    pub exits: Vec<Node>,
    pub back_edge_sources: BTreeSet<Node>,
    /// The role of each generated statement at the head, and at the exit.
    pub head_roles: Vec<StatementRole>,
    pub exit_roles: Vec<StatementRole>,
    pub trusted: TrustedFacts,
}

/// What the report lists as trusted besides the exclusions. The output covers the input only up to these, so the
/// input's proof must be complete.
#[derive(Clone, Default)]
pub struct TrustedFacts {
    /// True if the property checks no assertion of the invariant.
    pub invariant: bool,
    /// The arrays in the frame, whose contents are not havocked.
    pub arrays: BTreeSet<VarId>,
    pub memory: bool,
    pub side_entry: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum StatementRole {
    Assertion,
    Havoc,
    /// Assumes the invariant.
    Assumption,
    /// Terminates the path in states from which the input fails.
    Exclusion,
}

/// Returns the solver queries that validate each of `hint.loops`. `generated_statements` maps the entry node of each
/// generated statement in the output to its exit node.
pub fn validate_coverage(
    [input, output]: [(&Context, &Graph); 2],
    generated_statements: &BTreeMap<Node, Node>,
    hint: &AbstractionHint,
    solver: &mut Solver,
) -> ValidationResult<Vec<Vec<RecordedQuery>>> {
    // A verifier executes the generated code, and it does not stop at undefined behaviour that it does not check.
    let [mut old, mut new] = [input, output].map(|(context, graph)| Executor::new(context, graph));
    (old.continues_after_undefined_behavior, new.continues_after_undefined_behavior) = (true, true);
    new.symbol_offset = old.context.program.variables.len() as u32;
    let simulation = Simulation::compute_relation(&old, &new, generated_statements, hint)?;
    let code = GeneratedCode::new(&old, &new, &simulation);
    let checker = AssumptionChecker { old: &old, code: &code, simulation: &simulation, hint };
    let validate_loop = |loop_hint: &LoopHint, solver: &mut Solver| {
        for head in &loop_hint.heads {
            let block = simulation.blocks.get(head);
            let havocked = block.map_or(Ok(BTreeSet::new()), |block| validate_havocs(&code, block, solver))?;
            frame::validate_frame(&old, &new, &simulation, *head, &havocked, &loop_hint.trusted)?;
            checker.validate_head(*head, loop_hint, solver)?;
        }
        for (exit, block) in loop_hint.exits.iter().filter_map(|exit| Some((*exit, simulation.blocks.get(exit)?))) {
            let is_exclusion_block = block.statements.iter().all(|(role, _)| *role == StatementRole::Exclusion);
            require_obligation(is_exclusion_block, Obligation::GeneratedStatements)?;
            checker.validate_exclusions(exit, block, solver)?;
        }
        Ok(())
    };
    let record_loop = |loop_hint| {
        let (result, queries) = solver.record_queries(|solver| validate_loop(loop_hint, solver));
        result.map(|()| queries)
    };
    hint.loops.iter().map(record_loop).collect()
}

/// Returns the input's scalar variables that `block` havocs.
fn validate_havocs(code: &GeneratedCode, block: &Block, solver: &mut Solver) -> ValidationResult<BTreeSet<VarId>> {
    // The assertions read the state before the havoc, and the assumptions read the state after it.
    let phases = block.statements.iter().map(|(role, _)| *role.min(&StatementRole::Assumption));
    require_obligation(phases.is_sorted(), Obligation::GeneratedStatements)?;
    let mut havocked = BTreeSet::new();
    for (role, statement) in &block.statements {
        match role {
            StatementRole::Havoc => havocked.extend(code.validate_havoc(*statement, solver)?),
            StatementRole::Assertion | StatementRole::Assumption | StatementRole::Exclusion => {}
        }
    }
    Ok(havocked)
}
