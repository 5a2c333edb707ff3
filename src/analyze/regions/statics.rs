//! The initial values of static variables and objects.

use super::builder::Builder;
use super::layout::{Cell, Origin, Scalar, Tag};
use super::pointers::PointerValue;
use super::translate::Source;
use crate::algebra::Term;
use crate::ir::{IntType, MAX_TABLE_SIZE, Pointer, StaticObject, Storage};

impl Source<'_> {
    pub fn get_static_object(&self, origin: Origin) -> Option<&StaticObject> {
        if let Origin::Static(object) = origin { Some(&self.memory.objects[object]) } else { None }
    }
}

impl Builder<'_> {
    /// Emits the statements that precede the entry function.
    pub fn initialize_statics(&mut self) {
        let source = self.source;
        for (id, variable) in &source.memory.program.variables {
            if let Storage::Static { initial: Some(values), .. } = &variable.storage
                && source.read_statics.contains(&id)
            {
                let value = values.first().copied().unwrap_or(0);
                match self.layout.resolve_variable(id) {
                    Scalar::Integer(target) => self.assign_term(target, &Term::from_constant(value)),
                    Scalar::Pointer(target) => {
                        let value = self.evaluate_constant_pointer(Pointer::from_value(value));
                        self.assign_pointer(target, &value);
                    }
                }
            }
        }
        for tag in self.layout.find_regions(|origin| matches!(origin, Origin::Static(_))) {
            self.initialize_region(tag);
        }
    }

    fn initialize_region(&mut self, tag: Tag) {
        let (source, region) = (self.source, self.layout.get_region(tag).clone());
        self.assign_sentinel_offset(tag, None);
        let Some(object) = source.get_static_object(region.origin) else { return };
        let Some(contents) = &object.contents else { return };
        // Facts about the many literals that only name a source line would slow each operation.
        if object.is_read_only && !region.is_read {
            return;
        }
        for (Cell { offset, size, ty }, scalar) in region.cells {
            let Ok(offset) = u64::try_from(offset) else { continue };
            match (scalar, source.memory.read_initial_integer(contents, offset, size, ty)) {
                (Scalar::Integer(target), Some(value)) => self.assign_term(target, &Term::from_constant(value)),
                (Scalar::Pointer(target), Some(0)) => self.assign_pointer(target, &PointerValue::from_tag(Tag::NULL)),
                (Scalar::Pointer(target), None) if let Some(pointer) = contents.pointers.get(&offset) => {
                    let value = self.evaluate_constant_pointer(*pointer);
                    self.assign_pointer(target, &value);
                }
                _ => {}
            }
        }
        let is_zero = |offset: &u64| source.memory.read_initial_integer(contents, *offset, 1, IntType::INT) == Some(0);
        let Some(last) = object.size.and_then(|size| size.checked_sub(1)).filter(is_zero) else { return };
        self.layout.propose_sentinel(tag, 0);
        if self.layout.get_region(tag).sentinel.unwrap_or(0) == 0 {
            let prefers_first = object.is_read_only || source.precision.moves_sentinel;
            let first = (0..last.min(MAX_TABLE_SIZE)).find(is_zero).filter(|_| prefers_first);
            self.assign_sentinel_offset(tag, Some(&Term::from_constant(first.unwrap_or(last))));
        }
    }
}
