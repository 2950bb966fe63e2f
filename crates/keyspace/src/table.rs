//! The keys of one slot: an extendible hash table of [chunks](Chunk).
//!
//! The prefixes of the chunks cover every hash position exactly once. The directory maps the top
//! bits of a position to its chunk. Growing or shrinking moves the entries of one or two chunks
//! and no others, and never reorders positions, which is what lets a `SCAN` cursor be a position.

use std::sync::Arc;

use quorate_types::{Value, ValueRef};

use crate::UnixMillis;
use crate::chunk::{Chunk, Prefix, SPLIT_ENTRIES};
use crate::entry::{Entry, Packed, Spill, fits_inline};
use crate::key::{Key, KeyHash, KeyHasher};
use crate::page::Page;
use crate::stats::Totals;

/// Where an entry is, until the table next changes.
#[derive(Clone, Copy)]
pub(crate) struct Place {
    chunk: usize,
    index: usize,
}

/// A value on its way into a table.
pub(crate) enum NewValue<'a> {
    String(&'a [u8]),
    /// Already spilled, under the key that it is stored at.
    Spilled(Arc<Spill>),
}

pub(crate) struct Table {
    /// Indexes into `chunks`, a power of two of them. Empty while there is only one chunk.
    directory: Vec<u32>,
    /// In no order.
    chunks: Vec<Chunk>,
    totals: Totals,
    /// No deadline in the table is earlier, except in chunks that a sweep is about to reach.
    pub earliest: UnixMillis,
}

impl Table {
    pub fn new() -> Self {
        Self::from_chunks(vec![Chunk::new(Prefix::default(), Page::default(), [])])
    }

    /// The prefixes of `chunks` must cover every position exactly once.
    pub fn from_chunks(chunks: Vec<Chunk>) -> Self {
        let mut totals = Totals::default();
        let mut earliest = UnixMillis::NEVER;
        for chunk in &chunks {
            chunk.entries().for_each(|entry| totals += Totals::of(&entry));
            totals.changed_bytes += chunk.changed_bytes();
            earliest = earliest.min(chunk.earliest);
        }
        let mut table = Self { directory: Vec::new(), chunks, totals, earliest };
        table.rebuild_directory();
        table
    }

    pub fn totals(&self) -> Totals {
        self.totals
    }

    #[inline(always)]
    pub fn find(&self, key: Key<'_>, hash: KeyHash) -> Option<(Place, Entry<'_>)> {
        let chunk = self.locate(hash.position());
        let (index, entry) = self.chunks[chunk].find(key, hash)?;
        Some((Place { chunk, index }, entry))
    }

    #[inline]
    pub fn entry(&self, place: Place) -> Entry<'_> {
        self.chunks[place.chunk].entry(place.index)
    }

    pub fn spill(&self, place: Place) -> Option<&Arc<Spill>> {
        self.chunks[place.chunk].spill(place.index)
    }

    /// Every entry, in no order.
    pub fn entries(&self) -> impl Iterator<Item = Entry<'_>> {
        self.chunks.iter().flat_map(Chunk::entries)
    }

    /// Picks uniformly, by drawing chunks and indexes until they name an entry.
    pub fn random_entry(&self) -> Entry<'_> {
        assert!(self.totals.keys > 0, "an empty table has no entry to pick");
        loop {
            let chunk = &self.chunks[fastrand::usize(..self.chunks.len())];
            let index = fastrand::usize(..chunk.len().max(SPLIT_ENTRIES));
            if index < chunk.len() {
                return chunk.entry(index);
            }
        }
    }

    pub fn chunk_count(&self) -> usize {
        self.chunks.len()
    }

    /// The chunk that holds `position` and all after it, in hash order.
    pub fn chunks_from(&self, position: u32) -> impl Iterator<Item = &Chunk> {
        std::iter::successors(Some(self.chunk(position)), |chunk| {
            chunk.prefix.next().map(|position| self.chunk(position))
        })
    }

    /// The chunk that holds `position`.
    #[inline]
    pub fn chunk(&self, position: u32) -> &Chunk {
        &self.chunks[self.locate(position)]
    }

    /// The chunk that holds `position`, for a caller that leaves its entries and id alone.
    pub fn chunk_mut(&mut self, position: u32) -> &mut Chunk {
        let chunk = self.locate(position);
        &mut self.chunks[chunk]
    }

    /// Has `store` give an id for every chunk, in hash order.
    pub fn store_chunks(&mut self, mut store: impl FnMut(&Chunk) -> u64) {
        let mut next = Some(0);
        while let Some(position) = next {
            let chunk = self.chunk_mut(position);
            chunk.stored_id = store(chunk);
            next = chunk.prefix.next();
        }
        self.totals.changed_bytes = 0;
    }

    /// Creates or replaces `key`, and returns the spill that it displaced.
    #[inline]
    pub fn put(
        &mut self,
        hasher: &KeyHasher,
        key: Key<'_>,
        value: NewValue<'_>,
        deadline: Option<UnixMillis>,
    ) -> Option<Arc<Spill>> {
        let hash = hasher.hash(key);
        let at = self.locate(hash.position());
        let chunk = &self.chunks[at];
        let index = chunk.find(key, hash).map(|(index, old)| {
            self.totals -= Totals::of(&old);
            index
        });
        let (string, spill) = match value {
            NewValue::String(string) if fits_inline(key, string.len()) && !chunk.is_crowded() => {
                (string, None)
            }
            NewValue::String(string) => {
                (string, Some(Spill::new(key, Value::String(string.into()))))
            }
            NewValue::Spilled(spill) => (&[][..], Some(spill)),
        };
        let (inline, value) = match &spill {
            None => (Some((key, string)), ValueRef::String(string.into())),
            Some(spill) => (None, spill.value.view()),
        };
        self.totals += Totals::of(&Entry { key, value, deadline });
        self.earliest.lower_to(deadline);

        let packed = Packed { deadline, inline };
        let displaced = self.edit(at, |chunk| chunk.put(index, hash, packed, spill));
        self.split_while_overfull(hasher, at, hash);
        displaced
    }

    /// Changes the value of a spilled entry where it is.
    pub fn edit_spilled(
        &mut self,
        hasher: &KeyHasher,
        place: Place,
        edit: impl FnOnce(&mut Value),
    ) {
        self.totals -= Totals::of(&self.entry(place));
        self.edit(place.chunk, |chunk| chunk.edit_spilled(place.index, edit));
        self.totals += Totals::of(&self.entry(place));
        self.split_while_overfull(hasher, place.chunk, hasher.hash(self.entry(place).key));
    }

    /// Removes an entry, and returns its spill.
    pub fn remove(&mut self, place: Place) -> Option<Arc<Spill>> {
        self.totals -= Totals::of(&self.entry(place));
        let spill = self.edit(place.chunk, |chunk| chunk.remove(place.index));
        self.merge_while_small(place.chunk);
        spill
    }

    #[inline]
    fn locate(&self, position: u32) -> usize {
        self.directory.get(self.cell(position)).map_or(0, |&chunk| chunk as usize)
    }

    /// The index into the directory for `position`: its top bits.
    #[inline]
    fn cell(&self, position: u32) -> usize {
        ((u64::from(position) * self.directory.len() as u64) >> 32) as usize
    }

    #[inline]
    fn edit<T>(&mut self, at: usize, edit: impl FnOnce(&mut Chunk) -> T) -> T {
        let chunk = &mut self.chunks[at];
        self.totals.changed_bytes -= chunk.changed_bytes();
        let result = edit(chunk);
        self.totals.changed_bytes += chunk.changed_bytes();
        result
    }

    #[inline]
    fn split_while_overfull(&mut self, hasher: &KeyHasher, mut at: usize, hash: KeyHash) {
        while self.chunks[at].should_split() {
            self.split(hasher, at);
            at = self.locate(hash.position());
        }
    }

    #[cold]
    fn split(&mut self, hasher: &KeyHasher, at: usize) {
        let [low, high] = self.chunks[at].split(hasher);
        let needs_cells = 1 << high.prefix.depth;
        self.edit(at, |chunk| *chunk = low);
        self.totals.changed_bytes += high.changed_bytes();
        if self.chunks.len() == self.chunks.capacity() {
            self.chunks.reserve_exact(self.chunks.len().div_ceil(4));
        }
        self.chunks.push(high);
        if needs_cells > self.directory.len() {
            self.rebuild_directory();
        } else {
            self.point_at(self.chunks.len() - 1);
        }
    }

    fn merge_while_small(&mut self, mut at: usize) {
        while let Some(buddy) = self.chunks[at].prefix.buddy().map(|buddy| self.locate(buddy.first))
            && self.chunks[at].should_merge(&self.chunks[buddy])
        {
            let merged = self.chunks[at].merge(&self.chunks[buddy]);
            let freed = at.max(buddy);
            at = at.min(buddy);
            self.edit(at, |chunk| *chunk = merged);
            self.point_at(at);
            self.totals.changed_bytes -= self.chunks.swap_remove(freed).changed_bytes();
            if freed < self.chunks.len() {
                self.point_at(freed);
            }
            // Waiting for the chunks to halve spreads the cost of a rebuild over their merges.
            if self.chunks.len() <= self.chunks.capacity() / 2 {
                self.chunks.shrink_to_fit();
                self.rebuild_directory();
            }
        }
    }

    /// Makes the directory exactly as deep as the deepest chunk.
    fn rebuild_directory(&mut self) {
        self.directory = match self.chunks.iter().map(|chunk| chunk.prefix.depth).max() {
            None | Some(0) => Vec::new(),
            Some(depth) => vec![0; 1 << depth],
        };
        (1..self.chunks.len()).for_each(|at| self.point_at(at));
    }

    fn point_at(&mut self, at: usize) {
        let prefix = self.chunks[at].prefix;
        let cells = self.cell(prefix.first)..=self.cell(prefix.last());
        self.directory[cells].fill(at as u32);
    }
}
