//! Text formats of counter automata: parses Aspic and FAST models, and prints models, Horn clauses and DOT graphs.

mod export;
mod expression;
mod lexer;
mod model;
mod print;
mod script;
mod strategy;
#[cfg(test)]
mod tests;

pub use export::{to_chc, to_dot};
pub use model::{DefinitionOffsets, read_automaton, read_automaton_with_offsets};
pub use print::format_model;
pub use strategy::RegionNames;
