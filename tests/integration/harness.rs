//! Checks that the differential harness distinguishes correct rewrites from incorrect ones.

use crate::common::outcomes::{self, Comparison, Mode, compare_programs};

fn build_program(body: &str) -> String {
    format!(
        "#include <assert.h>\n#include <limits.h>\n#include <stdio.h>\n#include <stdlib.h>\n\
         void reach_error(void); int __VERIFIER_nondet_int(void); _Bool __VERIFIER_nondet_bool(void);\n\
         unsigned __VERIFIER_nondet_uint(void);\n\
         int global;\nint main(void) {{ {body} }}\n"
    )
}

fn compare_bodies(input: &str, output: &str) -> Comparison {
    compare_programs(&build_program(input), &build_program(output), Mode::Default)
}

fn build_difference(missing: &[&str], added: &[&str]) -> Comparison {
    let to_strings = |outcomes: &[&str]| outcomes.iter().map(|outcome| outcome.to_string()).collect();
    Comparison::Different { missing: to_strings(missing), added: to_strings(added) }
}

#[test]
fn explorer_detects_every_outcome_kind() {
    let actual = outcomes::collect_outcomes(&build_program(
        "int n = __VERIFIER_nondet_int(), a[2] = {0}; global++;
         switch (n) {
           case -2: return INT_MIN + n;  case -1: return 1 << n;  case 0: return 1 / n;  case 1: reach_error();
           case 2: return a[n];  case 3: assert(!n);  case 4: abort();  case 7: for (;;) {}  case 12: while (1);
         }
         printf(\"%d\\n\", global); return 5;",
    ));
    let undefined = ["access", "division by zero", "overflow", "shift"].map(|kind| format!("undefined: {kind}"));
    let others = ["assertion", "error call", "exit 5: 1"].map(String::from);
    assert_eq!(actual, undefined.into_iter().chain(others).collect());
}

#[test]
fn off_by_one_iteration_bound_is_detected() {
    let input = "int x = 0; while (x < 400 && __VERIFIER_nondet_bool()) x++; return x;";
    let format_acceleration =
        |limit| format!("unsigned k = __VERIFIER_nondet_uint(); if (k > {limit}) abort(); return k;");
    assert_eq!(compare_bodies(input, &format_acceleration(400)), Comparison::Equivalent);
    assert_eq!(compare_bodies(input, &format_acceleration(399)), build_difference(&["exit 400:"], &[]));
    assert_eq!(compare_bodies(input, &format_acceleration(401)), build_difference(&[], &["exit 401:"]));
}

#[test]
fn wraparound_in_guard_is_detected() {
    let input = "int x = 0; while (x < 4 && __VERIFIER_nondet_bool()) x++; return x;";
    let output = "unsigned k = __VERIFIER_nondet_uint(); if (k + 1 > 5) abort(); return k;";
    assert_eq!(compare_bodies(input, output), build_difference(&[], &["exit -1:"]));
}

#[test]
fn added_overflow_is_detected() {
    let input = "int n = 50000, s = 0; for (int i = 0; i < n; i++) s += i; return s;";
    let output = "int n = 50000; return n * (n - 1) / 2;";
    assert_eq!(compare_bodies(input, output), build_difference(&["exit 1249975000:"], &["undefined: overflow"]));
}

#[test]
fn exit_from_infinite_loop_is_detected() {
    let input = "unsigned char x = 0; while (x != 7) x += 2; reach_error();";
    assert_eq!(compare_bodies(input, "abort();"), Comparison::Equivalent);
    assert_eq!(compare_bodies(input, "reach_error();"), build_difference(&[], &["error call"]));
}

#[test]
fn acceleration_inside_loop_body_is_fully_explored() {
    let body = "if (x == 77 && __VERIFIER_nondet_bool()) reach_error(); x++;";
    let acceleration = "unsigned k = __VERIFIER_nondet_uint(); if (k >= 100 - x) abort(); x += k;";
    let format_loop = |body: &str| format!("int x = 0; while (x < 100) {{ {body} }} return x;");
    assert_eq!(
        compare_bodies(&format_loop(body), &format_loop(&format!("{acceleration} {body}"))),
        Comparison::Equivalent
    );
}

#[test]
fn incomplete_exploration_is_not_reported_as_equivalent() {
    let unbounded_loop = "unsigned long long x = 1; while (x) x++;";
    assert_eq!(compare_bodies(unbounded_loop, unbounded_loop), Comparison::UnsuitableInput);
    assert_eq!(compare_bodies("return 0;", unbounded_loop), Comparison::PartlyExplored { missing_count: 1 });
}
