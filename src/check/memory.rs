//! The memory stage: proves or refutes the original program with its pointers, heap and C library modelled.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::ControlFlow::{self, Break, Continue};
use std::time::Instant;

use super::evidence::{Evidence, build_memory_evidence, locate_first_statement};
use super::memory_report::describe_counterexample;
use super::version::CheckKey;
use super::{Checker, MAX_INLINED_NODES, MAX_UNKNOWN_RESULTS, Phase, Status, Verdict};
use crate::analyze::certification::submit_memory_proof;
use crate::analyze::refute::{
    MemoryCounterexample, MemorySearch, MemorySearchResult, QUICK_MEMORY_SEARCH_STEPS, THOROUGH_MEMORY_SEARCH_STEPS,
};
use crate::analyze::regions::prove_memory_checks;
use crate::ir::machine::Code;
use crate::ir::{Context, Edge, Failure, FunctionId, Liveness, Op, Program, Property, Span, compute_sccs};
use crate::kernel::{Argument, Certificate, Subject};
use crate::smt::Solver;

const STEPS_PER_SQUARED_INSTRUCTION: u64 = 15;
const MAX_STEPS_BEFORE_PROOF: u64 = 30_000_000;

/// What the scalar graph of a program leaves to the memory stage, in increasing order of importance.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum MemoryNeed {
    None,
    /// The program may read an uninitialized variable or array element.
    IndeterminateValues,
    OpaqueOperations,
    /// An opaque operation may violate the property, so that a scalar proof needs it to be unreachable.
    OpaqueFailures,
    /// Such an operation is in a loop, where the scalar steps are slow as well.
    OpaqueFailuresInLoop,
}

impl MemoryNeed {
    pub fn from_program(program: &Program, property: Property, entry: FunctionId) -> Self {
        let graph = Context::new(program, property).build_graph(entry, MAX_INLINED_NODES);
        let liveness = Liveness::new(program, &graph);
        let classify_edge = |edge: &Edge, is_in_loop| {
            if let Op::Opaque(opaque) = &edge.op {
                let may_fail = opaque.failures.iter().any(|failure| property.observes(*failure));
                return match (may_fail, is_in_loop) {
                    (true, true) => Self::OpaqueFailuresInLoop,
                    (true, false) => Self::OpaqueFailures,
                    (false, _) => Self::OpaqueOperations,
                };
            }
            let is_read = matches!(edge.op, Op::Declare(variable) if liveness.is_live(variable, edge.target));
            if is_read { Self::IndeterminateValues } else { Self::None }
        };
        let classify_component = |component: &Vec<_>| {
            let edges = component.iter().flat_map(|node| &graph.edges[*node]);
            edges.map(|edge| classify_edge(edge, component.len() > 1)).max()
        };
        let components = compute_sccs([graph.entry], |node| graph.iter_successors(node));
        components.iter().filter_map(classify_component).max().unwrap_or(Self::None)
    }
}

/// The parts of the memory stage, in their order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum MemoryStep {
    QuickSearch,
    Proof,
    ThoroughSearch,
}

pub struct MemoryStage<'a> {
    code: &'a Code<'a>,
    search: MemorySearch<'a>,
    last_step: Option<MemoryStep>,
}

impl<'a> MemoryStage<'a> {
    pub fn new(code: &'a Code, deadline: Option<Instant>) -> Self {
        Self { code, search: MemorySearch::new(code, deadline), last_step: None }
    }

    /// Returns an expression of which the graph has only one of several orders of evaluation.
    fn find_order_dependency(&self) -> Option<Span> {
        let mut dependencies = self.code.memory_program.order_dependencies.iter();
        dependencies
            .find(|dependency| self.code.contains_function(dependency.function))
            .map(|dependency| dependency.span)
    }
}

impl Checker<'_> {
    /// Runs the steps up to `last_step` that `stage` has not run yet.
    pub(super) fn advance_memory_stage(
        &mut self,
        stage: &mut MemoryStage,
        last_step: MemoryStep,
        need: MemoryNeed,
    ) -> ControlFlow<Verdict> {
        let phase = self.options.phase;
        let defers_search = phase == Phase::Proof && need >= MemoryNeed::OpaqueFailures;
        self.progress.has_deferred_search = defers_search;
        for step in [MemoryStep::QuickSearch, MemoryStep::Proof, MemoryStep::ThoroughSearch] {
            if Some(step) <= stage.last_step || step > last_step {
                continue;
            }
            (stage.last_step, self.has_run_memory_stage) = (Some(step), true);
            self.check_deadline()?;
            match step {
                MemoryStep::QuickSearch if need >= MemoryNeed::OpaqueFailures => {
                    // The cost of the proof is superlinear in the program size, and this search may avoid it.
                    let step_budget = STEPS_PER_SQUARED_INSTRUCTION * (stage.code.instructions.len() as u64).pow(2);
                    self.search_memory_program(
                        stage,
                        step_budget.clamp(QUICK_MEMORY_SEARCH_STEPS, MAX_STEPS_BEFORE_PROOF),
                    )?;
                }
                MemoryStep::QuickSearch => self.search_memory_program(stage, QUICK_MEMORY_SEARCH_STEPS)?,
                // The scalar proof already treats an indeterminate value as arbitrary.
                MemoryStep::Proof if need == MemoryNeed::IndeterminateValues || phase == Phase::Search => {}
                MemoryStep::Proof => self.prove_memory_program(stage)?,
                MemoryStep::ThoroughSearch if defers_search => return Break(self.build_unknown_verdict()),
                MemoryStep::ThoroughSearch => self.search_memory_program(stage, THOROUGH_MEMORY_SEARCH_STEPS)?,
            }
        }
        Continue(())
    }

    pub(super) fn describe_unmodelled(&self, construct: &str, span: Span) -> String {
        format!("{construct} ({}) is not modelled", self.original.get_original_line(span))
    }

    fn prove_memory_program(&mut self, stage: &MemoryStage) -> ControlFlow<Verdict> {
        let (property, mut solver) = (self.options.property, Solver::new(MAX_UNKNOWN_RESULTS, self.deadline));
        let proof = match prove_memory_checks(stage.code.memory_program, property, &self.options.fixpoint, &mut solver)
        {
            Ok(proof) => proof,
            Err(reason) => {
                let line = stage.find_order_dependency().map(|span| self.original.get_original_line(span));
                let describe = |line| {
                    format!("the result of an expression ({line}) may depend on an unspecified order of evaluation")
                };
                self.obstacle = Some(line.map_or(reason, describe));
                return Continue(());
            }
        };
        let reordering = proof.graph.edges.values().flatten().find(|edge| edge.op.is_operand_choice()).map(|edge| {
            let line = self.original.get_original_line(edge.span);
            format!("the checks must hold for each unspecified order of the operands at {line}")
        });
        let unmodelled =
            stage.code.find_opaque_operation().map(|(reason, span)| self.describe_unmodelled(reason, span));
        self.obstacle = unmodelled.or(reordering);
        let mut statuses = BTreeMap::<CheckKey, Status>::new();
        // A failed assertion ends the execution without a leak check, so it counts under `ValidMemcleanup` too.
        for &(span, failure, is_proved) in
            proof.checks.iter().filter(|check| property.is_violated_by(check.1) || check.1.is_user_check())
        {
            let key = (
                self.original.get_original_line(span),
                if failure.is_user_check() { Failure::Assertion } else { failure },
            );
            let status = statuses.entry(key).or_insert(Status::Proved);
            if !is_proved {
                *status = Status::Unknown;
            }
        }
        let is_complete = statuses.values().all(|status| *status == Status::Proved);
        let scalar_statuses = std::mem::replace(&mut self.statuses, statuses);
        self.merge_proved_statuses(scalar_statuses);
        if !is_complete && self.options.phase != Phase::Proof {
            return Continue(());
        }
        submit_memory_proof(proof, stage.code.memory_program, property, |subject, certificates| {
            if is_complete {
                return self.certify_memory_program(subject, certificates);
            }
            self.certify_partial_proof(subject, certificates);
            Continue(())
        })
    }

    fn certify_memory_program(&mut self, subject: &Subject, certificates: &[Certificate]) -> ControlFlow<Verdict> {
        if self.options.gathers_evidence && self.evidence.is_none() {
            self.evidence = self
                .original
                .unit
                .program
                .entry
                .and_then(|entry| locate_first_statement(&self.original.unit, entry))
                .map(Evidence::NoInvariant);
        }
        self.certify_program(self.original, subject, certificates)
    }

    fn search_memory_program(&mut self, stage: &mut MemoryStage, step_budget: u64) -> ControlFlow<Verdict> {
        match stage.search.search_until(step_budget) {
            MemorySearchResult::Found(counterexample) => {
                return Break(self.report_memory_failure(stage.code, &counterexample));
            }
            MemorySearchResult::Exhausted
                if !self.options.only_invariants && stage.find_order_dependency().is_none() =>
            {
                let memory = stage.code.memory_program;
                let context = Context::new(&memory.program, self.options.property);
                let certificate = Certificate { unproved: BTreeSet::new(), argument: Argument::Execution(step_budget) };
                // The interpreter needs no inlining.
                let graph = context.build_graph(stage.code.entry, 0);
                let subject = Subject { memory: Some(memory), ..Subject::from_program_start(&context, &graph) };
                self.certify_memory_program(&subject, &[certificate])?;
            }
            MemorySearchResult::Exhausted | MemorySearchResult::Undecided => {}
        }
        if let Some((construct, span)) = &stage.search.unmodelled_construct {
            self.obstacle = Some(self.describe_unmodelled(construct, *span));
        }
        Continue(())
    }

    fn report_memory_failure(&mut self, code: &Code, counterexample: &MemoryCounterexample) -> Verdict {
        let failing = describe_counterexample(self.original, code, counterexample);
        let failure = if failing.failure.is_user_check() { Failure::Assertion } else { failing.failure };
        // The scalar graph attributes every kind of undefined behaviour to each opaque operation.
        self.statuses.retain(|(_, failure), status| *status == Status::Proved || failure.is_user_check());
        self.statuses.insert((failing.line.clone(), failure), Status::Violated);
        if self.options.gathers_evidence {
            self.evidence = build_memory_evidence(&self.original.unit, code, counterexample);
        }
        Verdict::False(failing)
    }
}
