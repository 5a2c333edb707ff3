//! Detects whether a state contains a pair or triple of values that no earlier state contained. Candidates have few
//! literals, so such states are the ones that refute them. Based on Lipovetzky and Geffner's width-based search.

use super::ground::{Number, StateLayout};
use super::sample::SAMPLE_VALUE_COUNT;
use super::system::System;
use crate::protocols::model::Sort;

/// Above these feature counts, the triple table and the pair table are disabled to bound memory use.
const MAX_FEATURES_FOR_TRIPLES: usize = 768;
const MAX_FEATURES_FOR_PAIRS: usize = 16_384;

/// The smallest new feature combination in a state, ordered from most to least novel.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum NoveltyLevel {
    Pair,
    Triple,
    NotNovel,
}

pub struct NoveltyTable {
    /// For each state variable: its first feature index, its feature count, and the divisor applied to its value.
    ranges: Vec<(usize, Number, Number)>,
    feature_count: usize,
    word_count: usize,
    /// Bit sets of the features seen together with each feature (`pairs`) or each feature pair (`triples`).
    pairs: Vec<u64>,
    triples: Vec<u64>,
    state_features: Vec<usize>,
    feature_bits: Vec<u64>,
}

impl NoveltyTable {
    pub fn new(system: &System, layout: &StateLayout) -> Self {
        let (mut ranges, mut feature_count) = (Vec::new(), 0);
        for variable in layout.state_vars.iter().map(|cell| usize::from(cell.variable)) {
            let (count, divisor) = match system.protocol.variables[variable].sort {
                Sort::Enumeration(_) => (system.get_full_mask(variable).unwrap_or(0).count_ones() as Number, 1),
                Sort::Proc => (layout.process_count as Number + 2, 2),
                Sort::Abstract(_) => (SAMPLE_VALUE_COUNT, 1),
                Sort::Int => (SAMPLE_VALUE_COUNT + 3, 1),
                Sort::Real => (SAMPLE_VALUE_COUNT + 3, system.protocol.scale.try_into().unwrap_or(1)),
            };
            ranges.push((feature_count, count, divisor));
            feature_count += count as usize;
        }
        let word_count = feature_count.div_ceil(64);
        let pairs = vec![0; if feature_count <= MAX_FEATURES_FOR_PAIRS { feature_count * word_count } else { 0 }];
        let triples =
            vec![
                0;
                if feature_count <= MAX_FEATURES_FOR_TRIPLES { feature_count * feature_count * word_count } else { 0 }
            ];
        Self {
            ranges,
            feature_count,
            word_count,
            pairs,
            triples,
            state_features: Vec::new(),
            feature_bits: vec![0; word_count],
        }
    }

    /// Records `state` and returns its novelty level. Only combinations that include a position in `changed` are
    /// tested.
    pub fn record_state(&mut self, state: &[Number], changed: &[usize]) -> NoveltyLevel {
        let feature = |(&(first, count, divisor), &value): (&(usize, Number, Number), &Number)| {
            first
                + if divisor == 1 { value } else { value.saturating_add(divisor - 1) / divisor % count }
                    .clamp(0, count - 1) as usize
        };
        self.state_features.clear();
        self.state_features.extend(self.ranges.iter().zip(state).map(feature));
        self.feature_bits.fill(0);
        self.state_features.iter().for_each(|feature| self.feature_bits[feature / 64] |= 1 << (feature % 64));
        let Self { feature_count, word_count, pairs, triples, state_features: current, feature_bits, .. } = self;
        let row = |index: usize| index * *word_count..(index + 1) * *word_count;
        let has_unseen_feature =
            |seen: &[u64]| seen.iter().zip(&*feature_bits).fold(0, |any, (seen, current)| any | current & !seen) != 0;
        let mark_seen =
            |seen: &mut [u64]| seen.iter_mut().zip(&*feature_bits).for_each(|(seen, current)| *seen |= current);
        let get_pair_row = |first: usize, second: usize| row(first.min(second) * *feature_count + first.max(second));
        let mut changed_features = changed.iter().map(|position| current[*position]);
        let level = if !pairs.is_empty() && changed_features.clone().any(|first| has_unseen_feature(&pairs[row(first)]))
        {
            NoveltyLevel::Pair
        } else if !triples.is_empty()
            && changed_features
                .any(|first| current.iter().any(|second| has_unseen_feature(&triples[get_pair_row(first, *second)])))
        {
            NoveltyLevel::Triple
        } else {
            return NoveltyLevel::NotNovel;
        };
        for (position, &first) in current.iter().enumerate() {
            mark_seen(&mut pairs[row(first)]);
            if !triples.is_empty() {
                current[position..]
                    .iter()
                    .for_each(|second| mark_seen(&mut triples[row(first * *feature_count + second)]));
            }
        }
        level
    }
}
