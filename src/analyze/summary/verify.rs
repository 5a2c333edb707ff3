//! Inductive soundness and completeness checks for a summary. Both execute the loop body symbolically and do not rely
//! on how the summary was derived.

use super::path::{get_value_nearest_zero, is_nondeterministic};
use super::{IterationExit, Loop, Stage, Summary, Values, build_values_equality};
use crate::algebra::{Formula, Syntax, Term};
use crate::analyze::symbolic::State;
use crate::smt::Solver;

impl Summary {
    /// True if, for each state of the summary, an execution provably reaches that state or a failure that decides the
    /// verdict.
    pub fn is_sound(&self, loop_model: &Loop, solver: &mut Solver) -> bool {
        let (mut assumptions, mut start_values) = (loop_model.entry.condition.clone(), loop_model.get_entry_values());
        self.stages.iter().all(|stage| {
            let values_at_zero = substitute_count(&stage.values, stage, &Term::make_zero());
            let is_proved = solver.can_prove(&assumptions, &build_values_equality(&start_values, &values_at_zero))
                && stage.check_induction_step(loop_model, &assumptions, solver);
            (assumptions, start_values) = (assumptions.and(&stage.build_count_constraint()), stage.values.clone());
            is_proved
        })
    }

    /// True if the summary provably includes every state reachable at the loop head.
    pub fn is_complete(&self, loop_model: &Loop, solver: &mut Solver) -> bool {
        solver.is_unsatisfiable(&self.build_uncovered_condition(loop_model))
    }

    /// Returns the condition under which the iteration from the summary's final state fails or exits the loop.
    pub fn build_exit_condition(&self, loop_model: &Loop) -> Formula {
        let result = loop_model.execute_iteration(&self.get_final_values(loop_model));
        let loop_exits = result.exit_states.iter().filter(|(exit, _)| **exit != IterationExit::BackEdge);
        Formula::make_disjunction(
            loop_exits.map(|(_, state)| state.condition.clone()).chain([result.get_failure_condition()]),
        )
    }

    /// Returns the condition under which an iteration from a summarized state has a side effect or reaches a state that
    /// neither the same nor an incremented count describes.
    pub(super) fn build_uncovered_condition(&self, loop_model: &Loop) -> Formula {
        let values = self.get_final_values(loop_model);
        let Some(back_edge_state) = loop_model.execute_iteration(&values).exit_states.remove(&IterationExit::BackEdge)
        else {
            return Formula::from_bool(false);
        };
        let covered = self.build_successor_coverage(loop_model, &back_edge_state);
        Formula::make_conjunction([
            loop_model.entry.condition.clone(),
            self.build_count_constraint(),
            back_edge_state.condition,
            covered.not(),
        ])
    }

    /// Returns a formula stating that `back_edge_state` has no side effects and matches the summary with the same
    /// counts or with one count incremented.
    pub fn build_successor_coverage(&self, loop_model: &Loop, back_edge_state: &State) -> Formula {
        let (successor_values, values) =
            (loop_model.get_modified_values(back_edge_state), self.get_final_values(loop_model));
        let incremented_cases = self.stages.iter().map(|stage| {
            let next = substitute_count(&values, stage, &(Term::from(stage.count) + 1));
            self.build_increment_condition(stage).and(&build_values_equality(&successor_values, &next))
        });
        Formula::make_disjunction(incremented_cases.chain([build_values_equality(&successor_values, &values)]))
            .and(&Formula::make_equal_zero(&back_edge_state.effect_count))
    }

    /// Returns a formula stating that the count constraint still holds after incrementing the count of `stage`.
    pub fn build_increment_condition(&self, stage: &Stage) -> Formula {
        let next = Term::from(stage.count) + 1;
        next.make_range_test(&stage.count.get_range())
            .and(&self.build_count_constraint().replace_symbol(stage.count, &next))
    }

    /// Returns a condition under which `solver` proves that the summary covers any next iteration.
    pub fn compute_coverage_condition(&self, loop_model: &Loop, solver: &mut Solver) -> Formula {
        let uncovered = self.build_uncovered_condition(loop_model);
        Formula::make_disjunction(
            self.stages
                .iter()
                .map(|stage| self.build_increment_condition(stage))
                .filter(|allowed| solver.is_unsatisfiable(&uncovered.and(allowed))),
        )
    }
}

impl Stage {
    /// True if, under `assumptions`, the state for each valid nonzero count provably results from one iteration on the
    /// state for the preceding count.
    fn check_induction_step(&self, loop_model: &Loop, assumptions: &Formula, solver: &mut Solver) -> bool {
        let next = Term::from(self.count) + 1;
        let count_constraint = self.build_count_constraint();
        let premise = Formula::make_conjunction([
            assumptions.clone(),
            next.make_range_test(&self.count.get_range()),
            count_constraint.replace_symbol(self.count, &next),
        ]);
        let result = loop_model.execute_iteration(&self.values);
        let reaches_successor =
            result.exit_states.get(&IterationExit::BackEdge).map_or(Formula::from_bool(false), |back_edge_state| {
                let values_equal = build_values_equality(
                    &loop_model.get_modified_values(back_edge_state),
                    &substitute_count(&self.values, self, &next),
                );
                Formula::make_conjunction([
                    back_edge_state.condition.clone(),
                    Formula::make_equal_zero(&back_edge_state.effect_count),
                    values_equal,
                ])
            });
        let failure_decides_verdict = loop_model.executor.context.property.has_one_failure();
        let step = if failure_decides_verdict {
            Formula::make_disjunction([reaches_successor, result.get_failure_condition()])
        } else {
            reaches_successor
        };
        let input = |symbol| self.inputs.get(&symbol).cloned().unwrap_or_else(|| get_value_nearest_zero(symbol));
        let step = step.substitute_symbols(|symbol| is_nondeterministic(symbol).then(|| input(symbol)));
        solver.can_prove(&premise, &count_constraint) && solver.can_prove(&premise.and(&count_constraint), &step)
    }
}

fn substitute_count(values: &Values, stage: &Stage, count: &Term) -> Values {
    values.iter().map(|(variable, value)| (*variable, value.replace_symbol(stage.count, count))).collect()
}
