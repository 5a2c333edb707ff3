//! Miné's octagon domain: bounds on the sums and differences of pairs of dimensions.

use std::rc::Rc;

use super::{Constraint, Dim, Domain, LinearForm};
use crate::algebra::{Int, Interval, compute_abs, divide_floor};

/// `None` is the empty set.
#[derive(Clone, Debug)]
pub struct Octagons(Option<Rc<BoundMatrix>>);

/// A signed dimension: `2 * i` denotes `dims[i]` and `2 * i + 1` denotes its negation.
type Literal = usize;

/// Denotes the absence of an upper bound. Bounds are rounded up into `-INFINITY..=INFINITY`.
const INFINITY: i128 = 1 << 100;

fn add_bounds(a: i128, b: i128) -> i128 {
    if a == INFINITY || b == INFINITY { INFINITY } else { (a + b).clamp(-INFINITY, INFINITY) }
}

fn clamp_bound(bound: Option<Int>) -> i128 {
    bound.and_then(|bound| i128::try_from(bound.clamp((-INFINITY).into(), INFINITY.into())).ok()).unwrap_or(INFINITY)
}

#[derive(Clone, Debug, Default)]
struct BoundMatrix {
    /// The dimensions of the matrix, in ascending order.
    dims: Vec<Dim>,
    /// Row-major; the element at `(row, column)` is an upper bound on `row - column`.
    elements: Vec<i128>,
    /// True if the matrix may lack implied bounds. Widening must not close the matrix, or it may not terminate.
    is_widened: bool,
}

impl BoundMatrix {
    fn get_size(&self) -> usize {
        2 * self.dims.len()
    }

    fn iter_literal_pairs(&self) -> impl Iterator<Item = (Literal, Literal)> + use<> {
        let size = self.get_size();
        (0..size).flat_map(move |row| (0..size).map(move |column| (row, column)))
    }

    fn get_bound(&self, row: Literal, column: Literal) -> i128 {
        self.elements[row * self.get_size() + column]
    }

    fn tighten_bound(&mut self, row: Literal, column: Literal, bound: i128) {
        let index = row * self.get_size() + column;
        self.elements[index] = self.elements[index].min(bound);
    }

    fn tighten_sum_bound(&mut self, a: Literal, b: Literal, bound: i128) {
        self.tighten_bound(a, b ^ 1, bound);
        self.tighten_bound(b, a ^ 1, bound);
    }

    /// Returns the upper bound on `a + b` implied by the unary bounds on `a` and `b`.
    fn add_unary_bounds(&self, a: Literal, b: Literal) -> i128 {
        Some(add_bounds(self.get_bound(a, a ^ 1), self.get_bound(b, b ^ 1)))
            .filter(|doubled_bound| *doubled_bound < INFINITY)
            .map_or(INFINITY, |doubled_bound| doubled_bound >> 1)
    }

    fn make_literal_form(&self, literal: Literal) -> LinearForm {
        LinearForm::new([(self.dims[literal / 2], Int::from(if literal.is_multiple_of(2) { 1 } else { -1 }))], 0)
    }

    /// Returns the non-constant part of `form` as literals with positive weights, or `None` if a dimension is not in
    /// `dims`.
    fn decompose_form(&self, form: &LinearForm) -> Option<Vec<(Literal, Int)>> {
        let literal = |(dim, coefficient): &(Dim, Int)| {
            Some((
                2 * self.dims.binary_search(dim).ok()? + usize::from(*coefficient < Int::ZERO),
                compute_abs(coefficient),
            ))
        };
        form.get_terms().iter().map(literal).collect()
    }

    /// Returns the matrix projected onto `dims`. Dimensions not in `self` are unconstrained.
    fn project_onto(&self, dims: impl IntoIterator<Item = Dim>) -> Self {
        let mut dims = Vec::from_iter(dims);
        dims.sort_unstable();
        dims.dedup();
        let old_indices: Vec<_> = dims.iter().map(|dim| self.dims.binary_search(dim).ok()).collect();
        let mut matrix = Self { dims, elements: Vec::new(), is_widened: self.is_widened };
        let compute_element = |(row, column): (Literal, Literal)| match (old_indices[row / 2], old_indices[column / 2])
        {
            (Some(first), Some(second)) => self.get_bound(2 * first + row % 2, 2 * second + column % 2),
            _ if row == column => 0,
            _ => INFINITY,
        };
        matrix.elements = matrix.iter_literal_pairs().map(compute_element).collect();
        matrix
    }

    /// Tightens each bound to the length of the path through the edge `from` -> `to`, if that is shorter.
    fn relax_paths(&mut self, from: Literal, to: Literal) {
        let length = self.get_bound(from, to);
        for (row, column) in self.iter_literal_pairs() {
            self.tighten_bound(
                row,
                column,
                add_bounds(add_bounds(self.get_bound(row, from), length), self.get_bound(to, column)),
            );
        }
    }

    /// Rounds unary bounds to integers and propagates their pairwise sums. Returns false if the set is empty.
    fn tighten_integer_bounds(&mut self) -> bool {
        (0..self.get_size())
            .for_each(|literal| self.tighten_bound(literal, literal ^ 1, self.get_bound(literal, literal ^ 1) & !1));
        self.iter_literal_pairs().for_each(|(a, b)| self.tighten_bound(a, b ^ 1, self.add_unary_bounds(a, b)));
        (0..self.get_size()).all(|literal| self.get_bound(literal, literal) >= 0)
    }

    /// Bounds `form` from above by decomposing it into sums of two literals, greedily choosing the pair that improves
    /// the bound most.
    fn compute_upper_bound(&self, form: &LinearForm) -> Option<Int> {
        let (mut literals, mut doubled_bound) = (self.decompose_form(form)?, &form.constant * 2);
        while let Some((literal, mut weight)) = literals.pop() {
            while !weight.is_zero() {
                let improvement =
                    |other: Literal| self.add_unary_bounds(literal, other) - self.get_bound(literal, other ^ 1);
                let candidates = literals
                    .iter_mut()
                    .filter(|(other, remaining_weight)| !remaining_weight.is_zero() && improvement(*other) > 0);
                let (bound, used_weight) = match candidates.max_by_key(|(other, _)| improvement(*other)) {
                    Some((other, remaining_weight)) => {
                        let used_weight = remaining_weight.clone().min(weight.clone());
                        *remaining_weight -= &used_weight;
                        (2 * self.get_bound(literal, *other ^ 1), used_weight)
                    }
                    None => {
                        (Some(self.get_bound(literal, literal ^ 1)).filter(|bound| *bound < INFINITY)?, weight.clone())
                    }
                };
                doubled_bound += &used_weight * bound;
                weight -= used_weight;
            }
        }
        Some(divide_floor(&doubled_bound, &Int::from(2)))
    }

    /// Returns the triples `(a, b, bound)` such that `form <= 0` implies `a + b <= bound`.
    fn derive_sum_bounds(&self, form: &LinearForm) -> Vec<(Literal, Literal, i128)> {
        let (literals, mut sum_bounds) = (self.decompose_form(form).unwrap_or_default(), Vec::new());
        for (index, (a, weight)) in literals.iter().enumerate() {
            for (b, other) in &literals[index..] {
                let weight = weight.min(other);
                let literal_sum = if a == b {
                    self.make_literal_form(*a)
                } else {
                    &self.make_literal_form(*a) + &self.make_literal_form(*b)
                };
                let bound = self
                    .compute_upper_bound(&(&literal_sum.scale_coefficients(weight) - form))
                    .map(|upper_bound| divide_floor(&upper_bound, weight));
                sum_bounds.push((*a, *b, clamp_bound(bound.map(|bound| if a == b { bound * 2 } else { bound }))));
            }
        }
        sum_bounds
    }
}

impl Octagons {
    /// Moves the matrix out, adds `extra_dims` and closes it. Leaves `self` as the empty set.
    fn take_closed_matrix(&mut self, extra_dims: impl Iterator<Item = Dim>) -> Option<BoundMatrix> {
        let old = self.0.take()?;
        let mut matrix = old.project_onto(old.dims.iter().copied().chain(extra_dims));
        if std::mem::take(&mut matrix.is_widened) {
            (0..matrix.get_size()).for_each(|literal| matrix.relax_paths(literal, literal));
            return matrix.tighten_integer_bounds().then_some(matrix);
        }
        Some(matrix)
    }

    fn assume_at_most_zero(&mut self, form: &LinearForm) {
        let Some(mut matrix) = self.take_closed_matrix(form.iter_dims()) else { return };
        if matrix.compute_upper_bound(&-form).is_some_and(|upper_bound| upper_bound < Int::ZERO) {
            return;
        }
        for (a, b, bound) in matrix.derive_sum_bounds(form) {
            if bound < matrix.get_bound(a, b ^ 1) {
                matrix.tighten_sum_bound(a, b, bound);
                matrix.relax_paths(a, b ^ 1);
                matrix.relax_paths(b, a ^ 1);
            }
        }
        self.0 = matrix.tighten_integer_bounds().then(|| Rc::new(matrix));
    }

    fn combine_matrices(&self, other: &Self, combine: impl Fn(i128, i128) -> i128) -> Self {
        let (Some(left), Some(right)) = (&self.0, &other.0) else { return Self(self.0.clone().or(other.0.clone())) };
        let mut matrix =
            left.project_onto(left.dims.iter().copied().filter(|dim| right.dims.binary_search(dim).is_ok()));
        let right = right.project_onto(matrix.dims.iter().copied());
        matrix.elements.iter_mut().zip(right.elements).for_each(|(left, right)| *left = combine(*left, right));
        matrix.is_widened |= right.is_widened;
        Self(Some(Rc::new(matrix)))
    }
}

impl Domain for Octagons {
    fn make_top() -> Self {
        Self(Some(Rc::default()))
    }

    fn make_bottom() -> Self {
        Self(None)
    }

    fn is_bottom(&self) -> bool {
        self.0.is_none()
    }

    fn is_subset_of(&self, other: &Self) -> bool {
        let (Some(left), Some(right)) = (&self.0, &other.0) else { return self.is_bottom() };
        left.project_onto(right.dims.iter().copied())
            .elements
            .iter()
            .zip(&right.elements)
            .all(|(left, right)| left <= right)
    }

    fn compute_join(&self, other: &Self) -> Self {
        self.combine_matrices(other, i128::max)
    }

    fn compute_widening(&self, larger: &Self, thresholds: &[Constraint]) -> Self {
        let mut widened = self.combine_matrices(larger, |old, new| if new <= old { old } else { INFINITY });
        let (Some(matrix), Some(larger)) = (widened.0.as_mut().map(Rc::make_mut), &larger.0) else { return widened };
        matrix.is_widened = true;
        let (unconstrained, larger) =
            (BoundMatrix::default().project_onto(matrix.dims.clone()), larger.project_onto(matrix.dims.clone()));
        for threshold in thresholds.iter().filter(|threshold| matches!(threshold, Constraint::AtMostZero(_))) {
            let valid_bounds = unconstrained.derive_sum_bounds(threshold.get_form()).into_iter();
            let valid_bounds = valid_bounds.filter(|(a, b, bound)| larger.get_bound(*a, b ^ 1) <= *bound);
            valid_bounds.for_each(|(a, b, bound)| matrix.tighten_sum_bound(a, b, bound));
        }
        widened
    }

    fn assume_constraint(&mut self, constraint: &Constraint) {
        constraint
            .as_inequalities(|form| self.compute_bounds(form))
            .iter()
            .for_each(|form| self.assume_at_most_zero(form));
    }

    fn assign_dim(&mut self, dim: Dim, value: &LinearForm) {
        let Some(old) = self.take_closed_matrix(value.iter_dims().chain([dim])) else { return };
        let mut matrix =
            old.project_onto(old.dims.iter().copied().filter(|other| *other != dim)).project_onto(old.dims.clone());
        let dim_index = old.dims.partition_point(|other| *other < dim);
        for (literal, value) in [(2 * dim_index, value.clone()), (2 * dim_index + 1, -value)] {
            matrix.tighten_sum_bound(
                literal,
                literal,
                clamp_bound(old.compute_upper_bound(&value).map(|upper_bound| upper_bound * 2)),
            );
            for other in (0..old.get_size()).filter(|other| other / 2 != dim_index) {
                matrix.tighten_sum_bound(
                    literal,
                    other,
                    clamp_bound(old.compute_upper_bound(&(&value + &old.make_literal_form(other)))),
                );
            }
        }
        self.0 = matrix.tighten_integer_bounds().then(|| Rc::new(matrix));
    }

    fn forget_dims(&mut self, is_forgotten: &dyn Fn(Dim) -> bool) {
        if self.0.as_ref().is_some_and(|matrix| matrix.dims.iter().any(|dim| is_forgotten(*dim))) {
            let project = |old: BoundMatrix| {
                Rc::new(old.project_onto(old.dims.iter().copied().filter(|dim| !is_forgotten(*dim))))
            };
            self.0 = self.take_closed_matrix(std::iter::empty()).map(project);
        }
    }

    fn compute_bounds(&self, form: &LinearForm) -> Interval {
        let maximum = |form: &LinearForm| self.0.as_ref()?.compute_upper_bound(form);
        Interval { low: maximum(&-form).map(|upper_bound| -upper_bound), high: maximum(form) }
    }

    fn to_constraints(&self) -> Vec<Constraint> {
        let Some(matrix) = &self.0 else { return vec![Constraint::make_unsatisfiable()] };
        let make_constraints = |(a, b): (Literal, Literal)| {
            let form = if a == b {
                matrix.make_literal_form(a)
            } else {
                &matrix.make_literal_form(a) + &matrix.make_literal_form(b)
            };
            let bound = |a: Literal, b: Literal| match matrix.get_bound(a, b ^ 1) {
                INFINITY => None,
                doubled_bound if a == b => Some(Int::from(doubled_bound >> 1)),
                bound => (bound < matrix.add_unary_bounds(a, b)).then(|| Int::from(bound)),
            };
            Constraint::from_range(
                &form,
                &Interval { low: bound(a ^ 1, b ^ 1).map(|upper_bound| -upper_bound), high: bound(a, b) },
            )
        };
        matrix
            .iter_literal_pairs()
            .filter(|(a, b)| a % 2 == 0 && (a == b || a / 2 < b / 2))
            .flat_map(make_constraints)
            .collect()
    }
}
