//! Runtime guards for the uses of pointers that CBMC does not check: indices, arithmetic, equality and lifetimes.

use lang_c::ast::{BinaryOperator, BinaryOperatorExpression};

use super::expressions::Usage;
use super::instrument::GUARD_PREFIX;
use super::order::Effect;
use super::types::{Kind, Type};
use super::{Analyzer, ObjectId};
use crate::ir::{Failure, Span};

impl Analyzer<'_> {
    /// Guards the index of `subscript`, whose array is behind a dereference. CBMC checks only the enclosing object.
    pub(super) fn guard_array_index(&mut self, span: Span, subscript: &BinaryOperatorExpression) {
        if self.needs_failure_guard(span) {
            let array = self.copy_tokens(self.get_span(&subscript.lhs));
            let allows_end = u8::from(self.get_usage(span) == Some(Usage::Address));
            let suffix = format!("), sizeof ({array}), sizeof ({array})[0], {allows_end})");
            let index = self.get_span(&subscript.rhs);
            self.edits.wrap_tokens(self.syntax, index, &format!("{GUARD_PREFIX}index(("), &suffix);
        }
    }

    /// Passes the pointer at `span` through `guard`, which takes `arguments` after it, and restores its type.
    pub(super) fn wrap_pointer(&mut self, span: Span, guard: &str, arguments: &str) {
        let prefix = format!("((__typeof__(&*({}))){GUARD_PREFIX}{guard}((", self.copy_tokens(span));
        self.edits.wrap_tokens(self.syntax, span, &prefix, &format!("){arguments}))"));
        self.record_effect(Effect::Failure);
    }

    /// Guards `sum`, in which one of the types `left` and `right` is a pointer. Returns that type.
    pub(super) fn guard_pointer_sum(
        &mut self,
        span: Span,
        sum: &BinaryOperatorExpression,
        left: &Type,
        right: &Type,
    ) -> Type {
        let ((pointer, pointer_type), (offset, offset_type)) = match left.get_pointee() {
            Some(_) => ((&sum.lhs, left), (&sum.rhs, right)),
            None => ((&sum.rhs, right), (&sum.lhs, left)),
        };
        let is_subscript = sum.operator.node == BinaryOperator::Index;
        // A valid access has an offset that does not wrap.
        let is_scalar = pointer_type.get_pointee().is_some_and(|ty| ty.is_arithmetic() || ty.get_pointee().is_some());
        let is_valid_access = is_subscript
            && is_scalar
            && self.get_usage(span) != Some(Usage::Address)
            && !self.needs_failure_guard(span);
        if !is_valid_access && !self.is_arbitrary_offset(self.get_span(offset)) {
            let is_large = self.guard_pointer_offset(pointer, pointer_type, offset, offset_type);
            if !is_subscript {
                self.guard_pointer_range(span, 0, is_large);
            }
        }
        pointer_type.kind.clone().into()
    }

    /// Whether the offset at `span` is one with which an abstraction havocs a pointer. That stays within its object.
    fn is_arbitrary_offset(&self, span: Span) -> bool {
        self.abstraction.is_some()
            && self.syntax.iter_spellings(span).any(|word| word.starts_with("unloop_") && word.contains("_index"))
    }

    /// Requires that the pointer at `span`, advanced by `step` elements, is within its object or one past its end.
    /// `is_large` is set if the last displacement may exceed 32 bits.
    pub(super) fn guard_pointer_range(&mut self, span: Span, step: i8, is_large: bool) {
        let checks_overflow = self.settings.optional_checks.pointer_overflow;
        if self.is_constant_context || !self.is_undefined_behavior_checked() && !checks_overflow {
            return;
        }
        if self.abstraction.is_none() || checks_overflow || self.syntax.target.pointer_size < 8 {
            let pointer = self.copy_tokens(span);
            let displacement = if step == 0 { "0".into() } else { format!("{step} * (long long)sizeof *({pointer})") };
            self.wrap_pointer(span, "pointer", &format!(", {displacement}"));
        } else if is_large {
            // As in `check`, a pointer may leave its object. Only its offset must not wrap.
            self.wrap_pointer(span, "distance", "");
        }
    }

    /// Requires that the pointer at `span` is aligned for `pointee`.
    pub(super) fn guard_alignment(&mut self, span: Span, pointee: &Type) {
        if self.is_constant_context {
            return self.report_unchecked(span, "a conversion of a pointer that may be misaligned");
        }
        let target = self.syntax.target;
        let get_size = |ty: &Type| ty.get_byte_count().or(ty.get_pointee().map(|_| target.pointer_size));
        let has_scalar = |size: &u8| pointee.contains_type(&self.records, &|ty| get_size(ty) == Some(*size));
        // An incomplete type, or a struct with a bit-field, may have a wider member.
        let is_exact = |ty: &Type| match ty.kind {
            Kind::Record(index) => !self.records[index].members.is_empty() && !self.records[index].has_inexact_layout,
            _ => true,
        };
        let size = [16, 8, 4, 2, 1].into_iter().find(has_scalar).unwrap_or(1);
        let size = if pointee.contains_type(&self.records, &|ty| !is_exact(ty)) { size.max(8) } else { size };
        let alignment = size.min(target.max_scalar_alignment);
        if alignment > 1 && self.needs_failure_guard(span) {
            self.wrap_pointer(span, "alignment", &format!(", {alignment}"));
        }
    }

    /// Subtracts the smaller of two pointers from the larger, since CBMC reports an overflow for a negative difference.
    pub(super) fn order_pointer_difference(&mut self, difference: &BinaryOperatorExpression) {
        let span = Span { first: self.get_span(&difference.lhs).first, last: self.get_span(&difference.rhs).last };
        if self.property.is_violated_by(Failure::Overflow) && !self.is_constant_context && !self.is_line_proved(span) {
            let (left, right) = ("__unloop_minuend", "__unloop_subtrahend");
            let operator = self.get_span(&difference.operator).first;
            self.edits.replacements.insert(operator, format!(") + 0; __auto_type {right} = ("));
            let suffix = format!(") + 0; {left} < {right} ? -({right} - {left}) : {left} - {right}; }})");
            self.edits.wrap_tokens(self.syntax, span, &format!("({{ __auto_type {left} = ("), &suffix);
        }
    }

    /// Requires that C specifies the result of `comparison`, an `==` or `!=` whose operands point to `pointee`.
    pub(super) fn guard_pointer_equality(&mut self, comparison: &BinaryOperatorExpression, pointee: &Type) {
        if self.property.is_sv_comp()
            || self.is_constant_context
            || pointee.is_function()
            || self.is_null_constant(&comparison.lhs)
            || self.is_null_constant(&comparison.rhs)
        {
            return;
        }
        let span = Span { first: self.get_span(&comparison.lhs).first, last: self.get_span(&comparison.rhs).last };
        let negation = if comparison.operator.node == BinaryOperator::NotEquals { "!" } else { "" };
        self.edits.replacements.insert(self.get_span(&comparison.operator).first, ",".to_owned());
        self.edits.wrap_tokens(self.syntax, span, &format!("{negation}{GUARD_PREFIX}equality("), ")");
        self.edits.compares_pointers = true;
        self.record_effect(Effect::Failure);
    }

    /// Shadows each of `parameters` whose address is taken with a local copy, since CBMC ends only a local's lifetime.
    pub(super) fn shadow_parameters(&mut self, body: Span, parameters: std::ops::Range<ObjectId>) {
        if !self.is_undefined_behavior_checked() {
            return;
        }
        for parameter in self.objects[parameters].iter().filter(|parameter| parameter.is_address_taken) {
            let (name, copy) = (self.rename_word(&parameter.name), "__unloop_argument");
            let prefix = format!("{{ __typeof__({name}) {copy} = {name}; {{ __typeof__({copy}) {name} = {copy}; ");
            self.edits.wrap_tokens(self.syntax, body, &prefix, " } }");
        }
    }
}
