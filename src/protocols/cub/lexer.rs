//! The lexer for Cubicle protocols.

use logos::{FilterResult, Lexer, Logos};

pub type Token<'a> = crate::tokens::Token<'a, Kind>;
pub type Tokens<'a> = crate::tokens::TokenCursor<'a, Kind>;

#[derive(Logos, Clone, Copy, Debug, PartialEq, Eq)]
#[logos(utf8 = false, error = Option<&'static str>)]
#[logos(skip r"[ \t\r\n\x0c]+")]
pub enum Kind {
    #[regex("[A-Z][A-Za-z0-9_]*")]
    Upper,
    #[regex("[a-z][A-Za-z0-9_]*")]
    Lower,
    #[regex("number_procs|type|var|const|array|init|unsafe|invariant|predicate|transition|requires", priority = 10)]
    #[regex("case|let|in|if|then|else|not|true|false|forall|exists|forall_other|exists_other", priority = 10)]
    Keyword,
    #[regex(r"[0-9]+(\.[0-9]*)?")]
    Number,
    /// A fixed process literal, such as `#1`.
    #[regex("#[0-9]+")]
    FixedProcess,
    #[regex(r":=|<>|<=>|<=|>=|=>|&&|\|\||[-+*=<>(){}\[\],;:.?|_]")]
    Symbol,
    /// Never emitted: `skip_comment` discards the comment.
    #[token("(*", skip_comment)]
    Comment,
}

fn skip_comment(lexer: &mut Lexer<Kind>) -> FilterResult<(), Option<&'static str>> {
    let mut rest = lexer.remainder();
    let mut depth = 1;
    while depth > 0 {
        (depth, rest) = match rest {
            [b'(', b'*', rest @ ..] => (depth + 1, rest),
            [b'*', b')', rest @ ..] => (depth - 1, rest),
            [_, rest @ ..] => (depth, rest),
            [] => return FilterResult::Error(Some("unterminated comment: expected `*)`")),
        };
    }
    lexer.bump(lexer.remainder().len() - rest.len());
    FilterResult::Skip
}

/// Splits `number` into its integer and fractional digits, removing trailing zeros from the fraction.
pub fn split_decimal(number: &str) -> (&str, Option<&str>) {
    number
        .split_once('.')
        .map_or((number, None), |(integer_part, fraction)| (integer_part, Some(fraction.trim_end_matches('0'))))
}
