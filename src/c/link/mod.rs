//! Links several C files into one preprocessed program, by merging their tokens.
//!
//! Each file is preprocessed and checked on its own. The linker selects one definition for each external name, keeps
//! the declarations that are reachable from the entry functions, identifies compatible types, and renames the
//! file-local names that clash. The result is a [`Source`] that is read as one translation unit, without a compiler.

mod declarations;
mod editable;
mod edited_file;
mod identifiers;
mod input;
mod names;
mod output;
mod parser;
mod project;
mod symbols;
mod text;
mod types;

use rayon::prelude::*;

use self::declarations::FileScope;
pub use self::editable::{EditableProgram, Position};
pub(super) use self::edited_file::LinkContext;
use self::input::InputFile;
use self::names::Renaming;
pub use self::names::restore_names;
pub use self::project::Project;
use self::symbols::{Roots, SymbolTable};
pub use self::text::update_line_markers;
use self::types::TagTable;
pub(super) use self::types::evaluate_constant;
use super::{Error, Settings, Source};

/// Links `sources`, which must not be empty. If `entries` names functions, the result is the whole program and has only
/// the code that they reference. Its `path` is that of the first source.
pub fn link_sources(sources: &[Source], settings: &Settings, entries: &[String]) -> Result<Source, Error> {
    let files = read_input_files(sources, settings)?;
    let files: Vec<&InputFile> = files.iter().collect();
    let text = merge_files(&files, settings, Roots { entries, edited_file: None })?.text;
    Ok(Source { path: sources[0].path.clone(), text: text.into_bytes() })
}

/// Reads `sources` in parallel. The error is that of the first invalid file.
fn read_input_files(sources: &[Source], settings: &Settings) -> Result<Vec<InputFile>, Error> {
    let files: Vec<_> = sources.par_iter().map(|source| InputFile::from_source(source, settings)).collect();
    files.into_iter().collect()
}

/// Merges `files`. `roots.edited_file` comes first in the output and has priority in name clashes.
fn merge_files(files: &[&InputFile], settings: &Settings, roots: Roots) -> Result<output::MergedText, Error> {
    if let Some(file) = files.iter().find(|file| file.target != files[0].target) {
        let message = format!("the compiler options select a different target than for {}", files[0].get_name());
        return Err(Error { file: file.get_name().to_owned(), line: None, column: None, message });
    }
    let spellings: Vec<Vec<&str>> = files.iter().map(|file| file.list_spellings()).collect();
    let mut tags = TagTable::default();
    let scopes = files.iter().zip(&spellings).map(|(file, spellings)| FileScope::new(file, spellings, &mut tags));
    let mut scopes: Vec<FileScope> = scopes.collect();
    let mut symbols = SymbolTable::new(&scopes, settings)?;
    symbols.mark_live_declarations(&mut scopes, &mut tags, roots)?;
    symbols.unify_external_types(&scopes, &mut tags)?;
    let first_index = roots.edited_file.unwrap_or(0);
    let order: Vec<usize> = [first_index].into_iter().chain((0..files.len()).filter(|&i| i != first_index)).collect();
    let renaming = Renaming::new(&scopes, &order, &symbols, &mut tags, roots.entries)?;
    output::print_program(&scopes, &order, &symbols, &tags, &renaming, roots)
}
