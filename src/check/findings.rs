//! The result types of `check`.

use std::fmt;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::Evidence;
use crate::ir::Failure;

#[derive(Clone, Debug)]
pub struct Findings {
    pub verdict: Verdict,
    /// The checks, sorted by source line.
    pub checks: Vec<Check>,
    /// The lines of the assertions that the property does not check.
    pub ignored_assertions: Vec<Line>,
    /// True if the program contains a call of an error function, whether or not it is reachable.
    pub has_error_call: bool,
    pub invariants: Vec<Invariant>,
    pub thread_invariants: Vec<ThreadInvariant>,
    /// Set if `gathers_evidence` was requested, the verdict is not `Unknown`, and the witness has a location in the
    /// source file.
    pub evidence: Option<Evidence>,
    /// The sections of the SMT-LIB certificate, if `writes_certificate` was requested and the verdict is `True`.
    pub certificate: Vec<String>,
    pub progress: Progress,
}

/// What a run of `Phase::Proof` without a verdict leaves to the later stages of `verify`.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Progress {
    /// Whether the run has stopped before the strategies of `Phase::Search`.
    pub has_deferred_search: bool,
    /// If set, the kernel has proved that the first failure of each execution is between one of these pairs of tokens.
    pub unproved_spans: Option<Vec<(u32, u32)>>,
    /// Whether the kernel has proved that another order of evaluation adds no failure.
    pub covers_evaluation_orders: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    True,
    False(FailingRun),
    /// Contains the reason, phrased as a clause.
    Unknown(String),
}

/// A counterexample that the interpreter has replayed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FailingRun {
    /// The inputs in execution order, excluding those of iterations that a closed form skips.
    pub inputs: Vec<Input>,
    /// The interleaving, if the program has threads.
    pub turns: Vec<Turn>,
    pub line: Line,
    /// True if another check may fail earlier, in a skipped iteration. No check then has `Status::Violated`.
    pub may_fail_earlier: bool,
    pub failure: Failure,
    /// The failing memory operation with its operands, such as "invalid read of 1 byte at offset 8 of `a` (8 bytes)".
    pub fault: Option<String>,
    /// The most relevant objects in memory.
    pub objects: Vec<MemoryObject>,
    /// The failing line, then the active calls from the innermost one. Empty unless memory was modelled.
    pub call_stack: Vec<CallFrame>,
}

impl FailingRun {
    pub(super) fn new(failure: Failure, line: Line) -> Self {
        let (inputs, turns, may_fail_earlier, fault, objects, call_stack) = Default::default();
        Self { inputs, turns, line, may_fail_earlier, failure, fault, objects, call_stack }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MemoryObject {
    pub name: String,
    /// The line of the allocation; `None` for a static object.
    pub line: Option<Line>,
    pub size: Option<u64>,
    /// The values of the uninitialized bytes that the execution reads, in hexadecimal and run-length encoded.
    pub contents: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CallFrame {
    pub function: String,
    pub line: Line,
}

/// The steps that one thread executes between two context switches.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Turn {
    /// The thread ID: 0 is the main thread, and the others are numbered in creation order.
    pub thread: usize,
    /// The name of the thread's start routine.
    pub function: String,
    /// The line of the first step; `to` is the line of the last step.
    pub from: Line,
    pub to: Line,
    /// The index range in `FailingRun::inputs` of the inputs that these steps read.
    pub inputs: Range<usize>,
}

/// A file name and line number in the original source.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Line {
    pub file: String,
    pub number: u32,
}

impl fmt::Display for Line {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}:{}", self.file, self.number)
    }
}

/// The proof obligation that `failure` does not occur on `line`, with its `status`.
#[derive(Clone, Debug)]
pub struct Check {
    pub line: Line,
    /// [`Failure::Assertion`] represents every kind that is not undefined behaviour, since one macro may cause several.
    pub failure: Failure,
    pub status: Status,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    Proved,
    Violated,
    Unknown,
}

#[derive(Clone, Debug)]
pub struct Invariant {
    pub line: Line,
    pub function: String,
    /// The invariant as a C expression.
    pub expression: String,
    /// True if the invariant belongs to a loop that a rewrite derived from the loop at `line`, such as one of its
    /// phases.
    pub is_of_rewrite: bool,
}

/// An invariant that holds whenever the main thread and any distinct other threads are at `lines`.
#[derive(Clone, Debug)]
pub struct ThreadInvariant {
    /// One line per thread, starting with the main thread.
    pub lines: Vec<Line>,
    /// A formula over the mathematical integers. `x[1]` denotes the variable `x` of the first non-main thread.
    pub formula: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Input {
    pub line: Line,
    pub function: String,
    pub value: i128,
    /// True if the value is not a program input but the iteration count of the closed form of the loop at `line`.
    pub is_iteration_count: bool,
    /// True if the value is an argument of the entry function. `function` is then the parameter name.
    pub is_parameter: bool,
    /// Describes the input and its value if it is not an integer from a call or a parameter: "uninitialized `x` = 5".
    pub description: Option<String>,
}
