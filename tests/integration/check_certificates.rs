//! `check --certificate`: cvc5, which shares no code with z3, checks the written obligations.

use crate::common::{CommandOutput, TestDirectory, read_example, read_models, read_protocols};

const PRELUDE: &str = "#include <assert.h>\nextern int __VERIFIER_nondet_int(void);\n";

const BOUNDED_PROGRAM: &str = "int main(void) {
  int x = 0;
  while (__VERIFIER_nondet_int()) if (x <= 70) x += 7;
  assert(x < 90);
}";
const BOUNDED_THREADS: &str = "#include <pthread.h>
int x;
void __VERIFIER_atomic_add(void) { if (x <= 70) x += 7; }
void *work(void *argument) {
  __VERIFIER_atomic_add();
  assert(x < 90);
  return 0;
}
int main(void) { pthread_t thread; while (1) pthread_create(&thread, 0, work, 0); }";
const COUNTING_THREADS: &str = "#include <pthread.h>
int count;
void __VERIFIER_atomic_add(int change) { count += change; }
void *work(void *argument) {
  __VERIFIER_atomic_add(1);
  assert(count > 0);
  __VERIFIER_atomic_add(-1);
  return 0;
}
int main(void) { pthread_t thread; while (1) pthread_create(&thread, 0, work, 0); }";
const BOUNDED_MODEL: &str = "model bounded {
  var x; states only;
  transition unselected := { from := only; to := only; guard := true; action := x' = ?; };
  transition add := { from := only; to := only; guard := x <= 70; action := x' = x + 7; };
}
strategy s {
  Region init := {x = 0};
  Transitions selected := {add};
  Region bad := {x >= 90};
}";

const MEMORY_PROGRAM: &str = "#include <stdlib.h>
int main(void) {
  int n = __VERIFIER_nondet_int();
  if (n < 1 || n > 1000) return 0;
  char *bytes = malloc(n);
  if (!bytes) return 0;
  for (int i = 0; i < n; i++) bytes[i] = 1;
  free(bytes);
}";
const ARRAY_PROGRAM: &str = "int a[100000];
int main(void) {
  for (int i = 0; i < 100000; i++) a[i] = 5;
  int k = __VERIFIER_nondet_int();
  if (0 <= k && k < 100000) assert(a[k] == 5);
}";
const UNWINDING_PROGRAM: &str = "int main(void) {
  int x = __VERIFIER_nondet_int(), y = 0;
  if (x < 0 || x > 3) return 0;
  for (int i = 0; i < x; i++) y = y % 2 ? 3 * y + x : y / 2 + x;
  assert(y != 5);
}";
const TWO_FUNCTIONS: &str = "int clamp(int);
void first(int x) { assert(clamp(x) == 9 || x < 9); }
void second(int x) { assert(clamp(x) <= x); }
void unsafe(int x) { assert(clamp(x) == x); }";

fn create_directory(name: &str, text: &str) -> TestDirectory {
    let prelude = if name.ends_with(".c") { PRELUDE } else { "" };
    TestDirectory::with_files(&[(name, format!("{prelude}{text}\n").as_bytes())])
}

#[track_caller]
fn write_certificate(directory: &TestDirectory, arguments: &[&str]) -> String {
    let result = directory.run_unloop(&[&["check", "--certificate", "proof.smt2"], arguments].concat());
    assert_eq!(result.status, Some(0), "{arguments:?}: {}{}", result.get_stdout(), result.stderr);
    String::from_utf8(directory.read_file("proof.smt2")).unwrap()
}

fn run_cvc5(certificate: &str) -> Vec<String> {
    let directory = TestDirectory::with_files(&[("proof.smt2", certificate.as_bytes())]);
    let arguments = ["--incremental", "--tlimit-per=60000", "proof.smt2"];
    let output = CommandOutput::from_command(directory.build_command("cvc5").args(arguments));
    output.get_stdout().lines().map(String::from).collect()
}

#[track_caller]
fn assert_accepted(certificate: &str) {
    let obligation_count = certificate.lines().filter(|line| *line == "(check-sat)").count();
    assert!(obligation_count > certificate.matches("(evaluated by unloop)").count(), "{certificate}");
    assert_eq!(run_cvc5(certificate), vec!["unsat"; obligation_count], "{certificate}");
}

#[test]
fn cvc5_accepts_certificates_of_sequential_programs() {
    for (text, property, expected_statement) in [
        (&*read_example("triple"), "assertions", "the invariant is preserved"),
        (ARRAY_PROGRAM, "assertions", "in.c:5: the invariant is preserved"),
        (MEMORY_PROGRAM, "valid-memsafety", "in.c:9: "),
        (UNWINDING_PROGRAM, "assertions", "in.c:6: the loop ends within the unwinding bound"),
    ] {
        let certificate = write_certificate(&create_directory("in.c", text), &["--property", property, "in.c"]);
        assert!(certificate.contains(expected_statement), "{certificate}");
        assert_accepted(&certificate);
    }
}

#[test]
fn cvc5_accepts_certificate_with_thread_counters() {
    let directory = create_directory("in.c", COUNTING_THREADS);
    let certificate = write_certificate(&directory, &["--property", "assertions", "in.c"]);
    assert!(certificate.contains("(declare-fun at_"), "{certificate}");
    assert_accepted(&certificate);
}

#[test]
fn restructured_model_is_certified_on_its_original_transitions() {
    let (_, text) = read_models().into_iter().find(|(name, _)| name == "lift").unwrap();
    for options in [&[][..], &["--restructure", "split"], &["--restructure", "merge,split", "--timeout", "100"]] {
        let certificate = write_certificate(&create_directory("in.fsm", &text), &[options, &["in.fsm"]].concat());
        let expected_comments = [
            "22: the invariant at `moving` holds initially",
            "6: `up`, from `moving` to `moving`, preserves the invariant",
            "13: `down`, from `moving` to `moving`, preserves the invariant",
            "23: the invariant at `moving` excludes the bad region",
        ];
        let comments: Vec<_> = certificate.lines().filter_map(|line| line.strip_prefix("; in.fsm:")).collect();
        assert_eq!(comments, expected_comments);
        assert_accepted(&certificate);
    }
}

#[test]
fn cvc5_accepts_protocol_certificate() {
    let (_, text) = read_protocols().into_iter().find(|(name, _)| name == "baton").unwrap();
    let answers = run_cvc5(&write_certificate(&create_directory("in.cub", &text), &["in.cub"]));
    assert!(!answers.is_empty() && answers.chunks(2).all(|pair| pair[1] == "unsat"), "{answers:?}");
}

#[test]
fn cvc5_refutes_corrupted_invariant() {
    // Each `bound` occurs only in the invariant.
    for (name, text, bound, expected_comment) in [
        ("in.c", BOUNDED_PROGRAM, "(- 77)", "; in.c:5: the invariant is preserved"),
        ("in.c", BOUNDED_THREADS, "(- 89)", "; in.c:8: the check cannot fail"),
        ("in.fsm", BOUNDED_MODEL, "(- 77)", "; in.fsm:4: `add`"),
    ] {
        let certificate = write_certificate(&create_directory(name, text), &[name]);
        assert!(certificate.contains(expected_comment), "{certificate}");
        assert_accepted(&certificate);
        assert!(run_cvc5(&certificate.replace(bound, "(- 95)")).contains(&"sat".into()), "{certificate}");
    }
}

#[test]
fn certificate_is_deterministic_and_keeps_file_name_in_comments() {
    for (extension, text) in [("c", BOUNDED_PROGRAM), ("c", BOUNDED_THREADS), ("fsm", BOUNDED_MODEL)] {
        let name = format!("a)\n(assert false)\r(b.{extension}");
        let directory = create_directory(&name, text);
        let certificate = write_certificate(&directory, &[&name]);
        let mut name_lines = certificate.split(['\n', '\r']).filter(|line| line.contains("(b.")).peekable();
        assert!(name_lines.peek().is_some() && name_lines.all(|line| line.starts_with("; a)")), "{certificate}");
        assert_accepted(&certificate);
        assert_eq!(write_certificate(&directory, &["--timeout", "100", &name]), certificate);
    }
}

#[test]
fn witness_and_certificate_are_written_together() {
    let directory = create_directory("in.c", BOUNDED_PROGRAM);
    assert_accepted(&write_certificate(&directory, &["--witness", "witness.yml", "--timeout", "100", "in.c"]));
    assert!(String::from_utf8(directory.read_file("witness.yml")).unwrap().contains("invariant_set"));
    let result = directory.run_unloop(&["check", "--witness", "same", "--certificate", "./same", "in.c"]);
    assert_eq!(result.status, Some(2), "{}", result.stderr);
}

fn create_linked_files() -> TestDirectory {
    TestDirectory::with_files(&[
        ("main.c", format!("#include \"main.h\"\n{TWO_FUNCTIONS}\n").as_bytes()),
        ("main.h", PRELUDE.as_bytes()),
        ("clamp.c", b"#include \"clamp.h\"\nint clamp(int x) { return x > LIMIT ? LIMIT : x; }\n"),
        ("clamp.h", b"#define LIMIT 9\n"),
        ("in.fsm", BOUNDED_MODEL.as_bytes()),
    ])
}

#[test]
fn certificate_covers_every_function_or_is_not_written() {
    let directory = create_linked_files();
    let arguments = ["main.c", "clamp.c", "--timeout", "100", "--function", "first", "--function"];
    let result =
        directory.run_unloop(&[&["check", "--certificate", "proof.smt2"], &arguments[..], &["unsafe"]].concat());
    assert_eq!(result.status, Some(10));
    assert!(result.stderr.contains("no certificate was written, since there is no proof: the verdict is false"));
    assert!(!directory.get_path("proof.smt2").exists());

    let certificate = write_certificate(&directory, &[&arguments[..], &["second"]].concat());
    assert!(["`first`", "main.c:3: ", "`second`", "main.c:4: "].iter().all(|text| certificate.contains(text)));
    assert_accepted(&certificate);
}

#[test]
fn certificate_does_not_overwrite_inputs() {
    let directory = create_linked_files();
    for output in ["main.c", "main.h", "clamp.c", "clamp.h", "in.fsm"] {
        let inputs = if output == "in.fsm" { &[output][..] } else { &["--function", "first", "main.c", "clamp.c"] };
        let contents = directory.read_file(output);
        let result = directory.run_unloop(&[&["check", "--certificate", output], inputs].concat());
        assert!(result.status == Some(1) && result.stderr.contains("would overwrite"), "{output}: {}", result.stderr);
        assert_eq!(directory.read_file(output), contents);
    }
}
