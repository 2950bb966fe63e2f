//! Bounds the memory of entries on their way to the machine, and of what they leave in it.
//!
//! openraft reads all the entries that it is about to apply at once, which after a restart is the
//! whole log. So it is given them *hollow*, without their bytes, and those are read again in turn.

use std::io;
use std::time::Duration;

use openraft::EntryPayload;
use quorate_storage::damaged;

use super::Core;
use crate::log_store::LogStore;
use crate::raft_types::Entry;

/// The rate at which a replica takes entries while its machine waits for a snapshot. It never
/// stops, so that elections, deletes and the snapshot's own batch get through.
const OVERFULL_BYTES_PER_MS: usize = 4 << 10;

/// Fills hollow entries, which must come in the order of the log.
pub(super) struct Filler {
    log: LogStore,
    ahead: std::vec::IntoIter<Entry>,
}

impl Filler {
    pub fn new(log: LogStore) -> Self {
        Self { log, ahead: Vec::new().into_iter() }
    }

    pub async fn fill(&mut self, entry: Entry) -> io::Result<Entry> {
        if !matches!(&entry.payload, EntryPayload::Normal(fragment) if fragment.bytes.is_empty()) {
            return Ok(entry);
        }
        // What was read ahead may have been replaced since.
        let is_it = |found: &Entry| found.log_id == entry.log_id;
        if let Some(found) = self.ahead.find(is_it) {
            return Ok(found);
        }
        let index = entry.log_id.index;
        self.ahead = self.log.read_some(index..u64::MAX).await?.into_iter();
        self.ahead.find(is_it).ok_or_else(|| damaged(format!("entry {index} is missing")))
    }
}

impl Core {
    /// Waits before `bytes` of entries go on, if snapshots do not keep up with them.
    pub(super) async fn pace_intake(&self, bytes: usize) {
        if bytes >= OVERFULL_BYTES_PER_MS && (self.is_overfull)() {
            let delay = Duration::from_millis((bytes / OVERFULL_BYTES_PER_MS) as u64);
            tokio::time::sleep(delay).await;
        }
    }
}
