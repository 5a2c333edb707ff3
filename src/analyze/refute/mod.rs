//! Searches for an execution from program start to a failure. A counterexample is reported only after the interpreter
//! has replayed it.

mod bounded;
mod inputs;
mod limits;
mod memory;
mod seeded;
mod strategy;
mod unroll;

use std::time::Instant;

pub use inputs::{InputStrategy, ValuePool};
use limits::SearchLimits;
pub use memory::{
    MemoryCounterexample, MemorySearch, MemorySearchResult, QUICK_MEMORY_SEARCH_STEPS, ReplayedInput,
    THOROUGH_MEMORY_SEARCH_STEPS, replay_candidate, replay_memory_inputs,
};
pub use strategy::{
    FINAL_SEARCH_STRATEGIES, LONG_SEARCH_STRATEGIES, QUICK_SEARCH_STRATEGIES, SearchStrategy,
    THOROUGH_SEARCH_STRATEGIES,
};

use crate::ir::{Context, Failure, FunctionId, Graph, IntType, Interpreter, Node, Op, Program, Property, StopReason};
use crate::kernel::Argument;

/// A failing execution. Node indices refer to [`CounterexampleFinder::graph`].
#[derive(Clone, Debug)]
pub struct Counterexample {
    /// The `(node, value)` of each input read, in execution order.
    pub inputs: Vec<(Node, i128)>,
    pub node: Node,
    pub failure: Failure,
}

#[derive(Clone)]
pub enum SearchResult {
    Found(Counterexample),
    /// The search covered all executions and found no failure, by this argument.
    Exhausted(Argument),
    Undecided,
}

pub struct CounterexampleFinder<'a> {
    program: &'a Program,
    property: Property,
    /// Includes all failure kinds, because a counterexample must avoid the failures that `property` does not observe.
    pub graph: Graph,
    limits: SearchLimits,
}

/// The reason why an execution ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ExecutionEnd {
    Failed(Node, Failure),
    Finished,
    /// The execution reached unobserved undefined behaviour or an unmodelled operation.
    Blocked,
    StepLimitReached,
}

impl<'a> CounterexampleFinder<'a> {
    /// Executions start in the function `entry`, into which at most `max_inlined_nodes` callee nodes are inlined.
    pub fn new(
        program: &'a Program,
        property: Property,
        entry: FunctionId,
        max_inlined_nodes: usize,
        deadline: Option<Instant>,
    ) -> Self {
        let mut graph = Context::new(program, Property::All).build_graph(entry, max_inlined_nodes);
        // The environment constrains the arguments of `main`; the parameters of any other entry function are treated as
        // inputs.
        if *program.functions[entry].name != *"main" {
            graph.add_parameter_inputs(program);
        }
        Self { program, property, graph, limits: SearchLimits::with_deadline(deadline) }
    }

    fn is_past_deadline(&self) -> bool {
        self.limits.deadline.is_some_and(|deadline| Instant::now() >= deadline)
    }

    /// Executes until the program ends or `remaining_steps` is 0. `read_input` receives the node that reads an input;
    /// `visit` is called with each node before its edge is executed.
    fn execute_steps(
        &self,
        interpreter: &mut Interpreter,
        remaining_steps: &mut usize,
        mut read_input: impl FnMut(Node, IntType) -> Option<i128>,
        mut visit: impl FnMut(Node),
    ) -> ExecutionEnd {
        while *remaining_steps > 0 {
            *remaining_steps -= 1;
            visit(interpreter.node);
            if let Some(end) = execute_step(interpreter, self.property, &mut read_input) {
                return end;
            }
        }
        ExecutionEnd::StepLimitReached
    }

    /// Executes the graph from program start with the values from `read_input`. This is the only function that
    /// constructs a [`Counterexample`].
    pub fn replay_inputs(
        &self,
        mut remaining_steps: usize,
        mut read_input: impl FnMut(Node, IntType) -> Option<i128>,
    ) -> SearchResult {
        let (mut interpreter, mut inputs) = (Interpreter::from_initial_state(self.program, &self.graph), Vec::new());
        let record_input = |node, ty: IntType| {
            let value = ty.convert_value(read_input(node, ty)?);
            inputs.push((node, value));
            Some(value)
        };
        match self.execute_steps(&mut interpreter, &mut remaining_steps, record_input, |_| {}) {
            ExecutionEnd::Failed(node, failure) => SearchResult::Found(Counterexample { inputs, node, failure }),
            _ => SearchResult::Undecided,
        }
    }

    fn get_operation(&self, node: Node) -> Option<&Op> {
        self.graph.edges[node].first().map(|edge| &edge.op)
    }
}

/// Executes one edge and returns `None`, or returns the reason why the execution ends. `read_input` receives the node
/// that reads an input.
#[inline]
pub fn execute_step(
    interpreter: &mut Interpreter,
    property: Property,
    read_input: &mut impl FnMut(Node, IntType) -> Option<i128>,
) -> Option<ExecutionEnd> {
    let node = interpreter.node;
    match interpreter.execute_step(&mut |ty| read_input(node, ty)) {
        Ok(_) => None,
        Err(StopReason::Failed(failure)) if property.observes(failure) => Some(ExecutionEnd::Failed(node, failure)),
        // Execution continues after these unobserved failures. Error function calls are excluded, since they need not
        // return.
        Err(StopReason::Failed(Failure::ErrorLabel | Failure::Assertion)) => None,
        Err(StopReason::Terminated) => Some(ExecutionEnd::Finished),
        Err(StopReason::Unknown) if interpreter.try_skip_opaque() => None,
        Err(_) => Some(ExecutionEnd::Blocked),
    }
}
