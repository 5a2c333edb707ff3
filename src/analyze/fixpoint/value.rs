//! A convex set of valuations of a program's variables.
//!
//! The range of each variable's type is implicit. Bounds implied only by types are excluded from the relational domain,
//! where an n-dimensional box would have 2^n vertices.

use std::collections::BTreeSet;
use std::rc::Rc;

use crate::algebra::{Int, Interval, compute_abs};
use crate::domain::{Congruence, Constraint, Dim, Domain, Intervals, LinearForm};
use crate::ir::{Program, VarId};

/// A variable's dimension equals its `VarId`. Higher dimensions are temporaries.
#[derive(Clone, Debug)]
pub struct AbstractValue<D> {
    /// Stores only bounds that are tighter than those of the variable's type.
    ranges: Intervals,
    relations: Option<D>,
    /// The variables that a join does not relate to others.
    unrelated_variables: Option<Rc<BTreeSet<VarId>>>,
}

fn get_type_range(program: &Program, dim: Dim) -> Interval {
    program.variables.get(VarId::from_u32(dim)).map_or(Interval::UNBOUNDED, |variable| variable.ty.get_range())
}

impl<D: Domain> AbstractValue<D> {
    pub fn make_top(is_relational: bool) -> Self {
        Self { ranges: Intervals::make_top(), relations: is_relational.then(D::make_top), unrelated_variables: None }
    }

    /// Makes each join of the values that derive from this one keep only the intervals of `variables`.
    pub fn exclude_from_joins(&mut self, variables: BTreeSet<VarId>) {
        self.unrelated_variables = (!variables.is_empty()).then(|| variables.into());
    }

    pub fn to_unconstrained(&self) -> Self {
        Self::make_top(self.relations.is_some())
    }

    pub fn is_bottom(&self) -> bool {
        self.ranges.is_bottom() || self.relations.as_ref().is_some_and(D::is_bottom)
    }

    pub fn is_subset_of(&self, other: &Self) -> bool {
        self.ranges.is_subset_of(&other.ranges) && self.combine_relations(other, D::is_subset_of).unwrap_or(true)
    }

    fn combine_relations<T>(&self, other: &Self, combine: impl Fn(&D, &D) -> T) -> Option<T> {
        Some(combine(self.relations.as_ref()?, other.relations.as_ref()?))
    }

    pub fn compute_join(&self, other: &Self) -> Self {
        let join_relations = |left: &D, right: &D| {
            let Some(unrelated) = &self.unrelated_variables else { return left.compute_join(right) };
            let mut operands = [left.clone(), right.clone()];
            operands.iter_mut().for_each(|own| own.forget_dims(&|dim| unrelated.contains(&VarId::from_u32(dim))));
            operands[0].compute_join(&operands[1])
        };
        Self {
            ranges: self.ranges.compute_join(&other.ranges),
            relations: self.combine_relations(other, join_relations),
            unrelated_variables: self.unrelated_variables.clone(),
        }
    }

    pub fn compute_widening(&self, program: &Program, larger: &Self, thresholds: &[Constraint]) -> Self {
        let range_thresholds =
            thresholds.iter().map(|threshold| Constraint::AtMostZero(larger.fold_constants(threshold.get_form())));
        let mut widened = Self {
            ranges: self.ranges.compute_widening(&larger.ranges, &range_thresholds.collect::<Vec<_>>()),
            relations: self.combine_relations(larger, |old, new| old.compute_widening(new, thresholds)),
            unrelated_variables: self.unrelated_variables.clone(),
        };
        for dim in thresholds.iter().flat_map(|threshold| threshold.get_form().iter_dims()) {
            widened.set_range(program, dim, &widened.ranges.get_range(dim).clone());
        }
        widened
    }

    /// Returns `form` with its constant dimensions replaced by their values.
    fn fold_constants(&self, form: &LinearForm) -> LinearForm {
        let constant = |dim: Dim| self.ranges.get_range(dim).as_point();
        let variable_terms = form.get_terms().iter().filter(|(dim, _)| constant(*dim).is_none()).cloned();
        LinearForm::new(variable_terms, form.compute_value(|dim| constant(dim).cloned().unwrap_or_default()))
    }

    fn get_range(&self, program: &Program, dim: Dim) -> Interval {
        self.ranges.get_range(dim).compute_meet(&get_type_range(program, dim))
    }

    fn set_range(&mut self, program: &Program, dim: Dim, range: &Interval) {
        let type_range = get_type_range(program, dim);
        let mut range = range.compute_meet(&type_range);
        if range.as_point().is_none() && !range.is_empty() {
            range.low.take_if(|low| type_range.low.as_ref() == Some(low));
            range.high.take_if(|high| type_range.high.as_ref() == Some(high));
        }
        self.ranges.set_range(dim, range);
    }

    pub fn compute_bounds(&self, program: &Program, form: &LinearForm) -> Interval {
        let interval_bounds = form.compute_bounds_with(|dim| self.get_range(program, dim));
        match &self.relations {
            Some(relations) if interval_bounds.as_point().is_none() => relations
                .compute_congruence(form)
                .tighten_interval(&interval_bounds.compute_meet(&relations.compute_bounds(form))),
            _ => interval_bounds,
        }
    }

    pub fn compute_congruence(&self, form: &LinearForm) -> Congruence {
        self.relations.as_ref().map_or(Congruence::ANY, |relations| relations.compute_congruence(form))
    }

    pub fn implies_constraint(&self, program: &Program, constraint: &Constraint) -> bool {
        self.is_bottom()
            || constraint.is_implied_by(|form| self.compute_bounds(program, form), |form| self.compute_congruence(form))
    }

    pub fn assume_constraint(&mut self, program: &Program, constraint: &Constraint) {
        match constraint {
            // Tightening by the congruence derives equality for two values that are congruent modulo 2^32.
            Constraint::AtMostZero(form) => {
                self.assume_in_ranges(program, &self.compute_congruence(form).make_at_most_zero(form))
            }
            _ => self.assume_in_ranges(program, constraint),
        }
        if let Some(relations) = self.relations.as_mut().filter(|_| !self.ranges.is_bottom()) {
            relations.assume_constraint(constraint);
        }
    }

    pub fn assume_in_ranges(&mut self, program: &Program, constraint: &Constraint) {
        let old_ranges: Vec<_> =
            constraint.get_form().iter_dims().map(|dim| (dim, self.get_range(program, dim))).collect();
        let mut narrowed = Intervals::make_top();
        old_ranges.iter().for_each(|(dim, range)| narrowed.set_range(*dim, range.clone()));
        narrowed.assume_constraint(constraint);
        if narrowed.is_bottom() {
            self.ranges = narrowed;
            return;
        }
        for (dim, _) in old_ranges.iter().filter(|(dim, range)| narrowed.get_range(*dim) != range) {
            self.set_range(program, *dim, narrowed.get_range(*dim));
        }
    }

    /// Tightens `ranges` using `relations`, which propagates type bounds to related variables.
    pub fn reduce_ranges(&mut self, program: &Program) {
        let Some(relations) = self.relations.clone().filter(|_| !self.is_bottom()) else { return };
        let constraints = relations.to_constraints();
        let mut dims: Vec<Dim> = constraints.iter().flat_map(|constraint| constraint.get_form().iter_dims()).collect();
        dims.sort_unstable();
        dims.dedup();
        for dim in dims {
            self.set_range(
                program,
                dim,
                &self.ranges.get_range(dim).compute_meet(&relations.compute_bounds(&LinearForm::from_dim(dim))),
            );
        }
        for constraint in constraints.iter().chain(constraints.iter().rev()) {
            self.assume_in_ranges(program, constraint);
        }
    }

    pub fn drop_relations(&self) -> Self {
        Self { ranges: self.ranges.clone(), relations: None, unrelated_variables: None }
    }

    pub fn with_ranges_of(self, other: Self) -> Self {
        Self { ranges: other.ranges, ..self }
    }

    pub fn assign_dim(&mut self, program: &Program, dim: Dim, value: &LinearForm) {
        self.set_range(program, dim, &self.compute_bounds(program, value));
        self.relations.iter_mut().for_each(|relations| relations.assign_dim(dim, value));
    }

    /// Restricts the unconstrained dimension `dim` to `range`. Bounds of magnitude about 2^29 or more are excluded from
    /// `relations`.
    pub fn constrain_fresh_dim(&mut self, program: &Program, dim: Dim, range: &Interval) {
        self.set_range(program, dim, range);
        let Some(relations) = &mut self.relations else { return };
        let filter_small_bound = |bound: &Option<Int>| bound.clone().filter(|bound| i32::try_from(bound * 4).is_ok());
        let range = Interval { low: filter_small_bound(&range.low), high: filter_small_bound(&range.high) };
        Constraint::from_range(&LinearForm::from_dim(dim), &range)
            .iter()
            .for_each(|constraint| relations.assume_constraint(constraint));
    }

    pub fn forget_dims(&mut self, is_forgotten: &dyn Fn(Dim) -> bool) {
        self.ranges.forget_dims(is_forgotten);
        self.relations.iter_mut().for_each(|relations| relations.forget_dims(is_forgotten));
    }

    /// Assigns each of `variables`, which must be sorted, an arbitrary value of its type.
    pub fn havoc_variables(&mut self, program: &Program, variables: &[VarId]) {
        self.forget_dims(&|dim| variables.binary_search(&VarId::from_u32(dim)).is_ok());
        let Some(relations) = &mut self.relations else { return };
        variables
            .iter()
            .flat_map(|v| make_type_constraints(program, *v))
            .for_each(|constraint| relations.assume_constraint(&constraint));
    }

    /// Returns the cost of one operation on this value, in units of `Options::work_budget`.
    pub fn estimate_cost(&self) -> usize {
        1 + self.ranges.get_entries().len() / 8
    }

    /// Estimates the precision lost by joining `self` and `other`; 0 only if the join is exact. Differences in Boolean
    /// variables have the highest weight, since a branch on them usually follows.
    pub fn estimate_join_loss(&self, other: &Self) -> usize {
        let (mut difference_count, mut gap_count, mut flag_count) = (0, 0, 0);
        for (left, right) in self.ranges.iter_differences(&other.ranges) {
            difference_count += 1;
            if left.compute_meet(right).is_empty() {
                gap_count += usize::from(left.add_interval(&Interval::new(-1, 1)).compute_meet(right).is_empty());
                flag_count += usize::from(left.compute_join(right) == Interval::new(0, 1));
            }
        }
        let is_exact = self.relations.is_none() && difference_count <= 1 && gap_count == 0;
        if is_exact { 0 } else { 1 + difference_count + 4 * gap_count + 64 * flag_count }
    }

    pub fn iter_constraints(&self) -> impl Iterator<Item = Constraint> {
        self.ranges.to_constraints().into_iter().chain(self.relations.iter().flat_map(D::to_constraints))
    }

    /// Iterates over the dimensions whose ranges in `self` and `other` are disjoint, each with the range in `other` if
    /// that is a single value, else the range in `self`.
    pub fn iter_disjoint_ranges<'a>(&'a self, other: &'a Self) -> impl Iterator<Item = (Dim, &'a Interval)> {
        self.ranges.get_entries().iter().filter_map(|(dim, left)| {
            let right = other.ranges.get_range(*dim);
            left.compute_meet(right).is_empty().then(|| (*dim, if right.as_point().is_some() { right } else { left }))
        })
    }

    /// Returns a superset in which each relation with large coefficients is replaced by bounds on its dimensions.
    pub fn drop_large_coefficients(mut self) -> Self {
        let Some(relations) = &mut self.relations else { return self };
        let constraints = relations.to_constraints();
        if constraints.iter().any(has_large_coefficients) {
            let mut simplified = D::make_top();
            let dims = constraints
                .iter()
                .filter(|constraint| has_large_coefficients(constraint))
                .flat_map(|constraint| constraint.get_form().iter_dims());
            let ranges = dims
                .map(LinearForm::from_dim)
                .flat_map(|form| Constraint::from_range(&form, &relations.compute_bounds(&form)));
            let kept = constraints.iter().filter(|constraint| !has_large_coefficients(constraint)).cloned();
            kept.chain(ranges).for_each(|constraint| simplified.assume_constraint(&constraint));
            *relations = simplified;
        }
        self
    }
}

/// True if `constraint` is an inequality with two coefficients above 2^6, or one above 2^24, in absolute value.
/// Invariants rarely need these, but convex hulls of distant vertices often produce them.
pub fn has_large_coefficients(constraint: &Constraint) -> bool {
    let count_above_bits = |bits: usize| {
        constraint.get_form().get_terms().iter().filter(|(_, c)| compute_abs(c) > Int::ONE << bits).count()
    };
    matches!(constraint, Constraint::AtMostZero(_)) && (count_above_bits(6) > 1 || count_above_bits(24) > 0)
}

/// Returns both type bounds for a variable of at most 8 bits, and only the lower bound 0 for a wider unsigned variable,
/// since that adds no vertex.
fn make_type_constraints(program: &Program, id: VarId) -> Vec<Constraint> {
    let variable = program.get_variable(id);
    let range = match variable.ty {
        _ if variable.length.is_some() => Interval::UNBOUNDED,
        ty if ty.bits <= 8 => ty.get_range(),
        ty if !ty.signed => Interval::from_lower_bound(0),
        _ => Interval::UNBOUNDED,
    };
    Constraint::from_range(&LinearForm::from_dim(id.as_u32()), &range)
}
