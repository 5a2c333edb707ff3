//! Tests the prover and the counterexample search separately against exhaustive interleaving of random programs.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use unloop::internals::threads::{Interleaver, Options, ParameterizedSystem, Scheme, prove_checks};
use unloop::internals::{
    DomainKind, Span, {self},
};
use unloop::{Property, Settings, Source};

use super::generator::Program;
use super::oracle::Oracle;
use crate::common::get_seed_range;

/// Returns the IDs of the unproved checks in `text`, and the ID of the check that a counterexample violates, if any.
fn analyze_program(text: &str, options: &Options) -> (BTreeSet<usize>, Option<usize>) {
    internals::run_isolated(|| {
        let unit =
            internals::read_translation_unit(Source { path: "in.c".into(), text: text.into() }, &Settings::default())
                .unwrap();
        let program = unit
            .lower_concurrent_program()
            .unwrap_or_else(|(construct, _)| panic!("{construct} is not modelled in\n{text}"));
        let get_check_id = |span: Span| {
            let line = text.lines().nth(unit.get_location(span).line as usize - 1).unwrap();
            line.split_once("// ").unwrap_or_else(|| panic!("no check is at {line} in\n{text}")).1.parse().unwrap()
        };
        let (property, entry) = (Property::UnreachCall, program.entry.unwrap());
        let family = ParameterizedSystem::new(&program, property, entry)
            .unwrap_or_else(|construct| panic!("{construct:?} in\n{text}"));
        let proof = prove_checks(&family, options, Some(Instant::now() + Duration::from_secs(2)), || true);
        let interleaver = Interleaver::new(&program, property, entry, None).unwrap();
        let violated = interleaver.search_counterexample(50_000).map(|execution| {
            let turn = execution.segments.last().unwrap();
            get_check_id(interleaver.code.routines[turn.routine].graph.edges[turn.last_node][0].span)
        });
        (proof.unproved.iter().map(|check| get_check_id(family.checks[*check].site.0)).collect(), violated)
    })
}

/// Returns the default options for an even `seed`, and random options otherwise.
fn select_options(seed: u64) -> Options {
    let mut rng = fastrand::Rng::with_seed(seed);
    let (scheme, domain, threads) = (rng.choice(Scheme::ALL), rng.choice(DomainKind::ALL), Some(rng.usize(1..=2)));
    if seed.is_multiple_of(2) { Options::default() } else { Options { scheme, domain, threads } }
}

#[test]
fn proofs_and_counterexamples_agree_with_exhaustive_interleaving() {
    let [mut safe, mut proved, mut failing, mut refuted] = [0; 4];
    let mut mismatches = Vec::new();
    for seed in get_seed_range(12) {
        let program = Program::from_seed(seed);
        let (oracle, text, options) =
            (Oracle::explore_interleavings(&program), program.format_source(), select_options(seed));
        let (unproved, violated) = analyze_program(&text, &options);
        for check in oracle.failing_checks.iter().chain(&violated).filter(|check| !unproved.contains(check)).take(1) {
            mismatches.push(format!("seed {seed}, {options:?}: check {check} is proved, but fails in\n{text}"));
        }
        if let Some(check) = violated.filter(|check| oracle.is_complete && !oracle.failing_checks.contains(check)) {
            mismatches.push(format!("seed {seed}: check {check} is refuted, but holds in\n{text}"));
        }
        let (total_count, decided, is_decided) = match oracle.failing_checks.is_empty() {
            true => (&mut safe, &mut proved, unproved.is_empty()),
            false => (&mut failing, &mut refuted, violated.is_some()),
        };
        *total_count += 1;
        *decided += usize::from(is_decided);
    }
    let summary = format!("{proved} of {safe} proved, {refuted} of {failing} refuted");
    println!("{summary}");
    assert!(mismatches.is_empty(), "{}", mismatches.join("\n"));
    assert!(2 * proved >= safe && 10 * refuted >= 9 * failing, "only {summary}");
}
