//! End-to-end tests of `unloop check` on protocols.

mod cubicle_semantics;
mod exhaustive;
mod mutations;

use crate::common::{CommandOutput, TestDirectory, read_protocols};

const LIBRARY: &str = include_str!("../../../testdata/protocols/library.cub");
const BRIDGE: &str = include_str!("../../../testdata/protocols/bridge.cub");
const FALSE_INVARIANT_PROTOCOL: &str = include_str!("../../../testdata/protocols/wishful.cub");
/// An unsafe protocol whose shortest counterexample has 2 billion steps, so that every search times out.
const DEEP_FAILURE_PROTOCOL: &str = "var N : int var M : int init { N = 0 && M = 0 } unsafe { N = 1000000000 && M = 1000000000 } \
    transition left () { N := N + 1 } transition right () { M := M + 1 }";

fn run_check(protocol: impl AsRef<[u8]>, options: &[&str]) -> CommandOutput {
    run_check_with_timeout("20", protocol, options)
}

fn run_check_with_timeout(seconds: &str, protocol: impl AsRef<[u8]>, options: &[&str]) -> CommandOutput {
    TestDirectory::with_files(&[("in.cub", protocol.as_ref())])
        .run_unloop(&[&["check", "in.cub", "--timeout", seconds], options].concat())
}

fn get_expected_status(name: &str) -> Option<i32> {
    Some(match name {
        "baton-dropped" | "lease-short" | "library-unlocked" | "wishful" => 10,
        "witness" => 20,
        _ => 0,
    })
}

#[test]
fn examples_have_expected_verdict_with_and_without_brab() {
    for (name, text) in read_protocols() {
        for options in [&[][..], &["--no-brab"]] {
            assert_eq!(run_check(&text, options).status, get_expected_status(&name), "{name} {options:?}");
        }
    }
}

#[test]
fn printed_invariants_parse_and_hold() {
    for (name, text) in read_protocols().into_iter().filter(|(name, _)| get_expected_status(name) == Some(0)) {
        let report = run_check(&text, &["--invariants"]).assert_success().get_stdout();
        let invariants: String = report.lines().filter(|line| line.starts_with("invariant (")).collect();
        assert!(!invariants.is_empty(), "{name}");
        run_check(format!("{text}{}", invariants.replace("invariant (", "unsafe (")), &[]).assert_success();
        assert!(
            !run_check(format!("{text}{invariants}"), &[]).assert_success().get_stdout().contains("is false"),
            "{name}"
        );
    }
}

#[test]
fn false_invariant_is_reported_and_not_assumed() {
    assert_eq!(run_check(FALSE_INVARIANT_PROTOCOL, &[]).status, Some(10));
    let report = run_check(format!("{LIBRARY}invariant (p q) {{ Role[p] = Reading && Role[q] = Queued }}"), &[]);
    let line = LIBRARY.lines().count() + 1;
    assert!(report.assert_success().get_stdout().contains(&format!("in.cub:{line}: this invariant is false")));
}

#[test]
fn valid_invariant_is_not_reported_as_false() {
    let protocols = [
        "array A[proc] : bool init (p) { A[p] = False } invariant { forall p. A[p] = True }",
        "var N : int var M : int init { N = 0 && M = 0 } invariant { 5000 * N + 3 * M > 1 }",
        "number_procs 2 var P : proc init { P = #1 || P = #2 } invariant { P <> #1 && P <> #2 }",
    ];
    for protocol in protocols {
        let report = run_check(protocol, &[]).assert_success().get_stdout();
        assert!(report.contains("this invariant is") && !report.contains("is false"), "{protocol}\n{report}");
    }
}

#[test]
fn init_may_require_multiple_processes() {
    let declarations =
        "array A[proc] : bool var X : bool init { X = True && exists p <> q. A[p] = True && A[q] = False }";
    run_check(format!("{declarations} unsafe {{ X = False }}"), &[]).assert_success();
    assert_eq!(run_check(format!("{declarations} unsafe {{ X = True }}"), &[]).status, Some(10));
}

#[test]
fn symmetric_processes_are_not_permuted_exhaustively() {
    let all_set: String = ('a'..='k').map(|process| format!("A[{process}] = True && ")).collect();
    let region = |flag: &str| format!("unsafe (a b c d e f g h i j k) {{ {all_set}{flag} = True }}");
    let declarations = "array A[proc] : bool var X : bool var Y : bool init (p) { A[p] = False }";
    run_check(format!("{declarations} {} {}", region("X"), region("Y")), &["--no-brab"]).assert_success();
}

#[test]
fn fixed_process_count_affects_verdict() {
    assert_eq!(run_check(BRIDGE.replace("number_procs 2", "number_procs 3"), &[]).status, Some(10));
    let unbound_owner = "var P : proc init (p) { P <> p } unsafe { true }";
    assert_eq!(run_check(unbound_owner, &[]).status, Some(10));
    assert_eq!(run_check(format!("number_procs 2 {unbound_owner}"), &[]).status, Some(10));
    let vacuous = run_check("number_procs 2 var P : proc init (p) { P = p } unsafe { true }", &[]);
    assert_eq!(vacuous.status, Some(0));
    assert!(vacuous.get_stdout().contains("No state satisfies `init`"));
}

#[test]
fn init_constrains_equal_process_indices() {
    run_check("array M[proc, proc] : bool init (p q) { M[p, q] = False } unsafe (p) { M[p, p] = True }", &[])
        .assert_success();
}

#[test]
fn counterexample_prints_nondeterministic_values() {
    let protocol = "type d var R : real var X : d var Y : d init { R = 0.0 && X = Y }\n\
        transition pick () { R := .; X := . }\nunsafe { 3 * R = 1.0 && X <> Y }";
    let result = run_check(protocol, &[]);
    assert_eq!(result.status, Some(10));
    assert!(result.get_stdout().contains("after pick(), line 2: R = 1/3, X = d#"), "{}", result.get_stdout());
}

#[test]
fn encoding_and_whitespace_do_not_affect_output() {
    let expected = run_check(FALSE_INVARIANT_PROTOCOL, &[]).get_stdout();
    for variant in [
        FALSE_INVARIANT_PROTOCOL.replace('\n', "\r\n").into_bytes(),
        format!("\u{feff}{FALSE_INVARIANT_PROTOCOL}").into_bytes(),
        FALSE_INVARIANT_PROTOCOL.replace(' ', "\t").into_bytes(),
        [b"(* caf\xe9 *)", FALSE_INVARIANT_PROTOCOL.as_bytes()].concat(),
        FALSE_INVARIANT_PROTOCOL.trim_end().into(),
    ] {
        assert_eq!(run_check(variant, &[]).get_stdout(), expected);
    }
}

#[test]
fn stdin_is_accepted_and_errors_include_location() {
    let stdin_result =
        TestDirectory::with_files(&[]).run_unloop_with_stdin(LIBRARY.as_bytes(), &["check", "--language=cub", "-"]);
    assert_eq!(stdin_result.assert_success().get_stdout(), run_check(LIBRARY, &[]).get_stdout());
    let invalid_result = run_check(LIBRARY.replace(":= Reading", ":= Raeding"), &[]);
    assert_eq!(
        (invalid_result.status, &*invalid_result.stderr),
        (Some(1), "unloop: error: in.cub:14:14: `Raeding` is not declared\n")
    );
}

#[test]
fn search_prints_progress_until_timeout() {
    let (verbose, quiet) = (
        run_check_with_timeout("1.8", DEEP_FAILURE_PROTOCOL, &[]),
        run_check_with_timeout("1.2", DEEP_FAILURE_PROTOCOL, &["--quiet"]),
    );
    assert_eq!(
        (verbose.status, &*verbose.get_stdout()),
        (Some(20), "Undecided because the timeout expired.\nVerdict: unknown\n")
    );
    assert!(verbose.stderr.starts_with("unloop: 1 s: regions "), "{}", verbose.stderr);
    assert_eq!((quiet.status, &*quiet.stderr), (Some(20), ""));
}

#[test]
fn certificate_requires_proof_and_never_overwrites_input() {
    let directory = TestDirectory::with_files(&[
        ("safe.cub", LIBRARY.as_bytes()),
        ("unsafe.cub", FALSE_INVARIANT_PROTOCOL.as_bytes()),
    ]);
    let refuted = directory.run_unloop(&["check", "unsafe.cub", "--certificate", "proof.smt2"]);
    assert!(refuted.stderr.contains("no certificate was written") && !directory.get_path("proof.smt2").exists());
    directory.run_unloop(&["check", "safe.cub", "--certificate", "proof.smt2"]).assert_success();
    assert!(String::from_utf8_lossy(&directory.read_file("proof.smt2")).contains("(check-sat"));
    assert_eq!(directory.run_unloop(&["check", "safe.cub", "--certificate", "safe.cub"]).status, Some(1));
    assert_eq!(directory.read_file("safe.cub"), LIBRARY.as_bytes());
}

#[test]
fn options_for_other_languages_are_usage_errors() {
    let directory = TestDirectory::with_files(&[("in.cub", LIBRARY.as_bytes())]);
    for (command_line, expected_message) in [
        ("check in.cub --plain", "--plain does not apply to a protocol"),
        ("check in.cub --witness w.yml", "--witness does not apply to a protocol"),
        ("check in.c --no-brab", "--no-brab does not apply to a C program"),
        ("check in.fsm --quiet", "--quiet does not apply to a model"),
        ("in.cub", "use `unloop check`"),
    ] {
        let result = directory.run_unloop(&command_line.split(' ').collect::<Vec<_>>());
        assert_eq!(result.status, Some(2), "{command_line}");
        assert!(result.stderr.contains(expected_message), "{}", result.stderr);
    }
}

#[test]
fn candidate_invariant_is_derived_from_two_comparisons() {
    let lease = include_str!("../../../testdata/protocols/lease.cub");
    let without_invariants: String =
        lease.split_inclusive('\n').filter(|line| !line.starts_with("invariant")).collect();
    assert_ne!(without_invariants, lease);
    run_check(without_invariants, &[]).assert_success();
}
