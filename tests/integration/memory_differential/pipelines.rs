//! Every pipeline on random harnesses with symbolic sizes, against AddressSanitizer and bounded CBMC.

use std::collections::BTreeMap;
use std::env;
use std::sync::LazyLock;

use super::harness_generator::{Bug, LARGE_SIZE, generate_harness};
use crate::common::cbmc::SEARCH_PATH;
use crate::common::{CommandOutput, TestDirectory, get_seed_range};
use crate::verify_exactness::run_stage_in_directory;

const OPTIONS: [&str; 3] = ["--function", "main", "--memory-leak-check"];
/// The timeout of each pipeline. Timeouts take most of the time of a long run, so `UNLOOP_PIPELINE_SECONDS` can lower it.
static TIMEOUT_SECONDS: LazyLock<u64> = LazyLock::new(|| {
    env::var("UNLOOP_PIPELINE_SECONDS")
        .map_or(10, |value| value.parse().expect("UNLOOP_PIPELINE_SECONDS must be a number"))
});
/// Exceeds the iteration count that a `Bug::Shallow` needs.
const UNWINDING_BOUND: &str = "6";

/// Whether `in.c` fails under AddressSanitizer for a small size, or for one above `LARGE_SIZE`.
fn fails_natively(directory: &TestDirectory) -> bool {
    let driver = format!(
        "#define main run_harness\n#include \"in.c\"\n#undef main\nstatic size_t size;\n\
         size_t nondet_size_t(void) {{ return size; }}\n\
         int main(void) {{ for (; size < 6; size++) run_harness(); size = {LARGE_SIZE} + 1; return run_harness(); }}\n"
    );
    std::fs::write(directory.get_path("driver.c"), driver).unwrap();
    CommandOutput::from_command(directory.build_command("gcc").args(["-w", "-fsanitize=address", "driver.c"]))
        .assert_success();
    let mut command = directory.build_command(directory.get_path("a.out"));
    CommandOutput::from_command(command.env("ASAN_OPTIONS", "symbolize=0:max_malloc_fill_size=65536")).status != Some(0)
}

fn run_script(directory: &TestDirectory, script: &str) -> CommandOutput {
    let mut command = directory.build_command("prlimit");
    command.args([&format!("--cpu={}", *TIMEOUT_SECONDS), "--as=4000000000", "--core=0", "sh", "-ec", script]);
    CommandOutput::from_command(command.env("PATH", &*SEARCH_PATH))
}

/// Whether CBMC finds a failure in `file` within `UNWINDING_BOUND`; `None` after a timeout. With
/// `counts_unwinding`, a loop that exceeds the bound is a failure.
fn fails_in_cbmc(directory: &TestDirectory, file: &str, counts_unwinding: bool) -> Option<bool> {
    let unwinding = if counts_unwinding { "--unwinding-assertions" } else { "--no-unwinding-assertions" };
    let options = "--memory-leak-check --slice-formula --sat-solver cadical --verbosity 4";
    let output = run_script(directory, &format!("exec cbmc {file} {options} --unwind {UNWINDING_BOUND} {unwinding}"));
    assert!(matches!(output.status, Some(0 | 10) | None), "{}{}", output.get_stdout(), output.stderr);
    output.status.map(|status| status == 10)
}

/// Runs unloop on `in.c`, and writes its standard output to `out.c`.
fn run_unloop(directory: &TestDirectory, arguments: &[&str]) -> CommandOutput {
    let timeout = TIMEOUT_SECONDS.to_string();
    let arguments = [arguments, &OPTIONS, &["--timeout", &timeout, "in.c"]].concat();
    let output = CommandOutput::from_command(directory.build_unloop_command(&arguments).env("PATH", &*SEARCH_PATH));
    assert!(matches!(output.status, Some(0 | 10 | 20)) && !output.stderr.contains("panicked"), "{}", output.stderr);
    std::fs::write(directory.get_path("out.c"), &output.stdout).unwrap();
    output
}

/// Returns the verdict of each pipeline: whether `in.c` is safe, or `None`. A pipeline that can only prove is not run on
/// a safe program.
fn run_pipelines(directory: &TestDirectory, bug: Option<Bug>) -> Vec<(&'static str, Option<bool>)> {
    let decide =
        |command| run_unloop(directory, &[command]).status.filter(|status| *status != 20).map(|status| status == 0);
    // `check` decides most programs, so that `verify` would rarely reach this stage.
    let stage = r#"{"Abstraction":{}}"#;
    let (abstraction_verdict, _) = run_stage_in_directory(directory, stage, *TIMEOUT_SECONDS, &OPTIONS.join(" "));
    let mut verdicts =
        vec![("check", decide("check")), ("verify", decide("verify")), ("abstraction stage", abstraction_verdict)];
    let check_bounded = |file| {
        let fails = fails_in_cbmc(directory, file, bug == Some(Bug::Deep))?;
        // Under `Bug::Deep`, the failure may be an unwinding assertion.
        (bug != Some(Bug::Deep) || !fails).then_some(!fails)
    };
    if bug != Some(Bug::Deep) {
        verdicts.push(("bounded CBMC", check_bounded("in.c")));
    }
    let mut check_rewrite = |name, arguments: &[&str]| {
        if run_unloop(directory, arguments).stdout != directory.read_file("in.c") {
            verdicts.push((name, check_bounded("out.c")));
        }
    };
    check_rewrite("default rewrite", &[]);
    if bug.is_some() {
        check_rewrite("--over-approximate", &["--over-approximate", "--for", "cbmc"]);
        let summary = run_unloop(directory, &["annotate", "--to", "cbmc"]).stderr;
        if let Some((_, commands)) = summary.split_once("these commands check the annotated program:\n") {
            let status = run_script(directory, commands).status;
            verdicts.push(("annotate", status.filter(|status| matches!(status, 0 | 10)).map(|status| status == 0)));
        }
    }
    verdicts
}

#[test]
fn no_pipeline_contradicts_address_sanitizer() {
    // For each pipeline, the numbers of runs and of verdicts.
    let mut counts = BTreeMap::<_, (u32, u32)>::new();
    for seed in get_seed_range(2) {
        let (program, bug) = generate_harness(seed);
        let directory = TestDirectory::with_files(&[("in.c", program.as_bytes())]);
        assert_eq!(fails_natively(&directory), bug.is_some(), "AddressSanitizer on the bug {bug:?} in\n{program}");
        let verdicts = run_pipelines(&directory, bug);
        println!("seed {seed}, bug {bug:?}: {verdicts:?}");
        for (pipeline, verdict) in verdicts {
            assert_ne!(verdict, Some(bug.is_some()), "{pipeline} is wrong about the bug {bug:?} in\n{program}");
            let (run_count, verdict_count) = counts.entry(pipeline).or_default();
            (*run_count, *verdict_count) = (*run_count + 1, *verdict_count + u32::from(verdict.is_some()));
        }
    }
    println!("runs and verdicts: {counts:?}");
    assert!(2 * counts["verify"].1 >= counts["verify"].0, "{counts:?}");
}
