//! Proves the checks of a multithreaded program with invariants computed in stages of increasing cost.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::time::Instant;

use itertools::Itertools;

use super::solve::InvariantProblem;
use super::{Invariant, ParameterizedSystem, Rule, certify};
use crate::algebra::{Formula, FormulaKind};
use crate::analyze::fixpoint::DomainKind;
use crate::ir::{VarId, iter_variables};
use crate::smt::Solver;

/// For certifying one invariant: the number of `unknown` results that abort it, and the multiplier of the default
/// resource limit per query.
const MAX_UNKNOWN_RESULTS: u32 = 3;
const SOLVER_LIMIT_FACTOR: u32 = 8;

/// The iteration strategy that determines how the state of the mirror is updated.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scheme {
    /// The mirror is fixed until the analysis of the concrete threads converges; then it is updated and the analysis
    /// restarts.
    Lazy,
    /// The mirror is updated as soon as a new state is reached.
    Eager,
    /// `Eager`, followed by one `Lazy` iteration.
    EagerPlus,
    /// The locals and the location of the mirror are unconstrained.
    Interference,
}

impl Scheme {
    pub const ALL: [Self; 4] = [Self::Lazy, Self::Eager, Self::EagerPlus, Self::Interference];

    pub fn get_name(self) -> &'static str {
        match self {
            Self::Lazy => "lazy",
            Self::Eager => "eager",
            Self::EagerPlus => "eager+",
            Self::Interference => "interference",
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Options {
    /// If `Some`, the stages with `Rule::Counting` are skipped.
    pub scheme: Option<Scheme>,
    pub domain: Option<DomainKind>,
    /// The number of concrete threads, excluding the main thread.
    pub threads: Option<usize>,
}

pub struct Proof {
    /// Certified invariants; each comes after its `prior`.
    pub invariants: Vec<Rc<Invariant>>,
    /// The indices in `ParameterizedSystem::checks` of the checks that `invariants` does not prove.
    pub unproved: Vec<usize>,
    /// The invariant that proves each other check, unless the check's condition is `false`.
    pub excluding_invariants: BTreeMap<usize, Rc<Invariant>>,
}

/// The configuration of one invariant computation. A counting stage assumes the last certified indexed invariant, and
/// vice versa.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Stage {
    rule: Rule,
    domain: DomainKind,
    partitioning: Partitioning,
}

/// Whether the states are partitioned by modes and tests.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Partitioning {
    Disabled,
    Enabled,
    /// The stage is skipped unless every shared variable is a mode.
    OnlyModes,
}

impl Options {
    fn list_stages(&self) -> impl Iterator<Item = Stage> {
        use DomainKind::{Congruences, Intervals, Polyhedra, PolyhedraAndCongruences};
        let all_stages = [
            (Rule::Indexed(1), Intervals, Partitioning::Disabled),
            (Rule::Counting, Congruences, Partitioning::Disabled),
            (Rule::Indexed(1), Intervals, Partitioning::Enabled),
            (Rule::Indexed(2), Intervals, Partitioning::OnlyModes),
            (Rule::Counting, Polyhedra, Partitioning::Enabled),
            (Rule::Indexed(1), PolyhedraAndCongruences, Partitioning::Enabled),
            (Rule::Indexed(2), Polyhedra, Partitioning::Enabled),
        ];
        let selected = all_stages.into_iter().filter(|(rule, ..)| *rule != Rule::Counting || self.scheme.is_none());
        let stage = |(rule, domain, partitioning)| match rule {
            Rule::Counting => Stage { rule, domain, partitioning },
            Rule::Indexed(k) => Stage {
                rule: Rule::Indexed(self.threads.unwrap_or(k)),
                domain: self.domain.unwrap_or(domain),
                partitioning,
            },
        };
        selected.map(stage).unique()
    }
}

/// Returns the tests to partition by. First come the linear equations in the `unproved` checks and their preconditions
/// over locals, since a convex set cannot express a disequality. Then come the guards under which the main thread
/// creates another thread.
fn collect_partition_tests(system: &ParameterizedSystem, unproved: &[usize]) -> Vec<Formula> {
    let last_conjuncts = unproved.iter().filter_map(|check| system.checks[*check].condition.get_conjuncts().last());
    let equations =
        Formula::collect_literals(last_conjuncts).into_iter().filter_map(|literal| match literal.get_kind() {
            FormulaKind::Zero(term) | FormulaKind::NonZero(term) if term.get_degree() == 1 => {
                Some(Formula::make_equal_zero(term))
            }
            _ => None,
        });
    let equations: Vec<_> = equations.collect();
    let preconditions = equations
        .iter()
        .cartesian_product(&system.steps)
        .map(|(equation, step)| step.transition.compute_precondition(equation));
    let local_tests = preconditions.filter(|test| {
        test.get_compared_term().is_some() && iter_variables(test).all(|variable| !system.program.is_shared(variable))
    });
    let spawn_steps =
        system.steps.iter().filter(|step| step.spawn.is_some() && system.locations[step.transition.from].is_main);
    let spawn_guards = Formula::collect_literals(spawn_steps.map(|step| &step.transition.guard));
    let spawn_tests = spawn_guards.into_iter().filter(|literal| {
        iter_variables(literal).count() > 1 || iter_variables(literal).any(|v| system.program.is_shared(v))
    });
    equations
        .iter()
        .cloned()
        .chain(local_tests.map(|test| system.rename_to_slot(&test, 1)))
        .chain(spawn_tests)
        .unique()
        .collect()
}

/// Returns tests that two threads have equal values in a local that a guard compares with a shared variable, as in a
/// ticket lock.
fn collect_ticket_tests(system: &ParameterizedSystem, rule: Rule) -> Vec<Formula> {
    let guards = Formula::collect_literals(system.steps.iter().map(|step| &step.transition.guard));
    let tickets =
        guards.iter().filter(|guard| matches!(guard.get_kind(), FormulaKind::NonZero(_))).filter_map(|guard| {
            let (shared, local): (Vec<_>, Vec<_>) =
                iter_variables(guard).partition(|variable| system.program.is_shared(*variable));
            local
                .into_iter()
                .exactly_one()
                .ok()
                .filter(|local| shared.len() == 1 && system.get_slot_copy(*local, 1) != *local)
        });
    let pairs =
        (0..=rule.get_thread_count()).array_combinations().filter(|_| rule.get_thread_count() > 1).collect_vec();
    let get_ticket_term = |ticket, slot| system.program.get_term(system.get_slot_copy(ticket, slot));
    tickets
        .unique()
        .take(1)
        .cartesian_product(pairs)
        .map(|(variable, [a, b])| get_ticket_term(variable, a).make_equality(&get_ticket_term(variable, b)))
        .collect()
}

/// Runs the stages until all checks are proved. `should_continue` is called at most once, before the first partitioned
/// stage; false ends the proof.
pub fn prove_checks(
    system: &ParameterizedSystem,
    options: &Options,
    deadline: Option<Instant>,
    should_continue: impl FnOnce() -> bool,
) -> Proof {
    let mut should_continue = Some(should_continue);
    let mut unproved: Vec<usize> =
        (0..system.checks.len()).filter(|check| !system.checks[*check].condition.is_false()).collect();
    let mut modes: BTreeSet<VarId> = system.shared.iter().chain(system.counters.values()).copied().collect();
    let (mut solver, mut certified, mut excluding_invariants) =
        (Solver::new(MAX_UNKNOWN_RESULTS, deadline), Vec::<Rc<Invariant>>::new(), BTreeMap::new());
    for Stage { rule, domain, partitioning } in options.list_stages() {
        let is_partitioned = partitioning != Partitioning::Disabled;
        if unproved.is_empty()
            || (partitioning == Partitioning::OnlyModes && !system.shared.iter().all(|shared| modes.contains(shared)))
        {
            continue;
        }
        if should_continue.take_if(|_| is_partitioned).is_some_and(|should_continue| !should_continue()) {
            break;
        }
        let is_other_kind = |previous: &&Rc<Invariant>| (previous.rule == Rule::Counting) != (rule == Rule::Counting);
        let prior = certified.iter().rfind(is_other_kind).cloned();
        let (scheme, modes) =
            (options.scheme.unwrap_or(Scheme::Eager), if is_partitioned { &mut modes } else { &mut BTreeSet::new() });
        let tests = &if is_partitioned {
            [collect_ticket_tests(system, rule), collect_partition_tests(system, &unproved)].concat()
        } else {
            Vec::new()
        };
        let invariant = domain.dispatch_task(InvariantProblem { system, rule, scheme, prior, modes, tests, deadline });
        let Some(invariant) = invariant.map(Rc::new) else { continue };
        solver.reset_unknown_limit(MAX_UNKNOWN_RESULTS);
        solver.with_scaled_limits(SOLVER_LIMIT_FACTOR, |solver| {
            if solver.with_linear_abstraction(|solver| certify::is_inductive(system, &invariant, solver)) {
                let is_excluded = |check: &mut usize| {
                    certify::is_failure_excluded(system, &invariant, &system.checks[*check], solver)
                };
                excluding_invariants
                    .extend(unproved.extract_if(.., is_excluded).map(|check| (check, invariant.clone())));
                certified.push(invariant);
            }
        });
    }
    let used_invariants = excluding_invariants
        .values()
        .flat_map(|invariant| std::iter::successors(Some(invariant), |invariant| invariant.prior.as_ref()));
    certified.retain(|invariant| used_invariants.clone().any(|used_invariant| Rc::ptr_eq(used_invariant, invariant)));
    Proof { invariants: certified, unproved, excluding_invariants }
}
