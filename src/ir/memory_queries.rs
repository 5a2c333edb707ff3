//! Facts about a [`MemoryProgram`] and its graph that both the analyses and the kernel read.

use std::collections::BTreeSet;

use super::{
    AllocationKind, CallGraph, Expr, Failure, Graph, InitialContents, IntType, MemoryOp, MemoryProgram, Node, ObjectId,
    Op, Opaque, OrderDependency, PointerQuery, Property, Span, find_reachable,
};
use crate::algebra::Interval;

/// Larger read-only objects are not scanned for the range of their elements.
pub const MAX_TABLE_SIZE: u64 = 4096;

impl IntType {
    /// Returns the type that represents `size` bytes which are accessed as this type.
    pub fn get_storage_type(self, size: u8) -> Self {
        let bits = size.saturating_mul(8);
        if self == Self::POINTER || self.bits == bits { self } else { Self { bits, signed: false } }
    }
}

impl Opaque {
    /// The `reason` of a call through a pointer whose target is none of the functions that the lowering has listed.
    pub const INDIRECT_CALL_REASON: &str = "a call through a pointer";
    pub const ARRAY_SIZE_REASON: &str = "an array whose size `size_t` cannot represent";
    pub const ASSEMBLY_REASON: &str = "inline assembly";

    /// True for external code that calls back, and for a call that is not inlined, which has effects and may stop.
    pub fn may_run_program_code(&self) -> bool {
        self.calls_back || (self.has_effects && self.may_stop)
    }
}

impl Op {
    /// Whether this operation selects another order of operands.
    pub fn is_operand_choice(&self) -> bool {
        matches!(self, Self::Input(_, name) if &**name == Self::OPERAND_CHOICE)
    }

    pub fn is_unsequenced_overlap(&self) -> bool {
        matches!(self, Self::Opaque(opaque) if opaque.reason.contains(Self::UNSEQUENCED_OVERLAP))
    }

    /// Returns, for each access of this operation to memory, whether it writes, its address, and its size if that is a constant.
    pub fn list_accessed_ranges(&self) -> Vec<(bool, &Expr, Option<u64>)> {
        let Self::Memory(op) = self else { return Vec::new() };
        let get_size = |size: &Expr| u64::try_from(size.evaluate_constant()?).ok();
        match &**op {
            MemoryOp::Copy { destination, source, size, .. } => {
                vec![(false, source, get_size(size)), (true, destination, get_size(size))]
            }
            MemoryOp::Store { address, size, .. } => vec![(true, address, Some((*size).into()))],
            MemoryOp::Fill { destination, size, .. } => vec![(true, destination, get_size(size))],
            MemoryOp::Free { pointer } => vec![(true, pointer, None)],
            MemoryOp::Load { address, size, .. } => vec![(false, address, Some((*size).into()))],
            // These depend only on the lifetime of the object.
            MemoryOp::RequireAccess { address, .. }
            | MemoryOp::TestAccess { address, .. }
            | MemoryOp::RequireComparable { left: address, .. }
            | MemoryOp::Query { pointer: address, query: PointerQuery::IsFreeable, .. } => {
                vec![(false, address, Some(0))]
            }
            MemoryOp::Allocate { .. }
            | MemoryOp::Deallocate { .. }
            | MemoryOp::ReleaseAllocas
            | MemoryOp::Protect { .. }
            | MemoryOp::Difference { .. }
            | MemoryOp::TestSameObject { .. }
            | MemoryOp::Query { .. }
            | MemoryOp::FromAddress { .. }
            | MemoryOp::Terminate { .. } => Vec::new(),
        }
    }

    pub fn get_allocation_kind(&self) -> Option<AllocationKind> {
        let Self::Memory(op) = self else { return None };
        if let MemoryOp::Allocate { kind, .. } = **op { Some(kind) } else { None }
    }
}

impl Graph {
    /// Returns the graph with a `Skip` for each `Stop`. A variable that is live in it is still in scope at the `Stop`.
    pub fn replace_stops(&self) -> Self {
        let mut graph = self.clone();
        graph.edges.values_mut().flatten().filter(|edge| edge.op == Op::Stop).for_each(|edge| edge.op = Op::Skip);
        graph
    }
}

impl MemoryProgram {
    /// The number that stands for the latest object of the allocation at `site`.
    pub fn get_site_object(&self, site: Node) -> ObjectId {
        ObjectId::from_u32(self.objects.next_key().as_u32() + site.as_u32())
    }

    /// The inverse of [`Self::get_site_object`].
    pub fn find_allocation_site(&self, object: ObjectId) -> Option<Node> {
        object.as_u32().checked_sub(self.objects.next_key().as_u32()).map(Node::from_u32)
    }

    /// Whether the program defines a static object that is not read-only.
    pub fn has_writable_static_object(&self) -> bool {
        self.objects.values().any(|object| !object.is_read_only && object.contents.is_some())
    }

    /// The address of each heap object is a multiple of this. Allocators for 16-bit targets need not align.
    pub fn get_heap_alignment(&self) -> u8 {
        if self.pointer_bytes < 4 { 1 } else { 2 * self.pointer_bytes }
    }

    /// Returns the kinds of leak that count as failures.
    pub fn list_leak_failures(&self, property: Property) -> Vec<Failure> {
        let checks_cleanup = self.checks_leaks || property == Property::ValidMemcleanup;
        let kinds =
            [(Failure::MemoryLeak, checks_cleanup), (Failure::LostMemory, property.observes(Failure::LostMemory))];
        kinds.into_iter().filter_map(|(failure, is_checked)| is_checked.then_some(failure)).collect()
    }

    /// Returns `span`, which is at `node`, or the call of the library model that contains `node`.
    pub fn find_source_span(&self, graph: &Graph, node: Node, mut span: Span) -> Span {
        let mut frame = &graph.frames[graph.find_frame(node)];
        while let Some((caller, call_span)) = frame.caller.filter(|_| self.library_functions.contains(&frame.function))
        {
            (frame, span) = (&graph.frames[caller], call_span);
        }
        span
    }

    /// Returns a dependency in a function that an execution through `nodes` may enter.
    pub fn find_order_dependency(
        &self,
        graph: &Graph,
        property: Property,
        nodes: impl Iterator<Item = Node> + Clone,
    ) -> Option<&OrderDependency> {
        self.order_dependencies.first()?;
        let mut entered: BTreeSet<_> =
            nodes.clone().map(|node| graph.frames[graph.find_frame(node)].function).collect();
        let mut edges = nodes.flat_map(|node| &graph.edges[node]);
        if edges.any(|edge| matches!(&edge.op, Op::Opaque(opaque) if opaque.may_run_program_code())) {
            let calls = CallGraph::new(&self.program, property);
            let callbacks = calls.get_externally_callable().iter().filter(|_| graph.calls_external);
            let callees = graph.opaque_callees.iter().chain(callbacks).copied();
            entered.extend(find_reachable(callees, |id| calls.iter_callees(id)));
        }
        self.order_dependencies.iter().find(|dependency| entered.contains(&dependency.function))
    }

    /// Returns the initial integer of type `ty` in the `size` bytes at `offset`, unless it is not modelled.
    pub fn read_initial_integer(&self, contents: &InitialContents, offset: u64, size: u8, ty: IntType) -> Option<i128> {
        let end = offset.checked_add(size.into()).filter(|_| ty.bits <= IntType::POINTER.bits)?;
        let first_overlapping = offset.saturating_sub(u64::from(self.pointer_bytes) - 1);
        let is_modelled = contents.pointers.range(first_overlapping..end).next().is_none()
            && contents.unmodelled.iter().all(|range| range.end <= offset || end <= range.start);
        let bytes = (offset..end).rev().map(|offset| contents.bytes.get(&offset).copied().unwrap_or(0));
        is_modelled.then(|| ty.convert_value(bytes.fold(0, |value, byte| value << 8 | i128::from(byte))))
    }

    /// Returns the range of the aligned elements of `size` bytes in a read-only object, if it excludes at least half of
    /// the values of `ty`. A wider range would cost more in the relational domains than it gains.
    pub fn compute_table_range(&self, object: ObjectId, size: u8, ty: IntType) -> Option<Interval> {
        let object = self.objects.get(object).filter(|object| object.is_read_only)?;
        let (contents, object_size) = (object.contents.as_ref()?, object.size.filter(|size| *size <= MAX_TABLE_SIZE)?);
        let offsets = (0..object_size / u64::from(size)).map(|index| index * u64::from(size));
        let values: Vec<_> =
            offsets.map(|offset| self.read_initial_integer(contents, offset, size, ty)).collect::<Option<_>>()?;
        let (low, high) = (*values.iter().min()?, *values.iter().max()?);
        (high - low <= (ty.get_max() - ty.get_min()) / 2).then(|| Interval::new(low, high))
    }
}
