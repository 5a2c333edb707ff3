//! Differential tests: the input and its rewrite must have equal outcome sets over all nondeterministic choices.
//!
//! `UNLOOP_RANDOM_PROGRAMS` sets the number of random programs per mode, and `UNLOOP_FIRST_SEED` the first seed.

use crate::common::outcomes::{Comparison, Mode, compare_programs};
use crate::common::{format_diff, generator, get_seed_range, read_examples, rewrite_program, select_ilp32_options};

const DEFAULT_PROGRAM_COUNT: u64 = 25;

#[test]
fn rewrite_preserves_example_outcomes() {
    for (name, input) in read_examples("") {
        for mode in [Mode::Default, Mode::UnreachCall] {
            let output = rewrite_program(&input, &mode.get_options()).get_stdout();
            match compare_programs(&input, &output, mode) {
                Comparison::Equivalent | Comparison::PartlyExplored { missing_count: 0 } => {}
                Comparison::UnsuitableInput if mode == Mode::UnreachCall => {}
                other => panic!("{name}.c, {mode:?}: {other:?}\n{}", format_diff(&input, &output)),
            }
        }
    }
}

#[test]
fn rewrite_preserves_random_program_outcomes() {
    check_random_programs(Mode::Default, 0);
}

#[test]
fn rewrite_preserves_outcomes_with_wrapv() {
    check_random_programs(Mode::Wrapv, 1_000_000);
}

#[test]
fn rewrite_preserves_error_calls() {
    check_random_programs(Mode::UnreachCall, 2_000_000);
}

#[test]
fn rewrite_preserves_outcomes_under_termination_property() {
    check_random_programs(Mode::Termination, 3_000_000);
}

fn check_random_programs(mode: Mode, seed_offset: u64) {
    let program_count = get_seed_range(DEFAULT_PROGRAM_COUNT).count();
    let (mut equivalent_count, mut inconclusive_count) = (0, 0);
    for seed in get_seed_range(DEFAULT_PROGRAM_COUNT) {
        let input = generator::generate_program(seed + seed_offset);
        let output = rewrite_program(
            &input,
            &[&mode.get_options(), select_ilp32_options(&input, &["--data-model", "ILP32"])].concat(),
        )
        .get_stdout();
        if output == input {
            continue;
        }
        match compare_programs(&input, &output, mode) {
            Comparison::Equivalent => equivalent_count += 1,
            Comparison::UnsuitableInput | Comparison::PartlyExplored { .. } => inconclusive_count += 1,
            mismatch => {
                panic!("UNLOOP_FIRST_SEED={seed}, {mode:?}: {mismatch:?}\n{input}\n{}", format_diff(&input, &output))
            }
        }
    }
    println!(
        "{mode:?}: of {program_count} programs, {equivalent_count} were rewritten and agree, {inconclusive_count} are inconclusive"
    );
    assert!(
        equivalent_count >= program_count / 8,
        "only {equivalent_count} of {program_count} programs were both rewritten and fully compared"
    );
}
