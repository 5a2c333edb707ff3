//! Feeds a plan to the interpreter, and records the inputs and the branch coverage of the execution.

use cranelift_entity::{EntityRef, SecondaryMap};

use super::generate::{MAX_REACHABLE_SIZE, PlanGenerator};
use super::plan::{Plan, SiteId, StreamUsage, compute_site_id};
use crate::ir::machine::{Code, Environment, InputKind, InputRequest, InstructionId};
use crate::ir::{IntType, ObjectId, Op, VarId};

/// An input that an execution has read, with its position in the plan.
#[derive(Clone, Copy, Debug)]
pub struct PlannedInput {
    pub site: SiteId,
    pub index: u64,
    pub value: i128,
    pub ty: IntType,
    pub is_memory: bool,
    /// The integer variable that received the value.
    pub target: Option<VarId>,
}

/// What an execution covered that no earlier one did.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Novelty {
    None,
    /// A branch was taken a number of times whose logarithm is new.
    Count,
    Branch,
}

/// Counts the two edges of each branch.
pub struct Coverage {
    counts: Vec<u32>,
    counted_edges: Vec<usize>,
    /// For each edge, a bit for each logarithm of its count in earlier executions.
    seen_buckets: Vec<u32>,
}

impl Coverage {
    pub fn new(code: &Code) -> Self {
        let edge_count = 2 * code.instructions.len();
        Self { counts: vec![0; edge_count], counted_edges: Vec::new(), seen_buckets: vec![0; edge_count] }
    }

    /// Merges the counts of the latest execution into those of earlier ones.
    pub fn merge_execution(&mut self) -> Novelty {
        let mut novelty = Novelty::None;
        for edge in self.counted_edges.drain(..) {
            let (bucket, seen) = (1 << std::mem::take(&mut self.counts[edge]).ilog2(), &mut self.seen_buckets[edge]);
            if *seen & bucket == 0 {
                novelty = novelty.max(if *seen == 0 { Novelty::Branch } else { Novelty::Count });
            }
            *seen |= bucket;
        }
        novelty
    }
}

pub struct PlanEnvironment<'a> {
    code: &'a Code<'a>,
    generator: &'a PlanGenerator,
    coverage: Option<&'a mut Coverage>,
    plan: Plan,
    pub inputs: Vec<PlannedInput>,
    /// The greatest scalar input that may be the size of a buffer.
    pub max_size_input: u64,
    /// The site of each allocated object, and how many objects preceded it there.
    allocations: SecondaryMap<ObjectId, Option<(SiteId, u64)>>,
    allocation_counts: rustc_hash::FxHashMap<SiteId, u64>,
}

impl<'a> PlanEnvironment<'a> {
    pub fn new(
        code: &'a Code,
        generator: &'a PlanGenerator,
        coverage: Option<&'a mut Coverage>,
        mut plan: Plan,
    ) -> Self {
        plan.streams.values_mut().for_each(|stream| stream.usage = StreamUsage::default());
        let (inputs, max_size_input, allocations, allocation_counts) = Default::default();
        Self { code, generator, coverage, plan, inputs, max_size_input, allocations, allocation_counts }
    }

    /// Returns the plan with exactly the streams that the execution read, and the inputs in execution order.
    pub fn into_results(mut self) -> (Plan, Vec<PlannedInput>) {
        self.plan.streams.retain(|_, stream| stream.usage.read_count > 0);
        (self.plan, self.inputs)
    }
}

impl Environment for PlanEnvironment<'_> {
    fn choose_input(&mut self, request: InputRequest, calls: &[InstructionId]) -> Option<i128> {
        let (site, byte_index, size) = match request.kind {
            InputKind::Memory { object, offset, size } => {
                let (site, ordinal) = self.allocations[object].unwrap_or((compute_site_id(object, &[]), 0));
                (site, Some(offset.wrapping_add(ordinal << 40)), size)
            }
            _ => (compute_site_id((request.instruction, request.target), calls), None, 1),
        };
        if !self.plan.streams.contains_key(&site) {
            let op = self.code.instructions[request.instruction].op;
            let is_allocation_failure = matches!(op, Some(Op::Input(_, name)) if &**name == Op::ALLOCATION_FAILURE);
            let stream =
                self.generator.create_stream(&self.plan, &request, is_allocation_failure, self.plan.seed ^ site);
            self.plan.streams.insert(site, stream);
        }
        let stream = self.plan.streams.get_mut(&site)?;
        let index = byte_index.unwrap_or(stream.usage.read_count);
        let value = stream.compute_value(index, size, request.ty, &self.generator.pool);
        if stream.usage.read_count == 0 {
            stream.usage.first_value = value;
            if !stream.is_memory && (0..=MAX_REACHABLE_SIZE).contains(&value) {
                self.max_size_input = self.max_size_input.max(value as u64);
            }
        }
        stream.usage.read_count += 1;
        stream.usage.last_index = index;
        let target = request.target.filter(|_| !request.is_pointer);
        self.inputs.push(PlannedInput { site, index, value, ty: request.ty, is_memory: stream.is_memory, target });
        Some(value)
    }

    fn record_allocation(&mut self, object: ObjectId, instruction: InstructionId, calls: &[InstructionId]) {
        let site = compute_site_id(instruction, calls);
        let ordinal = *self.allocation_counts.entry(site).and_modify(|count| *count += 1).or_default();
        self.allocations[object] = Some((site, ordinal));
    }

    #[inline]
    fn record_branch(&mut self, instruction: InstructionId, is_taken: bool) {
        let Some(coverage) = &mut self.coverage else { return };
        let edge = 2 * instruction.index() + usize::from(is_taken);
        if coverage.counts[edge] == 0 {
            coverage.counted_edges.push(edge);
        }
        coverage.counts[edge] += 1;
    }
}
