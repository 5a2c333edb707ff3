//! Lists the headers that a file includes, so that no output overwrites one.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs::File;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::gcc::Gcc;
use super::preprocessed::{MAIN_FILE, Preprocessed};
use super::source_tokens::SourceTokens;
use crate::c::compiler_options::CompilerOptions;
use crate::c::{Error, Settings, Source};
use crate::source::SizeLimit;

/// The paths of all files that `source` includes, directly or not, system headers too.
pub fn list_included_files(source: &Source, settings: &Settings) -> Result<Vec<PathBuf>, Error> {
    let gcc = Gcc { source, settings };
    let files =
        Preprocessed::new(gcc.preprocess_text(&source.blank_byte_order_mark())?, &source.get_file_name()).lines.files;
    Ok(files[MAIN_FILE as usize + 1..].iter().map(|file| gcc.resolve_header_path(&file.name)).collect())
}

/// The regular files outside the system directories that `source` may include, in any branch of an `#if`, and the
/// compilation database.
/// This does not run gcc, so it also covers a source that fails to preprocess.
pub fn scan_included_files(source: &Source, settings: &Settings) -> BTreeSet<PathBuf> {
    let get_directory = |path: &Path| Path::new(".").join(path).with_file_name("");
    let mut scanner = IncludeScanner::default();
    // If the options are invalid, the command fails later, but must still not overwrite a header.
    let options = CompilerOptions::new(settings, &source.path)
        .or_else(|_| CompilerOptions::new(&Settings { compilation_database: None, ..settings.clone() }, &source.path))
        .unwrap_or_default();
    let include_dirs: Vec<&PathBuf> = options.directories.iter().map(|(_, directory)| directory).collect();
    scanner.pending.extend(options.forced_includes.iter().map(|path| (get_directory(&source.path), path.clone())));
    scanner.macro_values.extend(options.defines.iter().filter_map(|define| {
        let (_, value) = define.split_once('=')?;
        parse_header_name(value.as_bytes())
    }));
    scanner.add_directives(source, &get_directory(&source.path));

    let mut headers: BTreeSet<PathBuf> =
        settings.compilation_database.iter().filter_map(|database| database.get_path().canonicalize().ok()).collect();
    while let Some((directory, name)) = scanner.take_include() {
        for path in [&directory].into_iter().chain(include_dirs.iter().copied()).map(|directory| directory.join(&name))
        {
            // If the header is a symbolic link, its includes resolve relative to the link's directory.
            let Ok(directory) = get_directory(&path).canonicalize() else { continue };
            let path = directory.join(path.file_name().unwrap_or_default());
            if path.is_file() && headers.insert(path.clone()) {
                let mut text = Vec::new();
                File::open(&path).and_then(|file| file.take(SizeLimit::C.0 as u64).read_to_end(&mut text)).ok();
                scanner.add_directives(&Source { path, text }, &directory);
            }
        }
    }
    headers
}

/// A header name, with the directory of the file that includes it.
type Include = (PathBuf, PathBuf);

#[derive(Default)]
struct IncludeScanner {
    pending: Vec<Include>,
    /// The directories of the files that have an `#include MACRO`.
    computed_include_directories: BTreeSet<PathBuf>,
    /// The macro replacement lists that are header names. An `#include MACRO` may expand to any of them.
    macro_values: BTreeSet<PathBuf>,
    expanded: BTreeSet<Include>,
}

impl IncludeScanner {
    fn add_directives(&mut self, source: &Source, directory: &Path) {
        let source_tokens = SourceTokens::new(&source.blank_byte_order_mark());
        for directive in &source_tokens.lexed.directives {
            let spellings: Vec<_> = directive.tokens.iter().map(|token| source_tokens.get_spelling(*token)).collect();
            match spellings.as_slice() {
                [b"include" | b"include_next" | b"import", operand @ ..] => {
                    match parse_header_name(&operand.concat()) {
                        Some(name) => self.pending.push((directory.to_owned(), name)),
                        None => _ = self.computed_include_directories.insert(directory.to_owned()),
                    }
                }
                [b"define", _, value @ ..] => self.macro_values.extend(parse_header_name(&value.concat())),
                _ => {}
            }
        }
    }

    fn take_include(&mut self) -> Option<Include> {
        if self.pending.is_empty() {
            let expansions = itertools::iproduct!(&self.computed_include_directories, &self.macro_values);
            let expansions = expansions.map(|(directory, name)| (directory.clone(), name.clone()));
            self.pending.extend(expansions.filter(|include| self.expanded.insert(include.clone())));
        }
        self.pending.pop()
    }
}

fn parse_header_name(text: &[u8]) -> Option<PathBuf> {
    match text {
        [b'"', name @ .., b'"'] | [b'<', name @ .., b'>'] => Some(OsStr::from_bytes(name).into()),
        _ => None,
    }
}
