//! Finds the user's assertions, error calls and harnesses in a translation unit.

use std::collections::BTreeSet;

use super::TranslationUnit;
use crate::ir::{CallGraph, Edge, Failure, FunctionId, Op, Property, Span};

impl TranslationUnit {
    /// Returns the spans of the assertions. An assertion that an error function executes unconditionally counts as part
    /// of the error call.
    pub fn find_assertions(&self) -> Vec<Span> {
        let mut spans = Vec::new();
        for (id, function) in self.program.functions.iter() {
            if self.is_error_function(id) && function.edges.values().all(|edges| edges.len() <= 1) {
                continue;
            }
            let is_assertion = |edge: &&Edge| match &edge.op {
                Op::Opaque(opaque) => {
                    function.unsupported_reason.is_some() && opaque.failures.contains(&Failure::Assertion)
                }
                op @ (Op::Skip
                | Op::Jump(..)
                | Op::Branch(..)
                | Op::Assign(..)
                | Op::Input(..)
                | Op::Declare(..)
                | Op::Clear(..)
                | Op::Load { .. }
                | Op::Store { .. }
                | Op::Call { .. }
                | Op::Fail(..)
                | Op::Stop
                | Op::Thread(..)
                | Op::Memory(..)) => *op == Op::Fail(Failure::Assertion),
            };
            spans.extend(function.edges.values().flatten().filter(is_assertion).map(|edge| edge.span));
        }
        spans
    }

    /// Returns an error if `settings.entry` names a function, other than `main`, that the file does not define.
    pub fn require_entry_function(&self) -> Result<(), super::Error> {
        match self.settings.entry.as_deref() {
            Some(name) if name != "main" && self.program.entry.is_none() => {
                Err(self.source.make_error(format!("the entry function `{name}` is not defined")))
            }
            _ => Ok(()),
        }
    }

    /// Whether any function, reachable or not, may call an error function.
    pub fn has_error_call(&self) -> bool {
        let mut edges = self.program.functions.values().flat_map(|function| function.edges.values().flatten());
        edges.any(|edge| edge.op.collect_possible_failures(self.program.wraps).contains(&Failure::ErrorCall))
    }

    /// The functions other than the entry function that have no parameters and no caller, and can reach a check.
    pub fn find_harnesses(&self) -> Vec<FunctionId> {
        let (program, calls) = (&self.program, CallGraph::new(&self.program, Property::All));
        let called: BTreeSet<FunctionId> = program
            .functions
            .keys()
            .flat_map(|caller| calls.iter_callees(caller).filter(move |callee| *callee != caller))
            .collect();
        let is_harness = |id: &FunctionId| {
            program.entry != Some(*id)
                && !called.contains(id)
                && !calls.get_effects(*id).failures.is_empty()
                && self.has_no_parameters(*id)
                && !self.is_error_function(*id)
                && !self.is_in_system_header(*id)
        };
        program.functions.keys().filter(is_harness).collect()
    }
}
