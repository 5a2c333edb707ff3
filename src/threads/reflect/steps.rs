//! Generates the step functions: one for the main thread and one for any other thread, each executing one atomic step.

use super::layout::{Layout, LocalScope, TextResult, format_counter_name, format_function, indent_lines};
use crate::algebra::{Int, compute_abs};
use crate::analyze::affine::Transition;
use crate::c::print::{Precedence, get_type_name};
use crate::ir::{Span, iter_variables};
use crate::threads::proof::{Action, MAIN, Rule, Step};

impl Layout<'_> {
    pub fn emit_step_functions(&self) -> Result<Vec<String>, Span> {
        if self.proof.invariants.is_empty() {
            return Ok(Vec::new());
        }
        Ok(vec![
            format_function(
                "Executes any enabled step of the main thread. Returns the thread that it creates, or `idle`.",
                "static struct thread main_step(void)",
                &self.emit_step_switch(true)?,
            ),
            format_function(
                "Executes any enabled step of `self`. Returns the thread that it creates, or `idle`.",
                "static struct thread step(struct thread *self)",
                &self.emit_step_switch(false)?,
            ),
        ])
    }

    fn emit_step_switch(&self, is_main: bool) -> Result<Vec<String>, Span> {
        let system = self.system;
        let (scope, at) =
            if is_main { (LocalScope::Slots(&[]), "main_thread.at") } else { (LocalScope::SelfPointer, "self->at") };
        let mut lines = vec!["struct thread started = idle;".to_owned(), "switch (__VERIFIER_nondet_int()) {".into()];
        let selected_steps = system
            .steps
            .iter()
            .enumerate()
            .filter(|(_, step)| system.locations[step.transition.from].is_main == is_main);
        for (case, (step_index, step)) in selected_steps.enumerate() {
            let [from, to] =
                [step.transition.from, step.transition.to].map(|at| self.format_line(system.locations[at].span));
            lines.push(format!("case {case}: {{ // from {from} to {to}\n{}}}", self.emit_step(step_index, scope, at)?));
        }
        lines.extend(["default:\n  abort();\n}".into(), "return started;".into()]);
        Ok(lines)
    }

    fn emit_step(&self, step_index: usize, scope: LocalScope, location_member: &str) -> TextResult {
        let Step { transition, spawn } = &self.system.steps[step_index];
        let Transition { from, to, guard, updates, .. } = transition;
        let span = self.system.locations[*from].span;
        let value = |target, value| self.format_value(target, value, guard, scope).map(|code| code.text).ok_or(span);
        let enabled = self.format_condition(guard, scope).ok_or(span)?.format_operand(Precedence::And);
        let enabled = if guard.is_true() { String::new() } else { format!(" && {enabled}") };
        let (mut lines, mut deferred) = (vec![format!("assume({location_member} == {from}{enabled});")], Vec::new());
        if let Some(spawn) = spawn {
            lines.push(format!("started.at = {};", spawn.location));
            for (local, initial_value) in &spawn.values {
                lines.push(format!("started.{} = {};", self.thread_members[local], value(*local, initial_value)?));
            }
        }
        for (index, (target, new_value)) in updates.iter().enumerate() {
            let (name, new_value) = (self.format_variable(*target, scope), value(*target, new_value)?);
            // Updates are simultaneous: defer this assignment if a later update reads `target`.
            if updates.values().skip(index + 1).flat_map(iter_variables).any(|variable| variable == *target) {
                let temporary = format!("next_{}", deferred.len() + 1);
                lines.push(format!("{} {temporary} = {new_value};", get_type_name(self.get_variable_type(*target))));
                deferred.push(format!("{name} = {temporary};"));
            } else {
                lines.push(format!("{name} = {new_value};"));
            }
        }
        lines.extend(deferred);
        lines.extend(self.emit_counter_updates(step_index));
        lines.extend((from != to).then(|| format!("{location_member} = {to};")));
        lines.push("break;".into());
        Ok(indent_lines(&lines))
    }

    /// Returns the C statements that update the counters and totals for the step with index `step`.
    fn emit_counter_updates(&self, step: usize) -> Vec<String> {
        let transition = Rule::Counting.build_transition(self.system, Action { actor: MAIN, step, spawned_slot: None });
        let counts = self.counters.iter().filter_map(|(location, counter)| {
            let change = transition.updates.get(counter)?.get_constant_part();
            (!change.is_zero()).then(|| format_increment(&format_counter_name(*location), &change))
        });
        counts
            .chain(self.totals.compute_deltas(&transition).map(|(name, change)| format_increment(&name, &change)))
            .collect()
    }
}

fn format_increment(name: &str, change: &Int) -> String {
    format!("{name} {}= {};", if *change < Int::ZERO { '-' } else { '+' }, compute_abs(change))
}
