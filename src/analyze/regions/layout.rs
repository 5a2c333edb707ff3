//! The regions of memory, and the scalar variables that represent them and the pointers into them.

use std::collections::BTreeMap;
use std::rc::Rc;

use cranelift_entity::{PrimaryMap, SecondaryMap, entity_impl};
use rustc_hash::FxHashMap;

use crate::algebra::Term;
use crate::ir::{AllocationKind, Expr, IntType, Node, ObjectId, Program, Storage, VarId, Variable};

/// Further fields of one region are not promoted, and have unknown values.
const MAX_CELLS_PER_REGION: usize = 200;

/// Identifies the object of a pointer: a region, or one of the constants below.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Tag(u32);
entity_impl!(Tag, "t");

impl Tag {
    /// Any pointer at all. Its offset variable has no meaning.
    pub const UNKNOWN: Self = Self(0);
    /// No live object: a dangling pointer, or null plus an offset. Its offset variable has no meaning.
    pub const INVALID: Self = Self(1);
    pub const ABSOLUTE: Self = Self(2);
    /// The null pointer, whose offset is always 0.
    pub const NULL: Self = Self(3);

    /// True if the tag denotes a live object.
    pub fn is_region(self) -> bool {
        self > Self::NULL
    }

    /// True if the tag and the offset together determine the pointer's value.
    pub fn is_exact(self) -> bool {
        self > Self::INVALID
    }

    pub fn to_term(self) -> Term {
        Term::from_constant(self.0)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Origin {
    Static(ObjectId),
    /// The most recent object that the node has allocated. Pointers to earlier ones are `UNKNOWN` or `INVALID`.
    Allocation(Node, AllocationKind),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PointerVariables {
    pub tag: VarId,
    pub offset: VarId,
}

/// A field at a constant offset. Cells may overlap, since a write updates all that it affects.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Cell {
    pub offset: i128,
    pub size: u8,
    /// `IntType::POINTER`, or an integer type of `size` bytes.
    pub ty: IntType,
}

#[derive(Clone, Copy, Debug)]
pub enum Scalar {
    Integer(VarId),
    Pointer(PointerVariables),
}

impl Scalar {
    /// The last variable is the value of an integer or the offset of a pointer.
    pub fn list_variables(self) -> Vec<VarId> {
        match self {
            Self::Integer(variable) => vec![variable],
            Self::Pointer(PointerVariables { tag, offset }) => vec![tag, offset],
        }
    }
}

pub fn has_kind(origin: Origin, expected: AllocationKind) -> bool {
    matches!(origin, Origin::Allocation(_, kind) if kind == expected)
}

/// The size of all heap objects that a region has represented so far.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HeapSize {
    Unallocated,
    Constant(i128),
    Variable,
}

/// The latest load from a region that is not a load of a cell.
#[derive(Clone, Copy, Debug)]
pub struct LastLoad {
    /// -1, or an offset at which the object contains `value`.
    pub offset: VarId,
    pub value: VarId,
}

/// One object, with the variables that describe it while it is live.
#[derive(Clone, Debug)]
pub struct Region {
    pub origin: Origin,
    pub name: Rc<str>,
    /// In bytes. Unused for a static object, whose size is constant.
    pub size: VarId,
    /// Unlike the facts about `size`, this also holds after a join with a path on which the allocation has failed.
    pub heap_size: HeapSize,
    /// 1 after `MemoryOp::Protect`, and else 0. Used only for a local object.
    pub is_protected: VarId,
    /// A tag variable that is the region's own tag while a heap object is live, and else `UNKNOWN`.
    pub live_tag: VarId,
    /// -1, or an offset at which the object contains the byte `sentinel`.
    pub sentinel_offset: VarId,
    /// If false, `sentinel_offset` is -1 in each execution, and no statement mentions it.
    pub has_sentinel_offset: bool,
    /// The byte that terminates the object's strings; 0 if `None`.
    pub sentinel: Option<u8>,
    /// True if the object is static, and an operation reads its contents.
    pub is_read: bool,
    pub cells: BTreeMap<Cell, Scalar>,
    /// The contents as an array, for each type that is loaded at a variable offset.
    pub arrays: BTreeMap<IntType, VarId>,
    /// Tracks the loads that have the type of the first one.
    pub last_load: Option<LastLoad>,
}

/// Determines how long the facts about a variable are kept.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Owner {
    /// The variable represents this variable of the source program, or a part of it.
    Variable(VarId),
    Region(Tag),
    /// The variable is used within the translation of one operation.
    #[default]
    Operation,
}

pub struct Layout {
    /// Starts with the variables of the source program, of which those of pointer type are unused.
    pub program: Program,
    regions: PrimaryMap<Tag, Option<Region>>,
    tags: FxHashMap<Origin, Tag>,
    owners: SecondaryMap<VarId, Owner>,
    pointers: FxHashMap<VarId, PointerVariables>,
    access_values: FxHashMap<(Node, Tag), VarId>,
    scratch_variables: FxHashMap<(usize, IntType), VarId>,
    /// Each of these is `Tag::UNKNOWN` at the entry.
    pub tag_variables: Vec<VarId>,
    /// Set by each change that invalidates the translation of earlier operations.
    pub has_changed: bool,
    /// If true, no cell or array is added and no sentinel is changed.
    pub is_frozen: bool,
    /// If true, no integer cell is added. In a loop's first iteration, an offset is constant that later varies.
    pub defers_cells: bool,
    /// The number of requests for a cell that `defers_cells` has refused.
    pub deferred_cell_count: usize,
}

impl Layout {
    pub fn new(source: &Program) -> Self {
        let mut program = Program { variables: source.variables.clone(), wraps: source.wraps, ..Program::default() };
        let mut owners = SecondaryMap::new();
        for (id, variable) in &mut program.variables {
            (variable.storage, variable.function, owners[id]) = (Storage::Temporary, None, Owner::Variable(id));
        }
        Self {
            program,
            regions: (0..=Tag::NULL.0).map(|_| None).collect(),
            tags: FxHashMap::default(),
            owners,
            pointers: FxHashMap::default(),
            access_values: FxHashMap::default(),
            scratch_variables: FxHashMap::default(),
            tag_variables: Vec::new(),
            has_changed: false,
            is_frozen: false,
            defers_cells: false,
            deferred_cell_count: 0,
        }
    }

    fn add_variable(&mut self, name: String, ty: IntType, owner: Owner) -> VarId {
        let id = self.program.add_variable(Variable { storage: Storage::Temporary, ..Variable::make_scalar(name, ty) });
        self.owners[id] = owner;
        id
    }

    fn add_tag_variable(&mut self, name: String, owner: Owner) -> VarId {
        let id = self.add_variable(name, IntType::INT, owner);
        self.tag_variables.push(id);
        id
    }

    fn add_pointer_variables(&mut self, name: &str, owner: Owner) -> PointerVariables {
        let tag = self.add_tag_variable(format!("{name}.object"), owner);
        PointerVariables { tag, offset: self.add_variable(format!("{name}.offset"), IntType::UNBOUNDED, owner) }
    }

    pub fn get_owner(&self, variable: VarId) -> Owner {
        self.owners[variable]
    }

    /// Returns the variables that represent `variable` of the source program.
    pub fn resolve_variable(&mut self, variable: VarId) -> Scalar {
        let Variable { ty, name, .. } = self.program.get_variable(variable).clone();
        if ty != IntType::POINTER {
            return Scalar::Integer(variable);
        }
        if !self.pointers.contains_key(&variable) {
            let parts = self.add_pointer_variables(&name, Owner::Variable(variable));
            self.pointers.insert(variable, parts);
        }
        Scalar::Pointer(self.pointers[&variable])
    }

    pub fn resolve_scratch_variable(&mut self, index: usize, ty: IntType) -> VarId {
        if !self.scratch_variables.contains_key(&(index, ty)) {
            let variable = self.add_variable(format!("%scratch{index}"), ty, Owner::Operation);
            self.scratch_variables.insert((index, ty), variable);
        }
        self.scratch_variables[&(index, ty)]
    }

    /// Returns the variable for the integer that the operation at `node` loads from the region `tag` or stores there.
    pub fn resolve_access_value(&mut self, node: Node, tag: Tag, ty: IntType) -> VarId {
        if !self.access_values.contains_key(&(node, tag)) {
            let name = format!("{}[{node}]", self.get_region(tag).name);
            let variable = self.add_variable(name, ty, Owner::Region(tag));
            self.access_values.insert((node, tag), variable);
        }
        self.access_values[&(node, tag)]
    }

    pub fn resolve_region(&mut self, origin: Origin, name: &Rc<str>) -> Tag {
        if let Some(tag) = self.tags.get(&origin) {
            return *tag;
        }
        let owner = Owner::Region(self.regions.next_key());
        let region = Region {
            origin,
            name: name.clone(),
            size: self.add_variable(format!("{name}.size"), IntType::UNBOUNDED, owner),
            heap_size: HeapSize::Unallocated,
            is_protected: self.add_variable(format!("{name}.is_protected"), IntType::BOOL, owner),
            live_tag: self.add_tag_variable(format!("{name}.live"), owner),
            sentinel_offset: self.add_variable(format!("{name}.sentinel"), IntType::UNBOUNDED, owner),
            has_sentinel_offset: false,
            sentinel: None,
            is_read: false,
            cells: BTreeMap::new(),
            arrays: BTreeMap::new(),
            last_load: None,
        };
        let tag = self.regions.push(Some(region));
        self.tags.insert(origin, tag);
        self.has_changed = true;
        tag
    }

    /// `tag` must satisfy `Tag::is_region`.
    pub fn get_region(&self, tag: Tag) -> &Region {
        self.regions[tag].as_ref().expect("the tag denotes a region")
    }

    fn change_region(&mut self, tag: Tag) -> &mut Region {
        self.has_changed = true;
        self.regions[tag].as_mut().expect("the tag denotes a region")
    }

    pub fn is_heap_region(&self, tag: Tag) -> bool {
        tag.is_region() && has_kind(self.get_region(tag).origin, AllocationKind::Heap)
    }

    pub fn find_pointer_variables(&self, variable: VarId) -> Option<PointerVariables> {
        self.pointers.get(&variable).copied()
    }

    /// Returns the regions whose origin satisfies `is_selected`.
    pub fn find_regions(&self, is_selected: impl Fn(Origin) -> bool) -> Vec<Tag> {
        let regions = self.regions.iter().filter_map(|(tag, region)| Some((tag, region.as_ref()?)));
        regions.filter(|(_, region)| is_selected(region.origin)).map(|(tag, _)| tag).collect()
    }

    /// Returns the variables of `cell`, which is promoted if it is new and the limits allow it.
    pub fn resolve_cell(&mut self, tag: Tag, cell: Cell) -> Option<Scalar> {
        let region = self.get_region(tag);
        if region.cells.contains_key(&cell) || self.is_frozen || region.cells.len() == MAX_CELLS_PER_REGION {
            return region.cells.get(&cell).copied();
        }
        let name = format!("{}@{}", region.name, cell.offset);
        if self.defers_cells && cell.ty != IntType::POINTER {
            self.deferred_cell_count += 1;
            return None;
        }
        let scalar = match cell.ty {
            IntType::POINTER => Scalar::Pointer(self.add_pointer_variables(&name, Owner::Region(tag))),
            ty => Scalar::Integer(self.add_variable(name, ty, Owner::Region(tag))),
        };
        self.change_region(tag).cells.insert(cell, scalar);
        Some(scalar)
    }

    /// Returns the array of the region `tag` with the element type `ty`.
    pub fn resolve_array(&mut self, tag: Tag, ty: IntType) -> Option<VarId> {
        if !self.get_region(tag).arrays.contains_key(&ty) && !self.is_frozen {
            let array = self.add_variable(self.get_region(tag).name.to_string(), ty, Owner::Region(tag));
            // No object has more elements. Its actual bounds are checked separately.
            self.program.variables[array].length = Some(Expr::Constant(1 << 64, IntType::UNBOUNDED));
            self.change_region(tag).arrays.insert(ty, array);
        }
        self.get_region(tag).arrays.get(&ty).copied()
    }

    /// Returns the variables for the latest load from the region `tag`, whose value gets the type `ty` if they are new.
    pub fn resolve_last_load(&mut self, tag: Tag, ty: IntType) -> Option<LastLoad> {
        if self.get_region(tag).last_load.is_none() && !self.is_frozen {
            let (name, owner) = (self.get_region(tag).name.clone(), Owner::Region(tag));
            let offset = self.add_variable(format!("{name}.last_offset"), IntType::UNBOUNDED, owner);
            let value = self.add_variable(format!("{name}.last_value"), ty, owner);
            self.change_region(tag).last_load = Some(LastLoad { offset, value });
        }
        self.get_region(tag).last_load
    }

    /// Records an allocation for the heap region `tag`. `size` is `None` unless it is constant.
    pub fn record_heap_size(&mut self, tag: Tag, size: Option<i128>) {
        let (previous, size) = (self.get_region(tag).heap_size, size.map_or(HeapSize::Variable, HeapSize::Constant));
        let joined = if [HeapSize::Unallocated, size].contains(&previous) { size } else { HeapSize::Variable };
        if joined != previous {
            self.change_region(tag).heap_size = joined;
        }
    }

    /// Starts to track the sentinel offset of the region `tag`, if the limits allow it.
    pub fn track_sentinel_offset(&mut self, tag: Tag) {
        if !self.is_frozen && !self.get_region(tag).has_sentinel_offset {
            self.change_region(tag).has_sentinel_offset = true;
        }
    }

    pub fn mark_as_read(&mut self, tag: Tag) {
        if !self.is_frozen && matches!(self.get_region(tag), Region { origin: Origin::Static(_), is_read: false, .. }) {
            self.change_region(tag).is_read = true;
        }
    }

    /// Makes `byte` the sentinel of the region `tag`, if it is the first candidate or is 0.
    pub fn propose_sentinel(&mut self, tag: Tag, byte: u8) {
        let current = self.get_region(tag).sentinel;
        if !self.is_frozen && current != Some(byte) && (current.is_none() || byte == 0) {
            self.change_region(tag).sentinel = Some(byte);
        }
    }
}
