//! Generates one C predicate per invariant, with the concrete threads as parameters.

use std::rc::Rc;

use itertools::Itertools;

use super::layout::{Layout, LocalScope, TextResult, format_counter_name, format_function};
use crate::algebra::Formula;
use crate::c::print::Precedence;
use crate::ir::Span;
use crate::threads::proof::{IDLE, Invariant, Rule, View};

pub fn make_thread_names(count: usize) -> Vec<String> {
    (1..=count).map(|slot| format!("t{slot}")).collect()
}

fn format_parameters(threads: &[String]) -> String {
    if threads.is_empty() {
        "void".into()
    } else {
        threads.iter().map(|name| format!("struct thread {name}")).join(", ")
    }
}

impl Layout<'_> {
    pub fn format_invariant_name(&self, invariant: &Rc<Invariant>) -> String {
        let preceding = self.proof.invariants.iter().take_while(|other| !Rc::ptr_eq(other, invariant));
        format!("invariant_{}", preceding.count() + 1)
    }

    pub fn emit_invariants(&self) -> Result<Vec<String>, Span> {
        let mut functions = Vec::from_iter((!self.counters.is_empty()).then(|| self.emit_counter_lookup()));
        for invariant in &self.proof.invariants {
            let (name, threads) =
                (self.format_invariant_name(invariant), make_thread_names(invariant.rule.get_thread_count()));
            let format_signature = |name: &str| format!("static _Bool {name}({})", format_parameters(&threads));
            let cases = invariant.iter_views().map(|view| self.emit_view_case(invariant, view, &threads));
            let lines: Vec<String> = cases.chain([Ok("return 0;".into())]).try_collect()?;
            let scope_description = match invariant.rule {
                Rule::Counting => "the thread count at each location".into(),
                Rule::Indexed(1) => "any other thread".into(),
                Rule::Indexed(count) => format!("any {count} other threads"),
            };
            let comment = format!("Invariant over the main thread and {scope_description}.");
            if threads.len() < 2 {
                functions.push(format_function(&comment, &format_signature(&name), &lines));
            } else {
                functions.push(format_function("", &format_signature(&format!("{name}_in_order")), &lines));
                functions.push(format_function(
                    &comment,
                    &format_signature(&name),
                    &[emit_permutation_calls(&name, &threads)],
                ));
            }
        }
        Ok(functions)
    }

    fn emit_view_case(&self, invariant: &Invariant, view: &View, threads: &[String]) -> TextResult {
        let location_tests = threads.iter().zip(&view.threads).map(|(name, location)| match *location {
            IDLE => format!(" && {name}.at == IDLE"),
            location => format!(" && {name}.at == {location}"),
        });
        let view_invariant = invariant.instantiate_view(self.system, view, &Vec::from_iter(1..=threads.len()));
        let span = self.system.locations
            [view.threads.first().copied().filter(|location| *location != IDLE).unwrap_or(view.main)]
        .span;
        let print = |part: &Formula| self.format_condition(part, LocalScope::Slots(threads)).ok_or(span);
        let cases: Vec<_> = view_invariant.get_disjuncts().iter().map(print).try_collect()?;
        let invariant_code = match &cases[..] {
            [] => "0".into(),
            [single_case] => single_case.text.clone(),
            _ => cases.iter().map(|case| case.format_operand(Precedence::Comparison)).join("\n      || "),
        };
        Ok(format!("if (main_thread.at == {}{})\n  return {invariant_code};", view.main, location_tests.format("")))
    }

    fn emit_counter_lookup(&self) -> String {
        let mut lines = self
            .counters
            .keys()
            .map(|location| format!("if (at == {location}) return {};", format_counter_name(*location)))
            .collect_vec();
        lines.push("return at == IDLE ? -1U : 0;".into());
        format_function("", "static unsigned count_at(int at)", &lines)
    }

    /// Returns the C conditions that instantiate `invariant` for every combination of the distinct `threads` and up to
    /// `idle_count` idle threads.
    pub fn format_instances(&self, invariant: &Rc<Invariant>, threads: &[String], idle_count: usize) -> Vec<String> {
        let candidates = threads.iter().map(String::as_str).chain(std::iter::repeat_n("idle", idle_count));
        let call =
            |arguments: Vec<&str>| format!("{}({})", self.format_invariant_name(invariant), arguments.join(", "));
        let mut conditions =
            candidates.combinations(invariant.rule.get_thread_count()).unique().map(call).collect_vec();
        for (index, thread) in threads.iter().enumerate().filter(|_| invariant.rule == Rule::Counting) {
            let same_location_terms = threads[..index].iter().map(|other| format!(" + ({other}.at == {thread}.at)"));
            conditions.push(format!("count_at({thread}.at) >= 1U{}", same_location_terms.format("")));
        }
        conditions
    }
}

/// Returns a statement that calls `{name}_in_order` on each sorted permutation of `threads`. The cases require threads
/// sorted by location, with idle threads last.
fn emit_permutation_calls(name: &str, threads: &[String]) -> String {
    let orders = threads.iter().permutations(threads.len()).map(|order| {
        let descents = order.windows(2).map(|pair| format!("(unsigned){}.at > (unsigned){}.at || ", pair[0], pair[1]));
        format!("({}{name}_in_order({}))", descents.format(""), order.iter().join(", "))
    });
    format!("return {};", orders.format("\n    && "))
}
