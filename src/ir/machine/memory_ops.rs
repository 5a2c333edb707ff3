//! Executes a [`MemoryOp`].

use super::contents::Byte;
use super::{Environment, Fault, ITEMS_PER_STEP, InputKind, Interrupt, Machine, encode_unmodelled};
use crate::ir::{
    AccessKind, AllocationKind, Expr, Failure, FillValue, IntType, MemoryOp, ObjectId, Pointer, PointerQuery, VarId,
};

/// Returns a noun phrase for a result of `op` that is not modelled.
pub(super) fn describe_unmodelled_result(op: &MemoryOp) -> &'static str {
    match op {
        MemoryOp::Load { is_volatile: true, .. } | MemoryOp::Copy { .. } => {
            "a volatile read without `--nondet-volatile`"
        }
        MemoryOp::Load { .. } => "a read that reinterprets the bytes of another type",
        MemoryOp::Difference { .. } => "the distance between these pointers",
        MemoryOp::Query { .. } => "the address or size of this pointer's object",
        _ => "the representation of a stored value",
    }
}

impl Machine<'_> {
    #[inline]
    pub(super) fn execute_memory_op(
        &mut self,
        op: &MemoryOp,
        environment: &mut impl Environment,
    ) -> Result<(), Interrupt> {
        match op {
            MemoryOp::Load { target, address, size, is_volatile } => {
                let pointer = self.evaluate_pointer(address)?;
                if *is_volatile && (pointer.object == ObjectId::ABSOLUTE || self.heap.has_volatile_part(pointer.object))
                {
                    return self.load_volatile(*target, pointer, *size, environment);
                }
                self.require_access(pointer, (*size).into(), AccessKind::Read)?;
                self.values[*target] = self.load_value(*target, pointer, *size, environment)?;
            }
            MemoryOp::Store { address, value, size } => {
                let (pointer, stored_value) = (self.evaluate_pointer(address)?, self.evaluate_copied_value(value)?);
                self.require_access(pointer, (*size).into(), AccessKind::Write)?;
                self.store_value(pointer, stored_value, value.get_type(), *size)?;
            }
            MemoryOp::Allocate { target, size, kind, .. } => {
                let size = u64::try_from(self.evaluate_expression(size)?);
                let size = size.map_err(|_| Interrupt::Unsupported("an allocation whose size is out of range"))?;
                let object = self.heap.allocate_object(size, *kind)?;
                self.allocas.extend((*kind == AllocationKind::Alloca).then_some((self.calls.len(), object)));
                environment.record_allocation(object, self.instruction, &self.calls);
                self.values[*target] = Pointer { object, offset: 0 }.to_value();
            }
            MemoryOp::Deallocate { pointer } => {
                // A jump may have skipped the allocation.
                if let Ok(Pointer { object, .. }) = self.evaluate_pointer(pointer)
                    && self.heap.objects[object].kind == Some(AllocationKind::Local)
                {
                    self.heap.release_object(object);
                }
            }
            MemoryOp::ReleaseAllocas => {
                while let Some((_, object)) = self.allocas.pop_if(|(depth, _)| *depth >= self.calls.len()) {
                    self.heap.release_object(object);
                }
            }
            MemoryOp::Free { pointer } => {
                let pointer = self.evaluate_pointer(pointer)?;
                if !self.is_freeable(pointer)? {
                    return Err(self.record_fault(Failure::InvalidFree, Fault::Free(pointer)));
                }
                self.heap.release_object(pointer.object);
            }
            MemoryOp::Copy { destination, source, size, may_overlap } => {
                let (destination, source) = (self.evaluate_pointer(destination)?, self.evaluate_pointer(source)?);
                self.copy_bytes(destination, source, self.evaluate_expression(size)?, *may_overlap)?;
            }
            MemoryOp::Fill { destination, size, value } => {
                self.fill_bytes(self.evaluate_pointer(destination)?, self.evaluate_expression(size)?, value)?;
            }
            MemoryOp::RequireAccess { address, size, kind } => {
                self.require_access(self.evaluate_pointer(address)?, self.evaluate_expression(size)?, *kind)?;
            }
            MemoryOp::TestAccess { target, address, size, kind } => {
                let (pointer, size) = (self.evaluate_pointer(address)?, self.evaluate_expression(size)?);
                self.values[*target] = self.heap.is_valid_access(pointer, size, *kind)?.into();
            }
            MemoryOp::Protect { pointer } => {
                let object = self.evaluate_pointer(pointer)?.object;
                self.heap.objects[object].is_read_only = true;
            }
            MemoryOp::RequireComparable { left, right } => {
                let (left, right) = (self.evaluate_pointer(left)?, self.evaluate_pointer(right)?);
                let is_in_bounds = |pointer| self.heap.is_valid_access(pointer, 0, AccessKind::Read);
                if !(is_in_bounds(left)? & is_in_bounds(right)?) || left.object != right.object {
                    return Err(self.record_fault(Failure::BadPointerRelation, Fault::Relation(left, right)));
                }
            }
            MemoryOp::Difference { target, left, right } => {
                let (left, right) = (self.evaluate_pointer(left)?, self.evaluate_pointer(right)?);
                let distance = left.offset - right.offset;
                let is_modelled = left.object == right.object && self.get_type(*target).contains_value(distance);
                self.has_untracked_pointer |= !is_modelled;
                self.assign_result(*target, is_modelled.then_some(distance));
            }
            MemoryOp::TestSameObject { target, left, right } => {
                let (left, right) = (self.evaluate_pointer(left)?, self.evaluate_pointer(right)?);
                self.values[*target] = (left.object == right.object).into();
            }
            MemoryOp::Query { target, pointer, query } => {
                let result = self.query_pointer(self.evaluate_pointer(pointer)?, *query);
                self.assign_result(*target, result);
            }
            MemoryOp::FromAddress { target, address } => {
                let address = self.heap.wrap_offset(self.evaluate_expression(address)?);
                self.values[*target] = self.heap.resolve_address(address).to_value();
            }
            MemoryOp::Terminate { .. } => self.check_leaks(false, None)?,
        }
        self.step_count += std::mem::take(&mut self.heap.processed_byte_count) / ITEMS_PER_STEP;
        Ok(())
    }

    /// Decodes `value`. A pointer whose offset has carried into the object number becomes a numeric address.
    #[inline]
    pub(super) fn decode_pointer(&self, value: i128) -> Pointer {
        let pointer = Pointer::from_value(value);
        if self.heap.objects.is_valid(pointer.object) {
            pointer
        } else {
            Pointer { object: ObjectId::ABSOLUTE, ..pointer }
        }
    }

    #[inline]
    fn evaluate_pointer(&self, expr: &Expr) -> Result<Pointer, Interrupt> {
        Ok(self.decode_pointer(self.evaluate_expression(expr)?))
    }

    /// Assigns `result`, or a value that is not modelled.
    fn assign_result(&mut self, target: VarId, result: Option<i128>) {
        let converted = result.map(|value| self.get_type(target).convert_value(value));
        self.values[target] = converted.unwrap_or(encode_unmodelled(Some(self.instruction)));
    }

    pub(super) fn record_fault(&mut self, failure: Failure, fault: Fault) -> Interrupt {
        self.fault = Some(fault);
        Interrupt::Failure(failure)
    }

    #[inline]
    fn require_access(&mut self, pointer: Pointer, size: i128, kind: AccessKind) -> Result<(), Interrupt> {
        match self.heap.is_valid_access(pointer, size, kind)? {
            true => Ok(()),
            false => Err(self.record_fault(Failure::BadAccess, Fault::Access { pointer, size, kind })),
        }
    }

    fn load_volatile(
        &mut self,
        target: VarId,
        pointer: Pointer,
        size: u8,
        environment: &mut impl Environment,
    ) -> Result<(), Interrupt> {
        let is_input = self.code.memory_program.are_volatile_reads_inputs;
        if !is_input || pointer.object != ObjectId::ABSOLUTE {
            self.require_access(pointer, size.into(), AccessKind::Read)?;
        }
        let ty = self.get_type(target);
        let ty =
            if ty != IntType::POINTER && ty.bits / 8 > size { IntType { bits: 8 * size, signed: false } } else { ty };
        let result = is_input.then(|| self.read_input(InputKind::Volatile, ty, Some(target), environment));
        self.has_untracked_pointer |= ty == IntType::POINTER;
        self.assign_result(target, result.transpose()?);
        Ok(())
    }

    fn is_freeable(&self, pointer: Pointer) -> Result<bool, Interrupt> {
        let is_live_heap_object = self.heap.is_heap_object(pointer.object) && self.heap.objects[pointer.object].is_live;
        let is_start = is_live_heap_object && self.heap.wrap_offset(pointer.offset) == 0;
        if pointer.object == ObjectId::ABSOLUTE || (is_start && pointer.offset != 0) {
            return Err(Interrupt::Unsupported("a `free` of a numeric address or of a wrapped pointer"));
        }
        Ok(is_start || pointer.to_value() == 0)
    }

    fn query_pointer(&mut self, pointer: Pointer, query: PointerQuery) -> Option<i128> {
        match query {
            PointerQuery::Offset => (pointer.object != ObjectId::INVALID).then_some(pointer.offset),
            PointerQuery::ObjectSize => self.heap.objects[pointer.object].size.map(i128::from),
            PointerQuery::IsLiteral => Some(
                self.code.memory_program.objects.get(pointer.object).is_some_and(|object| object.is_literal).into(),
            ),
            PointerQuery::IsHeap if self.heap.objects[pointer.object].kind == Some(AllocationKind::Alloca) => None,
            PointerQuery::IsHeap => Some(self.heap.is_heap_object(pointer.object).into()),
            PointerQuery::IsFreeable => self.is_freeable(pointer).ok().map(i128::from),
            PointerQuery::Address if pointer.object <= ObjectId::ABSOLUTE => {
                Some(self.heap.wrap_offset(pointer.offset))
            }
            PointerQuery::Address => {
                self.is_exhaustive = false;
                self.has_untracked_pointer |= self.heap.is_heap_object(pointer.object);
                let start = self.heap.assign_address(pointer.object)?;
                Some(self.heap.wrap_offset(start + pointer.offset))
            }
        }
    }

    fn copy_bytes(
        &mut self,
        destination: Pointer,
        source: Pointer,
        size: i128,
        may_overlap: bool,
    ) -> Result<(), Interrupt> {
        self.require_access(source, size, AccessKind::Read)?;
        self.require_access(destination, size, AccessKind::Write)?;
        if !may_overlap && destination.object == source.object && (destination.offset - source.offset).abs() < size {
            return Err(self.record_fault(Failure::BadAccess, Fault::Overlap { destination, source, size }));
        }
        let runs = if self.heap.has_volatile_part(source.object) {
            self.has_untracked_pointer = true;
            vec![(size as u64, Byte::Unmodelled(Some(self.instruction)))]
        } else {
            self.heap.read_runs(source.object, source.offset as u64..(source.offset + size) as u64)?
        };
        self.heap.write_runs(destination.object, destination.offset as u64, &runs)
    }

    fn fill_bytes(&mut self, destination: Pointer, size: i128, value: &FillValue) -> Result<(), Interrupt> {
        let mut first_byte = [Byte::Unmodelled(Some(self.instruction))];
        match value {
            FillValue::Byte(byte) => {
                let value = self.evaluate_copied_value(byte)?;
                self.encode_value(value, byte.get_type(), &mut first_byte);
            }
            FillValue::Indeterminate => {
                first_byte = [self.heap.make_indeterminate_run(destination.object, destination.offset as u64)];
            }
            FillValue::Unmodelled => {}
        }
        self.require_access(destination, size, AccessKind::Write)?;
        self.heap.write_runs(destination.object, destination.offset as u64, &[(size as u64, first_byte[0])])
    }
}
