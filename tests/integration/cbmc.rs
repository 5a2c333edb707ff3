//! End-to-end tests: with `--unwind 6`, CBMC decides the rewritten program but not the input.

use crate::common::cbmc::{SEARCH_PATH, Verdict, compute_assertion_verdict, compute_verdict};
use crate::common::{CommandOutput, TestDirectory, read_example, rewrite_program};

#[track_caller]
fn assert_decided(input: &str, expected: Verdict) {
    assert_eq!(compute_verdict(input), Verdict::UnwindLimitExceeded);
    let output = rewrite_program(input, &[]).get_stdout();
    assert_eq!(compute_verdict(&output), expected, "{output}");
}

#[track_caller]
fn assert_error_call_decided(input: &str, expected: Verdict) {
    assert_eq!(compute_assertion_verdict(input), Verdict::UnwindLimitExceeded);
    let output = rewrite_program(input, &["--property", "unreach-call"]).get_stdout();
    assert_eq!(compute_assertion_verdict(&output), expected, "{output}");
}

#[test]
fn readme_example_is_proved() {
    assert_decided(&read_example("tank"), Verdict::Safe);
}

#[test]
fn injected_fault_in_readme_example_is_detected() {
    assert_decided(&read_example("tank").replace("t < minutes)", "t < minutes && t < 5000)"), Verdict::Unsafe);
}

#[test]
fn two_phase_loop_is_proved() {
    assert_decided(&read_example("two-phases"), Verdict::Safe);
}

#[test]
fn nested_loop_is_proved() {
    assert_decided(&read_example("nest"), Verdict::Safe);
}

#[test]
fn assertion_in_loop_body_is_proved() {
    assert_decided(&read_example("check-inside"), Verdict::Safe);
}

#[test]
fn failure_beyond_unwind_bound_is_detected() {
    assert_decided(&read_example("deep-failure"), Verdict::Unsafe);
}

#[test]
fn overflow_beyond_unwind_bound_is_detected() {
    assert_decided(&read_example("overflow"), Verdict::Unsafe);
}

#[test]
fn multipath_loop_is_proved_by_invariant() {
    assert_error_call_decided(&read_example("several-paths"), Verdict::Safe);
}

#[test]
fn variable_swap_loop_is_proved() {
    assert_error_call_decided(&read_example("swap"), Verdict::Safe);
}

#[test]
fn loop_with_static_local_is_proved() {
    assert_error_call_decided(&read_example("static-in-body"), Verdict::Safe);
}

#[test]
fn loop_with_failing_check_is_not_abstracted() {
    let result = rewrite_program(read_example("several-paths-unsafe"), &["--property", "unreach-call"]);
    assert!(!result.stderr.contains("abstracted"), "{}", result.stderr);
    assert_ne!(compute_assertion_verdict(&result.get_stdout()), Verdict::Safe, "{}", result.get_stdout());
}

#[test]
fn accelerated_loop_is_not_unwound_if_constant_arguments_falsify_its_guard() {
    let input = "#include <assert.h>
        int nondet_int(void);
        void count_up(int n) {
          int i = 0, sum = 0;
          while (i < n) { sum += nondet_int() ? 1 : 2; if (nondet_int()) sum = sum - (sum > 0); i++; }
          assert(i == n);
        }
        int main(void) { count_up(-1); }\n";
    let result = rewrite_program(input, &["--passes", "accelerate"]);
    assert!(result.stderr.contains("1 accelerated"), "{}", result.stderr);

    let test_directory = TestDirectory::with_files(&[("out.c", result.get_stdout().as_bytes())]);
    let mut command = test_directory.build_command("cbmc");
    command.env("PATH", &*SEARCH_PATH).args(["out.c", "--unwind", "3", "--verbosity", "9"]);
    let cbmc_output = CommandOutput::from_command(&mut command);
    let log = cbmc_output.get_stdout() + &cbmc_output.stderr;
    assert!(cbmc_output.status == Some(10) && !log.contains("Unwinding loop"), "{}\n{log}", result.get_stdout());
}
