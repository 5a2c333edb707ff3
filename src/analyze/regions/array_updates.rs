//! Applies a write to one of the arrays of a region.

use super::builder::{Builder, HavocMeaning, Statement};
use super::contents::{ByteRange, Contents};
use super::layout::{Cell, Scalar, Tag};
use crate::algebra::{Int, Term};
use crate::ir::{IntType, Op, VarId};

/// A larger write makes the whole array unknown.
const MAX_UPDATED_BYTES: i128 = 64;

impl Builder<'_> {
    /// `stored_value` is the variable of the integer that the write stores.
    pub(super) fn update_array(
        &mut self,
        array: VarId,
        range: &ByteRange,
        contents: &Contents,
        stored_value: Option<VarId>,
    ) {
        let is_whole = self.facts.simplify_syntax(&range.size.make_equality(&self.get_region_size(range.region)));
        match stored_value.filter(|value| self.get_type(*value).bits == self.get_type(array).bits) {
            Some(value) => {
                let (is_aligned, index) = self.split_offset(&range.offset, self.get_type(value).bits.div_ceil(8));
                let havoc_array = |this: &mut Self| this.emit_statement(Statement::Op(Op::Declare(array)));
                self.emit_if_else(&is_aligned, |this| this.emit_store(array, &index, value), havoc_array);
            }
            None if is_whole.is_true() && self.is_zero_contents(contents) => {
                self.emit_statement(Statement::Op(Op::Clear(array)))
            }
            None if self.update_elements(array, range, contents).is_some() => {}
            None => self.emit_statement(Statement::Op(Op::Declare(array))),
        }
    }

    fn emit_store(&mut self, array: VarId, index: &Term, value: VarId) {
        let index = self.make_expression(index, IntType::UNBOUNDED);
        let value =
            self.make_expression(&self.get_term(value), self.get_type(value)).convert_to_type(self.get_type(array));
        self.emit_statement(Statement::Op(Op::Store { array, index, value }));
    }

    /// Stores to each element that a small write overlaps, such as that of a field of another type or of a struct.
    fn update_elements(&mut self, array: VarId, range: &ByteRange, contents: &Contents) -> Option<()> {
        let ty = self.get_type(array);
        let (size, byte_count) = (i128::from(ty.bits / 8), self.evaluate_constant(&range.size)?);
        (size > 0 && byte_count <= MAX_UPDATED_BYTES).then_some(())?;
        let offset = self.facts.simplify_syntax(&range.offset);
        let misalignment =
            i128::try_from(self.facts.compute_congruence(&offset).get_remainder(&Int::from(size))?).ok()?;
        for start in (-misalignment..byte_count).step_by(size as usize) {
            let element_offset = &offset + &Term::from_constant(start);
            let copied = match contents {
                Contents::Copied(source, from)
                    if *source != range.region && start >= 0 && start + size <= byte_count =>
                {
                    self.find_integer_cell(*source, &(from + &Term::from_constant(start)), ty)
                }
                _ => None,
            };
            let value = copied.unwrap_or_else(|| {
                let value = self.allocate_scratch_variable(ty);
                self.havoc_with_meaning(value, HavocMeaning::Contents(range.region, element_offset.clone(), ty));
                value
            });
            self.emit_store(array, &element_offset.make_quotient(&Term::from_constant(size)), value);
        }
        Some(())
    }

    fn find_integer_cell(&mut self, region: Tag, offset: &Term, ty: IntType) -> Option<VarId> {
        let cell = Cell { offset: self.evaluate_constant(offset)?, size: ty.bits / 8, ty };
        if let Scalar::Integer(variable) = self.layout.resolve_cell(region, cell)? { Some(variable) } else { None }
    }
}
