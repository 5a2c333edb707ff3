//! Lowers object declarations: selects the objects that become IR variables, and computes their initial values.

use std::rc::Rc;

use lang_c::ast::{Declaration, Expression, Initializer, StorageClassSpecifier as Class, UnaryOperator};
use lang_c::span::Node;

use super::declarators::DeclarationInfo;
use super::fields::SplitStruct;
use super::functions::FunctionInfo;
use super::initializers::ElementInitializers;
use super::names::{Entity, get_identifier_name};
use super::types::{Kind, Type};
use super::{Lowerer, ObjectKey};
use crate::c::libc as library;
use crate::ir::{Expr, Op, Span, Storage, VarId};

/// Attributes that allow an object to be accessed or replaced other than through its identifier.
const ALIASING_ATTRIBUTES: &[&str] = &["alias", "asm", "section", "weak", "weakref"];

pub struct Object<'t> {
    pub name: Rc<str>,
    pub key: ObjectKey,
    pub ty: Type,
    pub initializer: Option<&'t Node<Initializer>>,
    /// The initializer of each element, or `None` if the initializer is absent or unsupported.
    pub elements: Option<ElementInitializers<'t>>,
    pub span: Span,
}

impl Lowerer<'_> {
    pub(super) fn lower_declaration(&mut self, declaration: &Declaration) {
        if declaration.declarators.is_empty() {
            self.declare_tag(&declaration.specifiers);
        }
        let base = self.resolve_specifiers(&declaration.specifiers);
        for item in &declaration.declarators {
            let declared = self.apply_declarator(&base, Some(&item.node.declarator));
            let Some((name, key)) = declared.name.clone() else { continue };
            self.record_weak_symbol(&name, &declared);
            if declared.has_storage_class(Class::Typedef) {
                let mut ty = self.resolve_typedef_type(&name, declared.ty);
                ty.typedef_attributes.alignment =
                    declared.layout_attributes.alignment.or(ty.typedef_attributes.alignment);
                ty.typedef_attributes.is_unknown |= declared.layout_attributes.is_unknown;
                if self.names.is_file_scope() && ty.as_int().is_some() {
                    self.output.integer_typedefs.entry(name.clone()).or_insert(key);
                }
                self.names.bind_name(name, Entity::Typedef(ty));
            } else if matches!(declared.ty.kind, Kind::Function(_)) {
                self.declare_function(&declared);
            } else {
                let initializer = item.node.initializer.as_ref();
                let mut ty = declared.ty.clone();
                let elements = initializer
                    .filter(|_| !self.flags.models_memory())
                    .and_then(|initializer| self.flatten_initializer(&mut ty, initializer));
                self.declare_object(
                    &declared,
                    Object { name, key, ty, initializer, elements, span: self.get_span(item.span) },
                );
            }
        }
    }

    pub(super) fn record_weak_symbol(&mut self, name: &Rc<str>, declared: &DeclarationInfo) {
        self.flags.weak.extend(declared.has_any_attribute(&["weak"]).then(|| name.clone()));
    }

    /// Whether `name` is a weak symbol without a definition, whose address may be null.
    pub(super) fn is_weak_reference(&self, name: &Rc<str>) -> bool {
        self.flags.weak.contains(name)
            && !self.defined_objects.contains(name)
            && !self.callables.get(name).is_some_and(FunctionInfo::is_defined)
    }

    fn is_externally_accessible(&self, declared: &DeclarationInfo, object: &Object) -> bool {
        let has_external_linkage = declared.has_storage_class(Class::Extern)
            || (self.names.is_file_scope() && !declared.has_storage_class(Class::Static));
        (has_external_linkage && library::is_library_variable(&object.name))
            || declared.has_any_attribute(ALIASING_ATTRIBUTES)
            || self.flags.weak.contains(&object.name)
    }

    fn declare_object(&mut self, declared: &DeclarationInfo, mut object: Object) {
        if self.names.is_file_scope() {
            object.key = *self.output.first_declared.entry(object.name.clone()).or_insert(object.key);
            let is_definition = object.initializer.is_some() || !declared.has_storage_class(Class::Extern);
            self.defined_objects.extend(is_definition.then(|| object.name.clone()));
        }
        if declared.has_any_attribute(&["cleanup"]) {
            self.mark_function_unsupported_at("a cleanup attribute", object.span);
        }
        self.unique_entity_count +=
            usize::from(declared.has_storage_class(Class::Static) || declared.has_storage_class(Class::ThreadLocal));
        object.ty.has_static_address = self.names.is_file_scope()
            || declared.has_storage_class(Class::Static)
            || declared.has_storage_class(Class::Extern);
        if (declared.has_storage_class(Class::ThreadLocal) && !self.flags.models_threads)
            || self.is_externally_accessible(declared, &object)
        {
            self.demote_to_memory(object.key);
        }
        if self.flags.models_memory() {
            return self.declare_modelled_object(declared, object);
        }
        let is_global = self.names.is_file_scope() || declared.has_storage_class(Class::Extern);
        let previous_entity = self.names.lookup_global(&object.name).filter(|_| is_global).cloned();
        let may_split =
            is_global == self.names.is_file_scope() && matches!(previous_entity, None | Some(Entity::Split(_)));
        if let Some(members) = may_split.then(|| self.split_struct(&object)).flatten() {
            return self.declare_split_object(declared, object, &members);
        }
        if let Some(Entity::Split(split)) = &previous_entity {
            self.demote_to_memory(split.key);
        }
        if self.names.is_file_scope() {
            self.declare_static_object(declared, &object, previous_entity);
        } else if declared.has_storage_class(Class::Extern) {
            self.names.bind_name(object.name, previous_entity.unwrap_or(Entity::Memory(object.ty)));
        } else if declared.has_storage_class(Class::Static) {
            self.declare_static_object(declared, &object, None);
        } else if let Some(target) = self.find_alias_target(&object) {
            self.open_scope(object.key, None);
            self.names.bind_name(object.name, Entity::Alias { key: object.key, ty: object.ty, target });
        } else {
            self.declare_automatic_object(&object);
        }
    }

    fn declare_split_object(&mut self, declared: &DeclarationInfo, struct_object: Object, members: &[Object]) {
        self.names.bind_name(
            struct_object.name.clone(),
            Entity::Split(SplitStruct { key: struct_object.key, path: struct_object.name, ty: struct_object.ty }),
        );
        let (at_file_scope, mut operands) = (self.names.is_file_scope(), self.begin_operands());
        for member in members {
            if at_file_scope || declared.has_storage_class(Class::Static) {
                let previous_entity = self.names.lookup_global(&member.name).filter(|_| at_file_scope).cloned();
                self.declare_static_object(declared, member, previous_entity);
            } else {
                self.declare_automatic_object(member);
                operands.end_operand(self, |_| {});
            }
        }
        self.record_unsequenced_operands(operands);
    }

    fn declare_static_object(&mut self, declared: &DeclarationInfo, object: &Object, previous_entity: Option<Entity>) {
        let entity = match previous_entity {
            Some(entity @ (Entity::Variable(..) | Entity::Constant(..))) => entity,
            Some(Entity::Memory(ty)) if object.ty.count_elements().is_none() => Entity::Memory(ty),
            Some(_) => Entity::Memory(object.ty.clone()),
            None => {
                let storage = Storage::Static { initial: None, exported: !declared.has_storage_class(Class::Static) };
                self.create_entity(object, storage)
            }
        };
        self.names.bind_name(object.name.clone(), entity.clone());
        let values = object.initializer.and_then(|initializer| self.evaluate_static_initializer(object, initializer));
        let is_constant = object.ty.is_const
            && !object.ty.is_volatile
            && !object.ty.has_volatile_qualifier
            && !self.is_externally_accessible(declared, object);
        if let (true, Some(ty), Some(&[value])) = (is_constant, object.ty.as_int(), values.as_deref()) {
            return self
                .names
                .bind_name(object.name.clone(), Entity::Constant(Expr::Constant(value, ty), object.ty.clone()));
        }
        let Entity::Variable(variable, _) = entity else { return };
        self.output
            .program
            .thread_locals
            .extend((declared.has_storage_class(Class::ThreadLocal) && self.flags.models_threads).then_some(variable));
        let Storage::Static { initial, .. } = &mut self.output.program.variables[variable].storage else {
            return;
        };
        match object.initializer {
            // Demote a variable with a non-constant initializer, or a later tentative definition would zero-initialize
            // it.
            Some(_) if values.is_none() => self.demote_variable(variable),
            Some(_) => *initial = values,
            None if declared.has_storage_class(Class::Extern) => {}
            None => _ = initial.get_or_insert_with(|| if object.ty.is_array() { Vec::new() } else { vec![0] }),
        }
    }

    fn evaluate_static_initializer(&mut self, object: &Object, initializer: &Node<Initializer>) -> Option<Vec<i128>> {
        let (values, is_pure) =
            self.run_on_temporary_graph(|this| match (&object.elements, object.ty.get_leaf_type().as_int()) {
                (Some(elements), Some(ty)) => Some(this.lower_element_values(elements, ty)),
                _ => {
                    this.lower_memory_initializer(initializer);
                    None
                }
            });
        let mut initial = Vec::new();
        for (index, value) in values.filter(|_| is_pure)? {
            initial.resize(index, 0);
            initial.push(value.evaluate_constant()?);
        }
        Some(initial)
    }

    fn create_entity(&mut self, object: &Object, storage: Storage) -> Entity {
        let is_supported = object.initializer.is_none() || object.elements.is_some();
        let variable = is_supported.then(|| self.create_object_variable(&object.name, object.key, &object.ty, storage));
        match variable.flatten() {
            Some(variable) => Entity::Variable(variable, object.ty.clone()),
            None => Entity::Memory(object.ty.clone()),
        }
    }

    fn declare_automatic_object(&mut self, object: &Object) {
        let entity = self.create_entity(object, Storage::Local);
        self.names.bind_name(object.name.clone(), entity.clone());
        if let Entity::Variable(variable, _) = entity {
            self.open_scope(object.key, Some(variable));
            return self.initialize_variable(variable, object);
        }
        let mut reads = object.ty.list_length_variables();
        if let Some(initializer) = object.initializer {
            reads.extend(self.lower_memory_initializer(initializer));
        } else if reads.is_empty() {
            return;
        }
        self.emit_memory_write(reads, false, object.span);
    }

    pub(super) fn contains_identifier(&self, initializer: &Node<Initializer>, name: &str) -> bool {
        self.syntax.iter_spellings(self.get_span(initializer.span)).any(|word| word == name)
    }

    fn initialize_variable(&mut self, variable: VarId, object: &Object) {
        if object.initializer.is_none_or(|initializer| self.contains_identifier(initializer, &object.name)) {
            self.graph.emit_op(Op::Declare(variable), object.span);
        }
        let Some(elements) = &object.elements else { return };
        let values = self.lower_element_values(elements, self.output.program.get_variable(variable).ty);
        let is_array = object.ty.is_array();
        if is_array {
            self.graph.emit_op(Op::Clear(variable), object.span);
        }
        for (index, value) in values {
            let index = Expr::from_int(index as i128);
            let op = if is_array { Op::Store { array: variable, index, value } } else { Op::Assign(variable, value) };
            self.graph.emit_op(op, object.span);
        }
    }

    /// Returns the variable `x` if `object` is declared as `T *p = &x` or `T *p = x` and has not been demoted to
    /// memory.
    fn find_alias_target(&self, object: &Object) -> Option<VarId> {
        let Kind::Pointer(pointee) = &object.ty.kind else { return None };
        let Initializer::Expression(value) = &object.initializer?.node else { return None };
        let (operand, is_address) = match &value.node {
            Expression::UnaryOperator(unary) if unary.node.operator.node == UnaryOperator::Address => {
                (&unary.node.operand, true)
            }
            _ => (value, false),
        };
        let Expression::Identifier(name) = &operand.node else { return None };
        let name = get_identifier_name(name);
        let Entity::Variable(variable, ty) = self.names.lookup_name(&name)? else { return None };
        let element_type = if is_address { ty } else { ty.get_target_type()? };
        let can_alias =
            !pointee.is_volatile && !object.ty.is_volatile && !self.flags.memory_objects.contains(&object.key);
        (can_alias && name != object.name && element_type.as_int()? == pointee.as_int()?).then_some(*variable)
    }
}
