//! Bounded model checking: queries z3 for a counterexample in unrollings of increasing depth.

use rustc_hash::FxHashSet;

use super::unroll::{BOUND_EXCEEDED_NODE, Unrolling};
use super::{CounterexampleFinder, SearchResult};
use crate::algebra::{AtomKind, Formula, FormulaKind, Syntax, Term};
use crate::analyze::symbolic::{Executor, State};
use crate::ir::{Context, Edge, Interpreter, LoopForest, Property};
use crate::kernel::Argument;
use crate::smt::{Answer, Model, Solver};

impl CounterexampleFinder<'_> {
    /// For each bound in `depths`, searches the executions with at most that many iterations per loop nest. Stops if z3
    /// returns `unknown` or a limit is reached.
    pub fn search_by_unrolling(&self, depths: &[usize]) -> SearchResult {
        let (loops, mut spurious_count) = (LoopForest::new(&self.graph), 0);
        for &depth in depths {
            let Some(unrolling) = Unrolling::new(self, &loops, depth, self.limits.max_unrolled_node_count)
                .filter(|_| !self.is_past_deadline())
            else {
                break;
            };
            let context = Context::new(&unrolling.program, Property::All);
            let executor = Executor::new(&context, &unrolling.graph);
            let classify_edge = |_, edge: &Edge| (edge.target == BOUND_EXCEEDED_NODE).then_some(());
            let result = executor.execute_region(unrolling.graph.entry, self.build_initial_state(), &classify_edge);
            let observed_failures = result.failures.iter().filter(|(failure, _)| self.property.observes(**failure));
            let failure_condition =
                Formula::make_disjunction(observed_failures.map(|(_, condition)| condition.clone()));
            let mut solver = Solver::new(1, self.limits.deadline);
            match solver.check_satisfiability(&failure_condition) {
                Answer::Satisfiable(model) => match self.replay_model(&unrolling, &executor, &model, &mut solver) {
                    SearchResult::Undecided if spurious_count + 1 < self.limits.max_spurious_model_count => {
                        spurious_count += 1
                    }
                    search_result => return search_result,
                },
                Answer::Unsatisfiable => {
                    if result
                        .exit_states
                        .values()
                        .all(|bound_exceeded| solver.is_unsatisfiable(&bound_exceeded.condition))
                    {
                        return SearchResult::Exhausted(Argument::Unwinding(depth));
                    }
                }
                Answer::Unknown => break,
            }
            let bound_exceeded = result.exit_states.values().map(|state| &state.condition);
            let combined =
                Formula::make_disjunction(bound_exceeded.chain([&failure_condition, &result.stop_condition]).cloned());
            if compute_formula_size(&combined) > self.limits.max_formula_size {
                break;
            }
        }
        SearchResult::Undecided
    }

    fn build_initial_state(&self) -> State {
        let interpreter = Interpreter::from_initial_state(self.program, &self.graph);
        let variables = self.program.variables.keys();
        let values =
            variables.filter_map(|variable| Some((variable, Term::from_constant(interpreter.get_value(variable)?))));
        State { values: values.collect(), ..State::new(Formula::from_bool(true)) }
    }

    /// Interprets `unrolling` to determine the order in which it reads the inputs of `model`, then replays those inputs
    /// on the original graph.
    fn replay_model(
        &self,
        unrolling: &Unrolling,
        executor: &Executor,
        model: &Model,
        solver: &mut Solver,
    ) -> SearchResult {
        let mut interpreter = Interpreter::from_initial_state(&unrolling.program, &unrolling.graph);
        for &variable in unrolling.inputs.values() {
            let value = solver.evaluate_term(model, &variable.to_symbol(&executor.get_range(variable)).into());
            interpreter.set_value(variable, value.and_then(|value| i128::try_from(value).ok()));
        }
        let (initial_interpreter, mut inputs, mut remaining_steps) =
            (interpreter.clone(), Vec::new(), self.limits.max_unrolled_node_count);
        let record_input =
            |node| inputs.extend(unrolling.inputs.get(&node).map(|variable| initial_interpreter.get_value(*variable)));
        self.execute_steps(&mut interpreter, &mut remaining_steps, |_, _| None, record_input);
        let mut inputs = inputs.into_iter();
        self.replay_inputs(self.limits.max_unrolled_node_count, |_, _| inputs.next()?)
    }
}

/// Returns the total number of summands and operands in the distinct subformulas of `formula`.
fn compute_formula_size(formula: &Formula) -> usize {
    let (mut pending, mut visited, mut size) = (vec![formula.clone()], FxHashSet::default(), 0);
    for atom in formula.collect_atoms() {
        if let AtomKind::Conditional(condition, then, otherwise) = atom.get_kind() {
            size += then.get_summands().len() + otherwise.get_summands().len();
            pending.push(condition.clone());
        }
    }
    while let Some(formula) = pending.pop() {
        match formula.get_kind() {
            _ if !visited.insert(formula.clone()) => {}
            FormulaKind::And(operands) | FormulaKind::Or(operands) => {
                size += operands.len();
                pending.extend(operands.iter().cloned());
            }
            _ => size += formula.get_compared_term().map_or(0, |term| term.get_summands().len()),
        }
    }
    size
}
