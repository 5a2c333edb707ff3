//! Collects the proof obligations of the rewrites that are kept, as sections of an SMT-LIB certificate.

use itertools::Itertools;

use super::Pass;
use super::report::Rewritten;
use super::rewrite_log::LoopKey;
use super::round::{Rewriter, TentativeEdit};
use crate::kernel::Obligations;
use crate::smt::RecordedQuery;
use crate::smt::plain::{Importer, Script};

/// Requests the text of the proof obligations. They are proved with or without a request.
#[derive(Clone, Debug, Default)]
pub struct CertificateRequest {
    /// If the input is itself the result of a rewrite: the original line of each of its lines.
    pub line_map: Option<Vec<u32>>,
}

pub struct CertifiedRewrite {
    pub rewritten: Rewritten,
    /// The arguments of `smt::plain::format_certificate`. Empty without a `CertificateRequest`.
    pub certificate_sections: Vec<String>,
}

/// Returns entry `line` of `line_map`, whose lines are 1-based.
fn map_line(line_map: &[u32], line: u32) -> u32 {
    line.checked_sub(1).and_then(|index| line_map.get(index as usize)).copied().unwrap_or(line)
}

impl CertificateRequest {
    fn format_location(&self, file: &str, line: u32, in_main_file: bool) -> String {
        let line_map = self.line_map.as_deref().filter(|_| in_main_file).unwrap_or_default();
        format!("{file}:{}", map_line(line_map, line))
    }
}

impl Rewriter {
    /// Adds the `queries` with which the validator accepted `pass` for the loop `key`.
    pub fn add_validation_section(&mut self, key: &LoopKey, pass: Pass, queries: &[RecordedQuery]) {
        let Some(request) = &self.certificate_request else { return };
        let report = self.rewrite_log.get_report(key);
        let location = request.format_location(&report.file, report.line, report.range.is_some());
        let (mut script, mut importer) = (Script::default(), Importer::new(|_| None));
        for RecordedQuery { label, formula } in queries.iter().unique() {
            script.add_obligation(format!("{location}: {label}"), &[importer.import_formula(formula)]);
        }
        self.certificate_sections.push(script.into_section(&format!("{location}: validation of `{}`", pass.name())));
    }

    /// Formats the kernel's `obligations` about the current text, if a certificate is requested.
    pub fn format_kernel_section(&self, title: &str, obligations: &Obligations) -> Option<String> {
        self.format_edited_kernel_section(title, obligations, None)
    }

    /// Like [`Self::format_kernel_section`], for the text after `edit`.
    pub fn format_edited_kernel_section(
        &self,
        title: &str,
        obligations: &Obligations,
        edit: Option<&TentativeEdit>,
    ) -> Option<String> {
        let request = self.certificate_request.as_ref()?;
        let input = self.input.as_ref().unwrap_or(&self.unit);
        let (unit, mut history) = (edit.map_or(&self.unit, |edit| &edit.unit), self.rewrite_log.history.clone());
        edit.into_iter().for_each(|edit| history.record_round(edit.text.clone()));
        let line_map = history.build_line_map(&input.source.text, &unit.source.text);
        Some(obligations.format_section(title, |span| {
            let location = unit.get_location(span);
            let line = if location.in_main_file { map_line(&line_map, location.line) } else { location.line };
            request.format_location(&location.file, line, location.in_main_file)
        }))
    }
}
