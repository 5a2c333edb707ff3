//! Selects the rewrite mode of a task, which determines the properties that the rewrite preserves.

use std::path::PathBuf;

use super::paths;
use crate::cli::arguments::{DataModelName, ProgramArguments};
use crate::cli::property::Specification;
use crate::ir::Property;

/// Properties in descending priority. The task's highest-priority property determines its mode.
const PROPERTY_PRIORITY: [Property; 5] = [
    Property::UnreachCall,
    Property::NoOverflow,
    Property::ValidMemsafety,
    Property::ValidMemcleanup,
    Property::Termination,
];

/// The property and data model of a rewrite. Tasks with the same program and mode share one rewrite.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Mode {
    /// The argument of `--property`.
    pub property: Option<PathBuf>,
    pub data_model: DataModelName,
}

/// The command-line options that determine the `Mode` of each input.
pub struct ModeSelector {
    mode: Mode,
    specification: Option<Specification>,
    /// `--data-model`, which overrides a task's data model, as it does in `check`.
    data_model: Option<DataModelName>,
    function: Option<String>,
}

impl ModeSelector {
    pub fn new(arguments: &ProgramArguments) -> Result<Self, String> {
        let property = arguments.property.as_deref();
        let data_model = arguments.data_model.unwrap_or(DataModelName::Lp64);
        Ok(Self {
            mode: Mode { property: property.map(PathBuf::from), data_model },
            specification: property.map(Specification::from_argument).transpose()?,
            data_model: arguments.data_model,
            function: arguments.function.clone(),
        })
    }

    pub fn select_program_mode(&self) -> Mode {
        self.mode.clone()
    }

    /// Returns the mode, whether it preserves each property file in `files`, and the skip reason if the task is
    /// skipped.
    pub fn select_task_mode(
        &self,
        data_model: Option<DataModelName>,
        files: &[PathBuf],
    ) -> (Mode, Vec<bool>, Option<&'static str>) {
        let mut mode =
            Mode { property: None, data_model: self.data_model.or(data_model).unwrap_or(self.mode.data_model) };
        let listed: Vec<_> =
            files.iter().map(|file| Specification::from_argument(&file.to_string_lossy()).ok()).collect();
        let candidates = files.iter().zip(&listed).filter_map(|(file, listed)| Some((file, listed.as_ref()?)));
        let best = candidates
            .filter(|(_, listed)| self.is_selected(listed))
            .min_by_key(|(_, listed)| PROPERTY_PRIORITY.iter().position(|property| *property == listed.property));
        let Some((file, best)) = best else {
            let reason = match self.specification {
                _ if self.function.is_some() && !files.is_empty() => {
                    Some("the task lists no selected property whose entry point is that of --function")
                }
                Some(_) => Some("the task does not list the property selected by --property"),
                None => (!files.is_empty()).then_some("the task lists no property that a rewrite preserves"),
            };
            return (mode, vec![false; files.len()], reason);
        };

        let preserves_multiple = self.specification.is_none()
            && is_preserved_by_default(best)
            && listed.iter().flatten().any(|other| is_preserved_by_default(other) && other != best);
        mode.property = (!preserves_multiple).then(|| paths::to_display_path(file));
        let is_preserved =
            |other: &Specification| other == best || (preserves_multiple && is_preserved_by_default(other));
        (mode, listed.iter().map(|other| other.as_ref().is_some_and(is_preserved)).collect(), None)
    }

    /// True if `listed` matches `--property` and `--function`. A property name matches every file with that property,
    /// regardless of its entry and error functions.
    fn is_selected(&self, listed: &Specification) -> bool {
        // A rewrite for one entry point does not preserve the verdict of another.
        (self.function.is_none() || self.function == listed.entry)
            && self.specification.as_ref().is_none_or(|selected| {
                selected == listed || (selected.entry.is_none() && selected.property == listed.property)
            })
    }
}

/// True if a rewrite without `--property` preserves `specification`. Memory safety is excluded, since it also forbids
/// leaks.
fn is_preserved_by_default(specification: &Specification) -> bool {
    matches!(specification.property, Property::UnreachCall | Property::NoOverflow)
        && specification.entry.as_deref() == Some("main")
        && matches!(specification.error_function.as_deref(), None | Some("reach_error" | "__VERIFIER_error"))
}
