//! Terms and formulas over the mathematical integers, in normal form. Independent of the program IR.

mod atom;
mod division;
mod evaluate;
mod formula;
mod intern;
mod interval;
pub mod notation;
#[cfg(test)]
pub mod random;
mod rebuild;
pub mod sexpr;
mod slice;
mod smtlib;
mod summation;
mod term;
#[cfg(test)]
mod tests;

pub use atom::{Atom, AtomKind, BitOp, Role, Symbol};
pub use formula::{Formula, FormulaKind};
pub use interval::Interval;
pub use rebuild::{Rebuilder, Syntax};
pub use slice::Slicer;
pub use smtlib::SmtLibFormatter;
pub use summation::MAX_POLYNOMIAL_DEGREE;
pub use term::{Monomial, Term};

pub type Int = dashu_int::IBig;

/// Returns `a / b` rounded toward negative infinity.
pub fn divide_floor(a: &Int, b: &Int) -> Int {
    use dashu_int::ops::DivEuclid;
    if *b < Int::ZERO { (-a).div_euclid(-b) } else { a.div_euclid(b) }
}

/// Returns the non-negative greatest common divisor of `a` and `b`, or 0 if both are 0.
pub fn compute_gcd(a: &Int, b: &Int) -> Int {
    use dashu_int::ops::Gcd;
    if a.is_zero() && b.is_zero() { Int::ZERO } else { a.gcd(b).into() }
}

pub fn compute_abs(a: &Int) -> Int {
    if *a < Int::ZERO { -a } else { a.clone() }
}

/// Returns the `x` with `a * x = 1` modulo `modulus`, or `None` if `a` and `modulus` are not coprime.
pub fn compute_modular_inverse(a: &Int, modulus: &Int) -> Option<Int> {
    use dashu_int::ops::ExtendedGcd;
    let (divisor, x, _) = a.gcd_ext(modulus);
    divisor.is_one().then(|| &x - divide_floor(&x, modulus) * modulus)
}
