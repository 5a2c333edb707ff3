//! Parses each external declaration separately with lang-c, so that a parse error or an edit affects only that
//! declaration.

use std::collections::BTreeSet;
use std::ops::Range;
use std::rc::Rc;

use lang_c::ast::ExternalDeclaration;
use lang_c::driver::{Config, parse_preprocessed};
use rustc_hash::FxHashMap;

use super::desugar::contracts::find_contract_clauses;
use super::desugar::{Consumer, desugar_tokens};
use super::repair::{Repair, Repairs, find_syntax_repairs, find_tag_repairs};
use super::split::{DeclarationTokens, Tokens};
use super::syntax::{IDENTIFIER_ESCAPES, Item, ParseResult, Tree};
use crate::ir::Span;

/// Parse results, keyed by the declaration's token text and the typedef names that it references.
pub type ParseCache = FxHashMap<String, Rc<ParseResult>>;

#[derive(Default)]
pub struct ParserOutput {
    pub items: Vec<Item>,
    pub cache: ParseCache,
    /// Maps each function and object whose declarations were not parsed to the last token of its first declaration.
    pub skipped: FxHashMap<Box<str>, u32>,
    /// True if lang-c rejected a declaration that was not in the previous cache.
    pub has_new_failure: bool,
}

/// Desugars and parses the preprocessed tokens `spellings`. All token indices in the result refer to `spellings`.
pub fn parse_items(spellings: &[&str], in_system_header: &[bool], previous_cache: &ParseCache) -> ParserOutput {
    let original = Tokens::new(spellings);
    let edits = desugar_tokens(&original, Consumer::Parser);
    if edits.is_empty() {
        return parse_declarations(original, in_system_header, previous_cache);
    }
    let (mut desugared, mut origins) = (Vec::new(), Vec::new());
    edits.apply_to_range(spellings, 0..spellings.len(), &mut |token, origin| {
        desugared.push(token);
        origins.push(origin as u32);
    });
    let in_system_header: Vec<bool> = origins.iter().map(|&origin| in_system_header[origin as usize]).collect();
    let mut parsed = parse_declarations(Tokens::new(&desugared), &in_system_header, previous_cache);
    parsed.skipped.values_mut().for_each(|token| *token = origins[*token as usize]);
    let clauses = find_contract_clauses(&original);
    for item in &mut parsed.items {
        let item_origins = &origins[item.span.first as usize..=item.span.last as usize];
        // Omitted tokens before the declaration, such as attributes, are part of it.
        let first = item.span.first.checked_sub(1).map_or(0, |previous| origins[previous as usize] + 1);
        let first = first.min(item_origins.iter().copied().min().unwrap_or(first));
        item.span = Span { first, last: item_origins.iter().copied().max().unwrap_or(first) };
        item.token_origins = item_origins.iter().map(|origin| origin - first).collect();
        let [start, end] =
            [first, item.span.last + 1].map(|token| clauses.partition_point(|clause| clause.span.first < token));
        item.contract_clauses = clauses[start..end].to_vec();
    }
    parsed
}

/// Parses `tokens`, which need no desugaring.
fn parse_declarations(mut tokens: Tokens, in_system_header: &[bool], previous_cache: &ParseCache) -> ParserOutput {
    let spellings = tokens.spellings;
    let declarations = tokens.split_declarations();
    let mut parsed = ParserOutput::default();
    for (declaration, is_required) in
        declarations.iter().zip(find_required_declarations(&tokens, &declarations, in_system_header))
    {
        let span = Span { first: declaration.tokens.start as u32, last: declaration.tokens.end as u32 - 1 };
        if !is_required {
            for &name in declaration.names.iter().filter(|_| !declaration.is_typedef) {
                parsed.skipped.entry(name.into()).or_insert(span.last);
            }
            continue;
        }
        let parser = Parser::new(&tokens, declaration);
        let key = format!("{}{}", parser.prelude, spellings[declaration.tokens.clone()].join(" "));
        let parse = parsed.cache.entry(key).or_insert_with_key(|key| {
            previous_cache.get(key).cloned().unwrap_or_else(|| {
                let parse = parser.parse_declaration();
                parsed.has_new_failure |= matches!(parse.tree, Tree::Unparsed { .. });
                Rc::new(parse)
            })
        });
        parsed.items.push(Item {
            span,
            contract_clauses: Vec::new(),
            token_origins: Box::default(),
            parse: Rc::clone(parse),
        });
    }
    parsed
}

/// Returns for each of `declarations` whether it must be parsed: it is outside system headers, may execute without a
/// call, or declares a name that a required declaration references.
fn find_required_declarations(
    tokens: &Tokens,
    declarations: &[DeclarationTokens],
    in_system_header: &[bool],
) -> Vec<bool> {
    let runs_implicitly =
        |index| matches!(tokens.get_spelling(index).trim_matches('_'), "constructor" | "destructor" | "section");
    let is_root = |declaration: &DeclarationTokens| {
        declaration.tokens.clone().any(|index| !in_system_header[index] || runs_implicitly(index))
    };
    let mut required: Vec<bool> = declarations.iter().map(is_root).collect();
    let mut declaring_indices: FxHashMap<&str, Vec<usize>> = FxHashMap::default();
    for (index, declaration) in declarations.iter().enumerate().filter(|&(index, _)| !required[index]) {
        for name in declaration.names.iter().copied().chain(tokens.list_tags_and_enumerators(declaration)) {
            declaring_indices.entry(name).or_default().push(index);
        }
    }
    let mut pending: Vec<usize> = (0..declarations.len()).filter(|&index| required[index]).collect();
    while let Some(index) = pending.pop().filter(|_| !declaring_indices.is_empty()) {
        for declaring_index in declarations[index]
            .tokens
            .clone()
            .filter_map(|at| declaring_indices.remove(tokens.get_spelling(at)))
            .flatten()
        {
            if !std::mem::replace(&mut required[declaring_index], true) {
                pending.push(declaring_index);
            }
        }
    }
    required
}

struct Parser<'a> {
    tokens: &'a Tokens<'a>,
    declaration: &'a DeclarationTokens<'a>,
    /// A `typedef` that declares the typedef names that `declaration` references.
    prelude: String,
}

/// The parsed declaration or the token index of the parse error, and the byte offset of each token in the parsed text.
type ParseAttempt = (Result<ExternalDeclaration, usize>, Vec<u32>);

impl<'a> Parser<'a> {
    fn new(tokens: &'a Tokens<'a>, declaration: &'a DeclarationTokens<'a>) -> Self {
        let typedef_indices = declaration.tokens.clone().filter(|&index| tokens.is_typedef(index));
        let mut prelude = String::new();
        for name in typedef_indices.map(|index| tokens.get_spelling(index)).collect::<BTreeSet<_>>() {
            prelude.push_str(if prelude.is_empty() { "typedef int " } else { "," });
            push_escaped_token(&mut prelude, name);
        }
        if !prelude.is_empty() {
            prelude.push(';');
        }
        Self { tokens, declaration, prelude }
    }

    fn parse_declaration(&self) -> ParseResult {
        let range = self.declaration.tokens.clone();
        let mut edits = find_tag_repairs(self.tokens, range.clone());
        let mut attempt = self.try_parse(range.clone(), &edits, "");
        if attempt.0.is_err() {
            edits.extend(find_syntax_repairs(self.tokens, range.clone()));
            attempt = self.try_parse(range.clone(), &edits, "");
        }
        let error_index = match attempt {
            (Ok(declaration), offsets) => return ParseResult { tree: Tree::Parsed(declaration), offsets },
            (Err(error_index), _) => error_index,
        };
        let context_tokens =
            &self.tokens.spellings[error_index.saturating_sub(2).max(range.start)..range.end.min(error_index + 2)];
        let reason = format!("syntax that the parser does not know, near `{}`", context_tokens.join(" ")).into();
        let name = self.declaration.body.and(self.declaration.names.first()).map(|&name| name.into());
        // The header's tokens have the same offsets as in the full definition.
        let header = match self.declaration.body.map(|body| self.try_parse(range.start..body + 1, &edits, "}").0) {
            Some(Ok(ExternalDeclaration::FunctionDefinition(function))) => Some(function.node),
            _ => None,
        };
        ParseResult { tree: Tree::Unparsed { name, header, reason }, offsets: attempt.1 }
    }

    fn try_parse(&self, range: Range<usize>, repairs: &Repairs, suffix: &str) -> ParseAttempt {
        let mut text = self.prelude.clone();
        let mut offsets = Vec::with_capacity(range.len());
        for index in range.clone() {
            offsets.push(text.len() as u32);
            let token = self.tokens.get_spelling(index);
            let (before, after): (&[&str], &[&str]) = match repairs.get(&index) {
                Some(Repair::Omit) => continue,
                Some(Repair::IntBefore) => (&["int"], &[]),
                Some(Repair::SemicolonAfter) => (&[], &[";"]),
                Some(Repair::MoveAfter(moved)) => (&[], &self.tokens.spellings[moved.clone()]),
                None => (&[], &[]),
            };
            for &token in before.iter().chain([&token]).chain(after) {
                push_escaped_token(&mut text, token);
                // lang-c lexes the double parentheses of an attribute as one token, so no space may separate them.
                text.extend((!matches!(token, "(" | ")")).then_some(' '));
            }
        }
        text.push_str(suffix);
        let expected_count = 1 + usize::from(!self.prelude.is_empty());
        let result = match parse_preprocessed(&Config::with_gcc(), text) {
            Ok(mut parse) if parse.unit.0.len() == expected_count => Ok(parse.unit.0.remove(expected_count - 1).node),
            Ok(_) => Err(range.start),
            Err(error) => {
                Err(range.start + offsets.partition_point(|&index| index as usize <= error.offset).saturating_sub(1))
            }
        };
        (result, offsets)
    }
}

fn push_escaped_token(text: &mut String, token: &str) {
    match token {
        "__int128" => text.push_str("_Float128"),
        "__thread" => text.push_str("_Thread_local"),
        "__const__" => text.push_str("const"),
        "'\\e'" => text.push_str("'\\33'"),
        _ if token.ends_with(['"', '\'']) || !token.contains(['$', '\\']) => text.push_str(token),
        _ => text.push_str(
            &IDENTIFIER_ESCAPES
                .iter()
                .fold(token.to_owned(), |name, (original, escaped)| name.replace(original, escaped)),
        ),
    }
}
