//! Options that select the analysis for a model.

use std::time::Duration;

use crate::analyze::fixpoint;

/// If `method`, `restructuring` and `fixpoint` are all `None`, the analyses run in order of increasing cost.
#[derive(Clone, Debug, Default)]
pub struct Options {
    pub method: Option<Method>,
    pub restructuring: Option<Restructuring>,
    pub fixpoint: Option<fixpoint::Options>,
    pub timeout: Option<Duration>,
}

impl Options {
    pub(super) fn has_explicit_analysis(&self) -> bool {
        self.method.is_some() || self.restructuring.is_some() || self.fixpoint.is_some()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Method {
    Forward,
    Transformers,
    TransformerLists,
    IteratedTransformers,
}

impl Method {
    pub const ALL: [Self; 4] = [Self::Forward, Self::Transformers, Self::TransformerLists, Self::IteratedTransformers];

    pub fn get_name(self) -> &'static str {
        match self {
            Self::Forward => "forward",
            Self::Transformers => "transformers",
            Self::TransformerLists => "transformer-lists",
            Self::IteratedTransformers => "iterated-transformers",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Restructuring {
    Direct,
    Split,
    Merged,
    MergedThenSplit,
}

impl Restructuring {
    pub const ALL: [Self; 4] = [Self::Direct, Self::Split, Self::Merged, Self::MergedThenSplit];

    pub fn get_name(self) -> &'static str {
        match self {
            Self::Direct => "direct",
            Self::Split => "split",
            Self::Merged => "merged",
            Self::MergedThenSplit => "merged-then-split",
        }
    }
}
