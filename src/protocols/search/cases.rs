//! Splits a condition into cubes. A universal quantifier is instantiated only with the cube's processes, so the cubes
//! may over-approximate the condition.

use std::ops::ControlFlow::{self, Break, Continue};
use std::rc::Rc;

use super::cube::CubeConstraints;
use super::literal::{IDENTITY, Literal, Renaming};
use super::system::{CompiledCondition, MAX_CUBE_PROCESS_COUNT, Quantifier};
use crate::protocols::model::Process;

#[derive(Clone)]
pub enum Goal<'a> {
    /// A condition and the mapping from its process indices to those of the cube.
    Test(&'a CompiledCondition, Renaming),
    Literal(Literal),
    /// A disjunction of conjunctions of goals.
    Any(Rc<[Vec<Goal<'a>>]>),
}

/// The reason why case enumeration stopped early.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StopReason {
    Found,
    TooManyProcesses,
    TooManyCases,
}

#[derive(Clone, Default)]
struct DeferredGoals<'a> {
    /// Goals that require a case split: disjunctions and existential quantifiers.
    choices: Vec<Goal<'a>>,
    universals: Vec<(&'a Quantifier, Renaming)>,
}

/// Maximum number of branches explored for one condition.
pub const MAX_BRANCH_COUNT: usize = 200_000;

pub type CaseVisitor<'v, 'a> = dyn FnMut(CubeConstraints<'a>) -> ControlFlow<StopReason> + 'v;

pub fn enumerate_cases<'a>(
    constraints: CubeConstraints<'a>,
    goals: Vec<Goal<'a>>,
    visit: &mut CaseVisitor<'_, 'a>,
) -> ControlFlow<StopReason> {
    explore_cases(constraints, goals, DeferredGoals::default(), &mut MAX_BRANCH_COUNT.clone(), visit)
}

fn explore_cases<'a>(
    mut constraints: CubeConstraints<'a>,
    mut goals: Vec<Goal<'a>>,
    mut deferred: DeferredGoals<'a>,
    remaining_branches: &mut usize,
    visit: &mut CaseVisitor<'_, 'a>,
) -> ControlFlow<StopReason> {
    loop {
        if !goals.drain(..).all(|goal| process_goal(&mut constraints, goal, &mut deferred)) {
            return Continue(());
        }
        let mut has_conflict = false;
        deferred
            .choices
            .retain(|choice| evaluate_goal(&constraints, choice).inspect(|truth| has_conflict |= !truth).is_none());
        if has_conflict {
            return Continue(());
        }
        if !deferred.choices.is_empty() {
            break;
        }
        if deferred.universals.is_empty() {
            return visit(constraints);
        }
        for (quantifier, renaming) in deferred.universals.drain(..) {
            goals.extend(
                instantiate_quantifier(quantifier, &renaming, constraints.process_count)
                    .map(|inner| Goal::Test(&quantifier.body, inner)),
            );
        }
    }
    let mut alternatives: Vec<(Vec<Goal>, usize)> = match deferred.choices.pop() {
        Some(Goal::Any(alternatives)) => {
            alternatives.iter().map(|goals| (goals.clone(), constraints.process_count)).collect()
        }
        Some(Goal::Test(CompiledCondition::Any(operands), renaming)) => {
            operands.iter().map(|operand| (vec![Goal::Test(operand, renaming)], constraints.process_count)).collect()
        }
        Some(Goal::Test(CompiledCondition::Exists(quantifier), renaming)) => {
            let max_process_count = constraints.process_count
                + usize::from(constraints.get_system().protocol.fixed_process_count.is_none());
            if max_process_count > MAX_CUBE_PROCESS_COUNT {
                return Break(StopReason::TooManyProcesses);
            }
            let required_process_count = |inner: &Renaming| {
                constraints.process_count.max(1 + usize::from(inner[usize::from(quantifier.process)]))
            };
            instantiate_quantifier(quantifier, &renaming, max_process_count)
                .map(|inner| (vec![Goal::Test(&quantifier.body, inner)], required_process_count(&inner)))
                .collect()
        }
        _ => Vec::new(),
    };
    alternatives.retain(|(goals, _)| goals.iter().all(|goal| evaluate_goal(&constraints, goal) != Some(false)));
    for (goals, process_count) in alternatives {
        *remaining_branches = remaining_branches.checked_sub(1).map_or(Break(StopReason::TooManyCases), Continue)?;
        let mut constraints = constraints.clone();
        constraints.process_count = process_count;
        explore_cases(constraints, goals, deferred.clone(), remaining_branches, visit)?;
    }
    Continue(())
}

/// Yields `renaming` with the bound variable of `quantifier` mapped to each non-excluded process below `process_count`.
pub fn instantiate_quantifier(
    quantifier: &Quantifier,
    renaming: &Renaming,
    process_count: usize,
) -> impl Iterator<Item = Renaming> {
    let is_allowed =
        |process: &Process| quantifier.excluded.iter().all(|other| renaming[usize::from(*other)] != *process);
    (0..process_count as Process).filter(is_allowed).map(|process| {
        let mut inner = *renaming;
        inner[usize::from(quantifier.process)] = process;
        inner
    })
}

/// Adds the literals of `goal` to `constraints`, and its case splits and quantifiers to `deferred`. Returns false on a
/// contradiction.
fn process_goal<'a>(constraints: &mut CubeConstraints, goal: Goal<'a>, deferred: &mut DeferredGoals<'a>) -> bool {
    match goal {
        Goal::Literal(literal) => return constraints.assume_literal(&literal),
        Goal::Test(CompiledCondition::Literal(literal), renaming) => {
            return literal
                .rename_processes(&renaming)
                .map_or_else(|truth| truth, |renamed| constraints.assume_literal(&renamed));
        }
        Goal::Test(CompiledCondition::All(operands), renaming) => {
            return operands.iter().all(|operand| process_goal(constraints, Goal::Test(operand, renaming), deferred));
        }
        Goal::Test(CompiledCondition::Forall(quantifier), renaming) => deferred.universals.push((quantifier, renaming)),
        Goal::Any(alternatives) if alternatives.len() == 1 => {
            return alternatives[0].iter().all(|goal| process_goal(constraints, goal.clone(), deferred));
        }
        choice => deferred.choices.push(choice),
    }
    true
}

fn evaluate_goal(constraints: &CubeConstraints, goal: &Goal) -> Option<bool> {
    match goal {
        Goal::Literal(literal) => constraints.evaluate_literal(literal, &IDENTITY),
        Goal::Test(test, renaming) => {
            test.evaluate_condition(renaming, &|literal| constraints.evaluate_literal(literal, &IDENTITY))
        }
        Goal::Any(alternatives) => combine_truth_values(
            alternatives.iter().map(|conjunction| {
                combine_truth_values(conjunction.iter().map(|goal| evaluate_goal(constraints, goal)), true)
            }),
            false,
        ),
    }
}

impl CompiledCondition {
    /// Evaluates the condition under `renaming` in three-valued logic, using `evaluate_literal`. Quantifiers evaluate
    /// to `None`.
    pub fn evaluate_condition(
        &self,
        renaming: &Renaming,
        evaluate_literal: &impl Fn(&Literal) -> Option<bool>,
    ) -> Option<bool> {
        match self {
            Self::Literal(literal) => {
                literal.rename_processes(renaming).map_or_else(Some, |renamed| evaluate_literal(&renamed))
            }
            Self::All(operands) => combine_truth_values(
                operands.iter().map(|operand| operand.evaluate_condition(renaming, evaluate_literal)),
                true,
            ),
            Self::Any(operands) => combine_truth_values(
                operands.iter().map(|operand| operand.evaluate_condition(renaming, evaluate_literal)),
                false,
            ),
            Self::Forall(_) | Self::Exists(_) => None,
        }
    }
}

fn combine_truth_values(operands: impl Iterator<Item = Option<bool>>, is_and: bool) -> Option<bool> {
    let mut combined = Some(is_and);
    for operand in operands {
        match operand {
            Some(truth) if truth != is_and => return operand,
            Some(_) => {}
            None => combined = None,
        }
    }
    combined
}
