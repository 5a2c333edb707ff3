//! Lists the preprocessor conditions of a file that can change its program.

use std::collections::BTreeSet;

use super::lexer::{Directive, Kind, Token};
use super::source_tokens::SourceTokens;

/// The condition of an `#if`, `#ifdef`, `#elif` or similar directive.
pub struct Condition {
    /// The condition as an `#if` expression.
    pub text: String,
    /// The operands of `defined`.
    pub presence_names: Vec<String>,
    /// The identifiers that the condition macro-expands.
    pub value_names: Vec<String>,
    /// The elements of `value_names` that are followed by an argument list.
    pub called_names: Vec<String>,
    /// The replacement list, if the whole conditional is `#ifndef NAME`, `#define NAME ...`, `#endif`.
    pub default_value: Option<Vec<String>>,
}

impl Condition {
    pub fn list_names(&self) -> impl Iterator<Item = &str> {
        self.presence_names.iter().chain(&self.value_names).map(String::as_str)
    }
}

/// A conditional whose `#endif` has not been reached.
#[derive(Default)]
struct OpenConditional {
    conditions: Vec<Condition>,
    affects_program: bool,
}

/// The conditions in `file`, except those that select only diagnostics and static assertions.
pub fn list_conditions(file: &SourceTokens) -> Vec<Condition> {
    let (mut conditions, mut stack) = (Vec::new(), Vec::<OpenConditional>::new());
    let mut previous_position = 0;
    for (index, directive) in file.lexed.directives.iter().enumerate() {
        let code = &file.lexed.tokens[previous_position..directive.position];
        previous_position = directive.position;
        let keyword = get_keyword(file, directive);
        if !is_empty_or_static_assertion(file, code) || can_affect_program(file, directive) {
            stack.iter_mut().for_each(|conditional| conditional.affects_program = true);
        }
        if keyword.starts_with(b"if") {
            stack.push(OpenConditional::default());
        }
        if keyword == b"endif" {
            let closed = stack.pop().filter(|conditional| conditional.affects_program);
            conditions.extend(closed.into_iter().flat_map(|conditional| conditional.conditions));
        } else if let Some(conditional) = stack.last_mut().filter(|_| has_condition(keyword)) {
            conditional.conditions.push(parse_condition(file, &file.lexed.directives[index..]));
        }
    }
    conditions
}

/// The conditions in `header`, except its include guard: a harness may include the header before the rewritten file.
pub fn list_header_conditions(header: &SourceTokens) -> Vec<Condition> {
    let mut conditions = list_conditions(header);
    let Some([test, definition]) = header.lexed.directives.first_chunk() else { return conditions };
    let [_, name] = definition.tokens[..] else { return conditions };
    let is_default = get_keyword(header, test) == b"ifndef" && get_keyword(header, definition) == b"define";
    // Conditionals are listed as they close, so one that encloses the whole header comes last.
    let encloses_code = definition.position == 0
        && header.lexed.directives.last().is_some_and(|end| end.position == header.lexed.tokens.len());
    conditions.pop_if(|last| is_default && encloses_code && last.presence_names == [get_text(header, name)]);
    conditions
}

/// The names that `file` defines or undefines unconditionally before any test of them.
/// An `#include` counts as a test of `header_tested_names`.
pub fn list_overridden_names(file: &SourceTokens, header_tested_names: &BTreeSet<&str>) -> BTreeSet<String> {
    let (mut overridden_names, mut tested_names) = (BTreeSet::new(), BTreeSet::new());
    let (mut depth, mut has_include) = (0_u32, false);
    for directive in &file.lexed.directives {
        let mut operands = directive.tokens.iter().skip(1).map(|&token| get_text(file, token));
        let keyword = get_keyword(file, directive);
        depth = (depth + u32::from(keyword.starts_with(b"if"))).saturating_sub((keyword == b"endif").into());
        has_include |= keyword.starts_with(b"include");
        if depth == 0 && matches!(keyword, b"define" | b"undef") {
            let is_tested =
                |name: &String| tested_names.contains(name) || (has_include && header_tested_names.contains(&**name));
            overridden_names.extend(operands.next().filter(|name| !is_tested(name)));
        }
        // A replacement list may be expanded by a later condition.
        tested_names.extend(operands);
    }
    overridden_names
}

/// The identifiers that `file` may expand outside conditions: in its code, computed includes and pragmas.
pub fn list_code_identifiers(file: &SourceTokens) -> impl Iterator<Item = &str> {
    let expands_operands = |directive: &&Directive| {
        let keyword = get_keyword(file, directive);
        (keyword.starts_with(b"include") || keyword == b"pragma" || keyword == b"line")
            && directive.tokens.get(1).is_some_and(|token| matches!(token.kind, Kind::Word | Kind::Number))
    };
    let operands = file.lexed.directives.iter().filter(expands_operands).flat_map(|directive| &directive.tokens[1..]);
    let identifiers = file.lexed.tokens.iter().chain(operands).filter(|token| token.kind == Kind::Word);
    identifiers.filter_map(|&token| str::from_utf8(file.get_spelling(token)).ok())
}

fn get_keyword<'a>(file: &'a SourceTokens, directive: &Directive) -> &'a [u8] {
    directive.tokens.first().map(|&token| file.get_spelling(token)).unwrap_or_default()
}

fn get_text(file: &SourceTokens, token: Token) -> String {
    String::from_utf8_lossy(file.get_spelling(token)).into_owned()
}

fn has_condition(keyword: &[u8]) -> bool {
    keyword.starts_with(b"if") || keyword.starts_with(b"elif")
}

fn is_empty_or_static_assertion(file: &SourceTokens, code: &[Token]) -> bool {
    let mut statements = code.split_inclusive(|&token| file.get_spelling(token) == b";");
    statements.all(|statement| file.get_spelling(statement[0]) == b"_Static_assert")
}

fn can_affect_program(file: &SourceTokens, directive: &Directive) -> bool {
    match get_keyword(file, directive) {
        b"" | b"else" | b"endif" | b"error" | b"warning" => false,
        b"pragma" => !directive.tokens.iter().take(3).any(|&token| {
            matches!(file.get_spelling(token), b"diagnostic" | b"warning" | b"message" | b"system_header")
        }),
        keyword => !has_condition(keyword),
    }
}

/// Parses the condition of `directives[0]`; `directives[1..]` are the subsequent directives of `file`.
fn parse_condition(file: &SourceTokens, directives: &[Directive]) -> Condition {
    let (keyword, operands) = (get_keyword(file, &directives[0]), &directives[0].tokens[1..]);
    let (mut presence_names, mut value_names, mut called_names) = (Vec::new(), Vec::new(), Vec::new());
    let mut text = String::new();
    if keyword.ends_with(b"def") {
        presence_names.extend(operands.first().map(|&token| get_text(file, token)));
        text = format!("{}defined({})", if keyword.ends_with(b"ndef") { "!" } else { "" }, presence_names.concat());
    } else {
        let (mut follows_defined, mut is_in_feature_query) = (false, false);
        for (index, &token) in operands.iter().enumerate() {
            let spelling = get_text(file, token);
            text.extend((index > 0 && operands[index - 1].end < token.start).then_some(' '));
            text.push_str(&spelling);
            is_in_feature_query &= spelling != ")";
            if spelling == "defined" {
                follows_defined = true;
            } else if token.kind != Kind::Word || is_in_feature_query {
                continue;
            } else if std::mem::take(&mut follows_defined) {
                presence_names.push(spelling);
            } else {
                is_in_feature_query = spelling.starts_with("__has_");
                let is_called = operands.get(index + 1).is_some_and(|&next| file.get_spelling(next) == b"(");
                called_names.extend(is_called.then(|| spelling.clone()));
                value_names.push(spelling);
            }
        }
    }
    let default_value = parse_default_value(file, directives, &text);
    Condition { text, presence_names, value_names, called_names, default_value }
}

fn parse_default_value(file: &SourceTokens, directives: &[Directive], condition: &str) -> Option<Vec<String>> {
    let [test, definition, end] = directives.first_chunk()?;
    let [_, name, replacement @ ..] = definition.tokens.as_slice() else { return None };
    let has_parameters = replacement.first().is_some_and(|first| first.start == name.end);
    let is_default = get_keyword(file, test).starts_with(b"if")
        && get_keyword(file, definition) == b"define"
        && get_keyword(file, end) == b"endif"
        && test.position == end.position
        && condition.replace([' ', '(', ')'], "") == format!("!defined{}", get_text(file, *name));
    (is_default && !has_parameters).then(|| replacement.iter().map(|&token| get_text(file, token)).collect())
}
