//! Edge cases of C and GNU C: each is either modelled exactly, or yields `unknown` with all loops unchanged.

use crate::common::cbmc::{self, Verdict};
use crate::common::{CommandOutput, TestDirectory, rewrite_program};

const TRUE: i32 = 0;
const FALSE: i32 = 10;
const UNKNOWN: i32 = 20;
const UNREACH_CALL: [&str; 2] = ["--property", "unreach-call"];
const PRELUDE: &str = "void reach_error(void); void exit(int); int __VERIFIER_nondet_int(void);\n";

fn check_file(name: &str, program: &str, options: &[&str]) -> CommandOutput {
    let directory = TestDirectory::with_files(&[(name, format!("{PRELUDE}{program}\n").as_bytes())]);
    directory.run_unloop(&[&["check"], options, &[name]].concat())
}

#[track_caller]
fn assert_status(expected_status: i32, options: &[&str], programs: &[&str]) {
    let describe_mismatch = |program: &&str| {
        let result = check_file("in.c", program, options);
        (result.status != Some(expected_status)).then(|| format!("{program}\n{}{}", result.get_stdout(), result.stderr))
    };
    let mismatches: Vec<String> = programs.iter().filter_map(describe_mismatch).collect();
    assert!(mismatches.is_empty(), "expected exit status {expected_status}:\n{}", mismatches.join("\n"));
}

#[track_caller]
fn assert_unknown_because(cause: &str, program: &str) {
    let result = check_file("in.c", program, &[]);
    assert!(
        result.status == Some(UNKNOWN) && result.get_stdout().contains(cause),
        "{program}\n{}{}",
        result.get_stdout(),
        result.stderr
    );
}

#[track_caller]
fn assert_unchanged(program: &str) {
    assert_eq!(rewrite_program(program, &[]).get_stdout(), program);
}

#[test]
fn parameter_shadowing_a_typedef_is_not_a_cast() {
    let function = "typedef int n; int f(int n) { for (int i = 0; i < 99; i++) (n) - 9; return 0; }\n";
    let program = format!("{function}int main(void) {{ return f(-2147483647); }}");
    assert_unknown_because("hides a typedef", &program);
    assert_unchanged(&program);
}

#[test]
fn tags_and_enumerators_have_block_scope() {
    assert_status(
        TRUE,
        &[],
        &[
            "struct s { long long v; }; int main(void) { struct s; struct s *p; struct s { short v; };
         if (sizeof *p != 2) reach_error(); }",
            "enum { K = 1 }; int main(void) { if (sizeof(enum { K = 2 })) {} if (K != 1) reach_error(); }",
            "enum { K = 1 }; int main(void) { do (void)(enum { K = 0 })0; while (!K); }",
        ],
    );
    let in_parameters =
        "enum { K = 1 }; int f(enum { K = 2 } e) { return K; } int main(void) { return 1 / (f(0) - 2); }";
    assert_unknown_because("parameter list", in_parameters);
}

#[test]
fn nonreturning_operand_masks_no_failure() {
    let functions =
        "int quit(void) { exit(0); } int spin(void) { for (;;); } int fail(void) { reach_error(); return 0; }
        int two(int a, int b) { return 0; } int a[2], zero;";
    let build_program =
        |body: &str| format!("{functions} int main(void) {{ {body}; }}").replace("(void) { exit", "(int u) { exit");
    for body in ["two(quit(0), 1 / zero)", "two(1 / zero, quit(0))", "spin() + a[2]", "a[zero + 2] = quit(0)"] {
        assert_status(FALSE, &[], &[&build_program(body)]);
    }
    for body in ["two(quit(0), fail())", "int b[2] = { spin(), fail() }", "({ return 0; 1; }) + fail()"] {
        assert_unknown_because("unspecified order", &build_program(body));
    }
    let safe = "int half(int n) { int h = 0; while (n > 1) n -= 2, h++; return h; }
        int main(void) { int x = 4; if (half(8) + x * 2 != 12) reach_error(); }";
    assert_status(TRUE, &[], &[safe]);
}

#[test]
fn unsequenced_writes_are_not_proved_defined() {
    for body in ["i = i++", "i++ + i"] {
        assert_unknown_because("unsequenced", &format!("int main(void) {{ int i = 0; {body}; }}"));
    }
}

#[test]
fn read_of_memory_is_not_ordered_with_a_call() {
    assert_status(
        UNKNOWN,
        &UNREACH_CALL,
        &[
            "int g; int set(void) { g = 5; return 0; } int main(void) { int old = g; if (g + set() != old) reach_error(); }",
            "int g; int set(void) { g = 5; return 0; } int get(void) { return g; }
         int main(void) { int old = get(); if (get() + set() != old) reach_error(); }",
        ],
    );
}

#[test]
fn all_orders_of_shared_reads_are_modelled() {
    let build_program = |condition: &str| {
        format!(
            "#include <pthread.h>\nint low, high, cells[1]; int get_high(void) {{ return high; }}
            void *run(void *p) {{ high = 1; low = 1; cells[0] = 1; return 0; }}
            int main(void) {{ pthread_t t; pthread_create(&t, 0, run, 0); if ({condition}) reach_error(); }}"
        )
    };
    for condition in ["low > high", "low > get_high()", "cells[0] > high"] {
        assert_status(UNKNOWN, &UNREACH_CALL, &[&build_program(condition)]);
    }
    assert_status(TRUE, &UNREACH_CALL, &[&build_program("low && !high"), &build_program("low + high > 2")]);
    assert_status(FALSE, &UNREACH_CALL, &[&build_program("high < low")]);
}

#[test]
fn unevaluated_operands_have_no_effect() {
    assert_status(
        TRUE,
        &[],
        &[
            "int main(void) { int n = 3, k = 0; char (*rows[4])[n]; n = sizeof rows[++k]; if (k) reach_error(); }",
            "int main(void) { int n = 3, k = 0; char rows[n][n]; n = sizeof rows[++k]; if (k != 1) reach_error(); }",
        ],
    );
    assert_status(
        UNKNOWN,
        &[],
        &[
            "int main(void) { int k = 0; __builtin_classify_type(k++); if (!k) reach_error(); }",
            "const int n = 2; int main(void) { int k = 0; char rows[n][n]; sizeof rows[k++]; if (k) reach_error(); }",
            "int main(void) { int k = 1; sizeof(int (*)[k++]); if (k == 1) reach_error(); }",
        ],
    );
}

#[test]
fn unmodelled_extensions_are_reported() {
    let cases = [
        ("`.init_array`", "void (*start)(int) __attribute__((section(\".init_array\"))) = exit;"),
        ("`.ctors`", "long address __attribute__((section(\".ct\" \"ors\"))) = 4096;"),
        ("`hooks`", "struct { void (*run)(int); } hook __attribute__((section(\"hooks\"))) = { exit };"),
        ("`copy`", "void start(void) __attribute__((copy(exit)));"),
        ("`optimize`", "int main(void) __attribute__((optimize(\"wrapv\")));"),
        ("assembly", "__asm__(\".text\");"),
        ("GCC optimize", "#pragma GCC optimize \"wrapv\""),
        ("CPROVER check", "#pragma CPROVER check enable \"conversion\""),
        ("scalar_storage_order", "#pragma scalar_storage_order big-endian"),
    ];
    for (cause, declaration) in cases {
        let program = format!("{declaration}\nint main(void) {{ int s = 0; while (s < 1000) s++; return s; }}\n");
        assert_unknown_because(cause, &program);
        assert_unchanged(&format!("{PRELUDE}{program}"));
    }
    assert_unknown_because("`start`", "[[gnu::constructor]] void start(void) { reach_error(); } int main(void) {}");
    let destructor = "void end(void) { reach_error(); } [[gnu::unused, gnu::destructor]] void end(void);";
    assert_unknown_because("`end`", &format!("{destructor} int main(void) {{}}"));
    assert_unknown_because("cleanup", "void f(int *p) {} int main(void) { int x __attribute__((cleanup(f))); }");
    assert_unknown_because("__CPROVER_cover", "int main(void) { __CPROVER_cover(0); }");
}

#[test]
fn data_section_affects_only_its_objects() {
    let declaration = "__attribute__((section(\".noinit\"))) unsigned boot_count;";
    assert_status(TRUE, &[], &[&format!("{declaration} int main(void) {{}}")]);
    assert_status(UNKNOWN, &[], &[&format!("{declaration} int main(void) {{ if (boot_count) reach_error(); }}")]);
}

#[test]
fn unsigned_negation_may_fail_the_overflow_check() {
    let programs = ["int main(void) { unsigned u = 0; u = -u; }", "int main(void) { unsigned u = 1; u = -u; }"];
    assert_status(UNKNOWN, &["--unsigned-overflow-check"], &programs);
    assert_status(TRUE, &[], &programs);
    assert_status(TRUE, &["--unsigned-overflow-check"], &["int main(void) { unsigned char c = 1; return -c; }"]);
}

#[test]
fn extensions_affect_only_their_scope() {
    assert_status(
        TRUE,
        &[],
        &[
            "#pragma GCC diagnostic ignored \"-Wall\"\n#pragma pack(1)\n__attribute__((noinline, cold)) int main(void) {}",
            "#pragma CPROVER check push\n#pragma CPROVER check disable \"bounds\"\nvoid f(int x) {}
         #pragma CPROVER check pop\nint main(void) {}",
            "__attribute__((optimize(\"O2\"))) void f(int x) {} __attribute__((section(\".text.boot\"))) int main(void) {}",
        ],
    );
}

#[test]
fn undefined_writes_calls_and_returns_are_not_proved_defined() {
    assert_status(
        UNKNOWN,
        &[],
        &[
            "int sign(int x) { if (x > 0) return 1; } int main(void) { return sign(-1) == 3; }",
            "int *find(int x) { return; } int main(void) { int *p = find(0); }",
            "_Noreturn void stop(void) {} int main(void) { stop(); }",
            "long long id(); int main(void) { id(1); } long long id(long long x) { return x; }",
            "__attribute__((nonnull)) void take(int *p) {} int main(void) { take(0); }",
            "int n; __attribute__((const)) int next(int x) { return ++n; } int main(void) { next(0); if (!n) reach_error(); }",
        ],
    );
    assert_status(
        FALSE,
        &[],
        &[
            "const int length = 0; int main(void) { int a[length]; }",
            "int main(void) { const char text[2] = { 1, 2 }; char *p = text; p[1] = 0; }",
        ],
    );
    assert_status(
        TRUE,
        &[],
        &[
            "int sign(int x) { if (x > 0) return 1; } int main(void) { sign(-1); (void)sign(0); }",
            "int sign(int x) { if (x > 0) return 1; } int main(void) { return sign(5); }",
        ],
    );
}

#[test]
fn unmodelled_library_calls_and_types_give_no_verdict() {
    assert_status(
        UNKNOWN,
        &UNREACH_CALL,
        &[
            "int opterr = 1, optopt; int main(int n, char **v) { getopt(n, v, \"\"); if (optopt == 'z') reach_error(); }",
            "int calls; void *malloc(unsigned long n) { calls++; return 0; }
         int main(void) { puts(fopen(\"in.c\", \"r\") ? \"\" : \"missing\"); if (calls) reach_error(); }",
            "int external(void); int main(void) { if (external() == 3) reach_error(); }",
            "int order(void *a, void *b) { reach_error(); } int main(void) { char s[] = \"ba\"; qsort(s, 2, 1, order); }",
            "int main(void) { int x = 0; __asm__(\"incl %0\" : : \"m\"(x) : \"memory\"); if (x) reach_error(); }",
            "struct { long long wide : 40; } s; int main(void) { if (s.wide - 1 < 0) reach_error(); }",
        ],
    );
}

#[test]
fn sizes_agree_with_gcc_in_both_data_models() {
    let types =
        "struct pair { int i; long long l; }; struct link { void *p; long n; }; union any { char c[8]; double d; };
        enum colour { RED }; char c; short row[3];";
    let operands = "long|void *|long long|_Bool|struct link|union any|enum colour|RED|'c'|c + c|(c, row)|c ? c : c|c++|\
        row|&row|row - row|sizeof c|2147483648|0x80000000|4294967296u|1L + 1u|1 << 1LL|1.f + 1LL|\"a\\0\"|!row";
    for (data_model, flag) in [("ILP32", "-m32"), ("LP64", "-m64")] {
        let sizes: Vec<String> = operands.split('|').map(|operand| format!("sizeof({operand})")).collect();
        let table = format!("{types} int sizes[] = {{ {} }};", sizes.join(", "));
        let directory = TestDirectory::with_files(&[("sizes.c", table.as_bytes())]);
        let assembly =
            CommandOutput::from_command(directory.build_command("gcc").args([flag, "-S", "-o", "-", "sizes.c"]))
                .assert_success()
                .get_stdout();
        let table_lines = assembly.lines().skip_while(|line| *line != "sizes:");
        let expected_sizes: Vec<&str> = table_lines.filter_map(|line| line.trim().strip_prefix(".long")).collect();
        assert_eq!(expected_sizes.len(), sizes.len());
        let checks = sizes
            .iter()
            .zip(expected_sizes)
            .map(|(size, expected)| format!("if ({size} != {expected}) reach_error();"));
        let program = format!("{types} int main(void) {{ {} }}", checks.collect::<Vec<_>>().join("\n"));
        assert_status(TRUE, &["--data-model", data_model], &[&program]);
        let padded = format!("{types} int main(void) {{ if (sizeof(struct pair) == 12) reach_error(); }}");
        assert_status(if data_model == "ILP32" { FALSE } else { TRUE }, &["--data-model", data_model], &[&padded]);
    }
}

#[test]
fn no_verdict_depends_on_the_signedness_of_an_enumeration() {
    let build_program = |body: &str| format!("enum e {{ A, B, C }}; int main(void) {{ enum e v = A; {body} }}");
    for condition in
        ["v - 1 < 0", "--v >= A", "v > -1", "(long long)~v < 0", "(v - 2) / 2 == -1", "(1 ? v : 0) - 1 > 0"]
    {
        assert_status(UNKNOWN, &[], &[&build_program(&format!("if ({condition}) reach_error();"))]);
    }
    assert_status(
        TRUE,
        &[],
        &[&build_program("int n = 0; for (; v <= C; v++) n++; if (n != 3 || v - 4 != -1) reach_error();")],
    );
    assert_status(FALSE, &[], &[&build_program("v++; if (v < C) reach_error();")]);
    let countdown = build_program("int n = 0; for (v = B; v >= A && n < 500; v--) n++; if (n != 500) reach_error();");
    let output = rewrite_program(countdown, &[]).get_stdout();
    assert!(output.contains("v >= A && n < 500; v--"), "the loop has no closed form for both types:\n{output}");
}

#[test]
fn enumeration_state_machine_is_abstracted() {
    let program = "#include <assert.h>\nint __VERIFIER_nondet_int(void); enum light { RED, GREEN, AMBER };
        int main(void) {
          enum light light = RED;
          while (__VERIFIER_nondet_int()) {
            if (light == RED) light = GREEN; else if (light == GREEN) light = AMBER; else if (light == AMBER) light = RED;
            else assert(0);
          }
        }";
    let output = rewrite_program(program, &[]).get_stdout();
    assert_eq!(cbmc::compute_verdict(&output), Verdict::Safe, "{output}");
}

#[test]
fn volatile_reads_follow_the_settings() {
    let register = "volatile int status; int main(void) { if (status == 7) reach_error(); }";
    let member = "struct { volatile int status; } device; int main(void) { if (device.status == 7) reach_error(); }";
    let address = "int main(void) { if (*(volatile int *)0x4000 == 7) reach_error(); }";
    for program in [register, member, address] {
        assert_unknown_because(if program == address { "numeric address" } else { "--nondet-volatile" }, program);
        assert_status(FALSE, &["--nondet-volatile"], &[program]);
    }
    assert_status(TRUE, &UNREACH_CALL, &[register, member]);
    let local = "int plain; int main(void) { volatile int v = 1, *p = &plain; if (v + *p != 1) reach_error(); }";
    assert_status(TRUE, &[], &[local]);
    assert_status(TRUE, &["--nondet-volatile"], &[local]);
}

#[test]
fn invalid_c_is_an_error_with_its_line() {
    for statement in ["missing = 1;", "const int c = 0; c++;", "int x; int x;", "struct { int a; } s; s.b;"] {
        let result = check_file("in.c", &format!("int main(void) {{\n{statement}\n}}"), &[]);
        assert!(result.status == Some(1) && result.stderr.contains("in.c:3"), "{statement}\n{}", result.stderr);
    }
    assert_status(
        TRUE,
        &[],
        &[
            "f(a) { return a; } main() { __CPROVER_assume(1); __CPROVER_assert(f(1), \"\"); }",
            "int main(void) { int mode = __CPROVER_rounding_mode; }",
        ],
    );
}

#[test]
fn preprocessed_file_has_no_predefined_macros() {
    let program = "int main(void) { int unix = 0, linux = 0; if (unix + linux) reach_error(); }";
    assert_eq!(check_file("in.i", program, &[]).status, Some(TRUE));
}

#[test]
fn loop_with_a_compound_literal_is_unchanged() {
    let literal = "int f(int n) { int i, *p; for (i = 0, p = (int[]){ 4 }; i < n; i++) {} return *p; }\n";
    assert_unchanged(literal);
}
