//! Decides a program: proves its checks with invariants or finds a counterexample, trying the cheapest analyses first.
//!
//! Loops are summarized by exact rewrites, so the proofs and counterexamples of a rewritten version are valid for the
//! original.

mod certification;
mod evidence;
mod findings;
mod harnesses;
mod memory;
mod memory_report;
mod reconstruct;
mod replay;
mod schedule;
mod target;
mod threads;
mod version;
mod witness_invariants;

use std::cell::LazyCell;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::ControlFlow::{self, Break, Continue};
use std::time::{Duration, Instant};

pub use evidence::{Evidence, Location};
pub use findings::{
    CallFrame, Check, FailingRun, Findings, Input, Invariant, Line, MemoryObject, Progress, Status, ThreadInvariant,
    Turn, Verdict,
};
pub(crate) use harnesses::Harness;
use itertools::Itertools;
use memory::{MemoryNeed, MemoryStage, MemoryStep};
use reconstruct::TraceReconstructor;
pub(crate) use replay::{ReplayResult, Replayer, TraceInputs, TraceSite, TraceValue};
pub use schedule::Phase;
use schedule::{SCHEDULE, Step, Target};
use version::{CheckKey, ProgramVersion};

use crate::analyze::prove::prove_checks;
use crate::analyze::refute::{Counterexample, CounterexampleFinder, SearchResult, SearchStrategy};
use crate::analyze::{fixpoint, obstacles};
use crate::c;
use crate::ir::machine::Code;
use crate::ir::{Context, Failure, FunctionId, Graph, Op, Property};
use crate::kernel::{Certificate, Subject};
use crate::rewrite::{Pass, format_loop_invariants};
use crate::smt::{self, Solver};

/// The maximum number of callee nodes inlined into the graph of the entry function.
const MAX_INLINED_NODES: usize = 10_000;
/// The number of `unknown` solver results after which a proof attempt is abandoned.
const MAX_UNKNOWN_RESULTS: u32 = 4;

#[derive(Clone, Debug, Default)]
pub struct Options {
    pub property: Property,
    pub fixpoint: fixpoint::Options,
    pub threads: crate::threads::proof::Options,
    /// If true, only invariants of the original program may prove it; loop summaries and exhaustive search are not used
    /// as proofs.
    pub only_invariants: bool,
    /// The wall-clock time limit, after which the verdict is `Unknown`. An analysis step in progress may exceed it.
    pub timeout: Option<Duration>,
    /// Whether `true` needs only the entry function, and not each harness too.
    pub ignores_harnesses: bool,
    /// Whether to populate [`Findings::evidence`].
    pub gathers_evidence: bool,
    /// Whether to populate [`Findings::thread_invariants`].
    pub describes_thread_invariants: bool,
    /// Whether to populate [`Findings::certificate`].
    pub writes_certificate: bool,
    pub phase: Phase,
}

/// Decides whether an execution from the entry function of `source` can violate `options.property`.
pub fn run_check(source: c::Source, settings: &c::Settings, options: &Options) -> Result<Findings, c::Error> {
    let deadline = options.timeout.and_then(|timeout| Instant::now().checked_add(timeout));
    let settings = c::Settings { dialect: c::Dialect::Cbmc, ..settings.apply_property(options.property) };
    let (mut findings, harnesses) = check_entry(source.clone(), &settings, options, deadline)?;
    for harness in harnesses {
        if findings.verdict != Verdict::True || options.ignores_harnesses {
            break;
        }
        let options = Options { gathers_evidence: false, ..options.clone() };
        let (harness_findings, _) = check_entry(source.clone(), &harness.select_entry(&settings), &options, deadline)?;
        if harness_findings.verdict != Verdict::True {
            (findings.verdict, findings.evidence) = (Verdict::Unknown(harness.describe_unproved()), None);
        }
        findings.certificate.extend(harness_findings.certificate);
    }
    Ok(findings)
}

/// Returns the findings for the entry function only, and the program's harnesses.
fn check_entry(
    source: c::Source,
    settings: &c::Settings,
    options: &Options,
    deadline: Option<Instant>,
) -> Result<(Findings, Vec<Harness>), c::Error> {
    smt::run_isolated(|| {
        let original = ProgramVersion::from_original(c::read_translation_unit(source, settings)?);
        original.unit.require_entry_function()?;
        let (statuses, invariants, thread_invariants, obstacle, evidence, rejection, certificate) = Default::default();
        let mut checker = Checker {
            original: &original,
            settings,
            options,
            deadline,
            statuses,
            invariants,
            thread_invariants,
            obstacle,
            has_run_memory_stage: false,
            progress: Progress::default(),
            evidence,
            rejection,
            certificate,
        };
        let verdict = match checker.compute_verdict() {
            Break(verdict) => verdict,
            Continue(()) => checker.build_unknown_verdict(),
        };
        let checks = checker.statuses.into_iter().map(|((line, failure), status)| Check { line, failure, status });
        let evidence = checker.evidence.filter(|_| !matches!(verdict, Verdict::Unknown(_)));
        let Checker { invariants, thread_invariants, certificate, progress, .. } = checker;
        let findings = Findings {
            verdict,
            checks: checks.collect(),
            ignored_assertions: find_ignored_assertions(&original.unit, options.property),
            has_error_call: original.unit.has_error_call(),
            invariants,
            thread_invariants,
            evidence,
            certificate,
            progress,
        };
        Ok((findings, Harness::find_all(&original.unit, options.property)))
    })
}

/// The lines of the assertions that `property` does not count.
pub(crate) fn find_ignored_assertions(unit: &c::TranslationUnit, property: Property) -> Vec<Line> {
    let locations = unit.find_assertions().into_iter().map(|span| unit.get_location(span));
    let lines = locations.map(|location| Line { file: location.file.to_string(), number: location.line });
    lines.filter(|_| !property.observes(Failure::Assertion)).sorted().dedup().collect()
}

struct Checker<'a> {
    original: &'a ProgramVersion,
    settings: &'a c::Settings,
    options: &'a Options,
    deadline: Option<Instant>,
    statuses: BTreeMap<CheckKey, Status>,
    invariants: Vec<Invariant>,
    thread_invariants: Vec<ThreadInvariant>,
    /// A clause that names what may prevent a verdict, such as the program's first `Op::Opaque`.
    obstacle: Option<String>,
    /// If set, `statuses` and `obstacle` are more precise than those of the scalar graph.
    has_run_memory_stage: bool,
    progress: Progress,
    /// The invariants of the original program; replaced by the violation if a counterexample is found.
    evidence: Option<Evidence>,
    /// Why the kernel has rejected the last certificate.
    rejection: Option<String>,
    certificate: Vec<String>,
}

impl Checker<'_> {
    fn compute_verdict(&mut self) -> ControlFlow<Verdict> {
        let original = self.original;
        if original.unit.program.has_threads {
            return self.compute_threaded_verdict();
        }
        let (program, property, deadline) = (&original.unit.program, self.options.property, self.deadline);
        let memory_program = LazyCell::new(|| original.unit.lower_memory_program(property));
        let code = LazyCell::new(|| memory_program.as_ref().ok().and_then(|program| Code::new(program, property)));
        let mut stage = LazyCell::new(|| code.as_ref().map(|code| MemoryStage::new(code, deadline)));
        let mut advance_memory_stage = |checker: &mut Self, last_step, need| {
            if let Err((construct, span)) = &*memory_program {
                let description = checker.describe_unmodelled(construct.trim_end_matches(','), *span);
                checker.obstacle.get_or_insert(description);
            }
            stage.as_mut().map_or(Continue(()), |stage| checker.advance_memory_stage(stage, last_step, need))
        };
        let scalar_obstacle = match obstacles::find_unsupported_reason(program, property) {
            Some(reason) if property == Property::Termination => return Break(Verdict::Unknown(reason)),
            None if !property.is_about_memory() => self.run_schedule(&mut advance_memory_stage)?,
            reason => reason,
        };
        if scalar_obstacle.is_some() || property.is_about_memory() {
            self.get_entry_function(original)?;
            advance_memory_stage(self, MemoryStep::ThoroughSearch, MemoryNeed::OpaqueFailures)?;
        }
        self.check_deadline()?;
        scalar_obstacle
            .filter(|_| memory_program.is_err())
            .map_or(Continue(()), |reason| Break(Verdict::Unknown(reason)))
    }

    fn build_unknown_verdict(&self) -> Verdict {
        let obstacle = self.rejection.as_ref().or(self.obstacle.as_ref());
        let suffix = obstacle.map_or(String::new(), |obstacle| format!("; {obstacle}"));
        Verdict::Unknown(format!("neither a proof nor a counterexample was found{suffix}"))
    }

    /// Continues with a reason if the scalar steps found a counterexample that they cannot confirm.
    fn run_schedule(
        &mut self,
        mut advance_memory_stage: impl FnMut(&mut Self, MemoryStep, MemoryNeed) -> ControlFlow<Verdict>,
    ) -> ControlFlow<Verdict, Option<String>> {
        let (original, property) = (self.original, self.options.property);
        let entry = self.get_entry_function(original)?;
        let need = LazyCell::new(|| MemoryNeed::from_program(&original.unit.program, property, entry));
        let (mut rewritten, mut is_just_rewritten) = (None, false);
        for step in SCHEDULE {
            let get_version = |target| match target {
                Target::Original => Some(original),
                Target::JustRewritten => rewritten.as_ref().filter(|_| is_just_rewritten),
                Target::LatestRewritten => rewritten.as_ref(),
            };
            match *step {
                Step::Prove(target) if let Some(version) = get_version(target) => self.prove_version(version)?,
                Step::Search(target, strategies) if let Some(version) = get_version(target) => {
                    if let Some(reason) = self.search_counterexample(version, strategies)? {
                        return Continue(Some(reason));
                    }
                }
                Step::Memory(last_step, min_need) if *need >= min_need => advance_memory_stage(self, last_step, *need)?,
                Step::Rewrite(passes) if !self.options.only_invariants => {
                    let output = self.apply_passes(rewritten.as_ref().unwrap_or(original), passes)?;
                    is_just_rewritten = output.is_some();
                    rewritten = output.or(rewritten);
                }
                Step::Prove(_) | Step::Search(..) | Step::Rewrite(_) | Step::Memory(..) => {}
            }
        }
        Continue(None)
    }

    /// Continues with `None` if `passes` leave `version` unchanged.
    fn apply_passes(&self, version: &ProgramVersion, passes: &[Pass]) -> ControlFlow<Verdict, Option<ProgramVersion>> {
        match version.apply_passes(self.settings, self.options, passes, self.check_deadline()?) {
            Ok(output) => Continue(output),
            Err(error) => Break(Verdict::Unknown(format!("parsing the rewritten program failed: {error}"))),
        }
    }

    fn check_deadline(&self) -> ControlFlow<Verdict, Option<Duration>> {
        match self.deadline.map(|deadline| deadline.saturating_duration_since(Instant::now())) {
            Some(Duration::ZERO) => Break(Verdict::Unknown("the timeout expired".into())),
            remaining => Continue(remaining),
        }
    }

    fn get_entry_function(&self, version: &ProgramVersion) -> ControlFlow<Verdict, FunctionId> {
        let name = self.settings.entry.as_deref().unwrap_or("main");
        let missing = || {
            Break(Verdict::Unknown(format!(
                "the program defines no function `{name}` to use as the entry point; pass `--function NAME`"
            )))
        };
        version.unit.program.entry.map_or_else(missing, Continue)
    }

    fn prove_version(&mut self, version: &ProgramVersion) -> ControlFlow<Verdict> {
        self.check_deadline()?;
        let context = Context::new(&version.unit.program, self.options.property);
        // The checks of a call that is not inlined remain unproved, so allow enough nodes to inline each function once.
        let max_inlined_nodes = if context.is_large_program {
            MAX_INLINED_NODES
        } else {
            MAX_INLINED_NODES.max(2 * context.program.count_nodes())
        };
        let graph = context.build_graph(self.get_entry_function(version)?, max_inlined_nodes);
        let tries_transformers = !self.options.only_invariants && !version.is_rewritten();
        let options = fixpoint::Options { use_transformers: tries_transformers, ..self.options.fixpoint.clone() };
        let mut proof = prove_checks(&context, &graph, &options, &mut Solver::new(MAX_UNKNOWN_RESULTS, self.deadline));
        let certificates = std::mem::take(&mut proof.certificates);
        let mut statuses = BTreeMap::new();
        for &(node, failure, is_proved) in &proof.checks {
            let status = statuses.entry(version.get_check_key(&graph, node, failure)).or_insert(Status::Proved);
            if !is_proved {
                *status = Status::Unknown;
            }
        }
        let is_complete = statuses.values().all(|status| *status == Status::Proved);
        if is_complete || !version.is_rewritten() {
            self.invariants.extend(format_loop_invariants(&version.unit, &graph, &proof).into_iter().map(
                |invariant| Invariant {
                    line: version.get_original_line(invariant.span),
                    function: version.unit.program.functions[invariant.function].name.to_string(),
                    expression: invariant.expression,
                    is_of_rewrite: version.is_rewritten(),
                },
            ));
        }
        if version.is_rewritten() || !self.statuses.is_empty() {
            self.merge_proved_statuses(statuses);
        } else {
            self.statuses = statuses;
        }
        if !version.is_rewritten() {
            if self.options.gathers_evidence {
                self.evidence =
                    evidence::build_proof_evidence(&version.unit, &context, &graph, proof, &options, self.deadline);
            }
            if !self.has_run_memory_stage {
                self.record_unsupported_operation([&graph]);
            }
        }
        if !is_complete {
            return Continue(());
        }
        self.certify_program(version, &Subject::from_program_start(&context, &graph), &certificates)
    }

    fn record_unsupported_operation<'g>(&mut self, graphs: impl IntoIterator<Item = &'g Graph>) {
        self.obstacle =
            graphs.into_iter().flat_map(|graph| graph.edges.values()).flatten().find_map(|edge| match &edge.op {
                Op::Opaque(opaque) => Some(self.describe_unmodelled(&opaque.reason, edge.span)),
                Op::Skip
                | Op::Jump(..)
                | Op::Branch(..)
                | Op::Assign(..)
                | Op::Input(..)
                | Op::Declare(..)
                | Op::Clear(..)
                | Op::Load { .. }
                | Op::Store { .. }
                | Op::Call { .. }
                | Op::Fail(..)
                | Op::Stop
                | Op::Thread(..)
                | Op::Memory(..) => None,
            });
    }

    /// Copies the proved assertions of `rewritten_statuses` to `statuses`. Checks for undefined behaviour are excluded,
    /// since a rewrite may move arithmetic to other lines.
    fn merge_proved_statuses(&mut self, mut rewritten_statuses: BTreeMap<CheckKey, Status>) {
        rewritten_statuses.retain(|(_, failure), _| failure.is_user_check());
        if rewritten_statuses.keys().eq(self.statuses.keys().filter(|(_, failure)| failure.is_user_check())) {
            self.statuses.extend(rewritten_statuses.into_iter().filter(|(_, status)| *status == Status::Proved));
        }
    }

    /// Continues with a reason if a counterexample was found that may be infeasible.
    fn search_counterexample(
        &mut self,
        version: &ProgramVersion,
        strategies: &[SearchStrategy],
    ) -> ControlFlow<Verdict, Option<String>> {
        let program = &version.unit.program;
        let refuter = CounterexampleFinder::new(
            program,
            self.options.property,
            self.get_entry_function(version)?,
            MAX_INLINED_NODES,
            self.deadline,
        );
        for strategy in strategies {
            self.check_deadline()?;
            match strategy.run_search(&refuter) {
                SearchResult::Found(_) if let Some(reason) = obstacles::find_entry_unreachable_reason(program) => {
                    return Continue(Some(reason));
                }
                SearchResult::Found(counterexample) => {
                    let failing = self.build_counterexample(version, &refuter.graph, &counterexample);
                    if self.options.gathers_evidence {
                        let reconstructor = TraceReconstructor::new(
                            self.original,
                            self.options.property,
                            self.get_entry_function(self.original)?,
                            self.deadline,
                        );
                        self.evidence =
                            reconstructor.build_evidence(version, &refuter.graph, &counterexample, &failing);
                    }
                    return Break(Verdict::False(failing));
                }
                SearchResult::Exhausted(argument) if !self.options.only_invariants => {
                    let context = Context::new(program, Property::All);
                    let graph = context.build_graph(self.get_entry_function(version)?, MAX_INLINED_NODES);
                    let subject =
                        Subject { property: self.options.property, ..Subject::from_program_start(&context, &graph) };
                    self.certify_program(version, &subject, &[Certificate { unproved: BTreeSet::new(), argument }])?;
                }
                _ => {}
            }
        }
        Continue(None)
    }

    fn build_counterexample(
        &mut self,
        version: &ProgramVersion,
        graph: &Graph,
        counterexample: &Counterexample,
    ) -> FailingRun {
        let site = version.get_check_key(graph, counterexample.node, counterexample.failure);
        // If the first failure determines the verdict, a nondeterministic iteration count may have skipped an earlier
        // failure.
        let may_fail_earlier = version.is_rewritten()
            && self.options.property.has_one_failure()
            && !counterexample.inputs.is_empty()
            && self.statuses.iter().any(|(other, status)| *other != site && *status == Status::Unknown);
        if !may_fail_earlier {
            self.statuses.insert(site.clone(), Status::Violated);
        }
        let inputs = version.describe_inputs(graph, &counterexample.inputs, self.original);
        FailingRun { inputs, may_fail_earlier, ..FailingRun::new(counterexample.failure, site.0) }
    }
}
