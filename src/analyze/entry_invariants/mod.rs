//! Loop entry invariants, computed lazily by the fixpoint engine and filtered by Houdini. `certify` has the kernel
//! check those on which a rewrite relies.

mod certify;

use std::cell::{OnceCell, RefCell};

use rustc_hash::{FxHashMap, FxHashSet};

use super::fixpoint::{self, DomainKind, InitialValues, Options};
use super::houdini::{CutPointPolicy, InductivenessChecker};
use super::symbolic::Executor;
use crate::algebra::{Formula, Syntax};
use crate::ir::{Context, Expr, ExprTranslator, FunctionId, Graph, IntType, Node, Op, Storage, VarId, find_reachable};
use crate::smt::Solver;

/// Maximum number of callee nodes inlined into the whole-program graph and into a single function's graph.
const MAX_PROGRAM_INLINED_NODES: usize = 3000;
const MAX_FUNCTION_INLINED_NODES: usize = 300;
/// Maximum number of solver queries for checking the invariants of one graph.
const MAX_QUERY_COUNT: usize = 100;
const MAX_HUGE_PROGRAM_QUERY_COUNT: usize = 4;

/// Graphs with at most this many nodes use a relational domain; larger graphs use intervals.
const MAX_RELATIONAL_GRAPH_NODES: usize = 600;

/// Low-cost fixpoint options, because entry invariants are recomputed after each rewrite round.
const FIXPOINT_OPTIONS: Options = Options {
    thresholds: Vec::new(),
    joins_data_as_intervals: false,
    use_transformers: false,
    uses_entry_conditions: false,
    uses_models: false,
    cuts_inner_loops_at_latches: false,
    domain: DomainKind::Intervals,
    max_disjuncts: 4,
    peel_first_iteration: true,
    max_phase_predicates: 0,
    widening_delay: 1,
    max_narrowing_iterations: 2,
    work_budget: 3000,
};

/// Claims that `formula` holds after each of `edges`, which enter a loop in the graph of `root`.
pub struct EntryInvariant {
    pub formula: Formula,
    root: FunctionId,
    edges: Vec<(Node, Node)>,
}

struct GraphInvariants<'a> {
    invariants: Box<dyn fixpoint::FixpointResult>,
    checker: InductivenessChecker<'a>,
    /// True if the graph is large or has more than one nonlinear expression. z3 can bound one product but is slow on
    /// several, so queries then use the linear abstraction.
    has_many_products: bool,
}

type LazyFindings<'a> = Option<GraphInvariants<'a>>;

self_cell::self_cell!(
    /// The graph of one root function and its lazily computed invariants.
    struct Analysis<'a> {
        owner: (&'a Context<'a>, Graph),
        #[not_covariant]
        dependent: LazyFindings,
    }
);

pub struct EntryInvariants<'a> {
    pub context: &'a Context<'a>,
    /// Functions that may execute outside the whole-program graph.
    non_inlined_functions: OnceCell<FxHashSet<FunctionId>>,
    /// Static variables that at least one function may modify.
    modified_statics: OnceCell<FxHashSet<VarId>>,
    analyses: RefCell<FxHashMap<FunctionId, Analysis<'a>>>,
}

impl<'a> EntryInvariants<'a> {
    /// Creates an empty cache for `context`; each analysis runs on first use.
    pub fn new(context: &'a Context<'a>) -> Self {
        Self {
            context,
            non_inlined_functions: OnceCell::new(),
            modified_statics: OnceCell::new(),
            analyses: RefCell::default(),
        }
    }

    /// Returns a conjunction over variable symbols that holds whenever an execution reaches `head` from a node for
    /// which `is_inside` is false, or `false` if no execution does. Node indices refer to `function`. The result
    /// mentions static variables and the live locals of `function`, and contains only conjuncts that pass the
    /// inductiveness check with `solver`.
    pub fn compute_entry_invariant(
        &self,
        function: FunctionId,
        head: Node,
        is_inside: &dyn Fn(Node) -> bool,
        solver: &mut Solver,
    ) -> EntryInvariant {
        let (program, root) = (self.context.program, self.find_root_function(function));
        self.with_analysis(root, |graph, cached_invariants| {
            let GraphInvariants { invariants, checker, has_many_products } =
                cached_invariants.get_or_insert_with(|| analyze_root_graph(graph, &self.get_initial_values(root)));
            let (graph, liveness) = (&graph.1, &checker.executor.liveness);
            let mut edges = Vec::new();
            for (index, frame) in graph.frames.iter().enumerate().filter(|(_, frame)| frame.function == function) {
                let target = head.add_base(frame.base);
                if target == graph.entry {
                    return EntryInvariant { formula: Formula::from_bool(true), root, edges };
                }
                let is_entry_edge = |source: &&Node| !self.is_edge_from_loop(graph, **source, index, head, is_inside);
                edges.extend(
                    liveness.get_predecessors(target).iter().filter(is_entry_edge).map(|source| (*source, target)),
                );
            }
            let is_relevant = |id: VarId| match program.get_variable(id) {
                variable if matches!(variable.storage, Storage::Static { .. }) => true,
                variable => {
                    variable.function == Some(function) && edges.iter().all(|edge| liveness.is_live(id, edge.1))
                }
            };
            let entry_edges = edges.iter().flat_map(|&(source, target)| {
                graph
                    .get_continuing_edges(source)
                    .filter(move |edge| edge.target == target)
                    .map(move |edge| (source, edge))
            });
            let candidate = invariants.compute_postcondition(program, &entry_edges.collect::<Vec<_>>(), &is_relevant);
            let check_candidate = |solver: &mut Solver| {
                checker.filter_valid_after_edges(
                    &edges,
                    candidate,
                    &|node| invariants.get_invariant(program, node),
                    solver,
                )
            };
            let formula = if *has_many_products {
                solver.with_linear_abstraction(check_candidate)
            } else {
                check_candidate(solver)
            };
            EntryInvariant { formula, root, edges }
        })
    }

    fn with_analysis<T>(
        &self,
        root: FunctionId,
        callback: impl for<'b> FnOnce(&'b (&'a Context<'a>, Graph), &mut LazyFindings<'b>) -> T,
    ) -> T {
        let max_inlined_nodes =
            if self.get_program_root() == Some(root) { MAX_PROGRAM_INLINED_NODES } else { MAX_FUNCTION_INLINED_NODES };
        let build_analysis =
            || Analysis::new((self.context, self.context.build_graph(root, max_inlined_nodes)), |_| None);
        self.analyses.borrow_mut().entry(root).or_insert_with(build_analysis).with_dependent_mut(callback)
    }

    /// Returns the values of the static scalars that `root` may read and that have their initial values on every call
    /// of `root`.
    pub fn get_initial_values(&self, root: FunctionId) -> InitialValues {
        let scalars = self.context.calls.get_effects(root).reads.iter();
        let scalars = scalars.filter(|id| self.context.program.get_variable(**id).length.is_none());
        scalars
            .filter_map(|id| Some((*id, self.get_initial_elements(root, *id)?.first().copied().unwrap_or(0))))
            .collect()
    }

    /// Returns the leading initializer elements of the static variable `id`, or `None` unless it is known to have its
    /// initial value on every entry to `root`.
    pub fn get_initial_elements(&self, root: FunctionId, id: VarId) -> Option<&'a [i128]> {
        let (program, calls) = (self.context.program, &self.context.calls);
        let Storage::Static { initial: Some(elements), .. } = &program.get_variable(id).storage else { return None };
        let all_writes = || program.functions.keys().flat_map(|function| &calls.get_effects(function).writes);
        let is_modified = calls.get_external_effects().writes.contains(&id)
            || !self.context.is_program_entry(root)
                && self.modified_statics.get_or_init(|| all_writes().copied().collect()).contains(&id);
        (!is_modified).then_some(elements)
    }

    fn get_program_root(&self) -> Option<FunctionId> {
        self.context.program.entry.filter(|_| self.context.program.is_whole(self.context.property))
    }

    /// Returns the root function whose graph covers every execution of `function`.
    fn find_root_function(&self, function: FunctionId) -> FunctionId {
        let Some(root) = self.get_program_root() else { return function };
        let calls = &self.context.calls;
        let non_inlined_functions = self.non_inlined_functions.get_or_init(|| {
            let opaque_callees = self.with_analysis(root, |(_, graph), _| graph.opaque_callees.clone());
            find_reachable(opaque_callees.union(calls.get_externally_callable()).copied(), |caller| {
                calls.iter_callees(caller)
            })
        });
        if non_inlined_functions.contains(&function) { function } else { root }
    }

    /// True if the edge from `source` to `head` in `frame` corresponds to an edge of the original function whose source
    /// satisfies `is_inside`.
    fn is_edge_from_loop(
        &self,
        graph: &Graph,
        source: Node,
        frame: usize,
        head: Node,
        is_inside: &dyn Fn(Node) -> bool,
    ) -> bool {
        let function_edges = &self.context.program.functions[graph.frames[frame].function].edges;
        if let Some(node) = source.subtract_base(graph.frames[frame].base).filter(|node| function_edges.is_valid(*node))
        {
            return is_inside(node);
        }
        let is_return = graph.frames[graph.find_frame(source)].caller.is_some_and(|(caller, _)| caller == frame);
        let span = graph.edges[source][0].span;
        let is_matching_call = |node: &Node| {
            function_edges[*node]
                .iter()
                .any(|edge| edge.target == head && edge.span == span && matches!(edge.op, Op::Call { .. }))
        };
        is_return && function_edges.keys().filter(is_matching_call).all(is_inside)
    }
}

fn analyze_root_graph<'a>(
    (context, graph): &'a (&'a Context<'a>, Graph),
    initial_values: &InitialValues,
) -> GraphInvariants<'a> {
    let domain =
        if graph.edges.len() <= MAX_RELATIONAL_GRAPH_NODES { DomainKind::default() } else { FIXPOINT_OPTIONS.domain };
    let (options, max_queries) = match context.is_large_program {
        true => (
            Options { max_disjuncts: 1, peel_first_iteration: false, max_narrowing_iterations: 1, ..FIXPOINT_OPTIONS },
            MAX_HUGE_PROGRAM_QUERY_COUNT,
        ),
        false => (Options { domain, ..FIXPOINT_OPTIONS }, MAX_QUERY_COUNT),
    };
    let invariants = fixpoint::analyze_graph(context.program, graph, initial_values, &options);
    let checker = InductivenessChecker::new(
        Executor::new(context, graph),
        initial_values,
        invariants.get_order(),
        CutPointPolicy::SmallSegments,
        max_queries,
    );
    let is_nonlinear = |value: &&Expr| {
        ExprTranslator::new(false, |id: VarId, ty: IntType| id.to_symbol(&ty.get_range()).into())
            .translate_value(value)
            .compute_max_degree()
            > 1
    };
    let expressions = graph.edges.values().filter_map(|edges| edges.first()).flat_map(|edge| edge.op.get_expressions());
    let has_many_products =
        graph.edges.len() > MAX_RELATIONAL_GRAPH_NODES || expressions.filter(is_nonlinear).nth(1).is_some();
    GraphInvariants { invariants, checker, has_many_products }
}

#[cfg(test)]
mod tests;
