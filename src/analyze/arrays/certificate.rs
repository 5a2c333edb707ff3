//! Describes the lemmas that the proofs of the checks use to the kernel.

use std::collections::BTreeMap;
use std::rc::Rc;

use super::Analysis;
use super::invariant::Invariant;
use super::prover::Derivation;
use super::symbols::{Origin, Sequence, get_bound_index, get_counted_loop};
use crate::algebra::Symbol;
use crate::analyze::templates::{make_element, make_variable};
use crate::ir::{Node, VarId};
use crate::kernel::{Annotation, Goal, Instance, LoopAnnotation, Observable, Side};
use crate::smt::plain::{Importer, Term};

type UsedInvariants = BTreeMap<usize, Vec<Rc<Invariant>>>;

/// A goal, and an instance that its proof uses, with the index of the invariant among the used ones of its loop.
type Use<'a> = (Goal, usize, &'a super::instantiation::Instance);

impl Analysis<'_> {
    /// `derivations` prove the checks at their nodes.
    pub fn build_annotation(&self, derivations: &[(Node, Derivation)]) -> Annotation {
        let nodes = self.order.nodes.clone();
        let replace_application = move |function, arguments: &[Term]| {
            let Sequence { origin, position, variable } = Sequence::from_function(function)?;
            Some(match origin {
                Origin::Initial => make_element(Side::Source, variable, arguments[1]),
                Origin::History => Observable::History(nodes[position], variable).make_placeholder(arguments),
                Origin::Choice => Observable::Choice(nodes[position], variable).make_placeholder(arguments),
            })
        };
        let replace_symbol = |symbol: Symbol| {
            let count = get_counted_loop(symbol).map(|position| Observable::Count(self.order.nodes[position]));
            let ghost = count.or(get_bound_index(symbol).map(Observable::Bound)).map(Observable::to_term);
            ghost.or(VarId::from_symbol(symbol).map(|variable| make_variable(Side::Source, variable)))
        };
        let mut importer = Importer::new(replace_symbol).with_applications(replace_application);
        let (mut annotation, (used_invariants, uses)) = (Annotation::default(), self.trace_derivations(derivations));
        for (position, state) in &self.loops {
            let values =
                state.counters.iter().map(|(variable, value)| (*variable, importer.import_term(value))).collect();
            let invariants = used_invariants.get(position).into_iter().flatten();
            let invariants = invariants.map(|invariant| importer.import_formula(&invariant.to_formula())).collect();
            annotation
                .loops
                .insert(self.order.nodes[*position], LoopAnnotation { max_count: state.max_count, values, invariants });
        }
        for (goal, index, instance) in uses {
            let values = instance.values.iter().map(|value| importer.import_term(value)).collect();
            annotation.instances.entry(goal).or_default().push(Instance {
                head: self.order.nodes[instance.position],
                index,
                values,
            });
        }
        annotation
    }

    /// Returns the invariants that `derivations` depend on, by the position of their loop, and each use of them.
    pub fn trace_derivations<'d>(&'d self, derivations: &'d [(Node, Derivation)]) -> (UsedInvariants, Vec<Use<'d>>) {
        let (mut used_invariants, mut uses) = (UsedInvariants::new(), Vec::new());
        let mut pending: Vec<_> =
            derivations.iter().map(|(node, derivation)| (Goal::Check(*node), derivation)).collect();
        pending.extend(
            self.loops
                .iter()
                .map(|(position, state)| (Goal::Step(self.order.nodes[*position], None), &state.counter_derivation)),
        );
        while let Some((goal, derivation)) = pending.pop() {
            for instance in derivation {
                let (head, used) =
                    (self.order.nodes[instance.position], used_invariants.entry(instance.position).or_default());
                let is_same = |invariant: &Rc<Invariant>| Rc::ptr_eq(invariant, &instance.invariant);
                let index = used.iter().position(is_same).unwrap_or(used.len());
                if index == used.len() {
                    used.push(instance.invariant.clone());
                    for lemma in self.loops[&instance.position].lemmas.iter().filter(|lemma| is_same(&lemma.invariant))
                    {
                        pending.push((Goal::Entry(head, Some(index)), &lemma.entry));
                        pending.extend(lemma.step.as_ref().map(|step| (Goal::Step(head, Some(index)), step)));
                    }
                }
                uses.push((goal, index, instance));
            }
        }
        (used_invariants, uses)
    }
}
