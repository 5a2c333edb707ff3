//! The option groups and value parsers that several commands share.

use std::ffi::OsStr;
use std::path::PathBuf;
use std::time::Duration;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Args, ValueEnum};
use serde::{Deserialize, Serialize};

use super::compiler_arguments::CompilerArguments;
use super::property::{self, Specification};
use crate::automata::check::Restructuring;
use crate::automata::fsm::RegionNames;
use crate::c::{DataModel, MemoryModel, OptionalChecks, Settings, VolatileReads};

#[derive(Clone, Debug, Args)]
pub struct ProgramArguments {
    #[arg(long, value_name = "NAME|FILE.prp", value_parser = property::validate_argument, help = property::format_help())]
    pub property: Option<String>,

    /// Treat the input as the whole program, with this entry function and unconstrained arguments
    #[arg(long, value_name = "NAME")]
    pub function: Option<String>,

    /// The widths of long and of pointers [default: a task's data_model, or else LP64]
    #[arg(long, value_name = "MODEL", ignore_case = true)]
    pub data_model: Option<DataModelName>,

    /// Let signed arithmetic wrap, as gcc's -fwrapv does
    #[arg(long)]
    wrapv: bool,

    /// Add this directory to the include path
    #[arg(short = 'I', value_name = "DIR")]
    include_dirs: Vec<PathBuf>,

    #[command(flatten)]
    compiler: CompilerArguments,

    /// Treat each read of a static volatile object or of a constant address as a nondeterministic input
    #[arg(long)]
    nondet_volatile: bool,

    /// Treat every atomic operation as sequentially consistent, regardless of its memory order
    #[arg(long, value_name = "MODEL", value_parser = build_enum_parser(&[MemoryModel::SequentialConsistency], |_| "sc"))]
    memory_model: Option<MemoryModel>,

    /// Let allocations return null [default, except under SV-COMP's properties]
    #[arg(long, overrides_with = "no_malloc_may_fail")]
    malloc_may_fail: bool,

    /// Assume that every allocation succeeds
    #[arg(long)]
    no_malloc_may_fail: bool,

    /// Count unsigned arithmetic that wraps as a failure, as CBMC's option does
    #[arg(long)]
    unsigned_overflow_check: bool,

    /// Count an integer conversion that changes the value as a failure, as CBMC's option does
    #[arg(long)]
    conversion_check: bool,

    /// Count pointer arithmetic that leaves its object as a failure, as CBMC's option does
    #[arg(long)]
    pointer_overflow_check: bool,

    /// Count memory that is never freed as a failure, as CBMC's option does
    #[arg(long)]
    memory_leak_check: bool,
}

impl ProgramArguments {
    /// Returns `(name, is_set)` for each Boolean option.
    fn get_flags(&self) -> [(&'static str, bool); 8] {
        [
            ("--wrapv", self.wrapv),
            ("--nondet-volatile", self.nondet_volatile),
            ("--malloc-may-fail", self.malloc_may_fail),
            ("--no-malloc-may-fail", self.no_malloc_may_fail),
            ("--unsigned-overflow-check", self.unsigned_overflow_check),
            ("--conversion-check", self.conversion_check),
            ("--pointer-overflow-check", self.pointer_overflow_check),
            ("--memory-leak-check", self.memory_leak_check),
        ]
    }

    /// Returns `(name, is_set)` for each option.
    pub fn list_options(&self) -> impl Iterator<Item = (&'static str, bool)> {
        let valued_options = [
            ("--property", self.property.is_some()),
            ("--function", self.function.is_some()),
            ("--data-model", self.data_model.is_some()),
            ("--memory-model", self.memory_model.is_some()),
            ("-I", !self.include_dirs.is_empty()),
        ];
        valued_options.into_iter().chain(self.compiler.list_options()).chain(self.get_flags())
    }

    /// Formats each given option other than `--property` and `--data-model` as a command-line argument.
    pub fn format_options(&self) -> Vec<String> {
        let format_option = |option: &str, value: &OsStr| format!("{option}={}", value.display());
        let flags = self.get_flags().into_iter().filter(|(_, is_set)| *is_set);
        let mut options: Vec<_> = flags.map(|(flag, _)| flag.to_owned()).collect();
        options.extend(self.function.iter().map(|name| format_option("--function", name.as_ref())));
        options.extend(self.memory_model.map(|_| "--memory-model=sc".into()));
        options.extend(self.include_dirs.iter().map(|directory| format_option("-I", directory.as_ref())));
        options.extend(self.compiler.format_options());
        options
    }

    pub fn to_settings(&self, specification: &Specification) -> Settings {
        Settings {
            data_model: match self.data_model {
                Some(DataModelName::Ilp32) => DataModel::Ilp32,
                Some(DataModelName::Lp64) | None => DataModel::Lp64,
            },
            include_dirs: self.include_dirs.clone(),
            wraps: self.wrapv,
            entry: self.function.clone().or_else(|| specification.entry.clone()),
            error_function: specification.error_function.clone(),
            optional_checks: OptionalChecks {
                unsigned_overflow: self.unsigned_overflow_check,
                conversion: self.conversion_check,
                pointer_overflow: self.pointer_overflow_check,
                memory_leak: self.memory_leak_check,
            },
            volatile_reads: match self.nondet_volatile {
                true => VolatileReads::Nondeterministic,
                false => VolatileReads::Unspecified,
            },
            memory_model: self.memory_model.unwrap_or_default(),
            malloc_may_fail: (self.malloc_may_fail || self.no_malloc_may_fail).then_some(self.malloc_may_fail),
            ..self.compiler.to_settings()
        }
        .apply_property(specification.property)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, ValueEnum, Deserialize, Serialize)]
#[value(rename_all = "UPPER")]
pub enum DataModelName {
    Ilp32,
    Lp64,
}

impl DataModelName {
    pub fn get_name(self) -> &'static str {
        match self {
            Self::Ilp32 => "ILP32",
            Self::Lp64 => "LP64",
        }
    }
}

#[derive(Debug, Args)]
pub struct RegionArguments {
    /// The region of the initial states [default: init]
    #[arg(long, value_name = "NAME")]
    pub init: Option<String>,

    /// The region that must be unreachable [default: bad]
    #[arg(long, value_name = "NAME")]
    pub bad: Option<String>,
}

impl RegionArguments {
    pub fn to_region_names(&self) -> RegionNames {
        RegionNames { initial: self.init.clone(), bad: self.bad.clone() }
    }
}

pub fn select_restructuring(merges: bool, splits: bool) -> Option<Restructuring> {
    match (merges, splits) {
        (false, false) => None,
        (false, true) => Some(Restructuring::Split),
        (true, false) => Some(Restructuring::Merged),
        (true, true) => Some(Restructuring::MergedThenSplit),
    }
}

/// Returns a clap parser that maps the name of an element of `values` to that element.
pub fn build_enum_parser<T: Copy + Send + Sync>(
    values: &'static [T],
    get_name: fn(T) -> &'static str,
) -> impl TypedValueParser<Value = T> {
    PossibleValuesParser::new(values.iter().map(|value| get_name(*value))).try_map(move |argument| {
        values.iter().copied().find(|value| get_name(*value) == argument).ok_or("unknown value")
    })
}

pub fn parse_seconds(text: &str) -> Result<Duration, &'static str> {
    let duration = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f32(seconds).ok());
    duration
        .filter(|duration| duration.as_secs() <= u32::MAX.into())
        .ok_or("expected a number of seconds, such as 10 or 0.5")
}

#[cfg(test)]
mod tests {
    use clap::FromArgMatches;

    use super::*;

    /// Enumerates the options from their clap definition, so the test fails if `format_options` omits a new option.
    #[test]
    fn format_options_includes_every_given_option() {
        let command = ProgramArguments::augment_args(clap::Command::new("unloop"));
        let is_formatted = |option: &&clap::Arg| !matches!(option.get_id().as_str(), "property" | "data_model");
        for option in command.get_arguments().filter(is_formatted) {
            let name = option.get_long().map(|name| format!("--{name}"));
            let name = name.or(option.get_short().map(|letter| format!("-{letter}"))).unwrap();
            let value = option.get_possible_values().first().map_or("x".into(), |value| value.get_name().to_owned());
            let argument = if option.get_action().takes_values() { format!("{name}={value}") } else { name };
            let matches = command.clone().get_matches_from(["unloop", &argument]);
            assert_eq!(ProgramArguments::from_arg_matches(&matches).unwrap().format_options(), [argument]);
        }
    }
}
