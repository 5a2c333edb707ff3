//! The effect of each operation. Every method's error is the reason why no frame describes the loop.

use std::ops::Range;

use super::{ANY_RANGE, Address, Base, Contents, EffectAnalysis, Offsets, PointerState, Targets, Write};
use crate::ir::{
    AllocationKind, BinaryOp, Edge, Expr, FillValue, FunctionId, IntType, MemoryOp, ObjectId, Op, Opaque, Span,
    Storage, UnaryOp, VarId,
};

/// The pointers in a larger copied range become unknown.
const MAX_TRACKED_COPY_SIZE: i128 = 256;
const ALLOCATION_REASON: &str = "it allocates or frees memory, which a frame cannot describe";

/// Returns the pointer variable that is not null if `condition` has the truth value `expected`.
fn find_non_null_variable(condition: &Expr, expected: bool) -> Option<VarId> {
    match condition {
        Expr::Variable(variable, IntType::POINTER) => expected.then_some(*variable),
        Expr::Convert(ty, operand) if *ty == IntType::BOOL || operand.get_type() == IntType::BOOL => {
            find_non_null_variable(operand, expected)
        }
        Expr::Unary(UnaryOp::Not, operand) => find_non_null_variable(operand, !expected),
        Expr::Binary(op @ (BinaryOp::Equal | BinaryOp::NotEqual), _, operand, zero)
            if matches!(**zero, Expr::Constant(0, _)) =>
        {
            find_non_null_variable(operand, expected == (*op == BinaryOp::NotEqual))
        }
        _ => None,
    }
}

fn classify_integer(state: &PointerState, value: &Expr) -> Contents {
    if state.may_be_pointer_fragment(value) { Contents::CopiedBytes } else { Contents::Data }
}

impl EffectAnalysis<'_> {
    /// Returns the state after `edge`, or `None` if no execution continues.
    pub(super) fn execute_edge(
        &mut self,
        edge: &Edge,
        mut state: PointerState,
    ) -> Result<Option<PointerState>, String> {
        match &edge.op {
            Op::Skip | Op::Jump(_) | Op::Fail(_) => {}
            Op::Stop => return Ok(None),
            Op::Branch(condition, expected) => {
                if state.evaluate_integer(condition).is_some_and(|value| (value != 0) != *expected) {
                    return Ok(None);
                }
                if let Some(variable) = find_non_null_variable(condition, *expected) {
                    let mut targets = state.read_variable(variable);
                    targets.0.retain(|base, offsets| *base != Base::NULL || offsets.as_constant() != Some(0));
                    if targets.0.is_empty() {
                        return Ok(None);
                    }
                    state.assign_pointer(variable, targets);
                }
            }
            Op::Assign(target, value) => self.assign_variable(&mut state, *target, value),
            Op::Input(target, _) => self.assign_any_value(&mut state, *target, Base::Unknown),
            Op::Declare(target) => self.assign_any_value(&mut state, *target, Base::Static(ObjectId::INVALID)),
            Op::Call { function, arguments, .. } if Some(*function) == self.havoc_function => {
                let [address, size] = &arguments[..] else { return Err("a havoc has wrong arguments".into()) };
                let size = state.evaluate_integer(size);
                self.write_bytes(&mut state, address, size, Contents::Data, edge.span)?;
            }
            Op::Call { function, arguments, result } => return self.execute_call(state, *function, arguments, *result),
            Op::Opaque(opaque)
                if *opaque.reason == *Opaque::INDIRECT_CALL_REASON && self.memory.program.is_whole(self.property) =>
            {
                self.effects.omits_indirect_call = true;
                return Ok(None);
            }
            Op::Opaque(opaque) => {
                if opaque.has_effects || opaque.calls_back {
                    let reason = format!("it contains {}", opaque.reason.trim_end_matches(','));
                    self.write_unknown_memory(&mut state, reason)?;
                } else if opaque.may_stop
                    && (opaque.reason.starts_with("a call of ") || *opaque.reason == *Opaque::ASSEMBLY_REASON)
                {
                    self.effects.external_calls.insert(opaque.reason.clone());
                }
                opaque.writes.iter().for_each(|target| self.assign_any_value(&mut state, *target, Base::Unknown));
            }
            Op::Memory(op) => self.execute_memory_operation(&mut state, op, edge.span)?,
            Op::Clear(_) | Op::Load { .. } | Op::Store { .. } | Op::Thread(_) => {
                return Err("threads and array variables are not modelled together with memory".into());
            }
        }
        Ok(Some(state))
    }

    pub(super) fn evaluate_pointer(&self, state: &PointerState, expr: &Expr) -> Targets {
        state.evaluate_pointer(expr, 8 * self.memory.pointer_bytes)
    }

    fn record_variable(&mut self, variable: VarId) {
        let is_static = matches!(self.memory.program.get_variable(variable).storage, Storage::Static { .. });
        if is_static || self.call_stack.len() == 1 {
            self.effects.variables.insert(variable);
        }
    }

    fn assign_variable(&mut self, state: &mut PointerState, target: VarId, value: &Expr) {
        self.record_variable(target);
        self.bind_variable(state, target, value);
    }

    fn bind_variable(&self, state: &mut PointerState, target: VarId, value: &Expr) {
        match value.get_type() {
            IntType::POINTER => state.assign_pointer(target, self.evaluate_pointer(state, value)),
            _ => {
                state.set_pointer_fragment(target, state.may_be_pointer_fragment(value));
                state.assign_integer(target, state.evaluate_integer(value));
            }
        }
    }

    /// Assigns any integer to `target`, or `base` if it is a pointer.
    fn assign_any_value(&mut self, state: &mut PointerState, target: VarId, base: Base) {
        self.record_variable(target);
        state.set_pointer_fragment(target, false);
        match self.memory.program.get_variable(target).ty {
            IntType::POINTER => state.assign_pointer(target, Targets::from_base(base)),
            _ => state.assign_integer(target, None),
        }
    }

    fn execute_call(
        &mut self,
        mut state: PointerState,
        id: FunctionId,
        arguments: &[Expr],
        result: Option<VarId>,
    ) -> Result<Option<PointerState>, String> {
        let program = &self.memory.program;
        let (callee, function) = (&program.functions[id], self.get_graph(id));
        if self.call_stack.contains(&id) || program.is_replaceable(id, self.property) {
            return Err(format!("it calls `{}`, which is recursive or weak", callee.name));
        }
        for (parameter, argument) in callee.parameters.iter().zip(arguments) {
            self.bind_variable(&mut state, *parameter, argument);
        }
        self.call_stack.push(id);
        if let Some(returned) = callee.result {
            self.assign_any_value(&mut state, returned, Base::Static(ObjectId::INVALID));
        }
        let state = self.execute_nodes(&function, &function.returning_nodes, [callee.entry, callee.exit], state)?;
        self.call_stack.pop();
        let Some(mut state) = state else { return Ok(None) };
        match (result, callee.result) {
            (Some(target), Some(returned)) => {
                self.assign_variable(&mut state, target, &Expr::Variable(returned, program.get_variable(returned).ty));
            }
            (Some(target), None) => self.assign_any_value(&mut state, target, Base::Unknown),
            (None, _) => {}
        }
        state.retain_variables(|variable| {
            let variable = program.get_variable(variable);
            variable.function != Some(id) || matches!(variable.storage, Storage::Static { .. })
        });
        Ok(Some(state))
    }

    fn execute_memory_operation(&mut self, state: &mut PointerState, op: &MemoryOp, span: Span) -> Result<(), String> {
        let pointer_size = self.get_pointer_size();
        match op {
            MemoryOp::Allocate { target, kind: AllocationKind::Local, .. } => {
                state.overwrite_range(&Base::Allocation(*target), &ANY_RANGE, pointer_size);
                self.assign_any_value(state, *target, Base::Allocation(*target));
            }
            // The frame has no entry for a pointer to the new object, so it is unreachable in the next iteration.
            MemoryOp::Allocate { target, .. } if !self.checks_leaks => {
                self.assign_any_value(state, *target, Base::NewHeapObject)
            }
            MemoryOp::Free { pointer } if !self.observes_frees || self.is_null_or_new(state, pointer) => {}
            MemoryOp::Allocate { .. } | MemoryOp::Free { .. } => return Err(ALLOCATION_REASON.into()),
            MemoryOp::Deallocate { pointer } | MemoryOp::Protect { pointer } => {
                // After a jump past the declaration, the variable may still refer to an object from before the loop.
                if !self.evaluate_pointer(state, pointer).0.keys().all(|base| matches!(base, Base::Allocation(_))) {
                    return Err("it changes the lifetime of an object that outlives an iteration".into());
                }
            }
            MemoryOp::Load { target, address, is_volatile, .. }
                if self.memory.program.get_variable(*target).ty == IntType::POINTER && !is_volatile =>
            {
                let value = self.read_pointer(state, &self.evaluate_pointer(state, address));
                self.record_variable(*target);
                state.assign_pointer(*target, value);
            }
            // Null refers to no object that a havoc could lose.
            MemoryOp::Store { address, value, size }
                if *value == Expr::NULL
                    && self
                        .evaluate_pointer(state, address)
                        .0
                        .values()
                        .all(|offsets| offsets.as_constant().is_none()) =>
            {
                self.write_bytes(state, address, Some((*size).into()), Contents::Data, span)?
            }
            MemoryOp::Store { address, value, size } if value.get_type() == IntType::POINTER => {
                let values = vec![self.evaluate_pointer(state, value)];
                self.write_pointers(state, address, (*size).into(), values, Contents::Pointer, span)?;
            }
            MemoryOp::Store { address, size, value } => {
                let may_be_address = self.converts_addresses
                    && i128::from(*size) == pointer_size
                    && state.evaluate_integer(value).is_none();
                let contents = if may_be_address { Contents::CopiedBytes } else { classify_integer(state, value) };
                self.write_bytes(state, address, Some((*size).into()), contents, span)?
            }
            MemoryOp::Copy { destination, source, size, .. } => match state.evaluate_integer(size) {
                Some(size @ ..=MAX_TRACKED_COPY_SIZE) => {
                    let contents = self.classify_memory(state, source);
                    let source = self.evaluate_pointer(state, source);
                    let read_slot = |slot: i128| {
                        self.read_pointer(
                            state,
                            &source.clone().add_offsets(Offsets::from_constant(slot * pointer_size)),
                        )
                    };
                    let values = (0..size / pointer_size).map(read_slot).collect();
                    self.write_pointers(state, destination, size, values, contents, span)?;
                }
                size => {
                    let contents = self.classify_memory(state, source);
                    self.write_bytes(state, destination, size, contents, span)?
                }
            },
            MemoryOp::Fill { destination, size, value } => {
                let size = state.evaluate_integer(size);
                let contents =
                    if let FillValue::Byte(byte) = value { classify_integer(state, byte) } else { Contents::Data };
                self.write_bytes(state, destination, size, contents, span)?;
            }
            MemoryOp::Load { target, address, size, .. } => {
                // Only a character type may access a pointer, but a word-wise copy and a copy through a local are common.
                let is_local =
                    self.evaluate_pointer(state, address).0.keys().any(|base| matches!(base, Base::Allocation(_)));
                let is_fragment = (is_local || [1, pointer_size].contains(&(*size).into()))
                    && self.classify_memory(state, address) == Contents::CopiedBytes;
                self.assign_any_value(state, *target, Base::Unknown);
                state.set_pointer_fragment(*target, is_fragment);
            }
            MemoryOp::TestAccess { target, .. }
            | MemoryOp::Difference { target, .. }
            | MemoryOp::TestSameObject { target, .. }
            | MemoryOp::Query { target, .. }
            | MemoryOp::FromAddress { target, .. } => self.assign_any_value(state, *target, Base::Unknown),
            MemoryOp::ReleaseAllocas
            | MemoryOp::RequireAccess { .. }
            | MemoryOp::RequireComparable { .. }
            | MemoryOp::Terminate { .. } => {}
        }
        Ok(())
    }

    fn is_null_or_new(&self, state: &PointerState, pointer: &Expr) -> bool {
        self.evaluate_pointer(state, pointer).0.keys().all(|base| matches!(*base, Base::NULL | Base::NewHeapObject))
    }

    /// Classifies the bytes that are read at `address`.
    fn classify_memory(&self, state: &PointerState, address: &Expr) -> Contents {
        let is_constant_data = |base: &Base| {
            let Base::Static(id) = base else { return false };
            let object = &self.memory.objects[*id];
            object.is_read_only && object.contents.as_ref().is_some_and(|contents| contents.pointers.is_empty())
        };
        match self.evaluate_pointer(state, address).0.keys().all(is_constant_data) {
            true => Contents::Data,
            false => Contents::CopiedBytes,
        }
    }

    fn read_pointer(&self, state: &PointerState, addresses: &Targets) -> Targets {
        let read_cell = |(base, offsets): (&Base, &Offsets)| match offsets.as_constant() {
            Some(offset) => state.read_cell(&Address { base: base.clone(), offset }, self.get_pointer_size()),
            None => Targets::from_base(Base::Unknown),
        };
        let values = addresses.0.iter().filter(|(base, _)| **base != Base::NULL).map(read_cell);
        values.reduce(|left, right| left.compute_join(&right)).unwrap_or(Targets::from_base(Base::Unknown))
    }

    /// Writes `size` bytes, which start with the pointers `values`.
    fn write_pointers(
        &mut self,
        state: &mut PointerState,
        address: &Expr,
        size: i128,
        values: Vec<Targets>,
        contents: Contents,
        span: Span,
    ) -> Result<(), String> {
        let mut targets = self.evaluate_pointer(state, address);
        targets.0.remove(&Base::NULL);
        self.write_bytes(state, address, Some(size), contents, span)?;
        if let Some(Address { base, offset }) = targets.as_address() {
            for (slot, value) in (0..).zip(values) {
                state
                    .write_cell(Address { base: base.clone(), offset: offset + slot * self.get_pointer_size() }, value);
            }
        }
        Ok(())
    }

    fn write_bytes(
        &mut self,
        state: &mut PointerState,
        address: &Expr,
        size: Option<i128>,
        contents: Contents,
        span: Span,
    ) -> Result<(), String> {
        for (base, offsets) in self.evaluate_pointer(state, address).0 {
            let range: Range<i128> =
                offsets.as_constant().zip(size).map_or(ANY_RANGE, |(offset, size)| offset..offset + size);
            state.overwrite_range(&base, &range, self.get_pointer_size());
            match base {
                Base::Unknown => {
                    self.write_unknown_memory(state, "it stores through a pointer whose object is not known".into())?;
                }
                Base::Allocation(_) | Base::NewHeapObject | Base::Static(ObjectId::NULL | ObjectId::INVALID) => {}
                Base::Static(id) if self.memory.objects[id].is_literal => {}
                _ => {
                    let write = Write { base, range, contents, span };
                    if !write.range.is_empty() && !self.effects.writes.contains(&write) {
                        self.effects.writes.push(write);
                    }
                }
            }
        }
        Ok(())
    }

    fn write_unknown_memory(&mut self, state: &mut PointerState, reason: String) -> Result<(), String> {
        if !self.allows_unknown_writes {
            return Err(reason);
        }
        state.overwrite_range(&Base::Unknown, &ANY_RANGE, self.get_pointer_size());
        self.effects.unknown_write.get_or_insert(reason);
        Ok(())
    }
}
