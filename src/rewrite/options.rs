//! User-configurable options of a rewrite.

use std::str::FromStr;
use std::time::Duration;

use crate::ir::Property;

/// A loop transformation in the rewrite pipeline.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Pass {
    /// Splits a loop into one loop per phase.
    Split,
    /// Replaces a loop by its closed form.
    Close,
    /// Replaces a loop by its invariant.
    Abstract,
    /// Unrolls a loop so that one iteration executes a full period of its path sequence.
    Unroll,
    /// Adds accelerated transitions that execute many iterations of one path in a single step.
    Accelerate,
}

impl Pass {
    pub const ALL: [Self; 5] = [Self::Split, Self::Close, Self::Abstract, Self::Unroll, Self::Accelerate];

    pub fn name(self) -> &'static str {
        match self {
            Self::Split => "split",
            Self::Close => "close",
            Self::Unroll => "unroll",
            Self::Abstract => "abstract",
            Self::Accelerate => "accelerate",
        }
    }
}

impl FromStr for Pass {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let format_error = || format!("the passes are {}", Self::ALL.map(Self::name).join(", "));
        Self::ALL.into_iter().find(|pass| pass.name() == name).ok_or_else(format_error)
    }
}

#[derive(Clone, Debug)]
pub struct Options {
    /// The property whose verdict the output must preserve.
    pub property: Property,
    pub passes: Vec<Pass>,
    /// The wall-clock time limit; loops not yet processed when it expires remain unchanged.
    pub timeout: Option<Duration>,
    /// Whether the input and the output are analyzed, and the results compared.
    pub audit: bool,
    /// Whether a loop is abstracted even if that may add an alarm. A proof for the output then holds for the input.
    pub over_approximates: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            property: Property::All,
            passes: Pass::ALL.to_vec(),
            timeout: None,
            audit: true,
            over_approximates: false,
        }
    }
}
