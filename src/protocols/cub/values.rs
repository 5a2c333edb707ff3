//! Type-checks terms and lowers them to values.

use std::collections::BTreeMap;

use super::declarations::Symbol;
use super::lexer::{Kind, Token, split_decimal};
use super::scope::{BoundValue, Scope};
use super::syntax::{Expression, ExpressionKind};
use crate::protocols::model::{Lvalue, MAX_MAGNITUDE, Process, Sort, StateVar, Value};
use crate::tokens::Result;

pub struct TypedTerm {
    /// `None` for a numeric literal without a decimal point, which may be an integer or a real.
    pub sort: Option<Sort>,
    value: Value,
}

impl<'a> Scope<'a> {
    pub fn lower_value(&self, expression: &'a Expression<'a>, sort: Sort) -> Result<Value> {
        self.coerce_to_sort(self.lower_term(expression)?, sort, expression.token)
    }

    pub fn coerce_to_sort(&self, term: TypedTerm, sort: Sort, token: Token) -> Result<Value> {
        let declarations = self.context.declarations;
        match (term.sort, sort) {
            (None, Sort::Real) => self.build_linear_combination(vec![(declarations.protocol.scale, term.value)], token),
            (actual, _) if actual.unwrap_or(Sort::Int) == sort => Ok(term.value),
            (actual, _) => {
                let [expected, actual] =
                    [sort, actual.unwrap_or(Sort::Int)].map(|sort| declarations.get_sort_name(sort));
                self.report_error(
                    token,
                    format_args!("expected a term of type `{expected}`, found one of type `{actual}`"),
                )
            }
        }
    }

    pub fn lower_term(&self, expression: &'a Expression<'a>) -> Result<TypedTerm> {
        let token = expression.token;
        let inner = self.enter_expression(token)?;
        match &expression.kind {
            ExpressionKind::Number => self.lower_number(token),
            ExpressionKind::Name(indices) => inner.lower_name(token, indices),
            ExpressionKind::Sum(parts) => {
                let terms = parts.iter().map(|(sign, part)| Ok((*sign, inner.lower_term(part)?, part.token)));
                self.lower_sum(terms.collect::<Result<_>>()?, token)
            }
            ExpressionKind::Product(factors) => {
                match (inner.lower_term(&factors[0])?, inner.lower_term(&factors[1])?) {
                    (TypedTerm { sort: None, value: Value::Sum(_, factor) }, other)
                    | (other, TypedTerm { sort: None, value: Value::Sum(_, factor) }) => {
                        self.lower_sum(vec![(factor, other, token)], token)
                    }
                    _ => self.report_error(token, "one factor of a product must be an integer constant"),
                }
            }
            _ => self.report_error(token, "expected a term, found a formula"),
        }
    }

    pub fn lower_index(&self, index: &'a Expression<'a>) -> Result<Process> {
        match self.lower_term(index)?.value {
            Value::Process(process) => Ok(process),
            _ => self.report_error(index.token, format_args!("index `{}` must be a process", index.token.text)),
        }
    }

    pub fn check_arity(&self, name: Token, variable: StateVar, indices: usize) -> Result<()> {
        let arity = self.context.declarations.protocol.variables[variable].arity;
        if arity == indices {
            return Ok(());
        }
        self.report_error(
            name,
            format_args!("`{}` takes {}", name.text, ["no index", "one index", "two indices"][arity]),
        )
    }

    fn lower_name(&self, name: Token, indices: &'a [Expression<'a>]) -> Result<TypedTerm> {
        let protocol = &self.context.declarations.protocol;
        let (sort, value) = match name.kind {
            Some(Kind::FixedProcess) => match name.text[1..].parse::<Process>() {
                Ok(number @ 1..) if usize::from(number) <= protocol.get_first_parameter() => {
                    (Sort::Proc, Value::Process(number - 1))
                }
                _ => {
                    return self.report_error(name, format_args!("`number_procs` declares no process `{}`", name.text));
                }
            },
            Some(Kind::Lower) => match self.find_name(name.text) {
                Some(BoundValue::Process(process)) => (Sort::Proc, Value::Process(*process)),
                Some(BoundValue::Expression(expression, names)) => {
                    return self.with_names(names).lower_term(expression);
                }
                None => return self.report_undeclared(name),
            },
            _ => match self.resolve_symbol(name)? {
                Symbol::Constructor(sort, position) if indices.is_empty() => (sort, Value::Constructor(position)),
                Symbol::Constructor(..) => {
                    return self.report_error(name, format_args!("`{}` is not an array", name.text));
                }
                Symbol::Variable(variable) | Symbol::Constant(variable) => {
                    self.check_arity(name, variable, indices.len())?;
                    let mut lvalue = Lvalue { variable, indices: [0; 2] };
                    for (slot, index) in lvalue.indices.iter_mut().zip(indices) {
                        *slot = self.lower_index(index)?;
                    }
                    (protocol.variables[variable].sort, Value::Lvalue(lvalue))
                }
            },
        };
        Ok(TypedTerm { sort: Some(sort), value })
    }

    fn lower_number(&self, token: Token) -> Result<TypedTerm> {
        let (integer_part, fraction) = split_decimal(token.text);
        let digit_count = fraction.map_or(0, |_| self.context.declarations.protocol.scale.ilog10() as usize);
        let scaled = format!("{integer_part}{:0<digit_count$}", fraction.unwrap_or_default());
        let value = Value::Sum(Vec::new(), self.check_magnitude(scaled.parse().unwrap_or(i128::MAX), token)?);
        Ok(TypedTerm { sort: fraction.map(|_| Sort::Real), value })
    }

    fn lower_sum(&self, terms: Vec<(i64, TypedTerm, Token)>, token: Token) -> Result<TypedTerm> {
        let sort = terms.iter().find_map(|(_, term, _)| term.sort);
        let numeric_sort = sort.filter(|sort| *sort == Sort::Real).unwrap_or(Sort::Int);
        let values = terms
            .into_iter()
            .map(|(factor, term, token)| Ok((factor, self.coerce_to_sort(term, numeric_sort, token)?)));
        Ok(TypedTerm { sort, value: self.build_linear_combination(values.collect::<Result<_>>()?, token)? })
    }

    /// Returns the sum of `factor * value` over `summands`, whose values must be numeric.
    fn build_linear_combination(&self, summands: Vec<(i64, Value)>, token: Token) -> Result<Value> {
        let mut coefficients = BTreeMap::<Lvalue, i128>::new();
        let mut constant = 0;
        for (factor, value) in summands {
            let (terms, number) = match value {
                Value::Sum(terms, number) => (terms, number),
                Value::Lvalue(lvalue) => (vec![(lvalue, 1)], 0),
                Value::Constructor(_) | Value::Process(_) => unreachable!("the sort is numeric"),
            };
            constant += i128::from(factor) * i128::from(number);
            for (lvalue, coefficient) in terms {
                *coefficients.entry(lvalue).or_default() += i128::from(factor) * i128::from(coefficient);
            }
        }
        let terms = coefficients.into_iter().filter(|(_, coefficient)| *coefficient != 0);
        let terms: Vec<_> = terms
            .map(|(lvalue, coefficient)| Ok((lvalue, self.check_magnitude(coefficient, token)?)))
            .collect::<Result<_>>()?;
        Ok(match (&terms[..], self.check_magnitude(constant, token)?) {
            ([(lvalue, 1)], 0) => Value::Lvalue(*lvalue),
            (_, constant) => Value::Sum(terms, constant),
        })
    }

    fn check_magnitude(&self, number: i128, token: Token) -> Result<i64> {
        if number.abs() > MAX_MAGNITUDE.into() {
            let limit = format!("2^{}", MAX_MAGNITUDE.ilog2());
            return self.report_error(
                token,
                format_args!("the magnitude of {number} (scaled, if real) exceeds the limit of {limit}"),
            );
        }
        Ok(number as i64)
    }
}
