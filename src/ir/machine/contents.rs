//! The bytes of one object. Only the pages that an execution touches are stored; the rest is described by runs.

use std::collections::BTreeMap;
use std::ops::Range;

use super::InstructionId;
use crate::ir::{ObjectId, Pointer};

const PAGE_SIZE: u64 = 128;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Byte {
    Concrete(u8),
    /// Byte `index` of a pointer, whose offset is split to keep this type at 16 bytes.
    PointerPart {
        index: u8,
        object: ObjectId,
        offset_high: i16,
        offset_low: u64,
    },
    /// An input that is not chosen yet. Copies of one byte have equal fields; `source` indexes `Heap::sources`.
    Indeterminate {
        source: u32,
        offset: u64,
    },
    /// Contains the instruction that produced the value, unless it is an initial value.
    Unmodelled(Option<InstructionId>),
}

impl Byte {
    /// Returns `None` if the offset of `pointer` needs more than 80 bits.
    pub fn from_pointer(pointer: Pointer, index: u8) -> Option<Self> {
        let offset_high = i16::try_from(pointer.offset >> 64).ok()?;
        Some(Self::PointerPart { index, object: pointer.object, offset_high, offset_low: pointer.offset as u64 })
    }

    pub fn get_pointer(self) -> Option<Pointer> {
        let Self::PointerPart { object, offset_high, offset_low, .. } = self else { return None };
        Some(Pointer { object, offset: i128::from(offset_high) << 64 | i128::from(offset_low) })
    }

    /// Returns the byte at `distance` in a run that starts with `self`.
    pub fn advance_in_run(self, distance: u64) -> Self {
        match self {
            Self::Indeterminate { source, offset } => Self::Indeterminate { source, offset: offset + distance },
            _ => self,
        }
    }
}

pub struct Contents {
    size: u64,
    pages: Vec<Box<[Byte]>>,
    /// Maps a page number to its index in `pages`.
    page_table: BTreeMap<u64, usize>,
    /// The entry of `page_table` that was used last.
    cached_entry: (u64, usize),
    /// The first byte of each run, by offset. A run ends at the next one, and stored pages take precedence.
    runs: BTreeMap<u64, Byte>,
}

impl Contents {
    pub fn new(size: u64, first_byte: Byte) -> Self {
        let runs = [(0, first_byte)].into();
        Self { size, pages: Vec::new(), page_table: BTreeMap::new(), cached_entry: (u64::MAX, 0), runs }
    }

    pub fn count_pages(&self) -> usize {
        self.pages.len()
    }

    #[inline]
    pub fn get_byte_mut(&mut self, offset: u64) -> &mut Byte {
        if self.cached_entry.0 != offset / PAGE_SIZE {
            self.select_page(offset / PAGE_SIZE);
        }
        &mut self.pages[self.cached_entry.1][(offset % PAGE_SIZE) as usize]
    }

    fn select_page(&mut self, number: u64) {
        let index = *self.page_table.entry(number).or_insert(self.pages.len());
        if index == self.pages.len() {
            // Runs start at page boundaries, so one run covers the page.
            let start = number * PAGE_SIZE;
            let first_byte = self.get_run_byte(start);
            let length = PAGE_SIZE.min(self.size - start);
            self.pages.push((0..length).map(|distance| first_byte.advance_in_run(distance)).collect());
        }
        self.cached_entry = (number, index);
    }

    fn get_run_byte(&self, offset: u64) -> Byte {
        let (start, first_byte) = self.runs.range(..=offset).next_back().expect("a run starts at offset 0");
        first_byte.advance_in_run(offset - start)
    }

    /// Writes the run that starts with `first_byte` to `range`. Returns the number of bytes that it had to store.
    pub fn write_run(&mut self, range: Range<u64>, first_byte: Byte) -> u64 {
        let get_byte = |offset| first_byte.advance_in_run(offset - range.start);
        let mut stored_ranges = vec![range.clone()];
        if range.end - range.start >= 2 * PAGE_SIZE {
            let (first_page, end_page) = (range.start.div_ceil(PAGE_SIZE), range.end / PAGE_SIZE);
            let (start, end) = (first_page * PAGE_SIZE, end_page * PAGE_SIZE);
            let following_byte = self.get_run_byte(end);
            self.runs.extract_if(start..end, |_, _| true).for_each(drop);
            self.runs.extend([(start, get_byte(start)), (end, following_byte)]);
            stored_ranges = vec![range.start..start, end..range.end];
            let page_numbers = self.page_table.range(first_page..end_page).map(|(number, _)| number);
            stored_ranges.extend(page_numbers.map(|number| number * PAGE_SIZE..(number + 1) * PAGE_SIZE));
        }
        let offsets = stored_ranges.into_iter().flatten();
        offsets.map(|offset| *self.get_byte_mut(offset) = get_byte(offset)).count() as u64
    }

    /// Returns the length and the first byte of consecutive runs that cover `range`.
    pub fn read_runs(&self, range: Range<u64>) -> Vec<(u64, Byte)> {
        let (mut runs, mut offset) = (Vec::new(), range.start);
        while offset < range.end {
            let next_page = self.page_table.range(offset / PAGE_SIZE..).next();
            let next_page = next_page.map(|(number, index)| (number * PAGE_SIZE, &self.pages[*index]));
            if let Some((start, page)) = next_page.filter(|(start, _)| *start <= offset) {
                let end = range.end.min(start + page.len() as u64);
                runs.extend(page[(offset - start) as usize..(end - start) as usize].iter().map(|byte| (1, *byte)));
                offset = end;
            } else {
                let next_run = self.runs.range(offset + 1..).next().map(|(start, _)| *start);
                let end = next_run.into_iter().chain(next_page.map(|(start, _)| start)).fold(range.end, u64::min);
                runs.push((end - offset, self.get_run_byte(offset)));
                offset = end;
            }
        }
        runs
    }

    /// Iterates over the objects to which a stored pointer, or a part of one, refers.
    pub fn iter_referenced_objects(&self) -> impl Iterator<Item = ObjectId> {
        self.pages.iter().flatten().filter_map(|byte| Some(byte.get_pointer()?.object))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sparse_contents_agree_with_a_dense_array() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..40 {
            let (size, first_byte) = (random.u64(1..1500), Byte::Indeterminate { source: 0, offset: 0 });
            let mut sparse = Contents::new(size, first_byte);
            let mut dense: Vec<_> = (0..size).map(|offset| first_byte.advance_in_run(offset)).collect();
            for source in 1..12 {
                let start = random.u64(..size);
                let end = if random.bool() { start + 1 } else { random.u64(start..=size) };
                let byte =
                    [Byte::Concrete(random.u8(..)), Byte::Indeterminate { source, offset: 5 }][random.usize(..2)];
                sparse.write_run(start..end, byte);
                (start..end).for_each(|offset| dense[offset as usize] = byte.advance_in_run(offset - start));
                let start = random.u64(..size);
                let runs = sparse.read_runs(start..size).into_iter();
                let bytes = runs.flat_map(|(length, byte)| (0..length).map(move |index| byte.advance_in_run(index)));
                assert_eq!(bytes.collect::<Vec<_>>(), dense[start as usize..]);
            }
        }
    }

    #[test]
    fn filling_a_huge_object_stores_only_the_boundary_pages() {
        let mut contents = Contents::new(1 << 40, Byte::Concrete(0));
        contents.write_run(3..(1 << 40) - 3, Byte::Concrete(7));
        assert_eq!(contents.count_pages(), 2);
        assert_eq!(*contents.get_byte_mut(1 << 39), Byte::Concrete(7));
        assert_eq!(*contents.get_byte_mut((1 << 40) - 3), Byte::Concrete(0));
    }
}
