//! Has each verification condition proved, and keeps it for the SMT-LIB certificate.

use itertools::Itertools;
use rustc_hash::FxHashSet;

use super::theorem::{Prover, Sequent, Tactic, Theorem};
use crate::ir::Span;
use crate::smt::plain::{Script, Term};

/// Where an obligation comes from, and what it states.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rejection {
    pub span: Span,
    /// The statement that could not be confirmed.
    pub statement: &'static str,
}

impl Rejection {
    pub fn new(span: Span, statement: &'static str) -> Self {
        Self { span, statement }
    }
}

/// A verification condition, with the error to return if it is not proved.
pub(super) type Obligation = (Rejection, Sequent);

pub struct Obligations<'a> {
    tactic: &'a mut dyn Tactic,
    prover: Prover,
    /// `None` stands for a statement that the kernel has confirmed by evaluation.
    theorems: Vec<(Rejection, Option<Theorem>)>,
    proved_sequents: FxHashSet<Sequent>,
}

impl<'a> Obligations<'a> {
    pub fn new(tactic: &'a mut dyn Tactic) -> Self {
        Self { tactic, prover: Prover::default(), theorems: Vec::new(), proved_sequents: FxHashSet::default() }
    }

    pub(super) fn discharge_all(&mut self, mut obligations: Vec<Obligation>) -> Result<(), Rejection> {
        for (_, Sequent { premises, goal }) in &mut obligations {
            *premises = premises.iter().flat_map(|premise| premise.collect_conjuncts()).unique().collect();
            let known = FxHashSet::from_iter(&*premises);
            *goal = Term::make_conjunction(goal.collect_conjuncts().into_iter().filter(|term| !known.contains(term)));
        }
        obligations.retain(|(_, sequent)| !sequent.goal.is_true() && !self.proved_sequents.contains(sequent));
        let (labels, sequents): (Vec<_>, Vec<_>) = obligations.into_iter().unzip();
        if sequents.is_empty() {
            return Ok(());
        }
        let theorems = self.tactic.prove_sequents(&mut self.prover, &sequents).map_err(|index| labels[index])?;
        for (index, (label, sequent)) in labels.into_iter().zip(sequents).enumerate() {
            let theorem = theorems.get(index).filter(|theorem| theorem.implies_sequent(&sequent)).ok_or(label)?;
            self.theorems.push((label, Some(theorem.clone())));
            self.proved_sequents.insert(sequent);
        }
        Ok(())
    }

    pub(super) fn record_evaluation(&mut self, statement: Rejection) {
        self.theorems.push((statement, None));
    }

    /// Formats the proved obligations as one section of an SMT-LIB certificate. `locate` returns `file:line`.
    pub fn format_section(&self, title: &str, locate: impl Fn(Span) -> String) -> String {
        let (mut script, mut written) = (Script::default(), FxHashSet::default());
        for (Rejection { span, statement }, theorem) in &self.theorems {
            let comment = format!("{}: {statement}", locate(*span));
            match theorem {
                Some(theorem) => theorem.write_queries(&comment, &mut script, &mut written),
                None => script.add_obligation(format!("{comment} (evaluated by unloop)"), &[Term::from_bool(false)]),
            }
        }
        script.into_section(title)
    }
}
