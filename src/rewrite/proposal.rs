//! The input of a rewrite pass, and the proposal that it returns for validation.

use std::ops::Range;

use super::acceleration_code::AccelerationCode;
use super::document::Edit;
use super::path_end::PathEnd;
use super::replacement_builder::ReplacementBuilder;
use super::report::Step;
use super::site::LoopSite;
use super::skip_reason::SkipReason;
use crate::algebra::{Formula, Symbol};
use crate::analyze::summary::Loop;
use crate::c::TranslationUnit;
use crate::c::print::Code;
use crate::ir::{Op, Span};

/// The loop to rewrite, with the context that a pass needs.
pub struct LoopContext<'a> {
    pub unit: &'a TranslationUnit,
    pub site: &'a LoopSite<'a>,
    pub symbolic_loop: Loop<'a>,
    pub range: Range<usize>,
    /// The call with which the replacement may terminate a path. `None` if every path must be preserved.
    pub path_end: Option<PathEnd>,
    /// True if the loop is nested in another loop of the same function.
    pub is_nested: bool,
    /// True if abstraction has yet to be tried, so that a closed form that is costly to verify is deferred.
    pub defers_costly_closed_forms: bool,
    /// The static assertions that the replacement must include.
    pub guards: Vec<String>,
}

/// A proposed rewrite. Byte offsets in `region` and `hint` are relative to the start of the replacement.
pub struct Proposal {
    pub edit: Edit,
    /// The byte range of the statements that replace the loop.
    pub region: Range<usize>,
    pub hint: ValidationHint,
    pub step: Step,
    /// True if the replacement is a loop statement with at most one iteration, which no pass may rewrite again.
    pub is_single_iteration_loop: bool,
}

/// The correctness argument for a replacement. The validator uses it only to select its proof obligations, and does not
/// trust it.
pub enum ValidationHint {
    /// `acceleration`, emitted at `code`, reaches every state whose iteration fails or exits the loop; at most one
    /// iteration follows.
    Closed { acceleration: AccelerationCode, code: Range<usize> },
    /// Each iteration starts with `acceleration`, emitted at `code`, which may skip zero iterations. An execution may
    /// be terminated in a state that `acceleration` can reach directly.
    Accelerated { acceleration: AccelerationCode, code: Range<usize> },
    /// One iteration of the rewritten loop equals `period` iterations of the original.
    Unrolled { period: usize },
    /// Two consecutive `loops`; the second executes the iterations that start with `splitter` true.
    Split { splitter: Formula, loops: [Range<usize>; 2] },
}

impl<'a> LoopContext<'a> {
    pub fn get_byte_range(&self, span: Span) -> Result<Range<usize>, SkipReason> {
        get_byte_range(self.unit, span)
    }

    pub fn get_symbol_name(&self, symbol: Symbol) -> Option<Code> {
        self.site.get_symbol_name(self.unit, symbol)
    }

    /// Returns an identifier derived from `base_name` that shadows no name at the loop head and is not a macro.
    pub fn make_fresh_name(&self, base_name: &str) -> String {
        let candidates = [base_name.to_owned(), format!("unloop_{base_name}")].into_iter();
        let mut candidates = candidates.chain((2..).map(|number| format!("unloop_{base_name}_{number}")));
        candidates.find(|name| !self.unit.is_name_used(name)).unwrap_or_default()
    }

    pub fn has_array_load(&self) -> bool {
        let graph = self.symbolic_loop.executor.graph;
        self.site
            .collect_iteration_nodes(graph)
            .iter()
            .flat_map(|node| &graph.edges[*node])
            .any(|edge| matches!(edge.op, Op::Load { .. }))
    }

    pub fn create_builder(&self) -> ReplacementBuilder<'a> {
        ReplacementBuilder::new(&self.unit.source.text, self.range.clone())
    }
}

pub fn get_byte_range(unit: &TranslationUnit, span: Span) -> Result<Range<usize>, SkipReason> {
    unit.get_byte_range(span).ok_or(SkipReason::InMacro)
}

/// Returns the byte range of a loop's init, guard or step clause, or `None` if `span` is `None`.
pub fn get_clause_range(unit: &TranslationUnit, span: Option<Span>) -> Result<Option<Range<usize>>, SkipReason> {
    span.map(|span| get_byte_range(unit, span)).transpose()
}
