//! Translates a multithreaded program into a sequential, loop-free program in which a verifier re-checks an inductive
//! proof.

mod invariants;
mod layout;
mod obligations;
mod state;
mod steps;
mod totals;

use std::collections::BTreeSet;
use std::fmt;
use std::time::{Duration, Instant};

use layout::{Layout, MAX_COUNTER_VALUE};

use super::interleave::Interleaver;
use super::proof;
use super::proof::{ParameterizedSystem, Proof, Scheme};
use crate::analyze::fixpoint::DomainKind;
use crate::analyze::obstacles;
use crate::ir::{FunctionId, Program, Property, Span};
use crate::{c, smt};

#[derive(Clone, Debug, Default)]
pub struct Options {
    pub property: Property,
    /// Wall-clock limit, after which the invariants found so far are written. An operation in progress may exceed it.
    pub timeout: Option<Duration>,
}

#[derive(Clone, Debug)]
pub struct Reflected {
    /// The sequential program.
    pub text: String,
    pub alarm: Alarm,
}

/// The interpretation of a failure that a verifier reports for the sequential program.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Alarm {
    /// Every check was proved.
    Unexpected,
    /// A failing interleaving was replayed.
    Real,
    /// The number of checks that are neither proved nor refuted.
    Doubtful(usize),
}

impl fmt::Display for Alarm {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Unexpected => write!(formatter, "every check was proved, so no alarm is expected"),
            Self::Real => write!(formatter, "an alarm can be trusted: a failing interleaving was replayed"),
            Self::Doubtful(1) => write!(formatter, "an alarm cannot be trusted: 1 check is undecided"),
            Self::Doubtful(unproved_count) => {
                write!(formatter, "an alarm cannot be trusted: {unproved_count} checks are undecided")
            }
        }
    }
}

/// Returns a sequential program that is safe only if `source` is safe with any number of threads.
pub fn reflect(source: c::Source, settings: &c::Settings, options: &Options) -> Result<Reflected, c::Error> {
    let deadline = options.timeout.and_then(|timeout| Instant::now().checked_add(timeout));
    let settings = &c::Settings { dialect: c::Dialect::Cbmc, ..settings.apply_property(options.property) };
    smt::run_isolated(|| {
        let unit = c::read_translation_unit(source, settings)?;
        if unit.get_int_width().0 != 32 {
            return Err(unit.source.make_error("`reflect` requires a target with 32-bit int".into()));
        }
        let (program, entry) = lower_threaded_program(&unit, options.property)?;
        let system = ParameterizedSystem::new(&program, options.property, entry)
            .map_err(|construct| make_unmodelled_error(&unit, &construct.description, construct.span))?;
        let interleaver = Interleaver::new(&program, options.property, entry, deadline).ok();
        let interleaver = interleaver.filter(|_| obstacles::find_entry_unreachable_reason(&program).is_none());
        let finds_counterexample = |step_budget| {
            interleaver.as_ref().is_some_and(|interleaver| interleaver.search_counterexample(step_budget).is_some())
        };
        let mut has_counterexample = finds_counterexample(super::QUICK_INTERLEAVING_STEPS);
        // The steps assume sequential consistency, so with a weak memory order the output is valid only if a
        // counterexample exists.
        if let Some(span) = system.weak_order {
            has_counterexample = has_counterexample || finds_counterexample(super::THOROUGH_INTERLEAVING_STEPS);
            if !has_counterexample {
                let message = format!("{} is not modelled; {}", super::WEAK_ORDER, super::WEAK_ORDER_HINT);
                return Err(make_error_at(&unit, span, message));
            }
        }
        let mut proof = proof::prove_checks(&system, &select_proof_options(has_counterexample), deadline, || true);
        proof.prune_invariants(&system, deadline);
        let layout = Layout::new(&unit, &system, &proof);
        let parts = layout.emit_sections().map_err(|span| {
            make_error_at(&unit, span, "an expression at this location needs an integer type wider than 64 bits".into())
        })?;
        let alarm = match count_unproved_sites(&system, &proof) {
            unproved_count
                if has_counterexample
                    || (unproved_count > 0 && finds_counterexample(super::THOROUGH_INTERLEAVING_STEPS)) =>
            {
                Alarm::Real
            }
            0 => Alarm::Unexpected,
            unproved_count => Alarm::Doubtful(unproved_count),
        };
        Ok(Reflected { text: format!("{}\n{}", format_header(&layout, &alarm), parts.join("\n")), alarm })
    })
}

/// If `has_counterexample`, selects the cheapest analysis, since no invariant can prove the program.
fn select_proof_options(has_counterexample: bool) -> proof::Options {
    let cheapest =
        proof::Options { scheme: Some(Scheme::Eager), domain: Some(DomainKind::Intervals), threads: Some(1) };
    if has_counterexample { cheapest } else { proof::Options::default() }
}

/// Returns `unit` lowered with threads modelled, and its entry function.
fn lower_threaded_program(unit: &c::TranslationUnit, property: Property) -> Result<(Program, FunctionId), c::Error> {
    let make_error = |reason: &str| unit.source.make_error(reason.into());
    let program = unit
        .lower_concurrent_program()
        .map_err(|(description, span)| make_unmodelled_error(unit, &description, span))?;
    if !program.has_threads {
        return Err(make_error("the program starts no threads; `reflect` requires a multithreaded program"));
    }
    obstacles::find_unsupported_reason(&program, property).map_or(Ok(()), |reason| Err(make_error(&reason)))?;
    let entry = program.entry.ok_or_else(|| make_error("the program has no entry function"))?;
    Ok((program, entry))
}

fn make_unmodelled_error(unit: &c::TranslationUnit, description: &str, span: Span) -> c::Error {
    make_error_at(unit, span, format!("{description} is not modelled in a program with threads"))
}

fn make_error_at(unit: &c::TranslationUnit, span: Span, message: String) -> c::Error {
    let location = unit.get_location(span);
    c::Error { file: location.file.to_string(), line: Some(location.line), column: None, message }
}

fn count_unproved_sites(system: &ParameterizedSystem, proof: &Proof) -> usize {
    BTreeSet::from_iter(proof.unproved.iter().map(|check| system.checks[*check].site)).len()
}

fn format_header(layout: &Layout, alarm: &Alarm) -> String {
    let source = c::quote_path(&layout.unit.source.path);
    let mut text = format!(
        "// Sequential encoding of the threads of {source}, generated by `unloop reflect`.\n\
         // If this program is safe, the input is safe for any number of threads under sequential consistency.\n\
         // It over-approximates, and {alarm}.\n"
    );
    if layout.has_thread_counts() {
        text += &format!("// It assumes that no thread count exceeds {MAX_COUNTER_VALUE}.\n");
    }
    text
}
