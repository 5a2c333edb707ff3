//! Replaces products with auxiliary variables, so that a linear analysis finds polynomial inequalities.
//!
//! For an error region `i > n * m` and a guard `x < n`, the auxiliary variables are `n * m` and `x * m`. The update `x'
//! = x + 1` adds `m` to `x * m`, and if `m >= 0` the guard implies `x * m + m <= n * m`.

use std::collections::{BTreeMap, BTreeSet};

use crate::algebra::{Atom, Formula, FormulaKind, Int, Monomial, Syntax, Term};
use crate::analyze::affine::{Automaton, TransformedAutomaton};
use crate::analyze::fixpoint::compute_convex_cases;
use crate::ir::VarId;

const MAX_PRODUCT_COUNT: usize = 8;

/// Adds product variables to `original`, taking the signs of factors from `known_invariants`. Returns `None` if the
/// error region contains no product.
pub fn lift_products(original: &Automaton, known_invariants: &[Formula]) -> Option<TransformedAutomaton> {
    let (products, factors) = select_products(original);
    let mut lifted = original.clone();
    let variables: BTreeMap<Monomial, VarId> =
        products.into_iter().take(MAX_PRODUCT_COUNT).map(|product| (product, lifted.add_counter("product"))).collect();
    let first_product_id = *variables.values().next()?;
    let product_terms: BTreeMap<&Monomial, Term> =
        variables.iter().map(|(product, id)| (product, lifted.program.get_term(*id))).collect();
    let replace_products = |term: Term| {
        let summand = |(monomial, c): &(Monomial, Int)| {
            product_terms.get(monomial).unwrap_or(&make_monomial_term(monomial)).scale_coefficients(c)
        };
        term.get_summands().iter().map(summand).fold(Term::make_zero(), |sum, summand| sum + summand)
    };
    let add_multiplied_constraints = |formula: &Formula, known_invariants: &Formula| {
        let may_be_negative = |atom: &Atom| {
            !compute_convex_cases(
                &original.program,
                &known_invariants.and(&Term::from(atom.clone()).make_less_than(&Term::make_zero())),
            )
            .is_empty()
        };
        let mut conjuncts = vec![formula.clone()];
        for factor in &factors {
            let is_nonnegative = !factor.iter().any(may_be_negative);
            conjuncts.extend(formula.get_conjuncts().iter().filter_map(|conjunct| match conjunct.get_kind() {
                FormulaKind::Zero(term) => Some(Formula::make_equal_zero(&(term * make_monomial_term(factor)))),
                FormulaKind::AtMostZero(term) if is_nonnegative => {
                    Some(Formula::make_at_most_zero(&(term * make_monomial_term(factor))))
                }
                _ => None,
            }));
        }
        Formula::make_conjunction(
            conjuncts
                .iter()
                .map(|conjunct| conjunct.map_polynomials(&replace_products))
                .filter(|conjunct| conjunct.compute_max_degree() < 2),
        )
    };
    for state in &mut lifted.states {
        state.initial = Formula::make_disjunction(
            state.initial.get_disjuncts().iter().map(|case| add_multiplied_constraints(case, case)),
        );
        state.bad = state.bad.map_polynomials(&replace_products);
    }
    for (transition, original_transition) in lifted.transitions.iter_mut().zip(&original.transitions) {
        transition.guard = add_multiplied_constraints(
            &original_transition.guard,
            &known_invariants[original_transition.from].and(&original_transition.guard),
        );
        transition.updates.extend(
            variables
                .iter()
                .map(|(product, id)| (*id, original_transition.compute_precondition(&make_monomial_term(product)))),
        );
        transition.updates.values_mut().for_each(|value| *value = value.map_polynomials(&replace_products));
    }
    let definitions: Vec<Term> = variables.keys().map(|product| make_monomial_term(product)).collect();
    Some(TransformedAutomaton::new(lifted, move |invariants| {
        let get_definition = |symbol| {
            definitions
                .get(VarId::from_symbol(symbol)?.as_u32().checked_sub(first_product_id.as_u32())? as usize)
                .cloned()
        };
        invariants.iter().map(|invariant| invariant.substitute_symbols(get_definition)).collect()
    }))
}

/// Returns `(products, cofactors)`. `products` contains the products in the error region and their variants with one
/// factor replaced by a variable that a guard compares it with. `cofactors` contains each error region product with one
/// factor removed.
fn select_products(automaton: &Automaton) -> (BTreeSet<Monomial>, BTreeSet<Monomial>) {
    let guard_literals = Formula::collect_literals(automaton.transitions.iter().map(|transition| &transition.guard));
    let error_literals = Formula::collect_literals(automaton.states.iter().map(|state| &state.bad));
    let summands = error_literals.iter().filter_map(Formula::get_compared_term).flat_map(Term::get_summands);
    let (mut products, mut cofactors) = (BTreeSet::new(), BTreeSet::new());
    for (product, _) in summands.filter(|(monomial, _)| monomial.len() > 1) {
        products.insert(product.clone());
        for (position, factor) in product.iter().enumerate() {
            let cofactor = [&product[..position], &product[position + 1..]].concat();
            let guards = guard_literals.iter().filter_map(Formula::get_compared_term);
            for other in
                guards.filter(|term| term.iter_factors().any(|atom| atom == factor)).flat_map(Term::iter_factors)
            {
                let mut related_product = [&cofactor[..], std::slice::from_ref(other)].concat();
                related_product.sort();
                products.insert(related_product);
            }
            cofactors.insert(cofactor);
        }
    }
    (products, cofactors)
}

fn make_monomial_term(monomial: &[Atom]) -> Term {
    Term::from_summands(vec![(monomial.to_vec(), Int::ONE)])
}
