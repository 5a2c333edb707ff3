//! Finds the loops of a function: loop statements, and loops made of `goto`.

use std::ops::Range;
use std::rc::Rc;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::algebra::{Role, Symbol};
use crate::analyze::summary::IterationExit;
use crate::analyze::symbolic::Executor;
use crate::c::TranslationUnit;
use crate::c::outline::{Loop, Scope, Statement, StatementKind, get_base_identifier};
use crate::c::print::Code;
use crate::ir::{Edge, FunctionId, Graph, Node, Op, Span, VarId, find_reachable};

/// Consecutive statements of one block, or a single statement.
#[derive(Clone, Copy)]
pub struct Region<'a> {
    pub statements: &'a [Statement],
    /// The node count of the function before inlining. Graph nodes at or above this index belong to inlined calls.
    function_node_count: Node,
}

impl<'a> Region<'a> {
    /// Returns the outermost statements of `function` that are contained in the range `bytes`.
    pub fn from_byte_range(unit: &'a TranslationUnit, function: FunctionId, bytes: &Range<usize>) -> Option<Self> {
        let function_node_count = unit.program.functions[function].edges.next_key();
        let mut siblings = std::slice::from_ref(unit.get_body(function)?);
        loop {
            // A statement that starts or ends inside a macro has no byte range; use that of the next sibling that has
            // one.
            let ends_before = |from: usize| {
                let next_range = siblings[from..].iter().find_map(|statement| unit.get_byte_range(statement.span));
                next_range.is_some_and(|range| range.end <= bytes.start)
            };
            let indices: Vec<usize> = (0..siblings.len()).collect();
            let rest = &siblings[indices.partition_point(|index| ends_before(*index))..];
            let (first, range) =
                rest.iter().enumerate().find_map(|(index, s)| Some((index, unit.get_byte_range(s.span)?)))?;
            if range.start >= bytes.start {
                let is_within = |s: &Statement| unit.get_byte_range(s.span).map(|range| range.end <= bytes.end);
                let count = rest[first..].iter().take_while(|s| is_within(s) != Some(false)).count();
                let last = rest[first..first + count].iter().rposition(|s| is_within(s).is_some())?;
                return Some(Self { statements: &rest[first..=first + last], function_node_count });
            }
            siblings = match &rest[first].kind {
                StatementKind::Block(items) => items,
                _ => std::slice::from_ref(
                    rest[first]
                        .get_children()
                        .into_iter()
                        .find(|child| unit.get_byte_range(child.span).is_some_and(|range| range.end > bytes.start))?,
                ),
            };
        }
    }

    pub fn get_first_statement(&self) -> &'a Statement {
        &self.statements[0]
    }

    pub fn get_last_statement(&self) -> &'a Statement {
        &self.statements[self.statements.len() - 1]
    }

    pub fn get_span(&self) -> Span {
        Span { first: self.get_first_statement().span.first, last: self.get_last_statement().span.last }
    }

    pub fn get_nodes(&self) -> Range<Node> {
        self.get_first_statement().entry..self.get_last_statement().nodes.end
    }

    /// Returns how `edge`, whose source is inside the region, exits the region; `None` if it does not.
    pub fn classify_exit(&self, edge: &Edge) -> Option<IterationExit> {
        match &edge.op {
            _ if edge.target == self.get_last_statement().exit => Some(IterationExit::LoopSuccessor),
            _ if self.get_nodes().contains(&edge.target) || edge.target >= self.function_node_count => None,
            Op::Jump(jump) => Some(IterationExit::Jump(jump.clone())),
            Op::Skip
            | Op::Branch(..)
            | Op::Assign(..)
            | Op::Input(..)
            | Op::Declare(..)
            | Op::Clear(..)
            | Op::Load { .. }
            | Op::Store { .. }
            | Op::Call { .. }
            | Op::Fail(..)
            | Op::Stop
            | Op::Opaque(..)
            | Op::Thread(..)
            | Op::Memory(..) => Some(IterationExit::Other),
        }
    }

    /// Returns the region's statements and their descendants in preorder.
    pub fn collect_descendants(&self) -> Vec<&'a Statement> {
        self.statements.iter().flat_map(|statement| collect_descendants(statement, &|_| true)).collect()
    }
}

/// Returns `statement` and its descendants in preorder, descending only into statements for which `should_descend` is
/// true.
pub fn collect_descendants<'a>(
    statement: &'a Statement,
    should_descend: &dyn Fn(&Statement) -> bool,
) -> Vec<&'a Statement> {
    let (mut descendants, mut pending) = (Vec::new(), vec![statement]);
    while let Some(next) = pending.pop() {
        descendants.push(next);
        pending.extend(next.get_children().into_iter().rev().filter(|_| should_descend(next)));
    }
    descendants
}

/// Returns the `break` statements in `body` that exit the enclosing loop.
pub fn find_breaks(body: &Statement) -> Vec<&Statement> {
    let statements =
        collect_descendants(body, &|s| !matches!(s.kind, StatementKind::Loop(_) | StatementKind::Switch(_)));
    statements.into_iter().filter(|statement| matches!(statement.kind, StatementKind::Break)).collect()
}

pub fn has_continue(body: &Statement) -> bool {
    let statements = collect_descendants(body, &|statement| !matches!(statement.kind, StatementKind::Loop(_)));
    statements.iter().any(|statement| matches!(statement.kind, StatementKind::Continue))
}

/// True if a direct child of `block` is a declaration.
pub fn has_declaration(block: &Statement) -> bool {
    block.get_children().iter().any(|item| matches!(item.kind, StatementKind::Declaration { .. }))
}

/// Returns the C expression that refers to the variable `id` in `scope` at `span`; `None` if it is not visible there.
pub fn resolve_variable_name(unit: &TranslationUnit, scope: &Scope, span: Span, id: VarId) -> Option<Code> {
    let variable = unit.program.get_variable(id);
    // A member such as `s.count` is bound after its struct, and is shadowed whenever the struct is.
    let root = get_base_identifier(&variable.name);
    let is_visible = match scope.iter_bindings().find(|binding| binding.name == variable.name || &*binding.name == root)
    {
        Some(binding) => binding.variable == Some(id),
        None => variable.function.is_none() && unit.is_declared(root, span),
    };
    is_visible.then(|| Code::from_name(&variable.name, variable.ty))
}

pub enum LoopSyntax<'a> {
    Statement(&'a Loop),
    /// A `goto` loop: `body` is the statement whose label is the loop head, and `gotos` jump back to it.
    Label {
        body: &'a Statement,
        gotos: Vec<&'a Statement>,
        /// The labelled statement if it is not the first of the loop; control then also reaches the head by
        /// fallthrough.
        fallthrough_target: Option<&'a Statement>,
    },
}

/// Maps each label to the `goto` statements that target it, in source order.
type Gotos<'a> = FxHashMap<&'a Rc<str>, Vec<&'a Statement>>;

/// A loop at the start of a statement sequence: its syntax, its head node and its statement count.
type LoopMatch<'a> = Option<(LoopSyntax<'a>, Node, usize)>;

/// Matches `top: ... goto top;` at the start of `statements`.
fn match_top_entry_loop<'a>(statements: &'a [Statement], gotos: &Gotos<'a>) -> LoopMatch<'a> {
    let StatementKind::Label { name, target, body } = &statements.first()?.kind else { return None };
    let back_gotos = filter_gotos(statements, gotos.get(name)?);
    let last = back_gotos.last()?.entry;
    Some((
        LoopSyntax::Label { body, gotos: back_gotos, fallthrough_target: None },
        *target,
        statements.partition_point(|statement| statement.entry <= last),
    ))
}

/// Matches `goto test; top: ... test: ... goto top;`, a compiler's lowering of `while`, at the start of `statements`.
fn match_test_entry_loop<'a>(statements: &'a [Statement], gotos: &Gotos<'a>) -> LoopMatch<'a> {
    let StatementKind::Goto(test) = &statements[0].kind else { return None };
    let loop_statements = &statements[1..=match_top_entry_loop(&statements[1..], gotos)?.2];
    loop_statements[1..].iter().find_map(|labelled| match &labelled.kind {
        StatementKind::Label { name, target, body } if name == test => {
            let form = LoopSyntax::Label {
                body,
                gotos: filter_gotos(loop_statements, &gotos[name]),
                fallthrough_target: Some(labelled),
            };
            Some((form, *target, 1 + loop_statements.len()))
        }
        _ => None,
    })
}

fn filter_gotos<'a>(statements: &[Statement], gotos: &[&'a Statement]) -> Vec<&'a Statement> {
    let node_range = statements[0].entry..statements[statements.len() - 1].nodes.end;
    gotos.iter().copied().filter(|goto| node_range.contains(&goto.entry)).collect()
}

pub struct LoopSite<'a> {
    pub function: FunctionId,
    pub region: Region<'a>,
    pub form: LoopSyntax<'a>,
    pub head: Node,
    /// True if the loop is an item of a block, so that several statements can replace it without braces.
    pub in_block: bool,
}

impl<'a> LoopSite<'a> {
    /// Returns all syntactic loops of `function`, with inner loops before outer ones and otherwise in source order.
    pub fn find_all(unit: &'a TranslationUnit, function: FunctionId) -> Vec<Self> {
        let Some(body) = unit.get_body(function) else { return Vec::new() };
        let function_node_count = unit.program.functions[function].edges.next_key();
        let statements = collect_descendants(body, &|_| true);
        let mut gotos = Gotos::default();
        for statement in &statements {
            if let StatementKind::Goto(label) = &statement.kind {
                gotos.entry(label).or_default().push(statement);
            }
        }
        let mut sites = Vec::new();
        for parent in statements {
            let (suffixes, in_block): (Vec<&[Statement]>, _) = match &parent.kind {
                StatementKind::Block(items) => ((0..items.len()).map(|first| &items[first..]).collect(), true),
                _ => (parent.get_children().into_iter().map(std::slice::from_ref).collect(), false),
            };
            let mut suffixes = suffixes.into_iter();
            while let Some(statements) = suffixes.next() {
                let loop_match = match &statements[0].kind {
                    StatementKind::Loop(statement) => Some((LoopSyntax::Statement(statement), statement.head, 1)),
                    StatementKind::Goto(_) => {
                        match_test_entry_loop(statements, &gotos).inspect(|_| _ = suffixes.next())
                    }
                    _ => match_top_entry_loop(statements, &gotos),
                };
                sites.extend(loop_match.map(|(form, head, length)| Self {
                    function,
                    region: Region { statements: &statements[..length], function_node_count },
                    form,
                    head,
                    in_block,
                }));
            }
        }
        sites.sort_by_key(|site| (site.region.get_span().last, std::cmp::Reverse(site.region.get_span().first)));
        sites
    }

    /// Returns the scope at the loop head.
    pub fn get_scope(&self) -> &'a Scope {
        match self.form {
            LoopSyntax::Statement(statement) => &statement.scope,
            LoopSyntax::Label { body, .. } => &body.scope,
        }
    }

    /// Returns the C expression for the scalar variable that `symbol` denotes; `None` if it is not visible at the loop
    /// head.
    pub fn get_symbol_name(&self, unit: &TranslationUnit, symbol: Symbol) -> Option<Code> {
        let id = matches!(symbol.role, Role::Variable | Role::Current).then_some(VarId::from_u32(symbol.index))?;
        if let Some(access) = unit.format_promoted_access(id, self.region.get_span()) {
            return Some(Code::from_name(&access, unit.program.get_variable(id).ty));
        }
        resolve_variable_name(unit, self.get_scope(), self.region.get_span(), id)
            .filter(|_| unit.program.get_variable(id).length.is_none())
    }

    /// True if the loop's init clause declares variables.
    pub fn has_init_declaration(&self) -> bool {
        self.get_scope().iter_bindings().count() > self.region.get_first_statement().scope.iter_bindings().count()
    }

    /// True if the loop contains no label and no static variable, which a copy would duplicate.
    pub fn can_be_copied(&self) -> bool {
        !self.region.statements.iter().any(Statement::has_unique_entity)
    }

    /// Returns how `edge` ends an iteration; `None` if the iteration continues.
    pub fn classify_iteration_end(&self, edge: &Edge) -> Option<IterationExit> {
        if edge.target == self.head { Some(IterationExit::BackEdge) } else { self.region.classify_exit(edge) }
    }

    /// Returns the nodes of one iteration, including those of inlined calls.
    pub fn collect_iteration_nodes(&self, graph: &Graph) -> FxHashSet<Node> {
        find_reachable([self.head], |node| {
            graph
                .get_continuing_edges(node)
                .filter(|edge| self.classify_iteration_end(edge).is_none())
                .map(|edge| edge.target)
        })
    }

    /// True if an iteration has an edge back to the head; false for `do { } while (0)` and for an eliminated loop.
    pub fn can_repeat(&self, graph: &Graph) -> bool {
        self.collect_iteration_nodes(graph)
            .iter()
            .any(|node| graph.iter_successors(*node).any(|target| target == self.head))
    }

    /// True if a jump from outside can enter the loop without passing through the head.
    pub fn has_side_entry(&self, executor: &Executor) -> bool {
        let nodes = self.region.get_nodes();
        let is_external = |source: &Node| !nodes.contains(source) && *source < self.region.function_node_count;
        let is_boundary = |node: Node| [nodes.start, self.head, self.region.get_last_statement().exit].contains(&node);
        Node::iterate_range(nodes.clone())
            .any(|node| !is_boundary(node) && executor.liveness.get_predecessors(node).iter().any(is_external))
    }
}
