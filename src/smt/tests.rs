//! Seeded property tests: z3's answers and models must agree with exhaustive evaluation over small ranges.

use std::time::Instant;

use super::{Answer, Solver};
use crate::algebra::random::{Generator, Sample};
use crate::algebra::{Formula, Term};

const SEED_COUNT: u64 = 60;

/// Returns a random formula that also restricts each symbol to its sampled range, with its generator.
fn generate_bounded_formula(seed: u64) -> (Generator, Sample<Formula, bool>) {
    let mut generator = Generator::with_seed(seed);
    generator.allows_symbolic_masks = false;
    let (left, right) = (generator.generate_formula(2), generator.generate_formula(1));
    let ranges = generator
        .symbols
        .iter()
        .map(|symbol| Term::from(*symbol).make_range_test(&Generator::get_sampled_range(*symbol)));
    let syntax = Formula::make_conjunction(ranges.chain([left.syntax, right.syntax]));
    let values = left.values.iter().zip(right.values).map(|(left, right)| left & right).collect();
    (generator, Sample { syntax, values })
}

#[test]
fn answers_and_models_agree_with_exhaustive_evaluation() {
    let (mut solver, mut satisfiable_count, mut unsatisfiable_count) = (Solver::new(u32::MAX, None), 0, 0);
    for seed in 0..SEED_COUNT {
        let (generator, sample) = generate_bounded_formula(seed);
        match solver.check_satisfiability(&sample.syntax) {
            Answer::Satisfiable(model) => {
                satisfiable_count += 1;
                assert!(solver.is_true_in_model(&model, &sample.syntax), "seed {seed}");
                // A symbol that the query does not contain is 0 in the model, which may be outside its range.
                let point = generator.symbols.iter().map(|symbol| {
                    let value = solver.evaluate_term(&model, &Term::from(*symbol)).unwrap();
                    value.max(Generator::get_sampled_range(*symbol).low.unwrap())
                });
                let point: Vec<_> = point.collect();
                let is_solution = generator.points.binary_search(&point).is_ok_and(|index| sample.values[index]);
                assert!(is_solution, "seed {seed}: {point:?} does not satisfy {:?}", sample.syntax);
            }
            Answer::Unsatisfiable => {
                unsatisfiable_count += u64::from(!sample.syntax.is_false());
                assert!(!sample.values.contains(&true), "seed {seed}: {:?} is satisfiable", sample.syntax);
            }
            Answer::Unknown => {}
        }
    }
    assert!(satisfiable_count >= SEED_COUNT / 3, "only {satisfiable_count} satisfiable formulas");
    assert!(unsatisfiable_count >= SEED_COUNT / 20, "only {unsatisfiable_count} unsatisfiable formulas");
}

#[test]
fn linear_abstraction_refutes_no_satisfiable_formula() {
    let mut solver = Solver::new(u32::MAX, None);
    for seed in 0..SEED_COUNT {
        let (_, sample) = generate_bounded_formula(seed);
        let is_refuted = solver.with_linear_abstraction(|solver| solver.is_unsatisfiable(&sample.syntax));
        assert!(!(is_refuted && sample.values.contains(&true)), "seed {seed}: {:?} is satisfiable", sample.syntax);
    }
}

#[test]
fn expired_deadline_makes_the_answer_unknown() {
    let mut solver = Solver::new(1, Some(Instant::now()));
    let formula = Term::from(Generator::with_seed(0).symbols[0]).make_nonzero_test();
    assert!(matches!(solver.check_satisfiability(&formula), Answer::Unknown));
    assert!(solver.has_timed_out() && solver.is_exhausted());
}
