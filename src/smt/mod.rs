//! Satisfiability checks under a solver resource limit. The only module that uses the z3 API.

mod encode;
pub mod plain;
pub mod script;
#[cfg(test)]
mod tests;

use std::time::Instant;

use encode::Encoder;
use rustc_hash::FxHashSet;

use crate::algebra::{Formula, Int, Syntax, Term};

/// The z3 `rlimit` for one query; corresponds to at most about 100 ms.
const QUERY_RESOURCE_LIMIT: u32 = 150_000;
/// Wall-clock timeout for one query. It expires only if z3 does not enforce `QUERY_RESOURCE_LIMIT`.
const QUERY_TIMEOUT_MS: u32 = 2000;

pub enum Answer {
    Satisfiable(Model),
    Unsatisfiable,
    Unknown,
}

/// A satisfying assignment to the symbols of a formula.
pub struct Model(z3::Model);

/// A formula that the solver proved unsatisfiable, with a description of what that shows.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct RecordedQuery {
    pub label: &'static str,
    pub formula: Formula,
}

/// Results depend on earlier queries, so each independent task creates its own `Solver` inside [`run_isolated`].
pub struct Solver {
    backend: Option<z3::Solver>,
    encoder: Encoder,
    unsat_cache: FxHashSet<Formula>,
    /// Remaining number of `unknown` results. At 0, `check_satisfiability` no longer calls z3.
    remaining_unknown_results: u32,
    deadline: Option<Instant>,
    timed_out: bool,
    is_linear: bool,
    /// `Some` during `record_queries`.
    recorded_queries: Option<Vec<RecordedQuery>>,
    query_label: &'static str,
}

/// Runs `task` on a new thread with a 256 MiB stack and its own z3 context, so its result is independent of earlier
/// tasks.
pub fn run_isolated<T: Send>(task: impl FnOnce() -> T + Send) -> T {
    std::thread::scope(|scope| {
        let worker = std::thread::Builder::new().stack_size(256 << 20).spawn_scoped(scope, task);
        worker.expect("a thread can be started").join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

impl Solver {
    pub fn new(max_unknown_results: u32, deadline: Option<Instant>) -> Self {
        Self {
            backend: None,
            encoder: Encoder::default(),
            unsat_cache: FxHashSet::default(),
            remaining_unknown_results: max_unknown_results,
            deadline,
            timed_out: false,
            is_linear: false,
            recorded_queries: None,
            query_label: "",
        }
    }

    /// Sets the remaining number of `unknown` results to `max_unknown_results`.
    pub fn reset_unknown_limit(&mut self, max_unknown_results: u32) {
        self.remaining_unknown_results = max_unknown_results;
    }

    /// Runs `task` with the resource limit and timeout of each query multiplied by `limit_factor`.
    pub fn with_scaled_limits<T>(&mut self, limit_factor: u32, task: impl FnOnce(&mut Self) -> T) -> T {
        configure_backend(self.backend.get_or_insert_with(z3::Solver::new), limit_factor);
        let result = task(self);
        configure_backend(self.backend.get_or_insert_with(z3::Solver::new), 1);
        result
    }

    /// Runs `task` with nonlinear products abstracted as uninterpreted functions. Queries are faster and unsatisfiable
    /// results remain sound, but a model may be spurious.
    pub fn with_linear_abstraction<T>(&mut self, task: impl FnOnce(&mut Self) -> T) -> T {
        let was_linear = std::mem::replace(&mut self.is_linear, true);
        let result = task(self);
        self.is_linear = was_linear;
        result
    }

    /// Runs `task`, and returns its unsatisfiable queries. An enclosing call does not record them.
    pub fn record_queries<T>(&mut self, task: impl FnOnce(&mut Self) -> T) -> (T, Vec<RecordedQuery>) {
        let outer_queries = self.recorded_queries.replace(Vec::new());
        let result = task(self);
        (result, std::mem::replace(&mut self.recorded_queries, outer_queries).unwrap_or_default())
    }

    /// Runs `task`, and gives `label` to the queries that it records.
    pub fn with_query_label<T>(&mut self, label: &'static str, task: impl FnOnce(&mut Self) -> T) -> T {
        let outer_label = std::mem::replace(&mut self.query_label, label);
        let result = task(self);
        self.query_label = outer_label;
        result
    }

    fn apply_abstraction<S: Syntax + Clone>(&self, syntax: &S) -> S {
        if self.is_linear { syntax.linearize_products() } else { syntax.clone() }
    }

    pub fn get_deadline(&self) -> Option<Instant> {
        self.deadline
    }

    pub fn is_exhausted(&self) -> bool {
        self.remaining_unknown_results == 0
    }

    /// True if the timeout or `deadline`, rather than the resource limit, ended a query, so results may not be
    /// reproducible.
    pub fn has_timed_out(&self) -> bool {
        self.timed_out
    }

    pub fn check_satisfiability(&mut self, formula: &Formula) -> Answer {
        let formula = self.apply_abstraction(formula);
        let answer = self.solve_formula(&formula);
        if let (Answer::Unsatisfiable, Some(queries)) = (&answer, &mut self.recorded_queries) {
            queries.push(RecordedQuery { label: self.query_label, formula });
        }
        answer
    }

    fn solve_formula(&mut self, formula: &Formula) -> Answer {
        if formula.is_false() || self.unsat_cache.contains(formula) {
            return Answer::Unsatisfiable;
        }
        if self.deadline.is_some_and(|deadline| Instant::now() >= deadline) {
            (self.remaining_unknown_results, self.timed_out) = (0, true);
        }
        if self.is_exhausted() {
            return Answer::Unknown;
        }
        let backend = self.backend.get_or_insert_with(|| {
            let backend = z3::Solver::new();
            configure_backend(&backend, 1);
            backend
        });
        let start_time = Instant::now();
        backend.push();
        for assertion in self.encoder.encode_assertions(formula) {
            backend.assert(&assertion);
        }
        let answer = match backend.check() {
            z3::SatResult::Unsat => {
                self.unsat_cache.insert(formula.clone());
                Answer::Unsatisfiable
            }
            z3::SatResult::Sat => {
                backend.get_model().map_or(Answer::Unknown, |model| Answer::Satisfiable(Model(model)))
            }
            z3::SatResult::Unknown => Answer::Unknown,
        };
        backend.pop(1);
        if matches!(answer, Answer::Unknown) {
            self.remaining_unknown_results -= 1;
            self.timed_out |= start_time.elapsed().as_millis() >= u128::from(QUERY_TIMEOUT_MS);
        }
        answer
    }

    /// True if `formula` is proved unsatisfiable; false if it is satisfiable or the result is unknown.
    pub fn is_unsatisfiable(&mut self, formula: &Formula) -> bool {
        !formula.is_true() && matches!(self.check_satisfiability(formula), Answer::Unsatisfiable)
    }

    /// True if the solver proves that `premise` implies `conclusion`.
    pub fn can_prove(&mut self, premise: &Formula, conclusion: &Formula) -> bool {
        self.is_unsatisfiable(&premise.and(&conclusion.remove_shared_conjuncts(premise).not()))
    }

    pub fn find_model(&mut self, formula: &Formula) -> Option<Model> {
        if let Answer::Satisfiable(model) = self.check_satisfiability(formula) { Some(model) } else { None }
    }

    /// Evaluates `term` in `model`. Symbols absent from the query evaluate to 0, even if 0 is outside their range.
    pub fn evaluate_term(&mut self, model: &Model, term: &Term) -> Option<Int> {
        encode::decode_numeral(&model.0.eval(&self.encoder.encode_term(&self.apply_abstraction(term)), true)?)
    }

    pub fn is_true_in_model(&mut self, model: &Model, formula: &Formula) -> bool {
        model
            .0
            .eval(&self.encoder.encode_formula(&self.apply_abstraction(formula)), true)
            .and_then(|value| value.as_bool())
            == Some(true)
    }
}

fn configure_backend(backend: &z3::Solver, limit_factor: u32) {
    let mut params = z3::Params::new();
    params.set_u32("rlimit", limit_factor * QUERY_RESOURCE_LIMIT);
    params.set_u32("timeout", limit_factor * QUERY_TIMEOUT_MS);
    params.set_bool("ctrl_c", false);
    // Hermite normal form cuts can run for minutes and ignore both `rlimit` and `timeout`.
    params.set_bool("arith.enable_hnf", false);
    backend.set_params(&params);
}
