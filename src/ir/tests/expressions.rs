//! Compares `ExprTranslator` with `Expr::evaluate`.

use std::collections::{BTreeMap, BTreeSet};

use super::generator::Generator;
use super::{check_requirements, evaluate_formula, evaluate_term};
use crate::ir::{ExprTranslator, Failure};

const SEED_COUNT: u64 = 2000;
const VALUATIONS_PER_EXPRESSION: usize = 6;

#[test]
fn translated_expressions_match_concrete_evaluation() {
    let mut covered_outcomes = BTreeSet::new();
    for seed in 0..SEED_COUNT {
        let mut generator = Generator::new(seed);
        let expression = generator.generate_expression(1 + (seed % 3) as u32);
        let program = generator.program.clone();
        let [mut value_translator, mut condition_translator] =
            [(); 2].map(|()| ExprTranslator::new(program.wraps, |variable, _| program.get_term(variable)));
        let (term, formula) =
            (value_translator.translate_value(&expression), condition_translator.translate_condition(&expression));
        assert_eq!(value_translator.requirements, condition_translator.requirements, "seed {seed}: {expression:?}");
        for _ in 0..VALUATIONS_PER_EXPRESSION {
            let values: BTreeMap<_, _> =
                program.variables.iter().map(|(id, variable)| (id, generator.generate_value(variable.ty))).collect();
            let valuation = |variable| values[&variable];
            let expected = expression.compute_value(program.wraps, &valuation);
            let actual = check_requirements(&value_translator.requirements, &valuation)
                .map(|()| (evaluate_term(&term, &valuation), evaluate_formula(&formula, &valuation)));
            assert_eq!(actual, expected.map(|value| (value, value != 0)), "seed {seed}: {expression:?} at {values:?}");
            covered_outcomes.insert((program.wraps, expected.err()));
        }
    }
    for wraps in [false, true] {
        for failure in [None, Some(Failure::DivisionByZero), Some(Failure::BadShift)] {
            assert!(covered_outcomes.contains(&(wraps, failure)), "no case has {failure:?} with wraps = {wraps}");
        }
    }
    assert!(covered_outcomes.contains(&(false, Some(Failure::Overflow))), "no case overflows");
}
