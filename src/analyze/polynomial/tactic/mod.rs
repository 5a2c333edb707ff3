//! Proves nonlinear sequents for the kernel. The solver enumerates models of the linear abstraction, and a lemma excludes
//! each case. The sequent then follows from the lemmas by a linear query.

mod equations;
mod expansion;
mod lemmas;
mod membership;
#[cfg(test)]
mod tests;

use std::time::Instant;

use equations::Case;
use expansion::{get_summands, is_product};
use lemmas::LemmaProver;
use rustc_hash::FxHashMap;

use super::abstraction::{MAX_WRAPPED_SUMMANDS, get_word_width};
use super::ideal::WorkBudget;
use crate::kernel::{Prover, Sequent, Theorem};
use crate::smt::plain::{Answer, Int, Model, Operator, Solver, Term};

const MAX_CASE_COUNT: usize = 200;
/// Limits lemmas derived from tight inequalities: a false sequent can yield arbitrarily many.
const MAX_BOUNDARY_LEMMAS: usize = 16;
const WORK_BUDGET: usize = 6_000_000;
/// Multiplies the resource limit of each query.
const LIMIT_FACTOR: u32 = 20;

/// Returns `(P, w)` if `term` is `P mod 2^w` for a word size `w`.
fn as_wrapped(term: Term) -> Option<(Term, u32)> {
    let node = term.get_node();
    let (Operator::Modulo, &[dividend, modulus]) = (&node.operator, &node.operands[..]) else { return None };
    Some((dividend, get_word_width(&modulus.as_constant()?)?))
}

/// True for a product, a division by a variable, and a wrapped term that contains a product.
pub fn is_nonlinear(term: Term) -> bool {
    let node = term.get_node();
    is_product(term)
        || matches!(node.operator, Operator::Divide | Operator::Modulo) && node.operands[1].as_constant().is_none()
        || as_wrapped(term).is_some_and(|(dividend, _)| get_summands(dividend).iter().any(|s| is_product(s.0)))
}

/// True if `term` is an unknown in the linear abstraction.
fn is_abstracted(term: Term) -> bool {
    is_nonlinear(term) || as_wrapped(term).is_some_and(|(p, _)| get_summands(p).len() > MAX_WRAPPED_SUMMANDS)
}

/// Decides and evaluates terms in the linear abstraction. The kernel's prover does not reveal the values of opaque terms.
#[derive(Default)]
struct AbstractSolver {
    solver: Solver,
    abstractions: FxHashMap<Term, Term>,
}

impl AbstractSolver {
    fn abstract_term(&mut self, term: Term) -> Term {
        if let Some(cached) = self.abstractions.get(&term) {
            return *cached;
        }
        let node = term.get_node();
        let result = if is_abstracted(term) {
            Term::make_symbol(&format!("abstracted {}", self.abstractions.len()), node.bounds.clone())
        } else {
            let operands: Vec<_> = node.operands.iter().map(|operand| self.abstract_term(*operand)).collect();
            if operands == node.operands { term } else { Term::from_parts(&node.operator, &operands) }
        };
        self.abstractions.insert(term, result);
        result
    }

    fn check_satisfiability(&mut self, assertions: &[Term]) -> Answer {
        let assertions: Vec<_> = assertions.iter().map(|term| self.abstract_term(*term)).collect();
        self.solver.check_satisfiability(&assertions, LIMIT_FACTOR)
    }

    fn evaluate_term(&mut self, model: &Model, term: Term) -> Option<Int> {
        let term = self.abstract_term(term);
        self.solver.evaluate_term(model, term)
    }
}

#[derive(Default)]
pub struct PolynomialTactic {
    solver: AbstractSolver,
    lemma_prover: LemmaProver,
}

impl PolynomialTactic {
    /// Returns `None` if `sequent` has no abstracted term, or no proof is found before `deadline`.
    pub fn prove_sequent(
        &mut self,
        prover: &mut Prover,
        sequent: &Sequent,
        deadline: Option<Instant>,
    ) -> Option<Theorem> {
        let roots = [&sequent.premises[..], &[!sequent.goal]].concat();
        Term::collect_subterms(roots.iter().copied()).into_iter().any(is_abstracted).then_some(())?;
        let (mut assertions, mut lemmas) = (roots.clone(), Vec::new());
        let (budget, mut boundary_lemma_count, mut has_product_lemmas) = (WorkBudget::new(WORK_BUDGET), 0, false);
        let mut is_opaque: fn(Term) -> bool = is_product;
        for _ in 0..MAX_CASE_COUNT {
            deadline.is_none_or(|deadline| Instant::now() < deadline).then_some(())?;
            let model = match self.solver.check_satisfiability(&assertions) {
                Answer::Satisfiable(model) => model,
                Answer::Unsatisfiable => {
                    is_opaque = is_abstracted;
                    break;
                }
                Answer::Unknown => break,
            };
            let case = Case::new(&mut self.solver, &model, &mut self.lemma_prover.expander, &roots);
            // The product lemmas are cheaper than case splits on the bounds of variables.
            let uses_boundaries = has_product_lemmas && boundary_lemma_count < MAX_BOUNDARY_LEMMAS;
            let combination = membership::find_combination(&case, uses_boundaries, &budget);
            boundary_lemma_count += usize::from(combination.as_ref().is_some_and(|found| found.uses_boundaries));
            let lemma = combination.and_then(|found| self.lemma_prover.prove_combination(prover, &found));
            let new_lemmas = match lemma.filter(|lemma| !assertions.contains(&to_formula(lemma))) {
                Some(lemma) => vec![lemma],
                None if std::mem::replace(&mut has_product_lemmas, true) => break,
                None => self.lemma_prover.prove_product_lemmas(prover, &roots),
            };
            assertions.extend(new_lemmas.iter().map(to_formula));
            lemmas.extend(new_lemmas);
        }
        // If the abstraction is not refuted, the lemmas may still suffice with the exact wrap-around.
        let opaque_terms: Vec<_> = Term::collect_subterms(assertions).into_iter().filter(|t| is_opaque(*t)).collect();
        prover.prove_sequents(std::slice::from_ref(sequent), &lemmas, &opaque_terms, LIMIT_FACTOR).ok()?.pop()
    }
}

fn to_formula(theorem: &Theorem) -> Term {
    let Sequent { premises, goal } = theorem.get_sequent();
    Term::make_conjunction(premises.iter().copied()).make_implication(*goal)
}
