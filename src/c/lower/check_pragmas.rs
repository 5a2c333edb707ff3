//! The regions in which `#pragma CPROVER check disable` turns off one of CBMC's checks.
//!
//! A disabled optional check cannot fail. Undefined behaviour remains a failure, but CBMC does not report it, so such a
//! region gets an opaque operation: a proof covers it, and no counterexample passes through it.

use super::Lowerer;
use crate::c::parse::syntax::Syntax;
use crate::ir::{Failure, Op, Opaque, Span};

/// The effect of one pragma.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum DisabledCheck {
    Optional(Failure),
    UndefinedBehaviour,
    /// A check that is never enabled.
    Unused,
}

impl DisabledCheck {
    /// Returns the effect of `#pragma CPROVER check`, followed by `words`, before `token`. `None` if it is not modelled.
    pub fn from_pragma(syntax: &Syntax, token: u32, words: &[&str]) -> Option<Self> {
        let ["disable", name @ ..] = words else { return None };
        Some(match name.join("-").as_str() {
            _ if !is_statement_boundary(syntax, token) => return None,
            "unsigned-overflow" => Self::Optional(Failure::UnsignedOverflow),
            "conversion" => Self::Optional(Failure::Conversion),
            "pointer-overflow" => Self::Optional(Failure::PointerOverflow),
            "bounds" | "pointer" | "pointer-primitive" | "div-by-zero" | "signed-overflow" | "undefined-shift" => {
                Self::UndefinedBehaviour
            }
            "float-overflow" | "nan" | "enum-range" => Self::Unused,
            _ => return None,
        })
    }
}

/// True if the token before `token` ends a statement or a declaration, or is a brace.
pub fn is_statement_boundary(syntax: &Syntax, token: u32) -> bool {
    token == 0 || matches!(syntax.get_spelling(token - 1), ";" | "{" | "}")
}

impl Lowerer<'_> {
    fn is_check_disabled(&self, check: DisabledCheck, token: u32) -> bool {
        let mut regions = self.extensions.disabled_checks.iter();
        !self.is_library_token(token)
            && regions.any(|(region, disabled)| *disabled == check && (region.first..=region.last).contains(&token))
    }

    /// Emits the opaque operation if the statement at `span` starts where undefined behaviour is not checked.
    pub(super) fn mark_unchecked_statement(&mut self, span: Span) {
        if self.is_check_disabled(DisabledCheck::UndefinedBehaviour, span.first) {
            let span = Span { last: span.first, ..span };
            let opaque = self.build_opaque("code under `#pragma CPROVER check disable`", Vec::new(), span);
            // An interpreter skips an opaque operation unless it may stop.
            self.emit_opaque(Opaque { may_stop: true, ..opaque }, span);
        }
    }

    /// Removes the failures of the disabled optional checks from the current function.
    pub(super) fn remove_disabled_checks(&mut self) {
        let mut edges = std::mem::take(&mut self.graph.edges);
        for edge in edges.values_mut().flatten() {
            if let Op::Fail(failure) = edge.op
                && self.is_check_disabled(DisabledCheck::Optional(failure), edge.span.first)
            {
                edge.op = Op::Skip;
            }
        }
        self.graph.edges = edges;
    }
}
