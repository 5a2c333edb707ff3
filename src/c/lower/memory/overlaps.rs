//! Checks that unsequenced accesses to memory do not overlap, which would be undefined behaviour.

use itertools::Itertools;

use crate::c::lower::Lowerer;
use crate::c::lower::order::Access;
use crate::ir::{BinaryOp, Expr, IntType, MemoryOp, Op, Span};

const MAX_CHECKED_PAIR_COUNT: usize = 12;

impl Lowerer<'_> {
    /// Emits a check for each write in one of `operands` and each access in another. Returns false, and emits nothing, if
    /// there are too many or one has no known range.
    pub(in crate::c::lower) fn try_check_overlaps(&mut self, operands: &[Vec<Access>], span: Span) -> bool {
        let is_overwritten = |address: &Expr, later: &[Access]| {
            let mut is_written = false;
            address.visit_variables(&mut |variable| is_written |= later.contains(&Access::Write(variable)));
            is_written
        };
        let (all, mut ranges) = (operands.concat(), Vec::new());
        let indices =
            operands.iter().enumerate().flat_map(|(index, accesses)| std::iter::repeat_n(index, accesses.len()));
        for (position, (operand, access)) in indices.zip(&all).enumerate() {
            match *access {
                Access::Memory { is_write, range, .. } => {
                    let range = range.map(|index| self.graph.accessed_ranges[index as usize].clone());
                    ranges.push((operand, is_write, range.filter(|range| !is_overwritten(&range.0, &all[position..]))));
                }
                Access::Call(_) | Access::CallBack | Access::CallSite(_) => return false,
                _ => {}
            }
        }
        let writes = ranges.iter().enumerate().filter(|(_, (_, is_write, _))| *is_write);
        let pairs = writes.cartesian_product(ranges.iter().enumerate());
        let pairs = pairs.filter(|((first, left), (second, right))| left.0 != right.0 && (!right.1 || first < second));
        let pairs = pairs.map(|((_, left), (_, right))| left.2.clone().zip(right.2.clone()));
        let pairs = pairs.take(MAX_CHECKED_PAIR_COUNT + 1).collect::<Option<Vec<_>>>();
        let Some(pairs) = pairs.filter(|pairs| pairs.len() <= MAX_CHECKED_PAIR_COUNT) else { return false };
        pairs.into_iter().for_each(|(left, right)| self.check_overlap(left, right, span));
        true
    }

    fn check_overlap(&mut self, (left, left_size): (Expr, u64), (right, right_size): (Expr, u64), span: Span) {
        let test = |target| MemoryOp::TestSameObject { target, left: left.clone(), right: right.clone() };
        let is_same = self.emit_memory_value(IntType::BOOL, test, span);
        let (same, different) = self.graph.fork_on_condition(is_same, span);
        self.graph.current = same;
        let distance =
            self.emit_memory_value(IntType::LONG_LONG, |target| MemoryOp::Difference { target, left, right }, span);
        let compare =
            |op, bound: i128| Expr::make_binary(op, distance.clone(), Expr::Constant(bound, IntType::LONG_LONG));
        let is_disjoint = Expr::make_binary(
            BinaryOp::Or,
            compare(BinaryOp::GreaterEqual, right_size.into()),
            compare(BinaryOp::LessEqual, -i128::from(left_size)),
        );
        self.emit_undefined_unless(is_disjoint, Op::UNSEQUENCED_OVERLAP, span);
        self.graph.join_nodes(&[different, self.graph.current], span);
    }
}
