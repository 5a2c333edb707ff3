//! Tests of the entry invariant of a function's last loop in small C programs.

use super::EntryInvariants;
use crate::algebra::{Interval, Term};
use crate::c::{self, Settings, Source};
use crate::ir::{Context, Property, compute_sccs};
use crate::smt::Solver;

const PRELUDE: &str = "
    extern void abort(void);
    extern int __VERIFIER_nondet_int(void);
    void assume(int condition) { if (!condition) abort(); }
";

/// Asserts that the entry invariant bounds the variable `x` to exactly the `expected` range, or is `false` if
/// `expected` is `None`.
#[track_caller]
fn check_entry_invariant(property: Property, function: &str, code: &str, expected: Option<Interval>) {
    let source = Source { path: "test.c".into(), text: format!("{PRELUDE}{code}\n").into_bytes() };
    let program = c::read_translation_unit(source, &Settings::default()).expect("the test is valid C").program;
    let id = program.find_function(function).expect("the function exists");
    let body = &program.functions[id];
    let sccs = compute_sccs([body.entry], |node| body.edges[node].iter().map(|edge| edge.target));
    let loop_nodes = sccs.iter().rfind(|scc| scc.len() > 1).expect("the function has a loop");
    let (context, solver) = (Context::new(&program, property), &mut Solver::new(1, None));
    let invariant = EntryInvariants::new(&context)
        .compute_entry_invariant(id, loop_nodes[0], &|node| loop_nodes.contains(&node), solver)
        .formula;
    let Some(expected) = expected else { return assert!(invariant.is_false(), "{invariant:?}") };
    let (x, variable) = program.variables.iter().find(|(_, v)| &*v.name == "x").expect("there is an x");
    let x = Term::from(x.to_symbol(&variable.ty.get_range()));
    assert!(solver.can_prove(&invariant, &x.make_range_test(&expected)), "too weak: {invariant:?}");
    let expected = expected.compute_meet(&variable.ty.get_range());
    for bound in expected.low.into_iter().chain(expected.high) {
        assert!(
            solver.find_model(&invariant.and(&x.make_equality(&Term::from_constant(bound)))).is_some(),
            "too strong: {invariant:?}"
        );
    }
}

#[track_caller]
fn check_range_in_main(statements: &str, low: i64, high: i64) {
    let code = format!("int main(void) {{ int n = __VERIFIER_nondet_int(); {statements} while (x) x--; }}");
    check_entry_invariant(Property::UnreachCall, "main", &code, Some(Interval::new(low, high)));
}

#[test]
fn assumptions_propagate_through_boolean_values() {
    check_range_in_main("int x = n; assume(x >= 0 && x <= 1000);", 0, 1000);
    check_range_in_main("int x = n; int c = x < 3 || x > 9; assume(!c);", 3, 9);
    check_range_in_main("int x = n; assume(x == 2 || x == 5); assume(x != 2);", 5, 5);
}

#[test]
fn entry_invariant_models_machine_arithmetic() {
    check_range_in_main("assume(n >= 250 && n <= 260); unsigned char x = n; assume(x < 100);", 0, 4);
    check_range_in_main("unsigned x = 0; x--;", 4_294_967_295, 4_294_967_295);
    check_range_in_main("int x = n % 10;", -9, 9);
    check_range_in_main("assume(n > -8 && n < 100); int x = n / 4;", -1, 24);
    check_range_in_main("assume(n > -4 && n < 3); int x = n * n;", 0, 9);
    check_range_in_main("int x = n & 7;", 0, 7);
}

#[test]
fn preceding_loops_establish_bounds() {
    check_range_in_main("int x = 0; while (x < 100) x++;", 100, 100);
    check_range_in_main("int x = 0, m = 50; while (x != m) x++;", 50, 50);
    check_range_in_main("int x = 0; for (int i = 0; i < 10; i++) for (int j = 0; j < i + 1; j++) x = 7;", 7, 7);
    check_range_in_main("int x = 0; while (__VERIFIER_nondet_int()) if (x < 40) x++; else x = 0;", 0, 40);
    check_range_in_main("int x = 0; if (n) goto in; while (x < 9) { x++; in: x++; }", 9, 10);
}

#[test]
fn constant_propagates_across_many_loops() {
    check_range_in_main(&format!("int x = 5; {}", "if (n) for (int i = 0; i < n; i++);".repeat(150)), 5, 5);
}

#[test]
fn call_sites_are_joined_unless_callers_are_unknown() {
    let code = "void f(int x) { while (x) x--; } int main(void) { f(3); f(8); }";
    check_entry_invariant(Property::UnreachCall, "f", code, Some(Interval::new(3, 8)));
    check_entry_invariant(Property::All, "f", code, Some(Interval::UNBOUNDED));
    check_entry_invariant(
        Property::UnreachCall,
        "f",
        &format!("{code} void (*p)(int) = f;"),
        Some(Interval::UNBOUNDED),
    );
    check_entry_invariant(
        Property::UnreachCall,
        "f",
        "void f(int x) { while (x) x--; } int main(void) { if (0) f(1); }",
        None,
    );
    let recursive = "void f(int x) { if (x < 9) f(x + 1); while (x) x--; } int main(void) { f(3); }";
    check_entry_invariant(Property::UnreachCall, "f", recursive, Some(Interval::UNBOUNDED));
}

#[test]
fn unmodified_statics_retain_initial_values() {
    let main = "int main(void) { for (int i = 0; i < x; i++); }";
    check_entry_invariant(Property::UnreachCall, "main", &format!("int x = 4; {main}"), Some(Interval::new(4, 4)));
    check_entry_invariant(Property::All, "main", &format!("int x = 4; {main}"), Some(Interval::UNBOUNDED));
    check_entry_invariant(Property::All, "main", &format!("static int x = 4; {main}"), Some(Interval::new(4, 4)));
    check_entry_invariant(
        Property::All,
        "main",
        &format!("static int x = 4; void g(void) {{ x++; }} {main}"),
        Some(Interval::UNBOUNDED),
    );
}

#[test]
fn return_from_call_in_loop_body_is_not_entry_edge() {
    let code = "int x; void g(void) { x++; } int main(void) { g(); while (x < 9) g(); }";
    check_entry_invariant(Property::UnreachCall, "main", code, Some(Interval::new(1, 1)));
}

#[test]
fn kernel_rejects_incorrect_entry_invariants() {
    let text = "int main(int n) { int x = 0; while (x < 10) x++; while (n > 0) n -= x; }";
    let source = crate::c::Source { path: "in.c".into(), text: text.into() };
    let program = crate::c::read_translation_unit(source, &Default::default()).unwrap().program;
    let (context, id) = (Context::new(&program, Property::UnreachCall), program.entry.unwrap());
    let body = &program.functions[id];
    let sccs = compute_sccs([body.entry], |node| body.edges[node].iter().map(|edge| edge.target));
    let loop_nodes = sccs.iter().rfind(|scc| scc.len() > 1).unwrap();
    let analysis = EntryInvariants::new(&context);
    let is_inside = |node| loop_nodes.contains(&node);
    let mut claim = analysis.compute_entry_invariant(id, loop_nodes[0], &is_inside, &mut Solver::new(1, None));
    let x = program.get_term(program.variables.iter().find(|(_, variable)| &*variable.name == "x").unwrap().0);
    for (value, is_correct) in [(10, true), (9, false), (0, false)] {
        claim.formula = x.make_equality(&Term::from_constant(value));
        let mut tactic = crate::analyze::tactic::SplittingTactic { deadline: None };
        let result = analysis.certify_invariants(&[&claim], &mut crate::kernel::Obligations::new(&mut tactic));
        assert_eq!(result.is_ok(), is_correct, "x == {value}");
    }
}
