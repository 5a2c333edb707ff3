//! Lowers conditions and short-circuit operators to one expression if the operands emit no operations, and to branches
//! otherwise.

use lang_c::ast::{BinaryOperator, BinaryOperatorExpression, ConditionalExpression, Expression, UnaryOperator};
use lang_c::span::Node;

use super::Lowerer;
use super::expressions::{Value, fold_constant};
use super::opaque::compute_common_type;
use super::selections::match_named_call;
use super::types::{Kind, Type};
use crate::c::parse::desugar::OMITTED_OPERAND;
use crate::ir::{self, BinaryOp, Expr, IntType, Op, Opaque, Span, UnaryOp};

/// The exit nodes of the true branch and of the false branch, which have no outgoing edges yet.
type BranchExits = (Vec<ir::Node>, Vec<ir::Node>);

enum LoweredCondition {
    /// A side-effect-free expression to evaluate at the current node.
    Pure(Expr),
    Branched(BranchExits),
}

impl Lowerer<'_> {
    pub(super) fn lower_branch(&mut self, condition: &Node<Expression>) -> BranchExits {
        let test = self.lower_condition(condition);
        self.emit_branch_exits(test, self.get_span(condition.span))
    }

    fn emit_branch_exits(&mut self, test: LoweredCondition, span: Span) -> BranchExits {
        match test {
            LoweredCondition::Branched(exits) => exits,
            LoweredCondition::Pure(condition) => {
                let (true_exits, false_exits) = self.graph.fork_on_condition(condition, span);
                (vec![true_exits], vec![false_exits])
            }
        }
    }

    fn lower_condition(&mut self, condition: &Node<Expression>) -> LoweredCondition {
        let test = self.run_with_depth_limit(|this| match &condition.node {
            Expression::UnaryOperator(unary) if unary.node.operator.node == UnaryOperator::Negate => {
                match this.lower_condition(&unary.node.operand) {
                    LoweredCondition::Pure(operand) => {
                        LoweredCondition::Pure(fold_constant(Expr::make_unary(UnaryOp::Not, operand)))
                    }
                    LoweredCondition::Branched((true_exits, false_exits)) => {
                        LoweredCondition::Branched((false_exits, true_exits))
                    }
                }
            }
            Expression::BinaryOperator(binary) if binary.node.operator.node == BinaryOperator::LogicalAnd => {
                this.lower_short_circuit(BinaryOp::And, &binary.node)
            }
            Expression::BinaryOperator(binary) if binary.node.operator.node == BinaryOperator::LogicalOr => {
                this.lower_short_circuit(BinaryOp::Or, &binary.node)
            }
            _ => {
                let value = this.lower_value(condition);
                LoweredCondition::Pure(this.convert_to_condition(value, this.get_unparenthesized_span(condition)))
            }
        });
        test.unwrap_or(LoweredCondition::Pure(Expr::from_int(0)))
    }

    /// Returns an integer expression that is zero if and only if `value` is zero.
    pub(super) fn convert_to_condition(&mut self, value: Value, span: Span) -> Expr {
        match value {
            Value::Int(value) | Value::Enumeration(value) => value,
            other => self.convert_to_int(other, IntType::BOOL, span),
        }
    }

    fn lower_short_circuit(&mut self, op: BinaryOp, operands: &BinaryOperatorExpression) -> LoweredCondition {
        let left = self.lower_condition(&operands.lhs);
        let after_left = self.graph.current;
        let start = self.graph.start_node();
        let right = self.lower_condition(&operands.rhs);
        if let (LoweredCondition::Pure(left), LoweredCondition::Pure(right), true) =
            (&left, &right, self.graph.is_unchanged_since(start))
        {
            self.graph.discard_nodes(start, after_left);
            return LoweredCondition::Pure(fold_constant(Expr::make_binary(op, left.clone(), right.clone())));
        }
        let (mut true_exits, mut false_exits) = self.emit_branch_exits(right, self.get_span(operands.rhs.span));
        self.graph.current = after_left;
        let span = self.get_span(operands.lhs.span);
        let (left_true_exits, left_false_exits) = self.emit_branch_exits(left, span);
        if op == BinaryOp::And {
            self.graph.link_nodes(&left_true_exits, start, span);
            false_exits.extend(left_false_exits);
        } else {
            self.graph.link_nodes(&left_false_exits, start, span);
            true_exits.extend(left_true_exits);
        }
        LoweredCondition::Branched((true_exits, false_exits))
    }

    /// Lowers a `!`, `&&` or `||` `expression` to its `int` value.
    pub(super) fn lower_logical_value(&mut self, expression: &Node<Expression>, span: Span) -> Value {
        let (true_exits, false_exits) = match self.lower_condition(expression) {
            LoweredCondition::Pure(value) => return Value::Int(value.convert_to_type(self.get_int_type())),
            LoweredCondition::Branched(exits) => exits,
        };
        let result = self.create_temporary(self.get_int_type());
        let exits = [(true_exits, 1), (false_exits, 0)].map(|(sources, value)| {
            self.graph.resume_from_nodes(&sources, span);
            self.graph.emit_op(Op::Assign(result, self.make_int(value)), span)
        });
        self.graph.join_nodes(&exits, span);
        Value::Int(Expr::Variable(result, self.get_int_type()))
    }

    pub(super) fn lower_conditional(&mut self, conditional: &ConditionalExpression, span: Span) -> Value {
        // In `a ?: b`, the value of the condition is also that of the first arm.
        let has_omitted_arm = matches!(match_named_call(&conditional.then_expression.node), Some((OMITTED_OPERAND, _)));
        let mut shared_value = has_omitted_arm.then(|| self.lower_value(&conditional.condition));
        if let Some(scalar) = shared_value.as_mut().and_then(Value::as_scalar_mut) {
            *scalar = self.materialize_value(scalar.clone(), span);
        }
        let test = match shared_value.clone() {
            Some(value) => LoweredCondition::Pure(self.convert_to_condition(value, span)),
            None => self.lower_condition(&conditional.condition),
        };
        let after_test = self.graph.current;
        let mut is_pure = true;
        let arms = [&conditional.then_expression, &conditional.else_expression].map(|arm| {
            let start = self.graph.start_node();
            let value = shared_value.take().unwrap_or_else(|| self.lower_value(arm));
            is_pure &= self.graph.is_unchanged_since(start);
            (start, self.graph.current, value)
        });
        let [(then_start, _, then), (otherwise_start, _, otherwise)] = &arms;
        // The conversion of an arm to the common type needs a check on that arm's path.
        is_pure &= !self.get_optional_checks().conversion;
        if let (true, LoweredCondition::Pure(condition), Value::Int(then), Value::Int(otherwise)) =
            (is_pure, &test, then, otherwise)
        {
            self.graph.discard_nodes(*then_start, after_test);
            return Value::Int(fold_constant(Expr::make_target_conditional(
                self.get_int_type(),
                condition.clone(),
                then.clone(),
                otherwise.clone(),
            )));
        }
        let ty = match (then, otherwise) {
            // A null pointer constant takes the type of the other operand.
            (Value::Pointer(Expr::Constant(0, _), null_type), Value::Pointer(_, ty))
            | (Value::Pointer(_, ty), Value::Pointer(Expr::Constant(0, _), null_type))
                if matches!(null_type.get_target_type(), Some(Type { kind: Kind::Void, .. })) =>
            {
                ty.clone()
            }
            _ => compute_common_type(&then.get_type(), &otherwise.get_type(), self.get_int_type()),
        };
        if let (true, LoweredCondition::Pure(Expr::Constant(selector, _)), Value::Pointer(..), Value::Pointer(..)) =
            (is_pure, &test, then, otherwise)
        {
            self.graph.discard_nodes(*then_start, after_test);
            return self.convert_value(if *selector != 0 { then } else { otherwise }.clone(), &ty, span);
        }
        self.graph.current = after_test;
        let (true_exits, false_exits) = self.emit_branch_exits(test, self.get_span(conditional.condition.span));
        self.graph.link_nodes(&true_exits, *then_start, span);
        self.graph.link_nodes(&false_exits, *otherwise_start, span);
        if self.flags.models_memory() {
            return self.merge_values(arms.map(|(_, end, value)| (end, value)).into(), &ty, span);
        }
        let result = self.create_temporary(ty.as_int().unwrap_or(IntType::LONG_LONG));
        let mut reasons = ["the first of two values that are no integers", "the second of two such values"].into_iter();
        let exits = arms.map(|(_, end, value)| {
            self.graph.current = end;
            match (&ty.kind, reasons.next()) {
                (Kind::Int(ty, _), _) => {
                    let value = self.convert_to_int(value, *ty, span);
                    self.graph.emit_op(Op::Assign(result, value), span);
                }
                (Kind::Void, _) | (_, None) => self.discard_value(value, span),
                (_, Some(reason)) => {
                    let reads = self.collect_reads(value, span);
                    self.emit_opaque(Opaque { writes: vec![result], ..self.build_opaque(reason, reads, span) }, span);
                }
            }
            self.graph.current
        });
        self.graph.join_nodes(&exits, span);
        match ty.kind {
            Kind::Int(int_type, _) => Value::from_integer(Expr::Variable(result, int_type), &ty),
            Kind::Void => Value::from_kind(Kind::Void),
            _ => Value::Other(ty, vec![result]),
        }
    }
}
