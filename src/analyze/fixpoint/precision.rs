//! Tests the precision of the default analysis and the size of its invariants on small C programs.

use super::{InitialValues, Options, analyze_graph};
use crate::c::{self, Settings, Source};
use crate::ir::{Context, Op, Property};

const PRELUDE: &str = "
    extern void reach_error(void);
    extern int __VERIFIER_nondet_int(void);
    #define any __VERIFIER_nondet_int()
    void check(int condition) { if (!condition) reach_error(); }
";

/// Analyzes `statements` as the body of `main`. Returns whether all failures are unreachable, and the conjunct count at
/// each loop head.
fn analyze_statements(statements: &str) -> (bool, Vec<usize>) {
    let text = format!("{PRELUDE}int main(void) {{ {statements} }}\n").into_bytes();
    let program = c::read_translation_unit(Source { path: "test.c".into(), text }, &Settings::default())
        .expect("valid C")
        .program;
    let graph =
        Context::new(&program, Property::UnreachCall).build_graph(program.entry.expect("there is a main"), 1000);
    let result = analyze_graph(&program, &graph, &InitialValues::new(), &Options::default());
    let nodes = &result.get_order().nodes;
    let mut failure_nodes =
        nodes.iter().filter(|node| graph.edges[**node].iter().any(|edge| matches!(edge.op, Op::Fail(_))));
    let heads = (0..nodes.len()).filter(|position| result.get_order().get_loop_at(*position).is_some());
    let conjunct_counts =
        heads.map(|position| result.get_invariant(&program, nodes[position]).get_conjuncts().len()).collect();
    (failure_nodes.all(|node| !result.is_reachable(*node)), conjunct_counts)
}

#[track_caller]
fn assert_proves(statements: &str, assertion: &str) {
    assert!(analyze_statements(&format!("{statements} check({assertion});")).0, "not proved");
    assert!(
        !analyze_statements(&format!("{statements} check(!({assertion}));")).0,
        "the negation of `{assertion}` is also proved"
    );
}

#[test]
fn relations_are_preserved_under_wraparound() {
    assert_proves("unsigned a = any, b = a + 5; while (any) { a += 7; b += 7; }", "b - 5 == a");
    assert_proves("unsigned a = 3, b = 1; while (any) { a += 6; b -= 4; }", "(a + b) % 2 == 0 && (b & 3) == 1");
}

#[test]
fn partitioning_proves_disjunctive_invariants() {
    assert_proves("int a = 0, b = 0; while (a < 70) { if (a >= 30) b++; a++; }", "b == 40");
    assert_proves("unsigned m = any, a = 0; while (a < 51) if (m % 2) a += 3; else a += 4;", "a == 52 - m % 2");
    assert_proves(
        "int a = 0, seen = 0; while (any) { a = any; seen = 0; if (a % 5 == 0) seen = 1; }",
        "!seen || a % 5 == 0",
    );
}

#[test]
fn byte_types_and_array_lengths_imply_bounds() {
    assert_proves("unsigned s = 0; for (int i = 0; i < 100; i++) s += (unsigned char) any;", "s <= 25500");
    assert_proves("int cells[9], i = 0; while (cells[i]) i++;", "i < 9");
}

#[test]
fn deeply_nested_loops_stabilize_within_budget() {
    let nested_loops =
        ["a", "b", "c", "d", "e"].map(|name| format!("for ({name} = 0; {name} < 20; {name}++)")).concat();
    assert_proves(&format!("int a, b, c, d, e = 0; {nested_loops};"), "a == 20 && e == 20");
}

#[test]
fn convex_invariant_has_no_disjunction_or_redundant_conjunct() {
    assert_eq!(
        analyze_statements("int a = 0, b = 0; while (a < 70) { a++; b += 2; } check(b == 140);"),
        (true, vec![3])
    );
}
