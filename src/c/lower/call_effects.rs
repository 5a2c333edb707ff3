//! Finds the memory accesses of each function that its callers can observe: those to objects that the call has not created.

use std::collections::BTreeSet;

use cranelift_entity::SecondaryMap;

use super::memory::MODEL_PREFIX;
use super::order::Access;
use crate::ir::{BinaryOp, Expr, FunctionId, IntType, Op, Program, Storage, VarId};

/// Where the object of a pointer may come from, unless the current call has created it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Origin {
    Parameter(usize),
    Unknown,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Effect {
    Read(Origin),
    Write(Origin),
    ReportNoMemory,
}

struct OriginAnalysis<'a> {
    program: &'a Program,
    origins: SecondaryMap<VarId, BTreeSet<Origin>>,
    effects: SecondaryMap<FunctionId, BTreeSet<Effect>>,
}

impl OriginAnalysis<'_> {
    fn get_origins(&self, pointer: &Expr) -> BTreeSet<Origin> {
        match pointer {
            Expr::Variable(id, _) if !matches!(self.program.get_variable(*id).storage, Storage::Static { .. }) => {
                self.origins[*id].clone()
            }
            Expr::Binary(BinaryOp::Add, _, base, _) => self.get_origins(base),
            Expr::Conditional(_, then, otherwise) => &self.get_origins(then) | &self.get_origins(otherwise),
            _ if *pointer == Expr::NULL => BTreeSet::new(),
            _ => [Origin::Unknown].into(),
        }
    }

    /// Returns what `origin` of a callee is for its caller.
    fn resolve_origin(&self, origin: Origin, arguments: &[Expr]) -> BTreeSet<Origin> {
        match origin {
            Origin::Parameter(index) if index < arguments.len() => self.get_origins(&arguments[index]),
            _ => [Origin::Unknown].into(),
        }
    }

    fn get_result_origins(&self, op: &Op) -> BTreeSet<Origin> {
        if let Op::Assign(_, value) = op {
            self.get_origins(value)
        } else if let Op::Call { function, arguments, .. } = op
            && let Some(result) = self.program.functions[*function].result
            && self.program.functions[*function].unsupported_reason.is_none()
        {
            self.origins[result].iter().flat_map(|origin| self.resolve_origin(*origin, arguments)).collect()
        } else if matches!(op, Op::Declare(_)) || op.get_allocation_kind().is_some() {
            BTreeSet::new()
        } else {
            [Origin::Unknown].into()
        }
    }

    fn list_effects(&self, op: &Op) -> Vec<Effect> {
        if let Op::Call { function, arguments, .. } = op {
            let resolve = |effect: &Effect| match *effect {
                Effect::Read(origin) => self.resolve_origin(origin, arguments).into_iter().map(Effect::Read).collect(),
                Effect::Write(origin) => {
                    self.resolve_origin(origin, arguments).into_iter().map(Effect::Write).collect()
                }
                Effect::ReportNoMemory => vec![*effect],
            };
            return self.effects[*function].iter().flat_map(resolve).collect();
        }
        let ranges = op.list_accessed_ranges().into_iter();
        let list_range = |(is_write, address, _): (bool, &Expr, _)| {
            self.get_origins(address).into_iter().map(if is_write { Effect::Write } else { Effect::Read })
        };
        ranges.flat_map(list_range).collect()
    }

    /// Returns whether an origin or an effect of `id` was added.
    fn update_function(&mut self, id: FunctionId) -> bool {
        let (function, mut has_changed) = (&self.program.functions[id], false);
        // The only store of this model is that of `ENOMEM` to `errno`.
        let is_allocator = function.name.strip_prefix(MODEL_PREFIX) == Some("malloc");
        for op in function.edges.values().flatten().map(|edge| &edge.op) {
            for target in op.get_written_variables() {
                if self.program.get_variable(*target).ty == IntType::POINTER {
                    self.get_result_origins(op)
                        .into_iter()
                        .for_each(|new| has_changed |= self.origins[*target].insert(new));
                }
            }
            for effect in self.list_effects(op) {
                has_changed |= self.effects[id].insert(if is_allocator { Effect::ReportNoMemory } else { effect });
            }
        }
        has_changed
    }
}

/// Returns the accesses to memory that a call of each function makes, apart from those to the objects that it creates.
pub fn summarize_memory_accesses(program: &Program) -> SecondaryMap<FunctionId, Vec<Access>> {
    let mut analysis = OriginAnalysis { program, origins: SecondaryMap::new(), effects: SecondaryMap::new() };
    for (index, parameter) in program.functions.values().flat_map(|function| function.parameters.iter().enumerate()) {
        analysis.origins[*parameter].insert(Origin::Parameter(index));
    }
    // A callee usually has a higher number than its first caller.
    while program.functions.keys().rev().filter(|id| analysis.update_function(*id)).count() > 0 {}
    let to_access = |effect: &Effect| match effect {
        Effect::Read(_) | Effect::Write(_) => {
            Access::Memory { is_write: matches!(effect, Effect::Write(_)), base: None, range: None }
        }
        Effect::ReportNoMemory => Access::ReportNoMemory,
    };
    let mut accesses = SecondaryMap::new();
    analysis.effects.iter().for_each(|(id, effects)| accesses[id] = effects.iter().map(to_access).collect());
    accesses
}
