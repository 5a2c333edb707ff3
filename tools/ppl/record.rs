//! An abstract domain that delegates to `Polyhedra` and records each operation in a trace.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::rc::Rc;

use unloop::internals::{Constraint, Dim, Domain, Interval, LinearForm, Polyhedra};

use crate::trace::{Operation, Slot, Trace};

thread_local! {
    static TRACE: RefCell<Trace> = RefCell::default();
}

/// Runs `workload` and returns the trace of its operations on [`RecordingDomain`] values, which must not outlive it.
pub fn record_trace(workload: impl FnOnce()) -> Trace {
    workload();
    TRACE.take()
}

#[derive(Debug)]
struct Handle(Slot);

impl Handle {
    fn new(operation: Operation) -> Self {
        let handle = TRACE.with_borrow_mut(|trace| {
            trace.slot_count += 1;
            Self(trace.slot_count - 1)
        });
        handle.log_operation(operation);
        handle
    }

    fn log_operation(&self, operation: Operation) {
        TRACE.with_borrow_mut(|trace| trace.steps.push((self.0, operation)));
    }
}

impl Clone for Handle {
    fn clone(&self) -> Self {
        Self::new(Operation::Copy(self.0))
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        self.log_operation(Operation::Drop);
    }
}

/// Clones share a slot until one is modified (copy-on-write), so that PPL performs no unnecessary copies.
#[derive(Clone, Debug)]
pub struct RecordingDomain {
    handle: Rc<Handle>,
    set: Polyhedra,
    /// The dimensions that `set` may constrain.
    dims: BTreeSet<Dim>,
}

impl RecordingDomain {
    fn new(operation: Operation, set: Polyhedra) -> Self {
        Self { handle: Rc::new(Handle::new(operation)), set, dims: BTreeSet::new() }
    }

    fn log_change(&mut self, operation: Operation) {
        Rc::make_mut(&mut self.handle).log_operation(operation);
    }

    fn combine_sets(&self, other: &Self, operation: Operation, set: Polyhedra) -> Self {
        let mut combined = Self { handle: self.handle.clone(), set, dims: &self.dims | &other.dims };
        combined.log_change(operation);
        combined
    }
}

fn is_linear(constraint: &Constraint) -> bool {
    !matches!(constraint, Constraint::Multiple(..))
}

impl Domain for RecordingDomain {
    fn make_top() -> Self {
        Self::new(Operation::Top, Polyhedra::make_top())
    }

    fn make_bottom() -> Self {
        Self::new(Operation::Bottom, Polyhedra::make_bottom())
    }

    fn is_bottom(&self) -> bool {
        self.handle.log_operation(Operation::Empty);
        self.set.is_bottom()
    }

    fn is_subset_of(&self, other: &Self) -> bool {
        self.handle.log_operation(Operation::Within(other.handle.0));
        self.set.is_subset_of(&other.set)
    }

    fn compute_join(&self, other: &Self) -> Self {
        self.combine_sets(other, Operation::Join(other.handle.0), self.set.compute_join(&other.set))
    }

    fn compute_meet(&self, other: &Self) -> Self {
        self.combine_sets(other, Operation::Meet(other.handle.0), self.set.compute_meet(&other.set))
    }

    fn compute_widening(&self, larger: &Self, thresholds: &[Constraint]) -> Self {
        let linear = thresholds.iter().filter(|threshold| is_linear(threshold)).cloned().collect();
        larger.combine_sets(
            self,
            Operation::Widen(self.handle.0, linear),
            self.set.compute_widening(&larger.set, thresholds),
        )
    }

    fn assume_constraint(&mut self, constraint: &Constraint) {
        if is_linear(constraint) {
            self.log_change(Operation::Assume(constraint.clone()));
            self.dims.extend(constraint.get_form().iter_dims());
            self.set.assume_constraint(constraint);
        }
    }

    fn assign_dim(&mut self, dim: Dim, value: &LinearForm) {
        self.log_change(Operation::Assign(dim, value.clone()));
        self.dims.extend(value.iter_dims().chain([dim]));
        self.set.assign_dim(dim, value);
    }

    fn forget_dims(&mut self, is_forgotten: &dyn Fn(Dim) -> bool) {
        let forgotten: Vec<_> = self.dims.iter().copied().filter(|dim| is_forgotten(*dim)).collect();
        if !forgotten.is_empty() {
            self.log_change(Operation::Forget(forgotten));
            self.dims.retain(|dim| !is_forgotten(*dim));
            self.set.forget_dims(is_forgotten);
        }
    }

    fn compute_bounds(&self, form: &LinearForm) -> Interval {
        self.handle.log_operation(Operation::Bounds(form.clone()));
        self.set.compute_bounds(form)
    }

    fn to_constraints(&self) -> Vec<Constraint> {
        self.handle.log_operation(Operation::Constraints);
        self.set.to_constraints()
    }
}
