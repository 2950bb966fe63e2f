//! Applies records, on a leader and in replay alike.

use std::sync::Arc;

use quorate_types::format::{Reader, ensure};
use quorate_types::table::{
    Key, MAX_INLINE_BYTES, NewValue, PREFETCH_KEYS, Place, Spill, Table, fits_inline,
};
use quorate_types::{PIECE_BYTES, Rope, Value, check_flat};

use crate::record::{self, Effect};
use crate::{FormatError, Journal, Keyspace, Kind, MAX_STRING_BYTES, Slot, SlotSet, UnixMillis};

/// A removed value past this size is left for another thread to free.
const MAX_BYTES_FREED_AT_ONCE: usize = 1 << 20;

pub(crate) const WRONG_TYPE: FormatError = FormatError::Invalid("a record is for another type");

impl Keyspace {
    /// Applies the records of `batch`, or those of them that name a slot in `only`.
    ///
    /// After an error, some of the changes before the bad one have been applied.
    pub fn replay(&mut self, batch: &[u8], only: Option<&SlotSet>) -> Result<(), FormatError> {
        self.forget_usage();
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

    /// Applies and logs an effect that the caller has checked.
    #[inline]
    pub(crate) fn execute(&mut self, slot: Slot, effect: Effect<'_>, journal: &mut Journal) {
        journal.append(slot, &effect);
        self.apply(slot, effect).expect("a leader logs only effects that apply");
    }

    #[inline]
    pub(crate) fn apply(&mut self, slot: Slot, effect: Effect<'_>) -> Result<(), FormatError> {
        if self.moves.limbo.is_some() && effect.is_about_keys() {
            return self.holder(slot).apply_here(slot, effect);
        }
        self.apply_here(slot, effect)
    }

    #[inline]
    fn apply_here(&mut self, slot: Slot, effect: Effect<'_>) -> Result<(), FormatError> {
        match effect {
            Effect::Own => _ = self.owned.insert(slot),
            Effect::Flush => {
                if let Some(table) = self.replace_table(slot, None) {
                    self.garbage.push(table);
                    self.clear_usage();
                }
            }
            Effect::SetString { key, value, deadline } => {
                ensure(value.len() <= MAX_STRING_BYTES, "a string is too long")?;
                self.count_piece_bytes(value.len(), value.len());
                self.put(slot, key, NewValue::Flat(Kind::String, value), deadline);
            }
            Effect::WriteRange { key, offset, bytes } => {
                let end = offset.saturating_add(bytes.len() as u64);
                ensure(end <= MAX_STRING_BYTES as u64, "a string is too long")?;
                self.write_range(slot, key, offset as usize, bytes)?;
            }
            Effect::Delete { key } => {
                let (place, _) = self.find(slot, key).ok_or(FormatError::MissingKey)?;
                self.remove(slot, place);
            }
            Effect::SetDeadline { key, deadline } => {
                self.store_again(slot, key, key, Source::Kept, |_| deadline)?
            }
            Effect::Copy { from, to } => {
                self.store_again(slot, from, to, Source::Kept, |deadline| deadline)?
            }
            Effect::Rename { from, to } => {
                ensure(from != to, "a key is renamed to itself")?;
                self.store_again(slot, from, to, Source::Removed, |deadline| deadline)?
            }
            Effect::Edit { key, kind, edits } => self.replay_edits(slot, key, kind, edits)?,
            Effect::Mark => {}
            Effect::SetPacked { key, kind, packed, deadline } => {
                check_flat(kind, packed)?;
                self.put(slot, key, NewValue::Flat(kind, packed), deadline);
            }
            Effect::Tenure(tenure) => self.apply_tenure(slot, tenure),
            Effect::Settled { version } => self.moves.settled_version = version,
        }
        Ok(())
    }

    #[inline]
    pub(crate) fn put(
        &mut self,
        slot: Slot,
        key: Key<'_>,
        value: NewValue<'_>,
        deadline: Option<UnixMillis>,
    ) {
        let table = &mut self.tables[slot.index()];
        table.get_or_insert_with(|| Box::new(Table::new(self.hasher.clone())));
        let (displaced, earliest) = self
            .edit_table(slot, |table| (table.put(key, value, deadline), table.earliest()))
            .expect("the slot has a table");
        self.sweep.earliest = self.sweep.earliest.min(earliest);
        self.discard(displaced);
    }

    pub(crate) fn remove(&mut self, slot: Slot, place: Place) {
        self.unmark(slot, place);
        let removed = self.edit_table(slot, |table| table.remove(place));
        self.discard(removed.flatten());
    }

    pub(crate) fn spill(&self, slot: Slot, place: Place) -> Option<&Arc<Spill>> {
        self.table(slot)?.spill(place)
    }

    /// Stores the value of `from` under `to`, which may be the same key.
    fn store_again(
        &mut self,
        slot: Slot,
        from: Key<'_>,
        to: Key<'_>,
        source: Source,
        new_deadline: impl FnOnce(Option<UnixMillis>) -> Option<UnixMillis>,
    ) -> Result<(), FormatError> {
        let (place, entry) = self.find(slot, from).ok_or(FormatError::MissingKey)?;
        let (deadline, kind) = (new_deadline(entry.deadline), entry.value.kind());
        let spill = self.spill(slot, place).cloned();
        let mut buffer = [0; MAX_INLINE_BYTES];
        let inline = entry.value.flat_bytes().filter(|_| spill.is_none()).unwrap_or_default();
        let copy = &mut buffer[..inline.len()];
        copy.copy_from_slice(inline);
        if source == Source::Removed {
            self.remove(slot, place);
        }
        let value = match spill {
            Some(spill) if from == to => NewValue::Spilled(spill),
            Some(spill) => NewValue::Spilled(Spill::new(to, Arc::unwrap_or_clone(spill).value)),
            None => NewValue::Flat(kind, copy),
        };
        self.put(slot, to, value, deadline);
        Ok(())
    }

    fn write_range(
        &mut self,
        slot: Slot,
        key: Key<'_>,
        offset: usize,
        bytes: &[u8],
    ) -> Result<(), FormatError> {
        let found = self.find(slot, key);
        let deadline = found.and_then(|(_, entry)| entry.deadline);
        let old = found.map_or(Ok([].as_slice().into()), |(_, entry)| entry.value.string());
        let old = old.or(Err(WRONG_TYPE))?;
        let len = old.len().max(offset + bytes.len());

        if let Some((place, _)) = found
            && self.spill(slot, place).is_some()
        {
            let write = |value: &mut Value| {
                if let Value::String(rope) = value {
                    rope.write(offset, bytes);
                }
                true
            };
            self.edit_table(slot, |table| table.edit_spilled(place, write));
        } else if fits_inline(key, len) {
            let mut buffer = [0; MAX_INLINE_BYTES];
            buffer[..old.len()].copy_from_slice(&old.contiguous());
            buffer[offset..][..bytes.len()].copy_from_slice(bytes);
            self.put(slot, key, NewValue::Flat(Kind::String, &buffer[..len]), deadline);
        } else {
            let mut rope = Rope::from(&*old.contiguous());
            rope.write(offset, bytes);
            self.put(slot, key, NewValue::Spilled(Spill::new(key, Value::String(rope))), deadline);
        }
        self.count_piece_bytes(len, bytes.len());
        Ok(())
    }

    #[inline]
    fn count_piece_bytes(&mut self, string_len: usize, written: usize) {
        if string_len > PIECE_BYTES {
            self.changed_part_bytes += written as u64;
        }
    }

    #[inline]
    fn discard(&mut self, spill: Option<Arc<Spill>>) {
        // Whoever else holds a spill frees it: a snapshot, or the entry that it moved to.
        if let Some(spill) = spill.and_then(Arc::into_inner)
            && spill.value.view().memory_bytes() > MAX_BYTES_FREED_AT_ONCE
        {
            self.garbage.push(Box::new(spill));
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Source {
    Kept,
    Removed,
}
