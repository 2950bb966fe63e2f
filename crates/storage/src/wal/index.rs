//! Where each of a group's entries lies in the segments.

use std::collections::VecDeque;
use std::ops::Range;

/// A place in the log. Later writes have greater positions.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Position {
    pub generation: u64,
    pub offset: u32,
}

#[derive(Clone, Copy)]
pub(super) struct Location {
    pub generation: u64,
    pub offset: u32,
    pub size: u32,
}

#[derive(Default)]
pub(super) struct GroupIndex {
    /// Entries before this index are purged.
    pub start: u64,
    /// The index of `locations[0]`. It passes `start` only if entries are missing.
    first: u64,
    locations: VecDeque<Location>,
    /// The segment in which entries were last appended or cut off.
    pub changed_in: u64,
    pub state: Vec<u8>,
}

impl GroupIndex {
    pub fn range(&self) -> Range<u64> {
        self.first..self.first + self.locations.len() as u64
    }

    pub fn is_whole(&self) -> bool {
        self.first == self.start
    }

    /// The segments that recovering these entries takes. The last only says where the one before it
    /// ends. Later ones are not among them, so a group that cannot purge holds up no other.
    pub fn segments(&self) -> Range<u64> {
        self.locations
            .front()
            .map_or(0..0, |first| first.generation..self.changed_in.saturating_add(2))
    }

    /// Adds an entry, in place of any at or after its index.
    pub fn push(&mut self, index: u64, location: Location) {
        self.end_at(index);
        self.locations.push_back(location);
        self.changed_in = location.generation;
    }

    /// Makes `index` the next to be appended.
    pub fn end_at(&mut self, index: u64) {
        if self.range().contains(&index) {
            self.locations.truncate((index - self.first) as usize);
        } else if index != self.range().end {
            self.locations.clear();
            self.first = index;
        }
    }

    pub fn forget_entries(&mut self) {
        self.first = self.range().end;
        self.locations.clear();
    }

    pub fn start_at(&mut self, index: u64) {
        self.start = index;
        let purged = index.saturating_sub(self.first).min(self.locations.len() as u64);
        self.locations.drain(..purged as usize);
        self.first = self.first.max(index);
        self.locations.shrink_to(2 * self.locations.len());
    }

    /// The entries of `range` that exist.
    pub fn locate(&self, range: Range<u64>) -> impl Iterator<Item = Location> {
        let held = self.range();
        let at = |index: u64| (index.clamp(held.start, held.end) - held.start) as usize;
        self.locations.range(at(range.start)..at(range.end.max(range.start))).copied()
    }

    /// The last entry in the segments before `generation`.
    pub fn last_before(&self, generation: u64) -> Option<u64> {
        let count = self.locations.partition_point(|location| location.generation < generation);
        (count > 0).then(|| self.first + count as u64 - 1)
    }
}
