//! Theorems, which only a solver's `unsat` can create. A tactic splits a hard goal into lemmas that the solver can prove.

use std::rc::Rc;

use rustc_hash::FxHashSet;

use super::subject::make_fresh_name;
use crate::smt::plain::{Answer, Script, Solver, Term};

/// States that the conjunction of `premises` implies `goal`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Sequent {
    pub premises: Vec<Term>,
    pub goal: Term,
}

/// A sequent that holds for all values of its symbols.
#[derive(Clone)]
pub struct Theorem(Rc<Derivation>);

struct Derivation {
    sequent: Sequent,
    lemmas: Vec<Theorem>,
    opaque_terms: Vec<Term>,
}

pub trait Tactic {
    /// Returns a theorem for each of `sequents`, in order. The error is the index of one that it cannot prove.
    fn prove_sequents(&mut self, prover: &mut Prover, sequents: &[Sequent]) -> Result<Vec<Theorem>, usize>;
}

#[derive(Default)]
pub struct Prover {
    solver: Solver,
}

impl Prover {
    /// Proves all `sequents` from `lemmas` in one query, in which each of `opaque_terms` is an unknown with the term's
    /// bounds. The error is the solver's answer.
    pub fn prove_sequents(
        &mut self,
        sequents: &[Sequent],
        lemmas: &[Theorem],
        opaque_terms: &[Term],
        limit_factor: u32,
    ) -> Result<Vec<Theorem>, Answer> {
        let derive = |sequent: &Sequent| Derivation {
            sequent: sequent.clone(),
            lemmas: lemmas.to_vec(),
            opaque_terms: opaque_terms.to_vec(),
        };
        match self.solver.check_satisfiability(&build_query(sequents, lemmas, opaque_terms), limit_factor) {
            Answer::Unsatisfiable => Ok(sequents.iter().map(|sequent| Theorem(Rc::new(derive(sequent)))).collect()),
            answer => Err(answer),
        }
    }
}

/// Returns assertions that are satisfiable if one of `sequents` does not follow from `lemmas`.
fn build_query(sequents: &[Sequent], lemmas: &[Theorem], opaque_terms: &[Term]) -> Vec<Term> {
    let mut assertions = sequents.first().map_or(Vec::new(), |sequent| sequent.premises.clone());
    for sequent in sequents {
        let premises = FxHashSet::from_iter(&sequent.premises);
        assertions.retain(|premise| premises.contains(premise));
    }
    let shared = FxHashSet::from_iter(assertions.iter().copied());
    let to_formula = |Sequent { premises, goal }: &Sequent| {
        Term::make_conjunction(premises.iter().copied().filter(|term| !shared.contains(term))).make_implication(*goal)
    };
    assertions.extend(lemmas.iter().map(|lemma| to_formula(&lemma.0.sequent)));
    assertions.push(!Term::make_conjunction(sequents.iter().map(to_formula)));
    if opaque_terms.is_empty() {
        return assertions;
    }
    let opaque_terms = FxHashSet::from_iter(opaque_terms);
    Term::substitute_all(&assertions, |term, _| {
        let node = opaque_terms.contains(&term).then(|| term.get_node())?;
        Some(Term::make_application(&make_fresh_name("opaque"), node.sort, node.bounds.clone(), &[]))
    })
}

impl Theorem {
    pub fn get_sequent(&self) -> &Sequent {
        &self.0.sequent
    }

    pub(super) fn implies_sequent(&self, sequent: &Sequent) -> bool {
        let premises = FxHashSet::from_iter(&sequent.premises);
        self.0.sequent.goal == sequent.goal && self.0.sequent.premises.iter().all(|premise| premises.contains(premise))
    }

    /// Adds the query of this theorem to `script`, after those of its lemmas that are not in `written`.
    pub(super) fn write_queries(&self, comment: &str, script: &mut Script, written: &mut FxHashSet<Sequent>) {
        let Derivation { sequent, lemmas, opaque_terms } = &*self.0;
        let lemma_comment = format!("{} (lemma)", comment.trim_end_matches(" (lemma)"));
        for lemma in lemmas {
            if !written.contains(&lemma.0.sequent) {
                lemma.write_queries(&lemma_comment, script, written);
            }
        }
        written.insert(sequent.clone());
        script.add_obligation(comment.into(), &build_query(std::slice::from_ref(sequent), lemmas, opaque_terms));
    }
}
