//! Seeded property tests: normalization must preserve the value that direct integer arithmetic computes.

use super::random::{Generator, wrap_sample};
use super::{Int, Interval, SmtLibFormatter, Symbol, Syntax, Term};

const SEED_COUNT: u64 = 500;

fn make_valuation(point: &[Int]) -> impl Fn(Symbol) -> Option<Int> {
    |symbol| Some(point[symbol.index as usize].clone())
}

#[test]
fn normalized_terms_keep_their_values() {
    for seed in 0..SEED_COUNT {
        let mut generator = Generator::with_seed(seed);
        let sample = generator.generate_term(4);
        for (point, expected) in generator.points.iter().zip(sample.values) {
            let actual = sample.syntax.compute_value(&make_valuation(point));
            assert_eq!(actual, Some(expected), "seed {seed}: {:?} at {point:?}", sample.syntax);
        }
    }
}

#[test]
fn normalized_formulas_and_their_negations_keep_their_truth_values() {
    for seed in 0..SEED_COUNT {
        let mut generator = Generator::with_seed(seed);
        let sample = generator.generate_formula(3);
        let formulas = [sample.syntax.clone(), sample.syntax.not()];
        for (point, expected) in generator.points.iter().zip(sample.values) {
            let actual = formulas.each_ref().map(|formula| formula.compute_truth_value(&make_valuation(point)));
            assert_eq!(actual, [Some(expected), Some(!expected)], "seed {seed}: {:?} at {point:?}", sample.syntax);
        }
    }
}

#[test]
fn bounds_contain_every_value_of_a_term() {
    for seed in 0..SEED_COUNT {
        let sample = Generator::with_seed(seed).generate_term(3);
        let bounds = sample.syntax.compute_bounds();
        for value in sample.values {
            let is_contained = Interval::from_point(value.clone()).is_within(&bounds);
            assert!(is_contained, "seed {seed}: {:?} has the value {value} outside {bounds:?}", sample.syntax);
        }
    }
}

#[test]
fn substitution_equals_evaluation_at_the_updated_point() {
    for seed in 0..SEED_COUNT {
        let mut generator = Generator::with_seed(seed);
        let (term, formula) = (generator.generate_term(3), generator.generate_formula(2));
        let symbol = generator.symbols[seed as usize % generator.symbols.len()];
        let replacement = wrap_sample(&generator.generate_term(2), &Generator::get_sampled_range(symbol));
        let new_term = term.syntax.replace_symbol(symbol, &replacement.syntax);
        let new_formula = formula.syntax.replace_symbol(symbol, &replacement.syntax);
        for (point, value) in generator.points.iter().zip(replacement.values) {
            let mut updated_point = point.clone();
            updated_point[symbol.index as usize] = value;
            let index = generator.points.binary_search(&updated_point).unwrap();
            let valuation = make_valuation(point);
            assert_eq!(
                new_term.compute_value(&valuation).as_ref(),
                Some(&term.values[index]),
                "seed {seed} at {point:?}"
            );
            assert_eq!(
                new_formula.compute_truth_value(&valuation),
                Some(formula.values[index]),
                "seed {seed} at {point:?}"
            );
        }
    }
}

#[test]
fn equal_polynomials_have_one_normal_form() {
    for seed in 0..SEED_COUNT {
        let mut generator = Generator::with_seed(seed);
        let [a, b, c] = [(); 3].map(|()| generator.generate_term(2).syntax);
        assert_eq!((&a + &b) * &c, &c * &b + &a * &c, "seed {seed}");
        assert_eq!(&a + &b - &a, b, "seed {seed}");
    }
}

#[test]
fn comparison_sides_differ_by_the_compared_term() {
    for seed in 0..SEED_COUNT {
        let term = Generator::with_seed(seed).generate_term(3).syntax;
        let sides = term.to_comparison_sides();
        let has_positive_coefficients =
            sides.left.get_summands().iter().all(|(_, coefficient)| *coefficient > Int::ZERO);
        assert!(has_positive_coefficients, "seed {seed}: {:?}", sides.left);
        assert_eq!(sides.left - sides.right, if sides.is_reversed { -term } else { term }, "seed {seed}");
    }
}

#[test]
fn smtlib_output_has_no_negative_literals_or_unit_coefficients() {
    let symbols = Generator::with_seed(0).symbols;
    let [x, y] = [symbols[0], symbols[1]].map(Term::from);
    let formatter = SmtLibFormatter(&|symbol| format!("x{}", symbol.index));
    assert_eq!(formatter.format_term(&(x - y * 2 + 1)), "(+ 1 x0 (* (- 2) x1))");
}
