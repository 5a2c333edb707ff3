//! The Cubicle (`.cub`) format: parses protocols, and prints regions and proof certificates.

mod certificate;
mod conditions;
mod declarations;
mod exhaustiveness;
mod lexer;
mod model;
mod print;
mod scope;
mod syntax;
#[cfg(test)]
mod tests;
mod transition;
mod values;

pub use certificate::format_certificate;
pub use model::read_protocol;
pub use print::format_region;
