//! The GNU and clang extensions that lang-c does not parse.

use std::ops::Range;

use itertools::Itertools;

use super::{ASM_JUMP, Desugarer, OMITTED_OPERAND};
use crate::c::parse::split::Tokens;

impl Desugarer<'_> {
    pub(super) fn desugar_gnu_syntax(&mut self, index: usize) {
        let tokens = self.tokens;
        match tokens.spellings[index..] {
            ["?", ":", ..] => self.edits.replace_token(index + 1, format!("{OMITTED_OPERAND} ( ) :")),
            ["__label__", ..] => self.desugar_local_labels(index),
            ["asm" | "__asm" | "__asm__", ..] => self.desugar_assembly(index),
            ["_Nonnull" | "_Nullable" | "_Null_unspecified", ..] => self.edits.omit_tokens(index..index + 1),
            ["__builtin_types_compatible_p", "(", ..] => {
                let operands = tokens.split_at_commas(index + 2..tokens.skip_group(index + 1) - 1);
                for operand in operands.into_iter().filter(|operand| !operand.is_empty()) {
                    self.edits.wrap_tokens(operand, "sizeof (", ")");
                }
            }
            _ => {}
        }
    }

    /// Omits the declaration at `keyword`, and renames its labels where the function has others of the same name.
    fn desugar_local_labels(&mut self, keyword: usize) {
        let tokens = self.tokens;
        let end = tokens.find_sibling(keyword, |token| token == ";");
        let blocks = std::iter::successors(Some(keyword), |&inner| tokens.find_enclosing_bracket(inner)).collect_vec();
        let [_, block, ..] = blocks[..] else { return };
        let body = blocks[blocks.len() - 1];
        self.edits.omit_tokens(keyword..end);
        for name in (keyword + 1..end).step_by(2).map(|index| tokens.get_spelling(index)) {
            let find_uses = |range: Range<usize>| {
                range.filter(move |&index| {
                    tokens.get_spelling(index) == name
                        && match tokens.get_previous_spelling(index) {
                            "goto" => true,
                            ":" | "," if is_assembly_label(tokens, index) => true,
                            ";" | "{" | "}" | ":" | ")" | "else" | "do" => tokens.get_spelling(index + 1) == ":",
                            _ => false,
                        }
                })
            };
            let definitions =
                find_uses(body..tokens.skip_group(body)).filter(|&index| tokens.get_spelling(index + 1) == ":");
            // Lowering recognizes `ERROR` and CBMC's labels by name.
            if definitions.count() > 1 && name != "ERROR" && !name.starts_with("__CPROVER_") {
                // A nested declaration of `name` comes later, and overrides these edits.
                for index in find_uses(end..tokens.skip_group(block)) {
                    self.edits.replace_token(index, format!("{name}__unloop_local_{}", keyword - body));
                }
            }
        }
    }

    /// Omits the qualifiers `inline` and `goto`, and appends a conditional jump for each label operand.
    fn desugar_assembly(&mut self, keyword: usize) {
        let tokens = self.tokens;
        let is_qualifier =
            |index| matches!(tokens.get_spelling(index).trim_matches('_'), "volatile" | "inline" | "goto");
        let opener = (keyword + 1..).find(|&index| !is_qualifier(index)).unwrap_or(keyword);
        let end = tokens.skip_group(opener);
        if tokens.get_spelling(opener) != "(" || tokens.get_spelling(end) != ";" {
            return;
        }
        for index in (keyword + 1..opener).filter(|&index| !tokens.get_spelling(index).contains("volatile")) {
            self.edits.omit_tokens(index..index + 1);
        }
        if tokens.spellings[keyword..opener].contains(&"goto")
            && let Some(colon) = (opener..end).rfind(|&index| tokens.get_spelling(index) == ":")
        {
            self.edits.replace_token(colon, ") ;");
            self.edits.omit_tokens(end - 1..end);
            for label in tokens.split_at_commas(colon + 1..end - 1).into_iter().filter(|label| !label.is_empty()) {
                self.edits.omit_tokens(label.end..label.end + 1);
                self.edits.wrap_tokens(label, &format!("if ( {ASM_JUMP} ( ) ) goto"), ";");
            }
            self.edits.wrap_tokens(keyword..end + 1, "{", "}");
        }
    }
}

/// True if the token at `index` is directly inside the parentheses of an `asm goto`.
fn is_assembly_label(tokens: &Tokens, index: usize) -> bool {
    let opener = tokens.find_enclosing_bracket(index).unwrap_or(0);
    let mut qualifiers = tokens.spellings[..opener].iter().rev().take_while(|word| word.contains(char::is_alphabetic));
    tokens.get_spelling(opener) == "(" && qualifiers.any(|word| *word == "goto")
}
