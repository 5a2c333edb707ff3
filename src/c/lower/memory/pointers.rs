//! Pointer values: arithmetic, comparisons and conversions.

use lang_c::ast::{OffsetMember, OffsetOfExpression};

use super::AddressedLvalue;
use crate::c::lower::Lowerer;
use crate::c::lower::expressions::{Value, fold_constant};
use crate::c::lower::lvalues::Lvalue;
use crate::c::lower::names::get_identifier_name;
use crate::c::lower::types::{Kind, Type};
use crate::ir::{
    AccessKind, BinaryOp, Expr, Failure, IntType, MemoryOp, Node, ObjectId, Op, Opaque, Pointer, PointerQuery,
    Property, Span, UnaryOp, VarId,
};

impl Lowerer<'_> {
    /// Emits the operation that `build_op` makes for a new temporary of type `ty`, and returns that temporary.
    pub(super) fn emit_memory_value(
        &mut self,
        ty: IntType,
        build_op: impl FnOnce(VarId) -> MemoryOp,
        span: Span,
    ) -> Expr {
        let target = self.create_temporary(ty);
        self.emit_memory_op(build_op(target), span);
        Expr::Variable(target, ty)
    }

    /// The size of `pointee` for pointer arithmetic, which is 1 for `void` and functions in GNU C.
    fn compute_stride(&self, pointee: &Type) -> Option<Expr> {
        if matches!(pointee.kind, Kind::Void | Kind::Function(_)) {
            Some(self.make_size(1))
        } else {
            self.compute_size(pointee)
        }
    }

    /// Returns `pointer + direction * index` for a pointer to `pointee`, or `None` if the size of that is not known.
    pub(super) fn advance_pointer(
        &mut self,
        pointer: Expr,
        pointee: &Type,
        index: Expr,
        direction: i128,
        is_array_element: bool,
        span: Span,
    ) -> Option<Expr> {
        let stride = self.compute_stride(pointee)?;
        let sum = match stride.evaluate_constant() {
            Some(stride) => pointer.clone().add_scaled_index(index, direction * stride),
            None => {
                let bytes = Expr::make_binary(BinaryOp::Multiply, index.convert_to_type(IntType::UNBOUNDED), stride);
                pointer.clone().add_scaled_index(bytes, direction)
            }
        };
        if self.get_optional_checks().pointer_overflow && self.function.is_some() {
            let (address, size, kind) = (sum.clone(), self.make_size(0), AccessKind::Read);
            let test = |target| MemoryOp::TestAccess { target, address, size, kind };
            let is_within = self.emit_memory_value(IntType::BOOL, test, span);
            let (within, outside) = self.graph.fork_on_condition(is_within, span);
            self.graph.current = outside;
            // CBMC checks neither every address of an array element nor every sum with a null pointer.
            let is_certain = if is_array_element { Expr::from_int(0) } else { pointer.convert_to_type(IntType::BOOL) };
            let (certain, uncertain) = self.graph.fork_on_condition(is_certain, span);
            self.graph.current = certain;
            let failed = self.graph.emit_op(Op::Fail(Failure::PointerOverflow), span);
            self.graph.current = uncertain;
            self.emit_opaque(self.build_opaque("an address outside its object", Vec::new(), span), span);
            self.graph.join_nodes(&[within, failed, self.graph.current], span);
        }
        Some(sum)
    }

    /// Lowers `left op right`, where an operand is a pointer. Returns `None` if the operation is not modelled.
    pub(in crate::c::lower) fn lower_pointer_arithmetic(
        &mut self,
        op: BinaryOp,
        left: &Value,
        right: &Value,
        span: Span,
    ) -> Option<Value> {
        use Value::{Enumeration, Int};
        match (op, left, right) {
            (BinaryOp::Add | BinaryOp::Subtract, Value::Pointer(pointer, ty), Int(index) | Enumeration(index))
            | (BinaryOp::Add, Int(index) | Enumeration(index), Value::Pointer(pointer, ty)) => {
                let direction = if op == BinaryOp::Add { 1 } else { -1 };
                let sum = self.advance_pointer(
                    pointer.clone(),
                    ty.get_target_type()?,
                    index.clone(),
                    direction,
                    false,
                    span,
                )?;
                Some(Value::Pointer(sum, ty.clone()))
            }
            (BinaryOp::Equal | BinaryOp::NotEqual, Value::Pointer(left, ty), Value::Pointer(right, _))
                if self.may_share_address([left, right], ty) =>
            {
                Some(Int(self.compare_addresses(op, [left, right], span)))
            }
            (BinaryOp::Equal | BinaryOp::NotEqual, ..) => {
                let [left, right] = [left, right].map(|operand| self.convert_to_pointer(operand.clone(), span));
                Some(Int(fold_constant(Expr::make_target_binary(self.get_int_type(), op, left, right))))
            }
            (BinaryOp::Subtract, Value::Pointer(left, ty), Value::Pointer(right, _)) => {
                let stride = self.compute_stride(ty.get_target_type()?)?.convert_to_type(IntType::LONG_LONG);
                let mut distance = self.compute_distance(left.clone(), right.clone(), span);
                if stride.evaluate_constant() != Some(1) {
                    distance = fold_constant(Expr::make_binary(BinaryOp::Divide, distance, stride));
                }
                Some(Int(distance.convert_to_type(self.get_size_type(true))))
            }
            (_, Value::Pointer(left, _), Value::Pointer(right, _)) if op.is_boolean() => {
                let distance = self.compute_distance(left.clone(), right.clone(), span);
                Some(Int(fold_constant(Expr::make_target_binary(self.get_int_type(), op, distance, self.make_int(0)))))
            }
            _ => None,
        }
    }

    /// Whether `operands` of type `ty` may be equal at run time although their objects differ. SV-COMP's rules exclude that.
    fn may_share_address(&self, operands: [&Expr; 2], ty: &Type) -> bool {
        let is_number = |operand: &Expr| {
            operand.evaluate_constant().is_some_and(|value| Pointer::from_value(value).object <= ObjectId::ABSOLUTE)
        };
        let is_function = matches!(ty.get_target_type(), Some(Type { kind: Kind::Function(_), .. }));
        self.function.is_some()
            && !self.get_property().is_some_and(Property::is_sv_comp)
            && !is_function
            && !operands.into_iter().any(is_number)
    }

    /// Lowers `==` or `!=`. The result is unspecified for two string literals, which may overlap, and for a pointer that
    /// dangles or is past the end of its object, which may equal a pointer to another object.
    fn compare_addresses(&mut self, op: BinaryOp, operands: [&Expr; 2], span: Span) -> Expr {
        let [left, right] = operands.map(|operand| self.materialize_value(operand.clone(), span));
        let (int, conjoin) = (self.get_int_type(), |left, right| Expr::make_binary(BinaryOp::And, left, right));
        let test = |target| MemoryOp::TestSameObject { target, left: left.clone(), right: right.clone() };
        let is_different = Expr::make_unary(UnaryOp::Not, self.emit_memory_value(IntType::BOOL, test, span));
        let are_present =
            conjoin(left.clone().convert_to_type(IntType::BOOL), right.clone().convert_to_type(IntType::BOOL));
        let (different, trivial) = self.graph.fork_on_condition(conjoin(is_different, are_present), span);
        self.graph.current = different;
        let [(is_left_inside, is_left_literal), (is_right_inside, is_right_literal)] = [&left, &right].map(|pointer| {
            let (address, size, kind) = (pointer.clone(), self.make_size(1), AccessKind::Read);
            let query = |target| MemoryOp::Query { target, pointer: pointer.clone(), query: PointerQuery::IsLiteral };
            let is_inside = self.emit_memory_value(
                IntType::BOOL,
                |target| MemoryOp::TestAccess { target, address, size, kind },
                span,
            );
            (is_inside, self.emit_memory_value(IntType::BOOL, query, span))
        });
        let are_separate = Expr::make_unary(UnaryOp::Not, conjoin(is_left_literal, is_right_literal));
        let (distinct, unspecified) =
            self.graph.fork_on_condition(conjoin(conjoin(is_left_inside, is_right_inside), are_separate), span);
        let exact = (
            self.graph.join_nodes(&[trivial, distinct], span),
            Value::Int(Expr::make_target_binary(int, op, left, right)),
        );
        self.graph.current = unspecified;
        let comparison = self.build_opaque("a comparison of pointers whose result is unspecified", Vec::new(), span);
        let unknown = self.emit_opaque_value(comparison, IntType::BOOL.into(), span);
        let result = self.merge_values(vec![exact, (self.graph.current, unknown)], &int.into(), span);
        self.convert_to_int(result, int, span)
    }

    /// Converts `value` to the pointer type `ty`. Where undefined behaviour is a failure, no verdict is given for an
    /// execution in which a conversion to a more strictly aligned type has a misaligned offset.
    pub(in crate::c::lower) fn convert_to_pointer_type(&mut self, value: Value, ty: &Type, span: Span) -> Value {
        let get_alignment = |ty: &Type| {
            ty.get_target_type().and_then(|target| self.compute_layout(target)).map_or(1, |layout| layout.alignment)
        };
        let (source_alignment, alignment) = (get_alignment(&value.get_type()), get_alignment(ty));
        let is_checked = matches!(value, Value::Pointer(..))
            && self.function.is_some()
            && self.get_property() == Some(Property::All);
        if matches!(&value, Value::Pointer(pointer, _) if *pointer != Expr::NULL) {
            self.record_pointer_conversion(&value.get_type(), ty, span);
        }
        let pointer = self.convert_to_pointer(value, span);
        let is_aligned_constant = pointer
            .evaluate_constant()
            .is_some_and(|value| Pointer::from_value(value).offset % i128::from(alignment) == 0);
        if is_checked && alignment > source_alignment && !is_aligned_constant {
            let query = |target| MemoryOp::Query { target, pointer: pointer.clone(), query: PointerQuery::Offset };
            let offset = self.emit_memory_value(IntType::UNBOUNDED, query, span);
            let remainder = Expr::make_binary(BinaryOp::Remainder, offset, self.make_size(alignment));
            self.emit_undefined_unless(
                Expr::make_unary(UnaryOp::Not, remainder),
                "a conversion to a misaligned pointer",
                span,
            );
        }
        Value::Pointer(pointer, ty.clone())
    }

    /// Returns `left - right` in bytes.
    fn compute_distance(&mut self, left: Expr, right: Expr, span: Span) -> Expr {
        if let [Some(left), Some(right)] = [&left, &right].map(|side| side.evaluate_constant().map(Pointer::from_value))
            && left.object == right.object
            // A constant expression, such as an `offsetof` macro, must not emit an operation.
            && (self.function.is_none() || left.object == ObjectId::NULL && left.offset != 0)
        {
            return Expr::Constant(IntType::LONG_LONG.convert_value(left.offset - right.offset), IntType::LONG_LONG);
        }
        // Under another property a pointer before its array must not end the execution, which may go on to a violation.
        if self.get_property() == Some(Property::All) {
            self.emit_memory_op(MemoryOp::RequireComparable { left: left.clone(), right: right.clone() }, span);
        }
        self.emit_memory_value(IntType::LONG_LONG, |target| MemoryOp::Difference { target, left, right }, span)
    }

    pub(in crate::c::lower) fn convert_to_pointer(&mut self, value: Value, span: Span) -> Expr {
        let number = match value {
            Value::Pointer(pointer, _) => return pointer,
            Value::Int(number) | Value::Enumeration(number) => number,
            Value::Aggregate(..) | Value::Other(..) => {
                let (reads, target) = (self.collect_reads(value, span), self.create_temporary(IntType::POINTER));
                let conversion = self.build_opaque("a pointer whose value is not known", reads, span);
                self.emit_opaque(Opaque { writes: vec![target], ..conversion }, span);
                return Expr::Variable(target, IntType::POINTER);
            }
        };
        match fold_constant(number.convert_to_type(self.get_size_type(false))) {
            Expr::Constant(0, _) => Expr::NULL,
            Expr::Constant(offset, _) => Expr::from_pointer(Pointer { object: ObjectId::ABSOLUTE, offset }),
            address => {
                self.emit_memory_value(IntType::POINTER, |target| MemoryOp::FromAddress { target, address }, span)
            }
        }
    }

    pub(in crate::c::lower) fn convert_pointer_to_int(&mut self, pointer: Expr, ty: IntType, span: Span) -> Expr {
        if ty == IntType::BOOL {
            return fold_constant(Expr::make_binary(BinaryOp::NotEqual, pointer, Expr::NULL)).convert_to_type(ty);
        }
        let address_type = self.get_size_type(false);
        let address = match pointer.evaluate_constant().map(Pointer::from_value) {
            Some(Pointer { object: ObjectId::NULL | ObjectId::ABSOLUTE, offset }) => {
                Expr::Constant(address_type.convert_value(offset), address_type)
            }
            _ => {
                let query = |target| MemoryOp::Query { target, pointer, query: PointerQuery::Address };
                self.emit_memory_value(address_type, query, span)
            }
        };
        // gcc extends the sign of an address.
        let source_type = IntType { signed: ty.bits > address_type.bits, ..address_type };
        address.convert_to_type(source_type).convert_to_type(ty)
    }

    /// Joins the ends of `branches`, and returns the value of the branch that was taken, converted to `ty`.
    pub(in crate::c::lower) fn merge_values(&mut self, branches: Vec<(Node, Value)>, ty: &Type, span: Span) -> Value {
        let are_aggregates = branches.iter().all(|(_, value)| matches!(value, Value::Aggregate(..)));
        let scalar_type = self.get_scalar_type(ty).or(are_aggregates.then_some(IntType::POINTER));
        let result = scalar_type.map(|scalar| (self.create_temporary(scalar), scalar));
        let mut ends = Vec::new();
        for (end, value) in branches {
            self.graph.current = end;
            match (result, value) {
                (Some((result, _)), Value::Aggregate(address, _)) if are_aggregates => {
                    self.graph.emit_op(Op::Assign(result, address), span);
                }
                (Some((result, scalar)), value) => {
                    let value = self.convert_to_scalar(value, scalar, span);
                    self.graph.emit_op(Op::Assign(result, value), span);
                }
                (None, value) => self.discard_value(value, span),
            }
            ends.push(self.graph.current);
        }
        self.graph.join_nodes(&ends, span);
        match result.map(|(result, scalar)| Expr::Variable(result, scalar)) {
            Some(address) if matches!(ty.kind, Kind::Record(_)) => Value::Aggregate(address, ty.clone()),
            Some(result) => Value::from_scalar(result, ty),
            None => Value::Other(ty.clone(), Vec::new()),
        }
    }

    /// Returns the value of `offsetof`, if memory is modelled and its indices are constant.
    pub(in crate::c::lower) fn evaluate_offset_of(&mut self, offset: &OffsetOfExpression, span: Span) -> Option<Expr> {
        self.flags.memory_mode?;
        let record = AddressedLvalue::from_object(Expr::NULL, self.resolve_type_name(&offset.type_name.node));
        let mut lvalue = self.select_member(&record, &get_identifier_name(&offset.designator.node.base))?;
        for member in &offset.designator.node.members {
            lvalue = match &member.node {
                OffsetMember::Member(name) => self.select_member(&lvalue, &get_identifier_name(name))?,
                OffsetMember::Index(index) => {
                    let index = Value::Int(Expr::Constant(self.evaluate_constant(index)?, IntType::UNBOUNDED));
                    self.run_unevaluated(|this| {
                        this.select_addressed_element(&Lvalue::Addressed(lvalue), &index, span)
                    })?
                }
                OffsetMember::IndirectMember(_) => return None,
            };
        }
        Some(self.convert_pointer_to_int(lvalue.address, self.get_size_type(false), span))
    }
}
