//! The result types of a rewrite.

use std::ops::Range;

use super::Pass;

#[derive(Clone, Debug)]
pub struct Rewritten {
    pub text: Vec<u8>,
    /// One report per input loop, in source order.
    pub loops: Vec<LoopReport>,
    /// True if a wall-clock timeout expired; `text` may then differ between invocations.
    pub timed_out: bool,
    /// Maps each output line to the input line from which it originates. Line numbers are 1-based.
    pub line_map: Vec<u32>,
    /// The check counts of the input and of the output, if the programs differ and both were analyzed.
    pub tallies: Option<[Tally; 2]>,
    /// True if the analyses of the input and the output disagree. This indicates a bug in unloop, and `text` is then
    /// the unchanged input.
    pub contradiction: bool,
}

/// The number of proved checks and of all checks. A check is one failure kind on one source line.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tally {
    pub proved: usize,
    pub checks: usize,
}

#[derive(Clone, Debug)]
pub struct LoopReport {
    pub function: String,
    pub file: String,
    pub line: u32,
    /// The loop's byte range in the input; `None` if it is in a header or a macro.
    pub range: Option<Range<usize>>,
    pub steps: Vec<Step>,
    /// The reason why the output still contains a loop here; `None` if the loop was eliminated.
    pub left_because: Option<String>,
    /// How often the body is entered at most, if an over-approximation has left the loop to unwinding.
    pub bound: Option<u64>,
}

/// One rewrite of a loop.
#[derive(Clone, Debug)]
pub struct Step {
    pub pass: Pass,
    pub summary: String,
    /// The statements that z3 validated and that the downstream verifier assumes without proof.
    pub trusted: Vec<String>,
    /// The invariants that the downstream verifier checks again.
    pub rechecked: Vec<String>,
}
