//! A preprocessed file as tokens and separately parsed external declarations.
//!
//! The trees contain substitutes for syntax that lang-c rejects: `__int128` becomes `_Float128`, `__thread` becomes
//! `_Thread_local`, identifiers are escaped (see [`unescape_identifier`]), implicit `int` is made explicit, and a label
//! before a declaration or `}` gets an empty statement whose span is the colon. A typedef name without a parsed
//! declaration is opaque. See [`super::desugar`] for CBMC's dialect, C23 and other GNU extensions.

use std::borrow::Cow;
use std::rc::Rc;

use lang_c::ast::{ExternalDeclaration, FunctionDefinition};

use super::desugar::contracts::ContractClause;
use super::lexer::{Kind, Token};
use crate::c::target::Target;
use crate::ir::Span;

/// The identifier characters that lang-c rejects, each with its escape sequence.
pub(in crate::c) const IDENTIFIER_ESCAPES: [(&str, &str); 2] = [("$", "_unloop_dollar_"), ("\\", "_unloop_backslash_")];

/// Returns the source spelling of the syntax tree identifier `name`, by reversing `IDENTIFIER_ESCAPES`.
pub fn unescape_identifier(name: &str) -> Cow<'_, str> {
    IDENTIFIER_ESCAPES.iter().fold(name.into(), |name, (original, escaped)| {
        if name.contains(escaped) { name.replace(escaped, original).into() } else { name }
    })
}

#[derive(Debug)]
pub enum Tree {
    Parsed(ExternalDeclaration),
    /// Valid C that lang-c rejects. It is assumed to have arbitrary effects on each identifier among its tokens.
    Unparsed {
        /// The name of the function, if this is a function definition.
        name: Option<Rc<str>>,
        /// The function definition with an empty body, if its header can be parsed.
        header: Option<FunctionDefinition>,
        /// The cause of the parse failure, as a noun phrase for diagnostics.
        reason: Rc<str>,
    },
}

/// The position-independent part of an [`Item`], which can be cached.
#[derive(Debug)]
pub(in crate::c) struct ParseResult {
    pub tree: Tree,
    /// The byte offset of each token in the text passed to lang-c. Inserted text counts as part of an adjacent token.
    pub offsets: Vec<u32>,
}

/// One external declaration.
#[derive(Clone, Debug)]
pub struct Item {
    pub span: Span,
    /// The clauses of CBMC's contracts within `span`, in source order. The tree omits them.
    pub contract_clauses: Vec<ContractClause>,
    /// For each desugared token, the offset from `span.first` of the token that it belongs to. Empty if they coincide.
    pub(in crate::c) token_origins: Box<[u32]>,
    pub(in crate::c) parse: Rc<ParseResult>,
}

impl Item {
    pub fn get_tree(&self) -> &Tree {
        &self.parse.tree
    }

    /// Converts the lang-c byte span `node` to a token span. The span of an expression may include enclosing
    /// parentheses.
    pub fn get_token_span(&self, node: lang_c::span::Span) -> Span {
        let find_last_token_before = |end: usize| {
            let index = self.parse.offsets.partition_point(|&offset| (offset as usize) < end).saturating_sub(1);
            self.span.first + self.token_origins.get(index).copied().unwrap_or(index as u32)
        };
        let first = find_last_token_before(node.start.saturating_add(1));
        Span { first, last: find_last_token_before(node.end).max(first) }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Syntax {
    /// The external declarations in source order, without the unreferenced declarations of system headers.
    pub items: Vec<Item>,
    /// The preprocessor's output, with bytes that are not UTF-8 replaced.
    pub(in crate::c) text: String,
    pub(in crate::c) tokens: Vec<Token>,
    /// For each token, whether it is in a system header.
    pub(in crate::c) in_system_header: Vec<bool>,
    /// Each `#pragma` in source order: the index of the following token, and the text after `pragma`.
    pub pragmas: Vec<(u32, String)>,
    /// The target for which the file was preprocessed.
    pub target: Target,
}

impl Syntax {
    /// Iterates over the text of each pragma that immediately precedes a token in `span`.
    pub fn iter_pragmas_in(&self, span: Span) -> impl Iterator<Item = &str> {
        let remaining_pragmas = &self.pragmas[self.pragmas.partition_point(|(token, _)| *token < span.first)..];
        remaining_pragmas.iter().take_while(move |(token, _)| *token <= span.last).map(|(_, text)| text.as_str())
    }

    /// Iterates over the contract clauses within `span`, which must not exceed one external declaration.
    pub fn iter_contract_clauses(&self, span: Span) -> impl Iterator<Item = &ContractClause> {
        let item = self.items.get(self.items.partition_point(|item| item.span.last < span.first));
        let clauses = item.into_iter().flat_map(|item| &item.contract_clauses);
        clauses.filter(move |clause| span.first <= clause.span.first && clause.span.last <= span.last)
    }

    pub fn get_token_count(&self) -> u32 {
        self.tokens.len() as u32
    }

    pub fn get_spelling(&self, token: u32) -> &str {
        self.tokens[token as usize].get_spelling(&self.text)
    }

    pub fn iter_spellings(&self, span: Span) -> impl Iterator<Item = &str> {
        (span.first..=span.last).map(|token| self.get_spelling(token))
    }

    /// Whether the token is an identifier or a keyword.
    pub fn is_word(&self, token: u32) -> bool {
        self.tokens[token as usize].kind == Kind::Word
    }

    /// Whether `token` is in a system header. False for the expansion of a system macro in user code.
    pub fn is_system_token(&self, token: u32) -> bool {
        self.in_system_header[token as usize]
    }
}
