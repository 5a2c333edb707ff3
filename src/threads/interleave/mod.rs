//! Searches small instances of a multithreaded program for a counterexample. A counterexample is reported only after it
//! has been replayed.

mod global_state;
mod seeded;

use std::cell::OnceCell;
use std::time::Instant;

use global_state::{GlobalState, Suspension};

use super::proof::{ThreadCode, UnmodelledConstruct};
use crate::ir::{Failure, FunctionId, IntType, Node, Program, Property, Span, VarId};

/// Maximum total number of steps in the replays that minimize a counterexample.
const MAX_MINIMIZATION_STEPS: usize = 500_000;

pub struct Interleaver {
    /// Retains every kind of failure, because a counterexample must avoid those that `property` does not observe.
    pub code: ThreadCode,
    property: Property,
    shared: Vec<VarId>,
    deadline: Option<Instant>,
    /// The span of the first join that an execution reached with a handle that names no joinable thread.
    pub invalid_join: OnceCell<Span>,
}

/// A counterexample: an execution that fails at `last_node` of its last segment.
#[derive(Clone, Debug)]
pub struct Interleaving {
    pub segments: Vec<ExecutionSegment>,
    pub failure: Failure,
}

/// The consecutive steps of one thread between two context switches. Nodes belong to the graph of `routine`.
#[derive(Clone, Debug)]
pub struct ExecutionSegment {
    /// 0 is the main thread; the others are numbered in order of creation.
    pub thread: usize,
    pub routine: usize,
    /// The source nodes of the first and the last step.
    pub first_node: Node,
    pub last_node: Node,
    pub inputs: Vec<(Node, i128)>,
}

/// An entry of a schedule: `thread` executes `step_count` edges and reads `inputs`.
#[derive(Clone, Debug)]
struct TimeSlice {
    thread: usize,
    step_count: usize,
    inputs: Vec<i128>,
}

impl Interleaver {
    pub fn new(
        program: &Program,
        property: Property,
        entry: FunctionId,
        deadline: Option<Instant>,
    ) -> Result<Self, UnmodelledConstruct> {
        let code = ThreadCode::new(program, Property::All, entry, &|_| true)?;
        let shared = program.variables.keys().filter(|id| program.is_shared(*id)).collect();
        Ok(Self { code, property, shared, deadline, invalid_join: OnceCell::new() })
    }

    /// Executes `schedule` from the initial state. Returns `None` if a step is disabled or no failure occurs. Every
    /// [`Interleaving`] is constructed here.
    fn replay_schedule<'s>(&self, schedule: impl IntoIterator<Item = &'s TimeSlice>) -> Option<Interleaving> {
        let (mut state, mut segments) = (GlobalState::new(self), Vec::<ExecutionSegment>::new());
        for TimeSlice { thread, step_count, inputs } in schedule {
            if segments.last().is_none_or(|segment| segment.thread != *thread) {
                let next_thread =
                    state.threads.get(*thread).filter(|_| state.get_current_thread().atomic_depth == 0)?;
                let (routine, first_node) = (next_thread.routine, next_thread.interpreter.node);
                segments.push(ExecutionSegment {
                    thread: *thread,
                    routine,
                    first_node,
                    last_node: first_node,
                    inputs: Vec::new(),
                });
                state.switch_to_thread(*thread);
            }
            let (segment, mut values) = (segments.last_mut()?, inputs.iter());
            for _ in 0..*step_count {
                segment.last_node = state.get_current_thread().interpreter.node;
                let mut read_input = |node, ty: IntType| {
                    let value = ty.convert_value(*values.next()?);
                    segment.inputs.push((node, value));
                    Some(value)
                };
                match state.execute_step(&mut read_input) {
                    Ok(()) => {}
                    Err(Suspension::Failed(failure)) => return Some(Interleaving { segments, failure }),
                    Err(_) => return None,
                }
            }
        }
        None
    }

    /// Removes ranges of `schedule` that the failure does not depend on, such as busy-wait iterations, and returns the
    /// last successful replay.
    fn minimize_schedule(&self, mut schedule: Vec<TimeSlice>) -> Option<Interleaving> {
        let mut shortest = self.replay_schedule(&schedule)?;
        let mut remaining_attempts =
            MAX_MINIMIZATION_STEPS / schedule.iter().map(|slice| slice.step_count).sum::<usize>().max(1);
        for length in [32, 8, 4, 3, 2, 1, 2, 1] {
            for start in (0..schedule.len()).rev() {
                if remaining_attempts == 0 || start + length >= schedule.len() {
                    continue;
                }
                remaining_attempts -= 1;
                if let Some(shorter) = self.replay_schedule(schedule[..start].iter().chain(&schedule[start + length..]))
                {
                    schedule.drain(start..start + length);
                    shortest = shorter;
                }
            }
        }
        Some(shortest)
    }
}
