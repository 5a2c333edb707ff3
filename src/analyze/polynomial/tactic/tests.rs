//! Tests the tactic on true sequents and on similar false ones.

use super::PolynomialTactic;
use crate::kernel::{Prover, Sequent};
use crate::smt::plain::{Interval, Term};

fn make_symbols() -> [Term; 4] {
    ["a", "b", "c", "d"].map(|name| Term::make_symbol(name, Interval::new(0, u32::MAX)))
}

fn is_proved(premises: &[Term], goal: Term) -> bool {
    let sequent = Sequent { premises: premises.to_vec(), goal };
    PolynomialTactic::default().prove_sequent(&mut Prover::default(), &sequent, None).is_some()
}

fn make_congruence(term: Term, width: u32) -> Term {
    term.make_modulo((1u64 << width).into()).make_equal(0)
}

#[test]
fn products_are_expanded_in_inequalities() {
    let [a, b, c, _] = make_symbols();
    let premises = [(a * b + b).make_at_most(c)];
    assert!(is_proved(&premises, ((a + 1) * b).make_at_most(c)));
    assert!(!is_proved(&premises, ((a + 1) * b).make_less_than(c)));
}

#[test]
fn equal_operands_give_equal_products() {
    let [a, b, c, d] = make_symbols();
    let premises = [a.make_equal(b), (a * c).make_less_than(d)];
    assert!(is_proved(&premises, (b * c).make_less_than(d)));
    assert!(!is_proved(&premises[1..], (b * c).make_less_than(d)));
}

#[test]
fn odd_factor_is_cancelled_and_even_factor_halves_modulus() {
    let [a, b, c, d] = make_symbols();
    let premises = [make_congruence((a * b - c) * 6, 32)];
    assert!(is_proved(&premises, make_congruence(a * b * d - c * d, 31)));
    assert!(!is_proved(&premises, make_congruence(a * b * d - c * d, 32)));
}

#[test]
fn division_identity_needs_nonzero_divisor() {
    let [a, b, c, _] = make_symbols();
    let goal = (c * b * a.make_quotient(b) + c * a.make_modulo(b)).make_equal(a * c);
    assert!(is_proved(&[b.make_at_least(1)], goal));
    assert!(!is_proved(&[], goal));
}

#[test]
fn operand_bounds_exclude_wraparound() {
    let [a, b, ..] = make_symbols();
    let goal = (a * b).make_modulo((1u64 << 32).into()).make_equal(a * b);
    assert!(is_proved(&[a.make_at_most(65535), b.make_at_most(65536)], goal));
    assert!(!is_proved(&[a.make_at_most(65536), b.make_at_most(65536)], goal));
}

#[test]
fn product_of_long_sums_is_expanded() {
    let sum = |stem: &str| {
        (0..6).fold(Term::from(1), |sum, index| {
            sum + Term::make_symbol(&format!("{stem}{index}"), Interval::new(0, u32::MAX))
        })
    };
    let (left, right, [a, ..]) = (sum("x"), sum("y"), make_symbols());
    let premises = [make_congruence(left * right - a, 32)];
    assert!(is_proved(&premises, make_congruence((left + 1) * right - a - right, 32)));
}
