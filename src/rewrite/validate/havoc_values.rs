//! Finds the assignments in generated code that can give their target every value.

use std::collections::BTreeMap;

use crate::ir::{BinaryOp, Expr, IntType, MemoryOp, Op, VarId};
use crate::rewrite::nondet::NONDET_FUNCTIONS;

/// The least and the greatest of a set of consecutive integers, each of which an expression can yield.
type Values = (i128, i128);

/// The variables that have an arbitrary value from a set, and that no expression has read since.
#[derive(Default)]
pub struct HavocValues(BTreeMap<VarId, Values>);

fn get_all_values(ty: IntType) -> Values {
    (ty.get_min(), ty.get_max())
}

/// Returns the variable to which `op` assigns an input. An over-approximation lowers an input call by its prototype.
fn find_input_target(op: &Op) -> Option<VarId> {
    let is_input_call =
        |reason: &str| NONDET_FUNCTIONS.iter().any(|(name, _)| reason.strip_prefix("a call of ") == Some(name));
    let is_input = matches!(op, Op::Input(..)) || matches!(op, Op::Opaque(opaque) if is_input_call(&opaque.reason));
    op.get_written_variables().first().copied().filter(|_| is_input)
}

impl HavocValues {
    /// Returns true if `op` can assign every value to its integer variable, or to the bytes that it stores. The operations
    /// must be passed in the order of their execution.
    pub fn execute_operation(&mut self, op: &Op, get_type: impl Fn(VarId) -> IntType) -> bool {
        let (target, values) = if let Some(target) = find_input_target(op) {
            (target, Some(get_all_values(get_type(target))))
        } else if let Op::Assign(target, value) = op {
            (*target, self.take_values(value))
        } else if let Op::Memory(op) = op
            && let MemoryOp::Store { value, size, .. } = &**op
        {
            return self.take_values(value).is_some_and(|(low, high)| *size <= 8 && high - low + 1 >= 1 << (8 * size));
        } else {
            return false;
        };
        _ = match values {
            Some(values) => self.0.insert(target, values),
            None => self.0.remove(&target),
        };
        values == Some(get_all_values(get_type(target)))
    }

    /// Consumes the variables of `expr`, since two targets must not depend on the same input.
    fn take_values(&mut self, expr: &Expr) -> Option<Values> {
        let (low, high) = match expr {
            _ if expr.get_type() == IntType::POINTER => return None,
            Expr::Variable(variable, _) => self.0.remove(variable)?,
            Expr::Convert(ty, operand) => match (self.take_values(operand)?, get_all_values(*ty)) {
                ((..=0, 1..), all) if *ty == IntType::BOOL => all,
                ((low, high), (min, max)) if *ty != IntType::BOOL && high - low >= max.checked_sub(min)? => (min, max),
                (values, _) => values,
            },
            Expr::Binary(BinaryOp::Remainder, _, dividend, divisor) => {
                let ((low, high), divisor) = (self.take_values(dividend)?, divisor.evaluate_constant()?);
                (low <= 0 && (1..=high).contains(&divisor)).then_some((0, divisor - 1))?
            }
            Expr::Binary(BinaryOp::Subtract, _, left, right) => {
                let ((low, high), constant) = (self.take_values(left)?, right.evaluate_constant()?);
                (low - constant, high - constant)
            }
            Expr::Binary(BinaryOp::Add, ty, product, remainder) => {
                let Expr::Binary(BinaryOp::Multiply, own_type, quotient, factor) = &**product else { return None };
                let ((low, high), factor) = (self.take_values(quotient)?, factor.evaluate_constant()?);
                (own_type == ty && self.take_values(remainder)? == (0, factor - 1)).then_some(())?;
                (low.checked_mul(factor)?, high.checked_mul(factor)?.checked_add(factor - 1)?)
            }
            _ => return None,
        };
        let (min, max) = get_all_values(expr.get_type());
        (min <= low && high <= max).then_some((low, high))
    }
}
