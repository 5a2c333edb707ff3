//! Classifies the keywords that can precede a declarator, and recognizes loop pragmas.

/// The typedef names that gcc predefines.
pub const BUILT_IN_TYPEDEFS: [&str; 7] =
    ["__int128_t", "__uint128_t", "__float80", "__float128", "__bf16", "__builtin_va_list", "__builtin_ms_va_list"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum KeywordClass {
    /// A type specifier keyword, such as `int` or `unsigned`.
    Type,
    /// `struct`, `union` or `enum`.
    Tag,
    /// `typeof`: a type specifier with a parenthesized operand.
    TypeOf,
    /// A storage class, qualifier or function specifier.
    Modifier,
    /// A keyword with a parenthesized operand that is not a type specifier, such as `__attribute__`.
    Annotation,
}

pub fn is_integer_type(word: &str) -> bool {
    matches!(word, "char" | "short" | "int" | "long" | "signed" | "unsigned" | "_Bool" | "__signed" | "__signed__")
}

pub fn classify_keyword(word: &str) -> Option<KeywordClass> {
    Some(match word {
        _ if is_integer_type(word) => KeywordClass::Type,
        "void" | "float" | "double" | "_Complex" | "__complex" | "__complex__" | "__int128" | "__auto_type" => {
            KeywordClass::Type
        }
        "_Float16" | "_Float32" | "_Float32x" | "_Float64" | "_Float64x" | "_Float128" => KeywordClass::Type,
        "_Decimal32" | "_Decimal64" | "_Decimal128" => KeywordClass::Type,
        "struct" | "union" | "enum" => KeywordClass::Tag,
        "typeof" | "__typeof" | "__typeof__" => KeywordClass::TypeOf,
        "typedef" | "extern" | "static" | "auto" | "register" | "_Thread_local" | "__thread" => KeywordClass::Modifier,
        "const" | "__const" | "__const__" | "volatile" | "__volatile" | "__volatile__" | "_Atomic" => {
            KeywordClass::Modifier
        }
        "restrict" | "__restrict" | "__restrict__" | "inline" | "__inline" | "__inline__" | "_Noreturn" => {
            KeywordClass::Modifier
        }
        "__attribute" | "__attribute__" | "asm" | "__asm" | "__asm__" | "_Alignas" | "_Static_assert" => {
            KeywordClass::Annotation
        }
        _ => return None,
    })
}

/// Whether the text after `#pragma` is a hint for a loop, such as `GCC unroll 4`.
pub fn is_loop_pragma(text: &str) -> bool {
    let mut words = text.split([' ', '\t', '(']).filter(|word| !word.is_empty()).take(2);
    words.any(|word| word.contains("unroll") || matches!(word, "loop" | "ivdep" | "novector" | "simd"))
}
