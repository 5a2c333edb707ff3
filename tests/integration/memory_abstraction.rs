//! The abstraction of loops over memory: by default it adds no alarm, and with `--over-approximate` it loses none.

use crate::common::cbmc::{Verdict, compute_assertion_verdict, compute_memory_verdict};
use crate::common::{TestDirectory, format_diff, get_seed_range, read_examples, rewrite_program};
use crate::snapshots::assert_snapshot;

const DIALECTS: [&str; 2] = ["portable", "cbmc"];
const ABSTRACTION_COMMENT: &str = "an arbitrary state of the loop's frame";

#[test]
fn cbmc_proves_the_default_rewrites_without_a_bound() {
    for ((name, input), dialect) in itertools::iproduct!(read_examples("memory-loops"), DIALECTS) {
        let result = rewrite_program(&input, &["--for", dialect, "--explain"]);
        let output = result.get_stdout();
        assert_snapshot(
            &format!("memory-loops.{name}.{dialect}"),
            &format!("{}\n{}", result.stderr, format_diff(&input, &output)),
        );
        assert_eq!(compute_memory_verdict(&output), Verdict::Safe, "{output}");
    }
}

/// Returns a program that executes `body` in a loop of any length, and then asserts `condition`.
fn format_program(body: &str, condition: &str) -> String {
    format!(
        "#include <assert.h>
#include <stdlib.h>
#include <string.h>
extern unsigned __VERIFIER_nondet_uint(void);
struct record {{ char name[4]; char flag; int count; }};
struct cursor {{ char *position; int *target; }};
static int global;
static int count_calls(void) {{ static int call_count; return ++call_count; }}
static void set_global(void) {{ global = 1; }}
static void run(unsigned n, struct record *record, struct cursor *cursor, struct cursor *alias, char *heap, int *cell) {{
  int array[4] = {{0}}, local = 0, other = 0, *pointer = &local;
  char *walker = heap, *last = 0;
  double real = 0;
  for (unsigned i = 0; i < n; i++) {{ {body} }}
  assert({condition});
}}
int main(void) {{
  int cell = 0, spare = 0;
  char *heap = calloc(8, 1);
  struct record record = {{{{0}}}};
  struct cursor cursor = {{heap, &spare}};
  if (heap) run(__VERIFIER_nondet_uint() % 100000, &record, &cursor, &cursor, heap, &cell);
}}
"
    )
}

/// A loop body, and a condition that only an execution with several iterations violates.
const DEFECTS: [(&str, &str); 14] = [
    ("if (i == 2) *pointer = 1;", "local == 0"),
    ("if (i == 2) set_global();", "global == 0"),
    ("local = count_calls();", "local < 3"),
    ("if (i < 4) array[i] = 1;", "array[2] == 0"),
    ("if (i < 8) *walker++ = 1;", "heap[2] == 0"),
    ("if (i == 2) last = walker; if (i < 4) walker++;", "last != heap + 2"),
    ("if (i == 1) pointer = &other; if (i == 2) *pointer = 1;", "other == 0"),
    ("if (i < 4) cursor->position++;", "alias->position != heap + 3"),
    ("if (i == 1) alias->target = cell; if (i == 2) *cursor->target = 1;", "*cell == 0"),
    ("if (i < 5) ((char *)record->name)[i] = 1;", "record->flag == 0"),
    ("if (i == 2) memset(record, 1, sizeof *record);", "record->count == 0"),
    ("real += 1;", "real < 3"),
    ("if (i == 2) heap = realloc(heap, 8), local = 1;", "local == 0"),
    ("for (unsigned j = 0; j < i; j++) { if (j == 1) goto next; } continue; next: *cell = 1;", "*cell == 0"),
];

#[track_caller]
fn assert_defect_is_kept(input: &str, dialect: &str) -> bool {
    let output = rewrite_program(
        input,
        &["--over-approximate", "--passes", "abstract", "--for", dialect, "--property", "assertions"],
    )
    .get_stdout();
    assert_ne!(compute_assertion_verdict(&output), Verdict::Safe, "{output}");
    output.contains(ABSTRACTION_COMMENT)
}

#[test]
#[ignore = "takes over a minute; the next test runs a seeded subset"]
fn an_over_approximation_keeps_each_defect() {
    let is_abstracted =
        DEFECTS.map(|(body, condition)| assert_defect_is_kept(&format_program(body, condition), "cbmc"));
    let unchanged = DEFECTS.iter().zip(is_abstracted).filter(|(_, is_abstracted)| !is_abstracted);
    let unchanged: Vec<_> = unchanged.map(|((_, condition), _)| *condition).collect();
    assert_eq!(unchanged, ["local < 3", "local == 0"]);
}

#[test]
fn an_over_approximation_of_random_statements_keeps_the_defect() {
    for seed in get_seed_range(2) {
        let mut random = fastrand::Rng::with_seed(seed);
        let defects = random.choose_multiple(DEFECTS, 2);
        let input = format_program(&format!("{} {}", defects[0].0, defects[1].0), defects[random.usize(..2)].1);
        if compute_assertion_verdict(&input) == Verdict::Unsafe {
            assert_defect_is_kept(&input, DIALECTS[seed as usize % 2]);
        }
    }
}

#[test]
fn the_default_rewrite_keeps_a_loop_whose_abstraction_would_add_an_alarm() {
    // The first assertion holds only because of the elements, and the second fails after 50,000 iterations.
    for (statement, condition) in
        [("*cell ^= 2 * step[i % 2];", "*cell % 2 == 0"), ("*cell += step[i % 2];", "*cell < 75000")]
    {
        let input = format!(
            "unsigned nondet_unsigned(void);
int main(void) {{
  unsigned count = nondet_unsigned() % 100000, value = 0, *cell = &value, step[2] = {{1, 2}};
  for (unsigned i = 0; i < count; i++) {statement}
  __CPROVER_assert({condition}, \"\");
}}
"
        );
        assert_eq!(rewrite_program(&input, &["--passes", "abstract"]).get_stdout(), input);
    }
}

const LIBRARY: &str = "unsigned count_zeros(const int *values, unsigned count) {
  unsigned zero_count = 0;
  for (unsigned i = 0; i < count; i++) zero_count += !values[i];
  return zero_count;
}
void clear_block(int *values) {
  for (int i = 0; i < 16; i++) values[i] = 0;
}
void log_value(int);
void log_all(const int *values, unsigned count) {
  while (count--) log_value(*values++);
}
";

#[test]
fn an_over_approximation_needs_no_entry_function_and_reports_each_loop() {
    let directory = TestDirectory::with_files(&[("in.c", LIBRARY.as_bytes())]);
    let result =
        directory.run_unloop(&["--over-approximate", "--explain", "--report", "report.json", "in.c"]).assert_success();
    let output = result.get_stdout();
    assert_snapshot("memory-loops.over-approximate", &format!("{}\n{}", result.stderr, format_diff(LIBRARY, &output)));
    assert!(output.lines().next().unwrap().contains("an alarm may be spurious"));
    let report: serde_json::Value = serde_json::from_slice(&directory.read_file("report.json")).unwrap();
    let loops = &report["programs"][0]["loops"];
    assert_eq!((&report["format_version"], &loops[0]["steps"][0]["rung"]), (&1.into(), &"abstract".into()));
    assert_eq!(loops[1]["unwinding_bound"], 17);
}

#[test]
fn an_over_approximation_edits_the_files_of_a_linked_program_and_of_a_batch() {
    let harness = "unsigned count_zeros(const int *, unsigned), nondet_unsigned(void);
int values[100000];
void harness(void) { count_zeros(values, nondet_unsigned() % 100000); }
";
    let directory = TestDirectory::with_files(&[("harness.c", harness.as_bytes()), ("library.c", LIBRARY.as_bytes())]);
    for (output, options) in [("linked", &["--function", "harness"][..]), ("batch", &[])] {
        directory
            .run_unloop(&[&["--over-approximate", "-o", output, "harness.c", "library.c"], options].concat())
            .assert_success();
        let library = String::from_utf8(directory.read_file(&format!("{output}/library.c"))).unwrap();
        assert!(library.contains(ABSTRACTION_COMMENT) && library.contains("an alarm may be spurious"), "{library}");
    }
}
