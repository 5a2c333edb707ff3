//! Runtime guards for values of a [`Kind::UnsignedEnum`]. CBMC computes them as `unsigned`, and a guard fails where
//! `int` would give another result.

use lang_c::ast::{BinaryOperator, BinaryOperatorExpression};

use super::instrument::GUARD_PREFIX;
use super::order::Effect;
use super::types::{Kind, Type};
use super::{Analyzer, Impact};
use crate::ir::Span;

pub const ENUM_SIGNEDNESS: &str = "an operation that depends on the signedness of an enum";

impl Analyzer<'_> {
    /// Requires that the value at `span` is between `minimum` and `INT_MAX`, and converts it to `unsigned`.
    pub(super) fn guard_enum_range(&mut self, span: Span, minimum: i32) {
        if !self.is_constant_context {
            self.edits.wrap_tokens(self.syntax, span, &format!("{GUARD_PREFIX}enum(("), &format!("), {minimum}LL)"));
            self.record_effect(Effect::Failure);
        }
    }

    /// Guards `binary`, which is not an assignment and whose operands have the types `left` and `right`.
    pub(super) fn guard_enum_operator(
        &mut self,
        span: Span,
        binary: &BinaryOperatorExpression,
        left: &Type,
        right: &Type,
    ) {
        use BinaryOperator::*;
        let operator = &binary.operator.node;
        let is_bitwise = matches!(operator, Equals | NotEquals | BitwiseAnd | BitwiseOr | BitwiseXor);
        if !left.is_unsigned_enum() && !right.is_unsigned_enum()
            || is_bitwise && left.fits_enum() && right.fits_enum()
            || matches!(operator, LogicalAnd | LogicalOr)
        {
            return;
        }
        let is_shift = matches!(operator, ShiftLeft | ShiftRight);
        let has_enum_type = left.is_arithmetic()
            && right.is_arithmetic()
            && left.find_common_type(if is_shift { left } else { right }).kind == Kind::UnsignedEnum;
        if has_enum_type && self.is_constant_context {
            return self.report_approximation(span, Impact::Both, ENUM_SIGNEDNESS);
        }
        let may_overflow = has_enum_type && matches!(operator, Plus | Minus | Multiply | ShiftLeft);
        for (operand, ty) in [(&binary.lhs, left), (&binary.rhs, right)] {
            if ty.is_unsigned_enum() || has_enum_type && !may_overflow {
                self.guard_enum_range(self.get_span(operand), 0);
            }
        }
        if may_overflow {
            // The result is computed in 64 bits, where CBMC would accept a shift count from 32 to 63.
            if is_shift && self.evaluate_constant(&binary.rhs).is_none_or(|count| count > 31) {
                self.report_unchecked(span, ENUM_SIGNEDNESS);
            }
            self.edits.wrap_tokens(self.syntax, self.get_span(&binary.lhs), "(long long)(", ")");
            self.guard_enum_range(span, if self.settings.optional_checks.unsigned_overflow { 0 } else { i32::MIN });
        }
    }

    /// Checks a compound assignment of an enum value to an lvalue of the type `target`.
    pub(super) fn check_enum_update(&mut self, span: Span, assignment: &BinaryOperatorExpression, target: &Type) {
        use BinaryOperator::*;
        if !target.is_integer() || !target.find_common_type(&Kind::UnsignedEnum.into()).is_unsigned_enum() {
            return;
        }
        match assignment.operator.node {
            AssignDivide | AssignModulo if target.is_signed() => {
                self.report_approximation(span, Impact::Both, ENUM_SIGNEDNESS)
            }
            AssignPlus | AssignMinus | AssignMultiply => {
                // Only `int` can overflow.
                self.edits.wrap_tokens(self.syntax, self.get_span(&assignment.rhs), "(int)(", ")");
                self.report_approximation(span, Impact::ArithmeticAlarm, ENUM_SIGNEDNESS);
            }
            _ => {}
        }
    }
}
