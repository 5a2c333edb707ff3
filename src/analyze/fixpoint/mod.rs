//! Abstract interpretation of a control-flow graph, generic over the domain. Undefined behaviour terminates an
//! execution, and array elements are unconstrained.

mod convex;
mod data_variables;
mod describe;
mod hints;
mod iterate;
mod linearize;
mod options;
#[cfg(test)]
mod precision;
mod projection;
mod state;
#[cfg(test)]
mod tests;
mod transfer;
mod value;
mod widening;

use std::collections::BTreeMap;

pub use convex::{compute_convex_cases, extract_thresholds, remove_redundant_conjuncts};
pub use data_variables::find_data_variables;
pub use describe::convert_constraint_to_formula;
use describe::convert_union_to_formula;
pub use hints::{compute_nearby_thresholds, enumerate_outcomes, remove_wrap_around, to_linear_form};
use iterate::compute_fixpoint;
pub use options::{DomainKind, Options};
pub use projection::ConvexSet;
use state::DisjunctiveState;
use transfer::{Transfer, can_hold_in};
pub use value::AbstractValue;
pub use widening::WideningSchedule;

use crate::algebra::Formula;
use crate::domain::{Congruences, Domain, Intervals, Octagons, Polyhedra, ReducedProduct};
use crate::ir::{Edge, Graph, LoopForest, Node, Program, VarId};

/// The variables with known values at the entry node of a graph.
pub type InitialValues = BTreeMap<VarId, i128>;

/// The invariant at each node, over the variables live there. The invariants are inductive, but are trusted only after
/// `InductivenessChecker` has verified them.
pub trait FixpointResult {
    fn get_order(&self) -> &LoopForest;

    fn is_reachable(&self, node: Node) -> bool;

    /// Returns the invariant at `node`: a conjunction of linear constraints, congruences and at most one disjunction,
    /// over variable symbols.
    fn get_invariant(&self, program: &Program, node: Node) -> Formula;

    /// True if `formula`, over variable symbols, may hold in a state at `node`.
    fn can_hold_at(&self, program: &Program, node: Node, formula: &Formula) -> bool;

    /// Returns a disjunction-free conjunction over the variables accepted by `is_selected` that holds after each of
    /// `edges`, which are `(source, edge)` pairs.
    fn compute_postcondition(
        &self,
        program: &Program,
        edges: &[(Node, &Edge)],
        is_selected: &dyn Fn(VarId) -> bool,
    ) -> Formula;
}

/// A computation that is generic over the abstract domain.
pub trait DomainTask {
    type Output;

    /// `top` is the set of all valuations.
    fn run_in_domain<D: Domain + 'static>(self, top: AbstractValue<D>) -> Self::Output;
}

impl DomainKind {
    pub fn dispatch_task<J: DomainTask>(self, task: J) -> J::Output {
        match self {
            Self::Intervals => task.run_in_domain::<Intervals>(AbstractValue::make_top(false)),
            Self::Octagons => task.run_in_domain::<Octagons>(AbstractValue::make_top(true)),
            Self::Congruences => task.run_in_domain::<Congruences>(AbstractValue::make_top(true)),
            Self::Polyhedra => task.run_in_domain::<Polyhedra>(AbstractValue::make_top(true)),
            Self::PolyhedraAndCongruences => {
                task.run_in_domain::<ReducedProduct<Polyhedra, Congruences>>(AbstractValue::make_top(true))
            }
        }
    }
}

pub fn analyze_graph(
    program: &Program,
    graph: &Graph,
    initial_values: &InitialValues,
    options: &Options,
) -> Box<dyn FixpointResult> {
    struct AnalysisTask<'a>(&'a Program, &'a Graph, &'a InitialValues, &'a Options);
    impl DomainTask for AnalysisTask<'_> {
        type Output = Box<dyn FixpointResult>;

        fn run_in_domain<D: Domain + 'static>(self, _: AbstractValue<D>) -> Self::Output {
            analyze_graph_in_domain::<D>(self.0, self.1, self.2, self.3)
        }
    }
    options.domain.dispatch_task(AnalysisTask(program, graph, initial_values, options))
}

/// Same as `analyze_graph`, in the caller-specified domain `D`.
pub fn analyze_graph_in_domain<D: Domain + 'static>(
    program: &Program,
    graph: &Graph,
    initial_values: &InitialValues,
    options: &Options,
) -> Box<dyn FixpointResult> {
    Box::new(compute_fixpoint::<D>(program, graph, initial_values, options))
}

struct Invariants<D> {
    order: LoopForest,
    /// Indexed by position in `order`.
    states: Vec<DisjunctiveState<D>>,
}

impl<D> Invariants<D> {
    fn get_disjuncts(&self, node: Node) -> &[AbstractValue<D>] {
        self.order.get_position(node).map_or(&[], |position| &self.states[position].0)
    }
}

impl<D: Domain> FixpointResult for Invariants<D> {
    fn get_order(&self) -> &LoopForest {
        &self.order
    }

    fn is_reachable(&self, node: Node) -> bool {
        !self.get_disjuncts(node).is_empty()
    }

    fn get_invariant(&self, program: &Program, node: Node) -> Formula {
        convert_union_to_formula(program, self.get_disjuncts(node))
    }

    fn can_hold_at(&self, program: &Program, node: Node, formula: &Formula) -> bool {
        self.get_disjuncts(node).iter().any(|value| can_hold_in(program, value, formula))
    }

    fn compute_postcondition(
        &self,
        program: &Program,
        edges: &[(Node, &Edge)],
        is_selected: &dyn Fn(VarId) -> bool,
    ) -> Formula {
        let results = edges.iter().flat_map(|&(source, edge)| {
            let transfer = Transfer::new(program, &edge.op);
            self.get_disjuncts(source).iter().flat_map(move |value| transfer.apply_to_value(program, value))
        });
        let projected = results.map(|mut value| {
            value.forget_dims(&|dim| !is_selected(VarId::from_u32(dim)));
            value
        });
        state::join_values(projected)
            .map_or(Formula::from_bool(false), |value| describe::convert_value_to_formula(program, &value))
    }
}
