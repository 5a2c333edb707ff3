//! Checks on the reparsed output of an abstraction over array elements that it cannot fail, and that it reads no element
//! whose value a skipped iteration may have changed.
//!
//! The generated path ends are removed to find the arrays that each loop writes, and then the back edges are cut again.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use super::{Obligation, ValidationResult, require_obligation};
use crate::analyze::arrays::find_unproved_checks;
use crate::analyze::regions::{LoopModel, MAX_INLINED_NODES};
use crate::ir::contract::ScopedProgram;
use crate::ir::{
    BinaryOp, Context, Edge, Expr, Failure, Graph, IntType, LoopForest, Node, Op, Program, Property, Span, Storage,
    VarId, Variable,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Coverage {
    Complete,
    /// An element may have its value from before a loop that writes its array.
    Partial,
}

/// `find_origin` returns the offset in the input of generated text. `property` adds invalid accesses to
/// `preserved_property`. The user's checks may cause `input_failure`.
pub fn validate_elements(
    mut output: ScopedProgram,
    [preserved_property, property]: [Property; 2],
    find_origin: &dyn Fn(Span) -> Option<usize>,
    input_failure: Option<Failure>,
    deadline: Option<Instant>,
) -> ValidationResult<Coverage> {
    let entry = output.memory.program.entry.ok_or(Obligation::NoSpuriousFailure)?;
    let order = LoopForest::new(&Context::new(&output.memory.program, property).build_graph(entry, MAX_INLINED_NODES));
    let is_acyclic = (0..order.nodes.len()).all(|position| order.get_loop_at(position).is_none());
    require_obligation(is_acyclic, Obligation::SingleIteration)?;
    let keywords: BTreeMap<usize, u32> =
        output.loops.iter().filter_map(|scope| Some((find_origin(scope.span)?, scope.span.first))).collect();
    let find_keyword = |span: Span| keywords.get(&find_origin(span)?).copied();
    for edge in output.memory.program.functions.values_mut().flat_map(|function| function.edges.values_mut().flatten())
    {
        if edge.op == Op::Stop && find_keyword(edge.span).is_some_and(|keyword| keyword < edge.span.first) {
            edge.op = Op::Skip;
        }
    }
    let model = LoopModel::new_with_arrays(&output, property).map_err(|_| Obligation::NoSpuriousFailure)?;
    // The input has these failures too. The executions continue after them, as they do in a verifier.
    let mut shared_checks = model.find_size_checks(preserved_property);
    let is_shared = |node: &Node| {
        input_failure.is_some_and(|failure| model.is_user_check(*node, failure))
            && find_origin(model.graph.edges[*node][0].span).is_none()
    };
    shared_checks.extend(model.checks.keys().copied().filter(is_shared));
    let LoopModel { mut program, mut graph, .. } = model;
    let (order, exit) = (LoopForest::new(&graph), graph.exit);
    for &node in &order.nodes {
        graph.edges[node]
            .iter_mut()
            .filter(|edge| order.is_back_edge(node, edge.target))
            .for_each(|edge| edge.target = exit);
    }
    let is_safe = find_unproved_checks(
        &Context::new(&program, property),
        &graph,
        &|node| !shared_checks.contains(&node),
        deadline,
    )
    .is_empty();
    require_obligation(is_safe, Obligation::NoSpuriousFailure)?;
    let checks = add_freshness_checks(&mut program, &mut graph, &order, &|span| find_keyword(span).is_some());
    let stale_reads =
        find_unproved_checks(&Context::new(&program, property), &graph, &|node| checks.contains(&node), deadline);
    Ok(if stale_reads.is_empty() { Coverage::Complete } else { Coverage::Partial })
}

/// Records the position of the latest store to each element, and requires of each load that this store is not before the
/// havoc of the latest loop that writes the array. `order` has the loops. Returns the failure nodes.
fn add_freshness_checks(
    program: &mut Program,
    graph: &mut Graph,
    order: &LoopForest,
    is_generated: &dyn Fn(Span) -> bool,
) -> BTreeSet<Node> {
    let edges: Vec<Option<Edge>> = order.nodes.iter().map(|node| graph.edges[*node].first().cloned()).collect();
    let find_store = |position: usize| {
        let Edge { op: Op::Store { array, .. }, span, .. } = edges[position].as_ref()? else { return None };
        Some((*array, is_generated(*span)))
    };
    let heads: Vec<usize> = (0..edges.len()).filter(|position| order.get_loop_at(*position).is_some()).collect();
    let list_written_arrays = |head: usize| {
        let end = order.get_loop_at(head).map_or(head, |component| component.end);
        (head..end).filter_map(find_store).map(|(array, _)| array).collect::<BTreeSet<_>>()
    };
    let arrays: BTreeSet<VarId> = heads.iter().copied().flat_map(list_written_arrays).collect();
    let mut checks = BTreeSet::new();
    for array in arrays {
        let length = program.get_variable(array).length.clone();
        let [stamps, stamp, epoch] = [length, None, None].map(|length| {
            let (name, ty, storage) = ("position".into(), IntType::INT, Storage::Temporary);
            program.variables.push(Variable { name, ty, storage, function: None, length })
        });
        // The stores from this position up to `head` are its havoc.
        let find_havoc_start = |head: usize| {
            let is_boundary =
                |position: &usize| heads.contains(position) || find_store(*position) == Some((array, false));
            list_written_arrays(head).contains(&array).then(|| (0..head).rfind(is_boundary).unwrap_or(0) + 1)
        };
        let make_constant = |position: usize| Expr::from_int(position as i128);
        let mut follows_havoc = false;
        for (position, (node, edge)) in order.nodes.iter().zip(&edges).enumerate() {
            let Some(Edge { op, .. }) = edge else { continue };
            follows_havoc =
                !heads.contains(&position) && (follows_havoc || find_store(position).is_some_and(|(_, own)| own));
            if let Op::Store { index, .. } = op
                && op.get_accessed_array() == Some(array)
            {
                insert_operation(
                    graph,
                    *node,
                    Op::Store { array: stamps, index: index.clone(), value: make_constant(position) },
                );
            } else if let Op::Load { index, .. } = op
                && op.get_accessed_array() == Some(array)
            {
                let next_head = heads.iter().find(|head| **head > position).filter(|_| follows_havoc);
                let start = next_head.and_then(|head| find_havoc_start(*head));
                let start = start.map_or(Expr::Variable(epoch, IntType::INT), make_constant);
                let is_fresh = Expr::make_binary(BinaryOp::GreaterEqual, Expr::Variable(stamp, IntType::INT), start);
                checks.insert(insert_check(graph, *node, is_fresh));
                insert_operation(graph, *node, Op::Load { target: stamp, array: stamps, index: index.clone() });
            } else if [Op::Declare(array), Op::Clear(array)].contains(op) {
                insert_operation(graph, *node, Op::Assign(epoch, make_constant(0)));
            }
            if let Some(start) = heads.contains(&position).then(|| find_havoc_start(position)).flatten() {
                insert_operation(graph, *node, Op::Assign(epoch, make_constant(start)));
            }
        }
        insert_operation(graph, graph.entry, Op::Assign(epoch, make_constant(0)));
        insert_operation(graph, graph.entry, Op::Clear(stamps));
    }
    checks
}

/// Moves the edges of `node` to a new node, and returns that.
fn split_node(graph: &mut Graph, node: Node) -> Node {
    let edges = std::mem::take(&mut graph.edges[node]);
    graph.edges.push(edges)
}

fn insert_operation(graph: &mut Graph, node: Node, op: Op) {
    let target = split_node(graph, node);
    graph.edges[node] = vec![Edge { op, target, span: Span::default() }];
}

/// Requires `condition` before `node`, and returns the failure node.
fn insert_check(graph: &mut Graph, node: Node, condition: Expr) -> Node {
    let (next, span) = (split_node(graph, node), Span::default());
    let failure = graph.edges.push(vec![Edge { op: Op::Fail(Failure::BadAccess), target: graph.exit, span }]);
    let make_edge = |(value, target)| Edge { op: Op::Branch(condition.clone(), value), target, span };
    graph.edges[node] = [(true, next), (false, failure)].map(make_edge).into();
    failure
}
