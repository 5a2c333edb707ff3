//! Rewrites the loops of a C file in rounds, innermost first, and keeps only the rewrites that pass validation.

mod acceleration_code;
mod audit;
mod candidates;
mod certificate;
mod condition_simplifier;
pub mod contract_abstraction;
mod cost;
mod dead_variables;
mod declarations;
mod document;
mod guards;
mod invariants;
mod linked;
mod nondet;
mod options;
pub mod passes;
mod path_end;
mod promotion;
mod proposal;
mod replacement_builder;
mod report;
mod rewrite_log;
mod round;
mod single_iteration;
mod site;
mod skip_reason;
mod validate;

use std::time::Instant;

pub use certificate::{CertificateRequest, CertifiedRewrite};
pub use invariants::format_loop_invariants;
pub use linked::{RewrittenFile, rewrite_linked_program};
pub use options::{Options, Pass};
pub use report::{LoopReport, Rewritten, Step, Tally};
use round::Rewriter;

use crate::{c, smt};

/// Rewrites the loops of `source`. The result depends only on the arguments and the headers that the file includes.
pub fn rewrite(source: c::Source, settings: &c::Settings, options: &Options) -> Result<Rewritten, c::Error> {
    Ok(rewrite_for_consumer(Consumer::User, source, settings, options, None)?.rewritten)
}

/// The consumer of the rewritten program.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Consumer {
    /// A user, who may run a verifier with its default checks; assertions must be preserved and no spurious alarm
    /// added.
    User,
    /// `check` or `verify`, which decide only the property.
    Checker,
}

pub fn rewrite_for_consumer(
    consumer: Consumer,
    source: c::Source,
    settings: &c::Settings,
    options: &Options,
    certificate_request: Option<CertificateRequest>,
) -> Result<CertifiedRewrite, c::Error> {
    let deadline = options.timeout.and_then(|timeout| Instant::now().checked_add(timeout));
    let mut settings = settings.apply_property(options.property);
    if options.property.is_whole_program() {
        settings.entry.get_or_insert_with(|| "main".into());
    }
    smt::run_isolated(|| {
        let unit = c::read_translation_unit(source, &settings)?;
        unit.require_entry_function()?;
        let mut rewriter = Rewriter::new(unit, options.property, consumer, deadline);
        rewriter.certificate_request = certificate_request;
        run_pass_pipeline(&mut rewriter, options);
        Ok(rewriter.into_result(options))
    })
}

/// Runs the passes in `options.passes` in priority order; each loop keeps the first rewrite that validates.
fn run_pass_pipeline(rewriter: &mut Rewriter, options: &Options) {
    // Acceleration leaves a loop, which an over-approximation replaces.
    let is_enabled =
        |pass: &Pass| options.passes.contains(pass) && !(options.over_approximates && *pass == Pass::Accelerate);
    let run_to_fixpoint = |rewriter: &mut Rewriter, passes: &[Pass], defers_costly_closed_forms: bool| {
        let passes: Vec<Pass> = passes.iter().copied().filter(is_enabled).collect();
        while !passes.is_empty() && rewriter.run_round(&passes, defers_costly_closed_forms) {}
    };
    let may_abstract = is_enabled(&Pass::Abstract);
    // These abstractions keep the verdict, and need the proof that `check` and `verify` are looking for.
    let abstracts_memory = may_abstract && rewriter.consumer == Consumer::User && !options.over_approximates;
    let mut abstracted_text = None;
    // This comes first, since splitting or closing a loop over an array would only obstruct it.
    if let Some(deferred) = abstracts_memory.then(|| rewriter.abstract_array_loops()).flatten() {
        rewriter.abstract_loops();
        rewriter.abstract_memory_loops();
        rewriter.apply_deferred_abstraction(deferred);
        abstracted_text = Some(rewriter.unit.source.text.clone());
    }
    run_to_fixpoint(rewriter, &[Pass::Close, Pass::Split], may_abstract);
    if may_abstract && rewriter.rewrite_log.has_remaining_loops() {
        rewriter.abstract_loops();
    }
    if rewriter.rewrite_log.has_remaining_loops() {
        rewriter.rewrite_log.clear_cost_rejections();
        run_to_fixpoint(rewriter, &[Pass::Close, Pass::Split, Pass::Unroll], false);
        run_to_fixpoint(rewriter, &[Pass::Accelerate], false);
    }
    if rewriter.rewrite_log.has_remaining_loops() && rewriter.begin_promotion() {
        rewriter.rewrite_log.clear_rejections();
        run_to_fixpoint(rewriter, &[Pass::Close, Pass::Split, Pass::Unroll], false);
        run_to_fixpoint(rewriter, &[Pass::Accelerate], false);
        rewriter.end_promotion();
    }
    if may_abstract && options.over_approximates && rewriter.rewrite_log.has_remaining_loops() {
        rewriter.over_approximate_loops();
    } else if abstracts_memory && abstracted_text.as_ref() != Some(&rewriter.unit.source.text) {
        rewriter.abstract_memory_loops();
    }
}
