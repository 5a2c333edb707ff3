//! The interval (box) domain: one interval per dimension.

use std::rc::Rc;

use super::{Constraint, Dim, Domain, LinearForm};
use crate::algebra::{Int, Interval, compute_abs, divide_floor};

/// Entries are sorted by dimension; no interval is empty or unbounded on both sides. `None` is the empty set.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Intervals(Option<Rc<Vec<(Dim, Interval)>>>);

static UNBOUNDED: Interval = Interval::UNBOUNDED;

impl Intervals {
    /// Returns the bounded dimensions and their intervals, sorted by dimension.
    pub fn get_entries(&self) -> &[(Dim, Interval)] {
        self.0.as_ref().map_or(&[], |entries| entries)
    }

    fn find_index(&self, dim: Dim) -> Result<usize, usize> {
        self.get_entries().binary_search_by_key(&dim, |(dim, _)| *dim)
    }

    pub fn get_range(&self, dim: Dim) -> &Interval {
        self.find_index(dim).map_or(&UNBOUNDED, |index| &self.get_entries()[index].1)
    }

    pub fn set_range(&mut self, dim: Dim, range: Interval) {
        if range.is_empty() {
            self.0 = None;
        }
        if *self.get_range(dim) == range {
            return;
        }
        let search_result = self.find_index(dim);
        let Some(entries) = self.0.as_mut().map(Rc::make_mut) else { return };
        match search_result {
            Ok(index) if range == Interval::UNBOUNDED => drop(entries.remove(index)),
            Ok(index) => entries[index].1 = range,
            Err(index) => entries.insert(index, (dim, range)),
        }
    }

    /// Iterates over the interval pairs of `self` and `other` for the dimensions in which they differ.
    pub fn iter_differences<'a>(&'a self, other: &'a Self) -> impl Iterator<Item = (&'a Interval, &'a Interval)> {
        let (mut left, mut right) = (self.get_entries().iter().peekable(), other.get_entries().iter().peekable());
        let pairs = std::iter::from_fn(move || {
            let dim = left.peek().into_iter().chain(right.peek()).map(|(dim, _)| *dim).min()?;
            let [left, right] = [&mut left, &mut right].map(|entries| entries.next_if(|entry| entry.0 == dim));
            Some((left.map_or(&UNBOUNDED, |entry| &entry.1), right.map_or(&UNBOUNDED, |entry| &entry.1)))
        });
        pairs.filter(|(left, right)| left != right)
    }

    /// Applies `combine` to the intervals of each dimension that is bounded in both `self` and `other`.
    fn combine_ranges(&self, other: &Self, combine: impl Fn(&Interval, &Interval) -> Interval) -> Self {
        match (&self.0, &other.0) {
            (None, _) => other.clone(),
            (Some(left), Some(right)) if !Rc::ptr_eq(left, right) => {
                let combined = left.iter().map(|(dim, range)| (*dim, combine(range, other.get_range(*dim))));
                Self(Some(Rc::new(combined.filter(|(_, range)| *range != Interval::UNBOUNDED).collect())))
            }
            _ => self.clone(),
        }
    }

    fn assume_at_most_zero(&mut self, form: &LinearForm) {
        let term_minimums: Vec<_> = form
            .get_terms()
            .iter()
            .map(|(dim, coefficient)| self.get_range(*dim).scale_bounds(coefficient).low)
            .collect();
        let unbounded_count = term_minimums.iter().filter(|low| low.is_none()).count();
        let minimum_sum = term_minimums.iter().flatten().fold(form.constant.clone(), |sum, low| sum + low);
        if unbounded_count == 0 && minimum_sum > Int::ZERO {
            self.0 = None;
        }
        for ((dim, coefficient), term_minimum) in form.get_terms().iter().zip(term_minimums) {
            if unbounded_count == usize::from(term_minimum.is_none()) {
                let limit = divide_floor(&(term_minimum.unwrap_or_default() - &minimum_sum), &compute_abs(coefficient));
                let allowed = if *coefficient > Int::ZERO {
                    Interval::from_upper_bound(limit)
                } else {
                    Interval::from_lower_bound(-limit)
                };
                self.set_range(*dim, self.get_range(*dim).compute_meet(&allowed));
            }
        }
    }
}

impl Domain for Intervals {
    fn make_top() -> Self {
        Self(Some(Rc::default()))
    }

    fn make_bottom() -> Self {
        Self(None)
    }

    fn is_bottom(&self) -> bool {
        self.0.is_none()
    }

    fn is_subset_of(&self, other: &Self) -> bool {
        self.is_bottom()
            || !other.is_bottom() && self.iter_differences(other).all(|(left, right)| left.is_within(right))
    }

    fn compute_join(&self, other: &Self) -> Self {
        self.combine_ranges(other, Interval::compute_join)
    }

    fn compute_widening(&self, larger: &Self, thresholds: &[Constraint]) -> Self {
        let mut widened = self.combine_ranges(larger, |old, new| Interval {
            low: old.low.clone().filter(|low| new.is_at_least(low.clone())),
            high: old.high.clone().filter(|high| new.is_at_most(high.clone())),
        });
        for threshold in thresholds {
            // Use single-dimension thresholds only: a bound derived from a second dimension might never stabilize.
            if let Constraint::AtMostZero(form) = threshold
                && form.get_terms().len() == 1
                && larger.compute_bounds(form).is_at_most(0)
            {
                widened.assume_constraint(threshold);
            }
        }
        widened
    }

    fn assume_constraint(&mut self, constraint: &Constraint) {
        constraint
            .as_inequalities(|form| self.compute_bounds(form))
            .iter()
            .for_each(|form| self.assume_at_most_zero(form));
    }

    fn assign_dim(&mut self, dim: Dim, value: &LinearForm) {
        self.set_range(dim, self.compute_bounds(value));
    }

    fn forget_dims(&mut self, is_forgotten: &dyn Fn(Dim) -> bool) {
        if let Some(entries) = self.0.as_mut().filter(|entries| entries.iter().any(|(dim, _)| is_forgotten(*dim))) {
            Rc::make_mut(entries).retain(|(dim, _)| !is_forgotten(*dim));
        }
    }

    fn compute_bounds(&self, form: &LinearForm) -> Interval {
        form.compute_bounds_with(|dim| self.get_range(dim).clone())
    }

    fn to_constraints(&self) -> Vec<Constraint> {
        let Some(entries) = &self.0 else { return vec![Constraint::make_unsatisfiable()] };
        entries.iter().flat_map(|(dim, range)| Constraint::from_range(&LinearForm::from_dim(*dim), range)).collect()
    }
}
