//! The data of one slot group, and the one function that changes it.
//!
//! A slot has a table exactly when it has keys. Ownership is recorded here but enforced by whoever
//! routes commands.

use std::sync::Arc;

use quorate_types::{PIECE_BYTES, Rope, Value, ValueRef};
use xxhash_rust::xxh3::Xxh3Default;

use crate::entry::{Entry, MAX_INLINE_BYTES, Spill, fits_inline};
use crate::expire::Sweep;
use crate::format::{self, Reader, ensure};
use crate::key::{Key, KeyHasher};
use crate::prefetch::PREFETCH_KEYS;
use crate::record::{self, Effect};
use crate::stats::Totals;
use crate::table::{NewValue, Place, Table};
use crate::{FormatError, Journal, MAX_STRING_BYTES, Slot, SlotSet, Stats, UnixMillis};

/// A removed value of more pieces than this is left for another thread to free.
const MAX_PIECES_FREED_AT_ONCE: usize = 16;

/// Keys are also counted for each run of this many slots, to find the n-th key quickly.
const SLOTS_IN_RUN: usize = 128;

/// The keys of one slot group.
pub struct Keyspace {
    pub(crate) hasher: KeyHasher,
    pub(crate) owned: SlotSet,
    pub(crate) sweep: Sweep,
    tables: Box<[Option<Box<Table>>]>,
    totals: Totals,
    keys_in_run: [u64; Slot::COUNT / SLOTS_IN_RUN],
    /// Bytes written to large values since the last cut.
    pub(crate) changed_piece_bytes: u64,
    garbage: Vec<Box<dyn Send>>,
}

impl Keyspace {
    /// An empty keyspace that owns no slots. Every node of a cluster must use the same `seed`.
    pub fn new(seed: u64) -> Self {
        Self {
            hasher: KeyHasher::new(seed),
            owned: SlotSet::default(),
            sweep: Sweep::default(),
            tables: Slot::all().map(|_| None).collect(),
            totals: Totals::default(),
            keys_in_run: [0; _],
            changed_piece_bytes: 0,
            garbage: Vec::new(),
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

    /// Applies the records of `batch`, or those of them that name a slot in `only`.
    ///
    /// After an error, some of the records before the bad one have been applied.
    pub fn replay(&mut self, batch: &[u8], only: Option<&SlotSet>) -> Result<(), FormatError> {
        let mut batch = Reader::new(batch);
        let mut records = Vec::with_capacity(PREFETCH_KEYS);
        while !batch.is_empty() {
            while !batch.is_empty() && records.len() < PREFETCH_KEYS {
                let (slot, effect) = record::read(&mut batch)?;
                if only.is_none_or(|only| only.contains(slot)) {
                    records.push((slot, effect));
                }
            }
            self.prefetch_keys(
                records.iter().filter_map(|(slot, effect)| Some((*slot, effect.key()?))),
            );
            for (slot, effect) in records.drain(..) {
                self.apply(slot, effect)?;
            }
        }
        Ok(())
    }

    /// Whether `key` holds more than 64 KiB. The key may have expired.
    #[inline]
    pub fn holds_large_value(&self, slot: Slot, key: &[u8]) -> bool {
        self.table(slot).is_some_and(|table| table.totals().large_values > 0)
            && self.find(slot, Key::in_root(key)).is_some_and(|(_, entry)| entry.is_large())
    }

    #[inline]
    pub fn has_large_values(&self) -> bool {
        self.totals.large_values > 0
    }

    /// Flushed tables and very large removed values, for another thread to drop. They pile up
    /// until they are taken, on followers too.
    pub fn take_garbage(&mut self) -> Option<Box<dyn Send>> {
        if self.garbage.is_empty() {
            return None;
        }
        Some(Box::new(std::mem::take(&mut self.garbage)))
    }

    pub fn stats(&self) -> Stats {
        let Totals { keys, expiring_keys, bytes, changed_bytes, .. } = self.totals;
        let changed_bytes = changed_bytes + self.changed_piece_bytes.min(bytes);
        Stats { keys, expiring_keys, bytes, changed_bytes }
    }

    /// A checksum of the slot's ownership, keys, values and deadlines, whatever their layout.
    pub fn digest(&self, slot: Slot) -> u64 {
        let mut head = Vec::new();
        let entries = self.table(slot).into_iter().flat_map(Table::entries);
        entries.fold(self.owned.contains(slot).into(), |sum: u64, entry| {
            head.clear();
            format::write(&mut head, (entry.key, entry.deadline, entry.value.type_name()));
            let mut digest = Xxh3Default::new();
            digest.update(&head);
            match entry.value {
                ValueRef::String(string) => string.pieces().for_each(|piece| digest.update(piece)),
            }
            sum.wrapping_add(digest.digest())
        })
    }

    #[inline]
    pub(crate) fn table(&self, slot: Slot) -> Option<&Table> {
        self.tables[slot.index()].as_deref()
    }

    #[inline(always)]
    pub(crate) fn find(&self, slot: Slot, key: Key<'_>) -> Option<(Place, Entry<'_>)> {
        self.table(slot)?.find(key, self.hasher.hash(key))
    }

    /// The slot of the key at `rank`, counting keys in slot order from 0.
    pub(crate) fn slot_of_rank(&self, mut rank: u64) -> Option<Slot> {
        let mut is_within = |keys| rank.checked_sub(keys).map(|rest| rank = rest).is_none();
        let run = self.keys_in_run.iter().position(|&keys| is_within(keys))?;
        Slot::starting_at(run * SLOTS_IN_RUN)
            .find(|&slot| is_within(self.table(slot).map_or(0, |table| table.totals().keys)))
    }

    /// Applies and logs an effect that the caller has checked.
    #[inline]
    pub(crate) fn execute(&mut self, slot: Slot, effect: Effect<'_>, journal: &mut Journal) {
        journal.append(slot, &effect);
        self.apply(slot, effect).expect("a leader logs only effects that apply");
    }

    /// Changes the table of `slot`, if it has one, and keeps the totals in step.
    #[inline]
    pub(crate) fn edit_table<T>(
        &mut self,
        slot: Slot,
        edit: impl FnOnce(&mut Table, &KeyHasher) -> T,
    ) -> Option<T> {
        let table = self.tables[slot.index()].as_deref_mut()?;
        let before = table.totals();
        let result = edit(table, &self.hasher);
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
        self.sweep.earliest.lower_to(table.as_ref().map(|table| table.earliest));
        std::mem::replace(&mut self.tables[slot.index()], table)
    }

    #[inline]
    fn recount(&mut self, slot: Slot, before: Totals, after: Totals) {
        self.totals -= before;
        self.totals += after;
        let run = &mut self.keys_in_run[slot.index() / SLOTS_IN_RUN];
        *run = *run - before.keys + after.keys;
    }

    /// An effect that fails has changed nothing.
    #[inline]
    fn apply(&mut self, slot: Slot, effect: Effect<'_>) -> Result<(), FormatError> {
        match effect {
            Effect::Own => {
                self.owned.insert(slot);
            }
            Effect::Flush => {
                if let Some(table) = self.replace_table(slot, None) {
                    self.garbage.push(table);
                }
            }
            Effect::SetString { key, value, deadline } => {
                ensure(value.len() <= MAX_STRING_BYTES, "a string is too long")?;
                self.count_piece_bytes(value.len(), value.len());
                self.put(slot, key, NewValue::String(value), deadline);
            }
            Effect::WriteRange { key, offset, bytes } => {
                let end = offset.saturating_add(bytes.len() as u64);
                ensure(end <= MAX_STRING_BYTES as u64, "a string is too long")?;
                self.write_range(slot, key, offset as usize, bytes);
            }
            Effect::Delete { key } => self.delete(slot, key)?,
            Effect::SetDeadline { key, deadline } => self.copy(slot, key, key, |_| deadline)?,
            Effect::Copy { from, to } => self.copy(slot, from, to, |deadline| deadline)?,
            Effect::Rename { from, to } => {
                ensure(from != to, "a key is renamed to itself")?;
                self.copy(slot, from, to, |deadline| deadline)?;
                self.delete(slot, from)?;
            }
        }
        Ok(())
    }

    #[inline]
    fn put(&mut self, slot: Slot, key: Key<'_>, value: NewValue<'_>, deadline: Option<UnixMillis>) {
        self.tables[slot.index()].get_or_insert_with(|| Box::new(Table::new()));
        self.sweep.earliest.lower_to(deadline);
        let displaced =
            self.edit_table(slot, |table, hasher| table.put(hasher, key, value, deadline));
        self.discard(displaced.flatten());
    }

    fn delete(&mut self, slot: Slot, key: Key<'_>) -> Result<(), FormatError> {
        let (place, _) = self.find(slot, key).ok_or(FormatError::MissingKey)?;
        let removed = self.edit_table(slot, |table, _| table.remove(place));
        self.discard(removed.flatten());
        Ok(())
    }

    /// Stores the value of `from` under `to`, which may be the same key.
    fn copy(
        &mut self,
        slot: Slot,
        from: Key<'_>,
        to: Key<'_>,
        new_deadline: impl FnOnce(Option<UnixMillis>) -> Option<UnixMillis>,
    ) -> Result<(), FormatError> {
        let (place, entry) = self.find(slot, from).ok_or(FormatError::MissingKey)?;
        let deadline = new_deadline(entry.deadline);
        let mut buffer = [0; MAX_INLINE_BYTES];
        let value = match self.spill(slot, place) {
            Some(spill) if from == to => NewValue::Spilled(Arc::clone(spill)),
            Some(spill) => NewValue::Spilled(Spill::new(to, spill.value.clone())),
            None => {
                let ValueRef::String(string) = entry.value;
                let copy = &mut buffer[..string.len()];
                copy.copy_from_slice(&string.contiguous());
                NewValue::String(copy)
            }
        };
        self.put(slot, to, value, deadline);
        Ok(())
    }

    fn write_range(&mut self, slot: Slot, key: Key<'_>, offset: usize, bytes: &[u8]) {
        let found = self.find(slot, key);
        let deadline = found.and_then(|(_, entry)| entry.deadline);
        let ValueRef::String(old) =
            found.map_or(ValueRef::String([].as_slice().into()), |(_, entry)| entry.value);
        let len = old.len().max(offset + bytes.len());

        if let Some((place, _)) = found
            && self.spill(slot, place).is_some()
        {
            let write = |Value::String(rope): &mut Value| rope.write(offset, bytes);
            self.edit_table(slot, |table, hasher| table.edit_spilled(hasher, place, write));
        } else if fits_inline(key, len) {
            let mut buffer = [0; MAX_INLINE_BYTES];
            buffer[..old.len()].copy_from_slice(&old.contiguous());
            buffer[offset..][..bytes.len()].copy_from_slice(bytes);
            self.put(slot, key, NewValue::String(&buffer[..len]), deadline);
        } else {
            let mut rope = Rope::from(&*old.contiguous());
            rope.write(offset, bytes);
            self.put(slot, key, NewValue::Spilled(Spill::new(key, Value::String(rope))), deadline);
        }
        self.count_piece_bytes(len, bytes.len());
    }

    fn spill(&self, slot: Slot, place: Place) -> Option<&Arc<Spill>> {
        self.table(slot)?.spill(place)
    }

    #[inline]
    fn count_piece_bytes(&mut self, string_len: usize, written: usize) {
        if string_len > PIECE_BYTES {
            self.changed_piece_bytes += written as u64;
        }
    }

    #[inline]
    fn discard(&mut self, spill: Option<Arc<Spill>>) {
        // Whoever else holds a spill frees it: a snapshot, or the entry that it moved to.
        if let Some(spill) = spill.and_then(Arc::into_inner)
            && spill.value.pieces().len() > MAX_PIECES_FREED_AT_ONCE
        {
            self.garbage.push(Box::new(spill));
        }
    }
}
