//! Parses the preprocessor's output into tokens with their file and line, macro definitions and pragmas.

use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::lexer;
use super::lexer::{Kind, LexerOutput, Token};
use super::macros::{Definition, Macros};
use super::syntax::Syntax;

/// The index of the main file in [`Lines::files`].
pub const MAIN_FILE: u32 = 0;

#[derive(Debug)]
pub struct File {
    /// The file name in gcc's line markers.
    pub name: Rc<str>,
    /// True for a system header or gcc's `<built-in>` definitions.
    pub is_system: bool,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Line {
    pub file: u32,
    pub number: u32,
}

#[derive(Debug)]
pub struct Lines {
    pub files: Vec<File>,
    /// The line of each token. Tokens from a macro expansion have the line of the macro name.
    pub token_lines: Vec<Line>,
}

pub struct Preprocessed {
    /// The tokens and pragmas; `items` is empty until parsing.
    pub syntax: Syntax,
    pub lines: Lines,
    pub macros: Macros,
}

impl Preprocessed {
    pub fn new(text: String, main_name: &str) -> Self {
        let LexerOutput { tokens, directives } = lexer::lex_source(text.as_bytes());
        let mut cursor = LineCursor::new(&text, main_name);
        let (mut macros, mut pragmas) = (Macros::default(), Vec::new());
        let mut token_lines = Vec::with_capacity(tokens.len());
        for directive in &directives {
            token_lines.extend(
                tokens[token_lines.len()..directive.position].iter().map(|&token| cursor.advance_to_token(token)),
            );
            let [keyword, first, rest @ ..] = directive.tokens.as_slice() else { continue };
            let first_token = directive.position as u32;
            match keyword.get_spelling(&text) {
                "define" => {
                    let body = &text[first.end as usize..directive.bytes.end];
                    let is_system = cursor.files[cursor.line.file as usize].is_system;
                    macros.record_definition(
                        first.get_spelling(&text),
                        first_token,
                        Some(Definition::new(body, is_system)),
                    );
                }
                "undef" => macros.record_definition(first.get_spelling(&text), first_token, None),
                "pragma" => pragmas.push((first_token, text[first.start as usize..directive.bytes.end].to_owned())),
                _ if keyword.kind == Kind::Number => cursor.apply_line_marker(*keyword, *first, rest),
                _ => {}
            }
        }
        token_lines.extend(tokens[token_lines.len()..].iter().map(|&token| cursor.advance_to_token(token)));
        let files = cursor.files;
        let in_system_header = token_lines.iter().map(|line| files[line.file as usize].is_system).collect();
        let syntax = Syntax { text, tokens, in_system_header, pragmas, ..Syntax::default() };
        Self { syntax, lines: Lines { files, token_lines }, macros }
    }
}

/// Tracks the current file and line number while scanning `text`.
struct LineCursor<'a> {
    text: &'a str,
    offset: usize,
    line: Line,
    include_depth: u32,
    files: Vec<File>,
    file_indices: FxHashMap<&'a str, u32>,
}

impl<'a> LineCursor<'a> {
    fn new(text: &'a str, main_name: &str) -> Self {
        let files = vec![File { name: main_name.into(), is_system: false }];
        Self { text, offset: 0, line: Line::default(), include_depth: 0, files, file_indices: FxHashMap::default() }
    }

    fn advance_to_token(&mut self, token: Token) -> Line {
        if token.starts_line {
            let newline_count = self.text[self.offset..token.start as usize].matches('\n').count();
            self.line.number = self.line.number.wrapping_add(newline_count as u32);
        }
        self.offset = token.end as usize;
        self.line
    }

    fn apply_line_marker(&mut self, number: Token, name: Token, flags: &[Token]) {
        let text = self.text;
        let has_flag = |expected| flags.iter().any(|flag| flag.get_spelling(text) == expected);
        self.include_depth = (self.include_depth + u32::from(has_flag("1"))).saturating_sub(has_flag("2").into());
        self.offset = name.end as usize;
        // A line marker gives the number of the following line.
        self.line.number = number.get_spelling(text).parse().unwrap_or(0u32).wrapping_sub(1);
        let name = name.get_spelling(text).trim_matches('"');
        let is_built_in = name == "<built-in>";
        self.line.file = if self.include_depth == 0 && !is_built_in {
            MAIN_FILE
        } else {
            *self.file_indices.entry(name).or_insert_with(|| {
                let name = name.replace("\\\"", "\"").replace("\\\\", "\\").into();
                self.files.push(File { name, is_system: is_built_in || has_flag("3") });
                self.files.len() as u32 - 1
            })
        };
    }
}
