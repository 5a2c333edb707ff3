//! The CBMC stage of `unloop verify` replays counterexamples in the interpreter, and decides the memory properties.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use crate::common::cbmc::SEARCH_PATH;
use crate::common::{CommandOutput, TestDirectory};
use crate::verify_exactness::{assert_main_verdicts, assert_verdicts, run_cbmc_stage_in_directory};

const MEMSAFETY: &str = "--property valid-memsafety";
const MEMCLEANUP: &str = "--property valid-memcleanup";
/// The interpreter cannot follow a branch on `scale`.
const DECLARATIONS: &str = "void abort(void); void __assert_fail(const char *, const char *, unsigned, const char *); \
    double scale = 1; char *global; struct S { int data[2], tail; } s;";

#[test]
fn replay_takes_inputs_by_line_and_order() {
    assert_main_verdicts(
        Some(false),
        "struct S { char tag; int data[2]; }; unsigned mix(unsigned v) { return v * 2654435761u ^ v >> 15; }",
        &[
            (
                "int unused = nondet_int(), v = nondet_int(); if (mix(v) == mix(123456789)) reach_error();",
                "",
                "interpreter has replayed it",
            ),
            (
                "int a[3]; for (int i = 0; i < 3; i++) a[i] = nondet_int();\n if (a[2] == 7654321) reach_error();",
                "",
                "= 7654321",
            ),
            ("unsigned u;\n if (u == 7654321) reach_error();", "", "uninitialized `u` = 7654321"),
            ("struct S s;\n if (s.data[1] == 0x11223344) reach_error();", "", "[8..11] 44 33 22 11"),
            ("char *p = malloc(2), *q = malloc(2);\n if (p && !q && p[1] == 0x5a) reach_error();", "", "[1] 5a"),
            (
                "int n = nondet_int(); if (n != 3) return 0;\n int *p = malloc(4 * n); if (p && p[2] == 0x11223344) reach_error();",
                "",
                "[8..11] 44 33 22 11",
            ),
        ],
    );
}

#[test]
fn replay_decides_programs_outside_the_allowlist() {
    assert_main_verdicts(
        Some(false),
        "void *realloc(void *, __SIZE_TYPE__);",
        &[
            ("char *p = __builtin_alloca(8); int i = nondet_int(); if (i == 8) p[i] = 0;", MEMSAFETY, "valid-deref"),
            ("char *p = malloc(1), *q = realloc(p, 2); free(q); free(p);", MEMSAFETY, "valid-free"),
            ("int n = nondet_int(); if (n < 5 || n > 9) return 0; char m[n][n]; reach_error();", "", "has replayed it"),
        ],
    );
    assert_main_verdicts(None, "", &[("char *p = __builtin_alloca(8); p[7] = 0;", MEMSAFETY, "`__builtin_alloca`")]);
}

#[test]
fn report_says_why_a_counterexample_was_not_replayed() {
    let cases = [("if (scale == 1) reach_error();", "", "not replayed, since the interpreter does not model")];
    assert_main_verdicts(Some(false), DECLARATIONS, &cases);
}

#[test]
fn complete_replay_without_a_violation_gives_no_verdict() {
    let false_alarm = r#"[{"property": "reach_error.assertion.1", "trace": [{"stepType": "failure"}]}]"#;
    let directory = TestDirectory::with_files(&[
        ("in.c", b"void reach_error(void); int main(void) { int v = 1; if (v == 2) reach_error(); }\n"),
        ("cbmc", format!("#!/bin/sh\necho '{false_alarm}'\nexit 10\n").as_bytes()),
    ]);
    fs::set_permissions(directory.get_path("cbmc"), fs::Permissions::from_mode(0o755)).unwrap();
    let (verdict, output) = run_cbmc_stage_in_directory(&directory, "");
    assert!(verdict.is_none() && output.contains("replayed its inputs without a violation"), "{output}");
}

#[test]
fn memsafety_violation_has_its_subproperty() {
    assert_main_verdicts(
        Some(false),
        DECLARATIONS,
        &[
            ("char *p = malloc(1); if (scale == 1) p[1] = 0; free(p);", MEMSAFETY, "valid-deref"),
            ("int a[2], i = 2; if (scale == 1) a[i] = 0;", MEMSAFETY, "valid-deref"),
            ("char *p = malloc(1); free(p); if (scale == 1) free(p);", MEMSAFETY, "valid-free"),
            ("global = malloc(1); if (nondet_int() == 77) global = 0; free(global);", MEMSAFETY, "valid-memtrack"),
            ("global = malloc(1); if (nondet_int()) exit(0); if (scale == 1) global[1] = 0;", MEMSAFETY, "valid-deref"),
            ("__CPROVER_assert(0, \"continues\"); if (scale == 1) *global = 0;", MEMSAFETY, "valid-deref"),
            ("\n#pragma CPROVER check disable \"pointer\"\n if (scale == 1) *global = 0;", MEMSAFETY, "valid-deref"),
        ],
    );
}

#[test]
fn other_cbmc_alarms_do_not_violate_memsafety() {
    assert_main_verdicts(
        None,
        DECLARATIONS,
        &[
            ("global = malloc(1);", MEMSAFETY, "may still be reachable"),
            ("char *p = malloc(1); exit(0);", MEMSAFETY, "may still be reachable"),
            ("int i = 2; s.data[i] = 1;", MEMSAFETY, "outside the property"),
            ("char a[1], b[1], *p = a, *q = b; return p < q;", MEMSAFETY, "outside the property"),
        ],
    );
}

#[test]
fn no_end_of_an_execution_hides_a_leak() {
    let ends = ["exit(0);", "abort();", "__builtin_trap();", "__assert_fail(\"\", \"\", 1, \"\");", "return 0;"];
    for end in ends {
        let body = format!("if (scale == 1) malloc(1); {end}");
        assert_main_verdicts(None, DECLARATIONS, &[(&body, MEMSAFETY, "may still be reachable")]);
        assert_main_verdicts(Some(false), DECLARATIONS, &[(&body, MEMCLEANUP, "valid-memcleanup")]);
    }
    assert_main_verdicts(None, DECLARATIONS, &[("malloc(1); reach_error();", MEMCLEANUP, "error function")]);
}

#[test]
fn assertions_and_error_calls_do_not_violate_memory_properties() {
    let program = "#include <assert.h>\nvoid reach_error(void) {} int main(void) { double x = 1; char *p = malloc(2);\n\
        reach_error(); for (int i = 0; i < 2; i++) p[i] = x; free(p); ERROR: assert(x == 2); *p = 0; }";
    assert_verdicts(Some(true), &[(program, MEMSAFETY, "CBMC proves"), (program, MEMCLEANUP, "CBMC proves")]);
}

#[test]
fn linked_program_gets_a_verdict_with_its_subproperty() {
    let directory = TestDirectory::with_files(&[
        ("main.c", b"int nondet_int(void); void store(int);\nint main(void) { store(nondet_int()); }\n"),
        ("store.c", b"static char data[4]; static double scale = 1;\nvoid store(int i) { if (scale == 1 && i == 4) data[i] = 0; }\n"),
    ]);
    let mut command = directory.build_unloop_command(&["verify", "--property", "valid-memsafety", "main.c", "store.c"]);
    let output = CommandOutput::from_command(command.env("PATH", &*SEARCH_PATH)).get_stdout();
    assert!(output.contains("store.c:2, called from main.c:2"), "{output}");
    assert!(output.ends_with("Verdict: false(valid-deref)\n"), "{output}");
}
