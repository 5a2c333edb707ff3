//! Path utilities. A batch identifies each file by an absolute path without `.` or `..` components.

use std::env;
use std::path::{Component, Path, PathBuf};

use crate::cli::files;

/// Makes `path` absolute and resolves symbolic links in its directories. If `path` is a link to a file, that link is
/// not followed.
pub fn resolve_argument(path: &Path) -> PathBuf {
    let absolute = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
    let resolved = match (absolute.parent(), absolute.file_name()) {
        (Some(directory), Some(name)) if !absolute.is_dir() => {
            directory.canonicalize().map(|directory| directory.join(name))
        }
        _ => absolute.canonicalize(),
    };
    resolved.unwrap_or_else(|_| normalize_path(&absolute))
}

/// Removes `..` from `path` lexically, as BenchExec does. This is exact in the output tree, which has no symbolic
/// links.
pub fn normalize_path(path: &Path) -> PathBuf {
    let mut normalized = PathBuf::new();
    for component in path.components() {
        match component {
            Component::ParentDir => _ = normalized.pop(),
            _ => normalized.push(component),
        }
    }
    normalized
}

/// Returns `path` relative to the working directory if it is below it. The result never starts with `-`.
pub fn to_display_path(path: &Path) -> PathBuf {
    let relative = env::current_dir().ok().and_then(|directory| path.strip_prefix(directory).ok()).unwrap_or(path);
    if relative.as_os_str().is_empty() { ".".into() } else { files::to_literal_path(relative) }
}

/// Returns the escaped glob pattern that matches only `file`, relative to the task or set file `from`.
pub fn to_relative_pattern(from: &Path, file: &Path) -> String {
    let relative = from.parent().and_then(|directory| pathdiff::diff_paths(file, directory));
    glob::Pattern::escape(&relative.as_deref().unwrap_or(file).to_string_lossy())
}

pub fn walk_files(directory: &Path, excluded: &Path) -> impl Iterator<Item = Result<PathBuf, walkdir::Error>> {
    let is_included = move |entry: &walkdir::DirEntry| {
        entry.depth() == 0 || !(entry.file_name().as_encoded_bytes().starts_with(b".") || entry.path() == excluded)
    };
    let entries = walkdir::WalkDir::new(directory).sort_by_file_name().into_iter().filter_entry(is_included);
    entries
        .map(|entry| entry.map(walkdir::DirEntry::into_path))
        .filter(|path| !path.as_ref().is_ok_and(|path| path.is_dir()))
}
