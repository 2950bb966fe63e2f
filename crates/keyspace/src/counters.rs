//! What has happened to a keyspace on its leader, for `INFO`.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

/// Any thread may read these while the keyspace is in use. They never fall.
#[derive(Debug, Default)]
pub struct Counters {
    pub hits: Counter,
    pub misses: Counter,
    pub expired_keys: Counter,
    pub evicted_keys: Counter,
}

#[derive(Debug, Default)]
pub struct Counter(AtomicU64);

impl Counter {
    pub fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }

    /// Only the keyspace's holder counts, so this needs no locked instruction.
    #[inline]
    pub(crate) fn raise(&self) {
        self.0.store(self.get() + 1, Relaxed);
    }
}
