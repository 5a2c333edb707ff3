//! The standard polyhedra widening (Halbwachs, 1979).

use super::Polyhedra;
use super::block::{collect_constraints, collect_dims};
use crate::domain::Dim;

impl Polyhedra {
    /// Keeps each constraint of `larger` that can replace a constraint of `self` without changing `self`: those that
    /// the equalities of `self` reduce to zero or to one of its inequalities.
    pub(super) fn apply_standard_widening(&self, larger: &Self) -> Self {
        let mut widened = larger.clone();
        for block in larger.find_blocks_not_in(self) {
            let old = self.find_blocks(block.dims.iter().copied());
            let dims: &[Dim] = &collect_dims(&old, block.dims.iter().copied());
            let (old, source_columns) = (collect_constraints(&old, dims), block.map_source_columns(dims));
            let pivots: Vec<_> = old.linear.iter().filter_map(|row| Some((row.find_pivot()?, row))).collect();
            let stable_constraints = block.filter_constraints(|constraint| {
                let mut reduced = constraint.select_columns(&source_columns);
                pivots.iter().for_each(|(column, equality)| reduced.eliminate_column(*column, equality));
                reduced.find_pivot().is_none() || old.conic.contains(&reduced)
            });
            if stable_constraints.iter_rows().count() < block.iter_constraints().count() {
                widened.replace_blocks(std::slice::from_ref(&block), []);
                widened.add_independent_constraints(&block.dims, &stable_constraints);
            }
        }
        widened
    }
}
