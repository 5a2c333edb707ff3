//! End-to-end tests of `unloop check` on sequential C programs.

use crate::common::{CommandOutput, TestDirectory, read_example};

/// Occupies exactly one line, so that each test program starts at line 2.
const PRELUDE: &str = "void abort(void); void reach_error(void) { abort(); } int __VERIFIER_nondet_int(void); \
    unsigned __VERIFIER_nondet_uint(void); void assume(int holds) { if (!holds) abort(); } \
    void verify(int holds) { if (!holds) reach_error(); }\n";
const UNREACH_CALL: [&str; 2] = ["--property", "unreach-call"];
const NO_OVERFLOW: [&str; 2] = ["--property", "no-overflow"];

fn run_check(program: &str, options: &[&str]) -> CommandOutput {
    let text = format!("{PRELUDE}{program}\n");
    TestDirectory::with_files(&[("in.i", text.as_bytes())]).run_unloop(&[&["check"], options, &["in.i"]].concat())
}

#[track_caller]
fn assert_verdict(result: &CommandOutput, verdict: &str) -> String {
    let status = [("true", 0), ("false", 10), ("unknown", 20)].iter().find(|entry| entry.0 == verdict).unwrap().1;
    let text = result.get_stdout();
    assert!(text.ends_with(&format!("Verdict: {verdict}\n")), "{text}{}", result.stderr);
    assert_eq!(result.status, Some(status));
    text
}

#[track_caller]
fn assert_contains_all(text: &str, substrings: &[&str]) {
    substrings.iter().for_each(|substring| assert!(text.contains(substring), "no {substring:?} in\n{text}"));
}

#[test]
fn proof_reports_call_site_and_invariant() {
    let program = "int main(void) { int i = 0;\n while (__VERIFIER_nondet_int()) if (i < 77) i++;\n verify(i <= 77); }";
    let text = assert_verdict(&run_check(program, &["--invariants", "--property", "unreach-call"]), "true");
    assert_contains_all(&text, &["in.i:3: invariant of the loop in `main`: ", "77", "in.i:4: proved: assertion"]);
}

#[test]
fn report_lists_check_statuses_and_counterexample_inputs() {
    let program = "int main(void) { int x = __VERIFIER_nondet_int(); assume(x > 0 && x < 1000000);\n \
        verify(x != -5);\n verify(3 * x + 11 != 370382); }";
    let text = assert_verdict(&run_check(program, &UNREACH_CALL), "false");
    assert_contains_all(&text, &["in.i:3: proved", "in.i:4: violated", "in.i:2: __VERIFIER_nondet_int() = 123457"]);
}

#[test]
fn inputs_are_listed_in_execution_order() {
    let program = "int main(void) { int last = 1000;\n \
        for (int i = 0; i < 3; i++) { int x = __VERIFIER_nondet_int(); assume(x == 7 * last + 1); last = x; }\n \
        reach_error(); }";
    let text = assert_verdict(&run_check(program, &UNREACH_CALL), "false");
    let values: Vec<_> = text.lines().filter_map(|line| Some(line.split_once("() = ")?.1)).collect();
    assert_eq!(values, ["7001", "49008", "343057"]);
}

#[test]
fn failure_after_a_billion_iterations_is_detected() {
    let program = "int main(void) { unsigned x = 0;\n while (__VERIFIER_nondet_int()) x += 3;\n \
        verify(x != 3000000000u); }";
    let text = assert_verdict(&run_check(program, &UNREACH_CALL), "false");
    assert_contains_all(&text, &["in.i:4: violated", "in.i:3: iteration count"]);
}

#[test]
fn check_after_failing_loop_is_not_reported_violated() {
    let program = "int main(void) { unsigned x = 0;\n while (x < 1000000000) { verify(x != 500000001); x++; }\n \
        reach_error(); }";
    let text = assert_verdict(&run_check(program, &UNREACH_CALL), "false");
    assert!(!text.contains("in.i:4: violated"), "{text}");
}

#[test]
fn random_executions_satisfy_array_assumptions() {
    let program = "int main(void) { int a[300], sum = 0;\n \
        for (int i = 0; i < 300; i++) { a[i] = __VERIFIER_nondet_int(); assume(a[i] > 40 && a[i] < 44); }\n \
        for (int i = 0; i < 300; i++) sum += a[i];\n verify(sum < 12000); }";
    assert_verdict(&run_check(program, &UNREACH_CALL), "false");
}

#[test]
fn array_and_polynomial_invariants_are_proved() {
    for name in ["array-fill", "polynomial-invariant"] {
        let directory = TestDirectory::with_files(&[("in.c", read_example(name).as_bytes())]);
        assert_verdict(&directory.run_unloop(&["check", "--property", "unreach-call", "in.c"]), "true");
    }
}

#[test]
fn overflow_is_reported_at_its_line() {
    let program = "int main(void) { int x = __VERIFIER_nondet_int(); assume(x > 0);\n int y = x - 1;\n return y + 2; }";
    let text = assert_verdict(&run_check(program, &NO_OVERFLOW), "false");
    assert_contains_all(&text, &["in.i:3: proved: no overflow", "in.i:4: violated: no overflow", "= 2147483647"]);
    assert_verdict(&run_check(program, &["--wrapv", "--property", "no-overflow"]), "true");
}

#[test]
fn default_property_checks_division_by_zero() {
    let text = assert_verdict(&run_check("int main(void) { return 10 / __VERIFIER_nondet_uint(); }", &[]), "false");
    assert_contains_all(&text, &["in.i:2: violated: no division by zero"]);
}

#[test]
fn undefined_or_unmodelled_execution_is_not_a_counterexample() {
    for body in [
        "int x = __VERIFIER_nondet_int(); if (x + 1 < x) reach_error();",
        "int x = 0; for (int i = 0; i < 1000000000; i++) x += 1000; reach_error();",
        "int strcmp(const char *, const char *); if (strcmp(\"a\", \"d\") != -3) reach_error();",
        "int a[2] = {0}; a[2] = 1; reach_error();",
        "int *p = 0; *p = 1; reach_error();",
        "double d = 0.5; if (d > 1) reach_error();",
        "void elsewhere(void); elsewhere(); reach_error();",
    ] {
        let result = run_check(&format!("int main(void) {{ {body} }}"), &UNREACH_CALL);
        assert!(matches!(result.status, Some(0 | 20)), "{body}\n{}{}", result.get_stdout(), result.stderr);
    }
}

#[test]
fn irrelevant_opaque_operation_permits_counterexample() {
    assert_verdict(&run_check("int main(void) { double d = 0.5; d = d * d; reach_error(); }", &UNREACH_CALL), "false");
}

#[test]
fn unanalyzed_code_yields_unknown() {
    for (program, reason) in [
        ("__attribute__((destructor)) void f(void) { reach_error(); } int main(void) {}", "without a direct call"),
        (
            "__attribute__((constructor)) void f(void) { abort(); } int main(void) { reach_error(); }",
            "may prevent the entry function",
        ),
        ("int pthread_create(); int main(void) { pthread_create(0, 0, 0, 0); }", "threads"),
        ("int start(void) { return 0; }", "no function `main`"),
    ] {
        assert_contains_all(&assert_verdict(&run_check(program, &UNREACH_CALL), "unknown"), &[reason]);
    }
    assert_verdict(&run_check("int main(void) {}", &["--property", "termination"]), "unknown");
}

#[test]
fn plain_option_disables_loop_summaries() {
    let program = "int main(void) { int x = 0, y = 5000;\n while (x < 10000) { x++; if (x > 5000) y++; }\n \
        verify(y == 10000); }";
    assert_verdict(&run_check(program, &UNREACH_CALL), "true");
    assert_verdict(&run_check(program, &["--plain", "--domain", "intervals", "--property", "unreach-call"]), "unknown");
}

#[test]
fn timeout_yields_unknown() {
    assert_contains_all(
        &assert_verdict(&run_check("int main(void) {}", &["--timeout", "0"]), "unknown"),
        &["the timeout expired"],
    );
}

#[test]
fn task_sets_property_and_data_model_but_not_verdict() {
    let task = "input_files: wide.i\nproperties:\n  - property_file: error.prp\n    expected_verdict: true\n\
        options:\n  data_model: ILP32\n";
    let directory = TestDirectory::with_files(&[
        ("tasks/wide.yml", task.as_bytes()),
        ("tasks/wide.i", b"void boom(void); int main(void) { if (sizeof(long) == 4) boom(); }"),
        ("tasks/error.prp", b"CHECK( init(main()), LTL(G ! call(boom())) )"),
        ("broken.yml", b"input_files: [a.c, b.c]"),
    ]);
    assert_verdict(&directory.run_unloop(&["check", "tasks/wide.yml"]), "false");
    assert_verdict(&directory.run_unloop(&["check", "--data-model", "LP64", "tasks/wide.yml"]), "true");
    let invalid_result = directory.run_unloop(&["check", "broken.yml"]);
    assert_eq!(invalid_result.status, Some(1));
    assert_contains_all(&invalid_result.stderr, &["broken.yml: `input_files` must name one file"]);
}

#[test]
fn transformers_infer_relations_between_reset_counters() {
    let program = |slack: i32| {
        format!(
            "int main(void) {{ int sent = 0, time = 0, burst = 0, slot = 0;\n \
             while (__VERIFIER_nondet_int()) {{ int what = __VERIFIER_nondet_int();\n \
               if (what == 0 && burst < 4) {{ burst++; sent++; }}\n \
               else if (what == 1 && slot < 12) {{ slot++; time++; }}\n \
               else if (slot == 12 && burst >= 3) {{ burst = 0; slot = 0; }} }}\n \
             verify(3LL * sent <= time + 12LL && 4LL * sent >= time - {slack}LL); }}"
        )
    };
    assert_verdict(&run_check(&program(12), &UNREACH_CALL), "true");
    assert_verdict(&run_check(&program(11), &UNREACH_CALL), "false");
}
