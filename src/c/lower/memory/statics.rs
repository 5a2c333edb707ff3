//! Creates and initializes static variables and objects, string literals and the addresses of functions.

use std::rc::Rc;

use lang_c::ast::{Initializer, StorageClassSpecifier as Class};
use lang_c::span::Node;

use super::initializers::{InitialValue, InitialValues, Subobject};
use super::objects::{get_address, make_object_lvalue};
use crate::c::lower::Lowerer;
use crate::c::lower::declarations::Object;
use crate::c::lower::declarators::DeclarationInfo;
use crate::c::lower::lvalues::Lvalue;
use crate::c::lower::names::Entity;
use crate::c::lower::types::{Kind, Type};
use crate::ir::{Expr, InitialContents, IntType, ObjectId, Pointer, StaticObject, Storage, VarId};

impl InitialContents {
    fn read_word(&self, offset: u64, size: u8) -> i128 {
        self.bytes
            .range(offset..offset + u64::from(size))
            .map(|(at, byte)| i128::from(*byte) << (8 * (at - offset)))
            .sum()
    }

    fn write_bytes(&mut self, offset: u64, bytes: &[u8]) {
        for (at, byte) in (offset..).zip(bytes) {
            match byte {
                0 => self.bytes.remove(&at),
                _ => self.bytes.insert(at, *byte),
            };
        }
    }
}

impl Lowerer<'_> {
    /// Whether a caller in another file may pass the address of an exported variable to an over-approximated loop.
    fn may_have_external_aliases(&self) -> bool {
        self.flags.memory_mode.is_some_and(|mode| mode.over_approximates && !mode.property.is_whole_program())
            && self.settings.entry.is_none()
    }

    pub(super) fn declare_modelled_static(
        &mut self,
        declared: &DeclarationInfo,
        object: &Object,
        values: Option<InitialValues>,
    ) {
        let has_linkage = self.names.is_file_scope() || declared.has_storage_class(Class::Extern);
        let is_definition = object.initializer.is_some() || !declared.has_storage_class(Class::Extern);
        let previous = self.names.lookup_global(&object.name).filter(|_| has_linkage).cloned();
        let entity = match previous {
            Some(entity @ (Entity::Variable(..) | Entity::Memory(_))) => entity,
            Some(entity @ Entity::Object { .. })
                if object.initializer.is_none() && self.compute_size(&object.ty).is_none() =>
            {
                entity
            }
            Some(Entity::Object { address, constant, .. }) => {
                Entity::Object { address, ty: object.ty.clone(), constant }
            }
            _ => {
                let storage = Storage::Static { initial: None, exported: !declared.has_storage_class(Class::Static) };
                // Each block-scope `extern` of a name must denote the same storage, and a constant may be read in a
                // constant expression.
                let may_be_variable = !object.ty.is_const
                    && has_linkage == self.names.is_file_scope()
                    && (declared.has_storage_class(Class::Static) || !self.may_have_external_aliases());
                match may_be_variable
                    .then(|| self.create_object_variable(&object.name, object.key, &object.ty, storage))
                    .flatten()
                {
                    Some(variable) => Entity::Variable(variable, object.ty.clone()),
                    None => {
                        let id = if has_linkage {
                            self.get_named_object(&object.name)
                        } else {
                            self.add_object(&object.name)
                        };
                        Entity::Object { address: get_address(id), ty: object.ty.clone(), constant: None }
                    }
                }
            }
        };
        self.names.bind_name(object.name.clone(), entity.clone());
        match entity {
            Entity::Variable(variable, _) if is_definition => self.initialize_static_variable(variable, object, values),
            Entity::Object { address, ty, .. } => {
                let id = Pointer::from_value(address.evaluate_constant().unwrap_or_default()).object;
                self.output.memory.object_types.push((id, ty.clone()));
                if let Some(initializer) = object.initializer {
                    let is_constant = ty.is_const && !ty.has_volatile_qualifier && ty.as_int().is_some();
                    let constant =
                        values.as_ref().filter(|_| is_constant).and_then(|values| self.evaluate_scalar(&ty, values));
                    self.initialize_static_object(id, values, [initializer]);
                    self.output.memory.initialized_objects.insert(id);
                    self.names.bind_name(object.name.clone(), Entity::Object { address, ty, constant });
                } else if is_definition && !self.output.memory.initialized_objects.contains(&id) {
                    self.output.memory.objects[id].contents.get_or_insert_default();
                }
                // The linker script decides whether a custom section is initialized.
                self.output.memory.objects_in_sections.extend(declared.has_any_attribute(&["section"]).then_some(id));
            }
            _ => {}
        }
    }

    fn initialize_static_variable(&mut self, variable: VarId, object: &Object, values: Option<InitialValues>) {
        let value = values.and_then(|values| self.evaluate_scalar(&object.ty, &values)?.evaluate_constant());
        let Storage::Static { initial, .. } = &mut self.output.program.variables[variable].storage else { return };
        match (object.initializer, value) {
            (None, _) => _ = initial.get_or_insert_with(|| vec![0]),
            (Some(_), Some(value)) => *initial = Some(vec![value]),
            (Some(_), None) => self.demote_variable(variable),
        }
    }

    /// Returns the constant value of the static scalar of type `ty` that `values` initialize.
    fn evaluate_scalar(&mut self, ty: &Type, values: &InitialValues) -> Option<Expr> {
        let scalar = self.get_scalar_type(ty)?;
        let value = match &values[..] {
            [] => 0,
            [(_, value)] => self.evaluate_initial_value(ty, value)?,
            _ => return None,
        };
        Some(Expr::Constant(value, scalar))
    }

    fn evaluate_initial_value(&mut self, ty: &Type, value: &InitialValue) -> Option<i128> {
        let InitialValue::Expression(expression) = value else { return None };
        // A constant expression has no enclosing function, even in the initializer of a static local.
        let function = self.function.take();
        let (value, is_pure) = self.run_on_temporary_graph(|this| {
            let value = this.lower_value(expression);
            this.convert_value(value, ty, this.get_span(expression.span))
        });
        self.function = function;
        value.clone().as_scalar_mut()?.evaluate_constant().filter(|_| is_pure)
    }

    pub(super) fn initialize_static_object<'t>(
        &mut self,
        id: ObjectId,
        values: Option<InitialValues>,
        initializers: impl IntoIterator<Item = &'t Node<Initializer>>,
    ) {
        let Some(values) = values else {
            self.output.memory.objects[id].contents = None;
            // The addresses in the initializer are still taken.
            self.run_on_temporary_graph(|this| this.lower_memory_initializers(initializers));
            return;
        };
        let mut contents = InitialContents::default();
        for (Subobject { ty, offset, bit_field }, value) in &values {
            let size = self.compute_layout(ty).map_or(0, |layout| layout.size);
            contents.pointers.remove(offset);
            match (value, self.evaluate_initial_value(ty, value), bit_field) {
                (InitialValue::Bytes(bytes), ..) => contents.write_bytes(*offset, bytes),
                (_, Some(value), Some(field)) => {
                    let [word, value] = [contents.read_word(*offset, field.count_bytes()), value].map(|number| {
                        Expr::Constant(number, IntType::UNBOUNDED).convert_to_type(IntType::UNSIGNED_LONG_LONG)
                    });
                    let word = field.insert_value(word, value).evaluate_constant().unwrap_or_default();
                    contents.write_bytes(*offset, &word.to_le_bytes()[..field.count_bytes().into()]);
                }
                (_, Some(0), None) => contents.write_bytes(*offset, &[0; 16][..size as usize]),
                (_, Some(value), None) if matches!(ty.kind, Kind::Pointer(_)) => {
                    contents.pointers.insert(*offset, Pointer::from_value(value));
                }
                (_, Some(value), None) => contents.write_bytes(*offset, &value.to_le_bytes()[..size as usize]),
                (_, None, field) => {
                    contents.unmodelled.push(*offset..offset + field.map_or(size, |field| field.count_bytes().into()));
                }
            }
        }
        for range in &contents.unmodelled {
            contents.bytes.extract_if(range.clone(), |_, _| true).for_each(drop);
            contents.pointers.remove(&range.start);
        }
        self.output.memory.objects[id].contents = Some(contents);
    }

    pub(super) fn add_object(&mut self, name: &str) -> ObjectId {
        self.output.memory.objects.push(StaticObject { name: name.into(), ..StaticObject::default() })
    }

    fn get_named_object(&mut self, name: &Rc<str>) -> ObjectId {
        let id = self.output.memory.named_objects.get(name).copied().unwrap_or_else(|| self.add_object(name));
        self.output.memory.named_objects.insert(name.clone(), id);
        id
    }

    pub(super) fn assign_object_sizes(&mut self) {
        for (id, ty) in std::mem::take(&mut self.output.memory.object_types) {
            let (size, has_volatile_part) =
                (self.compute_layout(&ty).map(|layout| layout.size), self.has_volatile_part(&ty));
            let object = &mut self.output.memory.objects[id];
            object.size = size.or(object.size);
            object.contents.take_if(|_| self.output.memory.objects_in_sections.contains(&id));
            object.has_volatile_part |= has_volatile_part;
            object.is_read_only = ty.get_leaf_type().is_const;
        }
    }

    fn has_volatile_part(&self, ty: &Type) -> bool {
        let leaf = ty.get_leaf_type();
        let Kind::Record(record) = leaf.kind else { return leaf.has_volatile_qualifier };
        leaf.has_volatile_qualifier
            || self.records[record].members.values().any(|member| self.has_volatile_part(member))
    }

    pub(in crate::c::lower) fn get_function_address(&mut self, name: &Rc<str>) -> Expr {
        let id = self.get_named_object(name);
        self.output.memory.objects[id] =
            StaticObject { name: name.clone(), size: Some(0), is_read_only: true, ..StaticObject::default() };
        get_address(id)
    }

    /// Returns the string literal of type `ty` with the contents `bytes`, if those are known.
    pub(in crate::c::lower) fn create_string_literal(&mut self, bytes: Option<Vec<u8>>, ty: Type) -> Lvalue {
        let existing = bytes.as_ref().and_then(|bytes| self.output.memory.string_literals.get(bytes).copied());
        let id = existing.unwrap_or_else(|| {
            let id = self.add_object("a string literal");
            let object = &mut self.output.memory.objects[id];
            (object.is_read_only, object.is_literal) = (true, true);
            if let Some(bytes) = bytes {
                object.size = Some(bytes.len() as u64);
                object.contents.insert(InitialContents::default()).write_bytes(0, &bytes);
                self.output.memory.string_literals.insert(bytes, id);
            }
            id
        });
        make_object_lvalue(get_address(id), ty)
    }
}
