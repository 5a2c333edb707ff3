//! Prints invariants without `__int128`, which portable C lacks and the kernel does not model.
//!
//! `offset + 4 * count <= size` becomes `offset <= size` and `count <= (size - offset) / 4`. Each added bound follows from
//! the invariants, so it is inductive too.

use std::cell::RefCell;

use itertools::Itertools;

use super::{InvariantPrinter, conjoin_formulas};
use crate::algebra::{Formula, FormulaKind, Syntax, Term};
use crate::c::contracts::clauses::print_narrow_contract;
use crate::ir::contract::{Clause, LoopContract, Measure, Moment, Quantity};
use crate::smt::Solver;

const MAX_UNKNOWN_RESULTS: u32 = 4;

/// Returns comparisons of the operands of `formula`, which may keep its subexpressions within their types.
fn propose_bounds(formula: &Formula) -> Vec<Formula> {
    let operands = formula.collect_symbols().into_iter().map(Term::from).chain([Term::make_zero()]).collect_vec();
    let mut bounds = operands.iter().permutations(2).map(|pair| pair[0].make_less_equal(pair[1])).collect_vec();
    if let FormulaKind::Zero(term) = formula.get_kind() {
        bounds.extend([term, &-term].map(Formula::make_at_most_zero));
    }
    bounds
}

impl InvariantPrinter<'_, '_> {
    /// Prints the invariants of the restated `contract` that have a text in the standard integer types.
    pub(super) fn print_narrow_invariants(&mut self, contract: &LoopContract, solver: &RefCell<Solver>) -> Vec<String> {
        let invariant = conjoin_formulas(contract);
        let context = self.restate_context(&invariant);
        let print_with_bounds = |bounds: &[Formula]| {
            let invariants =
                bounds.iter().cloned().map(Clause::Arithmetic).chain(contract.invariants.clone()).collect();
            let extended = LoopContract { invariants, context: context.clone(), ..contract.clone() };
            print_narrow_contract(self.names.unit, &self.scope, &extended, solver)
        };
        let mut printed = print_with_bounds(&[]);
        if printed.omitted_count == 0 {
            return printed.invariants;
        }
        let measures = super::list_quantities(&invariant).into_iter().filter(|own| own.measure != Measure::Value);
        let sign_tests = measures.map(|own| own.to_term(&self.scope).make_greater_equal(&Term::make_zero()));
        let premise = Formula::make_conjunction(sign_tests).and(&invariant).and(&context);
        solver.borrow_mut().reset_unknown_limit(MAX_UNKNOWN_RESULTS);
        let candidates = invariant.get_conjuncts().iter().flat_map(propose_bounds).unique();
        let is_implied = |bound: &Formula| !bound.is_true() && solver.borrow_mut().can_prove(&premise, bound);
        let mut bounds = candidates.filter(is_implied).collect_vec();
        printed = print_with_bounds(&bounds);
        for index in (0..bounds.len()).rev() {
            let bound = bounds.remove(index);
            let shortened = print_with_bounds(&bounds);
            // Only the text of `bound` itself may be missing.
            match shortened.omitted_count <= printed.omitted_count {
                true => printed = shortened,
                false => bounds.insert(index, bound),
            }
        }
        printed.invariants
    }

    /// Returns the bounds of the unchanging integers, and of the values at loop entry that `invariant` mentions.
    fn restate_context(&mut self, invariant: &Formula) -> Formula {
        let mentioned = super::list_quantities(invariant);
        self.contract.context.substitute_symbols(|symbol| {
            let Quantity { operand, measure } = Quantity::from_symbol(symbol);
            let name = self.names.find_snapshot(operand.lvalue).filter(|_| operand.moment == Moment::LoopEntry)?;
            let is_snapshot =
                |own: &&Quantity| own.measure == measure && *self.scope.lvalues[own.operand.lvalue].text == *name;
            Some(mentioned.iter().find(is_snapshot)?.to_term(&self.scope))
        })
    }
}
