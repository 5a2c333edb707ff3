//! Cost heuristics that reject correct rewrites which would slow down the verifier.

use std::fmt;

use super::Pass;
use super::acceleration_code::compute_max_count;
use super::proposal::LoopContext;
use super::site::LoopSyntax;
use crate::algebra::{Syntax, Term};
use crate::analyze::summary::{Stage, Summary};
use crate::ir::{Node, Op, find_reachable};

/// The thresholds that describe what is expensive for a verifier.
pub struct CostModel {
    /// A path with fewer consecutive iterations is cheaper to unwind than to accelerate.
    pub min_accelerated_iteration_count: u32,
    /// A loop with at most this many iterations is cheap to unwind.
    pub max_unwound_iteration_count: usize,
    /// Unrolling is useful only for a closed form of more iterations than this.
    pub max_iteration_count_without_unrolling: usize,
    /// A closed form of a higher polynomial degree is expensive.
    pub max_degree: usize,
    /// A closed form of degree `max_degree` is cheap only if no iteration count exceeds this.
    pub max_nonlinear_iteration_count: usize,
    /// An invariant is cheaper than a closed form with more iteration counts, if any is nondeterministic.
    pub max_nondet_stage_count: usize,
    /// The induction step of a constraint on more variables is expensive for a SAT solver.
    pub max_constraint_variable_count: usize,
    /// The maximum number of operands and operators in a statement of a closed form.
    pub max_statement_token_count: usize,
}

/// The model for a SAT-based bounded model checker such as CBMC.
pub const COST_MODEL: CostModel = CostModel {
    min_accelerated_iteration_count: 2049,
    max_unwound_iteration_count: 200,
    max_iteration_count_without_unrolling: 64,
    max_degree: 2,
    max_nonlinear_iteration_count: 1 << 16,
    max_nondet_stage_count: 1,
    max_constraint_variable_count: 4,
    max_statement_token_count: 80,
};

/// Why a rewrite would be more expensive to verify than the loop.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ExcessCost {
    MemoryAccess,
    NonlinearBody,
    Degree { degree: usize, max_degree: usize },
    NonlinearIterationCount { degree: usize, max_iteration_count: usize },
    CheapUnwinding { max_iteration_count: usize },
    NondetStages { stage_count: usize, max_stage_count: usize },
}

impl fmt::Display for ExcessCost {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::MemoryAccess => write!(f, "the loop accesses an array or memory"),
            Self::NonlinearBody => write!(f, "the loop body has nonlinear arithmetic"),
            Self::Degree { degree, max_degree } => {
                write!(f, "the closed form has degree {degree}; the limit is {max_degree}")
            }
            Self::NonlinearIterationCount { degree, max_iteration_count } => {
                write!(f, "the closed form has degree {degree} and may exceed {max_iteration_count} iterations")
            }
            Self::CheapUnwinding { max_iteration_count } => {
                write!(f, "the loop is nonlinear and has at most {max_iteration_count} iterations per path")
            }
            Self::NondetStages { stage_count, max_stage_count } => {
                write!(
                    f,
                    "the nondeterministic closed form has {stage_count} iteration counts; the limit is {max_stage_count}"
                )
            }
        }
    }
}

/// Returns `Err(cost)` if `is_costly`.
fn reject_if(is_costly: bool, cost: ExcessCost) -> Result<(), ExcessCost> {
    if is_costly { Err(cost) } else { Ok(()) }
}

impl CostModel {
    /// True if `pass` is unprofitable for the loop, judged syntactically before any analysis.
    pub fn check_pass(&self, pass: Pass, is_close_enabled: bool, loop_context: &LoopContext) -> Result<(), ExcessCost> {
        let graph = loop_context.symbolic_loop.executor.graph;
        let accesses_memory =
            || loop_context.site.collect_iteration_nodes(graph).iter().any(|node| graph.is_memory_access(*node));
        // Duplicating a loop that reads an array or accesses memory does not lead to a closed form.
        let duplicates_memory_loops = || is_close_enabled && (loop_context.has_array_load() || accesses_memory());
        let (has_costly_access, requires_linear_body) = match pass {
            Pass::Split => (duplicates_memory_loops(), false),
            Pass::Close => (false, loop_context.defers_costly_closed_forms),
            Pass::Unroll => (duplicates_memory_loops(), true),
            Pass::Accelerate | Pass::Abstract => (loop_context.has_array_load(), true),
        };
        reject_if(has_costly_access, ExcessCost::MemoryAccess)?;
        reject_if(
            requires_linear_body && loop_context.symbolic_loop.has_nonlinear_arithmetic(),
            ExcessCost::NonlinearBody,
        )
    }

    /// True if the closed form in `summary` is too expensive for a SAT solver. Each nonlinear product, in the closed
    /// form or in the retained body, is justified only if it replaces many iterations. Abstraction is tried first
    /// unless the degree is below 2, or is 2 with counts of at most `max_nonlinear_iteration_count`.
    pub fn check_closed_form(&self, loop_context: &LoopContext, summary: &Summary) -> Result<(), ExcessCost> {
        let symbolic_loop = &loop_context.symbolic_loop;
        let has_constant_count =
            |stage: &Stage| compute_max_count(stage).is_some_and(|max_count| max_count.as_constant().is_some());
        if !has_checks(loop_context) && summary.stages.iter().all(has_constant_count) {
            return Ok(());
        }
        let values = summary.get_final_values(symbolic_loop);
        let degree = values.values().map(Term::compute_max_degree).max().unwrap_or(0);
        let is_within =
            |max_count: usize| summary.stages.iter().all(|stage| stage.count.get_range().is_at_most(max_count));
        let max_degree = self.max_degree;
        if loop_context.defers_costly_closed_forms {
            let max_iteration_count = self.max_nonlinear_iteration_count;
            reject_if(degree > max_degree, ExcessCost::Degree { degree, max_degree })?;
            reject_if(
                degree == max_degree && !is_within(max_iteration_count),
                ExcessCost::NonlinearIterationCount { degree, max_iteration_count },
            )
        } else {
            let max_iteration_count = self.max_unwound_iteration_count;
            reject_if(
                (symbolic_loop.has_nonlinear_arithmetic() || degree > max_degree) && is_within(max_iteration_count),
                ExcessCost::CheapUnwinding { max_iteration_count },
            )
        }
    }

    /// True if a closed form with `stage_count` iteration counts, some of them nondeterministic, is too expensive to
    /// verify.
    pub fn check_nondet_counts(&self, loop_context: &LoopContext, stage_count: usize) -> Result<(), ExcessCost> {
        // One invariant is cheaper to verify than several counts. A check on array elements depends on the loops that
        // store them, and their values can be assumed only at the head of the loop that contains the check.
        let max_stage_count = self.max_nondet_stage_count;
        reject_if(
            loop_context.defers_costly_closed_forms && stage_count > max_stage_count,
            ExcessCost::NondetStages { stage_count, max_stage_count },
        )?;
        reject_if(has_checks(loop_context) && loop_context.has_array_load(), ExcessCost::MemoryAccess)
    }
}

/// True if the loop contains a check. For a `goto` loop, the statements that follow the cycle within its region are
/// excluded.
pub fn has_checks(loop_context: &LoopContext) -> bool {
    let (site, executor) = (loop_context.site, loop_context.symbolic_loop.executor);
    let (graph, iteration) = (executor.graph, site.collect_iteration_nodes(executor.graph));
    let is_failure = |node: &Node| graph.edges[*node].iter().any(|edge| matches!(edge.op, Op::Fail(_)));
    if matches!(site.form, LoopSyntax::Statement(_)) {
        return iteration.iter().any(is_failure);
    }
    let get_loop_predecessors =
        |node| executor.liveness.get_predecessors(node).iter().copied().filter(|n| iteration.contains(n));
    let cycle = find_reachable([site.head], get_loop_predecessors);
    let get_unconditional_successor =
        |node: Node| graph.iter_successors(node).filter(move |_| graph.edges[node].len() == 1);
    find_reachable(cycle.iter().flat_map(|node| graph.iter_successors(*node)), get_unconditional_successor)
        .iter()
        .any(is_failure)
}
