//! Name resolution for formulas, and the limits on their expansion.

use std::cell::Cell;
use std::fmt::Display;
use std::ops::Range;
use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::declarations::{Declarations, Symbol};
use super::lexer::{Token, Tokens};
use super::syntax::Expression;
use crate::protocols::model::{MAX_PROCESS_COUNT, Process};
use crate::tokens::{MAX_NESTING_DEPTH, Result};

/// The maximum number of terms and formulas in a file after expanding predicates, `let`, `if` and `<=>`.
const MAX_EXPANDED_NODES: u32 = 1_000_000;
const MAX_EXPANSION_DEPTH: u32 = 3 * MAX_NESTING_DEPTH;

pub struct Predicate<'a> {
    pub parameters: Vec<Token<'a>>,
    pub body: Expression<'a>,
}

/// The lowering state shared by all formulas of a file.
pub struct Context<'a> {
    pub tokens: &'a Tokens<'a>,
    pub declarations: &'a Declarations<'a>,
    pub predicates: &'a FxHashMap<&'a str, Predicate<'a>>,
    pub expanded_count: Cell<u32>,
}

#[derive(Clone)]
pub enum BoundValue<'a> {
    Process(Process),
    /// A predicate argument or a `let` term, with the environment of its definition site.
    Expression(&'a Expression<'a>, Environment<'a>),
}

pub struct Binding<'a> {
    name: &'a str,
    value: BoundValue<'a>,
    outer: Environment<'a>,
}

pub type Environment<'a> = Option<Rc<Binding<'a>>>;

/// The item that contains a formula. It determines the range of the formula's quantifiers.
#[derive(Clone, Copy, PartialEq)]
pub enum ItemKind {
    Init,
    /// `unsafe` or `invariant`.
    Region,
    Transition,
}

#[derive(Clone)]
pub struct Scope<'a> {
    pub context: &'a Context<'a>,
    pub kind: ItemKind,
    pub names: Environment<'a>,
    /// The named processes in scope, including those that a predicate's body cannot refer to.
    process_names: Environment<'a>,
    /// The process indices of the enclosing item's parameters.
    pub parameters: Range<Process>,
    /// The number of processes in scope.
    process_count: Process,
    depth: u32,
}

impl<'a> Scope<'a> {
    pub fn from_item(context: &'a Context<'a>, kind: ItemKind, parameters: &[Token<'a>]) -> Result<Self> {
        let first = context.declarations.protocol.get_first_parameter() as Process;
        let mut scope = Self {
            context,
            kind,
            names: None,
            process_names: None,
            parameters: first..first,
            process_count: first,
            depth: 0,
        };
        for name in parameters {
            scope.bind_process(*name)?;
        }
        scope.parameters.end = scope.process_count;
        Ok(scope)
    }

    pub fn report_error<T>(&self, token: Token, message: impl Display) -> Result<T> {
        Err(self.context.tokens.make_error(token, message))
    }

    pub fn bind_name(&mut self, name: &'a str, value: BoundValue<'a>) {
        self.names = Some(Rc::new(Binding { name, value, outer: self.names.take() }));
    }

    /// Adds an anonymous process to the scope and returns its index. `token` is the error location.
    pub fn add_process(&mut self, token: Token) -> Result<Process> {
        if usize::from(self.process_count) == MAX_PROCESS_COUNT {
            return self.report_error(
                token,
                format_args!("the number of processes in scope exceeds the limit of {MAX_PROCESS_COUNT}"),
            );
        }
        self.process_count += 1;
        Ok(self.process_count - 1)
    }

    pub fn bind_process(&mut self, name: Token<'a>) -> Result<Process> {
        // Reject shadowing: Cubicle substitutes by name, which would cause variable capture.
        if find_binding(&self.process_names, name.text).is_some() {
            let message = format_args!("the quantified variable `{}` shadows a process variable: rename it", name.text);
            return self.report_error(name, message);
        }
        let process = self.add_process(name)?;
        let outer = self.process_names.take();
        self.process_names = Some(Rc::new(Binding { name: name.text, value: BoundValue::Process(process), outer }));
        self.bind_name(name.text, BoundValue::Process(process));
        Ok(process)
    }

    pub fn find_name(&self, name: &str) -> Option<&BoundValue<'a>> {
        find_binding(&self.names, name)
    }

    pub fn resolve_symbol(&self, name: Token) -> Result<Symbol> {
        self.context
            .declarations
            .symbols
            .get(name.text)
            .map_or_else(|| self.report_undeclared(name), |symbol| Ok(*symbol))
    }

    pub fn report_undeclared<T>(&self, name: Token) -> Result<T> {
        self.report_error(name, format_args!("`{}` is not declared", name.text))
    }

    /// Returns a scope with the same processes and the environment `names`.
    pub fn with_names(&self, names: &Environment<'a>) -> Self {
        Self { names: names.clone(), ..self.clone() }
    }

    /// Returns the scope for the operands of the expression at `token`. Fails if `MAX_EXPANDED_NODES` or
    /// `MAX_EXPANSION_DEPTH` is exceeded.
    pub fn enter_expression(&self, token: Token) -> Result<Self> {
        let expanded_count = &self.context.expanded_count;
        expanded_count.set(expanded_count.get() + 1);
        if expanded_count.get() > MAX_EXPANDED_NODES {
            return self.report_error(
                token,
                format_args!("the expanded formulas exceed the limit of {MAX_EXPANDED_NODES} subexpressions"),
            );
        }
        if self.depth == MAX_EXPANSION_DEPTH {
            let limit = format!("the expansion depth exceeds the limit of {MAX_EXPANSION_DEPTH}");
            return self.report_error(token, format_args!("{limit}: a predicate may be recursive"));
        }
        Ok(Self { depth: self.depth + 1, ..self.clone() })
    }
}

fn find_binding<'b, 'a>(names: &'b Environment<'a>, name: &str) -> Option<&'b BoundValue<'a>> {
    let mut bindings = std::iter::successors(names.as_deref(), |binding| binding.outer.as_deref());
    bindings.find(|binding| binding.name == name).map(|binding| &binding.value)
}
