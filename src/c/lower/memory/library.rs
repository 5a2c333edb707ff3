//! Appends the models of the C library, which are written in C, to a parsed program.

use rustc_hash::FxHashSet;

use crate::c::libc::{is_character_function, is_listed};
use crate::c::parse::lexer::{Token, lex_source};
use crate::c::parse::parser::{ParseCache, parse_items};
use crate::c::parse::syntax::{Item, Syntax};
use crate::ir::Span;

/// The prefix of every name in `models.c`. The model of `strlen` and of `__builtin_strlen` is `__unloop_strlen`.
pub const MODEL_PREFIX: &str = "__unloop_";

pub const MODELS: &str = include_str!("models.c");

/// Returns `program` followed by the models that it may call.
pub fn append_models(program: &Syntax) -> Syntax {
    let first_token = program.get_token_count();
    let words = (0..first_token).filter(|token| program.is_word(*token)).map(|token| program.get_spelling(token));
    let mut used_names: FxHashSet<&str> = words.map(|word| word.strip_prefix("__builtin_").unwrap_or(word)).collect();
    // `printf` measures its strings, and `strdup` calls the program's `malloc` if there is one.
    used_names.extend(["strlen", "malloc"]);
    if used_names.contains("setlocale") || used_names.contains("uselocale") {
        used_names
            .retain(|name| !is_character_function(name) && !is_listed("__ctype_b_loc strcasecmp strncasecmp", name));
    }
    let tokens = lex_source(MODELS.as_bytes()).tokens;
    let spellings: Vec<&str> = tokens.iter().map(|token| token.get_spelling(MODELS)).collect();
    // The parser skips a declaration of only system tokens unless a parsed declaration references it.
    let is_unused =
        |spelling: &&str| !spelling.strip_prefix(MODEL_PREFIX).is_some_and(|name| used_names.contains(name));
    let models = parse_items(&spellings, &Vec::from_iter(spellings.iter().map(is_unused)), &ParseCache::default());

    let first_byte = program.text.len() as u32;
    let move_token = |token: &Token| Token { start: token.start + first_byte, end: token.end + first_byte, ..*token };
    let move_item = |item: Item| Item {
        span: Span { first: item.span.first + first_token, last: item.span.last + first_token },
        ..item
    };
    let mut syntax = program.clone();
    syntax.text.push_str(MODELS);
    syntax.tokens.extend(tokens.iter().map(move_token));
    syntax.in_system_header.resize(syntax.tokens.len(), true);
    syntax.items.extend(models.items.into_iter().map(move_item));
    syntax
}
