//! A set of rows, with one bit for each.

use std::ops::Range;

#[derive(Clone, PartialEq)]
pub(crate) struct Bits {
    /// The bits past `len` are zero.
    words: Vec<u64>,
    len: usize,
}

impl Bits {
    pub(crate) fn none(len: usize) -> Self {
        Self {
            words: vec![0; len.div_ceil(64)],
            len,
        }
    }

    pub(crate) fn from_fn(len: usize, contains: impl Fn(usize) -> bool) -> Self {
        let mut bits = Self::none(len);
        for row in (0..len).filter(|&row| contains(row)) {
            bits.insert(row);
        }
        bits
    }

    pub(crate) fn contains(&self, row: usize) -> bool {
        self.words[row / 64] >> (row % 64) & 1 == 1
    }

    pub(crate) fn insert(&mut self, row: usize) {
        self.words[row / 64] |= 1 << (row % 64);
    }

    /// Adds the rows from the last one back, and stops at one that is there already.
    pub(crate) fn extend_back(&mut self, rows: Range<usize>) {
        for row in rows.rev() {
            if self.contains(row) {
                return;
            }
            self.insert(row);
        }
    }

    pub(crate) fn count(&self) -> usize {
        let counts = self.words.iter().map(|word| word.count_ones() as usize);
        counts.sum()
    }

    /// The number of rows that are in both sets.
    pub(crate) fn count_shared(&self, other: &Self) -> usize {
        let pairs = self.words.iter().zip(&other.words);
        pairs
            .map(|(own, other)| (own & other).count_ones() as usize)
            .sum()
    }

    pub(crate) fn and(&self, other: &Self) -> Self {
        self.combine(other, |own, other| own & other)
    }

    pub(crate) fn or(&self, other: &Self) -> Self {
        self.combine(other, |own, other| own | other)
    }

    pub(crate) fn without(&self, other: &Self) -> Self {
        self.combine(other, |own, other| own & !other)
    }

    /// The rows, in order.
    pub(crate) fn iter(&self) -> impl Iterator<Item = usize> {
        let mut next_word = 0;
        let mut rest = 0_u64;
        std::iter::from_fn(move || {
            while rest == 0 {
                rest = *self.words.get(next_word)?;
                next_word += 1;
            }
            let bit = rest.trailing_zeros() as usize;
            rest &= rest - 1;
            Some((next_word - 1) * 64 + bit)
        })
    }

    fn combine(&self, other: &Self, combine_words: impl Fn(u64, u64) -> u64) -> Self {
        let pairs = self.words.iter().zip(&other.words);
        Self {
            words: pairs
                .map(|(&own, &other)| combine_words(own, other))
                .collect(),
            len: self.len,
        }
    }
}
