//! Checks certificates: turns a certificate and the IR into verification conditions, with its own translation to SMT.
//!
//! Nothing that produces a certificate is trusted, and neither is the [`Tactic`] that guides the solver.

mod annotation;
mod certificate;
mod execution;
mod executor;
mod expressions;
mod induction;
mod leaks;
mod memory;
mod memory_effects;
mod obligations;
mod simulation;
mod subject;
mod theorem;
mod valuation;

use std::collections::BTreeSet;

pub use certificate::{
    Annotation, Argument, Certificate, Check, Conjunct, Goal, Instance, LoopAnnotation, Observable, Position, Side,
    Simulation, View, Witness,
};
pub use induction::MAX_INITIALIZER_LENGTH;
pub use obligations::{Obligations, Rejection};
pub use subject::Subject;
pub use theorem::{Prover, Sequent, Tactic, Theorem};

use crate::ir::Span;

/// Proves that no execution of `subject` violates its property. Each check needs one of `certificates` that proves it.
pub fn check_safety(
    subject: &Subject,
    certificates: &[Certificate],
    obligations: &mut Obligations,
) -> Result<(), Rejection> {
    let unproved = check_certificates(subject, certificates, obligations)?;
    // A failed assertion ends the execution without a leak check, so it counts under every property that observes it.
    match unproved.iter().find(|(_, failure)| subject.property.is_violated_by(*failure) || failure.is_user_check()) {
        Some((node, _)) => Err(Rejection::new(subject.get_span(*node), "a certificate covers each check")),
        None => Ok(()),
    }
}

/// Proves that each failure which the property observes is unreachable, except for those returned.
pub fn check_certificates(
    subject: &Subject,
    certificates: &[Certificate],
    obligations: &mut Obligations,
) -> Result<BTreeSet<Check>, Rejection> {
    for certificate in certificates {
        let is_claimed = &|check: Check| subject.property.observes(check.1) && !certificate.unproved.contains(&check);
        match &certificate.argument {
            // These arguments cover neither leaks nor orders of evaluation.
            Argument::Induction(_) | Argument::Annotation(_) | Argument::Unwinding(_) if subject.memory.is_some() => {
                return Err(Rejection::new(subject.get_span(subject.graph.entry), "the argument models memory"));
            }
            Argument::Induction(invariants) => {
                induction::check_induction(subject, invariants, is_claimed, obligations)?
            }
            Argument::Annotation(loops) => annotation::check_annotation(subject, loops, is_claimed, obligations)?,
            Argument::Unwinding(bound) => induction::check_unwinding(subject, *bound, is_claimed, obligations)?,
            Argument::Execution(step_limit) => execution::check_execution(subject, *step_limit, obligations)?,
            Argument::Simulation(simulation) => {
                simulation::check_simulation(subject, simulation, is_claimed, obligations)?;
            }
        }
    }
    let unproved = certificates.iter().map(|certificate| certificate.unproved.clone()).reduce(|a, b| &a & &b);
    unproved.ok_or(Rejection::new(Span::default(), "there is a certificate"))
}
