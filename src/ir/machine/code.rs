//! The functions that the entry function can reach, as one array of instructions.

use cranelift_entity::{EntityRef, PrimaryMap, SecondaryMap, entity_impl};
use itertools::Itertools;

use crate::ir::{Function, FunctionId, MemoryProgram, Node, Op, Property, Span, Storage, VarId, find_reachable};

/// Bounds the traversal of a chain of no-ops, which may be a cycle.
const MAX_SKIPPED_EDGES: usize = 64;

/// An index into [`Code::instructions`].
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct InstructionId(u32);
entity_impl!(InstructionId, "i");

pub struct Instruction<'a> {
    /// `None` returns from the function.
    pub op: Option<&'a Op>,
    pub span: Span,
    pub function: FunctionId,
    pub(super) next: InstructionId,
    /// The successor of a branch whose edge is not taken.
    pub(super) alternative: InstructionId,
}

#[derive(Clone, Default)]
pub(super) struct FunctionCode {
    pub entry: InstructionId,
    /// The variables of which each call has its own copy.
    pub locals: Vec<VarId>,
    pub is_replaceable: bool,
}

/// A program that is prepared for any number of executions.
pub struct Code<'a> {
    pub memory_program: &'a MemoryProgram,
    pub property: Property,
    pub entry: FunctionId,
    pub instructions: PrimaryMap<InstructionId, Instruction<'a>>,
    pub(super) functions: SecondaryMap<FunctionId, FunctionCode>,
}

impl<'a> Code<'a> {
    /// Returns `None` if the program has no entry function.
    pub fn new(memory_program: &'a MemoryProgram, property: Property) -> Option<Self> {
        let (program, entry) = (&memory_program.program, memory_program.program.entry?);
        let (instructions, functions) = Default::default();
        let mut code = Self { memory_program, property, entry, instructions, functions };
        let iter_callees =
            |id: FunctionId| program.functions[id].edges.values().flatten().filter_map(|edge| edge.op.get_callee());
        for id in find_reachable([entry], iter_callees).into_iter().sorted() {
            code.add_function(id, &program.functions[id]);
        }
        Some(code)
    }

    fn add_function(&mut self, id: FunctionId, function: &'a Function) {
        let (program, base) = (&self.memory_program.program, self.instructions.len());
        let resolve_target = |node| InstructionId::new(base + skip_no_ops(function, node).index());
        let mut locals: Vec<_> = function.parameters.iter().copied().chain(function.result).collect();
        for (node, edges) in function.edges.iter() {
            let op = edges.first().map(|edge| &edge.op);
            locals.extend(op.into_iter().flat_map(Op::collect_read_variables));
            locals.extend(op.into_iter().flat_map(Op::get_written_variables));
            self.instructions.push(Instruction {
                op: op.or((node != function.exit).then_some(&Op::Stop)),
                span: edges.first().map_or(function.span, |edge| edge.span),
                function: id,
                next: resolve_target(edges.first().map_or(node, |edge| edge.target)),
                alternative: resolve_target(edges.last().map_or(node, |edge| edge.target)),
            });
        }
        locals.retain(|variable| !matches!(program.get_variable(*variable).storage, Storage::Static { .. }));
        self.functions[id] = FunctionCode {
            entry: resolve_target(function.entry),
            locals: locals.into_iter().sorted().dedup().collect(),
            is_replaceable: program.is_replaceable(id, self.property),
        };
    }

    pub fn contains_function(&self, id: FunctionId) -> bool {
        self.instructions.get(self.functions[id].entry).is_some_and(|entry| entry.function == id)
    }

    /// Returns the description and the span of the first opaque operation outside the library models.
    pub fn find_opaque_operation(&self) -> Option<(&'a str, Span)> {
        self.instructions.keys().find_map(|id| {
            let instruction = self.iter_source_frames(id, &[]).next()?;
            let Op::Opaque(opaque) = instruction.op? else { return None };
            Some((&*opaque.reason, instruction.span))
        })
    }

    pub fn get_function(&self, id: FunctionId) -> &'a Function {
        &self.memory_program.program.functions[id]
    }

    /// Iterates over `instruction` and the active `calls`, innermost first, without those in library models.
    pub fn iter_source_frames(
        &self,
        instruction: InstructionId,
        calls: &[InstructionId],
    ) -> impl Iterator<Item = &Instruction<'a>> {
        let frames = [instruction].into_iter().chain(calls.iter().rev().copied()).map(|id| &self.instructions[id]);
        frames.filter(|frame| !self.memory_program.library_functions.contains(&frame.function))
    }

    /// Returns the span of `instruction`, or that of the call if it is in a library model.
    pub fn find_source_span(&self, instruction: InstructionId, calls: &[InstructionId]) -> Span {
        self.iter_source_frames(instruction, calls)
            .next()
            .map_or(self.get_function(self.entry).span, |frame| frame.span)
    }
}

fn skip_no_ops(function: &Function, mut node: Node) -> Node {
    for _ in 0..MAX_SKIPPED_EDGES {
        match &function.edges[node][..] {
            [edge] if matches!(edge.op, Op::Skip | Op::Jump(_)) => node = edge.target,
            _ => break,
        }
    }
    node
}
