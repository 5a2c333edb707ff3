//! Counts the arithmetic cost of domain operations, which varies by a factor of 1000 between polyhedra operations.

use std::cell::Cell;

thread_local! {
    static TOTAL_COST: Cell<u64> = const { Cell::new(0) };
}

/// Adds `units` to this thread's counter. One unit is about one dot product of machine-word vectors.
pub(super) fn add_cost(units: u64) {
    TOTAL_COST.set(TOTAL_COST.get() + units);
}

/// Returns this thread's accumulated cost. Only differences between two calls are meaningful; they are deterministic.
pub fn get_total_cost() -> u64 {
    TOTAL_COST.get()
}
