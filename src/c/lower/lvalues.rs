//! Lowers lvalue expressions, and loads from and stores to them.

use lang_c::ast::{BinaryOperator, Expression, Identifier, MemberExpression, MemberOperator, UnaryOperator};
use lang_c::span::Node;

use super::expressions::{Value, fold_constant};
use super::fields::SplitStruct;
use super::literals::decode_string_literal;
use super::memory::AddressedLvalue;
use super::names::{Entity, get_identifier_name};
use super::types::{Kind, Type};
use super::{Lowerer, ObjectKey};
use crate::c::VolatileReads;
use crate::ir::{BinaryOp, Expr, Failure, IntType, Op, Opaque, Span, VarId};

#[derive(Clone)]
pub enum Lvalue {
    /// A scalar variable, or a whole array.
    Variable(VarId, Type),
    /// The element or row at `offset` in a flattened array.
    ArrayElement {
        array: VarId,
        offset: Expr,
        ty: Type,
    },
    Alias {
        key: ObjectKey,
        ty: Type,
        target: VarId,
    },
    Split(SplitStruct),
    /// An object in memory. Its address depends on the variables `reads`; if `is_indirect`, the access may be invalid.
    Memory {
        ty: Type,
        reads: Vec<VarId>,
        is_indirect: bool,
    },
    /// An object or subobject whose address is modelled.
    Addressed(AddressedLvalue),
    /// A `const` integer object at a modelled address, and its value.
    Constant(AddressedLvalue, Expr),
    Function(std::rc::Rc<str>, Type),
    /// An rvalue or an object with a constant value, and its type before any conversion.
    Value(Value, Type),
}

impl From<Value> for Lvalue {
    fn from(value: Value) -> Self {
        let ty = value.get_type();
        Self::Value(value, ty)
    }
}

impl Lvalue {
    fn from_memory_object(ty: Type) -> Self {
        Self::Memory { ty, reads: Vec::new(), is_indirect: false }
    }

    pub fn get_type(&self) -> &Type {
        match self {
            Self::Variable(_, ty) | Self::Function(_, ty) | Self::Value(_, ty) => ty,
            Self::ArrayElement { ty, .. } | Self::Alias { ty, .. } | Self::Memory { ty, .. } => ty,
            Self::Split(split) => &split.ty,
            Self::Addressed(lvalue) | Self::Constant(lvalue, _) => &lvalue.ty,
        }
    }

    /// Calls `visit` on each variable that determines which object the lvalue designates.
    pub fn visit_variables(&self, visit: &mut dyn FnMut(VarId)) {
        match self {
            Self::ArrayElement { offset, .. } => offset.visit_variables(&mut |variable| visit(variable)),
            Self::Memory { reads, .. } => reads.iter().copied().for_each(visit),
            Self::Value(value, _) => value.visit_variables(visit),
            Self::Addressed(lvalue) => lvalue.visit_variables(visit),
            Self::Variable(..) | Self::Alias { .. } | Self::Split(_) | Self::Function(..) | Self::Constant(..) => {}
        }
    }
}

/// Deeper expressions are not modelled, which bounds the stack depth and the time per token.
const MAX_EXPRESSION_DEPTH: usize = 300;

impl Lowerer<'_> {
    pub(super) fn lower_lvalue(&mut self, expression: &Node<Expression>) -> Lvalue {
        let lower = |this: &mut Self| this.lower_lvalue_unchecked(expression);
        let lvalue = self
            .run_with_depth_limit(|this| this.find_promoted_lvalue(expression, lower).unwrap_or_else(|| lower(this)));
        if let Some(Lvalue::Addressed(lvalue)) = &lvalue {
            self.emit_probe(lvalue, expression);
        }
        lvalue.unwrap_or_else(|| Value::from_kind(Kind::Unknown).into())
    }

    /// Runs `lower` on a subexpression. At `MAX_EXPRESSION_DEPTH`, marks the function unsupported and returns `None`.
    pub(super) fn run_with_depth_limit<T>(&mut self, lower: impl FnOnce(&mut Self) -> T) -> Option<T> {
        if self.expression_depth == MAX_EXPRESSION_DEPTH {
            self.mark_function_unsupported("a very deeply nested expression");
            return None;
        }
        self.expression_depth += 1;
        let result = lower(self);
        self.expression_depth -= 1;
        Some(result)
    }

    fn lower_lvalue_unchecked(&mut self, expression: &Node<Expression>) -> Lvalue {
        let span = self.get_unparenthesized_span(expression);
        if let Some(lvalue) = self.lower_special_form(expression, span) {
            return lvalue;
        }
        match &expression.node {
            Expression::Identifier(name) => self.lower_identifier(name),
            Expression::StringLiteral(parts) => {
                self.lower_string(decode_string_literal(&parts.node), self.get_string_type(&parts.node))
            }
            Expression::Member(member) => self.lower_member_access(&member.node),
            Expression::UnaryOperator(unary) if unary.node.operator.node == UnaryOperator::Indirection => {
                self.lower_dereference(&unary.node.operand, span)
            }
            Expression::BinaryOperator(binary) if binary.node.operator.node == BinaryOperator::Index => {
                self.lower_subscript(&binary.node.lhs, &binary.node.rhs, span)
            }
            Expression::CompoundLiteral(literal) => {
                self.compound_literal_count += 1;
                let ty = self.resolve_type_name(&literal.node.type_name.node);
                if let Some(object) = self.lower_modelled_literal(&literal.node, &ty, span) {
                    return object;
                }
                let reads = self.lower_memory_initializers(
                    literal.node.initializer_list.iter().map(|item| &*item.node.initializer),
                );
                self.emit_memory_write(reads, false, span);
                Lvalue::from_memory_object(ty)
            }
            _ => self.lower_rvalue(expression, span).into(),
        }
    }

    fn lower_string(&mut self, bytes: Option<Vec<u8>>, ty: Type) -> Lvalue {
        if self.flags.models_memory() { self.create_string_literal(bytes, ty) } else { Lvalue::from_memory_object(ty) }
    }

    pub(super) fn lower_dereference(&mut self, operand: &Node<Expression>, span: Span) -> Lvalue {
        let pointer = self.lower_lvalue(operand);
        let pointer = self.prepare_base_operand(pointer, self.get_unparenthesized_span(operand));
        let mut object = self.select_element(pointer, Value::Int(Expr::from_int(0)), span);
        if let Lvalue::Memory { ty, .. } = &mut object
            && self.is_constant_address(operand)
        {
            ty.has_static_address = true;
        }
        object
    }

    /// Whether `pointer` is a cast of a constant other than 0, and the settings make volatile reads inputs.
    fn is_constant_address(&mut self, pointer: &Node<Expression>) -> bool {
        let Expression::Cast(cast) = &pointer.node else { return false };
        self.settings.volatile_reads == VolatileReads::Nondeterministic
            && self
                .run_unevaluated(|this| this.evaluate_constant(&cast.node.expression))
                .is_some_and(|address| address != 0)
    }

    fn lower_identifier(&mut self, identifier: &Node<Identifier>) -> Lvalue {
        let name = get_identifier_name(identifier);
        let lvalue = match self.names.lookup_name(&name).cloned() {
            Some(Entity::Variable(variable, ty)) => Lvalue::Variable(variable, ty),
            Some(Entity::Alias { key, ty, target }) => Lvalue::Alias { key, ty, target },
            Some(Entity::Split(split)) => Lvalue::Split(split),
            Some(Entity::Memory(ty) | Entity::Object { ty, .. })
                if ty.has_static_address && self.is_weak_reference(&name) =>
            {
                Lvalue::Memory { ty, reads: Vec::new(), is_indirect: true }
            }
            Some(Entity::Memory(ty)) => Lvalue::from_memory_object(ty),
            Some(Entity::Object { address, ty, constant }) => {
                let object = AddressedLvalue::from_object(address, ty);
                match constant {
                    Some(value) => Lvalue::Constant(object, value),
                    None => Lvalue::Addressed(object),
                }
            }
            Some(Entity::Constant(value, ty)) => Lvalue::Value(Value::from_integer(value, &ty), ty),
            Some(Entity::Function(ty)) => Lvalue::Function(name, ty),
            Some(Entity::Typedef(_)) => {
                self.mark_function_unsupported_at(
                    "a typedef name that was parsed as an expression",
                    self.get_span(identifier.span),
                );
                Lvalue::from_memory_object(Type::make_unknown_object())
            }
            _ if ["__func__", "__FUNCTION__", "__PRETTY_FUNCTION__"].contains(&&*name) => {
                let function = self.function.filter(|_| &*name != "__PRETTY_FUNCTION__");
                let text = function.map(|id| format!("{}\0", self.output.program.functions[id].name));
                self.lower_string(text.map(String::into_bytes), Type::from(self.get_char_type()).into_array(None))
            }
            _ => {
                // At file scope it may be declared later, or be a function without a parsed header.
                self.exposed.push(name);
                Lvalue::from_memory_object(Type::make_unknown_object())
            }
        };
        self.record_type_dependency(lvalue.get_type().get_leaf_type().get_origin());
        lvalue
    }

    fn lower_member_access(&mut self, member: &MemberExpression) -> Lvalue {
        let span = self.get_unparenthesized_span(&member.expression);
        let record = match member.operator.node {
            MemberOperator::Indirect => self.lower_dereference(&member.expression, span),
            MemberOperator::Direct => self.lower_lvalue(&member.expression),
        };
        let name = get_identifier_name(&member.identifier);
        let ty = self.get_member_type(record.get_type(), &name);
        let record = match record {
            Lvalue::Value(Value::Aggregate(address, ty), _) => {
                Lvalue::Addressed(AddressedLvalue::from_object(address, ty))
            }
            other => other,
        };
        match record {
            Lvalue::Addressed(record) => match self.select_member(&record, &name) {
                Some(member) => {
                    self.record_member_access(&record.ty, &name, span);
                    Lvalue::Addressed(member)
                }
                None => {
                    Lvalue::Memory { ty, reads: self.collect_reads(record.into_pointer(), span), is_indirect: true }
                }
            },
            Lvalue::Split(split) => self.resolve_split_member(&split, &name, ty),
            Lvalue::Memory { reads, is_indirect, .. } => Lvalue::Memory { ty, reads, is_indirect },
            other => {
                let value = self.load_lvalue(other, span);
                Lvalue::Memory { ty, reads: self.collect_reads(value, span), is_indirect: false }
            }
        }
    }

    /// Loads `lvalue`, the operand of `*` or `[]`, unless it is an alias or an array variable or row.
    fn prepare_base_operand(&mut self, lvalue: Lvalue, span: Span) -> Lvalue {
        match lvalue {
            Lvalue::Alias { .. } => lvalue,
            Lvalue::Variable(..) | Lvalue::ArrayElement { .. } | Lvalue::Addressed(_)
                if lvalue.get_type().is_array() =>
            {
                lvalue
            }
            _ => self.load_lvalue(lvalue, span).into(),
        }
    }

    fn lower_subscript(&mut self, left: &Node<Expression>, right: &Node<Expression>, span: Span) -> Lvalue {
        let mut operands = self.begin_operands();
        let [mut base, mut index] = [left, right].map(|operand| {
            let lvalue = self.lower_lvalue(operand);
            let lvalue = self.prepare_base_operand(lvalue, self.get_unparenthesized_span(operand));
            match &lvalue {
                Lvalue::Value(value, _) => operands.end_operand_value(self, value),
                _ => operands.end_operand(self, |visit| lvalue.visit_variables(visit)),
            }
            lvalue
        });
        self.record_unsequenced_operands(operands);
        if index.get_type().get_target_type().is_some() {
            std::mem::swap(&mut base, &mut index);
        }
        let index = self.load_lvalue(index, span);
        self.select_element(base, index, span)
    }

    fn select_element(&mut self, base: Lvalue, index: Value, span: Span) -> Lvalue {
        if let Some(element) = self.select_addressed_element(&base, &index, span) {
            return Lvalue::Addressed(element);
        }
        let ty = base.get_type().get_target_type().cloned().unwrap_or_else(Type::make_unknown_object);
        let (array, row) = match &base {
            Lvalue::Alias { target, .. } if self.output.program.get_variable(*target).length.is_some() => {
                (*target, None)
            }
            Lvalue::Alias { target, .. } if matches!(index, Value::Int(Expr::Constant(0, _))) => {
                return Lvalue::Variable(*target, ty);
            }
            Lvalue::Variable(array, _) => (*array, None),
            Lvalue::ArrayElement { array, offset, .. } => (*array, Some(offset.clone())),
            _ => {
                let pointer = self.load_lvalue(base, span);
                return Lvalue::Memory {
                    ty,
                    reads: self.collect_all_reads([(pointer, span), (index, span)]),
                    is_indirect: true,
                };
            }
        };
        let index = match index {
            // A negative enum value is out of bounds both as `int` and as `unsigned`.
            Value::Int(index) | Value::Enumeration(index) => self.snapshot_reads(index, span),
            other => self.convert_to_int(other, IntType::LONG_LONG, span),
        };
        let is_flattened = row.is_some() || ty.is_array();
        let offset =
            if is_flattened { self.compute_flattened_offset(array, base.get_type(), row, index, span) } else { index };
        Lvalue::ArrayElement { array, offset, ty }
    }

    /// Emits the bounds check of `index` in a multidimensional array, and returns the flattened offset including `row`.
    fn compute_flattened_offset(
        &mut self,
        array: VarId,
        ty: &Type,
        row: Option<Expr>,
        index: Expr,
        span: Span,
    ) -> Expr {
        let Kind::Array(element, Some(length)) = &ty.kind else { return index };
        let mut is_in_bounds = Expr::make_binary(BinaryOp::Less, index.clone(), length.clone());
        if index.get_type().signed {
            let is_nonnegative = Expr::make_binary(BinaryOp::GreaterEqual, index.clone(), Expr::from_int(0));
            is_in_bounds = Expr::make_binary(BinaryOp::And, is_nonnegative, is_in_bounds);
        }
        self.graph.require_condition(is_in_bounds, [Op::Fail(Failure::BadAccess), Op::Stop], span);
        // Offsets within the bounds fit the type of the array's length.
        let offset_type = self.output.program.get_variable(array).length.as_ref().map_or(IntType::INT, Expr::get_type);
        let mut offset = index.convert_to_type(offset_type);
        if let Some(stride) = element.count_elements().filter(|_| element.is_array()) {
            offset = fold_constant(Expr::make_binary(BinaryOp::Multiply, offset, stride.convert_to_type(offset_type)));
        }
        row.into_iter().fold(offset, |offset, row| fold_constant(Expr::make_binary(BinaryOp::Add, row, offset)))
    }

    pub(super) fn take_address(&mut self, lvalue: Lvalue) -> Value {
        let pointer = lvalue.get_type().clone().into_pointer();
        match lvalue {
            Lvalue::Variable(variable, _) | Lvalue::ArrayElement { array: variable, .. } => {
                self.demote_variable(variable)
            }
            Lvalue::Alias { key, target, .. } => {
                self.demote_to_memory(key);
                self.demote_variable(target);
            }
            Lvalue::Split(split) => self.demote_to_memory(split.key),
            Lvalue::Memory { reads, .. } => return Value::Other(pointer, reads),
            Lvalue::Addressed(lvalue) | Lvalue::Constant(lvalue, _) => return lvalue.into_pointer(),
            Lvalue::Function(name, _) if self.is_evaluated => {
                self.exposed.push(name.clone());
                if self.flags.models_memory() && !self.is_weak_reference(&name) {
                    self.flags.address_taken_functions.insert(name.clone());
                    return Value::Pointer(self.get_function_address(&name), pointer);
                }
            }
            Lvalue::Function(..) | Lvalue::Value(..) => {}
        }
        Value::Other(pointer, Vec::new())
    }

    pub(super) fn load_lvalue(&mut self, lvalue: Lvalue, span: Span) -> Value {
        self.record_type_dependency(lvalue.get_type().get_origin());
        self.demote_accessed_mutex(&lvalue);
        let is_address = matches!(lvalue.get_type().kind, Kind::Array(..) | Kind::Function(_));
        let declared_type = lvalue.get_type().clone();
        match (self.get_scalar_type(lvalue.get_type()), lvalue) {
            (_, Lvalue::Value(value, _)) => value,
            (_, Lvalue::Constant(_, value)) => Value::from_integer(value, &declared_type),
            (_, Lvalue::Addressed(lvalue)) => self.load_addressed(lvalue, span),
            (Some(ty), Lvalue::Variable(variable, _)) => {
                Value::from_scalar(Expr::Variable(variable, ty), &declared_type)
            }
            (Some(ty), Lvalue::ArrayElement { array, offset, .. }) => {
                let target = self.create_temporary(ty);
                self.graph.emit_op(Op::Load { target, array, index: offset }, span);
                Value::from_integer(Expr::Variable(target, ty), &declared_type)
            }
            (_, Lvalue::Memory { ty, reads, is_indirect }) if !is_address => {
                self.read_memory(ty, reads, is_indirect, span)
            }
            (_, Lvalue::Split(split)) if split.is_scalar() => {
                self.load_lvalue(Lvalue::from_memory_object(split.ty), span)
            }
            (_, lvalue) => {
                let ty = lvalue.get_type().to_decayed();
                match self.take_address(lvalue) {
                    Value::Pointer(address, _) => Value::Pointer(address, ty),
                    address => Value::Other(ty, self.collect_reads(address, span)),
                }
            }
        }
    }

    fn read_memory(&mut self, ty: Type, reads: Vec<VarId>, is_indirect: bool, span: Span) -> Value {
        let reads_are_inputs = self.settings.volatile_reads == VolatileReads::Nondeterministic;
        if let Some(int_type) =
            ty.as_int().filter(|_| reads_are_inputs && ty.has_volatile_qualifier && ty.has_static_address)
        {
            let input = self.create_temporary(int_type);
            self.graph.emit_op(Op::Input(input, "volatile read".into()), span);
            return Value::from_integer(Expr::Variable(input, int_type), &ty);
        }
        // With threads, consecutive reads may return different values, as for a volatile object.
        let has_effects = ty.is_volatile || ty.has_volatile_qualifier || self.flags.has_threads;
        if ty.as_int().is_none() && !is_indirect && !has_effects {
            return Value::Other(ty, reads);
        }
        let reason = match (ty.has_volatile_qualifier, reads_are_inputs) {
            (true, false) => "a read of a volatile object without `--nondet-volatile`",
            (true, true) => "a read of a volatile object",
            (false, _) => "a read of memory",
        };
        let failures = if is_indirect { vec![Failure::BadAccess] } else { Vec::new() };
        self.emit_opaque_value(Opaque { has_effects, failures, ..self.build_opaque(reason, reads, span) }, ty, span)
    }

    /// Converts `value` and stores it in `lvalue`. Returns the value of the assignment expression.
    pub(super) fn store_lvalue(&mut self, lvalue: Lvalue, value: Value, span: Span) -> Value {
        if let Lvalue::Variable(variable, _) | Lvalue::ArrayElement { array: variable, .. } = lvalue
            && self.read_only.contains(&variable)
        {
            // A write to a `const` object goes through a pointer; as a memory write, it is modelled as possibly
            // invalid.
            self.demote_variable(variable);
        }
        let ty = lvalue.get_type().clone();
        let value = match self.convert_value(value, &ty, span) {
            Value::Enumeration(bits) => Value::Int(bits),
            value => value,
        };
        match self.store_converted_value(lvalue, value, span) {
            Value::Int(stored) if Some(stored.get_type()) == ty.as_int() => Value::from_integer(stored, &ty),
            stored => stored,
        }
    }

    fn store_converted_value(&mut self, lvalue: Lvalue, value: Value, span: Span) -> Value {
        let value = self.prepare_stored_value(&lvalue, value, span);
        self.demote_accessed_mutex(&lvalue);
        match (lvalue, &value) {
            (Lvalue::Variable(variable, _), Value::Int(new_value)) => {
                self.graph.emit_op(Op::Assign(variable, new_value.clone()), span);
                if !self.is_contended(variable) {
                    return Value::Int(Expr::Variable(variable, new_value.get_type()));
                }
            }
            (Lvalue::Variable(variable, ty), Value::Pointer(new_value, _)) => {
                self.graph.emit_op(Op::Assign(variable, new_value.clone()), span);
                return Value::Pointer(Expr::Variable(variable, IntType::POINTER), ty);
            }
            (Lvalue::Addressed(lvalue) | Lvalue::Constant(lvalue, _), _) => {
                return self.store_addressed(lvalue, value, span);
            }
            (Lvalue::ArrayElement { array, offset, .. }, Value::Int(new_value)) => {
                self.graph.emit_op(Op::Store { array, index: offset, value: new_value.clone() }, span);
            }
            (Lvalue::Memory { mut reads, is_indirect, .. }, _) => {
                reads.extend(self.collect_reads(value.clone(), span));
                self.emit_memory_write(reads, is_indirect, span);
            }
            (Lvalue::Split(split), _) if split.is_scalar() => {
                return self.store_lvalue(Lvalue::from_memory_object(split.ty), value, span);
            }
            (Lvalue::Value(..) | Lvalue::Function(..), _) => {
                self.mark_function_unsupported("an assignment to what is no object")
            }
            (lvalue, _) => _ = self.take_address(lvalue),
        }
        value
    }
}
