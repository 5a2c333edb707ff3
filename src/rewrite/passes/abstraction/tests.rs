//! Injects faults into the abstraction's plan and text. The validator must reject each one that loses an execution.

use fastrand::Rng;

use super::{AbstractionPlan, AbstractionProposal};
use crate::algebra::{Formula, Term};
use crate::c::{self, Settings, Source};
use crate::ir::{Expr, Graph, Property, UnaryOp};
use crate::rewrite::round::Rewriter;
use crate::rewrite::skip_reason::SkipReason;
use crate::rewrite::validate::Obligation;
use crate::rewrite::{Consumer, audit};
use crate::smt;

const DECLARATIONS: &str = "void reach_error(void); void abort(void); void log_value(int);
    int __VERIFIER_nondet_int(void); unsigned __VERIFIER_nondet_uint(void); _Bool __VERIFIER_nondet_bool(void);";

type Replacement = (&'static str, &'static str);

struct TestCase {
    program: &'static str,
    /// A replacement outside the loops that makes the program fail.
    bug: Replacement,
    /// Replacements in the generated text, each of which loses executions of the input.
    text_faults: &'static [Replacement],
}

const TEST_CASES: [TestCase; 5] = [
    TestCase {
        program: "int main(void) { int idle = 40, busy = 0;
            while (__VERIFIER_nondet_bool()) { if (idle > 0) { idle--; busy++; } else { idle += busy; busy = 0; } }
            if (busy > 40) reach_error(); }",
        bug: ("busy > 40", "busy >  1"),
        text_faults: &[
            ("idle > 0", "idle > 1"),
            ("busy = 0;", "busy = 1;"),
            ("if (__VERIFIER_nondet_bool())", "if (0)"),
            ("busy = __VERIFIER_nondet_int()", "busy = 0"),
            ("busy = __VERIFIER_nondet_int()", "busy=__VERIFIER_nondet_bool()"),
            ("idle = __VERIFIER_nondet_int();", ";"),
            ("reach_error();", "abort();"),
        ],
    },
    TestCase {
        program: "int total; void add(void) { total += 2; }
            int main(void) { int i; for (i = 0; i < 100; i++) { add(); if (__VERIFIER_nondet_bool()) break; }
            if (total > 202) reach_error(); }",
        bug: ("total > 202", "total >   2"),
        text_faults: &[
            ("i < 100;", "i <  99;"),
            ("i = 0", "i = 1"),
            ("add();", ";"),
            ("break;", ";"),
            ("i++", "i--"),
            ("(void)reach_error()", "(void)0"),
            ("total = __VERIFIER_nondet_int();", "total = total;"),
        ],
    },
    TestCase {
        program: "int main(void) { int x = 0, y = 0;
            do { x++; y = 0; while (y < x) { y++; if (y > 50) log_value(y); } } while (x < 10);
            if (y > 10) reach_error(); }",
        bug: ("y > 10", "y >  3"),
        text_faults: &[("x < 10)", "x <  9)"), ("y < x", "y < 1"), ("log_value(y)", "log_value(x)"), ("y = 0;", "y = 1;")],
    },
    TestCase {
        program: "int main(void) { int sent = 0, received = 0;
            if (__VERIFIER_nondet_bool()) { sent = 1; goto receive; }
            send: sent++;
            receive: received++;
            if (received < 30) goto send;
            if (sent != received) reach_error(); }",
        bug: ("sent != received", "sent >  9       "),
        text_faults: &[("reach_error();", "abort();"), ("sent = __VERIFIER_nondet_int();", "sent = received;")],
    },
    TestCase {
        program: "int main(void) { unsigned width = 1, height = 1, area = 1;
            while (__VERIFIER_nondet_bool()) { if (area % 7 < 3) { width++; area += height; } else { height++; area += width; } }
            if (area != width * height) reach_error(); }",
        bug: ("height = 1", "height = 2"),
        text_faults: &[
            ("area != width * height", "area != width + height"),
            ("area != width * height", "1"),
            ("area % 7", "area % 5"),
            ("width = __VERIFIER_nondet_uint()", "width=__VERIFIER_nondet_uint()/2"),
        ],
    },
];

fn create_rewriter(program: &str) -> Rewriter {
    let source = Source { path: "in.c".into(), text: format!("{DECLARATIONS}\n{program}\n").into() };
    let unit = c::read_translation_unit(source, &Settings::default()).unwrap();
    Rewriter::new(unit, Property::UnreachCall, Consumer::Checker, None)
}

/// Returns the proposals with one fault in `plan`, each with its description. Every fault loses executions or
/// assumes a fact that is not listed.
fn inject_plan_faults(plan: &mut AbstractionPlan, graph: &Graph, rng: &mut Rng) -> Vec<(String, AbstractionProposal)> {
    let mut mutants = Vec::new();
    let mut add_mutant =
        |name: String, plan: &AbstractionPlan| mutants.push((name, plan.build_proposal(graph).unwrap()));
    let program = &plan.unit.program;
    for index in 0..plan.heads.len() {
        for variable in plan.heads[index].modified_variables.clone() {
            let declared = program.get_variable(variable);
            plan.heads[index].modified_variables.remove(&variable);
            add_mutant(format!("frame without {}", declared.name), plan);
            plan.heads[index].modified_variables.insert(variable);
            if declared.length.is_some() {
                continue;
            }
            // Each variable exceeds 3, and has two successive values, in some execution.
            let (head, value) = (plan.heads[index].instances[0], program.get_term(variable));
            let original = plan.invariants[&head].clone();
            let [bound, point] = [rng.i32(0..3), rng.i32(0..40)].map(Term::from_constant);
            for invariant in [original.and(&value.make_less_equal(&bound)), value.make_equality(&point)] {
                plan.invariants.insert(head, invariant);
                add_mutant(format!("wrong invariant of {}", declared.name), plan);
            }
            plan.invariants.insert(head, original);
        }
        if std::mem::take(&mut plan.heads[index].writes_memory) {
            add_mutant("frame without memory".into(), plan);
            plan.heads[index].writes_memory = true;
        }
        if std::mem::take(&mut plan.heads[index].has_side_entry) {
            add_mutant("unlisted side entry".into(), plan);
            plan.heads[index].has_side_entry = true;
        }
    }
    let original = plan.path_conditions.clone();
    for node in original.keys() {
        let condition = plan.path_conditions.get_mut(node).unwrap()[0].conditions.last_mut().unwrap();
        *condition = Expr::make_unary(UnaryOp::Not, condition.clone());
        add_mutant("negated exclusion".into(), plan);
        plan.path_conditions = original.clone();
    }
    let original = plan.invariants.clone();
    plan.invariants.insert(plan.heads[0].instances[0], Formula::from_bool(false));
    add_mutant("unsatisfiable invariant".into(), plan);
    plan.invariants = original;
    mutants
}

/// Replaces an occurrence of `old`, which `rng` selects, with `new`. The padding keeps the offsets.
fn inject_text_fault(proposal: &AbstractionProposal, (old, new): Replacement, rng: &mut Rng) -> AbstractionProposal {
    assert!(new.len() <= old.len(), "`{new}` is longer than `{old}`");
    let mut mutant = proposal.clone();
    let mut occurrences = Vec::new();
    for (index, edit) in mutant.edits.iter().enumerate() {
        let text = std::str::from_utf8(&edit.replacement.text).unwrap();
        occurrences.extend(text.match_indices(old).map(|(offset, _)| (index, offset)));
    }
    let (index, offset) = rng.choice(occurrences).unwrap_or_else(|| panic!("no `{old}` in the output"));
    let padded = format!("{new:width$}", width = old.len());
    mutant.edits[index].replacement.text[offset..][..old.len()].copy_from_slice(padded.as_bytes());
    mutant
}

#[test]
fn validator_rejects_incorrect_abstractions() {
    let (mut rng, mut mutant_count, mut coverage_rejection_count) = (Rng::with_seed(16), 0, 0);
    for TestCase { program, bug, text_faults } in TEST_CASES {
        smt::run_isolated(|| {
            let (mut safe, mut failing) = (create_rewriter(program), create_rewriter(&program.replace(bug.0, bug.1)));
            assert!(audit::has_counterexample(&failing.unit, failing.property), "{bug:?}");
            let generate = |mut plan: AbstractionPlan, graph: &Graph| {
                Ok((plan.build_proposal(graph)?, inject_plan_faults(&mut plan, graph, &mut rng)))
            };
            let (proposal, mut mutants) = safe.propose_abstraction(generate).unwrap().expect("the program has a loop");
            for fault in text_faults {
                mutants.push((format!("{fault:?}"), inject_text_fault(&proposal, *fault, &mut rng)));
            }
            for (name, mutant) in &mutants {
                let Err(SkipReason::ValidationFailed(obligation)) = safe.apply_abstraction(mutant) else {
                    panic!("the validator does not reject {name} in {program}");
                };
                mutant_count += 1;
                if obligation != Obligation::NoSpuriousFailure {
                    coverage_rejection_count += 1;
                    // The output cannot fail, so for the failing input it would have a different verdict.
                    assert!(failing.apply_abstraction(mutant).is_err(), "{name} hides the bug in {program}");
                }
            }
            assert!(failing.apply_abstraction(&proposal).is_err(), "the proof is accepted with {bug:?}");
            assert_eq!(safe.apply_abstraction(&proposal), Ok(()), "{program}");
        });
    }
    println!("{mutant_count} mutants, of which {coverage_rejection_count} cannot fail");
    assert!(mutant_count >= 60 && coverage_rejection_count >= 30, "{mutant_count}, {coverage_rejection_count}");
}
