//! Expands directories and set files into the programs and tasks of a batch.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;
use std::path::{Path, PathBuf};

use super::item::Item;
use super::mode::ModeSelector;
use super::paths;
use crate::cli::diagnostics::Result;
use crate::cli::files;
use crate::cli::rewrite_arguments::RewriteArguments;
use crate::cli::task::Task;

#[derive(Default)]
pub struct CollectedInputs {
    pub items: Vec<Item>,
    pub sets: Vec<SetFile>,
    pub omitted: Vec<OmittedInput>,
    /// The directories that were traversed.
    pub directories: Vec<PathBuf>,
}

pub struct SetFile {
    pub path: PathBuf,
    pub members: BTreeSet<PathBuf>,
}

/// An input that failed or was skipped, and therefore has no output.
#[derive(Clone)]
pub struct OmittedInput {
    pub path: PathBuf,
    /// True if the input failed, false if it was skipped.
    pub failed: bool,
    /// The error or skip message, prefixed with the input's path.
    pub reason: String,
}

impl OmittedInput {
    pub fn from_error(path: &Path, cause: impl Display) -> Self {
        let (name, cause) = (format!("{}:", paths::to_display_path(path).display()), cause.to_string());
        let reason = if cause.starts_with(&name) { cause } else { format!("{name} {cause}") };
        Self { path: path.to_owned(), failed: true, reason }
    }

    pub fn from_skip_reason(path: &Path, cause: &str) -> Self {
        Self { failed: false, ..Self::from_error(path, cause) }
    }
}

pub fn is_set_file(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "set")
}

pub fn collect_inputs(arguments: &RewriteArguments) -> Result<CollectedInputs> {
    let selector = ModeSelector::new(&arguments.program)?;
    let mut collector = InputCollector {
        output: files::resolve_path(&arguments.output),
        files: BTreeMap::new(),
        collected: CollectedInputs::default(),
    };
    for path in arguments.inputs.iter().map(|input| paths::resolve_argument(input)).collect::<BTreeSet<_>>() {
        if is_set_file(&path) && !path.is_dir() {
            collector.add_set_file(path);
        } else {
            collector.add_path(path);
        }
    }

    let InputCollector { files, mut collected, .. } = collector;
    let (tasks, programs): (Vec<_>, Vec<_>) = files.into_iter().partition(|(path, _)| Task::is_task_path(path));
    let load_item = |collected: &mut CollectedInputs, path: &Path| match Item::from_path(path, &selector) {
        Ok(item) => collected.items.push(item),
        Err(cause) => collected.omitted.push(OmittedInput::from_error(path, cause)),
    };
    tasks.iter().for_each(|(path, _)| load_item(&mut collected, path));
    // A task's program, its headers and its unpreprocessed source are not separate inputs unless listed explicitly.
    let stems: BTreeSet<_> = tasks.iter().map(|(path, _)| path.with_extension("")).collect();
    let task_owned_files: BTreeSet<_> = collected.items.iter().flat_map(Item::list_files).cloned().collect();
    for (path, is_explicit) in programs {
        if is_explicit || !(task_owned_files.contains(&path) || stems.contains(&path.with_extension(""))) {
            load_item(&mut collected, &path);
        }
    }
    Ok(collected)
}

struct InputCollector {
    output: PathBuf,
    /// Maps each file to true if it was listed explicitly, or to false if it was found by directory traversal.
    files: BTreeMap<PathBuf, bool>,
    collected: CollectedInputs,
}

impl InputCollector {
    /// Adds the file `path`, or the input files below the directory `path`, and returns them.
    fn add_path(&mut self, path: PathBuf) -> Vec<PathBuf> {
        if !path.is_dir() {
            self.files.insert(path.clone(), true);
            return vec![path];
        }
        let is_input = |file: &Path| {
            file.extension().is_some_and(|extension| extension == "c" || extension == "i")
                || (Task::is_task_path(file) && file.is_file() && !Task::is_other_yaml(file))
        };
        let mut members = Vec::new();
        for entry in paths::walk_files(&path, &self.output) {
            match entry {
                Ok(file) => members.extend(is_input(&file).then_some(file)),
                Err(error) => {
                    self.collected.omitted.push(OmittedInput::from_error(error.path().unwrap_or(&path), &error))
                }
            }
        }
        if members.is_empty() {
            self.collected
                .omitted
                .push(OmittedInput::from_error(&path, "the directory contains no .c, .i or task file"));
        }
        for member in &members {
            self.files.entry(member.clone()).or_insert(false);
        }
        self.collected.directories.push(path);
        members
    }

    fn add_set_file(&mut self, path: PathBuf) {
        let text = match files::read_text(&paths::to_display_path(&path)) {
            Ok(text) => text,
            Err(error) => return self.collected.omitted.push(OmittedInput::from_error(&path, error)),
        };
        let is_pattern = |line: &str| !(line.is_empty() || line.starts_with('#') || line.starts_with("//"));
        let mut members = BTreeSet::new();
        let patterns: Vec<_> = (1..).zip(text.lines().map(str::trim)).filter(|(_, line)| is_pattern(line)).collect();
        if patterns.is_empty() {
            self.collected
                .omitted
                .push(OmittedInput::from_error(&path, "the set has no pattern, so it matches no file"));
        }
        for (line_number, pattern) in patterns {
            let matches = files::expand_glob(&path, pattern);
            if matches.is_empty() {
                let cause =
                    format!("{}:{line_number}: no file matches `{pattern}`", paths::to_display_path(&path).display());
                self.collected.omitted.push(OmittedInput::from_error(&path, cause));
            }
            members.extend(matches.iter().flat_map(|file| self.add_path(paths::normalize_path(file))));
        }
        self.collected.sets.push(SetFile { path, members });
    }
}

pub fn is_collection_or_task(path: &Path) -> bool {
    path.is_dir() || is_set_file(path) || Task::is_task_path(path)
}
