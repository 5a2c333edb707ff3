//! Runs BenchExec on the benchmark definition in `tools/benchexec` and checks the scored results.

use crate::common::cbmc::SEARCH_PATH;
use crate::common::{CommandOutput, TestDirectory};

const BENCHEXEC_DIRECTORY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tools/benchexec");

/// Runs BenchExec with `arguments`. Containers and resource limits are disabled, since they require privileges.
fn run_benchexec(directory: &TestDirectory, arguments: &[&str]) -> String {
    let binary = std::path::PathBuf::from(directory.build_unloop_command(&[]).get_program());
    let mut command = directory.build_command("benchexec");
    command.env("PATH", &*SEARCH_PATH);
    command
        .env("PYTHONPATH", BENCHEXEC_DIRECTORY)
        .arg("--tool-directory")
        .arg(binary.parent().unwrap())
        .args(arguments);
    command.args(["--no-container", "--timelimit", "-1", "--memorylimit", "-1", "--limitCores", "-1"]);
    CommandOutput::from_command(&mut command)
        .assert_success()
        .get_stdout()
        .split_whitespace()
        .collect::<Vec<_>>()
        .join(" ")
}

fn assert_samples_solved(run_definition: &str) {
    let definition = format!("{BENCHEXEC_DIRECTORY}/unloop.xml");
    let table = run_benchexec(&TestDirectory::with_files(&[]), &[&definition, "--rundefinition", run_definition]);
    assert!(table.contains("4 Files correct: 4 correct true: 2 correct false: 2 incorrect: 0"), "{table}");
}

#[test]
fn check_solves_the_samples() {
    assert_samples_solved("check");
}

#[test]
fn verify_solves_the_samples() {
    assert_samples_solved("verify");
}

#[test]
fn error_and_unknown_are_not_scored_as_verdicts() {
    let definition = br#"<benchmark tool="unloop_benchexec.tool">
        <option name="--data-model">ILP32</option>
        <rundefinition><option name="check"/></rundefinition>
        <tasks><include>*.c</include></tasks>
    </benchmark>"#;
    let undecidable_program = b"int elsewhere(void);\nint main(void) { return 1 / elsewhere(); }\n";
    let directory = TestDirectory::with_files(&[
        ("run.xml", definition),
        ("broken.c", b"#include \"lost.h\"\n"),
        ("open.c", undecidable_program),
    ]);
    let table = run_benchexec(&directory, &["run.xml"]);
    assert!(table.contains("broken.c ERROR (bad input)") && table.contains("open.c unknown"), "{table}");
}
