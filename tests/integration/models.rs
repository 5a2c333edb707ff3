//! End-to-end tests of `unloop check` and `unloop restructure` on models.

use crate::common::{CommandOutput, TestDirectory, read_models};

const LIFT: &str = include_str!("../../testdata/models/lift.fsm");
const BARREL: &str = include_str!("../../testdata/models/barrel.fsm");
const LOCK: &str = include_str!("../../testdata/models/lock.fst");

fn run_check(model: impl AsRef<[u8]>, options: &[&str]) -> CommandOutput {
    TestDirectory::with_files(&[("in.fst", model.as_ref())]).run_unloop(&[&["check", "in.fst"], options].concat())
}

fn run_restructure(model: &str, options: &[&str]) -> String {
    TestDirectory::with_files(&[])
        .run_unloop_with_stdin(model.as_bytes(), &[&["restructure", "-"], options].concat())
        .assert_success()
        .get_stdout()
}

fn get_expected_status(name: &str) -> Option<i32> {
    Some(match name {
        "barrel" => 10,
        "queue" => 20,
        _ => 0,
    })
}

#[test]
fn restructuring_preserves_example_verdicts() {
    for (name, text) in read_models() {
        assert_eq!(run_check(&text, &[]).status, get_expected_status(&name), "{name}");
        for steps in [&["--split"][..], &["--merge"], &["--split", "--merge"]] {
            assert_eq!(
                run_check(run_restructure(&text, steps), &[]).status,
                get_expected_status(&name),
                "{name} {steps:?}"
            );
        }
    }
}

#[test]
fn state_splitting_enables_proof_with_convex_polyhedra() {
    let plain = ["--plain", "--domain", "polyhedra"];
    assert_eq!(run_check(LIFT, &plain).status, Some(20));
    assert_eq!(run_check(LIFT, &[&plain[..], &["--restructure", "split"]].concat()).status, Some(0));
    assert_eq!(run_check(run_restructure(LIFT, &["--split"]), &plain).status, Some(0));
}

#[test]
fn every_method_proves_and_refutes() {
    for method in ["forward", "transformers", "transformer-lists", "iterated-transformers"] {
        let options = ["--method", method, "--restructure", "merge,split"];
        assert_eq!(run_check(include_str!("../../testdata/models/car-park.fsm"), &options).status, Some(0), "{method}");
        assert_eq!(run_check(BARREL, &options).status, Some(10), "{method}");
    }
}

#[test]
fn missing_bad_region_is_not_reported_safe() {
    let renamed = BARREL.replace("Region bad", "Region wet").replace("Region init", "Region dry");
    let unnamed = run_check(&renamed, &["--init", "dry"]);
    assert_eq!(unnamed.status, Some(20));
    assert!(unnamed.get_stdout().contains("nothing to prove") && unnamed.get_stdout().ends_with("Verdict: unknown\n"));
    assert_eq!(run_check(&renamed, &["--init", "dry", "--bad", "wet"]).status, Some(10));
    assert_eq!(run_check(run_restructure(&renamed, &["--init", "dry", "--bad", "wet"]), &[]).status, Some(10));
    for (region, expected_message) in
        [("typo", "undefined region `typo`"), ("reached", "it depends on `post*` or `pre*`")]
    {
        let result = run_check(LOCK, &["--bad", region]);
        assert_eq!(result.status, Some(1));
        assert!(result.stderr.contains(expected_message), "{}", result.stderr);
    }
}

#[test]
fn encoding_and_whitespace_do_not_affect_output() {
    let expected = run_check(LOCK, &[]).assert_success().get_stdout();
    for variant in [
        LOCK.replace('\n', "\r\n").into_bytes(),
        format!("\u{feff}{LOCK}").into_bytes(),
        LOCK.replace("  ", "\t").into_bytes(),
        [b"// caf\xe9\n/* \xff */", LOCK.as_bytes()].concat(),
        format!("{LOCK}// no final newline").into_bytes(),
    ] {
        assert_eq!(run_check(variant, &[]).assert_success().get_stdout(), expected);
    }
}

#[test]
fn timeout_option_and_stdin_do_not_affect_output() {
    let file_result = run_check(BARREL, &[]);
    let stdin_result = TestDirectory::with_files(&[])
        .run_unloop_with_stdin(BARREL.as_bytes(), &["check", "--language=fsm", "--timeout=60", "-"]);
    assert_eq!((stdin_result.status, stdin_result.get_stdout()), (file_result.status, file_result.get_stdout()));
    assert_eq!(
        run_check(BARREL, &["--timeout", "0"]).get_stdout(),
        "Undecided because the timeout expired.\nVerdict: unknown\n"
    );
    for options in [&[][..], &["--timeout", "60"]] {
        let invalid_result = run_check(LIFT.replace("floor + 1", "flor + 1"), options);
        assert_eq!(invalid_result.status, Some(1));
        assert_eq!(invalid_result.stderr, "unloop: error: in.fst:10:42: undeclared variable `flor`\n");
    }
}

#[test]
fn options_for_other_languages_are_usage_errors() {
    let directory =
        TestDirectory::with_files(&[("in.fsm", LIFT.as_bytes()), ("in.c", b"int main(void) { return 0; }")]);
    for (command_line, expected_message) in [
        ("check in.fsm --witness w.yml", "--witness does not apply to a model"),
        ("check in.fsm --property unreach-call", "--property does not apply to a model"),
        ("check in.c --method forward", "--method does not apply to a C program"),
        ("check in.c --bad error", "--bad does not apply to a C program"),
        ("verify in.fsm", "use `unloop check`"),
        ("in.fsm", "use `unloop check`"),
    ] {
        let result = directory.run_unloop(&command_line.split(' ').collect::<Vec<_>>());
        assert_eq!(result.status, Some(2), "{command_line}");
        assert!(result.stderr.contains(expected_message), "{}", result.stderr);
    }
}

#[test]
fn restructure_writes_output_but_never_overwrites_input() {
    let directory = TestDirectory::with_files(&[("in.fsm", LIFT.as_bytes())]);
    directory.run_unloop(&["restructure", "--split", "-o", "out.fsm", "in.fsm"]).assert_success();
    assert_eq!(directory.read_file("out.fsm"), run_restructure(LIFT, &["--split"]).as_bytes());
    assert_eq!(directory.run_unloop(&["restructure", "-o", "in.fsm", "in.fsm"]).status, Some(1));
    assert_eq!(directory.read_file("in.fsm"), LIFT.as_bytes());
}

#[test]
fn horn_clauses_preserve_verdict_with_reserved_identifiers() {
    let reserved_name_model =
        BARREL.replace("level", "and").replace("spilt", "div").replace("shut", "and").replace("40", "4");
    let till = include_str!("../../testdata/models/till.fsm");
    let cases =
        [(&*reserved_name_model, false), (LOCK, true), (till, true), (&till.replace("paid >= 3", "paid >= 2"), false)];
    for (model, is_safe) in cases {
        let solver = z3::Solver::new_for_logic("HORN").unwrap();
        solver.from_string(run_restructure(model, &["--to", "chc"]));
        assert!(!solver.get_assertions().is_empty());
        assert_eq!(solver.check(), if is_safe { z3::SatResult::Sat } else { z3::SatResult::Unsat }, "{model}");
    }
}

/// Only `leak` reaches the bad region.
const VALVE: &str = "model valve { var level; states open;
    transition fill := { from := open; to := open; guard := level < 7; action := level' = level + 1; };
    transition leak := { from := open; to := open; guard := level = 2; action := level' = -4; }; }
    strategy s { Region init := {level = 0}; Region bad := {level < 0}; Transitions selected := {fill};
    if (isEmpty(post*(init, selected) && bad)) then print(\"safe\"); endif }";

#[test]
fn only_selected_transitions_are_enabled() {
    assert_eq!(run_check(VALVE, &[]).status, Some(0));
    assert_eq!(run_check(run_restructure(VALVE, &[]), &[]).status, Some(0));
    assert_eq!(run_check(VALVE.replace("{fill}", "{fill, leak}"), &[]).status, Some(10));
}

#[test]
fn horn_clauses_require_a_bad_region() {
    let renamed = VALVE.replace("bad", "negative");
    let result = TestDirectory::with_files(&[("in.fsm", renamed.as_bytes())]).run_unloop(&[
        "restructure",
        "--to",
        "chc",
        "in.fsm",
    ]);
    assert_eq!((result.status, result.get_stdout()), (Some(1), String::new()));
    assert!(result.stderr.contains("--to chc requires a bad region"), "{}", result.stderr);
    assert_eq!(
        run_restructure(&renamed, &["--to", "chc", "--bad", "negative"]),
        run_restructure(VALVE, &["--to", "chc"])
    );
}
