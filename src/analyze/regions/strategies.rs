//! The order in which translations, slices and analyses are tried. Each proves what it can of the checks that remain.

use super::layout::{Layout, Region};
use super::scalar_program::ScalarProgram;
use super::translate::Precision;
use crate::analyze::fixpoint::Options;

/// Keeps the path on which an allocation has failed separate until it ends.
const MAX_QUICK_DISJUNCTS: usize = 3;
const QUICK_WORK_PER_NODE: usize = 40;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Strategy {
    /// Few disjuncts, and no relations between data and indices.
    Quick,
    /// Only the closed forms and folds of arrays. The next strategies would fail slowly on an assertion about elements.
    ArrayClosedForms,
    /// Unwinds loops whose iterations depend on no input. It costs one execution unless it succeeds.
    ConstantControl,
    Disjunctive,
    MovingSentinel,
    /// For a parser, which loads a byte again after it has left a loop or entered an inner one.
    RepeatedLoads,
    /// Like `Disjunctive`, but the slice keeps all bit operations.
    ExactBits,
    Arrays,
}

impl Strategy {
    pub const ALL: [Self; 8] = [
        Self::Quick,
        Self::ArrayClosedForms,
        Self::ConstantControl,
        Self::Disjunctive,
        Self::MovingSentinel,
        Self::RepeatedLoads,
        Self::ExactBits,
        Self::Arrays,
    ];

    pub fn get_precision(self) -> Precision {
        match self {
            Self::Quick | Self::ConstantControl | Self::Disjunctive | Self::ExactBits => Precision::BASIC,
            Self::MovingSentinel => {
                Precision { moves_sentinel: true, assumes_small_distances: false, ..Precision::BASIC }
            }
            Self::RepeatedLoads => Precision { tracks_last_load: true, ..Precision::BASIC },
            Self::ArrayClosedForms | Self::Arrays => Precision { uses_arrays: true, ..Precision::BASIC },
        }
    }

    pub fn havocs_bit_operations(self) -> bool {
        matches!(self, Self::Quick | Self::Disjunctive | Self::RepeatedLoads)
    }

    /// Adapts the user's `options` for the proof of `slice`.
    pub fn build_options(self, options: &Options, slice: &ScalarProgram) -> Options {
        let quick_options = Options {
            domain: options.domain,
            max_disjuncts: options.max_disjuncts.min(MAX_QUICK_DISJUNCTS),
            work_budget: options.work_budget.max(QUICK_WORK_PER_NODE * slice.graph.edges.len()),
            joins_data_as_intervals: true,
            uses_entry_conditions: true,
            ..Options::make_convex()
        };
        match self {
            Self::Quick => quick_options,
            Self::Disjunctive | Self::ExactBits => Options { uses_models: true, ..options.clone() },
            Self::RepeatedLoads => Options { uses_models: true, cuts_inner_loops_at_latches: true, ..quick_options },
            Self::ConstantControl | Self::MovingSentinel | Self::ArrayClosedForms | Self::Arrays => options.clone(),
        }
    }

    /// Whether `slice` reads a variable of `layout` that this strategy tracks more precisely than the earlier ones.
    pub fn affects_slice(self, layout: &Layout, slice: &ScalarProgram) -> bool {
        let list_variables = |region: &Region| match self {
            Self::Quick | Self::ConstantControl | Self::Disjunctive | Self::ExactBits => Vec::new(),
            Self::MovingSentinel => vec![region.sentinel_offset],
            Self::RepeatedLoads => region.last_load.iter().map(|last_load| last_load.value).collect(),
            Self::ArrayClosedForms | Self::Arrays => region.arrays.values().copied().collect(),
        };
        let regions = layout.find_regions(|_| true).into_iter().map(|tag| layout.get_region(tag));
        let tracked: Vec<_> = regions.flat_map(list_variables).collect();
        let mut reads = slice.graph.edges.values().flatten().flat_map(|edge| edge.op.collect_read_variables());
        self.get_precision() == Precision::BASIC || reads.any(|variable| tracked.contains(&variable))
    }
}
