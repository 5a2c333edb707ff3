//! Expands object-like macros, and recognizes the expansions that are integer constants or integer types.

use super::keywords::is_integer_type;
use super::macros::Macros;

/// Limits the length of a guard. If an expansion is longer, only the macros nested in it get guards.
const MAX_EXPANSION_TOKENS: usize = 100;

/// Fully expands `pending` with the definitions at `token_index`. Returns `None` if that takes `MAX_EXPANSION_TOKENS`
/// steps or involves a function-like macro or an empty system macro.
pub fn expand_macros<'a>(macros: &'a Macros, mut pending: Vec<&'a str>, token_index: u32) -> Option<Vec<&'a str>> {
    pending.reverse();
    let mut expansion = Vec::new();
    for _ in 0..MAX_EXPANSION_TOKENS {
        let Some(token) = pending.pop() else { return Some(expansion) };
        match macros.get_definition_at(token.as_bytes(), token_index) {
            None => expansion.push(token),
            Some(definition) => {
                let body: Vec<_> =
                    definition.iter_tokens().map(|(_, token)| token).take(MAX_EXPANSION_TOKENS).collect();
                if definition.has_parameters() || (body.is_empty() && definition.is_system) {
                    return None;
                }
                pending.extend(body.into_iter().rev());
            }
        }
    }
    None
}

pub fn is_integer_constant(tokens: &[&str]) -> bool {
    skip_expression(tokens).is_some_and(<[_]>::is_empty)
}

/// Whether `tokens` are an integer constant expression without a binary operator outside parentheses.
pub fn is_single_operand(tokens: &[&str]) -> bool {
    skip_operand(tokens).is_some_and(<[_]>::is_empty)
}

pub fn is_integer_type_name(tokens: &[&str]) -> bool {
    !tokens.is_empty() && tokens.iter().all(|token| is_integer_type(token))
}

pub fn join_tokens(tokens: &[&str]) -> String {
    tokens.join(" ").replace("( ", "(").replace(" )", ")")
}

/// Returns the suffix of `tokens` after the leading integer constant expression.
fn skip_expression<'a>(tokens: &'a [&'a str]) -> Option<&'a [&'a str]> {
    let mut rest = skip_operand(tokens)?;
    loop {
        rest = match rest {
            // Other right operands could cause undefined behaviour, which is not a constant expression.
            ["/" | "%", divisor, rest @ ..] if parse_integer_literal(divisor)? != 0 => rest,
            ["<<" | ">>", distance, rest @ ..] if parse_integer_literal(distance)? < 64 => rest,
            ["+" | "-" | "*" | "&" | "|" | "^" | "&&" | "||" | "<" | "<=" | ">" | ">=" | "==" | "!=", rest @ ..] => {
                skip_operand(rest)?
            }
            ["?", rest @ ..] => skip_operand(skip_expression(rest)?.strip_prefix(&[":"])?)?,
            _ => return Some(rest),
        };
    }
}

fn skip_operand<'a>(tokens: &'a [&'a str]) -> Option<&'a [&'a str]> {
    let skip_type = |tokens: &'a [&'a str]| {
        let length = tokens.iter().take_while(|token| is_integer_type(token)).count();
        tokens[length..].strip_prefix(&[")"]).filter(|_| length > 0)
    };
    match tokens {
        ["+" | "-" | "~" | "!", rest @ ..] => skip_operand(rest),
        ["sizeof", "(", rest @ ..] => skip_type(rest),
        ["(", rest @ ..] => skip_type(rest).map_or_else(|| skip_expression(rest)?.strip_prefix(&[")"]), skip_operand),
        [literal, rest @ ..] if literal.starts_with('\'') && literal.is_ascii() => Some(rest),
        [literal, rest @ ..] => parse_integer_literal(literal).map(|_| rest),
        [] => None,
    }
}

fn parse_integer_literal(token: &str) -> Option<u64> {
    let token = token.to_ascii_lowercase();
    let digits = token.trim_end_matches(['u', 'l']);
    let (digits, radix) = match digits.split_at_checked(2) {
        Some(("0x", digits)) => (digits, 16),
        Some(("0b", digits)) => (digits, 2),
        _ => (digits, if digits.starts_with('0') { 8 } else { 10 }),
    };
    u64::from_str_radix(digits, radix).ok()
}
