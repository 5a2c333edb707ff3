//! Snapshot tests of the output for each example. `INSTA_UPDATE=always cargo test` regenerates the files in
//! `snapshots`.

use crate::common::{
    TestDirectory, format_diff, read_example, read_examples, read_models, read_protocols, rewrite_program,
};

pub fn assert_snapshot(name: &str, text: &str) {
    insta::with_settings!({ snapshot_path => "../../snapshots", prepend_module_to_snapshot => false, omit_expression => true }, {
        insta::assert_snapshot!(name, text);
    });
}

fn format_summary_and_diff(input: &str, options: &[&str]) -> String {
    let result = rewrite_program(input, options);
    format!("{}\n{}", result.stderr, format_diff(input, &result.get_stdout()))
}

#[test]
fn default_rewrites_match_snapshots() {
    for (name, input) in read_examples("") {
        assert_snapshot(&name, &format_summary_and_diff(&input, &[]));
    }
}

#[test]
fn rewrites_with_options_match_snapshots() {
    for (name, option, value) in [
        ("two-phases", "--passes", "split"),
        ("three-phases", "--passes", "split"),
        ("nondet-branches", "--passes", "accelerate"),
        ("countdown", "--property", "termination"),
    ] {
        assert_snapshot(&format!("{name}.{value}"), &format_summary_and_diff(&read_example(name), &[option, value]));
    }
}

#[test]
fn unreach_call_rewrites_match_snapshots() {
    for name in [
        "array-fill",
        "check-inside",
        "irreducible",
        "periodic",
        "polynomial-invariant",
        "sawtooth",
        "several-paths",
        "several-paths-unsafe",
        "static-in-body",
        "swap",
        "triangle",
    ] {
        let output = format_summary_and_diff(&read_example(name), &["--property", "unreach-call"]);
        assert_snapshot(&format!("{name}.unreach-call"), &output);
    }
}

#[test]
fn explain_output_matches_snapshot() {
    assert_snapshot("tank.explain", &rewrite_program(read_example("tank"), &["--explain"]).stderr);
}

#[test]
fn skip_reasons_match_snapshots() {
    for (name, input) in read_examples("left-alone") {
        assert_snapshot(&format!("left-alone.{name}"), &rewrite_program(input, &["--explain"]).stderr);
    }
}

#[test]
fn model_reports_match_snapshots() {
    for (name, text) in read_models() {
        let report =
            TestDirectory::with_files(&[("in.fsm", text.as_bytes())]).run_unloop(&["check", "in.fsm"]).get_stdout();
        assert_snapshot(&format!("models.{name}"), &report);
    }
}

#[test]
fn protocol_reports_match_snapshots() {
    for (name, text) in read_protocols() {
        let report = TestDirectory::with_files(&[("in.cub", text.as_bytes())])
            .run_unloop(&["check", "--timeout=20", "in.cub"])
            .get_stdout();
        assert_snapshot(&format!("protocols.{name}"), &report);
    }
}

#[test]
fn restructured_models_match_snapshots() {
    let directory = TestDirectory::with_files(&[
        ("lift", include_bytes!("../../testdata/models/lift.fsm")),
        ("jugs", include_bytes!("../../testdata/models/jugs.fsm")),
        ("till", include_bytes!("../../testdata/models/till.fsm")),
    ]);
    for (name, option) in [("lift", "split"), ("jugs", "merge"), ("till", "to=chc"), ("till", "to=dot")] {
        let output = directory.run_unloop(&["restructure", &format!("--{option}"), name]).assert_success().get_stdout();
        assert_snapshot(&format!("models.{name}.{}", option.trim_start_matches("to=")), &output);
    }
}

#[test]
fn reflect_output_matches_snapshot() {
    let directory = TestDirectory::with_files(&[("borrow.c", read_example("threads/borrow").as_bytes())]);
    let result = directory.run_unloop(&["reflect", "--property", "unreach-call", "borrow.c"]).assert_success();
    assert_snapshot("threads.borrow.reflect", &format!("{}\n{}", result.stderr, result.get_stdout()));
}
