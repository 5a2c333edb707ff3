//! Concrete evaluation of expressions.

use super::{BinaryOp, Expr, Failure, IntType, UnaryOp, VarId};

impl Expr {
    /// Returns the value of the expression, or the first undefined behaviour encountered. If `wraps`, signed arithmetic
    /// wraps around.
    pub fn compute_value(&self, wraps: bool, read_variable: &impl Fn(VarId) -> i128) -> Result<i128, Failure> {
        // Evaluate leaves inline: most operands are leaves, and a recursive call would dominate their cost.
        let evaluate_operand = |operand: &Self| match operand {
            Self::Constant(value, _) => Ok(*value),
            Self::Variable(variable, _) => Ok(read_variable(*variable)),
            _ => operand.compute_value(wraps, read_variable),
        };
        Ok(match self {
            Self::Constant(value, _) => *value,
            Self::Variable(variable, _) => read_variable(*variable),
            Self::Convert(ty, operand) => ty.convert_value(evaluate_operand(operand)?),
            Self::Unary(UnaryOp::Not, operand) => i128::from(evaluate_operand(operand)? == 0),
            Self::Unary(UnaryOp::Complement, operand) => operand.get_type().convert_value(!evaluate_operand(operand)?),
            Self::Unary(UnaryOp::Negate, operand) => {
                apply_overflow_rule(-evaluate_operand(operand)?, operand.get_type(), wraps)?
            }
            Self::Binary(BinaryOp::And, _, left, right) => {
                i128::from(evaluate_operand(left)? != 0 && evaluate_operand(right)? != 0)
            }
            Self::Binary(BinaryOp::Or, _, left, right) => {
                i128::from(evaluate_operand(left)? != 0 || evaluate_operand(right)? != 0)
            }
            Self::Binary(op, ty, left, right) => {
                apply_binary_op(*op, *ty, evaluate_operand(left)?, evaluate_operand(right)?, wraps)?
            }
            Self::Conditional(condition, then, otherwise) => {
                evaluate_operand(if evaluate_operand(condition)? != 0 { then } else { otherwise })?
            }
            Self::Exact(term, ty, _) => {
                let value = term.compute_value(&|symbol| Some(read_variable(VarId::from_symbol(symbol)?).into()));
                let value = value.and_then(|value| i128::try_from(value).ok());
                value.filter(|value| ty.contains_value(*value)).ok_or(Failure::Overflow)?
            }
        })
    }

    /// Returns the value of the expression, or `None` if it contains a variable or has undefined behaviour.
    pub fn evaluate_constant(&self) -> Option<i128> {
        let mut is_constant = true;
        self.visit_variables(&mut |_| is_constant = false);
        is_constant.then(|| self.compute_value(false, &|_| 0).ok()).flatten()
    }
}

fn apply_overflow_rule(value: i128, ty: IntType, wraps: bool) -> Result<i128, Failure> {
    if ty.signed && !wraps && !ty.contains_value(value) { Err(Failure::Overflow) } else { Ok(ty.convert_value(value)) }
}

fn apply_binary_op(op: BinaryOp, ty: IntType, a: i128, b: i128, wraps: bool) -> Result<i128, Failure> {
    Ok(match op {
        BinaryOp::Add => apply_overflow_rule(a + b, ty, wraps)?,
        BinaryOp::Subtract => apply_overflow_rule(a - b, ty, wraps)?,
        BinaryOp::Multiply => apply_overflow_rule(a.wrapping_mul(b), ty, wraps)?,
        BinaryOp::Divide | BinaryOp::Remainder if b == 0 => return Err(Failure::DivisionByZero),
        // Dividing `ty.min()` by -1 traps even if `wraps` is set.
        BinaryOp::Divide => apply_overflow_rule(a / b, ty, false)?,
        BinaryOp::Remainder => apply_overflow_rule(a / b, ty, false).map(|_| a % b)?,
        BinaryOp::ShiftLeft | BinaryOp::ShiftRight if !(0..i128::from(ty.bits)).contains(&b) => {
            return Err(Failure::BadShift);
        }
        BinaryOp::ShiftLeft if a < 0 && !wraps => return Err(Failure::BadShift),
        BinaryOp::ShiftLeft => apply_overflow_rule(a << b, ty, wraps)?,
        BinaryOp::ShiftRight => a >> b,
        BinaryOp::BitAnd => a & b,
        BinaryOp::BitOr => a | b,
        BinaryOp::BitXor => a ^ b,
        BinaryOp::Less => i128::from(a < b),
        BinaryOp::LessEqual => i128::from(a <= b),
        BinaryOp::Greater => i128::from(a > b),
        BinaryOp::GreaterEqual => i128::from(a >= b),
        BinaryOp::Equal => i128::from(a == b),
        BinaryOp::NotEqual => i128::from(a != b),
        BinaryOp::And => i128::from(a != 0 && b != 0),
        BinaryOp::Or => i128::from(a != 0 || b != 0),
    })
}
