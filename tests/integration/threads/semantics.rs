//! Joins, interrupted steps, memory orders, failing thread creation, and the choice of property and entry function.

use unloop::internals::threads::{Options, ParameterizedSystem, prove_checks};
use unloop::internals::{self};
use unloop::{Property, Settings, Source};

use super::{FALSE, TRUE, UNKNOWN, assert_status, create_program, run_check};
use crate::common::CommandOutput;

const INCREMENT: &str = "__sync_fetch_and_add(&g, 1);";
const CREATE_TWO: &str = "pthread_create(&t, 0, f, 0); pthread_create(&u, 0, f, 0);";
const ASSERTIONS: &[&str] = &["--property", "assertions"];

fn check_with_options(options: &[&str], declarations: &str, thread: &str, main: &str) -> CommandOutput {
    create_program(declarations, thread, main).run_unloop(&[&["check", "in.c"], options].concat())
}

/// Returns true if the prover proves all assertions. Unlike `unloop check`, this skips the counterexample search.
fn is_proved(declarations: &str, thread: &str, main: &str) -> bool {
    let text = create_program(declarations, thread, main).read_file("in.c");
    internals::run_isolated(|| {
        let unit =
            internals::read_translation_unit(Source { path: "in.c".into(), text }, &Settings::default()).unwrap();
        let program = unit.lower_concurrent_program().unwrap();
        let family = ParameterizedSystem::new(&program, Property::Assertions, program.entry.unwrap()).unwrap();
        family.weak_order.is_none() && prove_checks(&family, &Options::default(), None, || true).unproved.is_empty()
    })
}

#[test]
fn invalid_join_is_a_failure_and_supports_no_proof() {
    for joins in [
        format!("{CREATE_TWO} pthread_join(t, 0); pthread_join(t, 0);"),
        format!("{CREATE_TWO} u = t; pthread_join(t, 0); pthread_join(u, 0);"),
        format!("{CREATE_TWO} pthread_join(t, 0); pthread_join(never_created, 0);"),
        format!("{CREATE_TWO} pthread_create(&t, 0, f, 0); for (int i = 0; i < 2; i++) pthread_join(t, 0);"),
        "pthread_t a[2]; for (int i = 0; i < 2; i++) pthread_create(&a[i], 0, f, 0); \
            for (int i = 0; i < 2; i++) pthread_join(a[0], 0);"
            .into(),
    ] {
        let main = format!("{joins} if (g < 2) reach_error();");
        let text = assert_status(check_with_options(&[], "pthread_t never_created;", INCREMENT, &main), FALSE);
        assert!(text.contains("in.c:8: violated"), "{text}");
        assert!(!is_proved("pthread_t never_created;", INCREMENT, &main), "{main}");
    }
    let main = format!("{CREATE_TWO} pthread_join(t, 0); pthread_join(t, 0); if (g < 2) reach_error();");
    let text = assert_status(run_check("", INCREMENT, &main), UNKNOWN);
    assert!(text.contains("never created or is already joined (in.c:8)"), "{text}");
}

#[test]
fn join_of_an_uninitialized_handle_is_not_proved() {
    assert_status(check_with_options(&[], "", "", "pthread_create(&t, 0, f, 0); pthread_join(u, 0);"), UNKNOWN);
}

#[test]
fn joins_of_distinct_threads_are_proved() {
    let declarations = "pthread_t all[3]; void join_thread(pthread_t handle) { pthread_join(handle, 0); }";
    for (joins, count) in [
        (format!("{CREATE_TWO} pthread_join(u, 0); pthread_join(t, 0);"), "2"),
        (format!("{CREATE_TWO} pthread_t copy = t; join_thread(copy); join_thread(u);"), "2"),
        ("pthread_create(&t, 0, f, 0); join_thread(t); pthread_create(&t, 0, f, 0); join_thread(t);".into(), "2"),
        ("pthread_create(&all[2], 0, f, 0); pthread_create(&all[0], 0, f, 0); join_thread(all[2]); join_thread(all[0]);".into(), "2"),
        ("for (int i = 0; i < 3; i++) pthread_create(&all[i], 0, f, 0); for (int i = 2; i >= 0; i--) join_thread(all[i]);".into(), "3"),
    ] {
        let main = format!("{joins} if (g != {count}) reach_error();");
        let thread = "__VERIFIER_atomic_begin(); if (g < 1000) g++; __VERIFIER_atomic_end();";
        let result = check_with_options(&[], declarations, thread, &main);
        assert_eq!(result.status, TRUE, "{main}\n{}{}", result.get_stdout(), result.stderr);
    }
}

#[test]
fn joins_of_a_variable_number_of_threads_are_proved() {
    let main = "int n = __VERIFIER_nondet_ushort(); if (n < 1) return 0; pthread_t a[n]; \
        for (int i = 0; i < n; i++) pthread_create(&a[i], 0, f, 0); \
        for (int i = 0; i < n; i++) pthread_join(a[i], 0); if (g != 1) reach_error();";
    assert_status(check_with_options(&[], "unsigned short __VERIFIER_nondet_ushort(void);", "g = 1;", main), TRUE);
}

#[test]
fn store_is_visible_before_undefined_behaviour_or_blocking() {
    let main = "pthread_create(&t, 0, f, 0); if (g) reach_error();";
    let declarations = "pthread_mutex_t m; int a[2], large[99];";
    for thread in [
        "g = 1; int k = 2147483647; k++;",
        "g = 1; if (1 / h) h = 0;",
        "g = 1; int k = a[h + 2];",
        "g = 1; large[h - 1] = 0;",
        "pthread_mutex_lock(&m); g = 1; pthread_mutex_unlock(&m); int k = 1 << (h - 1);",
        "__sync_fetch_and_add(&g, 1); int k = 1 % h;",
        "g = 1; __VERIFIER_assume(h);",
        "g = 1; abort();",
        "g = 1; while (1) {}",
        "pthread_mutex_lock(&m); g = 1; pthread_mutex_lock(&m);",
    ] {
        assert!(!is_proved(declarations, thread, main), "{thread}");
        assert_status(check_with_options(ASSERTIONS, declarations, thread, main), FALSE);
    }
}

#[test]
fn thread_does_not_continue_after_undefined_behaviour() {
    let main = "pthread_create(&t, 0, f, 0); if (g == 2) reach_error();";
    assert_status(check_with_options(ASSERTIONS, "", "g = 1; int k = 1 / h; g = 2;", main), TRUE);
}

#[test]
fn weak_memory_order_prevents_a_proof() {
    let main = "pthread_create(&t, 0, f, 0); if (g > 1) reach_error();";
    for thread in [
        "__atomic_store_n(&g, 1, __ATOMIC_RELAXED);",
        "__atomic_load_n(&g, __ATOMIC_ACQUIRE);",
        "__atomic_fetch_or(&g, 1, __ATOMIC_ACQ_REL);",
        "__atomic_store_n(&g, 1, h);",
        "__sync_lock_release(&g);",
    ] {
        assert!(!is_proved("", thread, main), "{thread}");
        assert_status(check_with_options(&["--memory-model", "sc"], "", thread, main), TRUE);
        assert_status(run_check("", thread, main), TRUE);
    }
    let directory = create_program("", "__atomic_store_n(&g, 1, __ATOMIC_RELEASE);", main);
    let text = assert_status(directory.run_unloop(&["check", "in.c"]), UNKNOWN);
    assert!(text.contains("(in.c:7)") && text.contains("`--memory-model sc`"), "{text}");
    assert!(text.contains("in.c:8: unknown: assertion"), "{text}");
    let result = directory.run_unloop(&["reflect", "in.c"]);
    assert_eq!(result.status, Some(1));
    assert!(result.stderr.contains("in.c:7") && result.stderr.contains("`--memory-model sc`"), "{}", result.stderr);
    let main = format!("__atomic_store_n(&g, 0, __ATOMIC_RELAXED); {main}");
    assert_status(check_with_options(&[], "", "__atomic_store_n(&g, 1, __ATOMIC_SEQ_CST);", &main), TRUE);
}

#[test]
fn sequentially_consistent_failure_is_reported_under_a_weak_memory_order() {
    let main = "pthread_create(&t, 0, f, 0); if (g) reach_error();";
    let directory = create_program("", "__atomic_store_n(&g, 1, __ATOMIC_RELAXED);", main);
    assert_status(directory.run_unloop(&["check", "in.c"]), FALSE);
    assert!(directory.run_unloop(&["reflect", "in.c"]).assert_success().stderr.contains("an alarm can be trusted"));
}

#[test]
fn thread_creation_may_fail_if_its_result_is_read() {
    let declarations = "pthread_t all[2]; int start_thread(void) { return pthread_create(&all[1], 0, f, 0); }";
    let declarations = format!("void *f(void *); {declarations}");
    for main in [
        "if (pthread_create(&t, 0, f, 0)) reach_error();",
        "int status = pthread_create(&t, 0, f, 0); if (status != 0) reach_error();",
        "if (start_thread() == 0) pthread_join(all[1], 0); if (g != 1) reach_error();",
    ] {
        for options in [&[], ASSERTIONS] {
            let text = assert_status(check_with_options(options, &declarations, "g = 1;", main), FALSE);
            assert!(text.contains("pthread_create() = 11"), "{text}");
        }
        assert_status(run_check(&declarations, "g = 1;", main), TRUE);
    }
    for main in [
        "pthread_create(&t, 0, f, 0); pthread_join(t, 0);",
        "int unused = pthread_create(&t, 0, f, 0); (void)unused; pthread_join(t, 0);",
        "start_thread(); pthread_join(all[1], 0);",
        "if (pthread_create(&t, 0, f, 0) != 0) { if (g) reach_error(); return 1; } pthread_join(t, 0);",
    ] {
        assert_status(
            check_with_options(&[], &declarations, "g = 1;", &format!("{main} if (g != 1) reach_error();")),
            TRUE,
        );
    }
}

#[test]
fn assertions_property_counts_assertions_and_labels_but_no_overflow() {
    let (declarations, create) = ("\n#include <assert.h>\nint large = 2147483647;", "pthread_create(&t, 0, f, 0);");
    for (thread, main, expected) in [
        ("g = 1;", "assert(g == 0);", FALSE),
        ("g = 1;", "if (g) { ERROR:; }", FALSE),
        ("g = 1; large++;", "assert(g <= 1);", TRUE),
    ] {
        assert_status(check_with_options(ASSERTIONS, declarations, thread, &format!("{create} {main}")), expected);
    }
}

#[test]
fn entry_function_has_unconstrained_parameters() {
    let declarations = "void *f(void *); \
        void safe(int n) { pthread_t t; h = n > 0; pthread_create(&t, 0, f, 0); if (g > 1) reach_error(); } \
        void unsafe(int n) { pthread_t t; h = n; pthread_create(&t, 0, f, 0); if (g == 42) reach_error(); }";
    let directory = create_program(declarations, "g = h;", "reach_error();");
    assert_status(directory.run_unloop(&["check", "--function", "safe", "in.c"]), TRUE);
    let text = assert_status(directory.run_unloop(&["check", "--function", "unsafe", "in.c"]), FALSE);
    assert!(text.contains("= 42") && text.contains("thread 0 (`unsafe`)"), "{text}");
    let result = directory.run_unloop(&["reflect", "--function", "safe", "in.c"]).assert_success();
    assert!(result.stderr.contains("no alarm is expected"), "{}", result.stderr);
}
