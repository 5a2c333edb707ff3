//! Totals: variables for weighted sums of thread counters, which each step changes by a constant.
//!
//! A SAT solver cannot efficiently prove that a long sum is unchanged when one summand is decremented and another
//! incremented.

use itertools::Itertools;

use crate::algebra::{Formula, FormulaKind, Int, Role, Symbol, Term};
use crate::analyze::affine::Transition;
use crate::ir::{IntType, VarId};
use crate::threads::proof::{ParameterizedSystem, Proof, Rule};

/// The C type of a thread counter; its range covers the values before and after a step.
pub const COUNTER_TYPE: IntType = IntType::UNSIGNED;

pub struct Totals {
    counters: Vec<VarId>,
    /// Distinct weighted sums, normalized to a positive first coefficient.
    pub sums: Vec<Term>,
}

pub fn format_total_name(index: usize) -> String {
    format!("total_{}", index + 1)
}

impl Totals {
    pub fn new(system: &ParameterizedSystem, proof: &Proof) -> Self {
        let counting = proof.invariants.iter().filter(|invariant| invariant.rule == Rule::Counting);
        let formulas = counting
            .flat_map(|invariant| invariant.iter_views().map(|view| invariant.instantiate_view(system, view, &[])))
            .collect_vec();
        let totals = Self { counters: system.counters.values().copied().collect(), sums: Vec::new() };
        let sums = Formula::collect_literals(&formulas)
            .into_iter()
            .filter_map(|literal| totals.extract_counter_sum(literal.get_compared_term()?));
        Self { sums: sums.map(|(sum, _)| sum).unique().collect(), ..totals }
    }

    /// Returns the normalized sum of the counter summands of `term`, and its sign in `term`; `None` for fewer than two
    /// such summands.
    fn extract_counter_sum(&self, term: &Term) -> Option<(Term, Int)> {
        let sum = term.filter_summands(|monomial, _| match &monomial[..] {
            [atom] => {
                atom.as_symbol().and_then(VarId::from_symbol).is_some_and(|variable| self.counters.contains(&variable))
            }
            _ => false,
        });
        let [(_, first_coefficient), _, ..] = sum.get_summands() else { return None };
        Some((sum.scale_coefficients(&first_coefficient.signum()), first_coefficient.signum()))
    }

    /// Replaces each of `sums` in `formula` with an auxiliary symbol whose index is the index of that sum.
    pub fn abbreviate_sums(&self, formula: &Formula) -> Formula {
        let abbreviate_term = |term: &Term| {
            let Some((sum, sign)) = self.extract_counter_sum(term) else { return term.clone() };
            let Some(index) = self.sums.iter().position(|candidate| *candidate == sum) else { return term.clone() };
            let range = sum.compute_bounds_with(&mut |_| COUNTER_TYPE.get_range());
            term + (Term::from(Symbol::new(Role::Auxiliary, index as u32, &range)) - sum).scale_coefficients(&sign)
        };
        match formula.get_kind() {
            FormulaKind::And(parts) => Formula::make_conjunction(parts.iter().map(|part| self.abbreviate_sums(part))),
            FormulaKind::Or(parts) => Formula::make_disjunction(parts.iter().map(|part| self.abbreviate_sums(part))),
            FormulaKind::AtMostZero(term) => Formula::make_at_most_zero(&abbreviate_term(term)),
            FormulaKind::Zero(term) => Formula::make_equal_zero(&abbreviate_term(term)),
            FormulaKind::NonZero(term) => abbreviate_term(term).make_nonzero_test(),
        }
    }

    /// Returns the name and increment of each total that `transition` changes.
    pub fn compute_deltas(&self, transition: &Transition) -> impl Iterator<Item = (String, Int)> {
        let changes =
            self.sums.iter().map(|sum| (transition.compute_precondition(sum) - sum).get_constant_part()).enumerate();
        changes.filter(|(_, change)| !change.is_zero()).map(|(index, change)| (format_total_name(index), change))
    }
}
