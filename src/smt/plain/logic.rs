//! Boolean terms and conditionals. A comparison that the bounds decide is folded.

use std::ops::{BitAnd, BitOr, Not};

use itertools::Itertools;

use super::{Int, Interval, Operator, Sort, Term};

impl Term {
    pub fn from_bool(value: bool) -> Self {
        let truth = Self::intern(Operator::And, Vec::new());
        if value { truth } else { !truth }
    }

    pub fn is_true(self) -> bool {
        let node = self.get_node();
        node.operator == Operator::And && node.operands.is_empty()
    }

    pub fn is_false(self) -> bool {
        let node = self.get_node();
        node.operator == Operator::Not && node.operands[0].is_true()
    }

    pub fn make_conjunction(operands: impl IntoIterator<Item = Self>) -> Self {
        let operands: Vec<_> = operands.into_iter().filter(|operand| !operand.is_true()).sorted().dedup().collect();
        let is_contradicted = |operand: &Self| {
            let node = operand.get_node();
            node.operator == Operator::Not && (operand.is_false() || operands.binary_search(&node.operands[0]).is_ok())
        };
        match operands[..] {
            [only] => only,
            _ if operands.iter().any(is_contradicted) => Self::from_bool(false),
            _ => Self::intern(Operator::And, operands),
        }
    }

    pub fn make_disjunction(operands: impl IntoIterator<Item = Self>) -> Self {
        !Self::make_conjunction(operands.into_iter().map(Self::not))
    }

    pub fn make_implication(self, conclusion: Self) -> Self {
        !(self & !conclusion)
    }

    /// Returns the operands of nested conjunctions.
    pub fn collect_conjuncts(self) -> Vec<Self> {
        let node = self.get_node();
        if node.operator != Operator::And {
            return vec![self];
        }
        node.operands.iter().flat_map(|operand| operand.collect_conjuncts()).unique().collect()
    }

    /// Builds `self ? then : otherwise`.
    pub fn select_term(self, then: impl Into<Self>, otherwise: impl Into<Self>) -> Self {
        let (then, otherwise) = (then.into(), otherwise.into());
        match () {
            () if self.is_true() || then == otherwise => then,
            () if self.is_false() => otherwise,
            () if then.get_node().sort == Sort::Boolean => (self & then) | (!self & otherwise),
            () => Self::intern(Operator::IfThenElse, vec![self, then, otherwise]),
        }
    }

    /// Builds 1 if `self` holds, and else 0.
    pub fn to_indicator(self) -> Self {
        self.select_term(1, 0)
    }

    pub fn make_equal(self, other: impl Into<Self>) -> Self {
        let mut difference = self - other;
        let node = difference.get_node();
        if node.bounds.is_at_least(1) || node.bounds.is_at_most(-1) || node.bounds.as_point().is_some() {
            return Self::from_bool(node.bounds.as_point() == Some(&Int::ZERO));
        }
        if matches!(&node.operator, Operator::Sum(_, coefficients) if coefficients[0] < Int::ZERO) {
            difference = -difference;
        }
        difference.make_comparison(Operator::IsZero)
    }

    pub fn make_at_most(self, other: impl Into<Self>) -> Self {
        let difference = self - other;
        let bounds = &difference.get_node().bounds;
        if bounds.is_at_most(0) || bounds.is_at_least(1) {
            return Self::from_bool(bounds.is_at_most(0));
        }
        difference.make_comparison(Operator::IsAtMostZero)
    }

    pub fn make_at_least(self, other: impl Into<Self>) -> Self {
        other.into().make_at_most(self)
    }

    pub fn make_less_than(self, other: impl Into<Self>) -> Self {
        !self.make_at_least(other)
    }

    pub fn make_range_test(self, range: &Interval) -> Self {
        let low = range.low.iter().map(|low| self.make_at_least(low.clone()));
        Self::make_conjunction(low.chain(range.high.iter().map(|high| self.make_at_most(high.clone()))))
    }

    /// Compares `self` with 0. A conditional with a constant first arm is compared by cases, which turns C's truth values
    /// back into formulas.
    fn make_comparison(self, operator: Operator) -> Self {
        let node = self.get_node();
        let (constant, factor, inner) = match (&node.operator, &node.operands[..]) {
            (Operator::Sum(constant, factors), [inner]) => (constant.clone(), factors[0].clone(), inner.get_node()),
            _ => (Int::ZERO, Int::ONE, node.clone()),
        };
        let compare = |arm: Self| Self::from_parts(&operator, &[arm * factor.clone() + constant.clone()]);
        match (&inner.operator, &inner.operands[..]) {
            (Operator::IfThenElse, &[condition, then, otherwise]) if then.as_constant().is_some() => {
                condition.select_term(compare(then), compare(otherwise))
            }
            _ => Self::intern(operator, vec![self]),
        }
    }
}

impl Not for Term {
    type Output = Self;
    fn not(self) -> Self {
        let node = self.get_node();
        if node.operator == Operator::Not { node.operands[0] } else { Self::intern(Operator::Not, vec![self]) }
    }
}

impl BitAnd for Term {
    type Output = Self;
    fn bitand(self, other: Self) -> Self {
        Self::make_conjunction([self, other])
    }
}

impl BitOr for Term {
    type Output = Self;
    fn bitor(self, other: Self) -> Self {
        Self::make_disjunction([self, other])
    }
}
