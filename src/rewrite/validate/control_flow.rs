//! Checks an edit that only copies statements and changes the jumps between them, by a bisimulation of the two graphs.

use std::mem::discriminant;

use rustc_hash::FxHashSet;

use crate::c::TranslationUnit;
use crate::ir::{Edge, Function, FunctionId, Node, Op, Storage, VarId};
use crate::rewrite::document::MappedText;

/// Returns the first node from `start` that has an operation other than a jump, or no edge. `None` if the jumps form a
/// cycle.
fn skip_jumps(function: &Function, start: Node) -> Option<Node> {
    let is_jump = |edge: &&Edge| {
        if let Op::Branch(condition, expected) = &edge.op {
            return condition.evaluate_constant().is_some_and(|value| (value != 0) == *expected);
        }
        // Each jump into a block has its own `Declare` for the variables that it skips.
        matches!(edge.op, Op::Skip | Op::Jump(_) | Op::Declare(_))
    };
    let follow_jump = |node: Node| function.edges[node].iter().find(is_jump).map(|edge| edge.target);
    let path = std::iter::successors(Some(start), |node| follow_jump(*node));
    path.take(function.edges.len() + 1).last().filter(|node| follow_jump(*node).is_none())
}

/// Returns the names of the variables that `op` reads and writes, except temporaries.
fn list_variable_names<'a>(unit: &'a TranslationUnit, op: &Op) -> Vec<&'a str> {
    let ids: Vec<VarId> =
        op.collect_read_variables().into_iter().chain(op.get_written_variables().iter().copied()).collect();
    let variables = ids.into_iter().map(|id| unit.program.get_variable(id));
    let mut names: Vec<&str> =
        variables.filter(|variable| !matches!(variable.storage, Storage::Temporary)).map(|own| &*own.name).collect();
    names.sort_unstable();
    names
}

/// Whether `function` of `unit` and its counterpart in `edited`, the reparsed `text`, execute the operations of the same
/// source text in the same order.
pub fn executes_same_operations(
    unit: &TranslationUnit,
    function: FunctionId,
    edited: &TranslationUnit,
    text: &MappedText,
) -> bool {
    let old = &unit.program.functions[function];
    let Some(new) = edited.program.find_function(&old.name).map(|id| &edited.program.functions[id]) else {
        return false;
    };
    let is_same_operation = |(left, right): (&Edge, &Edge)| {
        let origin = edited.get_token_offset(right.span.first).map(|offset| text.map_offset(offset));
        let get_polarity = |op: &Op| if let Op::Branch(_, expected) = op { Some(*expected) } else { None };
        discriminant(&left.op) == discriminant(&right.op)
            && get_polarity(&left.op) == get_polarity(&right.op)
            && unit.get_token_offset(left.span.first) == origin
            && list_variable_names(unit, &left.op) == list_variable_names(edited, &right.op)
    };
    let (mut visited, mut pending) = (FxHashSet::default(), vec![(old.entry, new.entry)]);
    while let Some((left, right)) = pending.pop() {
        let (left, right) = match (skip_jumps(old, left), skip_jumps(new, right)) {
            (Some(left), Some(right)) => (left, right),
            (None, None) => continue,
            (Some(_), None) | (None, Some(_)) => return false,
        };
        let pairs = old.edges[left].iter().zip(&new.edges[right]);
        if old.edges[left].len() != new.edges[right].len()
            || (left == old.exit) != (right == new.exit)
            || !pairs.clone().all(is_same_operation)
        {
            return false;
        }
        if visited.insert((left, right)) {
            pending.extend(pairs.map(|(left, right)| (left.target, right.target)));
        }
    }
    true
}
