//! Generates seeded random terms and formulas for property tests. Their expected values are computed by direct integer
//! arithmetic, independently of the normal form.

use fastrand::Rng;
use itertools::Itertools;

use super::{BitOp, Formula, Int, Interval, Role, Symbol, Term};

/// The inclusive range of values that each symbol takes in `Generator::points`.
const SYMBOL_RANGES: [(i32, i32); 3] = [(-3, 3), (0, 4), (1, 2)];

/// A term or a formula, with its expected value at each of `Generator::points`.
pub struct Sample<S, V> {
    pub syntax: S,
    pub values: Vec<V>,
}

impl<S, V> Sample<S, V> {
    fn combine_with<T, W>(
        &self,
        other: &Self,
        build: impl Fn(&S, &S) -> T,
        compute: impl Fn(&V, &V) -> W,
    ) -> Sample<T, W> {
        let values = self.values.iter().zip(&other.values).map(|(left, right)| compute(left, right)).collect();
        Sample { syntax: build(&self.syntax, &other.syntax), values }
    }
}

pub struct Generator {
    rng: Rng,
    /// Whether terms may contain bitwise operations on two non-constant operands, which z3 does not interpret.
    pub allows_symbolic_masks: bool,
    /// Each symbol declares a random subset of the bounds in `SYMBOL_RANGES`.
    pub symbols: Vec<Symbol>,
    /// Every assignment of values in `SYMBOL_RANGES` to `symbols`.
    pub points: Vec<Vec<Int>>,
}

impl Generator {
    pub fn with_seed(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let mut choose_bound = |bound: i32| (rng.u8(..4) > 0).then_some(i128::from(bound));
        let symbols = (0..).zip(SYMBOL_RANGES).map(|(index, (low, high))| Symbol {
            role: Role::Variable,
            index,
            low: choose_bound(low),
            high: choose_bound(high),
        });
        let symbols = symbols.collect();
        let points = SYMBOL_RANGES.iter().map(|(low, high)| (*low..=*high).map(Int::from)).multi_cartesian_product();
        Self { rng, allows_symbolic_masks: true, symbols, points: points.collect() }
    }

    /// Returns the range of values that `symbol` takes in `points`.
    pub fn get_sampled_range(symbol: Symbol) -> Interval {
        let (low, high) = SYMBOL_RANGES[symbol.index as usize];
        Interval::new(low, high)
    }

    pub fn generate_term(&mut self, depth: usize) -> Sample<Term, Int> {
        if depth == 0 {
            return if self.rng.u8(..4) == 0 { self.generate_constant() } else { self.generate_symbol() };
        }
        let left = self.generate_term(depth - 1);
        let right_depth = self.rng.usize(..depth);
        let right = if self.rng.bool() { self.generate_constant() } else { self.generate_term(right_depth) };
        let is_valid_divisor = !right.values.contains(&Int::ZERO);
        let is_valid_mask = self.allows_symbolic_masks || right.syntax.as_constant().is_some();
        match self.rng.u8(..16) {
            0 | 1 => left.combine_with(&right, |a, b| a * b, |a, b| a * b),
            2 if is_valid_divisor => {
                left.combine_with(&right, Term::make_quotient, |a, b| (a - compute_euclidean_remainder(a, b)) / b)
            }
            3 if is_valid_divisor => left.combine_with(&right, Term::make_modulo, compute_euclidean_remainder),
            4 if is_valid_divisor => left.combine_with(&right, Term::make_truncated_quotient, |a, b| a / b),
            5 if is_valid_divisor => left.combine_with(&right, Term::make_truncated_remainder, |a, b| a % b),
            6 if is_valid_mask => left.combine_with(&right, |a, b| Term::make_bitwise(BitOp::And, a, b), |a, b| a & b),
            7 if is_valid_mask => left.combine_with(&right, |a, b| Term::make_bitwise(BitOp::Or, a, b), |a, b| a | b),
            8 if is_valid_mask => left.combine_with(&right, |a, b| Term::make_bitwise(BitOp::Xor, a, b), |a, b| a ^ b),
            9 => left.combine_with(&right, Term::make_minimum, |a, b| a.min(b).clone()),
            10 | 11 => {
                let size = Int::ONE << [1, 2, 3, 8, 32, 64][self.rng.usize(..6)];
                let low = if self.rng.bool() { Int::ZERO } else { -&size / 2 };
                wrap_sample(&left, &Interval::new(low.clone(), low + size - 1))
            }
            12 => {
                let condition = self.generate_formula(depth - 1);
                let branches = condition.values.iter().map(|is_true| if *is_true { &left } else { &right });
                let values = branches.enumerate().map(|(index, branch)| branch.values[index].clone()).collect();
                Sample { syntax: Term::make_conditional(&condition.syntax, &left.syntax, &right.syntax), values }
            }
            _ if self.rng.bool() => left.combine_with(&right, |a, b| a - b, |a, b| a - b),
            _ => left.combine_with(&right, |a, b| a + b, |a, b| a + b),
        }
    }

    pub fn generate_formula(&mut self, depth: usize) -> Sample<Formula, bool> {
        if depth == 0 || self.rng.bool() {
            let right_depth = self.rng.usize(..=depth);
            let (left, right) = (self.generate_term(depth), self.generate_term(right_depth));
            return match self.rng.u8(..4) {
                0 => left.combine_with(&right, Term::make_less_equal, |a, b| a <= b),
                1 => left.combine_with(&right, Term::make_less_than, |a, b| a < b),
                2 => left.combine_with(&right, Term::make_equality, |a, b| a == b),
                _ => left.combine_with(&right, |a, b| a.make_equality(b).not(), |a, b| a != b),
            };
        }
        let (left, right) = (self.generate_formula(depth - 1), self.generate_formula(depth - 1));
        match self.rng.u8(..4) {
            0 => left.combine_with(&right, Formula::and, |a, b| a & b),
            1 => left.combine_with(&right, Formula::or, |a, b| a | b),
            2 => left.combine_with(&right, Formula::make_implication, |a, b| !a | b),
            _ => left.combine_with(&right, Formula::make_equivalence, |a, b| a == b),
        }
    }

    fn generate_constant(&mut self) -> Sample<Term, Int> {
        let offset = if self.rng.u8(..16) == 0 { Int::ONE << 64 } else { Int::ZERO };
        let value: Int = offset + self.rng.i32(-4..=8);
        Sample { syntax: Term::from_constant(value.clone()), values: vec![value; self.points.len()] }
    }

    fn generate_symbol(&mut self) -> Sample<Term, Int> {
        let index = self.rng.usize(..self.symbols.len());
        Sample {
            syntax: self.symbols[index].into(),
            values: self.points.iter().map(|point| point[index].clone()).collect(),
        }
    }
}

/// Wraps `sample` into the finite `range`.
pub fn wrap_sample(sample: &Sample<Term, Int>, range: &Interval) -> Sample<Term, Int> {
    let (low, high) = range.low.as_ref().zip(range.high.as_ref()).expect("`range` is finite");
    let size = high - low + Int::ONE;
    let values = sample.values.iter().map(|value| compute_euclidean_remainder(&(value - low), &size) + low).collect();
    Sample { syntax: sample.syntax.wrap_to_range(range), values }
}

fn compute_euclidean_remainder(dividend: &Int, divisor: &Int) -> Int {
    let modulus = divisor.clone().max(-divisor);
    (dividend % &modulus + &modulus) % modulus
}
