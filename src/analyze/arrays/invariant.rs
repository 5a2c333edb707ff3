//! Universally quantified invariants, and the matching that selects their instances.

use itertools::Itertools;

use super::symbols::{
    Read, collect_reads, count_bound_variables, get_bound_index, ignore_wraparound, make_bound_symbol,
};
use super::templates::list_conditions;
use crate::algebra::{Formula, FormulaKind, Int, Syntax, Term, compute_abs};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// Describes the elements that the loop has not written.
    Frame,
    /// Describes what past iterations have established, so an enclosing loop may generalize it.
    Progress,
    /// Relates the entries of histories.
    History,
}

/// States that `guard` implies `body`, for all values of the bound variables.
#[derive(Debug)]
pub struct Invariant {
    pub purpose: Purpose,
    pub guard: Formula,
    pub body: Formula,
    /// A read that `body` defines, and its value.
    pub definition: Option<(Read, Term)>,
    pub variable_count: usize,
    /// The reads that select instances.
    pub triggers: Vec<Pattern>,
}

#[derive(Debug)]
pub struct Pattern {
    pub read: Read,
    /// The bound variables in the arguments.
    pub variables: Vec<usize>,
}

impl Invariant {
    pub fn new(purpose: Purpose, guard: Formula, body: Formula) -> Self {
        let formula = guard.make_implication(&body);
        let triggers = collect_reads(&formula).into_iter().filter_map(Pattern::from_read).collect();
        Self { purpose, guard, body, definition: None, variable_count: count_bound_variables(&formula), triggers }
    }

    pub fn from_formula(body: Formula) -> Self {
        Self::new(Purpose::Progress, Formula::from_bool(true), body)
    }

    pub fn from_definition(purpose: Purpose, guard: Formula, subject: &Read, value: Term) -> Self {
        let body = subject.to_term().make_equality(&value);
        Self::new(purpose, guard, body).with_definition(subject, value)
    }

    pub fn with_definition(self, subject: &Read, value: Term) -> Self {
        Self { definition: Some((subject.clone(), value)), ..self.with_trigger(subject) }
    }

    /// Makes `read` the only trigger, if it determines each bound variable.
    pub fn with_trigger(self, read: &Read) -> Self {
        match Pattern::from_read(read.clone()).filter(|pattern| pattern.variables.len() == self.variable_count) {
            Some(pattern) => Self { triggers: vec![pattern], ..self },
            None => self,
        }
    }

    /// Turns `a[x] < a[x + y + 1]` into `a[x] < a[y]`, so that each read determines one variable.
    pub fn separate_variables(self) -> Self {
        let is_determined = |variable: usize| self.triggers.iter().any(|pattern| pattern.variables == [variable]);
        let find_shift = |pattern: &Pattern| {
            let variable =
                pattern.variables.iter().copied().filter(|variable| !is_determined(*variable)).exactly_one().ok()?;
            let (offset, slope) = pattern.read.index.as_ref()?.split_affine(make_bound_symbol(variable))?;
            let value = (Term::from(make_bound_symbol(variable)) - offset) * &slope;
            (slope.raise_to_power(2) == Term::from_constant(1)).then_some((make_bound_symbol(variable), value))
        };
        let Some((symbol, value)) = self.triggers.iter().find_map(find_shift).filter(|_| self.definition.is_none())
        else {
            return self;
        };
        Self::new(self.purpose, self.guard.replace_symbol(symbol, &value), self.body.replace_symbol(symbol, &value))
    }

    pub fn to_formula(&self) -> Formula {
        self.guard.make_implication(&self.body)
    }

    /// Returns the values of the only bound variable that satisfy one of the equations in the body, such as the index of
    /// an earlier store.
    pub fn list_special_values(&self) -> Vec<Term> {
        let conditions = list_conditions(&self.body).into_iter();
        let solve = |literal: &Formula| match literal.get_kind() {
            FormulaKind::Zero(term) | FormulaKind::NonZero(term) => solve_index(term, &Term::make_zero(), &[0])?.pop(),
            _ => None,
        };
        let formulas = conditions.chain([self.body.clone()]).collect_vec();
        let is_applicable = self.variable_count == 1 && self.definition.is_none();
        Formula::collect_literals(formulas.iter().filter(|_| is_applicable)).iter().filter_map(solve).unique().collect()
    }
}

pub fn list_bound_variables(term: &Term) -> Vec<usize> {
    term.collect_symbols().into_iter().filter_map(get_bound_index).sorted().collect()
}

impl Pattern {
    fn from_read(read: Read) -> Option<Self> {
        let pattern = Self { variables: list_bound_variables(&read.to_term()), read };
        (!pattern.variables.is_empty() && pattern.match_read(&pattern.read).is_some()).then_some(pattern)
    }

    /// Returns values of `variables` for which this is the same element as `other`, if any values are.
    pub fn match_read(&self, other: &Read) -> Option<Vec<Term>> {
        (self.read.sequence == other.sequence).then_some(())?;
        let mut arguments = self.read.iter_arguments().zip(other.iter_arguments());
        let (pattern, argument) = arguments.find(|(pattern, _)| list_bound_variables(pattern) == self.variables)?;
        let values = solve_index(pattern, argument, &self.variables)?;
        let get_value = |symbol| {
            Some(values[self.variables.iter().position(|index| Some(*index) == get_bound_index(symbol))?].clone())
        };
        (!pattern.substitute_symbols(get_value).make_equality(argument).is_false()).then_some(values)
    }
}

/// Solves `pattern = index` for `variables`, as the digits of a number in a mixed radix.
pub fn solve_index(pattern: &Term, index: &Term, variables: &[usize]) -> Option<Vec<Term>> {
    let (mut offset, mut strides) = (ignore_wraparound(pattern), Vec::new());
    for (rank, variable) in variables.iter().enumerate() {
        let stride;
        (offset, stride) = offset.split_affine(make_bound_symbol(*variable))?;
        (!stride.is_zero() && list_bound_variables(&stride).is_empty()).then_some(())?;
        strides.push((rank, stride));
    }
    strides.sort_by_key(|(_, stride)| (stride.get_degree(), compute_abs(&stride.compute_content())));
    let is_negative = |stride: &Term| stride.get_summands()[0].1 < Int::ZERO;
    let (mut rest, mut values) = (index - &offset, vec![Term::make_zero(); variables.len()]);
    while let Some((rank, stride)) = strides.pop() {
        let value = match stride.as_constant() {
            Some(size) if strides.last().is_some_and(|(_, next)| is_negative(next)) => {
                (-&rest).make_quotient(&Term::from_constant(-size))
            }
            Some(_) => rest.make_quotient(&stride),
            None => {
                rest = ignore_wraparound(&rest);
                divide_syntactically(&rest, &stride)?
            }
        };
        rest = rest - &stride * &value;
        values[rank] = value;
    }
    Some(values)
}

/// Returns the cofactor of the monomial `divisor` in `dividend`.
fn divide_syntactically(dividend: &Term, divisor: &Term) -> Option<Term> {
    let [(factors, coefficient)] = divisor.get_summands() else { return None };
    let divide = |(monomial, other): &(Vec<_>, Int)| {
        let mut monomial = monomial.clone();
        for factor in factors {
            monomial.remove(monomial.iter().position(|atom| atom == factor)?);
        }
        (other % coefficient).is_zero().then(|| (monomial, other / coefficient))
    };
    Some(Term::from_summands(dividend.get_summands().iter().filter_map(divide).collect()))
}
