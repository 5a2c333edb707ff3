//! Exact integer vectors: `i64` entries if all entries fit, arbitrary-precision integers otherwise.

use std::borrow::Cow;
use std::cmp::Ordering;

use dashu_int::ops::BitTest;
use num_integer::Integer;
use smallvec::{SmallVec, smallvec};

use crate::algebra::{Int, compute_abs, compute_gcd};
use crate::domain::cost::add_cost;

type Words = SmallVec<[i64; 8]>;

/// The representation is canonical, so equal vectors compare equal.
#[derive(Debug, PartialEq, Eq)]
pub enum Row {
    /// Never contains `i64::MIN`, so neither negating an entry nor adding two products in `i128` overflows.
    Small(Words),
    Big(Vec<Int>),
}

impl Clone for Row {
    fn clone(&self) -> Self {
        match self {
            Self::Small(words) => Self::Small(Words::from_slice(words)),
            Self::Big(entries) => Self::Big(entries.clone()),
        }
    }
}

fn to_word(value: impl TryInto<i64>) -> Option<i64> {
    value.try_into().ok().filter(|word| *word != i64::MIN)
}

pub fn get_sign(value: &Int) -> Ordering {
    value.cmp(&Int::ZERO)
}

fn compute_word_dot_product(left: &[i64], right: &[i64]) -> Option<i128> {
    left.iter().zip(right).try_fold(0i128, |sum, (a, b)| sum.checked_add(i128::from(*a) * i128::from(*b)))
}

fn combine_words(a: i64, x: &[i64], b: i64, y: &[i64]) -> Row {
    let entry = |(x, y): (&i64, &i64)| i128::from(a) * i128::from(*x) - i128::from(b) * i128::from(*y);
    let mut words = Words::from_slice(x);
    if words.iter_mut().zip(x.iter().zip(y)).all(|(slot, pair)| to_word(entry(pair)).map(|word| *slot = word).is_some())
    {
        return Row::Small(words).into_normalized();
    }
    // Dividing by the GCD often makes the entries fit in `i64` again.
    let mut wide_entries: SmallVec<[i128; 16]> = x.iter().zip(y).map(entry).collect();
    divide_by_gcd(&mut wide_entries);
    let words = wide_entries.iter().copied().map(to_word).collect::<Option<_>>();
    words.map_or_else(|| Row::Big(wide_entries.into_iter().map(Int::from).collect()), Row::Small)
}

fn divide_by_gcd<T: Integer + Copy>(entries: &mut [T]) {
    let mut divisor = T::zero();
    for entry in entries.iter().rev().filter(|entry| !entry.is_zero()) {
        divisor = if divisor.is_zero() { entry.gcd(&divisor) } else { (*entry % divisor).gcd(&divisor) };
        if divisor.is_one() {
            return;
        }
    }
    entries.iter_mut().filter(|entry| !entry.is_zero()).for_each(|entry| *entry = *entry / divisor);
}

impl Row {
    fn new(entries: Vec<Int>) -> Self {
        entries.iter().map(to_word).collect::<Option<_>>().map_or(Self::Big(entries), Self::Small)
    }

    pub fn make_zero(column_count: usize) -> Self {
        Self::Small(smallvec![0; column_count])
    }

    pub fn make_unit(column_count: usize, column: usize) -> Self {
        let mut words = smallvec![0; column_count];
        words[column] = 1;
        Self::Small(words)
    }

    pub fn get_column_count(&self) -> usize {
        match self {
            Self::Small(words) => words.len(),
            Self::Big(entries) => entries.len(),
        }
    }

    #[inline]
    fn borrow_entry(&self, column: usize) -> Cow<'_, Int> {
        match self {
            Self::Small(words) => Cow::Owned(words[column].into()),
            Self::Big(entries) => Cow::Borrowed(&entries[column]),
        }
    }

    #[inline]
    pub fn get_entry(&self, column: usize) -> Int {
        self.borrow_entry(column).into_owned()
    }

    pub fn set_entry(&mut self, column: usize, value: &Int) {
        if let (Self::Small(words), Some(value)) = (&mut *self, to_word(value)) {
            words[column] = value;
        } else {
            let entry = |index| if index == column { value.clone() } else { self.get_entry(index) };
            *self = Self::new((0..self.get_column_count()).map(entry).collect());
        }
    }

    #[inline]
    pub fn is_nonzero_at(&self, column: usize) -> bool {
        match self {
            Self::Small(words) => words[column] != 0,
            Self::Big(entries) => !entries[column].is_zero(),
        }
    }

    /// Returns the index of the last nonzero column.
    pub fn find_pivot(&self) -> Option<usize> {
        match self {
            Self::Small(words) => words.iter().rposition(|word| *word != 0),
            Self::Big(entries) => entries.iter().rposition(|entry| !entry.is_zero()),
        }
    }

    /// True if an entry's bit length exceeds `max_bits`, which must be at least 64.
    pub fn exceeds_bit_length(&self, max_bits: usize) -> bool {
        matches!(self, Self::Big(entries) if entries.iter().any(|entry| compute_abs(entry).bit_len() > max_bits))
    }

    /// Returns the row whose entry `i` is the entry at `source_columns[i]`, or 0 where that is `None`.
    pub fn select_columns(&self, source_columns: &[Option<usize>]) -> Self {
        match self {
            Self::Small(words) => {
                Self::Small(source_columns.iter().map(|index| index.map_or(0, |index| words[index])).collect())
            }
            Self::Big(_) => Self::new(
                source_columns.iter().map(|index| index.map_or(Int::ZERO, |index| self.get_entry(index))).collect(),
            ),
        }
    }

    pub fn negate_entries(&mut self) {
        match self {
            Self::Small(words) => words.iter_mut().for_each(|word| *word = -*word),
            Self::Big(entries) => entries.iter_mut().for_each(|entry| *entry = -&*entry),
        }
    }

    #[inline]
    fn compute_small_dot(&self, other: &Self) -> Option<i128> {
        add_cost(1);
        let (Self::Small(left), Self::Small(right)) = (self, other) else { return None };
        compute_word_dot_product(left, right)
    }

    #[cold]
    fn compute_big_dot(&self, other: &Self) -> Int {
        add_cost(20);
        (0..self.get_column_count())
            .fold(Int::ZERO, |sum, column| sum + &*self.borrow_entry(column) * &*other.borrow_entry(column))
    }

    #[inline]
    pub fn compute_dot(&self, other: &Self) -> Int {
        self.compute_small_dot(other).map_or_else(|| self.compute_big_dot(other), Int::from)
    }

    /// Returns the sign of the dot product of `self` and `other`.
    #[inline]
    pub fn compute_dot_sign(&self, other: &Self) -> Ordering {
        self.compute_small_dot(other).map_or_else(|| get_sign(&self.compute_big_dot(other)), |product| product.cmp(&0))
    }

    /// Divides the entries by their greatest common divisor.
    pub fn normalize_entries(&mut self) {
        match self {
            Self::Small(words) => divide_by_gcd(words),
            Self::Big(entries) => {
                let mut divisor = Int::ZERO;
                for entry in entries.iter() {
                    divisor = compute_gcd(&divisor, &if divisor.is_zero() { entry.clone() } else { entry % &divisor });
                    if divisor.is_one() {
                        return;
                    }
                }
                entries.iter_mut().for_each(|entry| *entry /= &divisor);
                *self = Self::new(std::mem::take(entries));
            }
        }
    }

    pub fn into_normalized(mut self) -> Self {
        self.normalize_entries();
        self
    }

    /// Returns `a * x - b * y` divided by the GCD of its entries.
    pub fn combine_rows(a: &Int, x: &Self, b: &Int, y: &Self) -> Self {
        let try_combine_words = |a: &Int, b: &Int| {
            let (Self::Small(x), Self::Small(y)) = (x, y) else { return None };
            Some(combine_words(to_word(a)?, x, to_word(b)?, y))
        };
        add_cost(15);
        try_combine_words(a, b).unwrap_or_else(|| {
            add_cost(200);
            let divisor = compute_gcd(a, b).max(Int::ONE);
            let (a, b) = (a / &divisor, b / &divisor);
            let entry = |column| &a * &*x.borrow_entry(column) - &b * &*y.borrow_entry(column);
            try_combine_words(&a, &b)
                .unwrap_or_else(|| Self::new((0..x.get_column_count()).map(entry).collect()).into_normalized())
        })
    }

    /// Zeroes `column` by a linear combination with `pivot`, whose entry at `column` must be positive.
    #[inline]
    pub fn eliminate_column(&mut self, column: usize, pivot: &Self) {
        if self.is_nonzero_at(column) {
            *self = Self::combine_rows(&pivot.get_entry(column), self, &self.get_entry(column), pivot);
        }
    }
}
