//! A summary stage: one loop path repeated a symbolic number of times.

use super::limits::{CountLimit, IterationBounds, decompose_linear};
use super::path::{Path, Sample};
use super::{Loop, Values, recurrence, substitute_current};
use crate::algebra::{Atom, AtomKind, Formula, FormulaKind, Int, Interval, Role, Symbol, Syntax, Term};
use crate::smt::Solver;

/// The closed form of one repeated path. Its terms range over the entry symbols and the counts of this and earlier
/// stages.
#[derive(Clone, Debug)]
pub struct Stage {
    pub count: Symbol,
    /// The input values that select the path.
    pub inputs: Sample,
    /// The condition for executing the path once. A positive `count` requires `enabled`, `limits` and
    /// `residual_condition`.
    pub enabled: Formula,
    pub limits: Vec<CountLimit>,
    /// The constraint on `count` that `limits` does not express.
    pub residual_condition: Formula,
    /// Values of the modified variables after the stage.
    pub values: Values,
}

impl Stage {
    /// Builds the stage that repeats `path` from `start_values`, under `assumptions`. Returns `None` if there is no
    /// usable closed form.
    pub fn new(
        loop_model: &Loop,
        path: &Path,
        index: u32,
        start_values: &Values,
        assumptions: &Formula,
        solver: &mut Solver,
    ) -> Option<Self> {
        let iteration = Symbol::new(Role::Count, index, &Interval::from_lower_bound(0));
        let solution = recurrence::solve_recurrences(&path.updates, start_values, iteration, &|variable| {
            loop_model.executor.get_range(variable)
        })?;
        // Add explicit range constraints: after a failed check, nothing else bounds a value to its type's range.
        let in_range = path
            .updates
            .iter()
            .map(|(variable, update)| update.make_range_test(&loop_model.executor.get_range(*variable)));
        let guard = Formula::make_conjunction(path.guard.iter().cloned().chain(in_range));
        let first_guard = substitute_current(&guard, start_values);
        let mut iteration_bounds = IterationBounds::default();
        for condition in guard.get_conjuncts() {
            let closed_form = substitute_current(condition, &solution.closed_forms);
            if recurrence::remove_wraparound(&closed_form, iteration, &mut Vec::new())
                .collect_atoms()
                .iter()
                .any(|atom| is_periodic(atom, iteration))
            {
                return None;
            }
            match closed_form.replace_symbol(iteration, &Term::make_zero())
                == substitute_current(condition, start_values)
            {
                true => iteration_bounds.add_condition(&closed_form, iteration),
                false => add_shifted_condition(&closed_form, iteration, &mut iteration_bounds),
            }
        }
        solution.side_conditions.iter().for_each(|condition| iteration_bounds.add_condition(condition, iteration));

        // A doubling value exceeds its range within a word width of iterations, so such a loop needs no closed form.
        let is_shift =
            |atom: &Atom| matches!(atom.get_kind(), AtomKind::Conditional(case, ..) if case.contains_symbol(iteration));
        if iteration_bounds.unsolved.iter().any(|residual| residual.collect_atoms().iter().any(is_shift)) {
            return None;
        }

        let premise = assumptions.and(&first_guard);
        let mut limits = iteration_bounds.limits;
        limits.extend(
            iteration_bounds
                .unsolved
                .iter()
                .filter_map(|residual| derive_limit_from_slope(residual, iteration, &premise, solver)),
        );
        let limits = remove_redundant_limits(limits, iteration, &premise, solver);
        let upper_bounds = limits
            .iter()
            .filter(|limit| limit.condition.is_true())
            .filter_map(|limit| limit.max_count.compute_bounds().high);
        let count = Symbol::new(
            Role::Count,
            index,
            &Interval { low: Some(Int::ZERO), high: upper_bounds.min().map(|m| m.max(Int::ONE)) },
        );

        let (k, positive) = (Term::from(count), Term::from(count).make_greater_equal(&Term::from_constant(1)));
        let in_limits = Formula::make_conjunction(
            limits.iter().map(|limit| limit.build_constraint(&k)).chain([premise, positive.clone()]),
        );
        let last_iteration_conditions =
            iteration_bounds.unsolved.iter().map(|residual| residual.replace_symbol(iteration, &(&k - 1)));
        let residual_condition =
            remove_implied_conjuncts(&Formula::make_conjunction(last_iteration_conditions), &in_limits, solver);
        let make_final_value = |(variable, closed_form): (&_, &Term)| {
            let is_valid_at_zero = closed_form.replace_symbol(iteration, &Term::make_zero()) == start_values[variable];
            let closed_form = closed_form.replace_symbol(iteration, &k);
            (
                *variable,
                if is_valid_at_zero {
                    closed_form
                } else {
                    Term::make_conditional(&positive, &closed_form, &start_values[variable])
                },
            )
        };
        let (enabled, values) = (
            remove_implied_conjuncts(&first_guard, assumptions, solver),
            solution.closed_forms.iter().map(make_final_value).collect(),
        );
        Some(Self { count, inputs: path.inputs.clone(), enabled, limits, residual_condition, values })
    }

    /// Returns the condition under which the path can execute `count` times, for `count >= 1`.
    pub fn build_repeat_condition(&self) -> Formula {
        let count = Term::from(self.count);
        let limits = self.limits.iter().map(|limit| limit.build_constraint(&count));
        Formula::make_conjunction(
            [self.enabled.clone()].into_iter().chain(limits).chain([self.residual_condition.clone()]),
        )
    }

    pub fn build_count_constraint(&self) -> Formula {
        Formula::make_disjunction([
            Term::from(self.count).make_less_equal(&Term::make_zero()),
            self.build_repeat_condition(),
        ])
    }

    /// Returns the maximum count, assuming `enabled`, or `None` if the count is unbounded or the maximum has no closed
    /// form.
    pub fn compute_max_count(&self) -> Option<Term> {
        let (unconditional, conditional): (Vec<_>, Vec<_>) =
            self.limits.iter().partition(|limit| limit.condition.is_true());
        let max_count = unconditional.iter().map(|limit| limit.max_count.clone()).reduce(|a, b| a.make_minimum(&b))?;
        let apply_limit = |max_count: Term, limit: &CountLimit| {
            Term::make_conditional(&limit.build_constraint(&max_count), &max_count, &limit.max_count)
        };
        self.residual_condition.is_true().then(|| conditional.into_iter().fold(max_count, apply_limit))
    }
}

/// True if `atom` is a remainder that depends on `iteration` and has a modulus below `MIN_WRAPAROUND_MODULUS`.
fn is_periodic(atom: &Atom, iteration: Symbol) -> bool {
    matches!(atom.get_kind(), AtomKind::Modulo(dividend, divisor) if divisor.compute_bounds().is_at_most(recurrence::MIN_WRAPAROUND_MODULUS - 1) && dividend.contains_symbol(iteration))
}

/// Adds to `iteration_bounds` a `condition` whose closed form is valid only from iteration 1.
fn add_shifted_condition(condition: &Formula, iteration: Symbol, iteration_bounds: &mut IterationBounds) {
    let shifted = condition.replace_symbol(iteration, &(Term::from(iteration) + 1));
    let second_guard = shifted.replace_symbol(iteration, &Term::make_zero());
    let mut residual = IterationBounds::default();
    residual.add_condition(&shifted, iteration);
    iteration_bounds.limits.push(CountLimit { condition: second_guard.not(), max_count: Term::from_constant(1) });
    let shift_limit = |limit: CountLimit| CountLimit {
        condition: second_guard.and(&limit.condition),
        max_count: limit.max_count + 1,
    };
    iteration_bounds.limits.extend(residual.limits.into_iter().map(shift_limit));
    let is_first = Term::from(iteration).make_less_equal(&Term::make_zero());
    let undo_shift = |residual: &Formula| {
        Formula::make_disjunction([is_first.clone(), residual.replace_symbol(iteration, &(Term::from(iteration) - 1))])
    };
    iteration_bounds.unsolved.extend(residual.unsolved.iter().map(undo_shift));
}

/// For `offset + slope * iteration <= 0` with a provable `slope >= 1`, limits the count to the upper bound of `1 -
/// offset`.
fn derive_limit_from_slope(
    condition: &Formula,
    iteration: Symbol,
    assumptions: &Formula,
    solver: &mut Solver,
) -> Option<CountLimit> {
    let FormulaKind::AtMostZero(term) = condition.get_kind() else { return None };
    let (offset, slope) = decompose_linear(term, iteration)?;
    let max_count = Term::from_constant((-offset).compute_bounds().high? + 1);
    solver
        .can_prove(assumptions, &slope.make_greater_equal(&Term::from_constant(1)))
        .then(|| CountLimit::new_unconditional(max_count))
}

fn remove_redundant_limits(
    mut limits: Vec<CountLimit>,
    iteration: Symbol,
    assumptions: &Formula,
    solver: &mut Solver,
) -> Vec<CountLimit> {
    for limit in &mut limits {
        limit.condition = remove_implied_conjuncts(&limit.condition, assumptions, solver);
    }
    let count = Term::from(iteration);
    for index in (0..limits.len()).rev() {
        let limit = limits.remove(index);
        let others = Formula::make_conjunction(
            limits.iter().map(|other| other.build_constraint(&count)).chain([assumptions.clone()]),
        );
        if !solver.can_prove(&others, &limit.build_constraint(&count)) {
            limits.insert(index, limit);
        }
    }
    limits
}

/// Returns `formula` without the conjuncts implied by `assumptions` and the remaining conjuncts.
pub fn remove_implied_conjuncts(formula: &Formula, assumptions: &Formula, solver: &mut Solver) -> Formula {
    let mut conjuncts = formula.get_conjuncts().to_vec();
    for index in (0..conjuncts.len()).rev() {
        let conjunct = conjuncts.remove(index);
        if !solver.can_prove(&Formula::make_conjunction(conjuncts.iter().chain([assumptions]).cloned()), &conjunct) {
            conjuncts.insert(index, conjunct);
        }
    }
    Formula::make_conjunction(conjuncts)
}
