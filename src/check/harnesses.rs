//! Finds harnesses: functions without parameters or callers. The verdict `true` for `main` also requires `true` for
//! each harness.

use crate::c::{Settings, TranslationUnit};
use crate::ir::{FunctionId, Property};

/// A function that the user may pass to a verifier as the entry function.
#[derive(Clone, Debug)]
pub struct Harness {
    pub name: String,
    /// The location of the definition, formatted as `file:line`.
    pub location: String,
}

impl Harness {
    /// Returns the harnesses of `unit`; empty if it is a whole program, whose entry function the user has specified.
    pub fn find_all(unit: &TranslationUnit, property: Property) -> Vec<Self> {
        if unit.program.is_whole(property) {
            return Vec::new();
        }
        let describe = |id: FunctionId| {
            let function = &unit.program.functions[id];
            let source_location = unit.get_location(function.span);
            Self {
                name: function.name.to_string(),
                location: format!("{}:{}", source_location.file, source_location.line),
            }
        };
        unit.find_harnesses().into_iter().map(describe).collect()
    }

    /// Returns `settings` with `entry` set to this harness.
    pub fn select_entry(&self, settings: &Settings) -> Settings {
        Settings { entry: Some(self.name.clone()), ..settings.clone() }
    }

    /// Formats the reason for `Verdict::Unknown` when this harness is not proved.
    pub fn describe_unproved(&self) -> String {
        let Self { name, location } = self;
        format!(
            "`{name}` ({location}), which nothing calls, may be a harness and is not proved; \
             pass `--function {name}` or `--function main`"
        )
    }
}
