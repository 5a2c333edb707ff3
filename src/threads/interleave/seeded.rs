//! Pseudorandom executions. Each has its own thread limit, scheduling weights, context switch rate and input
//! distributions.

use std::time::Instant;

use fastrand::Rng;
use rustc_hash::FxHashMap;

use super::global_state::{GlobalState, Suspension};
use super::{Interleaver, Interleaving, TimeSlice};
use crate::analyze::refute::{InputStrategy, ValuePool};
use crate::ir::{IntType, Node, ThreadOp};

/// Base step limit of an execution. Each doubling of the limit is used a third as often: most failures need a rare
/// schedule, not a long execution.
const BASE_EXECUTION_STEPS: usize = 100;
/// Bounds the memory of a schedule and the time between two deadline checks.
const MAX_EXECUTION_STEPS: usize = 1 << 21;
/// Limits on the number of threads that an execution may create, used in round-robin order.
const THREAD_COUNT_LIMITS: [usize; 7] = [2, 3, 2, 3, 4, 8, 64];
/// An execution is aborted after this number of consecutive rounds in which no thread can take a step.
const MAX_BLOCKED_ROUNDS: usize = 3;

impl Interleaver {
    /// Returns a counterexample found within approximately `step_budget` steps, summed over all executions.
    pub fn search_counterexample(&self, mut step_budget: usize) -> Option<Interleaving> {
        let graphs = || self.code.routines.iter().map(|routine| &routine.graph);
        let (pool, mut rng) = (ValuePool::new(graphs()), Rng::with_seed(step_budget as u64));
        let node_count: usize = graphs().map(|graph| graph.edges.len()).sum();
        let initial_state = GlobalState::new(self);
        let thread_cost = 10 + initial_state.get_current_thread().interpreter.count_values() / 8;
        for execution_number in 1_usize.. {
            if step_budget == 0 || self.deadline.is_some_and(|deadline| Instant::now() >= deadline) {
                break;
            }
            let doublings = (1..).take_while(|power| execution_number.is_multiple_of(3_usize.pow(*power))).count();
            let step_limit =
                ((BASE_EXECUTION_STEPS + node_count) << doublings).min(MAX_EXECUTION_STEPS).min(step_budget);
            let inputs = InputGenerator::new(&pool, rng.fork());
            let (state, thread_limit) =
                (initial_state.clone(), THREAD_COUNT_LIMITS[(execution_number - 1) % THREAD_COUNT_LIMITS.len()]);
            let mut execution = Execution {
                interleaver: self,
                state,
                inputs,
                thread_limit,
                remaining_steps: step_limit,
                schedule: Vec::new(),
            };
            let has_failed = execution.run_until_failure(&mut rng);
            step_budget = step_budget
                .saturating_sub(step_limit - execution.remaining_steps + thread_cost * execution.state.threads.len());
            if has_failed && let Some(counterexample) = self.minimize_schedule(execution.schedule) {
                return Some(counterexample);
            }
        }
        None
    }
}

struct InputGenerator<'a> {
    pool: &'a ValuePool,
    /// Keyed by thread and node if `is_per_thread`, otherwise by routine and node.
    strategies: FxHashMap<(usize, Node), InputStrategy>,
    is_per_thread: bool,
    /// If `Some`, the strategy used at every node.
    common_strategy: Option<InputStrategy>,
    rng: Rng,
}

impl<'a> InputGenerator<'a> {
    fn new(pool: &'a ValuePool, mut rng: Rng) -> Self {
        // Small values suit both nondeterministic branches and size parameters, where they make few threads conflict.
        let common_strategy = rng.bool().then(|| InputStrategy::Uniform(0, rng.i128(1..=4)));
        Self { pool, strategies: FxHashMap::default(), is_per_thread: rng.bool(), common_strategy, rng }
    }

    fn sample_input(&mut self, thread: usize, routine: usize, node: Node, ty: IntType) -> i128 {
        let key = (if self.is_per_thread { thread } else { routine }, node);
        let choose_strategy = || self.common_strategy.unwrap_or_else(|| self.pool.sample_strategy(ty, &mut self.rng));
        let strategy = *self.strategies.entry(key).or_insert_with(choose_strategy);
        self.pool.generate_input(strategy, ty, &mut self.rng)
    }
}

struct Execution<'a> {
    interleaver: &'a Interleaver,
    state: GlobalState<'a>,
    inputs: InputGenerator<'a>,
    thread_limit: usize,
    remaining_steps: usize,
    schedule: Vec<TimeSlice>,
}

impl Execution<'_> {
    fn run_until_failure(&mut self, rng: &mut Rng) -> bool {
        let (mean_switch_interval, weight_class_count) = (1_u32 << rng.u8(..4), 1 + rng.u8(..4));
        // A halted thread has weight 0.
        let (mut weights, mut blocked_rounds) = (Vec::<u32>::new(), 0);
        let mut blocked_threads = Vec::new();
        while self.remaining_steps > 0 {
            weights.resize_with(self.state.threads.len(), || 1 << rng.u8(..weight_class_count));
            let get_weight = |thread: usize| if blocked_threads.contains(&thread) { 0 } else { weights[thread] };
            if get_weight(self.state.running_thread) == 0 || rng.u32(..mean_switch_interval) == 0 {
                let Some(next) = sample_weighted_index(weights.len(), get_weight, rng) else {
                    // A blocked atomic section may complete with different inputs, so retry.
                    blocked_rounds += 1;
                    if blocked_threads.is_empty() || blocked_rounds == MAX_BLOCKED_ROUNDS {
                        break;
                    }
                    blocked_threads.clear();
                    continue;
                };
                self.state.switch_to_thread(next);
            }
            let (slice, suspension) = self.execute_time_slice();
            if slice.step_count > 0 {
                blocked_threads.clear();
                blocked_rounds = 0;
                self.schedule.push(slice);
            }
            match suspension {
                Some(Suspension::Failed(_)) => return true,
                Some(Suspension::Blocked) => blocked_threads.push(self.state.running_thread),
                Some(Suspension::Halted) => weights[self.state.running_thread] = 0,
                None => {}
            }
        }
        false
    }

    /// Executes the running thread up to its next switch point or suspension. An atomic section that cannot complete is
    /// rolled back, and the thread blocks at its start.
    fn execute_time_slice(&mut self) -> (TimeSlice, Option<Suspension>) {
        let (thread, routine) = (self.state.running_thread, self.state.get_current_thread().routine);
        let switch_points = &self.interleaver.code.routines[routine].switch_points;
        let (mut slice, mut checkpoint) = (TimeSlice { thread, step_count: 0, inputs: Vec::new() }, None);
        loop {
            self.remaining_steps = self.remaining_steps.saturating_sub(1);
            let current = self.state.get_current_thread();
            match self.state.get_next_thread_op(current) {
                Some(ThreadOp::Spawn { .. }) if self.state.threads.len() > self.thread_limit => {
                    return (slice, Some(Suspension::Halted));
                }
                Some(ThreadOp::BeginAtomic) if current.atomic_depth == 0 => {
                    checkpoint = Some((current.clone(), slice.step_count, slice.inputs.len()));
                }
                _ if current.atomic_depth == 0 => checkpoint = None,
                None
                | Some(
                    ThreadOp::Spawn { .. }
                    | ThreadOp::SpawnOutcome { .. }
                    | ThreadOp::InvalidHandle(..)
                    | ThreadOp::Join(..)
                    | ThreadOp::Lock(..)
                    | ThreadOp::Unlock(..)
                    | ThreadOp::BeginAtomic
                    | ThreadOp::EndAtomic
                    | ThreadOp::WeakOrder
                    | ThreadOp::Exit
                    | ThreadOp::PairAssertion { .. },
                ) => {}
            }
            let outcome = self.state.execute_step(&mut |node, ty| {
                slice.inputs.push(self.inputs.sample_input(thread, routine, node, ty));
                slice.inputs.last().copied()
            });
            slice.step_count += usize::from(matches!(outcome, Ok(()) | Err(Suspension::Failed(_))));
            match outcome {
                Ok(()) if switch_points.contains(&self.state.get_current_thread().interpreter.node) => {
                    return (slice, None);
                }
                Ok(()) => {}
                Err(Suspension::Blocked | Suspension::Halted)
                    if let Some((thread_state, step_count, input_count)) = checkpoint =>
                {
                    self.state.threads[thread] = thread_state;
                    slice.step_count = step_count;
                    slice.inputs.truncate(input_count);
                    return (slice, Some(Suspension::Blocked));
                }
                Err(suspension) => return (slice, Some(suspension)),
            }
        }
    }
}

/// Returns an index below `count` with probability proportional to `weight(index)`; `None` if all weights are 0.
fn sample_weighted_index(count: usize, weight: impl Fn(usize) -> u32, rng: &mut Rng) -> Option<usize> {
    let total: u32 = (0..count).map(&weight).sum();
    let (sample, mut sum) = ((total > 0).then(|| rng.u32(..total))?, 0);
    (0..count).find(|index| {
        sum += weight(*index);
        sample < sum
    })
}
