//! Generates candidate invariants.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::{Add, Mul};
use std::rc::Rc;

use dashu_int::ops::BitTest;

use super::abstraction::{as_wrapped, collect_symbol_ranges, is_abstracted};
use super::relations;
use super::samples::Samples;
use crate::algebra::{Atom, AtomKind, Formula, FormulaKind, Int, Syntax, Term};
use crate::analyze::houdini::SegmentSummary;
use crate::analyze::symbolic::Executor;
use crate::ir::{ExprTranslator, IntType, Node, Op, VarId};

const MAX_INFERRED_CANDIDATES: usize = 16;

/// Each level includes the candidates of the preceding levels.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum CandidateLevel {
    Syntactic,
    Exact,
    Inferred,
}

pub struct CandidateGenerator<'a> {
    executor: &'a Executor<'a>,
    /// Equalities taken from checks and from assignments of products.
    syntactic: Vec<Formula>,
    /// True if a proof may need equalities over the integers rather than modulo the word size, as for a division.
    needs_exact: bool,
}

fn make_variable_term(variable: VarId, ty: IntType) -> Term {
    variable.to_symbol(&ty.get_range()).into()
}

fn is_nonlinear_or_abstracted(term: &Term) -> bool {
    term.get_degree() > 1 || term.iter_factors().any(is_abstracted)
}

impl<'a> CandidateGenerator<'a> {
    pub fn new(executor: &'a Executor<'a>, segments: &BTreeMap<Node, Rc<SegmentSummary>>) -> Self {
        let sites = segments.values().flat_map(|segment| &segment.failure_sites).map(|site| site.2.clone());
        let failure_condition = Formula::make_disjunction(sites);
        let violated = Formula::collect_literals([&failure_condition])
            .into_iter()
            .filter(|literal| matches!(literal.get_kind(), FormulaKind::NonZero(_)));
        let mut syntactic: Vec<_> = violated.map(|literal| literal.not()).collect();
        for edge in executor.graph.edges.values().flatten() {
            if let Op::Assign(target, expr) = &edge.op
                && !edge.op.collect_read_variables().contains(target)
            {
                syntactic.push(
                    make_variable_term(*target, expr.get_type())
                        .make_equality(&ExprTranslator::new(true, make_variable_term).translate_value(expr)),
                );
            }
        }
        syntactic.retain(
            |candidate| matches!(candidate.get_kind(), FormulaKind::Zero(term) if is_nonlinear_or_abstracted(term)),
        );

        let values =
            segments.values().flat_map(|segment| segment.exit_states.values()).flat_map(|state| state.values.values());
        let mut atoms = values.flat_map(Syntax::collect_atoms).chain(failure_condition.collect_atoms());
        let needs_exact = atoms.any(|atom| matches!(atom.get_kind(), AtomKind::Quotient(..)))
            || Formula::collect_literals([&failure_condition])
                .iter()
                .filter_map(Formula::get_compared_term)
                .any(|term| term.get_degree() > 1);
        Self { executor, syntactic, needs_exact }
    }

    /// Returns the conjunction of the candidates up to `level` that are consistent with `samples` and not already in
    /// `invariant`.
    pub fn generate_candidates(&self, samples: &Samples, invariant: &Formula, level: CandidateLevel) -> Formula {
        let mut candidates = self.syntactic.clone();
        if level >= CandidateLevel::Exact && self.needs_exact {
            let wrapped =
                self.syntactic.iter().filter_map(|candidate| as_wrapped(candidate.get_compared_term()?.as_atom()?));
            candidates.extend(
                wrapped.filter(|(term, _)| term.get_degree() <= 2).map(|(term, _)| Formula::make_equal_zero(term)),
            );
            candidates.extend(self.generate_power_of_two_candidates(samples, invariant));
        }
        if level == CandidateLevel::Inferred {
            candidates.extend(self.infer_from_samples(samples, invariant));
        }
        Formula::make_conjunction(
            candidates
                .into_iter()
                .filter(|candidate| candidate.as_bool().is_none() && samples.is_consistent_with(candidate)),
        )
        .remove_shared_conjuncts(invariant)
    }

    fn get_variable_type(&self, variable: VarId) -> IntType {
        self.executor.context.program.get_variable(variable).ty
    }

    fn infer_from_samples(&self, samples: &Samples, invariant: &Formula) -> Vec<Formula> {
        let (variables, points) = samples.extract_points();
        let mut candidates = Vec::new();
        for relation in relations::infer_relations(&points) {
            let factor =
                |index: &usize| make_variable_term(variables[*index], self.get_variable_type(variables[*index]));
            let product =
                |(factors, c): &(Vec<usize>, i128)| factors.iter().map(factor).fold(Term::from_constant(*c), Mul::mul);
            let sum = relation.iter().map(product).fold(Term::make_zero(), Add::add);
            if candidates.len() < MAX_INFERRED_CANDIDATES
                && !invariant.get_conjuncts().contains(&Formula::make_equal_zero(&sum))
            {
                let used_indices = relation.iter().flat_map(|summand| &summand.0);
                let types = used_indices
                    .map(|index| self.get_variable_type(variables[*index]))
                    .filter(|ty| *ty != IntType::UNBOUNDED);
                let widths: BTreeSet<_> = types.map(|ty| ty.bits as usize).collect();
                candidates.extend(
                    widths.iter().map(|bits| {
                        Formula::make_equal_zero(&sum.make_modulo(&Term::from_constant(Int::ONE << *bits)))
                    }),
                );
                candidates.extend(
                    (widths.is_empty() || (self.needs_exact && sum.get_degree() <= 3))
                        .then(|| Formula::make_equal_zero(&sum)),
                );
            }
        }
        candidates
    }

    /// Generates candidates stating that a variable is a power of 2 times 1 or another variable, which shows that
    /// halving a repeatedly doubled variable is exact.
    fn generate_power_of_two_candidates(&self, samples: &Samples, invariant: &Formula) -> Vec<Formula> {
        let (variables, points) = samples.extract_points();
        let term = |index: usize| make_variable_term(variables[index], self.get_variable_type(variables[index]));
        let find_doubled_variables = |base: Option<usize>| {
            let is_doubled = |index: &usize| {
                let ratio = |point: &Vec<i128>| {
                    let divisor = base.map_or(1, |base| point[base]);
                    (point[*index].checked_rem(divisor)? == 0).then(|| point[*index] / divisor)
                };
                let ratios: Option<BTreeSet<i128>> = points.iter().map(ratio).collect();
                ratios.is_some_and(|ratios| ratios.len() > 1 && ratios.iter().all(|ratio| ratio.count_ones() == 1))
            };
            let doubled: Vec<usize> = (0..variables.len()).filter(is_doubled).collect();
            (!doubled.is_empty()).then(|| (base.map_or(Term::from_constant(1), term), doubled))
        };
        let mut bases = [None].into_iter().chain((0..variables.len()).map(Some));
        let Some((base_term, doubled)) = bases.find_map(find_doubled_variables) else { return Vec::new() };

        let ranges = collect_symbol_ranges(invariant);
        let range = |atom: &Atom| atom.as_symbol().and_then(|s| ranges.get(&s)).unwrap_or(atom.get_bounds()).clone();
        let mut candidates = Vec::new();
        for index in doubled {
            let is_upper_bound = |other: &usize| points.iter().all(|point| point[index] <= point[*other]);
            let upper_bounds: Vec<Term> = (0..variables.len()).filter(is_upper_bound).map(term).collect();
            let min_upper_bound =
                upper_bounds.iter().filter_map(|other| other.compute_bounds_with(&mut &range).high).min();
            // Zero is included below, because repeated doubling wraps around to 0.
            let multiples = (0..min_upper_bound.map_or(0, |high| high.bit_len()))
                .map(|k| base_term.scale_coefficients(&(Int::ONE << k)));
            // Use two inequalities: they share one wrapped term, whereas each equality would create its own congruence.
            let make_equality =
                |multiple: Term| term(index).make_less_equal(&multiple).and(&term(index).make_greater_equal(&multiple));
            candidates.extend([
                Formula::make_disjunction(multiples.chain([Term::make_zero()]).map(make_equality)),
                term(index).make_nonzero_test(),
            ]);
            candidates.extend(upper_bounds.iter().map(|other| term(index).make_less_equal(other)));
        }
        candidates
    }
}
