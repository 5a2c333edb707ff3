//! Computes token edits that convert K&R and C23 syntax to syntax that lang-c accepts.

use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};

use super::keywords::{KeywordClass, classify_keyword};
use super::split::Tokens;

/// Attributes with no effect on program behaviour.
const HINT_ATTRIBUTES: [&str; 7] = ["fallthrough", "unused", "maybe_unused", "nodiscard", "deprecated", "hot", "cold"];

#[derive(Debug)]
pub enum Repair {
    IntBefore,
    SemicolonAfter,
    Omit,
    /// Inserts this token range, which is omitted at its original position, after the current token.
    MoveAfter(Range<usize>),
}

pub type Repairs = FxHashMap<usize, Repair>;

/// Moves attributes that precede a tag to the end of the specifier, which is equivalent. lang-c would otherwise reject
/// them or misparse the member list as a function body.
pub fn find_tag_repairs(tokens: &Tokens, range: Range<usize>) -> Repairs {
    let mut repairs = Repairs::default();
    for keyword in range.filter(|&index| classify_keyword(tokens.get_spelling(index)) == Some(KeywordClass::Tag)) {
        let (tag, body, end) = tokens.scan_tag_specifier(keyword);
        if let Some(attributes) =
            tag.or(body).map(|next| keyword + 1..next).filter(|attribute_range| !attribute_range.is_empty())
        {
            repairs.extend(attributes.clone().map(|omitted| (omitted, Repair::Omit)));
            repairs.insert(end - 1, Repair::MoveAfter(attributes));
        }
    }
    repairs
}

/// Returns the additional repairs to apply to the external declaration in `range` if lang-c rejects it.
pub fn find_syntax_repairs(tokens: &Tokens, range: Range<usize>) -> Repairs {
    let mut finder = RepairFinder { tokens, local_typedefs: FxHashSet::default() };
    let mut repairs = Repairs::default();
    let mut tag_ends = FxHashSet::default();
    let mut index = range.start;
    while index < range.end {
        let token = tokens.get_spelling(index);
        let follows_boundary = || matches!(tokens.get_spelling(index - 1), ";" | "{" | "}" | "(" | ")" | "," | ":");
        if index == range.start
            || (classify_keyword(token) == Some(KeywordClass::Modifier)
                && follows_boundary()
                && finder.is_declaration_start(index, &tag_ends))
        {
            repairs.extend(finder.find_implicit_int(index).map(|declarator| (declarator, Repair::IntBefore)));
        }
        if let Some(end) = finder.skip_hint_attribute(index) {
            repairs.extend((index..end).map(|omitted| (omitted, Repair::Omit)));
            index = end;
            continue;
        }
        match token {
            "__attribute" | "__attribute__" => index = tokens.skip_keyword_operand(index) - 1,
            "typedef" if index > range.start => finder.local_typedefs.extend(tokens.scan_declaration(index).names),
            "struct" | "union" | "enum" => drop(tag_ends.insert(tokens.scan_tag_specifier(index).2)),
            ":" if finder.is_statement_missing(index + 1) => drop(repairs.insert(index, Repair::SemicolonAfter)),
            _ => {}
        }
        index += 1;
    }
    repairs
}

struct RepairFinder<'a> {
    tokens: &'a Tokens<'a>,
    local_typedefs: FxHashSet<&'a str>,
}

impl RepairFinder<'_> {
    fn is_typedef(&self, index: usize) -> bool {
        self.tokens.is_typedef(index) || self.local_typedefs.contains(self.tokens.get_spelling(index))
    }

    /// True unless the bracket before `index` ends a specifier. After `)`, only `register` counts, as the start of a
    /// K&R parameter declaration.
    fn is_declaration_start(&self, index: usize, tag_ends: &FxHashSet<usize>) -> bool {
        !tag_ends.contains(&index)
            && (self.tokens.get_spelling(index - 1) != ")" || self.tokens.get_spelling(index) == "register")
    }

    /// Returns the index of the declarator if the specifiers starting at `index` include no type specifier.
    fn find_implicit_int(&self, mut index: usize) -> Option<usize> {
        let tokens = self.tokens;
        loop {
            index = match (tokens.get_spelling(index), classify_keyword(tokens.get_spelling(index))) {
                ("_Atomic", _) => return None,
                ("__extension__", _) | (_, Some(KeywordClass::Modifier)) => index + 1,
                (_, Some(KeywordClass::Annotation)) => tokens.skip_keyword_operand(index),
                ("*" | "(" | ")", _) => return Some(index),
                _ => return (tokens.is_name(index) && !self.is_typedef(index)).then_some(index),
            };
        }
    }

    /// True if `}` or a declaration starts at `index`, so that a preceding label needs an empty statement.
    fn is_statement_missing(&self, index: usize) -> bool {
        let tokens = self.tokens;
        let index = self.skip_hint_attribute(index).unwrap_or(index);
        let is_declarator = |index| {
            tokens.get_spelling(index) == "*"
                || tokens.is_name(index)
                || classify_keyword(tokens.get_spelling(index)).is_some()
        };
        matches!(tokens.get_spelling(index), "}" | "_Static_assert")
            || classify_keyword(tokens.get_spelling(index)).is_some_and(|role| role != KeywordClass::Annotation)
            || (self.is_typedef(index) && is_declarator(index + 1))
    }

    /// If one of `HINT_ATTRIBUTES` starts at `index`, returns the index of the token after it.
    fn skip_hint_attribute(&self, index: usize) -> Option<usize> {
        let ["__attribute" | "__attribute__", "(", "(", name, ")", ")", ..] = self.tokens.spellings.get(index..)?
        else {
            return None;
        };
        HINT_ATTRIBUTES.contains(&name.trim_matches('_')).then_some(index + 6)
    }
}
