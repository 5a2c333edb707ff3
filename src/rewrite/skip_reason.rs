//! The reasons why a pass does not rewrite a loop, and their messages.

use std::fmt;
use std::rc::Rc;

use super::Pass;
use super::cost::ExcessCost;
use super::validate::Obligation;
use crate::analyze::summary::SummaryError;
use crate::c::SourceLocation;

/// The location of a construct in the input, if known. Displays as a suffix such as ` at line 3`, or as nothing.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct InputLocation(pub Option<SourceLocation>);

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum SkipReason {
    // The source text cannot be edited.
    InMacro,
    InIncludedFile { file: Rc<str> },
    SeveralInclusions,
    UnguardableMacro { message: String },
    PreprocessingDirective,
    LoopPragma,
    LoopContract,
    LocalLabel,
    PositionMacro,
    CompoundLiteral,

    // The loop cannot be analyzed.
    UnmodelledFunction { construct: Rc<str> },
    UnmodelledOperation { operation: Rc<str>, location: InputLocation },
    ArrayWrite { location: InputLocation },
    NestedLoop { location: InputLocation },
    SideEntry,
    BodyTooLarge { node_count: usize, max_node_count: usize },
    Unreachable,

    // A pass does not apply.
    NoApplicablePass,
    AlreadyApplied { pass: Pass },
    AtMostOneIteration,
    SplitLimit { max_split_count: usize },
    NoSplitter,
    NotDuplicable,
    NoPeriod,
    GotoLoop,
    NoLongPath { min_iteration_count: u32 },
    NoSummary(SummaryError),
    UnprintableClosedForm,
    StatementTooLong { token_count: usize, max_token_count: usize },
    CannotEndPaths { pass: Pass },
    Costly(ExcessCost),

    // The abstraction does not apply.
    UnprovedChecks,
    MemoryAccess,
    LabelOutsideBlock,
    VariableOutOfScope,
    SpuriousAlarm { operation: Rc<str>, line: u32 },
    PragmaChangesLine,
    UnmodelledProgram { construct: String },
    NoFrame { reason: String },
    HavocOfPointers,
    UnknownCallee,
    NoAssertionSyntax,
    Bounded { bound: u64 },

    // The rewritten program is rejected.
    ParseError { message: String },
    ConflictingDeclaration { name: String },
    PositionMacroChanged,
    ValidationFailed(Obligation),
    AuditContradiction,
}

impl From<SummaryError> for SkipReason {
    fn from(error: SummaryError) -> Self {
        Self::NoSummary(error)
    }
}

impl From<ExcessCost> for SkipReason {
    fn from(cost: ExcessCost) -> Self {
        Self::Costly(cost)
    }
}

impl fmt::Display for InputLocation {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match &self.0 {
            Some(location) if location.in_main_file => write!(f, " at line {}", location.line),
            Some(location) => write!(f, " at line {} of `{}`", location.line, location.file),
            None => Ok(()),
        }
    }
}

impl fmt::Display for SkipReason {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::InMacro => write!(f, "part of the loop is in a macro expansion, which is not rewritten"),
            Self::InIncludedFile { file } => {
                write!(
                    f,
                    "the loop is in the included file `{file}`, which is rewritten only with `--function NAME -o DIR`"
                )
            }
            Self::SeveralInclusions => {
                write!(f, "the program uses several inclusions of this loop, and a rewrite is validated for only one")
            }
            Self::UnguardableMacro { message } => write!(f, "{message}"),
            Self::PreprocessingDirective => write!(f, "the loop contains a preprocessing directive"),
            Self::LoopPragma => write!(f, "the preceding pragma requires a loop statement"),
            Self::LoopContract => {
                write!(f, "the loop or a nested loop has a contract, which a rewrite would invalidate")
            }
            Self::LocalLabel => write!(f, "the loop declares a label with `__label__`"),
            Self::PositionMacro => write!(f, "the loop uses the value of `__LINE__` or `__COUNTER__`"),
            Self::CompoundLiteral => write!(f, "a rewrite could change the lifetime of a compound literal in the loop"),
            Self::UnmodelledFunction { construct } => write!(f, "the enclosing function is not modelled: {construct}"),
            Self::UnmodelledOperation { operation, location } => write!(f, "the loop contains {operation}{location}"),
            Self::ArrayWrite { location } => write!(f, "the loop writes to an array{location}"),
            Self::NestedLoop { location } => write!(f, "the nested loop{location} was not eliminated"),
            Self::SideEntry => write!(f, "a jump enters the loop body without passing the loop head"),
            Self::BodyTooLarge { node_count, max_node_count } => {
                write!(f, "the loop body has {node_count} control-flow nodes; the limit is {max_node_count}")
            }
            Self::Unreachable => write!(f, "the loop is unreachable"),
            Self::NoApplicablePass => write!(f, "no selected pass applies to a single loop"),
            Self::AlreadyApplied { pass } => {
                write!(f, "the loop has no closed form, and pass `{}` is applied at most once", pass.name())
            }
            Self::AtMostOneIteration => write!(f, "the loop executes at most one iteration"),
            Self::SplitLimit { max_split_count } => {
                write!(f, "the loop reached the limit of {max_split_count} phase splits")
            }
            Self::NoSplitter => write!(f, "no branch condition in the loop is monotonic, so it has no phases to split"),
            Self::NotDuplicable => {
                write!(f, "a `do` loop, or a loop with a label or a static variable, cannot be duplicated")
            }
            Self::NoPeriod => write!(f, "no unrolling factor gives the loop a closed form"),
            Self::GotoLoop => write!(f, "pass `accelerate` does not support `goto` loops"),
            Self::NoLongPath { min_iteration_count } => {
                write!(f, "no path with a closed form can repeat for at least {min_iteration_count} iterations")
            }
            Self::NoSummary(error) => write!(f, "{error}"),
            Self::UnprintableClosedForm => {
                write!(
                    f,
                    "the closed form needs more than 64 bits, or a variable that is not in scope at the loop head"
                )
            }
            Self::StatementTooLong { token_count, max_token_count } => write!(
                f,
                "a statement of the closed form has {token_count} operands and operators; the limit is {max_token_count}"
            ),
            Self::CannotEndPaths { pass } => write!(
                f,
                "pass `{}` must terminate some paths, which the property or a redefinition of `_Exit` forbids",
                pass.name()
            ),
            Self::Costly(cost) => write!(f, "a rewrite would increase the verification cost: {cost}"),
            Self::UnprovedChecks => write!(f, "no invariant was found that proves every check"),
            Self::MemoryAccess => write!(f, "the loop accesses memory through a pointer"),
            Self::LabelOutsideBlock => write!(f, "the label at the loop head is not a block item"),
            Self::VariableOutOfScope => write!(f, "the loop modifies a variable that is not in scope at the loop head"),
            Self::SpuriousAlarm { operation, line } => {
                write!(f, "{operation} at line {line} may fail in a state that satisfies the invariant")
            }
            Self::PragmaChangesLine => {
                write!(f, "a pragma that disables CBMC's checks would change the value of `__LINE__`")
            }
            Self::UnmodelledProgram { construct } => write!(f, "the program has {construct}, which is not modelled"),
            Self::NoFrame { reason } => write!(f, "the loop has no frame, since {reason}"),
            Self::HavocOfPointers => write!(
                f,
                "the loop may write the bytes of a pointer, and CBMC would drop a store through it after a havoc"
            ),
            Self::UnknownCallee => write!(f, "the loop has a call through a pointer whose targets are not known"),
            Self::NoAssertionSyntax => write!(f, "the property checks no assertion that the output could contain"),
            Self::Bounded { bound } => {
                write!(f, "the loop is left to unwinding, since its body is entered at most {bound} times")
            }
            Self::ParseError { message } => write!(f, "the rewritten program does not parse: {message}"),
            Self::ConflictingDeclaration { name } => {
                write!(f, "the rewrite calls `{name}`, for which the file has a conflicting declaration")
            }
            Self::PositionMacroChanged => {
                write!(f, "a rewrite would change the value of `__LINE__` or `__COUNTER__` outside the loop")
            }
            Self::ValidationFailed(obligation) => write!(f, "the validator could not prove that {obligation}"),
            Self::AuditContradiction => write!(f, "the analyses of the input and the output contradict each other"),
        }
    }
}
