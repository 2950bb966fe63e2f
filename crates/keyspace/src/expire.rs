//! Active expiry: a sweep over slots and chunks that needs no index of deadlines.
//!
//! The keyspace, each table and each chunk keep a lower bound of their earliest deadline, and the
//! sweep skips whatever is not due. Writes only ever lower a bound. The sweep raises one by
//! resetting it on the way in and lowering it again for every part that it passes.

use crate::key::OwnedKey;
use crate::record::Effect;
use crate::table::Table;
use crate::{Journal, Keyspace, Slot, UnixMillis};

/// The work of one step. A unit is about one cache miss, or looking at a few entries.
const STEP_BUDGET: usize = 6000;
const ENTRIES_IN_UNIT: usize = 4;
const KEY_BYTES_IN_UNIT: usize = 256;
const DELETE_UNITS: usize = 16;

/// How far the sweep has come in its round of all slots.
pub(crate) struct Sweep {
    /// No deadline is earlier, except in slots that this round is about to reach.
    pub earliest: UnixMillis,
    /// The slot and position to go on from. `None` between rounds.
    next: Option<(Slot, u32)>,
}

impl Default for Sweep {
    fn default() -> Self {
        Self { earliest: UnixMillis::NEVER, next: None }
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
            let mut expired = Vec::new();
            let next_position = self.edit_table(slot, |table, _| {
                let (next_position, units) = sweep_chunk(table, position, now, &mut expired);
                spent += units;
                next_position
            });
            spent += self.delete_all(slot, &expired, journal);
            self.sweep.next = match next_position.flatten() {
                Some(position) => Some((slot, position)),
                None => {
                    let earliest = self.table(slot).map(|table| table.earliest);
                    self.sweep.earliest.lower_to(earliest);
                    Slot::starting_at(slot.index() + 1).next().map(|slot| (slot, 0))
                }
            };
        }
        self.sweep.next.is_some() || self.sweep.earliest.has_passed(now)
    }

    /// Deletes keys that exist, and returns the units of work that it took.
    pub(crate) fn delete_all(
        &mut self,
        slot: Slot,
        keys: &[OwnedKey],
        journal: &mut Journal,
    ) -> usize {
        let mut units = 0;
        // Later entries of a page are the cheaper ones to remove.
        for key in keys.iter().rev().map(OwnedKey::as_key) {
            self.execute(slot, Effect::Delete { key }, journal);
            units += DELETE_UNITS + key.len() / KEY_BYTES_IN_UNIT;
        }
        units
    }
}

/// Collects the expired keys of the chunk at `position`, and sets the bounds as if they were gone.
/// Returns the position to go on from, and the units of work that it took.
fn sweep_chunk(
    table: &mut Table,
    position: u32,
    now: UnixMillis,
    expired: &mut Vec<OwnedKey>,
) -> (Option<u32>, usize) {
    if position == 0 {
        if !table.earliest.has_passed(now) {
            return (None, 1);
        }
        table.earliest = UnixMillis::NEVER;
    }
    let chunk = table.chunk_mut(position);
    let mut units = 1;
    if chunk.earliest.has_passed(now) {
        let mut earliest = UnixMillis::NEVER;
        for entry in chunk.entries() {
            if entry.is_expired(now) {
                expired.push(entry.key.into());
            } else {
                earliest.lower_to(entry.deadline);
            }
        }
        chunk.earliest = earliest;
        units += chunk.len() / ENTRIES_IN_UNIT;
    }
    let (earliest, next_position) = (chunk.earliest, chunk.prefix.next());
    table.earliest = table.earliest.min(earliest);
    (next_position, units)
}
