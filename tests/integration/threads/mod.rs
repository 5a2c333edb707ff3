//! End-to-end tests of `unloop check` on multithreaded programs.

mod generator;
mod oracle;
mod random;
mod semantics;

use crate::common::{CommandOutput, TestDirectory, get_testdata_path, read_examples};

const PRELUDE: &str = "\
#include <pthread.h>
void reach_error(void), __VERIFIER_assume(int), __VERIFIER_atomic_begin(void), __VERIFIER_atomic_end(void);
void __unloop_check_pair(int), abort(void);
int __unloop_other(int), __VERIFIER_nondet_int(void);
_Bool __VERIFIER_nondet_bool(void);
";
const CHECK_ARGUMENTS: [&str; 3] = ["check", "--property", "unreach-call"];
const TRUE: Option<i32> = Some(0);
const FALSE: Option<i32> = Some(10);
const UNKNOWN: Option<i32> = Some(20);
const UNBOUNDED_SPAWN_LOOP: &str = "while (1) pthread_create(&t, 0, f, 0);";

fn check_example(name: &str, options: &[&str]) -> CommandOutput {
    let path = get_testdata_path().join(format!("threads/{name}.c"));
    TestDirectory::with_files(&[]).run_unloop(&[&CHECK_ARGUMENTS, options, &[path.to_str().unwrap()]].concat())
}

/// Writes `in.c` with `declarations` on line 6, `thread` as the body of `f` on line 7, and `main` as the body of `main`
/// on line 8.
fn create_program(declarations: &str, thread: &str, main: &str) -> TestDirectory {
    let text = format!(
        "{PRELUDE}int g, h; {declarations}\nvoid *f(void *p) {{ {thread} return 0; }}\n\
         int main(void) {{ pthread_t t, u; {main} return 0; }}\n"
    );
    TestDirectory::with_files(&[("in.c", text.as_bytes())])
}

fn run_check(declarations: &str, thread: &str, main: &str) -> CommandOutput {
    create_program(declarations, thread, main).run_unloop(&[&CHECK_ARGUMENTS[..], &["in.c"]].concat())
}

#[track_caller]
fn assert_status(result: CommandOutput, expected_status: Option<i32>) -> String {
    assert_eq!(result.status, expected_status, "{}{}", result.get_stdout(), result.stderr);
    result.get_stdout()
}

#[test]
fn safe_examples_are_proved() {
    for (name, _) in read_examples("threads").iter().filter(|(name, _)| !name.ends_with("-unsafe")) {
        assert_status(check_example(name, &[]), TRUE);
    }
}

#[test]
fn unsafe_examples_have_deterministic_counterexamples() {
    for (name, _) in read_examples("threads").iter().filter(|(name, _)| name.ends_with("-unsafe")) {
        let text = assert_status(check_example(name, &[]), FALSE);
        assert!(text.contains("violated: assertion") && text.contains("thread 0 (`main`) runs"), "{text}");
        assert_eq!(text, check_example(name, &[]).get_stdout());
    }
}

#[test]
fn reflection_is_more_precise_than_interference() {
    assert_status(check_example("borrow", &["--scheme", "interference"]), UNKNOWN);
    for scheme in ["lazy", "eager", "eager+"] {
        assert_status(check_example("borrow", &["--scheme", scheme, "--domain", "intervals", "--threads", "1"]), TRUE);
    }
}

#[test]
fn invariants_name_the_locals_of_each_thread() {
    let text = assert_status(check_example("work-stealing", &["--invariants"]), TRUE);
    assert!(text.lines().any(|line| line.contains("thread [2] at") && line.contains("c[2]")), "{text}");
}

#[test]
fn invariant_merges_locations_per_line_and_distinguishes_threads() {
    let directory = create_program(
        "",
        "int c = 0;\nwhile (1) { g = c; c = 1 - c; if (g > 1) reach_error(); }\n",
        UNBOUNDED_SPAWN_LOOP,
    );
    let options = ["--invariants", "--threads", "2", "in.c"];
    let text = assert_status(directory.run_unloop(&[&CHECK_ARGUMENTS[..], &options].concat()), TRUE);
    let pair_invariants: Vec<_> =
        text.lines().filter(|line| line.contains("[1] at line 8, thread [2] at line 8")).collect();
    assert_eq!(pair_invariants.len(), 1, "{text}");
    for case in ["c[1] = 0", "c[1] = 1", "c[2] = 0", "c[2] = 1"] {
        assert!(pair_invariants[0].contains(case), "{text}");
    }
}

#[test]
fn unsynchronized_increment_is_not_atomic() {
    let main = "pthread_create(&t, 0, f, 0); pthread_create(&u, 0, f, 0); pthread_join(t, 0); pthread_join(u, 0); \
        if (g != 2) reach_error();";
    assert_status(run_check("", "g++;", main), FALSE);
    assert_status(
        run_check("pthread_mutex_t m;", "pthread_mutex_lock(&m); g++; pthread_mutex_unlock(&m);", main),
        TRUE,
    );
    assert_status(run_check("void __VERIFIER_atomic_add(void) { g++; }", "__VERIFIER_atomic_add();", main), TRUE);
}

#[test]
fn counterexample_lists_context_switches_and_inputs() {
    let main = "pthread_create(&t, 0, f, 0); if (g == 77) reach_error();";
    let expected_trace = "A counterexample fails at in.c:8. Thread schedule:
  in.c:8: thread 0 (`main`) runs to line 8
  in.c:7: thread 1 (`f`) runs to line 7
    in.c:7: __VERIFIER_nondet_int() = 77
  in.c:8: thread 0 (`main`) runs to line 8
";
    let text = assert_status(run_check("", "g = __VERIFIER_nondet_int();", main), FALSE);
    assert!(text.contains(expected_trace), "{text}");
}

#[test]
fn store_before_abort_is_visible_unless_atomic_block_is_incomplete() {
    let main = "pthread_create(&t, 0, f, 0); if (g) reach_error();";
    assert_status(run_check("", "g = 1; abort();", main), FALSE);
    assert_status(
        run_check("", "__VERIFIER_atomic_begin(); g = 1; __VERIFIER_assume(h); __VERIFIER_atomic_end();", main),
        TRUE,
    );
}

#[test]
fn thread_locals_are_not_shared() {
    assert_status(
        run_check("__thread int own = 3;", "own++; if (own != 4) reach_error();", UNBOUNDED_SPAWN_LOOP),
        TRUE,
    );
    assert_status(run_check("static int all = 3;", "all++; if (all != 4) reach_error();", UNBOUNDED_SPAWN_LOOP), FALSE);
}

#[test]
fn pair_check_requires_two_threads_and_covers_all_call_sites() {
    let declarations = "void critical(void) { __unloop_check_pair(0); }";
    assert_status(run_check(declarations, "critical();", "pthread_create(&t, 0, f, 0);"), TRUE);
    let main = "pthread_create(&t, 0, f, 0); critical();";
    assert_ne!(run_check(declarations, "critical();", main).status, TRUE);
}

#[test]
fn failure_requiring_many_threads_prevents_proof() {
    let thread = "__VERIFIER_atomic_begin(); g++; if (g == LIMIT) reach_error(); __VERIFIER_atomic_end();";
    assert_status(run_check("enum { LIMIT = 20 };", thread, UNBOUNDED_SPAWN_LOOP), FALSE);
    assert_status(run_check("enum { LIMIT = 5000 };", thread, UNBOUNDED_SPAWN_LOOP), UNKNOWN);
}

#[test]
fn overflow_violates_no_overflow_but_not_unreach_call() {
    let directory = create_program("int big = 2147483646;", "big++; if (big < 0) reach_error();", UNBOUNDED_SPAWN_LOOP);
    let text = assert_status(directory.run_unloop(&["check", "--property", "no-overflow", "in.c"]), FALSE);
    assert!(text.contains("in.c:7: violated: no overflow"), "{text}");
    assert_ne!(directory.run_unloop(&[&CHECK_ARGUMENTS[..], &["in.c"]].concat()).status, FALSE);
}

#[test]
fn failure_before_concurrent_undefined_behavior_prevents_proof() {
    let declarations = "int k = 7919, l = 613; void *idle(void *p) { return (void *)(long)p; }";
    for undefined in ["int x = 1 / h;", "pthread_t t; pthread_create(&t, 0, idle, (void *)(long)(1 / h));"] {
        let thread = format!("if (__VERIFIER_nondet_int() != k * 1000 + l) return 0; g = 1; {undefined}");
        let directory = create_program(declarations, &thread, "pthread_create(&t, 0, f, 0); if (g) reach_error();");
        let text = assert_status(directory.run_unloop(&["check", "in.c"]), UNKNOWN);
        assert!(text.contains("in.c:8: unknown: assertion"), "{text}");
    }
}

#[test]
fn boolean_flags_cause_no_exponential_partitioning() {
    let flags = Vec::from_iter((0..40).map(|number| format!("b{number}")));
    let main =
        format!("{} = __VERIFIER_nondet_bool(); {UNBOUNDED_SPAWN_LOOP}", flags.join(" = __VERIFIER_nondet_bool(); "));
    let thread = format!(
        "__VERIFIER_atomic_begin(); if ({} > 0) g = g == 5 ? 1 : 5; if (g == 2) reach_error(); __VERIFIER_atomic_end();",
        flags.join(" + ")
    );
    assert_status(run_check(&format!("_Bool {};", flags.join(", ")), &thread, &main), TRUE);
}

#[test]
fn unsupported_construct_is_reported_with_its_line() {
    let cases = [
        ("int down(int n) { return n ? down(n - 1) : g; }", "if (down(3)) reach_error();"),
        ("", "__VERIFIER_atomic_begin(); while (g < 3) g++; __VERIFIER_atomic_end(); if (g < 3) reach_error();"),
        ("double d;", "d = 1.5; if (d > 2) reach_error();"),
    ];
    for (declarations, thread) in cases {
        let text = assert_status(run_check(declarations, thread, UNBOUNDED_SPAWN_LOOP), UNKNOWN);
        assert!(text.contains("(in.c:") && text.contains("is not modelled"), "{text}");
    }
}

#[test]
fn indirect_writes_and_calls_prevent_unsound_proofs() {
    let cases = [
        ("int *to = &g;", "*to = 1;", "pthread_create(&t, 0, f, 0); if (g) reach_error();"),
        ("", "*(int *)p = 1;", "int x = 0; pthread_create(&t, 0, f, &x); if (x) reach_error();"),
        (
            "void set(void) { g = 1; } void (*call)(void) = set;",
            "call();",
            "pthread_create(&t, 0, f, 0); if (g) reach_error();",
        ),
        ("__attribute__((constructor)) void set(void) { g = 1; }", "if (g) reach_error();", UNBOUNDED_SPAWN_LOOP),
        (
            "__attribute__((destructor)) void last(void) { if (g) reach_error(); }",
            "g = 1;",
            "pthread_create(&t, 0, f, 0);",
        ),
        ("pthread_mutex_t m;", "pthread_mutex_trylock(&m); g++; if (g > 1) reach_error();", UNBOUNDED_SPAWN_LOOP),
    ];
    for (declarations, thread, main) in cases {
        let result = run_check(declarations, thread, main);
        assert!(
            [FALSE, UNKNOWN].contains(&result.status),
            "{declarations} {thread}\n{}{}",
            result.get_stdout(),
            result.stderr
        );
    }
}

#[test]
fn threaded_program_skips_witness_and_cbmc_stage() {
    let directory = create_program("", "g = 1;", "pthread_create(&t, 0, f, 0); if (g) reach_error();");
    let result = directory.run_unloop(&[&CHECK_ARGUMENTS[..], &["--witness", "w.yml", "in.c"]].concat());
    assert!(
        result.stderr.contains("no witness was written") && !directory.get_path("w.yml").exists(),
        "{}",
        result.stderr
    );

    let main = "pthread_create(&t, 0, f, 0); pthread_create(&u, 0, f, 0);";
    let directory = create_program("double d = 1;", "if (d > 0) __unloop_check_pair(0);", main);
    assert_status(directory.run_unloop(&["verify", "--property", "unreach-call", "in.c"]), UNKNOWN);
}

#[test]
fn out_of_range_thread_count_is_usage_error() {
    for count in ["0", "4"] {
        assert_status(check_example("borrow", &["--threads", count]), Some(2));
    }
}
