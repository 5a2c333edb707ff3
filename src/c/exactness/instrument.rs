//! The edits of the tokens that CBMC reads: calls of runtime guards, and renamed functions.

use std::collections::BTreeSet;

use lang_c::ast::Expression;
use lang_c::span::Node;
use rustc_hash::FxHashMap;

use super::calls::find_model;
use super::conversions::{FLOAT_TO_INTEGER, POINTER_REPRESENTATION};
use super::order::Effect;
use super::types::{Kind, Type};
use super::{Analyzer, Impact};
use crate::c::VolatileReads;
use crate::c::parse::lexer::get_depth_change;
use crate::c::parse::syntax::Syntax;
use crate::ir::{Failure, Span};

/// The name prefix of guard functions. The description of a guard's assertion is the cause of the approximation.
pub const GUARD_PREFIX: &str = "__unloop_guard_";
/// The name prefix of the input functions that model `volatile` reads.
pub const VOLATILE_INPUT: &str = "__VERIFIER_nondet_volatile_";
/// The name prefix of bodyless functions whose call only terminates the execution.
pub const STOP_PREFIX: &str = "__unloop_stop_";
/// An empty function that is called before each input function. Its call stays in a sliced trace.
pub const INPUT_MARKER: &str = "__unloop_mark_input";
/// As [`INPUT_MARKER`], for a `volatile` read.
pub const VOLATILE_MARKER: &str = "__unloop_mark_volatile";
/// The function that asserts that no heap object is live, as CBMC's `--memory-cleanup-check` does in `abort`.
pub const LEAK_CHECK: &str = "__unloop_check_leaks";
/// Returns the name of the error function `name` in CBMC's input. `__VERIFIER_error` is renamed to avoid CBMC's
/// built-in model.
pub fn get_cbmc_name(name: &str) -> &str {
    if name == "__VERIFIER_error" { "__unloop_error" } else { name }
}

#[derive(Default)]
pub struct Edits {
    pub prefixes: FxHashMap<u32, String>,
    pub suffixes: FxHashMap<u32, String>,
    pub replacements: FxHashMap<u32, String>,
    /// The string literals that decay to a pointer.
    pub string_literals: Vec<Span>,
    pub compares_pointers: bool,
    pub allocates: bool,
    pub declarations: BTreeSet<String>,
    pub wrapped_allocators: BTreeSet<String>,
    /// An expression for the address of each constant object to which a pointer may exist.
    pub constant_addresses: BTreeSet<String>,
    /// The functions of `library.c` and `models.c` that replace a call.
    pub library_functions: BTreeSet<String>,
}

/// Extends `span` until its brackets are balanced.
fn balance_parentheses(syntax: &Syntax, span: Span) -> Span {
    let (mut depth, mut min_depth) = (0_i64, 0);
    for spelling in syntax.iter_spellings(span) {
        depth += i64::from(get_depth_change(spelling));
        min_depth = depth.min(min_depth);
    }
    Span { first: span.first - min_depth.unsigned_abs() as u32, last: span.last + (depth - min_depth) as u32 }
}

impl Edits {
    /// Wraps `span`, including all earlier edits inside it, in `prefix` and `suffix`.
    pub fn wrap_tokens(&mut self, syntax: &Syntax, span: Span, prefix: &str, suffix: &str) {
        let span = balance_parentheses(syntax, span);
        self.prefixes.entry(span.first).or_default().insert_str(0, prefix);
        self.suffixes.entry(span.last).or_default().push_str(suffix);
    }
}

impl Analyzer<'_> {
    /// The text of the expression at `span` without its guards, for an operand of `sizeof` or `typeof`.
    pub(super) fn copy_tokens(&self, span: Span) -> String {
        let words = self.syntax.iter_spellings(balance_parentheses(self.syntax, span));
        words.map(|word| self.rename_word(word)).collect::<Vec<_>>().join(" ")
    }

    pub(super) fn guard_array_length(&mut self, length: Span, array: &Type) {
        if array.is_multidimensional() {
            self.edits.wrap_tokens(self.syntax, length, &format!("{GUARD_PREFIX}dimension("), ")");
        }
        if self.is_undefined_behavior_checked() {
            self.edits.wrap_tokens(self.syntax, length, &format!("{GUARD_PREFIX}length("), ")");
            self.record_effect(Effect::Failure);
        }
    }

    /// Requires that the value at `span`, which depends on how CBMC encodes pointers, is never computed.
    pub(super) fn guard_representation(&mut self, span: Span) {
        if self.is_constant_context {
            return self.report_approximation(span, Impact::Both, POINTER_REPRESENTATION);
        }
        self.edits.wrap_tokens(self.syntax, span, &format!("({GUARD_PREFIX}representation(), "), ")");
        self.record_effect(Effect::Failure);
    }

    pub(super) fn guard_float_conversion(&mut self, span: Span, target: &Type) {
        if self.is_constant_context {
            self.report_unchecked(span, FLOAT_TO_INTEGER);
        } else if self.is_undefined_behavior_checked() {
            let value_bits = 8 * target.get_byte_count().unwrap_or(1) - u8::from(target.is_signed());
            let high = 2_f64.powi(value_bits.into());
            let low = if target.is_signed() { -high - 1.0 } else { -1.0 };
            self.edits.wrap_tokens(
                self.syntax,
                span,
                &format!("{GUARD_PREFIX}range(("),
                &format!("), {low:.1}, {high:.1})"),
            );
            self.record_effect(Effect::Failure);
        }
    }

    /// Guards the sum of `pointer` and `offset`, which could wrap back into the object. Returns whether `offset` needs
    /// that guard.
    pub(super) fn guard_pointer_offset(
        &mut self,
        pointer: &Node<Expression>,
        pointer_type: &Type,
        offset: &Node<Expression>,
        offset_type: &Type,
    ) -> bool {
        let is_narrow = self.syntax.target.pointer_size == 8 && offset_type.get_byte_count() <= Some(4);
        let is_small = is_narrow || self.evaluate_constant(offset).is_some_and(|value| value.abs() < 256);
        if self.is_undefined_behavior_checked() && !is_small && !self.is_constant_context {
            let size = match pointer_type.get_pointee().map(|pointee| (pointee.get_byte_count(), &pointee.kind)) {
                Some((Some(byte_count), _)) => byte_count.to_string(),
                Some((_, Kind::Void)) => "1".to_owned(),
                _ => format!("sizeof *({})", self.copy_tokens(self.get_span(pointer))),
            };
            let (prefix, suffix) = (format!("{GUARD_PREFIX}offset(("), format!("), {size})"));
            self.edits.wrap_tokens(self.syntax, self.get_span(offset), &prefix, &suffix);
        }
        !is_small
    }

    pub(super) fn guard_allocation(&mut self, call: Span, name: &str) {
        if self.settings.guards_allocation_size(self.syntax.target.pointer_size) {
            self.edits.replacements.insert(self.find_callee_token(call, name), format!("{GUARD_PREFIX}{name}"));
            self.edits.wrapped_allocators.insert(name.to_owned());
        }
        if !self.scopes[0].contains_key(name) {
            self.report_approximation(
                call,
                Impact::Both,
                format!("a call of `{name}` without a prototype at file scope"),
            );
        }
    }

    pub(super) fn guard_unreachable(&mut self, call: Span) {
        let token = self.find_callee_token(call, "__builtin_unreachable");
        self.edits.replacements.insert(token, format!("{GUARD_PREFIX}unreachable"));
    }

    pub(super) fn discard_output(&mut self, call: Span, name: &str) {
        let token = self.find_callee_token(call, name);
        if self.syntax.get_spelling(token + 1) != "(" {
            return self.report_approximation(call, Impact::Both, format!("a call of `{name}` in parentheses"));
        }
        self.edits.replacements.extend([(token, "__unloop_discard".to_owned()), (token + 1, "(0,".to_owned())]);
    }

    pub(super) fn havoc_volatile_read(&mut self, span: Span, ty: &Type) {
        let type_name = match (&ty.kind, ty.get_byte_count()) {
            _ if self.is_constant_context => None,
            (Kind::Bool, _) => Some("_Bool".to_owned()),
            (Kind::Float { byte_count }, _) => Some(if *byte_count == 4 { "float" } else { "double" }.to_owned()),
            (_, Some(byte_count @ ..=8)) => {
                let size = ["char", "short", "int", "long long"][byte_count.ilog2() as usize];
                Some(format!("{} {size}", if ty.is_signed() { "signed" } else { "unsigned" }))
            }
            _ => None,
        };
        // The type of a bit-field does not give its width.
        let may_be_bit_field =
            ty.get_byte_count() == Some(2) && self.syntax.iter_spellings(span).any(|text| text == ".");
        let cause = "a read of a `volatile` object with static storage";
        let Some(type_name) = type_name.filter(|_| !may_be_bit_field) else {
            return self.report_approximation(span, Impact::Both, cause);
        };
        let function = format!("{VOLATILE_INPUT}{}", type_name.replace(' ', "_"));
        self.edits.declarations.insert(format!("{type_name} {function}(void);\n"));
        self.edits.wrap_tokens(self.syntax, span, "((void)(", &format!("), {VOLATILE_MARKER}(), {function}())"));
        if self.settings.volatile_reads == VolatileReads::Unspecified {
            self.report_approximation(
                span,
                Impact::Counterexample,
                format!("{cause} (`--nondet-volatile` makes it an input)"),
            );
        }
    }

    /// Guards the closing brace of each function whose result is used, or that is declared not to return.
    pub(super) fn guard_function_ends(&mut self) {
        for (name, &index) in &self.definitions {
            let Some(Kind::Function(signature)) = self.definition_types.get(name).map(|ty| &ty.kind) else { continue };
            let is_used = self.used_results.contains(name) || self.address_taken_functions.contains(name);
            let needs_value = is_used && signature.result.kind != Kind::Void && name != "main";
            let is_noreturn = self.declaring_items[name].iter().any(|&index| {
                let header = self.syntax.iter_spellings(self.syntax.items[index].span).take_while(|text| *text != "{");
                header.map(|text| text.trim_matches('_')).any(|text| text.eq_ignore_ascii_case("noreturn"))
            });
            if self.is_undefined_behavior_checked() && (needs_value || is_noreturn) {
                let brace = self.syntax.items[index].span.last;
                self.edits.prefixes.entry(brace).or_default().push_str(&format!("; {GUARD_PREFIX}return(); "));
            }
        }
    }

    /// Guards the size of each aggregate that a pointer may point into.
    pub(super) fn guard_object_sizes(&mut self) {
        for object in self.objects.iter().filter(|object| is_addressed_aggregate(object) && !object.has_linkage) {
            for &length in &object.lengths {
                self.edits.wrap_tokens(self.syntax, length, &format!("{GUARD_PREFIX}size("), ")");
            }
            if let Some(terminator) = object.terminator {
                let guard = format!(" {GUARD_PREFIX}size(sizeof {});", self.rename_word(&object.name));
                self.edits.suffixes.entry(terminator).or_default().push_str(&guard);
            }
        }
    }

    /// Renames `word` if it is a function that the program defines or that only terminates an execution, so that CBMC
    /// does not apply its built-in model.
    pub(super) fn rename_word(&self, word: &str) -> String {
        match word {
            _ if self.is_error_function(word) => get_cbmc_name(word).to_owned(),
            _ if word == self.get_entry_name() => word.to_owned(),
            _ if self.definitions.contains_key(word) => match find_model(word) {
                None if word != "__VERIFIER_error" => word.to_owned(),
                _ => format!("__unloop_user_{word}"),
            },
            "__builtin_abort" | "__builtin_trap" => "__unloop_exit".to_owned(),
            "__assert_fail" | "__assert_func" if !self.property.is_violated_by(Failure::Assertion) => {
                format!("{STOP_PREFIX}{word}")
            }
            "reach_error" | "__VERIFIER_error" => format!("{STOP_PREFIX}{word}"),
            _ => word.to_owned(),
        }
    }
}

pub fn is_addressed_aggregate(object: &super::Object) -> bool {
    object.is_address_taken && object.is_defined && matches!(object.ty.kind, Kind::Array { .. } | Kind::Record(_))
}
