//! Scalar promotion in a translation unit, whose accesses an analysis of the memory program resolves.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::TranslationUnit;
use crate::ir::{IntType, Span, VarId};

impl TranslationUnit {
    pub fn list_promoted_types(&self) -> Vec<Option<IntType>> {
        self.promoted_variables.iter().map(|variable| Some(self.program.get_variable((*variable)?).ty)).collect()
    }

    /// Returns the C text of the first access to the promoted `variable` in `region`.
    pub fn format_promoted_access(&self, variable: VarId, region: Span) -> Option<String> {
        let is_access = |(span, index): (&Span, &usize)| {
            let is_within = region.first <= span.first && span.last <= region.last;
            (is_within && self.promoted_variables[*index] == Some(variable)).then_some(*span)
        };
        let span = self.promoted_accesses.iter().filter_map(is_access).min()?;
        Some(self.parsed_unit.syntax.iter_spellings(span).collect())
    }

    /// Maps each token of `self` outside `own_ranges` to the token of `other` outside `other_ranges` at the same
    /// position. The arguments must satisfy [`Self::has_same_tokens_outside`].
    pub fn pair_tokens_outside(
        &self,
        own_ranges: &[Range<usize>],
        other: &Self,
        other_ranges: &[Range<usize>],
    ) -> FxHashMap<u32, u32> {
        self.iter_indices_outside(own_ranges).zip(other.iter_indices_outside(other_ranges)).collect()
    }
}
