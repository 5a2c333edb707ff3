//! Passes the certificates of a proof to the kernel.

use std::time::Instant;

use super::regions::MemoryProof;
use super::tactic::SplittingTactic;
use crate::ir::{Context, MemoryProgram, Property};
use crate::kernel::{self, Certificate, Obligations, Rejection, Subject};

/// Has the kernel check that `certificates` exclude each failure of `subject`, and passes its obligations to `consume`.
pub fn certify_safety<T>(
    subject: &Subject,
    certificates: &[Certificate],
    deadline: Option<Instant>,
    consume: impl FnOnce(&Obligations) -> T,
) -> Result<T, Rejection> {
    let mut tactic = SplittingTactic { deadline };
    let mut obligations = Obligations::new(&mut tactic);
    kernel::check_safety(subject, certificates, &mut obligations)?;
    Ok(consume(&obligations))
}

/// Calls `check` with the kernel's subject and the certificates for `proof`, which is about `property` of `memory`.
pub fn submit_memory_proof<T>(
    mut proof: MemoryProof,
    memory: &MemoryProgram,
    property: Property,
    check: impl FnOnce(&Subject, &[Certificate]) -> T,
) -> T {
    let context = Context::new(&memory.program, property);
    let certificates = proof.take_certificates(memory, &context);
    check(&Subject { memory: Some(memory), ..Subject::from_program_start(&context, &proof.graph) }, &certificates)
}
