//! The functions that lower directly to operations: the primitives of the library models, CBMC's memory predicates, and
//! those that depend on the types or the caller.

use std::rc::Rc;

use super::library::MODEL_PREFIX;
use super::objects::{get_address, make_object_lvalue};
use crate::c::libc::{FunctionClass, classify_function};
use crate::c::lower::Lowerer;
use crate::c::lower::calls::Arguments;
use crate::c::lower::expressions::Value;
use crate::c::lower::types::{Kind, Type};
use crate::ir::{
    AccessKind, AllocationKind, BinaryOp, Expr, FillValue, IntType, MemoryOp, Op, Pointer, PointerQuery, Property,
    Span, Storage,
};

const ENOMEM: i128 = 12;

fn make_void_pointer(address: Expr) -> Value {
    Value::Pointer(address, Type::from(Kind::Void).into_pointer())
}

impl Lowerer<'_> {
    /// Returns `None`, having emitted nothing, unless `name` is modelled for these `arguments`.
    pub(super) fn lower_builtin(
        &mut self,
        name: &str,
        result: &Type,
        arguments: &Arguments,
        span: Span,
    ) -> Option<Value> {
        use Value::Pointer;
        let values: Vec<&Value> = arguments.iter().map(|(value, _)| value).collect();
        if let Some(primitive) = name.strip_prefix(MODEL_PREFIX).filter(|_| self.is_library_token(span.first)) {
            return self.lower_primitive(primitive, &values, span);
        }
        Some(match (name.strip_prefix("__builtin_").unwrap_or(name), &values[..]) {
            ("alloca", [size]) => {
                self.graph.lifetimes.has_alloca = true;
                self.emit_allocation(size, AllocationKind::Alloca, span)
            }
            ("add_overflow", [left, right, Pointer(address, ty)]) => {
                self.lower_overflow_test(BinaryOp::Add, [left, right], address, ty, span)?
            }
            ("sub_overflow", [left, right, Pointer(address, ty)]) => {
                self.lower_overflow_test(BinaryOp::Subtract, [left, right], address, ty, span)?
            }
            ("mul_overflow", [left, right, Pointer(address, ty)]) => {
                self.lower_overflow_test(BinaryOp::Multiply, [left, right], address, ty, span)?
            }
            ("printf", [format, rest @ ..]) => self.lower_formatted_output(format, rest, span)?,
            ("fprintf", [stream, format, rest @ ..]) if self.is_standard_stream(stream) => {
                self.lower_formatted_output(format, rest, span)?
            }
            ("fflush", [stream]) if self.is_standard_stream(stream) => {
                self.emit_output_result("the result of an output function", span)
            }
            // CBMC has no read-only objects, so its three predicates are equal.
            ("__CPROVER_r_ok" | "__CPROVER_w_ok" | "__CPROVER_rw_ok", [Pointer(address, ty), size @ ..]) => {
                let size = match size {
                    [] => self.compute_size(ty.get_target_type()?)?,
                    [size] => self.convert_to_size(size, span),
                    _ => return None,
                };
                let (address, kind) = (address.clone(), AccessKind::Read);
                Value::Int(self.emit_memory_value(
                    IntType::BOOL,
                    |target| MemoryOp::TestAccess { target, address, size, kind },
                    span,
                ))
            }
            ("__CPROVER_same_object", [Pointer(left, _), Pointer(right, _)]) => {
                let (left, right) = (left.clone(), right.clone());
                Value::Int(self.emit_memory_value(
                    IntType::BOOL,
                    |target| MemoryOp::TestSameObject { target, left, right },
                    span,
                ))
            }
            ("__CPROVER_POINTER_OFFSET", [Pointer(pointer, _)]) => self.emit_query(pointer, PointerQuery::Offset, span),
            ("__CPROVER_OBJECT_SIZE", [Pointer(pointer, _)]) => {
                self.emit_query(pointer, PointerQuery::ObjectSize, span)
            }
            ("__CPROVER_DYNAMIC_OBJECT", [Pointer(pointer, _)]) => self.emit_query(pointer, PointerQuery::IsHeap, span),
            ("__CPROVER_havoc_slice", [Pointer(destination, _), size]) => {
                let (destination, size) = (destination.clone(), self.convert_to_size(size, span));
                self.emit_memory_op(MemoryOp::Fill { destination, size, value: FillValue::Indeterminate }, span);
                Value::from_kind(Kind::Void)
            }
            ("__CPROVER_havoc_object", [Pointer(pointer, _)]) => self.lower_object_havoc(pointer, span),
            (_, []) if classify_function(name) == FunctionClass::Input && result.as_int().is_none() => {
                match self.create_temporary_object(result, span) {
                    Some(address) => {
                        self.fill_object(address.clone(), result, FillValue::Indeterminate, span);
                        Value::Aggregate(address, result.clone())
                    }
                    None => self.emit_opaque_value(
                        self.build_opaque(&format!("a call of {name}"), Vec::new(), span),
                        result.clone(),
                        span,
                    ),
                }
            }
            _ => return None,
        })
    }

    /// Lowers the operations that `models.c` describes at its top.
    fn lower_primitive(&mut self, name: &str, values: &[&Value], span: Span) -> Option<Value> {
        use Value::Pointer;
        let op = match (name, values) {
            ("allocate", [size]) => return Some(self.emit_allocation(size, AllocationKind::Heap, span)),
            ("may_allocation_fail", []) => {
                return Some(Value::Int(self.make_int(self.settings.malloc_may_fail.unwrap_or(true).into())));
            }
            ("does_allocation_fail", []) => {
                let choice = self.create_temporary(IntType::BOOL);
                self.graph.emit_op(Op::Input(choice, Op::ALLOCATION_FAILURE.into()), span);
                return Some(Value::Int(Expr::Variable(choice, IntType::BOOL)));
            }
            ("choose_magnitude", []) => {
                let choice = self.create_temporary(self.get_int_type());
                self.graph.emit_op(Op::Input(choice, Op::ORDER_CHOICE.into()), span);
                return Some(Value::Int(Expr::Variable(choice, self.get_int_type())));
            }
            ("checks_all_undefined_behaviour", []) => {
                return Some(Value::Int(self.make_int((self.get_property() == Some(Property::All)).into())));
            }
            ("report_no_memory", []) => {
                self.set_error_number(Value::Int(self.make_int(ENOMEM)), span);
                return Some(Value::from_kind(Kind::Void));
            }
            ("get_unmodelled_int", []) => {
                return Some(self.emit_output_result("the unspecified result of a library function", span));
            }
            ("is_freeable", [Pointer(pointer, _)]) => {
                return Some(self.emit_query(pointer, PointerQuery::IsFreeable, span));
            }
            ("require_argument", [Value::Int(condition)]) => {
                self.emit_undefined_unless(
                    condition.clone(),
                    "an argument for which a library function is undefined",
                    span,
                );
                return Some(Value::from_kind(Kind::Void));
            }
            ("release", [Pointer(pointer, _)]) => MemoryOp::Free { pointer: pointer.clone() },
            ("copy_bytes" | "move_bytes", [Pointer(destination, _), Pointer(source, _), size]) => {
                let (destination, source, size) =
                    (destination.clone(), source.clone(), self.convert_to_size(size, span));
                MemoryOp::Copy { destination, source, size, may_overlap: name == "move_bytes" }
            }
            ("fill_bytes", [Pointer(destination, _), Value::Int(byte), size]) => {
                let value = FillValue::Byte(byte.clone().convert_to_type(IntType::BYTE));
                MemoryOp::Fill { destination: destination.clone(), size: self.convert_to_size(size, span), value }
            }
            ("require_readable", [Pointer(address, _), size]) => MemoryOp::RequireAccess {
                address: address.clone(),
                size: self.convert_to_size(size, span),
                kind: AccessKind::Read,
            },
            _ => return None,
        };
        self.emit_memory_op(op, span);
        Some(Value::from_kind(Kind::Void))
    }

    /// Makes all bytes of the object of `pointer` arbitrary. CBMC ignores null.
    fn lower_object_havoc(&mut self, pointer: &Expr, span: Span) -> Value {
        let pointer = self.materialize_value(pointer.clone(), span);
        let (present, null) = self.graph.fork_on_condition(pointer.clone().convert_to_type(IntType::BOOL), span);
        self.graph.current = present;
        let [offset, size] = [PointerQuery::Offset, PointerQuery::ObjectSize].map(|query| {
            let value = self.emit_query(&pointer, query, span);
            self.convert_to_size(&value, span)
        });
        let destination = pointer.add_scaled_index(offset, -1);
        let (address, kind) = (destination.clone(), AccessKind::Write);
        let test = |target| MemoryOp::TestAccess { target, address, size: size.clone(), kind };
        let is_writable = self.emit_memory_value(IntType::BOOL, test, span);
        let (writable, other) = self.graph.fork_on_condition(is_writable, span);
        self.graph.current = writable;
        self.emit_memory_op(MemoryOp::Fill { destination, size, value: FillValue::Indeterminate }, span);
        let filled = std::mem::replace(&mut self.graph.current, other);
        self.emit_possibly_undefined_op("a havoc of an object that cannot be written", span);
        self.graph.join_nodes(&[null, filled, self.graph.current], span);
        Value::from_kind(Kind::Void)
    }

    fn convert_to_size(&mut self, size: &Value, span: Span) -> Expr {
        self.convert_to_int(size.clone(), self.get_size_type(false), span)
    }

    fn emit_allocation(&mut self, size: &Value, kind: AllocationKind, span: Span) -> Value {
        let size = self.convert_to_size(size, span);
        let name: Rc<str> = if kind == AllocationKind::Heap { "a heap object" } else { "an `alloca` object" }.into();
        make_void_pointer(self.emit_memory_value(
            IntType::POINTER,
            |target| MemoryOp::Allocate { target, size, kind, name },
            span,
        ))
    }

    fn emit_query(&mut self, pointer: &Expr, query: PointerQuery, span: Span) -> Value {
        let is_size = matches!(query, PointerQuery::Offset | PointerQuery::ObjectSize);
        let ty = if is_size { self.get_size_type(false) } else { IntType::BOOL };
        Value::Int(self.emit_memory_value(
            ty,
            |target| MemoryOp::Query { target, pointer: pointer.clone(), query },
            span,
        ))
    }

    /// Stores `value` in `errno`. Its model is present only if the program can read it.
    pub(super) fn set_error_number(&mut self, value: Value, span: Span) {
        // Some C libraries declare `errno` as a variable.
        if let Some(&object) = self.output.memory.named_objects.get("errno") {
            let lvalue = make_object_lvalue(get_address(object), self.get_int_type().into());
            self.store_lvalue(lvalue, value.clone(), span);
        }
        // A frame cannot name `errno` if no parsed declaration refers to it.
        let is_unused = self.flags.is_over_approximation() && !self.callables.contains_key("__errno_location");
        if !is_unused
            && let Some(locate) = self.resolve_function_id(&format!("{MODEL_PREFIX}__errno_location").into())
            && let Value::Pointer(address, _) = self.lower_modelled_call(locate, Vec::new(), span)
        {
            self.store_lvalue(make_object_lvalue(address, self.get_int_type().into()), value, span);
        }
    }

    fn emit_output_result(&mut self, reason: &str, span: Span) -> Value {
        self.set_error_number(Value::from_kind(Kind::Unknown), span);
        self.emit_opaque_value(self.build_opaque(reason, Vec::new(), span), self.get_int_type().into(), span)
    }

    /// Stores the wrapped result of `op` at `address`, and returns whether it differs from the exact result.
    fn lower_overflow_test(
        &mut self,
        op: BinaryOp,
        operands: [&Value; 2],
        address: &Expr,
        ty: &Type,
        span: Span,
    ) -> Option<Value> {
        let [Value::Int(left), Value::Int(right)] = operands else { return None };
        let result_type = ty.get_target_type()?.as_int()?;
        let is_exact =
            op != BinaryOp::Multiply || left.get_type().bits + right.get_type().bits < IntType::UNBOUNDED.bits;
        if !is_exact && [left.get_type(), right.get_type(), result_type] != [IntType::UNSIGNED_LONG_LONG; 3] {
            return None;
        }
        let [left, right] = [left, right].map(|operand| self.materialize_value(operand.clone(), span));
        let (wrapped, overflows) = if is_exact {
            let exact = Expr::make_binary(op, left.convert_to_type(IntType::UNBOUNDED), right);
            let wrapped = exact.clone().convert_to_type(result_type);
            (wrapped.clone(), Expr::make_binary(BinaryOp::NotEqual, exact, wrapped))
        } else {
            let limit =
                Expr::make_binary(BinaryOp::Divide, Expr::Constant(result_type.get_max(), result_type), right.clone());
            let is_above_limit = Expr::make_binary(BinaryOp::Greater, left.clone(), limit);
            (Expr::make_binary(op, left, right.clone()), Expr::make_binary(BinaryOp::And, right, is_above_limit))
        };
        let destination = make_object_lvalue(address.clone(), result_type.into());
        self.store_lvalue(destination, Value::Int(wrapped), span);
        Some(Value::Int(overflows.convert_to_type(IntType::BOOL)))
    }

    fn is_standard_stream(&self, stream: &Value) -> bool {
        let Value::Pointer(Expr::Variable(variable, _), _) = stream else { return false };
        let variable = self.output.program.get_variable(*variable);
        matches!(&*variable.name, "stdout" | "stderr")
            && matches!(variable.storage, Storage::Static { initial: None, .. })
    }

    /// Lowers `printf` with a literal `format` whose only memory accesses are the reads of whole strings.
    fn lower_formatted_output(&mut self, format: &Value, values: &[&Value], span: Span) -> Option<Value> {
        let Value::Pointer(format, _) = format else { return None };
        let Pointer { object, offset: 0 } = Pointer::from_value(format.evaluate_constant()?) else { return None };
        let (text, _) = self.output.memory.string_literals.iter().find(|(_, id)| **id == object)?;
        let (mut bytes, mut is_string) = (text.iter().copied().take_while(|byte| *byte != 0), Vec::new());
        while bytes.any(|byte| byte == b'%') {
            let mut is_modified = false;
            match bytes.find(|byte| {
                !b"0123456789#-+ .hljztL".contains(byte) || {
                    is_modified |= b".l".contains(byte);
                    false
                }
            })? {
                b'%' => {}
                b's' if !is_modified => is_string.push(true),
                conversion if b"diouxXcpfFeEgGaA".contains(&conversion) => is_string.push(false),
                _ => return None,
            }
        }
        let are_strings_pointers =
            is_string.iter().zip(values).all(|(is_string, value)| !is_string || matches!(value, Value::Pointer(..)));
        let measure_string = self.resolve_function_id(&format!("{MODEL_PREFIX}strlen").into());
        let measure_string = measure_string.filter(|_| is_string.len() == values.len() && are_strings_pointers)?;
        for (is_string, value) in is_string.into_iter().zip(values) {
            match is_string {
                true => _ = self.lower_modelled_call(measure_string, vec![((*value).clone(), span)], span),
                false => self.discard_value((*value).clone(), span),
            }
        }
        Some(self.emit_output_result("the result of an output function", span))
    }
}
