//! The convex polyhedra domain, represented as a Cartesian product of blocks over disjoint sets of dimensions.
//!
//! Within `BlockLimits`, every operation is exact over the rationals. Only input constraints and output bounds are
//! rounded to integers.

mod bits;
mod block;
mod cone;
mod join;
mod rational_range;
mod row;
mod system;
mod widen;

use std::borrow::Cow;
use std::rc::Rc;

use block::{Block, Blocks, collect_dims, convert_form_to_row, convert_row_to_form, find_column};
use cone::Cone;
use rational_range::RationalRange;
use row::Row;
use system::RowSystem;

use super::{Constraint, Dim, Domain, LinearForm};
use crate::algebra::{Int, Interval, compute_gcd, divide_floor};

/// Size limits for one block. An operation that would exceed them over-approximates its result instead.
#[derive(Clone, Copy, Debug)]
pub struct BlockLimits {
    /// The maximum number of generators (vertices and rays) or inequalities that a conversion may produce.
    pub max_rows: usize,
    /// The maximum bit length of a constraint coefficient; at least 64.
    pub max_bits: usize,
}

impl BlockLimits {
    pub const DEFAULT: Self = Self { max_rows: 128, max_bits: 96 };
    pub const UNLIMITED: Self = Self { max_rows: usize::MAX, max_bits: usize::MAX };
}

#[derive(Clone, Debug)]
pub struct Polyhedra {
    /// Sorted by first dimension; each block is nonempty and cannot be split further. `None` is the empty set.
    blocks: Option<Rc<Vec<Rc<Block>>>>,
    limits: BlockLimits,
}

/// Returns the form with coprime coefficients that has the same integer solutions as `constraint`, and whether it is an
/// equality. Returns `None` for a congruence.
fn tighten_constraint(constraint: &Constraint) -> Option<(Cow<'_, LinearForm>, bool)> {
    let (form, is_equality) = match constraint {
        Constraint::AtMostZero(form) => (form, false),
        Constraint::Zero(form) => (form, true),
        Constraint::Multiple(..) => return None,
    };
    let divisor =
        form.get_terms().iter().fold(Int::ZERO, |divisor, (_, coefficient)| compute_gcd(&divisor, coefficient));
    if divisor <= Int::ONE {
        return Some((Cow::Borrowed(form), is_equality));
    }
    if is_equality && !(&form.constant % &divisor).is_zero() {
        return Some((Cow::Owned(LinearForm::from_constant(1)), true));
    }
    let terms = form.get_terms().iter().map(|(dim, coefficient)| (*dim, coefficient / &divisor));
    Some((Cow::Owned(LinearForm::new(terms, -divide_floor(&-&form.constant, &divisor))), is_equality))
}

impl Polyhedra {
    /// Returns the set of all points. Sets derived from it inherit `limits`.
    pub fn with_limits(limits: BlockLimits) -> Self {
        Self { blocks: Some(Rc::default()), limits }
    }

    fn with_blocks(&self, blocks: Blocks) -> Self {
        let mut product = Self::with_limits(self.limits);
        product.replace_blocks(&[], blocks);
        product
    }

    fn get_blocks(&self) -> &[Rc<Block>] {
        self.blocks.as_ref().map_or(&[], |blocks| blocks)
    }

    fn find_block(&self, dim: Dim) -> Option<&Rc<Block>> {
        let candidate_count = self.get_blocks().partition_point(|block| block.dims[0] <= dim);
        self.get_blocks()[..candidate_count].iter().rfind(|block| block.has_dim(dim))
    }

    fn find_blocks(&self, dims: impl Iterator<Item = Dim>) -> Blocks {
        let mut blocks = Blocks::new();
        for dim in dims {
            if !blocks.iter().any(|block| block.has_dim(dim)) {
                blocks.extend(self.find_block(dim).cloned());
            }
        }
        blocks
    }

    fn find_blocks_not_in(&self, other: &Self) -> Blocks {
        let mut other_blocks = other.get_blocks().iter().peekable();
        let is_missing = |block: &&Rc<Block>| {
            while other_blocks.next_if(|other| other.dims[0] < block.dims[0]).is_some() {}
            other_blocks.next_if_eq(block).is_none()
        };
        self.get_blocks().iter().filter(is_missing).cloned().collect()
    }

    fn replace_blocks(&mut self, old: &[Rc<Block>], new: impl IntoIterator<Item = Rc<Block>>) {
        let Some(blocks) = self.blocks.as_mut().map(Rc::make_mut) else { return };
        blocks.retain(|block| !old.iter().any(|old| Rc::ptr_eq(old, block)));
        for block in new {
            blocks.insert(blocks.partition_point(|other| other.dims[0] < block.dims[0]), block);
        }
    }

    /// Replaces the operand blocks `old` with the result block `new`, dropping constraints that exceed `max_bits`.
    fn store_result_block(&mut self, old: &[Rc<Block>], new: Block) {
        let exceeds_bit_limit = |row: &Row| row.exceeds_bit_length(self.limits.max_bits);
        if new.iter_vertices().next().is_none() {
            self.blocks = None;
        } else if new.cone.constraints.iter_rows().any(|(row, _)| exceeds_bit_limit(row)) {
            let small_constraints = new.filter_constraints(|row| !exceeds_bit_limit(row));
            self.replace_blocks(old, []);
            self.add_independent_constraints(&new.dims, &small_constraints);
        } else {
            self.replace_blocks(old, new.split_into_factors());
        }
    }

    /// Adds the satisfiable `constraints` on `dims`, which must be unconstrained. Skips constraints that exceed
    /// `limits`.
    fn add_independent_constraints(&mut self, dims: &[Dim], constraints: &RowSystem) {
        match Cone::make_half_space(dims.len() + 1).add_constraints(constraints, self.limits.max_rows) {
            Some(cone) => self.replace_blocks(&[], Block { dims: dims.into(), cone }.split_into_factors()),
            None => self.add_constraints(
                constraints.iter_rows().map(|(row, is_equality)| (convert_row_to_form(row, dims), is_equality)),
            ),
        }
    }

    fn compute_range(&self, form: &LinearForm) -> RationalRange {
        let blocks = self.find_blocks(form.iter_dims());
        if !form.iter_dims().all(|dim| blocks.iter().any(|block| block.has_dim(dim))) {
            return RationalRange::default();
        }
        blocks.iter().fold(RationalRange::from_point(form.constant.clone()), |sum, block| {
            sum.add_range(block.compute_range(form))
        })
    }

    fn entails_block(&self, block: &Block) -> bool {
        let overlapping = self.find_blocks(block.dims.iter().copied());
        if !block.dims.iter().all(|dim| overlapping.iter().any(|own_block| own_block.has_dim(*dim))) {
            return false;
        }
        let [own_block] = &overlapping[..] else {
            return block
                .iter_forms()
                .all(|(form, is_equality)| self.compute_range(&form).is_always_satisfied(is_equality));
        };
        let source_columns = block.map_source_columns(&own_block.dims);
        block.iter_constraints().all(|(row, is_equality)| {
            own_block.cone.generators.satisfies_row(&row.select_columns(&source_columns), is_equality)
        })
    }

    /// Returns `form` with constant dimensions replaced by their values, which excludes their blocks from block
    /// products.
    fn fold_constants<'a>(&self, form: &'a LinearForm) -> Cow<'a, LinearForm> {
        let constant = |dim| self.find_block(dim)?.as_constant();
        if form.iter_dims().all(|dim| constant(dim).is_none()) {
            return Cow::Borrowed(form);
        }
        let variable_terms = form.get_terms().iter().filter(|(dim, _)| constant(*dim).is_none()).cloned();
        Cow::Owned(LinearForm::new(variable_terms, form.compute_value(|dim| constant(dim).unwrap_or_default())))
    }

    /// Adds `form = 0` if `is_equality`, else `form <= 0`. Returns false and changes nothing if that would exceed
    /// `limits`.
    fn add_constraint(&mut self, form: &LinearForm, is_equality: bool) -> bool {
        let range = self.compute_range(form);
        if range.is_never_satisfied(is_equality) {
            self.blocks = None;
        }
        if self.is_bottom() || range.is_always_satisfied(is_equality) {
            return true;
        }
        let (form, max_rows) = (self.fold_constants(form), self.limits.max_rows);
        let old = self.find_blocks(form.iter_dims());
        let Some(Block { dims, cone }) = Block::compute_product(&old, collect_dims(&old, form.iter_dims()), max_rows)
        else {
            return false;
        };
        let mut row = convert_form_to_row(&form, &dims);
        row.negate_entries();
        let Some(cone) = cone.add_constraints(&RowSystem::from_row(row, is_equality), max_rows) else { return false };
        self.store_result_block(&old, Block { dims, cone });
        true
    }

    fn add_constraints(&mut self, forms: impl IntoIterator<Item = (LinearForm, bool)>) {
        for (form, is_equality) in forms {
            self.add_constraint(&form, is_equality);
        }
    }

    /// Adds to each block the constraint implied by `form <= 0` and the ranges of the other blocks.
    fn add_constraint_per_block(&mut self, form: &LinearForm) {
        let blocks = self.find_blocks(form.iter_dims());
        let free_dims = form.iter_dims().filter(|dim| self.find_block(*dim).is_none()).map(|dim| [dim][..].into());
        for dims in blocks.iter().map(|block| block.dims.clone()).chain(free_dims).collect::<Vec<_>>() {
            let block_form = LinearForm::new(form.get_terms().iter().filter(|(dim, _)| dims.contains(dim)).cloned(), 0);
            if let Some(rest_lower_bound) = self.compute_range(&(form - &block_form)).low {
                self.add_constraint(&block_form.add_constant(rest_lower_bound.round_down()), false);
            }
        }
    }

    /// Applies `dim := value` exactly. Returns `None` if that would exceed `limits`.
    fn try_assign_exactly(&mut self, dim: Dim, value: &LinearForm) -> Option<()> {
        if value.get_coefficient(dim).is_zero() {
            self.forget_dims(&|other| other == dim);
            return self.add_constraint(&(value - &LinearForm::from_dim(dim)), true).then_some(());
        }
        if self.find_block(dim).is_some() {
            let old = self.find_blocks(value.iter_dims());
            let mut block = Block::compute_product(&old, collect_dims(&old, value.iter_dims()), self.limits.max_rows)?;
            block.cone.apply_affine_map(find_column(&block.dims, dim)?, &convert_form_to_row(value, &block.dims));
            self.store_result_block(&old, block);
        }
        Some(())
    }

    /// Existentially quantifies `columns` of the block `old`.
    fn eliminate_columns(&mut self, old: &Rc<Block>, columns: &[usize]) {
        let lines = columns.iter().map(|column| Row::make_unit(old.dims.len() + 1, *column)).collect();
        let replaced = std::slice::from_ref(old);
        if columns.len() == old.dims.len() {
            self.replace_blocks(replaced, []);
        } else if let Some(cone) =
            old.cone.clone().add_generators(&RowSystem { linear: lines, conic: vec![] }, self.limits.max_rows)
        {
            self.store_result_block(replaced, Block { dims: old.dims.clone(), cone });
        } else {
            self.replace_blocks(replaced, []);
            self.add_independent_constraints(
                &old.dims,
                &old.filter_constraints(|row| !columns.iter().any(|column| row.is_nonzero_at(*column))),
            );
        }
    }
}

impl Domain for Polyhedra {
    fn make_top() -> Self {
        Self::with_limits(BlockLimits::DEFAULT)
    }

    fn make_bottom() -> Self {
        Self { blocks: None, limits: BlockLimits::DEFAULT }
    }

    fn is_bottom(&self) -> bool {
        self.blocks.is_none()
    }

    fn is_subset_of(&self, other: &Self) -> bool {
        self.is_bottom()
            || !other.is_bottom() && other.find_blocks_not_in(self).iter().all(|block| self.entails_block(block))
    }

    fn compute_join(&self, other: &Self) -> Self {
        match (self.is_bottom(), other.is_bottom()) {
            (true, _) => other.clone(),
            (_, true) => self.clone(),
            _ => self.compute_hull(other),
        }
    }

    fn compute_meet(&self, other: &Self) -> Self {
        let mut intersection = if other.is_bottom() { other.clone() } else { self.clone() };
        intersection.add_constraints(other.find_blocks_not_in(self).iter().flat_map(|block| block.iter_forms()));
        intersection
    }

    fn compute_widening(&self, larger: &Self, thresholds: &[Constraint]) -> Self {
        if self.is_bottom() || larger.is_bottom() {
            return larger.clone();
        }
        let mut widened = self.apply_standard_widening(larger);
        for (form, is_equality) in thresholds.iter().filter_map(tighten_constraint) {
            if larger.compute_range(&form).is_always_satisfied(is_equality) {
                widened.add_constraint(&form, is_equality);
            }
        }
        widened
    }

    fn assume_constraint(&mut self, constraint: &Constraint) {
        let Some((form, is_equality)) = tighten_constraint(constraint) else { return };
        if !self.add_constraint(&form, is_equality) && self.find_blocks(form.iter_dims()).len() > 1 {
            self.add_constraint_per_block(&form);
            if is_equality {
                self.add_constraint_per_block(&-&*form);
            }
        }
    }

    fn assign_dim(&mut self, dim: Dim, value: &LinearForm) {
        let value = self.fold_constants(value);
        if self.try_assign_exactly(dim, &value).is_none() {
            let range = self.compute_bounds(&value);
            self.forget_dims(&|other| other == dim);
            Constraint::from_range(&LinearForm::from_dim(dim), &range)
                .iter()
                .for_each(|constraint| self.assume_constraint(constraint));
        }
    }

    fn forget_dims(&mut self, is_forgotten: &dyn Fn(Dim) -> bool) {
        let affected = self.get_blocks().iter().filter(|block| block.dims.iter().any(|dim| is_forgotten(*dim)));
        for block in affected.cloned().collect::<Blocks>() {
            let columns = (1..).zip(&block.dims).filter(|(_, dim)| is_forgotten(**dim)).map(|(column, _)| column);
            self.eliminate_columns(&block, &columns.collect::<Vec<_>>());
        }
    }

    fn compute_bounds(&self, form: &LinearForm) -> Interval {
        self.compute_range(form).into_integer_interval()
    }

    fn to_constraints(&self) -> Vec<Constraint> {
        if self.is_bottom() {
            return vec![Constraint::make_unsatisfiable()];
        }
        let forms = self.get_blocks().iter().flat_map(|block| block.iter_forms());
        forms
            .map(|(form, is_equality)| if is_equality { Constraint::Zero(form) } else { Constraint::AtMostZero(form) })
            .collect()
    }
}
