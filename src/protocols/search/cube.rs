//! Cubes: sets of states in which some distinct processes satisfy a conjunction of literals.

use super::differences::{DifferenceBounds, as_difference};
use super::elimination::is_possibly_satisfiable;
use super::literal::{Comparison, IDENTITY, Literal, NumericDomain, Renaming, StateVar};
use super::system::{MAX_CUBE_PROCESS_COUNT, System};
use crate::protocols::model::{Condition, Process, Region, Relation};

/// Cubes with more processes skip renamings that only permute symmetric processes, since there are too many to
/// enumerate.
const SYMMETRY_REDUCTION_THRESHOLD: usize = 6;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Cube {
    pub process_count: usize,
    /// Sorted by the highest process index mentioned, so that a renaming can be built and tested incrementally.
    pub literals: Vec<Literal>,
    /// For each process, the last earlier process that is symmetric to it. Computed only if `process_count` exceeds
    /// `SYMMETRY_REDUCTION_THRESHOLD`.
    pub symmetric_predecessors: [Option<Process>; MAX_CUBE_PROCESS_COUNT],
}

/// The constraints of a cube, indexed for fast entailment queries.
#[derive(Clone)]
pub struct CubeConstraints<'a> {
    system: &'a System<'a>,
    pub process_count: usize,
    masks: Vec<u64>,
    /// The enumeration state variables whose mask excludes at least one constructor.
    constrained_vars: Vec<StateVar>,
    /// The assumed comparisons. None is implied by the preceding ones.
    pub comparisons: Vec<Comparison>,
    differences: DifferenceBounds,
    /// True if `comparisons` contains one that is not a difference constraint.
    has_general_sums: bool,
}

impl Cube {
    pub fn new(process_count: usize, mut literals: Vec<Literal>) -> Self {
        let rank = |literal: &Literal| 16 - literal.get_process_mask().leading_zeros();
        literals.sort_unstable_by(|a, b| rank(a).cmp(&rank(b)).then_with(|| a.cmp(b)));
        let are_symmetric = |first: Process, second: usize| {
            let mut swap = IDENTITY;
            swap.swap(first.into(), second);
            literals.iter().all(|literal| literal.rename_processes(&swap).is_ok_and(|image| literals.contains(&image)))
        };
        let mut symmetric_predecessors = [None; MAX_CUBE_PROCESS_COUNT];
        for later in (0..process_count).filter(|_| process_count > SYMMETRY_REDUCTION_THRESHOLD) {
            symmetric_predecessors[later] = (0..later as Process).rfind(|earlier| are_symmetric(*earlier, later));
        }
        Self { process_count, literals, symmetric_predecessors }
    }

    /// Returns the constraints of the cube, or `None` if its literals are contradictory.
    pub fn to_constraints<'a>(&self, system: &'a System) -> Option<CubeConstraints<'a>> {
        let mut constraints = CubeConstraints::new(system, self.process_count);
        self.literals.iter().all(|literal| constraints.assume_literal(literal)).then_some(constraints)
    }

    /// Builds a cube from `literals`, renumbered to omit unmentioned processes unless the protocol has a fixed process
    /// count.
    pub fn from_literals(system: &System, literals: &[Literal]) -> Self {
        if let Some(process_count) = system.protocol.fixed_process_count {
            return Self::new(process_count, literals.to_vec());
        }
        let (process_mask, mut renaming) =
            (literals.iter().fold(0, |mask, literal| mask | literal.get_process_mask()), IDENTITY);
        (0..)
            .zip((0..16).filter(|process| process_mask >> process & 1 == 1))
            .for_each(|(new, old)| renaming[old] = new);
        Self::new(
            process_mask.count_ones() as usize,
            literals.iter().filter_map(|literal| literal.rename_processes(&renaming).ok()).collect(),
        )
    }

    pub fn to_region(&self, system: &System) -> Region {
        let flatten_conjunction =
            |condition| if let Condition::All(parts) = condition { parts } else { vec![condition] };
        let condition = Condition::All(
            self.literals.iter().flat_map(|literal| flatten_conjunction(system.decompile_literal(literal))).collect(),
        );
        Region { parameter_count: self.process_count - system.protocol.get_first_parameter(), condition, line: 0 }
    }
}

impl<'a> CubeConstraints<'a> {
    pub fn new(system: &'a System, process_count: usize) -> Self {
        let (masks, differences) = (system.full_masks.clone(), DifferenceBounds::default());
        Self {
            system,
            process_count,
            masks,
            constrained_vars: Vec::new(),
            comparisons: Vec::new(),
            differences,
            has_general_sums: false,
        }
    }

    pub fn get_system(&self) -> &'a System<'a> {
        self.system
    }

    pub fn get_mask(&self, state_var: StateVar) -> u64 {
        self.masks[self.system.get_mask_index(state_var)]
    }

    /// Returns the truth value of `literal` under `renaming`, or `None` if it does not follow directly. `renaming` must
    /// be injective.
    #[inline]
    pub fn evaluate_literal(&self, literal: &Literal, renaming: &Renaming) -> Option<bool> {
        self.system.record_work(1);
        match literal {
            Literal::In(state_var, mask) => {
                let allowed = self.get_mask(state_var.rename_processes(renaming));
                if allowed & !mask == 0 { Some(true) } else { (allowed & mask == 0).then_some(false) }
            }
            Literal::Compare(comparison) => self.evaluate_comparison(comparison, renaming),
        }
    }

    fn evaluate_comparison(&self, comparison: &Comparison, renaming: &Renaming) -> Option<bool> {
        match as_difference(&comparison.sum) {
            Some(operands) => {
                let operands = operands.map(|operand| operand.map(|state_var| state_var.rename_processes(renaming)));
                self.differences.evaluate_difference(operands, comparison.constant, comparison.relation)
            }
            None if self.has_general_sums => {
                let normalized = comparison.rename_processes(renaming).into_normal_form().ok()?;
                let implies_query = |known: &Comparison| {
                    let is_tighter = normalized.relation >= Relation::Less && known.constant > normalized.constant;
                    *known == normalized
                        || (known.sum == normalized.sum && known.relation != Relation::Unequal && is_tighter)
                };
                self.comparisons.iter().any(implies_query).then_some(true)
            }
            None => None,
        }
    }

    /// Adds `literal`, which must be in normal form if it is a comparison. Returns false on a contradiction, after
    /// which `self` is invalid.
    pub fn assume_literal(&mut self, literal: &Literal) -> bool {
        if let Some(truth) = self.evaluate_literal(literal, &IDENTITY) {
            return truth;
        }
        match literal {
            Literal::In(state_var, mask) => {
                let slot = self.system.get_mask_index(*state_var);
                if self.masks[slot] == self.system.full_masks[slot] {
                    self.constrained_vars.push(*state_var);
                }
                self.masks[slot] &= mask;
                true
            }
            Literal::Compare(comparison) if !comparison.is_small() => true,
            Literal::Compare(comparison) => self.assume_comparison(comparison),
        }
    }

    fn assume_comparison(&mut self, comparison: &Comparison) -> bool {
        self.comparisons.push(comparison.clone());
        self.system.record_work(self.comparisons.len() * if self.has_general_sums { 200 } else { 10 });
        if comparison.sum.iter().any(|(state_var, _)| state_var.as_process().is_some()) {
            (0..self.process_count as Process)
                .for_each(|process| self.differences.add_state_var(StateVar::from_process(process)));
        }
        match as_difference(&comparison.sum) {
            Some(operands) if !self.differences.assume_difference(operands, comparison) => return false,
            Some(_) => {}
            None => self.has_general_sums = true,
        }
        let same_domain = self.comparisons.iter().filter(|other| other.domain == comparison.domain);
        !self.has_general_sums
            || comparison.domain == NumericDomain::Identifiers
            || is_possibly_satisfiable(same_domain.cloned().collect())
    }

    /// Converts to a cube that uses `comparisons` instead of `self.comparisons`.
    pub fn to_cube_with_comparisons(&self, comparisons: Vec<Comparison>) -> Cube {
        let finite_literals =
            self.constrained_vars.iter().map(|state_var| Literal::In(*state_var, self.get_mask(*state_var)));
        Cube::new(self.process_count, finite_literals.chain(comparisons.into_iter().map(Literal::Compare)).collect())
    }

    pub fn to_cube(&self) -> Cube {
        self.to_cube_with_comparisons(self.comparisons.clone())
    }
}
