//! Running totals, kept up on every change so that reading them is free.

use std::ops::{AddAssign, SubAssign};

use crate::entry::Entry;

/// The size of a keyspace. Keys count until they are deleted, even if they have expired.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Stats {
    pub keys: u64,
    /// Keys that have a deadline.
    pub expiring_keys: u64,
    /// The lengths of all keys and values.
    pub bytes: u64,
    /// An estimate of what the next snapshot would write, if the last cut was stored.
    pub changed_bytes: u64,
}

/// Sums over the entries of a table or a keyspace.
#[derive(Clone, Copy, Default)]
pub(crate) struct Totals {
    pub keys: u64,
    pub expiring_keys: u64,
    pub large_values: u64,
    pub bytes: u64,
    /// The stored size of the chunks that have changed since the last cut.
    pub changed_bytes: u64,
}

impl Totals {
    #[inline]
    pub fn of(entry: &Entry<'_>) -> Self {
        Self {
            keys: 1,
            expiring_keys: entry.deadline.is_some().into(),
            large_values: entry.is_large().into(),
            bytes: (entry.key.len() + entry.value.data_bytes()) as u64,
            changed_bytes: 0,
        }
    }
}

impl AddAssign for Totals {
    #[inline]
    fn add_assign(&mut self, other: Self) {
        self.keys += other.keys;
        self.expiring_keys += other.expiring_keys;
        self.large_values += other.large_values;
        self.bytes += other.bytes;
        self.changed_bytes += other.changed_bytes;
    }
}

impl SubAssign for Totals {
    #[inline]
    fn sub_assign(&mut self, other: Self) {
        self.keys -= other.keys;
        self.expiring_keys -= other.expiring_keys;
        self.large_values -= other.large_values;
        self.bytes -= other.bytes;
        self.changed_bytes -= other.changed_bytes;
    }
}
