//! The scalar program from which contracts are inferred, and what each loop's lvalues denote in it.

use std::collections::{BTreeMap, BTreeSet};

use cranelift_entity::SecondaryMap;
use itertools::Itertools;

use super::builder::{Builder, Obligation};
use super::facts::{Facts, TagSet};
use super::frames::FrameBuilder;
use super::layout::{Cell, Layout, Scalar, Tag};
use super::scalar_program::ScalarProgram;
use super::translate::{Precision, Source, Translation};
use super::{MAX_INLINED_NODES, locate_check};
use crate::algebra::Term;
use crate::ir::contract::{FrameItem, Location, Lvalue, LvalueKind, Scope, ScopedProgram};
use crate::ir::{
    Context, Edge, Failure, Graph, IntType, Liveness, LoopForest, Node, Op, Opaque, Program, Property, Span, VarId,
    find_reachable, iter_variables,
};

pub struct LoopModel {
    pub program: Program,
    /// Sliced to the checks and the loops.
    pub graph: Graph,
    /// The source check for each node of `graph` that may fail.
    pub checks: BTreeMap<Node, (Span, Failure)>,
    pub instances: Vec<LoopInstance>,
    /// The inlined graph of the source program, and the node of it from which each node of `graph` is translated.
    pub source_graph: Graph,
    pub source_nodes: SecondaryMap<Node, Node>,
    /// For each loop of the source: what any of its instances assigns, or why no contract can describe that.
    pub frames: Vec<Result<BTreeSet<FrameItem>, String>>,
    /// For each loop of the source, the loops that one of its instances contains, reachable or not.
    pub inner_loops: Vec<BTreeSet<usize>>,
    /// The loops that never repeat, such as `do { } while (0)`.
    pub single_pass_loops: BTreeSet<usize>,
}

/// A reachable loop in one call of its function.
pub struct LoopInstance {
    /// The index in `ScopedProgram::loops`.
    pub scope: usize,
    pub head: Node,
    /// The head in [`LoopModel::source_graph`].
    pub source_head: Node,
    /// The variables that lose their values if the loop's frame is havocked.
    pub modified: BTreeSet<VarId>,
    /// One entry for each lvalue of the scope.
    pub lvalues: Vec<LvalueState>,
}

/// The value of an lvalue at a loop head. Its terms mention only variables that the slice computes.
#[derive(Clone, Default)]
pub struct LvalueState {
    pub is_modified: bool,
    pub is_read: bool,
    /// The value of an integer, or the offset of a pointer.
    pub value: Option<Term>,
    /// The value as the points-to analysis has expressed it through other variables, on which the translation relies.
    pub definition: Option<Term>,
    pub target: Option<PointerTarget>,
}

/// The one object that a pointer refers to, unless it is null.
#[derive(Clone)]
pub struct PointerTarget {
    pub region: u32,
    pub may_be_null: bool,
    pub arrays: Vec<VarId>,
    pub size: Option<Term>,
    /// A byte, and the offset at which the object contains it.
    pub sentinel: Option<(u8, Term)>,
}

/// Where an lvalue is at one loop head.
#[derive(Clone, Default)]
pub(super) struct ResolvedLvalue {
    pub address: Option<(Tag, i128)>,
    pub scalar: Option<Scalar>,
    /// The possible objects of a pointer or an array.
    pub tags: TagSet,
    /// True if the loop changes a pointer through which the lvalue is reached.
    pub has_moving_base: bool,
}

/// One call of the function of a loop.
pub(super) struct SourceInstance {
    pub scope: usize,
    pub head: Node,
    /// Empty if the head is on no cycle.
    pub nodes: Vec<Node>,
    /// True if the loop can be entered other than at its head.
    pub has_side_entry: bool,
    pub lvalues: Vec<ResolvedLvalue>,
}

impl LoopModel {
    /// An invalid access is a failure whatever `property` is, since a verifier checks each store against the frame. The
    /// error is a reason.
    pub fn new(scoped: &ScopedProgram, property: Property) -> Result<Self, String> {
        Self::new_with_precision(scoped, property, Precision::BASIC)
    }

    /// Like `new`, but the contents of each region are an array.
    pub fn new_with_arrays(scoped: &ScopedProgram, property: Property) -> Result<Self, String> {
        Self::new_with_precision(
            scoped,
            property,
            Precision { uses_arrays: true, relates_all_cells: true, ..Precision::BASIC },
        )
    }

    /// Returns the nodes before all loops at which the size of an array is not positive or overflows, if `property`
    /// assumes that none is.
    pub fn find_size_checks(&self, property: Property) -> BTreeSet<Node> {
        let heads = self.instances.iter().map(|instance| instance.head);
        let later_nodes = find_reachable(heads, |node| self.graph.iter_successors(node));
        let is_size_check = |edge: &Edge| {
            let overflows = matches!(&edge.op, Op::Opaque(opaque) if opaque.reason.contains(Opaque::ARRAY_SIZE_REASON)
                && !opaque.failures.iter().any(|failure| property.observes(*failure)));
            overflows || (edge.op == Op::Fail(Failure::BadAccess) && !property.observes(Failure::BadAccess))
        };
        let nodes = self.checks.keys().copied().filter(|node| !later_nodes.contains(node));
        nodes.filter(|node| self.source_graph.edges[self.source_nodes[*node]].iter().any(is_size_check)).collect()
    }

    /// Whether `node` stands for an operation of the source program that is just `failure`.
    pub fn is_user_check(&self, node: Node, failure: Failure) -> bool {
        self.checks.contains_key(&node)
            && self.source_graph.edges[self.source_nodes[node]].iter().any(|edge| edge.op == Op::Fail(failure))
    }

    fn new_with_precision(scoped: &ScopedProgram, property: Property, precision: Precision) -> Result<Self, String> {
        let context = Context::new(&scoped.memory.program, property);
        let graph =
            context.build_graph(context.program.entry.ok_or("the program has no entry function")?, MAX_INLINED_NODES);
        let source = Source { checks_accesses: true, ..Source::new(&scoped.memory, &context, &graph, precision) };
        let mut translation = source.translate_to_scalars()?;
        translation.layout.is_frozen = true;
        let mut instances = list_instances(scoped, &graph);
        let mut inner_loops = vec![BTreeSet::new(); scoped.loops.len()];
        let scope_by_head: BTreeMap<_, _> = instances.iter().map(|instance| (instance.head, instance.scope)).collect();
        for SourceInstance { scope, nodes, .. } in &instances {
            inner_loops[*scope].extend(nodes.iter().skip(1).filter_map(|node| scope_by_head.get(node)));
        }
        let mut frames = vec![Ok(BTreeSet::new()); scoped.loops.len()];
        for instance in &mut instances {
            let scope = &scoped.loops[instance.scope];
            let facts = translation.facts.get(&instance.head).cloned().unwrap_or_default();
            instance.lvalues =
                resolve_lvalues(scope, &mut Builder::new(&source, &mut translation.layout, instance.head, facts));
            let frame = match instance.has_side_entry {
                true => Err("a jump enters it".into()),
                false => FrameBuilder::new(&source, &mut translation, scope, instance).build_frame(),
            };
            frames[instance.scope] = frames[instance.scope].clone().and_then(|items| Ok(&items | &frame?));
        }
        for (index, scope) in scoped.loops.iter().enumerate() {
            let may_run_unseen = context
                .calls
                .get_externally_callable()
                .iter()
                .filter(|_| graph.calls_external)
                .chain(&graph.opaque_callees);
            if find_reachable(may_run_unseen.copied(), |id| context.calls.iter_callees(id)).contains(&scope.function) {
                frames[index] = Err("its function is recursive, or is called in a way that is not analyzed".into());
            }
        }
        let mut single_pass_loops: BTreeSet<_> = instances.iter().map(|instance| instance.scope).collect();
        instances
            .iter()
            .filter(|instance| !instance.nodes.is_empty() || instance.has_side_entry)
            .for_each(|instance| _ = single_pass_loops.remove(&instance.scope));
        instances.retain(|instance| translation.facts.contains_key(&instance.head) && !instance.nodes.is_empty());
        let describe = |instance: &SourceInstance| {
            let frame = frames[instance.scope].clone().unwrap_or_default();
            describe_instance(&source, &translation, &scoped.loops[instance.scope], instance, &frame)
        };
        let mut instances = instances.iter().map(describe).collect_vec();
        let ScalarProgram { program, graph: sliced, obligations, source_nodes } =
            slice_for_loops(&translation.scalar_program, &mut instances);
        let locate = |((node, _), obligation): ((Node, Failure), Obligation)| match obligation {
            Obligation::Check(site, failure) => Some((node, locate_check(&scoped.memory, &graph, site, failure))),
            Obligation::Coverage => None,
        };
        Ok(Self {
            program,
            graph: sliced,
            checks: obligations.into_iter().filter_map(locate).collect(),
            instances,
            source_graph: graph,
            source_nodes,
            frames,
            inner_loops,
            single_pass_loops,
        })
    }
}

fn list_instances(scoped: &ScopedProgram, graph: &Graph) -> Vec<SourceInstance> {
    let (order, predecessors) = (LoopForest::new(graph), graph.compute_predecessors());
    let bases = graph.frames.iter().map(|frame| (frame.function, frame.base)).into_group_map();
    let mut instances = Vec::new();
    for (index, scope) in scoped.loops.iter().enumerate() {
        for head in bases.get(&scope.function).into_iter().flatten().map(|base| scope.node.add_base(*base)) {
            let Some(position) = order.get_position(head) else { continue };
            let end = order.get_loop_at(position).map_or(position, |component| component.end);
            let count_entries = |node: &Node| {
                predecessors[*node]
                    .iter()
                    .filter(|source| order.get_position(**source).is_some_and(|at| !(position..end).contains(&at)))
                    .count()
            };
            let nodes = order.nodes[position..end].to_vec();
            // If another node heads the cycle, the back edge comes earlier in the order.
            let has_side_entry = nodes.iter().skip(1).any(|node| count_entries(node) > 0)
                || (nodes.is_empty()
                    && order.get_outermost_head(head).is_some()
                    && predecessors[head].len() > 1
                    && predecessors[head].iter().any(|source| *source > head && order.get_position(*source).is_some()));
            instances.push(SourceInstance { scope: index, head, nodes, has_side_entry, lvalues: vec![] });
        }
    }
    instances
}

fn resolve_lvalues(scope: &Scope, builder: &mut Builder) -> Vec<ResolvedLvalue> {
    let mut resolved: Vec<ResolvedLvalue> = Vec::new();
    for lvalue in &scope.lvalues {
        let (base, offset) = match &lvalue.location {
            Location::Variable(_) => (None, 0),
            Location::Object(address, offset) => (Some(builder.evaluate_address(address)), *offset),
            Location::Pointee(pointer, offset) => match resolved[*pointer].scalar {
                Some(Scalar::Pointer(parts)) => (Some(builder.read_pointer(parts)), *offset),
                _ => (None, 0),
            },
        };
        let address = base.and_then(|base| {
            let tag = builder.facts.get_tags(&base.tag).into_iter().exactly_one().ok().filter(|tag| tag.is_region())?;
            Some((tag, builder.evaluate_constant(&base.offset)? + i128::from(offset)))
        });
        let find_cell = |(tag, offset): (Tag, i128)| {
            let size = u8::try_from(lvalue.size?).ok()?;
            let ty = match lvalue.kind {
                LvalueKind::Integer(ty) => ty.get_storage_type(size),
                LvalueKind::Pointer { .. } => IntType::POINTER,
                LvalueKind::Array { .. } | LvalueKind::Other => return None,
            };
            builder.layout.get_region(tag).cells.get(&Cell { offset, size, ty }).copied()
        };
        let scalar = match (&lvalue.location, lvalue.kind) {
            (Location::Variable(id), LvalueKind::Integer(_)) => Some(Scalar::Integer(*id)),
            (Location::Variable(id), _) => builder.layout.find_pointer_variables(*id).map(Scalar::Pointer),
            _ => address.and_then(find_cell),
        };
        let tags = match (scalar, lvalue.kind) {
            (Some(Scalar::Pointer(parts)), _) => builder.facts.get_variable_tags(parts.tag),
            (_, LvalueKind::Array { .. }) => address.iter().map(|(tag, _)| *tag).collect(),
            _ => TagSet::new(),
        };
        resolved.push(ResolvedLvalue { address, scalar, tags, has_moving_base: false });
    }
    resolved
}

/// Returns the variables that `item` covers.
fn list_covered_variables(layout: &Layout, scope: &Scope, instance: &SourceInstance, item: FrameItem) -> Vec<VarId> {
    let (tags, range) = match item {
        FrameItem::Lvalue(index) => match instance.lvalues[index] {
            ResolvedLvalue { address: Some((tag, start)), .. } => {
                (vec![tag], start..scope.lvalues[index].size.map_or(i128::MAX, |size| start + i128::from(size)))
            }
            ResolvedLvalue { scalar, .. } => return scalar.into_iter().flat_map(Scalar::list_variables).collect(),
        },
        FrameItem::PointedObject(index) => (instance.lvalues[index].tags.to_vec(), i128::MIN..i128::MAX),
    };
    let list_region = |tag: Tag| {
        let region = layout.get_region(tag);
        let cells = region.cells.iter().filter(|(cell, _)| range.contains(&cell.offset));
        cells
            .flat_map(|(_, scalar)| scalar.list_variables())
            .chain(region.has_sentinel_offset.then_some(region.sentinel_offset))
    };
    tags.into_iter().filter(|tag| tag.is_region()).flat_map(list_region).collect()
}

fn describe_instance(
    source: &Source,
    translation: &Translation,
    scope: &Scope,
    instance: &SourceInstance,
    frame: &BTreeSet<FrameItem>,
) -> LoopInstance {
    let Translation { scalar_program, layout, .. } = translation;
    let facts: &Facts = &translation.facts[&instance.head];
    let nodes: BTreeSet<_> = instance.nodes.iter().copied().collect();
    let edges =
        scalar_program.graph.edges.iter().filter(|(node, _)| nodes.contains(&scalar_program.source_nodes[*node]));
    let operations = edges.flat_map(|(_, edges)| edges.first()).map(|edge| &edge.op).collect_vec();
    let mut modified: BTreeSet<_> = operations.iter().flat_map(|op| op.get_written_variables()).copied().collect();
    modified.extend(frame.iter().flat_map(|item| list_covered_variables(layout, scope, instance, *item)));
    let source_operations = nodes.iter().flat_map(|node| source.graph.edges[*node].first()).map(|edge| &edge.op);
    let read: BTreeSet<_> = source_operations.chain(operations).flat_map(|op| op.collect_read_variables()).collect();
    let read_variable = |variable| facts.simplify_syntax(&layout.program.get_term(variable));
    let describe_lvalue = |(lvalue, resolved): (&Lvalue, &ResolvedLvalue)| {
        let variables = resolved.scalar.into_iter().flat_map(Scalar::list_variables).collect_vec();
        let is_modified = variables.iter().any(|variable| modified.contains(variable));
        let own_variable = if let Location::Variable(id) = lvalue.location { Some(id) } else { None };
        let regions = resolved.tags.iter().filter(|tag| **tag != Tag::NULL);
        let target = regions.exactly_one().ok().filter(|tag| tag.is_region()).map(|tag| {
            let region = layout.get_region(*tag);
            let static_size = source.get_static_object(region.origin).and_then(|object| object.size);
            PointerTarget {
                region: tag.as_u32(),
                arrays: region.arrays.values().copied().collect(),

                may_be_null: resolved.tags.len() > 1,
                size: Some(static_size.map_or_else(|| read_variable(region.size), Term::from_constant)),
                sentinel: modified
                    .contains(&region.sentinel_offset)
                    .then(|| (region.sentinel.unwrap_or(0), read_variable(region.sentinel_offset))),
            }
        });
        let value = match (lvalue.kind, variables.last()) {
            (LvalueKind::Array { .. }, _) => resolved.address.map(|(_, offset)| Term::from_constant(offset)),
            (LvalueKind::Pointer { .. }, _) if target.as_ref().is_none_or(|target| target.may_be_null) => None,
            (_, variable) => variable.map(|variable| read_variable(*variable)),
        };
        let own_term = variables.last().map(|variable| layout.program.get_term(*variable));
        let definition = value.clone().filter(|value| is_modified && Some(value) != own_term.as_ref());
        let is_read = variables.iter().chain(&own_variable).any(|variable| read.contains(variable));
        let state = LvalueState { is_modified, is_read, value, definition, target };
        if resolved.has_moving_base { LvalueState::default() } else { state }
    };
    let lvalues = scope.lvalues.iter().zip(&instance.lvalues).map(describe_lvalue).collect();
    let (head, source_head) = (translation.start_nodes[&instance.head], instance.head);
    LoopInstance { scope: instance.scope, head, source_head, modified, lvalues }
}

impl LvalueState {
    fn list_terms(&mut self) -> [Option<&mut Option<Term>>; 2] {
        [Some(&mut self.value), self.target.as_mut().map(|target| &mut target.size)]
    }
}

/// Slices `whole` so that an lvalue which one instance of a loop needs has its value in all, and updates `instances`.
fn slice_for_loops(whole: &ScalarProgram, instances: &mut [LoopInstance]) -> ScalarProgram {
    let mut roots: BTreeMap<_, Vec<VarId>> = instances.iter().map(|instance| (instance.head, Vec::new())).collect();
    let (_, first_map) = whole.slice_with_roots(|_| true, &roots, false);
    let whole_liveness = Liveness::new(&whole.program, &whole.graph);
    let mut needed = BTreeSet::new();
    for instance in instances.iter_mut() {
        for (index, lvalue) in instance.lvalues.iter_mut().enumerate() {
            let is_bound = lvalue.is_read && !lvalue.is_modified;
            for (position, term) in lvalue.list_terms().into_iter().enumerate() {
                let Some(term) = term else { continue };
                // The facts say nothing about a dead variable, so the translation may not have its value.
                *term = term.take().filter(|term| {
                    position > 0 || is_bound || iter_variables(term).all(|id| whole_liveness.is_live(id, instance.head))
                });
                let is_needed = |term: &Term| iter_variables(term).any(|id| first_map.is_needed(id, instance.head));
                needed.extend(term.as_ref().is_some_and(is_needed).then_some((instance.scope, index, position)));
            }
        }
    }
    for instance in instances.iter_mut() {
        for (index, lvalue) in instance.lvalues.iter_mut().enumerate() {
            for (position, term) in lvalue.list_terms().into_iter().enumerate() {
                let Some(term) = term else { continue };
                let is_needed = needed.contains(&(instance.scope, index, position));
                *term = term.take().filter(|term| is_needed || term.as_constant().is_some());
                roots.entry(instance.head).or_default().extend(term.iter().flat_map(iter_variables));
            }
        }
    }
    // The abstraction of an array must cover each of its accesses.
    let accesses =
        whole.graph.edges.iter().filter_map(|(node, edges)| Some((node, edges.first()?.op.get_accessed_array()?)));
    let accesses = accesses.collect_vec();
    let arrays: BTreeSet<_> =
        accesses.iter().filter(|(node, _)| first_map.new_nodes.contains_key(node)).map(|(_, array)| array).collect();
    accesses
        .iter()
        .filter(|(_, array)| arrays.contains(array))
        .for_each(|(node, _)| _ = roots.entry(*node).or_default());
    let (slice, map) = whole.slice_with_roots(|_| true, &roots, false);
    for instance in instances {
        for target in instance.lvalues.iter_mut().filter_map(|lvalue| lvalue.target.as_mut()) {
            target.sentinel.take_if(|(_, offset)| !iter_variables(offset).any(|id| map.is_needed(id, instance.head)));
        }
        instance.head = map.new_nodes[&instance.head];
    }
    slice
}
