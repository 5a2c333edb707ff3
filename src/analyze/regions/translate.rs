//! The points-to analysis: a flow-sensitive fixpoint whose last iteration is the translation to a scalar program.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use rustc_hash::FxHashSet;

use super::builder::{Builder, HavocMeaning, Statement};
use super::facts::Facts;
use super::layout::{Layout, Owner, has_kind};
use super::lifetimes::Roots;
use super::scalar_program::ScalarProgram;
use crate::ir::{
    AllocationKind, Context, Edge, Failure, Graph, Liveness, LoopForest, MemoryProgram, Node, Op, Property, Storage,
    VarId,
};

/// The limit on the number of translated operations, each weighted by the number of facts before it.
const WORK_BUDGET: usize = 12_000_000;
const WORK_PER_OPERATION: usize = 10;
/// Each round may find new cells, which invalidate it. After this many, no cell is added.
const MAX_PROMOTING_ROUNDS: usize = 8;

/// Choices that affect precision and cost, but not soundness.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Precision {
    /// If true, the sentinel offset is that of the latest store of 0, whether constant or not. If false, it is the
    /// largest offset at which the constant sentinel was stored.
    pub moves_sentinel: bool,
    /// If true, that a pointer difference is representable is an `Obligation::Coverage` instead of a branch.
    pub assumes_small_distances: bool,
    /// If true, the contents at variable offsets are array variables instead of unknown values.
    pub uses_arrays: bool,
    /// If true, each cell that a store at a variable offset may write is also an element, by which a contract can name it.
    pub relates_all_cells: bool,
    /// If true, a load of a byte from the same offset as the region's previous one has the same value, also after a join.
    pub tracks_last_load: bool,
}

impl Precision {
    pub const BASIC: Self = Self {
        moves_sentinel: false,
        assumes_small_distances: true,
        uses_arrays: false,
        relates_all_cells: false,
        tracks_last_load: false,
    };
}

/// The program to translate.
pub struct Source<'a> {
    pub memory: &'a MemoryProgram,
    pub graph: &'a Graph,
    pub property: Property,
    pub precision: Precision,
    /// The kinds of leak that count as failures.
    pub leak_failures: Vec<Failure>,
    pub read_statics: BTreeSet<VarId>,
    /// If true, an invalid access is reported even if `property` does not observe it.
    pub checks_accesses: bool,
}

/// A scalar program, with what its certificate needs.
pub struct Translation {
    pub scalar_program: ScalarProgram,
    pub layout: Layout,
    /// The facts before each reachable node of the source.
    pub facts: BTreeMap<Node, Facts>,
    /// The first node of the translation of each source node.
    pub start_nodes: BTreeMap<Node, Node>,
    pub havoc_meanings: BTreeMap<Node, HavocMeaning>,
}

impl<'a> Source<'a> {
    /// `graph` is that of the entry function of `memory`, whose program is that of `context`.
    pub fn new(memory: &'a MemoryProgram, context: &Context, graph: &'a Graph, precision: Precision) -> Self {
        let property = context.property;
        Self {
            memory,
            graph,
            property,
            precision,
            leak_failures: memory.list_leak_failures(property),
            checks_accesses: false,
            read_statics: context.calls.get_effects(graph.frames[0].function).reads.clone(),
        }
    }

    /// Returns a program without memory that simulates each execution of `graph`, or the reason why there is none.
    pub fn translate_to_scalars(&self) -> Result<Translation, String> {
        let scope_graph = self.build_scope_graph();
        let mut analysis = Analysis {
            source: self,
            order: LoopForest::new(self.graph),
            liveness: Liveness::new(&self.memory.program, &scope_graph),
            layout: Layout::new(&self.memory.program),
            pending: BTreeMap::new(),
            statements: BTreeMap::new(),
            remaining_work: WORK_BUDGET,
            facts: BTreeMap::new(),
        };
        let mut round_count = 0;
        loop {
            (analysis.layout.has_changed, analysis.layout.is_frozen) = (false, round_count >= MAX_PROMOTING_ROUNDS);
            let prologue = analysis.run_round()?;
            if !analysis.layout.has_changed {
                let Analysis { layout, statements, facts, .. } = analysis;
                let (scalar_program, start_nodes, havoc_meanings) =
                    ScalarProgram::new(self, &layout, &prologue, &statements);
                return Ok(Translation { scalar_program, layout, facts, start_nodes, havoc_meanings });
            }
            round_count += 1;
        }
    }

    /// Returns the graph on which the liveness of variables is computed. A variable that is read after a `Stop` is still
    /// in scope there, so it keeps its object reachable.
    pub fn build_scope_graph(&self) -> Cow<'_, Graph> {
        match self.leak_failures.contains(&Failure::LostMemory) {
            true => Cow::Owned(self.graph.replace_stops()),
            false => Cow::Borrowed(self.graph),
        }
    }
}

struct Analysis<'a> {
    source: &'a Source<'a>,
    order: LoopForest,
    liveness: Liveness<'a>,
    layout: Layout,
    /// The facts on the edges into the nodes that have not been translated yet.
    pending: BTreeMap<Node, Facts>,
    /// The latest translation of each reachable node.
    statements: BTreeMap<Node, Vec<Statement>>,
    remaining_work: usize,
    /// The latest facts before each reachable node.
    facts: BTreeMap<Node, Facts>,
}

impl Analysis<'_> {
    /// Translates the whole graph, and returns the statements that precede its entry.
    fn run_round(&mut self) -> Result<Vec<Statement>, String> {
        let entry = self.source.graph.entry;
        let mut builder = Builder::new(self.source, &mut self.layout, entry, Facts::default());
        builder.initialize_statics();
        builder.emit_goto(entry);
        let (prologue, successors) = builder.into_parts();
        self.add_pending_facts(successors);
        self.translate_range(0..self.order.nodes.len())?;
        Ok(prologue)
    }

    fn translate_range(&mut self, positions: Range<usize>) -> Result<(), String> {
        let mut position = positions.start;
        while position < positions.end {
            match self.order.get_loop_at(position) {
                Some(component) if component.exceeds_nesting_limit => return Err("loops are nested too deeply".into()),
                Some(component) => {
                    self.stabilize_loop(position..component.end)?;
                    position = component.end;
                }
                None => {
                    self.translate_node(self.order.nodes[position], false)?;
                    position += 1;
                }
            }
        }
        Ok(())
    }

    /// Only the facts at the head accumulate. All others are recomputed, so the constants of early iterations leave no
    /// trace in them.
    fn stabilize_loop(&mut self, positions: Range<usize>) -> Result<(), String> {
        let head = self.order.nodes[positions.start];
        let mut on_entry = self.pending.clone();
        let was_deferring = std::mem::replace(&mut self.layout.defers_cells, true);
        loop {
            let previous_count = self.layout.deferred_cell_count;
            self.translate_node(head, true)?;
            self.translate_range(positions.start + 1..positions.end)?;
            let needs_cells = !was_deferring && self.layout.deferred_cell_count > previous_count;
            let is_final = !(std::mem::replace(&mut self.layout.defers_cells, was_deferring) && needs_cells);
            let previous = on_entry.get(&head).cloned();
            let joined = previous
                .clone()
                .into_iter()
                .chain(self.pending.remove(&head))
                .reduce(|left, right| left.compute_join(&right));
            if is_final && joined == previous {
                return Ok(());
            }
            on_entry.extend(joined.map(|joined| (head, joined)));
            self.pending = on_entry.clone();
        }
    }

    fn translate_node(&mut self, node: Node, is_loop_head: bool) -> Result<(), String> {
        let facts = self.pending.remove(&node);
        let work = facts.as_ref().map_or(1, |facts| WORK_PER_OPERATION + facts.count_entries());
        self.remaining_work =
            self.remaining_work.checked_sub(work).ok_or("the points-to analysis exceeds its work limit")?;
        let Some(facts) = facts else {
            self.statements.remove(&node);
            self.facts.remove(&node);
            return Ok(());
        };
        self.facts.insert(node, facts.clone());
        // No variable becomes dead at such a node, and inlining creates many of them.
        if let [Edge { op: Op::Skip | Op::Jump(_), target, .. }] = self.source.graph.edges[node][..]
            && !is_loop_head
        {
            self.statements.insert(node, vec![Statement::Goto(target)]);
            self.join_pending_facts(target, facts);
            return Ok(());
        }
        let mut builder = Builder::new(self.source, &mut self.layout, node, facts);
        if is_loop_head {
            builder.check_all_reachable(Roots::All);
        }
        builder.translate_node()?;
        let (statements, successors) = builder.into_parts();
        self.statements.insert(node, statements);
        self.add_pending_facts(successors);
        Ok(())
    }

    fn add_pending_facts(&mut self, successors: Vec<(Node, Facts)>) {
        let program = &self.source.memory.program;
        for (target, mut facts) in successors {
            facts.retain_variables(|variable| match self.layout.get_owner(variable) {
                Owner::Variable(id) => {
                    matches!(program.get_variable(id).storage, Storage::Static { .. })
                        || self.liveness.is_live(id, target)
                }
                Owner::Region(_) => true,
                Owner::Operation => false,
            });
            // The facts about a struct result that no pointer refers to any more would slow each later operation.
            let referenced: FxHashSet<_> = facts.iter_tags().collect();
            facts.retain_integers(|variable| match self.layout.get_owner(variable) {
                Owner::Region(tag) => {
                    referenced.contains(&tag) || !has_kind(self.layout.get_region(tag).origin, AllocationKind::Local)
                }
                Owner::Variable(_) | Owner::Operation => true,
            });
            self.join_pending_facts(target, facts);
        }
    }

    fn join_pending_facts(&mut self, target: Node, facts: Facts) {
        let joined = match self.pending.remove(&target) {
            Some(previous) => previous.compute_join(&facts),
            None => facts,
        };
        self.pending.insert(target, joined);
    }
}
