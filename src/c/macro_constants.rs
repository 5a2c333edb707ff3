//! Finds the user's macros that generated code may use in place of integer literals.

use itertools::Itertools;

use super::TranslationUnit;
use super::link::evaluate_constant;
use super::parse::macro_values::{expand_macros, is_single_operand};
use super::print::{Code, IntWidth};
use crate::algebra::Int;
use crate::ir::{FunctionId, IntType, Span};

/// A smaller literal in generated code rarely has the meaning of a macro with its value.
const MIN_MACRO_VALUE: i128 = 3;

impl TranslationUnit {
    /// Returns the value and the name of each `int` or `unsigned` macro that `function` uses and that is defined at
    /// `location`. Those that occur in `location` come first. Each one has a guard in [`Self::list_value_guards`].
    pub fn list_macro_constants(&self, function: FunctionId, location: Span) -> Vec<(Int, Code)> {
        let (macros, source_tokens) = (&self.parsed_unit.macros, &self.parsed_unit.source_tokens);
        let spans = [location, self.program.functions[function].span].into_iter();
        let ranges =
            spans.filter(|_| self.get_int_width() == IntWidth::DEFAULT).filter_map(|span| self.get_byte_range(span));
        let tokens = ranges.flat_map(|range| source_tokens.get_tokens_in(range));
        let evaluate_macro = |name: &[u8]| {
            macros.get_definition_at(name, location.first).filter(|definition| !definition.is_system)?;
            let name = str::from_utf8(name).ok()?;
            let expansion =
                expand_macros(macros, vec![name], location.first).filter(|tokens| is_single_operand(tokens))?;
            let has_suffix = |letters: [char; 2]| expansion.iter().any(|token| token.contains(letters));
            let ty = IntType { bits: 32, signed: !has_suffix(['u', 'U']) };
            // The type of a shift is that of its left operand.
            let has_known_type = !has_suffix(['l', 'L']) && (ty.signed || !expansion.contains(&"<<"));
            let value = evaluate_constant(&expansion).filter(|value| has_known_type && *value >= MIN_MACRO_VALUE)?;
            Some((Int::from(value), Code::from_name(name, ty)))
        };
        tokens.map(|token| source_tokens.get_spelling(*token)).unique().filter_map(evaluate_macro).collect()
    }
}
