//! Mutation tests on protocols: no proof may exclude a state that is reachable with 2 to 4 processes.

use std::time::{Duration, Instant};

use fastrand::Rng;
use unloop::Source;
use unloop::internals::protocols;
use unloop::internals::protocols::{InvariantStatus, Options, Proof, Protocol, Verdict, check_protocol};

use super::{exhaustive, get_expected_status};
use crate::common::{get_seed_range, read_protocols};

const TOKEN_CLASSES: [&[&str]; 6] = [
    &["=", "<>", "<", "<=", ">"],
    &["&&", "||", "=>"],
    &["+", "-"],
    &["0", "1", "2", "0.0", "0.5", "1.0"],
    &["forall_other", "exists_other", "forall", "exists"],
    &["True", "False"],
];

fn parse_protocol(text: &str) -> Option<Protocol> {
    protocols::read_protocol(&Source { path: "in.cub".into(), text: text.into() }).ok()
}

/// Replaces one token after the declarations of `text` by another of the same class, such that the result still parses.
fn mutate_protocol(text: &str, rng: &mut Rng) -> String {
    let (head, items) = text.split_at(text.find("\ninit").unwrap());
    let classify_byte = |byte: &u8| match byte {
        b'0'..=b'9' | b'A'..=b'Z' | b'a'..=b'z' | b'_' | b'#' => 1,
        _ if b"<=>&|:".contains(byte) => 2,
        _ => *byte,
    };
    let is_same_token = |left: &u8, right: &u8| {
        classify_byte(left) == classify_byte(right)
            || [left, right].contains(&&b'.') && (left.is_ascii_digit() || right.is_ascii_digit())
    };
    let tokens: Vec<_> = items.as_bytes().chunk_by(is_same_token).map(|token| str::from_utf8(token).unwrap()).collect();
    let is_name = |token: &&str| {
        token.len() == 1 && classify_byte(&token.as_bytes()[0]) == 1 || token.starts_with(char::is_uppercase)
    };
    let names: Vec<_> = tokens.iter().copied().filter(is_name).collect();
    loop {
        let index = rng.usize(..tokens.len());
        let token_class = TOKEN_CLASSES.into_iter().find(|alternatives| alternatives.contains(&tokens[index]));
        let Some(alternatives) = token_class.or(is_name(&tokens[index]).then_some(&names)) else { continue };
        for other in
            (0..8).map(|_| alternatives[rng.usize(..alternatives.len())]).filter(|other| *other != tokens[index])
        {
            let mutant = [head, &tokens[..index].concat(), other, &tokens[index + 1..].concat()].concat();
            if parse_protocol(&mutant).is_some() {
                return mutant;
            }
        }
    }
}

fn find_contradiction(protocol: &Protocol, proof: &Proof) -> Option<String> {
    let claimed = protocol
        .invariants
        .iter()
        .zip(&proof.invariant_statuses)
        .filter(|(_, claim)| **claim == InvariantStatus::Proved);
    let regions =
        proof.regions.iter().map(|proof_region| &proof_region.region).chain(claimed.map(|(region, _)| region));
    let excluded: Vec<_> = protocol.unsafe_regions.iter().chain(regions).collect();
    protocol.fixed_process_count.map_or(2..=4, |count| count..=count).find_map(|process_count| {
        let instance = exhaustive::build_instance(protocol, process_count);
        exhaustive::compute_reachable_states(&instance).iter().find_map(|state| {
            let region = excluded.iter().find(|region| instance.is_in_region(region, state))?;
            Some(format!(
                "{process_count} processes reach {state:?}, which contradicts {}",
                protocols::format_region(protocol, region)
            ))
        })
    })
}

#[test]
fn exhaustive_search_refutes_exactly_the_unsafe_examples() {
    for (name, text) in read_protocols() {
        let protocol = parse_protocol(&text).unwrap();
        let instance = exhaustive::build_instance(&protocol, 2);
        let states = exhaustive::compute_reachable_states(&instance);
        assert!(states.len() > 2, "{name}");
        assert_eq!(
            states.iter().any(|state| instance.is_unsafe(state)),
            get_expected_status(&name) == Some(10),
            "{name}"
        );
    }
}

#[test]
fn mutant_proofs_exclude_no_reachable_state() {
    let examples = read_protocols();
    let (mut proved, mut refuted, mut undecided) = (0, 0, 0);
    for seed in get_seed_range(26) {
        let mut rng = Rng::with_seed(seed);
        let (_, original) = &examples[seed as usize % examples.len()];
        let text = (0..rng.u8(1..=3)).fold(original.clone(), |text, _| mutate_protocol(&text, &mut rng));
        let protocol = parse_protocol(&text).unwrap();
        let verdicts = [true, false].map(|approximates| {
            let options =
                Options { use_approximation: approximates, deadline: Some(Instant::now() + Duration::from_secs(1)) };
            check_protocol(&protocol, &options, &mut |_| {})
        });
        for verdict in &verdicts {
            match verdict {
                Verdict::True(proof) => {
                    assert!(!verdicts.iter().any(|other| matches!(other, Verdict::False(_))), "seed {seed}:\n{text}");
                    assert_eq!(find_contradiction(&protocol, proof), None, "seed {seed}:\n{text}");
                    proved += 1;
                }
                Verdict::False(_) => refuted += 1,
                Verdict::Unknown(reason) => {
                    println!("seed {seed}: {reason}");
                    undecided += 1;
                }
            }
        }
    }
    println!("{proved} proved, {refuted} refuted, {undecided} undecided");
    assert!(proved + refuted > undecided);
}
