//! Removes from generated code the conditions that a premise, such as the loop's entry invariant, decides.

use crate::algebra::{Atom, AtomKind, Formula, FormulaKind, Term};
use crate::smt::Solver;

const MAX_QUERY_COUNT: usize = 60;

/// Each result equals its argument in the states that satisfy `premise`.
pub struct ConditionSimplifier {
    premise: Formula,
    /// Separate from the validator's solver, so that an `unknown` result does not count toward its limit.
    solver: Solver,
    remaining_query_count: usize,
}

impl ConditionSimplifier {
    pub fn new(premise: &Formula) -> Self {
        Self { premise: premise.clone(), solver: Solver::new(1, None), remaining_query_count: MAX_QUERY_COUNT }
    }

    pub fn add_premise(&mut self, premise: &Formula) {
        self.premise = self.premise.and(premise);
    }

    fn can_prove(&mut self, goal: &Formula) -> bool {
        self.remaining_query_count = self.remaining_query_count.saturating_sub(1);
        self.remaining_query_count > 0
            && self.solver.with_linear_abstraction(|solver| solver.can_prove(&self.premise, goal))
    }

    /// Replaces the comparisons that `premise` decides by their truth values.
    pub fn simplify_formula(&mut self, formula: &Formula) -> Formula {
        match formula.get_kind() {
            FormulaKind::And(operands) => Formula::make_conjunction(operands.iter().map(|f| self.simplify_formula(f))),
            FormulaKind::Or(operands) => Formula::make_disjunction(operands.iter().map(|f| self.simplify_formula(f))),
            _ if self.can_prove(formula) => Formula::from_bool(true),
            _ if self.can_prove(&formula.not()) => Formula::from_bool(false),
            _ => formula.clone(),
        }
    }

    /// Replaces a conditional by a branch that always has its value, as in `n >= 1 ? n : 0` for `n >= 0`.
    pub fn simplify_term(&mut self, term: &Term) -> Term {
        term.map_factors(|atom: &Atom| {
            let value = Term::from(atom.clone());
            let AtomKind::Conditional(condition, then, otherwise) = atom.get_kind() else { return value };
            match [then, otherwise].into_iter().find(|branch| self.can_prove(&value.make_equality(branch))) {
                Some(branch) => self.simplify_term(branch),
                None => {
                    let [then, otherwise] = [then, otherwise].map(|branch| self.simplify_term(branch));
                    Term::make_conditional(&self.simplify_formula(condition), &then, &otherwise)
                }
            }
        })
    }
}
