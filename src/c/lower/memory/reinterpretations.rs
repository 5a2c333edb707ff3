//! Records where a program may access the same bytes under two types, which a verifier with a typed memory model misses.

use crate::c::lower::Lowerer;
use crate::c::lower::types::{Kind, Type};
use crate::ir::{IntType, Span};

/// The kind of memory to which a typed model assigns the objects of a type.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ElementKind {
    Void,
    Integer(IntType),
    Float(Option<i128>),
    Pointer,
    Record(usize),
    Other,
}

impl ElementKind {
    fn from_type(ty: &Type) -> Self {
        match &ty.kind {
            Kind::Void => Self::Void,
            Kind::Int(ty, _) => Self::Integer(*ty),
            Kind::Float(size) => Self::Float(*size),
            Kind::Pointer(_) => Self::Pointer,
            Kind::Array(element, _) => Self::from_type(element),
            Kind::Record(index) => Self::Record(*index),
            Kind::Function(_) | Kind::Unknown => Self::Other,
        }
    }
}

impl Lowerer<'_> {
    /// `source` and `target` are pointer types. Untyped memory, as from `malloc`, may get one type in the whole program.
    pub(super) fn record_pointer_conversion(&mut self, source: &Type, target: &Type, span: Span) {
        let [source, target] = [source, target].map(|ty| ty.get_target_type().map(ElementKind::from_type));
        let (Some(source), Some(target)) = (source, target) else { return };
        if source == target || self.is_library_token(span.first) {
            return;
        }
        let state = &mut self.output.memory;
        if source != ElementKind::Void || *state.untyped_memory_kind.get_or_insert(target) != target {
            state.reinterpretation.get_or_insert(span);
        }
    }

    pub(in crate::c::lower) fn record_member_access(&mut self, record: &Type, name: &str, span: Span) {
        let mut ty = record.clone();
        for index in self.find_member_path(record, name).unwrap_or_default() {
            let Some(layout) = self.get_record_layout(&ty) else { return };
            let is_union = layout.is_union;
            ty = layout.members[index].ty.clone();
            if is_union {
                self.output.memory.reinterpretation.get_or_insert(span);
            }
        }
    }
}
