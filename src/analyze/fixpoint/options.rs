//! Options of the fixpoint engine: the domain, the partitioning limits and the work budget.

use crate::domain::Constraint;

/// The relational domain. The interval of each variable is tracked with every choice.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum DomainKind {
    Intervals,
    Octagons,
    Congruences,
    Polyhedra,
    #[default]
    PolyhedraAndCongruences,
}

impl DomainKind {
    pub const ALL: [Self; 5] =
        [Self::Intervals, Self::Octagons, Self::Congruences, Self::Polyhedra, Self::PolyhedraAndCongruences];

    pub fn get_name(self) -> &'static str {
        match self {
            Self::Intervals => "intervals",
            Self::Octagons => "octagons",
            Self::Congruences => "congruences",
            Self::Polyhedra => "polyhedra",
            Self::PolyhedraAndCongruences => "polyhedra+congruences",
        }
    }
}

#[derive(Clone, Debug)]
pub struct Options {
    pub domain: DomainKind,
    /// The maximum number of convex sets in a state at a join node; at least 1. Other nodes may have twice as many.
    pub max_disjuncts: usize,
    /// If true, the first iteration of a loop is analyzed separately from later iterations.
    pub peel_first_iteration: bool,
    /// The maximum number of flags and comparisons that partition a loop into phases. Each multiplies the number of
    /// convex sets at the loop head.
    pub max_phase_predicates: usize,
    /// The number of joins applied to a set at a loop head before widening starts.
    pub widening_delay: usize,
    /// Widening thresholds, in addition to those derived from the loop's conditions.
    pub thresholds: Vec<Constraint>,
    pub max_narrowing_iterations: usize,
    /// If true, a join keeps only the intervals of the variables that `find_data_variables` returns.
    pub joins_data_as_intervals: bool,
    /// If true, checks that this engine leaves unproved are retried with transformers.
    pub use_transformers: bool,
    /// If true, they are retried with the exact conditions under which each loop is entered.
    pub uses_entry_conditions: bool,
    /// If true, they are retried with invariants that are built from the solver's models.
    pub uses_models: bool,
    /// If true, the invariant of an inner loop is stated before its back edges, which excludes its first iteration.
    pub cuts_inner_loops_at_latches: bool,
    /// The number of operations on small convex sets allowed, in addition to `WORK_PER_NODE` for each loop node. Once
    /// it is exhausted, disjuncts are joined and the variables modified by the current loop are havocked.
    pub work_budget: usize,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            domain: DomainKind::default(),
            max_disjuncts: 8,
            peel_first_iteration: true,
            max_phase_predicates: 3,
            widening_delay: 1,
            thresholds: Vec::new(),
            max_narrowing_iterations: 2,
            joins_data_as_intervals: false,
            use_transformers: false,
            uses_entry_conditions: false,
            uses_models: false,
            cuts_inner_loops_at_latches: false,
            work_budget: 25_000,
        }
    }
}

impl Options {
    /// Options for the classical analysis, with one convex set per node.
    pub fn make_convex() -> Self {
        Self {
            max_disjuncts: 1,
            peel_first_iteration: false,
            max_phase_predicates: 0,
            widening_delay: 2,
            ..Self::default()
        }
    }
}
