//! A few elements of an array, with their indexes.
//!
//! ```text
//! | number of runs: 2 bytes | run 0 .. run n-1 | the values, as a leaf of a list |
//! ```
//!
//! A run is the first of some consecutive indexes in 8 bytes, and their number in 2. Runs ascend.
//! Numbers are little-endian. A slice without elements has no bytes.

use std::ops::Range;

use crate::element::resize_range;
use crate::format::{FormatError, ensure};
use crate::list::Item;
use crate::list::leaf::{self, Leaf};

/// The most elements in a slice.
pub const SLICE_ELEMENTS: usize = 256;

const HEADER_BYTES: usize = 2;
const RUN_BYTES: usize = 10;

type StoredRun = [u8; RUN_BYTES];

#[inline]
fn read_run(&[start @ .., low, high]: &StoredRun) -> Range<u64> {
    let start = u64::from_le_bytes(start);
    start..start.wrapping_add(u16::from_le_bytes([low, high]).into())
}

#[derive(Clone, Copy, Default)]
pub(super) struct Slice<'a> {
    runs: &'a [StoredRun],
    values: &'a [u8],
}

impl<'a> Slice<'a> {
    /// `bytes` were written here, or have been checked.
    #[inline]
    pub fn new(bytes: &'a [u8]) -> Self {
        Self::split(bytes).unwrap_or_default()
    }

    /// Accepts only bytes that hold some elements.
    pub fn checked(bytes: &'a [u8]) -> Result<Self, FormatError> {
        let slice = Self::split(bytes).ok_or(FormatError::Invalid("a slice is malformed"))?;
        let (len, mut end) = (Leaf::checked(slice.values)?.len(), 0);
        for run in slice.runs() {
            ensure(end <= run.start && !run.is_empty(), "indexes are out of order")?;
            end = run.end;
        }
        ensure(slice.rank(u64::MAX) == len, "a slice has more or fewer values than indexes")?;
        Ok(slice)
    }

    #[inline]
    fn split(bytes: &'a [u8]) -> Option<Self> {
        let (count, rest) = bytes.split_first_chunk()?;
        let runs_len = usize::from(u16::from_le_bytes(*count)) * RUN_BYTES;
        let (runs, values) = rest.split_at_checked(runs_len)?;
        Some(Self { runs: runs.as_chunks().0, values })
    }

    #[inline]
    pub fn count(self) -> usize {
        Leaf::new(self.values).len()
    }

    pub fn count_in(self, range: Range<u64>) -> usize {
        self.rank(range.end) - self.rank(range.start)
    }

    pub fn has_gaps(self) -> bool {
        self.runs.len() > 1
    }

    /// From its first index to just past its last.
    #[inline]
    pub fn span(self) -> Range<u64> {
        self.runs().next().zip(self.runs().next_back()).map_or(0..0, |(a, b)| a.start..b.end)
    }

    #[inline]
    pub fn get(self, index: u64) -> Option<Item<'a>> {
        self.has(index).then(|| Leaf::new(self.values).get(self.rank(index)))
    }

    pub fn indexes(self, range: Range<u64>) -> impl DoubleEndedIterator<Item = u64> {
        self.runs().flat_map(move |run| run.start.max(range.start)..run.end.min(range.end))
    }

    pub fn values(self, range: Range<u64>) -> Leaf<'a> {
        Leaf::new(self.values).slice(self.rank(range.start)..self.rank(range.end))
    }

    /// Whether `text` can be put at `index` without passing the bounds of a slice.
    #[inline]
    pub fn has_room(self, index: u64, text: &[u8]) -> bool {
        (self.count() < SLICE_ELEMENTS || self.has(index)) && leaf::has_room(self.values, text)
    }

    #[inline]
    fn runs(self) -> impl DoubleEndedIterator<Item = Range<u64>> {
        self.runs.iter().map(read_run)
    }

    /// Which runs hold some of `range`.
    #[inline]
    fn runs_in(self, range: Range<u64>) -> Range<usize> {
        let first = self.runs.partition_point(|run| read_run(run).end <= range.start);
        first..self.runs.partition_point(|run| read_run(run).start < range.end)
    }

    #[inline]
    fn has(self, index: u64) -> bool {
        !self.runs_in(index..index.saturating_add(1)).is_empty()
    }

    /// How many of its elements come before `index`.
    #[inline]
    fn rank(self, index: u64) -> usize {
        let before = self.runs().take_while(|run| run.start < index);
        before.map(|run| (run.end.min(index) - run.start) as usize).sum()
    }

    #[inline]
    fn values_start(self) -> usize {
        HEADER_BYTES + self.runs.len() * RUN_BYTES
    }
}

/// `index` is below `u64::MAX`.
#[inline]
pub(super) fn set(bytes: &mut Vec<u8>, index: u64, text: &[u8]) {
    if bytes.is_empty() {
        bytes.extend([0; HEADER_BYTES]);
    }
    let slice = Slice::new(bytes);
    let rank = slice.rank(index);
    if slice.has(index) {
        leaf::remove_behind(slice.values_start(), bytes, rank..rank + 1);
    } else {
        let neighbours = slice.runs_in(index.saturating_sub(1)..index.saturating_add(2));
        let runs = slice.runs[neighbours.clone()].iter().map(read_run);
        let joined = runs.fold(index..index + 1, |a, b| a.start.min(b.start)..a.end.max(b.end));
        replace_runs(bytes, neighbours, &[joined]);
    }
    leaf::insert_behind(Slice::new(bytes).values_start(), bytes, rank, text);
}

pub(super) fn remove(bytes: &mut Vec<u8>, range: Range<u64>) {
    let slice = Slice::new(bytes);
    let ranks = slice.rank(range.start)..slice.rank(range.end);
    if ranks.len() == slice.count() {
        bytes.clear();
    } else if !ranks.is_empty() {
        let cut = slice.runs_in(range.clone());
        let [first, last] = [cut.start, cut.end - 1].map(|at| read_run(&slice.runs[at]));
        leaf::remove_behind(slice.values_start(), bytes, ranks);
        replace_runs(bytes, cut, &[first.start..range.start, range.end..last.end]);
    }
}

/// Puts those of `runs` that are not empty in place of the runs at `old`.
#[inline]
fn replace_runs(bytes: &mut Vec<u8>, old: Range<usize>, runs: &[Range<u64>]) {
    let runs = runs.iter().filter(|run| !run.is_empty());
    let added = runs.clone().count();
    let count = Slice::new(bytes).runs.len() - old.len() + added;
    bytes[..HEADER_BYTES].copy_from_slice(&(count as u16).to_le_bytes());

    leaf::make_room(bytes, added.saturating_sub(old.len()) * RUN_BYTES);
    let old = HEADER_BYTES + old.start * RUN_BYTES..HEADER_BYTES + old.end * RUN_BYTES;
    let gap = resize_range(bytes, old, added * RUN_BYTES);
    for (stored, run) in gap.chunks_exact_mut(RUN_BYTES).zip(runs) {
        stored[..8].copy_from_slice(&run.start.to_le_bytes());
        stored[8..].copy_from_slice(&((run.end - run.start) as u16).to_le_bytes());
    }
}
