//! Generates candidate invariants: generalizes a cube to a larger one that is still unreachable in the finite
//! instances.

use itertools::Itertools;

use super::cube::{Cube, CubeConstraints};
use super::elimination::eliminate_variable;
use super::literal::{Comparison, Literal, NumericDomain, Renaming};
use super::oracle::ReachabilityOracle;
use super::system::System;
use crate::protocols::model::Relation;

/// Equals the largest feature combination (triples) that the novelty-based exploration tracks.
const MAX_CONSERVATIVE_LITERALS: usize = 3;
/// Subsets up to this size are enumerated; larger aggressive candidates are found by removing literals one at a time.
const MAX_AGGRESSIVE_LITERALS: usize = 4;
/// Maximum number of literals of a cube that are considered.
const MAX_POOL_SIZE: usize = 40;
const MAX_CONSEQUENCE_COUNT: usize = 6;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum GeneralizationLevel {
    /// No candidates are generated.
    Disabled,
    Conservative,
    Aggressive,
}

pub struct CandidateGenerator<'a> {
    level: GeneralizationLevel,
    system: &'a System<'a>,
    /// Cubes that are reachable or that the search cannot prove unreachable.
    rejected_cubes: Vec<CubeConstraints<'a>>,
}

/// The literals over a subset of a cube's processes, with cached reachability results for their subsets.
struct LiteralPool {
    literals: Vec<Literal>,
    /// For each instance and renaming, the instance index and the store column of each literal.
    columns: Vec<(usize, Vec<usize>)>,
    /// Bit masks of literal sets that a stored state satisfies; all their subsets are reachable.
    reachable: Vec<u64>,
}

impl<'a> CandidateGenerator<'a> {
    pub fn new(system: &'a System, level: GeneralizationLevel) -> Self {
        Self { system, level, rejected_cubes: Vec::new() }
    }

    pub fn reject_cube(&mut self, cube: &Cube) {
        self.rejected_cubes.extend(cube.to_constraints(self.system));
    }

    /// Returns a generalization of `cube` that `oracle` does not reach. Prefers candidates without numeric literals,
    /// whose pre-images may diverge, then fewer processes, then fewer literals.
    pub fn generalize_cube(&self, cube: &Cube, oracle: &mut ReachabilityOracle) -> Option<Cube> {
        if self.level == GeneralizationLevel::Disabled {
            return None;
        }
        let implied = derive_consequences(cube).into_iter().chain(cube.literals.iter().cloned());
        let all_literals: Vec<Literal> =
            implied.flat_map(|literal| self.compute_weakenings(&literal)).unique().collect();
        let is_numeric = |literal: &Literal| matches!(literal, Literal::Compare(comparison) if comparison.domain != NumericDomain::Identifiers);
        let non_numeric: Vec<Literal> = all_literals.iter().filter(|literal| !is_numeric(literal)).cloned().collect();
        let preferred =
            (non_numeric.len() < all_literals.len()).then(|| self.find_candidate(cube, &non_numeric, oracle)).flatten();
        preferred.or_else(|| self.find_candidate(cube, &all_literals, oracle))
    }

    /// Returns the maximum number of literals in an enumerated candidate, which also bounds its process count.
    fn get_max_literal_count(&self) -> usize {
        if self.level == GeneralizationLevel::Aggressive { MAX_AGGRESSIVE_LITERALS } else { MAX_CONSERVATIVE_LITERALS }
    }

    fn find_candidate(&self, cube: &Cube, literals: &[Literal], oracle: &mut ReachabilityOracle) -> Option<Cube> {
        let is_fixed = self.system.protocol.fixed_process_count.is_some();
        let sizes = if is_fixed {
            cube.process_count..=cube.process_count
        } else {
            0..=cube.process_count.min(oracle.get_max_process_count()).min(self.get_max_literal_count())
        };
        let mut unreachable = Vec::new();
        for size in sizes.filter(|_| oracle.get_max_process_count() > 0).collect_vec() {
            let process_masks = (0..cube.process_count)
                .combinations(size)
                .map(|process_mask| process_mask.iter().fold(0, |bits, process| bits | 1 << process));
            let mut pools: Vec<_> = process_masks
                .map(|process_mask: u16| (process_mask, LiteralPool::new(self.system, literals, process_mask, oracle)))
                .collect();
            pools.retain_mut(|(_, pool)| !pool.is_reachable((1 << pool.literals.len()) - 1, oracle));
            for count in 1..=self.get_max_literal_count() {
                for (process_mask, pool) in &mut pools {
                    for subset in enumerate_subsets(pool.literals.len(), count) {
                        if pool.is_known_reachable(subset) {
                            continue;
                        }
                        let selected = pool.get_literals(subset);
                        let uses_all = is_fixed
                            || selected.iter().fold(0, |mask, literal| mask | literal.get_process_mask())
                                == *process_mask;
                        if uses_all
                            && !pool.is_reachable(subset, oracle)
                            && let Some(candidate) = self.try_build_candidate(&selected)
                        {
                            return Some(self.expand_value_masks(candidate, oracle));
                        }
                    }
                }
            }
            unreachable.extend(pools.into_iter().map(|(_, pool)| pool));
        }
        unreachable
            .iter_mut()
            .filter(|_| self.level == GeneralizationLevel::Aggressive)
            .find_map(|pool| self.minimize_pool(pool, oracle))
    }

    /// Greedily removes literals from `pool`, whose conjunction is unreachable, while the remainder stays unreachable.
    fn minimize_pool(&self, pool: &mut LiteralPool, oracle: &mut ReachabilityOracle) -> Option<Cube> {
        let mut subset = (1 << pool.literals.len()) - 1;
        let mut candidate = self.try_build_candidate(&pool.literals)?;
        for dropped in (0..pool.literals.len()).rev() {
            let rest = subset & !(1 << dropped);
            if !pool.is_known_reachable(rest)
                && !pool.is_reachable(rest, oracle)
                && let Some(weaker) = self.try_build_candidate(&pool.get_literals(rest))
            {
                (subset, candidate) = (rest, weaker);
            }
        }
        Some(self.expand_value_masks(candidate, oracle))
    }

    fn try_build_candidate(&self, literals: &[Literal]) -> Option<Cube> {
        let candidate = Cube::from_literals(self.system, literals);
        let is_rejected = self.rejected_cubes.iter().any(|rejected| rejected.is_subsumed_by(&candidate));
        (!is_rejected && self.system.find_initial_cases(&candidate.to_constraints(self.system)?, 1).is_empty())
            .then_some(candidate)
    }

    /// Adds constructors to each enumeration mask of `candidate` while it stays unreachable.
    fn expand_value_masks(&self, mut candidate: Cube, oracle: &mut ReachabilityOracle) -> Cube {
        for index in 0..candidate.literals.len() {
            let Literal::In(state_var, mask) = candidate.literals[index] else { continue };
            let full_mask = self.system.full_masks[self.system.get_mask_index(state_var)];
            for value in (0..64).map(|value| 1 << value).filter(|value| full_mask & !mask & value != 0) {
                let mut weaker = candidate.clone();
                let Literal::In(_, mask) = &mut weaker.literals[index] else { continue };
                *mask |= value;
                if *mask != full_mask
                    && oracle.find_witness(&weaker).is_none()
                    && self.try_build_candidate(&weaker.literals).is_some()
                {
                    candidate = weaker;
                }
            }
        }
        candidate
    }

    /// Returns the consequences of `literal` that may appear in a candidate, weakest first. Bounds with large constants
    /// are excluded, because a depth-limited instance would satisfy them spuriously.
    fn compute_weakenings(&self, literal: &Literal) -> Vec<Literal> {
        let Literal::Compare(comparison) = literal else { return vec![literal.clone()] };
        if comparison.domain == NumericDomain::Identifiers {
            return vec![literal.clone()];
        }
        let make_comparison = |base: &Comparison, relation, constant| Comparison { relation, constant, ..base.clone() };
        let inequalities = match comparison.relation {
            Relation::Equal => {
                vec![
                    make_comparison(comparison, Relation::AtMost, comparison.constant),
                    make_comparison(&comparison.scale_by_factor(-1), Relation::AtMost, -comparison.constant),
                ]
            }
            Relation::Unequal => Vec::new(),
            _ => vec![comparison.clone()],
        };
        let make_zero_bounds = |inequality: &Comparison| {
            let is_strict = inequality.constant > 0 || inequality.relation == Relation::Less;
            [
                (inequality.constant >= 0).then(|| make_comparison(inequality, Relation::AtMost, 0)),
                (inequality.constant >= 0 && is_strict).then(|| make_comparison(inequality, Relation::Less, 0)),
            ]
        };
        let unit = if comparison.domain == NumericDomain::Reals { self.system.protocol.scale } else { 1 };
        let has_small_constant =
            |comparison: &Comparison| comparison.constant.abs() <= unit * if comparison.sum.len() == 1 { 8 } else { 1 };
        let weakened = inequalities
            .iter()
            .flat_map(make_zero_bounds)
            .flatten()
            .chain([comparison.clone()].into_iter().filter(has_small_constant));
        weakened.filter_map(|comparison| comparison.into_normal_form().ok()).map(Literal::Compare).collect()
    }
}

impl LiteralPool {
    fn new(system: &System, literals: &[Literal], process_mask: u16, oracle: &mut ReachabilityOracle) -> Self {
        let literals: Vec<_> = literals
            .iter()
            .filter(|literal| literal.get_process_mask() & !process_mask == 0)
            .take(MAX_POOL_SIZE)
            .cloned()
            .collect();
        let processes: Vec<usize> = (0..16).filter(|process| process_mask >> process & 1 == 1).collect();
        let mut columns = Vec::new();
        for (instance_index, instance) in oracle.instances.iter_mut().enumerate() {
            for images in instance.layout.enumerate_renamings(system, processes.len()) {
                let mut renaming: Renaming = images;
                processes.iter().zip(images).for_each(|(process, image)| renaming[*process] = image);
                columns.push((
                    instance_index,
                    literals
                        .iter()
                        .map(|literal| instance.store.update_column(instance.layout.ground_literal(literal, &renaming)))
                        .collect(),
                ));
            }
        }
        system.record_work(10 * columns.len() * literals.len() + literals.len().pow(3));
        Self { literals, columns, reachable: Vec::new() }
    }

    fn get_literals(&self, subset: u64) -> Vec<Literal> {
        iter_set_bits(subset).map(|index| self.literals[index].clone()).collect()
    }

    fn is_known_reachable(&self, subset: u64) -> bool {
        self.reachable.iter().any(|reachable_mask| subset & !reachable_mask == 0)
    }

    fn is_reachable(&mut self, subset: u64, oracle: &ReachabilityOracle) -> bool {
        let satisfied = self.columns.iter().find_map(|(instance, columns)| {
            let store = &oracle.instances[*instance].store;
            oracle.system.record_work(store.estimate_query_cost() + 4);
            let state = store.find_first_state(iter_set_bits(subset).map(|index| columns[index]))?;
            Some(
                columns
                    .iter()
                    .enumerate()
                    .fold(0, |bits, (index, column)| bits | u64::from(store.has_bit(*column, state)) << index),
            )
        });
        self.reachable.extend(satisfied);
        satisfied.is_some()
    }
}

/// Derives comparisons by eliminating each numeric state variable of `cube` in turn, for example `a < c` from `a < b`
/// and `b < c`.
fn derive_consequences(cube: &Cube) -> Vec<Literal> {
    let numeric = cube.literals.iter().filter_map(|literal| match literal {
        Literal::Compare(comparison) if comparison.domain != NumericDomain::Identifiers => Some(comparison),
        _ => None,
    });
    let state_vars = numeric.clone().flat_map(|comparison| &comparison.sum).map(|(state_var, _)| *state_var).unique();
    let select_mentioning =
        |state_var| numeric.clone().filter(|comparison| comparison.get_coefficient(state_var) != 0).cloned().collect();
    state_vars
        .filter_map(|state_var| eliminate_variable(state_var, select_mentioning(state_var)))
        .flatten()
        .take(MAX_CONSEQUENCE_COUNT)
        .map(Literal::Compare)
        .collect()
}

fn iter_set_bits(subset: u64) -> impl Iterator<Item = usize> {
    std::iter::successors(Some(subset), |rest| Some(rest & rest.wrapping_sub(1)))
        .take_while(|rest| *rest != 0)
        .map(|rest| rest.trailing_zeros() as usize)
}

/// Yields the bit masks of all `count`-element subsets of `element_count` elements, using Gosper's algorithm.
fn enumerate_subsets(element_count: usize, count: usize) -> impl Iterator<Item = u64> {
    let next = |subset: &u64| {
        let carried = subset + (subset & subset.wrapping_neg());
        Some(carried | (subset ^ carried) >> (subset.trailing_zeros() + 2))
    };
    std::iter::successors(Some((1 << count) - 1), next).take_while(move |subset| subset >> element_count == 0)
}
