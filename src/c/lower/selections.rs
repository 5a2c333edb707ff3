//! Lowers the constructs that a compiler resolves without evaluating their operands: `_Generic`, `typeof` and some of
//! gcc's built-in functions.

use lang_c::ast::{CallExpression, Expression, GenericAssociation, GenericSelection, TypeOf};
use lang_c::span::Node;

use super::Lowerer;
use super::expressions::Value;
use super::lvalues::Lvalue;
use super::types::{Kind, Origin, Type};
use crate::c::parse::desugar::ASM_JUMP;
use crate::ir::{Expr, IntType, Opaque, Span};

/// Returns the callee's name and the arguments if `expression` is a call of an identifier.
pub fn match_named_call(expression: &Expression) -> Option<(&str, &[Node<Expression>])> {
    let Expression::Call(call) = expression else { return None };
    let CallExpression { callee, arguments } = &call.node;
    if let Expression::Identifier(name) = &callee.node { Some((&name.node.name, arguments)) } else { None }
}

impl Lowerer<'_> {
    /// Lowers `expression` if it is a selection, or a call of a built-in function with unevaluated arguments.
    pub(super) fn lower_special_form(&mut self, expression: &Node<Expression>, span: Span) -> Option<Lvalue> {
        if let Expression::GenericSelection(selection) = &expression.node {
            return Some(self.lower_generic_selection(&selection.node, span));
        }
        let (name, arguments) = match_named_call(&expression.node)?;
        let value = match (name, arguments) {
            ("__builtin_choose_expr", [condition, first, second]) => {
                let candidates = match self.evaluate_constant(condition) {
                    Some(value) => vec![if value != 0 { first } else { second }],
                    None => vec![first, second],
                };
                return Some(self.lower_candidates(&candidates, span));
            }
            ("__builtin_types_compatible_p", [left, right]) => match self.compare_type_operands([left, right]) {
                Some(is_compatible) => Value::Int(self.make_int(is_compatible.into())),
                None => self.emit_unknown_truth_value("a comparison of types that is not decided", span),
            },
            ("__builtin_constant_p", [_]) => self.emit_unknown_truth_value("a call of __builtin_constant_p", span),
            ("__builtin_object_size" | "__builtin_dynamic_object_size", [_, _]) => {
                self.record_type_dependency(Origin::DataModel);
                Value::Int(self.emit_unknown_integer(&format!("a call of {name}"), self.get_size_type(false), span))
            }
            (ASM_JUMP, []) => self.emit_unknown_truth_value("a jump out of inline assembly", span),
            _ => self.lower_quantifier_call(name, arguments, span)?,
        };
        Some(value.into())
    }

    /// Emits a value that may differ between evaluations, since it may depend on the compiler's optimizations.
    fn emit_unknown_integer(&mut self, reason: &str, ty: IntType, span: Span) -> Expr {
        let (result, opaque) = (self.create_temporary(ty), self.build_opaque(reason, Vec::new(), span));
        // In an over-approximation, only a write to memory is an effect.
        let has_effects = !self.flags.is_over_approximation();
        self.emit_opaque(Opaque { has_effects, writes: vec![result], ..opaque }, span);
        Expr::Variable(result, ty)
    }

    pub(super) fn emit_unknown_truth_value(&mut self, reason: &str, span: Span) -> Value {
        Value::Int(self.emit_unknown_integer(reason, IntType::BOOL, span).convert_to_type(self.get_int_type()))
    }

    /// The parser encloses each type operand in `sizeof`.
    fn compare_type_operands(&mut self, operands: [&Node<Expression>; 2]) -> Option<bool> {
        let [left, right] = operands.map(|operand| match &operand.node {
            Expression::SizeOfTy(size) => self.run_unevaluated(|this| this.resolve_type_name(&size.node.0.node)),
            _ => Kind::Unknown.into(),
        });
        self.compare_types(&left, &right)
    }

    fn lower_generic_selection(&mut self, selection: &GenericSelection, span: Span) -> Lvalue {
        let selector = self.compute_selector_type(&selection.expression);
        let (mut candidates, mut default) = (Vec::new(), None);
        for association in &selection.associations {
            let typed = match &association.node {
                GenericAssociation::Type(typed) => &typed.node,
                GenericAssociation::Default(expression) => {
                    default = Some(&**expression);
                    continue;
                }
            };
            let ty = self.run_unevaluated(|this| this.resolve_type_name(&typed.type_name.node));
            // The selector's type has no qualifiers, and not all of those of `ty` are recorded.
            let mut spellings = self.syntax.iter_spellings(self.get_span(typed.type_name.span));
            let may_be_qualified = spellings.any(|token| token.contains("restrict"))
                || (!matches!(ty.kind, Kind::Pointer(_)) && self.compare_qualifiers(&ty, &Kind::Void.into()).is_none());
            match self.compare_types(&selector, &ty) {
                _ if ty.is_const || ty.has_volatile_qualifier => {}
                Some(false) => {}
                Some(true) if !may_be_qualified => return self.lower_lvalue(&typed.expression),
                _ => candidates.push(&*typed.expression),
            }
        }
        candidates.extend(default);
        self.lower_candidates(&candidates, span)
    }

    /// Lowers the one of `candidates` that the compiler selects. If there are several, any may be evaluated, and the
    /// result is an unknown object.
    fn lower_candidates(&mut self, candidates: &[&Node<Expression>], span: Span) -> Lvalue {
        const REASON: &str = "a selection by type that is not decided";
        if let [only] = candidates {
            return self.lower_lvalue(only);
        }
        let (result, mut exits) = (self.create_temporary(IntType::LONG_LONG), Vec::new());
        for (index, candidate) in candidates.iter().enumerate() {
            let next = (index + 1 < candidates.len()).then(|| {
                let is_selected = self.emit_unknown_integer(REASON, IntType::BOOL, span);
                let (selected, next) = self.graph.fork_on_condition(is_selected, span);
                self.graph.current = selected;
                next
            });
            // The result may be assigned or have its address taken.
            let value = match self.lower_lvalue(candidate) {
                Lvalue::Value(value, _) => value,
                object => self.take_address(object),
            };
            let reads = self.collect_reads(value, span);
            self.emit_opaque(Opaque { writes: vec![result], ..self.build_opaque(REASON, reads, span) }, span);
            exits.push(self.graph.current);
            self.graph.current = next.unwrap_or(self.graph.current);
        }
        self.graph.join_nodes(&exits, span);
        Lvalue::Memory { ty: Type::make_unknown_object(), reads: vec![result], is_indirect: true }
    }

    /// Resolves a `typeof`, which the parser also substitutes for `typeof_unqual`, `auto` and `__auto_type`.
    pub(super) fn resolve_typeof(&mut self, operand: &Node<TypeOf>) -> Type {
        let span = self.get_span(operand.span);
        let ty = match &operand.node {
            TypeOf::Expression(expression) => {
                Type { has_static_address: false, ..self.lower_typeof_operand(expression) }
            }
            TypeOf::Type(name) => self.resolve_type_name(&name.node),
        };
        match self.syntax.get_spelling(span.first) {
            keyword @ ("auto" | "__auto_type") => {
                if !ty.list_length_variables().is_empty() {
                    self.mark_function_unsupported_at("an inferred type that is variably modified", span);
                }
                if keyword == "auto" { self.resolve_auto_type(ty.remove_qualifiers()) } else { ty.remove_qualifiers() }
            }
            _ if self.syntax.get_spelling(span.first.saturating_sub(2)).contains("typeof_unqual") => {
                ty.remove_qualifiers()
            }
            _ => ty,
        }
    }

    /// `auto` without a type specifier means `int` before C23. If neither the options nor the program's keywords
    /// determine the standard, an arithmetic type other than `int` is unknown.
    fn resolve_auto_type(&self, inferred: Type) -> Type {
        let options = self.settings.compiler.iter().chain(&self.settings.compiler_options);
        let standard = options.filter_map(|option| option.trim_start_matches('-').strip_prefix("std=")).next_back();
        let uses_c23_keyword = || {
            (0..self.syntax.get_token_count()).map(|token| self.syntax.get_spelling(token)).any(|word| {
                matches!(word, "bool" | "true" | "false" | "nullptr" | "constexpr" | "static_assert" | "typeof_unqual")
                    && self.names.lookup_name(word).is_none()
            })
        };
        match (standard, &inferred.kind) {
            (Some(name), _) if ["2x", "23", "2y"].iter().any(|version| name.ends_with(version)) => inferred,
            (Some(_), _) => self.get_int_type().into(),
            (None, Kind::Int(int, Origin::Fixed)) if *int == self.get_int_type() => inferred,
            (None, Kind::Int(..) | Kind::Float(_)) if !uses_c23_keyword() => Kind::Unknown.into(),
            (None, _) => inferred,
        }
    }
}
