//! Names the effects of a loop by the lvalues that are in scope at its head.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::rc::Rc;

use itertools::Itertools;

use crate::analyze::loop_effects::{
    ANY_RANGE, Address, Base, Contents, LoopEffects, LvalueAddress, Offsets, Targets, Write,
};
use crate::c::TranslationUnit;
use crate::ir::contract::{FrameItem, Location, LvalueKind, Scope};
use crate::ir::{Opaque, Program, Storage, VarId};

/// A pointer whose value is taken before the first iteration. Each number is an index in [`Scope::lvalues`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Anchor {
    Null,
    /// The value of a pointer.
    Pointer(usize),
    /// The address of a named object.
    Object(usize),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum FrameEntry {
    Integer(usize),
    /// A pointer, and the values that it may have besides its initial one.
    Pointer(usize, Vec<(Anchor, Offsets)>),
    /// A byte range, and the lvalue that has exactly these bytes.
    Bytes(Anchor, Range<i128>, Option<usize>),
    Object(Anchor),
    /// An object that is written at unknown offsets. An assertion checks that only the other entries change in it.
    ComparedObject(Anchor),
}

#[derive(Clone, Debug, Default)]
pub struct Frame {
    pub entries: Vec<FrameEntry>,
    /// The anchor and the byte range of each entry in memory that is not a whole object.
    pub extents: Vec<(Anchor, Range<i128>)>,
    /// The pointers in memory that the effect analysis assumes no write with another base to change, with their bases.
    pub unaliased_pointers: Vec<(usize, Base)>,
    /// The pointers that the loop assigns, but whose values at its head are never used.
    pub dead_pointers: BTreeSet<usize>,
    /// What the verifier trusts about memory that the output does not havoc.
    pub omissions: Vec<String>,
    /// True if havocked bytes may have been copied from a pointer.
    pub may_lose_pointers: bool,
    /// See [`LoopEffects::omits_indirect_call`].
    pub omits_indirect_call: bool,
    /// See [`LoopEffects::external_calls`].
    pub external_calls: BTreeSet<Rc<str>>,
}

pub struct FrameNamer<'a> {
    pub unit: &'a TranslationUnit,
    pub program: &'a Program,
    pub scope: &'a Scope,
    pub effects: &'a LoopEffects,
    /// The lvalues before the first iteration, and at the loop's head.
    pub initial: &'a [LvalueAddress],
    pub at_head: &'a [LvalueAddress],
    pub is_live: &'a dyn Fn(VarId) -> bool,
    /// The frame of the inferred contract. It only selects between a member array and its whole object.
    pub inferred_frame: &'a [FrameItem],
    pub uses_builtins: bool,
    /// If true, the writes at unknown offsets are left to the caller.
    pub omits_elements: bool,
    /// If true, memory whose havoc the output cannot express is listed in [`Frame::omissions`] instead of an error.
    pub allows_omissions: bool,
}

impl Frame {
    pub fn is_modified(&self, lvalue: usize) -> bool {
        self.entries
            .iter()
            .any(|entry| matches!(entry, FrameEntry::Integer(own) | FrameEntry::Pointer(own, _) if *own == lvalue))
    }

    /// Whether memory is havocked without regard to its type, so that it may contain pointers.
    pub fn havocs_bytes(&self) -> bool {
        self.count_byte_entries() > 0
    }

    /// Returns a clause for each assumption about external code. Neither unloop nor the verifier checks it.
    pub fn describe_assumptions(&self) -> impl Iterator<Item = String> {
        self.external_calls.iter().map(|call| match &**call {
            Opaque::ASSEMBLY_REASON => format!("{call} writes only through its operands"),
            _ => format!("{call} writes only `errno` and the objects of its non-const pointer arguments"),
        })
    }

    fn count_byte_entries(&self) -> usize {
        self.entries.iter().filter(|entry| matches!(entry, FrameEntry::Bytes(..) | FrameEntry::Object(_))).count()
    }

    fn add_entry(&mut self, entry: FrameEntry) {
        if !self.entries.contains(&entry) {
            self.entries.push(entry);
        }
    }
}

fn describe_omission(reason: &str) -> String {
    format!("the checks hold for all values that the loop stores where {reason}")
}

/// Whether the text of the lvalue `index` contains no macro, and so has the same meaning when it is printed.
pub fn is_printable(unit: &TranslationUnit, scope: &Scope, index: usize) -> bool {
    !scope.lvalues[index].text.split(['*', '(', ')', '.', '-', '>']).any(|name| unit.is_macro(name))
}

impl FrameNamer<'_> {
    /// The error is a reason, as a clause.
    pub fn build_frame(&self) -> Result<Frame, String> {
        let (omits_indirect_call, external_calls) =
            (self.effects.omits_indirect_call, self.effects.external_calls.clone());
        let mut frame = Frame { omits_indirect_call, external_calls, ..Frame::default() };
        self.effects.variables.iter().try_for_each(|variable| self.add_variable(&mut frame, *variable))?;
        let mut writes: BTreeMap<&Base, Vec<&Write>> = BTreeMap::new();
        self.effects.writes.iter().for_each(|write| writes.entry(&write.base).or_default().push(write));
        for (base, writes) in &writes {
            let previous_count = frame.count_byte_entries();
            match self.add_writes(&mut frame, base, writes) {
                Err(reason) if self.allows_omissions => frame.omissions.push(describe_omission(&reason)),
                result => result?,
            }
            frame.may_lose_pointers |= frame.count_byte_entries() > previous_count
                && writes.iter().any(|write| write.contents == Contents::CopiedBytes);
        }
        frame.omissions.extend(self.effects.unknown_write.iter().map(|reason| describe_omission(reason)));
        self.add_unaliased_pointers(&mut frame, &writes.into_keys().collect_vec())?;
        frame.entries.sort_by_key(|entry| match entry {
            FrameEntry::Integer(index) | FrameEntry::Pointer(index, _) => Some(*index),
            FrameEntry::Bytes(..) | FrameEntry::Object(_) | FrameEntry::ComparedObject(_) => None,
        });
        Ok(frame)
    }

    fn find_lvalue(&self, is_selected: impl Fn(usize) -> bool) -> Option<usize> {
        (0..self.scope.lvalues.len()).find(|index| is_selected(*index) && is_printable(self.unit, self.scope, *index))
    }

    fn add_variable(&self, frame: &mut Frame, id: VarId) -> Result<(), String> {
        let variable = self.program.get_variable(id);
        let is_live = || matches!(variable.storage, Storage::Static { .. }) || (self.is_live)(id);
        let is_own = |index: usize| matches!(self.scope.lvalues[index].location, Location::Variable(own) if own == id);
        match self.find_lvalue(is_own).map(|index| (index, self.scope.lvalues[index].kind)) {
            Some((index, LvalueKind::Integer(_))) => frame.add_entry(FrameEntry::Integer(index)),
            Some((index, _)) if is_live() => frame.add_entry(self.build_pointer_entry(index)?),
            Some((index, _)) => _ = frame.dead_pointers.insert(index),
            None if is_live() => {
                return Err(format!("it assigns `{}`, which is not in scope at the loop", variable.name));
            }
            None => {}
        }
        Ok(())
    }

    fn build_pointer_entry(&self, index: usize) -> Result<FrameEntry, String> {
        let describe = || {
            format!("the object that `{}` points to after an iteration is not known", self.scope.lvalues[index].text)
        };
        let own_base = self.get_pointer_base(index);
        let mut alternatives = Vec::new();
        for (base, offsets) in self.at_head[index].value.iter().flat_map(|targets| &targets.0) {
            let anchor = if Some(base) == own_base { Some(Anchor::Pointer(index)) } else { self.find_anchor(base) };
            match anchor.filter(|_| *base != Base::Unknown).ok_or_else(describe)? {
                Anchor::Null if offsets.as_constant() != Some(0) => return Err(describe()),
                Anchor::Pointer(own) if own == index && offsets.as_constant() == Some(0) => {}
                anchor => alternatives.push((anchor, *offsets)),
            }
        }
        // The assertions detect an alias of a pointer in memory only if its havoc can change it.
        if alternatives.is_empty() && self.initial[index].address.is_some() {
            alternatives.push((Anchor::Pointer(index), Offsets { stride: 1, residue: 0, is_nonnegative: false }));
        }
        alternatives.sort_by_key(|(anchor, _)| *anchor != Anchor::Pointer(index));
        Ok(FrameEntry::Pointer(index, alternatives))
    }

    fn get_pointer_base(&self, index: usize) -> Option<&Base> {
        self.initial[index].value.as_ref().and_then(|Targets(bases)| bases.keys().next())
    }

    /// Whether the lvalue `index` is a variable in memory, and not a part of one.
    fn is_named_object(&self, index: usize) -> bool {
        let lvalue = &self.scope.lvalues[index];
        matches!(lvalue.location, Location::Object(_, 0)) && !lvalue.text.contains('.')
    }

    fn find_anchor(&self, base: &Base) -> Option<Anchor> {
        if *base == Base::NULL {
            return Some(Anchor::Null);
        }
        let start = Address { base: base.clone(), offset: 0 };
        let object = self
            .find_lvalue(|index| self.is_named_object(index) && self.initial[index].address.as_ref() == Some(&start));
        object
            .map(Anchor::Object)
            .or_else(|| self.find_lvalue(|index| self.get_pointer_base(index) == Some(base)).map(Anchor::Pointer))
    }

    /// Returns the bytes of the lvalue `index`, if its address has `base`.
    fn get_range(&self, index: usize, base: &Base) -> Option<Range<i128>> {
        let address = self.initial[index].address.as_ref().filter(|address| address.base == *base)?;
        Some(address.offset..address.offset + i128::from(self.scope.lvalues[index].size?))
    }

    /// Adds `writes`, which are all those with `base`.
    fn add_writes(&self, frame: &mut Frame, base: &Base, writes: &[&Write]) -> Result<(), String> {
        let anchor = self.find_anchor(base).ok_or("it writes to an object to which nothing in scope refers")?;
        let is_pointer_lvalue = |range: &Range<i128>| {
            self.find_lvalue(|index| {
                self.initial[index].value.is_some() && self.get_range(index, base).as_ref() == Some(range)
            })
        };
        // CBMC would drop each store through such a pointer after its havoc.
        if writes.iter().any(|write| write.contents == Contents::Pointer && is_pointer_lvalue(&write.range).is_none()) {
            return Err("it stores a pointer at an address that is not constant".into());
        }
        let has_unknown_offset = writes.iter().any(|write| write.range == ANY_RANGE);
        let member_arrays = self.list_member_arrays(base, anchor);
        if has_unknown_offset && member_arrays.is_empty() && (self.uses_builtins || !self.allows_omissions) {
            return self.add_object(frame, anchor);
        }
        for write in writes.iter().filter(|write| write.range != ANY_RANGE) {
            self.add_range(frame, base, anchor, write.range.clone())?;
        }
        if !has_unknown_offset || self.omits_elements {
            return Ok(());
        }
        for Address { base, offset } in member_arrays.iter().filter_map(|index| self.initial[*index].address.as_ref()) {
            let index = member_arrays
                .iter()
                .find(|index| self.get_range(**index, base).is_some_and(|range| range.start == *offset));
            if let Some((index, anchor)) = index.zip(self.find_anchor(base)) {
                self.add_bytes(frame, base, anchor, self.get_range(*index, base).unwrap_or_default())?;
            }
        }
        if self.allows_omissions {
            return Err(format!("it indexes {}", self.describe_object(anchor)));
        }
        frame.add_entry(FrameEntry::ComparedObject(anchor));
        Ok(())
    }

    /// Returns the members of the inferred frame to which the writes at unknown offsets from `base` are probably confined.
    fn list_member_arrays(&self, base: &Base, anchor: Anchor) -> Vec<usize> {
        let get_member = |item: &FrameItem| match *item {
            FrameItem::Lvalue(index) if matches!(self.scope.lvalues[index].kind, LvalueKind::Array { .. }) => {
                (self.uses_builtins && !self.is_named_object(index)).then_some(index)
            }
            FrameItem::Lvalue(_) | FrameItem::PointedObject(_) => None,
        };
        let members = self.inferred_frame.iter().filter_map(get_member).collect_vec();
        let own_members = members.iter().copied().filter(|index| self.get_range(*index, base).is_some()).collect_vec();
        let has_whole_object = self.inferred_frame.iter().any(|item| matches!(item, FrameItem::PointedObject(_)));
        // A pointer that was computed before the loop may point into a member of any base.
        if own_members.is_empty() && !has_whole_object && matches!(anchor, Anchor::Pointer(_)) {
            members
        } else {
            own_members
        }
    }

    fn describe_object(&self, anchor: Anchor) -> String {
        match anchor {
            Anchor::Null => "null".into(),
            Anchor::Pointer(index) => format!("the object of `{}`", self.scope.lvalues[index].text),
            Anchor::Object(index) => format!("`{}`", self.scope.lvalues[index].text),
        }
    }

    fn add_object(&self, frame: &mut Frame, anchor: Anchor) -> Result<(), String> {
        self.require_address(anchor)?;
        if !self.uses_builtins && !matches!(anchor, Anchor::Object(index) if self.scope.lvalues[index].size.is_some()) {
            let object = self.describe_object(anchor);
            return Err(format!("it writes to {object}, whose size only the output of `--for cbmc` can query"));
        }
        frame.add_entry(FrameEntry::Object(anchor));
        Ok(())
    }

    fn require_address(&self, anchor: Anchor) -> Result<(), String> {
        let Anchor::Object(index) = anchor else { return Ok(()) };
        let (name, function) = (&self.scope.lvalues[index].text, self.program.functions[self.scope.function].span);
        let declares_register = |token: u32| {
            let mut declaration =
                (token..function.last).map(|token| self.unit.get_spelling(token)).take_while(|word| *word != ";");
            self.unit.get_spelling(token) == "register" && declaration.contains(&&**name)
        };
        match (function.first..self.scope.span.last).any(declares_register) {
            true => Err(format!("it assigns the `register` variable `{name}`, which has no address")),
            false => Ok(()),
        }
    }

    fn add_bytes(&self, frame: &mut Frame, base: &Base, anchor: Anchor, range: Range<i128>) -> Result<(), String> {
        if !self.uses_builtins && self.allows_omissions {
            return Err(format!("it assigns a part of {} that is not an integer", self.describe_object(anchor)));
        }
        self.require_address(anchor)?;
        let lvalue = self.find_lvalue(|index| self.get_range(index, base).as_ref() == Some(&range));
        frame.extents.push((anchor, range.clone()));
        frame.add_entry(FrameEntry::Bytes(anchor, range, lvalue));
        Ok(())
    }

    /// Covers `range` with the integers and pointers that overlap it, and the rest of it with bytes.
    fn add_range(&self, frame: &mut Frame, base: &Base, anchor: Anchor, mut range: Range<i128>) -> Result<(), String> {
        let get_scalar = |index: usize| {
            let is_scalar =
                matches!(self.scope.lvalues[index].kind, LvalueKind::Integer(_) | LvalueKind::Pointer { .. });
            let own = self
                .get_range(index, base)
                .filter(|own| is_scalar && own.start < range.end && range.start < own.end)?;
            (is_printable(self.unit, self.scope, index) && !self.scope.lvalues[index].is_const).then_some((index, own))
        };
        let scalars =
            (0..self.scope.lvalues.len()).filter_map(get_scalar).sorted_by_key(|(_, own)| own.start).collect_vec();
        if scalars.iter().tuple_windows().any(|((_, first), (_, second))| second.start < first.end) {
            return match scalars.iter().any(|(index, _)| self.initial[*index].value.is_some()) {
                true => Err("it assigns a union that has a pointer".into()),
                false => self.add_bytes(frame, base, anchor, range),
            };
        }
        for (index, own) in scalars {
            if range.start < own.start {
                self.add_bytes(frame, base, anchor, range.start..own.start)?;
            }
            let is_pointer = self.initial[index].value.is_some();
            frame.add_entry(if is_pointer { self.build_pointer_entry(index)? } else { FrameEntry::Integer(index) });
            range.start = own.end;
            frame.extents.push((anchor, own));
        }
        if range.is_empty() { Ok(()) } else { self.add_bytes(frame, base, anchor, range) }
    }

    /// Finds the pointers in memory from which an address or a pointer of the frame is computed.
    fn add_unaliased_pointers(&self, frame: &mut Frame, written_bases: &[&Base]) -> Result<(), String> {
        let mut bases = written_bases.to_vec();
        for entry in &frame.entries {
            let FrameEntry::Pointer(index, _) = entry else { continue };
            bases.extend(self.at_head[*index].value.iter().flat_map(|targets| targets.0.keys()));
        }
        let mut cells: BTreeSet<&Address> = bases.into_iter().flat_map(Base::iter_cells).collect();
        let is_compared = frame.entries.iter().any(|entry| matches!(entry, FrameEntry::ComparedObject(_)));
        if is_compared && !cells.is_empty() {
            return Err("it indexes a member array, which may overlap a pointer through which it writes".into());
        }
        cells.retain(|cell| written_bases.iter().any(|base| **base != cell.base));
        for cell in cells {
            let is_own = |index: usize| {
                self.initial[index].value.is_some() && self.initial[index].address.as_ref() == Some(cell)
            };
            match self.find_lvalue(is_own) {
                Some(index) => frame.unaliased_pointers.push((index, cell.base.clone())),
                None if self.allows_omissions => {}
                None => return Err("it writes through a pointer to which nothing in scope refers".into()),
            }
        }
        Ok(())
    }
}
