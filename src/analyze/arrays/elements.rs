//! Generalizes what one iteration establishes about elements to all past iterations: its stores, its conditions, and the
//! invariants of its inner loops.

use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::inference::Candidate;
use super::invariant::{Invariant, Purpose};
use super::iteration::{Iteration, PastScalars, make_latest_iteration};
use super::prover::Effort;
use super::symbols::{Origin, Read, Unknown, collect_reads, make_bound_symbol, make_bound_variable, replace_unknowns};
use super::{Analysis, Strategy};
use crate::algebra::{Atom, Formula, Syntax, Term};

/// What holds at the end of this iteration, for all values of `variable_count` bound variables that satisfy `guard`.
struct Fact {
    variable_count: usize,
    guard: Formula,
    statement: Statement,
    scalars: PastScalars,
}

enum Statement {
    Element(Read, Term),
    Condition(Formula),
}

impl Fact {
    fn from_statement(statement: Statement) -> Self {
        Self { variable_count: 0, guard: Formula::from_bool(true), statement, scalars: PastScalars::History }
    }
}

impl Analysis<'_> {
    /// `conditions` are those of the back edge, each after its context. Returns whether the inference is complete.
    pub fn infer_element_values(&mut self, iteration: &Iteration, conditions: &[[Formula; 2]]) -> bool {
        let (mut facts, inputs) = self.list_store_facts(iteration);
        for [context, condition] in conditions {
            let condition = self.make_body_simplifier(iteration).simplify_formula(condition, context);
            let fact = Fact::from_statement(Statement::Condition(condition.clone()));
            facts.extend(
                collect_reads(&condition)
                    .iter()
                    .any(|read| read.index.is_some() || !read.is_history_of(iteration.get_position()))
                    .then_some(fact),
            );
        }
        facts.extend(self.list_inner_facts(iteration));
        let mut is_complete = true;
        for fact in facts {
            let Some(invariant) = self.generalize_fact(iteration, &fact, &inputs) else {
                is_complete = false;
                continue;
            };
            let is_recurrence = invariant.definition.as_ref().is_some_and(|(_, value)| {
                collect_reads(value).iter().any(|read| read.is_history_of(iteration.get_position()))
            });
            is_complete &= !is_recurrence;
            let alternative = self.exclude_overwritten(iteration, &invariant, fact.variable_count);
            if !self.add_lemmas(iteration, vec![(invariant, Effort::Exact)]) {
                self.add_lemmas(iteration, Vec::from_iter(alternative));
            }
        }
        is_complete
    }

    /// Also returns each input that the iteration stores, with the element that then holds it.
    fn list_store_facts(&mut self, iteration: &Iteration) -> (Vec<Fact>, FxHashMap<Atom, Term>) {
        let (mut facts, mut inputs) = (Vec::new(), FxHashMap::default());
        for array in self.list_modified_arrays(iteration) {
            for index in self.list_store_indices(iteration, array) {
                if iteration.has_varying_read(&index) || !index.contains_symbol(iteration.count) {
                    continue;
                }
                let element = self.make_current_element(iteration, array, index.clone());
                let stored = iteration.end.evaluate_read(self.program, &element);
                let mut value = self.simplify_at_end(iteration, &stored);
                if let Some(read) = Read::from_term(&value)
                    && read.sequence.origin == Origin::Choice
                    && iteration.range.contains(&read.sequence.position)
                    && read.range == element.range
                    && let Some(input) = value.as_atom().filter(|input| !inputs.contains_key(*input))
                {
                    inputs.insert(input.clone(), element.at_iteration(&make_latest_iteration()));
                    continue;
                }
                let previous = Read {
                    index: Some(index.replace_symbol(iteration.count, &(iteration.get_count() - 1))),
                    ..element.clone()
                };
                if value.collect_atoms().iter().any(|atom| previous.to_term().as_atom() == Some(atom))
                    && let Some(closed_form) = self.solve_recurrence(iteration, &previous, &value)
                {
                    let closed_form = closed_form.advance_iteration(iteration);
                    value = closed_form.to_term();
                    if closed_form.is_fraction() {
                        let exact_value = closed_form.test_value(&element.to_term());
                        facts.push(Fact::from_statement(Statement::Condition(exact_value)));
                    }
                }
                facts.push(Fact::from_statement(Statement::Element(element, value)));
            }
        }
        (facts, inputs)
    }

    /// Restates the invariants of the loops directly inside this one, for the end of this iteration.
    fn list_inner_facts(&mut self, iteration: &Iteration) -> Vec<Fact> {
        let (mut facts, mut next_position) = (Vec::new(), iteration.get_position() + 1);
        while let Some((&position, inner)) =
            self.loops.range(next_position..iteration.range.end.max(next_position)).next()
        {
            next_position = inner.range.end;
            let context = iteration.end.condition.and(&inner.entry.condition);
            let is_entered = inner.entry.condition.remove_shared_conjuncts(&iteration.end.condition);
            let invariants = inner.lemmas.iter().map(|lemma| lemma.invariant.clone());
            let is_general = |invariant: &std::rc::Rc<Invariant>| {
                invariant.purpose == Purpose::Progress && invariant.variable_count > 0
            };
            let move_outward = |unknown: &Unknown| {
                let Unknown::Read(read) = unknown else { return None };
                let sequence = super::symbols::Sequence { position: iteration.get_position(), ..read.sequence };
                read.is_history_of(position)
                    .then(|| Read { sequence, ..read.clone() }.at_iteration(&make_latest_iteration()))
            };
            for invariant in invariants.filter(is_general).collect_vec() {
                let mut simplifier = self.make_body_simplifier(iteration);
                let guard = replace_unknowns(&is_entered.and(&invariant.guard), &move_outward);
                let (mut inner_context, mut conjuncts) = (context.clone(), Vec::new());
                for conjunct in guard.get_conjuncts() {
                    conjuncts.push(simplifier.simplify_formula(conjunct, &inner_context));
                    inner_context = inner_context.and(conjunct);
                }
                let statement = match &invariant.definition {
                    Some((subject, value)) => {
                        let [subject, value] = [&subject.to_term(), value].map(|term| {
                            simplifier.simplify_term(&replace_unknowns(term, &move_outward), &inner_context)
                        });
                        let Some(subject) = Read::from_term(&subject) else { continue };
                        let value = self.accumulate_element(iteration, &subject, value);
                        Statement::Element(subject, value)
                    }
                    None => Statement::Condition(
                        simplifier.simplify_formula(&replace_unknowns(&invariant.body, &move_outward), &inner_context),
                    ),
                };
                let (variable_count, guard) = (invariant.variable_count, Formula::make_conjunction(conjuncts));
                facts.push(Fact { variable_count, guard, statement, scalars: PastScalars::Entry });
            }
        }
        facts
    }

    /// If each iteration updates `element` to `value`, returns its closed form. Otherwise returns `value`.
    fn accumulate_element(&mut self, iteration: &Iteration, element: &Read, value: Term) -> Term {
        let current = Read { iteration: iteration.get_count(), ..element.clone() };
        let is_updated = !element.to_term().contains_symbol(iteration.count)
            && collect_reads(&value).iter().any(|read| read.to_term() == current.to_term());
        let closed_form = is_updated.then(|| self.solve_recurrence(iteration, &current, &value)).flatten();
        closed_form.map_or(value, |form| form.to_term().replace_symbol(iteration.count, &make_latest_iteration()))
    }

    /// Returns `None` if `fact` needs the history of a scalar, and the strategy has none.
    fn generalize_fact(&self, iteration: &Iteration, fact: &Fact, inputs: &FxHashMap<Atom, Term>) -> Option<Invariant> {
        let past = make_bound_variable(fact.variable_count);
        let generalize_term = |term: &Term| {
            iteration.generalize_expression(
                self.program,
                &term.replace_atoms(|atom| inputs.get(atom).cloned()),
                &past,
                fact.scalars,
            )
        };
        let generalize_formula = |formula: &Formula| {
            iteration.generalize_expression(
                self.program,
                &formula.replace_atoms(|atom| inputs.get(atom).cloned()),
                &past,
                fact.scalars,
            )
        };
        let (guard, body, definition) = match &fact.statement {
            Statement::Element(element, value) => {
                let [element, value] = [&element.to_term(), value].map(generalize_term);
                (
                    generalize_formula(&fact.guard),
                    element.make_equality(&value),
                    Read::from_term(&element).zip(Some(value)),
                )
            }
            Statement::Condition(condition) => (generalize_formula(&fact.guard), generalize_formula(condition), None),
        };
        let formula = guard.make_implication(&body);
        let is_history =
            |read: &Read| read.is_history_of(iteration.get_position()) && read.iteration != iteration.get_count();
        (self.strategy != Strategy::ClosedForms || !collect_reads(&formula).iter().any(is_history)).then_some(())?;
        let has_run = match formula.contains_symbol(make_bound_symbol(fact.variable_count)) {
            true => iteration.test_past_iteration(fact.variable_count),
            false => iteration.test_after_first_iteration(),
        };
        let invariant = Invariant::new(Purpose::Progress, has_run.and(&guard), body);
        Some(match definition {
            Some((element, value)) => invariant.with_definition(&element, value),
            None => invariant.separate_variables(),
        })
    }

    /// Restricts the definition of an element to the case that no later iteration has written it. The bound variable
    /// `past_index` is its own iteration.
    fn exclude_overwritten(
        &self,
        iteration: &Iteration,
        invariant: &Invariant,
        past_index: usize,
    ) -> Option<Candidate> {
        let (element, value) = invariant.definition.as_ref()?;
        let footprints = self.loops[&iteration.get_position()].footprints.get(&element.sequence.variable)?;
        let (index, past) = (element.index.as_ref()?, make_bound_variable(past_index));
        let tests: Vec<_> =
            footprints.iter().map(|footprint| footprint.test_contains(index, Some(&past))).collect::<Option<_>>()?;
        let guard = invariant.guard.and(&Formula::make_disjunction(tests).not());
        Some((Invariant::from_definition(Purpose::Progress, guard, element, value.clone()), Effort::Exact))
    }
}
