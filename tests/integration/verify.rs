//! Tests `unloop verify`, and the hard timeout that it shares with `unloop check`.

use std::os::unix::fs::{PermissionsExt, symlink};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use crate::common::cbmc::SEARCH_PATH;
use crate::common::{CommandOutput, TestDirectory};

/// Occupies exactly one line, so that each test program starts at line 2.
const PRELUDE: &str = "void abort(void); void reach_error(void) {} int __VERIFIER_nondet_int(void);\n";
const UNREACH_CALL: [&str; 2] = ["--property", "unreach-call"];
/// Requires the CBMC stage, since `check` does not model floating-point arithmetic.
const FLOATING_POINT_PROGRAM: &str = "int main(void) { double x = 1; if (x != 1) reach_error(); }";

fn create_program(program: &str) -> TestDirectory {
    TestDirectory::with_files(&[("in.c", format!("{PRELUDE}{program}\n").as_bytes())])
}

#[track_caller]
fn assert_verdict_in_directory(directory: &TestDirectory, arguments: &[&str], verdict: &str) -> String {
    let result = CommandOutput::from_command(
        directory.build_unloop_command(&[&["verify"], arguments].concat()).env("PATH", &*SEARCH_PATH),
    );
    let status = [("true", 0), ("false", 10), ("unknown", 20)].iter().find(|entry| entry.0 == verdict).unwrap().1;
    assert!(
        result.get_stdout().ends_with(&format!("Verdict: {verdict}\n")),
        "{}{}",
        result.get_stdout(),
        result.stderr
    );
    assert_eq!(result.status, Some(status));
    result.get_stdout()
}

#[track_caller]
fn assert_verdict(program: &str, options: &[&str], verdict: &str) -> String {
    assert_verdict_in_directory(&create_program(program), &[options, &["in.c"]].concat(), verdict)
}

#[test]
fn cbmc_runs_only_if_check_is_undecided() {
    assert!(!assert_verdict("int main(void) { reach_error(); }", &UNREACH_CALL, "false").contains("CBMC"));
    assert!(assert_verdict(FLOATING_POINT_PROGRAM, &UNREACH_CALL, "true").contains("CBMC proves"));
}

#[test]
fn failure_after_rewritten_loop_reports_original_lines() {
    let program = "void expect(double y) { if (y == 3000000) reach_error(); }\n\
        int main(void) { int n = __VERIFIER_nondet_int(), i = 0, x = 0; if (n > 2000000) return 0;\n\
        while (i < n) { i++; x += 3; }\n double y = x;\n expect(y); }";
    let text = assert_verdict(program, &UNREACH_CALL, "false");
    assert!(text.contains("fails at in.c:2, called from in.c:6:"), "{text}");
}

#[test]
fn property_selects_reported_failures() {
    let overflows = "int main(void) { double x = 2147483647; return (int)x + 1; }";
    assert_verdict(overflows, &["--property", "no-overflow"], "false");
    assert_verdict(overflows, &[], "false");
    assert_verdict(overflows, &["--wrapv"], "true");
    let asserts = "#include <assert.h>\nint main(void) { double x = 1; assert(x == 2); reach_error(); }";
    assert_verdict(asserts, &UNREACH_CALL, "true");
    assert_verdict(asserts, &[], "false");
    let guarded = "#include <assert.h>\nint main(void) { double x = 2147483647; assert(x < 9); return (int)x + 1; }";
    assert_verdict(guarded, &["--property", "no-overflow"], "true");
    let legacy_error_call = "void __VERIFIER_error(void); int main(void) { double x = 1; if (x) __VERIFIER_error(); }";
    assert_verdict(legacy_error_call, &UNREACH_CALL, "false");
    assert_verdict("int main(void) { double x = 1; if (x) { ERROR: return 1; } }", &[], "false");
    assert_verdict(FLOATING_POINT_PROGRAM, &[], "true");
}

#[test]
fn undefined_function_yields_unknown() {
    let program = "void change(int *); int main(void) { int x = 1; change(&x); if (x != 1) reach_error(); }";
    assert_verdict(program, &UNREACH_CALL, "unknown");
}

#[test]
fn headers_macros_and_data_model_are_passed_to_cbmc() {
    let program = b"#include \"near.h\"\n#include <far.h>\nvoid reach_error(void);\n\
        int main(void) { double x = sizeof(long); if (x != NEAR + FAR + GIVEN) reach_error(); }\n";
    let directory = TestDirectory::with_files(&[
        ("src/in.c", program),
        ("src/near.h", b"#define NEAR 1\n"),
        ("include/far.h", b"#define FAR 1\n"),
    ]);
    for (model, verdict) in [("ILP32", "true"), ("LP64", "false")] {
        let options = ["-I", "include", "-D", "GIVEN=2", "--data-model", model, "src/in.c"];
        assert!(
            assert_verdict_in_directory(&directory, &[&UNREACH_CALL[..], &options].concat(), verdict).contains("CBMC")
        );
    }
}

#[test]
fn invalid_input_is_rejected_and_stdin_is_accepted() {
    let result = create_program("int main(void) { return }").run_unloop(&["verify", "in.c"]);
    assert!(result.status == Some(1) && result.stderr.contains("in.c:2"), "{}", result.stderr);
    let result = create_program("").run_unloop_with_stdin(b"int main(void) { return 1 / 0; }", &["verify", "-"]);
    assert!(
        result.status == Some(10) && result.get_stdout().contains("<stdin>:1"),
        "{}{}",
        result.get_stdout(),
        result.stderr
    );
}

#[test]
fn missing_cbmc_prints_install_command() {
    let directory = create_program(FLOATING_POINT_PROGRAM);
    let gcc = env::split_paths(&*SEARCH_PATH)
        .map(|search_directory| search_directory.join("gcc"))
        .find(|path| path.is_file());
    symlink(gcc.unwrap(), directory.get_path("gcc")).unwrap();
    let result = CommandOutput::from_command(
        directory.build_unloop_command(&["verify", "in.c"]).env("PATH", directory.get_path("")),
    );
    assert!(result.status == Some(20) && result.stderr.contains("apt install cbmc"), "{}", result.stderr);
}

/// Builds an unloop command in which `tool` is a mock that spawns a child, writes its PID to the file `pid`, and hangs.
fn build_command_with_hanging_tool(tool: &str, directory: &TestDirectory, arguments: &[&str]) -> Command {
    fs::write(directory.get_path(tool), "#!/bin/sh\nsleep 300 &\necho $! > new && mv new pid\nwait\n").unwrap();
    fs::set_permissions(directory.get_path(tool), fs::Permissions::from_mode(0o755)).unwrap();
    fs::create_dir(directory.get_path("tmp")).unwrap();
    let mut command = directory.build_unloop_command(arguments);
    command
        .env("PATH", format!("{}:{}", directory.get_path("").display(), *SEARCH_PATH))
        .env("TMPDIR", directory.get_path("tmp"));
    command
}

#[track_caller]
fn wait_until(condition: impl Fn() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < Duration::from_secs(40));
        thread::sleep(Duration::from_millis(20));
    }
}

#[track_caller]
fn assert_no_leaked_resources(directory: &TestDirectory) {
    let stat = format!("/proc/{}/stat", fs::read_to_string(directory.get_path("pid")).unwrap().trim());
    wait_until(|| fs::read_to_string(&stat).map_or(true, |text| text.contains(") Z ")));
    assert_eq!(fs::read_dir(directory.get_path("tmp")).unwrap().count(), 0);
}

#[test]
fn timeout_kills_hanging_subprocess() {
    for (command, tool, seconds) in [("check", "gcc", "2"), ("verify", "cbmc", "6")] {
        let (directory, start) = (create_program(FLOATING_POINT_PROGRAM), Instant::now());
        let result = CommandOutput::from_command(&mut build_command_with_hanging_tool(
            tool,
            &directory,
            &[command, "--timeout", seconds, "in.c"],
        ));
        assert!(
            result.get_stdout().ends_with("the timeout expired.\nVerdict: unknown\n"),
            "{}{}",
            result.get_stdout(),
            result.stderr
        );
        assert!(result.status == Some(20) && start.elapsed() < Duration::from_secs(15));
        assert_no_leaked_resources(&directory);
    }
}

#[test]
fn signal_terminates_all_subprocesses() {
    for signal in ["INT", "TERM", "KILL"] {
        let directory = create_program(FLOATING_POINT_PROGRAM);
        let mut child = build_command_with_hanging_tool("cbmc", &directory, &["verify", "in.c"])
            .stdout(Stdio::null())
            .spawn()
            .unwrap();
        wait_until(|| directory.get_path("pid").exists());
        CommandOutput::from_command(Command::new("sh").args(["-c", &format!("kill -s {signal} {}", child.id())]))
            .assert_success();
        assert!(!child.wait().unwrap().success());
        assert_no_leaked_resources(&directory);
    }
}
