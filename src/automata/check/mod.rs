//! Checks the safety of a counter automaton. Analyses generate candidate invariants in order of increasing cost, and z3
//! filters out the non-inductive ones.

mod invariant_checker;
mod options;
mod trace;

use std::ops::ControlFlow::{self, Break, Continue};
use std::time::Instant;

use invariant_checker::InvariantChecker;
pub use options::{Method, Options, Restructuring};
pub use trace::{Configuration, Trace};

use super::forward::analyze_forward;
use super::lift::lift_products;
use super::split::split_states;
use crate::algebra::Formula;
use crate::analyze::affine::{
    Automaton, AutomatonGraph, Precision, StateInvariants, TransformedAutomaton, analyze_with_transformers,
    merge_states, nest_self_loops,
};
use crate::analyze::fixpoint;
use crate::analyze::fixpoint::DomainKind;
use crate::analyze::refute::{
    CounterexampleFinder, FINAL_SEARCH_STRATEGIES, QUICK_SEARCH_STRATEGIES, SearchResult, SearchStrategy,
    THOROUGH_SEARCH_STRATEGIES,
};
use crate::ir::{Context, FunctionId, Property};

const INITIAL_SEARCH_STRATEGIES: [SearchStrategy; 1] = [SearchStrategy::Executions(2000)];

#[derive(Clone, Debug)]
pub struct ModelCheckResult {
    pub verdict: Verdict,
    /// One invariant per control state, proved inductive by z3.
    pub invariants: Vec<Formula>,
}

#[derive(Clone, Debug)]
pub enum Verdict {
    True,
    False(Trace),
    /// Contains the reason, phrased as a subordinate clause.
    Unknown(String),
    NothingToProve,
}

pub fn check_model(automaton: &Automaton, options: &Options) -> ModelCheckResult {
    let deadline = options.timeout.and_then(|timeout| Instant::now().checked_add(timeout));
    let executable = automaton.to_executable_graph();
    let context = Context::new(&executable.program, Property::UnreachCall);
    let invariant_checker = InvariantChecker::new(automaton, &context, &executable.graph, deadline);
    let mut checker = ModelChecker {
        automaton,
        executable: &executable,
        invariant_checker,
        candidate_constraints: Vec::new(),
        deadline,
    };
    let result = if options.has_explicit_analysis() {
        checker.run_selected_analysis(options)
    } else {
        checker.run_default_analyses()
    };
    let verdict = match result {
        _ if !automaton.has_property => Verdict::NothingToProve,
        Break(verdict) => verdict,
        Continue(()) => Verdict::Unknown("neither a proof nor a counterexample was found".into()),
    };
    ModelCheckResult { verdict, invariants: checker.invariant_checker.into_invariants() }
}

struct ModelChecker<'a> {
    automaton: &'a Automaton,
    executable: &'a AutomatonGraph,
    invariant_checker: InvariantChecker<'a>,
    /// The atomic constraints from the last transformer analysis, which need not be inductive.
    candidate_constraints: Vec<Formula>,
    deadline: Option<Instant>,
}

impl ModelChecker<'_> {
    fn run_default_analyses(&mut self) -> ControlFlow<Verdict> {
        let convex = fixpoint::Options { domain: DomainKind::Polyhedra, ..fixpoint::Options::make_convex() };
        let (delayed_widening, disjunctive) =
            (fixpoint::Options { widening_delay: 4, ..convex.clone() }, Default::default());
        let restructured = |restructuring: Restructuring| restructuring.apply_to(self.automaton);
        let direct = restructured(Restructuring::Direct);
        if !self.automaton.has_property {
            self.run_analysis(&direct, Method::Forward, &convex)?;
            return self.run_analysis(&direct, Method::Transformers, &convex);
        }
        self.search_counterexample(&INITIAL_SEARCH_STRATEGIES)?;
        self.run_analysis(&direct, Method::Forward, &convex)?;
        self.analyze_nonlinear_terms(&convex)?;
        self.run_analysis(&direct, Method::Forward, &disjunctive)?;
        let nested = nest_self_loops(self.automaton);
        self.run_analysis(&nested, Method::Forward, &delayed_widening)?;
        self.search_counterexample(&QUICK_SEARCH_STRATEGIES)?;
        self.run_analysis(&nested, Method::IteratedTransformers, &convex)?;
        self.run_analysis(&nested, Method::Forward, &delayed_widening)?;
        self.search_counterexample(&THOROUGH_SEARCH_STRATEGIES[..1])?;
        self.invariant_checker.add_polynomial_equalities();
        self.check_safety()?;
        self.analyze_nonlinear_terms(&disjunctive)?;
        for restructuring in [Restructuring::Split, Restructuring::MergedThenSplit] {
            let restructured = restructured(restructuring);
            self.run_analysis(&restructured, Method::Forward, &delayed_widening)?;
            self.run_analysis(&restructured, Method::IteratedTransformers, &convex)?;
        }
        self.search_counterexample(&THOROUGH_SEARCH_STRATEGIES[1..])?;
        self.search_counterexample(&FINAL_SEARCH_STRATEGIES)
    }

    fn run_selected_analysis(&mut self, options: &Options) -> ControlFlow<Verdict> {
        let restructured = options.restructuring.unwrap_or(Restructuring::Direct).apply_to(self.automaton);
        let fixpoint = options.fixpoint.clone().unwrap_or_default();
        self.run_analysis(&restructured, options.method.unwrap_or(Method::Forward), &fixpoint)?;
        self.search_counterexample(if self.automaton.has_property { &QUICK_SEARCH_STRATEGIES } else { &[] })
    }

    fn run_analysis(
        &mut self,
        restructured: &TransformedAutomaton,
        method: Method,
        options: &fixpoint::Options,
    ) -> ControlFlow<Verdict> {
        self.check_deadline()?;
        let precision = match method {
            Method::Forward => {
                return self.submit_candidates(restructured.restore_invariants(&analyze_forward(
                    &restructured.automaton,
                    options,
                    &self.candidate_constraints,
                )));
            }
            Method::Transformers => Precision::CONVEX,
            Method::TransformerLists => Precision::LISTS,
            Method::IteratedTransformers => Precision::ITERATED,
        };
        let Some(invariants) = analyze_with_transformers(&restructured.automaton, precision) else {
            return Continue(());
        };
        let invariants = restructured.restore_invariants(&invariants);
        self.candidate_constraints = invariants
            .iter()
            .flat_map(Formula::get_conjuncts)
            .filter(|part| part.get_compared_term().is_some())
            .cloned()
            .collect();
        self.submit_candidates(invariants)
    }

    fn analyze_nonlinear_terms(&mut self, options: &fixpoint::Options) -> ControlFlow<Verdict> {
        let lifted = lift_products(self.automaton, self.invariant_checker.get_invariants());
        lifted.map_or(Continue(()), |lifted| self.run_analysis(&lifted, Method::Forward, options))
    }

    fn submit_candidates(&mut self, candidates: StateInvariants) -> ControlFlow<Verdict> {
        self.invariant_checker.add_inductive_conjuncts(&candidates);
        self.check_safety()
    }

    fn check_safety(&mut self) -> ControlFlow<Verdict> {
        if self.automaton.has_property && self.invariant_checker.prove_bad_unreachable() {
            Break(Verdict::True)
        } else {
            Continue(())
        }
    }

    fn search_counterexample(&self, strategies: &[SearchStrategy]) -> ControlFlow<Verdict> {
        let refuter = CounterexampleFinder::new(
            &self.executable.program,
            Property::UnreachCall,
            FunctionId::FIRST,
            0,
            self.deadline,
        );
        for strategy in strategies {
            self.check_deadline()?;
            if let SearchResult::Found(counterexample) = strategy.run_search(&refuter) {
                return Trace::from_counterexample(self.automaton, self.executable, &counterexample)
                    .map_or(Continue(()), |trace| Break(Verdict::False(trace)));
            }
        }
        self.check_deadline()
    }

    fn check_deadline(&self) -> ControlFlow<Verdict> {
        let has_expired = self.deadline.is_some_and(|deadline| Instant::now() >= deadline);
        if has_expired { Break(Verdict::Unknown("the timeout expired".into())) } else { Continue(()) }
    }
}

impl Restructuring {
    pub fn apply_to(self, automaton: &Automaton) -> TransformedAutomaton {
        match self {
            Self::Direct => TransformedAutomaton::from_identity(automaton),
            Self::Split => split_states(automaton),
            Self::Merged => merge_states(automaton),
            Self::MergedThenSplit => merge_states(automaton).chain_transform(split_states),
        }
    }
}
