//! A chunk: the entries of one table whose hashes share a prefix. It is the unit of copy-on-write
//! and of snapshots.
//!
//! Entries are in no order. Each one that the page marks as spilled has exactly one element in the
//! side table. Every change to the entries clears `stored_id`.

use std::sync::Arc;

use super::entry::{Entry, Packed, Spill};
use super::key::{Key, KeyHash, KeyHasher};
use super::page::Page;
use crate::piece::StoredId;
use crate::{UnixMillis, Value, ValueRef};

/// A chunk splits when it passes any of these three.
pub(crate) const SPLIT_ENTRIES: usize = 128;
const SPLIT_PAGE_BYTES: usize = 8 << 10;
const SPLIT_SPILLED_BYTES: usize = 256 << 10;

/// Chunks of fewer entries never split: the smaller they are, the faster a directory outgrows them.
const MIN_SPLIT_ENTRIES: usize = 16;

/// Buddies with fewer entries between them always merge.
pub(crate) const MIN_PAIR_ENTRIES: usize = 4;

/// The longest prefix, which bounds a directory at 64 MiB.
pub(crate) const MAX_DEPTH: u8 = 24;

/// A page this full takes only spilled entries. That needs a chunk too deep to split.
const CROWDED_PAGE_BYTES: usize = 32 << 10;

/// The hash positions whose top `depth` bits are those of `first`.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Prefix {
    pub first: u32,
    pub depth: u8,
}

impl Prefix {
    pub fn last(self) -> u32 {
        self.first | (u32::MAX >> self.depth)
    }

    /// The first position of the next prefix, if there is one.
    pub fn next(self) -> Option<u32> {
        self.last().checked_add(1)
    }

    pub fn contains(self, position: u32) -> bool {
        (self.first..=self.last()).contains(&position)
    }

    /// The other half of the prefix that this one was split from.
    pub fn buddy(self) -> Option<Self> {
        (self.depth > 0).then(|| Self { first: self.first ^ (1 << (32 - self.depth)), ..self })
    }

    fn halves(self) -> [Self; 2] {
        let depth = self.depth + 1;
        [self.first, self.first | (1 << (32 - depth))].map(|first| Self { first, depth })
    }
}

/// The spilled entries of a chunk.
#[derive(Clone, Default)]
struct SideTable {
    /// Each with its index in the page, ascending.
    spills: Vec<(usize, Arc<Spill>)>,
    stored_bytes: usize,
    with_parts: usize,
}

#[derive(Clone)]
pub(crate) struct Chunk {
    page: Page,
    side: Option<Arc<SideTable>>,
    pub prefix: Prefix,
    /// Nothing in the chunk is due earlier.
    pub earliest: UnixMillis,
    pub stored_id: StoredId,
}

impl Chunk {
    /// `spills` holds one element for each spilled entry of `page`, in order.
    pub fn new(prefix: Prefix, page: Page, spills: impl IntoIterator<Item = Arc<Spill>>) -> Self {
        let mut chunk = Self {
            page,
            side: None,
            prefix,
            earliest: UnixMillis::NEVER,
            stored_id: StoredId::default(),
        };
        let mut spills = spills.into_iter();
        for index in 0..chunk.len() {
            if chunk.packed(index).inline.is_none() {
                chunk.attach(index, spills.next().expect("each spilled entry has its spill"));
            }
            let due = chunk.entry(index).due();
            chunk.earliest.lower_to(due);
        }
        chunk
    }

    pub fn len(&self) -> usize {
        self.page.len()
    }

    pub fn page(&self) -> &Page {
        &self.page
    }

    /// The spilled entries, in the order of the page.
    pub fn spills(&self) -> impl Iterator<Item = &Arc<Spill>> {
        self.side.iter().flat_map(|side| &side.spills).map(|(_, spill)| spill)
    }

    pub fn has_parts(&self) -> bool {
        self.side.as_ref().is_some_and(|side| side.with_parts > 0)
    }

    /// About how much of the next snapshot this chunk is, without the parts of large values.
    #[inline]
    pub fn changed_bytes(&self) -> u64 {
        if self.stored_id.get() == 0 {
            (self.page.used_bytes() + self.spilled_bytes()) as u64
        } else {
            0
        }
    }

    #[inline(always)]
    pub fn find(&self, key: Key<'_>, hash: KeyHash) -> Option<(usize, Entry<'_>)> {
        for index in self.page.candidates(hash.tag()) {
            let entry = self.entry(index);
            if entry.key == key {
                return Some((index, entry));
            }
        }
        None
    }

    #[inline(always)]
    pub fn entry(&self, index: usize) -> Entry<'_> {
        let Packed { deadline, inline } = self.packed(index);
        let (key, value) = match inline {
            Some((key, kind, bytes)) => (key, ValueRef::flat(kind, bytes)),
            None => {
                let spill = self.spill(index).expect("each spilled entry has its spill");
                (spill.key.as_key(), spill.value.view())
            }
        };
        Entry { key, value, deadline }
    }

    pub fn entries(&self) -> impl Iterator<Item = Entry<'_>> {
        (0..self.len()).map(|index| self.entry(index))
    }

    /// The key and value of an entry, if it is spilled.
    #[inline]
    pub fn spill(&self, index: usize) -> Option<&Arc<Spill>> {
        let side = self.side.as_ref()?;
        Some(&side.spills[side.search(index).ok()?].1)
    }

    /// Replaces the entry at `index`, or adds one, and returns the spill that it displaced.
    /// There is a `spill` exactly when `packed` is not inline.
    #[inline]
    pub fn put(
        &mut self,
        index: Option<usize>,
        hash: KeyHash,
        packed: Packed<'_>,
        spill: Option<Arc<Spill>>,
    ) -> Option<Arc<Spill>> {
        self.stored_id.set(0);
        let len = packed.len();
        let (index, displaced) = match index {
            Some(index) if self.page.get(index).len() == len => {
                packed.write(self.page.get_mut(index));
                (index, self.detach(index))
            }
            _ => {
                let displaced = index.and_then(|index| self.take(index));
                packed.write(self.page.push(hash.tag(), len));
                if index.is_some() {
                    self.page.trim();
                }
                (self.len() - 1, displaced)
            }
        };
        if let Some(spill) = spill {
            self.attach(index, spill);
        }
        displaced
    }

    /// Removes an entry, and returns its spill.
    pub fn remove(&mut self, index: usize) -> Option<Arc<Spill>> {
        self.stored_id.set(0);
        let spill = self.take(index);
        self.page.trim();
        spill
    }

    /// Changes the value of a spilled entry where it is. `edit` says whether it changed anything.
    pub fn edit_spilled(&mut self, index: usize, edit: impl FnOnce(&mut Value) -> bool) {
        let side = Arc::make_mut(self.side.as_mut().expect("the entry is spilled"));
        let at = side.search(index).expect("the entry is spilled");
        let mut spills = std::mem::take(&mut side.spills);
        let spill = Arc::make_mut(&mut spills[at].1);
        side.uncount(spill);
        if edit(&mut spill.value) {
            spill.value.fit();
            self.stored_id.set(0);
        }
        side.count(spill);
        side.spills = spills;
    }

    pub fn is_crowded(&self) -> bool {
        self.page.used_bytes() > CROWDED_PAGE_BYTES
    }

    #[inline]
    pub fn should_split(&self) -> bool {
        let overfull = self.len() > SPLIT_ENTRIES
            || self.page.used_bytes() > SPLIT_PAGE_BYTES
            || self.spilled_bytes() > SPLIT_SPILLED_BYTES;
        overfull && self.len() >= MIN_SPLIT_ENTRIES && self.prefix.depth < MAX_DEPTH
    }

    /// Buddies merge well below the size at which they split, so that they do not flap.
    pub fn should_merge(&self, buddy: &Self) -> bool {
        let len = self.len() + buddy.len();
        let small = len <= SPLIT_ENTRIES / 2
            && self.page.used_bytes() + buddy.page.used_bytes() <= SPLIT_PAGE_BYTES / 2
            && self.spilled_bytes() + buddy.spilled_bytes() <= SPLIT_SPILLED_BYTES / 2;
        self.prefix.buddy() == Some(buddy.prefix) && (small || len < MIN_PAIR_ENTRIES)
    }

    pub fn split(&self, hasher: &KeyHasher) -> [Self; 2] {
        let positions: Vec<u32> =
            self.entries().map(|entry| hasher.hash(entry.key).position()).collect();
        self.prefix.halves().map(|half| {
            let members = (0..self.len()).filter(|&index| half.contains(positions[index]));
            Self::gather(half, members.map(|index| (self, index)))
        })
    }

    pub fn merge(&self, buddy: &Self) -> Self {
        let first = self.prefix.first.min(buddy.prefix.first);
        let members = [self, buddy]
            .into_iter()
            .flat_map(|chunk| (0..chunk.len()).map(move |index| (chunk, index)));
        Self::gather(Prefix { first, depth: self.prefix.depth - 1 }, members)
    }

    fn gather<'a>(
        prefix: Prefix,
        members: impl Iterator<Item = (&'a Self, usize)> + Clone,
    ) -> Self {
        let entries =
            members.clone().map(|(chunk, index)| (chunk.page.tags()[index], chunk.page.get(index)));
        let spills = members.filter_map(|(chunk, index)| chunk.spill(index).cloned());
        Self::new(prefix, Page::from_entries(entries), spills)
    }

    #[inline(always)]
    fn packed(&self, index: usize) -> Packed<'_> {
        Packed::parse(self.page.get(index)).expect("a page holds only valid entries")
    }

    #[inline]
    fn spilled_bytes(&self) -> usize {
        self.side.as_ref().map_or(0, |side| side.stored_bytes)
    }

    /// Removes an entry but keeps its room.
    fn take(&mut self, index: usize) -> Option<Arc<Spill>> {
        let spill = self.detach(index);
        self.page.remove(index);
        if let Some(side) = &mut self.side {
            for (later, _) in Arc::make_mut(side).spills.iter_mut().filter(|(at, _)| *at > index) {
                *later -= 1;
            }
        }
        spill
    }

    fn attach(&mut self, index: usize, spill: Arc<Spill>) {
        let side = Arc::make_mut(self.side.get_or_insert_default());
        let at = side.search(index).expect_err("an entry has one spill at most");
        side.count(&spill);
        side.spills.insert(at, (index, spill));
    }

    #[inline]
    fn detach(&mut self, index: usize) -> Option<Arc<Spill>> {
        let shared = self.side.as_mut()?;
        let at = shared.search(index).ok()?;
        let side = Arc::make_mut(shared);
        let (_, spill) = side.spills.remove(at);
        side.uncount(&spill);
        if side.spills.is_empty() {
            self.side = None;
        }
        Some(spill)
    }
}

impl SideTable {
    fn count(&mut self, spill: &Spill) {
        self.stored_bytes += spill.stored_bytes();
        self.with_parts += usize::from(spill.has_parts());
    }

    fn uncount(&mut self, spill: &Spill) {
        self.stored_bytes -= spill.stored_bytes();
        self.with_parts -= usize::from(spill.has_parts());
    }

    fn search(&self, index: usize) -> Result<usize, usize> {
        self.spills.binary_search_by_key(&index, |&(at, _)| at)
    }
}
