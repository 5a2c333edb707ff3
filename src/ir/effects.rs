//! Computes the side effects of each function, including those of its transitive callees.

use std::collections::BTreeSet;
use std::rc::Rc;

use cranelift_entity::SecondaryMap;

use super::{Expr, Failure, FunctionId, Op, Program, Property, Storage, ThreadOp, VarId, compute_sccs};

#[derive(Clone, Debug, Default)]
pub struct Effects {
    /// The static variables that may be read; `reads` and `writes` contain no local variables.
    pub reads: BTreeSet<VarId>,
    pub writes: BTreeSet<VarId>,
    pub failures: BTreeSet<Failure>,
    pub calls_external: bool,
}

/// The callees and transitive effects of every function. The last index represents external code.
pub struct CallGraph {
    effects: SecondaryMap<FunctionId, Rc<Effects>>,
    callees: SecondaryMap<FunctionId, BTreeSet<FunctionId>>,
    /// The id after the last function, which represents the code outside the file.
    outside: FunctionId,
}

impl CallGraph {
    pub fn new(program: &Program, property: Property) -> Self {
        let external_id = program.functions.next_key();
        let is_static = |variable: &VarId| matches!(program.get_variable(*variable).storage, Storage::Static { .. });
        let mut direct_effects = SecondaryMap::<FunctionId, Effects>::new();
        let mut callees = SecondaryMap::<FunctionId, BTreeSet<_>>::new();
        for (id, function) in program.functions.iter() {
            for edge in function.edges.values().flatten() {
                direct_effects[id].reads.extend(edge.op.collect_read_variables().into_iter().filter(is_static));
                direct_effects[id].writes.extend(edge.op.get_written_variables().iter().copied().filter(is_static));
                direct_effects[id].failures.extend(edge.op.collect_possible_failures(program.wraps));
                callees[id].extend(edge.op.get_callee());
                callees[id].extend(matches!(&edge.op, Op::Opaque(opaque) if opaque.calls_back).then_some(external_id));
            }
            callees[id].extend(program.is_replaceable(id, property).then_some(external_id));
            if function.escapes || (function.exported && !program.is_whole(property)) {
                callees[external_id].insert(id);
            }
        }
        direct_effects[external_id].calls_external = true;
        for (id, variable) in &program.variables {
            // Variables that are declared but not defined, such as `optind`, are shared with libraries even in a whole
            // program.
            if let Storage::Static { exported: true, initial } = &variable.storage
                && (initial.is_none() || !program.is_whole(property))
            {
                direct_effects[external_id].reads.insert(id);
                direct_effects[external_id].writes.insert(id);
            }
        }
        let mut effects = SecondaryMap::<FunctionId, Rc<Effects>>::new();
        for scc in
            compute_sccs(program.functions.keys().chain([external_id]), |id| callees[id].iter().copied()).iter().rev()
        {
            let mut scc_effects = Effects::default();
            for &member in scc {
                for source_effects in
                    callees[member].iter().map(|callee| &*effects[*callee]).chain([&direct_effects[member]])
                {
                    scc_effects.reads.extend(&source_effects.reads);
                    scc_effects.writes.extend(&source_effects.writes);
                    scc_effects.failures.extend(&source_effects.failures);
                    scc_effects.calls_external |= source_effects.calls_external;
                }
            }
            let scc_effects = Rc::new(scc_effects);
            scc.iter().for_each(|member| effects[*member] = scc_effects.clone());
        }
        Self { effects, callees, outside: external_id }
    }

    pub fn get_effects(&self, function: FunctionId) -> &Effects {
        &self.effects[function]
    }

    pub fn get_external_effects(&self) -> &Effects {
        &self.effects[self.outside]
    }

    /// Returns the functions that external code may call.
    pub fn get_externally_callable(&self) -> &BTreeSet<FunctionId> {
        &self.callees[self.outside]
    }

    /// Iterates over the functions that `function` calls directly.
    pub fn iter_callees(&self, function: FunctionId) -> impl Iterator<Item = FunctionId> {
        self.callees[function].iter().copied().filter(|callee| *callee != self.outside)
    }
}

impl Op {
    /// Returns the function that this operation calls or spawns as a thread.
    pub fn get_callee(&self) -> Option<FunctionId> {
        match self {
            Self::Call { function, .. } => Some(*function),
            Self::Thread(op) if let ThreadOp::Spawn { function, .. } = **op => Some(function),
            Self::Skip
            | Self::Jump(..)
            | Self::Branch(..)
            | Self::Assign(..)
            | Self::Input(..)
            | Self::Declare(..)
            | Self::Clear(..)
            | Self::Load { .. }
            | Self::Store { .. }
            | Self::Fail(..)
            | Self::Stop
            | Self::Opaque(..)
            | Self::Thread(..)
            | Self::Memory(..) => None,
        }
    }

    /// Returns the failure kinds that this operation may cause, judged syntactically and excluding those of a callee.
    /// If `wraps`, signed arithmetic wraps around.
    pub fn collect_possible_failures(&self, wraps: bool) -> BTreeSet<Failure> {
        let mut failures: BTreeSet<Failure> = match self {
            Self::Fail(failure) => [*failure].into(),
            Self::Load { .. } | Self::Store { .. } => [Failure::BadAccess].into(),
            Self::Memory(op) => op.get_possible_failure().into_iter().collect(),
            Self::Opaque(opaque) => opaque.failures.iter().copied().collect(),
            Self::Thread(op) if matches!(**op, ThreadOp::PairAssertion { .. }) => [Failure::ErrorCall].into(),
            Self::Skip
            | Self::Jump(..)
            | Self::Branch(..)
            | Self::Assign(..)
            | Self::Input(..)
            | Self::Declare(..)
            | Self::Clear(..)
            | Self::Call { .. }
            | Self::Stop
            | Self::Thread(..) => BTreeSet::new(),
        };
        self.get_expressions().iter().for_each(|value| value.collect_failures(wraps, &mut failures));
        failures
    }
}

impl Expr {
    pub(super) fn collect_failures(&self, wraps: bool, failures: &mut BTreeSet<Failure>) {
        use super::BinaryOp::{Add, Divide, Multiply, Remainder, ShiftLeft, ShiftRight, Subtract};
        let overflow = (self.get_type().signed && !wraps).then_some(Failure::Overflow);
        let operands = match self {
            Self::Constant(..) | Self::Variable(..) | Self::Exact(..) => vec![],
            Self::Unary(super::UnaryOp::Negate, operand) => {
                failures.extend(overflow);
                vec![operand]
            }
            Self::Convert(_, operand) | Self::Unary(_, operand) => vec![operand],
            Self::Binary(op, ty, left, right) => {
                failures.extend(match op {
                    Add | Subtract | Multiply | ShiftLeft => overflow,
                    Divide | Remainder => ty.signed.then_some(Failure::Overflow),
                    _ => None,
                });
                failures.extend(matches!(op, Divide | Remainder).then_some(Failure::DivisionByZero));
                failures.extend(matches!(op, ShiftLeft | ShiftRight).then_some(Failure::BadShift));
                vec![left, right]
            }
            Self::Conditional(c, a, b) => vec![c, a, b],
        };
        operands.iter().for_each(|operand| operand.collect_failures(wraps, failures));
    }
}
