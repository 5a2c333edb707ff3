//! Translates CBMC's dialect, C23 and GNU extensions, on tokens, into the forms that a [`Consumer`] accepts.
//!
//! Each resulting token belongs to one preprocessed token, so spans still refer to the user's text. A construct without
//! an equivalent in lang-c's grammar becomes a call of one of the built-in functions below, which lowering recognizes.
//! Malformed syntax is not edited, so that the compiler reports it.

mod c23;
mod cbmc;
pub mod contracts;
mod edits;
mod gnu;
mod words;

pub use edits::Edits;
pub use words::is_predefined_word;

use super::split::Tokens;

/// `a ?: b` becomes `a ? OMITTED_OPERAND() : b`.
pub const OMITTED_OPERAND: &str = "__builtin_unloop_omitted_operand";

/// Each label of an `asm goto` becomes `if (ASM_JUMP()) goto label;`.
pub const ASM_JUMP: &str = "__builtin_unloop_asm_jump";

/// `enum E : T { A }` becomes `enum E { UNDERLYING_TYPE = UNDERLYING_TYPE(sizeof(T)), A }`.
pub const UNDERLYING_TYPE: &str = "__builtin_unloop_underlying_type";

/// A type specifier that lang-c accepts after `unsigned`, and whose size and values lowering does not model.
const OPAQUE_TYPE: &str = "_Float64x";

/// The program that reads the desugared tokens.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Consumer {
    /// lang-c, whose trees are lowered. The edits preserve the semantics.
    Parser,
    /// The compiler's syntax check, which accepts GNU C17. The edits preserve only validity.
    Compiler,
    /// CBMC, which accepts its own dialect and GNU C17. The edits preserve the semantics.
    Cbmc,
}

struct Desugarer<'a> {
    tokens: &'a Tokens<'a>,
    consumer: Consumer,
    edits: Edits,
}

pub fn desugar_tokens(tokens: &Tokens, consumer: Consumer) -> Edits {
    let mut desugarer = Desugarer { tokens, consumer, edits: Edits::default() };
    desugarer.desugar_words();
    for index in 0..tokens.spellings.len() {
        desugarer.desugar_c23_syntax(index);
        if consumer == Consumer::Parser {
            desugarer.desugar_gnu_syntax(index);
        }
    }
    if consumer != Consumer::Cbmc {
        desugarer.desugar_cbmc_syntax();
    }
    desugarer.edits
}
