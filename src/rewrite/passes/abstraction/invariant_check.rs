//! The assertion syntax with which the generated code makes the verifier check an invariant.

use crate::c::TranslationUnit;
use crate::ir::{Failure, Property, Span};
use crate::rewrite::path_end::can_use_cbmc_builtins;

#[derive(Clone, Copy)]
pub enum InvariantCheck<'a> {
    ErrorFunction(&'a str),
    CbmcAssert,
    AssertMacro,
}

impl<'a> InvariantCheck<'a> {
    /// Selects the assertion syntax for a loop in the function at `function_span`. `None` if a verifier for `property`
    /// would check none of the available forms.
    pub fn select_for_function(unit: &'a TranslationUnit, function_span: Span, property: Property) -> Option<Self> {
        if property == Property::NoOverflow {
            return None;
        }
        let mut error_functions = unit.get_settings().get_error_functions().into_iter();
        if let Some(name) = error_functions.find(|name| unit.is_declared(name, function_span)) {
            return Some(Self::ErrorFunction(name));
        }
        if can_use_cbmc_builtins(unit) && unit.is_external_function_name("__CPROVER_assert") {
            return Some(Self::CbmcAssert);
        }
        unit.has_active_assert_macro(function_span).then_some(Self::AssertMacro)
    }

    pub fn get_failure(self) -> Failure {
        match self {
            Self::ErrorFunction(_) => Failure::ErrorCall,
            Self::CbmcAssert | Self::AssertMacro => Failure::Assertion,
        }
    }

    pub fn format_statement(self, invariant: &str) -> String {
        match self {
            Self::ErrorFunction(name) => format!("if (!({invariant})) {name}();"),
            Self::CbmcAssert | Self::AssertMacro => format!("{};", self.format_expression(invariant)),
        }
    }

    pub fn format_expression(self, invariant: &str) -> String {
        match self {
            Self::ErrorFunction(name) => format!("({invariant}) ? (void)0 : (void){name}()"),
            Self::CbmcAssert => format!("__CPROVER_assert({invariant}, \"loop invariant\")"),
            Self::AssertMacro => format!("assert({invariant})"),
        }
    }
}
