//! The allowlist of expressions, with their types and effects.

use std::rc::Rc;

use lang_c::ast::{
    BinaryOperator, BinaryOperatorExpression, Constant, Expression, FloatFormat, Integer, IntegerBase, IntegerSize,
    MemberOperator, Statement, UnaryOperator, UnaryOperatorExpression,
};
use lang_c::span::Node;

use super::order::Effect;
use super::types::{Kind, Type};
use super::{Analyzer, Binding, Impact, ObjectId};
use crate::c::VolatileReads;
use crate::c::parse::syntax::unescape_identifier;
use crate::ir::{Failure, Span};

/// The storage that an expression designates.
#[derive(Clone, Copy, PartialEq)]
pub enum Storage {
    /// The object with this ID, or one of its subobjects.
    Object(ObjectId),
    /// The target of the pointer at this span, or one of its subobjects.
    Pointee(Span),
    Literal,
    /// The expression is not an lvalue.
    None,
}

/// What the context of an expression uses, if that is less than its value.
#[derive(Clone, Copy, PartialEq)]
pub enum Usage {
    /// The expression is the operand of `&`.
    Address,
    /// Whether the value is zero.
    Condition,
    /// The value is an operand of a comparison with zero.
    Sign,
    /// Only the low 32 bits, unless the context inserts its own guard for an enum.
    Bits,
}

pub struct Operand {
    pub ty: Type,
    pub storage: Storage,
}

impl From<Type> for Operand {
    fn from(ty: Type) -> Self {
        Self { ty, storage: Storage::None }
    }
}

fn parse_integer(integer: &Integer) -> Option<i128> {
    let radix = match integer.base {
        IntegerBase::Decimal => 10,
        IntegerBase::Octal => 8,
        IntegerBase::Hexadecimal => 16,
        IntegerBase::Binary => 2,
    };
    u64::from_str_radix(&integer.number, radix).ok().filter(|_| !integer.suffix.imaginary).map(i128::from)
}

/// Whether CBMC gives `expression`, which is not an lvalue, the same type `ty` as C does.
fn has_exact_result_type(expression: &Expression, ty: &Type) -> bool {
    use BinaryOperator::{Divide, Minus, Modulo, Multiply, Plus};
    match expression {
        Expression::Cast(_) | Expression::Call(_) | Expression::Identifier(_) => true,
        Expression::Constant(constant) => matches!(constant.node, Constant::Integer(_)),
        Expression::BinaryOperator(binary) => {
            !ty.is_unsigned_enum() && matches!(binary.node.operator.node, Plus | Minus | Multiply | Divide | Modulo)
        }
        _ => false,
    }
}

fn make_string_literal(is_char_signed: bool) -> Operand {
    let element = Rc::new(Type::make_integer(1, is_char_signed));
    let ty = Type { is_const: true, ..Kind::Array { element, is_variable: false }.into() };
    Operand { ty, storage: Storage::Literal }
}

impl Analyzer<'_> {
    /// The value of a simple integer constant expression.
    pub(super) fn evaluate_constant(&mut self, expression: &Node<Expression>) -> Option<i128> {
        match &expression.node {
            Expression::Constant(constant) => match &constant.node {
                Constant::Integer(integer) => parse_integer(integer),
                Constant::Character(text) => match text.as_bytes() {
                    [b'\'', byte @ ..128, b'\''] => Some(i128::from(*byte)),
                    _ => (text == "'\\0'").then_some(0),
                },
                Constant::Float(_) => None,
            },
            Expression::Identifier(name) => match self.resolve_name(&unescape_identifier(&name.node.name))? {
                Binding::Enumerator(value) => Some(value),
                _ => None,
            },
            // A negative result of unsigned operands would wrap.
            _ if self.has_unsigned_literal(expression) => {
                self.evaluate_operator(expression).filter(|value| *value >= 0)
            }
            _ => self.evaluate_operator(expression),
        }
    }

    fn has_unsigned_literal(&self, expression: &Node<Expression>) -> bool {
        let mut tokens = self.syntax.iter_spellings(self.get_span(expression));
        tokens.any(|text| text.starts_with(|first: char| first.is_ascii_digit()) && text.contains(['u', 'U', 'x', 'X']))
    }

    fn evaluate_operator(&mut self, expression: &Node<Expression>) -> Option<i128> {
        let value = match &expression.node {
            Expression::UnaryOperator(unary) if unary.node.operator.node == UnaryOperator::Minus => {
                -self.evaluate_constant(&unary.node.operand)?
            }
            Expression::BinaryOperator(binary) => {
                let (left, right) =
                    (self.evaluate_constant(&binary.node.lhs)?, self.evaluate_constant(&binary.node.rhs)?);
                match binary.node.operator.node {
                    BinaryOperator::Plus => left + right,
                    BinaryOperator::Minus => left - right,
                    BinaryOperator::Multiply => left.checked_mul(right)?,
                    BinaryOperator::BitwiseOr => left | right,
                    BinaryOperator::ShiftLeft if (0..32).contains(&right) => left << right,
                    _ => return None,
                }
            }
            _ => return None,
        };
        i32::try_from(value).ok().map(i128::from)
    }

    pub(super) fn set_usage(&mut self, expression: &Node<Expression>, usage: Usage) {
        let span = self.get_span(expression);
        self.usages.insert((span.first, span.last), usage);
    }

    pub(super) fn get_usage(&self, span: Span) -> Option<Usage> {
        self.usages.get(&(span.first, span.last)).copied()
    }

    /// Sets the usage of `expression`, which is converted to `target`.
    pub(super) fn set_target_type(&mut self, expression: &Node<Expression>, target: &Type) {
        if target.fits_enum() && !self.settings.optional_checks.conversion {
            self.set_usage(expression, if target.kind == Kind::Bool { Usage::Condition } else { Usage::Bits });
        }
    }

    fn set_operand_usages(&mut self, binary: &BinaryOperatorExpression) {
        use BinaryOperator::*;
        for (operand, other) in [(&binary.lhs, &binary.rhs), (&binary.rhs, &binary.lhs)] {
            let usage = match binary.operator.node {
                LogicalAnd | LogicalOr => Usage::Condition,
                Less | Greater | LessOrEqual | GreaterOrEqual | Equals | NotEquals
                    if self.syntax.iter_spellings(self.get_span(other)).eq(["0"]) =>
                {
                    Usage::Sign
                }
                _ => Usage::Bits,
            };
            self.set_usage(operand, usage);
        }
    }

    pub(super) fn visit_condition(&mut self, condition: &Node<Expression>) -> Type {
        self.set_usage(condition, Usage::Condition);
        self.visit_value(condition)
    }

    pub(super) fn visit_discarded_expression(&mut self, expression: &Node<Expression>) {
        match &expression.node {
            Expression::Call(call) => _ = self.visit_call(call, false),
            Expression::Comma(operands) => operands.iter().for_each(|operand| self.visit_discarded_expression(operand)),
            Expression::Statement(statement) => self.visit_statement(statement),
            Expression::Conditional(choice) => {
                self.visit_condition(&choice.node.condition);
                self.visit_discarded_expression(&choice.node.then_expression);
                self.visit_discarded_expression(&choice.node.else_expression);
            }
            // glibc's `assert` applies `sizeof` to a conditional expression, which is neither evaluated nor an array.
            Expression::SizeOfVal(size) if matches!(size.node.0.node, Expression::Conditional(_)) => {}
            // `(void)parameter` only silences a warning.
            Expression::Identifier(name) if self.find_binding(&name.node.name).is_some() => {}
            _ => {
                self.set_usage(expression, Usage::Bits);
                self.visit_value_or_address(expression);
            }
        }
    }

    /// Returns the type of the `operand` of `sizeof` or `typeof`. CBMC's result types for some operators differ from
    /// C's.
    pub(super) fn visit_unevaluated_operand(&mut self, operand: &Node<Expression>) -> Type {
        let start = self.count_effects();
        let Operand { ty, storage } = self.visit_in_context(true, |analyzer| analyzer.visit_operand(operand));
        self.get_summary().effects.truncate(start);
        self.get_summary().unordered_operands.retain(|(_, operands)| operands[0].start < start);
        if storage == Storage::None && !has_exact_result_type(&operand.node, &ty) {
            return self.reject_construct(operand, "`sizeof` or `typeof` of an operand whose type differs in CBMC");
        }
        ty
    }

    /// Visits `expression` with lvalue conversion and array decay.
    pub(super) fn visit_value(&mut self, expression: &Node<Expression>) -> Type {
        let ty = self.visit_value_or_address(expression);
        self.guard_address(self.get_span(expression), ty)
    }

    /// As `visit_value`, for a caller that checks the use of a [`Kind::Address`].
    pub(super) fn visit_value_or_address(&mut self, expression: &Node<Expression>) -> Type {
        let operand = self.visit_operand(expression);
        self.load_operand(expression, operand)
    }

    pub(super) fn load_operand(&mut self, expression: &Node<Expression>, operand: Operand) -> Type {
        let span = self.get_span(expression);
        if let Some(element) = operand.ty.get_element() {
            if matches!(expression.node, Expression::StringLiteral(_)) {
                self.edits.string_literals.push(span);
            }
            return self.take_address(span, Operand { ty: element, ..operand });
        }
        if operand.ty.is_function() {
            return operand.ty.make_pointer();
        }
        self.record_access(&operand, Effect::Read);
        if self.is_volatile_input(&operand) {
            self.havoc_volatile_read(span, &operand.ty);
        }
        if operand.ty.kind == Kind::UnsignedEnum {
            self.edits.wrap_tokens(self.syntax, span, "((unsigned)(", "))");
            if self.get_usage(span).is_none() {
                self.guard_enum_range(span, 0);
            }
        }
        operand.ty.kind.into()
    }

    fn record_access(&mut self, operand: &Operand, make_effect: fn(Option<ObjectId>) -> Effect) {
        match operand.storage {
            Storage::Object(id) => self.record_effect(make_effect(Some(id))),
            Storage::Pointee(_) | Storage::Literal => self.record_effect(make_effect(None)),
            Storage::None => {}
        }
    }

    pub(super) fn record_failure(&mut self, failure: Failure) {
        if self.property.observes(failure) {
            self.record_effect(Effect::Failure);
        }
    }

    fn is_volatile_input(&self, operand: &Operand) -> bool {
        self.settings.volatile_reads != VolatileReads::Memory
            && matches!(operand.storage, Storage::Object(id) if self.objects[id].is_static)
            && operand.ty.contains_type(&self.records, &|ty| ty.is_volatile)
    }

    fn take_address(&mut self, span: Span, operand: Operand) -> Type {
        self.reject_address(span, &operand.ty);
        if operand.ty.is_variably_modified() && operand.ty.get_element().is_some() {
            self.report_approximation(span, Impact::Both, "a pointer to a variable-length array type");
        }
        if self.is_volatile_input(&operand) {
            self.report_approximation(span, Impact::Both, "a pointer to a `volatile` object with static storage");
        }
        if let Storage::Object(id) = operand.storage {
            self.objects[id].is_address_taken = true;
        }
        if !matches!(operand.storage, Storage::Pointee(_)) && operand.ty.contains_type(&self.records, &|ty| ty.is_const)
        {
            self.record_constant_address(span, operand.storage);
        }
        if operand.storage != Storage::Literal && self.syntax.iter_spellings(span).any(|text| text == "[") {
            self.guard_pointer_range(span, 0, true);
        }
        operand.ty.make_pointer()
    }

    /// `expression` has the type `pointer`, or is the pointer operand of a subscript.
    fn dereference_pointer(&mut self, expression: &Node<Expression>, pointer: &Type) -> Operand {
        self.record_failure(Failure::BadAccess);
        match pointer.get_pointee() {
            Some(pointee) => Operand { ty: pointee.clone(), storage: Storage::Pointee(self.get_span(expression)) },
            None => self.reject_construct(expression, "a dereference of an operand of unknown type").into(),
        }
    }

    /// Visits `expression` without reading the storage that it designates.
    pub(super) fn visit_operand(&mut self, expression: &Node<Expression>) -> Operand {
        match &expression.node {
            Expression::Identifier(name) => self.visit_identifier(expression, &unescape_identifier(&name.node.name)),
            Expression::Constant(constant) => self.visit_constant(constant).into(),
            Expression::StringLiteral(parts) if parts.node.iter().all(|part| part.starts_with('"')) => {
                make_string_literal(self.syntax.target.is_char_signed)
            }
            Expression::StringLiteral(_) => {
                self.reject_construct(expression, "a string literal with an encoding prefix").into()
            }
            Expression::Member(member) => {
                let record = if member.node.operator.node == MemberOperator::Indirect {
                    let pointer = self.visit_value(&member.node.expression);
                    self.dereference_pointer(&member.node.expression, &pointer)
                } else {
                    self.visit_operand(&member.node.expression)
                };
                let name = unescape_identifier(&member.node.identifier.node.name);
                let ty = record.ty.find_member(&self.records, &name);
                Operand {
                    ty: ty.unwrap_or_else(|| self.reject_construct(expression, format!("the member `{name}`"))),
                    ..record
                }
            }
            Expression::Call(call) => {
                let ty = self.visit_call(call, true);
                self.havoc_comparison_result(self.get_span(expression), &call.node);
                ty.into()
            }
            Expression::CompoundLiteral(literal) => {
                let ty = self.resolve_type_name(&literal.node.type_name);
                self.visit_initializer_list(&literal.node.initializer_list, &ty);
                Operand { ty, storage: Storage::Literal }
            }
            Expression::SizeOfTy(size) => {
                let ty = self.resolve_type_name(&size.node.0);
                self.check_layout(expression, &ty).into()
            }
            Expression::SizeOfVal(size) => {
                let ty = self.visit_unevaluated_operand(&size.node.0);
                if ty.is_variably_modified() {
                    self.record_effect(Effect::Input);
                    if !matches!(size.node.0.node, Expression::Identifier(_)) {
                        self.reject_construct(expression, "`sizeof` of a variably modified expression");
                    }
                }
                self.check_layout(expression, &ty).into()
            }
            Expression::OffsetOf(offset) => {
                let ty = self.resolve_type_name(&offset.node.type_name);
                self.check_layout(expression, &ty).into()
            }
            Expression::UnaryOperator(unary) => self.visit_unary(expression, &unary.node),
            Expression::Cast(cast) => {
                let ty = self.resolve_type_name(&cast.node.type_name);
                match ty.kind {
                    Kind::Void => self.visit_discarded_expression(&cast.node.expression),
                    Kind::Record(_) => _ = self.reject_construct(expression, "a cast to a union"),
                    _ => return self.visit_scalar_cast(&cast.node.expression, ty).into(),
                }
                ty.into()
            }
            Expression::BinaryOperator(binary) => self.visit_binary(expression, &binary.node),
            Expression::Conditional(choice) => {
                self.visit_condition(&choice.node.condition);
                let branches = [&choice.node.then_expression, &choice.node.else_expression];
                let [left, right] = branches.map(|branch| self.visit_value(branch));
                let is_right_general = right.has_const_pointee() || left.is_integer();
                let ty = match () {
                    () if left.is_arithmetic() && right.is_arithmetic() => left.find_common_type(&right),
                    () if is_right_general || left.get_pointee().is_some_and(|ty| ty.kind == Kind::Void) => {
                        right.clone()
                    }
                    () => left.clone(),
                };
                self.check_conversion(branches[0], &left, &ty);
                self.check_conversion(branches[1], &right, &ty);
                ty.into()
            }
            Expression::Comma(operands) => {
                let Some((last, leading)) = operands.split_last() else { return Type::from(Kind::Void).into() };
                leading.iter().for_each(|operand| self.visit_discarded_expression(operand));
                self.visit_value(last).into()
            }
            Expression::Statement(statement) => match &statement.node {
                Statement::Compound(items) => self.visit_block(items, true).into(),
                _ => self.reject_construct(expression, "a statement expression without a block").into(),
            },
            Expression::GenericSelection(_) => self.reject_construct(expression, "`_Generic`").into(),
            Expression::AlignOf(_) => self.reject_construct(expression, "`_Alignof`").into(),
            Expression::VaArg(_) => self.reject_construct(expression, "`va_arg`").into(),
        }
    }

    /// Checks a use of the layout of `ty`, and returns `size_t`.
    fn check_layout(&mut self, expression: &Node<Expression>, ty: &Type) -> Type {
        let is_inexact = |ty: &Type| matches!(ty.kind, Kind::Record(index) if self.records[index].has_inexact_layout);
        if ty.is_function()
            || ty.kind == Kind::Void
            || !self.is_allocation_size && ty.contains_type(&self.records, &is_inexact)
        {
            self.reject_construct(expression, "the layout of this type");
        }
        Type::make_integer(self.syntax.target.pointer_size, false)
    }

    fn visit_identifier(&mut self, expression: &Node<Expression>, name: &str) -> Operand {
        let span = self.get_span(expression);
        match self.resolve_name(name) {
            Some(Binding::Object(id)) => {
                let ty = self.objects[id].ty.clone();
                if self.objects[id].has_linkage {
                    self.get_summary().external_uses.entry(id).or_insert(span);
                }
                if self.objects[id].is_entry_parameter && ty.contains_pointer(&self.records) {
                    self.reject_construct(expression, format!("the entry function's pointer parameter `{name}`"));
                }
                Operand { ty, storage: Storage::Object(id) }
            }
            Some(Binding::Enumerator(_)) => Type::INT.into(),
            Some(Binding::Function(ty)) if self.definitions.contains_key(name) || self.is_error_function(name) => {
                self.address_taken_functions.insert(name.to_owned());
                ty.into()
            }
            None if matches!(name, "__func__" | "__FUNCTION__") => {
                make_string_literal(self.syntax.target.is_char_signed)
            }
            _ => self.reject_construct(expression, format!("`{name}`, which has no definition")).into(),
        }
    }

    fn visit_constant(&mut self, constant: &Node<Constant>) -> Type {
        let ty = match &constant.node {
            Constant::Integer(integer) => parse_integer(integer).and_then(|value| {
                let min_byte_count = match integer.suffix.size {
                    IntegerSize::Int => 4,
                    IntegerSize::Long => self.syntax.target.pointer_size,
                    IntegerSize::LongLong => 8,
                };
                let allows_unsigned = integer.suffix.unsigned || integer.base != IntegerBase::Decimal;
                let mut candidates = [(4, true), (4, false), (8, true), (8, false)].into_iter();
                let (byte_count, is_signed) = candidates.find(|&(byte_count, is_signed)| {
                    byte_count >= min_byte_count
                        && (if is_signed { !integer.suffix.unsigned } else { allows_unsigned })
                        && value < 1 << (8 * byte_count - u8::from(is_signed))
                })?;
                Some(Type::make_integer(byte_count, is_signed))
            }),
            Constant::Float(float) => match (&float.suffix.format, float.suffix.imaginary) {
                (FloatFormat::Float, false) => Some(Kind::Float { byte_count: 4 }.into()),
                (FloatFormat::Double, false) => Some(Kind::Float { byte_count: 8 }.into()),
                _ => None,
            },
            Constant::Character(text) if self.is_sign_extended_by_cbmc(text) => None,
            Constant::Character(text) => match text.as_bytes() {
                [b'\'', _, b'\''] | [b'\'', b'\\', _, b'\''] => Some(Type::INT),
                [b'\'', b'\\', b'x' | b'0'..=b'3', digits @ .., b'\''] if digits.len() <= 2 => {
                    digits.iter().all(u8::is_ascii_hexdigit).then_some(Type::INT)
                }
                _ => None,
            },
        };
        let spelling = self.syntax.get_spelling(self.get_span(constant).first);
        ty.unwrap_or_else(|| self.reject_construct(constant, format!("the constant `{spelling}`")))
    }

    fn record_arithmetic(&mut self) {
        if self.settings.optional_checks == Default::default() {
            self.record_failure(Failure::Overflow);
        } else {
            self.record_effect(Effect::Failure);
        }
    }

    fn visit_unary(&mut self, expression: &Node<Expression>, unary: &UnaryOperatorExpression) -> Operand {
        let span = self.get_span(expression);
        match unary.operator.node {
            UnaryOperator::Address => {
                self.set_usage(&unary.operand, Usage::Address);
                let operand = self.visit_operand(&unary.operand);
                self.take_address(span, operand).into()
            }
            UnaryOperator::Indirection => {
                let pointer = self.visit_value(&unary.operand);
                self.dereference_pointer(&unary.operand, &pointer)
            }
            UnaryOperator::Negate => {
                self.visit_condition(&unary.operand);
                Type::INT.into()
            }
            UnaryOperator::Plus | UnaryOperator::Minus | UnaryOperator::Complement => {
                self.record_arithmetic();
                let ty = self.visit_value(&unary.operand).find_common_type(&Type::INT);
                let is_unsigned = ty.is_integer() && !ty.is_signed();
                if unary.operator.node == UnaryOperator::Minus
                    && is_unsigned
                    && self.settings.optional_checks.unsigned_overflow
                {
                    // CBMC reports an overflow exactly for the operand 0, which is the only one that does not wrap.
                    for impact in [Impact::Proof, Impact::ArithmeticAlarm] {
                        self.report_approximation(
                            span,
                            impact,
                            "an unsigned negation under `--unsigned-overflow-check`",
                        );
                    }
                }
                ty.into()
            }
            _ => {
                let target = self.visit_operand(&unary.operand);
                self.guard_stored_operand(&target);
                if target.ty.kind == Kind::Bool {
                    self.reject_construct(expression, "an increment or decrement of a `_Bool`");
                }
                self.visit_update(span, &target);
                self.visit_store(span, &target);
                if target.ty.get_pointee().is_some() {
                    let step = match unary.operator.node {
                        UnaryOperator::PostIncrement => 1,
                        UnaryOperator::PostDecrement => -1,
                        _ => 0,
                    };
                    self.guard_pointer_range(span, step, false);
                }
                target.ty.into()
            }
        }
    }

    /// Visits the read of an increment, a decrement or a compound assignment.
    fn visit_update(&mut self, span: Span, target: &Operand) {
        self.reject_address(span, &target.ty);
        self.record_access(target, Effect::Read);
        self.record_arithmetic();
        if self.is_volatile_input(target) {
            self.report_approximation(span, Impact::Both, "an update of a `volatile` object with static storage");
        }
        let is_narrow = target.ty.is_signed() && target.ty.get_byte_count() < Some(4);
        if is_narrow || target.ty.kind == Kind::UnsignedEnum {
            self.report_approximation(
                span,
                Impact::ArithmeticAlarm,
                "an update of an enum or of an integer narrower than `int`",
            );
        }
    }

    fn visit_store(&mut self, span: Span, target: &Operand) {
        self.record_access(target, Effect::Write);
        if target.ty.is_const {
            self.report_unchecked(span, "a store to a constant");
        }
    }

    fn visit_binary(&mut self, expression: &Node<Expression>, binary: &BinaryOperatorExpression) -> Operand {
        use BinaryOperator::*;
        let (span, start) = (self.get_span(expression), self.count_effects());
        let (operator, lhs, rhs) = (&binary.operator.node, &*binary.lhs, &*binary.rhs);
        let is_update = matches!(operator, AssignMultiply | AssignDivide | AssignModulo | AssignPlus | AssignMinus)
            || matches!(operator, AssignShiftLeft | AssignShiftRight)
            || matches!(operator, AssignBitwiseAnd | AssignBitwiseXor | AssignBitwiseOr);
        if !is_update && !matches!(operator, Assign | Index) {
            self.set_operand_usages(binary);
        }
        let mut target = self.visit_operand(lhs);
        if is_update || *operator == Assign {
            self.guard_stored_operand(&target);
            if is_update {
                self.visit_update(span, &target);
            }
            let middle = self.count_effects();
            if is_update {
                let right = self.visit_value(rhs);
                self.check_update(expression, operator, &target.ty, &right);
                if right.is_unsigned_enum() {
                    self.check_enum_update(span, binary, &target.ty);
                }
                self.check_operator(span, binary, &target.ty, &right);
            } else {
                target.ty = self.visit_assigned_value(binary, &target);
            }
            if let (Expression::Identifier(_), Storage::Object(id)) = (&lhs.node, target.storage)
                && self.get_summary().effects[middle..].contains(&Effect::Write(Some(id)))
            {
                self.report_unchecked(span, "an assignment whose right operand modifies its target");
            }
            self.record_unordered_operands(span, &[start, middle]);
            self.visit_store(span, &target);
            return target.ty.into();
        }
        if let (Index, Some(element)) = (operator, target.ty.get_element()) {
            let middle = self.count_effects();
            self.visit_value(rhs);
            if matches!(target.storage, Storage::Pointee(_)) {
                self.guard_array_index(span, binary);
            }
            self.record_unordered_operands(span, &[start, middle]);
            self.record_failure(Failure::BadAccess);
            return Operand { ty: element, ..target };
        }
        let left = self.load_operand(lhs, target);
        let middle = self.count_effects();
        let right = self.visit_value_or_address(rhs);
        if !matches!(operator, LogicalAnd | LogicalOr) {
            self.record_unordered_operands(span, &[start, middle]);
        }
        if (left.kind == Kind::Address || right.kind == Kind::Address)
            && let Some(ty) = self.check_address_operator(binary, &left, &right)
        {
            return ty.into();
        }
        let (left, right) =
            (self.guard_address(self.get_span(lhs), left), self.guard_address(self.get_span(rhs), right));
        self.guard_enum_operator(span, binary, &left, &right);
        let ty = self.check_operator(span, binary, &left, &right);
        let pointer = if left.get_pointee().is_some() { lhs } else { rhs };
        if *operator == Index { self.dereference_pointer(pointer, &ty) } else { ty.into() }
    }

    fn check_update(&mut self, expression: &Node<Expression>, operator: &BinaryOperator, target: &Type, right: &Type) {
        use BinaryOperator::{AssignDivide, AssignModulo, AssignShiftLeft, AssignShiftRight};
        let is_shift = matches!(operator, AssignShiftLeft | AssignShiftRight);
        let depends_on_sign = is_shift || matches!(operator, AssignDivide | AssignModulo) || right.is_float();
        if target.kind == Kind::UnsignedEnum && depends_on_sign {
            self.reject_construct(expression, "a compound assignment that depends on the signedness of an enum");
        }
        if target.is_integer() && right.is_float() {
            self.report_unchecked(self.get_span(expression), super::conversions::FLOAT_TO_INTEGER);
        }
    }

    /// Checks the operator of `binary` on operands of types `left` and `right`, and returns the result type.
    fn check_operator(&mut self, span: Span, binary: &BinaryOperatorExpression, left: &Type, right: &Type) -> Type {
        use BinaryOperator::*;
        let operator = &binary.operator.node;
        let is_comparison = matches!(operator, Less | Greater | LessOrEqual | GreaterOrEqual | Equals | NotEquals);
        match (left.get_pointee(), right.get_pointee()) {
            _ if matches!(operator, LogicalAnd | LogicalOr) => return Type::INT,
            (Some(_), None) if is_comparison => self.check_conversion(&binary.rhs, right, left),
            (None, Some(_)) if is_comparison => self.check_conversion(&binary.lhs, left, right),
            (Some(_), None) | (None, Some(_)) => {
                return self.guard_pointer_sum(span, binary, left, right);
            }
            (Some(pointee), Some(_)) if matches!(operator, Equals | NotEquals) => {
                self.guard_pointer_equality(binary, pointee);
            }
            (Some(_), Some(_)) if !is_comparison => {
                self.order_pointer_difference(binary);
                self.record_failure(Failure::BadAccess);
                return Type::make_integer(self.syntax.target.pointer_size, true);
            }
            _ => {}
        }
        if is_comparison {
            return Type::INT;
        }
        self.record_arithmetic();
        let is_shift = matches!(operator, ShiftLeft | ShiftRight | AssignShiftLeft | AssignShiftRight);
        let ty = left.find_common_type(if is_shift { left } else { right });
        if self.settings.wraps && ty.is_signed() {
            // CBMC checks for this trap only together with the overflows that `--wrapv` defines.
            if matches!(operator, Divide | Modulo | AssignDivide | AssignModulo)
                && self.property.observes(Failure::Overflow)
                && self.evaluate_constant(&binary.rhs).is_none_or(|divisor| divisor == -1)
            {
                self.report_approximation(span, Impact::Proof, "a signed division that may overflow under `--wrapv`");
            }
            if matches!(operator, ShiftLeft | AssignShiftLeft) {
                self.report_approximation(span, Impact::ArithmeticAlarm, "a signed left shift under `--wrapv`");
            }
        }
        ty
    }
}
