//! Declares objects, and initializes automatic variables, compound literals, parameters and temporaries.

use std::rc::Rc;

use lang_c::ast::{CompoundLiteral, Initializer};
use lang_c::span::Node;

use super::AddressedLvalue;
use super::initializers::{InitialValue, InitialValues, Subobject};
use super::lifetimes::Lifetime;
use crate::c::lower::Lowerer;
use crate::c::lower::declarations::Object;
use crate::c::lower::declarators::DeclarationInfo;
use crate::c::lower::expressions::{Value, fold_constant};
use crate::c::lower::lvalues::Lvalue;
use crate::c::lower::names::Entity;
use crate::c::lower::types::{Kind, Type};
use crate::ir::{BinaryOp, Expr, FillValue, IntType, MemoryOp, ObjectId, Op, Opaque, Pointer, Span, Storage, VarId};

pub fn get_address(object: ObjectId) -> Expr {
    Expr::from_pointer(Pointer { object, offset: 0 })
}

pub fn make_object_lvalue(address: Expr, ty: Type) -> Lvalue {
    Lvalue::Addressed(AddressedLvalue::from_object(address, ty))
}

impl Lowerer<'_> {
    pub(in crate::c::lower) fn declare_modelled_object(&mut self, declared: &DeclarationInfo, mut object: Object) {
        if declared.has_any_attribute(&["alias", "asm", "weakref"]) {
            self.names.bind_name(object.name, Entity::Memory(object.ty));
            object.initializer.into_iter().for_each(|initializer| _ = self.lower_memory_initializer(initializer));
            return;
        }
        let values =
            object.initializer.and_then(|initializer| self.resolve_initializer(&mut object.ty, &initializer.node));
        if object.ty.has_static_address {
            self.declare_modelled_static(declared, &object, values);
        } else {
            self.declare_modelled_automatic(&object, values);
        }
    }

    fn declare_modelled_automatic(&mut self, object: &Object, values: Option<InitialValues>) {
        let Object { name, key, ty, span, initializer, .. } = object;
        let is_resolved = initializer.is_none() || values.is_some();
        let lvalue = match is_resolved.then(|| self.create_object_variable(name, *key, ty, Storage::Local)).flatten() {
            Some(variable) => {
                self.names.bind_name(name.clone(), Entity::Variable(variable, ty.clone()));
                self.open_scope(*key, Some(variable));
                if initializer.is_none_or(|initializer| self.contains_identifier(initializer, name)) {
                    self.graph.emit_op(Op::Declare(variable), *span);
                }
                Lvalue::Variable(variable, ty.clone())
            }
            None => self.bind_local_object(name, ty, *span),
        };
        let Lvalue::Addressed(AddressedLvalue { address, .. }) = lvalue.clone() else {
            return initializer.iter().for_each(|initializer| {
                self.initialize_lvalue(lvalue.clone(), values.as_ref(), [*initializer], *span)
            });
        };
        match (initializer, self.output.memory.has_goto) {
            (Some(initializer), _) => {
                if self.contains_identifier(initializer, name) {
                    // Whether one value of a list may read an earlier one depends on the compiler.
                    self.fill_object(address.clone(), ty, FillValue::Unmodelled, *span);
                }
                self.initialize_lvalue(lvalue, values.as_ref(), [*initializer], *span);
                if ty.get_leaf_type().is_const {
                    self.emit_memory_op(MemoryOp::Protect { pointer: address }, *span);
                }
            }
            (None, true) => self.fill_object(address, ty, FillValue::Indeterminate, *span),
            (None, false) => {}
        }
    }

    /// Binds `name` to a new automatic object, or to unmodelled memory if `ty` has no known size.
    fn bind_local_object(&mut self, name: &Rc<str>, ty: &Type, span: Span) -> Lvalue {
        let Some(size) = self.compute_size(ty) else {
            self.names.bind_name(name.clone(), Entity::Memory(ty.clone()));
            return Lvalue::Memory { ty: ty.clone(), reads: Vec::new(), is_indirect: false };
        };
        let address = match size {
            Expr::Constant(..) => {
                // A `goto` may repeat the initialization, which needs a new object if the old one is read-only.
                let is_renewed = ty.get_leaf_type().is_const && self.output.memory.has_goto;
                self.create_local_object(
                    name.clone(),
                    size,
                    if is_renewed { Lifetime::RestOfBlock } else { Lifetime::Block },
                    span,
                )
            }
            _ => {
                let size = self.compute_variable_array_size(ty, size, span);
                self.create_local_object(name.clone(), size, Lifetime::RestOfBlock, span)
            }
        };
        self.names.bind_name(name.clone(), Entity::Object { address: address.clone(), ty: ty.clone(), constant: None });
        make_object_lvalue(address, ty.clone())
    }

    pub(super) fn fill_object(&mut self, destination: Expr, ty: &Type, value: FillValue, span: Span) {
        if let Some(size) = self.compute_size(ty) {
            self.emit_memory_op(MemoryOp::Fill { destination, size, value }, span);
        }
    }

    /// Evaluates `initializers`, which resolve to `values`, and stores them in the automatic object `lvalue`.
    fn initialize_lvalue<'t>(
        &mut self,
        lvalue: Lvalue,
        values: Option<&InitialValues>,
        initializers: impl IntoIterator<Item = &'t Node<Initializer>>,
        span: Span,
    ) {
        let Some(values) = values else {
            let reads = self.lower_memory_initializers(initializers);
            self.store_lvalue(lvalue, Value::Other(Kind::Unknown.into(), reads), span);
            return;
        };
        let expressions = values.iter().filter_map(|(_, value)| match value {
            InitialValue::Expression(expression) => Some(*expression),
            InitialValue::Bytes(_) | InitialValue::Unspecified(_) => None,
        });
        let mut results = self.lower_operands(expressions).into_iter().map(|(value, _)| value);
        let Lvalue::Addressed(AddressedLvalue { address, ty, .. }) = lvalue else {
            self.store_lvalue(lvalue, results.next().unwrap_or(Value::Int(Expr::from_int(0))), span);
            return;
        };
        let get_size = |ty: &Type| self.compute_layout(ty).map(|layout| layout.size);
        let is_covered = matches!(&values[..], [(only, InitialValue::Expression(_))]
            if only.bit_field.is_none() && get_size(&only.ty) == get_size(&ty));
        if !is_covered {
            self.fill_object(address.clone(), &ty, FillValue::Byte(Expr::Constant(0, IntType::BYTE)), span);
        }
        for (Subobject { ty, offset, bit_field }, value) in values {
            let address = address.clone().add_byte_offset((*offset).into());
            if let InitialValue::Unspecified(size) = value {
                self.emit_memory_op(
                    MemoryOp::Fill { destination: address, size: self.make_size(*size), value: FillValue::Unmodelled },
                    span,
                );
            } else if let InitialValue::Bytes(bytes) = value {
                for (index, byte) in (0..).zip(bytes).filter(|(_, byte)| **byte != 0) {
                    let (address, value) =
                        (address.clone().add_byte_offset(index), Expr::Constant((*byte).into(), IntType::BYTE));
                    self.emit_memory_op(MemoryOp::Store { address, value, size: 1 }, span);
                }
            } else if let Some(result) = results.next() {
                let subobject = AddressedLvalue::from_object(address, ty.clone()).with_bit_field(*bit_field);
                self.store_lvalue(Lvalue::Addressed(subobject), result, span);
            }
        }
    }

    /// Returns `None` if the literal has no known size.
    pub(in crate::c::lower) fn lower_modelled_literal(
        &mut self,
        literal: &CompoundLiteral,
        ty: &Type,
        span: Span,
    ) -> Option<Lvalue> {
        self.flags.memory_mode?;
        let mut ty = Type { has_static_address: self.function.is_none(), ..ty.clone() };
        let values = self.resolve_initializer_list(&mut ty, &literal.initializer_list);
        let initializers = literal.initializer_list.iter().map(|item| &*item.node.initializer);
        let (size, name) = (self.compute_size(&ty)?, "a compound literal");
        if self.function.is_none() {
            let id = self.add_object(name);
            self.output.memory.object_types.push((id, ty.clone()));
            self.initialize_static_object(id, values, initializers);
            return Some(make_object_lvalue(get_address(id), ty));
        }
        let is_const = ty.get_leaf_type().is_const;
        let address = self.create_local_object(
            name.into(),
            size,
            if is_const { Lifetime::RestOfBlock } else { Lifetime::Block },
            span,
        );
        let lvalue = make_object_lvalue(address.clone(), ty);
        self.initialize_lvalue(lvalue.clone(), values.as_ref(), initializers, span);
        if is_const {
            self.emit_memory_op(MemoryOp::Protect { pointer: address }, span);
        }
        Some(lvalue)
    }

    /// Binds the parameter `name` to a new object, which is initialized from the IR parameter `source`.
    pub(in crate::c::lower) fn bind_parameter_object(
        &mut self,
        name: &Rc<str>,
        ty: &Type,
        source: Option<VarId>,
        span: Span,
    ) {
        let lvalue = self.bind_local_object(name, ty, span);
        let value = match source.map(|source| Expr::Variable(source, self.output.program.get_variable(source).ty)) {
            Some(address) if matches!(ty.kind, Kind::Record(_)) => Value::Aggregate(address, ty.clone()),
            Some(value) => Value::from_scalar(value, ty),
            None => Value::Other(ty.clone(), Vec::new()),
        };
        if matches!(lvalue, Lvalue::Addressed(_)) {
            self.store_lvalue(lvalue, value, span);
        }
    }

    /// Returns a copy of the struct or union `value` that lives until the end of the statement, and any other value unchanged.
    pub(in crate::c::lower) fn copy_to_temporary(&mut self, value: Value, span: Span) -> Value {
        let ty = value.get_type();
        let Some(address) = self.create_temporary_object(&ty, span) else { return value };
        self.store_lvalue(make_object_lvalue(address.clone(), ty.clone()), value, span);
        Value::Aggregate(address, ty)
    }

    /// Returns the address of a new temporary object, if memory is modelled and `ty` is a struct or union with a layout.
    pub(super) fn create_temporary_object(&mut self, ty: &Type, span: Span) -> Option<Expr> {
        let size = self.make_size(self.get_record_layout(ty).filter(|_| self.flags.models_memory())?.layout.size);
        Some(self.create_local_object("a temporary".into(), size, Lifetime::Statement, span))
    }

    pub(in crate::c::lower) fn begin_modelled_function(&mut self) {
        let has_goto =
            self.flags.models_memory() && self.syntax.iter_spellings(self.item.span).any(|word| word == "goto");
        self.output.memory.has_goto = has_goto;
    }

    /// Evaluates `size`, the size of the variable-length array type `ty`. It wraps only for an array that cannot exist.
    fn compute_variable_array_size(&mut self, ty: &Type, size: Expr, span: Span) -> Expr {
        let lengths = std::iter::successors(Some(ty), |ty| ty.get_target_type().filter(|_| ty.is_array()));
        let mut limit = Expr::Constant(self.get_size_type(false).get_max(), IntType::UNBOUNDED);
        for factor in lengths
            .filter_map(|ty| match &ty.kind {
                Kind::Array(_, length) => length.clone(),
                _ => self.compute_size(ty),
            })
            .collect::<Vec<_>>()
            .into_iter()
            .rev()
        {
            if factor.evaluate_constant().is_none() {
                let is_positive = Expr::make_binary(BinaryOp::Greater, factor.clone(), Expr::from_int(0));
                let fits = Expr::make_binary(BinaryOp::LessEqual, factor.clone(), limit.clone());
                let condition = Expr::make_binary(BinaryOp::And, is_positive, fits);
                self.emit_undefined_unless(condition, Opaque::ARRAY_SIZE_REASON, span);
            }
            limit = fold_constant(Expr::make_binary(BinaryOp::Divide, limit, factor));
        }
        self.materialize_value(size, span)
    }
}
