//! Active expiry: a sweep over slots and chunks that needs no index of deadlines.
//!
//! The keyspace keeps a lower bound of what is due first, as each of its tables does.

use quorate_types::Cold;
use quorate_types::table::{Key, OwnedKey, Swept};

use crate::record::Effect;
use crate::{EventClass, Journal, Keyspace, Kind, Slot, UnixMillis};

/// The work of one step. A unit is about one cache miss, or looking at a few entries.
const STEP_BUDGET: usize = 6000;
const ENTRIES_IN_UNIT: usize = 4;
const KEY_BYTES_IN_UNIT: usize = 256;
const DELETE_UNITS: usize = 16;
/// Looking for the expired elements of a large collection.
const LARGE_VALUE_UNITS: usize = 500;

/// How far the sweep has come in its round of all slots.
pub(crate) struct Sweep {
    /// No deadline is earlier, except in slots that this round is about to reach.
    pub earliest: UnixMillis,
    /// The slot and position to go on from. `None` between rounds.
    next: Option<(Slot, u32)>,
    /// The blocks that it could not read.
    pub wanted: Option<Cold>,
}

impl Default for Sweep {
    fn default() -> Self {
        Self { earliest: UnixMillis::NEVER, next: None, wanted: None }
    }
}

impl Keyspace {
    /// Deletes some of the keys that have expired, in a bounded step. Returns whether more may be
    /// due, in which case the caller should come back soon.
    pub fn expire(&mut self, now: UnixMillis, journal: &mut Journal) -> bool {
        if self.sweep.next.is_none() && self.sweep.earliest.has_passed(now) {
            self.sweep.earliest = UnixMillis::NEVER;
            self.sweep.next = Slot::all().next().map(|slot| (slot, 0));
        }
        let mut spent = 0;
        while spent < STEP_BUDGET
            && let Some((slot, position)) = self.sweep.next
        {
            let mut swept = Swept::default();
            let next_position =
                self.edit_table(slot, |table| table.sweep(position, now, &mut swept));
            spent += 1 + swept.entries / ENTRIES_IN_UNIT;
            spent += self.delete_expired(slot, &swept.expired, journal);
            for key in swept.due.iter().map(OwnedKey::as_key) {
                if spent < STEP_BUDGET {
                    spent += self.expire_elements(slot, key, now, journal);
                }
                self.edit_table(slot, |table| table.note_still_due(key));
            }
            self.sweep.next = match next_position.flatten() {
                Some(position) => Some((slot, position)),
                None => {
                    let earliest = self.table(slot).map(|table| table.earliest());
                    self.sweep.earliest.lower_to(earliest);
                    Slot::starting_at(slot.index() + 1).next().map(|slot| (slot, 0))
                }
            };
        }
        self.sweep.next.is_some() || self.sweep.earliest.has_passed(now)
    }

    /// Deletes expired keys that exist, and returns the units of work that it took.
    pub(crate) fn delete_expired(
        &mut self,
        slot: Slot,
        keys: &[OwnedKey],
        journal: &mut Journal,
    ) -> usize {
        let mut units = 0;
        // Later entries of a page are the cheaper ones to remove.
        for key in keys.iter().rev().map(OwnedKey::as_key) {
            self.delete_expired_key(slot, key, journal);
            units += DELETE_UNITS + key.byte_len() / KEY_BYTES_IN_UNIT;
        }
        units
    }

    pub(crate) fn delete_expired_key(&mut self, slot: Slot, key: Key<'_>, journal: &mut Journal) {
        self.execute(slot, Effect::Delete { key }, journal);
        self.counters.expired_keys.raise();
        journal.notify(EventClass::Expired, "expired", key.name);
    }

    /// Removes some expired elements of a key that exists, and returns the units of work.
    fn expire_elements(
        &mut self,
        slot: Slot,
        key: Key<'_>,
        now: UnixMillis,
        journal: &mut Journal,
    ) -> usize {
        let (_, entry) = self.find(slot, key).expect("the sweep has just seen the key");
        let is_large = entry.value.flat_bytes().is_none();
        if entry.value.kind() == Kind::Stream {
            return self.view(slot, now, journal).age_stream(key.name);
        }
        let edits = self.edit_and_log(
            slot,
            (key, entry.value.kind()),
            "expired",
            journal,
            |value, draft| {
                value.expire(draft, now);
                draft.count
            },
        );
        let edits = edits.expect("the key has its own type");
        (1 + edits) * DELETE_UNITS + usize::from(is_large) * LARGE_VALUE_UNITS
    }
}
