//! Traverses the input and the output in lockstep, and requires equal operations outside the generated code.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};

use super::{AbstractionHint, StatementRole};
use crate::analyze::symbolic::{Executor, OperationSignature, VariableNumbering};
use crate::c::TranslationUnit;
use crate::c::outline::{Statement, StatementKind};
use crate::ir::{Edge, Graph, Node, Op, Storage, VarId, iterate_edges};
use crate::rewrite::site::collect_descendants;
use crate::rewrite::validate::pairing::index_static_variables;
use crate::rewrite::validate::{Obligation, ValidationResult, require_obligation};

/// The entry and exit nodes of a generated statement.
pub type StatementNodes = (Node, Node);

/// The generated statements that the output executes at one node of the input.
#[derive(PartialEq)]
pub struct Block {
    pub start: Node,
    pub statements: Vec<(StatementRole, StatementNodes)>,
}

#[derive(Default)]
pub struct Simulation {
    /// By loop head or exit of the input.
    pub blocks: BTreeMap<Node, Block>,
    /// By loop head: the source of each back edge, and the output's node at which the code that replaces it starts.
    pub back_edges: BTreeMap<Node, BTreeSet<(Node, Node)>>,
    /// Variables with the same index in the input and in the output are counterparts.
    numberings: [VariableNumbering; 2],
}

/// Maps the entry node of each statement whose byte range satisfies `is_generated` to its exit node, in all frames of
/// `graph`. A block is represented by its items. Statements without an operation, such as guards, are omitted.
pub fn find_generated_statements(
    unit: &TranslationUnit,
    graph: &Graph,
    is_generated: &dyn Fn(Range<usize>) -> bool,
) -> BTreeMap<Node, Node> {
    let is_selected = |statement: &Statement| {
        !matches!(statement.kind, StatementKind::Block(_))
            && unit.get_byte_range(statement.span).is_some_and(is_generated)
    };
    let (mut statements_by_function, mut nodes) = (FxHashMap::default(), BTreeMap::new());
    for frame in &graph.frames {
        let Some(body) = unit.get_body(frame.function) else { continue };
        let statements = statements_by_function.entry(frame.function).or_insert_with(|| {
            let mut statements = collect_descendants(body, &|statement| !is_selected(statement));
            let edges = &unit.program.functions[frame.function].edges;
            statements.retain(|statement| {
                is_selected(statement) && iterate_edges(edges, statement.nodes.clone()).any(|edge| edge.op != Op::Skip)
            });
            statements
        });
        nodes.extend(statements.iter().map(|item| (item.entry.add_base(frame.base), item.exit.add_base(frame.base))));
    }
    nodes
}

/// Returns the only feasible edge of `node` if it has no effect.
pub fn get_silent_edge(graph: &Graph, node: Node) -> Option<&Edge> {
    graph.edges[node].iter().find(|edge| {
        matches!(edge.op, Op::Skip | Op::Jump(_))
            || matches!(&edge.op, Op::Branch(condition, expected)
                if condition.evaluate_constant().is_some_and(|value| (value != 0) == *expected))
    })
}

/// Follows the edges without an effect from `start`, up to a node that satisfies `is_end`.
fn skip_silent_edges(graph: &Graph, start: Node, is_end: impl Fn(&Node) -> bool) -> Node {
    let get_successor = |node: &Node| get_silent_edge(graph, *node).filter(|_| !is_end(node)).map(|edge| edge.target);
    std::iter::successors(Some(start), get_successor).take(graph.edges.len()).last().unwrap_or(start)
}

impl Simulation {
    pub fn compute_relation(
        old: &Executor,
        new: &Executor,
        generated_statements: &BTreeMap<Node, Node>,
        hint: &AbstractionHint,
    ) -> ValidationResult<Self> {
        let mut simulation = Self::default();
        let [old_statics, new_statics] = [old, new].map(|side| index_static_variables(side.context.program));
        for (key, old_id) in old_statics {
            let new_id = new_statics.get(&key).ok_or(Obligation::PairedVariables)?;
            simulation.numberings[0].get_or_assign_index(old_id);
            simulation.numberings[1].get_or_assign_index(*new_id);
        }
        let (mut roles_by_node, mut back_edge_sources) = (FxHashMap::default(), FxHashMap::default());
        for loop_hint in &hint.loops {
            roles_by_node.extend(loop_hint.heads.iter().map(|head| (*head, &loop_hint.head_roles)));
            roles_by_node.extend(loop_hint.exits.iter().map(|exit| (*exit, &loop_hint.exit_roles)));
            back_edge_sources.extend(loop_hint.heads.iter().map(|head| (*head, &loop_hint.back_edge_sources)));
        }
        let skip_to_statement =
            |node| skip_silent_edges(new.graph, node, |node| generated_statements.contains_key(node));

        let (mut pending, mut visited) = (vec![(None, old.graph.entry, new.graph.entry)], FxHashSet::default());
        while let Some((source, old_node, new_node)) = pending.pop() {
            let mut new_node = skip_to_statement(new_node);
            let is_back_edge = |source: &Node| back_edge_sources.get(&old_node).is_some_and(|set| set.contains(source));
            if let Some(source) = source.filter(is_back_edge) {
                simulation.back_edges.entry(old_node).or_default().insert((source, new_node));
                continue;
            }
            if !visited.insert((old_node, new_node)) {
                continue;
            }
            if let Some(roles) = roles_by_node.get(&old_node) {
                let mut block = Block { start: new_node, statements: Vec::new() };
                for role in *roles {
                    let exit = *generated_statements.get(&new_node).ok_or(Obligation::GeneratedStatements)?;
                    block.statements.push((*role, (new_node, exit)));
                    new_node = skip_to_statement(exit);
                }
                let is_unique = simulation.blocks.insert(old_node, block).is_none();
                require_obligation(is_unique, Obligation::GeneratedStatements)?;
            }
            if let Some(edge) = get_silent_edge(old.graph, old_node) {
                pending.push((Some(old_node), edge.target, new_node));
                continue;
            }
            let (old_edges, new_edges) =
                (&old.graph.edges[old_node], &new.graph.edges[skip_silent_edges(new.graph, new_node, |_| false)]);
            require_obligation(old_edges.len() == new_edges.len(), Obligation::SameOperations)?;
            for (old_edge, new_edge) in old_edges.iter().zip(new_edges) {
                let [old_numbering, new_numbering] = &mut simulation.numberings;
                require_obligation(
                    OperationSignature::new(old.context.program, &old_edge.op, old_numbering)
                        == OperationSignature::new(new.context.program, &new_edge.op, new_numbering),
                    Obligation::SameOperations,
                )?;
                pending.extend((old_edge.op != Op::Stop).then_some((Some(old_node), old_edge.target, new_edge.target)));
            }
        }

        let has_same_declaration = |(old_id, new_id)| {
            let (a, b) = (old.context.program.get_variable(old_id), new.context.program.get_variable(new_id));
            (a.ty, &a.storage) == (b.ty, &b.storage) && (a.storage == Storage::Temporary || a.name == b.name)
        };
        require_obligation(simulation.iter_variable_pairs().all(has_same_declaration), Obligation::SameTypes)?;
        Ok(simulation)
    }

    /// Iterates over each variable of the input with its counterpart in the output.
    pub fn iter_variable_pairs(&self) -> impl Iterator<Item = (VarId, VarId)> {
        let [old, new] = self.numberings.each_ref().map(|numbering| numbering.get_variables().iter().copied());
        old.zip(new)
    }

    pub fn map_to_input(&self, variable: VarId) -> Option<VarId> {
        Some(self.numberings[0].get_variables()[self.numberings[1].get_index(variable)?])
    }

    pub fn map_to_output(&self, variable: VarId) -> Option<VarId> {
        Some(self.numberings[1].get_variables()[self.numberings[0].get_index(variable)?])
    }
}
