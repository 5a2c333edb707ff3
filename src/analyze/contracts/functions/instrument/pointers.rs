//! The code for pointers that share a buffer: limits, and pointers that a function returns or moves.

use super::{CodeBuilder, GoalKind};
use crate::algebra::{Formula, Term};
use crate::ir::contract::Location;
use crate::ir::function_contract::Buffer;
use crate::ir::{Expr, IntType, MemoryOp, Op, PointerQuery, VarId};

/// The values that the address and the size of a buffer had at the start of the call.
pub struct BufferSnapshot {
    address: Expr,
    size: Term,
}

impl CodeBuilder<'_> {
    /// Returns the buffer of each of the contract's `pointer_ranges`.
    pub(super) fn snapshot_ranges(&mut self) -> Vec<BufferSnapshot> {
        let contract = self.contract;
        let buffers = contract.pointer_ranges.iter().map(|range| &contract.buffers[range.buffer]);
        let take_snapshot = |buffer: &Buffer| {
            let values = [self.read_expression(buffer.pointer), self.evaluate_size(&buffer.size)];
            let [address, size] = values.map(|value| self.copy_to_variable(value));
            BufferSnapshot { address: self.to_expression(address), size: self.memory.program.get_term(size) }
        };
        buffers.map(take_snapshot).collect()
    }

    /// Assigns to each pointer of `pointer_ranges` an arbitrary address in its buffer.
    pub(super) fn assume_ranges(&mut self, snapshots: Vec<BufferSnapshot>) {
        for (range, BufferSnapshot { address, size }) in self.contract.pointer_ranges.iter().zip(snapshots) {
            self.assign_in_range(range.pointer, address, &size);
        }
    }

    /// Assigns to `lvalue` an arbitrary address from `start` to `size` bytes after it.
    pub(super) fn assign_in_range(&mut self, lvalue: usize, start: Expr, size: &Term) {
        let distance = self.choose_distance(size);
        self.assign_pointer(lvalue, start.add_scaled_index(self.to_expression(distance), 1));
    }

    pub(super) fn check_ranges(&mut self, snapshots: Vec<BufferSnapshot>) {
        for (index, BufferSnapshot { address, size }) in snapshots.into_iter().enumerate() {
            self.check_goal(GoalKind::PointerRange, index, |this| {
                let pointer = this.read_expression(this.contract.pointer_ranges[index].pointer);
                let (is_in_object, distance) = this.measure_distance(address, pointer);
                is_in_object.and(&distance.make_less_equal(&size))
            });
        }
    }

    /// Returns the condition that `pointer` is in the object of `start` and not before it, and the distance in bytes.
    pub(super) fn measure_distance(&mut self, start: Expr, pointer: Expr) -> (Formula, Term) {
        let distance = self.read_offset(pointer.clone()) - self.read_offset(start.clone());
        let is_same_object =
            self.test_memory(|target| MemoryOp::TestSameObject { target, left: start, right: pointer });
        (is_same_object.and(&distance.make_greater_equal(&Term::make_zero())), distance)
    }

    pub(super) fn read_offset(&mut self, pointer: Expr) -> Term {
        let target = self.add_variable(IntType::UNBOUNDED);
        self.emit_memory_op(MemoryOp::Query { target, pointer, query: PointerQuery::Offset });
        self.memory.program.get_term(target)
    }

    /// Returns a variable with an arbitrary value from 0 to `maximum`.
    pub(super) fn choose_distance(&mut self, maximum: &Term) -> VarId {
        let variable = self.add_variable(IntType { bits: 8 * self.memory.pointer_bytes, signed: false });
        self.emit_op(Op::Declare(variable));
        self.assume_formula(&self.memory.program.get_term(variable).make_less_equal(maximum));
        variable
    }

    pub(super) fn assign_pointer(&mut self, lvalue: usize, value: Expr) {
        if let Location::Variable(id) = self.contract.scope.lvalues[lvalue].location {
            self.emit_op(Op::Assign(self.rename_variable(id), value));
        } else if let Some(address) = self.evaluate_address(lvalue) {
            self.emit_memory_op(MemoryOp::Store { address, value, size: self.memory.pointer_bytes });
        }
    }
}
