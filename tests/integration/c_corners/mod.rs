//! Differential test of the C front end: `check`, `verify` and CBMC on the rewritten program, against gcc and clang
//! under sanitizers and against CBMC on the input.
//!
//! `UNLOOP_FIRST_SEED` and `UNLOOP_RANDOM_PROGRAMS` set the seed range; `--nocapture` shows the counts per pipeline.
//! Programs with a wrong result are kept in `target/tmp/c_corners`.

mod generator;
mod oracle;
mod pipelines;

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use generator::{Program, TEMPLATES};
use oracle::{Expectation, build_test_case};
use pipelines::{Grade, Outcome, grade_outcome, grade_rewrite, run_cbmc, run_rewrite, run_unloop};
use rayon::prelude::*;

use crate::common::{CommandOutput, TestDirectory, get_seed_range};

const DEFAULT_PROGRAM_COUNT: u64 = 10;
/// Large enough to select most alternatives of each template at least once.
const INSTANCES_PER_TEMPLATE: usize = 24;
const INPUT_PIPELINE: &str = "cbmc on the input";
const REWRITE_PIPELINE: &str = "cbmc on the output";

struct SeedResult {
    expectation: Expectation,
    grades: Vec<(&'static str, Grade)>,
    /// One message per pipeline of unloop that has the grade `Wrong` or `Error`.
    failures: Vec<String>,
}

fn test_seed(seed: u64) -> SeedResult {
    let program = Program::from_seed(seed);
    let (source, expectation) = build_test_case(&program);
    let directory = TestDirectory::with_files(&[("in.c", source.as_bytes())]);
    let input_outcome = run_cbmc(&directory, "in.c");
    let mut results = Vec::new();
    for command in ["check", "verify"] {
        let outcome = run_unloop(&directory, command);
        results.push((command, grade_outcome(&outcome, expectation), outcome));
    }
    results.push(match run_rewrite(&directory) {
        Some(outcome) => (REWRITE_PIPELINE, grade_rewrite(&outcome, &input_outcome, expectation), outcome),
        None => (REWRITE_PIPELINE, Grade::Unchanged, Outcome::Unknown),
    });

    let mut failures = Vec::new();
    for (pipeline, _, outcome) in results.iter().filter(|(_, grade, _)| matches!(grade, Grade::Wrong | Grade::Error)) {
        let output_directory = Path::new(env!("CARGO_TARGET_TMPDIR")).join("c_corners");
        let path = output_directory.join(format!("seed-{seed}.c"));
        fs::create_dir_all(&output_directory).and_then(|()| fs::write(&path, &source)).unwrap();
        failures.push(format!(
            "{} {:?}: {pipeline} gives {outcome:?}; expected {expectation:?}; {INPUT_PIPELINE} gives {input_outcome:?}",
            path.display(),
            program.template_names,
        ));
    }
    let mut grades: Vec<_> = results.into_iter().map(|(pipeline, grade, _)| (pipeline, grade)).collect();
    grades.push((INPUT_PIPELINE, grade_outcome(&input_outcome, expectation)));
    SeedResult { expectation, grades, failures }
}

#[test]
fn verdicts_agree_with_the_compilers() {
    let results: Vec<SeedResult> = get_seed_range(DEFAULT_PROGRAM_COUNT).into_par_iter().map(test_seed).collect();
    let mut expectation_counts = BTreeMap::<Expectation, usize>::new();
    let mut grade_counts = BTreeMap::<&str, BTreeMap<Grade, usize>>::new();
    for result in &results {
        *expectation_counts.entry(result.expectation).or_default() += 1;
        for &(pipeline, grade) in &result.grades {
            *grade_counts.entry(pipeline).or_default().entry(grade).or_default() += 1;
        }
    }
    println!("{} programs: {expectation_counts:?}", results.len());
    grade_counts.iter().for_each(|(pipeline, counts)| println!("{pipeline}: {counts:?}"));

    let failures: Vec<&str> = results.iter().flat_map(|result| &result.failures).map(String::as_str).collect();
    assert!(failures.is_empty(), "{}", failures.join("\n"));
    for (pipeline, counts) in grade_counts {
        let correct_count = counts.get(&Grade::Correct).copied().unwrap_or(0);
        assert!(correct_count >= results.len() / 8, "{pipeline} decides only {correct_count} programs");
    }
}

#[test]
fn every_template_is_valid_c() {
    let files: Vec<(String, String)> = TEMPLATES
        .iter()
        .map(|template| {
            (
                format!("{}.c", template.name),
                Program::from_templates(&[template; INSTANCES_PER_TEMPLATE], 0).format_source(""),
            )
        })
        .collect();
    let contents: Vec<(&str, &[u8])> = files.iter().map(|(name, text)| (name.as_str(), text.as_bytes())).collect();
    let directory = TestDirectory::with_files(&contents);
    CommandOutput::from_command(
        directory.build_command("gcc").args(["-w", "-fsyntax-only"]).args(files.iter().map(|(name, _)| name)),
    )
    .assert_success();
}

#[test]
fn grades_contradictions_as_wrong() {
    use Outcome::{False, True, Unknown};
    assert_eq!(grade_outcome(&True, Expectation::False), Grade::Wrong);
    assert_eq!(grade_outcome(&False, Expectation::True), Grade::Wrong);
    assert_eq!(grade_outcome(&False, Expectation::Either), Grade::Correct);
    assert_eq!(grade_outcome(&Unknown, Expectation::True), Grade::Unknown);
    assert_eq!(grade_rewrite(&True, &False, Expectation::Either), Grade::Wrong);
    assert_eq!(grade_rewrite(&True, &True, Expectation::False), Grade::SameAsWrongInput);
    assert_eq!(grade_rewrite(&False, &True, Expectation::False), Grade::Correct);
    assert_eq!(grade_rewrite(&True, &Unknown, Expectation::False), Grade::Wrong);
}
