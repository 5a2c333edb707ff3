//! Limits on input size and nesting depth, which bound memory use and recursion depth.

use super::lexer::get_depth_change;

pub const MAX_PREPROCESSED_BYTES: usize = 128 << 20;

/// The maximum depth of a syntax tree. Each `else if`, label and operator in a chain adds one level.
pub const MAX_NESTING_DEPTH: u32 = 10_000;

/// The nesting levels counted per bracket, since the parser recurses through the full expression grammar for each.
pub const LEVELS_PER_BRACKET: u32 = 5;

/// The nesting depth accumulated directly inside one bracket pair.
#[derive(Clone, Copy, Default)]
struct NestingLevel {
    outer_depth: u32,
    statement_depth: u32,
    operator_depth: u32,
    unclosed_do_count: u32,
}

impl NestingLevel {
    fn get_depth(self) -> u32 {
        self.outer_depth + self.statement_depth + self.operator_depth
    }
}

/// Returns the index of the first of `tokens` whose depth exceeds [`MAX_NESTING_DEPTH`].
pub fn find_excess_nesting(tokens: &[&str]) -> Option<usize> {
    let mut enclosing = Vec::new();
    let mut level = NestingLevel::default();
    for (index, &token) in tokens.iter().enumerate() {
        match (token, get_depth_change(token)) {
            (_, 1) => {
                enclosing.push(level);
                level = NestingLevel { outer_depth: level.get_depth() + LEVELS_PER_BRACKET, ..NestingLevel::default() };
            }
            (_, -1) => {
                level = enclosing.pop().unwrap_or_default();
                // Calls, subscripts and casts chain without an operator between them.
                level.operator_depth += u32::from(tokens.get(index + 1).is_some_and(|&next| matches!(next, "(" | "[")));
            }
            ("if" | "while" | "for" | "switch" | ":", _) => level.statement_depth += 1,
            ("do", _) => {
                (level.statement_depth, level.unclosed_do_count) =
                    (level.statement_depth + 1, level.unclosed_do_count + 1)
            }
            ("," | ";", _) => level.operator_depth = 0,
            ("sizeof" | "__extension__", _) => level.operator_depth += 1,
            _ => level.operator_depth += u32::from(token.starts_with(|first| "+-*/%&|^~!<>=?.".contains(first))),
        }
        if matches!(token, ";" | "}") {
            match tokens.get(index + 1) {
                Some(&"else") => {}
                Some(&"while") if level.unclosed_do_count > 0 => level.unclosed_do_count -= 1,
                Some(next) if token == "}" && !next.starts_with(char::is_alphabetic) => level.statement_depth = 0,
                _ => (level.statement_depth, level.operator_depth) = (0, 0),
            }
        }
        if level.get_depth() > MAX_NESTING_DEPTH {
            return Some(index);
        }
    }
    None
}
