//! The result of the translation: a program without memory, and its relation to the source graph.

use std::collections::{BTreeMap, BTreeSet};

use cranelift_entity::SecondaryMap;

use super::builder::{HavocMeaning, Obligation, Statement, make_translator};
use super::layout::{Layout, Tag};
use super::slice::{SliceMap, slice_graph};
use super::translate::Source;
use crate::ir::{
    Edge, Edges, Expr, Failure, Frame, Function, FunctionId, Graph, Node, Op, Program, Property, Span, VarId,
};

/// The failure of each `Op::Fail` in the scalar program. Every property observes it; `obligations` gives its meaning.
const OBLIGATION_FAILURE: Failure = Failure::MemoryLeak;

#[derive(Clone)]
pub struct ScalarProgram {
    /// The variables of the source program keep their ids. The only function has the edges of `graph`.
    pub program: Program,
    pub graph: Graph,
    /// The node of the source graph that each node was translated from.
    pub source_nodes: SecondaryMap<Node, Node>,
    /// The meaning of each observed failure. Other failures, those of array indices, cannot occur or are
    /// reported by other nodes.
    pub obligations: BTreeMap<(Node, Failure), Obligation>,
}

struct GraphWriter<'a> {
    program: &'a Program,
    property: Property,
    edges: Edges,
    source_nodes: SecondaryMap<Node, Node>,
    obligations: BTreeMap<(Node, Failure), Obligation>,
    /// The first node of the translation of each source node.
    start_nodes: BTreeMap<Node, Node>,
    havoc_meanings: BTreeMap<Node, HavocMeaning>,
    /// The source node that is being written, and its span.
    location: (Node, Span),
}

impl ScalarProgram {
    /// Also returns the first node for each source node, and the meaning of each arbitrary value.
    pub(super) fn new(
        source: &Source,
        layout: &Layout,
        prologue: &[Statement],
        statements: &BTreeMap<Node, Vec<Statement>>,
    ) -> (Self, BTreeMap<Node, Node>, BTreeMap<Node, HavocMeaning>) {
        let mut edges = Edges::new();
        let exit = edges.push(Vec::new());
        let start_nodes = statements.keys().map(|node| (*node, edges.push(Vec::new()))).collect();
        let mut writer = GraphWriter {
            program: &layout.program,
            property: source.property,
            edges,
            source_nodes: SecondaryMap::new(),
            obligations: BTreeMap::new(),
            start_nodes,
            havoc_meanings: BTreeMap::new(),
            location: (source.graph.entry, Span::default()),
        };
        let unknown = Expr::from_int(Tag::UNKNOWN.as_u32().into());
        let tags = layout.tag_variables.iter().map(|variable| Statement::Op(Op::Assign(*variable, unknown.clone())));
        let entry = writer.write_statements(&tags.chain(prologue.iter().cloned()).collect::<Vec<_>>(), exit);
        for (node, statements) in statements {
            let span = source.graph.edges[*node].first().map(|edge| edge.span).unwrap_or_default();
            let span = source.memory.find_source_span(source.graph, *node, span);
            writer.location = (*node, span);
            let (start, target) = (writer.start_nodes[node], writer.write_statements(statements, exit));
            (writer.edges[start], writer.source_nodes[start]) = (vec![Edge { op: Op::Skip, target, span }], *node);
        }
        let GraphWriter { edges, source_nodes, obligations, start_nodes, havoc_meanings, .. } = writer;
        (
            Self::from_edges(layout.program.clone(), edges, (entry, exit), source_nodes, obligations),
            start_nodes,
            havoc_meanings,
        )
    }

    fn from_edges(
        mut program: Program,
        edges: Edges,
        (entry, exit): (Node, Node),
        source_nodes: SecondaryMap<Node, Node>,
        obligations: BTreeMap<(Node, Failure), Obligation>,
    ) -> Self {
        program.functions.clear();
        program.functions.push(Function {
            name: "entry".into(),
            span: Span::default(),
            parameters: Vec::new(),
            result: None,
            edges: edges.clone(),
            entry,
            exit,
            exported: false,
            escapes: false,
            unsupported_reason: None,
        });
        (program.entry, program.has_explicit_entry) = (Some(FunctionId::FIRST), true);
        let frames = vec![Frame { function: FunctionId::FIRST, base: Node::FIRST, caller: None }];
        let graph = Graph { edges, entry, exit, frames, ..Graph::default() };
        debug_assert_eq!(program.verify_graph(&graph), Ok(()));
        Self { program, graph, source_nodes, obligations }
    }

    /// Returns each failure that an operation may cause, whether or not it has a meaning.
    pub fn list_checks(&self) -> impl Iterator<Item = (Node, Failure)> {
        let operations = self.graph.edges.iter().filter_map(|(node, edges)| Some((node, &edges.first()?.op)));
        operations.flat_map(|(node, op)| {
            op.collect_possible_failures(self.program.wraps).into_iter().map(move |failure| (node, failure))
        })
    }

    /// Returns the meanings of `checks`.
    pub fn find_obligations(&self, checks: &BTreeSet<(Node, Failure)>) -> BTreeSet<Obligation> {
        checks.iter().filter_map(|check| self.obligations.get(check).copied()).collect()
    }

    /// Returns the part of the program that the obligations which satisfy `is_selected` depend on, and its
    /// relation to the whole. Also keeps each node of `roots`, and the values that its variables have there.
    pub fn slice_with_roots(
        &self,
        is_selected: impl Fn(Obligation) -> bool,
        roots: &BTreeMap<Node, Vec<VarId>>,
        havocs_bit_operations: bool,
    ) -> (Self, SliceMap) {
        let selected: Vec<_> = self.obligations.iter().filter(|(_, obligation)| is_selected(**obligation)).collect();
        let roots = selected.iter().map(|((node, _), _)| (*node, Vec::new())).chain(roots.clone()).collect();
        let slice = slice_graph(&self.program, &self.graph, &roots, havocs_bit_operations);
        let mut source_nodes = SecondaryMap::new();
        slice.map.new_nodes.iter().for_each(|(old, new)| source_nodes[*new] = self.source_nodes[*old]);
        let obligations = selected
            .into_iter()
            .filter_map(|((node, failure), obligation)| {
                Some(((*slice.map.new_nodes.get(node)?, *failure), *obligation))
            })
            .collect();
        (
            Self::from_edges(self.program.clone(), slice.edges, (slice.entry, slice.exit), source_nodes, obligations),
            slice.map,
        )
    }
}

impl GraphWriter<'_> {
    /// Returns the first node of `statements`, which continue at `next` unless they jump or stop.
    fn write_statements(&mut self, statements: &[Statement], next: Node) -> Node {
        statements.iter().rev().fold(next, |next, statement| match statement {
            Statement::Goto(target) => self.start_nodes[target],
            Statement::Op(op) => self.add_node([(op.clone(), next)]),
            Statement::Checked(op) => self.add_unchecked_node([(op.clone(), next)]),
            Statement::Havoc(op, meaning) => {
                let node = self.add_node([(op.clone(), next)]);
                self.havoc_meanings.insert(node, meaning.clone());
                node
            }
            Statement::Fail(obligation) => {
                let node = self.add_node([(Op::Fail(OBLIGATION_FAILURE), next)]);
                self.obligations.insert((node, OBLIGATION_FAILURE), *obligation);
                node
            }
            Statement::If(condition, then, otherwise) => {
                let arms = [(true, then), (false, otherwise)];
                let arms =
                    arms.map(|(value, arm)| (Op::Branch(condition.clone(), value), self.write_statements(arm, next)));
                self.add_node(arms)
            }
        })
    }

    fn add_node<const N: usize>(&mut self, operations: [(Op, Node); N]) -> Node {
        let (source_node, node) = (self.location.0, self.edges.next_key());
        let mut translator = make_translator(self.program);
        operations[0].0.get_expressions().into_iter().for_each(|operand| drop(translator.translate_value(operand)));
        for (failure, _) in translator.requirements.iter().filter(|(failure, _)| self.property.observes(*failure)) {
            self.obligations.insert((node, *failure), Obligation::Check(source_node, *failure));
        }
        self.add_unchecked_node(operations)
    }

    /// Adds a node whose failures are not obligations.
    fn add_unchecked_node<const N: usize>(&mut self, operations: [(Op, Node); N]) -> Node {
        let (source_node, span) = self.location;
        self.source_nodes[self.edges.next_key()] = source_node;
        self.edges.push(operations.map(|(op, target)| Edge { op, target, span }).into())
    }
}
