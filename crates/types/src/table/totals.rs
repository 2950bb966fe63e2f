//! Running totals, kept up on every change so that reading them is free.

use std::ops::{AddAssign, SubAssign};

use super::Entry;

/// Sums over the entries of a table or a keyspace.
#[derive(Clone, Copy, Default)]
pub struct Totals {
    pub keys: u64,
    /// Entries that have a deadline.
    pub expiring_keys: u64,
    /// Those, and entries whose elements may have one.
    pub timed_keys: u64,
    /// Entries that are [long](Entry::is_long).
    pub long_values: u64,
    /// The sizes of all keys and values.
    pub bytes: u64,
    /// The stored size of the chunks that have changed since the last snapshot.
    pub changed_bytes: u64,
}

impl Totals {
    #[inline]
    pub fn of(entry: &Entry<'_>) -> Self {
        Self {
            keys: 1,
            expiring_keys: entry.deadline.is_some().into(),
            timed_keys: entry.due().is_some().into(),
            long_values: entry.is_long().into(),
            bytes: (entry.key.byte_len() + entry.value.memory_bytes()) as u64,
            changed_bytes: 0,
        }
    }
}

impl AddAssign for Totals {
    #[inline]
    fn add_assign(&mut self, other: Self) {
        self.keys += other.keys;
        self.expiring_keys += other.expiring_keys;
        self.timed_keys += other.timed_keys;
        self.long_values += other.long_values;
        self.bytes += other.bytes;
        self.changed_bytes += other.changed_bytes;
    }
}

impl SubAssign for Totals {
    #[inline]
    fn sub_assign(&mut self, other: Self) {
        self.keys -= other.keys;
        self.expiring_keys -= other.expiring_keys;
        self.timed_keys -= other.timed_keys;
        self.long_values -= other.long_values;
        self.bytes -= other.bytes;
        self.changed_bytes -= other.changed_bytes;
    }
}
