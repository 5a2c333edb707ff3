//! Finds inputs that follow a traced path up to one condition, and then falsify it.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use cranelift_entity::EntityRef;
use itertools::Itertools;

use super::execute::PlannedInput;
use super::path::Condition;
use super::plan::{Pattern, Plan};
use crate::algebra::{Formula, Interval, Symbol, Syntax};
use crate::ir::{ExprTranslator, VarId};
use crate::smt::{Answer, Solver};

/// The solver first bounds each input by this magnitude, or by twice its current value.
const SMALL_MAGNITUDE: i128 = 1 << 15;
const MAX_QUERY_CONDITIONS: usize = 80;
const MAX_PERIOD: u64 = 8;
/// Costs in interpreter steps.
const QUERY_COST: u64 = 25_000;
const UNKNOWN_RESULT_COST: u64 = 2_000_000;
const CONDITION_COST: u64 = 500;
const ENUMERATION_COST: u64 = 1000;

/// The path condition of an executed plan.
pub struct Trace {
    pub plan: Plan,
    pub conditions: Vec<Condition>,
    /// The inputs that each condition reads.
    condition_inputs: Vec<Vec<VarId>>,
    inputs: BTreeMap<VarId, PlannedInput>,
}

type Assignment = Vec<(VarId, i128)>;

impl Trace {
    pub fn new(plan: Plan, conditions: Vec<Condition>, all_inputs: &[PlannedInput]) -> Self {
        let list_inputs = |condition: &Condition| {
            let mut inputs = BTreeSet::new();
            condition.expr.visit_variables(&mut |input| _ = inputs.insert(input));
            Vec::from_iter(inputs)
        };
        let condition_inputs: Vec<_> = conditions.iter().map(list_inputs).collect();
        let inputs = condition_inputs.iter().flatten().map(|input| (*input, all_inputs[input.index()])).collect();
        Self { plan, conditions, condition_inputs, inputs }
    }

    /// Returns the decisions among `candidates` that share inputs with condition `goal`, directly or through each other.
    fn select_related_conditions(&self, goal: usize, mut candidates: Vec<usize>) -> Vec<usize> {
        candidates.retain(|index| !self.conditions[*index].is_requirement);
        let (mut inputs, mut selected) = (BTreeSet::from_iter(&self.condition_inputs[goal]), Vec::new());
        loop {
            let is_related =
                |index: &mut usize| self.condition_inputs[*index].iter().any(|input| inputs.contains(input));
            let related: Vec<_> = candidates.extract_if(.., is_related).collect();
            if related.is_empty() || selected.len() >= MAX_QUERY_CONDITIONS {
                selected.truncate(MAX_QUERY_CONDITIONS);
                return selected;
            }
            inputs.extend(related.iter().flat_map(|index| &self.condition_inputs[*index]));
            selected.extend(related);
        }
    }

    /// Returns the plan with `assignment`, followed by plans that repeat or amplify the change.
    fn build_plans(&self, goal: usize, assignment: &Assignment) -> Vec<Plan> {
        let mut plan = self.plan.clone();
        for (input, value) in assignment {
            let PlannedInput { site, index, .. } = self.inputs[input];
            plan.streams.get_mut(&site).map(|stream| stream.overrides.insert(index, *value));
        }
        let mut plans = Vec::new();
        if let [(input, value)] = assignment[..]
            && let PlannedInput { site, index, is_memory, ty, .. } = self.inputs[&input]
            && (is_memory || self.conditions[goal].occurrence > 0 || !self.conditions[goal].is_last_occurrence)
        {
            plans.push(plan.with_edited_stream(site, |stream| {
                stream.set_pattern(Pattern::from_constant(value));
                stream.is_bytewise &= ty.bits == 8;
            }));
            let get_value = |index| {
                let read = self.inputs.values().find(|read| (read.site, read.index) == (site, index));
                read.map(|read| read.value)
            };
            let prefix = (0..index.min(MAX_PERIOD)).map(get_value).chain([Some(value)]).collect::<Option<_>>();
            if let Some(prefix) = prefix.filter(|_| (1..MAX_PERIOD).contains(&index)) {
                plans.push(plan.with_edited_stream(site, |stream| stream.set_pattern(Pattern::Periodic(prefix))));
            }
        }
        // The solution for a loop's exit condition adds only one iteration.
        let Condition { occurrence, is_requirement, depends_on_memory, .. } = self.conditions[goal];
        if occurrence > 0 && !is_requirement && !depends_on_memory {
            let mut scaled = plan.clone();
            for (input, value) in assignment {
                let PlannedInput { site, index, value: previous, .. } = self.inputs[input];
                let step = (value - previous).signum() * i128::from(occurrence).max(previous.abs());
                scaled.streams.get_mut(&site).map(|stream| stream.overrides.insert(index, previous + step));
            }
            plans.push(scaled);
        }
        plans.insert(0, plan);
        plans
    }
}

pub struct PathSolver {
    solver: Solver,
    wraps: bool,
    /// The work so far, in interpreter steps.
    pub cost: u64,
}

impl PathSolver {
    pub fn new(wraps: bool, deadline: Option<Instant>) -> Self {
        Self { solver: Solver::new(u32::MAX, deadline), wraps, cost: 0 }
    }

    /// Returns plans that are likely to reach condition `goal` of `trace` with the opposite outcome.
    pub fn negate_condition(&mut self, trace: &Trace, goal: usize, allows_large_inputs: bool) -> Vec<Plan> {
        self.cost += trace.conditions.len() as u64;
        let prefix = trace.select_related_conditions(goal, (0..goal).rev().collect());
        let goal_inputs = &trace.condition_inputs[goal];
        let is_byte = |input: &VarId| trace.inputs[input].ty.bits <= 8;
        let mut bytes = goal_inputs.iter().copied().rev().filter(is_byte);
        let mut assignment = bytes.find_map(|input| self.enumerate_values(trace, goal, &prefix, input));
        if assignment.is_none() && !matches!(&goal_inputs[..], [only] if is_byte(only)) {
            assignment = match self.solve_query(trace, goal, &prefix, true) {
                Some(solution) => Some(self.preserve_later_decisions(trace, goal, solution)),
                None if allows_large_inputs => self.solve_query(trace, goal, &prefix, false),
                None => None,
            };
        }
        assignment.map_or(Vec::new(), |assignment| trace.build_plans(goal, &assignment))
    }

    /// Replaces `solution`, if possible, by one that also keeps the later decisions outside loops, such as assumptions.
    fn preserve_later_decisions(&mut self, trace: &Trace, goal: usize, solution: Assignment) -> Assignment {
        let is_single =
            |index: &usize| trace.conditions[*index].occurrence == 0 && trace.conditions[*index].is_last_occurrence;
        let later = (goal + 1..trace.conditions.len()).filter(is_single);
        let path = trace.select_related_conditions(goal, (0..goal).rev().chain(later).collect());
        if trace.conditions[goal].is_requirement || self.satisfies_path(trace, &path, &solution) {
            return solution;
        }
        self.solve_query(trace, goal, &path, true).unwrap_or(solution)
    }

    fn evaluate_condition(&self, trace: &Trace, index: usize, assignment: &[(VarId, i128)]) -> Option<bool> {
        let read_input = |input| {
            let assigned = assignment.iter().find(|(assigned, _)| *assigned == input);
            assigned.map_or_else(|| trace.inputs[&input].value, |(_, value)| *value)
        };
        Some(trace.conditions[index].expr.compute_value(self.wraps, &read_input).ok()? != 0)
    }

    fn satisfies_path(&self, trace: &Trace, path: &[usize], assignment: &[(VarId, i128)]) -> bool {
        path.iter()
            .all(|index| self.evaluate_condition(trace, *index, assignment) == Some(trace.conditions[*index].holds))
    }

    /// Tries each value of the 8-bit `input`, nearest to its current value first. Unlike the solver, this is exact for
    /// bitwise operations.
    fn enumerate_values(&mut self, trace: &Trace, goal: usize, prefix: &[usize], input: VarId) -> Option<Assignment> {
        self.cost += ENUMERATION_COST;
        let PlannedInput { value, ty, .. } = trace.inputs[&input];
        let candidates = (ty.get_min()..=ty.get_max()).sorted_by_key(|candidate| (candidate - value).abs());
        let is_solution = |assignment: &[(VarId, i128); 1]| {
            self.evaluate_condition(trace, goal, assignment) == Some(!trace.conditions[goal].holds)
                && self.satisfies_path(trace, prefix, assignment)
        };
        candidates.map(|candidate| [(input, candidate)]).find(is_solution).map(Vec::from)
    }

    /// Returns the inputs that must change to satisfy `path` and falsify `goal`.
    fn solve_query(&mut self, trace: &Trace, goal: usize, path: &[usize], is_small: bool) -> Option<Assignment> {
        let make_symbol = |input: VarId| {
            let PlannedInput { value, ty, .. } = trace.inputs[&input];
            let magnitude = if is_small { SMALL_MAGNITUDE.max(2 * value.abs()) } else { i128::MAX };
            input.to_symbol(&Interval::new(ty.get_min().max(-magnitude), ty.get_max().min(magnitude)))
        };
        let mut translator = ExprTranslator::new(self.wraps, |input, _| make_symbol(input).into());
        let mut conjuncts = Vec::new();
        for &index in [goal].iter().chain(path) {
            self.cost += CONDITION_COST;
            let formula = translator.translate_condition(&trace.conditions[index].expr);
            let conjunct = if trace.conditions[index].holds == (index == goal) { formula.not() } else { formula };
            if conjunct.is_false() {
                return None;
            }
            conjuncts.push(conjunct);
        }
        conjuncts.extend(translator.requirements.into_iter().map(|(_, requirement)| requirement));
        let formula = Formula::make_conjunction(conjuncts);
        self.cost += if formula.is_false() { 0 } else { QUERY_COST };
        let model = match self.solver.check_satisfiability(&formula) {
            Answer::Satisfiable(model) => model,
            Answer::Unsatisfiable => return None,
            Answer::Unknown => {
                self.cost += UNKNOWN_RESULT_COST;
                return None;
            }
        };
        let get_change = |symbol: Symbol| {
            let value = i128::try_from(self.solver.evaluate_term(&model, &symbol.into())?).ok()?;
            VarId::from_symbol(symbol).filter(|input| trace.inputs[input].value != value).map(|input| (input, value))
        };
        Some(formula.collect_symbols().into_iter().filter_map(get_change).collect())
            .filter(|changes: &Vec<_>| !changes.is_empty())
    }
}
