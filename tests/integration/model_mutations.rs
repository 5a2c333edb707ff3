//! Mutation tests: changes one constant of a model by 1, and compares the verdicts with an independent bounded
//! exhaustive search.

use std::collections::BTreeSet;
use std::time::Duration;

use unloop::Source;
use unloop::internals::automata::{Method, ModelCheckResult, Options, Restructuring, Trace, Verdict, check_model};
use unloop::internals::{Automaton, Formula, Int, Symbol, Transition, VarId, automata};

use crate::common::{get_seed_range, read_models};

/// The values that the search enumerates for initial values and for the nondeterministic assignment `?`.
const SAMPLE_VALUES: std::ops::RangeInclusive<i128> = -1..=4;
const MAX_CONFIGURATION_COUNT: usize = 1500;

type Configuration = (usize, Vec<i128>);

fn parse_model(text: &str) -> Automaton {
    automata::read_automaton(&Source { path: "in.fsm".into(), text: text.into() }, &automata::RegionNames::default())
        .unwrap()
}

fn mutate_model(text: &str, rng: &mut fastrand::Rng) -> String {
    let mut lines: Vec<String> = text.lines().map(Into::into).collect();
    let mut numbers = Vec::new();
    for (index, line) in lines.iter().enumerate().filter(|(_, line)| line.contains("guard") || line.contains(":= {")) {
        let starts = line.match_indices(' ').map(|(offset, _)| offset + 1);
        let digits = |start: usize| start..start + line[start..].bytes().take_while(u8::is_ascii_digit).count();
        numbers.extend(starts.map(digits).filter(|range| !range.is_empty()).map(|range| (index, range)));
    }
    let (index, range) = rng.choice(numbers).unwrap();
    let mutated_value = lines[index][range.clone()].parse::<i64>().unwrap() + if rng.bool() { 1 } else { -1 };
    lines[index].replace_range(range, &mutated_value.to_string());
    lines.join("\n")
}

fn get_symbol_value(symbol: Symbol, values: &[i128]) -> Option<Int> {
    VarId::from_symbol(symbol).map(|variable| values[variable.as_u32() as usize].into())
}

fn evaluate_formula(formula: &Formula, values: &[i128]) -> bool {
    formula.compute_truth_value(&|symbol| get_symbol_value(symbol, values)).unwrap()
}

/// Returns the value of each variable after `transition`; `None` denotes a nondeterministic value.
fn apply_updates(transition: &Transition, values: &[i128]) -> Vec<Option<i128>> {
    let mut next: Vec<_> = values.iter().copied().map(Some).collect();
    for (target, term) in &transition.updates {
        next[target.as_u32() as usize] =
            term.compute_value(&|symbol| get_symbol_value(symbol, values)).map(|new| new.try_into().unwrap());
    }
    next
}

fn enumerate_valuations(pattern: &[Option<i128>]) -> Vec<Vec<i128>> {
    pattern.iter().fold(vec![Vec::new()], |starts, value| {
        let choices = value.map_or(SAMPLE_VALUES, |value| value..=value);
        starts.iter().flat_map(|start| choices.clone().map(move |last| [&start[..], &[last]].concat())).collect()
    })
}

/// Runs a breadth-first search from the initial configurations whose values are in `SAMPLE_VALUES`.
fn compute_reachable_configurations(automaton: &Automaton) -> BTreeSet<Configuration> {
    let sample_valuations = enumerate_valuations(&vec![None; automaton.program.variables.len()]);
    let mut frontier: Vec<Configuration> = Vec::new();
    for (state_index, state) in automaton.states.iter().enumerate() {
        frontier.extend(
            sample_valuations
                .iter()
                .filter(|values| evaluate_formula(&state.initial, values))
                .map(|values| (state_index, values.clone())),
        );
    }
    let mut visited = BTreeSet::new();
    while !frontier.is_empty() && visited.len() < MAX_CONFIGURATION_COUNT {
        frontier.retain(|configuration| visited.insert(configuration.clone()));
        for (state, values) in std::mem::take(&mut frontier) {
            for step in
                automaton.transitions.iter().filter(|step| step.from == state && evaluate_formula(&step.guard, &values))
            {
                frontier.extend(
                    enumerate_valuations(&apply_updates(step, &values)).into_iter().map(|next| (step.to, next)),
                );
            }
        }
    }
    visited
}

fn is_valid_counterexample(automaton: &Automaton, Trace { start, steps }: &Trace) -> bool {
    let end = steps.iter().try_fold(start, |current, (transition_index, next)| {
        let step = &automaton.transitions[*transition_index];
        let matches_updates = apply_updates(step, &current.values)
            .iter()
            .zip(&next.values)
            .all(|(expected, actual)| expected.is_none_or(|expected| expected == *actual));
        (matches_updates
            && (step.from, step.to) == (current.state, next.state)
            && evaluate_formula(&step.guard, &current.values))
        .then_some(next)
    });
    evaluate_formula(&automaton.states[start.state].initial, &start.values)
        && end.is_some_and(|end| evaluate_formula(&automaton.states[end.state].bad, &end.values))
}

/// Returns whether `automaton` is safe (`None` if undecided), and its invariants. Validates any counterexample by
/// replay.
fn decide_safety(automaton: &Automaton, options: Options, context: &str) -> (Option<bool>, Vec<Formula>) {
    let ModelCheckResult { verdict, invariants } =
        check_model(automaton, &Options { timeout: Some(Duration::from_secs(10)), ..options });
    let is_safe = match verdict {
        Verdict::True => Some(true),
        Verdict::False(trace) => {
            assert!(
                is_valid_counterexample(automaton, &trace),
                "{trace:?} is not a valid counterexample for {context}"
            );
            Some(false)
        }
        Verdict::Unknown(_) | Verdict::NothingToProve => None,
    };
    (is_safe, invariants)
}

#[test]
fn verdicts_agree_with_exhaustive_search_and_across_restructurings() {
    let examples: Vec<_> =
        read_models().into_iter().map(|(_, text)| text).filter(|text| parse_model(text).has_property).collect();
    let (mut safe, mut unsafe_, mut undecided) = (0, 0, 0);
    for seed in get_seed_range(42) {
        let mut rng = fastrand::Rng::with_seed(seed);
        let text = mutate_model(&examples[seed as usize % examples.len()], &mut rng);
        let (automaton, context) = (parse_model(&text), format!("seed {seed}:\n{text}"));
        let reached = compute_reachable_configurations(&automaton);
        let mut verdicts = Vec::new();
        if reached.iter().any(|(state, values)| evaluate_formula(&automaton.states[*state].bad, values)) {
            verdicts.push(Some(false));
        }

        let (method, restructuring) = (rng.choice(Method::ALL), rng.choice(Restructuring::ALL));
        for options in [Options { method, restructuring, ..Options::default() }, Options::default()] {
            let (is_safe, invariants) = decide_safety(&automaton, options, &context);
            let uncovered = reached.iter().find(|(state, values)| !evaluate_formula(&invariants[*state], values));
            assert_eq!(uncovered, None, "{invariants:?} exclude a reachable configuration of {context}");
            verdicts.push(is_safe);
        }
        match verdicts[verdicts.len() - 1] {
            Some(true) => safe += 1,
            Some(false) => unsafe_ += 1,
            None => undecided += 1,
        }
        for variant in [Restructuring::Split, Restructuring::Merged, Restructuring::MergedThenSplit] {
            let restructured = parse_model(&automata::format_model(&variant.apply_to(&automaton).automaton));
            verdicts.push(decide_safety(&restructured, Options::default(), &format!("{variant:?}, {context}")).0);
        }
        assert!(!verdicts.contains(&Some(true)) || !verdicts.contains(&Some(false)), "{verdicts:?} for {context}");
    }
    println!("{safe} safe, {unsafe_} unsafe, {undecided} undecided");
    assert!(safe.min(unsafe_) > 2 * undecided, "{safe} safe, {unsafe_} unsafe, {undecided} undecided");
}
