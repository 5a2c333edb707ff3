//! Resolves declaration specifiers and declarators to types.

use std::rc::Rc;

use lang_c::ast::{
    AlignmentSpecifier, ArraySize, DeclarationSpecifier, Declarator, DeclaratorKind, DerivedDeclarator,
    FunctionSpecifier, ParameterDeclaration, PointerQualifier, SpecifierQualifier, StorageClassSpecifier, TypeName,
    TypeQualifier, TypeSpecifier,
};
use lang_c::span::Node;

use super::compatibility::Rank;
use super::expressions::{Value, fold_constant};
use super::layout::LayoutAttributes;
use super::names::{Entity, get_identifier_name};
use super::types::{Kind, Origin, Parameter, Signature, Type, narrow_constant};
use super::{Lowerer, ObjectKey};
use crate::c::VolatileReads;
use crate::ir::{BinaryOp, Expr, Failure, IntType, Op, Span};

/// The type, storage classes and attributes of one declarator or, before a declarator is applied, of the shared
/// specifiers.
#[derive(Clone)]
pub struct DeclarationInfo {
    pub name: Option<(Rc<str>, ObjectKey)>,
    pub ty: Type,
    storage: Vec<StorageClassSpecifier>,
    /// Attribute names without surrounding underscores. `inline`, `_Noreturn`, `_Alignas` and `asm` labels count as
    /// attributes.
    /// `nonnull` is also listed with each argument, as `nonnull(1)`, or else as `nonnull()`.
    pub attributes: Vec<String>,
    /// The attributes of the declared object, member or typedef.
    pub layout_attributes: LayoutAttributes,
    /// The attributes of the struct, union or enum that the specifiers define.
    pub tag_attributes: LayoutAttributes,
    /// The width that the attribute `mode` selects.
    pub mode_bits: Option<u8>,
}

impl DeclarationInfo {
    pub fn has_storage_class(&self, class: StorageClassSpecifier) -> bool {
        self.storage.contains(&class)
    }

    pub fn has_any_attribute(&self, attributes: &[&str]) -> bool {
        self.attributes.iter().any(|attribute| attributes.contains(&attribute.as_str()))
    }

    fn new() -> Self {
        let (storage, attributes, layout_attributes, tag_attributes, mode_bits) = Default::default();
        Self { name: None, ty: Kind::Unknown.into(), storage, attributes, layout_attributes, tag_attributes, mode_bits }
    }

    fn apply_type_attributes(&mut self) {
        match (&self.ty.kind, self.mode_bits) {
            _ if !self.has_any_attribute(&["mode", "vector_size"]) => {}
            (&Kind::Int(int, Origin::Fixed | Origin::DataModel), Some(bits))
                if !self.has_any_attribute(&["vector_size"]) =>
            {
                (self.ty.kind, self.ty.rank) = (Kind::Int(IntType { bits, ..int }, Origin::DataModel), None);
            }
            _ => (self.ty.kind, self.ty.opaque_size) = (Kind::Unknown, None),
        }
        self.ty.is_realigned |= self.has_any_attribute(ALIGNMENT_ATTRIBUTES);
    }
}

const ALIGNMENT_ATTRIBUTES: &[&str] = &["aligned", "packed", "ms_struct"];

fn has_body(specifier: &TypeSpecifier) -> bool {
    match specifier {
        TypeSpecifier::Struct(record) => record.node.declarations.is_some(),
        TypeSpecifier::Enum(enumeration) => !enumeration.node.enumerators.is_empty(),
        _ => false,
    }
}

impl Lowerer<'_> {
    fn apply_qualifier(&self, ty: Type, qualifier: &TypeQualifier) -> Type {
        let models_volatile = self.settings.volatile_reads != VolatileReads::Memory;
        ty.add_qualifiers(&Type {
            is_const: *qualifier == TypeQualifier::Const,
            is_volatile: *qualifier == TypeQualifier::Atomic,
            has_volatile_qualifier: *qualifier == TypeQualifier::Volatile && models_volatile,
            ..Kind::Void.into()
        })
    }

    pub(super) fn resolve_specifiers(&mut self, specifiers: &[Node<DeclarationSpecifier>]) -> DeclarationInfo {
        let (mut declared, mut types, mut qualifiers) = (DeclarationInfo::new(), Vec::new(), Vec::new());
        let mut follows_body = false;
        for specifier in specifiers {
            follows_body = match &specifier.node {
                DeclarationSpecifier::TypeSpecifier(ty) => has_body(&ty.node),
                other => follows_body && matches!(other, DeclarationSpecifier::Extension(_)),
            };
            match &specifier.node {
                DeclarationSpecifier::StorageClass(class) => declared.storage.push(class.node.clone()),
                DeclarationSpecifier::TypeSpecifier(ty) => types.push(&ty.node),
                DeclarationSpecifier::TypeQualifier(qualifier) => qualifiers.push(&qualifier.node),
                DeclarationSpecifier::Function(specifier) => {
                    let is_inline = specifier.node == FunctionSpecifier::Inline;
                    declared.attributes.push(if is_inline { "inline" } else { "noreturn" }.into());
                }
                DeclarationSpecifier::Alignment(operand) => {
                    declared.attributes.push("aligned".into());
                    let attributes = match &operand.node {
                        AlignmentSpecifier::Constant(value) => self.evaluate_alignment(value),
                        AlignmentSpecifier::Type(_) => {
                            LayoutAttributes { is_unknown: true, ..LayoutAttributes::default() }
                        }
                    };
                    declared.layout_attributes.add_attributes(attributes);
                }
                DeclarationSpecifier::Extension(extensions) => {
                    self.collect_specifier_attributes(extensions, follows_body, &mut declared)
                }
            }
        }
        self.apply_base_type(declared, &types, &qualifiers)
    }

    pub(super) fn resolve_field_specifiers(&mut self, specifiers: &[Node<SpecifierQualifier>]) -> DeclarationInfo {
        let (mut declared, mut types, mut qualifiers) = (DeclarationInfo::new(), Vec::new(), Vec::new());
        let mut follows_body = false;
        for specifier in specifiers {
            follows_body = match &specifier.node {
                SpecifierQualifier::TypeSpecifier(ty) => has_body(&ty.node),
                other => follows_body && matches!(other, SpecifierQualifier::Extension(_)),
            };
            match &specifier.node {
                SpecifierQualifier::TypeSpecifier(ty) => types.push(&ty.node),
                SpecifierQualifier::TypeQualifier(qualifier) => qualifiers.push(&qualifier.node),
                SpecifierQualifier::Extension(extensions) => {
                    self.collect_specifier_attributes(extensions, follows_body, &mut declared)
                }
            }
        }
        self.apply_base_type(declared, &types, &qualifiers)
    }

    fn apply_base_type(
        &mut self,
        mut base: DeclarationInfo,
        types: &[&TypeSpecifier],
        qualifiers: &[&TypeQualifier],
    ) -> DeclarationInfo {
        let is_unknown = base.tag_attributes.is_unknown || base.has_any_attribute(&["mode"]);
        let attributes = LayoutAttributes { is_unknown, ..base.tag_attributes };
        let named = types.iter().find_map(|specifier| self.resolve_named_type(specifier, attributes));
        let named = if types.contains(&&TypeSpecifier::Complex) { Some(Kind::Unknown.into()) } else { named };
        let ty = named.unwrap_or_else(|| Type {
            rank: Some(Rank::from_keywords(types)),
            ..self.resolve_keyword_type(types).into()
        });
        base.ty = qualifiers.iter().fold(ty, |ty, qualifier| self.apply_qualifier(ty, qualifier));
        base.apply_type_attributes();
        base
    }

    fn resolve_named_type(&mut self, specifier: &TypeSpecifier, attributes: LayoutAttributes) -> Option<Type> {
        Some(match specifier {
            TypeSpecifier::Atomic(name) => {
                let ty = self.resolve_type_name(&name.node);
                // An atomic struct may have another size and alignment.
                let is_scalar = matches!(ty.kind, Kind::Int(..) | Kind::Pointer(_));
                if is_scalar { self.apply_qualifier(ty, &TypeQualifier::Atomic) } else { Type::make_unknown_object() }
            }
            TypeSpecifier::Struct(record) => self.resolve_record_type(record, attributes),
            TypeSpecifier::Enum(enumeration) => self.resolve_enum_type(&enumeration.node, attributes),
            TypeSpecifier::TypedefName(name) => match self.names.lookup_name(&get_identifier_name(name)) {
                Some(Entity::Typedef(ty)) => ty.clone(),
                Some(_) => {
                    // lang-c does not detect that a parameter shadows a typedef, so the syntax tree is incorrect.
                    self.mark_function_unsupported_at("a parameter that hides a typedef", self.get_span(name.span));
                    Type::make_unknown_object()
                }
                None => Type::make_unknown_object(),
            },
            TypeSpecifier::TypeOf(operand) => self.resolve_typeof(operand),
            // The parser substitutes `_Float128` for `__int128`.
            TypeSpecifier::TS18661Float(float) => {
                Type { opaque_size: (float.width == 128).then_some(16), ..Kind::Unknown.into() }
            }
            TypeSpecifier::Complex => Kind::Unknown.into(),
            _ => return None,
        })
    }

    fn resolve_keyword_type(&self, keywords: &[&TypeSpecifier]) -> Kind {
        let has_keyword = |keyword: TypeSpecifier| keywords.contains(&&keyword);
        let long_count = keywords.iter().filter(|keyword| matches!(keyword, TypeSpecifier::Long)).count();
        let signed = !has_keyword(TypeSpecifier::Unsigned);
        let make_fixed_width = |bits| Kind::Int(IntType { bits, signed }, Origin::Fixed);
        match long_count {
            _ if has_keyword(TypeSpecifier::Void) => Kind::Void,
            _ if has_keyword(TypeSpecifier::Bool) => Kind::Int(IntType::BOOL, Origin::Fixed),
            _ if has_keyword(TypeSpecifier::Float) => Kind::Float(Some(4)),
            _ if has_keyword(TypeSpecifier::Double) => {
                let target = self.syntax.target;
                Kind::Float(Some(if long_count == 0 { target.double_size } else { target.long_double_size }.into()))
            }
            _ if has_keyword(TypeSpecifier::Char) && keywords.len() == 1 => {
                Kind::Int(self.get_char_type(), Origin::PlainChar)
            }
            _ if has_keyword(TypeSpecifier::Char) => make_fixed_width(8),
            _ if has_keyword(TypeSpecifier::Short) => make_fixed_width(16),
            0 => make_fixed_width(self.get_int_type().bits),
            1 => Kind::Int(self.get_long_type(signed), Origin::DataModel),
            _ => make_fixed_width(64),
        }
    }

    pub(super) fn resolve_type_name(&mut self, name: &TypeName) -> Type {
        let base = self.resolve_field_specifiers(&name.specifiers);
        self.apply_declarator(&base, name.declarator.as_ref()).ty
    }

    pub(super) fn apply_declarator(
        &mut self,
        base: &DeclarationInfo,
        mut next: Option<&Node<Declarator>>,
    ) -> DeclarationInfo {
        let mut declared = base.clone();
        while let Some(Node { node: declarator, .. }) = next.take() {
            self.collect_attributes(&declarator.extensions, &mut declared);
            // Pointer declarators bind less tightly than array and function declarators, which apply from right to
            // left.
            let (pointers, suffixes): (Vec<_>, Vec<_>) = declarator.derived.iter().partition(|derived| {
                matches!(derived.node, DerivedDeclarator::Pointer(_) | DerivedDeclarator::Block(_))
            });
            for derived in pointers.into_iter().chain(suffixes.into_iter().rev()) {
                declared.ty = self.apply_derived_declarator(&mut declared, &derived.node);
            }
            match &declarator.kind.node {
                DeclaratorKind::Abstract => {}
                DeclaratorKind::Identifier(name) => {
                    declared.name = Some((get_identifier_name(name), self.get_span(name.span).first))
                }
                DeclaratorKind::Declarator(inner) => next = Some(inner),
            }
        }
        declared.apply_type_attributes();
        declared
    }

    fn apply_derived_declarator(&mut self, declared: &mut DeclarationInfo, derived: &DerivedDeclarator) -> Type {
        let inner = declared.ty.clone();
        let parameters = match derived {
            DerivedDeclarator::Pointer(qualifiers) | DerivedDeclarator::Block(qualifiers) => {
                let mut pointer = inner.into_pointer();
                for qualifier in qualifiers {
                    match &qualifier.node {
                        PointerQualifier::TypeQualifier(qualifier) => {
                            pointer = self.apply_qualifier(pointer, &qualifier.node)
                        }
                        PointerQualifier::Extension(extensions) => self.collect_attributes(extensions, declared),
                    }
                }
                return pointer;
            }
            DerivedDeclarator::Array(array) => return inner.into_array(self.lower_array_length(&array.node.size)),
            DerivedDeclarator::Function(function) => self.run_in_prototype_scope(|this| {
                function.node.parameters.iter().map(|parameter| this.lower_parameter(&parameter.node)).collect()
            }),
            DerivedDeclarator::KRFunction(names) => names
                .iter()
                .map(|name| Parameter {
                    name: Some((get_identifier_name(name), self.get_span(name.span).first)),
                    ty: self.get_int_type().into(),
                })
                .collect(),
        };
        let is_prototype = matches!(derived, DerivedDeclarator::Function(_));
        Kind::Function(Rc::new(Signature { result: inner, parameters, is_prototype })).into()
    }

    fn lower_array_length(&mut self, size: &ArraySize) -> Option<Expr> {
        let (ArraySize::VariableExpression(size) | ArraySize::StaticExpression(size)) = size else { return None };
        let span = self.get_span(size.span);
        let length = match self.lower_value(size) {
            Value::Int(length) | Value::Enumeration(length) => fold_constant(length),
            other => self.convert_to_int(other, IntType::LONG_LONG, span),
        };
        match length {
            Expr::Constant(1.., _) => Some(narrow_constant(length)),
            // GNU C allows a length of 0 only if it is a constant expression.
            Expr::Constant(0, _) if !self.contains_const_object(span) => Some(Expr::from_int(0)),
            _ if self.function.is_none() || !self.is_evaluated => None,
            _ => {
                let length = self.materialize_value(length, span);
                // As in verifiers, execution continues after this failure if the property does not include it.
                let is_positive = Expr::make_binary(BinaryOp::Greater, length.clone(), Expr::from_int(0));
                self.graph.require_condition(is_positive, [Op::Fail(Failure::BadAccess)], span);
                length.evaluate_constant().is_none().then_some(length)
            }
        }
    }

    fn contains_const_object(&self, span: Span) -> bool {
        self.syntax
            .iter_spellings(span)
            .any(|word| matches!(self.names.lookup_name(word), Some(Entity::Constant(_, ty)) if ty.is_const))
    }

    /// Runs `action` in a new prototype scope, in which array lengths are not evaluated.
    pub(super) fn run_in_prototype_scope<T>(&mut self, action: impl FnOnce(&mut Self) -> T) -> T {
        self.run_in_name_scope(|this| this.run_unevaluated(action))
    }

    fn lower_parameter(&mut self, parameter: &ParameterDeclaration) -> Parameter {
        let mut base = self.resolve_specifiers(&parameter.specifiers);
        self.collect_attributes(&parameter.extensions, &mut base);
        self.declare_parameter(&base, parameter.declarator.as_ref())
    }

    pub(super) fn declare_parameter(
        &mut self,
        base: &DeclarationInfo,
        declarator: Option<&Node<Declarator>>,
    ) -> Parameter {
        let DeclarationInfo { name, ty, .. } = self.apply_declarator(base, declarator);
        let ty = ty.to_decayed();
        if let Some((name, _)) = &name {
            self.names.bind_name(name.clone(), Entity::Memory(ty.clone()));
        }
        Parameter { name, ty }
    }
}
