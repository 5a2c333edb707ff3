//! The interpreter of a [`MemoryProgram`](super::MemoryProgram), with a call stack and a byte heap.
//!
//! An indeterminate value becomes an input when it is first read. A value that is not modelled may be copied, and ends
//! the execution as [`Outcome::Unknown`] when control flow, an address or a failure depends on it.

mod access;
mod calls;
mod code;
mod contents;
mod environment;
mod heap;
mod memory_ops;

use std::cell::Cell;
use std::collections::BTreeSet;
use std::rc::Rc;

pub use code::{Code, InstructionId};
use cranelift_entity::{PrimaryMap, SecondaryMap};
pub use environment::{Environment, InputKind, InputList, InputRequest};
use heap::Heap;
pub use heap::Object;

use super::{AccessKind, Expr, Failure, FunctionId, IntType, ObjectId, Op, Opaque, Pointer, Span, Storage, VarId};

/// Variables hold these markers below the range of every type.
const INDETERMINATE: i128 = i128::MIN;
/// An initial value that is not modelled. The following markers encode the instruction that produced such a value.
const UNMODELLED: i128 = i128::MIN + 1;
const MIN_CONCRETE_VALUE: i128 = i128::MIN / 2;
/// Bulk operations count one step for this many bytes or variables.
const ITEMS_PER_STEP: u64 = 8;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// A violation of the property.
    Failed(Failure),
    /// The entry function returned, or the execution reached `Op::Stop`.
    Finished,
    /// A failure that the property does not observe, and after which the behaviour is undefined.
    Undefined(Failure),
    /// The execution depends on the described construct, which is not modelled.
    Unknown(Rc<str>, Span),
    MissingInput,
    /// The execution can be resumed.
    StepLimitReached,
}

/// The operands of the memory operation that failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    Access { pointer: Pointer, size: i128, kind: AccessKind },
    Overlap { destination: Pointer, source: Pointer, size: i128 },
    Free(Pointer),
    Relation(Pointer, Pointer),
    Leak(ObjectId),
}

impl Fault {
    pub fn list_objects(self) -> Vec<ObjectId> {
        match self {
            Self::Access { pointer, .. } | Self::Free(pointer) | Self::Overlap { source: pointer, .. } => {
                vec![pointer.object]
            }
            Self::Relation(left, right) => vec![left.object, right.object],
            Self::Leak(object) => vec![object],
        }
    }
}

/// The reason why an instruction did not complete. Its operands are evaluated before any of its effects.
#[derive(Clone, Copy, Debug)]
enum Interrupt {
    /// The variable is indeterminate or not modelled.
    MissingValue(VarId),
    Failure(Failure),
    Unsupported(&'static str),
    Opaque,
    MissingInput,
    Finished,
}

pub struct Machine<'a> {
    code: &'a Code<'a>,
    /// The next instruction, or the one at which the execution ended.
    pub instruction: InstructionId,
    /// The active call instructions, outermost first.
    pub calls: Vec<InstructionId>,
    pub step_count: u64,
    pub fault: Option<Fault>,
    /// Whether the execution so far is the only possible one, and nothing in it went unchecked.
    pub is_exhaustive: bool,
    /// The value of each `Op::ORDER_CHOICE`.
    pub unspecified_choice: i128,
    pub has_used_unspecified_choice: bool,
    has_started: bool,
    values: PrimaryMap<VarId, i128>,
    /// The locals of the outer calls of recursive functions.
    saved_values: Vec<(VarId, i128)>,
    active_call_counts: SecondaryMap<FunctionId, u32>,
    /// Each live `Alloca` object, with the length of `calls` at its creation.
    allocas: Vec<(usize, ObjectId)>,
    heap: Heap<'a>,
    /// Whether an integer or a value that is not modelled may encode a pointer to a heap object.
    has_untracked_pointer: bool,
}

fn encode_unmodelled(origin: Option<InstructionId>) -> i128 {
    origin.map_or(UNMODELLED, |instruction| UNMODELLED + 1 + i128::from(instruction.as_u32()))
}

fn decode_unmodelled(marker: i128) -> Option<InstructionId> {
    (marker > UNMODELLED).then(|| InstructionId::from_u32((marker - UNMODELLED - 1) as u32))
}

impl<'a> Machine<'a> {
    pub fn new(code: &'a Code<'a>) -> Self {
        let get_initial_value = |variable: &super::Variable| match &variable.storage {
            Storage::Static { initial: Some(initial), .. } => initial.first().copied().unwrap_or(0),
            _ => UNMODELLED,
        };
        let values: PrimaryMap<_, _> = code.memory_program.program.variables.values().map(get_initial_value).collect();
        let heap = Heap::new(code.memory_program);
        Self {
            code,
            instruction: code.functions[code.entry].entry,
            calls: Vec::new(),
            step_count: (values.len() + heap.objects.len()) as u64 / ITEMS_PER_STEP,
            fault: None,
            is_exhaustive: true,
            unspecified_choice: 0,
            has_used_unspecified_choice: false,
            has_started: false,
            values,
            saved_values: Vec::new(),
            active_call_counts: SecondaryMap::new(),
            allocas: Vec::new(),
            heap,
            has_untracked_pointer: false,
        }
    }

    /// Executes until the program ends or `step_count` reaches `step_limit`.
    pub fn run_until(&mut self, step_limit: u64, environment: &mut impl Environment) -> Outcome {
        if !std::mem::replace(&mut self.has_started, true) && self.start_entry_function(environment).is_err() {
            return Outcome::MissingInput;
        }
        while self.step_count < step_limit {
            self.step_count += 1;
            if let Err(interrupt) = self.execute_instruction(environment)
                && let Some(outcome) = self.handle_interrupt(interrupt, environment)
            {
                return outcome;
            }
        }
        Outcome::StepLimitReached
    }

    /// Returns `None` if `variable` is indeterminate or not modelled.
    pub fn get_value(&self, variable: VarId) -> Option<i128> {
        Some(self.values[variable]).filter(|value| *value >= MIN_CONCRETE_VALUE)
    }

    /// Returns `None` if `expr` has no defined value in the current state.
    pub fn try_evaluate(&self, expr: &Expr) -> Option<i128> {
        self.evaluate_expression(expr).ok()
    }

    pub fn get_object(&self, id: ObjectId) -> Option<&Object> {
        self.heap.objects.get(id)
    }

    pub fn find_max_object_size(&self) -> u64 {
        self.heap.objects.values().filter_map(|object| object.size).max().unwrap_or(0)
    }

    /// Returns the object that the next allocation creates.
    pub fn get_next_object_id(&self) -> ObjectId {
        self.heap.objects.next_key()
    }

    /// Returns the value of the static variable `name`; as an unsigned integer if the variable is in memory.
    pub fn read_static_integer(&mut self, name: &str) -> Option<i128> {
        let memory_program = self.code.memory_program;
        if let Some((id, object)) = memory_program.objects.iter().find(|(_, object)| *object.name == *name) {
            return self.read_concrete_bytes(id, object.size.filter(|size| *size <= 8)?);
        }
        let mut variables = memory_program.program.variables.iter();
        let is_static = |storage: &Storage| matches!(storage, Storage::Static { .. });
        self.get_value(variables.find(|(_, variable)| *variable.name == *name && is_static(&variable.storage))?.0)
    }

    #[inline]
    fn execute_instruction(&mut self, environment: &mut impl Environment) -> Result<(), Interrupt> {
        let instruction = &self.code.instructions[self.instruction];
        let Some(op) = instruction.op else { return self.return_from_function(instruction.function) };
        match op {
            Op::Skip | Op::Jump(_) => {}
            Op::Branch(condition, expected) => {
                let is_taken = (self.evaluate_expression(condition)? != 0) == *expected;
                environment.record_branch(self.instruction, is_taken);
                if !is_taken {
                    self.instruction = instruction.alternative;
                    return Ok(());
                }
            }
            Op::Assign(target, value) => self.values[*target] = self.evaluate_copied_value(value)?,
            Op::Input(target, name) if &**name == Op::ORDER_CHOICE => {
                (self.values[*target], self.is_exhaustive) = (self.unspecified_choice, false);
                self.has_used_unspecified_choice = true;
            }
            Op::Input(target, name) if &**name == Op::OPERAND_CHOICE => {
                (self.values[*target], self.is_exhaustive) = (0, false);
            }
            Op::Input(target, _) => self.assign_input(*target, InputKind::Call, environment)?,
            Op::Declare(target) => self.values[*target] = INDETERMINATE,
            Op::Call { function, arguments, .. } => return self.call_function(*function, arguments),
            Op::Fail(failure) => {
                // An error function without a body need not return.
                let is_call_next = self.code.instructions[instruction.next].op.and_then(Op::get_callee).is_some();
                let continues = failure.is_user_check() && (*failure != Failure::ErrorCall || is_call_next);
                if self.code.property.is_violated_by(*failure) || !continues {
                    return Err(Interrupt::Failure(*failure));
                }
                self.is_exhaustive = false;
            }
            Op::Stop => return Err(self.stop_execution()),
            Op::Opaque(opaque) => self.skip_opaque(opaque)?,
            Op::Memory(op) => self.execute_memory_op(op, environment)?,
            Op::Clear(_) | Op::Load { .. } | Op::Store { .. } | Op::Thread(_) => {
                return Err(Interrupt::Unsupported("an array variable or a thread operation"));
            }
        }
        self.instruction = instruction.next;
        Ok(())
    }

    /// Returns `None` if the instruction can be executed again.
    #[cold]
    fn handle_interrupt(&mut self, interrupt: Interrupt, environment: &mut impl Environment) -> Option<Outcome> {
        let span = self.code.find_source_span(self.instruction, &self.calls);
        Some(match interrupt {
            Interrupt::MissingValue(variable) if self.values[variable] == INDETERMINATE => {
                return self
                    .assign_input(variable, InputKind::Variable, environment)
                    .err()
                    .map(|_| Outcome::MissingInput);
            }
            Interrupt::MissingValue(variable) => {
                self.describe_unmodelled(decode_unmodelled(self.values[variable]), span)
            }
            Interrupt::Opaque => self.describe_unmodelled(Some(self.instruction), span),
            Interrupt::Failure(failure) if self.code.property.is_violated_by(failure) => Outcome::Failed(failure),
            Interrupt::Failure(failure) => Outcome::Undefined(failure),
            Interrupt::Unsupported(description) => Outcome::Unknown(description.into(), span),
            Interrupt::MissingInput => Outcome::MissingInput,
            Interrupt::Finished => Outcome::Finished,
        })
    }

    /// Describes the value that the instruction `origin` produced and that the operation at `use_span` needs.
    fn describe_unmodelled(&self, origin: Option<InstructionId>, use_span: Span) -> Outcome {
        let Some(origin) = origin else {
            let description = "a pointer parameter of the entry function, or an unknown initial value";
            return Outcome::Unknown(description.into(), use_span);
        };
        let span = self.code.iter_source_frames(origin, &[]).next().map_or(use_span, |frame| frame.span);
        let description = match self.code.instructions[origin].op {
            Some(Op::Opaque(opaque)) => opaque.reason.clone(),
            Some(Op::Memory(op)) => memory_ops::describe_unmodelled_result(op).into(),
            _ => "a value".into(),
        };
        Outcome::Unknown(description, span)
    }

    fn skip_opaque(&mut self, opaque: &Opaque) -> Result<(), Interrupt> {
        let may_fail = opaque.failures.iter().any(|failure| self.code.property.is_violated_by(*failure));
        if opaque.has_effects || opaque.may_stop || opaque.calls_back || may_fail {
            return Err(Interrupt::Opaque);
        }
        self.has_untracked_pointer |= opaque.reads.iter().any(|variable| self.get_type(*variable) == IntType::POINTER);
        opaque.writes.iter().for_each(|variable| self.values[*variable] = encode_unmodelled(Some(self.instruction)));
        Ok(())
    }

    fn get_type(&self, variable: VarId) -> IntType {
        self.code.memory_program.program.get_variable(variable).ty
    }

    /// Requests an input of type `ty`, which may be `POINTER`.
    fn read_input(
        &mut self,
        kind: InputKind,
        ty: IntType,
        target: Option<VarId>,
        environment: &mut impl Environment,
    ) -> Result<i128, Interrupt> {
        self.is_exhaustive = false;
        let is_pointer = ty == IntType::POINTER;
        let ty = if is_pointer { IntType::BOOL } else { ty };
        let request = InputRequest { kind, ty, is_pointer, target, instruction: self.instruction };
        let value = ty.convert_value(environment.choose_input(request, &self.calls).ok_or(Interrupt::MissingInput)?);
        Ok(if is_pointer && value != 0 { Pointer { object: ObjectId::INVALID, offset: 0 }.to_value() } else { value })
    }

    fn assign_input(
        &mut self,
        target: VarId,
        kind: InputKind,
        environment: &mut impl Environment,
    ) -> Result<(), Interrupt> {
        self.values[target] = self.read_input(kind, self.get_type(target), Some(target), environment)?;
        Ok(())
    }

    #[inline]
    fn evaluate_expression(&self, expr: &Expr) -> Result<i128, Interrupt> {
        let first_missing = Cell::new(None);
        let read_variable = |variable| match self.values[variable] {
            value if value >= MIN_CONCRETE_VALUE => value,
            _ => {
                first_missing.set(first_missing.get().or(Some(variable)));
                0
            }
        };
        let result = match expr {
            Expr::Variable(variable, _) => Ok(read_variable(*variable)),
            _ => expr.compute_value(self.code.memory_program.program.wraps, &read_variable),
        };
        match first_missing.get() {
            None => result.map_err(Interrupt::Failure),
            Some(variable) => Err(Interrupt::MissingValue(variable)),
        }
    }

    /// Like `evaluate_expression`, but returns the marker of an unmodelled operand if `expr` cannot fail.
    #[inline]
    fn evaluate_copied_value(&mut self, expr: &Expr) -> Result<i128, Interrupt> {
        let result = self.evaluate_expression(expr);
        let Err(Interrupt::MissingValue(variable)) = result else { return result };
        let mut failures = BTreeSet::new();
        expr.collect_failures(self.code.memory_program.program.wraps, &mut failures);
        if self.values[variable] == INDETERMINATE || !failures.is_empty() {
            return result;
        }
        let mut reads_pointer = false;
        expr.visit_variables(&mut |read| reads_pointer |= read != variable && self.get_type(read) == IntType::POINTER);
        self.has_untracked_pointer |= reads_pointer;
        Ok(self.values[variable])
    }
}
