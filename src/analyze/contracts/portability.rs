//! Selects the clauses that portable C can state. It has differences of pointers, but no offsets or object sizes.

use itertools::Itertools;

use super::candidates::CandidateGenerator;
use crate::algebra::{Formula, Syntax, Term};
use crate::ir::contract::{Clause, Measure, Moment, Operand, Quantity};

impl CandidateGenerator<'_> {
    pub fn is_portable_clause(&self, clause: &Clause) -> bool {
        let Clause::Arithmetic(formula) = clause else { return true };
        Formula::collect_literals([formula]).iter().all(|literal| self.is_portable_literal(literal))
    }

    /// Whether each size and each initial offset in `literal` is constant, or its offsets cancel within each object.
    fn is_portable_literal(&self, literal: &Formula) -> bool {
        let is_constant_at_entry = |quantity: &Quantity| {
            let current = Quantity { operand: Operand { moment: Moment::Current, ..quantity.operand }, ..*quantity };
            let value = self.instance.quantities.get(&current).or(self.instance.quantities.get(quantity));
            value.is_some_and(|(value, _)| self.entry.compute_bounds(value).as_point().is_some())
        };
        let quantities = literal.collect_symbols().into_iter().map(Quantity::from_symbol);
        let measures = quantities.filter(|quantity| quantity.measure != Measure::Value).collect_vec();
        // The havoc of a pointer keeps its offset congruent.
        let is_linear = |term: &&Term| term.iter_factors().all(|atom| atom.as_symbol().is_some());
        let Some(term) = literal.get_compared_term().filter(is_linear) else {
            return measures.iter().all(|quantity| quantity.measure == Measure::Offset);
        };
        let get_coefficient = |quantity: &Quantity| {
            let region = self.instance.source.lvalues[quantity.operand.lvalue].target.as_ref()?.region;
            let atom = quantity.to_term(self.instance.scope).as_atom()?.clone();
            Some((region, term.get_coefficient(&[atom])))
        };
        let sums = measures.iter().filter_map(get_coefficient).into_grouping_map().sum();
        let has_only_offsets = measures.iter().all(|quantity| quantity.measure == Measure::Offset);
        measures.iter().all(is_constant_at_entry)
            || (has_only_offsets && sums.len() == 1 && sums.values().all(|sum| sum.is_zero()))
            || (has_only_offsets && self.is_about_progress(literal, &measures))
    }

    /// Whether the offsets `measures` occur in `literal` only as the distances of pointers from their values at loop entry.
    fn is_about_progress(&self, literal: &Formula, measures: &[Quantity]) -> bool {
        let at_entry = literal.substitute_symbols(|symbol| {
            let quantity = Some(Quantity::from_symbol(symbol)).filter(|own| measures.contains(own))?;
            let operand = Operand { moment: Moment::LoopEntry, ..quantity.operand };
            Some(Quantity { operand, ..quantity }.to_term(self.instance.scope))
        });
        at_entry.collect_symbols().into_iter().all(|symbol| Quantity::from_symbol(symbol).measure == Measure::Value)
    }
}
