//! Describes a counterexample of the memory stage in terms of the source.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::findings::{CallFrame, FailingRun, Input, MemoryObject};
use super::version::ProgramVersion;
use crate::analyze::prove::is_assertion_wrapper;
use crate::analyze::refute::{MemoryCounterexample, ReplayedInput};
use crate::ir::machine::{Code, Fault, InputKind};
use crate::ir::{AccessKind, AllocationKind, Failure, ObjectId, Op, Pointer};

/// Beyond this count, only the objects with contents and the faulting one are listed.
const MAX_LISTED_OBJECTS: usize = 12;
const MAX_LISTED_RUNS: usize = 16;
const MAX_PERIOD: usize = 8;

struct Describer<'a> {
    version: &'a ProgramVersion,
    code: &'a Code<'a>,
    counterexample: &'a MemoryCounterexample,
    /// The listed objects. An object's number in the report is its index plus 1.
    listed_objects: Vec<ObjectId>,
}

pub fn describe_counterexample(
    version: &ProgramVersion,
    code: &Code,
    counterexample: &MemoryCounterexample,
) -> FailingRun {
    let MemoryCounterexample { failure, fault, frames, inputs, objects, .. } = counterexample;
    let mut contents = collect_chosen_bytes(inputs);
    let faulting_objects = fault.map_or(Vec::new(), Fault::list_objects);
    let by_relevance = objects.keys().copied().filter(|id| *id > ObjectId::INVALID);
    let by_relevance = by_relevance.sorted_by_key(|id| (!faulting_objects.contains(id), !contents.contains_key(id)));
    let listed_objects = by_relevance.take(MAX_LISTED_OBJECTS).sorted().collect();
    let describer = Describer { version, code, counterexample, listed_objects };

    let program = &code.memory_program.program;
    let is_wrapper = |function| failure.is_user_check() && is_assertion_wrapper(program, code.get_function(function));
    let reported_frame = frames.iter().find(|(function, _)| !is_wrapper(*function)).or(frames.last());
    let span = match fault {
        Some(Fault::Leak(object)) => objects[object].allocation.map(|(_, span)| span),
        _ => reported_frame.map(|(_, span)| *span),
    };
    let describe_frame = |(function, span): &(_, _)| CallFrame {
        function: code.get_function(*function).name.to_string(),
        line: version.get_original_line(*span),
    };
    let describe_object = |id: &ObjectId| MemoryObject {
        name: describer.name_object(*id),
        line: objects[id].allocation.map(|(_, span)| version.get_original_line(span)),
        size: objects[id].size,
        contents: contents.remove(id).map(|bytes| format_contents(&bytes)),
    };
    FailingRun {
        inputs: inputs.iter().filter_map(|input| describer.describe_input(input)).collect(),
        objects: describer.listed_objects.iter().map(describe_object).collect(),
        fault: fault.map(|fault| describer.describe_fault(fault)),
        call_stack: frames.iter().filter(|_| !matches!(fault, Some(Fault::Leak(_)))).map(describe_frame).collect(),
        ..FailingRun::new(*failure, version.get_original_line(span.unwrap_or(code.get_function(code.entry).span)))
    }
}

/// Returns the indeterminate bytes that the execution read, by object and offset.
fn collect_chosen_bytes(inputs: &[ReplayedInput]) -> BTreeMap<ObjectId, BTreeMap<u64, u8>> {
    let mut contents = BTreeMap::<_, BTreeMap<_, _>>::new();
    for input in inputs.iter().filter(|input| !input.request.is_pointer) {
        if let InputKind::Memory { object, offset, size } = input.request.kind {
            for (byte, distance) in input.value.to_le_bytes().into_iter().zip(0..u64::from(size)) {
                contents.entry(object).or_default().entry(offset + distance).or_insert(byte);
            }
        }
    }
    contents
}

/// Formats runs of a repeated sequence, such as `[0..4999] 41 x 5000, [5000] 00`.
fn format_contents(bytes: &BTreeMap<u64, u8>) -> String {
    let (bytes, mut runs) = (Vec::from_iter(bytes.iter().map(|(offset, byte)| (*offset, *byte))), Vec::new());
    for mut rest in bytes.chunk_by(|first, second| first.0 + 1 == second.0) {
        while !rest.is_empty() && runs.len() <= MAX_LISTED_RUNS {
            let (period, repeat_count) = find_repetition(rest).unwrap_or_else(|| {
                let max_length = rest.len().min(MAX_PERIOD);
                ((1..max_length).find(|start| find_repetition(&rest[*start..]).is_some()).unwrap_or(max_length), 1)
            });
            let run = rest.split_off(..period * repeat_count).unwrap_or_default();
            let offsets = [run[0].0, run[run.len() - 1].0].into_iter().dedup().join("..");
            let sequence = run[..period].iter().map(|(_, byte)| format!("{byte:02x}")).join(" ");
            let suffix = if repeat_count > 1 { format!(" x {repeat_count}") } else { String::new() };
            runs.push(format!("[{offsets}] {sequence}{suffix}"));
        }
    }
    if runs.len() > MAX_LISTED_RUNS {
        runs.splice(MAX_LISTED_RUNS.., [format!("... ({} bytes in total)", bytes.len())]);
    }
    runs.join(", ")
}

/// Returns the period and the count, at least 4, of the longest repetition at the start of `bytes`.
fn find_repetition(bytes: &[(u64, u8)]) -> Option<(usize, usize)> {
    let count_repeats = |period| {
        let repeated_length = bytes.iter().zip(bytes.iter().skip(period)).take_while(|(a, b)| a.1 == b.1).count();
        (period, 1 + repeated_length / period)
    };
    (1..=MAX_PERIOD)
        .rev()
        .map(count_repeats)
        .filter(|(_, count)| *count >= 4)
        .max_by_key(|(period, count)| period * count)
}

fn format_byte_count(count: i128) -> String {
    format!("{count} {}", if count == 1 { "byte" } else { "bytes" })
}

impl Describer<'_> {
    fn name_object(&self, id: ObjectId) -> String {
        let (Some(index), Some(object)) =
            (self.listed_objects.iter().position(|listed| *listed == id), self.counterexample.objects.get(&id))
        else {
            return "another object".into();
        };
        match object.allocation {
            Some((AllocationKind::Heap, _)) => format!("heap object #{}", index + 1),
            Some((AllocationKind::Alloca, _)) => format!("`alloca` object #{}", index + 1),
            _ if object.name.contains([' ', '`', '"']) => object.name.to_string(),
            _ => format!("`{}`", object.name),
        }
    }

    fn describe_input(&self, &ReplayedInput { request, value, span }: &ReplayedInput) -> Option<Input> {
        let variable = request.target.map(|target| self.code.memory_program.program.get_variable(target));
        let name = variable.map_or("", |variable| &variable.name);
        let (function, description) = match (request.kind, self.code.instructions[request.instruction].op) {
            (InputKind::Call, Some(Op::Input(_, function))) if &**function == Op::ALLOCATION_FAILURE => {
                (&**function, Some((value != 0).then_some("the allocation fails")?.to_owned()))
            }
            (InputKind::Call, Some(Op::Input(_, function))) => {
                (&**function, request.is_pointer.then(|| format!("{function}()")))
            }
            (InputKind::Call | InputKind::Parameter, _) => (name, None),
            (InputKind::Variable, _) if name.starts_with('%') => (name, Some("an indeterminate value".into())),
            (InputKind::Variable, _) => (name, Some(format!("uninitialized `{name}`"))),
            (InputKind::Volatile, _) => (name, Some("a volatile read".into())),
            (InputKind::Memory { object, offset, .. }, _) => {
                let description =
                    format!("the uninitialized pointer at offset {offset} of {}", self.name_object(object));
                (name, Some(request.is_pointer.then_some(description)?))
            }
        };
        let add_value = |description: String| match (request.is_pointer, value) {
            _ if function == Op::ALLOCATION_FAILURE => description,
            (true, 0) => format!("{description} = NULL"),
            (true, _) => format!("{description} = an invalid pointer"),
            (false, _) => format!("{description} = {value}"),
        };
        Some(Input {
            line: self.version.get_original_line(span),
            function: function.into(),
            value,
            is_iteration_count: false,
            is_parameter: request.kind == InputKind::Parameter,
            description: description.map(add_value),
        })
    }

    fn describe_pointer(&self, Pointer { object, offset }: Pointer) -> String {
        match (object, self.counterexample.objects.get(&object)) {
            (ObjectId::NULL, _) if offset == 0 => "a null pointer".into(),
            (ObjectId::NULL, _) => format!("a null pointer plus {offset}"),
            (ObjectId::ABSOLUTE, _) => format!("the address {offset:#x}"),
            (ObjectId::INVALID, _) | (_, None) => "an invalid pointer".into(),
            (_, Some(summary)) => {
                let state = match summary.size {
                    _ if !summary.is_live && matches!(summary.allocation, Some((AllocationKind::Heap, _))) => {
                        "freed".into()
                    }
                    _ if !summary.is_live => "after its lifetime".into(),
                    Some(size) if summary.is_read_only => format!("{}, read-only", format_byte_count(size.into())),
                    Some(size) => format_byte_count(size.into()),
                    None => "of unknown size".into(),
                };
                format!("offset {offset} of {} ({state})", self.name_object(object))
            }
        }
    }

    fn describe_fault(&self, fault: Fault) -> String {
        match fault {
            Fault::Access { pointer, size, kind } => {
                let access = if kind == AccessKind::Read { "read" } else { "write" };
                format!("invalid {access} of {} at {}", format_byte_count(size), self.describe_pointer(pointer))
            }
            Fault::Overlap { destination, source, size } => format!(
                "overlapping copy of {} from {} to offset {}",
                format_byte_count(size),
                self.describe_pointer(source),
                destination.offset
            ),
            Fault::Free(pointer) => format!("invalid free of {}", self.describe_pointer(pointer)),
            Fault::Relation(left, right) => {
                format!(
                    "comparison or subtraction of {} and {}",
                    self.describe_pointer(left),
                    self.describe_pointer(right)
                )
            }
            Fault::Leak(object) if self.counterexample.failure == Failure::LostMemory => {
                format!("{} is not freed, and no pointer to it remains", self.name_object(object))
            }
            Fault::Leak(object) => format!("{} is never freed", self.name_object(object)),
        }
    }
}
