//! Generates the proof obligations: initiation and consecution of each invariant, and that the invariants exclude every
//! failure.

use std::rc::Rc;

use itertools::Itertools;

use super::invariants::make_thread_names;
use super::layout::{Layout, LocalScope, TextResult, format_counter_name, format_function};
use crate::c::print::Precedence;
use crate::ir::Span;
use crate::threads::proof::{Check, Invariant, MAIN};

/// Returns C statements that havoc the global state, declare `threads` with arbitrary values, and assume `conditions`.
fn emit_havoc_and_assume(threads: &[String], conditions: impl IntoIterator<Item = String>) -> Vec<String> {
    let threads = threads.iter().map(|name| format!("struct thread {name} = any_thread();"));
    let assumptions = conditions.into_iter().unique().map(|condition| format!("assume({condition});"));
    ["any_state();".into()].into_iter().chain(threads).chain(assumptions).collect()
}

impl Layout<'_> {
    pub fn emit_obligations(&self) -> Result<Vec<String>, Span> {
        let mut obligations = Vec::new();
        if !self.proof.invariants.is_empty() {
            obligations.push((
                "initiation".into(),
                "The invariants hold in the initial state.",
                self.emit_initiation()?,
            ));
        }
        for invariant in &self.proof.invariants {
            let comment = "Every step preserves the invariant. The mirror represents all non-concrete threads.";
            obligations.push((
                format!("{}_is_kept", self.format_invariant_name(invariant)),
                comment,
                self.emit_consecution(invariant),
            ));
        }
        obligations.push((
            "checks".into(),
            "The checks of the input program, assuming the invariants.",
            self.emit_checks()?,
        ));
        let mut main_body = vec!["switch (__VERIFIER_nondet_int()) {".to_owned()];
        main_body.extend(
            obligations.iter().enumerate().map(|(index, (name, ..))| format!("case {index}: {name}(); break;")),
        );
        main_body.extend(["}".into(), "return 0;".into()]);
        let functions = obligations
            .iter()
            .map(|(name, comment, lines)| format_function(comment, &format!("static void {name}(void)"), lines));
        Ok(functions.chain([format_function("", "int main(void)", &main_body)]).collect())
    }

    fn emit_initiation(&self) -> Result<Vec<String>, Span> {
        let initial =
            self.format_condition(&self.system.initial, LocalScope::Slots(&[])).ok_or(self.system.locations[0].span)?;
        let counts = self.counters.keys().map(|location| format!("{} == 0", format_counter_name(*location)));
        let mut lines =
            emit_havoc_and_assume(&[], ["main_thread.at == 0".into(), initial.text].into_iter().chain(counts));
        let assertions = self.proof.invariants.iter().flat_map(|invariant| self.format_all_instances(invariant, &[]));
        lines.extend(assertions.map(|assertion| format!("if (!{assertion}) reach_error();")));
        Ok(lines)
    }

    fn format_all_instances(&self, invariant: &Rc<Invariant>, threads: &[String]) -> Vec<String> {
        self.format_instances(invariant, threads, invariant.rule.get_thread_count())
    }

    fn emit_consecution(&self, invariant: &Rc<Invariant>) -> Vec<String> {
        let concrete = make_thread_names(invariant.rule.get_thread_count());
        let threads = [&concrete[..], &["mirror".into()]].concat();
        let prior = invariant.prior.iter().flat_map(|prior| self.format_all_instances(prior, &threads));
        let mut lines =
            emit_havoc_and_assume(&threads, self.format_instances(invariant, &threads, 0).into_iter().chain(prior));
        let result = if concrete.is_empty() { "" } else { "started = " };
        lines.extend(concrete.first().map(|_| "struct thread started;".into()));
        let step_branches =
            threads.iter().map(|thread| format!("if (__VERIFIER_nondet_int()) {result}step(&{thread});\nelse "));
        lines.push(format!("{}{result}main_step();", step_branches.format("")));
        lines.extend(concrete.iter().map(|thread| {
            format!("if ({thread}.at == IDLE && __VERIFIER_nondet_int()) {thread} = started, started = idle;")
        }));
        lines.push(format!("if (!{}({})) reach_error();", self.format_invariant_name(invariant), concrete.join(", ")));
        lines
    }

    fn emit_checks(&self) -> Result<Vec<String>, Span> {
        let checks = || self.system.checks.iter().enumerate().filter(|(_, check)| !check.condition.is_false());
        let slots = checks().flat_map(|(_, check)| &check.threads).map(|(slot, _)| *slot);
        let threads = make_thread_names(slots.max().unwrap_or(0));
        let conditions =
            self.proof.invariants.iter().flat_map(|invariant| self.format_all_instances(invariant, &threads));
        let mut lines = emit_havoc_and_assume(&threads, conditions);
        for (index, check) in checks() {
            let status = if self.proof.unproved.contains(&index) { ", not proved" } else { "" };
            let failure = self.format_failure_condition(check, &threads)?;
            lines.push(format!("if ({failure}) reach_error(); // {}{status}", self.format_line(check.site.0)));
        }
        Ok(lines)
    }

    fn format_failure_condition(&self, check: &Check, threads: &[String]) -> TextResult {
        let owner = |slot: usize| if slot == MAIN { "main_thread" } else { threads[slot - 1].as_str() };
        let location_tests = check.threads.iter().map(|(slot, location)| format!("{}.at == {location}", owner(*slot)));
        let failure_condition =
            self.format_condition(&check.condition, LocalScope::Slots(threads)).ok_or(check.site.0)?;
        Ok(location_tests
            .chain((!check.condition.is_true()).then(|| failure_condition.format_operand(Precedence::And)))
            .join(" && "))
    }
}
