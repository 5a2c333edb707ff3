//! The proof obligations of the validator.

use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Obligation {
    StatementOffsets,
    LoopStatement,
    PhasesAreLoops,
    InductiveSplitter,
    CompleteSummary,
    SoundSummary,
    CodeMatchesSummary,
    CodeCoversSummary,
    NoFailure,
    NormalCompletion,
    SingleIteration,
    NoPrunedExecution,
    AccelerationInLoop,
    PrunedExecutionsCovered,
    SameScope,
    PairedVariables,
    SameTypes,
    SameStatics,
    SameFailures,
    SameValues,
    ExecutionsPreserved,
    SameTermination,
    NoSpuriousFailure,
    EntryInvariant,
    SafeInput,
    SameOperations,
    GeneratedStatements,
    CompleteFrame,
    CompleteHavoc,
    NoSideEntry,
    InvariantOnEntry,
    InvariantOnBackEdge,
    ExcludedStatesFail,
}

impl fmt::Display for Obligation {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.get_description())
    }
}

impl Obligation {
    pub fn get_description(self) -> &'static str {
        match self {
            Self::StatementOffsets => "the rewritten statements are at their expected offsets",
            Self::LoopStatement => "the rewritten code is a loop",
            Self::PhasesAreLoops => "both phases are loops",
            Self::InductiveSplitter => "the condition of the second phase is inductive",
            Self::CompleteSummary => "the closed form covers every iteration",
            Self::SoundSummary => "the closed form describes only reachable states",
            Self::CodeMatchesSummary => "the generated code computes the closed form",
            Self::CodeCoversSummary => "the generated code reaches every required state of the closed form",
            Self::NoFailure => "the generated code cannot fail",
            Self::NormalCompletion => "the generated code completes normally",
            Self::SingleIteration => "at most one iteration follows the closed form",
            Self::NoPrunedExecution => "the closed form prunes no execution",
            Self::AccelerationInLoop => "the acceleration code is inside the loop",
            Self::PrunedExecutionsCovered => "the acceleration code covers every pruned execution",
            Self::SameScope => "the same names are in scope",
            Self::PairedVariables => "each assigned variable and field has a counterpart in the other program",
            Self::SameTypes => "the variable types are unchanged",
            Self::SameStatics => "the lengths and initial values of static variables are unchanged",
            Self::SameFailures => "the same failures occur",
            Self::SameValues => "the rewritten code computes the same values",
            Self::ExecutionsPreserved => "the rewritten code preserves every execution",
            Self::SameTermination => "the same executions terminate",
            Self::NoSpuriousFailure => "the invariants cause no spurious failure",
            Self::EntryInvariant => "the entry invariant holds whenever the loop is entered",
            Self::SafeInput => "the input cannot fail",
            Self::SameOperations => "the operations outside the generated code are unchanged",
            Self::GeneratedStatements => "each generated statement only asserts, havocs or assumes",
            Self::CompleteFrame => "the havoc includes all live state that an iteration may change",
            Self::CompleteHavoc => "the havoc can yield every value",
            Self::NoSideEntry => "each execution enters the loop at its head",
            Self::InvariantOnEntry => "the assumed invariant is established on entry to the loop",
            Self::InvariantOnBackEdge => "the assumed invariant is established where an iteration ends the path",
            Self::ExcludedStatesFail => "each state that an assumption excludes leads to a failure of the input",
        }
    }
}
