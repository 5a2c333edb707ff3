//! Abstract domains: sets of integer points, described by constraints. Independent of the program IR.

mod congruences;
mod cost;
mod intervals;
mod linear;
mod octagons;
mod polyhedra;
mod product;
#[cfg(test)]
mod tests;

pub use congruences::Congruences;
pub use cost::get_total_cost;
pub use intervals::Intervals;
pub use linear::{Congruence, Constraint, Dim, LinearForm};
pub use octagons::Octagons;
pub use polyhedra::{BlockLimits, Polyhedra};
pub use product::ReducedProduct;

use crate::algebra::Interval;

/// A set of integer points. Dimensions that occur in no constraint are unconstrained.
///
/// Every operation may over-approximate, so `is_bottom` and `is_subset_of` may return false negatives but no false
/// positives. Values are cloned frequently, so `clone` should be cheap.
pub trait Domain: Clone + std::fmt::Debug {
    /// Returns the set of all points.
    fn make_top() -> Self;

    /// Returns the empty set.
    fn make_bottom() -> Self;

    fn is_bottom(&self) -> bool;

    fn is_subset_of(&self, other: &Self) -> bool;

    /// Returns a superset of the union of `self` and `other`.
    fn compute_join(&self, other: &Self) -> Self;

    /// Returns a superset of the intersection of `self` and `other`.
    fn compute_meet(&self, other: &Self) -> Self {
        if other.is_bottom() {
            return Self::make_bottom();
        }
        let mut intersection = self.clone();
        other.to_constraints().iter().for_each(|constraint| intersection.assume_constraint(constraint));
        intersection
    }

    /// Returns a superset of `larger`, which must contain `self`; repeated widening stabilizes in finitely many steps.
    /// Preserves the `thresholds` that hold in `larger` and that the domain can express.
    fn compute_widening(&self, larger: &Self, thresholds: &[Constraint]) -> Self;

    /// Restricts the set to the points that satisfy `constraint`.
    fn assume_constraint(&mut self, constraint: &Constraint);

    /// Applies the assignment `dim := value` to each point.
    fn assign_dim(&mut self, dim: Dim, value: &LinearForm);

    /// Removes all constraints on the dimensions for which `is_forgotten` returns true.
    fn forget_dims(&mut self, is_forgotten: &dyn Fn(Dim) -> bool);

    /// Returns an interval that contains every value of `form`. Unspecified for the empty set.
    fn compute_bounds(&self, form: &LinearForm) -> Interval;

    /// Returns a congruence class that contains every value of `form`. Unspecified for the empty set.
    fn compute_congruence(&self, form: &LinearForm) -> Congruence {
        self.compute_bounds(form).as_point().map_or(Congruence::ANY, |value| Congruence::from_constant(value.clone()))
    }

    /// True if every point is known to satisfy `constraint`.
    fn implies_constraint(&self, constraint: &Constraint) -> bool {
        self.is_bottom()
            || constraint.is_implied_by(|form| self.compute_bounds(form), |form| self.compute_congruence(form))
    }

    /// Returns constraints whose solution set equals `self`.
    fn to_constraints(&self) -> Vec<Constraint>;
}
