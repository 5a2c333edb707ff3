//! Lowers CBMC's quantifiers, which the parser presents as `__CPROVER_forall(({ declaration; body; }))`.
//!
//! As in CBMC, a quantifier fails if its body fails for any value of the bound variable.

use std::ops::RangeInclusive;

use lang_c::ast::{BinaryOperator, BlockItem, Declaration, Expression, Statement, UnaryOperator};
use lang_c::span::Node;

use super::Lowerer;
use super::expressions::{Value, fold_constant};
use super::names::{Entity, get_identifier_name};
use super::selections::match_named_call;
use super::types::{Kind, Origin};
use crate::c::libc::{FunctionClass, classify_function};
use crate::ir::{BinaryOp, Expr, Failure, IntType, Op, Opaque, Span, UnaryOp};

/// The maximum number of values for which a quantifier is expanded.
const MAX_EXPANDED_VALUES: i128 = 64;

struct Quantifier<'t> {
    is_universal: bool,
    declaration: &'t Declaration,
    body: &'t Node<Expression>,
}

impl<'t> Quantifier<'t> {
    fn from_call(name: &str, arguments: &'t [Node<Expression>]) -> Option<Self> {
        if let "__CPROVER_forall" | "__CPROVER_exists" = name
            && let [Node { node: Expression::Statement(block), .. }] = arguments
            && let Statement::Compound(items) = &block.node
            && let [first, second] = &items[..]
            && let BlockItem::Declaration(declaration) = &first.node
            && let BlockItem::Statement(Node { node: Statement::Expression(Some(body)), .. }) = &second.node
        {
            return Some(Self { is_universal: name == "__CPROVER_forall", declaration: &declaration.node, body });
        }
        None
    }

    /// Returns the conjuncts, in evaluation order, of the guard of `forall guard ==> P` or `exists guard`.
    fn list_guards(&self) -> Vec<&'t Node<Expression>> {
        let guard = match &list_operands(self.body, &BinaryOperator::LogicalOr)[0].node {
            _ if !self.is_universal => self.body,
            Expression::UnaryOperator(unary) if unary.node.operator.node == UnaryOperator::Negate => {
                &unary.node.operand
            }
            _ => return Vec::new(),
        };
        list_operands(guard, &BinaryOperator::LogicalAnd)
    }
}

/// Returns the operands of a chain of the associative `operator`, from left to right.
fn list_operands<'t>(chain: &'t Node<Expression>, operator: &BinaryOperator) -> Vec<&'t Node<Expression>> {
    let (mut operands, mut pending) = (Vec::new(), vec![chain]);
    while let Some(next) = pending.pop() {
        match &next.node {
            Expression::BinaryOperator(binary) if binary.node.operator.node == *operator => {
                pending.extend([&*binary.node.rhs, &*binary.node.lhs]);
            }
            _ => operands.push(next),
        }
    }
    operands
}

impl Lowerer<'_> {
    /// Lowers a call of `name` if it is a quantifier, or an assertion or assumption of one that has an exact encoding.
    pub(super) fn lower_quantifier_call(
        &mut self,
        name: &str,
        arguments: &[Node<Expression>],
        span: Span,
    ) -> Option<Value> {
        if let Some(quantifier) = self.match_quantifier(name, arguments) {
            let value = self.expand_quantifier(&quantifier, span);
            return Some(value.unwrap_or_else(|| self.lower_opaque_quantifier(&quantifier, span)));
        }
        let (quantifier_name, operands) = match_named_call(&arguments.first()?.node)?;
        let quantifier = self.match_quantifier(quantifier_name, operands)?;
        // Asserting a universal formula, or assuming an existential one, needs only one arbitrary value.
        let op = match (classify_function(name), quantifier.is_universal, arguments) {
            _ if !name.starts_with("__CPROVER_") || self.names.lookup_name(name).is_some() => return None,
            (FunctionClass::Check, true, [_, Node { node: Expression::StringLiteral(_), .. }]) => {
                Op::Fail(Failure::Assertion)
            }
            (FunctionClass::Assume, false, [_]) => Op::Stop,
            _ => return None,
        };
        self.begin_call(span);
        let condition = match self.expand_quantifier(&quantifier, span) {
            Some(value) => self.convert_to_condition(value, span),
            None => self.lower_arbitrary_instance(&quantifier, span),
        };
        self.graph.require_condition(condition, [op], span);
        Some(Value::from_kind(Kind::Void))
    }

    /// Returns the quantifier that the call denotes, unless its body may have a side effect.
    fn match_quantifier<'t>(&self, name: &str, arguments: &'t [Node<Expression>]) -> Option<Quantifier<'t>> {
        let quantifier = Quantifier::from_call(name, arguments)?;
        let span = self.get_span(arguments[0].span);
        let is_pure = |token: u32| {
            let predicate = self.syntax.get_spelling(token).strip_prefix("__CPROVER_");
            !self.can_start_side_effect(token)
                || matches!(
                    predicate,
                    Some("r_ok" | "w_ok" | "rw_ok" | "same_object" | "POINTER_OFFSET" | "OBJECT_SIZE")
                )
        };
        (span.first..span.last).all(is_pure).then_some(quantifier)
    }

    /// Evaluates the body for an indeterminate value of the bound variables.
    fn lower_arbitrary_instance(&mut self, quantifier: &Quantifier, span: Span) -> Expr {
        self.run_in_block_scope(|this| {
            this.lower_declaration(quantifier.declaration);
            this.lower_instance(quantifier, span)
        })
    }

    fn lower_instance(&mut self, quantifier: &Quantifier, span: Span) -> Expr {
        let value = self.lower_value(quantifier.body);
        let condition = self.convert_to_condition(value, span);
        let is_false = fold_constant(Expr::make_unary(UnaryOp::Not, condition));
        self.materialize_value(fold_constant(Expr::make_unary(UnaryOp::Not, is_false)), span)
    }

    fn lower_opaque_quantifier(&mut self, quantifier: &Quantifier, span: Span) -> Value {
        let instance = self.lower_arbitrary_instance(quantifier, span);
        let reads = self.collect_reads(Value::Int(instance), span);
        let opaque = self.build_opaque("a quantifier without a small constant range", reads, span);
        // `reads` do not determine the result, so it must not be a function of them.
        let value = self.emit_opaque_value(Opaque { has_effects: true, ..opaque }, IntType::BOOL.into(), span);
        self.convert_value(value, &self.get_int_type().into(), span)
    }

    /// Evaluates the body for each value of a single integer variable, if its guard has a small constant range.
    fn expand_quantifier(&mut self, quantifier: &Quantifier, span: Span) -> Option<Value> {
        let [declarator] = &quantifier.declaration.declarators[..] else { return None };
        // Expanding only the innermost quantifier keeps the size linear.
        let mut body = self.syntax.iter_spellings(self.get_span(quantifier.body.span));
        if body.any(|token| matches!(token, "__CPROVER_forall" | "__CPROVER_exists")) {
            return None;
        }
        self.run_in_name_scope(|this| {
            let declared = this.run_unevaluated(|this| {
                let base = this.resolve_specifiers(&quantifier.declaration.specifiers);
                this.apply_declarator(&base, Some(&declarator.node.declarator))
            });
            let ((name, _), int) = (declared.name?, declared.ty.as_int()?);
            this.names.bind_name(name.clone(), Entity::Memory(declared.ty.clone()));
            let (mut min, mut max) = (int.get_min(), int.get_max());
            // A guard after one that is not a bound would not protect that one's evaluation.
            for bounds in quantifier.list_guards().into_iter().map_while(|guard| this.match_bound(guard, &name, int)) {
                (min, max) = (min.max(*bounds.start()), max.min(*bounds.end()));
            }
            if max - min >= MAX_EXPANDED_VALUES || declared.ty.get_origin() == Origin::Enumeration {
                return None;
            }
            let op = if quantifier.is_universal { BinaryOp::And } else { BinaryOp::Or };
            let mut result = this.make_int(quantifier.is_universal.into());
            for value in min..=max {
                this.names.bind_name(name.clone(), Entity::Constant(Expr::Constant(value, int), declared.ty.clone()));
                let instance = this.lower_instance(quantifier, span);
                result = fold_constant(Expr::make_binary(op, result, instance));
            }
            Some(Value::Int(result.convert_to_type(this.get_int_type())))
        })
    }

    /// If `guard` compares the variable `name` of type `ty` with a constant, returns a range that contains all the
    /// values that satisfy it.
    fn match_bound(&mut self, guard: &Node<Expression>, name: &str, ty: IntType) -> Option<RangeInclusive<i128>> {
        let Expression::BinaryOperator(binary) = &guard.node else { return None };
        let is_variable = |operand: &Node<Expression>| matches!(&operand.node, Expression::Identifier(identifier) if *get_identifier_name(identifier) == *name);
        let (is_less, distance) = match binary.node.operator.node {
            BinaryOperator::Less => (true, 1),
            BinaryOperator::LessOrEqual => (true, 0),
            BinaryOperator::Greater => (false, 1),
            BinaryOperator::GreaterOrEqual => (false, 0),
            _ => return None,
        };
        let (bound, is_upper) = match (&binary.node.lhs, &binary.node.rhs) {
            (left, right) if is_variable(left) => (right, is_less),
            (left, right) if is_variable(right) => (left, !is_less),
            _ => return None,
        };
        let (Value::Int(bound), true) = self.run_on_temporary_graph(|this| this.lower_value(bound)) else {
            return None;
        };
        let value = bound.evaluate_constant()?;
        // An unsigned comparison converts negative operands to large values.
        let is_unsigned = !ty.get_target_common_type(bound.get_type(), self.get_int_type()).signed;
        Some(match is_upper {
            _ if is_unsigned && (value < 0 || (ty.signed && !is_upper)) => i128::MIN..=i128::MAX,
            true => i128::MIN..=value - distance,
            false => value + distance..=i128::MAX,
        })
    }
}
