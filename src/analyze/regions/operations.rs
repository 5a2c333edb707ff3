//! Translates the operation at one node.

use super::builder::{Builder, HavocMeaning, Obligation, Statement};
use super::contents::{ByteRange, Contents};
use super::layout::{HeapSize, Origin, Scalar, Tag, has_kind};
use super::lifetimes::Roots;
use super::pointers::PointerValue;
use crate::algebra::{Formula, Term};
use crate::ir::{
    AccessKind, AllocationKind, Edge, Expr, Failure, FillValue, IntType, MemoryOp, Op, Opaque, PointerQuery, VarId,
};

/// The size in bytes above which an integer in memory has an unknown value, since `IntType` cannot describe it.
const MAX_SCALAR_SIZE: u8 = 12;

impl Builder<'_> {
    /// The error is the reason why the operation has no translation.
    pub fn translate_node(&mut self) -> Result<(), String> {
        let graph = self.source.graph;
        match &graph.edges[self.node][..] {
            [] => {
                if self.node == graph.exit {
                    self.check_all_freed();
                }
                self.check_all_reachable(Roots::Static);
                self.emit_stop();
            }
            [Edge { op: Op::Branch(condition, true), target: then, .. }, otherwise] => {
                let condition = self.translate_integer(condition);
                let condition = self.extract_uninterpreted(condition);
                self.emit_branch(&condition, |this| this.emit_goto(*then), |this| this.emit_goto(otherwise.target));
            }
            [edge] => {
                self.translate_operation(&edge.op)?;
                self.emit_goto(edge.target);
            }
            _ => return Err("a nondeterministic branch is not modelled together with memory".into()),
        }
        match self.has_malformed_pointer {
            true => Err("an expression uses a pointer as an integer".into()),
            false => Ok(()),
        }
    }

    fn translate_operation(&mut self, op: &Op) -> Result<(), String> {
        match op {
            Op::Skip | Op::Jump(_) => {}
            Op::Assign(target, value) => match self.layout.resolve_variable(*target) {
                Scalar::Integer(target) => {
                    let value = self.translate_integer(value);
                    if self.is_uninterpreted(&value) {
                        self.assign_uninterpreted(target, &value)
                    } else {
                        self.assign_expression(target, &value)
                    }
                }
                Scalar::Pointer(target) => {
                    let value = self.evaluate_pointer(value);
                    self.assign_pointer(target, &value);
                }
            },
            Op::Input(target, _) | Op::Declare(target) => self.havoc_variable(*target),
            Op::Fail(failure) => self.report_failure(*failure),
            Op::Stop => {
                self.check_all_reachable(Roots::All);
                self.emit_stop();
            }
            Op::Opaque(opaque) => self.translate_opaque(opaque),
            Op::Memory(op) => self.translate_memory_operation(op),
            Op::Branch(..) | Op::Clear(_) | Op::Load { .. } | Op::Store { .. } | Op::Call { .. } | Op::Thread(_) => {
                return Err("threads and array variables are not modelled together with memory".into());
            }
        }
        Ok(())
    }

    fn havoc_variable(&mut self, variable: VarId) {
        let scalar = self.layout.resolve_variable(variable);
        self.havoc_scalar(scalar);
    }

    fn translate_opaque(&mut self, opaque: &Opaque) {
        opaque.failures.iter().for_each(|failure| self.report_failure(*failure));
        if opaque.may_run_program_code() {
            for failure in &self.source.leak_failures {
                self.emit_statement(Statement::Fail(Obligation::Check(self.node, *failure)));
            }
            self.forget_pointers(AllocationKind::Heap);
        } else if opaque.may_stop {
            self.check_all_freed();
            self.check_all_reachable(Roots::All);
        }
        if opaque.has_effects || opaque.calls_back {
            self.havoc_memory();
        }
        opaque.writes.iter().for_each(|variable| self.havoc_variable(*variable));
    }

    fn translate_memory_operation(&mut self, op: &MemoryOp) {
        match op {
            MemoryOp::Allocate { target, size, kind, name } => {
                let size = self.evaluate_integer(size);
                let tag = self.layout.resolve_region(Origin::Allocation(self.node, *kind), name);
                self.allocate_region(tag, &size);
                self.assign_pointer_variable(*target, tag);
            }
            MemoryOp::Deallocate { pointer } => {
                let pointer = self.evaluate_address(pointer);
                self.switch_on_tag(&pointer.tag, &|this, tag| match tag {
                    Tag::UNKNOWN => this.forget_pointers(AllocationKind::Local),
                    _ if tag.is_region() => this.release_region(tag),
                    _ => {}
                });
            }
            MemoryOp::ReleaseAllocas => {
                let graph = self.source.graph;
                let is_in_frame = |origin| {
                    matches!(origin, Origin::Allocation(site, AllocationKind::Alloca)
                        if graph.find_frame(site) == graph.find_frame(self.node))
                };
                self.layout.find_regions(is_in_frame).into_iter().for_each(|tag| self.release_region(tag));
            }
            MemoryOp::Free { pointer } => {
                let pointer = self.evaluate_pointer(pointer);
                self.free_pointer(&pointer);
            }
            MemoryOp::Load { target, address, size, is_volatile } => {
                self.translate_load(*target, address, *size, *is_volatile);
            }
            MemoryOp::Store { address, value, size } => {
                let address = self.evaluate_address(address);
                let contents = match value.get_type() {
                    IntType::POINTER => Contents::Pointer(self.evaluate_pointer(value)),
                    ty => Contents::Integer(self.evaluate_stored_integer(value), ty),
                };
                self.translate_write(&address, &Term::from_constant(*size), &contents);
            }
            MemoryOp::Copy { destination, source, size, may_overlap } => {
                let (destination, source) = (self.evaluate_address(destination), self.evaluate_address(source));
                let size = self.evaluate_integer(size);
                self.translate_copy(&destination, &source, &size, *may_overlap);
            }
            MemoryOp::Fill { destination, size, value } => {
                let (destination, size) = (self.evaluate_address(destination), self.evaluate_integer(size));
                let contents = match value {
                    FillValue::Byte(byte) => Contents::Repeated(self.evaluate_integer(byte)),
                    FillValue::Indeterminate | FillValue::Unmodelled => Contents::Unknown,
                };
                self.translate_write(&destination, &size, &contents);
            }
            MemoryOp::RequireAccess { address, size, kind } => {
                let (address, size) = (self.evaluate_address(address), self.evaluate_integer(size));
                self.switch_on_tag(&address.tag, &|this, tag| this.check_access(tag, &address.offset, &size, *kind));
            }
            MemoryOp::TestAccess { target, address, size, kind } => {
                let (address, size) = (self.evaluate_address(address), self.evaluate_integer(size));
                self.switch_on_tag(&address.tag, &|this, tag| {
                    let is_valid = this.test_access(tag, &address.offset, &size, *kind);
                    this.assign_result(*target, is_valid.as_ref().map(Term::make_indicator));
                });
            }
            MemoryOp::Protect { pointer } => {
                let pointer = self.evaluate_address(pointer);
                self.switch_on_tag(&pointer.tag, &|this, tag| match tag {
                    Tag::UNKNOWN => this.forget_pointers(AllocationKind::Local),
                    _ if tag.is_region() => {
                        this.assign_term(this.layout.get_region(tag).is_protected, &Term::from_constant(1));
                    }
                    _ => {}
                });
            }
            MemoryOp::RequireComparable { left, right } => {
                let (left, right) = (self.evaluate_address(left), self.evaluate_address(right));
                self.check_comparable(&left, &right);
            }
            MemoryOp::Difference { target, left, right } => {
                let (left, right) = (self.evaluate_pointer(left), self.evaluate_pointer(right));
                self.translate_difference(*target, &left, &right);
            }
            MemoryOp::TestSameObject { target, left, right } => {
                let (left, right) = (self.evaluate_pointer(left), self.evaluate_pointer(right));
                let is_same = self.test_same_tag(&left, &right, Tag::is_exact);
                let is_same = is_same.or(&self.make_inexact_outcome(&left, &right, HavocMeaning::Result(*target)));
                self.assign_result(*target, Some(Term::make_indicator(&is_same)));
            }
            MemoryOp::Query { target, pointer, query } => {
                let pointer = self.evaluate_pointer(pointer);
                self.switch_on_tag(&pointer.tag, &|this, tag| match query {
                    PointerQuery::Address if this.layout.is_heap_region(tag) => {
                        this.assign_heap_address(*target, &pointer.offset)
                    }
                    _ => this.assign_result(*target, this.evaluate_query(*query, tag, &pointer.offset)),
                });
            }
            MemoryOp::FromAddress { target, address } => {
                let is_null = Formula::make_equal_zero(&self.evaluate_integer(address));
                self.emit_if_else(
                    &is_null,
                    |this| this.assign_pointer_variable(*target, Tag::NULL),
                    |this| this.assign_pointer_variable(*target, Tag::UNKNOWN),
                );
            }
            MemoryOp::Terminate { .. } => self.check_all_freed(),
        }
    }

    /// Keeps an uninterpreted `value` as an expression, which the kernel can match with the source without a solver.
    fn evaluate_stored_integer(&mut self, value: &Expr) -> Term {
        let mut value = self.translate_integer(value);
        if self.is_uninterpreted(&value) {
            // The store wraps the value, and the kernel may not know that it is within the range of its type.
            let ty = value.get_type();
            value = self.extract_uninterpreted(value.convert_to_type(IntType::UNBOUNDED).convert_to_type(ty));
        }
        self.evaluate_integer(&value)
    }

    /// Returns `value`, or a scratch variable that has it if it is uninterpreted.
    fn extract_uninterpreted(&mut self, value: Expr) -> Expr {
        if !self.is_uninterpreted(&value) {
            return value;
        }
        let result = self.allocate_scratch_variable(value.get_type());
        self.assign_uninterpreted(result, &value);
        Expr::Variable(result, value.get_type())
    }

    fn assign_pointer_variable(&mut self, target: VarId, tag: Tag) {
        match self.layout.resolve_variable(target) {
            Scalar::Pointer(target) => self.assign_pointer(target, &PointerValue::from_tag(tag)),
            Scalar::Integer(_) => self.has_malformed_pointer = true,
        }
    }

    /// Assigns `value` after conversion to the type of `target`, or any value if it is `None`.
    fn assign_result(&mut self, target: VarId, value: Option<Term>) {
        match value {
            Some(value) => self.assign_converted(target, &value, IntType::UNBOUNDED),
            None => self.havoc_integer(target),
        }
    }

    pub fn get_region_size(&self, tag: Tag) -> Term {
        let region = self.layout.get_region(tag);
        if let HeapSize::Constant(size) = region.heap_size {
            return Term::from_constant(size);
        }
        let static_size = self.source.get_static_object(region.origin).and_then(|object| object.size);
        static_size.map_or_else(|| self.get_term(region.size), Term::from_constant)
    }

    /// Returns the condition under which an access is valid, or `None` if that is not modelled.
    pub fn test_access(&self, tag: Tag, offset: &Term, size: &Term, kind: AccessKind) -> Option<Formula> {
        if !tag.is_region() {
            return matches!(tag, Tag::NULL | Tag::INVALID).then(|| Formula::from_bool(false));
        }
        let region = self.layout.get_region(tag);
        let is_permitted = match self.source.get_static_object(region.origin) {
            _ if kind == AccessKind::Read || has_kind(region.origin, AllocationKind::Heap) => Formula::from_bool(true),
            Some(object) => Formula::from_bool(!object.is_read_only),
            None => Formula::make_equal_zero(&self.get_term(region.is_protected)),
        };
        let is_within_size = (offset + size).make_less_equal(&self.get_region_size(tag));
        Some(Formula::make_conjunction([is_permitted, Term::make_zero().make_less_equal(offset), is_within_size]))
    }

    fn check_access(&mut self, tag: Tag, offset: &Term, size: &Term, kind: AccessKind) {
        if tag.is_region() && kind == AccessKind::Read {
            self.layout.mark_as_read(tag);
        }
        match self.test_access(tag, offset, size, kind) {
            Some(is_valid) => self.require_condition(&is_valid, Failure::BadAccess),
            None => self.report_failure(Failure::BadAccess),
        }
    }

    fn has_volatile_part(&self, tag: Tag) -> bool {
        self.source.get_static_object(self.layout.get_region(tag).origin).is_some_and(|object| object.has_volatile_part)
    }

    fn translate_load(&mut self, target: VarId, address: &Expr, size: u8, is_volatile: bool) {
        let (address, target) = (self.evaluate_address(address), self.layout.resolve_variable(target));
        let is_input = is_volatile && self.source.memory.are_volatile_reads_inputs;
        self.switch_on_tag(&address.tag, &|this, tag| {
            let is_modelled =
                tag.is_region() && !(is_volatile && this.has_volatile_part(tag)) && size <= MAX_SCALAR_SIZE;
            if is_modelled && this.try_reuse_value(target, tag, &address.offset, size) {
                return;
            }
            if !(is_input && tag == Tag::ABSOLUTE) {
                this.check_access(tag, &address.offset, &Term::from_constant(size), AccessKind::Read);
            }
            if is_modelled {
                this.read_contents(target, tag, &address.offset, size);
            } else {
                this.havoc_scalar(target);
            }
        });
    }

    fn translate_write(&mut self, address: &PointerValue, size: &Term, contents: &Contents) {
        let is_too_wide = matches!(contents, Contents::Integer(..))
            && self.evaluate_constant(size).is_none_or(|size| size > MAX_SCALAR_SIZE.into());
        let contents = if is_too_wide { &Contents::Unknown } else { contents };
        self.switch_on_tag(&address.tag, &|this, region| {
            this.check_access(region, &address.offset, size, AccessKind::Write);
            match region {
                Tag::UNKNOWN | Tag::ABSOLUTE => this.havoc_memory(),
                Tag::NULL | Tag::INVALID => {}
                _ => this.write_contents(
                    &ByteRange { region, offset: address.offset.clone(), size: size.clone() },
                    contents,
                ),
            }
        });
    }

    fn translate_copy(&mut self, destination: &PointerValue, source: &PointerValue, size: &Term, may_overlap: bool) {
        self.switch_on_tag(&source.tag, &|this, tag| {
            this.check_access(tag, &source.offset, size, AccessKind::Read);
            if !may_overlap && tag.is_region() {
                let precedes = |a: &PointerValue, b: &PointerValue| (&a.offset + size).make_less_equal(&b.offset);
                let is_other_region = this.test_tag(&destination.tag, |other| other != tag);
                let is_disjoint = [is_other_region, precedes(source, destination), precedes(destination, source)];
                this.require_condition(&Formula::make_disjunction(is_disjoint), Failure::BadAccess);
            }
            let is_modelled = tag.is_region() && !this.has_volatile_part(tag);
            let contents = if is_modelled { Contents::Copied(tag, source.offset.clone()) } else { Contents::Unknown };
            this.translate_write(destination, size, &contents);
        });
    }

    /// The execution continues after a violation, as it does in practice, so that it hides no invalid access.
    fn check_comparable(&mut self, left: &PointerValue, right: &PointerValue) {
        if !self.source.property.observes(Failure::BadPointerRelation) {
            return;
        }
        self.switch_on_tag(&left.tag, &|this, tag| {
            let is_in_bounds = |pointer: &PointerValue| {
                let is_valid = this.test_access(tag, &pointer.offset, &Term::make_zero(), AccessKind::Read);
                is_valid.unwrap_or(Formula::from_bool(false)).and(&this.test_tag(&pointer.tag, |other| other == tag))
            };
            let is_comparable = is_in_bounds(left).and(&is_in_bounds(right));
            this.assert_condition(&is_comparable, Obligation::Check(this.node, Failure::BadPointerRelation));
        });
    }

    fn translate_difference(&mut self, target: VarId, left: &PointerValue, right: &PointerValue) {
        let distance = &left.offset - &right.offset;
        let is_representable = distance.make_range_test(&self.get_type(target).get_range());
        let mut is_modelled = self.test_same_tag(left, right, Tag::is_exact);
        if self.source.precision.assumes_small_distances {
            self.assert_condition(&is_modelled.make_implication(&is_representable), Obligation::Coverage);
        } else {
            is_modelled = is_modelled.and(&is_representable);
        }
        self.emit_if_else(&is_modelled, |this| this.assign_term(target, &distance), |this| this.havoc_integer(target));
    }

    /// Assigns to `target` an address with arbitrary high bits, and the low bits of `offset`.
    fn assign_heap_address(&mut self, target: VarId, offset: &Term) {
        let address = self.allocate_scratch_variable(self.get_type(target));
        self.havoc_with_meaning(address, HavocMeaning::Result(target));
        let alignment = Term::from_constant(self.source.memory.get_heap_alignment());
        // The kernel normalizes remainders, but would leave a quotient to z3, which may not decide it.
        let address = self.get_term(address);
        self.assign_term(target, &(&address - &address.make_modulo(&alignment) + offset.make_modulo(&alignment)));
    }

    /// Returns `None` if the result is not modelled.
    fn evaluate_query(&self, query: PointerQuery, tag: Tag, offset: &Term) -> Option<Term> {
        let is_heap = Formula::from_bool(self.layout.is_heap_region(tag));
        match query {
            PointerQuery::IsFreeable if tag == Tag::NULL => Some(Term::from_constant(1)),
            _ if tag == Tag::NULL => Some(Term::make_zero()),
            _ if !tag.is_region() => None,
            PointerQuery::Offset => Some(offset.clone()),
            PointerQuery::ObjectSize => Some(self.get_region_size(tag)),
            PointerQuery::IsLiteral => {
                let object = self.source.get_static_object(self.layout.get_region(tag).origin);
                Some(Term::from_constant(i128::from(object.is_some_and(|object| object.is_literal))))
            }
            PointerQuery::IsHeap if has_kind(self.layout.get_region(tag).origin, AllocationKind::Alloca) => None,
            PointerQuery::IsHeap => Some(Term::make_indicator(&is_heap)),
            PointerQuery::IsFreeable => Some(Term::make_indicator(&is_heap.and(&Formula::make_equal_zero(offset)))),
            PointerQuery::Address => None,
        }
    }
}
