//! The memory model: objects of bytes, pointers into them, and the operations on both.
//!
//! A pointer is an integer of type [`IntType::POINTER`] that encodes an object and a byte offset. Expressions apply only
//! these operations to it: `Add` of a byte count, `Equal`, `NotEqual`, `Not`, the conversion to `BOOL`, and selection by
//! `Conditional`. The byte count is an integer converted to `POINTER`, possibly multiplied by a constant. Everything else
//! is a [`MemoryOp`]. Integers are stored in little-endian order.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::rc::Rc;

use cranelift_entity::PrimaryMap;

use super::{BinaryOp, Expr, Failure, FunctionId, IntType, ObjectId, Program, Span, VarId};

/// No sum of 64-bit indices times object sizes that an execution can reach carries into the object number.
const OFFSET_BITS: u32 = 100;

/// The decoded value of a pointer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pointer {
    pub object: ObjectId,
    /// May be negative or beyond the object's size. Only an access or a comparison through such a pointer fails.
    pub offset: i128,
}

impl Pointer {
    pub fn from_value(value: i128) -> Self {
        let biased = IntType::POINTER.convert_value(value + (1 << (OFFSET_BITS - 1)));
        let object = ObjectId::from_u32((biased >> OFFSET_BITS) as u32);
        Self { object, offset: (biased & ((1 << OFFSET_BITS) - 1)) - (1 << (OFFSET_BITS - 1)) }
    }

    pub fn to_value(self) -> i128 {
        IntType::POINTER.convert_value((i128::from(self.object.as_u32()) << OFFSET_BITS) + self.offset)
    }
}

impl Expr {
    pub const NULL: Self = Self::Constant(0, IntType::POINTER);

    pub fn from_pointer(pointer: Pointer) -> Self {
        Self::Constant(pointer.to_value(), IntType::POINTER)
    }

    /// Builds the pointer `self + index * stride`, where `stride` is in bytes and may be negative.
    pub fn add_scaled_index(self, index: Self, stride: i128) -> Self {
        let make_constant = |value| Self::Constant(IntType::POINTER.convert_value(value), IntType::POINTER);
        let byte_count = match index.evaluate_constant() {
            Some(index) if index == 0 || stride == 0 => return self,
            Some(index) => make_constant(index.wrapping_mul(stride)),
            None if stride == 1 => index.convert_to_type(IntType::POINTER),
            None => {
                Self::make_binary(BinaryOp::Multiply, index.convert_to_type(IntType::POINTER), make_constant(stride))
            }
        };
        match (&self, &byte_count) {
            (Self::Constant(base, _), Self::Constant(bytes, _)) => make_constant(base + bytes),
            _ => Self::make_binary(BinaryOp::Add, self, byte_count),
        }
    }

    pub fn add_byte_offset(self, offset: i128) -> Self {
        self.add_scaled_index(Self::from_int(1), offset)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum AllocationKind {
    /// An automatic object, which lives until [`MemoryOp::Deallocate`].
    Local,
    /// Lives until the allocating function executes [`MemoryOp::ReleaseAllocas`].
    Alloca,
    /// Lives until [`MemoryOp::Free`].
    Heap,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AccessKind {
    Read,
    Write,
}

/// What [`MemoryOp::Fill`] writes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum FillValue {
    /// An expression of an unsigned 8-bit type.
    Byte(Expr),
    /// Arbitrary bytes, which are inputs of the counterexample search.
    Indeterminate,
    /// The bytes of a value that is not modelled, such as a `double`. No verdict may depend on them.
    Unmodelled,
}

/// What [`MemoryOp::Query`] computes from a pointer. No query fails.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PointerQuery {
    /// The byte offset in the object, converted to the target's type.
    Offset,
    /// The size of the object in bytes; 0 for null, and not modelled for another pointer without an object.
    ObjectSize,
    /// 1 if the object is a heap object, live or not, and else 0. Not modelled for an `Alloca` object, which CBMC counts.
    IsHeap,
    /// 1 if the object is a string literal, and else 0.
    IsLiteral,
    /// 1 if [`MemoryOp::Free`] accepts the pointer, and else 0.
    IsFreeable,
    /// The numeric address: 0 for null, and otherwise any value that is consistent with a layout of the objects and
    /// with [`MemoryProgram::get_heap_alignment`].
    Address,
}

/// An operation on memory.
///
/// An access of `size` bytes is valid if its object is live, contains all of the bytes and, for a write, is not
/// read-only. A `size` of 0 needs a live object and an offset from 0 to the object's size. An invalid access is a
/// [`Failure::BadAccess`]. Whether an access to [`ObjectId::ABSOLUTE`] or to an object of unknown size is valid is not
/// modelled.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum MemoryOp {
    /// Creates an object of `size` indeterminate bytes, and assigns its address to `target`. Always succeeds.
    Allocate {
        target: VarId,
        size: Expr,
        kind: AllocationKind,
        name: Rc<str>,
    },
    /// Ends the lifetime of the `Local` object at `pointer`.
    Deallocate {
        pointer: Expr,
    },
    /// Ends the lifetime of each `Alloca` object that the current call of the function has created.
    ReleaseAllocas,
    /// Ends the lifetime of a `Heap` object. A [`Failure::InvalidFree`] unless `pointer` is null or the start of a live
    /// one.
    Free {
        pointer: Expr,
    },
    /// Reads `size` bytes. `target` is a pointer, an integer of that size, or a wider unsigned integer. A pointer's bytes
    /// read as an integer, and nonzero integer bytes read as a pointer, are not modelled.
    ///
    /// If `is_volatile` is set and the object is [`ObjectId::ABSOLUTE`] or has [`StaticObject::has_volatile_part`], the
    /// value is an input under [`MemoryProgram::are_volatile_reads_inputs`], and is otherwise not modelled. Such an
    /// input from `ABSOLUTE` is a valid access.
    Load {
        target: VarId,
        address: Expr,
        size: u8,
        is_volatile: bool,
    },
    /// Writes the pointer `value`, or the `size` low bytes of the integer `value`.
    Store {
        address: Expr,
        value: Expr,
        size: u8,
    },
    /// Reads and then writes `size` bytes. Unless `may_overlap` is set, overlapping ranges are a `BadAccess`. Bytes from
    /// an object with [`StaticObject::has_volatile_part`] are not modelled.
    Copy {
        destination: Expr,
        source: Expr,
        size: Expr,
        may_overlap: bool,
    },
    Fill {
        destination: Expr,
        size: Expr,
        value: FillValue,
    },
    /// Fails unless the access would be valid.
    RequireAccess {
        address: Expr,
        size: Expr,
        kind: AccessKind,
    },
    /// Assigns 1 if the access would be valid, and else 0.
    TestAccess {
        target: VarId,
        address: Expr,
        size: Expr,
        kind: AccessKind,
    },
    /// Makes the object at `pointer` read-only, after the initialization of a `const` local.
    Protect {
        pointer: Expr,
    },
    /// A [`Failure::BadPointerRelation`] unless both pointers are in the same live object, at offsets from 0 to its size.
    RequireComparable {
        left: Expr,
        right: Expr,
    },
    /// Assigns the distance in bytes, `left - right`, as the signed type of `target`. The result is not modelled if the
    /// objects differ, or if that type cannot represent it.
    Difference {
        target: VarId,
        left: Expr,
        right: Expr,
    },
    /// Assigns 1 if both pointers have the same object, and else 0.
    TestSameObject {
        target: VarId,
        left: Expr,
        right: Expr,
    },
    Query {
        target: VarId,
        pointer: Expr,
        query: PointerQuery,
    },
    /// The inverse of [`PointerQuery::Address`], for an unsigned `address`.
    FromAddress {
        target: VarId,
        address: Expr,
    },
    /// Precedes the `Op::Stop` of `exit` and `abort`, where leaks are checked, as they are when the entry function returns.
    Terminate {
        is_abort: bool,
    },
}

impl MemoryOp {
    /// Returns the operands, in evaluation order.
    pub fn get_expressions(&self) -> Vec<&Expr> {
        match self {
            Self::ReleaseAllocas | Self::Terminate { .. } => Vec::new(),
            Self::Allocate { size: only, .. }
            | Self::Deallocate { pointer: only }
            | Self::Free { pointer: only }
            | Self::Protect { pointer: only }
            | Self::Query { pointer: only, .. }
            | Self::Load { address: only, .. }
            | Self::FromAddress { address: only, .. } => vec![only],
            Self::Store { address: first, value: second, .. }
            | Self::Fill {
                destination: first,
                size: second,
                value: FillValue::Indeterminate | FillValue::Unmodelled,
            }
            | Self::RequireAccess { address: first, size: second, .. }
            | Self::TestAccess { address: first, size: second, .. }
            | Self::RequireComparable { left: first, right: second }
            | Self::Difference { left: first, right: second, .. }
            | Self::TestSameObject { left: first, right: second, .. } => vec![first, second],
            Self::Fill { destination, size, value: FillValue::Byte(byte) } => vec![destination, size, byte],
            Self::Copy { destination, source, size, .. } => vec![destination, source, size],
        }
    }

    pub fn get_written_variables(&self) -> &[VarId] {
        match self {
            Self::Allocate { target, .. }
            | Self::Load { target, .. }
            | Self::TestAccess { target, .. }
            | Self::Difference { target, .. }
            | Self::TestSameObject { target, .. }
            | Self::Query { target, .. }
            | Self::FromAddress { target, .. } => std::slice::from_ref(target),
            Self::Deallocate { .. }
            | Self::ReleaseAllocas
            | Self::Free { .. }
            | Self::Store { .. }
            | Self::Copy { .. }
            | Self::Fill { .. }
            | Self::RequireAccess { .. }
            | Self::Protect { .. }
            | Self::RequireComparable { .. }
            | Self::Terminate { .. } => &[],
        }
    }

    /// Returns the failure that the operation itself may cause, apart from those of its operands and from leaks.
    pub fn get_possible_failure(&self) -> Option<Failure> {
        match self {
            Self::Load { .. }
            | Self::Store { .. }
            | Self::Copy { .. }
            | Self::Fill { .. }
            | Self::RequireAccess { .. } => Some(Failure::BadAccess),
            Self::Free { .. } => Some(Failure::InvalidFree),
            Self::RequireComparable { .. } => Some(Failure::BadPointerRelation),
            Self::Allocate { .. }
            | Self::Deallocate { .. }
            | Self::ReleaseAllocas
            | Self::TestAccess { .. }
            | Self::Protect { .. }
            | Self::Difference { .. }
            | Self::TestSameObject { .. }
            | Self::Query { .. }
            | Self::FromAddress { .. }
            | Self::Terminate { .. } => None,
        }
    }
}

/// The initial contents of a static object. The three parts are disjoint, and every other byte is 0.
#[derive(Clone, Debug, Default)]
pub struct InitialContents {
    pub bytes: BTreeMap<u64, u8>,
    pub pointers: BTreeMap<u64, Pointer>,
    pub unmodelled: Vec<Range<u64>>,
}

/// An object with static storage duration, a string literal or a function.
#[derive(Clone, Debug, Default)]
pub struct StaticObject {
    pub name: Rc<str>,
    /// `None` if the type is incomplete or has no known layout. 0 for a function.
    pub size: Option<u64>,
    /// `None` if the program does not define the object, so that its contents are not modelled.
    pub contents: Option<InitialContents>,
    pub is_read_only: bool,
    pub is_literal: bool,
    pub has_volatile_part: bool,
}

/// A construct whose behaviour depends on an unspecified order of evaluation. The graph has only one permitted order, so
/// a counterexample is valid, but no proof is if `function` is reachable.
#[derive(Clone, Debug)]
pub struct OrderDependency {
    pub function: FunctionId,
    pub span: Span,
}

/// A whole program whose memory is modelled. It has no array variables, and every `Op::Opaque` with `has_effects` may
/// write any object that is not read-only; with `calls_back` it may also allocate and free.
#[derive(Clone, Debug, Default)]
pub struct MemoryProgram {
    pub program: Program,
    /// Starts with the placeholders of [`ObjectId::NULL`], [`ObjectId::ABSOLUTE`] and [`ObjectId::INVALID`]. Objects that
    /// an execution allocates get the following numbers.
    pub objects: PrimaryMap<ObjectId, StaticObject>,
    pub pointer_bytes: u8,
    pub are_volatile_reads_inputs: bool,
    /// True if a heap object that is live at the end is a [`Failure::MemoryLeak`] under every property.
    pub checks_leaks: bool,
    /// The models of C library functions. They have no source location, so a report names the call.
    pub library_functions: BTreeSet<FunctionId>,
    pub order_dependencies: Vec<OrderDependency>,
    /// The first pointer conversion or union member through which bytes may be accessed under a second type.
    pub reinterpretation: Option<Span>,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pointer_arithmetic_changes_the_offset_and_keeps_the_object() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..1000 {
            let start = Pointer { object: ObjectId::from_u32(random.u32(..1000)), offset: random.i128(-9..9) };
            let (index, stride) = (i128::from(random.i64(..)), random.i128(-1000..1000));
            let variable = Expr::Variable(VarId::from_u32(0), IntType::LONG_LONG);
            let sum = Expr::from_pointer(start).add_scaled_index(variable, stride).compute_value(false, &|_| index);
            assert_eq!(sum.map(Pointer::from_value), Ok(Pointer { offset: start.offset + index * stride, ..start }));
        }
    }
}
