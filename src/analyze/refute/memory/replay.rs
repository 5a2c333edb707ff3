//! Replays a list of inputs. This is the only source of a [`MemoryCounterexample`].

use std::collections::BTreeMap;
use std::rc::Rc;

use crate::ir::machine::{
    Code, Environment, Fault, InputKind, InputList, InputRequest, InstructionId, Machine, Outcome,
};
use crate::ir::{AllocationKind, Failure, FunctionId, MemoryOp, ObjectId, Op, Span};

/// A failing execution of a program with memory. No span is inside a library model.
#[derive(Clone, Debug)]
pub struct MemoryCounterexample {
    pub failure: Failure,
    pub fault: Option<Fault>,
    pub step_count: u64,
    /// The failing operation, then the active calls from the innermost one, each with its enclosing function.
    pub frames: Vec<(FunctionId, Span)>,
    pub inputs: Vec<ReplayedInput>,
    /// The heap and `alloca` objects, and those that `fault` or an input refers to.
    pub objects: BTreeMap<ObjectId, ObjectSummary>,
}

#[derive(Clone, Debug)]
pub struct ReplayedInput {
    pub request: InputRequest,
    pub value: i128,
    pub span: Span,
}

#[derive(Clone, Debug)]
pub struct ObjectSummary {
    pub name: Rc<str>,
    /// `None` for a static object.
    pub allocation: Option<(AllocationKind, Span)>,
    pub size: Option<u64>,
    pub is_live: bool,
    pub is_read_only: bool,
}

struct ReplayEnvironment<'a> {
    code: &'a Code<'a>,
    values: &'a [i128],
    inputs: Vec<ReplayedInput>,
    allocations: BTreeMap<ObjectId, (InstructionId, Span)>,
}

impl Environment for ReplayEnvironment<'_> {
    fn choose_input(&mut self, request: InputRequest, calls: &[InstructionId]) -> Option<i128> {
        let value = request.ty.convert_value(*self.values.get(self.inputs.len())?);
        let span = match request.kind {
            InputKind::Parameter => self.code.get_function(self.code.entry).span,
            _ => self.code.find_source_span(request.instruction, calls),
        };
        self.inputs.push(ReplayedInput { request, value, span });
        Some(value)
    }

    fn record_allocation(&mut self, object: ObjectId, instruction: InstructionId, calls: &[InstructionId]) {
        self.allocations.insert(object, (instruction, self.code.find_source_span(instruction, calls)));
    }
}

impl ReplayEnvironment<'_> {
    fn summarize_object(&self, machine: &Machine, id: ObjectId) -> Option<ObjectSummary> {
        let (object, allocation) = (machine.get_object(id)?, self.allocations.get(&id));
        let name = match allocation.map(|(instruction, _)| self.code.instructions[*instruction].op) {
            Some(Some(Op::Memory(op))) if let MemoryOp::Allocate { name, .. } = &**op => name.clone(),
            _ => self.code.memory_program.objects.get(id)?.name.clone(),
        };
        let allocation = object.kind.zip(allocation.map(|(_, span)| *span));
        Some(ObjectSummary {
            name,
            allocation,
            size: object.size,
            is_live: object.is_live,
            is_read_only: object.is_read_only,
        })
    }
}

/// Executes `code` on `values` for at most `step_limit` steps. The error is the outcome of an execution that does not fail.
pub fn replay_memory_inputs(code: &Code, values: &[i128], step_limit: u64) -> Result<MemoryCounterexample, Outcome> {
    let mut environment = ReplayEnvironment { code, values, inputs: Vec::new(), allocations: BTreeMap::new() };
    let mut machine = Machine::new(code);
    let failure = match machine.run_until(step_limit, &mut environment) {
        Outcome::Failed(failure) => failure,
        outcome => return Err(outcome),
    };
    if machine.has_used_unspecified_choice {
        // The failure must not depend on the magnitude of a library function's result, in which libraries differ.
        let mut other = Machine::new(code);
        other.unspecified_choice = 1;
        if other.run_until(2 * step_limit.min(u64::MAX / 2), &mut InputList(values)) != Outcome::Failed(failure) {
            let span = code.get_function(code.entry).span;
            return Err(Outcome::Unknown("the magnitude of a comparison's or classification's result".into(), span));
        }
    }
    let faulting_objects = machine.fault.map_or(Vec::new(), Fault::list_objects);
    let read_objects = environment.inputs.iter().filter_map(|input| match input.request.kind {
        InputKind::Memory { object, .. } => Some(object),
        _ => None,
    });
    let is_dynamic =
        |id: &ObjectId| machine.get_object(*id).is_some_and(|object| object.kind != Some(AllocationKind::Local));
    let ids = environment.allocations.keys().copied().filter(is_dynamic).chain(faulting_objects).chain(read_objects);
    let objects = ids.filter_map(|id| Some((id, environment.summarize_object(&machine, id)?))).collect();
    let frames = code.iter_source_frames(machine.instruction, &machine.calls).map(|frame| (frame.function, frame.span));
    Ok(MemoryCounterexample {
        failure,
        step_count: machine.step_count,
        fault: machine.fault,
        frames: frames.collect(),
        inputs: environment.inputs,
        objects,
    })
}
