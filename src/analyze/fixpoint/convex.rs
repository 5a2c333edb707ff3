//! Conversions between formulas and convex sets, for callers outside the fixpoint engine.

use super::describe::convert_constraint_to_formula;
use super::hints::to_linear_form;
use super::linearize::Linearizer;
use super::state::DisjunctiveState;
use super::value::AbstractValue;
use crate::algebra::{Formula, FormulaKind, Int, Term, compute_abs};
use crate::domain::{Constraint, Domain, Polyhedra};
use crate::ir::{Program, VarId};

const MAX_RELATIONAL_CONSTANT: i32 = 4096;

/// Returns convex sets, each as a constraint list, whose union contains all solutions of `formula`. An empty result
/// means that `formula` is unsatisfiable.
pub fn compute_convex_cases(program: &Program, formula: &Formula) -> Vec<Vec<Constraint>> {
    let cases = Linearizer::new(program).apply_assumption(AbstractValue::<Polyhedra>::make_top(true), formula);
    cases.iter().map(|case| case.iter_constraints().collect()).collect()
}

impl<D: Domain> AbstractValue<D> {
    /// Returns nonempty sets whose union contains the subset of `self` that satisfies `formula`.
    pub fn restrict_to_formula(mut self, program: &Program, formula: &Formula) -> Vec<Self> {
        let (large_bounds, other_conjuncts): (Vec<_>, Vec<_>) = formula.get_conjuncts().iter().partition(|conjunct| {
            to_constraint(conjunct).is_some_and(|linear_constraint| has_large_constant(&linear_constraint))
        });
        large_bounds.into_iter().filter_map(to_constraint).for_each(|bound| self.assume_in_ranges(program, &bound));
        Linearizer::new(program)
            .apply_assumption(self, &Formula::make_conjunction(other_conjuncts.into_iter().cloned()))
    }

    /// Returns nonempty sets whose union contains the image of `self` under `target := value`.
    pub fn apply_assignment(self, program: &Program, target: VarId, value: &Term) -> Vec<Self> {
        Linearizer::new(program).apply_assignment(self, target.as_u32(), value)
    }

    pub fn meet_constraints(&self, program: &Program, constraints: impl IntoIterator<Item = Constraint>) -> Self {
        let mut intersection = self.clone();
        for constraint in constraints {
            match has_large_constant(&constraint) {
                _ if intersection.is_bottom() => break,
                true => intersection.assume_in_ranges(program, &constraint),
                false => intersection.assume_constraint(program, &constraint),
            }
        }
        intersection
    }

    /// Returns the elements of `values` that are not contained in another element.
    pub fn select_maximal(values: impl IntoIterator<Item = Self>) -> Vec<Self> {
        DisjunctiveState::from_values(values, usize::MAX / 2).0
    }
}

/// True if `constraint` is an inequality with an absolute constant above `MAX_RELATIONAL_CONSTANT`. It goes to the
/// interval domain only, since convex hulls with it have large coefficients.
fn has_large_constant(constraint: &Constraint) -> bool {
    matches!(constraint, Constraint::AtMostZero(form) if compute_abs(&form.constant) > Int::from(MAX_RELATIONAL_CONSTANT))
}

/// Returns `conjunction` without the linear conjuncts that are implied by its other linear conjuncts.
pub fn remove_redundant_conjuncts(program: &Program, conjunction: &Formula) -> Formula {
    let (linear_conjuncts, others): (Vec<_>, Vec<_>) =
        conjunction.get_conjuncts().iter().partition(|conjunct| to_constraint(conjunct).is_some());
    let mut kept: Vec<Constraint> = linear_conjuncts.into_iter().filter_map(to_constraint).collect();
    for index in (0..kept.len()).rev() {
        let (candidate, mut remaining) = (kept.remove(index), AbstractValue::<Polyhedra>::make_top(true));
        kept.iter().for_each(|other| remaining.assume_constraint(program, other));
        if !remaining.implies_constraint(program, &candidate) {
            kept.insert(index, candidate);
        }
    }
    Formula::make_conjunction(
        kept.iter().map(|conjunct| convert_constraint_to_formula(program, conjunct)).chain(others.into_iter().cloned()),
    )
}

fn to_constraint(comparison: &Formula) -> Option<Constraint> {
    match comparison.get_kind() {
        FormulaKind::AtMostZero(term) => to_linear_form(term).map(Constraint::AtMostZero),
        FormulaKind::Zero(term) => to_linear_form(term).map(Constraint::Zero),
        _ => None,
    }
}

/// Returns the linear inequalities in `formulas`. Each linear equality contributes two.
pub fn extract_thresholds<'a>(formulas: impl IntoIterator<Item = &'a Formula>) -> Vec<Constraint> {
    let to_inequalities = |constraint| match constraint {
        Constraint::Zero(form) => vec![Constraint::AtMostZero(-&form), Constraint::AtMostZero(form)],
        inequality => vec![inequality],
    };
    Formula::collect_literals(formulas).iter().filter_map(to_constraint).flat_map(to_inequalities).collect()
}
