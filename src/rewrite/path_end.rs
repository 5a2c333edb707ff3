//! The call with which generated code terminates a path that another path subsumes.

use crate::c::{Dialect, TranslationUnit};
use crate::ir::Property;

/// Functions that can install a handler for the signal that `abort` raises.
const SIGNAL_FUNCTIONS: [&str; 7] =
    ["signal", "sigaction", "sigset", "ssignal", "bsd_signal", "sysv_signal", "__sysv_signal"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PathEnd {
    CbmcAssume,
    /// `abort()`, SV-COMP's convention. Outside SV-COMP, another translation unit may replace `abort` with a failing
    /// stub, or handle `SIGABRT`.
    Abort,
    /// `_Exit(0)`, which has a reserved name, raises no signal and runs no exit handler.
    Exit,
}

impl PathEnd {
    pub const ALL: [Self; 3] = [Self::CbmcAssume, Self::Abort, Self::Exit];

    /// Returns the first variant in `ALL` whose call has no side effect in `unit`. `None` if the program redefines each
    /// candidate.
    pub fn select_for_unit(unit: &TranslationUnit, property: Property) -> Option<Self> {
        let is_applicable = |end: &Self| match end {
            Self::CbmcAssume => can_use_cbmc_builtins(unit),
            Self::Abort => property.is_sv_comp() && !SIGNAL_FUNCTIONS.iter().any(|name| unit.has_identifier(name)),
            Self::Exit => true,
        };
        Self::ALL.into_iter().filter(is_applicable).find(|end| unit.is_external_function_name(end.get_function_name()))
    }

    pub fn get_function_name(self) -> &'static str {
        match self {
            Self::CbmcAssume => "__CPROVER_assume",
            Self::Abort => "abort",
            Self::Exit => "_Exit",
        }
    }

    /// Returns the call expression that terminates the path.
    pub fn format_call(self) -> &'static str {
        match self {
            Self::CbmcAssume => "__CPROVER_assume(0)",
            Self::Abort => "abort()",
            Self::Exit => "_Exit(0)",
        }
    }

    /// Returns the declaration that the call requires. Frama-C continues after the call unless it is `noreturn`.
    pub fn format_declaration(self) -> Option<&'static str> {
        match self {
            Self::CbmcAssume => None,
            Self::Abort => Some("extern void abort(void) __attribute__((__noreturn__));"),
            Self::Exit => Some("extern void _Exit(int) __attribute__((__noreturn__));"),
        }
    }

    /// Formats a statement that terminates the path unless `condition` holds.
    pub fn format_assumption(self, condition: &str) -> String {
        match self {
            Self::CbmcAssume => format!("__CPROVER_assume({condition});"),
            Self::Abort | Self::Exit => format!("if (!({condition})) {};", self.format_call()),
        }
    }

    /// Formats a statement that terminates the path if `condition` holds.
    pub fn format_exclusion(self, condition: &str) -> String {
        match self {
            Self::CbmcAssume => format!("__CPROVER_assume(!({condition}));"),
            Self::Abort | Self::Exit => format!("if ({condition}) {};", self.format_call()),
        }
    }
}

/// True if the output targets CBMC: `dialect` is `Dialect::Cbmc`, or `unit` already uses CBMC's built-ins.
pub fn can_use_cbmc_builtins(unit: &TranslationUnit) -> bool {
    let uses_builtin = |name| unit.has_identifier(name) && unit.is_external_function_name(name);
    unit.get_settings().dialect == Dialect::Cbmc || uses_builtin("__CPROVER_assume") || uses_builtin("__CPROVER_assert")
}
