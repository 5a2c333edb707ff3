//! Edge cases of C on which an unsound rewrite or proof would change the verdict or produce a compile error.

use crate::common::{CommandOutput, TestDirectory, rewrite_program};

const UNREACH_CALL: [&str; 2] = ["--property", "unreach-call"];
const DECLARATIONS: &str = "void reach_error(void);\nint __VERIFIER_nondet_int(void);\n";
/// The closed form of this loop calls `__VERIFIER_nondet_uint` and `abort`.
const SEARCH_FUNCTION: &str = "void search(int n) { for (int i = 0; i < n; i++) if (i == 77777) reach_error(); }\n";
/// Only invariant abstraction replaces this loop; the replacement calls `reach_error` and `abort` at the loop head.
const LOCKSTEP_LOOP: &str = "int n = __VERIFIER_nondet_int(), s = 0, t = 0;
    while (__VERIFIER_nondet_int()) if (__VERIFIER_nondet_int()) s = t = 1; else s = t = n;
    if (s != t) fail();";

const TRUE: Option<i32> = Some(0);
const FALSE: Option<i32> = Some(10);

fn get_check_status(program: &str, options: &[&str]) -> Option<i32> {
    TestDirectory::with_files(&[("in.c", program.as_bytes())])
        .run_unloop(&[&["check"], options, &["in.c"]].concat())
        .status
}

fn can_compile(program: &str, flags: &[&str]) -> bool {
    let directory = TestDirectory::with_files(&[("in.c", program.as_bytes())]);
    CommandOutput::from_command(
        directory.build_command("gcc").args(["-std=gnu11", "-fsyntax-only", "in.c"]).args(flags),
    )
    .status
        == Some(0)
}

#[track_caller]
fn assert_rewrite_compiles(program: &str) {
    let program = format!("{DECLARATIONS}{program}");
    assert!(can_compile(&program, &["-fpermissive"]), "{program}");
    let output = rewrite_program(&program, &UNREACH_CALL).get_stdout();
    assert!(can_compile(&output, &["-fpermissive"]), "{output}");
}

/// Asserts that a loop summing `step` is eliminated under `options`, and that the output compiles with `accepted_flags`
/// but not with `rejected_flags`.
#[track_caller]
fn assert_guarded(prelude: &str, step: &str, options: &[&str], accepted_flags: &[&str], rejected_flags: &[&str]) {
    let program =
        format!("{prelude}\nint sum(void) {{ int s = 0; for (int i = 0; i < 1000; i++) s += {step}; return s; }}\n");
    let output = rewrite_program(&program, options).get_stdout();
    assert!(can_compile(&program, rejected_flags) && !output.contains("for ("), "{output}");
    assert!(can_compile(&output, accepted_flags) && !can_compile(&output, rejected_flags), "{output}");
}

#[test]
fn implicitly_declared_input_preserves_signedness() {
    let program = "void reach_error(void);
        void walk(int n) { for (int i = 0; i < n; i++) if (i == n) reach_error(); }
        int main(void) {
          walk(__VERIFIER_nondet_int());
          long long wide = __VERIFIER_nondet_uint();
          if (wide < 0) reach_error();
        }";
    assert_eq!(get_check_status(&rewrite_program(program, &UNREACH_CALL).get_stdout(), &UNREACH_CALL), FALSE);
}

#[test]
fn inserted_calls_match_existing_declarations() {
    let main = "int main(void) { search(__VERIFIER_nondet_int()); }\n";
    for (before, after) in [
        ("int early(void) { return __VERIFIER_nondet_uint(); }", ""),
        ("void abort(int code);", ""),
        ("unsigned __VERIFIER_nondet_uint(int bound);", ""),
        ("", "int abort(void);"),
        ("", "static unsigned __VERIFIER_nondet_uint(void) { return __VERIFIER_nondet_int(); }"),
        ("void early(void) { extern int __VERIFIER_nondet_uint(void); }", ""),
    ] {
        assert_rewrite_compiles(&format!("{before}\n{SEARCH_FUNCTION}{main}{after}\n"));
    }
}

#[test]
fn shadowed_function_is_not_called() {
    for name in ["reach_error", "abort"] {
        assert_rewrite_compiles(&format!(
            "void fail(void) {{ reach_error(); }}\nint main() {{ int {name}; {LOCKSTEP_LOOP} }}"
        ));
    }
}

#[test]
fn abs_may_overflow() {
    let program = format!("{DECLARATIONS}int abs(int);\nint main(void) {{ return abs(__VERIFIER_nondet_int()); }}");
    assert_ne!(get_check_status(&program, &["--property", "no-overflow"]), TRUE);
}

#[test]
fn array_parameter_length_is_evaluated() {
    let program = "void reach_error(void);
        int calls;
        void take(int rows[1][++calls]) {}
        int main(void) { for (int i = 0; i < 1000; i++) take(0); if (calls == 1000) reach_error(); }";
    assert_ne!(get_check_status(program, &UNREACH_CALL), TRUE);
    assert_eq!(rewrite_program(program, &UNREACH_CALL).get_stdout(), program);
}

#[test]
fn guard_rejects_defining_an_undefined_macro() {
    let prelude = "#ifdef LARGE\nenum { STEP = 9 };\n#else\nenum { STEP = 2 };\n#endif";
    assert_guarded(prelude, "STEP", &[], &[], &["-DLARGE"]);
    assert_guarded(prelude, "STEP", &[], &[], &["-DLARGE="]);
    assert_guarded(&prelude.replace("LARGE", "__CPROVER__"), "STEP", &[], &[], &["-D__CPROVER__"]);
}

#[test]
fn data_model_is_pinned_without_explicit_long() {
    let ilp32 = ["--data-model", "ILP32"];
    assert_guarded("#include <stddef.h>", "((size_t)-1 > 4294967295u) + 1", &ilp32, &["-m32"], &[]);
    assert_guarded("", "__SIZEOF_POINTER__", &[], &[], &["-m32"]);
    let prelude = "#ifdef __LP64__\nenum { WORD = 8 };\n#else\nenum { WORD = 4 };\n#endif";
    assert_guarded(prelude, "WORD", &[], &[], &["-m32"]);
    assert_guarded(prelude, "WORD", &ilp32, &["-m32"], &[]);
}

#[test]
fn char_max_pins_char_signedness() {
    assert_guarded("#include <limits.h>", "CHAR_MAX", &[], &[], &["-funsigned-char"]);
}

#[test]
fn macro_defined_after_loop_is_pinned() {
    let program = "int twice(int n) { int s = 0; for (int i = 0; i < n; i++) s += 2; return s; }
        #ifndef N
        #define N 1000
        #endif
        int main(void) { return twice(N); } // no line end";
    let output = rewrite_program(program, &UNREACH_CALL).get_stdout();
    assert!(can_compile(&output, &[]) && !can_compile(&output, &["-DN=7"]), "{output}");
}

#[test]
fn type_macro_is_pinned() {
    let prelude = "#ifndef T\n#define T unsigned char\n#endif";
    for rejected_flag in ["-DT=char", "-DT=_Bool", "-DT=unsigned", "-DT=float"] {
        assert_guarded(prelude, "(T)200", &[], &["-DT=unsigned char"], &[rejected_flag]);
    }
    let typedefs = "typedef unsigned char byte; typedef signed char tiny;";
    assert_guarded(&format!("{typedefs}\n#ifndef T\n#define T byte\n#endif"), "(T)200", &[], &[], &["-DT=tiny"]);
    assert_guarded(typedefs, "(T)200", &["-DT=byte"], &["-DT=byte"], &["-DT=tiny"]);
}

#[test]
fn function_like_macro_is_pinned() {
    let prelude = "#ifndef TWICE\n#define TWICE(x) (2 * (x))\n#endif";
    for byte_order_mark in ["", "\u{feff}"] {
        assert_guarded(&format!("{byte_order_mark}{prelude}"), "TWICE(4)", &[], &[], &["-DTWICE(x)=x"]);
    }
}

#[track_caller]
fn assert_not_proved(program: &str, options: &[&str]) {
    assert!(matches!(get_check_status(&format!("{DECLARATIONS}{program}"), options), FALSE | Some(20)), "{program}");
}

#[test]
fn local_with_skipped_declaration_is_uninitialized() {
    for body in [
        "if (skips) goto use; int x = 1; use: return x;",
        "if (skips) goto use; int x[1] = {1}; use: return x[0];",
        "if (skips) goto use; struct { int value; } x = {1}; use: return x.value;",
        "int x = 1; if (skips) goto use; int *p = &x; use: return *p;",
        "switch (skips) { int x; case 0: x = 1; default: return x; }",
        "{ int x = 1; use: if (!skips--) return x; } goto use;",
    ] {
        let main = "int main(void) { f(0); if (f(1) != 1) reach_error(); }";
        assert_not_proved(&format!("int f(int skips) {{ {body} }}\n{main}"), &[]);
    }
}

#[test]
fn skipped_declaration_causes_no_false_alarm() {
    let verdict = |body: &str| get_check_status(&format!("{DECLARATIONS}int main(void) {{ {body} }}"), &UNREACH_CALL);
    assert_eq!(verdict("if (__VERIFIER_nondet_int()) goto end; int x = 1; if (!x) reach_error(); end:;"), TRUE);
    let backward_jump = "int is_set = 0; top: if (is_set) goto use; int x = 5; is_set = 1; goto top;";
    assert_ne!(verdict(&format!("{backward_jump} use: if (x != 5) reach_error();")), FALSE);
}

#[test]
fn array_length_must_be_positive() {
    let program = |min_length: i32, declaration: &str| {
        format!(
            "{DECLARATIONS}int main(void) {{ int n = __VERIFIER_nondet_int(); if (n >= {min_length} && n < 9) {{ {declaration}; }} }}"
        )
    };
    for declaration in ["int a[n]", "double a[n]", "typedef int row[n]"] {
        assert_ne!(get_check_status(&program(0, declaration), &[]), TRUE, "{declaration}");
    }
    assert_eq!(get_check_status(&program(0, "int a[n]"), &[]), FALSE);
    assert_eq!(get_check_status(&program(1, "int a[n]"), &[]), TRUE);
    assert_eq!(get_check_status(&program(0, "int a[n]"), &UNREACH_CALL), TRUE);
}

#[test]
fn weak_definition_may_be_overridden_at_link_time() {
    let main =
        "int main(void) { int s = 0; for (int i = 0; i < 1000; i++) s += step(); if (s != 2000) reach_error(); }";
    for definition in [
        "__attribute__((weak)) int step(void) { return 2; }",
        "int step(void) { return 2; }\nint step(void) __attribute__((weak));",
        "#pragma weak step\nint step(void) { return 2; }",
        "extern const int two __attribute__((weak));\nconst int two = 2;\nint step(void) { return two; }",
    ] {
        let program = format!("{definition}\n{main}");
        assert_not_proved(&program, &[]);
        assert!(rewrite_program(&program, &[]).get_stdout().contains("i < 1000; i++"), "{program}");
    }
    let whole_program = format!("{DECLARATIONS}__attribute__((weak)) int step(void) {{ return 2; }}\n{main}");
    assert_eq!(get_check_status(&whole_program, &UNREACH_CALL), TRUE);
}

#[test]
fn symbol_alias_pragma_prevents_proof() {
    let alias = "int a; extern int b;\n#pragma weak b = a\nint main(void) { b = 1; if (a) reach_error(); }";
    assert_not_proved(alias, &UNREACH_CALL);
    assert_not_proved("void f(void);\n#pragma redefine_extname f reach_error\nint main(void) { f(); }", &UNREACH_CALL);
}

#[test]
fn library_call_may_modify_library_globals() {
    let program = "extern int optind; int getopt(int, char **, const char *);
        int main(int count, char **words) { optind = 1; getopt(count, words, \"a\"); if (optind == 2) reach_error(); }";
    assert_not_proved(program, &UNREACH_CALL);
    let program = "extern int errno; int putchar(int);
        int main(void) { errno = 0; putchar(10); if (errno) reach_error(); }";
    assert_not_proved(program, &UNREACH_CALL);
}

#[test]
fn ctz_of_zero_is_undefined() {
    assert_not_proved("int main(void) { return __builtin_ctz(__VERIFIER_nondet_int()); }", &[]);
}

#[test]
fn loop_with_call_gets_closed_form_under_termination_property() {
    let program = |step: &str| {
        format!(
            "int next(int i) {{ {step} }}\nint main(int n, char **words) {{ int i = 0; while (i < n) i = next(i); }}"
        )
    };
    let is_closed =
        |step| rewrite_program(program(step), &["--property", "termination"]).get_stdout().contains("closed form");
    assert!(is_closed("return i + 1;"));
    assert!(!is_closed("int unset; return unset ? i : i + 1;"));
}

#[test]
fn residual_loop_gets_no_second_closed_form() {
    let count_closed_forms = |body: &str| {
        let program = format!("int main(int n, char **words) {{ int i = 0; {body} return i; }}");
        rewrite_program(program, &["--property", "termination", "--timeout", "20"])
            .get_stdout()
            .matches("closed form")
            .count()
    };
    assert_eq!(count_closed_forms("top: i &= n; if (i) goto top;"), 0);
    assert_eq!(count_closed_forms("top: if (i < n) { i++; goto top; }"), 1);
    assert_eq!(count_closed_forms("while (i <= n) i++;"), 1);
}

#[test]
fn guard_rejects_undefining_an_empty_macro() {
    let prelude = "#ifdef LARGE\nenum { STEP = 9 };\n#else\nenum { STEP = 2 };\n#endif";
    assert_guarded(prelude, "STEP", &["-DLARGE="], &["-DLARGE="], &[]);
}

#[test]
fn static_variable_preserves_initial_value() {
    let program = format!(
        "{DECLARATIONS}enum {{ START = 1 }};
        int main(void) {{
          int last = 0;
          for (int i = 0; i < 1000; i++) {{ enum {{ START = 5 }}; static int count = START; last = ++count; }}
          if (last == 1005) reach_error();
        }}"
    );
    assert_eq!(get_check_status(&rewrite_program(&program, &UNREACH_CALL).get_stdout(), &UNREACH_CALL), FALSE);
    assert_eq!(get_check_status(&program, &UNREACH_CALL), FALSE);
}

#[test]
fn loop_with_pragma_compiles_after_rewrite() {
    for pragma in ["#pragma GCC unroll 4\n", "_Pragma(\"GCC ivdep\")"] {
        assert_rewrite_compiles(&format!("int main(int n, char **words) {{\n{pragma} while (n > 0) n--; return n; }}"));
    }
}
