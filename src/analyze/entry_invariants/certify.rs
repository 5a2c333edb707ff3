//! Has the kernel check entry invariants, as assertions in a copy of the graph.

use std::collections::{BTreeMap, BTreeSet};

use super::{EntryInvariant, EntryInvariants};
use crate::algebra::{Formula, Term};
use crate::analyze::templates::make_induction_certificate;
use crate::ir::{Edge, Expr, Failure, FunctionId, Graph, IntType, Node, Op, Program, find_reachable};
use crate::kernel::{self, Check, Obligations, Rejection, Subject};

/// The failure of an inserted assertion. Every property observes it.
const ASSERTION_FAILURE: Failure = Failure::Conversion;

impl<'a> EntryInvariants<'a> {
    /// Returns the executions of `graph` in any call of its root function.
    pub fn build_subject<'g>(&self, graph: &'g Graph) -> Subject<'g>
    where
        'a: 'g,
    {
        let mut subject = Subject::from_program_start(self.context, graph);
        subject.initial_values.retain(|id, _| self.get_initial_elements(graph.frames[0].function, *id).is_some());
        subject
    }

    /// Proves `claims`, which are results of `compute_entry_invariant`, with one induction for each root function.
    pub fn certify_invariants(
        &self,
        claims: &[&EntryInvariant],
        obligations: &mut Obligations,
    ) -> Result<(), Rejection> {
        let mut claims_by_root: BTreeMap<FunctionId, Vec<&EntryInvariant>> = BTreeMap::new();
        for claim in claims.iter().filter(|claim| !claim.formula.is_true()) {
            claims_by_root.entry(claim.root).or_default().push(claim);
        }
        for (root, claims) in claims_by_root {
            self.with_analysis(root, |(_, graph), cached_invariants| {
                let (graph, assertions) = insert_assertions(self.context.program, graph, &claims);
                let checker = cached_invariants.as_ref().map(|cached| &cached.checker);
                let get_invariant = |node| Some((node, checker?.get_checked_invariant(node)?));
                let invariants =
                    graph.edges.keys().filter(|node| !graph.edges[*node].is_empty()).filter_map(get_invariant);
                let list_checks = |(node, edges): (Node, &Vec<Edge>)| -> Vec<Check> {
                    let failures = edges.iter().flat_map(|edge| edge.op.collect_possible_failures(false));
                    failures.map(|failure| (node, failure)).collect()
                };
                let other_nodes = graph.edges.iter().filter(|(node, _)| !assertions.contains(node));
                let unproved = other_nodes.flat_map(list_checks).collect();
                let certificate = make_induction_certificate(&invariants.collect(), unproved);
                kernel::check_certificates(&self.build_subject(&graph), &[certificate], obligations)
            })?;
        }
        Ok(())
    }
}

/// Returns `graph` with an assertion on each edge of `claims`, and the nodes at which these fail. Executions end where
/// they can reach no assertion.
fn insert_assertions(program: &Program, graph: &Graph, claims: &[&EntryInvariant]) -> (Graph, BTreeSet<Node>) {
    let (mut graph, mut assertions) = (graph.clone(), BTreeSet::new());
    let mut formulas: BTreeMap<(Node, Node), Vec<Formula>> = BTreeMap::new();
    for claim in claims {
        claim.edges.iter().for_each(|edge| formulas.entry(*edge).or_default().push(claim.formula.clone()));
    }
    for ((source, head), formulas) in formulas {
        let span = graph.edges[head].first().unwrap_or(&graph.edges[source][0]).span;
        let holds = Term::make_indicator(&Formula::make_conjunction(formulas));
        let condition = Expr::from_term(holds, IntType::INT, &program.variables);
        let end = graph.edges.push(Vec::new());
        let failure = graph.edges.push(vec![Edge { op: Op::Fail(ASSERTION_FAILURE), target: end, span }]);
        let make_branch = |(expected, target)| Edge { op: Op::Branch(condition.clone(), expected), target, span };
        let test = graph.edges.push([(true, head), (false, failure)].map(make_branch).into());
        graph.edges[source].iter_mut().filter(|edge| edge.target == head).for_each(|edge| edge.target = test);
        assertions.insert(failure);
    }
    let predecessors = graph.compute_predecessors();
    let relevant = find_reachable(assertions.iter().copied(), |node| predecessors[node].iter().copied());
    graph.edges.iter_mut().filter(|(node, _)| !relevant.contains(node)).for_each(|(_, edges)| edges.clear());
    (graph, assertions)
}
