//! An extendible hash table of chunks: the keys of one slot, or the elements of one collection.
//!
//! The prefixes of the chunks cover every hash position exactly once. The directory maps the top
//! bits of a position to its chunk. Growing or shrinking moves the entries of one or two chunks
//! and no others, and never reorders positions, which is what lets a `SCAN` cursor be a position.

mod chunk;
mod entry;
mod key;
mod layout;
mod page;
mod prefetch;
mod totals;
mod walk;

use std::sync::Arc;

use self::chunk::SPLIT_ENTRIES;
pub(crate) use self::chunk::{Chunk, MIN_PAIR_ENTRIES, Prefix};
pub(crate) use self::entry::Packed;
pub use self::entry::{Entry, MAX_INLINE_BYTES, Spill, fits_inline};
pub use self::key::{Key, KeyHash, KeyHasher, OwnedKey};
pub use self::layout::Layout;
pub(crate) use self::page::Page;
pub use self::prefetch::{PREFETCH_KEYS, prefetch};
pub use self::totals::Totals;
pub use self::walk::Swept;
use crate::{Kind, UnixMillis, Value, ValueRef};

/// Where an entry is, until the table next changes.
#[derive(Clone, Copy)]
pub struct Place {
    chunk: usize,
    index: usize,
}

/// Where a key is or would go, until the table next changes.
#[derive(Clone, Copy)]
pub struct Spot {
    hash: KeyHash,
    chunk: usize,
    index: Option<usize>,
}

/// A value on its way into a table.
pub enum NewValue<'a> {
    /// A string of any length, or a packed collection.
    Flat(Kind, &'a [u8]),
    /// Already spilled, under the key that it is stored at.
    Spilled(Arc<Spill>),
}

#[derive(Clone)]
pub struct Table {
    hasher: KeyHasher,
    /// Indexes into `chunks`, a power of two of them. Empty while there is only one chunk.
    directory: Vec<u32>,
    /// In no order.
    chunks: Vec<Chunk>,
    totals: Totals,
    /// Nothing in the table is due earlier, except in chunks that a sweep is about to reach.
    earliest: UnixMillis,
}

impl Table {
    pub fn new(hasher: KeyHasher) -> Self {
        Self::from_chunks(hasher, vec![Chunk::new(Prefix::default(), Page::default(), [])])
    }

    /// The prefixes of `chunks` must cover every position exactly once.
    pub(crate) fn from_chunks(hasher: KeyHasher, chunks: Vec<Chunk>) -> Self {
        let mut totals = Totals::default();
        let mut earliest = UnixMillis::NEVER;
        for chunk in &chunks {
            chunk.entries().for_each(|entry| totals += Totals::of(&entry));
            totals.changed_bytes += chunk.changed_bytes();
            earliest = earliest.min(chunk.earliest);
        }
        let mut table = Self { hasher, directory: Vec::new(), chunks, totals, earliest };
        table.rebuild_directory();
        table
    }

    #[inline]
    pub fn totals(&self) -> Totals {
        self.totals
    }

    /// Nothing is due earlier, except in the chunks that an unfinished sweep has yet to reach.
    #[inline]
    pub fn earliest(&self) -> UnixMillis {
        self.earliest
    }

    /// About how much memory it holds.
    pub fn memory_bytes(&self) -> usize {
        const ENTRY_BYTES: usize = 4;
        const CHUNK_BYTES: usize = size_of::<Chunk>() + 96;
        let Totals { keys, expiring_keys, bytes, .. } = self.totals;
        let deadlines = expiring_keys as usize * size_of::<UnixMillis>();
        bytes as usize + keys as usize * ENTRY_BYTES + deadlines + self.chunks.len() * CHUNK_BYTES
    }

    #[inline(always)]
    pub fn find(&self, key: Key<'_>) -> Option<(Place, Entry<'_>)> {
        let hash = self.hasher.hash(key);
        let chunk = self.locate(hash.position());
        let (index, entry) = self.chunks[chunk].find(key, hash)?;
        Some((Place { chunk, index }, entry))
    }

    /// Looks `key` up once, for a caller that may then [put](Table::put_at) it.
    #[inline(always)]
    pub fn seek(&self, key: Key<'_>) -> (Spot, Option<Entry<'_>>) {
        let hash = self.hasher.hash(key);
        let chunk = self.locate(hash.position());
        let (index, entry) = self.chunks[chunk].find(key, hash).unzip();
        (Spot { hash, chunk, index }, entry)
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

    /// The entries of one chunk, unless it has no more than `index` chunks.
    pub fn chunk_entries(&self, index: usize) -> Option<impl Iterator<Item = Entry<'_>>> {
        self.chunks.get(index).map(Chunk::entries)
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

    pub(crate) fn chunk_count(&self) -> usize {
        self.chunks.len()
    }

    /// The chunk that holds `position` and all after it, in hash order.
    pub(crate) fn chunks_from(&self, position: u32) -> impl Iterator<Item = &Chunk> {
        std::iter::successors(Some(self.chunk(position)), |chunk| {
            chunk.prefix.next().map(|position| self.chunk(position))
        })
    }

    /// The chunk that holds `position`.
    #[inline]
    pub(crate) fn chunk(&self, position: u32) -> &Chunk {
        &self.chunks[self.locate(position)]
    }

    /// Notes that a snapshot has taken every chunk.
    pub fn forget_changes(&mut self) {
        self.totals.changed_bytes = 0;
    }

    /// Creates or replaces `key`, and returns the spill that it displaced.
    #[inline]
    pub fn put(
        &mut self,
        key: Key<'_>,
        value: NewValue<'_>,
        deadline: Option<UnixMillis>,
    ) -> Option<Arc<Spill>> {
        self.put_at(self.seek(key).0, key, value, deadline)
    }

    /// [`Table::put`], at the spot that [`Table::seek`] has just given for `key`.
    #[inline]
    pub fn put_at(
        &mut self,
        Spot { hash, chunk: at, index }: Spot,
        key: Key<'_>,
        value: NewValue<'_>,
        deadline: Option<UnixMillis>,
    ) -> Option<Arc<Spill>> {
        let chunk = &self.chunks[at];
        if let Some(index) = index {
            self.totals -= Totals::of(&chunk.entry(index));
        }
        let (inline, spill) = match value {
            NewValue::Flat(kind, bytes) if fits_inline(key, bytes.len()) && !chunk.is_crowded() => {
                (Some((key, kind, bytes)), None)
            }
            NewValue::Flat(kind, bytes) => (None, Some(Spill::new(key, Value::flat(kind, bytes)))),
            NewValue::Spilled(spill) => (None, Some(spill)),
        };
        let value = match (inline, &spill) {
            (Some((_, kind, bytes)), _) => ValueRef::flat(kind, bytes),
            (None, spill) => spill.as_ref().expect("it is spilled").value.view(),
        };
        let entry = Entry { key, value, deadline };
        let due = entry.due();
        self.totals += Totals::of(&entry);

        let packed = Packed { deadline, inline };
        let displaced = self.edit(at, |chunk| chunk.put(index, hash, packed, spill));
        self.note_due(at, due);
        self.split_while_overfull(at, hash);
        displaced
    }

    /// Changes the deadline of `key`, which is at `place`.
    pub fn set_deadline(&mut self, place: Place, key: Key<'_>, deadline: Option<UnixMillis>) {
        let mut copy = [0; MAX_INLINE_BYTES];
        let value = match self.spill(place) {
            Some(spill) => NewValue::Spilled(spill.clone()),
            None => {
                let value = self.entry(place).value;
                let bytes = value.flat_bytes().expect("an inline value has no parts");
                copy[..bytes.len()].copy_from_slice(bytes);
                NewValue::Flat(value.kind(), &copy[..bytes.len()])
            }
        };
        let hash = self.hasher.hash(key);
        let spot = Spot { hash, chunk: place.chunk, index: Some(place.index) };
        self.put_at(spot, key, value, deadline);
    }

    /// Changes the value of a spilled entry where it is. `edit` says whether it changed anything.
    /// Returns where the entry is afterwards.
    pub fn edit_spilled(&mut self, place: Place, edit: impl FnOnce(&mut Value) -> bool) -> Place {
        self.totals -= Totals::of(&self.entry(place));
        self.edit(place.chunk, |chunk| chunk.edit_spilled(place.index, edit));
        let entry = self.entry(place);
        let (totals, due) = (Totals::of(&entry), entry.due());
        self.totals += totals;
        self.note_due(place.chunk, due);
        if !self.chunks[place.chunk].should_split() {
            return place;
        }
        let key = OwnedKey::from(self.entry(place).key);
        self.split_while_overfull(place.chunk, self.hasher.hash(key.as_key()));
        self.find(key.as_key()).expect("a split keeps every entry").0
    }

    /// Removes an entry, and returns its spill.
    pub fn remove(&mut self, place: Place) -> Option<Arc<Spill>> {
        self.totals -= Totals::of(&self.entry(place));
        let spill = self.edit(place.chunk, |chunk| chunk.remove(place.index));
        self.merge_while_small(place.chunk);
        spill
    }

    #[inline]
    fn note_due(&mut self, at: usize, due: Option<UnixMillis>) {
        self.chunks[at].earliest.lower_to(due);
        self.earliest.lower_to(due);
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
    fn split_while_overfull(&mut self, mut at: usize, hash: KeyHash) {
        while self.chunks[at].should_split() {
            self.split(at);
            at = self.locate(hash.position());
        }
    }

    #[cold]
    fn split(&mut self, at: usize) {
        let [low, high] = self.chunks[at].split(&self.hasher);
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
