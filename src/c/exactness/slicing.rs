//! Selects the declarations that the entry function needs, so that an edit of another one does not change CBMC's input,
//! and the lines on which CBMC may report a check.

use std::collections::BTreeSet;

use itertools::Itertools;
use lang_c::ast::ExternalDeclaration;

use super::Analyzer;
use crate::c::parse::syntax::Tree;
use crate::c::{SourceLocation, TranslationUnit};
use crate::ir::Span;

impl TranslationUnit {
    pub fn iter_token_locations(&self) -> impl Iterator<Item = SourceLocation> {
        let tokens = 0..self.parsed_unit.syntax.get_token_count();
        tokens.map(|token| self.get_location(Span { first: token, last: token })).dedup()
    }

    /// Returns each line of the statements that overlap `span`, and of the token on either side. CBMC may locate a check
    /// of an expression at any of them.
    pub fn list_statement_lines(&self, span: Span) -> Vec<SourceLocation> {
        let syntax = &self.parsed_unit.syntax;
        let item = syntax.items.iter().find(|item| item.span.last >= span.first).map_or(span, |item| item.span);
        let (mut range, mut depth) = (item, 0);
        for token in item.first..=item.last {
            match syntax.get_spelling(token) {
                "(" => depth += 1,
                ")" => depth -= 1,
                ";" | "{" | "}" if depth == 0 && token < span.first => range.first = token,
                ";" if depth == 0 && token >= span.last => range.last = range.last.min(token + 1),
                _ => {}
            }
        }
        let locations = (range.first..=range.last).map(|token| self.get_location(Span { first: token, last: token }));
        let locations_by_file = locations.into_group_map_by(|location| location.file.clone());
        let fill_gaps = |locations: Vec<SourceLocation>| {
            let (first, last) =
                locations.iter().map(|location| location.line).minmax().into_option().unwrap_or_default();
            (first..=last).map(move |line| SourceLocation { line, ..locations[0].clone() })
        };
        locations_by_file.into_values().flat_map(fill_gaps).collect()
    }
}

impl Analyzer<'_> {
    /// Returns the sorted indices of the items that declare the entry function, or a word in one of these items.
    pub(super) fn compute_slice(&self) -> Vec<usize> {
        let find_declarations = |word: &str| {
            let keys = [word.to_owned(), format!("tag {word}")].into_iter();
            keys.filter_map(|key| self.declaring_items.get(&key)).flatten().copied()
        };
        let list_dependencies = |index: usize| {
            let span = self.syntax.items[index].span;
            let words = (span.first..=span.last).filter(|token| self.syntax.is_word(*token));
            words.flat_map(|token| find_declarations(self.syntax.get_spelling(token)))
        };
        // The guards of a rewrite are static assertions about built-in types.
        let is_guard = |index: &usize| {
            matches!(self.syntax.items[*index].get_tree(), Tree::Parsed(ExternalDeclaration::StaticAssert(_)))
                && list_dependencies(*index).next().is_none()
        };
        let mut slice: BTreeSet<usize> = self.slice.iter().copied().filter(is_guard).collect();
        let mut pending: Vec<usize> = find_declarations(self.get_entry_name()).collect();
        while let Some(index) = pending.pop() {
            if slice.insert(index) {
                pending.extend(list_dependencies(index));
            }
        }
        slice.into_iter().collect()
    }
}
