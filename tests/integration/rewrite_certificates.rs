//! Checks `unloop --certificate`: cvc5 confirms each obligation, and no input is overwritten.

use crate::common::{CommandOutput, TestDirectory, read_example, rewrite_program};

/// Asserts that cvc5 answers `unsat` to each query of the file `name`, and returns the file's text.
fn assert_all_unsat(directory: &TestDirectory, name: &str) -> String {
    let text = String::from_utf8(directory.read_file(name)).unwrap();
    let mut command = directory.build_command("cvc5");
    let result = CommandOutput::from_command(command.args(["--incremental", "--tlimit=20000", name])).assert_success();
    assert_eq!(result.get_stdout(), "unsat\n".repeat(text.matches("\n(check-sat)\n").count()), "{text}");
    text
}

fn find_line(text: &str, pattern: &str) -> usize {
    text.lines().position(|line| line.contains(pattern)).unwrap() + 1
}

#[test]
fn cvc5_accepts_the_certificate_of_each_pass() {
    for (name, passes, loop_text, statement) in [
        ("triple", "close", "for (", "the closed form covers every iteration"),
        ("two-phases", "split", "while (", "the rewritten code computes the same values"),
        ("periodic", "unroll", "for (", "the rewritten code preserves every execution"),
        ("nondet-branches", "accelerate", "for (", "the generated code computes the closed form"),
        ("sawtooth", "abstract", "while (", "each state that an assumption excludes leads to a failure"),
        ("array-fill", "abstract", "for (", "the invariant is preserved"),
        ("irreducible", "abstract", "send:", "the assumed invariant is established where an iteration ends"),
    ] {
        let input = read_example(name);
        let directory = TestDirectory::with_files(&[("in.c", input.as_bytes())]);
        let options = ["--no-audit", "--passes", passes];
        let output = directory.run_unloop(&[&options[..], &["--certificate", "proof.smt2", "in.c"]].concat());
        assert_eq!(output.assert_success().stdout, rewrite_program(&input, &options).stdout);
        let certificate = assert_all_unsat(&directory, "proof.smt2");
        let comment = format!("; in.c:{}: {statement}", find_line(&input, loop_text));
        assert!(certificate.contains(&comment), "no `{comment}` for {name}:\n{certificate}");
        assert_eq!(certificate.contains("cannot fail before its loops are abstracted"), passes == "abstract");
    }
}

const TWO_LOOPS: &str = "void reach_error(void); _Bool __VERIFIER_nondet_bool(void);
int main(void) {
  unsigned x = 0, sum = 0;
  while (__VERIFIER_nondet_bool()) x = x < 9 ? x + 1 : 0;
  for (unsigned i = 0; i < 1000000; i++) sum += x;
  if (sum != 1000000 * x) reach_error();
}
";

#[test]
fn certificate_includes_the_induction_for_entry_invariants() {
    let directory = TestDirectory::with_files(&[("in.c", TWO_LOOPS.as_bytes())]);
    directory.run_unloop(&["--passes=close", "--certificate=proof.smt2", "in.c"]).assert_success();
    let certificate = assert_all_unsat(&directory, "proof.smt2");
    assert!(certificate.contains("; in.c:4: the invariant is preserved"), "{certificate}");
    assert!(certificate.contains("; in.c:5: validation of `close`"), "{certificate}");
}

#[test]
fn certificate_of_an_unchanged_program_has_no_query() {
    let directory = TestDirectory::with_files(&[("in.c", b"int main(void) { return 0; }\n")]);
    directory.run_unloop(&["--certificate=proof.smt2", "in.c"]).assert_success();
    assert!(!assert_all_unsat(&directory, "proof.smt2").contains("(assert"));
}

#[test]
fn certificate_overwrites_no_other_file() {
    let files: [(&str, &[u8]); 2] =
        [("in.c", b"#include \"a.h\"\nint main(void) { return A; }\n"), ("a.h", b"#define A 0\n")];
    let directory = TestDirectory::with_files(&files);
    for (arguments, message) in [
        (&["--certificate=in.c"][..], "would overwrite the input"),
        (&["--certificate=a.h"], "would overwrite a header"),
        (&["--certificate=-"], "--certificate and --output must be different files"),
        (&["--certificate=out.c", "-o", "out.c"], "--certificate and --output must be different files"),
        (&["--certificate=out.c", "--report=out.c"], "--certificate and --report must be different files"),
        (&["--certificate=missing/proof.smt2", "-o", "out.c"], "cannot write missing/proof.smt2"),
        (&["--certificate=a.h", "--function=main", "-o", "out/"], "would overwrite the input"),
    ] {
        let result = directory.run_unloop(&[arguments, &["in.c"]].concat());
        assert!(result.status == Some(1) && result.stderr.contains(message), "{arguments:?}: {}", result.stderr);
        assert!(result.stdout.is_empty() && !directory.get_path("out.c").exists());
    }
    files.iter().for_each(|(name, text)| assert_eq!(directory.read_file(name), *text));
}

#[test]
fn linked_program_has_one_certificate_and_a_batch_has_none() {
    let directory = TestDirectory::with_files(&[
        ("a.c", b"unsigned triple(unsigned);\nint main(void) { return triple(1000000) == 0; }\n"),
        ("b.c", b"unsigned triple(unsigned n) {\n  unsigned sum = 0;\n  while (n--) sum += 3;\n  return sum;\n}\n"),
    ]);
    let arguments = ["--certificate=out/proof.smt2", "-o", "out", "a.c", "b.c"];
    let result = directory.run_unloop(&arguments);
    assert!(result.status == Some(2) && result.stderr.contains("does not apply to a batch"), "{}", result.stderr);
    directory.run_unloop(&[&arguments[..], &["--function=main"]].concat()).assert_success();
    let certificate = assert_all_unsat(&directory, "out/proof.smt2");
    assert!(certificate.contains("b.c:3: the closed form covers every iteration"), "{certificate}");
}

#[test]
fn check_certificate_includes_the_obligations_of_rewrites() {
    let program = "void reach_error(void); unsigned char __VERIFIER_nondet_uchar(void);
        int main(void) {
          unsigned long long sum = __VERIFIER_nondet_uchar();
          for (unsigned i = 0; i < 1000000; i++) sum += i;
          if (sum > 500000000000) reach_error();
        }";
    let directory = TestDirectory::with_files(&[("in.c", program.as_bytes())]);
    directory.run_unloop(&["check", "--certificate=proof.smt2", "in.c"]).assert_success();
    let certificate = assert_all_unsat(&directory, "proof.smt2");
    assert!(certificate.contains("; in.c:4: the closed form covers every iteration"), "{certificate}");
}
