//! What a command sees of its slot.
//!
//! Every change appends a record and applies it by the code that followers use. An operation that
//! changes nothing logs nothing. An expired key is never shown: seeing it logs its delete, so no
//! later leader with a slower clock can bring it back.

use quorate_types::table::{Key, Place};
use quorate_types::{Collection, Editor, Ref};

use crate::record::Effect;
use crate::{
    EventClass, Expiry, Journal, Keyspace, Kind, Notice, Slot, StringRef, UnixMillis, ValueRef,
    WrongType,
};

/// What a key holds.
#[derive(Clone, Copy)]
pub struct Item<'a> {
    pub value: ValueRef<'a>,
    pub deadline: Option<UnixMillis>,
}

/// One slot at one instant. The caller gives it only keys of that slot.
pub struct View<'a> {
    pub(crate) keyspace: &'a mut Keyspace,
    pub(crate) journal: &'a mut Journal,
    slot: Slot,
    now: UnixMillis,
    /// While lookups count as hits and misses: the address of the key that was counted last.
    last_counted: Option<usize>,
    /// Whether reading a key should not count as using it.
    pub leaves_no_trace: bool,
}

impl Keyspace {
    #[inline]
    pub fn view<'a>(
        &'a mut self,
        slot: Slot,
        now: UnixMillis,
        journal: &'a mut Journal,
    ) -> View<'a> {
        View { keyspace: self, journal, slot, now, last_counted: None, leaves_no_trace: false }
    }
}

/// Reading.
impl View<'_> {
    pub fn now(&self) -> UnixMillis {
        self.now
    }

    pub fn slot(&self) -> Slot {
        self.slot
    }

    /// It rises whenever the slot moves.
    pub fn epoch(&self) -> u64 {
        self.keyspace.tenure(self.slot).epoch
    }

    /// The size of the journal's batch, which grows with every change.
    #[inline]
    pub fn logged_bytes(&self) -> usize {
        self.journal.batch.len()
    }

    /// Sets whether lookups count as hits and misses. Those of one argument in a row count once.
    #[inline]
    pub fn count_lookups(&mut self, is_on: bool) {
        self.last_counted = is_on.then_some(0);
    }

    #[inline(always)]
    pub fn get(&mut self, name: &[u8]) -> Option<Item<'_>> {
        let key = Key::in_root(name);
        let entry = if self.has_deadlines() {
            let place = self.find_live(key);
            place.and_then(|place| Some(self.keyspace.table(self.slot)?.entry(place)))
        } else {
            self.keyspace.find(self.slot, key).map(|(_, entry)| entry)
        };
        if self.last_counted.is_some_and(|last| last != name.as_ptr().addr()) {
            self.last_counted = Some(name.as_ptr().addr());
            if entry.is_some() {
                self.keyspace.counters.hits.raise();
            } else {
                self.keyspace.counters.misses.raise();
                self.journal.notify(EventClass::KeyMiss, "keymiss", name);
            }
        }
        entry.map(|entry| Item { value: entry.value, deadline: entry.deadline })
    }

    #[inline(always)]
    pub fn string(&mut self, key: &[u8]) -> Result<Option<StringRef<'_>>, WrongType> {
        self.get(key).map(|item| item.value.string()).transpose()
    }

    #[inline]
    pub fn read<C: Collection>(&mut self, key: &[u8]) -> Result<Option<Ref<'_, C>>, WrongType> {
        self.get(key).map(|item| item.value.collection()).transpose()
    }

    pub fn holds_long_value(&self, key: &[u8]) -> bool {
        self.keyspace.has_long_values() && self.keyspace.holds_long_value(self.slot, key)
    }

    /// The values of several keys at once.
    pub fn get_all<'k>(
        &mut self,
        keys: impl Iterator<Item = &'k [u8]> + Clone,
    ) -> Vec<Option<ValueRef<'_>>> {
        keys.clone().for_each(|key| _ = self.get(key));
        keys.map(|key| Some(self.keyspace.find(self.slot, Key::in_root(key))?.1.value)).collect()
    }

    #[inline(always)]
    fn has_deadlines(&self) -> bool {
        self.keyspace.table(self.slot).is_some_and(|table| table.totals().expiring_keys > 0)
    }

    #[inline]
    fn find_live(&mut self, key: Key<'_>) -> Option<Place> {
        let (place, entry) = self.keyspace.find(self.slot, key)?;
        if entry.is_expired(self.now) {
            self.keyspace.delete_expired_key(self.slot, key, self.journal);
            return None;
        }
        Some(place)
    }
}

/// Changing collections.
impl View<'_> {
    /// Lets `edit` change the collection at `key`. It starts empty if the key is missing, and is
    /// deleted if it ends so. Listeners hear of `event` if anything changed.
    #[inline]
    pub fn edit<C: Collection, T>(
        &mut self,
        key: &[u8],
        event: &'static str,
        edit: impl FnOnce(&mut Editor<C>) -> T,
    ) -> Result<T, WrongType> {
        let key = Key::in_root(key);
        if self.has_deadlines() {
            self.find_live(key);
        }
        self.keyspace.edit_and_log(
            self.slot,
            (key, C::KIND),
            event,
            self.journal,
            |value, draft| edit(&mut Editor::new(value, draft)),
        )
    }

    /// Replaces whatever `key` holds, and its deadline, with the collection that `fill` makes.
    pub fn store<C: Collection, T>(
        &mut self,
        key: &[u8],
        event: &'static str,
        fill: impl FnOnce(&mut Editor<C>) -> T,
    ) -> T {
        let old = self.get(key).map(|item| item.value.kind());
        self.delete(key);
        let notices = self.journal.notices.len();
        let result = self.edit(key, event, fill).expect("the key is missing");
        if old.is_some() && !self.journal.wanted.is_empty() {
            let events = self.journal.notices.split_off(notices);
            match self.keyspace.find(self.slot, Key::in_root(key)) {
                Some(_) => self.notify_stored(key, old, C::KIND),
                None => self.notify(EventClass::Generic, "del", key),
            }
            let is_new =
                |it: &Notice| matches!(it, Notice::Event(it) if it.class == EventClass::New);
            self.journal.notices.extend(events.into_iter().filter(|event| !is_new(event)));
        }
        result
    }
}

/// Changing strings, and keys of any type. The handler names the event.
impl View<'_> {
    /// Tells listeners of an event, once the changes so far have committed.
    #[inline]
    pub fn notify(&mut self, class: EventClass, event: &'static str, key: &[u8]) {
        self.journal.notify(class, event, key);
    }

    /// Creates or replaces `key`, whatever its type.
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
        if !self.journal.wanted.is_empty() {
            let old = self.get(key).map(|item| item.value.kind());
            self.notify_stored(key, old, Kind::String);
        }
        self.execute(Effect::SetString { key: Key::in_root(key), value, deadline });
    }

    /// Gives a string, or a missing key, new contents. It keeps its deadline, and does not count as
    /// overwritten.
    pub fn update_string(&mut self, key: &[u8], value: &[u8]) {
        let deadline = self.get(key).map(|item| item.deadline);
        if deadline.is_none() {
            self.notify_stored(key, None, Kind::String);
        }
        let (key, deadline) = (Key::in_root(key), deadline.flatten());
        self.execute(Effect::SetString { key, value, deadline });
    }

    /// Writes `bytes` at `offset` of a string, and returns its new length. It creates a missing
    /// key, fills any gap with zeros and keeps the deadline. Writing no bytes opens no gap.
    ///
    /// # Panics
    ///
    /// If the key holds another type, or the string would grow longer than
    /// [`MAX_STRING_BYTES`](crate::MAX_STRING_BYTES).
    pub fn write_range(&mut self, key: &[u8], offset: usize, bytes: &[u8]) -> usize {
        let old_len = self.string(key).expect("the caller has seen a string").map(|old| old.len());
        let offset = if bytes.is_empty() { 0 } else { offset };
        if old_len.is_none() {
            self.notify_stored(key, None, Kind::String);
        }
        if old_len.is_none() || !bytes.is_empty() {
            let (key, offset) = (Key::in_root(key), offset as u64);
            self.execute(Effect::WriteRange { key, offset, bytes });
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

    /// The events of giving `key`, which held a value of the kind `old`, a whole new value.
    pub fn notify_stored(&mut self, key: &[u8], old: Option<Kind>, new: Kind) {
        let Some(old) = old else { return self.notify(EventClass::New, "new", key) };
        self.notify(EventClass::Overwritten, "overwritten", key);
        if old != new {
            self.notify(EventClass::TypeChanged, "type_changed", key);
        }
    }

    #[inline]
    fn execute(&mut self, effect: Effect<'_>) {
        self.keyspace.execute(self.slot, effect, self.journal);
    }
}
