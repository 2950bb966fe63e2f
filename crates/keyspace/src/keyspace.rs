//! The data of one slot group, and its totals.
//!
//! A slot has a table exactly when it has keys. Ownership is recorded here but enforced by whoever
//! routes commands.

use std::sync::Arc;

use quorate_types::table::{self, Entry, Key, KeyHasher, Place, Table, Totals};
use quorate_types::{Draft, Shelf};
use xxhash_rust::xxh3::xxh3_64;

use crate::edit::Scratch;
use crate::evict::Victim;
use crate::expire::Sweep;
use crate::record::Effect;
use crate::tenure::Moves;
use crate::usage::Usage;
use crate::{Counters, Journal, Policy, Slot, SlotSet};

/// A smaller keyspace stays in the processor's cache by itself.
const MIN_PREFETCHED_KEYS: u64 = 4096;

/// Keys are also counted for each run of this many slots, to find the n-th key quickly.
const SLOTS_IN_RUN: usize = 128;

/// The size of a keyspace. Keys count until they are deleted, even if they have expired.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Stats {
    pub keys: u64,
    /// Keys that have a deadline.
    pub expiring_keys: u64,
    /// Those, and keys whose elements may have one.
    pub timed_keys: u64,
    /// The sizes of all keys and values, with those of slots in transit.
    pub bytes: u64,
    /// An estimate of what the next snapshot would write, if the last cut was stored.
    pub changed_bytes: u64,
}

impl Stats {
    /// About how much memory the keys take. It is the same on every replica.
    #[inline]
    pub fn memory_bytes(self) -> u64 {
        /// An entry's header and index, and its share of its page's free space.
        const KEY_BYTES: u64 = 12;
        const DEADLINE_BYTES: u64 = 8;
        self.bytes + self.keys * KEY_BYTES + self.expiring_keys * DEADLINE_BYTES
    }
}

/// The keys that a rank counts.
#[derive(Clone, Copy)]
pub(crate) enum Population {
    All,
    Expiring,
}

impl Population {
    #[inline]
    pub fn count(self, totals: Totals) -> u64 {
        match self {
            Self::All => totals.keys,
            Self::Expiring => totals.expiring_keys,
        }
    }
}

/// The keys of one slot group.
pub struct Keyspace {
    pub(crate) hasher: KeyHasher,
    shelf: Option<Arc<Shelf>>,
    pub(crate) owned: SlotSet,
    pub(crate) moves: Moves,
    pub(crate) sweep: Sweep,
    pub(crate) tables: Box<[Option<Box<Table>>]>,
    pub(crate) totals: Totals,
    /// For each [`Population`].
    keys_in_run: [[u64; 2]; Slot::COUNT / SLOTS_IN_RUN],
    /// About how much of large values has changed since the last cut.
    pub(crate) changed_part_bytes: u64,
    pub(crate) garbage: Vec<Box<dyn Send>>,
    /// Kept between edits for their allocations.
    pub(crate) scratch: Option<Box<Scratch>>,
    pub(crate) counters: Arc<Counters>,
    pub(crate) policy: Policy,
    pub(crate) usage: Option<Box<Usage>>,
    /// The keys to evict next, with the first at the end.
    pub(crate) victims: Vec<Victim>,
}

impl Keyspace {
    /// An empty keyspace that owns no slots. Every node of a cluster must use the same `seed`.
    pub fn new(seed: u64) -> Self {
        Self::empty(KeyHasher::new(seed), None)
    }

    /// The same, for sealed blocks that may leave memory.
    pub fn with_shelf(seed: u64, shelf: Arc<Shelf>) -> Self {
        Self::empty(KeyHasher::new(seed), Some(shelf))
    }

    /// An empty keyspace whose tables can move to this one.
    pub(crate) fn annex(&self) -> Self {
        Self::empty(self.hasher.clone(), self.shelf.clone())
    }

    pub(crate) fn draft(&self) -> Draft {
        let mut draft = Draft::new(self.hasher.clone());
        draft.shelf = self.shelf.clone();
        draft
    }

    fn empty(hasher: KeyHasher, shelf: Option<Arc<Shelf>>) -> Self {
        Self {
            hasher,
            shelf,
            moves: Moves::default(),
            owned: SlotSet::default(),
            sweep: Sweep::default(),
            tables: Slot::all().map(|_| None).collect(),
            totals: Totals::default(),
            keys_in_run: [[0; 2]; _],
            changed_part_bytes: 0,
            garbage: Vec::new(),
            scratch: None,
            counters: Arc::default(),
            policy: Policy::default(),
            usage: None,
            victims: Vec::new(),
        }
    }

    pub fn owned(&self) -> &SlotSet {
        &self.owned
    }

    /// Takes ownership of `slots`, with one record for each.
    pub fn own(&mut self, slots: &SlotSet, journal: &mut Journal) {
        for slot in slots.iter() {
            self.execute(slot, Effect::Own, journal);
        }
    }

    /// Makes it quicker to look up `keys` next, as for the commands of a pipeline. It pays for a
    /// few keys to a few hundred.
    pub fn prefetch<'k>(&'k self, keys: impl IntoIterator<Item = (Slot, &'k [u8])>) {
        self.prefetch_keys(keys.into_iter().map(|(slot, name)| (slot, Key::in_root(name))));
    }

    pub(crate) fn prefetch_keys<'k>(&'k self, keys: impl Iterator<Item = (Slot, Key<'k>)>) {
        if self.totals.keys >= MIN_PREFETCHED_KEYS {
            table::prefetch(keys.filter_map(|(slot, key)| Some((self.table(slot)?, key))));
        }
    }

    /// Whether `key` holds a string or an element of more than 64 KiB. The key may have expired.
    #[inline]
    pub fn holds_long_value(&self, slot: Slot, key: &[u8]) -> bool {
        self.table(slot).is_some_and(|table| table.totals().long_values > 0)
            && self.find(slot, Key::in_root(key)).is_some_and(|(_, entry)| entry.is_long())
    }

    #[inline]
    pub fn has_long_values(&self) -> bool {
        self.totals.long_values > 0
    }

    /// Flushed tables and very large removed values, for another thread to drop. They pile up
    /// until they are taken, on followers too.
    pub fn take_garbage(&mut self) -> Option<Box<dyn Send>> {
        if let Some(limbo) = &mut self.moves.limbo {
            self.garbage.append(&mut limbo.garbage);
        }
        if self.garbage.is_empty() {
            return None;
        }
        Some(Box::new(std::mem::take(&mut self.garbage)))
    }

    pub fn counters(&self) -> &Arc<Counters> {
        &self.counters
    }

    #[inline]
    pub fn stats(&self) -> Stats {
        let Totals { keys, expiring_keys, timed_keys, bytes, changed_bytes, .. } = self.totals;
        let changed_bytes = changed_bytes + self.changed_part_bytes.min(bytes);
        let mut stats = Stats { keys, expiring_keys, timed_keys, bytes, changed_bytes };
        if let Some(in_transit) = self.moves.limbo.as_deref().map(Self::stats) {
            stats.bytes += in_transit.bytes;
            stats.changed_bytes += in_transit.changed_bytes;
        }
        stats
    }

    /// A checksum of the slot's tenure, keys, values and deadlines, whatever their layout.
    pub fn digest(&self, slot: Slot) -> u64 {
        let mut head = Vec::new();
        quorate_types::format::write(&mut head, self.tenure(slot));
        let table = self.table(slot).or_else(|| self.moves.limbo.as_ref()?.table(slot));
        table.into_iter().flat_map(Table::entries).fold(xxh3_64(&head), |sum: u64, entry| {
            head.clear();
            let Entry { key, value, deadline } = entry;
            quorate_types::format::write(&mut head, (key, deadline, value.kind(), value.digest()));
            sum.wrapping_add(xxh3_64(&head))
        })
    }

    #[inline]
    pub(crate) fn table(&self, slot: Slot) -> Option<&Table> {
        self.tables[slot.index()].as_deref()
    }

    #[inline(always)]
    pub(crate) fn find(&self, slot: Slot, key: Key<'_>) -> Option<(Place, Entry<'_>)> {
        self.table(slot)?.find(key)
    }

    /// The slot of the key at `rank`, counting keys in slot order from 0.
    pub(crate) fn slot_of_rank(&self, mut rank: u64, among: Population) -> Option<Slot> {
        let mut is_within = |keys| rank.checked_sub(keys).map(|rest| rank = rest).is_none();
        let run = self.keys_in_run.iter().position(|keys| is_within(keys[among as usize]))?;
        Slot::starting_at(run * SLOTS_IN_RUN).find(|&slot| {
            is_within(self.table(slot).map_or(0, |table| among.count(table.totals())))
        })
    }

    /// Changes the table of `slot`, if it has one, and keeps the totals in step.
    #[inline]
    pub(crate) fn edit_table<T>(
        &mut self,
        slot: Slot,
        edit: impl FnOnce(&mut Table) -> T,
    ) -> Option<T> {
        let table = self.tables[slot.index()].as_deref_mut()?;
        let before = table.totals();
        let result = edit(table);
        let after = table.totals();
        self.recount(slot, before, after);
        if after.keys == 0 {
            self.replace_table(slot, None);
        }
        Some(result)
    }

    pub(crate) fn replace_table(
        &mut self,
        slot: Slot,
        table: Option<Box<Table>>,
    ) -> Option<Box<Table>> {
        let totals = |table: &Option<Box<Table>>| {
            table.as_deref().map_or_else(Totals::default, Table::totals)
        };
        self.recount(slot, totals(&self.tables[slot.index()]), totals(&table));
        self.sweep.earliest.lower_to(table.as_ref().map(|table| table.earliest()));
        std::mem::replace(&mut self.tables[slot.index()], table)
    }

    #[inline]
    fn recount(&mut self, slot: Slot, before: Totals, after: Totals) {
        self.totals -= before;
        self.totals += after;
        let run = &mut self.keys_in_run[slot.index() / SLOTS_IN_RUN];
        for (keys, among) in run.iter_mut().zip([Population::All, Population::Expiring]) {
            *keys = *keys - among.count(before) + among.count(after);
        }
    }
}
