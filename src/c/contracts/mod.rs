//! The C text of loop contracts: `parser` reads the user's clauses, and `clauses` and `arithmetic` print inferred ones.

pub mod arithmetic;
pub mod clauses;
pub mod parser;
