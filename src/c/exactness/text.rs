//! Prints the text that CBMC reads: the edited tokens of the entry function's slice, and the definitions of the guards.

use std::collections::BTreeSet;
use std::fmt::Write;

use itertools::Itertools;

use super::Analyzer;
use super::annotations::CHECK_PRAGMA;
use super::conversions::{FLOAT_TO_INTEGER, POINTER_REPRESENTATION};
use super::enumerations::ENUM_SIGNEDNESS;
use super::instrument::{Edits, GUARD_PREFIX, INPUT_MARKER, LEAK_CHECK, VOLATILE_MARKER, is_addressed_aggregate};
use super::library::format_library_functions;
use super::stores::CONSTANT_STORE;
use crate::c::parse::desugar::{Consumer, desugar_tokens};
use crate::c::parse::split::Tokens;
use crate::ir::Span;

const INTERNAL_FILE: &str = "# 1 \"<unloop>\"\n";
/// Exempts the guards and the library contracts from the optional checks, until the next `pop`.
const DISABLE_OPTIONAL_CHECKS: &str = "#pragma CPROVER check push\n#pragma CPROVER check disable \"conversion\"\n\
    #pragma CPROVER check disable \"unsigned-overflow\"\n";
const RESTORE_CHECKS: &str = "#pragma CPROVER check pop\n";
const OVERSIZED: &str = "an object or an offset that exceeds the offset bits of a pointer";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GuardMode {
    /// A violated guard fails, as a proof requires.
    Assert,
    /// A violated guard ends the execution, which suffices for a counterexample.
    Assume,
    /// As `Assume`, and each variable length of a multidimensional array is this constant.
    FixLengths(u8),
}

pub struct CbmcText {
    declarations: String,
    tokens: String,
    pointer_bits: u32,
    /// If pointers are compared, an expression for the number of string literals that CBMC merges into the object of `p`.
    literal_count: Option<String>,
    wrapped_allocators: BTreeSet<String>,
    /// A condition that `p` does not point into a constant object.
    is_writable: String,
    library: String,
}

impl CbmcText {
    /// Formats the preprocessed program for `--object-bits` equal to `object_bits`, with guards in `mode`.
    pub fn format_program(&self, object_bits: u32, mode: GuardMode) -> String {
        let max_object_size = 1_u64 << (self.pointer_bits - object_bits - 1);
        let limit = format!("{max_object_size}LL");
        let format_guard = |condition: &str, cause: &str| match mode {
            GuardMode::Assert => format!("__CPROVER_assert({condition}, \"{cause}\"); __CPROVER_assume({condition});"),
            GuardMode::Assume | GuardMode::FixLengths(_) => format!("__CPROVER_assume({condition});"),
        };
        // For a `condition` whose violation is itself a failure, so that a counterexample need not satisfy it.
        let format_proof_guard = |condition: &str, cause: &str| {
            if mode == GuardMode::Assert { format_guard(condition, cause) } else { String::new() }
        };
        let in_range = format!("!size || n < {limit} / size && n > -{limit} / size");
        let (fixed_length, length) = match mode {
            GuardMode::FixLengths(length) => (format!("__CPROVER_assume(n == {length});"), length.to_string()),
            _ => (String::new(), "n".to_owned()),
        };
        const OFFSET: &str = "(__CPROVER_size_t)__CPROVER_POINTER_OFFSET(p)";
        const SIZE: &str = "__CPROVER_OBJECT_SIZE(p)";
        let margin = max_object_size / 4;
        let mut guards = vec![
            ("long long", "dimension(long long n)", fixed_length, length.as_str()),
            ("long long", "length(long long n)", format_guard("n > 0", "an array length that is not positive"), "n"),
            ("long long", "size(long long n)", format_guard(&format!("n < {limit}"), OVERSIZED), "n"),
            ("long", "offset(long long n, long long size)", format_guard(&in_range, OVERSIZED), "n"),
            (
                "double",
                "range(double x, double low, double high)",
                format_guard("x > low && x < high", FLOAT_TO_INTEGER),
                "x",
            ),
            (
                "long long",
                "index(long long n, long long size, long long element_size, int allows_end)",
                // A flexible array member has the size 0.
                format_proof_guard(
                    "!size || n >= 0 && n < size / element_size + allows_end",
                    "an index outside an array that is reached through a pointer",
                ),
                "n",
            ),
            (
                "void *",
                "pointer(const void *p, long long displacement)",
                format_proof_guard(
                    "(long long)__CPROVER_POINTER_OFFSET(p) + displacement >= 0 && \
                    (long long)__CPROVER_POINTER_OFFSET(p) + displacement <= (long long)__CPROVER_OBJECT_SIZE(p)",
                    "pointer arithmetic that leaves its object",
                ),
                "(void *)p",
            ),
            (
                "void *",
                "distance(const void *p)",
                // A further offset below `limit` cannot wrap from this range back into it.
                format_proof_guard(
                    &format!(
                        "{OFFSET} <= {SIZE} || {SIZE} < {margin}ULL && ({OFFSET} < {margin}ULL || {OFFSET} > {}ULL)",
                        2 * max_object_size - margin
                    ),
                    OVERSIZED,
                ),
                "(void *)p",
            ),
            ("void *", "store(const void *p)", format_proof_guard(&self.is_writable, CONSTANT_STORE), "(void *)p"),
            (
                "void *",
                "alignment(const void *p, __CPROVER_size_t alignment)",
                format_proof_guard(
                    &format!("!({OFFSET} & alignment - 1) || !({GUARD_PREFIX}address(p) & alignment - 1)"),
                    "a conversion of a pointer that may be misaligned",
                ),
                "(void *)p",
            ),
            (
                "void",
                "nonnull(const void *p)",
                format_proof_guard("p != 0", "a null argument for a `nonnull` parameter"),
                "",
            ),
            // Each object has an arbitrary address. Only that of a heap object is known to be aligned.
            (
                "__CPROVER_size_t",
                "address(const void *p)",
                format!(
                    "__CPROVER_size_t base = 0, offset = {OFFSET}; \
                    if (offset > {limit}) offset -= 2 * {max_object_size}ULL; \
                    if (!__CPROVER_same_object(p, (void *)0)) {{ \
                    base = __CPROVER_uninterpreted_unloop_base(__CPROVER_POINTER_OBJECT(p)); \
                    __CPROVER_assume(base && (!__CPROVER_DYNAMIC_OBJECT(p) || !(base & 2 * sizeof p - 1))); }}"
                ),
                "base + offset",
            ),
            (
                "unsigned",
                "enum(long long n, long long minimum)",
                format_guard("n >= minimum && n <= 2147483647", ENUM_SIGNEDNESS),
                "n & 4294967295",
            ),
            ("int", "sign(int n)", "int m; __CPROVER_assume((m < 0) == (n < 0) && !m == !n);".to_owned(), "m"),
            ("void", "return(void)", format_guard("0", "the end of a function that must not return there"), ""),
            ("void", "representation(void)", format_guard("0", POINTER_REPRESENTATION), ""),
            ("void", "error_call(void)", format_guard("0", "a call of an error function that has no body"), ""),
            (
                "void",
                "assertion(_Bool holds)",
                format_guard("holds", "a failed call of `assert`, which has no body"),
                "",
            ),
            ("void", "unreachable(void)", format_guard("0", "a call of `__builtin_unreachable`"), ""),
        ];
        let mut text = format!("{INTERNAL_FILE}{}", self.declarations);
        if self.wrapped_allocators.contains("malloc") {
            let check = format_guard(&format!("n < {limit}"), OVERSIZED);
            guards.push(("void *", "malloc(__CPROVER_size_t n)", check, "malloc(n)"));
        }
        if self.wrapped_allocators.contains("calloc") {
            let check = format_guard(&format!("!size || n < {limit} / size"), OVERSIZED);
            guards.push(("void *", "calloc(__CPROVER_size_t n, __CPROVER_size_t size)", check, "calloc(n, size)"));
        }
        if let Some(literal_count) = &self.literal_count {
            let checks = [
                format_guard(
                    "!p || !q || __CPROVER_same_object(p, q) || __CPROVER_r_ok(p, 0) && __CPROVER_r_ok(q, 0)",
                    "a comparison with a pointer whose object's lifetime has ended",
                ),
                format_guard(
                    "!p || !q || __CPROVER_same_object(p, q) || \
                    (__CPROVER_POINTER_OFFSET(p) || __CPROVER_r_ok(q, 1)) && \
                    (__CPROVER_POINTER_OFFSET(q) || __CPROVER_r_ok(p, 1))",
                    "a comparison of a pointer past the end of an object with a pointer to another object",
                ),
                format!("int m = {GUARD_PREFIX}count_literals(p), n = {GUARD_PREFIX}count_literals(q);"),
                format_guard(
                    "!m || !n || m == 1 && __CPROVER_same_object(p, q)",
                    "a comparison of pointers into string literals, which may share storage",
                ),
            ];
            guards.push(("int", "count_literals(const void *p)", String::new(), literal_count));
            guards.push(("int", "equality(const void *p, const void *q)", checks.join(" "), "p == q"));
        }
        for (result, declarator, ..) in &guards {
            _ = writeln!(text, "{result} {GUARD_PREFIX}{declarator};");
        }
        text.push_str("void __unloop_discard(int first, ...) {}\nvoid __unloop_exit(void) { __CPROVER_assume(0); }\n");
        _ = writeln!(text, "void {INPUT_MARKER}(void) {{}}\nvoid {VOLATILE_MARKER}(void) {{}}");
        let leak_assertion = "__CPROVER_assert(!__CPROVER_memory_leak, \"dynamically allocated memory never freed\");";
        _ = writeln!(text, "void {LEAK_CHECK}(void) {{ {leak_assertion} }}");
        text.push_str("__CPROVER_size_t __CPROVER_uninterpreted_unloop_base(__CPROVER_size_t);\n");
        _ = write!(text, "{DISABLE_OPTIONAL_CHECKS}{}{RESTORE_CHECKS}", self.library);
        _ = write!(text, "{}\n{INTERNAL_FILE}{DISABLE_OPTIONAL_CHECKS}", self.tokens);
        for (result, declarator, check, value) in &guards {
            _ = writeln!(text, "{result} {GUARD_PREFIX}{declarator} {{ {check} return {value}; }}");
        }
        text + RESTORE_CHECKS
    }
}

impl Analyzer<'_> {
    pub(super) fn print_text(&self, main_file_name: &str) -> CbmcText {
        let unit = self.unit;
        let format_marker = |span: Span| {
            let location = unit.get_location(span);
            let file = if location.in_main_file { main_file_name } else { &location.file };
            format!("\n# {} {}\n", location.line, crate::c::quote_path(file.as_ref()))
        };
        let spellings: Vec<&str> =
            (0..self.syntax.get_token_count()).map(|token| self.syntax.get_spelling(token)).collect();
        let c23_edits = desugar_tokens(&Tokens::new(&spellings), Consumer::Cbmc);
        let (mut tokens, mut previous_location) = (String::new(), None);
        let mut spans = self.slice.iter().map(|&index| self.syntax.items[index].span).peekable();
        for token in 0..self.syntax.get_token_count() {
            let span = Span { first: token, last: token };
            // A pragma must not disable the checks of a memory property.
            let is_preserved = !self.property.is_about_memory();
            for pragma in
                self.syntax.iter_pragmas_in(span).filter(|text| is_preserved && text.starts_with(CHECK_PRAGMA))
            {
                _ = write!(tokens, "\n#pragma {pragma}");
                previous_location = None;
            }
            while spans.next_if(|span| span.last < token).is_some() {}
            if spans.peek().is_none_or(|span| token < span.first) {
                continue;
            }
            let location = Some(unit.get_location(span));
            if location != previous_location {
                tokens.push_str(&format_marker(span));
                previous_location = location;
            }
            let Edits { prefixes, suffixes, replacements, .. } = &self.edits;
            let word = replacements.get(&token).cloned().unwrap_or_else(|| {
                let mut words = Vec::new();
                let range = token as usize..token as usize + 1;
                c23_edits.apply_to_range(&spellings, range, &mut |word, _| words.push(self.rename_word(word)));
                words.join(" ")
            });
            // For clang, glibc declares typedefs such as `_Float32`, which are keywords for CBMC.
            let is_float_typedef = word.starts_with("_Float") && word != "_Float16" && unit.is_macro("__clang__");
            let word = if is_float_typedef { format!("__unloop{word}") } else { word };
            let [prefix, suffix] = [prefixes, suffixes].map(|edits| edits.get(&token).map_or("", String::as_str));
            _ = write!(tokens, "{prefix}{word}{suffix} ");
        }
        tokens.push_str("\n__attribute__((constructor)) void __unloop_check_static_sizes(void) {");
        for object in self.objects.iter().filter(|object| is_addressed_aggregate(object) && object.has_linkage) {
            _ = write!(tokens, "{}{GUARD_PREFIX}size(sizeof {});", format_marker(object.declaration), object.name);
        }
        tokens.push('}');
        let format_term = |span: &Span| format!(" + __CPROVER_same_object(p, {})", self.copy_tokens(*span));
        let literal_terms = self.edits.string_literals.iter().map(format_term);
        let tests = self.edits.constant_addresses.iter().map(|address| format!("__CPROVER_same_object(p, {address})"));
        CbmcText {
            is_writable: format!("__CPROVER_DYNAMIC_OBJECT(p) || !({})", tests.chain(["0".into()]).join(" || ")),
            library: format_library_functions(&self.edits.library_functions),
            literal_count: self.edits.compares_pointers.then(|| format!("0{}", literal_terms.collect::<String>())),
            declarations: self.edits.declarations.iter().map(String::as_str).collect(),
            tokens,
            pointer_bits: 8 * u32::from(self.syntax.target.pointer_size),
            wrapped_allocators: self.edits.wrapped_allocators.clone(),
        }
    }
}
