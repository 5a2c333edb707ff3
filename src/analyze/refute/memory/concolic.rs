//! The work lists of the concolic search: plans to trace, and conditions to negate.

use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;

use fastrand::Rng;
use rustc_hash::{FxHashMap, FxHashSet};

use super::execute::{Novelty, PlanEnvironment};
use super::plan::{Plan, SiteId};
use super::solve::Trace;
use super::trace::Tracer;
use super::{ControlFlow, Execution, MemorySearch, MemorySearchResult};
use crate::ir::Expr;

/// A traced step costs about this many plain steps.
const TRACE_COST_FACTOR: u64 = 7;
/// An execution that does not end is traced only this far beyond its first input.
const UNFINISHED_TRACE_STEPS: u64 = 5000;
const MAX_TRACE_STEPS: u64 = 2_000_000;
/// Up to this occurrence of a condition, each one is a separate goal; beyond it, each power of two is.
const MAX_EXACT_OCCURRENCE: u32 = 32;

const GOAL_SAMPLE_COUNT: usize = 16;
/// After the first attempt at a site, only one in this many allows large inputs, since they rarely help.
const FULL_RANGE_PERIOD: u32 = 4;

/// The conditions to negate that have one site and one outcome.
#[derive(Default)]
struct GoalList {
    /// Each is a trace and the index of its condition.
    goals: Vec<(Rc<Trace>, usize)>,
    fruitless_attempt_count: u32,
    /// How many attempts have followed each decision, given by its site and outcome.
    decision_counts: FxHashMap<(SiteId, bool), u32>,
}

/// Iterates over the first outcome of each comparison of scalar inputs that precedes condition `goal`.
fn iter_scalar_decisions(trace: &Trace, goal: usize) -> impl Iterator<Item = (SiteId, bool)> {
    let decisions = trace.conditions[..goal].iter().filter(|condition| condition.is_scalar_decision());
    decisions.map(|condition| (condition.site, condition.holds))
}

impl GoalList {
    /// Of a few random goals, removes the one whose path differs most from those of earlier attempts.
    fn take_goal(&mut self, rng: &mut Rng) -> (Rc<Trace>, usize) {
        let compute_rarity = |index: &usize| -> u32 {
            let (trace, goal) = &self.goals[*index];
            let counts = iter_scalar_decisions(trace, *goal).map(|decision| self.decision_counts.get(&decision));
            counts.map(|count| 1024_u32.unbounded_shr(*count.unwrap_or(&0))).sum()
        };
        let candidates =
            (0..GOAL_SAMPLE_COUNT.min(2 * self.goals.len())).map(|_| rng.u32(..self.goals.len() as u32) as usize);
        let (trace, goal) = self.goals.swap_remove(candidates.max_by_key(compute_rarity).unwrap_or(0));
        iter_scalar_decisions(&trace, goal)
            .for_each(|decision| *self.decision_counts.entry(decision).or_default() += 1);
        (trace, goal)
    }
}

#[derive(Default)]
pub(super) struct ConcolicState {
    /// Plans with their step limits, by the novelty of their execution.
    trace_queues: BTreeMap<Novelty, VecDeque<(Plan, u64)>>,
    goal_lists: BTreeMap<(SiteId, bool), GoalList>,
    /// The site, outcome, occurrence and scalar path of each goal so far.
    seen_goals: FxHashSet<(SiteId, bool, u32, u64)>,
}

impl ConcolicState {
    pub fn enqueue_execution(&mut self, execution: &Execution, prefix_steps: u64) {
        let max_steps = if execution.is_complete() { MAX_TRACE_STEPS } else { prefix_steps + UNFINISHED_TRACE_STEPS };
        let queue = self.trace_queues.entry(execution.novelty).or_default();
        queue.push_back((execution.plan.clone(), execution.step_count.min(max_steps).min(MAX_TRACE_STEPS)));
    }

    pub fn has_untraced_plan(&self) -> bool {
        self.trace_queues.values().any(|queue| !queue.is_empty())
    }

    pub fn has_goal(&self) -> bool {
        self.goal_lists.values().any(|list| !list.goals.is_empty())
    }

    /// Prefers plans that covered a new branch, and alternates between the others.
    fn take_plan(&mut self, rng: &mut Rng) -> Option<(Plan, u64)> {
        let others = if rng.bool() { [Novelty::Count, Novelty::None] } else { [Novelty::None, Novelty::Count] };
        let mut order = [Novelty::Branch].into_iter().chain(others);
        order.find_map(|novelty| self.trace_queues.get_mut(&novelty)?.pop_front())
    }

    fn add_goals(&mut self, trace: &Rc<Trace>) {
        for (index, condition) in trace.conditions.iter().enumerate() {
            let occurrence = match condition.occurrence {
                occurrence if occurrence <= MAX_EXACT_OCCURRENCE && condition.depends_on_memory => occurrence,
                occurrence => (occurrence + 1).next_power_of_two(),
            };
            if (condition.occurrence == 0 || condition.is_last_occurrence)
                && self.seen_goals.insert((condition.site, condition.holds, occurrence, condition.scalar_path_hash))
            {
                self.goal_lists
                    .entry((condition.site, condition.holds))
                    .or_default()
                    .goals
                    .push((trace.clone(), index));
            }
        }
    }
}

impl MemorySearch<'_> {
    /// Traces one queued plan, and returns the cost.
    pub(super) fn trace_next_plan(&mut self) -> u64 {
        let Some((plan, step_limit)) = self.concolic.take_plan(&mut self.rng) else { return 0 };
        let mut environment = PlanEnvironment::new(self.code, &self.generator, None, plan.clone());
        let mut tracer = Tracer::new(self.code);
        tracer.trace_execution(step_limit, &mut environment);
        let cost = TRACE_COST_FACTOR * tracer.machine.step_count;
        let trace = Rc::new(Trace::new(plan, tracer.into_conditions(), &environment.inputs));
        for condition in trace.conditions.iter().filter(|condition| condition.occurrence == 0) {
            if let Expr::Binary(_, _, left, right) = &condition.expr
                && let (Expr::Constant(value, _), _) | (_, Expr::Constant(value, _)) = (&**left, &**right)
            {
                self.generator.add_compared_constant(*value, condition.depends_on_memory);
            }
        }
        self.concolic.add_goals(&trace);
        cost
    }

    /// Negates one condition of the site with the fewest fruitless attempts, and continues with the cost.
    pub(super) fn solve_next_goal(&mut self) -> ControlFlow<MemorySearchResult, u64> {
        let lists = self.concolic.goal_lists.iter_mut().filter(|(_, list)| !list.goals.is_empty());
        let Some((&key, list)) = lists.min_by_key(|(_, list)| list.fruitless_attempt_count) else {
            return ControlFlow::Continue(0);
        };
        let (trace, goal) = list.take_goal(&mut self.rng);
        let plans = self.solver.negate_condition(&trace, goal, list.fruitless_attempt_count % FULL_RANGE_PERIOD == 0);
        let (mut cost, mut is_fruitless) = (std::mem::take(&mut self.solver.cost), true);
        for (index, plan) in plans.into_iter().enumerate() {
            let execution = self.explore_plan(plan, 0)?;
            // The solution may have changed only a comparison whose result is used as a number.
            if index == 0 && execution.novelty == Novelty::None {
                self.concolic.enqueue_execution(&execution, self.prefix_steps);
            }
            is_fruitless &= execution.novelty != Novelty::Branch;
            cost += execution.step_count;
        }
        self.concolic.goal_lists.entry(key).or_default().fruitless_attempt_count += u32::from(is_fruitless);
        ControlFlow::Continue(cost)
    }
}
