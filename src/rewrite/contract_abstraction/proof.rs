//! Proves that a program with memory cannot fail, and has the kernel check the proof.

use std::time::Instant;

use super::{Planner, Purpose};
use crate::analyze::certification::{certify_safety, submit_memory_proof};
use crate::analyze::fixpoint;
use crate::analyze::refute::{MemoryCounterexample, MemorySearch, MemorySearchResult};
use crate::analyze::regions::prove_memory_checks;
use crate::ir::machine::Code;
use crate::ir::{Failure, MemoryProgram, Op, Property, Span};
use crate::kernel::Obligations;
use crate::smt::Solver;

const MAX_UNKNOWN_RESULTS: u32 = 4;

impl Planner<'_> {
    /// Returns the property whose checks the contracts must prove. A verifier continues after undefined behaviour that it
    /// does not check, so a rewrite that adds no alarm must exclude invalid accesses under each property.
    pub(super) fn get_inferred_property(&self) -> Property {
        if self.purpose != Purpose::SameVerdict || self.property == Property::ValidMemsafety {
            self.property
        } else {
            Property::All
        }
    }

    /// Changes `memory`, so that [`Self::get_inferred_property`] checks the user's checks for which `is_checked` holds.
    pub(super) fn select_checks(&self, memory: &mut MemoryProgram, is_checked: &dyn Fn(Failure, Span) -> bool) {
        memory.program.wraps |= !self.property.observes(Failure::Overflow);
        for edge in memory.program.functions.values_mut().flat_map(|function| function.edges.values_mut().flatten()) {
            let Op::Fail(failure) = edge.op else { continue };
            if failure.is_user_check() && !is_checked(failure, edge.span) {
                edge.op = Op::Skip;
            } else if failure.is_user_check() && !self.get_inferred_property().observes(failure) {
                edge.op = Op::Fail(Failure::BadAccess);
            }
        }
    }
}

/// Searches `step_count` steps for an execution of `memory` that violates `property`.
pub fn find_counterexample(
    memory: &MemoryProgram,
    property: Property,
    step_count: u64,
    deadline: Option<Instant>,
) -> Option<MemoryCounterexample> {
    match MemorySearch::new(&Code::new(memory, property)?, deadline).search_until(step_count) {
        MemorySearchResult::Found(counterexample) => Some(*counterexample),
        MemorySearchResult::Exhausted | MemorySearchResult::Undecided => None,
    }
}

pub enum ProofError {
    UnprovedCheck,
    KernelRejection,
}

/// Proves each check of `memory`, and passes the kernel's obligations to `consume`.
pub fn prove_safety<T>(
    memory: &MemoryProgram,
    property: Property,
    deadline: Option<Instant>,
    consume: impl FnOnce(&Obligations) -> T,
) -> Result<T, ProofError> {
    let mut solver = Solver::new(MAX_UNKNOWN_RESULTS, deadline);
    let proof = prove_memory_checks(memory, property, &fixpoint::Options::default(), &mut solver).ok();
    let proof =
        proof.filter(|proof| proof.checks.iter().all(|(.., is_proved)| *is_proved)).ok_or(ProofError::UnprovedCheck)?;
    submit_memory_proof(proof, memory, property, |subject, certificates| {
        certify_safety(subject, certificates, deadline, consume).map_err(|_| ProofError::KernelRejection)
    })
}
