//! Going through a table a little at a time, in hash order: for `SCAN` and its kin, and for expiry.
//!
//! Expiry needs no index. A table and each of its chunks keep a lower bound of what is due first,
//! and a sweep skips whatever is not due. Writes only ever lower a bound. The sweep raises one by
//! resetting it on the way in and lowering it again for every part that it passes.

use super::{Entry, OwnedKey, Place, Table};
use crate::UnixMillis;

/// What a sweep has found.
#[derive(Default)]
pub struct Swept {
    /// The caller must remove these.
    pub expired: Vec<OwnedKey>,
    /// These may hold expired elements, and the caller must then [note](Table::note_still_due) each.
    pub due: Vec<OwnedKey>,
    /// How many entries it looked at.
    pub entries: usize,
}

impl Table {
    /// Meets entries from position `from` until `budget` is spent. Returns the position of the
    /// first entry that it left, if there is one, which is never 0.
    ///
    /// No change to a table disturbs this order, and all replicas share it.
    pub fn scan<'a>(
        &'a self,
        from: u32,
        budget: &mut usize,
        mut meet: impl FnMut(Entry<'a>),
    ) -> Option<u32> {
        let mut ahead = Vec::new();
        let mut previous = None;
        for chunk in self.chunks_from(from) {
            let positions = chunk.entries().map(|entry| self.hasher.hash(entry.key).position());
            ahead.extend(positions.zip(0..).filter(|&(position, _)| position >= from));
            ahead.sort_unstable();
            for (position, index) in ahead.drain(..) {
                // A cursor cannot point between keys that share a position.
                if *budget == 0 && previous != Some(position) && position != 0 {
                    return Some(position);
                }
                meet(chunk.entry(index));
                *budget = budget.saturating_sub(1);
                previous = Some(position);
            }
        }
        None
    }

    /// [`Table::scan`] with a client's cursor, where 0 is both the start and the end.
    pub fn scan_from<'a>(
        &'a self,
        cursor: u64,
        mut count: usize,
        meet: impl FnMut(Entry<'a>),
    ) -> u64 {
        let next = u32::try_from(cursor).ok().and_then(|from| self.scan(from, &mut count, meet));
        next.map_or(0, u64::from)
    }

    /// Looks at the chunk at `position`, and sets the bounds as if what it finds were dealt with.
    /// A sweep starts at 0. Returns the position to go on from.
    pub fn sweep(&mut self, position: u32, now: UnixMillis, swept: &mut Swept) -> Option<u32> {
        if position == 0 {
            if !self.earliest.has_passed(now) {
                return None;
            }
            self.earliest = UnixMillis::NEVER;
        }
        let at = self.locate(position);
        let chunk = &mut self.chunks[at];
        if chunk.earliest.has_passed(now) {
            let mut earliest = UnixMillis::NEVER;
            for entry in chunk.entries() {
                match entry.due() {
                    _ if entry.is_expired(now) => swept.expired.push(entry.key.into()),
                    Some(due) if due.has_passed(now) => swept.due.push(entry.key.into()),
                    due => earliest.lower_to(due),
                }
            }
            chunk.earliest = earliest;
            swept.entries += chunk.len();
        }
        self.earliest = self.earliest.min(chunk.earliest);
        chunk.prefix.next()
    }

    /// Looks for an entry with a deadline, from a random one on. It adds its work to `units`, where
    /// one is about a cache miss, and gives up at a bound. What it learns speeds up the next search.
    pub fn find_expiring(&mut self, units: &mut usize) -> Option<Place> {
        const MAX_UNITS: usize = 2000;
        const CHUNKS_IN_UNIT: usize = 32;
        const ENTRIES_IN_UNIT: usize = 8;
        let from_random = |len| {
            let first = fastrand::usize(..=len);
            (first..len).chain(0..first)
        };
        let limit = *units + MAX_UNITS;
        for (passed, at) in from_random(self.chunks.len()).enumerate() {
            *units += usize::from(passed % CHUNKS_IN_UNIT == CHUNKS_IN_UNIT - 1);
            let chunk = &mut self.chunks[at];
            if *units > limit {
                break;
            }
            // The first is always searched, since a deadline can be as late as "never".
            if chunk.earliest == UnixMillis::NEVER && passed > 0 {
                continue;
            }
            let mut earliest = UnixMillis::NEVER;
            for (seen, index) in from_random(chunk.len()).enumerate() {
                let entry = chunk.entry(index);
                if entry.deadline.is_some() {
                    *units += seen / ENTRIES_IN_UNIT;
                    return Some(Place { chunk: at, index });
                }
                earliest.lower_to(entry.due());
            }
            chunk.earliest = earliest;
            *units += chunk.len() / ENTRIES_IN_UNIT;
        }
        None
    }

    /// Keeps the bounds true for `key`, which a sweep found due, if it is still there.
    pub fn note_still_due(&mut self, key: super::Key<'_>) {
        if let Some((place, entry)) = self.find(key) {
            self.note_due(place.chunk, entry.due());
        }
    }
}
