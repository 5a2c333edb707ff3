//! Parameterized protocols over global variables and process-indexed arrays.
//!
//! At least one process is running, and quantifiers range over the running processes. A value of sort `proc` need not
//! be a running process.

/// The index of a process in a formula. Fixed processes come first, from 0, followed by the item's parameters and then
/// the bound variables in order of nesting depth.
pub type Process = u8;

/// An index into [`Protocol::variables`].
pub type StateVar = usize;

/// The maximum number of constructors in one enumeration.
pub const MAX_CONSTRUCTOR_COUNT: usize = 64;
/// The maximum number of processes simultaneously in scope.
pub const MAX_PROCESS_COUNT: usize = 12;
/// The maximum absolute value of a coefficient or constant in a [`Value::Sum`].
pub const MAX_MAGNITUDE: i64 = 1 << 40;

#[derive(Clone, Debug)]
pub struct Protocol {
    /// The value of `number_procs`, if declared. The `<` order of fixed processes is independent of their indices.
    pub fixed_process_count: Option<usize>,
    /// Index 0 is `bool`, with the constructors `False` and `True`.
    pub enumerations: Vec<Enumeration>,
    pub abstract_types: Vec<String>,
    pub variables: Vec<StateVariable>,
    /// The fixed-point scale factor: a real `r` is stored as `r * scale`, which is an integer for every literal in the
    /// protocol.
    pub scale: i64,
    /// The initial condition, universally quantified over its parameters, which need not be distinct.
    pub initial: Region,
    pub unsafe_regions: Vec<Region>,
    /// The regions that the user declares unreachable with `invariant`.
    pub invariants: Vec<Region>,
    pub transitions: Vec<Transition>,
}

#[derive(Clone, Debug)]
pub struct Enumeration {
    pub name: String,
    pub constructors: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Sort {
    Enumeration(usize),
    /// An uninterpreted infinite sort that supports only equality.
    Abstract(usize),
    /// Process identifiers, which are totally ordered.
    Proc,
    Int,
    Real,
}

#[derive(Clone, Debug)]
pub struct StateVariable {
    pub name: String,
    pub sort: Sort,
    /// The number of process indices: 0, 1 or 2. A constant is a global variable that no transition updates.
    pub arity: usize,
}

/// The states in which some `parameter_count` distinct processes satisfy `condition`. [`Protocol::initial`] is
/// universally quantified instead.
#[derive(Clone, Debug)]
pub struct Region {
    pub parameter_count: usize,
    pub condition: Condition,
    /// The source line, or 0 for a generated region.
    pub line: u32,
}

/// A global variable or an array element. Entries of `indices` beyond the variable's arity are 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Lvalue {
    pub variable: StateVar,
    pub indices: [Process; 2],
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Value {
    /// The index of a constructor in its enumeration.
    Constructor(usize),
    Process(Process),
    /// The current value of a variable or array element of any sort.
    Lvalue(Lvalue),
    /// A linear expression: `(lvalue, coefficient)` pairs and a constant.
    Sum(Vec<(Lvalue, i64)>, i64),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Relation {
    Equal,
    Unequal,
    /// `Less` and `AtMost` apply only to numbers and processes.
    Less,
    AtMost,
}

/// A formula in negation normal form. The empty `All` represents true.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Condition {
    /// A comparison of two values of the given sort.
    Compare(Sort, Value, Relation, Value),
    All(Vec<Condition>),
    Any(Vec<Condition>),
    Forall(Box<Quantified>),
    Exists(Box<Quantified>),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Quantified {
    pub process: Process,
    /// The processes in scope that are excluded from the quantifier's range.
    pub excluded: Vec<Process>,
    pub body: Condition,
}

/// A guarded transition over distinct processes. All `updates` are simultaneous and read the pre-state.
#[derive(Clone, Debug)]
pub struct Transition {
    /// The declared name, which need not be unique.
    pub name: String,
    pub line: u32,
    pub parameter_count: usize,
    pub guard: Condition,
    /// At most one update per variable.
    pub updates: Vec<Update>,
}

/// Assigns every element of `variable`. The element's indices are the processes in scope after the transition's
/// parameters, so `A[i] := v` has the cases `(j = i, v)` and `(true, A[j])`.
#[derive(Clone, Debug)]
pub struct Update {
    pub variable: StateVar,
    /// The first case whose condition holds gives the value; the last condition is true. If empty, the global variable
    /// gets a nondeterministic value.
    pub cases: Vec<(Condition, Value)>,
}

/// A sequence of `(transition index, arguments)` for `process_count` processes. Process indices start at 0 and do not
/// imply a `<` order.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Schedule {
    pub process_count: usize,
    pub steps: Vec<(usize, Vec<Process>)>,
}

impl Protocol {
    /// Returns the process index of an item's first parameter, which equals the number of fixed processes.
    pub fn get_first_parameter(&self) -> usize {
        self.fixed_process_count.unwrap_or(0)
    }
}

impl Condition {
    pub fn to_negation(&self) -> Self {
        let negate_all = |parts: &[Self]| parts.iter().map(Self::to_negation).collect();
        let negate_body = |inner: &Quantified| {
            Box::new(Quantified { body: inner.body.to_negation(), excluded: inner.excluded.clone(), ..*inner })
        };
        match self {
            Self::Compare(sort, left, relation, right) => match (left.clone(), relation, right.clone()) {
                (left, Relation::Equal, right) => Self::Compare(*sort, left, Relation::Unequal, right),
                (left, Relation::Unequal, right) => Self::Compare(*sort, left, Relation::Equal, right),
                (left, Relation::Less, right) => Self::Compare(*sort, right, Relation::AtMost, left),
                (left, Relation::AtMost, right) => Self::Compare(*sort, right, Relation::Less, left),
            },
            Self::All(parts) => Self::Any(negate_all(parts)),
            Self::Any(parts) => Self::All(negate_all(parts)),
            Self::Forall(inner) => Self::Exists(negate_body(inner)),
            Self::Exists(inner) => Self::Forall(negate_body(inner)),
        }
    }
}

/// A safety proof: the complement of the union of `regions` is an inductive invariant.
#[derive(Clone, Debug)]
pub struct Proof {
    pub regions: Vec<UnreachableRegion>,
    /// Indices of the `regions` that cover the unsafe states.
    pub covering_unsafe: Vec<usize>,
    /// The status of each entry of [`Protocol::invariants`]. The proof assumes none of them.
    pub invariant_statuses: Vec<InvariantStatus>,
    /// True if no initial state exists, which usually indicates a modeling error.
    pub is_vacuous: bool,
}

/// A conjunctive region that contains no initial state.
#[derive(Clone, Debug)]
pub struct UnreachableRegion {
    pub region: Region,
    /// True for a candidate invariant or a user invariant, false for a pre-image of another region.
    pub is_candidate: bool,
    /// Indices of the other regions from which a transition may enter this region.
    pub dependencies: Vec<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum InvariantStatus {
    Proved,
    /// A reachable state violates the invariant.
    Refuted,
    /// The invariant is not proved, and the proof does not depend on it.
    Unused,
}
