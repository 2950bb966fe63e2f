//! Several groups as one database: what a command without keys, a script or a transaction sees.
//!
//! As in a [`View`](crate::View), an expired key that is met on the way is deleted and not shown.
//! The counts do include expired keys that nothing has met yet, as in Redis.

use quorate_types::table::{Entry, OwnedKey, Table};

use crate::keyspace::Population;
use crate::record::Effect;
use crate::{Journal, Keyspace, Message, Notice, Slot, UnixMillis, ValueRef, View};

/// Several groups at one instant. No slot has keys in more than one of them.
pub struct NodeView<'a> {
    groups: Vec<(&'a mut Keyspace, &'a mut Journal)>,
    now: UnixMillis,
}

impl<'a> NodeView<'a> {
    pub fn new(groups: Vec<(&'a mut Keyspace, &'a mut Journal)>, now: UnixMillis) -> Self {
        Self { groups, now }
    }

    pub fn now(&self) -> UnixMillis {
        self.now
    }

    /// One of its slots, with the index of the group that owns it.
    #[inline]
    pub fn view(&mut self, slot: Slot) -> Option<(usize, View<'_>)> {
        let mut groups = self.groups.iter_mut().enumerate();
        let (index, (keyspace, journal)) =
            groups.find(|(_, (keyspace, _))| keyspace.owned().contains(slot))?;
        Some((index, keyspace.view(slot, self.now, journal)))
    }

    /// Has `message` published once the changes to the group at `index` commit. Gives it back if
    /// there is no such group.
    pub fn publish(&mut self, index: usize, message: Message) -> Option<Message> {
        let Some((keyspace, journal)) = self.groups.get_mut(index) else { return Some(message) };
        let Some(slot) = keyspace.owned().iter().next() else { return Some(message) };
        keyspace.execute(slot, Effect::Mark, journal);
        journal.notices.push(Notice::Message(message));
        None
    }

    /// The number of keys.
    pub fn len(&self) -> usize {
        self.groups.iter().map(|(keyspace, _)| keyspace.stats().keys as usize).sum()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn count_in_slot(&self, slot: Slot) -> usize {
        let tables = self.groups.iter().filter_map(|(keyspace, _)| keyspace.table(slot));
        tables.map(|table| table.totals().keys as usize).sum()
    }

    /// Removes every key, with one record for each owned slot.
    pub fn flush(&mut self) {
        for (keyspace, journal) in &mut self.groups {
            for slot in keyspace.owned().clone().iter() {
                keyspace.execute(slot, Effect::Flush, journal);
            }
        }
    }

    /// Picks a key uniformly, with `fastrand`'s generator for this thread.
    pub fn random_key(&mut self) -> Option<Vec<u8>> {
        let mut picked = None;
        while picked.is_none() && !self.is_empty() {
            let slot = self.slot_of_rank(fastrand::u64(..self.len() as u64))?;
            self.walk(slot, |table, walk| {
                walk.meet(table.random_entry(), |key, _| picked = Some(key.to_vec()));
            });
        }
        picked
    }

    /// Visits at most `max` keys of `slot`.
    pub fn keys_in_slot(&mut self, slot: Slot, max: usize, mut visit: impl FnMut(&[u8])) {
        self.walk(slot, |table, walk| {
            let shown = table.entries().filter(|&entry| walk.meet(entry, |key, _| visit(key)));
            shown.take(max).for_each(drop);
        });
    }

    /// Visits every key.
    pub fn for_each(&mut self, mut visit: impl FnMut(&[u8], ValueRef<'_>)) {
        for slot in Slot::all() {
            self.walk(slot, |table, walk| {
                for entry in table.entries() {
                    walk.meet(entry, &mut visit);
                }
            });
        }
    }

    /// Meets about `count` keys from `cursor` on, and returns the cursor to go on from, or 0 if no
    /// keys are left.
    ///
    /// A cursor is `slot << 32 | position`. It names a point in an order that no change to a table
    /// disturbs and that all replicas share, so a key that exists throughout a scan is visited
    /// exactly once.
    pub fn scan(
        &mut self,
        cursor: u64,
        count: usize,
        mut visit: impl FnMut(&[u8], ValueRef<'_>),
    ) -> u64 {
        let mut budget = count.max(1);
        let mut from = cursor as u32;
        for slot in Slot::starting_at((cursor >> 32) as usize) {
            let stopped_at = self.walk(slot, |table, walk| {
                table.scan(from, &mut budget, |entry| {
                    walk.meet(entry, &mut visit);
                })
            });
            if let Some(position) = stopped_at.flatten() {
                return (slot.index() as u64) << 32 | u64::from(position);
            }
            from = 0;
        }
        0
    }

    fn slot_of_rank(&self, mut rank: u64) -> Option<Slot> {
        for (keyspace, _) in &self.groups {
            match rank.checked_sub(keyspace.stats().keys) {
                Some(rest) => rank = rest,
                None => return keyspace.slot_of_rank(rank, Population::All),
            }
        }
        None
    }

    /// Lets `read` go through the table of `slot`, if any, then deletes the expired keys it met.
    fn walk<T>(&mut self, slot: Slot, read: impl FnOnce(&Table, &mut Walk) -> T) -> Option<T> {
        let (keyspace, journal) =
            self.groups.iter_mut().find(|(keyspace, _)| keyspace.table(slot).is_some())?;
        let mut walk = Walk { now: self.now, expired: Vec::new() };
        let result = read(keyspace.table(slot)?, &mut walk);
        keyspace.delete_expired(slot, &walk.expired, journal);
        Some(result)
    }
}

/// One pass through a table, which meets no entry twice.
struct Walk {
    now: UnixMillis,
    expired: Vec<OwnedKey>,
}

impl Walk {
    /// Shows a live entry or notes an expired one. Returns whether it was live.
    fn meet(&mut self, entry: Entry<'_>, show: impl FnOnce(&[u8], ValueRef<'_>)) -> bool {
        let expired = entry.is_expired(self.now);
        if expired {
            self.expired.push(entry.key.into());
        } else {
            show(entry.key.name, entry.value);
        }
        !expired
    }
}
