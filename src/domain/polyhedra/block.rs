//! A polyhedron over a subset of the dimensions, homogenized as a cone with one extra column. Column 0 stores the
//! constant of a constraint or the denominator of a vertex, and is zero in a ray.

use std::rc::Rc;

use smallvec::SmallVec;

use super::cone::Cone;
use super::rational_range::{Fraction, RationalRange};
use super::row::Row;
use super::system::RowSystem;
use crate::algebra::Int;
use crate::domain::{Dim, LinearForm};

/// Dimensions in ascending order.
pub type Dims = SmallVec<[Dim; 8]>;
pub type Blocks = SmallVec<[Rc<Block>; 4]>;
type SourceColumns = SmallVec<[Option<usize>; 16]>;

#[derive(Clone, Debug)]
pub struct Block {
    pub dims: Dims,
    pub cone: Cone,
}

impl PartialEq for Block {
    fn eq(&self, other: &Self) -> bool {
        self.dims == other.dims && self.cone.constraints.has_same_rows(&other.cone.constraints)
    }
}

/// Implementing `Eq` enables the pointer-equality shortcut of `Rc`.
impl Eq for Block {}

/// Returns the sorted union of `extra_dims` and the dimensions of `blocks`.
pub fn collect_dims<'a>(
    blocks: impl IntoIterator<Item = &'a Rc<Block>>,
    extra_dims: impl IntoIterator<Item = Dim>,
) -> Dims {
    let mut dims: Dims = blocks.into_iter().flat_map(|block| &block.dims).copied().chain(extra_dims).collect();
    dims.sort_unstable();
    dims.dedup();
    dims
}

pub fn find_column(dims: &[Dim], dim: Dim) -> Option<usize> {
    dims.binary_search(&dim).ok().map(|index| index + 1)
}

/// Returns a row with the constant of `form` and its coefficients for `dims`. Other terms are dropped.
pub fn convert_form_to_row(form: &LinearForm, dims: &[Dim]) -> Row {
    let mut row = Row::make_zero(dims.len() + 1);
    row.set_entry(0, &form.constant);
    for (dim, coefficient) in form.get_terms() {
        if let Some(column) = find_column(dims, *dim) {
            row.set_entry(column, coefficient);
        }
    }
    row
}

/// Returns the form `f` over `dims` such that `f <= 0` wherever `constraint` holds.
pub fn convert_row_to_form(constraint: &Row, dims: &[Dim]) -> LinearForm {
    let nonzero_columns = (1..).zip(dims).filter(|(column, _)| constraint.is_nonzero_at(*column));
    LinearForm::new(
        nonzero_columns.map(|(column, dim)| (*dim, -constraint.get_entry(column))),
        -constraint.get_entry(0),
    )
}

/// Returns the constraints of `blocks` as rows over `dims`, which must include the blocks' dimensions.
pub fn collect_constraints(blocks: &[Rc<Block>], dims: &[Dim]) -> RowSystem {
    let mut system = RowSystem::default();
    for block in blocks {
        let source_columns = block.map_source_columns(dims);
        block
            .iter_constraints()
            .for_each(|(row, is_equality)| system.push_row(row.select_columns(&source_columns), is_equality));
    }
    system
}

/// Returns the generators of the product of `blocks` over `dims`, which must include the blocks' dimensions. Returns
/// `None` if a product of several blocks has more than `max_vertices` vertices.
pub fn compute_product_generators(blocks: &[Rc<Block>], dims: &[Dim], max_vertices: usize) -> Option<RowSystem> {
    let vertex_count = blocks
        .iter()
        .try_fold(1usize, |vertex_count, block| vertex_count.checked_mul(block.iter_vertices().count()))?;
    if vertex_count > max_vertices && blocks.len() > 1 {
        return None;
    }
    let column_count = dims.len() + 1;
    let (mut system, mut vertices) = (RowSystem::default(), vec![Row::make_unit(column_count, 0)]);
    for block in blocks {
        let source_columns = block.map_source_columns(dims);
        let directions = block.cone.generators.iter_rows().filter(|(row, _)| !row.is_nonzero_at(0));
        directions.for_each(|(row, is_line)| system.push_row(row.select_columns(&source_columns), is_line));
        let mut sums = Vec::with_capacity(vertices.len() * block.iter_vertices().count());
        for vertex in block.iter_vertices() {
            let vertex = vertex.select_columns(&source_columns);
            sums.extend(vertices.iter().map(|sum| add_points(sum, vertex.clone())));
        }
        vertices = sums;
    }
    system.conic.append(&mut vertices);
    let free_dims = (1..).zip(dims).filter(|(_, dim)| !blocks.iter().any(|block| block.has_dim(**dim)));
    system.linear.extend(free_dims.map(|(column, _)| Row::make_unit(column_count, column)));
    Some(system)
}

pub fn add_points(point: &Row, mut other: Row) -> Row {
    let denominator = other.get_entry(0);
    other.set_entry(0, &Int::ZERO);
    Row::combine_rows(&denominator, point, &-point.get_entry(0), &other)
}

/// True if `constraint` only requires column 0, the denominator, to be non-negative.
fn is_positivity_constraint(constraint: &Row) -> bool {
    constraint.find_pivot() == Some(0)
}

impl Block {
    /// Returns the product of `blocks` over `dims`, which must include the blocks' dimensions. Returns `None` if a
    /// product of several blocks has more than `max_vertices` vertices.
    pub fn compute_product(blocks: &[Rc<Self>], dims: Dims, max_vertices: usize) -> Option<Self> {
        match blocks {
            [] => return Some(Self { cone: Cone::make_half_space(dims.len() + 1), dims }),
            [block] if block.dims == dims => return Some(Self::clone(block)),
            _ => {}
        }
        let generators = compute_product_generators(blocks, &dims, max_vertices)?;
        let mut constraints = collect_constraints(blocks, &dims);
        if blocks.iter().all(|block| block.cone.constraints.conic.iter().any(is_positivity_constraint)) {
            constraints.conic.push(Row::make_unit(dims.len() + 1, 0));
        }
        Some(Self { dims, cone: Cone::new(constraints, generators) })
    }

    pub fn has_dim(&self, dim: Dim) -> bool {
        self.dims.contains(&dim)
    }

    /// Maps each column of a row over `dims` to the corresponding column of this block, if any.
    pub fn map_source_columns(&self, dims: &[Dim]) -> SourceColumns {
        std::iter::once(Some(0)).chain(dims.iter().map(|dim| find_column(&self.dims, *dim))).collect()
    }

    /// Iterates over `(row, is_equality)` for all constraints except the positivity constraint.
    pub fn iter_constraints(&self) -> impl Iterator<Item = (&Row, bool)> {
        self.cone.constraints.iter_rows().filter(|(row, _)| !is_positivity_constraint(row))
    }

    pub fn filter_constraints(&self, is_kept: impl Fn(&Row) -> bool) -> RowSystem {
        let mut kept = RowSystem::default();
        self.iter_constraints()
            .filter(|(row, _)| is_kept(row))
            .for_each(|(row, is_equality)| kept.push_row(row.clone(), is_equality));
        kept
    }

    /// Iterates over the constraints as `(form, is_equality)`, meaning `form = 0` or `form <= 0`.
    pub fn iter_forms(&self) -> impl Iterator<Item = (LinearForm, bool)> {
        self.iter_constraints().map(|(row, is_equality)| (convert_row_to_form(row, &self.dims), is_equality))
    }

    pub fn iter_vertices(&self) -> impl Iterator<Item = &Row> {
        self.cone.generators.conic.iter().filter(|row| row.is_nonzero_at(0))
    }

    /// Returns the value if the block has one dimension and fixes it to an integer.
    pub fn as_constant(&self) -> Option<Int> {
        match &self.cone.constraints.linear[..] {
            [equality] if self.dims.len() == 1 && equality.get_entry(1).is_one() => Some(-equality.get_entry(0)),
            _ => None,
        }
    }

    /// Returns the range of the terms of `form` over this block's dimensions, excluding the constant.
    pub fn compute_range(&self, form: &LinearForm) -> RationalRange {
        let mut row = convert_form_to_row(form, &self.dims);
        row.set_entry(0, &Int::ZERO);
        let (mut is_unbounded_below, mut is_unbounded_above) = (false, false);
        for (direction, is_line) in
            self.cone.generators.iter_rows().filter(|(generator, _)| !generator.is_nonzero_at(0))
        {
            let sign = direction.compute_dot_sign(&row);
            is_unbounded_below |= sign.is_lt() || is_line && sign.is_ne();
            is_unbounded_above |= sign.is_gt() || is_line && sign.is_ne();
        }
        if is_unbounded_below && is_unbounded_above {
            return RationalRange::default();
        }
        let values = self
            .iter_vertices()
            .map(|vertex| Fraction { numerator: vertex.compute_dot(&row), denominator: vertex.get_entry(0) });
        let RationalRange { low, high } = RationalRange::from_values(values);
        RationalRange { low: low.filter(|_| !is_unbounded_below), high: high.filter(|_| !is_unbounded_above) }
    }

    /// Splits the block into the smallest blocks whose product equals it. Unconstrained dimensions are dropped.
    pub fn split_into_factors(self) -> Blocks {
        // `labels[column]` is the representative column of its connected component, or 0 if no constraint uses it yet.
        let mut labels: SmallVec<[usize; 16]> = smallvec::smallvec![0; self.dims.len() + 1];
        for (row, _) in self.cone.constraints.iter_rows() {
            let mut label = 0;
            for column in (1..row.get_column_count()).filter(|column| row.is_nonzero_at(*column)) {
                let old_label = labels[column];
                if label == 0 {
                    label = if old_label == 0 { column } else { old_label };
                } else if old_label != 0 && old_label != label {
                    labels.iter_mut().filter(|other| **other == old_label).for_each(|other| *other = label);
                }
                labels[column] = label;
            }
        }
        if labels[1] != 0 && labels[1..].iter().all(|label| *label == labels[1]) {
            return smallvec::smallvec![Rc::new(self)];
        }
        let group_dims = |label| {
            self.dims.iter().zip(&labels[1..]).filter(move |(_, dim_label)| **dim_label == label).map(|(dim, _)| *dim)
        };
        let representatives = (1..labels.len()).filter(|column| labels[*column] == *column);
        representatives.map(|label| Rc::new(self.extract_factor(group_dims(label).collect()))).collect()
    }

    /// Projects the block onto `dims`, which must share no constraint with the other dimensions.
    fn extract_factor(&self, dims: Dims) -> Self {
        let source_columns = self.map_source_columns(&dims);
        let mut constraints = RowSystem::from_row(Row::make_unit(dims.len() + 1, 0), false);
        for (row, is_equality) in self.iter_constraints() {
            if source_columns[1..].contains(&row.find_pivot()) {
                constraints.push_row(row.select_columns(&source_columns), is_equality);
            }
        }
        let mut generators = RowSystem::default();
        for (row, is_line) in self.cone.generators.iter_rows() {
            let row = row.select_columns(&source_columns).into_normalized();
            if row.find_pivot().is_some() && (is_line || !generators.conic.contains(&row)) {
                generators.push_row(row, is_line);
            }
        }
        Self { dims, cone: Cone::from_redundant_systems(constraints, generators) }
    }
}
