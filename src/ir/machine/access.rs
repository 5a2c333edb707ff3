//! Loads and stores: the conversion between values and bytes, and the choice of indeterminate bytes.

use super::contents::Byte;
use super::{Environment, InputKind, Interrupt, MIN_CONCRETE_VALUE, Machine, decode_unmodelled, encode_unmodelled};
use crate::ir::{IntType, ObjectId, Pointer, VarId};

const MAX_SCALAR_SIZE: usize = 8;
const WIDE_ACCESS: Interrupt = Interrupt::Unsupported("an access to a scalar of more than 64 bits");

type ScalarBytes = [Byte; MAX_SCALAR_SIZE];

/// Returns the little-endian value of `bytes` if all are concrete.
#[inline]
fn decode_integer(bytes: &[Byte]) -> Option<i128> {
    let mut value = 0_u64;
    for byte in bytes.iter().rev() {
        let Byte::Concrete(byte) = byte else { return None };
        value = value << 8 | u64::from(*byte);
    }
    Some(value.into())
}

impl Machine<'_> {
    #[inline]
    fn read_bytes(&mut self, pointer: Pointer, bytes: &mut [Byte]) -> Result<(), Interrupt> {
        self.heap.access_contents(pointer.object, |contents| {
            for (index, byte) in bytes.iter_mut().enumerate() {
                *byte = *contents.get_byte_mut(pointer.offset as u64 + index as u64);
            }
        })
    }

    #[inline]
    fn write_bytes(&mut self, pointer: Pointer, bytes: &[Byte]) -> Result<(), Interrupt> {
        self.heap.access_contents(pointer.object, |contents| {
            for (index, byte) in bytes.iter().enumerate() {
                *contents.get_byte_mut(pointer.offset as u64 + index as u64) = *byte;
            }
        })
    }

    pub(super) fn read_concrete_bytes(&mut self, object: ObjectId, size: u64) -> Option<i128> {
        let mut bytes = vec![Byte::Concrete(0); size as usize];
        self.read_bytes(Pointer { object, offset: 0 }, &mut bytes).ok()?;
        decode_integer(&bytes)
    }

    /// Reads a value for `target` through `pointer`, whose validity the caller has checked.
    #[inline]
    pub(super) fn load_value(
        &mut self,
        target: VarId,
        pointer: Pointer,
        size: u8,
        environment: &mut impl Environment,
    ) -> Result<i128, Interrupt> {
        let mut buffer: ScalarBytes = [Byte::Concrete(0); _];
        let bytes = buffer.get_mut(..usize::from(size)).ok_or(WIDE_ACCESS)?;
        self.read_bytes(pointer, bytes)?;
        if bytes.iter().any(|byte| matches!(byte, Byte::Indeterminate { .. })) {
            self.choose_bytes(target, bytes, environment)?;
            self.write_bytes(pointer, bytes)?;
        }
        let ty = self.get_type(target);
        let value = match decode_integer(bytes) {
            Some(value) if ty == IntType::POINTER => (value == 0).then_some(0),
            Some(value) if ty == IntType::BOOL => (value <= 1).then_some(value),
            Some(value) => Some(ty.convert_value(value)),
            None => {
                let is_whole = |pointer: &Pointer| {
                    bytes.iter().zip(0..).all(|(byte, index)| Some(*byte) == Byte::from_pointer(*pointer, index))
                };
                let pointer = bytes[0].get_pointer().filter(|_| ty == IntType::POINTER);
                pointer.filter(is_whole).map(Pointer::to_value)
            }
        };
        Ok(value.unwrap_or_else(|| self.make_unmodelled_value(bytes)))
    }

    #[cold]
    fn make_unmodelled_value(&mut self, bytes: &[Byte]) -> i128 {
        let mut origin = Some(self.instruction);
        for byte in bytes {
            match byte {
                Byte::Unmodelled(earlier_origin) => origin = *earlier_origin,
                Byte::PointerPart { object, .. } => self.has_untracked_pointer |= self.heap.is_heap_object(*object),
                Byte::Concrete(_) | Byte::Indeterminate { .. } => {}
            }
        }
        encode_unmodelled(origin)
    }

    /// Replaces the indeterminate `bytes` by inputs: one for the whole value if possible, and else one for each byte.
    fn choose_bytes(
        &mut self,
        target: VarId,
        bytes: &mut [Byte],
        environment: &mut impl Environment,
    ) -> Result<(), Interrupt> {
        bytes.iter_mut().for_each(|byte| *byte = self.get_chosen_byte(*byte));
        let is_one_run = matches!(bytes[0], Byte::Indeterminate { .. })
            && bytes.iter().zip(0..).all(|(byte, index)| *byte == bytes[0].advance_in_run(index));
        let target_type = self.get_type(target);
        if is_one_run {
            let bits = 8 * bytes.len() as u8;
            let is_wider = target_type != IntType::POINTER && target_type.bits > bits;
            let ty = if is_wider { IntType { bits, signed: false } } else { target_type };
            return self.choose_run(bytes, ty, Some(target), environment);
        }
        for byte in bytes {
            *byte = self.get_chosen_byte(*byte);
            self.choose_run(std::slice::from_mut(byte), IntType { bits: 8, signed: false }, None, environment)?;
        }
        Ok(())
    }

    /// Returns the value that was chosen for `byte` through one of its copies, or else `byte`.
    fn get_chosen_byte(&self, byte: Byte) -> Byte {
        match byte {
            Byte::Indeterminate { source, offset } if self.heap.sources[source as usize].is_copied => {
                self.heap.chosen_bytes.get(&(source, offset)).copied().unwrap_or(byte)
            }
            _ => byte,
        }
    }

    /// Replaces `run` by the bytes of one input, if it is indeterminate.
    fn choose_run(
        &mut self,
        run: &mut [Byte],
        ty: IntType,
        target: Option<VarId>,
        environment: &mut impl Environment,
    ) -> Result<(), Interrupt> {
        let Byte::Indeterminate { source, offset } = run[0] else { return Ok(()) };
        let kind =
            InputKind::Memory { object: self.heap.sources[source as usize].object, offset, size: run.len() as u8 };
        let value = self.read_input(kind, ty, target, environment)?;
        self.encode_value(value, ty, run);
        if self.heap.sources[source as usize].is_copied {
            self.heap.chosen_bytes.extend(run.iter().zip(offset..).map(|(byte, offset)| ((source, offset), *byte)));
        }
        Ok(())
    }

    /// Writes `value` through `pointer`, whose validity the caller has checked.
    #[inline]
    pub(super) fn store_value(
        &mut self,
        pointer: Pointer,
        value: i128,
        ty: IntType,
        size: u8,
    ) -> Result<(), Interrupt> {
        let mut buffer: ScalarBytes = [Byte::Concrete(0); _];
        let bytes = buffer.get_mut(..usize::from(size)).ok_or(WIDE_ACCESS)?;
        self.encode_value(value, ty, bytes);
        self.write_bytes(pointer, bytes)
    }

    #[inline]
    pub(super) fn encode_value(&mut self, value: i128, ty: IntType, bytes: &mut [Byte]) {
        if value < MIN_CONCRETE_VALUE {
            return bytes.fill(Byte::Unmodelled(decode_unmodelled(value)));
        }
        for (byte, index) in bytes.iter_mut().zip(0_u8..) {
            *byte = if ty != IntType::POINTER || value == 0 {
                Byte::Concrete((value as u64 >> (8 * index)) as u8)
            } else {
                Byte::from_pointer(self.decode_pointer(value), index).unwrap_or_else(|| {
                    self.has_untracked_pointer = true;
                    Byte::Unmodelled(Some(self.instruction))
                })
            };
        }
    }
}
