//! Input languages, and the rejection of options that do not apply to the input's language.

use std::path::Path;

use clap::ValueEnum;
use clap::error::ErrorKind;

use super::diagnostics::{Result, UsageError};
use super::task::Task;

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Language {
    C,
    Fsm,
    Cub,
}

impl Language {
    /// Selects the language by the extension of `path`. Task files and unknown extensions map to `C`.
    pub fn from_path(path: &Path) -> Self {
        match path.extension().and_then(|extension| extension.to_str()) {
            Some("fsm" | "fst") => Self::Fsm,
            Some("cub") => Self::Cub,
            _ => Self::C,
        }
    }

    fn get_description(self) -> &'static str {
        match self {
            Self::C => "a C program",
            Self::Fsm => "a model",
            Self::Cub => "a protocol",
        }
    }

    /// Exits with a usage error if a given option does not apply to `self`. Each element of `options` is `(name,
    /// applicable languages, is_given)`.
    pub fn reject_inapplicable_options<'a>(
        self,
        options: impl IntoIterator<Item = (&'a str, &'a [Self], bool)>,
    ) -> Result<()> {
        for (option, languages, is_given) in options {
            if is_given && !languages.contains(&self) {
                let message = format!("{option} does not apply to {}", self.get_description());
                return Err(UsageError { kind: ErrorKind::ArgumentConflict, message }.into());
            }
        }
        Ok(())
    }
}

/// Exits with a usage error unless `input` is a C program or a task.
pub fn require_c_input(input: &Path) -> Result<()> {
    let language = Language::from_path(input);
    if language != Language::C {
        let message =
            format!("{} is {}, not a C program; use `unloop check`", input.display(), language.get_description());
        return Err(UsageError { kind: ErrorKind::InvalidValue, message }.into());
    }
    Ok(())
}

/// Exits with a usage error unless `input` is a C file.
pub fn require_linkable_input(input: &Path) -> Result<()> {
    if Language::from_path(input) != Language::C || Task::is_task_path(input) {
        let message = format!("{} is not a C file, so it cannot be linked with other files", input.display());
        return Err(UsageError { kind: ErrorKind::InvalidValue, message }.into());
    }
    Ok(())
}
