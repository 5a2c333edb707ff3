//! The allowlist of types and declarations.

use std::rc::Rc;

use lang_c::ast::{
    ArraySize, Declaration, DeclarationSpecifier, Declarator, DeclaratorKind, DerivedDeclarator, EnumType, Expression,
    Identifier, Initializer, InitializerListItem, PointerQualifier, SpecifierQualifier, StorageClassSpecifier,
    StructDeclaration, StructKind, StructType, TypeName, TypeOf, TypeQualifier, TypeSpecifier,
};
use lang_c::span::Node;

use super::order::Effect;
use super::targets::SHORT_ENUM;
use super::types::{Kind, Record, Signature, Type};
use super::{Analyzer, Binding, Impact, Object, ObjectId};
use crate::c::parse::syntax::unescape_identifier;
use crate::ir::Span;

pub const VARIABLY_MODIFIED: &str = "a variably modified type other than a local array";

pub fn get_declared_name(declarator: &Declarator) -> Option<String> {
    match &declarator.kind.node {
        DeclaratorKind::Abstract => None,
        DeclaratorKind::Identifier(identifier) => Some(unescape_identifier(&identifier.node.name).into_owned()),
        DeclaratorKind::Declarator(inner) => get_declared_name(&inner.node),
    }
}

fn apply_qualifier(ty: &mut Type, qualifier: &Node<TypeQualifier>) {
    ty.is_const |= qualifier.node == TypeQualifier::Const;
    ty.is_volatile |= qualifier.node == TypeQualifier::Volatile;
}

impl Analyzer<'_> {
    pub(super) fn visit_declaration(&mut self, declaration: &Node<Declaration>, is_block_item: bool) {
        let Declaration { specifiers, declarators } = &declaration.node;
        let has_storage = |class: StorageClassSpecifier| {
            let mut nodes = specifiers.iter().map(|specifier| &specifier.node);
            nodes.any(|node| matches!(node, DeclarationSpecifier::StorageClass(found) if found.node == class))
        };
        let (is_file_scope, is_extern) = (self.scopes.len() == 1, has_storage(StorageClassSpecifier::Extern));
        let is_static = is_file_scope || is_extern || has_storage(StorageClassSpecifier::Static);
        let base = self.resolve_declaration_specifiers(specifiers);
        if declarators.is_empty()
            && !is_file_scope
            && self.syntax.iter_spellings(self.get_span(declaration)).count() <= 3
        {
            self.reject_construct(declaration, "a forward declaration of a tag in a block");
        }
        let (first_id, declaration_start) = (self.objects.len(), self.count_effects());
        for item in declarators {
            self.variable_lengths.clear();
            let start = self.count_effects();
            let ty = self.apply_declarator(base.clone(), Some(&item.node.declarator));
            let lengths = std::mem::take(&mut self.variable_lengths);
            let Some(name) = get_declared_name(&item.node.declarator.node) else { continue };
            self.check_shadowing(item, &name);
            let is_typedef = has_storage(StorageClassSpecifier::Typedef);
            let innermost = std::iter::successors(Some(ty.clone()), Type::get_element).last();
            if ty.is_variably_modified() && (is_typedef || innermost.is_some_and(|ty| ty.is_variably_modified())) {
                self.reject_construct(item, VARIABLY_MODIFIED);
            }
            if ty.is_variably_modified() {
                self.check_variable_array(item, &ty, first_id, declaration_start..start);
            }
            if is_typedef || ty.is_function() {
                self.bind_name(&name, if is_typedef { Binding::Type(ty) } else { Binding::Function(ty) });
                continue;
            }
            let id = self.declare_object(&name, &ty, self.get_span(item), is_file_scope || is_extern);
            let terminator = is_block_item.then(|| self.get_span(declaration).last);
            let object = &mut self.objects[id];
            object.is_static = is_static;
            object.is_defined |= !is_extern || item.node.initializer.is_some();
            object.is_uninitialized = !is_static && item.node.initializer.is_none();
            object.terminator = terminator;
            if ty.is_variably_modified() {
                object.lengths.clone_from(&lengths);
                lengths.iter().for_each(|length| self.guard_array_length(*length, &ty));
            }
            self.visit_in_context(is_static || self.is_constant_context, |analyzer| {
                match item.node.initializer.as_ref().map(|initializer| &initializer.node) {
                    Some(Initializer::Expression(value)) if ty.get_element().is_some() => {
                        _ = analyzer.visit_operand(value)
                    }
                    Some(Initializer::Expression(value)) => analyzer.visit_converted_value(value, &ty),
                    Some(Initializer::List(items)) => analyzer.visit_initializer_list(items, &ty),
                    None => {}
                }
            });
        }
    }

    /// Checks the variable-length array `item`. CBMC evaluates its lengths before the earlier declarators of the
    /// declaration, which declare the objects from `first_id` and have the effects in `earlier`.
    fn check_variable_array<T>(
        &mut self,
        item: &Node<T>,
        ty: &Type,
        first_id: ObjectId,
        earlier: std::ops::Range<usize>,
    ) {
        let has_earlier_object = self.objects.len() > first_id;
        let effects = &self.summaries[self.item_index].effects;
        let is_pure = |effect: &Effect| matches!(effect, Effect::Read(_) | Effect::Input | Effect::Failure);
        let reads_earlier =
            effects[earlier.end..].iter().any(|effect| matches!(effect, Effect::Read(Some(id)) if *id >= first_id));
        if has_earlier_object && (reads_earlier || !effects[earlier.start..].iter().all(is_pure)) {
            self.reject_construct(item, "an array length that depends on an earlier declarator of its declaration");
        }
        if ty.is_multidimensional() {
            self.report_approximation(
                self.get_span(item),
                Impact::ArrayAlarm,
                "a multidimensional variable-length array",
            );
        }
    }

    /// Rejects a declaration of `name` that shadows a typedef or tag, since the parser may misparse the name as the
    /// type.
    pub(super) fn check_shadowing<T>(&mut self, node: &Node<T>, name: &str) {
        if matches!(self.find_binding(name), Some((depth, Binding::Type(_))) if depth + 1 < self.scopes.len()) {
            self.reject_construct(
                node,
                format!("a declaration that hides the type `{}`", name.trim_start_matches("tag ")),
            );
        }
    }

    pub(super) fn declare_object(&mut self, name: &str, ty: &Type, declaration: Span, has_linkage: bool) -> ObjectId {
        let new_id = self.objects.len();
        let id = if has_linkage { *self.linked_objects.entry(name.to_owned()).or_insert(new_id) } else { new_id };
        if id == new_id {
            self.objects.push(Object {
                name: name.to_owned(),
                ty: ty.clone(),
                declaration,
                is_static: false,
                has_linkage,
                is_defined: !has_linkage,
                is_address_taken: false,
                is_entry_parameter: false,
                terminator: None,
                lengths: Vec::new(),
                is_uninitialized: false,
            });
        }
        self.bind_name(name, Binding::Object(id));
        id
    }

    /// Checks each element against every scalar type in `target`, which covers any designator or elided brace.
    pub(super) fn visit_initializer_list(&mut self, items: &[Node<InitializerListItem>], target: &Type) {
        let mut starts = Vec::new();
        for item in items {
            starts.push(self.count_effects());
            if item.node.designation.iter().any(|index| matches!(index.node, lang_c::ast::Designator::Range(_))) {
                self.reject_construct(item, "a range designator");
            }
            match &item.node.initializer.node {
                Initializer::List(inner) => self.visit_initializer_list(inner, target),
                Initializer::Expression(value) => self.visit_list_element(value, target),
            }
        }
        if let Some(first) = items.first() {
            self.record_unordered_operands(self.get_span(first), &starts);
        }
    }

    pub(super) fn resolve_type_name(&mut self, name: &Node<TypeName>) -> Type {
        let base = self.resolve_member_specifiers(&name.node.specifiers);
        let ty = self.apply_declarator(base, name.node.declarator.as_ref());
        if ty.is_variably_modified() { self.reject_construct(name, VARIABLY_MODIFIED) } else { ty }
    }

    pub(super) fn apply_declarator(&mut self, mut ty: Type, declarator: Option<&Node<Declarator>>) -> Type {
        let Some(declarator) = declarator else { return ty };
        let (pointers, suffixes): (Vec<_>, Vec<_>) =
            declarator.node.derived.iter().partition(|derived| matches!(derived.node, DerivedDeclarator::Pointer(_)));
        for derived in pointers.into_iter().chain(suffixes.into_iter().rev()) {
            ty = match &derived.node {
                DerivedDeclarator::Pointer(qualifiers) => {
                    let mut pointer = ty.make_pointer();
                    for qualifier in qualifiers {
                        if let PointerQualifier::TypeQualifier(qualifier) = &qualifier.node {
                            apply_qualifier(&mut pointer, qualifier);
                        }
                    }
                    pointer
                }
                DerivedDeclarator::Array(array) => {
                    let is_variable = match &array.node.size {
                        ArraySize::Unknown => false,
                        ArraySize::VariableUnknown => true,
                        ArraySize::VariableExpression(length) | ArraySize::StaticExpression(length) => {
                            self.visit_array_length(length)
                        }
                    };
                    Type::from(Kind::Array { element: Rc::new(ty.clone()), is_variable }).add_qualifiers(&ty)
                }
                DerivedDeclarator::Function(list) => {
                    let types =
                        self.visit_in_scope(|analyzer| analyzer.declare_parameters(&list.node.parameters, false));
                    Kind::Function(Rc::new(Signature { result: ty, parameters: Some(types) })).into()
                }
                DerivedDeclarator::KRFunction(_) => {
                    Kind::Function(Rc::new(Signature { result: ty, parameters: None })).into()
                }
                DerivedDeclarator::Block(_) => self.reject_construct(derived, "a block pointer"),
            };
        }
        match &declarator.node.kind.node {
            DeclaratorKind::Declarator(inner) => self.apply_declarator(ty, Some(inner)),
            _ => ty,
        }
    }

    /// Returns whether `length` is variable.
    fn visit_array_length(&mut self, length: &Node<Expression>) -> bool {
        let start = self.count_effects();
        self.visit_in_context(true, |analyzer| analyzer.visit_value(length));
        let is_variable = self.get_summary().effects[start..].iter().any(|effect| *effect != Effect::Failure);
        if is_variable {
            self.variable_lengths.push(self.get_span(length));
        }
        is_variable
    }

    pub(super) fn resolve_declaration_specifiers(&mut self, specifiers: &[Node<DeclarationSpecifier>]) -> Type {
        let (mut types, mut qualified) = (Vec::new(), Type::INT);
        for specifier in specifiers {
            match &specifier.node {
                DeclarationSpecifier::TypeSpecifier(ty) => types.push(ty),
                DeclarationSpecifier::TypeQualifier(qualifier) => apply_qualifier(&mut qualified, qualifier),
                _ => {}
            }
        }
        self.resolve_type_specifiers(&types).add_qualifiers(&qualified)
    }

    fn resolve_member_specifiers(&mut self, specifiers: &[Node<SpecifierQualifier>]) -> Type {
        let (mut types, mut qualified) = (Vec::new(), Type::INT);
        for specifier in specifiers {
            match &specifier.node {
                SpecifierQualifier::TypeSpecifier(ty) => types.push(ty),
                SpecifierQualifier::TypeQualifier(qualifier) => apply_qualifier(&mut qualified, qualifier),
                SpecifierQualifier::Extension(_) => {}
            }
        }
        self.resolve_type_specifiers(&types).add_qualifiers(&qualified)
    }

    fn resolve_type_specifiers(&mut self, specifiers: &[&Node<TypeSpecifier>]) -> Type {
        let count = |expected: TypeSpecifier| specifiers.iter().filter(|found| found.node == expected).count();
        let (mut byte_count, mut other) = (4, None);
        for &specifier in specifiers {
            let spelling = self.syntax.get_spelling(self.get_span(specifier).first);
            match &specifier.node {
                TypeSpecifier::Int | TypeSpecifier::Signed | TypeSpecifier::Unsigned => {}
                TypeSpecifier::Char => byte_count = 1,
                TypeSpecifier::Short => byte_count = 2,
                TypeSpecifier::Long if count(TypeSpecifier::Double) > 0 => {
                    return self.reject_construct(specifier, "`long double`");
                }
                TypeSpecifier::Long if count(TypeSpecifier::Long) == 2 => byte_count = 8,
                TypeSpecifier::Long => byte_count = self.syntax.target.pointer_size,
                _ if spelling == "__int128" => byte_count = 16,
                _ if matches!(spelling, "__CPROVER_size_t" | "__CPROVER_ssize_t")
                    && matches!(specifier.node, TypeSpecifier::TypeOf(_)) =>
                {
                    return Type::make_integer(self.syntax.target.pointer_size, spelling == "__CPROVER_ssize_t");
                }
                TypeSpecifier::Void => other = Some(Kind::Void.into()),
                TypeSpecifier::Bool => other = Some(Kind::Bool.into()),
                TypeSpecifier::Float => other = Some(Kind::Float { byte_count: 4 }.into()),
                TypeSpecifier::Double => other = Some(Kind::Float { byte_count: 8 }.into()),
                TypeSpecifier::Struct(record) => return self.resolve_record(record),
                TypeSpecifier::Enum(enumeration) => return self.resolve_enum(enumeration),
                TypeSpecifier::TypeOf(Node { node: TypeOf::Type(name), .. }) => return self.resolve_type_name(name),
                TypeSpecifier::TypeOf(Node { node: TypeOf::Expression(operand), .. }) => {
                    let ty = self.visit_unevaluated_operand(operand);
                    return if ty.is_variably_modified() {
                        self.reject_construct(specifier, VARIABLY_MODIFIED)
                    } else if spelling.contains("typeof_unqual") || spelling == "auto" {
                        self.reject_construct(specifier, format!("C23's `{spelling}`"))
                    } else {
                        ty
                    };
                }
                TypeSpecifier::TypedefName(name) => match self.resolve_name(&unescape_identifier(&name.node.name)) {
                    Some(Binding::Type(ty)) => return ty,
                    _ => return self.reject_construct(specifier, format!("the type `{spelling}`")),
                },
                _ => return self.reject_construct(specifier, format!("the type `{spelling}`")),
            }
        }
        let is_plain_char = byte_count == 1 && count(TypeSpecifier::Signed) == 0;
        let is_signed = count(TypeSpecifier::Unsigned) == 0 && (!is_plain_char || self.syntax.target.is_char_signed);
        other.unwrap_or(Type::make_integer(byte_count, is_signed))
    }

    /// The key of `tag`, and the type that it already names. A definition looks only in the current scope.
    fn resolve_tag(&mut self, tag: Option<&Node<Identifier>>, is_definition: bool) -> (Option<String>, Option<Type>) {
        let Some(tag) = tag else { return (None, None) };
        let key = format!("tag {}", unescape_identifier(&tag.node.name));
        if is_definition {
            self.check_shadowing(tag, &key);
        }
        let binding =
            if is_definition { self.scopes[self.scopes.len() - 1].get(&key).cloned() } else { self.resolve_name(&key) };
        match binding {
            Some(Binding::Type(ty)) => (Some(key), Some(ty)),
            _ => (Some(key), None),
        }
    }

    fn resolve_record(&mut self, record: &Node<StructType>) -> Type {
        let StructType { kind, identifier, declarations } = &record.node;
        let (key, known) = self.resolve_tag(identifier.as_ref(), declarations.is_some());
        let index = match known.map(|ty| ty.kind) {
            Some(Kind::Record(index)) if declarations.is_none() => return Kind::Record(index).into(),
            Some(Kind::Record(index)) => index,
            _ => {
                self.records.push(Record::default());
                self.records.len() - 1
            }
        };
        key.iter().for_each(|key| self.bind_name(key, Binding::Type(Kind::Record(index).into())));
        let mut definition = Record::default();
        for declaration in declarations.iter().flatten() {
            let StructDeclaration::Field(field) = &declaration.node else { continue };
            let base = self.resolve_member_specifiers(&field.node.specifiers);
            definition.members.extend(field.node.declarators.is_empty().then(|| (None, base.clone())));
            for member in &field.node.declarators {
                let mut ty = self.apply_declarator(base.clone(), member.node.declarator.as_ref());
                if let Some(width) = &member.node.bit_width {
                    ty = self.resolve_bit_field(ty, width);
                    definition.has_inexact_layout = true;
                }
                if ty.is_variably_modified() {
                    self.reject_construct(member, VARIABLY_MODIFIED);
                }
                let name = member.node.declarator.as_ref().and_then(|declarator| get_declared_name(&declarator.node));
                definition.members.push((name, ty));
            }
        }
        let has_member = |predicate: &dyn Fn(&Type) -> bool| {
            definition.members.iter().any(|(_, member)| member.contains_type(&self.records, &predicate))
        };
        // The i386 ABI aligns 8-byte scalars to 4 bytes, and CBMC to 8.
        let has_wide_member = has_member(&|ty| ty.get_byte_count() == Some(8));
        let is_recursive = has_member(&|ty| ty.kind == Kind::Record(index));
        let exposes_pointer = kind.node == StructKind::Union && has_member(&|ty| ty.get_pointee().is_some());
        if exposes_pointer {
            self.reject_construct(record, "a union that contains a pointer");
        }
        definition.has_inexact_layout |= has_wide_member && self.syntax.target.max_scalar_alignment < 8;
        if is_recursive {
            return self.reject_construct(record, "a struct that contains itself");
        }
        self.records[index] = definition;
        Kind::Record(index).into()
    }

    /// Returns the type of a bit-field. A bit-field that promotes to `int` is modelled as a `short`, which has the same
    /// promotion.
    fn resolve_bit_field(&mut self, declared: Type, width: &Node<Expression>) -> Type {
        match (&declared.kind, self.evaluate_constant(width)) {
            (Kind::Bool, _) | (Kind::Integer { byte_count: 4, .. }, Some(32)) => declared,
            (&Kind::Integer { byte_count: ..=4, is_signed }, Some(..32)) => {
                Type::make_integer(2, is_signed).add_qualifiers(&declared)
            }
            _ => self.reject_construct(width, "a bit-field of an enum or of a type wider than `int`"),
        }
    }

    fn resolve_enum(&mut self, enumeration: &Node<EnumType>) -> Type {
        let EnumType { identifier, enumerators } = &enumeration.node;
        let (key, known) = self.resolve_tag(identifier.as_ref(), !enumerators.is_empty());
        // CBMC ignores `-fshort-enums`. A definition without a declarator declares only constants of type `int`.
        let next_token = self.get_span(enumeration).last + 1;
        if self.syntax.target.has_short_enums && self.syntax.get_spelling(next_token) != ";" {
            self.reject_construct(enumeration, SHORT_ENUM);
        }
        if enumerators.is_empty() {
            return known.unwrap_or_else(|| self.reject_construct(enumeration, "an incomplete enum"));
        }
        let (mut value, mut ty) = (-1, Type::from(Kind::UnsignedEnum));
        for enumerator in enumerators {
            let given =
                enumerator.node.expression.as_ref().map_or(Some(value + 1), |value| self.evaluate_constant(value));
            let name = unescape_identifier(&enumerator.node.identifier.node.name);
            value = given.filter(|value| i32::try_from(*value).is_ok()).unwrap_or_else(|| {
                self.report_approximation(
                    self.get_span(enumerator),
                    Impact::Both,
                    format!("the value of the enumerator `{name}`"),
                );
                0
            });
            if value < 0 {
                ty = Type::INT;
            }
            self.check_shadowing(enumerator, &name);
            self.bind_name(&name, Binding::Enumerator(value));
        }
        key.iter().for_each(|key| self.bind_name(key, Binding::Type(ty.clone())));
        ty
    }
}
