//! A linked program whose tokens map back to the bytes of the user's C files and headers.

use std::cell::OnceCell;
use std::collections::BTreeSet;
use std::fs;
use std::ops::Range;
use std::path::{Path, PathBuf};

use itertools::Itertools;
use rayon::prelude::*;

use super::input::InputFile;
use super::merge_files;
use super::project::make_absolute;
use super::symbols::Roots;
use crate::c::parse::desugar::contracts::{ClauseOwner, ContractClause};
use crate::c::parse::gcc::Gcc;
use crate::c::parse::lexer::get_depth_change;
use crate::c::parse::macro_values::{expand_macros, is_single_operand};
use crate::c::parse::macros::{Macros, strip_assertion_line_numbers};
use crate::c::parse::origins::{Origin, TokenAligner};
use crate::c::parse::preprocessed::{Line, Lines, MAIN_FILE};
use crate::c::parse::reader::PreprocessedSource;
use crate::c::parse::source_tokens::SourceTokens;
use crate::c::{Error, Settings, Source, Target, TranslationUnit, read_translation_unit};
use crate::ir::Span;

/// The name of the function that calls one of several entry functions.
const DISPATCHER: &str = "__unloop_entry";

/// A byte offset in the file with the index `file` in [`EditableProgram::files`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Position {
    pub file: usize,
    pub offset: usize,
}

pub struct EditableProgram {
    /// The linked program. Its own `source` is not the user's text.
    pub unit: TranslationUnit,
    /// The C files, followed by the non-system headers.
    pub files: Vec<Source>,
    inputs: Vec<Input>,
    /// [`super::output::MergedText::input_tokens`].
    input_tokens: Vec<(u32, u32, u32)>,
}

/// A preprocessed C file.
struct Input {
    file: InputFile,
    macros: Macros,
    has_physical_lines: bool,
    /// For each of `file.files`, its index in [`EditableProgram::files`].
    user_files: Vec<Option<usize>>,
    /// For each of `file.files`.
    alignments: Vec<OnceCell<Alignment>>,
}

/// The relation of one user file to the tokens of an [`Input`].
struct Alignment {
    source_tokens: SourceTokens,
    /// For each token of the input; empty if the relation is ambiguous.
    origins: Vec<Origin>,
    /// The offset of the last macro that may expand to a line number that the program uses.
    last_line_macro: Option<usize>,
}

impl EditableProgram {
    /// Links `sources`. With several `entries`, the entry function of `unit` calls any one of them.
    pub fn new(sources: Vec<Source>, settings: &Settings, entries: &[String]) -> Result<Self, Error> {
        let read_input = |source| {
            let gcc = Gcc { source, settings };
            let preprocessed = PreprocessedSource::new(&gcc)?;
            preprocessed.check_syntax(&gcc)?;
            Ok((InputFile::from_preprocessed(&preprocessed), preprocessed.macros, preprocessed.is_aligned))
        };
        let results: Vec<Result<_, Error>> = sources.par_iter().map(read_input).collect();
        let (mut files, mut inputs) = (sources, Vec::new());
        let mut real_paths = files.iter().map(|source| fs::canonicalize(&source.path).ok()).collect();
        for (index, result) in results.into_iter().enumerate() {
            let (file, macros, has_physical_lines) = result?;
            let headers = file.files[1..].iter().map(|(name, is_system)| {
                (!is_system).then(|| find_or_read_file(name.as_ref(), &mut files, &mut real_paths)).flatten()
            });
            let user_files = [Some(index)].into_iter().chain(headers).collect();
            let alignments = file.files.iter().map(|_| OnceCell::new()).collect();
            inputs.push(Input { file, macros, has_physical_lines, user_files, alignments });
        }
        let input_files = inputs.iter().map(|input| &input.file).collect_vec();
        let mut merged = merge_files(&input_files, settings, Roots { entries, edited_file: None })?;
        let mut settings = settings.clone();
        if entries.len() > 1 {
            merged.text += &format_dispatcher(entries);
            settings.entry = Some(DISPATCHER.into());
        }
        let linked = Source { path: files[0].path.clone(), text: merged.text.into_bytes() };
        Ok(Self { unit: read_translation_unit(linked, &settings)?, files, inputs, input_tokens: merged.input_tokens })
    }

    pub fn get_target(&self) -> Target {
        self.unit.parsed_unit.syntax.target
    }

    /// Returns the spelling of the preprocessed `token` of `unit`, or the empty string after the last token.
    pub fn get_spelling(&self, token: u32) -> &str {
        self.unit.get_spelling(token)
    }

    /// Returns the CBMC clauses of the loop whose statement is `span`.
    pub fn list_loop_clauses(&self, span: Span) -> Vec<ContractClause> {
        self.unit.list_loop_clauses(span)
    }

    /// Returns the CBMC clauses of all functions, each with the last token of its declarator.
    pub fn list_function_clauses(&self) -> Vec<(u32, ContractClause)> {
        let clauses = self.unit.parsed_unit.syntax.items.iter().flat_map(|item| &item.contract_clauses);
        let select_clause = |clause: &ContractClause| match clause.owner {
            ClauseOwner::Function { declarator_end } => Some((declarator_end, *clause)),
            ClauseOwner::Loop { .. } => None,
        };
        clauses.filter_map(select_clause).collect()
    }

    /// Returns the index in `files` of the C file that contains or includes `token`.
    pub fn find_c_file(&self, token: u32) -> Option<usize> {
        self.find_input_token(token)?.0.user_files[0]
    }

    /// Returns the index of the bracket that closes the one at `token`.
    pub fn find_closing_bracket(&self, token: u32) -> u32 {
        self.unit.find_closing_bracket(token)
    }

    /// Returns the position at which inserted text directly precedes `token`, unless that is inside a macro expansion
    /// or a system header.
    pub fn find_start(&self, token: u32) -> Option<Position> {
        let (file, _, origin) = self.find_origin(token)?;
        origin.is_first.then_some(Position { file, offset: origin.start as usize })
    }

    /// Like [`Self::find_start`], for text that directly follows `token`.
    pub fn find_end(&self, token: u32) -> Option<Position> {
        let (file, _, origin) = self.find_origin(token)?;
        origin.is_last.then_some(Position { file, offset: origin.end as usize })
    }

    /// Returns the index in `files` and the byte range of the text that produces `span`, with whole macro invocations.
    pub fn find_enclosing_range(&self, span: Span) -> Option<(usize, Range<usize>)> {
        let ((file, _, first), (last_file, _, last)) = (self.find_origin(span.first)?, self.find_origin(span.last)?);
        (file == last_file && first.start < last.end).then_some((file, first.start as usize..last.end as usize))
    }

    /// Returns the index in `files` of the file that contains `token`, or `None` for a system header.
    pub fn find_file(&self, token: u32) -> Option<usize> {
        let (input, index) = self.find_input_token(token)?;
        input.user_files[input.file.token_lines[index].file as usize]
    }

    /// Whether a new line at `position` may change a value of `__LINE__`, other than in the message of `assert`.
    pub fn has_line_dependency(&self, position: Position) -> bool {
        self.inputs.iter().any(|input| {
            let mut inclusions = input.user_files.iter().positions(|&file| file == Some(position.file));
            inclusions.any(|index| self.get_alignment(input, index).last_line_macro >= Some(position.offset))
        })
    }

    /// Returns the name and the expansion at `token` of each macro in the text of `span` that is an integer operand.
    pub fn list_integer_macros(&self, span: Span, token: u32) -> Vec<(&str, Vec<&str>)> {
        let (Some((input, index)), Some((_, alignment, _)), Some((_, range))) =
            (self.find_input_token(token), self.find_origin(span.first), self.find_enclosing_range(span))
        else {
            return Vec::new();
        };
        let tokens = alignment.source_tokens.get_tokens_in(range).iter();
        let words = tokens.filter_map(|&token| str::from_utf8(alignment.source_tokens.get_spelling(token)).ok());
        let names = words.filter(|word| input.macros.get_definition_at(word.as_bytes(), index as u32).is_some());
        let expansions =
            names.unique().filter_map(|name| Some((name, expand_macros(&input.macros, vec![name], index as u32)?)));
        expansions.filter(|(_, expansion)| is_single_operand(expansion)).collect()
    }

    /// Returns the compiler's arguments for each C file, with paths relative to the working directory.
    pub fn list_compiler_arguments(&self) -> Vec<Vec<String>> {
        let list_arguments = |source| {
            let options = Gcc { source, settings: &self.unit.settings }.resolve_options().unwrap_or_default();
            let mut arguments = options.command.into_iter().skip(1).collect_vec();
            let forced_includes = options.forced_includes.iter().map(|path| ("-include", path));
            for (option, path) in options.directories.iter().map(|(a, b)| (*a, b)).chain(forced_includes) {
                let path = shorten_path(path).display().to_string();
                arguments.extend(if option == "-I" { vec![format!("-I{path}")] } else { vec![option.into(), path] });
            }
            arguments.extend(options.undefines.iter().map(|name| format!("-U{name}")));
            arguments.extend(options.defines.iter().map(|define| format!("-D{define}")));
            arguments
        };
        self.files[..self.inputs.len()].iter().map(list_arguments).collect()
    }

    /// Returns the index of the C file that produces `token`, and those of `names` that are `static` at file scope both
    /// in it and in an earlier C file.
    pub fn list_clashing_statics(&self, token: u32, names: &[String]) -> Option<(usize, Vec<String>)> {
        let (input, _) = self.find_input_token(token)?;
        let index = input.user_files[MAIN_FILE as usize]?;
        let mut clashing = select_static_names(&input.file, names);
        if !clashing.is_empty() {
            let earlier_files = self.inputs[..index].iter();
            clashing = earlier_files.flat_map(|other| select_static_names(&other.file, &clashing)).collect();
        }
        Some((index, clashing))
    }

    fn find_input_token(&self, token: u32) -> Option<(&Input, usize)> {
        let offset = self.unit.parsed_unit.syntax.tokens.get(token as usize)?.start;
        let (_, input, index) =
            self.input_tokens[self.input_tokens.binary_search_by_key(&offset, |entry| entry.0).ok()?];
        Some((&self.inputs[input as usize], index as usize))
    }

    fn find_origin(&self, token: u32) -> Option<(usize, &Alignment, Origin)> {
        let ((input, index), file) = (self.find_input_token(token)?, self.find_file(token)?);
        let alignment = self.get_alignment(input, input.file.token_lines[index].file as usize);
        Some((file, alignment, *alignment.origins.get(index)?))
    }

    /// `included_file` is an index in `input.user_files`.
    fn get_alignment<'a>(&self, input: &'a Input, included_file: usize) -> &'a Alignment {
        input.alignments[included_file].get_or_init(|| {
            let file = input.user_files[included_file];
            let text = file.map(|file| self.files[file].blank_byte_order_mark()).unwrap_or_default();
            let source_tokens = SourceTokens::new(&text);
            let usage = input.macros.compute_usage(source_tokens.iter_evaluated_words());
            let select_file = |line: &Line| {
                let is_selected = input.user_files[line.file as usize] == file;
                Line { file: if is_selected { MAIN_FILE } else { MAIN_FILE + 1 }, ..*line }
            };
            let lines = Lines { files: vec![], token_lines: input.file.token_lines.iter().map(select_file).collect() };
            // The numbers decrease in a second inclusion, in which the same text may have another meaning.
            let own_lines = lines.token_lines.iter().filter(|line| line.file == MAIN_FILE);
            let is_aligned = match included_file as u32 {
                MAIN_FILE => input.has_physical_lines,
                _ => {
                    own_lines.is_sorted_by_key(|line| line.number)
                        && source_tokens.iter_line_directive_ranges().next().is_none()
                }
            };
            let spellings = &input.file.list_spellings();
            let aligner =
                TokenAligner { source_tokens: &source_tokens, macros: &input.macros, usage: &usage, spellings };
            let origins = if is_aligned { aligner.compute_origins(&lines) } else { Vec::new() };
            let last_line_macro = find_last_use(&source_tokens, &usage.positional);
            Alignment { source_tokens, origins, last_line_macro }
        })
    }
}

/// Returns those of `names` that a `static` declaration at the file scope of `file` declares.
fn select_static_names(file: &InputFile, names: &[String]) -> Vec<String> {
    let (mut depth, mut is_static, mut selected) = (0, false, Vec::new());
    for (word, next) in file.list_spellings().into_iter().tuple_windows() {
        depth += get_depth_change(word);
        match word {
            _ if depth > 0 => {}
            "static" => is_static = true,
            ";" | "=" => is_static = false,
            ")" if next == "{" => is_static = false,
            _ if is_static => selected.extend(names.iter().find(|name| *name == word).cloned()),
            _ => {}
        }
    }
    selected
}

/// Returns the offset of the last of `names` in `source_tokens`, unless all are line arguments of assertion handlers.
fn find_last_use(source_tokens: &SourceTokens, names: &BTreeSet<Box<[u8]>>) -> Option<usize> {
    if source_tokens.iter_condition_words().any(|word| names.contains(word)) {
        return Some(usize::MAX);
    }
    let tokens = &source_tokens.lexed.tokens;
    let spellings = tokens.iter().map(|&token| source_tokens.get_spelling(token));
    strip_assertion_line_numbers(spellings).find(|word| names.contains(*word))?;
    let last = tokens.iter().rfind(|&&token| names.contains(source_tokens.get_spelling(token)))?;
    Some(source_tokens.to_physical_range(last.get_range()).start)
}

/// Returns the index of `path` in `files`, whose canonical paths are `real_paths`. Appends to both if it is new.
fn find_or_read_file(path: &Path, files: &mut Vec<Source>, real_paths: &mut Vec<Option<PathBuf>>) -> Option<usize> {
    let real_path = Some(fs::canonicalize(path).ok().filter(|path| path.is_file())?);
    real_paths.iter().position(|other| *other == real_path).or_else(|| {
        let short_path = Some(shorten_path(path)).filter(|path| fs::canonicalize(path).ok() == real_path);
        files.push(Source { path: short_path.unwrap_or_else(|| path.to_owned()), text: fs::read(path).ok()? });
        real_paths.push(real_path);
        Some(files.len() - 1)
    })
}

/// Makes `path` relative to the working directory, if it is inside that directory.
fn shorten_path(path: &Path) -> PathBuf {
    match make_absolute(path).strip_prefix(make_absolute(".".as_ref())) {
        Ok(relative) if relative.as_os_str().is_empty() => ".".into(),
        Ok(relative) => relative.to_owned(),
        Err(_) => path.to_owned(),
    }
}

fn format_dispatcher(entries: &[String]) -> String {
    let cases = entries.iter().enumerate().map(|(index, name)| format!("case {index}: {name}(); break;")).join(" ");
    format!("# 1 \"<entry functions>\"\nvoid {DISPATCHER}(int index) {{ switch (index) {{ {cases} }} }}\n")
}
