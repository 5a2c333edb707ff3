//! Frames and invariants for irregular control flow, callbacks, external calls, allocations and pointer walks.

use crate::common::cbmc::{Verdict, compute_assertion_verdict, compute_memory_verdict};
use crate::common::{TestDirectory, rewrite_program};

const ABSTRACTION_COMMENT: &str = "an arbitrary state of the loop's frame";
const PRELUDE: &str = "unsigned nondet_unsigned(void);
void *malloc(unsigned long), free(void *);
int flag;
";
const OVER_APPROXIMATION: [&str; 5] = ["--over-approximate", "--passes", "abstract", "--for", "cbmc"];

/// Returns a program whose `main` has `statements`, the input `n`, and the counter `i`.
fn format_program(declarations: &str, statements: &str) -> String {
    format!(
        "{PRELUDE}{declarations}\nint main(void) {{\n  unsigned n = nondet_unsigned(), i = 0;\n  {statements}\n  return 0;\n}}\n"
    )
}

fn over_approximate(input: &str, options: &[&str]) -> String {
    rewrite_program(input, &[&OVER_APPROXIMATION, options].concat()).get_stdout()
}

/// Each loop sets `flag` in its fourth iteration if `FLAW` is 1.
const FLAWED_LOOPS: [(&str, &str); 6] = [
    ("", "top: if (FLAW && i == 3) flag = 1; if (++i < n) goto top;"),
    ("", "goto test; top: if (FLAW && i == 3) flag = 1; if (++i == 1) goto test; test: ; if (i < n) goto top;"),
    (
        "",
        "switch (n % 2) { for (; i < n; i++) { case 0: if (i > n / 2) break; case 1: if (!FLAW || i != 3) continue; flag = 1; } }",
    ),
    (
        "",
        "if (n % 2) goto inner; do { if (i == 1) goto inner; if (FLAW && i == 3) flag = 1; inner: ; } while (++i < n);",
    ),
    (
        "static void skip(unsigned i) {}\nstatic void mark(unsigned i) { if (FLAW && i == 3) flag = 1; }",
        "void (*visit)(unsigned) = n % 2 ? skip : mark; for (; i < n; i++) visit(i);",
    ),
    (
        "",
        "for (; i < n; i++) { int *cell = malloc(4); if (!cell) break; *cell = FLAW && i == 3; if (FLAW && *cell) flag = 1; free(cell); }",
    ),
];

#[test]
fn an_over_approximation_proves_each_safe_loop_and_keeps_the_failure_of_its_twin() {
    for (declarations, statements) in FLAWED_LOOPS {
        for (flaw, expected) in [("0", Verdict::Safe), ("1", Verdict::Unsafe)] {
            let input = format_program(declarations, &format!("{statements}\n  __CPROVER_assert(!flag, \"\");"));
            let output = over_approximate(&input.replace("FLAW", flaw), &["--property", "assertions"]);
            // The scalar abstraction has priority for a program that it proves.
            assert!(expected == Verdict::Safe || output.contains(ABSTRACTION_COMMENT), "{output}");
            assert_eq!(compute_assertion_verdict(&output), expected, "{output}");
        }
    }
}

#[test]
fn an_over_approximation_keeps_the_text_of_a_loop_without_a_frame() {
    let assertions = ["--property", "assertions"];
    let cases: [(&str, &str, &[&str]); 10] = [
        ("", "for (; i < n; i++) __asm__(\"incl (%0)\" : : \"r\"(&flag) : \"memory\");", &assertions),
        ("", "top: free(&flag); if (++i < n) goto top;", &[]),
        ("", "switch (n) { while (i < n) { case 0: { static int count; count++; } } }", &assertions),
        ("", "for (; i < n; i++) malloc(1);", &["--memory-leak-check"]),
        ("void tick(void);", "for (; i < n; i++) tick();", &[]),
        ("void visit(void (*)(void));\nvoid mark(void) { flag++; }", "for (; i < n; i++) visit(mark);", &assertions),
        ("void fill(int **);", "int *cell = &flag; for (; i < n; i++) fill(&cell);", &assertions),
        ("char *strtok(char *, const char *);", "for (; i < n; i++) strtok(0, \" \");", &assertions),
        ("void (*find(void))(void);", "void (*visit)(void) = find(); for (; i < n; i++) visit();", &assertions),
        (
            "void copy(char *to, const char *from, unsigned n) { while (n--) *to++ = *from++; }",
            "void tick(void); tick();",
            &[],
        ),
    ];
    for (declarations, statements, options) in cases {
        let input = format_program(declarations, statements);
        assert_eq!(over_approximate(&input, options), input);
    }
}

#[test]
fn the_frame_of_an_external_call_has_its_arguments_and_errno() {
    let input = "#include <errno.h>
#include <stdio.h>
void read_lines(FILE *stream, char *line, const char *prompt, unsigned count) {
  for (unsigned i = 0; i < count && !errno; i++) fputs(prompt, stream), fgets(line, 80, stream);
}
void poll(unsigned count) { for (int status = 0; !status && count--;) __asm__(\"rdtsc\" : \"=a\"(status)); }
void clear(char *bytes, unsigned count) { while (count--) *bytes++ = 0; }
";
    let result = rewrite_program(input, &[&OVER_APPROXIMATION[..], &["--explain"]].concat());
    for expected in [
        "(frame: the object of line, i, *__errno_location())",
        "a call of fgets writes only",
        "(frame: count, status)",
        "(3 abstracted)",
    ] {
        assert!(result.stderr.contains(expected), "{}", result.stderr);
    }
}

#[test]
fn the_frames_of_builtins_library_functions_and_instructions_have_only_what_they_write() {
    let declarations =
        "struct state { int low, high; char *next; } state; int *slots[8], measure(int **) __attribute__((pure));
double frexp(double, int *); void *memset(void *, int, unsigned long);";
    let cases = [
        ("flag = __builtin_object_size(&state, 1) + __builtin_signbitl(n) + measure(slots);", "(frame: i, flag)"),
        ("frexp(n, &state.low);", "(frame: i, state.low)"),
        ("__builtin___memset_chk(&state.high, 0, 4, -1);", "(frame: i, state.high)"),
        ("slots[i % 8] = 0;", "(frame: slots, i)"),
        ("__asm__(\"movl %0,%1; mfence\" : : \"r\"(n), \"m\"(state.low) : \"memory\");", "(frame: i, state.low)"),
        ("__asm__(\"movl %1,%0\" : \"=r\"(flag) : \"m\"(state.low) : \"memory\");", "(frame: i, flag)"),
        ("__asm__(\"lock; bts %1,%0\" : \"+m\"(state.low) : \"r\"(n) : \"memory\");", "(frame: state, i)"),
        ("__asm__(\"movq $-1,%0\" : \"=m\"(state.low) : : \"memory\");", "(frame: state, i)"),
        ("__asm__(\"incl flag\" : : : \"memory\");", "it contains inline assembly"),
    ];
    for (body, expected) in cases {
        let input = format_program(declarations, &format!("for (; i < n; i++) {{ {body} }}"));
        let result = rewrite_program(&input, &[&OVER_APPROXIMATION[..], &["--explain"]].concat());
        assert!(result.stderr.contains(expected), "{body}\n{}", result.stderr);
    }
}

#[test]
fn a_frame_names_no_variable_that_is_declared_after_its_function() {
    let input = "void count(void);
void repeat(unsigned n) { while (n--) count(); }
unsigned total;
void count(void) { total++; }
";
    assert_eq!(over_approximate(input, &[]), input);
}

#[test]
fn the_default_rewrite_abstracts_pointer_walks_in_both_dialects() {
    let walks = [
        ("portable", "for (const int *end = p + count; p != end; p++) hash ^= *p;"),
        ("portable", "while (count--) hash ^= *p++;"),
        ("cbmc", "while (count--) hash ^= *p++;"),
    ];
    for (dialect, walk) in walks {
        let input = format_program(
            &format!("static void walk(const int *p, unsigned long count) {{ int hash = 0; {walk} }}"),
            "int *values = malloc(4UL * n); if (values) walk(values, n);",
        );
        let output = rewrite_program(&input, &["--for", dialect]).get_stdout();
        assert!(output.contains(ABSTRACTION_COMMENT) && !output.contains("__int128"), "{output}");
        assert_eq!(compute_memory_verdict(&output), Verdict::Safe, "{output}");
        let flawed = input.replace("walk(values, n)", "walk(values, n + 1UL)");
        assert_eq!(rewrite_program(&flawed, &["--for", dialect]).get_stdout(), flawed);
    }
}

#[test]
fn check_decides_loops_over_bit_fields() {
    // The signed field wraps after 19 decrements of 7, and the unsigned one is promoted to `int`.
    for (limit, status) in [(18, 0), (19, 10)] {
        let input = format_program(
            "struct { signed low : 8; unsigned high : 5; } bits = {0, 33};",
            &format!(
                "for (; i < n && i < {limit}; i++) bits.low -= 7;
  __CPROVER_assert(bits.low <= 0 && bits.high - 2 < 0, \"\");"
            ),
        );
        let result = TestDirectory::with_files(&[("in.c", input.as_bytes())]).run_unloop(&["check", "in.c"]);
        assert_eq!(result.status, Some(status), "{}", result.get_stdout());
    }
}

#[test]
fn a_parameter_may_point_to_an_exported_variable() {
    let library = "int is_busy, hit_count;
void run(int *p, unsigned n) { for (unsigned i = 0; i < n; i++) { is_busy = 0; *p = 1; if (is_busy) hit_count++; } }
";
    let output = over_approximate(library, &[]);
    assert!(output.contains("hit_count = __VERIFIER_nondet_int()"), "{output}");
}

#[test]
fn a_havoc_assigns_no_const_lvalue() {
    let input = format_program(
        "void increment(const int *p) { ++*(int *)p; }",
        "int count = 0; const int *view = &count; for (; i < n; i++) increment(view);",
    );
    let output = over_approximate(&input, &[]);
    assert!(output.contains(ABSTRACTION_COMMENT) && !output.contains("*view = __VERIFIER"), "{output}");
}
