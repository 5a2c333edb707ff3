//! One half of the double description of a cone: its constraints or its generators.

use smallvec::SmallVec;

use super::bits::{BitMatrix, count_set_bits, is_subset};
use super::row::{Row, get_sign};

#[derive(Clone, Debug, Default)]
pub struct RowSystem {
    /// Equalities in a constraint system; lines in a generator system.
    pub linear: Vec<Row>,
    /// Inequalities (dot product at least 0) in a constraint system; rays in a generator system.
    pub conic: Vec<Row>,
}

impl RowSystem {
    pub fn from_row(row: Row, is_linear: bool) -> Self {
        let mut system = Self::default();
        system.push_row(row, is_linear);
        system
    }

    pub fn push_row(&mut self, row: Row, is_linear: bool) {
        if is_linear { self.linear.push(row) } else { self.conic.push(row) }
    }

    /// Iterates over `(row, is_linear)`, linear rows first.
    pub fn iter_rows(&self) -> impl Iterator<Item = (&Row, bool)> {
        self.linear.iter().map(|row| (row, true)).chain(self.conic.iter().map(|row| (row, false)))
    }

    pub fn iter_rows_mut(&mut self) -> impl Iterator<Item = &mut Row> {
        self.linear.iter_mut().chain(&mut self.conic)
    }

    /// True if `row`, from the dual description, is orthogonal to every row of `self`. A positive dot product is also
    /// allowed between two conic rows.
    pub fn satisfies_row(&self, row: &Row, is_linear: bool) -> bool {
        self.iter_rows().all(|(own_row, is_own_linear)| {
            let dot_sign = own_row.compute_dot_sign(row);
            dot_sign.is_eq() || dot_sign.is_gt() && !is_linear && !is_own_linear
        })
    }

    /// Performs Gaussian elimination. For a minimal system, the result is unique up to the order of `conic`.
    pub fn canonicalize_rows(&mut self) {
        let mut index = 0;
        while index < self.linear.len() {
            let Some(column) = self.linear[index].find_pivot() else {
                self.linear.swap_remove(index);
                continue;
            };
            let (before, rest) = self.linear.split_at_mut(index);
            let (pivot, after) = rest.split_at_mut(1);
            if get_sign(&pivot[0].get_entry(column)).is_lt() {
                pivot[0].negate_entries();
            }
            before
                .iter_mut()
                .chain(after)
                .chain(&mut self.conic)
                .for_each(|row| row.eliminate_column(column, &pivot[0]));
            index += 1;
        }
        self.linear.sort_unstable_by_key(Row::find_pivot);
    }

    /// Returns a basis of the vectors orthogonal to all rows in `linear`.
    pub fn compute_orthogonal_complement(mut self, column_count: usize) -> impl Iterator<Item = Row> {
        self.canonicalize_rows();
        let pivots: Vec<_> = self.linear.iter().filter_map(Row::find_pivot).collect();
        (0..column_count).filter_map(move |free_column| {
            pivots.binary_search(&free_column).err()?;
            let rows = self.linear.iter().zip(&pivots).filter(|(row, _)| row.is_nonzero_at(free_column));
            Some(rows.fold(Row::make_unit(column_count, free_column), |vector, (row, pivot)| {
                Row::combine_rows(
                    &row.get_entry(*pivot),
                    &vector,
                    &row.compute_dot(&vector),
                    &Row::make_unit(column_count, *pivot),
                )
            }))
        })
    }

    /// True if `self` and `other` are equal up to the order of `conic`. Both must be canonical.
    pub fn has_same_rows(&self, other: &Self) -> bool {
        self.conic.len() == other.conic.len()
            && self.linear == other.linear
            && self.conic.iter().zip(&other.conic).all(|(left, right)| left == right || other.conic.contains(left))
    }

    /// Makes the system minimal and canonical. For each conic row, `saturation` marks which of the `dual_row_count`
    /// conic rows of the dual description are orthogonal to it; it is updated as rows are removed.
    pub fn remove_redundant_rows(&mut self, saturation: &mut BitMatrix, dual_row_count: usize) {
        let mut counts: SmallVec<[usize; 16]> = saturation.iter_rows().map(count_set_bits).collect();
        for index in (0..self.conic.len()).rev() {
            let (own_row, is_linear) = (saturation.get_row(index), counts[index] == dual_row_count);
            let subsumes = |(other, (row, count)): (usize, (&[u64], &usize))| {
                is_subset(own_row, row) && *count < dual_row_count && other != index
            };
            if is_linear || saturation.iter_rows().zip(&counts).enumerate().any(subsumes) {
                let row = self.conic.swap_remove(index);
                self.linear.extend(is_linear.then_some(row));
                saturation.swap_remove_row(index);
                counts.swap_remove(index);
            }
        }
        self.canonicalize_rows();
    }
}
