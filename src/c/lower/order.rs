//! Handles dependencies on unspecified evaluation order, between operands or between threads.
//!
//! A variable that one operand writes and another accesses is demoted to memory, so that the lowering order does not
//! constrain its value. A call that may not return is preceded by the possible failures of the operands that it could
//! mask.

use cranelift_entity::PrimaryMap;
use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};

use super::Lowerer;
use super::call_effects::summarize_memory_accesses;
use super::expressions::Value;
use crate::ir::{Failure, FunctionId, Op, Opaque, Span, Storage, VarId, compute_sccs, is_cyclic};

pub const UNSEQUENCED_WRITE: &str = "a write that is unsequenced with another access to the same variable";

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Access {
    Read(VarId),
    Write(VarId),
    /// An access to modelled memory. `base` is the variable at the start of its address expression.
    Memory {
        is_write: bool,
        base: Option<VarId>,
        /// The index in `Graph::accessed_ranges`.
        range: Option<u32>,
    },
    /// The store to `errno` of a failed allocation. Two of them commute.
    ReportNoMemory,
    Call(FunctionId),
    /// A call of unknown code, which may write any static variable.
    CallBack,
    /// A thread operation, during which other threads may write shared variables.
    Synchronize,
    /// An operation that may cause this failure.
    Fail(Failure),
    /// An operation that may terminate the execution.
    Stop,
    /// A loop or a recursive call, which may not terminate.
    Loop,
    /// A `goto`, which may leave a statement expression or form a loop.
    Goto,
    /// A `break`, `continue` or `return`, which may leave a statement expression.
    Jump,
    /// The start of the call or statement expression at this span.
    CallSite(Span),
}

/// The accesses of each function's own body.
pub type FunctionAccesses = PrimaryMap<FunctionId, Vec<Access>>;

impl Access {
    /// Omits the accesses of `Op::list_accessed_ranges`.
    pub fn record_accesses(op: &Op, accesses: &mut Vec<Self>) {
        accesses.extend(op.collect_read_variables().into_iter().map(Self::Read));
        accesses.extend(op.get_written_variables().iter().copied().map(Self::Write));
        accesses.extend(op.collect_possible_failures(false).into_iter().map(Self::Fail));
        match op {
            Op::Call { function, .. } => accesses.push(Self::Call(*function)),
            Op::Opaque(opaque) if opaque.calls_back => accesses.extend([Self::CallBack, Self::Stop]),
            Op::Thread(_) => accesses.push(Self::Synchronize),
            Op::Stop => accesses.push(Self::Stop),
            Op::Skip
            | Op::Jump(..)
            | Op::Branch(..)
            | Op::Assign(..)
            | Op::Input(..)
            | Op::Declare(..)
            | Op::Clear(..)
            | Op::Load { .. }
            | Op::Store { .. }
            | Op::Fail(..)
            | Op::Memory(..)
            | Op::Opaque(..) => {}
        }
    }

    fn get_variable(self) -> Option<VarId> {
        if let Self::Read(variable) | Self::Write(variable) = self { Some(variable) } else { None }
    }
}

/// The accesses of one of several unsequenced operands.
pub struct Operand {
    /// The accesses of the operations emitted for the operand.
    emitted: Vec<Access>,
    /// The accesses of the operand's value expression, which is evaluated after all operands.
    deferred: Vec<Access>,
    /// True if every order of the deferred reads of shared scalars is covered.
    are_reads_permuted: bool,
}

impl Operand {
    fn iter_accesses(&self) -> impl Iterator<Item = Access> {
        self.emitted.iter().chain(&self.deferred).copied()
    }
}

/// Unsequenced operands with side effects, and the statement that contains them.
pub struct OperandGroup {
    operands: Vec<Operand>,
    function: Option<FunctionId>,
    span: Span,
    reorderable_group: Option<Span>,
    /// True if the graph checks that the accesses to memory do not conflict.
    checks_overlaps: bool,
}

/// Unsequenced operands that are being lowered.
pub struct Operands {
    /// The indices in `graph.accesses` at which the operands start and end.
    bounds: Vec<usize>,
    deferred: Vec<Vec<Access>>,
    pub are_reads_permuted: bool,
    /// The key in `ProgramFlags::masking_groups`, if each operand can also be evaluated first.
    pub reorderable_group: Option<Span>,
}

impl Operands {
    /// Ends the current operand. `visit_deferred_reads` visits the variables that its value expression reads.
    pub(super) fn end_operand(
        &mut self,
        lowerer: &mut Lowerer,
        visit_deferred_reads: impl FnOnce(&mut dyn FnMut(VarId)),
    ) {
        let mut deferred = Vec::new();
        visit_deferred_reads(&mut |variable| deferred.push(Access::Read(variable)));
        self.deferred.push(deferred);
        self.bounds.push(lowerer.graph.accesses.len());
    }

    /// Records that the operand at `index` reads memory after all operands are evaluated.
    pub(super) fn add_memory_read(&mut self, index: usize, read: Access) {
        self.deferred[index].extend([read, Access::Fail(Failure::BadAccess)]);
    }

    /// Ends the current operand, whose deferred expression is `value`.
    pub(super) fn end_operand_value(&mut self, lowerer: &mut Lowerer, value: &Value) {
        self.end_operand(lowerer, |visit| value.visit_variables(visit));
        if matches!(value, Value::Aggregate(..)) {
            self.add_memory_read(self.deferred.len() - 1, Access::Memory { is_write: false, base: None, range: None });
        }
        if let (Value::Int(value) | Value::Enumeration(value) | Value::Pointer(value, _), Some(deferred)) =
            (value, self.deferred.last_mut())
        {
            let failures = Op::Branch(value.clone(), true).collect_possible_failures(lowerer.settings.wraps);
            deferred.extend(failures.into_iter().map(Access::Fail));
        }
    }
}

impl Lowerer<'_> {
    pub(super) fn begin_operands(&self) -> Operands {
        Operands {
            bounds: vec![self.graph.accesses.len()],
            deferred: Vec::new(),
            are_reads_permuted: false,
            reorderable_group: None,
        }
    }

    pub(super) fn record_unsequenced_operands(&mut self, operands: Operands) {
        let Operands { bounds, deferred, are_reads_permuted, reorderable_group } = operands;
        let accesses = &self.graph.accesses;
        let has_effect = |access: &Access| match access {
            Access::Read(_) | Access::Fail(_) => false,
            Access::Memory { is_write, .. } => *is_write,
            Access::Write(variable) => self.object_keys.contains_key(variable),
            _ => true,
        };
        if !self.is_evaluated
            || bounds.len() <= 2
            || !(self.flags.models_threads || accesses[bounds[0]..].iter().any(has_effect))
        {
            return;
        }
        let build_operand = |(ends, deferred): (&[usize], Vec<Access>)| Operand {
            emitted: self.resolve_snapshots(&accesses[ends[0]..ends[1]]),
            deferred: self.resolve_snapshots(&deferred),
            are_reads_permuted,
        };
        let operands: Vec<Operand> = bounds.windows(2).zip(deferred).map(build_operand).collect();
        // Calls and statement expressions are sequenced indeterminately, but other conflicts are undefined.
        let has_sites = accesses[bounds[0]..].iter().any(|access| matches!(access, Access::CallSite(_)));
        let is_scalar = |variable: &VarId| self.output.program.get_variable(*variable).length.is_none();
        if !has_sites && self.find_conflicts(&operands, &FxHashSet::default()).iter().any(is_scalar) {
            self.mark_function_unsupported(UNSEQUENCED_WRITE);
        }
        let (function, span) = (self.function, self.statement_span);
        let checks_overlaps = self.has_memory_conflict(&operands)
            && self.try_check_overlaps(
                &operands.iter().map(|operand| operand.iter_accesses().collect()).collect::<Vec<_>>(),
                span,
            );
        self.unsequenced.push(OperandGroup { operands, function, span, reorderable_group, checks_overlaps });
    }

    /// Returns `accesses` with each read of a snapshot replaced by a read of its shared variable.
    pub(super) fn resolve_snapshots(&self, accesses: &[Access]) -> Vec<Access> {
        let resolve = |access: &Access| match access {
            Access::Read(variable) => Access::Read(self.get_snapshot_source(*variable)),
            _ => *access,
        };
        accesses.iter().map(resolve).collect()
    }

    /// Emits the failures that the call or statement expression at `span` could mask, and records its start.
    pub(super) fn begin_call(&mut self, span: Span) {
        let masked =
            self.flags.masked_failures.range((span, Failure::ErrorCall)..).take_while(|(site, _)| *site == span);
        let failures: Vec<Failure> = masked.map(|(_, failure)| *failure).collect();
        if !failures.is_empty() {
            let reason = "an unspecified order of operands, of which one may not return and another may fail";
            self.emit_opaque(Opaque { failures, ..self.build_opaque(reason, Vec::new(), span) }, span);
        }
        self.graph.accesses.push(Access::CallSite(span));
    }

    /// Returns each call site in `operands` that may not return, with the failures that another order reaches before it.
    fn list_masked_failures(operands: &[Operand]) -> Vec<(Span, Failure)> {
        let mut masked = Vec::new();
        let may_not_return =
            |access: &Access| matches!(access, Access::Stop | Access::Loop | Access::Goto | Access::Jump);
        for (index, operand) in
            operands.iter().enumerate().filter(|(_, operand)| operand.emitted.iter().any(may_not_return))
        {
            let earlier = operands[..index].iter().flat_map(|earlier| earlier.deferred.iter().copied());
            let later = operands[index + 1..].iter().flat_map(Operand::iter_accesses);
            let failures: FxHashSet<Access> =
                earlier.chain(later).filter(|access| matches!(access, Access::Fail(_))).collect();
            for pair in operand.emitted.iter().flat_map(|site| failures.iter().map(move |failure| (site, failure))) {
                if let (Access::CallSite(span), Access::Fail(failure)) = pair {
                    masked.push((*span, *failure));
                }
            }
        }
        masked
    }

    /// The variables that threads write and that two operands access in an order that was not permuted.
    fn find_ordered_races(&self, operands: &[Operand]) -> Vec<VarId> {
        let find_races = |accesses: &[Access]| {
            let variables = accesses.iter().filter_map(|access| access.get_variable());
            variables.filter(|variable| self.can_race(*variable)).collect::<Vec<_>>()
        };
        let is_array = |variable: &VarId| self.output.program.get_variable(*variable).length.is_some();
        let (mut variables, mut racing_operand_count, mut is_ordered) = (Vec::new(), 0, false);
        for operand in operands {
            let (emitted, deferred) = (find_races(&operand.emitted), find_races(&operand.deferred));
            racing_operand_count += usize::from(emitted.len() + deferred.len() > 0);
            is_ordered |= !emitted.is_empty() || !operand.are_reads_permuted || deferred.iter().any(is_array);
            variables.extend(emitted.into_iter().chain(deferred));
        }
        if is_ordered && racing_operand_count > 1 { variables } else { Vec::new() }
    }

    pub(super) fn is_static(&self, variable: VarId) -> bool {
        matches!(self.output.program.get_variable(variable).storage, Storage::Static { .. })
    }

    /// Returns the caller-visible accesses of a call of `function`, transitively. `bodies` contains the accesses of
    /// each function.
    pub(super) fn collect_call_accesses(&self, function: FunctionId, bodies: &FunctionAccesses) -> Vec<Access> {
        let mut visited_accesses = FxHashSet::from_iter([Access::Call(function)]);
        visited_accesses.extend(&self.output.memory.call_accesses[function]);
        let mut pending = vec![function];
        while let Some(function) = pending.pop() {
            for &access in &bodies[function] {
                match access {
                    Access::Read(variable) | Access::Write(variable) if !self.is_static(variable) => {}
                    Access::Call(callee) => pending.extend(visited_accesses.insert(access).then_some(callee)),
                    Access::Memory { .. } | Access::CallSite(_) | Access::Jump => {}
                    _ => _ = visited_accesses.insert(access),
                }
            }
        }
        let find_callees = |caller: FunctionId| {
            bodies[caller]
                .iter()
                .filter_map(|access| if let Access::Call(callee) = access { Some(*callee) } else { None })
        };
        let is_recursive = |members: &Vec<FunctionId>| is_cyclic(members, find_callees);
        visited_accesses
            .extend(compute_sccs([function], find_callees).iter().any(is_recursive).then_some(Access::Loop));
        visited_accesses.into_iter().filter(|access| !matches!(access, Access::Call(_))).collect()
    }

    /// Returns the variables that one of `operands` may write and another accesses. `modified_statics` are the static
    /// variables that any code writes.
    fn find_conflicts(&self, operands: &[Operand], modified_statics: &FxHashSet<VarId>) -> Vec<VarId> {
        let mut accessing_operands: FxHashMap<VarId, FxHashSet<usize>> = FxHashMap::default();
        let (mut modified, mut callback_operands) = (FxHashSet::default(), FxHashSet::default());
        let mut synchronizing_operands = FxHashSet::default();
        for (operand, accesses) in operands.iter().enumerate() {
            for access in accesses.iter_accesses() {
                match access {
                    Access::Read(variable) | Access::Write(variable) => {
                        accessing_operands.entry(variable).or_default().insert(operand);
                        modified.extend((access == Access::Write(variable)).then_some(variable));
                    }
                    Access::CallBack => _ = callback_operands.insert(operand),
                    Access::Synchronize => _ = synchronizing_operands.insert(operand),
                    _ => {}
                }
            }
        }
        accessing_operands.retain(|variable, accessing_operands| {
            let has_other_operand =
                |others: &FxHashSet<usize>| !others.is_empty() && accessing_operands.union(others).nth(1).is_some();
            let is_raced = self.is_contended(*variable) && modified_statics.contains(variable);
            (modified.contains(variable) && accessing_operands.len() > 1)
                || (has_other_operand(&callback_operands) && self.is_static(*variable))
                || (has_other_operand(&synchronizing_operands) && is_raced)
        });
        accessing_operands.into_keys().collect()
    }

    /// Whether one of `operands` may write memory that another accesses.
    fn has_memory_conflict(&self, operands: &[Operand]) -> bool {
        // For each automatic object, and under `None` for unknown objects, the accessing and the writing operands.
        let mut accessors: FxHashMap<Option<VarId>, [FxHashSet<usize>; 2]> = FxHashMap::default();
        for (index, operand) in operands.iter().enumerate().filter(|_| self.flags.models_memory()) {
            for access in operand.iter_accesses() {
                let (is_write, base) = match access {
                    Access::Memory { is_write, base, .. } => (is_write, base),
                    Access::CallBack => (true, None),
                    _ => continue,
                };
                let [accessing, writing] =
                    accessors.entry(base.filter(|base| self.output.memory.local_addresses.contains(base))).or_default();
                accessing.insert(index);
                writing.extend(is_write.then_some(index));
            }
        }
        let is_conflict = |[_, writing]: &[FxHashSet<usize>; 2], [accessing, _]: &[FxHashSet<usize>; 2]| {
            !writing.is_empty() && writing.union(accessing).nth(1).is_some()
        };
        let unknown = accessors.get(&None);
        let allocating = operands.iter().positions(|operand| operand.emitted.contains(&Access::ReportNoMemory));
        if unknown.is_some_and(|unknown| allocating.cartesian_product(&unknown[0]).any(|(a, b)| a != *b)) {
            return true;
        }
        accessors.values().any(|own| {
            is_conflict(own, own)
                || unknown.is_some_and(|unknown| is_conflict(own, unknown) || is_conflict(unknown, own))
        })
    }

    pub(super) fn demote_conflicts(&mut self, bodies: &FunctionAccesses) {
        let (mut summaries, modified_statics) =
            (FxHashMap::default(), self.collect_modified_statics(bodies.values().flatten()));
        if self.flags.models_memory() {
            self.output.memory.call_accesses = summarize_memory_accesses(&self.output.program);
        }
        for OperandGroup { mut operands, function, span, reorderable_group, checks_overlaps } in
            std::mem::take(&mut self.unsequenced)
        {
            for Operand { emitted: accesses, .. } in &mut operands {
                for access in accesses.clone() {
                    let Access::Call(callee) = access else { continue };
                    accesses.extend(
                        &*summaries.entry(callee).or_insert_with(|| self.collect_call_accesses(callee, bodies)),
                    );
                }
            }
            let masked = Self::list_masked_failures(&operands);
            match (reorderable_group, function, masked.first()) {
                (Some(group), _, Some(_)) => _ = self.flags.masking_groups.insert(group),
                (_, Some(function), Some((site, _))) if self.flags.models_memory() => {
                    self.record_order_dependency(function, *site)
                }
                _ => self.flags.masked_failures.extend(masked),
            }
            if let Some(function) = function.filter(|_| !checks_overlaps && self.has_memory_conflict(&operands)) {
                self.record_order_dependency(function, span);
            }
            for variable in
                self.find_conflicts(&operands, &modified_statics).into_iter().chain(self.find_ordered_races(&operands))
            {
                self.demote_variable(variable);
            }
        }
        if self.flags.models_threads {
            self.flags
                .written_statics
                .extend(modified_statics.iter().filter_map(|variable| self.object_keys.get(variable)));
            // Unknown code may call an escaping function at any time.
            let escaping = bodies.keys().filter(|id| self.output.program.functions[*id].escapes);
            let accesses: Vec<Access> = escaping.flat_map(|id| self.collect_call_accesses(id, bodies)).collect();
            self.collect_modified_statics(&accesses).into_iter().for_each(|variable| self.demote_variable(variable));
        } else if self.flags.has_threads {
            modified_statics.into_iter().for_each(|variable| self.demote_variable(variable));
        }
    }

    fn collect_modified_statics<'t>(&self, accesses: impl IntoIterator<Item = &'t Access>) -> FxHashSet<VarId> {
        let modified = accesses.into_iter().filter_map(|access| match access {
            Access::Write(variable) => Some(*variable),
            _ => None,
        });
        modified.filter(|variable| self.is_static(*variable)).collect()
    }
}
