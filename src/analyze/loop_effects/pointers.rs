//! The abstract state of the effect analysis: each pointer as an offset from a pointer of the initial state.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::rc::Rc;

use crate::algebra::{Int, compute_gcd};
use crate::ir::{BinaryOp, Expr, IntType, ObjectId, Pointer, VarId};

const MAX_DEREFERENCE_COUNT: usize = 3;
const MAX_BASE_COUNT: usize = 6;
/// The byte range of a write whose offset or size is not constant.
pub const ANY_RANGE: Range<i128> = i128::MIN..i128::MAX;

/// A pointer value that does not change during the analyzed code.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Base {
    /// The start of a static object, or null.
    Static(ObjectId),
    /// The initial value of a variable.
    Variable(VarId),
    /// The pointer that memory initially has at an address.
    Cell(Rc<Address>),
    /// The start of an object that the analyzed code has allocated, and assigned to this variable.
    Allocation(VarId),
    /// Any heap or `alloca` object that the analyzed code has allocated. Its contents are not tracked.
    NewHeapObject,
    Unknown,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Address {
    pub base: Base,
    pub offset: i128,
}

/// The byte offsets `residue + k * stride`, for each integer `k`. A `stride` of 0 gives one constant.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Offsets {
    pub stride: i128,
    pub residue: i128,
    pub is_nonnegative: bool,
}

/// The possible values of a pointer.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Targets(pub BTreeMap<Base, Offsets>);

/// A variable or a cell without an entry has its initial value. Memory with different bases is assumed to be disjoint.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PointerState {
    pointers: BTreeMap<VarId, Targets>,
    constants: BTreeMap<VarId, i128>,
    /// The integers that may have been computed from the bytes of a pointer.
    pointer_fragments: BTreeSet<VarId>,
    cells: BTreeMap<Address, Targets>,
    /// The start and end of each byte range that may have been written. `Base::Unknown` stands for all memory.
    overwritten: BTreeSet<(Base, i128, i128)>,
}

impl Base {
    pub const NULL: Self = Self::Static(ObjectId::NULL);

    /// Iterates over the cells through which this pointer is reached.
    pub fn iter_cells(&self) -> impl Iterator<Item = &Address> {
        fn get_cell(base: &Base) -> Option<&Address> {
            if let Base::Cell(address) = base { Some(address) } else { None }
        }
        std::iter::successors(get_cell(self), |address| get_cell(&address.base))
    }
}

impl Offsets {
    const ANY: Self = Self { stride: 1, residue: 0, is_nonnegative: false };

    pub fn from_constant(value: i128) -> Self {
        Self { stride: 0, residue: value, is_nonnegative: value >= 0 }
    }

    /// Returns the offsets that differ from `representative` by a combination of `strides`.
    fn from_strides(strides: &[i128], representative: i128, is_nonnegative: bool) -> Self {
        let stride = strides.iter().fold(Int::ZERO, |divisor, stride| compute_gcd(&divisor, &Int::from(*stride)));
        match u64::try_from(stride).map(i128::from) {
            Ok(0) if i64::try_from(representative).is_ok() => Self::from_constant(representative),
            Ok(stride @ 1..) => Self { stride, residue: representative.rem_euclid(stride), is_nonnegative },
            _ => Self::ANY,
        }
    }

    pub fn as_constant(self) -> Option<i128> {
        (self.stride == 0).then_some(self.residue)
    }

    fn add_offsets(self, other: Self) -> Self {
        let is_nonnegative = self.is_nonnegative && other.is_nonnegative;
        Self::from_strides(&[self.stride, other.stride], self.residue + other.residue, is_nonnegative)
    }

    fn scale_offsets(self, factor: i128) -> Self {
        let scaled = self.stride.checked_mul(factor).zip(self.residue.checked_mul(factor));
        let is_nonnegative = self.is_nonnegative && factor >= 0;
        scaled.map_or(Self::ANY, |(stride, residue)| Self::from_strides(&[stride], residue, is_nonnegative))
    }

    fn compute_join(self, other: Self) -> Self {
        if self == other {
            return self;
        }
        let strides = [self.stride, other.stride, self.residue - other.residue];
        Self::from_strides(&strides, self.residue, self.is_nonnegative && other.is_nonnegative)
    }
}

impl Targets {
    pub fn from_base(base: Base) -> Self {
        Self([(base, Offsets::from_constant(0))].into())
    }

    /// Returns the address, if there is exactly one.
    pub fn as_address(&self) -> Option<Address> {
        let (base, offsets) =
            self.0.first_key_value().filter(|(base, _)| self.0.len() == 1 && **base != Base::Unknown)?;
        Some(Address { base: base.clone(), offset: offsets.as_constant()? })
    }

    pub fn is_unknown(&self) -> bool {
        self.0.contains_key(&Base::Unknown)
    }

    pub fn compute_join(mut self, other: &Self) -> Self {
        for (base, offsets) in &other.0 {
            self.0.entry(base.clone()).and_modify(|own| *own = own.compute_join(*offsets)).or_insert(*offsets);
        }
        if self.is_unknown() || self.0.len() > MAX_BASE_COUNT { Self::from_base(Base::Unknown) } else { self }
    }

    pub fn add_offsets(mut self, offsets: Offsets) -> Self {
        if !self.is_unknown() {
            self.0.values_mut().for_each(|own| *own = own.add_offsets(offsets));
        }
        self
    }
}

impl PointerState {
    pub fn read_variable(&self, variable: VarId) -> Targets {
        self.pointers.get(&variable).cloned().unwrap_or_else(|| Targets::from_base(Base::Variable(variable)))
    }

    pub fn assign_pointer(&mut self, variable: VarId, value: Targets) {
        self.pointers.insert(variable, value);
    }

    pub fn assign_integer(&mut self, variable: VarId, value: Option<i128>) {
        match value {
            Some(value) => self.constants.insert(variable, value),
            None => self.constants.remove(&variable),
        };
    }

    pub fn set_pointer_fragment(&mut self, variable: VarId, is_fragment: bool) {
        _ = if is_fragment {
            self.pointer_fragments.insert(variable)
        } else {
            self.pointer_fragments.remove(&variable)
        };
    }

    /// Whether the integer `expr` may depend on the bytes of a pointer.
    pub fn may_be_pointer_fragment(&self, expr: &Expr) -> bool {
        let mut is_fragment = false;
        expr.visit_variables(&mut |variable| is_fragment |= self.pointer_fragments.contains(&variable));
        is_fragment && expr.get_type() != IntType::BOOL
    }

    pub fn retain_variables(&mut self, is_kept: impl Fn(VarId) -> bool) {
        self.pointer_fragments.retain(|variable| is_kept(*variable));
        self.pointers.retain(|variable, _| is_kept(*variable));
        self.constants.retain(|variable, _| is_kept(*variable));
    }

    pub fn evaluate_integer(&self, expr: &Expr) -> Option<i128> {
        let mut is_constant = true;
        expr.visit_variables(&mut |variable| is_constant &= self.constants.contains_key(&variable));
        is_constant.then(|| expr.compute_value(false, &|variable| self.constants[&variable]).ok())?
    }

    /// `pointer_bits` is the width of the target's pointers.
    pub fn evaluate_pointer(&self, expr: &Expr, pointer_bits: u8) -> Targets {
        match expr {
            Expr::Constant(value, _) => match Pointer::from_value(*value) {
                Pointer { object: ObjectId::ABSOLUTE, .. } => Targets::from_base(Base::Unknown),
                Pointer { object, offset } => {
                    Targets::from_base(Base::Static(object)).add_offsets(Offsets::from_constant(offset))
                }
            },
            Expr::Variable(variable, _) => self.read_variable(*variable),
            Expr::Binary(BinaryOp::Add, _, pointer, byte_count) => self
                .evaluate_pointer(pointer, pointer_bits)
                .add_offsets(self.evaluate_byte_count(byte_count, pointer_bits)),
            Expr::Conditional(_, then, otherwise) => {
                self.evaluate_pointer(then, pointer_bits).compute_join(&self.evaluate_pointer(otherwise, pointer_bits))
            }
            _ => Targets::from_base(Base::Unknown),
        }
    }

    fn evaluate_byte_count(&self, expr: &Expr, pointer_bits: u8) -> Offsets {
        match expr {
            Expr::Constant(value, ty) => {
                // A verifier wraps the offset, so that a large unsigned index moves a pointer backwards.
                let value = IntType { signed: true, ..*ty }.convert_value(*value);
                Offsets::from_constant(IntType { bits: pointer_bits, signed: true }.convert_value(value))
            }
            Expr::Convert(_, index) => {
                let ty = index.get_type();
                Offsets { is_nonnegative: !ty.signed && ty.bits < pointer_bits, ..Offsets::ANY }
            }
            Expr::Binary(BinaryOp::Multiply, _, index, factor) => {
                let [index, factor] = [index, factor].map(|operand| self.evaluate_byte_count(operand, pointer_bits));
                factor.as_constant().map_or(Offsets::ANY, |factor| index.scale_offsets(factor))
            }
            _ => Offsets::ANY,
        }
    }

    /// Returns the pointer of `size` bytes at `address`.
    pub fn read_cell(&self, address: &Address, size: i128) -> Targets {
        let is_overlapping = |(base, start, end): &(Base, i128, i128)| {
            *base == Base::Unknown || (*base == address.base && *start < address.offset + size && address.offset < *end)
        };
        match self.cells.get(address) {
            Some(value) => value.clone(),
            None if matches!(address.base, Base::Allocation(_) | Base::NewHeapObject | Base::Unknown)
                || address.base.iter_cells().count() >= MAX_DEREFERENCE_COUNT
                || self.overwritten.iter().any(is_overlapping) =>
            {
                Targets::from_base(Base::Unknown)
            }
            None => Targets::from_base(Base::Cell(Rc::new(address.clone()))),
        }
    }

    /// Makes the pointers of `size` bytes that overlap `range` of `base` unknown.
    pub fn overwrite_range(&mut self, base: &Base, range: &Range<i128>, size: i128) {
        self.cells.retain(|cell, _| {
            *base != Base::Unknown
                && (cell.base != *base || cell.offset + size <= range.start || range.end <= cell.offset)
        });
        if !matches!(base, Base::Allocation(_) | Base::NewHeapObject) {
            self.overwritten.insert((base.clone(), range.start, range.end));
        }
    }

    /// The bytes at `address` must have been overwritten.
    pub fn write_cell(&mut self, address: Address, value: Targets) {
        if address.base != Base::NewHeapObject {
            self.cells.insert(address, value);
        }
    }

    /// Includes the states of `other`, whose pointers have `size` bytes. Returns true if that changes `self`.
    pub fn join_with(&mut self, other: &Self, size: i128) -> bool {
        let join_variable = |id: &VarId| (*id, self.read_variable(*id).compute_join(&other.read_variable(*id)));
        let join_cell =
            |cell: &Address| (cell.clone(), self.read_cell(cell, size).compute_join(&other.read_cell(cell, size)));
        let constants = self.constants.iter().filter(|(id, value)| other.constants.get(id) == Some(value));
        let joined = Self {
            pointers: self.pointers.keys().chain(other.pointers.keys()).map(join_variable).collect(),
            constants: constants.map(|(id, value)| (*id, *value)).collect(),
            pointer_fragments: &self.pointer_fragments | &other.pointer_fragments,
            cells: self.cells.keys().chain(other.cells.keys()).map(join_cell).collect(),
            overwritten: &self.overwritten | &other.overwritten,
        };
        let has_changed = joined != *self;
        *self = joined;
        has_changed
    }
}
