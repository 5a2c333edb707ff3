//! Quantifier-free formulas over terms, in negation normal form.

use std::cell::RefCell;
use std::fmt;

use rustc_hash::FxHashSet;

use super::intern::{InternTable, Interned, WeakInterned};
use super::{AtomKind, Int, Interval, Term, divide_floor};

/// The constant true is the empty `And`; the constant false is the empty `Or`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum FormulaKind {
    AtMostZero(Term),
    Zero(Term),
    NonZero(Term),
    And(Vec<Formula>),
    Or(Vec<Formula>),
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Formula(Interned<FormulaKind, NegationCache>);

/// Weak reference to the negation of a formula, set by the first call of `Formula::not`.
#[derive(Default)]
struct NegationCache(RefCell<WeakInterned<FormulaKind, NegationCache>>);

thread_local! {
    static FORMULAS: RefCell<InternTable<FormulaKind, NegationCache>> = RefCell::default();
}

impl Formula {
    fn new(kind: FormulaKind) -> Self {
        Self(FORMULAS.with_borrow_mut(|formulas| formulas.intern_value(kind, |_| NegationCache::default())))
    }

    pub fn get_kind(&self) -> &FormulaKind {
        &self.0.kind
    }

    pub fn from_bool(value: bool) -> Self {
        Self::new(if value { FormulaKind::And(Vec::new()) } else { FormulaKind::Or(Vec::new()) })
    }

    pub fn as_bool(&self) -> Option<bool> {
        match self.get_kind() {
            FormulaKind::And(operands) if operands.is_empty() => Some(true),
            FormulaKind::Or(operands) if operands.is_empty() => Some(false),
            _ => None,
        }
    }

    pub fn is_true(&self) -> bool {
        self.as_bool() == Some(true)
    }

    pub fn is_false(&self) -> bool {
        self.as_bool() == Some(false)
    }

    /// Returns the term that a comparison compares with zero, or `None` for `And` and `Or`.
    pub fn get_compared_term(&self) -> Option<&Term> {
        match self.get_kind() {
            FormulaKind::AtMostZero(term) | FormulaKind::Zero(term) | FormulaKind::NonZero(term) => Some(term),
            _ => None,
        }
    }

    pub fn make_at_most_zero(term: &Term) -> Self {
        let bounds = term.compute_bounds();
        if bounds.is_at_most(0) || bounds.is_at_least(1) {
            return Self::from_bool(bounds.is_at_most(0));
        }
        lift_conditional(term, Self::make_at_most_zero).unwrap_or_else(|| {
            let content = term.drop_constant().compute_content();
            Self::new(FormulaKind::AtMostZero(term.map_coefficients(|c| -divide_floor(&-c, &content))))
        })
    }

    pub fn make_equal_zero(term: &Term) -> Self {
        if let Some(value) = term.as_constant() {
            return Self::from_bool(value.is_zero());
        }
        let (bounds, variable_part) = (term.compute_bounds(), term.drop_constant());
        let mut content = variable_part.compute_content();
        if bounds.is_at_most(-1) || bounds.is_at_least(1) || !(term.get_constant_part() % &content).is_zero() {
            return Self::from_bool(false);
        }
        if variable_part.get_summands()[0].1 < Int::ZERO {
            content = -content;
        }
        let term = term.map_coefficients(|c| c / &content);
        lift_conditional(&term, Self::make_equal_zero)
            .or_else(|| normalize_congruence(&term))
            .unwrap_or_else(|| Self::new(FormulaKind::Zero(term)))
    }

    pub fn make_conjunction(operands: impl IntoIterator<Item = Self>) -> Self {
        Self::make_connective(operands, true)
    }

    pub fn make_disjunction(operands: impl IntoIterator<Item = Self>) -> Self {
        Self::make_connective(operands, false)
    }

    fn make_connective(operands: impl IntoIterator<Item = Self>, is_and: bool) -> Self {
        let mut visited = FxHashSet::default();
        let mut flattened = Vec::new();
        for operand in operands {
            if operand.as_bool() == Some(!is_and) {
                return operand;
            }
            flattened
                .extend(operand.get_operands(is_and).iter().filter(|&inner| visited.insert(inner.clone())).cloned());
        }
        match flattened.len() {
            1 => flattened.remove(0),
            _ if flattened.iter().any(|operand| operand.is_equality() && visited.contains(&operand.not())) => {
                Self::from_bool(!is_and)
            }
            _ => Self::new(if is_and { FormulaKind::And(flattened) } else { FormulaKind::Or(flattened) }),
        }
    }

    fn is_equality(&self) -> bool {
        matches!(self.get_kind(), FormulaKind::Zero(_))
    }

    fn get_operands(&self, is_and: bool) -> &[Self] {
        match (self.get_kind(), is_and) {
            (FormulaKind::And(operands), true) | (FormulaKind::Or(operands), false) => operands,
            _ => std::slice::from_ref(self),
        }
    }

    pub fn get_conjuncts(&self) -> &[Self] {
        self.get_operands(true)
    }

    pub fn get_disjuncts(&self) -> &[Self] {
        self.get_operands(false)
    }

    /// Returns the distinct comparisons that occur in `formulas`.
    pub fn collect_literals<'a>(formulas: impl IntoIterator<Item = &'a Self>) -> Vec<Self> {
        let (mut pending, mut visited, mut literals) = (Vec::from_iter(formulas), FxHashSet::default(), Vec::new());
        while let Some(formula) = pending.pop() {
            match formula.get_kind() {
                _ if !visited.insert(formula) => {}
                FormulaKind::And(operands) | FormulaKind::Or(operands) => pending.extend(operands),
                _ => literals.push(formula.clone()),
            }
        }
        literals
    }

    pub fn and(&self, other: &Self) -> Self {
        Self::make_conjunction([self.clone(), other.clone()])
    }

    /// Builds the disjunction of `self` and `other` with shared conjuncts factored out, which simplifies path
    /// conditions at control-flow joins.
    pub fn or(&self, other: &Self) -> Self {
        let (left, right) = (self.remove_shared_conjuncts(other), other.remove_shared_conjuncts(self));
        let disjunction =
            if left.not() == right { Self::from_bool(true) } else { Self::make_disjunction([left.clone(), right]) };
        self.remove_shared_conjuncts(&left).and(&disjunction)
    }

    /// Returns the conjunction of the conjuncts of `self` that are not conjuncts of `other`.
    pub fn remove_shared_conjuncts(&self, other: &Self) -> Self {
        let other_conjuncts: FxHashSet<_> = other.get_conjuncts().iter().collect();
        Self::make_conjunction(
            self.get_conjuncts().iter().filter(|operand| !other_conjuncts.contains(operand)).cloned(),
        )
    }

    pub fn make_implication(&self, other: &Self) -> Self {
        Self::make_disjunction([self.not(), other.clone()])
    }

    pub fn make_equivalence(&self, other: &Self) -> Self {
        if self == other {
            Self::from_bool(true)
        } else {
            self.make_implication(other).and(&other.make_implication(self))
        }
    }

    #[allow(clippy::should_implement_trait)]
    pub fn not(&self) -> Self {
        let cached = self.0.derived.0.borrow().upgrade_reference();
        cached.map(Self).unwrap_or_else(|| {
            let negation = Self::new(match self.get_kind() {
                FormulaKind::AtMostZero(term) => FormulaKind::AtMostZero(-term + 1),
                FormulaKind::Zero(term) => FormulaKind::NonZero(term.clone()),
                FormulaKind::NonZero(term) => FormulaKind::Zero(term.clone()),
                FormulaKind::And(operands) => FormulaKind::Or(operands.iter().map(Self::not).collect()),
                FormulaKind::Or(operands) => FormulaKind::And(operands.iter().map(Self::not).collect()),
            });
            self.0.derived.0.replace(WeakInterned::from_interned(&negation.0));
            negation
        })
    }
}

/// If `term` is `c * (condition ? a : b) + d`, applies `compare` to each branch separately. This converts C's integer
/// truth values back into formulas.
fn lift_conditional(term: &Term, compare: fn(&Term) -> Formula) -> Option<Formula> {
    let variable_part = term.drop_constant();
    let [(monomial, coefficient)] = variable_part.get_summands() else { return None };
    let [atom] = &monomial[..] else { return None };
    let AtomKind::Conditional(condition, then, otherwise) = atom.get_kind() else { return None };
    let is_nested =
        |branch: &Term| branch.iter_factors().any(|atom| matches!(atom.get_kind(), AtomKind::Conditional(..)));
    if is_nested(then) || is_nested(otherwise) {
        return None;
    }
    let [a, b] = [then, otherwise].map(|branch| {
        compare(&(branch.scale_coefficients(coefficient) + Term::from_constant(term.get_constant_part())))
    });
    Some(match (a.as_bool(), b.as_bool()) {
        _ if a == b => a,
        (Some(true), _) => Formula::make_disjunction([condition.clone(), b]),
        (_, Some(true)) => Formula::make_disjunction([condition.not(), a]),
        _ => Formula::make_disjunction([condition.and(&a), condition.not().and(&b)]),
    })
}

/// Normalizes `a mod m = b mod m` and `a mod m = b` (`b` constant) to `(a - b) mod m = 0`. Returns `None` if `term = 0`
/// has neither form.
fn normalize_congruence(term: &Term) -> Option<Formula> {
    let modulus = term.iter_factors().find_map(|atom| match atom.get_kind() {
        AtomKind::Modulo(_, modulus) => modulus.as_constant().filter(|m| *m > Int::ONE),
        _ => None,
    })?;
    if !term.compute_bounds().is_within(&Interval::new(1 - &modulus, &modulus - 1)) {
        return None;
    }
    let mut difference = term.reduce_modulo(&modulus);
    if difference.drop_constant().get_summands().first().is_some_and(|(_, c)| *c < Int::ZERO) {
        difference = -difference;
    }
    let remainder = difference.make_modulo(&Term::from_constant(modulus));
    Some(
        remainder
            .as_constant()
            .map_or_else(|| Formula::new(FormulaKind::Zero(remainder)), |r| Formula::from_bool(r.is_zero())),
    )
}

impl Term {
    pub fn make_less_equal(&self, other: &Self) -> Formula {
        Formula::make_at_most_zero(&(self - other))
    }

    pub fn make_greater_equal(&self, other: &Self) -> Formula {
        other.make_less_equal(self)
    }

    pub fn make_less_than(&self, other: &Self) -> Formula {
        Formula::make_at_most_zero(&(self - other + 1))
    }

    pub fn make_equality(&self, other: &Self) -> Formula {
        Formula::make_equal_zero(&(self - other))
    }

    pub fn make_nonzero_test(&self) -> Formula {
        Formula::make_equal_zero(self).not()
    }

    pub fn make_range_test(&self, range: &Interval) -> Formula {
        let low = range.low.iter().map(|low| self.make_greater_equal(&Self::from_constant(low.clone())));
        Formula::make_conjunction(
            low.chain(range.high.iter().map(|high| self.make_less_equal(&Self::from_constant(high.clone())))),
        )
    }
}

impl fmt::Debug for Formula {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.get_kind() {
            FormulaKind::AtMostZero(term) => write!(f, "{term:?} <= 0"),
            FormulaKind::Zero(term) => write!(f, "{term:?} = 0"),
            FormulaKind::NonZero(term) => write!(f, "{term:?} != 0"),
            FormulaKind::And(operands) => write!(f, "and{operands:?}"),
            FormulaKind::Or(operands) => write!(f, "or{operands:?}"),
        }
    }
}
