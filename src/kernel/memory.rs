//! The semantics of one operation of a program with memory.
//!
//! The objects are the static ones and the latest object of each allocation site. When a site allocates again, the
//! pointers to its previous object become unknown. When a lifetime ends, the pointers to the object become invalid.

use super::certificate::{Observable, Side, View};
use super::executor::{Executor, Path, Successors};
use super::expressions::{Pointer, UNKNOWN_OBJECT, convert_term};
use super::memory_effects::{Contents, Effects};
use super::obligations::Rejection;
use super::subject::{Slot, Subject, make_arbitrary_condition, make_fresh_name};
use super::valuation::Valuation;
use crate::ir::{
    AccessKind, AllocationKind, Edge, Failure, FillValue, IntType, MemoryOp, MemoryProgram, Node, ObjectId, Op,
    PointerQuery, VarId,
};
use crate::smt::plain::{Interval, Term};

/// The memory before a step.
pub struct Heap<'a> {
    pub memory: &'a MemoryProgram,
    pub subject: &'a Subject<'a>,
    pub before: &'a Valuation<'a>,
    /// The objects that `select_by_object` distinguishes.
    listed_objects: &'a [ObjectId],
}

pub fn make_arbitrary_integer() -> Term {
    Term::make_symbol(&make_fresh_name("unknown"), Interval::UNBOUNDED)
}

/// The condition that `pointer` may refer to any object.
fn test_untracked(pointer: Pointer) -> Term {
    pointer.object.make_equal(UNKNOWN_OBJECT) | pointer.has_object(ObjectId::ABSOLUTE)
}

impl<'a> Heap<'a> {
    pub fn new(memory: &'a MemoryProgram, before: &'a Valuation<'a>, listed_objects: &'a [ObjectId]) -> Self {
        Self { memory, subject: before.get_subject(Side::Source), before, listed_objects }
    }

    /// Returns `None` unless `object` is that of an allocation site.
    pub fn get_kind(&self, object: ObjectId) -> Option<AllocationKind> {
        self.subject.graph.edges.get(self.memory.find_allocation_site(object)?)?.first()?.op.get_allocation_kind()
    }

    /// Returns `get(id)` for the static or allocated object that `object` denotes, or else `otherwise`.
    pub fn select_by_object(&self, object: Term, otherwise: Term, get: impl Fn(ObjectId) -> Option<Term>) -> Term {
        let constant = object.as_constant().map(|id| Vec::from_iter(u32::try_from(id).ok().map(ObjectId::from_u32)));
        let candidates =
            constant.as_deref().unwrap_or(self.listed_objects).iter().filter(|id| **id > ObjectId::INVALID);
        candidates.fold(otherwise, |rest, id| {
            let is_match = object.make_equal(id.as_u32());
            (!is_match.is_false()).then(|| get(*id)).flatten().map_or(rest, |value| is_match.select_term(value, rest))
        })
    }

    pub fn test_kind(&self, object: Term, kind: AllocationKind) -> Term {
        let otherwise = object.make_at_least(self.memory.objects.next_key().as_u32()) & make_arbitrary_condition();
        self.select_by_object(object, otherwise, |id| Some(Term::from_bool(self.get_kind(id) == Some(kind))))
    }

    fn get_size(&self, id: ObjectId) -> Option<Term> {
        match self.memory.objects.get(id) {
            Some(object) => object.size.map(Term::from),
            None => Some(self.before.read_observable(Observable::Size(id), &[])),
        }
    }

    fn test_access(&self, address: Pointer, size: Term, kind: AccessKind) -> Term {
        let otherwise =
            !address.has_object(ObjectId::NULL) & !address.has_object(ObjectId::INVALID) & make_arbitrary_condition();
        self.select_by_object(address.object, otherwise, |id| {
            let is_permitted = match self.memory.objects.get(id) {
                _ if kind == AccessKind::Read || self.get_kind(id) == Some(AllocationKind::Heap) => {
                    Term::from_bool(true)
                }
                Some(object) => Term::from_bool(!object.is_read_only),
                None => self.before.read_observable(Observable::IsProtected(id), &[]).make_equal(0),
            };
            let is_in_bounds =
                [address.offset.make_at_least(0), (address.offset + size).make_at_most(self.get_size(id)?)];
            Some(Term::make_conjunction(is_in_bounds.into_iter().chain([is_permitted])))
        })
    }

    pub fn is_readable(&self, id: ObjectId, is_volatile: bool) -> bool {
        !(is_volatile && self.memory.objects.get(id).is_some_and(|object| object.has_volatile_part))
    }

    pub fn read_view(&self, address: Pointer, view: View, is_volatile: bool) -> Term {
        let unknown = match view {
            View::PointerObject => UNKNOWN_OBJECT.into(),
            _ => self.before.make_symbol(Observable::Contents(ObjectId::NULL, view), &[], &make_fresh_name("")),
        };
        self.select_by_object(address.object, unknown, |id| {
            let read = || self.before.read_observable(Observable::Contents(id, view), &[address.offset]);
            self.is_readable(id, is_volatile).then(read)
        })
    }

    /// Returns the successors of `node`, and the effects of its operation on memory.
    pub fn execute_node(
        &'a self,
        node: Node,
        executor: &mut Executor,
    ) -> Result<(Successors, Option<Effects<'a>>), Rejection> {
        let (mut path, mut effects) = (Path::default(), Effects::new(self));
        match &self.subject.graph.edges[node][..] {
            [Edge { op: Op::Memory(op), target, .. }] => {
                self.execute_operation(node, op, executor, &mut path, &mut effects);
                executor.reject_if_malformed(node).map(|()| (vec![(*target, path)], Some(effects)))
            }
            [Edge { op: Op::Opaque(opaque), .. }] => {
                effects.clobbers_all = Term::from_bool(opaque.has_effects || opaque.calls_back);
                effects.forgotten_kind =
                    opaque.may_run_program_code().then(|| (AllocationKind::Heap, Term::from_bool(true)));
                Ok((executor.execute_node(node, path)?, Some(effects)))
            }
            _ => Ok((executor.execute_node(node, path)?, None)),
        }
    }

    fn execute_operation(
        &self,
        node: Node,
        op: &MemoryOp,
        executor: &mut Executor,
        path: &mut Path,
        effects: &mut Effects,
    ) {
        // The operands of each type, in the order of `get_expressions`.
        let (mut pointers, mut integers) = (Vec::new(), Vec::new());
        for operand in op.get_expressions() {
            executor.evaluate_operands(node, path, |evaluator| match operand.get_type() {
                IntType::POINTER => pointers.push(evaluator.evaluate_pointer(operand)),
                _ => integers.push(evaluator.evaluate_integer(operand)),
            });
        }
        let mut require_access = |address, size, kind| {
            executor.require_condition((node, Failure::BadAccess), path, self.test_access(address, size, kind));
        };
        let mut write = |address, size, contents| {
            (effects.write, effects.clobbers_all) = (Some((address, size, contents)), test_untracked(address));
        };
        match op {
            MemoryOp::Allocate { target, .. } => {
                let object = self.memory.get_site_object(node);
                effects.allocation = Some((object, convert_term(integers[0], IntType::UNSIGNED_LONG_LONG)));
                path.assign_pointer(*target, Pointer { object: object.as_u32().into(), offset: 0.into() });
            }
            MemoryOp::Deallocate { .. } | MemoryOp::Free { .. } => {
                let (pointer, is_free) = (pointers[0], matches!(op, MemoryOp::Free { .. }));
                let kind = if is_free { AllocationKind::Heap } else { AllocationKind::Local };
                let has_kind = self.test_kind(pointer.object, kind);
                if is_free {
                    let is_valid = (has_kind & pointer.offset.make_equal(0)) | pointer.is_null();
                    let is_valid = test_untracked(pointer).select_term(make_arbitrary_condition(), is_valid);
                    executor.require_condition((node, Failure::InvalidFree), path, is_valid);
                }
                effects.released = vec![(has_kind, pointer.object)];
                effects.forgotten_kind = Some((kind, test_untracked(pointer)));
            }
            MemoryOp::ReleaseAllocas => {
                let graph = self.subject.graph;
                let sites = graph.edges.keys().filter(|site| graph.find_frame(*site) == graph.find_frame(node));
                let objects = sites.map(|site| self.memory.get_site_object(site));
                let allocas = objects.filter(|object| self.get_kind(*object) == Some(AllocationKind::Alloca));
                effects.released = allocas.map(|object| (Term::from_bool(true), object.as_u32().into())).collect();
            }
            MemoryOp::Load { target, size, is_volatile, .. } => {
                let is_input = Term::from_bool(*is_volatile && self.memory.are_volatile_reads_inputs);
                let is_valid = self.test_access(pointers[0], (*size).into(), AccessKind::Read);
                let is_valid = is_valid | (is_input & pointers[0].has_object(ObjectId::ABSOLUTE));
                executor.require_condition((node, Failure::BadAccess), path, is_valid);
                self.load_variable(*target, pointers[0], *size, *is_volatile, path);
            }
            MemoryOp::Store { size, .. } => {
                require_access(pointers[0], (*size).into(), AccessKind::Write);
                let contents =
                    pointers.get(1).map_or_else(|| Contents::Integer(integers[0]), |p| Contents::Pointer(*p));
                write(pointers[0], (*size).into(), contents);
            }
            MemoryOp::Copy { may_overlap, .. } => {
                let (destination, source, size) = (pointers[0], pointers[1], integers[0]);
                require_access(source, size, AccessKind::Read);
                require_access(destination, size, AccessKind::Write);
                let precedes = |a: Pointer, b: Pointer| (a.offset + size).make_at_most(b.offset);
                let is_disjoint = !source.object.make_equal(destination.object)
                    | precedes(source, destination)
                    | precedes(destination, source);
                let is_valid = Term::from_bool(*may_overlap) | test_untracked(source) | is_disjoint;
                executor.require_condition((node, Failure::BadAccess), path, is_valid);
                write(destination, size, Contents::Copied(source));
            }
            MemoryOp::Fill { value, .. } => {
                require_access(pointers[0], integers[0], AccessKind::Write);
                let is_byte = matches!(value, FillValue::Byte(_));
                write(
                    pointers[0],
                    integers[0],
                    if is_byte { Contents::Repeated(integers[1]) } else { Contents::Unknown },
                );
            }
            MemoryOp::RequireAccess { kind, .. } => require_access(pointers[0], integers[0], *kind),
            MemoryOp::TestAccess { target, kind, .. } => {
                self.assign_result(*target, self.test_access(pointers[0], integers[0], *kind).to_indicator(), path);
            }
            MemoryOp::Protect { .. } => {
                effects.protected = Some(pointers[0].object);
                effects.forgotten_kind = Some((AllocationKind::Local, test_untracked(pointers[0])));
            }
            MemoryOp::RequireComparable { .. } => {
                let [a, b] = [0, 1].map(|index| self.test_access(pointers[index], 0.into(), AccessKind::Read));
                let is_comparable = a & b & pointers[0].object.make_equal(pointers[1].object);
                executor.report_failure((node, Failure::BadPointerRelation), path, !is_comparable);
            }
            MemoryOp::Difference { target, .. } => {
                let (a, b, ty) = (pointers[0], pointers[1], self.subject.program.get_variable(*target).ty);
                let is_modelled = a.is_exact()
                    & a.object.make_equal(b.object)
                    & (a.offset - b.offset).make_range_test(&ty.get_range());
                let unknown = self.subject.make_symbol(Slot::Value(*target), &make_fresh_name("unknown"));
                path.values.insert(Slot::Value(*target), is_modelled.select_term(a.offset - b.offset, unknown));
            }
            MemoryOp::TestSameObject { target, .. } => {
                let (a, b) = (pointers[0], pointers[1]);
                let is_same = (a.is_exact() & b.is_exact())
                    .select_term(a.object.make_equal(b.object), make_arbitrary_condition());
                self.assign_result(*target, is_same.to_indicator(), path);
            }
            MemoryOp::Query { target, query, .. } => {
                self.assign_result(*target, self.evaluate_query(*query, pointers[0]), path)
            }
            MemoryOp::FromAddress { target, .. } => {
                let object = integers[0].make_equal(0).select_term(ObjectId::NULL.as_u32(), UNKNOWN_OBJECT);
                path.assign_pointer(*target, Pointer { object, offset: 0.into() });
            }
            MemoryOp::Terminate { .. } => {}
        }
    }

    fn assign_result(&self, target: VarId, value: Term, path: &mut Path) {
        path.values.insert(Slot::Value(target), convert_term(value, self.subject.program.get_variable(target).ty));
    }

    fn load_variable(&self, target: VarId, address: Pointer, size: u8, is_volatile: bool, path: &mut Path) {
        let ty = self.subject.program.get_variable(target).ty;
        if ty == IntType::POINTER {
            let [object, offset] =
                [View::PointerObject, View::PointerOffset].map(|view| self.read_view(address, view, is_volatile));
            return path.assign_pointer(target, Pointer { object, offset });
        }
        let bits = self.read_view(address, View::Unsigned(size), is_volatile);
        self.assign_result(target, bits, path);
        // An aligned element of a constant table is within the range of all its elements.
        path.add_condition(self.select_by_object(address.object, Term::from_bool(true), |id| {
            let ty = ty.get_storage_type(size);
            let range = self.memory.compute_table_range(id, size, ty).filter(|_| self.is_readable(id, is_volatile))?;
            let is_aligned = address.offset.make_modulo(size.into()).make_equal(0);
            Some(is_aligned.make_implication(convert_term(bits, ty).make_range_test(&range)))
        }));
    }

    fn evaluate_query(&self, query: PointerQuery, pointer: Pointer) -> Term {
        let result = self.select_by_object(pointer.object, make_arbitrary_integer(), |id| {
            let is_heap = Term::from_bool(self.get_kind(id) == Some(AllocationKind::Heap));
            match query {
                PointerQuery::Offset => Some(pointer.offset),
                PointerQuery::ObjectSize => self.get_size(id),
                PointerQuery::IsLiteral => {
                    Some(u8::from(self.memory.objects.get(id).is_some_and(|o| o.is_literal)).into())
                }
                PointerQuery::IsHeap => {
                    (self.get_kind(id) != Some(AllocationKind::Alloca)).then(|| is_heap.to_indicator())
                }
                PointerQuery::IsFreeable => Some((is_heap & pointer.offset.make_equal(0)).to_indicator()),
                PointerQuery::Address => is_heap
                    .is_true()
                    .then(|| make_arbitrary_integer() * self.memory.get_heap_alignment() + pointer.offset),
            }
        });
        pointer.is_null().select_term(u8::from(query == PointerQuery::IsFreeable), result)
    }
}
