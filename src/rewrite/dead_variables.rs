//! Determines the variables whose assignments a replacement may omit.

use memchr::memmem;

use crate::analyze::symbolic::Executor;
use crate::c::TranslationUnit;
use crate::ir::{Node, Storage, VarId};

/// Liveness in one function, including its enclosing loops and inlined callees.
#[derive(Clone, Copy)]
pub struct DeadVariables<'a> {
    executor: &'a Executor<'a>,
    /// True if the function has a CBMC contract clause or an ACSL comment. The graph lacks the reads of both.
    has_annotations: bool,
}

impl<'a> DeadVariables<'a> {
    /// `executor` must have the graph of a function of `unit`.
    pub fn new(unit: &TranslationUnit, executor: &'a Executor<'a>) -> Self {
        let span = unit.program.functions[executor.graph.frames[0].function].span;
        let text = unit.get_byte_range(span).map_or(&unit.source.text[..], |range| &unit.source.text[range]);
        let has_acsl = [b"/*@", b"//@"].iter().any(|marker| memmem::find(text, *marker).is_some());
        Self { executor, has_annotations: has_acsl || unit.has_contract_clause(span) }
    }

    /// True if no execution from `node` reads the value that `variable` has there. A static variable or a promoted field
    /// is never dead, since code outside the graph may read it. A variable whose address escapes is memory, and has no
    /// `VarId`.
    pub fn is_dead(&self, variable: VarId, node: Node) -> bool {
        !self.has_annotations
            && self.executor.context.program.get_variable(variable).storage == Storage::Local
            && !self.executor.liveness.is_live(variable, node)
    }
}
