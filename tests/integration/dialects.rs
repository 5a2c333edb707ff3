//! CBMC's dialect, C23 and GNU extensions: each is read, and is either modelled exactly or gives `unknown`.

use crate::common::cbmc::{self, SEARCH_PATH, Verdict};
use crate::common::{CommandOutput, TestDirectory, rewrite_program};

const TRUE: i32 = 0;
const FALSE: i32 = 10;
const UNKNOWN: i32 = 20;
const PRELUDE: &str = "#define ASSERT(condition) __CPROVER_assert(condition, \"\")\nint nondet_int(void);\n";

/// Returns a program whose `main` has `body` at line 4.
fn build_program(body: &str) -> String {
    format!("{PRELUDE}int main(void) {{\n{body}\n}}\n")
}

fn run_command(arguments: &[&str], program: &str) -> CommandOutput {
    let directory = TestDirectory::with_files(&[("in.c", program.as_bytes())]);
    let mut command = directory.build_unloop_command(&[arguments, &["in.c"]].concat());
    CommandOutput::from_command(command.env("PATH", &*SEARCH_PATH))
}

#[track_caller]
fn assert_status(expected_status: i32, arguments: &[&str], body: &str) {
    let result = run_command(arguments, &build_program(body));
    assert_eq!(result.status, Some(expected_status), "{body}\n{}{}", result.get_stdout(), result.stderr);
}

/// Asserts that the assertions in each of `bodies` hold, and that the end of each is reachable.
#[track_caller]
fn assert_exact(bodies: &[&str]) {
    let blocks: String = bodies.iter().map(|body| format!("{{ {body} }}\n")).collect();
    assert_status(TRUE, &["check"], &blocks);
    assert_status(FALSE, &["check"], &format!("{blocks} ASSERT(0);"));
}

#[track_caller]
fn assert_supported(program: &str) {
    let dump = run_command(&["--dump-ir"], program).assert_success().get_stdout();
    assert!(dump.contains("function ") && !dump.contains("a function that is not modelled"), "{program}\n{dump}");
}

#[test]
fn operators_and_types_agree_with_cbmc() {
    let bodies = [
        "ASSERT(0 ==> 0 ==> 0); ASSERT(!(1 || 0 ==> 0)); ASSERT((0 ==> 0 ? 5 : 6) == 5); ASSERT((1 ==> 7) == 1);",
        "ASSERT(!(0 ==> 0 <==> 0)); ASSERT(!(0 <==> 0 ==> 1)); ASSERT(!(0 <==> 0 || 1)); ASSERT(!(2 <==> 1));",
        "ASSERT(!(2 ^^ 1)); ASSERT(1 ^^ 1 ^^ 1); ASSERT(1 || 1 ^^ 1); ASSERT(1 ^^ 1 && 0);",
        "int x = 0; x ==> (x = 1); if (!x) x ==> (x = 2); { } x ==> (x = 3); ASSERT(x == 0);",
        "__CPROVER_size_t n = -1; __CPROVER_ssize_t m = -1; __CPROVER_bool b = 2;
         ASSERT(n > 0 && m < 0 && b == 1 && sizeof n == sizeof(void *) && sizeof m == sizeof n);",
        "ASSERT(__CPROVER_forall { int i; 0 <= i && i < 3 ==> i * i < 5 } && !__CPROVER_exists { int i; i > 0 && 4 > i && i == 4 });",
        "ASSERT(!__CPROVER_forall { unsigned i; i <= 3 ==> i * i < 5 });",
    ];
    assert_exact(&bodies);
    let program = build_program(&bodies.map(|body| format!("{{ {body} }}")).concat());
    assert_eq!(cbmc::compute_verdict(&program), Verdict::Safe);
}

#[test]
fn quantifier_over_a_symbolic_range_is_exact_only_when_asserted() {
    let bound = "int n = nondet_int(); __CPROVER_assume(n > 100);";
    assert_status(TRUE, &["check"], &format!("{bound} ASSERT(__CPROVER_forall {{ int i; i > n ==> i > 100 }});"));
    let violated = build_program(&format!("{bound} ASSERT(__CPROVER_forall {{ int i; i < n ==> i < 100 }});"));
    assert!(matches!(run_command(&["check"], &violated).status, Some(FALSE | UNKNOWN)));
    let assumption = "__CPROVER_assume(__CPROVER_forall { int i; 0 <= i && i < n ==> i < 100 }); ASSERT(0);";
    assert_status(UNKNOWN, &["verify"], &format!("{bound} {assumption}"));
    // The unsigned comparison admits every negative value.
    assert_status(UNKNOWN, &["check"], "ASSERT(!__CPROVER_exists { int i; i >= 0u && i < 3 && i == -77 });");
}

#[test]
fn failure_in_a_quantifier_is_a_failure() {
    assert_status(FALSE, &["check"], "int a[2] = {0}; return __CPROVER_exists { int i; 0 <= i && i < 3 && !a[i] };");
}

#[test]
fn contracts_do_not_change_the_verdict_and_are_not_rewritten() {
    let functions = "int f(int x) __CPROVER_requires(x < 0) __CPROVER_assigns() __CPROVER_frees();
        int f(int x) __CPROVER_ensures(__CPROVER_return_value == __CPROVER_old(x) ==> 0) { return x; }\n";
    let body =
        "unsigned i = 0; while (i < 1000) __CPROVER_assigns(i) __CPROVER_loop_invariant(0) __CPROVER_decreases(i) i++;
        do __CPROVER_loop_invariant(__CPROVER_forall { int k; k }) { i--; } while (i);
        for (int j = 0; j < 1000; j++) for (; i < 1000;) __CPROVER_loop_invariant(1) i++;
        ASSERT(f(i) == 1000);";
    let program = format!("{functions}{}", build_program(body));
    assert_eq!(run_command(&["check"], &program).status, Some(TRUE));
    assert_eq!(rewrite_program(&program, &[]).get_stdout(), program);
}

#[test]
fn loop_after_desugared_tokens_is_rewritten_in_place() {
    let before = "[[maybe_unused]] bool b = true ==> 1'0; __auto_type n = nondet_int() ?: 1; __CPROVER_size_t s = 0;\n";
    let after = "\nASSERT(n < 0 || b ==> s == 3ul * n);\n}\n";
    let program = format!("{PRELUDE}int main(void) {{\n{before}for (int i = 0; i < n; i++) s += 3;{after}");
    let output = rewrite_program(&program, &[]).get_stdout();
    assert!(output.contains(before) && output.contains(after) && output.contains("closed form"), "{output}");
}

#[test]
fn c23_is_exact() {
    assert_exact(&[
        "bool b = 2; ASSERT(b == true && !false && sizeof true == 1); static_assert(alignof(char)); alignas(8) int z;",
        "ASSERT(1'000 + 0xf'f == 1255 && u8'a' == 97);",
        "constexpr int N = 4; constexpr unsigned M = N * 2, K = 3; int a[M]; static_assert(N == 4);
         switch (4) { case N: break; default: ASSERT(0); } ASSERT(sizeof a == 32 && K - 4 > 0);",
        "const unsigned char c = 255; auto x = c; x++; typeof_unqual(c) y = c; y++; typeof(y) z = 256; ASSERT(!(x | y | z));",
        "int x = {}, a[3] = {}; ASSERT(x == 0 && a[2] == 0);",
        "enum small : unsigned char { P, Q } v = 257; enum : unsigned long { R = 1ul << 40, S };
         static_assert(sizeof v == 1); ASSERT(v == Q && sizeof(enum small) == 1 && S - R == 1 && R - S > 0);",
        "[[maybe_unused]] int x = 1; switch (x) { case 1: x++; [[fallthrough]]; case 2: x++; } ASSERT(x == 3);",
    ]);
}

#[test]
fn auto_follows_the_standard() {
    let body = "auto x = 0u; ASSERT(x - 1 > 0);";
    assert_status(TRUE, &["check", "-std=c2x"], body);
    assert_status(FALSE, &["check", "-std=gnu99"], body);
    assert_status(UNKNOWN, &["verify"], body);
}

#[test]
fn c23_keywords_can_be_identifiers() {
    assert_exact(&[
        "typedef int bool; enum { false, true = 5 }; int nullptr = 1, constexpr = 2, alignof = 3; bool b = 2;
         ASSERT(b == 2 && true == 5 && nullptr + constexpr == alignof);",
    ]);
}

#[test]
fn gnu_extensions_are_exact() {
    assert_exact(&[
        "int x = 0; { __label__ out; goto out; x = 9; out: x++; } { __label__ out; goto out; x = 9; out: x++; } ASSERT(x == 2);",
        "int x = 0, y = x++ ?: 7, z = x++ ?: 9; ASSERT(x == 2 && y == 7 && z == 1 && (-1 ?: 0u) > 0);",
        "unsigned char c = 255; { __auto_type d = c++; d++; ASSERT(d == 0 && c == 0); }",
        "ASSERT(__builtin_types_compatible_p(const int, signed) && !__builtin_types_compatible_p(long, long long));
         ASSERT(!__builtin_types_compatible_p(char, signed char) && !__builtin_types_compatible_p(char *, const char *));",
        "int x = 0, y = 0; __builtin_choose_expr(sizeof x == 4, x, y) = 1; __builtin_choose_expr(0, x++, y++); ASSERT(x == y);",
        "long x = 0; const char *p; ASSERT(_Generic(x++ > 0, int: 1, default: 0) && x == 0);
         ASSERT(_Generic(x, long long: 0, long: 1) && _Generic(p, char *: 0, const char *: 1) && _Generic(1.f, double: 0, default: 1));",
    ]);
}

#[test]
fn operand_of_constant_p_is_not_evaluated() {
    assert_status(TRUE, &["check"], "int k = 0; __builtin_constant_p(k++); ASSERT(k == 0);");
}

#[test]
fn undecided_selections_are_unknown() {
    for body in [
        "long x = 0; ASSERT(_Generic(x + 1, long long: 1, default: 0));",
        "long x = 0; int y = 0, z = 0; _Generic(x + 1, long: y, default: z) = 1; ASSERT(y == 0);",
        "enum a { A = -1 }; enum b { B = -1 }; ASSERT(__builtin_types_compatible_p(enum a, enum b));",
        "int x = 0; ASSERT(__builtin_constant_p(x));",
        "asm goto(\"\" :::: out); return 0; out: ASSERT(0);",
        "unsigned __CPROVER_bitvector[3] x = 7; x++; ASSERT(x == 8);",
        "ASSERT(sizeof(_BitInt(7)) == 16);",
    ] {
        assert_status(UNKNOWN, &["check"], body);
        assert_supported(&build_program(body));
    }
}

#[test]
fn opaque_types_leave_a_function_supported() {
    assert_supported(
        "#include <stdatomic.h>
        __CPROVER_thread_local int counter; thread_local int other; int table[__CPROVER_constant_infinity_uint];
        struct pair { int first, second; };
        [[nodiscard, gnu::noinline]] int f(int, atomic_int *p, _Atomic(long) q) {
          __CPROVER_integer i = 1; __CPROVER_rational r = i; unsigned __int128 w = 3uwb; void *null = nullptr;
          struct pair pair = (struct pair){}; asm inline volatile(\"\"); atomic_store(p, q++);
          return atomic_load(p) + __builtin_offsetof(struct pair, second) + __CPROVER_r_ok(p, 4) + table[w];
        }",
    );
}

#[test]
fn invalid_dialect_text_is_an_error_with_its_line() {
    for body in [
        "int x = 1 ==> ;",
        "bool b = missing;",
        "return __CPROVER_forall { int i; missing };",
        "if (1) __CPROVER_loop_invariant(1) { }",
        "constexpr int n = 1; n = 2;",
        "static_assert(0);",
    ] {
        let result = run_command(&["check"], &build_program(body));
        assert!(result.status == Some(1) && result.stderr.contains("in.c:4"), "{body}\n{}", result.stderr);
    }
}

#[test]
fn check_pragma_disables_only_its_region() {
    let disable = |check: &str, statement: &str| {
        format!(
            "\n#pragma CPROVER check push\n#pragma CPROVER check disable \"{check}\"\n{statement}\n#pragma CPROVER check pop\n"
        )
    };
    let (arguments, wrapping) = (["check", "--unsigned-overflow-check"], disable("unsigned-overflow", "x--;"));
    assert_status(TRUE, &arguments, &format!("unsigned x = 0; {wrapping} ASSERT(x > 0);"));
    assert_status(FALSE, &arguments, &format!("unsigned x = 0; {wrapping} x++;"));
    assert_status(TRUE, &["check"], &format!("int a[2], i = 1; {}", disable("bounds", "a[i] = 0;")));
    assert_status(UNKNOWN, &["check"], &format!("int a[2], i = 2; {}", disable("bounds", "a[i] = 0;")));
}

#[test]
fn cbmc_receives_the_meaning_of_dialect_text() {
    // Only CBMC decides floating point.
    let declarations = "[[maybe_unused]] bool b = true; __CPROVER_size_t n = nondet_int(); float x = 1'0;
        for (int i = 0; i < 2; i++) __CPROVER_loop_invariant(0) x *= 2;";
    assert_status(TRUE, &["verify"], &format!("{declarations} ASSERT(b ==> x == 40 <==> n == n);"));
    assert_status(FALSE, &["verify"], &format!("{declarations} ASSERT(n == 5 ==> x == 41);"));
}

#[test]
fn linked_files_keep_their_own_keywords() {
    let directory = TestDirectory::with_files(&[
        ("old.c", b"typedef int bool; enum { true = 5 }; int get_old(void) { bool b = 2; return b + true; }"),
        (
            "new.c",
            b"int get_old(void); enum small : unsigned char { A = 1 }; constexpr int two = 2;
            int main(void) { bool b = two; __CPROVER_assert(b + true + get_old() == 9 && sizeof A == 1, \"\"); }",
        ),
    ]);
    directory.run_unloop(&["check", "old.c", "new.c"]).assert_success();
}
