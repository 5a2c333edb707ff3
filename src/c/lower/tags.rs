//! Resolves struct, union and enum specifiers to types.

use std::rc::Rc;

use lang_c::ast::{
    DeclarationSpecifier, EnumType, Expression, SpecifierQualifier, StructDeclaration, StructKind, StructType,
    TypeSpecifier,
};
use lang_c::span::Node;

use super::Lowerer;
use super::compatibility::Rank;
use super::declarators::DeclarationInfo;
use super::layout::{LayoutAttributes, MemberDeclaration};
use super::names::{Entity, get_identifier_name};
use super::selections::match_named_call;
use super::types::{Kind, Origin, Record, Type};
use crate::c::parse::desugar::UNDERLYING_TYPE;
use crate::ir::{Expr, IntType};

impl Lowerer<'_> {
    pub(super) fn resolve_record_type(&mut self, record: &Node<StructType>, attributes: LayoutAttributes) -> Type {
        let (span, record) = (self.get_span(record.span), &record.node);
        let tag = record.identifier.as_ref().map(get_identifier_name);
        let existing_type = tag.as_ref().and_then(|tag| match record.declarations {
            Some(_) => self.names.lookup_innermost_tag(tag),
            None => self.names.lookup_tag(tag),
        });
        let index = if let Some(Type { kind: Kind::Record(index), .. }) = existing_type {
            *index
        } else {
            self.add_record(tag)
        };
        if let Some(declarations) = &record.declarations {
            let fields = self.declare_fields(declarations, index);
            let is_union = record.kind.node == StructKind::Union;
            if is_union {
                self.records[index].member_order.clear();
            }
            self.records[index].layout = self.compute_record_layout(fields, is_union, attributes, span);
        }
        Kind::Record(index).into()
    }

    /// Handles the forward declaration `struct S;`, which shadows any `S` of an outer scope.
    pub(super) fn declare_tag(&mut self, specifiers: &[Node<DeclarationSpecifier>]) {
        let is_attribute = |specifier: &&Node<_>| matches!(specifier.node, DeclarationSpecifier::Extension(_));
        if let [only] = specifiers.iter().filter(|specifier| !is_attribute(specifier)).collect::<Vec<_>>()[..]
            && let DeclarationSpecifier::TypeSpecifier(Node { node: TypeSpecifier::Struct(record), .. }) = &only.node
            && let Some(tag) = record.node.identifier.as_ref().map(get_identifier_name)
            && self.names.lookup_innermost_tag(&tag).is_none()
        {
            self.add_record(Some(tag));
        }
    }

    fn add_record(&mut self, tag: Option<Rc<str>>) -> usize {
        let index = self.records.len();
        self.records.push(Record::default());
        if let Some(tag) = tag {
            self.names.bind_tag(tag, Kind::Record(index).into());
        }
        index
    }

    /// Adds the members in `declarations` to `records[record]`, and returns them.
    fn declare_fields(&mut self, declarations: &[Node<StructDeclaration>], record: usize) -> Vec<MemberDeclaration> {
        let mut fields = Vec::new();
        for declaration in declarations {
            let StructDeclaration::Field(field) = &declaration.node else { continue };
            let base = self.resolve_field_specifiers(&field.node.specifiers);
            if field.node.declarators.is_empty() {
                let is_anonymous = |specifier: &Node<SpecifierQualifier>| {
                    matches!(&specifier.node, SpecifierQualifier::TypeSpecifier(Node { node: TypeSpecifier::Struct(inner), .. })
                        if inner.node.identifier.is_none())
                };
                // Whether a tagged or typedef'd struct without a declarator is a member depends on compiler options.
                let is_member = field.node.specifiers.iter().any(is_anonymous);
                if let Kind::Record(inner) = base.ty.kind {
                    for name in self.records[inner].members.keys().cloned().collect::<Vec<_>>() {
                        let ty = self.get_member_type(&base.ty, &name);
                        self.records[record].members.insert(name, ty);
                    }
                }
                self.records[record].member_order.push(None);
                let ty = if is_member { base.ty.clone() } else { Kind::Unknown.into() };
                fields.push(MemberDeclaration { name: None, ty, width: None, attributes: base.layout_attributes });
            }
            for declarator in &field.node.declarators {
                let DeclarationInfo { name, ty, layout_attributes: attributes, .. } =
                    self.apply_declarator(&base, declarator.node.declarator.as_ref());
                let width =
                    declarator.node.bit_width.as_ref().map(|width| self.evaluate_constant(width)?.try_into().ok());
                let name = name.map(|(name, _)| name);
                let exact_type = width.flatten().and_then(|width| self.get_bit_field_type(&ty, width));
                self.records[record].bit_field_types.extend(name.clone().zip(exact_type));
                // Unless its struct is split, a bit-field is modelled only through the layout.
                let value_type =
                    Type { kind: if width.is_some() { Kind::Unknown } else { ty.kind.clone() }, ..ty.clone() };
                self.records[record].member_order.push(name.clone());
                self.records[record].members.extend(name.clone().map(|name| (name, value_type)));
                fields.push(MemberDeclaration { name, ty, width, attributes });
            }
        }
        fields
    }

    pub(super) fn resolve_enum_type(&mut self, enumeration: &EnumType, attributes: LayoutAttributes) -> Type {
        let tag = enumeration.identifier.as_ref().map(get_identifier_name);
        if enumeration.enumerators.is_empty() {
            return tag.and_then(|tag| self.names.lookup_tag(&tag).cloned()).unwrap_or_else(|| Kind::Unknown.into());
        }
        let underlying = self.resolve_underlying_type(enumeration);
        let enumerator_type = underlying.clone().unwrap_or_else(|| self.get_int_type().into());
        let int = self.get_int_type();
        let (mut next, mut is_known, mut values) =
            (Some(0), !attributes.is_unknown && attributes.alignment.is_none(), Vec::new());
        for enumerator in &enumeration.enumerators[usize::from(underlying.is_some())..] {
            let value = enumerator.node.expression.as_ref().map_or(next, |value| self.evaluate_constant(value));
            let value = value.filter(|&value| enumerator_type.as_int().is_some_and(|ty| ty.contains_value(value)));
            let entity = match value.zip(enumerator_type.as_int()) {
                Some((value, ty)) => Entity::Constant(Expr::Constant(value, ty), enumerator_type.clone()),
                None => Entity::Memory(Kind::Unknown.into()),
            };
            self.names.bind_name(get_identifier_name(&enumerator.node.identifier), entity);
            is_known &= value.is_some();
            values.extend(value);
            next = value.map(|value| value + 1);
        }
        let signed = values.iter().copied().any(i128::is_negative);
        let narrowest = [8, 16, 32]
            .map(|bits| IntType { bits, signed })
            .into_iter()
            .find(|ty| values.iter().all(|value| ty.contains_value(*value)));
        let kind = match narrowest {
            _ if underlying.is_some() => enumerator_type.kind,
            // Only a whole program has one compiler, whose rule for `packed` is known.
            _ if !is_known || (attributes.is_packed && !self.flags.models_memory()) => Kind::Unknown,
            Some(ty) if attributes.is_packed || self.syntax.target.has_short_enums => Kind::Int(ty, Origin::Fixed),
            _ => Kind::Int(int, if signed { Origin::Fixed } else { Origin::Enumeration }),
        };
        let ty = Type { rank: Some(Rank::Enumeration), ..kind.into() };
        if let Some(tag) = tag {
            self.names.bind_tag(tag, ty.clone());
        }
        ty
    }

    /// Returns the fixed underlying type, which the parser presents as the first enumerator.
    fn resolve_underlying_type(&mut self, enumeration: &EnumType) -> Option<Type> {
        let value = enumeration.enumerators.first()?.node.expression.as_ref()?;
        let (UNDERLYING_TYPE, [operand]) = match_named_call(&value.node)? else { return None };
        let Expression::SizeOfTy(size) = &operand.node else { return Some(Kind::Unknown.into()) };
        Some(Type { rank: Some(Rank::Enumeration), ..self.resolve_type_name(&size.node.0.node) })
    }
}
