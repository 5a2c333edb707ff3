//! Transfer functions: the effect of an IR operation on a convex set.

use itertools::Itertools;

use super::linearize::Linearizer;
use super::state::join_values;
use super::value::AbstractValue;
use crate::algebra::{Formula, Term};
use crate::domain::Domain;
use crate::ir::{Command, ExprTranslator, Failure, GuardedCommand, Op, Program, UpperBounds, VarId};

enum Effect {
    Identity,
    Assume(Formula),
    Assign(VarId, Term),
    /// Assigns arbitrary values to the variables, which are sorted.
    Havoc(Vec<VarId>),
}

/// An IR operation translated to terms and formulas over the mathematical integers.
pub struct Transfer {
    /// In evaluation order. If a formula is false, its `Failure` occurs and terminates the execution.
    pub preconditions: Vec<(Failure, Formula)>,
    effect: Effect,
}

impl Transfer {
    pub fn new(program: &Program, op: &Op) -> Self {
        let mut translator = ExprTranslator::new(program.wraps, |variable, _| program.get_term(variable));
        // `Linearizer::assume` is not idempotent, so the requirements of `index` are also applied before all others.
        if let Command::ReadElement { index, .. } | Command::WriteElement { index, .. } = op.to_command() {
            translator.translate_value(index);
        }
        // Use only a constant length: the variables of a non-constant length may be dead here.
        let GuardedCommand { requirements: preconditions, command } =
            translator.translate_op(program, op, UpperBounds::ConstantLengths);
        let effect = match command {
            Command::Skip | Command::Fail(_) | Command::Havoc([], _) => Effect::Identity,
            Command::Stop => Effect::Assume(Formula::from_bool(false)),
            Command::Assume(condition) => Effect::Assume(condition),
            Command::Assign(target, value) => Effect::Assign(target, value),
            Command::Havoc(targets, _) => Effect::Havoc(targets.iter().copied().sorted_unstable().collect()),
            // Array contents are not tracked.
            Command::ReadElement { target, .. } => Effect::Havoc(vec![target]),
            Command::WriteElement { array, .. } | Command::ZeroFill(array) => Effect::Havoc(vec![array]),
        };
        Self { preconditions, effect }
    }

    /// Returns the assumed condition if the operation is a branch or a stop.
    pub fn get_branch_condition(&self) -> Option<&Formula> {
        if let Effect::Assume(condition) = &self.effect { Some(condition) } else { None }
    }

    /// Returns the right-hand side if the operation is an assignment.
    pub fn get_assigned_value(&self) -> Option<&Term> {
        if let Effect::Assign(_, value) = &self.effect { Some(value) } else { None }
    }

    pub fn get_modified_variables(&self) -> &[VarId] {
        match &self.effect {
            Effect::Assign(target, _) => std::slice::from_ref(target),
            Effect::Havoc(variables) => variables,
            _ => &[],
        }
    }

    pub fn is_identity(&self) -> bool {
        matches!(self.effect, Effect::Identity) && self.preconditions.is_empty()
    }

    /// Returns nonempty sets whose union contains the image of `value` under this operation.
    pub fn apply_to_value<D: Domain>(&self, program: &Program, value: &AbstractValue<D>) -> Vec<AbstractValue<D>> {
        let defined_value = self.preconditions.iter().try_fold(value.clone(), |value, (failure, precondition)| {
            assume_precondition(program, value, *failure, precondition)
        });
        let Some(mut value) = defined_value else { return Vec::new() };
        match &self.effect {
            Effect::Identity => vec![value],
            Effect::Assume(condition) => Linearizer::new(program).apply_assumption(value, condition),
            Effect::Assign(target, term) => Linearizer::new(program).apply_assignment(value, target.as_u32(), term),
            Effect::Havoc(variables) => {
                value.havoc_variables(program, variables);
                vec![value]
            }
        }
    }
}

fn assume_precondition<D: Domain>(
    program: &Program,
    value: AbstractValue<D>,
    failure: Failure,
    condition: &Formula,
) -> Option<AbstractValue<D>> {
    if failure != Failure::Overflow {
        return join_values(Linearizer::new(program).apply_assumption(value, condition));
    }
    let ranges = join_values(Linearizer::new(program).apply_assumption(value.drop_relations(), condition))?;
    Some(value.with_ranges_of(ranges))
}

/// True if `formula` may hold at some point of `value`.
pub fn can_hold_in<D: Domain>(program: &Program, value: &AbstractValue<D>, formula: &Formula) -> bool {
    Linearizer::new(program).apply_assumption(value.clone(), formula).into_iter().any(|mut subset| {
        subset.reduce_ranges(program);
        !subset.is_bottom()
    })
}
