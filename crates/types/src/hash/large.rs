//! A large hash: a table whose keys are the names of its fields.

use super::Field;
use crate::table::{Key, KeyHasher, NewValue, Swept, Table};
use crate::{Expiry, Kind, UnixMillis};

/// One step of a sweep ends at any of these.
const STEP_CHUNKS: usize = 1024;
const STEP_ENTRIES: usize = 2048;
const STEP_EXPIRED: usize = 256;

/// The large form of a hash.
#[derive(Clone)]
pub struct Hash {
    pub(super) table: Table,
    sweep: Option<Sweep>,
}

/// A round of looking for expired fields that has yet to end. It is neither logged nor stored.
#[derive(Clone, Copy)]
struct Sweep {
    position: u32,
    /// The table's bound before the round reset it, which still holds for the chunks ahead.
    earliest: UnixMillis,
}

impl Hash {
    pub(super) fn new(table: Table) -> Self {
        Self { table, sweep: None }
    }

    pub(super) fn of<'a>(fields: impl Iterator<Item = Field<'a>>, hasher: &KeyHasher) -> Self {
        let mut hash = Self::new(Table::new(hasher.clone()));
        for field in fields {
            let expiry = field.deadline.map_or(Expiry::Clear, Expiry::At);
            hash.put(&field.name, &field.value().contiguous(), expiry);
        }
        hash
    }

    /// Returns whether the field is new, and what its deadline now is.
    #[inline]
    pub(super) fn put(
        &mut self,
        name: &[u8],
        value: &[u8],
        expiry: Expiry,
    ) -> (bool, Option<UnixMillis>) {
        let key = Key::in_root(name);
        let (spot, old) = self.table.seek(key);
        let (is_new, deadline) = (old.is_none(), expiry.applied_to(old.and_then(|it| it.deadline)));
        self.table.put_at(spot, key, NewValue::Flat(Kind::String, value), deadline);
        (is_new, deadline)
    }

    pub(super) fn set_deadline(&mut self, name: &[u8], deadline: Option<UnixMillis>) -> bool {
        let key = Key::in_root(name);
        let Some((place, _)) = self.table.find(key) else { return false };
        self.table.set_deadline(place, key, deadline);
        true
    }

    pub(super) fn remove(&mut self, name: &[u8]) -> bool {
        let Some((place, _)) = self.table.find(Key::in_root(name)) else { return false };
        self.table.remove(place);
        true
    }

    #[inline]
    pub(super) fn earliest(&self) -> Option<UnixMillis> {
        let ahead = self.sweep.map_or(UnixMillis::NEVER, |sweep| sweep.earliest);
        (self.table.totals().expiring_keys > 0).then(|| self.table.earliest().min(ahead))
    }

    /// Takes the sweep one step on. The caller must remove the expired fields that it finds.
    pub(super) fn sweep(&mut self, now: UnixMillis) -> Swept {
        let mut swept = Swept::default();
        self.sweep.get_or_insert(Sweep { position: 0, earliest: self.table.earliest() });
        for _ in 0..STEP_CHUNKS {
            let has_room = swept.entries < STEP_ENTRIES && swept.expired.len() < STEP_EXPIRED;
            let Some(sweep) = self.sweep.filter(|_| has_room) else { break };
            let next = self.table.sweep(sweep.position, now, &mut swept);
            self.sweep = next.map(|position| Sweep { position, ..sweep });
        }
        swept
    }
}
