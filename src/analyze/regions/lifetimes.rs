//! Allocation, deallocation and leaks.
//!
//! The end of a lifetime changes the tag of every pointer to the object, so an access needs no liveness check.

use super::builder::{Builder, Obligation, Statement};
use super::layout::{Origin, Owner, Tag, has_kind};
use super::pointers::PointerValue;
use crate::algebra::{Formula, Term};
use crate::ir::{AllocationKind, Failure, Storage, VarId};

/// The maximum number of heap objects in a chain of references that keeps another one reachable.
const MAX_REFERENCE_DEPTH: usize = 3;

/// The variables and objects from which a heap object must be reachable.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Roots {
    Static,
    /// Also the live variables, and the live local objects.
    All,
}

impl Builder<'_> {
    /// Makes the region `tag` represent a new object of `size` bytes.
    pub fn allocate_region(&mut self, tag: Tag, size: &Term) {
        let region = self.layout.get_region(tag).clone();
        if self.layout.is_heap_region(tag) {
            self.layout.record_heap_size(tag, self.evaluate_constant(size));
            // The previous object is no longer tracked, so nothing can show that it is freed.
            self.source
                .leak_failures
                .iter()
                .for_each(|failure| self.report_leak(tag, *failure, &Formula::from_bool(false)));
        }
        self.redirect_pointers(tag, Tag::UNKNOWN);
        self.assign_term(region.size, size);
        self.assign_term(region.is_protected, &Term::make_zero());
        self.havoc_contents(tag);
        if self.layout.is_heap_region(tag) && !self.source.leak_failures.is_empty() {
            self.assign_tag(region.live_tag, &tag.to_term());
        }
    }

    /// Ends the lifetime of the object of the region `tag`.
    pub fn release_region(&mut self, tag: Tag) {
        self.havoc_contents(tag);
        self.assign_tag(self.layout.get_region(tag).live_tag, &Tag::UNKNOWN.to_term());
        self.redirect_pointers(tag, Tag::INVALID);
        let layout = &*self.layout;
        self.facts.retain_variables(|variable| layout.get_owner(variable) != Owner::Region(tag));
    }

    fn find_references(&self, tag: Tag) -> Vec<VarId> {
        let mut variables = self.facts.find_tag_variables(tag);
        variables.retain(|variable| *variable != self.layout.get_region(tag).live_tag);
        variables
    }

    fn redirect_pointers(&mut self, old: Tag, new: Tag) {
        self.find_references(old).into_iter().for_each(|variable| self.replace_tag(variable, old, new));
    }

    /// Allows for the end of the lifetime of any object of `kind`.
    pub fn forget_pointers(&mut self, kind: AllocationKind) {
        for tag in self.layout.find_regions(|origin| has_kind(origin, kind)) {
            self.redirect_pointers(tag, Tag::UNKNOWN);
        }
    }

    /// Allows for a write to any object that is not read-only.
    pub fn havoc_memory(&mut self) {
        let is_writable = |origin| self.source.get_static_object(origin).is_none_or(|object| !object.is_read_only);
        self.layout.find_regions(is_writable).into_iter().for_each(|tag| self.havoc_contents(tag));
    }

    pub fn free_pointer(&mut self, pointer: &PointerValue) {
        self.switch_on_tag(&pointer.tag, &|this, tag| match tag {
            Tag::NULL => {}
            // Arithmetic may have turned the pointer back into null.
            Tag::INVALID => this.report_failure(Failure::InvalidFree),
            Tag::UNKNOWN | Tag::ABSOLUTE => {
                this.report_failure(Failure::InvalidFree);
                this.forget_pointers(AllocationKind::Heap);
            }
            _ => {
                let is_start = Formula::make_equal_zero(&pointer.offset);
                this.require_condition(
                    &is_start.and(&Formula::from_bool(this.layout.is_heap_region(tag))),
                    Failure::InvalidFree,
                );
                if this.layout.is_heap_region(tag) {
                    this.release_region(tag);
                }
            }
        });
    }

    /// Reports `failure` at the allocation of the heap region `tag` if its object is live, unless `is_allowed` holds.
    fn report_leak(&mut self, tag: Tag, failure: Failure, is_allowed: &Formula) {
        let region = self.layout.get_region(tag);
        let Origin::Allocation(site, _) = region.origin else { return };
        let is_live = self.test_tag(&self.get_term(region.live_tag), |value| value == tag);
        self.emit_if(&is_live.and(&is_allowed.not()), |this| {
            this.emit_statement(Statement::Fail(Obligation::Check(site, failure)));
        });
    }

    /// Reports each live heap object, if the property requires all to be freed at the end.
    pub fn check_all_freed(&mut self) {
        if self.source.leak_failures.contains(&Failure::MemoryLeak) {
            for tag in self.layout.find_regions(|origin| has_kind(origin, AllocationKind::Heap)) {
                self.report_leak(tag, Failure::MemoryLeak, &Formula::from_bool(false));
            }
        }
    }

    /// Reports each live heap object that is not reachable from `roots`, if the property observes that. A lost object
    /// stays lost, so it suffices to check this at loop heads and where an execution ends.
    pub fn check_all_reachable(&mut self, roots: Roots) {
        if self.source.leak_failures.contains(&Failure::LostMemory) {
            for tag in self.layout.find_regions(|origin| has_kind(origin, AllocationKind::Heap)) {
                self.report_leak(tag, Failure::LostMemory, &self.test_reachable(tag, roots, MAX_REFERENCE_DEPTH));
            }
        }
    }

    fn test_reachable(&self, tag: Tag, roots: Roots, depth: usize) -> Formula {
        let test_owner = |variable| match self.layout.get_owner(variable) {
            Owner::Variable(id) => {
                let is_static = matches!(self.source.memory.program.get_variable(id).storage, Storage::Static { .. });
                Formula::from_bool(is_static || roots == Roots::All)
            }
            Owner::Region(owner) if self.layout.is_heap_region(owner) && depth > 0 => {
                self.test_reachable(owner, roots, depth - 1)
            }
            Owner::Region(owner) => Formula::from_bool(match self.layout.get_region(owner).origin {
                Origin::Static(_) => true,
                Origin::Allocation(_, kind) => kind != AllocationKind::Heap && roots == Roots::All,
            }),
            Owner::Operation => Formula::from_bool(false),
        };
        let test_reference = |variable| self.test_tag(&self.get_term(variable), |value| value == tag);
        let references = self.find_references(tag).into_iter();
        Formula::make_disjunction(references.map(|variable| test_reference(variable).and(&test_owner(variable))))
    }
}
