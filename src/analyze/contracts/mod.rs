//! Infers a contract for each loop, which holds in every call of its function.
//!
//! The proof imitates the verifier: at a loop head it knows the clauses, and facts about what the loop does not change.

mod attempt;
mod candidates;
mod elements;
pub mod functions;
mod model;
mod portability;
mod ranking;
mod selection;

use elements::ElementProof;
pub use elements::build_element_model;
use std::cell::OnceCell;
use std::time::Instant;

use attempt::{Precision, run_attempt};

use super::regions::LoopModel;
use crate::ir::contract::{Clause, LoopOutcome, ScopedProgram};
use crate::ir::{Failure, Property, Span};

/// What the verifier that checks the contracts does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verifier {
    /// Inlines calls, unwinds loops without a contract, and lets unchecked signed overflow wrap.
    Cbmc,
    /// Like `Cbmc`, but its clauses are portable C.
    Portable,
    /// Needs a contract for every loop, and assumes that there is no unchecked undefined behaviour.
    Deductive,
}

pub struct ContractRequest<'a> {
    pub program: &'a ScopedProgram,
    pub property: Property,
    pub verifier: Verifier,
    /// The user's invariants for each of `program.loops`. A loop that has an entry gets a contract even if it is bounded.
    pub user_clauses: &'a [Option<Vec<Clause>>],
    /// Whether bounded loops of up to 1,025 iterations are left to unwinding if the contracts do not prove each check.
    pub allows_long_unwinding: bool,
    /// Whether a contract may have invariants about array elements.
    pub infers_elements: bool,
    pub deadline: Option<Instant>,
}

pub struct InferredContracts {
    /// One entry for each of `program.loops`.
    pub outcomes: Vec<LoopOutcome>,
    /// The index of the loop and of the clause, for each of `user_clauses` that was not proved.
    pub unproved_user_clauses: Vec<(usize, usize)>,
    /// The checks that unloop could not prove from the contracts. The verifier may still prove them.
    pub unproved_checks: Vec<(Span, Failure)>,
}

const CONVEX: Precision =
    Precision { is_disjunctive: false, relates_snapshots: false, uses_models: false, only_unwinds: false };
/// In order of readability and cost. A later one is used only if it proves more.
const PRECISIONS: [Precision; 4] = [
    CONVEX,
    Precision { relates_snapshots: true, ..CONVEX },
    Precision { is_disjunctive: true, ..CONVEX },
    Precision { uses_models: true, ..CONVEX },
];

pub fn infer_contracts(request: &ContractRequest) -> InferredContracts {
    let model = match LoopModel::new(request.program, request.property) {
        Ok(model) => model,
        Err(reason) => {
            let outcomes = vec![LoopOutcome::Unsupported(reason); request.program.loops.len()];
            return InferredContracts { outcomes, unproved_user_clauses: Vec::new(), unproved_checks: Vec::new() };
        }
    };
    let start = Instant::now();
    let has_time =
        || request.deadline.is_none_or(|deadline| start.elapsed() * 3 < deadline.saturating_duration_since(start));
    let element_proof = OnceCell::new();
    let tries_next_precision = || {
        has_time()
            && !element_proof
                .get_or_init(|| ElementProof::infer_invariants(request))
                .as_ref()
                .is_some_and(ElementProof::is_complete)
    };
    let best = find_best_contracts(request, &model, &PRECISIONS, usize::MAX, &tries_next_precision);
    let mut contracts = best.expect("the first attempt has no limit");
    element_proof.into_inner().flatten().into_iter().for_each(|proof| proof.extend_contracts(&mut contracts));
    contracts
}

/// Returns the result of the first of `precisions` with the fewest unproved checks, if those are below `max_unproved_count`.
fn find_best_contracts(
    request: &ContractRequest,
    model: &LoopModel,
    precisions: &[Precision],
    max_unproved_count: usize,
    has_time: &dyn Fn() -> bool,
) -> Option<InferredContracts> {
    let Some((precision, later)) = precisions.split_first() else {
        // Unwinding is exact, so it may succeed where the contracts do not.
        let unwinding = request.allows_long_unwinding.then_some(Precision { only_unwinds: true, ..CONVEX })?;
        return run_attempt(request, model, unwinding, usize::MAX, &|_| None);
    };
    let find_better = |limit| has_time().then(|| find_best_contracts(request, model, later, limit, has_time))?;
    run_attempt(request, model, *precision, max_unproved_count, &find_better)
        .or_else(|| find_better(max_unproved_count))
}
