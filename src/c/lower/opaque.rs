//! Lowers unmodelled operations to opaque ones: memory accesses, pointers, floating point, and their conversions to and
//! from integers.

use std::rc::Rc;

use lang_c::ast::Expression;
use lang_c::span::Node;

use super::Lowerer;
use super::expressions::Value;
use super::types::{Kind, Origin, Type};
use crate::c::libc as library;
use crate::ir::{BinaryOp, Expr, Failure, IntType, Op, Opaque, Span, VarId, intern_fingerprint};

/// Returns the result type of an arithmetic or conditional operator on operands of types `left` and `right`.
pub fn compute_common_type(left: &Type, right: &Type, int: IntType) -> Type {
    match (&left.kind, &right.kind) {
        (Kind::Int(left_int, _), Kind::Int(right_int, _)) => match left_int.get_target_common_type(*right_int, int) {
            common if common == int && [left.get_origin(), right.get_origin()].contains(&Origin::Enumeration) => {
                Kind::Int(int, Origin::Enumeration).into()
            }
            common => common.into(),
        },
        (Kind::Void, _) | (_, Kind::Void) => Kind::Void.into(),
        (Kind::Float(left), Kind::Float(right)) => Kind::Float(left.zip(*right).map(|(a, b)| a.max(b))).into(),
        (Kind::Pointer(target), Kind::Pointer(_)) if matches!(target.kind, Kind::Void) => left.clone(),
        (Kind::Pointer(_), Kind::Pointer(_)) | (Kind::Int(..), _) => right.clone(),
        (_, Kind::Int(..)) | (Kind::Record(_), Kind::Record(_)) => left.clone(),
        _ => Kind::Unknown.into(),
    }
}

/// Returns the failures that `op` can cause on integer operands.
fn get_integer_failures(op: BinaryOp) -> Vec<Failure> {
    match op {
        BinaryOp::Add | BinaryOp::Subtract | BinaryOp::Multiply => vec![Failure::Overflow],
        BinaryOp::Divide | BinaryOp::Remainder => vec![Failure::Overflow, Failure::DivisionByZero],
        BinaryOp::ShiftLeft | BinaryOp::ShiftRight => vec![Failure::Overflow, Failure::BadShift],
        _ => Vec::new(),
    }
}

impl Lowerer<'_> {
    /// Returns the span of `expression` without enclosing parentheses, which may differ between copies of the code.
    pub(super) fn get_unparenthesized_span(&self, expression: &Node<Expression>) -> Span {
        self.get_span(match &expression.node {
            Expression::Identifier(inner) => inner.span,
            Expression::Constant(inner) => inner.span,
            Expression::StringLiteral(inner) => inner.span,
            Expression::Member(inner) => inner.span,
            Expression::Call(inner) => inner.span,
            Expression::SizeOfTy(inner) => inner.span,
            Expression::SizeOfVal(inner) => inner.span,
            Expression::UnaryOperator(inner) => inner.span,
            Expression::Cast(inner) => inner.span,
            Expression::BinaryOperator(inner) => inner.span,
            Expression::Conditional(inner) => inner.span,
            _ => expression.span,
        })
    }

    fn compute_fingerprint(&self, reason: &str, span: Span) -> u64 {
        let mut text = reason.as_bytes().to_vec();
        let mut spellings = self.syntax.iter_spellings(span);
        while let Some(spelling) = spellings.next() {
            // The separator does not occur in UTF-8.
            text.push(0xff);
            text.extend(spelling.as_bytes());
            if library::is_assertion_failure_function(spelling) {
                // Skip the arguments: they contain a line number, which a rewrite changes.
                spellings.find(|&spelling| spelling == ")");
            }
        }
        intern_fingerprint(text)
    }

    /// Builds an opaque operation that reads `reads`, has no side effects and cannot fail.
    pub(super) fn build_opaque(&self, reason: &str, reads: Vec<VarId>, span: Span) -> Opaque {
        Opaque {
            reason: reason.into(),
            fingerprint: self.compute_fingerprint(reason, span),
            reads,
            writes: Vec::new(),
            has_effects: false,
            failures: Vec::new(),
            may_stop: false,
            calls_back: false,
        }
    }

    pub(super) fn build_unknown_code(&self, reason: &str, reads: Vec<VarId>, span: Span) -> Opaque {
        let mut failures = Vec::from_iter(self.flags.error_functions_escape.then_some(Failure::ErrorCall));
        failures.extend(self.flags.assertions_escape.then_some(Failure::Assertion));
        Opaque {
            has_effects: true,
            failures,
            may_stop: true,
            calls_back: true,
            ..self.build_opaque(reason, reads, span)
        }
    }

    pub(super) fn emit_opaque(&mut self, mut opaque: Opaque, span: Span) {
        opaque.failures.extend(self.get_optional_failures());
        if self.flags.models_memory() && !opaque.writes.is_empty() {
            // A modelled store may change the memory that the result depends on, so equal operands need not give an
            // equal result.
            let memory_state = self.create_temporary(IntType::LONG_LONG);
            self.graph.emit_op(Op::Declare(memory_state), span);
            opaque.reads.push(memory_state);
        }
        self.graph.emit_op(Op::Opaque(Rc::new(opaque)), span);
    }

    /// Emits `opaque` with a nondeterministic result of type `ty`. A non-integer result is represented by a placeholder
    /// temporary.
    pub(super) fn emit_opaque_value(&mut self, opaque: Opaque, ty: Type, span: Span) -> Value {
        if matches!(ty.kind, Kind::Void) {
            self.emit_opaque(opaque, span);
            return Value::from_kind(Kind::Void);
        }
        self.record_type_dependency(ty.get_origin());
        let scalar_type = self.get_scalar_type(&ty);
        let result = self.create_temporary(scalar_type.unwrap_or(IntType::LONG_LONG));
        self.emit_opaque(Opaque { writes: vec![result], ..opaque }, span);
        match scalar_type {
            Some(scalar_type) => Value::from_scalar(Expr::Variable(result, scalar_type), &ty),
            None => Value::Other(ty, vec![result]),
        }
    }

    pub(super) fn emit_memory_write(&mut self, reads: Vec<VarId>, is_indirect: bool, span: Span) {
        self.emit_opaque(self.build_memory_write(reads, is_indirect, span), span);
    }

    pub(super) fn build_memory_write(&self, reads: Vec<VarId>, is_indirect: bool, span: Span) -> Opaque {
        let failures = if is_indirect { vec![Failure::BadAccess] } else { Vec::new() };
        Opaque { has_effects: true, failures, ..self.build_opaque("a write to memory", reads, span) }
    }

    /// Returns the variables that an opaque operation reads to use `value`. Integer arithmetic is first evaluated into
    /// a temporary.
    pub(super) fn collect_reads(&mut self, value: Value, span: Span) -> Vec<VarId> {
        let mut value = match value {
            Value::Other(_, reads) => return reads,
            Value::Int(value) | Value::Enumeration(value) | Value::Pointer(value, _) => value,
            Value::Aggregate(address, ty) => {
                self.discard_aggregate(address, &ty, span);
                return Vec::new();
            }
        };
        while let Expr::Convert(_, operand) = &value {
            value = Expr::clone(operand);
        }
        let value = if matches!(value, Expr::Variable(..)) { value } else { self.materialize_value(value, span) };
        if let Expr::Variable(variable, _) = value { vec![variable] } else { Vec::new() }
    }

    pub(super) fn collect_all_reads(&mut self, values: impl IntoIterator<Item = (Value, Span)>) -> Vec<VarId> {
        values.into_iter().flat_map(|(value, span)| self.collect_reads(value, span)).collect()
    }

    pub(super) fn convert_value(&mut self, value: Value, ty: &Type, span: Span) -> Value {
        self.record_type_dependency(ty.get_origin());
        if let Some(int_type) = ty.as_int() {
            let converted = match value {
                // CBMC does not check a conversion to an enumeration.
                Value::Int(value) if ty.get_origin() == Origin::Enumeration => value.convert_to_type(int_type),
                value => self.convert_to_int(value, int_type, span),
            };
            return Value::from_integer(converted, ty);
        }
        match (&ty.kind, &value) {
            (Kind::Pointer(_), _) if self.flags.models_memory() => self.convert_to_pointer_type(value, ty, span),
            (Kind::Record(target), Value::Aggregate(_, Type { kind: Kind::Record(source), .. }))
                if target == source =>
            {
                value
            }
            _ => {
                let mut reads = self.collect_reads(value, span);
                reads.extend(ty.list_length_variables());
                Value::Other(ty.clone(), reads)
            }
        }
    }

    /// Converts `value` to `ty`, which is [`IntType::POINTER`] or an integer type.
    pub(super) fn convert_to_scalar(&mut self, value: Value, ty: IntType, span: Span) -> Expr {
        if ty == IntType::POINTER { self.convert_to_pointer(value, span) } else { self.convert_to_int(value, ty, span) }
    }

    pub(super) fn convert_to_int(&mut self, value: Value, ty: IntType, span: Span) -> Expr {
        let (source, reads) = match value {
            Value::Int(value) => {
                self.check_conversion(&value, ty, span);
                return value.convert_to_type(ty);
            }
            Value::Enumeration(bits) => return self.convert_enumeration(bits, ty, span),
            Value::Pointer(pointer, _) => return self.convert_pointer_to_int(pointer, ty, span),
            Value::Aggregate(..) | Value::Other(..) => (value.get_type(), self.collect_reads(value, span)),
        };
        let may_overflow = matches!(source.kind, Kind::Float(_)) && ty != IntType::BOOL;
        let failures = if may_overflow { vec![Failure::Overflow] } else { Vec::new() };
        let result = self.create_temporary(ty);
        let mut conversion = self.build_opaque(describe_operation(&source), reads, span);
        // The source text does not determine the target type of an implicit conversion, so add `ty` to the fingerprint.
        conversion.fingerprint = intern_fingerprint((conversion.fingerprint, ty));
        self.emit_opaque(Opaque { writes: vec![result], failures, ..conversion }, span);
        Expr::Variable(result, ty)
    }

    /// Lowers `left op right` where at least one operand is not a modelled integer.
    pub(super) fn lower_opaque_arithmetic(&mut self, op: BinaryOp, left: Value, right: Value, span: Span) -> Value {
        let are_both_pointers =
            left.get_type().get_target_type().is_some() && right.get_type().get_target_type().is_some();
        let operand_type = compute_common_type(&left.get_type(), &right.get_type(), self.get_int_type());
        let reads = self.collect_all_reads([(left, span), (right, span)]);
        let mut failures = match operand_type.kind {
            Kind::Float(_) if op == BinaryOp::Divide => vec![Failure::DivisionByZero],
            Kind::Float(_) | Kind::Pointer(_) => Vec::new(),
            _ => get_integer_failures(op),
        };
        if are_both_pointers && !matches!(op, BinaryOp::Equal | BinaryOp::NotEqual) {
            failures.push(Failure::BadAccess);
        }
        let reason = describe_operation(&operand_type);
        let ty = match op {
            _ if op.is_boolean() => self.get_int_type().into(),
            _ if are_both_pointers => Kind::Int(self.get_size_type(true), Origin::DataModel).into(),
            _ if failures.is_empty() && self.get_optional_failures().is_empty() => {
                return Value::Other(operand_type, reads);
            }
            _ => operand_type,
        };
        self.emit_opaque_value(Opaque { failures, ..self.build_opaque(reason, reads, span) }, ty, span)
    }
}

fn describe_operation(ty: &Type) -> &'static str {
    match ty.kind {
        Kind::Float(_) => "a floating-point operation",
        Kind::Pointer(_) => "an operation on a pointer",
        _ => "an operation on a type that is not modelled",
    }
}
