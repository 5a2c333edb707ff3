//! Validates each rewrite with z3 against the printed and reparsed C code.
//!
//! Both programs are executed symbolically from the same states. A pass's `ValidationHint` only selects the states to
//! compare.

mod acceleration;
pub mod control_flow;
pub mod coverage;
pub mod elements;
pub mod frames;
mod havoc_values;
mod obligation;
mod pairing;
mod phases;
#[cfg(test)]
mod tests;

use std::ops::Range;

pub use obligation::Obligation;
use pairing::ProgramPair;

use super::proposal::{LoopContext, Proposal, ValidationHint};
use super::site::Region;
use crate::analyze::symbolic::Executor;
use crate::c::TranslationUnit;
use crate::c::outline::Scope;
use crate::ir::{FunctionId, Node};
use crate::smt::Solver;

/// The function of the edited file that contains a replacement.
pub struct EditedFunction<'a> {
    pub unit: &'a TranslationUnit,
    pub function: FunctionId,
    pub executor: &'a Executor<'a>,
    /// The byte offset of the replacement in the edited file.
    pub offset: usize,
}

/// The position of the acceleration code in the edited function.
#[derive(Clone, Copy)]
struct CodeLocation<'a> {
    /// `None` if the code is empty; `entry` then equals `exit`.
    region: Option<Region<'a>>,
    entry: Node,
    exit: Node,
    scope: &'a Scope,
}

impl<'a> EditedFunction<'a> {
    /// Locates the code at `bytes`. Empty code is at the next statement of `replacement`, or else at its exit.
    fn find_code(&self, replacement: Region<'a>, bytes: &Range<usize>) -> ValidationResult<CodeLocation<'a>> {
        if !bytes.is_empty() {
            let region = self.find_region(bytes)?;
            let (first, exit) = (region.get_first_statement(), region.get_last_statement().exit);
            return Ok(CodeLocation { region: Some(region), entry: first.entry, exit, scope: &first.scope });
        }
        let next = replacement.collect_descendants().into_iter().find(|statement| {
            self.unit.get_byte_range(statement.span).is_some_and(|range| range.start >= self.offset + bytes.start)
        });
        let node = next.map_or(replacement.get_last_statement().exit, |statement| statement.entry);
        let scope = &next.unwrap_or(replacement.get_first_statement()).scope;
        Ok(CodeLocation { region: None, entry: node, exit: node, scope })
    }

    fn find_region(&self, bytes: &Range<usize>) -> ValidationResult<Region<'a>> {
        Region::from_byte_range(self.unit, self.function, &(self.offset + bytes.start..self.offset + bytes.end))
            .ok_or(Obligation::StatementOffsets)
    }
}

/// The error value describes the proof obligation that failed.
type ValidationResult<T = ()> = Result<T, Obligation>;

fn require_obligation(is_proved: bool, obligation: Obligation) -> ValidationResult {
    is_proved.then_some(()).ok_or(obligation)
}

/// Requires that `prove` returns true, and labels its recorded queries with `obligation`.
fn prove_obligation(
    solver: &mut Solver,
    obligation: Obligation,
    prove: impl FnOnce(&mut Solver) -> bool,
) -> ValidationResult {
    require_obligation(solver.with_query_label(obligation.get_description(), prove), obligation)
}

pub fn validate_proposal(
    loop_context: &LoopContext,
    proposal: &Proposal,
    edited: &EditedFunction,
    solver: &mut Solver,
) -> ValidationResult {
    let region = edited.find_region(&proposal.region)?;
    match &proposal.hint {
        ValidationHint::Closed { acceleration, code } => acceleration::validate_closed_form(
            loop_context,
            edited,
            region,
            edited.find_code(region, code)?,
            acceleration,
            solver,
        ),
        ValidationHint::Accelerated { acceleration, code } => acceleration::validate_acceleration(
            loop_context,
            edited,
            region,
            edited.find_code(region, code)?,
            acceleration,
            solver,
        ),
        ValidationHint::Unrolled { period } => phases::validate_unrolled(loop_context, edited, region, *period, solver),
        ValidationHint::Split { splitter, loops } => {
            let loops = [
                edited.find_region(&loops[0])?.get_first_statement(),
                edited.find_region(&loops[1])?.get_first_statement(),
            ];
            phases::validate_split(loop_context, edited, region, loops, splitter, solver)
        }
    }
}
