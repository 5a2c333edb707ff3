//! Guides z3 through the kernel's verification conditions: all at once if that works, and otherwise in smaller parts.

use std::time::Instant;

use super::polynomial::{PolynomialTactic, is_nonlinear};
use crate::kernel::{Prover, Sequent, Tactic, Theorem};
use crate::smt::plain::{Answer, Operator, Term};

/// Multiplies the resource limit of the last query for a goal.
const FINAL_LIMIT_FACTOR: u32 = 20;

pub struct SplittingTactic {
    pub deadline: Option<Instant>,
}

impl Tactic for SplittingTactic {
    fn prove_sequents(&mut self, prover: &mut Prover, sequents: &[Sequent]) -> Result<Vec<Theorem>, usize> {
        if sequents.len() > 1
            && let Ok(theorems) = prover.prove_sequents(sequents, &[], &collect_terms(sequents, is_nonlinear), 1)
        {
            return Ok(theorems);
        }
        let mut polynomial = PolynomialTactic::default();
        sequents
            .iter()
            .enumerate()
            .map(|(index, sequent)| self.prove_sequent(prover, &mut polynomial, sequent).ok_or(index))
            .collect()
    }
}

impl SplittingTactic {
    fn prove_sequent(
        &mut self,
        prover: &mut Prover,
        polynomial: &mut PolynomialTactic,
        sequent: &Sequent,
    ) -> Option<Theorem> {
        self.deadline.is_none_or(|deadline| Instant::now() < deadline).then_some(())?;
        let sequents = std::slice::from_ref(sequent);
        let nonlinear_terms = collect_terms(sequents, is_nonlinear);
        match prover.prove_sequents(sequents, &[], &nonlinear_terms, 1) {
            Ok(mut theorems) => return theorems.pop(),
            Err(Answer::Satisfiable(_)) if nonlinear_terms.is_empty() && !has_bitwise_operation(sequent) => {
                return None;
            }
            Err(_) => {}
        }
        // The operands of a bit operation slow z3 even where they are irrelevant.
        let bit_operations = collect_terms(sequents, |term| matches!(term.get_node().operator, Operator::Bitwise(_)));
        if !bit_operations.is_empty()
            && let Ok(mut theorems) =
                prover.prove_sequents(sequents, &[], &[bit_operations, nonlinear_terms].concat(), 1)
        {
            return theorems.pop();
        }
        let conjuncts = sequent.goal.collect_conjuncts();
        if conjuncts.len() > 1 {
            let prove_conjunct =
                |goal: &Term| self.prove_sequent(prover, polynomial, &Sequent { goal: *goal, ..sequent.clone() });
            let lemmas: Vec<_> = conjuncts.iter().map(prove_conjunct).collect::<Option<_>>()?;
            let opaque_terms = [&sequent.premises[..], &conjuncts].concat();
            return prover.prove_sequents(sequents, &lemmas, &opaque_terms, FINAL_LIMIT_FACTOR).ok()?.pop();
        }
        polynomial
            .prove_sequent(prover, sequent, self.deadline)
            .or_else(|| prover.prove_sequents(sequents, &[], &[], FINAL_LIMIT_FACTOR).ok()?.pop())
    }
}

fn collect_terms(sequents: &[Sequent], is_selected: fn(Term) -> bool) -> Vec<Term> {
    let terms = sequents.iter().flat_map(|sequent| sequent.premises.iter().copied().chain([sequent.goal]));
    Term::collect_subterms(terms).into_iter().filter(|term| is_selected(*term)).collect()
}

fn has_bitwise_operation(sequent: &Sequent) -> bool {
    let subterms = Term::collect_subterms(sequent.premises.iter().copied().chain([sequent.goal]));
    subterms.iter().any(|term| matches!(term.get_node().operator, Operator::Bitwise(_)))
}
