//! Preprocesses and parses a file, and aligns the resulting tokens with its source text.

use std::rc::Rc;

use super::gcc::Gcc;
use super::lexer::Token;
use super::limits::{LEVELS_PER_BRACKET, MAX_NESTING_DEPTH, find_excess_nesting};
use super::macros::{MacroUsage, Macros};
use super::origins::{Origin, TokenAligner};
use super::parser;
use super::parser::{ParseCache, ParserOutput};
use super::preprocessed::{Lines, MAIN_FILE, Preprocessed};
use super::source_tokens::SourceTokens;
use super::syntax::Syntax;
use super::validity::PreprocessedText;
use crate::c::{Error, Settings, Source};
use crate::source::SizeLimit;

/// The results of preprocessing, parsing and token alignment, before lowering.
pub struct ParsedTranslationUnit {
    pub source_tokens: SourceTokens,
    pub syntax: Syntax,
    pub lines: Lines,
    pub macros: Macros,
    pub usage: MacroUsage,
    /// The source tokens of the non-system headers.
    pub headers: Vec<SourceTokens>,
    /// The source byte range of each preprocessed token.
    pub origins: Vec<Origin>,
    /// The parser's output, with `items` moved to `syntax`.
    pub parsed: ParserOutput,
}

/// A file after preprocessing.
pub struct PreprocessedSource {
    pub source_tokens: SourceTokens,
    pub syntax: Syntax,
    pub lines: Lines,
    pub macros: Macros,
    pub usage: MacroUsage,
    pub headers: Vec<SourceTokens>,
    /// Whether `lines` has physical line numbers.
    pub is_aligned: bool,
    /// The text for the compiler's syntax check.
    text: Vec<u8>,
}

impl PreprocessedSource {
    pub fn new(gcc: &Gcc) -> Result<Self, Error> {
        let source = gcc.source;
        source.check_size_limit(SizeLimit::C)?;
        let mut text = source.blank_byte_order_mark();
        let source_tokens = SourceTokens::new(&text);
        // Blank out the file's `#line` directives, so that gcc reports physical line numbers.
        for directive in source_tokens.iter_line_directive_ranges() {
            text[directive].iter_mut().filter(|byte| !matches!(byte, b'\n' | b'\r')).for_each(|byte| *byte = b' ');
        }
        let Preprocessed { mut syntax, mut lines, macros } =
            Preprocessed::new(gcc.preprocess_text(&text)?, &source.get_file_name());
        let headers = read_user_headers(gcc, &mut lines);
        let usage =
            macros.compute_usage(headers.iter().chain([&source_tokens]).flat_map(SourceTokens::iter_evaluated_words));

        let mut is_aligned = true;
        if !usage.positional.is_empty() && source_tokens.iter_line_directive_ranges().next().is_some() {
            // The program depends on the value of `__LINE__`, so preprocess again with the `#line` directives.
            let numbered =
                Preprocessed::new(gcc.preprocess_text(&source.blank_byte_order_mark())?, &source.get_file_name());
            is_aligned = numbered.syntax.tokens.len() == syntax.tokens.len();
            if is_aligned {
                syntax = Syntax { in_system_header: syntax.in_system_header, ..numbered.syntax };
            } else {
                (syntax, lines) = (numbered.syntax, numbered.lines);
            }
        }

        // A constant expression with `__LINE__` needs the line directives; elsewhere errors name physical lines.
        let text = if usage.positional.is_empty() { text } else { source.blank_byte_order_mark() };
        syntax.target = gcc.determine_target(&macros)?;
        Ok(Self { source_tokens, syntax, lines, macros, usage, headers, is_aligned, text })
    }

    /// Reads the linker's output, which needs no preprocessor.
    fn from_linked(gcc: &Gcc) -> Result<Self, Error> {
        let text = String::from_utf8_lossy(&gcc.source.text).into_owned();
        let Preprocessed { mut syntax, lines, macros } = Preprocessed::new(text, &gcc.source.get_file_name());
        syntax.target = gcc.determine_target(&macros)?;
        let (source_tokens, usage) = (SourceTokens::new(&gcc.source.text), macros.compute_usage([].into_iter()));
        Ok(Self { source_tokens, syntax, lines, macros, usage, headers: vec![], is_aligned: false, text: vec![] })
    }

    pub fn check_syntax(&self, gcc: &Gcc) -> Result<(), Error> {
        let Syntax { text, tokens, .. } = &self.syntax;
        let spellings: Vec<&str> = tokens.iter().map(|token| token.get_spelling(text)).collect();
        if let Some(token) = find_excess_nesting(&spellings) {
            return Err(build_nesting_error(&self.lines, token));
        }
        gcc.check_syntax(&self.text, PreprocessedText { text, tokens, spellings: &spellings })
    }
}

impl ParsedTranslationUnit {
    pub fn new(source: &Source, settings: &Settings, previous_cache: &ParseCache) -> Result<Self, Error> {
        let (gcc, is_linked) = (Gcc { source, settings }, source.is_linked());
        let PreprocessedSource { source_tokens, mut syntax, lines, macros, usage, headers, is_aligned, text } =
            if is_linked { PreprocessedSource::from_linked(&gcc)? } else { PreprocessedSource::new(&gcc)? };
        let spellings: Vec<&str> = (0..syntax.get_token_count()).map(|token| syntax.get_spelling(token)).collect();
        if let Some(token) = find_excess_nesting(&spellings) {
            return Err(build_nesting_error(&lines, token));
        }
        // gcc checks the original input in parallel with parsing. It checks edited text only after a new parse failure.
        let is_initial_parse = previous_cache.is_empty() && !is_linked;
        let preprocessed = PreprocessedText { text: &syntax.text, tokens: &syntax.tokens, spellings: &spellings };
        let mut parsed = std::thread::scope(|scope| {
            let syntax_check = is_initial_parse.then(|| scope.spawn(|| gcc.check_syntax(&text, preprocessed)));
            let parsed = parser::parse_items(&spellings, &syntax.in_system_header, previous_cache);
            let syntax_check =
                syntax_check.map(|thread| thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
            syntax_check.transpose().map(|_| parsed)
        })?;
        if parsed.has_new_failure && !is_initial_parse && !is_linked {
            gcc.check_syntax(&text, preprocessed)?;
        }
        let origins = if is_linked {
            let to_origin =
                |token: &Token| Origin { start: token.start, end: token.end, is_first: true, is_last: true };
            syntax.tokens.iter().map(to_origin).collect()
        } else if is_aligned {
            TokenAligner { source_tokens: &source_tokens, macros: &macros, usage: &usage, spellings: &spellings }
                .compute_origins(&lines)
        } else {
            vec![Origin::default(); spellings.len()]
        };
        syntax.items = std::mem::take(&mut parsed.items);
        Ok(Self { source_tokens, syntax, lines, macros, usage, headers, origins, parsed })
    }
}

/// Reads the non-system headers, and sets their names in `lines` to paths relative to the working directory.
pub fn read_user_headers(gcc: &Gcc, lines: &mut Lines) -> Vec<SourceTokens> {
    let headers = lines.files[MAIN_FILE as usize + 1..].iter_mut().filter(|file| !file.is_system);
    headers
        .filter_map(|file| {
            // A `#line` directive can name a file that does not exist.
            let path = Some(gcc.resolve_header_path(&file.name)).filter(|path| path.is_file())?;
            file.name = Rc::from(path.display().to_string());
            Some(SourceTokens::new(&std::fs::read(path).ok()?))
        })
        .collect()
}

fn build_nesting_error(lines: &Lines, token: usize) -> Error {
    let line = lines.token_lines[token];
    let max_bracket_depth = MAX_NESTING_DEPTH / LEVELS_PER_BRACKET;
    let message = format!(
        "nesting is deeper than the limit of {max_bracket_depth} brackets or {MAX_NESTING_DEPTH} chained constructs"
    );
    Error { file: lines.files[line.file as usize].name.to_string(), line: Some(line.number), column: None, message }
}
