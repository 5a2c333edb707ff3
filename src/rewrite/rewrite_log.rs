//! Records, for each input loop, the rewrites applied and the passes rejected across all rounds.

use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};

use super::Pass;
use super::document::EditHistory;
use super::report::{LoopReport, Step};
use super::skip_reason::{InputLocation, SkipReason};
use crate::c::{SourceLocation, TranslationUnit};
use crate::ir::{FunctionId, Span};

const MAX_SPLITS_PER_LOOP: usize = 7;

/// Identifies an input loop and every loop derived from it.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum LoopKey {
    Offset(usize),
    /// For a loop in a header or macro: the function name, the span's length in tokens, and the loop's index in that
    /// function.
    WithoutOffset(String, u32, usize),
}

#[derive(Default)]
pub struct RewriteLog {
    pub history: EditHistory,
    reports: BTreeMap<LoopKey, LoopReport>,
    /// Caches the rejection reason by loop fingerprint and pass, so that the pass is not retried on the same text.
    rejections: FxHashMap<(u64, Pass), SkipReason>,
    /// The loops whose replacement is a loop statement with at most one iteration.
    single_iteration_loops: FxHashSet<LoopKey>,
}

impl RewriteLog {
    /// Returns the key of the loop at `span` in the current text, and creates its report if there is none.
    pub fn register_loop(&mut self, unit: &TranslationUnit, function: FunctionId, span: Span, index: usize) -> LoopKey {
        let (location, range) = (unit.get_location(span), unit.get_byte_range(span));
        let function = unit.program.functions[function].name.to_string();
        let key = match &range {
            Some(range) => LoopKey::Offset(self.history.map_to_input_offset(range.start)),
            None => LoopKey::WithoutOffset(function.clone(), span.last - span.first, index),
        };
        let (file, line) = (location.file.to_string(), location.line);
        let report = || LoopReport { function, file, line, range, steps: Vec::new(), left_because: None, bound: None };
        self.reports.entry(key.clone()).or_insert_with(report);
        key
    }

    /// The location of `span`. It is unknown after an edit of the main file, since line numbers then differ from the input's.
    pub fn locate_in_input(&self, unit: &TranslationUnit, span: Span) -> InputLocation {
        InputLocation(
            Some(unit.get_location(span)).filter(|location| !location.in_main_file || self.history.is_empty()),
        )
    }

    /// The location in the input of the loop `key`, which is at `span` in the latest text.
    pub fn locate_loop(&self, unit: &TranslationUnit, key: &LoopKey, span: Span) -> InputLocation {
        InputLocation(Some(SourceLocation { line: self.reports[key].line, ..unit.get_location(span) }))
    }

    pub fn get_report(&self, key: &LoopKey) -> &LoopReport {
        &self.reports[key]
    }

    pub fn mark_single_iteration(&mut self, key: LoopKey) {
        self.single_iteration_loops.insert(key);
    }

    pub fn check_pass_allowed(&self, key: &LoopKey, fingerprint: u64, pass: Pass) -> Result<(), SkipReason> {
        let application_count = self.reports[key].steps.iter().filter(|step| step.pass == pass).count();
        match pass {
            _ if self.single_iteration_loops.contains(key) => Err(SkipReason::AtMostOneIteration),
            Pass::Split if application_count >= MAX_SPLITS_PER_LOOP => {
                Err(SkipReason::SplitLimit { max_split_count: MAX_SPLITS_PER_LOOP })
            }
            Pass::Accelerate | Pass::Unroll if application_count > 0 => Err(SkipReason::AlreadyApplied { pass }),
            _ => self.rejections.get(&(fingerprint, pass)).cloned().map_or(Ok(()), Err),
        }
    }

    pub fn record_rejection(&mut self, fingerprint: u64, pass: Pass, reason: SkipReason) {
        self.rejections.insert((fingerprint, pass), reason);
    }

    /// Sets `left_because` to `reason` unless it is set: the first reason since the loop last changed is from the
    /// highest-priority pass.
    pub fn record_skip_reason(&mut self, key: &LoopKey, reason: SkipReason) {
        self.reports
            .entry(key.clone())
            .and_modify(|report| _ = report.left_because.get_or_insert_with(|| reason.to_string()));
    }

    pub fn replace_skip_reason(&mut self, key: &LoopKey, reason: &SkipReason) {
        self.reports.entry(key.clone()).and_modify(|report| report.left_because = Some(reason.to_string()));
    }

    /// Adds the `reason` why the loop `key` is not abstracted to that of the passes with a higher priority.
    pub fn append_abstraction_reason(&mut self, key: &LoopKey, reason: &SkipReason) {
        let previous = self.reports.get(key).and_then(|report| report.left_because.clone());
        let prefix = previous.filter(|previous| *previous != reason.to_string());
        let prefix = prefix.map_or(String::new(), |previous| format!("{previous}; no abstraction: "));
        self.reports.entry(key.clone()).and_modify(|report| report.left_because = Some(format!("{prefix}{reason}")));
    }

    /// Records that the loop `key` is left to unwinding, since its body is entered at most `bound` times.
    pub fn record_bound(&mut self, key: &LoopKey, bound: u64) {
        self.replace_skip_reason(key, &SkipReason::Bounded { bound });
        self.reports.entry(key.clone()).and_modify(|report| report.bound = Some(bound));
    }

    /// Whether a loop statement that derives from the loop `key` may still have several iterations.
    pub fn is_loop_remaining(&self, key: &LoopKey) -> bool {
        let report = &self.reports[key];
        (report.steps.is_empty() || report.left_because.is_some()) && !self.single_iteration_loops.contains(key)
    }

    pub fn record_step(&mut self, key: &LoopKey, step: Step) {
        self.reports.entry(key.clone()).and_modify(|report| {
            report.left_because.take_if(|_| step.pass != Pass::Accelerate);
            report.bound = None;
            report.steps.push(step);
        });
    }

    pub fn has_remaining_loops(&self) -> bool {
        self.reports.values().any(|report| report.left_because.is_some())
            || self.reports.values().all(|report| report.steps.is_empty())
    }

    /// Lets each pass retry the loops that it rejected because of the cost model.
    pub fn clear_cost_rejections(&mut self) {
        self.rejections.retain(|_, reason| !matches!(reason, SkipReason::Costly(_)));
    }

    pub fn clear_rejections(&mut self) {
        self.rejections.clear();
    }

    pub fn revert_all_steps(&mut self, reason: &SkipReason) {
        self.history = EditHistory::default();
        for report in self.reports.values_mut().filter(|report| !report.steps.is_empty()) {
            (report.steps, report.left_because) = (Vec::new(), Some(reason.to_string()));
        }
    }

    pub fn into_reports(self) -> Vec<LoopReport> {
        self.reports.into_values().collect()
    }
}
