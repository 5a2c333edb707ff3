//! The allowlist of uses of a pointer as an integer. They are those that do not depend on its numeric value: a test
//! for equality, a constant displacement, a copy in a local variable, and the conversion back. In an abstraction, any
//! other use gets the sum of the offset and an arbitrary address of the object.

use lang_c::ast::{BinaryOperator, BinaryOperatorExpression, Expression};
use lang_c::span::Node;

use super::conversions::POINTER_REPRESENTATION;
use super::expressions::{Operand, Storage};
use super::instrument::GUARD_PREFIX;
use super::order::Effect;
use super::types::{Kind, Type};
use super::{Analyzer, Impact};
use crate::ir::Span;

const MAX_DISPLACEMENT: i128 = 4096;

impl Analyzer<'_> {
    /// Converts the value at `span` to a number if `ty` is [`Kind::Address`]. Returns the type of the result.
    pub(super) fn guard_address(&mut self, span: Span, ty: Type) -> Type {
        if ty.kind != Kind::Address {
            return ty;
        }
        self.convert_address(span);
        Type::make_integer(self.syntax.target.pointer_size, false)
    }

    /// Converts the pointer or address at `span` to a number.
    pub(super) fn convert_address(&mut self, span: Span) {
        if self.abstraction.is_some() && !self.is_constant_context {
            self.edits.wrap_tokens(self.syntax, span, &format!("{GUARD_PREFIX}address((const void *)("), "))");
        } else {
            self.guard_representation(span);
        }
    }

    /// Reports the lvalue at `span` as an approximation if `ty` is [`Kind::Address`].
    pub(super) fn reject_address(&mut self, span: Span, ty: &Type) {
        if ty.kind == Kind::Address {
            self.report_approximation(span, Impact::Both, POINTER_REPRESENTATION);
        }
    }

    fn is_unsigned_word(&self, ty: &Type) -> bool {
        ty.kind == Kind::Integer { byte_count: self.syntax.target.pointer_size, is_signed: false }
    }

    /// Checks a cast of `operand` to the scalar type `target`, and returns the result type.
    pub(super) fn visit_scalar_cast(&mut self, operand: &Node<Expression>, target: Type) -> Type {
        self.set_target_type(operand, &target);
        let (span, source) = (self.get_span(operand), self.visit_value_or_address(operand));
        let is_address = source.kind == Kind::Address;
        if (is_address || source.get_pointee().is_some())
            && self.is_unsigned_word(&target)
            && !self.is_null_constant(operand)
        {
            return Kind::Address.into();
        }
        if is_address && target.get_pointee().is_some() {
            self.report_unchecked(span, "a conversion of an integer to a pointer that may be misaligned");
        } else {
            let source = self.guard_address(span, source);
            self.check_conversion(operand, &source, &target);
        }
        target
    }

    /// Returns the type of the assignment. A variable whose first access stores an address may store only addresses.
    pub(super) fn visit_assigned_value(&mut self, assignment: &BinaryOperatorExpression, target: &Operand) -> Type {
        self.set_target_type(&assignment.rhs, &target.ty);
        let (span, source) = (self.get_span(&assignment.rhs), self.visit_value_or_address(&assignment.rhs));
        if let (Kind::Address, Storage::Object(id)) = (&source.kind, target.storage) {
            let (object, effects) = (&self.objects[id], &self.summaries[self.item_index].effects);
            let is_accessed =
                [Effect::Read(Some(id)), Effect::Write(Some(id))].iter().any(|access| effects.contains(access));
            let is_unused = object.is_uninitialized && !object.is_address_taken && !is_accessed;
            if object.ty.kind == Kind::Address || is_unused && self.is_unsigned_word(&object.ty) {
                self.objects[id].ty = source.clone();
                return source;
            }
        }
        let source = self.guard_address(span, source);
        if target.ty.kind == Kind::Address {
            self.guard_representation(span);
        }
        self.check_conversion(&assignment.rhs, &source, &target.ty);
        target.ty.clone()
    }

    /// Returns the type of an operation on an address, if its result does not depend on the address's numeric value.
    pub(super) fn check_address_operator(
        &mut self,
        binary: &BinaryOperatorExpression,
        left: &Type,
        right: &Type,
    ) -> Option<Type> {
        let is_displacement = self.evaluate_constant(&binary.rhs).is_some_and(|value| value.abs() < MAX_DISPLACEMENT);
        match binary.operator.node {
            BinaryOperator::Equals | BinaryOperator::NotEquals
                if left.kind == right.kind || self.is_null_constant(&binary.rhs) =>
            {
                Some(Type::INT)
            }
            // In an abstraction, the offset may be negative, so that the sum could carry into the object's bits.
            BinaryOperator::Plus | BinaryOperator::Minus if is_displacement && self.abstraction.is_none() => {
                Some(left.clone())
            }
            _ => None,
        }
    }
}
