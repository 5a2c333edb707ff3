//! Splits and accelerates the loops of C programs so that verifiers can decide them.
//!
//! [`rewrite()`] returns a program with the same verdict and simpler loops. [`check()`] returns the verdict.
//! [`reflect()`] translates a multithreaded program to a sequential one.
//!
//! ```
//! use unloop::{CheckOptions, Options, Property, Settings, Source, Verdict};
//!
//! let program = "
//!     void reach_error(void);
//!     int main(void) {
//!       int sum = 0;
//!       for (int i = 0; i < 1000000; i++) sum += 2;
//!       if (sum != 2000000) reach_error();
//!       return 0;
//!     }";
//! let source = Source { path: "sum.c".into(), text: program.into() };
//! let (settings, property) = (Settings::default(), Property::UnreachCall);
//!
//! let rewritten = unloop::rewrite(source.clone(), &settings, &Options { property, ..Options::default() })?;
//! assert_eq!(rewritten.loops[0].left_because, None);
//! assert!(!String::from_utf8_lossy(&rewritten.text).contains("for ("));
//!
//! let findings = unloop::check(source, &settings, &CheckOptions { property, ..CheckOptions::default() })?;
//! assert_eq!(findings.verdict, Verdict::True);
//! # Ok::<(), unloop::Error>(())
//! ```
//!
//! All three functions invoke `gcc` as the preprocessor, and their recursion depth grows with the nesting depth of the
//! program: for generated input, call them on a thread with a large stack. A program that uses this crate must be able
//! to load `libz3` at startup; see `docs/installing.md`. Only the items listed here are public API.

mod algebra;
mod analyze;
mod annotate;
mod automata;
mod c;
mod check;
mod cli;
mod domain;
mod ir;
mod kernel;
mod protocols;
mod rewrite;
mod smt;
mod source;
mod threads;
mod tokens;

/// What the binary, the white-box tests and the comparison with PPL use. Not a stable interface.
#[doc(hidden)]
pub mod internals {
    pub use crate::algebra::{Formula, Int, Interval, Symbol};
    pub use crate::analyze::affine::{Automaton, Transition};
    pub use crate::analyze::entry_invariants::EntryInvariants;
    pub use crate::analyze::fixpoint::{DomainKind, Options as FixpointOptions, analyze_graph_in_domain};
    pub use crate::analyze::regions::prove_memory_checks;
    pub use crate::c::read_translation_unit;
    pub use crate::cli::main;
    pub use crate::domain::{BlockLimits, Constraint, Dim, Domain, LinearForm, Polyhedra};
    pub use crate::ir::{Context, Op, Program, Span, VarId};
    pub use crate::smt::{Solver, run_isolated};

    pub mod kernel {
        pub use crate::analyze::prove::prove_checks;
        pub use crate::analyze::tactic::SplittingTactic;
        pub use crate::ir::{Expr, Graph, IntType, MemoryProgram, Node};
        pub use crate::kernel::*;
        pub use crate::smt::plain::{Function, Operator, Sort, Term};
    }

    pub mod automata {
        pub use crate::automata::check::{
            Method, ModelCheckResult, Options, Restructuring, Trace, Verdict, check_model,
        };
        pub use crate::automata::fsm::{RegionNames, format_model, read_automaton};
    }

    /// `Machine::new(&Code::new(..)?).run_until(step_limit, &mut InputList(inputs))` executes a program with memory.
    pub mod machine {
        pub use crate::analyze::refute::replay_memory_inputs;
        pub use crate::ir::machine::{
            Code, Environment, Fault, InputList, InputRequest, InstructionId, Machine, Outcome,
        };
    }

    pub mod protocols {
        pub use crate::protocols::check::{Instance, Layout, State, Verdict, check_protocol};
        pub use crate::protocols::cub::{format_certificate, format_region, read_protocol};
        pub use crate::protocols::model::{
            Condition, InvariantStatus, Lvalue, Proof, Protocol, Relation, Schedule, Sort, Transition, Value,
        };
        pub use crate::protocols::search::{Observer, Options, Outcome, Progress, run_portfolio};
    }

    pub mod threads {
        pub use crate::threads::interleave::Interleaver;
        pub use crate::threads::proof::{Options, ParameterizedSystem, Scheme, prove_checks};
    }
}

#[doc(inline)]
pub use self::{
    c::{CompilationDatabase, DataModel, Dialect, Error, MemoryModel, OptionalChecks, Settings, Source, VolatileReads},
    check::{
        CallFrame, Check, FailingRun, Findings, Input, Invariant, Line, MemoryObject, Options as CheckOptions, Status,
        ThreadInvariant, Turn, Verdict, run_check as check,
    },
    ir::{Failure, Property},
    rewrite::{LoopReport, Options, Pass, Rewritten, Step, Tally, rewrite},
    threads::reflect::{Alarm, Options as ReflectOptions, Reflected, reflect},
};
