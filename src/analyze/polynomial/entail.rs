//! Refutes nonlinear formulas. The solver enumerates models of the linear abstraction, and ideal membership excludes
//! each case.

use rustc_hash::FxHashSet;

use super::abstraction::{LinearAbstraction, as_wrapped, is_abstracted, narrow_symbol_ranges};
use super::case::ModelCase;
use super::ideal::{Ideal, WorkBudget, minimize_assumptions};
use super::ring::{AssumptionSet, Polynomial};
use crate::algebra::{Formula, FormulaKind, Int, Syntax, Term, compute_abs};
use crate::smt::{Answer, Solver};

const MAX_CASE_COUNT: usize = 48;
/// Limits lemmas derived from tight inequalities: a satisfiable formula can yield arbitrarily many.
const MAX_BOUNDARY_LEMMAS: usize = 5;
pub const MAX_GOAL_COUNT: usize = 12;
/// The work charged to the `WorkBudget` for one solver query.
const SOLVER_QUERY_COST: usize = 4000;

/// True if `formula` is proved unsatisfiable within `budget`.
pub fn is_unsatisfiable(formula: &Formula, solver: &mut Solver, budget: &WorkBudget) -> bool {
    if budget.try_consume_work(SOLVER_QUERY_COST / 8).is_none() {
        return false;
    }
    let (formula, abstraction) = (narrow_symbol_ranges(formula), LinearAbstraction::default());
    let literals: Vec<_> =
        formula.get_conjuncts().iter().filter(|operand| operand.get_compared_term().is_some()).cloned().collect();
    if formula.is_false() || is_refuted_by_equalities(&mut ModelCase::new(&abstraction, None), &literals, budget) {
        return true;
    }
    let (mut abstract_formula, mut boundary_lemma_count) = (abstraction.abstract_expression(&formula), 0);
    for _ in 0..MAX_CASE_COUNT {
        let model =
            match budget.try_consume_work(SOLVER_QUERY_COST).map(|()| solver.check_satisfiability(&abstract_formula)) {
                Some(Answer::Unsatisfiable) => return true,
                Some(Answer::Satisfiable(model)) => model,
                _ => return false,
            };
        let derived = derive_lemma(&mut ModelCase::new(&abstraction, Some((solver, model))), &formula, budget);
        let Some((lemma, is_boundary_lemma)) = derived else { return false };
        boundary_lemma_count += usize::from(is_boundary_lemma);
        if boundary_lemma_count > MAX_BOUNDARY_LEMMAS || lemma.remove_shared_conjuncts(&abstract_formula).is_true() {
            return false;
        }
        abstract_formula = abstract_formula.and(&lemma);
    }
    false
}

/// True if the last of `literals` is a disequality that contradicts the equalities in `literals`.
fn is_refuted_by_equalities(case: &mut ModelCase, literals: &[Formula], budget: &WorkBudget) -> bool {
    let Some(FormulaKind::NonZero(term)) = literals.last().map(Formula::get_kind) else { return false };
    let premises = literals.iter().filter_map(as_equality).filter_map(|term| case.lower_premise(term)).collect();
    case.lower_goal(term).is_some_and(|goal| Ideal::new(premises, budget).prove_membership(&goal).is_some())
}

fn as_equality(literal: &Formula) -> Option<&Term> {
    if let FormulaKind::Zero(term) = literal.get_kind() { Some(term) } else { None }
}

/// Returns a consequence of `formula`, in the linear abstraction, that the model violates, and whether its derivation
/// included tight inequalities as premises.
fn derive_lemma(case: &mut ModelCase, formula: &Formula, budget: &WorkBudget) -> Option<(Formula, bool)> {
    let (mut literals, mut visited) = (Vec::new(), FxHashSet::default());
    collect_implicant(case, formula, &mut visited, &mut literals);
    let goals = collect_goals(case, &literals);
    collect_implicant(case, &case.conjoin_assumptions(AssumptionSet::MAX), &mut visited, &mut literals);

    let (mut required, mut case_premises, mut boundary_premises) = (Vec::new(), Vec::new(), Vec::new());
    for literal in &literals {
        let (premises, term) = match literal.get_kind() {
            FormulaKind::Zero(term) if formula.get_conjuncts().contains(literal) => {
                required.extend(case.lower_premise(term));
                continue;
            }
            FormulaKind::Zero(term) => (&mut case_premises, term),
            // Several inequalities may imply an equality, in which case they are tight in every model.
            FormulaKind::AtMostZero(term) if case.evaluate_term(term) == Some(Int::ZERO) => {
                (&mut boundary_premises, term)
            }
            _ => continue,
        };
        let assumptions = case.register_assumption(Formula::make_equal_zero(term));
        premises.extend(
            case.lower_premise(term)
                .zip(assumptions)
                .map(|(premise, assumptions)| premise.with_assumptions(assumptions)),
        );
    }
    required.append(&mut case.divisions);

    let mut optional = Vec::new();
    for (tier, tier_premises) in [Vec::new(), case_premises, boundary_premises].into_iter().enumerate() {
        if tier > 0 && tier_premises.is_empty() {
            continue;
        }
        optional.extend(tier_premises);
        let ideal = Ideal::new([&required[..], &optional].concat(), budget);
        let Some((proof, (goal, equality))) =
            goals.iter().find_map(|goal| Some((ideal.prove_membership(&goal.0)?, goal)))
        else {
            continue;
        };
        let assumptions = minimize_assumptions(&required, optional, goal, proof, budget).assumptions;
        return Some((
            case.abstraction.abstract_expression(&case.conjoin_assumptions(assumptions)).make_implication(equality),
            tier == 2,
        ));
    }
    None
}

/// Appends to `literals` an implicant of `formula` whose literals hold in the model.
fn collect_implicant(
    case: &mut ModelCase,
    formula: &Formula,
    visited: &mut FxHashSet<Formula>,
    literals: &mut Vec<Formula>,
) {
    match formula.get_kind() {
        _ if !visited.insert(formula.clone()) => {}
        FormulaKind::And(operands) => {
            operands.iter().for_each(|operand| collect_implicant(case, operand, visited, literals))
        }
        FormulaKind::Or(operands) => {
            if let Some(operand) = operands.iter().find(|operand| case.evaluate_formula(operand) == Some(true)) {
                collect_implicant(case, operand, visited, literals);
            }
        }
        _ => literals.push(formula.clone()),
    }
}

/// Returns equalities that the model violates, each as a polynomial and as an abstracted formula, in reverse order of
/// `literals`.
fn collect_goals(case: &mut ModelCase, literals: &[Formula]) -> Vec<(Polynomial, Formula)> {
    let mut terms = Vec::new();
    for literal in literals.iter().rev() {
        match literal.get_kind() {
            FormulaKind::NonZero(term) => terms.push((term.clone(), term.clone())),
            FormulaKind::AtMostZero(term) => terms.extend(find_equality_candidates(term, literals)),
            _ => {}
        }
    }
    let mut make_goal = |(term, difference): &(Term, Term)| {
        case.evaluate_term(difference).filter(|value| !value.is_zero())?;
        Some((case.lower_goal(term)?, Formula::make_equal_zero(&case.abstraction.abstract_expression(difference))))
    };
    terms.iter().filter_map(&mut make_goal).take(MAX_GOAL_COUNT).collect()
}

/// Pairs each wrapped product in `term` with each linear term from the inequalities in `literals` that it may equal.
/// Returns, per pair, a term that is zero if and only if they are equal, and their difference.
fn find_equality_candidates(term: &Term, literals: &[Formula]) -> Vec<(Term, Term)> {
    let mut candidates = Vec::new();
    for atom in term.iter_factors().filter(|atom| is_abstracted(atom)) {
        let Some((dividend, width)) = as_wrapped(atom) else { continue };
        let (modulus, offset) =
            (Term::from_constant(Int::ONE << width as usize), Term::from_constant(dividend.get_constant_part()));
        let inequalities =
            literals.iter().rev().filter(|literal| matches!(literal.get_kind(), FormulaKind::AtMostZero(_)));
        for (monomial, coefficient) in inequalities.filter_map(Formula::get_compared_term).flat_map(Term::get_summands)
        {
            let [other] = &monomial[..] else { continue };
            let linear_term = match as_wrapped(other) {
                Some((inner, _)) => inner.clone(),
                None => Term::from(other.clone()).scale_coefficients(&compute_abs(coefficient)) + &offset,
            };
            let pair = (
                (dividend - &linear_term).make_modulo(&modulus),
                Term::from(atom.clone()) - linear_term.make_modulo(&modulus),
            );
            if linear_term.compute_max_degree() == 1 && !candidates.contains(&pair) {
                candidates.push(pair);
            }
        }
    }
    candidates
}
