//! Tests batch mode: input discovery, output files, and the handling of invalid tasks and signals.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::path::Path;
use std::process::Stdio;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};
use yaml_rust2::{Yaml, YamlLoader};

use crate::common::{CommandOutput, TestDirectory};

const LOOP_PROGRAM: &[u8] = b"unsigned __VERIFIER_nondet_uint(void);\nvoid reach_error(void);\nint main(void) {\n  \
    unsigned n = __VERIFIER_nondet_uint(), i = 0;\n  while (i < n) i++;\n  if (i != n) reach_error();\n}\n";
const LOOP_FREE_PROGRAM: &[u8] = b"int main(void) { return 0; }\n";
const ALL_PROPERTIES: [&str; 4] = ["cover", "end", "overflow", "reach"];

fn format_task(program: &str, data_model: &str, properties: &[&str]) -> Vec<u8> {
    let entry = |name| format!("  - property_file: ../prp/{name}.prp\n    expected_verdict: true\n");
    let entries: String = properties.iter().map(entry).collect();
    let options = format!("options:\n  language: C\n  data_model: {data_model}\n");
    format!("# Licence\nformat_version: '2.0'\ninput_files: {program:?}\nproperties:\n{entries}{options}").into_bytes()
}

fn create_suite(files: &[(&str, &[u8])]) -> TestDirectory {
    let properties: [(&str, &[u8]); 4] = [
        ("in/prp/reach.prp", b"CHECK( init(main()), LTL(G ! call(reach_error())) )\n"),
        ("in/prp/overflow.prp", b"CHECK( init(main()), LTL(G ! overflow) )\n"),
        ("in/prp/end.prp", b"CHECK( init(main()), LTL(F end) )\n"),
        ("in/prp/cover.prp", b"COVER( init(main()), FQL(COVER EDGES(@DECISIONEDGE)) )\n"),
    ];
    TestDirectory::with_files(&[&properties, files].concat())
}

/// Returns the contents of each file under `root` by relative path, excluding the manifest.
fn read_tree(root: &Path) -> BTreeMap<String, Vec<u8>> {
    let entries = walkdir::WalkDir::new(root).into_iter().flatten().filter(|entry| entry.file_type().is_file());
    let entries = entries.filter(|entry| entry.file_name() != ".unloop-manifest.jsonl");
    let name = |path: &Path| path.strip_prefix(root).unwrap().display().to_string();
    entries.map(|entry| (name(entry.path()), fs::read(entry.path()).unwrap())).collect()
}

fn list_file_names(root: &Path) -> Vec<String> {
    read_tree(root).into_keys().collect()
}

fn read_yaml(directory: &TestDirectory, name: &str) -> Yaml {
    YamlLoader::load_from_str(str::from_utf8(&directory.read_file(name)).unwrap()).unwrap().remove(0)
}

/// Returns the stems of the property files in the task file `name`, and asserts that those files exist.
fn list_property_stems(directory: &TestDirectory, name: &str) -> Vec<String> {
    let stem = |entry: Yaml| {
        let file = directory.get_path(name).with_file_name(entry["property_file"].as_str().unwrap());
        assert!(file.is_file() && entry["expected_verdict"].as_bool().is_some(), "{entry:?}");
        file.file_stem().unwrap().display().to_string()
    };
    read_yaml(directory, name)["properties"].clone().into_iter().map(stem).collect()
}

fn parse_total_row(result: &CommandOutput) -> Vec<&str> {
    result.stderr.lines().last().unwrap().split_whitespace().collect()
}

#[test]
fn output_tree_is_independent_of_job_count() {
    let directory = create_suite(&[
        ("in/a/one.yml", &format_task("one.i", "ILP32", &["reach"])),
        ("in/a/one.i", LOOP_PROGRAM),
        ("in/a/one.c", b"the source of one.i"),
        ("in/a/witness.yml", b"- entry_type: invariant_set\n"),
        ("in/b/bare.c", &[b"#include \"../own.h\"\n", LOOP_PROGRAM].concat()),
        ("in/own.h", b"#include \"deep/er.h\"\n"),
        ("in/deep/er.h", b""),
    ]);
    let result = directory.run_unloop(&["-o", "one", "-j", "1", "in"]).assert_success();
    assert_eq!(parse_total_row(&result), ["total", "2", "2", "0", "0", "0", "2", "2"]);
    assert_eq!(
        list_file_names(&directory.get_path("one")),
        ["a/one.i", "a/one.yml", "b/bare.c", "deep/er.h", "own.h", "prp/reach.prp"]
    );
    assert!(directory.read_file("one/a/one.yml").starts_with(b"# Licence\n"));
    let single_file_result =
        directory.run_unloop(&["--property", "unreach-call", "--data-model", "ILP32", "in/a/one.i"]);
    assert_eq!(directory.read_file("one/a/one.i"), single_file_result.stdout);

    for _ in 0..2 {
        assert_eq!(directory.run_unloop(&["-o", "in/three", "-j", "3", "in"]).assert_success().stderr, result.stderr);
        assert_eq!(read_tree(&directory.get_path("in/three")), read_tree(&directory.get_path("one")));
        assert_eq!(
            directory.read_file("in/three/.unloop-manifest.jsonl"),
            directory.read_file("one/.unloop-manifest.jsonl")
        );
    }
}

#[test]
fn output_task_lists_only_preserved_properties() {
    let directory = create_suite(&[
        ("in/t/loop.yml", &format_task("loop.c", "LP64", &ALL_PROPERTIES)),
        ("in/t/loop.c", LOOP_PROGRAM),
        ("in/t/flat.yml", &format_task("flat.c", "LP64", &ALL_PROPERTIES)),
        ("in/t/cover.yml", &format_task("flat.c", "LP64", &["cover"])),
        ("in/t/flat.c", LOOP_FREE_PROGRAM),
    ]);
    let result = directory.run_unloop(&["-o", "out", "in/t"]).assert_success();
    assert_eq!(parse_total_row(&result)[..6], ["total", "3", "1", "1", "1", "0"]);
    assert_eq!(list_property_stems(&directory, "out/t/loop.yml"), ["overflow", "reach"]);
    assert_eq!(list_property_stems(&directory, "out/t/flat.yml"), ALL_PROPERTIES);
    assert!(!directory.get_path("out/t/cover.yml").exists());

    for (property, expected_stem) in [("termination", "end"), ("in/prp/reach.prp", "reach")] {
        directory.run_unloop(&["-o", expected_stem, "--property", property, "in/t"]).assert_success();
        assert_eq!(list_property_stems(&directory, &format!("{expected_stem}/t/loop.yml")), [expected_stem]);
        assert_eq!(list_property_stems(&directory, &format!("{expected_stem}/t/flat.yml")), [expected_stem]);
    }
}

#[test]
fn expected_verdicts_are_copied_and_do_not_affect_rewrite() {
    let incorrect_task = "format_version: 1.0\ninput_files: ['b*.c']\nrequired_files: [notes, a.yml]\nproperties:\n\
        - {property_file: ../prp/reach.prp, expected_verdict: false, subproperty: x}\n";
    let directory = create_suite(&[
        ("in/t/a.yml", &format_task("a.c", "LP64", &["reach", "end"])),
        ("in/t/b.yml", incorrect_task.as_bytes()),
        ("in/t/a.c", LOOP_PROGRAM),
        ("in/t/b.c", LOOP_PROGRAM),
        ("in/t/notes/x.txt", b"x"),
    ]);
    directory.run_unloop(&["-o", "out", "in"]).assert_success();
    assert_eq!(directory.read_file("out/t/a.c"), directory.read_file("out/t/b.c"));
    assert_eq!(read_yaml(&directory, "out/t/b.yml")["properties"], read_yaml(&directory, "in/t/b.yml")["properties"]);
    assert_eq!(directory.read_file("out/t/notes/x.txt"), b"x");
    assert_eq!(list_property_stems(&directory, "out/t/a.yml"), ["reach"]);
}

#[test]
fn tasks_share_output_program_only_with_equal_settings() {
    let directory = create_suite(&[
        ("in/t/a.yml", &format_task("p.c", "ILP32", &["reach"])),
        ("in/t/b.yml", &format_task("p.c", "ILP32", &["reach"])),
        ("in/t/c.yml", &format_task("p.c", "LP64", &["reach"])),
        ("in/t/p.c", LOOP_PROGRAM),
        ("in/t/p.2.c", LOOP_FREE_PROGRAM),
    ]);
    directory.run_unloop(&["-o", "out", "in"]).assert_success();
    let program =
        |name| read_yaml(&directory, &format!("out/t/{name}.yml"))["input_files"].clone().into_string().unwrap();
    assert_eq!(["a", "b", "c"].map(program), ["p.c", "p.c", "p.3.c"]);
    assert_eq!(directory.read_file("out/t/p.2.c"), LOOP_FREE_PROGRAM);
}

#[test]
fn batch_is_idempotent_on_sets_and_special_file_names() {
    let special_name = "-a \"b\" 'c': [#d].c";
    let directory = create_suite(&[
        ("in/all.set", b"# comment\n\n// another\n-t/*.yml\n"),
        ("in/-t/- x.yml", &format_task(special_name, "LP64", &["reach"])),
        (&format!("in/-t/{special_name}"), LOOP_FREE_PROGRAM),
    ]);
    CommandOutput::from_command(
        directory.build_unloop_command(&["-o", "../out", "all.set"]).current_dir(directory.get_path("in")),
    )
    .assert_success();
    assert_eq!(directory.read_file(&format!("out/-t/{special_name}")), LOOP_FREE_PROGRAM);
    directory.run_unloop(&["-o", "again", "out/all.set"]).assert_success();
    assert_eq!(read_tree(&directory.get_path("again")), read_tree(&directory.get_path("out")));
}

#[test]
fn invalid_inputs_do_not_affect_other_tasks() {
    let directory = create_suite(&[
        ("in/t/good.c", LOOP_FREE_PROGRAM),
        ("in/t/syntax.c", b"\nint x = ;\n"),
        ("in/t/lost.yml", &format_task("gone.c", "LP64", &["reach"])),
        ("in/t/torn.yml", b"input_files: [\n"),
        ("in/t/new.yml", b"format_version: '3.0'\ninput_files: good.c\n"),
        ("in/x.set", b"\nnothing*\n"),
    ]);
    let result = directory.run_unloop(&["-o", "out", "--report", "r.json", "in", "in/x.set", "missing.c"]);
    assert_eq!(result.status, Some(1));
    for expected_text in ["syntax.c:2", "lost.yml: in/t/gone.c", "torn.yml:", "format_version", "x.set:2", "missing.c"]
    {
        assert!(result.stderr.contains(expected_text), "no {expected_text} in: {}", result.stderr);
    }
    assert_eq!(list_file_names(&directory.get_path("out")), ["t/good.c", "x.set"]);
    let report: serde_json::Value = serde_json::from_slice(&directory.read_file("r.json")).unwrap();
    assert_eq!(report["programs"][0]["output"], "out/t/good.c");
    assert_eq!(report["not_written"].as_array().unwrap().len(), 6);
}

#[test]
fn inputs_are_never_overwritten() {
    let directory = TestDirectory::with_files(&[("in/a.c", LOOP_PROGRAM), ("in/b.c", LOOP_PROGRAM)]);
    std::os::unix::fs::symlink("in", directory.get_path("link")).unwrap();
    let before = read_tree(&directory.get_path("in"));
    for options in [&["-o", "in"][..], &["-o", "link"], &["-o", "out", "--report", "in/b.c"]] {
        let result = directory.run_unloop(&[options, &["in"]].concat());
        assert!(result.status == Some(1) && result.stderr.contains("overwrite the input"), "{}", result.stderr);
    }
    assert_eq!(read_tree(&directory.get_path("in")), before);
    assert_eq!(directory.run_unloop(&["in"]).status, Some(2));
}

/// The preprocessor blocks on `slow.c`, which includes a named pipe.
fn create_blocking_task() -> TestDirectory {
    let directory =
        TestDirectory::with_files(&[("in/fast.c", LOOP_FREE_PROGRAM), ("in/slow.c", b"#include \"pipe\"\n")]);
    CommandOutput::from_command(directory.build_command("mkfifo").arg("in/pipe")).assert_success();
    directory
}

#[test]
fn blocked_task_times_out() {
    let directory = create_blocking_task();
    let result = directory.run_unloop(&["-o", "out", "--timeout", "4", "in"]);
    assert!(
        result.status == Some(1) && result.stderr.contains("slow.c: the timeout of 4 s expired"),
        "{}",
        result.stderr
    );
    assert_eq!(list_file_names(&directory.get_path("out")), ["fast.c"]);
}

#[test]
fn signal_leaves_no_partial_file_or_child_process() {
    for (signal, status) in [(Signal::INT, Some(130)), (Signal::KILL, None)] {
        let directory = create_blocking_task();
        let mut batch =
            directory.build_unloop_command(&["-o", "out", "-j1", "in"]).stderr(Stdio::null()).spawn().unwrap();
        // `open` blocks until the preprocessor opens the pipe for reading; `write` fails once the preprocessor has
        // exited.
        let mut pipe = File::options().write(true).open(directory.get_path("in/pipe")).unwrap();
        kill_process(Pid::from_child(&batch), signal).unwrap();
        assert_eq!(batch.wait().unwrap().code(), status);
        let start = Instant::now();
        while pipe.write(b" ").map_err(|error| error.kind()) != Err(ErrorKind::BrokenPipe) {
            assert!(
                start.elapsed() < Duration::from_secs(20),
                "the preprocessor process is still running after the timeout"
            );
            std::thread::sleep(Duration::from_millis(10));
        }
        assert_eq!(
            read_tree(&directory.get_path("out")),
            BTreeMap::from([("fast.c".to_owned(), LOOP_FREE_PROGRAM.to_vec())])
        );
        // The manifest already lists the finished output.
        directory.run_unloop(&["-o", "out", "in/fast.c"]).assert_success();
    }
}
