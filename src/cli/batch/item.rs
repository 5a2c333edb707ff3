//! One input of a batch, with the files that must be copied along with it.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use yaml_rust2::Yaml;

use super::mode::{Mode, ModeSelector};
use super::paths;
use crate::cli::diagnostics::Result;
use crate::cli::files;
use crate::cli::task::{self, Task};
use crate::source::SizeLimit;

const SUPPORTED_FORMAT_VERSIONS: [&str; 4] = ["0.1", "1.0", "2.0", "2.1"];

pub struct Item {
    /// The path of the task file, or of the program if there is no task.
    pub path: PathBuf,
    pub program: PathBuf,
    pub task: Option<Task>,
    pub mode: Mode,
    /// For each property of the task, its file and whether a rewrite in `mode` preserves it.
    pub properties: Vec<(PathBuf, bool)>,
    pub required: Vec<PathBuf>,
    /// Files copied unchanged: property files, required files and the program's local headers.
    pub copied_files: BTreeSet<PathBuf>,
    /// The subset of `copied_files` that the program includes.
    pub headers: BTreeSet<PathBuf>,
    pub skip_reason: Option<&'static str>,
}

impl Item {
    pub fn from_path(path: &Path, selector: &ModeSelector) -> Result<Self> {
        let display_path = paths::to_display_path(path);
        require_regular_file(path)?;
        let task = Task::is_task_path(path).then(|| Task::from_file(&display_path)).transpose()?;
        let to_absolute = |file: &PathBuf| std::path::absolute(file).map(|file| paths::normalize_path(&file));
        let (mut program, mut property_files, mut required) = (path.to_owned(), Vec::new(), Vec::new());
        if let Some(task) = &task {
            check_format_version(&task.document)?;
            program = to_absolute(&task.program)?;
            property_files = task.property_files.iter().map(to_absolute).collect::<std::io::Result<_>>()?;
            required = task::expand_file_patterns(path, &task.document["required_files"]);
            required = required.iter().map(|file| paths::normalize_path(file)).collect();
        }

        let mut copied_files: BTreeSet<_> = property_files.iter().cloned().collect();
        for file in &required {
            copied_files.extend(paths::walk_files(file, Path::new("")).collect::<std::result::Result<Vec<_>, _>>()?);
        }
        copied_files.iter().chain([&program]).try_for_each(|file| require_regular_file(file))?;
        let mut headers = find_local_headers(&program)?;
        headers.remove(&program);
        copied_files.extend(headers.iter().cloned());
        copied_files.retain(|file| *file != program && file != path);

        let (mode, preserved_flags, skip_reason) = match &task {
            Some(task) => selector.select_task_mode(task.data_model, &property_files),
            None => (selector.select_program_mode(), Vec::new(), None),
        };
        let properties = property_files.into_iter().zip(preserved_flags).collect();
        Ok(Self {
            path: path.to_owned(),
            program,
            task,
            mode,
            properties,
            required,
            copied_files,
            headers,
            skip_reason,
        })
    }

    pub fn list_files(&self) -> impl Iterator<Item = &PathBuf> {
        [&self.path, &self.program].into_iter().chain(&self.copied_files)
    }
}

/// Returns an error unless `path` is a regular file. Reading a named pipe, for example, could block the batch.
fn require_regular_file(path: &Path) -> Result<()> {
    let name = paths::to_display_path(path);
    let metadata = fs::metadata(path).map_err(|error| format!("{}: {error}", name.display()))?;
    if metadata.is_file() { Ok(()) } else { Err(format!("{}: not a regular file", name.display()).into()) }
}

fn check_format_version(task: &Yaml) -> Result<()> {
    if !matches!(&task["format_version"], Yaml::String(version) | Yaml::Real(version) if SUPPORTED_FORMAT_VERSIONS.contains(&&**version))
    {
        return Err(format!("`format_version` must be one of {}", SUPPORTED_FORMAT_VERSIONS.join(", ")).into());
    }
    Ok(())
}

/// Returns the files that `program` transitively includes by a quoted relative path, in any `#if` branch.
fn find_local_headers(program: &Path) -> Result<BTreeSet<PathBuf>> {
    let (mut headers, mut pending) = (BTreeSet::new(), vec![program.to_owned()]);
    while let Some(file) = pending.pop() {
        let names = files::read_source(&paths::to_display_path(&file), SizeLimit::C)?.list_quoted_includes();
        for name in names.iter().filter(|name| name.is_relative()) {
            let header = paths::normalize_path(&file.with_file_name(name));
            if header.is_file() && headers.insert(header.clone()) {
                pending.push(header);
            }
        }
    }
    Ok(headers)
}
