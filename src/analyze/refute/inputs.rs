//! Input generation for seeded random executions.

use std::cell::RefCell;
use std::collections::BTreeSet;

use fastrand::Rng;

use crate::algebra::{Syntax, compute_abs};
use crate::ir::{Expr, Graph, IntType, Op};

/// The distribution of the values read at one input site during one execution.
#[derive(Clone, Copy, Debug)]
pub enum InputStrategy {
    Constant(i128),
    /// 0 with probability `1 / period`, otherwise 1, where `period` is the field's value.
    MostlyTrue(u32),
    MostlyFalse(u32),
    /// A uniformly distributed value between the two inclusive bounds.
    Uniform(i128, i128),
    /// A new sample from the [`ValuePool`] for each read.
    Mixed,
}

/// Samples input values, biased toward program constants, small integers and type bounds.
pub struct ValuePool {
    constants: Vec<i128>,
}

impl ValuePool {
    pub fn new<'a>(graphs: impl IntoIterator<Item = &'a Graph>) -> Self {
        Self::from_operations(graphs.into_iter().flat_map(|graph| graph.edges.values()).flatten().map(|edge| &edge.op))
    }

    pub fn from_operations<'a>(operations: impl Iterator<Item = &'a Op>) -> Self {
        let mut constants = BTreeSet::from([0]);
        let expressions = operations.flat_map(Op::get_expressions);
        expressions.for_each(|expr| collect_constants(expr, &mut constants));
        Self { constants: constants.into_iter().collect() }
    }

    pub fn sample_value(&self, ty: IntType, rng: &mut Rng) -> i128 {
        let constant = self.constants[rng.u32(..self.constants.len() as u32) as usize];
        ty.convert_value(match rng.u8(..16) {
            0..4 => rng.i128(0..4),
            4..6 => rng.i128(0..20),
            6 => rng.i128(-10..0),
            7..9 => constant,
            9..11 => constant + rng.i128(-2..=2),
            11 => rng.i128(-1..=1) - constant,
            12 => ty.get_max() - rng.i128(0..2),
            13 => ty.get_min() + rng.i128(0..2),
            _ => i128::from(rng.i64(..) >> rng.u8(..64)),
        })
    }

    pub fn sample_strategy(&self, ty: IntType, rng: &mut Rng) -> InputStrategy {
        match rng.u8(..12) {
            0..5 => InputStrategy::Constant(self.sample_value(ty, rng)),
            5..7 => InputStrategy::MostlyTrue(2 << rng.u8(..10)),
            7 => InputStrategy::MostlyFalse(2 << rng.u8(..6)),
            8..10 => {
                let (a, b) = (self.sample_value(ty, rng), self.sample_value(ty, rng));
                InputStrategy::Uniform(a.min(b), a.max(b))
            }
            _ => InputStrategy::Mixed,
        }
    }

    pub fn generate_input(&self, strategy: InputStrategy, ty: IntType, rng: &mut Rng) -> i128 {
        match strategy {
            InputStrategy::Constant(value) => value,
            InputStrategy::MostlyTrue(period) => i128::from(rng.u32(..period) != 0),
            InputStrategy::MostlyFalse(period) => i128::from(rng.u32(..period) == 0),
            InputStrategy::Uniform(low, high) => rng.i128(low..=high),
            InputStrategy::Mixed => self.sample_value(ty, rng),
        }
    }
}

fn collect_constants(expr: &Expr, constants: &mut BTreeSet<i128>) {
    match expr {
        Expr::Constant(_, IntType::POINTER) | Expr::Variable(..) => {}
        Expr::Constant(value, _) => _ = constants.insert(*value),
        Expr::Exact(term, ..) => {
            let shared_constants = RefCell::new(constants);
            term.map_polynomials(&|term| {
                shared_constants
                    .borrow_mut()
                    .extend(i64::try_from(compute_abs(&term.get_constant_part())).map(i128::from));
                term
            });
        }
        Expr::Convert(_, operand) | Expr::Unary(_, operand) => collect_constants(operand, constants),
        Expr::Binary(_, _, a, b) => [a, b].iter().for_each(|operand| collect_constants(operand, constants)),
        Expr::Conditional(c, a, b) => [c, a, b].iter().for_each(|operand| collect_constants(operand, constants)),
    }
}
