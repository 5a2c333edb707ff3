//! The allowlist of function definitions and parameters.

use std::rc::Rc;

use lang_c::ast::{
    Declaration, Declarator, DeclaratorKind, DerivedDeclarator, FunctionDefinition, Identifier, ParameterDeclaration,
};
use lang_c::span::Node;

use super::declarations::{VARIABLY_MODIFIED, get_declared_name};
use super::order::Effect;
use super::types::{Kind, Signature, Type};
use super::{Analyzer, Binding, Parameters};
use crate::c::parse::syntax::unescape_identifier;

/// The function declarator that is closest to the declared name.
fn find_function_declarator(declarator: &Declarator) -> Option<&DerivedDeclarator> {
    let inner = match &declarator.kind.node {
        DeclaratorKind::Declarator(inner) => find_function_declarator(&inner.node),
        _ => None,
    };
    let mut derived = declarator.derived.iter().map(|derived| &derived.node);
    inner.or(derived.find(|node| matches!(node, DerivedDeclarator::Function(_) | DerivedDeclarator::KRFunction(_))))
}

impl Analyzer<'_> {
    pub(super) fn visit_function(&mut self, function: &Node<FunctionDefinition>) {
        let FunctionDefinition { specifiers, declarator, declarations, statement } = &function.node;
        let base = self.resolve_declaration_specifiers(specifiers);
        let ty = self.apply_declarator(base, Some(declarator));
        let name = get_declared_name(&declarator.node).unwrap_or_default();
        // An old-style definition does not hide an earlier prototype.
        let prototype = self.scopes[0].get(&name).filter(|_| !declarations.is_empty()).cloned();
        self.bind_name(&name, prototype.unwrap_or_else(|| Binding::Function(ty.clone())));
        self.definition_types.insert(name.clone(), ty.clone());
        if name.starts_with("__builtin_") || name.starts_with("__CPROVER_") {
            self.reject_construct(declarator, format!("a definition of the built-in `{name}`"));
        }
        self.return_type = match &ty.kind {
            Kind::Function(signature) => signature.result.clone(),
            _ => self.reject_construct(declarator, "a function definition without a parameter list"),
        };
        self.visit_in_scope(|analyzer| {
            let first_id = analyzer.objects.len();
            match find_function_declarator(&declarator.node) {
                Some(DerivedDeclarator::Function(list)) => _ = analyzer.declare_parameters(&list.node.parameters, true),
                Some(DerivedDeclarator::KRFunction(names)) => {
                    let parameters = Some(analyzer.declare_old_style_parameters(names, declarations));
                    let signature = Signature { result: analyzer.return_type.clone(), parameters };
                    analyzer.definition_types.insert(name.clone(), Kind::Function(Rc::new(signature)).into());
                }
                _ => {}
            }
            let parameters = first_id..analyzer.objects.len();
            let is_entry = name == analyzer.get_entry_name();
            analyzer.objects[first_id..].iter_mut().for_each(|object| object.is_entry_parameter = is_entry);
            let body = analyzer.get_span(statement);
            analyzer.parameters.insert(name, Parameters { objects: parameters.clone(), body });
            analyzer.visit_in_context(false, |analyzer| analyzer.visit_statement(statement));
            analyzer.shadow_parameters(body, parameters);
        });
    }

    /// Declares the parameters `names`, each of which needs one of `declarations`. Returns their types.
    fn declare_old_style_parameters(
        &mut self,
        names: &[Node<Identifier>],
        declarations: &[Node<Declaration>],
    ) -> Vec<Type> {
        let mut declared_types = Vec::new();
        for declaration in declarations {
            let base = self.resolve_declaration_specifiers(&declaration.node.specifiers);
            for item in &declaration.node.declarators {
                let ty = self.resolve_parameter_type(item, base.clone(), Some(&item.node.declarator));
                declared_types.push((get_declared_name(&item.node.declarator.node), ty));
            }
        }
        let declare_parameter = |identifier: &Node<Identifier>| {
            let name = unescape_identifier(&identifier.node.name);
            let ty = match declared_types.iter().find(|(declared, _)| declared.as_deref() == Some(&name)) {
                Some((_, ty)) if !ty.is_float() => ty.clone(),
                _ => self.reject_construct(identifier, "an old-style parameter that is undeclared or floating-point"),
            };
            self.check_shadowing(identifier, &name);
            self.declare_object(&name, &ty, self.get_span(identifier), false);
            ty
        };
        names.iter().map(declare_parameter).collect()
    }

    /// Returns the adjusted type of `parameter`.
    fn resolve_parameter_type<T>(
        &mut self,
        parameter: &Node<T>,
        base: Type,
        declarator: Option<&Node<Declarator>>,
    ) -> Type {
        let start = self.count_effects();
        let ty = self.visit_in_context(true, |analyzer| analyzer.apply_declarator(base, declarator));
        let ty = if ty.is_function() { ty.make_pointer() } else { ty.get_element().map_or(ty, Type::make_pointer) };
        let is_pure = |effect: Effect| matches!(effect, Effect::Read(_));
        if ty.is_variably_modified() || !self.get_summary().effects.split_off(start).into_iter().all(is_pure) {
            self.reject_construct(parameter, VARIABLY_MODIFIED);
        }
        ty
    }

    pub(super) fn declare_parameters(
        &mut self,
        parameters: &[Node<ParameterDeclaration>],
        is_definition: bool,
    ) -> Vec<Type> {
        let mut types = Vec::new();
        for parameter in parameters {
            let base = self.resolve_declaration_specifiers(&parameter.node.specifiers);
            let declarator = parameter.node.declarator.as_ref();
            let ty = self.resolve_parameter_type(parameter, base, declarator);
            if let Some(name) = declarator.and_then(|declarator| get_declared_name(&declarator.node)) {
                if is_definition {
                    self.check_shadowing(parameter, &name);
                }
                self.declare_object(&name, &ty, self.get_span(parameter), false);
            }
            types.extend((ty.kind != Kind::Void).then_some(ty));
        }
        types
    }
}
