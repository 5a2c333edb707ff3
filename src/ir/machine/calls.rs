//! Calls and returns, and the leak checks at the end of an execution.

use smallvec::SmallVec;

use super::heap::MEMORY_LIMIT;
use super::{Environment, Fault, INDETERMINATE, ITEMS_PER_STEP, InputKind, Interrupt, Machine, UNMODELLED};
use crate::ir::{AllocationKind, Expr, Failure, FunctionId, IntType, Op, Pointer, Property, Storage, VarId};

const MAX_CALL_DEPTH: usize = 1 << 20;
const MAX_SAVED_VALUE_COUNT: usize = 1 << 23;

impl Machine<'_> {
    pub(super) fn start_entry_function(&mut self, environment: &mut impl Environment) -> Result<(), Interrupt> {
        let function = self.code.get_function(self.code.entry);
        self.push_frame(self.code.entry);
        for (index, &parameter) in function.parameters.iter().enumerate() {
            let is_main = *function.name == *"main";
            let is_read =
                || function.edges.values().flatten().any(|edge| edge.op.collect_read_variables().contains(&parameter));
            if self.get_type(parameter) == IntType::POINTER || (is_main && (index > 0 || !is_read())) {
                self.values[parameter] = UNMODELLED;
                continue;
            }
            self.assign_input(parameter, InputKind::Parameter, environment)?;
            if is_main && self.values[parameter] < 1 {
                // `argc` is at least 1, so this execution is infeasible.
                return Err(Interrupt::MissingInput);
            }
        }
        Ok(())
    }

    fn push_frame(&mut self, function: FunctionId) {
        let (code, variables) = (&self.code.functions[function], &self.code.memory_program.program.variables);
        if self.active_call_counts[function] > 0 {
            self.saved_values.extend(code.locals.iter().map(|local| (*local, self.values[*local])));
        }
        self.active_call_counts[function] += 1;
        for &local in &code.locals {
            self.values[local] =
                if matches!(variables[local].storage, Storage::Local) { INDETERMINATE } else { UNMODELLED };
        }
        self.step_count += code.locals.len() as u64 / ITEMS_PER_STEP;
        self.instruction = code.entry;
    }

    pub(super) fn call_function(&mut self, function: FunctionId, arguments: &[Expr]) -> Result<(), Interrupt> {
        let mut values = SmallVec::<[i128; 8]>::new();
        for argument in arguments {
            values.push(self.evaluate_copied_value(argument)?);
        }
        if self.code.functions[function].is_replaceable {
            return Err(Interrupt::Unsupported("a call of a weak function, which another file may replace"));
        }
        if self.calls.len() >= MAX_CALL_DEPTH || self.saved_values.len() >= MAX_SAVED_VALUE_COUNT {
            return Err(MEMORY_LIMIT);
        }
        self.calls.push(self.instruction);
        self.push_frame(function);
        for (parameter, value) in self.code.get_function(function).parameters.iter().zip(values) {
            self.values[*parameter] = value;
        }
        Ok(())
    }

    pub(super) fn return_from_function(&mut self, function: FunctionId) -> Result<(), Interrupt> {
        let result = self.code.get_function(function).result;
        let Some(call) = self.calls.pop() else {
            self.check_leaks(true, result)?;
            return Err(Interrupt::Finished);
        };
        let result_value = result.map_or(UNMODELLED, |variable| self.values[variable]);
        self.active_call_counts[function] -= 1;
        if self.active_call_counts[function] > 0 {
            let frame_start = self.saved_values.len() - self.code.functions[function].locals.len();
            self.saved_values.drain(frame_start..).for_each(|(local, value)| self.values[local] = value);
        }
        let call = &self.code.instructions[call];
        if let Some(Op::Call { result: Some(target), .. }) = call.op {
            self.values[*target] = result_value;
        }
        self.instruction = call.next;
        Ok(())
    }

    pub(super) fn stop_execution(&mut self) -> Interrupt {
        // A stale temporary may have hidden a leak from `check_leaks`, and a failed assertion stops without that check.
        self.is_exhaustive &=
            !self.code.property.is_about_memory() || self.heap.iter_live_heap_objects().next().is_none();
        Interrupt::Finished
    }

    /// Checks for leaks after the entry function has returned `result`, or else in `exit` or `abort`.
    pub(super) fn check_leaks(&mut self, has_returned: bool, result: Option<VarId>) -> Result<(), Interrupt> {
        // CBMC checks for leaks only after a return.
        let (leaked_object, failure) = match self.code.property {
            property
                if property == Property::ValidMemcleanup || (self.code.memory_program.checks_leaks && has_returned) =>
            {
                (self.heap.iter_live_heap_objects().next(), Failure::MemoryLeak)
            }
            Property::ValidMemsafety => {
                let roots = self.list_root_variables(has_returned, result).into_iter();
                let pointers = roots.filter(|(variable, _)| self.get_type(*variable) == IntType::POINTER);
                let referenced = pointers
                    .filter(|(_, value)| *value >= 0)
                    .map(|(_, value)| Pointer::from_value(value).object)
                    .filter(|id| self.heap.objects.is_valid(*id));
                let root_objects = self.heap.objects.iter().filter(|(_, object)| match object.kind {
                    None => true,
                    Some(kind) => kind != AllocationKind::Heap && object.is_live && !has_returned,
                });
                let lost_object = self.heap.find_unreachable_object(referenced.chain(root_objects.map(|(id, _)| id)));
                if lost_object.is_some() && self.has_untracked_pointer {
                    return Err(Interrupt::Unsupported("the reachability of a heap object through an integer"));
                }
                (lost_object, Failure::LostMemory)
            }
            _ => return Ok(()),
        };
        leaked_object.map_or(Ok(()), |object| Err(self.record_fault(failure, Fault::Leak(object))))
    }

    /// Returns the variables that are in scope at the end of the execution, with their values.
    fn list_root_variables(&self, has_returned: bool, result: Option<VarId>) -> Vec<(VarId, i128)> {
        let variables = self.code.memory_program.program.variables.iter();
        let statics = variables.filter(|(_, variable)| matches!(variable.storage, Storage::Static { .. }));
        let active_functions = self.active_call_counts.iter().filter(|(_, count)| **count > 0 && !has_returned);
        let locals = active_functions.flat_map(|(function, _)| self.code.functions[function].locals.iter().copied());
        let roots = statics.map(|(id, _)| id).chain(locals).chain(result);
        roots.map(|variable| (variable, self.values[variable])).chain(self.saved_values.iter().copied()).collect()
    }
}
