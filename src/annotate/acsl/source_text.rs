//! Finds the declarations of functions and the existing ACSL comments.

use std::collections::BTreeMap;

use crate::annotate::dialect::{Anchor, Context, Insertion};
use crate::c::libc::is_listed;
use crate::c::link::EditableProgram;
use crate::ir::Span;

/// A declaration or definition at file scope that declares only one function.
#[derive(Clone, Copy)]
pub struct Declaration {
    pub first_token: u32,
    pub name_token: u32,
}

/// Returns the declarations by the linked spelling of their names, in source order.
pub fn list_declarations(program: &EditableProgram) -> BTreeMap<&str, Vec<Declaration>> {
    let mut declarations: BTreeMap<_, Vec<_>> = BTreeMap::new();
    let (mut token, mut first_token, mut name_tokens, mut is_single) = (0, 0, Vec::new(), true);
    while !program.get_spelling(token).is_empty() {
        let spelling = program.get_spelling(token);
        let is_body = spelling == "{" && token > 0 && matches!(program.get_spelling(token - 1), ")" | ";");
        is_single &= !matches!(spelling, "," | "=" | "typedef");
        name_tokens.extend((is_identifier(spelling) && program.get_spelling(token + 1) == "(").then_some(token));
        token = 1 + if matches!(spelling, "(" | "[" | "{") { program.find_closing_bracket(token) } else { token };
        if is_body || spelling == ";" {
            for name_token in name_tokens.drain(..).filter(|_| is_single) {
                let declaration = Declaration { first_token, name_token };
                declarations.entry(program.get_spelling(name_token)).or_default().push(declaration);
            }
            (first_token, is_single) = (token, true);
        }
    }
    declarations
}

impl Declaration {
    /// Returns the tokens of the parameter with this `index`.
    fn list_parameter_tokens<'a>(&self, program: &'a EditableProgram, index: usize) -> Vec<&'a str> {
        let tokens = self.name_token + 2..program.find_closing_bracket(self.name_token + 1);
        let words: Vec<_> = tokens.map(|token| program.get_spelling(token)).collect();
        words.split(|word| *word == ",").nth(index).unwrap_or_default().to_vec()
    }

    /// Returns the name of the parameter with this `index`, if it has one and is a pointer exactly if `is_pointer`.
    pub fn find_parameter<'a>(&self, program: &'a EditableProgram, index: usize, is_pointer: bool) -> Option<&'a str> {
        let words = self.list_parameter_tokens(program, index);
        let is_keyword = |word: &str| is_listed("int char short long unsigned _Bool const restrict __restrict", word);
        let is_plain = words.len() > 1 && words.iter().all(|word| is_identifier(word) || *word == "*");
        let name = words.last().copied().filter(|name| is_identifier(name) && !is_keyword(name));
        name.filter(|_| is_plain && words.contains(&"*") == is_pointer)
    }
}

pub fn is_identifier(word: &str) -> bool {
    word.starts_with(|letter: char| letter.is_alphabetic() || letter == '_')
}

/// Returns the number of subscripts in the declarator of the array or array member `text`, which is in scope in the
/// function `function_span`. A declarator precedes the uses of its name, and a local one is preferred.
pub fn count_dimensions(program: &EditableProgram, function_span: Span, text: &str) -> usize {
    let name = text.rsplit(['.', '>']).next().unwrap_or(text);
    let has_subscript = |token: &u32| program.get_spelling(*token) == name && program.get_spelling(token + 1) == "[";
    let follows_type = |token: &u32| {
        let previous = program.get_spelling(token - 1);
        is_identifier(previous) && !is_listed("return else do sizeof", previous)
    };
    let local = (function_span.first..function_span.last).find(has_subscript).filter(follows_type);
    let first_bracket = local.or_else(|| (0..function_span.last).find(has_subscript)).map(|token| token + 1);
    let find_next_bracket =
        |token: &u32| Some(program.find_closing_bracket(*token) + 1).filter(|next| program.get_spelling(*next) == "[");
    std::iter::successors(first_bracket, find_next_bracket).count().max(1)
}

/// Returns the words of the ACSL comments that directly precede `token`, except axioms, separated by single spaces.
pub fn read_preceding_annotation(context: &Context, token: u32) -> String {
    let Some(position) = context.program.find_start(token) else { return String::new() };
    let text = String::from_utf8_lossy(&context.program.files[position.file].text[..position.offset]);
    let (mut rest, mut comments) = (text.trim_end(), Vec::new());
    loop {
        let line_start = rest.rfind(['\n', '\r']).map_or(0, |end| end + 1);
        let start = match rest.strip_suffix("*/") {
            Some(body) => body.rfind("/*"),
            None => rest[line_start..].find("//").map(|start| line_start + start),
        };
        let Some(start) = start else { break };
        comments.extend(rest[start + 2..].strip_prefix('@').filter(|text| !text.trim_start().starts_with("axiomatic")));
        rest = rest[..start].trim_end();
    }
    comments.iter().rev().flat_map(|comment| comment.split_whitespace()).collect::<Vec<_>>().join(" ")
}

/// Returns the ACSL comment with `clauses`, one on each line.
pub fn format_annotation(token: u32, clauses: &[String]) -> Insertion {
    let format_line = |(index, clause): (usize, &String)| {
        let (start, end) =
            (if index == 0 { "/*@" } else { "   " }, if index + 1 == clauses.len() { " */" } else { "" });
        format!("{start} {clause};{end}")
    };
    let lines = clauses.iter().enumerate().map(format_line).collect();
    Insertion { anchor: Anchor::Before(token), lines }
}
