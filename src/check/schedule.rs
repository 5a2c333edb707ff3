//! The order in which `check` applies its strategies to a sequential program. The first verdict ends the schedule.

use Step::{Memory, Prove, Rewrite, Search};
use Target::{JustRewritten, LatestRewritten, Original};

use super::memory::{MemoryNeed, MemoryStep};
use crate::analyze::refute::{
    FINAL_SEARCH_STRATEGIES, LONG_SEARCH_STRATEGIES, QUICK_SEARCH_STRATEGIES, SearchStrategy,
    THOROUGH_SEARCH_STRATEGIES,
};
use crate::rewrite::Pass;

pub const SCHEDULE: &[Step] = &[
    Memory(MemoryStep::ThoroughSearch, MemoryNeed::OpaqueFailuresInLoop),
    Prove(Original),
    Search(Original, &QUICK_SEARCH_STRATEGIES),
    Memory(MemoryStep::Proof, MemoryNeed::OpaqueOperations),
    Memory(MemoryStep::ThoroughSearch, MemoryNeed::OpaqueFailures),
    Search(Original, &LONG_SEARCH_STRATEGIES),
    Rewrite(&[Pass::Split, Pass::Close, Pass::Unroll]),
    Prove(JustRewritten),
    Search(JustRewritten, &QUICK_SEARCH_STRATEGIES),
    // Acceleration is the last rewrite, since it can make a convex invariant non-convex.
    Rewrite(&[Pass::Accelerate]),
    Prove(JustRewritten),
    Search(JustRewritten, &QUICK_SEARCH_STRATEGIES),
    Memory(MemoryStep::QuickSearch, MemoryNeed::IndeterminateValues),
    Search(LatestRewritten, &THOROUGH_SEARCH_STRATEGIES),
    Search(Original, &THOROUGH_SEARCH_STRATEGIES),
    Search(Original, &FINAL_SEARCH_STRATEGIES),
    Memory(MemoryStep::ThoroughSearch, MemoryNeed::IndeterminateValues),
];

/// A part of the schedule. `verify` runs CBMC between `Proof` and `Search`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Phase {
    #[default]
    All,
    /// If the program needs the memory stage for a proof, stops before that stage's thorough search.
    Proof,
    /// Skips the proof of the memory stage.
    Search,
}

#[derive(Clone, Copy)]
pub enum Step {
    /// Infers invariants, and proves checks with them.
    Prove(Target),
    /// Searches for a counterexample with each strategy in order.
    Search(Target, &'static [SearchStrategy]),
    /// Applies exact passes to the latest version of the program. Skipped if `only_invariants` is set.
    Rewrite(&'static [Pass]),
    /// Advances the memory stage through this step, if the original program has at least this need for it.
    Memory(MemoryStep, MemoryNeed),
}

/// The version of the program that a step analyzes. The step is skipped if that version does not exist.
#[derive(Clone, Copy)]
pub enum Target {
    Original,
    /// The output of the preceding `Rewrite` step, if that step changed the program.
    JustRewritten,
    /// The output of the last `Rewrite` step that changed the program.
    LatestRewritten,
}
