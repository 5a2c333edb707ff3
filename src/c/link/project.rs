//! A temporary copy of the user's files of a linked program, in which one file at a time is edited.
//!
//! The compiler reads headers from the file system, so an edited header must be a file at the same relative path.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Component, Path, PathBuf};

use tempfile::TempDir;

use super::input::InputFile;
use super::symbols::Roots;
use super::{merge_files, read_input_files};
use crate::c::parse::gcc::Gcc;
use crate::c::{Error, Settings, Source};

pub struct Project {
    directory: TempDir,
    /// The absolute paths of the C files, followed by those of the non-system headers.
    pub paths: Vec<PathBuf>,
    /// The settings of each C file, with the include paths of the copy.
    pub settings: Vec<Settings>,
    /// For each file with a loop that the entry function references: its index in `paths`, and the index of a C file
    /// that includes it. Headers come first, since their functions are usually the callees.
    pub files_with_loops: Vec<(usize, usize)>,
}

impl Project {
    /// Links `sources` and copies them and their headers. `settings.entry` must be set.
    pub fn new(sources: &[Source], settings: &Settings) -> Result<Self, Error> {
        let files = read_input_files(sources, settings)?;
        let roots = Roots { entries: settings.entry.as_slice(), edited_file: None };
        let merged = merge_files(&Vec::from_iter(&files), settings, roots)?;
        let mut paths: Vec<PathBuf> = sources.iter().map(|source| make_absolute(&source.path)).collect();
        let headers = files.iter().flat_map(InputFile::iter_user_headers).map(make_absolute);
        let headers: BTreeSet<PathBuf> = headers.filter(|path| path.is_file() && !paths.contains(path)).collect();
        paths.extend(headers);

        let directory = tempfile::tempdir().map_err(|error| sources[0].make_error(format!("cannot copy: {error}")))?;
        let find_includer = |index: usize| {
            let mut loops = merged.loop_files.iter();
            Some((index, loops.find(|(_, name)| make_absolute(name.as_ref()) == paths[index])?.0))
        };
        let files_with_loops = (0..paths.len()).rev().filter_map(find_includer).collect();
        let mut project = Self { directory, paths, settings: Vec::new(), files_with_loops };
        for (index, path) in project.paths.iter().enumerate() {
            let text = sources.get(index).map_or_else(|| read_file(path), |source| Ok(source.clone()))?.text;
            write_file(&Source { path: project.get_copy_path(path), text })?;
        }
        for source in sources {
            project.settings.push(project.redirect_settings(source, settings)?);
        }
        Ok(project)
    }

    /// Returns the current text of `paths[index]`, with the path of its copy.
    pub fn read_source(&self, index: usize) -> Result<Source, Error> {
        read_file(&self.get_copy_path(&self.paths[index]))
    }

    pub fn write_source(&self, index: usize, text: Vec<u8>) -> Result<(), Error> {
        write_file(&Source { path: self.get_copy_path(&self.paths[index]), text })
    }

    /// Replaces the paths of copies in the message `text` with the absolute paths of the originals.
    pub fn restore_paths(&self, text: &str) -> String {
        text.replace(&make_absolute(self.directory.path()).display().to_string(), "")
    }

    fn get_copy_path(&self, path: &Path) -> PathBuf {
        let path = make_absolute(path);
        make_absolute(self.directory.path()).join(path.strip_prefix("/").unwrap_or(&path))
    }

    /// Returns the settings that make the compiler read the copies of the headers of `source`.
    fn redirect_settings(&self, source: &Source, settings: &Settings) -> Result<Settings, Error> {
        let options = Gcc { source, settings }.resolve_options()?;
        let directories = options.directories.iter().map(|(option, path)| (*option, path));
        let mut compiler_options = Vec::new();
        for (option, path) in directories.chain(options.forced_includes.iter().map(|path| ("-include", path))) {
            let is_copied = matches!(option, "-I" | "-iquote" | "-include") && self.get_copy_path(path).exists();
            let path = if is_copied { self.get_copy_path(path) } else { path.clone() };
            compiler_options.extend([option.to_owned(), path.display().to_string()]);
        }
        let redefined_names: Vec<&str> = options.defines.iter().filter_map(|d| d.split(['=', '(']).next()).collect();
        let undefines = options.undefines.iter().filter(|name| !redefined_names.contains(&name.as_str()));
        compiler_options.extend(undefines.map(|name| format!("-U{name}")));
        Ok(Settings {
            compiler: options.command,
            defines: options.defines,
            compiler_options,
            include_dirs: Vec::new(),
            compilation_database: None,
            ..settings.clone()
        })
    }
}

/// Makes `path` absolute, and removes `..` lexically.
pub(super) fn make_absolute(path: &Path) -> PathBuf {
    let mut normalized = PathBuf::new();
    for component in std::path::absolute(path).as_deref().unwrap_or(path).components() {
        match component {
            Component::ParentDir => _ = normalized.pop(),
            _ => normalized.push(component),
        }
    }
    normalized
}

fn read_file(path: &Path) -> Result<Source, Error> {
    let source = Source { path: path.to_owned(), text: Vec::new() };
    Ok(Source { text: fs::read(path).map_err(|error| source.make_error(error.to_string()))?, ..source })
}

pub(super) fn write_file(source: &Source) -> Result<(), Error> {
    let result =
        fs::create_dir_all(source.path.with_file_name("")).and_then(|()| fs::write(&source.path, &source.text));
    result.map_err(|error| source.make_error(format!("cannot write this temporary copy: {error}")))
}
