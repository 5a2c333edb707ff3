//! Selects the cut points that receive invariants: every loop statement, and enough labels to cut every `goto` cycle.

use std::collections::BTreeSet;

use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::algebra::{Formula, Symbol, Syntax};
use crate::analyze::prove::compute_conjunct_cost;
use crate::c::TranslationUnit;
use crate::c::outline::{Scope, Statement, StatementKind};
use crate::c::print::{Code, Printer};
use crate::ir::{
    FunctionId, Graph, Liveness, Node, Op, Predecessors, Span, VarId, compute_sccs, find_reachable, is_cyclic,
};
use crate::rewrite::site::{LoopSite, LoopSyntax, collect_descendants, resolve_variable_name};
use crate::rewrite::skip_reason::SkipReason;

pub enum HeadKind<'a> {
    Statement(LoopSite<'a>),
    /// A `goto` loop: `body` is the labelled statement, and `gotos` jump back to it.
    Label {
        body: &'a Statement,
        gotos: Vec<&'a Statement>,
    },
}

pub struct LoopHead<'a> {
    pub function: FunctionId,
    pub span: Span,
    pub scope: &'a Scope,
    pub kind: HeadKind<'a>,
    /// The head's node in each inlined instance of `function`.
    pub instances: Vec<Node>,
    /// The variables that an iteration may modify and that are live at the head.
    pub modified_variables: BTreeSet<VarId>,
    pub writes_memory: bool,
    /// True if an execution can enter the cycle without passing through the head.
    pub has_side_entry: bool,
}

impl LoopHead<'_> {
    pub fn get_symbol_name(&self, unit: &TranslationUnit, symbol: Symbol) -> Option<Code> {
        resolve_variable_name(unit, self.scope, self.span, VarId::from_u32(symbol.index))
            .filter(|_| unit.program.get_variable(VarId::from_u32(symbol.index)).length.is_none())
    }

    /// Returns the exit node of each instance of a loop statement; empty for a `goto` loop.
    pub fn get_exit_nodes(&self) -> Vec<Node> {
        let HeadKind::Statement(site) = &self.kind else { return Vec::new() };
        let bases = self.instances.iter().filter_map(|head| head.subtract_base(site.head));
        bases.map(|base| site.region.get_last_statement().exit.add_base(base)).collect()
    }

    /// Returns the nodes from which an edge starts another iteration, in all instances.
    pub fn find_back_edge_sources(&self, graph: &Graph, predecessors: &Predecessors) -> BTreeSet<Node> {
        let is_back_edge = |head: Node, source: Node| {
            let frame = graph.find_frame(head);
            match &self.kind {
                HeadKind::Statement(_) => graph.find_frame(source) == frame && source >= head,
                HeadKind::Label { gotos, .. } => source
                    .subtract_base(graph.frames[frame].base)
                    .is_some_and(|node| gotos.iter().any(|goto| goto.nodes.contains(&node))),
            }
        };
        let edges = self.instances.iter().flat_map(|head| predecessors[*head].iter().map(|source| (*head, *source)));
        edges.filter(|(head, source)| is_back_edge(*head, *source)).map(|(_, source)| source).collect()
    }

    pub fn format_condition(&self, unit: &TranslationUnit, formula: &Formula) -> Option<Code> {
        Printer::new(&|symbol| self.get_symbol_name(unit, symbol)).print_condition(formula)
    }

    /// True if `conjunct` may be false after the havoc. The verifier retains the values of unmodified variables.
    pub fn can_invalidate(&self, conjunct: &Formula) -> bool {
        let is_modified = |symbol: &Symbol| self.modified_variables.contains(&VarId::from_u32(symbol.index));
        conjunct.is_false() || conjunct.collect_symbols().iter().any(is_modified)
    }

    /// Prints the conjuncts of `invariant` that the havoc can invalidate, simplest first. Each one assumes the ranges
    /// that the preceding and the omitted conjuncts give.
    pub fn format_conjuncts(&self, unit: &TranslationUnit, invariant: &Formula) -> Option<Vec<String>> {
        let (get_name, macros) =
            (|symbol| self.get_symbol_name(unit, symbol), unit.list_macro_constants(self.function, self.span));
        let (mut printer, mut texts) = (Printer::new(&get_name).with_macros(&macros), Vec::new());
        let get_sort_key = |conjunct: &&Formula| (self.can_invalidate(conjunct), compute_conjunct_cost(conjunct));
        for conjunct in invariant.get_conjuncts().iter().sorted_by_cached_key(get_sort_key) {
            if self.can_invalidate(conjunct) {
                texts.push(printer.print_condition(conjunct)?.text);
            }
            printer = printer.with_assumption(conjunct);
        }
        Some(texts)
    }
}

/// Returns the reachable loop heads of `graph`. Within a function, inner loops precede outer ones, otherwise in source
/// order.
pub fn find_loop_heads<'a>(unit: &'a TranslationUnit, graph: &Graph) -> Result<Vec<LoopHead<'a>>, SkipReason> {
    let liveness = Liveness::new(&unit.program, graph);
    let reached = find_reachable([graph.entry], |node| graph.iter_successors(node));
    let functions: BTreeSet<FunctionId> = graph.frames.iter().map(|frame| frame.function).collect();
    let mut heads = Vec::new();
    for function in functions {
        let statements =
            LoopSite::find_all(unit, function).into_iter().filter(|site| matches!(site.form, LoopSyntax::Statement(_)));
        let mut candidates: Vec<_> = statements
            .map(|site| (site.region.get_span(), site.get_scope(), site.head, HeadKind::Statement(site)))
            .collect();
        let loop_heads: Vec<Node> = candidates.iter().map(|(_, _, node, _)| *node).collect();
        candidates.extend(select_cut_labels(unit, function, &loop_heads)?);
        for (span, scope, node, kind) in candidates {
            let (instances, modified_variables) = Default::default();
            let mut head = LoopHead {
                function,
                span,
                scope,
                kind,
                instances,
                modified_variables,
                writes_memory: false,
                has_side_entry: false,
            };
            for base in graph.frames.iter().filter(|frame| frame.function == function).map(|frame| frame.base) {
                let cycle = head.collect_cycle_nodes(graph, &liveness, base, node.add_base(base));
                if cycle.is_empty() || !reached.contains(&node.add_base(base)) {
                    continue;
                }
                // An invariant cannot express the validity of pointers in a havocked state.
                if cycle.iter().any(|member| graph.is_memory_access(*member)) {
                    return Err(SkipReason::MemoryAccess);
                }
                head.instances.push(node.add_base(base));
                for member in &cycle {
                    let op = &graph.edges[*member][0].op;
                    head.modified_variables.extend(
                        op.get_written_variables()
                            .iter()
                            .filter(|variable| liveness.is_live(**variable, node.add_base(base))),
                    );
                    head.writes_memory |= matches!(op, Op::Opaque(opaque) if opaque.has_effects);
                    let is_outside = |source: &Node| !cycle.contains(source) && reached.contains(source);
                    head.has_side_entry |=
                        *member != node.add_base(base) && liveness.get_predecessors(*member).iter().any(is_outside);
                }
            }
            heads.extend((!head.instances.is_empty()).then_some(head));
        }
    }
    Ok(heads)
}

impl LoopHead<'_> {
    /// Returns the nodes on the paths from `head`, in the frame at `base`, back to `head` through one of its back
    /// edges.
    fn collect_cycle_nodes(&self, graph: &Graph, liveness: &Liveness, base: Node, head: Node) -> FxHashSet<Node> {
        let is_back_edge = |source: &Node| match &self.kind {
            HeadKind::Statement(_) => *source > head,
            HeadKind::Label { gotos, .. } => {
                gotos.iter().any(|goto| source.subtract_base(base).is_some_and(|node| goto.nodes.contains(&node)))
            }
        };
        let reachable_nodes = find_reachable([head], |node| graph.iter_successors(node));
        let get_predecessors = |node: Node| {
            liveness.get_predecessors(node).iter().copied().filter(|source| reachable_nodes.contains(source))
        };
        find_reachable(get_predecessors(head).filter(is_back_edge), |node| {
            get_predecessors(node).filter(move |_| node != head)
        })
    }
}

type HeadCandidate<'a> = (Span, &'a Scope, Node, HeadKind<'a>);

/// Selects labels of `function` such that removing their backward `goto` edges and the back edges of `loop_heads`
/// leaves no cycle.
fn select_cut_labels<'a>(
    unit: &'a TranslationUnit,
    function: FunctionId,
    loop_heads: &[Node],
) -> Result<Vec<HeadCandidate<'a>>, SkipReason> {
    let Some(body) = unit.get_body(function) else { return Ok(Vec::new()) };
    let (statements, edges) = (collect_descendants(body, &|_| true), &unit.program.functions[function].edges);
    let mut gotos: FxHashMap<&str, Vec<&Statement>> = FxHashMap::default();
    for statement in &statements {
        if let StatementKind::Goto(label) = &statement.kind {
            gotos.entry(label).or_default().push(statement);
        }
    }
    let mut selected: Vec<HeadCandidate> = Vec::new();
    for statement in &statements {
        let StatementKind::Label { name, target, body } = &statement.kind else { continue };
        let back_gotos: Vec<_> =
            gotos.get(&**name).into_iter().flatten().copied().filter(|goto| goto.entry >= *target).collect();
        if !back_gotos.is_empty() {
            selected.push((statement.span, &body.scope, *target, HeadKind::Label { body, gotos: back_gotos }));
        }
    }
    for index in (0..selected.len()).rev() {
        let label = selected.remove(index);
        let cut_points: FxHashSet<Node> =
            selected.iter().map(|label| label.2).chain(loop_heads.iter().copied()).collect();
        let get_successors = |node: Node| {
            let successors = edges[node].iter().filter(|edge| edge.op != Op::Stop).map(|edge| edge.target);
            successors.filter({
                let cut_points = &cut_points;
                move |target| *target > node || !cut_points.contains(target)
            })
        };
        if compute_sccs([label.2], get_successors).iter().any(|scc| is_cyclic(scc, get_successors)) {
            selected.insert(index, label);
        }
    }
    let is_item = |span: Span| {
        statements.iter().any(
            |parent| matches!(&parent.kind, StatementKind::Block(items) if items.iter().any(|item| item.span == span)),
        )
    };
    selected.iter().all(|label| is_item(label.0)).then_some(selected).ok_or(SkipReason::LabelOutsideBlock)
}
