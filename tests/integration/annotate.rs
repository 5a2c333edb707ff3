//! `unloop annotate --to cbmc`: the text that it adds, the text that it keeps, and the commands that it prints.

use std::fs;

use crate::common::cbmc::SEARCH_PATH;
use crate::common::{CommandOutput, TestDirectory, format_diff, read_example, read_examples};
use crate::snapshots::assert_snapshot;

const COUNT_UP: &str = "\
int nondet_int(void);
int main(void) {
  int n = nondet_int(), i = 0;
  __CPROVER_assume(n >= 0);
  while (i < n) i++;
  __CPROVER_assert(i == n, \"the count is exact\");
}
";

fn run_annotate(directory: &TestDirectory, arguments: &[&str]) -> CommandOutput {
    directory.run_unloop(&[&["annotate", "--to", "cbmc"], arguments].concat())
}

#[track_caller]
fn annotate_text(program: impl AsRef<[u8]>, options: &[&str]) -> CommandOutput {
    let directory = TestDirectory::with_files(&[("in.c", program.as_ref())]);
    run_annotate(&directory, &[options, &["in.c"]].concat()).assert_success()
}

/// Runs the commands at the end of `summary`.
fn run_commands(directory: &TestDirectory, summary: &str) -> CommandOutput {
    let (_, commands) = summary.split_once("these commands check the annotated program:\n").expect(summary);
    let mut command = directory.build_command("prlimit");
    command.args(["--cpu=60", "--as=4000000000", "sh", "-c", commands]).env("PATH", &*SEARCH_PATH);
    CommandOutput::from_command(&mut command)
}

/// Annotates `program`, and returns CBMC's exit status and output.
fn verify_text(program: &str, options: &[&str]) -> (Option<i32>, String) {
    let annotated = annotate_text(program, options);
    let result = run_commands(&TestDirectory::with_files(&[("out.c", &annotated.stdout)]), &annotated.stderr);
    (result.status, format!("{}{}{}", annotated.get_stdout(), result.get_stdout(), result.stderr))
}

#[track_caller]
fn assert_verified(program: &str, options: &[&str]) {
    let (status, output) = verify_text(program, options);
    assert_eq!(status, Some(0), "{output}");
}

#[track_caller]
fn assert_refuted(program: &str, expected_failure: &str) {
    let (status, output) = verify_text(program, &[]);
    assert_eq!(status, Some(10), "{output}");
    assert!(output.lines().any(|line| line.contains(expected_failure) && line.ends_with("FAILURE")), "{output}");
}

fn is_subsequence(part: &[u8], whole: &[u8]) -> bool {
    let mut rest = whole.iter();
    part.iter().all(|byte| rest.any(|other| other == byte))
}

#[test]
fn examples_match_snapshots_are_idempotent_and_are_verified() {
    for (name, input) in read_examples("annotate") {
        let first = annotate_text(&input, &[]);
        let output = first.get_stdout();
        assert_snapshot(&format!("annotate.{name}"), &format!("{}\n{}", first.stderr, format_diff(&input, &output)));
        let result = run_commands(&TestDirectory::with_files(&[("out.c", &first.stdout)]), &first.stderr);
        assert_eq!(result.status, Some(0), "{output}{}{}", result.get_stdout(), result.stderr);
        let second = annotate_text(&output, &[]);
        assert_eq!(second.get_stdout(), output, "{name}");
        assert!(!second.stderr.contains("this invariant"), "{name}: {}", second.stderr);
    }
}

#[test]
fn quantified_clauses_prove_a_copy_of_a_filled_array() {
    let program = "
        int nondet_int(void);
        int main(void) {
          int values[100000], copies[100000];
          for (int i = 0; i < 100000; i++) values[i] = 21;
          for (int i = 0; i < 100000; i++) copies[i] = values[i];
          int checked = nondet_int();
          __CPROVER_assume(0 <= checked && checked < 100000);
          __CPROVER_assert(copies[checked] == 21, \"the element is copied\");
        }";
    let (status, output) = verify_text(program, &["--property", "assertions"]);
    assert_eq!((status, output.matches("__CPROVER_forall {").count()), (Some(0), 2), "{output}");
}

#[test]
fn outer_loop_has_a_ranking_function() {
    let program = "int nondet_int(void);\nint main(void) {\n  int n = nondet_int(), m = nondet_int();\n  \
        for (int i = 0; i < n; i++)\n    for (int j = 0; j < m; j++)\n      if (j == i) break;\n}\n";
    let (status, output) = verify_text(program, &[]);
    assert_eq!((status, output.matches("__CPROVER_decreases(").count()), (Some(0), 2), "{output}");
}

#[test]
fn printed_commands_report_bugs() {
    assert_refuted(&read_example("annotate/checksum").replace("i < length", "i <= length"), "outside object bounds");
    assert_refuted(&read_example("annotate/retry").replace("<= 5000", "< 5000"), "the attempts are limited");
}

#[test]
fn printed_commands_check_library_calls_against_the_frame() {
    let program = "
        #include <string.h>
        int main(void) {
          char flag[1] = {0};
          for (int i = 0; i < 9; i++) __CPROVER_assigns(i) { if (i == 5) memset(flag, 1, 1); }
          __CPROVER_assert(flag[0] == 0, \"the flag is clear\");
        }";
    let annotated = annotate_text(program, &[]);
    let narrowed = annotated.get_stdout().replace("__CPROVER_assigns(flag,", "__CPROVER_assigns(");
    let result = run_commands(&TestDirectory::with_files(&[("out.c", narrowed.as_bytes())]), &annotated.stderr);
    let output = result.get_stdout();
    assert!(output.lines().any(|line| line.contains("assigns clause") && line.ends_with("FAILURE")), "{output}");
}

#[test]
fn no_commands_are_printed_if_a_callee_has_a_static_local() {
    for (function, statement, expected) in [
        ("static int count; return ++count;", "step();", "step"),
        ("static struct { const int size; int count; } s; return ++s.count;", "step();", "step"),
        ("static const int *first = 0, *last; return !last++;", "step();", "step"),
        ("static const int table[] = {1, 2}; return table[1];", "static int count; count += step();", "main"),
    ] {
        let program = format!(
            "int step(void) {{ {function} }}
            int main(void) {{ for (int i = 0; i < 9; i++) __CPROVER_assigns(i) {{ {statement} }} }}"
        );
        let summary = annotate_text(program, &[]).stderr;
        assert!(
            summary.contains(&format!("static locals of `{expected}`")) && !summary.contains("goto-cc"),
            "{summary}"
        );
    }
}

#[test]
fn printed_commands_read_any_value_from_a_volatile_object() {
    let program = "volatile int status;\nint main(void) { __CPROVER_assert(status == 0, \"is idle\"); }\n";
    assert_refuted(program, "is idle");
}

#[test]
fn summary_names_a_harness_that_no_command_checks() {
    let summary = annotate_text("void harness(void) { __CPROVER_assert(0, \"\"); }\nint main(void) {}\n", &[]).stderr;
    assert!(summary.contains("pass `--function harness`"), "{summary}");
}

#[test]
fn printed_commands_treat_the_error_call_as_the_failure() {
    let check = "if (i != n) reach_error();\n  //";
    let program = format!("void reach_error(void) {{}}\n{}", COUNT_UP.replace("__CPROVER_assert", check));
    assert_verified(&program, &["--property", "unreach-call"]);
    assert_eq!(verify_text(&program.replace("i != n", "i == 900"), &["--property", "unreach-call"]).0, Some(10));
}

#[test]
fn clauses_pass_the_optional_checks() {
    let options = ["--unsigned-overflow-check", "--conversion-check", "--pointer-overflow-check"];
    assert_verified(&read_example("annotate/fill"), &options);
    assert_verified(&read_example("annotate/counters"), &["--data-model", "ILP32", "--conversion-check"]);
}

#[test]
fn original_bytes_and_line_terminators_are_kept() {
    let program =
        [b"\xef\xbb\xbf/* caf\xe9 */\r\n", COUNT_UP.replace('\n', "\r\n").replace("  ", "\t").as_bytes()].concat();
    let output = annotate_text(&program, &[]).stdout;
    assert!(is_subsequence(&program, &output));
    let text = String::from_utf8_lossy(&output);
    assert!(text.contains("\twhile (i < n)\r\n\t\t__CPROVER_assigns(i)\r\n\t\t__CPROVER_loop_invariant("), "{text}");
    assert_eq!(text.matches('\n').count(), text.matches("\r\n").count());
}

#[test]
fn line_numbers_that_the_program_uses_are_kept() {
    let program = COUNT_UP.replace("i == n", "i == n && __LINE__ == 6");
    assert_verified(&program, &[]);
    assert_verified(&program, &["--macros"]);
}

#[test]
fn macros_vanish_under_an_ordinary_compiler() {
    let program = format!("/* The licence. */\n{COUNT_UP}");
    let output = annotate_text(&program, &["--macros"]).get_stdout();
    assert!(output.starts_with("/* The licence. */\n#if defined(__CPROVER__)"), "{output}");
    assert!(output.contains("CONTRACT_INVARIANT(i <= n)"), "{output}");
    assert_eq!(annotate_text(&output, &["--macros"]).get_stdout(), output);
    let directory = TestDirectory::with_files(&[("out.c", output.as_bytes())]);
    CommandOutput::from_command(directory.build_command("gcc").args(["-w", "-fsyntax-only", "out.c"])).assert_success();
}

#[test]
fn loop_inside_a_macro_is_reported_and_not_edited() {
    let program =
        format!("#define COUNT(i, n) while (i < n) i++\n{}", COUNT_UP.replace("while (i < n) i++", "COUNT(i, n)"));
    let result = annotate_text(&program, &[]);
    assert_eq!(result.get_stdout(), program);
    assert!(result.stderr.contains("in.c:6: no contract, since it is inside a macro expansion"), "{}", result.stderr);
}

#[test]
fn user_invariants_that_are_not_proved_are_kept_and_reported() {
    let clauses = "\n__CPROVER_loop_invariant(i < 7)\n__CPROVER_loop_invariant((i ^ n) >= 0)\n";
    let program = COUNT_UP.replace(" i++;", &format!("{clauses}i++;"));
    let result = annotate_text(&program, &[]);
    assert!(result.get_stdout().contains(clauses), "{}", result.get_stdout());
    assert!(result.stderr.contains("in.c:6: unloop could not prove this invariant"), "{}", result.stderr);
    assert!(result.stderr.contains("in.c:7: unloop does not model this invariant"), "{}", result.stderr);
}

#[test]
fn user_assigns_clause_gets_missing_target() {
    let program = "int main(int count) {\n  int i = 0, steps = 0;\n  while (i < count)\n    __CPROVER_assigns(i)\n  \
        {\n    i++;\n    steps++;\n  }\n  __CPROVER_assert(steps == i, \"\");\n}\n";
    let text = annotate_text(program, &[]).get_stdout();
    assert!(text.split_whitespace().collect::<String>().contains("__CPROVER_assigns(steps,i)"), "{text}");
    assert_eq!(annotate_text(&text, &[]).get_stdout(), text);
}

#[test]
fn user_decreases_clause_is_reported_unless_proved() {
    for (measure, is_proved) in [("count - i", true), ("i", false), ("count", false), ("count - i - 1", false)] {
        let program = format!(
            "int main(unsigned count) {{\n  for (unsigned i = 0; i < count; i++) __CPROVER_decreases({measure}) {{}}\n}}\n"
        );
        let summary = annotate_text(&program, &[]).stderr;
        assert_eq!(!summary.contains("could not prove this decreases clause"), is_proved, "{measure}: {summary}");
    }
}

#[test]
fn in_place_edits_sources_and_headers_of_a_linked_program() {
    let header =
        "static int total;\nstatic inline void count_to(int n) {\n  for (total = 0; total < n; total++) {\n  }\n}\n";
    let library = "#include <count.h>\nint count(int n) {\n  count_to(n);\n  return total;\n}\n";
    let harness = "int count(int), nondet_int(void);\nstatic int total;\n\
        void check_count(void) {\n  total = nondet_int();\n  if (total > 0) __CPROVER_assert(count(total) == total, \"\");\n}\n\
        void check_large(void) { __CPROVER_assert(count(100000) == 100000, \"\"); }\n";
    let files = [("include/count.h", header), ("library.c", library), ("harness.c", harness)];
    let directory = TestDirectory::with_files(&files.map(|(name, text)| (name, text.as_bytes())));
    let run = |mode| {
        let entries = ["--function", "check_count", "--function", "check_large"];
        run_annotate(&directory, &[&entries[..], &[mode, "-Iinclude", "harness.c", "library.c"]].concat())
    };
    assert_eq!(run("--check").status, Some(1));
    assert!(run("--diff").assert_success().get_stdout().starts_with("--- include/count.h\n"));
    assert_eq!(directory.read_file("include/count.h"), header.as_bytes());

    let summary = run("--in-place").assert_success().stderr;
    assert!(String::from_utf8_lossy(&directory.read_file("include/count.h")).contains("__CPROVER_assigns(total)"));
    assert_eq!(directory.read_file("library.c"), library.as_bytes());
    assert_eq!(fs::read_dir(directory.get_path("include")).unwrap().count(), 1);
    run("--check").assert_success();
    assert_eq!(run_commands(&directory, &summary).get_stdout().matches("VERIFICATION SUCCESSFUL").count(), 2);
}

#[test]
fn function_of_a_header_gets_one_contract_for_two_files() {
    let header = b"static inline int count(int n) {\n  int i = 0;\n  while (i < n) i++;\n  return i;\n}\n";
    let library = b"#include \"count.h\"\nint count_again(int n) { return count(n); }\n";
    let main = b"#include \"count.h\"\nint count_again(int), nondet_int(void);\nint main(void) {\n\
        int n = nondet_int();\n  if (n > 0) __CPROVER_assert(count(n) == n && count_again(n) == n, \"\");\n}\n";
    let directory = TestDirectory::with_files(&[("count.h", header), ("library.c", library), ("main.c", main)]);
    let summary = run_annotate(&directory, &["--in-place", "main.c", "library.c"]).assert_success().stderr;
    assert_eq!(String::from_utf8_lossy(&directory.read_file("count.h")).matches("__CPROVER_assigns").count(), 1);
    run_commands(&directory, &summary).assert_success();
}

#[test]
fn invalid_usage_and_invalid_input_have_their_exit_statuses() {
    let directory = TestDirectory::with_files(&[("in.c", COUNT_UP.as_bytes()), ("bad.c", b"int main(void) {\n  x\n}")]);
    for arguments in [&["in.c", "bad.c"][..], &["--in-place", "-"], &["--diff", "--check", "in.c"]] {
        assert_eq!(run_annotate(&directory, arguments).status, Some(2), "{arguments:?}");
    }
    assert_eq!(run_annotate(&directory, &["--function", "absent", "in.c"]).status, Some(1));
    let result = run_annotate(&directory, &["bad.c"]);
    assert!(result.status == Some(1) && result.stderr.contains("bad.c:2"), "{}", result.stderr);
}
