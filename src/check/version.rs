//! A version of the program, original or exactly rewritten, with the mapping from its graph nodes to the original
//! source lines.

use std::time::Duration;

use super::Options;
use super::findings::{Input, Line};
use crate::analyze::prove::get_failure_location;
use crate::c::{self, TranslationUnit};
use crate::ir::{Edge, Failure, Graph, Node, Op, Span};
use crate::rewrite::{self, CertificateRequest, CertifiedRewrite, Consumer, Pass};

/// The key that identifies a [`Check`](super::Check).
pub type CheckKey = (Line, Failure);

pub struct ProgramVersion {
    pub unit: TranslationUnit,
    /// Maps each line of the rewritten text to its original line number; `None` for the original version.
    line_map: Option<Vec<u32>>,
    /// The obligations of the rewrites that lead to this version, if a certificate is requested.
    pub certificate_sections: Vec<String>,
}

impl ProgramVersion {
    pub fn from_original(unit: TranslationUnit) -> Self {
        Self { unit, line_map: None, certificate_sections: Vec::new() }
    }

    pub fn is_rewritten(&self) -> bool {
        self.line_map.is_some()
    }

    /// Returns the version after applying `passes`, or `None` if they leave the text unchanged.
    pub fn apply_passes(
        &self,
        settings: &c::Settings,
        check_options: &Options,
        passes: &[Pass],
        timeout: Option<Duration>,
    ) -> Result<Option<Self>, c::Error> {
        let request = check_options.writes_certificate.then(|| CertificateRequest { line_map: self.line_map.clone() });
        let options = rewrite::Options {
            property: check_options.property,
            passes: passes.to_vec(),
            timeout,
            audit: false,
            ..Default::default()
        };
        let CertifiedRewrite { rewritten, certificate_sections } =
            rewrite::rewrite_for_consumer(Consumer::Checker, self.unit.source.clone(), settings, &options, request)?;
        if rewritten.text == self.unit.source.text {
            return Ok(None);
        }
        let line_map = rewritten.line_map.iter().map(|number| self.map_line_number(*number)).collect();
        let certificate_sections = [self.certificate_sections.clone(), certificate_sections].concat();
        Ok(Some(Self {
            unit: self.unit.read_edited_text(rewritten.text)?,
            line_map: Some(line_map),
            certificate_sections,
        }))
    }

    fn map_line_number(&self, number: u32) -> u32 {
        let mapped = self.line_map.as_ref().and_then(|map| map.get((number as usize).checked_sub(1)?));
        mapped.copied().unwrap_or(number)
    }

    pub fn get_original_line(&self, span: Span) -> Line {
        let location = self.unit.get_location(span);
        let number = if location.in_main_file { self.map_line_number(location.line) } else { location.line };
        Line { file: location.file.to_string(), number }
    }

    pub fn get_check_key(&self, graph: &Graph, node: Node, failure: Failure) -> CheckKey {
        let (span, failure) = get_failure_location(&self.unit.program, graph, node, failure);
        (self.get_original_line(span), failure)
    }

    /// Whether `line` has a call of the input function `name`.
    fn has_input(&self, line: &Line, name: &str) -> bool {
        let mut edges = self.unit.program.functions.values().flat_map(|function| function.edges.values().flatten());
        edges.any(|edge| {
            matches!(&edge.op, Op::Input(_, function) if **function == *name)
                && self.get_original_line(edge.span) == *line
        })
    }

    /// Converts `values`, pairs of an `Op::Input` node and the value read, to `Input` records. `original` is the
    /// version before any rewrite.
    pub fn describe_inputs(&self, graph: &Graph, values: &[(Node, i128)], original: &Self) -> Vec<Input> {
        let [rewritten_text, original_text] =
            [self, original].map(|version| String::from_utf8_lossy(&version.unit.source.text));
        let [rewritten_text, original_text] =
            [&rewritten_text, &original_text].map(|text| text.lines().collect::<Vec<_>>());
        let describe = |&(node, value): &(Node, i128)| {
            let Edge { op: Op::Input(target, function), span, .. } = &graph.edges[node][0] else { return None };
            let (location, line) = (self.unit.get_location(*span), self.get_original_line(*span));
            let text =
                |lines: &[&'_ str], number: u32| Some(lines.get((number as usize).checked_sub(1)?)?.trim().to_owned());
            // A rewrite declares each iteration count on a separate line that the original text does not contain.
            let is_iteration_count = self.is_rewritten()
                && location.in_main_file
                && text(&rewritten_text, location.line).zip(text(&original_text, line.number)).is_some_and(
                    |(rewritten_text, original_text)| {
                        rewritten_text.ends_with(&format!(" = {function}();"))
                            && !original_text.contains(&rewritten_text)
                    },
                );
            let is_parameter = self.unit.program.functions[graph.frames[0].function].parameters.contains(target);
            let is_linked_rewrite = self.is_rewritten() && self.unit.source.is_linked() && !is_parameter;
            let is_iteration_count = is_iteration_count || (is_linked_rewrite && !original.has_input(&line, function));
            Some(Input {
                line,
                function: function.to_string(),
                value,
                is_iteration_count,
                is_parameter,
                description: None,
            })
        };
        values.iter().filter_map(describe).collect()
    }
}
