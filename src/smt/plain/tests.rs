use fastrand::Rng;

use super::*;

const VARIABLE_RANGE: std::ops::RangeInclusive<i128> = -20..=20;

/// Returns a random term over `symbols`, and its value if they have `values`, computed without the constructors.
fn generate_term(random: &mut Rng, depth: usize, symbols: &[Term; 2], values: [i128; 2]) -> (Term, i128) {
    if depth == 0 {
        let (index, constant) = (random.usize(..3), random.i128(-9..=9));
        return if index < 2 { (symbols[index], values[index]) } else { (constant.into(), constant) };
    }
    let [(a, x), (b, y), (c, z)] = [(); 3].map(|()| {
        let operand_depth = random.usize(..depth);
        generate_term(random, operand_depth, symbols, values)
    });
    let divisor = [-4_i128, 1, 2, 3, 8, 16][random.usize(..6)];
    match random.u8(..13) {
        0 => (a + b, x + y),
        1 => (a - b, x - y),
        2 => (a * b, x * y),
        3 => (a.make_quotient(divisor.into()), x.div_euclid(divisor)),
        4 => (a.make_modulo(divisor.into()), x.rem_euclid(divisor)),
        5 => (a.wrap_to_range(&Interval::new(-8, 7)), (x + 8).rem_euclid(16) - 8),
        6 => (Term::make_bitwise(BitOp::And, a, b), x & y),
        7 => (Term::make_bitwise(BitOp::Or, a, b), x | y),
        8 => (Term::make_bitwise(BitOp::Xor, a, b), x ^ y),
        9 => (a.make_equal(b).select_term(c, a), if x == y { z } else { x }),
        10 => (a.make_less_than(b).to_indicator(), i128::from(x < y)),
        11 => ((a.make_at_most(b) & !b.make_equal(c)).to_indicator(), i128::from(x <= y && y != z)),
        _ => ((a.make_at_least(c) | b.make_equal(0)).select_term(b, c), if x >= z || y == 0 { y } else { z }),
    }
}

#[test]
fn simplification_preserves_values_and_bounds_contain_them() {
    let mut random = Rng::with_seed(1);
    let range = Interval::new(*VARIABLE_RANGE.start(), *VARIABLE_RANGE.end());
    let symbols = ["x", "y"].map(|name| Term::make_symbol(name, range.clone()));
    for _ in 0..3000 {
        let values = [(); 2].map(|()| random.i128(VARIABLE_RANGE));
        let (term, expected) = generate_term(&mut random, 4, &symbols, values);
        let find_value =
            |subterm, _: &[Term]| Some(values[symbols.iter().position(|symbol| *symbol == subterm)?].into());
        assert_eq!(Term::substitute_all(&[term], find_value), [Term::from(expected)], "{term:?} at {values:?}");
        assert!(Interval::from_point(expected.into()).is_within(&term.get_node().bounds), "{term:?} at {values:?}");
    }
}

#[test]
fn a_script_defines_a_shared_term_once_and_keeps_comments_on_one_line() {
    let x = Term::make_symbol("x", Interval::UNBOUNDED);
    let power = (0..40).fold(x, |power, _| power * power);
    let mut script = Script::default();
    script.add_obligation("a\n(exit).c:1".into(), &[power.make_less_than(0)]);
    let section = script.into_section("title");
    assert!(section.len() < 2000 && section.contains("\n; a (exit).c:1\n"), "{section}");
}
