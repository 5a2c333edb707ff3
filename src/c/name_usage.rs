//! Queries on the uses of a function name, which determine whether generated code may call that function.

use super::TranslationUnit;
use super::print::IntWidth;
use crate::ir::{FunctionId, Span};

impl TranslationUnit {
    /// Whether `name` is an identifier of the preprocessed text outside the system's headers.
    pub fn has_identifier(&self, name: &str) -> bool {
        self.find_tokens(name).any(|token| !self.parsed_unit.syntax.in_system_header[token as usize])
    }

    /// Whether a call of `name` anywhere in the file resolves to an external function: `name` is not a defined
    /// function, macro, variable, member, type or enumerator.
    pub fn is_external_function_name(&self, name: &str) -> bool {
        let syntax = &self.parsed_unit.syntax;
        let precedes_parenthesis =
            |token: u32| token + 1 < syntax.get_token_count() && syntax.get_spelling(token + 1) == "(";
        !self.is_macro(name)
            && self.program.find_function(name).is_none()
            && self.find_tokens(name).all(precedes_parenthesis)
    }

    /// Whether a system header declares `name` before the token `before.first`.
    pub fn is_declared_by_system_header(&self, name: &str, before: Span) -> bool {
        self.is_declared(name, before)
            && self
                .find_tokens(name)
                .any(|token| token < before.first && self.parsed_unit.syntax.in_system_header[token as usize])
    }

    /// Whether `<assert.h>` defines the macro `assert` at the token `at.first`, and `NDEBUG` does not disable it.
    pub fn has_active_assert_macro(&self, at: Span) -> bool {
        let definition = self.parsed_unit.macros.get_definition_at(b"assert", at.first);
        definition.is_some_and(|definition| definition.is_system) && !self.is_macro("NDEBUG")
    }

    /// Whether the parameter list in the definition of `function` is `()` or `(void)`.
    pub fn has_no_parameters(&self, function: FunctionId) -> bool {
        let function = &self.program.functions[function];
        let mut tokens =
            self.parsed_unit.syntax.iter_spellings(function.span).skip_while(|token| **token != *function.name);
        tokens.find(|token| *token == "(");
        matches!((tokens.next(), tokens.next()), (Some(")"), _) | (Some("void"), Some(")")))
    }

    /// Whether the definition of `function` is in a system header.
    pub fn is_in_system_header(&self, function: FunctionId) -> bool {
        self.parsed_unit.syntax.in_system_header[self.program.functions[function].span.last as usize]
    }

    /// Whether a call of `function` is the failure [`crate::ir::Failure::ErrorCall`].
    pub fn is_error_function(&self, function: FunctionId) -> bool {
        self.settings.get_error_functions().contains(&&*self.program.functions[function].name)
    }

    pub fn get_settings(&self) -> &super::Settings {
        &self.settings
    }

    pub fn get_int_width(&self) -> IntWidth {
        IntWidth::from_target(self.parsed_unit.syntax.target)
    }

    fn find_tokens(&self, spelling: &str) -> impl Iterator<Item = u32> {
        let syntax = &self.parsed_unit.syntax;
        (0..syntax.get_token_count()).filter(move |token| syntax.get_spelling(*token) == spelling)
    }
}
