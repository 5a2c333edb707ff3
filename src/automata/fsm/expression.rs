//! Parses terms and formulas with one grammar, since `(` can start either.

use dashu_int::ops::BitTest;

use super::lexer::{Kind, Token};
use super::model::Reader;
use crate::algebra::{Formula, Int, Interval, Role, Symbol, Term};
use crate::ir::VarId;
use crate::tokens::Result;

/// The maximum number of symbols that expanding products, conditionals and region references may add to a model.
const MAX_EXPANDED_SYMBOLS: usize = 1_000_000;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Scope {
    Transition,
    /// Inside a region's braces, where `state` comparisons are allowed.
    Region,
    /// Outside the braces, where identifiers refer to regions.
    Script,
}

#[derive(Clone)]
pub(super) struct Condition {
    pub formula: Formula,
    /// An upper bound on the symbol count of `formula` as a tree, without sharing.
    pub size: usize,
}

enum Value {
    Term(Term),
    Condition(Condition),
}

/// Returns the symbol that represents the control state index until a region is split by control state.
pub(super) fn get_control_symbol() -> Symbol {
    Symbol::new(Role::Auxiliary, 0, &Interval::UNBOUNDED)
}

pub(super) fn compute_term_size(term: &Term) -> usize {
    term.get_summands().iter().map(|(monomial, coefficient)| 1 + monomial.len() + coefficient.bit_len() / 64).sum()
}

fn build_atomic_condition(formula: Formula) -> Value {
    Value::Condition(Condition { size: formula.get_compared_term().map_or(1, compute_term_size), formula })
}

type OperandParser<'a> = fn(&mut Reader<'a>, Scope) -> Result<Value>;

impl<'a> Reader<'a> {
    pub(super) fn parse_formula(&mut self, scope: Scope) -> Result<Condition> {
        self.parse_condition_with(Self::parse_conditional, scope)
    }

    pub(super) fn parse_term(&mut self) -> Result<Term> {
        self.parse_term_with(Self::parse_sum, Scope::Transition)
    }

    pub(super) fn record_expansion(&mut self, size: usize, token: Token) -> Result<()> {
        self.expanded_symbol_count = self.expanded_symbol_count.saturating_add(size);
        if self.expanded_symbol_count > MAX_EXPANDED_SYMBOLS {
            let message = format!("expanding the formulas adds more than the limit of {MAX_EXPANDED_SYMBOLS} symbols");
            return Err(self.tokens.make_error(token, message));
        }
        Ok(())
    }

    fn parse_condition_with(&mut self, parse_operand: OperandParser<'a>, scope: Scope) -> Result<Condition> {
        let value = parse_operand(self, scope)?;
        self.as_condition(value)
    }

    fn as_condition(&self, value: Value) -> Result<Condition> {
        match value {
            Value::Condition(condition) => Ok(condition),
            Value::Term(_) => Err(self.tokens.make_expected_error("a comparison such as `=` or `<=`")),
        }
    }

    fn parse_term_with(&mut self, parse_operand: OperandParser<'a>, scope: Scope) -> Result<Term> {
        let start = self.tokens.peek_token();
        let value = parse_operand(self, scope)?;
        self.as_term(value, start)
    }

    fn as_term(&self, value: Value, start: Token) -> Result<Term> {
        match value {
            Value::Term(term) => Ok(term),
            Value::Condition(_) => Err(self.tokens.make_error(start, "expected a term, found a formula")),
        }
    }

    fn parse_nested<T>(&mut self, read: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.tokens.enter_nesting_level()?;
        let result = read(self);
        self.tokens.exit_nesting_level();
        result
    }

    fn parse_conditional(&mut self, scope: Scope) -> Result<Value> {
        let first = self.parse_disjunction(scope)?;
        if !self.tokens.is_next_token("?") {
            return Ok(first);
        }
        let test = self.as_condition(first)?;
        let operator = self.tokens.consume_token();
        self.record_expansion(test.size, operator)?;
        let then = self.parse_nested(|reader| reader.parse_formula(scope))?;
        self.tokens.expect_token(":")?;
        let otherwise = self.parse_nested(|reader| reader.parse_formula(scope))?;
        Ok(Value::Condition(Condition {
            formula: Formula::make_disjunction([
                test.formula.and(&then.formula),
                test.formula.not().and(&otherwise.formula),
            ]),
            size: 2 * test.size + then.size + otherwise.size,
        }))
    }

    fn parse_disjunction(&mut self, scope: Scope) -> Result<Value> {
        self.parse_chain("||", Self::parse_conjunction, Formula::make_disjunction, scope)
    }

    fn parse_conjunction(&mut self, scope: Scope) -> Result<Value> {
        self.parse_chain("&&", Self::parse_comparison, Formula::make_conjunction, scope)
    }

    fn parse_chain(
        &mut self,
        operator: &str,
        parse_operand: OperandParser<'a>,
        join: fn(Vec<Formula>) -> Formula,
        scope: Scope,
    ) -> Result<Value> {
        let first = parse_operand(self, scope)?;
        if !self.tokens.is_next_token(operator) {
            return Ok(first);
        }
        let mut parts = vec![self.as_condition(first)?];
        while self.tokens.accept_token(operator) {
            parts.push(self.parse_condition_with(parse_operand, scope)?);
        }
        let size = parts.iter().map(|part| part.size).sum();
        Ok(Value::Condition(Condition { formula: join(parts.into_iter().map(|part| part.formula).collect()), size }))
    }

    fn parse_comparison(&mut self, scope: Scope) -> Result<Value> {
        if self.tokens.accept_token("!") {
            let Condition { formula, size } =
                self.parse_nested(|reader| reader.parse_condition_with(Self::parse_comparison, scope))?;
            return Ok(Value::Condition(Condition { formula: formula.not(), size }));
        }
        let start = self.tokens.peek_token();
        let left = self.parse_sum(scope)?;
        let compare: fn(&Term, &Term) -> Formula = match self.tokens.peek_token().text {
            "=" => Term::make_equality,
            "!=" => |a, b| a.make_equality(b).not(),
            "<" => Term::make_less_than,
            "<=" => Term::make_less_equal,
            ">" => |a, b| b.make_less_than(a),
            ">=" => Term::make_greater_equal,
            _ => return Ok(left),
        };
        let left = self.as_term(left, start)?;
        self.tokens.consume_token();
        Ok(build_atomic_condition(compare(&left, &self.parse_term_with(Self::parse_sum, scope)?)))
    }

    fn parse_sum(&mut self, scope: Scope) -> Result<Value> {
        let is_at_sign = |reader: &Self| matches!(reader.tokens.peek_token().text, "+" | "-");
        let start = self.tokens.peek_token();
        let first = self.parse_product(scope)?;
        if !is_at_sign(self) {
            return Ok(first);
        }
        let mut summands = self.as_term(first, start)?.get_summands().to_vec();
        while is_at_sign(self) {
            let is_minus = self.tokens.consume_token().text == "-";
            let next = self.parse_term_with(Self::parse_product, scope)?;
            summands.extend_from_slice(if is_minus { -next } else { next }.get_summands());
        }
        Ok(Value::Term(Term::from_summands(summands)))
    }

    fn parse_product(&mut self, scope: Scope) -> Result<Value> {
        let start = self.tokens.peek_token();
        let mut product = self.parse_primary(scope)?;
        while self.tokens.is_next_token("*") {
            let left = self.as_term(product, start)?;
            let operator = self.tokens.consume_token();
            let right = self.parse_term_with(Self::parse_primary, scope)?;
            let estimate_size = |a: &Term, b: &Term| compute_term_size(a).saturating_mul(b.get_summands().len());
            self.record_expansion(estimate_size(&left, &right).saturating_add(estimate_size(&right, &left)), operator)?;
            product = Value::Term(left * right);
        }
        Ok(product)
    }

    fn parse_primary(&mut self, scope: Scope) -> Result<Value> {
        let token = self.tokens.peek_token();
        if self.tokens.accept_token("(") {
            let inner = self.parse_nested(|reader| reader.parse_conditional(scope))?;
            return self.tokens.expect_token(")").map(|()| inner);
        }
        if scope == Scope::Script {
            return self.parse_region_operand().map(Value::Condition);
        }
        match (token.kind, token.text) {
            (_, "-") => {
                self.tokens.consume_token();
                Ok(Value::Term(-self.parse_nested(|reader| reader.parse_term_with(Self::parse_primary, scope))?))
            }
            (Some(Kind::Number), digits) => {
                let number: Int = digits.parse().map_err(|error| self.tokens.make_error(token, error))?;
                self.tokens.consume_token();
                let is_coefficient = self.tokens.peek_token().kind == Some(Kind::Name);
                Ok(Value::Term(if is_coefficient {
                    self.parse_variable()?.scale_coefficients(&number)
                } else {
                    Term::from_constant(number)
                }))
            }
            (_, "state") if scope == Scope::Region => self.parse_state_test().map(build_atomic_condition),
            (_, "state") => Err(self.tokens.make_error(token, "`state` is allowed only in a region")),
            (_, keyword @ ("true" | "TRUE" | "false" | "FALSE")) if !self.variables.contains_name(keyword) => {
                self.tokens.consume_token();
                Ok(build_atomic_condition(Formula::from_bool(keyword.eq_ignore_ascii_case("true"))))
            }
            (Some(Kind::Name), _) => self.parse_variable().map(Value::Term),
            _ => Err(self.tokens.make_expected_error("a term or a formula")),
        }
    }

    fn parse_variable(&mut self) -> Result<Term> {
        let variable = VarId::from_u32(self.variables.read_index(&mut self.tokens)? as u32);
        if self.tokens.is_next_token("'") {
            return Err(self.tokens.make_error(
                self.tokens.peek_token(),
                "a primed variable is allowed only on the left-hand side of an update",
            ));
        }
        Ok(self.automaton.program.get_term(variable))
    }

    fn parse_state_test(&mut self) -> Result<Formula> {
        self.tokens.consume_token();
        let is_negated = self.tokens.accept_token("!=");
        if !is_negated {
            self.tokens.expect_token("=")?;
        }
        let is_at_state = Term::from(get_control_symbol())
            .make_equality(&Term::from_constant(self.states.read_index(&mut self.tokens)?));
        Ok(if is_negated { is_at_state.not() } else { is_at_state })
    }
}
