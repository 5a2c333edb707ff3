//! The widening schedule: joins first, then widening with thresholds, then standard widening.

use super::AbstractValue;
use crate::domain::{Constraint, Domain};
use crate::ir::Program;

#[derive(Clone, Copy)]
pub struct WideningSchedule {
    /// Number of times that a value grows by a join before it is widened.
    pub delay: usize,
    /// Number of widenings that use thresholds. Later widenings use none.
    pub threshold_widening_count: usize,
}

impl WideningSchedule {
    /// Widens `previous` by `joined`, which contains it. `growth_count` is the number of times that the value has
    /// grown, including this one. Returns `None` while `growth_count` is at most `delay`.
    pub fn widen_value<D: Domain, T: AsRef<[Constraint]>>(
        self,
        program: &Program,
        previous: &AbstractValue<D>,
        joined: &AbstractValue<D>,
        growth_count: usize,
        get_thresholds: impl FnOnce() -> T,
    ) -> Option<AbstractValue<D>> {
        match growth_count.saturating_sub(self.delay) {
            0 => None,
            widening_count if widening_count <= self.threshold_widening_count => {
                Some(previous.compute_widening(program, joined, get_thresholds().as_ref()))
            }
            _ => Some(previous.compute_widening(program, joined, &[])),
        }
    }
}
