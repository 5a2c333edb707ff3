//! Tests the command-line interface: standard streams, files, options and invalid input.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{PermissionsExt, symlink};

use crate::common::{CommandOutput, TestDirectory, read_example, rewrite_program};

const PROGRAM: &[u8] = b"int count(int n) {\n  int i = 0;\n  while (i < n) i++;\n  return i;\n}\n";

fn create_test_directory() -> TestDirectory {
    TestDirectory::with_files(&[("in.c", PROGRAM)])
}

#[track_caller]
fn assert_fails(result: CommandOutput, expected_status: i32, expected_messages: &[&str]) {
    assert_eq!(result.status, Some(expected_status), "{}", result.stderr);
    assert_eq!(result.get_stdout(), "");
    for expected_message in expected_messages {
        assert!(result.stderr.contains(expected_message), "no {expected_message:?} in: {}", result.stderr);
    }
}

#[test]
fn summary_is_one_line_and_quiet_suppresses_it() {
    assert_eq!(rewrite_program(PROGRAM, &[]).stderr, "unloop: in.c: 1 loop: 1 rewritten (1 closed)\n");
    assert_eq!(rewrite_program(PROGRAM, &["--quiet"]).stderr, "");
}

#[test]
fn stdin_and_output_file_produce_identical_program() {
    let directory = create_test_directory();
    let expected = directory.run_unloop(&["in.c"]).assert_success().stdout;
    assert_eq!(directory.run_unloop_with_stdin(PROGRAM, &["-"]).assert_success().stdout, expected);
    assert_eq!(directory.run_unloop(&["in.c", "-o", "out.c"]).assert_success().get_stdout(), "");
    assert_eq!(directory.read_file("out.c"), expected);
}

#[test]
fn existing_output_preserves_symlink_and_permissions() {
    let directory = TestDirectory::with_files(&[("in.c", PROGRAM), ("real.c", b"old")]);
    fs::set_permissions(directory.get_path("real.c"), fs::Permissions::from_mode(0o600)).unwrap();
    symlink("real.c", directory.get_path("link.c")).unwrap();
    directory.run_unloop(&["in.c", "-o", "link.c"]).assert_success();
    assert_eq!(directory.read_file("real.c"), rewrite_program(PROGRAM, &[]).stdout);
    assert_eq!(fs::metadata(directory.get_path("real.c")).unwrap().permissions().mode() & 0o777, 0o600);
}

#[test]
fn input_is_never_overwritten() {
    let directory = create_test_directory();
    symlink("in.c", directory.get_path("link.c")).unwrap();
    for output in ["in.c", "./in.c", "link.c"] {
        assert_fails(directory.run_unloop(&["in.c", "-o", output]), 1, &["overwrite the input"]);
    }
    let redirected = File::open(directory.get_path("in.c")).unwrap();
    assert_fails(
        CommandOutput::from_command(directory.build_unloop_command(&["-", "-o", "in.c"]).stdin(redirected)),
        1,
        &["overwrite the input"],
    );
    assert_eq!(directory.read_file("in.c"), PROGRAM);
}

#[test]
fn closed_pipe_is_not_an_error() {
    let (reader, writer) = io::pipe().unwrap();
    drop(reader);
    assert_eq!(
        CommandOutput::from_command(create_test_directory().build_unloop_command(&["--quiet", "in.c"]).stdout(writer))
            .assert_success()
            .stderr,
        ""
    );
}

#[test]
fn include_and_define_options_configure_preprocessor() {
    let program = b"#include <size.h>\n#if SIZE != 2 * HALF\n#error mismatch\n#endif\n";
    let directory = TestDirectory::with_files(&[("in.c", program), ("include/size.h", b"#define SIZE 8\n")]);
    directory.run_unloop(&["-I", "include", "-DHALF=4", "in.c"]).assert_success();
    assert_fails(directory.run_unloop(&["-Iinclude", "-D", "HALF=3", "in.c"]), 1, &["in.c:3", "mismatch"]);
    assert_fails(directory.run_unloop(&["in.c"]), 1, &["in.c:1", "size.h"]);
}

#[test]
fn property_file_is_equivalent_to_property_name() {
    let input = read_example("triangle");
    let property = b"CHECK( init(main()), LTL(G ! call(reach_error())) )\n\n";
    let directory = TestDirectory::with_files(&[("in.c", input.as_bytes()), ("reach.prp", property)]);
    let output = |property| directory.run_unloop(&["--property", property, "in.c"]).assert_success().get_stdout();
    assert_eq!(output("reach.prp"), output("unreach-call"));
}

#[test]
fn invalid_property_file_exits_with_status_1() {
    let two_properties = b"CHECK( init(main()), LTL(F end) )\nCHECK( init(main()), LTL(G ! overflow) )\n";
    let directory = TestDirectory::with_files(&[
        ("in.c", PROGRAM),
        ("junk.prp", b"\nhello"),
        ("two.prp", two_properties),
        ("empty.prp", b""),
    ]);
    for location in ["junk.prp:2", "two.prp:2", "empty.prp:", "missing.prp:"] {
        let (file, _) = location.split_once(':').unwrap();
        assert_fails(directory.run_unloop(&["--property", file, "in.c"]), 1, &[location]);
    }
}

#[test]
fn explain_prints_loop_source_and_respects_color_variables() {
    let directory = TestDirectory::with_files(&[("in.c", &[b"/* caf\xe9 \xe9\xe9\xe9 */\n", PROGRAM].concat())]);
    let uncolored = directory.run_unloop(&["--explain", "in.c"]).assert_success().stderr;
    assert!(
        uncolored.contains("in.c:4:3") && uncolored.contains("while (i < n) i++;") && !uncolored.contains('\x1b'),
        "{uncolored}"
    );

    let mut command = directory.build_unloop_command(&["--explain", "in.c"]);
    assert!(
        CommandOutput::from_command(command.env("CLICOLOR_FORCE", "1").env_remove("NO_COLOR")).stderr.contains('\x1b')
    );
    assert_eq!(CommandOutput::from_command(command.env("NO_COLOR", "1")).stderr, uncolored);
}

#[test]
fn timeout_preserves_program_and_prints_warning() {
    let result = rewrite_program(PROGRAM, &["--timeout", "0", "--quiet"]);
    assert_eq!(result.stdout, PROGRAM);
    assert!(result.stderr.contains("the timeout expired"), "{}", result.stderr);
}

#[test]
fn syntax_error_reports_line_and_preserves_existing_output() {
    let program = b"#include <stdio.h>\n\nint x = ;\n";
    let directory = TestDirectory::with_files(&[("in.c", program), ("out.c", b"old")]);
    assert_fails(directory.run_unloop(&["in.c", "-o", "out.c"]), 1, &["in.c:3"]);
    assert_fails(directory.run_unloop_with_stdin(program, &["-"]), 1, &["<stdin>:3"]);
    assert_eq!(directory.read_file("out.c"), b"old");
}

#[test]
fn syntax_error_in_function_body_exits_with_status_1() {
    let directory = TestDirectory::with_files(&[("in.c", b"int main(void) {\n  int i = 0;\n  while (i < ) i++;\n}\n")]);
    assert_fails(directory.run_unloop(&["in.c"]), 1, &["in.c:3"]);
}

#[test]
fn io_errors_include_file_path() {
    let directory =
        TestDirectory::with_files(&[("in.c", PROGRAM), ("directory/invalid.c", b"\x7fELF\x02\x01\xff\xfe{{{")]);
    assert_fails(directory.run_unloop(&["missing.c"]), 1, &["missing.c"]);
    assert_fails(directory.run_unloop(&["directory/invalid.c"]), 1, &["directory/invalid.c"]);
    assert_fails(directory.run_unloop(&["in.c", "-o", "nowhere/out.c"]), 1, &["nowhere/out.c"]);
}

#[test]
fn missing_preprocessor_is_reported() {
    let directory = create_test_directory();
    let result = CommandOutput::from_command(
        directory.build_unloop_command(&["in.c"]).env_clear().env("PATH", directory.get_path("empty")),
    );
    assert_fails(result, 1, &["preprocessor"]);
}

#[test]
fn usage_error_exits_with_status_2_and_lists_valid_values() {
    let directory = create_test_directory();
    assert_fails(directory.run_unloop(&[]), 2, &["Usage"]);
    for (option, expected_hint) in [
        ("--passes=split,fold", "accelerate"),
        ("--property=safe", "unreach-call"),
        ("--data-model=16", "ILP32"),
        ("--timeout=-1", "seconds"),
        ("--timeout=1e18", "seconds"),
    ] {
        assert_fails(directory.run_unloop(&[option, "in.c"]), 2, &[expected_hint]);
    }
}
