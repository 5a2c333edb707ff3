//! The C front end: translates source bytes to the IR, and maps token spans back to byte ranges.

mod checks;
mod compile_commands;
mod compiler_options;
pub mod contracts;
pub mod exactness;
mod guards;
pub mod libc;
mod line_directives;
pub mod link;
mod lower;
mod macro_constants;
mod macro_guards;
mod name_usage;
pub mod outline;
mod parse;
pub mod print;
mod promotion;
mod settings;
mod target;
#[cfg(test)]
mod tests;
mod tokens;
mod unit;

pub use compile_commands::CompilationDatabase;
pub use line_directives::{insert_line_directives, quote_path};
pub use lower::Promotion;
pub use parse::desugar::contracts::{ClauseKind, ContractClause};
pub use parse::includes::{list_included_files, scan_included_files};
pub use settings::{DataModel, Dialect, MemoryModel, OptionalChecks, Settings, VolatileReads};
pub use target::Target;
pub use unit::{SourceLocation, TranslationUnit, read_translation_unit};

pub use crate::source::{Error, Source};
pub use parse::lexer::is_write_operator;
