//! The syntax of the generated assertions. A verifier must report their failure under the user's property.

use crate::c::TranslationUnit;
use crate::ir::{Failure, Property, Span};
use crate::rewrite::passes::abstraction::InvariantCheck;
use crate::rewrite::path_end::can_use_cbmc_builtins;

use super::Purpose;

const DESCRIPTION_PREFIX: &str = "unloop: loop ";

/// Identifies an assertion of an abstraction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct GeneratedCheck {
    pub loop_index: usize,
    pub kind: GeneratedCheckKind,
}

/// Each number is an index into the loop's invariants.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GeneratedCheckKind {
    InvariantOnEntry(usize),
    InvariantPreserved(usize),
    /// A condition under which the havoc covers each state at the loop's head. The loop cannot be abstracted without it.
    Frame,
}

impl GeneratedCheck {
    /// Parses the description of a CBMC property. Returns `None` for a check of the user's program.
    pub fn from_description(description: &str) -> Option<Self> {
        let (loop_index, rest) = description.strip_prefix(DESCRIPTION_PREFIX)?.split_once(", ")?;
        let kind = match rest.strip_prefix("invariant ").and_then(|rest| rest.split_once(' ')) {
            Some((index, "on entry")) => GeneratedCheckKind::InvariantOnEntry(index.parse().ok()?),
            Some((index, "after an iteration")) => GeneratedCheckKind::InvariantPreserved(index.parse().ok()?),
            _ => (rest == "frame").then_some(GeneratedCheckKind::Frame)?,
        };
        Some(Self { loop_index: loop_index.parse().ok()?, kind })
    }

    fn format_description(self) -> String {
        let kind = match self.kind {
            GeneratedCheckKind::InvariantOnEntry(index) => format!("invariant {index} on entry"),
            GeneratedCheckKind::InvariantPreserved(index) => format!("invariant {index} after an iteration"),
            GeneratedCheckKind::Frame => "frame".into(),
        };
        format!("{DESCRIPTION_PREFIX}{}, {kind}", self.loop_index)
    }
}

#[derive(Clone, Copy)]
pub enum AssertionSyntax<'a> {
    /// `__CPROVER_assert`, with a description that [`GeneratedCheck::from_description`] parses.
    Described,
    Plain(InvariantCheck<'a>),
    /// For a property that ignores assertions: a failure of the kind that it checks.
    NullStore,
    Overflow,
}

impl<'a> AssertionSyntax<'a> {
    /// Selects the syntax for a loop in the function at `function_span`.
    pub fn select_for_function(
        unit: &'a TranslationUnit,
        function_span: Span,
        property: Property,
        purpose: Purpose,
    ) -> Option<Self> {
        // unloop itself proves the assertions of a rewrite with the same verdict, so the verifier may ignore them.
        let accepts_assertion = property.observes(Failure::Assertion)
            || (purpose == Purpose::SameVerdict && !property.observes(Failure::ErrorCall));
        let declared = InvariantCheck::select_for_function(unit, function_span, property)
            .filter(|check| property.observes(check.get_failure()));
        Some(match property {
            _ if purpose == Purpose::Verification => Self::Described,
            _ if accepts_assertion
                && can_use_cbmc_builtins(unit)
                && unit.is_external_function_name("__CPROVER_assert") =>
            {
                Self::Plain(InvariantCheck::CbmcAssert)
            }
            _ if let Some(check) = declared => Self::Plain(check),
            Property::ValidMemsafety => Self::NullStore,
            Property::NoOverflow => (!unit.get_settings().wraps).then_some(Self::Overflow)?,
            _ => {
                let names = unit.get_settings().get_error_functions();
                Self::Plain(InvariantCheck::ErrorFunction(
                    names.into_iter().find(|name| unit.is_external_function_name(name))?,
                ))
            }
        })
    }

    pub fn format_expression(self, condition: &str, check: GeneratedCheck) -> String {
        match self {
            Self::Described => format!("__CPROVER_assert({condition}, \"{}\")", check.format_description()),
            Self::Plain(syntax) => syntax.format_expression(condition),
            Self::NullStore => format!("({condition}) ? (void)0 : (void)(*(volatile char *)0 = 0)"),
            Self::Overflow => format!("(void)(2147483647 + !({condition}))"),
        }
    }

    pub fn format_statement(self, condition: &str, check: GeneratedCheck) -> String {
        match self {
            Self::Plain(syntax) => syntax.format_statement(condition),
            Self::NullStore => format!("if (!({condition})) *(volatile char *)0 = 0;"),
            Self::Described | Self::Overflow => self.format_expression(condition, check) + ";",
        }
    }
}
