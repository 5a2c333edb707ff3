//! Merges `--cc`, a compilation database's entry and the command line into the compiler options of one source file.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::compile_commands::CompileCommand;
use super::{DataModel, Settings};

const DIRECTORY_OPTIONS: [&str; 6] = ["-I", "-isystem", "-iquote", "-idirafter", "-isysroot", "--sysroot"];

// In these lists, a trailing `*` matches any suffix.
/// Options whose effect is visible in the preprocessor's output or in the `Target`.
const FORWARDED_OPTIONS: &str = "-std=* -ansi -m* --target=* -funsigned-char -fsigned-char -fno-unsigned-char \
    -fno-signed-char -fshort-enums -fno-short-enums -fshort-wchar -fno-short-wchar -fpack-struct -ffreestanding \
    -fhosted -nostdinc -pthread -trigraphs";
/// Options that select outputs, diagnostics, optimizations or linking, and do not change the meaning of the source.
const IGNORED_OPTIONS: &str = "-c -S -E -o* -M* -O* -g* -W* -w -v -pipe -pedantic* -pg -L* -l* -static* -shared \
    -rdynamic -pie -no-pie -nostdlib -nostartfiles -save-temps* --coverage --param=* -Qunused-arguments \
    -fPIC -fpic -fPIE -fpie -fcommon -fvisibility* -fdiagnostics-* -fcolor-diagnostics -fmessage-length=* \
    -fmax-errors=* -ferror-limit=* -ffunction-sections -fdata-sections -fstack-* -fcf-protection* -fsanitize* -flto* \
    -ffat-lto-objects -fomit-frame-pointer -fstrict-* -fbuiltin* -finline* -funroll-* -ftree-* -fprofile-* \
    -ftest-coverage -fdebug-* -ffile-prefix-map=* -fmacro-prefix-map=* -fexceptions -funwind-tables -fplt \
    -fasynchronous-unwind-tables -fdelete-null-pointer-checks -fjump-tables -fsplit-wide-types -fident -ftrapv \
    -fsemantic-interposition -foptimize-sibling-calls -falign-* -fmerge-constants -fanalyzer -fuse-ld=* \
    -fsigned-bitfields -fdump-* -specs=nano.specs -specs=nosys.specs --specs=nano.specs --specs=nosys.specs";
const IGNORED_OPTIONS_WITH_VALUE: &str = "-o -MF -MT -MQ -MJ -L -l -T -Xlinker -Xassembler --param";
/// Options that change the meaning of the source in a way that is not modelled.
const UNSUPPORTED_OPTIONS: &str = "-fpack-struct=* -funsigned-bitfields -fno-signed-bitfields -mms-bitfields \
    -fms-extensions -fplan9-extensions -fsso-struct* -fexec-charset=* -fwide-exec-charset=* -finput-charset=* \
    -fsingle-precision-constant -ffast-math -Ofast -ffinite-math-only -funsafe-math-optimizations -fopenmp* \
    -ftrivial-auto-var-init=* -traditional* -mllvm -module* -x* -I- @*";
const WRAPPING_OPTIONS: &str = "-fwrapv -fno-strict-overflow";
const COMPILER_LAUNCHERS: &str = "ccache sccache distcc";
const HOST_COMPILERS: &str = "cc gcc clang goto-cc goto-gcc musl-gcc";

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct CompilerOptions {
    /// The compiler, followed by the arguments that no other field holds.
    pub command: Vec<String>,
    /// Each option of `DIRECTORY_OPTIONS`, with its absolute path.
    pub directories: Vec<(&'static str, PathBuf)>,
    /// The operands of the `-D` options that no later `-D` or `-U` overrides.
    pub defines: Vec<String>,
    /// The operands of the `-U` options that no later `-D` overrides.
    pub undefines: BTreeSet<String>,
    /// The operands of `-include`, as absolute paths if the working directory or `directories` contain them.
    pub forced_includes: Vec<PathBuf>,
}

/// Where a list of options comes from.
#[derive(Clone, Copy)]
struct OptionSource<'a> {
    directory: &'a Path,
    /// If set, only allowlisted options reach the compiler, since others can load plugins or write files.
    is_database: bool,
    wraps: bool,
}

impl CompilerOptions {
    /// Returns the options for the file `source_path`. The command line takes precedence over the database.
    pub fn new(settings: &Settings, source_path: &Path) -> Result<Self, String> {
        let Some(database) = &settings.compilation_database else { return Self::merge_options(settings, None) };
        let name = database.get_path().display();
        let mut alternatives = Vec::new();
        for command in database.find_commands(source_path)? {
            let options = Self::merge_options(settings, Some(&command));
            alternatives.push(options.map_err(|cause| format!("with the entry in {name}: {cause}"))?);
        }
        alternatives.dedup();
        match <[Self; 1]>::try_from(alternatives) {
            Ok([options]) => Ok(options),
            Err(_) => Err(format!("{name} has several entries with different options for this file; keep only one")),
        }
    }

    fn merge_options(settings: &Settings, entry: Option<&CompileCommand>) -> Result<Self, String> {
        let user = OptionSource { directory: Path::new("."), is_database: false, wraps: settings.wraps };
        let (program, arguments) = settings.compiler.split_first().map_or(("gcc", &[][..]), |(a, b)| (a.as_str(), b));
        // The compiler runs in the directory of the source file.
        let program =
            if program.contains('/') { user.resolve_path(program).display().to_string() } else { program.to_owned() };
        let mut options = Self { command: vec![program], ..Self::default() };
        options.directories.extend(settings.include_dirs.iter().map(|directory| ("-I", user.resolve_path(directory))));
        options.add_arguments(arguments, user)?;
        if let Some(CompileCommand { directory, words }) = entry {
            let launcher_count = usize::from(words.len() > 1 && matches_any(COMPILER_LAUNCHERS, get_name(&words[0])));
            let compiler = &words[launcher_count];
            if settings.compiler.is_empty() && !is_host_compiler(get_name(compiler)) {
                return Err(format!("the compiler `{compiler}` may have another target than gcc; select it with --cc"));
            }
            options
                .add_arguments(&words[launcher_count + 1..], OptionSource { directory, is_database: true, ..user })?;
        }
        options.defines.extend_from_slice(&settings.defines);
        options.add_arguments(&settings.compiler_options, user)?;
        options.command.extend((settings.data_model == DataModel::Ilp32).then(|| "-m32".to_owned()));
        options.convert_system_directories();
        for path in &mut options.forced_includes {
            let mut candidates = options.directories.iter().map(|(_, directory)| directory.join(&path));
            *path = candidates.find(|candidate| candidate.is_file()).unwrap_or_else(|| path.clone());
        }
        Ok(options)
    }

    /// Turns `-isystem` into `-I` with the same search order, so that guards cover the macros that the headers of those
    /// directories test. A directory of the C library, and those after it, remain system directories.
    fn convert_system_directories(&mut self) {
        let system_entries = self.directories.iter().filter(|(option, _)| *option == "-isystem");
        let system_directories: Vec<PathBuf> = system_entries.map(|(_, directory)| directory.clone()).collect();
        let is_c_library =
            |directory: &&PathBuf| ["assert.h", "stddef.h"].iter().any(|name| directory.join(name).is_file());
        for directory in system_directories.iter().take_while(|directory| !is_c_library(directory)) {
            self.directories.retain(|(option, other)| other != directory || !matches!(*option, "-I" | "-isystem"));
            self.directories.push(("-I", directory.clone()));
        }
    }

    fn add_arguments(&mut self, arguments: &[String], source: OptionSource) -> Result<(), String> {
        let mut arguments = arguments.iter().map(String::as_str);
        while let Some(argument) = arguments.next() {
            let valued_options = ["-D", "-U", "-include", "-target", "-x"].into_iter().chain(DIRECTORY_OPTIONS);
            let mut splits = valued_options.filter_map(|option| Some((option, argument.strip_prefix(option)?)));
            match splits.next().filter(|_| argument != "-I-" && argument != "-include-pch") {
                Some((option, "")) => {
                    let value = arguments.next().ok_or_else(|| format!("the option `{option}` has no value"))?;
                    self.add_valued_option(option, value, source)?;
                }
                Some((option @ "--sysroot", value)) => {
                    self.add_valued_option(option, value.trim_start_matches('='), source)?
                }
                Some((option, value)) => self.add_valued_option(option, value, source)?,
                None if matches_any(IGNORED_OPTIONS_WITH_VALUE, argument) => _ = arguments.next(),
                None => self.add_flag(argument, source)?,
            }
        }
        Ok(())
    }

    fn add_valued_option(&mut self, option: &'static str, value: &str, source: OptionSource) -> Result<(), String> {
        match option {
            // The compiler would read further options from the file that `value` names.
            "-D" | "-U" | "-include" if value.starts_with(['@', '-']) || value.is_empty() => {
                return Err(format!("`{value}` is not a valid operand of `{option}`"));
            }
            "-D" | "-U" => {
                let name = get_macro_name(value);
                self.defines.retain(|define| get_macro_name(define) != name);
                self.undefines.remove(name);
                if option == "-D" {
                    self.defines.push(value.to_owned())
                } else {
                    _ = self.undefines.insert(name.to_owned())
                }
            }
            "-include" => {
                let path = source.resolve_path(value);
                self.forced_includes.push(if path.is_file() { path } else { value.into() });
            }
            "-target" => self.add_flag(&format!("--target={value}"), source)?,
            "-x" if value == "c" => {}
            "-x" => self.add_flag(&format!("-x{value}"), source)?,
            _ => self.directories.push((option, source.resolve_path(value))),
        }
        Ok(())
    }

    fn add_flag(&mut self, flag: &str, source: OptionSource) -> Result<(), String> {
        if matches_any(UNSUPPORTED_OPTIONS, flag) {
            return Err(format!("the compiler option `{flag}` is not supported"));
        }
        if matches_any(WRAPPING_OPTIONS, flag) {
            let message = format!("the compiler option `{flag}` makes signed arithmetic wrap; pass --wrapv");
            return if source.wraps { Ok(()) } else { Err(message) };
        }
        if let Some(list) = flag.strip_prefix("-Wp,").filter(|list| !list.starts_with("-M")) {
            return self.add_arguments(&list.split(',').map(str::to_owned).collect::<Vec<_>>(), source);
        }
        let is_forwarded = matches_any(FORWARDED_OPTIONS, flag) && !flag.contains('/');
        let is_ignored = matches_any(IGNORED_OPTIONS, &flag.replacen("-fno-", "-f", 1));
        if is_forwarded || !(is_ignored || source.is_database) {
            self.command.push(flag.to_owned());
        } else if flag.starts_with('-') && !is_ignored {
            return Err(format!("the compiler option `{flag}` is not supported in a compilation database"));
        }
        Ok(())
    }

    /// Whether `command` is the host's gcc without an option that predefined macros do not reflect.
    pub fn is_plain_gcc(&self) -> bool {
        self.command[0] == "gcc" && self.command[1..].iter().all(|flag| matches_any("-m32 -m64 -std=* -pthread", flag))
    }

    /// Whether an argument of `command` matches one of the space-separated `patterns`.
    pub fn has_flag(&self, patterns: &str) -> bool {
        self.command[1..].iter().any(|flag| matches_any(patterns, flag))
    }
}

impl OptionSource<'_> {
    fn resolve_path(&self, path: impl AsRef<Path>) -> PathBuf {
        let path = Path::new(".").join(self.directory).join(path);
        std::path::absolute(&path).unwrap_or(path)
    }
}

fn matches_any(patterns: &str, word: &str) -> bool {
    patterns
        .split(' ')
        .any(|pattern| pattern.strip_suffix('*').map_or(word == pattern, |start| word.starts_with(start)))
}

fn get_macro_name(define: &str) -> &str {
    define.split(['=', '(']).next().unwrap_or(define)
}

fn get_name(program: &str) -> &str {
    program.rsplit('/').next().unwrap_or(program)
}

/// Whether `name` is a usual name of a compiler for this machine, such as `cc` or `x86_64-linux-gnu-gcc-12`.
fn is_host_compiler(name: &str) -> bool {
    let name = name.trim_end_matches(|character: char| character.is_ascii_digit() || ".-".contains(character));
    let has_host_prefix = name.starts_with(std::env::consts::ARCH) && name.contains(std::env::consts::OS);
    has_host_prefix || matches_any(HOST_COMPILERS, name)
}
