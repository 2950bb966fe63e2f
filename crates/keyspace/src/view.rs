//! What a command sees of its slot.
//!
//! Every change appends a record and applies it by the code that followers use. An operation that
//! changes nothing logs nothing. An expired key is never shown: seeing it logs its delete, so no
//! later leader with a slower clock can bring it back.

use crate::key::Key;
use crate::record::Effect;
use crate::table::Place;
use crate::{Expiry, Journal, Keyspace, Slot, UnixMillis, ValueRef};

/// What a key holds.
#[derive(Clone, Copy, Debug)]
pub struct Item<'a> {
    pub value: ValueRef<'a>,
    pub deadline: Option<UnixMillis>,
}

/// One slot at one instant. The caller gives it only keys of that slot.
pub struct View<'a> {
    keyspace: &'a mut Keyspace,
    journal: &'a mut Journal,
    slot: Slot,
    now: UnixMillis,
}

impl Keyspace {
    #[inline]
    pub fn view<'a>(
        &'a mut self,
        slot: Slot,
        now: UnixMillis,
        journal: &'a mut Journal,
    ) -> View<'a> {
        View { keyspace: self, journal, slot, now }
    }
}

impl View<'_> {
    pub fn now(&self) -> UnixMillis {
        self.now
    }

    #[inline(always)]
    pub fn get(&mut self, key: &[u8]) -> Option<Item<'_>> {
        let key = Key::in_root(key);
        let entry = if self.keyspace.table(self.slot)?.totals().expiring_keys == 0 {
            self.keyspace.find(self.slot, key)?.1
        } else {
            let place = self.find_live(key)?;
            self.keyspace.table(self.slot)?.entry(place)
        };
        Some(Item { value: entry.value, deadline: entry.deadline })
    }

    /// Creates or replaces `key`.
    ///
    /// # Panics
    ///
    /// If `value` is longer than [`MAX_STRING_BYTES`](crate::MAX_STRING_BYTES).
    pub fn set_string(&mut self, key: &[u8], value: &[u8], expiry: Expiry) {
        let deadline = match expiry {
            Expiry::Keep => self.get(key).and_then(|item| item.deadline),
            Expiry::Clear => None,
            Expiry::At(deadline) => Some(deadline),
        };
        self.execute(Effect::SetString { key: Key::in_root(key), value, deadline });
    }

    /// Writes `bytes` at `offset` of a string, and returns its new length. It creates a missing
    /// key, fills any gap with zeros and keeps the deadline. Writing no bytes opens no gap.
    ///
    /// # Panics
    ///
    /// If the string would grow longer than [`MAX_STRING_BYTES`](crate::MAX_STRING_BYTES).
    pub fn write_range(&mut self, key: &[u8], offset: usize, bytes: &[u8]) -> usize {
        let old_len = self.get(key).map(|Item { value: ValueRef::String(old), .. }| old.len());
        let offset = if bytes.is_empty() { 0 } else { offset };
        if old_len.is_none() || !bytes.is_empty() {
            self.execute(Effect::WriteRange {
                key: Key::in_root(key),
                offset: offset as u64,
                bytes,
            });
        }
        old_len.unwrap_or(0).max(offset + bytes.len())
    }

    /// Returns whether the key existed.
    pub fn delete(&mut self, key: &[u8]) -> bool {
        let key = Key::in_root(key);
        let exists = self.find_live(key).is_some();
        if exists {
            self.execute(Effect::Delete { key });
        }
        exists
    }

    /// Returns whether the key exists.
    pub fn set_deadline(&mut self, key: &[u8], deadline: Option<UnixMillis>) -> bool {
        let Some(item) = self.get(key) else { return false };
        if item.deadline != deadline {
            self.execute(Effect::SetDeadline { key: Key::in_root(key), deadline });
        }
        true
    }

    /// Moves the value and deadline of `from`, replacing `to`. Returns whether `from` existed.
    pub fn rename(&mut self, from: &[u8], to: &[u8]) -> bool {
        let (from, to) = (Key::in_root(from), Key::in_root(to));
        let exists = self.find_live(from).is_some();
        if exists && from != to {
            self.execute(Effect::Rename { from, to });
        }
        exists
    }

    /// Copies the value and deadline of `from`, replacing `to`. Returns whether `from` exists.
    pub fn copy(&mut self, from: &[u8], to: &[u8]) -> bool {
        let (from, to) = (Key::in_root(from), Key::in_root(to));
        let exists = self.find_live(from).is_some();
        if exists && from != to {
            self.execute(Effect::Copy { from, to });
        }
        exists
    }

    #[inline]
    fn find_live(&mut self, key: Key<'_>) -> Option<Place> {
        let (place, entry) = self.keyspace.find(self.slot, key)?;
        if entry.is_expired(self.now) {
            self.execute(Effect::Delete { key });
            return None;
        }
        Some(place)
    }

    #[inline]
    fn execute(&mut self, effect: Effect<'_>) {
        self.keyspace.execute(self.slot, effect, self.journal);
    }
}
