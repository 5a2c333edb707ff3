//! Runs the compiler, which is gcc by default, to preprocess C and to check that it is valid.

use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};

use super::compiler_probe::{probe_compiler, read_target};
use super::lexer::has_digit_separator;
use super::limits::MAX_PREPROCESSED_BYTES;
use super::macros::Macros;
use crate::c::compiler_options::CompilerOptions;
use crate::c::target::Target;
use crate::c::{Dialect, Error, Settings, Source};

const GCC_FLAGS: [&str; 2] = ["-fno-diagnostics-show-caret", "-ftrack-macro-expansion=0"];
/// The `-Wno-` flags disable errors for legacy C that gcc reports under other names.
const CLANG_FLAGS: [&str; 4] =
    ["-fno-caret-diagnostics", "-ferror-limit=0", "-Wno-return-type", "-Wno-incompatible-function-pointer-types"];

const C90_SUFFIXES: [&str; 4] = ["89", "90", "199409", "-ansi"];

pub struct Gcc<'a> {
    pub source: &'a Source,
    pub settings: &'a Settings,
}

impl Gcc<'_> {
    /// Preprocesses `text` as the contents of `source`. The output includes line markers and macro definitions.
    pub fn preprocess_text(&self, text: &[u8]) -> Result<String, Error> {
        let output = self.run_compiler(&["-E", "-dD"], text)?;
        if !output.status.success() {
            return Err(self.parse_first_error(&output, |_| false));
        }
        Ok(String::from_utf8_lossy(&output.stdout).into_owned())
    }

    /// Returns the target of the compiler whose predefined macros are among `macros`.
    pub fn determine_target(&self, macros: &Macros) -> Result<Target, Error> {
        let options = self.resolve_options()?;
        // This avoids a process in the common case. For a preprocessed file, `macros` has no predefined ones.
        let target = match read_target(macros).ok().filter(|_| options.is_plain_gcc()) {
            Some(target) => target,
            None => probe_compiler(&options).map_err(|message| self.source.make_error(message))?.target,
        };
        let standard = options.command.iter().rfind(|flag| flag.starts_with("-std=") || *flag == "-ansi");
        // In C90, a decimal constant above `LONG_MAX` is `unsigned long` instead of `long long`.
        if let Some(flag) =
            standard.filter(|flag| target.long_size < 8 && C90_SUFFIXES.iter().any(|end| flag.ends_with(end)))
        {
            return Err(self.source.make_error(format!("`{flag}` is not supported with 32-bit long; pass -std=gnu99")));
        }
        Ok(target)
    }

    /// Returns the compiler options for `source`, including those of the compilation database.
    pub fn resolve_options(&self) -> Result<CompilerOptions, Error> {
        CompilerOptions::new(self.settings, &self.source.path).map_err(|message| self.source.make_error(message))
    }

    /// Converts the header path `name` in gcc's output to a path relative to this process's working directory.
    pub fn resolve_header_path(&self, name: &str) -> PathBuf {
        self.get_working_directory().unwrap_or(Path::new("")).join(name)
    }

    /// Returns the directory of `source`. gcc runs in it, since it resolves quoted includes in standard input against
    /// its working directory first.
    fn get_working_directory(&self) -> Option<&Path> {
        self.source.path.parent().filter(|directory| directory.is_dir())
    }

    pub(super) fn run_compiler(&self, mode: &[&str], text: &[u8]) -> Result<Output, Error> {
        let name = self.source.get_file_name().replace('\\', "\\\\").replace('"', "\\\"").replace(['\n', '\r'], " ");
        let input = [format!("#line 1 \"{name}\"\n").as_bytes(), text].concat();
        let options = self.resolve_options()?;
        let output = list_family_flags(&options, text)
            .and_then(|flags| {
                run_with_input(
                    &options.command,
                    |command| self.add_arguments(command.args(mode).args(flags), &options),
                    &input,
                )
            })
            .map_err(|message| self.source.make_error(message))?;
        if output.stdout.len() > MAX_PREPROCESSED_BYTES {
            let limit = MAX_PREPROCESSED_BYTES >> 20;
            return Err(self
                .source
                .make_error(format!("the preprocessed text is larger than the limit of {limit} MB")));
        }
        Ok(output)
    }

    fn add_arguments(&self, command: &mut Command, options: &CompilerOptions) {
        for (option, directory) in &options.directories {
            command.arg(option).arg(directory);
        }
        if self.source.path.extension().is_some_and(|extension| extension == "i") {
            // The file is already preprocessed, so names such as `linux` must not expand as predefined macros.
            command.arg("-undef");
        } else if self.settings.dialect == Dialect::Cbmc {
            command.arg("-D__CPROVER__");
        }
        command.args(options.undefines.iter().flat_map(|name| ["-U", name]));
        command.args(options.defines.iter().flat_map(|define| ["-D", define]));
        for path in &options.forced_includes {
            command.arg("-include").arg(path);
        }
        if let Some(directory) = self.get_working_directory() {
            command.current_dir(directory);
        }
    }

    pub(super) fn parse_first_error(&self, output: &Output, is_ignored: impl Fn(&str) -> bool) -> Error {
        let messages = String::from_utf8_lossy(&output.stderr);
        let first_error = messages.lines().filter_map(split_error).find(|(_, message)| !is_ignored(message));
        let Some((location, message)) = first_error else {
            return self.source.make_error(
                format!(
                    "{} failed ({}) {}",
                    self.settings.compiler.first().map_or("gcc", String::as_str),
                    output.status,
                    messages.trim()
                )
                .trim_end()
                .into(),
            );
        };
        let Some((file, Ok(line))) = location.rsplit_once(':').map(|(file, line)| (file, line.parse())) else {
            return self.source.make_error(format!("{location}: {message}"));
        };
        if file == self.source.get_file_name() {
            return Error { line: Some(line), ..self.source.make_error(message.to_owned()) };
        }
        // Report the line of the `#include` in the main file, which is last in the include chain that gcc prints.
        let header = self.resolve_header_path(file).display().to_string();
        let from_source = format!("from {}:", self.source.get_file_name());
        let include =
            messages.lines().find_map(|line| line.split_once(&from_source)?.1.trim_end_matches(':').parse().ok());
        Error { line: include, ..self.source.make_error(format!("in {header}:{line}: {message}")) }
    }
}

/// Returns the flags that select the diagnostics format of the compiler, and the default standard for `text`.
pub(super) fn list_family_flags(options: &CompilerOptions, text: &[u8]) -> Result<Vec<&'static str>, String> {
    let properties = (!options.is_plain_gcc()).then(|| probe_compiler(options)).transpose()?;
    let mut flags = vec!["-w", "-fno-show-column"];
    flags.extend(if properties.is_some_and(|compiler| compiler.is_clang) { &CLANG_FLAGS[..] } else { &GCC_FLAGS });
    if properties.is_some_and(|compiler| compiler.is_avr) {
        // Otherwise avr-libc's `assert` calls `abort`, which is not a failure.
        flags.push("-D__ASSERT_USE_STDERR");
    }
    if !options.has_flag("-std=* --std=* -ansi") {
        let supports_c17 = properties.is_none_or(|compiler| compiler.supports_c17);
        let standard = if supports_c17 { "-std=gnu17" } else { "-std=gnu11" };
        flags.push(if has_digit_separator(text) { "-std=gnu2x" } else { standard });
    }
    Ok(flags)
}

/// Splits the gcc diagnostic `line` into location and message. Returns `None` unless it is an error.
pub(super) fn split_error(line: &str) -> Option<(&str, &str)> {
    line.split_once(": fatal error: ").or(line.split_once(": error: "))
}

/// Runs the compiler command `words`, with the arguments that `configure` adds, on the C text `input`.
pub(super) fn run_with_input(
    words: &[String],
    configure: impl FnOnce(&mut Command),
    input: &[u8],
) -> Result<Output, String> {
    let mut command = Command::new(&words[0]);
    configure(command.args(&words[1..]));
    // `LC_ALL` selects English diagnostics, and `SOURCE_DATE_EPOCH` makes `__TIME__` deterministic.
    command.args(["-x", "c", "-"]).env("LC_ALL", "C").env("SOURCE_DATE_EPOCH", "0");
    collect_output(command, input).map_err(|error| {
        format!("cannot run {}, the C preprocessor: {error}; install it and put it on the PATH", words[0])
    })
}

/// Runs `command` with `input` on stdin. Closes its stdout pipe, which terminates it, when the output exceeds
/// `MAX_PREPROCESSED_BYTES`.
fn collect_output(mut command: Command, input: &[u8]) -> io::Result<Output> {
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
    let (Some(mut stdin), Some(stdout)) = (child.stdin.take(), child.stdout.take()) else {
        return Err(io::ErrorKind::BrokenPipe.into());
    };
    let mut text = Vec::new();
    let output = std::thread::scope(|scope| {
        // A write error means that gcc has exited; its exit status reports the cause.
        scope.spawn(move || stdin.write_all(input));
        let reader = scope.spawn(|| stdout.take(MAX_PREPROCESSED_BYTES as u64 + 1).read_to_end(&mut text));
        let output = child.wait_with_output();
        reader.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)).and(output)
    })?;
    Ok(Output { stdout: text, ..output })
}
