//! Cubicle's protocols: the `.cub` format, backward reachability, counterexample replay and certificates.

pub mod check;
pub mod cub;
pub mod model;
pub mod report;
pub mod search;
mod smtlib;
pub mod trace_report;
