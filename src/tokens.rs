//! A token cursor for the parsers of small languages, with errors located at tokens.

use std::fmt::Display;

use logos::Logos;

use crate::source::{BYTE_ORDER_MARK, Error, SizeLimit, Source};

pub const MAX_NESTING_DEPTH: u32 = 200;
const MAX_TOKEN_BYTES: usize = 10_000;

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Clone, Copy, Debug)]
pub struct Token<'a, K> {
    /// `None` for the end-of-file token.
    pub kind: Option<K>,
    /// Empty if the token's bytes are not valid UTF-8.
    pub text: &'a str,
    pub offset: usize,
}

pub struct TokenCursor<'a, K> {
    source: &'a Source,
    tokens: Vec<Token<'a, K>>,
    position: usize,
    depth: u32,
}

impl<'a, K: Copy + PartialEq> TokenCursor<'a, K> {
    /// Tokenizes `source`. The error of lexer `K` is a message, or `None` for a character that starts no token.
    pub fn new(source: &'a Source) -> Result<Self>
    where
        K: Logos<'a, Source = [u8], Error = Option<&'static str>, Extras = ()>,
    {
        source.check_size_limit(SizeLimit::OTHER)?;
        let text = source.text.strip_prefix(BYTE_ORDER_MARK).unwrap_or(&source.text);
        let mut tokens = Vec::new();
        for (kind, span) in K::lexer(text).spanned() {
            let offset = source.text.len() - text.len() + span.start;
            let kind = kind.map_err(|message| {
                let character = String::from_utf8_lossy(&text[span.start..]).chars().next().unwrap_or_default();
                source
                    .make_error_at(offset, message.map_or(format!("unexpected character {character:?}"), str::to_owned))
            })?;
            if span.len() > MAX_TOKEN_BYTES {
                return Err(source.make_error_at(
                    offset,
                    format!("the token is longer than the limit of {MAX_TOKEN_BYTES} characters"),
                ));
            }
            tokens.push(Token { kind: Some(kind), text: str::from_utf8(&text[span]).unwrap_or_default(), offset });
        }
        tokens.push(Token { kind: None, text: "", offset: source.text.trim_ascii_end().len() });
        Ok(Self { source, tokens, position: 0, depth: 0 })
    }

    /// Returns the unconsumed tokens, including the end-of-file token.
    pub fn get_remaining_tokens(&self) -> &[Token<'a, K>] {
        &self.tokens[self.position..]
    }

    pub fn peek_token(&self) -> Token<'a, K> {
        self.get_remaining_tokens()[0]
    }

    /// Returns the next token and advances `position`, unless it is the end-of-file token.
    pub fn consume_token(&mut self) -> Token<'a, K> {
        let token = self.peek_token();
        self.position += usize::from(token.kind.is_some());
        token
    }

    pub fn is_next_token(&self, text: &str) -> bool {
        self.peek_token().text == text
    }

    /// Consumes the next token and returns true if its text equals `text`.
    pub fn accept_token(&mut self, text: &str) -> bool {
        self.is_next_token(text).then(|| self.consume_token()).is_some()
    }

    pub fn expect_token(&mut self, text: &str) -> Result<()> {
        if self.accept_token(text) { Ok(()) } else { Err(self.make_expected_error(format_args!("`{text}`"))) }
    }

    /// Consumes a token of `kind`. `description` names that kind in the error message, for example "a name".
    pub fn expect_kind(&mut self, kind: K, description: &str) -> Result<Token<'a, K>> {
        if self.peek_token().kind == Some(kind) {
            Ok(self.consume_token())
        } else {
            Err(self.make_expected_error(description))
        }
    }

    pub fn expect_end(&self) -> Result<()> {
        self.peek_token().kind.map_or(Ok(()), |_| Err(self.make_expected_error("the end of the file")))
    }

    pub fn make_expected_error(&self, description: impl Display) -> Error {
        let token = self.peek_token();
        match token.kind {
            Some(_) => self.make_error(token, format_args!("expected {description}, found `{}`", token.text)),
            None => self.make_error(token, format_args!("expected {description}, found the end of the file")),
        }
    }

    pub fn make_error(&self, token: Token<K>, message: impl Display) -> Error {
        self.source.make_error_at(token.offset, message.to_string())
    }

    /// Increments `depth`, or fails at `MAX_NESTING_DEPTH`, to bound parser recursion. Pair each successful call with
    /// [`TokenCursor::exit_nesting_level`].
    pub fn enter_nesting_level(&mut self) -> Result<()> {
        if self.depth == MAX_NESTING_DEPTH {
            return Err(self.make_error(
                self.peek_token(),
                format_args!("nested deeper than the limit of {MAX_NESTING_DEPTH} levels"),
            ));
        }
        self.depth += 1;
        Ok(())
    }

    pub fn exit_nesting_level(&mut self) {
        self.depth -= 1;
    }
}
