//! A translation unit: its lowered program, and the mapping from that program to the source text.

use std::cell::OnceCell;
use std::ops::Range;
use std::rc::Rc;

use cranelift_entity::PrimaryMap;
use rustc_hash::{FxHashMap, FxHashSet};

use super::guards::{Guard, TypeDependencies, build_type_guards, build_value_guards};
use super::link::{LinkContext, Project};
use super::lower::{CallDiagnostics, Promotion, UnsupportedConstruct, lower_program, lower_program_with_threads};
use super::macro_guards::{MacroGuards, build_macro_guards};
use super::outline::Statement;
use super::parse::keywords::is_loop_pragma;
use super::parse::macros::{MacroNames, strip_assertion_line_numbers};
use super::parse::parser::ParseCache;
use super::parse::preprocessed::MAIN_FILE;
use super::parse::reader::ParsedTranslationUnit;
use super::{Error, Settings, Source};
use crate::ir::{FunctionId, Program, Span, VarId};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SourceLocation {
    pub file: Rc<str>,
    pub line: u32,
    pub in_main_file: bool,
}

pub struct TranslationUnit {
    pub source: Source,
    pub program: Program,
    pub calls: CallDiagnostics,
    pub(super) settings: Settings,
    pub(super) parsed_unit: ParsedTranslationUnit,
    /// The other files, if `source` is one file of a linked program.
    link_context: Option<Rc<LinkContext>>,
    bodies: PrimaryMap<FunctionId, Option<Statement>>,
    first_declared: FxHashMap<Rc<str>, u32>,
    pub(super) integer_typedefs: FxHashMap<Rc<str>, u32>,
    type_dependencies: TypeDependencies,
    pub(super) promoted_variables: Vec<Option<VarId>>,
    /// Maps the span of each promoted access to an index into `promoted_variables`.
    pub(super) promoted_accesses: FxHashMap<Span, usize>,
    macro_guards: OnceCell<MacroGuards>,
    words: OnceCell<FxHashSet<Box<[u8]>>>,
}

/// Preprocesses, parses and lowers `source`. Input at the maximum nesting depth requires a 256 MB stack.
pub fn read_translation_unit(source: Source, settings: &Settings) -> Result<TranslationUnit, Error> {
    TranslationUnit::new(source, settings, None, &ParseCache::default())
}

impl TranslationUnit {
    /// Reads the linked `project` for editing one file. The indices are an element of `project.files_with_loops`.
    pub fn from_project(project: &Project, edited_file: usize, includer: usize) -> Result<Self, Error> {
        let context = Some(Rc::new(LinkContext::new(project, edited_file, includer)?));
        Self::new(project.read_source(edited_file)?, &project.settings[includer], context, &ParseCache::default())
    }

    fn new(
        source: Source,
        settings: &Settings,
        link_context: Option<Rc<LinkContext>>,
        previous_cache: &ParseCache,
    ) -> Result<Self, Error> {
        let parsed_unit = match &link_context {
            Some(context) => context.parse_program(&source, settings, previous_cache)?,
            None => ParsedTranslationUnit::new(&source, settings, previous_cache)?,
        };
        let lowered = lower_program(&parsed_unit.syntax, settings, Promotion::default());
        let type_dependencies =
            TypeDependencies { data_model: lowered.depends_on_data_model, char_sign: lowered.depends_on_char_sign };
        Ok(Self {
            source,
            program: lowered.program,
            settings: settings.clone(),
            parsed_unit,
            link_context,
            bodies: lowered.bodies,
            first_declared: lowered.first_declared,
            integer_typedefs: lowered.integer_typedefs,
            type_dependencies,
            promoted_variables: Vec::new(),
            promoted_accesses: FxHashMap::default(),
            macro_guards: OnceCell::new(),
            calls: lowered.calls,
            words: OnceCell::new(),
        })
    }

    /// Runs [`read_translation_unit`] on the edited `text`, reusing the parse of every unchanged external declaration.
    pub fn read_edited_text(&self, text: Vec<u8>) -> Result<Self, Error> {
        Self::new(
            Source { path: self.source.path.clone(), text },
            &self.settings,
            self.link_context.clone(),
            &self.parsed_unit.parsed.cache,
        )
    }

    /// Lowers the program again, with the accesses of `promotion` as variables.
    pub fn apply_promotion(&mut self, promotion: Promotion) {
        self.promoted_accesses = promotion.accesses.clone();
        let lowered = lower_program(&self.parsed_unit.syntax, &self.settings, promotion);
        (self.program, self.bodies, self.promoted_variables) =
            (lowered.program, lowered.bodies, lowered.promoted_variables);
        self.type_dependencies.data_model |= lowered.depends_on_data_model;
    }

    /// Makes the guards of the file include the sizes of `long` and of pointers, on which layouts depend.
    pub fn add_layout_dependency(&mut self) {
        self.type_dependencies.data_model = true;
    }

    /// Lowers the program with thread operations modelled. The error gives an unsupported construct and its span.
    pub fn lower_concurrent_program(&self) -> Result<Program, UnsupportedConstruct> {
        lower_program_with_threads(&self.parsed_unit.syntax, &self.settings)
    }

    /// Returns the statement outline of `function`, or `None` if the function is not modelled.
    pub fn get_body(&self, function: FunctionId) -> Option<&Statement> {
        self.bodies.get(function)?.as_ref()
    }

    /// Iterates over the `for` and `while` tokens in `span`, except `while (0)`, to locate loops in code without an
    /// outline.
    pub fn find_loop_keywords(&self, span: Span) -> impl Iterator<Item = Span> {
        let spelling = |token| self.parsed_unit.syntax.get_spelling(token);
        let has_zero_condition = move |token| (token + 2..=span.last).take(2).map(spelling).eq(["0", ")"]);
        (span.first..=span.last)
            .filter(move |&token| matches!(spelling(token), "for" | "while") && !has_zero_condition(token))
            .map(|token| Span { first: token, last: token })
    }

    /// Returns the span one past the last token.
    pub fn get_end_span(&self) -> Span {
        let token = self.parsed_unit.syntax.get_token_count();
        Span { first: token, last: token }
    }

    /// Returns the file and physical line of `span.first`.
    pub fn get_location(&self, span: Span) -> SourceLocation {
        let ParsedTranslationUnit { lines, origins, source_tokens, .. } = &self.parsed_unit;
        let line = lines.token_lines.get(span.first as usize).copied().unwrap_or_default();
        let exact_origin = origins.get(span.first as usize).filter(|origin| origin.is_first && line.file == MAIN_FILE);
        SourceLocation {
            file: Rc::clone(&lines.files[line.file as usize].name),
            line: exact_origin.map_or(line.number, |origin| source_tokens.get_line_number(origin.start as usize)),
            in_main_file: line.file == MAIN_FILE,
        }
    }

    /// Returns the byte range of `source.text` that expands to exactly the tokens of `span`, or `None` if a boundary is
    /// inside a macro expansion or a header, or is ambiguous.
    pub fn get_byte_range(&self, span: Span) -> Option<Range<usize>> {
        let origins = self.parsed_unit.origins.get(span.first as usize..=span.last as usize)?;
        let (first, last) = (origins.first()?, origins.last()?);
        (first.is_first && last.is_last).then_some(first.start as usize..last.end as usize)
    }

    /// Whether the byte range `range` contains `_Pragma` or a preprocessing directive other than line control.
    pub fn has_directive(&self, range: Range<usize>) -> bool {
        self.parsed_unit.source_tokens.has_directive(range.clone())
            || self.contains_any_name(range, &self.parsed_unit.usage.pragmas)
    }

    /// Whether a pragma that compilers accept only before a loop immediately precedes `span`.
    pub fn has_loop_pragma(&self, span: Span) -> bool {
        self.parsed_unit.syntax.iter_pragmas_in(Span { last: span.first, ..span }).any(is_loop_pragma)
    }

    /// Whether `span` contains a clause of a CBMC contract.
    pub fn has_contract_clause(&self, span: Span) -> bool {
        self.parsed_unit.syntax.iter_contract_clauses(span).next().is_some()
    }

    /// Whether `span` contains a `__label__` declaration, which must stay first in its block.
    pub fn has_local_label(&self, span: Span) -> bool {
        self.parsed_unit.syntax.iter_spellings(span).any(|token| token == "__label__")
    }

    /// Whether the byte range `range` expands `__LINE__` or `__COUNTER__`, except as an argument of `__assert_fail`.
    pub fn has_position_macro(&self, range: Range<usize>) -> bool {
        self.contains_any_name(range, &self.parsed_unit.usage.positional)
    }

    /// Whether the file or one of its headers expands `__LINE__` or `__COUNTER__` other than for `__assert_fail`.
    pub fn has_any_position_macro(&self) -> bool {
        !self.parsed_unit.usage.positional.is_empty()
    }

    fn contains_any_name(&self, range: Range<usize>, names: &MacroNames) -> bool {
        let source_tokens = &self.parsed_unit.source_tokens;
        let tokens = source_tokens.get_tokens_in(range).iter().map(|&token| source_tokens.get_spelling(token));
        !names.is_empty() && strip_assertion_line_numbers(tokens).any(|token| names.contains(token))
    }

    /// Whether `name` is ever defined as a macro, so that generated text must not use it.
    pub fn is_macro(&self, name: &str) -> bool {
        self.parsed_unit.macros.contains_macro(name.as_bytes())
    }

    /// Whether `name` occurs as an identifier anywhere, in the source or a header, or is a macro.
    pub fn is_name_used(&self, name: &str) -> bool {
        let words = self.words.get_or_init(|| {
            let ParsedTranslationUnit { syntax, source_tokens, .. } = &self.parsed_unit;
            let expanded = (0..syntax.get_token_count()).filter(|&token| syntax.is_word(token));
            let words =
                expanded.map(|token| syntax.get_spelling(token).as_bytes()).chain(source_tokens.iter_evaluated_words());
            words.collect::<FxHashSet<_>>().into_iter().map(Box::from).collect()
        });
        words.contains(name.as_bytes()) || self.is_macro(name)
    }

    /// Whether a function or object `name` is declared at file scope before the token `before.first`.
    pub fn is_declared(&self, name: &str, before: Span) -> bool {
        let first = self.first_declared.get(name).or_else(|| self.parsed_unit.parsed.skipped.get(name));
        first.is_some_and(|&token| token < before.first)
    }

    /// Returns the guards for the start of the file, which assert the target's type sizes and the command-line macros.
    pub fn list_file_guards(&self) -> Vec<Guard> {
        if self.omits_file_guards() {
            return Vec::new();
        }
        let mut guards = build_type_guards(self, self.type_dependencies);
        guards.extend_from_slice(&self.get_macro_guards().at_file_start);
        guards
    }

    /// Returns the static assertions on the user's integer and type macros that are valid at token `location.first`.
    pub fn list_value_guards(&self, location: Span) -> Vec<Guard> {
        let mut guards = build_value_guards(&self.parsed_unit, location.first);
        if location == self.get_end_span() {
            guards.extend_from_slice(&self.get_macro_guards().at_file_end);
        }
        guards
    }

    /// Returns the reason as an error if the program depends on a macro whose definition no guard can assert exactly.
    pub fn require_exact_guards(&self) -> Result<(), String> {
        self.get_macro_guards().unsupported_reason.clone().map_or(Ok(()), Err)
    }

    /// The linker's output is not compiled again, and the C files that include a header have the guards for it.
    fn omits_file_guards(&self) -> bool {
        self.source.is_linked() || self.link_context.as_ref().is_some_and(|context| context.is_header)
    }

    fn get_macro_guards(&self) -> &MacroGuards {
        self.macro_guards
            .get_or_init(|| if self.omits_file_guards() { MacroGuards::default() } else { build_macro_guards(self) })
    }

    /// Whether `self` outside `own_ranges` and `other` outside `other_ranges` have the same tokens, ignoring line
    /// numbers passed to `__assert_fail`. The byte ranges must be sorted and disjoint.
    pub fn has_same_tokens_outside(
        &self,
        own_ranges: &[Range<usize>],
        other: &Self,
        other_ranges: &[Range<usize>],
    ) -> bool {
        self.iter_tokens_outside(own_ranges).eq(other.iter_tokens_outside(other_ranges))
    }

    fn iter_tokens_outside(&self, ranges: &[Range<usize>]) -> impl Iterator<Item = &[u8]> {
        let outside = self.iter_indices_outside(ranges);
        strip_assertion_line_numbers(outside.map(|token| self.parsed_unit.syntax.get_spelling(token).as_bytes()))
    }

    pub(super) fn iter_indices_outside(&self, ranges: &[Range<usize>]) -> impl Iterator<Item = u32> {
        let outside = self.parsed_unit.origins.iter().zip(0..).filter(|(origin, _)| {
            let (start, end) = (origin.start as usize, origin.end as usize);
            let next = ranges.get(ranges.partition_point(|range| range.end < end));
            start == end || next.is_none_or(|range| start < range.start)
        });
        outside.map(|(_, token)| token)
    }
}
