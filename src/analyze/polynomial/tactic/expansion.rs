//! Expands plain terms to polynomials over the integers. An *atom* is an integer term that is neither a sum nor a
//! product.

use std::collections::BTreeMap;
use std::rc::Rc;

use rustc_hash::FxHashMap;

use crate::smt::plain::{Int, Operator, Term};

const MAX_PRODUCT_SUMMANDS: usize = 4096;

/// The nonzero coefficient of each monomial, which is a sorted list of atoms.
#[derive(Clone, Default)]
pub struct Expansion(pub BTreeMap<Vec<Term>, Int>);

impl Expansion {
    fn add_summand(&mut self, monomial: Vec<Term>, coefficient: Int) {
        let sum = self.0.remove(&monomial).unwrap_or_default() + coefficient;
        if !sum.is_zero() {
            self.0.insert(monomial, sum);
        }
    }

    pub fn to_term(&self) -> Term {
        Term::make_sum(Int::ZERO, self.0.iter().map(|(atoms, factor)| (make_monomial(atoms), factor.clone())))
    }
}

pub fn make_monomial(atoms: &[Term]) -> Term {
    atoms.iter().fold(Term::from(1), |product, atom| product * *atom)
}

/// Returns the non-constant summands of `term`, each with its coefficient.
pub fn get_summands(term: Term) -> Vec<(Term, Int)> {
    let node = term.get_node();
    match &node.operator {
        Operator::Sum(_, coefficients) => node.operands.iter().copied().zip(coefficients.iter().cloned()).collect(),
        _ => vec![(term, Int::ONE)],
    }
}

pub fn get_constant_part(term: Term) -> Int {
    if let Operator::Sum(constant, _) = &term.get_node().operator { constant.clone() } else { Int::ZERO }
}

pub fn is_product(term: Term) -> bool {
    term.get_node().operator == Operator::Multiply
}

/// Returns the integer subterms of `roots` that are not sums or products.
pub fn collect_atoms(roots: impl IntoIterator<Item = Term>) -> Vec<Term> {
    let is_atom = |term: &Term| {
        let node = term.get_node();
        node.sort == crate::smt::plain::Sort::Integer
            && !matches!(node.operator, Operator::Sum(..) | Operator::Multiply)
    };
    Term::collect_subterms(roots).into_iter().filter(is_atom).collect()
}

#[derive(Default)]
pub struct Expander(FxHashMap<Term, Option<Rc<Expansion>>>);

impl Expander {
    /// Returns `None` if a product exceeds `MAX_PRODUCT_SUMMANDS`.
    pub fn expand_term(&mut self, term: Term) -> Option<Rc<Expansion>> {
        if let Some(cached) = self.0.get(&term) {
            return cached.clone();
        }
        let expansion = self.compute_expansion(term).map(Rc::new);
        self.0.insert(term, expansion.clone());
        expansion
    }

    fn compute_expansion(&mut self, term: Term) -> Option<Expansion> {
        let (node, mut result) = (term.get_node(), Expansion::default());
        match (&node.operator, &node.operands[..]) {
            (Operator::Sum(constant, factors), operands) => {
                result.add_summand(Vec::new(), constant.clone());
                for (operand, factor) in operands.iter().zip(factors) {
                    for (monomial, coefficient) in &self.expand_term(*operand)?.0 {
                        result.add_summand(monomial.clone(), coefficient * factor);
                    }
                }
            }
            (Operator::Multiply, &[left, right]) => {
                let (left, right) = (self.expand_term(left)?, self.expand_term(right)?);
                (left.0.len() * right.0.len() <= MAX_PRODUCT_SUMMANDS).then_some(())?;
                for ((first, a), (second, b)) in itertools::iproduct!(&left.0, &right.0) {
                    result.add_summand(itertools::merge(first, second).copied().collect(), a * b);
                }
            }
            _ => result.add_summand(vec![term], Int::ONE),
        }
        Some(result)
    }
}
