//! Exact closed forms for the states reachable at a loop head.
//!
//! A summary is a sequence of stages. Each stage repeats one path through the loop body a symbolic number of times, so
//! a loop with phases or commuting paths has one iteration count per path. Based on Kroening, Lewis and Weissenbacher,
//! "Under-approximating loops in C programs for fast counterexample detection".

mod concrete;
mod discover;
mod error;
mod limits;
mod path;
mod recurrence;
mod stage;
mod verify;

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::rc::Rc;

pub use discover::{build_partial_summary, summarize_loop};
pub use error::SummaryError;
pub use recurrence::MIN_WRAPAROUND_MODULUS;
use rustc_hash::FxHashSet;
pub use stage::{Stage, remove_implied_conjuncts};

use super::symbolic::{ExecutionResult, Executor, State};
use crate::algebra::{Atom, AtomKind, Formula, FormulaKind, Int, Interval, Role, Symbol, Syntax, Term, compute_gcd};
use crate::ir::{Edge, Jump, Node, Op, VarId, compute_sccs};

const MAX_PERIOD_LENGTH: usize = 12;

/// The kind of edge that ends a loop iteration.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum IterationExit {
    /// Control returns to the loop head.
    BackEdge,
    /// Control passes to the statement after the loop.
    LoopSuccessor,
    Jump(Jump),
    /// Control leaves the loop by any other edge.
    Other,
}

pub type Values = BTreeMap<VarId, Term>;

/// A loop and its symbolic entry state.
pub struct Loop<'a> {
    pub executor: &'a Executor<'a>,
    pub head: Node,
    /// Returns the exit kind of an edge that ends an iteration, and `None` for any other edge.
    pub classify_edge: &'a dyn Fn(Node, &Edge) -> Option<IterationExit>,
    /// The entry state. Each value is a constant or a symbol of the corresponding variable.
    pub entry: State,
    /// Number of source iterations that are treated as one iteration.
    pub period: usize,
    modified_variables: OnceCell<Vec<VarId>>,
    transition: OnceCell<Option<Rc<path::LoopTransition>>>,
}

#[derive(Clone, Debug, Default)]
pub struct Summary {
    pub stages: Vec<Stage>,
    /// Alternative to `stages`: the values that the interpreter reached after the iterations that neither fail nor
    /// exit.
    concrete_values: Option<Values>,
}

impl<'a> Loop<'a> {
    /// `entry_invariant` is a formula over variable symbols that holds on entry to `head`.
    pub fn new(
        executor: &'a Executor<'a>,
        head: Node,
        classify_edge: &'a dyn Fn(Node, &Edge) -> Option<IterationExit>,
        entry_invariant: &Formula,
    ) -> Self {
        Self {
            executor,
            head,
            classify_edge,
            entry: make_bounded_state(entry_invariant),
            period: 1,
            modified_variables: OnceCell::new(),
            transition: OnceCell::new(),
        }
    }

    /// Returns a copy of the loop whose entry state is derived from `entry_invariant`.
    pub fn with_entry_invariant(&self, entry_invariant: &Formula) -> Self {
        let mut restricted = Self {
            modified_variables: self.modified_variables.clone(),
            ..Self::new(self.executor, self.head, self.classify_edge, entry_invariant)
        };
        // The step depends on the entry state only through the values of the loop-invariant variables.
        if self.transition.get().is_some()
            && self.period == restricted.period
            && self.get_invariant_values().eq(restricted.get_invariant_values())
        {
            restricted.transition = self.transition.clone();
        }
        restricted
    }

    /// The entry values of the variables that no iteration modifies.
    fn get_invariant_values(&self) -> impl Iterator<Item = (&VarId, &Term)> {
        self.entry.values.iter().filter(|(variable, _)| !self.get_modified_variables().contains(variable))
    }

    /// Returns a copy of the loop that treats `period` iterations as one.
    pub fn with_period(&self, period: usize) -> Self {
        Self {
            period,
            entry: self.entry.clone(),
            modified_variables: self.modified_variables.clone(),
            transition: OnceCell::new(),
            ..*self
        }
    }

    /// Returns the variables that an iteration may modify and that are live at `head`.
    pub fn get_modified_variables(&self) -> &[VarId] {
        self.modified_variables.get_or_init(|| {
            let (executor, unconstrained) = (self.executor, State::new(Formula::from_bool(true)));
            let back_edge_state = executor
                .execute_region(self.head, unconstrained.clone(), self.classify_edge)
                .exit_states
                .remove(&IterationExit::BackEdge);
            let is_modified = |(variable, value): &(VarId, Term)| {
                *value != executor.get_value(&unconstrained, *variable)
                    && executor.liveness.is_live(*variable, self.head)
            };
            back_edge_state
                .into_iter()
                .flat_map(|state| state.values)
                .filter(is_modified)
                .map(|(variable, _)| variable)
                .collect()
        })
    }

    /// Returns the cached transition relation of one iteration, or `None` if no iteration returns to `head`.
    fn get_transition(&self) -> Option<&path::LoopTransition> {
        self.transition.get_or_init(|| path::LoopTransition::from_loop(self).map(Rc::new)).as_deref()
    }

    /// The condition under which an iteration returns to the head, and the values after it, over `Current` symbols.
    /// `None` if no iteration returns to the head.
    pub fn get_condition_and_values(&self) -> Option<(&Formula, &Values)> {
        self.get_transition().map(|transition| (&transition.continue_condition, &transition.updates))
    }

    /// Executes one iteration from the entry state overridden by `values`. The result omits the entry path condition.
    pub fn execute_iteration(&self, values: &Values) -> ExecutionResult<IterationExit> {
        self.executor.execute_iterations(
            self.head,
            self.make_state(values),
            self.classify_edge,
            &IterationExit::BackEdge,
            self.period,
        )
    }

    /// Returns candidate periods: the least common multiple of the small moduli in the loop body, or 2 and 3 (for
    /// toggled or rotated variables) if there are no such moduli.
    pub fn get_candidate_periods(&self) -> Vec<usize> {
        let Some(transition) = self.get_transition().filter(|transition| transition.is_linear_function()) else {
            return Vec::new();
        };
        let atoms =
            transition.updates.values().flat_map(Syntax::collect_atoms).chain(transition.condition.collect_atoms());
        let moduli = atoms.filter_map(|atom| match atom.get_kind() {
            AtomKind::Modulo(dividend, divisor) if has_current_symbol(dividend) => {
                divisor.as_constant().filter(|divisor| *divisor < Int::from(recurrence::MIN_WRAPAROUND_MODULUS))
            }
            _ => None,
        });
        let lcm = moduli.fold(Int::ONE, |lcm, modulus| &lcm * &modulus / compute_gcd(&lcm, &modulus));
        match usize::try_from(lcm) {
            Ok(1) => vec![2, 3],
            Ok(period) if period <= MAX_PERIOD_LENGTH => vec![period],
            _ => Vec::new(),
        }
    }

    pub fn make_state(&self, values: &Values) -> State {
        let mut state = State::new(Formula::from_bool(true));
        state.values.extend(self.entry.values.iter().chain(values).map(|(variable, value)| (*variable, value.clone())));
        state
    }

    /// Returns the values of the modified variables in `state`.
    pub fn get_modified_values(&self, state: &State) -> Values {
        self.get_modified_variables()
            .iter()
            .map(|variable| (*variable, self.executor.get_value(state, *variable)))
            .collect()
    }

    pub fn get_entry_values(&self) -> Values {
        self.get_modified_values(&self.entry)
    }

    /// Returns the `Role::Current` symbol for the value of the modified `variable` in an arbitrary iteration.
    pub fn get_current_symbol(&self, variable: VarId) -> Symbol {
        Symbol::new(Role::Current, variable.as_u32(), &self.executor.get_range(variable))
    }

    pub fn get_current_values(&self) -> Values {
        self.get_modified_variables()
            .iter()
            .map(|variable| (*variable, self.get_current_symbol(*variable).into()))
            .collect()
    }

    /// False if every iteration modifies memory or an array, or executes an inner loop; no summary exists in that case.
    pub fn has_modelled_path(&self) -> bool {
        let is_uninterpreted =
            |value: &Term| matches!(value.as_atom().map(Atom::get_kind), Some(AtomKind::Application(..)));
        self.has_effect_free_iteration_path()
            && self.get_transition().is_none_or(|transition| {
                !transition.condition.is_false() && !transition.updates.values().any(is_uninterpreted)
            })
    }

    /// True if the graph has a path back to `head` without side effects or inner loops. If `is_large_program`, the path
    /// must contain no opaque operation, since summarization rarely succeeds with one.
    fn has_effect_free_iteration_path(&self) -> bool {
        let Executor { graph, context, .. } = self.executor;
        let is_effect_free =
            |edge: &&Edge| !matches!(&edge.op, Op::Opaque(opaque) if opaque.has_effects || context.is_large_program);
        let get_inner_successors = |node| {
            graph
                .get_continuing_edges(node)
                .filter(move |edge| (self.classify_edge)(node, edge).is_none())
                .map(|edge| edge.target)
        };
        let mut reached_nodes = FxHashSet::from_iter([self.head]);
        for scc in compute_sccs([self.head], get_inner_successors) {
            let [node] = scc[..] else { continue };
            if !reached_nodes.contains(&node) {
                continue;
            }
            for edge in graph.get_continuing_edges(node).filter(is_effect_free) {
                match (self.classify_edge)(node, edge) {
                    Some(IterationExit::BackEdge) => return true,
                    Some(_) => {}
                    None => _ = reached_nodes.insert(edge.target),
                }
            }
        }
        false
    }

    /// True if an iteration multiplies or divides non-constant terms, at least one of which the loop modifies.
    pub fn has_nonlinear_arithmetic(&self) -> bool {
        let is_product = |term: &Term| term.compute_max_degree() > 1 && has_current_symbol(term);
        self.get_transition().is_some_and(|transition| {
            transition.updates.values().any(is_product)
                || transition
                    .condition
                    .get_conjuncts()
                    .iter()
                    .any(|conjunct| conjunct.compute_max_degree() > 1 && has_current_symbol(conjunct))
        })
    }

    /// Returns the conjuncts of the entry condition that mention no modified variable and therefore hold in every
    /// iteration.
    pub fn get_loop_invariant_conjuncts(&self) -> Formula {
        let is_modified = |symbol: &Symbol| self.get_modified_variables().contains(&VarId::from_u32(symbol.index));
        Formula::make_conjunction(
            self.entry
                .condition
                .get_conjuncts()
                .iter()
                .filter(|conjunct| !conjunct.collect_symbols().iter().any(is_modified))
                .cloned(),
        )
    }
}

impl Summary {
    /// Returns the constraint on the iteration counts of all stages.
    pub fn build_count_constraint(&self) -> Formula {
        Formula::make_conjunction(self.stages.iter().map(Stage::build_count_constraint))
    }

    /// The conjuncts, over the entry state, that the loop's continue condition shares with each stage's `enabled` at
    /// zero counts. If their conjunction is false, every count is 0 and the iteration does not return to the head.
    pub fn compute_shared_guard(&self, the_loop: &Loop) -> Formula {
        let Some((continue_condition, _)) = the_loop.get_condition_and_values() else {
            return Formula::from_bool(true);
        };
        let mut conjuncts =
            substitute_current(continue_condition, &the_loop.get_entry_values()).get_conjuncts().to_vec();
        for stage in &self.stages {
            let enabled = stage.enabled.substitute_symbols(|symbol| (symbol.role == Role::Count).then(Term::make_zero));
            conjuncts.retain(|conjunct| enabled.get_conjuncts().contains(conjunct));
        }
        Formula::make_conjunction(conjuncts)
    }

    /// Returns the values of the modified variables at the loop head after all stages.
    pub fn get_final_values(&self, loop_model: &Loop) -> Values {
        self.stages
            .last()
            .map(|stage| &stage.values)
            .or(self.concrete_values.as_ref())
            .cloned()
            .unwrap_or_else(|| loop_model.get_entry_values())
    }
}

/// Returns `syntax` with the `Role::Current` symbols of the modified variables replaced by `values`.
pub fn substitute_current<S: Syntax>(syntax: &S, values: &Values) -> S {
    syntax.substitute_symbols(|symbol| {
        values.get(&VarId::from_u32(symbol.index)).filter(|_| symbol.role == Role::Current).cloned()
    })
}

pub fn has_current_symbol(syntax: &impl Syntax) -> bool {
    syntax.collect_symbols().iter().any(|symbol| symbol.role == Role::Current)
}

pub fn build_values_equality(a: &Values, b: &Values) -> Formula {
    Formula::make_conjunction(a.iter().map(|(variable, value)| value.make_equality(&b[variable])))
}

/// Returns a state whose symbol ranges include the bounds in `entry_invariant`, so that term simplification can use
/// them.
fn make_bounded_state(entry_invariant: &Formula) -> State {
    let mut ranges: BTreeMap<Symbol, Interval> = BTreeMap::new();
    for (symbol, bound) in entry_invariant.get_conjuncts().iter().filter_map(extract_symbol_bound) {
        let range = ranges.entry(symbol).or_insert_with(|| symbol.get_range());
        *range = range.compute_meet(&bound);
    }
    if ranges.values().any(Interval::is_empty) {
        return State::new(Formula::from_bool(false));
    }
    let make_bounded_symbol =
        |symbol: Symbol| ranges.get(&symbol).map(|range| Term::from(VarId::from_u32(symbol.index).to_symbol(range)));
    let mut state = State::new(entry_invariant.substitute_symbols(make_bounded_symbol));
    state.values.extend(
        ranges.keys().filter_map(|symbol| Some((VarId::from_u32(symbol.index), make_bounded_symbol(*symbol)?))),
    );
    state
}

fn extract_symbol_bound(conjunct: &Formula) -> Option<(Symbol, Interval)> {
    let term = conjunct.get_compared_term()?;
    let (variable_part, offset): (Term, Int) = (term.drop_constant(), term.get_constant_part());
    let symbol = |term: &Term| term.as_atom()?.as_symbol();
    match (conjunct.get_kind(), symbol(&variable_part), symbol(&-&variable_part)) {
        (FormulaKind::Zero(_), Some(symbol), _) => Some((symbol, Interval::from_point(-offset))),
        (FormulaKind::AtMostZero(_), Some(symbol), _) => Some((symbol, Interval::from_upper_bound(-offset))),
        (FormulaKind::AtMostZero(_), _, Some(symbol)) => Some((symbol, Interval::from_lower_bound(offset))),
        _ => None,
    }
}
