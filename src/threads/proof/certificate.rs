//! Writes the obligations that `certify` checks as one section of an SMT-LIB certificate.

use std::rc::Rc;

use itertools::Itertools;

use super::certify::{list_failure_premises, visit_induction_obligations};
use super::{Action, IDLE, Invariant, MAIN, ParameterizedSystem, Proof, Rule, View};
use crate::algebra::Formula;
use crate::analyze::implications::ImplicationScript;
use crate::ir::Span;

/// `proof` must prove every check of `system`. `locate` returns `file:line`.
pub fn format_certificate_section(
    system: &ParameterizedSystem,
    proof: &Proof,
    title: &str,
    locate: impl Fn(Span) -> String,
) -> String {
    let format_location = |location: usize| locate(system.locations[location].span);
    let (mut script, contradiction) = (ImplicationScript::new(&system.program), Formula::from_bool(false));
    let name_invariant = |invariant: &Rc<Invariant>| {
        let index = proof.invariants.iter().position(|other| Rc::ptr_eq(other, invariant));
        format!("invariant {}", index.expect("the proof lists each invariant that it uses") + 1)
    };
    for invariant in &proof.invariants {
        let name = name_invariant(invariant);
        let describe_step = |view: &View, action: Action| {
            let threads = (1..).zip(&view.threads).map(|(slot, location)| match *location {
                IDLE => format!(", thread [{slot}] not started"),
                location => format!(", thread [{slot}] at {}", format_location(location)),
            });
            format!(
                "{}: a step of {} preserves {name}, with the main thread at {}{}",
                format_location(system.steps[action.step].transition.from),
                describe_actor(invariant.rule, action),
                format_location(view.main),
                threads.format("")
            )
        };
        visit_induction_obligations(system, invariant, |step, premise, goal| {
            match step {
                None => {
                    script.add_implication(format!("{}: {name} holds initially", format_location(0)), &[premise], goal)
                }
                Some(_) if goal.is_true() => {}
                Some((view, action)) => script.add_implication(describe_step(view, action), &[premise], goal),
            }
            true
        });
    }
    for (index, check) in system.checks.iter().enumerate() {
        let statement = format!("{}: the check cannot fail", locate(check.site.0));
        let Some(invariant) = proof.excluding_invariants.get(&index) else {
            script.add_implication(format!("{statement} (evaluated by unloop)"), &[&check.condition], &contradiction);
            continue;
        };
        let premises = Formula::make_disjunction(list_failure_premises(system, invariant, check));
        let comment = format!("{statement}, by {}", name_invariant(invariant));
        script.add_implication(comment, &[&premises, &check.condition], &contradiction);
    }
    script.into_section(title)
}

fn describe_actor(rule: Rule, action: Action) -> String {
    match action.actor {
        MAIN => "the main thread".into(),
        slot if slot == rule.get_mirror_slot() => "another thread".into(),
        slot => format!("thread [{slot}]"),
    }
}
