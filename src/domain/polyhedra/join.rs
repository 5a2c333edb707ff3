//! The convex hull of two polyhedra, with a cheaper over-approximation when the exact hull exceeds `BlockLimits`.

use std::rc::Rc;

use super::Polyhedra;
use super::block::{
    Block, Blocks, add_points, collect_dims, compute_product_generators, convert_row_to_form, find_column,
};
use super::row::Row;
use super::system::RowSystem;
use crate::algebra::Int;
use crate::domain::{Dim, Domain, LinearForm};

impl Polyhedra {
    /// Computes the join of the nonempty sets `self` and `other`. Only the blocks in which they differ are processed.
    pub(super) fn compute_hull(&self, other: &Self) -> Self {
        let (left, right) = (self.find_blocks_not_in(other), other.find_blocks_not_in(self));
        if right.iter().all(|block| self.entails_block(block)) {
            return other.clone();
        }
        if left.iter().all(|block| other.entails_block(block)) {
            return self.clone();
        }
        let (dims, right_dims) = (collect_dims(&left, []), collect_dims(&right, []));
        if dims != right_dims {
            // A dimension that is unconstrained in either operand is unconstrained in the hull.
            let is_in_one_operand = |dim| find_column(&dims, dim).is_some() != find_column(&right_dims, dim).is_some();
            let [mut left, mut right] = [self.clone(), other.clone()];
            left.forget_dims(&is_in_one_operand);
            right.forget_dims(&is_in_one_operand);
            return left.compute_hull(&right);
        }
        let mut joined = self.clone();
        if let Some(block) = compute_exact_hull(&left, &right, self.limits.max_rows) {
            joined.store_result_block(&left, block);
            return joined;
        }
        joined.replace_blocks(&left, []);
        let groups = group_overlapping_blocks(&left, &right);
        if groups.len() == 1 {
            joined.add_constraints(compute_affine_hull(&left, &right, &dims));
            joined.add_constraints(relax_constraints(&left, other).chain(relax_constraints(&right, self)));
        } else {
            for (left, right) in groups {
                let group_hull = self.with_blocks(left).compute_hull(&self.with_blocks(right));
                joined.replace_blocks(&[], group_hull.get_blocks().iter().cloned());
            }
            joined.add_constraints(compute_affine_hull(&left, &right, &dims));
        }
        joined
    }
}

fn compute_exact_hull(left: &[Rc<Block>], right: &[Rc<Block>], max_rows: usize) -> Option<Block> {
    // Use the operand with more generators as `base`, so that fewer generators are added.
    let generator_count = |operand: &[Rc<Block>]| {
        operand
            .iter()
            .fold(1usize, |generator_count, block| generator_count.saturating_mul(block.cone.generators.conic.len()))
    };
    let (base, added) = if generator_count(left) >= generator_count(right) { (left, right) } else { (right, left) };
    let Block { dims, cone } = Block::compute_product(base, collect_dims(base, []), max_rows)?;
    let cone = cone.add_generators(&compute_product_generators(added, &dims, max_rows)?, max_rows)?;
    (cone.generators.conic.len() <= max_rows).then_some(Block { dims, cone })
}

/// Partitions `left` and `right` into minimal groups with disjoint dimensions. Both must cover the same dimensions.
fn group_overlapping_blocks(left: &[Rc<Block>], right: &[Rc<Block>]) -> Vec<(Blocks, Blocks)> {
    let mut groups: Vec<_> = left.iter().map(|block| (Blocks::from_iter([block.clone()]), Blocks::new())).collect();
    for block in right {
        let mut merged = (Blocks::new(), Blocks::from_iter([block.clone()]));
        let overlaps = |left_block: &Rc<Block>| left_block.dims.iter().any(|dim| block.has_dim(*dim));
        for (left, right) in groups.extract_if(.., |group| group.0.iter().any(overlaps)) {
            merged.0.extend(left);
            merged.1.extend(right);
        }
        groups.push(merged);
    }
    groups
}

/// Returns the constraints of `blocks` as inequalities, each with its constant relaxed until it holds in `other`.
fn relax_constraints<'a>(blocks: &'a [Rc<Block>], other: &'a Polyhedra) -> impl Iterator<Item = (LinearForm, bool)> {
    let forms = blocks.iter().flat_map(|block| block.iter_forms());
    let inequalities = forms.flat_map(|(form, is_equality)| is_equality.then(|| -&form).into_iter().chain([form]));
    inequalities.filter_map(|form| {
        Some((form.add_constant(-other.compute_range(&form).high?.round_up().max(Int::ZERO)), false))
    })
}

/// Returns the equalities that hold in both `left` and `right`, without computing the block products.
fn compute_affine_hull(left: &[Rc<Block>], right: &[Rc<Block>], dims: &[Dim]) -> Vec<(LinearForm, bool)> {
    let mut span = RowSystem::default();
    for operand in [left, right] {
        let mut point = Row::make_unit(dims.len() + 1, 0);
        for block in operand {
            let (source_columns, Some(origin)) = (block.map_source_columns(dims), block.iter_vertices().next()) else {
                continue;
            };
            let offset = |row: &Row| Row::combine_rows(&origin.get_entry(0), row, &row.get_entry(0), origin);
            let mut directions = RowSystem {
                linear: block.cone.generators.iter_rows().map(|(row, _)| offset(row)).collect(),
                conic: vec![],
            };
            directions.canonicalize_rows();
            span.linear.extend(directions.linear.iter().map(|row| row.select_columns(&source_columns)));
            point = add_points(&point, origin.select_columns(&source_columns));
        }
        span.linear.push(point);
    }
    span.compute_orthogonal_complement(dims.len() + 1).map(|row| (convert_row_to_form(&row, dims), true)).collect()
}
