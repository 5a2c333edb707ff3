//! The semantics of operations for all analyses: each [`Op`] translates to a [`Command`] guarded by requirements.
//!
//! A client supplies only its representation of array contents. Clients that build graphs or expressions use
//! [`Op::to_command`], and clients that build terms use [`ExprTranslator::translate_op`]. The interpreter uses
//! neither, so that it is an independent test oracle.

use super::{Expr, ExprTranslator, Failure, IntType, Op, Opaque, Program, VarId};
use crate::algebra::{Formula, Term};

/// The effect of an operation that has no undefined behaviour. `V` is the type of operands and `C` that of conditions.
/// By default these are expressions, and a condition is paired with its expected truth value.
#[derive(Debug)]
pub enum Command<'a, V = &'a Expr, C = (&'a Expr, bool)> {
    Skip,
    /// The execution continues only if the condition holds.
    Assume(C),
    Assign(VarId, V),
    /// Each listed scalar, and each element of each listed array, gets an arbitrary value.
    Havoc(&'a [VarId], HavocSource<'a>),
    ReadElement {
        target: VarId,
        array: VarId,
        index: V,
    },
    WriteElement {
        array: VarId,
        index: V,
        value: V,
    },
    /// Sets every element of the array to 0.
    ZeroFill(VarId),
    /// Reports the failure. The execution continues.
    Fail(Failure),
    /// Terminates the execution without a failure.
    Stop,
}

/// The origin of the values that [`Command::Havoc`] assigns.
#[derive(Clone, Copy, Debug)]
pub enum HavocSource<'a> {
    Input,
    Indeterminate,
    Opaque(&'a Opaque),
    /// A call, a thread operation or a memory operation. Its effects outside the listed variables are modelled by
    /// inlining, by `threads` or by regions.
    CallOrThreadOp,
}

/// An operation in terms and formulas over the state before it.
pub struct GuardedCommand<'a> {
    /// In evaluation order: each failure occurs, and terminates the execution, unless its formula holds.
    pub requirements: Vec<(Failure, Formula)>,
    /// Valid only if all `requirements` hold.
    pub command: Command<'a, Term, Formula>,
}

/// Selects the arrays whose bounds requirement includes `index < length`. It always includes `0 <= index`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UpperBounds {
    AllLengths,
    ConstantLengths,
}

impl Op {
    /// Returns the effect of the operation, with unevaluated operands.
    pub fn to_command(&self) -> Command<'_> {
        let make_havoc = |source| Command::Havoc(self.get_written_variables(), source);
        match self {
            Self::Skip | Self::Jump(_) => Command::Skip,
            Self::Branch(condition, expected) => Command::Assume((condition, *expected)),
            Self::Assign(target, value) => Command::Assign(*target, value),
            Self::Input(..) => make_havoc(HavocSource::Input),
            Self::Declare(_) => make_havoc(HavocSource::Indeterminate),
            Self::Opaque(opaque) => make_havoc(HavocSource::Opaque(opaque)),
            Self::Call { .. } | Self::Thread(_) | Self::Memory(_) => make_havoc(HavocSource::CallOrThreadOp),
            Self::Load { target, array, index } => Command::ReadElement { target: *target, array: *array, index },
            Self::Store { array, index, value } => Command::WriteElement { array: *array, index, value },
            Self::Clear(array) => Command::ZeroFill(*array),
            Self::Fail(failure) => Command::Fail(*failure),
            Self::Stop => Command::Stop,
        }
    }
}

impl<F: FnMut(VarId, IntType) -> Term> ExprTranslator<F> {
    /// Evaluates the operands of `op`. The result's requirements start with those that `self` has already collected.
    pub fn translate_op<'a>(mut self, program: &Program, op: &'a Op, upper_bounds: UpperBounds) -> GuardedCommand<'a> {
        let command = match op.to_command() {
            Command::Skip => Command::Skip,
            Command::Assume((condition, true)) => Command::Assume(self.translate_condition(condition)),
            Command::Assume((condition, false)) => Command::Assume(self.translate_condition(condition).not()),
            Command::Assign(target, value) => Command::Assign(target, self.translate_value(value)),
            Command::Havoc(targets, source) => {
                op.get_expressions().into_iter().for_each(|operand| drop(self.translate_value(operand)));
                Command::Havoc(targets, source)
            }
            Command::ReadElement { target, array, index } => {
                Command::ReadElement { target, array, index: self.translate_index(program, array, index, upper_bounds) }
            }
            Command::WriteElement { array, index, value } => {
                // `value` is evaluated before `index`.
                let value = self.translate_value(value);
                Command::WriteElement { array, index: self.translate_index(program, array, index, upper_bounds), value }
            }
            Command::ZeroFill(array) => Command::ZeroFill(array),
            Command::Fail(failure) => Command::Fail(failure),
            Command::Stop => Command::Stop,
        };
        GuardedCommand { requirements: self.requirements, command }
    }

    /// Returns the value of `index`, and requires it to be within the bounds of `array`.
    fn translate_index(&mut self, program: &Program, array: VarId, index: &Expr, upper_bounds: UpperBounds) -> Term {
        let index = self.translate_value(index);
        let length = program.get_variable(array).length.as_ref().map(|length| self.translate_value(length));
        let length = length.filter(|length| upper_bounds == UpperBounds::AllLengths || length.as_constant().is_some());
        let is_below_length = Formula::make_conjunction(length.map(|length| index.make_less_than(&length)));
        self.requirements
            .push((Failure::BadAccess, index.make_greater_equal(&Term::make_zero()).and(&is_below_length)));
        index
    }
}
