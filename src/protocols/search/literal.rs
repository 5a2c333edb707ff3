//! Cube literals: a value set for an enumeration state variable, or a linear comparison of other state variables.

use num_integer::Integer;
use smallvec::SmallVec;

use crate::protocols::model::{Process, Relation};

/// Sentinel for an unused entry of `StateVar::indices`.
pub const NO_PROCESS: Process = 15;

/// Maps each process index to its new index. [`NO_PROCESS`] maps to itself.
pub type Renaming = [Process; 16];
pub const IDENTITY: Renaming = [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15];

/// A protocol variable with its process indices, or a process identifier used as a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct StateVar {
    pub variable: u16,
    pub indices: [Process; 2],
}

impl StateVar {
    const PROCESS: u16 = u16::MAX;

    pub fn from_process(process: Process) -> Self {
        Self { variable: Self::PROCESS, indices: [process, NO_PROCESS] }
    }

    pub fn as_process(self) -> Option<Process> {
        (self.variable == Self::PROCESS).then_some(self.indices[0])
    }

    #[inline]
    pub fn rename_processes(self, renaming: &Renaming) -> Self {
        Self { indices: self.indices.map(|process| renaming[usize::from(process & 15)]), ..self }
    }

    /// Returns a bit mask of the processes in `indices`.
    fn get_process_mask(self) -> u16 {
        (1 << self.indices[0] | 1 << self.indices[1]) & !(1 << NO_PROCESS)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum NumericDomain {
    /// Process identifiers and abstract values, treated as a dense order.
    Identifiers,
    Integers,
    Reals,
}

pub type LinearSum = SmallVec<[(StateVar, i64); 2]>;

/// The constraint `sum + constant <relation> 0`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Comparison {
    pub sum: LinearSum,
    pub constant: i64,
    pub relation: Relation,
    pub domain: NumericDomain,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Literal {
    /// True if the mask has the bit of the state variable's constructor set.
    In(StateVar, u64),
    Compare(Comparison),
}

/// `Ok` with a literal, or `Err` with its truth value if it simplifies to a constant.
pub type Simplified<T> = Result<T, bool>;

impl Relation {
    pub(super) fn is_satisfied_by(self, difference: i64) -> bool {
        match self {
            Self::Equal => difference == 0,
            Self::Unequal => difference != 0,
            Self::Less => difference < 0,
            Self::AtMost => difference <= 0,
        }
    }
}

impl Comparison {
    /// Returns the normal form, or the truth value if it is constant. Distinct process indices denote distinct
    /// processes.
    pub fn into_normal_form(mut self) -> Simplified<Self> {
        self.sum.sort_unstable();
        self.sum.dedup_by(|next, previous| {
            previous.1 += if next.0 == previous.0 { next.1 } else { 0 };
            next.0 == previous.0
        });
        self.sum.retain(|(_, coefficient)| *coefficient != 0);
        let Some(&(first, leading)) = self.sum.first() else {
            return Err(self.relation.is_satisfied_by(self.constant));
        };
        let is_equation = matches!(self.relation, Relation::Equal | Relation::Unequal);
        if first.as_process().is_some() {
            if is_equation {
                return Err(self.relation == Relation::Unequal);
            }
            self.relation = Relation::Less;
        }
        if (self.domain, self.relation) == (NumericDomain::Integers, Relation::Less) {
            (self.constant, self.relation) = (self.constant + 1, Relation::AtMost);
        }
        let mut divisor = self.sum.iter().fold(0, |divisor, (_, coefficient)| coefficient.gcd(&divisor));
        match self.domain {
            NumericDomain::Integers if is_equation && self.constant % divisor != 0 => {
                return Err(self.relation == Relation::Unequal);
            }
            NumericDomain::Integers => {}
            _ => divisor = divisor.gcd(&self.constant),
        }
        if is_equation && leading < 0 {
            divisor = -divisor;
        }
        self.sum.iter_mut().for_each(|(_, coefficient)| *coefficient /= divisor);
        self.constant = Integer::div_ceil(&self.constant, &divisor);
        Ok(self)
    }

    pub fn to_negation(&self) -> Self {
        let make_opposite =
            |relation, shift: i64| Self { relation, constant: shift - self.constant, ..self.scale_by_factor(-1) };
        match (self.relation, self.domain) {
            (Relation::Equal, _) => Self { relation: Relation::Unequal, ..self.clone() },
            (Relation::Unequal, _) => Self { relation: Relation::Equal, ..self.clone() },
            (Relation::AtMost, NumericDomain::Integers) => make_opposite(Relation::AtMost, 1),
            (Relation::AtMost, _) => make_opposite(Relation::Less, 0),
            (Relation::Less, _) => make_opposite(Relation::AtMost, 0),
        }
    }

    /// Multiplies `sum` and `constant` by `factor`; `relation` is unchanged.
    pub fn scale_by_factor(&self, factor: i64) -> Self {
        let sum = self.sum.iter().map(|(state_var, coefficient)| (*state_var, coefficient * factor)).collect();
        Self { sum, constant: self.constant * factor, ..*self }
    }

    pub fn get_coefficient(&self, state_var: StateVar) -> i64 {
        self.sum.iter().find(|(other, _)| *other == state_var).map_or(0, |(_, coefficient)| *coefficient)
    }

    /// Applies `renaming` to each state variable. The result is not normalized.
    pub fn rename_processes(&self, renaming: &Renaming) -> Self {
        Self {
            sum: self
                .sum
                .iter()
                .map(|(state_var, coefficient)| (state_var.rename_processes(renaming), *coefficient))
                .collect(),
            ..*self
        }
    }

    /// True if `constant` and the coefficients are small enough that combining a few comparisons cannot overflow `i64`.
    /// Larger comparisons are discarded.
    pub fn is_small(&self) -> bool {
        self.constant.abs() < 1 << 48 && self.sum.iter().all(|(_, coefficient)| coefficient.abs() < 1 << 12)
    }
}

impl Literal {
    pub fn iter_state_vars(&self) -> impl Iterator<Item = StateVar> {
        let (finite, others) = match self {
            Self::In(state_var, _) => (Some(*state_var), &[][..]),
            Self::Compare(comparison) => (None, &comparison.sum[..]),
        };
        finite.into_iter().chain(others.iter().map(|(state_var, _)| *state_var))
    }

    /// Returns a bit mask of the processes that the literal mentions.
    pub fn get_process_mask(&self) -> u16 {
        self.iter_state_vars().fold(0, |mask, state_var| mask | state_var.get_process_mask())
    }

    pub fn rename_processes(&self, renaming: &Renaming) -> Simplified<Self> {
        match self {
            Self::In(state_var, mask) => Ok(Self::In(state_var.rename_processes(renaming), *mask)),
            Self::Compare(comparison) => comparison.rename_processes(renaming).into_normal_form().map(Self::Compare),
        }
    }

    /// Returns the negation. The mask of an `In` result may have bits set that correspond to no constructor.
    pub fn to_negation(&self) -> Self {
        match self {
            Self::In(state_var, mask) => Self::In(*state_var, !mask),
            Self::Compare(comparison) => Self::Compare(comparison.to_negation()),
        }
    }
}
