//! Concolic execution: follows the interpreter step by step, and keeps a symbolic value beside each concrete one.
//!
//! Every comparison is a decision of the path, even if the program uses its result as a number. Nothing here is trusted:
//! an imprecise condition only yields a useless plan.

use cranelift_entity::SecondaryMap;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::execute::PlanEnvironment;
use super::path::{Condition, PathRecorder};
use super::plan::compute_site_id;
use super::symbolic::SymbolicValue;
use crate::ir::machine::{Code, Machine, Outcome};
use crate::ir::{BinaryOp, Expr, Failure, IntType, MemoryOp, ObjectId, Op, Pointer, PointerQuery, UnaryOp, VarId};

/// A longer `memcpy` loses the symbolic values.
const MAX_TRACED_COPY_SIZE: i128 = 256;
const OFFSET: IntType = IntType::UNBOUNDED;

/// A symbolic value that is valid while its location still has the concrete value.
type Shadow = (i128, SymbolicValue);

pub struct Tracer<'a> {
    code: &'a Code<'a>,
    pub machine: Machine<'a>,
    variables: SecondaryMap<VarId, Option<Shadow>>,
    /// Keyed by the value of the pointer.
    memory: FxHashMap<i128, Shadow>,
    sizes: FxHashMap<ObjectId, SymbolicValue>,
    path: PathRecorder,
    /// The symbolic values of the variables that the current instruction writes.
    pending_writes: SmallVec<[(VarId, Option<SymbolicValue>); 2]>,
}

fn make_offset(value: i128) -> SymbolicValue {
    SymbolicValue::from_constant(value, OFFSET)
}

impl<'a> Tracer<'a> {
    pub fn new(code: &'a Code) -> Self {
        let (variables, memory, sizes, path, pending_writes) = Default::default();
        Self { code, machine: Machine::new(code), variables, memory, sizes, path, pending_writes }
    }

    pub fn into_conditions(self) -> Vec<Condition> {
        self.path.into_conditions()
    }

    pub fn trace_execution(&mut self, step_limit: u64, environment: &mut PlanEnvironment) {
        // The first round only reads the parameters of the entry function.
        let (mut next_limit, mut load_address) = (0, None);
        loop {
            let (instruction, input_count) = (self.machine.instruction, environment.inputs.len());
            if self.machine.run_until(next_limit, environment) != Outcome::StepLimitReached || next_limit > step_limit {
                return;
            }
            // An instruction that reads an indeterminate variable is executed again.
            let is_complete = self.machine.instruction != instruction;
            for (target, value) in std::mem::take(&mut self.pending_writes).into_iter().filter(|_| is_complete) {
                self.variables[target] = self.machine.get_value(target).zip(value);
            }
            for (index, input) in environment.inputs.iter().enumerate().skip(input_count) {
                let Some(target) = input.target else { continue };
                let ty = self.code.memory_program.program.get_variable(target).ty;
                let value = SymbolicValue::from_input(index, input.ty, input.is_memory).convert_to_type(ty);
                self.variables[target] = Some((input.value, value.clone()));
                self.memory
                    .extend(load_address.filter(|_| input.is_memory).map(|address| (address, (input.value, value))));
            }
            if let Some(address) = load_address.filter(|_| is_complete && environment.inputs.len() == input_count) {
                self.finish_load(self.code.instructions[instruction].op, address);
            }
            load_address = self.trace_instruction();
            next_limit = self.machine.step_count + 1;
        }
    }

    /// Gives the target of the load `op` the symbolic value that was stored at `address`.
    fn finish_load(&mut self, op: Option<&Op>, address: i128) {
        for &target in op.into_iter().flat_map(Op::get_written_variables) {
            let ty = self.code.memory_program.program.get_variable(target).ty;
            let convert_shadow = |(concrete, value): &Shadow| match ty {
                IntType::POINTER => (*concrete, value.clone()),
                _ => (ty.convert_value(*concrete), value.clone().convert_to_type(ty)),
            };
            self.variables[target] = self.memory.get(&address).map(convert_shadow);
        }
    }

    /// Traces the next instruction before it is executed. Returns the address of a load.
    fn trace_instruction(&mut self) -> Option<i128> {
        let instruction = &self.code.instructions[self.machine.instruction];
        let Some(op) = instruction.op else {
            let result = self.code.get_function(instruction.function).result?;
            let target = self.code.instructions[*self.machine.calls.last()?].op?.get_written_variables().first()?;
            self.pending_writes.push((*target, self.get_shadow(result)));
            return None;
        };
        match op {
            Op::Branch(condition, _) => _ = self.trace_condition(condition),
            Op::Assign(target, value) => {
                let value = self.trace_value(value);
                self.pending_writes.push((*target, value));
            }
            Op::Call { function, arguments, .. } => {
                for (parameter, argument) in self.code.get_function(*function).parameters.iter().zip(arguments) {
                    let value = self.trace_value(argument);
                    self.pending_writes.push((*parameter, value));
                }
            }
            Op::Memory(op) => {
                self.pending_writes.extend(op.get_written_variables().iter().map(|target| (*target, None)));
                return self.trace_memory_op(op);
            }
            Op::Skip
            | Op::Jump(..)
            | Op::Input(..)
            | Op::Declare(..)
            | Op::Clear(..)
            | Op::Load { .. }
            | Op::Store { .. }
            | Op::Fail(..)
            | Op::Stop
            | Op::Opaque(..)
            | Op::Thread(..) => {}
        }
        None
    }

    fn trace_memory_op(&mut self, op: &MemoryOp) -> Option<i128> {
        match op {
            MemoryOp::Allocate { size, .. } => {
                let size = self.trace_value(size)?.convert_to_type(OFFSET);
                self.sizes.insert(self.machine.get_next_object_id(), size);
            }
            MemoryOp::Load { address, size, .. } => return self.trace_access(address, make_offset((*size).into())),
            MemoryOp::Store { address, value, size } => {
                let address = self.trace_access(address, make_offset((*size).into()))?;
                match self.trace_value(value).and_then(|symbolic| Some((self.machine.try_evaluate(value)?, symbolic))) {
                    Some(shadow) => self.memory.insert(address, shadow),
                    None => self.memory.remove(&address),
                };
            }
            MemoryOp::Copy { destination, source, size, .. } => {
                let (byte_count, size) = (self.machine.try_evaluate(size)?, self.trace_offset(size)?);
                let (source, destination) =
                    (self.trace_access(source, size.clone())?, self.trace_access(destination, size)?);
                for offset in 0..byte_count.min(MAX_TRACED_COPY_SIZE) {
                    let shadow = self.memory.get(&(source + offset)).cloned();
                    self.memory.extend(shadow.map(|shadow| (destination + offset, shadow)));
                }
            }
            MemoryOp::Fill { destination: address, size, .. } | MemoryOp::RequireAccess { address, size, .. } => {
                let size = self.trace_offset(size)?;
                self.trace_access(address, size);
            }
            MemoryOp::Difference { target, left, right } => {
                let distance =
                    self.trace_offset(left)?.apply_binary(BinaryOp::Subtract, OFFSET, self.trace_offset(right)?);
                if self.is_symbolic(left) || self.is_symbolic(right) {
                    self.write_result(*target, distance);
                }
            }
            MemoryOp::Query { target, pointer, query: PointerQuery::Offset | PointerQuery::Address } => {
                // The address of the object is omitted; it is aligned, so it does not affect an alignment test.
                let offset = self.trace_value(pointer)?;
                self.write_result(*target, offset);
            }
            MemoryOp::Query { target, pointer, query: PointerQuery::ObjectSize } => {
                let size = self.sizes.get(&Pointer::from_value(self.machine.try_evaluate(pointer)?).object)?;
                self.write_result(*target, size.clone());
            }
            MemoryOp::Query { .. }
            | MemoryOp::Deallocate { .. }
            | MemoryOp::ReleaseAllocas
            | MemoryOp::Free { .. }
            | MemoryOp::TestAccess { .. }
            | MemoryOp::Protect { .. }
            | MemoryOp::RequireComparable { .. }
            | MemoryOp::TestSameObject { .. }
            | MemoryOp::FromAddress { .. }
            | MemoryOp::Terminate { .. } => {}
        }
        None
    }

    fn is_symbolic(&self, expr: &Expr) -> bool {
        let mut is_symbolic = false;
        expr.visit_variables(&mut |variable| is_symbolic |= self.get_shadow(variable).is_some());
        is_symbolic
    }

    fn write_result(&mut self, target: VarId, value: SymbolicValue) {
        let ty = self.code.memory_program.program.get_variable(target).ty;
        self.pending_writes.push((target, value.convert_to_type(ty).limit_size()));
    }

    /// Records the requirement that `size` bytes at `address` are in bounds, and returns the concrete address.
    fn trace_access(&mut self, address: &Expr, size: SymbolicValue) -> Option<i128> {
        let (offset, concrete_address) = (self.trace_offset(address)?, self.machine.try_evaluate(address)?);
        let object = Pointer::from_value(concrete_address).object;
        let object_size = match self.sizes.get(&object) {
            Some(object_size) => object_size.clone(),
            None if offset.get_constant().and(size.get_constant()).is_some() => return Some(concrete_address),
            None => make_offset(self.machine.get_object(object)?.size?.into()),
        };
        let max_offset = object_size.apply_binary(BinaryOp::Subtract, OFFSET, size);
        self.record_requirement(address, Failure::BadAccess, offset.test_range(0, max_offset));
        Some(concrete_address)
    }

    fn record_requirement(&mut self, operand: &Expr, failure: Failure, requirement: SymbolicValue) {
        if self.code.property.is_violated_by(failure) {
            self.record_condition(operand, requirement, true, true);
        }
    }

    /// `origin` identifies the condition among those of the current instruction.
    fn record_condition(&mut self, origin: &Expr, condition: SymbolicValue, holds: bool, is_requirement: bool) {
        let site = compute_site_id((self.machine.instruction, origin, is_requirement), &self.machine.calls);
        self.path.record_condition(site, condition, holds, is_requirement);
    }

    fn get_shadow(&self, variable: VarId) -> Option<SymbolicValue> {
        let (concrete, value) = self.variables[variable].as_ref()?;
        (self.machine.get_value(variable) == Some(*concrete)).then(|| value.clone())
    }

    /// Returns `traced`, or else the concrete value of `expr` as a constant.
    fn complete_value(&self, expr: &Expr, traced: Option<SymbolicValue>) -> Option<SymbolicValue> {
        traced.or_else(|| {
            let value = self.machine.try_evaluate(expr)?;
            Some(match expr.get_type() {
                IntType::POINTER => make_offset(Pointer::from_value(value).offset),
                ty => SymbolicValue::from_constant(value, ty),
            })
        })
    }

    /// Returns an integer, or the offset of a pointer, as a mathematical integer that may be constant.
    fn trace_offset(&mut self, expr: &Expr) -> Option<SymbolicValue> {
        let traced = self.trace_value(expr);
        Some(self.complete_value(expr, traced)?.convert_to_type(OFFSET))
    }

    /// Returns both operands, unless both are concrete.
    fn trace_operands(&mut self, left: &Expr, right: &Expr) -> Option<(SymbolicValue, SymbolicValue)> {
        match (self.trace_value(left), self.trace_value(right)) {
            (None, None) => None,
            (first, second) => self.complete_value(left, first).zip(self.complete_value(right, second)),
        }
    }

    /// Records the comparisons that decide `expr`, and returns its truth value.
    fn trace_condition(&mut self, expr: &Expr) -> Option<bool> {
        let (traced, holds) = (self.trace_value(expr), self.machine.try_evaluate(expr)? != 0);
        if let Some(value) = traced.filter(|_| expr.get_type() != IntType::POINTER) {
            let zero = SymbolicValue::from_constant(0, expr.get_type());
            self.record_condition(expr, value.compare_with(BinaryOp::NotEqual, zero), holds, false);
        }
        Some(holds)
    }

    /// Returns `None` if the value of `expr` does not depend on inputs along this path.
    fn trace_value(&mut self, expr: &Expr) -> Option<SymbolicValue> {
        let get_symbolic_type = |ty: IntType| if ty == IntType::POINTER { OFFSET } else { ty };
        match expr {
            Expr::Constant(..) | Expr::Exact(..) => None,
            Expr::Variable(variable, _) => self.get_shadow(*variable),
            Expr::Convert(IntType::BOOL, operand) | Expr::Unary(UnaryOp::Not, operand) => {
                self.trace_condition(operand).and(None)
            }
            Expr::Convert(ty, operand) => {
                self.trace_value(operand)?.convert_to_type(get_symbolic_type(*ty)).limit_size()
            }
            Expr::Unary(op, operand) => self.trace_value(operand)?.apply_unary(*op).limit_size(),
            Expr::Conditional(condition, then, otherwise) => {
                let selected = if self.trace_condition(condition)? { then } else { otherwise };
                self.trace_value(selected)
            }
            Expr::Binary(op @ (BinaryOp::And | BinaryOp::Or), _, left, right) => {
                if self.trace_condition(left)? == (*op == BinaryOp::And) {
                    self.trace_condition(right);
                }
                None
            }
            Expr::Binary(op, _, left, right) if op.is_boolean() => {
                let (first, second) = self.trace_operands(left, right)?;
                let get_object = |operand: &Expr| Some(Pointer::from_value(self.machine.try_evaluate(operand)?).object);
                if left.get_type() != IntType::POINTER || get_object(left) == get_object(right) {
                    let holds = self.machine.try_evaluate(expr)? != 0;
                    self.record_condition(expr, first.compare_with(*op, second), holds, false);
                }
                None
            }
            Expr::Binary(op, ty, left, right) => {
                let (first, second) = self.trace_operands(left, right)?;
                self.trace_arithmetic_requirement(expr, *op, &first, &second);
                first.apply_binary(*op, get_symbolic_type(*ty), second).limit_size()
            }
        }
    }

    fn trace_arithmetic_requirement(&mut self, expr: &Expr, op: BinaryOp, left: &SymbolicValue, right: &SymbolicValue) {
        let ty = expr.get_type();
        let may_overflow = ty.signed && !self.code.memory_program.program.wraps;
        match op {
            BinaryOp::Add | BinaryOp::Subtract | BinaryOp::Multiply
                if may_overflow && self.code.property.is_violated_by(Failure::Overflow) =>
            {
                let [left, right] = [left, right].map(|operand| operand.clone().convert_to_type(OFFSET));
                let requirement =
                    left.apply_binary(op, OFFSET, right).test_range(ty.get_min(), make_offset(ty.get_max()));
                self.record_requirement(expr, Failure::Overflow, requirement);
            }
            BinaryOp::Divide | BinaryOp::Remainder if right.get_constant().is_none() => {
                let requirement = right.clone().compare_with(BinaryOp::NotEqual, SymbolicValue::from_constant(0, ty));
                self.record_requirement(expr, Failure::DivisionByZero, requirement);
            }
            _ => {}
        }
    }
}
