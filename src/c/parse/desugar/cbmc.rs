//! CBMC's operators, quantifiers and parameterized types.

use std::ops::Range;

use super::Desugarer;
use super::contracts::{ClauseKind, find_contract_clauses};

/// CBMC's binary operators, from the highest precedence to the lowest. All bind less tightly than `&&` and more tightly
/// than `?:`; `||` is listed for its precedence only.
const OPERATORS: [&str; 4] = ["^^", "||", "==>", "<==>"];

fn is_quantifier(word: &str) -> bool {
    matches!(word, "__CPROVER_forall" | "__CPROVER_exists")
}

/// True if `token` separates operands of the operator `OPERATORS[level]` or ends its expression.
fn is_operand_boundary(token: &str, level: usize) -> bool {
    OPERATORS[level..].contains(&token)
        || matches!(token, "," | ";" | "?" | ":" | "return" | "else" | "do" | "case")
        || matches!(token, "=" | "+=" | "-=" | "*=" | "/=" | "%=" | "&=" | "|=" | "^=" | "<<=" | ">>=")
}

impl Desugarer<'_> {
    pub(super) fn desugar_cbmc_syntax(&mut self) {
        let tokens = self.tokens;
        let mut operators = Vec::new();
        for index in 0..tokens.spellings.len() {
            match tokens.spellings[index..] {
                ["__CPROVER_bitvector", "[", ..] => {
                    self.replace_with_opaque_type(index..tokens.skip_group(index + 1), "long long");
                }
                ["__CPROVER_floatbv" | "__CPROVER_fixedbv", "[", ..] => {
                    self.replace_with_opaque_type(index..tokens.skip_group(tokens.skip_group(index + 1)), "double");
                }
                // `Q { declaration; body }` becomes the call `Q(({ declaration; body; }))`.
                [word, "{", ..] if is_quantifier(word) => {
                    let closer = tokens.skip_group(index + 1) - 1;
                    if tokens.get_spelling(closer) == "}" {
                        self.edits.replace_token(index + 1, "( ( {");
                        self.edits.replace_token(closer, "; } ) )");
                    }
                }
                [operator @ ("^^" | "==>" | "<==>"), ..] => {
                    operators
                        .extend(OPERATORS.iter().position(|listed| *listed == operator).map(|level| (level, index)));
                }
                _ => {}
            }
        }
        // Inner operands are enclosed first.
        operators.sort_unstable();
        operators.into_iter().for_each(|(level, index)| self.desugar_operator(index, level));
        for clause in find_contract_clauses(tokens) {
            self.edits.omit_tokens(clause.span.first as usize..clause.span.last as usize + 1);
        }
    }

    fn desugar_operator(&mut self, index: usize, level: usize) {
        let left = self.find_left_operand(index, level);
        let right = index + 1..self.tokens.find_sibling(index + 1, |token| is_operand_boundary(token, level));
        if left.is_empty() || right.is_empty() {
            return;
        }
        // CBMC compares the operands of `<==>` without converting them to truth values.
        let (replacement, left_prefix, last_prefix) = match OPERATORS[level] {
            "^^" => ("^", "! ! (", "! ! ("),
            "==>" => ("||", "! (", "("),
            _ => ("==", "(", "("),
        };
        self.edits.replace_token(index, replacement);
        self.edits.wrap_tokens(left, left_prefix, ")");
        if self.tokens.get_spelling(right.end) != OPERATORS[level] {
            self.edits.wrap_tokens(right, last_prefix, ")");
        }
    }

    fn find_left_operand(&self, operator: usize, level: usize) -> Range<usize> {
        let tokens = self.tokens;
        let first = tokens.find_enclosing_bracket(operator).map_or(0, |opener| opener + 1);
        let mut start = operator;
        while start > first && !is_operand_boundary(tokens.get_spelling(start - 1), level) {
            start = match tokens.find_opening_bracket(start - 1) {
                Some(opener) if self.is_statement_bracket(opener) => break,
                Some(opener) => opener,
                None => start - 1,
            };
        }
        start..operator
    }

    /// True if the bracket at `opener` is part of a statement's syntax, and not of an expression.
    fn is_statement_bracket(&self, opener: usize) -> bool {
        let previous = self.tokens.get_previous_spelling(opener);
        match self.tokens.get_spelling(opener) {
            "(" => {
                matches!(previous, "if" | "while" | "for" | "switch") || ClauseKind::from_keyword(previous).is_some()
            }
            // Braces after parentheses are a compound literal or the body of a statement.
            "{" if previous == ")" => {
                self.tokens.find_opening_bracket(opener - 1).is_none_or(|header| self.is_statement_bracket(header))
            }
            "{" => !is_quantifier(previous),
            _ => false,
        }
    }
}
