//! The words that C23 or CBMC predefine and that older code may declare as its own identifiers.

use rustc_hash::FxHashSet;

use super::{Consumer, Desugarer, OPAQUE_TYPE};
use crate::c::parse::keywords::{KeywordClass, classify_keyword};

/// The syntactic role of a predefined word.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    Type,
    StorageClass,
    Constant,
    /// A keyword with a parenthesized operand.
    Operator,
}

/// Returns the role of `word` and its equivalent in GNU C17, which is empty if it depends on the context.
fn find_predefined_word(word: &str) -> Option<(Role, &'static str)> {
    Some(match word {
        "bool" | "__CPROVER_bool" => (Role::Type, "_Bool"),
        "nullptr_t" => (Role::Type, "__typeof__ ( void * )"),
        "__CPROVER_size_t" => (Role::Type, "__typeof__ ( sizeof ( int ) )"),
        "__CPROVER_ssize_t" => (Role::Type, "__typeof__ ( ( char * ) 0 - ( char * ) 0 )"),
        "__CPROVER_integer" | "__CPROVER_natural" | "__CPROVER_rational" | "__CPROVER_real" => (Role::Type, ""),
        "thread_local" | "__CPROVER_thread_local" => (Role::StorageClass, "_Thread_local"),
        "constexpr" => (Role::StorageClass, ""),
        "true" => (Role::Constant, "( ( _Bool ) 1 )"),
        "false" => (Role::Constant, "( ( _Bool ) 0 )"),
        "nullptr" => (Role::Constant, "( ( void * ) 0 )"),
        "__CPROVER_constant_infinity_uint" => (Role::Constant, ""),
        "static_assert" => (Role::Operator, "_Static_assert"),
        "typeof" => (Role::Operator, "__typeof__"),
        "alignas" => (Role::Operator, "_Alignas"),
        "alignof" => (Role::Operator, "_Alignof"),
        "typeof_unqual" | "__typeof_unqual" | "__typeof_unqual__" => (Role::Operator, ""),
        _ => return None,
    })
}

pub fn is_predefined_word(word: &str) -> bool {
    find_predefined_word(word).is_some()
}

impl Desugarer<'_> {
    /// Replaces the predefined words that the file never uses as an identifier. A misclassified word makes the text
    /// invalid: either its declaration is destroyed, or it is undeclared.
    pub(super) fn desugar_words(&mut self) {
        let spellings = self.tokens.spellings;
        let occurrences: Vec<_> =
            (0..spellings.len()).filter_map(|index| Some((index, find_predefined_word(spellings[index])?))).collect();
        let identifiers: FxHashSet<&str> = occurrences
            .iter()
            .filter(|&&(index, (role, _))| self.is_identifier_use(index, role))
            .map(|&(index, _)| spellings[index])
            .collect();
        // In reverse order, so that the edits of `constexpr` override those of its specifiers.
        for (index, (role, equivalent)) in occurrences.into_iter().rev() {
            let word = spellings[index];
            if identifiers.contains(word) || (self.consumer == Consumer::Cbmc && word.starts_with("__CPROVER_")) {
                continue;
            }
            match role {
                _ if !equivalent.is_empty() => self.edits.replace_token(index, equivalent),
                Role::Type => self.replace_with_opaque_type(index..index + 1, "long long"),
                Role::StorageClass => self.desugar_constexpr(index),
                Role::Operator => self.desugar_typeof_unqual(index),
                // An undeclared identifier is an unknown value for lowering.
                Role::Constant if self.consumer == Consumer::Parser => {}
                Role::Constant => self.edits.replace_token(index, "1"),
            }
            if word == "static_assert" {
                self.add_assertion_message(index);
            }
        }
    }

    /// True if the word at `index` cannot have `role` there.
    fn is_identifier_use(&self, index: usize, role: Role) -> bool {
        let tokens = self.tokens;
        let (previous, next) = (tokens.get_previous_spelling(index), tokens.get_spelling(index + 1));
        let opener = tokens.find_enclosing_bracket(index);
        let is_in_parentheses = opener.is_some_and(|opener| tokens.get_spelling(opener) == "(");
        let follows_type = index > 0 && self.can_end_type(index - 1);
        matches!(previous, "." | "->" | "goto" | "struct" | "union" | "enum")
            || match role {
                Role::Type => {
                    follows_type
                        || matches!(previous, "*" | "&")
                        || matches!(next, "=" | "}")
                        || (matches!(next, "," | ";") && !is_in_parentheses && previous != ":")
                }
                Role::StorageClass => {
                    next != "*" && !next.starts_with(|first: char| first.is_alphabetic() || first == '_')
                }
                Role::Constant => {
                    let is_enumerator = matches!(previous, "{" | ",")
                        && opener.is_some_and(|opener| {
                            (1..=2).any(|distance| tokens.get_spelling(opener.wrapping_sub(distance)) == "enum")
                        });
                    follows_type
                        || is_enumerator
                        || next == "="
                        || matches!(previous, "*" | "}")
                        || (opener.is_none() && previous == ",")
                }
                Role::Operator => {
                    let follows_pointer_type = previous == "*"
                        && classify_keyword(tokens.get_previous_spelling(index - 1)) == Some(KeywordClass::Type);
                    let after_operand = tokens.get_spelling(tokens.skip_keyword_operand(index));
                    next != "(" || follows_pointer_type || (follows_type && matches!(after_operand, ";" | "," | "{"))
                }
            }
    }

    /// True if the token at `index` is a type specifier keyword or may be a typedef name or a tag.
    pub(super) fn can_end_type(&self, index: usize) -> bool {
        let word = self.tokens.get_spelling(index);
        classify_keyword(word) == Some(KeywordClass::Type)
            || (self.tokens.is_name(index)
                && !matches!(word, "return" | "case" | "else" | "do" | "sizeof")
                && find_predefined_word(word).is_none_or(|(role, _)| role == Role::Type))
    }

    /// Replaces `range`, a type whose values are not modelled. The compiler sees the type `substitute`.
    pub(super) fn replace_with_opaque_type(&mut self, range: std::ops::Range<usize>, substitute: &str) {
        let replacement = match self.consumer {
            Consumer::Parser => OPAQUE_TYPE,
            Consumer::Compiler => substitute,
            Consumer::Cbmc => return,
        };
        self.edits.omit_tokens(range.clone());
        self.edits.replace_token(range.start, replacement);
        self.edits.changes_sizes = true;
    }
}
