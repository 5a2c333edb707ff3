//! The syntax of an access to an array by its name, in preprocessed tokens or in those of the source.

use std::ops::Range;

use itertools::Itertools;

use crate::c::TranslationUnit;
use crate::ir::Span;

/// Returns the spelling of a token, or the empty string after the last one.
type GetSpelling<'a, 'text> = &'a dyn Fn(u32) -> &'text str;

/// A name, and the subscripts and members that follow it.
pub struct Access<'text> {
    pub span: Span,
    pub name: &'text str,
    pub accessors: Vec<Accessor<'text>>,
    pub has_address_operator: bool,
}

#[derive(Clone, Copy)]
pub enum Accessor<'text> {
    /// From `[` to `]`.
    Subscript(Span),
    Member(&'text str),
}

impl<'text> Access<'text> {
    pub fn parse(get_spelling: GetSpelling<'_, 'text>, first: u32) -> Self {
        let (mut last, mut accessors, mut depth) = (first, Vec::new(), 0);
        while [".", "["].contains(&get_spelling(last + 1)) {
            let start = last + 1;
            let is_closed = |token: &u32| {
                depth += i32::from(get_spelling(*token) == "[") - i32::from(get_spelling(*token) == "]");
                depth == 0 || get_spelling(*token).is_empty()
            };
            last = if get_spelling(start) == "." { start + 1 } else { (start..).find(is_closed).unwrap_or(start) };
            accessors.push(match get_spelling(start) {
                "." => Accessor::Member(get_spelling(last)),
                _ => Accessor::Subscript(Span { first: start, last }),
            });
        }
        let get_earlier = |distance: u32| first.checked_sub(distance).map_or("", get_spelling);
        let follows_operand =
            get_earlier(2).ends_with(|letter: char| letter.is_alphanumeric() || "_)]".contains(letter));
        let has_address_operator = get_earlier(1) == "&" && !follows_operand;
        Self { span: Span { first, last }, name: get_spelling(first), accessors, has_address_operator }
    }
}

/// Lists the subscripted occurrences of `name` among `tokens`, which must not include the first token of all.
pub fn list_accesses<'text>(
    get_spelling: GetSpelling<'_, 'text>,
    tokens: Range<u32>,
    name: &str,
) -> Vec<Access<'text>> {
    let is_access = |token: &u32| {
        get_spelling(*token) == name
            && get_spelling(token + 1) == "["
            && ![".", "->"].contains(&get_spelling(token - 1))
    };
    tokens.filter(is_access).map(|token| Access::parse(get_spelling, token)).collect()
}

pub fn join_tokens(unit: &TranslationUnit, tokens: Range<u32>) -> String {
    let spellings = tokens.map(|token| unit.get_spelling(token)).collect_vec();
    let is_tight = |(before, after): (&&str, &&str)| ["[", "."].contains(before) || ["[", "]", "."].contains(after);
    let separators = spellings.iter().tuple_windows().map(|pair| if is_tight(pair) { "" } else { " " });
    spellings.iter().copied().interleave(separators).collect()
}
