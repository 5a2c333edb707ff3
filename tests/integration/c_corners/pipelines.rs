//! Runs unloop and CBMC on `in.c`, and grades their verdicts.

use super::generator::UNWIND_BOUND;
use super::oracle::Expectation;
use crate::common::cbmc::SEARCH_PATH;
use crate::common::{CommandOutput, TestDirectory};

const TIMEOUT_SECONDS: &str = "20";

#[derive(Debug, PartialEq, Eq)]
pub enum Outcome {
    True,
    False,
    Unknown,
    /// The tool rejected the program or crashed.
    Error(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Grade {
    Correct,
    Unknown,
    /// No loop was rewritten.
    Unchanged,
    /// CBMC's verdict contradicts the compilers on both the input and the output.
    SameAsWrongInput,
    Wrong,
    Error,
}

fn describe_error(result: &CommandOutput) -> Outcome {
    Outcome::Error(format!(
        "status {:?}: {}",
        result.status,
        result.stderr.lines().take(2).collect::<Vec<_>>().join(" ")
    ))
}

/// Runs the subcommand `command` (`check` or `verify`) on `in.c`, and maps its exit status to an `Outcome`.
pub fn run_unloop(directory: &TestDirectory, command: &str) -> Outcome {
    let mut command = directory.build_unloop_command(&[command, "--timeout", TIMEOUT_SECONDS, "in.c"]);
    let result = CommandOutput::from_command(command.env("PATH", &*SEARCH_PATH));
    match result.status {
        Some(0) => Outcome::True,
        Some(10) => Outcome::False,
        Some(20) => Outcome::Unknown,
        _ => describe_error(&result),
    }
}

/// CBMC's outcome on the rewritten program, or `None` if the rewrite changes nothing.
pub fn run_rewrite(directory: &TestDirectory) -> Option<Outcome> {
    let result = directory.run_unloop(&["--timeout", TIMEOUT_SECONDS, "-o", "out.c", "in.c"]);
    if result.status != Some(0) {
        return Some(describe_error(&result));
    }
    (directory.read_file("out.c") != directory.read_file("in.c")).then(|| run_cbmc(directory, "out.c"))
}

pub fn run_cbmc(directory: &TestDirectory, file_name: &str) -> Outcome {
    let mut command = directory.build_command("prlimit");
    command.args([&format!("--cpu={TIMEOUT_SECONDS}"), "--as=4000000000", "--core=0", "cbmc", file_name]);
    let result =
        CommandOutput::from_command(command.args(["--unwind", &UNWIND_BOUND.to_string()]).env("PATH", &*SEARCH_PATH));
    let text = result.get_stdout();
    let mut failures = text.lines().filter(|line| line.ends_with(": FAILURE"));
    match result.status {
        Some(0) => Outcome::True,
        Some(10) if failures.all(|line| line.contains("unwinding assertion")) => Outcome::Unknown,
        Some(10) => Outcome::False,
        // A resource limit or an internal error ends CBMC with a signal.
        None => Outcome::Unknown,
        _ => describe_error(&result),
    }
}

pub fn grade_outcome(outcome: &Outcome, expectation: Expectation) -> Grade {
    match (outcome, expectation) {
        (Outcome::Error(_), _) => Grade::Error,
        (Outcome::Unknown, _) => Grade::Unknown,
        (Outcome::True, Expectation::False) | (Outcome::False, Expectation::True) => Grade::Wrong,
        _ => Grade::Correct,
    }
}

/// Grades `output_outcome`. A wrong verdict that CBMC also returns in `input_outcome` is not attributed to the rewrite.
pub fn grade_rewrite(output_outcome: &Outcome, input_outcome: &Outcome, expectation: Expectation) -> Grade {
    match (grade_outcome(output_outcome, expectation), grade_outcome(input_outcome, expectation)) {
        (Grade::Wrong, Grade::Wrong) => Grade::SameAsWrongInput,
        (Grade::Error, Grade::Error) => Grade::Unknown,
        (Grade::Correct, Grade::Correct) if output_outcome != input_outcome => Grade::Wrong,
        (output_grade, _) => output_grade,
    }
}
