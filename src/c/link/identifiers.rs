//! Finds the identifiers of a declaration that may name file-scope entities: all but members, labels and attributes.
//!
//! Block-scope names are included. Renaming every occurrence of a name in a file preserves its scopes.

use std::ops::Range;

use super::declarations::{Declarator, Entity, FileScope};
use super::parser::Parser;
use super::types::TagTable;
use crate::c::parse::keywords::{KeywordClass, classify_keyword};

/// The attributes whose operands are expressions.
const EXPRESSION_ATTRIBUTES: [&str; 7] = ["aligned", "assume", "cleanup", "copy", "malloc", "vector_size", "nonnull"];
/// The keywords and attributes whose operand is the name of a symbol, as a string literal.
const SYMBOL_ATTRIBUTES: [&str; 4] = ["alias", "weakref", "ifunc", "asm"];

#[derive(Default)]
pub struct References<'a> {
    /// The token indices of ordinary identifiers.
    pub names: Vec<usize>,
    pub tags: Vec<usize>,
    /// The token indices of string literals that name symbols.
    pub quoted_names: Vec<usize>,
    /// The block-scope declarations of functions and `extern` objects.
    pub external_declarators: Vec<Declarator<'a>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Group {
    Block,
    MemberList,
    OffsetofOperands,
    /// The outer parentheses of `__attribute__((...))`.
    AttributeSpecifier,
    AttributeList,
    /// The operands of an attribute that are not expressions.
    AttributeOperands,
    Other,
}

impl<'a> FileScope<'a> {
    pub fn find_references(&mut self, range: Range<usize>, tags: &mut TagTable<'a>) -> References<'a> {
        let mut references = References::default();
        // Each open bracket, with the number of `?` and `case` tokens whose colon is pending.
        let mut groups = vec![(Group::Other, 0_u32)];
        let (mut tag_index, mut member_list, mut parsed_end) = (None, None, 0);
        for index in range {
            let depth = groups.len() - 1;
            let (word, (group, colon_count)) = (self.tokens.get_spelling(index), groups[depth]);
            let [previous, before_previous] = [1, 2].map(|n| self.tokens.get_spelling(index.wrapping_sub(n)));
            if group == Group::Block && matches!(previous, "{" | "}" | ";") {
                references.external_declarators.extend(self.parse_external_declarators(index, tags));
            }
            match word {
                "{" if member_list == Some(index) => groups.push((Group::MemberList, 0)),
                "{" => groups.push((Group::Block, 0)),
                "(" | "[" => groups.push((classify_parenthesis(group, previous), 0)),
                ")" | "]" | "}" => groups.truncate(depth.max(1)),
                "?" | "case" => groups[depth].1 += 1,
                ":" => groups[depth].1 = colon_count.saturating_sub(1),
                "struct" | "union" | "enum" => {
                    let end;
                    (tag_index, member_list, end) = self.tokens.scan_tag_specifier(index);
                    if member_list.is_some() && depth > 0 && index >= parsed_end {
                        // Records the member names of a type with block scope.
                        Parser::new(self.file, &self.tokens, &mut self.bindings, tags, None, index)
                            .parse_tag_specifier();
                    }
                    parsed_end = parsed_end.max(end);
                }
                _ if word.starts_with('"') => {
                    let is_symbol = previous == "(" && SYMBOL_ATTRIBUTES.contains(&before_previous.trim_matches('_'));
                    references.quoted_names.extend(is_symbol.then_some(index));
                }
                _ if !self.tokens.is_name(index) => {}
                _ if tag_index == Some(index) => references.tags.push(index),
                _ => {
                    let is_member = matches!(previous, "." | "->")
                        || self.bindings.member_indices.contains(&index)
                        || (group == Group::OffsetofOperands && previous == ",");
                    let is_label = matches!(previous, "goto" | "__label__")
                        || (group == Group::Block && colon_count == 0 && self.tokens.get_spelling(index + 1) == ":")
                        || (previous == "&&" && self.is_unary_operator(index - 1));
                    let is_attribute = matches!(group, Group::AttributeList | Group::AttributeOperands);
                    references.names.extend((!is_member && !is_label && !is_attribute).then_some(index));
                }
            }
        }
        references
    }

    /// Whether no operand ends before the token `index`. Of casts, only those to a pointer type are recognized.
    fn is_unary_operator(&self, index: usize) -> bool {
        match [2, 1].map(|n| self.tokens.get_spelling(index.wrapping_sub(n))) {
            ["*", ")"] => true,
            [_, previous] => matches!(previous, "=" | "(" | "," | "{" | "?" | ":" | "*" | "-" | "==" | "!=" | "return"),
        }
    }

    /// Returns the declarators with linkage, if a block-scope declaration starts at the token `start`.
    fn parse_external_declarators(&mut self, start: usize, tags: &mut TagTable<'a>) -> Vec<Declarator<'a>> {
        let word = self.tokens.get_spelling(start);
        let is_typedef =
            self.bindings.names.get(word).is_some_and(|binding| matches!(binding.entity, Entity::Typedef(_)));
        let is_declaration = match classify_keyword(word) {
            Some(class) => class != KeywordClass::Annotation,
            None => is_typedef && (self.tokens.is_name(start + 1) || self.tokens.get_spelling(start + 1) == "*"),
        };
        if !is_declaration {
            return Vec::new();
        }
        let split = self.tokens.scan_declaration(start);
        let parser = Parser::new(self.file, &self.tokens, &mut self.bindings, tags, None, start);
        let mut declaration = parser.parse_declaration(split.tokens.end, split.body);
        let may_have_linkage = !declaration.is_typedef && declaration.body.is_none();
        let is_extern = declaration.is_extern;
        declaration.declarators.retain(|declarator| may_have_linkage && (is_extern || declarator.ty.is_function()));
        declaration.declarators
    }
}

fn classify_parenthesis(outer: Group, previous: &str) -> Group {
    match (outer, previous) {
        (_, "__attribute__" | "__attribute") => Group::AttributeSpecifier,
        (_, "__builtin_offsetof") => Group::OffsetofOperands,
        (Group::AttributeSpecifier, _) => Group::AttributeList,
        (Group::AttributeList, _) if !EXPRESSION_ATTRIBUTES.contains(&previous.trim_matches('_')) => {
            Group::AttributeOperands
        }
        _ => Group::Other,
    }
}
