//! Bit matrices whose rows are compared one 64-bit word at a time.

use smallvec::{SmallVec, smallvec};

pub type Words = SmallVec<[u64; 16]>;

#[derive(Clone, Debug)]
pub struct BitMatrix {
    /// The number of words per row; at least 1.
    stride: usize,
    words: Words,
}

#[inline]
pub fn count_set_bits(row: &[u64]) -> usize {
    row.iter().map(|word| word.count_ones() as usize).sum()
}

#[inline]
pub fn is_subset(inner: &[u64], outer: &[u64]) -> bool {
    inner.iter().zip(outer).all(|(inner, outer)| inner & !outer == 0)
}

impl BitMatrix {
    pub fn new(row_count: usize, column_count: usize) -> Self {
        let stride = column_count / 64 + 1;
        Self { stride, words: smallvec![0; row_count * stride] }
    }

    #[inline]
    pub fn get_row(&self, row: usize) -> &[u64] {
        &self.words[row * self.stride..][..self.stride]
    }

    pub fn iter_rows(&self) -> impl Iterator<Item = &[u64]> {
        self.words.chunks_exact(self.stride)
    }

    #[inline]
    pub fn set_bit(&mut self, row: usize, column: usize) {
        self.words[row * self.stride + column / 64] |= 1 << (column % 64);
    }

    /// Appends `row`, padded with zero words to `stride`.
    pub fn push_row(&mut self, row: &[u64]) {
        self.words.extend_from_slice(row);
        self.words.extend(std::iter::repeat_n(0, self.stride - row.len()));
    }

    pub fn swap_remove_row(&mut self, row: usize) {
        let last_row_offset = self.words.len() - self.stride;
        self.words.copy_within(last_row_offset.., row * self.stride);
        self.words.truncate(last_row_offset);
    }

    pub fn reserve_column(&mut self, column: usize) {
        if column >= self.stride * 64 {
            let mut resized = Self::new(0, column);
            self.iter_rows().for_each(|row| resized.push_row(row));
            *self = resized;
        }
    }

    pub fn to_transposed(&self, column_count: usize) -> Self {
        let mut transposed = Self::new(column_count, self.words.len() / self.stride);
        for (row, words) in self.iter_rows().enumerate() {
            for (index, mut word) in words.iter().copied().enumerate() {
                while word != 0 {
                    transposed.set_bit(index * 64 + word.trailing_zeros() as usize, row);
                    word &= word - 1;
                }
            }
        }
        transposed
    }
}
