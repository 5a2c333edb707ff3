//! The command lines of `goto-cc`, `goto-instrument` and `cbmc`.

use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;
use std::process::{Command, Output, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use clap::ValueEnum;
use tempfile::TempDir;

use super::locations::Locations;
use crate::c::Target;
use crate::c::exactness::{STOP_PREFIX, get_cbmc_name};
use crate::cli::diagnostics::Result;
use crate::cli::problem::Problem;
use crate::ir::{Failure, Property};

pub const OBJECT_BITS: u32 = 11;
/// Allows fewer objects than [`OBJECT_BITS`], but larger ones.
pub const MIN_OBJECT_BITS: u32 = 8;
const VERIFICATION_FAILED: i32 = 10;
const POLL_INTERVAL: Duration = Duration::from_millis(10);

/// The decision procedure that CBMC uses.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Solver {
    Minisat,
    Cadical,
    Kissat,
    Z3,
    Cvc5,
    Bitwuzla,
}

impl Solver {
    /// Returns CBMC's options, and the executable that they require.
    fn get_invocation(self) -> (&'static [&'static str], Option<&'static str>) {
        match self {
            Self::Minisat => (&["--sat-solver", "minisat2"], None),
            Self::Cadical => (&["--sat-solver", "cadical"], None),
            Self::Kissat => (&["--external-sat-solver", "kissat"], Some("kissat")),
            Self::Z3 => (&["--z3"], Some("z3")),
            Self::Cvc5 => (&["--cvc5"], Some("cvc5")),
            Self::Bitwuzla => (&["--bitwuzla"], Some("bitwuzla")),
        }
    }

    /// Fails if CBMC lacks this solver, since it would then use its default one.
    pub fn require_support(self) -> Result<()> {
        let (options, executable) = self.get_invocation();
        if let Some(executable) = executable.filter(|executable| which::which(executable).is_err()) {
            return Err(format!("`--solver {executable}` needs `{executable}` on the PATH").into());
        }
        let mut program = tempfile::Builder::new().suffix(".i").tempfile()?;
        program.write_all(b"int main(void) { int x; __CPROVER_assert(x, \"\"); }\n")?;
        let Ok(output) = Command::new("cbmc").arg(program.path()).args(options).output() else { return Ok(()) };
        match memchr::memmem::find(&[output.stdout, output.stderr].concat(), b"is not available") {
            Some(_) => Err(format!("the installed CBMC was built without `{}`", options.join(" ")).into()),
            None => Ok(()),
        }
    }
}

/// Returns the names of the error functions of `problem` in CBMC's input.
pub fn list_error_functions(problem: &Problem) -> Vec<&str> {
    problem.settings.list_error_functions(problem.property).into_iter().map(get_cbmc_name).collect()
}

pub fn format_unwinding(bound: u32) -> Vec<String> {
    vec!["--unwind".to_owned(), bound.to_string()]
}

pub struct Commands<'a> {
    problem: &'a Problem,
    locations: &'a Locations<'a>,
    object_bits: u32,
    pub pointer_size: u8,
    binary: PathBuf,
    directory: TempDir,
    /// Whether a heap object that is live at any end of the execution is a failure.
    pub checks_cleanup: bool,
    pub slices_formula: bool,
    /// `None` selects CBMC's default.
    pub solver: Option<Solver>,
    /// The time at which a running tool is killed.
    pub deadline: Option<Instant>,
}

impl<'a> Commands<'a> {
    /// Compiles the preprocessed `text` for `target`.
    pub fn compile_program(
        problem: &'a Problem,
        locations: &'a Locations,
        text: &str,
        target: Target,
        object_bits: u32,
    ) -> Result<Self> {
        let directory = tempfile::tempdir()?;
        let source = std::path::absolute(directory.path().join("program.i"))?;
        fs::write(&source, text)?;
        let commands = Self {
            problem,
            locations,
            object_bits,
            pointer_size: target.pointer_size,
            binary: source.with_extension("gb"),
            directory,
            checks_cleanup: problem.property.is_about_memory(),
            slices_formula: true,
            solver: None,
            deadline: None,
        };
        let mut command = Command::new("goto-cc");
        command.arg(format!("-m{}", 8 * target.pointer_size));
        command.arg(if target.is_char_signed { "-fsigned-char" } else { "-funsigned-char" });
        command.args((target.wide_character.bits == 16).then_some("-fshort-wchar"));
        command.args(["--function", problem.settings.entry.as_deref().unwrap_or("main")]);
        commands.run_tool(command.arg(&source).arg("-o").arg(&commands.binary), &[0])?;
        commands.generate_bodies(text)?;
        Ok(commands)
    }

    /// Generates bodies for the stop functions, and replaces the body of each error function with a failing assertion.
    fn generate_bodies(&self, text: &str) -> Result<()> {
        let instrument = |options: &[&str]| {
            self.run_tool(Command::new("goto-instrument").args(options).args([&self.binary; 2]), &[0]).map(drop)
        };
        let generate_body = |pattern, body| {
            instrument(&["--generate-function-body", pattern, "--generate-function-body-options", body])
        };
        let stop_pattern = format!("{STOP_PREFIX}.*");
        if text.contains(STOP_PREFIX) {
            generate_body(&stop_pattern, "assume-false")?;
        }
        let mut names = list_error_functions(self.problem);
        names.retain(|name| text.contains(name));
        if names.is_empty() {
            return Ok(());
        }
        instrument(&names.iter().flat_map(|name| ["--remove-function-body", name]).collect::<Vec<_>>())?;
        generate_body(&format!("({})", names.join("|").replace('$', "\\$")), "assert-false")
    }

    /// CBMC's JSON output, if a failure is reachable. `options` select the unwinding bounds, and possibly the checks.
    pub fn find_failure(&self, options: &[String]) -> Result<Option<Vec<u8>>> {
        let output = self.run_cbmc(options, &["--stop-on-fail", "--no-unwinding-assertions", "--json-ui"])?;
        Ok((!output.status.success()).then_some(output.stdout))
    }

    /// Whether no execution fails or exceeds the unwinding `bound`.
    pub fn prove_bound(&self, bound: u32) -> Result<bool> {
        Ok(self.run_cbmc(&format_unwinding(bound), &["--stop-on-fail", "--unwinding-assertions"])?.status.success())
    }

    pub fn has_deadline_expired(&self) -> bool {
        self.deadline.is_some_and(|deadline| Instant::now() >= deadline)
    }

    /// Runs CBMC with the checks of the property, and with the further options `selection` and `action`.
    pub fn run_cbmc(&self, selection: &[String], action: &[&str]) -> Result<Output> {
        let Problem { settings, property, .. } = self.problem;
        let mut command = Command::new("cbmc");
        command.arg(&self.binary).args(["--no-standard-checks", "--drop-unused-functions"]);
        command.args(["--object-bits", &self.object_bits.to_string(), "--verbosity", "4"]);
        command.args(self.solver.map_or(&[][..], |solver| solver.get_invocation().0)).args(selection).args(action);
        let (checks, may_fail) = (settings.optional_checks, settings.malloc_may_fail.unwrap_or(true));
        let selections = [
            (self.slices_formula, "--slice-formula"),
            (property.is_violated_by(Failure::Overflow) && !settings.wraps, "--signed-overflow-check"),
            (*property == Property::All, "--div-by-zero-check --undefined-shift-check"),
            (property.is_violated_by(Failure::BadAccess), "--bounds-check --pointer-check"),
            // An execution may lose an object and then loop forever.
            (*property == Property::ValidMemsafety && self.checks_cleanup, "--no-self-loops-to-assumptions"),
            (self.checks_cleanup, "--memory-cleanup-check"),
            (property.is_violated_by(Failure::ErrorLabel), "--error-label ERROR"),
            (may_fail, "--malloc-may-fail --malloc-fail-null"),
            (!may_fail, "--no-malloc-may-fail"),
            (checks.unsigned_overflow, "--unsigned-overflow-check"),
            (checks.conversion, "--conversion-check"),
            (checks.pointer_overflow, "--pointer-overflow-check"),
            (checks.memory_leak || self.checks_cleanup, "--memory-leak-check"),
        ];
        command.args(selections.iter().filter(|(is_selected, _)| *is_selected).flat_map(|(_, words)| words.split(' ')));
        self.run_tool(&mut command, &[0, VERIFICATION_FAILED])
    }

    fn capture_output(&self, command: &mut Command) -> std::io::Result<Output> {
        let Some(deadline) = self.deadline else { return command.output() };
        let [stdout, stderr] = ["stdout", "stderr"].map(|name| self.directory.path().join(name));
        let mut child = command.stdout(File::create(&stdout)?).stderr(File::create(&stderr)?).spawn()?;
        while child.try_wait()?.is_none() {
            if Instant::now() >= deadline {
                child.kill()?;
            }
            thread::sleep(POLL_INTERVAL);
        }
        Ok(Output { status: child.wait()?, stdout: fs::read(stdout)?, stderr: fs::read(stderr)? })
    }

    fn run_tool(&self, command: &mut Command, expected_codes: &[i32]) -> Result<Output> {
        let tool = command.get_program().display().to_string();
        let output = self
            .capture_output(command.stdin(Stdio::null()))
            .map_err(|error| format!("cannot execute `{tool}`: {error}"))?;
        if output.status.code().is_some_and(|code| expected_codes.contains(&code)) {
            return Ok(output);
        }
        let messages = String::from_utf8_lossy(&output.stderr);
        let cause = messages.lines().find(|line| line.contains("error")).or(messages.lines().last());
        let cause = cause.map(|line| format!(": {}", self.locations.relocate_message(line))).unwrap_or_default();
        Err(format!("`{tool}` failed ({}){cause}", output.status).into())
    }
}
