//! Writes a proof as an SMT-LIB script whose proof obligations a solver can check independently of the search.

mod model;
mod terms;

use itertools::Itertools;

use self::terms::{TermFormatter, format_binders, format_forall_running};
use crate::algebra::sexpr::format_application;
use crate::protocols::model::{Proof, Protocol};

const PREAMBLE: &str = "\
; A proof that a protocol is safe for any number of processes. It holds if every answer is `unsat`.
; The first part restates the protocol. The second lists regions of states, and shows that no initial state is in
; one, that no step leads into one from outside them all, and that every unsafe state is in one.
(set-logic ALL)
";

pub fn format_certificate(protocol: &Protocol, proof: &Proof) -> String {
    let mut script =
        CertificateWriter { terms: TermFormatter { protocol, is_two_state: false }, text: PREAMBLE.into() };
    let regions = proof.regions.iter().map(|entry| &entry.region.condition);
    script.encode_protocol(model::list_conditions(protocol).chain(regions).any(model::has_process_ordering));
    script.define_regions(proof);
    script.emit_initiation_checks(proof);
    script.emit_preservation_checks(proof);
    script.emit_safety_checks(proof);
    script.text
}

struct CertificateWriter<'a> {
    terms: TermFormatter<'a>,
    text: String,
}

impl CertificateWriter<'_> {
    fn define_regions(&mut self, proof: &Proof) {
        let terms = TermFormatter { is_two_state: true, ..self.terms };
        self.emit_heading("The invariant: the present state is outside every region.");
        for (index, unreachable) in proof.regions.iter().enumerate() {
            let (name, region) = (format!("region.{index}"), &unreachable.region);
            let processes = terms.format_processes(terms.get_parameter_range(region.parameter_count));
            self.define_two_state_function(&name, &processes, "Bool", &terms.format_region(region));
            let negated_membership = format!("(not {})", format_region_call(index, false, processes.clone()));
            self.define_function(
                &format_exclusion_name(index),
                &[],
                "Bool",
                &format_forall_running(&processes, &negated_membership),
            );
        }
        self.emit_heading("Any processes, to stand for those of a region.");
        let regions = proof.regions.iter().map(|entry| &entry.region).chain(&terms.protocol.unsafe_regions);
        for constant in list_skolem_constants(regions.map(|region| region.parameter_count).max().unwrap_or(0)) {
            self.emit_line(&format!("(declare-const {constant} Proc)"));
        }
    }

    fn emit_initiation_checks(&mut self, proof: &Proof) {
        self.emit_heading("Initiation.");
        for (index, unreachable) in proof.regions.iter().enumerate() {
            let membership =
                format_region_call(index, false, list_skolem_constants(unreachable.region.parameter_count));
            self.emit_unsat_check(&format!("no initial state is in region {index}"), ["initial".into(), membership]);
        }
    }

    fn emit_preservation_checks(&mut self, proof: &Proof) {
        self.emit_heading("Preservation, by every transition. Each obligation assumes only a part of the invariant.");
        for (index, unreachable) in proof.regions.iter().enumerate() {
            let membership = format_region_call(index, true, list_skolem_constants(unreachable.region.parameter_count));
            let premises =
                [index].into_iter().chain(unreachable.dependencies.iter().copied()).map(format_exclusion_name);
            self.emit_unsat_check(&format!("no step leads into region {index}"), premises.chain([membership]));
        }
    }

    fn emit_safety_checks(&mut self, proof: &Proof) {
        self.emit_heading("Safety.");
        for (index, region) in self.terms.protocol.unsafe_regions.iter().enumerate() {
            let membership =
                format_application(&format!("unsafe.{index}"), list_skolem_constants(region.parameter_count));
            let premises = proof.covering_unsafe.iter().copied().map(format_exclusion_name);
            self.emit_unsat_check(
                &format!("the invariant excludes the unsafe states of line {}", region.line),
                premises.chain([membership]),
            );
        }
    }

    fn emit_unsat_check(&mut self, description: &str, conjuncts: impl IntoIterator<Item = String>) {
        let conjuncts = conjuncts.into_iter().join(" ");
        self.emit_line(&format!("(echo \"{description}\")\n(push 1) (assert (and {conjuncts})) (check-sat) (pop 1)"));
    }

    fn define_function(&mut self, name: &str, processes: &[String], sort: &str, body: &str) {
        self.emit_line(&format!("(define-fun {name} ({}) {sort} {body})", format_binders(processes)));
    }

    fn define_two_state_function(&mut self, name: &str, processes: &[String], sort: &str, body: &str) {
        let parameters = format!("(later Bool) {}", format_binders(processes));
        self.emit_line(&format!("(define-fun {name} ({}) {sort} {body})", parameters.trim_end()));
    }

    fn emit_assertion(&mut self, formula: &str) {
        self.emit_line(&format!("(assert {formula})"));
    }

    fn emit_heading(&mut self, text: &str) {
        self.emit_line(&format!("\n; {text}"));
    }

    fn emit_line(&mut self, text: &str) {
        self.text.extend([text, "\n"]);
    }
}

fn list_skolem_constants(count: usize) -> Vec<String> {
    (0..count).map(|index| format!("some.{index}")).collect()
}

fn format_region_call(index: usize, is_post_state: bool, processes: Vec<String>) -> String {
    format_application(&format!("region.{index}"), [vec![is_post_state.to_string()], processes].concat())
}

fn format_exclusion_name(index: usize) -> String {
    format!("outside.{index}")
}
