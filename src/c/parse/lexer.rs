//! Splits C text without line splices, raw or preprocessed, into tokens and directives.

use std::ops::Range;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// An identifier or a keyword.
    Word,
    Number,
    /// A string or character literal.
    Quoted,
    Punctuator,
}

#[derive(Clone, Copy, Debug)]
pub struct Token {
    pub start: u32,
    pub end: u32,
    pub kind: Kind,
    /// True if the token is the first on its line. A newline inside a comment does not count.
    pub starts_line: bool,
}

impl Token {
    pub fn get_range(self) -> Range<usize> {
        self.start as usize..self.end as usize
    }

    /// Returns the token's spelling in `text`, with a digraph translated to the equivalent punctuator.
    pub fn get_spelling(self, text: &str) -> &str {
        let spelling = &text[self.get_range()];
        translate_digraph(spelling.as_bytes()).unwrap_or(spelling)
    }

    /// Like [`Self::get_spelling`], for `text` in any encoding.
    pub fn get_bytes(self, text: &[u8]) -> &[u8] {
        let bytes = &text[self.get_range()];
        translate_digraph(bytes).map_or(bytes, str::as_bytes)
    }
}

fn translate_digraph(bytes: &[u8]) -> Option<&'static str> {
    match bytes {
        [b'<', b':'] => Some("["),
        [b':', b'>'] => Some("]"),
        [b'<', b'%'] => Some("{"),
        [b'%', b'>'] => Some("}"),
        [b'%', b':'] => Some("#"),
        _ => None,
    }
}

/// Returns 1 if `spelling` is `(`, `[` or `{`, -1 if it is a closing bracket, and 0 otherwise.
pub fn get_depth_change(spelling: impl AsRef<[u8]>) -> i32 {
    match spelling.as_ref() {
        [b'(' | b'[' | b'{'] => 1,
        [b')' | b']' | b'}'] => -1,
        _ => 0,
    }
}

/// Whether `spelling` is an assignment, increment or decrement operator.
pub fn is_write_operator(spelling: &str) -> bool {
    matches!(spelling, "++" | "--") || (spelling.ends_with('=') && !matches!(spelling, "==" | "!=" | "<=" | ">="))
}

#[derive(Debug)]
pub struct Directive {
    /// The byte range from the `#` to the end of the directive's last token.
    pub bytes: Range<usize>,
    /// The tokens after the `#`.
    pub tokens: Vec<Token>,
    /// The number of non-directive tokens that precede the directive.
    pub position: usize,
}

#[derive(Debug, Default)]
pub struct LexerOutput {
    /// The tokens outside directives.
    pub tokens: Vec<Token>,
    pub directives: Vec<Directive>,
}

pub fn lex_source(text: &[u8]) -> LexerOutput {
    let mut lexed = LexerOutput::default();
    let mut tokens = iter_tokens(text).peekable();
    while let Some(token) = tokens.next() {
        if token.starts_line && token.get_bytes(text) == b"#" {
            let rest: Vec<Token> = std::iter::from_fn(|| tokens.next_if(|next| !next.starts_line)).collect();
            let bytes = token.start as usize..rest.last().unwrap_or(&token).end as usize;
            lexed.directives.push(Directive { bytes, tokens: rest, position: lexed.tokens.len() });
        } else {
            lexed.tokens.push(token);
        }
    }
    lexed
}

/// Iterates over all tokens of `text`, including those in directives. Accepts arbitrary bytes.
pub fn iter_tokens(text: &[u8]) -> impl Iterator<Item = Token> {
    let mut offset = 0;
    let mut starts_line = true;
    std::iter::from_fn(move || {
        loop {
            let rest = &text[offset..];
            offset += match rest {
                [] => return None,
                [b'\n' | b'\r', ..] => {
                    starts_line = true;
                    1
                }
                [b' ' | b'\t' | 0x0b | 0x0c | 0, ..] => 1,
                [b'/', b'/', ..] => rest.iter().take_while(|byte| !matches!(byte, b'\n' | b'\r')).count(),
                [b'/', b'*', inner @ ..] => {
                    inner.windows(2).position(|pair| pair == b"*/").map_or(rest.len(), |length| length + 4)
                }
                _ => {
                    let (kind, length) = scan_token(rest);
                    let (start, starts_line) = (offset as u32, std::mem::take(&mut starts_line));
                    offset += length;
                    return Some(Token { start, end: offset as u32, kind, starts_line });
                }
            };
        }
    })
}

/// True if a number in `text` has a digit separator, which a preprocessor recognizes only in C23 mode.
pub fn has_digit_separator(text: &[u8]) -> bool {
    memchr::memchr_iter(b'\'', text).any(|offset| offset > 0 && text[offset - 1].is_ascii_hexdigit())
        && iter_tokens(text).any(|token| token.kind == Kind::Number && token.get_bytes(text).contains(&b'\''))
}

fn scan_token(text: &[u8]) -> (Kind, usize) {
    let make_punctuator = |length| (Kind::Punctuator, length);
    match *text {
        [b'"' | b'\'', ..] => (Kind::Quoted, measure_quoted_literal(text, 0)),
        [b'L' | b'u' | b'U', b'"' | b'\'', ..] => (Kind::Quoted, measure_quoted_literal(text, 1)),
        [b'u', b'8', b'"', ..] => (Kind::Quoted, measure_quoted_literal(text, 2)),
        [b'0'..=b'9', ..] | [b'.', b'0'..=b'9', ..] => {
            let continues_number = |index: &usize| match text[index - 1..] {
                [b'e' | b'E' | b'p' | b'P', b'+' | b'-', ..] | [_, b'.', ..] => true,
                [before, b'\'', after, ..] => before.is_ascii_hexdigit() && after.is_ascii_hexdigit(),
                _ => is_word_byte(text[*index]),
            };
            (Kind::Number, 1 + (1..text.len()).take_while(continues_number).count())
        }
        [first, ..] if is_word_byte(first) => (Kind::Word, text.iter().take_while(|&&byte| is_word_byte(byte)).count()),
        // CBMC's operators `<==>`, `==>` and `^^` are not valid token sequences in C.
        [b'<', b'=', b'=', b'>', ..] => make_punctuator(4),
        [b'=', b'=', b'>', ..] | [b'.', b'.', b'.', ..] | [b'<', b'<', b'=', ..] | [b'>', b'>', b'=', ..] => {
            make_punctuator(3)
        }
        [b'<' | b'>' | b'=' | b'!' | b'+' | b'-' | b'*' | b'/' | b'%' | b'&' | b'|' | b'^', b'=', ..]
        | [b'-', b'>', ..] => make_punctuator(2),
        [first @ (b'+' | b'-' | b'<' | b'>' | b'&' | b'|' | b'^' | b'#'), second, ..] if first == second => {
            make_punctuator(2)
        }
        [first, second, ..] if translate_digraph(&[first, second]).is_some() => make_punctuator(2),
        _ => make_punctuator(1),
    }
}

/// True if `byte` can occur in an identifier. A backslash starts a universal character name.
fn is_word_byte(byte: u8) -> bool {
    matches!(byte, b'a'..=b'z' | b'A'..=b'Z' | b'0'..=b'9' | b'_' | b'$' | b'\\' | 0x80..)
}

/// Returns the byte length of the literal whose opening quote is at `quote_offset`. An unterminated literal, as in an
/// `#if 0` block, ends at the end of the line.
fn measure_quoted_literal(text: &[u8], quote_offset: usize) -> usize {
    let mut escaped = false;
    for (offset, &byte) in text.iter().enumerate().skip(quote_offset + 1) {
        match byte {
            b'\n' | b'\r' => return offset,
            _ if byte == text[quote_offset] && !escaped => return offset + 1,
            _ => escaped = byte == b'\\' && !escaped,
        }
    }
    text.len()
}
