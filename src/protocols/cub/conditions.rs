//! Lowers formulas to conditions in negation normal form, inlining predicate calls.

use super::lexer::Token;
use super::scope::{BoundValue, ItemKind, Scope};
use super::syntax::{Binder, Expression, ExpressionKind};
use crate::protocols::model::{Condition, Quantified, Relation, Sort};
use crate::tokens::Result;

/// Returns the flattened conjunction of `parts` if `is_conjunction`, otherwise their flattened disjunction.
pub fn build_connective(is_conjunction: bool, parts: impl IntoIterator<Item = Condition>) -> Condition {
    let mut flattened = Vec::new();
    for part in parts {
        match (is_conjunction, part) {
            (true, Condition::All(inner)) | (false, Condition::Any(inner)) => flattened.extend(inner),
            (_, part) => flattened.push(part),
        }
    }
    match flattened.len() {
        1 => flattened.remove(0),
        _ if is_conjunction => Condition::All(flattened),
        _ => Condition::Any(flattened),
    }
}

impl<'a> Scope<'a> {
    pub fn lower_condition(&self, formula: &'a Expression<'a>) -> Result<Condition> {
        self.lower_with_polarity(formula, true)
    }

    /// Lowers `formula` if `polarity` is true, otherwise its negation.
    fn lower_with_polarity(&self, formula: &'a Expression<'a>, polarity: bool) -> Result<Condition> {
        let token = formula.token;
        let inner = self.enter_expression(token)?;
        match &formula.kind {
            ExpressionKind::Boolean(value) => Ok(build_connective(*value == polarity, [])),
            ExpressionKind::Not(part) => inner.lower_with_polarity(part, !polarity),
            ExpressionKind::And(parts) => inner.lower_connective(polarity, parts.iter().map(|part| (part, polarity))),
            ExpressionKind::Or(parts) => inner.lower_connective(!polarity, parts.iter().map(|part| (part, polarity))),
            ExpressionKind::Implies(parts) => {
                inner.lower_connective(!polarity, [(&parts[0], !polarity), (&parts[1], polarity)])
            }
            ExpressionKind::Equivalent(parts) => {
                inner.lower_conditional(&parts[0], (&parts[1], polarity), (&parts[1], !polarity))
            }
            ExpressionKind::If(parts) if polarity => {
                inner.lower_conditional(&parts[0], (&parts[1], true), (&parts[2], true))
            }
            ExpressionKind::If(_) => {
                self.report_error(token, "a negated `if` is unsupported: Cubicle does not negate its `else` branch")
            }
            ExpressionKind::Compare(operands) => inner.lower_comparison(token, operands, polarity),
            ExpressionKind::Quantified(binder) => inner.lower_quantifier(binder, polarity),
            ExpressionKind::Call(arguments) => inner.lower_call(token, arguments, polarity),
            ExpressionKind::Name(_)
                if let Some(BoundValue::Expression(expression, names)) = self.find_name(token.text) =>
            {
                inner.with_names(names).lower_with_polarity(expression, polarity)
            }
            ExpressionKind::Name(_) | ExpressionKind::Number | ExpressionKind::Sum(_) | ExpressionKind::Product(_) => {
                let is_boolean = self.lower_term(formula)?.sort == Some(Sort::Enumeration(0));
                let hint = if is_boolean { ": compare it with `True` or `False`" } else { "" };
                self.report_error(token, format_args!("expected a formula, found a term{hint}"))
            }
        }
    }

    fn lower_connective(
        &self,
        is_conjunction: bool,
        parts: impl IntoIterator<Item = SignedFormula<'a>>,
    ) -> Result<Condition> {
        let parts = parts.into_iter().map(|(part, polarity)| self.lower_with_polarity(part, polarity));
        Ok(build_connective(is_conjunction, parts.collect::<Result<Vec<_>>>()?))
    }

    fn lower_conditional(
        &self,
        test: &'a Expression<'a>,
        then: SignedFormula<'a>,
        otherwise: SignedFormula<'a>,
    ) -> Result<Condition> {
        Ok(build_connective(
            false,
            [
                self.lower_connective(true, [(test, true), then])?,
                self.lower_connective(true, [(test, false), otherwise])?,
            ],
        ))
    }

    fn lower_comparison(
        &self,
        operator: Token,
        operands: &'a [Expression<'a>; 2],
        polarity: bool,
    ) -> Result<Condition> {
        let (left, right) = (self.lower_term(&operands[0])?, self.lower_term(&operands[1])?);
        let sort = left.sort.or(right.sort).unwrap_or(Sort::Int);
        let (left, right) =
            (self.coerce_to_sort(left, sort, operands[0].token)?, self.coerce_to_sort(right, sort, operands[1].token)?);
        let comparison = match operator.text {
            "=" => Condition::Compare(sort, left, Relation::Equal, right),
            "<>" => Condition::Compare(sort, left, Relation::Unequal, right),
            _ if matches!(sort, Sort::Enumeration(_) | Sort::Abstract(_)) => {
                let name = self.context.declarations.get_sort_name(sort);
                return self.report_error(operator, format_args!("the type `{name}` has no order"));
            }
            "<" => Condition::Compare(sort, left, Relation::Less, right),
            "<=" => Condition::Compare(sort, left, Relation::AtMost, right),
            ">" => Condition::Compare(sort, right, Relation::Less, left),
            _ => Condition::Compare(sort, right, Relation::AtMost, left),
        };
        Ok(if polarity { comparison } else { comparison.to_negation() })
    }

    fn lower_quantifier(mut self, binder: &'a Binder<'a>, polarity: bool) -> Result<Condition> {
        let mut bound: Vec<_> = binder.names.iter().map(|name| self.bind_process(*name)).collect::<Result<_>>()?;
        let is_universal = binder.is_universal == polarity;
        // Cubicle appends these variables to the item's parameters, which are distinct in a region but not in `init`.
        let excludes_parameters = binder.excludes_parameters || (self.kind == ItemKind::Region && !is_universal);
        let are_distinct = binder.distinct && !(self.kind == ItemKind::Init && is_universal);
        let quantifier = if is_universal { Condition::Forall } else { Condition::Exists };
        let mut body = self.lower_with_polarity(&binder.body, polarity)?;
        while let Some(process) = bound.pop() {
            let parameters = self.parameters.clone().filter(|_| excludes_parameters);
            let excluded = parameters.chain(bound.iter().copied().filter(|_| are_distinct)).collect();
            body = quantifier(Box::new(Quantified { process, excluded, body }));
        }
        Ok(body)
    }

    fn lower_call(&self, name: Token, arguments: &'a [Expression<'a>], polarity: bool) -> Result<Condition> {
        let Some(predicate) = self.context.predicates.get(name.text) else { return self.report_undeclared(name) };
        let (expected, actual) = (predicate.parameters.len(), arguments.len());
        if expected != actual {
            return self.report_error(
                name,
                format_args!("the number of arguments of `{}` is {expected}, not {actual}", name.text),
            );
        }
        let mut inner = self.with_names(&None);
        for (parameter, argument) in predicate.parameters.iter().zip(arguments) {
            inner.bind_name(parameter.text, BoundValue::Expression(argument, self.names.clone()));
        }
        inner.lower_with_polarity(&predicate.body, polarity)
    }
}

/// A formula and its polarity; `false` means negated.
type SignedFormula<'a> = (&'a Expression<'a>, bool);
