//! Reads and writes the contents of one region, after the access has been checked.
//!
//! Five descriptions of the contents hold at once, and each write maintains all of them: the promoted cells, the values
//! of recent accesses, the last load, the offset of a sentinel byte, and the array.

use super::builder::{Builder, HavocMeaning, Statement};
use super::facts::KnownValue;
use super::layout::{Cell, Origin, Region, Scalar, Tag};
use super::pointers::PointerValue;
use crate::algebra::{Formula, Int, Term};
use crate::ir::{IntType, Op, VarId};

/// The bytes that a write stores.
#[derive(Clone, Debug)]
pub enum Contents {
    /// The low bytes of an integer of the given type.
    Integer(Term, IntType),
    Pointer(PointerValue),
    /// The same value from 0 to 255 in each byte.
    Repeated(Term),
    /// The bytes of a region from an offset.
    Copied(Tag, Term),
    Unknown,
}

#[derive(Clone, Debug)]
pub struct ByteRange {
    pub region: Tag,
    pub offset: Term,
    pub size: Term,
}

impl ByteRange {
    fn get_end(&self) -> Term {
        &self.offset + &self.size
    }

    fn test_contains(&self, offset: &Term, size: i128) -> Formula {
        if self.size == Term::from_constant(size) {
            return self.offset.make_equality(offset);
        }
        self.offset.make_less_equal(offset).and(&(offset + &Term::from_constant(size)).make_less_equal(&self.get_end()))
    }

    fn test_overlaps(&self, cell: Cell) -> Formula {
        let [start, end] = [cell.offset, cell.offset + i128::from(cell.size)].map(Term::from_constant);
        self.offset.make_less_than(&end).and(&start.make_less_than(&self.get_end()))
    }
}

impl Builder<'_> {
    /// Assigns the `size` bytes at `offset` in `region` to `target`.
    pub fn read_contents(&mut self, target: Scalar, region: Tag, offset: &Term, size: u8) {
        let ty = if let Scalar::Integer(variable) = target { self.get_type(variable) } else { IntType::POINTER };
        let ty = ty.get_storage_type(size);
        let cell = self.evaluate_constant(offset).map(|offset| Cell { offset, size, ty });
        match (target, cell.and_then(|cell| self.layout.resolve_cell(region, cell))) {
            (Scalar::Pointer(target), Some(Scalar::Pointer(cell))) => {
                self.assign_pointer(target, &self.read_pointer(cell));
            }
            (Scalar::Pointer(_), _) => self.select_pointer_cell(target, region, offset, size),
            (Scalar::Integer(target), cell) => {
                let value = match cell {
                    Some(Scalar::Integer(cell)) => {
                        self.assume_cell_is_element(region, offset, size, cell);
                        cell
                    }
                    _ => self.read_element(region, offset, size, ty),
                };
                if size == 1 {
                    self.assume_sentinel(region, offset, value);
                    self.assume_byte_cells(region, offset, value);
                }
                self.assign_converted(target, &self.get_term(value), self.get_type(value));
            }
        }
    }

    /// Assigns to `target` the integer that an earlier access of the same bytes has left in a variable, if there is one.
    /// That access was valid, so this one is too.
    pub fn try_reuse_value(&mut self, target: Scalar, region: Tag, offset: &Term, size: u8) -> bool {
        let value = self.facts.find_known_value(region, &self.facts.simplify_syntax(offset), size);
        let (Scalar::Integer(target), Some(value)) = (target, value) else { return false };
        self.assign_converted(target, &self.get_term(value), self.get_type(value));
        true
    }

    /// Loads a pointer from a variable `offset`, by one case for each pointer cell of a small region.
    fn select_pointer_cell(&mut self, target: Scalar, region: Tag, offset: &Term, size: u8) {
        const MAX_CASE_COUNT: i128 = 16;
        let region_size = self.evaluate_constant(&self.get_region_size(region));
        let congruence = self.facts.compute_congruence(&self.facts.simplify_syntax(offset));
        let [stride, first] = [congruence.modulus, congruence.residue].map(|value| i128::try_from(value).unwrap_or(0));
        let last = region_size.map(|region_size| region_size - i128::from(size));
        let Some(last) = last.filter(|last| stride > 0 && last / stride < MAX_CASE_COUNT) else {
            return self.havoc_scalar(target);
        };
        let candidates: Vec<_> = (first..=last).step_by(stride as usize).map(Term::from_constant).collect();
        self.read_at_candidates(target, region, offset, size, &candidates);
    }

    /// `offset` is one of `candidates`, since the access is within bounds.
    fn read_at_candidates(&mut self, target: Scalar, region: Tag, offset: &Term, size: u8, candidates: &[Term]) {
        let Some((first, rest)) = candidates.split_first() else { return self.emit_stop() };
        self.emit_if_else(
            &offset.make_less_equal(first),
            |this| this.read_contents(target, region, first, size),
            |this| this.read_at_candidates(target, region, offset, size, rest),
        );
    }

    /// Returns a variable with the integer at `offset`, which is not a cell.
    fn read_element(&mut self, region: Tag, offset: &Term, size: u8, ty: IntType) -> VarId {
        let value = self.layout.resolve_access_value(self.node, region, ty);
        let array = self.source.precision.uses_arrays.then(|| self.layout.resolve_array(region, ty)).flatten();
        let havoc_value =
            |this: &mut Self| this.havoc_with_meaning(value, HavocMeaning::Contents(region, offset.clone(), ty));
        match array.map(|array| (array, self.split_offset(offset, size))) {
            Some((array, (is_aligned, index))) => {
                let load_value = |this: &mut Self| {
                    let index = this.make_expression(&index, IntType::UNBOUNDED);
                    this.emit_statement(Statement::Op(Op::Load { target: value, array, index }));
                    this.facts.assign_integer(&this.layout.program, value, None);
                };
                self.emit_if_else(&is_aligned, load_value, havoc_value);
            }
            None => havoc_value(self),
        }
        if let Origin::Static(object) = self.layout.get_region(region).origin
            && let Some(range) = self.source.memory.compute_table_range(object, size, ty)
            && self.compute_index(offset, size).is_some()
        {
            self.emit_if(&self.get_term(value).make_range_test(&range).not(), Self::emit_stop);
        }
        if self.source.precision.tracks_last_load && size == 1 {
            self.update_last_load(region, offset, value);
        }
        self.record_known_value(region, offset, size, value);
        value
    }

    /// Excludes the executions in which `value` at `offset` contradicts the last load, and makes it the last load.
    fn update_last_load(&mut self, region: Tag, offset: &Term, value: VarId) {
        let (ty, value) = (self.get_type(value), self.get_term(value));
        let last_load = self.layout.resolve_last_load(region, ty);
        let Some(last_load) = last_load.filter(|last_load| self.get_type(last_load.value) == ty) else { return };
        let is_different = value.make_equality(&self.get_term(last_load.value)).not();
        self.emit_if(&is_different.and(&offset.make_equality(&self.get_term(last_load.offset))), Self::emit_stop);
        self.assign_term(last_load.offset, offset);
        self.assign_term(last_load.value, &value);
    }

    fn forget_loaded_values(&mut self, region: Tag) {
        self.facts.forget_known_values(region);
        if let Some(last_load) = self.layout.get_region(region).last_load {
            self.assign_term(last_load.offset, &Term::from_constant(-1));
        }
    }

    /// Relates `cell` to the array of its region, which loops access at variable offsets.
    fn assume_cell_is_element(&mut self, region: Tag, offset: &Term, size: u8, cell: VarId) {
        let ty = self.get_type(cell);
        let has_array = self.layout.get_region(region).arrays.contains_key(&ty);
        if has_array
            && (size > 1 || self.source.precision.relates_all_cells)
            && self.compute_index(offset, size).is_some()
        {
            let element = self.read_element(region, offset, size, ty);
            self.emit_if(&self.get_term(element).make_equality(&self.get_term(cell)).not(), Self::emit_stop);
        }
    }

    fn record_known_value(&mut self, region: Tag, offset: &Term, size: u8, value: VarId) {
        self.facts.add_known_value(KnownValue { region, offset: self.facts.simplify_syntax(offset), size, value });
    }

    /// Returns the condition that `offset` is a multiple of `size`, and their quotient.
    pub(super) fn split_offset(&self, offset: &Term, size: u8) -> (Formula, Term) {
        let (offset, divisor) = (self.facts.simplify_syntax(offset), Term::from_constant(size));
        let is_aligned = Formula::from_bool(self.compute_index(&offset, size).is_some());
        (is_aligned.or(&Formula::make_equal_zero(&offset.make_modulo(&divisor))), offset.make_quotient(&divisor))
    }

    /// Returns `offset / size` if `offset` is always a multiple of `size`.
    fn compute_index(&self, offset: &Term, size: u8) -> Option<Term> {
        let offset = self.facts.simplify_syntax(offset);
        let is_aligned = self.facts.compute_congruence(&offset).get_remainder(&Int::from(size)) == Some(Int::ZERO);
        is_aligned.then(|| offset.make_quotient(&Term::from_constant(size)))
    }

    /// Excludes the executions in which the byte `value` at `offset` contradicts the sentinel.
    fn assume_sentinel(&mut self, region: Tag, offset: &Term, value: VarId) {
        let Some(sentinel_offset) = self.find_sentinel_offset(region) else { return };
        let is_sentinel = self.test_sentinel(region, &self.get_term(value), self.get_type(value));
        self.emit_if(&is_sentinel.not().and(&offset.make_equality(&sentinel_offset)), Self::emit_stop);
    }

    /// Relates the byte `value` at `offset` to the cells of a string or heap buffer, such as a first character that was tested before.
    fn assume_byte_cells(&mut self, region: Tag, offset: &Term, value: VarId) {
        const MAX_CELL_COUNT: usize = 2;
        let cells = self.layout.get_region(region).cells.clone();
        if cells.len() > MAX_CELL_COUNT
            || self.evaluate_constant(offset).is_some()
            || (self.find_sentinel_offset(region).is_none() && !self.layout.is_heap_region(region))
        {
            return;
        }
        for (cell, scalar) in cells {
            if let Scalar::Integer(variable) = scalar
                && cell.size == 1
                && cell.ty == self.get_type(value)
            {
                let is_different = self.get_term(value).make_equality(&self.get_term(variable)).not();
                self.emit_if(
                    &is_different.and(&offset.make_equality(&Term::from_constant(cell.offset))),
                    Self::emit_stop,
                );
            }
        }
    }

    /// Returns `None` if the region certainly has no sentinel offset.
    fn find_sentinel_offset(&self, region: Tag) -> Option<Term> {
        let offset = self.get_term(self.layout.get_region(region).sentinel_offset);
        (self.layout.get_region(region).has_sentinel_offset && self.evaluate_constant(&offset) != Some(-1))
            .then_some(offset)
    }

    /// `None` means that no sentinel is known.
    pub fn assign_sentinel_offset(&mut self, region: Tag, offset: Option<&Term>) {
        if offset.is_some() {
            self.layout.track_sentinel_offset(region);
        }
        if let Region { has_sentinel_offset: true, sentinel_offset, .. } = *self.layout.get_region(region) {
            self.assign_term(sentinel_offset, offset.unwrap_or(&Term::from_constant(-1)));
        }
    }

    fn get_sentinel(&self, region: Tag) -> u8 {
        self.layout.get_region(region).sentinel.unwrap_or(0)
    }

    /// Returns the condition that the low byte of `value`, which has the type `ty`, is the sentinel of `region`.
    fn test_sentinel(&self, region: Tag, value: &Term, ty: IntType) -> Formula {
        let sentinel = i128::from(self.get_sentinel(region));
        match ty.bits {
            8 => value.make_equality(&Term::from_constant(ty.convert_value(sentinel))),
            _ => value.wrap_to_range(&IntType::BYTE.get_range()).make_equality(&Term::from_constant(sentinel)),
        }
    }

    pub fn write_contents(&mut self, range: &ByteRange, contents: &Contents) {
        let constant_size = self.evaluate_constant(&range.size);
        let range = &ByteRange { size: constant_size.map_or(range.size.clone(), Term::from_constant), ..range.clone() };
        if constant_size == Some(0) {
            return;
        }
        self.promote_written_cells(range, contents);
        for (cell, scalar) in self.layout.get_region(range.region).cells.clone() {
            self.emit_if(&range.test_overlaps(cell), |this| this.update_cell(range, contents, cell, scalar));
        }
        self.update_sentinel(range, contents);
        self.forget_loaded_values(range.region);
        let mut stored_value = None;
        if let (Contents::Integer(value, ty), Some(size)) = (contents, constant_size.map(|size| size as u8)) {
            let variable = self.layout.resolve_access_value(self.node, range.region, ty.get_storage_type(size));
            self.assign_converted(variable, value, *ty);
            // A load from a constant offset reads the cell, which unlike `variable` is the same on all paths.
            if self.evaluate_constant(&range.offset).is_none() {
                self.record_known_value(range.region, &range.offset, size, variable);
                if self.source.precision.relates_all_cells {
                    self.layout.resolve_array(range.region, ty.get_storage_type(size));
                }
            }
            stored_value = Some(variable);
        }
        for array in self.layout.get_region(range.region).arrays.clone().into_values() {
            self.update_array(array, range, contents, stored_value);
        }
    }

    pub(super) fn is_zero_contents(&self, contents: &Contents) -> bool {
        matches!(contents, Contents::Integer(value, _) | Contents::Repeated(value) if self.evaluate_constant(value) == Some(0))
    }

    /// Promotes the cells that a write at a constant offset defines, before a load needs them. That saves rounds.
    fn promote_written_cells(&mut self, range: &ByteRange, contents: &Contents) {
        let (Some(offset), Some(size)) = (self.evaluate_constant(&range.offset), self.evaluate_constant(&range.size))
        else {
            return;
        };
        let make_cell = |ty: IntType| Cell { offset, size: size as u8, ty: ty.get_storage_type(size as u8) };
        let cells = match contents {
            Contents::Integer(_, ty) if size > 1 => vec![make_cell(*ty)],
            Contents::Pointer(_) => vec![make_cell(IntType::POINTER)],
            Contents::Copied(source, start) if let Some(start) = self.evaluate_constant(start) => {
                let cells = self.layout.get_region(*source).cells.keys();
                let copied =
                    cells.filter(|cell| (start..start + size).contains(&cell.offset) && *source != range.region);
                copied.map(|cell| Cell { offset: cell.offset - start + offset, ..*cell }).collect()
            }
            _ => Vec::new(),
        };
        cells.into_iter().for_each(|cell| _ = self.layout.resolve_cell(range.region, cell));
    }

    /// Updates `scalar`, the variables of a `cell` that overlaps `range`.
    fn update_cell(&mut self, range: &ByteRange, contents: &Contents, cell: Cell, scalar: Scalar) {
        let cell_offset = Term::from_constant(cell.offset);
        let has_cell_size = range.size == Term::from_constant(cell.size);
        let assign_contents = |this: &mut Self| match (contents, scalar) {
            (_, Scalar::Integer(target)) if this.is_zero_contents(contents) => {
                this.assign_term(target, &Term::make_zero());
            }
            (_, Scalar::Pointer(target)) if this.is_zero_contents(contents) => {
                this.assign_pointer(target, &PointerValue::from_tag(Tag::NULL));
            }
            (Contents::Integer(value, ty), Scalar::Integer(target)) if has_cell_size => {
                this.assign_converted(target, value, *ty);
            }
            (Contents::Repeated(byte), Scalar::Integer(target)) if cell.size <= 8 => {
                let factor = Term::from_constant(((1_i128 << cell.ty.bits) - 1) / 255);
                this.assign_converted(target, &(byte * &factor), IntType { signed: false, ..cell.ty });
            }
            (Contents::Pointer(value), Scalar::Pointer(target)) if has_cell_size => this.assign_pointer(target, value),
            // Within one region, the source cell may have been updated already.
            (Contents::Copied(source, start), _) if *source != range.region => {
                let offset = this.evaluate_constant(&(start + &(&cell_offset - &range.offset)));
                match (scalar, offset.and_then(|offset| this.layout.resolve_cell(*source, Cell { offset, ..cell }))) {
                    (Scalar::Integer(target), Some(Scalar::Integer(value))) => {
                        this.assign_term(target, &this.get_term(value));
                    }
                    (Scalar::Pointer(target), Some(Scalar::Pointer(value))) => {
                        this.assign_pointer(target, &this.read_pointer(value));
                    }
                    (Scalar::Integer(_), None) if offset.is_none() && this.source.precision.uses_arrays => {
                        this.read_contents(scalar, *source, &(start + &(&cell_offset - &range.offset)), cell.size);
                    }
                    _ => this.havoc_scalar(scalar),
                }
            }
            _ => this.havoc_scalar(scalar),
        };
        // Aligned ranges of one size overlap only if they are equal.
        let is_aligned = |offset| self.compute_index(offset, cell.size).is_some();
        if has_cell_size && is_aligned(&range.offset) && is_aligned(&cell_offset) {
            return assign_contents(self);
        }
        let is_covered = range.test_contains(&cell_offset, cell.size.into());
        self.emit_if_else(&is_covered, assign_contents, |this| this.havoc_scalar(scalar));
    }

    fn update_sentinel(&mut self, range: &ByteRange, contents: &Contents) {
        let (region, follows_stores) = (range.region, self.source.precision.moves_sentinel);
        let is_byte = range.size == Term::from_constant(1);
        if let Contents::Integer(value, _) = contents
            && let Some(value) = self.evaluate_constant(value).filter(|_| is_byte && !follows_stores)
        {
            self.layout.propose_sentinel(region, value as u8);
        }
        let (writes_sentinel, offset) = match contents {
            Contents::Integer(value, ty) if is_byte => (self.test_sentinel(region, value, *ty), range.offset.clone()),
            Contents::Repeated(byte) => {
                let is_nonempty = Term::make_zero().make_less_than(&range.size);
                (
                    self.test_sentinel(region, byte, IntType::BYTE).and(&is_nonempty),
                    range.get_end() - Term::from_constant(1),
                )
            }
            Contents::Copied(source, start)
                if self.get_sentinel(*source) == self.get_sentinel(region)
                    && let Some(offset) = self.find_sentinel_offset(*source) =>
            {
                let source_range = ByteRange { region: *source, offset: start.clone(), size: range.size.clone() };
                (source_range.test_contains(&offset, 1), &(&offset - start) + &range.offset)
            }
            _ => (Formula::from_bool(false), Term::make_zero()),
        };
        let is_certain = self.facts.simplify_syntax(&writes_sentinel).is_true();
        let (current, is_copy) = (self.find_sentinel_offset(region), matches!(contents, Contents::Copied(..)));
        let set_offset = |this: &mut Self| match &current {
            _ if !(follows_stores || is_certain || is_copy) => {}
            Some(current) if !follows_stores && !is_copy => {
                this.emit_if(&current.make_less_than(&offset), |this| {
                    this.assign_sentinel_offset(region, Some(&offset))
                });
            }
            _ => this.assign_sentinel_offset(region, Some(&offset)),
        };
        self.emit_if_else(&writes_sentinel, set_offset, |this| {
            let Some(current) = &current else { return };
            this.emit_if(&range.test_contains(current, 1), |this| this.assign_sentinel_offset(region, None));
        });
    }

    /// Makes all bytes of `region` unknown.
    pub fn havoc_contents(&mut self, tag: Tag) {
        let region = self.layout.get_region(tag).clone();
        region.cells.values().for_each(|scalar| self.havoc_scalar(*scalar));
        self.assign_sentinel_offset(tag, None);
        self.forget_loaded_values(tag);
        region.arrays.into_values().for_each(|array| self.emit_statement(Statement::Op(Op::Declare(array))));
    }
}
