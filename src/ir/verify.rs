//! Checks the invariants of the IR. Debug builds call it after each construction or transformation.

use super::{BinaryOp, Edge, Edges, Expr, Graph, IntType, Op, Program, VarId};

impl Program {
    /// The first violation in any function.
    pub fn verify_functions(&self) -> Result<(), String> {
        self.functions.values().try_for_each(|function| {
            let has_ends = function.edges.is_valid(function.entry) && function.edges.is_valid(function.exit);
            check_condition(has_ends, "the entry or the exit does not exist")
                .and_then(|()| self.verify_edges(&function.edges))
                .map_err(|violation| format!("in `{}`: {violation}", function.name))
        })
    }

    /// The first violation in `graph`, which uses the variables of this program.
    pub fn verify_graph(&self, graph: &Graph) -> Result<(), String> {
        let has_call = graph.edges.values().flatten().any(|edge| matches!(edge.op, Op::Call { .. }));
        check_condition(!has_call, "a call is neither expanded nor opaque")?;
        check_condition(graph.frames.is_sorted_by_key(|frame| frame.base), "the frames are not sorted by base")?;
        check_condition(graph.edges.is_valid(graph.entry), "the entry does not exist")?;
        self.verify_edges(&graph.edges)
    }

    /// True if `graph` is valid, and no assignment or expression in it can give a value outside its type.
    pub fn is_well_typed(&self, graph: &Graph) -> bool {
        let is_array = |variable: &VarId| self.get_variable(*variable).length.is_some();
        let is_valid = |op: &Op| {
            !matches!(op, Op::Assign(target, _) | Op::Load { target, .. } if is_array(target))
                && op.get_expressions().into_iter().all(|expr| self.is_expression_well_typed(expr))
        };
        self.verify_graph(graph).is_ok() && graph.edges.values().flatten().all(|edge| is_valid(&edge.op))
    }

    fn is_expression_well_typed(&self, expr: &Expr) -> bool {
        let is_scalar = |id: VarId, ty| self.get_variable(id).ty == ty && self.get_variable(id).length.is_none();
        let are_valid = |operands: &[&Expr]| operands.iter().all(|operand| self.is_expression_well_typed(operand));
        match expr {
            Expr::Constant(value, ty) => ty.contains_value(*value) || *ty == IntType::UNBOUNDED,
            Expr::Variable(id, ty) => is_scalar(*id, *ty),
            Expr::Exact(_, _, variables) => variables.iter().all(|(id, ty)| is_scalar(*id, *ty)),
            Expr::Convert(_, operand) | Expr::Unary(_, operand) => are_valid(&[operand]),
            Expr::Binary(op, ty, a, b) => {
                let is_shift = matches!(op, BinaryOp::ShiftLeft | BinaryOp::ShiftRight);
                let has_operand_type = a.get_type() == *ty && (is_shift || b.get_type() == *ty);
                are_valid(&[a, b]) && if op.is_boolean() { ty.contains_value(1) } else { has_operand_type }
            }
            Expr::Conditional(condition, a, b) => are_valid(&[condition, a, b]) && a.get_type() == b.get_type(),
        }
    }

    fn verify_edges(&self, edges: &Edges) -> Result<(), String> {
        edges.iter().try_for_each(|(node, outgoing)| {
            verify_successors(edges, outgoing)
                .and_then(|()| outgoing.iter().try_for_each(|edge| self.verify_operation(&edge.op)))
                .map_err(|violation| format!("at {node}: {violation}"))
        })
    }

    fn verify_operation(&self, op: &Op) -> Result<(), String> {
        let variables_exist = op
            .collect_read_variables()
            .iter()
            .chain(op.get_written_variables())
            .all(|variable| self.variables.is_valid(*variable));
        check_condition(variables_exist, "a variable does not exist")?;
        let get_type = |variable: &VarId| self.get_variable(*variable).ty;
        let check_is_array =
            |array: &VarId| check_condition(self.get_variable(*array).length.is_some(), "a scalar is indexed");
        match op {
            Op::Assign(target, value) => {
                check_condition(get_type(target) == value.get_type(), "an assignment changes the type")
            }
            Op::Load { target, array, .. } => {
                check_is_array(array)?;
                check_condition(get_type(target) == get_type(array), "a load changes the type")
            }
            Op::Store { array, value, .. } => {
                check_is_array(array)?;
                check_condition(get_type(array) == value.get_type(), "a store changes the type")
            }
            Op::Clear(array) => check_is_array(array),
            Op::Call { function, arguments, .. } => {
                let callee = self.functions.get(*function).ok_or("the callee does not exist")?;
                let types_match = callee.parameters.iter().map(get_type).eq(arguments.iter().map(Expr::get_type));
                check_condition(types_match, "the arguments do not have the types of the parameters")
            }
            Op::Skip
            | Op::Jump(_)
            | Op::Branch(..)
            | Op::Input(..)
            | Op::Declare(_)
            | Op::Fail(_)
            | Op::Stop
            | Op::Opaque(_)
            | Op::Thread(_)
            | Op::Memory(_) => Ok(()),
        }
    }
}

/// Two edges are a branch, or two `Skip`s for a nondeterministic choice in an automaton.
fn verify_successors(edges: &Edges, outgoing: &[Edge]) -> Result<(), String> {
    check_condition(outgoing.iter().all(|edge| edges.is_valid(edge.target)), "the target of an edge does not exist")?;
    let [first, second, others @ ..] = outgoing else { return Ok(()) };
    let is_branch =
        matches!((&first.op, &second.op), (Op::Branch(left, true), Op::Branch(right, false)) if left == right);
    let is_choice = first.op == Op::Skip && second.op == Op::Skip;
    check_condition(others.is_empty() && (is_branch || is_choice), "the edges are not the two arms of one branch")
}

fn check_condition(condition: bool, violation: &str) -> Result<(), String> {
    if condition { Ok(()) } else { Err(violation.into()) }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ir::{Node, Span};

    fn verify_node(build_ops: impl Fn(VarId) -> Vec<Op>, target: Node) -> Result<(), String> {
        let mut program = Program::default();
        let ops = build_ops(program.add_temporary(IntType::UNSIGNED));
        let edges = ops.into_iter().map(|op| Edge { op, target, span: Span::default() }).collect();
        program.verify_graph(&Graph { edges: vec![edges].into(), ..Graph::default() })
    }

    #[test]
    fn verifier_accepts_a_well_typed_assignment() {
        let assign = |variable| vec![Op::Assign(variable, Expr::Constant(1, IntType::UNSIGNED))];
        assert_eq!(verify_node(assign, Node::FIRST), Ok(()));
    }

    #[test]
    fn verifier_names_the_node_and_the_violation() {
        let unpaired = |_| vec![Op::Branch(Expr::from_int(1), true), Op::Branch(Expr::from_int(2), false)];
        let results = [
            (
                verify_node(|variable| vec![Op::Assign(variable, Expr::from_int(1))], Node::FIRST),
                "an assignment changes the type",
            ),
            (verify_node(|variable| vec![Op::Clear(variable)], Node::FIRST), "a scalar is indexed"),
            (verify_node(|_| vec![Op::Declare(VarId::from_u32(7))], Node::FIRST), "a variable does not exist"),
            (verify_node(|_| vec![Op::Skip], Node::SECOND), "the target of an edge does not exist"),
            (verify_node(unpaired, Node::FIRST), "the edges are not the two arms of one branch"),
        ];
        for (result, expected) in results {
            assert_eq!(result, Err(format!("at n0: {expected}")));
        }
    }
}
