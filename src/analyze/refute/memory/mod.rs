//! The counterexample search for a program with memory. It shares its steps between three activities:
//!
//! - executing random plans, and mutations of those that covered a new branch or iterated further (`generate`);
//! - tracing executions to get their path conditions (`trace`);
//! - solving for inputs that take another branch or leave an object's bounds (`solve`).

mod candidate;
mod concolic;
mod execute;
mod generate;
mod path;
mod plan;
mod replay;
mod shrink;
mod solve;
mod symbolic;
mod trace;

use std::ops::ControlFlow::{self, Break, Continue};
use std::rc::Rc;
use std::time::Instant;

pub use candidate::replay_candidate;
use concolic::ConcolicState;
use execute::{Coverage, Novelty, PlanEnvironment};
use fastrand::Rng;
use generate::PlanGenerator;
use plan::Plan;
pub use replay::{MemoryCounterexample, ReplayedInput, replay_memory_inputs};
use solve::PathSolver;

use crate::ir::Span;
use crate::ir::machine::{Code, InstructionId, Machine, Outcome};

/// The total costs, in interpreter steps, at which the quick and the thorough search end.
pub const QUICK_MEMORY_SEARCH_STEPS: u64 = 1_500_000;
pub const THOROUGH_MEMORY_SEARCH_STEPS: u64 = 150_000_000;

/// The value of all scalar inputs and of all indeterminate bytes in each of the first executions.
const INITIAL_CONSTANTS: [(i128, u8); 4] = [(0, 0), (1, 1), (4, b'A'), (16, b'0')];
/// The smallest step limit of an execution. Each doubling of it is used half as often.
const BASE_EXECUTION_STEPS: u64 = 10_000;
/// An execution may take this many steps for each element of its largest size, up to `MAX_SIZE_BASED_STEPS`.
const STEPS_PER_ELEMENT: u64 = 400;
const MAX_SIZE_BASED_STEPS: u64 = 4_000_000;
/// Outside of the budget, one execution may take this many steps for each byte of a large object, up to a maximum.
const TRAVERSAL_STEPS_PER_BYTE: u64 = 30;
const MAX_TRAVERSAL_STEPS: u64 = 16_000_000;
const STEPS_PER_DEADLINE_CHECK: u64 = 1 << 20;
/// The cost of creating a plan and an interpreter.
const STARTUP_COST: u64 = 300;
/// The search ends after this many executions without new coverage, once the concolic search has nothing left to do.
const MAX_FRUITLESS_EXECUTIONS: u64 = 2048;

pub enum MemorySearchResult {
    Found(Box<MemoryCounterexample>),
    /// The program has only one execution, and it does not fail.
    Exhausted,
    Undecided,
}

struct Execution {
    plan: Plan,
    input_values: Vec<i128>,
    outcome: Outcome,
    instruction: InstructionId,
    step_count: u64,
    novelty: Novelty,
    is_exhaustive: bool,
}

impl Execution {
    fn is_complete(&self) -> bool {
        self.outcome != Outcome::StepLimitReached
    }
}

struct CorpusEntry {
    plan: Plan,
    /// The step limit that its mutations need.
    step_limit: u64,
    /// The steps spent on it and on its mutations.
    cost: u64,
}

pub struct MemorySearch<'a> {
    code: &'a Code<'a>,
    deadline: Option<Instant>,
    rng: Rng,
    generator: PlanGenerator,
    coverage: Coverage,
    corpus: Vec<CorpusEntry>,
    concolic: ConcolicState,
    solver: PathSolver,
    /// The steps spent on mutation, tracing and solving.
    costs: [u64; 3],
    max_execution_steps: u64,
    /// An upper bound on the steps before the first input.
    prefix_steps: u64,
    execution_count: u64,
    fruitless_execution_count: u64,
    /// The first construct that ended an execution because it is not modelled.
    pub unmodelled_construct: Option<(Rc<str>, Span)>,
}

impl<'a> MemorySearch<'a> {
    pub fn new(code: &'a Code, deadline: Option<Instant>) -> Self {
        Self {
            code,
            deadline,
            rng: Rng::with_seed(1),
            generator: PlanGenerator::new(code),
            coverage: Coverage::new(code),
            corpus: Vec::new(),
            concolic: ConcolicState::default(),
            solver: PathSolver::new(code.memory_program.program.wraps, deadline),
            costs: [0; 3],
            max_execution_steps: 0,
            prefix_steps: 0,
            execution_count: 0,
            fruitless_execution_count: 0,
            unmodelled_construct: None,
        }
    }

    /// Continues the search until its total cost reaches `step_budget`.
    pub fn search_until(&mut self, step_budget: u64) -> MemorySearchResult {
        self.max_execution_steps = step_budget;
        self.run_activities(step_budget).break_value().unwrap_or(MemorySearchResult::Undecided)
    }

    fn run_activities(&mut self, step_budget: u64) -> ControlFlow<MemorySearchResult> {
        while self.costs.iter().sum::<u64>() < step_budget && !self.is_past_deadline() {
            let has_concolic_work = [self.concolic.has_untraced_plan(), self.concolic.has_goal()];
            if has_concolic_work == [false; 2] && self.fruitless_execution_count >= MAX_FRUITLESS_EXECUTIONS {
                break;
            }
            let has_work = |activity: &usize| *activity == 0 || has_concolic_work[activity - 1];
            let activity = (0..3).filter(has_work).min_by_key(|activity| self.costs[*activity]).unwrap_or(0);
            self.costs[activity] += match activity {
                0 => self.execute_next_mutation()?,
                1 => self.trace_next_plan(),
                _ => self.solve_next_goal()?,
            } + STARTUP_COST;
        }
        Continue(())
    }

    fn is_past_deadline(&self) -> bool {
        self.deadline.is_some_and(|deadline| Instant::now() >= deadline)
    }

    /// Continues with the cost.
    fn execute_next_mutation(&mut self) -> ControlFlow<MemorySearchResult, u64> {
        if self.execution_count == 0
            && self.max_execution_steps >= QUICK_MEMORY_SEARCH_STEPS
            && let Some(step_count) = self.traverse_large_object()
        {
            let execution = self.execute_plan(Plan::from_constants(0, 0), step_count + 1, step_count + 1);
            return Break(self.report_failure(execution));
        }
        if let Some((scalar, byte)) = INITIAL_CONSTANTS.get(self.execution_count as usize) {
            return Continue(self.explore_plan(Plan::from_constants(*scalar, *byte), 0)?.step_count);
        }
        if self.corpus.is_empty() || self.rng.u8(..8) == 0 {
            let plan = self.generator.generate_plan(&mut self.rng);
            return Continue(self.explore_plan(plan, 0)?.step_count);
        }
        // Choosing the cheaper of two entries gives each about the same share of the steps.
        let [first, second, donor] = [(); 3].map(|()| self.rng.u32(..self.corpus.len() as u32) as usize);
        let parent = if self.corpus[first].cost <= self.corpus[second].cost { first } else { second };
        let plan = self.generator.mutate_plan(&self.corpus[parent].plan, &self.corpus[donor].plan, &mut self.rng);
        let cost = self.explore_plan(plan, self.corpus[parent].step_limit)?.step_count;
        self.corpus[parent].cost += cost;
        Continue(cost)
    }

    /// Executes the program on zeros, long enough to traverse an object of constant size. Returns the steps up to a failure.
    fn traverse_large_object(&self) -> Option<u64> {
        let mut environment = PlanEnvironment::new(self.code, &self.generator, None, Plan::from_constants(0, 0));
        let mut machine = Machine::new(self.code);
        (machine.run_until(BASE_EXECUTION_STEPS, &mut environment) == Outcome::StepLimitReached).then_some(())?;
        let step_limit = machine.find_max_object_size().checked_mul(TRAVERSAL_STEPS_PER_BYTE)?;
        (machine.step_count..=MAX_TRAVERSAL_STEPS).contains(&step_limit).then_some(())?;
        matches!(machine.run_until(step_limit, &mut environment), Outcome::Failed(_)).then_some(machine.step_count)
    }

    fn report_failure(&mut self, execution: Execution) -> MemorySearchResult {
        let Execution { input_values, step_count, .. } = self.shrink_execution(execution);
        let replayed = replay_memory_inputs(self.code, &input_values, step_count + 1);
        replayed.map_or(MemorySearchResult::Undecided, |found| MemorySearchResult::Found(found.into()))
    }

    /// Executes `plan` for at least `min_step_limit` steps, and keeps it if it covers something new.
    fn explore_plan(&mut self, plan: Plan, min_step_limit: u64) -> ControlFlow<MemorySearchResult, Execution> {
        self.execution_count += 1;
        let step_limit = min_step_limit.max(BASE_EXECUTION_STEPS << self.execution_count.trailing_zeros());
        let execution = self.execute_plan(plan, step_limit, self.max_execution_steps);
        match &execution.outcome {
            Outcome::Failed(_) => return Break(self.report_failure(execution)),
            Outcome::Finished if execution.is_exhaustive => return Break(MemorySearchResult::Exhausted),
            Outcome::Unknown(description, span) => {
                _ = self.unmodelled_construct.get_or_insert((description.clone(), *span))
            }
            Outcome::Finished | Outcome::Undefined(_) | Outcome::MissingInput | Outcome::StepLimitReached => {}
        }
        if execution.input_values.is_empty() {
            // Every plan has this execution.
            return Break(MemorySearchResult::Undecided);
        }
        self.fruitless_execution_count += 1;
        if execution.novelty == Novelty::Branch || (execution.novelty == Novelty::Count && execution.is_complete()) {
            let step_limit = if execution.is_complete() { 3 * execution.step_count } else { 0 };
            self.corpus.push(CorpusEntry { plan: execution.plan.clone(), step_limit, cost: execution.step_count });
            self.concolic.enqueue_execution(&execution, self.prefix_steps);
            self.fruitless_execution_count = 0;
        } else if self.execution_count <= INITIAL_CONSTANTS.len() as u64 {
            self.concolic.enqueue_execution(&execution, self.prefix_steps);
        }
        Continue(execution)
    }

    /// Executes `plan` for `step_limit` steps after the first input, or for more if its sizes are large, but never for
    /// more than `max_steps`.
    fn execute_plan(&mut self, plan: Plan, step_limit: u64, max_steps: u64) -> Execution {
        let deadline = self.deadline;
        let mut environment = PlanEnvironment::new(self.code, &self.generator, Some(&mut self.coverage), plan);
        let mut machine = Machine::new(self.code);
        let mut outcome = Outcome::StepLimitReached;
        while outcome == Outcome::StepLimitReached && deadline.is_none_or(|deadline| Instant::now() < deadline) {
            if environment.inputs.is_empty() {
                self.prefix_steps = self.prefix_steps.max(machine.step_count + machine.step_count / 2 + 100);
            }
            let size_based_limit = MAX_SIZE_BASED_STEPS.min(STEPS_PER_ELEMENT * environment.max_size_input);
            let limit = match environment.inputs.is_empty() {
                true => self.prefix_steps,
                false => self.prefix_steps + step_limit.max(size_based_limit),
            };
            if machine.step_count >= limit.min(max_steps) {
                break;
            }
            outcome = machine
                .run_until(limit.min(max_steps).min(machine.step_count + STEPS_PER_DEADLINE_CHECK), &mut environment);
        }
        let (plan, inputs) = environment.into_results();
        Execution {
            plan,
            input_values: inputs.into_iter().map(|input| input.value).collect(),
            outcome,
            instruction: machine.instruction,
            step_count: machine.step_count,
            novelty: self.coverage.merge_execution(),
            is_exhaustive: machine.is_exhaustive,
        }
    }
}
