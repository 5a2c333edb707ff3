//! Evaluates terms and formulas on a convex set by case splitting. Wrap-around, encoded as remainders, is linearized
//! here.

use super::value::AbstractValue;
use crate::algebra::{Atom, AtomKind, Formula, FormulaKind, Int, Interval, Term};
use crate::domain::{Constraint, Dim, Domain, LinearForm};
use crate::ir::{Program, VarId};

/// The maximum number of cases that one operation may add. Further cases are joined immediately.
const MAX_CASE_SPLITS: usize = 8;
/// The maximum number of subterms and subformulas that one operation may visit. Further ones are unconstrained.
const MAX_VISITED_NODES: usize = 400;
/// A division whose quotient has at most this many possible values is split into one case per value.
const MAX_QUOTIENT_CASES: usize = 3;
/// Reduction visits every constraint, so it is skipped for values with a higher cost (about 50 bounded variables).
const MAX_COST_FOR_REDUCTION: usize = 6;

#[derive(Clone)]
struct Division {
    dividend: LinearForm,
    divisor: Int,
    quotient: LinearForm,
    remainder: LinearForm,
}

/// A subset of the input value, with a cache of evaluated atoms and divisions so that equal subterms get equal forms.
#[derive(Clone)]
struct Case<D> {
    value: AbstractValue<D>,
    atoms: Vec<(Atom, LinearForm)>,
    divisions: Vec<Division>,
}

type EvaluatedCases<D> = Vec<(Case<D>, LinearForm)>;

/// The state of one assumption or assignment. All returned sets are nonempty.
pub struct Linearizer<'a> {
    program: &'a Program,
    next_temporary: Dim,
    remaining_splits: usize,
    remaining_steps: usize,
}

impl<D: Domain> Case<D> {
    fn new(value: AbstractValue<D>) -> Self {
        Self { value, atoms: Vec::new(), divisions: Vec::new() }
    }
}

impl<'a> Linearizer<'a> {
    pub fn new(program: &'a Program) -> Self {
        Self {
            program,
            next_temporary: program.variables.len() as Dim,
            remaining_splits: MAX_CASE_SPLITS,
            remaining_steps: MAX_VISITED_NODES,
        }
    }

    /// Returns sets whose union contains the subset of `value` that satisfies `formula`.
    pub fn apply_assumption<D: Domain>(mut self, value: AbstractValue<D>, formula: &Formula) -> Vec<AbstractValue<D>> {
        let cases = self.assume_formula(Case::new(value), formula);
        self.forget_temporaries(cases)
    }

    /// Returns sets whose union contains the image of `value` under `dim := term`.
    pub fn apply_assignment<D: Domain>(
        mut self,
        value: AbstractValue<D>,
        dim: Dim,
        term: &Term,
    ) -> Vec<AbstractValue<D>> {
        let assigned = self.evaluate_term(Case::new(value), term).into_iter().map(|(mut case, form)| {
            case.value.assign_dim(self.program, dim, &form);
            case
        });
        self.forget_temporaries(assigned)
    }

    fn forget_temporaries<D: Domain>(&self, cases: impl IntoIterator<Item = Case<D>>) -> Vec<AbstractValue<D>> {
        let first_temporary = self.program.variables.len() as Dim;
        let mut values: Vec<_> = cases.into_iter().map(|case| case.value).filter(|value| !value.is_bottom()).collect();
        if self.next_temporary > first_temporary {
            values.iter_mut().for_each(|value| value.forget_dims(&|dim| dim >= first_temporary));
        }
        values
    }

    fn try_consume_step(&mut self) -> bool {
        self.remaining_steps = self.remaining_steps.saturating_sub(1);
        self.remaining_steps > 0
    }

    fn try_consume_splits(&mut self, case_count: usize) -> bool {
        self.remaining_splits
            .checked_sub(case_count.saturating_sub(1))
            .inspect(|remaining| self.remaining_splits = *remaining)
            .is_some()
    }

    fn allocate_temporary(&mut self) -> Dim {
        self.next_temporary += 1;
        self.next_temporary - 1
    }

    fn make_fresh_value<D: Domain>(&mut self, case: &mut Case<D>, range: &Interval) -> LinearForm {
        if let Some(value) = range.as_point() {
            return LinearForm::from_constant(value.clone());
        }
        let dim = self.allocate_temporary();
        case.value.constrain_fresh_dim(self.program, dim, range);
        LinearForm::from_dim(dim)
    }

    fn reduce_if_cheap<D: Domain>(&self, value: &mut AbstractValue<D>) {
        if value.estimate_cost() <= MAX_COST_FOR_REDUCTION {
            value.reduce_ranges(self.program);
        }
    }

    fn constrain_case<D: Domain>(&self, mut case: Case<D>, constraint: &Constraint) -> Option<Case<D>> {
        case.value.assume_constraint(self.program, constraint);
        (!case.value.is_bottom()).then_some(case)
    }

    /// Returns `parts`, the subcases of `parent`, or their join if they exceed `remaining_splits`.
    fn split_or_join<D: Domain>(&mut self, parent: Case<D>, parts: Vec<Case<D>>) -> Vec<Case<D>> {
        if self.try_consume_splits(parts.len()) {
            return parts;
        }
        let joined = parts.into_iter().map(|part| part.value).reduce(|a, b| a.compute_join(&b));
        Vec::from_iter(joined.map(|value| Case { value, ..parent }))
    }

    fn assume_formula<D: Domain>(&mut self, case: Case<D>, formula: &Formula) -> Vec<Case<D>> {
        if !self.try_consume_step() {
            return vec![case];
        }
        match formula.get_kind() {
            FormulaKind::And(parts) => parts.iter().fold(vec![case], |cases, part| {
                cases.into_iter().flat_map(|case| self.assume_formula(case, part)).collect()
            }),
            FormulaKind::Or(parts) => {
                let parts = parts.iter().flat_map(|part| self.assume_formula(case.clone(), part)).collect();
                self.split_or_join(case, parts)
            }
            FormulaKind::AtMostZero(term) => self.assume_comparison(case, term, Constraint::AtMostZero),
            FormulaKind::Zero(term) => match as_remainder(term) {
                Some((dividend, m)) => {
                    self.assume_comparison(case, dividend, |form| Constraint::Multiple(form, m.clone()))
                }
                None => self.assume_comparison(case, term, Constraint::Zero),
            },
            FormulaKind::NonZero(term) => match as_remainder(term).filter(|(_, m)| *m == Int::from(2)) {
                Some((dividend, m)) => {
                    self.assume_comparison(case, dividend, |form| Constraint::Multiple(form.add_constant(1), m.clone()))
                }
                None => self
                    .evaluate_term(case, term)
                    .into_iter()
                    .flat_map(|(case, form)| self.assume_nonzero(case, &form))
                    .collect(),
            },
        }
    }

    fn assume_comparison<D: Domain>(
        &mut self,
        case: Case<D>,
        term: &Term,
        make_constraint: impl Fn(LinearForm) -> Constraint,
    ) -> Vec<Case<D>> {
        self.evaluate_term(case, term)
            .into_iter()
            .filter_map(|(case, form)| self.constrain_case(case, &make_constraint(form)))
            .collect()
    }

    fn assume_nonzero<D: Domain>(&mut self, case: Case<D>, form: &LinearForm) -> Vec<Case<D>> {
        let inequalities = Constraint::Zero(form.clone()).compute_negation().unwrap_or_default();
        let parts =
            inequalities.iter().filter_map(|inequality| self.constrain_case(case.clone(), inequality)).collect();
        self.split_or_join(case, parts)
    }

    fn evaluate_term<D: Domain>(&mut self, mut case: Case<D>, term: &Term) -> EvaluatedCases<D> {
        if term.get_summands().len() > self.remaining_steps {
            let form = self.make_fresh_value(&mut case, &term.compute_bounds());
            return vec![(case, form)];
        }
        term.get_summands().iter().fold(vec![(case, LinearForm::default())], |sums, (monomial, coefficient)| {
            let add = |(case, sum): (Case<D>, LinearForm)| {
                let products = self.evaluate_monomial(case, monomial).into_iter();
                products.map(move |(case, product)| (case, &sum + &product.scale_coefficients(coefficient)))
            };
            sums.into_iter().flat_map(add).collect()
        })
    }

    fn evaluate_monomial<D: Domain>(&mut self, case: Case<D>, factors: &[Atom]) -> EvaluatedCases<D> {
        let Some(first) = factors.first() else { return vec![(case, LinearForm::from_constant(1))] };
        if factors.len() == 1 {
            return self.evaluate_atom(case, first);
        }
        let exponent = factors.iter().take_while(|factor| *factor == first).count();
        let mut products = Vec::new();
        for (case, base) in self.evaluate_atom(case, first) {
            for (mut case, rest) in self.evaluate_monomial(case, &factors[exponent..]) {
                let [base_range, rest_range] = [&base, &rest].map(|form| case.value.compute_bounds(self.program, form));
                let power = base_range.raise_to_power(exponent);
                let product = match (power.as_point(), rest_range.as_point()) {
                    (Some(factor), _) => rest.scale_coefficients(factor),
                    (_, Some(factor)) if exponent == 1 => base.scale_coefficients(factor),
                    _ => self.make_fresh_value(&mut case, &power.multiply_interval(&rest_range)),
                };
                products.push((case, product));
            }
        }
        products.retain(|(case, _)| !case.value.is_bottom());
        products
    }

    fn evaluate_atom<D: Domain>(&mut self, mut case: Case<D>, atom: &Atom) -> EvaluatedCases<D> {
        if let Some(variable) = atom.as_symbol().and_then(VarId::from_symbol) {
            return vec![(case, LinearForm::from_dim(variable.as_u32()))];
        }
        if let Some((_, form)) = case.atoms.iter().find(|(cached, _)| cached == atom).cloned() {
            return vec![(case, form)];
        }
        let may_descend = self.try_consume_step();
        let mut results = match atom.get_kind() {
            AtomKind::Conditional(condition, then, otherwise) if may_descend => {
                self.evaluate_conditional(case, [(condition, then), (&condition.not(), otherwise)])
            }
            AtomKind::Quotient(a, b) | AtomKind::Modulo(a, b) if may_descend => {
                let mut results = Vec::new();
                for (case, dividend) in self.evaluate_term(case, a) {
                    for (case, divisor) in self.evaluate_term(case, b) {
                        results.extend(self.evaluate_division(case, atom, &dividend, &divisor));
                    }
                }
                results
            }
            _ => {
                let form = self.make_fresh_value(&mut case, atom.get_bounds());
                vec![(case, form)]
            }
        };
        results.retain(|(case, _)| !case.value.is_bottom());
        results.iter_mut().for_each(|(case, form)| case.atoms.push((atom.clone(), form.clone())));
        results
    }

    fn evaluate_conditional<D: Domain>(
        &mut self,
        case: Case<D>,
        branches: [(&Formula, &Term); 2],
    ) -> EvaluatedCases<D> {
        let (mut results, mut feasible_branch_count) = (Vec::new(), 0);
        for (condition, branch) in branches {
            let parts = self.assume_formula(case.clone(), condition);
            feasible_branch_count += usize::from(!parts.is_empty());
            results.extend(parts.into_iter().flat_map(|part| self.evaluate_term(part, branch)));
        }
        if self.try_consume_splits(feasible_branch_count) {
            return results;
        }
        let dim = self.allocate_temporary();
        let assigned = results.into_iter().map(|(mut part, form)| {
            part.value.assign_dim(self.program, dim, &form);
            part.value
        });
        Vec::from_iter(
            assigned.reduce(|a, b| a.compute_join(&b)).map(|value| (Case { value, ..case }, LinearForm::from_dim(dim))),
        )
    }

    /// Evaluates the quotient or remainder `atom` from its evaluated operands `dividend` and `divisor_form`.
    fn evaluate_division<D: Domain>(
        &mut self,
        mut case: Case<D>,
        atom: &Atom,
        dividend: &LinearForm,
        divisor_form: &LinearForm,
    ) -> EvaluatedCases<D> {
        let is_quotient = matches!(atom.get_kind(), AtomKind::Quotient(..));
        let divisor_range = case.value.compute_bounds(self.program, divisor_form);
        if let Some(divisor) = divisor_range.as_point().filter(|divisor| **divisor > Int::ZERO) {
            let select = |(case, division): (_, Division)| {
                (case, if is_quotient { division.quotient } else { division.remainder })
            };
            return self.divide_by_constant(case, dividend, divisor).into_iter().map(select).collect();
        }
        let (dividend_range, is_positive) =
            (case.value.compute_bounds(self.program, dividend), divisor_range.is_at_least(1));
        let range = match (is_positive, is_quotient) {
            (false, _) => Interval::UNBOUNDED,
            (true, true) => dividend_range.divide_interval(&divisor_range),
            (true, false) => Interval::from_lower_bound(0),
        };
        let result = self.make_fresh_value(&mut case, &range);
        if is_positive && !is_quotient {
            case.value
                .assume_constraint(self.program, &Constraint::AtMostZero((&result - divisor_form).add_constant(1)));
        }
        if is_positive && dividend_range.is_at_least(0) {
            case.value.assume_constraint(self.program, &Constraint::AtMostZero(&result - dividend));
        }
        vec![(case, result)]
    }

    fn divide_by_constant<D: Domain>(
        &mut self,
        mut case: Case<D>,
        dividend: &LinearForm,
        divisor: &Int,
    ) -> Vec<(Case<D>, Division)> {
        let is_same = |cached: &&Division| cached.dividend == *dividend && cached.divisor == *divisor;
        if let Some(cached) = case.divisions.iter().find(is_same).cloned() {
            return vec![(case, cached)];
        }
        let compute_quotient_range = |value: &AbstractValue<D>| {
            value.compute_bounds(self.program, dividend).divide_interval(&Interval::from_point(divisor.clone()))
        };
        let mut quotient_range = compute_quotient_range(&case.value);
        if quotient_range.as_point().is_none() {
            self.reduce_if_cheap(&mut case.value);
            quotient_range = compute_quotient_range(&case.value);
        }
        if case.value.is_bottom() {
            return Vec::new();
        }
        let results =
            match enumerate_small_range(&quotient_range).filter(|quotients| self.try_consume_splits(quotients.len())) {
                Some(quotients) => {
                    let is_split = quotients.len() > 1;
                    let make_quotient_case = |quotient: Int| {
                        let (mut case, remainder) = (case.clone(), dividend.add_constant(-(&quotient * divisor)));
                        if is_split {
                            self.constrain_remainder(&mut case, &remainder, divisor);
                        }
                        (case, LinearForm::from_constant(quotient), remainder)
                    };
                    quotients.into_iter().map(make_quotient_case).collect()
                }
                None => vec![self.divide_with_temporaries(case, dividend, divisor, &quotient_range)],
            };
        let record = |(mut case, quotient, remainder): (Case<D>, _, _)| {
            let division = Division { dividend: dividend.clone(), divisor: divisor.clone(), quotient, remainder };
            case.divisions.push(division.clone());
            (case, division)
        };
        results.into_iter().map(record).collect()
    }

    /// Restricts `case` to `0 <= remainder < divisor`. Bounds that are already implied are not added to the relations.
    fn constrain_remainder<D: Domain>(&self, case: &mut Case<D>, remainder: &LinearForm, divisor: &Int) {
        for excess in [-remainder, remainder.add_constant(1 - divisor)] {
            if !case.value.compute_bounds(self.program, &excess).is_at_most(0) {
                case.value.assume_constraint(self.program, &Constraint::AtMostZero(excess));
            }
        }
        self.reduce_if_cheap(&mut case.value);
    }

    /// Represents the quotient and the remainder as temporary dimensions, without a case split.
    fn divide_with_temporaries<D: Domain>(
        &mut self,
        mut case: Case<D>,
        dividend: &LinearForm,
        divisor: &Int,
        quotient_range: &Interval,
    ) -> (Case<D>, LinearForm, LinearForm) {
        let constant_remainder = case.value.compute_congruence(dividend).get_remainder(divisor);
        let remainder = self.make_fresh_value(
            &mut case,
            &constant_remainder.map_or_else(|| Interval::new(0, divisor - 1), Interval::from_point),
        );
        let quotient = self.make_fresh_value(&mut case, quotient_range);
        let divisible_part = dividend - &remainder;
        // Omit the equality if `divisor` exceeds `i32`: it would only add large coefficients to the relations.
        if i32::try_from(divisor).is_ok() {
            case.value.assume_constraint(
                self.program,
                &Constraint::Zero(&divisible_part - &quotient.scale_coefficients(divisor)),
            );
        }
        case.value.assume_constraint(self.program, &Constraint::Multiple(divisible_part, divisor.clone()));
        (case, quotient, remainder)
    }
}

/// Returns the dividend and divisor if `term` is a remainder by a positive constant that fits in `i32` and its quotient
/// has more than `MAX_QUOTIENT_CASES` values.
fn as_remainder(term: &Term) -> Option<(&Term, Int)> {
    let AtomKind::Modulo(dividend, divisor) = term.as_atom()?.get_kind() else { return None };
    // Comparisons of wrapped values also match; a convex domain is more precise on them when split by quotient.
    let divisor = divisor.as_constant().filter(|divisor| *divisor > Int::ZERO)?;
    let quotient_range = dividend.compute_bounds().divide_interval(&Interval::from_point(divisor.clone()));
    (enumerate_small_range(&quotient_range).is_none() && i32::try_from(&divisor).is_ok()).then_some((dividend, divisor))
}

/// Returns the elements of `range` if there are at most `MAX_QUOTIENT_CASES`.
fn enumerate_small_range(range: &Interval) -> Option<Vec<Int>> {
    let (low, high) = (range.low.as_ref()?, range.high.as_ref()?);
    let count =
        usize::try_from((high - low + Int::ONE).max(Int::ZERO)).ok().filter(|count| *count <= MAX_QUOTIENT_CASES)?;
    Some((0..count).map(|offset| low + offset).collect())
}
