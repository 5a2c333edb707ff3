//! Proposes the clauses of one loop instance: comparisons in the program's own terms, and the fixpoint's invariant
//! restated over what is in scope.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::model::Instance;
use super::ranking::list_bounded_terms;
use crate::algebra::{Formula, FormulaKind, Int, Interval, Monomial, Syntax, Term, compute_abs};
use crate::analyze::fixpoint::ConvexSet;
use crate::analyze::regions::LvalueState;
use crate::analyze::symbolic::State;
use crate::ir::contract::{Clause, Measure, Moment, Operand, Quantity};
use crate::ir::{Program, VarId, iter_variables};

/// Larger coefficients usually come from the convex hull of unrelated bounds.
const MAX_COEFFICIENT: u32 = 1024;
/// A larger step is only the range of a type.
const MAX_STEP: u32 = 1 << 20;
/// Clauses up to this cost are worth stating even if unloop cannot complete the proof with them.
pub const MAX_SPECULATIVE_COST: usize = 20;
const ELEMENT_SIZES: [i32; 5] = [16, 8, 4, 2, 1];
const MAX_SPECULATIVE_COEFFICIENT: u32 = 16;

pub struct CandidateGenerator<'a> {
    pub program: &'a Program,
    pub instance: &'a Instance<'a>,
    /// The fixpoint's invariant at the head, and its convex hull.
    pub invariant: &'a Formula,
    pub hull: ConvexSet<'a>,
    /// The states in which the loop is entered.
    pub entry: ConvexSet<'a>,
    /// The state after one iteration.
    pub iteration: Option<&'a State>,
}

/// Estimates how much `clause` burdens a reader and the verifier.
pub fn compute_clause_cost(instance: &Instance, clause: &Clause) -> usize {
    let Clause::Arithmetic(formula) = clause else { return 0 };
    let get_literal_cost = |literal: &Formula| {
        let Some(term) = literal.get_compared_term() else { return 0 };
        let names: usize = term
            .collect_symbols()
            .into_iter()
            .map(|symbol| 2 + instance.get_naming_cost(Quantity::from_symbol(symbol)))
            .sum();
        let get_number_cost = |(monomial, number): &(Vec<_>, Int)| match u32::try_from(compute_abs(number)) {
            Ok(1) => 0,
            Ok(..=16) if monomial.is_empty() => 2,
            Ok(..=MAX_COEFFICIENT) => 4,
            _ => 12,
        };
        let atom_cost = 4 * term.iter_factors().filter(|atom| atom.as_symbol().is_none()).count();
        // Offsets that do not cancel within their object cannot be printed as pointer differences.
        let get_offset_coefficient = |(monomial, number): &(Monomial, Int)| {
            let quantity = Quantity::from_symbol(monomial.first()?.as_symbol()?);
            let target = instance.source.lvalues[quantity.operand.lvalue].target.as_ref()?;
            (quantity.measure != Measure::Value).then(|| (target.region, number.clone()))
        };
        let sums = term.get_summands().iter().filter_map(get_offset_coefficient).into_grouping_map().sum();
        // An offset is unsigned in CBMC, so `offset >= 0` is not even printed.
        let offset_cost =
            if term.get_summands().len() == 1 { 0 } else { 6 } * sums.values().filter(|sum| !sum.is_zero()).count();
        // A SAT solver needs seconds to combine a long equation with other bounds.
        let length_cost = 8 * term.collect_symbols().len().saturating_sub(3);
        offset_cost + length_cost + names + atom_cost + term.get_summands().iter().map(get_number_cost).sum::<usize>()
    };
    let disjunction_cost = if formula.get_disjuncts().len() > 1 { 2 * MAX_SPECULATIVE_COST } else { 0 };
    disjunction_cost + Formula::collect_literals([formula]).iter().map(get_literal_cost).sum::<usize>()
}

impl CandidateGenerator<'_> {
    fn iter_quantities(&self, is_changing: bool) -> impl Iterator<Item = Quantity> + Clone {
        self.instance
            .quantities
            .keys()
            .copied()
            .filter(move |quantity| self.instance.is_changing(*quantity) == is_changing)
    }

    fn get_region(&self, quantity: Quantity) -> Option<u32> {
        self.instance.source.lvalues[quantity.operand.lvalue].target.as_ref().map(|target| target.region)
    }

    fn to_term(&self, quantity: Quantity) -> Term {
        quantity.to_term(self.instance.scope)
    }

    /// Returns the value of the changing `quantity` at loop entry: an integer's constant, if it is one.
    fn get_entry_term(&self, quantity: Quantity) -> Term {
        let bounds = self.entry.compute_bounds(&self.instance.quantities[&quantity].0);
        match bounds.as_point().filter(|_| quantity.measure == Measure::Value) {
            Some(constant) => Term::from_constant(constant.clone()),
            None => self
                .to_term(Quantity { operand: Operand { moment: Moment::LoopEntry, ..quantity.operand }, ..quantity }),
        }
    }

    /// Returns the clauses that the translation of memory relies on. For each pointer they are in order of preference.
    pub fn list_required_clauses(&self) -> Vec<Clause> {
        let lvalues = || self.instance.source.lvalues.iter().enumerate();
        let mut clauses = Vec::new();
        for (lvalue, state) in lvalues().filter(|(_, state)| state.is_modified) {
            let pointer = Operand { lvalue, moment: Moment::Current };
            let anchors = lvalues().filter(|(_, other)| other.target.is_some()).map(|(index, other)| {
                let moment = if other.is_modified { Moment::LoopEntry } else { Moment::Current };
                ((other.is_modified || !other.is_read, index != lvalue), Operand { lvalue: index, moment })
            });
            for (may_be_null, (_, anchor)) in [false, true].into_iter().cartesian_product(anchors.sorted()) {
                clauses.extend(state.target.is_some().then_some(Clause::SameObject { pointer, anchor, may_be_null }));
            }
            let measure = if state.target.is_some() { Measure::Offset } else { Measure::Value };
            let definition =
                state.definition.as_ref().and_then(|term| self.instance.express_syntax(self.program, term));
            let equality =
                definition.map(|term| self.to_term(Quantity { operand: pointer, measure }).make_equality(&term));
            clauses.extend(equality.filter(|equality| !equality.is_true()).map(Clause::Arithmetic));
        }
        clauses
    }

    pub fn list_candidates(&self) -> Vec<Clause> {
        let formulas = [
            self.compare_quantities(),
            self.weaken_guards(),
            self.relate_strides(),
            self.bound_remaining_sizes(),
            self.restate_invariant(),
        ]
        .concat();
        let get_terminator = |(lvalue, state): (usize, &LvalueState)| {
            let moment = if state.is_modified { Moment::LoopEntry } else { Moment::Current };
            Some(Clause::Terminated {
                pointer: Operand { lvalue, moment },
                byte: state.target.as_ref()?.sentinel.as_ref()?.0,
            })
        };
        let terminators = self.instance.source.lvalues.iter().enumerate().filter_map(get_terminator);
        formulas
            .into_iter()
            .filter(|formula| formula.as_bool().is_none())
            .map(Clause::Arithmetic)
            .chain(terminators)
            .collect()
    }

    /// Compares each changing quantity with its value at entry and with the other quantities of its kind.
    fn compare_quantities(&self) -> Vec<Formula> {
        let mut formulas = Vec::new();
        for quantity in self.iter_quantities(true) {
            let (own, at_entry) = (self.to_term(quantity), self.get_entry_term(quantity));
            formulas.extend([own.make_less_equal(&at_entry), own.make_greater_equal(&at_entry)]);
            let is_comparable = |other: &Quantity| {
                let is_snapshot = other.operand.moment == Moment::LoopEntry && other.measure != Measure::ObjectSize;
                let is_constant = self.instance.quantities[other].0.as_constant().is_some();
                let is_unrelated =
                    is_constant && self.instance.get_naming_cost(*other) > 1 && other.measure == Measure::Value;
                *other != quantity
                    && !is_snapshot
                    && !is_unrelated
                    && self.get_region(*other) == self.get_region(quantity)
            };
            let others =
                self.instance.quantities.keys().copied().filter(is_comparable).map(|other| self.to_term(other));
            for other in others.chain([Term::make_zero()]) {
                let comparisons = [(&own, &other), (&other, &own)]
                    .map(|(a, b)| [a.make_less_than(b), a.make_less_equal(b), a.make_less_equal(&(b + 1))]);
                let holds = |formula: &Formula| {
                    self.instance.instantiate_syntax(formula).is_some_and(|formula| self.hull.implies_formula(&formula))
                };
                for [strict, weak, weakest] in comparisons {
                    formulas.extend(
                        if holds(&weak) { vec![weak, strict] } else { vec![weakest] }.into_iter().filter(holds),
                    );
                }
            }
        }
        formulas
    }

    /// Proposes `i <= n` and `i <= n + 1` for the guard `i < n`. The fixpoint may have lost them in widening.
    fn weaken_guards(&self) -> Vec<Formula> {
        let guards = self.iteration.into_iter().flat_map(|iteration| list_bounded_terms(&iteration.condition));
        let bounds = guards.flat_map(|term| [&term + 1, term]);
        let holds_at_entry = |term: &Term| self.entry.implies_formula(&term.make_greater_equal(&Term::make_zero()));
        let is_changing = |term: &Term| iter_variables(term).any(|id| self.instance.source.modified.contains(&id));
        let terms = bounds
            .filter(is_changing)
            .filter(holds_at_entry)
            .filter_map(|term| self.instance.express_syntax(self.program, &term));
        terms.map(|term| term.make_greater_equal(&Term::make_zero())).collect()
    }

    /// Returns the range of what one iteration adds to `quantity`, disregarding wrap-around.
    fn compute_step_range(&self, quantity: Quantity) -> Option<Interval> {
        let (value, state) = (&self.instance.quantities[&quantity].0, self.iteration?);
        let step = value.substitute_symbols(|symbol| state.values.get(&VarId::from_symbol(symbol)?).cloned()) - value;
        let range = self.to_term(quantity).compute_bounds();
        let step = range.high.zip(range.low).map_or(step.clone(), |(high, low)| step.reduce_modulo(&(high - low + 1)));
        Some(step.compute_bounds().compute_meet(&self.hull.compute_bounds(&step)))
    }

    /// Relates the progress of each quantity to that of each counter, which changes by a constant.
    fn relate_strides(&self) -> Vec<Formula> {
        let get_progress = |quantity| {
            Some((self.to_term(quantity) - self.get_entry_term(quantity), self.compute_step_range(quantity)?))
        };
        let progresses = self.iter_quantities(true).filter_map(get_progress).collect_vec();
        let mut formulas = Vec::new();
        for (counter, range) in &progresses {
            let Some(stride) = range.as_point().filter(|stride| !stride.is_zero()) else { continue };
            formulas.push(Formula::make_equal_zero(&counter.make_modulo(&Term::from_constant(stride.clone()))));
            let scaled_count = if *stride < Int::ZERO { -counter } else { counter.clone() };
            for (progress, range) in progresses.iter().filter(|(other, _)| other != counter) {
                let excess = |step: &Int| {
                    progress.scale_coefficients(&compute_abs(stride)) - scaled_count.scale_coefficients(step)
                };
                let is_small = |step: &&Int| compute_abs(step) <= MAX_STEP.into();
                match range.as_point() {
                    Some(step) => formulas.push(Formula::make_equal_zero(&excess(step))),
                    None => {
                        formulas.extend(
                            range.low.iter().filter(is_small).map(|low| Formula::make_at_most_zero(&-excess(low))),
                        );
                        formulas.extend(
                            range.high.iter().filter(is_small).map(|high| Formula::make_at_most_zero(&excess(high))),
                        );
                    }
                }
            }
        }
        formulas
    }

    /// Proposes that a pointer's object has room for as many further elements as a changing integer counts.
    fn bound_remaining_sizes(&self) -> Vec<Formula> {
        let list_quantities = |measure| self.iter_quantities(true).filter(move |quantity| quantity.measure == measure);
        let get_stride = |quantity| self.compute_step_range(quantity)?.as_point().cloned();
        let bound_size = |(pointer, count): (Quantity, Quantity)| {
            let operand = Operand { moment: Moment::LoopEntry, ..pointer.operand };
            let remaining = self.to_term(Quantity { operand, measure: Measure::ObjectSize }) - self.to_term(pointer);
            let make_bound = |element_size: i32| {
                self.to_term(count).scale_coefficients(&element_size.into()).make_less_equal(&remaining)
            };
            let holds_at_entry = |formula: &Formula| {
                self.instance.instantiate_syntax(formula).is_some_and(|formula| self.entry.implies_formula(&formula))
            };
            match (get_stride(pointer), get_stride(count)) {
                (Some(step), Some(count_step)) => (step > Int::ZERO && count_step < Int::ZERO).then(|| {
                    self.to_term(count)
                        .scale_coefficients(&step)
                        .make_less_equal(&remaining.scale_coefficients(&-count_step))
                }),
                _ => ELEMENT_SIZES.map(make_bound).into_iter().find(holds_at_entry),
            }
        };
        list_quantities(Measure::Offset)
            .cartesian_product(list_quantities(Measure::Value))
            .filter_map(bound_size)
            .collect()
    }

    /// Projects the invariant onto the changing quantities and an independent subset of the others.
    fn restate_invariant(&self) -> Vec<Formula> {
        let quantities = &self.instance.quantities;
        let mut selected = BTreeMap::new();
        let mut hull = self.hull.clone();
        for quantity in self.iter_quantities(false).sorted_by_key(|quantity| self.instance.get_naming_cost(*quantity)) {
            let (value, variable) = &quantities[&quantity];
            if value.as_constant().is_some() {
                continue;
            }
            let extended = hull.assign_variable(*variable, value);
            let constraints = extended.project_to_formula(|id| id == *variable || selected.contains_key(&id));
            let determines = |conjunct: &Formula| {
                matches!(conjunct.get_kind(), FormulaKind::Zero(term) if term.as_atom().is_none_or(|atom| atom.as_symbol().is_some())
                    && term.iter_factors().any(|atom| atom.as_symbol().and_then(VarId::from_symbol) == Some(*variable)))
            };
            if !constraints.get_conjuncts().iter().any(determines) {
                selected.insert(*variable, quantity);
                hull = extended;
            }
        }
        selected.extend(self.iter_quantities(true).map(|quantity| (quantities[&quantity].1, quantity)));
        let restate = |set: &ConvexSet| {
            let extended = selected.values().fold(set.clone(), |set, quantity| {
                set.assign_variable(quantities[quantity].1, &quantities[quantity].0)
            });
            let constraints = extended.project_to_formula(|id| selected.contains_key(&id));
            let is_readable = |conjunct: &&Formula| {
                let summands = conjunct.get_compared_term().into_iter().flat_map(Term::get_summands);
                summands
                    .into_iter()
                    .all(|(monomial, number)| monomial.is_empty() || compute_abs(number) <= MAX_COEFFICIENT.into())
            };
            let to_quantities = |conjunct: &Formula| {
                conjunct.substitute_symbols(|symbol| Some(self.to_term(selected[&VarId::from_symbol(symbol)?])))
            };
            constraints.get_conjuncts().iter().filter(is_readable).map(to_quantities).collect_vec()
        };
        let shared = restate(&self.hull);
        let is_about_change = |formula: &Formula| {
            formula.collect_symbols().into_iter().any(|symbol| self.instance.is_changing(Quantity::from_symbol(symbol)))
        };
        let (disjunctions, literals): (Vec<_>, Vec<_>) =
            self.invariant.get_conjuncts().iter().cloned().partition(|conjunct| conjunct.get_disjuncts().len() > 1);
        let restate_case = |case: &Formula| {
            let case =
                ConvexSet::from_formula(self.program, &Formula::make_conjunction(literals.iter().cloned()).and(case));
            Formula::make_conjunction(restate(&case).into_iter().filter(|conjunct| !shared.contains(conjunct)))
        };
        let disjunctions = disjunctions
            .iter()
            .map(|formula| Formula::make_disjunction(formula.get_disjuncts().iter().map(restate_case)));
        disjunctions.chain(shared.iter().cloned()).filter(is_about_change).collect()
    }

    /// Returns what the verifier knows without a clause: facts about the variables that the loop does not change.
    pub fn build_context(&self, at_entry: &Formula) -> Formula {
        let modified = &self.instance.source.modified;
        let with_snapshots = ConvexSet::from_formula(self.program, at_entry)
            .project_to_formula(|id| !modified.contains(&id) || self.instance.snapshots.contains_key(&id))
            .substitute_symbols(|symbol| {
                Some(self.program.get_term(*self.instance.snapshots.get(&VarId::from_symbol(symbol)?)?))
            });
        with_snapshots
            .and(&drop_literals(self.invariant, &|id| modified.contains(&id)))
            .and(&drop_literals(at_entry, &|id| modified.contains(&id)))
    }
}

/// Weakens `formula` by replacing each comparison that has a variable which satisfies `is_dropped` by true.
pub fn drop_literals(formula: &Formula, is_dropped: &dyn Fn(VarId) -> bool) -> Formula {
    match formula.get_kind() {
        FormulaKind::And(operands) => {
            Formula::make_conjunction(operands.iter().map(|operand| drop_literals(operand, is_dropped)))
        }
        FormulaKind::Or(operands) => {
            Formula::make_disjunction(operands.iter().map(|operand| drop_literals(operand, is_dropped)))
        }
        _ if iter_variables(formula).any(is_dropped) => Formula::from_bool(true),
        _ => formula.clone(),
    }
}

pub fn has_small_coefficients(formula: &Formula) -> bool {
    let is_small = |number: &Int| compute_abs(number) <= MAX_SPECULATIVE_COEFFICIENT.into();
    let is_simple = |(monomial, number): &(Monomial, Int)| {
        monomial.iter().all(|atom| {
            is_small(number)
                && (atom.as_symbol().is_some() || atom.get_bounds().is_at_most(MAX_SPECULATIVE_COEFFICIENT))
        })
    };
    formula.get_compared_term().is_some_and(|term| term.get_summands().iter().all(is_simple))
}
