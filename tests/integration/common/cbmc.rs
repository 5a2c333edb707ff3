//! Runs CBMC on a program and parses its verdict.

use std::env;
use std::process::Command;
use std::sync::LazyLock;

use super::{CommandOutput, TestDirectory, select_ilp32_options};

const UNDEFINED_BEHAVIOR_CHECKS: [&str; 3] = ["--signed-overflow-check", "--div-by-zero-check", "--bounds-check"];

pub static SEARCH_PATH: LazyLock<String> = LazyLock::new(|| {
    let installer = concat!(env!("CARGO_MANIFEST_DIR"), "/tools/install-test-tools");
    let installed =
        CommandOutput::from_command(Command::new(installer).arg("--print-path")).assert_success().get_stdout();
    format!("{}:{}", installed.trim(), env::var("PATH").unwrap())
});

#[derive(Debug, PartialEq, Eq)]
pub enum Verdict {
    Safe,
    Unsafe,
    /// No check fails within the unwinding bound, but an unwinding assertion fails.
    UnwindLimitExceeded,
    Timeout,
}

/// Returns CBMC's verdict on the assertions and undefined behavior of `program`.
pub fn compute_verdict(program: &str) -> Verdict {
    run_cbmc("program.c", program, 60, &[&["--unwind", "6"][..], &UNDEFINED_BEHAVIOR_CHECKS].concat())
}

/// Like [`compute_verdict`], with CBMC's pointer checks.
pub fn compute_memory_verdict(program: &str) -> Verdict {
    run_cbmc(
        "program.c",
        program,
        60,
        &[&["--unwind", "6", "--pointer-check"][..], &UNDEFINED_BEHAVIOR_CHECKS].concat(),
    )
}

/// Returns CBMC's verdict on the assertions of `program` only.
pub fn compute_assertion_verdict(program: &str) -> Verdict {
    run_cbmc("program.c", program, 60, &["--unwind", "6"])
}

/// Returns CBMC's verdict on the assertions of `program`, with a CPU time limit of 1 second.
pub fn compute_quick_verdict(program: &str) -> Verdict {
    let file_name = if program.contains('#') { "program.c" } else { "program.i" };
    run_cbmc(file_name, program, 1, &[&["--unwind", "4"], select_ilp32_options(program, &["--32"])].concat())
}

fn run_cbmc(file_name: &str, program: &str, cpu_seconds: u32, options: &[&str]) -> Verdict {
    let directory = TestDirectory::with_files(&[(file_name, program.as_bytes())]);
    let mut command = directory.build_command("prlimit");
    command.args([&format!("--cpu={cpu_seconds}"), "--as=4000000000", "--core=0", "cbmc", file_name]);
    command.args(["--no-standard-checks", "--unwinding-assertions", "--slice-formula"]).args(options);
    let result = CommandOutput::from_command(command.env("PATH", &*SEARCH_PATH));
    let text = result.get_stdout();
    let mut failures = text.lines().filter(|line| line.ends_with(": FAILURE"));
    match result.status {
        Some(0) => Verdict::Safe,
        Some(10) if failures.all(|line| line.contains("unwinding assertion")) => Verdict::UnwindLimitExceeded,
        Some(10) => Verdict::Unsafe,
        // The kernel kills CBMC with a signal at the CPU time limit.
        None if !result.stderr.contains("Invariant check failed") => Verdict::Timeout,
        status => {
            panic!("CBMC, which tools/test installs, exited with {status:?}:\n{text}{}\n{program}", result.stderr)
        }
    }
}
