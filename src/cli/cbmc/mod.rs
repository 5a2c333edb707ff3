//! The CBMC stages of `verify`. A verdict needs a counterexample that the interpreter replays on the original program,
//! or else a program that CBMC models exactly. Each stage runs in a worker process, which enforces the timeout.

mod abstraction;
mod commands;
mod counterexample;
mod exactness;
mod locations;
mod trace;
mod unwinding;

pub use self::abstraction::decide_by_abstraction;
pub use self::commands::Solver;
pub use self::unwinding::decide_by_unwinding;
use crate::ir::Property;

pub const INSTALL_INSTRUCTIONS: &str = "install CBMC 6 with `apt install cbmc` or `brew install cbmc`, \
    or from https://github.com/diffblue/cbmc/releases";

pub fn is_property_supported(property: Property) -> bool {
    property != Property::Termination
}

pub fn find_missing_tool() -> Option<&'static str> {
    ["cbmc", "goto-cc", "goto-instrument"].into_iter().find(|tool| which::which(tool).is_err())
}
