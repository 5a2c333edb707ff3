//! The settings that determine how a C file is preprocessed and interpreted.

use std::path::PathBuf;

use super::CompilationDatabase;
use crate::ir::Property;

/// The widths of `long` and pointers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum DataModel {
    Ilp32,
    #[default]
    Lp64,
}

impl DataModel {
    /// The size of `long` and of pointers.
    pub fn word_bytes(self) -> u8 {
        match self {
            Self::Ilp32 => 4,
            Self::Lp64 => 8,
        }
    }
}

/// The verifier that reads the program.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Dialect {
    /// Any verifier or compiler.
    #[default]
    Portable,
    /// CBMC: `__CPROVER__` is defined, and the output may use CBMC's built-ins.
    Cbmc,
}

/// The semantics of a read of a `volatile` object with static storage, or of a constant address.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum VolatileReads {
    /// A proof must hold for any value read, and a counterexample must not depend on the value.
    #[default]
    Unspecified,
    /// Each read is an input.
    Nondeterministic,
    /// Each read gives the last value stored.
    Memory,
}

/// The semantics of atomic operations with an order weaker than sequential consistency.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum MemoryModel {
    /// They have C11's semantics, so a proof by interleaving does not apply.
    #[default]
    C11,
    SequentialConsistency,
}

/// CBMC's optional checks. Each enabled one is a further kind of failure.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct OptionalChecks {
    pub unsigned_overflow: bool,
    pub conversion: bool,
    pub pointer_overflow: bool,
    pub memory_leak: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Settings {
    /// `Ilp32` passes `-m32` to the compiler. With `Lp64`, the compiler's own target applies.
    pub data_model: DataModel,
    pub include_dirs: Vec<PathBuf>,
    /// Macro definitions, each of the form `NAME` or `NAME=VALUE`.
    pub defines: Vec<String>,
    /// The compiler that preprocesses the input and determines the target, followed by its arguments; by default `gcc`.
    pub compiler: Vec<String>,
    /// Further arguments in the compiler's spelling, such as `-U`, `-include` or `-std=`. They apply after `defines`.
    pub compiler_options: Vec<String>,
    /// The source of each file's own compiler options. The other fields take precedence over it.
    pub compilation_database: Option<CompilationDatabase>,
    /// Whether signed arithmetic wraps instead of overflowing.
    pub wraps: bool,
    /// The entry function; by default `main`. If it is set, the input is the whole program.
    pub entry: Option<String>,
    /// The function whose call is the error; by default `reach_error` and `__VERIFIER_error`.
    pub error_function: Option<String>,
    pub dialect: Dialect,
    pub optional_checks: OptionalChecks,
    pub volatile_reads: VolatileReads,
    pub memory_model: MemoryModel,
    /// Whether an allocation may return null; by default it may, except under SV-COMP's properties.
    pub malloc_may_fail: Option<bool>,
    /// Whether `pthread_create` always returns 0.
    pub thread_creation_succeeds: bool,
}

impl Settings {
    /// These settings with the conventions of SV-COMP, if `property` is one of its properties.
    pub fn apply_property(&self, property: Property) -> Self {
        let mut settings = self.clone();
        if property.is_sv_comp() {
            settings.malloc_may_fail.get_or_insert(false);
            settings.thread_creation_succeeds = true;
            settings.memory_model = MemoryModel::SequentialConsistency;
            if settings.volatile_reads == VolatileReads::Unspecified {
                settings.volatile_reads = VolatileReads::Memory;
            }
        }
        settings
    }

    /// The functions whose call is a failure.
    pub fn get_error_functions(&self) -> Vec<&str> {
        self.error_function.as_deref().map_or(vec!["reach_error", "__VERIFIER_error"], |name| vec![name])
    }

    /// The names of the macros in `defines`.
    pub fn defined_names(&self) -> impl Iterator<Item = &str> {
        self.defines.iter().filter_map(|define| define.split(['=', '(']).next())
    }
}
