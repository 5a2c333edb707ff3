//! The rewrite passes. Each proposes replacement text for a loop, which the validator then checks.

pub mod abstraction;
pub mod accelerate;
pub mod close;
pub mod reshape;
pub mod split;
