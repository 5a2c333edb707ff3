//! Replaces the C library in an abstraction by loop-free C: the contracts of `library.c`, and the models built on them.

use std::collections::{BTreeMap, BTreeSet};

use lang_c::ast::CallExpression;
use lang_c::span::Node;

use super::Analyzer;
use super::annotations::contains_word;
use super::order::Effect;
use super::types::Type;
use crate::c::libc::is_character_function;
use crate::c::lower::{MODEL_PREFIX, MODELS};
use crate::c::parse::lexer::{get_depth_change, iter_tokens};
use crate::ir::Span;

const CONTRACTS: &str = include_str!("library.c");
const PROTOTYPES: &str = "typedef __CPROVER_size_t __unloop_size_t;\n\
    void *malloc(__CPROVER_size_t); void free(void *); void *memset(void *, int, __CPROVER_size_t);\n\
    void *memcpy(void *, const void *, __CPROVER_size_t);\n";

/// The functions that only read memory, and return a number.
const READERS: &str = "memcmp strlen strnlen strcmp strncmp strcasecmp strncasecmp strspn strcspn";
/// The functions that return a pointer into their first argument, without its `const` qualifier.
const SEARCHES: &str = "memchr memrchr strchr strrchr strpbrk strstr";
/// The functions that write through their first argument.
const WRITERS: &str = "bzero explicit_bzero mempcpy stpcpy strcpy strncpy strcat strncat";
const ALLOCATORS: &str = "realloc strdup strndup";
const BIT_COUNTS: &str = "__builtin_clz __builtin_clzl __builtin_clzll __builtin_ctz __builtin_ctzl __builtin_ctzll";

/// Returns the tokens of each function in `source`, by its name.
fn split_functions(source: &str) -> impl Iterator<Item = (&str, Vec<&str>)> {
    let (mut functions, mut words, mut depth) = (Vec::new(), Vec::new(), 0);
    for word in iter_tokens(source.as_bytes()).map(|token| token.get_spelling(source)) {
        words.push(word);
        depth += get_depth_change(word);
        if depth == 0 && matches!(word, "}" | ";") {
            let item = std::mem::take(&mut words);
            let name = item.windows(2).find(|pair| pair[1] == "(").map(|pair| pair[0]);
            functions.extend(name.filter(|_| word == "}").map(|name| (name, item)));
        }
    }
    functions.into_iter()
}

/// Returns the definitions of the functions `names` and of their callees.
pub fn format_library_functions(names: &BTreeSet<String>) -> String {
    if names.is_empty() {
        return String::new();
    }
    let functions: BTreeMap<_, _> = split_functions(MODELS).chain(split_functions(CONTRACTS)).collect();
    let (mut used, mut pending) = (BTreeMap::new(), names.iter().map(String::as_str).collect::<Vec<_>>());
    while let Some(name) = pending.pop() {
        if let Some(words) = functions.get(name)
            && used.insert(name, words.join(" ")).is_none()
        {
            pending.extend(words);
        }
    }
    let prototypes = used.values().map(|text| format!("{};\n", text.split('{').next().unwrap_or_default()));
    let definitions = used.values().map(|text| format!("{text}\n"));
    [PROTOTYPES.to_owned()].into_iter().chain(prototypes).chain(definitions).collect()
}

impl Analyzer<'_> {
    /// Whether `call`, a call of the undefined function `name`, is replaced.
    pub(super) fn has_library_contract(&self, call: Span, name: &str) -> bool {
        self.abstraction.is_some()
            && match name {
                "__errno_location" => self.is_only_dereferenced(self.find_callee_token(call, name)),
                "__ctype_b_loc" => true,
                // The size guard of `guard_allocation` does not cover these calls.
                _ if contains_word(ALLOCATORS, name) => {
                    self.syntax.target.pointer_size == 8
                        && self.settings.malloc_may_fail != Some(false)
                        && !["malloc", "free"].iter().any(|name| self.definitions.contains_key(*name))
                }
                _ => {
                    is_character_function(name)
                        || [READERS, SEARCHES, WRITERS, BIT_COUNTS].iter().any(|names| contains_word(names, name))
                }
            }
    }

    /// Whether the call that starts at `callee` is the operand of a `*` whose address is not taken.
    fn is_only_dereferenced(&self, callee: u32) -> bool {
        let mut preceding = (0..callee).rev().map(|token| self.syntax.get_spelling(token));
        preceding.next() == Some("*") && preceding.find(|word| *word != "(") != Some("&")
    }

    pub(super) fn visit_contract_call(&mut self, call: &Node<CallExpression>, name: &str, parameters: Option<&[Type]>) {
        let (span, start) = (self.get_span(call), self.count_effects());
        if parameters.is_none() && !name.starts_with("__builtin_") {
            self.reject_construct(call, format!("a call of `{name}` without a prototype"));
        }
        let arguments = self.visit_arguments(call, start, parameters);
        self.check_byte_access(call, name, &arguments);
        self.record_effect(Effect::Failure);
        if [READERS, SEARCHES, WRITERS, ALLOCATORS].iter().any(|names| contains_word(names, name)) {
            self.record_effect(Effect::Read(None));
        }
        if contains_word(WRITERS, name) || name == "realloc" {
            self.visit_destination(call.node.arguments.first());
        }
        self.get_summary().removes_const |= contains_word(SEARCHES, name);
        self.edits.allocates |=
            contains_word(ALLOCATORS, name) && self.property.is_about_memory() && !self.is_line_proved(span);
        let function = format!("{MODEL_PREFIX}{}", name.trim_start_matches("__builtin_"));
        self.edits.replacements.insert(self.find_callee_token(span, name), function.clone());
        self.edits.library_functions.insert(function);
    }
}
