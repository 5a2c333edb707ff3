//! Proves protocols safe for any number of processes by backward reachability over cubes, with over-approximations
//! guided by finite instances.
//!
//! Based on Conchon, Goel, Krstić, Mebsout and Zaïdi, "Invariants for finite instances and beyond".

mod backward;
mod candidates;
mod cases;
mod cover;
mod cube;
mod differences;
mod elimination;
mod graph;
mod ground;
mod instance;
mod literal;
mod novelty;
mod oracle;
mod portfolio;
mod preimage;
mod sample;
mod store;
mod system;

pub use portfolio::{Observer, Options, Outcome, Progress, run_portfolio};
