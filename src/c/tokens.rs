//! Queries on the preprocessed tokens of a translation unit.

use std::ops::Range;

use super::parse::desugar::contracts::{ClauseOwner, ContractClause};
use super::parse::lexer::{Token, get_depth_change, iter_tokens};
use super::{Target, TranslationUnit};
use crate::ir::{FunctionId, Span};

impl TranslationUnit {
    pub fn get_target(&self) -> Target {
        self.parsed_unit.syntax.target
    }

    /// Returns the spelling of `token`, or the empty string after the last token.
    pub fn get_spelling(&self, token: u32) -> &str {
        let syntax = &self.parsed_unit.syntax;
        if token < syntax.get_token_count() { syntax.get_spelling(token) } else { "" }
    }

    /// Returns the offset in `source.text` of `token`, or of the macro invocation that produces it.
    pub fn get_token_offset(&self, token: u32) -> Option<usize> {
        let origin = self.parsed_unit.origins.get(token as usize)?;
        (origin.start < origin.end).then_some(origin.start as usize)
    }

    /// Returns the function whose definition contains the byte `offset` of `source.text`.
    pub fn find_function_at(&self, offset: usize) -> Option<FunctionId> {
        let contains_offset = |span: Span| {
            let [first, last] = [span.first, span.last].map(|token| self.get_token_offset(token));
            first.zip(last).is_some_and(|(first, last)| (first..=last).contains(&offset))
        };
        self.program.functions.keys().find(|id| contains_offset(self.program.functions[*id].span))
    }

    /// Returns the index of the bracket that closes the one at `token`.
    pub fn find_closing_bracket(&self, token: u32) -> u32 {
        let mut depth = 0;
        let is_closed = |&index: &u32| {
            depth += get_depth_change(self.get_spelling(index));
            depth <= 0 || self.get_spelling(index).is_empty()
        };
        (token..).find(is_closed).unwrap_or(token)
    }

    /// Returns the bytes of each token in `range` of `source.text`, before macros are expanded.
    pub fn list_source_tokens(&self, range: Range<usize>) -> Vec<Range<usize>> {
        let tokens = iter_tokens(&self.source.text[range.clone()]).map(Token::get_range);
        tokens.map(|own| range.start + own.start..range.start + own.end).collect()
    }

    /// Returns the CBMC clauses of the loop whose statement is `span`.
    pub fn list_loop_clauses(&self, span: Span) -> Vec<ContractClause> {
        let clauses = self.parsed_unit.syntax.iter_contract_clauses(span);
        clauses.filter(|clause| clause.owner == ClauseOwner::Loop { keyword: span.first }).copied().collect()
    }
}
