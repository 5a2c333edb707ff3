//! The allowlists of attributes and pragmas. They apply to tokens, since the parser drops some attributes.

use itertools::Itertools;

use super::instrument::GUARD_PREFIX;
use super::order::Effect;
use super::{Analyzer, Impact, Object};
use crate::c::lower::extensions::find_startup_section;
use crate::c::parse::keywords::is_loop_pragma;
use crate::c::parse::lexer::get_depth_change;
use crate::ir::Span;

/// Attributes without an effect on any execution.
const HINT_ATTRIBUTES: &str = "access always_inline artificial cold deprecated fallthrough format format_arg hot leaf may_alias \
    maybe_unused no_instrument_function noclone nodiscard noinline nonstring noreturn nothrow sentinel unused used \
    visibility warn_unused_result warning";
/// Attributes whose violation is undefined behaviour.
const CONTRACT_ATTRIBUTES: &str = "alloc_align alloc_size const malloc nonnull pure returns_nonnull";
/// Attributes that take effect only through a use of the declaration that has them.
const LOCAL_ATTRIBUTES: &str = "alias aligned assume_aligned cleanup error flatten gnu_inline mode naked no_sanitize \
    optimize packed regparm returns_twice target transparent_union unavailable vector_size weak weakref";
const PRAGMAS: [&str; 9] = [
    "once",
    "message",
    "region",
    "endregion",
    "GCC diagnostic",
    "GCC system_header",
    "GCC visibility",
    "clang diagnostic",
    CHECK_PRAGMA,
];
/// The pragma that selects CBMC's checks. It is preserved in the text passed to CBMC.
pub const CHECK_PRAGMA: &str = "CPROVER check";

pub fn contains_word(list: &str, word: &str) -> bool {
    list.split(' ').any(|listed| listed == word)
}

impl<'a> Analyzer<'a> {
    pub(super) fn check_annotations(&mut self, reachable: &[usize]) {
        let syntax = self.syntax;
        for (token, text) in &syntax.pragmas {
            if !is_loop_pragma(text) && !PRAGMAS.iter().any(|allowed| text.starts_with(allowed)) {
                let token = (*token).min(syntax.get_token_count().saturating_sub(1));
                let span = Span { first: token, last: token };
                self.global_findings.push((span, Impact::Both, format!("`#pragma {}`", text.trim())));
            }
        }
        for (index, item) in syntax.items.iter().enumerate() {
            let is_reachable = reachable.binary_search(&index).is_ok();
            for (span, name) in self.list_attributes(item.span) {
                let impact = if contains_word(CONTRACT_ATTRIBUTES, name) {
                    let is_unchecked = is_reachable && self.is_undefined_behavior_checked();
                    let may_violate = |function: &String| !self.satisfies_attribute(self.definitions[function], name);
                    (is_unchecked && self.list_defined_functions(index).any(may_violate)).then_some(Impact::Proof)
                } else if name == "section" {
                    (is_reachable || find_startup_section(syntax, item, span.first).is_some()).then_some(Impact::Both)
                } else {
                    let is_inert =
                        contains_word(HINT_ATTRIBUTES, name) || !is_reachable && contains_word(LOCAL_ATTRIBUTES, name);
                    (!is_inert).then_some(Impact::Both)
                };
                self.global_findings.extend(impact.map(|impact| (span, impact, format!("the attribute `{name}`"))));
            }
            for token in item.span.first..=item.span.last {
                let cause = match syntax.get_spelling(token) {
                    _ if self.edits.replacements.contains_key(&token) => continue,
                    "asm" | "__asm" | "__asm__" if is_reachable || token == item.span.first => "`asm`".to_owned(),
                    word @ ("_Atomic" | "_Alignas") if is_reachable => format!("`{word}`"),
                    text if is_reachable && text.contains(char::REPLACEMENT_CHARACTER) => {
                        "a literal that is not UTF-8".to_owned()
                    }
                    _ => continue,
                };
                self.global_findings.push((Span { first: token, last: token }, Impact::Both, cause));
            }
        }
    }

    /// The defined functions that the item `index` declares.
    fn list_defined_functions(&self, index: usize) -> impl Iterator<Item = &String> {
        let is_declared =
            move |name: &&String| self.declaring_items.get(*name).is_some_and(|items| items.contains(&index));
        self.definitions.keys().filter(is_declared)
    }

    /// Whether the function that the item `definition` defines satisfies `attribute`, or has a guard for it.
    fn satisfies_attribute(&self, definition: usize, attribute: &str) -> bool {
        let effects = self.add_callee_effects(&[Effect::Call(definition)].into_iter().collect());
        let is_pure = !effects.iter().any(|effect| matches!(effect, Effect::Write(_)));
        match attribute {
            "nonnull" => true,
            "pure" => is_pure,
            "const" => is_pure && !effects.iter().any(|effect| matches!(effect, Effect::Read(_))),
            _ => false,
        }
    }

    /// Guards each pointer parameter of a defined function that a declaration marks as `nonnull`.
    pub(super) fn guard_nonnull_parameters(&mut self) {
        let syntax = self.syntax;
        for (function, parameters) in
            self.parameters.iter().filter(|_| self.is_undefined_behavior_checked()).collect_vec()
        {
            let attributes =
                self.declaring_items[function].iter().flat_map(|&index| self.list_attributes(syntax.items[index].span));
            let positions = attributes
                .filter(|(_, name)| *name == "nonnull")
                .map(|(span, _)| self.parse_positions(span.last))
                .collect_vec();
            let is_nonnull = |(index, parameter): &(usize, &Object)| {
                let is_listed =
                    |list: &Option<Vec<usize>>| list.as_ref().is_none_or(|list| list.contains(&(index + 1)));
                parameter.ty.get_pointee().is_some() && positions.iter().any(is_listed)
            };
            let guards = self.objects[parameters.objects.clone()].iter().enumerate().filter(is_nonnull);
            let guards = guards
                .map(|(_, parameter)| format!("{GUARD_PREFIX}nonnull({}); ", self.rename_word(&parameter.name)))
                .join("");
            if !guards.is_empty() {
                self.edits.wrap_tokens(syntax, parameters.body, &format!("{{ {guards}"), " }");
            }
        }
    }

    /// The arguments of the attribute at `name_token`, if it has some and each is a decimal literal.
    fn parse_positions(&self, name_token: u32) -> Option<Vec<usize>> {
        let mut words = (name_token + 1..self.syntax.get_token_count()).map(|token| self.syntax.get_spelling(token));
        words.next().filter(|word| *word == "(")?;
        let arguments = words.take_while(|word| *word != ")").filter(|word| *word != ",");
        let positions = arguments.map(|word| word.parse().ok().filter(|_| !word.starts_with('0')));
        positions.collect::<Option<Vec<_>>>().filter(|positions| !positions.is_empty())
    }

    /// The names in `__attribute__((...))` and `[[...]]`, without underscores around them or a namespace.
    pub(super) fn list_attributes(&self, span: Span) -> Vec<(Span, &'a str)> {
        let syntax = self.syntax;
        let mut attributes = Vec::new();
        for start in span.first..span.last {
            let first = match (syntax.get_spelling(start), syntax.get_spelling(start + 1)) {
                ("__attribute__" | "__attribute", _) => start + 1,
                ("[", "[") => start,
                _ => continue,
            };
            let mut depth = 0;
            for token in first..span.last {
                depth += get_depth_change(syntax.get_spelling(token));
                if depth == 0 {
                    break;
                }
                if depth == 2 && syntax.is_word(token) && !syntax.get_spelling(token + 1).starts_with(':') {
                    attributes.push((Span { first: token, last: token }, syntax.get_spelling(token).trim_matches('_')));
                }
            }
        }
        attributes
    }
}
