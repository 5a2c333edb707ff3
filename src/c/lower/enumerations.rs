//! Lowers values of an enum without negative enumerators, which is `unsigned` in gcc and `int` in CBMC.
//!
//! Such a value is represented as the `int` with the same bits. An operation whose result differs between the two types
//! depends on a symbolic constant, so a proof covers both types and the interpreter stops where they differ.

use super::Lowerer;
use super::expressions::{Value, fold_constant};
use crate::ir::{BinaryOp, Expr, IntType, Span, Storage, Variable};

fn is_negative(value: &Expr) -> Expr {
    fold_constant(Expr::make_binary(BinaryOp::Less, value.clone(), Expr::from_int(0)))
}

fn build_disjunction(left: Expr, right: Expr) -> Expr {
    match (left, right) {
        (Expr::Constant(0, _), other) | (other, Expr::Constant(0, _)) => other,
        (left, right) => Expr::make_binary(BinaryOp::Or, left, right),
    }
}

/// The condition under which `left op right` differs between `int` and `unsigned`, in its bits or in being defined.
fn build_sign_dependence(op: BinaryOp, left: &Expr, right: &Expr) -> Expr {
    let int = left.get_type();
    let overflows = |right: Expr| {
        let exact = Expr::make_binary(op, left.clone().convert_to_type(IntType::LONG_LONG), right);
        let compare = |op, bound| Expr::make_binary(op, exact.clone(), Expr::from_int(bound));
        build_disjunction(compare(BinaryOp::Less, int.get_min()), compare(BinaryOp::Greater, int.get_max()))
    };
    match op {
        BinaryOp::Equal | BinaryOp::NotEqual | BinaryOp::BitAnd | BinaryOp::BitOr | BinaryOp::BitXor => {
            Expr::from_int(0)
        }
        BinaryOp::Add | BinaryOp::Subtract | BinaryOp::Multiply => overflows(right.clone()),
        BinaryOp::ShiftLeft => {
            let count = fold_constant(Expr::make_binary(
                BinaryOp::BitAnd,
                right.clone(),
                Expr::from_int((int.bits - 1).into()),
            ));
            build_disjunction(is_negative(left), overflows(count))
        }
        BinaryOp::ShiftRight => is_negative(left),
        _ => build_disjunction(is_negative(left), is_negative(right)),
    }
}

impl Lowerer<'_> {
    /// Builds an expression equal to `if_unsigned` if `differs` holds and enums are unsigned, and to `if_signed`
    /// otherwise.
    fn choose_by_signedness(&mut self, differs: Expr, if_unsigned: Expr, if_signed: Expr) -> Expr {
        if differs.evaluate_constant() == Some(0) {
            return fold_constant(if_signed);
        }
        let is_unsigned = *self.enumeration_signedness.get_or_insert_with(|| {
            let storage = Storage::Static { initial: None, exported: false };
            self.output
                .program
                .add_variable(Variable { storage, ..Variable::make_scalar("%unsigned_enum", IntType::BOOL) })
        });
        let condition = Expr::make_binary(BinaryOp::And, differs, Expr::Variable(is_unsigned, IntType::BOOL));
        Expr::make_target_conditional(self.get_int_type(), condition, if_unsigned, if_signed)
    }

    /// Returns a constant or variable equal to `value`, so that multiple uses do not duplicate the expression.
    fn make_leaf(&mut self, value: Expr, span: Span) -> Expr {
        let value = self.snapshot_shared_reads(value, span);
        if matches!(value, Expr::Variable(..)) { value } else { self.materialize_value(value, span) }
    }

    pub(super) fn convert_enumeration(&mut self, bits: Expr, ty: IntType, span: Span) -> Expr {
        if ty.bits <= self.get_int_type().bits {
            return bits.convert_to_type(ty);
        }
        let bits = self.make_leaf(bits, span);
        let zero_extended =
            bits.clone().convert_to_type(IntType { signed: false, ..self.get_int_type() }).convert_to_type(ty);
        self.choose_by_signedness(is_negative(&bits), zero_extended, bits.convert_to_type(ty))
    }

    /// Lowers `left op right` for two integers of which at least one has an enum type.
    pub(super) fn lower_enumeration_arithmetic(
        &mut self,
        op: BinaryOp,
        left: Value,
        right: Value,
        span: Span,
    ) -> Value {
        let int = self.get_int_type();
        let is_shift = matches!(op, BinaryOp::ShiftLeft | BinaryOp::ShiftRight);
        let [left_type, right_type] =
            [&left, &right].map(|operand| operand.get_type().as_int().map_or(int, |ty| ty.promote_to(int)));
        let [left_type, right_type] =
            if is_shift { [left_type, right_type] } else { [left_type.get_target_common_type(right_type, int); 2] };
        // A negative shift count is undefined in either type.
        let has_fixed_type = left_type != int || (is_shift && !matches!(left, Value::Enumeration(_)));
        let (left, right) = (self.convert_to_int(left, left_type, span), self.convert_to_int(right, right_type, span));
        self.check_arithmetic(op, &left, &right, span);
        if has_fixed_type {
            return Value::Int(fold_constant(Expr::make_target_binary(int, op, left, right)));
        }
        let result = if build_sign_dependence(op, &left, &right).evaluate_constant() == Some(0) {
            fold_constant(Expr::make_target_binary(int, op, left, right))
        } else {
            let (left, right) = (self.make_leaf(left, span), self.make_leaf(right, span));
            let unsigned = Expr::make_target_binary(
                int,
                op,
                left.clone().convert_to_type(IntType { signed: false, ..int }),
                right.clone(),
            );
            let differs = build_sign_dependence(op, &left, &right);
            self.choose_by_signedness(
                differs,
                unsigned.convert_to_type(int),
                Expr::make_target_binary(int, op, left, right),
            )
        };
        if op.is_boolean() { Value::Int(result) } else { Value::Enumeration(result) }
    }
}
