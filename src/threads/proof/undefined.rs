//! The condition under which an operation has undefined behaviour that the property does not observe.

use crate::algebra::Formula;
use crate::ir::{ExprTranslator, Op, Program, Property, UpperBounds};

/// Holds in the states in which the first failure of `op` is one that `property` does not observe.
pub fn build_unobserved_failure_condition(program: &Program, property: Property, op: &Op) -> Formula {
    let translator = ExprTranslator::new(program.wraps, |variable, _| program.get_term(variable));
    let requirements = translator.translate_op(program, op, UpperBounds::AllLengths).requirements;
    let (mut is_defined, mut cases) = (Formula::from_bool(true), Vec::new());
    for (failure, requirement) in requirements {
        if property.observes(failure) {
            is_defined = is_defined.and(&requirement);
        } else {
            cases.push(is_defined.and(&requirement.not()));
        }
    }
    Formula::make_disjunction(cases)
}
