//! Extracts one path through a loop body from the merged transition relation, guided by a sample execution.

use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};

use super::{IterationExit, Loop, Values, build_values_equality, has_current_symbol, substitute_current};
use crate::algebra::{Atom, AtomKind, Formula, FormulaKind, Interval, Rebuilder, Symbol, Syntax, Term};
use crate::smt::Solver;

/// Maps each symbol to its value in a sample execution.
pub type Sample = BTreeMap<Symbol, Term>;

/// One path through the loop body. Its terms range over `Role::Current` symbols and the entry symbols.
#[derive(Clone, Debug, PartialEq)]
pub struct Path {
    /// The input values that select the path.
    pub inputs: Sample,
    pub guard: Vec<Formula>,
    pub updates: Values,
}

/// The transition relation of one iteration from an arbitrary state, with all paths merged.
pub struct LoopTransition {
    /// The condition under which the iteration returns to the loop head without side effects.
    pub condition: Formula,
    /// Like `condition`, but also true for iterations that have side effects.
    pub continue_condition: Formula,
    pub updates: Values,
    /// The condition for a failure that decides the verdict, after which the rest of the execution is irrelevant.
    pub decisive_failure: Formula,
}

impl LoopTransition {
    pub fn from_loop(loop_model: &Loop) -> Option<Self> {
        let result = loop_model.execute_iteration(&loop_model.get_current_values());
        let back_edge_state = result.exit_states.get(&IterationExit::BackEdge)?;
        let failure_decides_verdict = loop_model.executor.context.property.has_one_failure();
        Some(Self {
            condition: back_edge_state.condition.and(&Formula::make_equal_zero(&back_edge_state.effect_count)),
            continue_condition: back_edge_state.condition.clone(),
            updates: loop_model.get_modified_values(back_edge_state),
            decisive_failure: if failure_decides_verdict {
                result.get_failure_condition()
            } else {
                Formula::from_bool(false)
            },
        })
    }

    /// True if an input's value flows into a variable, as opposed to only selecting a branch.
    pub fn has_input_dependent_update(&self) -> bool {
        fn contains_input(term: &Term, visited: &mut FxHashSet<Atom>) -> bool {
            term.iter_factors().any(|atom| {
                visited.insert(atom.clone())
                    && match atom.get_kind() {
                        AtomKind::Symbol(symbol) => {
                            is_nondeterministic(*symbol) && !symbol.get_range().is_within(&Interval::new(0, 1))
                        }
                        AtomKind::Quotient(inner, _) | AtomKind::Modulo(inner, _) => {
                            !atom.get_bounds().is_within(&Interval::new(0, 1)) && contains_input(inner, visited)
                        }
                        AtomKind::Conditional(_, then, otherwise) => {
                            contains_input(then, visited) || contains_input(otherwise, visited)
                        }
                        AtomKind::Bitwise(..) | AtomKind::Application(..) => false,
                    }
            })
        }
        self.updates.values().any(|update| contains_input(update, &mut FxHashSet::default()))
    }

    /// True if all `updates` are linear and independent of nondeterministic values.
    pub fn is_linear_function(&self) -> bool {
        self.updates.values().all(|update| {
            update.compute_max_degree() <= 1 && !update.collect_symbols().into_iter().any(is_nondeterministic)
        })
    }

    pub fn collect_symbols(&self) -> Vec<Symbol> {
        let mut symbols = self.condition.collect_symbols();
        symbols.extend(self.updates.values().flat_map(Syntax::collect_symbols));
        symbols.sort();
        symbols.dedup();
        symbols
    }

    /// Returns the path that `sample` takes with `inputs`, or `None` if the path depends on an unmodelled operation.
    pub fn extract_path(
        &self,
        inputs: Sample,
        sample: &Sample,
        assumptions: &Formula,
        solver: &mut Solver,
    ) -> Option<Path> {
        let mut input_substitution = Rebuilder::new(|atom: &Atom| inputs.get(&atom.as_symbol()?).cloned());
        let mut resolver = BranchResolver::new(sample);
        let updates: Values = self
            .updates
            .iter()
            .map(|(v, value)| (*v, resolver.resolve_term(&input_substitution.rebuild_term(value))))
            .collect();
        let branch_conditions = Formula::make_conjunction(resolver.guard.clone());

        let failure = input_substitution
            .rebuild_formula(&self.decisive_failure)
            .substitute_symbols(|s| is_nondeterministic(s).then(|| get_value_nearest_zero(s)));
        let mut conditions = input_substitution.rebuild_formula(&self.condition).get_conjuncts().to_vec();
        for index in (0..conditions.len()).rev() {
            let condition = conditions.remove(index);
            let is_simple = condition.get_compared_term().is_some() && failure.is_false();
            let others =
                || Formula::make_conjunction(conditions.iter().chain([assumptions, &branch_conditions]).cloned());
            // The verifier evaluates each check for every count, so a check's condition need not limit the count.
            if is_simple
                || !solver.can_prove(&others(), &Formula::make_disjunction([condition.clone(), failure.clone()]))
            {
                conditions.insert(index, condition);
            }
        }
        let update_guards = std::mem::replace(&mut resolver, BranchResolver::new(sample)).guard;
        conditions.iter().for_each(|condition| resolver.add_guard(condition));
        let guard = Formula::make_conjunction(resolver.guard.into_iter().chain(update_guards));

        let atoms = updates.values().flat_map(Syntax::collect_atoms).chain(guard.collect_atoms());
        let is_modelled = !atoms.into_iter().any(|atom| matches!(atom.get_kind(), AtomKind::Application(..)));
        (is_modelled && !guard.is_false()).then(|| Path { inputs, guard: guard.get_conjuncts().to_vec(), updates })
    }
}

/// True if `symbol` is an input or an indeterminate value.
pub fn is_nondeterministic(symbol: Symbol) -> bool {
    matches!(symbol.role, crate::algebra::Role::Input | crate::algebra::Role::Indeterminate)
}

pub fn get_value_nearest_zero(symbol: Symbol) -> Term {
    Term::from_constant(0.clamp(symbol.low.unwrap_or(i128::MIN), symbol.high.unwrap_or(i128::MAX)))
}

impl Path {
    /// True if, under `assumptions`, executing `other` and then `self` can provably be reordered with the same result.
    pub fn can_move_before(&self, other: &Self, assumptions: &Formula, solver: &mut Solver) -> bool {
        let compose_paths = |first: &Self, second: &Self| {
            let guard = Formula::make_conjunction(
                first.guard.iter().cloned().chain(second.guard.iter().map(|g| substitute_current(g, &first.updates))),
            );
            (
                guard,
                second
                    .updates
                    .iter()
                    .map(|(v, value)| (*v, substitute_current(value, &first.updates)))
                    .collect::<Values>(),
            )
        };
        let ((original_guard, original_values), (swapped_guard, swapped_values)) =
            (compose_paths(other, self), compose_paths(self, other));
        solver.can_prove(
            &assumptions.and(&original_guard),
            &swapped_guard.and(&build_values_equality(&original_values, &swapped_values)),
        )
    }
}

/// Resolves each iteration-dependent conditional to the branch that `sample` takes, and records the branch conditions
/// in `guard`.
struct BranchResolver<'a> {
    sample: &'a Sample,
    guard: Vec<Formula>,
    /// Memoizes the conditionals already recorded in `guard`. Terms share subterms, which would otherwise be visited
    /// repeatedly.
    resolved_atoms: FxHashMap<Atom, Term>,
    visited_formulas: FxHashSet<Formula>,
}

impl<'a> BranchResolver<'a> {
    fn new(sample: &'a Sample) -> Self {
        Self { sample, guard: Vec::new(), resolved_atoms: FxHashMap::default(), visited_formulas: FxHashSet::default() }
    }

    fn is_true_in_sample(&self, formula: &Formula) -> bool {
        formula.substitute_symbols(|symbol| self.sample.get(&symbol).cloned()).is_true()
    }

    fn resolve_term(&mut self, term: &Term) -> Term {
        term.replace_atoms(|atom| self.resolve_conditional(atom))
    }

    fn resolve_conditional(&mut self, atom: &Atom) -> Option<Term> {
        let AtomKind::Conditional(condition, then, otherwise) = atom.get_kind() else { return None };
        if let Some(cached) = self.resolved_atoms.get(atom) {
            return Some(cached.clone());
        }
        if !has_current_symbol(&Term::from(atom.clone())) {
            return Some(atom.clone().into());
        }
        let (branch_condition, arm) =
            if self.is_true_in_sample(condition) { (condition.clone(), then) } else { (condition.not(), otherwise) };
        self.add_guard(&branch_condition);
        let value = self.resolve_term(arm);
        self.resolved_atoms.insert(atom.clone(), value.clone());
        Some(value)
    }

    fn add_guard(&mut self, formula: &Formula) {
        match formula.get_kind() {
            _ if !self.visited_formulas.insert(formula.clone()) => {}
            _ if !has_current_symbol(formula) => self.guard.push(formula.clone()),
            FormulaKind::And(operands) => operands.iter().for_each(|operand| self.add_guard(operand)),
            FormulaKind::Or(operands) if operands.iter().filter(|operand| has_current_symbol(*operand)).count() > 1 => {
                match operands.iter().find(|operand| self.is_true_in_sample(operand)) {
                    Some(operand) => self.add_guard(operand),
                    None => self.guard.push(formula.clone()),
                }
            }
            _ => {
                let resolved = formula.replace_atoms(|atom| self.resolve_conditional(atom));
                self.guard.push(resolved);
            }
        }
    }
}
