//! A convex set with congruences, for callers that restate an invariant over other variables.

use super::describe::convert_value_to_formula;
use super::hints::to_linear_form;
use super::state::join_values;
use super::transfer::can_hold_in;
use super::value::AbstractValue;
use crate::algebra::{Formula, Interval, Term};
use crate::domain::{Congruences, Polyhedra, ReducedProduct};
use crate::ir::{Program, VarId};

#[derive(Clone)]
pub struct ConvexSet<'a> {
    program: &'a Program,
    /// `None` if the set is empty.
    value: Option<AbstractValue<ReducedProduct<Polyhedra, Congruences>>>,
}

impl<'a> ConvexSet<'a> {
    /// Returns a set that contains the solutions of `formula`.
    pub fn from_formula(program: &'a Program, formula: &Formula) -> Self {
        Self { program, value: join_values(AbstractValue::make_top(true).restrict_to_formula(program, formula)) }
    }

    pub fn assign_variable(&self, target: VarId, term: &Term) -> Self {
        let cases = self.value.clone().into_iter().flat_map(|value| value.apply_assignment(self.program, target, term));
        Self { program: self.program, value: join_values(cases) }
    }

    /// Returns the constraints on the variables that satisfy `is_selected`.
    pub fn project_to_formula(&self, is_selected: impl Fn(VarId) -> bool) -> Formula {
        let Some(mut value) = self.value.clone() else { return Formula::from_bool(false) };
        value.forget_dims(&|dim| !is_selected(VarId::from_u32(dim)));
        convert_value_to_formula(self.program, &value)
    }

    pub fn implies_formula(&self, formula: &Formula) -> bool {
        self.value.as_ref().is_none_or(|value| !can_hold_in(self.program, value, &formula.not()))
    }

    pub fn compute_bounds(&self, term: &Term) -> Interval {
        let bounds = self
            .value
            .as_ref()
            .zip(to_linear_form(term))
            .map(|(value, form)| value.compute_bounds(self.program, &form));
        bounds.unwrap_or(Interval::UNBOUNDED)
    }
}
