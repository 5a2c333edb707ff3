//! Coverage-guided random testing with fixed seeds. An input plan that increases coverage is retained and mutated, so
//! that later executions satisfy more assumptions.

use cranelift_entity::EntityRef;
use fastrand::Rng;

use super::inputs::{InputStrategy, ValuePool};
use super::{CounterexampleFinder, ExecutionEnd, SearchResult};
use crate::ir::{IntType, Interpreter, Node, Op};
use crate::kernel::Argument;

/// Determines all input values of one execution.
#[derive(Clone)]
struct InputPlan {
    /// One strategy per input site.
    strategies: Vec<InputStrategy>,
    seed: u64,
    /// Indices of the input sites that the plan's execution read. Only these are mutated.
    read_sites: Vec<usize>,
}

/// The nodes that read inputs, in ascending order.
struct InputSites {
    nodes: Vec<Node>,
    types: Vec<IntType>,
    pool: ValuePool,
}

impl InputSites {
    fn new(finder: &CounterexampleFinder) -> Self {
        let site = |node| match finder.get_operation(node)? {
            Op::Input(target, _) => Some((node, finder.program.get_variable(*target).ty)),
            Op::Skip
            | Op::Jump(..)
            | Op::Branch(..)
            | Op::Assign(..)
            | Op::Declare(..)
            | Op::Clear(..)
            | Op::Load { .. }
            | Op::Store { .. }
            | Op::Call { .. }
            | Op::Fail(..)
            | Op::Stop
            | Op::Opaque(..)
            | Op::Thread(..)
            | Op::Memory(..) => None,
        };
        let (nodes, types) = finder.graph.edges.keys().filter_map(site).unzip();
        Self { nodes, types, pool: ValuePool::new([&finder.graph]) }
    }

    fn generate_plan(&self, rng: &mut Rng) -> InputPlan {
        let strategies = self.types.iter().map(|ty| self.pool.sample_strategy(*ty, rng)).collect();
        InputPlan { strategies, seed: rng.u64(..), read_sites: Vec::new() }
    }

    fn mutate_plan(&self, plan: &InputPlan, rng: &mut Rng) -> InputPlan {
        let mut plan = InputPlan { seed: if rng.bool() { plan.seed } else { rng.u64(..) }, ..plan.clone() };
        for _ in 0..rng.u8(1..=2) {
            let [site, other] = [(); 2].map(|()| plan.read_sites[rng.u32(..plan.read_sites.len() as u32) as usize]);
            plan.strategies[site] = match plan.strategies[other] {
                InputStrategy::Constant(value) if rng.u8(..3) == 0 => InputStrategy::Constant(value + rng.i128(-1..=1)),
                _ => self.pool.sample_strategy(self.types[site], rng),
            };
        }
        plan
    }

    fn make_input_reader(&self, plan: &InputPlan) -> impl FnMut(Node, IntType) -> Option<i128> {
        let mut rng = Rng::with_seed(plan.seed);
        move |node, ty| {
            Some(self.pool.generate_input(plan.strategies[self.nodes.binary_search(&node).ok()?], ty, &mut rng))
        }
    }
}

impl CounterexampleFinder<'_> {
    /// Executes the program on generated inputs for approximately `step_budget` steps in total.
    pub fn search_by_execution(&self, step_budget: usize) -> SearchResult {
        self.search_from_step_limit(step_budget, self.limits.base_execution_steps)
    }

    /// `base_steps` is the smallest step limit of one execution.
    pub(super) fn search_from_step_limit(&self, mut step_budget: usize, base_steps: usize) -> SearchResult {
        let mut initial_interpreter = Interpreter::from_initial_state(self.program, &self.graph);
        let total_steps = step_budget;
        // Execute the prefix before the first input once, since all executions share it.
        match self.execute_with_deadline(&mut initial_interpreter, &mut step_budget, |_, _| None, |_| {}) {
            ExecutionEnd::Failed(..) => return self.replay_inputs(total_steps, |_, _| None),
            ExecutionEnd::Finished => return SearchResult::Exhausted(Argument::Execution(total_steps as u64)),
            ExecutionEnd::Blocked if matches!(self.get_operation(initial_interpreter.node), Some(Op::Input(..))) => {}
            _ => return SearchResult::Undecided,
        }
        let (sites, mut rng, mut corpus) =
            (InputSites::new(self), Rng::with_seed(total_steps as u64), Vec::<InputPlan>::new());
        // Per node: the visit count in the current execution, and a bit mask of the log2 count buckets seen in earlier
        // executions.
        let (mut visit_counts, mut seen_buckets) =
            (vec![0_u32; self.graph.edges.len()], vec![0_u32; self.graph.edges.len()]);
        let startup_cost =
            self.limits.startup_cost_steps + (visit_counts.len() + initial_interpreter.count_values()) / 8;
        for execution_index in 1_usize.. {
            if step_budget == 0 || self.is_past_deadline() {
                break;
            }
            let mut plan = match corpus.len() as u32 {
                count if count == 0 || rng.u8(..4) == 0 => sites.generate_plan(&mut rng),
                // Bias the selection toward later plans, which tend to reach deeper nodes.
                count => sites.mutate_plan(&corpus[rng.u32(..count).max(rng.u32(..count)) as usize], &mut rng),
            };
            let step_limit = (base_steps + visit_counts.len())
                .saturating_mul(1 << execution_index.trailing_zeros())
                .min(step_budget);
            let mut remaining_steps = step_limit;
            let end = self.execute_with_deadline(
                &mut initial_interpreter.clone(),
                &mut remaining_steps,
                sites.make_input_reader(&plan),
                |node| visit_counts[node.index()] += 1,
            );
            if let ExecutionEnd::Failed(..) = end {
                return self.replay_inputs(total_steps, sites.make_input_reader(&plan));
            }
            step_budget = step_budget.saturating_sub(step_limit - remaining_steps + startup_cost);
            plan.read_sites =
                (0..sites.nodes.len()).filter(|site| visit_counts[sites.nodes[*site].index()] > 0).collect();
            if update_coverage(&mut visit_counts, &mut seen_buckets) {
                corpus.push(plan);
            }
        }
        SearchResult::Undecided
    }

    fn execute_with_deadline(
        &self,
        interpreter: &mut Interpreter,
        remaining_steps: &mut usize,
        mut read_input: impl FnMut(Node, IntType) -> Option<i128>,
        mut visit: impl FnMut(Node),
    ) -> ExecutionEnd {
        loop {
            let mut batch_steps = self.limits.steps_per_deadline_check.min(*remaining_steps);
            *remaining_steps -= batch_steps;
            let end = self.execute_steps(interpreter, &mut batch_steps, &mut read_input, &mut visit);
            *remaining_steps += batch_steps;
            if end != ExecutionEnd::StepLimitReached || *remaining_steps == 0 || self.is_past_deadline() {
                return end;
            }
        }
    }
}

/// Merges `visit_counts` into `seen_buckets` and resets the counts to 0. Returns true if any count falls in a new log2
/// bucket.
fn update_coverage(visit_counts: &mut [u32], seen_buckets: &mut [u32]) -> bool {
    let mut is_new = false;
    for (count, buckets) in visit_counts.iter_mut().zip(seen_buckets).filter(|(count, _)| **count > 0) {
        let bucket = 1 << std::mem::take(count).ilog2().min(7);
        is_new |= *buckets & bucket == 0;
        *buckets |= bucket;
    }
    is_new
}
