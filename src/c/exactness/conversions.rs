//! The allowlist of conversions.

use lang_c::ast::Expression;
use lang_c::span::Node;

use super::Analyzer;
use super::types::{Kind, Type};

pub const FLOAT_TO_INTEGER: &str = "a conversion of a floating-point value that may be outside the integer's range";
pub const POINTER_REPRESENTATION: &str = "a conversion that depends on the numeric value of a pointer";

impl Analyzer<'_> {
    pub(super) fn visit_converted_value(&mut self, expression: &Node<Expression>, target: &Type) {
        self.set_target_type(expression, target);
        let source = self.visit_value(expression);
        self.check_conversion(expression, &source, target);
    }

    pub(super) fn check_conversion(&mut self, expression: &Node<Expression>, source: &Type, target: &Type) {
        let span = self.get_span(expression);
        match (source.get_pointee(), target.get_pointee()) {
            _ if matches!(target.kind, Kind::Bool | Kind::Void) => {}
            (Some(from), Some(to)) => self.check_pointer_conversion(expression, from, to),
            (Some(_), None) if target.is_integer() && !self.is_null_constant(expression) => self.convert_address(span),
            (Some(_), None) | (None, Some(_)) if !self.is_null_constant(expression) => self.guard_representation(span),
            (None, None) if source.is_float() && target.is_integer() => self.guard_float_conversion(span, target),
            (None, None)
                if target.kind == Kind::UnsignedEnum
                    && self.settings.optional_checks.conversion
                    && self.evaluate_constant(expression).is_none_or(|value| value < 0) =>
            {
                self.reject_construct(expression, "a conversion to an enum under `--conversion-check`");
            }
            _ => {}
        }
    }

    pub(super) fn is_null_constant(&mut self, expression: &Node<Expression>) -> bool {
        match &expression.node {
            Expression::Cast(cast) => self.is_null_constant(&cast.node.expression),
            _ => self.evaluate_constant(expression) == Some(0),
        }
    }

    /// Checks the conversion of `expression` from a pointer to `from` into a pointer to `to`.
    fn check_pointer_conversion(&mut self, expression: &Node<Expression>, from: &Type, to: &Type) {
        let span = self.get_span(expression);
        let has_const = |ty: &Type| ty.contains_type(&self.records, &|ty| ty.is_const || ty.has_const_pointee());
        let changes_depth = from.kind != to.kind && has_const(from) && !to.is_const;
        if from.is_const && !to.is_const || changes_depth {
            self.get_summary().removes_const = true;
        }
        if from.starts_with(&self.records, to) || self.is_null_constant(expression) {
            return;
        }
        if from.is_function() || to.is_function() {
            self.reject_construct(expression, "a conversion of a function pointer to another type");
        } else if from.kind != Kind::Void && to.kind != Kind::Void {
            if from.contains_pointer(&self.records) != to.contains_pointer(&self.records) {
                self.guard_representation(span);
            } else if to.get_byte_count().is_none_or(|size| size > from.get_byte_count().unwrap_or(1))
                && to.get_pointee().is_none()
            {
                self.guard_alignment(span, to);
            }
        }
    }

    /// Visits an element of an initializer list, which may initialize any scalar in `aggregate`.
    pub(super) fn visit_list_element(&mut self, element: &Node<Expression>, aggregate: &Type) {
        let (span, source) = (self.get_span(element), self.visit_value(element));
        let is_null = self.is_null_constant(element);
        let contains = |predicate: &dyn Fn(&Type) -> bool| aggregate.contains_type(&self.records, &predicate);
        let (has_pointer, has_integer, has_float) =
            (aggregate.contains_pointer(&self.records), contains(&Type::is_integer), contains(&Type::is_float));
        let has_mutable_pointer =
            contains(&|ty| ty.get_pointee().is_some_and(|pointee| !pointee.is_const && !pointee.is_function()));
        if source.has_const_pointee() && has_mutable_pointer {
            self.get_summary().removes_const = true;
        }
        if source.is_float() && has_integer && !(has_float && matches!(element.node, Expression::Constant(_))) {
            self.report_unchecked(span, FLOAT_TO_INTEGER);
        }
        if source.get_pointee().is_some() && !has_pointer && !matches!(element.node, Expression::StringLiteral(_)) {
            self.reject_construct(element, POINTER_REPRESENTATION);
        }
        if source.is_integer() && !is_null && !has_integer && !has_float {
            self.reject_construct(element, POINTER_REPRESENTATION);
        }
    }
}
