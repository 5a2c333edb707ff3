//! Derives a program's assertion and its expected verdict from executions under gcc and clang with sanitizers.

use std::process::Command;
use std::sync::LazyLock;

use super::generator::Program;
use crate::common::{CommandOutput, TestDirectory};

const COMPILER_OPTIONS: [&str; 5] =
    ["-std=gnu17", "-w", "-fsanitize=address,undefined", "-fno-sanitize-recover=all", "observe.c"];
const RESULT_PREFIX: &str = "result=";

static HAS_CLANG: LazyLock<bool> = LazyLock::new(|| {
    let directory = TestDirectory::with_files(&[("observe.c", b"int main(void) { return 0; }")]);
    let output = directory.build_command("clang").args(COMPILER_OPTIONS).output();
    let has_clang = output.is_ok_and(|output| output.status.success());
    if !has_clang {
        println!("clang with sanitizers is not installed, so no `false` verdict counts as wrong");
    }
    has_clang
});

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Expectation {
    /// Both executions pass.
    True,
    /// At least one execution fails.
    False,
    /// No execution fails, but the program is unspecified or only gcc compiled it.
    Either,
}

enum Execution {
    Completed(Vec<i64>),
    /// A sanitizer, a signal or a failed assertion terminated the process.
    Failed,
}

/// The source with its assertion, and the expected verdict. The assertion compares all results with observed values,
/// so that one miscomputed result inverts the verdict.
pub fn build_test_case(program: &Program) -> (String, Expectation) {
    let format_print = |name| format!("__builtin_printf(\"\\n{RESULT_PREFIX}%lld\\n\", {name});");
    let source = program.format_source(&program.result_names.iter().map(format_print).collect::<String>());
    let directory = TestDirectory::with_files(&[("observe.c", source.as_bytes())]);
    let gcc_execution = execute_program(&directory, "gcc").unwrap_or_else(|log| panic!("{log}\n{source}"));
    // clang lacks some extensions, such as nested functions.
    let clang_execution = HAS_CLANG.then(|| execute_program(&directory, "clang").ok()).flatten();
    let executions: Vec<Execution> = [gcc_execution].into_iter().chain(clang_execution).collect();

    let observed_values = executions.iter().find_map(|execution| match execution {
        Execution::Completed(values) => Some(values),
        Execution::Failed => None,
    });
    // Without an assertion, only the failure that both compilers detect can make the verdict false.
    let Some(observed_values) = observed_values else { return (program.format_source(""), Expectation::False) };
    let format_equality = |(name, &value): (&String, &i64)| match value {
        i64::MIN => format!("{name} == {}LL - 1", value + 1),
        _ => format!("{name} == {value}LL"),
    };
    let equalities: Vec<String> = program.result_names.iter().zip(observed_values).map(format_equality).collect();
    let condition = equalities.join(" && ");
    let assertion =
        if program.is_negated { format!("assert(!({condition}));") } else { format!("assert({condition});") };

    let all_pass = executions.iter().all(|execution| {
        matches!(execution, Execution::Completed(values) if (values == observed_values) != program.is_negated)
    });
    let expectation = match all_pass {
        false => Expectation::False,
        true if program.is_unspecified || executions.len() < 2 => Expectation::Either,
        true => Expectation::True,
    };
    (program.format_source(&assertion), expectation)
}

/// Compiles and runs `observe.c`. The error is the compiler's diagnostics.
fn execute_program(directory: &TestDirectory, compiler: &str) -> Result<Execution, String> {
    let compilation = CommandOutput::from_command(
        directory.build_command(compiler).args(COMPILER_OPTIONS).args(["-o", "observe", "-lm"]),
    );
    if compilation.status != Some(0) {
        return Err(compilation.stderr);
    }
    let mut command = Command::new("prlimit");
    command.args(["--cpu=10", "--core=0"]).arg(directory.get_path("observe"));
    command.env("ASAN_OPTIONS", "detect_leaks=0:detect_stack_use_after_return=1:symbolize=0");
    let result = CommandOutput::from_command(command.env("UBSAN_OPTIONS", "symbolize=0"));
    let parse_result = |line: &str| line.strip_prefix(RESULT_PREFIX)?.parse().ok();
    let values = result.get_stdout().lines().filter_map(parse_result).collect();
    Ok(if result.status == Some(0) { Execution::Completed(values) } else { Execution::Failed })
}
