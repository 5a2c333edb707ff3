//! Candidates that do not come from a loop's body: the program's checks, restricted to the part of the arrays that the loop
//! has passed, and the invariants of the scalar analysis and of the enclosing loops.

use itertools::Itertools;

use super::execution::FailureSite;
use super::guards::is_overflow_test;
use super::inference::Candidate;
use super::invariant::{Invariant, Purpose};
use super::prover::Effort;
use super::state::State;
use super::symbols::{Origin, Read, Unknown, collect_reads, get_counted_loop, make_bound_variable, replace_unknowns};
use super::templates::list_conditions;
use super::{Analysis, Strategy};
use crate::algebra::{Atom, AtomKind, Formula, FormulaKind, Interval, Syntax, Term};
use crate::ir::VarId;

const MAX_VIOLATION_COUNT: usize = 8;
const MAX_BOUND_VARIABLE_COUNT: usize = 3;
/// More conditionals come from the stores before a check inside a loop, and make each query slow.
const MAX_CONDITIONAL_COUNT: usize = 2;
const MAX_FRONTIER_COUNT: usize = 3;

impl Analysis<'_> {
    /// Records what leads to the failure after the end of the preceding loop.
    pub fn record_violation(&mut self, site: &FailureSite, position: usize) {
        let local = site.condition.remove_shared_conjuncts(&site.exit_condition);
        let last = local.get_conjuncts().last();
        let conjuncts =
            local.get_conjuncts().iter().filter(|conjunct| !is_overflow_test(conjunct) || Some(*conjunct) == last);
        let (mut simplifier, mut context) = (self.make_simplifier(position, position + 1), site.exit_condition.clone());
        let mut simplify = |conjunct: &Formula| {
            let simplified = simplifier.simplify_formula(conjunct, &context);
            context = context.and(conjunct);
            simplified
        };
        let violation = Formula::make_conjunction(conjuncts.map(&mut simplify).collect_vec());
        self.violations.insert(0, violation);
    }

    /// `start` is the state at the head of the loop at `position`. `frontiers` are indices that move with its count.
    pub fn list_hypotheses(&self, position: usize, start: &State, frontiers: &[Term]) -> Vec<Candidate> {
        if self.strategy == Strategy::Restatements {
            let copy =
                |own: &Invariant| (Invariant::new(own.purpose, own.guard.clone(), own.body.clone()), Effort::Exact);
            return self.restatements.get(&position).into_iter().flatten().map(copy).collect();
        }
        let mut invariants = Vec::new();
        let is_modified = |formula: &Formula| collect_reads(formula).iter().any(|read| read.is_history_of(position));
        if self.strategy != Strategy::ClosedForms
            && let Some(invariant) = self.scalar_invariants.get(&self.order.nodes[position])
        {
            let invariant = invariant
                .substitute_symbols(|symbol| Some(start.get_scalar(self.program, VarId::from_symbol(symbol)?)));
            invariants.extend(
                invariant
                    .get_conjuncts()
                    .iter()
                    .filter(|conjunct| is_modified(conjunct))
                    .cloned()
                    .map(Invariant::from_formula),
            );
        }
        if self.strategy == Strategy::Templates {
            for violation in self.violations.iter().unique().take(MAX_VIOLATION_COUNT) {
                let Some(violation) = self.quantify_violation(
                    position,
                    &self.move_to_head(position, start, &skip_last_stores(violation, position)),
                ) else {
                    continue;
                };
                if is_modified(&violation) && list_conditions(&violation).len() <= MAX_CONDITIONAL_COUNT {
                    invariants.extend(restrict_to_frontiers(&violation, self.loops[&position].count, frontiers));
                }
            }
            let enclosing_loops = self.loops.range(..position).filter(|(_, state)| state.range.contains(&position));
            for lemma in enclosing_loops.flat_map(|(_, state)| &state.lemmas) {
                let [guard, body] = [&lemma.invariant.guard, &lemma.invariant.body]
                    .map(|part| self.move_to_head(position, start, part));
                invariants
                    .extend(is_modified(&guard.and(&body)).then(|| Invariant::new(Purpose::History, guard, body)));
            }
        }
        invariants.into_iter().map(|invariant| (invariant, Effort::Quick)).collect()
    }

    /// Replaces the values of the loops that are not complete at `position` by those in `start`.
    pub fn move_to_head(&self, position: usize, start: &State, formula: &Formula) -> Formula {
        let is_complete = |other: usize| self.loops.get(&other).is_some_and(|state| state.range.end <= position);
        replace_unknowns(formula, &|unknown| match unknown {
            Unknown::Read(read) if read.sequence.origin == Origin::History && !is_complete(read.sequence.position) => {
                Some(start.evaluate_read(self.program, read))
            }
            Unknown::Symbol(symbol) => {
                Some(self.loops.get(&get_counted_loop(*symbol).filter(|other| *other <= position)?)?.count.into())
            }
            Unknown::Read(_) => None,
        })
    }

    /// Turns the inputs and counts that come after `position` into bound variables.
    fn quantify_violation(&self, position: usize, violation: &Formula) -> Option<Formula> {
        let (mut variables, mut ranges) = (Vec::<Atom>::new(), Vec::new());
        let is_later = |atom: &Atom| match Read::from_atom(atom) {
            Some(read) => {
                read.sequence.origin == Origin::Choice && read.index.is_none() && read.sequence.position >= position
            }
            None => atom.as_symbol().and_then(get_counted_loop).is_some_and(|other| other > position),
        };
        let quantified = violation.replace_atoms(|atom| {
            is_later(atom).then(|| {
                let variable = make_bound_variable(variables.len());
                variables.push(atom.clone());
                let high = atom.get_bounds().high.clone().filter(|_| atom.as_symbol().is_none());
                ranges.push(variable.make_range_test(&Interval { high, ..atom.get_bounds().clone() }));
                variable
            })
        });
        (variables.len() <= MAX_BOUND_VARIABLE_COUNT).then(|| Formula::make_conjunction(ranges).and(&quantified))
    }
}

/// States that `violation` does not occur: at all, and with an index on the side of a frontier that the loop has passed.
fn restrict_to_frontiers(violation: &Formula, count: crate::algebra::Symbol, frontiers: &[Term]) -> Vec<Invariant> {
    let has_element = |conjunct: &Formula| collect_reads(conjunct).iter().any(|read| read.index.is_some());
    let (elements, guard): (Vec<_>, Vec<_>) = violation.get_conjuncts().iter().cloned().partition(has_element);
    let (guard, body) = (Formula::make_conjunction(guard), Formula::make_conjunction(elements).not());
    let whole = Invariant::new(Purpose::History, guard, body).separate_variables();
    let (guard, body) = (whole.guard.clone(), whole.body.clone());
    let indices = whole.triggers.iter().filter_map(|pattern| pattern.read.index.clone()).unique().collect_vec();
    let restrict = |(index, frontier): (&Term, &Term)| {
        let ascends = frontier.split_affine(count).is_some_and(|(_, slope)| slope.compute_bounds().is_at_least(1));
        let is_passed = if ascends { index.make_less_than(frontier) } else { frontier.make_less_than(index) };
        Invariant::new(Purpose::History, guard.and(&is_passed), body.clone())
    };
    let restrictions =
        indices.iter().cartesian_product(frontiers.iter().take(MAX_FRONTIER_COUNT)).map(restrict).collect_vec();
    [whole].into_iter().chain(restrictions).collect()
}

/// Removes the stores at an input's index that a loop, at `position` or later, executes before it exits.
fn skip_last_stores<S: Syntax>(syntax: &S, position: usize) -> S {
    syntax.replace_atoms(|atom| {
        let AtomKind::Conditional(condition, _, earlier) = atom.get_kind() else { return None };
        let is_input = |read: &Read| {
            read.sequence.origin == Origin::Choice
                && read.sequence.position >= position
                && read.iteration.as_constant().is_none()
        };
        let is_store =
            matches!(condition.get_kind(), FormulaKind::Zero(_)) && collect_reads(condition).iter().any(is_input);
        is_store.then(|| skip_last_stores(earlier, position))
    })
}
