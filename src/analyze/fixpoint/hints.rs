//! Syntactic heuristics for a loop's invariant: widening thresholds and phase predicates.

use std::collections::{BTreeMap, BTreeSet};

use super::transfer::Transfer;
use super::value::AbstractValue;
use crate::algebra::{AtomKind, Formula, FormulaKind, Int, Syntax, Term};
use crate::domain::{Constraint, Domain, LinearForm};
use crate::ir::{Program, VarId};

/// The maximum number of conditions collected per loop; later ones are ignored.
const MAX_COMPARISON_COUNT: usize = 24;

pub struct LoopHints {
    /// The variables that the loop may modify, sorted.
    pub modified_variables: Vec<VarId>,
    thresholds: BTreeSet<Constraint>,
    /// Predicates on the state at the loop head that may distinguish phases, in descending priority.
    predicates: Vec<Formula>,
}

impl LoopHints {
    /// `operations` pairs each transfer of the loop with whether all successors of its node are inside the loop.
    pub fn new(program: &Program, operations: &[(&Transfer, bool)], is_live: &dyn Fn(VarId) -> bool) -> Self {
        let mut comparisons = Vec::new();
        for (operation, stays_in_loop) in operations {
            operation
                .get_branch_condition()
                .into_iter()
                .for_each(|condition| collect_comparisons(condition, *stays_in_loop, &mut comparisons));
        }
        // Maps each modified variable to the last constant assigned to it, or `None` if any assigned value is not
        // constant.
        let mut constants: BTreeMap<VarId, Option<Int>> = BTreeMap::new();
        for (operation, _) in operations {
            let constant = operation.get_assigned_value().and_then(Term::as_constant);
            for variable in operation.get_modified_variables() {
                let existing = constants.entry(*variable).or_insert(Some(Int::ZERO));
                *existing = existing.take().and(constant.clone());
            }
            // An assertion implemented as a function call assigns its condition to the parameter.
            if let Some(AtomKind::Conditional(condition, ..)) =
                operation.get_assigned_value().and_then(Term::as_atom).map(|atom| atom.get_kind())
            {
                collect_comparisons(condition, false, &mut comparisons);
            }
        }
        let modified_variables: Vec<_> = constants.keys().copied().collect();
        let mut thresholds: BTreeSet<_> = modified_variables
            .iter()
            .map(|variable| Constraint::AtMostZero(-&LinearForm::from_dim(variable.as_u32())))
            .collect();
        thresholds.extend(compute_nearby_thresholds(comparisons.iter().map(|(comparison, _)| comparison)));
        let is_phase_predicate = |comparison: &Formula| {
            let form = comparison
                .get_compared_term()
                .and_then(|term| to_linear_form(get_parity_dividend(term).unwrap_or(term)));
            form.is_some_and(|form| form.iter_dims().all(|dim| is_live(VarId::from_u32(dim))))
        };
        let branches = comparisons
            .into_iter()
            .filter(|(comparison, stays_in_loop)| *stays_in_loop && is_phase_predicate(comparison));
        let flags = constants.into_iter().filter(|(variable, _)| is_live(*variable)).filter_map(|(variable, value)| {
            Some(program.get_term(variable).make_equality(&Term::from_constant(value?)))
        });
        let predicates = branches.map(|(comparison, _)| comparison).chain(flags).collect();
        Self { modified_variables, thresholds, predicates }
    }

    fn is_modified(&self, variable: VarId) -> bool {
        self.modified_variables.binary_search(&variable).is_ok()
    }

    /// Returns an exhaustive set of phase conditions built from at most `max_predicates` predicates. Each phase has its
    /// own convex set at the loop head.
    pub fn compute_phases<D: Domain>(
        &self,
        program: &Program,
        on_entry: &[AbstractValue<D>],
        max_predicates: usize,
    ) -> Vec<Formula> {
        // A variable that the loop does not modify still distinguishes the disjuncts of `on_entry`.
        let disjoint_ranges = on_entry.windows(2).flat_map(|pair| pair[0].iter_disjoint_ranges(&pair[1]));
        let modes = disjoint_ranges.filter(|(dim, _)| !self.is_modified(VarId::from_u32(*dim))).map(|(dim, range)| {
            let (variable, constant) = (program.get_term(VarId::from_u32(dim)), range.as_point().cloned());
            constant.map_or_else(
                || variable.make_range_test(range),
                |constant| variable.make_equality(&Term::from_constant(constant)),
            )
        });
        let mut predicates: Vec<Formula> = Vec::new();
        for predicate in self.predicates.iter().cloned().chain(modes) {
            if predicates.len() < max_predicates
                && !predicates.contains(&predicate)
                && !predicates.contains(&predicate.not())
            {
                predicates.push(predicate);
            }
        }
        predicates.iter().map(enumerate_outcomes).fold(vec![Formula::from_bool(true)], |phases, outcomes| {
            phases.iter().flat_map(|phase| outcomes.iter().map(|outcome| phase.and(outcome))).collect()
        })
    }

    /// Returns the widening thresholds: those from the loop's conditions, and the constraints of `on_entry` on modified
    /// variables. Each exceeded threshold costs one iteration, so `is_coarse` keeps only the weakest of consecutive
    /// ones.
    pub fn select_thresholds(&self, on_entry: impl Iterator<Item = Constraint>, is_coarse: bool) -> Vec<Constraint> {
        let has_looser = |threshold: &Constraint| {
            self.thresholds.contains(&Constraint::AtMostZero(threshold.get_form().add_constant(-1)))
        };
        let mut thresholds =
            Vec::from_iter(self.thresholds.iter().filter(|threshold| !(is_coarse && has_looser(threshold))).cloned());
        for constraint in on_entry
            .filter(|constraint| constraint.get_form().iter_dims().any(|dim| self.is_modified(VarId::from_u32(dim))))
        {
            match constraint {
                Constraint::AtMostZero(_) => thresholds.push(constraint),
                Constraint::Zero(form) => thresholds.extend([-&form, form].map(Constraint::AtMostZero)),
                Constraint::Multiple(..) => {}
            }
        }
        thresholds.sort_unstable();
        thresholds.dedup();
        thresholds
    }
}

/// Returns `form + k <= 0` and `-form + k <= 0` for each linear form in `comparisons` and each `k` in `-1..=1`.
pub fn compute_nearby_thresholds<'a>(
    comparisons: impl IntoIterator<Item = &'a Formula>,
) -> impl Iterator<Item = Constraint> {
    let forms = comparisons.into_iter().filter_map(|comparison| to_linear_form(comparison.get_compared_term()?));
    let signed_forms = forms.flat_map(|form| [-&form, form]);
    signed_forms
        .flat_map(|signed_form| [-1, 0, 1].map(|offset| Constraint::AtMostZero(signed_form.add_constant(offset))))
}

/// Returns the exhaustive cases of `predicate`. A linear equality gives three (`<`, `=`, `>`), since `!=` is not
/// convex.
pub fn enumerate_outcomes(predicate: &Formula) -> Vec<Formula> {
    match predicate.get_kind() {
        FormulaKind::Zero(term) | FormulaKind::NonZero(term) if to_linear_form(term).is_some() => {
            vec![
                term.make_less_than(&Term::make_zero()),
                Formula::make_equal_zero(term),
                Term::make_zero().make_less_than(term),
            ]
        }
        _ => vec![predicate.clone(), predicate.not()],
    }
}

fn collect_comparisons(condition: &Formula, stays_in_loop: bool, comparisons: &mut Vec<(Formula, bool)>) {
    match condition.get_kind() {
        _ if comparisons.len() == MAX_COMPARISON_COUNT
            || comparisons.iter().any(|(existing, _)| existing == condition) => {}
        FormulaKind::And(operands) | FormulaKind::Or(operands) => {
            // Connectives count toward `MAX_COMPARISON_COUNT`, which bounds the traversal of shared subformulas.
            comparisons.push((condition.clone(), false));
            operands.iter().for_each(|operand| collect_comparisons(operand, stays_in_loop, comparisons));
        }
        _ => comparisons.push((condition.clone(), stays_in_loop)),
    }
}

/// Returns `x` if `x mod 2` is the only atom in `term`.
fn get_parity_dividend(term: &Term) -> Option<&Term> {
    let mut factors = term.iter_factors();
    match (factors.next()?.get_kind(), factors.next()) {
        (AtomKind::Modulo(dividend, divisor), None) if *divisor == Term::from_constant(2) => Some(dividend),
        _ => None,
    }
}

pub fn to_linear_form(term: &Term) -> Option<LinearForm> {
    let variable_part = term.drop_constant();
    let terms = variable_part.get_summands().iter().map(|(monomial, coefficient)| match &monomial[..] {
        [atom] => Some((VarId::from_symbol(atom.as_symbol()?)?.as_u32(), coefficient.clone())),
        _ => None,
    });
    Some(LinearForm::new(terms.collect::<Option<Vec<_>>>()?, term.get_constant_part()))
}

/// Returns `term` as it is if no operation in it wraps.
pub fn remove_wrap_around(term: &Term) -> Term {
    term.replace_atoms(|atom| match atom.get_kind() {
        AtomKind::Modulo(dividend, divisor) if divisor.as_constant()? > Int::from(i32::MAX) => {
            Some(remove_wrap_around(dividend))
        }
        _ => None,
    })
}
