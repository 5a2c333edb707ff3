//! Stores the states of an instance, with a bitmap index that has one bit per state and queried literal.

use std::hash::BuildHasher;

use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use super::ground::{GroundCondition, Number};

const STATES_PER_BLOCK: usize = 64;

#[derive(Default)]
pub struct StateStore {
    state_width: usize,
    len: usize,
    /// State values in blocks of 64 states. Each block is ordered by state variable, so that evaluating a literal reads
    /// contiguous memory.
    values: Vec<Number>,
    /// Hashes of the stored states. A collision drops a state, which only makes the instance smaller.
    hashes: FxHashSet<u64>,
    columns: Vec<Column>,
    column_indices: FxHashMap<GroundCondition, usize>,
}

struct Column {
    condition: GroundCondition,
    bits: Vec<u64>,
    /// Number of states that `bits` covers.
    len: usize,
}

impl StateStore {
    pub fn new(state_width: usize) -> Self {
        Self { state_width, ..Self::default() }
    }

    pub fn len(&self) -> usize {
        self.len
    }

    /// Returns the approximate cost of a query without a match, in search work units.
    pub fn estimate_query_cost(&self) -> usize {
        self.len / (8 * STATES_PER_BLOCK)
    }

    pub fn contains_state(&self, state: &[Number]) -> bool {
        self.hashes.contains(&FxBuildHasher.hash_one(state))
    }

    pub fn push_state(&mut self, state: &[Number]) -> usize {
        self.hashes.insert(FxBuildHasher.hash_one(state));
        self.values.resize((self.len / STATES_PER_BLOCK + 1) * STATES_PER_BLOCK * self.state_width, 0);
        let offset = self.get_state_offset(self.len);
        state
            .iter()
            .enumerate()
            .for_each(|(position, value)| self.values[offset + position * STATES_PER_BLOCK] = *value);
        self.len += 1;
        self.len - 1
    }

    fn get_state_offset(&self, index: usize) -> usize {
        index / STATES_PER_BLOCK * STATES_PER_BLOCK * self.state_width + index % STATES_PER_BLOCK
    }

    pub fn get_state(&self, index: usize) -> Vec<Number> {
        (0..self.state_width)
            .map(|position| self.values[self.get_state_offset(index) + position * STATES_PER_BLOCK])
            .collect()
    }

    /// Returns the index of the column for `condition`, after creating it or extending it to all stored states.
    pub fn update_column(&mut self, condition: GroundCondition) -> usize {
        let index = *self.column_indices.entry(condition).or_insert_with_key(|condition| {
            self.columns.push(Column { condition: condition.clone(), bits: Vec::new(), len: 0 });
            self.columns.len() - 1
        });
        let Column { condition, bits, len } = &mut self.columns[index];
        if *len < self.len {
            bits.truncate(*len / STATES_PER_BLOCK);
            for first in (bits.len() * STATES_PER_BLOCK..self.len).step_by(STATES_PER_BLOCK) {
                let (block, lanes) = (
                    &self.values[first * self.state_width..][..STATES_PER_BLOCK * self.state_width],
                    0..STATES_PER_BLOCK.min(self.len - first),
                );
                bits.push(match condition {
                    GroundCondition::In(position, mask) => lanes
                        .fold(0, |word, lane| word | (*mask >> block[*position * STATES_PER_BLOCK + lane] & 1) << lane),
                    _ => lanes.fold(0, |word, lane| {
                        word | u64::from(
                            condition.is_true_in_state(&|position| block[position * STATES_PER_BLOCK + lane]),
                        ) << lane
                    }),
                });
            }
            *len = self.len;
        }
        index
    }

    pub fn has_bit(&self, column: usize, state: usize) -> bool {
        self.columns[column].bits[state / STATES_PER_BLOCK] >> (state % STATES_PER_BLOCK) & 1 == 1
    }

    /// Returns the index of the first state whose bit is set in all `columns`.
    pub fn find_first_state(&self, columns: impl Iterator<Item = usize>) -> Option<usize> {
        const WORDS_PER_CHUNK: usize = 32;
        let columns: smallvec::SmallVec<[&[u64]; 8]> = columns.map(|column| &self.columns[column].bits[..]).collect();
        let word_count = self.len.div_ceil(STATES_PER_BLOCK);
        (0..word_count).step_by(WORDS_PER_CHUNK).find_map(|chunk_start| {
            let mut intersection = [u64::MAX; WORDS_PER_CHUNK];
            let intersection = &mut intersection[..WORDS_PER_CHUNK.min(word_count - chunk_start)];
            for column in &columns {
                if intersection.iter_mut().zip(&column[chunk_start..]).fold(0, |any, (word, column_word)| {
                    *word &= column_word;
                    any | *word
                }) == 0
                {
                    return None;
                }
            }
            let (offset, word) = intersection.iter().enumerate().find(|(_, word)| **word != 0)?;
            Some((chunk_start + offset) * STATES_PER_BLOCK + word.trailing_zeros() as usize)
        })
    }
}
