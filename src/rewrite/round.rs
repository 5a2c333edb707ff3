//! One rewrite round: applies the candidates, reparses the edited file, and commits the edits only if all validate.

use std::time::Instant;

use super::candidates::{Candidate, MAX_UNKNOWN_RESULTS, build_function_graph, collect_candidates};
use super::certificate::{CertificateRequest, CertifiedRewrite};
use super::declarations::build_declaration_edit;
use super::document::{Edit, MappedText, apply_edits};
use super::guards::{build_leading_guards, build_over_approximation_notice, build_trailing_guards};
use super::passes::abstraction::{DisabledChecks, build_pragma_edits};
use super::path_end::PathEnd;
use super::proposal::LoopContext;
use super::report::{Rewritten, Tally};
use super::rewrite_log::RewriteLog;
use super::site::LoopSite;
use super::skip_reason::SkipReason;
use super::validate::{EditedFunction, Obligation, validate_proposal};
use super::{Consumer, Options, Pass, audit};
use crate::analyze::entry_invariants::EntryInvariants;
use crate::analyze::regions::Field;
use crate::analyze::summary::Loop;
use crate::analyze::symbolic::Executor;
use crate::analyze::tactic::SplittingTactic;
use crate::c::link::update_line_markers;
use crate::c::{OptionalChecks, TranslationUnit};
use crate::ir::{Context, Edge, FunctionId, Property};
use crate::kernel::Obligations;
use crate::smt::{RecordedQuery, Solver};

pub struct Rewriter {
    pub unit: TranslationUnit,
    /// The property that the user specified.
    pub requested_property: Property,
    /// The property that each rewrite preserves; it includes every check of `requested_property`.
    pub property: Property,
    pub consumer: Consumer,
    pub disabled_checks: DisabledChecks,
    pub solver: Solver,
    pub deadline: Option<Instant>,
    /// True if the kernel has rejected a certificate, which an expired `deadline` may have caused.
    pub has_kernel_rejection: bool,
    /// True if a loop is abstracted by its contract. The audit does not model memory, and allows no spurious alarm.
    pub has_contract_abstraction: bool,
    pub rewrite_log: RewriteLog,
    /// The original translation unit; `None` until the first edit replaces `unit`.
    pub input: Option<TranslationUnit>,
    /// The proved and total check counts of the input, if a pass has already computed them.
    pub input_tally: Option<Tally>,
    /// The fields in memory that are variables of `unit`.
    pub promoted_fields: Vec<Field>,
    pub certificate_request: Option<CertificateRequest>,
    pub certificate_sections: Vec<String>,
}

/// A reparsed file with edits applied but not yet committed.
pub struct TentativeEdit {
    pub unit: TranslationUnit,
    /// The start offset of each edit's replacement.
    pub offsets: Vec<usize>,
    pub text: MappedText,
    promoted_fields: Vec<Field>,
}

impl Rewriter {
    pub fn new(
        unit: TranslationUnit,
        requested_property: Property,
        consumer: Consumer,
        deadline: Option<Instant>,
    ) -> Self {
        // With a second kind of failure, the first failure no longer settles the verdict.
        let has_other_checks =
            !unit.find_assertions().is_empty() || unit.get_settings().optional_checks != OptionalChecks::default();
        let preserves_assertions = consumer == Consumer::User && has_other_checks;
        Self {
            unit,
            requested_property,
            property: if preserves_assertions { requested_property.add_assertions() } else { requested_property },
            consumer,
            disabled_checks: DisabledChecks::new(),
            solver: Solver::new(MAX_UNKNOWN_RESULTS, deadline),
            deadline,
            has_kernel_rejection: false,
            has_contract_abstraction: false,
            rewrite_log: RewriteLog::default(),
            input: None,
            input_tally: None,
            promoted_fields: Vec::new(),
            certificate_request: None,
            certificate_sections: Vec::new(),
        }
    }

    /// Returns the call that terminates a path, or `None` if every path must be preserved.
    pub fn select_path_end(&self) -> Option<PathEnd> {
        PathEnd::select_for_unit(&self.unit, self.requested_property).filter(|_| self.property.allows_stopping())
    }

    /// Runs one round of `passes`. Returns true if any candidate was proposed, so that another round may make progress.
    pub fn run_round(&mut self, passes: &[Pass], defers_costly_closed_forms: bool) -> bool {
        let (mut candidates, mut invariant_section, has_candidates) = {
            let context = Context::new(&self.unit.program, self.property);
            let (entry_analysis, path_end) = (EntryInvariants::new(&context), self.select_path_end());
            let mut candidates = collect_candidates(
                &self.unit,
                &entry_analysis,
                path_end,
                passes,
                defers_costly_closed_forms,
                &mut self.rewrite_log,
                &mut self.solver,
            );
            let (has_candidates, mut tactic) = (!candidates.is_empty(), SplittingTactic { deadline: self.deadline });
            let mut obligations = Obligations::new(&mut tactic);
            for rejected in remove_uncertified_candidates(&mut candidates, &entry_analysis, &mut obligations) {
                let reason = SkipReason::ValidationFailed(Obligation::EntryInvariant);
                self.has_kernel_rejection = true;
                self.rewrite_log.record_rejection(rejected.fingerprint, rejected.proposal.step.pass, reason);
            }
            let has_invariants = candidates.iter().any(|candidate| !candidate.entry_invariant.formula.is_true());
            let title = "the entry invariants that the next validations assume";
            (
                candidates,
                has_invariants.then(|| self.format_kernel_section(title, &obligations)).flatten(),
                has_candidates,
            )
        };
        while let Some(first) = candidates.first() {
            let edits: Vec<&Edit> = candidates.iter().map(|candidate| &candidate.proposal.edit).collect();
            let rejections = match self.apply_tentatively(first.function, &edits) {
                Ok(tentative) => match self.validate_candidates(&candidates, &tentative) {
                    Ok(queries) => {
                        self.commit_edit(tentative);
                        self.certificate_sections.extend(invariant_section.take());
                        for (Candidate { key, proposal, .. }, queries) in candidates.drain(..).zip(queries) {
                            self.add_validation_section(&key, proposal.step.pass, &queries);
                            self.rewrite_log.record_step(&key, proposal.step);
                            if proposal.is_single_iteration_loop {
                                self.rewrite_log.mark_single_iteration(key);
                            }
                        }
                        Vec::new()
                    }
                    Err(rejections) => rejections,
                },
                Err(reason) => (0..candidates.len()).map(|index| (index, reason.clone())).collect(),
            };
            for (index, reason) in rejections.into_iter().rev() {
                let rejected = candidates.remove(index);
                self.rewrite_log.record_rejection(rejected.fingerprint, rejected.proposal.step.pass, reason);
            }
        }
        has_candidates
    }

    /// Applies `edits` and reparses the file. `edits` must be sorted by offset, and the first must be in `function`.
    pub fn apply_tentatively(&self, function: FunctionId, edits: &[&Edit]) -> Result<TentativeEdit, SkipReason> {
        let declarations: Vec<Edit> = build_leading_guards(&self.unit)
            .into_iter()
            .chain(build_declaration_edit(&self.unit, function, edits))
            .collect();
        let guards = build_trailing_guards(&self.unit, edits);
        let all_edits: Vec<&Edit> = declarations.iter().chain(edits.iter().copied()).chain(&guards).collect();
        let (text, replacement_ranges) = apply_edits(&self.unit.source.text, &all_edits);
        let unit = self.unit.read_edited_text(text.text.clone());
        let mut unit = unit.map_err(|error| SkipReason::ParseError { message: error.message })?;
        if let Some(name) = unit.calls.conflicting.difference(&self.unit.calls.conflicting).next() {
            return Err(SkipReason::ConflictingDeclaration { name: name.to_string() });
        }
        let replaced: Vec<_> = all_edits.iter().map(|edit| edit.range.clone()).collect();
        if !self.unit.has_same_tokens_outside(&replaced, &unit, &replacement_ranges) {
            return Err(SkipReason::PositionMacroChanged);
        }
        let mut promoted_fields = Vec::new();
        if !self.promoted_fields.is_empty() {
            let tokens = self.unit.pair_tokens_outside(&replaced, &unit, &replacement_ranges);
            let fields = self.carry_promotion(&mut unit, |token| tokens.get(&token).copied());
            promoted_fields = fields.ok_or(SkipReason::ValidationFailed(Obligation::PairedVariables))?;
        }
        let offsets =
            replacement_ranges.iter().skip(declarations.len()).take(edits.len()).map(|range| range.start).collect();
        Ok(TentativeEdit { unit, offsets, text, promoted_fields })
    }

    pub fn commit_edit(&mut self, tentative: TentativeEdit) {
        self.rewrite_log.history.record_round(tentative.text);
        self.promoted_fields = tentative.promoted_fields;
        self.input.get_or_insert(std::mem::replace(&mut self.unit, tentative.unit));
    }

    /// Returns the queries that validate each of `candidates`. The error has the index and rejection reason of each that
    /// fails validation, in index order.
    pub(super) fn validate_candidates(
        &mut self,
        candidates: &[Candidate],
        tentative: &TentativeEdit,
    ) -> Result<Vec<Vec<RecordedQuery>>, Vec<(usize, SkipReason)>> {
        let (unit, edited, path_end) = (&self.unit, &tentative.unit, self.select_path_end());
        let (old, new) = (Context::new(&unit.program, self.property), Context::new(&edited.program, self.property));
        let (mut rejections, mut recorded_queries, mut index) = (Vec::new(), Vec::new(), 0);
        for group in candidates.chunk_by(|a, b| a.function == b.function) {
            let function = group[0].function;
            let name = &unit.program.functions[function].name;
            let edited_function = edited
                .program
                .functions
                .keys()
                .find(|id| edited.program.functions[*id].name == *name)
                .unwrap_or(function);
            let (sites, old_graph, new_graph) = (
                LoopSite::find_all(unit, function),
                build_function_graph(&old, function),
                build_function_graph(&new, edited_function),
            );
            let (old_executor, mut new_executor) = (Executor::new(&old, &old_graph), Executor::new(&new, &new_graph));
            new_executor.symbol_offset = unit.program.variables.len() as u32;
            for Candidate { site, entry_invariant, proposal, .. } in group {
                let site = &sites[*site];
                let classify_exit = |_, edge: &Edge| site.classify_iteration_end(edge);
                let (symbolic_loop, range) = (
                    Loop::new(&old_executor, site.head, &classify_exit, &entry_invariant.formula),
                    proposal.edit.range.clone(),
                );
                let loop_context = LoopContext {
                    unit,
                    site,
                    symbolic_loop,
                    range,
                    path_end,
                    is_nested: false,
                    defers_costly_closed_forms: false,
                    guards: vec![],
                };
                let target = EditedFunction {
                    unit: edited,
                    function: edited_function,
                    executor: &new_executor,
                    offset: tentative.offsets[index],
                };
                self.solver.reset_unknown_limit(MAX_UNKNOWN_RESULTS);
                match self.solver.record_queries(|solver| validate_proposal(&loop_context, proposal, &target, solver)) {
                    (Ok(()), queries) => recorded_queries.push(queries),
                    (Err(obligation), _) => rejections.push((index, SkipReason::ValidationFailed(obligation))),
                }
                index += 1;
            }
        }
        if rejections.is_empty() { Ok(recorded_queries) } else { Err(rejections) }
    }

    pub fn into_result(mut self, options: &Options) -> CertifiedRewrite {
        let units = [self.input.as_ref().unwrap_or(&self.unit), &self.unit];
        let tallies = (options.audit && self.input.is_some() && !self.has_contract_abstraction)
            .then(|| audit::compute_tallies(units, self.input_tally, self.property, &mut self.solver))
            .flatten();
        let contradiction = tallies.is_some_and(|tallies| audit::has_contradiction(units, &tallies, self.property));
        if contradiction {
            self.rewrite_log.revert_all_steps(&SkipReason::AuditContradiction);
            self.certificate_sections.clear();
        }
        let mut text = units[usize::from(!contradiction)].source.text.clone();
        if !contradiction && !self.disabled_checks.is_empty() {
            let (edited, _) =
                apply_edits(&text, &build_pragma_edits(&self.unit, &self.disabled_checks).iter().collect::<Vec<_>>());
            text.clone_from(&edited.text);
            self.rewrite_log.history.record_round(edited);
        }
        let input = &units[0].source;
        if options.over_approximates && text != input.text {
            let (edited, _) = apply_edits(&text, &[&build_over_approximation_notice(&self.unit, &text)]);
            text.clone_from(&edited.text);
            self.rewrite_log.history.record_round(edited);
        }
        let mut line_map = self.rewrite_log.history.build_line_map(&input.text, &text);
        if input.is_linked() && text != input.text {
            (text, line_map) = update_line_markers(&input.text, &text, &line_map);
        }
        let timed_out = self.solver.has_timed_out()
            || (self.has_kernel_rejection && self.deadline.is_some_and(|deadline| Instant::now() >= deadline));
        let rewritten =
            Rewritten { text, loops: self.rewrite_log.into_reports(), timed_out, line_map, tallies, contradiction };
        CertifiedRewrite { rewritten, certificate_sections: self.certificate_sections }
    }
}

/// Removes and returns the `candidates` whose entry invariant the kernel does not accept.
fn remove_uncertified_candidates(
    candidates: &mut Vec<Candidate>,
    entry_analysis: &EntryInvariants,
    obligations: &mut Obligations,
) -> Vec<Candidate> {
    let claims: Vec<_> = candidates.iter().map(|candidate| &candidate.entry_invariant).collect();
    if entry_analysis.certify_invariants(&claims, obligations).is_ok() {
        return Vec::new();
    }
    let is_only_candidate = candidates.len() == 1;
    let is_rejected = |candidate: &mut Candidate| {
        is_only_candidate || entry_analysis.certify_invariants(&[&candidate.entry_invariant], obligations).is_err()
    };
    candidates.extract_if(.., is_rejected).collect()
}
