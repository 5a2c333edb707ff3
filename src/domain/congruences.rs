//! Granger's domain of linear congruences and equalities, represented as an origin point and an integer lattice.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use super::{Congruence, Constraint, Dim, Domain, LinearForm};
use crate::algebra::{Int, Interval, compute_gcd, compute_modular_inverse, divide_floor};

/// `None` is the empty set.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Congruences(Option<Rc<Grid>>);

/// A vector, stored as the coefficients of a linear form whose constant is 0.
type Vector = LinearForm;

/// The points `origin` plus any integer combination of `basis`. The representation is canonical.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
struct Grid {
    /// The constrained dimensions; all others are free.
    dims: BTreeSet<Dim>,
    origin: Vector,
    /// The lattice basis in Hermite normal form, keyed by each vector's leading dimension.
    basis: BTreeMap<Dim, Vector>,
}

fn compute_dot_product(form: &LinearForm, vector: &Vector) -> Int {
    let products =
        form.get_terms().iter().filter_map(|(dim, coefficient)| Some(coefficient * vector.find_coefficient(*dim)?));
    products.sum()
}

fn restrict_vector(vector: &Vector, dims: &BTreeSet<Dim>) -> Vector {
    LinearForm::new(vector.get_terms().iter().filter(|(dim, _)| dims.contains(dim)).cloned(), 0)
}

/// Euclid's algorithm: returns two vectors that span the same lattice as `pivot` and `other`, where `measure` of the
/// second is 0.
fn eliminate_by_gcd(mut pivot: Vector, mut other: Vector, measure: impl Fn(&Vector) -> Int) -> (Vector, Vector) {
    while !measure(&other).is_zero() {
        let remainder = &pivot - &other.scale_coefficients(&(measure(&pivot) / measure(&other)));
        (pivot, other) = (other, remainder);
    }
    (if measure(&pivot) < Int::ZERO { -&pivot } else { pivot }, other)
}

impl Grid {
    fn new(dims: BTreeSet<Dim>, origin: &Vector, basis: impl IntoIterator<Item = Vector>) -> Self {
        let mut grid = Self { dims, ..Self::default() };
        for mut basis_vector in basis {
            while let Some(&(leading_dim, _)) = basis_vector.get_terms().first() {
                let existing = grid.basis.remove(&leading_dim).unwrap_or_default();
                let (pivot, remainder) =
                    eliminate_by_gcd(basis_vector, existing, |vector| vector.get_coefficient(leading_dim));
                grid.basis.insert(leading_dim, pivot);
                basis_vector = grid.reduce_vector(remainder, leading_dim);
            }
        }
        for leading_dim in grid.basis.keys().rev().copied().collect::<Vec<_>>() {
            let basis_vector = grid.basis.remove(&leading_dim).unwrap_or_default();
            grid.basis.insert(leading_dim, grid.reduce_vector(basis_vector, leading_dim));
        }
        grid.origin = grid.reduce_vector(origin.clone(), 0);
        grid.basis.retain(|leading_dim, basis_vector| {
            let is_free = matches!(basis_vector.get_terms(), [(_, length)] if length.is_one());
            !(is_free && grid.dims.remove(leading_dim))
        });
        grid
    }

    /// Reduces `vector` modulo each basis vector whose leading dimension is at least `from`.
    fn reduce_vector(&self, mut vector: Vector, mut from: Dim) -> Vector {
        while let Some((dim, value)) =
            vector.get_terms().get(vector.get_terms().partition_point(|(dim, _)| *dim < from))
        {
            from = dim + 1;
            let reduction = self
                .basis
                .get(dim)
                .map(|basis_vector| (basis_vector, divide_floor(value, &basis_vector.get_terms()[0].1)));
            if let Some((basis_vector, count)) = reduction.filter(|(_, count)| !count.is_zero()) {
                vector = &vector - &basis_vector.scale_coefficients(&count);
            }
        }
        vector
    }

    /// Returns dimensions and basis vectors that describe the same set and include `extra_dims`.
    fn extend_basis(&self, extra_dims: impl Iterator<Item = Dim>) -> (BTreeSet<Dim>, Vec<Vector>) {
        let (mut dims, mut basis) = (self.dims.clone(), Vec::from_iter(self.basis.values().cloned()));
        basis.extend(extra_dims.filter(|dim| dims.insert(*dim)).map(LinearForm::from_dim));
        (dims, basis)
    }

    fn compute_congruence(&self, form: &LinearForm) -> Congruence {
        let free_coefficients = form
            .get_terms()
            .iter()
            .filter(|(dim, _)| !self.dims.contains(dim))
            .map(|(_, coefficient)| coefficient.clone());
        let last_dim = form.iter_dims().last().unwrap_or(0);
        let mut modulus = Int::ZERO;
        for stride in free_coefficients
            .chain(self.basis.range(..=last_dim).rev().map(|(_, basis_vector)| compute_dot_product(form, basis_vector)))
            .filter(|stride| !stride.is_zero())
        {
            modulus = compute_gcd(&modulus, &stride);
            if modulus.is_one() {
                return Congruence::ANY;
            }
        }
        Congruence::new(&modulus, &(compute_dot_product(form, &self.origin) + &form.constant))
    }

    /// Returns the subset in which `form` is a multiple of `modulus` (which may be 0), or `None` if it is empty.
    fn solve_congruence(&self, form: &LinearForm, modulus: &Int) -> Option<Self> {
        let (dims, mut basis) = self.extend_basis(form.iter_dims());
        let mut pivot_vector = Vector::default();
        for basis_vector in &mut basis {
            (pivot_vector, *basis_vector) = eliminate_by_gcd(pivot_vector, std::mem::take(basis_vector), |vector| {
                compute_dot_product(form, vector)
            });
        }
        let (stride, target) =
            (compute_dot_product(form, &pivot_vector), -(compute_dot_product(form, &self.origin) + &form.constant));
        let divisor = compute_gcd(&stride, modulus);
        if divisor.is_zero() || !(&target % &divisor).is_zero() {
            return target.is_zero().then(|| self.clone());
        }
        let period = modulus / &divisor;
        let inverse = if period.is_zero() { Int::ONE } else { compute_modular_inverse(&(stride / &divisor), &period)? };
        basis.push(pivot_vector.scale_coefficients(&period));
        Some(Self::new(dims, &(&self.origin + &pivot_vector.scale_coefficients(&(target / divisor * inverse))), basis))
    }

    fn to_constraints(&self) -> Vec<Constraint> {
        // For each basis vector processed, its coefficient as a function of the point: a linear form and a denominator.
        let mut counts: Vec<(&Vector, LinearForm, Int)> = Vec::new();
        let mut constraints = Vec::new();
        for &dim in &self.dims {
            let (mut remainder, mut denominator) =
                (LinearForm::from_dim(dim).add_constant(-self.origin.get_coefficient(dim)), Int::ONE);
            for (basis_vector, count, count_denominator) in
                counts.iter().filter(|(basis_vector, ..)| !basis_vector.get_coefficient(dim).is_zero())
            {
                remainder = &remainder.scale_coefficients(count_denominator)
                    - &count.scale_coefficients(&(basis_vector.get_coefficient(dim) * &denominator));
                (remainder, denominator) = reduce_fraction(&remainder, &(denominator * count_denominator));
            }
            let Some(basis_vector) = self.basis.get(&dim) else {
                constraints.push(Constraint::Zero(remainder));
                continue;
            };
            let (count, modulus) = reduce_fraction(&remainder, &(denominator * basis_vector.get_coefficient(dim)));
            if !modulus.is_one() {
                let balanced_residue =
                    |value: &Int| value - divide_floor(&(value + (&modulus - 1) / 2), &modulus) * &modulus;
                constraints.push(Constraint::Multiple(count.map_coefficients(balanced_residue), modulus.clone()));
            }
            counts.push((basis_vector, count, modulus));
        }
        constraints
    }
}

fn reduce_fraction(form: &LinearForm, denominator: &Int) -> (LinearForm, Int) {
    let divisor = form
        .get_terms()
        .iter()
        .fold(compute_gcd(denominator, &form.constant), |divisor, (_, value)| compute_gcd(&divisor, value));
    (form.map_coefficients(|value| value / &divisor), denominator / &divisor)
}

impl From<Grid> for Congruences {
    fn from(grid: Grid) -> Self {
        Self(Some(Rc::new(grid)))
    }
}

impl Domain for Congruences {
    fn make_top() -> Self {
        Grid::default().into()
    }

    fn make_bottom() -> Self {
        Self(None)
    }

    fn is_bottom(&self) -> bool {
        self.0.is_none()
    }

    fn is_subset_of(&self, other: &Self) -> bool {
        let (Some(left), Some(right)) = (&self.0, &other.0) else { return self.is_bottom() };
        let is_in_lattice =
            |vector: &Vector| right.reduce_vector(restrict_vector(vector, &right.dims), 0).get_terms().is_empty();
        left == right
            || right.dims.is_subset(&left.dims)
                && is_in_lattice(&(&left.origin - &right.origin))
                && left.basis.values().all(is_in_lattice)
    }

    fn compute_join(&self, other: &Self) -> Self {
        match (&self.0, &other.0) {
            (None, _) => other.clone(),
            (Some(left), Some(right)) if left != right => {
                let (dims, origin_difference) = (&left.dims & &right.dims, &left.origin - &right.origin);
                let basis = left.basis.values().chain(right.basis.values()).chain([&origin_difference]);
                let basis = basis.map(|basis_vector| restrict_vector(basis_vector, &dims));
                Grid::new(dims.clone(), &restrict_vector(&left.origin, &dims), basis).into()
            }
            _ => self.clone(),
        }
    }

    /// Returns `larger`: every ascending chain of grids is finite.
    fn compute_widening(&self, larger: &Self, _: &[Constraint]) -> Self {
        larger.clone()
    }

    fn assume_constraint(&mut self, constraint: &Constraint) {
        let Some(grid) = &self.0 else { return };
        let (form, modulus) = match constraint {
            Constraint::AtMostZero(form) if self.compute_bounds(form).is_at_least(1) => return self.0 = None,
            Constraint::AtMostZero(_) => return,
            Constraint::Zero(form) => (form, &Int::ZERO),
            Constraint::Multiple(form, modulus) => (form, modulus),
        };
        if !grid.compute_congruence(form).is_subset_of(&Congruence::new(modulus, &Int::ZERO)) {
            self.0 = grid.solve_congruence(form, modulus).map(Rc::new);
        }
    }

    fn assign_dim(&mut self, dim: Dim, value: &LinearForm) {
        let Some(grid) = &self.0 else { return };
        let (dims, basis) = grid.extend_basis(value.iter_dims().chain([dim]));
        let delta = value - &LinearForm::from_dim(dim);
        let apply_assignment = |vector: &Vector, offset: &Int| {
            vector + &LinearForm::new([(dim, compute_dot_product(&delta, vector) + offset)], 0)
        };
        let basis = basis.into_iter().map(|basis_vector| {
            if compute_dot_product(&delta, &basis_vector).is_zero() {
                basis_vector
            } else {
                apply_assignment(&basis_vector, &Int::ZERO)
            }
        });
        *self = Grid::new(dims, &apply_assignment(&grid.origin, &value.constant), basis).into();
    }

    fn forget_dims(&mut self, is_forgotten: &dyn Fn(Dim) -> bool) {
        let Some(grid) = self.0.as_ref().filter(|grid| grid.dims.iter().any(|dim| is_forgotten(*dim))) else { return };
        let dims: BTreeSet<Dim> = grid.dims.iter().copied().filter(|dim| !is_forgotten(*dim)).collect();
        let basis = grid.basis.values().map(|basis_vector| restrict_vector(basis_vector, &dims));
        *self = Grid::new(dims.clone(), &restrict_vector(&grid.origin, &dims), basis).into();
    }

    fn compute_bounds(&self, form: &LinearForm) -> Interval {
        self.compute_congruence(form).tighten_interval(&Interval::UNBOUNDED)
    }

    fn compute_congruence(&self, form: &LinearForm) -> Congruence {
        self.0.as_ref().map_or(Congruence::ANY, |grid| grid.compute_congruence(form))
    }

    fn to_constraints(&self) -> Vec<Constraint> {
        self.0.as_ref().map_or_else(|| vec![Constraint::make_unsatisfiable()], |grid| grid.to_constraints())
    }
}
