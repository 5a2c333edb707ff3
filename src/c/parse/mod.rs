//! Preprocesses and parses a C file, and maps its tokens back to the user's bytes.

mod compiler_probe;
pub mod conditionals;
pub mod desugar;
pub mod gcc;
pub mod includes;
pub mod keywords;
pub mod lexer;
pub mod limits;
pub mod macro_values;
pub mod macros;
pub mod origins;
pub mod parser;
pub mod preprocessed;
pub mod reader;
pub mod repair;
pub mod source_tokens;
pub mod split;
pub mod syntax;
mod validity;
