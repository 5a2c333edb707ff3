//! The abstraction of loops over array elements: it keeps the verdict, and CBMC checks its invariants.

use fastrand::Rng;
use serde_json::Value;

use crate::common::cbmc::{Verdict, compute_assertion_verdict, compute_memory_verdict};
use crate::common::{CommandOutput, TestDirectory, format_diff, get_seed_range, read_examples, rewrite_program};
use crate::snapshots::assert_snapshot;

const ASSERTIONS: [&str; 2] = ["--property", "assertions"];

#[test]
fn cbmc_proves_the_default_rewrites_without_a_bound() {
    for (name, input) in read_examples("array-loops") {
        let result = rewrite_program(&input, &["--explain"]);
        let output = result.get_stdout();
        assert_snapshot(
            &format!("array-loops.{name}"),
            &format!("{}\n{}", result.stderr, format_diff(&input, &output)),
        );
        assert_eq!(compute_memory_verdict(&output), Verdict::Safe, "{output}");
    }
}

#[test]
fn cbmc_finds_a_failure_after_more_iterations_than_it_unwinds() {
    let input = "#include <assert.h>
int main(void) {
  int values[3000];
  for (int i = 0; i < 3000; i++) values[i] = i;
  for (int i = 0; i < 3000; i++) assert(values[i] != 2500);
}
";
    assert_eq!(compute_assertion_verdict(&rewrite_program(input, &ASSERTIONS).get_stdout()), Verdict::Unsafe);
}

#[test]
fn a_property_excludes_the_invalid_lengths_of_an_array() {
    let input = "#include <assert.h>
unsigned __VERIFIER_nondet_uint(void);
int main(void) {
  unsigned length = __VERIFIER_nondet_uint();
  int values[length];
  for (unsigned i = 0; i < length; i++) values[i] = 1;
  for (unsigned i = 0; i < length; i++) assert(values[i] == 1);
}
";
    assert_eq!(compute_assertion_verdict(&rewrite_program(input, &ASSERTIONS).get_stdout()), Verdict::Safe);
    assert_eq!(rewrite_program(input, &["--passes", "abstract"]).get_stdout(), input);
}

#[test]
fn an_array_program_stays_if_it_has_two_failures_or_unwinding_decides_it() {
    let cases = [
        // The execution continues after the assertion, up to the store past the end.
        "int a[3000], b[3000]; for (int i = 0; i < 3000; i++) a[i] = 1; for (int i = 0; i <= 3000; i++) b[i] = a[i / 2], __CPROVER_assert(a[i / 2] + i < 2900, \"\");",
        "int a[100]; for (int i = 0; i < 100; i++) a[i] = i; for (int i = 0; i < 100; i++) assert(a[i] == i);",
        "unsigned n = nondet_uint() % 1000 + 1; int a[n]; for (unsigned i = 0; i < n; i++) a[i] = i; for (unsigned i = 0; i < n; i++) a[i] = a[i] < 2 ? 0 : (assert(0), 1);",
    ];
    for statements in cases {
        let input = format!("#include <assert.h>\nunsigned nondet_uint(void);\nint main(void) {{ {statements} }}\n");
        assert_eq!(rewrite_program(&input, &["--passes", "abstract"]).get_stdout(), input);
    }
}

const DECLARATIONS: [&str; 4] = [
    "const int n = 100000; static int a[100000], b[100000];",
    "int n = __VERIFIER_nondet_uint() % 40 + 1, a[40], b[40];",
    "int n = __VERIFIER_nondet_uint() % 1000 + 1, a[n], b[n];",
    "int n = __VERIFIER_nondet_uint() % 1000 + 1, *a = malloc(n * sizeof(int)), *b = malloc(n * sizeof(int));\n  if (!a || !b) return 0;",
];
const HEADERS: [&str; 3] = ["int i = 0; i < n; i++", "int i = n - 1; i >= 0; i--", "int i = 0; i != n; ++i"];
/// The value of `a[i]`.
const SOURCES: [&str; 4] = ["7", "i", "i + 3", "n"];
/// The value of `b[i]`, and the same with `SOURCE` for `a[i]`.
const MAPS: [(&str, &str); 4] =
    [("a[i]", "SOURCE"), ("a[i] + 1", "SOURCE + 1"), ("a[i] - i", "SOURCE - i"), ("-a[i]", "-(SOURCE)")];
/// What replaces a comment of a store.
const MUTATIONS: [(&str, &str); 6] = [
    ("value", "+ 1"),
    ("value", "+ (i == 3)"),
    ("value", "- (i == n - 1)"),
    ("value", "+ (i == 0)"),
    ("index", "/ 2"),
    ("index", "- (i == 2)"),
];

fn generate_program(random: &mut Rng) -> String {
    let [declarations, first, second, third, source] =
        [&DECLARATIONS[..], &HEADERS, &HEADERS, &HEADERS, &SOURCES].map(|choices| *random.choice(choices).unwrap());
    let (value, expected) = random.choice(MAPS).unwrap();
    let expected = expected.replace("SOURCE", source);
    format!(
        "#include <assert.h>
#include <stdlib.h>
unsigned __VERIFIER_nondet_uint(void);
int main(void) {{
  {declarations}
  for ({first}) a[i /*index0*/] = {source} /*value0*/;
  for ({second}) b[i /*index1*/] = {value} /*value1*/;
  for ({third}) assert(b[i] == {expected});
}}
"
    )
}

fn fails_natively(program: &str) -> bool {
    let text = format!("{program}unsigned __VERIFIER_nondet_uint(void) {{ return 9; }}\n");
    let directory = TestDirectory::with_files(&[("in.c", text.as_bytes())]);
    CommandOutput::from_command(directory.build_command("gcc").args(["-w", "in.c"])).assert_success();
    CommandOutput::from_command(&mut directory.build_command(directory.get_path("a.out"))).status != Some(0)
}

/// `UNLOOP_RANDOM_PROGRAMS` sets the number of outputs; `--nocapture` shows the counts.
#[test]
fn cbmc_fails_an_output_with_a_wrong_store_if_the_report_trusts_nothing() {
    let (seeds, mut failing_count) = (get_seed_range(4), 0);
    for seed in seeds.clone() {
        let mut random = Rng::with_seed(seed);
        let input = generate_program(&mut random);
        let directory = TestDirectory::with_files(&[("in.c", input.as_bytes())]);
        let output =
            directory.run_unloop(&[&ASSERTIONS[..], &["--report", "report.json", "in.c"]].concat()).get_stdout();
        let report: Value = serde_json::from_slice(&directory.read_file("report.json")).unwrap();
        for entry in report["programs"][0]["loops"].as_array().unwrap() {
            assert_eq!(entry["steps"][0]["trusted"], Value::Array(Vec::new()), "{entry}\n{output}");
        }
        assert_eq!(compute_assertion_verdict(&output), Verdict::Safe, "{output}");
        let (part, replacement) = random.choice(MUTATIONS).unwrap();
        let comment = format!("/*{part}{}*/", random.u32(..2));
        let [input, output] = [input, output].map(|text| text.replace(&comment, replacement));
        if fails_natively(&input) {
            assert_eq!(compute_assertion_verdict(&output), Verdict::Unsafe, "{output}");
            failing_count += 1;
        }
    }
    println!("{} outputs, {failing_count} with a store that makes the input fail", seeds.end - seeds.start);
    assert!(2 * failing_count > seeds.end - seeds.start);
}
