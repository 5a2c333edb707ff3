//! The only way to the verdict `true` for a sequential program: the kernel accepts a certificate.

use std::collections::BTreeSet;
use std::ops::ControlFlow::{self, Break, Continue};

use itertools::Itertools;

use super::version::ProgramVersion;
use super::{Checker, Status, Verdict};
use crate::analyze::certification::certify_safety;
use crate::analyze::tactic::SplittingTactic;
use crate::ir::{Edge, Frame, Graph, Node, Op, find_reachable};
use crate::kernel::{self, Certificate, Obligations, Subject};

impl Checker<'_> {
    /// `subject` is the entry function of `version`. Continues if the kernel rejects `certificates`.
    pub(super) fn certify_program(
        &mut self,
        version: &ProgramVersion,
        subject: &Subject,
        certificates: &[Certificate],
    ) -> ControlFlow<Verdict> {
        let format_section = |obligations: &Obligations| {
            let name = &subject.program.functions[subject.graph.frames[0].function].name;
            let title = format!("No execution of `{name}` violates the property.");
            let format_line = |span| version.get_original_line(span).to_string();
            self.options.writes_certificate.then(|| obligations.format_section(&title, format_line))
        };
        match certify_safety(subject, certificates, self.deadline, format_section) {
            Ok(None) => {}
            Ok(Some(section)) => self.certificate.extend(version.certificate_sections.iter().cloned().chain([section])),
            Err(rejection) => {
                self.check_deadline()?;
                let line = version.get_original_line(rejection.span);
                self.rejection = Some(format!("the kernel could not confirm that {} ({line})", rejection.statement));
                self.statuses.values_mut().for_each(|status| *status = Status::Unknown);
                return Continue(());
            }
        }
        self.statuses.values_mut().for_each(|status| *status = Status::Proved);
        Break(Verdict::True)
    }

    /// Records in `progress` the checks that `certificates` leave open, if the kernel accepts them.
    pub(super) fn certify_partial_proof(&mut self, subject: &Subject, certificates: &[Certificate]) -> Option<()> {
        let (graph, memory) = (subject.graph, subject.memory?);
        // Such an operation has the failures of other lines.
        let hides_code = |edge: &Edge| matches!(&edge.op, Op::Opaque(opaque) if opaque.may_run_program_code());
        let has_unsupported_body =
            |frame: &Frame| memory.program.functions[frame.function].unsupported_reason.is_some();
        if graph.edges.values().flatten().any(hides_code) || graph.frames.iter().any(has_unsupported_body) {
            return None;
        }
        let mut tactic = SplittingTactic { deadline: self.deadline };
        let unproved = kernel::check_certificates(subject, certificates, &mut Obligations::new(&mut tactic)).ok()?;
        let observed = unproved.into_iter().filter(|(_, failure)| subject.property.observes(*failure));
        let nodes: BTreeSet<Node> = observed.map(|(node, _)| node).collect();
        let edges: Vec<(Node, &Edge)> =
            nodes.iter().map(|node| Some((*node, graph.edges[*node].first()?))).collect::<Option<_>>()?;
        let spans = edges.iter().map(|(node, edge)| memory.find_source_span(graph, *node, edge.span));
        self.progress.unproved_spans = Some(spans.map(|span| (span.first, span.last)).sorted().dedup().collect());
        self.progress.covers_evaluation_orders = !edges.iter().any(|(_, edge)| edge.op.is_unsequenced_overlap())
            && !find_reordered_nodes(graph).any(|node| nodes.contains(&node));
        Some(())
    }
}

/// Returns the nodes of the paths that evaluate only a later operand. Each of them ends in `Op::Stop`.
fn find_reordered_nodes(graph: &Graph) -> impl Iterator<Item = Node> {
    let choices = graph.edges.values().flatten().filter(|edge| edge.op.is_operand_choice());
    let branches = choices.flat_map(|choice| &graph.edges[choice.target]);
    let starts = branches.filter(|edge| !matches!(edge.op, Op::Branch(_, false))).map(|edge| edge.target);
    let is_stop = |node: Node| graph.edges[node].iter().any(|edge| matches!(edge.op, Op::Stop));
    find_reachable(starts, |node| graph.iter_successors(node).filter(move |_| !is_stop(node))).into_iter()
}
