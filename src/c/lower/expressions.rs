//! Lowers expressions: emits their side effects as operations and returns the remaining side-effect-free value.

use lang_c::ast::{
    BinaryOperator, BinaryOperatorExpression, CastExpression, Expression, UnaryOperator, UnaryOperatorExpression,
};
use lang_c::span::Node;

use super::Lowerer;
use super::lvalues::Lvalue;
use super::order::{Access, UNSEQUENCED_WRITE};
use super::types::{Kind, Origin, Type};
use crate::ir::{BinaryOp, Expr, Failure, IntType, Opaque, Span, UnaryOp, VarId};

#[derive(Clone)]
pub enum Value {
    Int(Expr),
    /// A value whose type has [`Origin::Enumeration`], as the `int` with the same bits.
    Enumeration(Expr),
    /// A pointer and its type, if memory is modelled.
    Pointer(Expr, Type),
    /// The struct or union that is stored at this address, if memory is modelled.
    Aggregate(Expr, Type),
    /// A non-integer value, determined by its source text, the memory state and the listed variables.
    Other(Type, Vec<VarId>),
}

impl Value {
    pub fn from_kind(kind: Kind) -> Self {
        Self::Other(kind.into(), Vec::new())
    }

    /// Wraps `value` as a value of the integer type `ty`.
    pub fn from_integer(value: Expr, ty: &Type) -> Self {
        if ty.get_origin() == Origin::Enumeration { Self::Enumeration(value) } else { Self::Int(value) }
    }

    /// Wraps `value` as a value of the integer or pointer type `ty`.
    pub fn from_scalar(value: Expr, ty: &Type) -> Self {
        if value.get_type() == IntType::POINTER {
            Self::Pointer(value, ty.clone())
        } else {
            Self::from_integer(value, ty)
        }
    }

    pub fn as_scalar_mut(&mut self) -> Option<&mut Expr> {
        if let Self::Int(value) | Self::Enumeration(value) | Self::Pointer(value, _) = self {
            Some(value)
        } else {
            None
        }
    }

    pub fn get_type(&self) -> Type {
        match self {
            Self::Int(value) => value.get_type().into(),
            Self::Enumeration(bits) => Kind::Int(bits.get_type(), Origin::Enumeration).into(),
            Self::Pointer(_, ty) | Self::Aggregate(_, ty) | Self::Other(ty, _) => ty.clone(),
        }
    }

    pub fn visit_variables(&self, visit: &mut dyn FnMut(VarId)) {
        match self {
            Self::Int(value) | Self::Enumeration(value) | Self::Pointer(value, _) | Self::Aggregate(value, _) => {
                value.visit_variables(&mut |variable| visit(variable))
            }
            Self::Other(_, reads) => reads.iter().copied().for_each(visit),
        }
    }
}

/// Folds `expression` to a constant if it is constant and has no undefined behaviour.
pub fn fold_constant(expression: Expr) -> Expr {
    expression.evaluate_constant().map_or(expression.clone(), |value| Expr::Constant(value, expression.get_type()))
}

/// Returns the IR operation of `operator`, and whether `operator` assigns the result.
fn classify_binary_operator(operator: &BinaryOperator) -> (Option<BinaryOp>, bool) {
    use BinaryOperator as C;
    let (op, assigns) = match operator {
        C::Assign | C::Index => return (None, true),
        C::Multiply | C::AssignMultiply => (BinaryOp::Multiply, *operator == C::AssignMultiply),
        C::Divide | C::AssignDivide => (BinaryOp::Divide, *operator == C::AssignDivide),
        C::Modulo | C::AssignModulo => (BinaryOp::Remainder, *operator == C::AssignModulo),
        C::Plus | C::AssignPlus => (BinaryOp::Add, *operator == C::AssignPlus),
        C::Minus | C::AssignMinus => (BinaryOp::Subtract, *operator == C::AssignMinus),
        C::ShiftLeft | C::AssignShiftLeft => (BinaryOp::ShiftLeft, *operator == C::AssignShiftLeft),
        C::ShiftRight | C::AssignShiftRight => (BinaryOp::ShiftRight, *operator == C::AssignShiftRight),
        C::BitwiseAnd | C::AssignBitwiseAnd => (BinaryOp::BitAnd, *operator == C::AssignBitwiseAnd),
        C::BitwiseXor | C::AssignBitwiseXor => (BinaryOp::BitXor, *operator == C::AssignBitwiseXor),
        C::BitwiseOr | C::AssignBitwiseOr => (BinaryOp::BitOr, *operator == C::AssignBitwiseOr),
        C::Less => (BinaryOp::Less, false),
        C::Greater => (BinaryOp::Greater, false),
        C::LessOrEqual => (BinaryOp::LessEqual, false),
        C::GreaterOrEqual => (BinaryOp::GreaterEqual, false),
        C::Equals => (BinaryOp::Equal, false),
        C::NotEquals => (BinaryOp::NotEqual, false),
        C::LogicalAnd => (BinaryOp::And, false),
        C::LogicalOr => (BinaryOp::Or, false),
    };
    (Some(op), assigns)
}

/// Returns `Add` for an increment `operator`, `Subtract` for a decrement, and `None` otherwise.
fn get_increment_op(operator: &UnaryOperator) -> Option<BinaryOp> {
    match operator {
        UnaryOperator::PreIncrement | UnaryOperator::PostIncrement => Some(BinaryOp::Add),
        UnaryOperator::PreDecrement | UnaryOperator::PostDecrement => Some(BinaryOp::Subtract),
        _ => None,
    }
}

impl Lowerer<'_> {
    pub(super) fn lower_value(&mut self, expression: &Node<Expression>) -> Value {
        let lvalue = self.lower_lvalue(expression);
        self.load_lvalue(lvalue, self.get_unparenthesized_span(expression))
    }

    /// Lowers the operands in `list`, whose evaluation order is unspecified.
    pub(super) fn lower_operands<'t>(
        &mut self,
        list: impl IntoIterator<Item = &'t Node<Expression>>,
    ) -> Vec<(Value, Span)> {
        self.evaluate_unsequenced(&Vec::from_iter(list), |_, value, _| value)
    }

    pub(super) fn evaluate_constant(&mut self, expression: &Node<Expression>) -> Option<i128> {
        match self.run_on_temporary_graph(|this| this.lower_value(expression)) {
            (Value::Int(value), true) => value.evaluate_constant(),
            (Value::Enumeration(Expr::Constant(value @ 0.., _)), true) => Some(value),
            _ => None,
        }
    }

    pub(super) fn run_unevaluated<T>(&mut self, lower: impl FnOnce(&mut Self) -> T) -> T {
        let was_evaluated = std::mem::replace(&mut self.is_evaluated, false);
        let (result, _) = self.run_on_temporary_graph(lower);
        self.is_evaluated = was_evaluated;
        result
    }

    /// The type of the operand of `typeof`, which is evaluated if that type is variably modified.
    pub(super) fn lower_typeof_operand(&mut self, operand: &Node<Expression>) -> Type {
        self.lower_type_operand(operand, |ty| !ty.list_length_variables().is_empty(), Type::has_array)
    }

    /// The type of the operand of `sizeof`, which is evaluated if it is a variable-length array.
    fn lower_sizeof_operand(&mut self, operand: &Node<Expression>) -> Type {
        self.lower_type_operand(operand, Type::has_variable_size, Type::is_array)
    }

    fn lower_type_operand(
        &mut self,
        operand: &Node<Expression>,
        is_evaluated: fn(&Type) -> bool,
        may_be_evaluated: fn(&Type) -> bool,
    ) -> Type {
        let (lvalue, is_pure) =
            self.run_unevaluated(|this| this.run_on_temporary_graph(|this| this.lower_lvalue(operand)));
        if self.is_evaluated && !is_pure {
            if is_evaluated(lvalue.get_type()) {
                return self.lower_lvalue(operand).get_type().clone();
            }
            // A length that is unknown or was folded to a constant may still be variable for the compiler.
            let span = self.get_span(operand.span);
            if may_be_evaluated(lvalue.get_type())
                && (span.first..=span.last).any(|token| self.can_start_side_effect(token))
            {
                self.mark_function_unsupported_at("a side effect in an array operand of `sizeof` or `typeof`", span);
            }
        }
        lvalue.get_type().clone()
    }

    /// Evaluates an expression whose value is not used.
    pub(super) fn lower_discarded_expression(&mut self, expression: &Node<Expression>) {
        let span = self.get_unparenthesized_span(expression);
        match &expression.node {
            Expression::Comma(list) => list.iter().for_each(|item| self.lower_discarded_expression(item)),
            // `assert` expands to a discarded `sizeof`, which must not add a dependency on the data model.
            Expression::SizeOfVal(size) => _ = self.lower_sizeof_operand(&size.node.0),
            Expression::Call(call) => {
                let value = self.run_with_depth_limit(|this| match this.lower_special_form(expression, span) {
                    Some(lvalue) => this.load_lvalue(lvalue, span),
                    None => this.lower_call(&call.node, false, span),
                });
                value.into_iter().for_each(|value| self.discard_value(value, span));
            }
            Expression::UnaryOperator(unary) if get_increment_op(&unary.node.operator.node).is_some() => {
                self.lower_increment(&unary.node, false, span);
            }
            Expression::BinaryOperator(binary) if classify_binary_operator(&binary.node.operator.node).1 => {
                // The emitted store already evaluates the value.
                self.lower_value(expression);
            }
            _ => {
                let value = self.lower_value(expression);
                self.discard_value(value, span);
            }
        }
    }

    /// Evaluates the unused `value`, to preserve its undefined behaviour.
    pub(super) fn discard_value(&mut self, value: Value, span: Span) {
        if matches!(&value, Value::Other(ty, _) if ty.get_target_type().is_some())
            && self.get_optional_checks().pointer_overflow
        {
            self.emit_opaque(self.build_opaque("an operation on a pointer", Vec::new(), span), span);
        }
        self.collect_reads(value, span);
    }

    /// Lowers an `expression` that is not an lvalue.
    pub(super) fn lower_rvalue(&mut self, expression: &Node<Expression>, span: Span) -> Value {
        match &expression.node {
            Expression::Constant(constant) => self.lower_literal(&constant.node),
            Expression::Call(call) => self.lower_call(&call.node, true, span),
            Expression::SizeOfTy(size) => {
                let ty = self.resolve_type_name(&size.node.0.node);
                if !ty.has_variable_size() && !ty.list_length_variables().is_empty() {
                    // C leaves it unspecified whether a length that does not affect the size is evaluated.
                    self.mark_function_unsupported_at("`sizeof` of a pointer to a variable-length array type", span);
                }
                self.build_size_value(self.compute_size(&ty), ty.list_length_variables(), span)
            }
            Expression::SizeOfVal(size) => {
                let ty = self.lower_sizeof_operand(&size.node.0);
                self.build_size_value(self.compute_size(&ty), ty.list_length_variables(), span)
            }
            Expression::AlignOf(operand) => {
                let ty = self.run_unevaluated(|this| this.resolve_type_name(&operand.node.0.node));
                // `_Alignof` and `__alignof__` differ for a scalar that the target aligns less strictly as a member.
                let layout = self
                    .compute_layout(&ty)
                    .filter(|layout| layout.alignment >= layout.natural_alignment || layout.alignment == 1);
                let alignment =
                    layout.filter(|_| self.flags.models_memory()).map(|layout| self.make_size(layout.alignment));
                self.build_size_value(alignment, Vec::new(), span)
            }
            Expression::OffsetOf(offset) if let Some(value) = self.evaluate_offset_of(&offset.node, span) => {
                Value::Int(value)
            }
            Expression::OffsetOf(offset) => {
                let indices = offset.node.designator.node.members.iter().filter_map(|member| match &member.node {
                    lang_c::ast::OffsetMember::Index(index) => Some(index),
                    _ => None,
                });
                let indices = self.lower_operands(indices);
                let reads = self.collect_all_reads(indices);
                self.build_size_value(None, reads, span)
            }
            Expression::UnaryOperator(unary) => self.lower_unary(expression, &unary.node, span),
            Expression::Cast(cast) => self.lower_cast(&cast.node, span),
            Expression::BinaryOperator(binary) => self.lower_binary(expression, &binary.node, span),
            Expression::Conditional(conditional) => self.lower_conditional(&conditional.node, span),
            Expression::Comma(list) => {
                let Some((last, leading_operands)) = list.split_last() else { return Value::from_kind(Kind::Void) };
                leading_operands.iter().for_each(|item| self.lower_discarded_expression(item));
                self.lower_value(last)
            }
            Expression::VaArg(argument) => {
                let list = self.lower_value(&argument.node.va_list);
                let reads = self.collect_reads(list, span);
                let ty = self.resolve_type_name(&argument.node.type_name.node);
                let read = self.build_opaque("a variable argument", reads, span);
                self.emit_opaque_value(
                    Opaque { has_effects: true, failures: vec![Failure::BadAccess], ..read },
                    ty,
                    span,
                )
            }
            Expression::Statement(block) => {
                self.begin_call(span);
                self.lower_statement_expression(block)
            }
            Expression::Identifier(_)
            | Expression::StringLiteral(_)
            | Expression::Member(_)
            | Expression::CompoundLiteral(_)
            | Expression::GenericSelection(_) => self.lower_value(expression),
        }
    }

    fn build_size_value(&mut self, size: Option<Expr>, reads: Vec<VarId>, span: Span) -> Value {
        self.record_type_dependency(Origin::DataModel);
        size.map_or_else(
            || {
                self.emit_opaque_value(
                    self.build_opaque("a size that is not known", reads, span),
                    self.get_size_type(false).into(),
                    span,
                )
            },
            Value::Int,
        )
    }

    fn lower_cast(&mut self, cast: &CastExpression, span: Span) -> Value {
        let ty = self.resolve_type_name(&cast.type_name.node);
        if matches!(ty.kind, Kind::Void) {
            self.run_with_depth_limit(|this| this.lower_discarded_expression(&cast.expression));
            return Value::from_kind(Kind::Void);
        }
        let value =
            self.lower_void_argument_cast(&cast.expression, &ty).unwrap_or_else(|| self.lower_value(&cast.expression));
        self.convert_value(value, &ty, span)
    }

    fn lower_unary(&mut self, expression: &Node<Expression>, unary: &UnaryOperatorExpression, span: Span) -> Value {
        let op = match unary.operator.node {
            UnaryOperator::Negate => return self.lower_logical_value(expression, span),
            UnaryOperator::Address | UnaryOperator::Indirection => {
                let lvalue = self.lower_lvalue(&unary.operand);
                return self.take_address(lvalue);
            }
            UnaryOperator::PostIncrement | UnaryOperator::PostDecrement => {
                return self.lower_increment(unary, true, span);
            }
            UnaryOperator::PreIncrement | UnaryOperator::PreDecrement => {
                return self.lower_increment(unary, false, span);
            }
            UnaryOperator::Plus => None,
            UnaryOperator::Minus => Some(UnaryOp::Negate),
            UnaryOperator::Complement => Some(UnaryOp::Complement),
        };
        match (self.lower_value(&unary.operand), op) {
            (Value::Int(operand), Some(op)) => {
                if op == UnaryOp::Negate {
                    self.check_negation(&operand, span);
                }
                Value::Int(fold_constant(Expr::make_target_unary(self.get_int_type(), op, operand)))
            }
            (Value::Int(operand), None) => Value::Int(operand.apply_promotion(self.get_int_type())),
            (Value::Enumeration(bits), Some(UnaryOp::Complement)) => Value::Enumeration(fold_constant(
                Expr::make_target_unary(self.get_int_type(), UnaryOp::Complement, bits),
            )),
            (operand @ Value::Enumeration(_), None) => operand,
            (other, _) => self.lower_arithmetic(BinaryOp::Subtract, Value::Int(self.make_int(0)), other, span),
        }
    }

    fn lower_increment(&mut self, unary: &UnaryOperatorExpression, is_postfix: bool, span: Span) -> Value {
        let lvalue = self.lower_lvalue(&unary.operand);
        let mut old_value = self.load_lvalue(lvalue.clone(), self.get_unparenthesized_span(&unary.operand));
        if let Some(old_value) = old_value.as_scalar_mut().filter(|_| is_postfix) {
            *old_value = self.materialize_value(old_value.clone(), span);
        }
        let op = get_increment_op(&unary.operator.node).unwrap_or(BinaryOp::Add);
        let new_value = match &old_value {
            Value::Int(old_value) => {
                self.check_unsigned_result(op, old_value, &Expr::from_int(1), old_value.get_type(), span);
                Value::Int(
                    fold_constant(Expr::make_target_binary(
                        self.get_int_type(),
                        op,
                        old_value.clone(),
                        self.make_int(1),
                    ))
                    .convert_to_type(old_value.get_type()),
                )
            }
            old_value => self.lower_arithmetic(op, old_value.clone(), Value::Int(self.make_int(1)), span),
        };
        let new_value = self.store_lvalue(lvalue, new_value, span);
        if is_postfix { old_value } else { new_value }
    }

    fn lower_binary(&mut self, expression: &Node<Expression>, binary: &BinaryOperatorExpression, span: Span) -> Value {
        match classify_binary_operator(&binary.operator.node) {
            (Some(BinaryOp::And | BinaryOp::Or), _) => self.lower_logical_value(expression, span),
            (Some(op), false) => {
                let Ok([(left, _), (right, _)]) = <[_; 2]>::try_from(self.lower_operands([&*binary.lhs, &*binary.rhs]))
                else {
                    unreachable!("two operands have two values")
                };
                self.lower_arithmetic(op, left, right, span)
            }
            (op, _) => {
                let (lvalue, value) = self.lower_assignment_operands(binary, op, span);
                self.store_lvalue(lvalue, value, span)
            }
        }
    }

    fn lower_assignment_operands(
        &mut self,
        assignment: &BinaryOperatorExpression,
        op: Option<BinaryOp>,
        span: Span,
    ) -> (Lvalue, Value) {
        let (mut operands, lvalue_span) = (self.begin_operands(), self.get_unparenthesized_span(&assignment.lhs));
        let mut lvalue = self.lower_lvalue(&assignment.lhs);
        if self.has_call(&assignment.rhs) {
            self.emit_bounds_check(&mut lvalue, lvalue_span);
        }
        let mut old_value = (op.is_some() && matches!(lvalue, Lvalue::Variable(..)))
            .then(|| self.load_lvalue(lvalue.clone(), lvalue_span));
        operands.end_operand(self, |visit| {
            lvalue.visit_variables(visit);
            // Compilers and verifiers differ on whether `x += f()` reads `x` before the call.
            if let (Some(_), Lvalue::Variable(variable, _) | Lvalue::ArrayElement { array: variable, .. }) =
                (op, &lvalue)
            {
                visit(*variable);
            }
        });
        let first_access = self.graph.accesses.len();
        let mut value = self.lower_value(&assignment.rhs);
        operands.end_operand_value(self, &value);
        if let Lvalue::Variable(target, _) = lvalue
            && self.graph.accesses[first_access..].contains(&Access::Write(target))
            && self.may_write_outside_calls(&assignment.rhs)
        {
            self.mark_function_unsupported_at(UNSEQUENCED_WRITE, span);
        }
        if let (Lvalue::Addressed(target), Some(function)) = (&lvalue, self.function.filter(|_| self.is_evaluated)) {
            // The store is unsequenced with a store of the right operand, and a compound assignment's load with its calls.
            let is_chain = matches!(&assignment.rhs.node, Expression::BinaryOperator(inner) if inner.node.operator.node == BinaryOperator::Assign);
            let is_write = |access: &Access| matches!(access, Access::Memory { is_write: true, .. });
            if op.is_some() {
                operands.add_memory_read(0, self.make_lvalue_access(target, false));
            } else if !is_chain
                && self.may_write_outside_calls(&assignment.rhs)
                && self.graph.accesses[first_access..].iter().any(is_write)
            {
                let is_unordered =
                    |access: &Access| matches!(access, Access::Memory { is_write: true, .. } | Access::Write(_));
                let of_value = self.graph.accesses[first_access..].iter().copied().filter(is_unordered).collect();
                let store = self.make_lvalue_access(target, true);
                if !self.try_check_overlaps(&[of_value, vec![store]], span) {
                    self.record_order_dependency(function, span);
                }
            }
        }
        let target_reads = match &mut lvalue {
            Lvalue::ArrayElement { offset, .. } => Some(offset),
            _ => old_value.as_mut().and_then(Value::as_scalar_mut),
        };
        self.permute_reads(&mut operands, target_reads.into_iter().chain(value.as_scalar_mut()).collect(), span);
        self.record_unsequenced_operands(operands);
        let Some(op) = op else { return (lvalue, value) };
        let old_value = old_value.unwrap_or_else(|| self.load_lvalue(lvalue.clone(), lvalue_span));
        (lvalue, self.lower_arithmetic(op, old_value, value, span))
    }

    fn lower_arithmetic(&mut self, op: BinaryOp, left: Value, right: Value, span: Span) -> Value {
        match (left, right) {
            (Value::Int(left), Value::Int(right)) => {
                self.check_arithmetic(op, &left, &right, span);
                Value::Int(fold_constant(Expr::make_target_binary(self.get_int_type(), op, left, right)))
            }
            (left @ (Value::Int(_) | Value::Enumeration(_)), right @ (Value::Int(_) | Value::Enumeration(_))) => {
                self.lower_enumeration_arithmetic(op, left, right, span)
            }
            (left, right) => {
                let has_pointer = matches!(left, Value::Pointer(..)) || matches!(right, Value::Pointer(..));
                let modelled = has_pointer.then(|| self.lower_pointer_arithmetic(op, &left, &right, span)).flatten();
                modelled.unwrap_or_else(|| self.lower_opaque_arithmetic(op, left, right, span))
            }
        }
    }
}
