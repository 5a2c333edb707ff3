//! The CBMC stage of `unloop verify` gives a verdict only where CBMC's model of the program is exact, or the
//! interpreter replays the counterexample. A branch on a `double` prevents that replay.

use std::fs::File;

use crate::common::cbmc::SEARCH_PATH;
use crate::common::{CommandOutput, TestDirectory};

/// Occupies exactly one line, so that each test program starts at line 2.
pub const PRELUDE: &str = "void reach_error(void); int nondet_int(void); void exit(int); void free(void *); \
    void *malloc(__SIZE_TYPE__); void *calloc(__SIZE_TYPE__, __SIZE_TYPE__); int printf(const char *, ...);\n";
const UNREACH_CALL: &str = "--property unreach-call";
const ILP32: &str = "--property unreach-call --data-model ILP32";

/// Runs the worker of the CBMC stage, since `check` would decide most of these programs first.
fn run_cbmc_stage(text: &str, options: &str) -> (Option<bool>, String) {
    run_cbmc_stage_in_directory(&TestDirectory::with_files(&[("in.c", text.as_bytes())]), options)
}

/// Runs the CBMC stage on `in.c` in `directory`, whose executables take precedence over the installed ones.
pub fn run_cbmc_stage_in_directory(directory: &TestDirectory, options: &str) -> (Option<bool>, String) {
    run_stage_in_directory(directory, "\"Cbmc\"", 600, options)
}

/// Runs the worker of `stage`, which is in JSON.
pub fn run_stage_in_directory(
    directory: &TestDirectory,
    stage: &str,
    timeout_seconds: u64,
    options: &str,
) -> (Option<bool>, String) {
    let search_path = format!("{}:{}", directory.get_path("").display(), *SEARCH_PATH);
    let arguments: Vec<_> = ["verify", "in.c"].into_iter().chain(options.split_whitespace()).collect();
    let mut command = directory.build_unloop_command(&arguments);
    command.env("PATH", search_path).stdin(File::open(directory.get_path("in.c")).unwrap());
    command.env(
        "UNLOOP_WORKER_ORDER",
        format!(r#"{{"stage":{stage},"time":{{"secs":{timeout_seconds},"nanos":0}},"entry_index":0}}"#),
    );
    let output = CommandOutput::from_command(&mut command).assert_success().get_stdout();
    let reply: serde_json::Value = serde_json::from_str(&output).unwrap();
    (reply["Ok"]["property_holds"].as_bool(), output)
}

/// Each case is a program, its options, and text that the answer must contain.
#[track_caller]
pub fn assert_verdicts(expected: Option<bool>, cases: &[(&str, &str, &str)]) {
    let mismatches = cases.iter().filter_map(|(program, options, text)| {
        let (verdict, output) = run_cbmc_stage(&format!("{PRELUDE}{program}\n"), options);
        (verdict != expected || !output.contains(text)).then(|| format!("{program} {options}\n  {output}\n"))
    });
    let mismatches: String = mismatches.collect();
    assert!(mismatches.is_empty(), "expected {expected:?}:\n{mismatches}");
}

#[test]
fn constructs_outside_the_allowlist_are_named_with_their_line() {
    assert_verdicts(
        None,
        &[
            (
                "int main(void) { int r = 2;\n asm(\"incl %0\" : \"+r\"(r)); if (r == 3) reach_error(); }",
                "",
                "in.c:3: `asm`",
            ),
            (
                "void f(int *p) { reach_error(); } int main(void) { int v __attribute__((cleanup(f))); }",
                "",
                "`cleanup`",
            ),
            ("__attribute__((destructor)) void f(void) { reach_error(); } int main(void) {}", "", "`destructor`"),
            ("[[gnu::constructor]] void f(void) { reach_error(); } int main(void) {}", "", "in.c:2"),
            ("#pragma pack(1)\nint main(void) {}", "", "`#pragma pack(1)`"),
            ("int main(void) { long double x = 1; return x > 2; }", "", "`long double`"),
            ("struct { long long v : 40; } s; int main(void) { return s.v < 0; }", "", "bit-field"),
            ("int main(void) { int n = 2; char (*m)[n] = 0; }", UNREACH_CALL, "variably modified"),
            ("struct T { int a; }; int main(void) { struct T; struct T *p = 0; }", "", "tag"),
            ("typedef int n; int f(int n) { return (n) - 1; } int main(void) { f(1); }", "", "in.c:2"),
            ("int main(void) { int v; if ((long)&v & 1) reach_error(); }", "", "numeric value of a pointer"),
            ("int main(void) { return *(volatile int *)4096; }", "", "numeric value of a pointer"),
            ("int main(int c, char **v) { return v[0][0]; }", "", "pointer parameter `v`"),
            (
                "struct S { int a; double b; }; int main(void) { if (sizeof(struct S) != 12) reach_error(); }",
                ILP32,
                "layout",
            ),
            (
                "void f(void) { asm(\"nop\"); } void (*table[])(void) = { f }; int main(void) { table[0](); }",
                "",
                "`asm`",
            ),
        ],
    );
}

#[test]
fn functions_without_an_exact_model_give_no_verdict() {
    assert_verdicts(
        None,
        &[
            ("int sense(void); int main(void) { if (sense() > 1) reach_error(); }", UNREACH_CALL, "`sense`"),
            (
                "#include <stdlib.h>\nint f(const void *a, const void *b) { reach_error(); return 0; }\n\
            int main(void) { char s[] = \"ba\"; qsort(s, 2, 1, f); }",
                UNREACH_CALL,
                "in.c:4: a call of `qsort`",
            ),
            ("#include <math.h>\nint main(void) { if (fmod(7.5, 2) != 1.5) reach_error(); }", "", "`fmod`"),
            ("#include <ctype.h>\nint main(void) { if (!isupper('Q')) reach_error(); }", "", "`__ctype_b_loc`"),
            ("int main(void) { int n = 0; printf(\"ab%n\", &n); if (n) reach_error(); }", "", "format"),
            ("int main(void) { if (printf(\"ab\") != 2) reach_error(); }", "", "the result of `printf`"),
            (
                "int main(void) { int v = 1; if (__builtin_constant_p(v++)) reach_error(); }",
                "",
                "`__builtin_constant_p`",
            ),
            (
                "void __VERIFIER_nondet_memory(void *, long); int main(void) { char c; __VERIFIER_nondet_memory(&c, 1); }",
                UNREACH_CALL,
                "`__VERIFIER_nondet_memory`",
            ),
        ],
    );
}

#[test]
fn cbmc_false_negatives_prevent_a_proof() {
    assert_verdicts(
        None,
        &[
            (
                "int quit(void) { exit(0); } int main(void) { int z = 0; return quit() + 1 / z; }",
                "",
                "evaluation order",
            ),
            (
                "int g; int set(void) { return g = 1; } int get(void) { return g; }\n\
            int main(void) { if (set() + get() == 1) reach_error(); }",
                UNREACH_CALL,
                "evaluation order",
            ),
            ("int main(void) { char *s = \"text\"; double x = 1; if (x) s[1] = 0; }", "", "string literal"),
            ("const int k = 1; int main(void) { double x = 1; if (x) *(int *)&k = 2; }", "", "`const` object"),
            ("int main(void) { const int k[1] = {1}; double x = 1; if (x) ++*(int *)k; }", "", "`const` object"),
            ("int main(void) { char b[8]; double x = 1; if (x) *(int *)(b + 1) = 0; }", "", "misaligned"),
            (
                "__attribute__((nonnull(2))) void f(int *p, int *q) {} int main(void) { int v; double x = 1; if (x) f(&v, 0); }",
                "",
                "`nonnull`",
            ),
            ("int g; __attribute__((pure)) int f(void) { return g++; } int main(void) { return f(); }", "", "`pure`"),
            (
                "int main(void) { double x = 1; if (!x) return 0; int n = nondet_int() & 3; char b[n]; }",
                "",
                "not positive",
            ),
            ("int sign(int v) { if (v) return 1; } int main(void) { return sign(0); }", "", "end of a function"),
            ("int main(void) { double d = 3e9; return d; }", "", "floating-point"),
            ("int main(void) { int d = nondet_int(); return d ? nondet_int() / d : 0; }", "--wrapv", "signed division"),
            ("int main(void) { if (nondet_int()) __builtin_unreachable(); }", "", "__builtin_unreachable"),
            (
                "int main(void) { char c, *p = &c; int n = 1 << 24; double x = 1; if (x) p += n; *p = 0; }",
                "--data-model ILP32",
                "offset bits",
            ),
            (
                "char b[1 << 25]; int main(void) { char *p = b + (1 << 24); double x = 1; if (x && p != b) reach_error(); }",
                ILP32,
                "offset bits",
            ),
            (
                "int main(void) { char *p = calloc(1 << 20, 32); double x = 1; if (x && p + (1 << 24) != p) reach_error(); }",
                ILP32,
                "offset bits",
            ),
        ],
    );
}

#[test]
fn cbmc_false_positives_are_not_reported() {
    assert_verdicts(
        None,
        &[
            ("int main(void) { int n = 3, a[n], *p = a; p[2] = 0; }", "", "earlier declarator"),
            (
                "int main(void) { int n = nondet_int(); double x = 1; if (!x || n < 5) return 0; char m[n][n]; reach_error(); }",
                UNREACH_CALL,
                "multidimensional",
            ),
            (
                "int main(void) { int v; unsigned long a; a = (unsigned long)&v; if (a < 99) reach_error(); }",
                "",
                "numeric value of a pointer",
            ),
            ("#include <stdio.h>\nint main(void) { if (!fopen(\"/\", \"r\")) reach_error(); }", "", "`fopen`"),
            ("int main(void) { signed char c = 127; c++; }", "", "narrower than `int`"),
            ("extern int limit; int main(void) { if (limit) reach_error(); }", "", "`limit`, which has no definition"),
            ("volatile int port; int main(void) { if (port == 9) reach_error(); }", "", "--nondet-volatile"),
        ],
    );
}

#[test]
fn exact_programs_are_proved() {
    let proofs = [
        ("struct N { int v; struct N *next; } n; int main(void) { *(int *)&n = 2; if (n.v != 2) reach_error(); }", ""),
        (
            "void unused(void) { asm(\"nop\"); } int main(void) { float x = 0.5f; if ((int)(x * 4) != 2) reach_error(); }",
            "",
        ),
        (
            "#include <assert.h>\n#include <stdio.h>\n#include <string.h>\nint main(void) { char b[4]; strcpy(b, \"ab\");\n\
            fprintf(stderr, \"%d\\n\", b[0]); puts(\"x\"); assert(strlen(b) == 2); }",
            "",
        ),
        (
            "double pow(double a, double b) { return 1; } int abs(int v) { return 5; }\n\
            int main(void) { if (pow(2, 2) + abs(1) != 6) reach_error(); }",
            "",
        ),
        ("enum E { A, B }; int main(void) { enum E e = B; if (e - 1 > 0) reach_error(); }", ""),
        (
            "int main(void) { int n = (nondet_int() & 3) + 1; int a[n], *p = a; p[n - 1] = 4; if (a[n - 1] != 4) reach_error(); }",
            "",
        ),
        (
            "int f(int n) { if (n < 2) return 1; else return f(n - 1) + f(n - 2); } int main(void) { if (f(3) != 3) reach_error(); }",
            "",
        ),
        ("int main(void) { int a[4]; if (&a[1] - &a[3] != -2) reach_error(); }", ""),
        ("int main(void) { int r = 2; asm volatile(\"\" : \"+r\"(r) :: \"memory\"); if (r != 2) reach_error(); }", ""),
        (
            "long f(long, char *); long f(n, p) char *p; long n; { return n + *p; } int main(void) { char c = 1; if (f(1, &c) != 2) reach_error(); }",
            "",
        ),
        (
            "__attribute__((pure, nonnull(1))) char *skip(const char *p, int *q) { return (char *)p + 1; }\n\
            int main(void) { char b[8]; *skip(b, 0) = *skip(\"ab\", 0); *(int *)(b + 4) = 0; }",
            "",
        ),
        ("int main(void) { unsigned sum; if (!__builtin_add_overflow(-1u, 2u, &sum) || sum != 1) reach_error(); }", ""),
        ("int main(void) { int *p = malloc(4); *p = 1; free(p); }", "--no-malloc-may-fail"),
        ("int main(void) { if (!malloc(4)) reach_error(); }", UNREACH_CALL),
        ("volatile unsigned char port; int main(void) { if (port > 255) reach_error(); }", ""),
        ("volatile int port; int main(void) { if (port) reach_error(); }", UNREACH_CALL),
        ("int main(void) { volatile int local = 0; if (local) reach_error(); }", ""),
        ("int main(void) { int v = nondet_int(); return v + 1; }", "--property assertions"),
        ("char b[3 << 20]; int main(void) { char *p = b + (2 << 20); if (p - b != 2 << 20) reach_error(); }", ILP32),
    ];
    assert_verdicts(Some(true), &proofs.map(|(program, options)| (program, options, "CBMC proves")));
}

#[test]
fn counterexamples_follow_the_settings_and_show_their_inputs() {
    assert_verdicts(
        Some(false),
        &[
            (
                "int main(void) { int v;\n v = nondet_int(); if (v == 41) reach_error(); }",
                "",
                "in.c:3: nondet_int() = 41",
            ),
            ("int main(void) { char *p = malloc(1); *p = 0; }", "", "in.c:2: the allocation fails"),
            (
                "int main(void) { if (!malloc(4)) reach_error(); }",
                "--property unreach-call --malloc-may-fail",
                "allocation fails",
            ),
            ("void step(int level) { if (level == 6) reach_error(); }", "--function step", "level = 6"),
            (
                "volatile int port; int main(void) { if (port == 9) reach_error(); }",
                "--nondet-volatile",
                "volatile read = 9",
            ),
            (
                "int main(void) {\n#ifdef __CPROVER__\n__CPROVER_assert(0, \"seen\");\n#endif\n}",
                "--property assertions",
                "in.c:4: violated: assertion",
            ),
            (
                "#include <assert.h>\nint main(void) { assert(nondet_int()); }",
                "--property assertions",
                "nondet_int() = 0",
            ),
            (
                "int main(void) { int n = nondet_int(); char m[n][n]; m[0][0] = 1; if (n == 2) reach_error(); }",
                UNREACH_CALL,
                "nondet_int() = 2",
            ),
            (
                "int main(void) { int v[2] = {0}; unsigned a; a = (unsigned)v; *(int *)(a + 4) = 1; if (v[1]) reach_error(); }",
                ILP32,
                "violated: assertion",
            ),
            ("int main(void) { ERROR: return 0; }", "--property assertions", "violated: assertion"),
            ("int main(void) { unsigned u = 0; u--; }", "--unsigned-overflow-check", "overflow"),
            ("int main(void) { int v = 300; char c = v; }", "--property assertions --conversion-check", "conversion"),
            (
                "int main(void) { char b[2], *p = b; p = p + 9; }",
                "--property assertions --pointer-overflow-check",
                "pointer",
            ),
            ("int main(void) { malloc(1); }", "--property assertions --memory-leak-check", "never freed"),
            (
                "int main(void) { int n = nondet_int(); if (n > 0 && malloc(n) && n == 7) reach_error(); }",
                ILP32,
                "nondet_int() = 7",
            ),
        ],
    );
}

/// As [`assert_verdicts`], where each case has the body of a `main` that follows `declarations`.
#[track_caller]
pub fn assert_main_verdicts(expected: Option<bool>, declarations: &str, cases: &[(&str, &str, &str)]) {
    for (body, options, text) in cases {
        assert_verdicts(expected, &[(&format!("{declarations} int main(void) {{ {body} }}"), options, text)]);
    }
}

#[test]
fn index_behind_a_dereference_is_bounded_by_its_array() {
    let declarations = "struct S { int head, data[2], tail; } s, *p = &s; struct F { int count, data[]; };";
    assert_main_verdicts(
        None,
        declarations,
        &[
            ("double x = 1; if (x) p->data[2] = 1;", "", "in.c:2: an index outside"),
            ("double x = 1; if (x) return p->data[-1];", "", "an index outside"),
            ("int m[2][3] = {0}, (*row)[3] = m; double x = 1; if (x) return row[0][3];", "", "an index outside"),
        ],
    );
    assert_main_verdicts(
        Some(true),
        declarations,
        &[
            ("int i = 0; p->data[i++] = 1; int *end = &(p->data[2]); end[-1] = 1; if (i != 1) reach_error();", "", ""),
            ("struct F *f = malloc(12); if (f) f->data[1] = 1;", "", ""),
        ],
    );
    assert_main_verdicts(
        Some(false),
        declarations,
        &[("p->data[9] = 1;", "", ""), ("p->data[2] = 1;", "", "has replayed it")],
    );
}

#[test]
fn parameter_lifetime_ends_with_the_call() {
    let declarations =
        "int *escape(int v) { return &v; } int add(const int v, int w) { const int *p = &v, *q = &w; return *p + *q; }";
    assert_main_verdicts(Some(false), declarations, &[("return *escape(1);", "", "after its lifetime")]);
    assert_main_verdicts(Some(true), declarations, &[("if (add(1, 2) != 3) reach_error();", "", "")]);
}

#[test]
fn unsigned_negation_gives_no_verdict_under_the_overflow_check() {
    let declarations = "unsigned zero, one = 1;";
    assert_main_verdicts(
        None,
        declarations,
        &[
            ("zero = -zero;", "--unsigned-overflow-check", "unsigned negation"),
            ("one = -one;", "--unsigned-overflow-check", "unsigned negation"),
        ],
    );
}

#[test]
fn only_the_sign_of_a_string_comparison_is_specified() {
    let declarations = "int strcmp(const char *, const char *); char a[] = \"a\", d[] = \"d\";";
    assert_main_verdicts(
        None,
        declarations,
        &[
            ("if (strcmp(a, d) != -1) reach_error();", "", "magnitude"),
            ("if (strcmp(a, d) != -3) reach_error();", "", "magnitude"),
        ],
    );
    assert_main_verdicts(
        Some(true),
        declarations,
        &[("int order = strcmp(a, d); if (order >= 0) reach_error();", "", "")],
    );
    assert_main_verdicts(
        Some(false),
        declarations,
        &[("if (strcmp(a, d) < 0 && !strcmp(a, a)) reach_error();", "", "")],
    );
}

#[test]
fn unspecified_pointer_equality_gives_no_verdict() {
    let declarations = "int a[2], b[2];";
    assert_main_verdicts(
        None,
        declarations,
        &[
            ("int *p = malloc(4); free(p); if (p && p == malloc(4)) reach_error();", "", "lifetime"),
            ("if (a + 2 == b) reach_error();", "", "past the end"),
            ("const char *p = \"abc\", *q = \"abc\"; if (p != q) reach_error();", "", "string literals"),
        ],
    );
    assert_main_verdicts(
        Some(true),
        declarations,
        &[(
            "const char *s = \"ab\", *p = s; while ((p) != (s + 2)) p++; if ((a == b) || a + 2 == b + 1) reach_error();",
            "",
            "",
        )],
    );
}

#[test]
fn pointer_arithmetic_stays_in_its_object() {
    let declarations = "int a[4], *p = a, i = 5;";
    assert_main_verdicts(
        None,
        declarations,
        &[
            ("p = a + 8; p -= 8;", "", "leaves its object"),
            ("p--;", "", "leaves its object"),
            ("p = &a[i];", "--property assertions --pointer-overflow-check", "leaves its object"),
        ],
    );
    assert_main_verdicts(
        Some(true),
        declarations,
        &[
            ("int m[2][2]; p = m[1]; *p++ = 1; *p++ = 2; p -= 2; if (*p != 1) reach_error(); p = &a[4];", "", ""),
            ("void *v = a; v++; int (*row)[4] = &a; row++;", "--data-model ILP32", ""),
        ],
    );
    assert_main_verdicts(Some(false), declarations, &[("*(p + i) = 1;", "", "")]);
}

#[test]
fn no_verdict_depends_on_the_signedness_of_an_enum() {
    let declarations = "enum E { A, B, C } e;";
    assert_main_verdicts(
        None,
        declarations,
        &[
            ("if (e - 1 < 0) reach_error();", "", "signedness"),
            ("if (e - 1 > 0) reach_error();", "", "signedness"),
            ("e--; if (e < C) reach_error();", "", "signedness"),
            ("if (e > -1) reach_error();", "", "signedness"),
            ("e = -1; long long wide = e; if (wide < 0) reach_error();", "", "signedness"),
            ("e = C; return e * 2147483647;", "", "signedness"),
        ],
    );
    assert_main_verdicts(
        Some(true),
        declarations,
        &[(
            "int d = e - 1; d += e; e = nondet_int(); if (e == B && (e + 1) % 3 != C || d != -1) reach_error();",
            "",
            "",
        )],
    );
    assert_main_verdicts(Some(false), declarations, &[("e = nondet_int(); if (e > B) reach_error();", "", "")]);
}

#[test]
fn unused_data_section_does_not_prevent_a_proof() {
    let declarations = "__attribute__((section(\".noinit\"))) unsigned boot_count;";
    assert_main_verdicts(Some(true), declarations, &[("return 0;", "", "")]);
    assert_main_verdicts(None, declarations, &[("if (boot_count) reach_error();", "", "`section`")]);
}
