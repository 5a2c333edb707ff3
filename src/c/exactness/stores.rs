//! Guards against a store to a `const` object or a string literal, which CBMC does not detect.

use lang_c::ast::Expression;
use lang_c::span::Node;

use super::expressions::{Operand, Storage};
use super::order::Effect;
use super::{Analyzer, Impact};
use crate::ir::Span;

pub const CONSTANT_STORE: &str = "a pointer through which a `const` object or a string literal may be modified";

impl Analyzer<'_> {
    /// Whether the `reachable` items have a pointer to a constant, and a conversion that removes `const`.
    pub(super) fn may_store_to_constant(&self, reachable: &[usize]) -> bool {
        let mut summaries = reachable.iter().map(|&index| &self.summaries[index]);
        self.is_undefined_behavior_checked()
            && summaries.clone().any(|summary| summary.exposes_constant)
            && summaries.any(|summary| summary.removes_const)
    }

    /// Records that the expression at `span` points into the constant `storage`.
    pub(super) fn record_constant_address(&mut self, span: Span, storage: Storage) {
        self.get_summary().exposes_constant = true;
        if !self.guards_stores {
            return;
        }
        let is_literal = self.syntax.iter_spellings(span).all(|word| word.starts_with(['"', '(', ')']));
        let address = match storage {
            Storage::Object(id) if self.objects[id].has_linkage => format!("&{}", self.objects[id].name),
            // CBMC has one object for all equal literals.
            _ if is_literal => self.copy_tokens(span),
            _ if self.is_constant_context => return self.report_approximation(span, Impact::Proof, CONSTANT_STORE),
            // The guard cannot name the object, so a global variable keeps its latest address.
            _ => {
                let variable = format!("__unloop_constant_{}", self.edits.constant_addresses.len());
                self.edits.declarations.insert(format!("const volatile void *{variable};\n"));
                let prefix = format!("((__typeof__(&*({})))({variable} = (", self.copy_tokens(span));
                self.edits.wrap_tokens(self.syntax, span, &prefix, ")))");
                self.get_summary().local_constant.get_or_insert(span);
                variable
            }
        };
        self.edits.constant_addresses.insert(address);
    }

    /// Reports a local constant of a recursive function, which may have several addresses at once.
    pub(super) fn check_recursive_constants(&mut self) {
        for index in 0..self.summaries.len() {
            if let Some(span) = self.summaries[index].local_constant
                && self
                    .add_callee_effects(&self.summaries[index].effects.iter().copied().collect())
                    .contains(&Effect::Call(index))
            {
                self.summaries[index].findings.push((span, Impact::Proof, CONSTANT_STORE.to_owned()));
            }
        }
    }

    /// Guards a store to `target`, before any expression that contains `target` is edited.
    pub(super) fn guard_stored_operand(&mut self, target: &Operand) {
        if let Storage::Pointee(pointer) = target.storage
            && self.guards_stores
            && self.needs_failure_guard(pointer)
        {
            self.wrap_pointer(pointer, "store", "");
        }
    }

    /// Records and guards the store of a library function through the argument `destination`.
    pub(super) fn visit_destination(&mut self, destination: Option<&Node<Expression>>) {
        self.record_effect(Effect::Write(None));
        if let Some(span) = destination.map(|destination| self.get_span(destination))
            && self.guards_stores
            && self.needs_failure_guard(span)
        {
            self.wrap_pointer(span, "store", "");
        }
    }
}
