//! Builds SMT-LIB s-expressions from operands that are already formatted.

use std::fmt::Display;

use itertools::Itertools;

/// Formats `(function arguments...)`, or only `function` if `arguments` is empty.
pub fn format_application(function: &str, arguments: impl IntoIterator<Item: Display>) -> String {
    let mut arguments = arguments.into_iter().peekable();
    if arguments.peek().is_none() { function.into() } else { format!("({function} {})", arguments.format(" ")) }
}

/// Applies the associative `operator` to `operands`. A single operand is returned unchanged, and none gives `identity`.
pub fn format_variadic(operator: &str, identity: &str, operands: impl IntoIterator<Item = String>) -> String {
    let mut operands: Vec<_> = operands.into_iter().collect();
    match operands.len() {
        0 | 1 => operands.pop().unwrap_or_else(|| identity.into()),
        _ => format_application(operator, operands),
    }
}

pub fn format_conjunction(operands: impl IntoIterator<Item = String>) -> String {
    format_variadic("and", "true", operands)
}

pub fn format_disjunction(operands: impl IntoIterator<Item = String>) -> String {
    format_variadic("or", "false", operands)
}

/// Formats nested `ite`s that select the first `(condition, value)` of `cases` that applies, else `default`.
pub fn format_cases(cases: impl IntoIterator<Item = (String, String)>, default: &str) -> String {
    let prefixes = cases.into_iter().map(|(condition, value)| format!("(ite {condition} {value} ")).collect_vec();
    format!("{}{default}{}", prefixes.concat(), ")".repeat(prefixes.len()))
}

/// Formats a decimal `number`. SMT-LIB has no negative literals, so `-1` becomes `(- 1)`.
pub fn format_numeral(number: impl Display) -> String {
    let text = number.to_string();
    text.strip_prefix('-').map(|magnitude| format!("(- {magnitude})")).unwrap_or(text)
}
