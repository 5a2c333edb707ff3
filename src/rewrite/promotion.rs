//! Promotes the integer fields in memory that a whole program's loops access, so that the passes treat them as variables.
//!
//! ```c
//! while (s->count < s->limit) s->count++;      if (s->count < s->limit) s->count = s->limit;
//! ```
//!
//! A field is identified by its allocation site and offset. The fields are selected once. For each version of the text,
//! the points-to analysis determines anew which accesses denote them, so the validator trusts no printed access path.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::round::Rewriter;
use super::site::LoopSite;
use crate::analyze::regions::{Field, resolve_access_paths};
use crate::c::{Promotion, TranslationUnit};
use crate::ir::{IntType, Op, Property, Span, iterate_edges};

const MAX_FIELD_COUNT: usize = 32;
/// The points-to analysis runs for each version of the text, so a larger program is not analyzed.
const MAX_NODE_COUNT: usize = 30_000;

/// Returns the field of each access path in `unit` that always denotes the same one.
fn resolve_accesses(unit: &TranslationUnit, property: Property) -> BTreeMap<Span, Field> {
    let program = unit.lower_probed_program(property).ok();
    program.and_then(|program| resolve_access_paths(&program, property)).unwrap_or_default()
}

fn promote_accesses(
    unit: &mut TranslationUnit,
    fields: &[Field],
    field_types: Vec<Option<IntType>>,
    resolved: BTreeMap<Span, Field>,
) {
    let find_index = |(span, field)| Some((span, fields.iter().position(|selected| *selected == field)?));
    unit.apply_promotion(Promotion { field_types, accesses: resolved.into_iter().filter_map(find_index).collect() });
}

/// Returns the spans of the loops that contain an opaque operation other than a call.
fn find_memory_loops(unit: &TranslationUnit) -> Vec<Span> {
    let sites = unit.program.functions.keys().flat_map(|function| LoopSite::find_all(unit, function));
    let accesses_memory = |site: &LoopSite| {
        let mut edges = iterate_edges(&unit.program.functions[site.function].edges, site.region.get_nodes());
        edges.any(|edge| matches!(&edge.op, Op::Opaque(opaque) if !opaque.may_stop))
    };
    sites.filter(accesses_memory).map(|site| site.region.get_span()).collect()
}

impl Rewriter {
    /// Promotes fields in the current text. Returns false if there is none to promote.
    pub fn begin_promotion(&mut self) -> bool {
        let program = &self.unit.program;
        let is_eligible =
            program.is_whole(self.property) && !program.has_threads && program.count_nodes() <= MAX_NODE_COUNT;
        let loops = if is_eligible { find_memory_loops(&self.unit) } else { Vec::new() };
        if loops.is_empty() {
            return false;
        }
        let resolved = resolve_accesses(&self.unit, self.property);
        let is_in_loop = |token: u32| loops.iter().any(|span| (span.first..=span.last).contains(&token));
        let mut fields: Vec<Field> = Vec::new();
        for field in resolved.iter().filter(|(span, _)| is_in_loop(span.first)).map(|(_, field)| field).unique() {
            if fields.len() < MAX_FIELD_COUNT && !fields.iter().any(|selected| selected.has_overlap(field)) {
                fields.push(field.clone());
            }
        }
        if !fields.is_empty() {
            promote_accesses(&mut self.unit, &fields, vec![None; fields.len()], resolved);
        }
        self.promoted_fields = fields;
        !self.promoted_fields.is_empty()
    }

    /// Promotes the same fields in `edited`, and returns them with its token indices. `map_token` maps a token of the
    /// current text to the edited one. Returns `None` if an allocation site is inside an edit.
    pub fn carry_promotion(
        &self,
        edited: &mut TranslationUnit,
        map_token: impl Fn(u32) -> Option<u32>,
    ) -> Option<Vec<Field>> {
        let fields: Vec<Field> =
            self.promoted_fields.iter().map(|field| field.map_tokens(&map_token)).collect::<Option<_>>()?;
        let resolved = resolve_accesses(edited, self.property);
        promote_accesses(edited, &fields, self.unit.list_promoted_types(), resolved);
        Some(fields)
    }

    /// Restores opaque memory, so that the audit compares the input and the output under one model.
    pub fn end_promotion(&mut self) {
        self.promoted_fields.clear();
        self.input.iter_mut().chain([&mut self.unit]).for_each(|unit| unit.apply_promotion(Promotion::default()));
    }
}
