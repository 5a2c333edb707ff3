//! An input plan determines every input of one execution, whichever of them the execution reads.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, Hash};
use std::rc::Rc;

use fastrand::Rng;
use rustc_hash::FxBuildHasher;

use crate::analyze::refute::{InputStrategy, ValuePool};
use crate::ir::IntType;
use crate::ir::machine::InstructionId;

/// The number of innermost calls that distinguish two executions of one instruction.
const CONTEXT_DEPTH: usize = 4;

/// A hash of an instruction and its calling context.
pub type SiteId = u64;

pub fn compute_site_id(site: impl Hash, calls: &[InstructionId]) -> SiteId {
    FxBuildHasher.hash_one((site, &calls[calls.len().saturating_sub(CONTEXT_DEPTH)..]))
}

#[derive(Clone, Debug)]
pub enum Pattern {
    /// These values, repeated.
    Periodic(Rc<[i128]>),
    /// An independent choice among these values for each index.
    Choice(Rc<[i128]>),
    Random(InputStrategy),
}

impl Pattern {
    pub fn from_constant(value: i128) -> Self {
        Self::Periodic([value].into())
    }
}

/// The values of one input site, indexed by occurrence, or of the objects of one allocation site, indexed by offset.
#[derive(Clone, Debug)]
pub struct Stream {
    pub pattern: Pattern,
    pub seed: u64,
    /// Values that take precedence over `pattern`.
    pub overrides: BTreeMap<u64, i128>,
    pub is_memory: bool,
    /// Whether `pattern` gives each byte of a wider read, and not its whole value.
    pub is_bytewise: bool,
    /// The type of the first read.
    pub ty: IntType,
    /// What the latest execution read.
    pub usage: StreamUsage,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct StreamUsage {
    pub read_count: u64,
    pub first_value: i128,
    pub last_index: u64,
}

impl Stream {
    pub fn set_pattern(&mut self, pattern: Pattern) {
        self.pattern = pattern;
        self.overrides.clear();
    }

    /// Returns the value of type `ty` at `index`, where it occupies `size` indices.
    pub fn compute_value(&self, index: u64, size: u8, ty: IntType, pool: &ValuePool) -> i128 {
        let compute_element = |index: u64| {
            let create_rng = || Rng::with_seed(FxBuildHasher.hash_one((self.seed, index)));
            match &self.pattern {
                Pattern::Periodic(values) => values[(index % values.len() as u64) as usize],
                Pattern::Choice(values) => values[create_rng().u32(..values.len() as u32) as usize],
                Pattern::Random(strategy) => pool.generate_input(*strategy, ty, &mut create_rng()),
            }
        };
        ty.convert_value(match self.overrides.get(&index) {
            Some(value) => *value,
            None if self.is_bytewise && size > 1 => {
                (0..size).map(|byte| (compute_element(index.wrapping_add(byte.into())) & 0xff) << (8 * byte)).sum()
            }
            None => compute_element(index / u64::from(size)),
        })
    }
}

#[derive(Clone, Debug, Default)]
pub struct Plan {
    /// An execution adds the streams that are missing.
    pub streams: BTreeMap<SiteId, Stream>,
    pub seed: u64,
    /// The patterns of new streams; if `None`, each gets a random one.
    pub default_scalar_pattern: Option<Pattern>,
    pub default_memory_pattern: Option<Pattern>,
}

impl Plan {
    /// Returns a plan with one value for all scalar inputs, and one for all bytes.
    pub fn from_constants(scalar: i128, byte: u8) -> Self {
        Self {
            default_scalar_pattern: Some(Pattern::from_constant(scalar)),
            default_memory_pattern: Some(Pattern::from_constant(byte.into())),
            ..Self::default()
        }
    }

    /// Returns a copy in which `edit` has changed the stream `site`.
    pub fn with_edited_stream(&self, site: SiteId, edit: impl FnOnce(&mut Stream)) -> Self {
        let mut plan = self.clone();
        plan.streams.get_mut(&site).map(edit);
        plan
    }
}
