//! Axioms that decide equations between bitwise operations, such as their associativity and commutativity.
//!
//! Two different integers differ in some bit. For the sides of each equation, an uninterpreted predicate is that bit.

use itertools::Itertools;

use super::{BitOp, Interval, Operator, Sort, Term};
use crate::ir::{IntType, find_reachable};

const MAX_AXIOM_COUNT: usize = 5000;
const MAX_SIDE_COUNT: usize = 4;

impl Term {
    /// Returns the terms that an equation compares, looking through conditionals and wrap-around.
    fn list_sides(self) -> Vec<Self> {
        let get_parts = |term: Self| match (&term.get_node().operator, &term.get_node().operands[..]) {
            (Operator::IsZero | Operator::Sum(..), parts)
            | (Operator::IfThenElse, [_, parts @ ..])
            | (Operator::Modulo, [parts @ .., _]) => Some(parts.to_vec()),
            _ => None,
        };
        let terms = find_reachable([self], |term| get_parts(term).unwrap_or_default());
        terms.into_iter().filter(|term| get_parts(*term).is_none()).sorted().collect()
    }

    /// Only `assertions` may state that two terms differ. `hypotheses` may contain further operations.
    pub(super) fn collect_bit_axioms(assertions: &[Self], hypotheses: &[Self]) -> Vec<Self> {
        let as_operation = |term: Self| match (&term.get_node().operator, &term.get_node().operands[..]) {
            (&Operator::Bitwise(op), &[a, b]) => Some((term, op, a, b)),
            _ => None,
        };
        let (subterms, zero) = (Self::collect_subterms(assertions.iter().copied()), Self::from(0));
        let operations = Self::collect_subterms([assertions, hypotheses].concat())
            .into_iter()
            .filter_map(as_operation)
            .collect_vec();
        let equations =
            subterms.iter().filter(|term| !operations.is_empty() && term.get_node().operator == Operator::IsZero);
        let list_pairs = |equation: &Self| {
            let mut sides = equation.list_sides();
            sides.extend((sides.len() == 1).then_some(zero));
            sides.truncate(MAX_SIDE_COUNT);
            sides.into_iter().array_combinations()
        };
        let pairs = equations.flat_map(list_pairs).unique().take(MAX_AXIOM_COUNT / operations.len().max(1));
        let mut axioms = Vec::new();
        // The range of each machine type is closed under these operations.
        for ((term, _, a, b), bits) in operations.iter().cartesian_product([8, 16, 32, 64]) {
            for range in [false, true].map(|signed| IntType { bits, signed }.get_range()) {
                axioms.push(
                    (a.make_range_test(&range) & b.make_range_test(&range))
                        .make_implication(term.make_range_test(&range)),
                );
            }
        }
        for (index, [first, second]) in pairs.enumerate() {
            let name = format!("differing_bit {index}");
            let test_bit = |term| Self::make_application(&name, Sort::Boolean, Interval::UNBOUNDED, &[term]);
            let make_xor = |a: Self, b: Self| a.select_term(!b, b);
            axioms.extend([!test_bit(zero), first.make_equal(second) | make_xor(test_bit(first), test_bit(second))]);
            for &(term, op, a, b) in &operations {
                let bit = match op {
                    BitOp::And => test_bit(a) & test_bit(b),
                    BitOp::Or => test_bit(a) | test_bit(b),
                    BitOp::Xor => make_xor(test_bit(a), test_bit(b)),
                };
                axioms.push(!make_xor(test_bit(term), bit));
            }
        }
        axioms
    }
}
