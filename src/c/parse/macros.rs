//! The definition history of each macro of a file, and the transitive dependencies between macros.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashMap;

use super::lexer;
use super::lexer::{Kind, get_depth_change};

/// The names that the preprocessor expands without a `#define`.
const BUILT_IN_MACROS: [&str; 10] = [
    "_Pragma",
    "__LINE__",
    "__COUNTER__",
    "__FILE__",
    "__FILE_NAME__",
    "__BASE_FILE__",
    "__INCLUDE_LEVEL__",
    "__DATE__",
    "__TIME__",
    "__TIMESTAMP__",
];

#[derive(Debug)]
pub struct Definition {
    /// The text after the macro name, including the parameter list.
    text: Box<str>,
    pub is_system: bool,
}

impl Definition {
    pub fn new(text: &str, is_system: bool) -> Self {
        Self { text: text.into(), is_system }
    }

    pub fn has_parameters(&self) -> bool {
        self.text.starts_with('(')
    }

    pub fn iter_tokens(&self) -> impl Iterator<Item = (Kind, &str)> {
        lexer::iter_tokens(self.text.as_bytes()).map(|token| (token.kind, token.get_spelling(&self.text)))
    }

    /// The identifiers of the replacement list, without the parameters.
    pub fn list_free_identifiers(&self) -> Vec<&str> {
        let mut tokens = self.iter_tokens();
        let header = tokens.by_ref().take_while(|(_, token)| *token != ")").map(|(_, token)| token);
        let parameters: Vec<&str> = if self.has_parameters() { header.collect() } else { Vec::new() };
        let is_free = |token: &str| !parameters.contains(&token) && token != "__VA_ARGS__";
        tokens.filter(|&(kind, token)| kind == Kind::Word && is_free(token)).map(|(_, token)| token).collect()
    }

    fn is_balanced(&self) -> bool {
        let step = |depth: i32, (_, token)| Some(depth + get_depth_change(token)).filter(|&depth| depth >= 0);
        self.iter_tokens().try_fold(0, step) == Some(0)
    }
}

/// Each `#define` and `#undef` of one name, with the index of the first token that it applies to.
type DefinitionHistory = Vec<(u32, Option<Definition>)>;

#[derive(Debug)]
pub struct Macros(FxHashMap<Box<[u8]>, DefinitionHistory>);

impl Default for Macros {
    fn default() -> Self {
        Self(
            BUILT_IN_MACROS
                .iter()
                .map(|name| (name.as_bytes().into(), vec![(0, Some(Definition::new("", true)))]))
                .collect(),
        )
    }
}

impl Macros {
    pub fn record_definition(&mut self, name: &str, first_token: u32, definition: Option<Definition>) {
        self.0.entry(name.as_bytes().into()).or_default().push((first_token, definition));
    }

    /// Replaces the index of the first token of each definition. `map_index` must be monotonic.
    pub fn map_token_indices(&mut self, map_index: impl Fn(u32) -> u32) {
        self.0.values_mut().flatten().for_each(|(first_token, _)| *first_token = map_index(*first_token));
    }

    /// Iterates over all definitions of `name` in the translation unit.
    pub fn iter_definitions(&self, name: &[u8]) -> impl Iterator<Item = &Definition> {
        self.0.get(name).into_iter().flatten().filter_map(|(_, definition)| definition.as_ref())
    }

    /// Whether `name` has more than one `#define` or `#undef`.
    pub fn is_redefined(&self, name: &[u8]) -> bool {
        self.0.get(name).is_some_and(|history| history.len() > 1)
    }

    /// Whether `name` has any `#define` or `#undef`.
    pub fn has_history(&self, name: &[u8]) -> bool {
        self.0.contains_key(name)
    }

    pub fn contains_macro(&self, name: &[u8]) -> bool {
        self.iter_definitions(name).next().is_some()
    }

    pub fn get_definition_at(&self, name: &[u8], token: u32) -> Option<&Definition> {
        let history = self.0.get(name)?;
        history[..history.partition_point(|&(first_token, _)| first_token <= token)].last()?.1.as_ref()
    }

    /// Computes the macros that `words` may expand, directly or transitively.
    pub fn compute_usage<'a>(&'a self, words: impl Iterator<Item = &'a [u8]>) -> MacroUsage {
        let mut users: ReverseDependencies =
            words.filter(|word| self.contains_macro(word)).map(|word| (word, Vec::new())).collect();
        let mut pending: Vec<&[u8]> = users.keys().copied().collect();
        while let Some(user) = pending.pop() {
            for definition in self.iter_definitions(user) {
                let tokens = strip_assertion_line_numbers(definition.iter_tokens().map(|(_, token)| token.as_bytes()));
                for used in tokens.filter(|token| self.contains_macro(token)) {
                    pending.extend((!users.contains_key(used)).then_some(used));
                    users.entry(used).or_default().push(user);
                }
            }
        }
        MacroUsage {
            used: find_transitive_users(&users, |_| true),
            positional: find_transitive_users(&users, |name| matches!(name, b"__LINE__" | b"__COUNTER__")),
            pragmas: find_transitive_users(&users, |name| name == b"_Pragma"),
            unbalanced: find_transitive_users(&users, |name| !self.iter_definitions(name).all(Definition::is_balanced)),
        }
    }
}

pub type MacroNames = BTreeSet<Box<[u8]>>;

/// Maps each macro to the macros whose definitions reference it.
type ReverseDependencies<'a> = BTreeMap<&'a [u8], Vec<&'a [u8]>>;

#[derive(Debug)]
pub struct MacroUsage {
    pub used: MacroNames,
    /// The macros that may expand `__LINE__` or `__COUNTER__`, except in an assertion message.
    pub positional: MacroNames,
    /// The macros that may expand `_Pragma`.
    pub pragmas: MacroNames,
    /// The macros whose expansion may have unmatched brackets.
    pub unbalanced: MacroNames,
}

fn find_transitive_users(users: &ReverseDependencies, is_target: impl Fn(&[u8]) -> bool) -> MacroNames {
    let mut pending: Vec<&[u8]> = users.keys().copied().filter(|name| is_target(name)).collect();
    let mut reached_names = MacroNames::new();
    while let Some(name) = pending.pop() {
        if reached_names.insert(name.into()) {
            pending.extend(&users[name]);
        }
    }
    reached_names
}

/// Removes from `tokens` the line number argument of each call of a C library's assertion handler, which only affects
/// its message.
pub fn strip_assertion_line_numbers<'a>(tokens: impl Iterator<Item = &'a [u8]>) -> impl Iterator<Item = &'a [u8]> {
    let mut commas_before_line: Option<u32> = None;
    tokens.filter(move |&token| {
        let is_line = commas_before_line == Some(0) && (token == b"__LINE__" || token.iter().all(u8::is_ascii_digit));
        commas_before_line = match token {
            b"__assert_fail" | b"__assert" => Some(2),
            b"__assert_func" => Some(1),
            b")" | b";" => None,
            _ => commas_before_line.and_then(|count| count.checked_sub(u32::from(token == b","))),
        };
        !is_line
    })
}
