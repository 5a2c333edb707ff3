//! Reads a linked program as a translation unit whose source text is one of the user's files, a C file or a header.
//!
//! Each edit is preprocessed, checked and linked again. The tokens of all other files have no byte range, and neither
//! have those of a second inclusion, so an edit that changes them is rejected.

use std::borrow::Cow;

use super::input::InputFile;
use super::merge_files;
use super::project::{Project, make_absolute, write_file};
use super::symbols::Roots;
use crate::c::parse::gcc::Gcc;
use crate::c::parse::origins::{Origin, TokenAligner};
use crate::c::parse::parser::ParseCache;
use crate::c::parse::preprocessed::MAIN_FILE;
use crate::c::parse::reader::{ParsedTranslationUnit, PreprocessedSource};
use crate::c::parse::source_tokens::SourceTokens;
use crate::c::{Error, Settings, Source};

/// The rest of the program, while one file is edited.
pub struct LinkContext {
    files: Vec<(Source, Settings, InputFile)>,
    /// The index of the C file that is, or includes, the edited file.
    includer: usize,
    pub is_header: bool,
}

impl LinkContext {
    /// The arguments are an element of `project.files_with_loops`.
    pub fn new(project: &Project, edited_file: usize, includer: usize) -> Result<Self, Error> {
        let mut files = Vec::new();
        for (index, settings) in project.settings.iter().enumerate() {
            let source = project.read_source(index)?;
            let input = InputFile::from_source(&source, settings)?;
            files.push((source, settings.clone(), input));
        }
        Ok(Self { files, includer, is_header: edited_file != includer })
    }

    /// Links the program with the edited file `source`, and parses it.
    pub(in crate::c) fn parse_program(
        &self,
        source: &Source,
        settings: &Settings,
        previous_cache: &ParseCache,
    ) -> Result<ParsedTranslationUnit, Error> {
        write_file(source)?;
        let gcc = Gcc { source: if self.is_header { &self.files[self.includer].0 } else { source }, settings };
        let mut includer = PreprocessedSource::new(&gcc)?;
        includer.check_syntax(&gcc)?;
        let mut files = Vec::new();
        for (index, (other_source, other_settings, input)) in self.files.iter().enumerate() {
            files.push(match input.iter_user_headers().any(|header| make_absolute(header) == source.path) {
                _ if index == self.includer => Cow::Owned(InputFile::from_preprocessed(&includer)),
                true => Cow::Owned(InputFile::from_source(other_source, other_settings)?),
                false => Cow::Borrowed(input),
            });
        }
        let roots = Roots { entries: settings.entry.as_slice(), edited_file: Some(self.includer) };
        let merged = merge_files(&Vec::from_iter(files.iter().map(|file| &**file)), settings, roots)?;
        let linked = Source { path: source.path.clone(), text: merged.text.into_bytes() };
        let mut unit = ParsedTranslationUnit::new(&linked, settings, previous_cache)?;

        if self.is_header {
            make_header_main_file(&mut includer, source);
        }
        let PreprocessedSource { source_tokens, syntax, lines, mut macros, usage, headers, is_aligned, .. } = includer;
        let spellings: Vec<&str> = (0..syntax.get_token_count()).map(|token| syntax.get_spelling(token)).collect();
        let aligner =
            TokenAligner { source_tokens: &source_tokens, macros: &macros, usage: &usage, spellings: &spellings };
        let origins = aligner.compute_origins(&lines);
        let tokens = &unit.syntax.tokens;
        let find_token = |offset: u32| tokens.partition_point(|token| token.start < offset);
        unit.origins.fill(Origin::default());
        for &(offset, index) in &merged.first_file_tokens {
            if lines.token_lines[index as usize].file == MAIN_FILE && is_aligned {
                unit.origins[find_token(offset)] = origins[index as usize];
                unit.lines.token_lines[find_token(offset)].file = MAIN_FILE;
            }
        }
        macros.map_token_indices(|index| {
            let previous =
                merged.first_file_tokens[..merged.first_file_tokens.partition_point(|(_, i)| *i < index)].last();
            previous.map_or(0, |&(offset, _)| find_token(offset) as u32 + 1)
        });
        Ok(ParsedTranslationUnit { source_tokens, macros, usage, headers, ..unit })
    }
}

/// Changes `includer` so that its source text is that of `header`.
fn make_header_main_file(includer: &mut PreprocessedSource, header: &Source) {
    let files = &includer.lines.files;
    let is_header: Vec<bool> = files.iter().map(|file| make_absolute((*file.name).as_ref()) == header.path).collect();
    for line in &mut includer.lines.token_lines {
        line.file = if is_header[line.file as usize] { MAIN_FILE } else { MAIN_FILE + 1 };
    }
    includer.source_tokens = SourceTokens::new(&header.blank_byte_order_mark());
    includer.usage = includer.macros.compute_usage(includer.source_tokens.iter_evaluated_words());
    includer.is_aligned &= includer.source_tokens.iter_line_directive_ranges().next().is_none();
}
