//! One attempt to infer all contracts, with one choice of precision.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

use super::candidates::{
    CandidateGenerator, MAX_SPECULATIVE_COST, compute_clause_cost, drop_literals, has_small_coefficients,
};
use super::model::{Instance, Model};
use super::ranking::{
    execute_iteration, find_iteration_bound, is_ranking_function, list_bounded_terms, select_candidates,
};
use super::selection::ClauseSelector;
use super::{ContractRequest, InferredContracts, Verifier};
use crate::algebra::{Formula, Int, Interval, Term};
use crate::analyze::fixpoint::{self, ConvexSet, InitialValues};
use crate::analyze::houdini::{CutPointPolicy, InductivenessChecker};
use crate::analyze::model_guided::generate_candidates;
use crate::analyze::regions::LoopModel;
use crate::analyze::symbolic::{Executor, State};
use crate::ir::contract::{Clause, LoopContract, LoopOutcome, Measure, Moment, Operand, Quantity};
use crate::ir::{Context, Node};
use crate::smt::Solver;

/// A loop with at most this many iterations is left to unwinding.
const MAX_SHORT_LOOP_ITERATIONS: u64 = 64;
const MAX_UNWOUND_ITERATIONS: u64 = 1025;
/// No verifier unwinds a loop more often than this.
const MAX_REPORTED_BOUND: u64 = 1 << 20;
/// The number of segments between loop heads is quadratic in the number of loops that may be skipped.
const MAX_CONNECTED_INSTANCE_COUNT: usize = 16;
const MAX_QUERY_COUNT: usize = 2000;
const MAX_UNKNOWN_RESULTS: u32 = 4;
/// Multiplies the solver's resource limit: one query has all candidates of a loop, and `unknown` loses them all.
const LIMIT_FACTOR: u32 = 5;

#[derive(Clone, Copy)]
pub struct Precision {
    pub is_disjunctive: bool,
    pub relates_snapshots: bool,
    /// If true, the solver's models supply further candidates.
    pub uses_models: bool,
    /// If true, longer loops are left to unwinding too, and the attempt fails if any loop still needs a contract.
    pub only_unwinds: bool,
}

/// What the fixpoint and one symbolic iteration say about an instance.
struct InstanceFacts {
    invariant: Formula,
    from_models: Formula,
    at_entry: Formula,
    iteration: Option<State>,
}

/// Returns `None` unless the number of unproved checks is below `max_unproved_count`. Selecting the needed clauses costs
/// most, so it is skipped if `find_better` has a result for that number.
pub fn run_attempt(
    request: &ContractRequest,
    source: &LoopModel,
    precision: Precision,
    max_unproved_count: usize,
    find_better: &dyn Fn(usize) -> Option<InferredContracts>,
) -> Option<InferredContracts> {
    let model = Model::new(source, &request.program.loops, precision.relates_snapshots);
    let (program, graph, context) = (&model.program, &model.graph, Context::new(&model.program, request.property));
    // Even for convex invariants, a path on which an allocation has failed stays separate until it ends.
    let convex_options = fixpoint::Options { max_disjuncts: 3, ..fixpoint::Options::make_convex() };
    let options = if precision.is_disjunctive { fixpoint::Options::default() } else { convex_options };
    let fixpoint = fixpoint::analyze_graph(program, graph, &InitialValues::new(), &options);
    let executor = Executor {
        continues_after_undefined_behavior: request.verifier != Verifier::Deductive,
        ..Executor::new(&context, graph)
    };
    let mut solver = Solver::new(MAX_UNKNOWN_RESULTS, request.deadline);
    let is_large = model.instances.len() > MAX_CONNECTED_INSTANCE_COUNT;
    let policy = if is_large { CutPointPolicy::SmallSegmentsBetweenLoops } else { CutPointPolicy::LoopHeads };
    let order = fixpoint.get_order();
    let mut checker = InductivenessChecker::new(executor, &InitialValues::new(), order, policy, MAX_QUERY_COUNT);
    let cut_points = order.nodes.iter().copied().filter(|node| checker.is_cut_point(*node));
    let known: BTreeMap<_, _> = cut_points.map(|node| (node, fixpoint.get_invariant(program, node))).collect();
    let mut from_models = BTreeMap::new();
    if precision.uses_models {
        from_models = solver.with_linear_abstraction(|solver| generate_candidates(&mut checker, &known, true, solver));
        solver.reset_unknown_limit(MAX_UNKNOWN_RESULTS);
    }
    let get_facts = |instance: &Instance| InstanceFacts {
        from_models: from_models.get(&instance.source.head).cloned().unwrap_or_else(|| Formula::from_bool(true)),
        invariant: fixpoint.get_invariant(program, instance.source.head),
        at_entry: fixpoint.get_invariant(program, instance.preheader),
        iteration: execute_iteration(&checker.executor, instance),
    };
    let facts: BTreeMap<_, _> =
        model.instances.iter().map(|instance| (instance.source.head, get_facts(instance))).collect();
    let infer = |solver: &mut Solver| {
        let mut outcomes = classify_loops(request, source, &model, &facts, precision.only_unwinds, solver);
        let is_unwound = |outcome: &LoopOutcome| {
            matches!(outcome, LoopOutcome::Bounded(..=MAX_UNWOUND_ITERATIONS) | LoopOutcome::Unreachable)
        };
        if precision.only_unwinds && !outcomes.iter().all(is_unwound) {
            return None;
        }
        let (mut selector, required) = propose_clauses(request, &model, known, &facts, &outcomes, checker, solver);
        selector.keep_inductive_clauses();
        selector.solver.reset_unknown_limit(MAX_UNKNOWN_RESULTS);
        let unproved_checks = selector
            .prove_checks()
            .iter()
            .filter_map(|node| source.checks.get(node).copied())
            .sorted()
            .dedup()
            .collect_vec();
        if unproved_checks.len() >= max_unproved_count {
            return None;
        }
        if !unproved_checks.is_empty()
            && let Some(better) = find_better(unproved_checks.len())
        {
            return Some(better);
        }
        selector.solver.reset_unknown_limit(MAX_UNKNOWN_RESULTS);
        let mut unproved_user_clauses = Vec::new();
        for (scope, clauses) in required.into_iter().enumerate() {
            let user_clauses = get_user_clauses(request, scope);
            let is_proved = |clause: &Clause| selector.candidates[scope].contains(clause);
            let is_reached = !selector.list_heads(scope).is_empty();
            unproved_user_clauses.extend(
                user_clauses.iter().positions(|clause| is_reached && !is_proved(clause)).map(|index| (scope, index)),
            );
            selector.selected[scope] =
                select_required_clauses(user_clauses.iter().chain(&clauses).filter(|clause| is_proved(clause)));
        }
        let fixed_counts = selector.selected.iter().map(Vec::len).collect_vec();
        selector.select_needed_clauses();
        fixed_counts.iter().enumerate().for_each(|(scope, count)| selector.remove_redundant_clauses(scope, *count));
        if !unproved_checks.is_empty() {
            (0..outcomes.len()).for_each(|scope| add_speculative_clauses(&mut selector, scope));
            selector.select_needed_clauses();
        }
        for (scope, outcome) in outcomes.iter_mut().enumerate() {
            let LoopOutcome::Contract(contract) = outcome else { continue };
            contract.ranking = find_ranking_function(&mut selector, &facts, scope);
            contract.ranking.iter().for_each(|rank| add_ranking_bounds(&mut selector, scope, rank));
            let clauses =
                selector.selected[scope].iter().filter(|clause| !get_user_clauses(request, scope).contains(clause));
            contract.invariants =
                clauses.cloned().sorted_by_key(|clause| !matches!(clause, Clause::SameObject { .. })).collect();
            add_context_bounds(&mut selector, scope);
            contract.context = describe_context(&selector, scope);
            contract.constants = collect_constants(&selector, &facts, scope);
        }
        Some(InferredContracts { outcomes, unproved_user_clauses, unproved_checks })
    };
    solver.with_scaled_limits(LIMIT_FACTOR, |solver| solver.with_linear_abstraction(infer))
}

fn get_user_clauses<'a>(request: &'a ContractRequest, scope: usize) -> &'a [Clause] {
    request.user_clauses.get(scope).and_then(Option::as_deref).unwrap_or_default()
}

/// Decides which loops get a contract. Those have their frames, and no clauses yet.
fn classify_loops(
    request: &ContractRequest,
    source: &LoopModel,
    model: &Model,
    facts: &BTreeMap<Node, InstanceFacts>,
    only_unwinds: bool,
    solver: &mut Solver,
) -> Vec<LoopOutcome> {
    let max_unwinding = if only_unwinds { MAX_UNWOUND_ITERATIONS } else { MAX_SHORT_LOOP_ITERATIONS };
    let mut bounds: Vec<Option<Option<u64>>> = vec![None; source.frames.len()];
    for instance in &model.instances {
        let InstanceFacts { invariant, at_entry, iteration, .. } = &facts[&instance.source.head];
        let entry = ConvexSet::from_formula(&model.program, at_entry);
        let bound = iteration
            .as_ref()
            .map_or(Some(1), |iteration| find_iteration_bound(&entry, invariant, iteration, !only_unwinds, solver));
        let previous = bounds[instance.source.scope].unwrap_or(Some(0));
        bounds[instance.source.scope] = Some(previous.zip(bound).map(|(a, b)| a.max(b)));
    }
    // A contract needs one for each inner loop.
    let find_obstacle = |scope: usize| {
        let inner_obstacle = source.inner_loops[scope].iter().any(|inner| source.frames[*inner].is_err());
        source.frames[scope]
            .clone()
            .err()
            .or(inner_obstacle.then(|| "it contains a loop that cannot have a contract".into()))
    };
    let needs_own_contract = |scope: usize| {
        let is_short = bounds[scope].is_none_or(|bound| bound.is_some_and(|bound| bound <= max_unwinding));
        let is_requested =
            request.user_clauses.get(scope).is_some_and(Option::is_some) || request.verifier == Verifier::Deductive;
        (!is_short || is_requested) && find_obstacle(scope).is_none()
    };
    let has_long_inner_loop = |scope: usize| source.inner_loops[scope].iter().any(|inner| needs_own_contract(*inner));
    let outermost = (0..bounds.len())
        .filter(|scope| needs_own_contract(*scope) || (has_long_inner_loop(*scope) && find_obstacle(*scope).is_none()));
    let contracted: BTreeSet<_> =
        outermost.flat_map(|scope| source.inner_loops[scope].iter().copied().chain([scope])).collect();
    let classify = |scope: usize| match (&source.frames[scope], bounds[scope]) {
        (Ok(_), _) if source.single_pass_loops.contains(&scope) => LoopOutcome::Bounded(1),
        (Ok(frame), _) if contracted.contains(&scope) => LoopOutcome::Contract(LoopContract {
            frame: frame.iter().copied().collect(),
            invariants: vec![],
            element_invariants: vec![],
            ranking: None,
            context: Formula::from_bool(true),
            constants: BTreeMap::new(),
        }),
        (_, Some(Some(bound))) if bound <= MAX_REPORTED_BOUND => LoopOutcome::Bounded(bound),
        _ => find_obstacle(scope).map_or(LoopOutcome::Unreachable, LoopOutcome::Unsupported),
    };
    (0..bounds.len()).map(classify).collect()
}

/// `contexts` has the invariant of each cut point. Also returns, for each loop, the candidates that the translation of memory relies on.
fn propose_clauses<'a>(
    request: &ContractRequest,
    model: &'a Model,
    mut contexts: BTreeMap<Node, Formula>,
    facts: &BTreeMap<Node, InstanceFacts>,
    outcomes: &[LoopOutcome],
    checker: InductivenessChecker<'a>,
    solver: &'a mut Solver,
) -> (ClauseSelector<'a>, Vec<Vec<Clause>>) {
    let program = &model.program;
    let has_contract = |instance: &&Instance| matches!(outcomes[instance.source.scope], LoopOutcome::Contract(_));
    let instances: BTreeMap<_, _> =
        model.instances.iter().filter(has_contract).map(|instance| (instance.source.head, instance)).collect();
    let (mut candidates, mut required) = (vec![Vec::new(); outcomes.len()], vec![Vec::new(); outcomes.len()]);
    for (head, instance) in &instances {
        let InstanceFacts { invariant, from_models, at_entry, iteration } = &facts[head];
        let [hull, entry] = [invariant, at_entry].map(|formula| ConvexSet::from_formula(program, formula));
        let generator = CandidateGenerator { program, instance, invariant, hull, entry, iteration: iteration.as_ref() };
        required[instance.source.scope].extend(generator.list_required_clauses());
        if !invariant.is_false() {
            let unchanged = drop_literals(from_models, &|id| instance.source.modified.contains(&id));
            contexts.entry(*head).and_modify(|context| *context = generator.build_context(at_entry).and(&unchanged));
            let expressed = from_models.remove_shared_conjuncts(&unchanged);
            let expressed =
                expressed.get_conjuncts().iter().filter_map(|conjunct| instance.express_syntax(program, conjunct));
            candidates[instance.source.scope].extend(expressed.map(Clause::Arithmetic));
            candidates[instance.source.scope].extend(generator.list_candidates());
            if request.verifier == Verifier::Portable {
                candidates[instance.source.scope].retain(|clause| generator.is_portable_clause(clause));
            }
        }
    }
    for (scope, clauses) in candidates.iter_mut().enumerate() {
        let own_instances = instances.values().filter(|instance| instance.source.scope == scope).collect_vec();
        let Some(first) = own_instances.first() else { continue };
        clauses.sort_by_cached_key(|clause| compute_clause_cost(first, clause));
        let is_possible = |clause: &&Clause| {
            own_instances
                .iter()
                .all(|instance| instance.instantiate_clause(clause).is_some_and(|formula| !formula.is_false()))
        };
        *clauses = get_user_clauses(request, scope)
            .iter()
            .chain(&required[scope])
            .chain(&*clauses)
            .filter(is_possible)
            .unique()
            .cloned()
            .collect();
    }
    // What holds at an outer head, about variables that an inner loop does not change, may hold at the inner head.
    for (head, outer) in &instances {
        let stated = candidates[outer.source.scope].iter().filter_map(|clause| outer.instantiate_clause(clause));
        let inherited = Formula::make_conjunction(stated.chain(contexts.get(head).cloned()));
        for (inner, context) in contexts.iter_mut().filter(|(node, _)| *node != head && outer.nodes.contains(node)) {
            let is_modified = |id| instances.get(inner).is_some_and(|inner| inner.source.modified.contains(&id));
            *context = context.and(&drop_literals(&inherited, &is_modified));
        }
    }
    let instances = instances.into_iter().filter(|(head, _)| contexts.contains_key(head)).collect();
    let (selected, used_contexts, safety_goals) = (vec![Vec::new(); outcomes.len()], BTreeMap::new(), BTreeMap::new());
    (
        ClauseSelector { checker, solver, instances, contexts, candidates, selected, used_contexts, safety_goals },
        required,
    )
}

/// Keeps the first `SameObject` clause for each pointer.
fn select_required_clauses<'a>(clauses: impl Iterator<Item = &'a Clause>) -> Vec<Clause> {
    let get_key =
        |clause: &&'a Clause| if let Clause::SameObject { pointer, .. } = clause { Ok(*pointer) } else { Err(*clause) };
    clauses.unique_by(get_key).cloned().collect()
}

/// The verifier is more precise about bits and contents, so it may complete the proof from simple invariants.
fn add_speculative_clauses(selector: &mut ClauseSelector, scope: usize) {
    let heads = selector.list_heads(scope);
    let Some(first) = heads.first().map(|head| selector.instances[head]) else { return };
    let is_simple = |clause: &&Clause| match clause {
        Clause::Arithmetic(formula) => {
            compute_clause_cost(first, clause) <= MAX_SPECULATIVE_COST && has_small_coefficients(formula)
        }
        Clause::Terminated { .. } => true,
        Clause::SameObject { .. } => false,
    };
    let needed_count = selector.selected[scope].len();
    let simple = selector.candidates[scope].iter().filter(is_simple).cloned().collect_vec();
    selector.selected[scope].extend(simple);
    for index in (needed_count..selector.selected[scope].len()).rev() {
        let clause = selector.selected[scope].remove(index);
        let is_implied = |head: &Node| {
            let known = selector.build_selected_invariant(*head).and(&selector.contexts[head]);
            selector.instances[head]
                .instantiate_clause(&clause)
                .is_none_or(|formula| selector.solver.can_prove(&known, &formula))
        };
        if !heads.iter().all(is_implied) {
            selector.selected[scope].insert(index, clause);
        }
    }
}

/// Returns a term over quantities that the selected clauses prove to be a ranking function in each instance.
fn find_ranking_function(
    selector: &mut ClauseSelector,
    facts: &BTreeMap<Node, InstanceFacts>,
    scope: usize,
) -> Option<Term> {
    let heads = selector.list_heads(scope);
    let (first, iteration) =
        heads.iter().find_map(|head| Some((selector.instances[head], facts[head].iteration.as_ref()?)))?;
    let program = selector.checker.executor.context.program;
    let guards =
        list_bounded_terms(&iteration.condition).into_iter().filter_map(|term| first.express_syntax(program, &term));
    let get_formula =
        |clause: &Clause| if let Clause::Arithmetic(formula) = clause { Some(formula.clone()) } else { None };
    let stated = selector.selected[scope]
        .iter()
        .chain(&selector.candidates[scope])
        .filter_map(get_formula)
        .flat_map(|formula| list_bounded_terms(&formula));
    let get_cost = |term: &Term| compute_clause_cost(first, &Clause::Arithmetic(Formula::make_at_most_zero(term)));
    let terms = guards.sorted_by_cached_key(get_cost).chain(stated).collect_vec();
    select_candidates(terms, |term| first.instantiate_syntax(term), iteration).into_iter().find(|term| {
        heads.iter().all(|head| {
            let (premise, rank) =
                (selector.build_selected_invariant(*head), selector.instances[head].instantiate_syntax(term));
            let is_valid =
                |iteration| rank.is_some_and(|rank| is_ranking_function(&rank, &premise, iteration, selector.solver));
            facts[head].iteration.as_ref().is_none_or(is_valid)
        })
    })
}

/// Adds `i <= n` and `i >= 0` for the ranking function `n - i`. They save a cast.
fn add_ranking_bounds(selector: &mut ClauseSelector, scope: usize, rank: &Term) {
    let is_signed = |term: &Term| term.compute_bounds().low.is_some_and(|low| low < Int::ZERO);
    let subtracted = rank.drop_constant().split_by_sign().1;
    for term in [rank.clone()].into_iter().chain(Some(subtracted).filter(is_signed)) {
        add_optional_clause(selector, scope, Clause::Arithmetic(term.make_greater_equal(&Term::make_zero())));
    }
}

/// Adds `clause` if it is a candidate that the selected clauses do not imply, and that needs no further ones.
fn add_optional_clause(selector: &mut ClauseSelector, scope: usize, clause: Clause) {
    let (heads, is_candidate) = (selector.list_heads(scope), selector.candidates[scope].contains(&clause));
    let is_new = |head: &Node| {
        let formula = selector.instances[head].instantiate_clause(&clause);
        formula.is_some_and(|formula| !selector.solver.can_prove(&selector.build_selected_invariant(*head), &formula))
    };
    if is_candidate && heads.iter().any(is_new) {
        selector.try_strengthen(|selector| selector.selected[scope].push(clause));
    }
}

/// Uses the bounds of the variables that the loop does not change, if the verifier knows them without further clauses.
fn add_context_bounds(selector: &mut ClauseSelector, scope: usize) {
    let program = selector.checker.executor.context.program;
    selector.try_strengthen(|selector| {
        for head in selector.list_heads(scope) {
            let context = ConvexSet::from_formula(program, &selector.contexts[&head]);
            let values = selector.instances[&head].quantities.values();
            let bounds = Formula::make_conjunction(
                values.map(|(value, _)| value.make_range_test(&context.compute_bounds(value))),
            );
            selector.use_context(head, &bounds);
        }
    });
}

/// Returns the bounds of the integers that the loop does not change.
fn describe_context(selector: &ClauseSelector, scope: usize) -> Formula {
    let program = selector.checker.executor.context.program;
    let instances = selector.list_heads(scope).into_iter().map(|head| {
        (selector.instances[&head], ConvexSet::from_formula(program, &selector.build_selected_invariant(head)))
    });
    let instances = instances.collect_vec();
    let Some((first, _)) = instances.first() else { return Formula::from_bool(true) };
    let describe = |quantity: &Quantity| {
        let term = quantity.to_term(first.scope);
        let get_bounds = |(instance, set): &(&Instance, ConvexSet)| {
            instance.instantiate_syntax(&term).map_or(Interval::UNBOUNDED, |value| set.compute_bounds(&value))
        };
        term.make_range_test(&instances.iter().map(get_bounds).reduce(|a, b| a.compute_join(&b)).unwrap_or_default())
    };
    let is_fixed_integer = |quantity: &&Quantity| !first.is_changing(**quantity) && quantity.measure == Measure::Value;
    Formula::make_conjunction(first.quantities.keys().filter(is_fixed_integer).map(describe))
}

/// Returns [`LoopContract::constants`].
fn collect_constants(
    selector: &ClauseSelector,
    facts: &BTreeMap<Node, InstanceFacts>,
    scope: usize,
) -> BTreeMap<Quantity, Int> {
    let list_constants = |head: Node| -> BTreeMap<Quantity, Int> {
        let instance = selector.instances[&head];
        let entry = ConvexSet::from_formula(selector.checker.executor.context.program, &facts[&head].at_entry);
        let get_constant = |quantity: &Quantity| {
            let current = Quantity { operand: Operand { moment: Moment::Current, ..quantity.operand }, ..*quantity };
            let (value, _) = instance.quantities.get(&current).unwrap_or(&instance.quantities[quantity]);
            Some((*quantity, entry.compute_bounds(value).as_point()?.clone()))
        };
        let is_fixed = |quantity: &&Quantity| quantity.measure != Measure::Value && !instance.is_changing(**quantity);
        instance.quantities.keys().filter(is_fixed).filter_map(get_constant).collect()
    };
    let keep_equal = |mut left: BTreeMap<Quantity, Int>, right: BTreeMap<Quantity, Int>| {
        left.retain(|quantity, value| right.get(quantity) == Some(value));
        left
    };
    selector.list_heads(scope).into_iter().map(list_constants).reduce(keep_equal).unwrap_or_default()
}
