//! Weakens candidate invariants until they are mutually inductive (Flanagan and Leino's Houdini). The decision
//! procedure is a parameter.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use super::symbolic::{ExecutionResult, State};
use crate::algebra::{Atom, Formula, Rebuilder, Term};
use crate::ir::{Node, VarId};

/// The candidate invariant of each cut point.
pub type CandidateMap = BTreeMap<Node, Formula>;

/// The segments between cut points, and a decision procedure for the conjuncts that a segment establishes.
pub trait ConjunctProver {
    /// Whether a self-loop that weakens the candidate of a segment's source also weakens the premise for the segment's
    /// remaining end states. The segment is checked again in either case, so this only selects the solver queries.
    const REBUILDS_PREMISE: bool;

    /// The worklist is ordered by this index, and then by node.
    fn get_order_index(&self, cut_point: Node) -> usize;

    /// Conjoins the proved invariant of `source` with its `candidate`, if it has one.
    fn build_premise(&self, source: Node, candidate: Option<&Formula>) -> Formula;

    /// Returns the segment that starts at `source`, or `None` if it needs no check under `premise`.
    fn get_segment(&mut self, source: Node, premise: &Formula) -> Option<Rc<ExecutionResult<(Node, Node)>>>;

    /// Returns the conjuncts of `candidate` that provably hold in `end_state` if `premise` holds at the segment's start.
    fn prove_conjuncts(&mut self, premise: &Formula, end_state: &State, candidate: &Formula) -> Formula;
}

/// Removes conjuncts from `candidates` until each segment establishes the remaining ones. `sources` must contain every
/// cut point whose segment ends at a key of `candidates`.
pub fn weaken_until_inductive<P: ConjunctProver>(
    prover: &mut P,
    candidates: &mut CandidateMap,
    sources: impl IntoIterator<Item = Node>,
) {
    let mut worklist: BTreeSet<_> = sources.into_iter().map(|node| (prover.get_order_index(node), node)).collect();
    while let Some((_, source)) = worklist.pop_first() {
        let mut premise = prover.build_premise(source, candidates.get(&source));
        let Some(segment) = prover.get_segment(source, &premise) else { continue };
        for (&(target, _), end_state) in &segment.exit_states {
            let Some(candidate) = candidates.get_mut(&target) else { continue };
            let proved = prover.prove_conjuncts(&premise, end_state, candidate);
            if proved == *candidate {
                continue;
            }
            *candidate = proved;
            worklist.insert((prover.get_order_index(target), target));
            if P::REBUILDS_PREMISE && target == source {
                premise = prover.build_premise(source, Some(candidate));
            }
        }
    }
}

/// Pairs each conjunct of `candidate` with its weakest precondition under the variable values of `end_state`.
pub fn compute_goals<'a>(candidate: &'a Formula, end_state: &State) -> impl Iterator<Item = (&'a Formula, Formula)> {
    let mut rebuilder = Rebuilder::new(make_substitution(&end_state.values));
    candidate.get_conjuncts().iter().map(move |conjunct| (conjunct, rebuilder.rebuild_formula(conjunct)))
}

/// Returns the substitution that maps each variable in `updates` to its new value.
pub fn make_substitution(updates: &BTreeMap<VarId, Term>) -> impl Fn(&Atom) -> Option<Term> {
    move |atom| updates.get(&VarId::from_symbol(atom.as_symbol()?)?).cloned()
}
