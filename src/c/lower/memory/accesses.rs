//! Lvalues with an address: member and element selection, loads and stores.

use lang_c::ast::Expression;
use lang_c::span::Node;

use crate::c::lower::Lowerer;
use crate::c::lower::expressions::{Value, fold_constant};
use crate::c::lower::layout::BitField;
use crate::c::lower::lvalues::Lvalue;
use crate::c::lower::order::Access;
use crate::c::lower::promotion::is_access_path;
use crate::c::lower::types::{Kind, Origin, Type};
use crate::ir::{AccessKind, BinaryOp, Expr, Failure, FillValue, IntType, MemoryOp, Op, Property, Span, VarId};

/// What limits the indices of an lvalue of array type, apart from the size of its object.
#[derive(Clone, Copy, PartialEq, Eq)]
enum IndexLimit {
    /// The array is a complete object, or the last member of a struct that was probably allocated with extra elements.
    None,
    Length,
    /// Compilers and verifiers differ on whether an index beyond the length is defined.
    DisputedLength,
}

#[derive(Clone)]
pub struct AddressedLvalue {
    pub address: Expr,
    pub ty: Type,
    bit_field: Option<BitField>,
    /// The conditions that each index on the way to this lvalue is within its array. Only an access requires them.
    index_conditions: Vec<(Expr, IndexLimit)>,
    index_limit: IndexLimit,
    is_behind_pointer: bool,
}

impl AddressedLvalue {
    /// The complete object at `address`.
    pub fn from_object(address: Expr, ty: Type) -> Self {
        let index_limit = IndexLimit::None;
        Self { address, ty, bit_field: None, index_conditions: Vec::new(), index_limit, is_behind_pointer: false }
    }

    pub(super) fn with_bit_field(self, bit_field: Option<BitField>) -> Self {
        Self { bit_field, ..self }
    }

    pub fn visit_variables(&self, visit: &mut dyn FnMut(VarId)) {
        self.address.visit_variables(&mut |variable| visit(variable));
    }

    pub fn into_pointer(self) -> Value {
        Value::Pointer(self.address, self.ty.into_pointer())
    }
}

fn make_word(value: i128) -> Expr {
    Expr::Constant(IntType::UNSIGNED_LONG_LONG.convert_value(value), IntType::UNSIGNED_LONG_LONG)
}

impl BitField {
    pub(super) fn count_bytes(self) -> u8 {
        (self.shift + self.width).div_ceil(8)
    }

    fn get_mask(self) -> i128 {
        (1 << self.width) - 1
    }

    /// Returns `word`, the bytes that contain the field, with the field set to the low bits of `value`.
    pub(super) fn insert_value(self, word: Expr, value: Expr) -> Expr {
        let value = value.convert_to_type(IntType::UNSIGNED_LONG_LONG);
        let bits = Expr::make_binary(BinaryOp::BitAnd, value, make_word(self.get_mask()));
        let shifted = Expr::make_binary(BinaryOp::ShiftLeft, bits, Expr::from_int(self.shift.into()));
        let other_bits = Expr::make_binary(BinaryOp::BitAnd, word, make_word(!(self.get_mask() << self.shift)));
        Expr::make_binary(BinaryOp::BitOr, other_bits, shifted)
    }
}

impl Lowerer<'_> {
    /// Returns the member `name` of `record`, or `None` if its position is not modelled.
    pub(in crate::c::lower) fn select_member(&self, record: &AddressedLvalue, name: &str) -> Option<AddressedLvalue> {
        let (mut lvalue, mut is_last) = (record.clone(), true);
        for index in self.find_member_path(&record.ty, name)? {
            let layout = self.get_record_layout(&lvalue.ty)?;
            let member = &layout.members[index];
            is_last &= layout.is_union || index + 1 == layout.members.len();
            lvalue.address = lvalue.address.add_byte_offset(member.offset.into());
            lvalue.ty = member.ty.clone().add_qualifiers(&lvalue.ty);
            lvalue.bit_field = member.bit_field;
        }
        if let Some(field) = lvalue.bit_field {
            let declared_bits = lvalue.ty.as_int()?.bits;
            // gcc computes with a wider field in a type of exactly its width, and clang and CBMC do not.
            let has_standard_type = field.width <= self.get_int_type().bits || field.width == declared_bits;
            if !has_standard_type || field.count_bytes() > 8 {
                return None;
            }
        }
        lvalue.index_limit = match &lvalue.ty.kind {
            _ if !(is_last && record.is_behind_pointer) => IndexLimit::Length,
            Kind::Array(_, Some(Expr::Constant(2.., _))) => IndexLimit::DisputedLength,
            _ => IndexLimit::None,
        };
        Some(lvalue)
    }

    /// Returns the element `index` of the array or pointer `base`, or `None` if its position is not modelled.
    pub(in crate::c::lower) fn select_addressed_element(
        &mut self,
        base: &Lvalue,
        index: &Value,
        span: Span,
    ) -> Option<AddressedLvalue> {
        let (Value::Int(index) | Value::Enumeration(index)) = index else { return None };
        let ty = base.get_type().get_target_type()?.clone();
        let mut element = match base {
            Lvalue::Addressed(array) => array.clone(),
            Lvalue::Value(Value::Pointer(address, _), _) => {
                AddressedLvalue { is_behind_pointer: true, ..AddressedLvalue::from_object(address.clone(), ty.clone()) }
            }
            _ => return None,
        };
        if let (Kind::Array(_, Some(length)), false) = (&base.get_type().kind, element.index_limit == IndexLimit::None)
        {
            let compare = |op, bound: Expr| Expr::make_binary(op, index.clone(), bound);
            let is_nonnegative = compare(BinaryOp::GreaterEqual, Expr::from_int(0));
            let is_within = Expr::make_binary(BinaryOp::And, is_nonnegative, compare(BinaryOp::Less, length.clone()));
            element.index_conditions.push((is_within, element.index_limit));
        }
        if index.evaluate_constant() != Some(0) {
            let is_array = base.get_type().is_array();
            element.address = self.advance_pointer(element.address, &ty, index.clone(), 1, is_array, span)?;
        }
        Some(AddressedLvalue { ty, index_limit: IndexLimit::Length, ..element })
    }

    /// Emits the index checks of `lvalue`, before an access of `size` bytes.
    fn check_indices(&mut self, lvalue: &AddressedLvalue, size: &Expr, kind: AccessKind, span: Span) {
        for (condition, limit) in &lvalue.index_conditions {
            if condition.evaluate_constant().is_some_and(|value| value != 0) {
                continue;
            }
            let (within, outside) = self.graph.fork_on_condition(condition.clone(), span);
            self.graph.current = outside;
            let (address, size) = (lvalue.address.clone(), size.clone());
            self.emit_memory_op(MemoryOp::RequireAccess { address, size, kind }, span);
            // SV-COMP's rules do not say whether an access within the enclosing object is valid.
            if *limit == IndexLimit::DisputedLength || self.get_property() == Some(Property::ValidMemsafety) {
                self.emit_possibly_undefined_op("an index beyond its array but within the enclosing object", span);
            } else {
                self.graph.emit_op(Op::Fail(Failure::BadAccess), span);
                self.graph.emit_op(Op::Stop, span);
            }
            self.graph.join_nodes(&[within, self.graph.current], span);
        }
    }

    /// If the mode has probes and `expression` is an access path to a scalar, tests whether it could be written.
    pub(in crate::c::lower) fn emit_probe(&mut self, lvalue: &AddressedLvalue, expression: &Node<Expression>) {
        let has_probes =
            self.flags.memory_mode.is_some_and(|mode| mode.has_probes) && self.is_evaluated && self.function.is_some();
        if !has_probes || self.get_scalar_type(&lvalue.ty).is_none() || !is_access_path(expression) {
            return;
        }
        let Some(size) = self.get_access_size(lvalue) else { return };
        let is_true = |(condition, _): &(Expr, _)| condition.evaluate_constant().is_some_and(|value| value != 0);
        let is_promotable = lvalue.bit_field.is_none() && lvalue.index_conditions.iter().all(is_true);
        let (address, kind) = (if is_promotable { lvalue.address.clone() } else { Expr::NULL }, AccessKind::Write);
        let (span, access_count) = (self.get_unparenthesized_span(expression), self.graph.accesses.len());
        self.emit_memory_value(IntType::BOOL, |target| MemoryOp::TestAccess { target, address, size, kind }, span);
        // The probe is not a part of the program, so no order of evaluation matters for it.
        self.graph.accesses.truncate(access_count);
    }

    pub(in crate::c::lower) fn make_lvalue_access(&mut self, lvalue: &AddressedLvalue, is_write: bool) -> Access {
        let size = self.get_access_size(lvalue).and_then(|size| u64::try_from(size.evaluate_constant()?).ok());
        self.graph.make_memory_access(is_write, &lvalue.address, size)
    }

    fn get_access_size(&self, lvalue: &AddressedLvalue) -> Option<Expr> {
        lvalue
            .bit_field
            .map(|field| self.make_size(field.count_bytes().into()))
            .or_else(|| self.compute_size(&lvalue.ty))
    }

    fn emit_load(&mut self, lvalue: &AddressedLvalue, ty: IntType, size: u8, is_volatile: bool, span: Span) -> Expr {
        let target = self.create_temporary(ty);
        self.emit_memory_op(MemoryOp::Load { target, address: lvalue.address.clone(), size, is_volatile }, span);
        Expr::Variable(target, ty)
    }

    /// Returns the value of the bit-field `field` of type `ty` whose bits are the low bits of `bits`, after promotion.
    fn extend_bit_field(&self, field: BitField, ty: &Type, bits: Expr) -> Value {
        let (int, declared) = (self.get_int_type(), ty.as_int().unwrap_or(IntType::INT));
        let is_signed = declared.signed && ty.get_origin() != Origin::Enumeration;
        let value = if is_signed {
            bits.convert_to_type(IntType { bits: field.width, signed: true })
        } else {
            Expr::make_binary(
                BinaryOp::BitAnd,
                bits.convert_to_type(IntType::UNSIGNED_LONG_LONG),
                make_word(field.get_mask()),
            )
        };
        let promoted = if field.width < int.bits { int } else { IntType { bits: field.width, signed: is_signed } };
        Value::Int(fold_constant(value.convert_to_type(promoted)))
    }

    pub(in crate::c::lower) fn load_addressed(&mut self, lvalue: AddressedLvalue, span: Span) -> Value {
        let ty = lvalue.ty.clone();
        match ty.kind {
            Kind::Array(..) | Kind::Function(_) => return Value::Pointer(lvalue.address, ty.to_decayed()),
            Kind::Void => return Value::from_kind(Kind::Void),
            _ => {}
        }
        let Some(size) = self.get_access_size(&lvalue) else {
            let unmodelled = self.make_unmodelled_lvalue(lvalue, span);
            return self.load_lvalue(unmodelled, span);
        };
        self.check_indices(&lvalue, &size, AccessKind::Read, span);
        let (byte_count, is_volatile) = (size.evaluate_constant().unwrap_or_default() as u8, ty.has_volatile_qualifier);
        match (self.get_scalar_type(&ty), lvalue.bit_field) {
            (_, Some(field)) => {
                let word = self.emit_load(&lvalue, IntType::UNSIGNED_LONG_LONG, byte_count, is_volatile, span);
                let bits = Expr::make_binary(BinaryOp::ShiftRight, word, Expr::from_int(field.shift.into()));
                self.extend_bit_field(field, &ty, bits)
            }
            (Some(IntType::BOOL), None) => {
                let byte = self.emit_load(&lvalue, IntType::BYTE, byte_count, is_volatile, span);
                Value::Int(byte.convert_to_type(IntType::BOOL))
            }
            (Some(scalar), None) => {
                Value::from_scalar(self.emit_load(&lvalue, scalar, byte_count, is_volatile, span), &ty)
            }
            (None, None) if matches!(ty.kind, Kind::Record(_)) => Value::Aggregate(lvalue.address, ty),
            (None, None) => {
                self.emit_memory_op(
                    MemoryOp::RequireAccess { address: lvalue.address, size, kind: AccessKind::Read },
                    span,
                );
                Value::Other(ty, Vec::new())
            }
        }
    }

    /// Stores `value`, which has the type of `lvalue`. Returns the value of the assignment expression.
    pub(in crate::c::lower) fn store_addressed(
        &mut self,
        lvalue: AddressedLvalue,
        mut value: Value,
        span: Span,
    ) -> Value {
        let Some(size) = self.get_access_size(&lvalue) else {
            let unmodelled = self.make_unmodelled_lvalue(lvalue, span);
            return self.store_lvalue(unmodelled, value, span);
        };
        self.check_indices(&lvalue, &size, AccessKind::Write, span);
        let (address, byte_count) = (lvalue.address.clone(), size.evaluate_constant().unwrap_or_default() as u8);
        if let Some(scalar) = value.as_scalar_mut().cloned() {
            let Some(field) = lvalue.bit_field else {
                self.emit_memory_op(MemoryOp::Store { address, value: scalar, size: byte_count }, span);
                return value;
            };
            let word = self.emit_load(&lvalue, IntType::UNSIGNED_LONG_LONG, byte_count, false, span);
            let value = field.insert_value(word, scalar.clone());
            self.emit_memory_op(MemoryOp::Store { address, value, size: byte_count }, span);
            return self.extend_bit_field(field, &lvalue.ty, scalar);
        }
        if let Value::Aggregate(source, ty) = value {
            // An assignment's operands may overlap only exactly.
            let is_same = Expr::make_binary(BinaryOp::Equal, address.clone(), source.clone());
            let is_lenient = if self.get_property() == Some(Property::All) { is_same } else { Expr::from_int(1) };
            let (lenient, strict) = self.graph.fork_on_condition(is_lenient, span);
            let ends = [(lenient, true), (strict, false)].map(|(start, may_overlap)| {
                self.graph.current = start;
                let (destination, source, size) = (address.clone(), source.clone(), size.clone());
                self.emit_memory_op(MemoryOp::Copy { destination, source, size, may_overlap }, span);
                self.graph.current
            });
            self.graph.join_nodes(&ends, span);
            return Value::Aggregate(address, ty);
        }
        self.emit_memory_op(MemoryOp::Fill { destination: address, size, value: FillValue::Unmodelled }, span);
        value
    }

    /// Returns an lvalue whose accesses are opaque operations that may be invalid.
    pub(in crate::c::lower) fn make_unmodelled_lvalue(&mut self, lvalue: AddressedLvalue, span: Span) -> Lvalue {
        let ty = lvalue.ty.clone();
        Lvalue::Memory { ty, reads: self.collect_reads(lvalue.into_pointer(), span), is_indirect: true }
    }

    /// Requires that the struct or union at `address` can be read, for a value that is not copied.
    pub(in crate::c::lower) fn discard_aggregate(&mut self, address: Expr, ty: &Type, span: Span) {
        if let Some(size) = self.compute_size(ty) {
            self.emit_memory_op(MemoryOp::RequireAccess { address, size, kind: AccessKind::Read }, span);
        }
    }
}
