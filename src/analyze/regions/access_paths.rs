//! Resolves the access paths of a program to fields, for scalar promotion in the rewriter.
//!
//! Lowering marks each path with a probe: a `MemoryOp::TestAccess` for a write, which has the path's span.

use std::collections::BTreeMap;
use std::rc::Rc;

use itertools::Itertools;

use super::MAX_INLINED_NODES;
use super::builder::Builder;
use super::certificate::certify_facts;
use super::layout::Origin;
use super::translate::{Precision, Source, Translation};
use crate::algebra::Term;
use crate::ir::{
    AccessKind, Context, Edge, Expr, Graph, LoopForest, MemoryOp, MemoryProgram, Node, Op, Property, Span,
};

/// Without a `Coverage` obligation, the facts hold for every execution.
const PRECISION: Precision = Precision { assumes_small_distances: false, ..Precision::BASIC };

/// Identifies an object that is created at most once, in terms that an edit of other code preserves.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Site {
    /// The name, and the number of earlier static objects with that name.
    Static(Rc<str>, usize),
    /// The first and last token of the allocation and of each enclosing call, library models aside.
    Allocation(Vec<u32>),
}

/// `size` bytes at `offset` in one object.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Field {
    site: Site,
    offset: i128,
    size: i128,
}

impl Field {
    pub fn has_overlap(&self, other: &Self) -> bool {
        self.site == other.site && self.offset < other.offset + other.size && other.offset < self.offset + self.size
    }

    /// Returns this field in an edited text, or `None` if `map_token` has no counterpart for a token of its site.
    pub fn map_tokens(&self, map_token: impl Fn(u32) -> Option<u32>) -> Option<Self> {
        let Site::Allocation(tokens) = &self.site else { return Some(self.clone()) };
        let tokens = tokens.iter().map(|token| map_token(*token)).collect::<Option<_>>()?;
        Some(Self { site: Site::Allocation(tokens), ..*self })
    }
}

fn match_probe(edges: &[Edge]) -> Option<(&Expr, &Expr, Span)> {
    let [Edge { op: Op::Memory(op), span, .. }] = edges else { return None };
    let MemoryOp::TestAccess { address, size, kind: AccessKind::Write, .. } = &**op else { return None };
    Some((address, size, *span))
}

/// Returns the size of the object that `edges` allocate.
fn match_allocation(edges: &[Edge]) -> Option<&Expr> {
    let [Edge { op: Op::Memory(op), .. }] = edges else { return None };
    if let MemoryOp::Allocate { size, .. } = &**op { Some(size) } else { None }
}

/// Returns the site of each allocation that no cycle repeats and whose tokens no other allocation has.
fn find_unique_sites(memory: &MemoryProgram, graph: &Graph) -> BTreeMap<Node, Site> {
    let order = LoopForest::new(graph);
    let loops =
        (0..order.nodes.len()).filter_map(|position| Some(position..order.get_loop_at(position)?.end)).collect_vec();
    let describe_site = |node: Node| {
        let (mut span, mut frame, mut tokens) =
            (graph.edges[node][0].span, &graph.frames[graph.find_frame(node)], Vec::new());
        loop {
            if !memory.library_functions.contains(&frame.function) {
                tokens.extend([span.first, span.last]);
            }
            let Some((caller, call_span)) = frame.caller else { return Site::Allocation(tokens) };
            (span, frame) = (call_span, &graph.frames[caller]);
        }
    };
    let allocations =
        order.nodes.iter().enumerate().filter(|(_, node)| match_allocation(&graph.edges[**node]).is_some());
    let by_site = allocations.into_group_map_by(|(_, node)| describe_site(**node));
    let select_unique = |(site, nodes): (Site, Vec<(usize, &Node)>)| match nodes[..] {
        [(position, node)] if !loops.iter().any(|range| range.contains(&position)) => Some((*node, site)),
        _ => None,
    };
    by_site.into_iter().filter_map(select_unique).collect()
}

/// Maps the span of each access path to its field, if every execution evaluates it to that field and all its accesses are
/// valid. Returns `None` if the analysis does not cover every execution.
pub fn resolve_access_paths(memory: &MemoryProgram, property: Property) -> Option<BTreeMap<Span, Field>> {
    let context = Context::new(&memory.program, property);
    let graph = context.build_graph(memory.program.entry?, MAX_INLINED_NODES);
    let is_inlined = |function| graph.frames.iter().any(|frame| frame.function == function);
    if memory.order_dependencies.iter().any(|dependency| is_inlined(dependency.function))
        || !graph.opaque_callees.is_empty()
        || graph.calls_external && !context.calls.get_externally_callable().is_empty()
    {
        return None;
    }
    let source = Source::new(memory, &context, &graph, PRECISION);
    let translation =
        source.translate_to_scalars().ok().filter(|translation| certify_facts(&source, &context, translation))?;
    let Translation { mut layout, facts: observed, .. } = translation;
    // The facts lose the size of a region where they join a path on which its allocation has failed.
    let mut constant_sizes = BTreeMap::new();
    for (node, facts) in &observed {
        if let Some(size) = match_allocation(&graph.edges[*node]) {
            let mut builder = Builder::new(&source, &mut layout, *node, facts.clone());
            let size = builder.evaluate_integer(size);
            constant_sizes.extend(builder.evaluate_constant(&size).map(|size| (*node, size)));
        }
    }
    let sites = find_unique_sites(memory, &graph);
    // For each path, whether it is valid in every context, and its field if that is the same in all.
    let mut paths = BTreeMap::<Span, (bool, Option<Field>)>::new();
    for (node, facts) in observed {
        let Some((address, size, span)) = match_probe(&graph.edges[node]) else { continue };
        let mut builder = Builder::new(&source, &mut layout, node, facts);
        let (pointer, size) = (builder.evaluate_address(address), builder.evaluate_integer(size));
        let tags = builder.facts.get_tags(&pointer.tag);
        for tag in tags.iter().filter(|tag| tag.is_region()) {
            let region = builder.layout.get_region(*tag);
            if let Origin::Allocation(site, _) = region.origin
                && let Some(size) = constant_sizes.get(&site)
            {
                builder.assign_term(region.size, &Term::from_constant(*size));
            }
        }
        let is_valid = tags.iter().all(|tag| {
            let condition = builder.test_access(*tag, &pointer.offset, &size, AccessKind::Write);
            condition.is_some_and(|condition| builder.facts.simplify_syntax(&condition).is_true())
        });
        let field = tags.iter().exactly_one().ok().filter(|_| is_valid).and_then(|tag| {
            let site = match builder.layout.get_region(*tag).origin {
                Origin::Allocation(node, _) => sites.get(&node)?.clone(),
                Origin::Static(object) => {
                    let name = &memory.objects[object].name;
                    let earlier = memory.objects.iter().take_while(|(other, _)| *other != object);
                    (!memory.objects[object].has_volatile_part).then_some(())?;
                    Site::Static(name.clone(), earlier.filter(|(_, other)| other.name == *name).count())
                }
            };
            Some(Field {
                site,
                offset: builder.evaluate_constant(&pointer.offset)?,
                size: builder.evaluate_constant(&size)?,
            })
        });
        let path = paths.entry(span).or_insert((true, field.clone()));
        *path = (path.0 && is_valid, field.filter(|field| path.1.as_ref() == Some(field)));
    }
    // A promoted path is not evaluated, so the paths within it must be valid too.
    let has_valid_parts = |span: &Span| {
        let parts = paths.range(Span { last: span.first, ..*span }..=Span { first: span.last, ..*span });
        parts.filter(|(part, _)| part.last <= span.last).all(|(_, (is_valid, _))| *is_valid)
    };
    Some(
        paths
            .iter()
            .filter(|(span, _)| has_valid_parts(span))
            .filter_map(|(span, (_, field))| Some((*span, field.clone()?)))
            .collect(),
    )
}
