//! CBMC's optional checks, as explicit branches to a failure. The execution continues with the wrapped value.

use super::Lowerer;
use super::expressions::Value;
use crate::c::OptionalChecks;
use crate::ir::{BinaryOp, Expr, Failure, IntType, Op, Span};

impl Lowerer<'_> {
    /// The checks that apply to the current function. A library model has none.
    pub(super) fn get_optional_checks(&self) -> OptionalChecks {
        if self.is_library_token(self.item.span.first) {
            OptionalChecks::default()
        } else {
            self.settings.optional_checks
        }
    }

    /// The enabled checks that an operation which is not modelled may fail.
    pub(super) fn get_optional_failures(&self) -> Vec<Failure> {
        let checks = self.get_optional_checks();
        let kinds = [
            (checks.unsigned_overflow, Failure::UnsignedOverflow),
            (checks.conversion, Failure::Conversion),
            (checks.pointer_overflow, Failure::PointerOverflow),
            (checks.memory_leak, Failure::MemoryLeak),
        ];
        kinds.into_iter().filter_map(|(is_enabled, failure)| is_enabled.then_some(failure)).collect()
    }

    /// Fails if `ty` cannot represent `value`.
    pub(super) fn check_conversion(&mut self, value: &Expr, ty: IntType, span: Span) {
        if !self.get_optional_checks().conversion || ty == IntType::BOOL {
            return;
        }
        let bounds = [(BinaryOp::GreaterEqual, ty.get_min()), (BinaryOp::LessEqual, ty.get_max())];
        let source = value.get_type();
        let is_strict = |(_, bound): &(BinaryOp, i128)| {
            (*bound == ty.get_min() && source.get_min() < *bound)
                || (*bound == ty.get_max() && *bound < source.get_max())
        };
        let compare = |(op, bound)| Expr::make_binary(op, value.clone(), Expr::Constant(bound, source));
        let conditions = bounds.into_iter().filter(is_strict).map(compare);
        if let Some(fits) = conditions.reduce(|lower, upper| Expr::make_binary(BinaryOp::And, lower, upper)) {
            self.graph.require_condition(fits, [Op::Fail(Failure::Conversion)], span);
        }
    }

    /// Checks the usual arithmetic conversions of the operands, and then that an unsigned result does not wrap.
    pub(super) fn check_arithmetic(&mut self, op: BinaryOp, left: &Expr, right: &Expr, span: Span) {
        if matches!(op, BinaryOp::ShiftLeft | BinaryOp::ShiftRight | BinaryOp::And | BinaryOp::Or) {
            return;
        }
        let ty = left.get_type().get_target_common_type(right.get_type(), self.get_int_type());
        self.check_conversion(left, ty, span);
        self.check_conversion(right, ty, span);
        self.check_unsigned_result(op, left, right, ty, span);
    }

    /// An unsigned negation wraps unless `operand` is 0, and CBMC reports an overflow only if it is 0. So it may fail.
    pub(super) fn check_negation(&mut self, operand: &Expr, span: Span) {
        if self.get_optional_checks().unsigned_overflow && !operand.get_type().promote_to(self.get_int_type()).signed {
            let reads = self.collect_reads(Value::Int(operand.clone()), span);
            self.emit_opaque(
                self.build_opaque("an unsigned negation under `--unsigned-overflow-check`", reads, span),
                span,
            );
        }
    }

    /// Fails if `ty` is unsigned and cannot represent `left op right`. CBMC computes `++` and `--` in the operand's
    /// type, without promotion.
    pub(super) fn check_unsigned_result(&mut self, op: BinaryOp, left: &Expr, right: &Expr, ty: IntType, span: Span) {
        if !self.get_optional_checks().unsigned_overflow || ty.signed || ty == IntType::BOOL {
            return;
        }
        let [left, right] = [left, right].map(|operand| operand.clone().convert_to_type(ty));
        let max = Expr::Constant(ty.get_max(), ty);
        let fits = match op {
            BinaryOp::Add => {
                Expr::make_binary(BinaryOp::LessEqual, left, Expr::make_binary(BinaryOp::Subtract, max, right))
            }
            BinaryOp::Subtract => Expr::make_binary(BinaryOp::GreaterEqual, left, right),
            BinaryOp::Multiply => {
                // A constant divisor keeps the condition linear.
                let (factor, divisor) = if left.evaluate_constant().is_some() { (right, left) } else { (left, right) };
                let is_zero = Expr::make_binary(BinaryOp::Equal, divisor.clone(), Expr::from_int(0));
                let limit = Expr::make_binary(BinaryOp::Divide, max, divisor);
                Expr::make_binary(BinaryOp::Or, is_zero, Expr::make_binary(BinaryOp::LessEqual, factor, limit))
            }
            _ => return,
        };
        self.graph.require_condition(fits, [Op::Fail(Failure::UnsignedOverflow)], span);
    }
}
