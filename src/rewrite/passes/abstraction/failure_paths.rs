//! Computes the path conditions from a loop head to a failed check, as expressions over the state at the head that keep
//! the program's syntax.
//!
//! A SAT solver cannot derive a polynomial identity, but it immediately detects that two structurally identical
//! expressions are equal.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashMap;

use crate::c::print::{Code, Precedence, print_expression};
use crate::ir::{
    Command, Edge, Expr, Graph, HavocSource, IntType, MemoryOp, Node, Op, Program, Span, Storage, UnaryOp, VarId,
    find_reachable,
};

const MAX_PATH_CONDITIONS: usize = 48;
const MAX_TRAVERSAL_STEPS: usize = 20_000;
const MAX_OPERANDS: usize = 200;

/// An execution from the loop head fails if all `conditions` hold at the head.
#[derive(Clone, Default)]
pub struct FailurePathCondition {
    pub conditions: Vec<Expr>,
    /// The values in memory at the head that the placeholder variables in `conditions` denote.
    pub loads: Vec<Load>,
    /// The branch edges that the path does not take, except those of passed checks.
    pub untaken_edges: Vec<(Node, Node)>,
}

#[derive(Clone, PartialEq)]
pub struct Load {
    pub placeholder: VarId,
    pub ty: IntType,
    pub address: Expr,
    /// The lvalue, if the path assigns no named variable before it.
    pub span: Option<Span>,
}

impl FailurePathCondition {
    pub fn format_condition(&self, get_name: &dyn Fn(VarId) -> Option<Code>) -> Option<String> {
        let format_conjunct = |condition| Some(print_expression(condition, get_name)?.format_operand(Precedence::And));
        Some(self.conditions.iter().map(format_conjunct).collect::<Option<Vec<_>>>()?.join(" && "))
    }
}

#[derive(Clone, Default)]
struct PathState {
    path_condition: FailurePathCondition,
    /// The value of each assigned variable as an expression over the head state; `None` if it has no such expression.
    values: FxHashMap<VarId, Option<Expr>>,
    /// The variable that stores the latest input, until another operation reads or overwrites it.
    fresh_input: Option<VarId>,
    has_written_memory: bool,
}

/// Returns, for each of `cut_points`, the conditions of the paths to the failure nodes in `unproved`. `None` if a path
/// condition cannot be expressed, or if `MAX_PATH_CONDITIONS` or `MAX_TRAVERSAL_STEPS` is exceeded.
pub fn collect_path_conditions(
    program: &Program,
    graph: &Graph,
    cut_points: &BTreeSet<Node>,
    unproved: &BTreeSet<Node>,
) -> Option<BTreeMap<Node, Vec<FailurePathCondition>>> {
    let predecessors = graph.compute_predecessors();
    let reaches_failure = find_reachable(unproved.iter().copied(), |node| {
        predecessors[node].iter().copied().filter(move |_| !cut_points.contains(&node))
    });
    let mut path_conditions: BTreeMap<Node, Vec<FailurePathCondition>> = BTreeMap::new();
    let mut pending: Vec<_> = cut_points
        .iter()
        .filter(|cut_point| reaches_failure.contains(cut_point))
        .map(|cut_point| (*cut_point, *cut_point, PathState::default()))
        .collect();
    for _ in 0..MAX_TRAVERSAL_STEPS {
        let Some((cut_point, node, path_state)) = pending.pop() else {
            return (path_conditions.values().map(Vec::len).sum::<usize>() <= MAX_PATH_CONDITIONS)
                .then_some(path_conditions);
        };
        if unproved.contains(&node) {
            if !matches!(graph.edges[node][0].op, Op::Fail(_)) || path_state.path_condition.conditions.is_empty() {
                return None;
            }
            let existing = path_conditions.entry(cut_point).or_default();
            let new = path_state.path_condition;
            if !existing.iter().any(|old| old.conditions == new.conditions && old.loads == new.loads) {
                existing.push(new);
            }
            continue;
        }
        for edge in graph
            .get_continuing_edges(node)
            .rev()
            .filter(|edge| reaches_failure.contains(&edge.target) && !cut_points.contains(&edge.target))
        {
            // The passing branch of a check adds no constraint to the path condition.
            let is_passed_check = graph.edges[node]
                .iter()
                .any(|other| other.target != edge.target && is_unconditional_failure(graph, other.target));
            let mut path_state = path_state.clone();
            if !is_passed_check {
                let untaken_targets = graph.iter_successors(node).filter(|target| *target != edge.target);
                path_state.path_condition.untaken_edges.extend(untaken_targets.map(|target| (node, target)));
                path_state.apply_operation(program, edge, is_unconditional_failure(graph, edge.target))?;
            }
            pending.push((cut_point, edge.target, path_state));
        }
    }
    None
}

fn is_unconditional_failure(graph: &Graph, node: Node) -> bool {
    let get_unconditional_successor =
        |node: &Node| graph.iter_successors(*node).next().filter(|_| graph.edges[*node].len() == 1);
    let mut nodes = std::iter::successors(Some(node), get_unconditional_successor).take(64);
    nodes.any(|node| matches!(graph.edges[node].first().map(|edge| &edge.op), Some(Op::Fail(_))))
}

/// True if `expr` depends only on `variable`, and maps its values 0 and 1 to 0 and 1 in either order.
fn is_truth_value_of(expr: &Expr, variable: VarId) -> bool {
    let mut is_only_variable = true;
    expr.visit_variables(&mut |other| is_only_variable &= other == variable);
    let [at_zero, at_one] = [0, 1].map(|value| expr.compute_value(false, &|_| value));
    is_only_variable && matches!((at_zero, at_one), (Ok(0), Ok(1)) | (Ok(1), Ok(0)))
}

impl PathState {
    fn express_at_head(&self, expr: &Expr) -> Option<Expr> {
        let mut is_known = true;
        expr.visit_variables(&mut |variable| is_known &= self.values.get(&variable) != Some(&None));
        let substituted =
            is_known.then(|| expr.substitute_variables(&|variable| self.values.get(&variable)?.clone()))?;
        let mut operand_count = 0;
        substituted.visit_variables(&mut |_| operand_count += 1);
        (operand_count <= MAX_OPERANDS).then_some(substituted)
    }

    /// Returns a placeholder for the value of a load.
    fn apply_memory_operation(&mut self, program: &Program, Edge { op, span, .. }: &Edge) -> Option<Expr> {
        self.has_written_memory |= matches!(op, Op::Opaque(opaque) if opaque.has_effects);
        let Op::Memory(op) = op else { return None };
        self.has_written_memory |=
            matches!(**op, MemoryOp::Store { .. } | MemoryOp::Copy { .. } | MemoryOp::Fill { .. });
        let MemoryOp::Load { target, address, is_volatile: false, .. } = &**op else { return None };
        let address = self.express_at_head(address).filter(|_| !self.has_written_memory)?;
        let placeholder = VarId::from_u32(u32::MAX - 1 - self.path_condition.loads.len() as u32);
        let is_at_head =
            self.values.keys().all(|variable| program.get_variable(*variable).storage == Storage::Temporary);
        let ty = program.get_variable(*target).ty;
        self.path_condition.loads.push(Load { placeholder, ty, address, span: is_at_head.then_some(*span) });
        Some(Expr::Variable(placeholder, ty))
    }

    /// Updates the path state with `op`. Returns `None` if `op` is a branch whose condition is required but cannot be
    /// expressed at the head.
    fn apply_operation(&mut self, program: &Program, edge: &Edge, is_check: bool) -> Option<()> {
        let op = &edge.op;
        let fresh_input = self
            .fresh_input
            .take_if(|input| op.collect_read_variables().contains(input) || op.get_written_variables().contains(input));
        let command = op.to_command();
        match command {
            Command::Havoc(&[target], HavocSource::Input) => self.fresh_input = Some(target),
            Command::Assign(target, value) if fresh_input.is_some_and(|input| is_truth_value_of(value, input)) => {
                self.fresh_input = Some(target)
            }
            _ => {}
        }
        let value = match command {
            Command::Assume((condition, expected)) => {
                match self.express_at_head(condition) {
                    Some(condition) => self.path_condition.conditions.push(if expected {
                        condition
                    } else {
                        Expr::make_unary(UnaryOp::Not, condition)
                    }),
                    // Omit a branch on a fresh input: both outcomes are feasible from the same head state.
                    None if !is_check && fresh_input.is_some_and(|input| is_truth_value_of(condition, input)) => {}
                    None => return None,
                }
                None
            }
            Command::Assign(_, value) => self.express_at_head(value),
            _ => self.apply_memory_operation(program, edge),
        };
        self.values.extend(op.get_written_variables().iter().map(|variable| (*variable, value.clone())));
        Some(())
    }
}
