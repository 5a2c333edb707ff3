//! Collects the equations that hold in the case selected by a model, and the equalities that would exclude the model.

use std::rc::Rc;

use itertools::Itertools;
use rustc_hash::FxHashSet;

use super::super::case::MAX_CASE_VALUES;
use super::super::entail::MAX_GOAL_COUNT;
use super::super::ring::RING_BITS;
use super::expansion::{Expander, Expansion, get_constant_part, get_summands};
use super::{AbstractSolver, as_wrapped, is_abstracted};
use crate::algebra::compute_abs;
use crate::smt::plain::{Int, Model, Operator, Term};

/// An inequality with a larger constant is taken to be an overflow check.
const MAX_INEQUALITY_CONSTANT: u32 = 1 << 30;

/// Equations of a later tier make a lemma apply to fewer models.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Tier {
    Required,
    Case,
    /// An inequality that is tight in the model.
    Boundary,
}

/// States that `term` is zero.
#[derive(Clone)]
pub struct Equation {
    pub term: Term,
    pub expansion: Rc<Expansion>,
    /// Ideal membership uses the equation modulo `2^width`.
    pub width: u32,
    pub tier: Tier,
    /// The quotient or remainder that the equation defines. If `None`, the equation is a premise of the lemma.
    pub division: Option<Term>,
}

/// A term that is not zero in the model.
pub struct Goal {
    pub term: Term,
    pub expansion: Rc<Expansion>,
    pub value: Int,
}

#[derive(Default)]
pub struct Case {
    pub equations: Vec<Equation>,
    pub goals: Vec<Goal>,
}

impl Case {
    /// `model` satisfies the abstraction of each of `assertions`.
    pub fn new(solver: &mut AbstractSolver, model: &Model, expander: &mut Expander, assertions: &[Term]) -> Self {
        let (case, visited, disequalities, inequalities) = Default::default();
        let mut builder = CaseBuilder { solver, model, expander, case, visited, disequalities, inequalities };
        assertions.iter().for_each(|assertion| builder.add_implicant(*assertion, Tier::Required));
        let disequalities = builder.disequalities.iter().rev().copied().take(MAX_GOAL_COUNT);
        for term in disequalities.chain(find_equality_candidates(&builder.inequalities)).collect_vec() {
            builder.add_goal(term);
        }
        builder.case
    }
}

struct CaseBuilder<'a> {
    solver: &'a mut AbstractSolver,
    model: &'a Model,
    expander: &'a mut Expander,
    case: Case,
    /// Formulas and atoms.
    visited: FxHashSet<Term>,
    disequalities: Vec<Term>,
    /// Each is at most zero.
    inequalities: Vec<Term>,
}

impl CaseBuilder<'_> {
    fn evaluate_term(&mut self, term: Term) -> Option<Int> {
        self.solver.evaluate_term(self.model, term)
    }

    fn is_true_in_model(&mut self, formula: Term) -> bool {
        self.evaluate_term(formula.to_indicator()) == Some(Int::ONE)
    }

    /// Adds literals that hold in the model and imply `formula`.
    fn add_implicant(&mut self, formula: Term, tier: Tier) {
        if !self.visited.insert(formula) {
            return;
        }
        let is_positive = formula.get_node().operator != Operator::Not;
        let node = if is_positive { formula } else { !formula }.get_node();
        match (&node.operator, is_positive) {
            (Operator::And, true) => node.operands.iter().for_each(|operand| self.add_implicant(*operand, tier)),
            (Operator::And, false) => {
                if let Some(operand) = node.operands.iter().find(|operand| !self.is_true_in_model(**operand)) {
                    self.add_implicant(!*operand, Tier::Case);
                }
            }
            (Operator::IsZero, true) => self.add_equation(node.operands[0], RING_BITS, tier, None),
            (Operator::IsZero, false) => self.disequalities.push(node.operands[0]),
            (Operator::IsAtMostZero, _) => {
                let term = if is_positive { node.operands[0] } else { -node.operands[0] + 1 };
                self.inequalities.push(term);
                // Several inequalities may imply an equality, in which case they are tight in every model.
                if self.evaluate_term(term) == Some(Int::ZERO) {
                    self.add_equation(term, RING_BITS, Tier::Boundary, None);
                }
            }
            _ => {}
        }
    }

    fn add_goal(&mut self, term: Term) -> Option<()> {
        let value = self.evaluate_term(term).filter(|value| !value.is_zero())?;
        let expansion = self.expand_and_define(term)?;
        self.case.goals.push(Goal { term, expansion, value });
        Some(())
    }

    fn add_equation(&mut self, term: Term, width: u32, tier: Tier, division: Option<Term>) {
        // Use the sign that `make_equal` chooses, so that the term can be opaque in the equality.
        let term = if get_summands(term).first().is_some_and(|first| first.1 < Int::ZERO) { -term } else { term };
        if let Some(expansion) = self.expand_and_define(term) {
            self.case.equations.push(Equation { term, expansion, width, tier, division });
        }
    }

    /// Expands `term`, and adds the equations that define its atoms.
    fn expand_and_define(&mut self, term: Term) -> Option<Rc<Expansion>> {
        let expansion = self.expander.expand_term(term)?;
        for atom in expansion.0.keys().flatten() {
            if self.visited.insert(*atom) {
                self.define_atom(*atom);
            }
        }
        Some(expansion)
    }

    fn define_atom(&mut self, atom: Term) -> Option<()> {
        let node = atom.get_node();
        match (&node.operator, &node.operands[..]) {
            (Operator::IfThenElse, &[condition, then, otherwise]) => {
                let (condition, arm) =
                    if self.is_true_in_model(condition) { (condition, then) } else { (!condition, otherwise) };
                self.add_equation(atom - arm, RING_BITS, Tier::Required, None);
                self.add_implicant(condition, Tier::Case);
            }
            (Operator::Modulo, &[dividend, divisor]) => self.define_remainder(atom, dividend, divisor)?,
            (Operator::Divide, &[dividend, divisor]) if divisor.as_constant().is_none() => {
                self.expand_and_define(dividend.make_modulo(divisor))?;
            }
            (Operator::Divide, &[dividend, divisor]) => {
                let remainder = dividend - divisor * atom;
                let value = self.evaluate_term(remainder)?;
                if value.is_zero() || is_small_divisor(divisor) {
                    self.add_equation(remainder - value, RING_BITS, Tier::Required, None);
                }
            }
            _ => {}
        }
        Some(())
    }

    fn define_remainder(&mut self, atom: Term, dividend: Term, divisor: Term) -> Option<()> {
        self.evaluate_term(divisor).filter(|value| !value.is_zero())?;
        let quotient = dividend.make_quotient(divisor);
        let width = as_wrapped(atom).map_or(RING_BITS, |(_, width)| width.min(RING_BITS));
        if width < RING_BITS {
            // The quotient vanishes modulo `2^width`.
            self.visited.insert(quotient);
        }
        self.add_equation(dividend - divisor * quotient - atom, width, Tier::Required, Some(atom));
        if is_small_divisor(divisor) {
            let value = self.evaluate_term(atom)?;
            self.add_equation(atom - value, RING_BITS, Tier::Required, None);
        } else if width < RING_BITS && !is_abstracted(atom) {
            let offset = self.evaluate_term(dividend - atom)?;
            if compute_abs(&offset) >> width as usize <= MAX_CASE_VALUES.into() {
                self.add_equation(dividend - atom - offset, RING_BITS, Tier::Case, None);
            }
        }
        Some(())
    }
}

fn is_small_divisor(divisor: Term) -> bool {
    divisor.as_constant().is_some_and(|value| !value.is_zero() && compute_abs(&value) <= MAX_CASE_VALUES.into())
}

/// Returns the differences between each abstracted summand of `inequalities` and the other summands that it may equal.
fn find_equality_candidates(inequalities: &[Term]) -> Vec<Term> {
    let is_relevant = |term: &&Term| {
        compute_abs(&get_constant_part(**term)) < MAX_INEQUALITY_CONSTANT.into()
            || get_summands(**term).iter().any(|summand| as_wrapped(summand.0).is_some())
    };
    let summands = inequalities.iter().rev().filter(is_relevant).flat_map(|term| get_summands(*term));
    let summands = summands.map(|(term, factor)| (term, compute_abs(&factor))).unique().collect_vec();
    let mut candidates = Vec::new();
    for (abstracted, factor) in summands.iter().filter(|summand| is_abstracted(summand.0)) {
        let offset = as_wrapped(*abstracted).map_or(Int::ZERO, |(dividend, _)| get_constant_part(dividend));
        for (other, other_factor) in summands.iter().filter(|summand| summand.0 != *abstracted) {
            let difference = *abstracted * factor.clone() - *other * other_factor.clone();
            candidates.push(if as_wrapped(*other).is_some() { difference } else { difference - offset.clone() });
        }
    }
    candidates.truncate(2 * MAX_GOAL_COUNT);
    candidates
}
