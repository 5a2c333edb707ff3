//! The statement tree of a function, with the token span and the control-flow nodes of each statement.

use std::ops::Range;
use std::rc::Rc;

use crate::ir::{Node, Span, VarId};

/// The ordinary identifiers declared in the enclosing blocks at a program point, as a linked list of bindings.
#[derive(Clone, Debug, Default)]
pub struct Scope(pub Option<Rc<Binding>>);

#[derive(Debug)]
pub struct Binding {
    pub name: Rc<str>,
    /// `None` if the name is not an IR variable: a memory object, typedef, enumerator or function.
    pub variable: Option<VarId>,
    pub outer: Scope,
}

/// Returns the leading identifier of the variable name `name`: `s` for `s.count`.
pub fn get_base_identifier(name: &str) -> &str {
    name.split_once('.').map_or(name, |(identifier, _)| identifier)
}

impl Scope {
    /// Iterates over all bindings, including shadowed ones, innermost first.
    pub fn iter_bindings(&self) -> impl Iterator<Item = &Binding> {
        std::iter::successors(self.0.as_deref(), |binding| binding.outer.0.as_deref())
    }
}

#[derive(Debug)]
pub struct Statement {
    /// The tokens from the start of the statement to its closing `;` or `}`.
    pub span: Span,
    /// The node at which control enters from the preceding statement; the first of `nodes`.
    pub entry: Node,
    /// The node at which control passes to the next statement; the last of `nodes`. Its only edge, if any, is a `Skip`.
    pub exit: Node,
    /// The nodes of this statement and its substatements. The ranges of siblings are disjoint.
    pub nodes: Range<Node>,
    /// The bindings in scope immediately before the statement.
    pub scope: Scope,
    pub kind: StatementKind,
    pub(super) has_unique_entity: bool,
    pub(super) has_compound_literal: bool,
}

#[derive(Debug)]
pub enum StatementKind {
    Block(Vec<Statement>),
    /// `condition` is the text between the parentheses.
    If {
        condition: Span,
        then: Box<Statement>,
        otherwise: Option<Box<Statement>>,
    },
    Loop(Box<Loop>),
    Switch(Box<Statement>),
    /// A `case` or `default` label.
    Case(Box<Statement>),
    /// Both `goto` and the statement's own entry lead to `target`.
    Label {
        name: Rc<str>,
        target: Node,
        body: Box<Statement>,
    },
    Goto(Rc<str>),
    Break,
    Continue,
    Declaration {
        is_static: bool,
    },
    /// Any other statement. Statement expressions are not outlined.
    Other,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LoopForm {
    While,
    Do,
    For,
}

/// A loop statement. The spans exclude the parentheses and semicolons around them.
#[derive(Debug)]
pub struct Loop {
    pub form: LoopForm,
    pub init: Option<Span>,
    pub guard: Option<Span>,
    pub step: Option<Span>,
    /// The node at which each iteration starts: after `init` and before `guard` (in a `do` loop, before `body`).
    pub head: Node,
    /// The bindings in scope at `head`.
    pub scope: Scope,
    pub body: Statement,
}

impl Statement {
    /// Whether copying the statement would duplicate a label or a static or thread-local variable, at any depth.
    pub fn has_unique_entity(&self) -> bool {
        self.has_unique_entity
    }

    /// Whether the statement contains a compound literal at any depth. Its lifetime depends on the enclosing block.
    pub fn has_compound_literal(&self) -> bool {
        self.has_compound_literal
    }

    pub fn get_children(&self) -> Vec<&Self> {
        match &self.kind {
            StatementKind::Block(items) => items.iter().collect(),
            StatementKind::If { then, otherwise, .. } => std::iter::once(&**then).chain(otherwise.as_deref()).collect(),
            StatementKind::Loop(inner) => vec![&inner.body],
            StatementKind::Switch(body) | StatementKind::Case(body) | StatementKind::Label { body, .. } => vec![body],
            _ => Vec::new(),
        }
    }
}
