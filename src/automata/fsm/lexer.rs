//! The lexer for `.fsm` models. Keywords are contextual; no identifier is reserved.

use logos::{FilterResult, Lexer, Logos};

#[derive(Clone, Copy, Debug, Logos, PartialEq)]
#[logos(utf8 = false, error = Option<&'static str>)]
#[logos(skip br"[ \t\r\n\x0c]+")]
#[logos(skip(br"//[^\r\n]*", allow_greedy = true))]
pub enum Kind {
    #[regex(b"[A-Za-z_][A-Za-z0-9_]*")]
    Name,
    #[regex(b"[0-9]+")]
    Number,
    #[regex(br#""[^"\r\n]*""#)]
    StringLiteral,
    #[regex(br":=|&&|\|\||[<>!]=|[-+*=<>!?:;,'(){}]")]
    #[token(b"/*", skip_comment)]
    Punctuation,
}

pub type Token<'a> = crate::tokens::Token<'a, Kind>;
pub type Tokens<'a> = crate::tokens::TokenCursor<'a, Kind>;

fn skip_comment(lexer: &mut Lexer<Kind>) -> FilterResult<(), Option<&'static str>> {
    let Some(length) = memchr::memmem::find(lexer.remainder(), b"*/") else {
        return FilterResult::Error(Some("unterminated comment: expected `*/`"));
    };
    lexer.bump(length + 2);
    FilterResult::Skip
}
