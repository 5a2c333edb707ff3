//! Compares two programs by executing each with all nondeterministic choices, using `explorer.c`.
//!
//! An outcome is a failure kind, or an exit status with the printed output; `abort()` produces no outcome. Program
//! inputs come from `__VERIFIER_nondet_int`, `_bool` and `_uchar`, which have small domains here. `_uint` and
//! `_ulonglong` are reserved for the iteration counts of rewritten code.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use super::{CommandOutput, TestDirectory, select_ilp32_options};

const INPUT_WORK_LIMIT: u64 = 5_000_000;
const OUTPUT_WORK_LIMIT: u64 = 60_000_000;
/// Exceeds the 256 increments after which a `char` wraps around to its initial value.
const DEFAULT_MAX_ITERATION_COUNT: u64 = 260;
const ERROR_CALL: &str = "error call";

/// Makes every loop body nonempty. gcc does not instrument empty blocks, so `for (;;);` would never call the explorer.
const LOOP_BODY_MACROS: [&str; 2] = [
    r#"-Dwhile(...)=while (({ __asm__(""); }), __VA_ARGS__)"#,
    r#"-Dfor(...)=for (__VA_ARGS__) if (({ __asm__(""); 0; })) {} else"#,
];

static EXPLORER_OBJECT: LazyLock<Vec<u8>> = LazyLock::new(|| compile_explorer(&[]));
static ILP32_EXPLORER_OBJECT: LazyLock<Vec<u8>> = LazyLock::new(|| compile_explorer(&["-m32"]));

fn compile_explorer(target: &[&str]) -> Vec<u8> {
    let directory = TestDirectory::with_files(&[("explorer.c", include_bytes!("explorer.c"))]);
    CommandOutput::from_command(
        directory.build_command("gcc").args(["-O2", "-w", "-fno-stack-protector", "-c", "explorer.c"]).args(target),
    )
    .assert_success();
    directory.read_file("explorer.o")
}

/// The semantics that a rewrite must preserve.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    Default,
    Wrapv,
    UnreachCall,
    Termination,
}

impl Mode {
    /// Returns unloop's options for this mode. The abstraction pass is disabled: it preserves verdicts but not final
    /// values.
    pub fn get_options(self) -> Vec<&'static str> {
        let mode_options: &[&str] = match self {
            Self::Default => &[],
            Self::Wrapv => &["--wrapv"],
            Self::UnreachCall => &["--property", "unreach-call"],
            Self::Termination => &["--property", "termination"],
        };
        [&["--no-audit", "--passes", "split,close,unroll,accelerate"], mode_options].concat()
    }

    fn is_observable(self, outcome: &str) -> bool {
        self != Self::UnreachCall || outcome == ERROR_CALL || outcome == "assertion" || is_undefined(outcome)
    }
}

#[derive(Debug, PartialEq, Eq)]
pub enum Comparison {
    Equivalent,
    Different {
        missing: Vec<String>,
        added: Vec<String>,
    },
    /// The input exceeds `INPUT_WORK_LIMIT`, or has undefined behavior that the mode assumes to be absent.
    UnsuitableInput,
    /// The output exceeds `OUTPUT_WORK_LIMIT`. No outcome was added; the `missing_count` missing ones may still be
    /// reachable.
    PartlyExplored {
        missing_count: usize,
    },
}

pub fn compare_programs(input: &str, output: &str, mode: Mode) -> Comparison {
    let original = Executable::compile_program(input, mode).explore_states(0, INPUT_WORK_LIMIT);
    if !original.is_complete
        || (mode == Mode::UnreachCall && original.outcomes.iter().any(|outcome| is_undefined(outcome)))
    {
        return Comparison::UnsuitableInput;
    }
    let compute_difference = |left: &Exploration, right: &Exploration| -> Vec<String> {
        left.outcomes.difference(&right.outcomes).filter(|outcome| mode.is_observable(outcome)).cloned().collect()
    };

    // `original.depth`, the number of basic blocks executed to reach an outcome, bounds the required iteration count.
    let executable = Executable::compile_program(output, mode);
    let mut rewritten = executable.explore_states(original.depth.min(DEFAULT_MAX_ITERATION_COUNT), OUTPUT_WORK_LIMIT);
    if original.depth > DEFAULT_MAX_ITERATION_COUNT
        && rewritten.is_complete
        && !compute_difference(&original, &rewritten).is_empty()
    {
        let extended = executable.explore_states(original.depth, OUTPUT_WORK_LIMIT);
        rewritten = Exploration { outcomes: &rewritten.outcomes | &extended.outcomes, ..extended };
    }

    let (missing, added) = (compute_difference(&original, &rewritten), compute_difference(&rewritten, &original));
    match (rewritten.is_complete, missing.is_empty(), added.is_empty()) {
        (true, true, true) => Comparison::Equivalent,
        (false, _, true) => Comparison::PartlyExplored { missing_count: missing.len() },
        _ => Comparison::Different { missing, added },
    }
}

/// Returns the outcomes of `program`, which must read no iteration counts; a subset if it exceeds `INPUT_WORK_LIMIT`.
pub fn collect_outcomes(program: &str) -> BTreeSet<String> {
    Executable::compile_program(program, Mode::Default).explore_states(0, INPUT_WORK_LIMIT).outcomes
}

/// Returns all outcomes of `program`, which must read no iteration counts; `None` if it exceeds `INPUT_WORK_LIMIT` or
/// has undefined behavior.
pub fn collect_defined_outcomes(program: &str) -> Option<BTreeSet<String>> {
    let Exploration { outcomes, is_complete, .. } =
        Executable::compile_program(program, Mode::Default).explore_states(0, INPUT_WORK_LIMIT);
    (is_complete && !outcomes.iter().any(|outcome| is_undefined(outcome))).then_some(outcomes)
}

fn is_undefined(outcome: &str) -> bool {
    outcome.starts_with("undefined")
}

struct Exploration {
    outcomes: BTreeSet<String>,
    /// The maximum number of basic blocks executed to reach an outcome.
    depth: u64,
    is_complete: bool,
}

struct Executable(TestDirectory);

impl Executable {
    fn compile_program(program: &str, mode: Mode) -> Self {
        let target = select_ilp32_options(program, &["-m32"]);
        let explorer = if target.is_empty() { &EXPLORER_OBJECT } else { &ILP32_EXPLORER_OBJECT };
        let directory = TestDirectory::with_files(&[("program.c", program.as_bytes()), ("explorer.o", explorer)]);
        let mut compile = directory.build_command("gcc");
        compile.args(target);
        compile.args(["-std=gnu11", "-w", "-fno-builtin", "-fsanitize-coverage=trace-pc", "-c", "program.c"]);
        compile.args(LOOP_BODY_MACROS).arg("-fsanitize=integer-divide-by-zero,shift,bounds");
        compile.arg(if mode == Mode::Wrapv { "-fwrapv" } else { "-fsanitize=signed-integer-overflow" });
        let compiled = CommandOutput::from_command(&mut compile);
        assert_eq!(compiled.status, Some(0), "{}\n{program}", compiled.stderr);

        // Link without the sanitizer runtime, since the explorer defines the sanitizer's handlers.
        let linker_options =
            "-Wl,-z,now,--wrap=main,--wrap=abort,--wrap=_Exit,--wrap=exit,--wrap=printf,--wrap=__assert_fail";
        CommandOutput::from_command(
            directory
                .build_command("gcc")
                .args(["program.o", "explorer.o", linker_options, "-o", "program"])
                .args(target),
        )
        .assert_success();
        Self(directory)
    }

    fn explore_states(&self, max_iteration_count: u64, work_limit: u64) -> Exploration {
        let mut command = self.0.build_command(self.0.get_path("program"));
        let result =
            CommandOutput::from_command(command.args([max_iteration_count.to_string(), work_limit.to_string()]));
        assert_eq!(
            result.status,
            Some(0),
            "this crashed:\n{}",
            String::from_utf8_lossy(&self.0.read_file("program.c"))
        );
        let text = result.get_stdout();
        let parse_lines = || text.lines().filter_map(|line| line.split_once(' '));
        Exploration {
            outcomes: parse_lines().map(|(_, outcome)| outcome.trim_end().to_owned()).collect(),
            depth: parse_lines().map(|(depth, _)| depth.parse().unwrap()).max().unwrap_or(0),
            is_complete: text.ends_with("complete\n"),
        }
    }
}
