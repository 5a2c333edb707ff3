//! Finite instances of increasing size and depth that approximate reachability. Missing states affect performance, not
//! soundness.

use super::cube::{Cube, CubeConstraints};
use super::instance::{Instance, StateOrigin, TraceStep};
use super::literal::{IDENTITY, Renaming};
use super::system::{CompiledCondition, System};
use crate::protocols::model::{Process, Schedule};

const MIN_PROCESS_COUNT: usize = 1;
const MAX_PROCESS_COUNT: usize = 5;
/// An instance is not built if it would have more ground actions (transitions times argument tuples).
const MAX_ACTION_COUNT: usize = 20_000;
/// Initial value of `depth`. A new instance is explored to the current `depth`, at most `MAX_INITIAL_EXPANSION_COUNT`.
const INITIAL_EXPANSION_COUNT: usize = 200;
const MAX_INITIAL_EXPANSION_COUNT: usize = 5000;
const EXPANSIONS_PER_REFINEMENT: usize = 50;

pub struct ReachabilityOracle<'a> {
    pub system: &'a System<'a>,
    unsafe_condition: &'a CompiledCondition,
    is_enabled: bool,
    /// Sorted by ascending process count.
    pub instances: Vec<Instance<'a>>,
    /// Maximum number of expanded states per instance.
    pub depth: usize,
    /// For each instance, the number of states already projected to the next smaller instance. `None` until projection
    /// is enabled.
    projected_counts: Option<Vec<usize>>,
}

/// A stored state that satisfies a cube under `renaming`.
pub struct Witness {
    pub instance: usize,
    pub state: usize,
    pub renaming: Renaming,
}

impl<'a> ReachabilityOracle<'a> {
    /// If `is_enabled` is false, the oracle never builds an instance.
    pub fn new(system: &'a System, unsafe_condition: &'a CompiledCondition, is_enabled: bool) -> Self {
        let mut oracle = Self {
            system,
            unsafe_condition,
            is_enabled,
            instances: Vec::new(),
            depth: INITIAL_EXPANSION_COUNT,
            projected_counts: None,
        };
        oracle.add_instances(2);
        oracle
    }

    pub fn get_max_process_count(&self) -> usize {
        self.instances.last().map_or(0, |instance| instance.layout.process_count)
    }

    pub fn count_states(&self) -> usize {
        self.instances.iter().map(|instance| instance.store.len()).sum()
    }

    /// Adds instances with up to `process_count` processes, subject to `MAX_PROCESS_COUNT` and `MAX_ACTION_COUNT`.
    pub fn add_instances(&mut self, process_count: usize) {
        let sizes = self
            .system
            .protocol
            .fixed_process_count
            .map_or(MIN_PROCESS_COUNT..=process_count.clamp(MIN_PROCESS_COUNT, MAX_PROCESS_COUNT), |fixed| {
                fixed..=fixed
            });
        for size in sizes.filter(|_| self.is_enabled) {
            let action_counts = self.system.rules.iter().map(|rule| size.saturating_pow(rule.parameter_count as u32));
            if size > self.get_max_process_count() && action_counts.fold(0, usize::saturating_add) <= MAX_ACTION_COUNT {
                let mut instance = Instance::new(self.system, self.unsafe_condition, size);
                instance.explore_states(self.depth.min(MAX_INITIAL_EXPANSION_COUNT));
                self.instances.push(instance);
            }
        }
    }

    /// Increases `depth` by 50% and explores each instance to the new depth.
    pub fn deepen_instances(&mut self) {
        self.depth = self.depth.saturating_add(self.depth / 2);
        self.project_new_states();
        self.instances
            .iter_mut()
            .for_each(|instance| instance.explore_states(self.depth.saturating_sub(instance.expansion_count)));
    }

    /// Returns the schedule to an unsafe state that has not been returned before.
    pub fn take_counterexample(&mut self) -> Option<Schedule> {
        self.instances
            .iter_mut()
            .find_map(|instance| instance.first_unsafe_state.take().map(|state| instance.build_schedule(state)))
    }

    pub fn find_witness(&mut self, cube: &Cube) -> Option<Witness> {
        for (index, instance) in self.instances.iter_mut().enumerate() {
            for renaming in instance.layout.enumerate_renamings(self.system, cube.process_count) {
                let columns: Vec<_> = cube
                    .literals
                    .iter()
                    .map(|literal| instance.store.update_column(instance.layout.ground_literal(literal, &renaming)))
                    .collect();
                self.system.record_work(instance.store.estimate_query_cost() + 10 * columns.len());
                if let Some(state) = instance.store.find_first_state(columns.into_iter()) {
                    return Some(Witness { instance: index, state, renaming });
                }
            }
        }
        None
    }

    /// Samples and stores an initial state that satisfies `constraints`, if an instance has enough processes.
    pub fn create_initial_witness(&mut self, constraints: &CubeConstraints) -> Option<Witness> {
        self.add_instances(constraints.process_count);
        let instance =
            self.instances.iter().position(|instance| instance.layout.process_count >= constraints.process_count)?;
        let (selected, mut full_constraints) = (&mut self.instances[instance], constraints.clone());
        full_constraints.process_count = selected.layout.process_count;
        let full_constraints = self.system.find_initial_cases(&full_constraints, 1).pop()?;
        let mut renamings =
            selected.layout.enumerate_renamings(self.system, full_constraints.process_count).into_iter();
        renamings.find_map(|renaming| {
            Some(Witness { instance, state: selected.add_initial_state(&full_constraints, &renaming)?, renaming })
        })
    }

    pub fn is_reachable(&self, witness: &Witness) -> bool {
        self.instances[witness.instance].is_reachable(witness.state)
    }

    /// True if `witness` is reachable and satisfies `condition` itself, which its cubes may over-approximate.
    pub fn is_valid_witness(&self, witness: &Witness, condition: &CompiledCondition) -> bool {
        let Instance { layout, store, .. } = &self.instances[witness.instance];
        let state = store.get_state(witness.state);
        self.is_reachable(witness)
            && layout.ground_condition(condition, &IDENTITY).is_true_in_state(&|position| state[position])
    }

    /// Executes `trace` from `current` as far as possible, stores the states, explores a few more, and returns the last
    /// state reached.
    ///
    /// The search instantiates a universal guard only with the processes of a cube, which is equivalent to allowing the
    /// other processes to be removed. Once a trace requires this, projection is enabled for the instances too, because
    /// the search cannot prove a candidate that holds only without process removal.
    pub fn refine_along_trace(&mut self, mut current: Witness, trace: &[TraceStep]) -> Witness {
        for step in trace {
            let mut next = self.instances[current.instance].execute_trace_step(current.state, step, &current.renaming);
            if next.is_none()
                && let Some(smaller) = self.project_witness(&current, step.process_count)
            {
                current = smaller;
                next = self.instances[current.instance].execute_trace_step(current.state, step, &current.renaming);
                self.projected_counts.get_or_insert_default();
            }
            let Some(next) = next else { break };
            current.state = next;
        }
        self.instances[current.instance].explore_states(EXPANSIONS_PER_REFINEMENT + trace.len());
        current
    }

    /// Projects the state of `witness` onto its first `process_count` processes and stores it in the instance of that
    /// size.
    fn project_witness(&mut self, witness: &Witness, process_count: usize) -> Option<Witness> {
        let instance = self.instances[..witness.instance]
            .iter()
            .position(|candidate| candidate.layout.process_count == process_count.max(1))?;
        let mut retained = witness.renaming[..process_count.max(1)].to_vec();
        retained.sort_unstable();
        let (larger, smaller) = (&self.instances[witness.instance], &self.instances[instance]);
        let state = smaller.layout.project_state(
            self.system,
            &larger.layout,
            &larger.store.get_state(witness.state),
            &retained,
        );
        let mut renaming = witness.renaming;
        renaming[..retained.len()]
            .iter_mut()
            .for_each(|process| *process = retained.partition_point(|candidate| candidate < process) as Process);
        Some(Witness {
            instance,
            state: self.instances[instance].add_state(&state, StateOrigin::Projected, true)?,
            renaming,
        })
    }

    fn project_new_states(&mut self) {
        let Some(projected_counts) = &mut self.projected_counts else { return };
        projected_counts.resize(self.instances.len(), 0);
        for index in (1..self.instances.len()).rev() {
            let Ok([smaller, larger]) = self.instances.get_disjoint_mut([index - 1, index]) else { continue };
            for state in std::mem::replace(&mut projected_counts[index], larger.store.len())..larger.store.len() {
                let removed = (state % larger.layout.process_count) as Process;
                let retained: Vec<_> =
                    (0..larger.layout.process_count as Process).filter(|process| *process != removed).collect();
                let state = smaller.layout.project_state(
                    self.system,
                    &larger.layout,
                    &larger.store.get_state(state),
                    &retained,
                );
                smaller.add_state(&state, StateOrigin::Projected, false);
            }
        }
    }

    /// Returns the schedule from an initial state to `witness`, followed by the steps of `trace`.
    pub fn build_schedule(&self, witness: &Witness, trace: &[TraceStep]) -> Schedule {
        let mut schedule = self.instances[witness.instance].build_schedule(witness.state);
        let rename_step = |step: &TraceStep| {
            (step.transition, step.arguments.iter().map(|process| witness.renaming[usize::from(*process)]).collect())
        };
        schedule.steps.extend(trace.iter().map(rename_step));
        schedule
    }
}
