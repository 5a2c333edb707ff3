//! Program analyses on the intermediate representation. This module performs no file I/O.

pub mod affine;
pub mod arrays;
pub mod certification;
pub mod constant_loops;
pub mod contracts;
pub mod entry_invariants;
pub mod fixpoint;
pub mod houdini;
pub mod implications;
mod inductive;
pub mod inlining_costs;
pub mod loop_effects;
mod minimization;
mod model_guided;
pub mod obstacles;
pub mod polynomial;
pub mod prove;
pub mod refute;
pub mod regions;
pub mod summary;
pub mod symbolic;
pub mod tactic;
pub mod templates;
