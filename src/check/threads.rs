//! Decides a multithreaded program: a short counterexample search on small instances, a proof for any thread count,
//! then a longer search.

use std::ops::ControlFlow::{self, Break, Continue};

use super::findings::{FailingRun, ThreadInvariant, Turn};
use super::{Checker, Status, Verdict};
use crate::analyze::obstacles;
use crate::analyze::prove::get_failure_location;
use crate::ir::{Span, ThreadOp, format_formula};
use crate::threads::interleave::{Interleaver, Interleaving};
use crate::threads::proof::{
    ParameterizedSystem, SPAWN_INPUT, UnmodelledConstruct, format_certificate_section, prove_checks,
};
use crate::threads::{
    MEDIUM_INTERLEAVING_STEPS, QUICK_INTERLEAVING_STEPS, THOROUGH_INTERLEAVING_STEPS, WEAK_ORDER, WEAK_ORDER_HINT,
};

impl Checker<'_> {
    pub(super) fn compute_threaded_verdict(&mut self) -> ControlFlow<Verdict> {
        let (property, entry) = (self.options.property, self.get_entry_function(self.original)?);
        if property.is_about_memory() {
            return Break(Verdict::Unknown("memory safety is not decided for a program with threads".into()));
        }
        let program = match self.original.unit.lower_concurrent_program() {
            Ok(program) => program,
            Err((construct, span)) => return Break(self.make_unsupported_verdict(&construct, span)),
        };
        if let Some(reason) = obstacles::find_unsupported_reason(&program, property) {
            return Break(Verdict::Unknown(reason));
        }
        let interleaver = Interleaver::new(&program, property, entry, self.deadline);
        if let Ok(interleaver) = &interleaver {
            self.record_unsupported_operation(interleaver.code.routines.iter().map(|routine| &routine.graph));
            self.report_counterexample(interleaver, interleaver.search_counterexample(QUICK_INTERLEAVING_STEPS))?;
        }
        let system = ParameterizedSystem::new(&program, property, entry);
        let mut counterexample = None;
        let weak_order = system.as_ref().ok().and_then(|system| system.weak_order);
        if let (Ok(system), Some(_)) = (&system, weak_order) {
            self.set_statuses(system, 0..system.checks.len(), Status::Unknown);
        } else if let Ok(system) = &system {
            self.prove_thread_safety(system, || {
                counterexample = interleaver
                    .as_ref()
                    .ok()
                    .and_then(|interleaver| interleaver.search_counterexample(MEDIUM_INTERLEAVING_STEPS));
                counterexample.is_none()
            })?;
        }
        if let Ok(interleaver) = &interleaver {
            self.report_counterexample(
                interleaver,
                counterexample.or_else(|| interleaver.search_counterexample(THOROUGH_INTERLEAVING_STEPS)),
            )?;
            if let Some(span) = interleaver.invalid_join.get() {
                let construct = "a join of a thread that was never created or is already joined";
                self.obstacle = Some(self.describe_unmodelled(construct, *span));
            }
        }
        if let Some(span) = weak_order {
            let line = self.original.get_original_line(span);
            return Break(Verdict::Unknown(format!("{WEAK_ORDER} ({line}) is not modelled; {WEAK_ORDER_HINT}")));
        }
        self.check_deadline()?;
        system.map_or_else(
            |UnmodelledConstruct { description: construct, span }| {
                Break(self.make_unsupported_verdict(&construct, span))
            },
            |_| Continue(()),
        )
    }

    fn make_unsupported_verdict(&self, construct: &str, span: Span) -> Verdict {
        let (construct, line) = (construct.trim_end_matches(','), self.original.get_original_line(span));
        Verdict::Unknown(format!("{construct} ({line}) is not modelled in a program with threads"))
    }

    fn set_statuses(&mut self, system: &ParameterizedSystem, checks: impl IntoIterator<Item = usize>, status: Status) {
        for (span, failure) in checks.into_iter().map(|check| system.checks[check].site) {
            self.statuses.insert((self.original.get_original_line(span), failure), status);
        }
    }

    fn prove_thread_safety(
        &mut self,
        system: &ParameterizedSystem,
        should_continue: impl FnOnce() -> bool,
    ) -> ControlFlow<Verdict> {
        self.check_deadline()?;
        let proof = prove_checks(system, &self.options.threads, self.deadline, should_continue);
        let is_partial = proof.unproved.iter().any(|check| system.checks[*check].masks_other_checks);
        self.set_statuses(system, 0..system.checks.len(), if is_partial { Status::Unknown } else { Status::Proved });
        self.set_statuses(system, proof.unproved.iter().copied(), Status::Unknown);
        let selected = proof.invariants.iter().filter(|_| self.options.describes_thread_invariants && !is_partial);
        let original = self.original;
        for (lines, formula) in selected
            .flat_map(|invariant| invariant.group_formulas_by_lines(system, |span| original.get_original_line(span)))
        {
            let statement = ThreadInvariant { lines, formula: format_formula(&system.program.variables, &formula) };
            self.thread_invariants.extend((!formula.is_true()).then_some(statement));
        }
        if !proof.unproved.is_empty() {
            return Continue(());
        }
        if self.options.writes_certificate {
            let name = &original.unit.program.functions[self.get_entry_function(original)?].name;
            let title = format!("No execution of `{name}`, with any number of threads, violates the property.");
            let locate = |span| original.get_original_line(span).to_string();
            self.certificate.push(format_certificate_section(system, &proof, &title, locate));
        }
        Break(Verdict::True)
    }

    fn report_counterexample(
        &mut self,
        interleaver: &Interleaver,
        counterexample: Option<Interleaving>,
    ) -> ControlFlow<Verdict> {
        let Some(counterexample) = counterexample else { return Continue(()) };
        let (original, code) = (self.original, &interleaver.code);
        if let Some(reason) = obstacles::find_entry_unreachable_reason(&code.program) {
            return Break(Verdict::Unknown(reason));
        }
        let (mut inputs, mut turns) = (Vec::new(), Vec::new());
        for segment in &counterexample.segments {
            let (routine, first_input) = (&code.routines[segment.routine], inputs.len());
            let [from, to] = [segment.first_node, segment.last_node]
                .map(|node| original.get_original_line(routine.graph.edges[node][0].span));
            let function = code.program.functions[routine.function].name.to_string();
            inputs.extend(original.describe_inputs(&routine.graph, &segment.inputs, original));
            turns.push(Turn { thread: segment.thread, function, from, to, inputs: first_input..inputs.len() });
        }
        for input in inputs.iter_mut().filter(|input| input.function == SPAWN_INPUT) {
            input.value = if input.value == 0 { ThreadOp::SPAWN_ERROR } else { 0 };
        }
        let last_segment = &counterexample.segments[counterexample.segments.len() - 1];
        let (span, failure) = get_failure_location(
            &code.program,
            &code.routines[last_segment.routine].graph,
            last_segment.last_node,
            counterexample.failure,
        );
        let line = original.get_original_line(span);
        self.statuses.insert((line.clone(), failure), Status::Violated);
        Break(Verdict::False(FailingRun { inputs, turns, ..FailingRun::new(counterexample.failure, line) }))
    }
}
