//! Executes a program natively and in the interpreter, and counts how the results compare.

use std::collections::BTreeMap;

use itertools::Itertools;
use unloop::internals::machine::{Code, Environment, InputRequest, InstructionId, Machine, Outcome};
use unloop::internals::{read_translation_unit, run_isolated};
use unloop::{DataModel, Failure, Property, Settings, Source};

use crate::common::{CommandOutput, TestDirectory};

const STEP_LIMIT: u64 = 50_000_000;

/// The declarations that every program starts with.
pub const PRELUDE: &str = include_str!("prelude.h");

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Behaviour {
    Checksum(u64),
    BadAccess,
    InvalidFree,
    Leak,
    Timeout,
    /// Any other outcome, with its description.
    Other(String),
}

/// Joins `cases` into one program whose first input selects a case. Each case defines `run$`, where `$` stands for a
/// suffix that keeps its file-scope names apart.
pub fn join_cases(cases: &[String]) -> String {
    let definitions = cases.iter().enumerate().map(|(index, case)| case.replace('$', &format!("_{index}"))).join("\n");
    let calls = (0..cases.len()).map(|index| format!("  case {index}: run_{index}(); break;\n")).join("");
    format!("{PRELUDE}{definitions}\nint main(void) {{\n  switch (__VERIFIER_nondet_int()) {{\n{calls}  }}\n}}\n")
}

/// Alternates between the data models.
pub fn select_data_model(index: u64) -> DataModel {
    if index.is_multiple_of(2) { DataModel::Lp64 } else { DataModel::Ilp32 }
}

/// Compiles `program` with gcc and `options`, and executes each of its `case_count` cases in a process of its own.
pub fn run_natively(program: &str, case_count: usize, data_model: DataModel, options: &[&str]) -> Vec<Behaviour> {
    let directory =
        TestDirectory::with_files(&[("program.c", program.as_bytes()), ("driver.c", include_bytes!("driver.c"))]);
    let mut gcc = directory.build_command("gcc");
    gcc.args(["-O0", "-w", "-pipe", "-fno-builtin", "driver.c", "-o", "program"]).args(options);
    gcc.args((data_model == DataModel::Ilp32).then_some("-m32"));
    let compilation = CommandOutput::from_command(&mut gcc);
    assert_eq!(compilation.status, Some(0), "{}\n{program}", compilation.stderr);
    let run_case = |index: usize| {
        let mut command = directory.build_command(directory.get_path("program"));
        command.env("ASAN_OPTIONS", "detect_leaks=0:symbolize=0:detect_stack_use_after_return=1");
        classify_native_output(&CommandOutput::from_command(command.arg(index.to_string())))
    };
    (0..case_count).map(run_case).collect()
}

fn classify_native_output(output: &CommandOutput) -> Behaviour {
    let stdout = output.get_stdout();
    if let Some((_, report)) = output.stderr.split_once("ERROR: AddressSanitizer: ") {
        // The report for a `free` of a stack object depends on the arbitrary bytes before it.
        let is_about_free = report.starts_with("attempting") || report.starts_with("alloc-dealloc-mismatch");
        return if is_about_free { Behaviour::InvalidFree } else { Behaviour::BadAccess };
    }
    match stdout.lines().last().unwrap_or_default() {
        "leak" => Behaviour::Leak,
        "timeout" => Behaviour::Timeout,
        line => line.parse().map_or_else(
            |_| Behaviour::Other(format!("exit status {:?}: {}", output.status, output.stderr)),
            Behaviour::Checksum,
        ),
    }
}

/// Supplies the index of a case, if any, and then a nonzero pattern for the indeterminate values.
struct CaseInputs(Option<i128>);

impl Environment for CaseInputs {
    fn choose_input(&mut self, _: InputRequest, _: &[InstructionId]) -> Option<i128> {
        Some(self.0.take().unwrap_or(0xa5a5_a5a5_a5a5_a5a5))
    }
}

pub fn build_settings(data_model: DataModel, property: Property) -> Settings {
    Settings { data_model, malloc_may_fail: Some(false), ..Settings::default() }.apply_property(property)
}

/// Executes each of the `case_count` cases of `program` in the interpreter.
pub fn run_interpreter(program: &str, case_count: usize, data_model: DataModel, property: Property) -> Vec<Behaviour> {
    run_isolated(|| {
        let source = Source { path: "program.c".into(), text: program.into() };
        let unit = read_translation_unit(source, &build_settings(data_model, property))
            .unwrap_or_else(|error| panic!("{error}\n{program}"));
        let describe_location = |description: &str, span| {
            let line = program.lines().nth((unit.get_location(span).line as usize).wrapping_sub(1));
            Behaviour::Other(format!("{description}\n  at: {}", line.unwrap_or_default().trim()))
        };
        let mut memory_program = match unit.lower_memory_program(property) {
            Ok(memory_program) => memory_program,
            Err((construct, span)) => return vec![describe_location(&construct, span); case_count],
        };
        memory_program.checks_leaks = property == Property::All;
        let code = Code::new(&memory_program, property).unwrap();
        let run_case = |index: usize| {
            let mut machine = Machine::new(&code);
            match machine.run_until(STEP_LIMIT, &mut CaseInputs(Some(index as i128))) {
                Outcome::Finished => machine.read_static_integer("checksum").map_or_else(
                    || Behaviour::Other("a checksum that is not modelled".into()),
                    |checksum| Behaviour::Checksum(checksum as u64),
                ),
                Outcome::Failed(Failure::BadAccess) => Behaviour::BadAccess,
                Outcome::Failed(Failure::InvalidFree) => Behaviour::InvalidFree,
                Outcome::Failed(Failure::MemoryLeak | Failure::LostMemory) => Behaviour::Leak,
                Outcome::StepLimitReached => Behaviour::Timeout,
                Outcome::Unknown(construct, span) => describe_location(&format!("unknown: {construct}"), span),
                other => {
                    describe_location(&format!("{other:?}"), code.find_source_span(machine.instruction, &machine.calls))
                }
            }
        };
        (0..case_count).map(run_case).collect()
    })
}

/// The number of programs with each result.
#[derive(Default)]
pub struct Comparison {
    counts: BTreeMap<String, usize>,
    mismatches: Vec<String>,
}

impl Comparison {
    /// `actual` is the interpreter's behaviour, and `label` identifies the program in a report.
    pub fn record_result(&mut self, expected: &Behaviour, actual: &Behaviour, label: &str) {
        let category = match (expected, actual) {
            (Behaviour::Timeout, _) => "native timeout".into(),
            (_, Behaviour::Other(description)) => description.lines().next().unwrap_or_default().into(),
            _ if expected != actual => "disagreement".into(),
            (Behaviour::Checksum(_), _) => "agreement: checksum".into(),
            _ => format!("agreement: {expected:?}"),
        };
        if !category.starts_with("agreement") && *expected != Behaviour::Timeout {
            self.mismatches.push(format!("native {expected:?}, interpreter {actual:?}: {label}"));
        }
        *self.counts.entry(category).or_default() += 1;
    }

    /// Compares the native and interpreted behaviour of `cases`, which have no undefined behaviour.
    pub fn compare_cases(&mut self, cases: &[String], data_model: DataModel) {
        let program = join_cases(cases);
        let expected = run_natively(&program, cases.len(), data_model, &[]);
        let actual = run_interpreter(&program, cases.len(), data_model, Property::All);
        for ((case, expected), actual) in cases.iter().zip(expected).zip(actual) {
            assert!(matches!(expected, Behaviour::Checksum(_)), "native {expected:?} in\n{case}");
            self.record_result(&expected, &actual, &format!("{data_model:?}\n{case}"));
        }
    }

    #[track_caller]
    pub fn assert_agreement(self) {
        println!("{:#?}", self.counts);
        assert!(self.mismatches.is_empty(), "{}", self.mismatches.join("\n"));
        assert!(self.counts.keys().any(|category| category.starts_with("agreement")), "no program terminated");
    }
}
