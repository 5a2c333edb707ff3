//! Defines compile-time guards, and builds those that assert the target's type sizes and the values of the file's
//! macros.

use super::parse::macro_values::{expand_macros, is_integer_constant, is_integer_type_name, join_tokens};
use super::parse::reader::ParsedTranslationUnit;
use super::parse::source_tokens::SourceTokens;
use super::parse::syntax::Syntax;
use super::target::Target;
use super::{DataModel, TranslationUnit};
use crate::ir::IntType;

/// The system macros that expose the data model or the signedness of `char` without naming a type.
const DATA_MODEL_MACROS: &str = "__LP64__ _LP64 __ILP32__ _ILP32 __x86_64__ __amd64__ __aarch64__ __i386__ \
    __WORDSIZE __SIZEOF_LONG__ __SIZEOF_POINTER__ __SIZEOF_SIZE_T__ __SIZEOF_PTRDIFF_T__ __SIZEOF_INT128__ LONG_BIT \
    __LONG_MAX__ SIZE_MAX UINTPTR_MAX INTPTR_MAX PTRDIFF_MAX";
const CHAR_SIGN_MACROS: &str = "CHAR_MIN CHAR_MAX __CHAR_UNSIGNED__";

/// Lines of C that fail to compile if the compiler configuration differs from the assumed one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Guard {
    /// The compiler's diagnostic, escaped for a string literal. It identifies the guard in a rewritten file.
    pub message: String,
    pub lines: Vec<String>,
}

impl Guard {
    /// Creates a guard with no lines and the message "unloop assumed {assumption}".
    pub(super) fn new(assumption: &str) -> Self {
        let message = format!("unloop assumed {assumption}").replace('\\', "\\\\").replace('"', "\\\"");
        Self { message, lines: Vec::new() }
    }

    pub(super) fn add_line(mut self, line: impl Into<String>) -> Self {
        self.lines.push(line.into());
        self
    }

    pub(super) fn add_assertion(self, condition: &str) -> Self {
        let line = format!("_Static_assert({condition}, \"{}\");", self.message);
        self.add_line(line)
    }

    /// Appends `#error` with `message`, and the `#endif` that closes the current conditional.
    pub(super) fn end_with_error(self) -> Self {
        let line = format!("#error \"{}\"", self.message);
        self.add_line(line).add_line("#endif")
    }
}

/// The target properties on which the lowered program depends.
#[derive(Clone, Copy)]
pub struct TypeDependencies {
    pub data_model: bool,
    pub char_sign: bool,
}

pub fn build_type_guards(unit: &TranslationUnit, dependencies: TypeDependencies) -> Vec<Guard> {
    let ParsedTranslationUnit { syntax, usage, headers, source_tokens, .. } = &unit.parsed_unit;
    let tested_words: Vec<&[u8]> =
        headers.iter().chain([source_tokens]).flat_map(SourceTokens::iter_condition_words).collect();
    let mentions_any = |names: &str| {
        names.split(' ').map(str::as_bytes).any(|name| usage.used.contains(name) || tested_words.contains(&name))
    };
    let Target { int_size, long_size, pointer_size, .. } = syntax.target;
    // With narrow pointers, system headers define `size_t` and similar types with `int` instead of `long`.
    let may_hide_long = pointer_size < 8 && syntax.in_system_header.contains(&true);
    let uses_wide_characters = list_user_tokens(syntax)
        .any(|token| matches!(token, "wchar_t" | "L") || token.starts_with("L'") || token.starts_with("L\""));

    let mut guards = vec![
        Guard::new(&format!("16-bit short, {}-bit int and 64-bit long long", 8 * int_size))
            .add_assertion(&format!("sizeof(short) == 2 && sizeof(int) == {int_size} && sizeof(long long) == 8")),
    ];
    if dependencies.data_model || may_hide_long || mentions_any(DATA_MODEL_MACROS) {
        let guard = Guard::new(&match long_size == pointer_size {
            true => format!("{}-bit long and pointers; see --data-model", 8 * long_size),
            false => format!("{}-bit long and {}-bit pointers; see --cc", 8 * long_size, 8 * pointer_size),
        });
        guards.push(guard.add_assertion(&format!("sizeof(long) == {long_size} && sizeof(void *) == {pointer_size}")));
    }
    if dependencies.char_sign || mentions_any(CHAR_SIGN_MACROS) {
        guards.push(match syntax.target.is_char_signed {
            true => Guard::new("that char is signed").add_assertion("(char)-1 < 0"),
            false => Guard::new("that char is unsigned").add_assertion("(char)-1 > 0"),
        });
    }
    if has_enum_type_use(syntax) {
        let (assumption, size) = match syntax.target.has_short_enums {
            true => ("-fshort-enums".to_owned(), 1),
            false => (format!("{}-bit enums, without -fshort-enums", 8 * int_size), int_size),
        };
        guards.push(Guard::new(&assumption).add_assertion(&format!("sizeof(enum {{ unloop_enumerator }}) == {size}")));
    }
    if uses_wide_characters {
        let IntType { bits, signed } = syntax.target.wide_character;
        guards.push(Guard::new(&format!("{bits}-bit wchar_t")).add_assertion(&format!("sizeof(L'a') == {}", bits / 8)));
        guards.extend(
            (!signed).then(|| Guard::new("that wchar_t is unsigned").add_assertion("(__typeof__(L'a'))-1 > 0")),
        );
    }
    guards.extend(build_layout_guard(syntax));
    guards
}

/// Builds a guard for the member alignment and the size of `double`, if they differ from those of x86 and the program
/// can observe them.
fn build_layout_guard(syntax: &Syntax) -> Option<Guard> {
    let get_layout = |target: Target| (target.max_scalar_alignment.min(8), target.double_size);
    let data_model = if syntax.target.pointer_size == 8 { DataModel::Lp64 } else { DataModel::Ilp32 };
    let (alignment, double_size) = get_layout(syntax.target);
    let is_observable = |token| matches!(token, "sizeof" | "_Alignof" | "__alignof__" | "__builtin_offsetof");
    let is_needed = (alignment, double_size) != get_layout(Target::from_data_model(data_model))
        && list_user_tokens(syntax).any(is_observable);
    is_needed.then(|| {
        Guard::new(&format!("{alignment}-byte alignment of long long and {}-bit double; see --cc", 8 * double_size))
            .add_assertion(&format!(
                "sizeof(struct {{ char first; long long second; }}) == {} && sizeof(double) == {double_size}",
                alignment + 8
            ))
    })
}

fn list_user_tokens(syntax: &Syntax) -> impl Iterator<Item = &str> {
    (0..syntax.get_token_count())
        .filter(|&token| !syntax.is_system_token(token))
        .map(|token| syntax.get_spelling(token))
}

/// Whether the user's code uses an enum as a type. Enumerators are `int` under `-fshort-enums` too.
fn has_enum_type_use(syntax: &Syntax) -> bool {
    let token_count = syntax.get_token_count();
    let get_spelling = |token| if token < token_count { syntax.get_spelling(token) } else { "" };
    (0..token_count).filter(|&token| get_spelling(token) == "enum").any(|keyword| {
        let has_body = (keyword + 1..=keyword + 2).any(|token| get_spelling(token) == "{");
        let closing_brace = has_body.then(|| (keyword..token_count).find(|&token| get_spelling(token) == "}"));
        let declarator = closing_brace.flatten().map(|token| token + 1).filter(|&token| token < token_count);
        if syntax.is_system_token(keyword) {
            let typedef_name = declarator.filter(|&token| syntax.is_word(token)).map(get_spelling);
            return typedef_name.is_some_and(|name| list_user_tokens(syntax).any(|token| token == name));
        }
        declarator.is_none_or(|token| get_spelling(token) != ";")
    })
}

/// Builds a static assertion for each user macro that expands to an integer constant or integer type at `token_index`.
pub fn build_value_guards(translation_unit: &ParsedTranslationUnit, token_index: u32) -> Vec<Guard> {
    let build_guard = |name: &str| {
        translation_unit
            .macros
            .get_definition_at(name.as_bytes(), token_index)
            .filter(|definition| !definition.is_system)?;
        let tokens = expand_macros(&translation_unit.macros, vec![name], token_index)?;
        let value = join_tokens(&tokens);
        let condition = if is_integer_type_name(&tokens) {
            format_type_equality(name, &value)
        } else {
            is_integer_constant(&tokens).then(|| format_value_equality(name, &tokens))?
        };
        Some(Guard::new(&format!("that {name} is {value}")).add_assertion(&condition))
    };
    translation_unit.usage.used.iter().filter_map(|name| build_guard(str::from_utf8(name).ok()?)).collect()
}

/// Formats a condition that `name` and `type_name` are equivalent integer types. The `% 256` term distinguishes signed
/// types, unsigned types and `_Bool`, and does not compile for other types.
pub fn format_type_equality(name: &str, type_name: &str) -> String {
    format!("sizeof({name}) == sizeof({type_name}) && ({name})-1 % 256 == ({type_name})-1 % 256")
}

pub fn format_value_equality(name: &str, tokens: &[&str]) -> String {
    let value = join_tokens(tokens);
    if tokens.len() == 1 { format!("({name}) == {value}") } else { format!("({name}) == ({value})") }
}
