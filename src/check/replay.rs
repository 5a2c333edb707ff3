//! Replays another verifier's counterexample on the original program, matching its inputs by source line and order.

use std::cell::{Cell, OnceCell};
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Instant;

use rustc_hash::FxHashMap;

use super::findings::FailingRun;
use super::memory_report::describe_counterexample;
use super::version::ProgramVersion;
use crate::analyze::refute::replay_candidate;
use crate::c::{SourceLocation, TranslationUnit};
use crate::ir::machine::{Code, Environment, InputKind, InputRequest, InstructionId, Outcome};
use crate::ir::{AllocationKind, MemoryOp, MemoryProgram, ObjectId, Op, Property, Span, VarId};

const DEFAULT_MAX_STEPS: u64 = 10_000_000;

/// The bytes of a little-endian value by offset. A byte is absent if the trace omits it.
pub type TraceValue = BTreeMap<u64, u8>;

/// A source of inputs. `line` is `FILE:LINE` in the original program.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum TraceSite {
    Call {
        line: String,
    },
    /// A call that a rewrite of the loop at `line` added, such as the iteration count of a closed form.
    AddedCall {
        line: String,
    },
    VolatileRead {
        line: String,
    },
    AllocationFailure {
        line: String,
    },
    /// The initial contents of a heap or `alloca` object.
    DynamicObject {
        line: String,
    },
    /// The values of `name` on `line`. On the line of its declaration, they include the indeterminate ones.
    Local {
        line: String,
        name: String,
    },
    Parameter {
        name: String,
    },
}

/// The values of each site, in execution order.
pub type TraceInputs = FxHashMap<TraceSite, Vec<TraceValue>>;

pub enum ReplayResult {
    Confirmed(Box<FailingRun>),
    /// The trace determines an execution that is fully modelled and ends without a violation.
    Refuted,
    /// Contains the reason, phrased as a clause.
    Inconclusive(String),
}

pub struct Replayer {
    original: ProgramVersion,
    property: Property,
    memory_program: OnceCell<Result<MemoryProgram, String>>,
    /// The step limit of an execution.
    pub max_steps: u64,
    /// The time at which the search for the inputs that a trace omits ends.
    pub deadline: Cell<Option<Instant>>,
}

impl Replayer {
    pub fn new(unit: TranslationUnit, property: Property) -> Self {
        let (original, (memory_program, deadline)) = (ProgramVersion::from_original(unit), Default::default());
        Self { original, property, memory_program, max_steps: DEFAULT_MAX_STEPS, deadline }
    }

    pub fn get_unit(&self) -> &TranslationUnit {
        &self.original.unit
    }

    fn describe_unmodelled(&self, construct: &str, span: Span) -> String {
        let (construct, line) = (construct.trim_end_matches(','), self.original.get_original_line(span));
        format!("the interpreter does not model {construct} ({line})")
    }

    /// The error is the reason why no trace can be replayed.
    pub fn prepare_code(&self) -> Result<Code<'_>, String> {
        let lower_program = || {
            let lowered = self.original.unit.lower_memory_program(self.property);
            lowered.map_err(|(construct, span)| self.describe_unmodelled(&construct, span))
        };
        let memory_program = self.memory_program.get_or_init(lower_program).as_ref().map_err(String::clone)?;
        Code::new(memory_program, self.property).ok_or("the entry function is not defined".into())
    }

    /// Whether the front end has shown that no reachable expression depends on an unspecified order of evaluation.
    pub fn is_order_independent(&self) -> bool {
        self.prepare_code().is_ok_and(|code| {
            let may_depend = |op: &Op| {
                op.is_operand_choice()
                    || op.is_unsequenced_overlap()
                    || matches!(op, Op::Opaque(opaque) if opaque.may_run_program_code())
            };
            let is_analyzed = code.instructions.values().all(|instruction| {
                !instruction.op.is_some_and(may_depend)
                    && code.get_function(instruction.function).unsupported_reason.is_none()
            });
            let mut dependencies = code.memory_program.order_dependencies.iter();
            is_analyzed && !dependencies.any(|dependency| code.contains_function(dependency.function))
        })
    }

    /// `format_line` formats a location of the original program as the sites of `inputs` do.
    pub fn replay_trace(&self, inputs: &TraceInputs, format_line: &dyn Fn(&SourceLocation) -> String) -> ReplayResult {
        let code = match self.prepare_code() {
            Ok(code) => code,
            Err(reason) => return ReplayResult::Inconclusive(reason),
        };
        let is_ambiguous = Cell::new(inputs.keys().any(|site| matches!(site, TraceSite::AddedCall { .. })));
        let (sites, cursors, objects) = Default::default();
        let format_span = &|span| format_line(&self.original.unit.get_location(span));
        let environment =
            TraceEnvironment { code: &code, inputs, format_span, is_ambiguous: &is_ambiguous, sites, cursors, objects };
        let execution = match replay_candidate(&code, environment, self.max_steps, self.deadline.get()) {
            Ok(found) => return ReplayResult::Confirmed(describe_counterexample(&self.original, &code, &found).into()),
            Err(execution) => execution,
        };
        ReplayResult::Inconclusive(match &execution.outcome {
            Outcome::Finished if execution.is_complete && !is_ambiguous.get() => return ReplayResult::Refuted,
            Outcome::Unknown(construct, span) => self.describe_unmodelled(construct, *span),
            Outcome::StepLimitReached => "the execution exceeds the interpreter's step limit".into(),
            Outcome::Undefined(_) => "the execution has undefined behaviour outside the property".into(),
            Outcome::Finished | Outcome::MissingInput | Outcome::Failed(_) => {
                "the trace does not determine every input".into()
            }
        })
    }
}

#[derive(Clone)]
struct TraceEnvironment<'a> {
    code: &'a Code<'a>,
    inputs: &'a TraceInputs,
    format_span: &'a dyn Fn(Span) -> String,
    /// Set if an input may have received the value of another one.
    is_ambiguous: &'a Cell<bool>,
    /// Caches the site of an instruction at a source span, for a variable if the instruction reads an indeterminate one.
    sites: FxHashMap<(InstructionId, Span, Option<VarId>), Option<Rc<TraceSite>>>,
    /// The number of values read from each site, and the span of its first reader.
    cursors: FxHashMap<Rc<TraceSite>, (usize, Span)>,
    objects: FxHashMap<ObjectId, &'a TraceValue>,
}

fn decode_integer(value: &TraceValue, offset: u64, size: u8) -> Option<i128> {
    (0..size).map(|index| Some(i128::from(*value.get(&(offset + u64::from(index)))?) << (8 * index))).sum()
}

impl TraceEnvironment<'_> {
    /// `request` is `None` for an allocation.
    fn compute_site(&self, instruction: InstructionId, span: Span, request: Option<InputRequest>) -> Option<TraceSite> {
        let (line, op) = ((self.format_span)(span), self.code.instructions[instruction].op);
        let Some(InputRequest { kind, target, .. }) = request else {
            let Some(Op::Memory(op)) = op else { return None };
            let MemoryOp::Allocate { kind, name, .. } = &**op else { return None };
            return Some(match kind {
                AllocationKind::Local => TraceSite::Local { line, name: name.to_string() },
                AllocationKind::Heap | AllocationKind::Alloca => TraceSite::DynamicObject { line },
            });
        };
        let name = target.map(|target| self.code.memory_program.program.get_variable(target).name.to_string());
        Some(match kind {
            InputKind::Call if matches!(op, Some(Op::Input(_, name)) if &**name == Op::ALLOCATION_FAILURE) => {
                TraceSite::AllocationFailure { line }
            }
            InputKind::Call => TraceSite::Call { line },
            InputKind::Volatile => TraceSite::VolatileRead { line },
            InputKind::Parameter => TraceSite::Parameter { name: name? },
            InputKind::Variable => {
                let declaration = Op::Declare(target?);
                let declaring = self.code.instructions.values().find(|other| other.op == Some(&declaration))?;
                TraceSite::Local { line: (self.format_span)(declaring.span), name: name? }
            }
            InputKind::Memory { .. } => return None,
        })
    }

    /// Returns the site of `instruction` and the index of this execution of it.
    fn advance_cursor(
        &mut self,
        instruction: InstructionId,
        calls: &[InstructionId],
        request: Option<InputRequest>,
    ) -> Option<(Rc<TraceSite>, usize)> {
        let span = self.code.find_source_span(instruction, calls);
        let key = (instruction, span, request.and_then(|request| request.target));
        if !self.sites.contains_key(&key) {
            self.sites.insert(key, self.compute_site(instruction, span, request).map(Rc::new));
        }
        let site = self.sites[&key].clone()?;
        let (count, first_span) = self.cursors.entry(site.clone()).or_insert((0, span));
        // CBMC may evaluate two calls on a line in another order, and a local's values include assigned ones.
        let has_several_values = || self.inputs.get(&*site).is_some_and(|values| values.len() > 1);
        if *first_span != span || (matches!(*site, TraceSite::Local { .. }) && has_several_values()) {
            self.is_ambiguous.set(true);
        }
        *count += 1;
        Some((site, *count - 1))
    }

    /// Guesses the result of the call `index` at `site`, assuming that it is the condition of a summarized loop.
    fn guess_loop_condition(&self, site: &TraceSite, index: usize) -> Option<i128> {
        let TraceSite::Call { line } = site else { return None };
        let count = self.inputs.get(&TraceSite::AddedCall { line: line.clone() })?.first()?;
        Some(((index as i128) < decode_integer(count, 0, count.len().clamp(1, 8) as u8)?).into())
    }
}

impl Environment for TraceEnvironment<'_> {
    fn choose_input(&mut self, request: InputRequest, calls: &[InstructionId]) -> Option<i128> {
        if let InputKind::Memory { object, offset, size } = request.kind {
            return decode_integer(self.objects.get(&object)?, offset, size);
        }
        let (site, index) = self.advance_cursor(request.instruction, calls, Some(request))?;
        match self.inputs.get(&*site) {
            Some(values) => decode_integer(values.get(index)?, 0, request.ty.bits.div_ceil(8).min(8)),
            None => self.guess_loop_condition(&site, index),
        }
    }

    fn record_allocation(&mut self, object: ObjectId, instruction: InstructionId, calls: &[InstructionId]) {
        let (inputs, position) = (self.inputs, self.advance_cursor(instruction, calls, None));
        self.objects.extend(position.and_then(|(site, index)| Some((object, inputs.get(&*site)?.get(index)?))));
    }
}
