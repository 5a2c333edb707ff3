//! Symbolic values: expressions over the inputs of one execution. `VarId` number `n` denotes its input number `n`.

use std::rc::Rc;

use crate::ir::{BinaryOp, Expr, IntType, UnaryOp, VarId};

/// A larger expression is replaced by its concrete value.
const MAX_NODE_COUNT: u32 = 48;

/// An integer, or the offset of a pointer as an `IntType::UNBOUNDED`.
#[derive(Clone)]
pub struct SymbolicValue {
    pub expr: Expr,
    node_count: u32,
    pub depends_on_memory: bool,
}

impl SymbolicValue {
    pub fn from_input(index: usize, ty: IntType, is_memory: bool) -> Self {
        Self { expr: Expr::Variable(VarId::from_u32(index as u32), ty), node_count: 1, depends_on_memory: is_memory }
    }

    pub fn from_constant(value: i128, ty: IntType) -> Self {
        Self { expr: Expr::Constant(value, ty), node_count: 0, depends_on_memory: false }
    }

    pub fn get_constant(&self) -> Option<i128> {
        if let Expr::Constant(value, _) = self.expr { Some(value) } else { None }
    }

    pub fn limit_size(self) -> Option<Self> {
        Some(self).filter(|value| value.node_count <= MAX_NODE_COUNT && value.get_constant().is_none())
    }

    pub fn convert_to_type(self, ty: IntType) -> Self {
        let node_count = self.node_count + u32::from(self.expr.get_type() != ty);
        Self { expr: self.expr.convert_to_type(ty), node_count, ..self }
    }

    pub fn apply_unary(self, op: UnaryOp) -> Self {
        Self { expr: Expr::Unary(op, Rc::new(self.expr)), node_count: self.node_count + 1, ..self }
    }

    /// Builds `self op right` with the result type `ty`. Added constants are merged, so that a counter stays small.
    pub fn apply_binary(self, op: BinaryOp, ty: IntType, right: Self) -> Self {
        let get_addend = |op, operand: &Expr| match (op, operand) {
            (BinaryOp::Add, Expr::Constant(value, _)) => Some(*value),
            (BinaryOp::Subtract, Expr::Constant(value, _)) => Some(-value),
            _ => None,
        };
        if let Some(addend) = get_addend(op, &right.expr)
            && let Expr::Binary(inner_op, _, base, inner_right) = &self.expr
            && let Some(sum) = get_addend(*inner_op, inner_right).map(|inner_addend| inner_addend + addend)
            && ty.contains_value(sum.abs())
        {
            let op = if sum < 0 { BinaryOp::Subtract } else { BinaryOp::Add };
            return Self { expr: Expr::Binary(op, ty, base.clone(), Rc::new(Expr::Constant(sum.abs(), ty))), ..self };
        }
        Self {
            node_count: self.node_count + right.node_count + 1,
            depends_on_memory: self.depends_on_memory || right.depends_on_memory,
            expr: Expr::Binary(op, ty, Rc::new(self.expr), Rc::new(right.expr)),
        }
    }

    pub fn compare_with(self, op: BinaryOp, right: Self) -> Self {
        self.apply_binary(op, IntType::INT, right)
    }

    /// Builds the condition `low <= self && self <= high`.
    pub fn test_range(self, low: i128, high: Self) -> Self {
        let low = Self::from_constant(low, self.expr.get_type());
        let upper_test = self.clone().compare_with(BinaryOp::LessEqual, high);
        low.compare_with(BinaryOp::LessEqual, self).compare_with(BinaryOp::And, upper_test)
    }
}
