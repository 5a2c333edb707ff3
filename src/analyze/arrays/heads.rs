//! Restates a proof for a verifier without quantifiers, which keeps only a few elements of each array.
//!
//! Each loop forgets the contents of the arrays that it can name, so its invariants repeat what later code needs from the
//! earlier loops. The proof then lists, for each head, the instances and the elements that are used before the next one.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use itertools::Itertools;

use super::Analysis;
use super::execution::Access;
use super::forgetting::test_bounds;
use super::invariant::Invariant;
use super::iteration::record_visit;
use super::naming::{Namer, Vocabulary};
use super::prover::{Derivation, Effort};
use super::restatement::{NamedProof, search_restatements};
use super::symbols::{Origin, Read, as_wrapped, ignore_wraparound, list_elements, substitute_bound_variables};
use crate::algebra::{Atom, AtomKind, Formula, Int, Syntax, Term, compute_abs};
use crate::ir::contract::ElementInvariant;
use crate::ir::{Context, Graph, Node, VarId};

const MAX_ROW_LENGTH: u32 = 64;

/// The terms are over the names of the head's vocabulary. In `instances` and `accesses`, a quantified variable is the
/// arbitrary index at which the invariants are asserted.
#[derive(Clone, Default)]
pub struct HeadProof {
    pub invariants: Vec<ElementInvariant>,
    /// The index of a quantified invariant, and the values at which it is assumed.
    pub instances: Vec<(usize, Vec<Term>)>,
    /// An element comes after those in its index.
    pub accesses: Vec<ElementAccess>,
    /// The forgotten arrays, with their lengths if those are constant.
    pub arrays: BTreeMap<VarId, Option<Int>>,
    /// The names that have one value whenever the loop is entered.
    pub constants: Vec<(Term, Int)>,
    /// The conditions of the assumed checks that may fail.
    pub assumptions: Vec<Formula>,
    /// The branches before the loop that have names.
    pub context: Vec<Formula>,
}

#[derive(Clone)]
pub struct ElementAccess {
    pub array: VarId,
    /// An [`Element`](crate::ir::contract::Element).
    pub element: Term,
    /// The condition that the element exists, if it has a name.
    pub bounds: Option<Formula>,
    /// One of these holds if the element is accessed.
    pub conditions: Vec<Formula>,
    pub is_read: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum InvariantSelection {
    /// Those about scalars that the proofs need.
    Scalars,
    /// All that the proofs need.
    Needed,
    /// Also those about the elements that an unproved check reads.
    Relevant,
}

/// The invariants are linear, since a SAT solver cannot check the induction step of a polynomial. An execution ends at each
/// of `assumed_nodes`, which must precede all loops.
pub fn infer_head_proofs(
    context: &Context,
    graph: &Graph,
    vocabularies: &BTreeMap<Node, Vocabulary>,
    assumed_nodes: &BTreeSet<Node>,
    selection: InvariantSelection,
    deadline: Option<Instant>,
) -> Option<NamedProof<HeadProof>> {
    let restate = |analysis: &mut Analysis| {
        analysis.restate_lemmas(vocabularies, true);
        analysis.forget_arrays(vocabularies);
        let is_checkable = |invariant: &Invariant| {
            let formula = invariant.to_formula();
            let elements = list_elements(&formula);
            formula.linearize_products() == formula
                && (selection != InvariantSelection::Scalars || elements.is_empty())
                && !elements.iter().flat_map(|read| &read.index).any(has_long_rows)
        };
        analysis.restatements.values_mut().for_each(|invariants| invariants.retain(is_checkable));
    };
    let describe = |analysis: &mut Analysis, derivations: &[(Node, Derivation)]| {
        let mut derivations = derivations.to_vec();
        let unproved =
            analysis.failure_conditions.extract_if(.., |(node, _)| !assumed_nodes.contains(node)).collect_vec();
        for (node, condition) in unproved.into_iter().filter(|_| selection == InvariantSelection::Relevant) {
            derivations.push((node, analysis.list_relevant_instances(node, &condition)));
        }
        analysis.describe_heads(vocabularies, &derivations)
    };
    let (mut graph, exit) = (graph.clone(), graph.exit);
    assumed_nodes.iter().for_each(|node| graph.edges[*node][0].target = exit);
    search_restatements(context, &graph, assumed_nodes, deadline, &restate, &describe)
}

/// Whether `index` is that of a matrix whose rows a SAT solver cannot tell apart in seconds.
fn has_long_rows(index: &Term) -> bool {
    let summands = index.drop_constant();
    summands.get_summands().len() > 1
        && summands.get_summands().iter().any(|(_, factor)| compute_abs(factor) > Int::from(MAX_ROW_LENGTH))
}

/// An index of a valid access does not wrap around in `int` or a wider type, but a ring index may in a narrower one.
fn remove_word_wraparound(index: &Term) -> Term {
    let is_narrow = |(_, modulus): (&Term, &Term)| modulus.get_constant_part() <= Int::from(u32::MAX);
    if index.collect_atoms().iter().filter_map(as_wrapped).any(is_narrow) {
        index.clone()
    } else {
        ignore_wraparound(index)
    }
}

/// Whether `subscript` adds a quotient to a variable.
fn has_carry(subscript: &Term) -> bool {
    let is_carry = |(monomial, factor): &(Vec<Atom>, Int)| {
        factor.is_one() && matches!(&monomial[..], [atom] if matches!(atom.get_kind(), AtomKind::Quotient(..)))
    };
    let variable_part = subscript.drop_constant();
    variable_part.get_summands().len() > 1 && variable_part.get_summands().iter().any(is_carry)
}

/// Splitting a flat index into subscripts gives the quotient of an inner subscript and its length, which is 0.
fn remove_carries(subscript: &Term) -> Term {
    subscript.replace_atoms(|atom| {
        let AtomKind::Quotient(dividend, divisor) = atom.get_kind() else { return None };
        let is_inner = dividend
            .drop_constant()
            .get_summands()
            .iter()
            .all(|(_, factor)| compute_abs(factor) < divisor.get_constant_part());
        is_inner.then(Term::make_zero)
    })
}

impl Analysis<'_> {
    /// Returns the accesses of the assertions of `invariant`, before the loop at `position` and after an iteration.
    fn list_assertion_accesses(&self, position: usize, invariant: &Invariant) -> Vec<Access> {
        let state = &self.loops[&position];
        let after_iteration = state.end.iter().map(|end| (Term::from(state.count) + 1, end));
        let mut accesses = Vec::new();
        for (count, visit) in [(Term::make_zero(), &state.entry)].into_iter().chain(after_iteration) {
            let guard = record_visit(&invariant.guard, self.program, position, &count, visit);
            let (conjuncts, condition) = (guard.get_conjuncts(), visit.condition.and(&guard));
            let is_empty = condition.is_false() || conjuncts.iter().any(|conjunct| conjuncts.contains(&conjunct.not()));
            for read in list_elements(&invariant.to_formula()).into_iter().filter(|_| !is_empty) {
                let index = read.index.map(|index| record_visit(&index, self.program, position, &count, visit));
                let contents = visit.get_array(self.program, read.sequence.variable);
                accesses
                    .extend(index.iter().flat_map(|index| Access::list_for_index(&contents, index, &condition, true)));
            }
        }
        accesses
    }

    /// Proves that the elements exist which the invariants of `derivations` read. That may need further invariants.
    fn derive_bounds(
        &mut self,
        derivations: &[(Node, Derivation)],
        lengths: &BTreeMap<usize, BTreeMap<VarId, Term>>,
    ) -> Vec<(Node, Derivation)> {
        let mut proofs = Vec::new();
        for (position, invariants) in self.trace_derivations(derivations).0 {
            for invariant in invariants {
                let premise = self.loops[&position].start.condition.and(&invariant.guard);
                for read in list_elements(&invariant.to_formula()) {
                    let length = lengths.get(&position).and_then(|own| own.get(&read.sequence.variable));
                    let bounds = read.index.zip(length).map(|(index, length)| test_bounds(&index, length));
                    let proof =
                        bounds.and_then(|bounds| self.derive_goal(position + 1, &premise, &bounds, Effort::Quick));
                    proofs.extend(proof.map(|proof| (self.order.nodes[position], proof)));
                }
            }
        }
        proofs
    }

    fn describe_heads(
        &mut self,
        vocabularies: &BTreeMap<Node, Vocabulary>,
        derivations: &[(Node, Derivation)],
    ) -> BTreeMap<Node, HeadProof> {
        let positions = self
            .loops
            .keys()
            .copied()
            .filter(|position| vocabularies.contains_key(&self.order.nodes[*position]))
            .collect_vec();
        let compute_lengths =
            |position| (position, self.compute_lengths(position, &vocabularies[&self.order.nodes[position]]));
        let lengths: BTreeMap<_, _> = positions.into_iter().map(compute_lengths).collect();
        let derivations = &[derivations, &self.derive_bounds(derivations, &lengths)].concat();
        let ((mut used_invariants, uses), mut accesses) = (self.trace_derivations(derivations), self.accesses.clone());
        for (position, invariants) in &used_invariants {
            accesses.extend(invariants.iter().flat_map(|invariant| self.list_assertion_accesses(*position, invariant)));
        }
        let mut heads = BTreeMap::new();
        for &position in lengths.keys() {
            let (vocabulary, used) = (&vocabularies[&self.order.nodes[position]], used_invariants.remove(&position));
            let invariants = self.name_invariants(position, vocabulary, used.iter().flatten().map(|used| &**used));
            let (namer, mut instances) = (self.make_namer(position, vocabulary), Vec::new());
            for instance in uses.iter().map(|(.., instance)| instance).filter(|own| own.position == position) {
                let mut values = instance.values.iter().map(remove_word_wraparound).collect_vec();
                if values.len() > 1 && values.iter().any(has_carry) {
                    values = values.iter().map(remove_carries).collect();
                }
                let named = namer.name_invariant(&instance.invariant);
                let index = invariants.iter().position(|invariant| Some(invariant) == named.as_ref());
                let named_values = values.iter().map(|value| namer.name_syntax(value)).collect::<Option<Vec<_>>>();
                let Some(named_instance) = index.zip(named_values).filter(|_| !values.is_empty()) else { continue };
                instances.push(named_instance);
                let condition = substitute_bound_variables(&instance.invariant.guard, &values);
                for read in list_elements(&instance.invariant.to_formula()) {
                    let index = read.index.as_ref().map(|index| substitute_bound_variables(index, &values));
                    accesses.push(Access { read: Read { index, ..read }, condition: condition.clone(), is_read: true });
                }
            }
            let fixed_reads = used.iter().flatten().filter(|own| own.variable_count == 0).flat_map(|own| {
                let make_access = |read| Access { read, condition: own.guard.clone(), is_read: true };
                list_elements(&own.to_formula()).into_iter().map(make_access)
            });
            accesses.extend(fixed_reads);
            let get_length = |array: &VarId| (*array, lengths[&position].get(array).and_then(Term::as_constant));
            let arrays = self.forgotten_arrays.get(&position).into_iter().flatten().map(get_length).collect();
            let entry = &self.loops[&position].entry;
            let constants = vocabulary.scalars.iter().filter(|scalar| scalar.is_at_entry).filter_map(|scalar| {
                Some((scalar.name.clone(), entry.evaluate_term(self.program, &scalar.value).as_constant()?))
            });
            let context = entry
                .condition
                .get_conjuncts()
                .iter()
                .filter(|own| own.get_compared_term().is_some() && list_elements(*own).is_empty());
            let context = context.filter_map(|conjunct| namer.name_syntax(conjunct)).collect();
            let name_assumption = |(_, failure): &(Node, Formula)| {
                namer.name_syntax(&failure.remove_shared_conjuncts(&entry.condition).not())
            };
            let assumptions = self.failure_conditions.iter().filter_map(name_assumption).collect();
            let (instances, constants) = (instances.into_iter().unique().collect(), constants.collect());
            heads.insert(
                position,
                (
                    namer,
                    HeadProof { invariants, instances, accesses: Vec::new(), arrays, constants, assumptions, context },
                ),
            );
        }
        for access in accesses.iter().sorted_by_cached_key(|access| list_elements(&access.read.to_term()).len()) {
            let sequence = access.read.sequence;
            if let Some((namer, head)) =
                heads.get_mut(&sequence.position).filter(|_| sequence.origin == Origin::History)
            {
                let start = &self.loops[&sequence.position].start.condition;
                head.add_access(namer, access, start, lengths[&sequence.position].get(&sequence.variable));
            }
        }
        heads.into_iter().map(|(position, (_, head))| (self.order.nodes[position], head)).collect()
    }
}

impl HeadProof {
    /// Omits `access` if its index has no name. `start` is the path condition at the head.
    fn add_access(&mut self, namer: &Namer, access: &Access, start: &Formula, length: Option<&Term>) {
        let Some(index) = access.read.index.as_ref().map(remove_word_wraparound) else { return };
        let read = Read { index: Some(index.clone()), ..access.read.clone() };
        let Some(element) = namer.name_syntax(&read.to_term()) else { return };
        let conjuncts = access.condition.remove_shared_conjuncts(start);
        let conjuncts = conjuncts.get_conjuncts().iter().filter(|conjunct| list_elements(*conjunct).is_empty());
        let condition = Formula::make_conjunction(conjuncts.filter_map(|conjunct| namer.name_syntax(conjunct)));
        if let Some(known) = self.accesses.iter_mut().find(|known| known.element == element) {
            known.is_read |= access.is_read;
            known.conditions.extend((!known.conditions.contains(&condition)).then_some(condition));
            return;
        }
        let bounds = length.and_then(|length| namer.name_syntax(&test_bounds(&index, length)));
        let (array, is_read) = (read.sequence.variable, access.is_read);
        self.accesses.push(ElementAccess { array, element, bounds, conditions: vec![condition], is_read });
    }
}
