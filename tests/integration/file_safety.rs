//! No command overwrites or deletes a file that it reads, or that the user owns.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs::{self, Permissions};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::PathBuf;

use crate::common::{CommandOutput, TestDirectory};

const MANIFEST: &str = "out/.unloop-manifest.jsonl";
const PROGRAM: &[u8] = b"int main(void) { return 0; }\n";
const EDITED_PROGRAM: &[u8] = b"int main(void) { return 1; }\n";
const INVALID_PROGRAM: &[u8] = b"int x = ;\n";
const USER_TEXT: &[u8] = b"/* written by the user */\n";
const UNREACH_CALL: &[u8] = b"CHECK( init(main()), LTL(G ! call(reach_error())) )\n";
const NO_OVERFLOW: &[u8] = b"CHECK( init(main()), LTL(G ! overflow) )\n";

fn run_unloop(directory: &TestDirectory, command_line: &str) -> CommandOutput {
    directory.run_unloop(&command_line.split(' ').collect::<Vec<_>>())
}

fn read_files(directory: &TestDirectory) -> BTreeMap<PathBuf, Vec<u8>> {
    let entries = walkdir::WalkDir::new(directory.get_path("")).into_iter().flatten();
    let files = entries.filter(|entry| entry.file_type().is_file());
    files.map(|entry| (entry.path().to_owned(), fs::read(entry.path()).unwrap())).collect()
}

/// Asserts that the command fails with `expected_message`, and changes no file.
#[track_caller]
fn assert_rejected(directory: &TestDirectory, command_line: &str, expected_message: &str) {
    let files_before = read_files(directory);
    let result = run_unloop(directory, command_line);
    assert!(result.status == Some(1) && result.stderr.contains(expected_message), "{command_line}: {}", result.stderr);
    assert_eq!(read_files(directory), files_before, "{command_line}");
}

fn format_task(property_file: &str) -> Vec<u8> {
    format!("format_version: '2.0'\ninput_files: p.c\nproperties:\n  - property_file: {property_file}\n").into()
}

#[test]
fn a_batch_replaces_an_unlisted_file_only_with_overwrite_and_never_deletes_one() {
    let directory = TestDirectory::with_files(&[
        ("a.c", PROGRAM),
        ("b.c", PROGRAM),
        ("io.c", INVALID_PROGRAM),
        ("lib/a.c", USER_TEXT),
        ("lib/io.c", USER_TEXT),
    ]);
    assert_rejected(&directory, "-o lib .", "lib/a.c: the manifest does not list it");
    assert_rejected(&directory, "-o missing/../lib .", "lib/a.c: the manifest does not list it");
    assert_eq!(run_unloop(&directory, "--overwrite -o lib .").status, Some(1));
    assert_eq!(directory.read_file("lib/a.c"), PROGRAM);
    assert_eq!(directory.read_file("lib/io.c"), USER_TEXT);
}

#[test]
fn a_batch_replaces_and_deletes_its_own_outputs_until_the_user_edits_them() {
    let directory = TestDirectory::with_files(&[("in/a.c", PROGRAM), ("in/b.c", PROGRAM)]);
    fs::write(directory.get_path("in").join(OsStr::from_bytes(b"caf\xe9.c")), PROGRAM).unwrap();
    let command_line = "-o out --report out/report.json in";
    run_unloop(&directory, command_line).assert_success();
    fs::write(directory.get_path("in/a.c"), EDITED_PROGRAM).unwrap();
    fs::write(directory.get_path("in/b.c"), INVALID_PROGRAM).unwrap();
    assert!(run_unloop(&directory, command_line).stderr.contains("b.c:1"));
    assert_eq!(directory.read_file("out/a.c"), EDITED_PROGRAM);
    assert!(!directory.get_path("out/b.c").exists());

    fs::write(directory.get_path("out/a.c"), USER_TEXT).unwrap();
    assert_rejected(&directory, command_line, "out/a.c");
}

#[test]
fn output_tree_without_valid_manifest_requires_overwrite_once() {
    let directory = TestDirectory::with_files(&[
        ("in/p.c", PROGRAM),
        ("in/t.yml", &format_task("r.prp")),
        ("in/r.prp", UNREACH_CALL),
    ]);
    run_unloop(&directory, "-o out in").assert_success();
    let expected_files = read_files(&directory);
    for manifest_text in [None, Some("not JSON\n"), Some("{\"path\":\"../in/p.c\",\"sha256\":\"\"}\n")] {
        fs::remove_file(directory.get_path(MANIFEST)).unwrap();
        manifest_text.inspect(|text| fs::write(directory.get_path(MANIFEST), text).unwrap());
        assert_rejected(&directory, "-o out in", "--overwrite");
        run_unloop(&directory, "--overwrite -o out in").assert_success();
        run_unloop(&directory, "-o out in").assert_success();
        assert_eq!(read_files(&directory), expected_files);
    }
}

#[test]
fn batch_with_different_settings_is_rejected() {
    let directory = TestDirectory::with_files(&[("in/p.c", PROGRAM)]);
    run_unloop(&directory, "-o out in").assert_success();
    for option in ["--property=no-overflow", "--data-model=ILP32", "--wrapv", "-DN=1", "--function=main", "--for=cbmc"]
    {
        assert_rejected(&directory, &format!("{option} -o out in"), option.trim_start_matches("-D"));
    }
    run_unloop(&directory, "--passes=accelerate --line-directives -o out in").assert_success();
}

#[test]
fn a_batch_never_leaves_an_earlier_task_with_a_changed_dependency() {
    let directory = TestDirectory::with_files(&[
        ("in/p.c", PROGRAM),
        ("in/first.yml", &format_task("r.prp")),
        ("in/second.yml", &format_task("o.prp")),
        ("in/r.prp", UNREACH_CALL),
        ("in/o.prp", NO_OVERFLOW),
        ("other/p.c", EDITED_PROGRAM),
        ("other/third.yml", &format_task("r.prp")),
        ("other/r.prp", UNREACH_CALL),
    ]);
    run_unloop(&directory, "-o out in/first.yml").assert_success();
    assert_rejected(&directory, "-o out in/second.yml", "--property=unreach-call");
    assert_rejected(&directory, "-o out other/third.yml", "out/first.yml");
    let result = run_unloop(&directory, "--overwrite -o out in/second.yml").assert_success();
    assert!(result.stderr.contains("deleted out/first.yml"), "{}", result.stderr);
    assert!(!directory.get_path("out/first.yml").exists() && directory.get_path("out/second.yml").exists());
}

#[test]
fn no_command_overwrites_a_header() {
    let includes = "#include \"direct.h\"\n#define QUOTE(x) #x\n#include QUOTE(computed.h)\n\
        #ifdef UNDEFINED\n#include \"inactive.h\"\n#endif\n";
    let directory = TestDirectory::with_files(&[
        ("in.c", &[includes.as_bytes(), PROGRAM].concat()),
        ("direct.h", b"#include <nested.h>\n"),
        ("include/nested.h", USER_TEXT),
        ("computed.h", USER_TEXT),
        ("inactive.h", USER_TEXT),
    ]);
    for header in ["direct.h", "include/nested.h", "computed.h", "inactive.h"] {
        for command in ["-o", "--report", "check --witness", "reflect -o", "-o out/ --overwrite --report"] {
            assert_rejected(&directory, &format!("{command} {header} -I include in.c"), "would overwrite");
        }
    }
}

#[test]
fn a_batch_never_overwrites_a_header_of_a_failing_input() {
    let directory = TestDirectory::with_files(&[
        ("in/a.c", PROGRAM),
        ("in/angle.c", b"#include <missing.h>\n#include <a.c>\n"),
        ("in/macro.c", b"#error stop\n#define HEADER <a.c>\n#include HEADER\n"),
        ("in/task.yml", b"input_files: angle.c\noptions: {data_model: 32}\n"),
        ("out/a.c", USER_TEXT),
    ]);
    for name in ["angle.c", "macro.c", "task.yml"] {
        let command_line = format!("--overwrite -I out -o out in/a.c in/{name}");
        assert_rejected(&directory, &command_line, "would overwrite the input out/a.c");
    }
}

#[test]
fn no_command_replaces_a_read_only_file() {
    let directory = TestDirectory::with_files(&[
        ("a.c", PROGRAM),
        ("in.cub", include_bytes!("../../testdata/protocols/baton.cub")),
        ("in.fsm", crate::common::read_models()[0].1.as_bytes()),
        ("out/a.c", USER_TEXT),
    ]);
    fs::set_permissions(directory.get_path("out/a.c"), Permissions::from_mode(0o444)).unwrap();
    for command_line in [
        "-o out/a.c a.c",
        "-o new.c --report out/a.c a.c",
        "--overwrite -o out a.c",
        "-o new/ --report out/a.c a.c",
        "check --witness out/a.c a.c",
        "check --certificate out/a.c in.cub",
        "restructure -o out/a.c in.fsm",
    ] {
        assert_rejected(&directory, command_line, "out/a.c: the file is read-only");
    }
}

#[test]
fn aliased_output_paths_are_rejected() {
    let directory = TestDirectory::with_files(&[("a.c", PROGRAM)]);
    symlink("new.c", directory.get_path("to-file")).unwrap();
    symlink("out/a.c", directory.get_path("to-batch")).unwrap();
    symlink(".", directory.get_path("here")).unwrap();
    for options in ["-o new.c --report to-file", "-o to-file --report new.c", "-o new.c --report here/new.c"] {
        assert_rejected(&directory, &format!("{options} a.c"), "must be different files");
    }
    for report in ["to-batch", "here/out/a.c", MANIFEST] {
        assert_rejected(&directory, &format!("-o out/ --report {report} a.c"), "would overwrite the output");
    }
    for output in ["missing/../a.c", "missing/../"] {
        assert_rejected(&directory, &format!("--overwrite -o {output} a.c"), "would overwrite the input");
    }
}

#[test]
fn a_batch_never_writes_through_a_symbolic_link() {
    let directory =
        TestDirectory::with_files(&[("in/a.c", PROGRAM), ("user.c", USER_TEXT), ("out/notes.txt", USER_TEXT)]);
    symlink("../user.c", directory.get_path("out/a.c")).unwrap();
    assert_rejected(&directory, "-o out in", "out/a.c");
    run_unloop(&directory, "--overwrite -o out in").assert_success();
    assert_eq!(directory.read_file("out/a.c"), PROGRAM);
    assert_eq!(directory.read_file("user.c"), USER_TEXT);
}
