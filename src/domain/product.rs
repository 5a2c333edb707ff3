//! The reduced product of two domains: the intersection of their sets. Each component refines the assumptions and query
//! results of the other.

use super::{Congruence, Constraint, Dim, Domain, LinearForm};
use crate::algebra::Interval;

#[derive(Clone, Debug)]
pub struct ReducedProduct<A, B>(A, B);

impl<A: Domain, B: Domain> ReducedProduct<A, B> {
    fn assume_in_components(&mut self, constraint: &Constraint) {
        self.1.assume_constraint(constraint);
        if !self.1.is_bottom() {
            self.0.assume_constraint(constraint);
        }
    }
}

impl<A: Domain, B: Domain> Domain for ReducedProduct<A, B> {
    fn make_top() -> Self {
        Self(A::make_top(), B::make_top())
    }

    fn make_bottom() -> Self {
        Self(A::make_bottom(), B::make_bottom())
    }

    fn is_bottom(&self) -> bool {
        self.0.is_bottom() || self.1.is_bottom()
    }

    fn is_subset_of(&self, other: &Self) -> bool {
        self.is_bottom() || self.1.is_subset_of(&other.1) && self.0.is_subset_of(&other.0)
    }

    fn compute_join(&self, other: &Self) -> Self {
        match (self.is_bottom(), other.is_bottom()) {
            (true, _) => other.clone(),
            (_, true) => self.clone(),
            _ => Self(self.0.compute_join(&other.0), self.1.compute_join(&other.1)),
        }
    }

    fn compute_meet(&self, other: &Self) -> Self {
        Self(self.0.compute_meet(&other.0), self.1.compute_meet(&other.1))
    }

    /// Widens componentwise without reduction, since reduction could prevent termination.
    fn compute_widening(&self, larger: &Self, thresholds: &[Constraint]) -> Self {
        if self.is_bottom() {
            return larger.clone();
        }
        Self(self.0.compute_widening(&larger.0, thresholds), self.1.compute_widening(&larger.1, thresholds))
    }

    fn assume_constraint(&mut self, constraint: &Constraint) {
        if self.is_bottom() {
            return;
        }
        let form = constraint.get_form();
        match constraint {
            Constraint::AtMostZero(_) => {
                self.assume_in_components(&self.1.compute_congruence(form).make_at_most_zero(form))
            }
            _ => self.assume_in_components(constraint),
        }
        if self.is_bottom() || matches!(constraint, Constraint::Zero(_)) {
            return;
        }
        let range = self.compute_bounds(form);
        if range.is_empty() {
            *self = Self::make_bottom();
        } else if let Some(value) = range.as_point() {
            self.assume_in_components(&Constraint::Zero(form.add_constant(-value)));
        }
    }

    fn assign_dim(&mut self, dim: Dim, value: &LinearForm) {
        self.0.assign_dim(dim, value);
        self.1.assign_dim(dim, value);
    }

    fn forget_dims(&mut self, is_forgotten: &dyn Fn(Dim) -> bool) {
        self.0.forget_dims(is_forgotten);
        self.1.forget_dims(is_forgotten);
    }

    fn compute_bounds(&self, form: &LinearForm) -> Interval {
        self.1
            .compute_congruence(form)
            .tighten_interval(&self.0.compute_bounds(form).compute_meet(&self.1.compute_bounds(form)))
    }

    fn compute_congruence(&self, form: &LinearForm) -> Congruence {
        let (first, second) = (self.0.compute_congruence(form), self.1.compute_congruence(form));
        if first.is_subset_of(&second) { first } else { second }
    }

    fn to_constraints(&self) -> Vec<Constraint> {
        let mut constraints = self.0.to_constraints();
        constraints
            .extend(self.1.to_constraints().into_iter().filter(|constraint| !self.0.implies_constraint(constraint)));
        constraints
    }
}
