//! The objects of one execution: their sizes, lifetimes, contents and numeric addresses.

use std::collections::BTreeMap;
use std::ops::Range;

use cranelift_entity::PrimaryMap;
use rustc_hash::FxHashMap;

use super::Interrupt;
use super::contents::{Byte, Contents};
use crate::ir::{AccessKind, AllocationKind, IntType, MemoryProgram, ObjectId, Pointer, StaticObject, find_reachable};

/// These limits keep the interpreter's own memory below about 1 GB.
const MAX_OBJECT_COUNT: usize = 1 << 22;
const MAX_LIVE_PAGE_COUNT: usize = 1 << 18;
pub(super) const MEMORY_LIMIT: Interrupt = Interrupt::Unsupported("an execution beyond the interpreter's memory limit");

pub struct Object {
    /// `None` if the size is unknown.
    pub size: Option<u64>,
    /// `None` for a static object.
    pub kind: Option<AllocationKind>,
    pub is_live: bool,
    pub is_read_only: bool,
    /// Created at the first access.
    contents: Option<Box<Contents>>,
}

/// An allocation or a fill that has made bytes of `object` indeterminate.
pub(super) struct Source {
    pub object: ObjectId,
    /// Whether one of its bytes may be in several locations, so that `Heap::chosen_bytes` must record the choice.
    pub is_copied: bool,
}

pub(super) struct Heap<'a> {
    memory_program: &'a MemoryProgram,
    pub objects: PrimaryMap<ObjectId, Object>,
    pub sources: Vec<Source>,
    /// The values of indeterminate bytes, by source and offset.
    pub chosen_bytes: FxHashMap<(u32, u64), Byte>,
    /// Bytes that bulk operations have processed since the machine last counted them as steps.
    pub processed_byte_count: u64,
    live_page_count: usize,
    addresses: FxHashMap<ObjectId, i128>,
    objects_by_address: BTreeMap<i128, ObjectId>,
}

impl<'a> Heap<'a> {
    pub fn new(memory_program: &'a MemoryProgram) -> Self {
        let make_object = |(id, object): (ObjectId, &StaticObject)| {
            let is_live = id > ObjectId::INVALID;
            let size = if is_live { object.size } else { (id == ObjectId::NULL).then_some(0) };
            Object { size, kind: None, is_live, is_read_only: object.is_read_only, contents: None }
        };
        let objects = memory_program.objects.iter().map(make_object).collect();
        let (sources, chosen_bytes, addresses, objects_by_address) = Default::default();
        let (processed_byte_count, live_page_count) = (0, 0);
        Self {
            memory_program,
            objects,
            sources,
            chosen_bytes,
            processed_byte_count,
            live_page_count,
            addresses,
            objects_by_address,
        }
    }

    pub fn allocate_object(&mut self, size: u64, kind: AllocationKind) -> Result<ObjectId, Interrupt> {
        if self.objects.len() >= MAX_OBJECT_COUNT {
            return Err(MEMORY_LIMIT);
        }
        let object = Object { size: Some(size), kind: Some(kind), is_live: true, is_read_only: false, contents: None };
        Ok(self.objects.push(object))
    }

    pub fn release_object(&mut self, id: ObjectId) {
        let object = &mut self.objects[id];
        object.is_live = false;
        self.live_page_count -= object.contents.take().map_or(0, |contents| contents.count_pages());
    }

    pub fn is_heap_object(&self, id: ObjectId) -> bool {
        self.objects[id].kind == Some(AllocationKind::Heap)
    }

    pub fn has_volatile_part(&self, id: ObjectId) -> bool {
        self.memory_program.objects.get(id).is_some_and(|object| object.has_volatile_part)
    }

    /// Returns `offset` modulo the size of the address space.
    pub fn wrap_offset(&self, offset: i128) -> i128 {
        IntType { bits: 8 * self.memory_program.pointer_bytes, signed: false }.convert_value(offset)
    }

    #[inline]
    pub fn is_valid_access(&self, pointer: Pointer, size: i128, kind: AccessKind) -> Result<bool, Interrupt> {
        let object = &self.objects[pointer.object];
        let Some(object_size) = object.size.filter(|_| object.is_live) else {
            return match pointer.object {
                ObjectId::ABSOLUTE => Err(Interrupt::Unsupported("an access to a numeric address")),
                _ if object.is_live => Err(Interrupt::Unsupported("an access to an object of unknown size")),
                _ => Ok(false),
            };
        };
        if size < 0 || (kind == AccessKind::Write && object.is_read_only && size > 0) {
            return Ok(false);
        }
        let is_in_bounds = |offset| offset >= 0 && offset + size <= i128::from(object_size);
        if !is_in_bounds(pointer.offset) && is_in_bounds(self.wrap_offset(pointer.offset)) {
            return Err(Interrupt::Unsupported("a pointer whose offset wraps around the address space"));
        }
        Ok(is_in_bounds(pointer.offset))
    }

    /// Returns the first byte of a new run of indeterminate bytes at `offset` in `object`.
    pub fn make_indeterminate_run(&mut self, object: ObjectId, offset: u64) -> Byte {
        self.sources.push(Source { object, is_copied: false });
        Byte::Indeterminate { source: self.sources.len() as u32 - 1, offset }
    }

    /// Applies `access` to the contents of the live object `id`.
    #[inline]
    pub fn access_contents<T>(
        &mut self,
        id: ObjectId,
        access: impl FnOnce(&mut Contents) -> T,
    ) -> Result<T, Interrupt> {
        if self.objects[id].contents.is_none() {
            self.objects[id].contents = Some(Box::new(self.create_contents(id)));
        }
        let contents = self.objects[id].contents.as_mut().expect("the contents were just created");
        let previous_page_count = contents.count_pages();
        let result = access(contents);
        self.live_page_count += contents.count_pages() - previous_page_count;
        if self.live_page_count > MAX_LIVE_PAGE_COUNT { Err(MEMORY_LIMIT) } else { Ok(result) }
    }

    fn create_contents(&mut self, id: ObjectId) -> Contents {
        let size = self.objects[id].size.unwrap_or(0);
        let initial = match self.memory_program.objects.get(id).map(|object| &object.contents) {
            None => return Contents::new(size, self.make_indeterminate_run(id, 0)),
            Some(None) => return Contents::new(size, Byte::Unmodelled(None)),
            Some(Some(initial)) => initial,
        };
        let mut contents = Contents::new(size, Byte::Concrete(0));
        for (offset, value) in initial.bytes.range(..size) {
            *contents.get_byte_mut(*offset) = Byte::Concrete(*value);
        }
        for (start, pointer) in initial.pointers.iter().filter(|(_, pointer)| pointer.to_value() != 0) {
            for (index, offset) in (0..self.memory_program.pointer_bytes).zip(*start..size) {
                *contents.get_byte_mut(offset) = Byte::from_pointer(*pointer, index).unwrap_or(Byte::Unmodelled(None));
            }
        }
        for range in &initial.unmodelled {
            contents.write_run(range.start.min(size)..range.end.min(size), Byte::Unmodelled(None));
        }
        self.processed_byte_count += initial.bytes.len() as u64;
        self.live_page_count += contents.count_pages();
        contents
    }

    /// Writes consecutive `runs`, each a length and a first byte, from `start` on.
    pub fn write_runs(&mut self, id: ObjectId, mut start: u64, runs: &[(u64, Byte)]) -> Result<(), Interrupt> {
        self.processed_byte_count += self.access_contents(id, |contents| {
            let mut stored_count = runs.len() as u64;
            for &(length, byte) in runs {
                match length {
                    1 => *contents.get_byte_mut(start) = byte,
                    _ => stored_count += contents.write_run(start..start + length, byte),
                }
                start += length;
            }
            stored_count
        })?;
        Ok(())
    }

    /// Reads the runs that cover `range`, in order to copy them.
    pub fn read_runs(&mut self, id: ObjectId, range: Range<u64>) -> Result<Vec<(u64, Byte)>, Interrupt> {
        let runs = self.access_contents(id, |contents| contents.read_runs(range))?;
        for (_, byte) in &runs {
            if let Byte::Indeterminate { source, .. } = byte {
                self.sources[*source as usize].is_copied = true;
            }
        }
        Ok(runs)
    }

    /// Returns the numeric address of the start of `id`, or `None` if it does not fit in the address space. Objects are
    /// placed in the order of these requests, aligned and with a gap between them.
    pub fn assign_address(&mut self, id: ObjectId) -> Option<i128> {
        if let Some(address) = self.addresses.get(&id) {
            return Some(*address);
        }
        let bits = 8 * u32::from(self.memory_program.pointer_bytes);
        let alignment = if bits < 32 { 16 } else { 4096 };
        let previous_end = self
            .objects_by_address
            .last_key_value()
            .map_or(5 << (bits.min(48) - 6), |(start, last)| start + i128::from(self.objects[*last].size.unwrap_or(0)));
        let address = (previous_end / alignment + 2) * alignment;
        if address + i128::from(self.objects[id].size?) >= 1 << bits {
            return None;
        }
        self.addresses.insert(id, address);
        self.objects_by_address.insert(address, id);
        Some(address)
    }

    pub fn resolve_address(&self, address: i128) -> Pointer {
        let preceding = self.objects_by_address.range(..=address).next_back();
        let candidate = preceding.map(|(start, object)| Pointer { object: *object, offset: address - start });
        let object = if address == 0 { ObjectId::NULL } else { ObjectId::ABSOLUTE };
        candidate
            .filter(|pointer| self.objects[pointer.object].size.is_some_and(|size| pointer.offset <= size.into()))
            .unwrap_or(Pointer { object, offset: address })
    }

    pub fn iter_live_heap_objects(&self) -> impl Iterator<Item = ObjectId> {
        self.objects.keys().filter(|id| self.objects[*id].is_live && self.is_heap_object(*id))
    }

    /// Returns a live heap object to which no chain of pointers leads from `roots`.
    pub fn find_unreachable_object(&self, roots: impl Iterator<Item = ObjectId>) -> Option<ObjectId> {
        self.iter_live_heap_objects().next()?;
        let iter_referenced =
            |id: ObjectId| self.objects[id].contents.iter().flat_map(|contents| contents.iter_referenced_objects());
        let reachable = find_reachable(roots, iter_referenced);
        self.iter_live_heap_objects().find(|id| !reachable.contains(id))
    }
}
