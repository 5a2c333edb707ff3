//! The memory after a step, or at the start of the program, in terms of the memory before it.

use super::certificate::{Observable, View};
use super::expressions::{Pointer, UNKNOWN_OBJECT};
use super::memory::Heap;
use crate::ir::{AllocationKind, Failure, IntType, ObjectId};
use crate::smt::plain::{Int, Interval, Term};

/// The bytes that a write stores.
#[derive(Clone, Copy)]
pub enum Contents {
    Integer(Term),
    Pointer(Pointer),
    /// The same byte throughout.
    Repeated(Term),
    Copied(Pointer),
    Unknown,
}

pub struct Effects<'a> {
    heap: &'a Heap<'a>,
    is_program_start: bool,
    /// The address, the size and the contents of a write.
    pub write: Option<(Pointer, Term, Contents)>,
    /// The condition under which all writable objects get unknown contents.
    pub clobbers_all: Term,
    /// The new object and its size.
    pub allocation: Option<(ObjectId, Term)>,
    /// Each object whose lifetime ends, after the condition for that.
    pub released: Vec<(Term, Term)>,
    /// Under the condition, any object of the kind may be released or protected.
    pub forgotten_kind: Option<(AllocationKind, Term)>,
    pub protected: Option<Term>,
}

fn may_denote(term: Term, object: ObjectId) -> bool {
    Interval::from_point(object.as_u32().into()).is_within(&term.get_node().bounds)
}

impl<'a> Effects<'a> {
    pub fn new(heap: &'a Heap<'a>) -> Self {
        let (write, allocation, released, forgotten_kind, protected) = Default::default();
        let clobbers_all = Term::from_bool(false);
        Self { heap, is_program_start: false, write, clobbers_all, allocation, released, forgotten_kind, protected }
    }

    pub fn from_program_start(heap: &'a Heap<'a>) -> Self {
        Self { is_program_start: true, ..Self::new(heap) }
    }

    pub fn may_change(&self, observable: Observable) -> bool {
        let is_new = |id| self.is_program_start || self.allocation.is_some_and(|(object, _)| object == id);
        let renames = self.allocation.is_some() || !self.released.is_empty() || self.forgotten_kind.is_some();
        match observable {
            Observable::Object(_) => renames,
            Observable::Size(id) => is_new(id),
            Observable::MayBeLive(id) => is_new(id) || self.released.iter().any(|(_, object)| may_denote(*object, id)),
            Observable::IsProtected(id) => is_new(id) || self.protected.is_some(),
            Observable::Contents(id, view) => {
                is_new(id)
                    || (renames && view == View::PointerObject)
                    || !self.clobbers_all.is_false()
                    || self.write.is_some_and(|(address, ..)| may_denote(address.object, id))
            }
            _ => false,
        }
    }

    pub fn read_observable(&self, observable: Observable, operands: &[Term]) -> Term {
        let read_old = || self.heap.before.read_observable(observable, operands);
        let new_size = |id| self.allocation.filter(|(object, _)| *object == id).map(|(_, size)| size);
        match observable {
            Observable::Object(_) => self.rename_object(read_old()),
            Observable::Size(id) => new_size(id).unwrap_or_else(read_old),
            Observable::MayBeLive(_) if self.is_program_start => 0.into(),
            Observable::MayBeLive(id) if new_size(id).is_some() => 1.into(),
            Observable::MayBeLive(id) => self.test_released(id.as_u32().into()).select_term(0, read_old()),
            Observable::IsProtected(id) if new_size(id).is_some() => 0.into(),
            Observable::IsProtected(id) if let Some(object) = self.protected => {
                object.make_equal(id.as_u32()).select_term(1, read_old())
            }
            Observable::Contents(id, view) if self.is_program_start => {
                self.read_initial_contents(id, view, operands[0]).unwrap_or_else(read_old)
            }
            Observable::Contents(id, view) => self.read_contents(id, view, operands[0]),
            _ => read_old(),
        }
    }

    fn test_released(&self, object: Term) -> Term {
        Term::make_disjunction(self.released.iter().map(|(condition, other)| *condition & object.make_equal(*other)))
    }

    fn test_forgotten(&self, object: Term) -> Term {
        let forgotten_kind = self.forgotten_kind.iter().filter(|(_, condition)| !condition.is_false());
        let has_kind = forgotten_kind.map(|(kind, condition)| *condition & self.heap.test_kind(object, *kind));
        Term::make_disjunction(has_kind.chain(self.allocation.map(|(new, _)| object.make_equal(new.as_u32()))))
    }

    fn rename_object(&self, object: Term) -> Term {
        let unless_released = self.test_forgotten(object).select_term(UNKNOWN_OBJECT, object);
        self.test_released(object).select_term(ObjectId::INVALID.as_u32(), unless_released)
    }

    fn get_view_size(&self, view: View) -> u8 {
        if let View::Unsigned(size) = view { size } else { self.heap.memory.pointer_bytes }
    }

    fn read_initial_contents(&self, id: ObjectId, view: View, offset: Term) -> Option<Term> {
        let (memory, size) = (self.heap.memory, self.get_view_size(view));
        let (contents, offset) =
            (memory.objects.get(id)?.contents.as_ref()?, u64::try_from(offset.as_constant()?).ok()?);
        let integer = memory.read_initial_integer(contents, offset, size, IntType::BOOL.get_storage_type(size));
        let pointer =
            contents.pointers.get(&offset).map(|pointer| pointer.to_value()).or(integer.filter(|bits| *bits == 0));
        match view {
            View::Unsigned(_) => integer.map(Term::from),
            View::PointerObject => Some(self.heap.subject.make_constant_pointer(pointer?).object),
            View::PointerOffset => Some(self.heap.subject.make_constant_pointer(pointer?).offset),
        }
    }

    fn read_contents(&self, id: ObjectId, view: View, offset: Term) -> Term {
        let (Heap { memory, subject, before, .. }, observable) = (self.heap, Observable::Contents(id, view));
        let (object, mut value) = (Term::from(id.as_u32()), before.read_observable(observable, &[offset]));
        let is_writable = memory.objects.get(id).is_none_or(|object| !object.is_read_only);
        let is_new = self.allocation.is_some_and(|(new, _)| new == id);
        let mut is_unknown = (self.clobbers_all & Term::from_bool(is_writable)) | Term::from_bool(is_new);
        let mut unknown = before.make_symbol(observable, &[offset], "after");
        if view == View::PointerObject {
            (value, unknown) = (self.rename_object(value), UNKNOWN_OBJECT.into());
            // The pointers in a dead object keep nothing reachable.
            let checks_reachability = Term::from_bool(subject.property.observes(Failure::LostMemory));
            is_unknown =
                is_unknown | (checks_reachability & (self.test_released(object) | self.test_forgotten(object)));
        }
        if let Some((address, size, contents)) = self.write {
            let (start, view_size) = (offset - address.offset, self.get_view_size(view));
            let overlaps =
                address.has_object(id) & start.make_less_than(size) & start.make_at_least(1 - i32::from(view_size));
            let is_covered = start.make_at_least(0) & (start + view_size).make_at_most(size);
            if !overlaps.is_false() {
                let written = self.read_written_view(contents, size, start, view, unknown);
                value = overlaps.select_term(is_covered.select_term(written, unknown), value);
            }
        }
        is_unknown.select_term(unknown, value)
    }

    /// Returns `view` at `start` within the `size` bytes of `contents`, which cover it.
    fn read_written_view(&self, contents: Contents, size: Term, start: Term, view: View, unknown: Term) -> Term {
        let is_whole = size == self.get_view_size(view).into();
        let range = self.heap.before.get_range(Observable::Contents(ObjectId::NULL, view));
        match (contents, view) {
            (Contents::Integer(value), View::Unsigned(_)) if is_whole => value.wrap_to_range(&range),
            (Contents::Repeated(byte), View::Unsigned(_)) => byte * (range.high.unwrap_or_default() / Int::from(255)),
            // Zeros are the integer 0, and a pointer with the object and the offset 0.
            (Contents::Integer(value) | Contents::Repeated(value), _) => value.make_equal(0).select_term(0, unknown),
            (Contents::Pointer(pointer), View::PointerObject) if is_whole => pointer.object,
            (Contents::Pointer(pointer), View::PointerOffset) if is_whole => pointer.offset,
            (Contents::Copied(source), _) => self.heap.select_by_object(source.object, unknown, |id| {
                let read =
                    || self.heap.before.read_observable(Observable::Contents(id, view), &[source.offset + start]);
                self.heap.is_readable(id, true).then(read)
            }),
            (Contents::Pointer(_) | Contents::Unknown, _) => unknown,
        }
    }
}
