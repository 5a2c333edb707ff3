//! The double description of a polyhedral cone, and Chernikova's algorithm, which keeps constraints and generators
//! consistent.

use smallvec::SmallVec;

use super::bits::{BitMatrix, Words, count_set_bits, is_subset};
use super::row::{Row, get_sign};
use super::system::RowSystem;
use crate::algebra::Int;

/// Invariant: `constraints` and `generators` are both minimal and canonical.
#[derive(Clone, Debug)]
pub struct Cone {
    pub constraints: RowSystem,
    pub generators: RowSystem,
    /// Row `i` marks the inequalities that ray `i` saturates (satisfies with equality).
    saturation: BitMatrix,
}

impl Cone {
    /// Returns the cone of vectors with `column_count` entries whose first entry is non-negative.
    pub fn make_half_space(column_count: usize) -> Self {
        let lines = (1..column_count).map(|column| Row::make_unit(column_count, column)).collect();
        Self {
            constraints: RowSystem::from_row(Row::make_unit(column_count, 0), false),
            generators: RowSystem { linear: lines, conic: vec![Row::make_unit(column_count, 0)] },
            saturation: BitMatrix::new(1, 1),
        }
    }

    /// `constraints` and `generators` must be minimal descriptions of the same cone.
    pub fn new(constraints: RowSystem, generators: RowSystem) -> Self {
        let mut saturation = BitMatrix::new(generators.conic.len(), constraints.conic.len());
        for (row, ray) in generators.conic.iter().enumerate() {
            let saturated =
                constraints.conic.iter().enumerate().filter(|(_, inequality)| ray.compute_dot_sign(inequality).is_eq());
            saturated.for_each(|(column, _)| saturation.set_bit(row, column));
        }
        Self { constraints, generators, saturation }
    }

    /// Builds a minimal cone from `constraints` and `generators`, which describe the same cone but may have redundant
    /// rows.
    pub fn from_redundant_systems(constraints: RowSystem, generators: RowSystem) -> Self {
        let mut cone = Self::new(constraints, generators);
        cone.generators.remove_redundant_rows(&mut cone.saturation, cone.constraints.conic.len());
        cone.minimize_constraints();
        cone
    }

    fn minimize_constraints(&mut self) {
        let ray_count = self.generators.conic.len();
        let mut transposed_saturation = self.saturation.to_transposed(self.constraints.conic.len());
        self.constraints.remove_redundant_rows(&mut transposed_saturation, ray_count);
        self.saturation = transposed_saturation.to_transposed(ray_count);
    }

    fn into_dual(self) -> Self {
        let saturation = self.saturation.to_transposed(self.constraints.conic.len());
        Self { constraints: self.generators, generators: self.constraints, saturation }
    }

    /// Intersects the cone with `constraints`. Returns `None` if an intermediate result has more than `max_rows` rays.
    pub fn add_constraints(mut self, constraints: &RowSystem, max_rows: usize) -> Option<Self> {
        for (row, is_equality) in constraints.iter_rows() {
            self.saturation.reserve_column(self.constraints.conic.len());
            if self.eliminate_crossing_line(row, is_equality)
                || self.replace_violating_rays(row, is_equality, max_rows)?
            {
                self.constraints.push_row(row.clone().into_normalized(), is_equality);
            }
        }
        self.minimize_constraints();
        self.generators.canonicalize_rows();
        Some(self)
    }

    /// Extends the cone by `generators`. Returns `None` if an intermediate result has more than `max_rows`
    /// inequalities.
    pub fn add_generators(self, generators: &RowSystem, max_rows: usize) -> Option<Self> {
        self.into_dual().add_constraints(generators, max_rows).map(Self::into_dual)
    }

    /// If a line is not orthogonal to `constraint`, projects all other generators along it onto the constraint's
    /// hyperplane and returns true.
    fn eliminate_crossing_line(&mut self, constraint: &Row, is_equality: bool) -> bool {
        let Some(index) = self.generators.linear.iter().position(|line| line.compute_dot_sign(constraint).is_ne())
        else {
            return false;
        };
        let mut line = self.generators.linear.swap_remove(index);
        if line.compute_dot_sign(constraint).is_lt() {
            line.negate_entries();
        }
        let slope = line.compute_dot(constraint);
        for generator in self.generators.iter_rows_mut() {
            let distance = generator.compute_dot(constraint);
            if !distance.is_zero() {
                *generator = Row::combine_rows(&slope, generator, &distance, &line);
            }
        }
        if !is_equality {
            let (ray_count, column) = (self.generators.conic.len(), self.constraints.conic.len());
            (0..ray_count).for_each(|ray| self.saturation.set_bit(ray, column));
            self.generators.conic.push(line);
            self.saturation.push_row(&[]);
            (0..column).for_each(|earlier_column| self.saturation.set_bit(ray_count, earlier_column));
        }
        true
    }

    /// Replaces the rays that violate `constraint` with the intersections of edges and its hyperplane. Returns whether
    /// any ray violated it, or `None` if the result exceeds `max_rows` rays.
    fn replace_violating_rays(&mut self, constraint: &Row, is_equality: bool, max_rows: usize) -> Option<bool> {
        let Self { constraints, generators: RowSystem { linear: lines, conic: rays }, saturation } = self;
        let distances: SmallVec<[Int; 16]> = rays.iter().map(|ray| ray.compute_dot(constraint)).collect();
        let (mut inside, mut outside) = (SmallVec::<[usize; 16]>::new(), SmallVec::<[usize; 16]>::new());
        for (ray, distance) in distances.iter().enumerate().filter(|(_, distance)| !distance.is_zero()) {
            if get_sign(distance).is_gt() { inside.push(ray) } else { outside.push(ray) }
        }
        let dropped_count = outside.len() + if is_equality { inside.len() } else { 0 };
        if dropped_count == 0 {
            return Some(false);
        }
        // An edge is a two-dimensional face, so it saturates at least this many inequalities.
        let min_saturated_count =
            constraint.get_column_count().saturating_sub(lines.len() + constraints.linear.len() + 2);
        let mut new_ray_saturation = BitMatrix::new(0, constraints.conic.len());
        let mut shared = Words::new();
        crate::domain::cost::add_cost((outside.len() * inside.len() / 2) as u64);
        for &outside_ray in &outside {
            let outside_saturation = saturation.get_row(outside_ray);
            for &inside_ray in &inside {
                let common_saturation =
                    outside_saturation.iter().zip(saturation.get_row(inside_ray)).map(|(a, b)| a & b);
                if common_saturation.clone().map(|word| count_set_bits(&[word])).sum::<usize>() < min_saturated_count {
                    continue;
                }
                shared.clear();
                shared.extend(common_saturation);
                // Adjacency test: the face is an edge if no third ray saturates all inequalities in `shared`.
                if saturation.iter_rows().filter(|row| is_subset(&shared, row)).nth(2).is_none() {
                    rays.push(Row::combine_rows(
                        &distances[inside_ray],
                        &rays[outside_ray],
                        &distances[outside_ray],
                        &rays[inside_ray],
                    ));
                    new_ray_saturation.push_row(&shared);
                }
            }
            if rays.len() - dropped_count > max_rows {
                return None;
            }
        }
        new_ray_saturation.iter_rows().for_each(|row| saturation.push_row(row));
        for ray in (0..rays.len()).rev() {
            let distance_sign = distances.get(ray).map_or(std::cmp::Ordering::Equal, get_sign);
            if distance_sign.is_lt() || distance_sign.is_gt() && is_equality {
                rays.swap_remove(ray);
                saturation.swap_remove_row(ray);
            } else if distance_sign.is_eq() && !is_equality {
                saturation.set_bit(ray, constraints.conic.len());
            }
        }
        Some(true)
    }

    /// Sets `column` of each vector to its dot product with `value`, which must be nonzero at `column`. The map is
    /// invertible, so `saturation` is unchanged.
    pub fn apply_affine_map(&mut self, column: usize, value: &Row) {
        for generator in self.generators.iter_rows_mut() {
            generator.set_entry(column, &generator.compute_dot(value));
            generator.normalize_entries();
        }
        let factor = value.get_entry(column);
        let mut difference = value.clone();
        difference.set_entry(column, &(&factor - Int::ONE));
        for constraint in self.constraints.iter_rows_mut().filter(|constraint| constraint.is_nonzero_at(column)) {
            *constraint = Row::combine_rows(&factor, constraint, &constraint.get_entry(column), &difference);
            if get_sign(&factor).is_lt() {
                constraint.negate_entries();
            }
        }
        self.constraints.canonicalize_rows();
        self.generators.canonicalize_rows();
    }
}
