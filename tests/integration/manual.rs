//! Tests the documentation's examples and links, the shell completions and the man page.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use crate::common::cbmc::SEARCH_PATH;
use crate::common::{CommandOutput, TestDirectory, get_binary_path, get_testdata_path, read_example, rewrite_program};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

fn list_pages() -> Vec<PathBuf> {
    let docs = fs::read_dir(Path::new(ROOT).join("docs")).unwrap().map(|entry| entry.unwrap().path());
    docs.filter(|path| path.extension().is_some_and(|extension| extension == "md"))
        .chain([Path::new(ROOT).join("README.md")])
        .collect()
}

/// Returns the fenced code blocks of `page` that are tagged with `language`.
fn extract_code_blocks(page: impl AsRef<Path>, language: &str) -> Vec<String> {
    let text = fs::read_to_string(Path::new(ROOT).join(page)).unwrap();
    let fenced = text.split("```").skip(1).step_by(2);
    fenced.filter_map(|block| Some(block.strip_prefix(language)?.strip_prefix('\n')?.to_owned())).collect()
}

/// Creates a directory with the files that the documented commands reference. Each input satisfies its property.
fn create_example_directory() -> TestDirectory {
    let task = b"format_version: '2.0'\ninput_files: in.c\nproperties: [{property_file: unreach-call.prp}]\n";
    let directory = TestDirectory::with_files(&[
        ("tasks/in.c", read_example("tank").as_bytes()),
        ("tasks/task.yml", task),
        ("tasks/unreach-call.prp", include_bytes!("../../tools/benchexec/tasks/unreach-call.prp")),
        ("harness.c", b"void clear(char *, int); void harness(void) { char bytes[9]; clear(bytes, 9); }"),
        ("src/buffer.c", b"void clear(char *bytes, int size) { while (size > 0) bytes[--size] = 0; }"),
        ("threads.c", read_example("threads/borrow").as_bytes()),
        ("model.fsm", extract_code_blocks("docs/models.md", "fsm")[0].as_bytes()),
        ("protocol.cub", extract_code_blocks("docs/protocols.md", "cub")[0].as_bytes()),
    ]);
    for name in ["in.c", "task.yml", "unreach-call.prp"] {
        fs::copy(directory.get_path("tasks").join(name), directory.get_path(name)).unwrap();
    }
    symlink(get_testdata_path(), directory.get_path("testdata")).unwrap();
    symlink(get_binary_path(), directory.get_path("unloop")).unwrap();
    directory
}

#[test]
fn documented_commands_succeed() {
    let scripts = list_pages().into_iter().flat_map(|page| extract_code_blocks(page, "sh"));
    let scripts: Vec<_> = scripts.filter(|script| script.lines().any(|line| line.starts_with("unloop "))).collect();
    assert!(scripts.len() > 10);
    for script in scripts {
        // `dot` and `z3` are not installed as test dependencies.
        let script = script.replace("| dot -Tsvg", "").replace("| z3 -in", "");
        let directory = create_example_directory();
        let mut shell = directory.build_command("bash");
        shell.args(["-e", "-o", "pipefail", "-c", &script]).env("HOME", directory.get_path(""));
        let result = CommandOutput::from_command(
            shell.env("PATH", format!("{}:{}", directory.get_path("").display(), *SEARCH_PATH)),
        );
        assert_eq!(result.status, Some(0), "{script}{}{}", result.get_stdout(), result.stderr);
    }
}

#[test]
fn readme_diff_matches_actual_output() {
    let output = rewrite_program(read_example("tank"), &[]).get_stdout();
    let diff = extract_code_blocks("README.md", "diff").remove(0);
    let expected: String = diff.split_inclusive('\n').filter_map(|line| line.strip_prefix([' ', '+'])).collect();
    assert!(output.contains(&expected), "{output}");
}

#[test]
fn link_targets_exist() {
    for page in list_pages() {
        let text = fs::read_to_string(&page).unwrap();
        for target in text.split("](").skip(1).filter_map(|rest| rest.split([')', '#']).next()) {
            assert!(page.with_file_name(target).exists(), "{}: {target}", page.display());
        }
    }
}

#[test]
fn bash_completes_an_option_of_a_subcommand() {
    let script = TestDirectory::with_files(&[]).run_unloop(&["completions", "bash"]).assert_success().stdout;
    let directory = TestDirectory::with_files(&[("unloop.bash", &script)]);
    let completion_script = ". ./unloop.bash; COMP_WORDS=(unloop check --inv) COMP_CWORD=2; _unloop unloop --inv check; \
        echo ${COMPREPLY[*]}";
    assert_eq!(
        CommandOutput::from_command(directory.build_command("bash").args(["-c", completion_script]))
            .assert_success()
            .get_stdout(),
        "--invariants\n"
    );
}

#[test]
fn man_page_documents_subcommands() {
    let page = TestDirectory::with_files(&[]).run_unloop(&["man"]).assert_success().get_stdout();
    for substring in [".TH unloop 1", ".SH NAME", r"\-\-passes", ".SH \"UNLOOP CHECK\"", r"\-\-invariants"] {
        assert!(page.contains(substring), "no {substring} in:\n{page}");
    }
}
