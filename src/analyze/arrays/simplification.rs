//! Restates terms by what the invariants say about their unknowns. The results only guide the search for invariants.

use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::Analysis;
use super::symbols::{Read, as_wrapped, get_counted_loop, ignore_wraparound, substitute_bound_variables};
use crate::algebra::{Atom, AtomKind, Formula, FormulaKind, Term};

const MAX_NESTING_DEPTH: usize = 12;

/// Simplifies under one condition, at one point of the program.
pub struct Simplifier<'a, 'b> {
    analysis: &'a mut Analysis<'b>,
    /// The position of the point. The loops that do not contain it are complete.
    position: usize,
    /// The loops at lower positions have been entered.
    scope: usize,
    results: FxHashMap<(Atom, Formula), Term>,
    depth: usize,
}

impl<'b> Analysis<'b> {
    pub fn make_simplifier(&mut self, position: usize, scope: usize) -> Simplifier<'_, 'b> {
        Simplifier { analysis: self, position, scope, results: FxHashMap::default(), depth: 0 }
    }
}

impl Simplifier<'_, '_> {
    pub fn simplify_term(&mut self, term: &Term, context: &Formula) -> Term {
        term.map_factors(|atom| {
            let key = (atom.clone(), context.clone());
            if let Some(result) = self.results.get(&key) {
                return result.clone();
            }
            self.depth += 1;
            let result = (self.depth <= MAX_NESTING_DEPTH).then(|| self.simplify_atom(atom, context));
            self.depth -= 1;
            self.results.entry(key).or_insert(result.unwrap_or_else(|| atom.clone().into())).clone()
        })
    }

    /// Simplifies the terms of `formula`, but does not decide its comparisons.
    pub fn simplify_formula(&mut self, formula: &Formula, context: &Formula) -> Formula {
        match formula.get_kind() {
            FormulaKind::AtMostZero(term) => Formula::make_at_most_zero(&self.simplify_term(term, context)),
            FormulaKind::Zero(term) => Formula::make_equal_zero(&self.simplify_term(term, context)),
            FormulaKind::NonZero(term) => self.simplify_term(term, context).make_nonzero_test(),
            FormulaKind::And(operands) => Formula::make_conjunction(
                operands.iter().map(|operand| self.simplify_operand(operand, context)).collect_vec(),
            ),
            FormulaKind::Or(operands) => Formula::make_disjunction(
                operands.iter().map(|operand| self.simplify_operand(operand, context)).collect_vec(),
            ),
        }
    }

    /// Decides a comparison without elements, such as the test for the sign of a dividend or for an earlier store.
    fn simplify_operand(&mut self, formula: &Formula, context: &Formula) -> Formula {
        let has_element = super::symbols::collect_reads(formula).iter().any(|read| read.index.is_some());
        let decision =
            (formula.get_compared_term().is_some() && !has_element).then(|| self.decide_formula(formula, context));
        decision.flatten().map_or_else(|| self.simplify_formula(formula, context), Formula::from_bool)
    }

    fn can_prove(&mut self, context: &Formula, goal: &Formula) -> bool {
        self.analysis.can_prove(self.scope, context, goal)
    }

    fn decide_formula(&mut self, formula: &Formula, context: &Formula) -> Option<bool> {
        [true, false]
            .into_iter()
            .find(|value| self.can_prove(context, &if *value { formula.clone() } else { formula.not() }))
    }

    fn simplify_atom(&mut self, atom: &Atom, context: &Formula) -> Term {
        match atom.get_kind() {
            AtomKind::Symbol(symbol) => {
                let state = get_counted_loop(*symbol).and_then(|position| self.analysis.loops.get(&position));
                let values =
                    state.filter(|state| !state.range.contains(&self.position)).map(|state| state.final_counts.clone());
                self.select_value(atom.clone().into(), values.unwrap_or_default(), context)
            }
            AtomKind::Quotient(a, b) => self.simplify_term(a, context).make_quotient(&self.simplify_term(b, context)),
            AtomKind::Modulo(a, b) => {
                let remainder = self.simplify_term(a, context).make_modulo(&self.simplify_term(b, context));
                let Some((dividend, modulus)) = remainder.as_atom().and_then(as_wrapped) else { return remainder };
                let is_offset_reduced = ignore_wraparound(&remainder) != ignore_wraparound(dividend);
                let value = if is_offset_reduced { dividend + modulus } else { dividend.clone() };
                let is_exact = value.make_greater_equal(&Term::make_zero()).and(&value.make_less_than(modulus));
                if self.can_prove(context, &is_exact) { value } else { remainder }
            }
            AtomKind::Conditional(condition, a, b) => match self.decide_formula(condition, context) {
                Some(value) => self.simplify_term(if value { a } else { b }, context),
                None => Term::make_conditional(
                    &self.simplify_formula(condition, context),
                    &self.simplify_term(a, &context.and(condition)),
                    &self.simplify_term(b, &context.and(&condition.not())),
                ),
            },
            AtomKind::Bitwise(op, a, b) => {
                Term::make_bitwise(*op, &self.simplify_term(a, context), &self.simplify_term(b, context))
            }
            AtomKind::Application(..) => {
                let Some(read) = Read::from_atom(atom) else { return atom.clone().into() };
                let read = Read { index: read.index.as_ref().map(|index| self.simplify_term(index, context)), ..read };
                let values = self.list_defined_values(&read);
                self.select_value(read.to_term(), values, context)
            }
        }
    }

    /// Returns the values that the definitions of `read` may give it, except those of recurrences.
    fn list_defined_values(&self, read: &Read) -> Vec<Term> {
        let Some(state) = self.analysis.loops.get(&read.sequence.position) else { return Vec::new() };
        let get_value = |invariant: &super::invariant::Invariant| {
            let (subject, value) = invariant.definition.as_ref()?;
            let is_recursive = super::symbols::collect_reads(value).iter().any(|other| other.sequence == read.sequence);
            (subject.sequence == read.sequence && subject.iteration == read.iteration && !is_recursive).then_some(())?;
            if invariant.variable_count == 0 {
                return Some(value.clone());
            }
            let pattern =
                invariant.triggers.iter().find(|pattern| pattern.variables.len() == invariant.variable_count)?;
            Some(substitute_bound_variables(value, &pattern.match_read(read)?))
        };
        state.lemmas.iter().rev().filter_map(|lemma| get_value(&lemma.invariant)).unique().collect()
    }

    fn select_value(&mut self, term: Term, values: Vec<Term>, context: &Formula) -> Term {
        let value = values.into_iter().find(|value| self.can_prove(context, &term.make_equality(value)));
        value.map_or(term, |value| self.simplify_term(&value, context))
    }
}
