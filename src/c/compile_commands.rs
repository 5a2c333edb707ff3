//! Reads a JSON compilation database, and finds the command lines that compile a source file.

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use serde::Deserialize;

const FILE_NAME: &str = "compile_commands.json";

/// A `compile_commands.json`. It is read on first use, and clones share the result.
#[derive(Clone, Debug)]
pub struct CompilationDatabase {
    path: PathBuf,
    entries: Arc<OnceLock<Result<Vec<Entry>, String>>>,
}

#[derive(Debug, Deserialize)]
struct Entry {
    directory: PathBuf,
    file: PathBuf,
    arguments: Option<Vec<String>>,
    command: Option<String>,
}

pub(super) struct CompileCommand {
    /// The directory against which relative paths in `words` resolve.
    pub directory: PathBuf,
    /// The compiler, followed by its arguments.
    pub words: Vec<String>,
}

impl CompilationDatabase {
    /// Creates the database for `path`: the JSON file, or the directory that contains `compile_commands.json`.
    pub fn new(path: &Path) -> Self {
        Self { path: if path.is_file() { path.to_owned() } else { path.join(FILE_NAME) }, entries: Arc::default() }
    }

    pub fn get_path(&self) -> &Path {
        &self.path
    }

    /// Returns the commands that compile `source`. It is an error if there is none.
    pub(super) fn find_commands(&self, source: &Path) -> Result<Vec<CompileCommand>, String> {
        let name = self.path.display();
        let entries = self.entries.get_or_init(|| self.read_entries());
        let entries = entries.as_ref().map_err(|cause| format!("cannot read {name}: {cause}"))?;
        let canonical_source = source.canonicalize().unwrap_or_else(|_| source.to_owned());
        let mut commands = Vec::new();
        for entry in entries {
            // Comparing the file names first avoids system calls for each entry of a large database.
            if ![source.file_name(), canonical_source.file_name()].contains(&entry.file.file_name()) {
                continue;
            }
            let directory = self.path.with_file_name("").join(&entry.directory);
            if same_file::is_same_file(directory.join(&entry.file), source).unwrap_or(false) {
                let words = entry.list_words().map_err(|cause| format!("the entry in {name} {cause}"))?;
                commands.push(CompileCommand { directory, words });
            }
        }
        if commands.is_empty() {
            return Err(format!("{name} has no entry for this file; add one, or pass its options instead of -p"));
        }
        Ok(commands)
    }

    fn read_entries(&self) -> Result<Vec<Entry>, String> {
        let text = std::fs::read(&self.path).map_err(|error| error.to_string())?;
        serde_json::from_slice(&text).map_err(|error| error.to_string())
    }
}

impl Entry {
    fn list_words(&self) -> Result<Vec<String>, &'static str> {
        let words = match (&self.arguments, &self.command) {
            (Some(arguments), _) => arguments.clone(),
            (None, Some(command)) => shlex::split(command).ok_or("has a `command` with an unterminated quote")?,
            (None, None) => return Err("has neither `arguments` nor `command`"),
        };
        if words.is_empty() { Err("has an empty command") } else { Ok(words) }
    }
}
