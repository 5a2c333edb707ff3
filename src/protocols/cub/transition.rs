//! Parses and lowers transitions in Cubicle's current and legacy syntax.

use rustc_hash::FxHashSet;

use super::conditions::build_connective;
use super::declarations::Symbol;
use super::exhaustiveness::is_exhaustive;
use super::lexer::{Kind, Token, Tokens};
use super::scope::{BoundValue, Context, ItemKind, Scope};
use super::syntax::{
    Binder, Expression, ExpressionKind, parse_braced_expression, parse_expression, parse_indices, parse_parameters,
    parse_term,
};
use crate::protocols::model::{Condition, Lvalue, Relation, Sort, StateVar, Transition, Update, Value};
use crate::tokens::{MAX_NESTING_DEPTH, Result};

pub struct TransitionSyntax<'a> {
    name: Token<'a>,
    line: u32,
    parameters: Vec<Token<'a>>,
    guards: Vec<Expression<'a>>,
    let_bindings: Vec<(Token<'a>, Expression<'a>)>,
    assignments: Vec<Assignment<'a>>,
}

struct Assignment<'a> {
    target: Token<'a>,
    indices: Vec<Expression<'a>>,
    assigned_value: AssignedValue<'a>,
}

enum AssignedValue<'a> {
    Nondeterministic,
    Term(Expression<'a>),
    /// The `(condition, term)` cases, and the term of the default case `_` if present.
    Cases(Vec<(Expression<'a>, Expression<'a>)>, Option<Expression<'a>>),
}

impl<'a> TransitionSyntax<'a> {
    /// Parses a transition. `tokens` must be positioned after the `transition` keyword.
    pub fn from_tokens(tokens: &mut Tokens<'a>, line: u32) -> Result<Self> {
        if !matches!(tokens.peek_token().kind, Some(Kind::Lower | Kind::Upper)) {
            return Err(tokens.make_expected_error("a transition name"));
        }
        let (name, parameters) = (tokens.consume_token(), parse_parameters(tokens)?);
        let mut transition = Self { name, line, parameters, guards: vec![], let_bindings: vec![], assignments: vec![] };
        let is_legacy_syntax = tokens.is_next_token("require");
        if tokens.accept_token("requires") || tokens.accept_token("require") {
            transition.guards.push(parse_braced_expression(tokens)?);
        }
        if is_legacy_syntax { transition.parse_legacy_body(tokens) } else { transition.parse_block(tokens) }?;
        Ok(transition)
    }

    fn parse_legacy_body(&mut self, tokens: &mut Tokens<'a>) -> Result<()> {
        while tokens.is_next_token("uguard") {
            let (token, names, body) =
                (tokens.consume_token(), parse_parameters(tokens)?, parse_braced_expression(tokens)?);
            let binder = Binder { is_universal: true, excludes_parameters: true, distinct: true, names, body };
            self.guards.push(Expression { token, kind: ExpressionKind::Quantified(Box::new(binder)) });
        }
        if tokens.accept_token("assign") || tokens.is_next_token("{") {
            self.parse_block(tokens)?;
        }
        while tokens.peek_token().kind == Some(Kind::Upper) {
            self.assignments.push(Assignment::from_tokens(tokens)?);
        }
        Ok(())
    }

    fn parse_block(&mut self, tokens: &mut Tokens<'a>) -> Result<()> {
        tokens.expect_token("{")?;
        while tokens.accept_token("let") {
            let name = tokens.expect_kind(Kind::Lower, "a name that starts with a lowercase letter")?;
            if self.let_bindings.len() == MAX_NESTING_DEPTH as usize {
                return Err(tokens.make_error(
                    name,
                    format_args!("the number of `let` bindings exceeds the limit of {MAX_NESTING_DEPTH}"),
                ));
            }
            tokens.expect_token("=")?;
            self.let_bindings.push((name, parse_term(tokens)?));
            tokens.expect_token("in")?;
        }
        while !tokens.accept_token("}") {
            self.assignments.push(Assignment::from_tokens(tokens)?);
            if !tokens.accept_token(";") && !tokens.is_next_token("}") {
                return Err(tokens.make_expected_error("`;` or `}`"));
            }
        }
        Ok(())
    }

    pub fn lower_to_transition(&'a self, context: &'a Context<'a>) -> Result<Transition> {
        let mut scope = Scope::from_item(context, ItemKind::Transition, &self.parameters)?;
        let guard = build_connective(
            true,
            self.guards.iter().map(|guard| scope.lower_condition(guard)).collect::<Result<Vec<_>>>()?,
        );
        for (name, expression) in &self.let_bindings {
            scope.lower_term(expression)?;
            scope.bind_name(name.text, BoundValue::Expression(expression, scope.names.clone()));
        }
        let mut updated = FxHashSet::default();
        let mut updates = Vec::new();
        for assignment @ Assignment { target, .. } in &self.assignments {
            if !updated.insert(target.text) {
                return scope.report_error(*target, format_args!("this transition updates `{}` twice", target.text));
            }
            let Symbol::Variable(variable) = scope.resolve_symbol(*target)? else {
                return scope
                    .report_error(*target, format_args!("`{}` is a constant, and cannot be updated", target.text));
            };
            updates.push(Update { variable, cases: assignment.lower_cases(scope.clone(), variable, &guard)? });
        }
        Ok(Transition {
            name: self.name.text.into(),
            line: self.line,
            parameter_count: self.parameters.len(),
            guard,
            updates,
        })
    }
}

impl<'a> Assignment<'a> {
    fn from_tokens(tokens: &mut Tokens<'a>) -> Result<Self> {
        let (target, indices) = (tokens.expect_kind(Kind::Upper, "a variable to update")?, parse_indices(tokens)?);
        tokens.expect_token(":=")?;
        let assigned_value = if tokens.accept_token(".") || tokens.accept_token("?") {
            AssignedValue::Nondeterministic
        } else if tokens.accept_token("case") {
            parse_cases(tokens)?
        } else if tokens.accept_token("{") {
            let cases = parse_cases(tokens)?;
            tokens.expect_token("}")?;
            cases
        } else {
            AssignedValue::Term(parse_term(tokens)?)
        };
        Ok(Self { target, indices, assigned_value })
    }

    fn lower_cases(
        &'a self,
        mut scope: Scope<'a>,
        variable: StateVar,
        guard: &Condition,
    ) -> Result<Vec<(Condition, Value)>> {
        if let Some(source) = self.find_copied_array(&scope, variable) {
            let mut lvalue = Lvalue { variable: source, indices: [0; 2] };
            for slot in &mut lvalue.indices[..scope.context.declarations.protocol.variables[source].arity] {
                *slot = scope.add_process(self.target)?;
            }
            return Ok(vec![(build_connective(true, []), Value::Lvalue(lvalue))]);
        }
        scope.check_arity(self.target, variable, self.indices.len())?;
        let (element, selection) = self.select_elements(&mut scope, variable)?;
        let (explicit_cases, default) = match &self.assigned_value {
            AssignedValue::Nondeterministic if self.indices.is_empty() => return Ok(Vec::new()),
            AssignedValue::Nondeterministic => {
                return scope
                    .report_error(self.target, "only a global variable can be assigned a nondeterministic value");
            }
            AssignedValue::Term(term) => (&[][..], Some(term)),
            AssignedValue::Cases(cases, default) => (&cases[..], default.as_ref()),
        };
        let sort = scope.context.declarations.protocol.variables[variable].sort;
        let mut cases = Vec::new();
        for (condition, term) in explicit_cases {
            cases.push((
                build_connective(true, [selection.clone(), scope.lower_condition(condition)?]),
                scope.lower_value(term, sort)?,
            ));
        }
        let is_partial_update = selection != build_connective(true, []);
        if let Some(default) = default {
            cases.push((selection, scope.lower_value(default, sort)?));
        } else {
            let excluded = [guard.to_negation(), selection.to_negation()];
            let alternatives = cases.iter().map(|(condition, _)| condition.clone()).chain(excluded);
            let is_covered =
                is_exhaustive(&scope.context.declarations.protocol, &build_connective(false, alternatives));
            // If no condition holds, Cubicle evaluates every comparison with the new value to true, so the cases must
            // be exhaustive.
            let Some((last_condition, _)) = cases.last_mut().filter(|_| is_covered) else {
                let message = "a `case` without a default is unsupported unless its conditions are exhaustive";
                return scope.report_error(self.target, format_args!("{message}: add `| _ : ...`"));
            };
            *last_condition = selection;
        }
        cases.extend(is_partial_update.then(|| (build_connective(true, []), Value::Lvalue(element))));
        Ok(cases)
    }

    /// Returns `B` if this assignment is `A := B` for two arrays of the same sort and arity.
    fn find_copied_array(&self, scope: &Scope, target: StateVar) -> Option<StateVar> {
        let declarations = scope.context.declarations;
        let AssignedValue::Term(Expression { token, kind: ExpressionKind::Name(indices) }) = &self.assigned_value
        else {
            return None;
        };
        let Symbol::Variable(source) = *declarations.symbols.get(token.text)? else { return None };
        let [to, from] = [target, source].map(|variable| &declarations.protocol.variables[variable]);
        let is_whole_array = to.arity > 0 && self.indices.is_empty() && indices.is_empty();
        (is_whole_array && (to.arity, to.sort) == (from.arity, from.sort)).then_some(source)
    }

    /// Adds the indices of a generic element of `variable` to `scope`. Returns that element and the condition under
    /// which the assignment updates it.
    fn select_elements(&'a self, scope: &mut Scope<'a>, variable: StateVar) -> Result<(Lvalue, Condition)> {
        let mut element = Lvalue { variable, indices: [0; 2] };
        let mut selection = Vec::new();
        for (slot, index) in element.indices.iter_mut().zip(&self.indices) {
            let is_fresh = index.token.kind == Some(Kind::Lower) && scope.find_name(index.token.text).is_none();
            if is_fresh && matches!(self.assigned_value, AssignedValue::Cases(..)) {
                *slot = scope.bind_process(index.token)?;
            } else {
                *slot = scope.add_process(index.token)?;
                let process = scope.lower_index(index)?;
                // Cubicle would update every element, not only the diagonal.
                if process >= scope.parameters.end {
                    let message = format_args!("a `case` that repeats the index `{}` is unsupported", index.token.text);
                    return scope.report_error(index.token, message);
                }
                let index_value = Value::Process(process);
                selection.push(Condition::Compare(Sort::Proc, Value::Process(*slot), Relation::Equal, index_value));
            }
        }
        Ok((element, build_connective(true, selection)))
    }
}

fn parse_cases<'a>(tokens: &mut Tokens<'a>) -> Result<AssignedValue<'a>> {
    let mut cases = Vec::new();
    tokens.accept_token("|");
    while !tokens.accept_token("_") {
        let condition = parse_expression(tokens)?;
        tokens.expect_token(":")?;
        cases.push((condition, parse_term(tokens)?));
        if !tokens.accept_token("|") {
            return Ok(AssignedValue::Cases(cases, None));
        }
    }
    tokens.expect_token(":")?;
    Ok(AssignedValue::Cases(cases, Some(parse_term(tokens)?)))
}
