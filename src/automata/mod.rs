//! Counter automata: the `.fsm` format, restructuring, and the decision procedure.

pub mod certificate;
pub mod check;
mod forward;
pub mod fsm;
mod lift;
pub mod report;
mod split;
