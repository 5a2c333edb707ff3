//! `unloop verify` replaces the calls of functions that would be inlined many times by contracts, which CBMC checks.

use crate::common::TestDirectory;
use crate::verify_exactness::run_stage_in_directory;

const PRELUDE: &str = "void *malloc(__CPROVER_size_t);
unsigned nondet_unsigned(void);
#define FOUR_TIMES(statement) statement statement statement statement
";
const REPLACEMENT_NOTE: &str = "is replaced by its contract";

/// Only CBMC decides the assertion on a `float`, and it times out on the 16 inlined loops.
const PARSER: &str = "static void skip_word(const char *text, unsigned *cursor, unsigned size) {
  for (; *cursor < size && text[*cursor] > 0; ++*cursor) __CPROVER_assert(text[*cursor] / 2.0f > 0, \"weight\");
}
static void skip_words(const char *text, unsigned *cursor, unsigned size) { FOUR_TIMES(skip_word(text, cursor, size);) }
int main(void) {
  unsigned size = nondet_unsigned(), cursor = 0;
  char *text = malloc(size);
  if (!text) return 0;
  FOUR_TIMES(skip_words(text, &cursor, size);)
  __CPROVER_assert(cursor <= size, \"cursor\");
}";

/// Runs only the abstraction stage, since `check` would refute the unsafe programs first.
fn run_abstraction(program: &str) -> (Option<bool>, String) {
    let directory = TestDirectory::with_files(&[("in.c", format!("{PRELUDE}{program}\n").as_bytes())]);
    run_stage_in_directory(&directory, r#"{"Abstraction":{}}"#, 600, "")
}

/// Returns a program that calls `visit`, whose short loops make a contract worthwhile, and then executes `last_statement`.
fn format_calls(body: &str, last_statement: &str) -> String {
    format!(
        "int shared;
static void visit(int *cell) {{ int i = 0; FOUR_TIMES(do i++; while (i < 0);) {body} }}
int main(void) {{ int own = 0; FOUR_TIMES(visit(&own);) {last_statement} }}"
    )
}

/// Each case is the body of `visit`, a safe last statement and an unsafe one.
const CASES: [[&str; 3]; 5] = [
    ["shared = 0; *cell = 1; __CPROVER_assert(!shared, \"alias\");", "visit(&own);", "visit(&shared);"],
    ["__CPROVER_assert(shared / 2.0f >= 0, \"static\");", "visit(&own);", "shared = -1; visit(&own);"],
    ["*cell = 1;", "visit(&own);", "visit(&own + 1);"],
    ["*cell = 1;", "visit(&own);", "static const int limit = 0; visit((int *)&limit);"],
    [
        "*cell = 1; shared = 1;",
        "shared = 0; visit(&own);",
        "shared = 0; visit(&own); __CPROVER_assert(!shared, \"frame\");",
    ],
];

#[track_caller]
fn assert_modular_proof(program: &str) {
    let (verdict, output) = run_abstraction(program);
    assert!(verdict == Some(true) && output.contains(REPLACEMENT_NOTE), "{program}\n{output}");
}

#[track_caller]
fn assert_no_proof(program: &str) {
    let (verdict, output) = run_abstraction(program);
    assert!(verdict != Some(true) && output.contains("abstracted loops"), "{program}\n{output}");
}

#[test]
fn a_parser_is_proved_with_one_copy_of_its_callee() {
    assert_modular_proof(PARSER);
}

#[test]
fn a_contract_hides_neither_an_alias_nor_the_value_of_a_static_variable() {
    for [body, _, unsafe_statement] in &CASES[..2] {
        assert_no_proof(&format_calls(body, unsafe_statement));
    }
}

#[test]
#[ignore = "takes about a minute in a debug build"]
fn only_the_safe_variant_of_each_case_is_proved() {
    for [body, safe_statement, unsafe_statement] in CASES {
        assert_modular_proof(&format_calls(body, safe_statement));
        assert_no_proof(&format_calls(body, unsafe_statement));
    }
}
