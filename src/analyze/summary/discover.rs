//! Discovers the stages of a summary by adding a path for each iteration that the current stages do not cover.

use super::path::{LoopTransition, Path, Sample, get_value_nearest_zero, is_nondeterministic};
use super::{Loop, Stage, Summary, SummaryError, Values, substitute_current};
use crate::algebra::MAX_POLYNOMIAL_DEGREE;
use crate::algebra::{Formula, Role, Symbol, Syntax, Term};
use crate::ir::VarId;
use crate::smt::{Answer, Model, Solver};

const MAX_STAGE_COUNT: usize = 5;
const MAX_PARTIAL_STAGE_COUNT: usize = 3;
const MAX_NORMALIZED_INPUT_COUNT: usize = 12;
const MAX_STAGES_PER_PATH: usize = 2;

/// Returns a candidate exact summary of `loop_model`, or the reason why none was found. The caller must check it with
/// [`Summary::is_sound`].
pub fn summarize_loop(loop_model: &Loop, solver: &mut Solver) -> Result<Summary, SummaryError> {
    let mut summary = Summary::default();
    let Some(transition) = loop_model.get_transition() else { return Ok(summary) };
    let (mut paths, invariant) = (Vec::new(), loop_model.get_loop_invariant_conjuncts());
    // If an input's value flows into a variable, each value yields a separate path, so allow only 2 stages.
    let max_stages = if transition.has_input_dependent_update() { 2 } else { MAX_STAGE_COUNT };
    loop {
        let uncovered = summary.build_uncovered_condition(loop_model);
        let model = match solver.check_satisfiability(&uncovered) {
            Answer::Unsatisfiable => return Ok(summary),
            Answer::Unknown => return Err(SummaryError::SolverUnknown),
            Answer::Satisfiable(model) => model,
        };
        let path =
            sample_path(transition, &uncovered, model, &summary.get_final_values(loop_model), &invariant, solver)
                .ok_or(SummaryError::UnmodelledDependency)?;
        if paths.len() == max_stages {
            return Err(SummaryError::TooManyPaths { max_stage_count: max_stages });
        }
        // A path may occur twice, for example when a value wraps around once.
        if paths.iter().filter(|existing| **existing == path).count() == MAX_STAGES_PER_PATH {
            return Err(SummaryError::AlternatingPaths { max_stages_per_path: MAX_STAGES_PER_PATH });
        }
        let insertion_index = paths.iter().position(|other| {
            path != *other
                && path.can_move_before(other, &invariant, solver)
                && !other.can_move_before(&path, &invariant, solver)
        });
        let position = insertion_index.unwrap_or(paths.len());
        paths.insert(position, path);
        summary.stages.truncate(position);
        for path in &paths[position..] {
            summary
                .append_stage(loop_model, path, solver)
                .ok_or(SummaryError::UnsolvedRecurrence { max_degree: MAX_POLYNOMIAL_DEGREE })?;
        }
    }
}

/// Returns an under-approximate summary, with stages for paths that have a closed form and can repeat at least
/// `min_iterations` times.
pub fn build_partial_summary(loop_model: &Loop, min_iterations: u32, solver: &mut Solver) -> Summary {
    let mut summary = Summary::default();
    let Some(transition) = loop_model.get_transition() else { return summary };
    let (start_values, invariant) = (loop_model.get_entry_values(), loop_model.get_loop_invariant_conjuncts());
    let mut uncovered = loop_model.entry.condition.and(&substitute_current(&transition.condition, &start_values));
    for _ in 0..if transition.has_input_dependent_update() { 1 } else { MAX_PARTIAL_STAGE_COUNT } {
        let Some(model) = solver.find_model(&uncovered) else { break };
        let Some(path) = sample_path(transition, &uncovered, model, &start_values, &invariant, solver) else { break };
        let same_effect = super::build_values_equality(&transition.updates, &path.updates);
        uncovered = uncovered.and(
            &substitute_current(&Formula::make_conjunction(path.guard.clone()).and(&same_effect), &start_values).not(),
        );
        let mut extended = summary.clone();
        if extended.append_stage(loop_model, &path, solver).is_some() && path.updates != loop_model.get_current_values()
        {
            let reaches_min_iterations = Term::from(extended.stages[summary.stages.len()].count)
                .make_greater_equal(&Term::from_constant(min_iterations));
            if solver
                .find_model(&Formula::make_conjunction([
                    loop_model.entry.condition.clone(),
                    extended.build_count_constraint(),
                    reaches_min_iterations,
                ]))
                .is_some()
                && extended.is_sound(loop_model, solver)
            {
                summary = extended;
            }
        }
    }
    summary
}

impl Summary {
    fn append_stage(&mut self, loop_model: &Loop, path: &Path, solver: &mut Solver) -> Option<()> {
        let assumptions = loop_model.entry.condition.and(&self.build_count_constraint());
        self.stages.push(Stage::new(
            loop_model,
            path,
            self.stages.len() as u32,
            &self.get_final_values(loop_model),
            &assumptions,
            solver,
        )?);
        Some(())
    }
}

/// Returns the path taken from `start_values` in a model of `query`. Inputs are set to 0, or else 1, where satisfiable,
/// so that executions that differ only in an input's magnitude yield the same path.
fn sample_path(
    transition: &LoopTransition,
    query: &Formula,
    mut model: Model,
    start_values: &Values,
    assumptions: &Formula,
    solver: &mut Solver,
) -> Option<Path> {
    let (symbols, mut query) = (transition.collect_symbols(), query.clone());
    let query_symbols = query.collect_symbols();
    for input in symbols
        .iter()
        .filter(|s| is_nondeterministic(**s) && query_symbols.contains(s))
        .take(MAX_NORMALIZED_INPUT_COUNT)
    {
        for value in [0, 1] {
            let preferred = Term::from(*input).make_equality(&Term::from_constant(value));
            let constrained_query = query.and(&preferred);
            if !solver.is_true_in_model(&model, &preferred) {
                let Some(preferred_model) = solver.find_model(&constrained_query) else { continue };
                model = preferred_model;
            }
            query = constrained_query;
            break;
        }
    }
    let mut model_values = Sample::new();
    for symbol in query_symbols {
        model_values.insert(symbol, Term::from_constant(solver.evaluate_term(&model, &symbol.into())?));
    }
    let get_model_value =
        |symbol: Symbol| model_values.get(&symbol).cloned().unwrap_or_else(|| get_value_nearest_zero(symbol));
    let value = |symbol: Symbol| match symbol.role {
        Role::Current => {
            start_values[&VarId::from_u32(symbol.index)].substitute_symbols(|inner| Some(get_model_value(inner)))
        }
        _ => get_model_value(symbol),
    };
    let sample: Sample = symbols.iter().map(|symbol| (*symbol, value(*symbol))).collect();
    let inputs = sample
        .iter()
        .filter(|(symbol, _)| is_nondeterministic(**symbol))
        .map(|(s, value)| (*s, value.clone()))
        .collect();
    transition.extract_path(inputs, &sample, assumptions, solver)
}
