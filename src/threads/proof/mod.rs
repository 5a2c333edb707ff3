//! Verification of programs with any number of threads, under sequential consistency.
//!
//! After Sánchez, Sankaranarayanan, Sánchez and Chang, "Invariant generation for parametrized systems using
//! self-reflection".

mod certificate;
mod certify;
mod code;
mod handles;
mod inputs;
mod invariant;
mod lockset;
mod partition;
mod prove;
mod prune;
mod rule;
mod sequential;
mod simplify;
mod solve;
mod steps;
mod system;
mod table;
mod undefined;
mod unfold;

pub use certificate::format_certificate_section;
pub use code::{Routine, ThreadCode, UnmodelledConstruct};
pub use inputs::SPAWN_INPUT;
pub use invariant::Invariant;
pub use prove::{Options, Proof, Scheme, prove_checks};
pub use rule::{Action, Rule, View};
pub use system::{
    Check, IDLE, Location, MAIN, MAX_THREAD_COUNT, ParameterizedSystem, Slot, Spawn, Step, ThreadPosition,
};
