//! Seeded property tests of the term semantics, with the interpreter as the oracle.

mod expressions;
mod generator;
mod operations;

use super::semantics::{POWER_OF_TWO_FUNCTION_ID, PRODUCT_FUNCTION_ID};
use super::{Failure, VarId};
use crate::algebra::{Atom, AtomKind, Formula, Int, Syntax, Term};

/// The concrete value of each scalar variable.
type Valuation<'a> = dyn Fn(VarId) -> i128 + 'a;

/// Replaces the variables and the uninterpreted functions in `syntax` by their values, and folds the constants.
fn substitute_values<S: Syntax>(syntax: &S, valuation: &Valuation) -> S {
    syntax.replace_atoms(|atom: &Atom| match atom.get_kind() {
        AtomKind::Symbol(symbol) => Some(Term::from_constant(valuation(VarId::from_symbol(*symbol)?))),
        AtomKind::Application(PRODUCT_FUNCTION_ID, factors, _) => {
            Some(&substitute_values(&factors[0], valuation) * &substitute_values(&factors[1], valuation))
        }
        AtomKind::Application(POWER_OF_TWO_FUNCTION_ID, arguments, _) => {
            let exponent = u8::try_from(substitute_values(&arguments[0], valuation).as_constant()?).ok()?;
            Some(Term::from_constant(Int::ONE << usize::from(exponent)))
        }
        _ => None,
    })
}

fn evaluate_term(term: &Term, valuation: &Valuation) -> i128 {
    let value = substitute_values(term, valuation).as_constant().and_then(|value| i128::try_from(value).ok());
    value.unwrap_or_else(|| panic!("the term {term:?} does not evaluate to an i128"))
}

fn evaluate_formula(formula: &Formula, valuation: &Valuation) -> bool {
    let truth = substitute_values(formula, valuation).as_bool();
    truth.unwrap_or_else(|| panic!("the formula {formula:?} does not evaluate to a constant"))
}

/// Returns the failure of the first of `requirements` that is false under `valuation`.
fn check_requirements(requirements: &[(Failure, Formula)], valuation: &Valuation) -> Result<(), Failure> {
    let violated = requirements.iter().find(|(_, requirement)| !evaluate_formula(requirement, valuation));
    violated.map_or(Ok(()), |(failure, _)| Err(*failure))
}
