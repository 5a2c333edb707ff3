//! Computes a thread invariant by abstract interpretation of the actions of a proof rule.

use std::collections::BTreeSet;
use std::rc::Rc;
use std::time::Instant;

use rustc_hash::FxHashMap;

use super::invariant::{ConvexSet, count_threads_by_location, rename_to_slots};
use super::partition::{Partition, PartitionLimitExceeded};
use super::table::StateTable;
use super::{Action, Invariant, ParameterizedSystem, Rule, Scheme, ThreadPosition, View, certify};
use crate::algebra::{Formula, Term};
use crate::analyze::fixpoint::{AbstractValue, DomainTask, compute_nearby_thresholds};
use crate::domain::{Constraint, Domain, LinearForm, get_total_cost};
use crate::ir::{Program, VarId, sequentialize_updates};

const MAX_ROUND_COUNT: usize = 60;
/// Limits per problem: the number of operations on convex sets, and their total arithmetic cost.
const MAX_OPERATION_COUNT: usize = 200_000;
const MAX_ARITHMETIC_COST: u64 = 150_000_000;

pub struct InvariantProblem<'a> {
    pub system: &'a ParameterizedSystem,
    pub rule: Rule,
    pub scheme: Scheme,
    pub prior: Option<Rc<Invariant>>,
    /// The variables to partition by. The analysis removes those that exceed the partition limits.
    pub modes: &'a mut BTreeSet<VarId>,
    /// The comparisons to partition by, in descending order of priority.
    pub tests: &'a [Formula],
    pub deadline: Option<Instant>,
}

enum SolveError {
    PartitionLimit(PartitionLimitExceeded),
    OutOfBudget,
}

impl From<PartitionLimitExceeded> for SolveError {
    fn from(rejected_modes: PartitionLimitExceeded) -> Self {
        Self::PartitionLimit(rejected_modes)
    }
}

/// The source of the mirror's state.
enum Mirror<'a, D> {
    /// The table that is being computed.
    Current,
    Fixed(&'a StateTable<D>),
    Unconstrained,
}

/// The guard of an action, and its updates as sequential assignments.
type Effect = (Formula, Vec<(VarId, Term)>);

impl DomainTask for InvariantProblem<'_> {
    /// `None` if a resource limit or the deadline is exceeded.
    type Output = Option<Invariant>;

    fn run_in_domain<D: Domain + 'static>(self, top: AbstractValue<D>) -> Option<Invariant> {
        let Self { system, rule, scheme, prior, modes, tests, deadline } = self;
        let guards = system.steps.iter().flat_map(|step| {
            (0..=rule.get_thread_count()).map(|slot| system.rename_to_slot(&step.transition.guard, slot))
        });
        let conditions: Vec<_> = guards.chain(system.checks.iter().map(|check| check.condition.clone())).collect();
        let mut analysis = Analysis {
            system,
            rule,
            prior: prior.as_deref(),
            program: system.program.clone(),
            top,
            thresholds: compute_nearby_thresholds(&Formula::collect_literals(&conditions)).collect(),
            partition: Partition::new(system, rule, modes, tests),
            effects: FxHashMap::default(),
            prior_cache: FxHashMap::default(),
            remaining_operations: MAX_OPERATION_COUNT,
            cost_limit: get_total_cost() + MAX_ARITHMETIC_COST,
            deadline,
        };
        let table = loop {
            match analysis.solve_with_scheme(scheme) {
                Ok(table) => break table,
                Err(SolveError::PartitionLimit(PartitionLimitExceeded(rejected_modes)))
                    if !rejected_modes.is_empty() =>
                {
                    modes.retain(|mode| !rejected_modes.contains(mode))
                }
                Err(_) => return None,
            }
            analysis.partition = Partition::new(system, rule, modes, tests);
        };
        Some(Invariant { rule, cases: table.collect_cases(), prior })
    }
}

struct Analysis<'a, D> {
    system: &'a ParameterizedSystem,
    rule: Rule,
    prior: Option<&'a Invariant>,
    /// `system.program`, extended with temporaries for simultaneous updates.
    program: Program,
    top: AbstractValue<D>,
    thresholds: BTreeSet<Constraint>,
    partition: Partition<'a>,
    effects: FxHashMap<Action, Rc<Effect>>,
    /// Caches `project_prior_invariant` by main-thread location and thread positions.
    prior_cache: FxHashMap<(usize, Vec<ThreadPosition>), Rc<[ConvexSet]>>,
    remaining_operations: usize,
    cost_limit: u64,
    deadline: Option<Instant>,
}

impl<D: Domain> Analysis<'_, D> {
    fn solve_with_scheme(&mut self, scheme: Scheme) -> Result<StateTable<D>, SolveError> {
        match scheme {
            Scheme::Interference => self.compute_fixpoint(&Mirror::Unconstrained),
            Scheme::Eager => self.compute_fixpoint(&Mirror::Current),
            Scheme::EagerPlus => {
                let eager = self.compute_fixpoint(&Mirror::Current)?;
                let refined = self.compute_fixpoint(&Mirror::Fixed(&eager))?;
                Ok(if refined.classes.iter().all(|class| eager.contains_value(&class.key, &class.value)) {
                    refined
                } else {
                    eager
                })
            }
            Scheme::Lazy => {
                let mut assumed = StateTable::new();
                for _ in 0..MAX_ROUND_COUNT {
                    let (reached, time) = (self.compute_fixpoint(&Mirror::Fixed(&assumed))?, assumed.clock);
                    reached.classes.iter().for_each(|class| assumed.add_value(class.key.clone(), class.value.clone()));
                    if assumed.clock == time {
                        return Ok(reached);
                    }
                    assumed.finish_round(&self.program, &|view| self.collect_thresholds(view));
                }
                Err(SolveError::OutOfBudget)
            }
        }
    }

    fn compute_fixpoint(&mut self, mirror: &Mirror<D>) -> Result<StateTable<D>, SolveError> {
        let (mut table, mut visit_times) = (StateTable::new(), Vec::new());
        for value in self
            .top
            .clone()
            .restrict_to_formula(&self.program, &certify::build_initial_condition(self.system, self.rule))
        {
            self.partition.insert_value(&self.program, &mut table, &self.rule.get_initial_view(), value)?;
        }
        for _ in 0..MAX_ROUND_COUNT {
            let (start_time, mut class_index) = (table.clock, 0);
            while class_index < table.classes.len() {
                visit_times.resize(table.classes.len(), 0);
                let last_visit = std::mem::replace(&mut visit_times[class_index], table.clock);
                self.visit_class(&mut table, class_index, last_visit, mirror)?;
                class_index += 1;
            }
            if table.clock == start_time {
                return Ok(table);
            }
            table.finish_round(&self.program, &|view| self.collect_thresholds(view));
        }
        Err(SolveError::OutOfBudget)
    }

    /// Applies to the class at `class_index` each action whose premises have changed since `last_visit`.
    fn visit_class(
        &mut self,
        table: &mut StateTable<D>,
        class_index: usize,
        last_visit: usize,
        mirror: &Mirror<D>,
    ) -> Result<(), SolveError> {
        let (system, rule, key) = (self.system, self.rule, table.classes[class_index].key.clone());
        for action in rule.list_actions(system, &key.view) {
            let (class, participants) =
                (&table.classes[class_index], rule.list_participants(system, &key.view, action));
            let source = match mirror {
                Mirror::Current => Some(&*table),
                Mirror::Fixed(prior_cases) => Some(*prior_cases),
                Mirror::Unconstrained => None,
            };
            let mut witnesses = Vec::new();
            let mut is_up_to_date = class.changed_at <= last_visit;
            if let Some(source) = source.filter(|_| action.actor == rule.get_mirror_slot()) {
                let views = rule.list_views(system, key.view.main, &participants);
                for (view, slots) in views.into_iter().filter(|(_, slots)| slots.contains(&action.actor)) {
                    let classes: Vec<_> =
                        source.get_classes(&view).filter(|other| other.key.mode_values == key.mode_values).collect();
                    is_up_to_date &= !matches!(mirror, Mirror::Current)
                        || classes.iter().all(|other| other.changed_at <= last_visit);
                    witnesses.push((classes.iter().map(|other| other.constraints.clone()).collect::<Vec<_>>(), slots));
                }
            }
            if is_up_to_date || witnesses.iter().any(|(cases, _)| cases.is_empty()) {
                continue;
            }
            let effect = self.get_effect(action);
            let mut values = class.value.clone().restrict_to_formula(&self.program, &effect.0);
            for (cases, slots) in witnesses {
                values = self.intersect_with_cases(
                    &values,
                    cases.iter().map(|case| rename_to_slots(system, case, &slots).collect()),
                );
            }
            if let Some(prior) = self.prior.filter(|_| !values.is_empty()) {
                let prior_cases = self.project_prior_invariant(prior, key.view.main, participants);
                values = self.intersect_with_cases(&values, prior_cases.iter().cloned());
            }
            self.apply_action(table, &key.view, action, &effect, values)?;
        }
        Ok(())
    }

    fn apply_action(
        &mut self,
        table: &mut StateTable<D>,
        view: &View,
        action: Action,
        effect: &Effect,
        values: Vec<AbstractValue<D>>,
    ) -> Result<(), SolveError> {
        self.remaining_operations =
            self.remaining_operations.checked_sub(1 + values.len()).ok_or(SolveError::OutOfBudget)?;
        if get_total_cost() > self.cost_limit || self.deadline.is_some_and(|deadline| Instant::now() >= deadline) {
            return Err(SolveError::OutOfBudget);
        }
        // Apply the guard again: the constraints added from the other threads may decide its disjunctions.
        let mut values: Vec<_> =
            values.into_iter().flat_map(|value| value.restrict_to_formula(&self.program, &effect.0)).collect();
        values.iter_mut().for_each(|value| value.reduce_ranges(&self.program));
        values.retain(|value| !value.is_bottom());
        for (target, term) in &effect.1 {
            values =
                values.into_iter().flat_map(|value| value.apply_assignment(&self.program, *target, term)).collect();
        }
        for (next, slots) in self.rule.list_successor_views(self.system, view, action) {
            let live_variables = self.rule.collect_variables(
                self.system,
                next.main,
                slots.iter().copied().zip(next.threads.iter().copied()),
            );
            let mut view_slots = vec![0; slots.len()];
            slots.iter().zip(1..).for_each(|(slot, view_slot)| view_slots[slot - 1] = view_slot);
            for mut value in values.iter().cloned() {
                value.forget_dims(&|dim| !live_variables.contains(&VarId::from_u32(dim)));
                if !slots.is_sorted() {
                    value = self.top.meet_constraints(
                        &self.program,
                        rename_to_slots(self.system, &Vec::from_iter(value.iter_constraints()), &view_slots),
                    );
                }
                self.partition.insert_value(&self.program, table, &next, value)?;
            }
        }
        Ok(())
    }

    fn collect_thresholds(&self, view: &View) -> Vec<Constraint> {
        let variables = self.rule.collect_variables(self.system, view.main, view.list_positions());
        let threshold = self
            .thresholds
            .iter()
            .filter(|threshold| threshold.get_form().iter_dims().all(|dim| variables.contains(&VarId::from_u32(dim))));
        threshold
            .cloned()
            .chain(variables.iter().map(|variable| Constraint::AtMostZero(-&LinearForm::from_dim(variable.as_u32()))))
            .collect()
    }

    fn get_effect(&mut self, action: Action) -> Rc<Effect> {
        let effect = self.effects.entry(action).or_insert_with(|| {
            let effect = self.rule.build_transition(self.system, action);
            Rc::new((effect.guard, sequentialize_updates(&mut self.program, &effect.updates)))
        });
        effect.clone()
    }

    fn intersect_with_cases(
        &mut self,
        values: &[AbstractValue<D>],
        cases: impl Iterator<Item = ConvexSet>,
    ) -> Vec<AbstractValue<D>> {
        let cases = Vec::from_iter(cases);
        self.remaining_operations = self
            .remaining_operations
            .saturating_sub(values.len() * cases.iter().map(|case| 1 + case.len() / 16).sum::<usize>());
        let intersections = cases
            .iter()
            .flat_map(|case| values.iter().map(|value| value.meet_constraints(&self.program, case.iter().cloned())));
        intersections.filter(|value| !value.is_bottom()).collect()
    }

    /// Returns convex sets whose union over-approximates `prior` for `main` and `threads`, with the counters projected
    /// out.
    fn project_prior_invariant(
        &mut self,
        prior: &Invariant,
        main: usize,
        threads: Vec<ThreadPosition>,
    ) -> Rc<[ConvexSet]> {
        if let Some(cached) = self.prior_cache.get(&(main, threads.clone())) {
            return cached.clone();
        }
        let counter_bounds = count_threads_by_location(self.system, &threads).filter(|_| prior.rule == Rule::Counting);
        let lower_bound = counter_bounds.map(|(counter, lower_bound)| {
            Constraint::AtMostZero((-&LinearForm::from_dim(counter.as_u32())).add_constant(lower_bound))
        });
        let (system, mut values) = (self.system, vec![self.top.meet_constraints(&self.program, lower_bound)]);
        for (view, slots) in prior.rule.list_views(system, main, &threads) {
            let cases = prior.cases.get(&view).into_iter().flatten();
            values =
                self.intersect_with_cases(&values, cases.map(|case| rename_to_slots(system, case, &slots).collect()));
        }
        let counters: BTreeSet<_> = self.system.counters.values().map(|counter| counter.as_u32()).collect();
        let projected = values.into_iter().filter_map(|mut value| {
            value.reduce_ranges(&self.program);
            value.forget_dims(&|dim| counters.contains(&dim));
            Some(value).filter(|value| !value.is_bottom())
        });
        let cases: Rc<[ConvexSet]> =
            AbstractValue::select_maximal(projected).iter().map(|value| value.iter_constraints().collect()).collect();
        self.prior_cache.insert((main, threads), cases.clone());
        cases
    }
}
