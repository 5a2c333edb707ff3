//! Random buffer programs, half of them with one injected bug, against AddressSanitizer.

use std::time::{Duration, Instant};

use itertools::Itertools;
use unloop::internals::{FixpointOptions, Solver, prove_memory_checks, read_translation_unit, run_isolated};
use unloop::{CheckOptions, DataModel, Property, Settings, Source, Verdict};

use super::buffer_generator::{Bug, generate_case};
use super::execution::{
    Behaviour, Comparison, build_settings, join_cases, run_interpreter, run_natively, select_data_model,
};
use crate::common::get_seed_range;

const CASES_PER_EXECUTABLE: usize = 20;
const PROOF_TIMEOUT: Duration = Duration::from_secs(5);

struct Case {
    text: String,
    bug: Option<Bug>,
    native_behaviour: Behaviour,
}

/// Generates the case of each of `seeds`, and executes it under AddressSanitizer.
fn run_under_sanitizer(seeds: impl Iterator<Item = u64>, max_depth: u32, data_model: DataModel) -> Vec<Case> {
    let (texts, bugs): (Vec<_>, Vec<_>) = seeds.map(|seed| generate_case(seed, max_depth)).unzip();
    let behaviours = run_natively(&join_cases(&texts), texts.len(), data_model, &["-fsanitize=address"]);
    let cases = texts.into_iter().zip(bugs).zip(behaviours);
    cases.map(|((text, bug), native_behaviour)| Case { text, bug, native_behaviour }).collect()
}

#[test]
fn interpreter_agrees_with_address_sanitizer() {
    let mut comparison = Comparison::default();
    for (seeds, index) in get_seed_range(30).chunks(CASES_PER_EXECUTABLE).into_iter().zip(0..) {
        let data_model = select_data_model(index);
        let cases = run_under_sanitizer(seeds, 3, data_model);
        let program = join_cases(&cases.iter().map(|case| case.text.clone()).collect_vec());
        let [strict_behaviours, memsafety_behaviours] = [Property::All, Property::ValidMemsafety]
            .map(|property| run_interpreter(&program, cases.len(), data_model, property));
        for ((case, strict), memsafety) in cases.iter().zip(strict_behaviours).zip(memsafety_behaviours) {
            let Case { text, bug, native_behaviour } = case;
            let is_safe = matches!(native_behaviour, Behaviour::Checksum(_));
            assert_eq!(is_safe, bug.is_none(), "native {native_behaviour:?} with the bug {bug:?} in\n{text}");
            // Only `Property::All` forbids an overlapping `memcpy`.
            let (actual, property) = match strict == *native_behaviour && *bug != Some(Bug::Overlap) {
                true => (memsafety, Property::ValidMemsafety),
                false => (strict, Property::All),
            };
            comparison.record_result(native_behaviour, &actual, &format!("{data_model:?}, {property:?}\n{text}"));
        }
    }
    comparison.assert_agreement();
}

/// Whether the prover alone, without the counterexample search, proves every check of `program`.
fn prove_all_checks(program: &str, settings: &Settings, property: Property) -> bool {
    run_isolated(|| {
        let unit = read_translation_unit(Source { path: "program.c".into(), text: program.into() }, settings).unwrap();
        let memory_program = unit.lower_memory_program(property).unwrap();
        let mut solver = Solver::new(4, Some(Instant::now() + PROOF_TIMEOUT));
        prove_memory_checks(&memory_program, property, &FixpointOptions::default(), &mut solver)
            .is_ok_and(|proof| proof.checks.iter().all(|(.., is_proved)| *is_proved))
    })
}

#[test]
fn check_and_prover_never_contradict_address_sanitizer() {
    let [mut case_count, mut decided_count, mut proved_count] = [0; 3];
    for (seeds, index) in get_seed_range(4).chunks(CASES_PER_EXECUTABLE).into_iter().zip(0..) {
        // Small programs keep the prover fast.
        let (data_model, max_depth) = (select_data_model(index), u32::from(index % 4 >= 2));
        for (case, position) in run_under_sanitizer(seeds, max_depth, data_model).into_iter().zip(0..) {
            // By default, `Property::All` does not check for leaks.
            let is_strict = (position % 3 == 0 && case.bug != Some(Bug::Leak)) || case.bug == Some(Bug::Overlap);
            let property = if is_strict { Property::All } else { Property::ValidMemsafety };
            let settings = build_settings(data_model, property);
            let program = join_cases(std::slice::from_ref(&case.text)).replace("(__VERIFIER_nondet_int())", "(0)");
            let is_safe = matches!(case.native_behaviour, Behaviour::Checksum(_));
            let label = format!("{data_model:?}, {property:?}, native {:?}\n{program}", case.native_behaviour);
            let options = CheckOptions { property, timeout: Some(Duration::from_secs(30)), ..CheckOptions::default() };
            let source = Source { path: "program.c".into(), text: program.clone().into() };
            let verdict = unloop::check(source, &settings, &options).unwrap().verdict;
            case_count += 1;
            if !matches!(verdict, Verdict::Unknown(_)) {
                decided_count += 1;
                assert_eq!(verdict == Verdict::True, is_safe, "{verdict:?}: {label}");
            }
            // `check` finds the bug before it tries a proof, so its verdict does not test the prover.
            if prove_all_checks(&program, &settings, property) {
                proved_count += 1;
                assert!(is_safe, "a false proof: {label}");
            }
        }
    }
    let summary =
        format!("of {case_count} programs, check decides {decided_count} and the prover proves {proved_count}");
    println!("{summary}");
    assert!(2 * decided_count >= case_count, "{summary}");
}
