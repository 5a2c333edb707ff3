//! The canonical form of an operation, in which variables are numbers, so that copies of the same code are equal.

use std::rc::Rc;

use rustc_hash::FxHashMap;

use crate::ir::{Expr, Failure, IntType, Op, Program, VarId};

/// Numbers variables in order of first occurrence, so that all copies of the same code get the same numbering.
#[derive(Default)]
pub struct VariableNumbering {
    variables: Vec<VarId>,
    indices: FxHashMap<VarId, u32>,
}

impl VariableNumbering {
    pub fn get_or_assign_index(&mut self, variable: VarId) -> u32 {
        *self.indices.entry(variable).or_insert_with(|| {
            self.variables.push(variable);
            self.variables.len() as u32 - 1
        })
    }

    pub fn get_index(&self, variable: VarId) -> Option<usize> {
        self.indices.get(&variable).map(|index| *index as usize)
    }

    /// Returns the numbered variables, by index.
    pub fn get_variables(&self) -> &[VarId] {
        &self.variables
    }
}

/// Everything that determines the behaviour of an operation.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct OperationSignature {
    kind: OperationKind,
    /// For each variable that is read, and then each that is written: its index, its type and whether it is an array.
    variables: Vec<(u32, IntType, bool)>,
    read_count: usize,
    /// The operands, followed by the length of an accessed array.
    expressions: Vec<Expr>,
}

#[derive(Debug, PartialEq, Eq, Hash)]
enum OperationKind {
    Skip,
    Branch(bool),
    Assign,
    Input(Rc<str>),
    Declare,
    Clear,
    Load,
    Store,
    Call(Rc<str>),
    Fail(Failure),
    Stop,
    Opaque {
        fingerprint: u64,
        failures: Vec<Failure>,
        has_effects: bool,
        may_stop: bool,
        calls_back: bool,
    },
    /// The `Debug` text of a thread or memory operation.
    Verbatim(String),
}

impl OperationSignature {
    /// Adds the variables of `op` to `numbering`.
    pub fn new(program: &Program, op: &Op, numbering: &mut VariableNumbering) -> Self {
        let reads = program.collect_read_variables(op);
        let describe_variable = |id: &VarId| {
            let variable = program.get_variable(*id);
            (numbering.get_or_assign_index(*id), variable.ty, variable.length.is_some())
        };
        let variables = reads.iter().chain(op.get_written_variables()).map(describe_variable).collect();
        let mut operands = op.get_expressions();
        if let Op::Load { array, .. } | Op::Store { array, .. } = op {
            operands.extend(&program.get_variable(*array).length);
        }
        let renumber_variable =
            |id| Some(Expr::Variable(VarId::from_u32(numbering.indices[&id]), program.get_variable(id).ty));
        let expressions = operands.iter().map(|operand| operand.substitute_variables(&renumber_variable)).collect();
        Self { kind: OperationKind::new(program, op), variables, read_count: reads.len(), expressions }
    }
}

impl OperationKind {
    fn new(program: &Program, op: &Op) -> Self {
        match op {
            Op::Skip | Op::Jump(..) => Self::Skip,
            Op::Branch(_, expected) => Self::Branch(*expected),
            Op::Assign(..) => Self::Assign,
            Op::Input(_, name) => Self::Input(name.clone()),
            Op::Declare(..) => Self::Declare,
            Op::Clear(..) => Self::Clear,
            Op::Load { .. } => Self::Load,
            Op::Store { .. } => Self::Store,
            Op::Call { function, .. } => Self::Call(program.functions[*function].name.clone()),
            Op::Fail(failure) => Self::Fail(*failure),
            Op::Stop => Self::Stop,
            Op::Opaque(opaque) => Self::Opaque {
                fingerprint: opaque.fingerprint,
                failures: opaque.failures.clone(),
                has_effects: opaque.has_effects,
                may_stop: opaque.may_stop,
                calls_back: opaque.calls_back,
            },
            Op::Thread(..) | Op::Memory(..) => Self::Verbatim(format!("{op:?}")),
        }
    }
}
