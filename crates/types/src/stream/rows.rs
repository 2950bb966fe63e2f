//! An ordered set of rows of numbers, in bounded leaves that are shared copy-on-write.
//!
//! A leaf is its rows, each of `N` little-endian words. The first `K` words of a row are its key.

use std::collections::VecDeque;
use std::sync::Arc;

use crate::Piece;
use crate::format::{FormatError, ensure};

const MAX_LEAF_ROWS: usize = 128;
const WORD_BYTES: usize = size_of::<u64>();

/// No leaf is empty.
#[derive(Clone, Default)]
pub(super) struct Rows<const N: usize, const K: usize> {
    pub leaves: VecDeque<Arc<Piece>>,
    len: usize,
}

impl<const N: usize, const K: usize> Rows<N, K> {
    pub const ROW_BYTES: usize = N * WORD_BYTES;

    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn rows_of(leaf: &Piece) -> impl DoubleEndedIterator<Item = [u64; N]> {
        leaf.bytes().chunks_exact(Self::ROW_BYTES).map(words)
    }

    #[inline]
    pub fn get(&self, key: [u64; K]) -> Option<[u64; N]> {
        let (at, index) = self.locate(key);
        Some(self.row(at, index.ok()?))
    }

    /// The rows from `key` on.
    #[inline]
    pub fn from(&self, key: [u64; K]) -> impl Iterator<Item = [u64; N]> {
        let (at, Ok(index) | Err(index)) = self.locate(key);
        self.leaves.range(at..).flat_map(|leaf| Self::rows_of(leaf)).skip(index)
    }

    /// The last row below `key`.
    pub fn before(&self, key: [u64; K]) -> Option<[u64; N]> {
        match self.locate(key) {
            (at, Ok(0) | Err(0)) => Self::rows_of(&self.leaves[at.checked_sub(1)?]).next_back(),
            (at, Ok(index) | Err(index)) => Some(self.row(at, index - 1)),
        }
    }

    #[inline]
    pub fn last(&self) -> Option<[u64; N]> {
        Self::rows_of(self.leaves.back()?).next_back()
    }

    /// Gives the row that it replaces.
    #[inline]
    pub fn put(&mut self, row: [u64; N]) -> Option<[u64; N]> {
        let bytes = row.map(u64::to_le_bytes);
        let (bytes, key) = (bytes.as_flattened(), words(bytes.as_flattened()));
        if self.is_past_end(key) {
            if self.leaves.back().is_none_or(|leaf| Self::count(leaf) == MAX_LEAF_ROWS) {
                self.leaves.push_back(Arc::default());
            }
            let last = self.leaves.len() - 1;
            Piece::edit(&mut self.leaves[last]).extend_from_slice(bytes);
            self.len += 1;
            return None;
        }
        let (at, place @ (Ok(index) | Err(index))) = self.locate(key);
        let (leaf, offset) = (Piece::edit(&mut self.leaves[at]), index * Self::ROW_BYTES);
        if place.is_ok() {
            let old = words(&leaf[offset..]);
            leaf[offset..][..bytes.len()].copy_from_slice(bytes);
            return Some(old);
        }
        crate::element::resize_range(leaf, offset..offset, bytes.len()).copy_from_slice(bytes);
        if leaf.len() > MAX_LEAF_ROWS * Self::ROW_BYTES {
            let upper = leaf.split_off(MAX_LEAF_ROWS / 2 * Self::ROW_BYTES);
            leaf.shrink_to_fit();
            self.leaves.insert(at + 1, Piece::new(upper));
        }
        self.len += 1;
        None
    }

    #[inline]
    pub fn remove(&mut self, key: [u64; K]) -> Option<[u64; N]> {
        let (at, Ok(index)) = self.locate(key) else { return None };
        let (row, offset) = (self.row(at, index), index * Self::ROW_BYTES);
        self.len -= 1;
        if Self::count(&self.leaves[at]) == 1 {
            self.leaves.remove(at);
        } else {
            Piece::edit(&mut self.leaves[at]).drain(offset..offset + Self::ROW_BYTES);
            self.merge_if_sparse(at + 1);
            self.merge_if_sparse(at);
        }
        Some(row)
    }

    /// Adds a stored leaf after the others.
    pub fn push_leaf(&mut self, leaf: Arc<Piece>) -> Result<(), FormatError> {
        let keys = || leaf.bytes().chunks_exact(Self::ROW_BYTES).map(words::<K>);
        let is_sound = leaf.bytes().len().is_multiple_of(Self::ROW_BYTES)
            && Self::count(&leaf) <= MAX_LEAF_ROWS
            && keys().next().is_some_and(|first| self.is_past_end(first))
            && keys().is_sorted_by(|left, right| left < right);
        ensure(is_sound, "pending entries are malformed")?;
        self.len += Self::count(&leaf);
        self.leaves.push_back(leaf);
        Ok(())
    }

    /// Joins the leaf at `at` to the one before.
    #[inline]
    fn merge_if_sparse(&mut self, at: usize) {
        if (1..self.leaves.len()).contains(&at)
            && Self::count(&self.leaves[at - 1]) + Self::count(&self.leaves[at])
                <= MAX_LEAF_ROWS / 2
            && let Some(upper) = self.leaves.remove(at)
        {
            Piece::edit(&mut self.leaves[at - 1]).extend_from_slice(upper.bytes());
        }
    }

    #[inline]
    fn is_past_end(&self, key: [u64; K]) -> bool {
        self.last().is_none_or(|last| last[..K] < key[..])
    }

    /// The leaf that `key` belongs in, and where in it the key is or would go.
    #[inline]
    fn locate(&self, key: [u64; K]) -> (usize, Result<usize, usize>) {
        let at = self.leaves.partition_point(|leaf| words(leaf.bytes()) <= key).saturating_sub(1);
        let Some(leaf) = self.leaves.get(at) else { return (0, Err(0)) };
        // The oldest row is the usual one, so the search tries the first row first.
        let (mut low, mut middle, mut high) = (0, 0, Self::count(leaf));
        while low < high {
            match words(&leaf.bytes()[middle * Self::ROW_BYTES..]).cmp(&key) {
                std::cmp::Ordering::Equal => return (at, Ok(middle)),
                std::cmp::Ordering::Less => low = middle + 1,
                std::cmp::Ordering::Greater => high = middle,
            }
            middle = low.midpoint(high);
        }
        (at, Err(low))
    }

    #[inline]
    fn row(&self, at: usize, index: usize) -> [u64; N] {
        words(&self.leaves[at].bytes()[index * Self::ROW_BYTES..])
    }

    #[inline]
    fn count(leaf: &Piece) -> usize {
        leaf.bytes().len() / Self::ROW_BYTES
    }
}

#[inline(always)]
fn words<const N: usize>(bytes: &[u8]) -> [u64; N] {
    let words = &bytes.as_chunks().0[..N];
    std::array::from_fn(|index| u64::from_le_bytes(words[index]))
}
