//! Maps the variables of the original program to those of the edited program, and compares the executions of the two.

use std::collections::BTreeMap;

use super::{EditedFunction, Obligation, ValidationResult, prove_obligation, require_obligation};
use crate::algebra::Formula;
use crate::analyze::summary::IterationExit;
use crate::analyze::symbolic::{ExecutionResult, Executor, State};
use crate::c::outline::{Binding, Scope, get_base_identifier};
use crate::ir::{Edge, Expr, Node, Program, Storage, VarId, Variable};
use crate::rewrite::dead_variables::DeadVariables;
use crate::rewrite::proposal::LoopContext;
use crate::rewrite::site::Region;
use crate::smt::Solver;

pub struct ProgramPair<'a> {
    pub old: &'a Executor<'a>,
    pub new: &'a Executor<'a>,
    /// Maps each variable of the original program to its counterpart in the edited program.
    variables: BTreeMap<VarId, VarId>,
    /// Of the edited program.
    dead_variables: DeadVariables<'a>,
}

/// Indexes the static variables of `program` by declaring function, name, and ordinal among variables with the same
/// function and name.
pub fn index_static_variables(program: &Program) -> BTreeMap<(Option<&str>, &str, usize), VarId> {
    let mut indexed = BTreeMap::new();
    for (id, variable) in &program.variables {
        if matches!(variable.storage, Storage::Static { .. }) {
            let function = variable.function.map(|function| &*program.functions[function].name);
            let key = (0..).map(|ordinal| (function, &*variable.name, ordinal)).find(|key| !indexed.contains_key(key));
            indexed.extend(key.map(|key| (key, id)));
        }
    }
    indexed
}

impl<'a> ProgramPair<'a> {
    /// Pairs the variables of the two programs. `scope` is the edited program's scope at the point that corresponds to
    /// the original loop head.
    pub fn new(loop_context: &LoopContext<'a>, edited: &EditedFunction<'a>, scope: &Scope) -> ValidationResult<Self> {
        Self::from_scopes(loop_context, edited, loop_context.site.get_scope(), scope)
    }

    /// Pairs the static variables, and the automatic variables of `old_scope` with those of `new_scope`.
    pub fn from_scopes(
        loop_context: &LoopContext<'a>,
        edited: &EditedFunction<'a>,
        old_scope: &Scope,
        new_scope: &Scope,
    ) -> ValidationResult<Self> {
        let (old, new) = (&loop_context.unit.program, &edited.unit.program);
        // Exclude static variables, which are paired by name, and generated variables, which have no counterpart.
        let describe_automatic = |program: &Program, binding: &Binding| {
            let is_static =
                binding.variable.is_some_and(|id| matches!(program.get_variable(id).storage, Storage::Static { .. }));
            (!is_static && loop_context.unit.is_name_used(get_base_identifier(&binding.name)))
                .then(|| (binding.name.clone(), binding.variable))
        };
        let old_bindings: Vec<_> =
            old_scope.iter_bindings().filter_map(|binding| describe_automatic(old, binding)).collect();
        let new_bindings: Vec<_> =
            new_scope.iter_bindings().filter_map(|binding| describe_automatic(new, binding)).collect();
        let same_names = old_bindings
            .iter()
            .map(|(name, id)| (name, id.is_some()))
            .eq(new_bindings.iter().map(|(name, id)| (name, id.is_some())));
        require_obligation(same_names, Obligation::SameScope)?;
        let new_statics = index_static_variables(new);
        let old_statics = index_static_variables(old);
        // An unpaired variable is not compared, so neither function may assign one.
        let sides = [
            (&old_statics, &new_statics, loop_context.symbolic_loop.executor),
            (&new_statics, &old_statics, edited.executor),
        ];
        let is_covered = sides.into_iter().all(|(own, other, executor)| {
            let assigned = &executor.context.calls.get_effects(executor.graph.frames[0].function).writes;
            own.iter().all(|(key, id)| other.contains_key(key) || !assigned.contains(id))
        });
        require_obligation(is_covered, Obligation::PairedVariables)?;
        let mut pairs: Vec<_> =
            old_statics.iter().filter_map(|(key, id)| Some((*id, *new_statics.get(key)?))).collect();
        pairs.extend(old_bindings.iter().zip(&new_bindings).filter_map(|(a, b)| a.1.zip(b.1)));
        pairs.extend(old.functions[loop_context.site.function].result.zip(new.functions[edited.function].result));
        for (a, b) in pairs.clone() {
            if let (Some(Expr::Variable(a, _)), Some(Expr::Variable(b, _))) =
                (&old.get_variable(a).length, &new.get_variable(b).length)
            {
                pairs.push((*a, *b));
            }
        }
        require_obligation(
            pairs.iter().all(|(a, b)| old.get_variable(*a).ty == new.get_variable(*b).ty),
            Obligation::SameTypes,
        )?;
        let has_same_initializer = |a: &Variable, b: &Variable| {
            !matches!(a.storage, Storage::Static { .. }) || (a.storage == b.storage && a.length == b.length)
        };
        require_obligation(
            pairs.iter().all(|(a, b)| has_same_initializer(old.get_variable(*a), new.get_variable(*b))),
            Obligation::SameStatics,
        )?;
        Ok(Self {
            old: loop_context.symbolic_loop.executor,
            new: edited.executor,
            variables: pairs.into_iter().collect(),
            dead_variables: DeadVariables::new(edited.unit, edited.executor),
        })
    }

    /// Maps `state` of the original program to the corresponding state of the edited program.
    pub fn map_to_edited(&self, state: &State) -> State {
        State {
            values: self.variables.iter().map(|(old, new)| (*new, self.old.get_value(state, *old))).collect(),
            ..state.clone()
        }
    }

    pub fn map_to_original(&self, state: &State) -> State {
        State {
            values: self.variables.iter().map(|(old, new)| (*old, self.new.get_value(state, *new))).collect(),
            ..state.clone()
        }
    }

    /// Copies from `old` to `new` the value of each variable that is dead at `node` of the edited program. This models
    /// ghost assignments at `node`, which change no execution, so all later comparisons can include every variable.
    pub fn copy_dead_values(&self, old: &State, new: &mut State, node: Node) {
        let dead_pairs = self.variables.iter().filter(|(_, variable)| self.dead_variables.is_dead(**variable, node));
        new.values.extend(dead_pairs.map(|(source, target)| (*target, self.old.get_value(old, *source))));
    }

    /// Builds the formula that `old` and `new` agree on the variables that satisfy `is_relevant` and on their `history`
    /// of opaque operations.
    pub fn build_state_equality(&self, old: &State, new: &State, is_relevant: &dyn Fn(VarId) -> bool) -> Formula {
        let pairs = self.variables.iter().filter(|(variable, _)| is_relevant(**variable));
        let values = pairs.map(|(a, b)| self.old.get_value(old, *a).make_equality(&self.new.get_value(new, *b)));
        Formula::make_conjunction(values.chain([old.history.make_equality(&new.history)]))
    }

    /// Checks that the edited code from the start of `region` to `goal` is equivalent to the original code from the
    /// start of the loop to its head, except for the variables that are dead at `goal`.
    pub fn validate_same_prefix(
        &self,
        loop_context: &LoopContext,
        region: Region,
        goal: Node,
        solver: &mut Solver,
    ) -> ValidationResult {
        let execute_to_goal = |executor: &Executor, region: Region, goal: Node, state: State| {
            let classify_exit = |_, edge: &Edge| {
                if edge.target == goal { Some(IterationExit::BackEdge) } else { region.classify_exit(edge) }
            };
            match region.get_first_statement().entry {
                start if start == goal => ExecutionResult::from_initial_state(IterationExit::BackEdge, state),
                start => executor.execute_region(start, state, &classify_exit),
            }
        };
        let unconstrained = State::new(Formula::from_bool(true));
        let mut new = execute_to_goal(self.new, region, goal, self.map_to_edited(&unconstrained));
        let old = execute_to_goal(self.old, loop_context.site.region, loop_context.site.head, unconstrained);
        if let Some(old_state) = old.exit_states.get(&IterationExit::BackEdge)
            && let Some(new_state) = new.exit_states.get_mut(&IterationExit::BackEdge)
        {
            self.copy_dead_values(old_state, new_state, goal);
        }
        self.validate_same_outcome(&old, &new, &IterationExit::clone, solver)
    }

    /// Checks that the outcomes `old` and `new`, computed from corresponding states, have the same failures and reach
    /// the same exits with the same values.
    pub fn validate_same_outcome<K>(
        &self,
        old: &ExecutionResult<IterationExit>,
        new: &ExecutionResult<K>,
        get_exit: &dyn Fn(&K) -> IterationExit,
        solver: &mut Solver,
    ) -> ValidationResult {
        let false_formula = Formula::from_bool(false);
        for failure in old.failures.keys().chain(new.failures.keys()) {
            let [before, after] =
                [&old.failures, &new.failures].map(|failures| failures.get(failure).unwrap_or(&false_formula));
            prove_obligation(solver, Obligation::SameFailures, |solver| {
                solver.can_prove(before, after) && solver.can_prove(after, before)
            })?;
        }
        for (key, after) in &new.exit_states {
            let same = old.exit_states.get(&get_exit(key)).map_or(false_formula.clone(), |before| {
                let same_inputs = before.input_count.make_equality(&after.input_count);
                Formula::make_conjunction([
                    before.condition.clone(),
                    self.build_state_equality(before, after, &|_| true),
                    same_inputs,
                ])
            });
            prove_obligation(solver, Obligation::SameValues, |solver| solver.can_prove(&after.condition, &same))?;
        }
        for (exit, before) in &old.exit_states {
            let path_conditions = new
                .exit_states
                .iter()
                .filter(|(key, _)| get_exit(key) == *exit)
                .map(|(_, state)| state.condition.clone());
            prove_obligation(solver, Obligation::ExecutionsPreserved, |solver| {
                solver.can_prove(&before.condition, &Formula::make_disjunction(path_conditions))
            })?;
        }
        let may_stop = self.old.context.property.allows_stopping();
        prove_obligation(solver, Obligation::SameTermination, |solver| {
            may_stop
                || solver
                    .can_prove(&Formula::from_bool(true), &old.stop_condition.make_equivalence(&new.stop_condition))
        })
    }
}
