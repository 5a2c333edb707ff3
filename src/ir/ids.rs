//! Typed indices. Each indexes only its own table, so that a node cannot be mistaken for a function or a position.

use std::ops::Range;

use cranelift_entity::{EntityRef, PrimaryMap, entity_impl};

use super::{Edge, Variable};

/// An index into [`super::Program::variables`]. The number is also the index of the variable's symbol in terms, and its
/// dimension in abstract domains.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct VarId(u32);
entity_impl!(VarId, "v");

/// An index into [`super::Program::functions`].
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct FunctionId(u32);
entity_impl!(FunctionId, "f");

/// A program point: an index into [`Edges`]. A function's nodes are numbered in the order of its text.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Node(u32);
entity_impl!(Node, "n");

/// An object in memory: an index into [`super::MemoryProgram::objects`], or beyond it for an allocated object.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ObjectId(u32);
entity_impl!(ObjectId, "o");

impl ObjectId {
    pub const NULL: Self = Self(0);
    /// The object of a pointer that is a plain number, such as the address of a register. The offset is that number.
    pub const ABSOLUTE: Self = Self(1);
    /// The object of an indeterminate pointer that is not null. It is never live.
    pub const INVALID: Self = Self(2);
}

pub type Variables = PrimaryMap<VarId, Variable>;

/// The outgoing edges of each node.
pub type Edges = PrimaryMap<Node, Vec<Edge>>;

impl FunctionId {
    pub const FIRST: Self = Self(0);
}

impl Node {
    pub const FIRST: Self = Self(0);
    pub const SECOND: Self = Self(1);

    /// The copy of this node of a function, in the frame that starts at `base`.
    pub fn add_base(self, base: Self) -> Self {
        Self(self.0 + base.0)
    }

    /// The inverse of [`Self::add_base`]. `None` if this node precedes `base`.
    pub fn subtract_base(self, base: Self) -> Option<Self> {
        self.0.checked_sub(base.0).map(Self)
    }

    /// The node with the next number.
    pub fn get_next(self) -> Self {
        Self(self.0 + 1)
    }

    pub fn iterate_range(range: Range<Self>) -> impl DoubleEndedIterator<Item = Self> + Clone {
        (range.start.index()..range.end.index()).map(Self::new)
    }
}

/// The outgoing edges of the nodes in `range`.
pub fn iterate_edges(edges: &Edges, range: Range<Node>) -> impl Iterator<Item = &Edge> + Clone {
    Node::iterate_range(range).flat_map(|node| &edges[node])
}
