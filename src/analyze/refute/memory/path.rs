//! The path condition of one execution. Of a loop's conditions only the first and the most recent ones are kept, since
//! each solution is executed anyway.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;

use super::plan::SiteId;
use super::symbolic::SymbolicValue;
use crate::ir::Expr;

const FIRST_OCCURRENCE_COUNT: usize = 6;
const LAST_OCCURRENCE_COUNT: usize = 3;

/// A comparison of symbolic values, or a requirement whose violation is a failure.
pub struct Condition {
    pub expr: Expr,
    /// The truth value of `expr` in the execution.
    pub holds: bool,
    pub site: SiteId,
    pub is_requirement: bool,
    pub depends_on_memory: bool,
    /// The number of earlier conditions at `site`.
    pub occurrence: u32,
    pub is_last_occurrence: bool,
    /// A hash of the outcome of each earlier scalar decision.
    pub scalar_path_hash: u64,
    sequence_number: u64,
}

impl Condition {
    /// Whether this is the first comparison at its site, and it depends only on scalar inputs.
    pub fn is_scalar_decision(&self) -> bool {
        self.occurrence == 0 && !self.is_requirement && !self.depends_on_memory
    }
}

#[derive(Default)]
pub struct PathRecorder {
    sites: FxHashMap<SiteId, VecDeque<Condition>>,
    condition_count: u64,
    scalar_path_hash: u64,
}

impl PathRecorder {
    pub fn record_condition(&mut self, site: SiteId, condition: SymbolicValue, holds: bool, is_requirement: bool) {
        let kept = self.sites.entry(site).or_default();
        let occurrence = kept.back().map_or(0, |previous| previous.occurrence + 1);
        if kept.len() == FIRST_OCCURRENCE_COUNT + LAST_OCCURRENCE_COUNT {
            kept.remove(FIRST_OCCURRENCE_COUNT);
        }
        kept.push_back(Condition {
            expr: condition.expr,
            holds,
            site,
            is_requirement,
            depends_on_memory: condition.depends_on_memory,
            occurrence,
            is_last_occurrence: false,
            scalar_path_hash: self.scalar_path_hash,
            sequence_number: self.condition_count,
        });
        self.condition_count += 1;
        if kept.back().is_some_and(Condition::is_scalar_decision) {
            self.scalar_path_hash = self.scalar_path_hash.wrapping_add(site.rotate_left(holds.into()));
        }
    }

    /// Returns the kept conditions in execution order.
    pub fn into_conditions(mut self) -> Vec<Condition> {
        self.sites.values_mut().filter_map(VecDeque::back_mut).for_each(|last| last.is_last_occurrence = true);
        let mut conditions: Vec<_> = self.sites.into_values().flatten().collect();
        conditions.sort_by_key(|condition| condition.sequence_number);
        conditions
    }
}
