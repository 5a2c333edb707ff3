//! C programs with any number of threads: proofs, failing interleavings, and sequential programs for a verifier.

pub mod interleave;
pub mod proof;
pub mod reflect;

/// Step limits for the pseudorandom interleaving searches.
pub const QUICK_INTERLEAVING_STEPS: usize = 250_000;
pub const MEDIUM_INTERLEAVING_STEPS: usize = 2_000_000;
pub const THOROUGH_INTERLEAVING_STEPS: usize = 8_000_000;

pub const WEAK_ORDER: &str = "an atomic operation with a memory order weaker than sequential consistency";
pub const WEAK_ORDER_HINT: &str = "`--memory-model sc` treats it as sequentially consistent";
