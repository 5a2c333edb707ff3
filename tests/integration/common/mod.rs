//! Shared test harness: runs the `unloop` binary and the tools that validate its output.
//!
//! `UNLOOP_BINARY` overrides the path of the binary under test, for example with a release build.

pub mod cbmc;
pub mod generator;
pub mod outcomes;

use std::io::{Seek, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::{env, fs};

use tempfile::TempDir;

/// The first line of a generated program that requires the ILP32 data model.
pub const ILP32_MARKER: &str = "/* ILP32 */\n";

/// Returns `options` if `program` contains `ILP32_MARKER`, and an empty slice otherwise.
pub fn select_ilp32_options<'a>(program: &str, options: &'a [&'a str]) -> &'a [&'a str] {
    if program.contains(ILP32_MARKER) { options } else { &[] }
}

pub struct CommandOutput {
    pub status: Option<i32>,
    pub stdout: Vec<u8>,
    pub stderr: String,
}

impl CommandOutput {
    pub fn from_command(command: &mut Command) -> Self {
        let Output { status, stdout, stderr } =
            command.output().unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
        Self { status: status.code(), stdout, stderr: String::from_utf8_lossy(&stderr).into_owned() }
    }

    #[track_caller]
    pub fn assert_success(self) -> Self {
        assert_eq!(self.status, Some(0), "{}", self.stderr);
        self
    }

    pub fn get_stdout(&self) -> String {
        String::from_utf8_lossy(&self.stdout).into_owned()
    }
}

/// A temporary directory that is the working directory of the commands built from it.
pub struct TestDirectory(TempDir);

impl TestDirectory {
    pub fn with_files(files: &[(&str, &[u8])]) -> Self {
        let directory = Self(TempDir::new().unwrap());
        for (name, contents) in files {
            let path = directory.get_path(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, contents).unwrap();
        }
        directory
    }

    pub fn get_path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn read_file(&self, name: &str) -> Vec<u8> {
        fs::read(self.get_path(name)).unwrap()
    }

    pub fn build_command(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new(program.as_ref());
        command.current_dir(self.0.path());
        command
    }

    pub fn build_unloop_command(&self, arguments: &[&str]) -> Command {
        let mut command = self.build_command(get_binary_path());
        command.args(arguments).env_remove("CLICOLOR_FORCE");
        command
    }

    /// Builds a command that runs unloop under `wrapper`: a program such as `timeout`, followed by its arguments.
    pub fn build_wrapped_command(&self, wrapper: &[&str]) -> Command {
        let mut command = self.build_command(wrapper[0]);
        command.args(&wrapper[1..]).arg(get_binary_path());
        command
    }

    pub fn run_unloop(&self, arguments: &[&str]) -> CommandOutput {
        CommandOutput::from_command(&mut self.build_unloop_command(arguments))
    }

    pub fn run_unloop_with_stdin(&self, input: &[u8], arguments: &[&str]) -> CommandOutput {
        let mut file = tempfile::tempfile().unwrap();
        file.write_all(input).and_then(|()| file.rewind()).unwrap();
        CommandOutput::from_command(self.build_unloop_command(arguments).stdin(file))
    }
}

pub fn get_binary_path() -> PathBuf {
    std::path::absolute(env::var_os("UNLOOP_BINARY").unwrap_or(env!("CARGO_BIN_EXE_unloop").into())).unwrap()
}

/// Runs unloop on `program` with `options`, and asserts exit status 0.
#[track_caller]
pub fn rewrite_program(program: impl AsRef<[u8]>, options: &[&str]) -> CommandOutput {
    let result = TestDirectory::with_files(&[("in.c", program.as_ref())]).run_unloop(&[options, &["in.c"]].concat());
    assert_eq!(result.status, Some(0), "{}\n{}", result.stderr, String::from_utf8_lossy(program.as_ref()));
    result
}

/// Returns the contents of `testdata/{name}.c`.
pub fn read_example(name: &str) -> String {
    fs::read_to_string(get_testdata_path().join(format!("{name}.c"))).unwrap()
}

/// Returns the file stem and contents of each C file in `testdata/{subdirectory}`, sorted by stem.
pub fn read_examples(subdirectory: &str) -> Vec<(String, String)> {
    read_testdata_files(subdirectory, &["c"])
}

pub fn read_models() -> Vec<(String, String)> {
    read_testdata_files("models", &["fsm", "fst"])
}

pub fn read_protocols() -> Vec<(String, String)> {
    read_testdata_files("protocols", &["cub"])
}

fn read_testdata_files(subdirectory: &str, extensions: &[&str]) -> Vec<(String, String)> {
    let paths = fs::read_dir(get_testdata_path().join(subdirectory)).unwrap().map(|entry| entry.unwrap().path());
    let mut found: Vec<_> = paths
        .filter(|path| path.extension().is_some_and(|found| extensions.iter().any(|expected| found == *expected)))
        .map(|path| (path.file_stem().unwrap().display().to_string(), fs::read_to_string(path).unwrap()))
        .collect();
    assert!(!found.is_empty(), "no examples in testdata/{subdirectory}");
    found.sort();
    found
}

/// Returns `UNLOOP_RANDOM_PROGRAMS` seeds (default `default_count`), starting at `UNLOOP_FIRST_SEED` (default 0).
pub fn get_seed_range(default_count: u64) -> Range<u64> {
    let read_variable = |name, default| {
        env::var(name).map_or(default, |value| value.parse().unwrap_or_else(|_| panic!("{name} must be a number")))
    };
    let first_seed = read_variable("UNLOOP_FIRST_SEED", 0);
    first_seed..first_seed + read_variable("UNLOOP_RANDOM_PROGRAMS", default_count)
}

pub fn format_diff(input: &str, output: &str) -> String {
    similar::TextDiff::from_lines(input, output).unified_diff().to_string()
}

pub fn get_testdata_path() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("testdata")
}
