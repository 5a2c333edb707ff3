//! A transitively closed difference-bound matrix over state variables, with disequalities.

use smallvec::SmallVec;

use super::literal::{Comparison, NumericDomain, StateVar};
use crate::protocols::model::Relation;

/// An upper bound encoded as `2 * value` if strict and `2 * value + 1` otherwise, so that a tighter bound is smaller.
type Bound = i64;
const UNBOUNDED: Bound = i64::MAX;
const AT_MOST_ZERO: Bound = 1;

fn make_inclusive_bound(value: i64) -> Bound {
    2 * value + 1
}

fn add_bounds(a: Bound, b: Bound) -> Bound {
    if a == UNBOUNDED || b == UNBOUNDED { UNBOUNDED } else { ((a & !1) + (b & !1)) | (a & b & 1) }
}

/// The constraint `left - right != value`.
#[derive(Clone, Copy)]
struct Disequality {
    left: usize,
    right: usize,
    value: i64,
    is_integer: bool,
}

/// A difference-bound matrix. Node 0 is the constant zero, and node `n + 1` is `state_vars[n]`.
#[derive(Clone, Default)]
pub struct DifferenceBounds {
    state_vars: SmallVec<[StateVar; 12]>,
    /// The matrix in row-major order, with `stride` entries per row.
    bounds: Vec<Bound>,
    stride: usize,
    disequalities: Vec<Disequality>,
}

/// Returns `[left, right]` if `sum` has the form `left - right`, where either operand may be absent.
pub fn as_difference(sum: &[(StateVar, i64)]) -> Option<[Option<StateVar>; 2]> {
    match *sum {
        [(left, 1), (right, -1)] | [(right, -1), (left, 1)] => Some([Some(left), Some(right)]),
        [(left, 1)] => Some([Some(left), None]),
        [(right, -1)] => Some([None, Some(right)]),
        _ => None,
    }
}

impl DifferenceBounds {
    fn find_node(&self, state_var: Option<StateVar>) -> Option<usize> {
        state_var.map_or(self.bounds.first().map(|_| 0), |state_var| {
            Some(1 + self.state_vars.iter().position(|entry| *entry == state_var)?)
        })
    }

    fn get_bound(&self, left: usize, right: usize) -> Bound {
        self.bounds[left * self.stride + right]
    }

    /// Adds a node for `state_var` if it has none. A process identifier gets a disequality with every other process
    /// identifier.
    pub fn add_state_var(&mut self, state_var: StateVar) {
        if self.state_vars.contains(&state_var) {
            return;
        }
        let new_node = self.state_vars.len() + 1;
        if new_node >= self.stride {
            let stride = self.stride + 6;
            let mut bounds = vec![UNBOUNDED; stride * stride];
            (0..stride).for_each(|node| bounds[node * stride + node] = AT_MOST_ZERO);
            for (new_row, row) in bounds.chunks_mut(stride).zip(self.bounds.chunks(self.stride.max(1))) {
                new_row[..row.len()].copy_from_slice(row);
            }
            (self.bounds, self.stride) = (bounds, stride);
        }
        let others =
            (1..).zip(&self.state_vars).filter(|(_, other)| other.as_process().and(state_var.as_process()).is_some());
        self.disequalities.extend(others.map(|(left, _)| Disequality {
            left,
            right: new_node,
            value: 0,
            is_integer: false,
        }));
        self.state_vars.push(state_var);
    }

    /// Returns the truth value of `operands[0] - operands[1] + constant <relation> 0`, or `None` if the bounds do not
    /// determine it.
    pub fn evaluate_difference(
        &self,
        operands: [Option<StateVar>; 2],
        constant: i64,
        relation: Relation,
    ) -> Option<bool> {
        let (left, right, value) = (self.find_node(operands[0])?, self.find_node(operands[1])?, -constant);
        let (upper_ordering, lower_ordering) = (
            self.get_bound(left, right).cmp(&make_inclusive_bound(value)),
            self.get_bound(right, left).cmp(&make_inclusive_bound(-value)),
        );
        let make_result = |is_true: bool, is_false: bool| (is_true || is_false).then_some(is_true);
        match relation {
            Relation::Less => make_result(upper_ordering.is_lt(), lower_ordering.is_le()),
            Relation::AtMost => make_result(upper_ordering.is_le(), lower_ordering.is_lt()),
            Relation::Equal | Relation::Unequal => {
                let is_equal = upper_ordering.is_eq() && lower_ordering.is_eq();
                let differs = !is_equal
                    && (upper_ordering.is_lt()
                        || lower_ordering.is_lt()
                        || self.is_difference_excluded(left, right, value));
                make_result(is_equal, differs).map(|is_equal| is_equal == (relation == Relation::Equal))
            }
        }
    }

    fn get_exact_difference(&self, left: usize, right: usize) -> Option<i64> {
        (add_bounds(self.get_bound(left, right), self.get_bound(right, left)) == AT_MOST_ZERO)
            .then(|| self.get_bound(left, right) >> 1)
    }

    fn is_difference_excluded(&self, left: usize, right: usize, value: i64) -> bool {
        let shifted = |a, b, excluded: i64| {
            Some(excluded + self.get_exact_difference(left, a)? - self.get_exact_difference(right, b)?)
        };
        let matches = |entry: &Disequality| {
            [shifted(entry.left, entry.right, entry.value), shifted(entry.right, entry.left, -entry.value)]
                .contains(&Some(value))
        };
        self.disequalities.iter().any(matches)
    }

    /// Adds `comparison` on `operands`. Returns false if the constraints become unsatisfiable; this check is incomplete
    /// over the integers.
    pub fn assume_difference(&mut self, operands: [Option<StateVar>; 2], comparison: &Comparison) -> bool {
        operands.into_iter().flatten().for_each(|state_var| self.add_state_var(state_var));
        let ([Some(left), Some(right)], value) =
            (operands.map(|operand| self.find_node(operand)), -comparison.constant)
        else {
            return true;
        };
        let is_consistent = match comparison.relation {
            Relation::Less => self.tighten_bound(left, right, make_inclusive_bound(value) - 1),
            Relation::AtMost => self.tighten_bound(left, right, make_inclusive_bound(value)),
            Relation::Equal => {
                self.tighten_bound(left, right, make_inclusive_bound(value))
                    && self.tighten_bound(right, left, make_inclusive_bound(-value))
            }
            Relation::Unequal => {
                self.disequalities.push(Disequality {
                    left,
                    right,
                    value,
                    is_integer: comparison.domain == NumericDomain::Integers,
                });
                true
            }
        };
        is_consistent && self.tighten_by_disequalities()
    }

    /// Tightens each inclusive bound whose value a disequality excludes. Returns false on a contradiction.
    fn tighten_by_disequalities(&mut self) -> bool {
        loop {
            let both_orientations = |entry: &Disequality| {
                [*entry, Disequality { left: entry.right, right: entry.left, value: -entry.value, ..*entry }]
            };
            let at_bound = self
                .disequalities
                .iter()
                .flat_map(both_orientations)
                .find(|entry| self.get_bound(entry.left, entry.right) == make_inclusive_bound(entry.value));
            let Some(Disequality { left, right, value, is_integer }) = at_bound else { return true };
            if !self.tighten_bound(left, right, make_inclusive_bound(value) - 1 - i64::from(is_integer)) {
                return false;
            }
        }
    }

    fn tighten_bound(&mut self, left: usize, right: usize, bound: Bound) -> bool {
        if add_bounds(bound, self.get_bound(right, left)) < AT_MOST_ZERO {
            return false;
        }
        let node_count = self.state_vars.len() + 1;
        for source in 0..node_count {
            let to_right = add_bounds(self.get_bound(source, left), bound);
            if to_right < self.get_bound(source, right) {
                for target in 0..node_count {
                    let (path_bound, index) =
                        (add_bounds(to_right, self.get_bound(right, target)), source * self.stride + target);
                    self.bounds[index] = self.bounds[index].min(path_bound);
                }
            }
        }
        true
    }
}
