//! The abstraction that `verify` gives to CBMC. It is planned once, and built again after each refinement.

use std::collections::BTreeSet;
use std::time::Instant;

use super::frame::{Anchor, Frame, FrameEntry};
use super::normalization::normalize_linked_program;
use super::{Decision, Invariant, Plan, Planner, Purpose};
use crate::analyze::regions::may_access_through_unknown_pointer;
use crate::c::link::{link_sources, restore_names};
use crate::c::{self, Settings, Source, SourceLocation, TranslationUnit};
use crate::ir::Property;
use crate::ir::contract::Scope;
use crate::rewrite::declarations::build_declaration_edit;
use crate::rewrite::document::{Edit, EditHistory, apply_edits};
use crate::rewrite::path_end::PathEnd;
use crate::rewrite::skip_reason::SkipReason;
use crate::rewrite::validate::frames::FrameValidator;

pub struct VerificationPlan {
    /// The linked input, in which each loop of a macro or a header can be edited.
    pub(super) unit: TranslationUnit,
    property: Property,
    pub(super) plan: Plan,
}

/// What a spurious counterexample has excluded from the abstraction.
#[derive(Clone, Debug, Default)]
pub struct Refinement {
    /// Indices into [`AbstractedProgram::loops`].
    pub kept_loops: BTreeSet<usize>,
    /// The index of a loop and of one of its invariants.
    pub dropped_invariants: BTreeSet<(usize, usize)>,
}

pub struct AbstractedProgram {
    /// A linked program. Each statement has the file and line of its origin; generated code has those of its loop.
    pub unit: TranslationUnit,
    /// One entry for each `for`, `while` and `do` of the linked input, in source order.
    pub loops: Vec<AbstractedLoop>,
}

#[derive(Clone, Debug)]
pub struct AbstractedLoop {
    pub function: String,
    pub location: SourceLocation,
    pub treatment: LoopTreatment,
    /// How often the body is entered at most. It is not proved.
    pub bound: Option<u64>,
}

#[derive(Clone, Debug)]
pub enum LoopTreatment {
    /// `invariants` includes the dropped ones, so that an index keeps its meaning.
    Abstracted { invariants: Vec<Invariant>, frame: Vec<String> },
    /// The loop is unchanged, since it has a `bound`.
    Bounded,
    /// The reason, as a sentence without its period.
    Unchanged(String),
}

/// Links `source`, and normalizes its loops. The error is a reason, as a clause.
pub(super) fn read_linked_unit(source: &Source, settings: &Settings) -> Result<TranslationUnit, String> {
    let entries = [settings.entry.clone().unwrap_or("main".into())];
    let settings = Settings { entry: Some(entries[0].clone()), ..settings.clone() };
    let linked = if source.is_linked() {
        Ok(source.clone())
    } else {
        link_sources(std::slice::from_ref(source), &settings, &entries)
    };
    let unit =
        linked.and_then(|linked| c::read_translation_unit(linked, &settings)).map_err(|error| error.to_string())?;
    if unit.get_int_width().0 != 32 {
        return Err("the abstraction requires a 32-bit `int`".into());
    }
    normalize_linked_program(unit)
}

impl AbstractedProgram {
    /// Whether the program may access memory through a havocked pointer, whose object CBMC does not know.
    pub fn may_access_lost_pointer(&self) -> bool {
        let scoped = self.unit.lower_scoped_functions(Property::All).ok();
        scoped.is_none_or(|scoped| may_access_through_unknown_pointer(&scoped.memory, Property::All))
    }
}

impl VerificationPlan {
    /// Infers the contracts. `settings` must have the conventions of `property`. The error is a reason, as a clause.
    pub fn new(
        source: &Source,
        settings: &Settings,
        property: Property,
        deadline: Option<Instant>,
    ) -> Result<Self, String> {
        Self::from_unit(read_linked_unit(source, settings)?, property, deadline)
    }

    /// Like [`Self::new`], for a linked `unit` whose loops are normalized.
    pub fn from_unit(unit: TranslationUnit, property: Property, deadline: Option<Instant>) -> Result<Self, String> {
        let scoped =
            unit.lower_scoped_functions(property).map_err(|(construct, _)| format!("{construct} is not modelled"))?;
        let plan = Planner { deadline, ..make_planner(&unit, property) }.build_plan(scoped, &|_| true);
        Ok(Self { unit, property, plan })
    }

    /// Abstracts each loop that `refinement` permits and whose frame is validated. The error is a reason, as a clause.
    pub fn build_program(&mut self, refinement: &Refinement) -> Result<AbstractedProgram, String> {
        loop {
            if let Some(unit) = self.try_build_unit(refinement).map_err(|error| error.to_string())? {
                let loops = (0..self.plan.decisions.len()).map(|index| self.describe_loop(index, refinement)).collect();
                return Ok(AbstractedProgram { unit, loops });
            }
        }
    }

    /// Returns `None` after it has excluded an abstraction from the plan.
    fn try_build_unit(&mut self, refinement: &Refinement) -> Result<Option<TranslationUnit>, SkipReason> {
        let (edits, hints) = make_planner(&self.unit, self.property).build_edits(&mut self.plan, refinement);
        let (input, edits) = (&self.unit, Vec::from_iter(&edits));
        let declarations = edits.first().and_then(|first| {
            let function = input.find_function_at(first.range.start)?;
            build_declaration_edit(input, function, &edits)
        });
        let (text, _) = apply_edits(&input.source.text, &declarations.iter().chain(edits).collect::<Vec<&Edit>>());
        let read_text =
            |text| input.read_edited_text(text).map_err(|error| SkipReason::ParseError { message: error.message });
        if !hints.is_empty() {
            let output = read_text(text.text.clone())?;
            let validator = FrameValidator::new(&output, &text, self.property, None, false)?;
            let may_lose_pointers = || may_access_through_unknown_pointer(validator.get_program(), self.property);
            if !self.plan.keep_invalid_loops(validator.validate_frames(&hints), may_lose_pointers) {
                return Ok(None);
            }
        }
        let mut history = EditHistory::default();
        history.record_round(text.clone());
        read_text(history.restore_locations(&input.source.text, &text.text)).map(Some)
    }

    fn describe_loop(&self, index: usize, refinement: &Refinement) -> AbstractedLoop {
        let (scope, mut bound) =
            (&self.plan.scoped.loops[index], self.plan.constant_bounds.get(&index).copied().flatten());
        let treatment = match &self.plan.decisions[index] {
            Decision::Abstract(_) if refinement.kept_loops.contains(&index) => {
                LoopTreatment::Unchanged("its abstraction gave a spurious counterexample".into())
            }
            Decision::Abstract(abstraction) => LoopTreatment::Abstracted {
                invariants: abstraction.code.invariants.clone(),
                frame: describe_frame(scope, &abstraction.frame),
            },
            Decision::Unwind(own_bound) => {
                bound = Some(*own_bound);
                LoopTreatment::Bounded
            }
            Decision::Keep(reason) => LoopTreatment::Unchanged(restore_names(&reason.to_string())),
        };
        let function = restore_names(&self.plan.scoped.memory.program.functions[scope.function].name);
        AbstractedLoop { function, location: self.unit.get_location(scope.span), treatment, bound }
    }
}

pub(super) fn make_planner(unit: &TranslationUnit, property: Property) -> Planner<'_> {
    Planner {
        unit,
        property,
        purpose: Purpose::Verification,
        path_end: PathEnd::CbmcAssume,
        deadline: None,
        havocs_elements: false,
    }
}

/// Returns a C expression or a phrase for each entry of `frame`.
pub(super) fn describe_frame(scope: &Scope, frame: &Frame) -> Vec<String> {
    let get_text = |index: usize| restore_names(&scope.lvalues[index].text);
    let describe_entry = |entry: &FrameEntry| match *entry {
        FrameEntry::Integer(index)
        | FrameEntry::Pointer(index, _)
        | FrameEntry::Bytes(_, _, Some(index))
        | FrameEntry::Object(Anchor::Object(index)) => Some(get_text(index)),
        FrameEntry::Object(Anchor::Pointer(index)) => Some(format!("the object of {}", get_text(index))),
        FrameEntry::Bytes(Anchor::Pointer(index) | Anchor::Object(index), ref range, None) => {
            Some(format!("{} bytes at offset {} of {}", range.end - range.start, range.start, get_text(index)))
        }
        FrameEntry::Bytes(Anchor::Null, ..) | FrameEntry::Object(Anchor::Null) | FrameEntry::ComparedObject(_) => None,
    };
    frame.entries.iter().filter_map(describe_entry).collect()
}
