//! The syntax of C23.

use std::ops::Range;

use super::{Consumer, Desugarer, OPAQUE_TYPE, UNDERLYING_TYPE};
use crate::c::parse::keywords::{KeywordClass, classify_keyword};

/// The maximum number of inferred types inside an initializer that is copied, since each may double its size.
const MAX_NESTED_INFERENCES: usize = 8;

impl Desugarer<'_> {
    pub(super) fn desugar_c23_syntax(&mut self, index: usize) {
        let tokens = self.tokens;
        match tokens.spellings[index..] {
            ["[", "[", ..] => self.desugar_attributes(index),
            ["auto" | "__auto_type", ..] => self.desugar_inferred_type(index),
            ["enum", ..] => self.desugar_underlying_type(index),
            ["_BitInt", "(", ..] => self.replace_with_opaque_type(index..tokens.skip_group(index + 1), "long long"),
            ["_Static_assert", "(", ..] => self.add_assertion_message(index),
            ["=", "{", "}", ..] => self.desugar_empty_initializer(index),
            [")", "{", "}", ..] if self.consumer != Consumer::Cbmc => self.desugar_empty_compound_literal(index),
            ["u8", literal, ..] if literal.starts_with('\'') => {
                self.edits.replace_token(index, "( unsigned char )");
                self.edits.wrap_tokens(index..index + 2, "(", ")");
            }
            [number, ..] if number.trim_start_matches('.').starts_with(|first: char| first.is_ascii_digit()) => {
                self.desugar_number(index, number);
            }
            _ => {}
        }
    }

    /// Removes digit separators, and converts a `_BitInt` suffix.
    fn desugar_number(&mut self, index: usize, number: &str) {
        if number.contains(['w', 'W']) && self.consumer != Consumer::Cbmc {
            let digits = number.replace(['\'', 'u', 'U'], "").replace("wb", "").replace("WB", "");
            let ty = if self.consumer == Consumer::Parser { OPAQUE_TYPE } else { "long long" };
            self.edits.replace_token(index, format!("( ( {ty} ) {digits} )"));
            self.edits.changes_sizes = true;
        } else if number.contains('\'') {
            self.edits.replace_token(index, number.replace('\'', ""));
        }
    }

    /// Adds the message to the static assertion at `keyword`, if it has none.
    pub(super) fn add_assertion_message(&mut self, keyword: usize) {
        let closer = self.tokens.skip_group(keyword + 1) - 1;
        if self.tokens.split_at_commas(keyword + 2..closer).len() == 1 && self.tokens.get_spelling(closer) == ")" {
            self.edits.replace_token(closer, ", \"\" )");
        }
    }

    /// Converts the `[[...]]` at `start` to `__attribute__((...))`, without the attributes that gcc ignores or that
    /// affect only its diagnostics.
    fn desugar_attributes(&mut self, start: usize) {
        let (tokens, end) = (self.tokens, self.tokens.skip_group(start));
        if tokens.skip_group(start + 1) + 1 != end || tokens.get_spelling(end - 1) != "]" {
            return;
        }
        let attributes = tokens.split_at_commas(start + 2..end - 2);
        let find_name = |attribute: &Range<usize>| match tokens.spellings[attribute.clone()] {
            [.., "fallthrough" | "unused" | "hot" | "cold"] => None,
            ["gnu" | "__gnu__", ":", ":", _, ..] => Some(attribute.start + 3),
            ["noreturn" | "__noreturn__" | "_Noreturn"] | ["assume", ..] => Some(attribute.start),
            _ => None,
        };
        if attributes.iter().all(|attribute| find_name(attribute).is_none()) {
            return self.edits.omit_tokens(start..end);
        }
        if self.consumer == Consumer::Compiler {
            return;
        }
        let last_retained = attributes.iter().rposition(|attribute| find_name(attribute).is_some());
        for (position, attribute) in attributes.iter().enumerate() {
            let name = find_name(attribute);
            self.edits.omit_tokens(attribute.start..name.unwrap_or(attribute.end));
            if name.is_none() || Some(position) == last_retained {
                self.edits.omit_tokens(attribute.end..attribute.end + 1);
            }
            if let Some(name) = name.filter(|&name| tokens.get_spelling(name) == "_Noreturn") {
                self.edits.replace_token(name, "noreturn");
            }
        }
        for (index, text) in [(start, "__attribute__ ("), (start + 1, "("), (end - 2, ")"), (end - 1, ")")] {
            self.edits.replace_token(index, text);
        }
    }

    /// Handles `auto name = value;` and `__auto_type name = value;`, with `keyword` among the specifiers.
    fn desugar_inferred_type(&mut self, keyword: usize) {
        let tokens = self.tokens;
        let is_modifier = |index| classify_keyword(tokens.get_spelling(index)) == Some(KeywordClass::Modifier);
        let first = (0..keyword).rfind(|&index| !is_modifier(index));
        let Some(name) = (keyword + 1..tokens.spellings.len()).find(|&index| !is_modifier(index)) else { return };
        let mut equals = name + 1;
        while classify_keyword(tokens.get_spelling(equals)) == Some(KeywordClass::Annotation) {
            equals = tokens.skip_keyword_operand(equals);
        }
        if first.is_some_and(|first| self.can_end_type(first)) || !tokens.is_name(name) {
            return;
        }
        let value = equals + 1..tokens.find_sibling(equals, |token| matches!(token, ";" | ","));
        if tokens.get_spelling(equals) != "=" || tokens.get_spelling(value.end) != ";" {
            return;
        }
        let inferences = tokens.spellings[value.clone()].iter().filter(|word| matches!(**word, "auto" | "__auto_type"));
        match self.consumer {
            // The comma operator applies the lvalue conversion.
            Consumer::Parser if inferences.count() <= MAX_NESTED_INFERENCES => {
                self.edits.replace_with_copy(keyword, "__typeof__ ( ( 0 ,", value, ") )");
            }
            _ if tokens.get_spelling(keyword) == "auto" => self.edits.replace_token(keyword, "__auto_type"),
            _ => {}
        }
    }

    /// Lowering removes the qualifiers of a `typeof` that has one of these spellings.
    pub(super) fn desugar_typeof_unqual(&mut self, keyword: usize) {
        match self.consumer {
            Consumer::Parser => self.edits.replace_token(keyword, "__typeof__"),
            Consumer::Compiler => {
                self.edits.replace_token(keyword, "__typeof__");
                let operand = keyword..self.tokens.skip_keyword_operand(keyword);
                self.edits.wrap_tokens(operand, "__typeof__ ( ( 0 , * (", "* ) 0 ) )");
                self.edits.changes_sizes = true;
            }
            Consumer::Cbmc => {}
        }
    }

    /// A `constexpr` object becomes `static const`, which lowering folds. The compiler needs enumerators instead, to
    /// accept the names in constant expressions.
    pub(super) fn desugar_constexpr(&mut self, keyword: usize) {
        let tokens = self.tokens;
        let is_word = |index| tokens.is_name(index) || classify_keyword(tokens.get_spelling(index)).is_some();
        let start = (0..keyword).rfind(|&index| !is_word(index)).map_or(0, |index| index + 1);
        let end = tokens.find_sibling(keyword, |token| token == ";");
        let name = (keyword..end).find(|&index| !is_word(index)).unwrap_or(end) - 1;
        let declarators = tokens.split_at_commas(name..end);
        let is_plain_value = |declarator: &Range<usize>| {
            let address = ["&", tokens.get_spelling(declarator.start)];
            tokens.get_spelling(declarator.start + 1) == "="
                && tokens.get_spelling(declarator.start + 2) != "{"
                && !tokens.spellings[keyword..].windows(3).any(|window| {
                    window[1..] == address && !window[0].ends_with(|last: char| last.is_alphanumeric() || last == ']')
                })
        };
        let is_value = name > keyword && declarators.iter().all(is_plain_value);
        let words = &tokens.spellings[start..end];
        let is_integer = !words.iter().any(|word| {
            matches!(*word, "float" | "double" | "struct" | "union" | "nullptr") || word.contains(['.', '"'])
        });
        if self.consumer == Consumer::Compiler && is_value && is_integer && tokens.get_spelling(end) == ";" {
            self.edits.omit_tokens(start..name);
            self.edits.replace_token(keyword, "enum {");
            self.edits.replace_token(end, "} ;");
            self.edits.changes_sizes = true;
        } else {
            let is_static = (is_value || tokens.find_enclosing_bracket(keyword).is_none())
                && !words.iter().any(|word| matches!(*word, "static" | "register"))
                && tokens.get_previous_spelling(start) != "(";
            self.edits.replace_token(keyword, if is_static { "static const" } else { "const" });
        }
    }

    /// Handles `enum tag : type`, followed by the enumerators or by `;`.
    fn desugar_underlying_type(&mut self, keyword: usize) {
        let tokens = self.tokens;
        let colon = tokens.scan_tag_specifier(keyword).0.unwrap_or(keyword) + 1;
        if tokens.get_spelling(colon) != ":" || self.consumer == Consumer::Cbmc {
            return;
        }
        let end = (colon + 1..).find(|&index| !self.can_end_type(index)).unwrap_or(colon);
        // A member such as `enum tag : WIDTH;` is a bit-field.
        let is_declaration = tokens.get_spelling(end) == ";" && tokens.find_enclosing_bracket(keyword).is_none();
        if end == colon + 1 || !(is_declaration || tokens.get_spelling(end) == "{") {
            return;
        }
        if self.consumer == Consumer::Compiler {
            self.edits.omit_tokens(colon..end);
            self.edits.changes_sizes = true;
        } else {
            self.edits.replace_token(colon, format!("{{ {UNDERLYING_TYPE} = {UNDERLYING_TYPE} ( sizeof ("));
            self.edits.replace_token(end, if is_declaration { ") ) } ;" } else { ") ) ," });
        }
    }

    /// Older compilers reject `= {}` for a scalar and for a variable-length array. Other consumers get `{0}` only for
    /// what is evidently a scalar, since it differs for a union.
    fn desugar_empty_initializer(&mut self, equals: usize) {
        match self.tokens.spellings[equals.saturating_sub(2)..] {
            [specifier, ..] if classify_keyword(specifier) == Some(KeywordClass::Type) || specifier == "*" => {
                self.edits.replace_token(equals + 1, "{ 0");
            }
            _ if self.consumer != Consumer::Compiler => {}
            ["[", "]", ..] => {}
            [_, "]", _, _, _, ";", ..] => self.edits.omit_tokens(equals..equals + 3),
            _ => self.edits.replace_token(equals + 1, "{ 0"),
        }
    }

    /// Converts `(type){}` to `(type){0}`, unless the initializer determines an array's length.
    fn desugar_empty_compound_literal(&mut self, closer: usize) {
        let tokens = self.tokens;
        let Some(opener) = tokens.find_opening_bracket(closer) else { return };
        let previous = tokens.get_previous_spelling(opener);
        let follows_operator = !previous.ends_with(|last: char| last.is_alphanumeric() || "_$)".contains(last));
        let is_expression =
            matches!(previous, "=" | "return") || (follows_operator && tokens.find_enclosing_bracket(opener).is_some());
        if is_expression && !tokens.spellings[opener..closer].windows(2).any(|pair| pair == ["[", "]"]) {
            self.edits.replace_token(closer + 1, "{ 0");
        }
    }
}
