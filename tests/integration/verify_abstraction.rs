//! The stage of `unloop verify` in which CBMC decides the program with abstracted loops and library contracts.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use crate::common::cbmc::SEARCH_PATH;
use crate::common::{CommandOutput, TestDirectory};
use crate::verify_exactness::run_stage_in_directory;

/// Occupies exactly 5 lines. Neither `check` nor the interpreter can follow a branch on `scale`.
const PRELUDE: &str = "#include <assert.h>\n#include <stdlib.h>\n#include <string.h>\n\
    size_t nondet_size_t(void); double scale = 1;\n\
    void *allocate(size_t size) { void *p = malloc(size); __CPROVER_assume(p); return p; }\n";
/// The start of `main`, which declares a string `s` of at most `n` characters.
const MAIN_START: &str =
    "int main(void) { size_t n = nondet_size_t(), i; if (n > 1u << 30) return 0; char *s = allocate(n + 1); s[n] = 0;";
const STAGE: &str = r#"{"Abstraction":{}}"#;

/// Creates a program whose `body` starts at line 7.
fn create_program(body: &str) -> TestDirectory {
    TestDirectory::with_files(&[("in.c", format!("{PRELUDE}{MAIN_START}\n{body}\n}}\n").as_bytes())])
}

/// Runs only this stage, since `check` would decide most of these programs first. Each case is the rest of `main`, the
/// options, and text that the answer must contain.
#[track_caller]
fn assert_stage_verdicts(expected: Option<bool>, cases: &[(&str, &str, &str)]) {
    for (body, options, text) in cases {
        let (verdict, output) = run_stage_in_directory(&create_program(body), STAGE, 120, options);
        assert!(verdict == expected && output.contains(text), "expected {expected:?} for\n{body}\n{output}");
    }
}

/// Runs `verify`. The executables in `directory` take precedence over the installed ones.
fn run_verify(directory: &TestDirectory, options: &[&str]) -> CommandOutput {
    let mut command = directory.build_unloop_command(&[&["verify", "in.c"], options].concat());
    CommandOutput::from_command(command.env("PATH", format!("{}:{}", directory.get_path("").display(), *SEARCH_PATH)))
}

/// Installs a wrapper of `tool` in `directory`, which executes `script` first.
fn install_wrapper(directory: &TestDirectory, tool: &str, script: &str) {
    let text = format!("#!/bin/sh\nexport PATH='{}'\n{script}\nexec {tool} \"$@\"\n", *SEARCH_PATH);
    fs::write(directory.get_path(tool), text).unwrap();
    fs::set_permissions(directory.get_path(tool), fs::Permissions::from_mode(0o755)).unwrap();
}

#[test]
fn loops_over_buffers_of_any_size_are_proved() {
    assert_stage_verdicts(
        Some(true),
        &[
            ("if (n <= 1000) for (i = 0; i < n + (scale < 0.5); i++) s[i + 1] = 1;", "", "has the invariant"),
            ("for (char *p = s; *p; p++) assert(p < s + n);", "", "in.c:7: the loop in `main` has the invariant"),
            (
                "for (i = 0; i < n; i++)\n for (int bit = 0; bit < 8; bit++) s[i] ^= (unsigned char)s[i] >> bit & 1;",
                "",
                "CBMC proves",
            ),
        ],
    );
}

#[test]
fn a_program_that_allocates_is_abstracted_only_if_the_kernel_excludes_lost_objects() {
    let body = "for (i = 0; i < n; i++)\n s[i + 1 + (scale < 0.5)] = 1;\nfree(s);";
    let output = run_verify(&create_program(body), &["--property", "valid-memsafety", "--timeout", "120"]);
    let report = String::from_utf8_lossy(&output.stdout);
    assert!(output.status == Some(0) && report.contains("has the invariant"), "{report}");
    let losing_body = "s = 0; while (scale > 0.5) i++;";
    assert_stage_verdicts(None, &[(losing_body, "--property valid-memsafety", "may lose a heap object")]);
}

#[test]
fn neither_a_side_effect_of_an_invariant_nor_a_havocked_pointer_hides_a_failure() {
    for body in [
        "int ok = 1; for (i = 0; i < n; i++) __CPROVER_loop_invariant(ok = 1) if (i == 50000000) ok = 0;\nassert(ok);",
        "int x = 0; struct slot { int *p, id; } table[4] = {0}, full = {&x, 1};
         for (i = 0; i < n; i++) if (i >= 50000000) table[i % 4] = full;
         int *p = table[0].p; if (p) { int before = *p; x = 7; assert(*p == before); }",
    ] {
        let (verdict, output) = run_stage_in_directory(&create_program(body), STAGE, 5, "--property assertions");
        assert_ne!(verdict, Some(true), "{body}\n{output}");
    }
}

#[test]
fn library_contracts_prove_string_idioms() {
    let body = "strcpy(allocate(strlen(s) + 1), s);";
    assert_stage_verdicts(Some(true), &[(body, "", "CBMC proves")]);
    let body = "char *found = strchr(s, '/'); assert(!found || (*found == '/' && found < s + n));\n\
        assert(strlen(\"four\") == 4); if (!strcmp(s, \"a\")) assert(s[0] == 'a');";
    assert_stage_verdicts(Some(true), &[(body, "", "CBMC proves")]);
}

#[test]
fn library_contracts_hide_no_failure() {
    assert_stage_verdicts(
        None,
        &[
            ("if (scale) s[n] = 1, strlen(s);", "", "in.c:7: fails in the abstraction"),
            ("if (scale) strcpy(allocate(strlen(s)), s);", "", "fails in the abstraction"),
            ("if (scale) memcmp(s, s, n + 2);", "", "fails in the abstraction"),
            ("if (scale) *strchr(\"ab\", 'b') = 0;", "", "string literal"),
            ("if (scale) assert(strlen(s) == n);", "", "in.c:7: fails in the abstraction"),
        ],
    );
}

#[test]
fn only_the_address_of_a_heap_object_is_aligned() {
    assert_stage_verdicts(Some(true), &[("assert(((size_t)(s + n) & 7) == n % 8);", "", "")]);
    assert_stage_verdicts(
        None,
        &[("char local[8]; assert(((size_t)local & 7) == 0);", "", "fails in the abstraction")],
    );
}

#[test]
fn pointer_offset_must_not_wrap() {
    let body = "long step = 1L << 51; if (scale) s += step, s += step, s += step, s += step; *s = 0;";
    assert_stage_verdicts(None, &[(body, "", "offset bits")]);
}

#[test]
fn replayed_counterexample_is_a_verdict() {
    let body = "for (i = 0; i < n; i++) s[i] = 1;\n if (n == 7777) s[i + 1] = 0;";
    assert_stage_verdicts(Some(false), &[(body, "", "nondet_size_t() = 7777")]);
}

#[test]
fn report_names_the_check_and_the_loop_and_a_user_clause_completes_the_proof() {
    let body =
        "unsigned bits = 0;\n for (i = 0; i < n; i++) CLAUSE bits |= s[i] & 0x50;\n assert(!(bits & 0x20) || !scale);";
    let (verdict, output) = run_stage_in_directory(&create_program(&body.replace("CLAUSE", "")), STAGE, 120, "");
    for expected in
        ["in.c:9: fails in the abstraction", "in.c:8: the loop in `main`", "`__CPROVER_loop_invariant(CONDITION)`"]
    {
        assert!(verdict.is_none() && output.contains(expected), "{expected} is missing from\n{output}");
    }
    let body = body.replace("CLAUSE", "__CPROVER_loop_invariant((bits & ~0x50u) == 0)");
    assert_stage_verdicts(Some(true), &[(&body, "", "has the invariant")]);
}

#[test]
fn unknown_verdict_has_the_lines_that_cbmc_proves() {
    let program = b"double scale = 1; char bytes[8];\nint main(void) {\n__CPROVER_assert(scale > 0.5, \"first\");\n\
        if (scale) __CPROVER_assert(((unsigned long)bytes & 7) == 0, \"second\");\n}\n";
    let text = run_verify(&TestDirectory::with_files(&[("in.c", program)]), &[]).get_stdout();
    for expected in
        ["in.c:3: proved by CBMC: assertion", "in.c:4: fails in the abstraction: second", "Verdict: unknown"]
    {
        assert!(text.contains(expected), "{expected} is missing from\n{text}");
    }
}

#[test]
fn false_user_clause_proves_nothing() {
    let body = "int count = 0; for (i = 0; i < n; i++) __CPROVER_loop_invariant(count == 0) count = scale > 0;\n assert(count == 0);";
    let expected = "`count == 0` after an iteration";
    assert_stage_verdicts(None, &[(body, "", expected), (body, "--property assertions", expected)]);
}

#[test]
fn kernel_replaces_the_checks_of_the_lines_that_it_proves() {
    for (comparison, expected_verdict, expected_text) in
        [("<", Some(true), "that `check` has left open"), (">", None, "in.c:4: fails in the abstraction")]
    {
        let program = format!(
            "double scale = 1; char bytes[2]; int main(void) {{\nbytes[0] = 1;\n\nbytes[1 + (scale {comparison} 0.5)] = 0;\n}}\n"
        );
        let directory = TestDirectory::with_files(&[("in.c", program.as_bytes())]);
        let reply: serde_json::Value =
            serde_json::from_str(&run_stage_in_directory(&directory, "\"Proof\"", 120, "").1).unwrap();
        let stage = format!(r#"{{"Abstraction":{}}}"#, reply["Ok"]["progress"]);
        let (verdict, output) = run_stage_in_directory(&directory, &stage, 120, "");
        assert!(verdict == expected_verdict && output.contains(expected_text), "{stage}\n{output}");
    }
}

#[test]
fn timeout_on_one_check_keeps_the_others() {
    let directory = create_program("assert(scale > 0.5);\n assert(scale > 0.25);");
    install_wrapper(&directory, "cbmc", "case \"$*\" in *main.assertion.2*) exec sleep 60;; esac");
    let (verdict, output) = run_stage_in_directory(&directory, STAGE, 20, "--property assertions");
    assert!(verdict.is_none() && output.contains("in.c:8: undecided") && output.contains("[\"in.c:7\"]"), "{output}");
}

#[test]
fn unrelated_edit_does_not_change_the_input_of_cbmc() {
    let [first, second] = ["", "const char *unrelated(int *p) { *p = 1; return p == (int *)&scale ? \"a\" : \"b\"; }"]
        .map(|suffix| {
            let directory =
                create_program(&format!("for (i = 0; i < n; i++) s[i] = scale; }} {suffix} void unused(void) {{"));
            install_wrapper(
                &directory,
                "goto-cc",
                "for file; do case $file in *.i) cp \"$file\" cbmc-input;; esac; done",
            );
            assert_eq!(run_stage_in_directory(&directory, STAGE, 120, "").0, Some(true));
            String::from_utf8(directory.read_file("cbmc-input")).unwrap()
        });
    assert_eq!(first, second);
}

#[test]
fn solver_option_selects_the_back_end() {
    let directory = create_program("assert(scale > 0.5);");
    install_wrapper(&directory, "cbmc", "echo \"$*\" >> cbmc-arguments");
    assert_eq!(run_verify(&directory, &["--solver", "minisat"]).status, Some(0));
    assert!(String::from_utf8_lossy(&directory.read_file("cbmc-arguments")).contains("--sat-solver minisat2"));
    assert_eq!(run_verify(&directory, &["--solver", "other"]).status, Some(2));
}

#[test]
fn a_check_keeps_its_line_and_a_bool_in_memory_can_hold_any_byte() {
    for body in [
        "for (i = 0;\n i < n;\n i++) { assert(i != 500000000); s[i] = 1; }",
        "size_t count = 0;\n for (i = 0; i < n; i++) {\n s[i] = 1;\n count++;\n } assert(count != 500000000);",
        "for (i = 0; i < n; i++)\n __CPROVER_loop_invariant(i <= n) { s[i == 500000000 ? n + 1 : 0] = 1; }",
        "union { _Bool flag; unsigned char bytes[4]; } view = {.bytes = {0}};
         for (i = 0; i < n; i++)\n if (i == 500000000) view.bytes[0] = 7;\n assert(view.bytes[0] != 7);",
    ] {
        let output = run_verify(&create_program(body), &["--timeout", "6"]).get_stdout();
        assert!(output.contains("Verdict: ") && !output.contains("Verdict: true"), "{body}\n{output}");
    }
}
