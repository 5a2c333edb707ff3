//! Checks that z3 accepts protocol certificates, and rejects them after a mutation of the proof or the protocol.

use std::ffi::{CStr, CString};

use unloop::Source;
use unloop::internals::protocols;
use unloop::internals::protocols::{Observer, Options, Outcome, Progress, Proof, Protocol, Schedule, run_portfolio};

/// The lock owner may be outside the set of running processes, and the identifiers collide with SMT-LIB symbols.
const LOCK: &str = "
    type and = Int | RNE | Proc
    var Bool : proc
    var Real : bool
    array Array[proc] : and
    init (p) { Array[p] = Int && Real = False && Bool <> p }
    unsafe (p q) { Array[p] = Proc && Array[q] = Proc }
    transition ite (p) requires { Array[p] = Int } { Array[p] := RNE }
    transition ite (p) requires { Array[p] = RNE && Real = False } { Real := True; Bool := p }
    transition none (p) requires { Array[p] = RNE && Real = True && Bool = p } { Array[p] := Proc }
    transition pop (p) requires { Array[p] = Proc } { Array[p] := Int; Real := False; Bool := . }";

const QUEUE: &str = "
    type place = Out | Waits | In
    array At[proc] : place
    init (p) { At[p] = Out }
    unsafe (p q) { At[p] = In && At[q] = In }
    transition join (p) requires { At[p] = Out && forall_other q. (q < p || At[q] = Out) } { At[p] := Waits }
    transition enter (p) requires { At[p] = Waits && forall_other q. (p < q || At[q] = Out) } { At[p] := In }
    transition leave (p) requires { At[p] = In } { At[q] := case | q = p : Out | _ : At[q] }";

const TANK: &str = "
    var Level : real
    var Spare : int
    init () { Level = 0.0 && Spare = -1 }
    unsafe () { Level > 2.0 }
    unsafe () { Spare >= 0 }
    transition fill () requires { Level <= 1.75 } { Level := Level + 0.25; Spare := Spare - 2 }";

const PAIR: &str = "
    number_procs 2
    array Up[proc] : bool
    init (p) { Up[p] = False }
    unsafe () { Up[#1] = True && Up[#2] = True }
    unsafe (p q r) { Up[p] = False }
    transition low (p) requires { p < #2 && Up[#2] = False } { Up[p] := True }
    transition high () requires { Up[#1] = False } { Up[#2] := True }";

const LINKS: &str = "
    type data
    var Sent : data
    array Got[proc] : data
    array Link[proc, proc] : bool
    array Fresh[proc] : bool
    init (p q) { Link[p, q] = False && Fresh[p] = False && Got[p] = Sent }
    unsafe (p) { Fresh[p] = True && Got[p] <> Sent }
    unsafe (p) { Link[p, p] = True }
    transition link (p q) { Link[p, q] := True; Got[q] := Sent }
    transition mark (p) requires { exists_other q. Link[q, p] = True } { Fresh[p] := True }
    transition send () { Sent := .; Fresh[p] := case | _ : False; Link[p, q] := case | _ : False }";

struct NoReplay;

impl Observer for NoReplay {
    fn replay_schedule(&mut self, _: &Schedule) -> bool {
        true
    }

    fn report_progress(&mut self, _: &Progress) {}
}

fn parse_protocol(text: &str) -> Protocol {
    protocols::read_protocol(&Source { path: "protocol.cub".into(), text: text.into() }).unwrap()
}

fn find_proof(protocol: &Protocol, approximates: bool) -> Option<Proof> {
    match run_portfolio(protocol, &Options { use_approximation: approximates, deadline: None }, &mut NoReplay) {
        Outcome::Safe(proof) => Some(proof),
        _ => None,
    }
}

/// Returns the names of the proof obligations for which z3 returns `sat`. Asserts that each result is `sat` or `unsat`.
fn find_failed_obligations(protocol: &Protocol, proof: &Proof) -> Vec<String> {
    let script = CString::new(protocols::format_certificate(protocol, proof)).unwrap();
    let output = z3::with_z3_config(&z3::Config::new(), || {
        let context = z3::Context::thread_local();
        // SAFETY: the context and the script outlive the call, and the answer is copied before the next one.
        let answer =
            unsafe { CStr::from_ptr(z3_sys::Z3_eval_smtlib2_string(context.get_z3_context(), script.as_ptr())) };
        answer.to_string_lossy().into_owned()
    });
    let lines: Vec<_> = output.lines().collect();
    assert_eq!(lines.len(), 2 * (2 * proof.regions.len() + protocol.unsafe_regions.len()), "{output}");
    assert!(lines.chunks(2).all(|pair| ["sat", "unsat"].contains(&pair[1])), "{output}");
    lines.chunks(2).filter(|pair| pair[1] == "sat").map(|pair| pair[0].to_owned()).collect()
}

#[test]
fn language_features_are_certified_with_and_without_approximation() {
    for text in [LOCK, QUEUE, TANK, PAIR, LINKS] {
        for approximates in [true, false] {
            let protocol = parse_protocol(text);
            assert_eq!(
                find_failed_obligations(&protocol, &find_proof(&protocol, approximates).expect(text)),
                [""; 0],
                "{text}"
            );
        }
    }
}

#[test]
fn safe_examples_are_certified() {
    let mut certified_count = 0;
    for (name, text) in crate::common::read_protocols() {
        let protocol = parse_protocol(&text);
        if let Some(proof) = find_proof(&protocol, true) {
            assert_eq!(find_failed_obligations(&protocol, &proof), [""; 0], "{name}");
            certified_count += 1;
        }
    }
    assert!(certified_count > 0);
}

#[test]
fn certificate_is_rejected_for_mutated_protocol() {
    let mutations = [
        (LOCK, "RNE && Real = False", "RNE", "no step"),
        (LOCK, "Array[p] = Int && Real", "Real", "no initial state"),
        (LOCK, "Array[q] = Proc", "Array[q] = RNE", "the invariant excludes"),
        (QUEUE, "p < q ||", "q < p ||", "no step"),
        (QUEUE, "q = p : Out", "q <> p : In", "no step"),
        (TANK, "0.25", "0.75", "no step"),
        (TANK, "Spare - 2", "Spare + 1", "no step"),
        (PAIR, "p < #2", "p <= #2 && Up[#1] = True || p < #2", "no step"),
        (PAIR, "(p q r)", "(p q)", "the invariant excludes"),
        (LINKS, "exists_other q. Link[q, p]", "exists_other q. Link[p, q]", "no step"),
        (LINKS, "Fresh[p] := case | _ : False;", "", "no step"),
    ];
    for (text, old, new, obligation) in mutations {
        let failed = find_failed_obligations(
            &parse_protocol(&text.replace(old, new)),
            &find_proof(&parse_protocol(text), true).unwrap(),
        );
        assert!(failed.iter().any(|name| name.starts_with(obligation)), "{new}: {failed:?}");
    }
}

#[test]
fn proof_with_missing_region_is_rejected() {
    for text in [LOCK, QUEUE, LINKS] {
        let protocol = parse_protocol(text);
        let full_proof = find_proof(&protocol, false).unwrap();
        assert!(full_proof.regions.len() > 1);
        for removed_index in 0..full_proof.regions.len() {
            let mut proof = full_proof.clone();
            proof.regions.remove(removed_index);
            let remaining_indices: Vec<_> = (0..proof.regions.len()).collect();
            proof.regions.iter_mut().for_each(|region| region.dependencies.clone_from(&remaining_indices));
            proof.covering_unsafe = remaining_indices;
            assert!(!find_failed_obligations(&protocol, &proof).is_empty(), "region {removed_index} of {text}");
        }
    }
}

#[test]
fn certificate_escapes_identifiers() {
    let mut protocol = parse_protocol(LOCK);
    let proof = find_proof(&protocol, true).unwrap();
    let special_suffix = "|\")\n(assert false) ; é";
    protocol.transitions[0].name.push_str(special_suffix);
    protocol.variables[0].name.push_str(special_suffix);
    protocol.enumerations[1].name.push_str(special_suffix);
    protocol.enumerations[1].constructors[0].push_str(special_suffix);
    assert_eq!(find_failed_obligations(&protocol, &proof), [""; 0]);
    assert_eq!(find_failed_obligations(&protocol, &Proof { covering_unsafe: Vec::new(), ..proof }).len(), 1);
}
