//! Tests unusual encodings and file names, oversized inputs, resource limits and subprocess failures.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use crate::common::cbmc::SEARCH_PATH;
use crate::common::{CommandOutput, TestDirectory, read_example};

const PROGRAM: &[u8] = b"void reach_error(void);\nint main(void) {\n  int i = 0;\n  while (i < 50) i++;\n  if (i != 50) reach_error();\n}\n";
const PROPERTY: &[u8] = b"CHECK( init(main()), LTL(G ! call(reach_error())) )\n";
const TASK: &[u8] =
    b"format_version: '2.0'\ninput_files: in.c\nproperties:\n  - property_file: in.prp\n    expected_verdict: true\n";
const PROTOCOL: &[u8] = include_bytes!("../../testdata/protocols/baton.cub");

fn create_suite() -> TestDirectory {
    TestDirectory::with_files(&[
        ("in.c", PROGRAM),
        ("in.prp", PROPERTY),
        ("in.yml", TASK),
        ("in.set", b"*.yml\n"),
        ("in.cub", PROTOCOL),
    ])
}

fn run_with_resource_limit(directory: &TestDirectory, limit: &str, command_line: &str) -> CommandOutput {
    CommandOutput::from_command(directory.build_wrapped_command(&["prlimit", limit]).args(command_line.split(' ')))
}

#[track_caller]
fn assert_rejected(result: &CommandOutput, expected_message: &str) {
    assert!(
        result.status == Some(1) && result.stderr.contains(expected_message),
        "{:?}: {}",
        result.status,
        result.stderr
    );
}

/// Runs unloop with `command_line`, with the executable `tool` replaced by the shell script `script`.
fn run_with_mock_tool(directory: &TestDirectory, tool: &str, script: &str, command_line: &str) -> CommandOutput {
    fs::write(directory.get_path(tool), format!("#!/bin/sh\n{script}\n")).unwrap();
    fs::set_permissions(directory.get_path(tool), fs::Permissions::from_mode(0o755)).unwrap();
    let path = format!("{}:{}", directory.get_path("").display(), *SEARCH_PATH);
    CommandOutput::from_command(directory.build_unloop_command(&[]).args(command_line.split(' ')).env("PATH", path))
}

#[test]
fn encoding_and_whitespace_do_not_affect_output() {
    let collect_outputs = |directory: &TestDirectory| {
        let table = directory.run_unloop(&["-o", "out", "in.set"]).assert_success().stderr;
        let task = String::from_utf8(directory.read_file("out/in.yml")).unwrap();
        let task = task.trim_start_matches(|character| character != '-').to_owned();
        (
            directory.run_unloop(&["check", "in.yml"]).assert_success().get_stdout(),
            table,
            task,
            directory.read_file("out/in.set"),
        )
    };
    let expected = collect_outputs(&create_suite());
    type TextTransform = fn(&str, &[u8]) -> Vec<u8>;
    let transforms: [TextTransform; 5] = [
        |text, _| text.replace('\n', "\r\n").into(),
        |text, _| format!("\u{feff}{text}").into(),
        |text, _| text.replace("  ", "\t").replace(": ", ":\t").replace(", ", ",\t").into(),
        |text, comment| [comment, text.as_bytes()].concat(),
        |text, _| text.trim_end().into(),
    ];
    for transform in transforms {
        let directory = create_suite();
        for (name, comment) in
            [("in.c", &b"/* \xe9 */"[..]), ("in.prp", b""), ("in.yml", b"# \xe9\n"), ("in.set", b"# \xe9\n")]
        {
            fs::write(
                directory.get_path(name),
                transform(str::from_utf8(&directory.read_file(name)).unwrap(), comment),
            )
            .unwrap();
        }
        assert_eq!(collect_outputs(&directory), expected);
    }
}

#[test]
fn file_name_is_escaped_in_every_output() {
    let (name, threads) = ("-a \"b\" 'c' */ ??/d\\.c", "-a \"b\" 'c' */ ??/e\n#error\\");
    let directory = TestDirectory::with_files(&[(name, PROGRAM), (threads, read_example("threads/borrow").as_bytes())]);
    let assert_compiles = |file| {
        CommandOutput::from_command(directory.build_command("gcc").args(["-std=c11", "-fsyntax-only", file]))
            .assert_success()
    };
    directory.run_unloop(&["reflect", "--property=unreach-call", "--output=-r.c", "--", threads]).assert_success();
    assert_compiles("./-r.c");
    directory
        .run_unloop(&["--line-directives", "--explain", "--report=-r.json", "--output=-o.c", "--", name])
        .assert_success();
    assert_compiles("./-o.c");
    let report: serde_json::Value = serde_json::from_slice(&directory.read_file("-r.json")).unwrap();
    assert_eq!(report["programs"][0]["loops"][0]["file"], name);
    assert!(
        directory
            .run_unloop(&["check", "--timeout=60", "--witness=-w.yml", "--", name])
            .assert_success()
            .get_stdout()
            .starts_with(name)
    );
    let witness =
        yaml_rust2::YamlLoader::load_from_str(str::from_utf8(&directory.read_file("-w.yml")).unwrap()).unwrap();
    assert_eq!(witness[0][0]["metadata"]["task"]["input_files"][0].as_str(), Some(name));
}

#[test]
fn dash_in_task_denotes_a_file_name() {
    let directory = TestDirectory::with_files(&[("-", PROGRAM), ("in.yml", b"input_files: '-'\n")]);
    directory.run_unloop(&["check", "--property=unreach-call", "in.yml"]).assert_success();
}

#[test]
fn infinite_inputs_are_rejected_under_memory_limit() {
    let directory = create_suite();
    for extension in ["c", "fsm", "cub", "yml", "prp", "set"] {
        symlink("/dev/zero", directory.get_path(&format!("zero.{extension}"))).unwrap();
    }
    let memory_limit = "--as=2000000000";
    for command_line in ["zero.c", "check zero.c", "verify zero.c", "reflect zero.c"] {
        assert_rejected(
            &run_with_resource_limit(&directory, memory_limit, command_line),
            "zero.c: the file is larger than the limit of 64 MB",
        );
    }
    for command_line in [
        "check zero.fsm",
        "restructure zero.fsm",
        "check zero.cub",
        "check zero.yml",
        "--property zero.prp in.c",
        "-o out zero.set",
    ] {
        assert_rejected(&run_with_resource_limit(&directory, memory_limit, command_line), "limit of 4 MB");
    }
    let infinite_input = fs::File::open("/dev/zero").unwrap();
    assert_rejected(
        &CommandOutput::from_command(
            directory.build_wrapped_command(&["prlimit", memory_limit]).arg("-").stdin(infinite_input),
        ),
        "<stdin>: the file is larger",
    );
}

#[test]
fn task_alias_expansion_and_nesting_are_bounded() {
    let exponential_aliases = (1..60).map(|n| format!("k{n}: &a{n} [*a{0}, *a{0}]\n", n - 1));
    let exponential_aliases = format!("k: &a0 x\n{}", exponential_aliases.collect::<String>());
    for (task, expected_message) in
        [(exponential_aliases, "after alias expansion"), ("- ".repeat(100_000), "in.yml:1: nested deeper")]
    {
        assert_rejected(
            &run_with_resource_limit(
                &TestDirectory::with_files(&[("in.yml", task.as_bytes())]),
                "--as=2000000000",
                "check in.yml",
            ),
            expected_message,
        );
    }
}

#[test]
fn memory_limit_yields_result_or_error() {
    let directory = create_suite();
    for megabytes in (300..2000).step_by(150) {
        for command_line in ["check in.c", "check in.cub"] {
            let result = run_with_resource_limit(&directory, &format!("--as={}", megabytes << 20), command_line);
            if result.status != Some(0) {
                assert_rejected(&result, "increase `ulimit -v`");
            }
        }
    }
}

#[test]
fn failed_write_preserves_existing_file_and_verdict() {
    let directory = create_suite();
    fs::create_dir(directory.get_path("out")).unwrap();
    fs::write(directory.get_path("out/old"), "old").unwrap();
    for command_line in ["-o out/old in.c", "check --witness out/old in.c", "check --certificate out/old in.cub"] {
        let result = run_with_resource_limit(&directory, "--fsize=50", command_line);
        assert_rejected(&result, "cannot write out/old");
        assert_eq!(result.get_stdout().ends_with("Verdict: true\n"), command_line.starts_with("check"));
        assert_eq!(directory.read_file("out/old"), b"old");
        assert_eq!(fs::read_dir(directory.get_path("out")).unwrap().count(), 1);
    }
    assert_rejected(&directory.run_unloop(&["-o", "/dev/full", "in.c"]), "cannot write /dev/full");
}

#[test]
fn output_never_overwrites_property_file() {
    let directory = create_suite();
    for command_line in
        ["check --witness in.prp in.yml", "reflect -o in.prp in.yml", "reflect -o in.prp --property in.prp in.c"]
    {
        assert_rejected(
            &CommandOutput::from_command(directory.build_unloop_command(&[]).args(command_line.split(' '))),
            "would overwrite",
        );
    }
}

#[test]
fn crashed_subprocess_yields_no_result() {
    let directory = create_suite();
    assert_rejected(
        &run_with_mock_tool(&directory, "gcc", "echo 'int x;'; kill -s KILL $$", "-o out.c in.c"),
        "SIGKILL",
    );
    assert!(!directory.get_path("out.c").exists());

    let directory = TestDirectory::with_files(&[(
        "in.c",
        b"void reach_error(void); int main(void) { double x = 1; if (x != 1) reach_error(); }",
    )]);
    for script in ["kill -s KILL $$", "echo '[{'; exit 10"] {
        let result = run_with_mock_tool(&directory, "cbmc", script, "verify --property unreach-call in.c");
        assert!(
            result.status == Some(20) && result.get_stdout().to_lowercase().contains("cbmc"),
            "{}{}",
            result.get_stdout(),
            result.stderr
        );
    }
}

#[test]
fn interrupted_batch_preserves_previous_outputs() {
    let directory = create_suite();
    directory.run_unloop(&["-o", "out", "in.yml"]).assert_success();
    let read_outputs = || ["out/in.c", "out/in.yml"].map(|name| directory.read_file(name));
    let previous_outputs = read_outputs();
    // The parent of gcc is the worker process, whose parent is the batch process.
    let interrupt = "kill -s TERM $(cut -d ' ' -f 4 /proc/$PPID/stat); sleep 60";
    assert_eq!(run_with_mock_tool(&directory, "gcc", interrupt, "-o out in.yml").status, Some(130));
    assert_eq!(read_outputs(), previous_outputs);
}
