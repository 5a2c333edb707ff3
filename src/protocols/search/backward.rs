//! Backward search: dequeues the smallest cube and covers it with visited cubes, a candidate invariant, or a new node
//! for the cube itself.

use std::collections::BTreeMap;
use std::ops::ControlFlow::{self, Break, Continue};

use super::candidates::{CandidateGenerator, GeneralizationLevel};
use super::cases::{MAX_BRANCH_COUNT, StopReason};
use super::cube::{Cube, CubeConstraints};
use super::graph::{Origin, ROOT, SearchGraph};
use super::oracle::{ReachabilityOracle, Witness};
use super::portfolio::{Observer, Outcome, Progress};
use super::system::{CompiledCondition, MAX_CUBE_PROCESS_COUNT, System};
use crate::protocols::model::{InvariantStatus, Schedule};

/// The search returns `Unknown` if the number of visited or queued cubes exceeds these limits.
const MAX_NODE_COUNT: usize = 100_000;
const MAX_QUEUE_LENGTH: usize = 2_000_000;
/// Work limit for finding a real counterexample after a spurious trace, which makes a proof impossible.
const MAX_WORK_AFTER_SPURIOUS: usize = 100_000_000;
/// Costs of the other operations, in the units of [`System::work_count`].
const WORK_PER_CUBE: usize = 100;
const WORK_PER_NODE: usize = 3000;
const WORK_PER_SCHEDULE: usize = 300_000;
/// Instances with more processes are built only to refute a candidate.
const MAX_DEFAULT_INSTANCE_SIZE: usize = 3;
/// A candidate is rejected if one of its pre-images has more processes than this.
const MAX_CANDIDATE_PREIMAGE_PROCESSES: usize = 6;

struct QueuedCube {
    cube: Cube,
    origin: Origin,
    parent: usize,
    epoch: usize,
}

pub struct BackwardSearch<'a> {
    system: &'a System<'a>,
    unsafe_condition: &'a CompiledCondition,
    /// The negations of the user-supplied invariants.
    user_invariants: &'a [CompiledCondition],
    graph: SearchGraph<'a>,
    generator: CandidateGenerator<'a>,
    /// Pending cubes, keyed by process count, literal count and insertion order.
    queue: BTreeMap<(usize, usize, usize), QueuedCube>,
    enqueued_count: usize,
    /// The status of each entry of `user_invariants`, filled on the first call of `process_next_cube`.
    invariant_statuses: Vec<InvariantStatus>,
    restart_count: usize,
    /// The oracle's `depth` when the candidates were last checked against the instances.
    checked_depth: usize,
    /// The value of `work_count` when a trace first failed to replay.
    work_at_first_spurious: Option<usize>,
}

impl<'a> BackwardSearch<'a> {
    pub fn new(
        system: &'a System,
        unsafe_condition: &'a CompiledCondition,
        user_invariants: &'a [CompiledCondition],
        level: GeneralizationLevel,
    ) -> Self {
        Self {
            system,
            unsafe_condition,
            user_invariants,
            graph: SearchGraph::new(CubeConstraints::new(system, system.protocol.get_first_parameter())),
            generator: CandidateGenerator::new(system, level),
            queue: BTreeMap::new(),
            enqueued_count: 0,
            invariant_statuses: Vec::new(),
            restart_count: 0,
            checked_depth: 0,
            work_at_first_spurious: None,
        }
    }

    pub fn has_spurious_trace(&self) -> bool {
        self.work_at_first_spurious.is_some()
    }

    pub fn get_progress(&self, oracle: &ReachabilityOracle) -> Progress {
        let (cubes, queue_length) = (self.graph.iter_active_cubes().len(), self.queue.len());
        Progress {
            cube_count: cubes,
            queue_length,
            state_count: oracle.count_states(),
            restart_count: self.restart_count,
        }
    }

    /// Processes one queued cube. Returns `Break` with the outcome when the search ends.
    pub fn process_next_cube(
        &mut self,
        oracle: &mut ReachabilityOracle<'a>,
        observer: &mut dyn Observer,
    ) -> ControlFlow<Outcome> {
        self.system.record_work(WORK_PER_CUBE);
        (self.invariant_statuses.len()..self.user_invariants.len())
            .try_for_each(|index| self.add_user_invariant(index, oracle))?;
        self.check_budget()?;
        self.recheck_candidates(oracle);
        while let Some(node) = self.graph.pop_unexpanded_node() {
            self.expand_node(node)?;
        }
        let Some((_, next)) = self.queue.pop_first() else {
            self.work_at_first_spurious.map_or(Continue(()), |_| stop_with_spurious_trace())?;
            return Break(Outcome::Safe(self.graph.build_proof(self.invariant_statuses.clone())));
        };
        if self.graph.check_preimage_needed(next.parent, next.epoch) {
            self.visit_cube(next, oracle, observer)?;
        }
        Continue(())
    }

    /// Adds the cubes of `user_invariants[index]` as candidates, which are checked like generated ones.
    fn add_user_invariant(&mut self, index: usize, oracle: &mut ReachabilityOracle<'a>) -> ControlFlow<Outcome> {
        self.invariant_statuses.push(InvariantStatus::Unused);
        let mut cubes = Vec::new();
        check_enumeration_limits(
            self.system.enumerate_cubes(&self.user_invariants[index], &mut |cube| cubes.push(cube)),
        )?;
        for (constraints, cube) in cubes.into_iter().filter_map(|cube| Some((cube.to_constraints(self.system)?, cube)))
        {
            let initial_case = self.system.find_initial_cases(&constraints, 1).pop();
            let node = self.graph.add_node(cube.clone(), constraints, Origin::UserInvariant(index));
            let witness = oracle.find_witness(&cube).or_else(|| oracle.create_initial_witness(initial_case.as_ref()?));
            if initial_case.is_some() || witness.is_some() {
                self.refute_candidate(node, witness, oracle);
            }
        }
        Continue(())
    }

    fn check_budget(&self) -> ControlFlow<Outcome> {
        if self
            .work_at_first_spurious
            .is_some_and(|start_work| self.system.work_count.get() > start_work + MAX_WORK_AFTER_SPURIOUS)
        {
            return stop_with_spurious_trace();
        }
        if self.graph.nodes.len() > MAX_NODE_COUNT || self.queue.len() > MAX_QUEUE_LENGTH {
            return stop_with_unknown(&format!(
                "the search exceeded the limit of {MAX_NODE_COUNT} nodes or {MAX_QUEUE_LENGTH} queued cubes"
            ));
        }
        Continue(())
    }

    fn recheck_candidates(&mut self, oracle: &mut ReachabilityOracle) {
        if std::mem::replace(&mut self.checked_depth, oracle.depth) < oracle.depth {
            for candidate in self.graph.get_candidates() {
                if let Some(witness) = oracle.find_witness(&self.graph.nodes[candidate].cube) {
                    self.refute_candidate(candidate, Some(witness), oracle);
                }
            }
        }
    }

    fn expand_node(&mut self, parent: usize) -> ControlFlow<Outcome> {
        let (node, queue, enqueued_count) = (&self.graph.nodes[parent], &mut self.queue, &mut self.enqueued_count);
        let mut enqueue = |cube: Cube, origin| {
            *enqueued_count += 1;
            queue.insert(
                (cube.process_count, cube.literals.len(), *enqueued_count),
                QueuedCube { cube, origin, parent, epoch: node.epoch },
            );
        };
        self.system.record_work(WORK_PER_NODE);
        check_enumeration_limits(match parent {
            ROOT => self.system.enumerate_cubes(self.unsafe_condition, &mut |cube| enqueue(cube, Origin::Unsafe)),
            _ => self.system.enumerate_preimages(&node.cube, &mut |transition, arguments, cube| {
                enqueue(cube, Origin::Preimage { parent, transition, arguments: arguments.clone() });
            }),
        })
    }

    fn visit_cube(
        &mut self,
        QueuedCube { cube, origin, parent, .. }: QueuedCube,
        oracle: &mut ReachabilityOracle<'a>,
        observer: &mut dyn Observer,
    ) -> ControlFlow<Outcome> {
        let Some(constraints) = cube.to_constraints(self.system) else { return Continue(()) };
        let subsuming_node = self.graph.find_subsuming_node(&constraints).map(|node| vec![node]);
        if let Some(cover) = subsuming_node.or_else(|| constraints.find_cover(self.graph.iter_active_cubes())) {
            cover.into_iter().for_each(|node| self.graph.add_dependency(parent, node));
            return Continue(());
        }
        if self.check_reachability(&cube, &constraints, &origin, parent, oracle, observer)? {
            return Continue(());
        }
        let candidate = self.generator.generalize_cube(&cube, oracle);
        let candidate = candidate
            .and_then(|candidate| Some((candidate.to_constraints(self.system)?, candidate)))
            .filter(|(generalized, _)| !generalized.is_subsumed_by(&cube));
        let (source, max_processes) = (
            self.graph.nodes[parent].source,
            MAX_CANDIDATE_PREIMAGE_PROCESSES.max(self.system.protocol.get_first_parameter()),
        );
        if candidate.is_none()
            && cube.process_count > max_processes
            && !matches!(self.graph.nodes[source].origin, Origin::Unsafe)
        {
            self.refute_candidate(source, None, oracle);
            return Continue(());
        }
        let node = match candidate {
            Some((constraints, candidate)) => self.graph.add_node(candidate, constraints, Origin::Candidate),
            None => self.graph.add_node(cube, constraints, origin),
        };
        self.graph.add_dependency(parent, node);
        self.graph.mark_subsumed_nodes(node);
        Continue(())
    }

    /// Checks whether `cube` contains an initial or stored state. If so, refutes the candidate it derives from, or
    /// replays the trace if it derives from the unsafe states. `Continue(true)` means that `cube` needs no further
    /// processing.
    fn check_reachability(
        &mut self,
        cube: &Cube,
        constraints: &CubeConstraints<'a>,
        origin: &Origin,
        parent: usize,
        oracle: &mut ReachabilityOracle<'a>,
        observer: &mut dyn Observer,
    ) -> ControlFlow<Outcome, bool> {
        oracle.add_instances(cube.process_count.min(MAX_DEFAULT_INSTANCE_SIZE));
        let (initial_case, stored_witness) =
            (self.system.find_initial_cases(constraints, 1).pop(), oracle.find_witness(cube));
        if initial_case.is_none() && stored_witness.is_none() {
            return Continue(false);
        }
        let (trace, source) = (self.graph.build_trace(cube, origin), self.graph.nodes[parent].source);
        if !matches!(self.graph.nodes[source].origin, Origin::Unsafe) {
            let witness = stored_witness.or_else(|| oracle.create_initial_witness(initial_case.as_ref()?));
            let final_witness = witness.map(|witness| oracle.refine_along_trace(witness, &trace));
            self.refute_candidate(source, final_witness, oracle);
            return Continue(true);
        }
        let steps = trace.iter().map(|trace_step| (trace_step.transition, trace_step.arguments.to_vec())).collect();
        let initial_schedule =
            initial_case.as_ref().map(|initial_case| Schedule { process_count: initial_case.process_count, steps });
        let stored_witness = stored_witness.filter(|witness| oracle.is_reachable(witness));
        let mut schedules =
            initial_schedule.into_iter().chain(stored_witness.map(|witness| oracle.build_schedule(&witness, &trace)));
        if schedules.any(|schedule| observer.replay_schedule(&schedule)) {
            return Break(Outcome::Unsafe);
        }
        self.work_at_first_spurious.get_or_insert(self.system.work_count.get());
        self.system.record_work(WORK_PER_SCHEDULE);
        Continue(initial_case.is_some())
    }

    /// Rejects `candidate`. A user invariant is marked as refuted only if `witness` violates its original condition.
    fn refute_candidate(&mut self, candidate: usize, witness: Option<Witness>, oracle: &ReachabilityOracle) {
        self.restart_count += 1;
        self.generator.reject_cube(&self.graph.nodes[candidate].cube);
        if let Origin::UserInvariant(index) = self.graph.nodes[candidate].origin
            && witness.is_some_and(|witness| oracle.is_valid_witness(&witness, &self.user_invariants[index]))
        {
            self.invariant_statuses[index] = InvariantStatus::Refuted;
        }
        self.graph.refute_candidate(candidate);
    }
}

fn stop_with_unknown(reason: &str) -> ControlFlow<Outcome> {
    Break(Outcome::Unknown(reason.into()))
}

fn stop_with_spurious_trace() -> ControlFlow<Outcome> {
    stop_with_unknown(
        "the search found only spurious counterexamples: it instantiates universal guards only for the processes of a \
        cube, and over-approximates some arithmetic",
    )
}

fn check_enumeration_limits(flow: ControlFlow<StopReason>) -> ControlFlow<Outcome> {
    match flow {
        Continue(()) => Continue(()),
        Break(StopReason::TooManyProcesses) => {
            stop_with_unknown(&format!("a cube exceeds the limit of {MAX_CUBE_PROCESS_COUNT} processes"))
        }
        Break(_) => stop_with_unknown(&format!(
            "the case split of a condition exceeds the limit of {MAX_BRANCH_COUNT} branches"
        )),
    }
}
