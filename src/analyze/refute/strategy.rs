//! The strategies of the counterexample search, with their limits.

use super::{CounterexampleFinder, SearchResult};
use crate::ir::Op;

/// A strategy for the counterexample search.
#[derive(Clone, Copy)]
pub enum SearchStrategy {
    /// Pseudorandom executions with this total step limit.
    Executions(usize),
    /// Like `Executions`, but one execution may take all steps. Only for a program that stores to arrays.
    LongExecutions(usize),
    /// Bounded model checking at each of these unrolling depths.
    Unrollings(&'static [usize]),
}

impl SearchStrategy {
    pub fn run_search(self, refuter: &CounterexampleFinder) -> SearchResult {
        match self {
            Self::Executions(steps) => refuter.search_by_execution(steps),
            Self::LongExecutions(steps) => {
                let has_store = refuter.graph.edges.values().flatten().any(|edge| matches!(edge.op, Op::Store { .. }));
                if has_store { refuter.search_from_step_limit(steps, steps) } else { SearchResult::Undecided }
            }
            Self::Unrollings(depths) => refuter.search_by_unrolling(depths),
        }
    }
}

pub const QUICK_SEARCH_STRATEGIES: [SearchStrategy; 2] =
    [SearchStrategy::Executions(200_000), SearchStrategy::Unrollings(&[0, 1, 2])];
pub const LONG_SEARCH_STRATEGIES: [SearchStrategy; 1] = [SearchStrategy::LongExecutions(30_000_000)];
pub const THOROUGH_SEARCH_STRATEGIES: [SearchStrategy; 2] =
    [SearchStrategy::Executions(3_000_000), SearchStrategy::Unrollings(&[4, 8, 16, 32, 64, 128])];
pub const FINAL_SEARCH_STRATEGIES: [SearchStrategy; 1] = [SearchStrategy::Executions(40_000_000)];
