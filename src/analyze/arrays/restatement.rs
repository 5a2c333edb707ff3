//! Restates a proof for a verifier, whose invariants cannot mention earlier contents of an array.
//!
//! A frame says that some elements still have their old values. It is replaced by what the earlier loops have established
//! about those elements. A further execution then checks the new invariants, and selects those that the checks need.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use itertools::Itertools;

use super::invariant::{Invariant, Purpose};
use super::naming::{Namer, Vocabulary};
use super::prover::Derivation;
use super::state::{ArrayTerm, make_read};
use super::symbols::{
    Origin, Read, collect_reads, get_counted_loop, list_elements, make_bound_symbol, substitute_bound_variables,
};
use super::{Analysis, Strategy, is_supported};
use crate::algebra::{Formula, Syntax, Term, compute_abs};
use crate::analyze::prove::Proof;
use crate::ir::contract::ElementInvariant;
use crate::ir::{Context, Graph, LoopForest, Node};

pub struct NamedProof<T> {
    pub heads: BTreeMap<Node, T>,
    pub unproved_nodes: BTreeSet<Node>,
}

/// `vocabularies` has an entry for each head of a loop that can get invariants.
pub fn infer_named_invariants(
    context: &Context,
    graph: &Graph,
    vocabularies: &BTreeMap<Node, Vocabulary>,
    deadline: Option<Instant>,
) -> Option<NamedProof<Vec<ElementInvariant>>> {
    let describe = |analysis: &mut Analysis, derivations: &[_]| {
        let mut used_invariants = analysis.trace_derivations(derivations).0;
        let name_loop = |position: &usize| {
            let (head, used) = (analysis.order.nodes[*position], used_invariants.remove(position).unwrap_or_default());
            Some((head, analysis.name_invariants(*position, vocabularies.get(&head)?, used.iter().map(|used| &**used))))
        };
        analysis.loops.keys().filter_map(name_loop).collect()
    };
    search_restatements(
        context,
        graph,
        &BTreeSet::new(),
        deadline,
        &|analysis| analysis.restate_lemmas(vocabularies, false),
        &describe,
    )
}

type Describe<'a, T> = dyn Fn(&mut Analysis, &[(Node, Derivation)]) -> BTreeMap<Node, T> + 'a;

/// Checks the candidates that `restate` derives from each strategy's lemmas, and describes the best proof. The checks
/// at `assumed_nodes` do not count as unproved.
pub(super) fn search_restatements<T>(
    context: &Context,
    graph: &Graph,
    assumed_nodes: &BTreeSet<Node>,
    deadline: Option<Instant>,
    restate: &dyn Fn(&mut Analysis),
    describe: &Describe<T>,
) -> Option<NamedProof<T>> {
    let order = Some(LoopForest::new(graph)).filter(|order| is_supported(graph, order))?;
    let (checks, scalar_invariants) =
        (Proof::from_checks(context, graph, &order).collect_unproved_checks(), BTreeMap::new());
    let (mut analysis, mut best) =
        (Analysis::new(context, graph, order, &scalar_invariants, deadline), None::<NamedProof<T>>);
    for strategy in [Strategy::ClosedForms, Strategy::Templates] {
        (analysis.strategy, analysis.forgotten_arrays) = (strategy, BTreeMap::new());
        analysis.prove_open_checks(&checks);
        restate(&mut analysis);
        analysis.strategy = Strategy::Restatements;
        let (derivations, failed_checks) = analysis.prove_open_checks(&checks);
        let unproved_nodes: BTreeSet<_> =
            failed_checks.into_iter().map(|(node, _)| node).filter(|node| !assumed_nodes.contains(node)).collect();
        if best.as_ref().is_none_or(|best| unproved_nodes.len() < best.unproved_nodes.len()) {
            best = Some(NamedProof { heads: describe(&mut analysis, &derivations), unproved_nodes });
        }
        if best.as_ref().is_some_and(|best| best.unproved_nodes.is_empty()) {
            break;
        }
    }
    best
}

/// Applies `replace` to the atoms of `syntax`, except in the iteration of a read.
pub(super) fn replace_outside_iterations<S: Syntax>(syntax: &S, replace: &dyn Fn(&Term) -> Option<Term>) -> S {
    syntax.replace_atoms(|atom| {
        let Some(read) = Read::from_atom(atom) else { return replace(&atom.clone().into()) };
        let read = Read { index: read.index.as_ref().map(|index| replace_outside_iterations(index, replace)), ..read }
            .to_term();
        Some(replace(&read).unwrap_or(read))
    })
}

impl Invariant {
    pub(super) fn map_formulas(&self, transform: impl Fn(&Formula) -> Formula) -> Self {
        Self::new(Purpose::History, transform(&self.guard), transform(&self.body))
    }

    /// Makes the only bound variable the index of the first element, if the two differ by an offset.
    fn quantify_over_index(self) -> Self {
        let index =
            self.triggers.iter().find_map(|pattern| pattern.read.index.as_ref()).filter(|_| self.variable_count == 1);
        let Some((offset, slope)) = index.and_then(|index| index.split_affine(make_bound_symbol(0))) else {
            return self;
        };
        // The index of a row in a matrix would need a division.
        let has_stride = offset.drop_constant().get_summands().iter().any(|(_, factor)| !compute_abs(factor).is_one());
        if has_stride || slope.raise_to_power(2) != Term::from_constant(1) {
            return self;
        }
        let values = [(Term::from(make_bound_symbol(0)) - offset) * slope];
        self.map_formulas(|formula| substitute_bound_variables(formula, &values))
    }
}

impl Analysis<'_> {
    pub(super) fn make_namer(&self, position: usize, vocabulary: &Vocabulary) -> Namer {
        Namer::new(self.program, vocabulary, &self.loops[&position].entry, &self.loops[&position].start)
    }

    /// If `repeats_earlier`, a loop also has the invariants of earlier loops about the arrays that it does not write.
    pub(super) fn restate_lemmas(&mut self, vocabularies: &BTreeMap<Node, Vocabulary>, repeats_earlier: bool) {
        self.restatements.clear();
        for position in self.loops.keys().copied().collect_vec() {
            let state = &self.loops[&position];
            let lemmas =
                state.lemmas.iter().map(|lemma| &lemma.invariant).filter(|lemma| lemma.purpose != Purpose::Frame);
            let mut invariants = lemmas.map(|lemma| lemma.map_formulas(Formula::clone)).collect_vec();
            invariants.extend(self.list_unwritten_stores(position));
            for earlier in self.restatements.values().flatten() {
                let is_repeated = || repeats_earlier && !list_elements(&earlier.body).is_empty();
                let inherited = self.restrict_to_unwritten(position, earlier);
                let Some(inherited) = inherited.or_else(|| is_repeated().then(|| earlier.map_formulas(Formula::clone)))
                else {
                    continue;
                };
                invariants.extend([
                    inherited.map_formulas(|part| self.move_to_head(position, &state.start, part)),
                    inherited,
                ]);
            }
            let namer =
                vocabularies.get(&self.order.nodes[position]).map(|vocabulary| self.make_namer(position, vocabulary));
            let invariants =
                self.use_current_values(position, &invariants).into_iter().map(Invariant::quantify_over_index);
            // The verifier unwinds a loop without a contract.
            let is_named = |invariant: &Invariant| {
                namer.as_ref().is_none_or(|namer| namer.name_syntax(&invariant.to_formula()).is_some())
            };
            self.restatements.insert(position, invariants.filter(is_named).unique_by(Invariant::to_formula).collect());
        }
    }

    /// Replaces the counts of earlier loops by their closed forms, and includes the stores that precede the loop.
    fn use_current_values(&mut self, position: usize, invariants: &[Invariant]) -> Vec<Invariant> {
        let (entry, start) = (self.loops[&position].entry.condition.clone(), self.loops[&position].start.clone());
        let symbols = invariants.iter().flat_map(|invariant| invariant.to_formula().collect_symbols()).unique();
        let counts = symbols.filter(|symbol| get_counted_loop(*symbol).is_some()).map(Term::from).collect_vec();
        let mut simplifier = self.make_simplifier(position, position);
        let values = counts.iter().map(|count| simplifier.simplify_term(count, &entry)).collect_vec();
        let replace = |term: &Term| match Read::from_term(term) {
            Some(read) if read.index.is_some() => {
                let contents = start.get_array(self.program, read.sequence.variable);
                let is_base = matches!(contents.split_stores().0, ArrayTerm::Symbol { read: base, .. } if base.sequence == read.sequence);
                is_base.then(|| start.evaluate_read(self.program, &read))
            }
            _ => Some(values[counts.iter().position(|count| count == term)?].clone()),
        };
        invariants
            .iter()
            .map(|invariant| invariant.map_formulas(|formula| replace_outside_iterations(formula, &replace)))
            .collect()
    }

    /// Returns the condition that the loop has not written the element `index` of the array of `current`.
    pub(super) fn test_unwritten(&self, position: usize, current: &Read) -> Option<Formula> {
        let is_frame = |invariant: &&Invariant| {
            invariant.purpose == Purpose::Frame
                && invariant.definition.as_ref().is_some_and(|(subject, _)| subject.sequence == current.sequence)
        };
        let frame = self.loops[&position].lemmas.iter().map(|lemma| &*lemma.invariant).find(is_frame)?;
        Some(substitute_bound_variables(&frame.guard, &[current.index.clone()?]))
    }

    pub(super) fn make_head_element(&self, position: usize, array: crate::ir::VarId, index: &Term) -> Read {
        let read = make_read(self.program, Origin::History, position, array, self.loops[&position].count.into());
        Read { index: Some(index.clone()), ..read }
    }

    /// States that each store before the loop holds until the loop writes its element.
    fn list_unwritten_stores(&self, position: usize) -> Vec<Invariant> {
        let state = &self.loops[&position];
        let mut invariants = Vec::new();
        for &array in state.footprints.keys() {
            let contents = state.entry.get_array(self.program, array);
            for index in contents.split_stores().1 {
                let element = self.make_head_element(position, array, index);
                let body = element.to_term().make_equality(&contents.read_element(index));
                invariants.extend(
                    self.test_unwritten(position, &element).map(|guard| Invariant::new(Purpose::History, guard, body)),
                );
            }
        }
        invariants
    }

    /// Restates `earlier` for the elements that the loop at `position` has not written. `None` if it writes none of them.
    fn restrict_to_unwritten(&self, position: usize, earlier: &Invariant) -> Option<Invariant> {
        let state = &self.loops[&position];
        let (mut conditions, mut replacements) = (Vec::new(), Vec::new());
        for read in collect_reads(&earlier.to_formula()) {
            let array = read.sequence.variable;
            let Some(index) = read.index.as_ref().filter(|_| state.footprints.contains_key(&array)) else { continue };
            let contents = state.entry.get_array(self.program, array);
            let (ArrayTerm::Symbol { read: base, .. }, stored_indices) = contents.split_stores() else { return None };
            (base.sequence == read.sequence).then_some(())?;
            let element = self.make_head_element(position, array, index);
            conditions.push(self.test_unwritten(position, &element)?);
            conditions.extend(stored_indices.into_iter().map(|stored| stored.make_equality(index).not()));
            replacements.push((read.to_term(), element.to_term()));
        }
        let replace = |term: &Term| replacements.iter().find(|(old, _)| old == term).map(|(_, new)| new.clone());
        let guard = earlier.guard.and(&Formula::make_conjunction(conditions));
        let restricted = Invariant::new(Purpose::History, guard, earlier.body.clone());
        let is_enclosed =
            |read: &Read| self.loops.get(&read.sequence.position).is_some_and(|outer| outer.range.contains(&position));
        (!replacements.is_empty() || collect_reads(&earlier.body).iter().any(is_enclosed))
            .then(|| restricted.map_formulas(|formula| replace_outside_iterations(formula, &replace)))
    }

    /// Names `invariants`, after the relations between the counters.
    pub(super) fn name_invariants<'i>(
        &self,
        position: usize,
        vocabulary: &Vocabulary,
        invariants: impl Iterator<Item = &'i Invariant>,
    ) -> Vec<ElementInvariant> {
        let (namer, count) = (self.make_namer(position, vocabulary), self.loops[&position].count);
        let counters = namer.equations.iter().filter(|(_, value)| value.split_affine(count).is_some());
        let counters = counters.filter(|(_, value)| value.contains_symbol(count));
        let relations = counters.filter_map(|(name, value)| Some(name.make_equality(&namer.name_syntax(value)?)));
        let sign_test = namer.name_syntax(&Term::from(count)).map(|count| count.make_greater_equal(&Term::make_zero()));
        let relations =
            sign_test.into_iter().chain(relations).map(|body| ElementInvariant::new(&Formula::from_bool(true), &body));
        let invariants =
            invariants.sorted_by_key(|invariant| invariant.variable_count).filter_map(|own| namer.name_invariant(own));
        relations.chain(invariants).filter(|invariant| !invariant.body.is_true()).unique().collect()
    }
}
