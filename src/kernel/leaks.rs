//! The conditions under which a step leaks a heap object.
//!
//! A site must not allocate while its previous object is live, so the sites describe all live heap objects. A lost object
//! stays lost, so reachability is required only at loop heads and where an execution ends.

use std::collections::BTreeMap;

use super::certificate::{Conjunct, Observable, Simulation, View};
use super::executor::{Executor, Path};
use super::memory::Heap;
use super::obligations::Rejection;
use super::subject::Subject;
use crate::ir::{AllocationKind, Failure, Graph, Liveness, LoopForest, MemoryOp, MemoryProgram, Node, Op, Storage};
use crate::smt::plain::Term;

/// The maximum number of heap objects in a chain of references that keeps another one reachable.
const MAX_REFERENCE_DEPTH: usize = 3;

pub struct LeakChecker<'a> {
    subject: &'a Subject<'a>,
    leak_failures: Vec<Failure>,
    /// The reachable nodes that allocate heap objects.
    sites: Vec<Node>,
    loops: LoopForest,
    liveness: OwnedLiveness<'a>,
}

self_cell::self_cell!(
    struct OwnedLiveness<'a> {
        owner: (&'a MemoryProgram, Graph),
        #[not_covariant]
        dependent: Liveness,
    }
);

impl<'a> LeakChecker<'a> {
    /// Also rejects a program whose graph omits some orders of evaluation.
    pub fn new(subject: &'a Subject, memory: &'a MemoryProgram, simulation: &Simulation) -> Result<Self, Rejection> {
        let (graph, reachable_nodes) = (subject.graph, || simulation.positions.keys().copied());
        if let Some(dependency) = memory.find_order_dependency(graph, subject.property, reachable_nodes()) {
            return Err(Rejection::new(dependency.span, "the order of evaluation is irrelevant"));
        }
        let loops = LoopForest::new(graph);
        let is_heap_site = |node: &Node| {
            graph.edges[*node].iter().any(|edge| edge.op.get_allocation_kind() == Some(AllocationKind::Heap))
        };
        Ok(Self {
            subject,
            leak_failures: memory.list_leak_failures(subject.property),
            sites: reachable_nodes().filter(is_heap_site).collect(),
            loops,
            liveness: OwnedLiveness::new((memory, graph.replace_stops()), |(memory, graph)| {
                Liveness::new(&memory.program, graph)
            }),
        })
    }

    /// The pointers that `relation` mentions are the candidates for references.
    pub fn report_leaks(
        &self,
        node: Node,
        heap: &Heap,
        relation: &mut dyn Iterator<Item = (Conjunct, &[Observable])>,
        executor: &mut Executor,
    ) {
        let (graph, path) = (self.subject.graph, &Path::default());
        let test_live = |site| {
            !heap.before.read_observable(Observable::MayBeLive(heap.memory.get_site_object(site)), &[]).make_equal(0)
        };
        let op = graph.edges[node].first().map(|edge| &edge.op);
        let opaque = if let Some(Op::Opaque(opaque)) = op { Some(opaque) } else { None };
        let runs_program_code = opaque.is_some_and(|opaque| opaque.may_run_program_code());
        let may_stop = opaque.is_some_and(|opaque| opaque.may_stop) && !runs_program_code;
        let terminates = matches!(op, Some(Op::Memory(op)) if matches!(**op, MemoryOp::Terminate { .. }));
        // A component that is nested too deeply has cycles that avoid its head.
        let component = self.loops.get_position(node).and_then(|position| self.loops.get_loop_at(position));
        let is_unchecked = runs_program_code || component.is_some_and(|component| component.exceeds_nesting_limit);
        for &failure in &self.leak_failures {
            executor.report_failure((node, failure), path, Term::from_bool(is_unchecked));
            if self.sites.contains(&node) {
                executor.report_failure((node, failure), path, test_live(node));
            }
            if failure == Failure::MemoryLeak && (node == graph.exit || may_stop || terminates) {
                self.sites.iter().for_each(|site| executor.report_failure((*site, failure), path, test_live(*site)));
            }
            if failure == Failure::LostMemory
                && (op.is_none_or(|op| *op == Op::Stop) || may_stop || component.is_some())
            {
                for (site, is_reachable) in self.test_reachable(node, op.is_some(), heap, relation) {
                    executor.report_failure((site, failure), path, test_live(site) & !is_reachable);
                }
            }
        }
    }

    /// Returns the condition for each site that its object is reachable from static storage or, if `has_stack`, from the
    /// live variables and the local objects.
    fn test_reachable(
        &self,
        node: Node,
        has_stack: bool,
        heap: &Heap,
        relation: &mut dyn Iterator<Item = (Conjunct, &[Observable])>,
    ) -> BTreeMap<Node, Term> {
        let is_pointer =
            |key: &Observable| matches!(key, Observable::Object(_) | Observable::Contents(_, View::PointerObject));
        let conjuncts = relation.filter(|(_, observables)| observables.iter().any(is_pointer));
        let subterms = Term::collect_subterms(conjuncts.map(|(conjunct, _)| conjunct.to_formula()));
        let mut reachable: BTreeMap<_, _> = self.sites.iter().map(|site| (*site, Term::from_bool(false))).collect();
        for _ in 0..=MAX_REFERENCE_DEPTH {
            let test_holder = |reference: &Term| match Observable::from_placeholder(*reference)? {
                Observable::Object(id) => {
                    let is_static = matches!(self.subject.program.get_variable(id).storage, Storage::Static { .. });
                    let is_live = || self.liveness.with_dependent(|_, liveness| liveness.is_live(id, node));
                    Some(Term::from_bool(is_static || (has_stack && is_live())))
                }
                Observable::Contents(id, View::PointerObject)
                    if reference.get_node().operands[0].as_constant().is_some() =>
                {
                    match heap.get_kind(id) {
                        Some(AllocationKind::Heap) => reachable.get(&heap.memory.find_allocation_site(id)?).copied(),
                        Some(_) => Some(Term::from_bool(has_stack)),
                        None => Some(Term::from_bool(heap.memory.objects.is_valid(id))),
                    }
                }
                _ => None,
            };
            let read_reference = |term: &Term| Some((test_holder(term)?, heap.before.instantiate_template(*term)));
            let references: Vec<_> = subterms.iter().filter_map(read_reference).collect();
            for (site, is_reachable) in &mut reachable {
                let id = heap.memory.get_site_object(*site).as_u32();
                *is_reachable =
                    Term::make_disjunction(references.iter().map(|(is_held, object)| *is_held & object.make_equal(id)));
            }
        }
        reachable
    }
}
