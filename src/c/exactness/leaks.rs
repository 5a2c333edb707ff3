//! The calls that may end an execution, under the properties for which a leak is a failure and an assertion is not.

use super::Analyzer;
use super::calls::Model;
use super::instrument::{GUARD_PREFIX, LEAK_CHECK};
use super::order::Effect;
use crate::ir::Span;

impl Analyzer<'_> {
    /// Instruments the call of the library function `name` at `span`. CBMC itself checks for leaks in `exit`, `_Exit`
    /// and `abort`.
    pub(super) fn instrument_for_leaks(&mut self, span: Span, name: &str, model: Model) {
        match (name, model) {
            // The order of an allocation and an exit determines whether there is a leak.
            (_, Model::Allocation) => {
                self.edits.allocates |= !self.is_line_proved(span);
                self.record_effect(Effect::Failure);
            }
            ("__builtin_abort" | "__builtin_trap", _) | (_, Model::FailedAssertion) => {
                self.edits.wrap_tokens(self.syntax, span, &format!("({LEAK_CHECK}(), "), ")");
            }
            ("reach_error" | "__VERIFIER_error", _) => {
                self.edits.wrap_tokens(self.syntax, span, &format!("({GUARD_PREFIX}error_call(), "), ")");
            }
            ("__CPROVER_assert", _) if self.is_generated_assertion(span) => {}
            ("__CPROVER_assert", _) => self.discard_output(span, name),
            (_, Model::Assertion) => {
                let token = self.find_callee_token(span, name);
                self.edits.replacements.insert(token, format!("{GUARD_PREFIX}assertion"));
            }
            _ => {}
        }
    }

    fn is_generated_assertion(&self, call: Span) -> bool {
        let mut literals = self.syntax.iter_spellings(call).filter(|word| word.starts_with('"'));
        self.abstraction.is_some_and(|abstraction| {
            literals.any(|literal| (abstraction.is_generated_description)(literal.trim_matches('"')))
        })
    }
}
