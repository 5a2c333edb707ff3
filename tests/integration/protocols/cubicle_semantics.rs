//! Constructs whose semantics in Cubicle differs from standard first-order logic.

use super::run_check;

#[track_caller]
fn assert_status(protocol: &str, expected: i32) {
    for options in [&[][..], &["--no-brab"]] {
        let result = run_check(protocol, options);
        assert_eq!(result.status, Some(expected), "{protocol} {options:?}\n{}{}", result.get_stdout(), result.stderr);
    }
}

#[test]
fn exists_in_unsafe_excludes_the_parameters() {
    let system = "type role = Idle | Leader var Vacant : bool array Role[proc] : role
        init (p) { Role[p] = Idle && Vacant = True }
        transition elect (p) requires { Vacant = True } { Role[p] := Leader; Vacant := False }";
    for (formula, expected) in [
        ("exists q. Role[q] = Leader && Role[p] = Leader", 0),
        ("not forall q. Role[q] = Idle || Role[p] = Idle", 0),
        ("Role[p] = Leader && exists q. Role[q] = Leader", 0),
        ("exists q. Role[q] = Leader && Role[p] = Idle", 10),
    ] {
        assert_status(&format!("{system} unsafe (p) {{ {formula} }}"), expected);
    }
}

#[test]
fn forall_in_init_includes_the_diagonal() {
    for formula in ["forall p <> q. Distance[p, q] = 3", "not exists p <> q. Distance[p, q] <> 3"] {
        let region = "unsafe (p) { Distance[p, p] < 3 }";
        assert_status(&format!("array Distance[proc, proc] : int init {{ {formula} }} {region}"), 0);
    }
}

#[test]
fn an_exhaustive_case_needs_no_default() {
    let protocol = "type mode = Off | On array Mode[proc] : mode init (p) { Mode[p] = Off }
        unsafe (p q) { Mode[p] = On && Mode[q] = On }
        transition select (p) { Mode[k] := case | k < p : Off | p < k : Off | k = p : On }";
    assert_status(protocol, 0);
    assert_status(&protocol.replace("p < k : Off", "p < k : Mode[k]"), 10);
    assert_status(&protocol.replace("| p < k : Off", ""), 1);
}

#[test]
fn fixed_processes_have_an_arbitrary_order() {
    let protocol = "number_procs 3 array Done[proc] : bool init (p) { Done[p] = False } unsafe { Done[#3] = True }
        transition finish (p) requires { p < #2 && #2 < #1 } { Done[p] := True }";
    assert_status(protocol, 10);
    let report = run_check(protocol, &[]).get_stdout();
    assert!(report.contains("order: #3 < #2 < #1") && report.contains("finish(#3)"), "{report}");
    assert_status(&protocol.replace("#2 < #1", "#2 < #3"), 0);
}

#[test]
fn a_process_value_may_differ_from_all_fixed_processes() {
    let system = "number_procs 2 var Owner : proc init { Owner = #1 } unsafe { Owner <> #1 && Owner <> #2 }";
    assert_status(&format!("{system} transition release () {{ Owner := . }}"), 10);
    assert_status(&format!("{system} transition acquire (p) {{ Owner := p }}"), 0);
}
