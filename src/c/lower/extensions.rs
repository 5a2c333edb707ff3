//! The allowlists of attributes, sections and pragmas, and the code regions that unlisted ones make unsupported.
//!
//! The scan operates on tokens, so it also covers the declarations that the parser rejects.

use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::check_pragmas::{DisabledCheck, is_statement_boundary};
use super::names::split_words;
use crate::c::libc::is_listed;
use crate::c::parse::keywords::is_loop_pragma;
use crate::c::parse::lexer::get_depth_change;
use crate::c::parse::syntax::{Item, Syntax, Tree};
use crate::ir::Span;

/// Attributes that affect only diagnostics, code generation, or memory, whose contents are not modelled.
const INERT_ATTRIBUTES: &str = "access alloc_align alloc_size always_inline artificial cdecl cold common deprecated \
    designated_init dllexport dllimport error externally_visible fallthrough fastcall fd_arg fd_arg_read \
    fd_arg_write flatten format format_arg gnu_inline hot leaf likely malloc may_alias maybe_unused ms_abi no_icf \
    no_instrument_function no_profile_instrument_function no_reorder no_split_stack no_stack_protector noclone \
    nocommon nodiscard noinline noipa nonstring noplt nothrow regparm retain selectany sentinel stack_protect stdcall \
    sysv_abi tls_model transparent_union unavailable unlikely unused used visibility warn_if_not_aligned \
    warn_unused warn_unused_result warning";

/// Attributes that affect only the declared type or object, which is opaque if its declaration is not parsed.
const OBJECT_ATTRIBUTES: &str = "aligned cleanup gcc_struct mode ms_struct packed vector_size";

/// Attributes that constrain the calls of the declared function.
const CALL_ATTRIBUTES: &str = "const nonnull noreturn Noreturn pure returns_twice";

/// Attributes that change the semantics of only the declared function's body.
pub const BODY_ATTRIBUTES: &str = "assume assume_aligned naked no_address_safety_analysis no_sanitize \
    no_sanitize_address no_sanitize_thread no_sanitize_undefined optimize returns_nonnull target target_clones";

/// Attributes that give the declared entity another symbol name or an implicit caller.
const LINKAGE_ATTRIBUTES: &str = "alias constructor destructor ifunc interrupt weak weakref";

/// The prefixes of the sections whose contents run before or after `main`.
const STARTUP_SECTIONS: [&str; 5] = [".init", ".fini", ".ctors", ".dtors", ".preinit_array"];

/// A construct that is not modelled.
#[derive(Clone)]
pub struct Unsupported {
    /// A noun phrase that describes the construct in diagnostics.
    pub reason: Rc<str>,
    pub span: Span,
}

impl Unsupported {
    fn from_token(reason: String, token: u32) -> Self {
        Self { reason: reason.into(), span: Span { first: token, last: token } }
    }
}

/// The unsupported constructs of a file, grouped by the code that they may affect.
#[derive(Default)]
pub struct Extensions {
    /// Constructs that may affect the functions overlapping the paired token span.
    regional: Vec<(Span, Unsupported)>,
    /// Constructs that may affect one function, keyed by its name.
    by_function: FxHashMap<Rc<str>, Unsupported>,
    /// The regions of the modelled `#pragma CPROVER check` directives.
    pub disabled_checks: Vec<(Span, DisabledCheck)>,
    /// A construct that may execute code before or after the entry function.
    pub startup: Option<Unsupported>,
    /// The token after each `#pragma pack`, and the limit from there on, in the format of `find_pack_limit`.
    pack_limits: Vec<(u32, Option<Option<u64>>)>,
}

const WHOLE_FILE: Span = Span { first: 0, last: u32::MAX };

impl Extensions {
    pub fn scan_extensions(syntax: &Syntax) -> Self {
        let mut extensions = Self::default();
        extensions.scan_pragmas(syntax);
        extensions.scan_pack_pragmas(syntax);
        for item in &syntax.items {
            find_attributes(syntax, item.span).for_each(|token| extensions.classify_attribute(syntax, item, token));
            if matches!(syntax.get_spelling(item.span.first), "asm" | "__asm" | "__asm__") {
                let assembly = Unsupported::from_token("assembly at file scope".into(), item.span.first);
                extensions.startup.get_or_insert(assembly);
            }
        }
        extensions
    }

    /// A construct that may affect the function `name`, whose definition is `definition`.
    pub fn find_affecting_construct(&self, name: &str, definition: Span, is_entry: bool) -> Option<&Unsupported> {
        let overlaps = |region: &Span| region.first <= definition.last && definition.first <= region.last;
        let regional = self.regional.iter().find(|(region, _)| overlaps(region)).map(|(_, construct)| construct);
        regional.or_else(|| self.by_function.get(name)).or(self.startup.as_ref().filter(|_| is_entry))
    }

    fn classify_attribute(&mut self, syntax: &Syntax, item: &Item, token: u32) {
        let name = syntax.get_spelling(token).trim_matches('_');
        if is_listed(INERT_ATTRIBUTES, name) || is_listed(OBJECT_ATTRIBUTES, name) {
            return;
        }
        let is_parsed = matches!(item.get_tree(), Tree::Parsed(_));
        let construct = Unsupported::from_token(format!("the attribute `{name}`"), token);
        if is_listed(CALL_ATTRIBUTES, name) || is_listed(BODY_ATTRIBUTES, name) {
            if is_parsed {
                return;
            }
            if matches!(item.get_tree(), Tree::Unparsed { name: None, .. }) {
                let words = (item.span.first..item.span.last).filter(|&word| syntax.is_word(word));
                self.by_function.extend(words.map(|word| (syntax.get_spelling(word).into(), construct.clone())));
            }
        } else if name == "section" {
            if let Some(section) = find_startup_section(syntax, item, token) {
                self.startup.get_or_insert(Unsupported::from_token(format!("the section `{section}`"), token));
            }
        } else if !is_parsed || !is_listed(LINKAGE_ATTRIBUTES, name) {
            self.regional.push((WHOLE_FILE, construct));
        }
    }

    /// Returns the maximum member alignment, if any, that `#pragma pack` sets for the struct at `span`. The outer `None`
    /// means that it is not known.
    pub fn find_pack_limit(&self, span: Span) -> Option<Option<u64>> {
        let [before, through] =
            [span.first, span.last].map(|token| self.pack_limits.partition_point(|(start, _)| *start <= token));
        (before == through).then(|| self.pack_limits[..before].last().map_or(Some(None), |(_, limit)| *limit))?
    }

    fn scan_pack_pragmas(&mut self, syntax: &Syntax) {
        let (mut limit, mut saved_limits) = (Some(None), Vec::new());
        let parse_limit =
            |text: &str| text.parse().ok().filter(|bytes: &u64| bytes.is_power_of_two() && *bytes <= 16).map(Some);
        for (token, text) in &syntax.pragmas {
            let ["pack", arguments @ ..] = &split_words(text).collect::<Vec<_>>()[..] else { continue };
            match arguments {
                [] => limit = Some(None),
                ["push"] => saved_limits.push(limit),
                ["push", bytes] if parse_limit(bytes).is_some() => {
                    saved_limits.push(std::mem::replace(&mut limit, parse_limit(bytes)))
                }
                ["pop"] => limit = saved_limits.pop().flatten(),
                [bytes] => limit = parse_limit(bytes),
                _ => (limit, saved_limits) = (None, Vec::new()),
            }
            self.pack_limits.push((*token, limit));
        }
    }

    fn scan_pragmas(&mut self, syntax: &Syntax) {
        // For each unmatched `push`, the length of `check_regions` at that pragma.
        let mut pushes = Vec::new();
        let (mut check_regions, last_token) = (Vec::new(), syntax.get_token_count().saturating_sub(1));
        for &(token, ref text) in &syntax.pragmas {
            let build_construct = || Unsupported::from_token(format!("`#pragma {text}`"), token.min(last_token));
            let rest_of_file = Span { first: token, ..WHOLE_FILE };
            match split_words(text).collect::<Vec<_>>()[..] {
                ["CPROVER", "check", "push"] => pushes.push(check_regions.len()),
                ["CPROVER", "check", "pop"] => {
                    for (region, check, construct) in check_regions.drain(pushes.pop().unwrap_or(check_regions.len())..)
                    {
                        let check = Option::filter(check, |_| is_statement_boundary(syntax, token));
                        self.add_check_region(Span { last: token.saturating_sub(1), ..region }, check, construct);
                    }
                }
                ["CPROVER", "check", ref words @ ..] => {
                    let check = DisabledCheck::from_pragma(syntax, token, words);
                    check_regions.push((rest_of_file, check, build_construct()));
                }
                ["GCC", "optimize" | "target", ..] => self.regional.push((rest_of_file, build_construct())),
                ["omp", directive, ..] if !matches!(directive, "threadprivate" | "declare") => {
                    self.regional.push((Span { last: token, ..rest_of_file }, build_construct()));
                }
                ref words if is_modelled_pragma(words) || is_loop_pragma(text) => {}
                _ => self.regional.push((WHOLE_FILE, build_construct())),
            }
        }
        for (region, check, construct) in check_regions {
            self.add_check_region(region, check, construct);
        }
    }

    fn add_check_region(&mut self, region: Span, check: Option<DisabledCheck>, construct: Unsupported) {
        match check {
            Some(check) => self.disabled_checks.push((region, check)),
            None => self.regional.push((region, construct)),
        }
    }
}

/// Returns the section name in the attribute at `token` if `item` may be registered as startup or exit code.
pub fn find_startup_section(syntax: &Syntax, item: &Item, token: u32) -> Option<String> {
    let parts = (token + 2..item.span.last).map(|part| syntax.get_spelling(part)).take_while(|text| *text != ")");
    let section: String = parts.map(|text| text.trim_matches('"')).collect();
    let is_ordinary =
        matches!(section.split('.').collect::<Vec<_>>()[..], ["", "text" | "data" | "rodata" | "bss", ..]);
    // Linux discards these sections after booting. A linker does not merge them into `.init`.
    let is_kernel_section = matches!(&*section, ".init.text" | ".init.data" | ".init.rodata");
    let may_run = !matches!(item.get_tree(), Tree::Parsed(_))
        || section.contains('\\')
        || STARTUP_SECTIONS.iter().any(|prefix| section.starts_with(prefix)) && !is_kernel_section
        || !is_ordinary && may_store_function_pointer(syntax, item, token);
    may_run.then_some(section)
}

/// Whether an initializer in the declaration with the attribute at `attribute` has a name that precedes `(` elsewhere.
fn may_store_function_pointer(syntax: &Syntax, item: &Item, attribute: u32) -> bool {
    let precedes_parenthesis = |token: u32| syntax.get_spelling(token + 1) == "(";
    // The attribute is inside two brackets.
    let depths = (attribute..item.span.last).scan(2, |depth, token| {
        *depth += get_depth_change(syntax.get_spelling(token));
        Some((token, *depth))
    });
    let is_separator = |&(token, depth): &(u32, _), text: &str| depth == 0 && syntax.get_spelling(token) == text;
    let initializers =
        depths.take_while(|entry| !is_separator(entry, ";")).skip_while(|entry| !is_separator(entry, "="));
    let mut names =
        initializers.map(|(token, _)| token).filter(|&token| syntax.is_word(token) && !precedes_parenthesis(token));
    names.any(|name| {
        (0..item.span.last)
            .any(|token| syntax.get_spelling(token) == syntax.get_spelling(name) && precedes_parenthesis(token))
    })
}

/// True if the pragma `words` is allowlisted. `STDC` affects only floating point, which is not modelled.
fn is_modelled_pragma(words: &[&str]) -> bool {
    match words {
        ["GCC" | "clang", second, ..] => is_listed(
            "dependency diagnostic poison pop_options push_options reset_options system_header visibility warning",
            second,
        ),
        [first, ..] => is_listed(
            "alloc_text endregion function ident intrinsic mark merger message once pack pop_macro push_macro \
            redefine_extname region STDC warning weak",
            first,
        ),
        [] => true,
    }
}

/// The token of each name in `__attribute__((...))` and `[[...]]` within `span`, without its namespace.
fn find_attributes(syntax: &Syntax, span: Span) -> impl Iterator<Item = u32> {
    let list_starts = (span.first..span.last).filter_map(move |token| match syntax.get_spelling(token) {
        "__attribute" | "__attribute__" => Some(token + 3),
        "[" if syntax.get_spelling(token + 1) == "[" => Some(token + 2),
        _ => None,
    });
    list_starts.flat_map(move |start| {
        let depths = (start..span.last).scan(0, move |depth, token| {
            *depth += get_depth_change(syntax.get_spelling(token));
            (*depth >= 0).then_some((token, *depth))
        });
        depths.filter_map(move |(token, depth)| {
            (depth == 0 && syntax.is_word(token) && syntax.get_spelling(token + 1) != ":").then_some(token)
        })
    })
}
