//! Tests the prover on small safe programs and unsafe mutants, and ideal membership against concrete evaluation.

use fastrand::Rng;

use super::cofactors::Derivation;
use super::ideal::{Ideal, WorkBudget};
use super::relations::infer_relations;
use super::ring::{Monomial, Polynomial, RING_BITS, Unknown};
use crate::analyze::fixpoint::Options;
use crate::analyze::prove::prove_checks;
use crate::analyze::tactic::SplittingTactic;
use crate::c::{self, Settings, Source};
use crate::ir::{Context, Graph, Property};
use crate::kernel::{Certificate, Obligations, Subject, check_safety};
use crate::smt::{Solver, run_isolated};

const PRELUDE: &str = "
    extern void abort(void);
    extern void reach_error(void);
    extern int __VERIFIER_nondet_int(void);
    int any(void) { return __VERIFIER_nondet_int(); }
    void assume(int condition) { if (!condition) abort(); }
    void check(int condition) { if (!condition) { reach_error(); abort(); } }
";

/// Returns the certificates for `statements` if inference proves each check.
fn infer_certificates(statements: &str) -> Option<Vec<Certificate>> {
    with_graph(statements, |context, graph| {
        let proof = prove_checks(context, graph, &Options::default(), &mut Solver::new(2, None));
        proof.is_complete().then_some(proof.certificates)
    })
}

/// The error is the statement that the kernel could not confirm.
fn check_in_kernel(statements: &str, certificates: &[Certificate]) -> Result<(), &'static str> {
    with_graph(statements, |context, graph| {
        let (subject, mut tactic) = (Subject::from_program_start(context, graph), SplittingTactic { deadline: None });
        check_safety(&subject, certificates, &mut Obligations::new(&mut tactic)).map_err(|error| error.statement)
    })
}

fn with_graph<T>(statements: &str, task: impl FnOnce(&Context, &Graph) -> T) -> T {
    let text = format!("{PRELUDE}int main(void) {{ {statements} }}\n").into_bytes();
    let program =
        c::read_translation_unit(Source { path: "test.c".into(), text }, &Settings::default()).unwrap().program;
    let context = Context::new(&program, Property::UnreachCall);
    task(&context, &context.build_graph(program.entry.unwrap(), 1000))
}

/// Asserts that `statements` is proved through the kernel, and that inference does not prove the mutant with `original`
/// replaced by `replacement`. The mutant fails only for inputs too large for the sampled executions.
#[track_caller]
fn assert_proves_safe_but_not_mutant(statements: &str, original: &str, replacement: &str) {
    let result = run_isolated(|| Some(check_in_kernel(statements, &infer_certificates(statements)?)));
    assert_eq!(result, Some(Ok(())), "the safe program is not proved");
    let mutant = statements.replace(original, replacement);
    assert!(run_isolated(|| infer_certificates(&mutant).is_none()), "the mutant is proved");
}

#[test]
fn kernel_rejects_false_polynomial_invariant() {
    let statements = "unsigned i = 0, s = 0;
        while (any()) { s += 3 * i * i + 3 * i + 1; i++; }
        check(s == i * i * i);";
    run_isolated(|| {
        let certificates = infer_certificates(statements).unwrap();
        assert_eq!(check_in_kernel(statements, &certificates), Ok(()));
        // The mutant has the same graph, and preserves the invariant only modulo 2^31.
        let mutant = statements.replace("i + 1;", "i + 2147483649u;");
        assert_eq!(check_in_kernel(&mutant, &certificates), Err("the invariant is preserved"));
    });
}

#[test]
fn asserted_equality_is_proved_under_wraparound() {
    let statements = "unsigned i = 0, s = 0;
        while (any()) { i++; s += i * i * i; }
        check(4 * s == i * i * (i + 1) * (i + 1));";
    assert_proves_safe_but_not_mutant(statements, "i++;", "i++; if (i == 70000) s++;");
}

#[test]
fn even_factor_is_not_cancelled_modulo_word_size() {
    let statements = "unsigned a = any(), b = any(), c = any(); assume(2 * a * b == 2 * c);
        while (any()) { a++; c += b; }
        check(6 * a * b == 6 * c);";
    assert_proves_safe_but_not_mutant(statements, "6 *", "3 *");
}

#[test]
fn equality_at_32_bits_does_not_imply_equality_at_64_bits() {
    let statements = "unsigned a = any(), i = 0, s = 0;
        while (any()) { i++; s += a; }
        check(s == a * i);";
    assert_proves_safe_but_not_mutant(statements, "a * i", "(unsigned long long)a * i");
}

#[test]
fn unasserted_equality_is_inferred_from_samples() {
    let statements = "unsigned n = any(), i = 0, odd = 1, s = 0;
        while (i != n) { s += odd; odd += 2; i++; }
        check(s == n * n);";
    assert_proves_safe_but_not_mutant(statements, "i++;", "i++; if (n == 123456) odd++;");
}

#[test]
fn counter_equals_bound_or_zero_at_loop_exit() {
    let statements = "int n = any(), w = any(); long long i = 0, s = 0;
        while (i < n) { s += w; i++; }
        check(s * i == i * n * w);";
    assert_proves_safe_but_not_mutant(statements, "s * i == i * n * w", "s == 1LL * n * w");
}

#[test]
fn input_bounds_prove_division_exact() {
    let statements = "unsigned n = any(), s = 0; assume(n <= 2000);
        for (unsigned i = 0; i < n; i++) s += i + 1;
        check(s == n * (n + 1) / 2);";
    assert_proves_safe_but_not_mutant(statements, "2000", "70000");
}

#[test]
fn small_remainders_are_split_into_cases() {
    let statements = "unsigned a = any(), b = any(), digits = b, unit = a, s = 0;
        while (digits) { check(s + unit * digits == a * b); s += unit * (digits % 3); digits /= 3; unit *= 3; }
        check(s == a * b);";
    assert_proves_safe_but_not_mutant(statements, "unit *= 3", "unit *= digits > 90000 ? 2 : 3");
}

#[test]
fn power_of_two_variable_is_halved_exactly() {
    let statements = "unsigned v = any(), step = 1, count = v;
        while (step < 4096 && any()) step *= 2;
        unsigned total = count * step;
        while (step > 1) { step /= 2; count *= 2; check(count * step == total); }";
    assert_proves_safe_but_not_mutant(statements, "unsigned total", "if (v == 99999) step = 3; unsigned total");
}

#[test]
fn sum_of_many_variables_is_proved_modulo_word_size() {
    let statements = "unsigned a = 0, b = 0, c = 0, d = 0, e = 0, all = 0;
        while (any()) { if (any()) a += 3; else if (any()) b += 3; else { c++; d++; e++; } all += 3; }
        check(a + b + c + d + e == all);";
    assert_proves_safe_but_not_mutant(statements, "e++;", "e += e != 80000;");
}

#[test]
fn points_on_parabola_yield_exactly_one_relation() {
    let points: Vec<_> = (0..40).map(|t| vec![t, t * (t + 1) / 2]).collect();
    assert_eq!(infer_relations(&points)[0], [(vec![0], 1), (vec![1], -2), (vec![0, 0], 1)]);
    assert_eq!(infer_relations(&points).len(), 1);
}

const BIT_WIDTH: u32 = 3;

fn generate_polynomial(rng: &mut Rng, degree: u8) -> Polynomial {
    (0..rng.u8(1..4)).fold(Polynomial::default(), |sum, _| {
        let factors = (0..rng.u8(..=degree)).map(|_| Monomial::from_unknown(Unknown::new(rng.u8(1..=3)).unwrap()));
        let one = Polynomial::from_monomial(Monomial::ONE, 1);
        let product = factors
            .fold(one, |product, factor| product.multiply_polynomial(&Polynomial::from_monomial(factor, 1)).unwrap());
        sum.add_scaled(rng.u128(..), &product)
    })
}

fn is_zero_at(polynomial: &Polynomial, point: u128) -> bool {
    let value = |unknown: Unknown| point >> (BIT_WIDTH * u32::from(unknown.get() - 1));
    let summands =
        polynomial.get_summands().iter().map(|(m, c)| m.iter_factors().map(value).fold(*c, u128::wrapping_mul));
    summands.fold(0, u128::wrapping_add) == 0
}

#[test]
fn ideal_members_vanish_at_roots_of_used_generators() {
    let (mut rng, mut combinations_found) = (Rng::with_seed(7), 0);
    for iteration in 0..400 {
        let congruence =
            |rng: &mut Rng| generate_polynomial(rng, 2).scale_coefficients(1 << (RING_BITS - rng.u32(1..=BIT_WIDTH)));
        let generators: Vec<_> = (0..3).map(|index| congruence(&mut rng).with_assumptions(1 << index)).collect();
        let is_combination = iteration % 2 == 0;
        let mut goal = if is_combination { Polynomial::default() } else { congruence(&mut rng) };
        for generator in &generators {
            goal = goal.add_scaled(1, &generator.multiply_polynomial(&generate_polynomial(&mut rng, 1)).unwrap());
        }
        goal.assumptions = 0;
        let budget = WorkBudget::new(1_000_000);
        let mut recorded = generators.clone();
        for (index, generator) in recorded.iter_mut().enumerate() {
            generator.derivation = Some(Derivation::Generator(index).into());
        }
        let Some(proof) = Ideal::new(recorded, &budget).prove_membership(&goal) else { continue };
        let assumptions = proof.assumptions;
        let mut sum = if proof.is_zero() { goal.clone() } else { Polynomial::default() };
        for (index, cofactor) in proof.derivation.iter().flat_map(|derivation| derivation.compute_cofactors().unwrap())
        {
            sum = sum.add_scaled(1, &cofactor.multiply_polynomial(&generators[index]).unwrap());
        }
        assert_eq!(sum.get_summands(), proof.get_summands(), "the cofactors of {goal:?} are wrong");
        combinations_found += usize::from(is_combination);
        for point in 0..1 << (3 * BIT_WIDTH) {
            let is_root = generators.iter().all(|g| g.assumptions & assumptions == 0 || is_zero_at(g, point));
            assert!(!is_root || is_zero_at(&goal, point), "{goal:?} does not follow from {generators:?}");
        }
    }
    assert!(combinations_found >= 190, "only {combinations_found} of 200 combinations are recognised");
}
