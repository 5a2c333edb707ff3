//! End-to-end tests of the memory stage of `unloop check`: the interpreter, the search and the report.

use crate::common::TestDirectory;

/// Occupies exactly one line, so that each test program starts at line 2.
const PRELUDE: &str = "typedef unsigned long size_t; void *malloc(size_t); void free(void *); void exit(int); \
    void abort(void); void *memcpy(void *, const void *, size_t); void *memset(void *, int, size_t); \
    void reach_error(void); int __VERIFIER_nondet_int(void); size_t __VERIFIER_nondet_ulong(void); \
    void __VERIFIER_assume(int);\n";
const MEMSAFETY: &[&str] = &["--property", "valid-memsafety"];
const MEMCLEANUP: &[&str] = &["--property", "valid-memcleanup"];
const UNREACH_CALL: &[&str] = &["--property", "unreach-call"];

fn create_directory(program: &str) -> TestDirectory {
    TestDirectory::with_files(&[("in.i", format!("{PRELUDE}{program}\n").as_bytes())])
}

/// Returns the standard output of `check`.
fn run_check(program: &str, options: &[&str]) -> String {
    let result = create_directory(program).run_unloop(&[&["check"], options, &["in.i"]].concat());
    assert!(matches!(result.status, Some(0 | 10 | 20)), "{}", result.stderr);
    result.get_stdout()
}

#[track_caller]
fn assert_report(program: &str, options: &[&str], verdict: &str, substrings: &[&str]) {
    let text = run_check(program, options);
    assert!(text.ends_with(&format!("Verdict: {verdict}\n")), "{program}\n{text}");
    substrings.iter().for_each(|substring| assert!(text.contains(substring), "no {substring:?} in\n{text}"));
}

#[track_caller]
fn assert_not_refuted(program: &str, options: &[&str]) {
    let text = run_check(program, options);
    assert!(!text.contains("Verdict: false"), "{program}\n{text}");
}

#[test]
fn uninitialized_variable_is_an_input() {
    let program = "int main(void) { unsigned x; while (x < 100) x++;\n if (!(x > 100)) reach_error(); }";
    assert_report(program, UNREACH_CALL, "false", &["in.i:2: uninitialized `x` = ", "in.i:3: violated"]);
}

#[test]
fn uninitialized_bytes_keep_their_value_through_copies() {
    let program = "int main(void) { int a[300], b[300]; memcpy(b, a, sizeof a);
        if (b[200] != a[200] || ((char *)a)[5] != ((char *)b)[5] || a[1] != b[1]) reach_error(); }";
    assert_not_refuted(program, UNREACH_CALL);
}

#[test]
fn overflow_that_needs_a_long_string_is_reported_with_sizes_contents_and_calls() {
    let program = "size_t measure(const char *s) { size_t n = 0;\n while (s[n]) n++; return n; }
        int main(void) { size_t n = __VERIFIER_nondet_ulong(); __VERIFIER_assume(n < 1000000000);
        char *s = malloc(n + 1); s[n] = n > 5000;\n measure(s); free(s); }";
    let expected = [
        "at in.i:3: invalid read of 1 byte at offset 5002 of heap object #1 (5002 bytes)",
        "in.i:4: __VERIFIER_nondet_ulong() = 5001",
        "in.i:5: heap object #1, size 5002, uninitialized bytes read: [0..5000] ",
        " x 5001\nCall stack:\n  in.i:3: in `measure`\n  in.i:6: in `main`\n",
    ];
    assert_report(program, MEMSAFETY, "false(valid-deref)", &expected);
}

#[test]
fn path_conditions_over_scalars_and_bytes_are_solved() {
    let program = r#"int main(void) { int n = __VERIFIER_nondet_int(), k = __VERIFIER_nondet_int(); char key[6], out[4];
        __VERIFIER_assume(k > 100 && k < 1000);
        if (n != 7919 * k + 13) return 0;
        for (int i = 0; i < 6; i++) if (key[i] != "secret"[i]) return 0;
        memset(out, 0, 5); }"#;
    let expected = ["at in.i:6: invalid write of 5 bytes at offset 0 of `out` (4 bytes)", "[0..5] 73 65 63 72 65 74"];
    assert_report(program, MEMSAFETY, "false(valid-deref)", &expected);
}

#[test]
fn huge_objects_are_not_materialized() {
    let program = "int main(void) { size_t n = 1ul << 40; char *a = malloc(n), *b = malloc(n); memset(a, 7, n);
        memcpy(b, a, n); if (b[n / 2] == 7) b[n] = 0; free(a); free(b); }";
    assert_report(program, MEMSAFETY, "false(valid-deref)", &["offset 1099511627776 of heap object #2"]);
}

#[test]
fn verdict_names_the_violated_subproperty() {
    for (body, subproperty, fault) in [
        ("char *p = malloc(4); free(p); return *p;", "valid-deref", "heap object #1 (freed)"),
        ("int *p; { int x = 0; p = &x; } return *p;", "valid-deref", "`x` (after its lifetime)"),
        ("char *p = \"text\"; p[0] = 0;", "valid-deref", "read-only"),
        ("int *p; return *p;", "valid-deref", "uninitialized `p` = NULL"),
        ("char *p = malloc(4); free(p); free(p);", "valid-free", "invalid free of offset 0"),
        ("char *p = malloc(4); free(p + 1);", "valid-free", "invalid free of offset 1"),
        ("void **p = malloc(8); *p = malloc(1); free(p);", "valid-memtrack", "heap object #2 is not freed"),
    ] {
        assert_report(&format!("int main(void) {{ {body} }}"), MEMSAFETY, &format!("false({subproperty})"), &[fault]);
    }
}

#[test]
fn each_leak_check_has_its_own_definition() {
    let make_program = |ending: &str| format!("void *kept; int main(void) {{ kept = malloc(4); {ending}; }}");
    assert_not_refuted(&make_program("return 0"), MEMSAFETY);
    assert_not_refuted("int main(void) { char *p = malloc(4); exit(0); }", MEMSAFETY);
    assert_not_refuted("size_t kept; int main(void) { kept = (size_t)malloc(4); }", MEMSAFETY);
    assert_report(&make_program("exit(0)"), MEMCLEANUP, "false(valid-memcleanup)", &["is never freed"]);
    assert_report(&make_program("free(kept)"), MEMCLEANUP, "true", &[]);
    assert_not_refuted(&make_program("free(kept); free(kept)"), MEMCLEANUP);
    assert_report(&make_program("return 0"), &["--memory-leak-check"], "false", &["violated: no memory leak"]);
    assert_not_refuted(&make_program("exit(0)"), &["--memory-leak-check"]);
}

#[test]
fn allocation_fails_only_outside_sv_comp() {
    let program = "int main(void) { char *p = malloc(4); *p = 0; free(p); }";
    assert_report(program, &[], "false", &["in.i:2: the allocation fails", "at a null pointer"]);
    assert_report(program, MEMSAFETY, "true", &[]);
}

#[test]
fn recursive_calls_have_their_own_locals() {
    let program = "int sum(int n) { int own = n; return n ? sum(n - 1) + own : 0; }
        int main(void) { if (sum(20) == EXPECTED) reach_error(); }";
    assert_report(&program.replace("EXPECTED", "210"), UNREACH_CALL, "false", &[]);
    assert_report(&program.replace("EXPECTED", "0"), UNREACH_CALL, "true", &[]);
}

#[test]
fn failing_function_behind_a_pointer_is_decided() {
    let program = "void fail(void) { reach_error(); } void pass(void) {}
        int main(void) { void (*handlers[])(void) = {pass, fail}; handlers[__VERIFIER_nondet_int() == 77](); }";
    assert_report(program, UNREACH_CALL, "false", &["__VERIFIER_nondet_int() = 77"]);
}

#[test]
fn no_verdict_depends_on_what_is_not_modelled() {
    for program in [
        "int main(void) { char a[2]; double d = 0.5; a[(int)(d * 4)] = 0; }",
        "extern int limit; int main(void) { char a[2]; a[limit] = 0; }",
        "int main(int argc, char **argv) { return argv[0][0]; }",
        "int main(void) { char a[2] = {0}; char *p = a + 1; return *(p + (size_t)-1); }",
        "void change(char **); int main(void) { char *p = 0; change(&p); return *p; }",
    ] {
        assert_report(program, MEMSAFETY, "unknown", &["(in.i:2) is not modelled"]);
    }
    assert_not_refuted("int main(int argc, char **argv) { char a[1]; if (argc < 1) a[1] = 0; }", MEMSAFETY);
    let overflow_first = "int main(void) { int x = 2147483647; char a[1]; if (x + 1 < 0) a[1] = 0; }";
    assert_not_refuted(overflow_first, MEMSAFETY);
}

#[test]
fn order_dependency_prevents_a_proof() {
    let program =
        "char a[2]; int index; int advance(void) { index = 2; return 0; } int store(void) { return a[index] = 0; }
        int reset(void) { index = 0; return 0; }\n int main(void) { int sum = advance() + reset(); return store(); }";
    let text = run_check(program, MEMSAFETY);
    assert!(
        text.contains("(in.i:4) may depend on an unspecified order of evaluation") || text.contains("Verdict: false"),
        "{text}"
    );
}

#[test]
fn witness_has_the_inputs_and_the_failing_access() {
    let run_with_witness = |directory: &TestDirectory| {
        directory.run_unloop(&[&["check", "--witness", "w.yml"], MEMSAFETY, &["in.i"]].concat())
    };
    let directory = create_directory("int main(void) { char a[9];\n if (__VERIFIER_nondet_int() == 41)\n a[9] = 0; }");
    assert_eq!(run_with_witness(&directory).status, Some(10));
    let witness = String::from_utf8(directory.read_file("w.yml")).unwrap();
    assert!(["G valid-deref", "result == 41", "line: 4"].iter().all(|part| witness.contains(part)), "{witness}");

    let directory = create_directory("int main(void) { malloc(1); }");
    assert!(run_with_witness(&directory).stderr.contains("the failure is a leak"));
    assert!(!directory.get_path("w.yml").exists());
}

#[test]
fn indices_that_depend_only_on_constants_are_decided_by_unwinding() {
    let program = "void merge_pairs(unsigned *words) { int pair_count = 0;
        for (int stride = 1; stride < 64; stride *= 2)
          for (int i = 0; i < 64; i += 2 * stride, pair_count++) words[i] += words[i + stride + FLAW];
        if (pair_count != 63) reach_error(); }
      int main(void) { unsigned words[64];
        for (int i = 0; i < 64; i++) words[i] = __VERIFIER_nondet_int();
        merge_pairs(words); }";
    for (flaw, verdict) in [("0", "Verdict: true"), ("1", "Verdict: false")] {
        let text = run_check(&program.replace("FLAW", flaw), &[]);
        assert!(text.contains(verdict), "{text}");
    }
}
