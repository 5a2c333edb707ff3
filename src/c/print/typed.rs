//! Prints a typed expression as C code that compiles to the same operations in the same types. The target must
//! have 32-bit `int`.

use super::{Code, IntWidth, Precedence};
use crate::algebra::Int;
use crate::ir::{BinaryOp, Expr, IntType, UnaryOp, VarId};

pub fn print_expression(expr: &Expr, get_name: &dyn Fn(VarId) -> Option<Code>) -> Option<Code> {
    let print = |operand: &Expr| print_expression(operand, get_name);
    let code = |text: String, precedence: Precedence| Code {
        text,
        precedence,
        ty: expr.get_type(),
        int_width: IntWidth::DEFAULT,
    };
    Some(match expr {
        Expr::Constant(value, ty) => {
            Code::from_integer(&Int::from(*value), ty.to_promoted(), IntWidth::DEFAULT)?.cast_to_type(*ty)
        }
        Expr::Variable(variable, _) => get_name(*variable)?,
        Expr::Convert(ty, operand) => print(operand)?.cast_to_type(*ty),
        Expr::Unary(UnaryOp::Not, operand)
            if let Expr::Unary(UnaryOp::Not, inner) = &**operand
                && is_boolean_valued(inner) =>
        {
            print(inner)?
        }
        Expr::Unary(op, operand) => {
            let (operator, operand) =
                (["-", "~", "!"][*op as usize], print(operand)?.format_operand(Precedence::Unary));
            code(
                if operand.starts_with('-') {
                    format!("{operator}({operand})")
                } else {
                    format!("{operator}{operand}")
                },
                Precedence::Unary,
            )
        }
        Expr::Binary(op, _, left, right) => {
            let (operator, precedence) = get_operator(*op);
            let (left, right) = match (&**left, &**right) {
                // Omit casts that the usual arithmetic conversions perform implicitly.
                (Expr::Convert(ty, inner), other) if is_implicit_conversion(*op, *ty, inner, other) => {
                    (print(inner)?, print(other)?)
                }
                (other, Expr::Convert(ty, inner)) if is_implicit_conversion(*op, *ty, inner, other) => {
                    (print(other)?, print(inner)?)
                }
                _ => (print(left)?, print(right)?),
            };
            match precedence {
                Precedence::Product | Precedence::Sum | Precedence::Comparison => {
                    left.apply_binary(operator, precedence, &right)
                }
                Precedence::Conditional => Code::from_bitwise(&left, operator, &right, expr.get_type()),
                _ => code(
                    format!(
                        "{} {operator} {}",
                        left.format_operand(Precedence::Comparison),
                        right.format_operand(Precedence::Comparison)
                    ),
                    precedence,
                ),
            }
        }
        Expr::Exact(..) => return None,
        Expr::Conditional(condition, then, otherwise) => {
            Code::from_conditional(&print(condition)?, &print(then)?, &print(otherwise)?, expr.get_type())
        }
    })
}

fn is_boolean_valued(expr: &Expr) -> bool {
    matches!(expr, Expr::Binary(op, ..) if op.is_boolean()) || matches!(expr, Expr::Unary(UnaryOp::Not, _))
}

fn is_implicit_conversion(op: BinaryOp, ty: IntType, inner: &Expr, other: &Expr) -> bool {
    matches!(get_operator(op).1, Precedence::Product | Precedence::Sum | Precedence::Comparison)
        && inner.get_type().get_common_type(other.get_type()) == ty
}

/// Returns the C token and precedence of `op`. Bitwise operators and shifts get the lowest precedence, so that they are
/// always parenthesized as operands.
fn get_operator(op: BinaryOp) -> (&'static str, Precedence) {
    match op {
        BinaryOp::Add => ("+", Precedence::Sum),
        BinaryOp::Subtract => ("-", Precedence::Sum),
        BinaryOp::Multiply => ("*", Precedence::Product),
        BinaryOp::Divide => ("/", Precedence::Product),
        BinaryOp::Remainder => ("%", Precedence::Product),
        BinaryOp::ShiftLeft => ("<<", Precedence::Conditional),
        BinaryOp::ShiftRight => (">>", Precedence::Conditional),
        BinaryOp::BitAnd => ("&", Precedence::Conditional),
        BinaryOp::BitOr => ("|", Precedence::Conditional),
        BinaryOp::BitXor => ("^", Precedence::Conditional),
        BinaryOp::Less => ("<", Precedence::Comparison),
        BinaryOp::LessEqual => ("<=", Precedence::Comparison),
        BinaryOp::Greater => (">", Precedence::Comparison),
        BinaryOp::GreaterEqual => (">=", Precedence::Comparison),
        BinaryOp::Equal => ("==", Precedence::Comparison),
        BinaryOp::NotEqual => ("!=", Precedence::Comparison),
        BinaryOp::And => ("&&", Precedence::And),
        BinaryOp::Or => ("||", Precedence::Or),
    }
}
