//! Executes the inputs that another verifier proposes, and completes those that it omits.

use std::time::Instant;

use super::execute::PlanEnvironment;
use super::plan::Plan;
use super::{
    INITIAL_CONSTANTS, MemoryCounterexample, MemorySearch, MemorySearchResult, QUICK_MEMORY_SEARCH_STEPS,
    replay_memory_inputs,
};
use crate::ir::ObjectId;
use crate::ir::machine::{Code, Environment, InputRequest, InstructionId, Machine, Outcome};

const MAX_INPUT_COUNT: usize = 1 << 20;
const RANDOM_COMPLETION_COUNT: usize = 16;

/// An execution of a candidate.
pub struct CandidateExecution {
    pub outcome: Outcome,
    /// Whether the candidate determined every input.
    pub is_complete: bool,
    plan: Plan,
    input_values: Vec<i128>,
    step_count: u64,
}

/// Takes each input from `candidate` if it has one, and else from `completion`.
struct CandidateEnvironment<'a, E> {
    candidate: E,
    completion: PlanEnvironment<'a>,
    /// The indices in `completion.inputs` of the values from `candidate`.
    candidate_indices: Vec<usize>,
}

impl<E: Environment> Environment for CandidateEnvironment<'_, E> {
    fn choose_input(&mut self, request: InputRequest, calls: &[InstructionId]) -> Option<i128> {
        let index = Some(self.completion.inputs.len()).filter(|count| *count < MAX_INPUT_COUNT)?;
        self.completion.choose_input(request, calls)?;
        if let Some(value) = self.candidate.choose_input(request, calls) {
            self.completion.inputs[index].value = request.ty.convert_value(value);
            self.candidate_indices.push(index);
        }
        Some(self.completion.inputs[index].value)
    }

    fn record_allocation(&mut self, object: ObjectId, instruction: InstructionId, calls: &[InstructionId]) {
        self.candidate.record_allocation(object, instruction, calls);
        self.completion.record_allocation(object, instruction, calls);
    }
}

impl MemorySearch<'_> {
    fn execute_candidate(&self, candidate: impl Environment, completion: Plan, step_limit: u64) -> CandidateExecution {
        let completion = PlanEnvironment::new(self.code, &self.generator, None, completion);
        let mut environment = CandidateEnvironment { candidate, completion, candidate_indices: Vec::new() };
        let mut machine = Machine::new(self.code);
        let outcome = machine.run_until(step_limit, &mut environment);
        let (mut plan, inputs) = environment.completion.into_results();
        for input in environment.candidate_indices.iter().map(|index| inputs[*index]) {
            plan.streams.entry(input.site).and_modify(|stream| _ = stream.overrides.insert(input.index, input.value));
        }
        CandidateExecution {
            outcome,
            is_complete: environment.candidate_indices.len() == inputs.len(),
            plan,
            input_values: inputs.iter().map(|input| input.value).collect(),
            step_count: machine.step_count,
        }
    }
}

/// Executes `code` on the inputs of `candidate`, which returns `None` for an input that it lacks. Those get constants,
/// then random values, then the values of a search that starts from the candidate. The error is the first execution.
/// `max_steps` limits that execution, and the total of the other completions.
pub fn replay_candidate(
    code: &Code,
    candidate: impl Environment + Clone,
    max_steps: u64,
    deadline: Option<Instant>,
) -> Result<Box<MemoryCounterexample>, Box<CandidateExecution>> {
    let confirm_failure = |execution: &CandidateExecution| match execution.outcome {
        Outcome::Failed(_) => replay_memory_inputs(code, &execution.input_values, execution.step_count + 1).ok(),
        _ => None,
    };
    let mut search = MemorySearch::new(code, deadline);
    let mut completions = INITIAL_CONSTANTS.map(|(scalar, byte)| Plan::from_constants(scalar, byte)).to_vec();
    completions.extend((0..RANDOM_COMPLETION_COUNT).map(|_| search.generator.generate_plan(&mut search.rng)));
    let first = search.execute_candidate(candidate.clone(), completions.remove(0), max_steps);
    if let Some(counterexample) = confirm_failure(&first) {
        return Ok(counterexample.into());
    }
    if first.is_complete {
        return Err(first.into());
    }
    // If the candidate's own values make the execution long, every completion reaches its limit too.
    let is_long = first.outcome == Outcome::StepLimitReached;
    let step_budget = if is_long { QUICK_MEMORY_SEARCH_STEPS } else { max_steps };
    let step_limit = step_budget / completions.len() as u64;
    let mut executions =
        completions.into_iter().map(|plan| search.execute_candidate(candidate.clone(), plan, step_limit));
    if let Some(counterexample) = executions.find_map(|execution| confirm_failure(&execution)) {
        return Ok(counterexample.into());
    }
    search.max_execution_steps = QUICK_MEMORY_SEARCH_STEPS;
    let result = search.explore_plan(first.plan.clone(), 3 * first.step_count).break_value();
    match result.unwrap_or_else(|| search.search_until(QUICK_MEMORY_SEARCH_STEPS)) {
        MemorySearchResult::Found(counterexample) => Ok(counterexample),
        MemorySearchResult::Exhausted | MemorySearchResult::Undecided => Err(first.into()),
    }
}
