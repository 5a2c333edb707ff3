//! Expresses a goal of a case as a combination of its equations, by ideal membership.

use std::rc::Rc;

use dashu_int::ops::BitTest;
use itertools::Itertools;

use super::super::case::to_ring_element;
use super::super::cofactors::Derivation;
use super::super::ideal::{Ideal, WorkBudget, minimize_assumptions};
use super::super::ring::{AssumptionSet, Monomial, Polynomial, RING_BITS, Unknown};
use super::equations::{Case, Equation, Goal, Tier};
use super::expansion::{Expansion, make_monomial};
use crate::algebra::compute_abs;
use crate::smt::plain::{Int, Term};

/// States that `2^shift * goal` plus each equation times its cofactor is a multiple of `2^(shift + width)`, coefficient
/// by coefficient.
pub struct Combination {
    pub goal: Term,
    pub width: u32,
    pub shift: u32,
    /// Each equation, with the monomials and coefficients of its cofactor.
    pub summands: Vec<(Equation, Vec<(Term, Int)>)>,
    pub uses_boundaries: bool,
}

/// The atom of each unknown. Outer atoms come first, so that the ideal eliminates them first.
struct Atoms(Vec<Term>);

impl Atoms {
    fn new(case: &Case) -> Self {
        let expansions = case.equations.iter().map(|e| &e.expansion).chain(case.goals.iter().map(|g| &g.expansion));
        Self(expansions.flat_map(|expansion| expansion.0.keys().flatten().copied()).sorted().rev().dedup().collect())
    }

    /// Returns a polynomial that is zero if and only if `expansion` is a multiple of `2^width`.
    fn lower_congruence(&self, expansion: &Expansion, width: u32) -> Option<Polynomial> {
        let lower_summand = |(atoms, coefficient): (&Vec<Term>, &Int)| {
            let monomial = atoms.iter().try_fold(Monomial::ONE, |product, atom| {
                let index = self.0.binary_search_by(|other| atom.cmp(other)).ok()?;
                product.multiply_monomial(Monomial::from_unknown(Unknown::new(u8::try_from(index + 1).ok()?)?))
            })?;
            Some((monomial, to_ring_element(coefficient) << (RING_BITS - width)))
        };
        Some(Polynomial::new(expansion.0.iter().map(lower_summand).collect::<Option<_>>()?, 0))
    }

    fn lift_monomial(&self, monomial: Monomial) -> Term {
        let atoms = monomial.iter_factors().map(|unknown| self.0[usize::from(unknown.get()) - 1]);
        make_monomial(&atoms.sorted().collect_vec())
    }
}

/// Finds a combination that excludes the model of `case`. Tight inequalities are premises only if `uses_boundaries`.
pub fn find_combination(case: &Case, uses_boundaries: bool, budget: &WorkBudget) -> Option<Combination> {
    let atoms = Atoms::new(case);
    let lower_tier = |tier| {
        let equations = case.equations.iter().enumerate().filter(move |(_, equation)| equation.tier == tier);
        equations.filter_map(|(index, equation)| {
            let mut generator = atoms.lower_congruence(&equation.expansion, equation.width)?;
            generator.derivation = Some(Rc::new(Derivation::Generator(index)));
            Some(generator)
        })
    };
    let (required, mut optional) = (lower_tier(Tier::Required).collect_vec(), Vec::new());
    for tier in [Tier::Required, Tier::Case].into_iter().chain(uses_boundaries.then_some(Tier::Boundary)) {
        if tier != Tier::Required {
            let previous_count = optional.len();
            let generators = lower_tier(tier).zip(previous_count as u32..AssumptionSet::BITS);
            optional.extend(generators.map(|(generator, index)| generator.with_assumptions(1 << index)));
            if optional.len() == previous_count {
                continue;
            }
        }
        let ideal = Ideal::new([&required[..], &optional].concat(), budget);
        for goal in &case.goals {
            let prove_congruence = |width| {
                let polynomial = atoms.lower_congruence(&goal.expansion, width)?;
                Some((ideal.prove_membership(&polynomial)?, polynomial, width))
            };
            let Some((proof, polynomial, width)) = list_widths(case, goal).map_while(prove_congruence).last() else {
                continue;
            };
            let proof = minimize_assumptions(&required, optional, &polynomial, proof, budget);
            return lift_proof(case, &atoms, &proof, goal.term, width, tier == Tier::Boundary);
        }
    }
    None
}

/// Returns increasing widths `w` such that a congruence of `goal` modulo `2^w` excludes its value.
fn list_widths(case: &Case, goal: &Goal) -> impl Iterator<Item = u32> {
    let bound = goal.term.get_node().bounds.compute_abs().high;
    let max_width = bound.map_or(RING_BITS, |bound| (bound.bit_len() as u32).clamp(1, RING_BITS));
    let min_width = (compute_abs(&goal.value).bit_len() as u32).min(max_width);
    let widths = case.equations.iter().map(|equation| equation.width).chain([64, 96, RING_BITS]);
    widths.map(|width| width.min(max_width)).filter(|width| *width >= min_width).sorted().dedup()
}

/// Converts `proof`, a result of [`Ideal::prove_membership`], to integer cofactors.
fn lift_proof(
    case: &Case,
    atoms: &Atoms,
    proof: &Polynomial,
    goal: Term,
    width: u32,
    uses_boundaries: bool,
) -> Option<Combination> {
    // A contradiction is a power of two, so it shows that -1 is a multiple of a larger one.
    let (goal, width) =
        if proof.is_zero() { (goal, width) } else { ((-1).into(), RING_BITS - proof.compute_valuation()) };
    let cofactors = proof.derivation.as_ref().map_or(Some(Default::default()), |d| d.compute_cofactors())?;
    let scale_cofactor = |(index, cofactor): (usize, Polynomial)| {
        let equation = &case.equations[index];
        (equation, cofactor.scale_coefficients(1 << (RING_BITS - equation.width)))
    };
    let cofactors = cofactors.into_iter().map(scale_cofactor).filter(|(_, cofactor)| !cofactor.is_zero()).collect_vec();
    let valuation =
        cofactors.iter().map(|(_, cofactor)| cofactor.compute_valuation()).fold(RING_BITS - width, u32::min);
    let lift_summand = |&(monomial, coefficient): &(Monomial, u128)| {
        (atoms.lift_monomial(monomial), Int::from(coefficient.cast_signed() >> valuation))
    };
    let summands = cofactors
        .iter()
        .map(|(equation, cofactor)| ((*equation).clone(), cofactor.get_summands().iter().map(lift_summand).collect()));
    Some(Combination {
        goal,
        width,
        shift: RING_BITS - width - valuation,
        summands: summands.collect(),
        uses_boundaries,
    })
}
