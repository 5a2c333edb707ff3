//! Generates random well-typed expressions and values.

use fastrand::Rng;

use crate::ir::BinaryOp::*;
use crate::ir::{BinaryOp, Expr, IntType, Program, UnaryOp, VarId, Variable};

#[rustfmt::skip]
const BINARY_OPS: [BinaryOp; 18] = [
    Add, Subtract, Multiply, Divide, Remainder, ShiftLeft, ShiftRight, BitAnd, BitOr, BitXor,
    Less, LessEqual, Greater, GreaterEqual, Equal, NotEqual, And, Or,
];

pub struct Generator {
    pub rng: Rng,
    pub program: Program,
    /// The variables that generated expressions read.
    pub scalars: Vec<VarId>,
}

impl Generator {
    /// Creates a program with three scalars of random types. Signed arithmetic wraps if `seed` is odd.
    pub fn new(seed: u64) -> Self {
        let program = Program { wraps: seed % 2 == 1, ..Program::default() };
        let mut generator = Self { rng: Rng::with_seed(seed), program, scalars: Vec::new() };
        for name in ["x", "y", "z"] {
            let variable = Variable::make_scalar(name, generator.generate_type());
            generator.scalars.push(generator.program.add_variable(variable));
        }
        generator
    }

    pub fn choose_item<T: Copy>(&mut self, items: &[T]) -> T {
        items[self.rng.usize(..items.len())]
    }

    pub fn choose_scalar(&mut self) -> VarId {
        self.scalars[self.rng.usize(..self.scalars.len())]
    }

    /// Returns `_Bool`, a standard integer type, or the type of a 5-bit bit-field.
    pub fn generate_type(&mut self) -> IntType {
        let bits = self.choose_item(&[1, 5, 8, 16, 32, 32, 64, 64]);
        IntType { bits, signed: bits > 1 && self.rng.bool() }
    }

    /// Returns a value of `ty`, biased towards the limits of `ty`, small values and the limits of shift counts.
    pub fn generate_value(&mut self, ty: IntType) -> i128 {
        ty.convert_value(match self.rng.u8(..8) {
            0 => ty.get_min() + self.rng.i128(0..2),
            1 => ty.get_max() - self.rng.i128(0..2),
            2 => self.rng.i128(ty.get_min()..=ty.get_max()),
            3 => self.choose_item(&[31, 32, 63, 64]),
            _ => self.rng.i128(-1..4),
        })
    }

    /// Returns an expression of a machine type with at most `depth` levels of operators, implicit conversions aside.
    pub fn generate_expression(&mut self, depth: u32) -> Expr {
        let Some(depth) = depth.checked_sub(1) else { return self.generate_leaf() };
        let first = self.generate_expression(depth);
        let second_depth = self.rng.u32(..=depth);
        match self.rng.u8(..12) {
            0 => first.convert_to_type(self.generate_type()),
            1 | 2 => Expr::make_unary(self.choose_item(&[UnaryOp::Negate, UnaryOp::Complement, UnaryOp::Not]), first),
            3 => Expr::make_conditional(
                self.generate_expression(second_depth),
                first,
                self.generate_expression(second_depth),
            ),
            // These operators keep an `UNBOUNDED` result within the range that the interpreter supports.
            4 => {
                let (op, second) = (self.choose_item(&[Add, Subtract, Less]), self.generate_expression(second_depth));
                Expr::make_binary(op, first.convert_to_type(IntType::UNBOUNDED), second)
                    .convert_to_type(self.generate_type())
            }
            _ => Expr::make_binary(self.choose_item(&BINARY_OPS), first, self.generate_expression(second_depth)),
        }
    }

    fn generate_leaf(&mut self) -> Expr {
        let (variable, ty) = (self.choose_scalar(), self.generate_type());
        match self.rng.u8(..12) {
            0..3 => Expr::Constant(self.generate_value(ty), ty),
            3 => {
                let subtrahend = self.choose_scalar();
                let difference = self.program.get_term(variable) - self.program.get_term(subtrahend);
                Expr::from_term(difference, IntType::UNBOUNDED, &self.program.variables).convert_to_type(ty)
            }
            _ => Expr::Variable(variable, self.program.get_variable(variable).ty),
        }
    }
}
