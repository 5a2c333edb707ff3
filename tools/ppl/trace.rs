//! Traces of operations on polyhedra, and their text format.
//!
//! A line is `OPERATION SLOT ARGUMENTS = RESULT`. A list is its length followed by its items. A form is its constant
//! and a list of `DIMENSION COEFFICIENT`; a constraint is `le FORM` or `eq FORM`. The result is 0 or 1 for a predicate,
//! the lower and upper bound (`*` if unbounded) for `bounds`, empty for `copy` and `drop`, and otherwise the list of
//! the slot's constraints.

use std::hint::black_box;

use unloop::internals::{BlockLimits, Constraint, Dim, Domain, Int, Interval, LinearForm, Polyhedra};

pub type Slot = usize;

/// An operation on the polyhedron stored in a slot.
pub enum Operation {
    Top,
    Bottom,
    Copy(Slot),
    Drop,
    Join(Slot),
    Meet(Slot),
    /// The target slot contains the larger polyhedron, and the `Slot` argument the previous iterate.
    Widen(Slot, Vec<Constraint>),
    Assume(Constraint),
    Assign(Dim, LinearForm),
    Forget(Vec<Dim>),
    Empty,
    Within(Slot),
    Bounds(LinearForm),
    Constraints,
}

#[derive(Default)]
pub struct Trace {
    pub steps: Vec<(Slot, Operation)>,
    pub slot_count: usize,
}

enum OperationResult {
    Unit,
    Set,
    Boolean(bool),
    Range(Interval),
}

/// Returns the process CPU time in seconds. PPL is timed with the same clock, which is insensitive to machine load.
pub fn get_cpu_seconds() -> f64 {
    unsafe extern "C" {
        #[link_name = "clock"]
        safe fn get_cpu_microseconds() -> std::ffi::c_long;
    }
    get_cpu_microseconds() as f64 / 1e6
}

fn format_list<T>(items: &[T], text: impl Fn(&T) -> String) -> String {
    items.iter().fold(items.len().to_string(), |all, item| all + " " + &text(item))
}

fn format_form(form: &LinearForm) -> String {
    format!("{} {}", form.constant, format_list(form.get_terms(), |(dim, coefficient)| format!("{dim} {coefficient}")))
}

fn format_constraints(constraints: &[Constraint]) -> String {
    let relation = |constraint: &Constraint| if matches!(constraint, Constraint::Zero(_)) { "eq" } else { "le" };
    format_list(constraints, |constraint| format!("{} {}", relation(constraint), format_form(constraint.get_form())))
}

impl Operation {
    fn format_operation(&self, slot: Slot) -> String {
        match self {
            Self::Top => format!("top {slot}"),
            Self::Bottom => format!("bottom {slot}"),
            Self::Copy(other) => format!("copy {slot} {other}"),
            Self::Drop => format!("drop {slot}"),
            Self::Join(other) => format!("join {slot} {other}"),
            Self::Meet(other) => format!("meet {slot} {other}"),
            Self::Widen(other, thresholds) => format!("widen {slot} {other} {}", format_constraints(thresholds)),
            Self::Assume(constraint) => {
                format!("assume {slot} {}", format_constraints(std::slice::from_ref(constraint)))
            }
            Self::Assign(dim, value) => format!("assign {slot} {dim} {}", format_form(value)),
            Self::Forget(dims) => format!("forget {slot} {}", format_list(dims, Dim::to_string)),
            Self::Empty => format!("empty {slot}"),
            Self::Within(other) => format!("within {slot} {other}"),
            Self::Bounds(value) => format!("bounds {slot} {}", format_form(value)),
            Self::Constraints => format!("constraints {slot}"),
        }
    }

    fn execute_operation(&self, slot: Slot, sets: &mut [Polyhedra], budget: BlockLimits) -> OperationResult {
        match self {
            Self::Top => sets[slot] = Polyhedra::with_limits(budget),
            Self::Bottom | Self::Drop => sets[slot] = Polyhedra::make_bottom(),
            Self::Copy(other) => sets[slot] = sets[*other].clone(),
            Self::Join(other) => sets[slot] = sets[slot].compute_join(&sets[*other]),
            Self::Meet(other) => sets[slot] = sets[slot].compute_meet(&sets[*other]),
            Self::Widen(other, thresholds) => sets[slot] = sets[*other].compute_widening(&sets[slot], thresholds),
            Self::Assume(constraint) => sets[slot].assume_constraint(constraint),
            Self::Assign(dim, value) => sets[slot].assign_dim(*dim, value),
            Self::Forget(dims) => sets[slot].forget_dims(&|dim| dims.contains(&dim)),
            Self::Empty => return OperationResult::Boolean(sets[slot].is_bottom()),
            Self::Within(other) => return OperationResult::Boolean(sets[slot].is_subset_of(&sets[*other])),
            Self::Bounds(form) => return OperationResult::Range(sets[slot].compute_bounds(form)),
            Self::Constraints => drop(black_box(sets[slot].to_constraints())),
        }
        if matches!(self, Self::Copy(_) | Self::Drop) { OperationResult::Unit } else { OperationResult::Set }
    }
}

impl Trace {
    /// Serializes the trace, with the results that `Polyhedra` computes under `budget`.
    pub fn format_trace(&self, budget: BlockLimits) -> String {
        let mut sets = vec![Polyhedra::make_bottom(); self.slot_count];
        let end = |end: &Option<Int>| end.as_ref().map_or("*".into(), Int::to_string);
        let line = |(slot, operation): &(Slot, Operation)| {
            let answer = match operation.execute_operation(*slot, &mut sets, budget) {
                OperationResult::Unit => String::new(),
                OperationResult::Set => format_constraints(&sets[*slot].to_constraints()),
                OperationResult::Boolean(value) => u8::from(value).to_string(),
                OperationResult::Range(range) => format!("{} {}", end(&range.low), end(&range.high)),
            };
            format!("{} = {answer}\n", operation.format_operation(*slot))
        };
        self.steps.iter().map(line).collect()
    }

    /// Returns the minimum CPU time of replays with `BlockLimits::UNLIMITED`: at least 5, unless they total 0.1
    /// seconds.
    pub fn measure_replay_seconds(&self) -> f64 {
        let (mut min_seconds, mut total_seconds, mut replay_count) = (f64::INFINITY, 0.0, 0);
        while total_seconds < if replay_count < 5 { 0.1 } else { 0.01 } {
            let mut sets = vec![Polyhedra::make_bottom(); self.slot_count];
            let start = get_cpu_seconds();
            for (slot, operation) in &self.steps {
                black_box(operation.execute_operation(*slot, &mut sets, BlockLimits::UNLIMITED));
            }
            let seconds = get_cpu_seconds() - start;
            (min_seconds, total_seconds, replay_count) =
                (min_seconds.min(seconds), total_seconds + seconds, replay_count + 1);
        }
        min_seconds
    }
}
